"""Widgets: controls above a figure.

Only a widget can still be redrawn after the page is reloaded, and only an ordinary output outlives
the kernel. So the figure is shown as both, and the widget hides its still copy while it exists.
"""

import os
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import ipywidgets
from IPython.display import display
from matplotlib.figure import Figure

from kgtutor.errors import KgtutorError
from kgtutor.kernel import notebook_shell
from kgtutor.viz.style import Plot, png_of, screen_size

# Every control is one that ipywidgets 7 (on Colab) and 8 both have.
LOOK = {"style": {"description_width": "initial"}, "layout": {"width": "auto", "min_width": "19em"}}
RERUN = "To use this figure's controls, run the cells above, then run this cell again."
NOTE = f'<p class="kgtutor-rerun" style="display:none"><i>{RERUN}</i></p>'
# A restart leaves the widget on the page, marked as disconnected.
LIVE_STYLE = """
.kgtutor-live .slider-container { min-width: 170px }
.kgtutor-live .jupyter-widgets-disconnected::before,
.kgtutor-live.jupyter-widgets-disconnected::before { display: none }
.kgtutor-live.jupyter-widgets-disconnected .kgtutor-controls { display: none }
.kgtutor-live.jupyter-widgets-disconnected .kgtutor-rerun { display: block !important }
"""
# In a trusted notebook, JupyterLab puts an error where a widget of an earlier kernel was; the note
# takes its place. In any other it drops this style, and shows the widget's repr, which is the note.
STILL_STYLE = """
.jp-OutputArea-child:has(+ * .kgtutor-still):not(:has(.kgtutor-live)) { display: none }
.kgtutor-still .kgtutor-rerun { display: block !important }
"""


@dataclass(frozen=True)
class Control:
    widget: Any
    extremes: Sequence[Any]  # the values that tests draw


def slider(label: str, low: float, high: float, value: float, step: float = 1) -> Control:
    """A control for a number, which is whole if all four of these are."""
    whole = all(isinstance(number, int) for number in (low, high, value, step))
    widget = (ipywidgets.IntSlider if whole else ipywidgets.FloatSlider)(
        value, min=low, max=high, step=step, description=label, continuous_update=False, **LOOK
    )
    return Control(widget, (low, high))


def choice(label: str, options: Sequence[Any], value: Any = None) -> Control:
    """A menu of `options`, which starts at `value` or else at the first."""
    options = list(options)
    value = options[0] if value is None else value
    widget = ipywidgets.Dropdown(options=options, value=value, description=label, **LOOK)
    return Control(widget, options[:: max(1, len(options) // 6)])


def several(label: str, options: Sequence[Any], value: Sequence[Any] = ()) -> Control:
    """Pick any number, with Ctrl or Cmd held down. The value is a tuple."""
    options, rows = list(options), min(8, len(options))
    widget = ipywidgets.SelectMultiple(
        options=options, value=tuple(value), description=label, rows=rows, **LOOK
    )
    return Control(widget, [(), tuple(options[:1]), tuple(options)])


def toggle(label: str, value: bool = False) -> Control:
    """A box to tick. The value is True or False."""
    return Control(ipywidgets.Checkbox(value, description=label, indent=False), (False, True))


def text(label: str, value: str) -> Control:
    """A box to type in. The figure is drawn again on Enter."""
    return Control(
        ipywidgets.Text(value, description=label, continuous_update=False, **LOOK), ("",)
    )


def corners(controls: dict[str, Control]) -> Iterator[dict[str, Any]]:
    """Each control at each of its extremes, with the others where they start."""
    start = {name: control.widget.value for name, control in controls.items()}
    for name, control in controls.items():
        yield from (start | {name: value} for value in control.extremes if value != start[name])


class Panel(ipywidgets.VBox):
    def __repr__(self) -> str:
        return RERUN


def bundle_of(drawn: Any) -> dict[str, str]:
    """A figure, a table or a message, in the forms that a notebook saves."""
    if not isinstance(drawn, Figure):
        table = getattr(drawn, "_repr_html_", None)
        return {"text/plain": str(drawn), "text/html": table() if table else escape(str(drawn))}
    png, (width, height) = b64encode(png_of(drawn)).decode(), screen_size(drawn)
    size = f'width="{width}" height="{height}" style="max-width:100%;height:auto"'
    image = f'<img src="data:image/png;base64,{png}" alt="A figure with controls" {size}>'
    return {"text/plain": repr(drawn), "text/html": image, "image/png": png}


def explore(draw: Callable[..., Plot], **controls: Control) -> None:
    """Show `draw(**values)`, and draw it again whenever a control moves."""

    def picture(values: dict[str, Any]) -> Plot | str:
        try:
            return draw(**values)
        except KgtutorError as error:  # say, a misspelt name in a text box
            return str(error)

    def current() -> dict[str, Any]:
        return {name: control.widget.value for name, control in controls.items()}

    def redraw(change: Any) -> None:
        live.value = bundle_of(picture(current()))["text/html"]

    # An error in a callback reaches neither the reader nor nbval, so tests draw the range here.
    if os.environ.get("KGTUTOR_STRICT") == "widgets":
        for values in corners(controls):
            if isinstance(drawn := picture(values), Plot):
                drawn.draw_without_rendering()

    first = draw(**current())
    if not notebook_shell():  # then nobody can move a control
        display(first)
        return
    still, widgets = bundle_of(first), [control.widget for control in controls.values()]
    live = ipywidgets.HTML(still["text/html"])
    for widget in widgets:
        widget.observe(redraw, names="value")
    row = ipywidgets.Box(widgets, layout={"flex_flow": "row wrap", "grid_gap": "0 1.5em"})
    copy = f"still-{live.model_id}"
    note = ipywidgets.HTML(f"<style>{LIVE_STYLE}.{copy} {{ display: none }}</style>{NOTE}")
    display(Panel([note, row.add_class("kgtutor-controls"), live]).add_class("kgtutor-live"))

    content = f"<style>{STILL_STYLE}</style>{NOTE}{still['text/html']}"
    still["text/html"] = f'<div class="kgtutor-still {copy}">{content}</div>'
    sizes = {"image/png": {"width": screen_size(first)[0]}} if "image/png" in still else {}
    display(still, raw=True, metadata=sizes)
