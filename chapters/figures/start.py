"""Figures for chapter 00."""

import textwrap

import pandas as pd
from matplotlib.patches import Patch

from kgtutor.figures.shared import STANDINGS, legend_below, name_rows
from kgtutor.viz.diagrams import arrow, blank, box
from kgtutor.viz.style import BLUE, GREEN, INK, ORANGE, PALE, Plot, figure, plain


def suggestions(table: pd.DataFrame, title: str = "What the graph seems to lack") -> Plot:
    """Rows of `run.suggest`: each fact over its reason, beside its probability."""
    plot, ax = blank(height := 0.3 + 0.56 * len(table))
    ax.set_title(title)
    ax.text(6.5, height - 0.14, "probability", size=9, color="#555555")
    for place, row in enumerate(table.itertuples()):
        y = height - 0.42 - 0.56 * place
        ax.axhline(y + 0.19, color=PALE, lw=1)
        fact = plain(f"({row.head}, {row.relation}, {row.tail})")
        ax.text(0, y, fact, va="center", size=10.5, weight="bold", color=BLUE)
        reason = textwrap.shorten(f"from {row.reason}", 108, placeholder="…")
        ax.text(0, y - 0.21, plain(reason), va="center", size=8.5, color="#555555")
        ax.barh(y, [1, row.probability], 0.15, left=6.5, color=[PALE, BLUE])
        ax.text(8, y, f"{min(row.probability, 0.999):.3f}", ha="right", va="center", color=INK)
    return plot


def chances(prediction: pd.DataFrame, title: str) -> Plot:
    """A prediction's probabilities, marked by what the graph says of each answer."""
    plot, ax = figure(height=1.4 + 0.26 * len(prediction))
    prediction = prediction.reset_index(drop=True)
    for (label, (colour, splits)), marker in zip(STANDINGS.items(), "sDo", strict=True):
        chosen = prediction["probability"][prediction["split"].isin(splits)]
        ax.scatter(chosen, chosen.index, s=55, color=colour, marker=marker, label=label)
    for place, chance in enumerate(prediction["probability"]):
        ax.text(chance + 0.02, place, f"{chance:.3f}", va="center", size=8.5)
    name_rows(ax, prediction["entity"])
    ax.set(xlabel="probability", title=plain(title), xlim=(-0.02, 1.1))
    legend_below(plot, ax, 3)
    return plot


def routes() -> Plot:
    """Which chapter builds on which."""
    plot, ax = blank(4.4)
    basics = ["00\nStart here", "01\nJudging\na model", "02\nEmbeddings", "03\nMessage\npassing"]
    places = [(0.5, 1.85), (1.67, 1.85), (2.84, 1.85), (4.01, 2.95)]
    path = [box(ax, x, y, text, size=9) for (x, y), text in zip(places, basics, strict=True)]
    for before, after in zip(path, path[1:], strict=False):
        arrow(ax, before, after)
    methods = {
        "04 LAN\nnew entities": path[3],
        "05 SACN\nweighted neighbours": path[3],
        "06 KBGAT\nattention, and a leak": path[3],
        "11 NBFNet\nlearned paths": path[3],
        "07 DURA\na better penalty": path[2],
        "10 Rules\nanswers with reasons": path[1],
    }
    practice = box(ax, 7.52, 2.2, "08\nComparing\n\n09\nYour graph", GREEN, size=9)
    for row, (text, needs) in enumerate(methods.items()):
        method = box(ax, 5.55, 4.05 - 0.74 * row, text, ORANGE, size=9)
        arrow(ax, needs, method)
        arrow(ax, method, practice)
    kinds = {"foundations": BLUE, "papers, in any order": ORANGE, "practice": GREEN}
    ax.legend(handles=[Patch(color=c, label=name) for name, c in kinds.items()], loc="lower left")
    return plot
