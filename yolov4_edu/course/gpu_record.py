"""What `make gpu` measured on a real card, for lesson 12 and the docs. Without its record, they say "unmeasured"."""

import json
from typing import Any

from yolov4_edu.lessons import HOME

STORED = HOME / "figures" / "gpu.json"
UNMEASURED = "Speed and scores on a GPU are unmeasured. With an NVIDIA card, `make gpu` measures them."
AIM_SPEEDUP = 2.5  # times the speed of plain float32 PyTorch
AIM_WAITING = 0.1  # of the time, at most

Record = dict[str, Any]


def stored_record() -> Record | None:
    """The project's record. A trial, or a run on a simulated card, is no measurement and never counts as one."""
    record = json.loads(STORED.read_text(encoding="utf-8")) if STORED.exists() else None
    return record if record and record["measured"] else None


def outcome(record: Record) -> str:
    """The time and the score of the record's training run, and its card."""
    run = record["profile"]
    return f"{run['seconds'] / 60:.1f} minutes on one {record['card']}, and an AP50 of {run['AP50']:.2f}"


def describe(record: Record) -> list[str]:
    """The record in four sentences: the machine, the tests, the benchmark and the training run."""
    tests, bench, run = record["tests"], record["benchmark"], record["profile"]
    return [
        f"Machine: {record['card']}, {record['cores']} cores, torch {record['torch']}, in {record['precision']}. "
        f"The whole command took {record['seconds'] / 60:.1f} minutes.",
        f"Tests: {tests['passed']} passed, {tests['failed']} failed and {tests['skipped']} were skipped.",
        f"Speed: {bench['model']} at {bench['size']} with a batch of {bench['batch']} trains on {bench['trainer']:.0f} "
        f"images a second, {bench['trainer'] / bench['plain']:.2f} times as many as in plain float32 "
        f"(aim: {AIM_SPEEDUP}). It waits for data {bench['waiting']:.0%} of the time (aim: under {AIM_WAITING:.0%}).",
        f"Lesson 12: {run['model']} from {run['weights']}, for {run['epochs']} epochs at {run['size']}, "
        f"takes {run['seconds'] / 60:.1f} minutes, and reaches AP {run['AP']:.3f} and AP50 {run['AP50']:.3f}.",
    ]


def summary() -> str:
    """The project's record as a list of sentences, or one line that says that there is none."""
    record = stored_record()
    return "\n".join(f"- {line}" for line in describe(record)) if record else UNMEASURED
