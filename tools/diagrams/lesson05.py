"""Lesson 5's diagrams."""

import torch

from yolov4_edu.boxes import cxcywh_to_xyxy
from yolov4_edu.data import demo_scene
from yolov4_edu.drawing import Canvas, draw_boxes, style
from yolov4_edu.network import YOLOV4, Scale, decode_boxes


def question() -> Canvas:
    """Four raw numbers move a point away from a cell's corner and stretch an anchor into the triangle's box."""
    canvas, scene = Canvas(780, 290), demo_scene()
    pale, t = scene.image // 3 + 170, torch.tensor([-0.25, -1.10, -0.42, 0.09])
    box = decode_boxes(t, torch.tensor([3, 6]), torch.tensor([76, 55]), Scale(16, (4,), 1.0), "darknet")
    canvas.text((8, 14), "one cell of the stride-16 grid", size=12)
    whole = canvas.picture(pale, (8, 28, 312, 256))
    whole.grid(16, 12, style.MUTED, opacity=0.4)
    whole.rect((48, 96, 64, 112), style.PAPER, style.POSITIVE)
    canvas.text((392, 62), "one of its\nslots says", size=12, align="middle")
    for index, (name, value) in enumerate(zip(("tx", "ty", "tw", "th"), t.tolist(), strict=True)):
        text = f"{name} = {value:.2f}".replace("-", "−")
        canvas.block((346, 88 + 30 * index, 438, 114 + 30 * index), text, style.BLUE)
    canvas.arrow([whole.to_canvas((64, 104)), (346, whole.to_canvas((64, 104))[1])], style.POSITIVE)
    canvas.arrow([(438, 151.5), (468, 151.5)], style.POSITIVE)
    canvas.text((468, 14), "and means: 50 × 60 pixels, at (55, 100)", size=12)
    near = canvas.view((468, 28, 772, 256), (0, 112), (58, 142))
    near.image(pale[58:142, :112])
    near.rect((48, 96, 64, 112), style.POSITIVE, style.tint(style.POSITIVE, 0.3))
    near.rect((55 - 38, 100 - 27.5, 55 + 38, 100 + 27.5), style.ANCHOR, width=2, dash="dotted")
    draw_boxes(near, cxcywh_to_xyxy(box).numpy(), (), style.PREDICTION, "dashed")
    near.arrow([(48, 96), (55, 100)], style.INK)
    near.dot((55, 100), style.PREDICTION, 3)
    entries = [("anchor, 76 × 55", style.ANCHOR, "dotted"), ("decoded box", style.PREDICTION, "dashed")]
    canvas.legend((8, 275), [("the slot's cell", style.POSITIVE, "fill"), *entries])
    return canvas


def head() -> Canvas:
    """A 3 × 3 convolution mixes a cell with its neighbours, and a 1 × 1 turns the result into three slots."""
    canvas = Canvas(780, 280)
    maps = [
        ("from the neck: 64 channels", style.NECK, 1),
        ("128 channels", style.HEAD, 0),
        ("33 channels", style.HEAD, 0),
    ]
    for index, (text, colour, around) in enumerate(maps):
        left = 24 + 290 * index
        for depth in (12, 8, 4):
            canvas.rect((left + depth, 52 - depth, left + 144 + depth, 160 - depth), style.FAINT, style.PAPER, width=1)
        view = canvas.view((left, 52, left + 144, 160), (0, 8), (0, 6), clip=False)
        view.rect((0, 0, 8, 6), None, style.PAPER)
        view.rect((3 - around, 3 - around, 4 + around, 4 + around), None, colour)
        view.grid(8, 6, style.MUTED, opacity=0.6)
        canvas.text((left + 78, 22), text, size=12, align="middle")
    for left, text in ((190, "mix: 3 × 3,\nnorm, leaky"), (480, "predict: 1 × 1,\na bias, no more")):
        canvas.arrow([(left, 115), (left + 114, 115)])
        canvas.text((left + 56, 90), text, size=12, align="middle")
    canvas.line([(658, 124), (658, 176), (16, 176), (16, 204)], style.HEAD, width=1, dash="dashed")
    canvas.line([(676, 124), (676, 176), (764, 176), (764, 204)], style.HEAD, width=1, dash="dashed")
    strip = canvas.view((16, 204, 764, 232), (0, 33), (0, 1), clip=False)
    parts = [(name, style.BLUE) for name in ("tx", "ty", "tw", "th")] + [("obj", style.ORANGE)]
    parts += [(f"c{label}", style.PURPLE) for label in range(6)]
    for anchor in range(3):
        for entry, (name, colour) in enumerate(parts):
            channel = 11 * anchor + entry
            strip.block((channel + 0.03, 0, channel + 0.97, 1), name, colour, size=10)
            strip.text((channel + 0.5, -0.35), str(channel), style.MUTED, size=10, align="middle")
        start, end = 11 * anchor + 0.2, 11 * anchor + 10.8
        strip.line([(start, 1.2), (start, 1.45), (end, 1.45), (end, 1.2)], style.MUTED, width=1)
        strip.text((11 * anchor + 5.5, 1.95), f"anchor {anchor}'s slot", size=12, align="middle")
    return canvas


