"""Chapter 00: the tensor self-test."""

import torch
from torch import Tensor

from kgtutor.course import Exercise
from kgtutor.course.exercise import dim_for


def pairwise_distances(queries: Tensor, table: Tensor) -> Tensor:
    return (queries[:, None, :] - table[None, :, :]).abs().sum(dim=2)


broadcasting = Exercise(
    pairwise_distances,
    title="Every query against every row",
    core=True,
    minutes=4,
    lines=1,
    hints=[
        "Make the two tensors `[B, 1, d]` and `[1, N, d]`. What shape is their difference?",
        "`queries[:, None, :]` adds the middle axis. Take absolute values, then sum the last axis.",
    ],
    explanation="""
        An axis of length 1 is stretched to match the other tensor, so the difference has shape
        `[B, N, d]`: one vector for each pair. Summing over `d` leaves one distance for each pair.
        `torch.cdist(queries, table, p=1)` gives the same without storing that large block.
    """,
    examples=[(torch.tensor([[0.0, 0.0]]), torch.tensor([[1.0, -2.0], [3.0, 4.0]]))],
    random_case=lambda size: (
        torch.randn(size + 1, dim_for(size)),
        torch.randn(size + 2, dim_for(size)),
    ),
)


@broadcasting.mistake("Take absolute values before you sum, or differences cancel.")
def _(queries, table):
    return (queries[:, None] - table).sum(2).abs()


@broadcasting.mistake("The differences keep their signs: an absolute value is missing.")
def _(queries, table):
    return (queries[:, None] - table).sum(2)


@broadcasting.mistake("This is the straight-line (L2) distance. Sum absolute differences instead.")
def _(queries, table):
    return torch.cdist(queries, table)


@broadcasting.mistake("Your result is transposed: it should have a row for each query.")
def _(queries, table):
    return pairwise_distances(table, queries)


def through_own_matrix(vectors: Tensor, matrices: Tensor) -> Tensor:
    return torch.einsum("bi,bij->bj", vectors, matrices)


einsum = Exercise(
    through_own_matrix,
    title="A matrix for each row",
    core=True,
    minutes=4,
    lines=1,
    hints=[
        "Name the axes as the formula does: `bi` for the vectors and `bij` for the matrices.",
        "A letter that is missing after `->` is summed over. Which one does the formula sum over?",
    ],
    explanation="""
        The string is the formula with the sum sign left out: `i` is absent on the right, so it is
        summed, and `b` is present, so each row keeps to its own matrix.
    """,
    examples=[(torch.tensor([[1.0, 0.0]]), torch.tensor([[[1.0, 2.0], [3.0, 4.0]]]))],
    random_case=lambda size: (
        torch.randn(size + 1, dim_for(size)),
        torch.randn(size + 1, dim_for(size), dim_for(size)),
    ),
)


@einsum.mistake("You sum over the matrix's second index. The vector multiplies from the left.")
def _(vectors, matrices):
    return torch.einsum("bj,bij->bi", vectors, matrices)


@einsum.mistake("`@` pairs every vector with every matrix. Each row should meet only its own.")
def _(vectors, matrices):
    return vectors @ matrices


def sum_by_group(values: Tensor, group: Tensor, num_groups: int) -> Tensor:
    return values.new_zeros(num_groups, values.shape[1]).index_add(0, group, values)


def with_plus_equals(values: Tensor, group: Tensor, num_groups: int) -> Tensor:
    totals = torch.zeros(num_groups, values.shape[1])
    totals[group] += values
    return totals


scatter = Exercise(
    sum_by_group,
    title="The sum that loses terms",
    kind="debug",
    core=True,
    minutes=4,
    lines=1,
    starter=with_plus_equals,
    hints=[
        "Run it on two rows that are both in group 0. How many of them reach the total?",
        "Replace the `+=` line with `index_add`, which returns a new tensor, as in the cell above.",
    ],
    explanation="""
        `totals[group] += values` reads all the old totals, adds, and then writes them all back.
        When a group occurs twice, the second write replaces the first. `index_add` accumulates.
        In a graph every node with two neighbours is such a group, so this bug is a costly one.
    """,
    examples=[
        (torch.tensor([[1.0], [10.0]]), torch.tensor([0, 0]), 1),
        (torch.tensor([[1.0], [10.0], [100.0]]), torch.tensor([1, 0, 1]), 3),
    ],
    random_case=lambda size: (
        torch.randn(2 * size, dim_for(size)),
        torch.randint(size, (2 * size,)),
        size + 1,
    ),
)
scatter.mistake("When a group occurs twice, only its last row survives.")(with_plus_equals)


@scatter.mistake("The totals are still zero: `index_add` returns its result, so keep that.")
def _(values, group, num_groups):
    return torch.zeros(num_groups, values.shape[1])


@scatter.mistake("Empty groups at the end are missing. Make `num_groups` rows.")
def _(values, group, num_groups):
    return sum_by_group(values, group, int(group.max()) + 1)
