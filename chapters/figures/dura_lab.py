"""Figures for lab 7."""

from matplotlib.text import Text

from kgtutor.viz.diagrams import arrow, blank, box
from kgtutor.viz.style import BLUE, GREEN, GREY, INK, ORANGE, RED, Plot


def parts() -> Plot:
    """What each part takes from the others in one training step."""
    plot, ax = blank(4.0)

    def part(x: float, y: float, number: int, name: str, gives: str, colour: str) -> Text:
        return box(ax, x, y, f"$\\bf{{Part\\ {number}}}$\n{name}\n{gives}", colour, size=9)

    examples = part(1.0, 2.95, 1, "training_set", "facts, both ways", BLUE)
    model = part(3.0, 1.75, 2, "ComplEx", "two tables", BLUE)
    fit = part(5.3, 2.95, 3, "weighted_loss", "the fit", GREEN)
    loss = part(6.9, 1.75, 4, "dura_loss", r"fit $+\,\lambda\,\Omega$", ORANGE)
    other = part(1.0, 0.6, 5, "RESCAL", "relations as matrices", BLUE)
    step = box(ax, 5.3, 0.6, "a step of\nAdagrad", RED, size=9)
    arrow(ax, examples, model, "a batch")
    arrow(ax, examples, fit, "a weight for each entity")
    arrow(ax, model, fit, "scores")
    arrow(ax, model, loss, "h, t, hr, tr")
    arrow(ax, fit, loss)
    arrow(ax, loss, step, "gradients")
    arrow(ax, step, model, "new values", color=RED)
    arrow(ax, other, model, "can replace", ls="--")

    corners = [(0.1, 1.2), (0.1, 3.9), (7.9, 3.9), (7.9, 0.1), (3.9, 0.1), (3.9, 0.7), (2.9, 1.2)]
    ax.fill(*zip(*corners, strict=True), fill=False, ec=GREY, lw=1, ls=":")
    title = "$\\bf{Part\\ 6}$  MyDURA joins everything inside the dotted line"
    ax.text(0.25, 3.68, title, va="center", size=9, color=INK)
    return plot
