"""The model interface, the parts that models share, and the models."""

from kgtutor.models.interface import Model, Scorer, Stage
from kgtutor.models.presets import PRESETS, build
from kgtutor.models.settings import Settings

__all__ = ["PRESETS", "Model", "Scorer", "Settings", "Stage", "build"]
