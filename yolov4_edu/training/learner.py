"""One update: forward, loss, backward, step. The trainer's loop is this, repeated, with bookkeeping around it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from yolov4_edu.data.batches import Batch, network_input
from yolov4_edu.devices import memory_format, require_compiler
from yolov4_edu.network.base import Network, require_unfolded
from yolov4_edu.training.ema import ModelEMA
from yolov4_edu.training.hooks import Hooks, Trick
from yolov4_edu.training.loss import Terms
from yolov4_edu.training.losses import Loss, make_loss
from yolov4_edu.training.optimiser import choose_trainable, make_optimiser, settled_parts, slowed_rows
from yolov4_edu.training.pretrained import Pretrained, find_pretrained
from yolov4_edu.training.runtime.distributed import World, accumulating
from yolov4_edu.training.runtime.precision import Precision
from yolov4_edu.training.settings import Settings


class Learner:
    """A model with its loss, optimiser, schedule and moving average, for a run of `updates` updates.

    `pretrained` says what came trained. By default that is told by the parameters' values.
    """

    def __init__(
        self,
        model: Network,
        settings: Settings,
        updates: int,
        device: torch.device | str = "cpu",
        loss: Loss | None = None,
        tricks: Sequence[Trick] = (),
        compile: bool = False,
        pretrained: Pretrained | None = None,
    ) -> None:
        require_unfolded(model)
        if compile:
            require_compiler()
        self.done = 0  # updates
        self.device = torch.device(device)
        self.model = model.to(self.device, memory_format=memory_format(self.device))  # type: ignore[call-overload]
        self.pretrained = pretrained or find_pretrained(model)
        trainable = choose_trainable(model, bool(settings.freeze_backbone))
        self.settings = settings.resolved(trainable, updates, from_scratch=not self.pretrained.whole)
        self.schedule = settings.make_schedule(updates)
        self.ema = ModelEMA(model, settings.ema)
        self.loss = loss or make_loss(model, settings)
        self.rng = np.random.default_rng(settings.seed)
        self.generator = torch.Generator(self.device)
        self.hooks = Hooks(self, tricks)
        self.hooks.attach()
        self.world = World.current()
        self.parallel = self.world.wrap(model, self.device)  # the model itself, unless torchrun started several
        self.network = torch.compile(self.parallel) if compile else self.parallel
        self.settled = settled_parts(model, self.pretrained.whole) if settings.freeze_backbone else []
        self.precision = Precision(self.device, settings.mixed_precision)
        self.optimiser = make_optimiser(model, self.settings, self.pretrained.whole, self.precision.for_muon)
        self.trained_rows = self.pretrained.masks(model)
        self.scaler = self.precision.make_scaler()

    @property
    def rate(self) -> float:
        """The learning rate of the latest update."""
        return self.optimiser.defaults["lr"] * self.schedule(self.done)

    def update(self, batch: Batch, batch_size: float | None = None) -> Terms:
        """Learn from one batch, and return its loss terms. The loss is a mean over `batch_size` images."""
        batch_size = batch_size or len(batch.images)
        mini_batches = batch.split(self.settings.subdivisions)
        logged = []
        self.next_update()
        with self.hooks.around_update():
            self.optimiser.zero_grad()
            for mini_batch in accumulating(self.parallel, mini_batches):
                share = len(mini_batch.images) / batch_size
                images, targets = self.hooks.edit_batch(mini_batch)
                with self.precision.autocast():
                    heads = self.network(network_input(images, self.device))  # the forward pass
                terms = self.loss(heads, targets)
                loss = share * self.loss.lambdas.total(terms)
                self.scaler.scale(loss).backward()  # adds to the gradients of the earlier mini-batches
                logged.append(share * torch.stack(terms).detach())
            self.scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self.model.parameters(), self.settings.max_grad_norm)
            with slowed_rows(self.trained_rows, self.settings.pretrained_rate or 0):
                self.scaler.step(self.optimiser)  # `optimiser.step()`, skipped if float16 overflowed
            self.scaler.update()
            self.ema.update(self.model, self.done)
        return Terms(*torch.stack(logged).sum(0))

    def next_update(self) -> None:
        """Count the update, and set its learning rate, its random numbers and the layers' modes."""
        self.done += 1
        for group in self.optimiser.param_groups:
            group["lr"] = self.rate * group["share"]
        self.rng = np.random.default_rng((self.settings.seed, self.done, self.world.rank, 4))
        self.generator.manual_seed(int(self.rng.integers(2**62)))
        self.model.train()
        for part in self.settled:
            part.eval()
