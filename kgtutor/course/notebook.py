"""What a reader calls in a chapter: check, hint, solution, progress, claim and show_source."""

import inspect
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import display
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer
from pygments.style import Style
from pygments.token import Comment, Keyword, Name, Number, String

from kgtutor.course.assign import PublicExercise
from kgtutor.course.checker import judge
from kgtutor.course.comparing import failing_input, prose
from kgtutor.course.exercise import Exercise, Function, load_exercises
from kgtutor.errors import KgtutorError, unknown
from kgtutor.reference import dgl_missing
from kgtutor.viz import use_style

# Translucent backgrounds and inherited text read well in light and dark themes alike.
MARKS = {
    "passed": ("✓", "0,158,115"),
    "failed": ("✗", "213,94,0"),
    "not attempted": ("○", "128,128,128"),
}


class MidTones(Style):
    """Colours for source code that can be read on white and on black."""

    styles = {
        Keyword: "bold #2A7FC9",
        Name.Function: "bold",
        Name.Class: "bold",
        String: "#C75B22",
        Number: "#12906B",
        Comment: "italic #7C7C7C",
    }


@dataclass
class Chapter:
    exercises: dict[str, Exercise] = field(default_factory=dict)
    statuses: dict[str, str] = field(default_factory=dict)
    hints_given: Counter[str] = field(default_factory=Counter)

    def find(self, which: str | Function) -> Exercise:
        if not self.exercises:
            raise KgtutorError("No chapter is open: run the notebook's first code cell.")
        if not isinstance(which, str) and not callable(which):
            raise KgtutorError("Pass the function itself, without calling it: check(my_function).")
        name = which if isinstance(which, str) else getattr(which, "__name__", "")
        if name not in self.exercises:
            raise unknown("exercise", name, self.exercises)
        return self.exercises[name]


_open = Chapter()


def start_chapter(source: str | Path) -> None:
    """Load a chapter's exercises, or an instructor's file of them, and set the figures' style."""
    open_exercises(load_exercises(source))


def open_exercises(exercises: dict[str, Exercise]) -> None:
    if list(exercises) != list(_open.exercises):  # rerunning the first cell keeps the score
        _open.statuses.clear()
        _open.hints_given.clear()
    _open.exercises = exercises
    use_style()


def show(text: str, kind: str, rich: str) -> None:
    display({"text/plain": text, f"text/{kind}": rich}, raw=True)


def show_markdown(text: str) -> None:
    show(text, "markdown", text)


def show_box(status: str, title: str, message: str = "", details: str = "") -> None:
    mark, colour = MARKS[status]
    listing = details and f'<pre style="margin:.5em 0 0;background:none">{escape(details)}</pre>'
    style = f"border-left:4px solid rgb({colour});background:rgba({colour},.12);padding:.4em .8em"
    content = f"<b>{mark} {escape(title)}</b> {prose(message)}{listing}"
    html = f'<div class="mathjax_ignore" style="{style}">{content}</div>'
    show(f"{mark} {title} {message}\n{details}".strip(), "html", html)


def check(answer: Function) -> None:
    """Test your function on edge cases and random ones. Never raises for a wrong answer."""
    exercise = _open.find(answer)
    if isinstance(answer, str):
        raise KgtutorError(f"Pass the function, without quotes: check({answer}).")
    if exercise.needs_dgl and dgl_missing():
        return show_box("not attempted", f"{exercise.name}: skipped.", dgl_missing())
    verdict = judge(exercise, answer)
    _open.statuses[exercise.name] = verdict.status
    message, details = verdict.message, failing_input(verdict.details)
    if verdict.status == "not attempted" and exercise.hints:
        message = f'Stuck? Try `hint("{exercise.name}")`.'
    show_box(verdict.status, f"{exercise.name}: {verdict.status}.", message, details)


