"""From a file or another library's graph to a grid. Libraries unpack, decode and parse."""

import json
import re
from io import BytesIO, TextIOWrapper
from os import PathLike
from pathlib import Path
from typing import Any
from unittest.mock import patch
from zipfile import ZipFile

import pandas as pd
from pandas.api.types import is_string_dtype
from pandas.io.common import get_handle

from kgtutor.data.grid import SAMPLE, Grid, grid_of, read_delimited, read_json
from kgtutor.errors import KgtutorError, unknown

ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
ENCODINGS += ["gb18030", "cp932", "cp1251", "cp1252"]
# Each format's limit in megabytes, once unpacked.
MEGABYTES = {"delimited text": 500, "Excel": 400, "JSON": 300, "Parquet": 200}
MEGABYTES |= {"Turtle": 100, "RDF/XML": 50, "GraphML": 50, "JSON-LD": 50}
SUFFIXES = {"Excel": "xls[xm]", "Parquet": "parquet", "JSON": "jsonl?|ndjson", "Turtle": "nt|ttl"}
OPENINGS = {  # how a text begins says more than its name
    "XML with an external entity": r"(?s)<[?!].*?<!ENTITY[^>'\"]*\s(SYSTEM|PUBLIC)\s",
    "GraphML": r"(?s)(<[?!].*?)?<graphml",
    "RDF/XML": r"(?s)(<[?!].*?)?<(\w+:)?RDF\s",
    "Turtle": r'(#.*\n\s*)*(@prefix |@base |(<\w+:\S+>|_:\S+)\s+<\w+:\S+>\s+[<"_].*\. *(\n|$))',
    "JSON-LD": r'(?s)[\[{].*?"@(context"\s*:|id"\s*:\s*"\w+:)',
    "JSON": r'[\[{]\s*["\[{]',
    "XML of this kind": r"<\?xml",
    "Prolog": r"(%.*\n\s*)*\w+\([^\t\n]+,[^\t\n]+\)\. *(\n|$)",
}


def read_grid(source: Any, encoding: str | None = None, sheet: str | None = None) -> Grid:
    if not isinstance(source, str | PathLike):
        return read_network(source) if hasattr(type(source), "is_multigraph") else grid_of(source)
    path = Path(source).expanduser().resolve()
    if not path.is_file():
        raise KgtutorError("it is a folder, not a file." if path.is_dir() else "no such file.")
    endings = {kind: rf"(?i)\.({ends})(\.(tar|gz|bz2|xz|zip))*$" for kind, ends in SUFFIXES.items()}
    kind = next((each for each in endings if re.search(endings[each], path.name)), "delimited text")
    try:
        with get_handle(path, "rb", compression="infer", is_text=False) as opened:
            content = opened.handle.read(MEGABYTES[kind] * 10**6 + 1)
        require_readable(kind, len(content))
        if kind in ("Excel", "Parquet"):
            return read_excel(content, sheet) if kind == "Excel" else read_parquet(content)
        text, notes = decode(content, encoding)
        start = text[: SAMPLE**2].lstrip()
        kind = next((each for each in OPENINGS if re.match(OPENINGS[each], start)), kind)
        require_readable(kind, len(content))
        del content
        readers = {"delimited text": read_delimited, "JSON": read_json, "GraphML": read_graphml}
        grid = readers[kind](text) if kind in readers else read_rdf(text, kind)
    except (KgtutorError, PermissionError, MemoryError):
        raise
    except Exception as error:  # the libraries share no class for a damaged file
        raise KgtutorError(f"it is not valid {kind} ({str(error)[:200]}).") from error
    grid.notes[:0] = notes
    return grid


def require_readable(kind: str, size: int) -> None:
    if kind not in MEGABYTES:
        raise KgtutorError(f"{kind} is not read; save it as CSV, or as Turtle if it is RDF.")
    if size > MEGABYTES[kind] * 10**6:
        raise KgtutorError(
            f"it holds over {MEGABYTES[kind]} MB once unpacked, the limit for {kind}; "
            "keep only the columns and relations that you need, in a TSV file."
        )


