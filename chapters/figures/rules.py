"""Figures for chapter 10."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle
from torch import Tensor

from kgtutor.data import KnowledgeGraph
from kgtutor.figures.shared import legend_below, name_rows
from kgtutor.viz.diagrams import arrow, blank, box, draw_graph, tint
from kgtutor.viz.style import BLUE, GREEN, GREY, INK, ORANGE, PALE, RED, Plot, figure, plain

VERDICTS = {"a training fact": BLUE, "a validation fact": GREEN, "neither": ORANGE}


def neighbours(graph: KnowledgeGraph) -> Plot:
    positions = {
        "Euro": (0, 1),
        "Belgium": (1.6, 1),
        "France": (2.5, 0),
        "Germany": (2.5, 2),
        "Switzerland": (3.6, 1),
        "Swiss Franc": (5.0, 1),
    }
    return draw_graph(
        graph.table("train").values,
        "Four countries and two currencies",
        missing=graph.table("test").values,
        highlight=dict.fromkeys(["Euro", "Swiss Franc"], GREEN),
        positions=positions,
        height=3.3,
    )


def _cells(ax: Axes, table: pd.DataFrame, title: str, colours: np.ndarray | None = None) -> None:
    """A small matrix. A cell that is not zero is coloured, and shows its value."""
    for (row, column), value in np.ndenumerate(table.to_numpy()):
        colour = PALE if not value else BLUE if colours is None else colours[row, column]
        ax.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, fc=colour, ec="white", lw=2))
        if value:
            ink = INK if colour == ORANGE else "white"
            ax.text(column, row, f"{value:g}", color=ink, weight="bold", ha="center", va="center")
    names = [plain(name) for name in table.columns]
    ax.set_xticks(range(len(names)), names, rotation=35, ha="right", rotation_mode="anchor")
    name_rows(ax, table.index)
    ax.set(title=title, xlim=(-0.5, len(names) - 0.5))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def _filled(graph: KnowledgeGraph, matrix: Tensor) -> pd.DataFrame:
    """A matrix over the entities, by name, without its empty rows and columns."""
    table = pd.DataFrame(matrix.numpy(), list(graph.entities), list(graph.entities))
    return table.loc[table.any(axis=1), table.any()].sort_index().sort_index(axis=1)


def product(graph: KnowledgeGraph, matrices: Mapping[str, Tensor]) -> Plot:
    """Two relations' matrices, and their product."""
    (first, a), (second, b) = matrices.items()
    left, result = _filled(graph, a), _filled(graph, a @ b)
    right = _filled(graph, b).reindex(left.columns, fill_value=0)
    plot, axes = figure(3, height=2.9, width_ratios=[4, 2, 2])
    titles = first, f"× {second}", "= paths"
    for ax, table, title, ends in zip(
        axes, (left, right, result), titles, ("XA", "AY", "XY"), strict=True
    ):
        _cells(ax, table, title)
        ax.set(ylabel=ends[0], xlabel=ends[1])
    plot.suptitle("Entities that play no part in a matrix are left out of it", size=9)
    return plot


def marked(graph: KnowledgeGraph, paths: Tensor, facts: Tensor) -> Plot:
    """A rule's paths, the facts of its head, and which of its predictions are among them."""
    counts = _filled(graph, paths)
    known = _filled(graph, facts).reindex_like(counts).fillna(0)
    plot, axes = figure(3, height=2.9, sharey=True)
    _cells(axes[0], counts, "Paths")
    _cells(axes[1], known, "Training facts")
    _cells(axes[2], counts.clip(upper=1), "Predictions", np.where(known > 0, GREEN, ORANGE))
    entries = [Patch(color=GREEN, label="correct"), Patch(color=ORANGE, label="not a fact")]
    for ax in axes:
        ax.set_xlabel("Y")
    axes[0].set_ylabel("X")
    axes[2].legend(handles=entries, loc="upper left", bbox_to_anchor=(1, 1))
    return plot


def doubling_back() -> Plot:
    """Walks of three steps: the kind that we want, and three that meet an entity twice."""
    plot, ax = blank(2.35)
    low, high = 0.3, 1.5
    shapes: dict[str, tuple[dict[str, tuple[float, float]], list[int]]] = {
        "All different": (
            {"X": (-0.6, low), "A": (-0.6, high), "B": (0.6, high), "Y": (0.6, low)},
            [0, 1, 2, 3],
        ),
        "Back to X": ({"X = B": (-0.5, low), "A": (-0.5, high), "Y": (0.65, low)}, [0, 1, 0, 2]),
        "Back to A": ({"X": (-0.65, low), "A = Y": (0.5, low), "B": (0.5, high)}, [0, 1, 2, 1]),
        "A ring": ({"X = Y": (0, low), "A": (-0.6, high), "B": (0.6, high)}, [0, 1, 2, 0]),
    }
    for place, (title, (nodes, walk)) in enumerate(shapes.items()):
        middle = 1 + 2 * place
        ax.text(middle, 2.1, title, ha="center", weight="bold", color=INK)
        boxes = [
            box(ax, middle + x, y, name, RED if "=" in name else BLUE)
            for name, (x, y) in nodes.items()
        ]
        steps = list(zip(walk, walk[1:], strict=False))
        for number, (start, end) in enumerate(steps, 1):
            arrow(ax, boxes[start], boxes[end], str(number), 0.35 * ((end, start) in steps))
    return plot


