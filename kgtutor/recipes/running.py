"""Running a recipe, from wherever it last stopped, and comparing the result with its record."""

import json
import shutil
from dataclasses import asdict, replace
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from kgtutor.data import KnowledgeGraph, load
from kgtutor.data.tables import Table
from kgtutor.models.leak import LeakySampler
from kgtutor.models.settings import flatten
from kgtutor.paths import write_atomically
from kgtutor.recipes.cases import case_study, first_query
from kgtutor.recipes.environment import environment
from kgtutor.recipes.recipe import Recipe, Trial, load_recipe, recipe_names
from kgtutor.recipes.record import Record, load_record
from kgtutor.recipes.staleness import with_settings
from kgtutor.runs import Run, train
from kgtutor.runs.own_code import imported, with_code
from kgtutor.runs.series import Entry, left_out, run_folder
from kgtutor.training import choose_device, series


def reproduce(
    source: str | Path,
    out: str | Path | None = None,
    device: str | None = None,
    progress: bool = True,
) -> Record:
    """Run a recipe in the folder `out` (by default runs/NAME), and leave its record there.

    Each trial is kept there too, as a saved run, so a second call goes on where the first stopped.
    """
    recipe, chosen = load_recipe(source), choose_device(device)
    folder = Path("runs", recipe.name) if out is None else Path(out)
    bench = Bench(recipe, load(recipe.dataset), folder, chosen, progress)
    made_with, trials = environment(chosen), []
    searches = plan(recipe, bench.graph, Path(source).parent)
    with series(progress, recipe.name, len(searches), "experiment") as bar:
        for search in searches:
            trials += bench.tuned(search)
            bar.update()
    seconds = round(sum(trial["seconds"] for trial in trials), 1)
    data = {"recipe": recipe.definition, "date": date.today().isoformat(), "seconds": seconds}
    record = Record(recipe, data | made_with | with_settings(bench.graph, trials))
    record.save(folder)
    return record


def plan(recipe: Recipe, graph: KnowledgeGraph, beside: Path = Path()) -> list[list[Trial]]:
    """The recipe's searches, in which each trial has only the settings that it uses.

    It imports the code that they name from `beside`; after that, `train` finds it by its name.
    """
    searches, entries = list(recipe.searches()), []
    for trial in chain(*searches):
        model, own = imported(trial.model, beside), dict(recipe.variants.get(trial.variant, {}))
        own |= own.pop("tune", {})
        settings = with_code(model, settings_of(trial, graph), beside)
        entries.append(Entry(trial.variant, model, settings, flatten(own)))
    unused, planned = iter(left_out(entries, graph)), []
    for search in searches:
        distinct: list[Trial] = []
        for trial in search:
            idle = next(unused)
            settings = {key: x for key, x in flatten(trial.settings).items() if key not in idle}
            point = {k: x for k, x in trial.point.items() if k in recipe.grid or k not in idle}
            if (trial := replace(trial, settings=settings, point=point)) not in distinct:
                distinct.append(trial)
        planned.append(distinct)
    return planned


def settings_of(trial: Trial, graph: KnowledgeGraph) -> dict[str, Any]:
    if trial.settings.get("sampler") != "leaky":  # the one place where a recipe can ask for it
        return trial.settings
    return trial.settings | {"sampler": LeakySampler(torch.cat([graph.valid, graph.test]))}


class Bench:
    """Runs trials, and remembers on disk those that have finished."""

    def __init__(
        self,
        recipe: Recipe,
        graph: KnowledgeGraph,
        folder: Path,
        device: torch.device,
        progress: bool,
    ) -> None:
        self.recipe, self.graph, self.folder = recipe, graph, folder
        self.device, self.progress = device, progress
        self.metric = Record(recipe).metric
        self.cases = [first_query(graph, relation) for relation in recipe.cases]

    def folder_of(self, trial: Trial) -> Path:
        identity = [self.recipe.dataset, self.recipe.task, asdict(trial), *self.cases]
        return run_folder(self.folder, trial.model, trial.seed, identity)

    def tuned(self, search: list[Trial]) -> list[dict[str, Any]]:
        """The losers' validation results, then the winner's test results with every seed."""
        tuning = [self.result(trial, test=False) for trial in search]
        best = max(range(len(search)), key=lambda index: tuning[index]["valid"][self.metric])
        tested = [self.result(replace(search[best], seed=s), test=True) for s in self.recipe.seeds]
        for loser in search[:best] + search[best + 1 :]:
            shutil.rmtree(self.folder_of(loser), ignore_errors=True)
        return tuning[:best] + tuning[best + 1 :] + tested

    def result(self, trial: Trial, test: bool) -> dict[str, Any]:
        folder = self.folder_of(trial)
        saved = folder.with_name(f"{folder.name}-{'test' if test else 'valid'}.json")
        if not saved.exists():
            run = train(
                trial.model, self.graph, seed=trial.seed, device=self.device, out=folder,
                resume=True, progress=self.progress, **settings_of(trial, self.graph),
            )  # fmt: skip
            used = {name: value for name, value in run.settings.items() if not callable(value)}
            which = {"variant": trial.variant, "point": trial.point, "seed": trial.seed}
            measured = which | {"settings": used} | rounded(self.measure(run, test))
            write_atomically(saved, json.dumps(measured).encode())
        return json.loads(saved.read_bytes())

    def measure(self, run: Run, test: bool) -> dict[str, Any]:
        measured: dict[str, Any] = {"parameters": run.num_parameters, "seconds": run.seconds}
        measured["caveat"] = run.caveat
        if self.recipe.task == "classification":
            measured["valid"] = {"accuracy": run.classify("valid").accuracy}
        else:
            sample = run.model.settings.valid_size
            measured["valid"] = {"mrr": run.evaluate("valid", sample=sample, baseline=False).mrr}
        if not test:
            return measured

        if self.recipe.task == "classification":
            verdicts = run.classify()
            measured |= {"test": {"accuracy": verdicts.accuracy}, "protocol": verdicts.protocol}
        else:
            ranking = run.evaluate(baseline=False)
            measured |= {"test": ranking.metrics, "protocol": ranking.protocol}
            for group in ("degree", "joined"):
                table = ranking.by(group)[["mrr", "hits@10", "queries"]].reset_index()
                measured[f"by_{group}"] = table.to_dict("list")
        if self.recipe.cases:
            measured["cases"] = [case_study(run, query) for query in self.cases]
        curve = run.history.dropna().reset_index()
        return measured | {"curve": curve.to_dict("list")}


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return [rounded(each) for each in value]
    return float(f"{value:.5g}") if isinstance(value, float) else value


def against_record(fresh: Record) -> Table:
    """A new run's winning settings, main metric and spread, beside any recorded metric."""
    table = fresh.summary()[[*fresh.tuned, fresh.metric, "std", "seeds"]]
    if not (recorded := load_record(fresh.recipe)):
        return (
            table.assign(recorded=recorded.status) if fresh.recipe.name in recipe_names() else table
        )
    table["recorded"] = recorded.summary()[fresh.metric]
    return table.assign(difference=table[fresh.metric] - table["recorded"])
