"""The fast layers equal the literal ones, in outputs and in gradients."""

import pytest
import torch
from toys import needs_dgl, numbered_graph, random_triples

from kgtutor.data import inductive_split
from kgtutor.models import build
from kgtutor.models.fast import kernels
from kgtutor.reference import kbgat, lan, nbfnet, sacn
from kgtutor.reference.graphs import edges_to_dgl, from_dgl, to_dgl

pytestmark = needs_dgl


@pytest.fixture(autouse=True)
def every_fast_path(monkeypatch):
    monkeypatch.setattr(kernels, "SMALL_PRODUCT", 1)
    monkeypatch.setattr(kernels, "CPU_BLOCK", 2000)


def awkward_model(name, **settings):
    """On a graph with parallel edges, self-loops and two isolated entities."""
    triples = torch.cat(
        [random_triples(40, 10, 3), torch.tensor([[1, 0, 1], [2, 0, 3], [2, 1, 3]])]
    )
    graph = numbered_graph(triples.unique(dim=0), 12, 3)
    model = build(name, graph, **settings | ({} if name == "nbfnet" else {"precision": "float32"}))
    for parameter in model.parameters():
        parameter.data.normal_(std=0.5)
    return model


def assert_same(model, fast, literal):
    torch.testing.assert_close(fast, literal, atol=1e-4, rtol=1e-4)
    upstream, parameters = torch.randn_like(fast), list(model.parameters())
    gradients = [
        torch.autograd.grad(each, parameters, upstream, materialize_grads=True)
        for each in (fast, literal)
    ]
    assert any(each.any() for each in gradients[0])
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("dim", [3, 8])
def test_wgcn(dim):
    model = awkward_model("sacn", input_dim=5, dim=dim)
    layer, graph = model.encoder.layers[0], edges_to_dgl(model.encoder.edges, "relation")
    literal = sacn.wgcn_layer(graph, model.entities, layer.weight, layer.alpha, layer.alpha_self)
    assert_same(model, layer(model.entities, model.encoder.edges), literal)


@pytest.mark.parametrize("width", [1, 2, 3, 4, 5])
def test_sacn_as_a_whole(width):
    model = awkward_model(
        "sacn", dim=6, kernel_width=width, dropout=0, loss="bce", prior_offset=False
    )
    batch, graph = next(model.known.batches(99)), edges_to_dgl(model.encoder.edges, "relation")
    assert_same(model, model.loss(batch), sacn.sacn_loss(model, graph, batch))


@pytest.mark.parametrize(("hops", "inverse_edges"), [(1, False), (2, True), (3, False)])
def test_kbgat_encoder(hops, inverse_edges):
    model = awkward_model(
        "kbgat", input_dim=4, dim=6, hops=hops, inverse_edges=inverse_edges
    ).eval()
    graph, relations = edges_to_dgl(model.edges, "path"), model.relations
    entities, mapped = kbgat.attention_encoder(
        model.encoder, graph, model.entities, torch.cat([relations, -relations])
    )
    assert_same(model, torch.cat(model.encode()), torch.cat([entities, mapped[:3]]))


@pytest.mark.parametrize("logic", ["code", "paper"])
@pytest.mark.parametrize("one_query", [False, True])
def test_lan_aggregator(logic, one_query):
    model, query = (
        awkward_model("lan", dim=6, logic=logic),
        torch.randint(6, (1 if one_query else 14,)),
    )
    hoods = model.neighbourhoods(model.lists, torch.arange(14) % 12)
    fast = model.aggregate(hoods, model.messages(hoods), query)
    block = lan.neighbourhood_block(hoods, 12)
    assert_same(model, fast, lan.lan_aggregate(model, block, query.expand(14)))


def test_a_graph_goes_to_dgl_and_back(small):
    graph = inductive_split(small, percent=20)
    assert to_dgl(graph).num_edges() == len(graph.train)
    back = from_dgl(to_dgl(graph, ("train", "valid", "test", "auxiliary")), like=graph)
    assert repr(back) == repr(graph) and torch.equal(back.facts, graph.facts)
    assert torch.equal(from_dgl(to_dgl(small)).train, small.train)


@pytest.mark.parametrize("aggregator", ["sum", "pna"])
def test_nbfnet(aggregator):
    model = awkward_model("nbfnet", dim=4, layers=2, aggregator=aggregator)
    entity, relation = torch.tensor([[0, 3, 11], [1, 4, 0]])
    fast = model.scorer().candidates(entity, relation)
    graph = edges_to_dgl(model.edges, "relation")
    assert_same(model, fast, nbfnet.logits(model, graph, entity, relation))
