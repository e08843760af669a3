"""Running a detector over files, and writing what it found."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2

from yolov4_edu.data import read_image
from yolov4_edu.data.images import SUFFIXES
from yolov4_edu.drawing.annotate import annotate
from yolov4_edu.errors import InputError, describe, require
from yolov4_edu.files import write_whole
from yolov4_edu.inference.detector import Detections, Detector

RESULTS = "detections.json"


def list_inputs(sources: Sequence[Path], out: Path) -> list[Path]:
    """The files named, and the pictures anywhere in the folders named, each once. Earlier results are left out."""
    files: dict[Path, Path] = {}
    for source in sources:
        found = [source]
        if source.is_dir():
            found = sorted(p for p in source.rglob("*") if p.suffix.lower() in SUFFIXES and not p.name.startswith("."))
            if source.resolve() in out.resolve().parents:
                found = [path for path in found if out.resolve() not in path.resolve().parents]
            require(bool(found), f"{source} holds no pictures")
        for path in found:
            files.setdefault(path.resolve(), path)
    return list(files.values())


def free_name(out: Path, stem: str, suffix: str) -> Path:
    """A path in `out` that nothing has yet, so no input and no other result is ever written over."""
    path, count = out / f"{stem}{suffix}", 1
    while path.exists():
        count += 1
        path = out / f"{stem}-{count}{suffix}"
    return path


def as_json(found: Detections) -> list[dict[str, Any]]:
    """Each detection's class, score and xyxy box."""
    return [{"class": name, "score": round(score, 5), "box": box.round(2).tolist()} for box, score, name in found]


def detect_picture(detector: Detector, path: Path, out: Path) -> dict[str, Any]:
    """Detect in one picture, and write it with its boxes."""
    image = read_image(path)
    found = detector(image)
    drawn = annotate(image, found.boxes, found.labels, found.captions)
    output = free_name(out, path.stem, ".jpg")
    write_whole(output, cv2.imencode(".jpg", drawn[..., ::-1])[1].tobytes())
    return {"output": output.name, "width": image.shape[1], "height": image.shape[0], "detections": as_json(found)}


def detect_files(detector: Detector, sources: Sequence[Path], out: Path, say: Callable[[str], None]) -> dict[str, Any]:
    """Detect in every input and write `detections.json`. A bad file is listed under "failed", and the rest go on."""
    require(not (out / RESULTS).exists(), f"{out} already holds {RESULTS}; choose another --out")
    report: dict[str, list[dict[str, Any]]] = {"results": [], "failed": []}
    for path in list_inputs(sources, out):
        try:
            result = detect_picture(detector, path, out)
        except (InputError, FileNotFoundError, PermissionError) as error:
            report["failed"].append({"source": str(path), "error": describe(error)})
        else:
            report["results"].append({"source": str(path)} | result)
            say(f"{path}: {len(result['detections'])} found")
    if report["results"]:
        write_whole(out / RESULTS, json.dumps(report, indent=1, ensure_ascii=False).encode(errors="backslashreplace"))
    return report
