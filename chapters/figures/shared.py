"""What the figures of more than one chapter have in common."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from torch import Tensor

from kgtutor.viz.charts import canvas
from kgtutor.viz.style import BLUE, GREEN, GREY, INK, ORANGE, Plot, plain

STANDINGS = {
    "a fact that it learned from": (GREY, ("train", "auxiliary", "given")),
    "a fact that was hidden from it": (GREEN, ("valid", "test")),
    "not in the graph": (ORANGE, ("",)),
}


def legend_below(plot: Plot, ax: Axes | None, columns: int, **style: Any) -> None:
    """One legend for all the panels, with the entries of `ax`, or else those of every panel."""
    for each in plot.axes:
        if own := each.get_legend():
            own.remove()
    entries = ax.get_legend_handles_labels() if ax else ()
    plot.legend(*entries, loc="outside lower center", ncols=columns, **style)


def main_components(vectors: Tensor) -> np.ndarray:
    """The rows, along the two directions in which they vary most. [N, d] -> [N, 2]"""
    centred = (vectors - vectors.mean(0)).detach().cpu()
    return (centred @ torch.linalg.svd(centred, full_matrices=False).Vh[:2].T).numpy()


def pointer(ax: Axes, start: Any, end: Any, colour: str) -> None:
    """An arrow between two points of the plane."""
    look = {"arrowstyle": "-|>", "color": colour, "lw": 1.6, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", tuple(end), tuple(start), arrowprops=look)


def name_rows(ax: Axes, names: Iterable[str]) -> None:
    """Label the rows 0, 1, 2... from the top."""
    labels = [plain(name) for name in names]
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.6)


def seed_dots(ax: Axes, scores: pd.Series, variant: pd.Series, order: Iterable[str]) -> None:
    """A row for each variant in `order`, with a dot for each of its runs, and their mean."""
    for row, name in enumerate(order):
        own, (dot, mean) = scores[variant == name], (None, None) if row else ("one seed", "mean")
        ax.plot(own, [row] * len(own), "o", color=BLUE, alpha=0.55, ms=7, mew=0, label=dot)
        ax.plot(own.mean(), row, "|", color=INK, ms=17, mew=2, label=mean)
    ax.grid(axis="y")


def leads(
    gaps: pd.DataFrame,
    reference: str,
    of: str = "test MRR",
    confidence: float = 0.95,
    ax: Axes | None = None,
) -> Plot:
    """Rows of `difference`, `low` and `high`, as from `Comparison.against`, largest first."""
    plot, ax = canvas(ax, height=max(2.5, 1.1 + 0.27 * len(gaps)))
    gaps = gaps.sort_values("difference", ascending=False)
    for place, (_, row) in enumerate(gaps.iterrows()):
        clear = row["low"] > 0 or row["high"] < 0
        colour = BLUE if clear else GREY
        ax.plot([row["low"], row["high"]], [place] * 2, color=colour, lw=2)
        ax.plot(row["difference"], place, "o", color=colour, mfc=colour if clear else "w", ms=7)
    ax.axvline(0, color=INK, ls=":", lw=1.2)
    name_rows(ax, gaps.index)
    ax.grid(axis="x")
    title = f"Paired {100 * confidence:.3g}% intervals (filled: clear of zero)"
    ax.set(xlabel=f"{of}, minus that of {reference}", title=title)
    return plot


def answers(prediction: pd.DataFrame, title: str = "", ax: Axes | None = None) -> Plot:
    """A prediction's scores as dots, coloured by what the graph says of each answer."""
    plot, ax = canvas(ax, height=1.3 + 0.24 * len(prediction))
    prediction = prediction.reset_index(drop=True)
    for (label, (colour, splits)), marker in zip(STANDINGS.items(), "sDo", strict=True):
        chosen = prediction[prediction["split"].isin(splits)]
        ax.scatter(chosen["score"], chosen.index, s=55, color=colour, marker=marker, label=label)
    name_rows(ax, prediction["entity"])
    ax.set(xlabel="score (higher is more plausible)", title=plain(title))
    ax.grid(axis="y")
    ax.legend(loc="lower right", frameon=True, edgecolor="none", framealpha=0.9)
    return plot
