"""Lesson 9's diagrams."""

import numpy as np
import torch

from yolov4_edu.course.widgets.mosaic_cut import SHEET, draw_sheet, four_scenes
from yolov4_edu.data import Warp, demo_scene, flip, mosaic, shift_colours, warp_sample
from yolov4_edu.data.scenes import SIZE
from yolov4_edu.drawing import Canvas, Panel, draw_boxes, gallery, style
from yolov4_edu.tricks.mixing import outside


def question() -> Canvas:
    """One labelled scene, and three training samples made from it. The last has the labels of the unflipped scene."""
    scene = demo_scene()
    zoomed = warp_sample(scene, Warp(1.3, 1.15, -24, -14), SIZE)
    mixed = mosaic(four_scenes(), [Warp()] * 4, SIZE, (186, 110), 0.2)
    return gallery(
        [
            Panel(scene.image, "what was labelled", scene.boxes),
            Panel(shift_colours(zoomed.image, 0.1, 1.4, 1.2), "sample 1", zoomed.boxes),
            Panel(mixed.image, "sample 2", mixed.boxes),
            Panel(flip(SIZE).image(scene.image, SIZE), "sample 3", scene.boxes),
        ]
    )


def jitter() -> Canvas:
    """Jitter moves each edge of a window by its own amount, then stretches the window over the whole input."""
    canvas, scene, window = Canvas(780, 300), demo_scene(), (40, -16, 232, 176)
    before = canvas.view((8, 30, 344, 282), (-40, 296), (-30, 222), clip=False)
    canvas.text((8, 14), "each edge moves in or out", size=12)
    before.image(scene.image, (0, 0, *SIZE))
    draw_boxes(before, scene.boxes)
    draw_boxes(before, [window], (), style.INK, "dashed")
    for start, end in (((0, 50), (40, 50)), ((256, 152), (232, 152)), ((90, 0), (90, -16)), ((208, 192), (208, 176))):
        before.arrow([start, end], style.INK, width=2)
    warp = Warp(1, 1, -window[0], -window[1]).then(Warp(SIZE.width / 192, SIZE.height / 192))
    result = warp_sample(scene, warp, SIZE)
    canvas.arrow([(322, 156), (462, 156)])
    canvas.text((392, 128), "x′ = 4/3 · (x − 40)\ny′ = y + 16", size=12, align="middle")
    canvas.text((476, 14), "the window becomes the picture", size=12)
    draw_boxes(canvas.picture(result.image, (476, 46, 772, 268)), result.boxes)
    canvas.text((476, 284), "new area is grey; boxes are clipped at the edge", style.MUTED, size=11)
    return canvas


def mosaic_window() -> Canvas:
    """A mosaic is a window of the input's size on four full-size pictures. The cut is where they meet."""
    canvas, four, cut = Canvas(780, 366), four_scenes(), (186, 110)
    canvas.text((8, 14), "four pictures of 256 × 192, corner to corner", size=12)
    sheet = canvas.view((8, 28, 448, 358), (0, SHEET.width), (0, SHEET.height))
    draw_sheet(sheet, four, [Warp()] * 4, cut)
    sheet.tag((SIZE.width - cut[0], SIZE.height - cut[1]), "(256 − x, 192 − y)")
    sheet.dot(SIZE, style.PAPER, 5, style.INK)
    canvas.arrow([(458, 193), (506, 193)])
    canvas.text((516, 83), "one sample of 256 × 192", size=12)
    result = mosaic(four, [Warp()] * 4, SIZE, cut, 0.2)
    view = canvas.picture(result.image, (516, 97, 772, 289))
    draw_boxes(view, result.boxes)
    view.dot(cut, style.PAPER, 5, style.INK)
    view.tag((cut[0] + 6, cut[1] + 24), "cut (x, y)")
    canvas.text((516, 314), "nothing is shrunk, and three\nquarters of the pixels go unused", style.MUTED, size=12)
    return canvas


def pipeline() -> Canvas:
    """Where each augmentation happens: to one sample in the loader, to a mini-batch, or inside the network."""
    canvas = Canvas(780, 156)
    steps = [
        ("read 1 or 4\npictures", style.MUTED),
        ("jitter,\nresize, flip", style.BLUE),
        ("mosaic,\nif 4", style.BLUE),
        ("colour", style.BLUE),
        ("collate:\nonly stacks", style.MUTED),
        ("MixUp,\nSAT", style.PURPLE),
        ("network,\nDropBlock", style.PURPLE),
    ]
    for index, (text, colour) in enumerate(steps):
        left = 8 + 112 * index
        canvas.block((left, 52, left + 92, 112), text, colour)
        if index:
            canvas.arrow([(left - 20, 82), (left, 82)])
    for left, right, text in ((8, 436, "one sample, in the data set"), (456, 772, "a batch of tensors")):
        canvas.line([(left, 42), (left, 34), (right, 34), (right, 42)], style.MUTED)
        canvas.text(((left + right) / 2, 18), text, size=12, align="middle")
    canvas.legend((8, 138), [("in yolov4.cfg", style.tint(style.BLUE), "fill")])
    canvas.legend((150, 138), [("optional tricks", style.tint(style.PURPLE), "fill")])
    return canvas


