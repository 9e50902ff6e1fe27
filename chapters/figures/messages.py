"""Figures for chapter 03, and the sums behind them that would give an exercise away in a cell."""

from collections.abc import Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from matplotlib.collections import LineCollection
from matplotlib.ticker import PercentFormatter
from torch import Tensor

from kgtutor.data import KnowledgeGraph
from kgtutor.figures.shared import legend_below, main_components
from kgtutor.models.graph_ops import Edges, segment_softmax
from kgtutor.viz.charts import bars, heatmap, learning_curves, lines
from kgtutor.viz.diagrams import arrow, blank, box
from kgtutor.viz.labels import label_points
from kgtutor.viz.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    MARKERS,
    ORANGE,
    PALE,
    PALETTE,
    RED,
    Plot,
    figure,
    plain,
)

MOST_LAYERS = 5


def edges_of(triples: Tensor, num_nodes: int) -> Edges:
    """Each fact both ways, and a self-loop for each node."""
    head, _, tail = triples.unbind(1)
    nodes = torch.arange(num_nodes, device=triples.device)
    return Edges(torch.cat([head, tail, nodes]), torch.cat([tail, head, nodes]), num_nodes)


def fixed_weights(edges: Edges) -> dict[str, Tensor]:
    degree = torch.bincount(edges.receiver, minlength=edges.num_nodes)
    n_i, n_j = degree[edges.receiver], degree[edges.sender]
    return {"sum": torch.ones_like(n_i).float(), "mean": 1 / n_i, "GCN": (n_i * n_j) ** -0.5}


def one_round(names: Sequence[str], before: Tensor, after: Tensor) -> Plot:
    """The chapter's five nodes, before and after they add up their neighbours."""
    plot, ax = blank(2.5)
    places = [(0.45, 1.7), (0.45, 0.4), (1.45, 1.05), (2.75, 1.7), (2.75, 0.4)]
    panels = [(0.1, "Before: Portugal's messages", before), (4.5, "After one round", after)]
    for left, title, values in panels:
        ax.text(left, 2.3, title, weight="bold", size=10.5)
        nodes = [
            box(ax, left + x, y, f"{name}\n{value:g}", RED if name == "Portugal" else BLUE)
            for name, (x, y), value in zip(names, places, values.flatten().tolist(), strict=True)
        ]
        for sender in (0, 1, 3):
            style: dict[str, Any] = {"color": RED} if values is before else {"arrowstyle": "-"}
            arrow(ax, nodes[sender], nodes[2], **style)
        arrow(ax, nodes[3], nodes[4], arrowstyle="-")
    return plot


def gather_scatter(names: Sequence[str], values: Tensor, sender: Tensor, receiver: Tensor) -> Plot:
    plot, ax = blank(4.0)
    heights, numbers = np.linspace(3.05, 0.3, len(names)), values.flatten()
    totals = torch.zeros_like(numbers).index_add(0, receiver, numbers[sender])
    colours = [RED if name == "Portugal" else BLUE for name in names]
    old = [box(ax, 0.8, y, f"{names[i]}: {numbers[i]:g}") for i, y in enumerate(heights)]
    new = [box(ax, 7.2, y, f"{names[i]}: {totals[i]:g}", colours[i]) for i, y in enumerate(heights)]
    order = receiver.argsort(stable=True)
    for edge, y in zip(order, np.linspace(3.15, 0.2, len(order)), strict=True):
        j, i = int(sender[edge]), int(receiver[edge])
        colour = RED if colours[i] == RED else GREY
        box(ax, 4, y, f"{names[j]} → {names[i]}: {numbers[j]:g}", colour, size=8.5)
        # Aim at the ends of the message, so that no arrow passes behind another one.
        start, end = (ax.text(4 + side, y, "", bbox={"alpha": 0}) for side in (-0.8, 0.8))
        arrow(ax, old[j], start, color=colour)
        arrow(ax, end, new[i], color=colour)
    for x, text in (
        (0.8, "features\n[N, d]"),
        (4, "messages\n[E, d]"),
        (7.2, "totals\n[N, d]"),
    ):
        ax.text(x, 3.7, text, ha="center", va="center", weight="bold")
    for x, text in ((2.3, "gather\nby sender"), (5.7, "scatter\nby receiver")):
        ax.text(x, 3.7, text, ha="center", va="center", style="italic")
    return plot


