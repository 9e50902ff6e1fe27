"""The expensive arithmetic, behind functions named for the maths."""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor.models.families import Precision
from kgtutor.models.graph_ops import first_positions, on_gpu, rows

# Scores are made this many at a time on a CPU. Larger blocks fall out of the cache, and the
# allocator returns them to the operating system after every step.
CPU_BLOCK = 1 << 22
GPU_BLOCK = 1 << 26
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


def inner_products(left: Tensor, right: Tensor) -> Tensor:
    """left @ right.T. [B, d], [N, d] -> [B, N]"""
    # On x86 processors oneDNN is up to twice as fast as the default, but it has no gradient.
    use_onednn = (
        not on_gpu(left)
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


def outer_sum(left: Tensor, right: Tensor) -> Tensor:
    """left.T @ right. oneDNN copies its first factor, so that is the narrower. [B, m], [B, n]"""
    if left.dtype == torch.float32 and left.shape[1] > right.shape[1]:
        return inner_products(right.T, left.T).T
    return inner_products(left.T, right.T)


def softplus_sums(scores: Tensor, dtype: torch.dtype) -> Tensor:
    """softplus(s) = max(s, 0) - log sigmoid(|s|), six times as fast on a CPU. [B, N] -> [B]"""
    scores = scores.to(dtype)
    return scores.relu().sum(1) - scores.abs().sigmoid_().log_().sum(1)


class _ReducedScores(torch.autograd.Function):
    """Reduce each row of queries @ table.T without keeping the scores for the backward pass.

    Both reductions have a simple derivative P by the scores (softmax, sigmoid), so the gradients
    are P @ table and P.T @ queries.
    """

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, table: Tensor, softmax: bool, dtype: Any, shifts: Any
    ) -> Tensor:
        exact, queries, table = queries.dtype, queries.to(dtype), table.to(dtype)
        block = len(queries) if on_gpu(queries) else max(128, CPU_BLOCK // len(table))
        values, slopes = [], []
        for part in queries.split(block):
            scores = inner_products(part, table)
            scores = scores if shifts is None else scores.add_(shifts.to(dtype))
            if softmax:
                slope = scores.softmax(1)  # and log sum exp = any score - log(its probability)
                values.append(scores.amax(1).to(exact) - slope.amax(1).to(exact).log())
            else:
                slope = scores.sigmoid()
                values.append(softplus_sums(scores, exact))
            slopes.append(slope)
        ctx.save_for_backward(queries, table, *slopes)
        return torch.cat(values)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        queries, table, *slopes = ctx.saved_tensors
        upstream = upstream[:, None]
        by_queries = torch.cat([inner_products(slope, table.T) for slope in slopes]) * upstream
        weighted = (queries * upstream).to(table.dtype).split(len(slopes[0]))
        by_table = outer_sum(slopes[0], weighted[0])
        for slope, part in zip(slopes[1:], weighted[1:], strict=True):
            by_table += outer_sum(slope, part)
        return by_queries, by_table.to(upstream.dtype), None, None, None


def reduced_scores(
    queries: Tensor,
    table: Tensor,
    softmax: bool,
    precision: Precision,
    shifts: Tensor | None = None,
) -> Tensor:
    """log sum_e exp(s), or sum_e softplus(s), of s = q . e + shifts[e]. [B, d], [N, d] -> [B]"""
    return _ReducedScores.apply(queries, table, softmax, product_dtype(precision, queries), shifts)


def times_own_matrix(vectors: Tensor, matrices: Tensor, ids: Tensor, transposed: bool) -> Tensor:
    """vectors[b] @ matrices[ids[b]]. [B, d], [R, d, d], [B] -> [B, d]

    Rows that share a matrix are packed into tiles of one height, for a single batched product.
    """
    count, height = len(matrices), -(-len(ids) // len(matrices))
    in_order, order = ids.sort(stable=True)
    starts = first_positions(in_order, count)
    ends = ((starts.diff() + height - 1) // height).cumsum(0)  # of each matrix's tiles
    # A GPU would have to wait for the exact number of tiles, so it takes the most there can be.
    tiles = min(len(ids), len(ids) // height + count) if on_gpu(ids) else int(ends[-1])
    each = torch.arange(max(len(ids), tiles), device=ids.device)
    place = (F.pad(ends, (1, 0)) * height - starts)[in_order] + each[: len(ids)]
    place = torch.empty_like(place).scatter_(0, order, place)
    packed = vectors.new_zeros(tiles * height, vectors.shape[1]).index_copy(0, place, vectors)
    own = rows(matrices, torch.searchsorted(ends, each[:tiles], right=True).clamp(max=count - 1))
    products = packed.view(tiles, height, -1) @ (own.mT if transposed else own)
    return rows(products.flatten(0, 1), place)


class FusedOptimizer:
    """Updates each table in one pass through memory."""

    precision: Precision
    train_triples: Tensor

    @property
    def sparse(self) -> bool:
        return False

    def optimizer(self, kind: str, parameters: Any, lr: float, decay: float = 0.0) -> Any:
        if kind == "adam":
            return torch.optim.Adam(parameters, lr, weight_decay=decay, fused=True)
        # Fused Adagrad takes neither sparse gradients nor, in PyTorch 2.11, CUDA tensors.
        fused = not (self.sparse or on_gpu(self.train_triples))
        return torch.optim.Adagrad(parameters, lr, weight_decay=decay, fused=fused or None)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, dtype: torch.dtype) -> Tensor:
        ctx.save_for_backward(*(factors := (inputs.to(dtype), weight.to(dtype))))
        return inner_products(*factors).to(inputs.dtype)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        slope = upstream.to(inputs.dtype)
        by_inputs, by_weight = inner_products(slope, weight.T), outer_sum(slope, inputs)
        return by_inputs.to(upstream.dtype), by_weight.to(upstream.dtype), None


def linear(inputs: Tensor, weight: Tensor, precision: Precision = "auto") -> Tensor:
    """inputs @ weight.T, in low precision only while training. [B, m], [n, m] -> [B, n]"""
    if not torch.is_grad_enabled() or inputs.numel() * len(weight) < SMALL_PRODUCT:
        return inner_products(inputs, weight)
    return _Linear.apply(inputs, weight, product_dtype(precision, inputs))


class FastDropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        """On a CPU drawing the mask is the cost, so one 64-bit draw serves four values."""
        if on_gpu(values) or not (self.training and self.p):
            return super().forward(values)
        draws = values.new_empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        bits = draws.view(torch.int16)[: values.numel()].view(values.shape)
        return values * bits.to(values.dtype).ge_(self.p * 2**16 - 2**15).mul_(1 / (1 - self.p))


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
