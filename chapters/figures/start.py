"""Figures for chapter 00."""

from matplotlib.patches import Patch

from kgtutor.viz.diagrams import arrow, blank, box
from kgtutor.viz.style import BLUE, GREEN, ORANGE, Plot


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
