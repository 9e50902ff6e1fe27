"""Negative samplers: sampler(known, entity [B], relation [B], count) -> entities [B, count]."""

import torch
from torch import Tensor

from kgtutor.data import KnownAnswers


def random_entities(known: KnownAnswers, *shape: int) -> Tensor:
    return torch.randint(known.num_entities, shape, device=known.keys.device)


def uniform_answers(known: KnownAnswers, entity: Tensor, relation: Tensor, count: int) -> Tensor:
    """Any entities at all. Now and then one is in fact a true answer."""
    return torch.randint(known.num_entities, (len(entity), count), device=entity.device)


def wrong_answers(
    known: KnownAnswers, entity: Tensor, relation: Tensor, count: int, among: int | None = None
) -> Tensor:
    """Entities drawn uniformly from those that are not known answers, with no redrawing.

    Draw u, and take the u-th entity that is not an answer. If every entity is, take any.
    `among` restricts the draw to the first so many entities.
    """
    among = among or known.num_entities
    start, answers = known.span(entity, relation, among)
    answers = answers * (answers < among)
    draws = torch.rand(len(entity), count, device=entity.device, dtype=torch.float64)
    u = (draws * (among - answers)[:, None]).long()
    # key - position grows by the number of non-answers between two keys, so one binary search
    # counts the answers that lie before the u-th non-answer.
    origin = (known.first_key(entity, relation) - start)[:, None]
    skipped = torch.searchsorted(known.gaps, origin + u, right=True) - start[:, None]
    return u + torch.minimum(skipped, answers[:, None])


SAMPLERS = {"filtered": wrong_answers, "uniform": uniform_answers}
