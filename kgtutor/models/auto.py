"""`auto`: ComplEx-DURA and rules, weighed by a combiner that learns from held-out facts.

1. Hide a random share of the training facts, and try a few weights of the penalty on the rest.
2. Rehearse with the best. The combiner learns from the hidden facts, which the parts never saw.
3. Give the parts every training fact, and fit the combiner's ranking to the validation facts.

Probabilities come from step 2 alone. A validation split may have habits that missing facts lack:
split by pair, it never asks about two entities that a training fact joins.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from kgtutor.data import KnowledgeGraph, KnownAnswers
from kgtutor.data.graph import no_triples
from kgtutor.data.splits import (
    FEWEST_HELD_OUT,
    distinct,
    shares_a_pair,
    shuffled_order,
    triple_keys,
)
from kgtutor.models.combiner import Chances, Ranker
from kgtutor.models.composed import Composed
from kgtutor.models.evidence import Evidence, Shortlist
from kgtutor.models.families import AutoSettings
from kgtutor.models.frequency import Frequency
from kgtutor.models.graph_ops import numbered
from kgtutor.models.interface import Model, Scorer, Stage
from kgtutor.models.rules import Rules

PARTS = ("the combination", "the embedding alone", "the rules alone", "counting alone")
HIDDEN_SHARE, MOST_HIDDEN = 0.1, 10_000
STEP = 2.5  # from one trial's weight to the next
SHORTLIST, SUGGESTED = 120, 24  # candidates for a query that is asked, and for one of a survey
POOL = 4096  # the answers that the embedding considers in a survey
MOST_QUERIES = 24_000  # that a network learns from
JUDGED = 1000  # held-out facts, to choose with
CERTAIN = 30.0  # the log odds of a recorded fact

Candidates = Callable[[Tensor, Tensor], Tensor]


class Auto(Model):
    Settings = AutoSettings
    settings: AutoSettings
    inductive = reads_validation = True
    hidden: Tensor  # training facts, drawn one by one, that the rehearsal does not see
    shown: Tensor  # the others
    valid: Tensor
    tried: Tensor  # [trials, 2] each trial's weight and MRR
    reg_weight: Tensor  # the one chosen
    part: Tensor  # which of PARTS answers

    def __init__(self, graph: KnowledgeGraph, settings: AutoSettings) -> None:
        super().__init__(graph, settings)
        alone = graph.replace(valid=no_triples())
        self.embedding, self.rules = Composed(alone, settings), Rules(alone, settings)
        self.ranker = Ranker(2 * self.num_relations, settings.direct_edges)
        self.chances = Chances(2 * self.num_relations, settings.direct_edges)
        self.drawn = min(MOST_HIDDEN, int(HIDDEN_SHARE * len(graph.train)))
        hidden, shown = hide(graph.train, self.drawn, self.num_entities)
        for name, triples in {"hidden": hidden, "shown": shown, "valid": graph.valid}.items():
            self.register_buffer(name, triples, persistent=False)
        self.register_buffer("tried", torch.zeros(settings.trials, 2))
        self.register_buffer("reg_weight", torch.tensor(settings.reg_weight))
        self.register_buffer("part", torch.tensor(1))

    @property
    def size_in_words(self) -> str:
        sizes = f"{super().size_in_words} and {self.rules.size_in_words}"
        answering = f", answering with {PARTS[self.part]}" * bool(self.part)
        return f"{sizes}, reg_weight {self.reg_weight:.2g}{answering}"

    # Training

    def stages(self) -> list[Stage]:
        settings, trials = self.settings, self.settings.trials
        short, last = (-(-settings.epochs // x) for x in (settings.trial_divisor, 2))
        can_choose = trials > 1 and len(self.valid) + len(self.hidden) > 0
        stages = [self.fitting(f"trial {x + 1}", short, x) for x in range(trials * can_choose)]
        return [
            *stages,
            self.fitting("rehearsal", settings.epochs, len(stages)),
            Stage(name="chances", start=self.rehearse, scorer=self.embedding.scorer),
            self.fitting("embedding", last),
            Stage(name="combiner", start=self.combine),
        ]

    def fitting(self, name: str, epochs: int, trial: int | None = None) -> Stage:
        """The embedding starts afresh on the facts shown; or with no `trial`, goes on with all."""
        embedding, settings = self.embedding, self.settings

        def batches() -> Iterable[Any]:
            embedding.settings = replace(settings, reg_weight=float(self.reg_weight))
            known = self.known if trial is None else self.answers_in(self.shown)
            return known.batches(settings.batch_size, settings.answers_per_row)

        start = None if trial is None else lambda: self.begin(trial)
        changes: Any = {"batches": batches, "scorer": embedding.scorer, "start": start}
        return replace(embedding.stages()[0], name=name, epochs=epochs, **changes)

    def begin(self, trial: int) -> None:
        """Note how the last trial did, and choose the next weight: lower while that helps, or
        else higher. After the last trial, the best."""
        if trial:
            mrr = self.mrr(self.embedding.scorer().candidates)
            self.tried[trial - 1] = torch.stack([self.reg_weight, mrr])
            weights, scores = self.tried[:trial].T
            best = weights[scores.argmax()]
            onward = best / STEP if best == weights.min() else weights.max() * STEP
            self.reg_weight.copy_(onward if trial < len(self.tried) else best)
        tables = self.embedding.entities, self.embedding.relations
        for table, spread in zip(
            tables, self.embedding.scoring.spreads(tables[0].shape[1]), strict=True
        ):
            table.normal_(std=spread)

    def answers_in(self, triples: Tensor) -> KnownAnswers:
        return KnownAnswers(triples, self.num_entities, self.num_relations)

    def mrr(self, candidates: Candidates) -> Tensor:
        """Filtered, on some validation facts; or, if there are none, on some hidden ones."""
        facts = self.valid if len(self.valid) else self.hidden
        known = self.answers_in(torch.cat([self.train_triples, facts]))
        facts = facts[shuffled_order(triple_keys(facts, self.num_entities), 0)[:JUDGED]]
        ranks = []
        for part in self.graph.queries(facts).split(max(1, min(256, 2**22 // self.num_entities))):
            entity, relation, answer = part.T.contiguous()
            scores = candidates(entity, relation)
            target = scores.gather(1, answer[:, None])
            scores[known.lookup(entity, relation)] = -torch.inf
            ranks.append(1 + (scores > target).sum(1) + (scores == target).sum(1) / 2)
        return torch.cat(ranks).reciprocal().mean()

    def teach_ranker(self, evidence: Evidence, facts: Tensor, epochs: int) -> None:
        answers = self.answers_in(facts)
        queries = some(answers.triples()[:, [1, 0]].unique(dim=0).flip(1), MOST_QUERIES)
        listed = Shortlist.joined(evidence.survey(queries, SHORTLIST))
        self.ranker.learn(listed, listed.among(answers), epochs)

    def rehearse(self) -> None:
        self.rules.count(self.shown)
        if not len(self.hidden):
            return
        self.teach_ranker(Evidence(self.embedding, self.rules, self.shown), self.hidden, 15)
        self.teach_chances()

    def teach_chances(self) -> None:
        """Most queries lack nothing, and that is how it learns to say so.

        As in `suggest`, the validation facts are evidence that the embedding never saw. The same
        share of them is hidden, or nothing would show that their mirrors can be missing too.
        """
        drawn = self.drawn / len(self.train_triples)
        valid = self.valid[torch.randperm(len(self.valid), device=self.device)]
        untold, told = valid.tensor_split([round(drawn * len(valid))])
        evidence = Evidence(self.embedding, self.rules, torch.cat([self.shown, told]))
        answers, roles = self.answers_in(torch.cat([self.hidden, untold])), evidence.roles
        queries = roles.open_queries(numbered(roles.directed, self.shown))
        lacking = answers.span(*queries.T.contiguous())[1] > 0
        share = min(1.0, MOST_QUERIES / max(1, len(queries)))
        queries = queries[lacking | (torch.rand_like(lacking, dtype=torch.float) < share)]
        if not len(queries):
            return
        listed = Shortlist.joined(evidence.survey(queries, SUGGESTED, POOL))
        right, lacking = listed.among(answers), answers.span(listed.entity, listed.relation)[1] > 0
        weights = torch.where(lacking[:, None], 1, 1 / share) * listed.new

        # We take the test facts to be like the validation facts, and as many.
        recorded = len(self.train_triples) + 2 * len(self.valid)
        hidden = (self.drawn + len(untold)) / (recorded * Chances.MISSING / (1 - Chances.MISSING))
        counts = [
            shares_a_pair(self.shown, facts, self.num_entities).long().bincount(minlength=2)
            for facts in (self.valid, self.hidden)
        ]
        unread = (hidden * counts[0] / (counts[1] + 1))[listed.feature("joined").long()]
        self.chances.learn(listed, right, weights, hidden, unread)

    def combine(self) -> None:
        self.rules.count(self.train_triples)
        evidence = Evidence(self.embedding, self.rules, self.train_triples)
        self.part.fill_(0 if len(self.hidden) else 1)
        if len(self.valid):
            self.teach_ranker(evidence, self.valid, 6)
            scores = [self.mrr(self.answering(part, evidence)) for part in range(len(PARTS))]
            self.part.copy_(torch.stack(scores).argmax())

    # Answering

    def answering(self, part: int, evidence: Evidence) -> Candidates:
        if part == 0:
            return lambda entity, relation: for_everyone(self.ranker, evidence, entity, relation)
        counting = Frequency(self.rules.graph, self.settings).to(self.device) if part == 3 else None
        return (counting or (self.embedding, self.rules)[part - 1]).scorer().candidates

    def scorer(self, facts: Tensor | None = None) -> Scorer:
        """An entity that training never met has no vector, so the rules answer for it."""
        evidence, size = Evidence(self.embedding, self.rules, self.train_triples), self.num_entities
        by_rules = None if facts is None else self.rules.scorer(facts)

        def or_by_rules(candidates: Candidates) -> Candidates:
            def either(entity: Tensor, relation: Tensor) -> Tensor:
                scores, new = candidates(entity.clamp(max=size - 1), relation), entity >= size
                if by_rules and new.any():
                    chances = by_rules.candidates(entity[new], relation[new])
                    scores[new] = chances.logit(1e-9).to(scores)
                return scores

            return either

        def log_odds(entity: Tensor, relation: Tensor) -> Tensor:
            return for_everyone(self.chances, evidence, entity, relation)

        parts = self.embedding.scorer()
        scorer = Scorer(
            or_by_rules(self.answering(int(self.part), evidence)),
            vectors=parts.vectors,
            relation_vectors=parts.relation_vectors,
            reasons=(by_rules or evidence.rules).reasons,
            log_odds=or_by_rules(log_odds),
            query_bytes=8 * SHORTLIST * evidence.vectors.shape[1] + 100 * size,
        )
        return self.with_new_tails(scorer)


def hide(facts: Tensor, count: int, size: int) -> tuple[Tensor, Tensor]:
    """Draw `count` facts, and give the rest too. An entity's last fact goes back: had it been
    missing, the graph would not name that entity at all."""
    facts = distinct(facts, size)
    facts = facts[shuffled_order(triple_keys(facts, size), 1)]
    named = facts[count:, ::2].flatten().bincount(minlength=size) > 0
    hidden = (numbered(len(facts), facts) < count) & named[facts[:, ::2]].all(1)
    hidden &= hidden.sum() >= FEWEST_HELD_OUT
    return facts[hidden], facts[~hidden]


def some(queries: Tensor, count: int) -> Tensor:
    return queries[torch.randperm(len(queries), device=queries.device)[:count].sort().values]


def for_everyone(
    network: Ranker | Chances, evidence: Evidence, entity: Tensor, relation: Tensor
) -> Tensor:
    """Known answers, then the shortlist, then the rest in the embedding's order. [B, N]"""
    listed, scores = (
        evidence.shortlist(entity, relation, SHORTLIST),
        evidence.scores(entity, relation),
    )
    scores -= scores.amax(1, keepdim=True)
    row, answer = evidence.known.lookup(entity, relation)
    weighed, recorded = network(listed), CERTAIN + scores[row, answer].exp()
    scores += weighed.amin(1, keepdim=True) - 1
    scores.scatter_reduce_(1, listed.answer, weighed.clamp(max=CERTAIN - 1), "amax")
    return scores.index_put_((row, answer), recorded)
