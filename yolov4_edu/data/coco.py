"""COCO's JSON format.

Three things in it catch readers out: category ids have gaps (80 classes run from 1 to 90), a box is left, top, width
and height, and `iscrowd` marks a region of many objects, not an object.
"""

import json
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from yolov4_edu.data.checks import Findings, checked
from yolov4_edu.data.dataset import Example, Objects
from yolov4_edu.data.images import header_size, read_image
from yolov4_edu.errors import InputError
from yolov4_edu.sizes import Size


class CocoFile(NamedTuple):
    """The parts of one annotation file."""

    path: Path
    categories: dict[Any, str]  # id to name, by rising id
    images: list[dict[str, Any]]  # by rising id, which is how COCO's evaluation breaks ties
    annotations: dict[Any, list[dict[str, Any]]]  # by image id


def without_masks(record: dict[str, Any]) -> dict[str, Any]:
    """A JSON hook. Masks are most of a COCO file, and a detector has no use for them."""
    record.pop("segmentation", None)
    return record


def read_coco_file(path: Path) -> CocoFile:
    """Parse an annotation file and group its annotations by image."""
    try:
        content = json.loads(path.read_bytes(), object_hook=without_masks)
        annotations = defaultdict(list)
        for annotation in content.get("annotations", []):
            annotations[annotation["image_id"]].append(annotation)
        categories = dict(sorted((category["id"], str(category["name"])) for category in content["categories"]))
        return CocoFile(path, categories, sorted(content["images"], key=lambda image: image["id"]), annotations)
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    except (AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a COCO annotation file ({type(error).__name__}: {error})") from None


def coco_objects(file: CocoFile, image_id: Any, size: Size, label_of: dict[Any, int], findings: Findings) -> Objects:
    """One image's annotations. `label_of` maps a category id to its index among the classes."""
    rows, places = [], []
    for annotation in file.annotations.get(image_id, []):
        place = f"{file.path}, annotation {annotation.get('id', '')} of image {image_id}"
        if annotation.get("category_id") not in label_of:
            findings.problems.append(f"{place}: category {annotation.get('category_id')} is not among the categories")
            continue
        try:
            x, y, w, h = map(float, annotation["bbox"])
            crowd, area = int(annotation.get("iscrowd") or 0), float(annotation.get("area") or w * h)
        except (KeyError, TypeError, ValueError):
            findings.problems.append(f"{place}: bbox must be four numbers, and area and iscrowd one each")
            continue
        rows.append((x, y, x + w, y + h, label_of[annotation["category_id"]], crowd, area))
        places.append(place)
    table = np.array(rows, dtype=np.float64).reshape(-1, 7)
    objects = Objects(table[:, :4], table[:, 4].astype(np.int64), table[:, 5] > 0, table[:, 6])
    return checked(objects, size, places, findings)


def coco_examples(file: CocoFile, folder: Path, classes: tuple[str, ...], findings: Findings) -> list[Example]:
    """Every image of the file, found in `folder`. One with no annotation is background."""
    label_of = {category: classes.index(name) for category, name in file.categories.items()}
    for orphan in file.annotations.keys() - {image["id"] for image in file.images}:
        findings.problems.append(f"{file.path}: some annotations are for image {orphan}, which the file does not list")
    examples = []
    for image in file.images:
        path = folder / str(image.get("file_name"))
        try:
            size = header_size(path, f"{file.path}: image {path}")
        except InputError as error:
            findings.problems.append(str(error))
            continue
        recorded = Size(image.get("width", size.width), image.get("height", size.height))
        if recorded != size:
            findings.problems.append(f"{file.path}: {path.name} is recorded as {recorded}, but the image is {size}")
            continue
        objects = coco_objects(file, image["id"], size, label_of, findings)
        examples.append(Example(path.name, size, objects, partial(read_image, path)))
    return examples
