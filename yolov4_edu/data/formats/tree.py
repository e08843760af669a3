"""The files under a data set's folder, listed once and indexed, so that every later look-up takes constant time.

Label files often hold paths from another machine, so an image is found by the end of its path, not by its start.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from yolov4_edu.data.images import SUFFIXES
from yolov4_edu.errors import InputError

SPLIT_WORD = re.compile(
    r"(?<![a-z])(?:(?P<train>train(?:ing)?)|(?P<val>val(?:id(?:ation)?)?)|(?P<test>test(?:ing)?))(?![a-z])"
)
# Folder names that say what kind of file is inside, but not which ones.
KINDS = {"images", "image", "imgs", "img", "jpegimages", "labels", "label", "annotations", "annotation", "xml", "txt"}
MASKS = {"segmentationclass", "segmentationobject"}  # VOC's pictures of outlines, named like the real ones
Key = tuple[str, ...]


@cache
def split_named(name: str) -> str | None:
    """The split that a name such as `valid`, `train2017` or `obj_Test_data` stands for."""
    found = {match.lastgroup for match in SPLIT_WORD.finditer(name.lower())}
    return found.pop() if len(found) == 1 else None


def _split_in(folders: Key) -> str | None:
    return next(filter(None, map(split_named, reversed(folders))), None)


def _parts(path: str) -> Key:
    """A path's names, however its system wrote them: either slash, composed accents, `.jpg` or `.JPG`."""
    stem, suffix = os.path.splitext(unicodedata.normalize("NFC", path.strip()))
    return tuple(part for part in re.split(r"[\\/]", stem + suffix.lower()) if part not in ("", ".", ".."))


def _visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def walk(root: Path) -> Iterator[Path]:
    """Every file under `root` in a fixed order, without hidden ones. Links are followed, but not round in a circle."""
    for folder, folders, files in os.walk(root, followlinks=True):
        here = Path(folder)
        above = {path.resolve() for path in (here, *here.parents)} if folders else set()
        folders[:] = sorted(name for name in folders if _visible(name) and (here / name).resolve() not in above)
        yield from (here / name for name in sorted(files) if _visible(name))


def _unwrapped(root: Path) -> Path:
    """Skip the folders that unzipping leaves around a set: a name such as `test-export` would look like a split."""
    while len(inside := [path for path in root.iterdir() if _visible(path.name)]) == 1 and inside[0].is_dir():
        if inside[0].is_symlink() or SPLIT_WORD.fullmatch(inside[0].name.lower().rstrip("0123456789")):
            break
        root = inside[0]
    return root


class Tree:
    """The index of one folder."""

    def __init__(self, root: Path) -> None:
        self.root = _unwrapped(root)
        self.files: dict[str, list[Path]] = defaultdict(list)  # all but the images, by suffix
        self.images: dict[Path, str | None] = {}  # each with the split that its folder names
        self._by_ending: dict[Key, list[Path]] = defaultdict(list)
        self._by_place: dict[Key, list[Path]] = defaultdict(list)
        for path in walk(self.root):
            if path.suffix.lower() not in SUFFIXES:
                self.files[path.suffix.lower()].append(path)
                continue
            *folders, name = self.parts(path)
            if folders and folders[-1].lower() in MASKS:
                continue
            self.images[path] = _split_in(tuple(folders))
            self._by_place[self._place(path)].append(path)
            for start in range(len(folders) + 1):
                self._by_ending[(*folders[start:], os.path.splitext(name)[0])].append(path)
        self._splits = set(self.images.values())

    def parts(self, path: Path) -> Key:
        """The names from the root down to a file."""
        return _parts("/".join(path.parts[len(self.root.parts) :]))

    def split_of(self, path: Path) -> str | None:
        """The split that a file's folders name, if they name one."""
        return _split_in(self.parts(path)[:-1])

    def _place(self, path: Path) -> Key:
        """The same for `images/train/a.jpg` and `labels/train/a.txt`."""
        *folders, name = self.parts(path)
        return (*(folder for folder in folders if folder.lower() not in KINDS), os.path.splitext(name)[0])

    def _one(self, found: list[Path], wanted: object) -> Path | None:
        if len(found) > 1:
            raise InputError(f"{wanted} could be {found[0]} or {found[1]}")
        return found[0] if found else None

    def find(self, written: str, near: Path, split: str | None = None, *, any_suffix: bool = False) -> Path | None:
        """The image whose path ends most like `written`, which stands in the file `near`, in `split` if that is known.

        An image of another split never stands in for a missing one of the same name. With `any_suffix`, `written`
        has none.
        """
        *folders, name = _parts(written + ".jpg" * any_suffix) or ("",)
        stem, suffix = os.path.splitext(name)
        split = _split_in(tuple(folders)) or split
        for start in range(len(folders) + 1):
            found = self._by_ending.get((*folders[start:], stem), [])
            found = [path for path in found if any_suffix or path.suffix.lower() == suffix]
            if split is not None and split in self._splits:
                found = [p for p in found if self.images[p] == split] or [p for p in found if self.images[p] is None]
            if len(found) > 1:
                found = [path for path in found if self._place(path)[:-1] == self._place(near)[:-1]] or found
            if found:
                return self._one(found, f"{near}: image {written}")
        return None

    def image_for(self, label: Path) -> Path | None:
        """The image with a label file's name: beside it, in the matching folder, or anywhere in its split."""
        placed = self._by_place.get(self._place(label), [])
        beside = [path for path in placed if path.parent == label.parent]
        found = self._one(beside or placed, f"{label}: its image")
        return found or self.find(label.stem, label, self.split_of(label), any_suffix=True)
