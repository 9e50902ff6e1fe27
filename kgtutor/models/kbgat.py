"""KBGAT (Nathani et al., ACL 2019): TransE, then an attention encoder, then ConvKB.

In the paper's order: an attention head, the two layers, the decoder, and the stages that train
them. Edge j -> i carries a message from a triple's head j to its tail i, under relation k.
The auxiliary n-hop edges are found in paths.py, and the two losses are in losses.py.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor.data import KnowledgeGraph, with_reciprocals
from kgtutor.models import inspecting
from kgtutor.models.composed import Composed
from kgtutor.models.families import KBGATSettings, NetworkSettings
from kgtutor.models.graph_ops import Edges, numbered, on_first_use, segment_softmax, segment_sum
from kgtutor.models.interface import Model, Scorer, Stage, own_modules
from kgtutor.models.losses import sampled_loss
from kgtutor.models.memory import new_table
from kgtutor.models.paths import n_hop_edges
from kgtutor.models.samplers import SAMPLERS
from kgtutor.models.scoring import TransE
from kgtutor.models.settings import Function, function_for

# The encoder


def uniform_weights(logits: Tensor, segment: Tensor, num_segments: int) -> Tensor:
    """The ablation with no attention."""
    return segment_softmax(torch.zeros_like(logits), segment, num_segments)


ATTENTIONS = {"learned": segment_softmax, "uniform": uniform_weights}


class TripleAttention(nn.Module):
    """One head. Entities [N, in] and relations [R, in] give each entity a vector [N, out]."""

    def __init__(
        self, in_dim: int, out_dim: int, rate: float = 0.0, softmax: Function = segment_softmax
    ) -> None:
        super().__init__()
        self.softmax = partial(softmax)  # a module of your own belongs to the model, not each head
        self.drop = nn.Dropout(rate)
        self.w1 = new_table(out_dim, 3 * in_dim, std=(2 / (3 * in_dim + out_dim)) ** 0.5)
        self.w2 = new_table(out_dim, std=(2 / (out_dim + 1)) ** 0.5)

    def triple_vectors(self, entities: Tensor, relations: Tensor, edges: Edges) -> Tensor:
        """c_ijk = W1 [h_i; h_j; g_k]. An auxiliary edge's g is the sum along its path. [E, out]"""
        g = F.pad(relations, (0, 0, 0, 1))[edges.path].sum(1)  # a short path ends in -1, a zero row
        return torch.cat([entities[edges.receiver], entities[edges.sender], g], dim=1) @ self.w1.T

    def logits(self, entities: Tensor, relations: Tensor, edges: Edges) -> Tensor:
        """W2 c_ijk [E]"""
        return self.triple_vectors(entities, relations, edges) @ self.w2

    def weights(self, entities: Tensor, relations: Tensor, edges: Edges) -> Tensor:
        """alpha_ijk: the softmax of b_ijk = LeakyReLU(W2 c_ijk) over the edges that enter i. [E]"""
        b = F.leaky_relu(self.logits(entities, relations, edges), 0.2)
        return self.softmax(b, edges.receiver, edges.num_nodes)

    def forward(self, entities: Tensor, relations: Tensor, edges: Edges) -> Tensor:
        """z_i = sum_jk alpha_ijk c_ijk"""
        alpha = self.drop(self.weights(entities, relations, edges))
        c = self.triple_vectors(entities, relations, edges)
        return segment_sum(alpha[:, None] * c, edges.receiver, edges.num_nodes)


