"""The fast losses and regularisers against their definitions."""

import pytest
import torch
import torch.nn.functional as F
from toys import train

from kgtutor.data import inductive_split, with_reciprocals
from kgtutor.models import build, dura, kernels, losses
from kgtutor.models.scoring import SCORING_FUNCTIONS


def as_complex(vectors):
    return torch.complex(*vectors.chunk(2, dim=-1))


def literal_objective(model, triples):
    """One triple at a time, with every relation as a full matrix of complex numbers."""
    settings = model.settings
    convert = as_complex if settings.scoring == "complex" else lambda x: x + 0j
    heads, tails = map(convert, model.tables())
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
    settings = {"reg_weight": 0.3, "lambda1": 0.5, "lambda2": 1.5, "weighted": name != "cp"}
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


def test_a_readers_regularizer_trains_like_the_built_in_one(small):
    def mine(h, t, hr, tr):
        return dura.dura(h, t, hr, tr)

    runs = [
        train("complex", small, regularizer=each, precision="float32") for each in (mine, "dura")
    ]
    assert runs[0].history["loss"].tolist() == pytest.approx(
        runs[1].history["loss"].tolist(), rel=1e-3
    )


@pytest.mark.parametrize("name", SCORING_FUNCTIONS)
def test_head_and_tail_queries_give_the_same_score(name):
    scoring, (h, t) = SCORING_FUNCTIONS[name], torch.randn(2, 5, 8)
    r = torch.randn(5, 8, 8) if name == "rescal" else torch.randn(5, 8)
    torch.testing.assert_close(scoring.compare(scoring.head_query(t, r), h), scoring(h, r, t))
    torch.testing.assert_close(
        scoring.compare_all(scoring.tail_query(h, r), t).diagonal(), scoring(h, r, t)
    )


@pytest.mark.parametrize("loss", ["softmax", "bce"])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bf16", 0.03)])
def test_sparse_labels_give_the_dense_losses(monkeypatch, loss, precision, tolerance):
    monkeypatch.setattr(kernels, "CPU_BLOCK", 1)  # several blocks
    monkeypatch.setattr(kernels, "SMALL_PRODUCT", 1)
    factors = [torch.randn(size, 6, requires_grad=True) for size in (300, 40)]
    scores, labels = factors[0] @ factors[1].T, (torch.rand(300, 40) < 0.05).float()
    row, answer = labels.nonzero().T
    if loss == "softmax":
        dense = F.cross_entropy(scores[row], answer, label_smoothing=0.1)
    else:
        dense = F.binary_cross_entropy_with_logits(scores, 0.9 * labels + 1 / 40)
    sparse = losses.one_to_all_loss(*factors, row, answer, loss, 0.1, precision=precision)
    assert sparse.item() == pytest.approx(dense.item(), rel=tolerance)
    for ours, theirs in zip(
        *(torch.autograd.grad(each, factors) for each in (sparse, dense)), strict=True
    ):
        assert (ours - theirs).norm() < tolerance * theirs.norm()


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
    kept = kernels.dropout(torch.ones(301, 333), 0.3, training=True)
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
