"""Holding whole entities out, so that a model is tested on ones that it never trained on."""

from typing import Any, Literal

import torch
from torch import Tensor

from kgtutor.data.graph import KnowledgeGraph, no_triples
from kgtutor.data.names import Names
from kgtutor.data.splits import shuffled_order, triple_keys
from kgtutor.errors import KgtutorError


def inductive_split(
    graph: KnowledgeGraph,
    unseen: Literal["subject", "object"] = "subject",
    percent: float = 10,
    seed: int = 0,
    unseen_in_validation: bool = True,
) -> KnowledgeGraph:
    """The Subject-R or Object-R split of Wang et al. (2019), with R = `percent`.

    R% of the test triples are drawn, and their subjects (or objects) leave the training graph.
    Their facts that reach a seen entity become auxiliary. Unlike in the paper, the validation
    triples are treated likewise, so that validation has unseen entities of its own. With
    `unseen_in_validation=False` it keeps the triples between seen entities, as in the paper.
    """
    if unseen not in ("subject", "object") or not 0 < percent <= 100:
        raise KgtutorError("Hold out the 'subject' or 'object' of more than 0, up to 100, percent.")
    if graph.num_unseen or graph.test_graph:
        raise KgtutorError(f"{graph.name} has unseen entities already.")
    end, other = (0, 2) if unseen == "subject" else (2, 0)

    def draw(triples: Tensor, count: int) -> Tensor:
        return triples[shuffled_order(triple_keys(triples, graph.num_entities), seed)[:count]]

    def among(ids: Tensor, size: int = graph.num_entities) -> Tensor:
        return torch.zeros(size, dtype=torch.bool).index_fill(0, ids.flatten(), True)

    test, valid = graph.held_out("test"), graph.held_out("valid")
    drawn = draw(test, round(len(test) * percent / 100))
    for_test = among(drawn[:, end])
    valid = valid[~for_test[valid[:, end]]]
    count = round(len(graph.valid) * percent / 100) if unseen_in_validation else 0
    for_valid = among(draw(valid, count)[:, end])
    leaving = for_test | for_valid

    train = graph.train[~leaving[graph.train[:, ::2]].any(1)]
    seen, relations = among(train[:, ::2]), among(train[:, 1], graph.num_relations)
    ends = graph.train[:, ::2]
    auxiliary = graph.train[leaving[ends].any(1) & seen[ends].any(1) & relations[graph.train[:, 1]]]
    described = among(auxiliary[:, ::2]) & leaving

    def answerable(triples: Tensor, asking: Tensor) -> Tensor:
        return triples[asking[triples[:, end]] & seen[triples[:, other]] & relations[triples[:, 1]]]

    parts = {
        "train": train,
        "auxiliary": auxiliary,
        "valid": answerable(valid, described if unseen_in_validation else seen),
        "test": answerable(drawn, described),
    }
    if not len(parts["test"]):
        raise KgtutorError(
            f"No test triple of {graph.name} survives this split; try another percent."
        )

    kept = torch.cat([seen.nonzero(), described.nonzero()])[:, 0]  # seen entities get the first ids
    note = (
        f"{unseen.title()}-{percent:g} split (seed {seed}): {int((described & for_test).sum()):,} "
        f"unseen entities for test, and {int((described & for_valid).sum()):,} for validation."
    )
    dropped = {
        "training triples with no seen end or relation": len(graph.train)
        - len(train)
        - len(auxiliary),
        "drawn test triples that cannot be answered": len(drawn) - len(parts["test"]),
    }
    return subgraph(graph, parts, kept, relations.nonzero()[:, 0]).replace(
        name=f"{graph.name}-{unseen}-{percent:g}",
        num_unseen=int(described.sum()),
        side="tail" if unseen == "subject" else "head",
        notes=(note,),
        dropped=dropped,
    )


def in_two_parts(graph: KnowledgeGraph, first: Tensor, second: Tensor) -> KnowledgeGraph:
    """A graph to train on around the entities `first`, with a `test_graph` around `second`.

    A part has its own entities, their neighbours, and those neighbours' neighbours, as far as
    the other part has no better claim. One with an equal claim is in both, under two ids that
    nothing connects. The first part validates on all that it holds out; the second tests on it.
    """
    ends = graph.facts[:, ::2]

    def near(entities: Tensor) -> Tensor:
        return ends[torch.isin(ends, entities).any(1)].unique()

    def without(entities: Tensor, others: Tensor) -> Tensor:
        return entities[~torch.isin(entities, others)]

    def around(own: Tensor, other: Tensor, held_out: str) -> KnowledgeGraph:
        inner = without(near(own), other)
        members = torch.cat([inner, without(near(inner), near(other))])
        train = graph.train[torch.isin(graph.train[:, ::2], members).all(1)]
        entities, rest = train[:, ::2].unique(), torch.cat([graph.valid, graph.test])
        parts = {"train": train, held_out: rest[torch.isin(rest[:, ::2], entities).all(1)]}
        return subgraph(graph, parts, entities, torch.arange(graph.num_relations))

    new = around(second, first, "test").replace(name=f"{graph.name}'s other part")
    return around(first, second, "valid").replace(test_graph=new)


def subgraph(
    graph: KnowledgeGraph, splits: dict[str, Tensor], entities: Tensor, relations: Tensor
) -> KnowledgeGraph:
    """A graph of these splits, with ids that follow the order of `entities` and `relations`."""
    new_id, new_relation = (
        torch.full((size,), -1).index_copy(0, kept, torch.arange(len(kept)))
        for size, kept in [(graph.num_entities, entities), (graph.num_relations, relations)]
    )
    renumbered: dict[str, Any] = dict.fromkeys(graph.splits(), no_triples())
    for name, (head, relation, tail) in ((name, rows.T) for name, rows in splits.items()):
        renumbered[name] = torch.stack([new_id[head], new_relation[relation], new_id[tail]], dim=1)
    attributes = renumbered["attributes"] = graph.attributes[new_id[graph.attributes[:, 0]] >= 0]
    attributes[:, 0] = new_id[attributes[:, 0]]
    return graph.replace(
        entities=subset(graph.entities, entities),
        relations=subset(graph.relations, relations),
        kinds=tuple(graph.kinds[index] for index in entities.tolist()) if graph.kinds else (),
        **renumbered,
    )


def with_relations(graph: KnowledgeGraph, relations: Names) -> KnowledgeGraph:
    """The same graph under another's relation ids. Facts of any other relation are left out."""
    new_id = torch.tensor([relations.ids.get(name, -1) for name in graph.relations])
    splits: dict[str, Any] = {}
    for name, rows in graph.splits().items():
        if name != "attributes":
            rows = torch.stack([rows[:, 0], new_id[rows[:, 1]], rows[:, 2]], dim=1)
            splits[name] = rows[rows[:, 1] >= 0]
    return graph.replace(relations=relations, **splits)


def subset(names: Names, ids: Tensor) -> Names:
    return Names(names.of(ids), Names(names.keys).of(ids).tolist() if names.keys else ())
