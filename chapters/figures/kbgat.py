"""Figures for chapter 06."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from torch import Tensor

from kgtutor.figures.shared import legend_below
from kgtutor.viz.charts import bars, lines
from kgtutor.viz.diagrams import arrow, blank, box, tint
from kgtutor.viz.style import BLUE, GREEN, GREY, INK, ORANGE, PALE, PURPLE, RED, Plot, figure, plain

STAGES = {"transe": ("TransE", GREEN), "encoder": ("encoder", BLUE), "decoder": ("decoder", ORANGE)}
SAMPLERS = {"clean": (BLUE, "o"), "leaky": (RED, "s")}
EDGES_SHOWN = 16


def two_roles() -> Plot:
    christopher, jonathan = "Christopher Nolan", "Jonathan Nolan"
    plot, ax = blank(1.9)
    centre = box(ax, 4, 0.85, christopher, RED)
    brother, film = box(ax, 0.9, 0.85, jonathan), box(ax, 7.1, 0.85, "Inception")
    arrow(ax, brother, centre, "brother of", bend=-0.35)
    arrow(ax, brother, centre, "writes with", bend=0.35)
    arrow(ax, film, centre, "directed by")
    ax.set_title("Three edges, two neighbours, one receiver")
    return plot


def architecture() -> Plot:
    plot, ax = blank(4.5)
    panels = [(0.02, 1.6), (1.72, 4.2), (6.02, 1.96)]
    titles = ["1. TransE", "2. Attention encoder", "3. ConvKB decoder"]
    for (x, width), title, (_, colour) in zip(panels, titles, STAGES.values(), strict=True):
        ax.add_patch(Rectangle((x, 0.85), width, 3.6, fc=tint(colour, 0.06), ec=PALE, zorder=0))
        ax.text(x + width / 2, 4.22, title, ha="center", weight="bold")
    rows = 3.7, 2.9, 2.1, 1.25

    tables = box(ax, 0.82, rows[0], "random\nvectors", GREEN, 9)
    first_loss = box(ax, 0.82, rows[3], "hinge loss", GREY, 9)
    learned = box(ax, 0.82, 2.5, "$\\mathbf{h} + \\mathbf{g} \\approx \\mathbf{t}$", GREEN, 9)
    arrow(ax, tables, learned)
    arrow(ax, learned, first_loss)

    inputs = box(ax, 3.7, rows[0], "entities $\\mathbf{H}$, relations $\\mathbf{G}$", BLUE, 9)
    one = box(ax, 3.7, rows[1] + 0.15, "layer 1: two heads", BLUE, 9)
    two = box(ax, 3.7, rows[2] + 0.35, "layer 2: one head", BLUE, 9)
    summed = box(ax, 3.7, 1.85, "add, scale to length 1", BLUE, 9)
    second_loss = box(ax, 3.7, rows[3], "hinge loss", GREY, 9)
    residual = box(ax, 2.3, 2.75, "residual\n$\\mathbf{H}\\mathbf{W}_E^\\top$", PURPLE, 8.5)
    mapped = box(ax, 5.2, 3.0, "relation map\n$\\mathbf{G}\\mathbf{W}_R^\\top$", PURPLE, 8.5)
    for start, end in ((inputs, one), (one, two), (two, summed), (summed, second_loss)):
        arrow(ax, start, end)
    arrow(ax, inputs, residual, bend=0.2)
    arrow(ax, residual, summed, bend=0.3)
    arrow(ax, inputs, mapped, bend=-0.15)
    arrow(ax, mapped, two, bend=-0.2)
    arrow(ax, mapped, second_loss, bend=-0.45)

    copies = box(ax, 7, rows[0], "the encoder's\noutput vectors", ORANGE, 9)
    filters = box(ax, 7, rows[1], "1 × 3 filters, ReLU", ORANGE, 9)
    score = box(ax, 7, rows[2], "weighted sum", ORANGE, 9)
    third_loss = box(ax, 7, rows[3], "logistic loss", GREY, 9)
    for start, end in ((copies, filters), (filters, score), (score, third_loss)):
        arrow(ax, start, end)
    for x in (1.67, 5.85):
        hand_over = {"boxstyle": "rarrow,pad=0.25", "fc": "white", "ec": INK}
        ax.text(x, rows[0], "copy", ha="center", va="center", size=8.5, bbox=hand_over)

    sampler = box(ax, 5.35, 0.3, "negative sampler: makes false triples", RED, 9)
    arrow(ax, sampler, second_loss, color=RED)
    arrow(ax, sampler, third_loss, color=RED)
    return plot


def one_head(names: list[str], c: Tensor, alpha: Tensor) -> Plot:
    """Three edges' weights, and their weighted mean in the plane."""
    plot, (left, right) = figure(2, height=3.0, width_ratios=[1, 1])
    colours = [ORANGE, GREEN, BLUE]
    bars(dict(zip(names, alpha.tolist(), strict=True)), "weight α", "Who is heard", ax=left)
    for bar, colour in zip(left.patches, colours, strict=True):
        bar.set_color(colour)
    left.set_xlim(0, 1.15)
    right.fill(*c.T.numpy(), color=PALE)
    for point, colour, size in zip(c.tolist(), colours, (150, 60, 100), strict=True):
        right.scatter(*point, s=size, color=colour, zorder=3)
    z = (alpha @ c).tolist()
    right.scatter(*z, s=130, color=INK, marker="*", zorder=4)
    right.annotate(f"z = ({z[0]:.2f}, {z[1]:.2f})", z, (9, 6), textcoords="offset points")
    right.set(xlabel="family", ylabel="film", xlim=(-0.3, 3.3), ylim=(-0.3, 2.4))
    right.set_title("Edge vectors c, and the result z")
    return plot


