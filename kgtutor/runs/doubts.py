"""Noticing that training came to nothing, so that every result of the run can say so."""

from collections.abc import Sequence
from typing import Any

import torch

from kgtutor.data import KnowledgeGraph
from kgtutor.models import Model, build
from kgtutor.training.validation import Validation

FLAT = 1e-3  # scores that spread less than this tell no entity from another
QUERIES = 16


@torch.no_grad()
def doubt_about(
    model: Model, graph: KnowledgeGraph, history: Sequence[dict[str, Any]]
) -> str | None:
    if not history or graph.num_seen < 2:
        return None
    step = max(1, len(model.train_triples) // QUERIES)
    entity, relation, _ = model.graph.queries(model.train_triples[::step]).unbind(1)
    if model.eval().scorer().candidates(entity, relation).double().std(1).median() < FLAT:
        advice = " Try a lower reg_weight." * (model.settings.reg_weight > 0)
        return f"COLLAPSED: it gives every entity nearly the same score.{advice}"

    metric = f"valid_{model.settings.select_by}"
    scores = [
        row[metric] for row in history if metric in row and row["stage"] == history[-1]["stage"]
    ]
    if scores:
        counted = Validation(model, graph)(build("frequency", graph).to(model.device).scorer)[
            metric
        ]
        if max(scores) <= counted:
            return (
                "NO BETTER THAN COUNTING: on validation it scores "
                f"{max(scores):.3f}, and the frequency baseline {counted:.3f}."
            )
    return None
