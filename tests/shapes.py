"""Graphs of many shapes, each with a pattern that a model can learn and counting cannot."""

import torch
from toys import numbered_graph

from kgtutor.data import split


def grouped_graph(entities, relations, triples, groups, noise=0.05, seed=0):
    """Each relation sends each group of entities to one group. Some entities are more popular."""
    generator = torch.Generator().manual_seed(seed)

    def draw(count, skew=1.0):
        return (torch.rand(triples, generator=generator) ** skew * count).long()

    leads_to = (
        torch.arange(groups) + torch.randint(groups, (relations, 1), generator=generator)
    ) % groups
    head, relation = draw(entities), draw(relations, 1.5)
    tail = draw(entities // groups, 2.0) * groups + leads_to[relation, head % groups]
    tail = torch.where(draw(100) < 100 * noise, draw(entities), tail)
    facts = torch.stack([head, relation, tail], dim=1).unique(dim=0)
    return split(numbered_graph(facts, entities, relations))


SHAPES = {
    "tiny": (24, 3, 170, 4),
    "dense": (40, 30, 3000, 8),
    "sparse": (900, 6, 3600, 30),
    "two relations": (300, 2, 2500, 15),
    "a thousand relations": (100, 1000, 8000, 10),
}
