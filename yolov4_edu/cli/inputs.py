"""What `detect` is to look at: the files named, the pictures and videos in the folders named, and webcams."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from yolov4_edu.cli import video
from yolov4_edu.data import STREET_VIDEO, images
from yolov4_edu.data.checks import Findings
from yolov4_edu.data.formats.tree import walk
from yolov4_edu.errors import describe

RESULTS = "detections.json"
SUFFIXES = images.ALL_SUFFIXES | video.SUFFIXES
WEBCAM = re.compile(r"webcam|(?:webcam:|/dev/video)?([0-9]{1,2})")


def webcam_number(source: Path) -> int | None:
    """The camera that `webcam`, `webcam:1` or a bare number stands for, unless a file or folder has that name."""
    found = WEBCAM.fullmatch(str(source))
    return int(found[1] or 0) if found and not (os.path.isfile(source) or os.path.isdir(source)) else None


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises for a link that loops


def _earlier_outputs(files: Sequence[Path]) -> set[Path]:
    """The pictures and videos that a `detections.json` among `files` says were written beside it."""
    outputs: set[Path] = set()
    for report in (path for path in files if path.name == RESULTS and os.path.isfile(path)):
        with suppress(KeyError, OSError, RecursionError, TypeError, ValueError):  # another program's file of that name
            results = json.loads(report.read_bytes())["results"]
            outputs.update(report.parent / result["output"] for result in results if result["output"])
    return outputs


def _search(folder: Path, out: Path, findings: Findings) -> list[Path]:
    files = list(walk(folder, lambda error: findings.problems.append(describe(error))))
    earlier = _earlier_outputs(files)
    if _real(folder) in _real(out).parents:
        earlier.update(path for path in files if _real(out) in _real(path).parents)
    found = []
    for path in files:
        if path.suffix.lower() not in SUFFIXES:
            findings.count("files passed over because they are no pictures or videos", path)
        elif path in earlier:
            findings.count("files passed over because they are the results of an earlier detect", path)
        else:
            found.append(path)
    return found


def list_inputs(sources: Sequence[Path], out: Path, findings: Findings) -> list[Path]:
    """Each input once. What a folder holds besides is counted in `findings`."""
    inputs: dict[Path, Path] = {}
    for source in sources:
        if str(source) == "street" and not os.path.lexists(source):
            source = STREET_VIDEO
        found = _search(source, out, findings) if os.path.isdir(source) else []
        for path in found or [source]:  # an empty folder is reported in its turn
            inputs.setdefault(_real(path), path)
    return list(inputs.values())