class AttentionEncoder(nn.Module):
    """As in the authors' code, the first layer has M heads and the second has one."""

    def __init__(self, in_dim: int, settings: KBGATSettings) -> None:
        super().__init__()
        self.settings, self.drop = settings, nn.Dropout(settings.encoder.dropout)
        dim, count = settings.dim, settings.heads
        options = settings.encoder.dropout, function_for(settings.attention, ATTENTIONS)
        self.heads: Any = nn.ModuleList(
            TripleAttention(in_dim, dim // count, *options) for _ in range(count)
        )
        self.output = TripleAttention(dim, dim, *options)
        # Both start as the identity, so that what TransE has learned is not scrambled.
        self.relation_map = nn.Parameter(torch.eye(dim, in_dim))  # W^R, transposed
        self.residual = nn.Parameter(torch.eye(dim, in_dim))  # W^E, transposed

    def layer_inputs(self, entities: Tensor, relations: Tensor, edges: Edges) -> list[Any]:
        """(H, G) for layer 1. For layer 2, the heads' ELU(z) side by side, and G' = G W^R."""
        entities = self.unit_length(entities)
        if self.settings.inverse_edges:  # ours: an edge read backwards has -g
            relations = torch.cat([relations, -relations])
        if not self.settings.use_relations:
            relations = 0 * relations
        hidden = F.elu(torch.cat([head(entities, relations, edges) for head in self.heads], dim=1))
        return [(entities, relations), (self.drop(hidden), relations @ self.relation_map.T)]

    def forward(self, entities: Tensor, relations: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
        """H'' = H W^E + H^f, with each row scaled to length 1; and G'."""
        (unit, _), second = self.layer_inputs(entities, relations, edges)
        attended = F.elu(self.output(*second, edges))  # H^f
        return self.unit_length(self.restored(unit) + attended), relations @ self.relation_map.T

    def restored(self, entities: Tensor) -> Tensor:
        """H W^E: an entity's own vector, which attending to its neighbours would lose."""
        return entities @ self.residual.T

    def unit_length(self, vectors: Tensor) -> Tensor:
        """The authors' code overwrites the table with this; here the gradient flows through it."""
        return F.normalize(vectors)


# The decoder (Nguyen et al., NAACL 2018)


def convkb_score(
    h: Tensor, r: Tensor, t: Tensor, filters: Tensor, biases: Tensor, weights: Tensor
) -> Tensor:
    """sum_m sum_d weights[m, d] * ReLU(filters[m] . (h_d, r_d, t_d) + biases[m])

    h, r, t [B, d], filters [M, 3], biases [M], weights [M, d] -> [B]
    """
    features = F.relu(torch.stack([h, r, t], dim=-1) @ filters.T + biases)  # [B, d, M]
    return (features * weights.mT).sum((-2, -1))


class ConvKB(nn.Module):
    """It has its own copies of the entity and relation vectors, and goes on training them."""

    def __init__(self, num_entities: int, num_relations: int, settings: KBGATSettings) -> None:
        super().__init__()
        dim, count, is_random = settings.dim, settings.filters, settings.filter_start == "random"
        self.drop = nn.Dropout(settings.decoder.dropout)
        self.entities = new_table(num_entities, dim, std=dim**-0.5)
        self.relations = new_table(num_relations, dim, std=dim**-0.5)
        self.filters = new_table(count, 3, std=0.5 if is_random else 0.02)  # omega
        self.weights = new_table(count, dim, std=(count * dim) ** -0.5 * is_random)  # W
        self.biases, self.offset = nn.Parameter(torch.zeros(count)), nn.Parameter(torch.zeros(()))
        if not is_random:  # ReLU(x) + ReLU(-x) = |x|, so this starts as a margin - |h + r - t|
            signs = 1 - 2 * (torch.arange(count) % 2)
            self.filters.data += signs[:, None] * torch.tensor([1.0, 1.0, -1.0])
            self.weights.data -= 2 / count
            self.offset.data += 0.75 * dim**0.5

    def forward(self, entity: Tensor, relation: Tensor, answers: Tensor) -> Tensor:
        """f(h, r, t) for K answers to each query. [B], [B], [B, K] -> [B, K]"""
        given, answer = self.entities[entity, None], self.entities[answers]
        for_heads = (relation >= len(self.relations))[:, None, None]
        h, t = torch.where(for_heads, answer, given), torch.where(for_heads, given, answer)
        r = self.relations[relation % len(self.relations), None].expand_as(h)
        # One dropout mask a query, so that its answers are compared on equal terms.
        weights = self.drop(self.weights.expand(len(entity), 1, -1, -1))
        return convkb_score(h, r, t, self.filters, self.biases, weights) + self.offset

    def ranker(self) -> Callable[[Tensor, Tensor], Tensor]:
        """Scores every candidate. That is no matrix product, so it takes one query at a time."""

        def candidates(entity: Tensor, relation: Tensor) -> Tensor:
            everyone = numbered(len(self.entities), entity)[None]
            queries = zip(entity[:, None], relation[:, None], strict=True)
            return torch.cat([self(*query, everyone) for query in queries])

        return candidates

    def scorer(self) -> Scorer:
        def triples(ids: Tensor) -> Tensor:
            return self(ids[:, 0], ids[:, 1], ids[:, 2:])[:, 0]

        return Scorer(self.ranker(), triples, self.entities, relation_vectors=self.relations)


# The three stages


class KBGAT(Model):
    Settings = KBGATSettings
    settings: KBGATSettings
    latest_stage: Tensor  # saved with the weights, so that an unfinished run scores with it
    attention, attention_weights = inspecting.attention, inspecting.attention_weights
    attention_by_hop = inspecting.attention_by_hop

    def __init__(self, graph: KnowledgeGraph, settings: KBGATSettings) -> None:
        super().__init__(graph, settings)
        sizes, width = (self.num_entities, self.num_relations), settings.transe_dim
        self.register_buffer("latest_stage", torch.tensor(0))
        self.transe = Composed(graph, settings.for_transe())  # the first stage: -|h + g - t|_1
        if settings.use_encoder:
            self.entities, self.relations = (new_table(size, width, std=1) for size in sizes)
            self.encoder = AttentionEncoder(width, settings)
        if settings.use_decoder:
            self.decoder = ConvKB(*sizes, settings)
        self.own = own_modules(settings)

    @on_first_use
    def edges(self) -> Edges:
        settings, triples = self.settings, self.graph.train
        if settings.inverse_edges:
            triples = with_reciprocals(triples, self.num_relations)
        return n_hop_edges(triples, self.num_entities, settings.hops, settings.max_paths)

    def encode(self) -> tuple[Tensor, Tensor]:
        return self.encoder(self.entities, self.relations, self.edges)

    def encoder_scores(self, entity: Tensor, relation: Tensor, answers: Tensor) -> Tensor:
        """-|h'' + g' - t''|_1 for K answers to each query. [B], [B], [B, K] -> [B, K]"""
        entities, relations = self.encode()
        query = entities[entity] + torch.cat([relations, -relations])[relation]
        return -(query[:, None] - entities[answers]).abs().sum(2)

    def loss(self, stage: Literal["encoder", "decoder"], triples: Tensor) -> Tensor:
        """Each fact against corruptions of its head, and of its tail, that are not known facts.

        The paper trains the encoder with max(0, gamma + d(true) - d(false)), which is "margin",
        and the decoder with log(1 + exp(-y f)), which is "logistic". Ours adds a mean over the true
        triples to one over the false, so that many negatives do not drown the facts.
        """
        own: NetworkSettings = getattr(self.settings, stage)
        entity, relation, answer = with_reciprocals(triples, self.num_relations).unbind(1)
        sampler = function_for(self.settings.sampler, SAMPLERS)
        wrong = sampler(self.known, entity, relation, own.negatives)
        score = self.encoder_scores if stage == "encoder" else self.decoder
        scores = score(entity, relation, torch.cat([answer[:, None], wrong], dim=1))
        shift = own.margin if stage == "encoder" else 0.0  # lifts distances, for "logistic" only
        return sampled_loss(own.loss, scores[:, 0], scores[:, 1:], own.margin, shift)

    def stages(self) -> list[Stage]:
        stages = [replace(self.transe.stages()[0], scorer=self.transe.scorer)]
        if self.settings.use_encoder:
            assert self.edges is not None  # if there are too many, say so before any training
            learned = [self.entities, self.relations, *self.encoder.parameters()]
            stages.append(self.stage("encoder", learned, self.start_encoder))
        if self.settings.use_decoder:
            stages.append(self.stage("decoder", [*self.decoder.parameters()], self.start_decoder))
        return stages

    def stage(self, name: Any, learned: list[Any], start: Callable[[], None]) -> Stage:
        own: NetworkSettings = getattr(self.settings, name)
        learned = list(dict.fromkeys([*learned, *self.own.parameters()]))
        return Stage(
            name=name,
            epochs=own.epochs,
            batches=lambda: self.triple_batches(own.batch_size),
            loss=lambda triples: self.loss(name, triples),
            optimizer=lambda: self.optimizer("adam", learned, own.lr, self.settings.decay),
            start=start,
            lr_factor=lambda done: 0.5 ** (done // own.halve_lr_every) if own.halve_lr_every else 1,
        )

    def start_encoder(self) -> None:
        """H and G start as TransE left them."""
        self.entities.copy_(F.normalize(self.transe.entities))
        self.relations.copy_(self.transe.relations)
        self.latest_stage.fill_(1)

    def start_decoder(self) -> None:
        """The decoder copies H'' and G'. The attention layers are never used again."""
        self.eval()  # hand over without dropout
        vectors = F.normalize(self.transe.entities), self.transe.relations
        entities, relations = self.encode() if self.settings.use_encoder else vectors
        self.decoder.entities.copy_(entities)
        self.decoder.relations.copy_(relations)
        self.latest_stage.fill_(2)

    def scorer(self, facts: Tensor | None = None) -> Scorer:
        return self.stage_scorer(("transe", "encoder", "decoder")[int(self.latest_stage)])

    def stage_scorer(self, stage: Literal["transe", "encoder", "decoder"]) -> Scorer:
        """The scorer as that stage left it."""
        if stage != "encoder":
            return getattr(self, stage).scorer()
        (entities, relations), score = self.encode(), TransE()
        steps = torch.cat([relations, -relations])
        return Scorer(
            lambda entity, relation: score.compare_all(
                entities[entity] + steps[relation], entities
            ),
            lambda ids: score(entities[ids[:, 0]], relations[ids[:, 1]], entities[ids[:, 2]]),
            entities,
            relation_vectors=relations,
        )
