"""Greedy NMS for thousands of boxes. It keeps exactly what `nms` keeps, with far fewer Python steps.

The boxes are sorted by class and score, and settled a block at a time. In a block, "a box is kept unless a better kept
box overlaps it" is applied to all at once until nothing changes (Cluster-NMS, arXiv 2005.03572). The block's winners
then thin out the rest of their class. Memory grows with the number of boxes, not with its square.
"""

import numpy as np
import torch
from torch import Tensor

from yolov4_edu.boxes import TINY

BLOCK = 96
BETTER = np.triu(np.ones((BLOCK, BLOCK), bool), 1)  # row i comes before column j


def _clashes(ours: np.ndarray, theirs: np.ndarray, threshold: float) -> np.ndarray:
    """Whether IoU is above `threshold`, for (5, N) and (5, M) columns of left, top, right, bottom and area: (N, M)."""
    a, b = ours[:, :, None], theirs[:, None]
    sides = np.minimum(a[2:4], b[2:4])  # (2, N, M)
    sides -= np.maximum(a[:2], b[:2])
    np.maximum(sides, 0, out=sides)
    shared = sides[0] * sides[1]
    return shared / np.maximum(a[4] + b[4] - shared, TINY) > threshold


def _settle(clashes: np.ndarray) -> np.ndarray:
    """The (N,) kept boxes, given which of N boxes would suppress which later one. By round k, box k is settled."""
    kept = ~clashes.any(0)
    while ((again := ~clashes[kept].any(0)) != kept).any():
        kept = again
    return np.asarray(kept)


def block_nms(boxes: Tensor, scores: Tensor, labels: Tensor, threshold: float = 0.45) -> Tensor:
    """The indices of the boxes to keep, best first, of (N, 4) xyxy boxes with (N,) scores and labels, on the CPU."""
    ranking = np.argsort(-scores.numpy(), kind="stable")
    order = ranking[np.argsort(labels.numpy()[ranking], kind="stable")]
    corners, classes = boxes.numpy()[order].T, labels.numpy()[order]
    table = np.vstack([corners, (corners[2] - corners[0]) * (corners[3] - corners[1])]).copy()  # (5, N)
    kept, left = np.zeros(len(order), bool), np.arange(len(order))
    while len(left):
        block, left = left[:BLOCK], left[BLOCK:]
        rivals = (classes[block, None] == classes[block]) & BETTER[: len(block), : len(block)]
        columns = table.take(block, axis=1)
        winners = block[_settle(rivals & _clashes(columns, columns, threshold))]
        kept[order[winners]] = True
        last = classes[block[-1]]  # the only class that can go on past the block
        if count := np.searchsorted(left, np.searchsorted(classes, last, side="right")):
            winning, rest = table.take(winners[classes[winners] == last], axis=1), table.take(left[:count], axis=1)
            left = np.delete(left, np.flatnonzero(_clashes(winning, rest, threshold).any(0)))
    return torch.from_numpy(ranking[kept[ranking]])
