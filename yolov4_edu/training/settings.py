"""Every choice that a training run makes, with the reason for its default."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from yolov4_edu.data import Augment
from yolov4_edu.errors import require
from yolov4_edu.training.loss import OVERLAPS, Lambdas
from yolov4_edu.training.recipes import Recipe
from yolov4_edu.training.schedule import Policy, Schedule

WEIGHT_DECAYS = {"adamw": 0.5, "sgd": 5e-4}  # the second is yolov4.cfg's; AdamW's must be large to act in a short run


@dataclass(frozen=True)
class Settings:
    """A run stores these, so that it can be resumed. `docs/results.md` has the measurements behind the defaults."""

    epochs: int = 30
    batch: int = 8  # images to an update. In a short run, many small updates beat few large ones
    subdivisions: int = 1  # forward and backward passes to an update: less memory, but batch norm sees fewer images
    optimiser: Literal["adamw", "sgd"] = "adamw"  # AdamW needs no retuning when the loss's scale changes
    lr: float | None = None  # the peak rate; by default it follows from the model's size, see `peak_rate`
    pretrained_rate: float = 0.03  # the share of that rate for layers that came trained: the full rate undoes them
    weight_decay: float | None = None  # on kernels only, as in darknet
    schedule: Policy = "cosine"  # `steps` divides by 10 at 80% and 90% of the run, as yolov4.cfg does
    warmup: float = 0.05  # the share of the run, up to darknet's 1000 updates
    warmup_power: float = 1.0  # darknet's 4 wastes most of a short warm-up
    lr_floor: float = 0.01  # where the cosine ends, as a share of the peak
    max_grad_norm: float = 100.0  # one odd batch cannot throw the weights far
    ema: float = 0.9998  # the average's largest decay; 0 scores the raw weights
    recipe: Recipe | None = None  # by default the one that goes with the model's decoding
    lambdas: Lambdas = field(default_factory=Lambdas)
    box_loss: str = "ciou"  # or iou, giou, diou
    focal_gamma: float = 0.0
    smoothing: float = 0.0
    augment: Augment = field(default_factory=Augment)
    mosaic_until: float = 0.8  # the share of the run with mosaic; the rest sees whole pictures, as validation does
    plain_epochs: int = 4  # but at least this many last epochs have no mosaic, which only slows a short run down
    multi_scale: bool = False  # a new input size every 10 updates (darknet's `random=1`)
    freeze_backbone: bool = False
    mixed_precision: bool | None = None  # by default on CUDA only
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("epochs", "batch", "subdivisions"):
            require(getattr(self, name) >= 1, f"{name} must be at least 1, not {getattr(self, name)}")
        for name in ("warmup", "lr_floor", "pretrained_rate", "ema", "smoothing", "mosaic_until"):
            require(0 <= getattr(self, name) <= 1, f"{name} must be from 0 to 1, not {getattr(self, name)}")
        require(self.subdivisions <= self.batch, f"a batch of {self.batch} has no {self.subdivisions} subdivisions")
        require(self.lr is None or 0 < self.lr < math.inf, f"the learning rate must be above 0, not {self.lr}")
        require(self.seed >= 0 and self.focal_gamma >= 0, "the seed and the focal γ cannot be negative")
        require(self.optimiser in WEIGHT_DECAYS, f"unknown optimiser {self.optimiser!r}; choose adamw or sgd")
        require(0 <= self.kernel_decay < math.inf, f"the weight decay must be 0 or more, not {self.weight_decay}")
        require(self.box_loss in OVERLAPS, f"unknown box loss {self.box_loss!r}; choose from {', '.join(OVERLAPS)}")

    def peak_rate(self, parameters: int) -> float:
        """The learning rate at the top of the schedule, when that many parameters are trained.

        AdamW moves every weight by about the rate, so a layer twice as wide needs half of it, and has four times the
        parameters. This gives 0.006 for nano, 0.002 for tiny and 0.0006 for yolov4, and more with a frozen
        backbone. SGD takes yolov4.cfg's rate.
        """
        if self.lr is not None:
            return self.lr
        return min(0.01, 5 / math.sqrt(parameters)) if self.optimiser == "adamw" else 0.0013

    @property
    def kernel_decay(self) -> float:
        """The weight decay in force."""
        return WEIGHT_DECAYS[self.optimiser] if self.weight_decay is None else self.weight_decay

    def make_schedule(self, updates: int) -> Schedule:
        """The schedule for a run of that many updates."""
        warmup = min(1000, round(self.warmup * updates))
        steps = ((round(0.8 * updates), 0.1), (round(0.9 * updates), 0.1))
        return Schedule(updates, self.schedule, warmup, self.warmup_power, self.lr_floor, steps)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Settings":
        """The reverse of `dataclasses.asdict`."""
        parts = {"lambdas": Lambdas, "augment": Augment, "recipe": Recipe}
        return cls(**{**stored, **{name: kind(**stored[name]) for name, kind in parts.items() if stored[name]}})
