"""How defaults scale with the graph, so that 50 triples and 5 million both train sensibly."""

from typing import Any

from kgtutor.data import KnowledgeGraph, with_reciprocals
from kgtutor.models.settings import Settings

FULL_SOFTMAX_ENTITIES = 10_000  # above this, a batch shares sampled negatives
SHARED_NEGATIVES = 2048
LARGE_GRAPH = 50_000  # training triples
ANSWERS_PER_ROW = 16  # of one query, in a batch for the softmax loss


def schedule(graph: KnowledgeGraph, epochs: int) -> dict[str, Any]:
    """Batch size and epochs, given the epochs that suit a graph of 5,000 triples."""
    size = len(graph.train)
    batch_size = 32 if size < 500 else 256 if size < LARGE_GRAPH else 1024
    scale = min(3.0, max(0.2, (5000 / size) ** 0.15))
    return {"batch_size": batch_size, "epochs": max(1, round(epochs * scale))}


def rank(graph: KnowledgeGraph) -> int:
    """More facts an entity can pin down more numbers, while the table stays affordable."""
    if len(graph.train) < 8 * graph.num_entities or graph.num_entities > 100_000:
        return 64
    return 256 if graph.num_entities <= FULL_SOFTMAX_ENTITIES else 128


def reg_weight(graph: KnowledgeGraph) -> float:
    """Queries with many answers constrain a model by themselves, and need a lighter penalty."""
    entity, relation, _ = with_reciprocals(graph.train, graph.num_relations).unbind(1)
    answers_per_query = len(entity) / len((relation * graph.num_entities + entity).unique())
    return round(min(0.08, max(0.005, 0.4 / answers_per_query**2)), 3)


def weight_decay(settings: Settings) -> dict[str, Any]:
    return {"reg_weight": 1e-5} if settings.regularizer == "l2" else {}
