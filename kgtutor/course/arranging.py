"""Giving two modules the same parameters, whatever each calls them and however it lays them out.

A learned number is known by what it does. All start with one label, and so with one value. Those
whose gradients differ play different roles, and get different labels and values; that shows
further differences, and so on. Numbers that never differ are interchangeable, like the units of a
hidden layer, so any one of them can take a new label. Nothing here depends on a number's position,
so two modules that compute the same thing end with the same value in each role.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

EQUAL = 0.5
PATIENCE = 8  # draws without a split, after which the numbers of one label count as interchangeable
RESOLUTION = 1e-7  # gradients are equal if they differ by less than this share of the largest
WIDER = {torch.float32: torch.float64, torch.complex64: torch.complex128}


class Behaviour(NamedTuple):
    """What a module does with one input."""

    learned: int  # how many of its numbers affect the result
    when_equal: Any  # the result, with every parameter set to EQUAL
    when_arranged: Any  # and with a value for each role
    dropped: tuple[int, int]  # how many numbers pass through dropout, in training and in evaluation


def widened(value: Any) -> Any:
    is_narrow = isinstance(value, Tensor) and value.dtype in WIDER
    return value.to(WIDER[value.dtype]) if is_narrow else value


class Exact(TorchFunctionMode):
    """Rounding must not look like a difference, even in code that asks for float32."""

    dropped = 0  # how many numbers dropout was given; at a rate of 1, one dropout hides another

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.dropout and kwargs["training"] and kwargs["p"]:
            self.dropped += args[0].numel()
        return widened((Tensor.double if func is Tensor.float else func)(*args, **kwargs or {}))


@contextmanager
def exactly() -> Iterator[Exact]:
    usual = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with Exact() as mode, warnings.catch_warnings(action="ignore"):
            yield mode
    finally:
        torch.set_default_dtype(usual)


def flat(result: Any) -> Tensor:
    if isinstance(result, tuple | list):
        return torch.cat([torch.zeros(0), *map(flat, result)])
    if not isinstance(result, Tensor):
        return torch.zeros(0)
    parts = [result.real, result.imag] if result.is_complex() else [result]
    return torch.stack(parts, -1).flatten() * 1  # a copy, or `view_as_real` may refuse its gradient


def learned_in(module: nn.Module) -> list[Tensor]:
    return [each for each in module.parameters() if each.requires_grad]


@torch.no_grad()
def assign(parameters: list[Tensor], values: np.ndarray) -> None:
    tensors = [torch.view_as_real(x) if x.is_complex() else x for x in parameters]
    parts = torch.from_numpy(values).split([each.numel() for each in tensors]) if tensors else ()
    for tensor, part in zip(tensors, parts, strict=True):
        tensor.copy_(part.view(tensor.shape))


def gradient(result: Any, parameters: list[Tensor]) -> np.ndarray:
    """Of a sum with unequal weights, by every learned number."""
    entries = flat(result)
    if not entries.requires_grad:
        return np.zeros(len(flat(parameters)))
    total = (entries * torch.arange(len(entries)).cos()).sum()
    slopes = torch.autograd.grad(total, parameters, materialize_grads=True)
    return flat(slopes).detach().nan_to_num(0, 0, 0).numpy()


def split(labels: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """New labels, in order of old label and then of slope. Label 0 has never had a gradient."""
    resolution = RESOLUTION * max(1.0, abs(slopes).max())
    order = np.lexsort((slopes, labels))
    order = order[(labels > 0)[order] | (abs(slopes) > resolution)[order]]
    starts = np.diff(labels[order], prepend=-1) > 0
    starts |= np.diff(slopes[order], prepend=-np.inf) > resolution
    finer = np.zeros_like(labels)
    finer[order] = starts.cumsum()
    return finer


def values_for(labels: np.ndarray, draw: int) -> np.ndarray:
    return np.random.default_rng(draw).normal(0, 0.7, labels.max(initial=0) + 1)[labels]


def roles(parameters: list[Tensor], forward: Callable[[], Any]) -> np.ndarray:
    """A label for each learned number: 0 if it has no effect, and otherwise one of its own."""
    labels, draw, idle = np.zeros(len(flat(parameters)), int), 0, 0
    while len(labels) and labels.max() < len(labels):
        draw += 1
        assign(parameters, values_for(labels, draw))
        finer = split(labels, gradient(forward(), parameters))
        labels, idle = finer, 0 if (finer != labels).any() else idle + 1
        if idle == PATIENCE:
            if not len(shared := np.flatnonzero(np.bincount(labels)[1:] > 1)):
                break
            labels[np.argmax(labels == shared[0] + 1)], idle = labels.max() + 1, 0
    return labels


def behaviour(kind: type, sizes: tuple[Any, ...], inputs: tuple[Any, ...]) -> Behaviour:
    """Of `kind(*sizes)(*inputs)`."""
    inputs = tuple(map(widened, inputs))
    with exactly() as mode:
        equal, arranged = (kind(*map(widened, sizes)) for _ in range(2))
        assign(learned_in(equal), np.full(len(flat(learned_in(equal))), EQUAL))
        when_equal, in_training = equal(*inputs), mode.dropped
        equal.eval()(*inputs)
        dropped, parameters = (in_training, mode.dropped - in_training), learned_in(arranged)
        labels = roles(parameters, lambda: arranged(*inputs))
        assign(parameters, values_for(labels, 0))
        return Behaviour(int((labels > 0).sum()), when_equal, arranged(*inputs), dropped)
