import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import numbered_graph, random_triples, train

from kgtutor import KgtutorError
from kgtutor.evaluation import Protocol, classify, evaluate, ranking
from kgtutor.evaluation.classification import best_threshold, labelled_triples
from kgtutor.models import Scorer


def table_scorer(table):
    return Scorer(lambda entity, relation: table[entity, relation])


def brute_force(table, graph, filtered, candidates):
    facts, size = set(map(tuple, graph.facts.tolist())), graph.num_relations
    for entity, relation, answer in graph.queries(graph.test).tolist():
        if answer not in candidates:
            continue
        rivals = [
            table[entity, relation, other]
            for other in candidates
            for triple in [
                (entity, relation, other) if relation < size else (other, relation - size, entity)
            ]
            if other != answer and not (filtered and triple in facts)
        ]
        score = table[entity, relation, answer]
        yield sum(bool(s > score) for s in rivals), sum(bool(s == score) for s in rivals)


@given(
    seed=st.integers(0, 999),
    side=st.sampled_from(["both", "head", "tail"]),
    filtered=st.booleans(),
    subset=st.booleans(),
    memory=st.sampled_from([1, 2000, 10**8]),
)
def test_ranks_equal_a_brute_force_loop(seed, side, filtered, subset, memory):
    torch.manual_seed(seed)
    triples = random_triples(60, 8, 2, seed)
    graph = numbered_graph(triples[:30], 8, 2, valid=triples[30:40], test=triples[40:], side=side)
    values = torch.tensor([-torch.inf, 0, 1, 2, torch.inf])  # many ties, and both infinities
    table = values[torch.randint(5, (8, 4, 8))]
    before, candidates = table.clone(), torch.arange(0, 8, 2) if subset else None
    result = Protocol(graph, filtered=filtered, candidates=candidates)(table_scorer(table), memory)

    expected = list(brute_force(table, graph, filtered, range(0, 8, 1 + subset)))
    assert list(zip(result.higher.tolist(), result.tied.tolist(), strict=True)) == expected
    places = [range(higher + 1, higher + tied + 2) for higher, tied in expected]
    for ties, pick in {"expected": slice(None), "best": slice(1), "worst": slice(-1, None)}.items():
        ranks = [torch.tensor(each[pick], dtype=torch.float64) for each in places]
        for name, metric in {
            "mrr": lambda r: 1 / r,
            "mr": lambda r: r,
            "hits@3": lambda r: (r <= 3).double(),
        }.items():
            mean = sum(metric(each).mean() for each in ranks) / len(ranks)
            assert result.with_ties(ties)[name] == pytest.approx(float(mean))
    assert torch.equal(table, before)


def test_ranks_equal_pykeens(small, monkeypatch, tmp_path):
    monkeypatch.setenv("PYSTOW_HOME", str(tmp_path))
    pytest.importorskip("pykeen")
    from pykeen.evaluation import RankBasedEvaluator
    from pykeen.models import DistMult
    from pykeen.triples import CoreTriplesFactory

    factory = CoreTriplesFactory(small.train, small.num_entities, small.num_relations)
    model = DistMult(
        triples_factory=factory, embedding_dim=4, entity_constrainer=None, random_seed=0
    )
    for parameter in model.parameters():  # small whole numbers: exact sums, and many ties
        parameter.data = torch.randint_like(parameter, -2, 3)
    entities, relations = model.entity_representations[0](), model.relation_representations[0]()
    table = torch.einsum("hd,rd,td->hrt", entities, relations.repeat(2, 1), entities).detach()

    theirs = RankBasedEvaluator(clear_on_finalize=False)
    filters = [small.train, small.valid]
    theirs.evaluate(
        model, small.test, batch_size=999, additional_filter_triples=filters, use_tqdm=False
    )
    ours = evaluate(table_scorer(table), small)
    assert ours.tied.any()
    for ties, name in {
        "best": "optimistic",
        "worst": "pessimistic",
        "expected": "realistic",
    }.items():
        expected = [
            float(rank) for side in ("tail", "head") for rank in theirs.ranks[side, name][0]
        ]
        assert ours.with_ties(ties).ranks["rank"].tolist() == expected


