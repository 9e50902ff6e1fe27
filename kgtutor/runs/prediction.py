"""Asking a run questions by name."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.data import KnowledgeGraph, KnownAnswers, Names
from kgtutor.data.graph import COLUMNS, FACT_SPLITS, NamedTriples, as_table, no_triples
from kgtutor.data.reading import Query
from kgtutor.data.tables import Table
from kgtutor.errors import KgtutorError, unknown
from kgtutor.evaluation.classification import score_triples
from kgtutor.evaluation.ranking import BYTES_PER_SCORE, MEMORY_BUDGET, checked
from kgtutor.models import Model, Scorer
from kgtutor.models.walks import best_in_group

Known = Literal["mark", "hide"]
MOST_NOTES = 5


class Question(NamedTuple):
    entity: int
    relation: int  # r + R asks for heads
    graph: KnowledgeGraph  # with the entity added, if it is new
    given: Tensor | None  # the facts that describe a new entity
    notes: list[str]


class Prediction(Table):
    """Columns: entity, score, any probability, known, and the split that a known fact is in.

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

    @cached_property
    def degrees(self) -> list[int]:
        return self.graph.degrees.tolist()

    def require_inductive(self) -> None:
        if not self.model.inductive:
            raise KgtutorError(
                f"{self.name} has no vector for an entity that it did not see in training. "
                "Use 'auto', 'nbfnet' or 'lan', or 'transe' with unseen='average'. A model of "
                "your own must set inductive = True."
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

    def question(self, query: Sequence[str | None], facts: NamedTriples | None) -> Question:
        head, relation, tail = query
        name = head if tail is None else tail
        if relation is None or name is None or (head is not None and tail is not None):
            raise KgtutorError("Give a relation, and either a head or a tail.")
        asked = self.graph.relation_id(relation) + (head is None) * self.graph.num_relations
        graph, given, notes = self.graph, None, list[str]()
        if facts is not None:
            self.require_inductive()
            graph, given, notes = describe_new_entity(self.graph, name, facts)
        entity = graph.entity_id(name)
        if entity >= self.graph.num_seen:
            self.require_inductive()
        if given is None and not self.degrees[entity]:
            notes.append(f"GUESSED: {graph.entities[entity]} has no training fact to go on.")
        return Question(entity, asked, graph, given, notes)

    def scorer_for(self, given: Tensor | None) -> Scorer:
        return self.scorer if given is None else encode(self.model, self.graph, given)

    @torch.no_grad()
    def answers(
        self, scorer: Scorer, questions: Sequence[Question], wanted: "Wanted"
    ) -> tuple[np.ndarray, Table]:
        """The best answers to each question, and which one each row is for."""
        queries = torch.tensor([each[:2] for each in questions])
        log_odds, size = getattr(scorer, "log_odds", None), self.graph.num_seen
        cost = BYTES_PER_SCORE * size + getattr(scorer, "query_bytes", 0)
        known, given = list(self.known.values()), questions[0].given
        if given is not None:
            sizes = questions[0].graph.num_entities, self.graph.num_relations
            known.append(KnownAnswers(given, *sizes))
        found = []
        # In order of relation, as LAN encodes its candidates once for each.
        for part in queries[:, 1].argsort(stable=True).split(max(1, MEMORY_BUDGET // cost)):
            entity, relation = queries[part].T.contiguous()
            scores = (log_odds or scorer.candidates)(
                entity.to(self.device), relation.to(self.device)
            )
            scores = checked(scores, len(part), size).cpu()
            barred = wanted.barred.repeat(len(part), 1)
            for each in known * (wanted.known == "hide"):
                row, answer = each.lookup(entity, relation)
                stated = (answer < size) & (entity[row] < each.num_entities)
                barred[row[stated], answer[stated]] = True
            row, answer = best_first(scores, wanted.top, barred)
            found.append((part[row], answer, scores[row, answer]))
        which, answer, score = map(torch.cat, zip(*found, strict=True))
        entity, relation = queries[which].T.contiguous()
        splits = self.splits_of(entity, relation, answer)
        if given is not None:
            splits[known[-1].contains(entity, relation, answer).numpy()] = "given"
        table = Table({"entity": self.graph.entities.of(answer)})
        return which.numpy(), with_scores(table, score, splits, scorer)

    def predict(
        self, query: Sequence[str | None], wanted: "Wanted", facts: NamedTriples | None
    ) -> Prediction:
        asked = self.question(query, facts)
        scorer = self.scorer_for(asked.given)
        prediction = Prediction(self.answers(scorer, [asked], wanted)[1])
        if getattr(scorer, "explain", None):
            prediction.neighbours = neighbours_table(asked.graph, scorer, *asked[:2])
        return prediction.with_caveat(" ".join(asked.notes))

    def predict_many(
        self, queries: Sequence[Query], wanted: "Wanted", facts: NamedTriples | None
    ) -> Table:
        described = set()
        if facts is not None:
            self.require_inductive()
            facts = rows = as_table(facts)
            described = {str(name).strip().casefold() for name in (*rows["head"], *rows["tail"])}
        questions, groups = [], defaultdict(list)  # each new entity needs a scorer of its own
        for index, query in enumerate(queries):
            name, seen = query[0] or query[2] or "", self.graph.num_seen
            is_new = name.casefold() in described and all(
                match >= seen for match in self.graph.entities.matches(name)
            )
            try:
                questions.append(self.question(query, facts if is_new else None))
            except KgtutorError as error:
                raise KgtutorError(f"Query {index + 1}: {error}") from error
            groups[name * is_new].append(index)
        tables = []
        for members in groups.values():
            group = [questions[index] for index in members]
            which, table = self.answers(self.scorer_for(group[0].given), group, wanted)
            tables.append(table.set_axis(np.array(members)[which]))
        found = pd.concat(tables).sort_index(kind="stable")
        asked = pd.DataFrame(queries, columns=COLUMNS).fillna("?").iloc[found.index]
        asked["rank"] = found.groupby(level=0).cumcount().to_numpy() + 1
        notes = list(dict.fromkeys(note for each in questions for note in each.notes))
        notes[MOST_NOTES:] = [f"And {len(notes) - MOST_NOTES:,} more."] * (len(notes) > MOST_NOTES)
        table = Table(pd.concat([x.reset_index(drop=True) for x in (asked, found)], axis=1))
        return table.with_caveat(" ".join(notes))

    def score(self, triples: NamedTriples) -> Table:
        ids, scorer = self.graph.ids(triples), self.scorer
        if not len(ids):
            raise KgtutorError("There are no triples to score.")
        if (ids[:, ::2] >= self.graph.num_seen).any():
            self.require_inductive()
        if log_odds := getattr(scorer, "log_odds", None):
            scorer = self.model.with_new_tails(Scorer(log_odds, query_bytes=scorer.query_bytes))
        scores, splits = score_triples(scorer, ids, self.device), self.splits_of(*ids.unbind(1))
        return with_scores(self.graph.table(ids), scores, splits, self.scorer)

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
        order = best_first(similarity[None], top, torch.arange(len(vectors))[None] == entity)[1]
        columns = {"entity": self.graph.entities.of(order), "similarity": similarity[order].numpy()}
        return Table(columns)

    def embeddings(self, of: str) -> Table:
        vectors = self.vectors(of)
        name = self.graph.entities.__getitem__ if of == "entity" else self.graph.relation_name
        names = pd.Index(map(name, range(len(vectors))), name=of)
        return Table(vectors.numpy().copy(), index=names)


def require_positive(top: int) -> None:
    if not isinstance(top, Integral) or isinstance(top, bool) or top < 1:
        raise KgtutorError(f"top must be a whole number, and at least 1, not {top!r}.")


class Wanted:
    """Which answers to list."""

    def __init__(
        self, graph: KnowledgeGraph, top: int, known: Known, candidates: Iterable[str] | None
    ) -> None:
        require_positive(top)
        if known not in get_args(Known):
            raise unknown("way to treat known facts", known, get_args(Known))
        self.top, self.known = top, known
        self.barred = torch.full((graph.num_seen,), candidates is not None)
        if candidates is not None:
            ids = [
                *map(graph.entity_id, [candidates] if isinstance(candidates, str) else candidates)
            ]
            if not ids or max(ids) >= graph.num_seen:
                raise KgtutorError("The candidates must be some entities that training has seen.")
            self.barred[ids] = False


def with_scores(table: Table, scores: Tensor, splits: np.ndarray, scorer: Scorer) -> Table:
    table = table.assign(score=scores.numpy())
    if getattr(scorer, "log_odds", None):
        table = table.assign(probability=scores.double().sigmoid().numpy())
    return table.assign(known=splits != "", split=splits)


def best_first(scores: Tensor, count: int, barred: Tensor) -> tuple[Tensor, Tensor]:
    """Row and id of each row's `count` highest scores; equal scores come in order of id."""
    allowed = scores.masked_fill(barred, -torch.inf)
    cutoff = allowed.topk(min(count, scores.shape[1])).values[:, -1:]
    row, ids = ((allowed >= cutoff) & ~barred).nonzero().unbind(1)
    best = best_in_group(row, scores[row, ids], count)
    return row[best], ids[best]


def describe_new_entity(
    graph: KnowledgeGraph, name: str, facts: NamedTriples
) -> tuple[KnowledgeGraph, Tensor, list[str]]:
    """The graph with `name` added, the facts about it as ids, and why any were left out."""
    name, rows, seen = name.strip(), as_table(facts), graph.num_seen
    if graph.entities.ids.get(name, seen) < seen:
        raise KgtutorError(f"{name} was seen in training. Leave out the facts, or use a new name.")
    if name not in graph.entities.ids:
        graph = graph.replace(entities=Names([*graph.entities, name], graph.entities.keys))
    # Facts about other new entities may be in the same list.
    is_it = rows[["head", "tail"]].map(lambda each: str(each).strip().casefold()) == name.casefold()
    rows = rows.mask(is_it.reindex(columns=rows.columns, fill_value=False), name)
    usable, notes = [no_triples()], []
    for fact in rows[is_it["head"] != is_it["tail"]].itertuples(index=False):
        try:
            usable.append(graph.ids([fact]))
        except KgtutorError as error:
            notes.append(f"LEFT OUT: ({', '.join(map(str, fact))}). {error}")
    ids = torch.cat(usable)
    if not len(ids := ids[(ids[:, ::2] < seen).any(1)]):
        advice = f"give a fact that joins {name!r} to an entity seen in training."
        raise KgtutorError(" ".join([f"No usable neighbour: {advice}", *notes]))
    return graph, ids, notes


@torch.no_grad()
def neighbours_table(graph: KnowledgeGraph, scorer: Scorer, entity: int, relation: int) -> Table:
    assert scorer.explain
    columns = {name: values.cpu() for name, values in scorer.explain(entity, relation).items()}
    names = {
        "relation": [graph.relation_name(each) for each in columns.pop("relation").tolist()],
        "neighbour": graph.entities.of(columns.pop("neighbour")),
    }
    table = Table(names | {name: values.numpy() for name, values in columns.items()})
    return table.sort_values(table.columns[-1], ascending=False, kind="stable", ignore_index=True)
