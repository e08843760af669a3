from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from tests.support import real
from yolov4_edu import NANO, Detector, InputError, load
from yolov4_edu.boxes import iou
from yolov4_edu.data import Dataset, demo_scene, open_dataset, shapes
from yolov4_edu.inference import evaluate


@pytest.mark.parametrize(
    ("name", "cfg", "expected"),
    [
        ("yolov4-tiny", False, (0.2279, 0.4008)),
        ("yolo-fastest-1.1", True, (0.1199, 0.2654)),
        ("yolo-fastest-1.1-xl", True, (0.1846, 0.3938)),
    ],
)
def test_real_weights_score_as_with_opencv_and_pycocotools(name, cfg, expected):
    model = load(real(f"weights/{name}.weights"), real(f"weights/{name}.cfg") if cfg else None)
    figures = evaluate(model, open_dataset(real("coco-val-full"))).figures
    assert (figures["AP"], figures["AP50"]) == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(("zoom", "options"), [((3, 2), {}), ((2, 2), {"resize": "letterbox", "size": "256x256"})])
def test_boxes_come_back_in_the_pictures_pixels(zoom, options, tmp_path):
    scene = demo_scene()
    image = cv2.resize(scene.image, None, fx=zoom[0], fy=zoom[1])
    detector = Detector(load(NANO), score=0.4, **options)
    found = detector(image)
    overlap = iou(torch.from_numpy(scene.boxes * (zoom * 2))[:, None], torch.from_numpy(found.boxes))
    assert (overlap.amax(1) > 0.7).all()
    assert found.labels[overlap.argmax(1)].tolist() == scene.labels.tolist()
    cv2.imwrite(str(tmp_path / "a.png"), image[..., ::-1])
    assert np.array_equal(detector(tmp_path / "a.png").boxes, found.boxes)


def test_a_model_in_training_mode_is_left_as_it_was():
    model, image = load(NANO).train(), demo_scene().image
    assert np.array_equal(Detector(model)(image).boxes, Detector(load(NANO))(image).boxes)
    assert model.training
    torch.testing.assert_close(model.state_dict(), load(NANO).state_dict())


def test_a_float_array_is_refused():
    with pytest.raises(InputError, match="uint8"):
        Detector(load(NANO))(np.zeros((9, 9, 3)))


def test_evaluation_pairs_classes_by_name():
    data, model = shapes(0, 16, 0), load(NANO)
    turned = [e._replace(objects=e.objects._replace(labels=5 - e.objects.labels)) for e in data["val"]]
    expected = evaluate(model, data).figures
    assert evaluate(model, Dataset("turned", data.classes[::-1], {"val": turned})).figures == pytest.approx(expected)
    renamed = evaluate(model, replace(data, classes=("ball", *data.classes[1:])))
    assert (renamed.unknown, renamed.scores.ap[0, 0, 0]) == (("ball",), 0)
    with pytest.raises(InputError, match="share no name"):
        evaluate(model, replace(data, classes=tuple("abcdef")))
