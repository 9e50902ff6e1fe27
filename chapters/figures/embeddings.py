"""Figures for chapter 02: the scoring functions, their geometry, the losses and learned vectors."""

import numpy as np
import pandas as pd
import torch
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from torch import Tensor

from kgtutor.data import KnowledgeGraph
from kgtutor.figures.shared import main_components, pointer
from kgtutor.models.losses import logistic_loss, margin_loss
from kgtutor.models.scoring import RESCAL, ComplEx, DistMult, TransE
from kgtutor.recipes import Record
from kgtutor.viz.charts import lines
from kgtutor.viz.diagrams import arrow, blank, box, tint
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
    SKY,
    Plot,
    figure,
    plain,
)

SHADES = LinearSegmentedColormap.from_list("scores", ["white", SKY])


def pipeline() -> Plot:
    """What all five models do with a query."""
    plot, ax = blank(2.6)
    head = box(ax, 0.5, 2.0, "Portugal", GREY)
    relation = box(ax, 0.5, 0.9, "capital", GREY)
    h = box(ax, 2.25, 2.0, "entity vector $\\mathbf{h}$")
    r = box(ax, 2.25, 0.9, "relation vector $\\mathbf{r}$")
    query = box(ax, 3.95, 1.45, "1. move\nquery vector $\\mathbf{q}$", ORANGE)
    compare = box(ax, 5.65, 1.45, "2. compare\n$\\mathbf{q}$ with each $\\mathbf{t}$", ORANGE)
    table = box(ax, 5.65, 0.35, "all $N$ entity vectors")
    scores = box(ax, 7.3, 1.45, "$N$ scores\n\nLisbon\nPorto\nMadrid\n...", GREEN)
    arrow(ax, head, h)
    arrow(ax, relation, r)
    for start, end in [(h, query), (r, query), (query, compare), (table, compare)]:
        arrow(ax, start, end)
    arrow(ax, compare, scores)
    ax.text(0.1, 0.2, "Blue boxes are looked up in learned tables.", color=BLUE)
    return plot


def translations() -> Plot:
    """A sketch of TransE: where one step for each relation works, and where it cannot."""
    plot, axes = figure(3, height=2.8, sharex=True, sharey=True)
    step = np.array([1.2, 1.6])
    scenes = {
        "capital: one step fits all": (
            {"Portugal": (0.5, 1.3), "Spain": (1.6, 0.9), "France": (2.7, 0.5)},
            {"Lisbon": (1.7, 2.9), "Madrid": (2.8, 2.5), "Paris": (3.9, 2.1)},
        ),
        "borders: no way back": ({"Portugal": (0.8, 0.4), "Spain": (2.0, 2.0)}, {}),
        "official language: one spot": (
            {"Switzerland": (1.2, 0.8)},
            {"French": (1.9, 2.6), "German": (2.5, 2.95), "Italian": (2.95, 2.3)},
        ),
    }
    for ax, (title, (heads, tails)) in zip(axes, scenes.items(), strict=True):
        ax.set(title=title, xlim=(-0.3, 4.8), ylim=(-0.3, 4.2), xticks=[], yticks=[])
        ax.set_xlabel("coordinate 1")
        for places, colour, lift in ((heads, BLUE, -0.38), (tails, GREEN, 0.16)):
            for name, (x, y) in places.items():
                ax.scatter(x, y, color=colour, zorder=3)
                aside = {"Spain": 0.3, "French": -0.45, "Italian": 0.5}.get(name, 0)
                ax.text(x + aside * (len(heads) < 3), y + lift, name, ha="center", size=8.5)
        for place in heads.values():
            pointer(ax, np.array(place), place + step, ORANGE)
    axes[1].text(3.2, 3.7, "Portugal?", ha="center", size=8.5, color=RED)
    axes[0].set_ylabel("coordinate 2")
    return plot


