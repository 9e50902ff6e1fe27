"""SACN (Shang et al., AAAI 2019): a weighted graph convolution, decoded by Conv-TransE."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor.data import KnowledgeGraph, QueryBatch
from kgtutor.data.splits import shuffled_order
from kgtutor.data.tables import Table
from kgtutor.errors import KgtutorError
from kgtutor.models import budgets, kernels
from kgtutor.models.graph_ops import Edges, neighbour_sum
from kgtutor.models.interface import Model, Scorer, Stage
from kgtutor.models.kernels import Precision, dropout, linear, rows
from kgtutor.models.losses import one_to_all_loss
from kgtutor.models.memory import new_table
from kgtutor.models.settings import Count, Function, Positive, Settings, Share, Size


@dataclass(frozen=True, kw_only=True)
class SACNSettings(Settings):
    lr: Positive = 0.003  # Adam's
    regularizer: Literal["none", "l2"] = "none"  # "l2" is weight decay
    layers: Count = 2  # with none, this is Conv-TransE alone
    input_dim: Size | None = None  # the widths before and between the layers; `dim` by default
    hidden_dim: Size | None = None
    kernels: Size = 16
    kernel_width: Size = 3
    dropout: Share = 0.3
    loss: Literal["softmax", "bce"] | Function = "softmax"  # or loss(scores [B, N], labels [B, N])
    smoothing: Share = 0.1
    prior_offset: bool = True  # under "bce", lower every score by log N; the authors do not
    negatives: Size | None = None  # entities sampled for each batch; None scores them all
    attributes: Literal["none", "type", "value"] = "none"  # what an attribute node stands for
    # The controls. "equal" learns one weight for all relations; "ones" fixes every weight at 1.
    relation_weights: Literal["learned", "equal", "ones"] = "learned"
    graph: Literal["full", "self-loops", "shuffled"] = "full"
    aggregate: Function | None = None  # your own (features, weights, sender, receiver) -> sums
    convolve: Function | None = None  # your own `translational_convolution`
    precision: Precision = "auto"


def attribute_triples(attributes: Tensor, num_entities: int, num_relations: int) -> Tensor:
    """(entity, type, value) rows as edges to one new node a type: the value is thrown away."""
    entity, kind, _ = attributes.unbind(1)
    return torch.stack([entity, num_relations + kind, num_entities + kind], dim=1)


def encoder_graph(graph: KnowledgeGraph, settings: SACNSettings) -> tuple[Edges, list[str]]:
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
    head, relation, tail = triples[: 0 if settings.graph == "self-loops" else None].unbind(1)
    if settings.graph == "shuffled":  # the same graph, with every node given another's place
        disguise = shuffled_order(torch.arange(size), seed=0)
        head, tail = disguise[head], disguise[tail]
    return Edges(
        torch.cat([head, tail]), torch.cat([tail, head]), size, relation=relation.repeat(2)
    ), types


class WGCNLayer(nn.Module):
    """H' = (sum_r alpha_r A_r + alpha_self I) H W, with no normalisation by degree."""

    def __init__(self, num_types: int, in_dim: int, out_dim: int, settings: SACNSettings) -> None:
        super().__init__()
        self.settings, self.num_types = settings, num_types
        self.weight = new_table(out_dim, in_dim, std=(2 / (in_dim + out_dim)) ** 0.5)
        learned = settings.relation_weights != "ones"
        count = num_types if settings.relation_weights == "learned" else 1
        # Neighbours start quiet: a hub's sum would otherwise drown its own vector.
        self.alpha = nn.Parameter(torch.full((count,), 0.05 if learned else 1.0), learned)
        self.alpha_self = nn.Parameter(torch.ones(()), learned)

    def forward(self, features: Tensor, edges: Edges) -> Tensor:
        # (A H) W = A (H W), so the sum over edges is taken on the narrower side of W.
        if len(self.weight) < features.shape[1]:
            return self.propagate(linear(features, self.weight, self.settings.precision), edges)
        return linear(self.propagate(features, edges), self.weight, self.settings.precision)

    def propagate(self, features: Tensor, edges: Edges) -> Tensor:
        weights = rows(self.alpha.expand(self.num_types), edges.relation)  # [E]
        if self.settings.aggregate:
            total = self.settings.aggregate(features, weights, edges.sender, edges.receiver)
        else:
            total = neighbour_sum(features, weights, edges)
        return torch.addcmul(total, self.alpha_self, features)


