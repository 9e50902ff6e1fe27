"""A thesis's workflow: one's own code by name, comparisons, further training, and a search."""

import json
import re
import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
from test_cli import as_json, run
from test_runs import FORMAT_1
from test_training import interrupt_after
from torch import nn
from toys import TwoStage, same_weights, train

import kgtutor
from kgtutor import KgtutorError, recipes, viz
from kgtutor.models.lan import LAN
from kgtutor.models.leak import LeakySampler
from kgtutor.runs import compare_runs, train_further
from kgtutor.training import loop

MINE = """
from dataclasses import dataclass
import torch, toys
from kgtutor.models import Encoder, Scoring, Settings

class Mine(toys.TwoStage):
    @dataclass(frozen=True, kw_only=True)
    class Settings(Settings):
        note: str = ""

class Plain(toys.TwoStage):
    pass

class Shifted(Scoring):
    def tail_query(self, h, r):
        return h * r + r

class Doubled(Encoder):
    def forward(self, entities, relations):
        return 2 * entities, relations

class Hinge(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(1 + torch.rand(()))

    def forward(self, positive, negative):
        return (1 + self.scale * (negative - positive[:, None])).relu().mean()

def squares(h, t):
    return (h**2 + t**2).sum(-1)
"""
QUICK = ("--epochs", 2, "--set", "dim=8")
OPTIONS = {"dim": 8, "epochs": 2, "progress": False}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, small):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(MINE)
    small.table(small.facts).to_csv("facts.csv", index=False)
    yield
    sys.modules.pop("mine", None)


# One's own code


def test_a_model_by_its_module_and_class():
    own = ("--model", "mine:Mine")
    run("train", "facts.csv", "--out", "run", *own, *QUICK, "--set", "note=rdf:type")
    del sys.modules["mine"]
    assert "--model MODULE:Mine" in run("evaluate", "run", status=1).stderr
    assert "mine" not in sys.modules
    loaded = kgtutor.load_run("run", "mine:Mine")
    assert loaded.settings["note"] == "rdf:type"
    assert as_json("evaluate", "run", *own)["mrr"] == loaded.evaluate().mrr
    assert len(as_json("predict", "run", *own, "--head", "e01", "--relation", "r0")) == 10


@pytest.mark.parametrize(
    "change",
    ["scoring=mine:Shifted", "encoder=mine:Doubled", "loss=mine:Hinge", "regularizer=mine:squares"],
)
def test_a_part_by_its_module_and_name(change):
    command = ["train", "facts.csv", "--model", "distmult", "--set", "reciprocal=true", *QUICK]
    run(*command, "--out", "usual")
    for folder in ("first", "second"):
        run(*command, "--out", folder, "--set", change)
    usual = as_json("evaluate", "usual")["mr"]
    first, second = (as_json("evaluate", x, "--set", change)["mr"] for x in ("first", "second"))
    assert first == second != usual
    if change.startswith(("scoring", "encoder")):
        assert (
            f"--set {change.replace('mine', 'MODULE')}" in run("evaluate", "first", status=1).stderr
        )
    else:
        assert as_json("evaluate", "first")["mr"] == first


@pytest.mark.parametrize("where", ["model", "scoring", "function"])
def test_opening_a_run_imports_nothing_that_it_names(small, where):
    path = train("complex", small).save("run") / "run.json"
    manifest = json.loads(path.read_text())
    if where == "model":
        manifest["model"] = "mine:Mine"
    else:
        named = "mine:Shifted"
        manifest["settings"]["scoring"] = named if where == "scoring" else {"function": named}
    path.write_text(json.dumps(manifest))
    run("evaluate", "run", status=1)
    run("train", "facts.csv", "--model", "complex", "--out", "run", "--resume", status=1)
    assert "mine" not in sys.modules


def test_mistakes_in_naming_code(small):
    train("complex", small, out="run")
    for command, message in {
        "train facts.csv --out new --model mien:Mine": "No module named 'mien'",
        "train facts.csv --out new --model mine:Mina": "did you mean 'Mine'",
        "train facts.csv --out new --model mine:Shifted": "subclass of Model",
        "evaluate run --set scoring=distmult": "keeps its settings",
        "evaluate run --model transe": "model is complex",
        "compare facts.csv --model cp --set seeds=2": "not one of the model's settings",
        "compare facts.csv --model cp --latex mine.py": "--overwrite",
    }.items():
        assert message in run(*command.split(), status=1).stderr


def test_a_recipe_finds_code_beside_it_and_reports_its_winners():
    Path("thesis").mkdir()
    shutil.move("mine.py", "thesis")
    Path("thesis/search.toml").write_text("""
description = ""
dataset = "facts.csv"
model = "mine:Plain"
seeds = [0, 1]
settings = { dim = 8, epochs = 2, regularizer = "n3" }
tune = { reg_weight = [0.0004, 50] }
variants.mine = {}
variants.shifted = { model = "complex", scoring = "mine:Shifted" }
""")
    mine, shifted = as_json("reproduce", "thesis/search.toml")
    assert (mine["reg_weight"], shifted["reg_weight"]) == (None, 0.0004) and shifted["std"] > 0
    text = run("reproduce", "thesis/search.toml").stdout
    assert "0.0004" in text and f"{shifted['std']:.3f}" in text and "not run" not in text
    record = recipes.reproduce("thesis/search.toml", progress=False)
    assert record.trials()["variant"].tolist() == ["mine"] * 2 + ["shifted"] * 3
    assert "0.0004" in repr(record)


