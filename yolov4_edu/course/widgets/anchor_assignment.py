"""Lesson 7: which slots does one box make positive, and which does it excuse?"""

from dataclasses import replace

import torch
from torch import Tensor

from yolov4_edu import NANO, load
from yolov4_edu.boxes import shape_iou
from yolov4_edu.course.explorer import WIDTH, Explorer, Frame, choice, slider
from yolov4_edu.course.movable_box import MovableBox
from yolov4_edu.data import Targets, demo_scene, shapes, size_of, to_tensor
from yolov4_edu.drawing import Canvas, View, draw_boxes, style
from yolov4_edu.network import Scale, slot_logits
from yolov4_edu.training import RECIPES, Recipe, assign, box_sizes, ignored_slots
from yolov4_edu.training.assignment import matching_anchors


class AnchorAssignment(Explorer):
    """The anchors and the predictions are the bundled model's; the picture is the lessons' scene."""

    title = "Anchor assignment: positive, ignored and negative slots for a box on three scales"

    def __init__(self) -> None:
        model, self.image = load(NANO), demo_scene().image
        self.decoding, self.size = model.spec.decoding, size_of(self.image)
        self.anchors = torch.tensor(self.decoding.anchors)
        with torch.no_grad():
            heads = model(to_tensor([self.image]))
        self.logits = [slot_logits(*pair, self.decoding) for pair in zip(heads, self.decoding.scales, strict=True)]
        self.data_sizes = box_sizes(shapes()["train"], self.size)
        self.box = MovableBox("box", 55, 100, 50, 60)
        super().__init__(
            rule=choice("recipe", list(RECIPES)),
            anchor_iou=slider("iou_thresh", 0.213, 0.05, 1.0, 0.001),
            ignore_iou=slider("ignore_thresh", 0.7, 0.1, 1.0, 0.01),
            side_ratio=slider("side ratio (scaled)", 4.0, 1.1, 8.0, 0.1),
        )
        self.controls["rule"].layout.width = "385px"

    def recipe(self) -> Recipe:
        """The chosen recipe, with the sliders that it has a use for."""
        recipe, sliders = RECIPES[self["rule"]], ("anchor_iou", "ignore_iou", "side_ratio")
        for name in sliders:
            self.controls[name].disabled = getattr(recipe, name) is None
        return replace(recipe, **{name: self[name] for name in sliders if getattr(recipe, name) is not None})

    def masks(self, recipe: Recipe) -> list[tuple[Tensor, Tensor]]:
        """Each head's positive and ignored slots, (A, h, w), exactly as the loss finds them."""
        zero = torch.zeros(1, dtype=torch.long)
        targets, masks = Targets(zero, zero, self.box.cxcywh[None]), []
        assignments = assign(targets, self.decoding, self.size, recipe)
        for logits, scale, pairs in zip(self.logits, self.decoding.scales, assignments, strict=True):
            positive = pairs.mask(logits.shape[:4])
            ignored = torch.zeros_like(positive)
            if recipe.ignore_iou is not None:
                ignored = ignored_slots(logits, targets, scale, self.decoding, recipe.ignore_iou) & ~positive
            masks.append((positive[0], ignored[0]))
        return masks

    def render(self) -> Frame:
        recipe, canvas = self.recipe(), Canvas(WIDTH, 556)
        fits, masks = matching_anchors(self.box.cxcywh[None, 2:], self.anchors, recipe)[0], self.masks(recipe)
        scene = canvas.picture(self.image, (8, 8, 392, 296))
        for width, height in self.anchors[fits].tolist():
            draw_boxes(scene, [MovableBox("", self.box.x, self.box.y, width, height).xyxy], (), style.ANCHOR, "dotted")
        draw_boxes(scene, [self.box.xyxy])
        self.draw_anchors(canvas, recipe, fits)
        for index, (scale, (positive, ignored)) in enumerate(zip(self.decoding.scales, masks, strict=True)):
            left = 8 + 258 * index
            canvas.text(
                (left, 322),
                f"stride {scale.stride}: {int(positive.sum())} positive, {int(ignored.sum())} ignored",
                size=12,
            )
            view = canvas.view((left, 336, left + 248, 522), (0, self.size.width), (0, self.size.height))
            self.draw_slots(view, scale, positive, ignored)
        slots = [
            ("positive", style.POSITIVE, "fill"),
            ("ignored", style.IGNORED, "fill"),
            ("negative", style.NEGATIVE, "fill"),
        ]
        canvas.legend((8, 541), [("box", style.TRUTH, "solid"), ("its anchors", style.ANCHOR, "dotted"), *slots])
        canvas.text((WIDTH - 8, 541), "a cell has one stripe per anchor", style.MUTED, size=11, align="end")

        positives, ignores = (sum(int(mask.sum()) for mask in kind) for kind in zip(*masks, strict=True))
        per_object = matching_anchors(self.data_sizes, self.anchors, recipe).sum(1).float()
        numbers = {
            "box": f"{self.box.width:g} × {self.box.height:g} at ({self.box.x:g}, {self.box.y:g})",
            "positive": positives,
            "ignored": ignores,
            "negative": sum(mask.numel() for mask, _ in masks) - positives - ignores,
            "anchors per object in all of shapes": f"{per_object.mean():.2f}",
            "objects with none": f"{(per_object == 0).float().mean():.1%}",
        }
        return Frame(canvas, numbers, self.box.handles(scene))

    def draw_anchors(self, canvas: Canvas, recipe: Recipe, fits: Tensor) -> None:
        """A bar for each anchor: the quantity that the recipe compares with its threshold."""
        wh = self.box.cxcywh[None, 2:]
        if recipe.anchor_iou is not None:
            heading, values, limit, top = "shape IoU with the box", shape_iou(wh, self.anchors)[0], recipe.anchor_iou, 1
        else:
            ratios = torch.maximum(wh / self.anchors, self.anchors / wh).amax(1)
            heading, values, limit, top = "worse side ratio (less is better)", ratios, self["side_ratio"], 8
        canvas.text((404, 16), "stride   anchor", style.MUTED, size=12)
        canvas.text((530, 16), heading, style.MUTED, size=12)
        bars = canvas.view((530, 30, 726, 282), (0, top), (0, len(values)), clip=False)
        for scale in self.decoding.scales:
            for index in scale.mask:
                y, value, (width, height) = 44 + 28 * index, float(values[index]), self.decoding.anchors[index]
                canvas.text((434, y), str(scale.stride), style.MUTED, size=12, align="end")
                canvas.text((520, y), f"{width:g} × {height:g}", size=12, align="end", bold=bool(fits[index]))
                bars.rect(
                    (0, index + 0.2, min(value, top), index + 0.8), None, style.POSITIVE if fits[index] else style.FAINT
                )
                canvas.text((772, y), f"{value:.2f}", size=12, align="end", bold=bool(fits[index]))
        bars.line([(limit, 0), (limit, len(values))], dash="dashed")
        bars.text((limit, len(values) + 0.35), f"{limit:g}", size=11, align="middle")

    def draw_slots(self, view: View, scale: Scale, positive: Tensor, ignored: Tensor) -> None:
        """One head's grid, with a stripe in each cell for each anchor."""
        anchors, rows, columns = positive.shape
        view.rect((0, 0, *self.size), None, style.NEGATIVE)
        view.grid(columns, rows)
        for mask, colour in ((positive, style.POSITIVE), (ignored, style.IGNORED)):
            for anchor, row, column in mask.nonzero().tolist():
                stripe = (column + anchor / anchors, row, column + (anchor + 1) / anchors, row + 1)
                view.rect([edge * scale.stride for edge in stripe], style.PAPER, colour, width=0.4)
        view.rect(self.box.xyxy, style.TRUTH)
