"""Rules and paths in words, and their steps as the facts that the graph holds."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kgtutor.data import KnowledgeGraph


def atom(graph: KnowledgeGraph, entity: str, relation: int, answer: str) -> str:
    """A step along an inverse relation is written as the fact that it crosses backwards."""
    ends = (entity, answer) if relation < graph.num_relations else (answer, entity)
    return f"({ends[0]}, {graph.relations[relation % graph.num_relations]}, {ends[1]})"


def path_rule(graph: KnowledgeGraph, head: int, body: Sequence[int]) -> str:
    """Such as "(X, currency, Y) if (X, borders, A) and (A, currency, Y)"."""
    if not body:
        return f"{atom(graph, 'X', head, 'X')} if X has this relation at all"
    if head >= graph.num_relations:
        directed = 2 * graph.num_relations
        head, *body = ((each + graph.num_relations) % directed for each in (head, *body[::-1]))
    terms = ["X", *(chr(ord("A") + step) for step in range(len(body) - 1)), "Y"]
    atoms = (atom(graph, terms[i], step, terms[i + 1]) for i, step in enumerate(body))
    return f"{atom(graph, 'X', head, 'Y')} if {' and '.join(atoms)}"


def facts_along(entities: Sequence[int], steps: Sequence[int], num_relations: int) -> Tensor:
    """The facts that a path crosses. [L, 3]"""
    facts = [
        (a, step, b) if step < num_relations else (b, step - num_relations, a)
        for a, step, b in zip(entities, steps, entities[1:], strict=False)
    ]
    return torch.tensor(facts, dtype=torch.long, device="cpu").view(-1, 3)
