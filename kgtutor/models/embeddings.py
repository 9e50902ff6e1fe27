"""Models that look each entity up in a table: TransE, DistMult, CP, ComplEx and RESCAL."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.data import KnowledgeGraph, QueryBatch, with_reciprocals
from kgtutor.errors import KgtutorError
from kgtutor.models import budgets, kernels, losses
from kgtutor.models.dura import REGULARIZERS, diagonal_dura, dura, penalties
from kgtutor.models.interface import Model, Scorer, Stage
from kgtutor.models.kernels import Precision, rows
from kgtutor.models.memory import new_table
from kgtutor.models.samplers import SAMPLERS
from kgtutor.models.scoring import SCORING_FUNCTIONS, squared_moduli
from kgtutor.models.settings import Function, Positive, Settings, Size, Weight, function_for

SELF_PENALTY = 1000.0  # far beyond the range of trained scores


@dataclass(frozen=True, kw_only=True)
class EmbeddingSettings(Settings):
    scoring: Literal["transe", "transe-l2", "distmult", "cp", "complex", "rescal"] = "complex"
    reciprocal: bool = True  # give (t, r + R, h) parameters of its own
    lr: Positive = 0.1  # Adagrad's
    loss: Literal["softmax"] | losses.SampledLoss = "softmax"  # "softmax" is over all entities
    negatives: Size | None = None  # for each query; under softmax, shared by a batch (None: all)
    sampler: Literal["filtered", "uniform"] | Function = "filtered"
    answers_per_row: Size = budgets.ANSWERS_PER_ROW  # 1 batches by triple, as the papers do
    margin: Weight = 2.0
    weighted: bool = False  # frequent answers weigh more in the softmax loss
    relation_weight: Weight = 0.0  # of a second softmax, which predicts the relation
    regularizer: Literal["none", "fro", "n3", "basic-dura", "dura"] | Function = "none"
    lambda1: Weight = 1.0
    lambda2: Weight = 1.0
    irreflexive: bool = False  # rank (e, r, e) last, if training has no such fact for r
    unseen: Literal["refuse", "average"] = "refuse"  # TransE: average the neighbours' translations
    precision: Precision = "auto"


class Embeddings(Model):
    """`dim` is the rank: ComplEx stores 2 * dim real numbers an entity, and CP two tables."""

    Settings = EmbeddingSettings
    settings: EmbeddingSettings
    answer_weights: Tensor

    def __init__(self, graph: KnowledgeGraph, settings: EmbeddingSettings) -> None:
        super().__init__(graph, settings)
        self.scoring = SCORING_FUNCTIONS[settings.scoring]
        self.full_matrices = settings.scoring == "rescal"
        self.inductive = settings.unseen == "average"
        # As in TransE's paper: otherwise any margin can be met just by growing every vector.
        self.unit_length = bool(self.scoring.norm) and settings.loss != "softmax"
        self.check_settings()

        width = settings.dim * (2 if settings.scoring == "complex" else 1)
        count = self.num_relations * (2 if settings.reciprocal else 1)
        shape = (width, width) if self.full_matrices else (width,)
        std = width**-0.5 if self.scoring.norm or self.full_matrices else 1e-3
        self.entities: Tensor = new_table(
            self.num_entities, width, std=std if self.scoring.norm else 1e-3
        )
        self.relations = new_table(count, *shape, std=std)
        self.tails: Tensor | None = None
        if settings.scoring == "cp":
            self.tails = new_table(self.num_entities, width, std=std)

        weights = losses.frequency_weights(graph.train, self.num_entities)
        weights = weights if settings.weighted else torch.ones_like(weights)
        self.register_buffer("answer_weights", weights, persistent=False)
        # On a large graph a step touches few rows, and should update only those.
        touched = (settings.negatives or 0) * (
            1 if settings.loss == "softmax" else settings.batch_size
        )
        self.sparse = touched > 0 and 8 * (touched + 3 * settings.batch_size) < self.num_entities

    def check_settings(self) -> None:
        settings = self.settings
        if self.full_matrices and settings.regularizer == "n3":
            raise KgtutorError("N3 needs diagonal relations; for RESCAL use 'fro' or 'dura'.")
        if self.inductive and not self.scoring.norm:
            raise KgtutorError("unseen='average' averages translations, so it needs TransE.")
        if settings.loss != "softmax" and (settings.weighted or settings.relation_weight):
            raise KgtutorError("weighted and relation_weight need loss='softmax'.")
        if settings.loss != "softmax" and not settings.negatives:
            raise KgtutorError("Only the softmax loss works without negatives; give a number.")
        if settings.relation_weight and (self.scoring.norm or self.full_matrices):
            raise KgtutorError("relation_weight needs DistMult, CP or ComplEx.")

    @classmethod
    def defaults(cls, graph: KnowledgeGraph, settings: EmbeddingSettings) -> dict[str, Any]:
        defaults: dict[str, Any] = budgets.schedule(graph, epochs=30)
        if settings.loss != "softmax":
            defaults |= {"negatives": 16, "epochs": 2 * defaults["epochs"]}
            if settings.scoring.startswith("transe"):  # distances between unit vectors
                reach = settings.dim**0.5 if settings.scoring == "transe" else 1.0
                defaults["margin"] = reach * (0.75 if settings.loss == "logistic" else 0.5)
            else:
                defaults |= {"regularizer": "fro", "reg_weight": 0.003}
        elif graph.num_entities > budgets.FULL_SOFTMAX_ENTITIES:
            defaults["negatives"] = budgets.SHARED_NEGATIVES
        if settings.loss == "softmax" and settings.scoring in ("cp", "complex", "distmult"):
            defaults["dim"] = budgets.rank(graph)
        if settings.regularizer != "none":
            defaults.setdefault("reg_weight", budgets.reg_weight(graph))
        return defaults

    # `backward` asks for heads without reciprocal relations, through the same relation vector.

    def tables(self, backward: bool = False) -> tuple[Tensor, Tensor]:
        """The table of the entities asked about, and that of their answers."""
        tails = self.entities if self.tails is None else self.tails
        return (tails, self.entities) if backward else (self.entities, tails)

    def carry(self, vectors: Tensor, relation: Tensor, backward: bool = False) -> Tensor:
        """The query vector h R, or backward t R^T. [B, width]"""
        if self.full_matrices:
            matrices = self.relations.mT if backward else self.relations
            return kernels.times_own_matrix(vectors, matrices, relation)
        query = self.scoring.head_query if backward else self.scoring.tail_query
        return query(vectors, rows(self.relations, relation))

    def stages(self) -> list[Stage]:
        return [
            Stage(
                name=self.settings.scoring,
                epochs=self.settings.epochs,
                batches=self.batches,
                loss=self.loss,
                optimizer=lambda: kernels.adagrad(self.parameters(), self.settings.lr, self.sparse),
            )
        ]

    def batches(self) -> Iterable[QueryBatch | Tensor]:
        if self.settings.loss == "softmax" and self.settings.reciprocal:
            return self.known.batches(self.settings.batch_size, self.settings.answers_per_row)
        return self.triple_batches()

    def loss(self, batch: QueryBatch | Tensor) -> Tensor:
        if isinstance(batch, QueryBatch):
            return self.query_loss(batch)
        head, relation, tail = batch.unbind(1)
        row = torch.arange(len(batch), device=batch.device)
        reciprocal = self.settings.reciprocal
        for_heads = QueryBatch(tail, relation + reciprocal * self.num_relations, row, head)
        for_tails = QueryBatch(head, relation, row, tail)
        return (self.query_loss(for_tails) + self.query_loss(for_heads, not reciprocal)) / 2

    def query_loss(self, batch: QueryBatch, backward: bool = False) -> Tensor:
        """The fit to a batch's P answers, plus reg_weight times their mean penalty."""
        given, t, rivals = self.look_up(batch, backward)
        query = self.carry(given, batch.relation, backward)  # [B, width]
        hr = rows(query, batch.row)  # [P, width]
        positive = self.scoring.compare(hr, t)  # [P]

        if self.settings.loss == "softmax":
            loss = self.softmax_fit(batch, query, positive, rivals)
        else:
            negative = self.scoring.compare(query[:, None], rivals)  # [B, K]
            margin = self.settings.margin
            shift = margin * bool(self.scoring.norm)
            loss = losses.sampled_loss(self.settings.loss, positive, negative, margin, shift)
        if self.settings.relation_weight:
            loss = loss + self.settings.relation_weight * self.relation_fit(
                batch, given, t, backward
            )
        if self.settings.regularizer != "none" and self.settings.reg_weight:
            penalty = self.penalty(batch, given, t, hr, backward)
            loss = loss + self.settings.reg_weight * penalty.mean()
        return loss

    def look_up(self, batch: QueryBatch, backward: bool) -> tuple[Tensor, Tensor, Tensor]:
        """Vectors of the entities asked about, of their answers, and of the answers' rivals."""
        asked, answers = self.tables(backward)
        count = self.settings.negatives or 0
        if self.settings.loss == "softmax":
            rivals = torch.randint(self.num_entities, (count,), device=self.device)
        else:
            sampler = function_for(self.settings.sampler, SAMPLERS)
            relation = batch.relation + backward * self.num_relations
            rivals = sampler(self.known, batch.entity, relation, count)
        ids = [batch.entity, batch.answer, rivals.flatten()]
        if asked is answers:  # one lookup, as each costs a gradient as large as the table
            wanted = torch.cat(ids)
            if self.unit_length and len(wanted) > len(asked):  # scale whichever has fewer rows
                vectors = rows(kernels.unit_length(asked), wanted)
            else:
                vectors = rows(asked, wanted, self.sparse)
                vectors = kernels.unit_length(vectors) if self.unit_length else vectors
            given, t, sampled = vectors.split(list(map(len, ids)))
        else:
            given = rows(asked, batch.entity, self.sparse)
            t, sampled = rows(answers, torch.cat(ids[1:]), self.sparse).split(
                list(map(len, ids[1:]))
            )
        return given, t, sampled.unflatten(0, rivals.shape) if count else answers

    def softmax_fit(
        self, batch: QueryBatch, query: Tensor, positive: Tensor, rivals: Tensor
    ) -> Tensor:
        if self.scoring.norm:
            log_total = self.scoring.compare_all(query, rivals).logsumexp(1)
        else:
            log_total = kernels.log_sum_exp_scores(query, rivals, self.settings.precision)
        coverage = len(rivals) / (self.num_entities + 1) if self.settings.negatives else 1.0
        each = losses.cross_entropies(positive, rows(log_total, batch.row), coverage)
        weights = self.answer_weights[batch.answer]
        return (weights * each).sum() / weights.sum()

    def relation_fit(self, batch: QueryBatch, given: Tensor, t: Tensor, backward: bool) -> Tensor:
        """-log P(r | h, t) (Chen et al. 2021). The score is linear in r, with slope t conj(h)."""
        h = rows(given, batch.row)
        slope = self.scoring.head_query(*((h, t) if backward else (t, h)))
        return F.cross_entropy(slope @ self.relations.T, batch.relation[batch.row])

    def penalty(
        self, batch: QueryBatch, given: Tensor, t: Tensor, hr: Tensor, backward: bool
    ) -> Tensor:
        relation = batch.relation[batch.row]
        squares = squared_moduli if self.settings.scoring == "complex" else torch.square
        factors: dict[str, Callable[[], Any]] = {
            "h": lambda: rows(given, batch.row),
            "r": lambda: rows(self.relations, relation),
            "t": lambda: t,
            "hr": lambda: hr,
            "tr": lambda: self.carry(t, relation, not backward),
            "h2": lambda: rows(squares(given), batch.row),
            "r2": lambda: rows(squares(self.relations), relation),
            "t2": lambda: squares(t),
            "lambda1": lambda: self.settings.lambda1,
            "lambda2": lambda: self.settings.lambda2,
        }
        regularizer = function_for(self.settings.regularizer, REGULARIZERS)
        if self.full_matrices:
            del factors["r"]
            factors["r2"] = lambda: rows(self.relations.square().sum(2), relation)
        elif regularizer is dura and not self.scoring.norm:
            regularizer = diagonal_dura
        return penalties(regularizer, factors)

    def scorer(self, facts: Tensor | None = None) -> Scorer:
        heads, tails = self.tables()
        if self.unit_length:
            heads = tails = F.normalize(heads)
        if facts is not None and self.inductive:
            heads = tails = torch.cat([heads, self.average_translations(heads, facts)])
        size, last = self.num_entities, len(heads) - 1

        def ask(entity: Tensor, relation: Tensor, backward: bool) -> Tensor:
            asked, answers = (tails, heads) if backward else (heads, tails)
            query = self.carry(rows(asked, entity.clamp(max=last)), relation, backward)
            return self.scoring.compare_all(query, answers[:size])

        def candidates(entity: Tensor, relation: Tensor) -> Tensor:
            if self.settings.reciprocal or (forward := relation < self.num_relations).all():
                return ask(entity, relation, backward=False)
            scores = heads.new_empty(len(entity), size)
            scores[~forward] = ask(entity[~forward], relation[~forward] - self.num_relations, True)
            if forward.any():
                scores[forward] = ask(entity[forward], relation[forward], backward=False)
            return scores

        def triples(triples: Tensor) -> Tensor:
            head, tail = triples[:, ::2].clamp(max=last).unbind(1)
            return self.scoring.compare(
                self.carry(rows(heads, head), triples[:, 1]), rows(tails, tail)
            )

        vectors = heads if self.tails is None else torch.cat([heads, tails], dim=1)
        scorer = Scorer(candidates, triples, vectors[:size])
        return self.without_self_answers(scorer) if self.settings.irreflexive else scorer

    def without_self_answers(self, scorer: Scorer) -> Scorer:
        """An entity resembles its neighbours, and so tends to score well as its own answer."""
        head, relation, tail = self.train_triples.unbind(1)
        loops = torch.bincount(relation[head == tail], minlength=self.num_relations)
        penalty = SELF_PENALTY * (loops == 0).repeat(2)  # [2R]

        def candidates(entity: Tensor, relation: Tensor) -> Tensor:
            seen = entity < self.num_entities  # an unseen entity is no candidate
            own, lower = (entity * seen)[:, None], (penalty[relation] * seen)[:, None]
            return scorer.candidates(entity, relation).scatter_add_(1, own, -lower)

        def triples(ids: Tensor) -> Tensor:
            return scorer.triples(ids) - penalty[ids[:, 1]] * (ids[:, 0] == ids[:, 2])

        return Scorer(candidates, triples, scorer.vectors)

    def average_translations(self, seen: Tensor, facts: Tensor) -> Tensor:
        """Each unseen entity as the mean of its neighbours' h + r or t - r. A zero row ends it."""
        edges = with_reciprocals(facts, self.num_relations)
        edges = edges[(edges[:, 0] < self.num_entities) & (edges[:, 2] >= self.num_entities)]
        steps: Tensor = self.relations
        if not self.settings.reciprocal:
            steps = torch.cat([steps, -steps])
        guesses = rows(seen, edges[:, 0]) + rows(steps, edges[:, 1])
        unseen = edges[:, 2] - self.num_entities
        counts = torch.bincount(unseen, minlength=1)
        sums = guesses.new_zeros(len(counts) + 1, guesses.shape[1]).index_add(0, unseen, guesses)
        return sums / F.pad(counts, (0, 1)).clamp(min=1)[:, None]
