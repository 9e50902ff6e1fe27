"""A widget for accepting and rejecting suggestions, which keeps the decisions in a CSV file.

The file is the only record. Each click reads it, changes one row and replaces it whole. So an older
copy of the widget, or an edit in a spreadsheet, is never written over with what we last saw.
"""

import csv
import re
import unicodedata
from functools import partial
from html import escape
from io import StringIO
from os import PathLike
from pathlib import Path
from typing import Any

import ipywidgets
import pandas as pd
from IPython.display import display

from kgtutor.data.graph import COLUMNS
from kgtutor.data.tables import Table
from kgtutor.errors import KgtutorError
from kgtutor.kernel import notebook_shell
from kgtutor.paths import write_atomically
from kgtutor.viz.widgets import LIVE_STYLE, NOTE, STILL_STYLE, Panel, bundle_of

PAGE = 5
STYLES = {"accept": "success", "reject": "danger", "unsure": "warning"}
NEEDED = [*COLUMNS, "decision"]
HEADER = [*NEEDED, "probability", "reason"]
# A spreadsheet would run =A1, and turn 007 into 7. An apostrophe in front stops both.
NOT_TEXT = r"['=+\-@\s\d.]"

Fact = tuple[str, ...]


def guarded(name: str) -> str:
    return f"'{name}" if re.match(NOT_TEXT, name) else name


def unguarded(cell: str) -> str:
    return tidy(re.sub(f"^'(?={NOT_TEXT})", "", cell.strip()))


def tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name).rstrip()


