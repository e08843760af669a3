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


def find_objects(
    model: Network, examples: Sequence[Example], progress: bool = False, **options: Any
) -> list[Detections]:
    """Detect in examples, a few at a time, with a benchmark's thresholds unless `options` say otherwise."""
    detector, found = Detector(model, **BENCHMARK | options), []
    with tqdm(total=len(examples), desc="scoring", unit="image", leave=False, disable=not progress) as bar:
        for start in range(0, len(examples), BATCH):
            found += detector.batch([example.read() for example in examples[start : start + BATCH]])
            bar.update(len(found) - start)
    return found


def score_found(found: Sequence[Detections], examples: Sequence[Example], classes: tuple[str, ...]) -> Evaluation:
    """Score one model's detections against examples whose labels index `classes`."""
    label_of = np.array(match_classes(found[0].classes, classes))
    renamed = [
        Detections(f.boxes, f.scores, label_of[f.labels], classes).select(label_of[f.labels] >= 0) for f in found
    ]
    scores = coco_scores(renamed, [example.objects for example in examples], len(classes))
    present = np.flatnonzero(~np.isnan(scores.ap[:, 0, 0]))
    return Evaluation(scores.summary(), scores, renamed, tuple(classes[k] for k in present if k not in label_of))


def evaluate(
    model: Network, data: Dataset, split: str = "val", *, progress: bool = False, **options: Any
) -> Evaluation:
    """COCO's AP of `model` on one split. `options` go to `Detector`. Classes are paired by name, never by position."""
    examples, ours = data[split], model.spec.classes
    require(len(examples) > 0, f"the {split} split of {data.name} has no images")
    require(
        max(match_classes(ours, data.classes)) >= 0,
        f"the model's classes ({', '.join(ours[:4])}, ...) share no name with those of {data.name} "
        f"({', '.join(data.classes[:4])}, ...); a darknet model takes its names from --names",
    )
    return score_found(find_objects(model, examples, progress, **options), examples, data.classes)
