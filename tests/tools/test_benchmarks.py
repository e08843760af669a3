"""The benchmarks' instruments. Their timings are not tested."""

import time

import pytest
import torch

from benchmarks import gpu, memory, reading
from yolov4_edu.data import collate, open_dataset, shapes
from yolov4_edu.sizes import Size
from yolov4_edu.training import Settings

DATA = shapes(4, 1, 0, Size(64, 64))


def test_kept_memory_by_hand():
    layers = torch.nn.Sequential(torch.nn.Conv2d(2, 4, 1), torch.nn.ReLU(), torch.nn.Conv2d(4, 1, 1))
    assert memory.kept_bytes(layers, torch.rand(1, 2, 5, 5)) == 4 * (2 + 4) * 25  # the input, and ReLU's output once


def test_throughput_tells_waiting_from_working(monkeypatch):
    clock, batch = [0.0], collate([example.sample() for example in DATA["train"]])
    monkeypatch.setattr(time, "perf_counter", lambda: sum(clock))
    batches = (clock.append(1) or batch for _ in range(5))
    assert gpu.throughput(batches, lambda _: clock.append(3), warm_up=2) == (1.0, 0.25)


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.cuda)])
def test_the_training_comparison_runs(compiled):
    ways = ["plain", "trainer", *["compiled"] * compiled]
    assert list(gpu.compare(DATA, "yolov4-nano", 64, Settings(batch=4), 4, ways)) == ways


@pytest.mark.parametrize("format", ["coco", "yolo", "voc"])
def test_the_generated_sets_are_what_they_claim(tmp_path, format):
    reading.write(tmp_path, format, 3)
    boxes = [example.objects.boxes.tolist() for example in open_dataset(tmp_path, format)["train"]]
    assert boxes == [[[8, 8, 24, 24]] * reading.BOXES] * 3
