"""One update: forward, loss, backward, step. The trainer's loop is this, repeated, with bookkeeping around it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from yolov4_edu.data import Batch
from yolov4_edu.devices import half_precision
from yolov4_edu.network import Network
from yolov4_edu.training.ema import Average
from yolov4_edu.training.loss import OVERLAPS, Terms, YoloLoss
from yolov4_edu.training.recipes import RECIPES
from yolov4_edu.training.settings import Settings
from yolov4_edu.training.team import Team


class Trick:
    """Something handed to a run from outside. Override the moments that it needs."""

    def __repr__(self) -> str:
        """A run stores this, and resumes only with the same. A dataclass adds its fields."""
        return f"{type(self).__name__}()"

    def attach(self, learner: "Learner") -> None:
        """Called once, before training. Changes to `learner.model` do not reach the average that gets scored."""

    def begin_update(self, learner: "Learner", progress: float) -> None:
        """Called before each update. `progress` runs from 0 to 1."""

    def edit_batch(self, learner: "Learner", batch: Batch) -> Batch:
        """Called for each mini-batch, before the forward pass."""
        return batch


def make_loss(model: Network, settings: Settings) -> YoloLoss:
    """The loss that `settings` describe, for this model's heads."""
    decoding = model.spec.decoding
    recipe = settings.recipe or RECIPES[decoding.kind]
    if recipe.decoding != decoding.kind:
        raise ValueError(f"the recipe is for the {recipe.decoding} decoding, but the model has the {decoding.kind} one")
    overlap = OVERLAPS[settings.box_loss]
    return YoloLoss(decoding, recipe, settings.lambdas, overlap, settings.focal_gamma, settings.smoothing)


def make_optimiser(model: Network, settings: Settings) -> torch.optim.Optimizer:
    """Weight decay goes to the kernels only, as in darknet. Pretrained layers get a `share` of the learning rate."""
    kinds: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            decay = settings.kernel_decay if parameter.ndim > 1 else 0.0
            kinds[decay, settings.pretrained_rate if name in model.pretrained else 1.0].append(parameter)
    groups = [{"params": group, "weight_decay": decay, "share": share} for (decay, share), group in kinds.items()]
    rate = settings.peak_rate(sum(parameter.numel() for group in kinds.values() for parameter in group))
    if settings.optimiser == "sgd":
        return torch.optim.SGD(groups, rate, momentum=0.949, fused=True)  # yolov4.cfg's
    return torch.optim.AdamW(groups, rate, fused=True)


def settled_parts(model: Network) -> list[nn.Module]:
    """What stays in eval mode with a frozen backbone: that, and each pretrained batch norm after it.

    Their input hardly changes, so their stored statistics are better than any from a batch of eight.
    """
    kinds = nn.BatchNorm2d | nn.SyncBatchNorm
    norms = {name: module for name, module in model.named_modules() if isinstance(module, kinds)}
    return [model.backbone, *(norm for name, norm in norms.items() if f"{name}.weight" in model.pretrained)]


class Learner:
    """A model with its loss, optimiser, schedule and moving average, for a run of `updates` updates."""

    def __init__(
        self,
        model: Network,
        settings: Settings,
        updates: int,
        device: torch.device | str = "cpu",
        loss: YoloLoss | None = None,
        tricks: Sequence[Trick] = (),
        compile: bool = False,
    ) -> None:
        self.settings, self.device, self.tricks, self.done = settings, torch.device(device), tricks, 0
        # Channels last is how pictures arrive, and what convolutions run fastest on.
        self.model = model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.model.backbone.requires_grad_(not settings.freeze_backbone)
        self.average = Average(self.model, settings.ema)
        self.loss = loss or make_loss(model, settings)
        for trick in tricks:
            trick.attach(self)
        self.team = Team.current()
        self.shared = self.team.wrap(self.model, self.device)  # the model itself, unless torchrun started several
        self.settled = settled_parts(self.model) if settings.freeze_backbone else []
        self.forward = torch.compile(self.shared) if compile else self.shared
        self.optimiser, self.schedule = make_optimiser(self.model, settings), settings.make_schedule(updates)
        self.mixed = self.device.type == "cuda" if settings.mixed_precision is None else settings.mixed_precision
        if self.device.type == "cuda" and not settings.multi_scale:
            torch.backends.cudnn.benchmark = True  # time each layer's algorithms once, and keep the fastest
        self.half = half_precision(self.device)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.mixed and self.half == torch.float16)

    @property
    def rate(self) -> float:
        """The learning rate of the latest update."""
        return self.optimiser.defaults["lr"] * self.schedule(self.done)

    def update(self, batch: Batch, images: int | None = None) -> Terms:
        """Learn from one batch, or from this process's part of a batch of `images`. Returns its terms, detached."""
        self.done += 1
        self.model.train()
        for part in self.settled:
            part.eval()
        for trick in self.tricks:
            trick.begin_update(self, self.done / self.schedule.updates)
        self.optimiser.zero_grad()
        parts = batch.to(self.device).split(self.settings.subdivisions)
        shares = [self.backward(part, images or len(batch.images), last=part is parts[-1]) for part in parts]
        for group in self.optimiser.param_groups:
            group["lr"] = self.rate * group["share"]
        self.scaler.unscale_(self.optimiser)
        nn.utils.clip_grad_norm_(self.model.parameters(), self.settings.max_grad_norm)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.average.update(self.model, self.done)
        return Terms(*self.team.total(torch.stack(shares).sum(0)))

    def backward(self, batch: Batch, images: int, last: bool = True) -> Tensor:
        """Add one mini-batch's gradient, weighted by its share of all `images`. Returns its (4,) share of the terms."""
        share = len(batch.images) / images
        for trick in self.tricks:
            batch = trick.edit_batch(self, batch)
        with self.team.apart(self.shared, not last):
            with torch.autocast(self.device.type, self.half, enabled=self.mixed):
                heads = self.forward(batch.images)
            terms = self.loss(heads, batch.targets)
            weight = share * self.team.size  # the team averages its gradients, and the shares should add up
            self.scaler.scale(weight * self.loss.lambdas.total(terms)).backward()
        return share * torch.stack(terms).detach()

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """All that changes in training: the tensors, and the rest as JSON."""
        tensors = {f"model/{name}": tensor for name, tensor in self.model.state_dict().items()}
        tensors |= {f"average/{name}": tensor for name, tensor in self.average.model.state_dict().items()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": tensor for name, tensor in moments.items()}
        return tensors, {"done": self.done, "scaler": self.scaler.state_dict()}

    def restore(self, tensors: dict[str, Tensor], rest: dict[str, Any]) -> None:
        """The reverse of `state`."""

        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

        self.model.load_state_dict(under("model/"))
        self.average.model.load_state_dict(under("average/"))
        parameters = [parameter for group in self.optimiser.param_groups for parameter in group["params"]]
        moments: dict[int, dict[str, Tensor]] = {}
        for key, tensor in under("optimiser/").items():
            index, name = key.split("/")
            # A fused optimiser walks through memory, so each moment must be laid out like its parameter.
            like = torch.empty_like(parameters[int(index)]).copy_(tensor) if tensor.ndim else tensor
            moments.setdefault(int(index), {})[name] = like
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.done = rest["done"]
        if rest["scaler"]:
            self.scaler.load_state_dict(rest["scaler"])
