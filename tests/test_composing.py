"""Parts by name or of one's own, and settings that would have no effect."""

import re
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import pytest
import torch
from torch import nn
from toys import TwoStage, numbered_graph, random_triples, same_weights, train

import kgtutor
from kgtutor import KgtutorError
from kgtutor.data import split
from kgtutor.models import Encoder, Scoring, Settings, build
from kgtutor.models.parts import ENCODERS, SCORINGS
from kgtutor.models.scoring import complex_product

SENSELESS = {
    ("compgcn", "rescal"),
    ("compgcn", "rotate"),
    *((each, "cp") for each in [*ENCODERS][1:]),
}


@pytest.mark.parametrize(("encoder", "scoring"), [*product(ENCODERS, SCORINGS)])
def test_every_pair_of_parts_learns_or_is_refused_with_a_reason(small, encoder, scoring):
    if (encoder, scoring) in SENSELESS:
        with pytest.raises(KgtutorError, match="so it needs|two vectors"):
            build("complex", small, encoder=encoder, scoring=scoring)
    else:
        losses = train(
            "complex", small, encoder=encoder, scoring=scoring, epochs=4, lr=0.05
        ).history["loss"]
        assert losses.iloc[-1] < losses.iloc[0]


class MyComplEx(Scoring):
    def entity_width(self, dim):
        return 2 * dim

    def tail_query(self, h, r):
        return complex_product(h, r)


class Mixed(Scoring):
    def __init__(self, settings):
        super().__init__(settings)
        self.mix = nn.Parameter(torch.eye(settings.dim))

    def tail_query(self, h, r):
        return (h * r) @ self.mix


class Squashed(Scoring):
    def tail_query(self, h, r):
        return (h + r).tanh()


class Nearest(Squashed):
    def compare(self, query, answer):
        return -(query - answer).square().sum(-1)


class Smoothed(Encoder):
    def __init__(self, graph, settings, width):
        super().__init__(graph, settings, width)
        self.layer = nn.Linear(width, width)

    def forward(self, entities, relations):
        return self.layer(entities), relations


@pytest.mark.parametrize("reciprocal", [True, False])
def test_dura_on_a_scoring_function_of_one_s_own_is_dura(small, reciprocal):
    results = []
    for scoring in (MyComplEx, "complex"):
        model = build("complex-dura", small, scoring=scoring, dim=4, reciprocal=reciprocal).double()
        torch.manual_seed(0)
        for parameter in model.parameters():
            parameter.data.normal_()
        loss = model.loss(next(iter(model.batches())))
        results.append((loss, torch.autograd.grad(loss, [*model.parameters()])))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(
    ("name", "setting", "part", "weights"),
    [
        ("complex-dura", "scoring", Mixed, "scoring.mix"),
        ("lan", "decoder", Mixed, "scoring.mix"),
        ("conve", "encoder", Smoothed, "encoder.layer.weight"),
    ],
)
def test_a_part_of_one_s_own_is_trained_saved_and_asked_for(
    small, tmp_path, name, setting, part, weights
):
    untrained, run = (train(name, small, epochs=epochs, **{setting: part}) for epochs in (0, 2))
    assert not torch.equal(*(each.model.state_dict()[weights] for each in (untrained, run)))
    run.save(tmp_path / "run")
    assert same_weights(run, kgtutor.load_run(tmp_path / "run", **{setting: part}))
    with pytest.raises(KgtutorError, match=f"{setting}={part.__name__}"):
        kgtutor.load_run(tmp_path / "run")


def test_a_comparison_of_one_s_own_ranks_as_it_trains(small):
    scorer = train("complex", small, scoring=Nearest).scorer()
    head, relation, tail = small.test.T
    among = scorer.candidates(head, relation).gather(1, tail[:, None])[:, 0]
    torch.testing.assert_close(scorer.triples(small.test), among)


