"""Figures for chapter 09."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from kgtutor.data import KnowledgeGraph
from kgtutor.viz.diagrams import arrow, blank, box, draw_graph
from kgtutor.viz.style import BLUE, GREEN, GREY, ORANGE, PURPLE, Plot, figure


def workflow() -> Plot:
    """The steps of a project, and the question that each one answers."""
    plot, ax = blank(1.4)
    steps = {
        "1. Read": ("Where did\nrows go?", BLUE),
        "2. Clean": ("One thing,\none name?", BLUE),
        "3. Split": ("Is the test\nfair?", BLUE),
        "4. Train": ("Better than\ncounting?", BLUE),
        "5. Suggest": ("What is\nmissing?", ORANGE),
        "6. Check": ("How sure\ncan we be?", ORANGE),
        "7. Explain": ("On what\nevidence?", ORANGE),
        "8. Audit": ("What is\nwrong?", ORANGE),
        "9. Review": ("What do\nyou say?", GREEN),
    }
    boxes = []
    for place, (step, (question, colour)) in enumerate(steps.items()):
        boxes.append(box(ax, 0.4 + 0.9 * place, 1.0, step.replace(". ", "\n"), colour, size=9))
        ax.text(0.4 + 0.9 * place, 0.6, question, ha="center", va="top", size=8.5)
    for before, after in zip(boxes, boxes[1:], strict=False):
        arrow(ax, before, after)
    return plot


def divided_entity(facts: pd.DataFrame, spellings: list[str]) -> Plot:
    """A few facts of each spelling of one name, as the separate nodes that a model sees."""
    triples = []
    positions: dict[str, tuple[float, float]] = {}
    for place, name in enumerate(spellings):
        own = facts[(facts["head"] == name) & ~facts["tail"].isin(positions)]
        own = own.drop_duplicates("relation").head(3)
        positions[name] = (3.2 * place, 1.0)
        for step, tail in enumerate(own["tail"]):
            positions[tail] = (3.2 * place + step - (len(own) - 1) / 2, 0.0)
        triples += own[["head", "relation", "tail"]].to_numpy().tolist()
    title = "To the model, these are different countries"
    return draw_graph(triples, title, highlight=spellings, positions=positions, height=2.6)


def facts_per_entity(graph: KnowledgeGraph) -> Plot:
    """How many entities have 1, 2, 3-4... facts, and how many of those are ever tested."""
    degree = np.bincount(graph.facts[:, ::2].flatten(), minlength=graph.num_entities)
    bands = pd.cut(
        degree, [0, 1, 2, 4, 9, 19, np.inf], labels=["1", "2", "3-4", "5-9", "10-19", "20+"]
    )
    tested = pd.Series(np.isin(np.arange(graph.num_entities), graph.test[:, ::2]))
    counts = tested.groupby(bands, observed=False).agg(["size", "sum"])
    plot, ax = figure(height=2.8)
    places = counts.index.astype(str)
    ax.bar(places, counts["sum"], color=GREEN, label="in some test fact")
    rest = counts["size"] - counts["sum"]
    ax.bar(places, rest, bottom=counts["sum"], color=GREY, label="never tested")
    ax.set(xlabel="facts that mention the entity", ylabel="entities", title="Who gets tested")
    ax.legend()
    return plot


def review_curves(right: Mapping[str, pd.Series], title: str, label: str) -> Plot:
    """For each list, the share of its first k rows that are True, against k."""
    plot, ax = figure(height=3.0)
    for (name, marks), style in zip(right.items(), ("-", "--"), strict=False):
        ax.plot(np.arange(1, len(marks) + 1), marks.expanding().mean(), ls=style, label=name)
    ax.set(xlabel="rows read, from the top", ylabel=label, ylim=(-0.03, 1.03), title=title)
    ax.grid(axis="y")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return plot


def reliability(probability: pd.Series, right: pd.Series, label: str, bins: int = 5) -> Plot:
    """The share right in each band of probability, with Wilson's 95% interval, and the counts."""
    band = (probability * bins).astype(int).clip(upper=bins - 1)
    said, found = probability.groupby(band).mean(), right.groupby(band).mean().astype(float)
    count, z = band.value_counts().sort_index(), 1.96
    centre = (found + z**2 / (2 * count)) / (1 + z**2 / count)
    reach = z * np.sqrt(found * (1 - found) / count + (z / (2 * count)) ** 2) / (1 + z**2 / count)

    plot, (left, counts) = figure(2, height=3.7, width_ratios=(5, 4))
    left.plot([0, 1], [0, 1], color=GREY, ls=":", label="as promised")
    left.vlines(said, centre - reach, centre + reach, color=BLUE, alpha=0.4, lw=3)
    left.plot(said, found, "o-", color=BLUE, label="found, with a 95% interval")
    left.text(0.03, 0.74, "too modest", color=GREY, style="italic")
    left.text(0.97, 0.03, "too sure", color=GREY, style="italic", ha="right")
    left.set(xlabel="mean probability given", ylabel=label, title="Reliability diagram")
    left.set(xlim=(0, 1), ylim=(-0.02, 1.02))
    left.legend(loc="upper left")
    counts.bar_label(counts.bar((count.index + 0.5) / bins, count, 0.92 / bins, color=GREY))
    counts.set(xlabel="probability given", ylabel="suggestions", title="How many in each band")
    counts.set_xlim(0, 1)
    counts.margins(y=0.1)
    counts.locator_params(axis="y", integer=True)
    return plot


def hundred_pairs(recorded: int, missing: int) -> Plot:
    """The 100 pairs that a rule proposes: recorded, true but missing, and false."""
    plot, ax = figure(height=2.1)
    column, row = np.divmod(np.arange(100), 4)
    kinds = {
        f"{recorded} recorded": (slice(recorded), GREY, "s"),
        f"{missing} true, but missing": (slice(recorded, recorded + missing), GREEN, "o"),
        f"{100 - recorded - missing} false": (slice(recorded + missing, 100), PURPLE, "X"),
    }
    for label, (part, colour, marker) in kinds.items():
        ax.scatter(column[part], -row[part], s=110, color=colour, marker=marker, label=label)
    ax.plot([recorded // 4 - 0.4, 24.4], [0.7, 0.7], color=GREY, lw=1.2)
    ax.text((recorded // 4 + 24) / 2, 0.9, "not recorded: these look alike", ha="center", size=9)
    ax.set(title="100 facts that one rule proposes", xlim=(-0.6, 25), ylim=(-3.6, 1.5))
    ax.set_axis_off()
    plot.legend(loc="outside lower center", ncols=3)
    return plot
