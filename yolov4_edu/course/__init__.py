"""What the lessons share: the look, live source, widgets and exercise checks. Only this part needs Jupyter.

Its names load when first used, so that lesson 12's profiles can be run where there is no Jupyter.
"""

from typing import TYPE_CHECKING

from yolov4_edu.lazy import on_first_use

if TYPE_CHECKING:
    from yolov4_edu.course.checker import check, yours
    from yolov4_edu.course.claims import claim, under_test
    from yolov4_edu.course.display import show, show_diagram, source
    from yolov4_edu.course.kernel import start
    from yolov4_edu.course.offer import download_button
    from yolov4_edu.course.pictures import draw_photo, photo_panel, show_photo

__getattr__ = on_first_use(
    __name__,
    checker=("check", "yours"),
    claims=("claim", "under_test"),
    display=("show", "show_diagram", "source"),
    kernel=("start",),
    offer=("download_button",),
    pictures=("draw_photo", "photo_panel", "show_photo"),
)
__all__ = [
    "check",
    "claim",
    "download_button",
    "draw_photo",
    "photo_panel",
    "show",
    "show_diagram",
    "show_photo",
    "source",
    "start",
    "under_test",
    "yours",
]
