"""Lesson 6's exercises."""

from bisect import bisect_left
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from yolov4_edu.course.checker import Exercise
from yolov4_edu.darknet.cfg import Section
from yolov4_edu.darknet.layers import Shape, make_layers
from yolov4_edu.darknet.weights import HEADER, stored_floats
from yolov4_edu.network import YOLOV4, Scale, build, slot_logits

Sections = list[tuple[str, dict[str, Any]]]


def output_channels(sections: Sections) -> list[int]:
    channels: list[int] = []
    for kind, options in sections:
        if kind == "convolutional":
            channels.append(options["filters"])
        elif kind == "route":  # Python's negative indices count back just as darknet's do
            channels.append(sum(channels[n] for n in options["layers"]) // options.get("groups", 1))
        else:
            channels.append(channels[-1] if channels else 3)
    return channels


def classes_in(size: int) -> int | None:
    per_class = 4 * 3 * ((512 + 1) + (256 + 1))  # bytes × anchors × (kernel and bias) of each head
    extra, remainder = divmod(size - 24_251_276, per_class)
    return 80 + extra if remainder == 0 and 80 + extra >= 1 else None


def filters_for(wanted: list[int], anchors: int, classes: int) -> list[int]:
    one_slot = [0, 1, 2, 3, 4] + [5 + label for label in wanted]
    return [anchor * (5 + classes) + entry for anchor in range(anchors) for entry in one_slot]


def for_raw_bgr(kernel: Tensor) -> Tensor:
    return kernel.flip(1) / 255


def _channels_of_the_package(sections: Sections) -> list[int]:
    parsed = [
        Section(kind, "cfg", 0, {key: str(value).strip("[]").replace(" ", "") for key, value in options.items()})
        for kind, options in sections
    ]
    with torch.device("meta"):
        return [layer.shape.channels for layer in make_layers(parsed, Shape(3, 32, 32))]


def _cfgs() -> list[tuple[Sections]]:
    def convs(*filters: int) -> Sections:
        return [("convolutional", {"filters": count}) for count in filters]

    return [
        ([*convs(8, 16), ("route", {"layers": [-1, -2]})],),
        ([*convs(16, 8, 16), ("shortcut", {"from": -3}), ("maxpool", {"size": 3})],),
        ([*convs(32), ("route", {"layers": [-1], "groups": 2}), *convs(8), ("route", {"layers": [-1, -3]})],),
        ([*convs(4, 10, 24, 64, 6), ("route", {"layers": [-1, 1]}), ("upsample", {})],),
    ]


def _rewritten(sections: Sections, old_kind: str, key: str, new_kind: str, change: Any) -> list[int]:
    """The channels of a cfg whose sections with that key were misread."""
    return output_channels(
        [(new_kind, change(o)) if kind == old_kind and key in o else (kind, o) for kind, o in sections]
    )


@cache
def _tiny_bytes(classes: int) -> int:
    with torch.device("meta"):
        return len(HEADER) + 4 * sum(map(stored_floats, build("yolov4-tiny", classes).convolutions()))


def _classes_by_building(size: int) -> int | None:
    classes = 1 + bisect_left(range(1, 128), size, key=_tiny_bytes)
    return classes if _tiny_bytes(classes) == size else None


def _classes_at(size: int, per_class: int) -> int | None:
    extra, remainder = divmod(size - _tiny_bytes(80), per_class)
    return 80 + extra if remainder == 0 and 80 + extra >= 1 else None


def _filters_by_decoding(wanted: list[int], anchors: int, classes: int) -> list[int]:
    """Let each channel hold its own number, and see where the package's decoding puts it."""
    head = torch.arange(anchors * (5 + classes)).view(1, -1, 1, 1)
    slots = slot_logits(head, Scale(8, tuple(range(anchors)), 1.0), YOLOV4)[0, :, 0, 0]  # (A, 5+K)
    return torch.cat([slots[:, :5], slots[:, 5:][:, wanted]], 1).flatten().int().tolist()


def _kernel_by_probing(kernel: Tensor) -> Tensor:
    """Light one raw BGR value at a time, preprocess it as usual, and record what the old kernel makes of it."""
    raw = torch.eye(kernel[0].numel()).view(-1, *kernel.shape[1:])
    blue, green, red = raw.unbind(1)
    return F.conv2d(torch.stack([red, green, blue], 1) / 255, kernel).flatten(1).T.reshape(kernel.shape)


EXERCISES = {
    "6.1": Exercise(
        solution=output_channels,
        reference=_channels_of_the_package,
        cases=_cfgs,
        hints=(
            "Keep a list of the channels so far. Only a convolution and a route change the number.",
            "While you work on a layer, that list ends with the layer before it. What is `channels[-2]` then?",
        ),
        mistakes={
            "A shortcut adds values, so the number of channels stays. Only a route concatenates.": lambda s: _rewritten(
                s, "shortcut", "from", "route", lambda o: {"layers": [-1, o["from"]]}
            ),
            "A route with `groups` takes only one part of each input.": lambda s: _rewritten(
                s, "route", "groups", "route", lambda o: {"layers": o["layers"]}
            ),
            "A number that is not negative counts from the start, and the first layer is 0.": lambda s: _rewritten(
                s, "route", "layers", "route", lambda o: o | {"layers": [n - (n > 0) for n in o["layers"]]}
            ),
        },
    ),
    "6.2": Exercise(
        solution=classes_in,
        reference=_classes_by_building,
        cases=lambda: [(size,) for size in (*map(_tiny_bytes, (80, 1, 20, 100)), 24_000_000, _tiny_bytes(1) - 9240)],
        hints=(
            "One more class is one more filter for each anchor of each head. How many numbers has such a filter?",
            "Divide the difference from the 80-class file by the bytes of one class. `divmod` gives the remainder too.",
        ),
        mistakes={
            "Each new filter has a bias as well as a kernel.": lambda size: _classes_at(size, 4 * 3 * (512 + 256)),
            "A class needs a filter for each of the three anchors.": lambda size: _classes_at(size, 4 * (513 + 257)),
            "A size that leaves a remainder, or no class at all, is not a whole file.": lambda size: (
                80 + (size - _tiny_bytes(80)) // 9240
            ),
        },
    ),
    "6.3": Exercise(
        solution=filters_for,
        reference=_filters_by_decoding,
        cases=lambda: [([1], 1, 3), ([0], 3, 80), ([16, 15], 3, 80), ([5, 0, 2], 2, 6)],
        hints=(
            "Write down the answer for one anchor first: four for the box, one for objectness, then the classes.",
            "The next anchor's filters begin 5 + K further on, with the *old* K.",
        ),
        mistakes={
            "That is the first anchor only. Every anchor has a box, an objectness and classes.": lambda w, a, k: (
                filters_for(w, 1, k)
            ),
            "The anchors lie 5 + K apart in the old head, not in the new one.": lambda w, a, k: filters_for(
                w, a, len(w)
            ),
            "The classes came out sorted, so they would get each other's names.": lambda w, a, k: filters_for(
                sorted(w), a, k
            ),
        },
    ),
    "6.4": Exercise(
        solution=for_raw_bgr,
        reference=_kernel_by_probing,
        cases=lambda: [
            (torch.arange(filters * 3.0 * size * size).view(filters, 3, size, size),)
            for filters, size in ((1, 1), (3, 1), (4, 3))
        ],
        hints=(
            "A kernel's axes are filter, input channel, row and column. Which one meets the colours?",
            "The input will be 255 times larger, and each product must stay as it was.",
        ),
        mistakes={
            "The scale is right, but red's weights still meet blue.": lambda kernel: kernel / 255,
            "This reverses the filters. The colours are on axis 1.": lambda kernel: kernel.flip(0) / 255,
            "The input grows by 255, so the kernel must shrink.": lambda kernel: kernel.flip(1) * 255,
        },
    ),
}
