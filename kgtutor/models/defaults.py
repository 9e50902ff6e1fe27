"""How defaults scale with the graph, so that 50 triples and 5 million both train sensibly."""

from collections.abc import Collection
from typing import Any, NamedTuple

import torch

from kgtutor.models.families import (
    AutoSettings,
    ComposedSettings,
    KBGATSettings,
    LANSettings,
    NBFNetSettings,
)
from kgtutor.models.settings import Settings

Defaults = dict[str, Any]
# Above this many entities, a batch shares sampled negatives.
FULL_SOFTMAX_ENTITIES = {"cpu": 10_000, "cuda": 200_000}
SHARED_NEGATIVES = 2048
LARGE_GRAPH = 50_000  # training triples


class Shape(NamedTuple):
    """All that defaults may know of a graph. A record keeps it, to notice when they change."""

    num_entities: int
    num_relations: int
    num_train: int
    answers_per_query: float


def defaults_for(
    graph: Shape, settings: Settings, device: torch.device, chosen: Collection[str]
) -> Defaults:
    """`chosen` names the settings that the user gave."""
    affordable = graph.num_entities <= FULL_SOFTMAX_ENTITIES[device.type]
    match settings:
        case AutoSettings():
            return for_embeddings(graph, settings, affordable) | for_auto(graph, settings, chosen)
        case ComposedSettings(is_network=True):
            return for_network(graph, settings, affordable) | weight_decay(settings)
        case ComposedSettings():
            return for_embeddings(graph, settings, affordable) | weight_decay(settings)
        case NBFNetSettings():
            return for_nbfnet(graph) | weight_decay(settings)
        case LANSettings():
            return for_lan(graph, settings, chosen) | weight_decay(settings)
        case KBGATSettings():
            return for_kbgat(graph, settings, chosen) | weight_decay(settings)
    return {}


def schedule(graph: Shape, epochs: int) -> Defaults:
    """Batch size and epochs, given the epochs that suit a graph of 5,000 triples."""
    size = graph.num_train
    batch_size = 32 if size < 500 else 256 if size < LARGE_GRAPH else 1024
    scale = min(3.0, max(0.2, (5000 / size) ** 0.15))
    return {"batch_size": batch_size, "epochs": max(1, round(epochs * scale))}


def is_dense(graph: Shape) -> bool:
    """Is there a fact for every fourth pair of entities? Then everyone is near everyone else."""
    return 4 * graph.num_train >= graph.num_entities**2


def is_sparse(graph: Shape) -> bool:
    return graph.num_train < 8 * graph.num_entities


def rank(graph: Shape, affordable: bool) -> int:
    """More facts an entity can pin down more numbers, while the table stays affordable."""
    if is_sparse(graph):
        return 64
    return 256 if affordable else 128 if graph.num_entities <= 100_000 else 64


def reg_weight(graph: Shape) -> float:
    """The least of four limits. A penalty that is too heavy shrinks every vector to zero."""
    limits = (
        0.08,
        0.4 / graph.answers_per_query**2,  # many answers constrain a model by themselves
        0.6 * graph.num_entities / graph.num_train,  # a vector pays once for each of its facts
        0.002 * graph.num_entities**0.5,  # among few candidates, a right answer gains little
    )
    return round(max(0.004, min(limits)), 3)


def weight_decay(settings: Settings) -> Defaults:
    return {"reg_weight": 1e-5} if settings.regularizer == "l2" else {}


def margin(settings: ComposedSettings) -> float:
    """A share of the distance between two random vectors."""
    if settings.scoring == "rotate":
        return 0.75 * settings.dim**0.5
    reach = settings.dim**0.5 if settings.scoring == "transe" else 1.0
    return reach * (0.5 if settings.loss == "margin" else 0.75)


def for_embeddings(graph: Shape, settings: ComposedSettings, affordable: bool) -> Defaults:
    defaults = schedule(graph, epochs=30)
    if settings.has_own_negatives:
        defaults |= {"negatives": 16, "epochs": 2 * defaults["epochs"]}
        if settings.scoring_class.is_distance:
            # A dense graph's translations pull against one another. Wider margins, and relations
            # with a vector for each direction, leave room to learn which answers are common.
            defaults["margin"] = margin(settings) * (1 + is_dense(graph))
            defaults["reciprocal"] = is_dense(graph)
        else:
            defaults |= {"regularizer": "fro", "reg_weight": 0.003}
    elif not callable(settings.loss):
        defaults["negatives"] = None if affordable else SHARED_NEGATIVES
        if settings.scoring_class.is_diagonal:
            defaults["dim"] = rank(graph, affordable)
        tunes_itself = isinstance(settings, AutoSettings)
        if graph.num_train >= LARGE_GRAPH and settings.loss == "softmax" and not tunes_itself:
            defaults |= for_few_epochs(graph, settings, affordable, defaults["epochs"])
    if settings.regularizer != "none":
        defaults.setdefault("reg_weight", reg_weight(graph))
    return defaults


