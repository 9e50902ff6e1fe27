"""What speaks for and against an answer: the embedding, the rules, and plain counts."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.data import KnownAnswers
from kgtutor.models.composed import Composed
from kgtutor.models.graph_ops import first_positions, numbered, rows
from kgtutor.models.roles import Roles
from kgtutor.models.rules import Applier, Rules
from kgtutor.models.walks import END, best_in_group, place_in_group

KINDS = ("one step", "two steps", "longer", "constants")  # of rule
FEATURES = (
    *("log softmax", "among known answers", "gap to the best", "rank", "score", "reverse score"),
    *("like the entity", "like its answers"),
    *(f"{kind}: {what}" for what in ("best", "sum") for kind in KINDS),
    *("joined", "itself", "loops"),
    *(f"{end}: {column}" for end in ("entity", "answer") for column in Roles.COLUMNS),
)
KNOWN = -1e4  # the score that takes a known answer out of a softmax


class Shortlist(NamedTuple):
    """K candidates for each of B queries."""

    entity: Tensor  # [B]
    relation: Tensor  # [B]
    answer: Tensor  # [B, K]
    new: Tensor  # [B, K] False for a known answer or a repeat, which only pad a row
    features: Tensor  # [B, K, F]

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def take(self, chosen: Tensor) -> "Shortlist":
        return Shortlist(*(each[chosen] for each in self))

    def among(self, facts: KnownAnswers) -> Tensor:
        return facts.contains(self.entity[:, None], self.relation[:, None], self.answer) & self.new

    def feature(self, name: str) -> Tensor:
        return self.features[..., FEATURES.index(name)]


class Evidence:
    """ComplEx and the rules as they stand, with `triples` as the facts to reason from."""

    def __init__(self, embedding: Composed, rules: Rules, triples: Tensor) -> None:
        self.embedding, self.size = embedding, rules.num_entities
        self.vectors, self.relations = embedding.entities.detach(), embedding.relations.detach()
        self.known = KnownAnswers(triples, self.size, rules.num_relations)
        self.rules, self.roles = Applier(rules, triples, self.size), Roles(self.known)
        steps = (rules.paths[:, 1:-2] != END).sum(1)
        self.kind = F.pad(steps.clamp(1, 3) - 1, (0, len(rules.constants)), value=3)
        self.lengths = self.vectors.norm(dim=1).clamp(min=1e-12)

    def ask(self, entity: Tensor, relation: Tensor) -> Tensor:
        return self.embedding.scoring.tail_query(self.vectors[entity], self.relations[relation])

    def scores(self, entity: Tensor, relation: Tensor, pool: Tensor | None = None) -> Tensor:
        table = self.vectors if pool is None else self.vectors[pool]
        return self.embedding.compare_all(self.ask(entity, relation), table)

    def votes(self, entity: Tensor, relation: Tensor) -> tuple[Tensor, Tensor]:
        """Each pair that a rule proposes, as query * N + answer [M]. For each kind of rule, its
        best confidence, and then the sum of the confidences over all its paths. [M, 8]"""
        fired = [
            (query * self.size + met[-1], rule)
            for query, rule, met in self.rules.fire(entity, relation)
        ]
        pair, rule = map(torch.cat, zip(*fired, strict=True))
        pair, which = pair.unique(return_inverse=True)
        cell, trust = which * len(KINDS) + self.kind[rule], self.rules.confidence[rule]
        zeros = trust.new_zeros(len(pair) * len(KINDS))
        both = zeros.scatter_reduce(0, cell, trust, "amax"), zeros.scatter_add(0, cell, trust)
        return pair, torch.cat([each.view(-1, len(KINDS)) for each in both], dim=1)

    def shortlist(
        self,
        entity: Tensor,
        relation: Tensor,
        count: int,
        pool: Tensor | None = None,
        also: Tensor | None = None,
    ) -> Shortlist:
        """Any candidates in `also` [B, A], then the embedding's best, of which up to a third give
        way to the rules' best. The embedding looks only at the sorted ids in `pool`, if given."""
        size, links, scores = self.size, self.rules.links, self.scores(entity, relation, pool)
        pool = numbered(size, entity) if pool is None else pool
        with_known = scores.logsumexp(1, keepdim=True)
        owner, known = self.known.lookup(entity, relation)
        place, present = find(pool, known)
        scores[owner[present], place[present]] = KNOWN
        top, answer = scores.topk(min(count, len(pool)))
        total, answer = scores.logsumexp(1, keepdim=True).maximum(with_known - 30), pool[answer]

        pair, votes = self.votes(entity, relation)
        first_pair, room = numbered(len(entity), entity)[:, None] * size, answer.shape[1] // 3
        taken = (first_pair + answer[:, : answer.shape[1] - room]).flatten(), owner * size + known
        free = (~find(torch.cat(taken).sort().values, pair)[1]).nonzero()[:, 0]
        merit = votes[free, : len(KINDS)].sum(1) + votes[free, len(KINDS) :].sum(1) / 100
        best = pair[free[best_in_group(pair[free] // size, merit, room)]]
        answer[best // size, -1 - place_in_group(best // size)] = best % size
        answer = answer if also is None else torch.cat([also, answer], dim=1)
        ordered, order = answer.sort(stable=True)
        repeat = F.pad(ordered.diff() == 0, (1, 0)).gather(1, order.argsort())
        new = ~repeat & ~self.known.contains(entity[:, None], relation[:, None], answer)

        back, starts = links.inverse(relation), first_positions(owner, len(entity))[:-1]
        probes = (
            self.ask(entity, relation),
            self.embedding.scoring.head_query(self.vectors[entity], self.relations[back]),
            F.normalize(self.vectors[entity]),
            F.normalize(F.embedding_bag(known, self.vectors, starts)),
        )
        score, reverse, *alike = (rows(self.vectors, answer) @ torch.stack(probes, 2)).unbind(2)
        place, present = find(pair, first_pair + answer)
        voted = F.pad(votes, (0, 0, 0, 1))[place] * present[..., None]
        itself = entity[:, None] == answer
        columns = (
            *(score - total, score - with_known, score - top[:, :1].maximum(total - 30)),
            *(torch.searchsorted(-top, -1e-4 - score).log1p(), score, reverse),
            *(each / self.lengths[answer] for each in alike),
            *voted[..., : len(KINDS)].unbind(2),
            *(100 * voted[..., len(KINDS) :]).log1p().unbind(2),
            links.by_pair.span(entity[:, None] * links.size + answer)[1] > 0,
            *(itself, itself * self.roles.loops[relation, None]),
            *self.roles.describe(entity[:, None].expand_as(answer), relation).unbind(2),
            *self.roles.describe(answer, back).unbind(2),
        )
        features = torch.stack([each.to(score.dtype) for each in columns], dim=2)
        return Shortlist(entity, relation, answer, new, features)

    def survey(self, queries: Tensor, count: int, pool: int | None = None) -> Iterable[Shortlist]:
        """Shortlists, a few at a time, for rows of (entity, relation, any further candidates) in
        order of relation. With a `pool` of each relation's likeliest answers, a query costs no
        more on a large graph than on a small one."""
        pooled = pool is not None and pool < self.size
        sizes = queries[:, 1].unique_consecutive(return_counts=True)[1].tolist()
        for group in queries.split(sizes if pooled else len(queries)) if len(queries) else ():
            back = int(self.rules.links.inverse(group[0, 1]))
            ids = self.roles.likeliest(back, pool) if pool and pooled else None
            for part in group.split(512 if pooled else max(1, min(256, 2**23 // self.size))):
                entity, relation = part[:, :2].T.contiguous()
                yield self.shortlist(entity, relation, count, ids, part[:, 2:])


def find(keys: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Where each wanted value belongs among sorted keys, and whether it is there."""
    place = torch.searchsorted(keys, wanted)
    return place, F.pad(keys, (0, 1), value=-1)[place] == wanted
