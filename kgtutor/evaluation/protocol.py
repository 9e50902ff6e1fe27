"""The protocol: which queries are asked of a scorer, and which answers are filtered."""

from numbers import Integral

import torch
from torch import Tensor

from kgtutor.data import KnowledgeGraph, KnownAnswers
from kgtutor.data.splits import shuffled_order, triple_keys
from kgtutor.errors import KgtutorError
from kgtutor.evaluation.metrics import Ties
from kgtutor.evaluation.ranking import count_rivals
from kgtutor.evaluation.results import Evaluation
from kgtutor.models import Scorer

# Validation is filtered without the test triples, so that they cannot sway which epoch is kept.
FILTERS = {
    "train": ("train",),
    "valid": ("train", "auxiliary", "valid"),
    "test": ("train", "auxiliary", "valid", "test"),
}


def require_count(name: str, value: int | None) -> None:
    if value is not None and not (isinstance(value, Integral) and value >= 1):
        raise KgtutorError(f"{name} must be a whole number from 1, not {value!r}.")


class Protocol:
    """The queries and filter of one split, built once and applied to any number of scorers."""

    def __init__(
        self,
        graph: KnowledgeGraph,
        split: str = "test",
        *,
        filtered: bool = True,
        sample: int | None = None,
        candidates: Tensor | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        require_count("sample", sample)
        triples = graph.held_out(split)
        asked = f"{split} of {graph.name}"
        if sample and sample < len(triples):
            triples = triples[shuffled_order(triple_keys(triples, graph.num_entities), 0)[:sample]]
            asked = f"a sample of {asked}"
        queries = graph.queries(triples)
        rankable = queries[:, 2] < graph.num_seen
        if candidates is not None:
            candidates = candidates.unique()
            rankable &= torch.isin(queries[:, 2], candidates)
        if not rankable.any():
            raise KgtutorError(f"No answer in the {asked} is among the candidates.")

        self.graph, self.queries, self.device = graph, queries[rankable], device
        self.candidates = None if candidates is None else candidates.to(device)
        self.known = None
        sources = [name for name in FILTERS[split] if len(getattr(graph, name))]
        if filtered:
            facts = torch.cat([getattr(graph, name) for name in sources]).to(device)
            self.known = KnownAnswers(facts, graph.num_entities, graph.num_relations)

        sides = "heads and tails" if graph.side == "both" else f"{graph.side}s only"
        left_out = int((~rankable).sum())
        self.setting = "; ".join(
            [
                f"{asked}, {len(self.queries):,} queries, {sides}"
                + (f" ({left_out:,} left out: the answer is no candidate)" if left_out else ""),
                f"{graph.num_seen if candidates is None else len(candidates):,} candidates",
                f"filtered with {' + '.join(sources)}" if filtered else "raw (not filtered)",
            ]
        )

    @property
    def asks_about_unseen(self) -> bool:
        return bool((self.queries[:, 0] >= self.graph.num_seen).any())

    def __call__(self, scorer: Scorer, memory: int | None = None) -> Evaluation:
        require_count("memory", memory)
        queries = self.queries.to(self.device)
        counts = count_rivals(
            scorer, queries, self.known, self.graph.num_seen, self.candidates, memory
        )
        return Evaluation(self.graph, self.queries, *counts, self.setting)


def evaluate(
    scorer: Scorer,
    graph: KnowledgeGraph,
    split: str = "test",
    *,
    filtered: bool = True,
    ties: Ties = "expected",
    device: torch.device | str = "cpu",
) -> Evaluation:
    """Rank a split with a bare scorer. For a trained model, use `run.evaluate`."""
    return Protocol(graph, split, filtered=filtered, device=device)(scorer).with_ties(ties)
