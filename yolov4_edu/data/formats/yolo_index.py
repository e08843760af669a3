"""Where a YOLO data set keeps its class names and its splits: `data.yaml`, `obj.data`, or plain lists."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from yolov4_edu.data.checks import Findings
from yolov4_edu.data.formats.tree import Tree, split_named
from yolov4_edu.data.images import SUFFIXES
from yolov4_edu.data.names import read_names, read_text
from yolov4_edu.errors import InputError, require

NAME_LISTS = ("classes.txt", "labels.txt", "labelmap.txt")  # beside *.names and Roboflow's _darknet.labels


class Index(NamedTuple):
    """What one `data.yaml` or `obj.data` says."""

    path: Path
    classes: tuple[str, ...] | None
    splits: dict[str, list[str]]  # folders or list files, as written


def _splits(content: dict[str, Any]) -> dict[str, list[str]]:
    named = {split: value for key, value in content.items() if key.isalpha() and (split := split_named(key))}
    lists = {split: value if isinstance(value, list) else [value] for split, value in named.items()}
    return {
        split: [str(entry) for entry in entries]
        for split, entries in lists.items()
        if entries not in ([""], ["null"], [])
    }


def _read_yaml(path: Path) -> Index | None:
    try:
        content = yaml.load(read_text(path), yaml.BaseLoader)  # only strings, so that a class called "no" stays one
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict) or "names" not in content:
        return None
    require("kpt_shape" not in content, f"{path} describes keypoints; export the set again with boxes only")
    names = content["names"]
    if isinstance(names, dict):
        require(set(names) == set(map(str, range(len(names)))), f"{path}: names must be numbered from 0 without gaps")
        names = [names[str(index)] for index in range(len(names))]
    require(isinstance(names, list) and all(isinstance(name, str) for name in names), f"{path}: names must be a list")
    require(
        content.get("nc", str(len(names))) == str(len(names)),
        f"{path}: nc is {content.get('nc')}, but it has {len(names)} names",
    )
    require(all(names), f"{path}: a class has no name")
    return Index(path, tuple(names), _splits(content))


def _read_data(tree: Tree, path: Path) -> Index:
    lines = [line.split("=", 1) for line in read_text(path).splitlines() if "=" in line and line.strip()[0] != "#"]
    content = {key.strip(): value.strip() for key, value in lines}
    names = _locate(tree, content.get("names", ""), path)
    classes = read_names(names) if names and names.is_file() else None
    stated = content.get("classes")
    if classes and stated:
        require(stated == str(len(classes)), f"{path}: classes is {stated}, but {names} has {len(classes)} names")
    return Index(path, classes, _splits(content))


def _locate(tree: Tree, written: str, near: Path) -> Path | None:
    """The file or folder of the data set whose path ends most like `written`."""
    parts = [part for part in re.split(r"[\\/]", written) if part not in ("", ".", "..") and ":" not in part]
    split = next(filter(None, map(split_named, reversed(parts))), None)
    wrappers = [path for path in sorted(near.parent.iterdir()) if path.is_dir() and not split_named(path.name)]
    for start in range(len(parts)):
        if split and not any(map(split_named, parts[start:])):
            break  # a missing `test/images` is not `images`
        for base in (near.parent, tree.root, *wrappers):
            if (path := base.joinpath(*parts[start:])).exists():
                return path
    return near.parent if written.strip() in (".", "./") else None


def read_index(tree: Tree) -> Index | None:
    """The folder's one description of itself, if it has one."""
    yamls = [_read_yaml(path) for path in (*tree.files[".yaml"], *tree.files[".yml"])]
    found = [index for index in (*yamls, *(_read_data(tree, path) for path in tree.files[".data"])) if index]
    for other in found[1:]:
        require(
            other[1:] == found[0][1:],
            f"{tree.root} can be read in two ways: by {found[0].path} or by {other.path}; keep one",
        )
    return found[0] if found else None


def is_name_list(path: Path) -> bool:
    """Whether a text file lists classes."""
    return path.name.lower() in NAME_LISTS


def class_names(tree: Tree, index: Index | None) -> tuple[str, ...] | None:
    """The classes in the order of their numbers. Several lists must agree, since only the order gives them meaning."""
    if index and index.classes:
        return index.classes
    lists = [*tree.files[".names"], *tree.files[".labels"], *filter(is_name_list, tree.files[".txt"])]
    for other in lists[1:]:
        same = read_names(other) == read_names(lists[0])
        require(same, f"{tree.root} can be read in two ways: with the classes of {lists[0]} or of {other}; keep one")
    return read_names(lists[0]) if lists else None


def _lines(path: Path) -> list[tuple[int, str]]:
    return [(number, line.strip()) for number, line in enumerate(read_text(path).splitlines(), 1) if line.strip()]


def is_image_list(path: Path) -> bool:
    """Whether a text file such as `train.txt` lists a split's images."""
    if not split_named(path.stem):
        return False
    return any(os.path.splitext(line)[1].lower() in SUFFIXES for _, line in _lines(path)[:1])


def _images_of(tree: Tree, source: Path, findings: Findings) -> list[Path]:
    if source.is_dir():
        return [image for image in tree.images if image.parts[: len(source.parts)] == source.parts]
    images: list[Path] = []
    if not _lines(source):
        findings.problems.append(f"{source} should list a split's images, but is empty")
    for number, line in _lines(source):
        with findings.collecting():
            if (image := tree.find(line, source)) is None:
                raise InputError(f"{source}, line {number}: image {line} is missing")
            images.append(image)
    return images


def declared_splits(tree: Tree, index: Index | None, findings: Findings) -> dict[str, list[Path]]:
    """The images of each split that the index or the lists name. Empty if there are neither."""
    sources: list[tuple[str, Path]] = []
    for split, entries in index.splits.items() if index else ():
        for entry in entries:
            if index and (source := _locate(tree, entry, index.path)):
                sources.append((split, source))
            else:  # exporters list a test split whether or not they wrote one
                findings.repairs[f"{split} entries skipped because {entry} is not in the folder"] += 1
    sources = sources or [
        (split_named(path.stem) or "train", path) for path in tree.files[".txt"] if is_image_list(path)
    ]
    splits: dict[str, list[Path]] = {}
    for split, source in sources:
        splits.setdefault(split, []).extend(_images_of(tree, source, findings))
    return splits
