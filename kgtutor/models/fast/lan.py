"""LAN. A CPU works out each distinct message once; a GPU works on blocks of a fixed shape."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.models.fast import kernels
from kgtutor.models.fast.blockwise import (
    bounded_exp,
    decay_readout,
    projected_rows,
    round_up,
    sigmoid_readout,
)
from kgtutor.models.graph_ops import Edges, bag_sum, first_positions, rows
from kgtutor.models.lan import LAN, Neighbourhoods
from kgtutor.models.scoring import TransE


class Shared(NamedTuple):
    """Messages, where equal (relation, neighbour) pairs share a row."""

    vectors: Tensor  # [U, d]
    which: Tensor  # [E] each entry's row
    offsets: Tensor  # where each owner's entries start
    decays: Tensor | None = None  # [U, 2d] exp(-key), kept when ranking, as no query changes it


class FastLAN(kernels.FusedOptimizer, LAN):
    @property
    def never_waits(self) -> bool:
        """A GPU must stop to report any size that depends on the data, so training uses none."""
        return self.training and kernels.on_gpu(self.entities) and self.settings.is_weighted_sum

    def messages(self, hood: Neighbourhoods) -> Any:
        if self.settings.projection or self.never_waits:
            return super().messages(hood)
        size = self.num_entities
        pairs, which = (hood.relation * size + hood.neighbour).unique(return_inverse=True)
        pairs = round_up(pairs)
        vectors = projected_rows(
            self.entities, pairs % size, F.normalize(self.normals), pairs // size
        )
        if not self.settings.is_weighted_sum:
            return rows(vectors, which)
        shared = Shared(vectors, which, first_positions(hood.owner, hood.size))
        ranking = hood.size == size and not torch.is_grad_enabled()
        if ranking and self.settings.uses_query and self.settings.has_attention:
            keys = kernels.inner_products(vectors, 2 * self.attention.chunk(2, dim=1)[1])
            return shared._replace(decays=bounded_exp(keys.neg_()))
        return shared

    def support(self, hood: Neighbourhoods, query: Tensor) -> Tensor:
        if len(query) > 1:
            return super().support(hood, query)
        return rows(self.confidence[:, query].flatten(), hood.relation)

    def logits(self, hood: Neighbourhoods, messages: Any, query: Tensor) -> Tensor:
        if not isinstance(messages, Shared):
            return super().logits(hood, messages, query)
        # u . tanh(x) = 2u . sigmoid(2x) - a constant that the softmax ignores; and sigmoid is
        # several times faster. 2x = 2 W_a [z_q; T] is a probe plus a message's key.
        for_query, for_message = (2 * self.attention).chunk(2, dim=1)
        probes = (rows(self.queries, query) * self.settings.uses_query) @ for_query.T
        if len(probes) == 1 and messages.decays is not None:
            return rows(decay_readout(messages.decays, probes[0], 2 * self.readout), messages.which)
        keys = messages.vectors, for_message, messages.which
        precision = self.precision if self.training else "float32"
        return sigmoid_readout(*keys, probes, hood.owner, 2 * self.readout, precision)

    def aggregate(self, hood: Neighbourhoods, messages: Any, query: Tensor) -> Tensor:
        if not isinstance(messages, Shared):
            return super().aggregate(hood, messages, query)
        alpha: Any = sum(self.weights(hood, messages, query).values())
        return bag_sum(messages.vectors, alpha, messages.which, messages.offsets)

    def read_in_order(self, hood: Neighbourhoods, messages: Tensor) -> Tensor:
        """Lists of similar length are padded together."""
        lengths = first_positions(hood.owner, hood.size).diff()
        classes = lengths.clamp(min=1).log2().ceil()
        output = messages.new_zeros(hood.size, messages.shape[1])
        for each in classes.unique():
            members = classes == each
            entries, group = members[hood.owner].nonzero()[:, 0], members.nonzero()[:, 0]
            part = hood._replace(size=len(group), owner=members.cumsum(0)[hood.owner[entries]] - 1)
            output = output.index_add(
                0, group, super().read_in_order(part, rows(messages, entries))
            )
        return output

    def encode(self, lists: Edges, entity: Tensor, query: Tensor, target: Any = None) -> Tensor:
        if target is None or not self.never_waits:
            return super().encode(lists, entity, query, target)
        # Each entity has K slots. Those that are empty or masked go to a twin, which is dropped.
        size, start = len(entity), lists.offsets[entity, None]
        degree = lists.offsets[entity + 1, None] - start
        slot = torch.arange(self.settings.neighbours, device=entity.device)
        edge = start + (slot + self.shifts(entity)[:, None]) % degree.clamp(min=1)
        edge = edge.clamp(max=len(lists) - 1)
        idle = (slot >= degree) | self.is_masked(lists, edge, query[:, None], target[:, None])
        owner = torch.arange(size, device=entity.device)[:, None] + size * idle
        columns = owner, lists.relation[edge], lists.sender[edge], lists.redundancy[edge]
        hood = Neighbourhoods(2 * size, *(column.flatten() for column in columns))
        return self.aggregate(hood, self.messages(hood), query.repeat(2))[:size]

    def distinct(self, relations: Tensor) -> tuple[Tensor, Tensor]:
        if not self.never_waits:
            return super().distinct(relations)
        # A pool for every relation or for every triple, whichever is fewer
        each = torch.arange(min(len(relations), 2 * self.num_relations), device=relations.device)
        return (relations, each) if len(each) == len(relations) else (each, relations)

    def scaled(self, vectors: Tensor) -> Tensor:
        return kernels.unit_length(vectors) if isinstance(self.scoring, TransE) else vectors
