"""LAN (Wang et al., AAAI 2019): vectors for entities that training never saw."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal

import torch
from torch import Tensor

from kgtutor.data import KnowledgeGraph, with_reciprocals
from kgtutor.data.splits import shuffled_order
from kgtutor.errors import KgtutorError
from kgtutor.models import budgets, kernels, logic, losses
from kgtutor.models.aggregators import Aggregator, Messages, Neighbourhoods
from kgtutor.models.graph_ops import Edges
from kgtutor.models.interface import Model, Scorer, Stage
from kgtutor.models.kernels import Precision, rows
from kgtutor.models.memory import new_table
from kgtutor.models.scoring import SCORING_FUNCTIONS
from kgtutor.models.settings import Function, Positive, Settings, Size, Weight

Aggregators = Literal["lan", "mean", "lstm", "logic", "query-attention", "global-attention"]


@dataclass(frozen=True, kw_only=True)
class LANSettings(Settings):
    lr: Positive = 0.01  # Adam's
    regularizer: Literal["none", "l2"] = "none"  # "l2" is weight decay, on the aggregator only
    aggregator: Aggregators | Function = "lan"  # or your (messages [E, d], owner [E], size)
    logic: Literal["code", "paper"] | Function = "code"  # or your (support [E], redundancy [E])
    projection: Function | None = None  # your own `project`
    decoder: Literal["transe", "distmult", "complex", "analogy"] = "transe"
    neighbours: Size = 64  # at most; sampled anew at each step
    # What to hide from a training triple's two ends: its own edge, all that join them, or nothing
    mask: Literal["edge", "pair", "none"] = "edge"
    subtask: bool = True  # also fit the input vectors directly
    loss: losses.SampledLoss = "margin"
    margin: Weight = 1.0
    negatives: Size = 16
    share_negatives: bool = True  # among a batch's triples of one relation; they are encoded once
    precision: Precision = "auto"


class LAN(Model):
    Settings = LANSettings
    settings: LANSettings
    inductive = True

    def __init__(self, graph: KnowledgeGraph, settings: LANSettings) -> None:
        super().__init__(graph, settings)
        dim, size, count = settings.dim, self.num_entities, self.num_relations
        if dim % (multiple := {"complex": 2, "analogy": 4}.get(settings.decoder, 1)):
            raise KgtutorError(
                f"The {settings.decoder} decoder needs a dim divisible by {multiple}."
            )
        self.scoring = SCORING_FUNCTIONS[settings.decoder]
        self.entities = new_table(size, dim, std=dim**-0.5)  # the input vectors
        self.relations = new_table(count, dim, std=dim**-0.5)

        edges = self.known.triples()
        confidence = logic.rule_confidences(edges[:, 0], edges[:, 1], 2 * count)
        if settings.logic != "paper":
            confidence = logic.with_shrunken_diagonal(confidence)
        self.aggregator = Aggregator(
            settings.aggregator,
            dim,
            confidence,
            settings.logic,
            settings.projection,
            settings.precision,
        )
        self.lists = self.neighbour_lists(edges, size)

    @classmethod
    def defaults(cls, graph: KnowledgeGraph, settings: LANSettings) -> dict[str, Any]:
        defaults: dict[str, Any] = budgets.schedule(graph, epochs=40) | budgets.weight_decay(
            settings
        )
        defaults["margin"] = 0.25 * settings.dim**0.5 if settings.decoder == "transe" else 1.0
        # A batch encodes the negatives of each of its relations.
        defaults["negatives"] = max(4, min(16, 2048 // graph.num_relations))
        return defaults

    def neighbour_lists(self, edges: Tensor, size: int) -> Edges:
        """From (entity, relation, neighbour) rows. Each list is in a fixed, shuffled order."""
        keys = (edges[:, 1] * size + edges[:, 0]) * size + edges[:, 2]
        entity, relation, neighbour = edges[shuffled_order(keys, seed=0)].unbind(1)
        redundancy = logic.redundancies(entity, relation, self.aggregator.confidence)
        return Edges(neighbour, entity, size, relation=relation, redundancy=redundancy)

    def inverse(self, relation: Tensor) -> Tensor:
        return (relation + self.num_relations) % (2 * self.num_relations)

    def neighbourhoods(
        self, lists: Edges, entity: Tensor, hidden: Tensor | None = None
    ) -> Neighbourhoods:
        """`hidden` [size, 2] is a (relation, neighbour) that each entity must not see."""
        shifts = torch.randint_like(entity, 1 << 30) if self.training else None
        owner, edge = lists.incoming(entity, self.settings.neighbours, shifts)
        if hidden is not None and self.settings.mask != "none":
            masked = lists.sender[edge] == hidden[owner, 1]
            if self.settings.mask == "edge":
                masked &= lists.relation[edge] == hidden[owner, 0]
            owner, edge = owner[~masked], edge[~masked]
        columns = lists.relation[edge], lists.sender[edge], lists.redundancy[edge]
        return Neighbourhoods(len(entity), owner, *columns)

    def messages(self, lists: Edges, entity: Tensor, hidden: Tensor | None = None) -> Messages:
        return self.aggregator.messages(self.entities, self.neighbourhoods(lists, entity, hidden))

    def scaled(self, vectors: Tensor) -> Tensor:
        """As in the authors' code, TransE compares unit vectors."""
        return kernels.unit_length(vectors) if self.scoring.norm else vectors

    def query(self, vectors: Tensor, relation: Tensor) -> Tensor:
        """The decoder has no inverse relations: a head query uses the same vector backwards."""
        r = self.scaled(rows(self.relations, relation % self.num_relations))
        for_tails, for_heads = (
            self.scoring.tail_query(vectors, r),
            self.scoring.head_query(vectors, r),
        )
        return torch.where((relation < self.num_relations)[:, None], for_tails, for_heads)

    def loss(self, triples: Tensor) -> Tensor:
        settings, count = self.settings, len(triples)
        queries = self.graph.queries(triples)
        each = torch.arange(count, device=self.device)
        if len(queries) > count:  # both sides are ranked: corrupt either, by the toss of a coin
            queries = queries[each + count * torch.randint_like(each, 2)]
        entity, relation, answer = queries.unbind(1)
        back = self.inverse(relation)
        pools, pool = back.unique(return_inverse=True) if settings.share_negatives else (back, each)
        wrong = torch.randint(
            self.num_entities, (len(pools) * settings.negatives,), device=self.device
        )

        # The asking end is encoded under the query, and every answer under its inverse.
        ids = torch.cat([entity, answer, wrong])
        asked = torch.cat([relation, back, pools.repeat_interleave(settings.negatives)])
        targets = torch.cat([answer, entity, torch.full_like(wrong, -1)])
        outputs = self.aggregator(
            self.messages(self.lists, ids, torch.stack([asked, targets], 1)), asked
        )

        def fit(vectors: Tensor) -> Tensor:
            given, true, false = self.scaled(vectors).split([count, count, len(wrong)])
            query = self.query(given, relation)
            rivals = rows(false.view(len(pools), settings.negatives, -1), pool)
            positive, negative = (
                self.scoring.compare(query, true),
                self.scoring.compare(query[:, None], rivals),
            )
            shift = 4 * settings.margin * bool(self.scoring.norm)
            return losses.sampled_loss(settings.loss, positive, negative, settings.margin, shift)

        return fit(outputs) + fit(rows(self.entities, ids)) if settings.subtask else fit(outputs)

    def stages(self) -> list[Stage]:
        def optimizer() -> torch.optim.Optimizer:
            adam = kernels.adam([self.entities, self.relations], self.settings.lr)
            decayed = list(self.aggregator.parameters())
            adam.add_param_group({"params": decayed, "weight_decay": self.settings.decay})
            return adam

        epochs, batches = self.settings.epochs, self.triple_batches
        return [
            Stage(name="lan", epochs=epochs, batches=batches, loss=self.loss, optimizer=optimizer)
        ]

    def lists_with(self, facts: Tensor | None) -> Edges:
        """Neighbour lists in which unseen entities have their seen neighbours, and the last has
        none. A seen entity keeps to its training facts."""
        edges, size = self.known.triples(), self.num_entities
        if facts is not None and len(facts):
            added = with_reciprocals(facts, self.num_relations).unique(dim=0)
            added = added[(added[:, 0] >= size) & (added[:, 2] < size)]
            edges, size = torch.cat([edges, added]), max(size, int(facts[:, ::2].max()) + 1)
        return self.neighbour_lists(edges, size + 1)

    def scorer(self, facts: Tensor | None = None) -> Scorer:
        lists = self.lists_with(facts)

        def messages(entity: Tensor) -> Messages:
            return self.messages(lists, entity.clamp(max=lists.num_nodes - 1))

        def encode(entity: Tensor, relation: Tensor) -> Tensor:
            return self.scaled(self.aggregator(messages(entity), relation))

        @cache
        def everyone() -> Messages:
            return messages(torch.arange(self.num_entities, device=self.device))

        @lru_cache(maxsize=1)  # the evaluator asks in order of relation
        def table(relation: int) -> Tensor:
            back = self.inverse(torch.tensor([relation], device=self.device))
            return self.scaled(self.aggregator(everyone(), back))

        def candidates(entity: Tensor, relation: Tensor) -> Tensor:
            query = self.query(encode(entity, relation), relation)
            scores = query.new_empty(len(entity), self.num_entities)
            groups = relation * self.aggregator.uses_query
            for group in groups.unique().tolist():
                scores[groups == group] = self.scoring.compare_all(
                    query[groups == group], table(group)
                )
            return scores

        def triples(triples: Tensor) -> Tensor:
            head, relation, tail = triples.unbind(1)
            query = self.query(encode(head, relation), relation)
            return self.scoring.compare(query, encode(tail, self.inverse(relation)))

        def explain(entity: int, relation: int) -> dict[str, Tensor]:
            own, asked = torch.tensor([[entity], [relation]], device=self.device)
            heard = messages(own)
            columns = {"relation": heard.hoods.relation, "neighbour": heard.hoods.neighbour}
            if self.aggregator.kind == "lstm" or callable(self.aggregator.kind):
                return columns
            weights = self.aggregator.weights(heard, asked)
            return columns | weights | {"weight": torch.stack(list(weights.values())).sum(0)}

        return Scorer(candidates, triples, self.entities, explain)
