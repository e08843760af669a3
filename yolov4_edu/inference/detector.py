"""A picture in, boxes out: resize, run the network, decode, threshold, suppress, and map back to the picture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
import torch
from torch import Tensor

from yolov4_edu.boxes import cxcywh_to_xyxy
from yolov4_edu.data import Warp, fit_image, read_image, size_of, to_tensor
from yolov4_edu.errors import require
from yolov4_edu.files import PathLike
from yolov4_edu.inference.prepare import prepare
from yolov4_edu.inference.suppression import NmsKind, nms
from yolov4_edu.inference.sweep_nms import sweep_nms
from yolov4_edu.network import Network, decode
from yolov4_edu.sizes import Resize, Size, SizeLike


@dataclass(frozen=True, eq=False)
class Detections:
    """What was found in one picture, best first."""

    boxes: np.ndarray  # (N, 4) xyxy in the picture's own pixels
    scores: np.ndarray  # (N,) objectness × class probability
    labels: np.ndarray  # (N,) indices into `classes`
    classes: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        """Each box's class name."""
        return [self.classes[label] for label in self.labels]

    @property
    def captions(self) -> list[str]:
        """Each box's class name and score, for drawing."""
        return [f"{name} {score:.2f}" for _, score, name in self]

    def select(self, keep: np.ndarray) -> "Detections":
        """The rows that a mask or an index array picks, such as `found.scores > 0.5`."""
        return Detections(self.boxes[keep], self.scores[keep], self.labels[keep], self.classes)

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[tuple[np.ndarray, float, str]]:
        """Box, score and class name of each."""
        return zip(self.boxes, self.scores.tolist(), self.names, strict=True)

    def __repr__(self) -> str:
        rows = [f"  {name:<14} {score:.2f}  {box.round().astype(int).tolist()}" for box, score, name in self]
        return "\n".join([f"{len(self)} found", *rows])


class Detector:
    """`Detector(model)(image)` finds the objects in a file or an RGB array.

    `score` and `nms_iou` default to darknet's values for detection. The size and the resizing are the model's own
    unless given. `limit` keeps only that many of the best boxes. The detector runs a faster copy of `model` (see
    `prepare`), so make a new one after changing the model.
    """

    def __init__(
        self,
        model: Network,
        *,
        score: float = 0.25,
        nms: NmsKind = "greedy",
        nms_iou: float = 0.45,
        limit: int | None = None,
        size: SizeLike | None = None,
        resize: Resize | None = None,
        compile: bool = False,
    ) -> None:
        require(0 <= score <= 1, f"the score threshold must be from 0 to 1, not {score}")
        require(0 <= nms_iou <= 1, f"the NMS threshold must be from 0 to 1, not {nms_iou}")
        require(nms in get_args(NmsKind), f"unknown NMS {nms!r}; choose from {', '.join(get_args(NmsKind))}")
        self.model, self.score, self.nms, self.nms_iou, self.limit = model, score, nms, nms_iou, limit
        self.size, self.resize = model.spec.input_size(size), resize or model.spec.resize
        self.network = prepare(model, compile=compile)

    def __call__(self, image: PathLike | np.ndarray) -> Detections:
        return self.batch([image])[0]

    def batch(self, images: Sequence[PathLike | np.ndarray]) -> list[Detections]:
        """Several pictures in one pass through the network."""
        pictures = [_as_picture(image) for image in images]
        inputs, warps = zip(*(fit_image(picture, self.size, self.resize) for picture in pictures), strict=True)
        tables = self.predict(to_tensor(inputs))
        return [self.finish(*one) for one in zip(tables, warps, map(size_of, pictures), strict=True)]

    def predict(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) to the decoded (B, N, 5+K) table, in eval mode whatever mode the model was left in."""
        return decode(self.network(images), self.model.spec.decoding).cpu()

    def finish(self, table: Tensor, warp: Warp, picture: Size) -> Detections:
        """One image's (N, 5+K) table to boxes in the picture's pixels. One box may be reported under two classes."""
        table = table[table[:, 4] > self.score]  # a score is never above its objectness
        scores = table[:, 4:5] * table[:, 5:]  # (N, K)
        slot, label = (scores > self.score).nonzero(as_tuple=True)
        boxes = warp.inverse().boxes(cxcywh_to_xyxy(table[slot, :4]).numpy())  # (M, 4)
        fractions = torch.from_numpy(boxes / (picture * 2))  # darknet measures DIoU in fractions of the picture
        kept, kept_scores = self.suppress(fractions, scores[slot, label], label)
        boxes = boxes[kept.numpy()].clip(0, picture * 2)
        found = Detections(boxes, kept_scores.numpy(), label[kept].numpy(), self.model.spec.classes)
        return found.select((boxes[:, 2:] > boxes[:, :2]).all(1))  # a box in a letterbox's bar has nothing left

    def suppress(self, boxes: Tensor, scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """`nms` with this detector's settings, by the quickest way."""
        if self.nms != "greedy":
            return nms(boxes, scores, labels, self.nms_iou, self.nms, min_score=self.score, limit=self.limit)
        kept = sweep_nms(boxes, scores, labels, self.nms_iou, self.limit)
        return kept, scores[kept]


def _as_picture(image: PathLike | np.ndarray) -> np.ndarray:
    if not isinstance(image, np.ndarray):
        return read_image(image)
    usable = image.dtype == np.uint8 and image.ndim == 3 and image.shape[2] == 3 and image.size > 0
    require(usable, f"expected an (H, W, 3) uint8 RGB array, got {image.dtype} of shape {image.shape}")
    return image
