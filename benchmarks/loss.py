"""The loss and its backward pass, for 16 images at 416 with 28 boxes each, against a bare square-and-sum."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from benchmarks.timing import race
from yolov4_edu.data import Targets
from yolov4_edu.network import YOLOV4, as_scaled
from yolov4_edu.training import DARKNET, SCALED, YoloLoss

IMAGES, BOXES, SIDE = 16, 28, 416


def main() -> None:
    torch.manual_seed(0)
    heads = [torch.randn(IMAGES, 255, SIDE // s.stride, SIDE // s.stride).requires_grad_() for s in YOLOV4.scales]
    count = IMAGES * BOXES
    sizes = 8 * 40 ** torch.rand(count, 1) * (0.7 + 0.6 * torch.rand(count, 2))  # from 6 pixels to the whole side
    centres = sizes / 2 + torch.rand(count, 2) * (SIDE - sizes)
    targets = Targets(torch.arange(count) // BOXES, torch.randint(80, (count,)), torch.cat([centres, sizes], 1))

    def total(loss: YoloLoss) -> Tensor:
        return loss.lambdas.total(loss(heads, targets))

    def both_ways(forward: Callable[[], Tensor]) -> Callable[[], object]:
        return lambda: torch.autograd.grad(forward(), heads)

    forwards: dict[str, Callable[[], Tensor]] = {
        "square and sum": lambda: torch.stack([head.square().sum() for head in heads]).sum(),
        "darknet recipe, with its ignore mask": partial(total, YoloLoss(YOLOV4, DARKNET)),
        "scaled recipe": partial(total, YoloLoss(as_scaled(YOLOV4), SCALED)),
    }
    race({name: both_ways(forward) for name, forward in forwards.items()})
