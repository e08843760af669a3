from datetime import datetime

import cv2

from yolov4_edu import NANO, Detector, load
from yolov4_edu.course.widgets.anchor_assignment import AnchorAssignment
from yolov4_edu.course.widgets.detect import Detect
from yolov4_edu.course.widgets.grid_offsets import GridOffsets
from yolov4_edu.data import demo_scene


def upload(widget, name, content):
    widget.controls["upload"].set_trait(
        "value", ({"name": name, "type": "", "size": 0, "content": content, "last_modified": datetime.now()},)
    )


def test_detect_counts_what_the_detector_finds():
    widget, image = Detect(), demo_scene().image
    for score in (0.01, 0.25, 0.8, 1.0):
        assert widget.set(score=score)["boxes"] == len(Detector(load(NANO), score=score)(image))
    widget.set(score=0.4)
    upload(widget, "half.png", memoryview(cv2.imencode(".png", cv2.resize(image, (900, 500))[..., ::-1])[1].tobytes()))
    assert (widget["picture"], widget.frame.numbers["boxes"]) == ("your upload", 5)
    upload(widget, "<img src=x>.png", memoryview(b"no picture"))
    assert "&lt;img src=x&gt;.png is not an image" in widget.readout.value


def test_anchor_assignment():
    widget = AnchorAssignment()
    numbers = widget.frame.numbers
    assert numbers["positive"] + numbers["ignored"] + numbers["negative"] == 3024
    assert numbers["positive"] == 4  # the triangle against 26², 41², 60² and 87²
    assert widget.set(ignore_iou=1.0)["ignored"] == 0 < numbers["ignored"]
    assert widget.set(anchor_iou=1.0)["positive"] == 1
    assert widget.set(rule="scaled", side_ratio=1.3)["positive"] == 3  # one anchor in three cells
    assert widget.set(side_ratio=8.0)["positive"] > 12
    assert widget.drag("box's corner", 0, 0)["box"] == "2 × 2 at (31, 71)"
    assert widget.frame.numbers["positive"] == 0


def test_grid_offsets():
    widget = GridOffsets()
    for g, s, cells, failing in [
        (0.5, 2.0, 3, 0),
        (0.5, 1.2, 3, 2),
        (0.0, 1.0, 1, 0),
        (1.0, 2.0, 5, 2),
        (1.0, 3.0, 5, 0),
    ]:
        numbers = widget.set(g=g, s=s)
        assert (numbers["positive cells"], numbers["cells that cannot reach it"]) == (cells, failing)
    assert widget.drag("centre", 0.1, 0.1)["positive cells"] == 3
