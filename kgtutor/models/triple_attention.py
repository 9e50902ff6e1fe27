"""KBGAT's encoder: attention over (neighbour, relation) pairs."""

from collections.abc import Callable
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor.models.graph_ops import Edges, neighbour_sum, segment_softmax, segment_sum
from kgtutor.models.kernels import Precision, dropout, linear, rows, unit_length
from kgtutor.models.memory import new_table
from kgtutor.models.paths import NO_RELATION

Softmax = Callable[[Tensor, Tensor, int], Tensor]


def uniform_weights(logits: Tensor, segment: Tensor, num_segments: int) -> Tensor:
    return segment_softmax(torch.zeros_like(logits), segment, num_segments)


class PathGraph(nn.Module):
    """Edges whose relation vector is a sum along a path, indexed to add those vectors quickly."""

    step_edge: Tensor  # for each step of each path: its edge,
    step_relation: Tensor  # its relation,
    step_pair: Tensor  # and which distinct (receiver, relation) pair it is

    def __init__(self, edges: Edges, num_relations: int) -> None:
        super().__init__()
        self.edges, self.num_relations = edges, num_relations
        edge, slot = (edges.path != NO_RELATION).nonzero().unbind(1)
        relation = edges.path[edge, slot]
        pairs, pair = (edges.receiver[edge] * num_relations + relation).unique(return_inverse=True)
        self.pairs = Edges(
            pairs % num_relations, pairs // num_relations, edges.num_nodes, num_relations
        )
        for name, tensor in (("step_edge", edge), ("step_relation", relation), ("step_pair", pair)):
            self.register_buffer(name, tensor, persistent=False)

    def along_paths(self, values: Tensor) -> Tensor:
        """For each edge, the sum of its relations' values. [R] -> [E]"""
        return segment_sum(rows(values, self.step_relation), self.step_edge, len(self.edges))

    def relation_sum(self, vectors: Tensor, weights: Tensor) -> Tensor:
        """For each receiver, the weighted sum of its edges' relation vectors. -> [N, d]"""
        by_pair = segment_sum(rows(weights, self.step_edge), self.step_pair, len(self.pairs))
        return neighbour_sum(vectors, by_pair, self.pairs)


class TripleAttention(nn.Module):
    """One head: z_i = sum_jk alpha_ijk c_ijk, with c_ijk = W1 [h_i; h_j; g_k].

    W1 = [A B C] gives c_ijk = A h_i + B h_j + C g_k. So entities and relations are projected
    once each, and no vector is ever made for an edge.
    """

    def __init__(
        self,
        in_dim: int,
        out_dim: int,
        rate: float = 0.0,
        softmax: Softmax = segment_softmax,
        precision: Precision = "auto",
    ) -> None:
        super().__init__()
        self.rate, self.softmax, self.precision = rate, softmax, precision
        self.w1 = new_table(out_dim, 3 * in_dim, std=(2 / (3 * in_dim + out_dim)) ** 0.5)
        self.w2 = new_table(out_dim, std=(2 / (out_dim + 1)) ** 0.5)

    def weights(self, entities: Tensor, relations: Tensor, graph: PathGraph) -> Tensor:
        """alpha: each edge's logit W2 c_ijk is the sum of three looked-up numbers. [E]"""
        edges, readout = graph.edges, (self.w2 @ self.w1).view(3, -1)
        as_receiver, as_sender = readout[:2] @ entities.T  # [N] each
        logits = rows(as_receiver, edges.receiver) + rows(as_sender, edges.sender)
        logits = F.leaky_relu(logits + graph.along_paths(relations @ readout[2]), 0.2)
        return self.softmax(logits, edges.receiver, edges.num_nodes)

    def forward(self, entities: Tensor, relations: Tensor, graph: PathGraph) -> Tensor:
        edges, (a, b, c) = graph.edges, self.w1.chunk(3, dim=1)
        alpha = dropout(self.weights(entities, relations, graph), self.rate, self.training)
        # The weights add up to 1, except under dropout and for an entity with no edges.
        total = segment_sum(alpha, edges.receiver, edges.num_nodes)
        own, sent = linear(entities, torch.cat([a, b]), self.precision).chunk(2, dim=1)
        received = neighbour_sum(sent, alpha, edges) + graph.relation_sum(relations @ c.T, alpha)
        return torch.addcmul(received, total[:, None], own)


class AttentionEncoder(nn.Module):
    """Two layers, the relation map and the residual. As in the authors' code, the first layer's
    heads are concatenated and the second layer has one."""

    def __init__(
        self,
        in_dim: int,
        out_dim: int,
        heads: int,
        rate: float = 0.0,
        softmax: Softmax = segment_softmax,
        use_relations: bool = True,
        precision: Precision = "auto",
    ) -> None:
        super().__init__()
        self.rate, self.use_relations, self.precision = rate, use_relations, precision
        options = rate, softmax, precision
        self.heads = nn.ModuleList(
            TripleAttention(in_dim, out_dim // heads, *options) for _ in range(heads)
        )
        self.output = TripleAttention(out_dim, out_dim, *options)
        # Both start as the identity, so that what TransE has learned is not scrambled.
        self.relation_map = nn.Parameter(torch.eye(out_dim, in_dim))
        self.residual = nn.Parameter(torch.eye(out_dim, in_dim))

    def layer_inputs(
        self, entities: Tensor, relations: Tensor, graph: PathGraph
    ) -> list[tuple[Tensor, Tensor]]:
        """The entity and relation vectors that each of the two layers attends over."""
        entities = unit_length(entities)
        if graph.num_relations > len(relations):  # an edge read backwards: -g
            relations = torch.cat([relations, -relations])
        relations = relations * self.use_relations
        hidden = F.elu(torch.cat([head(entities, relations, graph) for head in self.heads], dim=1))
        hidden = dropout(hidden, self.rate, self.training)
        return [(entities, relations), (hidden, relations @ self.relation_map.T)]

    def forward(
        self, entities: Tensor, relations: Tensor, graph: PathGraph
    ) -> tuple[Tensor, Tensor]:
        """[N, in], [R, in] -> unit-length entity vectors [N, out], and relation vectors [R, out]"""
        (unit, _), second = self.layer_inputs(entities, relations, graph)
        attended = F.elu(self.output(*second, graph))
        encoded = unit_length(linear(unit, self.residual, self.precision) + attended)
        return encoded, relations @ self.relation_map.T

    def weights(self, entities: Tensor, relations: Tensor, graph: PathGraph) -> dict[str, Tensor]:
        """Every head's attention weights, by the head's name. [E] each"""
        first, second = self.layer_inputs(entities, relations, graph)
        heads = enumerate(cast(list[TripleAttention], self.heads), start=1)
        named = {f"layer 1, head {number}": head.weights(*first, graph) for number, head in heads}
        return named | {"layer 2": self.output.weights(*second, graph)}
