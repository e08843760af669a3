import asyncio

import pytest
import torch

from yolov4_edu import InputError
from yolov4_edu.course import profiles
from yolov4_edu.course.widgets.dashboard import Dashboard
from yolov4_edu.data import shapes
from yolov4_edu.sizes import Size
from yolov4_edu.training import Settings, Trainer, Trick, starting_model


def trainer(**settings):
    data = shapes(16, 2, 0, Size(64, 64))
    return Trainer(
        starting_model(data, "yolov4-nano", size=64), data, Settings(epochs=2, batch=4, **settings), device="cpu"
    )


def test_stop_and_resume_end_where_an_unbroken_run_does():
    whole, dashboard = trainer(), Dashboard(trainer())
    whole.fit()
    presser = Trick()
    presser.begin_update = lambda learner, _: learner.done == 3 and dashboard.controls["stop"].click()
    dashboard.trainer.learner.tricks = [presser]
    dashboard.controls["resume"].click()
    dashboard.idle.wait()
    assert (dashboard.trainer.done, dashboard.frame.numbers["state"]) == (3, "stopped")
    asyncio.run(dashboard.finish())
    assert dashboard.set(smoothing=1)["obj"] == f"{whole.latest[2]:.1f}" != dashboard.set(smoothing=100)["obj"]
    assert dashboard.frame.numbers["state"] == "finished"
    torch.testing.assert_close(dashboard.trainer.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)


def test_a_failure_reaches_the_cell():
    dashboard = Dashboard(trainer(lr=1e30))
    with pytest.raises(InputError, match="no longer finite"):
        asyncio.run(dashboard.finish())
    assert "no longer finite" in dashboard.readout.value


@pytest.mark.parametrize(
    ("fetched", "device", "name", "model", "weights"),
    [
        ([], "cuda", "offline", "yolov4-nano", None),
        (["coco-mini"], "cpu", "offline", "yolov4-nano", None),
        (["coco-mini", "yolov4-tiny.conv.29"], "cpu", "cpu", "yolov4-tiny", "yolov4-tiny.conv.29"),
        (["coco-mini"], "cuda", "gpu", "yolov4", None),
        (["coco-mini", "yolov4.conv.137"], "mps", "gpu", "yolov4", "yolov4.conv.137"),
    ],
)
def test_the_choice_of_profile(monkeypatch, fetched, device, name, model, weights):
    monkeypatch.setattr(profiles, "is_fetched", fetched.__contains__)
    monkeypatch.setattr(profiles, "pick_device", lambda: torch.device(device))
    monkeypatch.setattr(profiles, "open_dataset", lambda _: shapes())
    profile = profiles.choose_profile()
    assert (profile.name, profile.model, profile.weights and profile.weights.name) == (name, model, weights)
