"""Figures for lab 4."""

from kgtutor.viz.diagrams import arrow, blank, box
from kgtutor.viz.style import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Plot


def parts() -> Plot:
    """One step of training, from a batch at the top to its loss at the bottom."""
    plot, ax = blank(5.3)
    ax.set_title("One step of training. Part 8 holds the two tables, and joins everything")
    batch = box(ax, 1.0, 4.85, "$B$ triples, with\n$K$ wrong tails each", GREY, 9)
    plan = box(ax, 3.7, 4.85, "Part 6: plan_batch\nwho, under which query", BLUE, 9)
    lists = box(ax, 6.6, 4.85, "neighbours_of\n(supplied)", GREY, 9)
    arrow(ax, batch, plan)
    arrow(ax, plan, lists, "entities")

    ax.fill([2.0, 7.9, 7.9, 2.0], [1.5, 1.5, 4.2, 4.2], fc="none", ec=GREEN, ls="--", lw=1.2)
    ax.text(2.12, 3.97, "Part 4: Encoder", color=GREEN, weight="bold", size=9.5)
    hide = box(ax, 6.6, 3.75, "drop the target edge", GREEN, 9)
    transform = box(ax, 3.1, 3.1, "Part 1: Transform", BLUE, 9)
    neural = box(ax, 4.85, 2.55, "Part 3: NeuralAttention", PURPLE, 9)
    logic = box(ax, 6.9, 2.55, "Part 2: LogicAttention", ORANGE, 9)
    total = box(ax, 4.85, 1.8, "weighted sum", GREEN, 9)
    arrow(ax, lists, hide)
    arrow(ax, hide, transform, "relations, neighbours")
    arrow(ax, hide, logic, "relations")
    arrow(ax, transform, neural)
    arrow(ax, transform, total, "messages", bend=0.35)
    arrow(ax, neural, total)
    arrow(ax, logic, total, "weights")

    inputs = box(ax, 0.85, 3.1, "input vectors\n[N, d]", GREY, 9)
    relations = box(ax, 7.2, 0.5, "relation vectors\n[R, d]", GREY, 9)
    loss = box(ax, 4.85, 0.5, "Part 7: lan_loss, which\ncalls Part 5: score", RED, 9)
    arrow(ax, inputs, transform)
    arrow(ax, total, loss, "output vectors")
    arrow(ax, inputs, loss, "the subtask", bend=0.4)
    arrow(ax, relations, loss)
    return plot