def for_few_epochs(
    graph: Shape, settings: ComposedSettings, affordable: bool, epochs: int
) -> Defaults:
    """A large graph is still learning at its last epoch, so that one must take small steps."""
    if not (is_sparse(graph) and settings.scoring_class.is_diagonal):
        return {"anneal": True}
    # Most vectors are met a few times an epoch, and must move far each time.
    defaults = {"anneal": True, "lr": 0.3}
    if not affordable:
        defaults |= {"in_batch": True, "negatives": SHARED_NEGATIVES // 2}
    if graph.num_entities <= 100_000:
        defaults |= {"dim": 128, "epochs": round(0.7 * epochs)}
    return defaults


def for_network(graph: Shape, settings: ComposedSettings, affordable: bool) -> Defaults:
    defaults = schedule(graph, epochs=120 if settings.loss == "bce" else 60)
    defaults |= {"optimizer": "adam", "lr": 0.003, "smoothing": 0.1, "loss_takes": "labels"}
    # Every step encodes, or at least updates, the whole table; so keep the steps few.
    defaults["batch_size"] = max(defaults["batch_size"], graph.num_train // 100)
    if graph.num_train >= LARGE_GRAPH:  # its few epochs underfit, if anything
        defaults["dropout"] = 0.1
    if settings.has_own_negatives:
        defaults["negatives"] = 16
        defaults |= {"margin": margin(settings)} if settings.scoring_class.is_distance else {}
    elif not (affordable or callable(settings.loss)):
        defaults["negatives"] = 2 * SHARED_NEGATIVES
    if settings.encoder == "compgcn":
        defaults["layers"] = 1
    if settings.scoring == "conve":
        defaults["kernels"] = 32
    if settings.regularizer != "none":
        defaults["reg_weight"] = reg_weight(graph) / 10
    return defaults


def for_lan(graph: Shape, settings: LANSettings, chosen: Collection[str]) -> Defaults:
    return schedule(graph, epochs=40) | {
        "loss": "margin" if "margin" in chosen else "sampled-softmax",
        "margin": 0.5 * settings.dim**0.5 if settings.decoder == "transe" else 1.0,
        # A batch encodes the negatives of each of its relations, each with all its neighbours.
        "negatives": 4 if is_dense(graph) else max(4, min(16, 2048 // graph.num_relations)),
    }


def for_kbgat(graph: Shape, settings: KBGATSettings, chosen: Collection[str]) -> Defaults:
    stages = {"transe": 40, "encoder": 30, "decoder": 30 if is_dense(graph) else 12}
    transe, encoder, decoder = (schedule(graph, epochs) for epochs in stages.values())
    # An encoder step encodes the whole graph, and a decoder step updates the whole table.
    # So the number of steps an epoch must not grow with the graph.
    encoder["batch_size"] = max(encoder["batch_size"], graph.num_train // 8)
    decoder["batch_size"] = max(decoder["batch_size"], graph.num_train // 300)
    defaults: Defaults = {
        "transe": transe | {"margin": 0.5 * settings.transe_dim**0.5},
        "encoder": encoder | {"margin": 0.5 * settings.dim**0.5},
        "decoder": decoder,
    }
    for stage in ("transe", "encoder"):
        if {"margin", f"{stage}.margin"} & {*chosen}:
            defaults[stage]["loss"] = "margin"
    if is_dense(graph):  # no translation fits such a graph, so ConvKB must not start as one
        defaults["filter_start"], decoder["lr"] = "random", 0.02
        defaults["transe"] |= {"loss": "margin", "margin": settings.transe_dim**0.5}
    return defaults


def for_nbfnet(graph: Shape) -> Defaults:
    """A query costs a pass over the graph. But no weight belongs to an entity, so a larger graph
    needs no more steps than a small one."""
    return {"epochs": 10, "steps": 120, "valid_size": 300}


def for_auto(graph: Shape, settings: AutoSettings, chosen: Collection[str]) -> Defaults:
    """A sparse graph needs long paths, and can afford them."""
    degree = 2 * graph.num_train / graph.num_entities
    large = graph.num_train >= LARGE_GRAPH
    return {
        "answers_per_row": 4 if large and degree > 16 else 16,
        "length": 2 if degree > 16 or graph.num_relations > 500 else 3 if degree > 5 else 4,
        "trials": 1 if "reg_weight" in chosen else 3,
        "trial_divisor": 5 if large else 2,
        "validate_every": max(1, settings.epochs // 3),
        "valid_size": 1000,
    }
