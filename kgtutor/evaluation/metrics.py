"""Metrics from counts of rivals, under each rule for ties.

With g rivals higher and e tied, the answer's rank is one of g + 1, ..., g + e + 1. "best" takes
the first, "worst" the last, and "expected" averages the metric over them all.
"""

from typing import Literal, get_args

import torch
from torch import Tensor

from kgtutor.errors import unknown

Ties = Literal["expected", "best", "worst"]


def break_ties(higher: Tensor, tied: Tensor, ties: Ties) -> tuple[Tensor, Tensor]:
    if ties not in get_args(Ties):
        raise unknown("tie rule", ties, get_args(Ties))
    higher, tied = higher.double(), tied.double()
    return higher + tied * (ties == "worst"), tied * (ties == "expected")


def expected_rank(higher: Tensor, tied: Tensor) -> Tensor:
    return higher + 1 + tied / 2


def expected_reciprocal_rank(higher: Tensor, tied: Tensor) -> Tensor:
    """The mean of 1 / (g + 1), ..., 1 / (g + e + 1), which is not 1 / the expected rank."""
    higher, tied = higher.double(), tied.double()
    harmonic = torch.digamma(higher + tied + 2) - torch.digamma(higher + 1)  # that sum
    return torch.where(tied == 0, 1 / (higher + 1), harmonic / (tied + 1))


def expected_hits(higher: Tensor, tied: Tensor, k: int) -> Tensor:
    """The chance of a rank of at most k."""
    return ((k - higher) / (tied + 1)).clamp(0, 1)
