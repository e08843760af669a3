"""`shapes`: generated scenes, so that every lesson runs without a download.

They keep what makes detection hard: objects from 10 to 150 pixels, overlaps, long thin bars, and a textured background.
Colour says nothing about the class. A scene is a pure function of its seed.
"""

from collections.abc import Sequence
from functools import cache, partial

import cv2
import numpy as np

from yolov4_edu.data.dataset import Dataset, Example, Objects, Sample
from yolov4_edu.sizes import Size

CLASSES = ("disc", "square", "triangle", "ring", "cross", "bar")
SIZE = Size(256, 192)
SIDES = (12, 150)  # an object's typical side is drawn log-uniformly from this range
MAX_COVER = 0.35  # a later object hides at most this share of an earlier one's box

_TURN = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_CIRCLE = 0.5 + 0.5 * np.stack([np.cos(_TURN), np.sin(_TURN)], 1)
_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], dtype=float)
_CROSS = [(1, 0), (2, 0), (2, 1), (3, 1), (3, 2), (2, 2), (2, 3), (1, 3), (1, 2), (0, 2), (0, 1), (1, 1)]
OUTLINES = {  # polygons that fill the unit square exactly, so a label's box is tight; a second polygon is a hole
    "disc": [_CIRCLE],
    "square": [_SQUARE],
    "triangle": [np.array([(0.5, 0), (1, 1), (0, 1)])],
    "ring": [_CIRCLE, 0.22 + 0.56 * _CIRCLE],
    "cross": [np.array(_CROSS) / 3],
    "bar": [_SQUARE],
}


def _random_box(name: str, size: Size, rng: np.random.Generator) -> list[int]:
    if name == "bar":
        length = rng.uniform(40, 180)
        w, h = rng.permutation([length, max(5, length / rng.uniform(5, 18))])
    else:
        side, stretch = np.exp(rng.uniform(*np.log(SIDES))), np.exp(rng.uniform(-0.18, 0.18))
        w, h = side * stretch, side / stretch
    w, h = min(round(w), size.width), min(round(h), size.height)
    x, y = int(rng.integers(size.width - w + 1)), int(rng.integers(size.height - h + 1))
    return [x, y, x + w, y + h]


def _hides(front: list[int], back: list[int]) -> bool:
    w, h = (max(0, min(front[i + 2], back[i + 2]) - max(front[i], back[i])) for i in (0, 1))
    return w * h > MAX_COVER * (back[2] - back[0]) * (back[3] - back[1])


def random_objects(rng: np.random.Generator, size: Size = SIZE) -> Objects:
    """One to eight objects, from back to front."""
    boxes: list[list[int]] = []
    labels = []
    for label in rng.integers(len(CLASSES), size=rng.integers(2, 9)):
        box = _random_box(CLASSES[label], size, rng)
        if not any(_hides(box, earlier) for earlier in boxes):
            boxes.append(box)
            labels.append(label)
    return Objects.of(boxes, labels)


def _background(size: Size, rng: np.random.Generator) -> np.ndarray:
    """Dull colour in broad clouds, with finer mottling on top."""
    clouds = rng.uniform(70, 150) + rng.uniform(-30, 30, (4, 5, 3))
    mottle = rng.uniform(-16, 16, (size.height // 6 + 1, size.width // 6 + 1, 1))
    small = cv2.resize(clouds, mottle.shape[1::-1], interpolation=cv2.INTER_LINEAR) + mottle
    return cv2.resize(small.astype(np.uint8), size, interpolation=cv2.INTER_LINEAR)


def paint(objects: Objects, seed: int | Sequence[int] = 0, size: Size = SIZE) -> np.ndarray:
    """An RGB picture of the objects, in colours and on a background that `seed` decides."""
    rng = np.random.default_rng(seed)
    image = _background(size, rng)
    for box, label in zip(objects.boxes, objects.labels, strict=True):
        hsv = np.array([[rng.uniform((0, 90, 170), (180, 255, 255))]], dtype=np.uint8)
        colour = cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)[0, 0].astype(float)
        # OpenCV names a pixel by its centre, and here takes sixteenths. The inset leaves room for the outline.
        corner, extent = box[:2] + 0.25, box[2:] - box[:2] - 1.5
        polygons = [np.round(16 * (corner + extent * unit)).astype(np.int32) for unit in OUTLINES[CLASSES[label]]]
        cv2.fillPoly(image, polygons, colour.tolist(), cv2.LINE_AA, shift=4)
        cv2.polylines(image, polygons, True, (0.35 * colour).tolist(), 1, cv2.LINE_AA, shift=4)
    return image


def _example(name: str, seed: tuple[int, ...], size: Size) -> Example:
    objects = random_objects(np.random.default_rng(seed), size)
    return Example(name, size, objects, partial(paint, objects, (*seed, 1), size))


@cache
def shapes(train: int = 2000, val: int = 200, test: int = 200, size: Size = SIZE, seed: int = 0) -> Dataset:
    """The generated data set. A smaller one holds the first scenes of a larger one."""
    counts = {"train": train, "val": val, "test": test}
    splits = {
        split: [_example(f"{split}-{index:04}", (seed, stream, index), Size(*size)) for index in range(count)]
        for stream, (split, count) in enumerate(counts.items())
        if count
    }
    return Dataset("shapes", CLASSES, splits)


def demo_scene() -> Sample:
    """The scene that the lessons carry through: one large, two medium, one small and one thin object."""
    boxes = [(124, 24, 244, 136), (30, 70, 80, 130), (96, 92, 152, 144), (44, 22, 60, 38), (24, 164, 184, 172)]
    objects = Objects.of(boxes, [CLASSES.index(name) for name in ("ring", "triangle", "cross", "disc", "bar")])
    return Sample(paint(objects, seed=7), objects.boxes, objects.labels)
