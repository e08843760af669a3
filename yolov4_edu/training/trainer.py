"""A training run: updates, a validation after each epoch, and a folder that it can be resumed from."""

import hashlib
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader
from tqdm import tqdm

from yolov4_edu import checkpoint
from yolov4_edu.data import Batch, Dataset, collate
from yolov4_edu.data.batches import TrainingSamples
from yolov4_edu.devices import pick_device
from yolov4_edu.errors import InputError, require
from yolov4_edu.files import PathLike
from yolov4_edu.inference.evaluation import find_objects, score_found
from yolov4_edu.network import Network
from yolov4_edu.training.interrupts import ignore_interrupts, interrupt_calls
from yolov4_edu.training.learner import Learner, Trick
from yolov4_edu.training.logbook import Logbook
from yolov4_edu.training.loss import Terms, YoloLoss
from yolov4_edu.training.plan import Plan
from yolov4_edu.training.run_folder import RunFolder
from yolov4_edu.training.settings import Settings
from yolov4_edu.training.team import Team

Row = dict[str, float]


class Trainer:
    """`Trainer(model, data, settings, out).fit()`. Without `out`, nothing is written.

    `loss` replaces the one that the settings describe, and `tricks` take part in every update. Neither can be stored
    with the run: pass them to `resume` again. Under `torchrun`, make and fit the trainer inside `teamwork()`.
    """

    def __init__(
        self,
        model: Network,
        data: Dataset,
        settings: Settings | None = None,
        out: PathLike | None = None,
        *,
        device: str | torch.device | None = None,
        workers: int | None = None,
        loss: YoloLoss | None = None,
        tricks: Sequence[Trick] = (),
        compile: bool = False,
    ) -> None:
        require(model.spec.classes == data.classes, f"the model's classes are not those of {data.name}")
        require(bool(data["train"] and data["val"]), f"{data.name} needs images in both its train and its val split")
        self.data, self.settings, self.device = data, settings or Settings(), pick_device(device)
        # On a CPU, the cores are better spent on the network than on loading.
        self.workers = (0 if self.device.type == "cpu" else min(8, os.cpu_count() or 1)) if workers is None else workers
        self.folder = None if out is None else RunFolder(out)
        if self.folder:
            self.folder.require_unused()
        self.plan = Plan(len(data["train"]), model.spec, self.settings)
        self.team, self.own_loss, self.logbook = Team.current(), loss is not None, Logbook()
        smallest, passes = self.plan.batch_at(-1), self.team.size * self.settings.subdivisions
        require(self.team.size == 1 or smallest >= passes, f"a batch of {smallest} is too small for {passes} passes")
        self.team.joined([])  # all have seen the folder unused before the leader writes to it
        self.learner = Learner(model, self.settings, self.plan.updates, self.device, loss, tricks, compile)
        self.history: list[Row] = []  # one row for each finished epoch
        self.losses: list[list[float]] = []  # the four terms of each update of the current epoch
        self.latest: list[float] = []  # and of the latest update
        self.seconds = 0.0
        self._stop = threading.Event()

    @classmethod
    def resume(cls, out: PathLike, data: Dataset, *, epochs: int | None = None, **options: Any) -> "Trainer":
        """The run in `out`, as it was last saved. More `epochs` stretch its schedule; `options` are as above."""
        folder = RunFolder(out)
        tensors, run = folder.read_state()
        require(run["data"] == fingerprint(data), f"{data.name} is not the data that {out} was trained on")
        settings = Settings.from_json(run["settings"])
        model = checkpoint.from_spec(checkpoint.spec_from_json(run["spec"]))
        model.pretrained = frozenset(run["pretrained"])
        trainer = cls(model, data, replace(settings, epochs=epochs or settings.epochs), **options)
        extras = trainer.extras
        require(
            run["extras"] == extras, f"{out} was started with {run['extras'] or 'no tricks'}, not {extras or 'none'}"
        )
        trainer.learner.restore(tensors, run["learner"])
        require(trainer.done <= trainer.plan.updates, f"{out} has already run for more than {epochs} epochs")
        trainer.folder, trainer.history, trainer.losses = folder, run["history"], run["losses"]
        trainer.seconds = run["seconds"]
        return trainer

    @property
    def model(self) -> Network:
        """The averaged weights: the ones that are scored and saved."""
        return self.learner.average.model

    @property
    def done(self) -> int:
        """Updates so far."""
        return self.learner.done

    @property
    def finished(self) -> bool:
        """Whether the last epoch has been scored."""
        return len(self.history) == self.settings.epochs

    @property
    def extras(self) -> list[str]:
        """What was handed to the run from outside."""
        return [*map(repr, self.learner.tricks), *["its own loss"] * self.own_loss]

    def stop(self) -> None:
        """Ask `fit` to save and return after the current update. Safe to call from another thread."""
        self._stop.set()

    def fit(
        self,
        updates: int | None = None,
        *,
        progress: bool = False,
        say: Callable[[str], None] = print,
        watch: Callable[["Trainer"], None] | None = None,
    ) -> list[Row]:
        """Train to the end, or for `updates` more, or until stopped; call it again to go on. Returns the history.

        `watch` is called after every update. Ctrl-C saves the run before it is raised.
        """
        end = self.plan.updates if updates is None else min(self.plan.updates, self.done + updates)
        quiet = not (progress and self.team.leads)
        bar = tqdm(total=self.plan.updates, initial=self.done, unit="update", leave=False, disable=quiet)
        devices = [self.device] if self.device.type == "cuda" else []
        self._stop.clear()
        # torchrun passes on a Ctrl-C that its processes may have had already.
        with interrupt_calls(self.stop, insist=self.team.size == 1), bar, torch.random.fork_rng(devices):
            self.save()
            started = time.perf_counter() - self.seconds
            for batch in self.batches(end):
                self.step(batch)
                bar.set_postfix_str(describe(dict(zip(Terms._fields, self.latest, strict=True))), refresh=False)
                bar.update()
                self.seconds = time.perf_counter() - started
                if self.done % self.plan.per_epoch == 0:
                    self.end_epoch()
                    bar.clear()
                    if self.team.leads:
                        say(f"epoch {len(self.history)}/{self.settings.epochs}  {describe(self.history[-1])}")
                if watch:
                    watch(self)
                if self.team.total(torch.tensor(int(self._stop.is_set()), device="cpu")):  # all stop, or none
                    break
            self.read_losses(wait=True)
            if self.losses:
                self.save()
        return self.history

    def batches(self, end: int) -> DataLoader[Any]:
        """The batches from here until `end` updates are done."""
        samples = TrainingSamples(self.data["train"], self.settings.augment, self.model.spec.resize, self.settings.seed)
        return DataLoader(
            samples,
            batch_sampler=map(self.team.mine, self.plan.draws(self.done, end)),
            collate_fn=collate,
            num_workers=self.workers,
            worker_init_fn=ignore_interrupts,
            pin_memory=self.device.type == "cuda",
        )

    def step(self, batch: Batch) -> None:
        """One update. Whatever is random inside it, such as dropout, depends only on the seed and its number."""
        seed = np.random.SeedSequence((self.settings.seed, self.done, self.team.rank))
        torch.manual_seed(int(seed.generate_state(1)[0]))
        terms = self.learner.update(batch, self.plan.batch_at(self.done))
        self.logbook.add(self.done, torch.stack(terms))
        self.read_losses(wait=not self.latest)

    def read_losses(self, wait: bool) -> None:
        """Take in the terms that have come back from the device."""
        for update, terms in self.logbook.read(wait):
            if bad := [name for name, value in zip(Terms._fields, terms, strict=True) if not math.isfinite(value)]:
                raise self.diverged(f"the loss is no longer finite at update {update} ({', '.join(bad)})")
            self.latest = terms
            self.losses.append(terms)

    def require_finite_weights(self) -> None:
        """An update can ruin the weights while its own loss is still finite. They must not replace good ones."""
        for name, tensor in self.learner.model.state_dict().items():
            if not tensor.isfinite().all():
                raise self.diverged(f"{name} is no longer finite after update {self.done}")

    def diverged(self, what: str) -> InputError:
        """The error that ends a run whose numbers have blown up."""
        cause = f"a learning rate or a λ that is too high; the rate was {self.learner.rate:.3g}"
        return InputError(f"{what}. The likely cause is {cause}")

    def end_epoch(self) -> None:
        """Score the average on `val`, and write the run's files."""
        self.read_losses(wait=True)
        self.require_finite_weights()
        self.team.share_statistics(self.model)
        found = self.team.joined(find_objects(self.model, self.team.mine(self.data["val"])))
        figures = score_found(found, self.data["val"], self.data.classes).figures
        terms = dict(zip(Terms._fields, np.mean(self.losses, axis=0).tolist(), strict=True))
        row = {"epoch": len(self.history) + 1, "updates": self.done, "seconds": self.seconds, "lr": self.learner.rate}
        self.history.append(row | terms | figures)
        self.losses = []
        if self.folder and self.team.leads:
            self.folder.write_epoch(self.model, self.history)
        self.save()

    def save(self) -> None:
        """Write the state to resume from."""
        if self.folder and self.team.leads:
            self.require_finite_weights()
            tensors, learner = self.learner.state()
            about: dict[str, Any] = {"spec": asdict(self.model.spec), "settings": asdict(self.settings)}
            about |= {
                "data": fingerprint(self.data),
                "pretrained": sorted(self.model.pretrained),
                "extras": self.extras,
            }
            progress = {"learner": learner, "history": self.history, "losses": self.losses, "seconds": self.seconds}
            self.folder.write_state(tensors, about | progress)


def describe(row: Row) -> str:
    """The losses and scores of a row, on one line."""
    formats = dict.fromkeys(Terms._fields, ".2f") | {"AP": ".3f", "AP50": ".3f"}
    return "  ".join(f"{name} {row[name]:{style}}" for name, style in formats.items() if name in row)


def fingerprint(data: Dataset) -> str:
    """A digest of the class names and the training labels, which stays the same when the folder is moved."""
    digest = hashlib.sha256("\n".join(data.classes).encode())
    for example in data["train"]:
        digest.update(example.objects.boxes.tobytes() + example.objects.labels.tobytes() + b"|")
    return digest.hexdigest()