def verdicts(graph: KnowledgeGraph, pairs: pd.DataFrame, relation: str, rule: str) -> Plot:
    """What the graph says of a rule's predictions, which are distinct rows of two names."""
    facts = [graph.table(split) for split in ("train", "valid")]
    train, valid = ({(h, t) for h, r, t in table.to_numpy() if r == relation} for table in facts)
    predicted = set(pairs.itertuples(index=False, name=None))
    groups = predicted & train, predicted & valid, predicted - train - valid
    plot, (ax, names) = figure(2, height=2.6, sharey=True, width_ratios=[1, 1.1])
    sizes = [len(group) for group in groups]
    drawn = ax.barh(range(3), sizes, 0.6, color=list(VERDICTS.values()))
    ax.bar_label(drawn, [f"{size:,}" for size in sizes], padding=3)
    name_rows(ax, VERDICTS)
    ax.set(xlabel="predictions", xlim=(0, 1.25 * max(4, *sizes)))
    ax.locator_params(axis="x", integer=True, nbins=4)
    for row, group in enumerate(groups):
        shown = sorted(group)[len(group) // 4 :: len(group) // 2 + len(group) % 2 or 1][:2]
        lines = [textwrap.shorten(f"{x} → {y}", 50, placeholder="…") for x, y in shown]
        names.text(0, row, plain("\n".join(lines)), va="center", size=8.5, color="#555555")
    names.set_axis_off()
    names.set_title("For example" if predicted else "")
    ax.set_title(
        f"Confidence: {sizes[0]:,} / {sum(sizes):,} = {sizes[0] / sum(sizes):.2f}"
        if predicted
        else "No path has these steps"
    )
    plot.suptitle(plain(textwrap.fill(rule, 105)), size=9.5)
    return plot


def features(graph: KnowledgeGraph) -> Plot:
    """Which entity is the head of which (relation, tail), and the product that counts rules."""
    facts = graph.table("train")
    table = pd.crosstab(facts["head"], facts["relation"] + " " + facts["tail"])
    plot, axes = figure(2, height=3.4)
    _cells(axes[0], table, r"$\mathbf{F}$: who has which feature")
    shared = table.T @ table
    colours = np.where(np.eye(len(shared)), GREY, BLUE)
    _cells(axes[1], shared, r"$\mathbf{F}^\top\mathbf{F}$: how many have both", colours)
    axes[0].set(xlabel="feature", ylabel="X")
    axes[1].set(xlabel="the rule's head", ylabel="its body")
    return plot


def promises(rules: pd.DataFrame, unseen_failures: float) -> Plot:
    """Confidence, from `correct` and `predicted`, against the share that is right `later`."""

    def stated(failures: float) -> pd.Series:
        return rules["correct"] / (rules["predicted"] + failures)

    def error(failures: float) -> float:
        return float((stated(failures) - rules["later"]).pow(2).mean() ** 0.5)

    plot, (ax, curve) = figure(2, height=3.6)
    table = rules.assign(stated=stated(unseen_failures))
    kinds = {"2 to 4": (2, 4, ORANGE, "o"), "5 or more": (5, np.inf, BLUE, "s")}
    for name, (fewest, most, colour, marker) in kinds.items():
        own = table[table["predicted"].between(fewest, most)]
        groups = own.groupby((own["stated"] * 10).round())
        means = groups[["stated", "later"]].mean()[groups.size() >= 10]
        label = f"rules with {name} predictions"
        ax.plot(means["stated"], means["later"], color=colour, marker=marker, label=label)
    ax.plot([0, 1], [0, 1], color=GREY, ls=":", label="a promise kept")
    ax.set(xlim=(0, 1.04), ylim=(0, 1.04), title="Rules in groups of at least 10")
    ax.set(xlabel="confidence on the first half", ylabel="share correct on the second half")
    tried = np.linspace(0, 20, 81)
    curve.plot(tried, [error(each) for each in tried], color=INK)
    curve.plot(unseen_failures, error(unseen_failures), "o", color=RED, ms=9)
    curve.set(xlabel="unseen failures, $u$", ylabel="root mean square error")
    curve.set_title(f"Error over all the rules: {error(unseen_failures):.3f}")
    curve.locator_params(axis="x", integer=True)
    legend_below(plot, ax, 3)
    return plot


def ballots(candidates: Mapping[str, Sequence[float]]) -> Plot:
    """The confidences of each candidate's rules, and how noisy-or uses up the doubt."""
    plot, (ax, total) = figure(2, height=2.5, sharey=True)
    for row, confidences in enumerate(candidates.values()):
        doubt = 1.0
        for place, each in enumerate(confidences):
            colour = tint(BLUE, 0.65 - 0.2 * place)
            ax.barh(row + 0.27 * (place - 1), each, 0.24, color=colour)
            ax.text(each + 0.01, row + 0.27 * (place - 1), f"{each:g}", va="center", size=8.5)
            total.barh(row, doubt * each, 0.55, left=1 - doubt, color=colour, ec="white")
            doubt *= 1 - each
        total.text(1.01 - doubt, row, f"{1 - doubt:.3g}", va="center", size=8.5)
    name_rows(ax, candidates)
    ax.set(xlim=(0, 1), xlabel="confidence", title="Each candidate's rules")
    total.set(xlim=(0, 1), xlabel="score", title="Noisy-or: each takes a share of the rest")
    return plot


def rank_against_rank(pairs: Mapping[str, pd.Series], reference: pd.Series, name: str) -> Plot:
    """For each of `pairs`, how many queries have each rank under it and under `reference`."""
    edges, labels = [1, 2, 4, 11, 101, np.inf], ["1", "2–3", "4–10", "11–100", "101+"]
    plot, axes = figure(len(pairs), height=3.5, squeeze=False, sharey=True)
    for ax, (title, ranks) in zip(axes[0], pairs.items(), strict=True):
        counts = np.histogram2d(reference, ranks, [edges, edges])[0]
        for (row, column), count in np.ndenumerate(counts):
            colour = GREY if row == column else BLUE if column < row else ORANGE
            shade = tint(colour, min(0.7, 2.5 * (count / len(ranks)) ** 0.5))
            ax.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, fc=shade, ec="white", lw=2))
            ax.text(column, row, f"{count:,.0f}" if count else "", ha="center", va="center")
        name_rows(ax, labels)
        ax.set_xticks(range(len(labels)), labels)
        ax.set(xlim=(-0.5, len(labels) - 0.5), xlabel=f"rank under {title}")
        ax.set_title(f"{1 - counts.trace() / len(ranks):.0%} of queries are off the diagonal")
    axes[0, 0].set_ylabel(f"rank under {name}")
    entries = [
        Patch(color=colour, alpha=0.6, label=f"{name} does {verdict}")
        for colour, verdict in ((BLUE, "worse"), (ORANGE, "better"))
    ]
    plot.legend(handles=entries, loc="outside lower center", ncols=2)
    return plot


