"""Figures for lab 6."""

from itertools import pairwise

from matplotlib.patches import Rectangle

from kgtutor.viz.diagrams import arrow, blank, box, tint
from kgtutor.viz.style import BLUE, GREEN, GREY, INK, ORANGE, PALE, RED, Plot


def parts() -> Plot:
    """The three stages side by side, with the part that each box belongs to."""
    plot, ax = blank(4.7)
    columns = 1.15, 4.0, 6.85
    titles = "Stage 1: TransE", "Stage 2: the encoder", "Stage 3: the decoder"
    for x, title in zip(columns, titles, strict=True):
        panel = Rectangle((x - 1.1, 0.85), 2.2, 3.8, fc=tint(GREY, 0.05), ec=PALE, zorder=0)
        ax.add_patch(panel)
        ax.text(x, 4.42, title, ha="center", weight="bold")

    top, middle, scoring, bottom = 3.9, 2.95, 2.0, 1.25
    translation = [
        (scoring, "Part 3\ntranslation_scores", GREEN),
        (bottom, "Part 4\ntranslation_loss", GREEN),
    ]
    stages = [
        [
            (top, "two tables,\nrandom at first", GREY),
            (middle, "scale the entities\nto length 1", GREY),
            *translation,
        ],
        [
            (top, "two tables:\nthe inputs", GREY),
            (middle, "Part 2: Encoder,\nbuilt from\nPart 1: AttentionHead", BLUE),
            *translation,
        ],
        [
            (top, "Part 5: ConvKB's\ntwo tables", ORANGE),
            (scoring, "Part 5: ConvKB's\nfilters and weights", ORANGE),
            (bottom, "Part 6\nsoft_margin_loss", ORANGE),
        ],
    ]
    drawn = [
        [box(ax, x, y, text, colour, 9) for y, text, colour in stage]
        for x, stage in zip(columns, stages, strict=True)
    ]
    for boxes in drawn:
        for start, end in pairwise(boxes):
            arrow(ax, start, end)
    for before, after in pairwise(drawn):
        arrow(ax, before[1], after[0], "copy", color=INK, ls="--")

    batch = "Every stage scores the same kind of batch: queries, true answers and negatives,\n"
    box(ax, 4, 0.36, batch + "all made from the training facts alone", RED, 9)
    ax.set_title("Three models, and two hand-overs")
    return plot
