"""Figures for chapter 04."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from torch import Tensor

from kgtutor.figures.shared import leads, legend_below, name_rows, seed_dots
from kgtutor.models.lan import project
from kgtutor.recipes import Record
from kgtutor.runs.prediction import Prediction
from kgtutor.viz.charts import heatmap, lines
from kgtutor.viz.diagrams import Triple, arrow, blank, box, draw_graph
from kgtutor.viz.style import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, RED, Plot, figure, plain

MOST_NEIGHBOURS = 10  # in a picture of weights


def newcomer(facts: Sequence[Triple], wanted: Triple, title: str) -> Plot:
    """An entity in the middle, its facts fanned out to the left, and one to guess on the right."""
    centre, _, answer = wanted
    others = [tail if head == centre else head for head, _, tail in facts]
    heights = np.linspace(1, -1, len(others)).tolist()
    positions = {name: (-1.0, y) for name, y in zip(others, heights, strict=True)}
    positions |= {centre: (0.25, 0.0), answer: (1.35, 0.0)}
    return draw_graph(
        facts, title, missing=[wanted], highlight=[centre], positions=positions, height=2.7
    )


def architecture() -> Plot:
    """The encoder for one entity, and the decoder that compares two."""
    plot, ax = blank(4.5)
    ax.text(0.05, 4.35, "Encoder: one entity $i$, under the query relation $q$", weight="bold")
    total = box(ax, 5.55, 2.95, r"$\sum_j \alpha_j\, \mathbf{m}_j$", GREEN, size=11)
    for row, (relation, name) in enumerate(
        [("borders", "Spain"), ("borders", "France"), ("member of", "EU")]
    ):
        y = 3.55 - 0.6 * row
        stored = box(ax, 0.6, y, name, size=9)
        message = box(ax, 2.9, y, rf"$\mathbf{{m}}_{row + 1}$", size=10)
        arrow(ax, stored, message, f"project for\n{relation}")
        arrow(ax, message, total, rf"$\times\,\alpha_{row + 1}$")
    arrow(ax, total, box(ax, 7.2, 2.95, "output vector\n" + r"$\mathbf{e}_i^O$", GREEN))
    for x, heading in ((0.6, r"input vectors $\mathbf{e}_j^I$"), (2.9, "messages")):
        ax.text(x, 3.92, heading, ha="center", size=9, color="#555555")
    weight = box(ax, 5.55, 1.6, r"$\alpha_j$ = logic + neural", GREY, size=9)
    logic = box(ax, 3.5, 1.6, "logic attention\ncounted, from $r_j$ and $q$", ORANGE, size=8.5)
    neural = box(
        ax, 7.3, 1.6, "neural attention\nlearned, from\n$\\mathbf{m}_j$ and $q$", PURPLE, 8.5
    )
    for start, end in ((logic, weight), (neural, weight), (weight, total)):
        arrow(ax, start, end)

    ax.axhline(1.08, color=GREY, lw=0.6, ls=":")
    ax.text(0.05, 0.82, "Decoder: one triple $(h, q, t)$", weight="bold")
    score = box(
        ax, 4, 0.3, r"$f = -\Vert \mathbf{h}^O + \mathbf{q} - \mathbf{t}^O \Vert_1$", RED, 10
    )
    arrow(ax, box(ax, 1.1, 0.3, "$h$, encoded under $q$", GREEN), score)
    arrow(ax, box(ax, 6.9, 0.3, "$t$, encoded under $q^{-1}$", GREEN), score)
    return plot


def projection(angle: float) -> Plot:
    """Made-up vectors of four countries, and their shadows on a line."""
    names = ["Spain", "Mexico", "Portugal", "Brazil"]
    points = torch.tensor([[1.5, 1.1], [-1.3, 1.0], [1.3, -0.9], [-1.5, -1.0]])
    radians = np.radians(angle)
    normal = torch.tensor([np.cos(radians), np.sin(radians)], dtype=torch.float)
    shadows = project(points, normal.expand_as(points)).numpy()
    x, y = normal.tolist()
    plot, ax = figure(height=3.8)
    ax.axline((0, 0), (-y, x), color=GREY, lw=1.2, label="the relation's hyperplane")
    for point, shadow in zip(points.numpy(), shadows, strict=True):
        ax.plot(*zip(point, shadow, strict=True), color=GREY, ls=":", lw=1)
    ax.scatter(*points.numpy().T, color=BLUE, s=45, zorder=3, label="input vector")
    ax.scatter(*shadows.T, color=ORANGE, marker="D", s=40, zorder=3, label="message")
    ax.arrow(0, 0, x, y, color=RED, width=0.02, length_includes_head=True, label="unit normal")
    ax.set(xlim=(-2.6, 2.6), ylim=(-2.1, 2.1), aspect="equal")
    ax.set(xlabel="first coordinate: continent", ylabel="second coordinate: language")
    ax.set_title("A projection forgets one direction")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    for name, point in zip(names, points.numpy(), strict=True):
        x, y = point + 0.28 * np.sign(point)  # outwards, away from the dotted lines
        ax.text(x, y, name, ha="center", va="center", size=8.5)
    return plot


def shuffles(outputs: Mapping[str, Tensor]) -> Plot:
    """Two coordinates of one entity's output vector, for each order of its neighbours."""
    plot, axes = figure(len(outputs), height=2.7, sharex=True, sharey=True)
    for ax, (name, vectors) in zip(axes, outputs.items(), strict=True):
        moved = (vectors - vectors.mean(0)) / vectors.norm(dim=1).mean()
        ax.scatter(*moved[:, :2].T.numpy(), color=BLUE, alpha=0.6)
        ax.set(title=f"{name}, {len(vectors)} orders", xlabel="change in coordinate 1")
    axes[0].set_ylabel("change in coordinate 2")
    return plot