def lengths_by_degree(outputs: Mapping[str, Tensor], degree: Tensor) -> Plot:
    plot, ax = figure()
    for (name, output), colour, marker in zip(outputs.items(), PALETTE, MARKERS, strict=False):
        lengths = pd.Series(output.norm(dim=1).numpy()).groupby(degree.numpy()).mean()
        ax.loglog(lengths, marker, color=colour, label=name, ms=4)
    ax.set(xlabel="messages received", ylabel="length of the new vector")
    ax.set_title("One round, from random vectors of length 1")
    ax.grid(axis="y")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return plot


def edge_weights(
    names: Sequence[str], weights: Mapping[str, Tensor], sender: Tensor, receiver: Tensor
) -> Plot:
    """Each set of weights as a matrix, on one colour scale, with a blank where there is no edge."""
    plot, axes = figure(len(weights), height=3.0, squeeze=False)
    for ax, (title, values) in zip(axes[0], weights.items(), strict=True):
        matrix = np.full((len(names), len(names)), np.nan)
        matrix[receiver.numpy(), sender.numpy()] = values.numpy()
        table = pd.DataFrame(matrix, pd.Index(names, name="receiver"), names)
        heatmap(table.rename_axis(columns="sender"), "weight", title, reach=1, ax=ax)
        ax.images[0].colorbar.remove()
        ax.tick_params(labelsize=8.5)
        ax.label_outer()
    plot.colorbar(axes[0, 0].images[0], ax=axes, label="weight")
    return plot


def gcn_and_gat(
    names: Sequence[str], values: Tensor, edges: Edges, a_receiver: float, a_sender: float
) -> Plot:
    """Both layers' weights, where each node's vector is its one number in `values`."""
    z = values.flatten()
    logits = F.leaky_relu(a_receiver * z[edges.receiver] + a_sender * z[edges.sender], 0.2)
    weights = {
        "GCN: fixed by the degrees": fixed_weights(edges)["GCN"],
        "GAT: each row adds up to 1": segment_softmax(logits, edges.receiver, len(z)),
    }
    return edge_weights(names, weights, edges.sender, edges.receiver)


def fan_out(tree: nx.DiGraph, root: int) -> dict[int, float]:
    """An angle for each node of a tree. Large branches get more room, but not all of it."""
    sizes = dict.fromkeys(tree, 1)
    for parent, child in reversed(list(nx.bfs_edges(tree, root))):
        sizes[parent] += sizes[child]
    spans = {root: (0.0, 2 * np.pi)}
    for parent, children in nx.bfs_successors(tree, root):
        room = np.cumsum([0, *(sizes[child] ** 0.6 for child in children)])
        cuts = np.interp(room, (0, max(room[-1], 1)), spans[parent])
        spans |= {child: (cuts[k], cuts[k + 1]) for k, child in enumerate(children)}
    return {node: (low + high) / 2 for node, (low, high) in spans.items()}


def shares_heard(graph: KnowledgeGraph, entity: str) -> pd.Series:
    """The share of the graph in the receptive field of `entity`, by the number of layers."""
    links = nx.Graph(graph.train[:, ::2].tolist())
    hops = pd.Series(nx.single_source_shortest_path_length(links, graph.entity_id(entity)))
    depths = range(1, MOST_LAYERS + 1)
    return pd.Series({depth: (hops <= depth).sum() / len(links) for depth in depths})


