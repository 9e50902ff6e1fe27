"""Model names. A name is a preset: a class, and the settings that make it that model."""

from collections.abc import Mapping
from typing import Any

import torch

from kgtutor.data import KnowledgeGraph
from kgtutor.errors import KgtutorError, unknown
from kgtutor.models import fast, memory
from kgtutor.models.auto import Auto
from kgtutor.models.composed import Composed
from kgtutor.models.defaults import defaults_for
from kgtutor.models.families import FamilySettings
from kgtutor.models.frequency import Frequency
from kgtutor.models.interface import Model
from kgtutor.models.kbgat import KBGAT
from kgtutor.models.lan import LAN
from kgtutor.models.nbfnet import NBFNet
from kgtutor.models.rules import Rules
from kgtutor.models.settings import flatten, targets_of, updated

CPU = torch.device("cpu")
#: Each model's name, with its class and the settings that make it that model
PRESETS: dict[str, tuple[type[Model], dict[str, Any]]] = {
    "frequency": (Frequency, {}),
    "transe": (Composed, {"scoring": "transe", "loss": "margin"}),
    "distmult": (Composed, {"scoring": "distmult", "loss": "logistic", "reciprocal": False}),
    "rotate": (Composed, {"scoring": "rotate", "loss": "self-adversarial"}),
    "cp": (Composed, {"scoring": "cp"}),
    "complex": (Composed, {"scoring": "complex"}),
    "rescal": (Composed, {"scoring": "rescal"}),
    "cp-dura": (Composed, {"scoring": "cp", "regularizer": "dura"}),
    "complex-dura": (Composed, {"scoring": "complex", "regularizer": "dura"}),
    "rescal-dura": (Composed, {"scoring": "rescal", "regularizer": "dura"}),
    "tucker": (Composed, {"scoring": "tucker"}),
    "conve": (Composed, {"scoring": "conve"}),
    "conv-transe": (Composed, {"encoder": "wgcn", "layers": 0, "scoring": "conv-transe"}),
    "sacn": (Composed, {"encoder": "wgcn", "scoring": "conv-transe"}),
    "rgcn": (Composed, {"encoder": "rgcn", "scoring": "distmult"}),
    "compgcn": (Composed, {"encoder": "compgcn", "scoring": "conve"}),
    "convkb": (KBGAT, {"use_encoder": False}),
    "kbgat": (KBGAT, {}),
    "lan": (LAN, {}),
    "rules": (Rules, {}),
    "nbfnet": (NBFNet, {}),
    "auto": (Auto, {}),
}


def preset(model: str | type[Model]) -> tuple[type[Model], dict[str, Any]]:
    if isinstance(model, type) and issubclass(model, Model):
        return model, {}
    if not isinstance(model, str):
        raise KgtutorError(
            "Give a model's name, or a subclass of Model: the class, not an instance."
        )
    if model.lower() not in PRESETS:
        raise unknown("model", model, PRESETS)
    return PRESETS[model.lower()]


def resolve_settings(
    model: str | type[Model],
    graph: Any,
    choices: Mapping[str, Any],
    device: torch.device = CPU,
) -> Any:
    """The class's defaults, then the graph's, then the preset's, then the user's `choices`.

    For a preset, the graph's `Shape` will do in place of the graph.
    """
    model_class, fixed = preset(model)
    if "encoder" in choices:  # the preset's depth was that of its own encoder
        fixed = {name: value for name, value in fixed.items() if name != "layers"}
    settings = model_class.Settings()
    for _ in range(2):  # one default may depend on another
        settings = updated(updated(settings, fixed), choices)
        found = defaults_for(graph, settings, device, flatten(choices))
        found |= model_class.defaults(graph, settings)
        settings = updated(model_class.Settings(), found)
    return updated(updated(settings, fixed), choices)


def idle_choices(
    model: str | type[Model], graph: KnowledgeGraph, choices: Mapping[str, Any]
) -> dict[str, str]:
    """The choices that would have no effect, and what each of them needs in order to have one."""
    settings = resolve_settings(model, graph, choices)
    values, unused = flatten(settings), preset(model)[0].unused(settings)
    targets = {name: targets_of(name, values) for name in flatten(choices)}
    idle = {name: each for name, each in targets.items() if all(map(unused.get, each))}
    if not idle:
        return {}
    rest = {name: value for name, value in flatten(choices).items() if name not in idle}
    usual = flatten(resolve_settings(model, graph, rest))  # to repeat a default is no mistake
    return {
        name: unused[each[-1]]
        for name, each in idle.items()
        if any(values[target] != usual[target] for target in each)
    }


def checked_settings(
    model: str | type[Model],
    graph: KnowledgeGraph,
    choices: Mapping[str, Any],
    device: torch.device = CPU,
) -> Any:
    """Refuses a choice that would have no effect, and a combination that makes no sense."""
    for name, needs in idle_choices(model, graph, choices).items():
        who = getattr(model, "__name__", model)
        raise KgtutorError(f"{who} would not use {name!r}, which needs {needs}.")
    settings = resolve_settings(model, graph, choices, device)
    if isinstance(settings, FamilySettings):
        settings.check()
    return settings


def build(model: str | type[Model], graph: KnowledgeGraph, /, **choices: Any) -> Model:
    """An untrained model, which is shown the training facts and nothing else."""
    return build_for(CPU, model, graph, choices)


def build_for(
    device: torch.device,
    model: str | type[Model],
    graph: KnowledgeGraph,
    choices: Mapping[str, Any],
) -> Model:
    """The same, with defaults that suit `device`, and on it."""
    valid = graph.among_seen(graph.valid)
    graph = graph.for_training()
    if preset(model)[0].reads_validation:
        graph = graph.replace(valid=valid)
    settings = checked_settings(model, graph, choices, device)
    with memory.training_on(device):
        built = preset(model)[0](graph, settings)
    if isinstance(settings, FamilySettings) and settings.fast:
        fast.accelerate(built, settings.precision)
    return built.to(device)
