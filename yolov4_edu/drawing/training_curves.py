"""The curves of a training run."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from yolov4_edu.drawing import style


def curves(history: Sequence[Mapping[str, float]]) -> Figure:
    """Each loss term before its λ, the validation AP and the learning rate, by epoch."""
    epochs = [row["epoch"] for row in history]
    with style.look():
        figure = Figure(figsize=(9, 4.6))
        axes = figure.subplots(2, 3, sharex=True)
        panels = {name: (f"{name} loss per image", {name: colour}) for name, colour in style.TERMS.items()}
        panels["AP"] = ("validation", {"AP50": style.GREEN, "AP": style.INK})
        panels["lr"] = ("learning rate at the epoch's end", {"lr": style.MUTED})
        for ax, key in zip(axes.flat, ("iou", "obj", "cls", "coord", "lr", "AP"), strict=True):
            title, lines = panels[key]
            for name, colour in lines.items():
                ax.plot(epochs, [row[name] for row in history], "o-", color=colour, markersize=3, label=name)
            ax.set_title(title)
            ax.set_ylim(bottom=0)
            ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
            ax.grid(True)
        axes[1, 2].legend()
        for ax in axes[1]:
            ax.set_xlabel("epoch")
    return figure
