"""Figures for chapter 05."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from torch import Tensor

from kgtutor.data import KnowledgeGraph
from kgtutor.figures.shared import legend_below, name_rows, seed_dots
from kgtutor.models.sacn import translational_convolution
from kgtutor.viz.charts import bars, learning_curves
from kgtutor.viz.diagrams import arrow, blank, box, draw_graph, tint
from kgtutor.viz.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    MARKERS,
    ORANGE,
    PALETTE,
    PURPLE,
    RED,
    Plot,
    figure,
    plain,
)

RELATIONS_SHOWN = 30


def iberia(graph: KnowledgeGraph) -> Plot:
    places = {"Lisbon": (0, 1), "Porto": (0, 0), "Portugal": (1, 0.5), "Spain": (2, 0.5)}
    return draw_graph(
        graph.table("train").values,
        "Five facts, of three relations",
        positions=places | {"Madrid": (2.9, 0.5)},
        height=2.3,
    )


def architecture() -> Plot:
    plot, ax = blank(4.3)
    layer = "WGCN layer {}\nweighted sum, norm, tanh"
    encoder = [
        box(ax, 0.75, 2.85, "entity table\n[N, d]"),
        box(ax, 2.6, 2.85, layer.format(1), GREEN),
        box(ax, 5.0, 2.85, layer.format(2), GREEN),
        box(ax, 7.1, 2.85, "entity vectors\n[N, d]", GREY),
    ]
    graph = box(ax, 3.8, 3.85, "training graph, with a weight $\\alpha_r$ for each relation", GREY)
    decoder = [
        box(ax, 0.75, 0.45, "relation table\n[2R, d]"),
        box(ax, 2.3, 0.45, "stack\n[2, d]", ORANGE),
        box(ax, 3.75, 0.45, "C kernels\n[C, d]", ORANGE),
        box(ax, 5.3, 0.45, "flatten, project\n[d]", ORANGE),
        box(ax, 7.1, 0.45, "scores\n[N]", RED),
    ]
    for start, end in zip(encoder, encoder[1:], strict=False):
        arrow(ax, start, end)
    labels = ["$\\mathbf{r}$", "", "", "$\\mathbf{q}$"]
    for start, end, label in zip(decoder, decoder[1:], labels, strict=False):
        arrow(ax, start, end, label)
    for each in encoder[1:3]:
        arrow(ax, graph, each)
    head = box(ax, 3.9, 1.6, "the head's row, $\\mathbf{h}$", GREY)
    arrow(ax, encoder[-1], head)
    arrow(ax, head, decoder[1])
    arrow(ax, encoder[-1], decoder[-1], "every row,\nas a candidate")
    ax.text(0.1, 3.5, "Encoder:\nWGCN", weight="bold", size=10.5, color=GREEN)
    ax.text(0.1, 1.1, "Decoder:\nConv-TransE", weight="bold", size=10.5, color=RED)
    return plot


def adjacencies(graph: KnowledgeGraph) -> Tensor:
    """A dense, symmetric matrix for each relation. [R, N, N]"""
    matrices = torch.zeros(graph.num_relations, graph.num_entities, graph.num_entities)
    head, relation, tail = graph.train.unbind(1)
    matrices[relation, head, tail] = 1
    return matrices + matrices.mT


def weighted_sum_of_matrices(graph: KnowledgeGraph, alpha: Sequence[float]) -> Plot:
    parts = [weight * matrix for weight, matrix in zip(alpha, adjacencies(graph), strict=True)]
    parts.append(torch.stack(parts).sum(0) + torch.eye(graph.num_entities))
    first, *others = (
        f"{'−' if weight < 0 else '+'} {abs(weight):g} × {plain(name)}"
        for weight, name in zip(alpha, graph.relations, strict=True)
    )
    titles = [first.removeprefix("+ ").replace("− ", "−", 1), *others, "+ I  =  A"]
    plot, axes = figure(len(parts), height=2.7, sharey=True)
    for ax, matrix, title in zip(axes, parts, titles, strict=True):
        ax.imshow(matrix, cmap="PuOr_r", vmin=-4, vmax=4)
        for (row, column), value in np.ndenumerate(matrix.numpy()):
            if abs(value) > 1e-6:
                colour = "white" if abs(value) > 2.5 else INK
                ax.text(column, row, f"{value:.2g}", ha="center", va="center", size=8, color=colour)
        ax.set_xticks(range(len(matrix)), list(graph.entities), rotation=90)
        ax.set_yticks(range(len(matrix)), list(graph.entities))
        ax.set(title=title, xlabel="sender")
    axes[0].set_ylabel("receiver")
    return plot


def attribute_nodes(facts: pd.DataFrame) -> Plot:
    """Entities with one type of attribute, joined through the type and through its values."""
    plot, axes = figure(2, height=2.7)
    titles = {"relation": "The paper: a node for each type", "tail": "A node for each value"}
    for ax, (column, title) in zip(axes, titles.items(), strict=True):
        ax.set(xlim=(-0.6, len(facts) - 0.4), ylim=(-0.3, 1.35), title=title)
        ax.set_axis_off()
        for name, group in facts.reset_index(drop=True).groupby(column):
            text = str(name).replace(" to ", " to\n").replace(" people", "\npeople")
            hub = box(ax, float(np.mean(group.index)), 1, text, PURPLE, size=9)
            for place, entity in zip(group.index, group["head"], strict=True):
                arrow(ax, box(ax, place, 0, plain(entity), size=9), hub, arrowstyle="<|-|>")
    return plot


def cells(
    ax: Axes, left: float, top: float, texts: Sequence[str], colour: str, side: float = 0.42
) -> None:
    for place, text in enumerate(texts):
        x = left + place * side
        ax.add_patch(Rectangle((x, top - side), side, side, fc=tint(colour, 0.25), ec="white"))
        ax.text(x + side / 2, top - side / 2, text, ha="center", va="center")


def window(ax: Axes, left: float, top: float, columns: int, rows: int, side: float = 0.42) -> None:
    corner = (left, top - rows * side)
    ax.add_patch(Rectangle(corner, columns * side, rows * side, fill=False, ec=RED, lw=2.2))


def two_layouts() -> Plot:
    plot, ax = blank(2.5)
    for row, (letter, colour) in enumerate((("h", BLUE), ("r", ORANGE))):
        texts = [f"${letter}_{k}$" for k in range(8)]
        for half in (0, 1):
            cells(ax, 0.6, 1.95 - 0.42 * (2 * row + half), texts[4 * half : 4 * half + 4], colour)
        cells(ax, 4.0, 1.53 - 0.42 * row, texts, colour)
    window(ax, 0.6, 1.53, 3, 2)
    window(ax, 4.0, 1.53, 3, 2)
    ax.text(0.6, 2.2, "ConvE: fold, then stack", weight="bold", size=10.5)
    ax.text(4.0, 2.2, "Conv-TransE: only stack", weight="bold", size=10.5)
    return plot


def sliding_kernel(entity: Tensor, relation: Tensor, kernel: Tensor, position: int) -> Plot:
    """One kernel [2, K] over two vectors [d], stopped at one position."""
    plot, ax = blank(3.3)
    width, side, left = kernel.shape[1], 0.5, 2.6
    before, after = (width - 1) // 2, width // 2
    start = left + (position - before) * side
    output = translational_convolution(entity[None], relation[None], kernel[None])[0, 0]

    def numbers(values: Tensor) -> list[str]:
        return [f"{value:g}" for value in values.tolist()]

    for row, (vector, colour) in enumerate(((entity, BLUE), (relation, ORANGE))):
        top = 1.95 - row * side
        cells(ax, start, top + 1.25, numbers(kernel[row]), RED, side)
        cells(ax, left - before * side, top, ["0"] * before, GREY, side)
        cells(ax, left, top, numbers(vector), colour, side)
        cells(ax, left + len(vector) * side, top, ["0"] * after, GREY, side)
    cells(ax, left, 0.65, numbers(output), GREEN, side)
    window(ax, start, 1.95, width, 2, side)
    window(ax, left + position * side, 0.65, 1, 1, side)
    for y, text in ((2.7, "kernel"), (1.7, "head"), (1.2, "relation"), (0.4, "map")):
        ax.text(0.5, y, text, va="center", weight="bold")
    return plot


def convergence(runs: Mapping[str, Any]) -> Plot:
    plot, axes = figure(2)
    for ax, metric, title in zip(axes, ("mrr", "hits@1"), ("MRR", "Hits@1"), strict=True):
        learning_curves(runs, f"valid_{metric}", title, ax=ax)
    legend_below(plot, axes[0], len(runs))
    return plot


def relation_weights(relative: pd.DataFrame) -> Plot:
    """Each layer's weights. Of many relations, only the highest and the lowest are shown."""
    ordered = relative.loc[relative.mean(axis=1).sort_values(ascending=False).index]
    title, half = f"All {len(relative)} relations", RELATIONS_SHOWN // 2
    if len(ordered) > RELATIONS_SHOWN:
        ordered = pd.concat([ordered.head(half), ordered.tail(half)])
        title = f"The {half} highest and {half} lowest of {len(relative)} relations"
    ordered = ordered.rename(lambda name: name[-30:])  # Freebase's names are long paths
    plot, axes = figure(ordered.shape[1], height=1.25 + 0.2 * len(ordered), squeeze=False)
    plot.suptitle(title, size=10)
    low, high = min(0, ordered.min(axis=None)), max(0, ordered.max(axis=None))
    room = 0.22 * (high - low) or 1  # for the bars' labels
    for ax, layer in zip(axes[0], ordered, strict=True):
        bars(ordered[layer], "weight, as a share of the self-loop's", layer, digits=2, ax=ax)
        ax.set_xlim(low - room, high + room)
        ax.axvline(0, color=INK, lw=0.8)
        if len(ordered) < len(relative):
            ax.axhline(half - 0.5, color=GREY, ls=":", lw=1)
        ax.label_outer()
    return plot


