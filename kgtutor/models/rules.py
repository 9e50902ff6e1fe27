"""Rules, after AnyBURL (Meilicke et al. 2019): count how often a pattern is right, and apply it.

    closed path:     q(X, Y) if r1(X, A) and r2(A, B) and r3(B, Y), or a shorter one
    with constants:  q(X, c) if r(X, d)

Object identity holds: different terms stand for different entities. AnyBURL samples rules for a
given time. We count them, in mining.py, and sample only where that would cost too much.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.data import KnowledgeGraph
from kgtutor.data.tables import Table
from kgtutor.errors import KgtutorError
from kgtutor.models import mining
from kgtutor.models.families import RuleSettings
from kgtutor.models.frequency import answer_counts
from kgtutor.models.graph_ops import numbered
from kgtutor.models.interface import Model, Reason, Scorer, Stage
from kgtutor.models.walks import END, Index, Links, Tree, place_in_group
from kgtutor.models.wording import atom, facts_along, path_rule

FREQUENCY_WEIGHT = 0.001  # of the rule with no body, which only breaks ties


def confidence(correct: Tensor, predicted: Tensor, unseen_failures: float = 5.0) -> Tensor:
    """The share of a rule's predictions that are facts, as if a few more had been wrong."""
    return correct / (predicted + unseen_failures)


def noisy_or(confidences: Tensor) -> Tensor:
    """The chance that some rule is right, if they fail independently. [M, K] -> [M]"""
    return 1 - (1 - confidences).prod(1)


def max_plus(confidences: Tensor, query: Tensor) -> Tensor:
    """The best rule decides, the second breaks ties, and so on. [M, K], best first; [M] -> [M]

    The score is the best confidence, raised by a hair for each list that this one beats on a tie.
    """
    order = [query]
    for column in confidences.T:
        values, level = column.unique(return_inverse=True)
        order.append((order[-1] * len(values) + level).unique(return_inverse=True)[1])
    lowest = order[-1].scatter_reduce(0, order[1], order[-1], "amin", include_self=False)
    return confidences[:, 0] * (1 + (order[-1] - lowest[order[1]]).double() * 2**-50)