class Sheet:
    """The file as it is now, with any columns and separator that a spreadsheet has given it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            text = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
            text = text if text.strip() else ",".join(HEADER)
            self.separator = max(",;\t", key=text.splitlines()[0].count)
            form: Any = {"delimiter": self.separator, "skipinitialspace": True, "strict": True}
            self.titles, *rows = csv.reader(StringIO(text, newline=""), **form)
            self.header = [title.strip().lower() for title in self.titles]
        except (UnicodeDecodeError, csv.Error) as error:
            raise KgtutorError(f"{path} cannot be read. Save it as CSV UTF-8.") from error
        except OSError as error:
            raise KgtutorError(f"{path} cannot be read: {error.strerror}.") from error
        if not set(NEEDED) <= set(self.header):
            raise KgtutorError(f"{path} needs the columns {', '.join(NEEDED)} in its first row.")
        self.rows = [row + [""] * (len(self.header) - len(row)) for row in rows if any(row)]

    def fact(self, row: list[str]) -> Fact:
        return tuple(unguarded(row[self.header.index(name)]) for name in COLUMNS)

    def decided(self) -> dict[Fact, str]:
        column = self.header.index("decision")
        words = {self.fact(row): row[column].strip().lower() for row in self.rows}
        return {fact: word for fact, word in words.items() if word}

    def record(self, fact: Fact, decision: str, probability: float, reason: str) -> None:
        rows = [row for row in self.rows if self.fact(row) == fact]
        if not rows:
            cells = [*map(guarded, fact), decision, f"{probability:.3f}", guarded(reason)]
            named = dict(zip(HEADER, cells, strict=True))
            self.rows.append([named.get(name, "") for name in self.header])
        for row in rows:
            row[self.header.index("decision")] = decision
        text = StringIO()
        csv.writer(text, delimiter=self.separator).writerows([self.titles, *self.rows])
        try:
            write_atomically(self.path, text.getvalue().encode("utf-8-sig"))
        except OSError as error:
            advice = "If it is open in a spreadsheet, close it."
            raise KgtutorError(
                f"{self.path} cannot be written: {error.strerror}. {advice}"
            ) from error


def decisions(file: str | PathLike[str]) -> Table:
    """What `review` has saved: a head, relation, tail and decision for each suggestion judged."""
    decided = Sheet(Path(file).expanduser()).decided()
    return Table([(*fact, word) for fact, word in decided.items()], columns=NEEDED)


class Review:
    """A page of suggestions, each with its buttons. It opens at the first that is undecided."""

    def __init__(self, suggestions: pd.DataFrame, path: Path) -> None:
        self.suggestions, self.path = suggestions, path
        self.facts = [tuple(map(tidy, fact)) for fact in suggestions[COLUMNS].astype(str).values]
        decided = Sheet(path).decided()
        waiting = (place for place, fact in enumerate(self.facts) if fact not in decided)
        self.start = next(waiting, 0) // PAGE * PAGE

        def button(label: str) -> ipywidgets.Button:
            return ipywidgets.Button(description=label, layout={"width": "6.5em", "flex": "none"})

        self.status = ipywidgets.HTML()
        self.texts = [ipywidgets.HTML(layout={"flex": "1"}) for _ in range(PAGE)]
        self.buttons = [{word: button(word) for word in STYLES} for _ in range(PAGE)]
        self.rows = []
        for slot, (text, buttons) in enumerate(zip(self.texts, self.buttons, strict=True)):
            for word, each in buttons.items():
                each.on_click(partial(self.decide, slot, word))
            layout = {"align_items": "center", "max_width": "62em"}
            self.rows.append(ipywidgets.HBox([*buttons.values(), text], layout=layout))
        self.previous, self.next = button("previous"), button("next")
        self.previous.on_click(partial(self.turn, -PAGE))
        self.next.on_click(partial(self.turn, PAGE))
        self.refresh()

    def decide(self, slot: int, word: str, _: ipywidgets.Button) -> None:
        if (place := self.start + slot) >= len(self.facts):
            return
        row = self.suggestions.iloc[place]
        try:
            Sheet(self.path).record(self.facts[place], word, row["probability"], row["reason"])
        except KgtutorError as error:  # which a callback would otherwise keep to itself
            return self.warn(f"Not saved. {error}")
        self.refresh()

    def turn(self, step: int, _: ipywidgets.Button) -> None:
        if 0 <= self.start + step < len(self.facts):
            self.start += step
        self.refresh()

    def warn(self, message: str) -> None:
        self.status.value = f'<b role="alert">{escape(message)}</b>'

    def refresh(self) -> None:
        try:
            decided = Sheet(self.path).decided()
        except KgtutorError as error:
            decided = {}
            self.warn(str(error))
        else:
            done = sum(fact in decided for fact in self.facts)
            self.status.value = escape(f"{done} of {len(self.facts)} decided, in {self.path}")
        for slot, place in enumerate(range(self.start, self.start + PAGE)):
            self.rows[slot].layout.display = None if place < len(self.facts) else "none"
            if place >= len(self.facts):
                continue
            fact, row = self.facts[place], self.suggestions.iloc[place]
            self.texts[slot].value = (
                '<div class="tex2jax_ignore mathjax_ignore" style="line-height:1.4;margin:.3em">'
                f"{place + 1}. <b>({escape(', '.join(fact))})</b> {row['probability']:.2f}<br>"
                f"<small>{escape(row['reason'])}</small></div>"
            )
            for word, button in self.buttons[slot].items():
                chosen = decided.get(fact) == word
                button.button_style, button.icon = (STYLES[word], "check") if chosen else ("", "")
        self.previous.disabled = self.start == 0
        self.next.disabled = self.start + PAGE >= len(self.facts)


def review(suggestions: pd.DataFrame, file: str | PathLike[str]) -> None:
    """Show what `run.suggest` gave, with buttons. Each click is saved in `file` at once.

    Decisions that the file already holds are shown, and kept even if no longer suggested.
    """
    if suggestions.empty:
        return print("There are no suggestions to review.")
    page = Review(suggestions, Path(file).expanduser())
    first = Table(suggestions.iloc[page.start : page.start + PAGE]).round(2)
    if not notebook_shell():  # then nobody can click
        return display(first)
    turning = ipywidgets.HBox([page.previous, page.next, page.status])
    controls = ipywidgets.VBox([*page.rows, turning]).add_class("kgtutor-controls")
    copy, still = f"still-{controls.model_id}", bundle_of(first)
    note = ipywidgets.HTML(f"<style>{LIVE_STYLE}.{copy} {{ display: none }}</style>{NOTE}")
    display(Panel([note, controls]).add_class("kgtutor-live"))
    content = f"<style>{STILL_STYLE}</style>{NOTE}{still['text/html']}"
    display(still | {"text/html": f'<div class="kgtutor-still {copy}">{content}</div>'}, raw=True)