def rules(confidence: Tensor, names: Sequence[str], title: str, digits: int | None = 2) -> Plot:
    table = pd.DataFrame(confidence.numpy(), index=list(names), columns=list(names))
    table = table.rename_axis(index="an entity that has...", columns="...also has")
    plot, ax = figure(height=min(7.0, 1.6 + 0.3 * len(names)), width=8 if len(names) > 8 else 5)
    heatmap(table, "confidence", title, digits=digits, ax=ax)
    if len(names) > 8:
        ax.tick_params(labelsize=7.5)
        for label in ax.get_xticklabels():
            label.set(rotation=90, ha="right", va="center", rotation_mode="anchor")
    return plot


def last_steps(relation: str) -> str:
    """Freebase names a relation by a long path, whose end is enough to know it by."""
    return "/".join(relation.split("/")[-2:])


def weight_bars(ax: Axes, neighbours: Any) -> None:
    shown = neighbours.head(MOST_NEIGHBOURS)
    places = range(len(shown))
    ax.barh(places, shown["logic"], 0.65, color=ORANGE, label="logic")
    ax.barh(places, shown["neural"], 0.65, left=shown["logic"], color=PURPLE, label="neural")
    if "facts" in shown:  # a record keeps each relation's total
        labels = [f"{last_steps(row.relation)} × {row.facts}" for row in shown.itertuples()]
    else:
        labels = [f"{row.relation}: {row.neighbour}" for row in shown.itertuples()]
    ax.set_yticks(places, [*map(plain, labels)], size=8.5)
    kind = "Relations" if "facts" in shown else "Facts"
    part = f", top {len(shown)} of {len(neighbours)}" * (len(neighbours) > len(shown))
    ax.set(xlabel="weight", title=f"{kind}{part}", ylim=(max(len(shown), 5) - 0.4, -0.6))
    ax.legend(loc="upper center", bbox_to_anchor=(0.4, -0.2), ncols=2, columnspacing=1)


def invented(prediction: Prediction, title: str) -> Plot:
    """What LAN weighed, beside what it answered."""
    plot, (left, right) = figure(2, height=3.3)
    weight_bars(left, prediction.neighbours)
    right.scatter(prediction["score"], range(len(prediction)), color=BLUE, s=45)
    right.set_yticks(range(len(prediction)), [*map(plain, prediction["entity"])], size=8.5)
    right.set(xlabel="score", title="Answers", ylim=(len(prediction) - 0.4, -0.6))
    right.grid(axis="y")
    right.margins(x=0.1)
    plot.suptitle(plain(title), weight="bold", size=11)
    return plot


def case_study(predictions: Mapping[str, Prediction], title: str) -> Plot:
    """The first model's weights, and each model's best answers. Hidden facts get a tick."""
    plot, (left, right) = figure(2, height=3.6, width_ratios=[1, 1.25])
    weight_bars(left, next(iter(predictions.values())).neighbours)
    right.set_axis_off()
    line = 0.0
    for name, prediction in predictions.items():
        right.text(0.08, line, f"{name} answers", weight="bold", va="center")
        for place, row in enumerate(prediction.itertuples(), 1):
            mark = {"test": " ✓", "valid": " ✓", "": ""}.get(str(row.split), " (given)")
            colour = GREEN if "✓" in mark else INK
            text = f"{place}. {plain(row.entity)}{mark}"
            right.text(0.08, line + place, text, color=colour, va="center", size=9)
        line += len(prediction) + 1.6
    right.set_ylim(line - 1, -0.5)
    plot.suptitle(plain(title), weight="bold", size=11)
    return plot


