"""Figures for chapter 00."""

from matplotlib.patches import Patch

from kgtutor.viz.diagrams import arrow, blank, box
from kgtutor.viz.style import BLUE, GREEN, ORANGE, Plot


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
