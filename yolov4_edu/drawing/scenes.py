"""Boxes on pictures, for figures: the truth is solid green, and a prediction is dashed red."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from yolov4_edu.drawing import style
from yolov4_edu.drawing.canvas import Canvas, Points, View
from yolov4_edu.drawing.marks import Dash

MANY = 20  # beyond this many boxes, thick lines and names would hide the picture


class Panel(NamedTuple):
    """One picture of a `gallery`. Boxes are (N, 4) xyxy in its pixels; names are optional."""

    image: np.ndarray
    title: str = ""
    truth: Points = ()
    truth_names: Sequence[str] = ()
    found: Points = ()
    found_names: Sequence[str] = ()


def draw_boxes(
    view: View, boxes: Points, names: Sequence[str] = (), colour: str = style.TRUTH, dash: Dash = "solid"
) -> None:
    """Outline xyxy boxes, over a white line that sets them off from any photograph, and name the first ones."""
    corners = np.asarray(boxes, dtype=float).reshape(-1, 4)
    for box in corners:
        if len(corners) <= MANY:
            view.rect(box, style.PAPER, width=3.5, opacity=0.8)
        view.rect(box, colour, width=2 if len(corners) <= MANY else 1, dash=dash)
    for box, name in zip(corners[:MANY], names, strict=False):
        view.tag(box[:2], name, colour)


def gallery(panels: Sequence[Panel], columns: int | None = None, width: int = 780) -> Canvas:
    """Pictures in a grid, each with its boxes."""
    columns, gap = columns or min(len(panels), 4), 8
    cell = (width - gap) / columns - gap
    tall = min(1.2, max(panel.image.shape[0] / panel.image.shape[1] for panel in panels)) * cell
    heading = 22 if any(panel.title for panel in panels) else 0
    both = any(len(panel.truth) for panel in panels) and any(len(panel.found) for panel in panels)
    height = round(math.ceil(len(panels) / columns) * (tall + heading + gap) + gap)
    canvas = Canvas(width, height + 20 * both)
    for index, panel in enumerate(panels):
        x, y = gap + index % columns * (cell + gap), gap + index // columns * (tall + heading + gap) + heading
        canvas.text((x, y - 12), panel.title, size=12)
        view = canvas.picture(panel.image, (x, y, x + cell, y + tall))
        draw_boxes(view, panel.truth, panel.truth_names)
        draw_boxes(view, panel.found, panel.found_names, style.PREDICTION, "dashed")
    if both:
        canvas.legend((gap, height + 6), [("truth", style.TRUTH, "solid"), ("prediction", style.PREDICTION, "dashed")])
    return canvas