def matrix_shapes(width: int = 6) -> Plot:
    """Which entries of the relation's matrix each model is free to set."""
    plot, axes = figure(3, height=2.9)
    half = width // 2
    diagonal = np.diag([f"$r_{i + 1}$" for i in range(width)])
    a, b, minus_b = (
        np.diag([f"${name}_{i + 1}$" for i in range(half)]) for name in ("a", "b", "-b")
    )
    matrices = {
        "DistMult and CP: stretch": diagonal,
        "ComplEx: stretch and turn": np.block([[a, b], [minus_b, a]]),
        "RESCAL: any linear map": np.array(
            [[f"$r_{{{i + 1}{j + 1}}}$" for j in range(width)] for i in range(width)]
        ),
    }
    colours = ListedColormap(np.array([(1, 1, 1), tint(BLUE, 0.3)]))
    for ax, (title, cells) in zip(axes, matrices.items(), strict=True):
        ax.pcolormesh(cells != "", cmap=colours, vmin=0, vmax=1, edgecolors=PALE, lw=0.8)
        for (row, column), text in np.ndenumerate(cells):
            ax.text(column + 0.5, row + 0.5, text, ha="center", va="center")
        free = len({text.replace("-", "") for text in cells.flat if text})
        ax.set(title=title, xlabel=f"{free} numbers a relation", ylim=(width, 0))
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set_visible(False)
    return plot


