import pytest
import torch

import kgtutor
from kgtutor import KgtutorError
from kgtutor.evaluation.bootstrap import bootstrap_means, interval


def width(samples):
    low, high = interval(samples)
    return float(high - low)


def test_intervals_have_the_width_that_theory_gives():
    values = torch.randn(1, 1, 400)
    expected = 2 * 1.96 * float(values.std()) / 20
    assert width(bootstrap_means(values, torch.arange(400))[0]) == pytest.approx(expected, rel=0.1)
    twice = bootstrap_means(values.repeat(1, 1, 2), torch.arange(800) % 400)  # no new evidence
    assert width(twice[0]) == pytest.approx(expected, rel=0.1)


def test_pairing_sees_a_small_steady_gain_but_not_through_seed_noise():
    values = torch.rand(300) + torch.tensor([[0.0, 0.0], [0.01, 0.01], [-0.2, 0.22]])[:, :, None]
    plain, steady, erratic = bootstrap_means(values, torch.arange(300))
    assert width(plain) > 0.05 and interval(steady - plain)[0] > 0 > interval(erratic - plain)[0]


def test_compare(small):
    models = {"trained": "complex-dura", "untrained": ("complex-dura", {"epochs": 0})}
    table = kgtutor.compare(models, small, seeds=2, dim=8, epochs=15, progress=False)
    assert list(table.index) == ["trained", "untrained", "frequency"] and "seeds: 2" in repr(table)
    assert ((table["low"] < table["mrr"]) & (table["mrr"] < table["high"])).all()
    assert table["mrr"]["trained"] == pytest.approx(
        sum(run.evaluate().mrr for run in table.runs["trained"]) / 2
    )
    assert table.against("untrained")["clear"].to_dict() == {"trained": True, "frequency": False}
    with pytest.raises(KgtutorError, match="did you mean 'sacn'"):
        kgtutor.compare(["complex", "sacnn"], small)
