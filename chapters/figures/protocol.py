"""Figures for chapter 08: comparing models under one protocol."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kgtutor.evaluation.bootstrap import interval
from kgtutor.figures.shared import leads, name_rows
from kgtutor.recipes.record import Record
from kgtutor.runs import Run
from kgtutor.viz.charts import heatmap
from kgtutor.viz.diagrams import arrow, blank, box
from kgtutor.viz.labels import label_points
from kgtutor.viz.style import BLUE, GREEN, GREY, INK, ORANGE, PALE, PURPLE, RED, Plot, figure

COLOURS = {"TransE": ORANGE, "LAN": GREEN, "SACN": RED, "KBGAT": PURPLE, "ComplEx-DURA": BLUE}


def colour_of(name: Any) -> str:
    return COLOURS.get(name, GREY)


def pipeline() -> Plot:
    plot, ax = blank(1.9)
    steps = [
        ("Try", "three trials\nfor each model", "train", BLUE),
        ("Choose", "one trial,\nand its best epoch", "valid", ORANGE),
        ("Repeat", "that trial,\nonce for each seed", "train, valid", BLUE),
        ("Measure", "the same queries\nfor every model", "test", GREEN),
        ("Doubt", "resample the\nqueries and seeds", "no new facts", GREY),
    ]
    boxes = []
    for x, (verb, text, split, colour) in zip(np.linspace(0.7, 7.25, 5), steps, strict=True):
        ax.text(x, 1.55, verb, ha="center", weight="bold", size=10.5)
        boxes.append(box(ax, x, 1.0, text, colour, size=8.5))
        ax.text(x, 0.35, f"uses: {split}", ha="center", size=8.5, color=INK)
    for start, end in zip(boxes, boxes[1:], strict=False):
        arrow(ax, start, end)
    return plot


def studies(trials: int) -> dict[str, Tensor]:
    """The scores that 4,000 studies would report, of a model whose true MRR is 0.5."""
    noise = torch.randn(2, 4000, trials, generator=torch.Generator().manual_seed(0))
    valid, test = 0.5 + 0.01 * noise
    honest = test[torch.arange(4000), valid.argmax(1)]
    return {"chosen on validation": honest, "chosen on test": test.amax(1)}


def winners_curse(scores: Mapping[str, Tensor], truth: float, trials: int) -> Plot:
    plot, ax = figure(height=2.6)
    bins = np.linspace(truth - 0.05, truth + 0.06, 56).tolist()
    for (name, each), colour in zip(scores.items(), (BLUE, RED), strict=True):
        ax.hist(each, bins, color=colour, alpha=0.6, label=f"{name}: mean {each.mean():.3f}")
    ax.axvline(truth, color=INK, ls=":", label="the truth")
    title = f"The best of {trials} equally good trials (simulated)"
    ax.set(xlabel="reported MRR", ylabel="studies", title=title)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return plot


def tuning(record: Record) -> Plot:
    """Each variant's trials with the first seed. The winner is the filled marker."""
    trials = record.trials().query("seed == 0")
    plot, axes = figure(len(record.recipe.variants), height=2.7, sharey=True)
    for ax, (name, variant) in zip(axes, record.recipe.variants.items(), strict=True):
        (setting,) = variant["tune"]
        own = trials[trials["variant"] == name].sort_values(setting)
        scores, places = own["valid_mrr"].to_numpy(), range(len(own))
        ax.plot(places, scores, "o-", color=colour_of(name), mfc="white", ms=7)
        ax.plot(scores.argmax(), scores.max(), "o", color=colour_of(name), ms=8)
        ax.set_xticks(places, [f"{value:g}" for value in own[setting]], size=8.5)
        ax.set(title=name, xlabel=setting, xlim=(-0.4, len(own) - 0.6))
        ax.grid(axis="y")
    axes[0].set_ylabel("validation MRR (recorded)")
    return plot


def curves(runs: Mapping[str, Run]) -> Plot:
    plot, axes = figure(len(runs), height=2.5, sharey=True)
    for ax, (name, run) in zip(axes, runs.items(), strict=True):
        for _, stage in run.history.dropna(subset="valid_mrr").groupby("stage"):
            ax.plot(stage.index + 1, stage["valid_mrr"], color=colour_of(name))
        ax.set(title=name, xlabel="epoch", xlim=(0, None))
        ax.grid(axis="y")
    axes[0].set_ylabel("validation MRR")
    return plot


def league(table: pd.DataFrame, trials: pd.DataFrame) -> Plot:
    """Each model's interval, above the MRRs of its recorded seeds."""
    table = table.drop("frequency").sort_values("mrr", ascending=False)
    plot, ax = figure(height=2.9)
    for place, (name, row) in enumerate(table.iterrows()):
        (line,) = ax.plot([row["low"], row["high"]], [place] * 2, color=colour_of(name), lw=3)
        ax.plot(row["mrr"], place, "o", color=colour_of(name), ms=8)
        seeds = trials.loc[trials["variant"] == name, "mrr"].dropna()
        (ticks,) = ax.plot(seeds, [place + 0.3] * len(seeds), "|", color=INK, ms=7, mew=1.3)
    name_rows(ax, table.index)
    ax.grid(axis="x")
    ax.set(xlabel="test MRR", title="The seeds agree more closely than the intervals suggest")
    ax.legend([line, ticks], ["95% interval", "one recorded seed"], loc="lower right")
    return plot


