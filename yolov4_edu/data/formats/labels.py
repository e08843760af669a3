"""What every format's reader produces, before any image has been opened."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from yolov4_edu.data.checks import Findings
from yolov4_edu.data.dataset import Objects
from yolov4_edu.data.formats.tree import Tree


class Labelled(NamedTuple):
    """One image's labels as its file gives them."""

    source: Path  # the label file
    objects: Objects
    places: Sequence[str] = ()  # where in the file each object stands, for messages
    size: tuple[float, float] | None = None  # the image's, if the file records it
    fractions: bool = False  # the boxes are in fractions of the image, not pixels


class Reading(NamedTuple):
    """A whole data set in one format."""

    classes: tuple[str, ...]
    splits: dict[str, dict[Path, Labelled]]  # by image


def splits_by_folder(tree: Tree, labelled: Mapping[Path, Labelled]) -> dict[str, list[Path]]:
    """All images in the folders that have labelled ones, under the split that their folder names, or else `train`."""
    folders = {image.parent: tree.split_of(labels.source) for image, labels in labelled.items()}
    splits = defaultdict(list)
    for image, split in tree.images.items():
        if image.parent in folders:
            own = tree.split_of(labelled[image].source) if image in labelled else folders[image.parent]
            splits[split or own or "train"].append(image)
    return splits


def gather(
    splits: Mapping[str, Iterable[Path]], labelled: Mapping[Path, Labelled], findings: Findings
) -> dict[str, dict[Path, Labelled]]:
    """For formats with a file to an image. An image without one is background, as labelling tools leave it."""
    nothing = Objects.of([], [])
    result = {
        split: {image: labelled.get(image) or Labelled(image, nothing) for image in images}
        for split, images in splits.items()
    }
    used = {image for images in result.values() for image in images}
    findings.repairs["images without a label file, taken as background"] += len(used - labelled.keys())
    findings.repairs["labelled images left out because no split lists them"] += len(labelled.keys() - used)
    return result


def add_labels(labelled: dict[Path, Labelled], image: Path, labels: Labelled, findings: Findings) -> None:
    """Record an image's labels, unless another file has already claimed it."""
    if image in labelled:
        sources = f"both {labelled[image].source} and {labels.source} label"
        twice = f"{labels.source} has two entries for" if labelled[image].source == labels.source else sources
        findings.problems.append(f"{twice} {image.name}, so it can be read in two ways; keep one")
    labelled.setdefault(image, labels)
