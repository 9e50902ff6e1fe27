"""Refusing a model that cannot fit, before the operating system kills the process."""

from pathlib import Path

import psutil
import torch
from torch import nn

from kgtutor.errors import KgtutorError

# While it trains, a weight also has a gradient, optimiser state, a best copy and a checkpoint.
COPIES_IN_TRAINING = 8
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def memory_limit() -> int:
    """Bytes of main memory: the machine's, or the container's if it has fewer (as on Binder)."""
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else ""
    return min(psutil.virtual_memory().total, int(limit) if limit.isdigit() else 2**62)


def too_large(detail: str) -> KgtutorError:
    return KgtutorError(f"The model does not fit in memory: {detail}. Lower dim or batch_size.")


def require_memory(floats: int, what: str) -> None:
    if (needed := 4 * floats) > (limit := memory_limit()):
        raise too_large(f"{what} needs {needed / 1e9:,.1f} GB, and there are {limit / 1e9:.1f} GB")


def new_table(*shape: int, std: float) -> nn.Parameter:
    """A trainable table of normal random numbers."""
    size = " x ".join(f"{length:,}" for length in shape)
    require_memory(COPIES_IN_TRAINING * torch.Size(shape).numel(), f"training a {size} table")
    return nn.Parameter(torch.empty(shape).normal_(std=std))
