"""A training run: updates, a validation after each epoch, and a folder that it can be resumed from."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from tqdm import tqdm

from yolov4_edu.data import Batch, Dataset
from yolov4_edu.data.batches import TrainingSamples
from yolov4_edu.devices import out_of_memory_says, pick_device
from yolov4_edu.errors import require
from yolov4_edu.files import PathLike
from yolov4_edu.inference.ap import detection_limit
from yolov4_edu.inference.evaluation import find_objects, score_found
from yolov4_edu.network import Network
from yolov4_edu.training.hooks import Trick
from yolov4_edu.training.learner import Learner
from yolov4_edu.training.loss import Terms
from yolov4_edu.training.losses import Loss
from yolov4_edu.training.plan import Plan
from yolov4_edu.training.preflight import memory_advice, preflight, require_enough_images
from yolov4_edu.training.pretrained import Pretrained
from yolov4_edu.training.runtime import saving
from yolov4_edu.training.runtime.interrupts import interrupt_calls
from yolov4_edu.training.runtime.loading import default_workers, load_batches
from yolov4_edu.training.runtime.loss_log import LossLog
from yolov4_edu.training.runtime.offload import move_learner
from yolov4_edu.training.runtime.picture_cache import examples_for_run
from yolov4_edu.training.runtime.run_state import RunState
from yolov4_edu.training.settings import Settings

Row = dict[str, float]
Say = Callable[[str], None]


class Trainer:
    """`Trainer(model, data, settings, out).fit()`. It trains `model` in place. Without `out`, nothing is written.

    `loss` replaces the one that the settings describe, and `tricks` take part in every update. Neither can be stored
    with the run: pass them to `resume` again. `origin` is stored as it is. Under `torchrun`, make and fit the trainer
    inside `process_group()`.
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
        loss: Loss | None = None,
        tricks: Sequence[Trick] = (),
        compile: bool = False,
        origin: Mapping[str, str] | None = None,
        resumed: RunState | None = None,
    ) -> None:
        settings = settings or Settings()
        self.data = data
        self.device = pick_device(device)
        self.workers = default_workers(self.device) if workers is None else workers
        self.notes: list[str] = []  # what the user should know; the first `fit` says them
        with out_of_memory_says("Lower the size (--size), or choose a smaller model"):
            if resumed is None:
                settings, self.notes = preflight(model, data, settings, out, self.device, loss)
            model.anchor_iou = settings.recipe.anchor_iou if settings.recipe else None
            self.plan = Plan(len(data["train"]), model.spec, settings)
            require_enough_images(self.plan)
            pretrained = Pretrained(frozenset(resumed.pretrained), resumed.pretrained_rows) if resumed else None
            self.learner = Learner(model, settings, self.plan.updates, self.device, loss, tricks, compile, pretrained)
        self.settings = self.learner.settings  # with every default filled in
        self.world = self.learner.world
        self.train_set, self.val_set = examples_for_run(data, model.spec, settings.shrink, self.workers)
        self.extras = [*map(repr, tricks), *["its own loss"] * (loss is not None)]
        self.origin = dict(origin or {})
        self.history: list[Row] = []  # one row for each finished epoch
        self.log = LossLog(self.learner)
        self.seconds = 0.0
        self.saver = saving.Saver(self, out)
        self._stop = threading.Event()
        self._running = threading.Lock()

    @classmethod
    def resume(cls, out: PathLike, data: Dataset, **options: Any) -> "Trainer":
        """The run in `out`, as it was last saved. `options` are as above.

        They may also change `epochs`, which stretches the schedule, `subdivisions`, `patience` and `mixed_precision`.
        """
        return saving.resume(cls, out, data, options)

    @property
    def model(self) -> Network:
        """The averaged weights: the ones that are scored and saved."""
        return self.learner.ema.model

    @property
    def done(self) -> int:
        """Updates so far."""
        return self.learner.done

    @property
    def latest(self) -> list[float]:
        """The four loss terms of the latest update that has reported them."""
        return self.log.rows[-1][1:] if self.log.rows else []

    @property
    def finished(self) -> bool:
        """Whether the last epoch has been scored, or the run's patience has run out."""
        return len(self.history) == self.settings.epochs or self.out_of_patience

    @property
    def out_of_patience(self) -> bool:
        """Whether `patience` epochs have passed since the first that reached the best AP."""
        scores = [row["AP"] for row in self.history]
        since_best = len(scores) - 1 - scores.index(max(scores)) if scores else 0
        return 0 < (self.settings.patience or 0) <= since_best

    @property
    def running(self) -> bool:
        """Whether `fit` is at work, in any thread."""
        return self._running.locked()

    def stop(self) -> None:
        """Ask `fit` to save and return after the current update. Safe to call from another thread."""
        self._stop.set()

    def fit(
        self,
        updates: int | None = None,
        *,
        progress: bool = False,
        say: Say = print,
        watch: Callable[["Trainer"], None] | None = None,
    ) -> list[Row]:
        """Train to the end, or for `updates` more, or until stopped; call it again to go on. Returns the history.

        `watch` is called after every update. Ctrl-C and SIGTERM save the run, and then raise `KeyboardInterrupt`.
        """
        end = self.plan.updates if updates is None else min(self.plan.updates, self.done + updates)
        with self.session(say, progress) as (tell, bar):
            started = time.perf_counter() - self.seconds
            for batch in [] if self.finished else self.batches(end):
                self.step(batch)
                self.seconds = time.perf_counter() - started
                bar.set_postfix_str(describe(dict(zip(Terms._fields, self.latest, strict=True))), refresh=False)
                bar.update()
                if self.done % self.plan.per_epoch == 0:
                    self.end_epoch()
                    self.saver.end_epoch(tell)
                    tell(f"epoch {len(self.history)}/{self.settings.epochs}  {describe(self.history[-1])}")
                self.saver.save_if_due(tell)
                if watch:
                    watch(self)
                if self.finished or self.world.any(self._stop.is_set()):
                    break
        return self.history

    def batches(self, end: int) -> Iterable[Batch]:
        """The batches from here until `end` updates are done."""
        samples = TrainingSamples(self.train_set, self.settings.augment, self.model.spec.resize, self.settings.seed)
        draws = map(self.world.shard, self.plan.draws(self.done, end))
        return load_batches(samples, draws, self.workers, self.device)

    def step(self, batch: Batch) -> None:
        """One update. With several processes, each has a shard of the batch, and their gradients are averaged."""
        processes = self.world.world_size
        terms = self.learner.update(batch, self.plan.batch_at(self.done) / processes)
        self.log.add(self.world.all_reduce(torch.stack(terms)) / processes)

    def end_epoch(self) -> None:
        """Score the moving average on `val`, and add a row to the history."""
        self.log.require_finite()
        self.world.broadcast_buffers(self.model)
        examples = self.val_set
        limit = detection_limit([example.objects for example in examples])
        found = find_objects(self.model, self.world.shard(examples), limit=limit)
        scores = score_found(self.world.all_gather(found), examples, self.data.classes).figures
        losses = self.log.mean(self.plan.per_epoch)
        row = {"epoch": len(self.history) + 1, "updates": self.done, "seconds": self.seconds, "lr": self.learner.rate}
        self.history.append(row | losses | scores)

    @contextmanager
    def session(self, say: Say, progress: bool) -> Iterator[tuple[Say, "tqdm[Any]"]]:
        """All that surrounds the loop: the locks, signals, tricks and saving. Gives a `say` and a progress bar."""
        require(self._running.acquire(blocking=False), "this trainer is already training; stop it, or wait for it")
        with ExitStack() as stack:
            stack.callback(self._running.release)
            self._stop.clear()
            main = self.world.is_main_process
            quiet = not (progress and main)
            bar = tqdm(total=self.plan.updates, initial=self.done, unit="update", leave=False, disable=quiet)
            stack.enter_context(bar)

            def tell(text: str) -> None:
                if main:
                    bar.clear()
                    say(text)

            # torchrun passes on a Ctrl-C that its processes may have had already.
            stack.enter_context(interrupt_calls(self.stop, insist=self.world.world_size == 1))
            stack.enter_context(out_of_memory_says(memory_advice(self.settings)))
            move_learner(self.learner, self.device)  # a notebook moves a run that rests to the CPU
            stack.enter_context(self.saver.saving(tell))
            stack.callback(self.learner.hooks.detach)
            while self.notes:
                tell(self.notes.pop(0))
            yield tell, bar


def describe(row: Row) -> str:
    """The losses and scores of a row, on one line."""
    formats = dict.fromkeys(Terms._fields, ".2f") | {"AP": ".3f", "AP50": ".3f"}
    return "  ".join(f"{name} {row[name]:{style}}" for name, style in formats.items() if name in row)
