"""Losses. Those over all entities keep their labels sparse: a list of (row, answer) pairs."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.models.kernels import Precision, log_sum_exp_scores, rows, sum_softplus_scores


def margin_loss(positive: Tensor, negative: Tensor, margin: float = 1.0) -> Tensor:
    """The mean over pairs of max(0, margin - positive + negative). [B], [B, K] -> scalar"""
    return F.relu(margin - positive[:, None] + negative).mean()


def logistic_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """log(1 + exp(-y * score)), with true and false triples weighing the same. [B], [B, K]"""
    return F.softplus(-positive).mean() + F.softplus(negative).mean()


def sampled_softmax_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """Cross-entropy of picking each true triple from among its own negatives. [B], [B, K]"""
    scores = torch.cat([positive[:, None], negative], dim=1)
    return (scores.logsumexp(1) - positive).mean()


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
    precision: Precision = "auto",
) -> Tensor:
    """Softmax or binary cross-entropy of `queries` [B, d] against every row of `table` [N, d]."""
    positive = (rows(queries, row) * rows(table, answer)).sum(1)  # [P]
    mean_score = queries @ table.mean(0)  # [B]; all that smoothing needs of the other scores
    if loss == "softmax":
        log_total = log_sum_exp_scores(queries, table, precision)
        target = (1 - smoothing) * positive + smoothing * rows(mean_score, row)
        return cross_entropies(target, rows(log_total, row)).mean()
    # With the target y = (1 - smoothing) * label + 1 / N, each entry is softplus(s) - y * s.
    total = sum_softplus_scores(queries, table, precision).sum() - (1 - smoothing) * positive.sum()
    if smoothing:
        total = total - mean_score.sum()
    return total / (len(queries) * len(table))
