"""Handing out an instructor's exercises: stubs and public cases, and nothing that answers them."""

import ast
import builtins
import inspect
import json
import textwrap
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kgtutor.course.arranging import EQUAL
from kgtutor.course.checker import functions_of, judge, named, run
from kgtutor.course.comparing import aligned, brief
from kgtutor.course.exercise import Case, Exercise, Goal, load_exercises
from kgtutor.course.labs import trained, validation_mrr
from kgtutor.errors import KgtutorError
from kgtutor.paths import write_atomically
from kgtutor.reference import dgl_missing

LOOP_SIZES = (4, 40)  # the inputs on which the checker looks for a loop
COLLECTIONS = {"tuple": tuple, "list": list, "set": set}
INSTRUCTIONS = (
    "Run the first two cells, then complete each function, keeping its name and parameters. "
    "`check` tries the public cases. Your work is graded on other cases too."
)
GRADIENTS = (
    "Grading compares gradients as well as values. Stay in PyTorch: no gradient flows back through "
    "NumPy or a list."
)
CASES_HEADING = "# @title The public cases. Run this cell; you need not read it."
FOLDED = {"jupyter": {"source_hidden": True}, "cellView": "form"}  # in JupyterLab, and on Colab


def load_checked(file: Path) -> dict[str, Exercise]:
    """An instructor's exercises, once each solution has passed its own cases."""
    if not file.is_file():
        raise KgtutorError(f"There is no exercise file {file}.")
    where = str(file)
    try:
        exercises = load_exercises(file.resolve())
        for name, exercise in exercises.items():
            where = f"In {file}, {name}"
            if not (name.isidentifier() and functions_of(exercise.solution)):
                raise TypeError("a solution must be a function made with def, or a class")
            slow = exercise.needs_dgl or exercise.goal
            verdict = None if slow else judge(exercise, exercise.solution)
            if verdict and verdict.status != "passed":
                raise ValueError(f"the solution does not pass. {verdict.message}")
    except Exception as error:
        raise KgtutorError(f"{where} does not work: {type(error).__name__}: {error}") from error
    if not exercises:
        raise KgtutorError(f"{file} has no exercise; write `name = Exercise(...)` in it.")
    return exercises


def encode(value: Any) -> Any:
    """As JSON, so that reading a handout runs no code."""
    if isinstance(value, np.ndarray | np.generic):
        return {"numpy": encode(torch.tensor(value))}
    if isinstance(value, torch.Tensor):
        dtype = str(value.dtype).removeprefix("torch.")
        return {"tensor": [dtype, value.shape, [*map(encode, value.flatten().tolist())]]}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if isinstance(value, dict):
        return {"dict": [*map(encode, value.items())]}
    for kind, collection in COLLECTIONS.items():
        if isinstance(value, collection):
            return {kind: [*map(encode, sorted(value, key=repr) if kind == "set" else value)]}
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"a {type(value).__name__} cannot be written into a notebook")


def decode(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    ((kind, content),) = data.items()
    if kind == "numpy":
        return decode(content).numpy()[()]
    if kind == "tensor":
        dtype, shape, values = content
        return torch.tensor([*map(decode, values)], dtype=getattr(torch, dtype)).reshape(shape)
    if kind == "complex":
        return complex(*content)
    return {"dict": dict, **COLLECTIONS}[kind](map(decode, content))


@dataclass(eq=False)
class PublicExercise(Exercise):
    """Its solution only looks up the expected values of its examples."""

    by_size: dict[int, Case] = field(default_factory=dict)
    num_sizes: int | None = None

    @property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.solution).parameters)

    def case_of_size(self, size: int, seed: int = 0) -> Case:
        return self.by_size[size]


def public_exercises(text: str) -> dict[str, Exercise]:
    return {each["name"]: public_exercise(**each) for each in json.loads(text)}


