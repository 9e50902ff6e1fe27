"""What every model must do. A new preset is covered as soon as it has a name."""

from contextlib import contextmanager
from itertools import islice

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from toys import FORMS, TwoStage, in_form, needs_cuda, quick, random_triples, same_weights, train

import kgtutor
from kgtutor.data import inductive_split
from kgtutor.evaluation import Protocol
from kgtutor.models import PRESETS, build
from kgtutor.models.leak import LeakySampler
from kgtutor.training import fit

VARIANTS = [
    *((name, {}) for name in PRESETS),
    ("cp-dura", {"reciprocal": False, "weighted": True, "relation_weight": 0.5}),
    (
        "complex-dura",
        {"negatives": 5, "in_batch": True, "smoothing": 0.1, "batch_size": 4, "epochs": 1},
    ),
    ("complex", {"regularizer": "n3", "negatives": 1, "batch_size": 2, "epochs": 1}),
    ("transe", {"unseen": "average", "loss": "logistic", "sampler": "uniform"}),
    ("transe", {"unseen": "average", "loss": "sampled-softmax", "irreflexive": True}),
    ("sacn", {"loss": "bce", "kernel_width": 2, "graph": "shuffled", "negatives": 20}),
    ("sacn", {"graph": "self-loops", "relation_weights": "ones"}),
    ("kbgat", {"use_decoder": False, "hops": 3, "attention": "uniform", "inverse_edges": False}),
    ("kbgat", {"use_relations": False, "hops": 1, "dropout": 0.2, "halve_lr_every": 1}),
    ("convkb", {"loss": "sampled-softmax"}),
    ("sacn", {"scoring": "distmult", "regularizer": "dura"}),
    ("rescal-dura", {"encoder": "rgcn", "reciprocal": False, "layers": 1}),
    ("compgcn", {"composition": "correlation", "scoring": "transe", "loss": "margin"}),
    ("complex", {"loss": "bce", "smoothing": 0.1, "regularizer": "l2"}),
    ("lan", {"aggregator": "lstm", "decoder": "complex", "neighbours": 5}),
    ("lan", {"aggregator": "mean", "decoder": "analogy", "mask": "pair"}),
    ("lan", {"aggregator": "global-attention", "decoder": "distmult", "subtask": False}),
    ("lan", {"aggregator": "query-attention", "loss": "self-adversarial"}),
    ("lan", {"aggregator": "logic", "logic": "paper", "share_negatives": False, "mask": "none"}),
    ("rules", {"aggregation": "max-plus", "length": 2, "effort": 500}),
    ("nbfnet", {"aggregator": "pna", "loss": "self-adversarial", "mask": "pair", "layers": 2}),
    ("nbfnet", {"relation_vectors": "independent", "edge_dropout": 0.2, "layers": 2}),
]
IDS = [name + "".join(f"-{value}" for value in settings.values()) for name, settings in VARIANTS]
every_model = pytest.mark.parametrize(("name", "settings"), VARIANTS, ids=IDS)


def ignores_test_triples(name, graph, settings_for):
    other = graph.replace(test=random_triples(300, graph.num_entities, graph.num_relations, 1))
    runs = [
        train(name, each, **quick(name, patience=1) | settings_for(each)) for each in (graph, other)
    ]
    histories = [run.history.drop(columns="seconds", errors="ignore") for run in runs]
    return same_weights(*runs) and histories[0].equals(histories[1])


@every_model
def test_training_ignores_the_test_triples(small, name, settings):
    assert ignores_test_triples(name, small, lambda graph: settings)


def test_the_leaky_sampler_fails_that_test(small):
    assert not ignores_test_triples("kbgat", small, lambda g: {"sampler": LeakySampler(g.test)})


class StrayTensor(AssertionError):
    pass


