"""What the labs share: the evidence that a bar is fair."""

import json
from textwrap import fill

from kgtutor.course.exercise import load_exercises
from kgtutor.figures.shared import name_rows
from kgtutor.paths import book_folder
from kgtutor.viz.style import GREEN, INK, RED, Plot, figure


def ten_seeds(lab: str) -> Plot:
    """The recorded validation MRR of right and faulty models, seed by seed, against the bar."""
    record = json.loads((book_folder("solutions") / "bars" / f"{lab}.json").read_bytes())
    (goal,) = [part.goal for part in load_exercises(lab).values() if part.goal]
    styles = {"right": (GREEN, "o"), "faulty": (RED, "X")}
    rows = [(label, mrrs, styles[kind]) for kind in styles for label, mrrs in record[kind].items()]
    plot, ax = figure(height=1.0 + 0.42 * len(rows))
    for row, (_, mrrs, (colour, marker)) in enumerate(rows):
        ax.plot(mrrs, [row] * len(mrrs), marker, color=colour, alpha=0.5, ms=7, mew=0)
    name_rows(ax, [fill(label, 38) for label, *_ in rows])
    ax.axvline(goal.mrr, color=INK, lw=1, ls="--")
    ax.set_title(f"The bar is {goal.mrr:g}; each mark is one of {len(rows[0][1])} seeds")
    ax.set_xlabel(f"validation MRR on {goal.data} (recorded)")
    ax.grid(axis="y")
    return plot
