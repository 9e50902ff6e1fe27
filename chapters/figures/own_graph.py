"""Figures for chapter 09."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.patches import Patch

from kgtutor.data import KnowledgeGraph
from kgtutor.figures.shared import answers, legend_below
from kgtutor.runs import Run
from kgtutor.viz.charts import bars
from kgtutor.viz.diagrams import arrow, blank, box, draw_graph
from kgtutor.viz.style import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Plot, figure, plain


def workflow() -> Plot:
    """The steps of a project, and the question that each one answers."""
    plot, ax = blank(1.6)
    steps = {
        "1. Read": ("Where did\neach row go?", BLUE),
        "2. Clean": ("One thing,\none name?", BLUE),
        "3. Audit": ("Is the test\nfair?", BLUE),
        "4. Train": ("Better than\ncounting?", ORANGE),
        "5. Question": ("Which answers,\nand why?", ORANGE),
        "6. Keep": ("Does it work\ntomorrow?", GREEN),
    }
    boxes = []
    for place, (step, (question, colour)) in enumerate(steps.items()):
        boxes.append(box(ax, 0.65 + 1.34 * place, 1.2, step, colour))
        ax.text(0.65 + 1.34 * place, 0.85, question, ha="center", va="top", size=9)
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


def review_curve(precision: pd.Series) -> Plot:
    """The share of suggestions that are right, against how many a reviewer reads."""
    plot, ax = figure(height=3.0)
    ax.plot(np.arange(1, len(precision) + 1), precision, label="ordered by margin")
    ax.axhline(precision.iloc[-1], color=GREY, ls=":", label="in no particular order")
    ax.set(xlabel="suggestions read, surest first", ylabel="share that are right", ylim=(0, 1.03))
    ax.set_title("How far down the list can you trust it?")
    ax.grid(axis="y")
    ax.legend(loc="lower left")
    return plot


def explorer(run: Run, entity: str, relation: str, side: str, hide_known: bool) -> Plot:
    """A query's best answers, beside the entities that the model thinks are like its subject."""
    head, tail = (entity, None) if side == "tails" else (None, entity)
    prediction = run.predict(head, relation, tail, known="hide" if hide_known else "mark")
    plot, (left, right) = figure(2, height=4.0, width_ratios=(3, 2))
    answers(prediction, f"({head or '?'}, {relation}, {tail or '?'})", ax=left)
    legend_below(plot, left, 3)
    alike = run.nearest(entity).set_index("entity")["similarity"]
    bars(alike, "cosine similarity", "Most alike", digits=2, ax=right)
    right.set_xlim(right=1.15)
    return plot


def evidence(graph: KnowledgeGraph, head: str, relation: str, tail: str, alike: list[str]) -> Plot:
    """A suggested fact, and what training says on the same question about similar entities."""
    facts = graph.table("train")
    facts = facts[facts["head"].isin(alike) & (facts["relation"] == relation)]
    facts = facts.assign(other=facts["tail"] != tail).sort_values(["other", "tail"])
    facts = facts.drop(columns="other").drop_duplicates("head")
    heads = [head, *facts["head"]]
    tails = [name for name in dict.fromkeys([tail, *facts["tail"]]) if name not in heads]
    positions = {
        name: (x, (len(names) - 1) / 2 - row)
        for x, names in enumerate([heads, tails])
        for row, name in enumerate(names)
    }
    return draw_graph(
        facts.to_numpy(),
        plain(f"What is known of the entities most like {head}"),
        missing=[(head, relation, tail)],
        highlight={head: RED, tail: GREEN},
        positions=positions,
        height=3.6,
    )


def neighbour_weights(weighed: Mapping[str, pd.DataFrame]) -> Plot:
    """LAN's two weights for each of a new entity's facts, with a panel for each question."""
    plot, axes = figure(len(weighed), height=2.7, sharex=True, sharey=True, squeeze=False)
    for ax, (question, table) in zip(axes[0], weighed.items(), strict=True):
        table = table.sort_values(["relation", "neighbour"], ascending=False)
        facts = (table["relation"] + ": " + table["neighbour"]).map(plain)
        ax.barh(facts, table["logic"], color=ORANGE)
        ax.barh(facts, table["neural"], left=table["logic"], color=PURPLE)
        ax.set(title=plain(f"asked for its {question}"), xlabel="weight")
    parts = {"from counting rules": ORANGE, "from learned attention": PURPLE}
    handles = [Patch(color=colour, label=name) for name, colour in parts.items()]
    plot.legend(handles=handles, loc="outside lower center", ncols=2)
    return plot
