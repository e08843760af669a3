"""Saving and loading models.

A checkpoint is one safetensors file: the weights, and as text the model's whole `Spec`. Nothing else is needed to use
it, so weights cannot be run with the wrong anchors or decoding. It may also list digests of the pictures that it was
trained on, so that `eval` can leave those out. Nothing is ever unpickled.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from yolov4_edu.darknet.official import Names, load_darknet
from yolov4_edu.data import downloads
from yolov4_edu.deploy.onnx_model import OnnxModel, is_onnx
from yolov4_edu.devices import cpu_copy
from yolov4_edu.errors import InputError, require
from yolov4_edu.files import ASSETS, PathLike, open_whole
from yolov4_edu.network import Network
from yolov4_edu.network.base import require_unfolded
from yolov4_edu.specs import from_spec, spec_from_json

FORMAT_VERSION = 1  # of a checkpoint
RUN_VERSION = 3  # of a run's state; see training/runtime/run_state.py
METADATA_KEY = "yolov4_edu"
NANO = ASSETS / "yolov4-nano-shapes.safetensors"  # the bundled model
HARMLESS = {"training", "momentum", "inplace"}  # settings of a layer that do not change what it computes in eval mode
# The format's name for each type, in the order of a file: the widest first, so that every tensor is aligned.
DTYPES = {
    torch.int64: "I64", torch.float64: "F64", torch.float32: "F32", torch.int32: "I32", torch.bfloat16: "BF16",
    torch.float16: "F16", torch.int16: "I16", torch.int8: "I8", torch.uint8: "U8", torch.bool: "BOOL",
}  # fmt: skip


def write_tensors(path: PathLike, tensors: Mapping[str, Tensor], about: Mapping[str, Any]) -> None:
    """Write tensors, and `about` as JSON with the format version, to one safetensors file.

    They go to the disk one at a time. The library's own writers need all of them on the CPU at once.
    """
    names = sorted(tensors, key=lambda name: (list(DTYPES).index(tensors[name].dtype), name))
    header: dict[str, Any] = {"__metadata__": {METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **about})}}
    start = 0
    for name in names:
        tensor = tensors[name]
        end = start + tensor.nbytes
        header[name] = {"dtype": DTYPES[tensor.dtype], "shape": tensor.shape, "data_offsets": (start, end)}
        start = end
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with open_whole(path) as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in names:
            file.write(cpu_copy(tensors[name]).flatten().view(torch.uint8).numpy().data)


def read_about(path: PathLike, newest: int = FORMAT_VERSION) -> dict[str, Any]:
    """What `write_tensors` was told about a file, which may have any format up to `newest`."""
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
        require(METADATA_KEY in metadata, f"{path} is a safetensors file, but yolov4_edu did not write it")
        about: dict[str, Any] = json.loads(metadata[METADATA_KEY])
        version = about["format_version"]
    except (safetensors.SafetensorError, json.JSONDecodeError, RecursionError, KeyError, TypeError) as error:
        raise InputError(f"{path} is cut short or damaged ({error})") from None
    require(version in range(1, newest + 1), f"{path} has format {version}, which is newer than this package: upgrade")
    return about


def read_tensors(path: PathLike, newest: int = FORMAT_VERSION) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The reverse of `write_tensors`."""
    about = read_about(path, newest)
    return {name: tensor.clone() for name, tensor in safetensors.torch.load_file(path).items()}, about


def is_checkpoint(path: PathLike) -> bool:
    """Tell the two formats apart by content: safetensors has eight bytes of length, then JSON."""
    with open(path, "rb") as file:
        start = file.read(10)
    require(start[:2] != b"PK", f"{path} is a zip or a pickled .pt file; only checkpoints and .weights files are read")
    return start[8:] == b'{"'


def locate(name: PathLike) -> Path:
    """A path; or, if there is no such file, the download or the bundled model (`nano`) of that name."""
    require(isinstance(name, str | os.PathLike), f"expected a path or a name, got a {type(name).__name__}")
    name = os.fspath(name)
    if Path(name).exists() or name not in (*downloads.NAMES, "nano"):
        return Path(name)
    require(name == "nano" or downloads.is_fetched(name), f"{name} is not here yet; run: yolov4-edu fetch {name}")
    return NANO if name == "nano" else downloads.path_of(name)


