"""The GPU benchmark's instruments. Their timings are not tested."""

import time
from types import SimpleNamespace

import pytest
import torch

from benchmarks import gpu
from tools.gpu import is_simulated
from yolov4_edu.data import collate, shapes
from yolov4_edu.sizes import Size
from yolov4_edu.training import Settings

DATA = shapes(4, 1, 0, Size(64, 64))


def test_throughput_tells_waiting_from_working(monkeypatch):
    clock, batch = [0.0], collate([example.sample() for example in DATA["train"]])
    monkeypatch.setattr(time, "perf_counter", lambda: sum(clock))
    batches = (clock.append(1) or batch for _ in range(5))
    assert gpu.throughput(batches, lambda _: clock.append(3), warm_up=2) == (1.0, 0.25)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_the_training_comparison_runs(device):
    if device == "cuda" and is_simulated():
        pytest.skip("torch.compile needs a real card")
    ways = ["plain", "trainer"] if device == "cpu" else ["plain", "trainer", "compiled"]
    assert list(gpu.compare(DATA, "yolov4-nano", 64, Settings(batch=4), 4, ways, device)) == ways


@pytest.mark.parametrize(("gigabytes", "batch"), [(85, 16), (15.8, 8), (7.9, 4), (2, 1)])
def test_a_smaller_card_gets_a_smaller_batch(monkeypatch, gigabytes, batch):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=gigabytes * 1e9))
    assert gpu.fitting_batch() == batch
