"""SACN, with a fused sum over neighbours and its large products in low precision."""

from typing import Any

import torch
import torch.nn.functional as F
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

    def projected_maps(self, h: Tensor, r: Tensor) -> Tensor:
        """The maps are linear in the windows, so their batch norm folds into the kernels."""
        if self.settings.convolve:
            return super().projected_maps(h, r)
        kernels, width = self.filters.flatten(1), self.filters.shape[2]
        padded = F.pad(torch.stack([h, r], dim=2), (0, 0, (width - 1) // 2, width // 2))
        windows = padded.unfold(1, width, 1).reshape(-1, 2 * width)  # [B * d, 2K]
        mean, variance = self.moments(windows, kernels)
        scale = self.map_norm.weight * (variance + self.map_norm.eps).rsqrt()
        folded = torch.cat(
            [kernels * scale[:, None], (self.map_norm.bias - mean * scale)[:, None]], 1
        )
        maps = linear(F.pad(windows, (0, 1), value=1), folded, "float32")  # [B * d, C]
        return linear(self.drop(maps.relu_()).view(len(h), -1), self.projection, self.precision)

    def moments(self, windows: Tensor, kernels: Tensor) -> tuple[Tensor, Tensor]:
        """Each map's mean and variance, as batch norm would find and remember them. [C], [C]"""
        norm: Any = self.map_norm
        if not self.training:
            return norm.running_mean, norm.running_var
        centred, count = windows - (centre := windows.mean(0)), len(windows)
        mean, variance = (
            kernels @ centre,
            (kernels @ (centred.T @ centred) * kernels).sum(1) / count,
        )
        norm.running_mean.lerp_(mean.detach(), norm.momentum)
        norm.running_var.lerp_(variance.detach() * count / (count - 1), norm.momentum)
        norm.num_batches_tracked += 1
        return mean, variance.clamp(min=0)