def gaps(tables: Mapping[str, pd.DataFrame]) -> Plot:
    """A panel for each table, whose columns are two models' MRRs, and `queries`."""
    plot, axes = figure(len(tables), height=4.6, sharex=True)
    for ax, (title, table) in zip(axes, tables.items(), strict=True):
        scores, rows = table.drop(columns="queries"), np.arange(len(table))
        ax.hlines(rows, scores.min(axis=1), scores.max(axis=1), color=GREY, lw=1.5)
        for name, colour, marker in zip(scores, (BLUE, ORANGE), "os", strict=True):
            ax.plot(scores[name], rows, marker, color=colour, ms=7, label=name)
        name_rows(ax, (f"{name} ({count})" for name, count in table["queries"].items()))
        ax.set(xlim=(0, 1), xlabel="validation MRR", title=title)
        ax.grid(axis="y")
    plot.suptitle("The number of queries is in brackets", size=9)
    legend_below(plot, axes[0], 2)
    return plot


def combining() -> Plot:
    """From a query, through two models and a shortlist, to the combiner's scores."""
    plot, ax = blank(2.0)
    query = box(ax, 0.55, 1.1, "a query", GREY)
    listed = box(ax, 3.6, 1.1, "a shortlist of\ncandidates", GREY)
    clues = box(ax, 5.1, 1.1, "a few clues\nfor each", GREY)
    network = box(ax, 6.4, 1.1, "combiner", GREEN)
    for name, y in (("embedding", 1.6), ("rules", 0.6)):
        part = box(ax, 1.95, y, name, BLUE)
        arrow(ax, query, part)
        arrow(ax, part, listed)
    arrow(ax, listed, clues)
    arrow(ax, clues, network)
    arrow(ax, network, box(ax, 7.55, 1.1, "new\nscores", GREY))
    for x, y, facts in (
        (1.95, 0.15, "both learn from training facts"),
        (6.4, 0.65, "learns from held-out facts"),
    ):
        ax.text(x, y, facts, ha="center", va="center", size=9, color=INK)
    return plot
