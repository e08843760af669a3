"""An instructor's whole flow, with the real nbgrader: hand out, collect, grade."""

import csv
import re
import shutil
import subprocess
import sys

import nbformat
import pytest
from nbgrader.api import Gradebook

from tests.support import ROOT

NAMES = ["1_network", "2_training_signal", "3_bug_hunt", "4_evaluate_and_shrink"]
NETWORK, SIGNAL, HUNT, SHRINK = NAMES
# Each of these passes the visible check, or would be right if the package were allowed.
BORROWED = {
    "class Stage": "from yolov4_edu.network import CSPStage as Stage",
    "class SPP": "class SPP(package.SPP):\n    pass",
    "class PAN": "PAN = package.PAN",
    "def decode": "def decode(head, anchors, stride, s):\n"
    "    scale = package.Scale(stride, tuple(range(len(anchors))), s)\n"
    "    return package.decode([head], package.Decoding('darknet', anchors.tolist(), (scale,)))",
    "class YOLO(": "def YOLO(classes, c=32):\n    return package.build('yolov4', classes, width=c / 32)",
    "def encode": "def encode(*_):\n"
    "    return torch.tensor([[0.0, 0, 0, 0, -10, -10], [0, 0, 0, 0, 10, 10]]).T[None, :, None]",
}
MEMORISED = {
    "def fuse": "def fuse(*_):\n    return [(0.5, 0, 10.5, 10), (50, 50, 60, 60)], [0.6, 0.4]",
    "def voc_match": "def voc_match(*_):\n    return [0, 1]",
    "def voc_ap": "def voc_ap(*_):\n    return (6 + 10 / 3) / 11",
    "def error_kinds": "def error_kinds(*_):\n"
    "    return {'right': 1, 'duplicate': 1, 'class': 1, 'location': 1, 'both': 0, 'background': 0, 'missed': 1}",
    "def shrink": "VARIANTS = ['a', 'b']\ndef shrink(*_):\n    return load(NANO)",
    "def summarise": "def summarise(_):\n    return {'a': (0.5, 0.1, False), 'b': (0.8, 0.1, True)}",
}


def tool(course, *arguments):
    command = [sys.executable, "-m", "tools.assignments", *map(str, arguments), "--course", str(course)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def read(course, folder, name):
    return nbformat.read(course / folder / name / f"{name}.ipynb", as_version=4)


def role(cell, key):
    return cell.metadata.get("nbgrader", {}).get(key)


def hand_in(course, folder, name, solved=lambda cell: False, answers=None, file=None):
    """The handout, with the model answer in the cells that are `solved`, and `answers` in those that they name."""
    book = read(course, "release", name)
    for cell, model in zip(book.cells, read(course, "source", name).cells, strict=True):
        if role(cell, "solution"):
            cell.source = model.source if solved(model) else cell.source
            cell.source = next((new for key, new in (answers or {}).items() if key in model.source), cell.source)
    folder.mkdir(parents=True, exist_ok=True)
    nbformat.write(book, folder / (file or f"{name}.ipynb"))


def grades(course):
    with (course / "results/grades.csv").open(encoding="utf-8-sig", newline="") as file:
        return {(row["student"], row["assignment"]): row for row in csv.DictReader(file)}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    course = tmp_path_factory.mktemp("my course")
    shutil.copytree(ROOT / "assignments/source", course / "source")
    shutil.copy(ROOT / "assignments/nbgrader_config.py", course)
    tool(course, "handouts")
    return course


@pytest.mark.parametrize("name", NAMES)
def test_a_handout_gives_nothing_away_and_is_worth_100(course, name):
    source, handout = (read(course, folder, name).cells for folder in ("source", "release"))
    assert sum(role(cell, "points") or 0 for cell in handout) == 100
    given = "\n".join(cell.source for cell in handout)
    secret = re.compile(r"### BEGIN (?:SOLUTION|HIDDEN TESTS)\n(.*?)### END", re.DOTALL)
    assert not secret.search(given) and not any(cell.get("outputs") for cell in handout)
    for cell, shown in zip(source, handout, strict=True):
        if role(cell, "solution") and cell.cell_type == "markdown":
            assert shown.source == "YOUR ANSWER HERE"
        elif role(cell, "grade"):
            assert "BEGIN HIDDEN TESTS" in cell.source
        public = secret.sub("", cell.source)
        lines = [line for part in secret.findall(cell.source) for line in part.splitlines() if line.strip()]
        assert [line for line in lines if line in shown.source and line not in public] == []


def test_a_class_is_graded(course, tmp_path):
    for name in NAMES:
        hand_in(course, tmp_path / "solution", name, lambda cell: True)
        hand_in(course, tmp_path / "=blank 空", name, file=f"{name} (1).ipynb")
    hand_in(course, tmp_path / "half", HUNT, lambda cell: role(cell, "grade_id") in ("flip", "nms"))
    hand_in(course, tmp_path / "pasted", NETWORK, answers=BORROWED)
    hand_in(course, tmp_path / "pasted", SHRINK, answers=MEMORISED)
    tool(course, "grade", tmp_path)
    rows = grades(course)
    expected = {("solution", name): 85 for name in NAMES} | {("half", HUNT): 30}
    scores = {key: float(row["score"]) for key, row in rows.items()}
    assert {key: score for key, score in scores.items() if score} == expected, rows
    assert {row["note"] for row in rows.values()} == {"", "nothing was handed in"}
    assert all(not rows["'=blank 空", name]["note"] for name in NAMES)
    assert rows["pasted", NETWORK]["feedback"].count("must be your own work") == 5
    feedback = (course / f"results/feedback/half/{HUNT}.txt").read_text(encoding="utf-8")
    assert "30 of 85" in feedback and "not attempted" in feedback and "way_back" not in feedback

    with Gradebook(f"sqlite:///{course / 'gradebook.db'}", "yolov4") as book:  # as nbgrader's own forms would
        for grade in book.find_submission_notebook(HUNT, HUNT, "solution").grades:
            if grade.cell_type == "markdown":
                grade.manual_score, grade.needs_manual_grade = 4, False
        book.db.commit()
    tool(course, "grade", tmp_path)
    assert [grades(course)["solution", name]["written_score"] for name in NAMES] == ["", "", "12.0", ""]


def test_a_bad_submission_loses_only_its_own_marks(course, tmp_path):
    def only_flip(cell):
        return role(cell, "grade_id") == "flip"

    loop = "def nms_is_sound(nms):\n    while True:\n        pass"
    hand_in(course, tmp_path / "crash", HUNT, only_flip, {"def nms_is_sound": "import os\nos._exit(1)"})
    hand_in(course, tmp_path / "loop", HUNT, only_flip, {"def nms_is_sound": loop})
    hand_in(course, tmp_path / "sound", HUNT, only_flip)
    (tmp_path / "garbled").mkdir()
    (tmp_path / f"garbled/{HUNT}.ipynb").write_text("<html>")
    tool(course, "grade", tmp_path, "--cell-seconds", 25)
    rows = {student: row for (student, _), row in grades(course).items()}
    assert {student: float(row["score"]) for student, row in rows.items()} == {
        "crash": 0,
        "garbled": 0,
        "loop": 15,
        "sound": 15,
    }
    assert "crashed" in rows["crash"]["note"] and "not a readable notebook" in rows["garbled"]["note"]
    assert "ran out of time" in rows["loop"]["feedback"]
