from importlib.util import find_spec
from pathlib import Path

import networkx as nx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import random_triples, train

from kgtutor.data import KnowledgeGraph
from kgtutor.data.embedded import read_tsv
from kgtutor.data.graph import COLUMNS
from kgtutor.models.families import KBGATSettings
from kgtutor.models.fast import accelerate, blockwise, kernels
from kgtutor.models.kbgat import ConvKB, convkb_score
from kgtutor.models.paths import n_hop_edges
from kgtutor.reference.kbgat import convkb_by_convolution


def convkb(entities, relations, dim, filters):
    settings = KBGATSettings(dim=dim, filters=filters, filter_start="random")
    return accelerate(ConvKB(entities, relations, settings))


@pytest.mark.skipif(not find_spec("pykeen"), reason="PyKEEN's package holds the graphs")
@pytest.mark.parametrize(
    ("name", "counts"), [("kinships", (8544, 2168, 208)), ("umls", (5216, 6941, 261))]
)
def test_two_hop_counts(name, counts):
    file = Path(find_spec("pykeen").origin).parent / "datasets" / name / "train.txt"
    graph = KnowledgeGraph.from_names(train=read_tsv(file, COLUMNS))
    edges = n_hop_edges(graph.train, graph.num_entities, hops=2)
    two_a_source = edges.sender[edges.hops == 2].bincount().clamp(max=2).sum()
    assert (*edges.hops.bincount()[1:].tolist(), two_a_source) == counts


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 25))
def test_auxiliary_edges_are_the_shortest_paths(seed, hops, count):
    triples = random_triples(count, 12, 3, seed)
    edges, facts = n_hop_edges(triples, 12, hops), set(map(tuple, triples.tolist()))
    lengths = nx.all_pairs_shortest_path_length(nx.DiGraph(triples[:, ::2].tolist()), cutoff=hops)
    expected = [(s, t, n) for s, row in lengths for t, n in row.items() if n > 1]
    found = torch.stack([edges.sender, edges.receiver, edges.hops], 1).tolist()
    assert sorted(tuple(row) for row in found if row[2] > 1) == sorted(expected)
    for (sender, receiver, length), path in zip(found, edges.path.tolist(), strict=True):
        here = {sender}
        for step in path[:length]:
            here = {t for h, r, t in facts if h in here and r == step}
        assert receiver in here


def test_a_hub_does_not_explode():
    spokes = torch.arange(1, 20_001)
    inward = torch.stack([spokes, 0 * spokes, 0 * spokes], 1)
    edges = n_hop_edges(torch.cat([inward, inward.flip(1)]), 20_001, hops=2, cap=4)
    assert edges.receiver[edges.hops == 2].bincount().max() == 4
    assert len(edges.sender[edges.hops == 2].unique()) > 10_000  # not the same four for everyone


@given(st.integers(0, 999), st.integers(2, 7))
def test_convkb_ranks_as_a_convolution_per_candidate_does(seed, filters):
    torch.manual_seed(seed)
    decoder = convkb(9, 2, 5, filters).eval()
    for parameter in decoder.parameters():
        parameter.data.normal_()
    decoder.filters.data[0, 2] = decoder.filters.data[1, 0] = 0
    decoder.entities.data[8] = decoder.entities.data[3]
    triples = torch.cartesian_prod(torch.arange(9), torch.arange(2), torch.arange(9))
    literal = convkb_by_convolution(decoder, triples)
    h, r, t = (
        decoder.entities[triples[:, 0]],
        decoder.relations[triples[:, 1]],
        decoder.entities[triples[:, 2]],
    )
    plain = convkb_score(h, r, t, decoder.filters, decoder.biases, decoder.weights)
    torch.testing.assert_close(plain + decoder.offset, literal, atol=1e-4, rtol=1e-4)

    literal = literal.view(9, 2, 9)
    literal = torch.cat([literal, literal.permute(2, 1, 0)], dim=1).view(36, 9)
    entity, relation = torch.cartesian_prod(torch.arange(9), torch.arange(4)).T
    with torch.no_grad():
        fast = decoder.scorer().candidates(entity, relation)
    torch.testing.assert_close(fast, literal, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(
        decoder(entity, relation, torch.arange(9).expand(36, 9)), literal, atol=1e-4, rtol=1e-4
    )
    assert torch.equal(fast[:, 3], fast[:, 8])


@torch.no_grad()
def test_candidates_whose_relus_are_all_off_tie_exactly():
    decoder = convkb(50, 1, 8, 6)
    decoder.biases -= 100
    assert not decoder.scorer().candidates(torch.arange(50), torch.arange(50) % 2).any()


def test_convkb_gradients_equal_the_convolutions(monkeypatch):
    monkeypatch.setattr(kernels, "CPU_BLOCK", 400)
    decoder, triples = convkb(9, 2, 5, 3), random_triples(20, 9, 2)
    scores = (
        decoder(triples[:, 0], triples[:, 1], triples[:, 2:])[:, 0],
        convkb_by_convolution(decoder, triples),
    )
    upstream, parameters = torch.randn(20), list(decoder.parameters())
    torch.testing.assert_close(
        *(torch.autograd.grad(each, parameters, upstream) for each in scores)
    )


def test_distances_to_rows(monkeypatch):
    monkeypatch.setattr(kernels, "CPU_BLOCK", 400)
    inputs = [torch.randn(size, 4, dtype=torch.float64, requires_grad=True) for size in (7, 5)]
    ids = torch.randint(5, (7, 3))
    expected = (inputs[0][:, None] - inputs[1][ids]).abs().sum(2)
    torch.testing.assert_close(blockwise.l1_distances_to_rows(*inputs, ids), expected)
    assert torch.autograd.gradcheck(blockwise.l1_distances_to_rows, (*inputs, ids))


@pytest.mark.parametrize(
    ("name", "settings", "stages"),
    [
        ("kbgat", {}, ["transe", "encoder", "decoder"]),
        ("convkb", {}, ["transe", "decoder"]),
        ("kbgat", {"use_decoder": False}, ["transe", "encoder"]),
    ],
)
def test_the_last_stage_is_the_one_that_scores(small, name, settings, stages):
    run = train(name, small, **settings)
    best = run.history.groupby("stage", sort=False)["valid_mrr"].max()
    assert list(best.index) == stages and run.evaluate("valid").mrr == best.iloc[-1]


def test_attention_is_read_by_name_and_hop(small):
    model = train("kbgat", small).model
    table, facts = model.attention("e05"), small.about("e05").query("split == 'train'")
    assert table.iloc[:, 3:].sum().tolist() == pytest.approx([1, 1, 1])
    assert set(model.attention("e05", hops=1)["sender"]) == {*facts["head"], *facts["tail"]} - {
        "e05"
    }
    assert (table["path"].str.count("→") + 1 == table["hops"]).all()
    uniform = train("kbgat", small, attention="uniform").model.attention_by_hop()
    assert uniform.to_numpy() == pytest.approx(1, abs=1e-3)
