"""The model that a run starts from: fresh weights with anchors fitted to the data, or someone's trained weights."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from yolov4_edu import checkpoint
from yolov4_edu.darknet import load_weights, read_cfg
from yolov4_edu.darknet.network import cfg_spec
from yolov4_edu.data import COCO_CLASSES, Dataset
from yolov4_edu.data.names import match_classes
from yolov4_edu.errors import require
from yolov4_edu.files import PathLike
from yolov4_edu.network import Network, Spec, as_scaled, with_anchors
from yolov4_edu.network.decoding import DecodingKind
from yolov4_edu.network.models import named_spec
from yolov4_edu.sizes import Resize, SizeLike
from yolov4_edu.training.anchors import box_sizes, kmeans_anchors, mean_best_iou

SCRATCH_RECIPE: DecodingKind = "scaled"  # it measures better; see docs/results.md
Say = Callable[[str], None]


def model_spec(model: PathLike) -> Spec:
    """The spec of a named model, or of a path that ends in `.cfg`."""
    return cfg_spec(read_cfg(model), str(model)) if Path(model).suffix.lower() == ".cfg" else named_spec(str(model))


def require_same_layers(spec: Spec, model: PathLike, holder: object) -> None:
    """Refuse a `model` name or cfg that contradicts the stored `spec`."""
    theirs, asked = spec.architecture, model_spec(model).architecture
    same = all(getattr(theirs, key) == getattr(asked, key) for key in ("family", "width", "depth", "cfg"))
    require(same, f"{holder} does not hold a {model}; leave out --model to train it as it is")


def _with_fitted_anchors(spec: Spec, data: Dataset, seed: int) -> tuple[Spec, float]:
    """`spec` with k-means anchors, and their mean shape IoU with the training boxes."""
    sizes = box_sizes(data["train"], spec.size, spec.resize)
    count = sum(len(scale.mask) for scale in spec.decoding.scales)
    require(len(sizes) > 0, f"the train split of {data.name} has no objects to learn")
    anchors = kmeans_anchors(sizes.repeat(count if len(sizes) < count else 1, 1), count, seed).round().clamp(min=1)
    return replace(spec, decoding=with_anchors(spec.decoding, anchors.tolist())), mean_best_iou(sizes, anchors)


def _same_classes(theirs: tuple[str, ...], ours: tuple[str, ...]) -> bool:
    return match_classes(theirs, ours) == list(range(len(ours)))


def _copy_checkpoint(model: Network, source: Network, name: str, say: Say) -> None:
    """Copy every layer that `source` has, except the last convolutions if they were trained for other classes."""
    same = _same_classes(source.spec.classes, model.spec.classes)
    for ours, theirs in zip(model.predictors(), source.predictors(), strict=True):
        if not same:
            theirs.conv, theirs.norm = ours.conv, ours.norm
    model.load_state_dict(source.state_dict(), strict=False)  # an attention block that was added stays fresh
    fresh = f" but each head's last convolution, which was for {len(source.spec.classes)} other classes"
    say(f"{name} filled every layer{'' if same else fresh}")


def starting_model(
    data: Dataset,
    model: PathLike | None = None,
    weights: PathLike | None = None,
    *,
    size: SizeLike | None = None,
    resize: Resize | None = None,
    recipe: DecodingKind | None = None,
    seed: int = 0,
    initialise: Callable[[Network], None] | None = None,
    say: Say = print,
    **architecture: Any,
) -> Network:
    """A model for `data`'s classes. `model` is a name or a cfg; a checkpoint in `weights` needs neither.

    Trained weights keep their anchors and their recipe. `initialise` may redraw the fresh weights before any are
    loaded. Other keywords change a named model's `Architecture`.
    """
    source = checkpoint.load(weights) if weights is not None and checkpoint.is_checkpoint(weights) else None
    require(model is not None or source is not None, "say which model to train, such as --model yolov4-tiny")
    spec = source.spec if source else model_spec(model or "")
    if source and model is not None:
        require_same_layers(spec, model, weights)
    from_cfg = spec.architecture.family == "cfg"
    require(not (from_cfg and architecture), f"a cfg's layers come from its text, not from {', '.join(architecture)}")
    spec = replace(spec, classes=data.classes, size=spec.input_size(size), resize=resize or spec.resize)
    spec = replace(spec, architecture=replace(spec.architecture, **architecture))
    cover = None
    if weights is not None or from_cfg:
        kind = spec.decoding.kind
        require(recipe in (None, kind), f"{weights or model} goes with the {kind} recipe, not the {recipe} one")
    else:
        require(recipe in (None, "darknet", "scaled"), f"unknown recipe {recipe!r}; choose darknet or scaled")
        spec, cover = _with_fitted_anchors(spec, data, seed)
        if (recipe or SCRATCH_RECIPE) == "scaled":
            spec = replace(spec, decoding=as_scaled(spec.decoding))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = checkpoint.from_spec(spec)
    if initialise:
        initialise(network)
    if cover is not None:
        say(f"k-means anchors cover the training boxes with a mean shape IoU of {cover:.2f}")
    fresh = {name: parameter.clone() for name, parameter in network.named_parameters()}
    if source:
        _copy_checkpoint(network, source, Path(weights or "").name, say)
    elif weights is not None:
        # A .weights file has no names. With 80 classes they are COCO's; otherwise they are taken to be the data's.
        keep = len(data.classes) != len(COCO_CLASSES) or _same_classes(COCO_CLASSES, data.classes)
        say(str(load_weights(network, weights, partial=True, keep_classes=keep)))
    network.pretrained = frozenset(name for name, now in network.named_parameters() if not now.equal(fresh[name]))
    return network
