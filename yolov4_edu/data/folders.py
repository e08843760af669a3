"""Opening a data set: find out its format, read its labels, and check each one against its image."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from tqdm import tqdm

from yolov4_edu.data.checks import Findings, checked
from yolov4_edu.data.dataset import SPLITS, Dataset, Example, Objects
from yolov4_edu.data.formats import coco, voc, yolo
from yolov4_edu.data.formats.labels import Labelled, Reading
from yolov4_edu.data.formats.tree import Tree
from yolov4_edu.data.images import read_image, reread_image, size_of
from yolov4_edu.data.scenes import shapes
from yolov4_edu.errors import InputError, require
from yolov4_edu.files import PathLike
from yolov4_edu.sizes import Size

FORMATS = {"coco": coco, "yolo": yolo, "voc": voc}
HELD_OUT = 0.2  # the share of `train` that becomes `val` where there is none
THREADS = 4  # for decoding; each may hold an image of 240 MB


def _read_labels(root: Path, format: str | None, findings: Findings) -> Reading:
    require(root.is_dir(), f"{root} is not a folder; give a data set's folder, or shapes")
    require(format in (None, *FORMATS), f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    tree = Tree(root)
    found = {name: paths for name in ([format] if format else FORMATS) if (paths := FORMATS[name].label_files(tree))}
    wanted = f"{format} labels" if format else "COCO JSON, YOLO text or Pascal VOC XML"
    require(bool(found), f"{root} holds no {wanted} for its {len(tree.images)} images")
    ways = " or as ".join(f"{name} ({paths[0]})" for name, paths in found.items())
    require(len(found) == 1, f"{root} can be read in more than one way: as {ways}. Choose with --format")
    ((name, paths),) = found.items()
    reading: Reading = FORMATS[name].read(tree, paths, findings)
    return reading


def _measure(images: list[Path], findings: Findings, progress: bool) -> dict[Path, Size]:
    """Decode every image once, so that a damaged one is found now and not an hour into training."""

    def measure(batch: list[Path]) -> tuple[dict[Path, Size], Findings]:
        sizes, own = {}, Findings()
        for path in batch:
            with own.collecting():
                sizes[path] = size_of(read_image(path))
        return sizes, own

    batches = [images[start : start + 32] for start in range(0, len(images), 32)]
    sizes: dict[Path, Size] = {}
    with (
        ThreadPoolExecutor(THREADS) as pool,
        tqdm(desc="checking", total=len(images), leave=False, disable=not progress) as bar,
    ):
        for batch, (measured, own) in zip(batches, pool.map(measure, batches), strict=True):
            sizes |= measured
            findings.problems += own.problems
            bar.update(len(batch))
    return sizes


def _example(name: str, image: Path, size: Size, labels: Labelled, findings: Findings) -> Example:
    if labels.size is not None and labels.size != size:
        turned = " once its EXIF rotation is applied" if labels.size == size[::-1] else ""
        recorded = "x".join(f"{side:g}" for side in labels.size)
        raise InputError(f"{labels.source}: {image.name} is recorded as {recorded}, but the image is {size}{turned}")
    objects = labels.objects
    if labels.fractions:
        objects = Objects.of(objects.boxes * (size * 2), objects.labels)
    elif len(objects.boxes) and 0 < objects.boxes.max() <= 1.01 and (objects.boxes % 1 > 0).any():
        raise InputError(
            f"{labels.source}, {labels.places[0]}: the boxes look like fractions, but this format has pixels"
        )
    return Example(
        name, size, checked(objects, size, labels.source, labels.places, findings), partial(reread_image, image)
    )


def survey(source: PathLike, format: str | None = None, progress: bool = False) -> tuple[Dataset, Findings]:
    """All that can be read of a data set, and all that is wrong with it."""
    findings = Findings()
    if source == "shapes":
        return shapes(), findings
    root = Path(source)
    classes, labelled = _read_labels(root, format, findings)
    sizes = _measure(list(dict.fromkeys(image for images in labelled.values() for image in images)), findings, progress)
    splits: dict[str, list[Example]] = {}
    for split in SPLITS:
        for image, labels in labelled.get(split, {}).items():
            if image in sizes:
                with findings.collecting():
                    name = "/".join(image.parts[len(root.parts) :])
                    splits.setdefault(split, []).append(_example(name, image, sizes[image], labels, findings))
    for split in SPLITS[1:]:
        shared = labelled.get("train", {}).keys() & labelled.get(split, {}).keys()
        findings.repairs[f"images that are in both train and {split}, which flatters the score"] = len(shared)
    if not splits and not findings.problems:
        findings.problems.append(f"{root} has labels, but its splits list no image")
    return Dataset(root.resolve().name, classes, splits, findings.notes()), findings


def open_dataset(source: PathLike, format: str | None = None, progress: bool = False) -> Dataset:
    """A folder in any of the three formats, or "shapes". Raises `InputError` if anything in it is wrong."""
    data, findings = survey(source, format, progress)
    findings.raise_problems()
    return data


def with_validation(data: Dataset) -> Dataset:
    """`data`, with a fifth of `train` held out if it has no `val`. The choice is seeded by the files' names alone."""
    if "val" in data.splits:
        return data
    examples = data["train"]
    require(
        len(examples) > 1, f"{data.name} has one image, and training needs at least two: one to learn, one to score"
    )
    drawn = sorted(
        examples, key=lambda example: hashlib.sha256(example.name.rpartition("/")[2].encode(errors="replace")).digest()
    )
    held = {example.name for example in drawn[: max(1, round(HELD_OUT * len(examples)))]}
    train, val = ([example for example in examples if (example.name in held) == out] for out in (False, True))
    note = f"it has no val split, so a seeded {len(val)} of its {len(examples)} training images are held out as one"
    return replace(data, splits=data.splits | {"train": train, "val": val}, notes=(*data.notes, note))