# Comparisons


def test_a_comparison_resumes_and_never_reuses_other_settings(small, monkeypatch):
    def compare(**options):
        return kgtutor.compare({"a/b": "cp", "a b": "complex"}, small, seeds=2, **OPTIONS | options)

    whole, real = compare(), loop.run_epoch

    def until_the_sixth(*arguments):
        if epochs.call_count == 6:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(loop, "run_epoch", epochs := Mock(side_effect=until_the_sixth))
    with pytest.raises(KeyboardInterrupt):
        compare(out="work")
    assert compare(out="work")["mrr"].equals(whole["mrr"]) and epochs.call_count == 8 + 1
    assert compare(out="work", dim=4).runs["a b"][0].settings["dim"] == 4


def test_the_compare_command():
    command = [
        "compare",
        "facts.csv",
        "--model",
        "cp",
        "--model",
        "mine:Mine",
        "--seeds",
        2,
        *QUICK,
    ]
    rows = as_json(*command, "--out", "work", "--latex", "t.tex", "--curves", "c.pdf")
    assert [list(row) for row in rows] == [["model", "mrr", "low", "high"]] * 3
    assert [row["model"] for row in rows] == ["cp", "Mine", "frequency"]
    assert f"{rows[0]['mrr']:.3f}" in run(*command, "--out", "work").stdout
    assert "toprule" in Path("t.tex").read_text() and Path("c.pdf").read_bytes()[:4] == b"%PDF"


def test_a_shared_setting_goes_to_the_models_that_use_it(small):
    def compare(models, **settings):
        return kgtutor.compare(models, small, seeds=1, **OPTIONS, **settings).runs

    runs = compare(["complex", "transe", "convkb"], margin=3, filters=2)
    assert runs["transe"][0].settings["margin"] == 3 and runs["convkb"][0].settings["filters"] == 2
    for models, settings, message in [
        (["complex", "cp", "frequency"], {"margin": 3}, "complex would not use 'margin'"),
        ({"a": ("complex", {"margin": 3}), "b": "transe"}, {}, "a: complex would not use 'margin'"),
        (["complex", "transe"], {"margn": 3}, "did you mean 'margin'"),
    ]:
        with pytest.raises(KgtutorError, match=message):
            compare(models, **settings)


def test_each_run_trains_its_own_copy_of_a_module(small):
    class Penalty(nn.Linear):
        def forward(self, h):
            return super().forward(h).square().sum(1)

    module = Penalty(8, 1)
    before = module.weight.clone()
    runs = kgtutor.compare(["distmult"], small, seeds=2, regularizer=module, **OPTIONS).runs
    assert torch.equal(module.weight, before)
    alone = train("distmult", small, seed=1, regularizer=module, batch_size=32, **OPTIONS)
    assert same_weights(runs["distmult"][1], alone)


def test_the_latex_table_and_the_caveats(small):
    good = [train("complex-dura", small, epochs=12, seed=seed) for seed in (0, 1)]
    collapsed = train("complex-dura", small, reg_weight=50, epochs=10)
    leaked = [train("complex-dura", small, epochs=30, seed=seed) for seed in (0, 1)]
    for each in leaked:
        each.model.caveat = LeakySampler.caveat
    table = compare_runs({"[a_b] & 5%\\": good, "shaky": [good[0], collapsed], "leaky": leaked})
    assert "shaky (1 of 2 seeds): COLLAPSED" in repr(table) and repr(table).count("LEAKED") == 1
    text = table.to_latex()
    ours, shaky, leaky = text.split("\\midrule\n")[1].splitlines()[:3]
    mrrs = [each.evaluate().mrr for each in good]
    cell = rf"\textbf{{{np.mean(mrrs):.3f}}} $\pm$ {np.std(mrrs, ddof=1):.3f}"
    assert ours.startswith(rf"{{[}}a\_b] \& 5\%\textbackslash{{}} & {cell} & ")
    assert all("dagger" in row and "textbf" not in row for row in (shaky, leaky))
    assert r"lower reg\_weight" in text and "LEAKED" in text
    assert r"\pm" not in compare_runs({"one": good[:1]}).to_latex()
    legend = viz.learning_curves(table).axes[0].get_legend().get_texts()
    assert [each.get_text() for each in legend][1:] == [
        "shaky (1 of 2 collapsed)",
        "leaky (leaked)",
    ]


def test_curves_line_up_the_seeds_stages_and_shade_their_spread():
    def history(first, scores):
        stages = ["a"] * first + ["b"] * 2
        epochs = [*range(1, first + 1), 1, 2]
        return pd.DataFrame({"stage": stages, "epoch": epochs, "valid_mrr": scores})

    seeds = [history(1, [1.0, 5, 6]), history(2, [3.0, 4, 7, 8])]
    ax = viz.learning_curves({"model": seeds}).axes[0]
    assert ax.lines[0].get_xydata().tolist() == [[1, 2], [2, 6], [3, 7]]
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(7 + 2**0.5)


