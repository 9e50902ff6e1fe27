"""One sorted index of known answers, for filtering, labels, negative sampling and prediction."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from kgtutor.data.graph import with_reciprocals


def ranges(starts: Tensor, counts: Tensor, total: int | None = None) -> tuple[Tensor, Tensor]:
    """Every position in the ranges [start, start + count), and the range each belongs to.

    ranges([5, 20], [2, 3]) gives owners [0, 0, 1, 1, 1] and positions [5, 6, 20, 21, 22].
    Passing `total`, the sum of the counts, saves a GPU from stopping to report it.
    """
    owners = torch.repeat_interleave(counts, output_size=total)
    shifts = starts - (counts.cumsum(0) - counts)
    return owners, torch.arange(len(owners), device=starts.device) + shifts[owners]


class QueryBatch(NamedTuple):
    """B queries and their P answers: `answer[p]` answers query `row[p]`."""

    entity: Tensor  #: [B] The entity that each query gives
    relation: Tensor  #: [B] Its relation, or r + R to ask for a head
    row: Tensor  #: [P] The query that each answer belongs to
    answer: Tensor  #: [P] The answers' ids


class KnownAnswers(nn.Module):
    """The answers to every query (entity, relation, ?), where relation r + R asks for heads.

    Each fact is one integer, (relation * N + entity) * N + answer. Sorted, a query's answers lie
    side by side, and a binary search finds them. It is a module so that it follows `.to(device)`.
    """

    keys: Tensor
    gaps: Tensor  # for each key, how many smaller integers are not keys

    def __init__(self, triples: Tensor, num_entities: int, num_relations: int) -> None:
        super().__init__()
        self.num_entities, self.num_relations = num_entities, num_relations
        entity, relation, answer = with_reciprocals(triples, num_relations).unbind(1)
        keys = (self.first_key(entity, relation) + answer).unique()
        self.register_buffer("keys", keys, persistent=False)
        gaps = keys - torch.arange(len(keys), device=keys.device)
        self.register_buffer("gaps", gaps, persistent=False)

    def __len__(self) -> int:
        return len(self.keys)

    def first_key(self, entity: Tensor, relation: Tensor) -> Tensor:
        return (relation * self.num_entities + entity) * self.num_entities

    def triples(self, positions: Tensor | None = None) -> Tensor:
        """The (entity, relation, answer) rows at `positions`, by default all. [P, 3]"""
        keys, size = self.keys if positions is None else self.keys[positions], self.num_entities
        return torch.stack([keys // size % size, keys // size**2, keys % size], dim=1)

    def span(
        self, entity: Tensor, relation: Tensor, among: int | None = None
    ) -> tuple[Tensor, Tensor]:
        """Where each query's answers start, and how many there are with an id below `among`."""
        first = self.first_key(entity, relation)
        start = torch.searchsorted(self.keys, first)
        return start, torch.searchsorted(self.keys, first + (among or self.num_entities)) - start

    def lookup(self, entity: Tensor, relation: Tensor) -> tuple[Tensor, Tensor]:
        """(row, answer) pairs: `answer[p]` is a known answer of query `row[p]`."""
        row, positions = ranges(*self.span(entity, relation))
        return row, self.keys[positions] % self.num_entities

    def contains(self, entity: Tensor, relation: Tensor, answer: Tensor) -> Tensor:
        """Whether each answer is a known one for its query."""
        keys = self.first_key(entity, relation) + answer
        return torch.searchsorted(self.keys, keys, right=True) > torch.searchsorted(self.keys, keys)

    def batches(self, size: int, max_answers: int | None = None) -> Iterator[QueryBatch]:
        """One shuffled pass over the distinct queries, each batch in order of relation.

        A query with more than `max_answers` answers is dealt out as several rows, so that no
        single hub decides a whole step.
        """
        device = self.keys.device
        counts = torch.unique_consecutive(self.keys // self.num_entities, return_counts=True)[1]
        starts = counts.cumsum(0) - counts
        if max_answers:
            query, piece = ranges(torch.zeros_like(counts), (counts - 1) // max_answers + 1)
            starts = starts[query] + piece * max_answers
            counts = (counts[query] - piece * max_answers).clamp(max=max_answers)
        order = torch.randperm(len(starts), device=device)
        # Even batches: a short last one would be a noisy step, and would break batch norm.
        batches = order.tensor_split(-(-len(order) // size))
        totals = torch.stack([counts[batch].sum() for batch in batches]).tolist()
        for batch, total in zip(batches, totals, strict=True):
            batch = batch.sort().values
            row, positions = ranges(starts[batch], counts[batch], total)
            entity, relation, _ = self.triples(starts[batch]).unbind(1)
            yield QueryBatch(entity, relation, row, self.keys[positions] % self.num_entities)
