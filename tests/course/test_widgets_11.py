import numpy as np
import pytest
import torch

from yolov4_edu.course.widgets.norm_statistics import CHANNELS, NormStatistics, other_images, statistics
from yolov4_edu.course.widgets.schedule_designer import CURVATURES, ScheduleDesigner, expected_losses
from yolov4_edu.data import photo


def test_the_expected_loss_is_the_mean_of_many_noisy_runs():
    rates, h = [0.8] * 10 + [0.1] * 10, torch.tensor(CURVATURES).float()
    w, losses = torch.ones(4000, len(h)), []
    for rate in rates:
        w -= rate * (h * w + h.sqrt() * torch.randn_like(w))
        losses.append((h * w**2).sum(1).mean().item() / 2)
    assert expected_losses(rates).tolist() == pytest.approx(losses, rel=0.03)


def test_the_designer_shows_rates_worked_by_hand():
    widget = ScheduleDesigner()
    numbers = widget.set(policy="cosine", warmup=0, floor=0.2)
    assert (numbers["mean"], numbers["last"]) == ("0.60", "0.2")
    assert float(numbers["final loss"]) < float(numbers["at a constant rate"])
    numbers = widget.drag("floor", 1000, 1.0)
    assert numbers["final loss"] == numbers["at a constant rate"]
    widget.controls["darknet"].click()
    assert widget.drag("end of warm-up", 98, 1)["first fraction"] == "1e-08"
    widget.drag("end of warm-up", 0, 1)
    numbers = widget.drag("step 1", 500, 0)
    assert (numbers["mean"], numbers["last"]) == ("0.54", "0.01")  # 0.5·1 + 0.4·0.1 + 0.1·0.01
    widget.controls["darknet"].click()
    assert widget.schedule().steps == ((800, 0.1), (900, 0.1)) and widget["warmup"] == 100


@pytest.mark.parametrize("method", ["batch norm", "CmBN"])
def test_the_statistics_are_those_of_the_images_that_a_pass_may_see(method):
    batch = NormStatistics().layer_input("meadow", 16, False)
    x = batch.double()
    x = (x - x.mean((0, 2, 3), keepdim=True)) / x.std((0, 2, 3), correction=0, keepdim=True)
    means, stds = statistics(batch, 8, method)
    for j in range(8):
        std, mean = torch.std_mean(x[0 if method == "CmBN" else 4 * j : 4 * j + 4], (0, 2, 3), correction=0)
        torch.testing.assert_close((means[j], stds[j]), (mean.float(), std.float()), atol=1e-4, rtol=0)


def test_small_mini_batches_err_more_and_cmbn_errs_less():
    widget = NormStatistics()
    for stride in (4, 8, 16, 32):
        assert widget.layer_input("meadow", stride, False).shape == (32, CHANNELS, 192 // stride, 256 // stride)
    assert 0 == widget.error(1, "batch norm") < widget.error(4, "batch norm") < widget.error(32, "batch norm")
    assert widget.error(16, "CmBN") < widget.error(16, "batch norm")
    numbers = widget.set(method="CmBN", subdivisions=16)
    assert (numbers["passes"], numbers["images in each"]) == ("16", "2")
    assert numbers["values in a mini-batch's channel"] == "96"
    assert numbers["in the last pass"] == "0.000"


def test_the_chosen_image_joins_the_batch_and_sorts_by_its_brightness():
    widget = NormStatistics()
    images = [photo("meadow").image, *other_images()]
    assert len({image.tobytes() for image in images}) == 32
    brightness = [images[index].mean() for index in widget.order("meadow", True)]
    assert np.diff(brightness).min() > -1  # resizing moves a mean a little
    before = widget.error(32, "batch norm")
    widget.controls["picture"].add("white.png", np.full((7, 300, 3), 255, np.uint8))
    assert widget.order(widget["picture"], True)[-1] == 0
    assert widget.error(32, "batch norm") != before
