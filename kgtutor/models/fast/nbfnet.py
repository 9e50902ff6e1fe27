"""NBFNet, which keeps no message for the backward pass, and works on a few queries at a time."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from kgtutor.models.fast import kernels
from kgtutor.models.graph_ops import Edges, bag_sum, numbered
from kgtutor.models.nbfnet import NBFNet, indicator


def plain_sum(values: Tensor, edges: Edges) -> Tensor:
    return F.embedding_bag(
        edges.sender, values, edges.offsets, mode="sum", include_last_offset=True
    )


class _Total(torch.autograd.Function):
    """`Layer.total`, for states [N, w] and relations [2R, w] that hold queries side by side."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, relations: Tensor, present: Tensor, edges: Any) -> Tensor:
        ctx.save_for_backward(states, relations, present)
        ctx.edges, made = edges, edges.to_senders
        messages = states.index_select(0, made.receiver)
        messages *= relations.index_select(0, made.relation)
        return bag_sum(messages, present, edges.delivery.sender, edges.delivery.offsets)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        states, relations, present = ctx.saved_tensors
        delivery, made = ctx.edges.delivery, ctx.edges.to_senders
        back = present[delivery.by_sender], delivery.receiver_by_sender, delivery.sender_offsets
        slope = bag_sum(upstream.contiguous(), *back)  # by each message
        by_states = plain_sum(relations.index_select(0, made.relation).mul_(slope), made)
        slope *= states.index_select(0, made.receiver)
        return by_states, plain_sum(slope, ctx.edges.to_relations), None, None


class FastNBFNet(kernels.FusedOptimizer, NBFNet):
    def prepare(self) -> None:
        self.edges = self.edges_of(*self.given(None))

    def edges_of(self, triples: Tensor, size: int) -> Edges:
        """Edges with the same sender and relation carry the same message, so it is made once.
        Three sums lead from those messages: to their receivers, senders and relations."""
        edges, directed = super().edges_of(triples, size), 2 * self.num_relations
        made, which = (edges.sender * directed + edges.relation).unique(return_inverse=True)
        each, relation = numbered(len(made), made), made % directed
        edges.delivery = Edges(which, edges.receiver, size, len(made))
        edges.to_senders = Edges(each, made // directed, size, len(made), relation=relation)
        edges.to_relations = Edges(each, relation, directed, len(made))
        return edges

    def bellman_ford(
        self,
        entity: Tensor,
        query: Tensor,
        relations: Sequence[Tensor],
        edges: Edges,
        present: Sequence[Tensor],
    ) -> Tensor:
        plain = super().bellman_ford
        if present[0].requires_grad:  # an explanation
            return plain(entity, query, relations, edges, present)
        work: Any = self.summed
        if self.settings.aggregator == "pna":  # a maximum needs every message; make them twice
            work = partial(checkpoint, plain, use_reentrant=False, preserve_rng_state=False)
        block = kernels.GPU_BLOCK if kernels.on_gpu(query) else kernels.CPU_BLOCK
        size = max(1, block // (len(edges) * query.shape[1]))
        blocks = zip(*(each.split(size) for each in (entity, query, *relations)), strict=True)
        return torch.cat([work(e, q, tables, edges, present) for e, q, *tables in blocks])

    def summed(
        self,
        entity: Tensor,
        query: Tensor,
        relations: Sequence[Tensor],
        edges: Edges,
        present: Sequence[Tensor],
    ) -> Tensor:
        """Nodes come first here, [N, B, d], so that a node's states for all queries are one row."""
        states = start = indicator(entity, query, edges.num_nodes).transpose(0, 1).contiguous()
        for layer, vectors, visible in zip(self.layers, relations, present, strict=True):
            table = vectors.transpose(0, 1).flatten(1).contiguous()
            total: Any = _Total.apply(states.flatten(1), table, visible, edges)
            received = (total.view_as(start) + start).flatten(0, 1)
            for_states, for_received = layer.linear.weight.chunk(2, dim=1)  # to spare a `cat`
            mixed = F.linear(states.flatten(0, 1), for_states, layer.linear.bias)
            mixed = mixed.addmm_(received, for_received.T)
            states = states + layer.norm(mixed).relu_().view_as(start)
        first: Any = self.readout[0]
        for_states, for_query = first.weight.chunk(2, dim=1)
        hidden = F.linear(states, for_states) + F.linear(query, for_query, first.bias)
        return self.readout[2](hidden.relu_())[..., 0].T