@pytest.mark.parametrize(
    ("name", "settings", "reason"),
    [
        ("sacn", {"regularizer": "dura"}, "not linear in the head"),
        ("complex-dura", {"scoring": Squashed}, "not linear in the head"),
        ("conve", {"reciprocal": False}, "reciprocal=True"),
        ("complex", {"scoring": nn.Linear}, "subclass of kgtutor.models.Scoring"),
        ("complex", {"encoder": "rgnc"}, "did you mean 'rgcn'"),
        ("rescal", {"regularizer": "n3"}, "diagonal"),
        ("transe", {"loss": "bce", "reciprocal": True}, "never scores above 0"),
        ("conve", {"dim": 7}, "cannot fold"),
        ("rgcn", {"layers": 0}, "encoder='none'"),
        ("complex", {"margin": 3}, "'margin', which needs a loss with a margin"),
        ("complex", {"reg_weight": 0.1}, "needs a regularizer"),
        ("complex", {"dropout": 0.1}, "that uses it"),
        ("conv-transe", {"graph": "shuffled"}, "layers above 0"),
        ("convkb", {"hops": 1}, "use_encoder=True"),
        ("lan", {"aggregator": "mean", "logic": "paper"}, "logic attention"),
        ("frequency", {"regularizer": "dura"}, "a model that learns"),
        (TwoStage, {"regularizer": "dura"}, "a model that applies it"),
        (TwoStage, {"regularizer": "banana"}, "a model that applies it"),
        (TwoStage, {"reg_weight": 0.1}, "a model that applies it"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(small, name, settings, reason):
    with pytest.raises(KgtutorError, match=reason):
        train(name, small, **settings)


def test_only_the_settings_that_a_model_uses_are_recorded(small):
    recorded = {name: train(name, small).settings for name in ("kbgat", "complex", TwoStage)}
    assert recorded["kbgat"]["encoder.epochs"] == 3
    assert not {"epochs", "lr", "batch_size", "decoder.margin"} & recorded["kbgat"].keys()
    assert not {"margin", "kernels", "reg_weight"} & recorded["complex"].keys()
    assert "regularizer" not in recorded[TwoStage]


def test_a_model_of_one_s_own_may_apply_the_regulariser_itself(small):
    class Reading(TwoStage):
        def scores(self, *query):
            return super().scores(*query) * (1 - self.settings.reg_weight)

    class Declaring(TwoStage):
        @dataclass(frozen=True, kw_only=True)
        class Settings(Settings):
            regularizer: str = "mine"

    class Deaf(TwoStage):
        @dataclass(frozen=True, kw_only=True)
        class Settings(Settings):
            depth: int = 1

    with pytest.raises(KgtutorError, match="would not use"):
        train(Deaf, small, regularizer="banana")
    assert train(Reading, small, reg_weight=0.5).settings["reg_weight"] == 0.5
    assert train(Declaring, small, regularizer="other").settings["regularizer"] == "other"


def test_another_encoder_does_not_inherit_conv_transe_s_lack_of_layers(small):
    assert len(build("conv-transe", small, encoder="rgcn").encoder.layers) == 2


def test_a_run_that_came_to_nothing_says_so_wherever_it_is_shown(small, tmp_path):
    noise = random_triples(900, 60, 2)
    noise[::2, 2] = 0  # counting finds this one popular answer; there is nothing else to find
    runs = {
        "COLLAPSED": train("complex-dura", small, reg_weight=50, epochs=10),
        "NO BETTER THAN COUNTING": train("transe", split(numbered_graph(noise, 60, 2)), lr=1e-9),
    }
    for warning, run in runs.items():
        loaded = kgtutor.load_run(run.save(tmp_path / warning))
        shown = loaded, loaded.evaluate(), loaded.predict("e01", "r1"), loaded.classify()
        assert all(warning in repr(each) for each in shown)
    assert train("complex-dura", small, epochs=20).caveat is None


def test_the_manual_s_examples_run(small, monkeypatch):
    runs, real = [], kgtutor.train
    monkeypatch.setattr(
        kgtutor, "train", lambda model, _, **x: runs.append(real(model, small, **x))
    )
    manual = (Path(__file__).parent.parent / "docs" / "models.md").read_text("utf-8")
    for code in re.findall(r"(?s)```python\n(.*?)```", manual):
        exec(code, {"kgtutor": kgtutor})
    assert [run.status for run in runs] == ["finished"] * 5


def test_a_saved_run_opens_in_the_plain_form(small, tmp_path):
    run = train("lan", small, precision="float32")
    plain = kgtutor.load_run(run.save(tmp_path), fast=False)
    assert type(plain.model).__name__ == "LAN" and same_weights(run, plain)


@pytest.mark.parametrize("fast", [False, True])
def test_the_batchs_entities_and_a_sample_estimate_the_whole_softmax_without_bias(small, fast):
    torch.manual_seed(0)
    model = build("complex", small, dim=4, negatives=4, in_batch=True, batch_size=2, fast=fast)
    query, table = torch.randn(2, 8), torch.randn(small.num_entities, 8) / 3
    batch, totals = next(iter(model.batches())), []
    for _ in range(1000):
        drawn = model.draw_rivals(batch, backward=False)
        assert torch.isin(torch.cat([batch.entity, batch.answer]), drawn).all()
        totals.append(model.log_totals(query, table[drawn], model.stands_for(drawn).log()).exp())
    whole = (query @ table.T).exp().sum(1)
    torch.testing.assert_close(torch.stack(totals).mean(0), whole, rtol=0.05, atol=0)
