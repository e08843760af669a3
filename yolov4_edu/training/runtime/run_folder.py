"""A run's folder: what is in it, who may write it, and the order of writing that keeps it resumable."""

import csv
import io
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout
from torch import Tensor

from yolov4_edu import checkpoint
from yolov4_edu.data import Dataset
from yolov4_edu.drawing import curves, png_bytes
from yolov4_edu.errors import InputError, require
from yolov4_edu.files import PathLike, open_whole, write_whole
from yolov4_edu.network import Network
from yolov4_edu.training.runtime.run_state import RunState

History = Sequence[Mapping[str, float]]
Weights = Mapping[str, Tensor]


class RunFolder:
    """`state.safetensors` alone decides where a run goes on from. It is written last, and the rest follows from it."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.state = self.path / "state.safetensors"
        self.last = self.path / "last.safetensors"
        self.best = self.path / "best.safetensors"
        self.metrics = self.path / "metrics.csv"
        self.curves = self.path / "curves.png"
        self.known = (0, 0.0)  # the `progress` of the state that this object last read or wrote

    def progress(self) -> tuple[int, float]:
        """The updates and seconds of the state on disk. Together they tell one run's save from any other."""
        if not self.state.exists():
            return 0, 0.0
        about = checkpoint.read_about(self.state, checkpoint.RUN_VERSION)
        require("run" in about, f"{self.state} is a model, not a run's state")
        done = about["run"]["learner"]["done"]
        return done, about["run"]["seconds"] if done else 0.0

    @property
    def begun(self) -> bool:
        """Whether it holds a state with at least one update. One that failed before that has nothing to lose."""
        return self.progress()[0] > 0

    def require_unused(self) -> None:
        """Refuse a folder that holds a run's work, or any other file that a run would write."""
        require(not self.path.is_file(), f"{self.path} is a file; a run needs a folder")
        taken = [self.state] if self.begun else []
        taken += [file for file in (self.last, self.best, self.metrics, self.curves) if file.exists()]
        if taken:
            raise InputError(f"{self.path} already holds {taken[0].name}; add --resume, or choose another --out")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be its only writer. The operating system holds the lock, and so frees it however the process ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"another run is training in {self.path}; stop it, or choose another --out") from None
        with lock:
            stale = f"another run has written to {self.path} meanwhile; resume that one, or choose another folder"
            require(self.progress() in (self.known, (0, 0.0)), stale)
            yield

    def write_models(self, model: Network, last: Weights, best: Weights | None) -> None:
        """Write checkpoints of `model` with the weights of the latest epoch, and of the best one if that is new."""
        metadata = checkpoint.model_metadata(model)
        checkpoint.write_tensors(self.last, last, metadata)
        if best is last:
            with self.last.open("rb") as source, open_whole(self.best) as copy:
                shutil.copyfileobj(source, copy)
        elif best is not None:
            checkpoint.write_tensors(self.best, best, metadata)

    def write_reports(self, history: History) -> list[Path]:
        """The table and the curves. Returns those that could not be replaced, as on Windows while Excel has one."""
        table = io.StringIO()
        writer = csv.DictWriter(table, list(history[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: f"{value:.7g}" for name, value in row.items()} for row in history)
        busy = []
        for path, content in ((self.metrics, table.getvalue().encode()), (self.curves, png_bytes(curves(history)))):
            try:
                write_whole(path, content)
            except PermissionError:
                busy.append(path)
        return busy

    def write_state(self, state: RunState) -> None:
        """Everything needed to go on."""
        state.write(self.state)
        self.known = state.done, state.seconds

    def read_state(self) -> RunState:
        """The reverse of `write_state`."""
        require(self.state.exists(), f"{self.path} holds no {self.state.name} to resume from")
        state = RunState.read(self.state)
        self.known = state.done, state.seconds
        return state


def seen_pictures(weights: Path, data: Dataset) -> frozenset[str]:
    """The digests of the pictures that a file's model was trained on, as far as that is recorded.

    A checkpoint of a format-1 run lists none, but the run's state beside it recognises its own unsplit `data`.
    """
    if not checkpoint.is_checkpoint(weights):
        return frozenset()
    listed, folder = checkpoint.read_about(weights, checkpoint.RUN_VERSION).get("seen", ()), RunFolder(weights.parent)
    if listed or weights not in (folder.best, folder.last) or not folder.state.exists() or "val" in data.splits:
        return frozenset(listed)
    state = folder.read_state()
    split = state.split(replace(data, unsplit=data["train"]))
    return frozenset() if state.changes(split) else frozenset(example.digest for example in split["train"])


def read_metrics(path: PathLike) -> list[dict[str, float]]:
    """A run's `metrics.csv`, as its `history`."""
    with open(path, encoding="utf-8-sig", newline="") as file:
        return [{name: float(value) for name, value in row.items()} for row in csv.DictReader(file)]
