"""LAN's aggregator, written literally: every edge projects its sender and runs the attention."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.models.lan import LAN, LOGIC_FORMS, Neighbourhoods
from kgtutor.models.settings import function_for
from kgtutor.reference import import_dgl


def neighbourhood_block(hoods: Neighbourhoods, num_entities: int) -> Any:
    """A bipartite DGL graph, from the stored entities to those being encoded."""
    block = import_dgl().create_block((hoods.neighbour, hoods.owner), num_entities, hoods.size)
    block.edata.update({"relation": hoods.relation, "redundancy": hoods.redundancy})
    return block


def lan_aggregate(model: LAN, block: Any, query: Tensor) -> Tensor:
    """e_i = sum_j (alpha_logic + alpha_neural) T_r(e_j), under each entity's `query` relation."""
    dgl, logic_weights = import_dgl(), function_for(model.settings.logic, LOGIC_FORMS)

    def message(edges: Any) -> dict[str, Tensor]:
        r, q, e = edges.data["relation"], edges.dst["query"], edges.src["e"]
        w = F.normalize(model.normals[r])
        projected = e - (w * e).sum(1, keepdim=True) * w
        hidden = torch.cat([model.queries[q], projected], dim=1) @ model.attention.T
        logic = logic_weights(model.confidence[r, q], edges.data["redundancy"])
        return {"T": projected, "logit": hidden.tanh() @ model.readout, "logic": logic}

    with block.local_scope():
        block.srcdata["e"], block.dstdata["query"] = model.entities, query
        block.apply_edges(message)
        neural = dgl.ops.edge_softmax(block, block.edata["logit"][:, None])
        block.edata["message"] = (block.edata["logic"][:, None] + neural) * block.edata["T"]
        block.update_all(dgl.function.copy_e("message", "m"), dgl.function.sum("m", "output"))
        return block.dstdata["output"]
