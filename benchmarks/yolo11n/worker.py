"""Ultralytics' side. It runs in an environment of its own: `python worker.py train|detect`, beside request.json."""

import json
import os
import sys
from pathlib import Path
from typing import Any


def go_offline() -> None:
    """Turn off everything that would reach a host. Ultralytics reads these variables as it is imported."""
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=os.getcwd())
    from ultralytics import utils

    utils.SETTINGS.update({name: False for name, value in utils.SETTINGS.items() if value is True})  # sync and loggers
    (utils.USER_CONFIG_DIR / "Arial.ttf").touch()  # it downloads a missing font even when offline; nothing is drawn


def train(request: dict[str, Any]) -> None:
    """What `yolo train` does, from scratch."""
    from ultralytics import YOLO

    YOLO(request["model"]).train(**request["both"] | request["train"], pretrained=False, amp=False)


def detect(weights: Path, request: dict[str, Any], split: str) -> list[list[list[float]]]:
    """Each picture's rows of xyxy, score and label. They come from the validator, as its own AP does."""
    from ultralytics import YOLO
    from ultralytics.models.yolo.detect import DetectionValidator

    found: list[list[list[float]]] = [[] for _ in range(request["pictures"][split])]

    class Collector(DetectionValidator):
        def pred_to_json(self, predn: dict[str, Any], pbatch: dict[str, Any]) -> None:
            rows = zip(predn["bboxes"].tolist(), predn["conf"].tolist(), predn["cls"].tolist(), strict=True)
            found[int(Path(pbatch["im_file"]).stem)] = [[*box, score, label] for box, score, label in rows]

        def eval_json(self, stats: dict[str, Any]) -> dict[str, Any]:
            return stats

    YOLO(weights).val(Collector, **request["both"], **request["val"][split], split=split, save_json=True)
    return found


def describe(request: dict[str, Any]) -> dict[str, Any]:
    """The last epoch's detections, and what its network costs."""
    import torch
    import ultralytics
    from ultralytics.utils import torch_utils

    weights = Path("train/weights/last.pt")
    network = ultralytics.YOLO(weights).model
    return {
        "parameters": torch_utils.get_num_params(network),
        "GFLOPs": torch_utils.get_flops(network, request["both"]["imgsz"]),
        "versions": f"ultralytics {ultralytics.__version__}; torch {torch.__version__}",
        "found": {split: detect(weights, request, split) for split in request["val"]},
    }


def main(step: str) -> None:
    go_offline()
    from ultralytics.utils import torch_utils

    torch_utils.NUM_THREADS = 1  # choosing the CPU sets torch's threads to this
    request = json.loads(Path("request.json").read_text(encoding="utf-8"))
    if step == "train":
        train(request)
    else:
        Path("result.json").write_text(json.dumps(describe(request)), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1])
