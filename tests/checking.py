"""Holding a model to the formulas in by_hand.py: its loss, its gradient and its scores."""

import by_hand
import numpy as np
import torch
from by_hand import ATTRIBUTES, EVERY_QUERY, FACTS, NEW_FACTS, N, R
from torch import nn
from toys import in_form, numbered_graph

from kgtutor.data import Names
from kgtutor.models import build, lan
from kgtutor.models.fast import kernels

RATE = 0.25  # of dropout
STEP = 1e-6  # for finite differences


def in_blocks(form, monkeypatch):
    """The settings for a form, with blocks so small that every graph needs several."""
    for limit, value in {"SMALL_PRODUCT": 1, "CPU_BLOCK": 4 * 40, "GPU_BLOCK": 40}.items():
        monkeypatch.setattr(kernels, limit, value)
    return in_form(form, "", monkeypatch)


def tiny_graph(side="both"):
    return numbered_graph(
        *(torch.tensor(FACTS), N, R),
        side=side,
        attributes=torch.tensor(ATTRIBUTES),
        attribute_types=Names(["colour", "size"]),
        attribute_values=Names(["blue", "red", "small"]),
    )


def fixed_negatives(known, entity, relation, count):
    return torch.stack(by_hand.negatives(entity, relation, count), dim=1)


def steady_dropout(module, inputs, output):
    return inputs[0] * (1 + module.p * inputs[0].cos()) if module.training else output


def tiny_model(name, side="both", **settings):
    """In float64, with every weight random, so that no term hides behind a 0 or a 1."""
    model = build(name, tiny_graph(side), **{"dim": 4, "batch_size": 100} | settings).double()
    generator = torch.Generator().manual_seed(0)
    for key, tensor in model.state_dict(keep_vars=True).items():
        if tensor.requires_grad or key.endswith("running_mean"):
            tensor.data.normal_(std=0.7, generator=generator)
        elif key.endswith("running_var"):
            tensor.uniform_(0.5, 2, generator=generator)
    for module in model.modules():
        if isinstance(module, nn.Dropout | nn.Dropout2d):
            module.register_forward_hook(steady_dropout)
    return model


def weights_of(model):
    return {key: tensor.numpy().copy() for key, tensor in model.state_dict().items()}


def whole_loss(model, stage=0):
    """The loss of a batch that holds every fact."""
    stage = model.train().stages()[stage]
    (batch,) = stage.batches()
    return stage.loss(batch)


def check_loss(model, loss, formula, gradient=True):
    """`loss` is formula(w), and has the same slope along a random direction of all the weights."""
    w = weights_of(model)
    np.testing.assert_allclose(loss.item(), formula(w), rtol=1e-6)
    if not gradient:
        return
    model.zero_grad()
    loss.backward()
    random = np.random.default_rng(0)
    direction = {x: random.normal(size=x.shape) for x in model.parameters() if x.requires_grad}
    slope = sum((x.grad.numpy() * d).sum() for x, d in direction.items() if x.grad is not None)
    steps = {k: STEP * direction.get(x, 0) for k, x in model.state_dict(keep_vars=True).items()}
    ahead, behind = (formula({k: w[k] + sign * steps[k] for k in w}) for sign in (1, -1))
    np.testing.assert_allclose(slope, (ahead - behind) / (2 * STEP), rtol=1e-5, atol=1e-6)


@torch.no_grad()
def check_scores(model, formula, scorer=None, queries=EVERY_QUERY):
    """Candidates and single triples both score as formula(w, queries) says."""
    model.eval()
    scorer = (scorer or model.scorer)(torch.tensor(NEW_FACTS))
    expected = formula(weights_of(model), queries)
    found = scorer.candidates(*torch.tensor(queries).T)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
    forward = [index for index, (_, relation) in enumerate(queries) if relation < R]
    found = scorer.triples(torch.tensor([(*queries[i], t) for i in forward for t in range(N)]))
    np.testing.assert_allclose(found, expected[forward].ravel(), rtol=1e-5, atol=1e-6)


def observe(monkeypatch, owner, name):
    """A list that gains each result of owner.name."""
    results, function = [], getattr(owner, name)

    def observed(*arguments):
        results.append(function(*arguments))
        return results[-1]

    monkeypatch.setattr(owner, name, observed)
    return results


def lan_loss(model, monkeypatch, facts=FACTS):
    """LAN's loss on the facts, with the queries and the negatives that it drew."""
    queries = observe(monkeypatch, model, "one_query_each")
    draws = observe(monkeypatch, lan, "random_entities")
    loss = model.train().stages()[0].loss(torch.tensor(facts))
    asked, wrong = list(map(tuple, queries[0].tolist())), draws[0].tolist()
    assert sorted((e, q, t) if q < R else (t, q - R, e) for e, q, t in asked) == sorted(facts)
    sides = {"tail" if q < R else "head" for _, q, _ in asked}
    assert sides == ({"head", "tail"} if model.graph.side == "both" else {model.graph.side})
    if model.settings.share_negatives:
        wrong = [wrong[by_hand.inverse(q)] for _, q, _ in asked]
    return loss, asked, wrong


def kbgat_edges(model, facts, hops=2):
    """The edges that the paper asks for. Of equally short paths, the one that the model chose."""
    columns = model.edges.sender, model.edges.receiver, model.edges.path
    chosen = {
        (j, i): tuple(path) for j, i, path in zip(*(x.tolist() for x in columns), strict=True)
    }
    edges = [(h, (r,), t) for h, r, t in facts]
    for (j, i), paths in by_hand.shortest_paths(facts).items() if hops == 2 else ():
        assert chosen[j, i] in paths
        edges.append((j, chosen[j, i], i))
    return edges
