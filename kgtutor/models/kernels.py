"""The expensive arithmetic, behind functions named for the maths.

Precision, chunking and the choice of matrix product are decided here, and nowhere else.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise, starmap
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

Precision = Literal["auto", "float32", "bf16"]

# Scores are made this many at a time on a CPU. Larger blocks fall out of the cache, and the
# allocator returns them to the operating system after every step.
CPU_BLOCK = 1 << 22
SMALL_PRODUCT = 1 << 24  # multiply-adds below which oneDNN's set-up costs more than it saves


@cache
def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)()
    return device.type == "cpu" and any(map(capabilities.get, ("avx512_bf16", "amx_bf16")))


def product_dtype(precision: Precision, like: Tensor) -> torch.dtype:
    """The type for a large product in training. Ranking is always in float32."""
    automatic = precision == "auto" and like.dtype == torch.float32 and has_native_bf16(like.device)
    return torch.bfloat16 if automatic or precision == "bf16" else like.dtype


def rows(table: Tensor, ids: Tensor, sparse: bool = False) -> Tensor:
    """`table[ids]`, but with a gradient that is the same in every run."""
    if sparse:
        return F.embedding(ids, table, sparse=True)
    return table.index_select(0, ids.flatten()).view(*ids.shape, *table.shape[1:])


def inner_products(left: Tensor, right: Tensor) -> Tensor:
    """left @ right.T. [B, d], [N, d] -> [B, N]"""
    # On x86 processors oneDNN is up to twice as fast as the default, but it has no gradient.
    use_onednn = (
        left.is_cpu
        and left.dtype == torch.float32
        and left.numel() * len(right) >= SMALL_PRODUCT
        and not (torch.is_grad_enabled() and (left.requires_grad or right.requires_grad))
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and torch.backends.mkldnn.is_available()
    )
    if use_onednn:
        # A slice of a wider matrix would send it down a path hundreds of times slower.
        right = right if right.T.is_contiguous() else right.contiguous()
        return torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")
    return left @ right.T


def distances(left: Tensor, right: Tensor, norm: int) -> Tensor:
    """The L1 or L2 distance between every pair of rows. [B, d], [N, d] -> [B, N]"""
    return torch.cdist(left, right, p=norm)


class _ReducedScores(torch.autograd.Function):
    """Reduce each row of queries @ table.T without keeping the scores for the backward pass.

    Both reductions have a simple derivative P by the scores (softmax, sigmoid), so the gradients
    are P @ table and P.T @ queries.
    """

    @staticmethod
    def forward(ctx: Any, queries: Tensor, table: Tensor, softmax: bool, dtype: Any) -> Tensor:
        exact, queries, table = queries.dtype, queries.to(dtype), table.to(dtype)
        block = max(128, CPU_BLOCK // len(table)) if queries.is_cpu else len(queries)
        values, slopes = [], []
        for part in queries.split(block):
            scores = inner_products(part, table)
            if softmax:
                slope = scores.softmax(1)  # and log sum exp = any score - log(its probability)
                values.append(scores.amax(1).to(exact) - slope.amax(1).to(exact).log())
            else:
                slope = scores.sigmoid()
                values.append(F.softplus(scores).sum(1).to(exact))
            slopes.append(slope)
        ctx.save_for_backward(queries, table, *slopes)
        return torch.cat(values)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        queries, table, *slopes = ctx.saved_tensors
        upstream = upstream[:, None]
        by_queries = torch.cat([inner_products(slope, table.T) for slope in slopes]) * upstream
        weighted = (queries * upstream).to(table.dtype).split(len(slopes[0]))
        by_table = slopes[0].T @ weighted[0]
        for slope, part in zip(slopes[1:], weighted[1:], strict=True):
            by_table.addmm_(slope.T, part)
        return by_queries, by_table.to(upstream.dtype), None, None


def log_sum_exp_scores(queries: Tensor, table: Tensor, precision: Precision = "auto") -> Tensor:
    """log sum_e exp(q . e) for each query. [B, d], [N, d] -> [B]"""
    return _ReducedScores.apply(queries, table, True, product_dtype(precision, queries))


def sum_softplus_scores(queries: Tensor, table: Tensor, precision: Precision = "auto") -> Tensor:
    """sum_e log(1 + exp(q . e)) for each query. [B, d], [N, d] -> [B]"""
    return _ReducedScores.apply(queries, table, False, product_dtype(precision, queries))


def times_own_matrix(vectors: Tensor, matrices: Tensor, ids: Tensor) -> Tensor:
    """vectors[b] @ matrices[ids[b]], a product a matrix. [B, d], [R, d, d], [B] -> [B, d]"""
    ids, order = ids.sort(stable=True)
    used, counts = torch.unique_consecutive(ids, return_counts=True)
    groups = rows(vectors, order).split(counts.tolist())
    products = [group @ matrix for group, matrix in zip(groups, rows(matrices, used), strict=True)]
    return rows(torch.cat(products), order.argsort())


def adagrad(parameters: Iterable[Tensor], lr: float, sparse: bool = False) -> torch.optim.Optimizer:
    parameters = list(parameters)
    # Fused Adagrad takes neither sparse gradients nor, in PyTorch 2.11, CUDA tensors.
    return torch.optim.Adagrad(parameters, lr, fused=(parameters[0].is_cpu and not sparse) or None)


def adam(parameters: Iterable[Tensor], lr: float, decay: float = 0.0) -> torch.optim.Optimizer:
    return torch.optim.Adam(list(parameters), lr, weight_decay=decay, fused=True)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, dtype: torch.dtype) -> Tensor:
        ctx.save_for_backward(*(factors := (inputs.to(dtype), weight.to(dtype))))
        return inner_products(*factors).to(inputs.dtype)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        slope = upstream.to(inputs.dtype)
        by_inputs, by_weight = inner_products(slope, weight.T), slope.T @ inputs
        return by_inputs.to(upstream.dtype), by_weight.to(upstream.dtype), None


def linear(inputs: Tensor, weight: Tensor, precision: Precision = "auto") -> Tensor:
    """inputs @ weight.T, in low precision only while training. [B, m], [n, m] -> [B, n]"""
    if not torch.is_grad_enabled() or inputs.numel() * len(weight) < SMALL_PRODUCT:
        return inner_products(inputs, weight)
    return _Linear.apply(inputs, weight, product_dtype(precision, inputs))


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    """Dropout. On a CPU drawing the mask is the cost, so one 64-bit draw serves four values."""
    if not (training and rate and values.is_cpu):
        return F.dropout(values, rate, training)
    draws = values.new_empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    bits = draws.view(torch.int16)[: values.numel()].view(values.shape)
    mask = bits.to(values.dtype).ge_(rate * 2**16 - 2**15).mul_(1 / (1 - rate))
    return values * mask


def _blocks(count: int, like: Tensor) -> list[slice]:
    """Ranges of edges whose vectors fit in a CPU's cache."""
    step = max(1, (CPU_BLOCK // 16 if like.is_cpu else 16 * CPU_BLOCK) // like.shape[-1])
    return [slice(start, start + step) for start in range(0, count, step)]


class _SigmoidReadout(torch.autograd.Function):
    """Takes the vectors a block at a time, with the edges that use them. So no key or hidden
    layer leaves the cache, and going back makes them again."""

    @staticmethod
    def blocks(dtype: torch.dtype, *inputs: Tensor) -> Iterator[tuple[Any, ...]]:
        vectors, weight, which, probes, probe, _ = inputs
        weight, probes = weight.to(dtype).contiguous(), probes.to(dtype)
        blocks = _blocks(len(vectors), vectors)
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
            by_weight += by_keys.T @ part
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


def round_up(ids: Tensor) -> Tensor:
    """Pad with id 0 to one of a few lengths: oneDNN compiles, and keeps, code for each shape."""
    step = 1 << max(6, len(ids).bit_length() - 4)
    return F.pad(ids, (0, -len(ids) % step))


class _RowDistances(torch.autograd.Function):
    """Keeps only the sign of each difference for the backward pass, in a quarter of the space."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, table: Tensor, ids: Tensor) -> Tensor:
        result, ctx.signs = queries.new_empty(ids.shape), []
        ctx.blocks = _blocks(len(ids), queries.new_empty(0, ids.shape[1] * table.shape[1]))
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
        for block in _blocks(len(a), a.new_empty(0, x.shape[1] * a[0].numel())):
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


class _UnitLength(torch.autograd.Function):
    """`F.normalize`, whose own backward pass makes three times as many trips through memory."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor) -> Tensor:
        scale = 1 / torch.linalg.vector_norm(vectors, dim=-1, keepdim=True).clamp(min=1e-12)
        ctx.save_for_backward(unit := vectors * scale, scale)
        return unit

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        unit, scale = ctx.saved_tensors
        along = torch.linalg.vecdot(unit, upstream)[..., None]
        return torch.addcmul(upstream, unit, along, value=-1).mul_(scale)


def unit_length(vectors: Tensor) -> Tensor:
    """Each vector scaled to length 1; a zero vector stays zero. [..., d]"""
    return _UnitLength.apply(vectors)


class _MapRows(torch.autograd.Function):
    """Runs in blocks and keeps no temporaries; going back, it runs each block again."""

    @staticmethod
    def forward(ctx: Any, function: Any, a: Tensor, i: Tensor, b: Tensor, j: Tensor) -> Tensor:
        ctx.function = function
        ctx.save_for_backward(a, i, b, j)
        result = a.new_empty(len(i), a.shape[1])
        for block in _blocks(len(i), a):
            result[block] = function(rows(a, i[block]), rows(b, j[block]))
        return result

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        a, i, b, j = ctx.saved_tensors
        by_a, by_b = torch.zeros_like(a), torch.zeros_like(b)
        for block in _blocks(len(i), a):
            inputs = rows(a, i[block]).requires_grad_(), rows(b, j[block]).requires_grad_()
            with torch.enable_grad():
                output = ctx.function(*inputs)
            slopes = torch.autograd.grad(output, inputs, upstream[block], materialize_grads=True)
            by_a.index_add_(0, i[block], slopes[0])
            by_b.index_add_(0, j[block], slopes[1])
        return None, by_a, None, by_b, None


def map_rows(function: Callable[..., Tensor], a: Tensor, i: Tensor, b: Tensor, j: Tensor) -> Tensor:
    """function(a[i], b[j]), for a function that treats each row alone. -> [len(i), d]"""
    if len(_blocks(len(i), a)) <= 4:
        return function(rows(a, i), rows(b, j))
    return _MapRows.apply(function, a, i, b, j)
