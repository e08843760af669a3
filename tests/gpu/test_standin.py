"""The GPU path, executed on a simulated card. Each test starts a Python that imports standin.py before all else."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import torch

from tests.support import ROOT, real, require_or_skip
from yolov4_edu.course import gpu_record

# What a rented machine with PyTorch does not have.
ABSENT = (
    "IPython", "ipykernel", "ipywidgets", "anywidget", "traitlets", "jupyterlab", "jupyter_client", "nbformat", "nbval",
    "xdist", "av", "platformdirs", "torchinfo", "playwright", "pycocotools", "openvino",
)  # fmt: skip
ON_THE_CARD = "tests/gpu/on_the_card.py"

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the stand-in card needs Linux"),
    pytest.mark.skipif(torch.backends.cuda.is_built(), reason="the stand-in card needs a torch without CUDA"),
]


@pytest.fixture(scope="module")
def build_folder(tmp_path_factory):
    require_or_skip(shutil.which("g++"), "g++ for the stand-in card")
    return tmp_path_factory.mktemp("standin")


@pytest.fixture
def python(build_folder, tmp_path):
    """Runs `python -m` with a card. The Pythons that it starts have the card too, and lack the same modules."""

    def run(card, *arguments, without=()):
        start = f"import sys\nsys.modules.update(dict.fromkeys({without!r}))\nimport tests.gpu.standin\n"
        (tmp_path / "sitecustomize.py").write_text(start, encoding="utf-8")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
        environment |= {"STANDIN": card, "STANDIN_BUILD": str(build_folder), "PYTHONPATH": f"{tmp_path}:{ROOT}"}
        command = [sys.executable, "-m", *map(str, arguments)]
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=1800)

    return run


def assert_passed(done, count):
    assert done.returncode == 0 and re.search(rf"\b{count} passed", done.stdout), done.stdout + done.stderr


def test_a_t4_trains_in_float16(python):
    assert_passed(python("T4", "pytest", "-q", ON_THE_CARD), 5)


def test_an_h100_trains_in_bfloat16_and_other_tests_keep_to_the_cpu(python):
    tests = [
        f"{ON_THE_CARD}::test_lesson_12_trains_the_full_model_through_the_dashboard",
        "tests/training/test_trainer.py::test_mixed_precision_is_close_to_float32[cuda]",
        "tests/tricks/test_augmenting_runs.py::test_all_three_train_on_a_gpu_in_mixed_precision",
        "tests/successors/test_whole_path.py::test_a_stopped_run_resumes_to_the_same_weights[dfl]",  # names no device
    ]
    assert_passed(python("H100", "pytest", "-q", *tests), len(tests))


def test_make_gpu_runs_the_cuda_tests_the_benchmark_and_the_profile_without_jupyter(python, tmp_path, monkeypatch):
    (tmp_path / "data/weights").mkdir(parents=True)
    for name in ("coco-mini", "weights/yolov4-tiny.conv.29"):
        (tmp_path / "data" / name).symlink_to(real(name))
    monkeypatch.setenv("YOLOV4_EDU_DATA", str(tmp_path / "data"))
    done = python("T4", "tools.gpu", "--trial", "--out", tmp_path / "gpu.json", without=ABSENT)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"will train yolov4-tiny; .*fetch yolov4\.conv\.137", done.stdout)
    record = json.loads((tmp_path / "gpu.json").read_text("utf-8"))
    assert (record["measured"], record["card"], record["precision"]) == (False, "Tesla T4", "float16")
    assert record["tests"]["passed"] >= 4 and record["tests"]["skipped"] == 2  # two cards, and torch.compile
    assert (record["profile"]["model"], record["profile"]["weights"]) == ("yolov4-tiny", "yolov4-tiny.conv.29")
    assert record["benchmark"]["plain"] > 0 < record["benchmark"]["trainer"]


def test_the_projects_record_is_not_written_from_the_stand_in(python, tmp_path, monkeypatch):
    monkeypatch.setenv("YOLOV4_EDU_DATA", str(tmp_path))  # if it did not refuse, it would find nothing to train on
    done = python("H100", "tools.gpu", "--out", gpu_record.STORED.parent / ".." / "figures" / gpu_record.STORED.name)
    assert done.returncode == 1 and "error: a simulated card is no measurement" in done.stderr