def hint(which: str | Function) -> None:
    """Show one more hint than last time."""
    exercise = _open.find(which)
    if not exercise.hints:
        return show_markdown(f"`{exercise.name}` has no hints.")
    _open.hints_given[exercise.name] += 1
    given, total = exercise.hints[: _open.hints_given[exercise.name]], len(exercise.hints)
    paragraphs = [f"**Hint {number} of {total}.** {text}" for number, text in enumerate(given, 1)]
    more = (
        "Run it again for another."
        if len(given) < total
        else f'`solution("{exercise.name}")` explains it all.'
    )
    show_markdown("\n\n".join([*paragraphs, more]))


def solution(which: str | Function) -> None:
    """Show the answer, and why it is the answer."""
    exercise = _open.find(which)
    if isinstance(exercise, PublicExercise):
        return show_markdown(exercise.explanation)
    show_markdown(f"```python\n{source_of(exercise.solution)}\n```\n\n{exercise.explanation}")


def progress() -> None:
    """Show which of this chapter's exercises passed when they were last checked."""
    exercises = _open.exercises.values()
    statuses = {each: _open.statuses.get(each.name, "not attempted") for each in exercises}
    passed = [each for each in exercises if statuses[each] == "passed"]
    core = f"{sum(each.core for each in passed)} of {sum(each.core for each in exercises)}"
    rows = [
        f"{MARKS[status][0]} {each.title} ({each.name}){' · core' * each.core}"
        for each, status in statuses.items()
    ]
    status = "passed" if len(passed) == len(exercises) else "not attempted"
    show_box(
        status,
        f"{len(passed)} of {len(exercises)} passed.",
        f"Core route: {core}.",
        "\n".join(rows),
    )


def conditions_in(holds: Any) -> Iterator[Any]:
    """Every value in a table, tensor or collection. An empty one counts as a missing value."""
    if isinstance(holds, pd.DataFrame):
        holds = holds.to_numpy()
    elif isinstance(holds, Mapping):
        holds = holds.values()
    if hasattr(holds, "tolist"):
        holds = holds.tolist()
    if isinstance(holds, str) or not isinstance(holds, Iterable):
        yield holds
    else:
        for part in list(holds) or [None]:
            yield from conditions_in(part)


def claim(holds: Any, statement: str) -> None:
    """Check a sentence of the book against the results just computed.

    `holds` is a condition, or a table, tensor or list of them, which must all be true. Leave out
    `.all()`: it is true of an empty table, which would hide that nothing was compared.
    """
    conditions = list(conditions_in(holds))
    if any(map(pd.isna, conditions)):
        raise KgtutorError(f"This claim has no data, or a missing value, to check: {statement}")
    if not all(isinstance(each, int) for each in conditions):
        raise KgtutorError(f"This claim needs conditions that are true or false: {statement}")
    if all(conditions):
        return show_box("passed", "Checked:", statement)
    if os.environ.get("KGTUTOR_STRICT"):
        raise AssertionError(f"The claim does not hold: {statement}")
    show_box("failed", "This does not hold with your settings:", statement)


def source_of(code: Any) -> str:
    lines = inspect.getsource(code).rstrip().splitlines()
    indent = len(lines[0]) - len(lines[0].lstrip())
    return "\n".join(line[indent:] for line in lines)


def show_source(*code: Any, folded: bool = False) -> None:
    """Show the library's own, live source. Fold it where it would give an exercise away."""
    text = "\n\n\n".join(map(source_of, code))
    formatter = HtmlFormatter(noclasses=True, style=MidTones, nowrap=True)
    style = "background:#80808014;padding:.7em;overflow-x:auto;white-space:pre;font-size:.9em"
    listing = f'<pre style="{style}">{highlight(text, PythonLexer(), formatter)}</pre>'
    names = ", ".join(f"<code>{each.__module__}.{each.__qualname__}</code>" for each in code)
    summary = f'<summary style="cursor:pointer">Source of {names}</summary>'
    show(text, "html", f"<details{' open' * (not folded)}>{summary}{listing}</details>")
