"""Figures for chapter 01: the tensor, one query's ranking, the metrics, ties and breakdowns."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgb
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from kgtutor.data import KnowledgeGraph
from kgtutor.evaluation import Evaluation
from kgtutor.figures.shared import legend_below
from kgtutor.viz.diagrams import draw_graph, tint
from kgtutor.viz.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE,
    PALETTE,
    RED,
    Plot,
    figure,
    plain,
)

PLACES = {
    "Portugal": (0, 1),
    "Spain": (1, 1),
    "France": (2.6, 1),
    "Andorra": (1.8, 0),
    "Lisbon": (0, 0),
    "Madrid": (1, 0),
}


def small_graph(graph: KnowledgeGraph) -> Plot:
    """The chapter's six entities, with the test facts dashed."""
    return draw_graph(
        graph.table("train").values,
        "Six entities and three relations",
        missing=graph.table("test").values,
        positions=PLACES,
        height=2.9,
    )


def tensor_slices(graph: KnowledgeGraph, head: str, relation: str) -> Plot:
    """A small graph's tensor, a slice a relation. The row of (head, relation, ?) is outlined."""
    plot, axes = figure(graph.num_relations, height=3.7, sharey=True)
    size, names = graph.num_entities, [plain(name) for name in graph.entities]
    cells = np.zeros((size, graph.num_relations, size))
    cells[tuple(graph.train.T.numpy())], cells[tuple(graph.test.T.numpy())] = 1, 2
    colours = ListedColormap(np.array([to_rgb("white"), to_rgb(BLUE), tint(RED, 0.3)]))
    for index, (ax, name) in enumerate(zip(axes, graph.relations, strict=True)):
        ax.pcolormesh(cells[:, index], cmap=colours, vmin=0, vmax=2, edgecolors=PALE, lw=0.8)
        for (row, column), value in np.ndenumerate(cells[:, index]):
            text, colour = [("0", GREY), ("1", "white"), ("0", RED)][int(value)]
            ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)
        ax.set_xticks(np.arange(size) + 0.5, names, rotation=45, ha="right", rotation_mode="anchor")
        ax.set_yticks(np.arange(size) + 0.5, names)
        ax.set(title=plain(name), xlabel="tail", ylim=(size, 0), aspect="equal")
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
    axes[0].set_ylabel("head")
    outline = Rectangle((0, graph.entity_id(head)), size, 1, fill=False, ec=INK, lw=2)
    axes[graph.relation_id(relation)].add_patch(outline).set_clip_on(False)
    handles = [
        Patch(fc=BLUE, label="a training fact"),
        Patch(fc=tint(RED, 0.3), label="true, but hidden"),
        Patch(fill=False, ec=INK, lw=2, label=plain(f"the query ({head}, {relation}, ?)")),
    ]
    plot.legend(handles=handles, loc="outside lower center", ncols=3)
    return plot


def raw_and_filtered(prediction: pd.DataFrame, answer: str, title: str, top: int = 10) -> Plot:
    """The head of one ranking, before and after filtering. `prediction` ranks every entity."""
    plot, axes = figure(2, height=3.7, sharex=True)
    rivals = prediction[~prediction["known"] | (prediction["entity"] == answer)]
    for ax, table, name in zip(axes, (prediction, rivals), ("Raw", "Filtered"), strict=True):
        table = table.reset_index(drop=True)
        place = table["entity"].tolist().index(answer)
        shown = table.iloc[[*range(top - 1), max(place, top - 1)]]  # the answer is always shown
        colours = np.select([shown["entity"] == answer, shown["known"]], [GREEN, GREY], ORANGE)
        ax.barh(range(top), shown["score"], 0.7, color=colours)
        labels = [f"{plain(entity)[:26]}  {row + 1}" for row, entity in shown["entity"].items()]
        ax.set_yticks(range(top), labels)
        ax.get_yticklabels()[min(place, top - 1)].set_fontweight("bold")
        ax.set(title=f"{name} rank: {place + 1}", xlabel="score", ylim=(top - 0.4, -0.6))
    kinds = {"the answer being tested": GREEN, "another true answer": GREY}
    kinds["not in the graph"] = ORANGE
    handles = [Patch(color=colour, label=label) for label, colour in kinds.items()]
    plot.legend(handles=handles, loc="outside lower center", ncols=3)
    plot.suptitle(plain(title), size=10.5)
    return plot


