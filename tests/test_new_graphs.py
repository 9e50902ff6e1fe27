"""Graphs that training never saw, and explanations."""

import json

import pytest
from toys import train
from typer.testing import CliRunner

import kgtutor
from kgtutor import viz
from kgtutor.cli import app
from kgtutor.data import KnowledgeGraph
from kgtutor.errors import KgtutorError

either = pytest.mark.parametrize("name", ["rules", "nbfnet"])


@pytest.fixture(scope="module")
def apart():
    return kgtutor.load("world-apart")


@pytest.fixture(scope="module")
def runs(apart):
    return {
        "rules": train("rules", apart, effort=10**6),
        "nbfnet": train("nbfnet", apart, epochs=1, steps=60, batch_size=8, dim=16, layers=2),
    }


def test_the_two_parts_of_world_share_no_country(apart):
    first, second = (
        {name for name, kind in zip(part.entities, part.kinds, strict=True) if kind == "country"}
        for part in (apart, apart.test_graph)
    )
    assert len(first) > 80 and len(second) > 80 and not first & second
    assert not len(apart.test) and apart.relations == apart.test_graph.relations


@either
def test_the_test_is_on_the_other_graph(runs, apart, name, tmp_path):
    result = runs[name].evaluate()
    assert len(result.ranks) == 2 * len(apart.test_graph.test) and result.mrr > result.baseline.mrr
    assert runs[name].on(apart.test_graph).evaluate().ranks.equals(result.ranks)
    assert kgtutor.load_run(runs[name].save(tmp_path / "run")).evaluate().ranks.equals(result.ranks)
    assert runs[name].classify().accuracy > 0.5


@either
def test_renaming_the_entities_changes_no_rank(small, name):
    run = train(name, small, **{"constants": False} if name == "rules" else {})
    other = KnowledgeGraph.from_names(
        **{
            split: [(h[::-1], r, t[::-1]) for h, r, t in small.table(split).to_numpy()]
            for split in ("train", "valid", "test")
        }
    )
    assert run.on(other).evaluate().mrr == pytest.approx(run.evaluate().mrr, abs=0.002)
    assert run.on(other).predict("30e", "r1")["entity"][0].endswith("e")


def test_a_model_with_entity_vectors_says_why_it_cannot(small, apart):
    with pytest.raises(KgtutorError, match="learns a vector for each entity"):
        train("complex", small).on(small)
    with pytest.raises(KgtutorError, match="learns a vector for each entity"):
        train("lan", apart, epochs=0).evaluate()


def test_new_relations_are_left_out_and_said_to_be(runs):
    facts = [("A", "borders", "B"), ("B", "borders", "C"), ("A", "admires", "C")]
    there = runs["rules"].on(KnowledgeGraph.from_names(train=facts))
    assert "'admires'" in there.predict("B", "borders").attrs["caveat"]
    with pytest.raises(KgtutorError, match="knows no relation"):
        runs["rules"].on(KnowledgeGraph.from_names(train=facts[2:]))


def test_resuming_with_another_test_graph_is_refused(runs, apart, tmp_path):
    other = apart.replace(test_graph=apart.test_graph.replace(test=apart.test_graph.test[:5]))
    with pytest.raises(KgtutorError, match="other data"):
        kgtutor.train("rules", other, out=runs["rules"].save(tmp_path / "run"), resume=True)


@either
def test_every_fact_in_an_explanation_was_given(runs, apart, name):
    there = runs[name].on(apart.test_graph)
    given, shown = {*there.graph.table("train").itertuples(index=False, name=None)}, 0
    for head, relation, tail in there.graph.table("test").to_numpy()[::8]:
        found = there.explain(head, relation, tail)
        assert found["confidence"].is_monotonic_decreasing and len(found) <= 5
        for facts in found["facts"]:
            assert {*facts} <= given and {head, tail} & {end for fact in facts for end in fact}
            shown += 1
    assert shown > 50


def test_the_rules_shown_make_up_the_score(runs, apart):
    for triple in apart.table("valid").to_numpy()[:30]:
        wanted = 1 - (1 - runs["rules"].explain(*triple)["confidence"]).prod()
        assert runs["rules"].score([triple])["score"][0] == pytest.approx(wanted, abs=0.001)


def test_an_embedding_has_no_reasons_to_give(small):
    with pytest.raises(KgtutorError, match="Use .*'rules'"):
        train("complex", small).explain("e01", "r0", "e02")


def test_the_command_and_the_figure(runs, tmp_path):
    folder, triple = runs["rules"].save(tmp_path / "run"), ("Kenya", "borders", "Uganda")
    options = [
        f"--{x}={name}" for x, name in zip(("head", "relation", "tail"), triple, strict=True)
    ]
    options += ["--json", f"--figure={tmp_path / 'why.png'}"]
    rows = json.loads(CliRunner().invoke(app, ["explain", str(folder), *options]).stdout)
    found = runs["rules"].explain(*triple)
    assert rows == json.loads(json.dumps(found.to_dict("records"))) and rows
    assert (tmp_path / "why.png").stat().st_size > 5000
    texts = {x.get_text() for axes in viz.draw_explanation(found).axes for x in axes.texts}
    assert {"Kenya", "Uganda"} <= texts
