"""Arithmetic with a vector for each edge or candidate, done in blocks that stay in the cache."""

from collections.abc import Iterator
from itertools import pairwise, starmap
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.models.families import Precision
from kgtutor.models.fast import kernels
from kgtutor.models.fast.kernels import inner_products, product_dtype
from kgtutor.models.graph_ops import rows


def _blocks(count: int, width: int, like: Tensor) -> list[slice]:
    """Ranges of `count` rows, each `width` numbers wide, that fit in a CPU's cache."""
    step = max(1, (kernels.GPU_BLOCK if kernels.on_gpu(like) else kernels.CPU_BLOCK // 4) // width)
    return [slice(start, start + step) for start in range(0, count, step)]


class _SigmoidReadout(torch.autograd.Function):
    """Takes the vectors a block at a time, with the edges that use them. So no key or hidden
    layer leaves the cache, and going back makes them again."""

    @staticmethod
    def blocks(dtype: torch.dtype, *inputs: Tensor) -> Iterator[tuple[Any, ...]]:
        vectors, weight, which, probes, probe, _ = inputs
        weight, probes = weight.to(dtype).contiguous(), probes.to(dtype)
        blocks = _blocks(len(vectors), vectors.shape[1], vectors)
        starts = which.new_tensor([block.start for block in blocks] + [len(vectors)])
        bounds = pairwise(torch.searchsorted(which, starts).tolist())
        for block, edges in zip(blocks, starmap(slice, bounds), strict=True):
            part, local = vectors[block].to(dtype), which[edges] - block.start
            hidden = rows(inner_products(part, weight), local).add_(rows(probes, probe[edges]))
            yield block, edges, part, local, hidden.sigmoid_().to(vectors.dtype)

    @staticmethod
    def forward(ctx: Any, dtype: torch.dtype, *inputs: Tensor) -> Tensor:
        ctx.dtype = dtype
        ctx.save_for_backward(*inputs)
        logits = inputs[0].new_empty(len(inputs[2]))
        for _, edges, _, _, hidden in _SigmoidReadout.blocks(dtype, *inputs):
            torch.mv(hidden, inputs[-1], out=logits[edges])
        return logits

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        vectors, weight, _, probes, probe, u = inputs = ctx.saved_tensors
        by_weight, by_probes, by_u = map(torch.zeros_like, (weight, probes, u))
        by_vectors, back = torch.empty_like(vectors), (weight.T * u).to(ctx.dtype).contiguous()
        for block, edges, part, local, hidden in _SigmoidReadout.blocks(ctx.dtype, *inputs):
            by_u.addmv_(hidden.T, upstream[edges])
            slope = hidden.addcmul_(hidden, hidden, value=-1).mul_(upstream[edges, None])
            by_probes.index_add_(0, probe[edges], slope)
            each = torch.arange(max(len(part), len(local)), device=local.device)
            starts = torch.searchsorted(local, each[: len(part)])
            by_keys = F.embedding_bag(each[: len(local)], slope, starts, mode="sum").to(ctx.dtype)
            by_vectors[block] = inner_products(by_keys, back)
            by_weight += kernels.outer_sum(by_keys, part)
        return None, by_vectors, by_weight * u[:, None], None, by_probes * u, None, by_u


def sigmoid_readout(
    vectors: Tensor,
    weight: Tensor,
    which: Tensor,
    probes: Tensor,
    probe: Tensor,
    u: Tensor,
    precision: Precision = "auto",
) -> Tensor:
    """u . sigmoid(keys[which[e]] + probes[probe[e]]) for each edge e, where the keys are
    vectors @ weight.T. A single probe serves every edge."""
    dtype = product_dtype(precision, vectors) if torch.is_grad_enabled() else vectors.dtype
    if len(probes) == 1:  # then edges with one vector have one logit
        each = torch.arange(len(vectors), device=vectors.device)
        place, edges = which, (each, probes, torch.zeros_like(each))
    else:
        in_order, order = which.sort(stable=True)
        place = order.scatter(0, order, torch.arange(len(order), device=order.device))
        edges = in_order, probes, probe[order]
    return rows(_SigmoidReadout.apply(dtype, vectors, weight, *edges, u), place)


def bounded_exp(values: Tensor) -> Tensor:
    """In place. A sigmoid is flat long before the bound, and float32 holds the products."""
    return values.clamp_(-40, 40).exp_()


def decay_readout(decays: Tensor, probe: Tensor, u: Tensor) -> Tensor:
    """u . sigmoid(key + probe) for each key, given exp(-key). [U, d], [d], [d] -> [U]

    With c = exp(probe), the sigmoid is c / (c + exp(-key)), so no exponential is left to take.
    """
    c, logits = bounded_exp(probe.clone()), decays.new_empty(len(decays))
    for block in _blocks(len(decays), len(u), decays):
        torch.mv((decays[block] + c).reciprocal_(), u * c, out=logits[block])
    return logits


def round_up(ids: Tensor) -> Tensor:
    """Pad with id 0 to one of a few lengths: oneDNN compiles, and keeps, code for each shape."""
    step = 1 << max(6, len(ids).bit_length() - 4)
    return F.pad(ids, (0, -len(ids) % step))


class _RowDistances(torch.autograd.Function):
    """Keeps only the sign of each difference for the backward pass, in a quarter of the space."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, table: Tensor, ids: Tensor) -> Tensor:
        result, ctx.signs = queries.new_empty(ids.shape), []
        ctx.blocks = _blocks(len(ids), ids.shape[1] * table.shape[1], queries)
        for block in ctx.blocks:
            difference = rows(table, ids[block]).sub_(queries[block, None])
            ctx.signs.append(difference.sign().to(torch.int8))
            torch.sum(difference.abs_(), 2, out=result[block])
        ctx.save_for_backward(queries, table, ids)
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        queries, table, ids = ctx.saved_tensors
        by_queries, by_table = torch.empty_like(queries), torch.zeros_like(table)
        for block, signs in zip(ctx.blocks, ctx.signs, strict=True):
            slope = signs.to(table.dtype).mul_(upstream[block, :, None])
            torch.sum(slope, 1, out=by_queries[block])
            by_table.index_add_(0, ids[block].flatten(), slope.flatten(0, 1))
        return by_queries.neg_(), by_table, None


def l1_distances_to_rows(queries: Tensor, table: Tensor, ids: Tensor) -> Tensor:
    """|queries[b] - table[ids[b, k]]|_1. [B, d], [N, d], [B, K] -> [B, K]"""
    return _RowDistances.apply(queries, table, ids)


class _WeightedRelus(torch.autograd.Function):
    """Works in blocks, and makes the [B, K, M, d] feature maps again when going back."""

    @staticmethod
    def maps(a: Tensor, c: Tensor, x: Tensor) -> Iterator[tuple[slice, Tensor]]:
        for block in _blocks(len(a), x.shape[1] * a[0].numel(), a):
            terms = a[block, None], c[block, None, :, None], x[block, :, None]
            yield block, torch.addcmul(*terms).relu_()

    @staticmethod
    def forward(ctx: Any, a: Tensor, c: Tensor, x: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(a, c, x, weights)
        blocks = _WeightedRelus.maps(a, c, x)
        return torch.cat([maps.mul_(weights[block, None]).sum((2, 3)) for block, maps in blocks])

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, ...]:
        a, c, x, weights = ctx.saved_tensors
        by_a, by_c, by_x, by_weights = (each.new_empty(each.shape) for each in ctx.saved_tensors)
        for block, maps in _WeightedRelus.maps(a, c, x):
            scale = upstream[block, :, None, None]
            by_weights[block] = (maps * scale).sum(1)
            slope = maps.sign_().mul_(weights[block, None]).mul_(scale)
            by_a[block] = slope.sum(1)
            by_c[block] = (slope * x[block, :, None]).sum(1).sum(2)
            by_x[block] = slope.mul_(c[block, None, :, None]).sum(2)
        return by_a, by_c, by_x, by_weights


def weighted_relus(a: Tensor, c: Tensor, x: Tensor, weights: Tensor) -> Tensor:
    """sum_m sum_d weights[b, m, d] * ReLU(a[b, m, d] + c[b, m] * x[b, k, d]) -> [B, K]"""
    return _WeightedRelus.apply(a, c, x, weights)


class _ProjectedRows(torch.autograd.Function):
    """Keeps no temporaries. A projection is symmetric, so its gradient by e is itself."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, i: Tensor, normals: Tensor, j: Tensor) -> Tensor:
        ctx.save_for_backward(table, i, normals, j)
        result = table.new_empty(len(i), table.shape[1])
        for block in _blocks(len(i), table.shape[1], table):
            e, w = rows(table, i[block]), rows(normals, j[block])
            torch.addcmul(e, torch.linalg.vecdot(e, w)[:, None], w, value=-1, out=result[block])
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        table, i, normals, j = ctx.saved_tensors
        by_table, by_normals = torch.zeros_like(table), torch.zeros_like(normals)
        for block in _blocks(len(i), table.shape[1], table):
            e, w, g = rows(table, i[block]), rows(normals, j[block]), upstream[block]
            e_along, g_along = (torch.linalg.vecdot(each, w)[:, None] for each in (e, g))
            by_table.index_add_(0, i[block], torch.addcmul(g, g_along, w, value=-1))
            by_normals.index_add_(0, j[block], e.mul_(g_along).addcmul_(e_along, g))
        return by_table, None, by_normals.neg_(), None


def projected_rows(table: Tensor, i: Tensor, normals: Tensor, j: Tensor) -> Tensor:
    """LAN's `project(table[i], normals[j])`. -> [len(i), d]"""
    return _ProjectedRows.apply(table, i, normals, j)
