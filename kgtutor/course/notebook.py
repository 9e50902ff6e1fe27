"""What a reader calls in a chapter: check, hint, solution, progress, claim and show_source."""

import inspect
import json
import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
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

from kgtutor.course.answers import cells_behind, digest
from kgtutor.course.assign import PublicExercise, encode
from kgtutor.course.borrowing import assess
from kgtutor.course.comparing import failing_input, prose
from kgtutor.course.exercise import Exercise, Function, load_exercises, solution_files
from kgtutor.course.scorebook import Check, Scorebook, contents
from kgtutor.errors import KgtutorError, shorten_traceback, unknown
from kgtutor.kernel import notebook_shell
from kgtutor.reference import dgl_missing
from kgtutor.viz import use_style

# Translucent backgrounds and inherited text read well in light and dark themes alike.
MARKS = {
    "passed": ("✓", "0,158,115"),
    "failed": ("✗", "213,94,0"),
    "not attempted": ("○", "128,128,128"),
    "changed": ("↻", "230,159,0"),
    "borrowed": ("!", "230,159,0"),
}
NO_CHAPTER = "No chapter is open: run the notebook's first code cell."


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
    name: str = ""
    exercises: dict[str, Exercise] = field(default_factory=dict)
    hints_given: Counter[str] = field(default_factory=Counter)
    scorebook: Scorebook = field(default_factory=Scorebook)

    @property
    def statuses(self) -> dict[str, str]:
        """Of the exercises that this process has checked."""
        checks = self.scorebook.latest.values()
        return {each.exercise: each.status for each in checks if each.chapter == self.name}

    def find(self, which: str | Function) -> Exercise:
        if not self.exercises:
            raise KgtutorError(NO_CHAPTER)
        if not isinstance(which, str) and not callable(which):
            raise KgtutorError("Pass the function itself, without calling it: check(my_function).")
        name = which if isinstance(which, str) else getattr(which, "__name__", "")
        if name not in self.exercises:
            raise unknown("exercise", name, self.exercises)
        return self.exercises[name]


_open = Chapter()


def start_chapter(source: str | Path) -> None:
    """Load a chapter's exercises, or an instructor's file of them, and set the figures' style."""
    name = str(source) if str(source) in solution_files() else digest(Path(source).as_posix())
    open_exercises(load_exercises(source), name)


def open_exercises(exercises: dict[str, Exercise], name: str = "") -> None:
    """A handout has no name: it is known by its exercises and their public cases."""
    name = name or digest(json.dumps([public_face(each) for each in exercises.values()]))
    if name != _open.name:
        _open.hints_given.clear()
    _open.name, _open.exercises = name, exercises
    use_style()
    if shell := notebook_shell():
        shell.set_custom_exc((KeyboardInterrupt,), show_interrupt)
        if not os.environ.get("KGTUTOR_STRICT"):  # tests and the web book have no reader
            _open.scorebook.folder = Path(shell.starting_dir)


def public_face(exercise: Exercise) -> Any:
    cases = [(case, exercise.solution(*case)) for case in exercise.examples]
    return encode((exercise.name, exercise.title, cases))


def show_interrupt(shell: Any, kind: Any, interrupt: Any, trace: Any, **options: Any) -> None:
    shorten_traceback(interrupt)
    shell.showtraceback((kind, interrupt, trace))


def show(text: str, kind: str, rich: str, **metadata: Any) -> None:
    display({"text/plain": text, f"text/{kind}": rich}, raw=True, metadata=metadata)


def show_markdown(text: str) -> None:
    show(text, "markdown", text)


def show_box(
    status: str, title: str, message: str = "", details: str = "", **metadata: Any
) -> None:
    mark, colour = MARKS[status]
    listing = details and f'<pre style="margin:.5em 0 0;background:none">{escape(details)}</pre>'
    style = f"border-left:4px solid rgb({colour});background:rgba({colour},.12);padding:.4em .8em"
    content = f"<b>{mark} {escape(title)}</b> {prose(message)}{listing}"
    html = f'<div class="mathjax_ignore" style="{style}">{content}</div>'
    show(f"{mark} {title} {message}\n{details}".strip(), "html", html, **metadata)


def check(answer: Function) -> None:
    """Test your answer on edge cases and random ones. Never raises for a wrong answer."""
    exercise = _open.find(answer)
    if isinstance(answer, str):
        raise KgtutorError(f"Pass the function, without quotes: check({answer}).")
    if exercise.needs_dgl and dgl_missing():
        return show_box("not attempted", f"{exercise.name}: skipped.", dgl_missing())
    verdict = assess(exercise, answer)
    cells = [] if verdict.status == "not attempted" else sorted(cells_behind(answer))
    checked = Check(_open.name, exercise.name, verdict.status, time.time(), cells)
    _open.scorebook.add(checked)
    message, details = verdict.message, failing_input(verdict.details)
    if verdict.status == "not attempted" and exercise.hints:
        message = f'Stuck? Try `hint("{exercise.name}")`.'
    kept = {"kgtutor": asdict(checked)} if _open.scorebook.folder else {}
    show_box(verdict.status, f"{exercise.name}: {verdict.status}.", message, details, **kept)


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
    show_markdown(worked_solution(exercise))


def worked_solution(exercise: Exercise) -> str:
    code = "\n\n\n".join(map(source_of, [exercise.solution, *exercise.shows]))
    return f"```python\n{code}\n```\n\n{exercise.explanation}"


def current_statuses() -> defaultdict[tuple[str, str], str]:
    """By chapter and exercise: the last verdict, or "changed" if it was on another answer."""
    statuses: defaultdict[tuple[str, str], str] = defaultdict(lambda: "not attempted")
    for key, (last, changed) in _open.scorebook.standings().items():
        if last.chapter == _open.name and last.cells:
            answer = getattr(sys.modules["__main__"], last.exercise, None)
            changed |= not cells_behind(answer) <= set(last.cells)
        statuses[key] = "changed" if changed else last.status
    return statuses


def tally(statuses: Iterable[str]) -> str:
    counts = Counter(statuses)
    changed = f", {counts['changed']} changed since checking" * (counts["changed"] > 0)
    return f"{counts['passed']} of {counts.total()} passed{changed}"


def overall(statuses: Iterable[str]) -> str:
    return "passed" if set(statuses) == {"passed"} else "not attempted"


def progress() -> None:
    """Show which exercises have passed, in this chapter and in the whole book."""
    if not _open.exercises:
        raise KgtutorError(NO_CHAPTER)
    statuses = current_statuses()
    own = {each: statuses[_open.name, each.name] for each in _open.exercises.values()}
    core = [status for each, status in own.items() if each.core]
    message = f"Core route: {core.count('passed')} of {len(core)}." if core else ""
    if _open.scorebook.unsaved:
        message += " This folder cannot be written to, so save a copy of the notebook elsewhere."
    rows = [
        f"{MARKS[status][0]} {each.title} ({each.name}){' · core' * each.core}"
        + " · changed: check it again" * (status == "changed")
        for each, status in own.items()
    ]
    show_box(overall(own.values()), f"{tally(own.values())}.", message, "\n".join(rows))

    if _open.name in solution_files():
        book = {title: [statuses[name, each] for each in its] for name, title, its in contents()}
        rows = [f"{MARKS[overall(row)][0]} {title}: {tally(row)}" for title, row in book.items()]
        every = [status for row in book.values() for status in row]
        show_box(overall(every), f"The whole book: {tally(every)}.", details="\n".join(rows))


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
