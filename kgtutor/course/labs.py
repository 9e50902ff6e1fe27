"""Judging a lab's part: by itself, as the reader's own work, and at the end by training it."""

import inspect
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any
from unittest.mock import patch

import torch

from kgtutor.course.checker import Verdict, describe_error, functions_of, judge, run
from kgtutor.course.exercise import Exercise, Function, Goal
from kgtutor.data import load
from kgtutor.errors import KgtutorError
from kgtutor.models import Model, build
from kgtutor.paths import PACKAGE, book_folder
from kgtutor.runs import Run, train
from kgtutor.training import seeded

# The files of models/ that hold no method's equations. Training itself runs several of them.
TOOLBOX = {"graph_ops", "samplers", "paths", "interface", "settings", "memory"}
TOOLBOX |= {"presets", "defaults", "frequency"}


def assess_part(part: Exercise, answer: Function, seed: int = 0) -> Verdict:
    if part.goal:
        return judge_model(part, part.goal, answer, seed)
    verdict = judge(part, answer, seed)
    lent = {} if verdict.status == "passed" else unfinished(part, answer)
    with patch.dict(namespace_of(answer), lent):
        if lent and (verdict := judge(part, answer, seed)).status != "not attempted":
            note = f"The book's {listed(lent)} stood in for yours."
            verdict = replace(verdict, message=f"{verdict.message} {note}".strip())
        if verdict.status != "passed":
            return verdict
        case = max(part.fixed_cases(), key=lambda each: len(repr(each)))
        called = calls(
            part, lambda: run(replace(part, properties=None), answer, case), lent.values()
        )
    return borrowed(part, called) or verdict


def namespace_of(answer: Function) -> dict[str, Any]:
    return next((each.__globals__ for each in functions_of(answer)), {})


def unfinished(part: Exercise, answer: Function) -> dict[str, Function]:
    """The solutions of the earlier parts that this one builds on, where the reader's fail."""
    own = namespace_of(answer)
    return {
        each.name: each.solution
        for each in part.builds_on
        if not callable(own.get(each.name)) or judge(each, own[each.name]).status != "passed"
    }


def listed(names: Collection[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


# Whose work is it?


@cache
def is_ready_made(filename: str, *homes: str) -> bool:
    file = Path(filename).resolve()
    if file.is_relative_to(PACKAGE / "models"):
        return file.stem not in TOOLBOX
    folders = PACKAGE / "reference", book_folder("solutions"), *map(Path, homes)
    return any(file.is_relative_to(folder.resolve()) for folder in folders)


def homes_of(part: Exercise) -> list[str]:
    """The file of a private lab's solutions. A handout has none."""
    files = (each.__code__.co_filename for each in functions_of(part.solution)[:1])
    return [file for file in files if not Path(file).is_relative_to(PACKAGE)]


def codes_of(*answers: Any) -> set[CodeType]:
    return {each.__code__ for answer in answers for each in functions_of(answer)}


def stack(frame: FrameType | None) -> Iterator[CodeType]:
    while frame:
        yield frame.f_code
        frame = frame.f_back


def calls(
    part: Exercise, work: Callable[[], Any], lent: Collection[Function] = ()
) -> set[CodeType]:
    """The code that `work` runs, without the ready-made code that a stand-in does."""
    called: set[CodeType] = set()
    excused, homes, previous = codes_of(*lent), homes_of(part), sys.getprofile()

    def profile(frame: FrameType, event: str, argument: Any) -> None:
        if event == "call" and frame.f_code not in called:
            ready_made = is_ready_made(frame.f_code.co_filename, *homes)
            if not ready_made or excused.isdisjoint(stack(frame)):
                called.add(frame.f_code)

    sys.setprofile(profile)
    try:
        work()
    finally:
        sys.setprofile(previous)
    return called


def borrowed(part: Exercise, called: set[CodeType]) -> Verdict | None:
    taken = [code for code in called if is_ready_made(code.co_filename, *homes_of(part))]
    if not (names := sorted({code.co_qualname.partition(".")[0] for code in taken} - {"<module>"})):
        return None
    advice = f"It runs the ready-made {listed(names[:3])}, so it earns no mark. Write your own."
    return Verdict("borrowed", advice)


# The last part


def trained(goal: Goal, model: Any, seed: int, **changes: Any) -> Run:
    return train(model, goal.data, seed=seed, progress=False, **goal.settings | changes)


def validation_mrr(run: Run) -> float:
    return run.evaluate("valid", baseline=False).mrr


def judge_model(part: Exercise, goal: Goal, answer: Any, seed: int) -> Verdict:
    if not (inspect.isclass(answer) and issubclass(answer, Model)):
        return Verdict("failed", f"`{part.name}` must be a subclass of `kgtutor.models.Model`.")
    if not functions_of(answer):
        return Verdict("not attempted")
    try:  # one epoch of each stage shows whose code it is
        called = calls(part, lambda: trained(goal, answer, seed, max_seconds=1e-9))
        if verdict := borrowed(part, called):
            return verdict
        own = namespace_of(answer)
        if idle := [x.name for x in part.builds_on if called.isdisjoint(codes_of(own.get(x.name)))]:
            return Verdict("failed", f"Training never runs your {listed(idle)}. Build on it.")
        mrr = validation_mrr(run := trained(goal, answer, seed))
    except Exception as error:
        advice = first_mend(part, answer)
        if isinstance(error, NotImplementedError) and not error.args:
            return Verdict("failed", advice) if advice else Verdict("not attempted")
        refused = isinstance(error, KgtutorError)
        problem = f"Training was refused. {error}" if refused else describe_error(error, answer)
        return Verdict("failed", f"{problem} {advice}".strip())
    result = f"Validation MRR is {mrr:.3f}, and the bar is {goal.mrr:g}."
    if mrr >= goal.mrr:
        return Verdict("passed", result)
    typical = "; ".join(message for _, message in part.mistakes)
    advice = first_mend(part, answer) or untrained(run, answer, goal, seed)
    return Verdict("failed", f"{result} {advice or typical and f'Typical faults: {typical}.'}")


def first_mend(part: Exercise, answer: Function) -> str:
    own, failing = namespace_of(answer), unfinished(part, answer)
    names = [
        each.name
        for each in part.builds_on
        if each.name in failing
        and not (
            callable(own.get(each.name)) and assess_part(each, own[each.name]).status == "passed"
        )
    ]
    return f"This part trains your own code, so first get {listed(names)} to pass." * bool(names)


def untrained(run: Run, answer: Any, goal: Goal, seed: int) -> str:
    """Name the parameters that are still as they started."""
    with seeded(seed, run.model.device), suppress(RuntimeError):
        start = build(answer, load(goal.data), **goal.settings).state_dict()
        weights = run.model.named_parameters()
        if still := [name for name, value in weights if torch.equal(value.cpu(), start[name])]:
            cause = "Either the loss does not depend on it, or the optimiser was not given it."
            return f"Training never changed {listed(still[:3])}. {cause}"
    return ""
