"""Lesson 12's diagrams."""

from itertools import pairwise

from yolov4_edu.drawing import Canvas, style


def loop() -> Canvas:
    """The training loop, with the lesson that explains each step, and what is scored and saved after each epoch."""
    canvas = Canvas(780, 290)
    steps = [
        ("augment\nlesson 9", style.MUTED),
        ("network\nlessons 2 to 6", style.BACKBONE),
        ("assign\nlesson 7", style.ANCHOR),
        ("loss\nlesson 8", style.RED),
        ("step and average\nlesson 11", style.ORANGE),
    ]
    lefts = [8 + 158 * index for index in range(len(steps))]
    for left, (text, colour) in zip(lefts, steps, strict=True):
        canvas.block((left, 56, left + 132, 112), text, colour)
    for before, after in pairwise(lefts):
        canvas.arrow([(before + 132, 84), (after, 84)])
    canvas.arrow([(706, 56), (706, 30), (74, 30), (74, 56)])
    canvas.text((390, 18), "every update: the next batch", size=12, align="middle")
    canvas.arrow([(706, 112), (706, 190)])
    canvas.text((698, 150), "every epoch: the averaged weights", size=12, align="end")
    canvas.block((590, 190, 772, 262), "detect on val,\nsuppress, score\nlesson 10", style.GREEN)
    canvas.arrow([(590, 226), (544, 226)])
    canvas.rect((8, 178, 544, 274), style.MUTED, style.PANEL)
    files = {
        "last.safetensors": "the latest weights",
        "best.safetensors": "those with the highest AP",
        "metrics.csv": "a row for each epoch, drawn in curves.png",
        "state.safetensors": "all that resuming needs",
    }
    canvas.text((22, 226), "\n".join(f"{name:<19}{what}" for name, what in files.items()), mono=True)
    return canvas


def symptoms() -> Canvas:
    """Sketches of four runs: healthy, overfitting, a rate that is too high, and wrong labels."""
    canvas = Canvas(780, 210)
    sketches = {
        "healthy": ([9, 5.5, 4.2, 3.4, 2.9, 2.6, 2.4], [0.3, 3, 5, 6.2, 6.9, 7.3, 7.5]),
        "overfitting": ([9, 5, 3.2, 2, 1.2, 0.7, 0.4], [0.3, 3.5, 5.4, 5.8, 5.4, 4.9, 4.5]),
        "rate too high": ([9, 6.5, 7.8, 6, 8.6, 7.4, 9.8], [0.3, 1.8, 0.7, 2.2, 0.5, 1, 0.2]),
        "wrong labels": ([9, 6.8, 6.4, 6.3, 6.25, 6.2, 6.2], [0.2, 0.3, 0.3, 0.4, 0.3, 0.4, 0.4]),
    }
    for index, (name, (loss, ap)) in enumerate(sketches.items()):
        left = 12 + 194 * index
        canvas.text((left, 16), name, bold=True)
        view = canvas.view((left, 34, left + 170, 170), (0, 6), (10, 0), clip=False)
        view.line([(0, 10), (0, 0), (6, 0)], style.MUTED, width=1)
        view.line(list(enumerate(loss)), style.BLUE, width=2.5)
        view.line(list(enumerate(ap)), style.GREEN, width=2.5, dash="dashed")
    canvas.legend((12, 192), [("training loss", style.BLUE, "solid"), ("validation AP", style.GREEN, "dashed")])
    canvas.text((768, 192), "sketches, not measurements; epochs run to the right", style.MUTED, size=11, align="end")
    return canvas


DIAGRAMS = {"12_loop": loop, "12_symptoms": symptoms}