def rank_axis(ax: Axes, label: str) -> None:
    ax.set(xscale="log", xlabel=f"{label} (log scale)", ylim=(-0.03, 1.05))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def what_metrics_see(result: Evaluation) -> Plot:
    """The credit that each metric gives to a rank, beside the ranks that a model really gets."""
    plot, (left, right) = figure(2, height=3.1)
    size = result.graph.num_seen
    ranks = np.arange(1, size + 1)
    left.plot(ranks, 1 / ranks, color=BLUE, label="MRR")
    left.step(ranks, ranks <= 10, where="post", color=ORANGE, ls="--", label="Hits@10")
    left.plot(ranks, (size - ranks) / (size - 1), color=GREEN, ls="-.", label="MR, rescaled")
    left.set(title="What a rank is worth", ylabel="credit (1 = first place)")
    rank_axis(left, "rank")
    left.legend(loc="center", bbox_to_anchor=(0.6, 0.4))
    cutoffs = np.unique(np.geomspace(1, size, 40).round()).astype(int)
    for each, colour, style in ((result, INK, "-"), (result.baseline, GREY, ":")):
        if each is not None:
            hits = [each.hits(int(k)) for k in cutoffs]
            right.plot(cutoffs, hits, color=colour, ls=style, label=each.name)
    right.set(title="Where the answers land", ylabel="Hits@k")
    rank_axis(right, "k")
    right.legend(loc="lower right")
    return plot


def tied_block(higher: int, tied: int) -> Plot:
    """The places that a tied answer might take, and what each rule for ties awards it."""
    plot, ax = figure(height=3.0)
    ranks = np.arange(1, max(10, higher + tied + 3) + 1)
    block = (ranks > higher) & (ranks <= higher + tied + 1)
    ax.bar(ranks[block], 1 / ranks[block], color=tint(BLUE, 0.45), label="places it might take")
    ax.bar(ranks[~block], 1 / ranks[~block], color=PALE, label="other places")
    credits = 1 / ranks[block]
    rules = {"best": credits[0], "expected": credits.mean(), "worst": credits[-1]}
    for (rule, credit), colour, style in zip(
        rules.items(), PALETTE, ("--", "-", ":"), strict=False
    ):
        ax.axhline(credit, color=colour, ls=style, label=f"{rule}: {credit:.3f}")
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    ax.set(xlabel="rank", ylabel="reciprocal rank", xlim=(0.4, ranks[-1] + 0.6), ylim=(0, 1.05))
    ax.set_title(f"Rivals above the answer: {higher}. Rivals level with it: {tied}")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return plot


def by_relation(results: Mapping[str, Evaluation]) -> Plot:
    """A baseline's MRR and then a model's, for the commonest relations and each side."""
    tables = {name: result.by("relation", "side") for name, result in results.items()}
    *_, model = results.values()
    common = model.by("relation").nlargest(17, "queries").sort_values("mrr")
    rows = np.arange(len(common))
    plot, axes = figure(2, height=1.5 + 0.2 * len(common), sharex=True, sharey=True)
    titles = {"tail": "Tails: (h, r, ?)", "head": "Heads: (?, r, t)"}
    for ax, (side, title) in zip(axes, titles.items(), strict=True):
        values = [each["mrr"].unstack()[side].loc[common.index] for each in tables.values()]
        ax.hlines(rows, values[0], values[-1], color=PALE, lw=3, zorder=1)
        ax.scatter(values[0], rows, color=ORANGE, marker="s", s=42, label=next(iter(tables)))
        ax.scatter(values[-1], rows, color=BLUE, s=26, label=list(tables)[-1])
        ax.set(title=title, xlabel="test MRR", xlim=(-0.04, 1.04))
    names = [f"{plain(name)[-30:]} ({count // 2})" for name, count in common["queries"].items()]
    axes[0].set_yticks(rows, names)
    axes[0].set_ylabel("relation (test facts)")
    if len(common) < (count := len(model.by("relation"))):
        plot.suptitle(f"The {len(common)} commonest of {count} relations", size=10)
    legend_below(plot, axes[0], 2)
    return plot


def two_splits() -> Plot:
    """The same hidden fact, with and without its mirror in training."""
    plot, axes = figure(2, height=2.4)
    places = {"Spain": (0, 0), "France": (1, 0), "Lisbon": (0, -1), "Portugal": (1, -1)}
    hidden = [("Spain", "borders", "France"), ("Portugal", "capital", "Lisbon")]
    mirrors = [("France", "borders", "Spain"), ("Lisbon", "city in", "Portugal")]
    title = "By triple: the mirror may stay in training"
    draw_graph(mirrors, title, missing=hidden, positions=places, ax=axes[0])
    title = "By pair: both are hidden together"
    draw_graph([], title, missing=hidden + mirrors, positions=places, ax=axes[1])
    for ax in axes:
        ax.set(xlim=(-0.25, 1.25), ylim=(-1.55, 0.5))
    return plot
