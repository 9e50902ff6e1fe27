"""Keeping freed memory for the next step.

Linux's allocator hands each large tensor back to the system, and the next step pays a fault for
every page of it. That is a quarter of a step's time, and more on a large graph.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4  # glibc's names for `mallopt`'s settings
KEEPING = {TRIM_THRESHOLD: 2**31 - 1, MMAP_MAX: 0}
USUAL = {TRIM_THRESHOLD: 64 << 20, MMAP_THRESHOLD: 32 << 20, MMAP_MAX: 65536}  # once warmed up
GLIBC: Any = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@contextmanager
def keeping_memory() -> Iterator[None]:
    for setting in KEEPING.items() if GLIBC else ():
        GLIBC.mallopt(*setting)
    try:
        yield
    finally:
        for setting in USUAL.items() if GLIBC else ():
            GLIBC.mallopt(*setting)
