"""The sampler behind KBGAT's published scores. It is here to be studied, never to be used."""

import torch
from torch import Tensor

from kgtutor.data import KnownAnswers
from kgtutor.models.samplers import wrong_answers

CAVEAT = "LEAKED: the negative sampler saw held-out triples, so this is not a valid result."


class LeakySampler:
    """Never draws a `held_out` triple as a negative, and so tells the model which they are."""

    caveat = CAVEAT  # a model takes over the caveat of any function among its settings

    def __init__(self, held_out: Tensor) -> None:
        self.held_out = held_out
        self._honest: KnownAnswers | None = None

    def __call__(self, known: KnownAnswers, entity: Tensor, relation: Tensor, count: int) -> Tensor:
        if known is not self._honest:
            triples = known.triples()
            train = triples[triples[:, 1] < known.num_relations]
            everything = torch.cat([train, self.held_out.to(train.device)])
            self._honest = known
            self._leaky = KnownAnswers(everything, known.num_entities, known.num_relations)
        return wrong_answers(self._leaky, entity, relation, count)
