"""The process that runs one notebook, and tells its supervisor each step before taking it."""

import json
import os
import random
import re
import sys
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from multiprocessing import parent_process
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch

from kgtutor.course import notebook
from kgtutor.course.borrowing import assess
from kgtutor.course.checker import Verdict
from kgtutor.course.exercise import Exercise, Function
from kgtutor.course.grading.marks import Mark
from kgtutor.course.grading.scheme import Checks
from kgtutor.course.grading.shell import start_shell
from kgtutor.course.grading.skipping import Namespace, to_skip

LONGEST_TEXT = 2000
ENVIRONMENT = {
    "MPLBACKEND": "agg",
    "DGLBACKEND": "pytorch",
    "PYTHONBREAKPOINT": "0",
    "PIP_DRY_RUN": "1",  # however pip is reached
    "KGTUTOR_STRICT": "",
}

Step = tuple[int, int, str]  # a cell's index, a statement's number, and any exercise being judged


@dataclass(frozen=True)
class Job:
    cells: list[str]
    book: set[int]  # the cells that are the book's own, unchanged
    checks: Checks
    names: list[str]
    seed: int
    seconds: dict[str, float] = field(default_factory=dict)  # for the checks that train
    whole: bool = False  # run even the experiments that nothing seems to need
    stopped: dict[Step, Mark] = field(default_factory=dict)  # these ended an earlier process


class Sitting:
    """One pass through a notebook, in which `check` has the instructor's cases and seed."""

    def __init__(self, job: Job, pipe: Connection) -> None:
        self.job, self.pipe = job, pipe
        self.exercises = job.checks.load()
        self.namespace = Namespace(self.start_again)
        self.cell = self.statement = 0
        self.checked: dict[str, tuple[Function, Mark]] = {}  # each exercise's last check
        self.errors: dict[int, BaseException] = {}

    def send(self, **message: Any) -> None:
        self.pipe.send_bytes(json.dumps(message).encode())
        self.pipe.recv_bytes()  # never run ahead, or the wrong step would be blamed

    def start_again(self) -> NoReturn:
        self.send(whole=True)
        wait_for_the_end()

    def begin(self, name: str = "") -> Mark | None:
        """Announce a step. Returns what became of it, if it must not be taken again."""
        self.send(step=(step := (self.cell, self.statement, name)))
        return self.job.stopped.get(step)

    def may_run(self) -> bool:
        self.statement += 1
        return not self.begin()

    def run(self, home: str) -> None:
        job, shell = self.job, start_shell(self.namespace, self.may_run, home)
        vars(notebook).update(assess=self.check)
        self.begin()
        skipped = {} if job.whole else to_skip(job.cells, job.book, job.names)
        for self.cell, source in enumerate(job.cells):
            self.statement = 0
            if self.cell in skipped:
                self.namespace.hide(skipped[self.cell])
            elif not self.begin():
                result = shell.run_cell(source, store_history=True)
                if error := result.error_before_exec or result.error_in_exec:
                    self.errors[self.cell] = error
        self.cell = len(job.cells)
        marks = {name: self.final_mark(name) for name in job.names}
        errors = [f"Code cell {index + 1} raised {told(x)}." for index, x in self.errors.items()]
        reports = " ".join([*errors, *(mark.message for mark in marks.values())])
        lacked = {*re.findall(r"NameError: name '(\w+)'", reports)} & self.namespace.hidden
        if skipped and (lacked or "FileNotFoundError" in reports):  # an experiment may write it
            self.start_again()
        self.send(marks={name: asdict(x) for name, x in marks.items()}, errors=errors)

    def check(self, exercise: Exercise, answer: Function) -> Verdict:
        if exercise.name in self.job.names:
            self.checked[exercise.name] = answer, self.mark(exercise.name, answer)
            self.begin()
        return Verdict("not attempted")  # nobody reads the notebook's own output

    def mark(self, name: str, answer: Function) -> Mark:
        if stopped := self.begin(name):
            return stopped
        try:
            verdict = assess(self.exercises[name], answer, self.job.seed)
        except BaseException as error:  # such as sys.exit()
            return Mark("failed", f"Your code stopped with {told(error)}.")
        details = {key: value[:LONGEST_TEXT] for key, value in verdict.details.items()}
        return Mark(verdict.status, verdict.message[:LONGEST_TEXT], details)

    def final_mark(self, name: str) -> Mark:
        """The last check's, unless an answer that was never checked does better."""
        missing = Mark("missing", f"The notebook does not define `{name}`.")
        checked, mark = self.checked.get(name, (None, missing))
        with suppress(KeyError):
            if mark.status != "passed" and (answer := self.namespace[name]) is not checked:
                later = self.mark(name, answer) if callable(answer) else mark
                mark = later if mark is missing or later.status != "not attempted" else mark
        if mark.status in ("missing", "not attempted"):
            for index, error in self.errors.items():
                if re.search(rf"\b(def|class) +{name}\b", self.job.cells[index]):
                    status = "syntax error" if isinstance(error, SyntaxError) else mark.status
                    mark = replace(mark, status=status, message=f"Its cell raised {told(error)}.")
        return mark


def told(error: BaseException) -> str:
    line = (getattr(error, "text", None) or "").strip()
    problem = f"{error.msg} at `{line}`" if isinstance(error, SyntaxError) else str(error)
    return f"{type(error).__name__}: {problem[:300].rstrip('.')}"


def work(job: Job, folder: Path, pipe: Connection) -> None:
    """`folder` holds the student's files. Its parent is scratch space too."""
    threading.Thread(target=wait_for_the_end, daemon=True).start()
    sitting = Sitting(job, pipe)
    os.chdir(folder)
    sys.path.append("")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)
    sys.stdout = sys.stderr = os.fdopen(nowhere, "w", encoding="utf-8", errors="replace")
    os.environ.update(ENVIRONMENT)
    torch.set_num_threads(1)
    for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
        seed(job.seed)
    sitting.run(home=str(folder.parent))


def wait_for_the_end() -> NoReturn:
    """The supervisor ends this process, which must not outlive it."""
    if parent := parent_process():
        parent.join()
    os._exit(1)
