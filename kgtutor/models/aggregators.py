"""LAN's encoder: an entity's vector is made from its neighbours alone, never from its own."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor.models.blockwise import map_rows, round_up, sigmoid_readout
from kgtutor.models.graph_ops import bag_sum, first_positions, segment_softmax
from kgtutor.models.kernels import Precision, rows
from kgtutor.models.logic import LOGIC_FORMS
from kgtutor.models.memory import new_table
from kgtutor.models.settings import Function, function_for


class Neighbourhoods(NamedTuple):
    """The neighbours of `size` entities, with no padding: entry e belongs to entity owner[e]."""

    size: int
    owner: Tensor  # [E], ascending
    relation: Tensor  # [E], as the owner has it: (owner, relation, neighbour)
    neighbour: Tensor  # [E]
    redundancy: Tensor  # [E]


class Messages(NamedTuple):
    """All that does not depend on the query. Equal (relation, neighbour) pairs share a row."""

    hoods: Neighbourhoods
    which: Tensor  # [E] each entry's row
    vectors: Tensor  # [U, d] T_r(e_j)


def project(vectors: Tensor, normals: Tensor) -> Tensor:
    """T_r(e) = e - (w . e) w, for normals w of unit length. [E, d], [E, d] -> [E, d]"""
    along = (vectors * normals).sum(1, keepdim=True)
    return torch.addcmul(vectors, along, normals, value=-1)


class Aggregator(nn.Module):
    """`kind` is "lan", one of its ablations, "mean", "lstm", or a function."""

    confidence: Tensor

    def __init__(
        self,
        kind: str | Function,
        dim: int,
        confidence: Tensor,
        logic: str | Function = "code",
        projection: Function | None = None,
        precision: Precision = "auto",
    ) -> None:
        super().__init__()
        self.kind, self.project, self.precision = kind, projection or project, precision
        self.logic_weights = function_for(logic, LOGIC_FORMS)
        self.has_logic = kind in ("lan", "logic")
        self.has_attention = kind in ("lan", "query-attention", "global-attention")
        self.uses_query = kind in ("lan", "logic", "query-attention")
        self.register_buffer("confidence", confidence, persistent=False)
        count = len(confidence)
        self.normals = new_table(count, dim, std=(2 / (count + dim)) ** 0.5)  # w
        if self.has_attention:
            self.queries = new_table(count, dim, std=(2 / (count + dim)) ** 0.5)  # z
            self.attention = new_table(2 * dim, 2 * dim, std=(2 * dim) ** -0.5)  # W_a
            self.readout = new_table(2 * dim, std=dim**-0.5)  # u_a
        if kind == "lstm":
            self.lstm = nn.LSTM(dim, dim, batch_first=True)

    def messages(self, entities: Tensor, hoods: Neighbourhoods) -> Messages:
        pairs, which = (hoods.relation * len(entities) + hoods.neighbour).unique(
            return_inverse=True
        )
        pairs = round_up(pairs)
        neighbour, relation = pairs % len(entities), pairs // len(entities)
        vectors = map_rows(self.project, entities, neighbour, F.normalize(self.normals), relation)
        return Messages(hoods, which, vectors)

    def weights(self, messages: Messages, query: Tensor) -> dict[str, Tensor]:
        """Each entry's weight, by its source. `query` is [size] relations, or [1] for them all."""
        hoods, weights = messages.hoods, {}
        asked = query.expand(hoods.size)[hoods.owner]
        if self.has_logic:
            support = self.confidence[hoods.relation, asked]  # P(r => q)
            weights["logic"] = self.logic_weights(support, hoods.redundancy)
        if self.has_attention:
            # u . tanh(x) = 2u . sigmoid(2x) - a constant that the softmax ignores; and sigmoid is
            # several times faster. 2x = 2 W_a [z_q; T] is a probe plus a message's key.
            for_query, for_message = (2 * self.attention).chunk(2, dim=1)
            probes = (rows(self.queries, query) * self.uses_query) @ for_query.T
            keys = messages.vectors, for_message, messages.which
            logits = sigmoid_readout(*keys, probes, hoods.owner, 2 * self.readout, self.precision)
            weights["neural"] = segment_softmax(logits, hoods.owner, hoods.size)
        if not weights:
            equal = messages.vectors.new_zeros(len(hoods.owner))
            weights["equal"] = segment_softmax(equal, hoods.owner, hoods.size)
        return weights

    def forward(self, messages: Messages, query: Tensor) -> Tensor:
        """The output vectors; zero for an entity with no neighbours. [size, d]"""
        hoods = messages.hoods
        if callable(self.kind):
            return self.kind(rows(messages.vectors, messages.which), hoods.owner, hoods.size)
        offsets = first_positions(hoods.owner, hoods.size)
        if self.kind == "lstm":
            return self.read_in_order(messages, offsets)
        weights = torch.stack(list(self.weights(messages, query).values())).sum(0)
        return bag_sum(messages.vectors, weights, messages.which, offsets)

    def read_in_order(self, messages: Messages, offsets: Tensor) -> Tensor:
        """The mean of the LSTM's states over each entity's real neighbours."""
        lengths, vectors = offsets.diff(), messages.vectors
        output = vectors.new_zeros(len(lengths), vectors.shape[1])
        # Lists of similar length are padded together. Padding comes last, so no state sees it.
        widths = 2 ** lengths.clamp(min=1).log2().ceil().long() * (lengths > 0)
        for width in filter(None, widths.unique().tolist()):
            group = (widths == width).nonzero()[:, 0]
            steps = torch.arange(width, device=lengths.device)
            entries = (offsets[group, None] + steps).clamp(max=len(messages.which) - 1)
            states = self.lstm(rows(vectors, messages.which[entries]))[0]
            shares = (steps < lengths[group, None]) / lengths[group, None]
            output = output.index_add(0, group, (states * shares[:, :, None]).sum(1))
        return output
