"""Judging one answer to one exercise."""

import ast
import gc
import inspect
import math
import sys
import textwrap
import traceback
import warnings
from collections.abc import Sized
from copy import deepcopy
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from kgtutor.course.arranging import EQUAL, behaviour
from kgtutor.course.comparing import brief, difference, in_form_of
from kgtutor.course.exercise import Case, Exercise, Function
from kgtutor.models import Model
from kgtutor.training import seeded

NEEDS_GRADIENT = (
    "Training needs a gradient from this function, and none can flow back through NumPy arrays, "
    "lists, plain numbers or tensors cut off from the graph: they do not record where their values "
    "came from. Keep an unbroken chain of PyTorch operations from the arguments to the result."
)


@dataclass(frozen=True)
class Verdict:
    status: Literal["passed", "failed", "not attempted", "borrowed"]
    message: str = ""
    details: dict[str, str] = field(default_factory=dict)  # the failing input, expected, actual


@dataclass(frozen=True)
class Outcome:
    """What a function did with one case."""

    output: Any  # what is compared: the result, or its properties
    gradients: dict[str, Tensor]  # empty if none flows back from the result
    changed: str | None  # an argument that it modified
    result: Any


def judge(exercise: Exercise, answer: Function, seed: int = 0) -> Verdict:
    if exercise.starter and same_code(answer, exercise.starter):
        return Verdict("not attempted")
    is_module = inspect.isclass(answer) and issubclass(answer, nn.Module)
    if exercise.num_sizes is not None and not is_module:
        return Verdict("failed", f"`{exercise.name}` must be a subclass of `nn.Module`.")
    if is_module and not functions_of(answer):
        return Verdict("not attempted")
    cases = sorted(exercise.cases(seed), key=size_of)
    trials = [(case, run(exercise, exercise.solution, case)) for case in cases]
    for case, expected in trials:
        try:
            actual = run(exercise, answer, case, expected)
        except NotImplementedError as error:
            if not error.args:
                return Verdict("not attempted")
            return Verdict("failed", describe_error(error, answer), inputs(exercise, case))
        except Exception as error:
            if exercise.gradients and "Can't call numpy() on Tensor that requires" in str(error):
                return Verdict("failed", NEEDS_GRADIENT)  # PyTorch's own advice would fail next
            message = named_mistake(exercise, answer, trials) or describe_error(error, answer)
            return Verdict("failed", message, inputs(exercise, case))
        if problem := compare(exercise, actual, expected):
            message = named_mistake(exercise, answer, trials) or f"Not yet: {problem}"
            message += "" if message.endswith((".", "?")) else "."
            cut = expected.gradients and not actual.gradients and actual.result is not None
            if cut and NEEDS_GRADIENT not in message:  # mending the values alone would not do
                message += f" {NEEDS_GRADIENT}"
            if exercise.kind == "predict":  # showing the expected value would answer it
                return Verdict("failed", message)
            details = inputs(exercise, case) | evidence(exercise, actual, expected)
            return Verdict("failed", message, details)
    if exercise.kind == "vectorise" and (problem := loop_in(exercise, answer)):
        return Verdict("failed", problem)
    return Verdict("passed", f"All {len(cases)} cases pass." if len(cases) > 1 else "")


def size_of(case: Case) -> int:
    def size(value: Any) -> int:
        if hasattr(value, "shape"):
            return math.prod(value.shape)
        return len(value) if isinstance(value, Sized) else 1

    return sum(map(size, case))


def named(exercise: Exercise, case: Case) -> dict[str, Any]:
    return dict(zip(exercise.parameters, case, strict=False))


def inputs(exercise: Exercise, case: Case) -> dict[str, str]:
    return {name: brief(value) for name, value in named(exercise, case).items()}


