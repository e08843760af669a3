"""`eval`, `detect` and `export`: using a trained model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from yolov4_edu import checkpoint, inference
from yolov4_edu.cli.options import (
    Compile,
    Data,
    Device,
    Format,
    InputSize,
    Json,
    locate,
    note,
    on_terminal,
    print_json,
    read_data,
)
from yolov4_edu.devices import pick_device
from yolov4_edu.errors import require
from yolov4_edu.inference.ap import UNDEFINED
from yolov4_edu.inference.evaluation import BENCHMARK
from yolov4_edu.inference.sources import detect_files
from yolov4_edu.network import Network

Weights = Annotated[str, Option(help="A checkpoint or a darknet .weights file; or nano, the bundled model.")]
Cfg = Annotated[str | None, Option(help="The cfg of a .weights file. The official two need none.")]
Names = Annotated[Path | None, Option(help="A darknet model's class names, one to a line. COCO's if it has 80.")]
Score = Annotated[float, Option(help="Keep boxes whose objectness x class probability is above this.")]
Nms = Annotated[str, Option(help="greedy (plain IoU), diou (darknet's), soft or soft-linear.")]
NmsIou = Annotated[float, Option(help="Suppress a box that overlaps a better one by more than this.")]
Resizing = Annotated[str | None, Option(help="stretch or letterbox. By default the model's own.")]


def open_model(weights: str, cfg: str | None, names: Path | None, device: str | None = "cpu") -> Network:
    """The model that the options name, on its device."""
    return checkpoint.load(locate(weights), cfg and locate(cfg), names=names).to(pick_device(device))


def evaluate(
    weights: Weights,
    data: Data,
    cfg: Cfg = None,
    names: Names = None,
    split: Annotated[str, Option(help="train, val or test.")] = "val",
    format: Format = None,
    size: InputSize = None,
    resize: Resizing = None,
    score: Score = BENCHMARK["score"],
    nms: Nms = "greedy",
    nms_iou: NmsIou = BENCHMARK["nms_iou"],
    device: Device = None,
    compile: Compile = False,
    as_json: Json = False,
) -> None:
    """Score a model with COCO's twelve figures."""
    model = open_model(weights, cfg, names, device)
    options = {"size": size, "resize": resize, "score": score, "nms": nms, "nms_iou": nms_iou, "compile": compile}
    model.spec.input_size(size)  # refuse a bad size before the data is read
    dataset = read_data(data, format, needs_val=split == "val")
    result = inference.evaluate(model, dataset, split, progress=on_terminal(), **options)
    if result.unknown:
        note(f"The model has no class called {', '.join(result.unknown)}; each scores 0")
    if as_json:
        print_json(result.figures)
    else:
        for name, value in result.figures.items():
            print(f"{name:<6}{'no such objects' if value == UNDEFINED else f'{value:.4f}'}")


def detect(
    sources: Annotated[list[Path], Argument(metavar="SOURCE...", help="Pictures, videos, or folders of them.")],
    weights: Weights,
    out: Annotated[Path, Option(help="The folder for the results and detections.json.")],
    cfg: Cfg = None,
    names: Names = None,
    size: InputSize = None,
    resize: Resizing = None,
    score: Score = 0.25,
    nms: Nms = "greedy",
    nms_iou: NmsIou = 0.45,
    device: Device = None,
    compile: Compile = False,
    as_json: Json = False,
) -> None:
    """Find objects, and write each picture or video with its boxes."""
    options = {"size": size, "resize": resize, "score": score, "nms": nms, "nms_iou": nms_iou, "compile": compile}
    detector = inference.Detector(open_model(weights, cfg, names, device), **options)  # type: ignore[arg-type]
    report = detect_files(detector, sources, out, note if as_json else print)
    if as_json:
        print_json(report)
    for failure in report["failed"]:
        note(f"error: {failure['error']}")
    raise Exit(1 if report["failed"] else 0)


def export(
    weights: Weights,
    out: Annotated[Path, Option(help="The file to write, such as model.onnx.")],
    cfg: Cfg = None,
    names: Names = None,
) -> None:
    """Write a model as ONNX, for any batch and image size."""
    require(
        out.suffix.lower() == ".onnx" and not out.is_dir(), f"--out takes a file name that ends in .onnx, not {out}"
    )
    require(not out.exists(), f"{out} is there already; delete it, or choose another --out")
    inference.export_onnx(open_model(weights, cfg, names), out)
    print(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB)")
