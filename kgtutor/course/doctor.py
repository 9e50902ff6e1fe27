"""Is this installation sound? Its versions, and a few steps of every model."""

import platform
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from itertools import islice

import torch
from torch import Tensor

from kgtutor import __version__
from kgtutor.data import KnowledgeGraph, Names, with_reciprocals
from kgtutor.models import PRESETS, Model, build
from kgtutor.models.fast.kernels import has_native_bf16
from kgtutor.recipes.environment import processor
from kgtutor.reference import dgl_missing, import_dgl
from kgtutor.training import seeded
from kgtutor.training.checkpoint import copy_of

PACKAGES = ("numpy", "pandas", "matplotlib", "jupyterlab", "ipywidgets", "dgl")
CPU = torch.device("cpu")
STEPS = 3
TOLERANCE = 5e-3  # of the largest score; a GPU may round a convolution's inputs to 10 bits


class Fault(Exception):
    """A check ran, and its result was wrong."""


@dataclass(frozen=True)
class Finding:
    name: str
    ok: bool
    detail: str


def versions(device: torch.device) -> dict[str, str]:
    def installed(package: str) -> str:
        try:
            return version(package)
        except PackageNotFoundError:
            return "not installed"

    return {
        "kgtutor": __version__,
        "python": platform.python_version(),
        "torch": torch.__version__,  # which names the build, as the package's own version may not
        **{package: installed(package) for package in PACKAGES},
        "system": platform.platform(),
        "device": f"{device} ({processor(device)})",
        "threads": str(torch.get_num_threads()),
        "bf16": "yes" if has_native_bf16(device) else "no",
    }


def examine(device: torch.device) -> Iterator[Finding]:
    """A finding for each model, and one for DGL. No failure stops the checks after it."""
    for name in [*PRESETS, "dgl"]:
        try:
            detail = check_dgl() if name == "dgl" else check_model(name, device)
        except Exception as error:
            cause = str(error) if isinstance(error, Fault) else f"{type(error).__name__}: {error}"
            yield Finding(name, False, cause.strip().partition("\n")[0])
        else:
            yield Finding(name, True, detail)


def check_model(name: str, device: torch.device) -> str:
    """Train on `device`, then score with the same weights there and on the CPU in float64.

    The steps themselves cannot be compared, as each device draws its own random numbers.
    """
    graph = tiny_graph()
    with seeded(0, device):
        model = build(name, graph).to(device)
        steps = take_steps(model)
    with seeded(0, CPU):
        twin = build(name, graph)
    twin.load_state_dict(model.state_dict())
    ours, exact = scores(model), scores(twin.double())
    gap = float((ours - exact).abs().max() / exact.abs().max())
    if not gap <= TOLERANCE:
        raise Fault(f"its scores differ from the CPU's in float64 by {gap:.0e}")
    return f"{steps} steps; scores within {gap:.0e} of the CPU's in float64"


def tiny_graph(entities: int = 40, relations: int = 3) -> KnowledgeGraph:
    with seeded(0, CPU):
        triples = (torch.rand(300, 3) * torch.tensor([entities, relations, entities])).long()
    names = [Names(map(str, range(count))) for count in (entities, relations)]
    return KnowledgeGraph("tiny", names[0], names[1], triples.unique(dim=0))


def take_steps(model: Model) -> int:
    steps = 0
    for stage in model.stages():
        before = copy_of(model.train().state_dict())
        if stage.start:
            with torch.no_grad():
                stage.start()
        optimizer = stage.optimizer()
        for batch in islice(stage.batches(), STEPS):
            loss = stage.loss(batch)
            if not loss.isfinite():
                raise Fault(f"the {stage.name} loss became {loss.item()}")
            with torch.sparse.check_sparse_tensor_invariants(False):
                loss.backward()
                optimizer.step()
            model.zero_grad()
            steps += 1
        if all(map(torch.equal, before.values(), model.state_dict().values())):
            raise Fault(f"training changed no weight in the {stage.name} stage")
    return steps


@torch.no_grad()
def scores(model: Model) -> Tensor:
    entity, relation, _ = with_reciprocals(model.train_triples[::10], model.num_relations).T
    with seeded(0, model.device):
        return model.eval().scorer().candidates(entity, relation).cpu().double()


def check_dgl() -> str:
    if dgl_missing():
        return "not installed, so a few cells are skipped; `kgtutor install-dgl` adds it"
    dgl = import_dgl()
    received = dgl.ops.copy_u_sum(dgl.graph(([0, 1], [1, 1])), torch.tensor([1.0, 2.0]))
    if received.tolist() != [0, 3]:
        raise Fault("it sums messages wrongly")
    return "passes messages on the CPU"
