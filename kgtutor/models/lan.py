"""LAN (Wang et al., AAAI 2019): vectors for entities that training never saw.

An entity's output vector is made from its neighbours' input vectors alone, never from its own.
In the paper's order: the transform, the two attentions, their sum, the score and the loss.
The score phi = -|s + q - o|_1 is `TransE` in scoring.py, and the hinge is in losses.py. Unlike the
authors' code, we pad no neighbourhood, so MEAN and the LSTM see real neighbours only.
"""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor.data import KnowledgeGraph, with_reciprocals
from kgtutor.data.splits import shuffled_order
from kgtutor.models.families import LANSettings
from kgtutor.models.graph_ops import (
    Edges,
    numbered,
    on_first_use,
    padded,
    relation_pairs,
    segment_softmax,
    segment_sum,
)
from kgtutor.models.interface import Model, Scorer, Stage, own_modules
from kgtutor.models.losses import sampled_loss
from kgtutor.models.memory import new_table, require_memory
from kgtutor.models.parts import make_scoring
from kgtutor.models.samplers import random_entities
from kgtutor.models.scoring import TransE
from kgtutor.models.settings import function_for


class Neighbourhoods(NamedTuple):
    """N(e_i) for `size` entities, end to end: entry j belongs to entity owner[j]."""

    size: int
    owner: Tensor  # [E], ascending
    relation: Tensor  # [E], as the owner has it: (owner, relation, neighbour)
    neighbour: Tensor  # [E]
    redundancy: Tensor  # [E] D, below


def project(vectors: Tensor, normals: Tensor) -> Tensor:
    """T_r(e) = e - (w . e) w, for normals w of unit length. [E, d], [E, d] -> [E, d]"""
    return vectors - (vectors * normals).sum(1, keepdim=True) * normals


# Logic attention: rules between relations, counted from the graph and never learned


def rule_confidences(entity: Tensor, relation: Tensor, num_relations: int) -> Tensor:
    """P[a, b]: of the entities that have relation a, the share that also have b. -> [R, R]

    entity[e] has relation[e]. Entities are counted, not edges; an unused relation's row is zero.
    """
    require_memory(6 * num_relations**2, f"the table of rules for {num_relations // 2:,} relations")
    held, _, first, second = relation_pairs(entity, relation, num_relations)
    together = torch.bincount(
        held[first] * num_relations + held[second], minlength=num_relations**2
    )
    together = together.view(num_relations, num_relations).float()
    return together / together.diagonal().clamp(min=1)[:, None]


def with_shrunken_diagonal(confidence: Tensor) -> Tensor:
    """The authors' code replaces P(r => r) = 1 by the mean of the rest of the row."""
    rest = confidence.sum(1) - confidence.diagonal()
    return confidence.diagonal_scatter(rest / (len(confidence) + 1))


def redundancies(entity: Tensor, relation: Tensor, confidence: Tensor) -> Tensor:
    """D = max P(r' => r) over the other relations r' of each edge's entity, or else 0. [E]"""
    held, which, first, second = relation_pairs(entity, relation, len(confidence))
    implied = confidence[held[second], held[first]] * (first != second)
    return implied.new_zeros(len(held)).scatter_reduce(0, first, implied, "amax")[which]


def paper_logic_weights(support: Tensor, redundancy: Tensor) -> Tensor:
    """P(r => q) / D. The paper leaves D = 0 undefined; there we divide by 1."""
    return support / torch.where(redundancy > 0, redundancy, 1.0)


def code_logic_weights(support: Tensor, redundancy: Tensor) -> Tensor:
    """P(r => q) / (1 + D), which stays between 0 and 1."""
    return support / (1 + redundancy)


LOGIC_FORMS = {"paper": paper_logic_weights, "code": code_logic_weights}


