"""Saving and loading models.

A checkpoint is one safetensors file: the weights, and as text the model's whole `Spec`. Nothing else is needed to use
it, so weights cannot be run with the wrong anchors or decoding. Nothing is ever unpickled.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import safetensors.torch
from torch import Tensor

from yolov4_edu.darknet.network import CfgNetwork
from yolov4_edu.darknet.official import Names, load_darknet
from yolov4_edu.errors import InputError, require
from yolov4_edu.files import ASSETS, PathLike, write_whole
from yolov4_edu.network import Architecture, Decoding, Network, Scale, Spec, models
from yolov4_edu.sizes import Size

FORMAT_VERSION = 1
METADATA_KEY = "yolov4_edu"
NANO = ASSETS / "yolov4-nano-shapes.safetensors"  # the bundled model


def write_tensors(path: PathLike, tensors: Mapping[str, Tensor], about: Mapping[str, Any]) -> None:
    """Write tensors, and `about` as JSON with the format version, to one safetensors file."""
    metadata = {METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **about})}
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_whole(path, safetensors.torch.save(on_cpu, metadata))


def read_tensors(path: PathLike) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The reverse of `write_tensors`."""
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            require(METADATA_KEY in metadata, f"{path} is a safetensors file, but yolov4_edu did not write it")
            tensors = {name: file.get_tensor(name).clone() for name in list(file.keys())}
        about = json.loads(metadata[METADATA_KEY])
    except (safetensors.SafetensorError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is cut short or damaged ({error})") from None
    version = about.get("format_version")
    require(
        version == FORMAT_VERSION, f"{path} has format {version}, and this yolov4_edu reads {FORMAT_VERSION}: upgrade"
    )
    return tensors, about


def spec_from_json(stored: Mapping[str, Any]) -> Spec:
    """A `Spec` from `dataclasses.asdict` of one, after JSON has turned its tuples into lists."""
    decoding = stored["decoding"]
    scales = tuple(Scale(scale["stride"], tuple(scale["mask"]), scale["scale_xy"]) for scale in decoding["scales"])
    return Spec(
        Architecture(**stored["architecture"]),
        tuple(stored["classes"]),
        Decoding(decoding["kind"], tuple((w, h) for w, h in decoding["anchors"]), scales, decoding["squashed"]),
        Size(*stored["size"]),
        stored["resize"],
    )


def from_spec(spec: Spec) -> Network:
    """The network that `spec` describes, of any family, with fresh weights."""
    return CfgNetwork(spec) if spec.architecture.family == "cfg" else models.from_spec(spec)


def is_checkpoint(path: PathLike) -> bool:
    """Tell the two formats apart by content: safetensors has eight bytes of length, then JSON."""
    with open(path, "rb") as file:
        start = file.read(10)
    require(start[:2] != b"PK", f"{path} is a zip or a pickled .pt file; only checkpoints and .weights files are read")
    return start[8:] == b'{"'


def save(model: Network, path: PathLike) -> None:
    """Write `model` as a checkpoint."""
    model.require_unfolded()
    write_tensors(path, model.state_dict(), {"spec": asdict(model.spec)})


def load(weights: PathLike, cfg: PathLike | None = None, *, names: Names | None = None) -> Network:
    """A model in eval mode, on the CPU, from a checkpoint or a darknet `.weights` file.

    The 80-class yolov4 and yolov4-tiny files are known by their size; any other darknet model needs its `cfg`.
    `names`, a list or a `.names` file, names a darknet model's classes.
    """
    if not is_checkpoint(weights):
        return load_darknet(weights, cfg, names).eval()
    require(cfg is None and names is None, f"{weights} is a checkpoint and describes itself: give no cfg or names")
    tensors, about = read_tensors(weights)
    require("spec" in about, f"{weights} holds a run's state for resuming; use last.safetensors or best.safetensors")
    try:
        model = from_spec(spec_from_json(about["spec"]))
        model.load_state_dict(tensors)
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{weights} does not hold the layers that it describes: {str(error).splitlines()[0]}"
        ) from None
    return model.eval()