def reach() -> Canvas:
    """Where logits from −3 to 3 can put a centre: with gaps between the cells, edge to edge, or overlapping."""
    canvas, t = Canvas(780, 250), torch.linspace(-3, 3, 13)[:, None].expand(-1, 4)
    cases = {1.0: "YOLOv3\ngaps", 1.2: "YOLOv4, stride 8\nno gaps", 2.0: "Scaled-YOLOv4\nwide overlaps"}
    ruler = canvas.view((140, 30, 770, 222), (-0.5, 3.5), (0, 3), clip=False)
    for edge in range(4):
        ruler.line([(edge, -0.1), (edge, 3)], style.MUTED, width=1, dash="dashed")
    for index, (s, text) in enumerate(cases.items()):
        canvas.text((8, 42 + 64 * index), f"s = {s:g}", bold=True)
        canvas.text((8, 67 + 64 * index), text, style.MUTED, size=11)
        for column, colour in enumerate((style.MUTED, style.POSITIVE, style.MUTED)):
            cell, y = torch.tensor([column, 0]), index + (0.58 if column == 1 else 0.32)
            xs = decode_boxes(t, cell, torch.ones(2), Scale(1, (0,), s), "darknet")[:, 0].tolist()
            ruler.rect((xs[0], y - 0.1, xs[-1], y + 0.1), None, style.tint(colour, 0.25))
            for x in xs:
                ruler.line([(x, y - 0.1), (x, y + 0.1)], colour)
    for column in range(3):
        ruler.text((column + 0.5, -0.25), f"cell {column}", size=12, align="middle")
    canvas.text((140, 237), "one stroke for each logit: −3, −2.5, … 2.5, 3", style.MUTED, size=11)
    return canvas


def table() -> Canvas:
    """The decoded table lists head after head, row after row, cell after cell, and within a cell the three anchors."""
    canvas, first = Canvas(780, 270), 0
    strip = canvas.view((8, 40, 772, 68), (0, 3024), (0, 1), clip=False)
    canvas.text((8, 12), "the table for 256 × 192 pixels, laid on its side", bold=True)
    for scale in YOLOV4.scales:
        count, name = 3 * (256 // scale.stride) * (192 // scale.stride), f"stride {scale.stride}"
        colour = style.POSITIVE if scale.stride == 16 else style.MUTED
        strip.block((first, 0, first + count, 1), name if count > 200 else str(scale.stride), colour)
        strip.text((first, -0.35), str(first), style.MUTED, size=11)
        first += count
    levels = [("row", 12, 6, 2304, 48), ("column", 16, 3, 2592, 3), ("anchor", 3, 1, 2601, 1)]
    above = strip.to_canvas([(2304, 1), (2880, 1)])
    for index, (name, count, chosen, start, step) in enumerate(levels):
        top = 106 + 60 * index
        level = canvas.view((76, top, 76 + 36 * count, top + 26), (0, count), (0, 1), clip=False)
        canvas.polygon([*above, *level.to_canvas([(count, 0), (0, 0)])], None, style.tint(style.POSITIVE, 0.1))
        canvas.text((8, top + 13), name, size=12)
        for place in range(count):
            level.block((place, 0, place + 1, 1), str(place), style.FAINT)
        level.block((chosen, 0, chosen + 1, 1), str(chosen), style.POSITIVE)
        canvas.text((772, top + 5), f"{start} + {chosen} × {step}", style.MUTED, size=12, align="end")
        canvas.text((772, top + 22), f"= {start + chosen * step}", size=12, align="end", bold=index == 2)
        above = level.to_canvas([(chosen, 1), (chosen + 1, 1)])
    return canvas


DIAGRAMS = {"05_question": question, "05_head": head, "05_reach": reach, "05_table": table}
