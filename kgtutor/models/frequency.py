"""The baseline that every model must beat. It counts, and ignores the entity asked about."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kgtutor.data.answers import KnownAnswers, ranges
from kgtutor.models.interface import Model, Scorer, Stage
from kgtutor.models.settings import flatten


class Frequency(Model):
    """An answer's score is the number of training triples in which it answers the relation."""

    inductive = transfers = True

    @classmethod
    def unused(cls, settings: Any) -> dict[str, str]:
        """It accepts what every model does, so that it can stand beside any of them."""
        return dict.fromkeys(flatten(settings), "") | {"regularizer": "a model that learns"}

    def stages(self) -> list[Stage]:
        return []

    def scorer(self, facts: Tensor | None = None) -> Scorer:
        counts, size = answer_counts(self.known), self.num_entities

        def candidates(entity: Tensor, relation: Tensor) -> Tensor:
            asked, which = relation.unique(return_inverse=True)
            return counts(asked).index_select(0, which)

        def triples(ids: Tensor) -> Tensor:  # its answers are those that ask the inverse query
            answer, inverse = ids[:, 2], ids[:, 1] + self.num_relations
            return (self.known.span(answer, inverse)[1] * (answer < size)).float()

        return Scorer(candidates, triples)


def answer_counts(known: KnownAnswers) -> Callable[[Tensor], Tensor]:
    """A function from relations [K] to how often each entity answers them [K, N]."""
    size, (_, relation, answer) = known.num_entities, known.triples().unbind(1)
    keys, counts = (relation * size + answer).unique(return_counts=True)

    def of(asked: Tensor) -> Tensor:
        start = torch.searchsorted(keys, asked * size)
        row, position = ranges(start, torch.searchsorted(keys, (asked + 1) * size) - start)
        table = torch.zeros(len(asked), size, device=asked.device)
        return table.index_put_((row, keys[position] % size), counts[position].float())

    return of