def pairing(a: Tensor, b: Tensor, names: tuple[str, str]) -> Plot:
    """Two models' resampled MRRs, and their difference with and without the pairing."""
    plot, (left, right) = figure(2, height=3.3, width_ratios=(1, 1.3))
    left.scatter(b, a, s=4, alpha=0.3, color=BLUE, lw=0)
    span = [min(a.min().item(), b.min().item()), max(a.max().item(), b.max().item())]
    left.plot(span, span, color=INK, ls=":", lw=1.2, label="equal scores")
    left.set(xlabel=f"MRR of {names[1]}", ylabel=f"MRR of {names[0]}", title="One dot a resample")
    left.legend(loc="lower right")
    gaps = {"different resamples": a - b.roll(1), "the same resample": a - b}
    bins = np.histogram_bin_edges(gaps["different resamples"].numpy(), 50).tolist()
    for (label, gap), colour in zip(gaps.items(), (GREY, BLUE), strict=True):
        right.hist(gap, bins, color=colour, alpha=0.6, label=label)
    right.axvline(0, color=INK, ls=":", lw=1.2)
    right.set(xlabel=f"lead of {names[0]}", ylabel="resamples", title="Shared luck cancels")
    right.margins(y=0.3)
    for ax in (left, right):
        ax.locator_params(axis="x", nbins=5)
    right.legend(loc="upper right")
    return plot


def leads_by_slice(gaps: Mapping[str, Tensor], a: str, b: str, confidence: float) -> Plot:
    """`gaps` holds, for each slice of the queries, the resampled lead of `a` over `b`."""
    rows = {
        name: [each.mean().item(), *interval(each, confidence).tolist()]
        for name, each in gaps.items()
    }
    table = pd.DataFrame(rows, index=["difference", "low", "high"]).T
    return leads(table, b, f"test MRR of {a}", confidence)


def quality_and_cost(table: pd.DataFrame) -> Plot:
    """MRR against two costs. The grey steps trace the best MRR that each cost buys."""
    table = table.drop("frequency")
    costs = {"thousands of parameters": table["parameters"] / 1000}
    costs["seconds of training"] = table["seconds"]
    plot, axes = figure(2, height=3.3, sharey=True)
    for ax, (label, cost) in zip(axes, costs.items(), strict=True):
        best_first = table["mrr"].sort_values(ascending=False).index
        order, end = cost[best_first].sort_values(kind="stable").index, 1.25 * cost.max()
        best = table["mrr"][order].cummax()
        ax.step([*cost[order], end], [*best, best.max()], where="post", color=PALE, lw=4, zorder=0)
        ax.scatter(cost, table["mrr"], s=50, c=[colour_of(name) for name in table.index])
        ax.set(xlabel=label, xlim=(0, end))
        ax.margins(y=0.15)
    axes[0].set(ylabel="test MRR", title="Quality against size")
    axes[1].set(title="Quality against time")
    for ax, cost in zip(axes, costs.values(), strict=True):
        label_points(ax, np.column_stack([cost, table["mrr"]]), list(table.index))
    return plot


def slices(table: pd.DataFrame, title: str) -> Plot:
    """MRRs with a row a slice and a column a model."""
    return heatmap(table.rename(columns=lambda name: name.replace("-", "-\n")), "test MRR", title)


def decision() -> Plot:
    plot, ax = blank(3.5)
    rows = [
        (
            "Will new entities arrive\nbetween trainings?",
            "Rules and NBFNet; or LAN, against\nTransE with the translation average",
        ),
        (
            "Is memory the\ntightest limit?",
            "A narrow ComplEx-DURA, or TransE:\ncompare them at equal size",
        ),
        (
            "Do you have attributes, or a\nhunch that neighbours matter?",
            "ComplEx-DURA first. Then make SACN\nor KBGAT beat it, on validation",
        ),
    ]
    heights = (3.1, 2.15, 1.2)
    questions = [box(ax, 1.7, y, text, GREY, 9) for y, (text, _) in zip(heights, rows, strict=True)]
    last = box(ax, 1.7, 0.3, "auto: tuned ComplEx-DURA, with rules", BLUE, 9)
    for index, (y, (_, answer)) in enumerate(zip(heights, rows, strict=True)):
        arrow(ax, questions[index], box(ax, 5.9, y, answer, BLUE, 9), "yes")
        arrow(ax, questions[index], [*questions, last][index + 1])
        ax.text(1.8, y - 0.52, "no", size=8, color="#555555")
    return plot