class Rules(Model):
    Settings = RuleSettings
    settings: RuleSettings
    inductive = transfers = True
    paths: Tensor  # [K, 1 + L + 2] head, body, correct, predicted
    constants: Tensor  # [K, 6] q, c, r, d, correct, predicted; as in mining.py

    def __init__(self, graph: KnowledgeGraph, settings: RuleSettings) -> None:
        super().__init__(graph, settings)
        if (2 * self.num_relations) ** (1 + settings.length) >= 2**62:
            raise KgtutorError(f"There are too many relations for length={settings.length}.")
        self.register_buffer("paths", graph.train.new_empty(0, settings.length + 3).int())
        self.register_buffer("constants", graph.train.new_empty(0, 6).int())
        self.register_load_state_dict_pre_hook(make_room)

    def stages(self) -> list[Stage]:
        return [Stage(name="rules", start=lambda: self.count(self.train_triples))]

    def count(self, triples: Tensor) -> None:
        settings, limit = self.settings, self.settings.paths_at_once
        links = Links(triples, self.num_entities, self.num_relations)
        found = []
        for length in range(1, settings.length + 1):
            rules = mining.candidates(
                links, length, settings.max_rules, settings.effort // 4, limit
            )
            found.append(F.pad(rules, (0, settings.length - length), value=END))
        paths = mining.count_loops(links, triples, settings.length)
        if len(rules := torch.cat(found)):
            counts = mining.count_paths(links, rules, settings.effort, settings.reach, limit)
            paths = torch.cat([paths, torch.cat([rules, counts], dim=1)])
        self.paths = self.worth_keeping(paths)
        if settings.constants:
            constants = mining.count_constants(links, settings.unseen_failures, limit)
            self.constants = self.worth_keeping(constants)

    def confidences(self, rules: Tensor) -> Tensor:
        return confidence(rules[:, -2], rules[:, -1], self.settings.unseen_failures)

    def worth_keeping(self, rules: Tensor) -> Tensor:
        trusted = self.confidences(rules) >= self.settings.min_confidence
        return rules[trusted & (rules[:, -2] >= 2)].int()

    def take_over(self, trained: Self) -> None:
        """A rule with constants holds in another graph only if that has both, by name."""
        ids = [self.graph.entities.ids.get(name, -1) for name in trained.graph.entities]
        self.paths, constants = trained.paths, trained.constants.clone()
        constants[:, 1:4:2] = constants.new_tensor(ids)[constants[:, 1:4:2]]
        self.constants = constants[(constants >= 0).all(1)]

    @property
    def size_in_words(self) -> str:
        return f"{len(self.paths) + len(self.constants):,} rules"

    def in_words(self, rule: int) -> str:
        """Rules are numbered: the paths, then those with constants."""
        if rule < len(self.paths):
            head, *body = self.paths[rule, :-2].tolist()
            return path_rule(self.graph, head, [step for step in body if step != END])
        q, c, r, d = self.constants[rule - len(self.paths), :4].tolist()
        graph, names = self.graph, self.graph.entities
        return f"{atom(graph, names[c], q, 'X')} if {atom(graph, names[d], r, 'X')}"

    def table(self, relation: str | None = None, top: int | None = None) -> Table:
        """The rules in words, most confident first; or only those that conclude `relation`."""
        rules = torch.cat([self.paths[:, [0, -2, -1]], self.constants[:, [0, -2, -1]]]).cpu()
        head, trust = rules[:, 0] % self.num_relations, self.confidences(rules)
        order = trust.argsort(descending=True, stable=True)
        if relation is not None:
            order = order[head[order] == self.graph.relation_id(relation)]
        order = order[:top]
        steps = F.pad((self.paths[:, 1:-2] != END).sum(1).cpu(), (0, len(self.constants)), value=1)
        columns = {
            "rule": [*map(self.in_words, order.tolist())],
            "confidence": trust[order].numpy(),
            "correct": rules[order, 1].numpy(),
            "predicted": rules[order, 2].numpy(),
            "length": steps[order].numpy(),
            "constants": (order >= len(self.paths)).numpy(),
        }
        return Table(columns)

    def scorer(self, facts: Tensor | None = None) -> Scorer:
        rules, settings, size = Applier(self, *self.given(facts)), self.settings, self.num_entities
        counts = answer_counts(self.known)

        def candidates(entity: Tensor, relation: Tensor) -> Tensor:
            asked, which = relation.unique(return_inverse=True)
            scores = (FREQUENCY_WEIGHT * F.normalize(counts(asked).double(), p=1))[which]
            pair, best = rules.best(entity, relation, settings.best)
            if callable(settings.aggregation):
                return scores.put_(pair, settings.aggregation(best).double())
            best = torch.column_stack([best, scores.take(pair)])
            in_order = settings.aggregation == "max-plus"
            return scores.put_(pair, max_plus(best, pair // size) if in_order else noisy_or(best))

        cost = 40 * settings.best * size
        return self.with_new_tails(Scorer(candidates, reasons=rules.reasons, query_bytes=cost))


def make_room(model: Rules, state: Mapping[str, Tensor], prefix: str, *others: Any) -> None:
    """How many rules there are is known only once they are counted, or loaded."""
    for name in ("paths", "constants"):
        setattr(model, name, getattr(model, name).new_empty(state[prefix + name].shape))


class Applier:
    """A model's rules, indexed for queries on `triples`, which describe `size` entities."""

    def __init__(self, model: Rules, triples: Tensor, size: int) -> None:
        self.model, self.limit = model, model.settings.paths_at_once
        self.links = links = Links(triples, size + 1, model.num_relations)  # the last has no fact
        paths, self.constants = model.paths[:, :-2].long(), model.constants[:, :4].long()
        self.paths = torch.cat([paths, links.mirrored(paths)])  # a rule answers from either end
        self.tree = Tree(links, self.paths[:, 0], self.paths[:, 1:])
        q, c, r, d = self.constants.T
        self.by_head = Index(q * links.size + c)
        self.by_body = Index((d * links.directed + links.inverse(r)) * links.directed + q)
        self.confidence = torch.cat([*map(model.confidences, (model.paths, model.constants))])
        self.trust, self.ranked = self.confidence.sort(descending=True, stable=True)
        self.rank = self.ranked.argsort()  # of each rule; 0 is the most confident

    def fire(self, entity: Tensor, relation: Tensor) -> Iterator[tuple[Tensor, Tensor, Any]]:
        """Each time that a rule proposes an answer: for which query, the rule, and the entities
        along its body, which end with that answer."""
        links, limit, count = self.links, self.limit, len(self.paths) // 2
        entity, query = entity.clamp(max=links.size - 1), numbered(len(entity), entity)
        for paths in self.tree.walk(entity, relation, limit):
            done = (self.tree.ends[paths.node] != END).nonzero()[:, 0]
            rule = self.tree.ends[paths.node[done]] % max(count, 1)
            yield paths.query[done], rule, [each[done] for each in paths.entities]

        _, c, r, d = self.constants.T
        # Asked about c, a rule proposes every X that its body holds of.
        for asks, rule in self.by_head.join(query, relation * links.size + entity, limit):
            for row, edge in links.by_query.join(asks, r[rule] * links.size + d[rule], limit):
                other = links.answer[edge] != c[rule[row]]
                row, edge = row[other], edge[other]
                yield asks[row], count + rule[row], [links.answer[edge]]
        # Asked about X, each of its facts may be the body of a rule, which proposes c.
        for asks, edge in links.by_entity.join(query, entity, limit):
            body = links.answer[edge] * links.directed + links.relation[edge]
            wanted = body * links.directed + links.inverse(relation[asks])
            for row, rule in self.by_body.join(asks, wanted, limit):
                other = c[rule] != entity[asks[row]]
                yield asks[row[other]], count + rule[other], [c[rule[other]]]

    def best(self, entity: Tensor, relation: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Each proposed pair, as query * N + answer [M], and its `count` best confidences [M, K].

        A rule counts once, however many paths it has to the answer.
        """
        size, rules = self.model.num_entities, max(1, len(self.rank))

        def best_few(keys: list[Tensor]) -> Tensor:
            distinct = torch.cat(keys).unique()  # by pair, then from the best rule down
            return distinct[place_in_group(distinct // rules) < count]

        kept = [entity[:0]]
        for query, rule, (*_, answer) in self.fire(entity, relation):
            kept.append(((query * size + answer) * rules + self.rank[rule])[answer < size])
            if sum(map(len, kept[1:])) > 4 * self.limit:
                kept = [best_few(kept)]
        keys = best_few(kept)
        pair, row = (keys // rules).unique_consecutive(return_inverse=True)
        best = self.trust.new_zeros(len(pair), count)
        return pair, best.index_put_((row, place_in_group(row)), self.trust[keys % rules])

    def reasons(self, entity: int, relation: int, answer: int, top: int) -> list[Reason]:
        """The best rules that propose the answer, each with one way in which its body holds."""
        model, proofs = self.model, {}
        for _, rules, met in self.fire(*self.rank.new_tensor([[entity], [relation]])):
            for rule, *path in torch.stack([rules, *met], dim=1)[met[-1] == answer].tolist():
                proofs[rule] = path
        found = []
        for rank in self.rank[list(proofs)].sort().values[:top].tolist():
            rule = int(self.ranked[rank])
            if rule < len(model.paths):
                steps = self.paths[rule + len(model.paths) * (relation >= model.num_relations), 1:]
                facts = facts_along(proofs[rule], steps.tolist(), model.num_relations)
            else:
                q, _, r, d = self.constants[rule - len(model.paths)].tolist()
                x = answer if q == relation else entity
                facts = facts_along([d, x], [r], model.num_relations)
            found.append(Reason(model.in_words(rule), float(self.trust[rank]), facts))
        return found
