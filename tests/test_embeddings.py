"""The fast losses and regularisers against their definitions."""

import pytest
import torch
import torch.nn.functional as F
from toys import train

from kgtutor.data import inductive_split, with_reciprocals
from kgtutor.models import build, losses
from kgtutor.models.fast import kernels
from kgtutor.models.parts import SCORINGS


def as_complex(vectors):
    return torch.complex(*vectors.chunk(2, dim=-1))


def literal_objective(model, triples):
    """One triple at a time, with every relation as a full matrix of complex numbers."""
    settings = model.settings
    convert = as_complex if settings.scoring == "complex" else lambda x: x + 0j
    heads, tails = map(convert, model.encode()[:2])
    matrices = convert(model.relations)
    matrices = matrices if settings.scoring == "rescal" else matrices.diag_embed()
    counts = triples[:, 0].bincount()
    weights = 0.1 + 0.9 * counts / counts.max() if settings.weighted else torch.ones(len(counts))
    fit = penalty = 0
    for head, relation, tail in triples:
        h, matrix, t = heads[head], matrices[relation], tails[tail]
        fit += weights[tail] * F.cross_entropy((h @ matrix @ tails.conj().T).real, tail)
        hh, tt, hr, tr = (x.abs().square().sum() for x in (h, t, h @ matrix, t @ matrix.conj().T))
        penalty += {
            "none": 0,
            "fro": hh + tt + matrix.abs().square().sum(),
            "n3": sum(x.abs().pow(3).sum() for x in (h, matrix.diagonal(), t)),
            "basic-dura": hr + tt,
            "dura": 0.5 * (hh + tt) + 1.5 * (hr + tr),
        }[settings.regularizer]
    return fit / weights[triples[:, 2]].sum() + 0.3 * penalty / len(triples)


@pytest.mark.parametrize("name", ["cp", "complex", "rescal"])
@pytest.mark.parametrize("regularizer", ["none", "fro", "n3", "basic-dura", "dura"])
def test_the_objective_and_its_gradient_are_the_papers(small, name, regularizer):
    if (name, regularizer) == ("rescal", "n3"):
        pytest.skip("N3 needs diagonal relations")
    graph = small.replace(train=small.train[::4])
    settings = {"weighted": name != "cp"} | ({} if regularizer == "none" else {"reg_weight": 0.3})
    settings |= {"lambda1": 0.5, "lambda2": 1.5} if regularizer == "dura" else {}
    model = build(name, graph, dim=3, batch_size=9999, regularizer=regularizer, **settings).double()
    for parameter in model.parameters():
        parameter.data.normal_()
    fast = model.loss(next(iter(model.batches())))
    literal = literal_objective(model, with_reciprocals(graph.train, 3))
    torch.testing.assert_close(fast, literal, atol=1e-5, rtol=1e-5)
    gradients = (torch.autograd.grad(loss, list(model.parameters())) for loss in (fast, literal))
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("regularizer", ["n3", "dura"])
def test_penalties_have_a_gradient_at_zero(small, regularizer):
    model = build("complex", small, regularizer=regularizer)
    model.entities.data.zero_()
    model.loss(next(iter(model.batches()))).backward()
    assert model.entities.grad.isfinite().all()


@pytest.mark.parametrize("name", [name for name in SCORINGS if not SCORINGS[name].is_network])
def test_head_and_tail_queries_give_the_same_score(name):
    scoring, (h, t) = SCORINGS[name](), torch.randn(2, 5, 8)
    r = torch.randn(5, *scoring.relation_shape(8))
    torch.testing.assert_close(scoring.compare(scoring.head_query(t, r), h), scoring(h, r, t))
    torch.testing.assert_close(
        scoring.compare_all(scoring.tail_query(h, r), t).diagonal(), scoring(h, r, t)
    )


def test_the_sampled_softmax_is_a_cross_entropy_with_the_answer_first():
    scores = 30 * torch.randn(20, 6, generator=torch.Generator().manual_seed(0))
    loss = losses.sampled_loss("sampled-softmax", scores[:, 0], scores[:, 1:], margin=1.0)
    torch.testing.assert_close(loss, F.cross_entropy(scores, torch.zeros(20, dtype=torch.long)))


@pytest.mark.parametrize("name", ["complex", "transe"])
def test_irreflexive_lowers_only_the_self_answers_that_training_never_shows(small, name):
    facts = small.train[small.train[:, 0] != small.train[:, 2]]
    graph = small.replace(train=torch.cat([facts, torch.tensor([[3, 0, 3]])]))
    plain, ruled = (build(name, graph, irreflexive=each) for each in (False, True))
    ruled.load_state_dict(plain.state_dict())
    relation = torch.arange(2 * graph.num_relations)
    entity = torch.full_like(relation, 5)
    before, after = (model.scorer().candidates(entity, relation) for model in (plain, ruled))

    lowered = torch.zeros_like(before, dtype=torch.bool)
    lowered[:, 5] = relation % graph.num_relations != 0
    assert torch.equal(before != after, lowered)
    assert (after.argmin(1) == 5)[lowered[:, 5]].all()
    loops = torch.tensor([[5, 0, 5], [5, 1, 5]])
    torch.testing.assert_close(ruled.scorer().triples(loops), after[:2, 5])


def test_fast_dropout_drops_its_share_and_keeps_the_mean():
    kept = kernels.FastDropout(0.3)(torch.ones(301, 333))
    assert ((kept == 0).float().mean(), kept.mean()) == pytest.approx((0.3, 1), abs=0.01)


def test_the_frequency_baseline_counts(small):
    scores = train("frequency", small).predict("e00", "r1", top=99).set_index("entity")["score"]
    counts = small.table("train").query("relation == 'r1'")["tail"].value_counts()
    assert scores[scores > 0].to_dict() == counts.to_dict()


def test_an_unseen_entity_is_the_mean_of_its_translations(small):
    graph = inductive_split(small, percent=20)
    model, new = train("transe", graph, unseen="average").model, graph.num_seen
    e, r = F.normalize(model.entities), model.relations
    scorer = model.scorer(torch.tensor([[new, 0, 1], [2, 1, new]]))
    expected = -((e[1] - r[0] + e[2] + r[1]) / 2 + r[2] - e).abs().sum(1)
    torch.testing.assert_close(
        scorer.candidates(torch.tensor([new]), torch.tensor([2]))[0], expected
    )
