"""How far a mean over queries can be trusted."""

import torch
from torch import Tensor

RESAMPLES_AT_ONCE = 100


def bootstrap_means(values: Tensor, group: Tensor, resamples: int = 2000, seed: int = 0) -> Tensor:
    """Means of `values` [models, seeds, Q] under resampling. -> [models, resamples]

    Queries are drawn in whole groups (`group` [Q]), since those about one pair of entities rise
    and fall together. Every model gets the same draw, so differences between rows are paired.
    Seeds are resampled too, for each model apart: its seed 0 is unrelated to another's.
    """
    generator = torch.Generator().manual_seed(seed)
    _, group, sizes = group.unique(return_inverse=True, return_counts=True)
    models, seeds, _ = values.shape
    totals = values.new_zeros(models, seeds, len(sizes)).index_add(2, group, values)

    def counts(*shape: int) -> Tensor:
        """How often each position on the last axis is drawn."""
        drawn = torch.randint(shape[-1], shape, generator=generator)
        return values.new_zeros(shape).scatter_add(-1, drawn, values.new_ones(shape))

    means = []
    for block in torch.arange(resamples).split(RESAMPLES_AT_ONCE):
        picks = counts(len(block), len(sizes))
        by_seed = totals @ picks.T / (picks @ sizes.to(picks))  # [models, seeds, block]
        means.append((by_seed * counts(models, len(block), seeds).mT).mean(1))
    return torch.cat(means, dim=1)


def interval(samples: Tensor, confidence: float = 0.95) -> Tensor:
    """The central share `confidence` of the samples on the last axis. [..., n] -> [2, ...]"""
    return samples.quantile(samples.new_tensor([1 - confidence, 1 + confidence]) / 2, dim=-1)