def auxiliary_edge() -> Plot:
    plot, ax = blank(1.9)
    city, country = box(ax, 0.9, 0.35, "Salto"), box(ax, 4, 0.35, "Uruguay")
    language = box(ax, 7.1, 0.35, "Spanish", RED)
    arrow(ax, city, country, "city in")
    arrow(ax, country, language, "official language")
    arrow(ax, city, language, "city in + official language", bend=-0.36, color=RED, ls="--")
    ax.set_title("A path of two edges, folded into one auxiliary edge")
    return plot


def convkb(image: Tensor, filters: Tensor, weights: Tensor) -> Plot:
    """The steps of the score, on one triple's [d, 3] image."""
    raw = image @ filters.T
    names = [f"filter {number + 1}" for number in range(len(filters))]
    steps = {
        "the triple": (image, ["h", "r", "t"]),
        "filter each row": (raw, names),
        "ReLU": (raw.relu(), names),
        f"weigh; the sum is {(raw.relu() * weights.T).sum():g}": (raw.relu() * weights.T, names),
    }
    plot, axes = figure(4, height=1.9)
    for ax, (title, (values, columns)) in zip(axes, steps.items(), strict=True):
        ax.imshow(values, cmap="PuOr_r", vmin=-7, vmax=7, aspect="auto")
        for (row, column), value in np.ndenumerate(values.numpy()):
            ax.text(column, row, f"{value + 0:g}", ha="center", va="center")
        ax.set_xticks(range(len(columns)), columns)
        ax.set_yticks(range(len(values)), [str(row + 1) for row in range(len(values))])
        ax.set_title(title)
    axes[0].set_ylabel("coordinate u")
    return plot


