"""Training: stages, validation, early stopping and checkpoints."""

from kgtutor.training.checkpoint import Checkpoint, Position
from kgtutor.training.devices import choose_device, seeded
from kgtutor.training.loop import EpochHook, fit
from kgtutor.training.progress import series

__all__ = ["Checkpoint", "EpochHook", "Position", "choose_device", "fit", "seeded", "series"]