def test_a_constant_scorer_gets_chance_level(world):
    size = world.num_entities
    constant = Scorer(lambda entity, relation: torch.zeros(len(entity), size))
    raw = evaluate(constant, world, filtered=False)
    assert raw.mrr == pytest.approx(sum(1 / rank for rank in range(1, size + 1)) / size)
    assert (raw.mr, raw.hits(10)) == pytest.approx(((size + 1) / 2, 10 / size))
    assert evaluate(constant, world).mrr < 0.005
    assert evaluate(constant, world, ties="best").mrr == 1


def test_nan_and_wrong_shapes_are_errors(small):
    table = torch.rand(small.num_entities, 6, small.num_entities)
    with pytest.raises(KgtutorError, match="shape"):
        evaluate(table_scorer(table[:, :, 1:]), small)
    table[small.test[0, 0], small.test[0, 1], 7] = torch.nan
    with pytest.raises(KgtutorError, match="NaN"):
        evaluate(table_scorer(table), small)


def test_the_budget_bounds_each_batch_and_relations_come_in_order(world):
    calls = []

    def candidates(entity, relation):
        calls.append(relation)
        return torch.rand(len(entity), world.num_entities)

    Protocol(world)(Scorer(candidates), memory=10**6)
    assert max(map(len, calls)) * world.num_entities * ranking.BYTES_PER_SCORE <= 10**6
    assert (torch.cat(calls).diff() >= 0).all()


def test_results_name_their_protocol_and_break_down(small):
    run = train("complex", small)
    result = run.evaluate()
    assert "filtered with train + valid + test; ties: expected" in repr(result)
    assert "filtered with train + valid;" in run.evaluate("valid").protocol
    assert "raw" in run.evaluate(filtered=False).protocol
    assert list(result.table().index) == ["complex", "frequency"]
    for groups in (["relation"], ["side"], ["degree"], ["relation", "side"]):
        table = result.by(*groups)
        assert table["queries"].sum() == 2 * len(small.test)
        assert (table["mrr"] * table["queries"]).sum() / table["queries"].sum() == pytest.approx(
            result.mrr
        )


@given(st.lists(st.tuples(st.integers(-3, 3), st.booleans()), min_size=1, max_size=12))
def test_no_threshold_beats_the_chosen_one(pairs):
    scores, labels = (torch.tensor(column) for column in zip(*pairs, strict=True))
    right = [
        ((scores >= each) == labels).sum()
        for each in (best_threshold(scores, labels), *range(-4, 5))
    ]
    assert right[0] == max(right)


def test_classification_has_a_threshold_for_each_relation(small):
    table = torch.zeros(small.num_entities, 6, small.num_entities)
    table[tuple(small.facts.T)] = 1
    table += 10 * torch.arange(6)[:, None]  # no single threshold would do
    assert classify(table_scorer(table), small).accuracy > 0.97
    triples, labels = labelled_triples(small, "test")
    assert not set(map(tuple, triples[~labels].tolist())) & set(map(tuple, small.facts.tolist()))


def test_results_are_broken_down_by_whether_training_joins_the_pair(small):
    head, relation, tail = small.train[:5].T
    graph = small.replace(test=torch.cat([torch.stack([tail, relation, head], 1), small.test]))
    pairs = {frozenset(pair) for pair in graph.train[:, ::2].tolist()}
    joined = sum(frozenset(pair) in pairs for pair in graph.test[:, ::2].tolist())
    queries = train("frequency", graph).evaluate().by("joined")["queries"]
    assert queries.to_dict() == {True: 2 * joined, False: 2 * (len(graph.test) - joined)}
