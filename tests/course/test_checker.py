import torch

from yolov4_edu.course.checker import Exercise, same

DOUBLE = Exercise(lambda x: x + x, lambda x: 2 * x, lambda: [(torch.ones(2),), (torch.arange(3.0),)], (), {})


def test_a_wrong_answer_is_described():
    assert DOUBLE.judge(lambda x: (2 * x).tolist()).status == "correct"
    assert DOUBLE.judge(lambda x: None).status == "unsolved"
    assert "shape (1, 2), where (2,)" in DOUBLE.judge(lambda x: 2 * x[None]).message
    assert "in place" in DOUBLE.judge(lambda x: x.mul_(2)).message
    assert "ZeroDivisionError" in DOUBLE.judge(lambda x: 1 / 0).message
    assert DOUBLE.judge(lambda x: torch.full((2,), 2.0)).status == "wrong"  # the first case's answer
    assert DOUBLE.judge(lambda x: x * torch.nan).status == "wrong"


def test_a_large_count_must_be_exact():
    assert same(64_363_101.0, 64_363_101, 1e-4)
    assert not same(64_363_100, 64_363_101, 1e-4)
