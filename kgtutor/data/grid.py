"""A grid of text, from delimited text, JSON or rows in memory. Its meaning is decided later."""

import csv
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from io import BytesIO, TextIOWrapper
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from kgtutor.errors import KgtutorError

SAMPLE = 1000  # the lines in which the separator and the header are looked for
SEPARATORS = "\t;|,，； "
COMMENT = r"(##?|//) "  # "#hashtag" is a name
SWALLOWED_ROW = re.compile(r"\n.*([\t,;|]).*\1|([\t,;|]).*\2.*\n")
NO_NAME = "\uffff"  # stands for a list, an object, or rows swallowed by an open quotation mark


@dataclass
class Grid:
    cells: pd.DataFrame  # rows count from 1, as in messages; row 0, if any, is a certain header
    separator: str = ""
    widths: pd.Series | None = None  # in delimited text, the number of fields in each row
    notes: list[str] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        """Tidy each distinct cell once. Categorical columns keep millions of rows quick."""
        columns = {}
        for place, column in self.cells.items():
            codes, cells = pd.factorize(column.to_numpy())
            tidied = np.array([tidy(cell) for cell in cells], dtype=object)
            if self.separator:
                tidied[["\n" in c and bool(SWALLOWED_ROW.search(c)) for c in cells]] = NO_NAME
            merged, names = pd.factorize(tidied)
            columns[place] = pd.Categorical.from_codes(merged[codes], pd.Index(names, dtype=object))
        self.cells = pd.DataFrame(columns, index=self.cells.index)


def tidy(name: str) -> str:
    """A name without stray spaces, and with each accent stored in one way."""
    return unicodedata.normalize("NFC", name).replace("\xa0", " ").replace("\u200b", "").strip()


def read_delimited(text: str) -> Grid:
    csv.field_size_limit(2**31 - 1)
    separator = separator_of(text := text.replace("\0", ""))  # pandas would end a name there
    style: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
    unpadded = text if separator == " " else re.sub('" +', '"', text)
    lines = TextIOWrapper(BytesIO(unpadded.encode()), "utf-8")
    try:
        widths = [*map(len, rows := csv.reader(lines, strict=True, **style))]
    except csv.Error:
        edge = f"[{separator}\n]"
        if separator != "\t" and re.search(f'{edge} *"[^"\n]*" *{edge}', f"\n{text}\n"):
            raise KgtutorError(
                f"a quotation mark on or before line {rows.line_num} is out of place; close it, or "
                'quote the whole name and double the marks inside it: "The ""Best"" Film".'
            ) from None
        style["quoting"] = csv.QUOTE_NONE  # the mark is just a letter: "Weird Al" Yankovic
        lines.seek(0)
        widths = [*map(len, csv.reader(lines, **style))]
    cells = pd.read_csv(
        BytesIO(f"\n{text}".encode()), names=range(max(widths, default=0) + 1), dtype=object,
        na_filter=False, skip_blank_lines=False, engine="c" if separator.isascii() else "python",
        **style,
    ).iloc[1:]  # fmt: skip
    cells = cells if separator.isascii() else cells.fillna("")
    return Grid(cells, separator, pd.Series(widths, range(1, len(widths) + 1)))


def separator_of(text: str) -> str:
    """The mark that cuts most lines evenly. Names hold spaces, so a space is the last resort."""
    start = map(str.strip, text[: SAMPLE**2].split("\n")[:SAMPLE])
    lines = [line for line in start if line and not re.match(COMMENT, line)]

    def fit(mark: str) -> tuple[int, ...]:
        rows = [next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for line in lines]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        even = max((count for width, count in widths.items() if width > 2), default=0)
        return mark != " " and 2 * widths.total() >= len(lines), even, widths.total()

    return max(SEPARATORS, key=fit)


def read_json(text: str) -> Grid:
    """One document, or one a line. Numbers stay as they were written."""
    decoder, gap = json.JSONDecoder(parse_int=str, parse_float=str), re.compile(r"\S")
    values, end = [], 0
    while found := gap.search(text, end):
        value, end = decoder.raw_decode(text, found.start())
        values.append(value)
    return grid_of(rows_within(values[0]) if len(values) == 1 else values)


def rows_within(document: Any) -> Any:
    """The rows of a JSON document: [...], {"triples": [...]}, one row, or a table by columns."""
    if not isinstance(document, dict):
        return document if is_rows(document) else [document]
    lists = [key for key in document if is_rows(document[key])]
    lists = [key for key in lists if key.lower() in ("triples", "facts", "edges", "links")] or lists
    if len(lists) > 1:
        raise KgtutorError(f"it has several lists ({', '.join(lists)}); keep one list a file.")
    if lists:
        rows, header = document[lists[0]], document.get("columns")
        return pd.DataFrame(rows, columns=header, dtype=object) if type(header) is list else rows
    inner = [value for value in document.values() if isinstance(value, list | dict)]
    if len(inner) == 1 and isinstance(inner[0], dict) and len(document) < 3:
        return rows_within(inner[0])
    if len(inner) < len(document):
        return [document]
    if all(isinstance(value, dict) and not "".join(value).isdecimal() for value in inner):
        return inner
    return pd.DataFrame({key: pd.Series(value, dtype=object) for key, value in document.items()})


def is_rows(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(each, list | dict) for each in value)


def grid_of(rows: Any) -> Grid:
    """A DataFrame, an array, a tensor, or rows that are all sequences or all dictionaries."""
    if not isinstance(rows, pd.DataFrame):
        rows = rows.tolist() if hasattr(rows, "tolist") else rows
        rows = list(rows) if isinstance(rows, Iterable) else [rows]
        rows = [row.tolist() if hasattr(row, "tolist") else row for row in rows]
        if all(isinstance(row, list | tuple) for row in rows):
            rows = dict(enumerate(zip_longest(*rows)))
        elif not all(isinstance(row, dict) for row in rows):
            raise KgtutorError("every row must be a list of three names, or else a dictionary.")
        rows = pd.DataFrame(rows, dtype=object)
    if any(rows.index.names):
        rows = rows.reset_index(allow_duplicates=True)
    columns = [[*map(text_of, [name, *column.astype(object)])] for name, column in rows.items()]
    cells = pd.DataFrame(dict(enumerate(columns)), dtype=object)
    return Grid(cells if any(isinstance(name, str) for name in rows.columns) else cells.iloc[1:])


def text_of(cell: Any) -> str:
    if type(cell) is str:
        return cell
    if not pd.api.types.is_scalar(cell):
        return NO_NAME
    ending = " 00:00:00" if isinstance(cell, datetime) else ".0" * isinstance(cell, float)
    return "" if pd.isna(cell) else str(cell).removesuffix(ending)
