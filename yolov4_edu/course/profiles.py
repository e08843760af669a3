"""Lesson 12 has one code path. What it trains depends on the machine and on what has been downloaded."""

import atexit
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from yolov4_edu.course.kernel import under_test
from yolov4_edu.data import Dataset, open_dataset, shapes
from yolov4_edu.data.downloads import COCO_MINI, is_fetched, path_of
from yolov4_edu.devices import pick_device
from yolov4_edu.errors import require
from yolov4_edu.training import Settings

TEST_IMAGES = {"train": 120, "val": 24}


@dataclass(frozen=True)
class Profile:
    """A training run, and what to expect of it."""

    name: str
    data: Dataset
    model: str
    weights: Path | None
    size: str
    settings: Settings
    expect: str
    least_ap50: float  # a run that ends below this went wrong; 0 where no score has been measured
    out: Path

    @property
    def device(self) -> torch.device:
        """The best that there is."""
        return pick_device()

    def __repr__(self) -> str:
        start = f"from {self.weights.name}" if self.weights else "from scratch"
        return (
            f"profile {self.name}: {self.model} {start}, on {self.data.name} at {self.size}, "
            f"{self.settings.epochs} epochs\nexpect:  {self.expect}"
        )


def _fetched(name: str) -> Path | None:
    return path_of(name) if is_fetched(name) else None


def _profile(name: str) -> Profile:
    out = Path("runs", f"lesson12-{name}")
    if name == "offline":
        expect = "about 7 minutes on one core, and an AP50 near 0.85"
        return Profile(name, shapes(), "yolov4-nano", None, "256x192", Settings(epochs=5), expect, 0.6, out)
    require(is_fetched(COCO_MINI), f"the {name} profile needs a download: yolov4-edu fetch {COCO_MINI}")
    data = open_dataset(path_of(COCO_MINI))
    if name == "gpu":
        settings = Settings(epochs=30, batch=16, subdivisions=2)
        expect = "time and score have not been measured; the dashboard estimates the time left"
        return Profile(name, data, "yolov4", _fetched("yolov4.conv.137"), "416", settings, expect, 0, out)
    weights = _fetched("yolov4-tiny.conv.29")
    require(weights is not None, "the cpu profile needs a download: yolov4-edu fetch yolov4-tiny.conv.29")
    expect = "about 13 minutes on two cores or 20 on one, and an AP50 near 0.25, give or take with the subset"
    return Profile(
        name, data, "yolov4-tiny", weights, "320", Settings(epochs=6, freeze_backbone=True), expect, 0.1, out
    )


def choose_profile(name: str | None = None) -> Profile:
    """The profile of that name, or the best that this machine can run. Under nbval it gets a short budget."""
    require(name in (None, "gpu", "cpu", "offline"), f"unknown profile {name!r}; choose gpu, cpu or offline")
    ready = {
        "gpu": is_fetched(COCO_MINI) and pick_device().type != "cpu",
        "cpu": is_fetched(COCO_MINI) and is_fetched("yolov4-tiny.conv.29"),
        "offline": True,
    }
    profile = _profile(name or next(name for name, possible in ready.items() if possible))
    if not under_test():
        return profile
    out = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, out, ignore_errors=True)
    return replace(
        profile,
        data=replace(profile.data, splits={split: profile.data[split][:count] for split, count in TEST_IMAGES.items()}),
        settings=replace(profile.settings, epochs=2),
        expect="a short test of the code, with no score to speak of",
        least_ap50=0,
        out=Path(out),
    )
