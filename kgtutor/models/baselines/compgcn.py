"""CompGCN (Vashishth et al., 2020): a message composes a neighbour with its relation."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.fft import irfft, rfft

from kgtutor.data import KnowledgeGraph
from kgtutor.models.encoder import Encoder
from kgtutor.models.graph_ops import Edges, both_ways, rows, segment_sum
from kgtutor.models.memory import new_table


def circular_correlation(a: Tensor, b: Tensor) -> Tensor:
    """out_k = sum_i a_i b_(i + k), with indices that wrap round. [..., d] each -> [..., d]"""
    return irfft(rfft(a).conj() * rfft(b), n=a.shape[-1])


COMPOSITIONS: dict[str, Any] = {
    "difference": torch.sub,
    "product": torch.mul,
    "correlation": circular_correlation,
}


class CompGCNLayer(nn.Module):
    """The mean of three sums of phi(x_j, z_r) W: over facts, over inverses, and the self-loop."""

    def __init__(self, settings: Any, width: int) -> None:
        super().__init__()
        self.compose = COMPOSITIONS[settings.composition]  # phi
        self.weights = new_table(3, width, width, std=width**-0.5)
        self.self_loop = new_table(1, width, std=width**-0.5)  # its relation's vector
        self.relation_map = new_table(width, width, std=width**-0.5)
        self.norm, self.drop = nn.BatchNorm1d(width), nn.Dropout(settings.dropout)

    def forward(self, x: Tensor, z: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
        degree, is_inverse = edges.offsets.diff(), edges.relation >= len(z) // 2
        scale = (degree[edges.sender] * degree[edges.receiver]).to(x.dtype) ** -0.5
        messages = scale[:, None] * self.compose(rows(x, edges.sender), rows(z, edges.relation))
        sums = segment_sum(messages, edges.receiver + is_inverse * len(x), 2 * len(x))
        sums = torch.cat([sums, self.compose(x, self.self_loop)]).view(3, *x.shape)
        return self.drop(self.norm((sums @ self.weights).mean(0)).tanh()), z @ self.relation_map


class CompGCN(Encoder):
    """It encodes the relations as well as the entities.

    The authors compose by correlation, and also drop out the sums. Our default is the product.
    """

    uses, reads_relations = ("layers", "composition", "dropout"), True

    def __init__(self, graph: KnowledgeGraph, settings: Any, width: int) -> None:
        super().__init__(graph, settings, width)
        self.edges = both_ways(graph)
        self.layers = nn.ModuleList(CompGCNLayer(settings, width) for _ in range(settings.layers))

    def forward(self, entities: Tensor, relations: Tensor) -> tuple[Tensor, Tensor]:
        for layer in self.layers:
            entities, relations = layer(entities, relations, self.edges)
        return entities, relations
