"""Figures for chapter 07."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from sklearn.manifold import TSNE
from torch import Tensor

from kgtutor.data import KnowledgeGraph
from kgtutor.figures.shared import answers, legend_below, pointer
from kgtutor.viz.charts import bars, lines
from kgtutor.viz.diagrams import arrow, blank, box, draw_graph
from kgtutor.viz.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    MARKERS,
    ORANGE,
    PALE,
    PALETTE,
    PURPLE,
    RED,
    Plot,
    figure,
    plain,
)

LOOKS = {
    "FRO": (ORANGE, "s"),
    "N3": (GREEN, "^"),
    "basic DURA": (PURPLE, "D"),
    "DURA": (BLUE, "o"),
}


def family(graph: KnowledgeGraph) -> Plot:
    positions = {
        "Jin Yong": (0, 1),
        "Xu Zhimo": (1, 1),
        "Zhang Youyi": (2, 1),
        "Xu Shenru": (1, 2),
        "Xu Jikai": (1.5, 0),
    }
    return draw_graph(
        graph.table("train").values,
        "Some of Jin Yong's relatives",
        missing=graph.table("test").values,
        positions=positions,
        height=3.0,
    )


def slices(graph: KnowledgeGraph) -> Plot:
    """A small graph as one adjacency matrix a relation, with the test facts as question marks."""
    plot, axes = figure(graph.num_relations, height=3.0, sharey=True)
    names, places = [plain(name) for name in graph.entities], np.arange(graph.num_entities)
    for relation, ax in enumerate(axes):
        cells = np.zeros((len(names), len(names)))
        for value, (triples, mark) in enumerate([(graph.train, "1"), (graph.test, "?")], 1):
            for head, _, tail in triples[triples[:, 1] == relation].tolist():
                cells[head, tail] = value
                ax.text(tail, head, mark, color="white", weight="bold", ha="center", va="center")
        colours = ListedColormap([PALE, BLUE, RED])
        edges = np.arange(len(names) + 1) - 0.5
        ax.pcolormesh(edges, edges, cells, cmap=colours, vmin=0, vmax=2, ec="white")
        ax.set_xticks(places, names, rotation=40, ha="right", rotation_mode="anchor")
        ax.set_yticks(places, names)
        ax.set(title=plain(graph.relations[relation]), xlabel="tail", ylim=(edges[-1], -0.5))
    axes[0].set_ylabel("head")
    return plot


def overfitting(histories: Mapping[str, pd.DataFrame]) -> Plot:
    """Training and validation MRR, in a panel for each run."""
    plot, axes = figure(len(histories), height=2.9, sharey=True, squeeze=False)
    for ax, (name, history) in zip(axes[0], histories.items(), strict=True):
        curves = history.set_index("epoch")[["train_mrr", "valid_mrr"]].dropna()
        curves = curves.set_axis(["training facts", "validation facts"], axis=1)
        lines(curves, "epoch", "MRR", name, ax=ax)
        ax.fill_between(curves.index, *curves.to_numpy().T, color=GREY, alpha=0.12)
        ax.set_ylim(0, 1.05)
        ax.legend(loc="lower right")
        ax.label_outer()
    return plot


def _vector(ax: Axes, tip: tuple[float, float], name: str, colour: str, offset: Any) -> None:
    pointer(ax, (0, 0), tip, colour)
    ax.annotate(name, tip, offset, textcoords="offset points", color=colour, ha="right")


def _plane(ax: Axes, length: float, spread: float, score: float) -> np.ndarray:
    """A query along the first axis, and two tails that both earn `score`. Returns the tails."""
    tails = np.array([[score / length, spread], [score / length, -spread]])
    ax.axvline(score / length, color=GREY, ls="--", lw=1)
    ax.text(score / length - 0.15, 3.7, f"score {score:g}", color="#555555", size=8.5, ha="right")
    _vector(ax, (length, 0), r"$\mathbf{q}$", BLUE, (-16, -13))
    for tail, name, marker, side in zip(tails, ("tigers", "lions"), "os", (1, -1), strict=True):
        ax.plot([length, tail[0]], [0, tail[1]], color=RED, lw=1.2, ls=":")
        ax.scatter(tail[0], tail[1], color=ORANGE, marker=marker, ec=INK, s=50, zorder=3)
        ax.annotate(
            name, (tail[0], tail[1]), (7, 6 * side), textcoords="offset points", va="center"
        )
    ax.set(xlim=(-1.5, 7.5), ylim=(-3.8, 4.2), xlabel="coordinate 1", ylabel="coordinate 2")
    ax.set_aspect("equal")
    return tails


def felines(spreads: Mapping[str, float]) -> Plot:
    """Two answers to the query q = (2, 0), as a second query p = (1, 1) scores them."""
    plot, axes = figure(len(spreads), height=4.15, sharey=True)
    for ax, (title, spread) in zip(axes, spreads.items(), strict=True):
        tigers, lions = _plane(ax, 2.0, spread, 4.0).sum(1)
        _vector(ax, (1, 1), r"$\mathbf{p}$", GREEN, (-4, 4))
        verdict = f"mammals?\ntigers: {tigers:g}\nlions: {lions:g}".replace("-", "−")
        box(ax, 5.9, 0, verdict, GREEN, size=9)
        ax.set_title(title)
        ax.label_outer()
    return plot


def geometry(length: float, spread: float, score: float = 4.0) -> Plot:
    """What basic DURA charges for one fixed score, as the query and its tails move."""
    plot, (ax, cost) = figure(2, height=3.5, width_ratios=[3, 2])
    tail = _plane(ax, length, spread, score)[0]
    ax.set_title(f"Both tails always score {score:g}")
    query2, tail2, gap2 = length**2, tail @ tail, np.square(tail - [length, 0]).sum()
    stacks = [
        [(query2, r"$\|\mathbf{q}\|^2$", BLUE), (tail2, r"$\|\mathbf{t}\|^2$", ORANGE)],
        [(2 * score, "$2f$", GREY), (gap2, r"$\|\mathbf{q}-\mathbf{t}\|^2$", RED)],
    ]
    for place, stack in enumerate(stacks):
        bottom = 0.0
        for value, name, colour in stack:
            cost.bar(place, value, 0.6, bottom, color=colour, label=f"{name} = {value:.1f}")
            bottom += value
    cost.set_xticks([0, 1], ["as lengths", "as score\nand distance"])
    cost.set(ylim=(0, 36), ylabel="penalty on one tail", title=f"Penalty: {query2 + tail2:.1f}")
    cost.legend(loc="upper center", ncols=2, columnspacing=0.8, handlelength=1, fontsize=9)
    return plot


def architecture() -> Plot:
    """One training triple's way to the loss."""
    plot, ax = blank(3.7)
    table = box(ax, 0.65, 3.3, "all $N$\nentities", GREY)
    h = box(ax, 0.65, 2.4, r"head $\mathbf{h}$")
    relation = box(ax, 0.65, 1.45, r"relation $\mathbf{R}_r$")
    t = box(ax, 0.65, 0.5, r"tail $\mathbf{t}$")
    forward = box(ax, 2.4, 2.4, r"$\mathbf{q}=\mathbf{h}\mathbf{R}_r$")
    back = box(ax, 2.4, 0.5, r"$\mathbf{t}\mathbf{R}_r^\top$", ORANGE)
    scores = box(ax, 4.1, 3.3, "$N$ inner\nproducts", GREEN)
    fit = box(ax, 5.9, 3.3, "softmax\ncross-entropy", GREEN)
    basic_terms = r"$\|\mathbf{h}\mathbf{R}_r\|^2+\|\mathbf{t}\|^2$"
    mirror_terms = r"$\|\mathbf{t}\mathbf{R}_r^\top\|^2+\|\mathbf{h}\|^2$"
    basic = box(ax, 4.1, 1.9, f"basic DURA\n{basic_terms}", ORANGE)
    mirror = box(ax, 4.1, 0.5, f"its mirror\n{mirror_terms}", ORANGE)
    penalty = box(ax, 5.9, 1.2, "DURA\n$\\Omega$", ORANGE)
    loss = box(ax, 7.35, 2.25, "loss\nfit $+\\,\\lambda\\,\\Omega$", RED)
    for start, end in [
        *[(h, forward), (relation, forward), (relation, back), (t, back)],
        *[(table, scores), (forward, scores), (scores, fit), (fit, loss)],
        *[(forward, basic), (back, mirror), (basic, penalty), (mirror, penalty), (penalty, loss)],
    ]:
        arrow(ax, start, end)
    return plot


