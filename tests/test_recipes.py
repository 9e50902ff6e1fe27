import runpy
from pathlib import Path

import pytest

import kgtutor
from kgtutor import KgtutorError, recipes
from kgtutor.models.presets import resolve_settings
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
    recipe = recipes.load_recipe(name)
    trials = [trial for search in recipe.searches() for trial in search]
    leaks = [
        trial.settings.pop("sampler")
        for trial in trials
        if trial.settings.get("sampler") == "leaky"
    ]
    assert bool(leaks) == ("leak" in name)
    for trial in trials:
        resolve_settings(trial.model, small, trial.settings)
    assert bool(recipes.load_record(name)) == (record.RECORDS / f"{name}.json").exists()


def test_the_results_page_is_current():
    tool = runpy.run_path(str(Path(__file__).parent.parent / "tools" / "results.py"))
    assert tool["PAGE"].read_text("utf-8") == tool["page"](), "run tools/results.py"
