"""Reading the committed lessons, for the tests and for the index of myths."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import nbformat

FOLDER = Path(__file__).parents[1] / "notebooks"
CLAIM = re.compile(r"^> \*\*Myth or fact (\d+\.\d+)\.\*\* \*(.+)\*$", re.MULTILINE)
VERDICT = re.compile(r"^> \*\*(Myth|Fact|True of another implementation)[.,]\*\*", re.MULTILINE)


class Myth(NamedTuple):
    """One Myth-or-fact box."""

    number: str
    claim: str
    verdict: str
    code: str  # the cells between the claim and its verdict


def paths() -> list[Path]:
    """The lessons, in order."""
    return sorted(FOLDER.glob("*.ipynb"))


def cells(path: Path, kind: str | None = None) -> list[Any]:
    """A lesson's cells, or only its "code" or "markdown" ones."""
    return [cell for cell in nbformat.read(path, as_version=4).cells if kind in (None, cell.cell_type)]


def myths(path: Path) -> list[Myth]:
    """A lesson's boxes. One that never gets its verdict has an empty one."""
    found: list[Myth] = []
    for cell in cells(path):
        waiting = bool(found) and not found[-1].verdict
        if cell.cell_type == "code":
            if waiting:
                found[-1] = found[-1]._replace(code=f"{found[-1].code}{cell.source}\n")
            continue
        if waiting and (verdict := VERDICT.search(cell.source)):
            found[-1] = found[-1]._replace(verdict=verdict[1])
        found += [Myth(number, claim, "", "") for number, claim in CLAIM.findall(cell.source)]
    return found
