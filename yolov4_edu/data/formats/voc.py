"""Pascal VOC: an XML file to an image, as VOC itself, labelImg, Roboflow and CVAT write it."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from yolov4_edu.data.checks import Findings
from yolov4_edu.data.dataset import Objects
from yolov4_edu.data.formats.labels import Labelled, Reading, add_labels, gather, splits_by_folder
from yolov4_edu.data.formats.tree import Tree, split_named
from yolov4_edu.data.names import read_text
from yolov4_edu.errors import InputError

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def label_files(tree: Tree) -> list[Path]:
    """All XML files, if any of them is VOC's."""
    is_voc = any(re.search(rb"<annotation[\s>/]", path.read_bytes().replace(b"\0", b"")) for path in tree.files[".xml"])
    return tree.files[".xml"] if is_voc else []


def _parse(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not readable XML: {error}") from None


def _labels(path: Path, root: ElementTree.Element, names: dict[str, int], findings: Findings) -> Labelled:
    """The objects of one file. `names` numbers the classes as they turn up. A `difficult` one counts as any other."""
    lines = [
        number
        for number, line in enumerate(path.read_bytes().splitlines(), 1)
        for _ in re.findall(rb"<object[\s>]", line)
    ]
    boxes, labels, places = [], [], []
    for index, element in enumerate(root.findall("object")):
        place = f"line {lines[index]}" if index < len(lines) else f"object {index + 1}"
        name = element.findtext("name", "").strip()
        try:
            box = [float(element.findtext(f"bndbox/{corner}", "").replace(",", ".")) for corner in CORNERS]
        except ValueError:
            box = []
        if not (name and box):
            findings.problems.append(f"{path}, {place}: an object needs a name, and a bndbox with {', '.join(CORNERS)}")
            continue
        boxes.append(box)
        labels.append(names.setdefault(name, len(names)))
        places.append(place)
    try:
        width, height = (float(root.findtext(f"size/{side}", "").strip() or 0) for side in ("width", "height"))
    except ValueError:
        raise InputError(f"{path}: the width and height in <size> must be numbers") from None
    return Labelled(path, Objects.of(boxes, labels), places, (width, height) if width and height else None)


def _listed(tree: Tree, findings: Findings) -> dict[str, list[Path]]:
    """The splits of ImageSets/Main. Its lists for single classes, such as `cat_train.txt`, are not splits."""
    lists = [path for path in tree.files[".txt"] if path.parent.name.lower() in ("main", "imagesets")]
    splits: dict[str, list[Path]] = {}
    for path in lists:
        has_train = any(other.parent == path.parent and other.stem.lower() == "train" for other in lists)
        split = "train" if path.stem == "trainval" and not has_train else split_named(path.stem)
        if split is None or not path.stem.isalpha():
            continue
        for number, line in enumerate(read_text(path).splitlines(), start=1):
            with findings.collecting():
                if line.strip():
                    image = tree.find(line.strip(), path, any_suffix=True) or tree.find(line, path)
                    if image is None:
                        raise InputError(f"{path}, line {number}: image {line.strip()} is missing")
                    splits.setdefault(split, []).append(image)
    return splits


def read(tree: Tree, paths: list[Path], findings: Findings) -> Reading:
    """A file belongs to the image with its own name. The name inside it is often stale, and is only the second try."""
    labelled: dict[Path, Labelled] = {}
    names: dict[str, int] = {}
    for path in paths:
        with findings.collecting():
            root = _parse(path)
            if root.tag == "annotation":
                labels = _labels(path, root, names, findings)
                image = tree.image_for(path) or tree.find(root.findtext("filename", ""), path, tree.split_of(path))
                if image is None:
                    raise InputError(f"{path}: its image is missing")
                add_labels(labelled, image, labels, findings)
    classes = tuple(sorted(names))
    renumber = np.array([classes.index(name) for name in names], dtype=np.int64)
    for labels in labelled.values():
        labels.objects.labels[:] = renumber[labels.objects.labels]
    return Reading(classes, gather(_listed(tree, findings) or splits_by_folder(tree, labelled), labelled, findings))
