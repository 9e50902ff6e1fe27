"""`load`: from whatever names a graph to the graph."""

import re

from kgtutor.data.benchmarks import benchmarks, load_benchmark
from kgtutor.data.embedded import load_world
from kgtutor.data.graph import KnowledgeGraph
from kgtutor.data.inductive import inductive_split
from kgtutor.errors import unknown


def load(source: str | KnowledgeGraph) -> KnowledgeGraph:
    """The embedded graph "world", or a benchmark by name. "world-subject-20" is a split of one."""
    if isinstance(source, KnowledgeGraph):
        return source
    if source.lower() == "world":
        return load_world()
    if source.lower() in benchmarks():
        return load_benchmark(source.lower())
    if derived := re.fullmatch(r"(.+)-(subject|object)-(\d+)", source.lower()):
        return inductive_split(load(derived[1]), derived[2], int(derived[3]))  # type: ignore[arg-type]
    raise unknown("data set", source, ["world", *benchmarks()])
