"""Handing the lessons to a reader: a copy of their own, opened in JupyterLab."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from yolov4_edu.data.downloads import data_folder
from yolov4_edu.files import write_whole

PACKAGE = Path(__file__).resolve().parent
HOME = PACKAGE / "_lessons" if (PACKAGE / "_lessons").is_dir() else PACKAGE.parent  # a wheel's copy, or a clone's
FIRST = "01_tour.ipynb"


def lesson_files() -> dict[Path, bytes]:
    """Each file of a reader's copy: the notebooks at the top, and their figures in a folder beside them."""
    notebooks = sorted((HOME / "notebooks").glob("*.ipynb"))
    files = {Path(path.name): path.read_bytes().replace(b"../figures/", b"figures/") for path in notebooks}
    return files | {Path("figures", path.name): path.read_bytes() for path in sorted((HOME / "figures").glob("*.*"))}


def copy_lessons(folder: Path) -> tuple[list[Path], list[Path]]:
    """Write the files that `folder` lacks. Returns those, and the ones that were left alone because they differ."""
    written, kept = [], []
    for name, content in lesson_files().items():
        if not (folder / name).exists():
            write_whole(folder / name, content)
            written.append(name)
        elif (folder / name).read_bytes() != content:
            kept.append(name)
    return written, kept


def open_lab(folder: Path, options: Sequence[str] = ()) -> int:
    """Run JupyterLab in `folder`, on the first lesson, until it is shut down. Returns its exit status."""
    command = [sys.executable, "-m", "jupyterlab", f"--LabApp.default_url=/lab/tree/{FIRST}", *options]
    environment = os.environ | {"YOLOV4_EDU_DATA": str(data_folder().resolve())}  # kernels start in another folder
    if os.name == "posix":  # become JupyterLab, so that Ctrl-C and other signals go straight to it
        sys.stdout.flush()
        os.chdir(folder)
        os.execve(sys.executable, command, environment)
    return subprocess.call(command, cwd=folder, env=environment)
