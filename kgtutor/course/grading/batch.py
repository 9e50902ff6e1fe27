"""Grading a batch of submissions."""

import re
import secrets
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from tqdm import tqdm

from kgtutor.course.editions import is_the_books
from kgtutor.course.grading.gradescope import the_notebook
from kgtutor.course.grading.marks import Result
from kgtutor.course.grading.scheme import Checks, Scheme, make_scheme, recognise
from kgtutor.course.grading.submissions import Submission, collect
from kgtutor.course.grading.supervisor import Limits, run_job
from kgtutor.course.grading.worker import Job
from kgtutor.errors import KgtutorError

REDEFINES_CHECK = re.compile(r"^(def +check *\(|check *=[^=])", re.MULTILINE)
LACKING = re.compile(r"\b(Name|Import|ModuleNotFound|FileNotFound)Error: .*")
MOST_CAUSES = 5


def grade(
    paths: str | Path | Iterable[str | Path],
    exercises: str | Path | None = None,
    *,
    points: Mapping[str, float] | None = None,
    core: bool = False,
    seed: int | None = None,
    limits: Limits | None = None,
    pass_mark: float | str = 0,
    one_student: bool = False,
) -> list[Result]:
    """Grade notebooks, folders and zips against a chapter's exercises or a file of your own.

    Without `exercises`, each notebook is graded against its own chapter. `points` picks the
    exercises too. The seed is new unless you give one, and is the same for the whole batch.
    A result is `too_low` under `pass_mark`, which is in points or like "80%". With `one_student`
    there is exactly one result, whatever was handed in.
    """
    if not exercises and (one_student or pass_mark != 0):
        reason = "or the notebook would choose its own, and could bring its own cases"
        raise KgtutorError(f"Name a chapter or a file with --exercises, {reason}.")
    seed = 1 + secrets.randbelow(999_999) if seed is None else seed
    if not 0 <= seed < 2**32:
        raise KgtutorError(f"The seed must be between 0 and {2**32 - 1}.")
    chosen = Checks.named(exercises) if exercises else None
    sources = [*map(Path, [paths] if isinstance(paths, str | Path) else paths)]
    if chosen and one_student:
        scheme = make_scheme(chosen, points, core, pass_mark)
        return [grade_one(the_notebook(sources, scheme), scheme, seed, limits or Limits())]
    submissions = collect(sources)
    wanted = [chosen] * len(submissions) if chosen else guess_checks(submissions, bool(points))
    schemes = {each: make_scheme(each, points, core, pass_mark) for each in dict.fromkeys(wanted)}
    bar = tqdm(submissions, "Grading", unit="notebook", leave=False, disable=None)
    return [
        grade_one(submission, schemes[checks], seed, limits or Limits())
        for submission, checks in zip(bar, wanted, strict=True)
    ]


def guess_checks(submissions: list[Submission], all_alike: bool) -> list[Checks]:
    """Each notebook's own checks, or else those that most of the batch has."""
    own = [recognise(each.cells) for each in submissions]
    counts = Counter(filter(None, own))
    if not counts:
        notes = "".join(f"{x.path}: {x.notes[0]} " for x in submissions[:1] if x.status != "graded")
        raise KgtutorError(f"{notes}No chapter is recognised; name one or a file with --exercises.")
    usual = counts.most_common(1)[0][0]
    # In a batch for a chapter, nobody gets to bring cases of their own.
    return [
        checks if checks and not all_alike and (checks.file or usual.public) else usual
        for checks in own
    ]


def grade_one(submission: Submission, scheme: Scheme, seed: int, limits: Limits) -> Result:
    if submission.status != "graded":
        return Result(submission, scheme, seed, {})
    if any(map(REDEFINES_CHECK.search, submission.cells)):
        submission.notes.append("The notebook redefines `check`, which earns nothing.")
    if scheme.checks.public:
        submission.status = "public cases only"
    # The instructor's file may lie in the same folder as the notebooks.
    secret = scheme.checks.file.read_bytes() if scheme.checks.file else None
    files, left_out = submission.read_files()
    files = {name: content for name, content in files.items() if content != secret}
    book = {index for index, cell in enumerate(submission.cells) if is_the_books(cell)}
    job = Job(submission.cells, book, scheme.checks, list(scheme.points), seed, scheme.seconds)
    marks, errors = run_job(job, files, limits)
    if lost := {name: mark for name, mark in marks.items() if mark.status != "passed"}:
        lacks = [
            f"{name}: {x[0]}" for name, mark in lost.items() if (x := LACKING.search(mark.message))
        ]
        first = sorted(errors, key=lambda error: not LACKING.search(error))[:MOST_CAUSES]
        submission.notes += [*lacks, *first, *left_out]
    return Result(submission, scheme, seed, marks)
