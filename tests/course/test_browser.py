import os
import re

import pytest
from playwright.sync_api import expect

from tests.course.lab import CHROMIUM, jupyterlab, slider
from yolov4_edu.training.run_folder import RunFolder

pytestmark = pytest.mark.browser
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    if not CHROMIUM:
        (pytest.fail if os.environ.get("YOLOV4_EDU_STRICT") else pytest.skip)("needs chromium on PATH")
    with jupyterlab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


def test_lesson_7_answers_the_mouse_and_the_keyboard(lab):
    lab.run("07_assignment.ipynb")
    offsets, widget = lab.widget(1), lab.widget(0)
    numbers, box = widget.locator(".yolo-readout"), widget.locator('[data-handle="box"]')
    expect(numbers).to_contain_text("50 × 60 at (55, 100)")
    lab.drag(box, 150, -30)  # the scene is drawn at 1.5 times its size
    expect(numbers).to_contain_text("50 × 60 at (155, 80)")
    box.press("ArrowDown")
    expect(numbers).to_contain_text("at (155, 82)")
    expect(numbers).to_contain_text("positive: 4")
    lab.drag(slider(widget, "iou_thresh"), 400, 0)
    expect(numbers).to_contain_text("positive: 1 ")
    slider(offsets, "scale_x_y").press("ArrowLeft")
    expect(offsets.locator(".yolo-readout")).to_contain_text("-0.475 to 1.4")
    widths = lab.page.locator(".jp-MarkdownCell img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert widths and all(widths)


def test_a_lambda_slider_changes_the_total(lab):
    lab.run("mixer.ipynb", "from yolov4_edu.course.widgets.lambda_mixer import LambdaMixer\nLambdaMixer()")
    widget = lab.widget()
    numbers = widget.locator(".yolo-readout")
    expect(numbers).to_contain_text(re.compile(r"iou: [\d.]+, gradient share [1-9]"))
    before = float(numbers.locator("b").first.inner_text())
    lab.drag(slider(widget, "λ iou"), -200, 0)
    expect(numbers).to_contain_text(re.compile(r"iou: [\d.]+, gradient share 0%"))
    assert float(numbers.locator("b").first.inner_text()) < before


def saved_updates(lab):
    return RunFolder(lab.folder / "run").read_state()[1]["learner"]["done"]


def test_the_dashboard_obeys_its_buttons_and_the_notebooks_while_a_cell_waits(lab):
    lab.run(
        "dashboard.ipynb",
        "from yolov4_edu.course.widgets.dashboard import Dashboard\n"
        "from yolov4_edu.data import shapes\n"
        "from yolov4_edu.training import Settings, Trainer, starting_model\n"
        "data = shapes(400, 2, 0)\n"
        "model = starting_model(data, 'yolov4-nano', size=64)\n"
        "dashboard = Dashboard(Trainer(model, data, Settings(epochs=999), 'run'))\n"
        "dashboard.run()",
        "await dashboard.finish()",
    )
    widget = lab.widget()
    for button, state in (
        ("Stop", "stopped"),
        ("Resume", "training"),
    ):
        widget.get_by_role("button", name=button).click()
        expect(widget.locator(".yolo-readout")).to_contain_text(f"state: {state}")
    stopped_at = saved_updates(lab)
    expect(widget.locator(".yolo-stage")).not_to_contain_text(f"update {stopped_at} of")
    lab.command("notebook:interrupt-kernel")
    expect(widget.locator(".yolo-readout")).to_contain_text("state: stopped")
    assert saved_updates(lab) > stopped_at
