"""Lesson 7's exercises."""

import math

import torch
from torch import Tensor

from yolov4_edu.boxes import cxcywh_to_xyxy, iou, shape_iou
from yolov4_edu.course.checker import Exercise
from yolov4_edu.network import YOLOV4, Scale, decode_boxes
from yolov4_edu.training.assignment import anchors_by_ratio, responsible_cells


def within_ratio(box_wh: Tensor, anchor_wh: Tensor, limit: float) -> Tensor:
    ratio = box_wh[:, None] / anchor_wh  # (N, A, 2)
    return ((ratio < limit) & (ratio > 1 / limit)).all(-1)


def positive_cells(x: float, y: float, columns: int, rows: int) -> set[tuple[int, int]]:
    column, row = int(x), int(y)
    beside = column - 1 if x - column < 0.5 else column + 1
    over_or_under = row - 1 if y - row < 0.5 else row + 1
    cells = {(column, row), (beside, row), (column, over_or_under)}
    return {(c, r) for c, r in cells if 0 <= c < columns and 0 <= r < rows}


def logit_for(offset: float, s: float) -> float | None:
    sigmoid = (offset + (s - 1) / 2) / s
    if not 0 < sigmoid < 1:
        return None
    return math.log(sigmoid / (1 - sigmoid))


def spared(predicted: Tensor, class_probabilities: Tensor, truth: Tensor, threshold: float) -> Tensor:
    overlap = iou(cxcywh_to_xyxy(predicted)[:, None], cxcywh_to_xyxy(truth))  # (S, N)
    return (overlap > threshold).any(1) & (class_probabilities.amax(1) > 0.25)


def _cells_of_the_package(x: float, y: float, columns: int, rows: int) -> set[tuple[int, ...]]:
    cells, counts = responsible_cells(torch.tensor([(x, y)]), (columns, rows), 0.5)
    return set(map(tuple, cells[counts].tolist()))


def _logit_by_search(offset: float, s: float) -> float | None:
    """Bisect on the package's own decoding."""
    low, high = -20.0, 20.0
    for _ in range(50):
        t = torch.full((4,), (low + high) / 2, dtype=torch.float64)
        below = decode_boxes(t, torch.zeros(2), torch.ones(2), Scale(1, (0,), s), "darknet")[0] < offset
        low, high = (float(t[0]), high) if below else (low, float(t[0]))
    return low if abs(low) < 19 else None


def _spared_one_by_one(predicted: Tensor, probabilities: Tensor, truth: Tensor, threshold: float) -> Tensor:
    covers = [any(iou(box, one) > threshold for one in cxcywh_to_xyxy(truth)) for box in cxcywh_to_xyxy(predicted)]
    return torch.tensor([cover and max(row) > 0.25 for cover, row in zip(covers, probabilities.tolist(), strict=True)])


def _slots() -> list[tuple[Tensor, Tensor, Tensor, float]]:
    truth = torch.tensor([(55.0, 100, 50, 60), (184, 80, 120, 112)])
    predicted = torch.tensor([(57.0, 101, 48, 60), (55, 100, 50, 60), (150, 30, 50, 60), (180, 80, 110, 110)])
    probabilities = torch.tensor([(0.9, 0.1), (0.2, 0.2), (0.9, 0.1), (0.1, 0.3)])
    return [
        (predicted, probabilities, truth[:count], limit) for count, limit in ((1, 0.7), (2, 0.7), (2, 0.95), (0, 0.7))
    ]


_BOXES = torch.tensor([(50.0, 60.0), (300, 10), (8, 8), (30, 200)])

EXERCISES = {
    "7.1": Exercise(
        solution=within_ratio,
        reference=anchors_by_ratio,
        cases=lambda: [
            (_BOXES[:count], torch.tensor(YOLOV4.anchors).float(), limit) for count, limit in ((1, 4), (4, 2.5))
        ],
        hints=(
            "`box_wh[:, None] / anchor_wh` holds every ratio at once, with shape (N, A, 2).",
            "A box can be too large for an anchor, and too small. Both must be ruled out, on both sides.",
        ),
        mistakes={
            "This rules out anchors that are too small, but lets in those that are too large.": lambda b, a, limit: (
                b[:, None] / a < limit
            ).all(-1),
            "One fitting side was enough here. Width *and* height must fit.": lambda b, a, limit: (
                torch.maximum(b[:, None] / a, a / b[:, None]).amin(-1) < limit
            ),
            "The axes are swapped: boxes come first.": lambda b, a, limit: within_ratio(a, b, limit),
        },
    ),
    "7.2": Exercise(
        solution=positive_cells,
        reference=_cells_of_the_package,
        cases=lambda: [(2.3, 1.8, 5, 4), (3.7, 1.2, 5, 4), (0.2, 2.7, 5, 4), (4.9, 0.1, 5, 4), (5.6, 1.6, 8, 2)],
        hints=(
            "Decide left or right from x alone, and above or below from y alone.",
            "A cell at the border may have no neighbour on that side.",
        ),
        mistakes={
            "A cell outside the grid got in. Index −1 would wrap round to the far side.": lambda x, y, c, r: {
                (column - 1, row - 1) for column, row in positive_cells(x + 1, y + 1, c + 2, r + 2)
            },
            "The pairs are (row, column). This exercise wants (column, row).": lambda x, y, c, r: positive_cells(
                y, x, r, c
            ),
            "The diagonal cell got in. A neighbour shares an edge with the centre's cell.": lambda x, y, c, r: {
                (column, row) for column, _ in positive_cells(x, y, c, r) for _, row in positive_cells(x, y, c, r)
            },
        },
    ),
    "7.3": Exercise(
        solution=logit_for,
        reference=_logit_by_search,
        cases=lambda: [(0.875, 1.2), (0.5, 1.0), (1.0, 1.05), (1.3, 2.0), (1.3, 1.2), (-0.4, 2.0), (-0.1, 1.1)],
        hints=("Solve offset = s·σ − (s − 1)/2 for σ first.", "The inverse of the sigmoid is ln(σ / (1 − σ))."),
        mistakes={
            "This ignores s.": lambda offset, s: logit_for(offset, 1),
            "You divided by s, but did not undo the shift of (s − 1)/2.": lambda offset, s: logit_for(offset / s, 1),
            "What must lie between 0 and 1 is σ, not the offset.": lambda o, s: logit_for(o, s) if 0 < o < 1 else None,
        },
    ),
    "7.4": Exercise(
        solution=spared,
        reference=_spared_one_by_one,
        cases=_slots,
        hints=(
            "`iou(a[:, None], b)` compares every prediction with every object. It takes corners.",
            "`any` copes with a picture that has no objects, where `max` raises an error.",
        ),
        mistakes={
            "The class condition is missing: some probability must be above 0.25.": lambda p, c, t, limit: spared(
                p, torch.ones_like(c), t, limit
            ),
            "This is shape IoU. Ignoring is about where the predicted box *is*.": lambda p, c, t, limit: (
                (shape_iou(p[:, 2:], t[:, 2:]) > limit).any(1) & (c.amax(1) > 0.25)
            ),
            "A picture with no objects breaks it: there is no maximum of nothing. Use `any`.": lambda p, c, t, limit: (
                (iou(cxcywh_to_xyxy(p)[:, None], cxcywh_to_xyxy(t)).amax(1) > limit) & (c.amax(1) > 0.25)
            ),
        },
    ),
}
