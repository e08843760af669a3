"""The model that a run starts from: fresh weights with anchors fitted to the data, or someone's trained weights."""

import copy
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from yolov4_edu import checkpoint
from yolov4_edu.darknet import read_cfg
from yolov4_edu.darknet.network import cfg_spec
from yolov4_edu.darknet.official import Names
from yolov4_edu.data import Dataset
from yolov4_edu.data.dataset import require_dataset
from yolov4_edu.data.downloads import cfg_beside
from yolov4_edu.deploy.onnx_model import is_onnx
from yolov4_edu.errors import require
from yolov4_edu.files import PathLike
from yolov4_edu.network import Network, Spec, as_scaled, with_anchors
from yolov4_edu.network.base import ONNX_ONLY_RUNS
from yolov4_edu.network.decoding import DecodingKind
from yolov4_edu.network.models import named_spec
from yolov4_edu.sizes import Resize, SizeLike
from yolov4_edu.successors.network import as_successor
from yolov4_edu.successors.recipes import SUCCESSORS
from yolov4_edu.training import transfer
from yolov4_edu.training.anchors import box_sizes, kmeans_anchors, mean_best_iou
from yolov4_edu.training.coverage import coverage
from yolov4_edu.training.fresh import fresh_network
from yolov4_edu.training.pretrained import has_trained_heads
from yolov4_edu.training.recipes import RECIPES

MAX_UNMATCHED = 0.25  # of the labels. With more, fresh heads get anchors of their own; see docs/results.md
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


def _with_fitted_anchors(spec: Spec, data: Dataset, seed: int, say: Say) -> Spec:
    """`spec` with k-means anchors."""
    sizes = box_sizes(data["train"], spec.size, spec.resize)
    count = sum(len(scale.mask) for scale in spec.decoding.scales)
    anchors = kmeans_anchors(sizes.repeat(count if len(sizes) < count else 1, 1), count, seed).round().clamp(min=1)
    say(f"k-means anchors cover the training boxes with a mean shape IoU of {mean_best_iou(sizes, anchors):.2f}")
    return replace(spec, decoding=with_anchors(spec.decoding, anchors.tolist()))


def _needs_new_anchors(spec: Spec, data: Dataset, trained_heads: bool, say: Say) -> bool:
    """Whether too many labels fit none of the anchors. Trained heads are worth keeping unless it is most of them."""
    labels, _, unmatched = coverage(data["train"], spec, RECIPES[spec.decoding.kind])
    too_many = unmatched > (0.5 if trained_heads else MAX_UNMATCHED) * labels
    if too_many:
        remedy = "it gets new anchors" + ", and each head's last convolution starts afresh" * trained_heads
        say(f"{unmatched} of the {labels} training labels fit none of the model's anchors, so {remedy}")
    return too_many


def _fill_successor(model: Network, plain: Spec, weights: Path, source: Network | None, names: Names | None) -> str:
    """Load `weights` into an anchor-free model. A darknet file goes by way of the YOLOv4 that `plain` describes."""
    filled = f"{weights.name} filled the backbone and the neck"
    if source is None:
        source = fresh_network(plain)
        source.load_state_dict(model.state_dict(), strict=False)  # what a partial file leaves out stays as it is
        filled = transfer.from_darknet(source, weights, names).partition("\n")[0]
    return f"{filled}\n{transfer.into_successor(model, source)}"


def starting_model(
    data: Dataset,
    model: PathLike | None = None,
    weights: PathLike | None = None,
    *,
    names: Names | None = None,
    size: SizeLike | None = None,
    resize: Resize | None = None,
    recipe: str | None = None,
    seed: int = 0,
    initialise: Callable[[Network], None] | None = None,
    say: Say = print,
    **architecture: Any,
) -> Network:
    """A model for `data`'s classes. `model` is a name or a cfg; a checkpoint in `weights` needs neither.

    Trained weights keep their anchors and their recipe, and the heads keep the classes that have the same names. A
    `recipe` of `successors/` puts its own heads on their backbone and neck.
    `names` are those of a darknet file. `initialise` may redraw the fresh weights before any are loaded. Other
    keywords change a named model's `Architecture`.
    """
    require_dataset(data, "train")
    require(model is None or isinstance(model, str | os.PathLike), "`model` is a name or a cfg; Trainer takes a model")
    known = [*RECIPES, *SUCCESSORS]
    require(recipe is None or recipe in known, f"unknown recipe {recipe!r}; choose from {', '.join(known)}")
    require(names is None or weights is not None, "--names names the classes of --weights, which is missing")
    weights = None if weights is None else checkpoint.locate(weights)
    require(weights is None or not is_onnx(weights), ONNX_ONLY_RUNS)
    source = checkpoint.load(weights, names=names) if weights and checkpoint.is_checkpoint(weights) else None
    model = cfg_beside(model or weights or "") or model  # a download that is two files brings its own cfg
    require(model is not None or source is not None, "say which model to train, such as --model yolov4-tiny")
    spec = source.spec if source else model_spec(model or "")
    if source and model is not None:
        require_same_layers(spec, model, weights)
    from_cfg = spec.architecture.family == "cfg"
    require(not (from_cfg and architecture), f"a cfg's layers come from its text, not from {', '.join(architecture)}")
    spec = replace(spec, classes=data.classes, size=spec.input_size(size), resize=resize or spec.resize)
    spec = replace(spec, architecture=replace(spec.architecture, **architecture))
    wanted = recipe or spec.decoding.kind
    # A YOLOv4's weights do not depend on its anchors or its decoding, so those can be chosen later.
    network = fresh_network(as_successor(spec, wanted) if wanted in SUCCESSORS else spec, seed)
    if initialise:
        initialise(network)
    if wanted in SUCCESSORS:
        if weights:
            say(_fill_successor(network, spec, weights, source, names))
        return network
    if weights is None and not from_cfg:
        spec = _with_fitted_anchors(spec, data, seed, say)
        scaled = (recipe or SCRATCH_RECIPE) == "scaled"
        network.spec = replace(spec, decoding=as_scaled(spec.decoding)) if scaled else spec
        return network

    kind = spec.decoding.kind
    require(recipe in (None, kind), f"{weights or model} goes with the {kind} recipe, not the {recipe} one")
    fresh_heads = copy.deepcopy([predictor.state_dict() for predictor in network.predictors()])
    if weights and source:
        say(transfer.from_checkpoint(network, source, weights.name))
    elif weights:
        say(transfer.from_darknet(network, weights, names))
    if _needs_new_anchors(spec, data, has_trained_heads(network), say):
        network.spec = _with_fitted_anchors(spec, data, seed, say)
        network.anchor_iou = None
        for predictor, fresh in zip(network.predictors(), fresh_heads, strict=True):
            predictor.load_state_dict(fresh)
    return network
