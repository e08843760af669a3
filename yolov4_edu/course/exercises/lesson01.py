"""Lesson 1's exercises."""

import numpy as np
import torch
from torch import Tensor

from yolov4_edu.boxes import cxcywh_to_xyxy
from yolov4_edu.course.checker import Exercise
from yolov4_edu.data import stretch, to_tensor
from yolov4_edu.sizes import Size


def as_batch(image: np.ndarray) -> Tensor:
    channels_first = torch.from_numpy(image).permute(2, 0, 1)  # (3, H, W)
    return channels_first[None].float() / 255


def best_guess(table: Tensor) -> tuple[int, int]:
    scores = table[:, 4:5] * table[:, 5:]  # (N, K)
    row, label = divmod(int(scores.argmax()), scores.shape[1])
    return row, label


def to_picture(box: Tensor, network: tuple[int, int], picture: tuple[int, int]) -> Tensor:
    x, y, w, h = box
    corners = torch.stack([x - w / 2, y - h / 2, x + w / 2, y + h / 2])
    zoom_x, zoom_y = picture[0] / network[0], picture[1] / network[1]
    return corners * torch.tensor([zoom_x, zoom_y, zoom_x, zoom_y])


def _best_by_trying_all(table: Tensor) -> tuple[int, int]:
    rows = table.tolist()
    pairs = [(row, label) for row in range(len(rows)) for label in range(len(rows[0]) - 5)]
    return max(pairs, key=lambda pair: rows[pair[0]][4] * rows[pair[0]][5 + pair[1]])


def _best_by(table: Tensor, key: Tensor) -> tuple[int, int]:
    return int(key.argmax()), int(table[key.argmax(), 5:].argmax())


def _tables() -> list[tuple[Tensor]]:
    by_hand = torch.tensor([(9, 9, 4, 4, 0.9, 0.3, 0.2), (9, 9, 4, 4, 0.7, 0.1, 0.8), (9, 9, 4, 4, 0.1, 0.99, 0)])
    return [(by_hand,), *((torch.rand(40, 9, generator=torch.Generator().manual_seed(seed)),) for seed in range(3))]


EXERCISES = {
    "1.1": Exercise(
        solution=as_batch,
        reference=lambda image: to_tensor([image]),
        cases=lambda: [(np.random.default_rng(0).integers(0, 256, (h, w, 3), np.uint8),) for h, w in ((2, 4), (5, 3))],
        hints=(
            "Three things change: the order of the axes, their number, and the range of the values.",
            "`permute` reorders axes, and indexing with `None` adds one.",
        ),
        mistakes={
            "The values still run to 255. The network was trained on 0 to 1.": lambda image: as_batch(image) * 255,
            "`reshape` gives the right shape but scrambles the pixels. Use `permute`.": lambda image: (
                torch.from_numpy(image).reshape(1, 3, *image.shape[:2]) / 255
            ),
            "Height and width have changed places.": lambda image: as_batch(image).transpose(2, 3),
            "The batch axis is missing.": lambda image: as_batch(image)[0],
        },
    ),
    "1.2": Exercise(
        solution=best_guess,
        reference=_best_by_trying_all,
        cases=_tables,
        hints=(
            "Column 4 is the objectness, and the class probabilities start at column 5.",
            "`argmax` of an (N, K) tensor counts along the rows. `divmod(index, K)` splits that into row and column.",
        ),
        mistakes={
            "You ranked by objectness alone. Multiply by the class probability.": lambda t: _best_by(t, t[:, 4]),
            "You ranked by class alone, which means nothing in an empty slot. Multiply by the objectness.": (
                lambda t: _best_by(t, t[:, 5:].amax(1))
            ),
            "That is the table's column. Classes count from column 5.": lambda t: np.add(best_guess(t), (0, 5)),
        },
    ),
    "1.3": Exercise(
        solution=to_picture,
        reference=lambda box, network, picture: (
            stretch(Size(*picture), Size(*network)).inverse().boxes(cxcywh_to_xyxy(box).numpy())[0]
        ),
        cases=lambda: [
            (torch.tensor([50.0, 40, 20, 10]), (100, 100), (200, 200)),
            (torch.tensor([208.0, 104, 52, 26]), (416, 416), (640, 480)),
            (torch.tensor([55.0, 100, 50, 60]), (256, 192), (300, 900)),
        ],
        hints=(
            "The left edge is x − w/2.",
            "Stretching scales x and y by different factors, each the picture's side over the network's.",
        ),
        mistakes={
            "The factor is upside down: this goes from the picture to the network.": lambda b, n, p: to_picture(
                b, p, n
            ),
            "One factor served both axes. A stretch has two.": lambda b, n, p: cxcywh_to_xyxy(b) * p[0] / n[0],
            "Sizes are (width, height), and you read them the other way.": lambda b, n, p: to_picture(
                b, n[::-1], p[::-1]
            ),
            "The box is scaled, but is still centre and size.": lambda b, n, p: (
                b * torch.tensor(p * 2) / torch.tensor(n * 2)
            ),
        },
    ),
}
