import sys

import pytest
import torch
from toys import needs_cuda
from typer.testing import CliRunner

from kgtutor import reference
from kgtutor.cli import app
from kgtutor.course import doctor
from kgtutor.models import PRESETS, Scorer
from kgtutor.models.composed import Composed


def kgtutor_doctor(device):
    return CliRunner().invoke(app, ["doctor", "--device", device])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_it_prints_versions_and_passes_every_model(device):
    result = kgtutor_doctor(device)
    assert result.exit_code == 0, result.output
    assert torch.__version__ in result.output
    rows = [line.split()[:2] for line in result.output.splitlines()]
    assert all([name, "ok"] in rows for name in PRESETS)


def test_wrong_arithmetic_fails_and_the_other_checks_still_run(monkeypatch):
    honest = Composed.scorer

    def sloppy(model, facts=None):
        candidates = honest(model, facts).candidates
        single = next(model.parameters()).dtype == torch.float32
        return Scorer(lambda *query: candidates(*query) * (1.05 if single else 1))

    monkeypatch.setattr(Composed, "scorer", sloppy)
    monkeypatch.setattr(doctor, "PRESETS", ["cp", "frequency"])
    result = kgtutor_doctor("cpu")
    assert result.exit_code == 1 and "failed on cpu: cp." in result.output
    assert "scores differ" in result.output and "frequency     ok" in result.output


def test_a_missing_device_is_one_sentence():
    result = kgtutor_doctor("abacus")
    assert result.exit_code == 1 and "not available" in result.output


@pytest.mark.parametrize("status", [0, 1])
def test_dgl_is_installed_where_this_python_looks(monkeypatch, status):
    commands = []
    monkeypatch.setattr(reference, "find_spec", lambda name: None)
    monkeypatch.setattr(reference.subprocess, "call", lambda x: commands.append(x) or status)
    result = CliRunner().invoke(app, ["install-dgl"])
    assert result.exit_code == status and ("is installed" in result.output) == (not status)
    assert commands[0][0] == sys.executable and commands[0][-1] in sys.path
