"""The encoders and scoring functions that have names."""

from typing import Any

from kgtutor.errors import KgtutorError, unknown
from kgtutor.models import scoring
from kgtutor.models.baselines import RGCN, CompGCN, ConvE, RotatE, TuckER
from kgtutor.models.encoder import Encoder
from kgtutor.models.sacn import WGCN, ConvTransE
from kgtutor.models.scoring import Scoring

ENCODERS: dict[str, type[Encoder]] = {
    "none": Encoder,
    "wgcn": WGCN,
    "rgcn": RGCN,
    "compgcn": CompGCN,
}
SCORINGS: dict[str, type[Scoring]] = {
    "transe": scoring.TransE,
    "transe-l2": scoring.TransEL2,
    "rotate": RotatE,
    "distmult": scoring.DistMult,
    "cp": scoring.CP,
    "complex": scoring.ComplEx,
    "rescal": scoring.RESCAL,
    "analogy": scoring.Analogy,
    "tucker": TuckER,
    "conve": ConvE,
    "conv-transe": ConvTransE,
}


def part(choice: Any, base: type) -> Any:
    """The class that a setting stands for: by name, or your own subclass of `base`."""
    named: dict[str, Any] = ENCODERS if base is Encoder else SCORINGS
    if isinstance(choice, str):
        if choice not in named:
            raise unknown(base.__name__.lower(), choice, named)
        return named[choice]
    if not (isinstance(choice, type) and issubclass(choice, base)):
        raise KgtutorError(
            f"Your own {base.__name__.lower()} must be a subclass of "
            f"kgtutor.models.{base.__name__}: the class, not an instance."
        )
    return choice


def make_scoring(choice: Any, settings: Any) -> Scoring:
    return part(choice, Scoring)(settings)
