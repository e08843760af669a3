"""Three free photographs that come with the package. `assets/CREDITS.md` has their credits."""

import numpy as np

from yolov4_edu.data.dataset import Sample
from yolov4_edu.data.images import read_image
from yolov4_edu.data.names import COCO_CLASSES
from yolov4_edu.errors import require
from yolov4_edu.files import ASSETS

PHOTOS = {  # model-labelled: a COCO class and an xyxy box for each object
    "astronaut": [("person", (20, 15, 365, 512))],
    "chelsea": [("cat", (0, 0, 410, 300))],
    "coffee": [("cup", (170, 17, 411, 308)), ("spoon", (324, 65, 424, 327)), ("dining table", (0, 0, 600, 400))],
}


def photo(name: str) -> Sample:
    """`astronaut`, `chelsea` (a cat) or `coffee`, with labels that index `COCO_CLASSES`."""
    require(name in PHOTOS, f"there is no photograph {name!r}; choose from {', '.join(PHOTOS)}")
    boxes = np.array([box for _, box in PHOTOS[name]], dtype=np.float64)
    labels = np.array([COCO_CLASSES.index(label) for label, _ in PHOTOS[name]])
    return Sample(read_image(ASSETS / f"{name}.jpg"), boxes, labels)
