"""A knowledge graph: names, and triples of ids in splits."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kgtutor.data.names import Names
from kgtutor.data.tables import Table
from kgtutor.errors import KgtutorError, unknown

COLUMNS = ["head", "relation", "tail"]
FACT_SPLITS = ("train", "auxiliary", "valid", "test")

Side = Literal["both", "head", "tail"]
type NamedTriples = pd.DataFrame | Iterable[Sequence[str]]


def no_triples() -> Tensor:
    return torch.empty(0, 3, dtype=torch.long)


def as_table(triples: NamedTriples) -> pd.DataFrame:
    if isinstance(triples, pd.DataFrame):
        return triples[COLUMNS]
    return pd.DataFrame(list(triples), columns=COLUMNS, dtype=object)


def with_reciprocals(triples: Tensor, num_relations: int) -> Tensor:
    """Follow the triples (h, r, t) with their reciprocals (t, r + R, h). [T, 3] -> [2T, 3]"""
    head, relation, tail = triples.unbind(1)
    reciprocals = torch.stack([tail, relation + num_relations, head], dim=1)
    return torch.cat([triples, reciprocals])


@dataclass(frozen=True, eq=False, repr=False)
class KnowledgeGraph:
    """Each split is a [T, 3] tensor of (head, relation, tail) ids.

    An inductive graph ends with `num_unseen` entities that training never meets. They are
    described by the `auxiliary` triples, and only one `side` of a test triple is ranked.
    A graph with a `test_graph` has no test triples of its own. A model is tested by reading that
    graph's `train` facts, which it never learned from, and ranking that graph's entities.
    """

    name: str  #: What tables and messages call it
    entities: Names  #: The entities' names, in order of id
    relations: Names  #: The relations' names, in order of id
    train: Tensor  #: The facts to learn from
    valid: Tensor = field(default_factory=no_triples)  #: The facts to choose settings with
    test: Tensor = field(default_factory=no_triples)  #: The facts to be judged on
    auxiliary: Tensor = field(default_factory=no_triples)  #: Facts that describe unseen entities
    valid_false: Tensor = field(default_factory=no_triples)  #: False triples, to set thresholds
    test_false: Tensor = field(default_factory=no_triples)  #: False triples, to classify
    attributes: Tensor = field(default_factory=no_triples)  #: (entity, type, value) ids
    attribute_types: Names = field(default_factory=Names)  #: The names of the attributes' types
    attribute_values: Names = field(default_factory=Names)  #: The names of the attributes' values
    kinds: Sequence[str] = ()  #: "country", "city"... for each entity; for figures only
    num_unseen: int = 0  #: How many entities training never meets
    side: Side = "both"  #: The end of a held-out triple that is ranked
    notes: Sequence[str] = ()  #: What reading and splitting did, a sentence each
    dropped: Mapping[str, int] = field(default_factory=dict)  #: Rows left out, by reason
    test_graph: "KnowledgeGraph | None" = None  #: Other entities, under the same relations

    @classmethod
    def from_names(cls, name: str = "graph", **splits: NamedTriples) -> Self:
        """Build a graph from splits of named triples, exactly as given: `train=`, `test=`...

        Ids follow the sorted names. With `auxiliary` triples, the entities of `train` come first
        and all others are unseen.
        """
        tables = {split: as_table(triples) for split, triples in splits.items()}
        rows = pd.concat(tables.values())
        names = set(pd.concat([rows["head"], rows["tail"]]).unique())
        seen = names
        if "auxiliary" in tables:
            seen = set(tables["train"]["head"].unique()) | set(tables["train"]["tail"].unique())
        entities = Names(sorted(seen) + sorted(names - seen))
        relations = Names(sorted(rows["relation"].unique()))
        vocabularies = [pd.Index(list(each)) for each in (entities, relations, entities)]
        ids: dict[str, Any] = {}
        for split, table in tables.items():
            columns = zip(vocabularies, COLUMNS, strict=True)
            numbered = [known.get_indexer(table[column]) for known, column in columns]
            ids[split] = torch.from_numpy(np.stack(numbered, axis=1)).long()
        return cls(name, entities, relations, num_unseen=len(names - seen), **ids)

    @property
    def num_entities(self) -> int:
        """N, unseen entities included."""
        return len(self.entities)

    @property
    def num_seen(self) -> int:
        """How many entities training meets. They have the lowest ids."""
        return self.num_entities - self.num_unseen

    @property
    def num_relations(self) -> int:
        """R, which does not count reciprocals."""
        return len(self.relations)

    @property
    def facts(self) -> Tensor:
        """Every true triple, whatever its split."""
        return torch.cat([getattr(self, split) for split in FACT_SPLITS])

    @property
    def degrees(self) -> Tensor:
        """How many training triples each entity is in; auxiliary triples, if it is unseen. [N]"""
        unseen_ends = self.auxiliary[:, ::2][self.auxiliary[:, ::2] >= self.num_seen]
        ends = torch.cat([self.train[:, ::2].flatten(), unseen_ends])
        return torch.bincount(ends, minlength=self.num_entities)

    def splits(self) -> dict[str, Tensor]:
        """Every tensor of triples by name, empty ones included."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, Tensor)}

    def split_named(self, name: str) -> Tensor:
        if name not in self.splits():
            raise unknown("split", name, self.splits())
        return getattr(self, name)

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed."""
        return replace(self, **changes)

    def among_seen(self, triples: Tensor) -> Tensor:
        """Those of the triples whose two entities training meets."""
        return triples[(triples[:, ::2] < self.num_seen).all(1)]

    @property
    def num_train(self) -> int:
        """How many facts there are to learn from."""
        return len(self.train)

    @cached_property
    def answers_per_query(self) -> float:
        """The mean number of training facts that answer a query, asked from either end."""
        entity, relation, _ = with_reciprocals(self.train, self.num_relations).unbind(1)
        return len(entity) / max(1, len((relation * self.num_entities + entity).unique()))

    def for_training(self) -> "KnowledgeGraph":
        """All that a model may learn from: the seen entities and their training facts."""
        return KnowledgeGraph(
            self.name,
            Names(self.entities[: self.num_seen]) if self.num_unseen else self.entities,
            self.relations,
            self.train,
            attributes=self.attributes[self.attributes[:, 0] < self.num_seen],
            attribute_types=self.attribute_types,
            attribute_values=self.attribute_values,
            side=self.side,
        )

    def with_all_facts(self) -> Self:
        """Move every fact into `train`, for a final model once its settings are chosen."""
        held_out = {split: no_triples() for split in FACT_SPLITS[1:]}
        note = "Every fact is in the training split, so none is left to evaluate on."
        train = self.facts.unique(dim=0)
        whole = self.replace(train=train, **held_out, test_graph=None)
        return whole.replace(num_unseen=0, side="both", notes=(note,))

    def queries(self, triples: Tensor) -> Tensor:
        """The (entity, relation, answer) rows that rank `triples` on this graph's side."""
        both = with_reciprocals(triples, self.num_relations)
        return {"both": both, "tail": both[: len(triples)], "head": both[len(triples) :]}[self.side]

    def entity_id(self, name: str) -> int:
        """An entity's id. The error for an unknown name suggests close ones."""
        return self.entities.find(name, "entity")

    def relation_id(self, name: str) -> int:
        """A relation's id. The error for an unknown name suggests close ones."""
        return self.relations.find(name, "relation")

    def relation_name(self, relation: int) -> str:
        """A relation's name; a reciprocal's (id r + R) is marked as the inverse."""
        name = self.relations[relation % self.num_relations]
        return name if relation < self.num_relations else f"{name} (inverse)"

    def ids(self, triples: NamedTriples) -> Tensor:
        """Named triples as ids. [T, 3]"""
        rows = as_table(triples).itertuples(index=False)
        ids = [(self.entity_id(h), self.relation_id(r), self.entity_id(t)) for h, r, t in rows]
        return torch.tensor(ids, dtype=torch.long).view(-1, 3)

    def table(self, triples: Tensor | str = "train") -> Table:
        """Triples by name: a tensor of ids, or a split such as "test" or "attributes"."""
        vocabularies = [self.entities, self.relations, self.entities]
        if isinstance(triples, str):
            if triples == "attributes":
                vocabularies = [self.entities, self.attribute_types, self.attribute_values]
            triples = self.split_named(triples)
        columns = zip(COLUMNS, vocabularies, triples.T, strict=True)
        return Table({column: names.of(ids) for column, names, ids in columns})

    def about(self, entity: str) -> Table:
        """Every fact that mentions `entity`, with the split it is in."""
        wanted = self.entity_id(entity)
        tables = []
        for split in FACT_SPLITS:
            triples = getattr(self, split)
            mentions = (triples[:, ::2] == wanted).any(1)
            tables.append(self.table(triples[mentions]).assign(split=split))
        return pd.concat(tables).sort_values(["relation", "head", "tail"], ignore_index=True)

    def holding(self, split: str) -> "KnowledgeGraph":
        """The graph whose facts a model may read, and whose entities it ranks, for `split`."""
        return self.test_graph if split == "test" and self.test_graph else self

    def held_out(self, split: str) -> Tensor:
        """The triples of `split`, which must have some."""
        if split not in ("train", "valid", "test"):
            raise unknown("split", split, ("train", "valid", "test"))
        if self.holding(split) is not self:
            raise KgtutorError(f"The test triples of {self.name} are in its test_graph.")
        if not len(triples := getattr(self, split)):
            raise KgtutorError(" ".join([f"{self.name} has no {split} triples.", *self.notes]))
        return triples

    def summary(self) -> dict[str, Any]:
        """Sizes, dropped rows and notes, as plain values for JSON."""
        return {
            "name": self.name,
            "entities": self.num_entities,
            "relations": self.num_relations,
            "triples": len(self.facts),
            "unseen": self.num_unseen,
            "splits": {split: len(rows) for split, rows in self.splits().items() if len(rows)},
            "dropped": dict(self.dropped),
            "notes": list(self.notes),
        } | ({"test_graph": self.test_graph.summary()} if self.test_graph else {})

    def __repr__(self) -> str:
        unseen = f" ({self.num_unseen:,} unseen)" if self.num_unseen else ""
        sizes = ", ".join(f"{split} {size:,}" for split, size in self.summary()["splits"].items())
        dropped = [f"Dropped, {reason}: {count:,}" for reason, count in self.dropped.items()]
        first = (
            f"{self.name}: {self.num_entities:,} entities{unseen}, "
            f"{self.num_relations:,} relations, {len(self.facts):,} triples"
        )
        tested = f"\nTested on {self.test_graph}" if self.test_graph else ""
        return "\n  ".join([first, sizes, *dropped, *self.notes]) + tested
