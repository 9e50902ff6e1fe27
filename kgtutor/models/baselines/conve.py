"""ConvE (Dettmers et al., AAAI 2018): the head and the relation, convolved as one picture."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor.errors import KgtutorError
from kgtutor.models.scoring import Scoring


def as_picture(h: Tensor, r: Tensor, height: int) -> Tensor:
    """Fold each vector into `height` rows, with h above r. [B, d] each -> [B, 1, 2 height, -1]"""
    return torch.cat([h, r], dim=1).view(len(h), 1, 2 * height, -1)


class ConvE(Scoring):
    """An entity's last coordinate is its bias as an answer: the query has a 1 there.

    One dropout rate stands for the authors' three.
    """

    uses, is_network = ("dropout", "kernels"), True

    def __init__(self, settings: Any) -> None:
        super().__init__(settings)
        dim, filters, rate = settings.dim, settings.num_filters, settings.dropout
        self.height = max(each for each in range(1, math.isqrt(dim) + 1) if dim % each == 0)
        area = (2 * self.height - 2) * (dim // self.height - 2)  # what 3 x 3 filters leave
        if area <= 0:
            raise KgtutorError(f"ConvE cannot fold {dim} numbers into a picture; try dim=64.")
        self.layers = nn.Sequential(
            *(nn.BatchNorm2d(1), nn.Dropout(rate)),
            *(nn.Conv2d(1, filters, 3), nn.BatchNorm2d(filters), nn.ReLU(), nn.Dropout2d(rate)),
            *(nn.Flatten(), nn.Linear(filters * area, dim)),
            *(nn.Dropout(rate), nn.BatchNorm1d(dim), nn.ReLU()),
        )

    def entity_width(self, dim: int) -> int:
        return dim + 1

    def tail_query(self, h: Tensor, r: Tensor) -> Tensor:
        query = self.layers(as_picture(h[:, :-1], r[:, :-1], self.height))
        return F.pad(query, (0, 1), value=1.0)
