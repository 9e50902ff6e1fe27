"""ConvKB (Nguyen et al., NAACL 2018), which is KBGAT's decoder."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor.models.blockwise import weighted_relus
from kgtutor.models.interface import Scorer
from kgtutor.models.kernels import dropout, rows
from kgtutor.models.memory import new_table
from kgtutor.models.piecewise import SortedColumns, relu_sums


def convkb_score(
    h: Tensor, r: Tensor, t: Tensor, filters: Tensor, biases: Tensor, weights: Tensor
) -> Tensor:
    """sum_m sum_d weights[m, d] * ReLU(filters[m] . (h_d, r_d, t_d) + biases[m])

    h, r, t [B, d], filters [M, 3], biases [M], weights [M, d] -> [B]
    """
    features = F.relu(torch.stack([h, r, t], dim=2) @ filters.T + biases)  # [B, d, M]
    return (features * weights.T).sum((1, 2))


class ConvKB(nn.Module):
    """It has its own copies of the entity and relation vectors, and goes on training them."""

    def __init__(
        self,
        num_entities: int,
        num_relations: int,
        dim: int,
        filters: int,
        rate: float = 0.0,
        as_translation: bool = True,
    ) -> None:
        super().__init__()
        self.rate = rate
        self.entities = new_table(num_entities, dim, std=dim**-0.5)
        self.relations = new_table(num_relations, dim, std=dim**-0.5)
        self.filters = new_table(filters, 3, std=0.02 if as_translation else 0.5)
        self.weights = new_table(filters, dim, std=(filters * dim) ** -0.5 * (not as_translation))
        self.biases, self.offset = nn.Parameter(torch.zeros(filters)), nn.Parameter(torch.zeros(()))
        if as_translation:  # ReLU(x) + ReLU(-x) = |x|, so this starts as a margin - |h + r - t|
            signs = 1 - 2 * (torch.arange(filters) % 2)
            self.filters.data += signs[:, None] * torch.tensor([1.0, 1.0, -1.0])
            self.weights.data -= 2 / filters
            self.offset.data += 0.75 * dim**0.5

    def open_triple(self, entity: Tensor, relation: Tensor) -> tuple[Tensor, Tensor]:
        """What the filters see before the answer is filled in [B, M, d], and its weight [B, M]."""
        count = len(self.relations)
        for_heads = (relation >= count)[:, None, None]
        given, middle, answer = torch.where(for_heads, self.filters.flip(1), self.filters).unbind(2)
        fixed = given[:, :, None] * rows(self.entities, entity)[:, None] + self.biases[:, None]
        return fixed + middle[:, :, None] * rows(self.relations, relation % count)[:, None], answer

    def forward(self, entity: Tensor, relation: Tensor, answers: Tensor) -> Tensor:
        """Score K answers to each query. [B], [B], [B, K] -> [B, K]"""
        fixed, slope = self.open_triple(entity, relation)
        # One dropout mask a query, so that its answers are compared on equal terms.
        weights = dropout(self.weights.expand_as(fixed), self.rate, self.training)
        return weighted_relus(fixed, slope, rows(self.entities, answers), weights) + self.offset

    def scorer(self) -> Scorer:
        columns = SortedColumns(self.entities.detach())

        def candidates(entity: Tensor, relation: Tensor) -> Tensor:
            fixed, slope = self.open_triple(entity, relation)
            return relu_sums(fixed, slope, self.weights, columns) + self.offset

        return Scorer(
            candidates, lambda ids: self(ids[:, 0], ids[:, 1], ids[:, 2:])[:, 0], self.entities
        )
