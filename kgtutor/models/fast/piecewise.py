"""Sums of ReLUs for every candidate, at a cost that does not multiply by the number of ReLUs.

In one coordinate x, sum_m w_m ReLU(a_m + c_m x) is piecewise linear, with a knot at each
x = -a_m / c_m. Between two knots it is slope * x + offset, and crossing a knot adds or removes
one term of each. So a cumulative sum along the knots gives every piece, and a candidate only has
to look its piece up.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.models.fast import kernels

QUERIES_AT_ONCE = 16  # on a CPU; they share one list of knots, and so one lookup for each candidate


class SortedColumns:
    """A table [N, d] with each coordinate sorted, once, for any number of queries."""

    def __init__(self, table: Tensor) -> None:
        self.table = table.contiguous()
        self.sorted, order = table.T.contiguous().sort(dim=1)  # [d, N]
        starts = (len(table) + 1) * torch.arange(table.shape[1], device=table.device)
        self.position = (order.argsort(dim=1).T + starts).flatten().int()  # of each entry

    def pieces(self, knots: Tensor) -> tuple[Tensor, Tensor]:
        """Cut each coordinate at its K knots [d, K], and number the pieces from 0 to K.

        Returns the piece that each knot begins [d, K], and each entry's piece [N, d], counted on
        through the coordinates.
        """
        width, count = knots.shape
        cuts = torch.searchsorted(self.sorted, knots)
        marks = torch.zeros(width, len(self.table) + 1, dtype=torch.int32, device=knots.device)
        in_order = marks.scatter_(1, cuts, 1).cumsum_(1)
        begun = in_order.gather(1, cuts).long()
        in_order += (count + 1) * torch.arange(width, dtype=torch.int32, device=knots.device)[
            :, None
        ]
        return begun, in_order.flatten().index_select(0, self.position).view_as(self.table)


def relu_sums(a: Tensor, c: Tensor, weights: Tensor, columns: SortedColumns) -> Tensor:
    """sum_m sum_d weights[m, d] * ReLU(a[b, m, d] + c[b, m] * table[n, d]) for each b and n.

    a [B, M, d], c [B, M], weights [M, d] -> [B, N]
    """
    # The pieces of a group of queries take memory as the square of their number.
    size = math.isqrt(4 * kernels.GPU_BLOCK // weights.numel()) if kernels.on_gpu(a) else 0
    groups = zip(*(each.split(max(size, QUERIES_AT_ONCE)) for each in (a, c)), strict=True)
    return torch.cat([_group_sums(a, c, weights, columns) for a, c in groups])


def _group_sums(a: Tensor, c: Tensor, weights: Tensor, columns: SortedColumns) -> Tensor:
    a, weights = a.permute(2, 0, 1), weights.T[:, None]  # [d, B, M], [d, 1, M]
    knots = torch.where(c == 0, torch.inf, -a / c).flatten(1).contiguous()  # [d, B * M]
    begun, piece = columns.pieces(knots)
    begun, count = begun.view(a.shape), knots.shape[1] + 1
    # A rising ReLU is on from its knot rightwards, and a falling one leftwards. Each kind is
    # summed from its own side, so nothing is ever subtracted: where all are off, the sum is
    # exactly zero, and such candidates tie as they should.
    place = torch.where(c > 0, begun, count + (count - begun) * (c < 0))
    total = a.new_zeros(len(columns.table), len(c))
    offsets = weights * torch.where(c == 0, a.relu(), a)
    for term, factor in ((offsets, None), (weights * c, columns.table)):
        changes = a.new_zeros(*a.shape[:2], 2 * count).scatter_add_(2, place, term.expand_as(a))
        rising, falling = changes.unflatten(2, (2, count)).cumsum_(3).unbind(2)  # [d, B, pieces]
        by_piece = falling.flip(2).add_(rising).mT.flatten(0, 1)
        total += F.embedding_bag(piece, by_piece, mode="sum", per_sample_weights=factor)
    return total.T
