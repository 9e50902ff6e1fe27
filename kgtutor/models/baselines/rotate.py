"""RotatE (Sun et al., ICLR 2019): a relation turns each complex coordinate by an angle.

Its loss is `self_adversarial_loss` in losses.py, which gets each score plus the margin gamma. The
authors also weigh triples by frequency, and we do not.
"""

import math

import torch
from torch import Tensor

from kgtutor.models.scoring import Scoring, complex_product, squared_moduli


def rotate(vectors: Tensor, angles: Tensor) -> Tensor:
    """h_d exp(i angle_d). [..., 2D] as real then imaginary halves, [..., D] -> [..., 2D]"""
    return complex_product(vectors, torch.cat([angles.cos(), angles.sin()], dim=-1))


class RotatE(Scoring):
    """-sum_d |h_d exp(i r_d) - t_d|: a sum of moduli, and not a straight-line distance."""

    is_distance = True

    def entity_width(self, dim: int) -> int:
        return 2 * dim

    def relation_shape(self, width: int) -> tuple[int, ...]:
        return (width // 2,)

    def spreads(self, width: int) -> tuple[float, float]:
        return width**-0.5, math.pi

    def tail_query(self, h: Tensor, r: Tensor) -> Tensor:
        return rotate(h, r)

    def head_query(self, t: Tensor, r: Tensor) -> Tensor:
        return rotate(t, -r)

    def compare(self, query: Tensor, answer: Tensor) -> Tensor:
        return -(squared_moduli(query - answer) + 1e-12).sqrt().sum(-1)  # sqrt is vertical at 0
