"""The record of `make gpu`, and where it is shown. The numbers here are made up."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

from tests.support import ROOT
from tools import gpu
from yolov4_edu.course import gpu_record

RECORD = {
    "measured": True, "card": "Card X", "cores": 8, "torch": "2.13.0", "precision": "bfloat16", "seconds": 300,
    "tests": {"passed": 5, "failed": 0, "skipped": 1},
    "benchmark": {"model": "yolov4", "size": 416, "batch": 16, "plain": 100, "trainer": 210, "waiting": 0.04},
    "profile": {
        "name": "gpu-tiny", "model": "yolov4-tiny", "weights": "yolov4-tiny.conv.29", "size": "416", "epochs": 12,
        "seconds": 90, "AP": 0.15, "AP50": 0.31,
    },
}  # fmt: skip


@pytest.fixture
def card(tmp_path, monkeypatch):
    """A real card, as far as the command can tell, and a project in `tmp_path`. Gives the record that it measures."""
    record = json.loads(json.dumps(RECORD))
    monkeypatch.setattr(gpu, "PAGE", Path(shutil.copy(gpu.PAGE, tmp_path)))
    monkeypatch.setattr(gpu_record, "STORED", tmp_path / "gpu.json")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(gpu, "pick_device", torch.device)
    monkeypatch.setattr(gpu, "is_simulated", lambda: False)
    monkeypatch.setattr(gpu, "measure", lambda _: record)
    return record


def test_the_docs_say_unmeasured_until_the_command_has_written_a_record(card):
    assert gpu_record.UNMEASURED in gpu.performance_page()
    gpu.main([])
    page = gpu.PAGE.read_text("utf-8")
    assert gpu_record.UNMEASURED not in page and gpu_record.summary() in page
    assert all(words in page for words in ("Card X", "2.10 times", "4% of the time", "yolov4-tiny from", "1.5 minutes"))


def test_a_trial_is_never_shown_as_a_measurement(card, tmp_path):
    card["measured"] = False
    with pytest.raises(SystemExit, match="a trial is no measurement"):
        gpu.main(["--trial"])
    gpu.main(["--trial", "--out", str(tmp_path / "trial.json")])
    assert not gpu_record.STORED.exists()
    shutil.copy(tmp_path / "trial.json", gpu_record.STORED)
    assert gpu_record.summary() == gpu_record.UNMEASURED


def test_a_failed_test_is_recorded_and_fails_the_command(card):
    card["tests"]["failed"] = 2
    with pytest.raises(SystemExit, match="some tests failed"):
        gpu.main([])
    assert "2 failed" in gpu_record.summary()


def test_without_a_card_the_command_is_one_line():
    with pytest.raises(SystemExit, match=r"^error: this needs an NVIDIA GPU[^\n]*$"):
        gpu.main([])


@pytest.mark.skipif(os.name != "posix" or not shutil.which("make"), reason="needs make")
def test_make_gpu_is_one_command_even_without_an_environment(tmp_path):
    command = ["make", "--dry-run", "--no-print-directory", "-f", ROOT / "Makefile", "gpu", "PYTHON=python3"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert said.split() == ["python3", "-m", "tools.gpu"]