def by_seed(
    panels: Mapping[str, pd.DataFrame], variants: Mapping[str, str], baseline: float | None = None
) -> Plot:
    """Recorded trials: a dot for each seed, and the mean. `variants` maps names to labels."""
    height = 1.2 + 0.36 * len(variants)
    plot, axes = figure(len(panels), height=height, sharex=True, sharey=True, squeeze=False)
    for ax, (title, trials) in zip(axes[0], panels.items(), strict=True):
        seed_dots(ax, trials.mrr, trials.variant, variants)
        if baseline is not None:
            ax.axvline(baseline, color=GREY, ls=":", label="frequency baseline")
        name_rows(ax, variants.values())
        ax.set(title=title, xlabel="test MRR")
    legend_below(plot, axes[0, 0], 3)
    return plot


def name_buckets(ax: Axes, buckets: pd.Index) -> None:
    ax.set_xticks(range(len(buckets)), buckets, rotation=35, ha="right")


def lines_by_degree(ax: Axes, table: pd.DataFrame, title: str) -> None:
    for name, colour, marker in zip(table, PALETTE, MARKERS, strict=False):
        ax.plot(table[name].to_numpy(), color=colour, marker=marker, label=name)
    name_buckets(ax, table.index)
    ax.set(title=title, ylim=(0, 1.04))
    ax.grid(axis="y")


