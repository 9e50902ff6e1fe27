"""Timing two ways of doing one job, side by side.

Each side runs in a process of its own, so that its memory growth is its own too.
"""

import multiprocessing
import os
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from unittest.mock import patch

import psutil

from kgtutor.training.allocator import keeping_memory


@dataclass(frozen=True)
class Measurement:
    seconds: float  # the median
    megabytes: float  # peak resident memory above what was held before the first call
    peak_megabytes: float

    def __str__(self):
        memory = f"+{self.megabytes:,.0f} MB (peak {self.peak_megabytes:,.0f})"
        return f"{1000 * self.seconds:9,.0f} ms, {memory}"


class PeakMemory(threading.Thread):
    """Samples the resident memory of a process until the `with` block ends."""

    def __init__(self, read: Callable[[], int] | None = None, interval: float = 0.002):
        super().__init__(daemon=True)
        process = psutil.Process()
        self.read = read or (lambda: process.memory_info().rss)
        self.interval, self.done = interval, threading.Event()
        self.before = self.peak = self.read()

    def run(self):
        while not self.done.wait(self.interval):
            self.peak = max(self.peak, self.read())

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.done.set()
        self.join()


def _keeping(*arguments):
    with keeping_memory():  # as our training loop does
        return _measure(*arguments)


def _measure(setup, arguments, seconds):
    work = setup(*arguments)
    with PeakMemory() as memory:  # the warm-up; the sampling thread would disturb the timing
        started = time.perf_counter()
        work()
        first = time.perf_counter() - started
        for _ in range(2 * (first < seconds)):
            work()
    times = [first] if first > 2 * seconds else []  # too long to need a warm-up, or a repeat
    while sum(times) < seconds:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return Measurement(
        statistics.median(times), (memory.peak - memory.before) / 1e6, memory.peak / 1e6
    )


def measure(
    setup: Callable, *arguments, seconds: float = 4.0, baseline: bool = False
) -> Measurement:
    """`setup(*arguments)` prepares, and returns the function to time.

    Keeping freed memory helps most baselines and slows a few, so a baseline gets the better way.
    """
    ways = (_keeping, _measure) if baseline else (_keeping,)
    found = [in_fresh_process(way, setup, arguments, seconds, baseline=baseline) for way in ways]
    return min(found, key=lambda each: each.seconds)


def in_fresh_process(function: Callable, *arguments, baseline: bool = False):
    """A baseline's threads spin, which is fastest. Ours keep kgtutor's default, and sleep."""
    policy = patch.dict(os.environ, OMP_WAIT_POLICY="ACTIVE" if baseline else "PASSIVE")
    with policy, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
