"""benchmarks/gpu.py, as far as it goes without a GPU."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

SCRIPT = Path(__file__).parent.parent / "benchmarks" / "gpu.py"


@pytest.fixture
def main(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    return runpy.run_path(str(SCRIPT))["main"]


@pytest.mark.parametrize("arguments", [[], ["steps"], ["tests", "--device", "cpu"]])
def test_it_refuses_without_a_gpu(main, tmp_path, monkeypatch, arguments):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="no CUDA device"):
        main([*arguments, "--out", str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()


def test_it_times_both_forms_on_a_bare_machine(small, tmp_path):
    small.table(small.facts).to_csv(tmp_path / "facts.csv", index=False)
    absent = ["dgl", "IPython", "ipywidgets", "jupyterlab", "pooch", "matplotlib", "typer"]
    code = f"import runpy, sys; sys.modules.update(dict.fromkeys({absent})); "
    code += f"runpy.run_path({str(SCRIPT)!r}, run_name='__main__')"
    options = "steps --device cpu --data facts.csv --steps 1 --out out --only kbgat lan"
    subprocess.run([sys.executable, "-c", code, *options.split()], cwd=tmp_path, check=True)
    stages = json.loads((tmp_path / "out" / "steps-kbgat.json").read_text())["stages"]
    assert [each["stage"] for each in stages] == ["transe", "encoder", "decoder"]
    assert all(each["fast_ms"] > 0 and each["plain_ms"] > 0 for each in stages)


def test_a_failure_is_reported_and_stops_nothing_else(main, tmp_path):
    only = (
        "--only gpu-dura-wn18rr cp --device cpu --data world --steps 1"  # there is no WN18RR here
    )
    with pytest.raises(SystemExit, match="Failed: recipes-gpu-dura-wn18rr\\."):
        main(["recipes", "steps", *only.split(), "--out", str(tmp_path)])
    assert "KGTUTOR_MIRROR" in (tmp_path / "failed-recipes-gpu-dura-wn18rr.txt").read_text()
    assert (tmp_path / "steps-cp.json").exists()
