"""Lesson 7's diagrams."""

import torch

from yolov4_edu.boxes import xyxy_to_cxcywh
from yolov4_edu.data import collate, demo_scene, size_of
from yolov4_edu.drawing import Canvas, draw_boxes, style
from yolov4_edu.network import YOLOV4
from yolov4_edu.training import DARKNET, assign
from yolov4_edu.training.assignment import responsible_cells


def question() -> Canvas:
    """One scene under the grids of strides 8, 16 and 32. Only a few cells on each are given an object."""
    canvas, scene = Canvas(780, 246), demo_scene()
    size = size_of(scene.image)
    for index, (scale, pairs) in enumerate(
        zip(YOLOV4.scales, assign(collate([scene]).targets, YOLOV4, size, DARKNET), strict=True)
    ):
        left, columns, rows = 8 + 258 * index, size.width // scale.stride, size.height // scale.stride
        canvas.text((left, 14), f"stride {scale.stride}: {columns} × {rows} cells × 3 anchors", size=12)
        view = canvas.picture(scene.image // 3 + 170, (left, 28, left + 248, 214))
        view.grid(columns, rows, style.MUTED, opacity=0.4)
        for box in scene.boxes:
            view.rect(box, style.TRUTH)
        for column, row in sorted(set(zip(pairs.column.tolist(), pairs.row.tolist(), strict=True))):
            view.rect([edge * scale.stride for edge in (column, row, column + 1, row + 1)], style.PAPER, style.POSITIVE)
    canvas.legend((8, 231), [("object", style.TRUTH, "solid"), ("cell with a positive slot", style.POSITIVE, "fill")])
    return canvas


def two_ious() -> Canvas:
    """IoU compares two boxes where they are. Shape IoU first slides them onto one centre."""
    canvas, box = Canvas(780, 250), (30, 70, 80, 130)
    x, y = xyxy_to_cxcywh(torch.tensor(box))[:2].tolist()
    panels = [
        ("IoU: place and shape", (50, 90, 110, 140), style.PREDICTION, "prediction", "30 × 40"),
        ("shape IoU: shape alone", (x - 38, y - 27.5, x + 38, y + 27.5), style.ANCHOR, "anchor", "50 × 55"),
    ]
    for index, (title, other, colour, name, shared) in enumerate(panels):
        left = 8 + 390 * index
        canvas.text((left, 14), title, bold=True)
        view = canvas.view((left, 30, left + 336, 240), (0, 144), (56, 146), clip=False)
        inner = (max(box[0], other[0]), max(box[1], other[1]), min(box[2], other[2]), min(box[3], other[3]))
        view.rect(inner, None, style.tint(style.POSITIVE, 0.3))
        draw_boxes(view, [box])
        draw_boxes(view, [other], (), colour, "dotted" if index else "dashed")
        view.text(((inner[0] + inner[2]) / 2, (inner[1] + inner[3]) / 2), f"shared\n{shared}", size=12, align="middle")
        view.text((box[0], box[1] - 5), "object, 50 × 60", style.TRUTH, size=12)
        view.text(
            (other[2] + 2, other[3] - 8), f"{name},\n{other[2] - other[0]:g} × {other[3] - other[1]:g}", colour, size=12
        )
    return canvas


def three_fates() -> Canvas:
    """A slot is positive if an object was assigned to it, ignored if it predicts one well anyway, or else negative."""
    canvas = Canvas(780, 216)
    canvas.block((8, 20, 228, 84), "Was an object assigned to it?\n(labels and anchors decide)")
    canvas.block(
        (280, 20, 540, 84),
        "Does its box overlap an object by\nover 0.7, with a class over 0.25?\n(the prediction decides)",
    )
    fates = [
        (8, 228, "positive\nlearns box, class, and “object”", style.POSITIVE),
        (280, 540, "ignored\nlearns nothing", style.IGNORED),
        (592, 772, "negative\nlearns “no object”", style.MUTED),
    ]
    for left, right, text, colour in fates:
        canvas.block((left, 140, right, 200), text, colour)
    for x in (118, 410):
        canvas.arrow([(x, 84), (x, 140)])
        canvas.text((x + 8, 110), "yes", size=12)
    canvas.arrow([(228, 52), (280, 52)])
    canvas.arrow([(540, 52), (682, 52), (682, 140)])
    for x in (244, 600):
        canvas.text((x, 41), "no", size=12)
    return canvas


def quadrants() -> Canvas:
    """The quarter of its cell that a centre lies in picks two neighbours: one to the side, one above or below."""
    canvas = Canvas(780, 214)
    centres = {
        "top left": (1.25, 1.25),
        "top right": (1.75, 1.25),
        "bottom left": (1.25, 1.75),
        "bottom right": (1.75, 1.75),
    }
    for index, (name, centre) in enumerate(centres.items()):
        left = 8 + 196 * index
        canvas.text((left, 14), name, size=12)
        view = canvas.view((left, 28, left + 176, 204), (0, 3), (0, 3), clip=False)
        cells, counts = responsible_cells(torch.tensor([centre]), (3, 3), 0.5)
        for order, (column, row) in enumerate(cells[counts].tolist()):
            view.rect((column, row, column + 1, row + 1), None, style.tint(style.POSITIVE, 0.3 if order else 0.55))
        view.grid(3, 3, style.MUTED)
        view.line([(1.5, 1), (1.5, 2)], style.PAPER, dash="dashed")
        view.line([(1, 1.5), (2, 1.5)], style.PAPER, dash="dashed")
        view.dot(centre, style.INK, 5, style.PAPER)
    return canvas


DIAGRAMS = {"07_question": question, "07_two_ious": two_ious, "07_three_fates": three_fates, "07_quadrants": quadrants}
