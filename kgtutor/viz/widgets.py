"""Widgets: controls above a figure. The figure is an ordinary output, so it outlives the kernel."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import ipywidgets
from IPython.display import display

from kgtutor.errors import KgtutorError
from kgtutor.viz.style import Plot

# Every control is one that ipywidgets 7 (on Colab) and 8 both have.
LOOK = {"style": {"description_width": "initial"}, "layout": {"width": "auto", "min_width": "19em"}}


@dataclass(frozen=True)
class Control:
    widget: Any
    extremes: Sequence[Any]  # the values that tests draw


def slider(label: str, low: float, high: float, value: float, step: float = 1) -> Control:
    whole = all(isinstance(number, int) for number in (low, high, value, step))
    widget = (ipywidgets.IntSlider if whole else ipywidgets.FloatSlider)(
        value, min=low, max=high, step=step, description=label, continuous_update=False, **LOOK
    )
    return Control(widget, (low, high))


def choice(label: str, options: Sequence[Any], value: Any = None) -> Control:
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
    return Control(ipywidgets.Checkbox(value, description=label, indent=False), (False, True))


def text(label: str, value: str) -> Control:
    return Control(
        ipywidgets.Text(value, description=label, continuous_update=False, **LOOK), ("",)
    )


def corners(controls: dict[str, Control]) -> Iterator[dict[str, Any]]:
    """Each control at each of its extremes, with the others where they start."""
    start = {name: control.widget.value for name, control in controls.items()}
    for name, control in controls.items():
        yield from (start | {name: value} for value in control.extremes if value != start[name])


def explore(draw: Callable[..., Plot], **controls: Control) -> None:
    """Show `draw(**values)`, and draw it again whenever a control moves."""

    def picture(values: dict[str, Any]) -> Any:
        try:
            return draw(**values)
        except KgtutorError as error:  # say, a misspelt name in a text box
            return _Message(str(error))

    def current() -> dict[str, Any]:
        return {name: control.widget.value for name, control in controls.items()}

    # An error in a callback reaches neither the reader nor nbval, so tests draw the range here.
    if os.environ.get("KGTUTOR_STRICT") == "widgets":
        for values in corners(controls):
            if isinstance(drawn := picture(values), Plot):
                drawn.draw_without_rendering()

    widgets = [control.widget for control in controls.values()]
    display(ipywidgets.Box(widgets, layout={"flex_flow": "row wrap", "grid_gap": "0 1.5em"}))
    shown = display(draw(**current()), display_id=True)
    for widget in widgets:
        widget.observe(lambda change: shown.update(picture(current())), names="value")


class _Message(str):
    def __repr__(self) -> str:
        return str(self)
