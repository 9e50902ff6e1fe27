"""Figures and widgets. Those that illustrate one chapter are in `kgtutor.figures`."""

from kgtutor.viz.charts import bars, heatmap, learning_curves, lines
from kgtutor.viz.diagrams import draw_explanation, draw_graph
from kgtutor.viz.labels import label_points
from kgtutor.viz.reviewing import decisions, review
from kgtutor.viz.style import Plot, figure, plain, use_style
from kgtutor.viz.widgets import choice, explore, several, slider, text, toggle

__all__ = [
    "Plot",
    "bars",
    "choice",
    "decisions",
    "draw_explanation",
    "draw_graph",
    "explore",
    "figure",
    "heatmap",
    "label_points",
    "learning_curves",
    "lines",
    "plain",
    "review",
    "several",
    "slider",
    "text",
    "toggle",
    "use_style",
]
