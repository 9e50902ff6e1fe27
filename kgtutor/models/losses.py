"""Losses against sampled negatives, and the losses against all entities from sparse labels."""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.models.settings import Function

# Those that set each answer against its own few negatives; or your loss(positive, negative)
SampledLoss = Literal["margin", "logistic", "sampled-softmax", "self-adversarial"] | Function


def margin_loss(positive: Tensor, negative: Tensor, margin: float = 1.0) -> Tensor:
    """The mean over pairs of max(0, margin - positive + negative). [B], [B, K] -> scalar"""
    return F.relu(margin - positive[:, None] + negative).mean()


def logistic_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """log(1 + exp(-y * score)), with true and false triples weighing the same. [B], [B, K]"""
    return F.softplus(-positive).mean() + F.softplus(negative).mean()


def sampled_softmax_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """-log of the answer's share of a softmax over itself and its negatives. [B], [B, K]"""
    return (torch.logaddexp(positive, negative.logsumexp(1)) - positive).mean()


def self_adversarial_loss(positive: Tensor, negative: Tensor, temperature: float = 1.0) -> Tensor:
    """RotatE's: the logistic loss, in which higher-scoring negatives weigh more. [B], [B, K]"""
    weights = (temperature * negative).softmax(1).detach()  # they choose, and are not trained
    return (F.softplus(-positive) + (weights * F.softplus(negative)).sum(1)).mean() / 2


def sampled_loss(
    loss: str | Function,
    positive: Tensor,
    negative: Tensor,
    margin: float,
    shift: float = 0.0,
    temperature: float = 1.0,
) -> Tensor:
    """A loss by name, or your own. `shift` lifts scores that are minus a distance: the logistic
    loss wants true triples to score above zero."""
    if callable(loss):
        return loss(positive, negative)
    if loss == "margin":
        return margin_loss(positive, negative, margin)
    if loss == "sampled-softmax":
        return sampled_softmax_loss(positive, negative)
    if loss == "self-adversarial":
        return self_adversarial_loss(positive + shift, negative + shift, temperature)
    return logistic_loss(positive + shift, negative + shift)


def sparse_cross_entropies(
    positive: Tensor, log_total: Tensor, mean: Tensor, coverage: float, smoothing: float
) -> Tensor:
    """-log softmax of each answer, from its score and its query's log sum exp and mean score. [P]

    If only a share `coverage` of the entities was scored, the sum is scaled up to stand for all
    of them, and the answer, which the sample will usually have missed, is added.
    """
    if coverage < 1:
        log_total = torch.logaddexp(log_total - math.log(coverage), positive)
    return log_total - torch.lerp(positive, mean, smoothing)


def sparse_bce(
    positive: Tensor, mean_softplus: Tensor, mean: Tensor, num_entities: int, smoothing: float
) -> Tensor:
    """SACN's loss, from the answers' scores [P] and two means over each query's scores [B].

    An entry with score s and target y costs softplus(s) - y s.
    """
    pulled = (1 - smoothing) * positive.sum() + bool(smoothing) * mean.sum()
    return mean_softplus.mean() - pulled / (len(mean) * num_entities)
