"""SACN (Shang et al., AAAI 2019): a weighted graph convolution, decoded by Conv-TransE.

The encoder `WGCN`, the scoring function `ConvTransE` and the loss `one_to_n_loss`, in the paper's
order. The equations' numbers are the paper's. Batch norm and dropout follow the authors' code,
without the biases that batch norm cancels. `Composed.loss`, in composed.py, joins the three:

    E = WGCN(entities);  psi = ConvTransE.tail_query(E[s], relations[r]) @ E.T;  one_to_n_loss(psi)
"""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor.data import KnowledgeGraph
from kgtutor.data.splits import shuffled_order
from kgtutor.errors import KgtutorError
from kgtutor.models.encoder import Encoder
from kgtutor.models.graph_ops import Edges, weighted_sum
from kgtutor.models.memory import new_table
from kgtutor.models.scoring import Scoring

# The weighted graph convolution


class WGCNLayer(nn.Module):
    """Equations 1 to 5, before the activation: A H W, with A = sum_r alpha_r A_r + alpha_self I.

    Nothing is normalised by degree. The paper has alpha_self = 1, and the authors' code learns it.
    That code also has an alpha for each inverse, but only ever uses its sum with the relation's.
    """

    def __init__(self, num_types: int, in_dim: int, out_dim: int, settings: Any) -> None:
        super().__init__()
        self.settings, self.num_types = settings, num_types
        self.weight = new_table(out_dim, in_dim, std=(2 / (in_dim + out_dim)) ** 0.5)  # W^T
        learned = settings.relation_weights != "ones"
        count = num_types if settings.relation_weights == "learned" else 1
        # Neighbours start quiet: a hub's sum would otherwise drown its own vector.
        self.alpha = nn.Parameter(torch.full((count,), 0.05 if learned else 1.0), learned)
        self.alpha_self = nn.Parameter(torch.ones(()), learned)

    def forward(self, features: Tensor, edges: Edges) -> Tensor:
        if len(self.weight) < features.shape[1]:  # A (H W) = (A H) W: sum the narrower vectors
            return self.propagate(self.transform(features), edges)
        return self.transform(self.propagate(features, edges))

    def transform(self, features: Tensor) -> Tensor:
        """H W"""
        return features @ self.weight.T

    def propagate(self, features: Tensor, edges: Edges) -> Tensor:
        """A H: for each node i, sum_j alpha_r(i,j) h_j + alpha_self h_i."""
        weights = self.alpha.expand(self.num_types)[edges.relation]  # [E]
        aggregate = self.settings.aggregate or weighted_sum
        total = aggregate(features, weights, edges.sender, edges.receiver)
        return total + self.alpha_self * features


class WGCN(Encoder):
    """H' = dropout(tanh(batch norm(A H W))), layer by layer. With none, it only normalises."""

    uses = (
        *("layers", "dropout", "input_dim", "hidden_dim", "attributes"),
        *("relation_weights", "graph", "aggregate"),
    )

    def __init__(self, graph: KnowledgeGraph, settings: Any, width: int) -> None:
        super().__init__(graph, settings, width)
        self.num_entities = graph.num_entities
        self.edges, self.edge_types = encoder_graph(graph, settings)
        hidden = [settings.hidden_dim or width] * (settings.layers - 1)
        widths = [settings.input_dim or width, *hidden, width] if settings.layers else [width]
        self.input_shape = self.edges.num_nodes, widths[0]
        self.layers = nn.ModuleList(
            WGCNLayer(len(self.edge_types), *pair, settings) for pair in pairwise(widths)
        )
        self.norms = nn.ModuleList(map(nn.BatchNorm1d, widths[1:] or widths))
        self.drop = nn.Dropout(settings.dropout)

    def forward(self, entities: Tensor, relations: Tensor) -> tuple[Tensor, Tensor]:
        features = entities if self.layers else self.norms[0](entities)
        for layer, norm in zip(self.layers, self.norms, strict=False):
            features = self.drop(norm(layer(features, self.edges)).tanh())
        if len(features) > self.num_entities:  # attribute nodes are never answers
            features = features[: self.num_entities]
        return features, relations


