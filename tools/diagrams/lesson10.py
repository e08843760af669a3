"""Lesson 10's diagrams."""

import numpy as np
import torch

from yolov4_edu.boxes import iou
from yolov4_edu.course.widgets.nms_steps import LETTERS, two_rings
from yolov4_edu.drawing import Canvas, draw_boxes, style
from yolov4_edu.inference import nms


def question() -> Canvas:
    """Seven boxes for three objects. One setting of NMS loses a ring, and another reports the triangle twice."""
    canvas, case = Canvas(780, 246), two_rings()
    titles = {
        1.0: "seven boxes, three objects",
        0.45: "one clean-up: a ring is lost",
        0.65: "another: a repeat is left",
    }
    for index, (threshold, title) in enumerate(titles.items()):
        left, kept = 8 + 258 * index, nms(case.boxes, case.scores, case.labels, threshold)[0]
        canvas.text((left, 14), title, size=12)
        view = canvas.picture(case.image // 2 + 127, (left, 28, left + 248, 214))
        draw_boxes(view, case.boxes[kept].numpy(), [LETTERS[one] for one in kept], style.PREDICTION, "dashed")
    canvas.legend((8, 231), [("prediction; A has the best score, and G the worst", style.PREDICTION, "dashed")])
    return canvas


def distance() -> Canvas:
    """Two pairs of boxes with one IoU. A repeat shares the winner's centre, and a neighbour does not."""
    canvas, winner = Canvas(780, 250), (0, 0, 100, 100)
    pairs = {"a repeat": (-18.15, -18.15, 118.15, 118.15), "a neighbour": (30, 0, 130, 100)}
    for index, (name, rival) in enumerate(pairs.items()):
        left, both = 8 + 390 * index, np.array([winner, rival])
        overlap, centres = float(iou(*torch.from_numpy(both))), (both[:, :2] + both[:, 2:]) / 2
        hull = np.array([both[:, :2].min(0), both[:, 2:].max(0)])
        rho, c = float(np.hypot(*(centres[1] - centres[0]))), float(np.hypot(*(hull[1] - hull[0])))
        canvas.text((left, 14), name, bold=True)
        view = canvas.view((left, 30, left + 208, 222), (-22, 134), (-22, 122), clip=False)
        view.line(hull, style.MUTED, width=1, dash="dotted")
        view.text(hull[0] + 0.66 * (hull[1] - hull[0]) + (-9, 7), "c", style.MUTED, size=14)
        view.rect(winner, style.BLUE, width=2)
        view.rect(rival, style.PREDICTION, width=2, dash="dashed")
        view.line(centres, width=2.5)
        view.dot(centres[0], style.BLUE, 6)
        view.dot(centres[1], style.PREDICTION, 3.5, style.PAPER)
        view.text(centres.mean(0) + np.array([4, -13]), "ρ" if rho else "ρ = 0", size=14)
        lines = f"IoU = {overlap:.2f}\nρ = {rho:.0f},  c = {c:.0f}\n\nIoU − (ρ²/c²)^0.6"
        canvas.text((left + 224, 104), lines, size=12)
        canvas.text((left + 224, 148), f"= {overlap - (rho / c) ** 1.2:.2f}", bold=True)
    entries = [("winner", style.BLUE, "solid"), ("rival", style.PREDICTION, "dashed")]
    canvas.legend((8, 237), [*entries, ("diagonal of the box around both", style.MUTED, "dotted")])
    return canvas


def fates() -> Canvas:
    """A detection is a hit if it claims a free object, ignored if it lies in a crowd, and otherwise a false alarm."""
    canvas = Canvas(780, 236)
    canvas.text((8, 14), "for each detection, from the best score down:", bold=True)
    canvas.block(
        (8, 36, 278, 100), "Does it overlap an object of its class\nenough, one that no better\ndetection has claimed?"
    )
    canvas.block((330, 36, 550, 100), "Does enough of it lie inside\na crowd of its class?")
    outcomes = [
        (8, 278, "hit (true positive)\nit claims the best such object", style.POSITIVE),
        (330, 550, "ignored\nit counts neither way", style.IGNORED),
        (592, 772, "false alarm\n(false positive)", style.PREDICTION),
    ]
    for left, right, text, colour in outcomes:
        canvas.block((left, 146, right, 196), text, colour)
    for x in (143, 440):
        canvas.arrow([(x, 100), (x, 146)])
        canvas.text((x + 8, 121), "yes", size=12)
    canvas.arrow([(278, 68), (330, 68)])
    canvas.arrow([(550, 68), (682, 68), (682, 146)])
    for x in (294, 606):
        canvas.text((x, 57), "no", size=12)
    canvas.text((8, 220), "At the end, each object that is still unclaimed is a miss (false negative).", size=12)
    return canvas


def three_thresholds() -> Canvas:
    """The score and NMS thresholds belong to the detector. The IoU for a hit belongs to the judge."""
    canvas = Canvas(780, 176)
    steps = [
        ("decoded\ntable", "", style.MUTED),
        ("score\nthreshold", "a box by itself:\nis it sure enough?", style.PREDICTION),
        ("NMS\nthreshold", "a box against a box:\nis it a repeat?", style.PREDICTION),
        ("IoU for\na hit", "a box against a label:\nis it right?", style.TRUTH),
        ("precision,\nrecall, AP", "", style.MUTED),
    ]
    for index, (name, asks, colour) in enumerate(steps):
        left = 8 + 162 * index
        canvas.block((left, 52, left + 116, 112), name, colour, size=13)
        canvas.text((left + 58, 142), asks, size=12, align="middle")
        if index:
            canvas.arrow([(left - 46, 82), (left, 82)])
    for left, right, text in ((8, 448, "the detector: you choose"), (494, 772, "the judge: the benchmark chooses")):
        canvas.line([(left, 42), (left, 32), (right, 32), (right, 42)], style.MUTED, width=1)
        canvas.text(((left + right) / 2, 18), text, size=12, align="middle")
    return canvas


DIAGRAMS = {"10_question": question, "10_distance": distance, "10_fates": fates, "10_thresholds": three_thresholds}
