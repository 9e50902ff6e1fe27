"""Asking a run questions by name."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, get_args

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.data import KnowledgeGraph, KnownAnswers, Names, with_reciprocals
from kgtutor.data.graph import FACT_SPLITS, NamedTriples, as_table
from kgtutor.data.reading import Query
from kgtutor.data.tables import Table
from kgtutor.errors import KgtutorError, unknown
from kgtutor.evaluation.classification import score_triples
from kgtutor.evaluation.ranking import checked
from kgtutor.models import Model, Scorer

Known = Literal["mark", "hide"]


class Prediction(Table):
    """Columns: entity, score, known, and the split that a known fact is in.

    `neighbours` lists the facts that the model weighed, if it works that way.
    """

    _metadata = ["neighbours"]
    neighbours: Table | None = None

    def __repr__(self) -> str:
        weighed = "" if self.neighbours is None else f"\n\nNeighbours weighed:\n{self.neighbours}"
        return super().__repr__() + weighed

    def _repr_html_(self) -> str:
        tables = [table for table in (self, self.neighbours) if table is not None]
        return "<p>Neighbours weighed:</p>".join(each.round(3)._repr_html_() for each in tables)


@torch.no_grad()
def encode(model: Model, graph: KnowledgeGraph, facts: Tensor | None = None) -> Scorer:
    model.eval()
    if not model.inductive or (facts is None and not graph.num_unseen):
        return model.scorer()
    facts = graph.auxiliary if facts is None else torch.cat([graph.auxiliary, facts])
    return model.scorer(facts.to(model.device))


class Predictor:
    """Encodes the graph and indexes its facts once, so that each question is quick."""

    def __init__(self, name: str, model: Model, graph: KnowledgeGraph) -> None:
        self.name, self.model, self.graph, self.device = name, model, graph, model.device

    @cached_property
    def scorer(self) -> Scorer:
        return encode(self.model, self.graph)

    def require_inductive(self) -> None:
        if not self.model.inductive:
            raise KgtutorError(
                f"{self.name} has no vector for an entity that it did not see in training. "
                "Use 'rules', 'nbfnet' or 'lan', or 'transe' with unseen='average'."
            )

    @cached_property
    def known(self) -> dict[str, KnownAnswers]:
        sizes = self.graph.num_entities, self.graph.num_relations
        return {split: KnownAnswers(getattr(self.graph, split), *sizes) for split in FACT_SPLITS}

    def splits_of(self, entity: Tensor, relation: Tensor, answer: Tensor) -> np.ndarray:
        """The split that holds each fact, or an empty string."""
        found = np.full(len(answer), "", dtype=object)
        in_graph = entity < self.graph.num_entities
        for split, known in reversed(self.known.items()):
            found[(known.contains(entity, relation, answer) & in_graph).numpy()] = split
        return found

    @torch.no_grad()
    def predict(
        self,
        head: str | None,
        relation: str | None,
        tail: str | None,
        top: int,
        known: Known,
        facts: NamedTriples | None,
    ) -> Prediction:
        name = head if tail is None else tail
        if relation is None or name is None or (head is not None and tail is not None):
            raise KgtutorError("Give a relation, and either a head or a tail.")
        if known not in get_args(Known):
            raise unknown("way to treat known facts", known, get_args(Known))
        require_positive(top)
        asked = self.graph.relation_id(relation) + (head is None) * self.graph.num_relations
        graph, given = self.graph, None
        if facts is not None:
            self.require_inductive()
            graph, given = describe_new_entity(self.graph, name, facts)
        entity = graph.entity_id(name)
        if entity >= self.graph.num_seen:
            self.require_inductive()
        scorer = self.scorer if given is None else encode(self.model, self.graph, given)

        query = torch.tensor([[entity], [asked]])
        scores = checked(scorer.candidates(*query.to(self.device)), 1, self.graph.num_seen)[0].cpu()
        stated: list[int] = []
        if given is not None:
            edges = with_reciprocals(given, graph.num_relations)
            stated = edges[(edges[:, :2] == query.T).all(1), 2].tolist()
        # Enough of the best answers to have `top` left once the known ones are gone.
        spare = len(stated) + sum(int(each.span(*query)[1]) for each in self.known.values())
        order = best_first(scores, top + spare * (known == "hide"))
        splits = self.splits_of(query[0], query[1], order)
        splits[np.isin(order.numpy(), stated)] = "given"

        table = Table({"entity": graph.entities.of(order), "score": scores[order].numpy()})
        table = table.assign(known=splits != "", split=splits)
        table = table[~table["known"]] if known == "hide" else table
        prediction = Prediction(table.head(top).reset_index(drop=True))
        if getattr(scorer, "explain", None):
            prediction.neighbours = neighbours_table(graph, scorer, entity, asked)
        return prediction

    def predict_many(
        self, queries: Sequence[Query], top: int, known: Known, facts: NamedTriples | None
    ) -> Table:
        described = set()
        if facts is not None:
            self.require_inductive()
            facts = rows = as_table(facts)
            described = {str(name).strip().casefold() for name in (*rows["head"], *rows["tail"])}
        tables = {}
        # In order of relation, as LAN encodes its candidates once for each.
        for index in sorted(range(len(queries)), key=lambda i: (queries[i][1], not queries[i][0])):
            head, relation, tail = queries[index]
            name, seen = head or tail or "", self.graph.num_seen
            is_new = name.casefold() in described and all(
                match >= seen for match in self.graph.entities.matches(name)
            )
            try:
                answers = self.predict(head, relation, tail, top, known, facts if is_new else None)
            except KgtutorError as error:
                raise KgtutorError(f"Query {index + 1}: {error}") from error
            asked = {"head": head or "?", "relation": relation, "tail": tail or "?"}
            tables[index] = pd.DataFrame({**asked, "rank": answers.index + 1, **answers})
        rows = pd.concat([tables[index] for index in sorted(tables)], ignore_index=True)
        return Table(rows)

    def score(self, triples: NamedTriples) -> Table:
        ids = self.graph.ids(triples)
        if not len(ids):
            raise KgtutorError("There are no triples to score.")
        if (ids[:, ::2] >= self.graph.num_seen).any():
            self.require_inductive()
        splits = self.splits_of(*ids.unbind(1))
        scores = score_triples(self.scorer, ids, self.device).numpy()
        return self.graph.table(ids).assign(score=scores, known=splits != "", split=splits)

    def vectors(self, of: str = "entity") -> Tensor:
        vectors = getattr(self.scorer, "vectors" if of == "entity" else "relation_vectors", None)
        if vectors is None:
            raise KgtutorError(f"{self.name} has no {of} vectors.")
        return vectors.detach().cpu().flatten(1)

    def nearest(self, name: str, top: int) -> Table:
        require_positive(top)
        vectors, entity = self.vectors(), self.graph.entity_id(name)
        if entity >= len(vectors):
            raise KgtutorError(f"{name} was not seen in training, so it has no stored vector.")
        similarity = F.cosine_similarity(vectors, vectors[entity : entity + 1])
        order = best_first(similarity, top + 1)
        order = order[order != entity][:top]
        columns = {"entity": self.graph.entities.of(order), "similarity": similarity[order].numpy()}
        return Table(columns)

    def embeddings(self, of: str) -> Table:
        vectors = self.vectors(of)
        name = self.graph.entities.__getitem__ if of == "entity" else self.graph.relation_name
        names = pd.Index(map(name, range(len(vectors))), name=of)
        return Table(vectors.numpy().copy(), index=names)


def require_positive(top: int) -> None:
    if top < 1:
        raise KgtutorError(f"top must be at least 1, not {top}.")


def best_first(scores: Tensor, count: int) -> Tensor:
    """The ids of the `count` highest scores; equal scores come in order of id."""
    cutoff = scores.topk(min(count, len(scores))).values[-1]
    ids = (scores >= cutoff).nonzero()[:, 0]
    return ids[scores[ids].argsort(descending=True, stable=True)][:count]


def describe_new_entity(
    graph: KnowledgeGraph, name: str, facts: NamedTriples
) -> tuple[KnowledgeGraph, Tensor]:
    """The graph with `name` added to its entities, and the facts about it as ids."""
    name, rows, seen = name.strip(), as_table(facts), graph.num_seen
    if graph.entities.ids.get(name, seen) < seen:
        raise KgtutorError(f"{name} was seen in training. Leave out the facts, or use a new name.")
    if name not in graph.entities.ids:
        graph = graph.replace(entities=Names([*graph.entities, name], graph.entities.keys))
    # Facts about other new entities may be in the same list.
    is_it = rows[["head", "tail"]].map(lambda each: str(each).strip().casefold()) == name.casefold()
    rows = rows.mask(is_it.reindex(columns=rows.columns, fill_value=False), name)
    try:
        ids = graph.ids(rows[is_it["head"] != is_it["tail"]])
    except KgtutorError as error:
        raise KgtutorError(f"A fact about {name!r} cannot be used. {error}") from error
    ids = ids[(ids[:, ::2] < seen).any(1)]
    if not len(ids):
        raise KgtutorError(
            f"No usable neighbour: give a fact that joins {name!r} to an entity seen in training."
        )
    return graph, ids


def neighbours_table(graph: KnowledgeGraph, scorer: Scorer, entity: int, relation: int) -> Table:
    assert scorer.explain
    columns = {name: values.cpu() for name, values in scorer.explain(entity, relation).items()}
    names = {
        "relation": [graph.relation_name(each) for each in columns.pop("relation").tolist()],
        "neighbour": graph.entities.of(columns.pop("neighbour")),
    }
    table = Table(names | {name: values.numpy() for name, values in columns.items()})
    return table.sort_values(table.columns[-1], ascending=False, kind="stable", ignore_index=True)
