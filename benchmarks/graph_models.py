"""SACN, KBGAT, LAN and NBFNet at their papers' sizes. `side` is "baseline", "float32" or "bf16".

Both sides share their parameters' shapes, batches and optimiser; tests/test_reference.py holds
them equal in outputs and gradients.
"""

from itertools import cycle, islice

import torch

import kgtutor
from kgtutor.models import build
from kgtutor.models.families import KBGATSettings
from kgtutor.models.fast import accelerate
from kgtutor.models.kbgat import ConvKB
from kgtutor.reference import kbgat, lan, nbfnet, sacn
from kgtutor.reference.graphs import edges_to_dgl


def model_for(side, name, data, **settings):
    torch.manual_seed(0)
    precision = "float32" if side == "baseline" else side
    return build(name, kgtutor.load(data), precision=precision, **settings).train()


def stepper(model, stage, loss=None):
    optimizer, batches = stage.optimizer(), cycle(list(islice(stage.batches(), 8)))

    def step():
        (loss or stage.loss)(next(batches)).backward()
        optimizer.step()
        model.zero_grad()

    return step


def paper_sacn(side):
    sizes = {"input_dim": 100, "hidden_dim": 150, "dim": 200, "kernels": 200, "kernel_width": 5}
    training = {"batch_size": 128, "loss": "bce", "negatives": None, "dropout": 0.2}
    return model_for(side, "sacn", "fb15k-237", **sizes, **training)


def wgcn_layers(side):
    model = paper_sacn(side)
    graph = edges_to_dgl(model.encoder.edges, "relation") if side == "baseline" else None
    inputs = [torch.randn(model.num_entities, width, requires_grad=True) for width in (100, 150)]
    upstream = [torch.randn(model.num_entities, width) for width in (150, 200)]

    def forward_and_backward():
        for layer, features, slope in zip(model.encoder.layers, inputs, upstream, strict=True):
            if graph is None:
                output = layer(features, model.encoder.edges)
            else:
                output = sacn.wgcn_layer(
                    graph, features, layer.weight, layer.alpha, layer.alpha_self
                )
            torch.autograd.grad(output, [features, *layer.parameters()], slope)

    return forward_and_backward


def sacn_step(side):
    model = paper_sacn(side)
    if side != "baseline":
        return stepper(model, model.stages()[0])
    graph = edges_to_dgl(model.encoder.edges, "relation")
    return stepper(model, model.stages()[0], lambda batch: sacn.sacn_loss(model, graph, batch))


def kbgat_encoder_step(side):
    """The whole graph is encoded; the loss is over 4,096 triples, with a negative for each end."""
    sizes = {"input_dim": 100, "dim": 200, "hops": 1, "inverse_edges": False}
    encoder = {"batch_size": 4096, "negatives": 1, "loss": "margin"}
    model = model_for(side, "kbgat", "fb15k-237", **sizes, encoder=encoder)
    if side == "baseline":
        graph = edges_to_dgl(model.edges, "path")
        model.encode = lambda: kbgat.attention_encoder(
            model.encoder, graph, model.entities, model.relations
        )
    return stepper(model, model.stages()[1])


def convkb_ranking(side, batch_size=128):
    """16 queries against all 14,541 entities, with width 200 and 50 filters."""
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    graph = kgtutor.load("fb15k-237")
    settings = KBGATSettings(dim=200, filters=50, filter_start="random")
    decoder = accelerate(ConvKB(graph.num_entities, graph.num_relations, settings)).eval()
    queries, scorer = graph.test[:16], decoder.scorer()

    def fast(queries=queries):
        return scorer.candidates(queries[:, 0], queries[:, 1])

    def literal(queries=queries):
        triples = queries.repeat_interleave(graph.num_entities, dim=0)
        triples[:, 2] = torch.arange(graph.num_entities).repeat(len(queries))
        scores = [kbgat.convkb_by_convolution(decoder, part) for part in triples.split(batch_size)]
        return torch.cat(scores).view(len(queries), -1)

    torch.testing.assert_close(fast()[:1], literal(queries[:1]), atol=1e-5, rtol=1e-4)
    return literal if side == "baseline" else fast


def paper_lan(side):
    sizes = {"dim": 100, "batch_size": 1024, "neighbours": 64, "loss": "margin"}
    return model_for(side, "lan", "fb15k-subject-10", **sizes, negatives=1, share_negatives=False)


def lan_step(side):
    model = paper_lan(side)
    if side == "baseline":
        model.messages = lambda hood: lan.neighbourhood_block(hood, model.num_entities)
        model.aggregate = lambda hood, block, query: lan.lan_aggregate(model, block, query)
    return stepper(model, model.stages()[0])


def lan_evaluation():
    """The whole test set of Subject-10."""
    run = kgtutor.Run("lan", paper_lan("float32"), kgtutor.load("fb15k-subject-10"), seed=0)
    return lambda: run.evaluate(baseline=False)


def nbfnet_step(side, form="dgl"):
    """The paper's six layers of width 32, with sums, for 16 queries on GraIL's fb237 v2."""
    torch.manual_seed(0)
    settings = {"layers": 6, "batch_size": 16, "mask": "none", "fast": side != "baseline"}
    model = build("nbfnet", kgtutor.load("grail-fb237-v2"), **settings).train()
    if side == "baseline" and form == "dgl":
        graph = edges_to_dgl(model.edges, "relation")
        model.forward = lambda entity, relation, *_: nbfnet.logits(model, graph, entity, relation)
    return stepper(model, model.stages()[0])