def receptive_field(graph: KnowledgeGraph, entity: str, layers: int) -> Plot:
    """Rings of the nodes that `entity` hears from, and their share of the graph."""
    links, root = nx.Graph(graph.train[:, ::2].tolist()), graph.entity_id(entity)
    hops = nx.single_source_shortest_path_length(links, root, layers)
    tree = nx.bfs_tree(links, root, depth_limit=layers)
    places = {
        node: hops[node] * np.array([np.cos(angle), np.sin(angle)])
        for node, angle in fan_out(tree, root).items()
    }
    plot, (left, right) = figure(2, height=4.4, width_ratios=(1.7, 1))
    segments = [(places[a], places[b]) for a, b in tree.edges]
    left.add_collection(LineCollection(segments, colors="#C8C8C8", linewidths=0.6, zorder=1))
    sizes = [60 if node == root else 6 + 3 * tree.out_degree(node) ** 0.6 for node in places]
    colours = [RED if node == root else BLUE for node in places]
    left.scatter(*np.array(list(places.values())).T, sizes, colours, linewidths=0, zorder=2)
    reach = 1.25 * layers
    left.set(xlim=(-reach, reach), ylim=(-0.85 * reach, 0.85 * reach))
    left.set_title(f"{plain(entity)} hears from {len(tree) - 1:,} other entities")
    left.set_axis_off()

    shares = shares_heard(graph, entity)
    reached = shares.loc[:layers]  # the rest is for the reader to guess
    right.bar(reached.index, reached, color=[PALE] * (layers - 1) + [BLUE])
    for depth, share in shares.items():
        height, text = (share, f"{share:.1%}") if depth in reached else (0, "?")
        right.text(depth, height + 0.01, text, ha="center", va="bottom", size=8)
    right.set(xlabel="layers", ylabel="share of the graph in the field", xticks=shares.index)
    right.set(xlim=(0.4, MOST_LAYERS + 0.6), ylim=(0, 1.06))
    right.yaxis.set_major_formatter(PercentFormatter(1))

    inner = [node for node in tree if 0 < hops[node] < max(2, layers)]
    named = [root, *sorted(inner, key=lambda node: -tree.out_degree(node))[:6]]
    label_points(left, [places[node] for node in named], [graph.entities[node] for node in named])
    for text in left.texts:
        text.set_bbox({"fc": "white", "ec": "none", "alpha": 0.8, "pad": 1})
    return plot


def cities(graph: KnowledgeGraph) -> pd.DataFrame:
    """Each city's country and continent, by entity id. They label figures, and train nothing."""
    facts = graph.table(graph.facts)
    country, continent = (
        facts[facts.relation == relation].groupby("head")["tail"].first()
        for relation in ("city in", "continent")
    )
    table = pd.DataFrame({"country": country, "continent": country.map(continent)}).dropna()
    return table.set_axis([graph.entity_id(name) for name in table.index])


def likeness(snapshots: Mapping[int, Tensor], places: pd.DataFrame) -> pd.DataFrame:
    """The mean cosine between two cities, by how close they are, after each number of rounds."""
    country, continent = (torch.tensor(places[column].factorize()[0]) for column in places)
    compatriots, near = country[:, None] == country, continent[:, None] == continent
    pairs = {
        "same country": compatriots & ~torch.eye(len(places), dtype=torch.bool),
        "same continent only": near & ~compatriots,
        "different continents": ~near,
    }
    table = {}
    for rounds, vectors in snapshots.items():
        unit = F.normalize(vectors[places.index.tolist()])
        cosines = unit @ unit.T
        table[rounds] = {name: cosines[mask].mean().item() for name, mask in pairs.items()}
    return pd.DataFrame(table).T


