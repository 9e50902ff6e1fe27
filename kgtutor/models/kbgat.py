"""KBGAT (Nathani et al., ACL 2019): TransE, then an attention encoder, then ConvKB."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.data import KnowledgeGraph, with_reciprocals
from kgtutor.data.tables import Table
from kgtutor.errors import KgtutorError
from kgtutor.models import blockwise, budgets, kernels, losses
from kgtutor.models.convkb import ConvKB
from kgtutor.models.embeddings import Embeddings, EmbeddingSettings
from kgtutor.models.graph_ops import segment_softmax, segment_sum
from kgtutor.models.interface import Model, Scorer, Stage
from kgtutor.models.kernels import Precision, rows
from kgtutor.models.memory import new_table
from kgtutor.models.paths import NO_RELATION, n_hop_edges
from kgtutor.models.samplers import SAMPLERS
from kgtutor.models.scoring import TRANSE
from kgtutor.models.settings import (
    Count,
    Function,
    Positive,
    Settings,
    Share,
    Size,
    Weight,
    function_for,
)
from kgtutor.models.triple_attention import AttentionEncoder, PathGraph, uniform_weights

ATTENTIONS = {"learned": segment_softmax, "uniform": uniform_weights}


@dataclass(frozen=True, kw_only=True)
class StageSettings:
    epochs: Count = 40
    batch_size: Size = 256
    lr: Positive = 0.1  # Adagrad's for TransE, and Adam's afterwards
    negatives: Size = 16  # for each end of a triple
    loss: losses.SampledLoss = "margin"
    margin: Weight = 4.0


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(StageSettings):
    dropout: Share = 0.3
    halve_lr_every: Size | None = None  # epochs


@dataclass(frozen=True, kw_only=True)
class KBGATSettings(Settings):
    regularizer: Literal["none", "l2"] = "none"  # "l2" is weight decay, after TransE
    input_dim: Size | None = None  # TransE's width; `dim` by default
    heads: Size = 2
    hops: Size = 2  # with 1, there are no auxiliary edges
    max_paths: Size | None = 8  # auxiliary edges of each length that an entity receives
    inverse_edges: bool = True  # the paper sends messages from head to tail only
    use_relations: bool = True
    attention: Literal["learned", "uniform"] | Function = "learned"  # or your `segment_softmax`
    use_encoder: bool = True
    use_decoder: bool = True
    filters: Size = 8
    filter_start: Literal["translation", "random"] = "translation"
    sampler: Literal["filtered", "uniform"] | Function = "filtered"  # after TransE
    precision: Precision = "auto"
    transe: StageSettings = StageSettings()
    encoder: NetworkSettings = NetworkSettings(lr=0.005, negatives=8)
    decoder: NetworkSettings = NetworkSettings(lr=0.002, loss="logistic", dropout=0.0)


class KBGAT(Model):
    Settings = KBGATSettings
    settings: KBGATSettings
    latest_stage: Tensor  # saved with the weights, so that an unfinished run scores with it

    def __init__(self, graph: KnowledgeGraph, settings: KBGATSettings) -> None:
        super().__init__(graph, settings)
        sizes, dim = (self.num_entities, self.num_relations), settings.dim
        input_dim = (settings.input_dim or dim) if settings.use_encoder else dim
        if settings.use_encoder and dim % settings.heads:
            raise KgtutorError(f"dim ({dim}) must be a multiple of heads ({settings.heads}).")
        self.register_buffer("latest_stage", torch.tensor(0))
        translation: dict[str, Any] = {"scoring": "transe", "reciprocal": False, "dim": input_dim}
        self.transe = Embeddings(graph, EmbeddingSettings(**translation, **vars(settings.transe)))
        if settings.use_encoder:
            directions = 1 + settings.inverse_edges
            triples = with_reciprocals(graph.train, sizes[1])[: directions * len(graph.train)]
            edges = n_hop_edges(triples, sizes[0], settings.hops, settings.max_paths)
            self.paths = PathGraph(edges, directions * sizes[1])
            self.entities, self.relations = (new_table(size, input_dim, std=1) for size in sizes)
            softmax = function_for(settings.attention, ATTENTIONS)
            self.encoder = AttentionEncoder(
                input_dim, dim, settings.heads, settings.encoder.dropout,
                softmax, settings.use_relations, settings.precision,
            )  # fmt: skip
        if settings.use_decoder:
            as_translation = settings.filter_start == "translation"
            self.decoder = ConvKB(
                *sizes, dim, settings.filters, settings.decoder.dropout, as_translation
            )

    @classmethod
    def defaults(cls, graph: KnowledgeGraph, settings: KBGATSettings) -> dict[str, Any]:
        encoder, decoder = (budgets.schedule(graph, epochs) for epochs in (30, 12))
        # An encoder step encodes the whole graph, and a decoder step updates the whole table.
        # So the number of steps an epoch must not grow with the graph.
        encoder["batch_size"] = max(encoder["batch_size"], len(graph.train) // 8)
        decoder["batch_size"] = max(decoder["batch_size"], len(graph.train) // 500)
        input_dim = (settings.input_dim or settings.dim) if settings.use_encoder else settings.dim
        return budgets.weight_decay(settings) | {
            "transe": budgets.schedule(graph, epochs=40) | {"margin": 0.5 * input_dim**0.5},
            "encoder": encoder | {"margin": 0.5 * settings.dim**0.5},
            "decoder": decoder,
        }

    def stages(self) -> list[Stage]:
        stages = [replace(self.transe.stages()[0], scorer=self.transe.scorer)]
        if self.settings.use_encoder:
            learned = [self.entities, self.relations, *self.encoder.parameters()]
            stages.append(self.stage("encoder", learned, self.start_encoder, self.encoder_scores))
        if self.settings.use_decoder:
            learned = list(self.decoder.parameters())
            stages.append(self.stage("decoder", learned, self.start_decoder, self.decoder))
        return stages

    def stage(
        self, name: str, learned: list[Any], start: Callable[[], None], score: Function
    ) -> Stage:
        own: NetworkSettings = getattr(self.settings, name)

        def loss(triples: Tensor) -> Tensor:
            entity, relation, answer = with_reciprocals(triples, self.num_relations).unbind(1)
            sampler = function_for(self.settings.sampler, SAMPLERS)
            wrong = sampler(self.known, entity, relation, own.negatives)
            scores = score(entity, relation, torch.cat([answer[:, None], wrong], dim=1))
            shift = own.margin * (name == "encoder")
            return losses.sampled_loss(own.loss, scores[:, 0], scores[:, 1:], own.margin, shift)

        return Stage(
            name=name,
            epochs=own.epochs,
            batches=lambda: self.triple_batches(own.batch_size),
            loss=loss,
            optimizer=lambda: kernels.adam(learned, own.lr, self.settings.decay),
            start=start,
            lr_factor=lambda done: 0.5 ** (done // own.halve_lr_every) if own.halve_lr_every else 1,
        )

    def start_encoder(self) -> None:
        self.entities.copy_(F.normalize(self.transe.entities))
        self.relations.copy_(self.transe.relations)
        self.latest_stage.fill_(1)

    def start_decoder(self) -> None:
        self.eval()  # hand over without dropout
        vectors = F.normalize(self.transe.entities), self.transe.relations
        entities, relations = self.encode() if self.settings.use_encoder else vectors
        self.decoder.entities.copy_(entities)
        self.decoder.relations.copy_(relations)
        self.latest_stage.fill_(2)

    def encode(self) -> tuple[Tensor, Tensor]:
        return self.encoder(self.entities, self.relations, self.paths)

    def encoder_scores(self, entity: Tensor, relation: Tensor, answers: Tensor) -> Tensor:
        """-|h + g - t| for K answers to each query. [B], [B], [B, K] -> [B, K]"""
        entities, relations = self.encode()
        query = rows(entities, entity) + rows(torch.cat([relations, -relations]), relation)
        return -blockwise.l1_distances_to_rows(query, entities, answers)

    def scorer(self, facts: Tensor | None = None) -> Scorer:
        return self.stage_scorer(("transe", "encoder", "decoder")[int(self.latest_stage)])

    def stage_scorer(self, stage: Literal["transe", "encoder", "decoder"]) -> Scorer:
        """The scorer as that stage left it."""
        if stage != "encoder":
            return getattr(self, stage).scorer()
        entities, relations = self.encode()
        steps = torch.cat([relations, -relations])
        return Scorer(
            lambda e, r: TRANSE.compare_all(rows(entities, e) + rows(steps, r), entities),
            lambda ids: TRANSE(entities[ids[:, 0]], relations[ids[:, 1]], entities[ids[:, 2]]),
            entities,
        )

    @torch.no_grad()
    def attention_weights(self) -> dict[str, Tensor]:
        if not self.settings.use_encoder:
            raise KgtutorError("This model has no encoder, and so no attention weights.")
        return self.encoder.eval().weights(self.entities, self.relations, self.paths)

    def attention(self, entity: str, hops: int | None = None) -> Table:
        """The edges that `entity` receives, with each head's weights; or those of so many hops.

        They explain the encoder's output. The decoder starts from that, and then moves on.
        """
        weights, edges, graph = self.attention_weights(), self.paths.edges, self.graph
        chosen = (edges.receiver == graph.entity_id(entity)) & (edges.hops == (hops or edges.hops))
        paths = [
            " → ".join(graph.relation_name(step) for step in path if step != NO_RELATION)
            for path in edges.path[chosen].tolist()
        ]
        columns = {"sender": graph.entities.of(edges.sender[chosen]), "path": paths}
        numbers = {"hops": edges.hops} | weights
        table = Table(
            columns | {name: each[chosen].cpu().numpy() for name, each in numbers.items()}
        )
        return table.sort_values("layer 2", ascending=False, ignore_index=True).with_caveat(
            self.caveat
        )

    def attention_by_hop(self) -> Table:
        """The mean weight of an edge of each length, as a multiple of its receiver's even share."""
        weights, edges, count = self.attention_weights(), self.paths.edges, self.settings.hops
        degree, sizes = (
            edges.offsets.diff()[edges.receiver],
            edges.hops.bincount(minlength=count + 1),
        )
        means = {
            name: (segment_sum(each * degree, edges.hops, count + 1) / sizes)[1:].tolist()
            for name, each in weights.items()
        }
        return Table(means, index=range(1, count + 1)).rename_axis("hops").with_caveat(self.caveat)
