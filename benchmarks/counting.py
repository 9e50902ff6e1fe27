"""Count a training step's operations, and the times that a GPU would stop to wait for the host.

    python benchmarks/counting.py

It needs no GPU: it takes the GPU's branches on the CPU. A wait is an operation whose result, or
whose result's size, Python must read. It fails if a count grows with the number of relations.
"""

import sys
from collections import Counter
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from kgtutor.data import KnowledgeGraph, Names
from kgtutor.models import PRESETS, build, graph_ops
from kgtutor.models.fast import kernels

WAITING = ("_local_scalar_dense", "nonzero", "unique", "masked_select", "bincount", "equal")
RELATIONS = (4, 400)


class Operations(TorchDispatchMode):
    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        name, options = str(operation), options or {}
        indices = arguments[1] if name.startswith(("aten.index.", "aten.index_put")) else ()
        self.counts["operations"] += 1
        self.counts["waits"] += (
            any(word in name for word in WAITING)
            or any(each is not None and each.dtype == torch.bool for each in indices)
            or (name == "aten.repeat_interleave.Tensor" and options.get("output_size") is None)
        )
        return operation(*arguments, **options)


class Copies(TorchFunctionMode):
    """On a CPU these never reach the dispatcher."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_function__(self, function, types, arguments=(), options=None):
        self.counts["waits"] += function.__name__ in ("tolist", "cpu", "numpy", "new_tensor")
        return function(*arguments, **options or {})


def random_graph(relations, entities=200, size=2000):
    draws = torch.rand(size, 3, generator=torch.Generator().manual_seed(0))
    triples = (draws * torch.tensor([entities, relations, entities])).long().unique(dim=0)
    names = [Names(map(str, range(count))) for count in (entities, relations)]
    return KnowledgeGraph("random", *names, triples)


def count_steps(name, graph, **settings):
    """For each stage: the counts of drawing a batch, its loss and its gradient."""
    found = {}
    as_if = {"attribute": "on_gpu", "return_value": True}
    with patch.object(kernels, **as_if), patch.object(graph_ops, **as_if):
        model = build(name, graph, dim=8, **settings).train()
        for stage in model.stages():
            # Shuffling happens once an epoch. A stage that only counts has no batches.
            if (first := next(batches := iter(stage.batches()), None)) is None:
                continue
            stage.loss(first)  # and a model indexes its edges once
            with Operations(counts := Counter()), Copies(counts):
                stage.loss(next(batches)).backward()
            found[stage.name] = counts
    return found


def main():
    grows = False
    print(f"{'model':14}{'stage':18}", *(f"{f'{each} relations':>18}" for each in RELATIONS))
    for name in (name for name in PRESETS if name not in ("frequency", "rules")):
        few, many = (count_steps(name, random_graph(each)) for each in RELATIONS)
        for stage in few:
            cells = [
                f"{x[stage]['operations']} ops, {x[stage]['waits']} waits" for x in (few, many)
            ]
            print(f"{name:14}{stage:18}", *(f"{cell:>18}" for cell in cells))
            grows |= bool(many[stage] - few[stage])
    sys.exit(grows)


if __name__ == "__main__":
    main()
