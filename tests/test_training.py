import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from toys import OneSided, TwoStage, same_weights, train

import kgtutor
from kgtutor import KgtutorError
from kgtutor.data import inductive_split
from kgtutor.models import build, memory
from kgtutor.paths import cache_folder

FAMILIES = ["complex-dura", "rescal-dura", "transe", "sacn", "kbgat", "lan"]


def interrupt_after(epochs):
    seen = []

    def hook(model, row):
        seen.append(row)
        if len(seen) > epochs:
            raise KeyboardInterrupt

    return hook


def test_a_two_stage_model_hands_its_best_weights_over(small):
    run = train(TwoStage, small, epochs=4, lr=0.05)
    assert run.history["stage"].tolist() == ["first"] * 4 + ["second"] * 4
    assert run.history["loss"][4] < 0.8 * run.history["loss"][0]
    assert len(run.predict("e01", "r0")) == 10


def test_a_one_sided_inductive_model(small, tmp_path):
    graph = inductive_split(small, "subject", 20)
    run = train(OneSided, graph, epochs=30, lr=0.05, dim=16, out=tmp_path / "run")
    result = kgtutor.load_run(tmp_path / "run", model=OneSided).evaluate()
    assert set(result.ranks["side"]) == {"tail"} and "tails only" in result.protocol
    assert result.mrr > result.baseline.mrr
    assert len(run.predict("new", "r0", facts=[("new", "r1", graph.entities[0])])) == 10
    with pytest.raises(KgtutorError, match="model=OneSided"):
        kgtutor.load_run(tmp_path / "run")


def test_it_stops_early_and_keeps_the_best_epoch(small):
    run = train("complex", small, epochs=100, patience=3, validate_every=1, lr=0.5)
    curve = run.history["valid_mrr"]
    assert len(curve) == curve.argmax() + 1 + 3 < 100
    assert run.evaluate("valid").mrr == curve.max() > curve.iloc[-1]


def test_seeds_matter_and_leave_the_callers_random_numbers_alone(small):
    state = torch.get_rng_state()
    assert not same_weights(train("complex", small, seed=1), train("complex", small, seed=2))
    assert torch.equal(state, torch.get_rng_state())


def test_a_time_budget_ends_each_stage_with_a_validated_epoch(small):
    history = train("kbgat", small, epochs=99, validate_every=50, max_seconds=1e-6).history
    assert history["stage"].tolist() == ["transe", "encoder", "decoder"]
    assert history["valid_mrr"].notna().all()


def test_progress_is_shown_in_a_terminal(small, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    train("kbgat", small, progress=True)
    shown = capsys.readouterr().err
    assert all(stage in shown for stage in ("transe", "encoder", "decoder"))


def test_another_process_gets_the_same_weights_on_two_threads():
    code = f"""
import hashlib, kgtutor, torch
torch.set_num_threads(2)
for name in {FAMILIES}:
    run = kgtutor.train(name, "world", epochs=1, batch_size=1024, device="cpu", progress=False)
    weights = torch.nn.utils.parameters_to_vector(run.model.parameters()).detach()
    print(hashlib.sha256(weights.numpy()).hexdigest())
"""
    environment = os.environ | {"OMP_WAIT_POLICY": "passive"}
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], env=environment | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second and len(first.split()) == len(FAMILIES)


@pytest.mark.parametrize("epochs", [0, 2, 3, 4])
def test_an_interrupt_raises_and_the_run_resumes(small, tmp_path, epochs):
    folder = tmp_path / "run"
    with pytest.raises(KeyboardInterrupt, match="resume=True"):
        train(TwoStage, small, out=folder, on_epoch=interrupt_after(epochs))
    stopped = kgtutor.load_run(folder, model=TwoStage)
    assert (
        json.loads((folder / "run.json").read_text())["status"] == stopped.status == "interrupted"
    )
    assert len(stopped.history) == epochs and "UNFINISHED" in stopped.evaluate().protocol
    resumed, whole = train(TwoStage, small, out=folder, resume=True), train(TwoStage, small)
    assert same_weights(resumed, whole) and resumed.history["loss"].equals(whole.history["loss"])


