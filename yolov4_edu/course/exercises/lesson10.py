"""Lesson 10's exercises."""

import numpy as np
import torch
from torch import Tensor

from yolov4_edu.boxes import iou
from yolov4_edu.course.checker import Exercise
from yolov4_edu.data import Objects
from yolov4_edu.inference import Detections, coco_scores, nms


def lone_ap(box: Tensor, truth: Tensor) -> float:
    thresholds = torch.linspace(0.5, 0.95, 10)
    return float((iou(box, truth) >= thresholds).float().mean())  # at each threshold the AP is 1 or 0


def nms_by_class(boxes: Tensor, scores: Tensor, labels: Tensor, threshold: float) -> Tensor:
    span = boxes.max() - boxes.min() + 1  # wider than all the boxes together
    kept, _ = nms(boxes + span * labels[:, None], scores, threshold=threshold)
    return kept


def fast_nms(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    overlapping = iou(boxes[:, None], boxes) > threshold  # (N, N)
    beaten = scores[:, None] < scores  # (N, N): the row's box by the column's
    return ~(overlapping & beaten).any(1)


def lowest_score(scores: np.ndarray, hits: np.ndarray, precision: float) -> float | None:
    order = np.argsort(-scores)
    so_far = np.cumsum(hits[order]) / np.arange(1, len(hits) + 1)
    good = scores[order][so_far >= precision]
    return float(good[-1]) if len(good) else None


def _ap_of_the_package(box: Tensor, truth: Tensor) -> float:
    found = Detections(box[None].numpy(), np.ones(1), np.zeros(1, int), ("thing",))
    return coco_scores([found], [Objects.of(truth.numpy(), [0])], 1).summary()["AP"]


def _fast_pair_by_pair(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    """A box must survive the package's NMS against each other box alone."""
    pairs = [[[mine, other] for other in range(len(boxes)) if other != mine] for mine in range(len(boxes))]
    return torch.tensor([all(0 in nms(boxes[p], scores[p], None, threshold)[0] for p in row) for row in pairs])


def _greedy_mask(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    return torch.isin(torch.arange(len(boxes)), nms(boxes, scores, None, threshold)[0])


def _lowest_by_trying_all(scores: np.ndarray, hits: np.ndarray, precision: float) -> float | None:
    return min((float(score) for score in scores if hits[scores >= score].mean() >= precision), default=None)


def _lowest_before_the_first_dip(scores: np.ndarray, hits: np.ndarray, precision: float) -> float | None:
    dips = [score for score in scores if hits[scores >= score].mean() < precision]
    return min(scores[scores > max(dips, default=-1)].tolist(), default=None)


def _shifted() -> list[tuple[Tensor, Tensor]]:
    truth = torch.tensor([30.0, 70, 80, 130])
    return [(truth + shift, truth) for shift in (0, 3, 6, 0.9, 20)]


def _labelled() -> list[tuple[Tensor, Tensor, Tensor, float]]:
    pile = torch.tensor([(0.0, 0, 10, 10), (1, 0, 11, 10), (0, 1, 10, 11)])
    scores, labels = torch.tensor([0.7, 0.9, 0.8]), torch.tensor([0, 0, 1])
    both_sides = torch.tensor([(0.0, 0, 10, 10), (1, 0, 10, 10), (-10, -10, 0, 0)])
    return [(boxes, scores, labels, 0.45) for boxes in (pile, both_sides, 5000 * pile)]


def _chains() -> list[tuple[Tensor, Tensor, float]]:
    chain = torch.tensor([(0.0, 0, 10, 10), (3, 0, 13, 10), (6, 0, 16, 10), (40, 0, 50, 10)])
    falling, mixed = torch.tensor([0.9, 0.8, 0.7, 0.6]), torch.tensor([0.5, 0.9, 0.7, 0.6])
    return [(chain[:2], falling[:2], 0.45), (chain, falling, 0.45), (chain, mixed, 0.45), (chain, mixed, 0.6)]


def _rankings() -> list[tuple[np.ndarray, np.ndarray, float]]:
    scores, hits = np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.4]), np.array([1, 0, 1, 1, 0, 0], bool)
    shuffled = [5, 3, 0, 4, 2, 1]
    return [(scores, hits, 0.9), (scores, hits, 0.7), (scores[shuffled], hits[shuffled], 0.55), (scores, ~hits, 0.8)]


EXERCISES = {
    "10.1": Exercise(
        solution=lone_ap,
        reference=_ap_of_the_package,
        cases=_shifted,
        hints=(
            "With one box and one object, the AP at a single IoU threshold can have only two values.",
            "COCO's thresholds are 0.5, 0.55, … 0.95. How many are there?",
        ),
        mistakes={
            "That is the IoU itself. AP only asks which thresholds it passes.": iou,
            "That is AP50. COCO's AP is the mean over ten thresholds.": lambda a, b: float(iou(a, b) >= 0.5),
            "The last threshold, 0.95, is missing: `arange` stops before its end.": lambda a, b: (
                (iou(a, b) >= torch.arange(50, 95, 5) / 100).float().mean()
            ),
        },
    ),
    "10.2": Exercise(
        solution=nms_by_class,
        reference=lambda boxes, scores, labels, threshold: nms(boxes, scores, labels, threshold)[0],
        cases=_labelled,
        hints=(
            "IoU does not change when both boxes move by the same amount. Move each class by a different one.",
            "The step from one class to the next must exceed the distance from the least coordinate to the greatest.",
        ),
        mistakes={
            "Boxes of different classes still suppress each other.": lambda b, s, labels, t: nms(b, s, None, t)[0],
            "A fixed step is too small for a large picture. Take it from the boxes.": lambda b, s, labels, t: nms(
                b + 4096 * labels[:, None], s, None, t
            )[0],
            "Boxes are not clipped yet, so coordinates can be negative. The greatest alone is too small a step.": (
                lambda b, s, labels, t: nms(b + (b.max() + 1) * labels[:, None], s, None, t)[0]
            ),
        },
    ),
    "10.3": Exercise(
        solution=fast_nms,
        reference=_fast_pair_by_pair,
        cases=_chains,
        hints=(
            "Make two (N, N) tables: who overlaps whom, and who has a lower score than whom.",
            "A box goes if both hold anywhere in its row.",
        ),
        mistakes={
            "This is greedy NMS. In the fast kind, a box that was removed still removes others.": _greedy_mask,
            "The boxes do not arrive sorted. Compare their scores, not their places.": lambda b, s, t: fast_nms(
                b, -torch.arange(len(s)), t
            ),
            "Every box overlaps itself. Only a strictly better box may remove it.": lambda b, s, t: (
                ~((iou(b[:, None], b) > t) & (s[:, None] <= s)).any(1)
            ),
        },
    ),
    "10.4": Exercise(
        solution=lowest_score,
        reference=_lowest_by_trying_all,
        cases=_rankings,
        hints=(
            "Sort by falling score, and find the precision after each detection with `cumsum`.",
            "Precision is a saw-tooth. You want the last place where it is high enough.",
        ),
        mistakes={
            "You stopped at the first dip, but precision can climb back.": _lowest_before_the_first_dip,
            "The detections do not arrive sorted.": lambda scores, hits, precision: (
                scores[np.cumsum(hits) / np.arange(1, len(hits) + 1) >= precision].tolist() or [None]
            )[-1],
        },
    ),
}