class LAN(Model):
    Settings = LANSettings
    settings: LANSettings
    confidence: Tensor
    inductive = True

    def __init__(self, graph: KnowledgeGraph, settings: LANSettings) -> None:
        super().__init__(graph, settings)
        d, directed = settings.dim, 2 * self.num_relations
        scoring, spread = make_scoring(settings.decoder, settings), (2 / (directed + d)) ** 0.5
        self.entities = new_table(self.num_entities, d, std=d**-0.5)  # the input vectors
        self.relations = new_table(self.num_relations, *scoring.relation_shape(d), std=d**-0.5)
        self.normals = new_table(directed, d, std=spread)  # w
        if settings.has_attention:
            self.queries = new_table(directed, d, std=spread)  # z
            self.attention = new_table(2 * d, 2 * d, std=(2 * d) ** -0.5)  # W_a
            self.readout = new_table(2 * d, std=d**-0.5)  # u_a
        if settings.aggregator == "lstm":
            self.lstm = nn.LSTM(d, d, batch_first=True)
        self.scoring, self.own = scoring, own_modules(settings)

        edges = self.known.triples()  # each fact, and its inverse
        confidence = rule_confidences(edges[:, 0], edges[:, 1], directed)
        if settings.logic != "paper":
            confidence = with_shrunken_diagonal(confidence)
        self.register_buffer("confidence", confidence, persistent=False)

    # The encoder. Messages are a tensor here, but the fast form has its own way to hold them.

    def messages(self, hood: Neighbourhoods) -> Any:
        """T_r(e_j), for each neighbour. [E, d]"""
        normals = F.normalize(self.normals)[hood.relation]
        return (self.settings.projection or project)(self.entities[hood.neighbour], normals)

    def logits(self, hood: Neighbourhoods, messages: Any, query: Tensor) -> Tensor:
        """u_a . tanh(W_a [z_q; T_r(e_j)]). Global attention has z_q = 0. [E]"""
        z = self.queries[query.expand(hood.size)[hood.owner]]
        z = z if self.settings.uses_query else 0 * z
        return (torch.cat([z, messages], dim=1) @ self.attention.T).tanh() @ self.readout

    def support(self, hood: Neighbourhoods, query: Tensor) -> Tensor:
        """P(r => q), for each neighbour's relation r. [E]"""
        return self.confidence[hood.relation, query.expand(hood.size)[hood.owner]]

    def weights(self, hood: Neighbourhoods, messages: Any, query: Tensor) -> dict[str, Tensor]:
        """alpha^Logic and alpha^NN, or the one that an ablation keeps. MEAN has 1 / |N|. [E]"""
        weights, groups = {}, (hood.owner, hood.size)
        if self.settings.has_logic:
            form = function_for(self.settings.logic, LOGIC_FORMS)
            weights["logic"] = form(self.support(hood, query), hood.redundancy)
        if self.settings.has_attention:
            weights["neural"] = segment_softmax(self.logits(hood, messages, query), *groups)
        return weights or {"equal": segment_softmax(torch.zeros_like(hood.redundancy), *groups)}

    def aggregate(self, hood: Neighbourhoods, messages: Any, query: Tensor) -> Tensor:
        """e_i = sum_j (alpha^Logic + alpha^NN) T_r(e_j), or zero with no neighbours. [size, d]

        `query` holds each entity's query relation, or one for them all.
        """
        if callable(self.settings.aggregator):
            return self.settings.aggregator(messages, hood.owner, hood.size)
        if self.settings.aggregator == "lstm":
            return self.read_in_order(hood, messages)
        alpha: Any = sum(self.weights(hood, messages, query).values())
        return segment_sum(alpha[:, None] * messages, hood.owner, hood.size)

    def read_in_order(self, hood: Neighbourhoods, messages: Tensor) -> Tensor:
        """The LSTM baseline: the mean of its states over each entity's neighbours."""
        sequences, real = padded(messages, hood.owner, hood.size)  # [size, K, d], [size, K, 1]
        return (self.lstm(sequences)[0] * real).sum(1) / real.sum(1).clamp(min=1)

    def encode(self, lists: Edges, entity: Tensor, query: Tensor, target: Any = None) -> Tensor:
        """The output vector of each entity under its query relation."""
        hood = self.neighbourhoods(lists, entity, query, target)
        return self.aggregate(hood, self.messages(hood), query)

    # The score

    def scaled(self, vectors: Tensor) -> Tensor:
        """As in the authors' code, TransE compares unit vectors."""
        return F.normalize(vectors, dim=-1) if isinstance(self.scoring, TransE) else vectors

    def query_vectors(self, given: Tensor, relation: Tensor) -> Tensor:
        """For TransE s + q, or o - q: the score has no inverse relations, so it reads backwards."""
        q = self.scaled(self.relations[relation % self.num_relations])
        for_tails, for_heads = self.scoring.tail_query(given, q), self.scoring.head_query(given, q)
        return torch.where((relation < self.num_relations)[:, None], for_tails, for_heads)

    # The loss

    def loss(self, triples: Tensor) -> Tensor:
        """l^O + l^I: one loss on the output vectors and, as a subtask, on the input vectors.

        The paper's l is [gamma - phi(true) + phi(false)]_+, which is loss="margin".
        """
        settings = self.settings
        entity, relation, answer = self.one_query_each(triples).unbind(1)  # [B] each
        inverse = self.inverse(relation)
        wrong, pool_relation, pool = self.negatives(inverse)  # [pools, K], [pools], [B]

        # Encode three groups at once: the asking ends under the query, then the true answers and
        # the wrong ones under its inverse. The two ends of a triple must not see each other.
        ids = torch.cat([entity, answer, wrong.flatten()])
        under = torch.cat([relation, inverse, pool_relation.repeat_interleave(wrong.shape[1])])
        targets = torch.cat([answer, entity, torch.full_like(wrong.flatten(), -1)])

        def fit(vectors: Tensor) -> Tensor:
            given, true, false = self.scaled(vectors).split([len(pool), len(pool), wrong.numel()])
            query = self.query_vectors(given, relation)
            rivals = false.unflatten(0, wrong.shape).index_select(0, pool)  # [B, K, d]
            positive = self.scoring.compare(query, true)
            negative = self.scoring.compare(query[:, None], rivals)
            shift = 4 * settings.margin if self.scoring.is_distance else 0.0  # for "logistic" only
            return sampled_loss(settings.loss, positive, negative, settings.margin, shift)

        outputs = self.encode(self.lists, ids, under, targets)
        return fit(outputs) + fit(self.entities[ids]) if settings.subtask else fit(outputs)

    def one_query_each(self, triples: Tensor) -> Tensor:
        """Corrupt the end that will be ranked or, if both will be, toss a coin. [B, 3]"""
        sides = self.graph.queries(triples).view(-1, *triples.shape)
        coin = torch.randint_like(triples[:, :1], len(sides))
        return torch.where(coin == 0, sides[0], sides[-1])

    def negatives(self, inverse: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Pools of random entities, the relation that each pool is encoded under, and each
        triple's pool. In the paper a triple has its own. Sharing one a relation saves encoding."""
        count = self.settings.negatives
        if not self.settings.share_negatives:
            wrong = random_entities(self.known, len(inverse), count)
            return wrong, inverse, numbered(len(inverse), inverse)
        under, pool = self.distinct(inverse)
        return random_entities(self.known, 2 * self.num_relations, count)[under], under, pool

    def distinct(self, relations: Tensor) -> tuple[Tensor, Tensor]:
        """The relations that occur, and which of them each triple has."""
        return relations.unique(return_inverse=True)

    def stages(self) -> list[Stage]:
        """Adam. The paper's L2 penalty is on the encoder's parameters only."""
        tables, settings = [self.entities, self.relations], self.settings
        encoder = list(self.parameters())[len(tables) :]
        groups = [{"params": tables}, {"params": encoder, "weight_decay": settings.decay}]
        stage = Stage(
            name="lan",
            epochs=settings.epochs,
            batches=self.triple_batches,
            loss=self.loss,
            optimizer=lambda: self.optimizer("adam", groups, settings.lr),
        )
        return [stage]

    # Neighbourhoods

    def inverse(self, relation: Tensor) -> Tensor:
        return (relation + self.num_relations) % (2 * self.num_relations)

    @on_first_use
    def lists(self) -> Edges:
        return self.neighbour_lists(self.known.triples(), self.num_entities)

    def neighbour_lists(self, edges: Tensor, size: int) -> Edges:
        """From (entity, relation, neighbour) rows. Each list is in a fixed, shuffled order."""
        keys = (edges[:, 1] * size + edges[:, 0]) * size + edges[:, 2]
        entity, relation, neighbour = edges[shuffled_order(keys, seed=0)].unbind(1)
        redundancy = redundancies(entity, relation, self.confidence)
        return Edges(neighbour, entity, size, relation=relation, redundancy=redundancy)

    def neighbourhoods(
        self, lists: Edges, entity: Tensor, query: Any = None, target: Any = None
    ) -> Neighbourhoods:
        """Up to K neighbours of each entity, without the edge (query, target) being trained on."""
        owner, edge = lists.incoming(entity, self.settings.neighbours, self.shifts(entity))
        if target is not None:
            kept = ~self.is_masked(lists, edge, query[owner], target[owner])
            owner, edge = owner[kept], edge[kept]
        columns = lists.relation[edge], lists.sender[edge], lists.redundancy[edge]
        return Neighbourhoods(len(entity), owner, *columns)

    def shifts(self, entity: Tensor) -> Tensor:
        """Where to start reading the lists: in training, at a new random place each step."""
        place = torch.randint_like(entity[:1], 1 << 30) if self.training else entity.new_zeros(1)
        return place.expand(len(entity))

    def is_masked(self, lists: Edges, edge: Tensor, query: Tensor, target: Tensor) -> Tensor:
        """The paper masks nothing. But a test fact is never among its entity's neighbours."""
        joins = (lists.sender[edge] == target) & (self.settings.mask != "none")
        return joins & ((lists.relation[edge] == query) | (self.settings.mask == "pair"))

    def lists_with(self, facts: Tensor | None) -> Edges:
        """Neighbour lists in which unseen entities have their seen neighbours, and the last has
        none. A seen entity keeps to its training facts."""
        edges, size = self.known.triples(), self.num_entities
        if facts is not None and len(facts):
            added = with_reciprocals(facts, self.num_relations).unique(dim=0)
            added = added[(added[:, 0] >= size) & (added[:, 2] < size)]
            edges, size = torch.cat([edges, added]), max(size, int(facts[:, ::2].max()) + 1)
        return self.neighbour_lists(edges, size + 1)

    # Answering

    def scorer(self, facts: Tensor | None = None) -> Scorer:
        lists, settings = self.lists_with(facts), self.settings

        def output(entity: Tensor, query: Tensor) -> Tensor:
            return self.scaled(self.encode(lists, entity.clamp(max=lists.num_nodes - 1), query))

        @cache
        def everyone() -> tuple[Neighbourhoods, Any]:
            seen = numbered(self.num_entities, lists.offsets)
            return (hood := self.neighbourhoods(lists, seen)), self.messages(hood)

        @lru_cache(maxsize=1)  # the evaluator asks in order of relation
        def answers(relation: int) -> Tensor:
            inverse = self.inverse(lists.offsets.new_tensor([relation]))
            return self.scaled(self.aggregate(*everyone(), inverse))

        def candidates(entity: Tensor, relation: Tensor) -> Tensor:
            query = self.query_vectors(output(entity, relation), relation)
            scores = query.new_empty(len(entity), self.num_entities)
            groups = relation * settings.uses_query
            for group in groups.unique().tolist():
                chosen = groups == group
                scores[chosen] = self.scoring.compare_all(query[chosen], answers(group))
            return scores

        def triples(triples: Tensor) -> Tensor:
            head, relation, tail = triples.unbind(1)
            query = self.query_vectors(output(head, relation), relation)
            return self.scoring.compare(query, output(tail, self.inverse(relation)))

        def explain(entity: int, relation: int) -> dict[str, Tensor]:
            own, query = lists.offsets.new_tensor([[min(entity, lists.num_nodes - 1)], [relation]])
            hood = self.neighbourhoods(lists, own)
            columns = {"relation": hood.relation, "neighbour": hood.neighbour}
            if not settings.is_weighted_sum:
                return columns
            weights: Any = self.weights(hood, self.messages(hood), query)
            return columns | weights | {"weight": sum(weights.values())}

        return Scorer(candidates, triples, self.entities, explain, self.relations)
