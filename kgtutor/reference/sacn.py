"""SACN, in DGL. Each function takes the library model's parameters."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.data import QueryBatch
from kgtutor.reference import import_dgl


def wgcn_layer(
    graph: Any, features: Tensor, weight: Tensor, alpha: Tensor, alpha_self: Tensor
) -> Tensor:
    """Equation 3: h_i' = sum_j alpha_r(i,j) h_j W + alpha_self h_i W. `weight` is [out, in]."""
    fn = import_dgl().function
    with graph.local_scope():
        graph.ndata["hW"] = features @ weight.T
        graph.edata["alpha"] = alpha[graph.edata["relation"], None]
        graph.update_all(fn.u_mul_e("hW", "alpha", "message"), fn.sum("message", "total"))
        return graph.ndata["total"] + alpha_self * graph.ndata["hW"]


def sacn_loss(model: Any, graph: Any, batch: QueryBatch) -> Tensor:
    """The whole model, with dense labels and binary cross-entropy."""
    settings, decoder = model.settings, model.scoring

    def drop(values: Tensor) -> Tensor:
        return F.dropout(values, settings.dropout, model.training)

    table: Tensor = model.entities
    layer: Any
    for layer, norm in zip(model.encoder.layers, model.encoder.norms, strict=True):
        table = drop(
            norm(wgcn_layer(graph, table, layer.weight, layer.alpha, layer.alpha_self)).tanh()
        )

    stacked = torch.stack([table[batch.entity], model.relations[batch.relation]], dim=1)
    padding = (settings.kernel_width - 1) // 2, settings.kernel_width // 2
    maps = F.conv1d(F.pad(decoder.input_norm(stacked), padding), decoder.filters)  # [B, C, d]
    maps = drop(decoder.map_norm(maps).relu()).transpose(1, 2).flatten(1)
    query = decoder.output_norm(drop(maps @ decoder.projection.T)).relu()

    scores = query @ table.T
    labels = torch.zeros_like(scores)
    labels[batch.row, batch.answer] = 1
    labels = (1 - settings.smoothing) * labels + bool(settings.smoothing) / len(table)
    return F.binary_cross_entropy_with_logits(scores, labels)
