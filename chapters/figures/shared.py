"""What the figures of more than one chapter have in common."""

from matplotlib.axes import Axes

from kgtutor.viz.style import Plot


def legend_below(plot: Plot, ax: Axes, columns: int) -> None:
    """One legend, from `ax`, for all the panels."""
    for each in plot.axes:
        if own := each.get_legend():
            own.remove()
    plot.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=columns)
