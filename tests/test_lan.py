import pytest
import torch
from toys import train

import kgtutor
from kgtutor import KgtutorError
from kgtutor.data import inductive_split
from kgtutor.models import build, lan
from kgtutor.models.lan import Neighbourhoods, project


def test_the_rules_of_a_hand_worked_example():
    play, live, job = range(3)
    held = [[play, live, job], [play, job, job], [live, job], [job]]
    entity, relation = torch.tensor([(e, r) for e, row in enumerate(held) for r in row]).T
    confidence = lan.rule_confidences(entity, relation, 4)
    assert confidence.tolist() == [[1, 0.5, 1, 0], [0.5, 1, 1, 0], [0.5, 0.5, 1, 0], [0, 0, 0, 0]]
    redundancy, support = (
        lan.redundancies(entity, relation, confidence),
        confidence[relation, live],
    )
    assert lan.paper_logic_weights(support, redundancy)[3:].tolist() == [1, 0.5, 0.5, 2, 0.5, 0.5]
    assert lan.code_logic_weights(support, redundancy)[3:5].tolist() == pytest.approx(
        [1 / 3, 1 / 4]
    )
    assert lan.with_shrunken_diagonal(confidence)[0, 0] == pytest.approx(1.5 / 5)


def test_the_projection_is_one():
    vectors, normals = torch.randn(5, 4), torch.nn.functional.normalize(torch.randn(5, 4))
    projected = project(vectors, normals)
    torch.testing.assert_close(project(projected, normals), projected)
    torch.testing.assert_close((projected * normals).sum(1), torch.zeros(5))


@pytest.mark.parametrize(
    "kind", ["lan", "logic", "query-attention", "global-attention", "mean", "lstm"]
)
def test_order_query_and_company(small, kind):
    model = build("lan", small, aggregator=kind, dim=8).eval()

    def encode(entries, query=0, owner=(0, 0, 0), size=2):
        relation, neighbour = torch.tensor(entries).T
        hoods = Neighbourhoods(
            size, torch.tensor(owner), relation, neighbour, torch.zeros(len(owner))
        )
        return model.aggregate(hoods, model.messages(hoods), torch.tensor([query]))

    entries = [(0, 1), (1, 2), (4, 3)]
    vector, empty = encode(entries)
    assert vector.any() and not empty.any()
    assert torch.allclose(encode(entries[::-1])[0], vector, atol=1e-6) == (kind != "lstm")
    assert (
        torch.allclose(encode(entries, query=4)[0], vector, atol=1e-7) != model.settings.uses_query
    )
    with_others = encode(entries + [(2, 5)] * 4, owner=[0] * 3 + [1] * 4)[0]  # so, no padding leaks
    torch.testing.assert_close(with_others, vector)


@pytest.mark.parametrize(("mask", "left"), [("none", {0, 1}), ("edge", {1}), ("pair", set())])
def test_the_target_edge_is_masked(small, mask, left):
    graph = small.replace(train=torch.tensor([[0, 0, 1], [0, 1, 1], [0, 0, 2]]))
    model = build("lan", graph, mask=mask)
    hoods = model.neighbourhoods(model.lists, *torch.tensor([[0], [0], [1]]))
    assert set(hoods.relation[hoods.neighbour == 1].tolist()) == left and 2 in hoods.neighbour
    assert build("lan", graph).settings.mask == "edge"


def test_neighbours_are_sampled_in_training_only(small):
    model, entity = build("lan", small, neighbours=2), torch.tensor([0])
    everyone = model.lists.sender[model.lists.receiver == 0].unique()

    def heard():
        return torch.cat([model.neighbourhoods(model.lists, entity).neighbour for _ in range(200)])

    assert torch.equal(heard().unique(), everyone)
    model.eval()
    assert len(heard().unique()) <= 2


def test_candidates_are_encoded_once_for_each_query_relation(small):
    run, sizes = train("lan", inductive_split(small, percent=30)), []
    aggregate = run.model.aggregate
    run.model.aggregate = lambda hood, *rest: sizes.append(hood.size) or aggregate(hood, *rest)
    run.evaluate(memory=1)
    assert sizes.count(run.graph.num_seen) == len(run.graph.test[:, 1].unique())


@pytest.fixture(scope="module")
def loaded(small, tmp_path_factory):
    return kgtutor.load_run(train("lan", small).save(tmp_path_factory.mktemp("lan")))


def test_a_new_entity_with_a_known_ones_facts_gets_its_answers(loaded, small):
    facts = small.about("e05").query("split == 'train'").replace("e05", "Atlantis")
    for side in ("head", "tail"):
        new = loaded.predict(**{side: "Atlantis"}, relation="r1", facts=facts, top=60)
        old = loaded.predict(**{side: "e05"}, relation="r1", top=60)
        assert new["score"].tolist() == pytest.approx(old["score"].tolist(), abs=1e-4)
        assert set(new[new.known].entity) == set(old[old.split == "train"].entity)
    weights = new.neighbours
    assert len(weights) == len(facts) and weights["neural"].sum() == pytest.approx(1)
    assert (weights["logic"] + weights["neural"]).tolist() == pytest.approx(
        weights["weight"].tolist()
    )


@pytest.mark.parametrize(
    ("name", "facts", "message"),
    [
        ("x", [], "holds no triples"),
        ("x", [("x", "r0", "x"), ("e01", "r0", "e02")], "No usable neighbour"),
        ("x", [("x", "likes", "e01")], "no relation named 'likes'"),
        ("x", [("x", "r0", "e1")], "did you mean"),
        ("e02", [("e02", "r0", "e01")], "seen in training"),
    ],
)
def test_unusable_facts(loaded, name, facts, message):
    with pytest.raises(KgtutorError, match=message):
        loaded.predict(name, "r0", facts=facts)
