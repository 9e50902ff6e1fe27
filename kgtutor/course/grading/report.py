"""The gradebook, and a feedback page for each submission."""

import re
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

import torch

from kgtutor import __version__
from kgtutor.course.comparing import failing_input, prose
from kgtutor.course.grading.marks import Mark, Result
from kgtutor.data.tables import Table
from kgtutor.errors import KgtutorError
from kgtutor.paths import write_atomically

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Feedback for {student}</title>
<style>
:root {{ color-scheme: light dark }}
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 48em; margin: 2em auto; padding: 0 1em }}
section {{ border-left: 4px solid #d55e00; background: #8881; margin: 1em 0; padding: .1em 1em }}
.passed {{ border-color: #009e73 }} .not-attempted {{ border-color: #888 }}
h2 {{ font-size: 1.05em }} pre {{ overflow-x: auto }} footer {{ opacity: .7; font-size: .9em }}
</style>
<h1>{student}: {score} out of {max_score}</h1>
<p>{file}</p>
<p>{notes}</p>
{sections}
<footer>{record}</footer>
</html>
"""


def printable(text: str) -> str:
    """Without control characters, or the lone surrogates that undecodable file names leave."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)


def number(value: float) -> float:
    return int(value) if value == int(value) else value


def page_names(results: Sequence[Result]) -> list[str]:
    """Safe on any system, and distinct even where case is ignored."""
    names: dict[str, str] = {}
    for result in results:
        who = f"{result.submission.student} {result.submission.student_id}"
        stem = "-".join(["feedback", *re.findall(r"\w+", who)])[:50]
        name, copy = f"{stem}.html", 1
        while name.casefold() in names:
            copy += 1
            name = f"{stem}-{copy}.html"
        names[name.casefold()] = name
    return list(names.values())


def gradebook(results: Sequence[Result]) -> Table:
    """A row for each submission, and a column for each exercise."""
    exercises = dict.fromkeys(name for result in results for name in result.scheme.points)
    rows = []
    for result, page in zip(results, page_names(results), strict=True):
        submission, earned = result.submission, result.earned
        first: dict[str, Any] = {
            "student": printable(submission.student),
            "student_id": submission.student_id,
            "file": printable(str(submission.path)),
            "score": number(result.score),
            "max_score": number(result.max_score),
            "status": submission.status,
        }
        last = {
            "notes": printable(result.notes),
            "late": "late" * submission.late,
            "feedback": page,
            "checks": result.scheme.label,
            "seed": result.seed,
            "version": __version__,
            "torch_version": str(torch.__version__),
        }
        for name in exercises:
            column = f"exercise {name}" if name in first | last else name
            first[column] = number(earned[name]) if name in earned else ""
        rows.append(first | last)
    return Table(rows)


def summary(result: Result) -> str:
    """The feedback in a line an exercise, for a terminal."""
    submission = result.submission
    lines = [f"{submission.path}: {result.score:g} out of {result.max_score:g}"]
    lines += [f"  {note}" for note in submission.notes]
    for name, mark in result.marks.items():
        lines.append(f"  {name}: {mark.status}. {mark.message}".rstrip())
    return printable("\n".join(lines))


def section(result: Result, name: str, mark: Mark) -> str:
    points = f"{result.earned[name]:g} of {result.scheme.points[name]:g}"
    heading = prose(f"{result.scheme.titles[name]} (`{name}`): {mark.status}, {points}")
    listing = escape(failing_input(mark.details))
    body = f"<p>{prose(mark.message)}</p>" + f"<pre>{listing}</pre>" * bool(listing)
    kind = escape(mark.status.replace(" ", "-"))
    return f'<section class="{kind}"><h2>{heading}</h2>{body}</section>'


def feedback_page(result: Result) -> str:
    record = f"Checks {result.scheme.label}, seed {result.seed}, kgtutor {__version__}"
    page = PAGE.format(
        student=escape(result.submission.student),
        score=number(result.score),
        max_score=number(result.max_score),
        file=escape(f"{result.submission.path.name}: {result.submission.status}"),
        notes=prose(" ".join(result.submission.notes)),
        sections="\n".join(section(result, *each) for each in result.marks.items()),
        record=escape(f"{record}, PyTorch {torch.__version__}."),
    )
    return printable(page)


def require_free(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise KgtutorError(f"{folder} is a file; the feedback needs a folder.")
    if not overwrite and any(folder.glob("feedback*.html")):
        raise KgtutorError(f"{folder} holds feedback; choose another name, or add --overwrite.")


def write_feedback(results: Sequence[Result], folder: str | Path, overwrite: bool = False) -> None:
    """Write a page for each result. With `overwrite`, an earlier batch's pages are removed."""
    require_free(Path(folder), overwrite)
    for page in Path(folder).glob("feedback*.html"):
        if page.read_bytes().startswith(PAGE.partition("{student}")[0].encode()):  # and so ours
            page.unlink()
    for result, name in zip(results, page_names(results), strict=True):
        write_atomically(Path(folder, name), feedback_page(result).encode())
