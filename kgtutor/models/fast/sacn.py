"""SACN, with a fused sum over neighbours and its large products in low precision."""

import torch
from torch import Tensor

from kgtutor.models.families import Precision
from kgtutor.models.fast.kernels import linear
from kgtutor.models.graph_ops import Edges, neighbour_sum, rows
from kgtutor.models.sacn import ConvTransE, WGCNLayer


class FastWGCNLayer(WGCNLayer):
    precision: Precision

    def transform(self, features: Tensor) -> Tensor:
        return linear(features, self.weight, self.precision)

    def propagate(self, features: Tensor, edges: Edges) -> Tensor:
        if self.settings.aggregate:
            return super().propagate(features, edges)
        weights = rows(self.alpha.expand(self.num_types), edges.relation)
        return torch.addcmul(neighbour_sum(features, weights, edges), self.alpha_self, features)


class FastConvTransE(ConvTransE):
    precision: Precision

    def project(self, maps: Tensor) -> Tensor:
        """The convolution leaves the channels last in memory, so keep them there."""
        flat = self.drop(self.map_norm(maps.mT.flatten(0, 1)).relu_())  # [B * d, C]
        return linear(flat.view(len(maps), -1), self.projection, self.precision)
