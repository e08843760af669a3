import json
import shutil
from itertools import pairwise

import cv2
import numpy as np
import pytest
import torch

from tests.support import ROOT
from tools.pictures.labels import Label, confident, corrected
from yolov4_edu import InputError
from yolov4_edu.boxes import iou
from yolov4_edu.cli import app
from yolov4_edu.data import STREET_VIDEO, Objects, open_dataset, street
from yolov4_edu.inference import Detections
from yolov4_edu.inference.evaluation import score_found


def frame_number(example):
    return int(example.name.removeprefix("street-"))


def test_the_splits_follow_each_other_in_time_with_two_seconds_between():
    data = street()
    assert {split: len(examples) for split, examples in data.splits.items()} == {"train": 150, "val": 30, "test": 24}
    for earlier, later in pairwise(data.splits.values()):
        assert min(map(frame_number, later)) - max(map(frame_number, earlier)) >= 20


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_the_boxes_are_where_the_picture_differs_from_the_empty_street(split):
    """The camera is fixed, so a median over time finds the people without any detector."""
    background = np.median([example.read() for example in street()["train"][::3]], axis=0)
    for example in street()[split]:
        image, boxes, _ = example.sample()
        moving = cv2.erode((abs(image - background).max(2) > 50).astype(np.uint8), np.ones((3, 3))) > 0
        boxed = np.zeros_like(moving)
        for left, top, right, bottom in boxes.round().astype(int):
            boxed[top:bottom, left:right] = True
        assert moving[boxed].sum() > 0.9 * moving.sum(), example.name
        overlaps = iou(torch.tensor(boxes)[:, None], torch.tensor(boxes)).triu(1)
        assert overlaps.max() < 0.9, example.name


def test_changing_a_frame_does_not_change_the_next_copy():
    street()["val"][0].read()[:] = 0
    assert street()["val"][0].read().any()


def test_a_folder_of_that_name_is_the_users_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert open_dataset("street").classes == ("person",)
    shutil.copytree(ROOT / "tests/released/v1/set", "street")
    assert len(open_dataset("street")["train"]) == 20


def test_a_short_run_follows_the_people_in_the_unseen_video(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train = "train --data street --model yolov4-lite --size 256x192 --epochs 8 --device cpu --out run"
    app(train.split(), standalone_mode=False)
    app(
        ["detect", "--weights", "run/best.safetensors", "street", "--score", "0.05", "--out", "found"],
        standalone_mode=False,
    )
    (result,) = json.loads((tmp_path / "found/detections.json").read_bytes())["results"]
    assert result["source"] == str(STREET_VIDEO) and len(result["frames"]) == 95
    found = []
    for example in street()["test"]:
        rows = result["frames"][frame_number(example) - 700]
        boxes, _, *_ = Objects.of([row["box"] for row in rows], [0] * len(rows))
        found.append(Detections(boxes, np.array([row["score"] for row in rows]), np.zeros(len(rows), int), ("person",)))
    assert score_found(found, street()["test"], ("person",)).figures["AP50"] > 0.6


def test_labels_are_the_confident_boxes_once_each_and_then_corrected():
    rows = [["car", 0.95, 0, 0, 10, 10], ["truck", 0.99, 0, 0, 10, 11], ["dog", 0.5, 20, 20, 30, 30]]
    assert confident(rows) == [Label("truck", [0, 0, 10, 11])]
    correction = {"remove": [[0, 0, 10, 12]], "add": [["cat", 1, 1, 2, 2], ["dog", 20, 20, 30, 30]]}
    assert [label.name for label in corrected("a", confident(rows), correction)] == ["dog", "cat"]
    with pytest.raises(InputError, match="no box like"):
        corrected("a", confident(rows), {"remove": [[20, 20, 30, 30]]})
