"""Triples and queries by name, from whatever a user has, with an account of each row left out."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from kgtutor.data.formats import NESTED, Grid, read_grid
from kgtutor.data.graph import COLUMNS
from kgtutor.data.layout import Columns, Layout, find_layout, is_comment, truth_of
from kgtutor.errors import KgtutorError

Query = tuple[str | None, str, str | None]
BLANKS = ("", "?")  # the open end of a query
JOINERS = re.compile(r"(?<=.)[-–—_'’‘\s]+")
SWALLOWED_ROW = re.compile(r"\n.*([\t,;|]).*\1|([\t,;|]).*\2.*\n")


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
    except (KgtutorError, UnicodeError) as error:
        name = source if isinstance(source, str | PathLike) else "these triples"
        raise KgtutorError(f"Cannot read {name}: {error}") from None


def read_triples(
    source: Any,
    columns: Columns = None,
    encoding: str | None = None,
    sheet: str | None = None,
    *,
    check_order: bool = True,
) -> Reading:
    """Read a file, a DataFrame or a list.

    `check_order` refuses columns that look out of order. A few facts about a known graph need no
    such guess: in the wrong order, their names are simply not found.
    """
    with naming(source):
        grid = read_grid(source, encoding, sheet)
        layout = find_layout(grid, columns, check_order=check_order)
        rows, dropped, notes = tidy_rows(grid, layout)
        complete = (rows != "").all(axis=1)
        dropped["incomplete rows"] += int((~complete).sum())
        rows = rows[complete]
        if not len(rows):
            raise KgtutorError("it holds no row with a head, a relation and a tail.")
        if layout.header is None and check_order and not columns:
            notes += doubt_about_first(rows)
        rows = rows[COLUMNS].assign(true=truths(rows["label"]) if "label" in rows else True)
    return Reading(rows, +dropped, [*grid.notes, layout.note, *notes])


def read_queries(
    source: Any, columns: Columns = None, encoding: str | None = None, sheet: str | None = None
) -> list[Query]:
    """Rows like (head, relation, ?) or (?, relation, tail). Two columns will do."""
    with naming(source):
        grid = read_grid(source, encoding, sheet)
        rows = tidy_rows(grid, find_layout(grid, columns, check_order=False, queries=True))[0]
        queries = []
        for row, *cells in rows.reindex(columns=COLUMNS, fill_value="").itertuples():
            head, relation, tail = (None if cell in BLANKS else cell for cell in cells)
            if relation is None or (head is None) == (tail is None):
                raise KgtutorError(
                    f"row {row + 1} ({', '.join(cells)}) is not a query; give a relation and "
                    "either a head or a tail, with ? or nothing for the other."
                )
            queries.append((head, relation, tail))
        if not queries:
            raise KgtutorError("it holds no queries.")
    return queries


def read_facts(facts: Any) -> Any:
    """Facts about a new entity. A file or a table may have labels, so it goes by the reader."""
    if isinstance(facts, str | PathLike) or (isinstance(facts, pd.DataFrame) and len(facts)):
        return read_triples(facts, check_order=False).facts
    return facts


def tidy(name: str) -> str:
    """A name without stray spaces, and with each accent stored in one way."""
    if not name.isascii():
        name = unicodedata.normalize("NFC", name).replace("\xa0", " ").replace("\u200b", "")
    return name.strip()


def tidy_rows(grid: Grid, layout: Layout) -> tuple[pd.DataFrame, Counter[str], list[str]]:
    """The chosen columns, less empty rows, titles and headers.

    Each distinct cell is looked at once, and the columns are categorical, to be quick on millions.
    """
    roles = sorted(layout.roles, key=layout.roles.__getitem__)
    chosen = np.concatenate([grid.cells[layout.roles[role]].to_numpy() for role in roles])
    codes, cells = pd.factorize(chosen)
    codes = codes.reshape(len(roles), -1)  # [columns, rows]
    for code, cell in enumerate(cells):
        if cell == NESTED or (grid.separator and "\n" in cell and SWALLOWED_ROW.search(cell)):
            problem = "a list or an object" if cell == NESTED else "an unclosed quotation mark"
            column, row = np.argwhere(codes == code)[0] + (0, 1 - grid.has_header)
            raise KgtutorError(f"the {roles[column]} in row {row} has {problem}; make it one name.")
    tidied = np.array([tidy(cell) for cell in cells], dtype=object)
    respaced = (tidied != cells)[codes].any(0)
    merged, names = pd.factorize(tidied)
    codes, kind = merged[codes], pd.CategoricalDtype(names)
    columns = [pd.Categorical.from_codes(column, dtype=kind) for column in codes]
    rows = pd.DataFrame(dict(zip(roles, columns, strict=True)))

    empty = (names == "")[codes].all(0)
    header, comment = np.zeros_like(empty), np.zeros_like(empty)
    if grid.separator:
        marks = [is_comment(name + " " * (grid.separator == " ")) for name in names]
        comment = np.array(marks)[codes[0]]
    if layout.header is not None:
        header = (codes.T[layout.header] == codes.T).all(1)
        # Above the header stand titles, or facts if the file was sorted with its header in it.
        relations = set(rows["relation"][layout.header + 1 :].unique()) - {""}
        comment[: layout.header] |= ~rows["relation"][: layout.header].isin(relations).to_numpy()
    kept = ~(empty | header | comment)
    dropped = {
        "empty rows": int((empty & ~header).sum()),
        "titles and comments": int((comment & ~empty & ~header).sum()),
        "repeated headers": max(0, int(header.sum()) - 1),
    }
    count = int((respaced & kept).sum())
    notes = [f"Rows whose stray spaces or split accents were tidied: {count:,}."] * bool(count)
    return rows[kept], Counter(dropped) + Counter(grid.dropped), notes


def truths(labels: pd.Series) -> np.ndarray:
    codes, values = pd.factorize(labels)
    meanings = [truth_of(value) for value in values]
    if None in meanings:
        value = values[meanings.index(None)]
        raise KgtutorError(
            f"the label {value!r} in row {(labels == value).idxmax() + 1} is neither true (1) nor "
            "false (0, -1); correct it, or ignore labels with --columns head,relation,tail,skip."
        )
    return np.array(meanings, dtype=bool)[codes]


def doubt_about_first(rows: pd.DataFrame) -> list[str]:
    """A header in words that we do not know looks like a fact whose names never recur."""
    first, rest = rows[COLUMNS].iloc[0].tolist(), rows[COLUMNS].iloc[1:]
    if len(rest) < 2 or any(rest[column].isin(first).any() for column in COLUMNS):
        return []
    return [
        f"The first row ({', '.join(first)}) shares no name with the rest, and was read as a "
        "fact. If it is a header, give its head, relation and tail headings with --columns."
    ]


def lookalikes(names: Collection[str], kind: str) -> list[str]:
    """A note on names that differ only in case or punctuation. Whether to merge is not our call."""
    first: dict[str, str] = {}
    pairs = []
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        key = JOINERS.sub(" ", plain)
        if first.setdefault(key, name) != name:
            pairs.append(f"{first[key]!r} and {name!r}")
    more = f", and {len(pairs) - 3:,} more" if len(pairs) > 3 else ""
    note = f"{kind} that differ only in case or punctuation were kept apart: "
    return [f"{note}{'; '.join(pairs[:3])}{more}."] * bool(pairs)
