"""Opening a saved run."""

from pathlib import Path
from typing import Any, NoReturn

import torch

from kgtutor.errors import KgtutorError
from kgtutor.models import PRESETS, Model, build
from kgtutor.runs.run import CHECKPOINT_PARTS, Folder, Run, Status
from kgtutor.runs.storage import StoredRun
from kgtutor.training import Checkpoint, Position, choose_device, seeded


class MissingFunction:
    """Stands in for a function that was a setting. Only using it is an error."""

    def __init__(self, setting: str, name: str) -> None:
        self.setting, self.__name__ = setting, name

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise KgtutorError(
            f"This run needs your function {self.__name__}, and code is never saved. "
            f"In Python, pass it again as {self.setting}={self.__name__}."
        )


def load_run(
    folder: Folder,
    model: type[Model] | None = None,
    device: str | torch.device | None = None,
    **functions: Any,
) -> Run:
    """Open a run. Give the class if the model is your own, and any functions that were settings.

    An unfinished run opens with its best weights so far, and says that it is unfinished.
    """
    stored = StoredRun(Path(folder).expanduser())
    name, graph, chosen = stored["model"], stored.graph(), choose_device(device)
    if model is None and name not in PRESETS:
        raise KgtutorError(
            f"This run is of your own model; open it with load_run(..., model={name})."
        )
    settings = {
        key: MissingFunction(key, value["function"]) if isinstance(value, dict) else value
        for key, value in stored["settings"].items()
    }
    with seeded(stored["seed"], chosen):
        built = build(model or name, graph, **settings | functions)
    built.caveat = stored["caveat"]

    finished = stored["status"] == "finished"
    parts = {} if finished else {part: stored.tensors(part) for part in CHECKPOINT_PARTS}
    weights = stored.tensors("weights") if finished else parts["best_weights"] or parts["weights"]
    try:
        if finished or weights:
            built.load_state_dict(weights)
    except RuntimeError as error:
        raise KgtutorError(f"The weights in {folder} do not fit {type(built).__name__}.") from error
    checkpoint = Checkpoint(Position(**stored["position"]), tuple(stored["history"]), **parts)
    status: Status = "finished" if finished else "interrupted"
    return Run(name, built.to(chosen).eval(), graph, stored["seed"], status, checkpoint)
