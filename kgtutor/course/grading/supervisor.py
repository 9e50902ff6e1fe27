"""Keeping a worker within its limits, and replacing it when an answer hangs or crashes it."""

import json
import math
import multiprocessing
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from kgtutor.course.grading import worker
from kgtutor.course.grading.marks import Mark
from kgtutor.errors import KgtutorError

START_METHOD = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Limits:
    seconds: float = 20  # for each exercise, by the clock
    megabytes: float = 2000  # resident, with PyTorch and any processes that the answer starts

    def __post_init__(self) -> None:
        if not (self.seconds > 0 and self.megabytes > 0):
            raise KgtutorError("The limits on time and memory must be above zero.")


class Stopped(Exception):
    """The worker must end. The arguments are a mark's status and message."""


def run_job(job: worker.Job, limits: Limits) -> dict[str, Mark]:
    marks: dict[str, Mark] = {}
    while remaining := [name for name in job.names if name not in marks]:
        with TemporaryDirectory(prefix="kgtutor-", ignore_cleanup_errors=True) as folder:
            found = list(one_process(replace(job, names=remaining), folder, limits))
        marks.update(zip(remaining, found, strict=False))
    return marks


def one_process(job: worker.Job, folder: str, limits: Limits) -> Iterator[Mark]:
    """The marks up to and including the exercise, if any, at which the process had to end."""
    context: Any = multiprocessing.get_context(START_METHOD)
    if START_METHOD == "forkserver":  # PyTorch is imported once, and each worker is a fresh fork
        context.set_forkserver_preload([worker.__name__])
    pipe, other_end = context.Pipe(duplex=False)
    process = context.Process(target=worker.work, args=(job, folder, other_end))
    process.start()
    other_end.close()
    family: set[psutil.Process] = set()

    def resident() -> float:
        with suppress(psutil.Error):
            root = psutil.Process(process.pid)
            family.update([root, *root.children(recursive=True)])
        total = 0
        for member in family:
            with suppress(psutil.Error):
                total += member.memory_info().rss
        return total / 1e6

    def receive(limits: Limits) -> dict[str, Any]:
        deadline = time.monotonic() + limits.seconds
        with suppress(EOFError, OSError, ValueError):
            while not pipe.poll(POLL_SECONDS) and process.is_alive():
                if resident() > limits.megabytes:
                    raise Stopped("out of memory", f"It used over {limits.megabytes:g} MB.")
                if time.monotonic() > deadline:
                    raise Stopped("timed out", f"It was still running after {limits.seconds:g} s.")
            if pipe.poll():
                return json.loads(pipe.recv_bytes(2**20))
        raise Stopped("crashed", "It ended the Python process.")

    try:
        try:
            receive(Limits(300, math.inf))
        except Stopped:
            advice = 'A script must call grade() under `if __name__ == "__main__":`.'
            raise KgtutorError(f"The grading process did not start. {advice}") from None
        if resident() > limits.megabytes:
            raise KgtutorError(f"PyTorch alone needs over {limits.megabytes:g} MB; allow more.")
        for _ in job.names:
            yield Mark(**receive(limits))
    except Stopped as stop:
        yield Mark(*stop.args)
    finally:
        resident()
        for member in family:
            with suppress(psutil.Error):
                member.kill()
        process.kill()
        process.join()
        pipe.close()
