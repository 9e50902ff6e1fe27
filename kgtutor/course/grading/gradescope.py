"""Gradescope's autograder is given one student's upload, and must answer whatever that holds."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import torch

from kgtutor import __version__
from kgtutor.course.comparing import failing_input
from kgtutor.course.exercise import solution_files
from kgtutor.course.grading.marks import Result
from kgtutor.course.grading.report import number, printable
from kgtutor.course.grading.scheme import Checks, Scheme, chapters_started
from kgtutor.course.grading.submissions import NOTEBOOK, Submission, listed, read_into, some
from kgtutor.errors import KgtutorError


def the_notebook(paths: Sequence[Path], scheme: Scheme) -> Submission:
    """The one notebook that is for these exercises, or else a placeholder that says why not."""
    files = list(listed(paths))
    notebooks = []
    for file in (file for file, is_work in files if is_work):
        read_into(each := Submission(file.path, file.path.stem), file)
        if each.status == "graded" and (problem := mismatch("\n".join(each.cells), scheme)):
            each.status, each.notes = "wrong notebook", [problem]
        notebooks.append(each)
    # Copies with the same code count as one.
    fitting = [*{tuple(x.cells): x for x in notebooks[::-1] if x.status == "graded"}.values()]
    if len(fitting) == 1:
        home = fitting[0].path.parent
        near = [x for x, _ in files if x.path.is_relative_to(home)]
        fitting[0].beside = {
            str(x.path.relative_to(home)): x for x in near if not NOTEBOOK.search(x.path.name)
        }
        return fitting[0]
    if fitting:
        names = some(sorted(each.path.name for each in fitting))
        status, notes = (
            "several notebooks",
            [f"Only one notebook can count, and there are {names}."],
        )
    elif notebooks:
        status, notes = notebooks[0].status, [f"{x.path.name}: {x.notes[0]}" for x in notebooks[:5]]
    else:
        others = f", only {some([x.path.name for x, _ in files])}" * bool(files)
        status, notes = "no notebook", [f"No .ipynb file was handed in{others}."]
    return Submission(PurePosixPath(paths[0].as_posix()), status=status, notes=notes)


def mismatch(code: str, scheme: Scheme) -> str:
    """Why this is not the notebook that was set. A private file may be for any chapter."""
    started = chapters_started(code)
    chapter = next((x for x in solution_files() if Checks.named(x) == scheme.checks), None)
    if chapter and started and chapter not in started:
        return f"It is the notebook for {started[0]}, and this assignment is {chapter}."
    names = "|".join(scheme.points)
    if not re.search(
        rf"(?m)\b(def +|class +|check\(\s*|import .*)\b({names})\b|^({names}) *=", code
    ):
        return f"It has none of this assignment's exercises: {some([*scheme.points])}."
    return ""


def for_gradescope(result: Result, visibility: str = "after_published") -> dict[str, Any]:
    """The content of results.json. Only the tests' output can give a case away."""
    submission, scheme = result.submission, result.scheme
    if scheme.checks.public:
        raise KgtutorError(
            "A mark from public cases only is not for the record; name the exercises."
        )
    if result.marks:
        output = f"{submission.path.name} was read and graded."
    else:  # nothing ran, so nothing is secret, and the student must hear while there is time
        output = "\n".join(["Nothing was graded.", *submission.notes, "Please submit again."])
        visibility = "visible"
    tests = [
        {
            "name": printable(f"{scheme.titles[name]} ({name})"),
            "score": number(result.earned[name]),
            "max_score": number(points),
            "status": "passed" if has_passed(result, name) else "failed",
            "output": printable(feedback(result, name) if result.marks else output),
            "output_format": "text",
            "name_format": "text",
        }
        for name, points in scheme.points.items()
    ]
    return {
        "score": number(result.score),
        "output": printable(output),
        "output_format": "text",
        "visibility": visibility,
        "stdout_visibility": "hidden",
        "tests": tests,
        "extra_data": {
            "status": submission.status,
            "checks": scheme.label,
            "seed": result.seed,
            "version": __version__,
            "torch_version": str(torch.__version__),
        },
    }


def has_passed(result: Result, name: str) -> bool:
    return name in result.marks and result.marks[name].status == "passed"


def feedback(result: Result, name: str) -> str:
    mark = result.marks[name]
    notes = "" if has_passed(result, name) else "\n".join(result.submission.notes)
    parts = (
        f"{mark.status.capitalize()}. {mark.message}".strip(),
        failing_input(mark.details),
        notes,
    )
    return "\n\n".join(filter(None, parts))
