"""A function or a module of one's own changes the numbers as it should, and is trained and kept."""

from functools import partial

import by_hand as hand
import numpy as np
import pytest
import torch
from by_hand import BOTH
from checking import (
    check_loss,
    check_scores,
    fixed_negatives,
    in_blocks,
    kbgat_edges,
    lan_loss,
    tiny_graph,
    tiny_model,
    whole_loss,
)
from torch import nn
from toys import FORMS, same_weights, train

import kgtutor
from kgtutor.errors import KgtutorError
from kgtutor.models import samplers

START = 1.5


@pytest.fixture(params=FORMS)
def form(request, monkeypatch):
    return in_blocks(request.param, monkeypatch)


class Hook(nn.Module):
    """Each differs from the built-in function, and treats each of its arguments differently."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(START))


class Penalty(Hook):
    def forward(self, tr, lambda2, h, r, t, hr, h2, r2, t2, lambda1):
        linear = h + 2 * r + 3 * t + lambda1 * hr + lambda2 * tr
        return self.gain * linear.sum(1) + (h2 + 2 * r2 + 3 * t2).sum(1)


class PairLoss(Hook):
    def forward(self, positive, negative):
        return (self.gain * negative[:, 0] + negative.mean(1) - positive + 1).square().mean()


class LabelLoss(Hook):
    def forward(self, scores, labels):
        return (self.gain * scores - labels).square().mean()


class Sampler(Hook):
    def forward(self, known, entity, relation, count):
        return fixed_negatives(known, entity, relation, count)


class Aggregate(Hook):
    """Linear in the features, as a layer may sum before or after multiplying by its matrix."""

    def forward(self, features, weights, sender, receiver):
        messages = (self.gain * weights).cos()[:, None] * features[sender]
        return torch.zeros_like(features).index_add(0, receiver, messages)


class Convolve(Hook):
    def forward(self, entity, relation, kernels):
        first, last = kernels[:, 0, :1], kernels[:, 1, -1:]
        return first * entity[:, None] + last * (self.gain * relation[:, None]).sin()


class Attention(Hook):
    def forward(self, logits, segment, num_segments):
        return (self.gain * logits).sigmoid() / segment.bincount(minlength=num_segments)[segment]


class Aggregator(Hook):
    def forward(self, messages, owner, size):
        total = messages.new_zeros(size, messages.shape[1])
        return total.index_add(0, owner, (self.gain * messages).tanh())


class Logic(Hook):
    def forward(self, support, redundancy):
        return self.gain * support - redundancy


class Projection(Hook):
    def forward(self, vectors, normals):
        return vectors + self.gain * normals * vectors.square()


@pytest.fixture(params=["function", "module"])
def own(request):
    """Makes a hook into a setting: the module itself, or a bare function that does the same."""
    return lambda kind: kind() if request.param == "module" else kind().forward


def gain(w):
    return next((value for name, value in w.items() if name.endswith(".gain")), START)


def pair_loss(w):
    return lambda true, false: (gain(w) * false[0] + false.mean() - true + 1) ** 2


@pytest.mark.parametrize("scoring", ["cp", "complex", "rescal"])
def test_regularizer(form, own, scoring):
    class MatrixPenalty(Hook):
        def forward(self, hr, tr, r, r2):
            return self.gain * (hr + 2 * tr).sum(1) + r[:, 0, 1] + r2[:, 0]

    def omega(w, h, r, t, hr, tr):
        if scoring == "rescal":
            return gain(w) * (hr + 2 * tr).sum() + r[0, 1] + hand.square(r[0])
        linear = (h + 2 * r + 3 * t + 0.5 * hr + 4 * tr).sum()
        squares = hand.square(h) + 2 * hand.square(r) + 3 * hand.square(t)
        return gain(w) * (linear.real + linear.imag) + squares

    def formula(w):
        fit = hand.cross_entropy(partial(hand.embeddings, w, scoring=scoring))
        return fit + 0.3 * hand.mean_penalty(w, scoring, partial(omega, w))

    hook = own(MatrixPenalty if scoring == "rescal" else Penalty)
    settings = {"loss": "softmax", "reg_weight": 0.3, "lambda1": 0.5, "lambda2": 4.0}
    model = tiny_model(scoring, regularizer=hook, **settings, **form)
    check_loss(model, whole_loss(model), formula)


def test_loss_on_negatives_and_sampler(form, own):
    settings = {"loss": own(PairLoss), "sampler": Sampler().forward, "negatives": 3}
    model = tiny_model("distmult", regularizer="none", **settings, **form)
    scores = partial(hand.embeddings, scoring="distmult")
    found = whole_loss(model)
    check_loss(model, found, lambda w: hand.against_negatives(partial(scores, w), pair_loss(w)))


@pytest.mark.parametrize("name", ["complex", "sacn"])
def test_loss_on_labels(form, own, name):
    settings = {"kernels": 2, "dropout": 0.0} if name == "sacn" else {"loss_takes": "labels"}
    model = tiny_model(name, loss=own(LabelLoss), **settings, **form)

    def formula(w):
        scores = partial(hand.embeddings, w, scoring=name)
        if name == "sacn":
            scores = hand.network(w, hand.wgcn, hand.conv_transe, True)
        return hand.against_labels(scores, lambda score, label: (gain(w) * score - label) ** 2)

    check_loss(model, whole_loss(model), formula)


@pytest.mark.parametrize(("setting", "kind"), [("aggregate", Aggregate), ("convolve", Convolve)])
def test_sacn_s_hooks(form, own, setting, kind):
    settings = {"loss": "softmax", "smoothing": 0.0, "dropout": 0.0, setting: own(kind)}
    model = tiny_model("sacn", kernels=2, hidden_dim=5, **settings, **form)

    def network(w, training):
        def convolve(s, r, kernels):
            return [each[0, 0] * s + each[1, -1] * np.sin(gain(w) * r) for each in kernels]

        if setting == "convolve":
            return hand.network(
                w, hand.wgcn, partial(hand.conv_transe, convolve=convolve), training
            )
        encoder = partial(hand.wgcn, message=lambda alpha, h: np.cos(gain(w) * alpha) * h)
        return hand.network(w, encoder, hand.conv_transe, training)

    check_loss(model, whole_loss(model), lambda w: hand.cross_entropy(network(w, True)))
    check_scores(model, lambda w, queries: network(w, False)(queries))


def test_kbgat_s_attention(form, own):
    encoder = {"loss": "margin", "margin": 1.5, "negatives": 3, "dropout": 0.0}
    settings = {"attention": own(Attention), "sampler": fixed_negatives, "encoder": encoder}
    model = tiny_model("kbgat", **settings, **form)
    edges, loss = kbgat_edges(model, BOTH), hand.margin(1.5)

    def scores(w, queries):
        def attend(b):
            return 1 / (1 + np.exp(-gain(w) * b)) / len(b)

        return hand.kbgat_scores(w, queries, edges, attend=attend)

    found = whole_loss(model, 1)
    check_loss(model, found, lambda w: hand.against_negatives(partial(scores, w), loss))
    check_scores(model, scores, lambda facts: model.stage_scorer("encoder"))


@pytest.mark.parametrize(("index", "stage"), list(enumerate(["transe", "encoder", "decoder"])))
def test_kbgat_s_losses(form, own, index, stage, monkeypatch):
    monkeypatch.setitem(samplers.SAMPLERS, "filtered", fixed_negatives)
    settings = {stage: {"loss": own(PairLoss)}, "negatives": 3, "dropout": 0.0}
    model = tiny_model("kbgat", filters=2, **settings, **form)
    scores = {
        "transe": partial(hand.embeddings, scoring="transe", on_sphere=True, prefix="transe."),
        "encoder": partial(hand.kbgat_scores, edges=kbgat_edges(model, BOTH)),
        "decoder": hand.convkb,
    }[stage]
    found = whole_loss(model, index)
    check_loss(model, found, lambda w: hand.against_negatives(partial(scores, w), pair_loss(w)))


LAN_HOOKS = {
    "aggregator": (Aggregator, lambda w, messages: np.tanh(gain(w) * messages).sum(0)),
    "logic": (Logic, lambda w, support, redundancy: gain(w) * support - redundancy),
    "projection": (Projection, lambda w, e, normal: e + gain(w) * normal * e**2),
}


@pytest.mark.parametrize("setting", LAN_HOOKS)
def test_lan_s_hooks(form, own, setting, monkeypatch):
    kind, function = LAN_HOOKS[setting]
    model = tiny_model(
        "lan", loss="margin", margin=1.5, negatives=2, **{setting: own(kind)}, **form
    )

    def formula(w):
        return hand.LAN(w, **{setting: partial(function, w)})

    found, asked, wrong = lan_loss(model, monkeypatch)
    check_loss(model, found, lambda w: formula(w).loss(asked, wrong, hand.margin(1.5)))
    check_scores(model, lambda w, queries: formula(w).scores(queries))


def test_lan_s_loss(form, own, monkeypatch):
    model = tiny_model("lan", loss=own(PairLoss), negatives=2, **form)
    found, asked, wrong = lan_loss(model, monkeypatch)
    check_loss(model, found, lambda w: hand.LAN(w).loss(asked, wrong, pair_loss(w)))


# The model, the setting, the module, and whether the trained model scores with it
MODULES = [
    ("complex", "regularizer", Penalty, False),
    ("distmult", "loss", PairLoss, False),
    ("distmult", "sampler", Sampler, False),
    ("sacn", "loss", LabelLoss, False),
    ("sacn", "aggregate", Aggregate, True),
    ("sacn", "convolve", Convolve, True),
    ("kbgat", "attention", Attention, False),
    *(("kbgat", f"{stage}.loss", PairLoss, False) for stage in ("transe", "encoder", "decoder")),
    ("lan", "loss", PairLoss, False),
    *(("lan", setting, kind, True) for setting, (kind, _) in LAN_HOOKS.items()),
]


@torch.no_grad()
def scores_of(run):
    return run.model.eval().scorer().candidates(*torch.tensor(hand.EVERY_QUERY).T)


@pytest.mark.parametrize("which", ["plain", "cpu"])
@pytest.mark.parametrize(("name", "setting", "kind", "scores_with_it"), MODULES)
def test_a_module_is_trained_and_kept(
    name, setting, kind, scores_with_it, which, tmp_path, monkeypatch
):
    hook, again, folder = kind(), kind(), tmp_path / "run"
    run = train(name, tiny_graph(), epochs=1, **{setting: hook}, **in_blocks(which, monkeypatch))
    if kind is Sampler:  # it gives ids, which have no gradient
        hook.gain.data += 1
    assert hook.gain.item() != START
    run.save(folder)

    loaded = kgtutor.load_run(folder, device="cpu", **{setting: again})
    assert again.gain == hook.gain and same_weights(run, loaded)
    assert torch.equal(scores_of(loaded), scores_of(run))

    without = kgtutor.load_run(folder, device="cpu")
    if scores_with_it:
        with pytest.raises(KgtutorError, match=f"as {setting}="):
            scores_of(without)
    else:
        assert torch.equal(scores_of(without), scores_of(run))


@pytest.mark.parametrize(("name", "setting", "kind", "_"), MODULES)
def test_the_fast_form_leaves_a_module_of_one_s_own_as_it_is(name, setting, kind, _):
    hook = kind()
    hook.drop = nn.Dropout()
    tiny_model(name, **{setting: hook})
    assert type(hook.drop) is nn.Dropout