def gain_by_degree(mrr: pd.DataFrame, queries: pd.Series) -> Plot:
    """Two models' MRR in each bucket of degree, and the first one's lead."""
    plot, (left, right) = figure(2, height=3.5)
    first, second = mrr
    lines_by_degree(left, mrr, "FB15k-237 (recorded)")
    left.set(xlabel="degree of the answer", ylabel="test MRR")
    left.legend()
    drawn = right.bar(range(len(mrr)), mrr[first] - mrr[second], color=GREEN)
    right.bar_label(drawn, [f"{count:,.0f}" for count in queries], padding=2, fontsize=8)
    right.axhline(0, color=INK, lw=1)
    right.set(title="The lead, with the number of queries", ylabel=f"{first} minus {second}")
    right.margins(y=0.12)
    name_buckets(right, mrr.index)
    right.set(xlabel="degree of the answer")
    return plot


def by_degree(ours: pd.DataFrame, published: pd.DataFrame) -> Plot:
    plot, axes = figure(2, height=3.5, sharey=True)
    titles = ("world (recorded, mean of the seeds)", "FB15k-237 (the paper's Table 5)")
    for ax, table, title in zip(axes, (ours, published), titles, strict=True):
        lines_by_degree(ax, table, title)
    axes[0].set(xlabel="degree of the answer", ylabel="Hits@10")
    axes[1].set(xlabel="degree")
    legend_below(plot, axes[0], 2)
    return plot
