"""Figures for chapter 00, and the picture of a prediction that other chapters share."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from kgtutor.viz.charts import canvas
from kgtutor.viz.diagrams import arrow, blank, box
from kgtutor.viz.style import BLUE, GREEN, GREY, ORANGE, Plot, plain

STANDINGS = {
    "a fact that it learned from": (GREY, ("train", "auxiliary", "given")),
    "a fact that was hidden from it": (GREEN, ("valid", "test")),
    "not in the graph": (ORANGE, ("",)),
}


def answers(prediction: pd.DataFrame, title: str = "", ax: Axes | None = None) -> Plot:
    """A prediction's scores as dots, coloured by what the graph says of each answer."""
    plot, ax = canvas(ax, height=1.3 + 0.24 * len(prediction))
    prediction = prediction.reset_index(drop=True)
    for (label, (colour, splits)), marker in zip(STANDINGS.items(), "sDo", strict=True):
        chosen = prediction[prediction["split"].isin(splits)]
        ax.scatter(chosen["score"], chosen.index, s=55, color=colour, marker=marker, label=label)
    ax.set_yticks(prediction.index, [plain(name) for name in prediction["entity"]])
    ax.set(xlabel="score (higher is more plausible)", title=plain(title))
    ax.set_ylim(len(prediction) - 0.4, -0.6)
    ax.grid(axis="y")
    ax.legend(loc="lower right", frameon=True, edgecolor="none", framealpha=0.9)
    return plot


def routes() -> Plot:
    """Which chapter builds on which."""
    plot, ax = blank(3.3)
    basics = ["00\nStart here", "01\nJudging\na model", "02\nEmbeddings", "03\nMessage\npassing"]
    places = [(0.5, 1.65), (1.67, 1.65), (2.84, 1.65), (4.01, 2.07)]
    path = [box(ax, x, y, text, size=9) for (x, y), text in zip(places, basics, strict=True)]
    for before, after in zip(path, path[1:], strict=False):
        arrow(ax, before, after)
    methods = [
        "04 LAN\nnew entities",
        "05 SACN\nweighted neighbours",
        "06 KBGAT\nattention, and a leak",
        "07 DURA\na better penalty",
    ]
    practice = box(ax, 7.4, 1.65, "08\nComparing\n\n09\nYour graph", GREEN, size=9)
    for row, text in enumerate(methods):
        method = box(ax, 5.7, 2.9 - 0.83 * row, text, ORANGE, size=9)
        arrow(ax, path[-2] if "DURA" in text else path[-1], method)
        arrow(ax, method, practice)
    kinds = {"foundations": BLUE, "papers, in any order": ORANGE, "practice": GREEN}
    ax.legend(handles=[Patch(color=c, label=name) for name, c in kinds.items()], loc="lower left")
    return plot
