"""Record what the released models answer on the photographs: `python -m tools.recordings`.

It needs `yolov4-edu fetch yolov4-tiny.weights yolo-fastest-1.1-xl coco-free`.
"""

from yolov4_edu.course import recordings
from yolov4_edu.course.released import RECORDED, evaluate_on_photographs, released_model, run_live
from yolov4_edu.data import PHOTOS, bundled_photographs, photo, photographs


def main() -> None:
    """Write each model's recording, and score it."""
    sets = bundled_photographs(), photographs()
    for model in RECORDED:
        outputs = {name: run_live(photo(name).image, model) for name in PHOTOS}
        recordings.write(model, released_model(model).spec, outputs)
        for data in sets:
            figures = evaluate_on_photographs(model, data).figures
            print(f"{model:<27} {data.name:<20} AP {figures['AP']:.3f}  AP50 {figures['AP50']:.3f}")


if __name__ == "__main__":
    main()
