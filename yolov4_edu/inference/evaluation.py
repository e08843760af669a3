"""Scoring a model on a data set."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from yolov4_edu.data import Dataset, Example
from yolov4_edu.data.names import match_classes
from yolov4_edu.errors import require
from yolov4_edu.inference.ap import Scores, coco_scores
from yolov4_edu.inference.detector import Detections, Detector
from yolov4_edu.network import Network

# Darknet's `map` settings, with COCO's limit. AP rewards every late hit, so the threshold is far below a demo's.
BENCHMARK: dict[str, Any] = {"score": 0.005, "nms_iou": 0.45, "limit": 100}
BATCH = 8


class Evaluation(NamedTuple):
    """The result of `evaluate`. Labels index the data set's classes."""

    figures: dict[str, float]  # COCO's twelve
    scores: Scores  # by class, area and threshold
    found: list[Detections]  # for each example
    unknown: tuple[str, ...]  # classes with objects that the model does not have; each scores 0


def detect_all(detector: Detector, examples: Sequence[Example], progress: bool = False) -> list[Detections]:
    """Run a detector over examples, a few at a time."""
    found = []
    with tqdm(total=len(examples), desc="scoring", unit="image", leave=False, disable=not progress) as bar:
        for start in range(0, len(examples), BATCH):
            found += detector.batch([example.read() for example in examples[start : start + BATCH]])
            bar.update(len(found) - start)
    return found


def evaluate(
    model: Network, data: Dataset, split: str = "val", *, progress: bool = False, **options: Any
) -> Evaluation:
    """COCO's AP of `model` on one split. `options` go to `Detector`. Classes are paired by name, never by position."""
    examples = data[split]
    require(len(examples) > 0, f"the {split} split of {data.name} has no images")
    label_of = np.array(match_classes(model.spec.classes, data.classes))
    require(
        bool((label_of >= 0).any()),
        f"the model's classes ({', '.join(model.spec.classes[:4])}, ...) share no name with those of {data.name} "
        f"({', '.join(data.classes[:4])}, ...); a darknet model takes its names from --names",
    )
    found = [
        Detections(one.boxes, one.scores, label_of[one.labels], data.classes).select(label_of[one.labels] >= 0)
        for one in detect_all(Detector(model, **BENCHMARK | options), examples, progress)
    ]
    scores = coco_scores(found, [example.objects for example in examples], len(data.classes))
    present = np.flatnonzero(~np.isnan(scores.ap[:, 0, 0]))
    return Evaluation(scores.summary(), scores, found, tuple(data.classes[k] for k in present if k not in label_of))
