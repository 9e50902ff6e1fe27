"""R-GCN (Schlichtkrull et al., ESWC 2018): each relation sends messages through its own matrix."""

from typing import Any

from torch import Tensor, nn

from kgtutor.data import KnowledgeGraph
from kgtutor.models.encoder import Encoder
from kgtutor.models.graph_ops import Edges, both_ways, neighbour_sum
from kgtutor.models.memory import new_table


class RGCNLayer(nn.Module):
    """x_i W_0 + sum_j x_j W_r / degree_i, where W_r = sum_b a_rb V_b mixes a few shared bases."""

    def __init__(self, num_relations: int, width: int, bases: int) -> None:
        super().__init__()
        self.own = new_table(width, width, std=width**-0.5)  # W_0
        self.bases = new_table(bases, width, width, std=width**-0.5)  # V
        self.mixtures = new_table(num_relations, bases, std=bases**-0.5)  # a

    def forward(self, features: Tensor, edges: Edges) -> Tensor:
        weights = self.mixtures[edges.relation] / edges.offsets.diff()[edges.receiver, None]
        total = features @ self.own
        for basis, weight in zip(self.bases, weights.T, strict=True):  # so no W_r is ever made
            total = total + neighbour_sum(features, weight, edges) @ basis
        return total


class RGCN(Encoder):
    """Layers with a ReLU between them. An edge read backwards has a relation of its own.

    Of the paper's two ways to share weights this has the bases. It drops out features, not edges.
    """

    uses = ("layers", "bases", "dropout")

    def __init__(self, graph: KnowledgeGraph, settings: Any, width: int) -> None:
        super().__init__(graph, settings, width)
        self.edges, self.drop = both_ways(graph), nn.Dropout(settings.dropout)
        sizes = 2 * graph.num_relations, width, settings.bases
        self.layers = nn.ModuleList(RGCNLayer(*sizes) for _ in range(settings.layers))

    def forward(self, entities: Tensor, relations: Tensor) -> tuple[Tensor, Tensor]:
        for depth, layer in enumerate(self.layers):
            entities = self.drop(layer(entities.relu() if depth else entities, self.edges))
        return entities, relations
