"""Noticing that an answer runs the library's or the solutions' function for its exercise."""

import inspect
import sys
from contextlib import suppress
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from kgtutor.course.checker import Verdict, judge, run
from kgtutor.course.exercise import Exercise, Function
from kgtutor.course.labs import assess_part
from kgtutor.paths import PACKAGE, book_folder


def assess(exercise: Exercise, answer: Function, seed: int = 0) -> Verdict:
    """The verdict on a reader's answer, for `check` and for the grader alike."""
    if exercise.from_scratch or exercise.num_sizes is not None:
        return assess_part(exercise, answer, seed)
    verdict = judge(exercise, answer, seed)
    if verdict.status == "passed" and is_borrowed(exercise, answer):
        advice = f"It calls the ready-made `{exercise.name}`, so it earns no mark. Write your own."
        return Verdict("borrowed", advice)
    return verdict


def ready_made_calls(exercise: Exercise, function: Function) -> set[Path]:
    """The file of each ready-made answer that `function` runs, under whatever alias.

    Code is known by its file and its own name, since each load of a file makes new code objects.
    """
    solution: CodeType = inspect.unwrap(exercise.solution).__code__
    names = {solution.co_qualname, exercise.name}
    homes = [Path(solution.co_filename), PACKAGE, book_folder("solutions")]
    called: set[Path] = set()

    def profile(frame: FrameType, event: str, argument: Any) -> None:
        if event == "call" and frame.f_code.co_qualname in names:
            file = Path(frame.f_code.co_filename).resolve()
            if any(file.is_relative_to(home.resolve()) for home in homes):
                called.add(file)

    def watched(*arguments: Any) -> Any:
        previous = sys.getprofile()
        sys.setprofile(profile)
        try:
            return function(*arguments)
        finally:
            sys.setprofile(previous)

    for case in exercise.fixed_cases():
        with suppress(Exception):  # the checker explains errors
            run(exercise, watched, case)
    return called


def is_borrowed(exercise: Exercise, answer: Function) -> bool:
    """A namesake that the solution itself builds on is fair to use."""
    if not (called := ready_made_calls(exercise, answer)):
        return False
    own = Path(inspect.unwrap(exercise.solution).__code__.co_filename).resolve()
    return own in called or not called <= ready_made_calls(exercise, exercise.solution)
