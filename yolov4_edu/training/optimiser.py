"""Which parameters learn, and with which rate and decay."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain

import torch
from torch import Tensor, nn

from yolov4_edu.network import Network
from yolov4_edu.network.blocks import convs_in
from yolov4_edu.training.muon import Muon
from yolov4_edu.training.settings import Settings

MOMENTUM = 0.949  # yolov4.cfg's


def choose_trainable(model: Network, freeze_backbone: bool) -> int:
    """Set `requires_grad`, and return how many numbers will be trained. Other layers frozen by hand stay frozen."""
    if not any(parameter.requires_grad for parameter in model.parameters()):  # such as an earlier run's average
        model.requires_grad_(True)
    model.backbone.requires_grad_(not freeze_backbone)
    return sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)


def settled_parts(model: Network, pretrained: Collection[str]) -> list[nn.Module]:
    """What stays in eval mode with a frozen backbone: that, and each pretrained batch norm after it.

    Their input hardly changes, so their stored statistics are better than any from a batch of eight.
    """
    kinds = nn.BatchNorm2d | nn.SyncBatchNorm
    norms = {name: module for name, module in model.named_modules() if isinstance(module, kinds)}
    return [model.backbone, *(norm for name, norm in norms.items() if f"{name}.weight" in pretrained)]


def make_optimiser(
    model: Network, settings: Settings, pretrained: Collection[str], dtype: torch.dtype = torch.float32
) -> torch.optim.Optimizer:
    """Weight decay goes to the kernels only, as in darknet. Pretrained layers get a `share` of the learning rate.

    Muon takes the kernels in front of a batch norm, and computes their steps in `dtype`.
    """
    assert settings.lr is not None, "the settings must be resolved"
    normalised = {block.conv.weight for block in convs_in(model) if not isinstance(block.norm, nn.Identity)}
    kinds: dict[tuple[float | None, float | None, bool], list[Tensor]] = defaultdict(list)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            decay = settings.weight_decay if parameter.ndim > 1 else 0.0
            share = settings.pretrained_rate if name in pretrained else 1.0
            muon = settings.optimiser == "muon" and parameter in normalised
            kinds[decay, share, muon].append(parameter)
    groups = [
        {"params": parameters, "weight_decay": decay, "share": share, "muon": muon}
        for (decay, share, muon), parameters in kinds.items()
    ]
    if settings.optimiser == "muon":
        return Muon(groups, settings.lr, dtype)
    if settings.optimiser == "adamw":
        return torch.optim.AdamW(groups, settings.lr, fused=True)
    sgd = torch.optim.SGD(groups, settings.lr, momentum=MOMENTUM, fused=True)
    # Fused SGD would leave its momentum uninitialised if loss scaling skipped the first step, as it usually does.
    for tensor in chain(*kinds.values()):
        sgd.state[tensor]["momentum_buffer"] = torch.zeros_like(tensor)
    return sgd


@contextmanager
def slowed_rows(rows: Mapping[Tensor, Tensor], share: float) -> Iterator[None]:
    """Around an optimiser's step: the rows that a mask marks in its parameter make only `share` of their step.

    An optimiser has one rate for a whole tensor, but a head's last convolution may hold trained rows and new ones.
    """
    before = {parameter: parameter.detach().clone() for parameter in rows}
    yield
    with torch.no_grad():
        for parameter, trained in rows.items():
            slow = before[parameter].lerp(parameter, share)
            parameter.copy_(torch.where(trained, slow, parameter))
