"""The baseline that every model must beat. It counts, and ignores the entity asked about."""

from typing import Any

import torch
from torch import Tensor

from kgtutor.data.answers import ranges
from kgtutor.models.interface import Model, Scorer, Stage
from kgtutor.models.settings import flatten


class Frequency(Model):
    """An answer's score is the number of training triples in which it answers the relation."""

    inductive = True

    @classmethod
    def unused(cls, settings: Any) -> dict[str, str]:
        """It accepts what every model does, so that it can stand beside any of them."""
        return dict.fromkeys(flatten(settings), "") | {"regularizer": "a model that learns"}

    def stages(self) -> list[Stage]:
        return []

    def scorer(self, facts: Tensor | None = None) -> Scorer:
        size = self.num_entities
        _, relation, answer = self.known.triples().unbind(1)
        keys, counts = (relation * size + answer).unique(return_counts=True)

        def candidates(entity: Tensor, relation: Tensor) -> Tensor:
            asked, which = relation.unique(return_inverse=True)
            start = torch.searchsorted(keys, asked * size)
            row, position = ranges(start, torch.searchsorted(keys, (asked + 1) * size) - start)
            scores = torch.zeros(len(asked), size, device=self.device)
            scores[row, keys[position] % size] = counts[position].float()
            return scores.index_select(0, which)

        def triples(triples: Tensor) -> Tensor:
            wanted = triples[:, 1] * size + triples[:, 2]
            position = torch.searchsorted(keys, wanted).clamp(max=len(keys) - 1)
            found = (keys[position] == wanted) & (triples[:, 2] < size)
            return (counts[position] * found).float()

        return Scorer(candidates, triples)
