"""A run's folder: what is in it, and the order of writing that keeps it resumable whenever the process dies."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from yolov4_edu import checkpoint
from yolov4_edu.drawing import curves, png_bytes
from yolov4_edu.errors import require
from yolov4_edu.files import PathLike, write_whole
from yolov4_edu.network import Network


class RunFolder:
    """`state.safetensors` alone decides where a run goes on from. It is written last, and the rest follows from it."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.state, self.last, self.best = (self.path / f"{name}.safetensors" for name in ("state", "last", "best"))
        self.metrics, self.curves = self.path / "metrics.csv", self.path / "curves.png"

    def require_unused(self) -> None:
        """Refuse a folder that holds any file that a run would write."""
        require(not self.path.is_file(), f"{self.path} is a file; a run needs a folder")
        for file in (self.state, self.last, self.best, self.metrics, self.curves):
            require(not file.exists(), f"{self.path} already holds {file.name}; add --resume, or choose another --out")

    def write_epoch(self, model: Network, history: Sequence[Mapping[str, float]]) -> None:
        """The scored weights, the table and the curves. `best` has the highest AP; of equals, the latest."""
        checkpoint.save(model, self.last)
        if history[-1]["AP"] >= max(row["AP"] for row in history):
            checkpoint.save(model, self.best)
        table = io.StringIO()
        writer = csv.DictWriter(table, list(history[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: f"{value:.7g}" for name, value in row.items()} for row in history)
        write_whole(self.metrics, table.getvalue().encode())
        write_whole(self.curves, png_bytes(curves(history)))

    def write_state(self, tensors: Mapping[str, Tensor], about: Mapping[str, Any]) -> None:
        """Everything needed to go on."""
        checkpoint.write_tensors(self.state, tensors, {"run": about})

    def read_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """The reverse of `write_state`."""
        require(self.state.exists(), f"{self.path} holds no {self.state.name} to resume from")
        tensors, about = checkpoint.read_tensors(self.state)
        require("run" in about, f"{self.state} is a model, not a run's state")
        return tensors, about["run"]


def read_metrics(path: PathLike) -> list[dict[str, float]]:
    """A run's `metrics.csv`, as its `history`."""
    with open(path, encoding="utf-8-sig", newline="") as file:
        return [{name: float(value) for name, value in row.items()} for row in csv.DictReader(file)]
