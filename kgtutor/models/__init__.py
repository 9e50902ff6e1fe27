"""The model interface, the parts that models share, and the models."""

from kgtutor.models.encoder import Encoder
from kgtutor.models.interface import Model, Scorer, Stage
from kgtutor.models.presets import PRESETS, build
from kgtutor.models.scoring import Scoring
from kgtutor.models.settings import Settings

__all__ = ["PRESETS", "Encoder", "Model", "Scorer", "Scoring", "Settings", "Stage", "build"]
