"""Two things that kgtutor can add to an embedding model's answers. Neither is learned."""

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.data import with_reciprocals
from kgtutor.models.graph_ops import segment_sum
from kgtutor.models.interface import Model, Scorer

SELF_PENALTY = 1000.0  # far beyond the range of trained scores


def without_self_answers(scorer: Scorer, model: Model) -> Scorer:
    """An entity resembles its neighbours, and so tends to score well as its own answer."""
    head, relation, tail = model.train_triples.unbind(1)
    loops = torch.bincount(relation[head == tail], minlength=model.num_relations)
    penalty = SELF_PENALTY * (loops == 0).repeat(2)  # [2R]

    def candidates(entity: Tensor, relation: Tensor) -> Tensor:
        seen, scores = entity < model.num_entities, scorer.candidates(entity, relation)
        own, lower = (entity * seen)[:, None], (penalty[relation] * seen)[:, None]
        return scores.scatter_add_(1, own, -lower.to(scores.dtype))  # the unseen is no candidate

    def triples(ids: Tensor) -> Tensor:
        return scorer.triples(ids) - penalty[ids[:, 1]] * (ids[:, 0] == ids[:, 2])

    return Scorer(candidates, triples, scorer.vectors, relation_vectors=scorer.relation_vectors)


def average_translations(seen: Tensor, steps: Tensor, facts: Tensor, num_relations: int) -> Tensor:
    """Each unseen entity as the mean of its neighbours' h + r or t - r. A zero row ends it."""
    edges = with_reciprocals(facts, num_relations)
    neighbour, relation, unseen = edges[(edges[:, 0] < len(seen)) & (edges[:, 2] >= len(seen))].T
    if len(steps) == num_relations:
        steps = torch.cat([steps, -steps])
    counts = F.pad(torch.bincount(unseen - len(seen), minlength=1), (0, 1))
    sums = segment_sum(seen[neighbour] + steps[relation], unseen - len(seen), len(counts))
    return sums / counts.clamp(min=1)[:, None]
