import math
import re

import numpy as np
import pytest

from tests.support import ROOT
from yolov4_edu.course import ablation, released
from yolov4_edu.course.exercises.lesson12 import classify_errors
from yolov4_edu.data import photo_example
from yolov4_edu.inference import match
from yolov4_edu.inference.ap import overlaps


@pytest.mark.parametrize(("comparisons", "critical"), [(1, 2.06), (5, 2.70), (9, 2.90)])
def test_the_noise_band_is_dunnetts(comparisons, critical):
    table = np.arange(12)[:, None] + [-2, 0, 2]  # a standard deviation of 2, with 24 degrees of freedom
    standard_error = 2 * math.sqrt(2 / 3)
    assert ablation.noise_band(table, comparisons) / standard_error == pytest.approx(critical, abs=0.02)


def test_the_results_page_has_the_stored_ablations_figures():
    runs = ablation.stored_runs()
    table = np.stack(list(runs.values())) / 100
    page = (ROOT / "docs/results.md").read_text(encoding="utf-8").partition("## Ablation")[2].partition("\n## ")[0]
    effects = [float(text.replace("−", "-")) for text in re.findall(r"\| ([+−]?0\.\d+) \|", page)]
    gains = [(seeds.mean() - runs["baseline"].mean()) / 100 for name, seeds in runs.items() if name != "baseline"]
    assert effects == pytest.approx(gains, abs=0.00051)
    assert all(f"{ablation.noise_band(table, comparisons):.3f}" in page for comparisons in (1, len(gains)))


@pytest.mark.parametrize("name", ["horses", "walkers", "porch", "shore"])
def test_the_error_analysis_has_the_true_positives_of_cocos_ap(name):
    found, truth = released.detect(name, score=0.02), photo_example(name).objects.singles()
    kinds, _ = classify_errors(overlaps(found.boxes, truth), found.labels, truth.labels)
    assert [kind == "true positive" for kind in kinds] == match(found, truth).true_positive[:, 0, 0].tolist()
