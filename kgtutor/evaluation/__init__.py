"""Judging a scorer: filtered ranking and triple classification."""

from kgtutor.evaluation.classification import Classification, classify
from kgtutor.evaluation.protocol import Protocol, evaluate
from kgtutor.evaluation.ranking import count_rivals
from kgtutor.evaluation.results import Evaluation

__all__ = ["Classification", "Evaluation", "Protocol", "classify", "count_rivals", "evaluate"]
