"""NBFNet's layer, in DGL. It takes the library layer's parameters."""

from typing import Any

import torch
from torch import Tensor

from kgtutor.models.nbfnet import indicator, pna
from kgtutor.reference import import_dgl


def bellman_ford_layer(
    layer: Any, graph: Any, states: Tensor, relations: Tensor, start: Tensor
) -> Tensor:
    """One round. DGL wants nodes first: states and start are [N, B, d], relations [2R, B, d]."""
    fn = import_dgl().function
    with graph.local_scope():
        graph.ndata["x"], graph.edata["w"] = states, relations[graph.edata["relation"]]
        graph.update_all(fn.u_mul_e("x", "w", "message"), fn.sum("message", "total"))
        received = graph.ndata["total"] + start
        if layer.settings.aggregator == "pna":
            graph.apply_edges(fn.u_mul_e("x", "w", "message"))
            graph.edata["square"] = graph.edata["message"] ** 2
            graph.update_all(fn.copy_e("square", "each"), fn.sum("each", "squares"))
            graph.update_all(fn.copy_e("message", "each"), fn.max("each", "largest"))
            graph.update_all(fn.copy_e("message", "each"), fn.min("each", "least"))
            degree = graph.in_degrees().to(states.dtype)
            alone = degree[:, None, None] == 0  # DGL gives these nodes 0, which is no message
            statistics = (
                received,
                graph.ndata["squares"] + start**2,
                torch.where(alone, start, graph.ndata["largest"].maximum(start)),
                torch.where(alone, start, graph.ndata["least"].minimum(start)),
            )
            total, squares, largest, least = (each.transpose(0, 1) for each in statistics)
            received = pna(total, squares, largest, least, 1 + degree).transpose(0, 1)
        return layer.update(states, received)


def logits(model: Any, graph: Any, entity: Tensor, relation: Tensor) -> Tensor:
    """The library model's scores for a batch of queries. [B, N]"""
    query = model.queries(relation)
    states = start = indicator(entity, query, graph.num_nodes()).transpose(0, 1).contiguous()
    for layer in model.layers:
        vectors = layer.relation_vectors(query).transpose(0, 1).contiguous()
        states = bellman_ford_layer(layer, graph, states, vectors, start)
    return model.score(states.transpose(0, 1), query)
