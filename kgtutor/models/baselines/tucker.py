"""TuckER (Balažević et al., EMNLP 2019): RESCAL, with every matrix mixed from one shared core."""

from typing import Any

from torch import Tensor, nn

from kgtutor.models.memory import new_table
from kgtutor.models.scoring import Scoring


def relation_matrices(r: Tensor, core: Tensor) -> Tensor:
    """M = sum_k r_k W_k. [B, K], [K, d, d] -> [B, d, d]"""
    return (r @ core.flatten(1)).view(len(r), *core.shape[1:])


class TuckER(Scoring):
    """h M t^T, with batch norm and dropout around the product. One rate serves all three."""

    uses, is_network = ("dropout", "relation_dim"), True

    def __init__(self, settings: Any) -> None:
        super().__init__(settings)
        dim = settings.dim
        # As spread as uniform on [-1, 1]
        self.core = new_table(settings.relation_dim or dim, dim, dim, std=3**-0.5)
        self.input_norm, self.output_norm = nn.BatchNorm1d(dim), nn.BatchNorm1d(dim)
        self.drop = nn.Dropout(settings.dropout)

    def relation_shape(self, width: int) -> tuple[int, ...]:
        return (len(self.core),)

    def tail_query(self, h: Tensor, r: Tensor) -> Tensor:
        h, matrices = self.drop(self.input_norm(h)), self.drop(relation_matrices(r, self.core))
        return self.drop(self.output_norm((h[:, None] @ matrices)[:, 0]))