def decode(content: bytes, encoding: str | None) -> tuple[str, list[str]]:
    """The text, and a note on any guess."""
    import chardet

    among: Any = {"include_encodings": ENCODINGS, "compat_names": False}
    if not (name := encoding or chardet.detect(content, max_bytes=2**31, **among)["encoding"]):
        raise KgtutorError("it does not look like text; save it as CSV or .xlsx.")
    try:
        text = TextIOWrapper(BytesIO(content), name).read().replace("\ufeff", "")
    except (LookupError, UnicodeError):
        raise KgtutorError(f"it is not valid {name}; give its encoding, or use UTF-8.") from None
    if not encoding and "utf" not in name and (word := re.search(r"\w{,9}[^\0-~]+\w{,9}", text)):
        return text, [f"Decoded as {name}; if {word[0]!r} looks wrong, give the file's encoding."]
    return text, []


def read_excel(content: bytes, sheet: str | None) -> Grid:
    require_readable("Excel", sum(part.file_size for part in ZipFile(BytesIO(content)).filelist))
    sheets = pd.read_excel(BytesIO(content), None, header=None, dtype=object, na_filter=False)
    tables = [name for name, cells in sheets.items() if cells.shape[1] >= 3] or [*sheets][:1]
    if sheet is None and len(tables) > 1:
        choices = " or ".join(f"sheet={name!r}" for name in tables)
        raise KgtutorError(f"it has several sheets; choose one with {choices}.")
    if (sheet := sheet or tables[0]) not in sheets:
        raise unknown("sheet", sheet, sheets)
    return grid_of(sheets[sheet])


def read_parquet(content: bytes) -> Grid:
    from pyarrow.parquet import read_metadata

    about = read_metadata(BytesIO(content))
    stored = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
    # A name is stored once however often it is used, and each use then takes 8 bytes.
    require_readable("Parquet", stored + 8 * about.num_rows * about.num_columns)
    options = {"read_dictionary": about.schema.names, "dtype_backend": "numpy_nullable"}
    return grid_of(pd.read_parquet(BytesIO(content), **options))


def read_rdf(text: str, kind: str) -> Grid:
    """A name is a whole IRI, or a literal's text."""
    import rdflib

    if kind == "JSON-LD":
        json.loads(text, object_hook=require_local)
    syntax = kind.lower().removeprefix("rdf/")
    with patch("rdflib.NORMALIZE_LITERALS", False):  # "007" is not "7"
        store = rdflib.Graph().parse(data=text, format=syntax, publicID="file:///").store
    triples = [triple for triple, _ in store.triples((None, None, None))]  # named graphs too
    # A blank node has no name that lasts from one reading to the next.
    named = sorted([*map(str, each)] for each in triples if rdflib.BNode not in map(type, each))
    grid = grid_of(pd.DataFrame(named, columns=["subject", "predicate", "object"], dtype=object))
    grid.dropped["facts about blank nodes"] = len(triples) - len(named)
    return grid


def require_local(node: dict[str, Any]) -> None:
    """rdflib would fetch a context that is given by its address. Inner objects are None by now."""
    for key in node.keys() & {"@context", "@import"}:
        if address := re.search('"(.*?)"', json.dumps(node[key])):
            raise KgtutorError(f"nothing is fetched; paste the context {address[0]} into the file.")


def read_graphml(text: str) -> Grid:
    from networkx.readwrite.graphml import GraphMLReader

    class Reader(GraphMLReader):
        def find_graphml_keys(self, root: Any) -> Any:
            """Some exports use keys that they never declare."""
            declared, defaults = super().find_graphml_keys(root)
            used = {data.get("key") for data in root.iterfind(".//{*}data")}
            return {key: {"name": key, "type": str} for key in used} | declared, defaults

    (graph,) = Reader(force_multigraph=True)(string=text.lstrip())
    return read_network(graph)


def read_network(graph: Any) -> Grid:
    """A networkx graph, as a row for each edge and a column for each of the edges' attributes."""
    import networkx as nx

    table = nx.to_pandas_edgelist(nx.MultiDiGraph(graph), "head node", "tail node", edge_key="key")
    table = table.astype(object).fillna(graph.graph.get("edge_default", {}))
    # An edge's key is a running number or an id, unless it was added as (head, tail, relation).
    is_relation = is_string_dtype(table["key"]) and table["key"].nunique() < graph.size()
    grid = grid_of(table.drop(columns=[] if is_relation else "key").sort_index(axis=1))
    grid.notes += ["Each undirected edge is a fact both ways."] * (not graph.is_directed())
    return grid
