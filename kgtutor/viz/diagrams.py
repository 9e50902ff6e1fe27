"""Boxes and arrows, and small graphs with named nodes."""

import textwrap
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import FancyArrowPatch
from matplotlib.text import Text

from kgtutor.viz.charts import canvas
from kgtutor.viz.style import BLUE, GREY, INK, RED, WIDTH, Plot, figure, plain

Triple = Sequence[str]


def tint(colour: str, strength: float = 0.16) -> tuple[float, ...]:
    return tuple(1 - strength * (1 - part) for part in to_rgb(colour))


def blank(height: float) -> tuple[Plot, Axes]:
    """A page for a diagram, measured in inches: x from 0 to 8, y from 0 to `height`."""
    plot, ax = figure(height=height)
    ax.set(xlim=(0, WIDTH), ylim=(0, height))
    ax.set_axis_off()
    return plot, ax


def box(ax: Axes, x: float, y: float, text: str, colour: str = BLUE, size: float = 9.5) -> Text:
    """Text, which may hold maths, in a rounded box."""
    frame = {"boxstyle": "round,pad=0.4", "fc": tint(colour), "ec": colour, "lw": 1.2}
    return ax.text(x, y, text, ha="center", va="center", size=size, color=INK, bbox=frame, zorder=3)


def arrow(
    ax: Axes, start: Text, end: Text, label: str = "", bend: float = 0.0, **style: Any
) -> None:
    """An arrow from one box's edge to another's. `style` is Matplotlib's: color, ls, lw..."""
    a, b = np.array(start.get_position(), float), np.array(end.get_position(), float)
    style = {"color": GREY, "lw": 1.3, "arrowstyle": "-|>", "zorder": 2, **style}
    patches: dict[str, Any] = {"patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch()}
    curve = f"arc3,rad={bend}"
    ax.add_artist(
        FancyArrowPatch(
            tuple(a), tuple(b), connectionstyle=curve, mutation_scale=12, **patches, **style
        )
    )
    # A box learns its size only when drawn, which is after the arrows that lie under it.
    for each in (start, end):
        ax.add_artist(_Measure(each))
    if label:
        pixels = ax.transData.transform([a, b])
        dx, dy = pixels[1] - pixels[0]
        x, y = ax.transData.inverted().transform(pixels.mean(0) + bend / 2 * np.array([dy, -dx]))
        colour = "#555555" if style["color"] == GREY else style["color"]
        backing = {"fc": "white", "ec": "none", "pad": 1}
        ax.text(
            x, y, label, ha="center", va="center", size=8, color=colour, bbox=backing, zorder=2.5
        )


class _Measure(Artist):
    zorder = 0

    def __init__(self, text: Text) -> None:
        super().__init__()
        self.text = text

    def draw(self, renderer: Any) -> None:
        self.text.update_bbox_position_size(renderer)


def draw_graph(
    triples: Iterable[Triple],
    title: str = "",
    *,
    missing: Iterable[Triple] = (),
    highlight: Collection[str] | Mapping[str, str] = (),
    positions: Mapping[str, Sequence[float]] | None = None,
    height: float = 4.0,
    ax: Axes | None = None,
) -> Plot:
    """Up to about 15 named nodes. `missing` edges are dashed, with a question mark.

    `highlight` names nodes to stand out, or maps names to colours. Give `positions` for a figure
    that must look just so.
    """
    labels: dict[tuple[str, str, bool], list[str]] = defaultdict(list)
    for dashed, edges in ((False, triples), (True, missing)):
        for head, relation, tail in edges:
            labels[head, tail, dashed].append(plain(relation) + "?" * dashed)
    positions = positions or nx.kamada_kawai_layout(nx.Graph([key[:2] for key in labels]))
    plot, ax = canvas(ax, height)
    ax.update_datalim(list(positions.values()))
    ax.margins(0.13, 0.11)
    ax.autoscale_view()
    ax.set_title(title)
    ax.set_axis_off()
    colours = highlight if isinstance(highlight, Mapping) else dict.fromkeys(highlight, RED)
    boxes = {
        name: box(ax, x, y, plain(textwrap.fill(name, 16)), colours.get(name, BLUE), size=9)
        for name, (x, y) in positions.items()
    }
    for (head, tail, dashed), names in labels.items():
        style: dict[str, Any] = {"color": RED, "ls": "--"} if dashed else {}
        if labels.get((tail, head, dashed)) == names:  # a symmetric fact: one two-way arrow
            if head > tail:
                continue
            style["arrowstyle"], parallel = "<|-|>", (head, tail, not dashed) in labels
        else:
            parallel = sum({head, tail} == set(key[:2]) for key in labels) > 1
        bend = parallel * (0.45 if dashed and (head, tail, False) in labels else 0.2)
        arrow(ax, boxes[head], boxes[tail], "\n".join(names), bend, **style)
    return plot


def draw_explanation(explanation: Any, title: str = "") -> Plot:
    """What `run.explain` gave: the triple in question, then a chain of facts for each reason."""
    head, relation, tail = explanation.triple
    plot, ax = blank(height := 0.3 + 0.78 * (1 + len(explanation)))
    ax.set_title(title)

    def chain(y: float, facts: Sequence[Triple], colour: str, **style: Any) -> None:
        ends = facts[0][::2]
        names = [head if head in ends else ends[0] if ends[1] == tail else ends[1]]
        for start, _, end in facts:
            names.append(end if start == names[-1] else start)
        boxes = []
        for x, name in zip(np.linspace(1.45, 7.35, len(names)).tolist(), names, strict=True):
            label = plain(textwrap.fill(name, 13, max_lines=3))
            boxes.append(box(ax, x, y, label, BLUE if name in (head, tail) else GREY, 8.5))
        for step, (start, name, _) in enumerate(facts):
            a, b = boxes[step : step + 2][:: 1 if start == names[step] else -1]
            arrow(ax, a, b, color=colour, **style)
            x = (a.get_position()[0] + b.get_position()[0]) / 2
            label = plain(textwrap.fill(name, 42 // len(facts), max_lines=3))
            ax.text(x, y + 0.05, label, ha="center", va="bottom", size=8, color=INK)

    is_path = explanation["rule"].str.match(r"\(X, .*, Y\) if ")
    chain(height - 0.5, [(head, f"{relation}?", tail)], RED, ls="--")
    for row, (confidence, facts) in enumerate(explanation[["confidence", "facts"]].to_numpy(), 1):
        y = height - 0.5 - 0.78 * row
        ax.text(0.05, y, f"{confidence:.2f}", va="center", weight="bold", color=INK)
        if facts:
            chain(y, facts, GREY)
        if not is_path.iloc[row - 1]:  # its fact alone would not say what follows from it
            words = plain(textwrap.shorten(explanation["rule"].iloc[row - 1], 95))
            ax.text(4.4, y - 0.2, words, ha="center", va="top", size=8, style="italic", color=INK)
    if explanation.empty:
        ax.text(4.4, 0.12, "No rule or path speaks for it.", ha="center", color=GREY)
    return plot
