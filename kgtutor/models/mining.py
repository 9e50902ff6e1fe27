"""Finding rules, and counting how often each is right. rules.py says what they mean.

The counts are exact while they fit the budget, and are taken on a random sample beyond it.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.models.graph_ops import numbered, segment_sum
from kgtutor.models.walks import END, Index, Links, Tree, best_in_group, cycles, place_in_group

FEWEST_STARTS = 8  # a body that uses up its paths on fewer entities than this runs through hubs
FEATURES = 300  # an entity with k > 300 facts is counted for constants with chance (300 / k)^2
RULES_PER_FACT = 4  # a head q(X, c) keeps this many rules for each X that it is true of


def candidates(links: Links, length: int, keep: int, tries: int, limit: int) -> Tensor:
    """For each relation, the `keep` bodies that join the ends of most of its facts. [K, 1 + L]"""
    digits = links.directed ** numbered(1 + length, links.entity).flip(0)  # a rule as one number
    codes, votes, edges = [digits[:0]], [digits[:0]], len(links.entity)
    for edge, rules in cycles(links, length, tries, limit):
        rules = torch.where(rules[:, :1] < links.directed // 2, rules, links.mirrored(rules))
        found, which = (rules * digits).sum(1).unique(return_inverse=True)
        codes.append(found)
        votes.append(((which * edges + edge).unique() // edges).bincount())
    found, which = torch.cat(codes).unique(return_inverse=True)
    rules, support = found[:, None] // digits % links.directed, torch.cat(votes)
    support = segment_sum(support, which, len(found))
    if length == 1:  # q(X, Y) if q(X, Y) is always right, and of no use
        rules, support = (each[rules[:, 0] != rules[:, 1]] for each in (rules, support))
    return rules[best_in_group(rules[:, 0], support, keep)]


def count_paths(links: Links, rules: Tensor, effort: int, reach: int, limit: int) -> Tensor:
    """`correct` and `predicted` of each closed path: distinct pairs, not paths. [K, 2]

    Each body is walked from 1, 2, 4... more of its start entities, in a random order, until they
    or its share of the effort run out. One that could not be judged gets zeros, and so does one
    that is not worth applying: a rule of confidence c may walk c * `reach` paths from an entity.
    """
    size, starts = links.size, links.by_query.keys[:-1]  # each is relation * size + entity
    spread = (starts // size).bincount(minlength=links.directed)
    mirrors = links.mirrored(rules)  # of a rule's two ends, start from the one with more entities
    rules = torch.where(spread[mirrors[:, 1:2]] > spread[rules[:, 1:2]], mirrors, rules)
    bodies, body = rules[:, 1:].unique(dim=0, return_inverse=True)
    by_rule = Index(body * links.directed + rules[:, 0])

    starts = starts[torch.randperm(len(starts), device=starts.device)]
    starts = starts[(starts // size).argsort(stable=True)]
    turn = (place_in_group(starts // size) + 1).log2().long()
    correct, (predicted, spent, tried) = torch.zeros_like(body), body.new_zeros(3, len(bodies))
    for now in turn.unique():
        active, start = (spent < effort // len(bodies)).nonzero()[:, 0], starts[turn == now]
        tree = Tree(links, bodies[active, 0], bodies[active])
        visits = body.new_zeros(tree.size)
        for paths in tree.walk(start % size, start // size, limit):
            visits += paths.node.bincount(minlength=tree.size)
            ends = tree.ends[paths.node]
            keys = ((paths.query * len(active) + ends) * size + paths.entities[-1])[ends != END]
            keys = keys.unique()  # a pair counts once, however many paths join it
            origin, answer = keys // size, keys % size
            which, entity = active[origin % len(active)], start[origin // len(active)] % size
            predicted += which.bincount(minlength=len(bodies))
            for row, edge in links.by_pair.join(keys, entity * size + answer, limit):
                place, count = by_rule.span(which[row] * links.directed + links.relation[edge])
                correct += by_rule.order[place[count > 0]].bincount(minlength=len(rules))
        spent[active] += visits[tree.trail[:, 1:]].amax(1)
        tried[active] += visits[tree.trail[:, 0]]
    judged = tried >= spread[bodies[:, 0]].clamp(max=FEWEST_STARTS)
    worthwhile = (spent / tried)[body] <= reach * correct / predicted[body]
    return torch.stack([correct, predicted[body]], dim=1) * (judged[body] & worthwhile)[:, None]


def count_loops(links: Links, triples: Tensor, length: int) -> Tensor:
    """Rows of q(X, X), as a path of no steps, among the X that have q. [R, 1 + L + 2]"""
    head, relation, tail = triples.unique(dim=0).unbind(1)
    count = links.directed // 2
    correct = relation[head == tail].bincount(minlength=count)
    predicted = ((relation * links.size + head).unique() // links.size).bincount(minlength=count)
    rules = F.pad(numbered(count, head)[:, None], (0, length), value=END)
    return torch.column_stack([rules, correct, predicted])


def count_constants(links: Links, failures: float, limit: int) -> Tensor:
    """Rows of (q, c, r, d, correct, predicted): who answers (d, r, ?) also answers (c, q, ?).

    With F the 0/1 matrix of entities by the queries that they answer, `correct` is F^T F.
    """
    size, holder, feature = links.size, links.answer, links.query
    shared = links.by_query.span(feature)[1] > 1
    chance = (FEATURES / holder[shared].bincount(minlength=size)) ** 2
    counted = shared & (torch.rand_like(chance) < chance)[holder]
    kept = links.by_query.order[counted[links.by_query.order]]  # in order of feature
    holder, (features, feature) = holder[kept], feature[kept].unique(return_inverse=True)
    holders, entries = feature.bincount(), Index(feature * size + holder)

    found = [holder.new_empty(0, 6)]
    for first, second in Index(holder).join(feature, holder, limit):
        keys, correct = (feature[first] * len(features) + feature[second]).unique(
            return_counts=True
        )
        head, body = keys // len(features), keys % len(features)
        head, body, correct = (x[(correct > 1) & (head != body)] for x in (head, body, correct))
        # Object identity: c cannot be the X of its own rule.
        predicted = holders[body] - entries.span(body * size + features[head] % size)[1]
        best = best_in_group(head, correct / (predicted + failures), RULES_PER_FACT * holders[head])
        q, r = features[head[best]], features[body[best]]
        columns = q // size, q % size, r // size, r % size, correct[best], predicted[best]
        found.append(torch.stack(columns, dim=1))
    return torch.cat(found)
