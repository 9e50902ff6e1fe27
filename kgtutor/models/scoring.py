"""Scoring functions. They own no parameters, so that every model can share them.

Each turns the known end of a triple into a query vector, and compares that with the other end.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from kgtutor.models.kernels import distances, inner_products

Query = Callable[[Tensor, Tensor], Tensor]


def complex_product(a: Tensor, b: Tensor) -> Tensor:
    """Multiply complex vectors stored as the real half, then the imaginary half. [..., 2D]"""
    a_re, a_im = a.chunk(2, dim=-1)
    b_re, b_im = b.chunk(2, dim=-1)
    return torch.cat([a_re * b_re - a_im * b_im, a_re * b_im + a_im * b_re], dim=-1)


def conjugate(a: Tensor) -> Tensor:
    real, imaginary = a.chunk(2, dim=-1)
    return torch.cat([real, -imaginary], dim=-1)


def squared_moduli(a: Tensor) -> Tensor:
    """re^2 + im^2; no square root, whose gradient is not finite at 0. [..., 2D] -> [..., D]"""
    real, imaginary = a.square().chunk(2, dim=-1)
    return real + imaginary


@dataclass(frozen=True)
class ScoringFunction:
    tail_query: Query  # (h, r) -> the vector to compare tails with
    head_query: Query  # (t, r) -> the vector to compare heads with
    norm: int | None = None  # compare by minus this distance; by inner product if None

    def __call__(self, h: Tensor, r: Tensor, t: Tensor) -> Tensor:
        return self.compare(self.tail_query(h, r), t)

    def compare(self, query: Tensor, answer: Tensor) -> Tensor:
        """Each query against its own answer; shapes broadcast. [..., d] -> [...]"""
        if self.norm == 1:
            return -(query - answer).abs().sum(-1)
        if self.norm == 2:
            return -torch.linalg.vector_norm(query - answer, dim=-1)
        return (query * answer).sum(-1)

    def compare_all(self, queries: Tensor, table: Tensor) -> Tensor:
        """Each query against every row. [B, d], [N, d] -> [B, N]"""
        if self.norm:
            return -distances(queries, table, self.norm)
        return inner_products(queries, table)


def half_and_half(first: Query, second: Query) -> Query:
    def query(entity: Tensor, relation: Tensor) -> Tensor:
        (e1, e2), (r1, r2) = entity.chunk(2, dim=-1), relation.chunk(2, dim=-1)
        return torch.cat([first(e1, r1), second(e2, r2)], dim=-1)

    return query


# -|h + r - t|
TRANSE = ScoringFunction(torch.add, torch.sub, norm=1)
TRANSE_L2 = ScoringFunction(torch.add, torch.sub, norm=2)
# sum_d h_d r_d t_d. CP is the same sum, with heads and tails in separate tables.
DISTMULT = ScoringFunction(torch.mul, torch.mul)
# Re sum_d h_d r_d conj(t_d)
COMPLEX = ScoringFunction(complex_product, lambda t, r: complex_product(t, conjugate(r)))
# h R t^T, with a [..., d, d] matrix as the relation
RESCAL = ScoringFunction(
    lambda h, matrix: (h.unsqueeze(-2) @ matrix).squeeze(-2),
    lambda t, matrix: (t.unsqueeze(-2) @ matrix.mT).squeeze(-2),
)
# DistMult on the first half of the coordinates, ComplEx on the second
ANALOGY = ScoringFunction(
    half_and_half(DISTMULT.tail_query, COMPLEX.tail_query),
    half_and_half(DISTMULT.head_query, COMPLEX.head_query),
)

SCORING_FUNCTIONS = {
    "transe": TRANSE,
    "transe-l2": TRANSE_L2,
    "distmult": DISTMULT,
    "cp": DISTMULT,
    "complex": COMPLEX,
    "rescal": RESCAL,
    "analogy": ANALOGY,
}