# Training further


class MyLAN(LAN):
    pass


@pytest.mark.parametrize("model", ["complex-dura", "sacn", "kbgat", "lan", TwoStage, MyLAN])
def test_a_finished_run_trains_further(small, model):
    first = train(model, small, epochs=2)
    before, further = first.evaluate("valid").mrr, train_further(first, epochs=5, progress=False)
    assert first.evaluate("valid").mrr == before <= further.evaluate("valid").mrr
    assert further.history[:-3].equals(first.history) and further.status == "finished"
    assert further.history["epoch"].tolist()[-5:] == [1, 2, 3, 4, 5]
    assert further.history["seconds"].is_monotonic_increasing


def test_further_training_is_about_as_good_as_never_stopping(small):
    # With one validation, at the end, the best weights are the last.
    first, whole = (train("complex-dura", small, epochs=x, validate_every=99) for x in (10, 14))
    losses = train_further(first, epochs=14, progress=False).history["loss"]
    assert losses[10:].to_numpy() == pytest.approx(whole.history["loss"][10:], rel=0.02)


def test_further_training_that_does_harm_keeps_the_weights(small, monkeypatch):
    first = train("complex-dura", small, epochs=10)
    monkeypatch.setattr(
        loop, "run_epoch", lambda model, *_: {"loss": float(model.entities.data.zero_().sum())}
    )
    assert same_weights(train_further(first, epochs=12, progress=False), first)


def test_further_training_can_lift_a_doubt_and_needs_no_validation(small):
    first = train("complex-dura", small, epochs=0)
    first.doubt = "NO BETTER THAN COUNTING."
    assert not train_further(first, epochs=20, progress=False).doubt
    first = train("complex-dura", small.with_all_facts())
    assert not same_weights(train_further(first, epochs=4, progress=False), first)


def test_further_training_in_its_folder_keeps_the_earlier_run():
    command = ["train", "facts.csv", "--model", "kbgat", "--out", "run", "--set", "dim=8"]
    run(*command, "--epochs", 2)
    first = kgtutor.load_run("run")
    with pytest.raises(KeyboardInterrupt):
        options = {"out": "run", "resume": True, "on_epoch": interrupt_after(1)}
        kgtutor.train("kbgat", "facts.csv", epochs=5, **options)
    assert kgtutor.load_run("run").evaluate("valid").mrr >= first.evaluate("valid").mrr
    for _ in range(2):
        run(*command, "--epochs", 5, "--resume")
    further, (earlier,) = kgtutor.load_run("run"), Path("run").glob("after-6-epochs-*")
    assert same_weights(kgtutor.load_run(earlier), first) and len(further.history) == 9
    assert (further.settings["encoder.epochs"], further.settings["decoder.epochs"]) == (2, 5)
    assert "must be larger" in run(*command, "--epochs", 4, "--resume", status=1).stderr
    assert "its dim is 8" in run(*command, "--resume", "--set", "dim=4", status=1).stderr


@pytest.mark.parametrize("name", ["complex-dura", "sacn", "kbgat", "lan"])
def test_a_run_of_format_1_trains_further(name):
    old = kgtutor.load_run(shutil.copytree(FORMAT_1 / name, "run"))
    further = kgtutor.train(name, old.graph, epochs=4, out="run", resume=True, progress=False)
    assert len(further.history) == len(old.history) + 2
    assert further.evaluate("valid").mrr >= old.evaluate("valid").mrr


# Relation vectors, and a search


@pytest.mark.parametrize(
    ("name", "shape"), [("rescal", (6, 64)), ("transe", (3, 8)), ("lan", (3, 8))]
)
def test_relation_vectors_go_by_name(small, name, shape):
    model = train(name, small, out="run").model
    run("export", "run", "--relations", "--csv", "relations.csv")
    table = pd.read_csv("relations.csv", index_col="relation").drop(
        columns="caveat", errors="ignore"
    )
    names = ["r0", "r1", "r2", "r0 (inverse)", "r1 (inverse)", "r2 (inverse)"]
    assert table.shape == shape and list(table.index) == names[: shape[0]]
    assert table.loc["r1"].to_numpy() == pytest.approx(model.relations[1].flatten().tolist())
    with pytest.raises(KgtutorError, match="no relation vectors"):
        train("frequency", small).relation_embeddings()


def test_the_search_in_the_docs(small, monkeypatch):
    pytest.importorskip("optuna")
    page = (Path(__file__).parent.parent / "docs" / "runs.md").read_text("utf-8")
    (code,) = [x for x in re.findall(r"```python\n(.*?)```", page, re.S) if "optuna" in x]
    real = kgtutor.train
    monkeypatch.setattr(kgtutor, "train", lambda name, data, **x: real(name, small, **x | OPTIONS))
    exec(code, names := {})
    study = names["study"]
    assert len({trial.value for trial in study.trials}) > 1
    assert names["best"].evaluate("valid").mrr == study.best_value
