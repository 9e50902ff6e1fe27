"""Triples and queries by name, from whatever a user has, with an account of each row left out."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import torch

from kgtutor.data.formats import read_grid
from kgtutor.data.graph import COLUMNS, KnowledgeGraph
from kgtutor.data.grid import NO_NAME
from kgtutor.data.layout import TRUE, Columns, Layout, matching
from kgtutor.errors import KgtutorError

Query = tuple[str | None, str, str | None]


@dataclass(frozen=True)
class Reading:
    rows: pd.DataFrame  # head, relation, tail, true; in the source's order, duplicates included
    dropped: Counter[str]
    notes: list[str]

    @property
    def facts(self) -> pd.DataFrame:
        """The rows that are never labelled false."""
        true, false = self.rows[self.rows["true"]], self.rows[~self.rows["true"]]
        if len(false):
            keys = [pd.MultiIndex.from_frame(rows[COLUMNS]) for rows in (true, false)]
            true = true[~keys[0].isin(keys[1])]
        return true[COLUMNS]


@contextmanager
def naming(source: Any) -> Iterator[None]:
    try:
        yield
    except KgtutorError as error:
        name = source if isinstance(source, str | PathLike) else "these triples"
        raise KgtutorError(f"Cannot read {name}: {error}") from None


def read_triples(
    source: Any,
    columns: Columns = None,
    encoding: str | None = None,
    sheet: str | None = None,
    *,
    graph: KnowledgeGraph | None = None,
    check_order: bool = True,
    labels: bool = True,
    queries: bool = False,
) -> Reading:
    """Read a file, a table or a list. Without `labels`, every row counts as true.

    Rows about a known `graph` need no check of their order: if it is wrong, no name is found.
    """
    with naming(source):
        grid = read_grid(with_names(source, graph), encoding, sheet)
        if not (grid.cells != "").any(axis=None):
            raise KgtutorError("it holds no triples.")
        try:
            layout = Layout(grid, columns, graph.relations if graph else (), 3 - queries)
            rows = layout.rows(check_order and not graph, labels)
        except KgtutorError as error:
            start = grid.cells.head(4).astype(object).replace(NO_NAME, "...")
            shown = start.to_string(header=False, index=False, max_colwidth=24, max_cols=16)
            raise KgtutorError(f"{error} Its first rows are:\n{shown}") from None
        if (broken := (rows == NO_NAME).any(axis=1)).any():
            problem = "an unclosed quotation mark" if grid.separator else "a list or an object"
            raise KgtutorError(f"row {broken.idxmax()} has {problem} in place of a name.")
        complete = (rows != "").all(axis=1) | queries
        grid.dropped["incomplete rows"] += int((~complete).sum())
        if not len(rows := rows[complete]):
            raise KgtutorError("it holds no row with a head, a relation and a tail.")
        rows = rows.reindex(columns=COLUMNS, fill_value="").assign(true=truth_of(rows))
    return Reading(rows, +grid.dropped, grid.notes)


def truth_of(rows: pd.DataFrame) -> Any:
    if "weight" in rows:
        return rows["weight"].str.replace(",", ".").astype(float) > 0
    return matching(rows["label"], TRUE) if "label" in rows else True


def holds_ids(source: Any) -> bool:
    return isinstance(source, torch.Tensor | np.ndarray) and "int" in str(source.dtype)


def with_names(source: Any, graph: KnowledgeGraph | None) -> Any:
    """A tensor about a graph holds its ids, unless the graph's own names are numbers."""
    if graph is None or not holds_ids(source) or source.ndim != 2:
        return source
    given = pd.DataFrame(source.tolist())
    kinds = [graph.entities, graph.relations, graph.entities][: given.shape[1]]
    numbers = [names.keys or names for names in kinds]
    are_ids = all(given[i].between(0, len(names) - 1).all() for i, names in enumerate(kinds))
    if all(key.isdecimal() for keys in numbers for key in keys):
        if not are_ids:
            return source
        if any(keys[n] != str(n) for i, keys in enumerate(numbers) for n in given[i].unique()):
            raise KgtutorError(
                f"the numbers that name things in {graph.name} differ from its ids; "
                "pass tensor.tolist() for those numbers, or run.graph.table(tensor) for ids."
            )
    elif not are_ids:
        raise KgtutorError(f"a tensor holds ids, and {graph.name} lacks some of these.")
    for i, names in enumerate(kinds):
        given[i] = [names[n] for n in given[i]]
    return given


def read_queries(source: Any, *given: Any, **options: Any) -> list[Query]:
    """Rows like (head, relation, ?) or (?, relation, tail). Two columns will do."""
    reading = read_triples(source, *given, **options, check_order=False, labels=False, queries=True)
    queries = []
    with naming(source):
        for row, *cells in reading.rows[COLUMNS].itertuples():
            head, relation, tail = (None if cell in ("", "?") else cell for cell in cells)
            if relation is None or (head is None) == (tail is None):
                raise KgtutorError(
                    f"row {row} ({', '.join(cells)}) is not a query; give a relation and "
                    "either a head or a tail, with ? or nothing for the other."
                )
            queries.append((head, relation, tail))
    return queries


def read_facts(facts: Any, **options: Any) -> Any:
    """The true rows that are given to a run; with `labels=False`, every row."""
    if facts is None or (hasattr(facts, "__len__") and not len(facts)):
        return None if facts is None else []
    reading = read_triples(facts, **options, check_order=False)
    if count := reading.dropped["incomplete rows"]:
        warnings.warn(f"Dropped, incomplete rows: {count:,}", stacklevel=3)
    return reading.facts.astype(object)
