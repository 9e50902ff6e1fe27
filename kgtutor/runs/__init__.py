"""Runs: training, saving, loading and asking a model, by name."""

from kgtutor.runs.lifecycle import train
from kgtutor.runs.loading import load_run
from kgtutor.runs.run import Run

__all__ = ["Run", "load_run", "train"]
