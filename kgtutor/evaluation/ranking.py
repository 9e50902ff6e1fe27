"""The one evaluator: for each query, count the rivals that beat or tie with its answer."""

import torch
from torch import Tensor

from kgtutor.data import KnownAnswers
from kgtutor.errors import KgtutorError
from kgtutor.models import Scorer
from kgtutor.models.memory import memory_limit

MEMORY_BUDGET = 256 << 20  # bytes, on a CPU
# The scores, a copy, a comparison and, if every entity is a known answer, the filter's indices
BYTES_PER_SCORE = 64
CACHED_SCORES = 1 << 20  # a CPU compares this many at a time


def memory_budget(device: torch.device) -> int:
    """A GPU is idle unless it gets large blocks, so it may use a quarter of its memory."""
    return memory_limit(device) // 4 if device.type == "cuda" else MEMORY_BUDGET


@torch.no_grad()
def count_rivals(
    scorer: Scorer,
    queries: Tensor,
    known: KnownAnswers | None,
    num_candidates: int,
    candidates: Tensor | None = None,
    memory: int | None = None,
) -> tuple[Tensor, Tensor]:
    """How many candidates score higher than each query's answer, and how many others the same.

    queries: [Q, 3] rows of (entity, relation, answer), on the scorer's device.
    known: answers that are not rivals, or None for raw ranks.
    candidates: the ids that compete; by default all `num_candidates` that the scorer scores.
    """
    device = queries.device
    keys = queries[:, 1] * (queries[:, 0].max() + 1) + queries[:, 0]
    keys, order = keys.sort(stable=True)  # by relation, with repeats of a query side by side
    _, copies, repeats = torch.unique_consecutive(keys, True, True)
    starts = [0, *repeats.cumsum(0).tolist()]  # of each distinct query, which is scored once
    distinct, answers = queries[order[starts[:-1]], :2], queries[order, 2:]
    cost = BYTES_PER_SCORE * num_candidates + getattr(scorer, "query_bytes", 0)
    chunk = max(1, (memory or memory_budget(device)) // cost)
    block = min(chunk, max(1, CACHED_SCORES // num_candidates)) if queries.is_cpu else chunk
    counts = torch.empty(2, len(queries), dtype=torch.long, device=device)
    # Comparing into floats is vectorised, and float32 counts exactly up to 2^24.
    dtype = torch.float32 if num_candidates < 1 << 24 else torch.float64
    flags = torch.empty(min(block, len(queries)), num_candidates, dtype=dtype, device=device)
    excluded = None
    if candidates is not None:
        excluded = torch.ones(num_candidates, dtype=torch.bool, device=device)
        excluded[candidates] = False

    for first in range(0, len(distinct), chunk):
        entity, relation = distinct[first : first + chunk].unbind(1)
        scores = checked(scorer.candidates(entity, relation), len(entity), num_candidates)
        own = slice(starts[first], starts[first + len(entity)])
        row, answer = copies[own, None] - first, answers[own]
        target = scores[row, answer]

        # NaN is neither greater than nor equal to anything, so it takes a candidate out.
        scores = scores.clone() if excluded is None else scores.masked_fill(excluded, torch.nan)
        if known is not None:
            holder, other = known.lookup(entity, relation)
            if known.num_entities > num_candidates:
                holder, other = holder[other < num_candidates], other[other < num_candidates]
            scores[holder, other] = torch.nan
        blocks = (each.split(block) for each in (order[own], row[:, 0], answer, target))
        for positions, rows, itself, to_beat in zip(*blocks, strict=True):
            rivals = scores.index_select(0, rows).scatter_(1, itself, torch.nan)
            for count, compare in zip(counts, (torch.gt, torch.eq), strict=True):
                count[positions] = compare(rivals, to_beat, out=flags[: len(rows)]).sum(1).long()
    higher, tied = counts.cpu()
    return higher, tied


def checked(scores: Tensor, *shape: int) -> Tensor:
    if scores.shape != shape:
        raise KgtutorError(f"The scorer gave shape {list(scores.shape)}, not {list(shape)}.")
    if scores.amax().isnan():
        raise KgtutorError("The model gave a NaN score, which has no rank; it may have diverged.")
    return scores if scores.is_floating_point() else scores.double()
