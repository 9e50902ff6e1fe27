"""Holding whole entities out, so that a model is tested on ones that it never trained on."""

from typing import Literal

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
    if graph.num_unseen:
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
    new_id = torch.full((graph.num_entities,), -1).index_copy(0, kept, torch.arange(len(kept)))
    new_relation = relations.cumsum(0) - 1
    for name, (head, relation, tail) in ((name, rows.T) for name, rows in parts.items()):
        parts[name] = torch.stack([new_id[head], new_relation[relation], new_id[tail]], dim=1)
    attributes = graph.attributes[new_id[graph.attributes[:, 0]] >= 0]
    attributes[:, 0] = new_id[attributes[:, 0]]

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
    return graph.replace(
        name=f"{graph.name}-{unseen}-{percent:g}",
        entities=subset(graph.entities, kept),
        relations=subset(graph.relations, relations.nonzero()[:, 0]),
        **parts,
        valid_false=no_triples(),
        test_false=no_triples(),
        attributes=attributes,
        kinds=tuple(graph.kinds[index] for index in kept.tolist()) if graph.kinds else (),
        num_unseen=int(described.sum()),
        side="tail" if unseen == "subject" else "head",
        notes=(note,),
        dropped=dropped,
    )


def subset(names: Names, ids: Tensor) -> Names:
    return Names(names.of(ids), Names(names.keys).of(ids).tolist() if names.keys else ())
