"""Message passing's three operations: list the neighbours, weigh them, add them up."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor.data import KnowledgeGraph, with_reciprocals
from kgtutor.data.answers import ranges


def on_gpu(tensor: Tensor) -> bool:
    """Every choice by device asks here, so that tests can take a GPU's branches on a CPU."""
    return not tensor.is_cpu


def rows(table: Tensor, ids: Tensor) -> Tensor:
    """`table[ids]`, with a quicker gradient."""
    return table.index_select(0, ids.flatten()).view(*ids.shape, *table.shape[1:])


def numbered(count: int, like: Tensor) -> Tensor:
    """0, 1, ..., count - 1, kept wherever `like` is."""
    return torch.arange(count, device=like.device)


def segment_sum(values: Tensor, segment: Tensor, num_segments: int) -> Tensor:
    """Add up the values of each segment; an empty one gets zero. [E, ...], [E] -> [S, ...]"""
    return values.new_zeros(num_segments, *values.shape[1:]).index_add(0, segment, values)


def segment_softmax(logits: Tensor, segment: Tensor, num_segments: int) -> Tensor:
    """A softmax over each segment's own entries. [E], [E] -> [E]"""
    # Subtracting each segment's largest logit changes nothing, except that exp cannot overflow.
    largest = logits.new_full((num_segments,), -torch.inf)
    largest = largest.scatter_reduce(0, segment, logits.detach(), "amax")
    exps = (logits - largest.index_select(0, segment)).exp()
    return exps / segment_sum(exps, segment, num_segments).index_select(0, segment)


def weighted_sum(features: Tensor, weights: Tensor, sender: Tensor, receiver: Tensor) -> Tensor:
    """For each node i, the sum over its edges j -> i of weight * features[j]. [N, d] -> [N, d]"""
    return segment_sum(weights[:, None] * features[sender], receiver, len(features))


def first_positions(sorted_ids: Tensor, count: int) -> Tensor:
    """Where each of the ids 0..count first occurs, or would. [E] -> [count + 1]"""
    return torch.searchsorted(sorted_ids, numbered(count + 1, sorted_ids))


def padded(values: Tensor, segment: Tensor, num_segments: int) -> tuple[Tensor, Tensor]:
    """Each sorted segment's values in a row, and which are real. [E, d] -> [S, K, d], [S, K, 1]"""
    starts = first_positions(segment, num_segments)
    steps = numbered(max(1, int(starts.diff().max())), segment)
    entries = (starts[:-1, None] + steps).clamp(max=len(values))
    return rows(F.pad(values, (0, 0, 0, 1)), entries), (steps < starts.diff()[:, None])[..., None]


