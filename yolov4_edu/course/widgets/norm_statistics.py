"""Lesson 11: which mean and variance does batch norm use when a batch is subdivided?"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from yolov4_edu import NANO, load
from yolov4_edu.course.explorer import WIDTH, Explorer, Frame, choice, slider, switch
from yolov4_edu.data import shapes, to_tensor
from yolov4_edu.drawing import Canvas, style
from yolov4_edu.tricks.cmbn import Pool

BATCH, SUBDIVISIONS, CHANNELS = 32, (1, 2, 4, 8, 16, 32), 16
METHODS = {"batch norm": style.ORANGE, "CmBN": style.BLUE}


@cache
def pictures() -> list[np.ndarray]:
    """One batch of training scenes."""
    return [example.read() for example in shapes(BATCH, 0, 0)["train"]]


@cache
def features() -> dict[int, Tensor]:
    """By stride, the (B, C, h, w) input of the bundled backbone's last batch norm with that stride."""
    model, images, seen = load(NANO), to_tensor(pictures()), {}
    for module in model.backbone.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.register_forward_pre_hook(lambda _, x: seen.update({images.shape[3] // x[0].shape[3]: x[0]}))
    with torch.no_grad():
        model.backbone(images)
    return {stride: seen[stride][:, :CHANNELS].contiguous() for stride in (4, 8, 16, 32)}


def order(emptiest_first: bool) -> list[int]:
    """The pictures as they come, or from the least area of objects to the most."""
    areas = [example.objects.areas.sum() for example in shapes(BATCH, 0, 0)["train"]]
    return sorted(range(BATCH), key=lambda index: areas[index] if emptiest_first else index)


@cache
def statistics(stride: int, emptiest_first: bool, subdivisions: int, method: str) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation that each mini-batch is normalised with, each (subdivisions, C).

    They are in units of the whole batch's, so the ideal values are 0 and 1.
    """
    x, pool = features()[stride][order(emptiest_first)], Pool()
    whole_mean, whole_variance = Pool().add(x)
    used = [(pool if method == "CmBN" else Pool()).add(part) for part in x.chunk(subdivisions)]
    mean, variance = (torch.stack(column) for column in zip(*used, strict=True))
    return (mean - whole_mean) / whole_variance.sqrt(), (variance / whole_variance).sqrt()


class NormStatistics(Explorer):
    """One layer of the bundled model on 32 scenes. The layers before it use their running statistics."""

    title = "Batch norm under subdivisions: the statistics of each mini-batch against those of the whole batch"

    def __init__(self) -> None:
        super().__init__(
            subdivisions=choice("subdivisions", SUBDIVISIONS, 16),
            method=choice("method", list(METHODS)),
            stride=choice("layer's stride", list(features()), 32),
            channel=slider("channel", 0, 0, CHANNELS - 1, 1),
            emptiest_first=switch("emptiest pictures first"),
        )

    def used(self, subdivisions: int, method: str) -> tuple[Tensor, Tensor]:
        """`statistics` for the chosen layer and order."""
        return statistics(self["stride"], self["emptiest_first"], subdivisions, method)

    def error(self, subdivisions: int, method: str) -> float:
        """The root mean square of the means' errors, over mini-batches and channels, in standard deviations."""
        return float(self.used(subdivisions, method)[0].square().mean().sqrt())

    def render(self) -> Frame:
        canvas, parts = Canvas(WIDTH, 484), self["subdivisions"]
        self.draw_batch(canvas)
        self.draw_errors(canvas)
        numbers = {
            "passes": f"{parts} of {BATCH // parts}",
            "values in a mini-batch's channel": f"{features()[self['stride']][: BATCH // parts, 0].numel():,}",
            "typical error of the mean": f"{self.error(parts, self['method']):.3f}",
            "in the last pass": f"{self.used(parts, self['method'])[0][-1].square().mean().sqrt():.3f}",
        }
        return Frame(canvas, numbers)

    def draw_batch(self, canvas: Canvas) -> None:
        """One channel: each picture's own mean, and the statistics that its mini-batch is normalised with."""
        size, colour = BATCH // self["subdivisions"], METHODS[self["method"]]
        means, stds = (part[:, self["channel"]].tolist() for part in self.used(self["subdivisions"], self["method"]))
        heading = f"channel {self['channel']}, in units in which the whole batch has mean 0 and standard deviation 1"
        view = canvas.plot((44, 30, 764, 230), range(0, BATCH + 1, 4), (-2, -1, 0, 1, 2), "", heading)
        for index, (mean, std) in enumerate(zip(means, stds, strict=True)):
            left, right = index * size + 0.06, (index + 1) * size - 0.06
            view.rect((left, mean - std, right, mean + std), None, colour, opacity=0.2)
            view.line([(left, mean), (right, mean)], colour, width=3)
        for level in (-1, 0, 1):
            view.line([(0, level), (BATCH, level)], dash="dashed", width=1)
        for index, mean in enumerate(self.used(BATCH, "batch norm")[0][:, self["channel"]].tolist()):
            view.dot((index + 0.5, mean), radius=2.5)
        strip = np.hstack([pictures()[index][::6, ::6] for index in order(self["emptiest_first"])])
        canvas.image(strip, (44, 250, 764, 267))
        entries = [("mean used", colour, "solid"), ("± standard deviation used", style.tint(colour, 0.25), "fill")]
        canvas.legend((44, 284), [*entries, ("whole batch", style.INK, "dashed")])
        canvas.text((764, 284), "● one picture's mean", size=12, align="end")

    def draw_errors(self, canvas: Canvas) -> None:
        """All the channels: the error under each number of subdivisions, with a bar for each method."""
        errors = {(parts, method): self.error(parts, method) for parts in SUBDIVISIONS for method in METHODS}
        canvas.text((44, 320), f"typical error of the mean over {CHANNELS} channels, by subdivisions", size=12)
        canvas.legend((570, 320), [(method, colour, "fill") for method, colour in METHODS.items()])
        view = canvas.view((44, 352, 764, 456), (0, len(SUBDIVISIONS)), (max(errors.values()), 0), clip=False)
        for column, parts in enumerate(SUBDIVISIONS):
            for side, (method, colour) in enumerate(METHODS.items()):
                left, error = column + 0.14 + 0.37 * side, errors[parts, method]
                chosen = (parts, method) == (self["subdivisions"], self["method"])
                view.rect((left, 0, left + 0.35, error), colour, colour if chosen else style.tint(colour, 0.4), width=1)
                at = view.to_canvas((left + 0.175, error)) - (0, 9)
                canvas.text(at, f"{error:.2f}", size=11, align="middle", bold=chosen)
            at = view.to_canvas((column + 0.5, 0)) + np.array((0, 14))
            canvas.text(at, str(parts), size=12, align="middle", bold=parts == self["subdivisions"])