def test_an_interrupt_loses_nothing_even_with_no_folder(small):
    with pytest.raises(KeyboardInterrupt):
        train("kbgat", small, on_epoch=interrupt_after(4))
    (folder,) = (cache_folder() / "interrupted").iterdir()
    assert same_weights(train("kbgat", small, out=folder, resume=True), train("kbgat", small))


@pytest.mark.parametrize("name", ["complex-dura", "sacn", "kbgat", "lan"])
def test_a_killed_process_resumes_to_the_same_weights(small, tmp_path, name):
    folder, settings = tmp_path / "run", {"epochs": 12, "patience": None}
    # It saves after every epoch and never finishes, so the kill may well land in a write.
    code = f"""
import time, torch, toys, kgtutor.runs.lifecycle as lifecycle
torch.set_num_threads({torch.get_num_threads()})
lifecycle.SAVING_SHARE = 1e9
def pause(model, row):
    if row["epoch"] == 12 and row["stage"] not in ("transe", "encoder"):
        time.sleep(60)
toys.train({name!r}, toys.clustered_graph(), out={str(folder)!r}, on_epoch=pause, **{settings})
"""
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parent) as process:
        while not (folder / "run.json").exists() and process.poll() is None:
            time.sleep(0.005)
        time.sleep(random.Random(name).uniform(0, 0.25))
        process.kill()
    assert kgtutor.load_run(folder).status == "interrupted"
    resumed = train(name, small, out=folder, resume=True, **settings)
    assert same_weights(resumed, train(name, small, **settings))
    assert len(list(folder.iterdir())) == 5  # run.json, names, triples, weights, and the lock


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("complex", {"dim": 4}, "dim is 8, not 4"),
        ("complex", {"seed": 5}, "seed"),
        ("cp", {}, "model is 'complex'"),
    ],
)
def test_resuming_something_else_is_refused(small, tmp_path, name, change, message):
    train("complex", small, out=tmp_path / "run")
    with pytest.raises(KgtutorError, match=message):
        train(name, small, **change, out=tmp_path / "run", resume=True)
    with pytest.raises(KgtutorError, match="other data"):
        train("complex", small.replace(train=small.train[1:]), out=tmp_path / "run", resume=True)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("compex", {}, "did you mean 'complex'"),
        ("complex", {"epohcs": 2}, "did you mean 'epochs'"),
        ("complex", {"dim": 0}, "'dim' must be a whole number from 1"),
        ("complex", {"dim": 2.5}, "whole number"),
        ("complex", {"lr": "nan"}, "above 0"),
        ("complex", {"seed": "one"}, "seed"),
        ("complex", {"regularizer": "l7"}, "one of none, l2, fro"),
        ("complex", {"device": "cuda:99"}, "not available"),
        ("complex", {"lr": 1e30}, "diverged"),
        ("complex", {"dim": 10**12}, "does not fit in memory"),
        ("rescal", {"regularizer": "n3"}, "diagonal"),
        ("sacn", {"attributes": "type"}, "no attributes"),
        ("kbgat", {"heads": 3}, "multiple"),
        ("lan", {"decoder": "analogy", "dim": 6}, "divisible by 4"),
    ],
)
def test_mistakes_get_a_clear_message(small, name, settings, message):
    with pytest.raises(KgtutorError, match=message):
        train(name, small, **settings)


def test_a_containers_memory_limit_counts(small, tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("1000000\n")
    monkeypatch.setattr(memory, "CONTAINER_LIMIT", tmp_path / "memory.max")
    with pytest.raises(KgtutorError, match="Lower dim"):
        train("rescal", small, dim=200)


def test_settings_from_text_and_for_stages(small):
    changes = {"decoder.epochs": "2", "epochs": "7", "max_paths": "None", "use_relations": "False"}
    settings = build("kbgat", small, **changes, encoder={"lr": "1e-2"}).settings
    assert (settings.transe.epochs, settings.encoder.epochs, settings.decoder.epochs) == (7, 7, 2)
    assert (settings.max_paths, settings.use_relations, settings.encoder.lr) == (None, False, 0.01)
