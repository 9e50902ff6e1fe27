"""Showing how training is going: a bar in a terminal, and a line of text in a notebook."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

from kgtutor.kernel import notebook_shell


class Progress:
    """In a notebook, one output that is rewritten in place. Unlike a widget, it can be saved."""

    def __init__(self, show: bool) -> None:
        self.show, self.in_notebook = show, show and notebook_shell() is not None
        self.series, self.text = _series.get(), ""
        self.output: Any = None

    def bar(self, **options: Any) -> tqdm:
        """A log file gets none."""
        if not self.in_notebook:
            return tqdm(leave=False, disable=None if self.show else True, **options)
        pace = {"mininterval": 0.25, "miniters": 1}
        return tqdm(file=self, position=0, ascii=False, leave=False, **pace, **options)

    def write(self, text: str) -> None:
        """Replace the notebook's line. The blanks with which tqdm wipes a terminal are ignored."""
        if self.in_notebook and text.strip():
            self.text = text.strip()
            if self.series:
                self.series.display(f"{self.series.text}\n{self.text}")
            else:
                self.display(self.text)

    def display(self, text: str) -> None:
        from IPython.display import display

        if self.output:
            self.output.update({"text/plain": text}, raw=True)
        else:
            self.output = display({"text/plain": text}, raw=True, display_id=True)


_series: ContextVar[Progress | None] = ContextVar("series", default=None)


@contextmanager
def series(show: bool, name: str, total: int, unit: str) -> Iterator[tqdm]:
    """A bar over many trainings. In a notebook they share its output, and leave one line."""
    progress = Progress(show)
    bar = progress.bar(desc=name, total=total, unit=unit)
    token = _series.set(progress if progress.in_notebook else None)
    try:
        yield bar
    finally:
        _series.reset(token)
        bar.close()
        ending = "finished" if bar.n == total else f"stopped after {bar.n} of"
        progress.write(f"{name}: {ending} {total} {unit}{'s' * (total != 1)}.")
