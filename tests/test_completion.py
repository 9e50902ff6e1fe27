"""`auto`, and completing a graph with it: suggestions, audits and predictions."""

import json
import random

import pandas as pd
import pytest
import torch
from toys import numbered_graph, random_triples, train
from typer.testing import CliRunner

import kgtutor
from kgtutor.cli import app
from kgtutor.data import KnowledgeGraph, KnownAnswers, split
from kgtutor.errors import KgtutorError
from kgtutor.evaluation import evaluate
from kgtutor.evaluation.classification import labelled_triples
from kgtutor.models import auto
from kgtutor.models.evidence import Evidence
from kgtutor.models.roles import Roles


def town(seed=0):
    """People with one birthplace, which settles their country and language; and mutual friends."""
    draw, facts = random.Random(seed), []
    for city in range(12):
        facts.append((f"city {city}", "in", f"land {city % 4}"))
    for person in range(240):
        name, city = f"person {person}", person % 12
        facts += [(name, "born in", f"city {city}"), (name, "citizen of", f"land {city % 4}")]
        facts.append((name, "speaks", f"tongue {city % 4}"))
        friend = f"person {(person + 12 * draw.randrange(1, 20)) % 240}"
        facts += [(name, "friend of", friend), (friend, "friend of", name)]
    facts = sorted(set(facts))
    draw.shuffle(facts)
    return facts[len(facts) // 10 :], set(facts[: len(facts) // 10])


RECORDED, MISSING = town()


def rows_of(table):
    return [*table[["head", "relation", "tail"]].itertuples(index=False, name=None)]


@pytest.fixture(scope="module")
def run():
    graph = split(KnowledgeGraph.from_names(train=RECORDED))
    return kgtutor.train("auto", graph, dim=16, epochs=12, progress=False)


@pytest.fixture(scope="module")
def suggested(run):
    return run.suggest(10_000, progress=False)


def test_it_is_no_worse_than_its_parts(run):
    parts = run.model.embedding.scorer(), run.model.rules.scorer()
    for name in ("valid", "test"):
        result = run.evaluate(name)
        others = [result.baseline.mrr, *(evaluate(x, run.graph, name).mrr for x in parts)]
        assert result.mrr >= max(others) - 0.02 * (name == "test")


def test_a_useless_combiner_is_not_used(small, monkeypatch):
    monkeypatch.setattr(auto.Ranker, "forward", lambda self, listed: -self.prior(listed))
    run = train("auto", small, epochs=10)
    assert "answering with" in repr(run)
    assert run.evaluate("valid").mrr >= evaluate(run.model.rules.scorer(), small, "valid").mrr


def test_the_weight_is_the_best_of_three_unless_given(run, small):
    weights, scores = run.model.tried.T
    assert len(weights.unique()) == 3 and run.model.reg_weight == weights[scores.argmax()]
    given = train("auto", small, reg_weight=0.011)
    assert given.model.reg_weight == pytest.approx(0.011) and "trial 1" not in {
        *given.history["stage"]
    }


def test_results_on_a_split_that_it_learned_from_say_so(run):
    assert "learned from the valid split" in repr(run.evaluate("valid"))
    assert "learned from the valid split" in repr(run.classify("valid"))
    assert "optimistic" in repr(run) and run.evaluate().caveat is None


def test_the_rehearsal_never_sees_the_hidden_facts(small):
    model = kgtutor.models.build("auto", small, dim=8)
    hidden = model.answers_in(model.hidden)
    seen = {}
    for stage in model.stages():
        batches = [*stage.batches()]
        found = [hidden.contains(x.entity[x.row], x.relation[x.row], x.answer) for x in batches]
        seen[stage.name] = any(each.any() for each in found)
    assert [name for name in seen if seen[name]] == ["embedding"]


def test_suggestions_are_missing_facts_with_true_reasons(suggested):
    assert [*suggested] == ["head", "relation", "tail", "probability", "reason"]
    assert suggested["probability"].is_monotonic_decreasing
    assert not {*rows_of(suggested)} & {*RECORDED}
    assert len({*rows_of(suggested[:60])} & MISSING) >= 55
    texts = {f"({', '.join(fact)})" for fact in RECORDED}
    assert all(reason[: reason.index(")") + 1] in texts for reason in suggested["reason"][:60])


def test_a_printed_table_shows_every_column_whole(suggested):
    row = suggested.iloc[suggested["reason"][:20].str.len().argmax()]
    assert row["reason"] in repr(suggested[:20]) and "probability" in repr(suggested[:20])


@pytest.mark.parametrize(
    "facts",
    [
        [("a", "r", "b")],
        [("a", "r", "a"), ("b", "r", "b")],
        [(f"a{i}", f"r{i}", f"b{i}") for i in range(150)],
        [(f"a{i}", "r", "hub") for i in range(150)],
        [(f"a{i}", "r", f"a{j}") for i in range(12) for j in range(12)],
    ],
    ids=["one fact", "only loops", "nothing shared", "a star", "everything"],
)
def test_graphs_with_nothing_to_add(facts):
    run = kgtutor.train("auto", facts, epochs=2, progress=False)
    assert run.suggest(progress=False).empty and run.suggest(entity=facts[0][0]).empty
    assert run.predict(*facts[0][:2])["probability"].between(0, 1).all()
    if len(facts) in (1, 2, 12 * 12):
        with pytest.raises(KgtutorError, match="needs 100 facts|every possible fact"):
            run.audit(progress=False)
    else:
        assert run.audit(3, progress=False)["suspicion"].between(0, 1).all()


def test_the_probabilities_add_up_to_about_the_number_right(suggested):
    right = len({*rows_of(suggested)} & MISSING)
    assert suggested["probability"].sum() == pytest.approx(right, rel=0.3)


def test_a_missing_mirror_is_found_although_the_split_is_by_pair(run, suggested):
    mirrors = {(h, r, t) for h, r, t in MISSING if (t, r, h) in RECORDED}
    assert len(mirrors) > 20 and mirrors <= {*rows_of(suggested[suggested["probability"] > 0.5])}
    trained = {*rows_of(run.graph.table("train"))}
    head, relation, tail = min(x for x in mirrors if x[::-1] in trained)
    assert run.predict(head, relation, known="hide")["entity"][0] == tail


def test_suggestions_keep_to_types_and_numbers_of_answers(run, monkeypatch):
    monkeypatch.setattr(auto.Chances, "forward", lambda self, listed: 0.0 * listed.answer + 3)
    monkeypatch.setattr("kgtutor.runs.suggesting.reason", lambda *_: "")
    facts = rows_of(run.suggest(10**6, progress=False))  # all that any network could let through
    kinds = {(h.split()[0], r, t.split()[0]) for h, r, t in RECORDED}
    assert {(h.split()[0], r, t.split()[0]) for h, r, t in facts} <= kinds
    born = [head for head, relation, _ in (*facts, *RECORDED) if relation == "born in"]
    assert len(born) == len(set(born)) and all(head != tail for head, _, tail in facts)


def test_one_relation_or_entity_gives_the_same_rows(run, suggested):
    same = rows_of(suggested[suggested["relation"] == "speaks"])
    assert rows_of(run.suggest(10_000, relation="speaks")) == same
    for name in ("tongue 1", suggested["head"][0]):
        about = suggested[(suggested[["head", "tail"]] == name).any(axis=1)]
        assert len(about) and {*rows_of(run.suggest(10_000, entity=name))} == {*rows_of(about)}


def test_a_survey_asks_only_the_newcomers_that_fit_best(monkeypatch):
    monkeypatch.setattr("kgtutor.models.roles.NEWCOMERS", 3)
    facts = random_triples(3000, 400, 40)
    roles, asked = Roles(KnownAnswers(facts, 400, 40)), torch.arange(40)
    assert len(roles.open_queries(asked, every=False)) < 1.5 * len(facts)
    assert len(roles.open_queries(asked)) > 3 * len(facts)


def test_a_pool_of_answers_finds_the_same_facts(run, suggested, monkeypatch):
    monkeypatch.setattr("kgtutor.runs.suggesting.POOL", 40)
    assert len({*rows_of(run.suggest(80))} & {*rows_of(suggested[:80])}) > 65


def test_a_random_graph_gets_no_confident_suggestion():
    graph = split(numbered_graph(random_triples(1500, 200, 4), 200, 4))
    chances = train("auto", graph, epochs=8).suggest()["probability"]
    assert chances.sum() < 3 and not (chances > 0.5).any()


def test_a_graph_too_small_to_hold_anything_out_still_gets_its_mirror():
    pairs = [(f"p{index}", f"q{index}") for index in range(15)]
    facts = [(a, "married to", b) for pair in pairs for a, b in (pair, pair[::-1])]
    run = kgtutor.train("auto", split(KnowledgeGraph.from_names(train=facts[1:])), progress=False)
    assert rows_of(run.suggest()) == facts[:1]


def test_with_all_facts_it_hides_its_own_share(run):
    whole = kgtutor.train("auto", run.graph.with_all_facts(), dim=16, epochs=8, progress=False)
    assert len(whole.model.hidden) > 50 and len(whole.model.train_triples) == len(RECORDED)
    assert len({*rows_of(whole.suggest(60))} & MISSING) >= 55


def test_a_shortlist_s_votes_are_the_rules_own(run):
    model, (entity, relation, _) = run.model, run.graph.queries(run.graph.test).T.contiguous()
    listed = Evidence(model.embedding, model.rules, model.train_triples).shortlist(
        entity, relation, 9
    )
    best = [listed.feature(f"{x}: best") for x in ("one step", "two steps", "longer", "constants")]
    pair, top = Evidence(model.embedding, model.rules, model.train_triples).rules.best(
        entity, relation, 1
    )
    wanted = torch.zeros(len(entity), model.num_entities).put_(pair, top[:, 0])
    torch.testing.assert_close(torch.stack(best).amax(0), wanted.gather(1, listed.answer))


def test_an_audit_finds_planted_errors_and_what_belongs_there():
    people = [f"person {index}" for index in range(0, 240, 31)]
    planted = {
        (h, r, f"land {(int(t[-1]) + 1) % 4}"): t
        for h, r, t in RECORDED
        if h in people and r == "citizen of"
    }
    facts = [x for x in RECORDED if not (x[0] in people and x[1] == "citizen of")] + [*planted]
    run = train("auto", split(KnowledgeGraph.from_names(train=facts)), dim=16, epochs=12)
    found = run.audit(2 * len(planted), progress=False)
    assert [*found] == ["head", "relation", "tail", "suspicion", "instead"]
    mended = [planted.get(x) == y for x, y in zip(rows_of(found), found["instead"], strict=True)]
    assert sum(mended) >= 0.7 * len(planted) and found["suspicion"].is_monotonic_decreasing


def test_it_says_why_it_cannot_train_further(run):
    with pytest.raises(KgtutorError, match="train it afresh"):
        kgtutor.train_further(run, epochs=99)


def test_other_models_say_that_these_need_auto(small):
    for ask in (kgtutor.Run.suggest, kgtutor.Run.audit):
        with pytest.raises(KgtutorError, match="Train 'auto'"):
            ask(train("complex", small))


def test_a_new_entity_is_answered_by_rules_despite_one_unknown_name(run):
    facts = [("Ada", "born in", "city 6"), ("Ada", "friend of", "Nobody Known")]
    answers = run.predict("Ada", "speaks", facts=facts)
    assert answers["entity"][0] == "tongue 2" and 0.5 < answers["probability"][0] <= 1
    assert "Nobody Known" in answers.attrs["caveat"]


def test_candidates_and_probabilities(run):
    head, relation, tail = min(fact for fact in MISSING if fact[1] == "speaks")
    answers = run.predict(head, relation, candidates=["city 0", tail, "land 1"])
    assert answers["entity"][0] == tail and len(answers) == 3
    assert answers["probability"][0] > 0.5 > 10 * answers["probability"][1]
    scored = run.score([(head, relation, tail)])
    assert scored["probability"][0] == pytest.approx(answers["probability"][0], abs=1e-4)
    with pytest.raises(KgtutorError, match="tongue 1"):
        run.predict(head, relation, candidates=["tonge 1"])


def test_an_entity_with_no_training_fact_is_warned_of(small):
    graph = small.replace(train=small.train[(small.train[:, ::2] != 3).all(1)])
    run = train("complex", graph)
    assert "e03 has no training fact" in repr(run.predict("e03", "r0"))
    assert run.predict("e04", "r0").attrs["caveat"] == run.caveat


@pytest.mark.parametrize("known", ["mark", "hide"])
@pytest.mark.parametrize("name", ["frequency", "complex"])
def test_many_queries_give_what_each_would(small, name, known, monkeypatch):
    run = train(name, small)
    queries = [
        (h, r, None) if i % 3 else (None, r, t)
        for i, (h, r, t) in enumerate(rows_of(small.table("test")))
    ]
    single = pd.concat([run.predict(*x, top=4, known=known) for x in queries], ignore_index=True)
    calls, candidates = [], run._predictor.scorer.candidates
    run._predictor.scorer.candidates = lambda *query: calls.append(1) or candidates(*query)
    many = run.predict_many(queries, top=4, known=known)
    pd.testing.assert_frame_equal(many[single.columns], single, check_frame_type=False, atol=1e-5)
    assert len(calls) == 1 and many["rank"].tolist() == [1, 2, 3, 4] * len(queries)


@pytest.mark.parametrize("top", [2.5, "3", 0, None, True])
def test_top_is_a_whole_number(run, top):
    for ask in (
        lambda: run.predict("person 1", "speaks", top=top),
        lambda: run.nearest("person 1", top),
        lambda: run.explain("person 1", "speaks", "tongue 1", top=top),
        lambda: run.suggest(top),
        lambda: run.audit(top),
    ):
        with pytest.raises(KgtutorError, match="whole number"):
            ask()


def test_false_triples_have_the_right_type_and_a_baseline_beside_them(run):
    triples, labels = labelled_triples(run.graph, "test")
    false = rows_of(run.graph.table(triples[~labels]))
    assert not {*false} & {*RECORDED}
    assert {(r, t.split()[0]) for _, r, t in false} <= {(r, t.split()[0]) for _, r, t in RECORDED}
    result = run.classify()
    assert result.baseline < 0.65 < result.accuracy and "frequency baseline" in repr(result)


def test_the_commands(tmp_path):
    pd.DataFrame(RECORDED[:400]).to_csv(data := tmp_path / "facts.csv", index=False, header=False)

    def command(*words):
        result = CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False)
        return result.stdout

    assert "auto on facts" in command("train", data, "--out", tmp_path / "run", "--epochs", 4)
    rows = json.loads(command("suggest", tmp_path / "run", "--top", 3, "--json"))
    assert [[*row] for row in rows] == [["head", "relation", "tail", "probability", "reason"]] * 3
    rows = json.loads(command("audit", tmp_path / "run", "--top", 2, "--json"))
    assert [[*row] for row in rows] == [["head", "relation", "tail", "suspicion", "instead"]] * 2
    asked = "--head", RECORDED[0][0], "--relation", "speaks", "--candidate", "tongue 1", "--json"
    (row,) = json.loads(command("predict", tmp_path / "run", *asked))
    assert [*row] == ["entity", "score", "probability", "known"] and row["entity"] == "tongue 1"
    other = "train", data, "--out", tmp_path / "other"
    command(*other, "--model", "cp", "--epochs", 1)
    assert "cp on facts" in command(*other, "--resume")
    manifest = tmp_path / "other" / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"model": "absent:Model"}))
    refused = CliRunner().invoke(app, [*map(str, other), "--resume"])
    assert "Cannot resume" in refused.output and "Cannot import" not in refused.output
