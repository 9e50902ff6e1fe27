"""Keeping a worker within its limits, and starting again without any step that breaks them."""

import json
import multiprocessing
import sys
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from kgtutor.course.grading import worker
from kgtutor.course.grading.marks import Mark
from kgtutor.course.grading.worker import Job, Step
from kgtutor.errors import KgtutorError

# A fork imports nothing again. On macOS it can crash in the system's own libraries.
START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"
PRELOADED = [worker.__name__, "kgtutor.recipes", "kgtutor.viz"]
POLL_SECONDS = 0.05
PATIENT_SECONDS = 600  # for starting up, and for a statement of the book's own


@dataclass(frozen=True)
class Limits:
    seconds: float = 20  # for each check and each of the student's statements, by the clock
    megabytes: float = 2000  # resident, with PyTorch and any processes that the notebook starts

    def __post_init__(self) -> None:
        if not (self.seconds > 0 and self.megabytes > 0):
            raise KgtutorError("The limits on time and memory must be above zero.")


def run_job(
    job: Job, files: Mapping[str, bytes], limits: Limits
) -> tuple[dict[str, Mark], list[str]]:
    """The marks, and a sentence on each cell that did not run to its end."""
    while True:
        with TemporaryDirectory(prefix="kgtutor-", ignore_cleanup_errors=True) as scratch:
            report = one_process(job, lay_out(files, Path(scratch, "work")), limits)
        if "marks" in report:
            break
        if "whole" in report:
            job = replace(job, whole=True)
        elif report["step"] in job.stopped:  # leaving it out did not help
            return dict.fromkeys(job.names, report["mark"]), []
        else:
            job = replace(job, stopped=job.stopped | {report["step"]: report["mark"]})
    stops = [
        f"Code cell {cell + 1}: {mark.status}."
        for (cell, _, name), mark in job.stopped.items()
        if not name
    ]
    return {name: Mark(**x) for name, x in report["marks"].items()}, [*stops, *report["errors"]]


def lay_out(files: Mapping[str, bytes], folder: Path) -> Path:
    folder.mkdir()
    for name, content in files.items():
        with suppress(OSError, ValueError):  # a name that this system does not allow
            if (folder / name).resolve().is_relative_to(folder.resolve()):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
    return folder


class Family(set[psutil.Process]):
    """A process, and all that it has been seen to start."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.grow()

    def grow(self) -> None:
        with suppress(psutil.Error):
            root = psutil.Process(self.pid)
            self.update([root, *root.children(recursive=True)])

    def megabytes(self) -> float:
        total = 0
        for member in self:
            with suppress(psutil.Error):
                total += member.memory_info().rss
        return total / 1e6

    def end(self) -> None:
        self.grow()
        for member in self:
            with suppress(psutil.Error):
                member.kill()


def one_process(job: Job, folder: Path, limits: Limits) -> dict[str, Any]:
    """The worker's last message, or else the step at which it had to be ended."""
    context: Any = multiprocessing.get_context(START_METHOD)
    if START_METHOD == "forkserver":
        context.set_forkserver_preload(PRELOADED)
    pipe, other_end = context.Pipe()
    process = context.Process(target=worker.work, args=(job, folder, other_end))
    process.start()
    other_end.close()
    family, step, stop = Family(process.pid), None, Mark("crashed", "It ended the Python process.")
    spent: dict[Step | None, float] = defaultdict(float)
    try:
        with suppress(EOFError, OSError, ValueError):
            while process.is_alive():
                started = time.monotonic()
                if not (waiting := pipe.poll(POLL_SECONDS)):
                    family.grow()
                spent[step] += time.monotonic() - started
                patient = not step or (step[0] in job.book and not step[2])
                if family.megabytes() > limits.megabytes:
                    stop = Mark("out of memory", f"It used over {limits.megabytes:g} MB.")
                    break
                allowed = max(limits.seconds, job.seconds.get(step[2], 0) if step else 0)
                if spent[step] > max(allowed, PATIENT_SECONDS * patient):
                    stop = Mark("timed out", f"It was still running after {allowed:g} s.")
                    break
                if waiting:
                    message = json.loads(pipe.recv_bytes())
                    if "step" not in message:
                        return message
                    step = tuple(message["step"])
                    pipe.send_bytes(b"go")
    finally:
        family.end()
        process.kill()
        process.join()
        pipe.close()
    if step:
        return {"step": step, "mark": stop}
    if stop.status == "out of memory":
        raise KgtutorError(f"PyTorch alone needs over {limits.megabytes:g} MB; allow more.")
    advice = 'A script must call grade() under `if __name__ == "__main__":`.'
    raise KgtutorError(f"The grading process did not start. {advice}")
