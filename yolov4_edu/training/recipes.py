"""The two training recipes that go by the name YOLOv4. Mixing them up is the commonest error in write-ups."""

from dataclasses import dataclass
from typing import Literal

from yolov4_edu.network.decoding import DecodingKind


@dataclass(frozen=True)
class Recipe:
    """Which slots learn an object, and what their targets should be. Change one with `dataclasses.replace`."""

    decoding: DecodingKind  # how the heads are read; see network/decoding.py
    anchor_iou: float | None  # the best anchor, and any other with a shape IoU above this (darknet's `iou_thresh`)
    side_ratio: float | None  # or else: every anchor within this factor of the box in both width and height
    neighbours: float  # g: a next cell joins in if the centre is within g cells of it; 0 is the centre cell alone
    ignore_iou: float | None  # a confident prediction that overlaps an object by more is not punished (`ignore_thresh`)
    objectness: Literal["one", "ciou"]  # a positive slot's target: 1, or how good its box is
    classes: Literal["merged", "each"]  # a slot with several objects: one target with all their classes, or one each

    def __post_init__(self) -> None:
        if (self.anchor_iou is None) == (self.side_ratio is None):
            raise ValueError("a recipe matches anchors by anchor_iou or by side_ratio: set one, and the other to None")


# yolov4.cfg
DARKNET = Recipe(
    "darknet", anchor_iou=0.213, side_ratio=None, neighbours=0.0, ignore_iou=0.7, objectness="one", classes="merged"
)
# Scaled-YOLOv4's PyTorch code, and YOLOv5
SCALED = Recipe(
    "scaled", anchor_iou=None, side_ratio=4.0, neighbours=0.5, ignore_iou=None, objectness="ciou", classes="each"
)
RECIPES = {"darknet": DARKNET, "scaled": SCALED}
