"""From a file, a DataFrame or a list to a grid of text. What its columns mean is decided later."""

import csv
import json
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from io import BytesIO, StringIO
from itertools import islice, zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from kgtutor.errors import KgtutorError, unknown

SAMPLE = 1000  # rows from which the separator and the header are judged
ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("gb18030", "cp932", "cp1251", "cp1252"),
]
SEPARATORS = "\t;|,，； "
KINDS = {
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "JSON"),
    **dict.fromkeys([".nt", ".ttl"], "RDF"),
    **dict.fromkeys([".xlsx", ".xlsm"], "Excel"),
}
MEGABYTES = {"delimited text": 500, "JSON": 300, "RDF": 100, "Excel": 50}  # the largest read
UNREAD = {
    **dict.fromkeys([".gz", ".bz2", ".xz", ".zip", ".tar", ".tgz", ".7z"], "unpack it first"),
    **dict.fromkeys([".xls", ".ods", ".numbers", ".parquet"], "save it as .xlsx or .csv"),
    **dict.fromkeys([".rdf", ".owl", ".xml", ".nq", ".jsonld"], "convert it to Turtle (.ttl)"),
}
NESTED = "\uffff"  # stands for a cell that holds a list or an object


@dataclass(frozen=True)
class Grid:
    cells: pd.DataFrame  # strings; rows and columns are numbered from 0
    has_header: bool = False  # is the first row known to hold the columns' names?
    separator: str = ""
    widths: Sequence[int] = ()  # in delimited text, the number of fields in each sampled row
    notes: Sequence[str] = ()
    dropped: Mapping[str, int] | None = None


def read_grid(source: Any, encoding: str | None = None, sheet: str | None = None) -> Grid:
    if not isinstance(source, str | PathLike):
        return grid_of(source)
    path = Path(source).expanduser()
    if not path.is_file():
        raise KgtutorError("it is a folder, not a file." if path.is_dir() else "no such file.")
    suffix, size = path.suffix.lower(), path.stat().st_size / 1e6
    if suffix in UNREAD:
        raise KgtutorError(f"{suffix} files are not read; {UNREAD[suffix]}.")
    kind = KINDS.get(suffix, "delimited text")
    if size > MEGABYTES[kind]:
        raise KgtutorError(
            f"it has {size:,.0f} MB, and the limit for {kind} is {MEGABYTES[kind]} MB; "
            "keep only the columns and relations that you need, in a TSV file."
        )
    if kind == "Excel":
        return read_excel(path, sheet)
    text, notes = decode(path.read_bytes(), encoding)
    grid = {"JSON": read_json, "RDF": read_rdf}.get(kind, read_delimited)(text)
    return replace(grid, notes=[*notes, *grid.notes])


