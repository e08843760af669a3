"""Which of a model's layers have been trained. Their values tell, so it does not matter how the model was made."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from yolov4_edu.network import Conv, Network
from yolov4_edu.successors.head import Predictor


def is_trained(block: Conv) -> bool:
    """A fresh batch norm has β = 0 in every channel, and the first update moves it."""
    return isinstance(block.norm, nn.BatchNorm2d | nn.SyncBatchNorm) and bool(block.norm.bias.any())


def trained_rows(predictor: Conv, classes: int) -> Tensor:
    """Which output channels of a head's last convolution have learnt, as a mask. The others still have the prior."""
    bias = predictor.conv.bias
    if bias is None:
        return torch.full((predictor.conv.out_channels,), is_trained(predictor), device="cpu")
    if isinstance(predictor, Predictor):
        moved = bias.detach().cpu() != torch.tensor(predictor.prior, device="cpu")
        return moved if predictor.classes else moved.any().expand_as(moved)
    slots = bias.detach().cpu().view(-1, 5 + classes)  # (A, 5+K)
    knows_boxes = slots[:, :4].any().expand(5)  # `set_prior` leaves these at 0
    knows_class = (slots[:, 5:] != -math.log(classes)).any(0)  # (K,)
    return (torch.cat([knows_boxes, knows_class]) & knows_boxes[0]).repeat(len(slots))


def has_trained_heads(model: Network) -> bool:
    """Whether any of its heads has learnt where objects are."""
    return any(trained_rows(predictor, len(model.spec.classes)).any() for predictor in model.predictors())


class Pretrained(NamedTuple):
    """What holds knowledge from earlier training, by the parameters' names."""

    whole: frozenset[str]
    rows: dict[str, list[int]]  # of the parameters that also have rows for new classes

    def masks(self, model: Network) -> dict[Tensor, Tensor]:
        """Each parameter that `rows` names, with a mask of its shape that is true in those rows."""
        masks: dict[Tensor, Tensor] = {}
        for name, rows in self.rows.items():
            parameter = model.get_parameter(name)
            masks[parameter] = torch.zeros_like(parameter, dtype=torch.bool)
            masks[parameter][rows] = True
        return masks


def find_pretrained(model: Network) -> Pretrained:
    """The parameters of `model` that have been trained, and the trained rows of those that have been so in part."""
    predictors = model.predictors()
    whole: set[str] = set()
    rows: dict[str, list[int]] = {}
    for prefix, block in model.named_modules():
        if not isinstance(block, Conv):
            continue
        names = [name for name, _ in block.named_parameters(prefix)]
        trained = trained_rows(block, len(model.spec.classes)).tolist() if block in predictors else [is_trained(block)]
        if all(trained):
            whole.update(names)
        elif any(trained):
            rows |= {name: [row for row, learnt in enumerate(trained) if learnt] for name in names}
    return Pretrained(frozenset(whole), rows)
