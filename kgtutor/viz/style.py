"""One look for every figure."""

from io import BytesIO
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, YELLOW, INK = "#CC79A7", "#56B4E9", "#F0E442", "#222222"
GREY, PALE = "#8A8A8A", "#E6E6E6"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, INK, GREY)
MARKERS = "os^DvPX*"
WIDTH = 8.0  # inches; fills a notebook's column
CHINESE_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC"),
    *("Hiragino Sans GB", "WenQuanYi Zen Hei"),
)


def use_style() -> None:
    """Give Matplotlib the book's colours and fonts. `figure` calls this itself."""
    installed = set(font_manager.get_font_names())
    style: dict[Any, Any] = {
        "axes.prop_cycle": cycler(color=PALETTE),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GREY,
        "axes.titlesize": 10.5,
        "axes.titleweight": "bold",
        "axes.titlelocation": "left",
        "axes.axisbelow": True,
        "figure.constrained_layout.h_pad": 0.07,  # a margin, for pages that are not white
        "figure.constrained_layout.w_pad": 0.07,
        "grid.color": PALE,
        "font.family": ["DejaVu Sans", *(name for name in CHINESE_FONTS if name in installed)],
        "font.size": 9.5,
        "legend.frameon": False,
        "lines.linewidth": 1.8,
        "lines.markersize": 5,
    }
    matplotlib.rcParams.update(style)


def png_of(plot: Figure, dpi: int = 150) -> bytes:
    buffer = BytesIO()
    plot.savefig(buffer, format="png", dpi=dpi, facecolor="white")
    return buffer.getvalue()


def screen_size(plot: Figure) -> tuple[int, int]:
    """Its width and height on a page, in pixels."""
    return round(plot.get_figwidth() * 96), round(plot.get_figheight() * 96)


class Plot(Figure):
    """A figure that shows itself as a cell's last value, and that pyplot does not hold on to."""

    png = png_of  #: The figure as a PNG file's bytes, on white.

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.png(), {"width": screen_size(self)[0]}


def figure(
    columns: int = 1, rows: int = 1, height: float = 3.2, width: float = WIDTH, **options: Any
) -> tuple[Plot, Any]:
    """A new figure and its axes, as `pyplot.subplots` gives them."""
    use_style()
    plot = Plot(figsize=(width, height), layout="constrained")
    FigureCanvasAgg(plot)
    return plot, plot.subplots(rows, columns, **options)


def plain(name: Any) -> str:
    """A name as literal text: Matplotlib would typeset whatever lies between dollar signs."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text  # and leave "_name" out of a legend
