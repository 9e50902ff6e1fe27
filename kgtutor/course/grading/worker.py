"""The process that runs one student's code, and reports a mark at a time."""

import json
import os
import random
import re
import sys
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from multiprocessing import parent_process
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
import torch

import kgtutor.runs
from kgtutor.course.checker import judge
from kgtutor.course.exercise import Exercise
from kgtutor.course.grading.borrowing import is_borrowed, ready_made_calls, watching
from kgtutor.course.grading.marks import Mark
from kgtutor.course.grading.scheme import Checks
from kgtutor.course.grading.slicing import needed_by
from kgtutor.course.grading.statements import Program, Statement, read_program

LONGEST_TEXT = 2000
WRITEFILE = re.compile(r"\s*%%writefile +(\w+\.py) *\n")
# These only display things, and importing them would load the figures.
SILENCED = {"check", "claim", "hint", "progress", "show_source", "solution", "start_chapter"}


@dataclass(frozen=True)
class Job:
    cells: list[str]
    modules: dict[str, bytes]
    checks: Checks
    names: list[str]
    seed: int


class Silent:
    """Stands in for the notebook's display functions and magics."""

    def __call__(self, *arguments: Any, **options: Any) -> "Silent":
        return self

    def __getattr__(self, name: str) -> "Silent":
        if name.startswith("_"):
            raise AttributeError(name)
        return self


def work(job: Job, folder: str, pipe: Connection) -> None:
    watchdog = threading.Thread(target=end_with_parent, daemon=True)
    watchdog.start()
    exercises = job.checks.load()
    settle_in(job, folder)
    pipe.send_bytes(b"{}")  # ready: from here on, whatever goes wrong is the submission's doing
    program = read_program(job.cells)
    for name in job.names:
        try:
            result = mark(exercises[name], program, job.seed)
        except BaseException as error:  # such as exit()
            result = Mark("failed", f"Your code stopped with {type(error).__name__}: {error}")
        details = {key: value[:LONGEST_TEXT] for key, value in result.details.items()}
        result = Mark(result.status, result.message[:LONGEST_TEXT], details)
        pipe.send_bytes(json.dumps(asdict(result)).encode())
    watchdog.join()  # stay, so that the supervisor can find any process that the answers started


def end_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)


def settle_in(job: Job, folder: str) -> None:
    """A scratch folder with the student's own modules; no terminal, windows or training."""
    os.chdir(folder)
    sys.path.append(folder)
    matches = filter(None, map(WRITEFILE.match, job.cells))
    written = {each[1]: each.string[each.end() :].encode(errors="replace") for each in matches}
    for name, content in (job.modules | written).items():
        with suppress(OSError, UnicodeError):  # a name that this system does not allow
            Path(name).write_bytes(content)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)
    sys.stdout = sys.stderr = os.fdopen(nowhere, "w", encoding="utf-8", errors="replace")
    os.environ.update(MPLBACKEND="agg", DGLBACKEND="pytorch", PYTHONBREAKPOINT="0")
    torch.set_num_threads(1)
    vars(kgtutor.runs).update(train=no_training, compare=no_training)


def no_training(*arguments: Any, **settings: Any) -> NoReturn:
    raise RuntimeError("the grader trains no models, so an answer cannot depend on one")


def mark(exercise: Exercise, program: Program, seed: int) -> Mark:
    name = exercise.name
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    torch.set_default_dtype(torch.float32)  # whatever the previous answer did
    statements = [each for each in program.statements if not is_silenced(each)]
    needed = needed_by(name, statements)
    with watching(exercise) as called:
        namespace, errors = execute(needed)
    used = {name}.union(*(each.uses | each.uses_later for each in needed))
    broken = [program.broken[each] for each in sorted(used - set(namespace) & set(program.broken))]

    if callable(answer := namespace.get(name)):
        if is_borrowed(exercise, called | ready_made_calls(exercise, answer, seed), seed):
            return Mark("borrowed", f"This calls the ready-made `{name}`. Write your own.")
        verdict = judge(exercise, answer, seed)
        if verdict.status == "not attempted":  # the attempt may be in a copy of the stub's cell
            versions = [each for each in statements if getattr(each.node, "name", "") == name]
            if len(versions) > 1:
                statements.remove(versions[-1])
                return mark(exercise, replace(program, statements=statements), seed)
            if name in program.broken:
                return Mark("syntax error", program.broken[name])
        causes = [*broken, *errors] if verdict.status == "failed" else []
        return Mark(verdict.status, " ".join([verdict.message, *causes]), verdict.details)
    if name in program.broken:
        return Mark("syntax error", program.broken[name])
    return Mark("missing", " ".join([f"The notebook defines no function `{name}`.", *errors]))


def is_silenced(statement: Statement) -> bool:
    module = getattr(statement.node, "module", None) or ""
    return module.startswith("kgtutor.course") and statement.sets <= SILENCED


def execute(statements: list[Statement]) -> tuple[dict[str, Any], list[str]]:
    """Run them in a fresh namespace. As in a notebook, an error does not stop the rest."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    namespace = vars(module)
    namespace.update(dict.fromkeys([*SILENCED, "display", "get_ipython"], Silent()))
    errors: dict[Statement, BaseException] = {}
    while statements:
        for each in statements:
            errors.pop(each, None)
            try:
                exec(each.code, namespace)
            except BaseException as error:
                errors[each] = error
        # A moved cell may have come before what it needs.
        early = [each for each in statements if isinstance(errors.get(each), NameError)]
        statements = early if len(early) < len(statements) else []
    return namespace, [
        f"Before that, `{each.line}` raised {type(error).__name__}: {error}."
        for each, error in errors.items()
    ]
