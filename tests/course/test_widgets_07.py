import numpy as np
import torch

from tests.support import ROOT, real, reference
from tools import lessons
from yolov4_edu.course.widgets.anchor_assignment import AnchorAssignment
from yolov4_edu.data import downloads


def test_a_photograph_has_positives_without_weights_and_ignored_slots_from_a_recording(monkeypatch):
    monkeypatch.setattr(downloads, "is_fetched", lambda name: False)
    widget = AnchorAssignment("meadow", "yolov4")
    numbers = widget.frame.numbers
    assert (numbers["box"], numbers["positive"], numbers["negative"]) == ("55 × 272 at (150, 232)", 3, 10644)
    assert "yolov4.weights" in numbers["ignored"]
    assert [widget.set(anchor_iou=value)["positive"] for value in (0.5, 0.05, 1.0)] == [1, 7, 1]

    assert widget.set(model="yolov4-tiny")["ignored"] > 0
    assert widget.frame.numbers["objects with none"] != "0.0%"  # neither head has its smallest anchor
    assert widget.drag("box", 225, 232)["ignored"] == 0
    assert widget.drag("box's corner", 0, 0)["positive"] == 0


def test_a_small_box_is_learnt_on_the_fine_grids():
    widget = AnchorAssignment("meadow", "yolov4")
    left, top, _, _ = widget.box.xyxy
    assert widget.drag("box's corner", left + 18, top + 38)["box"].startswith("18 × 38")
    assert [int(positive.sum()) for positive, _ in widget.masks(widget.recipe())] == [3, 1, 0]


def test_a_picture_without_labels_gets_a_box_in_its_middle():
    widget = AnchorAssignment()
    widget.chooser.add("mine.png", np.zeros((30, 500, 3), np.uint8))
    assert widget.frame.numbers["box"] == "64 × 48 at (128, 96)"


def test_a_photograph_of_coco_can_be_chosen_once_it_is_fetched():
    real("coco-free")
    assert AnchorAssignment("frisbee", "yolov4-tiny").frame.numbers["ignored"] > 0
    assert AnchorAssignment("signpost").frame.numbers["box"] == "64 × 48 at (128, 96)"  # it has no objects


def test_the_slots_that_the_lesson_quotes_are_darknets():
    (cell,) = [
        one for one in lessons.cells(ROOT / "notebooks/07_assignment.ipynb", "code") if "recorded = " in one.source
    ]
    quoted, darknet = {"torch": torch}, np.load(reference("loss/yolov4_elongated.npz"))
    exec(cell.source, quoted)
    np.testing.assert_allclose(quoted["thin_wh"], darknet["boxes"][:, 4:] * (256, 192), atol=0.006)
    heads = {stride: darknet[f"assign{head}"].tolist() for head, stride in enumerate((8, 16, 32))}
    assert quoted["recorded"] == [(box, stride, *slot) for stride in heads for _, box, *slot in heads[stride]]