def decode(content: bytes, encoding: str | None) -> tuple[str, list[str]]:
    import chardet

    guessed = encoding is None
    if encoding is None:
        # Plain English lines say nothing of the encoding, and would outvote a few Chinese names.
        lines = content.split(b"\n")
        telling = b"\n".join(line for line in lines if not line.isascii() or 0 in line)
        encoding = chardet.detect(telling or content, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise KgtutorError("it does not look like text; if it is, give its --encoding.")
    try:
        text = content.decode(encoding)
    except LookupError:
        raise unknown("encoding", encoding, ENCODINGS) from None
    except UnicodeError:
        raise KgtutorError(
            f"it is not valid {encoding}; give the right --encoding, or save it as UTF-8."
        ) from None
    notes = []
    if guessed and not text.isascii() and not encoding.lower().startswith("utf"):
        example = re.findall(r"\w{0,12}[^\0-\x7f]+\w{0,12}", text[: 10**6])[:1] or ["a name"]
        notes = [f"Decoded as {encoding}; if {example[0]!r} looks wrong, give --encoding."]
    text = text.replace("\ufeff", "").replace("\0", "")
    return text.replace("\r\n", "\n").replace("\r", "\n"), notes


def read_delimited(text: str) -> Grid:
    start = list(islice(StringIO(text[: 10**6]), SAMPLE))

    def fields(lines: list[str], separator: str, **style: Any) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, **style)

    def fit(separator: str) -> int:
        """How well it cuts the rows into triples. Names hold spaces often, and tabs never."""
        rows = [next(fields([line], separator)) for line in start if separator in line]
        widths = Counter(len(row) for row in rows if len(row) > 1 and row[0].strip() != "#")
        worth = {" ": 1, "\t": 6}.get(separator, 3)
        return max((n * (worth if width > 2 else 2) for width, n in widths.items()), default=0)

    csv.field_size_limit(2**31 - 1)
    separator = max(SEPARATORS, key=fit)
    quoting = quoting_of(text, separator)
    widths = [len(row) for row in fields(start, separator, quoting=quoting)]
    try:
        cells = pd.read_csv(
            BytesIO(f"{text}\n".encode()), sep=separator, names=range(max(widths, default=0) + 1),
            quoting=quoting, skipinitialspace=True, skip_blank_lines=False, dtype=object,
            na_filter=False, engine="c" if separator.isascii() else "python",
        )  # fmt: skip
    except pd.errors.ParserError as error:
        line = "".join(re.findall(r"line (\d+)", str(error)))
        raise too_many_fields(f"row {line}", separator) from error
    cells = cells.iloc[: -1 if text.endswith("\n") else None]
    return Grid(cells if separator.isascii() else cells.fillna(""), False, separator, widths)


def quoting_of(text: str, separator: str) -> Any:
    """In many files of triples a quotation mark is just a letter: "Weird Al" Yankovic."""
    if '"' not in text:
        return csv.QUOTE_MINIMAL
    unpadded = text if separator == " " else re.sub(r'" +', '"', text)
    rows = csv.reader(StringIO(unpadded), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        deque(rows, maxlen=0)
    except csv.Error:
        edge = f"[{separator}\n]"
        if separator != "\t" and re.search(f'{edge} *"[^"\n]*" *{edge}', f"\n{text}\n"):
            raise KgtutorError(
                f"a quotation mark on or before line {rows.line_num} is out of place; close it, or "
                'quote the whole name and double the marks inside it: "The ""Best"" Film".'
            ) from None
        return csv.QUOTE_NONE
    return csv.QUOTE_MINIMAL


def too_many_fields(row: str, separator: str) -> KgtutorError:
    return KgtutorError(
        f"{row} has more fields than the table has columns; "
        f"put quotation marks around any name that contains {separator!r}."
    )


def read_json(text: str) -> Grid:
    """One document, or one a line. Numbers stay as they were written."""
    decoder, gap = json.JSONDecoder(parse_int=str, parse_float=str), re.compile(r"\S")
    values, end = [], 0
    try:
        while found := gap.search(text, end):
            value, end = decoder.raw_decode(text, found.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise KgtutorError(
            f"line {error.lineno}, column {error.colno} is not valid JSON ({error.msg})."
        ) from error
    return grid_of(rows_within(values[0]) if len(values) == 1 else values)


def rows_within(document: Any) -> Any:
    """The rows of a JSON document: [...], {"triples": [...]}, one row, or a table by columns."""
    if isinstance(document, list):
        return document if any(isinstance(each, list | dict) for each in document) else [document]
    if not isinstance(document, dict):
        return [document]
    lists = {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], list | dict)
    }
    named = [key for key in lists if key.lower() in ("triples", "facts", "edges", "links")]
    if len(named or lists) > 1:
        raise KgtutorError(f"it has several lists ({', '.join(lists)}); keep one list a file.")
    if lists:
        rows = lists[(named or list(lists))[0]]
        return [document["columns"], *rows] if isinstance(document.get("columns"), list) else rows
    inner = [value for value in document.values() if isinstance(value, list | dict)]
    if len(inner) == 1 and isinstance(inner[0], dict) and len(document) < 3:
        return rows_within(inner[0])
    if len(inner) < len(document):
        return [document]
    if all(isinstance(value, dict) and not "".join(value).isdecimal() for value in inner):
        return inner
    return pd.DataFrame({key: pd.Series(value, dtype=object) for key, value in document.items()})


