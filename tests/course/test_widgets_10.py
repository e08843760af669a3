import re
from dataclasses import replace

import numpy as np
import pytest

from tests.support import real
from yolov4_edu.course import released
from yolov4_edu.course.widgets.nms_steps import LETTERS, RINGS, NmsSteps
from yolov4_edu.course.widgets.thresholds import Thresholds, outcomes
from yolov4_edu.data import Objects, bundled_photographs, photo
from yolov4_edu.inference import nms


def test_the_rounds_of_the_worked_example():
    widget = NmsSteps()

    def state(**values):
        numbers = widget.set(**values)
        return numbers["kept"], numbers["removed in this round"], numbers["waiting"]

    assert state(rounds=9) == ("A B D", "none", "none")
    assert state(picture=RINGS, rounds=0) == ("none", "none", "A B C D E F G")
    assert state(rounds=1) == ("A", "B C E", "D F G")
    assert state(rounds=2) == ("A D", "F", "G")
    assert state(rounds=9) == ("A D G", "none", "none")
    assert state(kind="diou") == ("A C D G", "none", "none")
    assert state(kind="soft") == ("A D C G F B E", "none", "none")
    assert state(kind="greedy", threshold=0.6, rounds=2) == ("A C", "E", "D F G")


@pytest.mark.parametrize(("threshold", "removed"), [(0.23, "DJK"), (0.24, "DJ"), (0.86, "DJ"), (0.87, "D")])
def test_the_thresholds_that_keep_both_neighbours_and_no_duplicate(threshold, removed):
    kept = NmsSteps().set(picture="walkers", threshold=threshold, rounds=len(LETTERS))["kept"]
    assert set("ABCDEFGHIJK") - set(kept) == set(removed)


def test_the_button_starts_again_after_the_last_round():
    widget, rounds = NmsSteps(), []
    for _ in range(5):
        widget.controls["next"].click()
        rounds.append(widget["rounds"])
    assert rounds == [2, 3, 0, 1, 2]


@pytest.mark.parametrize("scene", [RINGS, "horses"])
@pytest.mark.parametrize("kind", ["greedy", "diou", "soft", "soft-linear"])
def test_the_bars_end_at_the_scores_of_nms(scene, kind):
    widget = NmsSteps()
    assert widget.set(picture=scene, kind=kind, rounds=len(LETTERS))["waiting"] == "none"
    kept, history = widget.history()
    expected, scores = nms(*widget.tensors(), 0.45, kind)
    assert kept == expected.tolist()
    assert np.allclose(history[-1][kept], scores)


@pytest.mark.parametrize(("score", "nms_iou", "step"), [(0.25, 0.45, 0), (0.6, 0.8, 5)])
def test_thresholds_agree_with_an_evaluation_that_is_run_afresh(score, nms_iou, step):
    widget = Thresholds()
    numbers = widget.set(score=score, nms_iou=nms_iou, match_iou=0.5 + 0.05 * step)
    data = bundled_photographs()
    fresh = released.evaluate_on_photographs(data=data, score=score, nms_iou=nms_iou)
    each = [outcomes(found, one.objects, step) for found, one in zip(fresh.found, data["val"], strict=True)]
    assert numbers["true positives in the 10 bundled photographs"] == sum(len(one.true_positives) for one in each)
    assert numbers["false positives"] == sum(len(one.false_positives) for one in each)
    assert numbers["false negatives"] == sum(len(one.false_negatives.labels) for one in each)
    ap = fresh.scores.ap[:, 0, step]
    assert numbers["AP at this IoU, class by class"] == f"{np.nanmean(ap):.3f}"
    assert widget.set(label=0)["AP at this IoU, class by class"] == f"{ap[0]:.3f}"


def test_detections_in_a_crowd_are_neither_true_nor_false_positives():
    shore = photo("shore")
    truth = Objects.of([*shore.boxes[:2], (0, 320, 960, 410)], [0, 0, 0])._replace(crowd=np.array([False, False, True]))
    found = released.detect("shore", score=0.005)
    right, wrong, ignored, missed = outcomes(found.select(found.labels == 0), truth, 0)
    assert (len(right), len(wrong), len(ignored), len(missed.labels)) == (2, 2, 3, 0)


def test_a_downloaded_photograph_is_drawn_with_its_outcomes_and_changes_no_score():
    real("coco-free")
    widget = Thresholds()
    before = dict(widget.frame.numbers)
    assert widget.set(picture="tennis") == before
    assert re.search(r"this image: \d+ TP, \d+ FP, \d+ FN, [1-9]\d* ignored", widget.stage.scene["svg"])


@pytest.mark.parametrize("kind", [NmsSteps, Thresholds])
def test_the_readers_own_picture_says_how_to_get_the_weights(kind, monkeypatch):
    monkeypatch.setattr(released, "can_run", lambda model: False)
    widget = kind()
    widget.controls["picture"].add("mine.png", np.fliplr(photo("meadow").image))
    assert "yolov4-edu fetch" in widget.problem
    widget.set(picture="eagle")
    assert widget.problem == ""


@pytest.mark.parametrize(("kind", "shown"), [(NmsSteps, "no candidate has"), (Thresholds, "detections: 0,")])
def test_a_picture_in_which_the_model_finds_nothing(kind, shown, monkeypatch):
    widget, meadow = kind(), released.raw_heads("meadow")
    nothing = replace(meadow, heads=[head - 20 for head in meadow.heads])
    monkeypatch.setattr(released, "run_live", lambda *arguments: nothing)
    widget.controls["picture"].add("mine.png", np.fliplr(meadow.image))
    assert widget.problem == ""
    assert shown in widget.stage.scene["svg"]


def test_the_readers_own_picture_is_drawn_without_outcomes(monkeypatch):
    thresholds, steps, meadow = Thresholds(), NmsSteps(), released.raw_heads("meadow")
    monkeypatch.setattr(released, "run_live", lambda *arguments: meadow)
    for widget in (thresholds, steps):
        widget.controls["picture"].add("mine.png", np.fliplr(meadow.image))
    assert "detections: 3, with no ground truth" in thresholds.stage.scene["svg"]
    assert steps.set(rounds=len(LETTERS))["kept"] == "A B D"


def test_no_box_is_above_a_score_of_one():
    numbers = Thresholds().set(score=1.0)
    assert (numbers["precision"], numbers["recall"], numbers["false positives"]) == ("undefined", "0.00", 0)
