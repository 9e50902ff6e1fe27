"""Speed is a replacement: the fast forms give what the plain ones do, and keep a GPU busy."""

import ast
import runpy
from pathlib import Path

import pytest
import torch
from test_every_model import IDS, VARIANTS
from toys import COUNTERS, in_form, numbered_graph, random_triples

from kgtutor import models
from kgtutor.data import inductive_split
from kgtutor.evaluation import ranking
from kgtutor.models import PRESETS, build, memory
from kgtutor.models.fast import kernels
from kgtutor.models.presets import resolve_settings

COUNTING = runpy.run_path(str(Path(__file__).parent.parent / "benchmarks" / "counting.py"))
LEARNING = [name for name in PRESETS if name not in COUNTERS]
TWO_FORMS = [pytest.param(*x, id=y) for x, y in zip(VARIANTS, IDS, strict=True) if x[0] in LEARNING]
GPU = torch.device("cuda")


def whole_results(model, graph):
    """Each stage's loss and gradients, then the scores, from the same weights and random draws."""
    torch.manual_seed(1)
    for _, parameter in sorted(model.named_parameters()):
        parameter.data.normal_(std=0.5)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):  # the two forms draw their masks differently
            module.p = 0.0
    results = []
    for stage in model.stages():
        with torch.no_grad():
            stage.start and stage.start()
        model.train().zero_grad()
        if (batch := next(iter(stage.batches()), None)) is None:
            continue
        (loss := stage.loss(batch)).backward()
        gradients = {
            k: x.grad.to_dense() for k, x in model.named_parameters() if x.grad is not None
        }
        with torch.no_grad():
            scorer = (stage.scorer or model.eval().scorer)(graph.auxiliary)
            entity, relation, _ = graph.queries(graph.test if model.inductive else graph.train).T
            scores = scorer.candidates(entity, relation), scorer.triples(graph.train)
        results.append((loss, gradients, scores))
    return results


@pytest.fixture(scope="module")
def graph(small):
    return inductive_split(small, percent=20)


@pytest.mark.parametrize("form", ["cpu", "gpu"])
@pytest.mark.parametrize(("name", "settings"), TWO_FORMS)
def test_loss_gradients_and_scores_equal_the_plain_form_s(graph, name, settings, form, monkeypatch):
    for limit, value in {"SMALL_PRODUCT": 1, "CPU_BLOCK": 500, "GPU_BLOCK": 9000}.items():
        monkeypatch.setattr(kernels, limit, value)  # so that this small graph is done in blocks
    settings = {"dim": 8, "batch_size": 128} | settings | in_form(form, name, monkeypatch)
    fast, plain = (build(name, graph, **settings, fast=each).double() for each in (True, False))
    assert any("fast" in type(module).__module__ for module in fast.modules())
    assert fast.state_dict().keys() == plain.state_dict().keys()
    assert all("fast" not in type(module).__module__ for module in plain.modules())
    torch.testing.assert_close(whole_results(fast, graph), whole_results(plain, graph))


@pytest.mark.parametrize("name", ["complex-dura", "sacn", "kbgat", "lan"])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("bf16", 0.1)])
def test_lower_precision_stays_close(graph, name, precision, tolerance, monkeypatch):
    monkeypatch.setattr(kernels, "SMALL_PRODUCT", 1)
    monkeypatch.setattr(kernels, "CPU_BLOCK", 2000)
    both = build(name, graph, dim=8, precision=precision), build(name, graph, dim=8, fast=False)
    for ours, exact in zip(*(whole_results(each, graph) for each in both), strict=True):
        assert ours[0].item() == pytest.approx(exact[0].item(), rel=tolerance)
        found, wanted = (torch.cat([x.flatten() for x in y[1].values()]) for y in (ours, exact))
        assert (found - wanted).norm() < 2 * tolerance * wanted.norm()


@pytest.mark.parametrize("name", ["complex-dura", "sacn", "kbgat", "lan", "auto"])
@torch.no_grad()
def test_answers_never_use_the_lower_precision(graph, name, monkeypatch):
    monkeypatch.setattr(kernels, "SMALL_PRODUCT", 1)
    scores = []
    for precision in ("bf16", "float32"):
        torch.manual_seed(0)
        model = build(name, graph, dim=8, precision=precision).eval()
        scorer = model.stage_scorer("encoder") if name == "kbgat" else model.scorer()
        scores.append(scorer.candidates(*graph.train[:, :2].T.contiguous()))
    assert torch.equal(*scores)


@pytest.mark.parametrize("name", ["complex-dura", "cp-dura", "transe"])
def test_sparse_updates_train_to_the_same_weights(name):
    graph, trained = numbered_graph(random_triples(40, 900, 2), 900, 2), []
    for fast in (True, False):
        torch.manual_seed(0)
        model = build(name, graph, dim=4, batch_size=8, negatives=2, fast=fast).double()
        (stage,) = model.stages()
        optimizer = stage.optimizer()
        with torch.sparse.check_sparse_tensor_invariants(False):
            for batch in stage.batches():
                model.zero_grad()
                stage.loss(batch).backward()
                optimizer.step()
        assert model.entities.grad.is_sparse == fast
        trained.append(model.state_dict())
    torch.testing.assert_close(*trained, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", LEARNING)
def test_a_gpu_step_never_waits_and_does_not_grow_with_the_relations(name):
    few, many = (COUNTING["count_steps"](name, COUNTING["random_graph"](x)) for x in (4, 400))
    assert all(few[stage]["waits"] == 0 and not many[stage] - few[stage] for stage in few)


def test_the_counter_sees_the_plain_form_wait():
    counts = COUNTING["count_steps"]("lan", COUNTING["random_graph"](4), fast=False)
    assert counts["lan"]["waits"] >= 4


def test_sizes_and_limits_follow_the_device(monkeypatch):
    properties = type("Properties", (), {"total_memory": 8 << 30})
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: properties)
    large = numbered_graph(random_triples(100, 20_000, 2), 20_000, 2)
    assert resolve_settings("complex", large, {}).negatives
    assert resolve_settings("complex", large, {}, GPU).negatives is None
    assert ranking.memory_budget(GPU) == 2 << 30
    with memory.training_on(GPU), pytest.raises(ValueError, match="there are 8.6 GB"):
        memory.new_table(2**20, 2**9, std=1)


@pytest.mark.parametrize("method", ["lan", "sacn", "kbgat", "dura"])
def test_a_paper_s_file_names_no_precision_block_or_device(method):
    tree = ast.parse(Path(models.__file__).with_name(f"{method}.py").read_text("utf-8"))
    fields = ("id", "attr", "arg", "module")
    names = " ".join(str(getattr(node, field, "")) for node in ast.walk(tree) for field in fields)
    assert not [word for word in ("precision", "block", "device", "cuda", "fast") if word in names]