def stages(
    history: pd.DataFrame, baseline: float | None = None, title: str = "Three stages in turn"
) -> Plot:
    """The history may hold the validated epochs alone, as a record's does."""
    plot, ax = figure(height=3.0)
    end = 0.5
    for stage, rows in history.groupby("stage", sort=False):
        start, end = end, rows.index[-1] + 1.5
        name, colour = STAGES[str(stage)]
        curve = rows["valid_mrr"].dropna()
        ax.plot(curve.index + 1, curve, color=colour, marker="o", ms=3)
        ax.axvspan(start, end, color=tint(colour, 0.08), zorder=0)
        where = ax.get_xaxis_transform()
        ax.text((start + end) / 2, 0.06, name, ha="center", weight="bold", transform=where)
    if baseline is not None:
        ax.axhline(baseline, color=GREY, ls=":")
        ax.annotate(
            "frequency baseline", (end - 0.5, baseline), (0, 4), ha="right",
            textcoords="offset points",
        )  # fmt: skip
    ax.set(xlabel="epoch, over all stages", ylabel="validation MRR", title=title)
    ax.set(ylim=(0, 1.1 * history["valid_mrr"].max()), xlim=(0.5, end))
    ax.grid(axis="y")
    return plot


def neighbourhood(table: pd.DataFrame, entity: str, head: str) -> Plot:
    """The edges that an entity receives, as thick as their weights. A hub shows its extremes."""
    ordered = table.sort_values(head, ascending=False)
    shown, half = ordered, EDGES_SHOWN // 2
    title = f"All {len(table)} edges into {plain(entity)}"
    if len(table) > EDGES_SHOWN:
        shown = pd.concat([ordered.head(half), ordered.tail(half)])
        title = f"The {half} heaviest and {half} lightest of {len(table)} edges"
    height = 1.3 + 0.25 * max(len(shown), 4)
    plot, (left, right) = figure(2, height=height, width_ratios=[3.4, 1], sharey=True)
    places = np.arange(len(shown)) + 0.7 * (np.arange(len(shown)) >= half) * (shown is not ordered)
    middle, even = places.mean() if len(shown) else 0, 1 / max(len(table), 1)
    along = np.linspace(0, 1, 30)
    for place, (_, edge) in zip(places, shown.iterrows(), strict=True):
        colour, style = (BLUE, "-") if edge["hops"] == 1 else (ORANGE, (0, (2, 0.7)))
        curve = place + (middle - place) * (3 * along**2 - 2 * along**3)
        left.plot(0.68 + 0.2 * along, curve, color=colour, ls=style, lw=2 * edge[head] / even)
        path = edge["path"].replace(" (inverse)", "⁻¹")
        left.text(
            0.67, place, plain(f"{edge['sender']}  [{path}]"), ha="right", va="center", size=8
        )
        right.barh(place, edge[head], 0.7, color=colour)
    box(left, 0.92, middle, plain(entity.replace(" ", "\n")), RED, 9)
    left.set(xlim=(0, 1), ylim=(places.max(initial=0) + 0.7, -0.7), title=title)
    left.set_axis_off()
    right.axvline(even, color=INK, ls=":")
    right.set(xlabel=f"weight in {head}", yticks=[])
    keys = {
        "real edge": Line2D([], [], color=BLUE),
        "auxiliary edge": Line2D([], [], color=ORANGE, ls=(0, (2, 0.7))),
        "an even share": Line2D([], [], color=INK, ls=":"),
    }
    plot.legend(keys.values(), keys, loc="outside lower center", ncols=3)
    return plot


def attention_overview(shares: Tensor, by_hop: pd.DataFrame) -> Plot:
    """Weights as multiples of an even share: every edge's, and each length's mean by epoch."""
    plot, (left, right) = figure(2, height=3.0)
    left.hist(shares.clamp(max=3).numpy(), bins=np.linspace(0, 3, 61), color=BLUE)
    left.set(xlabel="weight ÷ even share", ylabel="edges", title="Layer 2, after training")
    lines(by_hop, "encoder epoch", "mean weight ÷ even share", "Layer 2, by length", ax=right)
    right.set_ylim(min(0.8, by_hop.min().min() - 0.05), max(1.2, by_hop.max().max() + 0.05))
    return plot


