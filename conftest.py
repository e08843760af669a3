"""Applies to the tests and to `pytest --nbval notebooks/` alike."""

import os
import sys
from importlib.util import find_spec

import pytest

from yolov4_edu.data.downloads import data_folder

pytest_plugins = ["tools.run_again"] if find_spec("nbval") else []  # `make gpu` runs without Jupyter

# Kernels and subprocesses start in other folders, where a relative path would silently find nothing.
os.environ["YOLOV4_EDU_DATA"] = str(data_folder().resolve())
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for the tests that import ONNX Runtime themselves


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Only a test marked `cuda` sees the GPU. For any other, the default device is the CPU, as its numbers assume.

    This is no fixture, since it must also hold for the fixtures of a whole module, and for a notebook's kernel.
    """
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("cuda"):
            patch.setenv("CUDA_VISIBLE_DEVICES", "-1")
            if torch := sys.modules.get("torch"):
                patch.setattr(torch.cuda, "is_available", lambda: False)
                patch.setattr(torch.cuda, "device_count", lambda: 0)
                patch.setattr(torch.backends.mps, "is_available", lambda: False)
        return (yield)
