"""Scoring a model between epochs. The test triples are taken away before anything else."""

from collections.abc import Callable

import torch
from torch import Tensor

from kgtutor.data import KnowledgeGraph
from kgtutor.data.graph import no_triples
from kgtutor.errors import KgtutorError
from kgtutor.evaluation import Protocol, classify
from kgtutor.models import Model, Scorer


class Validation:
    def __init__(self, model: Model, graph: KnowledgeGraph) -> None:
        graph = graph.replace(test=no_triples(), test_false=no_triples())
        if not model.inductive:
            graph = graph.replace(
                valid=graph.among_seen(graph.valid),
                valid_false=graph.among_seen(graph.valid_false),
            )
        self.model, self.graph = model, graph
        self.facts = (
            graph.auxiliary.to(model.device) if model.inductive and graph.num_unseen else None
        )
        self.classifies = model.settings.select_by == "accuracy" and len(graph.valid) > 0
        wanted = {
            "valid": len(graph.valid) and not self.classifies,
            "train": model.settings.track_train,
        }
        self.protocols = {
            split: Protocol(graph, split, sample=model.settings.valid_size, device=model.device)
            for split in wanted
            if wanted[split]
        }

    @torch.no_grad()
    def __call__(self, make_scorer: Callable[[Tensor | None], Scorer]) -> dict[str, float]:
        if not (self.protocols or self.classifies):
            return {}
        self.model.eval()
        scorer = make_scorer(self.facts)
        if not hasattr(scorer, "candidates"):
            raise KgtutorError("scorer() must return a Scorer: wrap your function in Scorer(...).")
        scores: dict[str, float] = {}
        for split, protocol in self.protocols.items():
            result = protocol(scorer).metrics
            scores |= {f"{split}_{name}": result[name] for name in ("mrr", "hits@1")}
        if self.classifies:
            scores["valid_accuracy"] = classify(
                scorer, self.graph, "valid", self.model.device
            ).accuracy
        return scores
