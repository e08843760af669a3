"""What the lessons share: the look, live source, widgets and exercise checks. Only this part needs Jupyter."""

from yolov4_edu.course.checker import check
from yolov4_edu.course.display import show, source
from yolov4_edu.course.kernel import start, under_test

__all__ = ["check", "show", "source", "start", "under_test"]