def hidden() -> Canvas:
    """A patch leaves a box as it is, trims it if a whole side is gone, or removes it if too little is left."""
    canvas, scene = Canvas(780, 232), demo_scene()
    ring = torch.from_numpy(scene.boxes[:1])
    patches = {
        "a hole": (150, 30, 200, 70),
        "a corner": (190, 80, 254, 146),
        "a whole side": (196, 14, 254, 146),
        "nearly all": (140, 14, 254, 146),
    }
    for index, (name, patch) in enumerate(patches.items()):
        left = 8 + 194 * index
        canvas.text((left, 14), name, size=12)
        view = canvas.view((left, 28, left + 182, 200), (108, 256), (10, 150))
        view.image(np.ascontiguousarray(scene.image[10:150, 108:256]))
        view.rect(patch, style.PAPER, style.MUTED, width=1)
        box, share = outside(ring, ring.new_tensor([patch]))
        fate = "dropped" if share < 0.2 else "kept" if torch.equal(box, ring) else "trimmed"
        if fate != "dropped":
            draw_boxes(view, box.numpy())
        canvas.text((left, 216), f"{share.item():.0%} left: {fate}", size=12, bold=True)
    return canvas


def dropblock() -> Canvas:
    """Dropout scatters single holes over an object's features. DropBlock grows a few seeds into squares."""
    canvas, seeds = Canvas(780, 240), [(3, 2), (8, 6)]
    rows, columns = np.mgrid[:9, :12]
    active = np.hypot(columns - 4.2, rows - 3.4) < 2.9
    scattered = [(1, 0), (6, 0), (10, 0), (3, 1), (8, 2), (11, 2), (2, 3), (5, 3), (0, 4), (9, 4), (4, 5), (7, 5)]
    scattered += [(11, 5), (1, 6), (9, 7), (3, 8), (6, 7), (11, 8)]
    blocks = [(x + dx, y + dy) for x, y in seeds for dx in (-1, 0, 1) for dy in (-1, 0, 1)]
    panels = {"dropout: 18 single units": scattered, "DropBlock: 2 seeds…": seeds, "…grow to 18 units": blocks}
    for index, (title, dropped) in enumerate(panels.items()):
        left = 8 + 262 * index
        canvas.text((left, 14), title, size=12)
        view = canvas.view((left, 28, left + 240, 208), (0, 12), (0, 9), clip=False)
        for y, x in np.argwhere(active).tolist():
            view.rect((x, y, x + 1, y + 1), None, style.tint(style.TRUTH, 0.45))
        for x, y in dropped:
            view.rect((x, y, x + 1, y + 1), None, style.INK)
        view.grid(12, 9)
        if dropped is seeds:
            view.rect((1, 1, 11, 8), style.BLUE, dash="dashed", width=2)
    entries = [("responds to an object", style.tint(style.TRUTH, 0.45), "fill"), ("dropped", style.INK, "fill")]
    canvas.legend((8, 226), [*entries, ("where a seed may lie", style.BLUE, "dashed")])
    return canvas


def sat() -> Canvas:
    """In the first pass a false label changes the picture. In the second, the true labels change the weights."""
    canvas = Canvas(780, 256)
    passes = [
        ("pass 1", "picture x", "network, fixed", "loss against\n“no objects”", 0),
        ("pass 2", "altered picture x′", "network", "loss against\nthe true labels", 1),
    ]
    for row, (title, *texts, changed) in enumerate(passes):
        top = 12 + 128 * row
        canvas.text((8, top + 26), title, bold=True)
        for column, text in enumerate(texts):
            left = 110 + 240 * column
            canvas.block((left, top, left + 180, top + 52), text, style.ORANGE if column == changed else style.MUTED)
            if column:
                canvas.arrow([(left - 60, top + 26), (left, top + 26)])
        x = 230 + 210 * changed
        canvas.arrow([(680, top + 52), (680, top + 76), (x, top + 76), (x, top + 52)], style.ORANGE, dash="dashed")
        what = ("pixels", "weights")[changed]
        canvas.text((680, top + 92), f"the gradient changes the {what}", size=12, align="end")
    canvas.arrow([(160, 64), (160, 140)])
    return canvas


DIAGRAMS = {
    "09_question": question,
    "09_jitter": jitter,
    "09_mosaic": mosaic_window,
    "09_pipeline": pipeline,
    "09_hidden": hidden,
    "09_dropblock": dropblock,
    "09_sat": sat,
}
