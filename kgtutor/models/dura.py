"""DURA (Zhang, Cai and Wang, NeurIPS 2020), and the regularisers that it competes with.

A regulariser gives one penalty for each of P triples. Its parameters' names say what it needs:

    h, r, t       the head, relation and tail vectors                          [P, width]
    hr, tr        h R and t R^T: each end carried across the relation          [P, width]
    h2, r2, t2    the squared modulus of each coordinate                       [P, dim]
    lambda1, lambda2   the settings of those names

For RESCAL `r` is not offered, as it would be a matrix a triple, and `r2` has its rows' sums.
"""

from collections.abc import Callable, Mapping
from functools import cache
from inspect import signature
from typing import Any

from torch import Tensor

from kgtutor.errors import unknown

Regularizer = Callable[..., Tensor]


def fro(h2: Tensor, r2: Tensor, t2: Tensor) -> Tensor:
    """|h|^2 + |R|^2 + |t|^2"""
    return (h2 + r2 + t2).sum(1)


def n3(h2: Tensor, r2: Tensor, t2: Tensor) -> Tensor:
    """sum_d |h_d|^3 + |r_d|^3 + |t_d|^3"""
    return (h2**1.5 + r2**1.5 + t2**1.5).sum(1)


def basic_dura(hr: Tensor, t: Tensor) -> Tensor:
    """|h R|^2 + |t|^2: what is left of |h R - t|^2 once the score is taken out."""
    return hr.square().sum(1) + t.square().sum(1)


def dura(
    h: Tensor, t: Tensor, hr: Tensor, tr: Tensor, lambda1: float = 1.0, lambda2: float = 1.0
) -> Tensor:
    """lambda1 (|h|^2 + |t|^2) + lambda2 (|h R|^2 + |t R^T|^2): basic DURA plus its mirror."""
    ends = h.square().sum(1) + t.square().sum(1)
    carried = hr.square().sum(1) + tr.square().sum(1)
    return lambda1 * ends + lambda2 * carried


def diagonal_dura(
    h2: Tensor, r2: Tensor, t2: Tensor, lambda1: float = 1.0, lambda2: float = 1.0
) -> Tensor:
    """DURA where R is diagonal, so that |h R|^2 = sum_d |h_d|^2 |r_d|^2."""
    return ((h2 + t2) * (lambda1 + lambda2 * r2)).sum(1)


REGULARIZERS: dict[str, Regularizer] = {
    "fro": fro,
    "n3": n3,
    "basic-dura": basic_dura,
    "dura": dura,
}


@cache
def _parameters(regularizer: Regularizer) -> dict[str, bool]:
    found = signature(regularizer).parameters
    return {name: each.default is each.empty for name, each in found.items()}


def penalties(regularizer: Regularizer, factors: Mapping[str, Callable[[], Any]]) -> Tensor:
    """Call `regularizer` with the factors that it names, computing no others."""
    arguments = {}
    for name, required in _parameters(regularizer).items():
        if name in factors:
            arguments[name] = factors[name]()
        elif required:
            raise unknown("regulariser argument", name, factors)
    return regularizer(**arguments)
