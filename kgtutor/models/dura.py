"""DURA (Zhang, Cai and Wang, NeurIPS 2020): its loss, its regulariser, and those it competes with.

The models are CP, ComplEx and RESCAL, in scoring.py. Each scores a triple as f = <h R, t>. They
train on each fact (h, r, t) and on its reciprocal (t, r + R, h), and so only ever ask for tails.
`Composed.query_loss`, in composed.py, joins what is here:

    objective(weighted_cross_entropy(hR @ T.T, t, w), penalties("dura", factors), lambda)
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.models.settings import call_by_name

# The loss


def frequency_weights(triples: Tensor, num_entities: int) -> Tensor:
    """w(e) = 0.1 + 0.9 n_e / max n, where n_e counts e as a head or a tail. [T, 3] -> [N]"""
    counts = torch.bincount(triples[:, [0, 2]].flatten(), minlength=num_entities)
    return 0.1 + 0.9 * counts / counts.max()


def weighted_cross_entropy(
    scores: Tensor, tail: Tensor, weights: Tensor, smoothing: float = 0.0
) -> Tensor:
    """sum_p w(t_p) l_p / sum_p w(t_p), with l = -f(h, r, t) + log sum_e exp f(h, r, e).

    scores [P, N], tail [P], weights [N]. The paper has no label smoothing.
    """
    each = F.cross_entropy(scores, tail, reduction="none", label_smoothing=smoothing)
    return (weights[tail] * each).sum() / weights[tail].sum()


# The regularisers. Each gives a penalty for each of P triples, from some of its `Factors`.


def fro(h2: Tensor, r2: Tensor, t2: Tensor) -> Tensor:
    """|h|^2 + |R|^2 + |t|^2"""
    return h2.sum(1) + r2.sum(1) + t2.sum(1)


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


@dataclass
class Factors:
    """All that a regulariser sees. One of your own names those that it wants as its parameters."""

    h: Tensor  # [P, width]
    t: Tensor  # [P, width]
    hr: Tensor  # h R: the head carried across the relation
    relations: Tensor  # the whole table,
    relation: Tensor  # and each triple's row in it
    carry_back: Callable[[Tensor], Tensor]
    squares: Callable[[Tensor], Tensor]  # each coordinate's squared modulus
    lambda1: float
    lambda2: float

    @cached_property
    def tr(self) -> Tensor:  # t R^T, with the same R, and not the reciprocal relation's
        return self.carry_back(self.t)

    @property
    def r(self) -> Tensor:
        return self.relations[self.relation]

    @property
    def h2(self) -> Tensor:
        return self.squares(self.h)

    @property
    def t2(self) -> Tensor:
        return self.squares(self.t)

    @property
    def r2(self) -> Tensor:  # for a matrix, its rows' sums
        squares = self.squares(self.relations)
        return (squares.sum(2) if squares.ndim == 3 else squares)[self.relation]


def penalties(regularizer: Any, of: Factors) -> Tensor:
    """Omega(h, r, t), by a regulariser's name or by your own function. [P]"""
    match regularizer:
        case "fro":
            return fro(of.h2, of.r2, of.t2)
        case "n3":
            return n3(of.h2, of.r2, of.t2)
        case "basic-dura":
            return basic_dura(of.hr, of.t)
        case "dura":
            return dura(of.h, of.t, of.hr, of.tr, of.lambda1, of.lambda2)
    offered = ("h", "r", "t", "hr", "tr", "h2", "r2", "t2", "lambda1", "lambda2")
    return call_by_name(regularizer, of, offered)


def objective(fit: Tensor, penalties: Tensor, weight: float) -> Tensor:
    """L = the weighted cross-entropy + lambda / P sum_p Omega. The penalties are not weighted."""
    return fit + weight * penalties.mean()