def collapse(snapshots: Mapping[int, Tensor], places: pd.DataFrame, shown: Sequence[int]) -> Plot:
    """The cities' directions along their two main axes, at one scale for every panel."""
    plot, axes = figure(len(shown), height=2.75, sharex=True, sharey=True)
    for ax, rounds in zip(axes, shown, strict=True):
        points = main_components(F.normalize(snapshots[rounds][places.index.tolist()]))
        groups = sorted(set(places.continent))
        for continent, colour, marker in zip(groups, PALETTE, MARKERS, strict=False):
            own = points[(places.continent == continent).to_numpy()]
            ax.scatter(*own.T, 8, colour, marker=marker, linewidths=0, alpha=0.7, label=continent)
        ax.set(title=f"{rounds} rounds", xlim=(-0.9, 0.9), ylim=(-0.9, 0.9), xlabel="component 1")
    axes[0].set_ylabel("component 2")
    legend_below(plot, axes[0], 5, markerscale=2.2)
    return plot


def smoothing_curves(tables: Mapping[str, pd.DataFrame]) -> Plot:
    plot, axes = figure(len(tables), sharey=True)
    for ax, (title, table) in zip(axes, tables.items(), strict=True):
        lines(table, "rounds", "mean cosine between two cities", title, ax=ax)
        ax.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)
        ax.set_xticks(table.index, map(str, table.index))
        ax.label_outer()
    legend_below(plot, axes[0], 3)
    return plot


def encoder_decoder() -> Plot:
    plot, ax = blank(2.7)
    table = box(ax, 0.7, 1.75, "input table\n[N, d]")
    first, second = box(ax, 2.05, 1.75, "layer 1", GREEN), box(ax, 3.15, 1.75, "layer 2", GREEN)
    vectors = box(ax, 4.65, 1.75, "entity vectors\n[N, d]", GREY)
    scores = box(ax, 6.9, 1.75, "scores\n[B, N]", RED)
    graph = box(ax, 2.6, 0.5, "training graph", GREY)
    query = box(ax, 6.9, 0.5, "query\n$\\mathbf{h} \\odot \\mathbf{r}$", ORANGE)
    relations = box(ax, 4.65, 0.5, "relation table\n[2R, d]")
    for start, end in ((table, first), (first, second), (second, vectors), (query, scores)):
        arrow(ax, start, end)
    for layer in (first, second):
        arrow(ax, graph, layer)
    arrow(ax, vectors, scores, "all tails")
    arrow(ax, vectors, query, "the head")
    arrow(ax, relations, query)
    for low, high, text in ((0.1, 3.7, "Encoder"), (3.95, 7.7, "Decoder")):
        ax.plot([low, high], [2.3, 2.3], color=INK, lw=1)
        ax.text((low + high) / 2, 2.42, text, ha="center", weight="bold", size=10.5)
    return plot


def encoder_results(runs: Mapping[str, Any], mrr: pd.Series, baseline: float) -> Plot:
    plot, (left, right) = figure(2, height=3.6)
    learning_curves(runs, title="While training", ax=left)
    bars(mrr, "test MRR", "At the best epoch", baseline=baseline, ax=right)
    for bar, colour in zip(right.patches, PALETTE, strict=False):
        bar.set_color(colour)
    right.margins(x=0.2)
    legend_below(plot, None, 3)
    return plot


def three_messages() -> Plot:
    """What Lisbon sends to Portugal along `city in`, in each kind of layer."""
    plot, ax = blank(2.6)
    messages = {
        "GCN": (r"$\mathbf{h}_j \mathbf{W}$", "the relation plays no part"),
        "R-GCN": (r"$\mathbf{h}_j \mathbf{W}_r$", "the relation chooses the matrix"),
        "CompGCN": (
            r"$\phi(\mathbf{h}_j, \mathbf{r})\, \mathbf{W}$",
            "the relation's vector is mixed in",
        ),
    }
    for y, (name, (formula, remark)) in zip((2.2, 1.35, 0.5), messages.items(), strict=True):
        ax.text(0.1, y, name, va="center", weight="bold", size=10.5)
        message = box(ax, 4.6, y, formula, ORANGE, size=11)
        arrow(ax, box(ax, 1.9, y, "Lisbon"), message, "city in")
        arrow(ax, message, box(ax, 7.2, y, "Portugal", RED))
        ax.text(4.6, y - 0.38, remark, ha="center", va="center", size=8.5, style="italic")
    return plot
