"""The benchmark beside yolo11n, without Ultralytics: a stand-in takes the worker's place."""

import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchmarks.yolo11n import __main__ as command
from benchmarks.yolo11n import sides, table, tasks
from benchmarks.yolo11n.tasks import Ours, Task, Theirs
from yolov4_edu import InputError, load
from yolov4_edu.data import Dataset, Example, Objects, open_dataset, read_image
from yolov4_edu.sizes import Size

PEER = Theirs("peer", "peer.yaml", {"imgsz": 64}, seeds=(0,))
OURS = Ours("ours", "yolov4-lite", "dfl", "64", 1, seeds=(1,))
TASK = Task("toy", "toy", split="test", rows=(PEER, OURS), classes=("car", "cat"))
# It reads the exported labels, and finds every object of `val` but only the cars of `test`.
STAND_IN = """
import json, sys, time
from pathlib import Path
request = json.loads(Path("request.json").read_text())
while time.process_time() < 1 and sys.argv[1] == "train":
    pass
def rows(file, split):
    for label, x, y, w, h in (map(float, line.split()) for line in file.read_text().splitlines()):
        if split == "val" or label == 0:
            yield [64 * (x - w / 2), 48 * (y - h / 2), 64 * (x + w / 2), 48 * (y + h / 2), 0.9, label]
labels = Path(request["both"]["data"]).with_name("labels")
found = {split: [list(rows(file, split)) for file in sorted((labels / split).iterdir())] for split in request["val"]}
result = {"parameters": 1, "GFLOPs": 1, "versions": json.dumps(request["train"]), "found": found}
Path("result.json").write_text(json.dumps(result))
"""


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Cats, dogs and cars in the toy task's folder. Each split has a crowd of cars, and a picture with only a dog."""
    rng = np.random.default_rng(0)
    (tmp_path / "toy").mkdir()

    def example(name, labels, crowd=False):
        file = tmp_path / "toy" / f"{name}.png"
        cv2.imwrite(str(file), rng.integers(0, 256, (48, 64, 3), dtype=np.uint8))
        corners = rng.uniform(0, 20, (len(labels), 2))
        objects = Objects.of(np.c_[corners, corners + rng.uniform(10, 25, corners.shape)], labels)
        objects.crowd[-1] = crowd
        return Example(file.name, Size(64, 48), objects, lambda: read_image(file))

    splits = {
        split: [example(f"{split}{n}", [0, 1, 2, 2], crowd=n == 0) for n in range(count)] + [example(split, [1])]
        for split, count in {"train": 11, "val": 2, "test": 3}.items()
    }
    (tmp_path / "stand_in.py").write_text(STAND_IN)
    monkeypatch.setattr(tasks, "open_dataset", lambda _: Dataset("toy", ("cat", "dog", "car"), splits))
    monkeypatch.setattr(sides, "WORKER", tmp_path / "stand_in.py")
    monkeypatch.setenv("YOLOV4_EDU_DATA", str(tmp_path))
    monkeypatch.setenv("ULTRALYTICS_PYTHON", sys.executable)
    return TASK.open()


@pytest.fixture
def bench(data, tmp_path, monkeypatch):
    """Runs the command on a task, and gives the file's lines."""

    def run(*names, task=TASK, again=False):
        monkeypatch.setattr(command, "TASKS", (task,))
        command.main(list(names), tmp_path / "out.csv", tmp_path / "runs", again)
        return table.read_lines(tmp_path / "out.csv")

    return run


def test_only_the_tasks_classes_are_kept(data):
    assert data.classes == ("car", "cat")
    assert [example.objects.labels.tolist() for example in data["val"]] == [[1, 0, 0], [1, 0, 0], []]
    with pytest.raises(InputError, match="lacks"):
        tasks.with_classes(data, ("car", "bus"))


def test_the_export_reads_back_as_it_was_without_crowds(data, tmp_path):
    back = open_dataset(sides.export(data, TASK.source, tmp_path / "export").parent)
    assert back.classes == data.classes
    for split in data.splits:
        for ours, theirs in zip(data[split], back[split], strict=True):
            assert np.array_equal(theirs.read(), ours.read())
            assert theirs.objects.labels.tolist() == ours.objects.singles().labels.tolist()
            assert theirs.objects.boxes == pytest.approx(ours.objects.singles().boxes)


def test_their_detections_are_scored_by_split_and_class(bench):
    (line,) = bench("toy/peer")
    assert [line[key] for key in ("AP", "val AP", "class AP")] == ["0.5000", "1.0000", "car 1.0000; cat 0.0000"]
    assert line["CPU seconds"] == "1"  # what its training spent


def test_our_row_keeps_the_model_that_it_describes(bench, tmp_path):
    (line,) = bench("toy/ours")
    model = load(tmp_path / "runs/toy/ours/1/last.safetensors")
    assert model.spec.classes == TASK.classes
    assert int(line["parameters"]) == sum(parameter.numel() for parameter in model.parameters())


def test_a_row_is_trained_again_only_if_it_changed_or_is_asked_for(bench):
    first = bench("toy/peer")
    changed = replace(TASK, rows=(replace(PEER, train={"imgsz": 64, "nbs": 8}), replace(PEER, label="more")))
    lines = bench("toy", task=changed)
    assert [(line["label"], line["options"].split()[-1]) for line in lines] == [("more", "imgsz=64"), ("peer", "nbs=8")]
    assert '"nbs": 8' in lines[1]["versions"] and "nbs" not in first[0]["versions"]
    sides.WORKER.write_text("raise SystemExit(1)")
    assert bench(task=changed) == lines
    with pytest.raises(SystemExit, match=r"the command failed; see .*log\.txt"):
        bench(task=changed, again=True)


def test_a_failure_in_scoring_loses_no_training(bench, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(table, "score_found", lambda *_: 1 / 0)
        bench("toy/peer")
    sides.WORKER.write_text("raise SystemExit(1)")
    assert bench("toy/peer")[0]["val AP"] == "1.0000"


def test_other_data_another_file_and_unknown_rows_are_refused(bench, tmp_path):
    lines = bench("toy/peer")
    with pytest.raises(SystemExit, match="other data"):
        bench("toy/ours", task=replace(TASK, classes=("car",)))
    with pytest.raises(SystemExit, match="choose from toy/peer, toy/ours"):
        bench("peer")
    assert bench("toy/peer") == lines
    (tmp_path / "out.csv").write_text("variant,seed\n")
    with pytest.raises(SystemExit, match="not this benchmark's file"):
        bench("toy/peer", again=True)


def test_the_summary_is_the_mean_over_seeds_and_the_share_of_the_first_rows_time(tmp_path):
    task = replace(TASK, rows=(replace(PEER, seeds=(0, 1)), OURS))
    for row, seed, ap, seconds in ((task.rows[0], 0, 0.5, 300), (task.rows[0], 1, 0.6, 500), (OURS, 1, 0.7, 100)):
        line = table.described(task, row, seed) | {"AP": ap, "AP50": 1, "CPU seconds": seconds}
        table.store(tmp_path / "out.csv", line, tmp_path / "lock")
    theirs, ours = table.summary(tmp_path / "out.csv", task)
    assert "seeds 2  AP 0.550 (0.500 to 0.600)" in theirs and ours.endswith("100 CPU seconds, 0.25 of peer's")
