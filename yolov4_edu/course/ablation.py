"""The course's own ablation, as `python -m benchmarks.ablation` stored it, and what the paper found for each change."""

import csv
from collections import defaultdict

import numpy as np

from yolov4_edu.course.paper import FREEBIES, SPECIALS
from yolov4_edu.lessons import HOME

STORED = HOME / "figures" / "ablation.csv"

# The paper's two rows that differ by the same change: without it, and with it. Its baseline has none of the freebies
# and ours has most, so several pairs are read backwards. Our other variants are not in its tables.
PAPER_ROWS = {
    "squared error": (FREEBIES["grid scaling + CIoU"], FREEBIES["grid scaling"]),
    "GIoU": (FREEBIES["grid scaling + CIoU"], FREEBIES["grid scaling + GIoU"]),
    "no mosaic": (FREEBIES["mosaic"], FREEBIES["baseline"]),
    "best anchor only": (FREEBIES["IoU threshold"], FREEBIES["baseline"]),
    "no grid scaling": (FREEBIES["grid scaling"], FREEBIES["baseline"]),
    "label smoothing": (FREEBIES["baseline"], FREEBIES["label smoothing"]),
    "steps": (FREEBIES["cosine schedule"], FREEBIES["baseline"]),
    "SAM": (SPECIALS["nothing"], SPECIALS["SAM"]),
}
PAPER_GAINS = {name: after.ap - before.ap for name, (before, after) in PAPER_ROWS.items()}


def stored_runs(figure: str = "AP") -> dict[str, np.ndarray]:
    """Each variant's `AP`, `AP50` or `AP75` for each seed, in percent as in the paper. The best variant is first."""
    runs = defaultdict(list)
    with STORED.open(encoding="utf-8", newline="") as file:
        for row in sorted(csv.DictReader(file), key=lambda row: int(row["seed"])):
            runs[row["variant"]].append(100 * float(row[figure]))
    return {name: np.array(runs[name]) for name in sorted(runs, key=lambda name: -np.mean(runs[name]))}
