"""KBGAT, written literally: a vector for every edge, and a convolution for every candidate."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.models.kbgat import AttentionEncoder, ConvKB
from kgtutor.reference import import_dgl


def triple_attention(
    graph: Any, entities: Tensor, relations: Tensor, w1: Tensor, w2: Tensor, rate: float = 0.0
) -> Tensor:
    """One head. edata["path"] lists each edge's relations, padded with -1."""
    dgl = import_dgl()
    padded = F.pad(relations, (0, 0, 0, 1))  # so that row -1 is zero

    def triple_vectors(edges: Any) -> dict[str, Tensor]:
        g = padded[edges.data["path"]].sum(1)
        c = torch.cat([edges.dst["h"], edges.src["h"], g], dim=1) @ w1.T  # W1 [h_i; h_j; g_k]
        return {"c": c, "b": F.leaky_relu(c @ w2, 0.2)}

    with graph.local_scope():
        graph.ndata["h"] = entities
        graph.apply_edges(triple_vectors)
        alpha = F.dropout(dgl.ops.edge_softmax(graph, graph.edata["b"][:, None]), rate)
        graph.edata["message"] = alpha * graph.edata["c"]
        graph.update_all(dgl.function.copy_e("message", "m"), dgl.function.sum("m", "z"))
        return graph.ndata["z"]


def attention_encoder(
    encoder: AttentionEncoder, graph: Any, entities: Tensor, relations: Tensor
) -> tuple[Tensor, Tensor]:
    """Both layers, with the library's parameters. Inverse edges need -relations appended."""
    rate, entities = encoder.drop.p * encoder.training, F.normalize(entities)
    heads: Any = encoder.heads
    first = [triple_attention(graph, entities, relations, head.w1, head.w2, rate) for head in heads]
    hidden, mapped = (
        F.dropout(F.elu(torch.cat(first, dim=1)), rate),
        relations @ encoder.relation_map.T,
    )
    second = triple_attention(graph, hidden, mapped, encoder.output.w1, encoder.output.w2, rate)
    return F.normalize(entities @ encoder.residual.T + F.elu(second)), mapped


def convkb_by_convolution(decoder: ConvKB, triples: Tensor) -> Tensor:
    """Each triple as a d x 3 image, convolved with the 1 x 3 filters. [B, 3] -> [B]"""
    head, relation, tail = triples.unbind(1)
    columns = decoder.entities[head], decoder.relations[relation], decoder.entities[tail]
    images = torch.stack(columns, dim=2)[:, None]  # [B, 1, d, 3]
    maps = F.conv2d(images, decoder.filters[:, None, None], decoder.biases).relu()  # [B, M, d, 1]
    return maps.flatten(1) @ decoder.weights.flatten() + decoder.offset