def geometry(h1: float, h2: float, r1: float, r2: float, corner: float) -> Plot:
    """The score of every tail in the plane. RESCAL's matrix is [[r1, r2], [corner, r1]]."""
    h, r = torch.tensor([h1, h2]).float(), torch.tensor([r1, r2]).float()
    models = {
        "TransE": (TransE(), r),
        "DistMult": (DistMult(), r),
        "ComplEx": (ComplEx(), r),
        "RESCAL": (RESCAL(), torch.tensor([[r1, r2], [corner, r1]]).float()),
    }
    queries = [scoring.tail_query(h, relation) for scoring, relation in models.values()]
    reach = max(5.5, 1.3 * float(torch.stack(queries).abs().max()))
    line = torch.linspace(-reach, reach, 81)
    tails = torch.stack(torch.meshgrid(line, line, indexing="xy"), dim=-1)
    plot, axes = figure(4, height=2.9, sharex=True, sharey=True)
    origin = np.zeros(2)
    for ax, (name, (scoring, _)), query in zip(axes, models.items(), queries, strict=True):
        scores = scoring.compare(query, tails)
        if scores.max() > scores.min():
            ax.contourf(line, line, scores, levels=9, cmap=SHADES)
        ax.axhline(0, color=GREY, lw=0.5)
        ax.axvline(0, color=GREY, lw=0.5)
        for vector, colour, label in ((h.numpy(), INK, "h"), (query.numpy(), RED, "q")):
            pointer(ax, origin, vector, colour)
            x, y = vector * (1 + 0.12 * reach / max(float(np.linalg.norm(vector)), 1e-6))
            ax.text(x, y, label, color=colour, weight="bold", ha="center", va="center")
        ax.set_title(f"{name}\nq = ({query[0] + 0:g}, {query[1] + 0:g})")
        ax.set(xlabel="$t_1$", xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes[0].set_ylabel("$t_2$")
    plot.supxlabel("The darker the blue, the higher the score of a tail t in that place.", size=9.5)
    return plot


def pushes(positive: float) -> Plot:
    """Each loss's gradient by the scores of negatives that lie evenly around one true triple."""
    true = torch.tensor([positive])
    negative = (positive + torch.arange(-6.25, 2, 0.5))[None].requires_grad_()
    losses = {
        "margin (γ = 1)": margin_loss(true, negative, 1.0),
        "logistic": logistic_loss(true, negative),
        "softmax": -torch.cat([true, negative[0]]).log_softmax(0)[0],
    }
    plot, axes = figure(len(losses), height=2.7, sharex=True, sharey=True)
    for ax, (name, loss), colour in zip(axes, losses.items(), PALETTE, strict=False):
        (gradient,) = torch.autograd.grad(loss, negative)
        ax.bar(negative[0].detach(), 100 * gradient[0] / gradient.sum(), 0.4, color=colour)
        ax.axvline(positive, color=INK, ls=":", lw=1.2)
        ax.text(positive - 0.15, 38, "the true\ntriple", ha="right", va="top", size=8.5)
        ax.set(title=name, xlabel="score of the negative", ylim=(0, 42))
    axes[0].set_ylabel("share of the push (%)")
    return plot


def country_map(vectors: Tensor, world: KnowledgeGraph) -> Plot:
    """Countries on the first two principal components of their vectors, by continent."""
    facts = world.table(world.facts).query("relation == 'continent'")
    rows = vectors[[world.entity_id(name) for name in facts["head"]]]
    points = pd.DataFrame(main_components(rows), facts["head"])
    plot, ax = figure(height=4.0)
    groups = points.groupby(facts["tail"].to_numpy())
    for (continent, group), colour, marker in zip(groups, PALETTE, MARKERS, strict=False):
        ax.scatter(group[0], group[1], s=20, color=colour, marker=marker, label=plain(continent))
    ax.set(xlabel="first principal component", ylabel="second principal component")
    ax.set_title("The countries, as the training loop arranged them")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return plot


def by_negatives(record: Record, full_softmax: float) -> Plot:
    """Recorded test MRR against the number of negatives, with a band of one standard deviation."""
    summary = record.summary()
    variants = list(record.recipe.variants)
    means, spread = (summary[column].unstack("variant")[variants] for column in ("mrr", "std"))
    title = "How many negatives? (recorded; ± one standard deviation)"
    plot = lines(means, "negatives", "test MRR", title, errors=spread, log_x=True)
    ax = plot.axes[0]
    ax.axhline(full_softmax, color=GREEN, ls=":", label="ComplEx, all entities\n(your run)")
    ax.set_xticks(means.index, [str(count) for count in means.index])
    ax.minorticks_off()
    ax.set_ylim(0.3, 0.48)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return plot


def rotations() -> Plot:
    """A sketch of RotatE in one complex coordinate. Each scene gives its entities' angles."""
    plot, axes = figure(3, height=3.0, sharey=True)
    scenes = {
        "capital: a turn": ({"Portugal": 30, "Lisbon": 120}, [(30, 120)]),
        "borders: half a turn": ({"Portugal": 60, "Spain": 240}, [(60, 240), (240, 420)]),
        "two turns make a turn": (
            {"Lisbon": 120, "Portugal": 30, "time zone": -60},
            [(120, 30), (30, -60)],
        ),
    }

    def place(degrees: float | np.ndarray) -> np.ndarray:
        return np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])

    for ax, (title, (entities, turns)) in zip(axes, scenes.items(), strict=True):
        ax.plot(*place(np.linspace(0, 360, 100)), color=PALE, lw=1)
        for name, angle in entities.items():
            x, y = place(angle)
            ax.plot([0, x], [0, y], color=GREY, lw=0.7)
            ax.scatter(x, y, color=BLUE, zorder=3)
            ax.text(1.1 * x, 1.2 * y, name, ha="left" if x > 0 else "right", va="center", size=8.5)
        for (start, end), colour in zip(
            turns, (ORANGE, GREEN if len(entities) > 2 else ORANGE), strict=False
        ):
            arc = place(np.linspace(start, end, 40))
            ax.plot(*arc[:, :-2], color=colour, lw=1.6)
            pointer(ax, arc[:, -5], arc[:, -1], colour)
        ax.set(title=title, xlabel="real part", xlim=(-1.5, 1.9), ylim=(-1.5, 1.5), aspect="equal")
        ax.set(xticks=[], yticks=[])
    axes[0].set_ylabel("imaginary part")
    return plot
