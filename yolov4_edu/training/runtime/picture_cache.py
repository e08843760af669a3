"""Keeping decoded pictures in memory. A run reads each one in every epoch, and three more for each mosaic."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

from yolov4_edu.data import Dataset, Example
from yolov4_edu.data.geometry import resizing, stretch
from yolov4_edu.network import Spec
from yolov4_edu.sizes import Size

TRAIN_BYTES = 750_000_000  # the pictures that do not fit are read again each time
VAL_BYTES = 250_000_000


def shrunk(example: Example, spec: Spec, factor: float) -> Example:
    """`example` with its picture and boxes at most `factor` times as large as the network gets them."""
    warp = resizing(example.size, spec.size, spec.resize)
    sides = zip(example.size, (warp.scale_x, warp.scale_y), strict=True)
    size = Size(*(min(side, max(1, round(side * scale * factor))) for side, scale in sides))
    if not factor or size == example.size:
        return example
    objects = example.objects._replace(boxes=stretch(example.size, size).boxes(example.objects.boxes))
    return example._replace(size=size, objects=objects, read=partial(_read_shrunk, example, size))


def _read_shrunk(example: Example, size: Size) -> np.ndarray:
    return cv2.resize(example.read(), size, interpolation=cv2.INTER_AREA)


class _Kept:
    """Stands in for an example's `read`, and calls it only once."""

    def __init__(self, example: Example) -> None:
        self.read = example.read
        self.image: np.ndarray | None = None

    def __call__(self) -> np.ndarray:
        if self.image is None:
            self.image = self.read()
        return self.image


def cached(examples: Sequence[Example], room: int) -> list[Example]:
    """The same examples. The first that fit into `room` bytes keep their pixels, which the caller must not change."""
    needed = np.cumsum([3 * example.size.width * example.size.height for example in examples])
    return [
        example._replace(read=_Kept(example)) if total <= room else example
        for example, total in zip(examples, needed, strict=True)
    ]


def examples_for_run(data: Dataset, spec: Spec, shrink: float, workers: int) -> tuple[list[Example], list[Example]]:
    """The training examples, shrunk, and the validation examples as they are. Each worker may keep its own copy."""
    train = [shrunk(example, spec, shrink) for example in data["train"]]
    return cached(train, TRAIN_BYTES // max(1, workers)), cached(data["val"], VAL_BYTES)
