import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import numbered_graph, random_triples

import kgtutor
from kgtutor import KgtutorError
from kgtutor.data import KnownAnswers, Names, inductive_split, split, with_reciprocals
from kgtutor.data.tables import Table
from kgtutor.models.samplers import wrong_answers

seeds = st.integers(0, 999)


def as_set(rows):
    return set(map(tuple, rows.tolist()))


def assert_split_by_pair(graph):
    pairs = [
        {frozenset(row) for row in part[:, ::2].tolist()}
        for part in (graph.train, graph.valid, graph.test)
    ]
    assert sum(map(len, pairs)) == len(set().union(*pairs))
    assert set(graph.facts[:, ::2].flatten().tolist()) == set(
        graph.train[:, ::2].flatten().tolist()
    )
    assert set(graph.facts[:, 1].tolist()) == set(graph.train[:, 1].tolist())


def test_world_is_split_by_pair_and_readable(world):
    assert_split_by_pair(world)
    assert as_set(split(world).test) == as_set(world.test)
    assert len(set(world.entities)) == world.num_entities == len(world.kinds)
    assert ("Uruguay", "capital", "Montevideo") in as_set(world.table(world.facts).values)
    assert ("Uruguay", "literacy", "over 95% literate") in as_set(world.table("attributes").values)


@given(seeds)
def test_a_split_keeps_every_fact_whatever_the_row_order(seed):
    triples = random_triples(300, 40, 3, seed)
    graph = split(numbered_graph(triples, 40, 3))
    assert_split_by_pair(graph)
    assert len(graph.test) >= 20 and as_set(graph.facts) == as_set(triples)
    assert torch.equal(split(numbered_graph(triples.flip(0), 40, 3)).test, graph.test)


def test_a_tiny_graph_is_all_training_and_says_so():
    graph = split(numbered_graph(random_triples(30, 20, 2), 20, 2))
    with pytest.raises(KgtutorError, match="Too small or sparse"):
        graph.held_out("test")


@given(seeds, st.sampled_from([None, 2]), st.integers(1, 50))
def test_batches_deal_out_each_fact_once_in_each_direction(seed, max_answers, size):
    triples = random_triples(80, 7, 2, seed)
    dealt = []
    for entity, relation, row, answer in KnownAnswers(triples, 7, 2).batches(size, max_answers):
        assert len(entity) <= size and row.bincount().max() <= (max_answers or 7)
        dealt += torch.stack([entity[row], relation[row], answer], 1).tolist()
    assert sorted(map(tuple, dealt)) == sorted(as_set(with_reciprocals(triples, 2)))


@given(seeds, st.sampled_from([6, 4]))
def test_the_sampler_draws_every_wrong_answer_evenly_and_no_other(seed, among):
    torch.manual_seed(seed)
    triples = random_triples(60, 6, 1, seed)
    known, facts = KnownAnswers(triples, 6, 1), as_set(with_reciprocals(triples, 1))
    entity, relation = torch.cartesian_prod(torch.arange(6), torch.arange(2)).T
    drawn = wrong_answers(known, entity, relation, 1200, among)
    for e, r, row in zip(entity.tolist(), relation.tolist(), drawn, strict=True):
        allowed = [a for a in range(among) if (e, r, a) not in facts] or list(range(among))
        values, counts = row.unique(return_counts=True)
        assert values.tolist() == allowed and counts.min() > 0.7 * 1200 / len(allowed)


@pytest.mark.parametrize(("unseen", "end"), [("subject", 0), ("object", 2)])
@pytest.mark.parametrize("percent", [5, 25])
def test_an_inductive_split_keeps_unseen_entities_out_of_training(world, unseen, end, percent):
    graph = inductive_split(world, unseen, percent)
    seen = graph.num_seen
    assert graph.train[:, ::2].unique().tolist() == list(range(seen))
    assert ((graph.auxiliary[:, ::2] >= seen).sum(1) == 1).all()
    for part in (graph.valid, graph.test):
        assert (part[:, end] >= seen).all() and (part[:, 2 - end] < seen).all()
        assert torch.isin(part[:, end], graph.auxiliary[:, ::2]).all()
    assert not torch.isin(graph.valid[:, end], graph.test[:, end]).any()
    for ours, theirs in {
        "train": "train",
        "auxiliary": "train",
        "test": "test",
        "attributes": "attributes",
    }.items():
        assert as_set(graph.table(ours).values) <= as_set(world.table(theirs).values)
    assert torch.equal(kgtutor.load(f"world-{unseen}-{percent}").test, graph.test)
    assert "unseen entities for test" in repr(graph)


def test_the_papers_split_validates_on_every_triple_between_seen_entities(world):
    graph = inductive_split(world, "subject", 10, unseen_in_validation=False)
    seen = set(graph.entities[: graph.num_seen])
    expected = {row for row in as_set(world.table("valid").values) if {row[0], row[2]} <= seen}
    assert as_set(graph.table("valid").values) == expected
    assert len(graph.train) > len(inductive_split(world, "subject", 10).train)


def test_names_are_found_suggested_or_listed():
    names = Names(["Q1", "Q2", "Q3"]).relabelled({"Q1": "Paris", "Q2": "Paris", "Q3": "Uruguay"})
    assert [names.find(name, "entity") for name in (" uruguay", "Q2", "Paris (Q1)")] == [2, 1, 0]
    with pytest.raises(KgtutorError, match=r"ambiguous.*Paris \(Q1\).*Paris \(Q2\)"):
        names.find("Paris", "entity")
    with pytest.raises(KgtutorError, match="did you mean 'Uruguay'"):
        names.find("Urugay", "entity")


def test_a_table_shows_whole_names_and_leaves_missing_numbers_blank():
    html = Table({"entity": ["x" * 80, "NaN"], "score": [None, 1.5]})._repr_html_()
    assert "x" * 80 in html and html.count("NaN") == 1


def test_names_stay_text_in_html_and_csv():
    table = Table({"entity": ["=1+1", "<b>$a$</b>", "北京"], "score": [-1.5, 0, 1]})
    html = table.head(3)._repr_html_()
    assert "<b>" not in html and "$a$" not in html and "北京" in html
    assert table.to_csv(index=False).splitlines()[1] == "'=1+1,-1.5"
