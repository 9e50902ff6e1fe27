import warnings
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.text import Text

from kgtutor import viz

NAMES = ["$\\notmaths$", "US$ and A$", "_hidden", "北京"]


def test_names_stay_text_in_figures():
    table = pd.DataFrame(np.eye(4), NAMES, NAMES)
    chart = viz.lines(table.reset_index(drop=True), "x", "y")
    assert len(chart.axes[0].get_legend().get_texts()) == 4
    plots = [
        chart,
        viz.bars(table, "x"),
        viz.heatmap(table, "x"),
        viz.draw_graph([NAMES[:3], NAMES[1:]]),
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # where no Chinese font is installed
        assert all(plot.png(dpi=30).startswith(b"\x89PNG") for plot in plots)


def test_labels_never_overlap():
    plot, ax = viz.figure()
    points = np.random.default_rng(0).normal(size=(25, 2))
    ax.scatter(*points.T)
    viz.label_points(ax, points, [f"entity number {index}" for index in range(25)])
    plot.draw_without_rendering()
    boxes = [Text.get_window_extent(text) for text in ax.texts]
    assert len(boxes) > 15 and not any(a.overlaps(b) for a, b in combinations(boxes, 2))
