"""Lesson 1's diagrams."""

import torch

from yolov4_edu import build
from yolov4_edu.data import demo_scene
from yolov4_edu.data.scenes import CLASSES
from yolov4_edu.drawing import Canvas, draw_boxes, style, trace_diagram
from yolov4_edu.probes import trace_shapes


def pipeline() -> Canvas:
    """A picture goes through backbone, neck and heads to three grids, whose guesses are decoded and thinned out."""
    canvas, scene = Canvas(780, 250), demo_scene()
    canvas.picture(scene.image, (8, 66, 156, 178))
    for left, name, colour in (
        (178, "backbone", style.BACKBONE),
        (270, "neck", style.NECK),
        (362, "heads", style.HEAD),
    ):
        canvas.block((left, 66, left + 74, 178), name, colour)
        canvas.arrow([(left - 19, 122), (left - 1, 122)])
    for index, cells in enumerate((32, 16, 8)):
        top = 22 + 68 * index
        canvas.view((466, top, 550, top + 63), (0, 1), (0, 1), clip=False).grid(
            cells, cells * 3 // 4, style.HEAD, width=0.5
        )
        canvas.arrow([(437, 92 + 30 * index), (463, top + 32)])
        canvas.arrow([(553, top + 32), (621, 102 + 20 * index)])
    names = [CLASSES[label] for label in scene.labels]
    draw_boxes(canvas.picture(scene.image, (624, 66, 772, 178)), scene.boxes, names, style.PREDICTION, "dashed")
    notes = {
        82: "a picture",
        215: "what is\nthere?",
        307: "share it\nacross scales",
        399: "guess in\nevery cell",
        698: "decode, threshold,\nsuppress",
    }
    for x, note in notes.items():
        canvas.text((x, 200), note, style.MUTED, size=12, align="middle")
    canvas.text((508, 236), "3,024 guesses", style.MUTED, size=12, align="middle")
    canvas.line([(178, 56), (178, 50), (436, 50), (436, 56)], style.MUTED, width=1)
    canvas.text((307, 38), "one pass of one network", size=12, align="middle")
    return canvas


def architecture() -> Canvas:
    """YOLOv4 at 416: the backbone runs down to stride 32, the neck runs up and down again, and three heads read it."""
    with torch.device("meta"):
        return trace_diagram(trace_shapes(build("yolov4"), torch.empty(1, 3, 416, 416), expand=["backbone", "pan"]))


def slot() -> Canvas:
    """One cell of a head holds three slots, and each slot holds a box, an objectness and a score for each class."""
    canvas = Canvas(780, 200)
    grid = canvas.view((8, 30, 208, 180), (0, 8), (0, 6), clip=False)
    grid.rect((5, 2, 6, 3), None, style.POSITIVE)
    grid.grid(8, 6, style.MUTED)
    canvas.text((8, 16), "one head's grid", size=12)
    fields = [(name, style.BLUE) for name in ("tx", "ty", "tw", "th")] + [("obj", style.ORANGE)]
    fields += [(f"c{index}", style.PURPLE) for index in range(len(CLASSES))]
    for anchor in range(3):
        top = 56 + 42 * anchor
        canvas.arrow([(158, 92), (238, top + 16)])
        canvas.text((242, top + 16), f"anchor {anchor}", size=12)
        for index, (name, colour) in enumerate(fields):
            canvas.block((310 + 42 * index, top, 350 + 42 * index, top + 32), name, colour)
    for x, note in ((393, "where, and how large"), (498, "any?"), (645, "which class")):
        canvas.text((x, 42), note, style.MUTED, size=12, align="middle")
    return canvas


def history() -> Canvas:
    """From YOLOv1 to Scaled-YOLOv4, with what each version added."""
    canvas = Canvas(780, 146)
    versions = {
        "YOLOv1, 2015": "one network, one grid;\nboxes from a\nfully connected layer",
        "YOLOv2, 2016": "anchors by k-means;\nbatch norm;\nconvolutions only",
        "YOLOv3, 2018": "three scales;\nresidual backbone;\na sigmoid per class",
        "YOLOv4, 2020": "CSP, Mish, PAN;\nCIoU loss;\nmosaic",
        "Scaled, 2020": "CSP in the neck too;\nnew decoding;\nup to five scales",
    }
    for index, (name, added) in enumerate(versions.items()):
        left = 8 + 156 * index
        canvas.block((left, 30, left + 140, 66), name, style.BLUE if "v4" in name else style.MUTED, size=13)
        canvas.text((left + 70, 106), added, size=12, align="middle")
        if index:
            canvas.arrow([(left - 16, 48), (left, 48)])
    return canvas


DIAGRAMS = {"01_pipeline": pipeline, "01_architecture": architecture, "01_slot": slot, "01_history": history}
