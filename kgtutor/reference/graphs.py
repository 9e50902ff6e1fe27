"""A `KnowledgeGraph` as a DGL graph, and back."""

from typing import Any

import torch

from kgtutor.data import KnowledgeGraph, Names
from kgtutor.errors import KgtutorError
from kgtutor.models.graph_ops import Edges
from kgtutor.reference import import_dgl

SPLITS = ("train", "valid", "test", "auxiliary")


def to_dgl(graph: KnowledgeGraph, splits: tuple[str, ...] = ("train",)) -> Any:
    """An edge from head to tail for each triple, with edata "relation" and "train_mask" etc.

    Only training triples by default: messages must not flow along the edges that are tested.
    """
    parts = [graph.split_named(split) for split in splits]
    head, relation, tail = torch.cat(parts).unbind(1)
    converted = import_dgl().graph((head.clone(), tail.clone()), num_nodes=graph.num_entities)
    converted.edata["relation"] = relation.clone()
    origin = torch.repeat_interleave(torch.tensor([len(part) for part in parts]))
    for index, split in enumerate(splits):
        converted.edata[f"{split}_mask"] = origin == index
    return converted


def from_dgl(source: Any, like: KnowledgeGraph | None = None) -> KnowledgeGraph:
    """The reverse of `to_dgl`. Names come from `like`, or else are the ids written out.

    It also reads DGL's own data sets ("etype", "val_mask"). With no masks, all edges train.
    """
    relation = (
        source.edata.get("relation", source.edata.get("etype")) if source.is_homogeneous else None
    )
    if relation is None:
        raise KgtutorError("Give a homogeneous DGL graph with relation ids in edata['relation'].")
    head, tail = source.edges()
    triples = torch.stack([head, relation, tail], dim=1).long().cpu()
    masks = {split: source.edata.get(f"{split}_mask") for split in SPLITS}
    masks["valid"] = source.edata.get("val_mask", masks["valid"])
    found = {split: triples[mask.bool().cpu()] for split, mask in masks.items() if mask is not None}
    parts: dict[str, Any] = dict.fromkeys(SPLITS, triples[:0]) | (found or {"train": triples})
    sizes = source.num_nodes(), int(relation.max()) + 1
    if like is None:
        entities, relations = (Names(map(str, range(size))) for size in sizes)
        return KnowledgeGraph("dgl", entities, relations, **parts)
    if sizes[0] != like.num_entities or sizes[1] > like.num_relations:
        raise KgtutorError(
            f"This DGL graph does not have the entities and relations of {like.name}."
        )
    return like.replace(**parts)


def edges_to_dgl(edges: Edges, *columns: str) -> Any:
    """A model's own edges, in their order, with the named columns as edata."""
    converted = import_dgl().graph((edges.sender, edges.receiver), num_nodes=edges.num_nodes)
    converted.edata.update({name: getattr(edges, name) for name in columns})
    return converted
