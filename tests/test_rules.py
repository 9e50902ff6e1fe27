"""Rules: the counts and the scores equal brute force, and large graphs stay within the budget."""

from collections import defaultdict
from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import numbered_graph, random_triples, same_weights, train

from kgtutor.models import walks
from kgtutor.models.rules import FREQUENCY_WEIGHT, max_plus, noisy_or

ENTITIES, RELATIONS = 9, 2
EXACT = {"max_rules": 10**6, "min_confidence": 0.0}


def tangle(seed, count=26):
    triples = random_triples(count, ENTITIES, RELATIONS, seed).unique(dim=0)
    return numbered_graph(triples, ENTITIES, RELATIONS)


def edges_of(graph):
    facts = [fact for fact in graph.train.tolist() if fact[0] != fact[2]]
    return {(h, r, t) for h, r, t in facts} | {(t, r + RELATIONS, h) for h, r, t in facts}


def pairs_joined(edges, body):
    paths = [(entity,) for entity in range(ENTITIES)]
    for step in body:
        paths = [(*p, t) for p in paths for h, r, t in edges if (h, r) == (p[-1], step)]
    return {(path[0], path[-1]) for path in paths if len(set(path)) == len(path)}


def closed_rules(edges):
    """(head, body) -> the pairs that it predicts, and how many of them are facts."""
    found = {}
    for body in (b for n in (1, 2, 3) for b in product(range(2 * RELATIONS), repeat=n)):
        pairs = pairs_joined(edges, body)
        for head in range(RELATIONS):
            correct = sum((x, head, y) in edges for x, y in pairs)
            if correct >= 2 and body != (head,):
                found[head, body] = pairs, correct
    return found


def holders(edges, entity, relation):
    return {t for h, r, t in edges if (h, r) == (entity, relation)}


@given(seed=st.integers(0, 999), at_once=st.sampled_from([400, 10**6]))
def test_closed_paths_are_counted_as_by_brute_force(seed, at_once):
    graph = tangle(seed)
    counted = {
        (head, tuple(step for step in body if step != walks.END)): (correct, predicted)
        for head, *body, correct, predicted in train(
            "rules", graph, paths_at_once=at_once, **EXACT
        ).model.paths.tolist()
        if body[0] != walks.END
    }
    wanted = closed_rules(edges_of(graph))
    assert counted == {rule: (correct, len(pairs)) for rule, (pairs, correct) in wanted.items()}


@given(seed=st.integers(0, 999))
def test_rules_with_constants_are_counted_as_by_brute_force(seed):
    graph = tangle(seed, 40)
    edges, rules = edges_of(graph), train("rules", graph, **EXACT).model.constants.tolist()
    assert rules
    for q, c, r, d, correct, predicted in rules:
        proposed = holders(edges, d, r) - {c}
        assert (correct, predicted) == (len(proposed & holders(edges, c, q)), len(proposed))


@given(seed=st.integers(0, 999))
def test_a_score_is_the_noisy_or_of_the_best_five_rules(seed):
    graph = tangle(seed)
    graph = graph.replace(train=graph.train[graph.train[:, 0] != graph.train[:, 2]])
    run, edges, votes = train("rules", graph, **EXACT), edges_of(graph), defaultdict(list)

    def vote(entity, relation, answer, confidence):
        votes[entity, relation, answer].append(confidence)
        votes[answer, (relation + RELATIONS) % (2 * RELATIONS), entity].append(confidence)

    for (head, _), (pairs, correct) in closed_rules(edges).items():
        for x, y in pairs:
            vote(x, head, y, correct / (len(pairs) + 5))
    for q, c, r, d, correct, predicted in run.model.constants.tolist():
        for x in holders(edges, d, r) - {c}:
            vote(c, q, x, correct / (predicted + 5))
    wanted = torch.zeros(ENTITIES, 2 * RELATIONS, ENTITIES, dtype=torch.double)
    for query, confidences in votes.items():
        wanted[query] = 1 - (1 - torch.tensor(sorted(confidences)[-5:])).prod()
    queries = torch.cartesian_prod(torch.arange(ENTITIES), torch.arange(2 * RELATIONS))
    scores = run.scorer().candidates(*queries.T)
    torch.testing.assert_close(scores, wanted.flatten(0, 1), atol=FREQUENCY_WEIGHT, rtol=0)


def test_two_good_rules_beat_one_better_rule_only_under_noisy_or():
    lists = torch.tensor([[0.6, 0.0, 0.0], [0.5, 0.5, 0.0], [0.5, 0.5, 0.1], [0.5, 0.4, 0.4]])
    assert noisy_or(lists).argsort(descending=True).tolist() == [3, 2, 1, 0]
    order = max_plus(lists, torch.zeros(4, dtype=torch.long)).argsort(descending=True)
    assert order.tolist() == [0, 2, 1, 3]


def test_a_sampled_count_depends_on_the_seed_alone(world):
    first, again, other = (train("rules", world, effort=20_000, seed=seed) for seed in (0, 0, 1))
    assert same_weights(first, again) and not same_weights(first, other)


@pytest.mark.parametrize("shape", ["a hub of 100,000 edges", "5,000 relations"])
def test_large_shapes_are_walked_in_pieces(shape, monkeypatch):
    if "hub" in shape:
        size, relations, member = 100_001, 3, torch.arange(1, 100_001)
        spokes = torch.stack([member, 0 * member, 0 * member], dim=1)
        facts = torch.cat([spokes, random_triples(3000, size, 1) + torch.tensor([0, 1, 0])])
    else:
        size, relations, facts = (
            2000,
            5000,
            random_triples(20_000, 2000, 4998) + torch.tensor([0, 2, 0]),
        )
        facts = torch.cat([facts, random_triples(500, size, 1) + torch.tensor([0, 1, 0])])
    echo = facts[facts[:, 1] == 1] + torch.tensor([0, 1 if "hub" in shape else -1, 0])
    graph = numbered_graph(torch.cat([facts, echo[20:]]), size, relations, test=echo[:20])
    largest, ranges = [], walks.ranges

    def watched(starts, counts):
        largest.append(int(counts.sum()))
        return ranges(starts, counts)

    monkeypatch.setattr(walks, "ranges", watched)
    run = train("rules", graph, effort=10**6, paths_at_once=200_000)
    assert run.evaluate(baseline=False).mrr > 0.9
    assert max(largest) <= 3 * 200_000


def test_the_table_gives_rules_in_words(world):
    table = train("rules", world).model.table("borders", top=3)
    assert table["rule"][0] == "(X, borders, Y) if (Y, borders, X)"
    assert table["confidence"].tolist() == pytest.approx(table.correct / (table.predicted + 5))
    assert table["confidence"].is_monotonic_decreasing
