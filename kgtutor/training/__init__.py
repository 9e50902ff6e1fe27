"""Training: stages, validation, early stopping and checkpoints."""

from kgtutor.training.checkpoint import Checkpoint, Position
from kgtutor.training.devices import choose_device, seeded
from kgtutor.training.loop import EpochHook, fit, progress_bar

__all__ = ["Checkpoint", "EpochHook", "Position", "choose_device", "fit", "progress_bar", "seeded"]