def run(
    exercise: Exercise, function: Function, case: Case, expected: Outcome | None = None
) -> Outcome:
    """Given `expected`, a result in lists or arrays reaches `properties` as tensors."""
    originals, arguments = named(exercise, case), named(exercise, deepcopy(case))
    tensors = [name for name, value in arguments.items() if isinstance(value, Tensor)]
    wanted = tensors if exercise.gradients is True else exercise.gradients or ()
    leaves = {name: arguments[name] for name in wanted if arguments[name].is_floating_point()}
    with seeded(0, torch.device("cpu")), torch.enable_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*detach")  # advice that would cut the gradient
        # Clones, since writing to a leaf raises an error that is hard to read.
        arguments |= {name: leaf.requires_grad_().clone() for name, leaf in leaves.items()}
        values, sizes = tuple(arguments.values()), exercise.num_sizes
        if inspect.isclass(function) and sizes is not None:
            output = result = behaviour(function, values[:sizes], values[sizes:])
        else:
            output = result = function(*values)
        gradients = gradients_of(result, leaves) if leaves else {}
    changed = (name for name in tensors if difference(arguments[name], originals[name], 0))
    if exercise.properties and result is not None:
        output = in_form_of(expected.result, result) if expected else result
        output = exercise.properties(output, *deepcopy(case))
    return Outcome(output, gradients, next(changed, None), result)


def gradients_of(result: Any, leaves: dict[str, Tensor]) -> dict[str, Tensor]:
    def entries(value: Any) -> list[Tensor]:
        if isinstance(value, tuple | list):
            return [entry for each in value for entry in entries(each)]
        return [value.flatten() if isinstance(value, Tensor) else torch.zeros(np.size(value))]

    flat = torch.cat([torch.zeros(0), *entries(result)])
    if not flat.requires_grad:
        return {}
    # Unequal weights, since the plain sum of a softmax, say, has no gradient. The first is 1,
    # so that for a loss the reader sees the same numbers as from `backward`.
    (flat * torch.arange(len(flat)).cos()).sum().real.backward()
    return {name: torch.zeros_like(x) if x.grad is None else x.grad for name, x in leaves.items()}


def compare(exercise: Exercise, actual: Outcome, expected: Outcome) -> str | None:
    loose = exercise.kind == "predict"
    if exercise.num_sizes is not None and (found := module_difference(exercise, actual, expected)):
        return found[0]
    if problem := difference(actual.output, expected.output, exercise.tolerance, loose):
        return problem
    if actual.changed and not expected.changed:
        return f"the result is right, but the caller's `{actual.changed}` was modified; clone it"
    if name := wrong_gradient(exercise, actual, expected):
        if name in actual.gradients and actual.gradients[name].any():
            fault = "holds NaN" if actual.gradients[name].isnan().any() else "differs"
            return f"the values are right, but the gradient by `{name}` {fault}"
        return f"the values are right, but the gradient by `{name}` is lost. {NEEDS_GRADIENT}"
    return None


def module_difference(
    exercise: Exercise, actual: Outcome, expected: Outcome
) -> tuple[str, dict[str, str]] | None:
    """The first thing in a `Behaviour` that is wrong, and the evidence."""
    count, equal, arranged, drops = zip(actual.output, expected.output, strict=True)
    problem = difference(*equal, exercise.tolerance)
    if count[0] != count[1] and (not problem or problem.endswith("the values differ")):
        cause = (
            "Is a layer or a bias one too many? `nn.Linear` adds one unless you say `bias=False`"
            if count[0] > count[1]
            else "A weight counts only if it is an `nn.Parameter` or part of a layer, and a "
            "gradient reaches it. A plain list hides its layers, and `.data` cuts the gradient"
        )
        return f"{count[0]} learned numbers affect your result, and {count[1]} should. {cause}", {}
    if problem:
        evidence = {"expected": brief(equal[1]), "yours": brief(equal[0])}
        return f"with every parameter set to {EQUAL}, " * (count[1] > 0) + problem, evidence
    if difference(*arranged, exercise.tolerance):
        advice = "Look for a wrong index, a wrong axis, or a `detach` that cuts a gradient"
        return (
            f"it is right while all parameters are equal, and wrong once they differ. {advice}",
            {},
        )
    if drops[0][0] != drops[1][0]:
        return f"{drops[0][0]} numbers pass through `nn.Dropout`, and {drops[1][0]} should", {}
    if drops[0][1] != drops[1][1]:
        return "dropout must stop in evaluation mode, as `nn.Dropout` does by itself", {}
    return None


