"""Whether a record still stands for its recipe: the same file, and the same settings from it."""

from typing import Any

import torch

from kgtutor.data import KnowledgeGraph
from kgtutor.models.defaults import Shape
from kgtutor.models.presets import preset, resolve_settings
from kgtutor.models.settings import flatten
from kgtutor.recipes.recipe import Recipe, Trial

Run = dict[str, Any]


def with_settings(graph: KnowledgeGraph, runs: list[Run]) -> dict[str, Any]:
    """What a record keeps for the purpose. The settings that all its runs share stand once."""
    graph, each = graph.for_training(), [run.get("settings", {}) for run in runs]
    shared = dict(item for item in each[0].items() if all(item in x.items() for x in each))
    own = [{name: value for name, value in x.items() if name not in shared} for x in each]
    return {
        "graph": {name: getattr(graph, name) for name in Shape._fields},
        "settings": shared,
        "trials": [run | {"settings": x} for run, x in zip(runs, own, strict=True)],
    }


def why_stale(recipe: Recipe, data: dict[str, Any]) -> str | None:
    if not recipe.is_defined_by(data["recipe"]):
        return "the recipe has changed"
    if "graph" not in data:
        return None
    shape, device = Shape(**data["graph"]), torch.device(data["device"])
    trials = [trial for search in recipe.searches() for trial in search]
    for run in (run for run in data["trials"] if run["seed"] == recipe.seeds[0]):
        point = run["point"].items()
        trial = next(x for x in trials if x.variant == run["variant"] and point <= x.point.items())
        if change := first_change(trial, data["settings"] | run["settings"], shape, device):
            return f"{trial.variant} was run with {change}"
    return None


def first_change(trial: Trial, then: Run, shape: Shape, device: torch.device) -> str | None:
    given = flatten(trial.settings)
    if any(":" in str(value) for value in (trial.model, *given.values())):
        return None  # code of your own, which reading a record never imports
    spellings = {*then, *(name.rpartition(".")[2] for name in then)}
    choices = {name: value for name, value in given.items() if name in spellings}
    kind, settings = preset(trial.model)[0], resolve_settings(trial.model, shape, choices, device)
    # A setting that is newer than the record changes nothing, while it has its class's default.
    then, unused = flatten(kind.Settings()) | then, kind.unused(settings)
    for name, now in flatten(settings).items():
        if name not in unused and now != then[name]:
            return f"{name}={then[name]!r}, which is now {now!r}"
    return None
