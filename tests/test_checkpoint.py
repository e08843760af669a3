import os

import pytest
import safetensors.torch
import torch

from tests.support import SMALL_CFG
from yolov4_edu import NANO, InputError, build, checkpoint, load, save
from yolov4_edu.darknet import build_from_cfg
from yolov4_edu.data import shapes
from yolov4_edu.files import write_whole
from yolov4_edu.inference import evaluate


@pytest.mark.parametrize(
    "make",
    [
        lambda: build(
            "yolov4-nano", ["猫", "a,b"], decoding="scaled", size="96x64", resize="letterbox", attention="sam"
        ),
        lambda: build("yolov4-tiny", 1, anchors=[(i, 2 * i) for i in range(1, 7)], width=0.25),
        lambda: build_from_cfg(SMALL_CFG, ["x", "y", "z"]),
    ],
)
def test_round_trip(make, tmp_path):
    model, images = make(), torch.rand(2, 3, 64, 96)
    model(images)  # moves batch norm's statistics
    save(model, tmp_path / "no suffix")
    again = load(tmp_path / "no suffix")
    assert again.spec == model.spec
    assert not again.training
    torch.testing.assert_close(again(images), model.eval()(images), atol=0, rtol=0)


def test_bad_files_are_named(tmp_path):
    (tmp_path / "cut").write_bytes(NANO.read_bytes()[:500_000])
    torch.save({"a": torch.zeros(1)}, tmp_path / "pickled")
    safetensors.torch.save_file({"a": torch.zeros(1)}, tmp_path / "foreign")
    checkpoint.write_tensors(tmp_path / "newer", {}, {"format_version": 99})
    for name, message in {
        "cut": "cut short",
        "pickled": "pickled",
        "foreign": "did not write",
        "newer": "upgrade",
    }.items():
        with pytest.raises(InputError, match=f"{name} .*{message}"):
            load(tmp_path / name)


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_whole(tmp_path / "file", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*file'"):
        write_whole(tmp_path / "file", b"new")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"old")]


def test_the_bundled_model_is_small_and_good():
    assert NANO.stat().st_size < 3_000_000
    assert evaluate(load(NANO), shapes(), "test").figures["AP50"] > 0.9