def public_exercise(
    name: str,
    parameters: list[str],
    cases: list[Any],
    by_size: Any,
    card: dict[str, Any],
    goal: dict[str, Any] | None = None,
) -> Exercise:
    expected = {json.dumps(case): output for case, output in cases}

    def look_up(*case: Any) -> Any:
        return decode(expected[json.dumps(encode(case))])

    signature = [inspect.Parameter(each, inspect.Parameter.POSITIONAL_ONLY) for each in parameters]
    look_up.__name__, vars(look_up)["__signature__"] = name, inspect.Signature(signature)
    return PublicExercise(
        look_up,
        explanation="An assignment comes without its solutions.",
        examples=[decode(case) for case, _ in cases],
        by_size=decode(by_size),
        goal=Goal(**goal) if goal else None,
        **card,
    )


def start_assignment(public_cases: str) -> None:
    """A handout calls this first, so that `check` knows the public cases."""
    from kgtutor.course.notebook import open_exercises

    open_exercises(public_exercises(public_cases))


def publish(exercise: Exercise) -> dict[str, Any]:
    """What students may know. A TypeError says why an exercise has no public cases."""
    keys = ("title", "kind", "core", "needs_dgl", "tolerance", "from_scratch", "num_sizes")
    public = {"name": exercise.name, "card": {key: getattr(exercise, key) for key in keys}}
    if exercise.goal:
        nothing = {"parameters": [], "cases": [], "by_size": encode({})}
        return public | nothing | {"goal": asdict(exercise.goal)}
    if exercise.kind == "predict" or not exercise.parameters:
        raise TypeError("its expected value is the answer")
    if exercise.properties:
        raise TypeError("its `properties` are code, which could give the answer away")
    if exercise.needs_dgl and dgl_missing():
        raise TypeError("it needs DGL")
    cases = list(exercise.examples) or list(exercise.cases())[:3]
    outcomes = [run(exercise, exercise.solution, case) for case in cases]
    if any(each.changed for each in outcomes):
        raise TypeError("it modifies its arguments")
    sizes = LOOP_SIZES if exercise.kind == "vectorise" else ()
    return public | {
        "parameters": exercise.parameters,
        "cases": [
            [encode(tuple(case)), encode(outcome.output)]
            for case, outcome in zip(cases, outcomes, strict=True)
        ],
        "by_size": encode({size: exercise.case_of_size(size) for size in sizes}),
    }


def stub(exercise: Exercise) -> tuple[str, list[str]]:
    """The starter, or else the solution's signature; and the imports that this needs."""
    given = inspect.unwrap(exercise.starter or exercise.solution)
    node = ast.parse(textwrap.dedent(inspect.getsource(given))).body[0]
    if not isinstance(node, ast.FunctionDef | ast.ClassDef):
        raise KgtutorError(f"The starter of {exercise.name} must be a function made with def.")
    node.name, node.decorator_list = exercise.name, []
    if not exercise.starter:
        hollow(node, exercise)
    used, functions = {x.id for x in ast.walk(node) if isinstance(x, ast.Name)}, functions_of(given)
    used -= {x for f in functions for x in (*f.__code__.co_varnames, *f.__code__.co_cellvars)}
    function, imports = functions[0], []
    if isinstance(node, ast.ClassDef) and not exercise.starter:
        imports = [
            "from kgtutor.models import Model, Scorer, Stage"
            if exercise.goal
            else "from torch import nn"
        ]
        used -= {"Model", "nn"}
    for each in ast.parse(Path(function.__code__.co_filename).read_bytes()).body:
        if isinstance(each, ast.Import | ast.ImportFrom):
            for alias in list(each.names):
                name = alias.asname or alias.name.partition(".")[0]
                if name in used and function.__globals__.get(name) is not exercise.solution:
                    each.names = [alias]
                    imports.append(ast.unparse(each))
                    used.discard(name)
    if private := sorted(used & set(function.__globals__) - set(vars(builtins))):
        problem = f"The stub of {exercise.name} uses {private[0]}, which students will not have"
        raise KgtutorError(f"{problem}; write it into the stub itself.")
    return ast.unparse(node), imports


