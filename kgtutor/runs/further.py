"""Making a finished run an unfinished one with a larger budget, so that it can go on."""

import math
from collections.abc import Mapping
from typing import Any

from kgtutor.errors import KgtutorError
from kgtutor.models.settings import flatten, updated
from kgtutor.runs.own_code import describe_setting, is_same_setting
from kgtutor.runs.run import Run
from kgtutor.training import Checkpoint, Position, seeded
from kgtutor.training.checkpoint import copy_of
from kgtutor.training.validation import Validation


def larger_budget(run: Run, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `settings` that are not the run's. Only a finished run's budget may differ."""
    stages, settings, budget = run.model.stages(), dict(settings), []
    is_finished = run.status == "finished"
    if stages and (is_finished or run.checkpoint.position.stage == len(stages) - 1):
        # The earlier stages have handed over their weights, so only the last can go on.
        epochs = own if (own := f"{stages[-1].name}.epochs") in run.settings else "epochs"
        budget = [epochs, "patience", "max_seconds"] * is_finished
        if "epochs" in settings:
            settings.setdefault(epochs, settings.pop("epochs"))
    asked, changes = flatten(updated(run.model.settings, settings)), {}
    for name, value in run.settings.items():
        if not is_same_setting(describe_setting(value), asked[name]):
            if name not in budget:
                raise KgtutorError(f"Cannot go on: its {name} is {value!r}, not {asked[name]!r}.")
            changes[name] = asked[name]
    return changes


def reopened(run: Run, budget: Mapping[str, Any]) -> Run:
    """A copy of the run, whose weights are the ones to beat. The run itself stays as it is."""
    model, device = run.rebuilt(run.graph, **budget), run.model.device
    weights = copy_of(model.state_dict())
    *earlier, stage = model.stages()
    if stage.batches is tuple:
        raise KgtutorError(f"{run.name} ends with a step that has no epochs; train it afresh.")
    rows = [row for row in run.checkpoint.history if row["stage"] == stage.name]
    if len(rows) >= stage.epochs or run.seconds >= (model.settings.max_seconds or math.inf):
        raise KgtutorError(
            f"This run has had {len(rows)} epochs of {stage.name}, and {run.seconds:.1f} s. "
            "To train it further, epochs and any max_seconds must be larger: both are totals."
        )
    metric = f"valid_{model.settings.select_by}"
    with seeded(run.seed, device):
        score = Validation(model, run.graph)(stage.scorer or model.scorer).get(metric)
    best = max((x for x in rows if metric in x), key=lambda row: row[metric], default={})
    position = Position(len(earlier), len(rows), best.get("epoch"), score)
    start = Checkpoint(position, run.checkpoint.history, weights, {} if score is None else weights)
    return Run(run.name, model, run.graph, run.seed, "running", start)
