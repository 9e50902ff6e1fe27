"""Model names. A name is a preset: a class, and the settings that make it that model."""

from collections.abc import Mapping
from typing import Any

from kgtutor.data import KnowledgeGraph
from kgtutor.errors import KgtutorError, unknown
from kgtutor.models.embeddings import Embeddings
from kgtutor.models.frequency import Frequency
from kgtutor.models.interface import Model
from kgtutor.models.kbgat import KBGAT
from kgtutor.models.lan import LAN
from kgtutor.models.sacn import SACN
from kgtutor.models.settings import updated

PRESETS: dict[str, tuple[type[Model], dict[str, Any]]] = {
    "frequency": (Frequency, {}),
    "transe": (Embeddings, {"scoring": "transe", "loss": "margin", "reciprocal": False}),
    "distmult": (Embeddings, {"scoring": "distmult", "loss": "logistic", "reciprocal": False}),
    "cp": (Embeddings, {"scoring": "cp"}),
    "complex": (Embeddings, {"scoring": "complex"}),
    "rescal": (Embeddings, {"scoring": "rescal"}),
    "cp-dura": (Embeddings, {"scoring": "cp", "regularizer": "dura"}),
    "complex-dura": (Embeddings, {"scoring": "complex", "regularizer": "dura"}),
    "rescal-dura": (Embeddings, {"scoring": "rescal", "regularizer": "dura"}),
    "conv-transe": (SACN, {"layers": 0}),
    "sacn": (SACN, {}),
    "convkb": (KBGAT, {"use_encoder": False}),
    "kbgat": (KBGAT, {}),
    "lan": (LAN, {}),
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
    model: str | type[Model], graph: KnowledgeGraph, choices: Mapping[str, Any]
) -> Any:
    """The class's defaults, then the graph's, then the preset's, then the user's `choices`."""
    model_class, fixed = preset(model)
    chosen = updated(updated(model_class.Settings(), fixed), choices)
    return updated(updated(updated(chosen, model_class.defaults(graph, chosen)), fixed), choices)


def build(model: str | type[Model], graph: KnowledgeGraph, /, **choices: Any) -> Model:
    """An untrained model, which is shown the training facts and nothing else."""
    graph = graph.for_training()
    return preset(model)[0](graph, resolve_settings(model, graph, choices))
