"""Opening a data set by its folder, or by the name `shapes`."""

import re
from pathlib import Path

from yolov4_edu.data.checks import Findings
from yolov4_edu.data.coco import coco_examples, read_coco_file
from yolov4_edu.data.dataset import SPLITS, Dataset
from yolov4_edu.data.scenes import shapes
from yolov4_edu.errors import require
from yolov4_edu.files import PathLike


def _annotation_files(root: Path) -> dict[str, Path]:
    """The file of each split, in COCO's own layout: annotations/instances_val2017.json beside val2017/."""
    files: dict[str, Path] = {}
    for path in sorted(root.glob("annotations/instances_*.json")):
        if match := re.match(f"instances_({'|'.join(SPLITS)})", path.name):
            split = match[1]
            require(split not in files, f"{root} has two {split} splits: {files.get(split, path).name} and {path.name}")
            files[split] = path
    require(bool(files), f"{root} holds no annotations/instances_train*.json or annotations/instances_val*.json")
    return {split: files[split] for split in SPLITS if split in files}


def open_dataset(source: PathLike) -> Dataset:
    """Read and check every label of a folder in COCO's layout, or make the generated set if `source` is "shapes"."""
    if source == "shapes":
        return shapes()
    root = Path(source)
    require(root.is_dir(), f"{root} is not a folder; give a data set's folder, or shapes")
    files = {split: read_coco_file(path) for split, path in _annotation_files(root).items()}
    classes = tuple(dict.fromkeys(name for file in files.values() for name in file.categories.values()))
    findings = Findings()
    splits = {
        split: coco_examples(file, root / file.path.stem.removeprefix("instances_"), classes, findings)
        for split, file in files.items()
    }
    findings.raise_problems()
    return Dataset(root.resolve().name, classes, splits, findings.notes())
