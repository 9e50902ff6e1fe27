"""Opening a saved run."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kgtutor.errors import KgtutorError
from kgtutor.models import PRESETS, Model
from kgtutor.models.presets import build_for, idle_choices
from kgtutor.runs.own_code import MissingFunction, imported, with_code
from kgtutor.runs.run import CHECKPOINT_PARTS, Folder, Run, Status
from kgtutor.runs.storage import StoredRun
from kgtutor.training import Checkpoint, Position, choose_device, seeded


def load_run(
    folder: Folder,
    model: str | type[Model] | None = None,
    device: str | torch.device | None = None,
    **functions: Any,
) -> Run:
    """Open a run. Give the class if the model is your own, and any functions that were settings.

    An unfinished run opens with its best weights so far, and says that it is unfinished.
    """
    stored = StoredRun(Path(folder).expanduser())
    name, graph, chosen = stored["model"], stored.graph(), choose_device(device)
    # Only what the caller names is imported: a folder may have come from anyone.
    model = imported(model)
    if isinstance(model, str) and model.lower() == name:
        model = None
    if isinstance(model, str) or (model is None and name not in PRESETS):
        again = f"Give the class again, as model={name} or --model MODULE:{name}."
        advice = "Leave the model out." if name in PRESETS else f"Code is never saved. {again}"
        raise KgtutorError(f"This run's model is {name}. {advice}")
    functions = with_code(model or name, functions)
    for key, value in functions.items():
        if not callable(value) and key != "fast" and str(value) != str(stored["settings"].get(key)):
            raise KgtutorError(f"A run keeps its settings; {key!r} can only give your code again.")
    settings = {
        key: MissingFunction(key, value) if isinstance(value, dict) else value
        for key, value in stored["settings"].items()
    }
    settings |= functions
    for part in ("encoder", "scoring", "decoder"):
        if isinstance(settings.get(part), MissingFunction):
            settings[part]()  # nothing can be built without it
    idle = idle_choices(model or name, graph.for_training(), settings).keys() - functions.keys()
    with seeded(stored["seed"], chosen):
        used = {key: value for key, value in settings.items() if key not in idle}
        built = build_for(chosen, model or name, graph, used)
    built.caveat = stored["caveat"]

    finished = stored["status"] == "finished"

    def is_own(key: str) -> bool:
        return model is None and key.startswith(("own.", "transe.own."))

    own = {key: each for key, each in built.state_dict().items() if is_own(key)}

    def read(part: str) -> dict[str, Tensor]:
        """A module of yours has weights here only if it is given again, and was saved."""
        found = stored.tensors(part)
        kept = {key: each for key, each in found.items() if key in own or not is_own(key)}
        return own | kept if found and "weights" in part else found

    parts = {} if finished else {part: read(part) for part in CHECKPOINT_PARTS}
    weights = read("weights") if finished else parts["best_weights"] or parts["weights"]
    try:
        if finished or weights:
            built.load_state_dict(weights)
    except RuntimeError as error:
        raise KgtutorError(f"The weights in {folder} do not fit {type(built).__name__}.") from error
    position = Position(*(stored["position"][each.name] for each in fields(Position)))
    checkpoint = Checkpoint(position, tuple(stored["history"]), **parts)
    status: Status = "finished" if finished else "interrupted"
    return Run(name, built.eval(), graph, stored["seed"], status, checkpoint, stored["doubt"])