def intervals(scores: pd.DataFrame, gaps: pd.DataFrame, against: str) -> Plot:
    """Each model's MRR, and its paired gap. Both tables have `mean`, `low` and `high`."""
    plot, (left, right) = figure(2, height=2.5)
    scores = scores.sort_values("mean", ascending=False)
    left.hlines(range(len(scores)), scores["low"], scores["high"], color=BLUE, lw=2)
    left.plot(scores["mean"], range(len(scores)), "o", color=BLUE, ms=7)
    name_rows(left, scores.index)
    left.set(xlabel="test MRR", title="Each model")
    left.grid(axis="x")
    leads(gaps.drop(against).rename(columns={"mean": "difference"}), against, ax=right)
    right.set_title("Query by query")
    return plot


def diagnosis(neighbours: Tensor, neural_share: Tensor, cosine: Tensor) -> Plot:
    """For each query: who supplies the weight, and how near the output is to a plain mean."""
    plot, (left, right) = figure(2, height=2.9)
    left.scatter(neighbours, neural_share, color=PURPLE, alpha=0.7, s=22)
    left.set(xscale="log", xlabel="neighbours", ylabel="neural share of the weight", ylim=(0, 1))
    left.set_xticks([1, 4, 16, 64], ["1", "4", "16", "64"])
    left.minorticks_off()
    left.set_title("More neighbours, more logic")
    right.hist(cosine.clamp(max=1).numpy(), bins=np.linspace(0, 1, 41), color=BLUE)
    right.set(
        xlabel="cosine with the plain mean", ylabel="queries", title="The output is near a mean"
    )
    return plot


def seeds(record: Record, title: str) -> Plot:
    """A dot for each run that was tested, on validation and on test."""
    trials = record.trials().dropna(subset="mrr")
    order = list(trials["variant"].unique())
    plot, axes = figure(2, height=1.5 + 0.3 * len(order), sharey=True, sharex=True)
    panels = {"valid_mrr": "validation MRR", "mrr": "test MRR"}
    for ax, (column, label) in zip(axes, panels.items(), strict=True):
        ax.axvline(trials[column][trials["variant"] == order[0]].mean(), color=GREY, ls=":", lw=1.2)
        seed_dots(ax, trials[column], trials["variant"], order)
        ax.set_xlabel(label)
    name_rows(axes[0], order)
    axes[0].set_title(title)
    legend_below(plot, axes[0], 2)
    return plot


def by_share(records: Mapping[int, Record]) -> Plot:
    """Test MRR against the split's percentage, with the seeds' standard deviation shaded."""
    means, spreads = (
        pd.DataFrame({share: each.summary()[column] for share, each in records.items()}).T
        for column in ("mrr", "std")
    )
    above, xlabel = means.sub(means["frequency"], axis=0), "percentage in the Subject split"
    plot, (left, right) = figure(2, height=3.3)
    lines(means, xlabel, "test MRR", "As more is held out", errors=spreads, ax=left)
    lines(above, xlabel, "MRR minus the baseline's", "The lead shrinks", errors=spreads, ax=right)
    legend_below(plot, left, 5)
    for ax in (left, right):
        ax.set_xticks(list(records))
    return plot


def thresholds(triples: pd.DataFrame, cuts: Mapping[str, float], most: int = 6) -> Plot:
    """Scores of true and false triples for the commonest relations, and each one's threshold."""
    relations = list(triples["relation"].value_counts().index[:most])
    shown = triples[triples["relation"].isin(relations)]
    plot, ax = figure(height=1.2 + 0.36 * len(relations))
    for label, colour, marker in ((True, BLUE, "o"), (False, ORANGE, "X")):
        own = shown[shown["label"] == label]
        places = own["relation"].map(relations.index).astype(float) + (-0.1 if label else 0.1)
        name = f"{str(label).lower()} triple"
        ax.scatter(own["score"], places, color=colour, marker=marker, alpha=0.8, label=name)
    middles, at = np.arange(len(relations)), [cuts[name] for name in relations]
    ax.vlines(at, middles - 0.38, middles + 0.38, color=INK, label="threshold")
    ax.set_yticks(middles, [*map(plain, relations)])
    ax.set(xlabel="score", title="Test triples, and thresholds from validation")
    ax.set_ylabel(f"the {len(relations)} commonest of\n{triples['relation'].nunique()} relations")
    ax.invert_yaxis()
    ax.margins(x=0.08)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return plot