# Attributes as nodes


def attribute_triples(attributes: Tensor, num_entities: int, num_relations: int) -> Tensor:
    """(entity, type, value) rows as edges to one new node a type: the value is thrown away."""
    entity, kind, _ = attributes.unbind(1)
    return torch.stack([entity, num_relations + kind, num_entities + kind], dim=1)


def encoder_graph(graph: KnowledgeGraph, settings: Any) -> tuple[Edges, list[str]]:
    """Each training triple as an edge both ways, and the names of the edges' types."""
    triples, size, types = graph.train, graph.num_entities, list(graph.relations)
    if settings.attributes != "none":
        if not len(graph.attributes):
            raise KgtutorError(f"{graph.name} has no attributes; use attributes='none'.")
        extra = attribute_triples(graph.attributes, size, len(types))
        if settings.attributes == "value":
            extra[:, 2] = size + graph.attributes[:, 2]
        triples, types = torch.cat([triples, extra]), types + list(graph.attribute_types)
        size = int(extra[:, 2].max()) + 1
    if settings.graph == "self-loops":
        triples = triples[:0]
    head, relation, tail = triples.unbind(1)
    if settings.graph == "shuffled":  # the same graph, with every node given another's place
        disguise = shuffled_order(torch.arange(size), seed=0)
        head, tail = disguise[head], disguise[tail]
    return Edges(
        torch.cat([head, tail]), torch.cat([tail, head]), size, relation=relation.repeat(2)
    ), types


# Conv-TransE


def translational_convolution(entity: Tensor, relation: Tensor, kernels: Tensor) -> Tensor:
    """Equation 6: slide each kernel along both vectors. [B, d], [B, d], [C, 2, K] -> [B, C, d]

    Zeros keep the length at d: K // 2 on each side, or one fewer on the left if K is even.
    """
    width = kernels.shape[2]
    stacked = F.pad(torch.stack([entity, relation], dim=1), ((width - 1) // 2, width // 2))
    windows = stacked.unfold(2, width, 1)  # [B, 2, d, K]
    return torch.einsum("bidk,cik->bdc", windows, kernels).transpose(1, 2)


class ConvTransE(Scoring):
    """Equation 7: psi = f(vec(M(e_s, e_r)) W) . e_o, where M holds the feature maps."""

    uses, is_network = ("dropout", "kernels", "kernel_width", "convolve"), True

    def __init__(self, settings: Any) -> None:
        super().__init__(settings)
        dim, count, width = settings.dim, settings.num_filters, settings.kernel_width
        # No biases: batch norm follows both products, and would remove them.
        self.filters = new_table(count, 2, width, std=(6 * width) ** -0.5)  # the kernels, omega
        self.projection = new_table(dim, dim * count, std=(3 * dim * count) ** -0.5)  # W^T
        self.input_norm, self.map_norm, self.output_norm = map(nn.BatchNorm1d, (2, count, dim))
        self.drop = nn.Dropout(settings.dropout)

    def tail_query(self, h: Tensor, r: Tensor) -> Tensor:
        h, r = self.input_norm(torch.stack([h, r], dim=1)).unbind(1)
        return self.output_norm(self.drop(self.projected_maps(h, r))).relu()

    def projected_maps(self, h: Tensor, r: Tensor) -> Tensor:
        convolve = self.settings.convolve or translational_convolution
        return self.project(convolve(h, r, self.filters))

    def project(self, maps: Tensor) -> Tensor:
        """vec(M) W. [B, C, d] -> [B, d]"""
        return self.drop(self.map_norm(maps).relu()).mT.flatten(1) @ self.projection.T


# The loss


def one_to_n_loss(scores: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """Binary cross-entropy of p = sigmoid(psi), equation 8, for every entity as the answer.

    scores, labels [B, N]. The authors smooth a label y to (1 - smoothing) y + 1 / N.
    """
    if smoothing:
        labels = (1 - smoothing) * labels + 1 / labels.shape[1]
    return F.binary_cross_entropy_with_logits(scores, labels)
