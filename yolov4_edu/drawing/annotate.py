"""Boxes burnt into a picture at its own resolution, for files and video."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from yolov4_edu.drawing import style
from yolov4_edu.drawing.fonts import pillow_font

CLASS_COLOURS = (style.RED, style.BLUE, style.GREEN, style.PURPLE, style.INK, "#8a5a00", "#5b3fa8")  # all carry white


def annotate(image: np.ndarray, boxes: np.ndarray, labels: np.ndarray, captions: Sequence[str]) -> np.ndarray:
    """A copy of an RGB image with (N, 4) xyxy boxes, coloured by label. The first box ends up on top."""
    picture = Image.fromarray(image)
    pen, unit = ImageDraw.Draw(picture), max(1.0, max(picture.size) / 600)
    height = 17 * unit
    for box, label, caption in reversed(list(zip(boxes.tolist(), labels, captions, strict=True))):
        font = pillow_font(caption, round(12 * unit))
        colour, width = CLASS_COLOURS[label % len(CLASS_COLOURS)], font.getlength(caption) + 6 * unit
        x, y = max(0, min(box[0], picture.width - width)), max(0, box[1] - height)
        pen.rectangle(box, outline=colour, width=round(2 * unit))
        pen.rectangle((x, y, x + width, y + height), fill=colour)
        pen.text((x + 3 * unit, y + height / 2), caption, fill=style.PAPER, font=font, anchor="lm")
    return np.asarray(picture)
