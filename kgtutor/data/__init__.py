"""Knowledge graphs: the container, where they come from, and how they are split."""

from kgtutor.data.answers import KnownAnswers, QueryBatch
from kgtutor.data.graph import KnowledgeGraph, with_reciprocals
from kgtutor.data.loading import load
from kgtutor.data.names import Names
from kgtutor.data.splits import split

__all__ = [
    "KnowledgeGraph",
    "KnownAnswers",
    "Names",
    "QueryBatch",
    "load",
    "split",
    "with_reciprocals",
]