def wrong_gradient(exercise: Exercise, actual: Outcome, expected: Outcome) -> str | None:
    """The first argument by which the two gradients differ."""
    for name, gradient in expected.gradients.items():
        if difference(actual.gradients.get(name), gradient, 10 * exercise.tolerance, loose=True):
            return name
    return None


def evidence(exercise: Exercise, actual: Outcome, expected: Outcome) -> dict[str, str]:
    if exercise.num_sizes is not None and (found := module_difference(exercise, actual, expected)):
        return found[1]
    name = wrong_gradient(exercise, actual, expected)
    if name and not difference(actual.output, expected.output, exercise.tolerance):
        right, yours = expected.gradients[name], actual.gradients.get(name)
        return {f"expected gradient by {name}": brief(right), "your gradient": brief(yours)}
    return {"expected": brief(expected.output), "yours": brief(actual.output)}


def named_mistake(
    exercise: Exercise, answer: Function, trials: list[tuple[Case, Outcome]]
) -> str | None:
    """The message of the typical mistake that behaves like `answer` on every case."""

    def attempt(function: Function, trial: tuple[Case, Outcome]) -> Outcome | None:
        try:
            return run(exercise, function, *trial)
        except Exception:
            return None

    def alike(yours: Outcome | None, theirs: Outcome | None) -> bool:
        if yours is None or theirs is None:
            return yours is theirs
        return yours.changed == theirs.changed and not compare(exercise, yours, theirs)

    outcomes = [attempt(answer, trial) for trial in trials]
    for wrong, message in exercise.mistakes if any(outcomes) else []:
        pairs = zip(outcomes, trials, strict=True)
        if all(alike(yours, attempt(wrong, trial)) for yours, trial in pairs):
            return message
    return None


def functions_of(answer: Any) -> list[Any]:
    """A function itself; or a class's methods, without those that every module or model has."""
    members = [answer]
    if inspect.isclass(answer):
        own = [each for each in answer.__mro__ if each not in Model.__mro__]
        members = [getattr(x, "__func__", x) for each in own for x in vars(each).values()]
    return [inspect.unwrap(each) for each in members if inspect.isfunction(each)]


def describe_error(error: Exception, answer: Function) -> str:
    files = {each.__code__.co_filename for each in functions_of(answer)}
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename in files]
    problem = f"{type(error).__name__}: {error}"
    if own:
        noun = "class" if inspect.isclass(answer) else "function"
        where = f" at `{own[-1].line}`" if own[-1].line else ""
        return f"Your {noun} raised an error{where}. {problem}"
    if isinstance(error, TypeError) and "argument" in str(error):
        if inspect.isclass(answer) and issubclass(answer, Model):
            return f"A model takes (graph, settings), a loss a batch, and a scorer facts. {problem}"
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


def loop_in(exercise: Exercise, answer: Function) -> str | None:
    """A complaint, if `answer` runs many more lines of Python on a large input than a small one."""

    def lines_run(size: int) -> int:
        count = 0

        def trace(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal count
            count += 1
            library = frame.f_globals.get("__name__", "").partition(".")[0]
            return None if library in ("torch", "numpy", "pandas", "dgl") else trace

        case, previous = deepcopy(exercise.case_of_size(size)), sys.gettrace()
        collecting = gc.isenabled()
        gc.disable()  # a collection runs other people's Python, which would be counted
        sys.settrace(trace)
        try:
            answer(*case)
        finally:
            sys.settrace(previous)
            if collecting:
                gc.enable()
        return count

    try:
        loops = lines_run(40) > lines_run(4) + 20
    except Exception as error:
        return f"It fails on a larger input. {describe_error(error, answer)}"
    return "The values are right, but a Python loop still runs over the input." if loops else None
