"""The one training loop. It knows stages, and no model by name."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
from tqdm import tqdm

from kgtutor.data import KnowledgeGraph
from kgtutor.errors import KgtutorError
from kgtutor.models import Model, Stage
from kgtutor.training import checkpoint as state
from kgtutor.training.allocator import keeping_memory
from kgtutor.training.checkpoint import Checkpoint, Position
from kgtutor.training.devices import repeatable
from kgtutor.training.progress import Progress
from kgtutor.training.validation import Validation

VALIDATIONS_PER_STAGE = 20
STEPS_BETWEEN_CHECKS = 100  # reading the loss makes a GPU wait, so it is done rarely

# Called after each epoch with its row of the history; what it returns is added to that row.
EpochHook = Callable[[Model, dict[str, Any]], Any]


def fit(
    model: Model,
    graph: KnowledgeGraph,
    resume: Checkpoint | None = None,
    progress: bool = True,
    on_epoch: EpochHook | None = None,
    name: str = "the model",
) -> Iterator[Checkpoint]:
    """Train, yielding a checkpoint after every epoch. The model ends with its best weights."""
    stages = model.stages()
    if not isinstance(stages, list | tuple):
        raise KgtutorError(f"{type(model).__name__}.stages() must return a list: [Stage(...)].")
    if not stages:
        return
    validate = Validation(model, graph)
    last = resume or Checkpoint()
    if last.weights:
        model.load_state_dict(last.weights)
    if last.random:
        state.restore_random_state(last.random, model.device)
    shown, endings = Progress(progress), []
    for stage in stages[last.position.stage :]:
        start, share = last, (last.position.stage + 1) / len(stages)
        deadline = share * (model.settings.max_seconds or math.inf)
        counts = {"total": stage.epochs, "initial": start.position.epoch, "unit": "epoch"}
        label = f"{stage.name}, " * (len(stages) > 1)
        try:
            with shown.bar(desc=stage.name, **counts) as bar:
                for last in fit_stage(model, stage, validate, start, deadline, bar, on_epoch):
                    yield last
        except BaseException:
            shown.write(f"Stopped training {name}: {label}{epochs_done(stage, last.position)}.")
            raise
        endings.append(label + ending(stage, last.position, model.settings.patience))
        if last.best_weights:
            model.load_state_dict(last.best_weights)
        last = Checkpoint(Position(last.position.stage + 1), last.history)
    shown.write(f"Trained {name}: {'; '.join(endings)}.")
    model.eval()


def epochs_done(stage: Stage, position: Position) -> str:
    if stage.batches is tuple:  # it only counts
        return "done" if position.epoch else "not done"
    done = f"{position.epoch} of " * (position.epoch < stage.epochs)
    return f"{done}{stage.epochs} epoch{'s' * (stage.epochs != 1)}"


def ending(stage: Stage, position: Position, patience: int | None) -> str:
    """How far a stage went, why it went no further, and which weights it kept."""
    text = epochs_done(stage, position)
    if position.epoch < stage.epochs:
        stale = position.stale >= (patience or math.inf)
        text += ", as validation had stopped improving" if stale else ", as max_seconds ran out"
    if position.best_epoch not in (None, position.epoch):
        text += f" (kept the best, epoch {position.best_epoch})"
    return text


def fit_stage(
    model: Model,
    stage: Stage,
    validate: Validation,
    last: Checkpoint,
    deadline: float,
    bar: tqdm,
    on_epoch: EpochHook | None,
) -> Iterator[Checkpoint]:
    settings, position, best_weights = model.settings, last.position, last.best_weights
    clock = time.perf_counter() - (last.history[-1]["seconds"] if last.history else 0.0)
    if position.epoch == 0 and stage.start:
        with torch.no_grad():
            stage.start()
    if not stage.epochs:
        return
    optimizer = stage.optimizer()
    rates = [group["lr"] for group in optimizer.param_groups]
    if position.epoch and last.random:
        state.restore_optimizer(optimizer, last.optimizer)
    elif position.epoch:  # a finished run, which keeps only its weights
        warm_up(model, stage, optimizer, position.epoch, bar)
    every = settings.validate_every or max(1, stage.epochs // VALIDATIONS_PER_STAGE)

    while position.epoch < stage.epochs and position.stale < (settings.patience or math.inf):
        earlier = last.history[-1]["seconds"] if last.history else 0.0
        if position.epoch and earlier >= deadline:
            break
        if position.epoch:  # the time between epochs, or since an interruption, is not training
            clock = time.perf_counter() - earlier
        factor = stage.lr_factor(position.epoch) if stage.lr_factor else 1
        factor *= 1 - settings.anneal * position.epoch / stage.epochs
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * factor
        row: dict[str, Any] = {"stage": stage.name, "epoch": position.epoch + 1}
        row |= run_epoch(model, stage, optimizer, bar)
        position = replace(position, epoch=position.epoch + 1)

        final = position.epoch == stage.epochs or time.perf_counter() - clock >= deadline
        if position.epoch % every == 0 or final:
            row |= validate(stage.scorer or model.scorer)
        weights = state.copy_of(model.state_dict())
        if (score := row.get(f"valid_{settings.select_by}")) is not None:
            if position.best_score is None or score > position.best_score:
                position = replace(position, best_epoch=position.epoch, best_score=score, stale=0)
                best_weights = weights
            else:
                position = replace(position, stale=position.stale + 1)
            shown = {"loss": row.get("loss"), f"valid {settings.select_by}": score}
            bar.set_postfix(shown, refresh=False)
        row["seconds"] = time.perf_counter() - clock
        if on_epoch:
            row = with_hook(row, on_epoch, model)
        bar.update()
        moments, random = state.optimizer_state(optimizer), state.random_state(model.device)
        last = Checkpoint(position, (*last.history, row), weights, best_weights, moments, random)
        yield last


@torch.no_grad()
def with_hook(row: dict[str, Any], hook: EpochHook, model: Model) -> dict[str, Any]:
    """The row and what the hook adds to it. A lone value goes under "on_epoch"."""
    added = hook(model.eval(), shown := dict(row))
    if added is not None:
        shown |= added if hasattr(added, "keys") else {"on_epoch": added}
    return plain(shown) | {key: row[key] for key in ("stage", "epoch", "seconds")}


def plain(value: Any) -> Any:
    """A value as JSON can hold it, so that no hook makes a run unsaveable."""
    if hasattr(value, "tolist"):  # tensors, arrays and NumPy's numbers
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return value if isinstance(value, int | float | str | None) else str(value)


def warm_up(
    model: Model, stage: Stage, optimizer: torch.optim.Optimizer, epochs: int, bar: tqdm
) -> None:
    """Show a new optimiser the gradients without moving, or its first steps would undo much."""
    for group in optimizer.param_groups:
        group["lr"] = 0.0
    run_epoch(model, stage, optimizer, bar)
    for moments in optimizer.state.values():
        if "sum" in moments:  # Adagrad adds up the squares of every epoch
            moments["sum"] *= epochs


def run_epoch(
    model: Model, stage: Stage, optimizer: torch.optim.Optimizer, bar: tqdm
) -> dict[str, float]:
    """One pass over the stage's batches. Gives the mean "loss", if there were any."""
    model.train()
    total, steps = torch.zeros((), device=model.device), 0
    unchecked = torch.sparse.check_sparse_tensor_invariants(False)
    with torch.enable_grad(), repeatable(model.device), unchecked, keeping_memory():
        for steps, batch in enumerate(stage.batches(), start=1):
            loss = stage.loss(batch)
            loss.backward()
            optimizer.step()
            model.zero_grad()
            total += loss.detach()
            if steps % STEPS_BETWEEN_CHECKS == 0:
                bar.set_description(f"{stage.name}, step {steps}")
                if not total.isfinite():
                    break
    if not math.isfinite(mean := total.item() / max(steps, 1)):
        raise KgtutorError(f"Training diverged: the {stage.name} loss became {mean}. Lower lr.")
    return {"loss": mean} if steps else {}
