import json
import sys

import cv2
import pytest

from tests.support import real, write_coco
from yolov4_edu import NANO, load
from yolov4_edu.cli import main
from yolov4_edu.data import demo_scene, shapes


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs the command in a scratch folder. Returns its status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        monkeypatch.setattr(sys, "argv", ["yolov4-edu", *line.split(), *map(str, more)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return (1, out, err + stop.value.code) if isinstance(stop.value.code, str) else (stop.value.code, out, err)

    return run


def test_train_resume_and_eval(run, tmp_path):
    write_coco(tmp_path / "set", shapes(8, 8, 0))
    train = "train --data set --model yolov4-nano --weights nano --size 256x192 --lambda-iou 3 --out run --json"
    status, out, err = run(f"{train} --epochs 1")
    assert (status, json.loads(out)["epoch"]) == (0, 1)
    assert "backbone is frozen" in err
    assert "already holds" in run(train)[2]
    assert "not started with --lr 0.5" in run(f"{train} --resume --lr 0.5")[2]
    assert "not started with --size 64" in run(f"{train} --resume --size 64")[2]
    status, out, err = run(f"{train} --resume --epochs 2")
    assert "Resuming after update 1 of 2" in err
    figures = json.loads(run("eval --weights run/best.safetensors --data set --json")[1])
    assert len(figures) == 12
    assert 0.3 < figures["AP"] == pytest.approx(json.loads(out)["AP"], abs=1e-6)


def test_train_from_a_partial_darknet_file(run, tmp_path):
    write_coco(tmp_path / "set", shapes(2, 1, 0))
    weights = real("weights/yolov4-tiny.conv.29")
    status, _, err = run("train --data set --model yolov4-tiny --size 64 --epochs 1 --out run --weights", weights)
    assert (status, load("run/last.safetensors").spec.decoding.kind) == (0, "darknet")
    assert "17 of 21" in err


def test_detect_overwrites_nothing_and_goes_on_past_a_bad_file(run, tmp_path):
    for folder in ("in", "in/deep"):
        (tmp_path / folder).mkdir()
        cv2.imwrite(f"{folder}/a.jpg", demo_scene().image[..., ::-1])
    (tmp_path / "in/0.png").write_text("not a picture")
    before = (tmp_path / "in/a.jpg").read_bytes()
    status, _, err = run("detect in --score 0.4 --out in --weights", NANO)
    report = json.loads((tmp_path / "in/detections.json").read_text())
    assert (status, len(report["failed"]), (tmp_path / "in/a.jpg").read_bytes()) == (1, 1, before)
    assert "0.png is not an image" in err
    assert [result["output"] for result in report["results"]] == ["a-2.jpg", "a-3.jpg"]
    assert {one["class"] for one in report["results"][0]["detections"]} == {"ring", "triangle", "cross", "disc", "bar"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval --weights gone.weights --data shapes", "gone.weights: No such file"),
        ("eval --weights nano --data gone", "gone is not a folder"),
        ("eval --weights nano --data shapes --size 400", "384 and 416"),
        ("eval --weights nano --data shapes --nms fancy", "unknown NMS"),
        ("eval --weights nano --data shapes --resize crop", "unknown resizing"),
        ("eval --weights nano --data shapes --split dev", "no dev split"),
        ("eval --weights nano --data shapes --device tpu", "device"),
        ("detect gone.jpg --weights nano --out o", "gone.jpg: No such file"),
        ("train --data shapes --model yolov5 --out o", "unknown model"),
        ("train --data shapes --out o", "which model"),
        ("train --data shapes --model yolov4-nano --epochs 0 --out o", "epochs must be"),
        ("train --data shapes --model yolov4-nano --resize crop --out o", "unknown resizing"),
        ("fetch yolov9.weights", "no download called"),
    ],
)
def test_a_mistake_is_one_line(run, line, message):
    status, out, err = run(line)
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert message in err


def test_lab_never_overwrites_a_changed_lesson(run, tmp_path):
    assert run("lab mine --copy-only")[0] == 0
    (tmp_path / "mine/01_tour.ipynb").write_text("my notes")
    (tmp_path / "mine/07_assignment.ipynb").unlink()
    assert "Kept your version of 01_tour.ipynb" in run("lab mine --copy-only")[1]
    assert (tmp_path / "mine/01_tour.ipynb").read_text() == "my notes"
    assert "](figures/" in (tmp_path / "mine/07_assignment.ipynb").read_text(encoding="utf-8")
