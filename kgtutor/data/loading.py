"""`load`: from whatever names a graph to the graph."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kgtutor.data.benchmarks import benchmarks, load_benchmark
from kgtutor.data.embedded import BUILT_IN
from kgtutor.data.graph import KnowledgeGraph
from kgtutor.data.inductive import inductive_split
from kgtutor.data.layout import Columns
from kgtutor.data.own import load_dictionary, load_folder, load_table
from kgtutor.errors import KgtutorError, unknown


def load(
    source: Any, *, columns: Columns = None, encoding: str | None = None, sheet: str | None = None
) -> KnowledgeGraph:
    """A graph from a name such as "world", a file, a table, or a folder or dictionary of splits.

    "world-subject-20" is an inductive split of "world". `columns` gives the headings or numbers
    of the head, relation, tail and label columns, or else each column's role in turn, as in
    "head,tail,relation". One heading alone names the entities of a table that has a column for each
    relation. Print the graph to see what was read and what was dropped.
    """
    options = {"columns": columns, "encoding": encoding, "sheet": sheet}
    if isinstance(source, KnowledgeGraph):
        return source
    if not isinstance(source, str | os.PathLike):
        return (load_dictionary if isinstance(source, Mapping) else load_table)(source, **options)
    path, built_in = Path(source).expanduser(), [*BUILT_IN, *benchmarks()]
    if isinstance(source, str) and (name := source.lower()) in built_in:
        if any(options.values()):
            raise KgtutorError(f"{name} is built in; for your own file or folder, use ./{source}.")
        graph = BUILT_IN[name]() if name in BUILT_IN else load_benchmark(name)
        note = f"This is the built-in {name}; for the one in this folder, use ./{source}."
        return graph.replace(notes=(*graph.notes, note)) if path.exists() else graph
    if source and path.exists():
        return (load_folder if path.is_dir() else load_table)(path, **options)
    if derived := re.fullmatch(r"(.+)-(subject|object)-(\d+)", str(source), re.IGNORECASE):
        whole = load(derived[1], columns=columns, encoding=encoding, sheet=sheet)
        side: Any = derived[2].lower()
        as_published = derived[1].lower() == "fb15k"  # like the two splits that LAN's authors made
        return inductive_split(whole, side, int(derived[3]), unseen_in_validation=not as_published)
    if path.suffix or path.name != source:
        near = [str(each) for each in path.parent.glob("*") if each.suffix == path.suffix]
        raise unknown("file or folder", str(source), near)
    raise unknown("file, folder or data set", source, built_in)
