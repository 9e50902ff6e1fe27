"""What SACN and KBGAT have learned, as tables by name. Each is a method of its model."""

from typing import Any

import torch
from torch import Tensor

from kgtutor.data.tables import Table
from kgtutor.errors import KgtutorError
from kgtutor.models.graph_ops import segment_sum
from kgtutor.models.paths import NO_RELATION


@torch.no_grad()
def relation_weights(model: Any) -> Table:
    """Each WGCN layer's alpha, by relation."""
    if model.settings.encoder != "wgcn":
        raise KgtutorError("Only the encoder 'wgcn' has a weight for each relation.")
    columns = {
        f"layer {number}": [*layer.alpha.expand(layer.num_types).tolist(), layer.alpha_self.item()]
        for number, layer in enumerate(model.encoder.layers, start=1)
    }
    return Table(columns, index=[*model.encoder.edge_types, "(self-loop)"])


@torch.no_grad()
def attention_weights(model: Any) -> dict[str, Tensor]:
    """Every head's weight for each edge, by the head's name. [E] each"""
    if not model.settings.use_encoder:
        raise KgtutorError("This model has no encoder, and so no attention weights.")
    encoder, edges = model.encoder.eval(), model.edges
    first, second = encoder.layer_inputs(model.entities, model.relations, edges)
    heads = enumerate(encoder.heads, start=1)
    named = {f"layer 1, head {number}": head.weights(*first, edges) for number, head in heads}
    return named | {"layer 2": encoder.output.weights(*second, edges)}


def attention(model: Any, entity: str, hops: int | None = None) -> Table:
    """The edges that `entity` receives, with each head's weights; or those of so many hops.

    They explain the encoder's output. The decoder starts from that, and then moves on.
    """
    weights, edges, graph = attention_weights(model), model.edges, model.graph
    chosen = (edges.receiver == graph.entity_id(entity)) & (edges.hops == (hops or edges.hops))
    paths = [
        " → ".join(graph.relation_name(step) for step in path if step != NO_RELATION)
        for path in edges.path[chosen].tolist()
    ]
    numbers = {
        name: x[chosen].cpu().numpy() for name, x in ({"hops": edges.hops} | weights).items()
    }
    table = Table({"sender": graph.entities.of(edges.sender[chosen]), "path": paths} | numbers)
    table = table.sort_values("layer 2", ascending=False, ignore_index=True)
    return table.with_caveat(model.caveat)


def attention_by_hop(model: Any) -> Table:
    """The mean weight of an edge of each length, as a multiple of its receiver's even share."""
    weights, edges, count = attention_weights(model), model.edges, model.settings.hops
    degree, sizes = edges.offsets.diff()[edges.receiver], edges.hops.bincount(minlength=count + 1)
    means = {
        name: (segment_sum(each * degree, edges.hops, count + 1) / sizes)[1:].tolist()
        for name, each in weights.items()
    }
    return Table(means, index=range(1, count + 1)).rename_axis("hops").with_caveat(model.caveat)