def relation_pairs(entity: Tensor, relation: Tensor, num_relations: int) -> tuple[Tensor, ...]:
    """Each entity's distinct relations, paired with one another (and with themselves).

    Returns those relations [U], which of them each edge has [E], and the pairs as two lists of
    positions among them.
    """
    keys, which = (entity * num_relations + relation).unique(return_inverse=True)
    owner = (keys // num_relations).unique_consecutive(return_inverse=True)[1]
    starts = first_positions(owner, len(keys))
    first, second = ranges(starts[owner], starts.diff()[owner])
    return keys % num_relations, which, first, second


def bag_sum(features: Tensor, weights: Tensor, sender: Tensor, offsets: Tensor) -> Tensor:
    """Row i is the sum of weights[e] * features[sender[e]] for e in offsets[i]..offsets[i + 1].

    `embedding_bag` fuses the gather, the product and the sum, so no vector an edge is stored.
    """
    return F.embedding_bag(
        sender, features, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


class Edges(nn.Module):
    """Fixed edges as neighbour lists: sorted by receiver, and indexed by sender as well.

    Any `columns` (a value an edge, such as its relation) are sorted along, and become attributes.
    """

    sender: Tensor
    receiver: Tensor
    offsets: Tensor  # receiver i has the edges offsets[i]..offsets[i + 1]
    by_sender: Tensor
    sender_offsets: Tensor
    receiver_by_sender: Tensor

    def __init__(
        self,
        sender: Tensor,
        receiver: Tensor,
        num_nodes: int,
        num_senders: int | None = None,
        **columns: Tensor,
    ) -> None:
        super().__init__()
        self.num_nodes = num_nodes
        receiver, order = receiver.sort(stable=True)
        sorted_senders, by_sender = sender[order].sort(stable=True)
        tensors = {name: column[order] for name, column in columns.items()} | {
            "sender": sender[order],
            "receiver": receiver,
            "offsets": first_positions(receiver, num_nodes),
            "by_sender": by_sender,
            "sender_offsets": first_positions(sorted_senders, num_senders or num_nodes),
            "receiver_by_sender": receiver[by_sender],
        }
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor, persistent=False)

    def __len__(self) -> int:
        return len(self.sender)

    def __getattr__(self, name: str) -> Any:  # so that type checkers accept the columns
        return super().__getattr__(name)

    def incoming(
        self, nodes: Tensor, limit: int | None = None, shifts: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """(owner, edge) pairs: edge[k] enters nodes[owner[k]]. A node gets at most `limit`.

        They are the first of its list, which is rotated by that node's entry in `shifts`.
        """
        start = self.offsets[nodes]
        degree = self.offsets[nodes + 1] - start
        owner, step = ranges(torch.zeros_like(start), degree.clamp(max=limit) if limit else degree)
        if shifts is not None:
            step = (step + shifts[owner]) % degree[owner]
        return owner, start[owner] + step


def on_first_use(index: Callable[[Any], Edges]) -> Any:
    """A model's edges, made when first read. A run that is opened to answer may never read them."""
    name = f"_{index.__name__}"

    def get(model: Any) -> Edges:
        if not hasattr(model, name):
            with torch.device("cpu"):  # where the graph is
                model.add_module(name, index(model).to(model.device))
        return getattr(model, name)

    return property(get)


def both_ways(graph: KnowledgeGraph) -> Edges:
    """Each training fact as an edge from head to tail, and as one back with relation r + R."""
    sender, relation, receiver = with_reciprocals(graph.train, graph.num_relations).unbind(1)
    return Edges(sender, receiver, graph.num_entities, relation=relation)


def edge_products(receivers: Tensor, senders: Tensor, edges: Edges) -> Tensor:
    """receivers[i] . senders[j] for each edge j -> i, on a CPU. [E]"""
    if 4 * len(edges) > len(receivers) * len(senders):  # with parallel edges, too many for sparse
        return (receivers @ senders.T)[edges.receiver, edges.sender]
    with warnings.catch_warnings(action="ignore"):  # that sparse rows are a beta feature
        pattern = torch.sparse_csr_tensor(
            *(edges.offsets, edges.sender, senders.new_zeros(len(edges))),
            size=(len(receivers), len(senders)),
            check_invariants=False,
        )
    return torch.sparse.sampled_addmm(pattern, receivers, senders.T, beta=0).values()


class _SumGradients(torch.autograd.Function):
    """A neighbour sum's gradient by its features is the same sum along the reversed edges.

    PyTorch would sort the edges anew in every backward pass; `Edges` has sorted them once. On a
    CPU the gradient by the weights is made here too, up to four times as fast.
    """

    @staticmethod
    def forward(ctx: Any, total: Tensor, features: Tensor, weights: Tensor, edges: Edges) -> Tensor:
        ctx.edges = edges
        ctx.save_for_backward(features, weights)
        return total.view_as(total)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (features, weights), edges, upstream = ctx.saved_tensors, ctx.edges, upstream.contiguous()
        by_features = by_weights = None
        if ctx.needs_input_grad[1]:
            back = rows(weights, edges.by_sender), edges.receiver_by_sender, edges.sender_offsets
            by_features = bag_sum(upstream, *back)
        if ctx.needs_input_grad[2]:
            by_weights = edge_products(upstream, features, edges)
        return upstream, by_features, by_weights, None


def neighbour_sum(features: Tensor, weights: Tensor, edges: Edges) -> Tensor:
    """For each receiver i, the sum over its edges j -> i of weight * features[j].

    features [senders, d], weights [E] in the order of `edges` -> [receivers, d]
    """
    features, weights = features.contiguous(), weights.contiguous()
    usual, ours = (weights, weights.detach()) if on_gpu(weights) else (weights.detach(), weights)
    total = bag_sum(features.detach(), usual, edges.sender, edges.offsets)
    return _SumGradients.apply(total, features, ours, edges)
