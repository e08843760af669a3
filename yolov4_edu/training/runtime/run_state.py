"""`state.safetensors`: all that a run needs to go on, and the check that it goes on with the same data.

Format 1 stored None for a default rate or decay, a digest of the training labels alone, and only the current epoch's
losses. `_from_version_1` fills in what those meant. Format 2 had neither `pretrained_rows` nor the setting `shrink`.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

import torch
from torch import Tensor

from yolov4_edu import checkpoint
from yolov4_edu.data import Dataset, Example
from yolov4_edu.data.holdout import hold_out, lot, quota
from yolov4_edu.errors import InputError, require
from yolov4_edu.files import PathLike, digest
from yolov4_edu.network import Spec
from yolov4_edu.training.settings import Settings


def fingerprint(data: Dataset, split: str = "train") -> str:
    """A digest of the class names and one split's labels, which stays the same when the folder is moved."""
    labels = hashlib.sha256("\n".join(data.classes).encode())
    for example in data[split]:
        labels.update(example.objects.boxes.tobytes() + example.objects.labels.tobytes() + b"|")
    return labels.hexdigest()


def _pictures(examples: Sequence[Example]) -> str:
    return digest("|".join(example.digest or f"{example.size}" for example in examples).encode())


def data_digests(data: Dataset) -> dict[str, str]:
    """A digest of each part of `data` that a run depends on, under the name that a refusal gives it."""
    return {
        "training labels": fingerprint(data),
        "training pictures": _pictures(data["train"]),
        "validation labels": fingerprint(data, "val"),
        "validation pictures": _pictures(data["val"]),
    }


@dataclass
class RunState:
    """A run between two updates."""

    spec: Spec
    settings: Settings  # with every default filled in, so that a later release's defaults cannot change the run
    data: dict[str, str]  # see `data_digests`
    held_out: list[str] | None  # the names of its validation pictures, if the data set had no such split
    pretrained: list[str]  # the parameters that came trained
    pretrained_rows: dict[str, list[int]]  # and the trained rows of those that also have new ones
    seen: list[str]  # `Network.seen`
    extras: list[str]  # its tricks, and whether it has a loss of its own
    origin: dict[str, str]  # how its first model was made, if the caller said
    learner: dict[str, Any]
    history: list[dict[str, float]]
    seconds: float
    tensors: dict[str, Tensor]  # the learner's, and "log": a row for each update, with its number and its four terms

    @property
    def done(self) -> int:
        """Updates so far."""
        return int(self.learner["done"])

    def split(self, data: Dataset) -> Dataset:
        """`data` as this run split it. A run that stored no names drew them one by one, without regard to siblings."""
        if data.unsplit is None:
            return data
        drawn = sorted(data.unsplit, key=lot)[: quota(data.unsplit)]
        return hold_out(data, self.held_out or [example.name for example in drawn])

    def changes(self, data: Dataset) -> list[str]:
        """The parts of `data` that are not what the run began with."""
        if data.classes != self.spec.classes:
            return ["class names"]
        now = data_digests(data)
        return [part for part, then in self.data.items() if now[part] != then]

    def write(self, path: PathLike) -> None:
        """Write it whole."""
        run = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "tensors"}
        run |= {"spec": asdict(self.spec), "settings": asdict(self.settings)}
        checkpoint.write_tensors(path, self.tensors, {"format_version": checkpoint.RUN_VERSION, "run": run})

    @classmethod
    def read(cls, path: PathLike) -> "RunState":
        """The reverse of `write`, for a file of this release or an earlier one."""
        tensors, about = checkpoint.read_tensors(path, checkpoint.RUN_VERSION)
        require("run" in about, f"{path} is a model, not a run's state")
        try:
            run = _from_version_1(about["run"], tensors) if about["format_version"] == 1 else about["run"]
            if about["format_version"] <= 2:  # a parameter with a new row has the full rate, and pictures stay whole
                run |= {"pretrained_rows": {}, "settings": run["settings"] | {"shrink": 0}}
            run |= {"spec": checkpoint.spec_from_json(run["spec"]), "settings": Settings.from_json(run["settings"])}
            return cls(**run, tensors=tensors)
        except (KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error!r})") from None


def _from_version_1(run: dict[str, Any], tensors: dict[str, Tensor]) -> dict[str, Any]:
    """The same run in format 2. The numbers here are that release's defaults, and never change."""
    settings, adamw = run["settings"], run["settings"]["optimiser"] == "adamw"
    if settings["lr"] is None:
        with torch.device("meta"):
            model = checkpoint.from_spec(checkpoint.spec_from_json(run["spec"]))
        model.backbone.requires_grad_(not settings["freeze_backbone"])
        trained = sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)
        settings["lr"] = min(0.01, 5 / math.sqrt(trained)) if adamw else 0.0013
    if settings["weight_decay"] is None:
        settings["weight_decay"] = 0.5 if adamw else 5e-4
    losses = run.pop("losses")
    numbered = enumerate(losses, start=run["learner"]["done"] - len(losses) + 1)
    tensors["log"] = torch.tensor([[update, *terms] for update, terms in numbered], dtype=torch.float64).view(-1, 5)
    origin = {} if run["pretrained"] else {"weights": ""}
    return run | {"data": {"training labels": run["data"]}, "held_out": None, "seen": [], "origin": origin}
