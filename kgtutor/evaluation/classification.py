"""Triple classification: is this triple true? One threshold a relation, chosen on validation."""

from dataclasses import dataclass

import torch
from torch import Tensor

from kgtutor.data import KnowledgeGraph, KnownAnswers
from kgtutor.data.tables import Table
from kgtutor.evaluation.protocol import FILTERS
from kgtutor.evaluation.ranking import checked
from kgtutor.models import Scorer
from kgtutor.models.samplers import wrong_answers
from kgtutor.models.walks import Index

TRIPLES_AT_ONCE = 4096
DRAWS = 32


def best_threshold(scores: Tensor, labels: Tensor) -> Tensor:
    """The lowest threshold at which `scores >= threshold` is right most often. [T], [T] bool

    Only midpoints between distinct scores, and the two infinities, need to be tried.
    """
    values, which = scores.double().unique(return_inverse=True)
    gains = torch.zeros_like(values).index_add(0, which, 1.0 - 2.0 * labels.double())
    infinity = values.new_tensor([torch.inf])
    thresholds = torch.cat([-infinity, (values[1:] + values[:-1]) / 2, infinity])
    return thresholds[torch.cat([gains.new_zeros(1), gains.cumsum(0)]).argmax()]


def labelled_triples(graph: KnowledgeGraph, split: str) -> tuple[Tensor, Tensor]:
    """A split's true and false triples. If it has no false ones, each true one gets another
    answer that the relation has elsewhere: a wrong country, and not a language for a country."""
    true, false = graph.held_out(split), getattr(graph, f"{split}_false")
    if not len(false):
        facts = torch.cat([getattr(graph, name) for name in FILTERS[split]])
        false = true.clone()
        known = KnownAnswers(facts, graph.num_entities, graph.num_relations)
        heads = graph.side == "head"
        entity, relation = true[:, 2 * heads], true[:, 1] + heads * graph.num_relations
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            anyone = wrong_answers(known, entity, relation, 1, among=graph.num_seen)
            draws = torch.rand(len(true), DRAWS)
        answers = known.triples()[:, 1:].unique(dim=0)
        answers = answers[answers[:, 1] < graph.num_seen]
        start, count = Index(answers[:, 0]).span(relation)
        place = (start[:, None] + (draws * count[:, None]).long()).clamp(max=len(answers) - 1)
        drawn = torch.cat([answers[place, 1], anyone], dim=1)  # if all of its kind are true
        first = known.contains(entity[:, None], relation[:, None], drawn).byte().argmin(1)
        false[:, 0 if heads else 2] = drawn.gather(1, first[:, None])[:, 0]
    labels = torch.arange(len(true) + len(false)) < len(true)
    return torch.cat([true, false]), labels


@torch.no_grad()
def score_triples(scorer: Scorer, triples: Tensor, device: torch.device | str) -> Tensor:
    parts = [scorer.triples(part.to(device)) for part in triples.split(TRIPLES_AT_ONCE)]
    return checked(torch.cat(parts), len(triples)).cpu()


@dataclass(frozen=True, repr=False)
class Classification:
    """How well a model tells true triples from false."""

    accuracy: float  #: The share of triples that it got right
    thresholds: Tensor  #: [R] The score from which a triple counts as true
    triples: Table  #: A row each: head, relation, tail, score, label, predicted
    protocol: str  #: The line to quote beside the accuracy
    baseline: float | None = None  #: The frequency baseline's accuracy on the same triples

    def __repr__(self) -> str:
        beside = "" if self.baseline is None else f" (frequency baseline {self.baseline:.1%})"
        return f"accuracy {self.accuracy:.1%}{beside}\n{self.protocol}"


def classify(
    scorer: Scorer,
    graph: KnowledgeGraph,
    split: str = "test",
    device: torch.device | str = "cpu",
    caveat: str | None = None,
    there: Scorer | None = None,
) -> Classification:
    """A relation with no validation triples gets the threshold that is best over all of them.

    `there` scores the split, if that lies in the graph's `test_graph`.
    """
    triples, labels = labelled_triples(graph, "valid")
    scores = score_triples(scorer, triples, device)
    thresholds = best_threshold(scores, labels).repeat(graph.num_relations)
    for relation in triples[:, 1].unique():
        own = triples[:, 1] == relation
        thresholds[relation] = best_threshold(scores[own], labels[own])

    if split != "valid":
        graph = graph.holding(split)
        triples, labels = labelled_triples(graph, split)
        scores = score_triples(there or scorer, triples, device)
    predicted = scores >= thresholds[triples[:, 1]]
    table = graph.table(triples).assign(
        score=scores.numpy(), label=labels.numpy(), predicted=predicted.numpy()
    )
    origin = (
        "the data set's"
        if len(getattr(graph, f"{split}_false"))
        else "random corruptions of the right type"
    )
    protocol = (
        f"{split} of {graph.name}, {len(triples):,} triples; false triples: {origin}; "
        f"one threshold a relation, chosen on validation. {caveat or ''}"
    )
    accuracy = (predicted == labels).double().mean().item()
    return Classification(accuracy, thresholds, table.with_caveat(caveat), protocol.strip())
