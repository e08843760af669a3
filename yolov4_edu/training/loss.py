"""The loss: λ_coord·coord + λ_iou·iou + λ_obj·obj + λ_cls·cls.

Each term is summed over slots and divided by the number of images, and by nothing else, as in darknet. The objectness
and class gradients then equal darknet's. The box gradient cannot: darknet writes its own by hand, and it is not the
gradient of CIoU. So its weight of 0.07 does not carry over to autograd.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from yolov4_edu import boxes
from yolov4_edu.data import Targets
from yolov4_edu.network import Decoding, Scale, decode_boxes, slot_logits
from yolov4_edu.sizes import Size
from yolov4_edu.training.assignment import Assignment, assign, ignored_slots
from yolov4_edu.training.picking import pick
from yolov4_edu.training.recipes import Recipe

Overlap = Callable[[Tensor, Tensor], Tensor]
Assigner = Callable[[Targets, Decoding, Size, Recipe], list[Assignment]]
OVERLAPS: dict[str, Overlap] = {"iou": boxes.iou, "giou": boxes.giou, "diou": boxes.diou, "ciou": boxes.ciou}


class Terms(NamedTuple):
    """The four terms before their λs, each a scalar."""

    coord: Tensor  # YOLOv3's squared error on the box
    iou: Tensor  # 1 − CIoU
    obj: Tensor  # is there an object in this slot?
    cls: Tensor  # which class is it?


@dataclass(frozen=True)
class Lambdas:
    """The weight of each term."""

    coord: float = 0.0  # in YOLOv4, CIoU replaces the squared error
    iou: float = 2.0  # chosen by measurement; see docs/results.md
    obj: float = 1.0
    cls: float = 1.0

    def total(self, terms: Terms) -> Tensor:
        """The one place where the λs apply."""
        return self.coord * terms.coord + self.iou * terms.iou + self.obj * terms.obj + self.cls * terms.cls


def bce(logits: Tensor, target: Tensor, gamma: float = 0.0) -> Tensor:
    """Binary cross-entropy of each value; its gradient is σ(logit) − target.

    With `gamma` above 0 it is the focal loss (arXiv 1708.02002), which turns down what is already nearly right.
    """
    loss = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
    return loss * (logits.sigmoid() - target).abs().clamp(min=1e-6) ** gamma if gamma else loss


def smooth_labels(target: Tensor, epsilon: float) -> Tensor:
    """Darknet's label smoothing. Each class is its own yes-or-no question, so ε is halved, not divided by K."""
    return target * (1 - epsilon) + epsilon / 2


def squared_error(predicted: Tensor, truth: Tensor, stride: int, size: Size) -> Tensor:
    """YOLOv3's box loss for (M, 4) cxcywh boxes in pixels: centres in cells, sizes as logarithms. Returns (M,)."""
    centre = (predicted[:, :2] - truth[:, :2]) / stride
    log_size = predicted[:, 2:].clamp(min=1e-6).log() - truth[:, 2:].clamp(min=1e-6).log()
    weight = 2 - truth[:, 2] * truth[:, 3] / (size.width * size.height)  # 2 − wh: a small box counts up to double
    return weight * (centre.square() + log_size.square()).sum(1) / 2


@dataclass(frozen=True)
class YoloLoss:
    """`loss(heads, targets)` gives the four `Terms`, and `loss.lambdas.total(terms)` the number to minimise."""

    decoding: Decoding
    recipe: Recipe
    lambdas: Lambdas = field(default_factory=Lambdas)
    overlap: Overlap = boxes.ciou  # the `iou` term is 1 − this, on xyxy boxes
    focal_gamma: float = 0.0  # for objectness and classes; YOLOv4 uses none
    smoothing: float = 0.0  # ε for the class targets; yolov4.cfg uses none
    assigner: Assigner = assign

    def __call__(self, heads: Sequence[Tensor], targets: Targets) -> Terms:
        images, _, rows, columns = heads[0].shape
        scales = self.decoding.scales
        size = Size(columns * scales[0].stride, rows * scales[0].stride)
        with torch.autocast(heads[0].device.type, enabled=False):  # sums over thousands of slots need float32
            assignments = self.assigner(targets, self.decoding, size, self.recipe)
            per_head = [self.head_terms(*one, targets, size) for one in zip(heads, scales, assignments, strict=True)]
        return Terms(*(torch.stack(term).sum() / images for term in zip(*per_head, strict=True)))

    def head_terms(self, head: Tensor, scale: Scale, pairs: Assignment, targets: Targets, size: Size) -> Terms:
        """One head's terms, summed over the batch."""
        logits = slot_logits(head, scale, self.decoding)  # (B, A, h, w, 5+K)
        positive = pairs.mask(logits.shape[:4])  # (B, A, h, w), with P slots set
        slot = positive.flatten().cumsum(0).view_as(positive)[pairs.image, pairs.anchor, pairs.row, pairs.column] - 1
        presence, chosen = pick(logits, positive)  # logits[..., 4] and logits[positive]; pair m's row is slot[m]

        cell = torch.stack([pairs.column, pairs.row], -1)
        anchor = self.decoding.anchor_sizes(scale, head.device)[pairs.anchor]
        predicted = decode_boxes(chosen[:, :4].index_select(0, slot), cell, anchor, scale, self.decoding.kind)  # (M, 4)
        truth = targets.boxes[pairs.target]
        whole = truth.new_tensor(size * 2)  # darknet compares boxes as fractions of the image
        overlap = self.overlap(boxes.cxcywh_to_xyxy(predicted / whole), boxes.cxcywh_to_xyxy(truth / whole))  # (M,)

        claims, row = chosen[:, 5:], slot  # (P, K): two classes in one slot give two ones
        if self.recipe.classes == "each":  # (M, K): the slot is asked once for each, and learns to be unsure
            claims, row = claims.index_select(0, slot), torch.arange(len(slot), device=head.device)
        classes = torch.zeros_like(claims)
        classes[row, targets.labels[pairs.target]] = 1
        quality = overlap.detach() if self.recipe.objectness == "ciou" else torch.ones_like(overlap)
        objectness = torch.zeros_like(presence)
        objectness[positive] = quality.new_zeros(len(chosen)).scatter_reduce(0, slot, quality, "amax")  # at least 0
        counted = self.counted_slots(logits, positive, targets, scale)
        return Terms(
            coord=squared_error(predicted, truth, scale.stride, size).sum(),
            iou=(1 - overlap).sum(),
            obj=(bce(presence, objectness, self.focal_gamma) * counted).sum(),
            cls=bce(claims, smooth_labels(classes, self.smoothing), self.focal_gamma).sum(),
        )

    def counted_slots(self, logits: Tensor, positive: Tensor, targets: Targets, scale: Scale) -> Tensor:
        """The (B, A, h, w) slots whose objectness is trained: all but the ignored ones."""
        if self.recipe.ignore_iou is None:
            return torch.ones_like(positive)
        return positive | ~ignored_slots(logits, targets, scale, self.decoding, self.recipe.ignore_iou)
