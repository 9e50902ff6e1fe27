"""Judging one answer to one exercise."""

import ast
import inspect
import sys
import textwrap
import traceback
from copy import deepcopy
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Literal

import torch
from torch import Tensor

from kgtutor.course.comparing import brief, difference
from kgtutor.course.exercise import Case, Exercise, Function
from kgtutor.training import seeded


@dataclass(frozen=True)
class Verdict:
    status: Literal["passed", "failed", "not attempted"]
    message: str = ""
    details: dict[str, str] = field(default_factory=dict)  # the failing input, expected, actual


@dataclass(frozen=True)
class Outcome:
    """What a function did with one case."""

    output: Any
    gradients: dict[str, Tensor]
    changed: str | None  # an argument that it modified


def judge(exercise: Exercise, answer: Function, seed: int = 0) -> Verdict:
    if exercise.starter and same_code(answer, exercise.starter):
        return Verdict("not attempted")
    cases = list(exercise.cases(seed))
    for case in sorted(cases, key=size_of):
        expected = run(exercise, exercise.solution, case)
        shown = {name: brief(value) for name, value in named(exercise, case).items()}
        try:
            actual = run(exercise, answer, case)
        except NotImplementedError as error:
            if not error.args:
                return Verdict("not attempted")
            return Verdict("failed", describe_error(error, answer), shown)
        except Exception as error:
            message = named_mistake(exercise, answer, cases) or describe_error(error, answer)
            return Verdict("failed", message, shown)
        if problem := compare(exercise, actual, expected):
            message = named_mistake(exercise, answer, cases) or f"Not yet: {problem}"
            message += "" if message.endswith((".", "?")) else "."
            if exercise.kind == "predict":  # showing the expected value would answer it
                return Verdict("failed", message)
            return Verdict("failed", message, shown | evidence(exercise, actual, expected))
    if exercise.kind == "vectorise" and loops(exercise, answer):
        return Verdict(
            "failed", "The values are right, but a Python loop still runs over the input."
        )
    return Verdict("passed", f"All {len(cases)} cases pass." if len(cases) > 1 else "")


def size_of(case: Case) -> int:
    return sum(value.numel() if isinstance(value, Tensor) else 1 for value in case)


def named(exercise: Exercise, case: Case) -> dict[str, Any]:
    return dict(zip(inspect.signature(exercise.solution).parameters, case, strict=False))


def run(exercise: Exercise, function: Function, case: Case) -> Outcome:
    originals, arguments = named(exercise, case), named(exercise, deepcopy(case))
    tensors = {name: value for name, value in arguments.items() if isinstance(value, Tensor)}
    leaves = {name: each for name, each in tensors.items() if each.is_floating_point()}
    for leaf in leaves.values():
        leaf.requires_grad_(exercise.gradients)
    with seeded(0, torch.device("cpu")), torch.enable_grad():
        output = function(*arguments.values())
        changed = (name for name, each in tensors.items() if difference(each, originals[name], 0))
        gradients = gradients_of(output, leaves) if exercise.gradients else {}
    if exercise.properties and output is not None:
        output = exercise.properties(output, *deepcopy(case))
    return Outcome(output, gradients, next(changed, None))


def gradients_of(output: Any, leaves: dict[str, Tensor]) -> dict[str, Tensor]:
    outputs = output if isinstance(output, tuple | list) else [output]
    # Unequal weights, since the plain sum of a softmax, say, has no gradient.
    terms = [
        (each.flatten() * torch.arange(1, each.numel() + 1).cos()).sum().real
        for each in outputs
        if isinstance(each, Tensor) and each.requires_grad
    ]
    if terms:
        torch.stack(terms).sum().backward()
    return {name: torch.zeros_like(x) if x.grad is None else x.grad for name, x in leaves.items()}


def compare(exercise: Exercise, actual: Outcome, expected: Outcome) -> str | None:
    if problem := difference(actual.output, expected.output, exercise.tolerance):
        return problem
    if actual.changed and not expected.changed:
        return f"the result is right, but the caller's `{actual.changed}` was modified; clone it"
    for name, gradient in expected.gradients.items():
        if problem := difference(actual.gradients[name], gradient, 10 * exercise.tolerance):
            advice = " (`.item()`, `.detach()` and `torch.tensor(...)` cut it)"
            cut = not actual.gradients[name].any()
            return f"the values are right, but in the gradient by `{name}` {problem}{advice * cut}"
    return None


def evidence(exercise: Exercise, actual: Outcome, expected: Outcome) -> dict[str, str]:
    shown = {"expected": brief(expected.output), "yours": brief(actual.output)}
    if not difference(actual.output, expected.output, exercise.tolerance):
        for name, gradient in expected.gradients.items():
            if difference(actual.gradients[name], gradient, 10 * exercise.tolerance):
                yours = brief(actual.gradients[name])
                return {f"expected gradient by {name}": brief(gradient), "your gradient": yours}
    return shown


def named_mistake(exercise: Exercise, answer: Function, cases: list[Case]) -> str | None:
    """The message of the typical mistake that behaves like `answer` on every case."""

    def attempt(function: Function, case: Case) -> Outcome | None:
        try:
            return run(exercise, function, case)
        except Exception:
            return None

    def alike(yours: Outcome | None, theirs: Outcome | None) -> bool:
        if yours is None or theirs is None:
            return yours is theirs
        return yours.changed == theirs.changed and not compare(exercise, yours, theirs)

    outcomes = [attempt(answer, case) for case in cases]
    for wrong, message in exercise.mistakes if any(outcomes) else []:
        pairs = zip(outcomes, cases, strict=True)
        if all(alike(yours, attempt(wrong, case)) for yours, case in pairs):
            return message
    return None


def describe_error(error: Exception, answer: Function) -> str:
    file = getattr(getattr(answer, "__code__", None), "co_filename", None)
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename == file]
    problem = f"{type(error).__name__}: {error}"
    if own:
        where = f" at `{own[-1].line}`" if own[-1].line else ""
        return f"Your function raised an error{where}. {problem}"
    if isinstance(error, TypeError) and "argument" in str(error):
        return f"Keep the parameters that the stub has. {problem}"
    return f"Your result does not have the form asked for. {problem}"


def same_code(first: Function, second: Function) -> bool:
    """Are the two bodies the same, apart from docstrings, comments and layout?"""

    def body(function: Function) -> list[str]:
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        if not isinstance(definition, ast.FunctionDef):
            return []
        return [ast.dump(each) for each in definition.body[bool(ast.get_docstring(definition)) :]]

    try:
        return body(first) == body(second)
    except (OSError, TypeError, SyntaxError):  # no source to read
        return False


def loops(exercise: Exercise, answer: Function) -> bool:
    """Does `answer` execute many more lines of Python on a large input than on a small one?"""

    def lines_run(size: int) -> int:
        count = 0

        def trace(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal count
            count += 1
            library = frame.f_globals.get("__name__", "").partition(".")[0]
            return None if library in ("torch", "numpy", "pandas", "dgl") else trace

        case, previous = exercise.case_of_size(size), sys.gettrace()
        sys.settrace(trace)
        try:
            answer(*case)
        finally:
            sys.settrace(previous)
        return count

    return lines_run(40) > lines_run(4) + 20