def balance(a: float, rho: float, num_relations: int = 4) -> Plot:
    """DURA's total for one component with a * b * rho = 1, over all its rescalings."""

    def total(a: Any, rho: Any) -> Any:
        return (a**2 + (a * rho) ** -2) * (rho**2 + num_relations) / (4 * num_relations**0.5)

    plot, ax = figure(height=3.4)
    across, up = np.meshgrid(np.linspace(0.25, 1.65, 120), np.linspace(0.45, 5.05, 120))
    levels = [1.05, 1.15, 1.3, 1.6, 2, 3, 5]
    ax.clabel(ax.contour(across, up, total(across, up), levels, colors=BLUE, linewidths=0.9))
    best = num_relations**0.5
    ax.scatter(best**-0.5, best, marker="*", s=150, color=GREEN, label=r"$a=b,\ \rho=\sqrt{R}$")
    ax.scatter(a, rho, s=70, color=RED, zorder=3, label=f"yours: $b$ = {1 / (a * rho):.2f}")
    ax.set(xlabel="$a$, the length of the head column", ylabel=r"$\rho$, of the relation column")
    ax.set_title(rf"The same scores at a different price: $S/4\sqrt{{R}}$ = {total(a, rho):.2f}")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return plot


def descent(totals: Sequence[float], nuclear_norm: float) -> Plot:
    plot, ax = figure(height=2.8)
    ax.plot(totals, label=r"$S/4\sqrt{R}$")
    ax.axhline(nuclear_norm, color=INK, ls=":", label="nuclear norm, from the SVD")
    ax.set(xlabel="step", ylabel="value", ylim=(0, None))
    ax.set_title("Ever cheaper factorisations of one tensor")
    ax.legend()
    return plot


