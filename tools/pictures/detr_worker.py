"""DETR's side. It runs in an environment of its own: `python detr_worker.py FOLDER`.

Beside each PNG file it writes a JSON file of rows: class name, score, and an xyxy box in pixels.
"""

import json
import os
import sys
from pathlib import Path

MODEL = "facebook/detr-resnet-50"
LOWEST_SCORE = 0.3


def main(folder: Path) -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from transformers import pipeline

    detect = pipeline("object-detection", MODEL, device="cpu")
    for picture in sorted(folder.glob("*.png")):
        if not picture.with_suffix(".json").exists():
            found = detect(str(picture), threshold=LOWEST_SCORE)
            rows = [[one["label"], round(one["score"], 3), *one["box"].values()] for one in found]
            picture.with_suffix(".json").write_text(json.dumps(rows), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
