"""Scoring functions: what one must provide, and the classic ones.

Each turns the known end of a triple into a query vector, and compares that with the other end.
"""

from typing import Any

import torch
from torch import Tensor, nn


class Scoring(nn.Module):
    """Subclass this and write `tail_query`. Any parameters that you add are trained."""

    uses: tuple[str, ...] = ()  #: The optional settings that it reads, such as "dropout"
    is_network = False  #: Has it layers? Then it trains as networks do, by default with Adam.
    is_distance = False  #: Is its score minus a distance, and so never above zero?
    is_diagonal = False  #: Does a relation only scale each coordinate?

    def __init__(self, settings: Any = None) -> None:
        super().__init__()
        self.settings = settings

    def entity_width(self, dim: int) -> int:
        """How many real numbers an entity needs."""
        return dim

    def relation_shape(self, width: int) -> tuple[int, ...]:
        """The shape of a relation's numbers, given an entity's width."""
        return (width,)

    def spreads(self, width: int) -> tuple[float, float]:
        """The standard deviations that the entities' and the relations' numbers start with."""
        return (width**-0.5,) * 2 if self.is_distance else (1e-3, 1e-3)

    def tail_query(self, h: Tensor, r: Tensor) -> Tensor:
        """h R: the vector to compare tails with. [B, width], [B, ...] -> [B, width]"""
        raise NotImplementedError(f"{type(self).__name__} must define tail_query(h, r).")

    def head_query(self, t: Tensor, r: Tensor) -> Tensor:
        """t R^T: the vector to compare heads with. If h R is linear in h, autograd finds it."""
        return torch.func.vjp(lambda h: self.tail_query(h, r), t)[1](t)[0]

    def compare(self, query: Tensor, answer: Tensor) -> Tensor:
        """Each query against its own answer; shapes broadcast. [..., width] -> [...]"""
        return (query * answer).sum(-1)

    @property
    def is_inner_product(self) -> bool:
        """Whether `compare` is still the inner product."""
        return type(self).compare is Scoring.compare

    def compare_all(self, queries: Tensor, table: Tensor) -> Tensor:
        """Each query against every row. [B, width], [N, width] -> [B, N]"""
        if self.is_inner_product:
            return queries @ table.T
        return torch.stack([self.compare(query, table) for query in queries])

    def squares(self, vectors: Tensor) -> Tensor:
        """The squared modulus of each coordinate, for the regularisers."""
        return vectors.square()

    def forward(self, h: Tensor, r: Tensor, t: Tensor) -> Tensor:
        """The score of each triple."""
        return self.compare(self.tail_query(h, r), t)


class TransE(Scoring):
    """-|h + r - t|, with the L1 norm (Bordes et al. 2013)."""

    is_distance, norm = True, 1

    def tail_query(self, h: Tensor, r: Tensor) -> Tensor:
        return h + r

    def head_query(self, t: Tensor, r: Tensor) -> Tensor:
        return t - r

    def compare(self, query: Tensor, answer: Tensor) -> Tensor:
        return -(query - answer).abs().sum(-1)

    def compare_all(self, queries: Tensor, table: Tensor) -> Tensor:
        return -torch.cdist(queries, table, p=self.norm)


class TransEL2(TransE):
    """The same with the straight-line distance."""

    norm = 2

    def compare(self, query: Tensor, answer: Tensor) -> Tensor:
        return -torch.linalg.vector_norm(query - answer, dim=-1)


class DistMult(Scoring):
    """sum_d h_d r_d t_d (Yang et al. 2015)."""

    is_diagonal = True

    def tail_query(self, h: Tensor, r: Tensor) -> Tensor:
        return h * r

    def head_query(self, t: Tensor, r: Tensor) -> Tensor:
        return t * r


class CP(DistMult):
    """The same sum, but an entity has one vector as a head and another as a tail."""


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


class ComplEx(Scoring):
    """Re sum_d h_d r_d conj(t_d) (Trouillon et al. 2016)."""

    is_diagonal = True

    def entity_width(self, dim: int) -> int:
        return 2 * dim

    def tail_query(self, h: Tensor, r: Tensor) -> Tensor:
        return complex_product(h, r)

    def head_query(self, t: Tensor, r: Tensor) -> Tensor:
        return complex_product(t, conjugate(r))

    def squares(self, vectors: Tensor) -> Tensor:
        return squared_moduli(vectors)


class RESCAL(Scoring):
    """h R t^T, with a whole matrix for each relation (Nickel et al. 2011)."""

    def relation_shape(self, width: int) -> tuple[int, ...]:
        return width, width

    def spreads(self, width: int) -> tuple[float, float]:
        return 1e-3, width**-0.5

    def tail_query(self, h: Tensor, r: Tensor) -> Tensor:
        return (h.unsqueeze(-2) @ r).squeeze(-2)

    def head_query(self, t: Tensor, r: Tensor) -> Tensor:
        return self.tail_query(t, r.mT)


class Analogy(Scoring):
    """DistMult on the first half of the coordinates, ComplEx on the second (Liu et al. 2017)."""

    def tail_query(self, h: Tensor, r: Tensor) -> Tensor:
        (h1, h2), (r1, r2) = h.chunk(2, dim=-1), r.chunk(2, dim=-1)
        return torch.cat([h1 * r1, complex_product(h2, r2)], dim=-1)

    def head_query(self, t: Tensor, r: Tensor) -> Tensor:
        r1, r2 = r.chunk(2, dim=-1)
        return self.tail_query(t, torch.cat([r1, conjugate(r2)], dim=-1))