def _same_layer(ours: nn.Module, described: nn.Module) -> bool:
    """Whether two modules compute the same from the same weights, leaving aside the modules inside them."""
    same_forward = getattr(ours.forward, "__func__", None) is type(described).forward
    alike = [(nn.Mish, nn.Mish), (nn.SyncBatchNorm, nn.BatchNorm2d)]
    if not (same_forward or any(type(ours) is kind and isinstance(described, other) for kind, other in alike)):
        return False
    if isinstance(described, Network):
        return True
    settings = {name for name in vars(described) if not name.startswith("_")} - HARMLESS
    return all(getattr(ours, name, None) == getattr(described, name) for name in settings)


def require_as_described(model: Network) -> None:
    """Refuse a model whose layers are not those of its `spec`: its file would not open, or open as another network."""
    require_unfolded(model)
    with torch.device("meta"):
        described = from_spec(model.spec)
    ours, theirs = (dict(one.named_modules(remove_duplicate=False)) for one in (model, described))
    same = {name for name in ours.keys() & theirs.keys() if _same_layer(ours[name], theirs[name])}
    changed = [name for name in ours | theirs if name not in same]
    shapes, wanted = ({name: tensor.shape for name, tensor in one.state_dict().items()} for one in (model, described))
    changed += [name for name in shapes | wanted if shapes.get(name) != wanted.get(name)]
    if changed:
        raise InputError(
            f"{changed[0] or 'its forward'} is not what the model's spec describes, so a checkpoint cannot hold it. "
            "Keep such a model with torch.save(model.state_dict(), ...) and your own code, and train it without `out`"
        )


def model_metadata(model: Network) -> dict[str, Any]:
    """What a checkpoint stores beside the weights: the model's spec, and what is known of its training."""
    training = {"seen": sorted(model.seen), "anchor_iou": model.anchor_iou}
    return {"spec": asdict(model.spec)} | {name: value for name, value in training.items() if value}


def save(model: Network, path: PathLike) -> None:
    """Write `model` as a checkpoint."""
    require_as_described(model)
    write_tensors(path, model.state_dict(), model_metadata(model))


def load(weights: PathLike, cfg: PathLike | None = None, *, names: Names | None = None) -> Network:
    """A model in eval mode, on the CPU, from a checkpoint, a `.weights` or `.onnx` file, a download's name or "nano".

    The 80-class yolov4 and yolov4-tiny files are known by their size; any other darknet model needs its `cfg`.
    `names`, a list or a `.names` file, names a darknet model's classes.
    """
    weights = locate(weights)
    if is_onnx(weights):
        require(cfg is None and names is None, f"{weights} describes itself: give no cfg or names")
        return OnnxModel(weights)
    if not is_checkpoint(weights):
        return load_darknet(weights, cfg and locate(cfg), names).eval()
    require(cfg is None and names is None, f"{weights} is a checkpoint and describes itself: give no cfg or names")
    resumable = f"{weights} holds a run's state for resuming; use last.safetensors or best.safetensors"
    require("run" not in read_about(weights, newest=RUN_VERSION), resumable)
    tensors, about = read_tensors(weights)
    try:
        spec = spec_from_json(about["spec"])
        with torch.device("meta"):  # nothing is allocated until the file has shown that it holds as much
            shapes = {name: tensor.shape for name, tensor in from_spec(spec).state_dict().items()}
        require(shapes == {name: tensor.shape for name, tensor in tensors.items()}, "its tensors have other shapes")
        model = from_spec(spec)
        model.load_state_dict(tensors)
        model.seen = frozenset(about.get("seen", ()))
        model.anchor_iou = float(about["anchor_iou"]) if "anchor_iou" in about else None
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{weights} does not hold the layers that it describes: {cause}") from None
    return model.eval()
