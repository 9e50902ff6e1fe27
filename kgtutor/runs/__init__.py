"""Runs: training, saving, loading and asking a model, by name."""

from kgtutor.runs.comparison import compare, compare_runs
from kgtutor.runs.lifecycle import train, train_further
from kgtutor.runs.loading import load_run
from kgtutor.runs.run import Run

__all__ = ["Run", "compare", "compare_runs", "load_run", "train", "train_further"]
