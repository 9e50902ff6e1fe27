"""Triples and queries by name, from whatever a user has, with an account of each row left out."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any, NamedTuple

import pandas as pd

from kgtutor.data.formats import read_grid
from kgtutor.data.graph import COLUMNS, KnowledgeGraph
from kgtutor.data.grid import NO_NAME
from kgtutor.data.layout import Columns, Layout
from kgtutor.errors import KgtutorError

Query = tuple[str | None, str, str | None]


class Reading(NamedTuple):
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
    """Without `labels`, every row is true. A `graph`'s names make a check of order needless."""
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
        if (broken := (rows[COLUMNS] == NO_NAME).any(axis=1)).any():
            problem = "an unclosed quotation mark" if grid.separator else "a list or an object"
            raise KgtutorError(f"row {broken.idxmax()} has {problem} in place of a name.")
        complete = ((rows[COLUMNS] != "").all(axis=1) | queries) & rows["true"].notna()
        grid.dropped["incomplete rows"] += int((~complete).sum())
        if not complete.any():
            raise KgtutorError("it holds no row with a head, a relation and a tail.")
    return Reading(rows[complete].astype({"true": bool}), +grid.dropped, grid.notes)


def holds_ids(source: Any) -> bool:
    return "int" in str(getattr(source, "dtype", ""))


def with_names(source: Any, graph: KnowledgeGraph | None) -> Any:
    """A tensor about a graph holds its ids, which must not be mistaken for names like "7"."""
    if graph is None or not holds_ids(source) or source.ndim != 2:
        return source
    given, kinds = pd.DataFrame(source.tolist()), [graph.entities, graph.relations, graph.entities]
    for place, names in zip(given, kinds, strict=False):
        if not given[place].between(0, len(names) - 1).all() or any(
            names.ids.get(str(number), number) != number for number in given[place].unique()
        ):
            raise KgtutorError(
                f"a tensor holds ids, and some of these are not {graph.name}'s or are also names; "
                "pass tensor.tolist() for names, or run.graph.table(tensor) for ids."
            )
        given[place] = [names[number] for number in given[place]]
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


def read_facts(facts: Any, graph: KnowledgeGraph, labels: bool = True, **options: Any) -> Any:
    """The true rows that are given to a run; without `labels`, every row."""
    if stray := options.keys() - {"columns", "encoding", "sheet"}:
        raise TypeError(f"got an unexpected keyword argument {stray.pop()!r}")
    if facts is None and labels:
        return None
    reading = read_triples(facts, graph=graph, labels=labels, **options)
    if count := reading.dropped["incomplete rows"]:
        warnings.warn(f"Dropped, incomplete rows: {count:,}", stacklevel=3)
    return reading.facts.astype(object)
