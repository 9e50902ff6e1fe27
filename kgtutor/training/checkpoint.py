"""Everything needed to go on from the end of an epoch as if nothing had happened."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Position:
    stage: int = 0
    epoch: int = 0  # epochs done in this stage
    best_epoch: int | None = None
    best_score: float | None = None
    stale: int = 0  # validations since the best


@dataclass(frozen=True)
class Checkpoint:
    """Training's state after an epoch. Hand it back to `fit` to go on from there."""

    position: Position = Position()
    history: tuple[dict[str, Any], ...] = ()
    weights: Tensors = field(default_factory=dict)
    best_weights: Tensors = field(default_factory=dict)
    optimizer: Tensors = field(default_factory=dict)
    random: Tensors = field(default_factory=dict)


def copy_of(tensors: Tensors) -> Tensors:
    return {name: tensor.detach().clone() for name, tensor in tensors.items()}


def optimizer_state(optimizer: torch.optim.Optimizer) -> Tensors:
    states = optimizer.state_dict()["state"].items()
    flat = {f"{index}.{name}": value for index, state in states for name, value in state.items()}
    return copy_of({name: torch.as_tensor(v) for name, v in flat.items() if v is not None})


def restore_optimizer(optimizer: torch.optim.Optimizer, tensors: Tensors) -> None:
    states: dict[int, Tensors] = {}
    for key, value in copy_of(tensors).items():
        index, _, name = key.partition(".")
        states.setdefault(int(index), {})[name] = value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": states})


def random_state(device: torch.device) -> Tensors:
    on_gpu = {"cuda": torch.cuda.get_rng_state(device)} if device.type == "cuda" else {}
    return {"cpu": torch.get_rng_state(), **on_gpu}


def restore_random_state(tensors: Tensors, device: torch.device) -> None:
    torch.set_rng_state(tensors["cpu"])
    if device.type == "cuda" and "cuda" in tensors:
        torch.cuda.set_rng_state(tensors["cuda"], device)
