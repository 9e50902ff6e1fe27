"""Losses. Those over all entities keep their labels sparse: a list of (row, answer) pairs."""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.models.kernels import Precision, log_sum_exp_scores, rows, sum_softplus_scores
from kgtutor.models.settings import Function

# Those that set each answer against its own few negatives; or your loss(positive, negative)
SampledLoss = Literal["margin", "logistic", "sampled-softmax"] | Function


def margin_loss(positive: Tensor, negative: Tensor, margin: float = 1.0) -> Tensor:
    """The mean over pairs of max(0, margin - positive + negative). [B], [B, K] -> scalar"""
    return F.relu(margin - positive[:, None] + negative).mean()


def logistic_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """log(1 + exp(-y * score)), with true and false triples weighing the same. [B], [B, K]"""
    return F.softplus(-positive).mean() + F.softplus(negative).mean()


def sampled_softmax_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """-log of the answer's share of a softmax over itself and its negatives. [B], [B, K]"""
    return (torch.logaddexp(positive, negative.logsumexp(1)) - positive).mean()


def sampled_loss(
    loss: SampledLoss, positive: Tensor, negative: Tensor, margin: float, shift: float = 0.0
) -> Tensor:
    """A loss by name, or your own. `shift` lifts scores that are minus a distance: the logistic
    loss wants true triples to score above zero."""
    if callable(loss):
        return loss(positive, negative)
    if loss == "margin":
        return margin_loss(positive, negative, margin)
    if loss == "sampled-softmax":
        return sampled_softmax_loss(positive, negative)
    return logistic_loss(positive + shift, negative + shift)


def frequency_weights(triples: Tensor, num_entities: int) -> Tensor:
    """w(e) = 0.1 + 0.9 n_e / max n, where n_e counts e as a head or a tail. [T, 3] -> [N]"""
    counts = torch.bincount(triples[:, [0, 2]].flatten(), minlength=num_entities)
    return 0.1 + 0.9 * counts / counts.max()


def cross_entropies(positive: Tensor, log_total: Tensor, coverage: float = 1.0) -> Tensor:
    """-log softmax of each true answer, from its score and its query's log sum exp. [P]

    If only a share `coverage` of the entities was scored, the sum is scaled up to stand for all
    of them, and the answer, which the sample will usually have missed, is added.
    """
    if coverage < 1:
        log_total = torch.logaddexp(log_total - math.log(coverage), positive)
    return log_total - positive


def one_to_all_loss(
    queries: Tensor,
    table: Tensor,
    row: Tensor,
    answer: Tensor,
    loss: str,
    smoothing: float = 0.0,
    negatives: int | None = None,
    precision: Precision = "auto",
) -> Tensor:
    """Softmax or binary cross-entropy of `queries` [B, d] against every row of `table` [N, d].

    With `negatives`, that many random rows stand in for the whole table.
    """
    positive = (rows(queries, row) * rows(table, answer)).sum(1)  # [P]
    size, coverage = len(table), 1.0
    if negatives and negatives < size:
        table = rows(table, torch.randperm(size, device=table.device)[:negatives])
        coverage = negatives / size
    mean_score = queries @ table.mean(0)  # [B]; all that smoothing needs of the other scores
    if loss == "softmax":
        log_total = rows(log_sum_exp_scores(queries, table, precision), row)
        smoothed = smoothing * (positive - rows(mean_score, row))
        return (cross_entropies(positive, log_total, coverage) + smoothed).mean()
    # An entry with score s and target y costs softplus(s) - y * s. The authors' smoothed target
    # is y = (1 - smoothing) * label + 1 / N.
    total = sum_softplus_scores(queries, table, precision).sum() / coverage
    total = total - (1 - smoothing) * positive.sum() - bool(smoothing) * mean_score.sum()
    return total / (len(queries) * size)
