"""NBFNet against loops written from the paper, and what its training may see."""

import math

import pytest
import torch
import torch.nn.functional as F
from toys import numbered_graph, random_triples

from kgtutor.models import build
from kgtutor.models.graph_ops import Edges
from kgtutor.models.nbfnet import heaviest_paths

N, R = 6, 2
FACTS = [(0, 0, 1), (0, 1, 1), (1, 0, 2), (2, 1, 0), (3, 0, 2), (3, 1, 4), (4, 0, 4), (1, 1, 3)]
GRAPH = numbered_graph(torch.tensor(FACTS), N, R)  # entity 5 has no fact


def model_with(**settings):
    return build("nbfnet", GRAPH, dim=4, layers=2, **settings).double()


def logits_by_hand(model, facts, entity, relation):
    edges = [*facts, *((t, r + R, h) for h, r, t in facts)]
    query, d = model.queries.weight[relation], model.settings.dim
    states = start = [query * (node == entity) for node in range(N)]
    logs = [math.log(1 + sum(t == node for _, _, t in edges)) for node in range(N)]
    for layer in model.layers:
        table, after = layer.relations.weight, []
        if model.settings.relation_vectors == "dependent":
            table = (table @ query + layer.relations.bias).view(2 * R, d)
        for node in range(N):
            inputs = [start[node], *(states[u] * table[r] for u, r, v in edges if v == node)]
            inputs = torch.stack(inputs)
            received = inputs.sum(0)
            if model.settings.aggregator == "pna":
                spread = inputs.var(0, correction=0).clamp(min=1e-6).sqrt()
                four = torch.stack([inputs.mean(0), inputs.amax(0), inputs.amin(0), spread], 1)
                scale = logs[node] / (sum(logs) / N)
                received = four.view(-1, 1) * four.new_tensor([1, scale, 1 / max(scale, 0.01)])
            mixed = layer.linear(torch.cat([states[node], received.flatten()]))
            after.append(states[node] + layer.norm(mixed).relu())
        states = after
    return torch.cat([model.readout(torch.cat([state, query])) for state in states])


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("aggregator", ["sum", "pna"])
@pytest.mark.parametrize("vectors", ["dependent", "independent"])
@pytest.mark.parametrize(
    ("mask", "hidden"), [("none", []), ("edge", [0, 4]), ("pair", [0, 1, 4])], ids=str
)
def test_the_whole_loss(fast, aggregator, vectors, mask, hidden):
    model = model_with(fast=fast, aggregator=aggregator, relation_vectors=vectors, mask=mask)
    visible = [fact for index, fact in enumerate(FACTS) if index not in hidden]
    tails = logits_by_hand(model, visible, 0, 0)  # (0, r0, ?), whose answer is 1
    heads = logits_by_hand(model, visible, 2, R)  # (?, r0, 2), where 1 is no rival to 3
    wanted = -(tails.log_softmax(0)[1] + heads[[0, 2, 3, 4, 5]].log_softmax(0)[2]) / 2
    found = model.loss(GRAPH.train[[0, 4]])
    torch.testing.assert_close(found, wanted)
    gradients = (torch.autograd.grad(each, model.queries.weight) for each in (found, wanted))
    torch.testing.assert_close(*gradients)


def test_the_paper_s_loss_and_mask(monkeypatch):
    monkeypatch.setattr("kgtutor.models.nbfnet.wrong_answers", lambda *_: torch.tensor([[2, 5]]))
    model = model_with(loss="self-adversarial", negatives=2, temperature=2.0, mask="pair")
    logits = logits_by_hand(model, [fact for fact in FACTS[2:] if fact != (2, 1, 0)], 0, 0)
    negatives = logits[[2, 5]]
    against = ((negatives / 0.5).softmax(0) * F.softplus(negatives)).sum()
    torch.testing.assert_close(model.loss(GRAPH.train[:1]), (F.softplus(-logits[1]) + against) / 2)


def test_by_default_a_pair_s_other_facts_are_hidden_half_of_the_time():
    model, batch = model_with(), GRAPH.train[:1]
    hidden = [model.hidden(batch, batch[:, 0], batch[:, :0]).sum().item() for _ in range(200)]
    assert set(hidden) == {2, 4} and 70 < hidden.count(4) < 130


def test_edge_dropout_hides_its_share():
    graph = numbered_graph(random_triples(2000, 500, R), 500, R)
    model, batch = build("nbfnet", graph, edge_dropout=0.25), graph.train[:1]
    share = model.hidden(batch, batch[:, 0], batch[:, :0]).double().mean()
    assert share.item() == pytest.approx(0.25, abs=0.03)


def test_a_path_weighs_the_mean_slope_of_its_steps():
    sender, receiver = torch.tensor([[0, 0, 1, 1, 2], [1, 2, 0, 2, 1]])
    edges = Edges(sender, receiver, 3, fact=torch.arange(5))
    slopes = torch.tensor([[1.0, 2, 9, 9, 9], [9, 9, 9, 5, 9], [9, 9, 9, 9, 9]])[:, edges.fact]
    found = heaviest_paths(slopes, edges, 0, 2)
    assert [(weight, edges.fact[path].tolist()) for weight, path in found] == [
        (3, [0, 3]),
        (2, [1]),
    ]
