"""Trying trained weights on some training pictures, to find out how well they suit the data. The model is unchanged."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from yolov4_edu.data import NO_AUGMENT, Example, collate
from yolov4_edu.data.batches import Draw, TrainingSamples, network_input
from yolov4_edu.data.dataset import has_objects
from yolov4_edu.inference.evaluation import find_objects, score_found
from yolov4_edu.network import Network
from yolov4_edu.training.losses import Loss

SAMPLE = 32  # pictures
GROUPS = 8  # that `agreement` compares


class Trial(NamedTuple):
    """A model on a sample of the training pictures."""

    ap50: float
    drift: float  # how far the backbone's activations are from the statistics that its batch norms have stored
    variety: float  # how much its last feature map differs between the pictures, as a share of the stored variance


def sample_of(examples: Sequence[Example]) -> list[Example]:
    """Some examples with objects, from all through the list."""
    labelled = [example for example in examples if has_objects([example])]
    return labelled[:: max(1, len(labelled) // SAMPLE)][:SAMPLE]


def backbone_norms(model: Network) -> list[nn.BatchNorm2d]:
    """The batch norms of the model's backbone, in order."""
    return [module for module in model.backbone.modules() if isinstance(module, nn.BatchNorm2d)]


def try_out(model: Network, sample: Sequence[Example]) -> Trial:
    """Detect in the sample, and watch the backbone meanwhile."""
    moments: dict[nn.BatchNorm2d, list[Tensor]] = {}

    def record(norm: nn.BatchNorm2d, inputs: tuple[Tensor, ...]) -> None:
        (x,) = inputs
        moments.setdefault(norm, []).extend(torch.stack([x.mean((2, 3)), x.square().mean((2, 3))], 1))  # B of (2, C)

    with ExitStack() as hooks:
        for norm in backbone_norms(model):
            hooks.enter_context(norm.register_forward_pre_hook(record))
        found = find_objects(model, sample, fast=False, score=0.02)
    ap50 = score_found(found, sample, model.spec.classes).figures["AP50"]
    if not moments:
        return Trial(ap50, np.inf, 0)
    drift = np.mean([_divergence(norm, *torch.stack(each).mean(0)) for norm, each in moments.items()])
    last, each = moments.popitem()
    spread = torch.stack(each)[:, 0].var(0, correction=0) / last.get_buffer("running_var")
    return Trial(ap50, float(drift), float(spread.median()))


def _divergence(norm: nn.BatchNorm2d, mean: Tensor, square: Tensor) -> float:
    """The median channel's KL divergence from the normal distribution that `norm` expects."""
    assert norm.running_mean is not None and norm.running_var is not None
    expected = norm.running_var + norm.eps
    ratio = ((square - mean.square()).clamp(min=0) + norm.eps) / expected
    return float((((mean - norm.running_mean).square() / expected + ratio - 1 - ratio.log()) / 2).median())


@torch.enable_grad()
def agreement(model: Network, sample: Sequence[Example], loss: Loss) -> float:
    """Whether groups of pictures ask for the same change: the mean cosine between their gradients.

    It is that of the backbone's median kernel. The class loss is left out, since a new class always has much to learn.
    Near 0, the gradients are noise, and following them can only do harm.
    """
    model = copy.deepcopy(model).eval().requires_grad_(True)
    kernels = [parameter for parameter in model.backbone.parameters() if parameter.ndim == 4]
    pictures = TrainingSamples(sample, NO_AUGMENT, model.spec.resize)
    sums, groups = [torch.zeros_like(kernel).flatten() for kernel in kernels], 0
    for first in range(min(GROUPS, len(sample))):
        model.zero_grad()
        for index in range(first, len(sample), GROUPS):  # one at a time, which fits wherever training does
            images, targets = collate([pictures[Draw(0, index, model.spec.size)]])
            terms = loss(model(network_input(images, kernels[0].device)), targets)
            (terms.iou + terms.obj).backward()
        gradients = [torch.zeros_like(kernel) if kernel.grad is None else kernel.grad for kernel in kernels]
        groups += any(gradient.any() for gradient in gradients)  # a group may have no label that fits an anchor
        sums = [total + F.normalize(gradient.flatten(), dim=0) for total, gradient in zip(sums, gradients, strict=True)]
    if groups < 2:
        return 0.0
    # The squared length of a sum of n unit vectors is n, plus the cosine of each of their n·(n − 1) pairs.
    return float(np.median([(total.square().sum().item() - groups) / (groups * (groups - 1)) for total in sums]))
