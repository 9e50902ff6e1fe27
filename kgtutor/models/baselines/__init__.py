"""The scoring functions and encoders that a new method is expected to be compared with."""

from kgtutor.models.baselines.compgcn import CompGCN
from kgtutor.models.baselines.conve import ConvE
from kgtutor.models.baselines.rgcn import RGCN
from kgtutor.models.baselines.rotate import RotatE
from kgtutor.models.baselines.tucker import TuckER

__all__ = ["RGCN", "CompGCN", "ConvE", "RotatE", "TuckER"]
