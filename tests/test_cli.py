"""The command line, in this process wherever that will do."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import kgtutor
from kgtutor.cli import app
from kgtutor.training import loop

ODD_NAMES = {"e00": "=1+1", "e01": "北京", "e02": "007"}
QUICK = ("--epochs", 2, "--set", "dim=8", "--device", "cpu")
ASK = ("--head", "e10", "--relation", "r0")


def run(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def as_json(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


def read_csv(path):
    return pd.read_csv(path, dtype=str, na_filter=False)


@pytest.fixture(scope="module")
def home(tmp_path_factory, small):
    """A file of facts, and runs trained on it."""
    home = tmp_path_factory.mktemp("cli")
    small.table(small.facts).replace(ODD_NAMES).pipe(pd.DataFrame).to_csv(home / "facts.csv")
    run("train", home / "facts.csv", "--out", home / "run", "--model", "complex-dura", *QUICK)
    run("train", home / "facts.csv", "--out", home / "lan", "--model", "lan", *QUICK)
    flawed = kgtutor.load_run(home / "run")
    flawed.model.caveat = "HANDLE WITH CARE."
    flawed.save(home / "flawed")
    (home / "one.txt").write_text("Atlantis\tr0\te11\n")
    (home / "two.csv").write_text("e10,r0,e11,1\n007,r1,e12,-1\n")
    (home / "queries.csv").write_text("e10,r1,?\n?,r0,007\n")
    return home


@pytest.fixture(autouse=True)
def in_home(home, monkeypatch):
    monkeypatch.chdir(home)


def test_help_does_not_import_torch():
    code = "import sys, kgtutor.cli; kgtutor.cli.app(['--help'], standalone_mode=False); "
    code += "assert not {'torch', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_a_pipe_that_cannot_encode_a_name():
    command = [sys.executable, "-m", "kgtutor", "nearest", "run", "007", "--top", "99"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert rb"\u5317" in subprocess.check_output(command, env=environment)


def test_init_keeps_a_readers_work(tmp_path):
    run("init", tmp_path)
    (tmp_path / "00_start_here.ipynb").write_text("mine")
    run("init", tmp_path)
    assert (tmp_path / "00_start_here.ipynb").read_text() == "mine"


@pytest.mark.parametrize(("given_folder", "folder"), [([], "kgtutor-book"), (["mine"], "mine")])
def test_lab_hands_options_to_jupyter(tmp_path, monkeypatch, given_folder, folder):
    monkeypatch.chdir(tmp_path)
    jupyter = Mock(returncode=3, **{"poll.side_effect": [None, None, 3]})
    jupyter.wait.side_effect = [KeyboardInterrupt, 3]
    monkeypatch.setattr(subprocess, "Popen", launch := Mock(return_value=jupyter))
    run("lab", *given_folder, "--no-browser", "--port", 9999, status=3)
    assert launch.call_args.args[0][-3:] == ["--no-browser", "--port", "9999"]
    assert launch.call_args.kwargs["cwd"] == Path(folder)
    assert Path(folder, "00_start_here.ipynb").exists()


def test_info(tmp_path, small):
    summary = as_json("info", "facts.csv")
    assert (summary["entities"], summary["relations"]) == (60, 3)
    assert summary["triples"] == len(small.facts)
    (path := tmp_path / "own.txt").write_bytes("Łódź;PL;in\nŁódź;PL;in\n".encode("cp1250"))
    text = run("info", path, "--columns", "head,tail,relation", "--encoding", "cp1250").stdout
    assert "duplicates: 1" in text and "column 3 as relation" in text and "Too small" in text


def test_evaluate_and_classify(tmp_path):
    result = as_json("evaluate", "run", "--by", "relation")
    assert result["mrr"] == pytest.approx(kgtutor.load_run("run").evaluate().mrr)
    assert {"mr", "hits@1", "hits@3", "hits@10", "baseline"} < set(result)
    assert list(result["by"]) == ["r0", "r1", "r2"]
    assert "frequency" in run("evaluate", "run").stdout
    run("classify", "run", "--csv", tmp_path / "verdicts.csv")
    verdicts = read_csv(tmp_path / "verdicts.csv")
    accuracy = (verdicts["label"] == verdicts["predicted"]).mean()
    assert as_json("classify", "run")["accuracy"] == pytest.approx(accuracy)


def test_advice_is_given_as_an_option(tmp_path):
    (path := tmp_path / "wide.csv").write_text("who,does,whom\na,r,b\nb,r,c\n")
    assert "--columns who,does,whom" in run("info", path, status=1).stderr
    run("info", path, "--columns", "who,does,whom")


def test_training_on_all_facts(tmp_path):
    run("train", "facts.csv", "--all-facts", "--out", tmp_path / "all", *QUICK)
    graph = kgtutor.load_run(tmp_path / "all").graph
    assert len(graph.train) == len(kgtutor.load("facts.csv").facts)
    assert "none is left to evaluate" in run("evaluate", tmp_path / "all", status=1).stderr


def test_an_interrupted_run_says_how_to_resume(tmp_path, monkeypatch):
    command = ["train", "facts.csv", "--out", tmp_path / "run", *QUICK]
    with monkeypatch.context() as patch:
        patch.setattr(loop, "run_epoch", Mock(side_effect=[{"loss": 1.0}, KeyboardInterrupt]))
        assert "--resume" in run(*command, status=130).stderr
    assert "UNFINISHED" in run("predict", tmp_path / "run", *ASK).stdout
    run(*command, "--resume")
    assert kgtutor.load_run(tmp_path / "run").status == "finished"


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    end=st.sampled_from(["head", "tail"]),
    name=st.sampled_from(["e10", *ODD_NAMES.values()]),
    top=st.integers(1, 80),
    hide=st.booleans(),
)
def test_predict_agrees_with_python(end, name, top, hide):
    options = [f"--{end}", name, "--relation", "r1", "--top", top, *["--hide-known"] * hide]
    known = "hide" if hide else "mark"
    expected = kgtutor.load_run("run").predict(**{end: name}, relation="r1", top=top, known=known)
    rows = expected[["entity", "score", "known"]].to_dict("records")
    assert as_json("predict", "run", *options) == rows


def test_many_queries_keep_their_order():
    rows = pd.DataFrame(as_json("predict", "run", "--queries", "queries.csv", "--top", 3))
    loaded = kgtutor.load_run("run")
    singly = [loaded.predict("e10", "r1", top=3), loaded.predict(None, "r0", "007", top=3)]
    assert list(rows["entity"]) == list(pd.concat(singly)["entity"])
    assert list(rows["head"] + rows["rank"].astype(str)) == [
        "e101",
        "e102",
        "e103",
        "?1",
        "?2",
        "?3",
    ]
    assert list(loaded.predict_many("queries.csv", top=3)["entity"]) == list(rows["entity"])
    with pytest.raises(kgtutor.KgtutorError, match="Query 2: There is no entity"):
        loaded.predict_many([("e10", "r0", None), ("Mu", "r0", None)])


def test_a_new_entity_from_one_fact(tmp_path):
    ask = ["predict", "lan", "--facts", "one.txt", "--head", "Atlantis", "--relation", "r1"]
    assert "weight" in run(*ask).stdout.partition("Neighbours weighed")[2]
    result = run(*ask, "--json")
    best = [row["entity"] for row in json.loads(result.stdout)]
    assert "e11" in result.stderr
    lan = kgtutor.load_run("lan")
    (labelled := tmp_path / "labelled.csv").write_text("Atlantis,r0,e11,1\nAtlantis,r0,e12,-1\n")
    assert list(lan.predict("Atlantis", "r1", facts=labelled)["entity"]) == best
    many = lan.predict_many([("Atlantis", "r1", "?"), ("e11", "r1", "?")], facts="one.txt")
    assert list(many["entity"]) == best + list(lan.predict("e11", "r1")["entity"])


def test_score_and_nearest():
    assert [row["head"] for row in as_json("score", "run", "two.csv")] == ["e10", "007"]
    assert len(kgtutor.load_run("run").score("two.csv")) == 2
    assert len(as_json("nearest", "run", "北京", "--top", 4)) == 4


def test_export_keeps_names_as_text_and_never_overwrites_unasked(tmp_path):
    (path := tmp_path / "vectors.csv").write_text("mine")
    assert "--overwrite" in run("export", "run", "--csv", path, status=1).stderr
    assert path.read_text() == "mine"
    run("export", "run", "--csv", path, "--overwrite")
    assert path.read_bytes().startswith(b"\xef\xbb\xbfentity,")
    assert {"'=1+1", "北京", "007"} < set(read_csv(path)["entity"])


@pytest.mark.parametrize(
    "command",
    [
        ("predict", "flawed", *ASK),
        ("predict", "flawed", "--queries", "queries.csv"),
        ("score", "flawed", "two.csv"),
        ("nearest", "flawed", "e10"),
        ("classify", "flawed"),
    ],
)
def test_a_caveat_is_in_every_output(command):
    assert "HANDLE WITH CARE" in run(*command).stdout
    assert "HANDLE WITH CARE" in run(*command, "--csv", "-").stdout
    result = run(*command, "--json")
    assert json.loads(result.stdout) and "HANDLE WITH CARE" in result.stdout + result.stderr


def test_a_caveat_is_in_metrics_and_vectors():
    assert as_json("evaluate", "flawed")["caveat"] == "HANDLE WITH CARE."
    assert "HANDLE WITH CARE" in run("export", "flawed", "--csv", "-").stdout


def test_reproduce(tmp_path):
    assert {"recipe", "model", "dataset", "device", "seconds"} < set(as_json("reproduce")[0])
    recipe = tmp_path / "counting.toml"
    recipe.write_text(RECIPE)
    assert as_json("reproduce", recipe, "--out", tmp_path / "work")


RECIPE = 'description = "Counting."\nmodel = "frequency"\ndataset = "world"\n'
MISTAKES = {
    "no file or folder named": "info missing.csv",
    "has no train file": "info run",
    "is built in": "info world --columns 1,2,3",
    "already holds a run": "train facts.csv --out run",
    "did you mean 'dim'": "train facts.csv --out new --set dimm=3",
    "KEY=VALUE": "train facts.csv --out new --set dim",
    "no model named": "train facts.csv --out new --model gpt",
    "not a saved run": "evaluate facts.csv",
    "'valid' or the 'test' split": "classify run --split nope",
    "either --head or --tail": "predict run --relation r0",
    "but not both": "predict run --queries queries.csv --head e10",
    "row 1 (e10, r0, e11) is not a query": "predict run --queries two.csv",
    "no such file": "predict run --queries missing.csv",
    "did you mean 'e10'": "predict run --head e10x --relation r0",
    "or 'lan'": "predict run --head Atlantis --relation r0 --facts one.txt",
    "No usable neighbour": "predict lan --head Mu --relation r0 --facts one.txt",
    "no entity named 'Atlantis'": "score run one.txt",
    "at least 1": "nearest run e10 --top 0",
    "--json or --csv": "nearest run e10 --json --csv out.csv",
    "needs a file's name": "nearest run e10 --csv --json",
    "is a folder": "export run --csv run",
    "Cannot use": "export run --csv facts.csv/vectors.csv",
    "is a file": "init facts.csv",
    "no recipe": "reproduce nothing",
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_ends_in_one_line(message):
    (line,) = run(*MISTAKES[message].split(), status=1).stderr.splitlines()
    assert line.startswith("Error: ") and message in line
