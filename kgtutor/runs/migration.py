"""Reading runs of format version 1, in which some weights had other names."""

import re

from torch import Tensor

RENAMED = {
    ("sacn", "conv-transe"): {
        r"(layers|norms)\.": r"encoder.\1.",
        r"decoder\.kernels": "scoring.filters",
        r"decoder\.": "scoring.",
    },
    ("lan",): {
        r"aggregator\.project\.": "own.projection.",
        r"aggregator\.kind\.": "own.aggregator.",
        r"aggregator\.logic_weights\.": "own.logic.",
        r"aggregator\.": "",
    },
}


def from_version_1(model: str, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    for old, new in next((RENAMED[names] for names in RENAMED if model in names), {}).items():
        weights = {re.sub(f"^{old}", new, name): each for name, each in weights.items()}
    return weights
