"""Naming points so that no two names overlap."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from kgtutor.viz.style import GREY, INK, plain

DIRECTIONS = [(1, 1), (1, -1), (-1, 1), (-1, -1), (0, 1.4), (0, -1.4), (1.4, 0), (-1.4, 0)]
DISTANCES = (4, 11, 20, 32, 46)  # in points


def label_points(ax: Axes, points: Any, names: Sequence[str], size: float = 8.5) -> None:
    """Write each name near its point. Call it last, once limits, titles and legend are set.

    Earlier names get the better places, and a name with no free place is left out.
    """
    root: Any = ax.figure
    root.draw_without_rendering()
    root.set_layout_engine("none")  # the places found hold for this layout only
    points = np.asarray(points, dtype=float)
    pixels, scale = ax.transData.transform(points), root.dpi / 72
    taken = [Bbox([pixel - 3, pixel + 3]) for pixel in pixels]
    taken += [each.get_window_extent() for each in (*ax.texts, ax.get_legend()) if each]
    frame = ax.get_window_extent().padded(6)
    for point, pixel, name in zip(points, pixels, names, strict=True):
        text = ax.text(0, 0, plain(name), fontsize=size)
        half = np.array(text.get_window_extent().size) / 2 + 1
        text.remove()
        for distance, direction in (
            (far, np.array(way)) for far in DISTANCES for way in DIRECTIONS
        ):
            offset = direction * distance * scale + np.sign(direction) * half
            box = Bbox([pixel + offset - half, pixel + offset + half])
            inside = frame.contains(*box.min) and frame.contains(*box.max)
            if inside and not box.count_overlaps(taken):
                leader = {"arrowstyle": "-", "color": GREY, "lw": 0.5} if distance > 4 else None
                ax.annotate(
                    plain(name), point, offset / scale, textcoords="offset points",
                    ha="center", va="center", fontsize=size, color=INK, arrowprops=leader,
                )  # fmt: skip
                taken.append(box)
                break
