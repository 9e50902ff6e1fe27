"""Figures for chapter 11."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.patches import Rectangle

from kgtutor.figures.shared import legend_below, name_rows
from kgtutor.viz.charts import bars, lines
from kgtutor.viz.diagrams import arrow, blank, box, draw_graph, tint
from kgtutor.viz.style import BLUE, GREEN, GREY, INK, ORANGE, PALE, PURPLE, RED, Plot, figure, plain

TOWNS = {"A": (0, 1), "B": (1, 2), "C": (1, 0), "D": (2.3, 2), "E": (2.3, 0)}
WALKS_SHOWN, FACTS_SHOWN = 9, 5


def same_shape() -> Plot:
    plot, (left, right) = figure(2, height=2.5)
    cases = {
        "Learned here": (left, "Bengaluru", "India Standard Time", "India"),
        "Asked there": (right, "Braga", "Western European Standard Time", "Portugal"),
    }
    for title, (ax, city, zone, country) in cases.items():
        facts, link = (
            [(city, "time zone", zone), (country, "spans zone", zone)],
            [(city, "city in", country)],
        )
        known, missing = (facts + link, []) if ax is left else (facts, link)
        places = {city: (0, 0), zone: (1, 1), country: (2, 0)}
        draw_graph(known, title, missing=missing, highlight=[city], positions=places, ax=ax)
        ax.set_ylim(-0.25, 1.35)
    return plot


def twins() -> Plot:
    """The same two chains, coloured by what a network can tell apart."""
    plot, ax = blank(2.9)
    chains = [("Braga", "its zone", "Portugal"), ("Santiago", "its zone", "Chile")]
    panels = {
        "Every entity starts alike": [(BLUE, GREEN, PURPLE)] * 2,
        "The asker is marked": [(RED, ORANGE, GREY), (BLUE, GREEN, PURPLE)],
    }
    verdicts = "The two countries get the same vector.", "The mark reaches only Portugal."
    for left, (title, colours), verdict in zip((0, 4.1), panels.items(), verdicts, strict=True):
        ax.add_patch(Rectangle((left + 0.02, 0.02), 3.86, 2.86, fc="none", ec=PALE))
        ax.text(left + 1.95, 2.6, title, ha="center", weight="bold")
        ax.text(left + 1.95, 0.2, verdict, ha="center")
        for x, names, row in zip((left + 1, left + 2.9), chains, colours, strict=True):
            city, zone, country = (
                box(ax, x, y, name, colour, 9)
                for y, name, colour in zip((2.2, 1.45, 0.7), names, row, strict=True)
            )
            arrow(ax, city, zone)
            arrow(ax, country, zone)
            for y, relation in ((1.83, "time zone"), (1.07, "spans zone")):
                ax.text(x + 0.08, y, relation, va="center", size=8, color="#555555")
    return plot


def roads(lengths: Mapping[str, float]) -> Plot:
    """`lengths` is by road, such as "AB"."""
    triples = [(road[0], f"{value:g}", road[1]) for road, value in lengths.items()]
    ax = figure(height=2.3, width=5)[1]
    title = "One-way roads, and their lengths"
    return draw_graph(triples, title, highlight=["A"], positions=TOWNS, ax=ax)


def walks(
    values: Mapping[str, float], totals: Mapping[str, float], found: Mapping[str, float], end: str
) -> Plot:
    """Each road's value and each town's total, beside the walks that were `found` to `end`."""
    plot, (left, right) = figure(2, height=3.0, width_ratios=[3, 2])
    left.set(xlim=(-0.35, 2.65), ylim=(-0.4, 2.4), title="Each town's total")
    left.set_axis_off()
    boxes = {}
    for town, (x, y) in TOWNS.items():
        colour = RED if town == "A" else ORANGE if town == end else BLUE
        boxes[town] = box(left, x, y, f"{town}\n{totals[town]:.3g}".replace("inf", "∞"), colour)
    used = {walk[step : step + 2] for walk in found for step in range(len(walk))}
    for road, value in values.items():
        colour, width = (INK, 2.0) if road in used else (GREY, 1.0)
        arrow(left, boxes[road[0]], boxes[road[1]], f"{value:.3g}", color=colour, lw=width)

    right.set(xlim=(0, 1), ylim=(WALKS_SHOWN + 0.5, -0.7))
    right.set_title(f"{len(found) or 'No'} walk{'s' * (len(found) != 1)} from A to {end}")
    right.set_axis_off()
    for row, (walk, value) in enumerate([*found.items()][:WALKS_SHOWN]):
        right.text(0, row, " → ".join(walk), va="center")
        right.text(1, row, f"{value:.3g}".replace("inf", "∞"), va="center", ha="right")
    if len(found) > WALKS_SHOWN:
        right.text(0, WALKS_SHOWN, f"and {len(found) - WALKS_SHOWN} more", va="center")
    return plot


def architecture() -> Plot:
    plot, ax = blank(3.1)
    ax.add_patch(Rectangle((1.8, 0.95), 4.6, 2.1, fc=tint(BLUE, 0.05), ec=PALE, zorder=0))
    ax.text(4.1, 2.83, "One layer, repeated L times with new weights", ha="center", weight="bold")
    query = box(ax, 0.8, 0.35, "the query's\nvector $\\mathbf{q}$", RED, 9)
    start = box(ax, 0.8, 1.6, "indicator\n$\\mathbf{q}$ at the asker,\nzero elsewhere", GREEN, 9)
    product = box(ax, 2.6, 1.6, "message\n$\\mathbf{x}(u) \\odot \\mathbf{w}(r)$", BLUE, 9)
    total = box(ax, 4.1, 1.6, "aggregate\nadd them up", BLUE, 9)
    update = box(ax, 5.6, 1.6, "update\nmix, and add\nto the state", BLUE, 9)
    score = box(ax, 7.3, 1.6, "score\none for every\ncandidate", ORANGE, 9)
    for first, second in ((query, start), (start, product), (product, total), (total, update)):
        arrow(ax, first, second)
    arrow(ax, update, score)
    arrow(ax, start, total, "$\\mathbf{x}_0$, in every layer", bend=-0.45, color=GREEN)
    arrow(ax, query, product, "makes $\\mathbf{w}$", bend=0.3, color=RED)
    arrow(ax, query, score, bend=0.17, color=RED)
    ax.set_ylim(-0.1, 3.1)
    return plot


def by_relation(table: pd.DataFrame) -> Plot:
    """A row a relation, and a column for each of two models."""
    plot, ax = figure(height=1.2 + 0.19 * len(table))
    rows = range(len(table))
    ax.hlines(rows, table.min(axis=1), table.max(axis=1), color=GREY, lw=1)
    for name, colour, marker in zip(table, (BLUE, ORANGE), "os", strict=True):
        ax.plot(table[name], rows, marker, color=colour, ms=6, label=name)
    name_rows(ax, table.index)
    ax.set(xlabel="test MRR", xlim=(0, 1.03), title="Abroad, by relation")
    ax.grid(axis="y")
    ax.legend(loc="lower right", frameon=True, edgecolor="none")
    return plot


def by_distance(table: pd.DataFrame, counts: pd.Series) -> Plot:
    """A row a distance, of which the last stands for all greater ones too."""
    labels = {
        far: f"{far}{' or more' * int(far == table.index[-1])} edges\n({counts[far]} queries)"
        for far in table.index
    }
    return bars(table.rename(labels), "test MRR", "By the answer's distance from the asker")


def masks(histories: Mapping[str, pd.DataFrame], baseline: float) -> Plot:
    plot, (left, right) = figure(2, height=3.1)
    loss, mrr = (
        {f'mask="{name}"': each.set_index("epoch")[column] for name, each in histories.items()}
        for column in ("loss", "valid_mrr")
    )
    lines(loss, "epoch", "training loss", "What training sees", ax=left)
    lines(mrr, "epoch", "validation MRR", "What you get", baseline=baseline, ax=right)
    right.set_ylim(0, None)
    legend_below(plot, right, 3)
    return plot


def side_by_side(table: pd.DataFrame, label: str, digits: int = 3) -> Plot:
    """A panel of bars for each column, on a scale of 0 to 1."""
    plot, axes = figure(len(table.columns), height=2.3, sharex=True, sharey=True)
    for ax, column in zip(axes, table, strict=True):
        bars(table[column], label, column, digits=digits, ax=ax)
        ax.set_xlim(0, 1.15)
    return plot


def joined(table: pd.DataFrame) -> Plot:
    """A row a mask, and a column for each kind of test fact."""
    return side_by_side(table.rename(lambda name: f'mask="{name}"'), "test MRR")


def deletion(
    before: pd.Series, after: pd.Series, answer: str, facts: Sequence[Sequence[str]]
) -> Plot:
    """Each candidate's probability, with and without some facts."""
    names = dict.fromkeys([answer, *before.nlargest(3).index, *after.nlargest(2).index])
    table = pd.DataFrame({"the whole graph": before, "after the deletion": after}).loc[[*names]]
    listed = [f"({', '.join(fact)})" for fact in facts[:FACTS_SHOWN]]
    listed += [f"and {len(facts) - FACTS_SHOWN} more"] * (len(facts) > FACTS_SHOWN)
    plot, ax = figure(height=2.9 + 0.16 * len(listed))
    bars(table.rename({answer: f"{answer} (true)"}), "probability", digits=2, ax=ax)
    ax.set_xlim(0, 1.1)
    plot.suptitle(plain("\n".join(["Deleted:", *listed])), x=0.02, ha="left", size=9.5)
    legend_below(plot, ax, 2)
    return plot


def faithfulness(means: pd.DataFrame) -> Plot:
    """A row for each deletion, and a column for each group of queries."""
    plot = side_by_side(means, "the answer's mean probability", digits=2)
    plot.axes[0].set_ylabel("deleted")
    return plot


def weight_and_effect(weight: pd.Series, fall: pd.Series, group: pd.Series) -> Plot:
    plot, ax = figure(height=3.0)
    for name, colour, marker in zip(sorted({*group}), (BLUE, ORANGE), "os", strict=False):
        own = group == name
        ax.scatter(weight[own], fall[own], s=22, c=colour, marker=marker, alpha=0.7, label=name)
    ax.set(xlabel="the heaviest path's weight", ylabel="fall in probability")
    ax.set_title("Deleting the heaviest path: one dot a query")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return plot


def sampled(table: pd.DataFrame, k: int) -> Plot:
    """A row a model, and a column for each way to rank."""
    return side_by_side(table, f"Hits@{k}")