def ablations(summary: pd.DataFrame, whole_stages: int = 4) -> Plot:
    """The first rows leave out stages. The rest change the last of those in one way each."""
    plot, axes = figure(rows=2, height=4.3, sharex=True, height_ratios=[4, 5])
    parts = summary.iloc[:whole_stages], summary.iloc[whole_stages:]
    titles = "Which stages?", f"{parts[0].index[-1]}, with one change"
    for ax, part, title in zip(axes, parts, titles, strict=True):
        bars(part["mrr"], "test MRR", title, errors=part["std"], ax=ax)
    axes[0].set_xlabel("")
    return plot


def pieces(knots: Tensor, weights: Tensor) -> Plot:
    plot, (left, right) = figure(2, height=2.6, sharey=True)
    x = torch.linspace(-1.5, 2, 351)
    terms = weights * (x[:, None] - knots).relu()
    left.plot(x, terms)
    right.plot(x, terms.sum(1), color=INK)
    candidates = slice(15, None, 29)
    right.plot(x[candidates], terms.sum(1)[candidates], "o", color=RED, label="candidates")
    right.legend(loc="lower left")
    for ax, title in ((left, "One ReLU for each filter"), (right, "Their sum: straight pieces")):
        for knot in knots.tolist():
            ax.axvline(knot, color=GREY, ls=":", lw=1)
        ax.set(xlabel="the candidate's coordinate, x", title=title)
    left.set_ylabel("part of the score")
    return plot


def draws(counts: Mapping[str, Tensor], trained: Tensor, hidden: Tensor, query: str) -> Plot:
    """How often each candidate [N] was drawn by each sampler. The masks mark true answers."""
    plot, axes = figure(2, height=3.1, sharey=True)
    place = torch.randperm(len(hidden), generator=torch.Generator().manual_seed(0))
    jitter = 0.5 * (torch.rand(len(hidden), generator=torch.Generator().manual_seed(1)) - 0.5)
    for ax, (name, count) in zip(axes, counts.items(), strict=True):
        false = ~(trained | hidden)
        ax.scatter(place[false], (count + jitter)[false], s=4, color=GREY, alpha=0.5, label="false")
        ax.scatter(
            place[hidden], count[hidden], s=28, color=RED, marker="D", label="held out, true"
        )
        ax.set(xlabel="candidates, in no order", xticks=[], title=f"The {name} sampler")
        if not count.any():
            note = "No training answer,\nso no negative is ever drawn"
            ax.text(0.5, 0.55, note, ha="center", va="center", transform=ax.transAxes)
    top = max(5, *(int(count.max()) for count in counts.values()))  # the counts may all be 0
    axes[0].set(ylabel="times drawn as a negative", ylim=(-0.07 * top, 1.07 * top))
    axes[0].locator_params(axis="y", integer=True)
    plot.suptitle(plain(query), size=10)
    legend_below(plot, axes[0], 2)
    return plot


def counter_curves(curves: pd.DataFrame, references: Mapping[str, float]) -> Plot:
    plot, ax = figure(height=3.1)
    for name, (colour, marker) in SAMPLERS.items():
        ax.plot(curves[name], color=colour, marker=marker, label=f"tally, {name} sampler")
    for (name, value), style in zip(references.items(), ("--", ":"), strict=False):
        ax.axhline(value, color=INK, ls=style, lw=1.2, label=name)
    ax.set(xlabel="epochs of sampling", ylabel="test MRR", title="No model, only a tally")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    ax.grid(axis="y")
    return plot


def clean_and_leaky(
    table: pd.DataFrame, title: str, ylabel: str = "", errors: pd.DataFrame | None = None
) -> Plot:
    """A pair of bars a row, from the columns "clean" and "leaky"."""
    plot = bars(table[list(SAMPLERS)], "test MRR", title, errors=errors)
    ax = plot.axes[0]
    for bar in ax.patches[len(table) :]:
        bar.set(facecolor=RED, hatch="//", edgecolor="white", linewidth=0)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), title="sampler")
    ax.set_ylabel(ylabel)
    return plot
