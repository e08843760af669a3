"""From nbgrader's gradebook to what people read: a table of marks, and a page of feedback for each student."""

import csv
import io
import textwrap
from pathlib import Path
from typing import Any, NamedTuple

import nbformat
from nbgrader.api import Gradebook

from yolov4_edu.files import write_whole


class Marks(NamedTuple):
    """One student's result in one assignment: a row of the table."""

    student: str
    assignment: str
    score: float  # from the checks
    max_score: float
    written_score: float | None  # None until a person has marked the written answers
    written_max: float
    note: str  # why it could not be graded, if it could not
    feedback: str


def _complaints(notebook: Path) -> dict[str, str]:
    """The error of each failed check. The traceback is left out, since it would show the hidden tests."""
    complaints = {}
    for cell in nbformat.read(notebook, as_version=4).cells:
        errors = [output for output in cell.get("outputs", []) if output.output_type == "error"]
        if errors and "nbgrader" in cell.metadata:
            kind, text = errors[0].ename, textwrap.shorten(errors[0].evalue, 300)
            known = {
                "AssertionError": text,
                "NotImplementedError": "not attempted",
                "KeyboardInterrupt": "it ran out of time",  # which is how nbgrader stops a cell
                "CellTimeoutError": "it ran out of time",
            }
            complaints[cell.metadata.nbgrader.grade_id] = known.get(kind, f"{kind}: {text}")
    return complaints


def _total(grades: list[Any]) -> float:
    return float(sum(grade.score for grade in grades))


def read_marks(course: Path, student: str, assignment: str, note: str) -> Marks:
    """A submission's marks. With a `note`, it was not graded and has none."""
    with Gradebook(f"sqlite:///{course / 'gradebook.db'}", "yolov4") as book:
        cells = book.find_notebook(assignment, assignment).grade_cells
        most = {kind: sum(cell.max_score for cell in cells if cell.cell_type == kind) for kind in ("code", "markdown")}
        if note:
            return Marks(student, assignment, 0, most["code"], None, most["markdown"], note, f"Not graded: {note}.")
        submission = book.find_submission_notebook(assignment, assignment, student)
        remarks = _complaints(course / "autograded" / student / assignment / f"{assignment}.ipynb")
        remarks |= {comment.name: comment.manual_comment for comment in submission.comments if comment.manual_comment}
        grades, lines = [book.find_grade(cell.name, assignment, assignment, student) for cell in cells], []
        for grade in grades:
            marks = "not marked yet" if grade.needs_manual_grade else f"{grade.score:g} / {grade.max_score:g}"
            lines.append(f"{grade.name:<22}{marks:<16}{remarks.get(grade.name, '')}".rstrip())
        checks, written = ([grade for grade in grades if grade.cell_type == kind] for kind in most)
        by_hand = None if any(grade.needs_manual_grade for grade in written) else _total(written)
        return Marks(student, assignment, _total(checks), most["code"], by_hand, most["markdown"], "", "\n".join(lines))


def _as_text(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def write_results(out: Path, rows: list[Marks]) -> None:
    """`grades.csv`, and `feedback/STUDENT/ASSIGNMENT.txt` to hand back."""
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(Marks._fields)
    for row in rows:
        writer.writerow(map(_as_text, row))
        heading = f"{row.assignment}, {row.student}: {row.score:g} of {row.max_score:g} from the checks"
        write_whole(out / "feedback" / row.student / f"{row.assignment}.txt", f"{heading}\n\n{row.feedback}\n".encode())
    write_whole(out / "grades.csv", table.getvalue().encode("utf-8-sig"))  # Excel needs the mark to read UTF-8
