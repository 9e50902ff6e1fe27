"""`train`: build a model, run the loop, and keep the work safe meanwhile."""

import time
from contextlib import nullcontext
from numbers import Integral
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch

from kgtutor.data import KnowledgeGraph, load
from kgtutor.errors import KgtutorError, shorten_traceback
from kgtutor.models import Model
from kgtutor.models.memory import too_large
from kgtutor.models.presets import build_for
from kgtutor.paths import cache_folder
from kgtutor.runs import storage
from kgtutor.runs.doubts import doubt_about
from kgtutor.runs.further import larger_budget, reopened
from kgtutor.runs.loading import load_run
from kgtutor.runs.own_code import imported, is_same_setting, with_code
from kgtutor.runs.run import Folder, Run
from kgtutor.training import Checkpoint, EpochHook, choose_device, fit, seeded

SAVING_SHARE = 0.05  # of the time, at most, goes on writing checkpoints


def train(
    model: str | type[Model],
    data: Any = "world",
    *,
    seed: int | None = None,
    device: str | torch.device | None = None,
    out: Folder | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = True,
    on_epoch: EpochHook | None = None,
    **settings: Any,
) -> Run:
    """Train a model, given by name or as your own class, on anything that `load` accepts.

    With `out`, checkpoints go to that folder, and so does the finished run; `resume=True` goes
    on from what is there, even from a finished run if `epochs` is larger. `seed` is 0 unless given.
    A stage's settings are dotted, `**{"encoder.epochs": 5}`, or nested, `encoder={"epochs": 5}`.
    """
    chosen, folder = choose_device(device), None if out is None else Path(out).expanduser()
    if not (seed is None or (isinstance(seed, Integral) and 0 <= int(seed) < 2**63)):
        raise KgtutorError(f"The seed must be a whole number from 0, not {seed!r}.")
    seed = None if seed is None else int(seed)
    if resume and folder is None:
        raise KgtutorError("To resume, give the run's folder as `out`.")
    resuming = resume and folder is not None and (folder / storage.MANIFEST).exists()
    if folder is not None:
        storage.refuse_to_clobber(folder, overwrite or resuming)
    graph = load(data)
    if not len(graph.train):
        raise KgtutorError(f"{graph.name} has no training triples.")
    if graph.num_seen < 2:
        raise KgtutorError(f"{graph.name} has only one entity, so there is nothing to rank.")
    model = imported(model)
    with seeded(seed or 0, chosen):  # a module that is named in text is made here
        settings = with_code(model, settings)
    name = model.lower() if isinstance(model, str) else getattr(model, "__name__", "")

    try:
        if not resuming or folder is None:
            with seeded(seed or 0, chosen):
                run = Run(name, build_for(chosen, model, graph, settings), graph, seed or 0)
                return finish(run, folder, overwrite, progress, on_epoch)
        with storage.locked(folder):
            run = open_same(folder, model, name, graph, seed, chosen, settings)
            if budget := larger_budget(run, settings):
                run = reopened(run, budget)
                storage.StoredRun(folder).keep_copy()
            elif run.status == "finished":
                return run
            with seeded(run.seed, chosen):
                if not run.checkpoint.weights:  # stopped within its first epoch: start again
                    run.model = build_for(chosen, model, graph, run.settings)
                return finish(run, folder, True, progress, on_epoch)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "alloc" in str(error):
            raise too_large(f"{name} ran out of it on {chosen}") from error
        raise


def train_further(
    run: Run,
    *,
    out: Folder | None = None,
    progress: bool = True,
    on_epoch: EpochHook | None = None,
    **budget: Any,
) -> Run:
    """A new run that goes on from a finished one, and ends no worse on validation.

    Give larger totals for `epochs` or `max_seconds`, or more `patience`. The last stage goes on.
    """
    folder = None if out is None else Path(out).expanduser()
    if folder is not None:
        storage.refuse_to_clobber(folder, overwrite=False)
    if run.status != "finished" or not run.model.stages():
        raise KgtutorError("Only a finished run of a model that learns can be trained further.")
    further = reopened(run, larger_budget(run, budget))
    with seeded(run.seed, run.model.device):
        return finish(further, folder, False, progress, on_epoch)


def open_same(
    folder: Path,
    model: str | type[Model],
    name: str,
    graph: KnowledgeGraph,
    seed: int | None,
    device: torch.device,
    settings: dict[str, Any],
) -> Run:
    """The run in `folder`, provided that it is the one asked for."""
    stored = storage.StoredRun(folder)
    for what, asked in {"model": name, "seed": seed}.items():
        if asked not in (None, stored[what]):
            raise KgtutorError(
                f"Cannot resume {folder}: its {what} is {stored[what]!r}, not {asked!r}."
            )
    functions = {key: value for key, value in settings.items() if callable(value)}
    run = load_run(folder, model, device, **functions)
    for key in functions.keys() & stored["settings"].keys():
        if not is_same_setting(was := stored["settings"][key], functions[key]):
            was = f"other code, called {was.get('function')}" if isinstance(was, dict) else was
            raise KgtutorError(f"Cannot resume {folder}: its {key} is {was}.")
    if not same_data(graph, run.graph):
        raise KgtutorError(f"Cannot resume {folder}: it was trained on other data.")
    return run


def same_data(one: KnowledgeGraph | None, other: KnowledgeGraph | None) -> bool:
    if one is None or other is None:
        return one is other
    same_triples = all(map(torch.equal, one.splits().values(), other.splits().values()))
    same_names = (one.entities, one.relations) == (other.entities, other.relations)
    return same_triples and same_names and same_data(one.test_graph, other.test_graph)


def finish(
    run: Run, folder: Path | None, overwrite: bool, progress: bool, on_epoch: EpochHook | None
) -> Run:
    with storage.locked(folder) if folder else nullcontext():
        if folder:
            storage.refuse_to_clobber(folder, overwrite)  # another may have got there first
        train_and_save(run, folder, progress, on_epoch)
    return run


def train_and_save(
    run: Run, folder: Path | None, progress: bool, on_epoch: EpochHook | None
) -> None:
    run.status, next_save = "running", 0.0
    try:
        for checkpoint in fit(run.model, run.graph, run.checkpoint, progress, on_epoch, run.name):
            run.checkpoint = checkpoint
            if folder is not None and (started := time.monotonic()) >= next_save:
                run.save(folder, overwrite=True)
                next_save = started + (time.monotonic() - started) / SAVING_SHARE
    except KeyboardInterrupt as interrupt:
        run.status = "interrupted"
        folder = folder or cache_folder() / "interrupted" / f"{run.name}-{uuid4().hex[:8]}"
        if run.checkpoint.history or not (folder / storage.MANIFEST).exists():
            run.save(folder, overwrite=True)
            interrupt.add_note(
                f"Interrupted after {len(run.checkpoint.history)} epochs. To go on, train again "
                f"with out={str(folder)!r} and resume=True (on the command line, --resume)."
            )
        shorten_traceback(interrupt)
        raise
    run.status, run.checkpoint = "finished", Checkpoint(history=run.checkpoint.history)
    run.doubt = doubt_about(run.model.eval(), run.graph, run.checkpoint.history)
    if folder is not None:
        run.save(folder, overwrite=True)