def translational_convolution(entity: Tensor, relation: Tensor, kernels: Tensor) -> Tensor:
    """Slide each kernel along the two stacked vectors. [B, d], [B, d], [C, 2, K] -> [B, C, d]

    Zeros keep the length at d: K // 2 on each side, or one fewer on the left if K is even.
    """
    width = kernels.shape[2]
    stacked = F.pad(torch.stack([entity, relation], dim=1), ((width - 1) // 2, width // 2))
    windows = stacked.unfold(2, width, 1)  # [B, 2, d, K]
    return torch.einsum("bidk,cik->bdc", windows, kernels).transpose(1, 2)


class ConvTransE(nn.Module):
    """From an entity's and a relation's vectors to a query vector. [B, d], [B, d] -> [B, d]"""

    def __init__(self, settings: SACNSettings) -> None:
        super().__init__()
        self.settings = settings
        dim, count, width = settings.dim, settings.kernels, settings.kernel_width
        # No biases: batch norm follows both products, and would remove them.
        self.kernels = new_table(count, 2, width, std=(6 * width) ** -0.5)
        self.projection = new_table(dim, dim * count, std=(3 * dim * count) ** -0.5)
        self.input_norm, self.map_norm, self.output_norm = map(nn.BatchNorm1d, (2, count, dim))

    def forward(self, entity: Tensor, relation: Tensor) -> Tensor:
        rate, convolve = self.settings.dropout, self.settings.convolve or translational_convolution
        stacked = self.input_norm(torch.stack([entity, relation], dim=1))
        maps = convolve(stacked[:, 0], stacked[:, 1], self.kernels)  # [B, C, d]
        maps = self.map_norm(maps.transpose(1, 2).flatten(0, 1)).relu_()  # [B * d, C]
        maps = dropout(maps, rate, self.training).view(len(entity), -1)
        query = linear(maps, self.projection, self.settings.precision)
        return self.output_norm(dropout(query, rate, self.training)).relu()


class SACN(Model):
    Settings = SACNSettings
    settings: SACNSettings

    def __init__(self, graph: KnowledgeGraph, settings: SACNSettings) -> None:
        super().__init__(graph, settings)
        self.edges, self.edge_types = encoder_graph(graph, settings)
        dim, layers = settings.dim, settings.layers
        hidden = [settings.hidden_dim or dim] * (layers - 1)
        widths = [settings.input_dim or dim, *hidden, dim] if layers else [dim]
        nodes, relations = self.edges.num_nodes, 2 * self.num_relations
        self.entities = new_table(nodes, widths[0], std=(2 / (nodes + widths[0])) ** 0.5)
        self.relations = new_table(relations, dim, std=(2 / (relations + dim)) ** 0.5)
        self.layers = nn.ModuleList(
            WGCNLayer(len(self.edge_types), *pair, settings) for pair in pairwise(widths)
        )
        self.norms = nn.ModuleList(map(nn.BatchNorm1d, widths[1:] or widths))
        self.decoder = ConvTransE(settings)

    @classmethod
    def defaults(cls, graph: KnowledgeGraph, settings: SACNSettings) -> dict[str, Any]:
        defaults = budgets.schedule(graph, epochs=120 if settings.loss == "bce" else 60)
        # Every step encodes, or at least normalises, the whole table; so keep the steps few.
        defaults["batch_size"] = max(defaults["batch_size"], len(graph.train) // 100)
        if len(graph.train) >= budgets.LARGE_GRAPH:  # its few epochs underfit, if anything
            defaults["dropout"] = 0.1
        if graph.num_entities > budgets.FULL_SOFTMAX_ENTITIES and not callable(settings.loss):
            defaults["negatives"] = 2 * budgets.SHARED_NEGATIVES
        return defaults | budgets.weight_decay(settings)

    def encode(self) -> Tensor:
        """Every entity's vector, from the whole training graph. [N, d]"""
        features = self.entities if self.layers else self.norms[0](self.entities)
        for layer, norm in zip(self.layers, self.norms, strict=False):
            features = norm(layer(features, self.edges)).tanh()
            features = dropout(features, self.settings.dropout, self.training)
        return features if len(features) == self.num_entities else features[: self.num_entities]

    def loss(self, batch: QueryBatch) -> Tensor:
        settings, table = self.settings, self.encode()
        queries = self.decoder(rows(table, batch.entity), rows(self.relations, batch.relation))
        if callable(settings.loss):
            scores = queries @ table.T
            labels = torch.zeros_like(scores)
            labels[batch.row, batch.answer] = 1
            return settings.loss(scores, labels)
        if settings.loss == "bce" and settings.prior_offset:
            # Nearly every label is 0. Start there, rather than spend many epochs on learning it.
            queries = F.pad(queries, (0, 1), value=-math.log(self.num_entities))
            table = F.pad(table, (0, 1), value=1.0)
        return one_to_all_loss(
            queries, table, batch.row, batch.answer,
            settings.loss, settings.smoothing, settings.negatives, settings.precision,
        )  # fmt: skip

    def stages(self) -> list[Stage]:
        settings = self.settings
        # Binary cross-entropy needs all of a query's answers in one row.
        max_answers = budgets.ANSWERS_PER_ROW if settings.loss == "softmax" else None
        stage = Stage(
            name="sacn" if settings.layers else "conv-transe",
            epochs=settings.epochs,
            batches=lambda: self.known.batches(max(3, settings.batch_size), max_answers),
            loss=self.loss,
            optimizer=lambda: kernels.adam(self.parameters(), settings.lr, settings.decay),
        )
        return [stage]

    def scorer(self, facts: Tensor | None = None) -> Scorer:
        table = self.encode()

        def query(entity: Tensor, relation: Tensor) -> Tensor:
            return self.decoder(rows(table, entity), rows(self.relations, relation))

        return Scorer(
            candidates=lambda entity, relation: kernels.inner_products(
                query(entity, relation), table
            ),
            triples=lambda ids: (query(ids[:, 0], ids[:, 1]) * rows(table, ids[:, 2])).sum(1),
            vectors=table,
        )

    @torch.no_grad()
    def relation_weights(self) -> Table:
        """Each layer's alpha, by relation."""
        columns = {
            f"layer {number}": [
                *layer.alpha.expand(layer.num_types).tolist(),
                layer.alpha_self.item(),
            ]
            for number, layer in enumerate(cast(list[WGCNLayer], self.layers), start=1)
        }
        return Table(columns, index=[*self.edge_types, "(self-loop)"])
