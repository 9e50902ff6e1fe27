"""Refusing a model that cannot fit, before the operating system kills the process."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import psutil
import torch
from torch import nn

from kgtutor.errors import KgtutorError

# While it trains, a weight also has a gradient, optimiser state, a best copy and a checkpoint.
COPIES_IN_TRAINING = 8
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_device: ContextVar[torch.device | None] = ContextVar("device", default=None)


@contextmanager
def training_on(device: torch.device) -> Iterator[None]:
    """Tables are made in main memory, and must also fit where they will be trained."""
    token = _device.set(device)
    try:
        yield
    finally:
        _device.reset(token)


def memory_limit(device: torch.device | None = None) -> int:
    """A GPU's bytes; or else the machine's, or its container's if that has fewer (as on Binder)."""
    if device and device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else ""
    return min(psutil.virtual_memory().total, int(limit) if limit.isdigit() else 2**62)


def too_large(detail: str) -> KgtutorError:
    return KgtutorError(f"The model does not fit in memory: {detail}. Lower dim or batch_size.")


def require_memory(floats: int, what: str, device: torch.device | None = None) -> None:
    if (needed := 4 * floats) > (limit := memory_limit(device)):
        raise too_large(f"{what} needs {needed / 1e9:,.1f} GB, and there are {limit / 1e9:.1f} GB")


def new_table(*shape: int, std: float) -> nn.Parameter:
    """A trainable table of normal random numbers."""
    size = " x ".join(f"{length:,}" for length in shape)
    require_memory(COPIES_IN_TRAINING * math.prod(shape), f"training a {size} table", _device.get())
    require_memory(2 * math.prod(shape), f"saving a {size} table")
    return nn.Parameter(torch.empty(shape).normal_(std=std))
