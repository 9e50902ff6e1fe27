"""Holding facts out for validation and test, without giving their answers away."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from kgtutor.data.graph import KnowledgeGraph, no_triples
from kgtutor.errors import KgtutorError

FEWEST_HELD_OUT = 10  # with fewer triples than this in a split, a score is only noise


def shuffled_order(keys: Tensor, seed: int) -> Tensor:
    """A shuffle by hash (SplitMix64), which is the same on every platform and version."""
    bits = keys.cpu().numpy().astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return torch.from_numpy(np.argsort(bits ^ (bits >> 31), kind="stable")).to(keys.device)


def pair_keys(triples: Tensor, num_entities: int) -> Tensor:
    """One integer for each triple's unordered pair of entities. [T, 3] -> [T]"""
    head, _, tail = triples.unbind(1)
    return torch.minimum(head, tail) * num_entities + torch.maximum(head, tail)


def triple_keys(triples: Tensor, num_entities: int) -> Tensor:
    """One integer for each triple. [T, 3] -> [T]"""
    head, relation, tail = triples.unbind(1)
    return (relation * num_entities + head) * num_entities + tail


def distinct(triples: Tensor, num_entities: int) -> Tensor:
    """Each triple once, in an order that does not depend on the order given."""
    keys, size = triple_keys(triples, num_entities).unique(), num_entities
    return torch.stack([keys // size % size, keys // size**2, keys % size], dim=1)


def split(
    graph: KnowledgeGraph,
    valid: float = 0.1,
    test: float = 0.1,
    by: Literal["pair", "triple"] = "pair",
    seed: int = 0,
) -> KnowledgeGraph:
    """Deal all of a graph's facts into train, valid and test.

    By "pair", all facts about the same two entities stay together, so (Spain, borders, France)
    is never tested after training on (France, borders, Spain). By "triple" is the leaky way.
    Every entity and relation keeps at least one training fact.
    """
    if not (valid >= 0 and test >= 0 and valid + test < 1) or by not in ("pair", "triple"):
        raise KgtutorError("Split by 'pair' or 'triple', with shares that add up to less than 1.")
    facts = distinct(graph.facts, graph.num_entities)
    keys = (pair_keys if by == "pair" else triple_keys)(facts, graph.num_entities)
    groups, group = keys.unique(return_inverse=True)
    place = shuffled_order(groups, seed).argsort()[group]  # [T] its group's place in the shuffle

    # Groups are held out from the front of the shuffle. Whatever comes last for some entity or
    # relation stays in training.
    stays = torch.zeros(len(groups), dtype=torch.bool)
    for ids in (facts[:, ::2], facts[:, 1:2]):
        places = place[:, None].expand_as(ids).flatten()
        last = torch.full((int(ids.max()) + 1,), -1).scatter_reduce(
            0, ids.flatten(), places, "amax"
        )
        stays[last[last >= 0]] = True
    free = torch.bincount(place, minlength=len(groups)) * ~stays
    dealt = free.cumsum(0)[place]
    wanted = (valid + test) * len(facts)
    available = min(wanted, int(free.sum()))
    held_out = ~stays[place] & (dealt <= available)
    in_test = held_out & (dealt <= available * test / max(valid + test, 1e-9))
    parts = {"train": facts[~held_out], "valid": facts[held_out & ~in_test], "test": facts[in_test]}

    unit = "entity pair" if by == "pair" else "triple"
    note = f"Split by {unit} (seed {seed}); every held-out entity also occurs in training."
    if available < 0.9 * wanted:
        note += " Fewer facts are held out than asked, as many entities have only one."
    asked = [name for name, share in [("valid", valid), ("test", test)] if share]
    if any(len(parts[name]) < FEWEST_HELD_OUT for name in asked):
        parts = {"train": facts, "valid": no_triples(), "test": no_triples()}
        note = (
            f"Too small or sparse to evaluate: a split would hold under {FEWEST_HELD_OUT} facts. "
            "All facts are used for training, and predictions still work."
        )
    notes = [each for each in graph.notes if not each.startswith(("Split by", "Too small"))]
    graph = graph.replace(auxiliary=no_triples(), num_unseen=0, side="both", test_graph=None)
    return graph.replace(**parts, notes=(*notes, note))


def shares_a_pair(train: Tensor, held_out: Tensor, num_entities: int) -> Tensor:
    """Which held-out triples join two entities that a training triple joins, either way round?"""
    return torch.isin(pair_keys(held_out, num_entities), pair_keys(train, num_entities))
