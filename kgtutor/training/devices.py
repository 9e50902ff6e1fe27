"""Choosing a device, and seeding it without disturbing the caller's random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from kgtutor.errors import KgtutorError


def choose_device(name: str | torch.device | None) -> torch.device:
    """CUDA if there is one, unless `name` says otherwise."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name in (None, "auto"):
        name = "cuda" if gpus else "cpu"
    available = ["cpu", *(["cuda", *gpus] if gpus else [])]
    if str(name).lower() not in available:
        raise KgtutorError(f"The device '{name}' is not available; use {' or '.join(available)}.")
    return torch.device(str(name).lower())


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """On a CPU, add up the gradient of `table[ids]` in the same order in every run."""
    switch = device.type == "cpu" and not torch.are_deterministic_algorithms_enabled()
    options: Any = torch.utils.deterministic
    fills = options.fill_uninitialized_memory
    try:
        if switch:
            options.fill_uninitialized_memory = False
            torch.use_deterministic_algorithms(True, warn_only=True)
        yield
    finally:
        if switch:
            options.fill_uninitialized_memory = fills
            torch.use_deterministic_algorithms(False)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Within this block PyTorch draws from `seed`; afterwards its state is as it was."""
    gpus = range(torch.cuda.device_count()) if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed_all(seed)
        yield
