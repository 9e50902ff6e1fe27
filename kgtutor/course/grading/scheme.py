"""Which exercises count, and for how many points."""

import ast
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path

from kgtutor.course.assign import load_checked, public_exercises
from kgtutor.course.exercise import Exercise, load_exercises, solution_files
from kgtutor.errors import KgtutorError, unknown
from kgtutor.reference import dgl_missing


@dataclass(frozen=True)
class Checks:
    """Where exercises come from: a file, or the public cases that an assignment carries."""

    file: Path | None = None
    public: str = ""

    @classmethod
    def named(cls, source: str | Path) -> "Checks":
        path = solution_files().get(str(source), Path(source))
        if not path.is_file():
            raise unknown("chapter or exercise file", str(source), solution_files())
        return cls(path.resolve())

    def load(self) -> dict[str, Exercise]:
        return load_exercises(self.file) if self.file else public_exercises(self.public)


@dataclass(frozen=True)
class Scheme:
    checks: Checks
    label: str  # the checks' name and fingerprint, for the record
    points: dict[str, float]
    titles: dict[str, str]
    seconds: dict[str, float]  # the time limits of the checks that train
    pass_mark: float = 0


def make_scheme(
    checks: Checks, points: Mapping[str, float] | None, core: bool, pass_mark: float | str = 0
) -> Scheme:
    exercises = load_checked(checks.file) if checks.file else checks.load()
    if points and core:
        raise KgtutorError("Choose the core exercises or name your own, not both.")
    usual = [name for name, x in exercises.items() if not x.needs_dgl and (x.core or not core)]
    points = dict(points or dict.fromkeys(usual, 1))
    for name, worth in points.items():
        if name not in exercises:
            raise unknown("exercise", name, exercises)
        if not 0 <= worth < math.inf:
            raise KgtutorError(f"The points for {name} must be a number, 0 or more.")
        if exercises[name].needs_dgl and dgl_missing():
            raise KgtutorError(f"{name} cannot be graded here. {dgl_missing()}")
    if not points:
        raise KgtutorError("No exercise is left to grade; name some with --points.")
    text = checks.file.read_bytes().replace(b"\r", b"") if checks.file else checks.public.encode()
    label = f"{checks.file.stem if checks.file else 'public'}@{sha256(text).hexdigest()[:8]}"
    titles = {name: exercises[name].title for name in points}
    seconds = {name: each.goal.seconds for name, each in exercises.items() if each.goal}
    needed = in_points(pass_mark, sum(points.values()))
    return Scheme(checks, label, points, titles, seconds, needed)


def in_points(pass_mark: float | str, most: float) -> float:
    """`4.5` points, or `80%` of the most."""
    if not (match := re.fullmatch(r"\s*(\d*\.?\d+)\s*(%?)\s*", str(pass_mark))):
        advice = "write points or a percentage, as in 4.5 or 80%"
        raise KgtutorError(f"The pass mark {pass_mark!r} is not understood; {advice}.")
    needed = round(float(match[1]) * (most / 100 if match[2] else 1), 6)
    if needed > round(most, 6):
        raise KgtutorError(f"Nobody can reach a pass mark of {pass_mark}: full marks are {most:g}.")
    return needed


def parse_points(text: str) -> dict[str, float]:
    """`n3=2,dura=0.5,balance`, where the last is worth 1."""
    points = {}
    for item in filter(None, map(str.strip, text.split(","))):
        match = re.fullmatch(r"([^\W\d]\w*)(?:\s*=\s*(\d*\.?\d+))?", item)
        if not match or match[1] in points:
            problem = f"{match[1]} is named twice" if match else f"{item!r} is not understood"
            raise KgtutorError(f"In the points, {problem}; write them as in n3=2,dura=0.5.")
        points[match[1]] = float(match[2] or 1)
    return points


@cache
def names_in(file: Path) -> set[str]:
    return set(load_exercises(file))


def chapters_started(code: str) -> list[str]:
    names = re.findall(r"""^start_chapter\(\s*["'](\w+)["']""", code, re.MULTILINE)
    return [name for name in names if name in solution_files()]


def recognise(cells: list[str]) -> Checks | None:
    """The checks that a notebook was written for. It cannot name a file outside the book."""
    code, chapters = "\n".join(cells), solution_files()
    if started := chapters_started(code):
        return Checks.named(started[0])
    if match := re.search(r"^start_assignment\(\s*('.*')", code, re.MULTILINE):
        with suppress(Exception):  # the student may have damaged it
            public = Checks(public=ast.literal_eval(match[1]))
            return public if public.load() else None
    defined = set(re.findall(r"^(?:def|class) +(\w+)", code, re.MULTILINE))
    overlaps = {name: len(defined & names_in(file)) for name, file in chapters.items()}
    best = max(overlaps, key=overlaps.__getitem__)
    return Checks.named(best) if overlaps[best] else None
