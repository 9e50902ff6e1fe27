"""With no settings, the models learn on graphs of many shapes."""

from pathlib import Path

import pytest
from shapes import SHAPES, grouped_graph

import kgtutor
from kgtutor.models.defaults import Shape
from kgtutor.models.presets import resolve_settings

SMALL_AND_DENSE = Path(__file__).parent / "fixtures" / "files" / "small_and_dense.tsv"


def lead(name, graph, **settings):
    run = kgtutor.train(name, graph, progress=False, device="cpu", **settings)
    result = run.evaluate()
    assert run.caveat is None
    return result.mrr / result.baseline.mrr


@pytest.mark.parametrize("shape", SHAPES)
def test_complex_dura_does_not_collapse(shape):
    assert lead("complex-dura", grouped_graph(*SHAPES[shape]), patience=3) > 1.5


@pytest.mark.parametrize("shape", ["tiny", "two relations"])
def test_nor_does_it_with_no_validation_to_stop_it(shape):
    graph = grouped_graph(*SHAPES[shape])
    assert lead("complex-dura", graph.replace(valid=graph.valid[:0])) > 1.5


@pytest.mark.parametrize(
    ("name", "times"), [("complex-dura", 1.3), ("transe", 1.2), ("kbgat", 1.2)]
)
def test_a_small_dense_graph_with_many_relations(name, times):
    assert lead(name, SMALL_AND_DENSE) > times


@pytest.mark.full
@pytest.mark.parametrize("name", ["transe", "kbgat", "lan"])
@pytest.mark.parametrize("shape", ["tiny", "dense", "sparse", "two relations"])
def test_the_other_models_beat_counting(name, shape):
    times = 1 if shape == "tiny" else 1.2  # on twelve test facts, seeds differ by more than that
    assert lead(name, grouped_graph(*SHAPES[shape])) > times


def test_lan_knows_the_aisle_and_the_supplier_of_a_new_product():
    def facts_of(product, kind):
        relations = {"kind": kind, "aisle": kind // 2, "supplier": kind % 4}
        return [(product, name, f"{name} {value}") for name, value in relations.items()]

    catalogue = [fact for number in range(120) for fact in facts_of(f"item {number}", number % 12)]
    run = kgtutor.train("lan", catalogue, progress=False, device="cpu", precision="float32")
    for kind in range(12):
        for _, relation, answer in (facts := facts_of("new", kind))[1:]:
            others = [fact for fact in facts if fact[1] != relation]
            assert run.predict("new", relation, facts=others, top=1).entity[0] == answer


def test_only_a_large_graph_anneals_and_only_a_sparse_one_scores_its_batch():
    def chosen(entities, triples):
        settings = resolve_settings("complex-dura", Shape(entities, 20, triples, 2.0), {})
        return settings.anneal, settings.in_batch, settings.weighted

    assert chosen(2_000, 5_000) == (False, False, False)
    assert chosen(15_000, 270_000) == (True, False, False)
    assert chosen(40_000, 90_000) == (True, True, False)
