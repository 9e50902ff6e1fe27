import runpy
from pathlib import Path

import pytest

import kgtutor
from kgtutor import KgtutorError, recipes
from kgtutor.models import defaults
from kgtutor.recipes import record, running

RECIPE = """
description = "A small one."
dataset = "world"
model = "complex-dura"
seeds = [0, 1]
settings = { dim = 8, epochs = 2, batch_size = 1024 }
grid = { valid_size = [100] }
tune = { lr = [1e-6, 0.3] }
[variants.dura]
[variants.counting]
model = "frequency"
tune = {}
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(record, "RECORDS", tmp_path / "records")
    (tmp_path / "mine.toml").write_text(RECIPE)
    return tmp_path / "mine.toml"


def test_a_recipe_resumes_and_only_a_finished_one_has_a_record(file, tmp_path, monkeypatch):
    trained, train = [], running.train

    def train_until_the_third(model, graph, **options):
        trained.append((model, options["seed"], options.get("lr")))
        if len(trained) == 3:
            raise KeyboardInterrupt
        return train(model, graph, **options)

    monkeypatch.setattr(running, "train", train_until_the_third)
    with pytest.raises(KeyboardInterrupt):
        recipes.reproduce(file, tmp_path / "out", progress=False)
    assert not (tmp_path / "out" / "mine.json").exists()
    assert not recipes.load_record(file) and "Not run" in repr(recipes.load_record(file))

    fresh = recipes.reproduce(file, tmp_path / "out", progress=False)
    assert trained.count(("complex-dura", 0, 1e-6)) == 1
    assert (
        fresh.trials().query("lr < 0.1")["mrr"].isna().all()
    )  # the loser never meets the test set
    assert fresh.summary().loc[("dura", 100), ["lr", "seeds"]].tolist() == [0.3, 2]
    assert fresh.history("dura")["epoch"].tolist() == [1, 2]
    assert fresh.by_degree("dura")["queries"].sum() == 1246
    assert fresh.by_joined("dura")["queries"].to_dict() == {False: 1246}  # world is split by pair
    assert {"hardware", "versions", "commit", "seconds"} <= fresh.data.keys()

    fresh.save(record.RECORDS)
    assert recipes.against_record(fresh)["difference"].tolist() == [0, 0]
    file.write_text(RECIPE.replace("dim = 8", "dim = 9"))
    assert not recipes.load_record(file)


def test_a_record_keeps_the_first_test_query_of_each_case(file, tmp_path):
    text = 'description = ""\ndataset = "world-subject-20"\nmodel = "lan"\nsettings.epochs = 1\n'
    file.write_text(f'{text}cases = ["currency"]')
    recipes.reproduce(file, tmp_path / "out", progress=False).save(record.RECORDS)
    run = kgtutor.load_run(next((tmp_path / "out").glob("*/run.json")).parent)
    head = run.graph.table("test").query("relation == 'currency'")["head"].iloc[0]
    live, kept = run.predict(head, "currency", top=4), recipes.load_record(file).cases()
    case = kept[f"({head}, currency, ?)"]["lan"]
    assert case["entity"].tolist() == live["entity"].tolist()
    assert case.neighbours["facts"].sum() == len(live.neighbours)
    assert case.neighbours["weight"].sum() == pytest.approx(live.neighbours["weight"].sum(), 1e-3)

    file.write_text(f'{text}cases = ["curency"]')
    with pytest.raises(KgtutorError, match="currency"):
        recipes.reproduce(file, tmp_path / "out", progress=False)


@pytest.mark.parametrize(
    "text",
    [
        "model = ",
        RECIPE.replace("seeds", "seed"),
        RECIPE.replace("[0, 1]", "3"),
        f"cases = 'a'{RECIPE}",
    ],
)
def test_a_faulty_recipe_gets_a_message(file, text):
    file.write_text(text)
    with pytest.raises(KgtutorError, match="mine.toml"):
        recipes.load_recipe(file)


@pytest.mark.parametrize("name", recipes.recipe_names())
def test_the_catalogue_is_valid_and_its_records_are_current(small, name):
    trials = [each for search in running.plan(recipes.load_recipe(name), small) for each in search]
    assert any(each.settings.get("sampler") == "leaky" for each in trials) == ("leak" in name)
    assert bool(recipes.load_record(name)) == (record.RECORDS / f"{name}.json").exists()


@pytest.mark.parametrize("name", [x for x in recipes.recipe_names() if x.startswith("paper-")])
def test_a_paper_s_recipe_leaves_neither_precision_nor_loss_to_the_defaults(small, name):
    kbgat = {"transe.loss": "margin", "encoder.loss": "margin", "decoder.loss": "logistic"}
    losses = {"lan": {"loss": "margin"}, "kbgat": kbgat, "nbfnet": {"loss": "self-adversarial"}}
    margins = {"lan": {"margin"}, "kbgat": {"transe.margin", "encoder.margin"}}
    for (trial,) in running.plan(recipes.load_recipe(name), small):
        precision = {} if trial.model == "nbfnet" else {"precision": "float32"}  # it has no other
        pinned = precision | losses.get(trial.model, {})
        assert pinned.items() <= trial.settings.items()
        assert margins.get(trial.model, set()) <= trial.settings.keys()


def test_recipes_that_share_a_file_keep_their_own_settings():
    wn18rr, umls = (recipes.load_recipe(f"paper-kbgat-{each}") for each in ("wn18rr", "umls"))
    assert (wn18rr.dataset, umls.dataset) == ("wn18rr", "umls")
    assert [each.settings["encoder"]["margin"] for each in (wn18rr, umls)] == [5, 1]
    assert wn18rr.settings["encoder"]["lr"] == umls.settings["encoder"]["lr"]
    assert sum(name.startswith("paper-lan-") for name in recipes.recipe_names()) == 19


def test_a_setting_goes_to_the_runs_that_use_it(file, small):
    head = 'description = ""\ndataset = "world"\nmodel = "complex"\nvariants.a.margin = 3\n'
    file.write_text(f'{head}grid.loss = ["margin", "softmax"]')
    plan = running.plan(recipes.load_recipe(file), small)
    assert [trial.settings.get("margin") for (trial,) in plan] == [3, None]
    file.write_text(f'{head}variants.b.loss = "margin"')
    with pytest.raises(KgtutorError, match="a: complex would not use 'margin'"):
        running.plan(recipes.load_recipe(file), small)


def test_a_record_shows_the_doubts_of_its_results_and_not_those_of_the_losers():
    def trial(dim, caveat, **test):
        measured = {"valid": {"mrr": 0.1}, "parameters": 1, "seconds": 1, "caveat": caveat}
        return {"variant": "cp", "point": {"dim": dim}, "seed": 0, **measured, **test}

    tested = {"test": {"mrr": 0.1}}
    trials = [trial(4, "LOST."), trial(4, None, **tested)]
    trials += [trial(8, "COLLAPSED.", **tested), trial(8, None, **tested)]
    recipe = recipes.Recipe(name="x", description="", dataset="d", model="cp", grid={"dim": [4, 8]})
    made = recipes.Record(recipe, {"trials": trials, "hardware": {"processor": "any"}})
    assert made.caveat == "cp, dim=8 (1 of 2 seeds): COLLAPSED." and made.caveat in repr(made)


def test_the_results_page_is_current():
    tool = runpy.run_path(str(Path(__file__).parent.parent / "tools" / "results.py"))
    assert tool["PAGE"].read_text("utf-8") == tool["page"](), "run tools/results.py"


def test_a_record_is_stale_once_a_default_that_it_relied_on_changes(file, tmp_path, monkeypatch):
    recipes.reproduce(file, tmp_path / "out", progress=False).save(record.RECORDS)
    monkeypatch.setattr(running, "load", None)  # a benchmark need not be at hand
    assert recipes.load_record(file).status == "recorded"
    monkeypatch.setattr(defaults, "for_lan", None)  # another model's defaults are no concern
    assert recipes.load_record(file).status == "recorded"

    monkeypatch.setattr(defaults, "reg_weight", lambda graph: 0.5)
    stale = recipes.load_record(file)
    assert stale.status == "stale" and stale.summary().empty
    assert "reg_weight=0.08, which is now 0.5" in repr(stale)