def sweep(valid_mrr: pd.DataFrame) -> Plot:
    """A panel a model. The columns are model, regulariser, reg_weight and valid_mrr."""
    models = valid_mrr.groupby("model", sort=False)
    plot, axes = figure(len(models), height=3.3, sharey=True)
    for ax, (model, trials) in zip(axes, models, strict=True):
        for name, runs in trials.groupby("regulariser", sort=False):
            if name == "none":
                ax.axhline(runs["valid_mrr"].iloc[0], color=GREY, ls=":", label="no regulariser")
                continue
            curve = runs.set_index("reg_weight")["valid_mrr"].sort_index()
            colour, marker = LOOKS[str(name)]
            ax.plot(curve, color=colour, marker=marker, ms=3.5, lw=1.4, label=name)
        ax.set(xscale="log", xlabel=r"$\lambda$", ylabel="validation MRR", title=model)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.grid(axis="y")
        ax.label_outer()
    legend_below(plot, axes[0], 5)
    return plot


def contest(means: pd.DataFrame, spreads: pd.DataFrame) -> Plot:
    """Test MRR, with a row of the tables for each model and a column for each regulariser."""
    plot, axes = figure(len(means), height=2.6, sharex=True, sharey=True)
    for ax, model in zip(axes, means.index, strict=True):
        bars(means.loc[model], "test MRR", model, errors=spreads.loc[model], ax=ax)
        for bar, name in zip(ax.patches, means.columns, strict=True):
            bar.set_facecolor(LOOKS[name][0] if name in LOOKS else GREY)
        for place in np.flatnonzero(means.loc[model].isna()):
            ax.text(0.01, place, "does not apply", va="center", size=8.5, color="#555555")
    axes[0].set_xlim(0, 1.28 * means.max(axis=None))
    plot.suptitle("Recorded: mean and standard deviation over seeds", size=9.5)
    return plot


def tsne(tables: Mapping[str, Tensor], groups: Sequence[str]) -> Plot:
    """A t-SNE map of each table's rows, marked by their groups (at most eight)."""
    plot, axes = figure(len(tables), height=4.3)
    names = np.array(groups)
    for ax, (title, table) in zip(axes, tables.items(), strict=True):
        points = TSNE(perplexity=30, max_iter=500, random_state=0).fit_transform(table.numpy())
        for name, colour, marker in zip(np.unique(names), cycle(PALETTE), cycle(MARKERS)):
            ax.scatter(*points[names == name].T, s=16, c=colour, marker=marker, label=plain(name))
        ax.set(title=title, xlabel="t-SNE 1", ylabel="t-SNE 2", xticks=[], yticks=[])
    legend_below(plot, axes[0], 3)
    return plot


def side_by_side(predictions: Mapping[str, pd.DataFrame], query: str) -> Plot:
    """Several models' answers to one query."""
    plot, axes = figure(len(predictions), height=3.3)
    for ax, (name, prediction) in zip(axes, predictions.items(), strict=True):
        answers(prediction, name, ax)
        ax.set_xlabel("score")
    plot.suptitle(plain(query))
    legend_below(plot, axes[0], 3)
    return plot