def read_excel(path: Path, sheet: str | None) -> Grid:
    try:
        sheets = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except OSError:
        raise
    except Exception as error:  # a damaged workbook fails in any of several libraries
        raise KgtutorError("it is not a readable workbook; save it again as .xlsx.") from error
    if sheet is None:
        tables = [name for name, cells in sheets.items() if cells.shape[1] >= 3]
        if len(tables) > 1:
            raise KgtutorError(
                f"it has several sheets ({', '.join(tables)}); choose one with --sheet."
            )
        sheet = (tables or list(sheets))[0]
    if sheet not in sheets:
        raise unknown("sheet", sheet, sheets)
    return Grid(as_text(sheets[sheet]), notes=[f"Read the sheet {sheet!r}."] * (len(sheets) > 1))


def read_rdf(text: str) -> Grid:
    """Turtle, of which N-Triples is a subset. A name is a whole IRI, or a literal's text."""
    import rdflib

    normalize, rdflib.NORMALIZE_LITERALS = rdflib.NORMALIZE_LITERALS, False  # "007" is not "7"
    try:
        graph = rdflib.Graph("SimpleMemory").parse(data=text, format="turtle", publicID="file:///")
    except Exception as error:  # rdflib has no one class for a syntax error
        where = f" near line {error.lines + 1}" if hasattr(error, "lines") else ""
        raise KgtutorError(f"it is not valid Turtle or N-Triples{where}.") from error
    finally:
        rdflib.NORMALIZE_LITERALS = normalize
    # A blank node has no name that lasts from one reading to the next.
    named = [triple for triple in graph if rdflib.BNode not in map(type, triple)]
    rows = [["subject", "predicate", "object"], *([*map(str, triple)] for triple in named)]
    dropped = {"facts about blank nodes": len(graph) - len(named)}
    return Grid(pd.DataFrame(rows, dtype=object), has_header=True, dropped=dropped)


def grid_of(rows: Any) -> Grid:
    """A DataFrame, or rows that are all sequences or all dictionaries."""
    if not isinstance(rows, pd.DataFrame):
        if hasattr(rows, "tolist"):  # an array or a tensor
            rows = rows.tolist()
        rows = list(rows) if isinstance(rows, Iterable) else [rows]
        kinds = set(map(type, rows))
        if not any(all(issubclass(k, shape) for k in kinds) for shape in (dict, list | tuple)):
            raise KgtutorError(
                "every row must be a list [head, relation, tail], or else every row an object "
                "with those keys."
            )
        if rows and not isinstance(rows[0], dict) and len(set(map(len, rows))) > 1:
            rows = list(zip(*zip_longest(*rows), strict=True))
        rows = pd.DataFrame(rows, dtype=object)
    if any(rows.index.names):
        rows = rows.reset_index(allow_duplicates=True)
    cells = rows.set_axis(range(rows.shape[1]), axis=1).astype(object)
    has_header = any(isinstance(name, str) for name in rows.columns)
    header = [pd.DataFrame([list(rows.columns)], dtype=object)] * has_header
    return Grid(as_text(pd.concat([*header, cells], ignore_index=True)), has_header)


def as_text(cells: pd.DataFrame) -> pd.DataFrame:
    columns = {
        index: [cell if type(cell) is str else text_of(cell) for cell in column.to_numpy()]
        for index, column in cells.items()
    }
    return pd.DataFrame(columns, dtype=object)


def text_of(cell: Any) -> str:
    if not pd.api.types.is_scalar(cell):
        return NESTED
    if pd.isna(cell):
        return ""
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
