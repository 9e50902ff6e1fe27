"""KBGAT, with no vector for any edge and no feature map for any candidate."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from kgtutor.models.families import Precision
from kgtutor.models.fast import blockwise, kernels
from kgtutor.models.fast.piecewise import SortedColumns, relu_sums
from kgtutor.models.graph_ops import Edges, neighbour_sum, on_first_use, rows, segment_sum
from kgtutor.models.kbgat import KBGAT, AttentionEncoder, ConvKB, TripleAttention
from kgtutor.models.paths import NO_RELATION


class Steps(nn.Module):
    """Every step of every edge's path, indexed to add up their relations' vectors quickly."""

    edge: Tensor
    relation: Tensor
    pair: Tensor  # which distinct (receiver, relation) pair the step is

    def __init__(self, edges: Edges, num_relations: int) -> None:
        super().__init__()
        edge, slot = (edges.path != NO_RELATION).nonzero().unbind(1)
        relation = edges.path[edge, slot]
        pairs, pair = (edges.receiver[edge] * num_relations + relation).unique(return_inverse=True)
        self.pairs = Edges(
            pairs % num_relations, pairs // num_relations, edges.num_nodes, num_relations
        )
        for name, tensor in (("edge", edge), ("relation", relation), ("pair", pair)):
            self.register_buffer(name, tensor, persistent=False)


class FastAttention(TripleAttention):
    """W1 = [A B C] gives c_ijk = A h_i + B h_j + C g_k: project entities and relations once."""

    precision: Precision

    def logits(self, entities: Tensor, relations: Tensor, edges: Edges) -> Tensor:
        """Each edge's W2 c_ijk is the sum of three looked-up numbers."""
        readout, steps = (self.w2 @ self.w1).view(3, -1), edges.steps
        as_receiver, as_sender = readout[:2] @ entities.T  # [N] each
        by_path = segment_sum(rows(relations @ readout[2], steps.relation), steps.edge, len(edges))
        return rows(as_receiver, edges.receiver) + rows(as_sender, edges.sender) + by_path

    def forward(self, entities: Tensor, relations: Tensor, edges: Edges) -> Tensor:
        steps, (a, b, c) = edges.steps, self.w1.chunk(3, dim=1)
        alpha = self.drop(self.weights(entities, relations, edges))
        # The weights add up to 1, except under dropout and for an entity with no edges.
        total = segment_sum(alpha, edges.receiver, edges.num_nodes)
        own, sent = kernels.linear(entities, torch.cat([a, b]), self.precision).chunk(2, dim=1)
        by_pair = segment_sum(rows(alpha, steps.edge), steps.pair, len(steps.pairs))
        received = neighbour_sum(sent, alpha, edges) + neighbour_sum(
            relations @ c.T, by_pair, steps.pairs
        )
        return torch.addcmul(received, total[:, None], own)


class FastEncoder(AttentionEncoder):
    precision: Precision

    def restored(self, entities: Tensor) -> Tensor:
        return kernels.linear(entities, self.residual, self.precision)

    def unit_length(self, vectors: Tensor) -> Tensor:
        return kernels.unit_length(vectors)


class FastConvKB(ConvKB):
    def open_triple(self, entity: Tensor, relation: Tensor) -> tuple[Tensor, Tensor]:
        """What the filters see before the answer is filled in [B, M, d], and its weight [B, M]."""
        count = len(self.relations)
        for_heads = (relation >= count)[:, None, None]
        given, middle, answer = torch.where(for_heads, self.filters.flip(1), self.filters).unbind(2)
        fixed = given[:, :, None] * rows(self.entities, entity)[:, None] + self.biases[:, None]
        return fixed + middle[:, :, None] * rows(self.relations, relation % count)[:, None], answer

    def forward(self, entity: Tensor, relation: Tensor, answers: Tensor) -> Tensor:
        fixed, slope = self.open_triple(entity, relation)
        weights, vectors = self.drop(self.weights.expand_as(fixed)), rows(self.entities, answers)
        return blockwise.weighted_relus(fixed, slope, vectors, weights) + self.offset

    def ranker(self) -> Callable[[Tensor, Tensor], Tensor]:
        columns = SortedColumns(self.entities.detach())
        return lambda *query: (
            relu_sums(*self.open_triple(*query), self.weights, columns) + self.offset
        )


class FastKBGAT(kernels.FusedOptimizer, KBGAT):
    @on_first_use
    def edges(self) -> Edges:
        edges = super().edges
        edges.steps = Steps(edges, self.num_relations * (1 + self.settings.inverse_edges))
        return edges

    def encoder_scores(self, entity: Tensor, relation: Tensor, answers: Tensor) -> Tensor:
        entities, relations = self.encode()
        query = rows(entities, entity) + rows(torch.cat([relations, -relations]), relation)
        return -blockwise.l1_distances_to_rows(query, entities, answers)
