"""Most models are four parts: an encoder, a scoring function, a loss and a regulariser."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.data import KnowledgeGraph, QueryBatch
from kgtutor.errors import KgtutorError
from kgtutor.models import additions, dura, inspecting, losses, sacn
from kgtutor.models.families import ComposedSettings
from kgtutor.models.graph_ops import numbered, rows
from kgtutor.models.interface import Model, Scorer, Stage, own_modules
from kgtutor.models.memory import new_table
from kgtutor.models.samplers import SAMPLERS, random_entities
from kgtutor.models.scoring import CP, Scoring, TransE
from kgtutor.models.settings import function_for


class Tables(NamedTuple):
    """The encoded vectors. Only in CP do an entity's two differ."""

    asked: Tensor
    answers: Tensor
    relations: Tensor
    backward: bool = False  # ask for heads through the relation's own vector, with no reciprocal

    def reversed(self) -> "Tables":
        return Tables(self.answers, self.asked, self.relations, not self.backward)


class Composed(Model):
    """`dim` is the rank: ComplEx stores 2 * dim real numbers an entity, and CP two tables."""

    Settings = ComposedSettings
    settings: ComposedSettings
    answer_weights: Tensor
    relation_weights = inspecting.relation_weights

    def __init__(self, graph: KnowledgeGraph, settings: ComposedSettings) -> None:
        super().__init__(graph, settings)
        scoring: Scoring = settings.scoring_class(settings)
        width = scoring.entity_width(settings.dim)
        self.encoder, self.scoring = settings.encoder_class(graph, settings, width), scoring
        self.own = own_modules(settings)
        self.inductive = settings.unseen == "average"
        # As in TransE's paper: otherwise any margin can be met just by growing every vector.
        self.on_sphere = isinstance(scoring, TransE) and settings.has_own_negatives

        shapes = self.encoder.input_shape, (
            self.num_relations * (1 + settings.reciprocal), *scoring.relation_shape(width)
        )  # fmt: skip
        spreads = scoring.spreads(width)
        if settings.is_network:  # Glorot's start, as the layers have
            spreads = (2 / sum(shapes[0])) ** 0.5, max(spreads[1], (2 / sum(shapes[1])) ** 0.5)
        self.entities = new_table(*shapes[0], std=spreads[0])
        self.relations = new_table(*shapes[1], std=spreads[1])
        self.tails = new_table(*shapes[0], std=spreads[0]) if isinstance(scoring, CP) else None
        weights = dura.frequency_weights(graph.train, self.num_entities)
        self.register_buffer("answer_weights", weights**settings.weighted, persistent=False)

        if self.encoder.reads_relations and shapes[1] != (2 * self.num_relations, width):
            raise KgtutorError(
                f"{type(self.encoder).__name__} composes entities with relations, so it needs "
                "reciprocal=True and a scoring function whose relations are vectors like theirs."
            )
        if settings.regularizer == "dura" or not settings.reciprocal:
            self.require_transpose(width)

    def require_transpose(self, width: int) -> None:
        """t R^T has a meaning only if the scoring function gives it, or is linear in the head."""
        scoring = self.scoring
        if type(scoring).head_query is not Scoring.head_query:
            return
        if scoring.is_inner_product and not scoring.is_network:
            (a, b), r = torch.randn(2, 2, width), torch.randn(2, *self.relations.shape[1:])
            apart = scoring.eval().tail_query(a, r) - 2 * scoring.tail_query(b, r)
            if torch.allclose(scoring.tail_query(a - 2 * b, r), apart, rtol=1e-3, atol=1e-3):
                return
        raise KgtutorError(
            f"{type(scoring).__name__} is not linear in the head, so nothing carries a tail back "
            "across a relation, as 'dura' and reciprocal=False need. Use 'basic-dura' and "
            "reciprocal=True, or give the scoring function a head_query."
        )

    def encode(self) -> Tables:
        entities, relations = self.encoder(self.entities, self.relations)
        return Tables(entities, entities if self.tails is None else self.tails, relations)

    def carry(self, vectors: Tensor, relation: Tensor, tables: Tables) -> Tensor:
        """The query vector h R, or backward t R^T. [B, width]"""
        query = self.scoring.head_query if tables.backward else self.scoring.tail_query
        return query(vectors, rows(tables.relations, relation))

    def compare_all(self, queries: Tensor, table: Tensor) -> Tensor:
        return self.scoring.compare_all(queries, table)

    # Training

    def stages(self) -> list[Stage]:
        settings = self.settings
        choices = settings.optimizer, list(self.parameters()), settings.lr, settings.decay
        stage = Stage(
            name=settings.label,
            epochs=settings.epochs,
            batches=self.batches,
            loss=self.loss,
            optimizer=lambda: self.optimizer(*choices),
        )
        return [stage]

    def batches(self) -> Iterable[QueryBatch | Tensor]:
        """Against all entities, a query is scored once however many answers it has."""
        settings = self.settings
        size = max(3 * settings.is_network, settings.batch_size)  # batch norm needs company
        if settings.is_network and len(self.train_triples) == 1:
            return [self.train_triples.repeat(2, 1)]
        if settings.has_own_negatives or not settings.reciprocal:
            return self.triple_batches(size)
        # A loss on labels needs all of a query's answers in one row.
        limit = settings.answers_per_row if settings.loss == "softmax" else None
        return self.known.batches(size, limit)

    def loss(self, batch: QueryBatch | Tensor) -> Tensor:
        tables = self.encode()
        if isinstance(batch, QueryBatch):
            return self.query_loss(batch, tables)
        head, relation, tail = batch.unbind(1)
        row, reciprocal = numbered(len(batch), batch), self.settings.reciprocal
        for_tails = self.query_loss(QueryBatch(head, relation, row, tail), tables)
        heads = QueryBatch(tail, relation + reciprocal * self.num_relations, row, head)
        return (for_tails + self.query_loss(heads, tables if reciprocal else tables.reversed())) / 2

    def query_loss(self, batch: QueryBatch, tables: Tables) -> Tensor:
        """The fit to the P answers of B queries, plus reg_weight times their mean penalty."""
        settings = self.settings
        drawn = self.draw_rivals(batch, tables.backward)
        given, t, rivals = self.look_up(batch, drawn, tables)
        query = self.carry(given, batch.relation, tables)  # [B, width]
        hr = rows(query, batch.row)  # [P, width]
        positive = self.scoring.compare(hr, t)  # [P]

        if settings.has_own_negatives:
            negative = self.scoring.compare(query[:, None], rivals)  # [B, K]
            shape = (
                settings.margin,
                settings.margin * self.scoring.is_distance,
                settings.temperature,
            )
            fit = losses.sampled_loss(settings.loss, positive, negative, *shape)
        elif settings.has_batch_rivals and drawn is not None:
            totals = self.log_totals(query, rivals, self.stands_for(drawn).log().to(query.dtype))
            means = self.mean_scores(query, rivals[-(settings.negatives or 0) :])
            fit = self.fit_from_totals(batch, positive, totals, means, self.num_entities)
        else:
            fit = self.fit_against_all(batch, query, positive, rivals)
        if settings.relation_weight:
            fit = fit + settings.relation_weight * self.relation_fit(batch, given, t, tables)
        if not settings.has_penalty:
            return fit
        return dura.objective(fit, self.penalties(batch, given, t, hr, tables), settings.reg_weight)

    def draw_rivals(self, batch: QueryBatch, backward: bool) -> Tensor | None:
        """Each query's own negatives [B, K], a sample that they share [K], or None for everyone."""
        count = self.settings.negatives
        if self.settings.has_own_negatives:
            sampler = function_for(self.settings.sampler, SAMPLERS)
            return sampler(
                self.known, batch.entity, batch.relation + backward * self.num_relations, count
            )
        if not count or count >= self.num_entities:
            return None
        sample = random_entities(self.known, count)
        if self.settings.has_batch_rivals:
            return torch.cat([torch.cat([batch.entity, batch.answer]).unique(), sample])
        return sample

    def stands_for(self, drawn: Tensor) -> Tensor:
        """For how many entities each rival counts. The hardest are the query's own entity and the
        common answers, which a sample misses and a batch has. The sample stands for the rest."""
        count = self.settings.negatives or 0
        own, sample = drawn[:-count], drawn[-count:]
        share = ~torch.isin(sample, own) * (self.num_entities / count)
        return F.pad(share, (len(own), 0), value=1)

    def log_totals(self, query: Tensor, rivals: Tensor, shifts: Tensor) -> Tensor:
        return (self.compare_all(query, rivals) + shifts).logsumexp(1)

    def mean_scores(self, query: Tensor, rivals: Tensor) -> Tensor:
        return self.compare_all(query, rivals).mean(1)

    def look_up(
        self, batch: QueryBatch, rivals: Tensor | None, tables: Tables
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Vectors of the entities asked about, of their answers, and of the answers' rivals."""
        asked, answers = map(F.normalize, tables[:2]) if self.on_sphere else tables[:2]
        sampled = answers if rivals is None else answers[rivals]
        return asked[batch.entity], answers[batch.answer], sampled

    def fit_against_all(
        self, batch: QueryBatch, query: Tensor, positive: Tensor, rivals: Tensor
    ) -> Tensor:
        """DURA's loss, SACN's, or your own; or their estimate from a sample of the entities."""
        settings, scores = self.settings, self.compare_all(query, rivals) - self.offset  # [B, N]
        if len(rivals) < self.num_entities:
            totals = (
                scores.logsumexp(1) if settings.loss == "softmax" else F.softplus(scores).sum(1)
            )
            return self.fit_from_totals(batch, positive, totals, scores.mean(1), len(rivals))
        if settings.loss == "softmax":
            labels = batch.answer, self.answer_weights
            return dura.weighted_cross_entropy(scores[batch.row], *labels, settings.smoothing)
        marks = torch.zeros_like(scores).index_put((batch.row, batch.answer), scores.new_ones(()))
        if callable(settings.loss):
            return settings.loss(scores, marks)
        return sacn.one_to_n_loss(scores, marks, settings.smoothing)

    @property
    def offset(self) -> float:
        """Nearly every label is 0. Start there, rather than spend many epochs on learning it."""
        return (
            math.log(self.num_entities) * (self.settings.loss == "bce") * self.settings.prior_offset
        )

    def fit_from_totals(
        self, batch: QueryBatch, positive: Tensor, totals: Tensor, means: Tensor, scored: int
    ) -> Tensor:
        size, smoothing = self.num_entities, self.settings.smoothing
        if self.settings.loss == "bce":
            return losses.sparse_bce(
                positive - self.offset, totals / scored, means, size, smoothing
            )
        totals, means = rows(totals, batch.row), rows(means, batch.row)
        each = losses.sparse_cross_entropies(positive, totals, means, scored / size, smoothing)
        weights = self.answer_weights[batch.answer]
        return (weights * each).sum() / weights.sum()

    def relation_fit(self, batch: QueryBatch, given: Tensor, t: Tensor, tables: Tables) -> Tensor:
        """-log P(r | h, t) (Chen et al. 2021). The score is linear in r, with slope t conj(h)."""
        h = rows(given, batch.row)
        slope = self.scoring.head_query(*((h, t) if tables.backward else (t, h)))
        return F.cross_entropy(self.compare_all(slope, tables.relations), batch.relation[batch.row])

    def penalties(
        self, batch: QueryBatch, given: Tensor, t: Tensor, hr: Tensor, tables: Tables
    ) -> Tensor:
        settings, relation = self.settings, batch.relation[batch.row]
        factors = dura.Factors(
            *(rows(given, batch.row), t, hr, tables.relations, relation),
            carry_back=lambda vectors: self.carry(vectors, relation, tables.reversed()),
            squares=self.scoring.squares,
            lambda1=settings.lambda1,
            lambda2=settings.lambda2,
        )
        return dura.penalties(settings.regularizer, factors)

    # Answering

    def scorer(self, facts: Tensor | None = None) -> Scorer:
        heads, tails, relations, _ = self.encode()
        if self.on_sphere:
            heads = tails = F.normalize(heads)
        if facts is not None and self.inductive:
            unseen = additions.average_translations(heads, relations, facts, self.num_relations)
            heads = tails = torch.cat([heads, unseen])
        forward, size, last = Tables(heads, tails, relations), self.num_entities, len(heads) - 1

        def ask(entity: Tensor, relation: Tensor, tables: Tables) -> Tensor:
            return self.carry(rows(tables.asked, entity.clamp(max=last)), relation, tables)

        def candidates(entity: Tensor, relation: Tensor) -> Tensor:
            if self.settings.reciprocal:
                return self.compare_all(ask(entity, relation, forward), tails[:size])
            scores = heads.new_empty(len(entity), size)
            for tables in (forward, forward.reversed()):
                if (chosen := (relation >= self.num_relations) == tables.backward).any():
                    query = ask(entity[chosen], relation[chosen] % self.num_relations, tables)
                    if chosen.all():  # as usual, since the evaluator asks in order of relation
                        return self.compare_all(query, tables.answers[:size])
                    scores[chosen] = self.compare_all(query, tables.answers[:size])
            return scores

        def triples(ids: Tensor) -> Tensor:
            query = ask(ids[:, 0], ids[:, 1], forward)
            return self.scoring.compare(query, rows(tails, ids[:, 2].clamp(max=last)))

        vectors = heads if self.tails is None else torch.cat([heads, tails], dim=1)
        scorer = Scorer(candidates, triples, vectors[:size], relation_vectors=relations)
        return additions.without_self_answers(scorer, self) if self.settings.irreflexive else scorer
