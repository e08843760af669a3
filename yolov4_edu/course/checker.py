"""Checking an exercise.

The reader's function is run on several inputs and compared with an independent reference. If it is wrong, it is
compared with the known wrong answers too, and one that behaves the same names the mistake.
"""

import copy
import importlib
import inspect
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from IPython.display import display

Function = Callable[..., Any]


class Verdict(NamedTuple):
    """The outcome of a check."""

    status: Literal["correct", "wrong", "unsolved"]
    message: str


@dataclass(frozen=True)
class Exercise:
    """Everything about an exercise but its wording and its stub, which are in the lesson."""

    solution: Function  # shown to the reader, folded
    reference: Function  # computes the expected values in another way: by the package, or by a library
    cases: Callable[[], Sequence[tuple[Any, ...]]]  # the arguments of each call, the simplest first
    hints: tuple[str, ...]
    mistakes: Mapping[str, Function]  # what to tell the reader, and a function that makes that mistake
    tolerance: float = 1e-4

    def judge(self, attempt: Function) -> Verdict:
        """Try `attempt` on every case. Never raises, whatever the attempt does."""
        cases = self.cases()
        results = [_call(attempt, case) for case in cases]
        if all(result is None or isinstance(result, NotImplementedError) for result in results):
            return Verdict("unsolved", "Not solved yet. The rest of the lesson runs without it.")
        for case, result in zip(cases, results, strict=True):
            expected = self.reference(*copy.deepcopy(case))
            if not same(result, expected, self.tolerance):
                return Verdict("wrong", self._diagnose(cases, results) + _describe(case, result, expected))
        return Verdict("correct", f"Correct on all {len(cases)} cases.")

    def _diagnose(self, cases: Sequence[tuple[Any, ...]], results: list[Any]) -> str:
        for advice, mistake in self.mistakes.items():
            if same(results, [_call(mistake, case) for case in cases], self.tolerance):
                return f"{advice}\n\n"
        return ""


class ChangedInput(Exception):
    """Stands for the result of a function that wrote into its arguments."""


def _call(function: Function, case: tuple[Any, ...]) -> Any:
    """The result of one call on a copy of the arguments, or the exception that it raised."""
    arguments = copy.deepcopy(case)
    try:
        result = function(*arguments)
    except Exception as error:
        return error
    arrays = [
        pair for pair in zip(arguments, case, strict=True) if isinstance(pair[1], torch.Tensor | np.ndarray | list)
    ]
    if result is not None and not all(same(after, before, 0) for after, before in arrays):
        return ChangedInput("it changed its input in place, so a second run of the cell would differ; work on a copy")
    return result


def _as_array(value: Any) -> np.ndarray:
    return np.asarray(value.detach().double() if isinstance(value, torch.Tensor) else value, dtype=float)


def same(got: Any, expected: Any, tolerance: float) -> bool:
    """Equal in structure, shape and value. A list, an array and a tensor of the same numbers are the same."""
    if isinstance(expected, Exception) or isinstance(got, Exception):
        return type(got) is type(expected)
    if isinstance(expected, Mapping):
        return (
            isinstance(got, Mapping)
            and got.keys() == expected.keys()
            and all(same(got[k], v, tolerance) for k, v in expected.items())
        )
    if isinstance(expected, list | tuple):
        sized = isinstance(got, list | tuple) or getattr(got, "ndim", 0) > 0
        return (
            sized
            and len(got) == len(expected)
            and all(same(*pair, tolerance) for pair in zip(got, expected, strict=True))
        )
    if expected is None or got is None or isinstance(expected, str | bytes | set):
        return type(got) is type(expected) and got == expected
    try:
        ours, theirs = _as_array(got), _as_array(expected)
    except (TypeError, ValueError, RuntimeError):
        return False
    whole = isinstance(expected, int | np.integer)  # a count is right or wrong, however large
    close = ours.shape == theirs.shape and np.allclose(
        ours, theirs, 0 if whole else tolerance, tolerance, equal_nan=True
    )
    return bool(close)


def _short(value: Any) -> str:
    if getattr(value, "ndim", 0) and np.prod(value.shape) > 24:
        return f"<{type(value).__name__} of shape {tuple(value.shape)}, starting {_short(value.flatten()[:6])}>"
    return textwrap.shorten(repr(value), 240, placeholder=" …")


def _describe(case: tuple[Any, ...], result: Any, expected: Any) -> str:
    if isinstance(result, Exception):
        got = str(result) if isinstance(result, ChangedInput) else f"{type(result).__name__}: {result}"
    elif hasattr(expected, "shape") and hasattr(result, "shape") and result.shape != expected.shape:
        got = f"shape {tuple(result.shape)}, where {tuple(expected.shape)} was expected"
    else:
        got = _short(result)
    lines = [f"given     {', '.join(map(_short, case))}", f"expected  {_short(expected)}", f"got       {got}"]
    return textwrap.indent("\n".join(lines), "    ")  # as a block of code, so the reader's text stays text


def exercise(number: str) -> Exercise:
    """The exercise of that number, such as "7.2"."""
    if not re.fullmatch(r"\d+\.\d+", number):
        raise ValueError(f'an exercise\'s number looks like "7.2", not {number!r}')
    lesson = importlib.import_module(f"yolov4_edu.course.exercises.lesson{int(number.split('.')[0]):02}")
    found: Exercise = lesson.EXERCISES[number]
    return found


def check(number: str, attempt: Function) -> None:
    """Judge an attempt and display the verdict, with the hints and the solution folded under it."""
    task = exercise(number)
    status, message = task.judge(attempt)
    sign = {"correct": "✓", "wrong": "✗ Not yet:", "unsolved": "○"}[status]
    folds = {f"Hint {index}": hint for index, hint in enumerate(task.hints, start=1)}
    folds["Solution"] = f"```python\n{textwrap.dedent(inspect.getsource(task.solution))}```"
    folded = "\n".join(f"<details><summary>{name}</summary>\n\n{text}\n\n</details>" for name, text in folds.items())
    gap = "\n\n" if message.startswith("    ") else " "
    display({"text/markdown": f"**{sign}**{gap}{message}\n\n{folded}", "text/plain": f"{sign} {message}"}, raw=True)
