"""Putting a file's weights into a model that may be for other classes."""

import copy
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from yolov4_edu.classes import numbered_classes
from yolov4_edu.darknet import load_weights
from yolov4_edu.darknet.official import Names, cfg_anchor_iou, class_names
from yolov4_edu.darknet.weights import stored_classes, stored_tensors
from yolov4_edu.data.names import match_classes
from yolov4_edu.files import PathLike
from yolov4_edu.network import Conv, Network
from yolov4_edu.successors.decoding import PointDecoding
from yolov4_edu.successors.head import Predictor
from yolov4_edu.training.fresh import fresh_network

BOX_AND_OBJECTNESS = [0, 1, 2, 3, 4]


@torch.no_grad()
def copy_rows(ours: Conv, theirs: Conv, labels: Sequence[int], their_classes: int) -> None:
    """Copy a head's last convolution: each anchor's box and objectness rows, and class `labels[k]` to our class k."""
    target = BOX_AND_OBJECTNESS + [5 + k for k, label in enumerate(labels) if label >= 0]
    source = BOX_AND_OBJECTNESS + [5 + label for label in labels if label >= 0]
    for kept, trained in zip(stored_tensors(ours), stored_tensors(theirs), strict=True):
        rows = trained.unflatten(0, (-1, 5 + their_classes))[:, source]  # (A, rows, ...)
        kept.unflatten(0, (-1, 5 + len(labels)))[:, target] = rows


def _heads_line(labels: Sequence[int], classes: Sequence[str], kept: str = "boxes and objectness") -> str:
    new = [name for name, label in zip(classes, labels, strict=True) if label < 0]
    line = f"The heads keep their {kept}, and {len(labels) - len(new)} of {len(labels)} classes by name"
    return f"{line}; new: {', '.join(new[:5])}{', ...' * (len(new) > 5)}" if new else line


def from_checkpoint(model: Network, source: Network, file: str) -> str:
    """Fill `model` from `source`, which is used up. Returns what to tell the user."""
    labels = match_classes(model.spec.classes, source.spec.classes)
    for ours, theirs in zip(model.predictors(), source.predictors(), strict=True):
        copy_rows(ours, theirs, labels, len(source.spec.classes))
        theirs.conv, theirs.norm = ours.conv, ours.norm
    model.load_state_dict(source.state_dict(), strict=False)  # an attention block that was added stays fresh
    model.seen = source.seen
    model.anchor_iou = source.anchor_iou
    return f"{file} filled every layer\n{_heads_line(labels, model.spec.classes)}"


@torch.no_grad()
def into_successor(model: Network, source: Network) -> str:
    """Fill an anchor-free `model` with all that `source` has in common with it. Returns what to say of the heads."""
    ours, theirs = model.spec.decoding, source.spec.decoding
    assert isinstance(ours, PointDecoding)
    alike = isinstance(theirs, PointDecoding) and theirs.channels(0) == ours.channels(0)
    labels = match_classes(model.spec.classes, source.spec.classes)
    trained = dict(source.named_modules())
    for name, block in model.named_modules():
        # A single head can start either of a one-to-one model's two, and takes over from its one-to-many head.
        names = name, re.sub(r"\.(one|many)\.", ".", name), name.replace(".", ".many.", 1)
        other = next((trained[key] for key in names if key in trained), None)
        if not isinstance(block, Conv) or other is None or (name.startswith("head") and not alike):
            continue
        if isinstance(block, Predictor) and block.classes:
            kept = [k for k, label in enumerate(labels) if label >= 0]
            for tensor, learnt in zip(block.parameters(), other.parameters(), strict=True):
                tensor[kept] = learnt[[labels[k] for k in kept]]
        else:
            block.load_state_dict(other.state_dict())
    model.seen = source.seen
    return _heads_line(labels, model.spec.classes, "boxes") if alike else f"The {ours.kind} heads start afresh"


@torch.no_grad()
def from_darknet(model: Network, path: PathLike, names: Names | None) -> str:
    """Fill `model` from a whole or partial `.weights` file, and return what to tell the user.

    `names` name the file's classes. 80 classes are COCO's by default.
    """
    count = stored_classes(model, path)
    same_shape = count == len(model.spec.classes)
    source = copy.deepcopy(model) if same_shape else fresh_network(replace(model.spec, classes=numbered_classes(count)))
    loaded = load_weights(source, path, partial=True)
    filled = model.convolutions()[: loaded.filled]
    has_heads = any(predictor in filled for predictor in model.predictors())
    classes = class_names(names, count, path) if has_heads else None
    labels = match_classes(model.spec.classes, classes or ())
    for ours, theirs in zip(filled, source.convolutions(), strict=False):
        if ours in model.predictors():
            copy_rows(ours, theirs, labels, count)
        else:
            ours.load_state_dict(theirs.state_dict())
    if not has_heads:
        return str(loaded)
    model.anchor_iou = cfg_anchor_iou(model.spec)
    lines = [str(loaded), _heads_line(labels, model.spec.classes)]
    if classes is None:
        lines.append(f"{Path(path).name} does not name its {count} classes; to keep them, give them with --names")
    elif names is None:
        lines.append(f"Its {count} classes are taken to be COCO's; if they are not, give them with --names")
    return "\n".join(lines)