class RejectMeta(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        if any(getattr(each, "is_meta", False) for each in tree_leaves(result)):
            raise StrayTensor(f"{function.__name__} made a tensor on the default device")
        return result


@contextmanager
def foreign_default_device():
    """The model's device is not the default one, just as on a GPU."""
    with torch.device("meta"), RejectMeta():
        yield


def use_with_foreign_default_device(name, graph, settings):
    graph = inductive_split(graph, percent=20)
    model = build(name, graph, **quick(name) | settings)
    on_model = [value for module in model.modules() for value in vars(module).values()]
    if any(isinstance(value, torch.Tensor) for value in on_model):
        raise StrayTensor("a tensor that is not a buffer would stay behind in .to(device)")
    protocol = Protocol(graph, "test" if model.inductive else "train", sample=20)
    with foreign_default_device():
        for stage in model.stages():
            with torch.no_grad():
                stage.start and stage.start()
            model.train()
            for batch in islice(stage.batches(), 1):
                stage.loss(batch).backward()
            with torch.no_grad():
                protocol(model.eval().scorer(graph.auxiliary))
        with torch.no_grad():
            scorer = model.eval().scorer(graph.auxiliary)
            scorer.explain and scorer.explain(0, 0)
            return protocol(scorer), scorer.triples(graph.train[:5])


@every_model
@pytest.mark.parametrize("form", FORMS)
def test_no_tensor_is_made_on_the_wrong_device(small, name, settings, form, monkeypatch):
    settings = settings | in_form(form, name, monkeypatch)
    result, scores = use_with_foreign_default_device(name, small, settings)
    assert 0 < result.mrr <= 1 and scores.shape == (5,)


def test_the_device_test_catches_a_planted_fault(small):
    class Faulty(TwoStage):
        def scores(self, table, entity, relation):
            return super().scores(table, entity[torch.arange(len(entity))], relation)

    use_with_foreign_default_device(TwoStage, small, {})
    with pytest.raises(StrayTensor, match="arange"):
        use_with_foreign_default_device(Faulty, small, {})


@every_model
def test_a_saved_run_answers_as_before(small, tmp_path, name, settings):
    run = train(name, small, **settings)
    loaded = kgtutor.load_run(run.save(tmp_path / "run"), device="cpu")
    assert loaded.settings == run.settings and loaded.history.equals(run.history)
    assert loaded.evaluate().ranks.equals(run.evaluate().ranks)
    assert loaded.predict(tail="e03", relation="r1").equals(run.predict(tail="e03", relation="r1"))


@every_model
def test_triples_score_as_they_do_among_the_candidates(small, name, settings):
    scorer = train(name, small, **settings | quick(name, epochs=1)).scorer()
    head, relation, tail = small.test.T
    with torch.no_grad():
        among = scorer.candidates(head, relation).gather(1, tail[:, None])[:, 0]
        torch.testing.assert_close(scorer.triples(small.test), among, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "settings"), [*VARIANTS[1:], (TwoStage, {})], ids=[*IDS[1:], "toy"]
)
def test_it_resumes_from_any_epoch_to_the_same_weights(small, name, settings):
    def fitted(resume=None):
        torch.manual_seed(1 if resume else 0)
        model = build(name, small, **quick(name, epochs=2) | settings)
        return model, list(fit(model, small, resume, progress=False))

    whole, checkpoints = fitted()
    for checkpoint in checkpoints:
        resumed, _ = fitted(checkpoint)
        torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("name", [name for name in PRESETS if name != "frequency"])
def test_with_no_settings_it_beats_the_baseline(small, name):
    result = kgtutor.train(name, small, progress=False).evaluate()
    assert result.mrr > 1.5 * result.baseline.mrr


@needs_cuda
@every_model
def test_cuda_trains_and_scores_like_the_cpu(small, tmp_path, name, settings):
    run = train(name, small, **settings, device=None, out=tmp_path / "run")
    assert run.model.device.type == "cuda"
    on_cpu = kgtutor.load_run(tmp_path / "run", device="cpu")
    assert run.evaluate().mrr == pytest.approx(on_cpu.evaluate().mrr, abs=0.01)
    assert len(run.predict("e03", "r1")) == 10
