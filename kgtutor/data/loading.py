"""`load`: from whatever names a graph to the graph."""

from kgtutor.data.benchmarks import benchmarks, load_benchmark
from kgtutor.data.embedded import load_world
from kgtutor.data.graph import KnowledgeGraph
from kgtutor.errors import unknown


def load(source: str | KnowledgeGraph) -> KnowledgeGraph:
    """The embedded graph "world", or a benchmark by name."""
    if isinstance(source, KnowledgeGraph):
        return source
    if source.lower() == "world":
        return load_world()
    if source.lower() in benchmarks():
        return load_benchmark(source.lower())
    raise unknown("data set", source, ["world", *benchmarks()])
