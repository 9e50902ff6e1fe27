"""Knowledge graphs: the container, where they come from, and how they are split."""

from kgtutor.data.answers import KnownAnswers, QueryBatch
from kgtutor.data.graph import KnowledgeGraph, with_reciprocals
from kgtutor.data.inductive import inductive_split
from kgtutor.data.loading import load
from kgtutor.data.names import Names
from kgtutor.data.splits import split

__all__ = [
    "KnowledgeGraph",
    "KnownAnswers",
    "Names",
    "QueryBatch",
    "inductive_split",
    "load",
    "split",
    "with_reciprocals",
]
