"""Reading runs of format version 1, in which some weights had other names, and a setting none."""

import re
from typing import Any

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


def settings_from_version_1(settings: dict[str, Any]) -> dict[str, Any]:
    """Its embeddings never had `in_batch`, whatever the default for their graph is now."""
    return settings | {"in_batch": False} if "answers_per_row" in settings else settings


def from_version_1(model: str, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    for old, new in next((RENAMED[names] for names in RENAMED if model in names), {}).items():
        weights = {re.sub(f"^{old}", new, name): each for name, each in weights.items()}
    return weights