def hollow(node: ast.FunctionDef | ast.ClassDef, exercise: Exercise) -> None:
    """Leave a function its signature, a module its two methods', and a model nothing."""
    if isinstance(node, ast.FunctionDef):
        body = "super().__init__()" if node.name == "__init__" else "raise NotImplementedError"
        node.body, node.decorator_list = ast.parse(body).body, []
        return
    node.bases = [ast.Name("Model" if exercise.goal else "nn.Module")]
    wanted = () if exercise.goal else ("__init__", "forward")
    methods = [x for x in node.body if isinstance(x, ast.FunctionDef) and x.name in wanted]
    for method in methods:
        hollow(method, exercise)
    node.body = [*methods] or [ast.Pass()]


def bar(exercise: Exercise, goal: Goal) -> str:
    """The task of a part that trains, once its solution has been seen to manage it."""
    if (mrr := validation_mrr(trained(goal, exercise.solution, seed=0))) < goal.mrr:
        raise KgtutorError(
            f"The solution of {exercise.name} reaches only {mrr:.3f}; lower its bar."
        )
    settings = "".join(f", {name}={value!r}" for name, value in goal.settings.items())
    call = f"kgtutor.train({exercise.name}, {goal.data!r}{settings})"
    needs = "".join(f" It must use your `{each.name}`." for each in exercise.builds_on)
    return f"`check` runs `{call}`. Validation MRR must reach {goal.mrr:g}.{needs}"


def example(exercise: Exercise, public: dict[str, Any]) -> str:
    if exercise.goal:
        return bar(exercise, exercise.goal)
    case, output = map(decode, public["cases"][0])
    is_module = exercise.num_sizes is not None
    values = named(exercise, case) | {"(result)": output[1] if is_module else output}
    opening = "For example" + f", with every parameter set to {EQUAL}" * is_module
    return f"{opening}:\n\n```text\n{aligned({k: brief(v) for k, v in values.items()})}\n```"


def assign(file: str | Path, out: str | Path, overwrite: bool = False) -> list[str]:
    """Write the students' notebook for a file of exercises. Returns notes for the instructor."""
    file, out = Path(file), Path(out)
    exercises = load_checked(file)
    if out.suffix != ".ipynb":
        raise KgtutorError(f"The notebook's name must end in .ipynb, and {out} does not.")
    if out.exists() and not overwrite:
        raise KgtutorError(f"{out} exists; choose another name, or add --overwrite.")
    imports, published, notes, cells = ["import torch"], [], [], []
    for number, (name, exercise) in enumerate(exercises.items(), 1):
        code, needs = stub(exercise)
        imports += needs
        task = inspect.getdoc(exercise.solution)
        if not task:
            notes.append(f"{name} has no docstring, so only its title tells students what to do.")
        text = [f"## Exercise {number}: {exercise.title}", exercise.card, task]
        text += [GRADIENTS] if exercise.gradients else []
        try:
            published.append(publish(exercise))
        except TypeError as reason:
            notes.append(f"{name} has no public cases: {reason}.")
            text.append("This exercise has no public cases.")
        else:
            text.append(example(exercise, published[-1]))
            code += f"\n\n\ncheck({name})"
            if not (exercise.random_case or exercise.goal):
                notes.append(f"Every case of {name} is public; add a random_case to grade with.")
        cells += [("markdown", "\n\n".join(filter(None, text))), ("code", code)]
    title = ast.get_docstring(ast.parse(file.read_bytes())) or file.stem
    cases = (
        f"{CASES_HEADING}\nfrom kgtutor.course.assign import start_assignment\n\n"
        f"start_assignment({json.dumps(published, separators=(',', ':'))!r})"
    )
    setup = "\n".join(["from kgtutor.course import check", *dict.fromkeys(imports)])
    opening = [("markdown", f"# {title}\n\n{INSTRUCTIONS}"), ("code", setup), ("code", cases)]
    write_atomically(out, notebook_of([*opening, *cells]))
    return notes


def notebook_of(cells: list[tuple[str, str]]) -> bytes:
    unrun: dict[str, Any] = {"execution_count": None, "outputs": []}
    notebook = {
        "cells": [
            {"cell_type": kind, "id": f"cell-{number}", "source": source}
            | {"metadata": FOLDED if source.startswith(CASES_HEADING) else {}}
            | (unrun if kind == "code" else {})
            for number, (kind, source) in enumerate(cells)
        ],
        "metadata": {
            "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"}
        },
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(notebook, indent=1).encode()
