"""What several commands share."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from yolov4_edu.checkpoint import NANO
from yolov4_edu.data import Dataset, downloads, open_dataset, with_validation
from yolov4_edu.errors import require
from yolov4_edu.training.team import Team

DATA_HELP = "A data set's folder; or shapes, the generated set; or coco-mini, once fetched."
Data = Annotated[str, Option(help=DATA_HELP)]
Format = Annotated[str | None, Option(help="coco, yolo or voc, for a folder that has labels of more than one kind.")]
Compile = Annotated[bool, Option("--compile", help="Use torch.compile: slow to start, then faster.")]
InputSize = Annotated[str | None, Option(help="N or WIDTHxHEIGHT, in multiples of 32. By default the model's own.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:N or mps. By default the best there is.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on standard output.")]


def note(text: str) -> None:
    """Tell the user something without touching standard output, which may be JSON."""
    if Team.current().leads:
        print(text, file=sys.stderr, flush=True)


def on_terminal() -> bool:
    """Whether anyone would see a progress bar."""
    return sys.stderr.isatty() and Team.current().leads


def print_json(value: Any) -> None:
    """One JSON object, in ASCII, which any terminal and pipe can carry."""
    print(json.dumps(value))


def locate(name: str) -> Path:
    """A path; or, if there is no such file, the download or the bundled model (`nano`) of that name."""
    if Path(name).exists() or name not in (*downloads.NAMES, "nano"):
        return Path(name)
    require(name == "nano" or downloads.is_fetched(name), f"{name} is not here yet; run: yolov4-edu fetch {name}")
    return NANO if name == "nano" else downloads.path_of(name)


def read_data(name: str, format: str | None, *, needs_val: bool) -> Dataset:
    """Open a data set and say what was repaired or held out."""
    data = open_dataset(name if name == "shapes" else locate(name), format, on_terminal())
    if needs_val and "train" in data.splits:
        data = with_validation(data)
    for text in data.notes:
        note(f"{data.name}: {text}")
    return data
