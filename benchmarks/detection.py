"""yolov4 at 416 on one photograph, from its pixels to its boxes, against OpenCV 4's dnn module."""

import os
import subprocess
import tempfile
from pathlib import Path

import torch

from benchmarks.timing import race
from yolov4_edu import Detector, build, load
from yolov4_edu.darknet import save_weights
from yolov4_edu.darknet.proof import seed_weights
from yolov4_edu.data import fit_image, read_image, to_tensor
from yolov4_edu.data.downloads import is_fetched, path_of
from yolov4_edu.errors import require
from yolov4_edu.files import ASSETS

PICTURE = ASSETS / "astronaut.jpg"


@torch.no_grad()
def stand_in(path: Path) -> Path:
    """Seeded weights, which cost what the real ones do. Their biases let about as few boxes through to NMS."""
    model = seed_weights(build("yolov4"), 0)
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d) and norm.running_var is not None:
            # The recipe's tiny variances are there to expose another ε, and OpenCV has one.
            norm.weight.div_((norm.running_var + norm.eps).sqrt())
            norm.running_var.fill_(1)
    heads = model(to_tensor([fit_image(read_image(PICTURE), model.spec.size)[0]]))
    for head, predictor in zip(heads, model.predictors(), strict=True):
        assert predictor.conv.bias is not None
        bias, logits = predictor.conv.bias.view(3, 85), head[0].view(3, 85, -1)
        bias[:, 2:4] -= logits[:, 2:4].mean(2)
        bias[:, 4] -= logits[:, 4].flatten().topk(10).values[-1] + 1
        bias[:, 5] += 30
        bias[:, 6:] -= 30
    save_weights(model, path)
    return path


def main() -> None:
    python = os.environ.get("OPENCV4_PYTHON", "")
    require(bool(python), "set OPENCV4_PYTHON to a Python that has OpenCV 4, as `make bench` does")
    require(is_fetched("yolov4.cfg"), "it needs a download: yolov4-edu fetch yolov4.cfg")
    with tempfile.TemporaryDirectory() as folder:
        real = is_fetched("yolov4.weights")
        weights, cfg = (
            path_of("yolov4.weights") if real else stand_in(Path(folder, "seeded.weights")),
            path_of("yolov4.cfg"),
        )
        command = [python, Path(__file__).with_name("opencv_worker.py"), cfg, weights, PICTURE, torch.get_num_threads()]
        with subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as worker:

            def opencv() -> int:
                assert worker.stdin and worker.stdout
                print(file=worker.stdin, flush=True)
                return int(worker.stdout.readline())

            assert worker.stdout
            version, model, image = worker.stdout.readline().strip(), load(weights), read_image(PICTURE)
            named, from_cfg, compiled = (
                Detector(model),
                Detector(load(weights, cfg), size=416),
                Detector(model, compile=True),
            )
            counts = opencv(), len(named(image)), len(compiled(image))
            print(f"  {weights.name}; boxes found by OpenCV, Detector and the compiled one: {counts}")
            require(max(counts) <= 2 * min(counts), "the rivals find different boxes, so the race would not be fair")
            images = to_tensor([fit_image(image, model.spec.size)[0]]).contiguous()
            rivals = {
                f"OpenCV {version}": opencv,
                "the plain modules alone": torch.no_grad()(lambda: model(images)),
                "Detector": lambda: named(image),
                "Detector, built from the cfg": lambda: from_cfg(image),
                "Detector, compiled": lambda: compiled(image),
            }
            race(rivals, rounds=15, rest=0.05)
