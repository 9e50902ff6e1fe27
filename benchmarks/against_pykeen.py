"""ComplEx of rank 100 on FB15k-237, in kgtutor and in PyKEEN."""

import logging
import os
import tempfile
import time
from contextlib import suppress
from functools import partial

import torch

import kgtutor
from kgtutor.evaluation import Protocol
from kgtutor.models import Scorer, build
from kgtutor.training.allocator import keeping_memory

os.environ.setdefault("PYSTOW_HOME", tempfile.gettempdir())
RANK = 100
TARGET_MRR = 0.32


def pykeen_model(graph, inverse, **options):
    from pykeen.models import ComplEx
    from pykeen.triples import CoreTriplesFactory

    logging.disable(logging.WARNING)
    factory = CoreTriplesFactory(graph.train, graph.num_entities, graph.num_relations, inverse)
    model = ComplEx(triples_factory=factory, embedding_dim=RANK, random_seed=0, **options)
    return factory, model


def pykeen_ranks(model, graph, triples, batch_size):
    from pykeen.evaluation import RankBasedEvaluator

    evaluator = RankBasedEvaluator(clear_on_finalize=False, metrics=["mrr"], add_defaults=False)
    evaluator.evaluate(
        model, triples, batch_size=batch_size, use_tqdm=False,
        additional_filter_triples=[graph.train, graph.valid],
    )  # fmt: skip
    sides = [evaluator.ranks[side, "realistic"] for side in ("tail", "head")]
    return torch.cat([torch.as_tensor(batch) for side in sides for batch in side])


def evaluation(side, batch_size=256):
    """Filtered ranking of the whole test set, with the same weights; building the filter counts.

    With inverse triples PyKEEN asks only for tails, which is by far its fastest way.
    """
    graph = kgtutor.load("fb15k-237")
    ours = build("complex", graph, dim=RANK).eval()
    _, theirs = pykeen_model(graph, inverse=True)
    pairs = zip((ours.entities, ours.relations), theirs.parameters(), strict=True)
    for mine, other in pairs:  # small whole numbers, so that both sides' sums are exact
        mine.data = torch.randint_like(mine, -8, 9)
        rows = mine.data
        if mine is ours.relations:  # PyKEEN numbers r as 2r, and its inverse as 2r + 1
            rows = torch.stack(rows.chunk(2), dim=1)
        other.data = rows.view(len(mine), 2, RANK).mT.reshape(other.shape)

    def fast(graph=graph):
        with torch.no_grad():
            return Protocol(graph)(ours.scorer()).per_query()["mr"]

    part = graph.replace(test=graph.test[:200])
    assert torch.equal(fast(part).float(), pykeen_ranks(theirs, part, part.test, 64).float())
    if side == "baseline":
        return lambda: pykeen_ranks(theirs, graph, graph.test, batch_size)
    return fast


def pykeen_loop(graph, lr=0.1, loop="lcwa", loop_options=None, **options):
    from pykeen.training import training_loop_resolver

    small = partial(torch.nn.init.normal_, std=1e-3)
    start = {"entity_initializer": small, "relation_initializer": small}
    factory, model = pykeen_model(graph, True, **{"loss": "crossentropy"} | start | options)
    optimizer = torch.optim.Adagrad(model.parameters(), lr, fused=True)
    trainer = training_loop_resolver.make(
        loop, loop_options, model=model, triples_factory=factory, optimizer=optimizer,
        automatic_memory_optimization=False,
    )  # fmt: skip
    return factory, model, trainer


def epoch(side, batch_size=256):
    """Every distinct query against every entity, under cross-entropy, with no regulariser."""
    graph = kgtutor.load("fb15k-237").for_training()
    if side == "baseline":
        factory, _, trainer = pykeen_loop(graph, regularizer=None)
        return lambda: trainer.train(factory, 1, batch_size, use_tqdm=False)
    settings = {"dim": RANK, "epochs": 1, "negatives": None, "precision": side}
    return lambda: kgtutor.train("complex", graph, progress=False, device="cpu", **settings)


class Finished(Exception):
    pass


class Race:
    """Training time until validation MRR reaches the target. Validating is off the clock.

    Both sides are ranked by one evaluator, on 3,000 triples, filtered with every split as in the
    literature. They are looked at after each epoch.
    """

    def __init__(self, graph, limit):
        self.protocol = Protocol(graph.replace(valid=graph.test, test=graph.valid), sample=3000)
        self.limit, self.seconds, self.mrr, self.resumed = limit, 0.0, 0.0, time.perf_counter()

    @torch.no_grad()
    def look(self, scorer):
        self.seconds += time.perf_counter() - self.resumed
        self.mrr = max(self.mrr, self.protocol(scorer).mrr)
        if self.mrr >= TARGET_MRR or self.seconds >= self.limit:
            raise Finished
        self.resumed = time.perf_counter()


N3 = {"regularizer": "powersum", "regularizer_kwargs": {"p": 3.0, "weight": 0.02}}
PYKEEN_SETTINGS = {
    "all entities, batch 1024": (1024, {"regularizer": None}),
    "all entities, batch 1024, N3": (1024, N3),
    "32 negatives, batch 1024": (
        1024,
        {
            "regularizer": None,
            "loop": "slcwa",
            "loop_options": {"negative_sampler_kwargs": {"num_negs_per_pos": 32}},
        },
    ),
}


@keeping_memory()
def race(side, limit):
    """(seconds, best MRR) for a precision of ours, or one of PYKEEN_SETTINGS."""
    graph = kgtutor.load("fb15k-237")
    torch.optim.Adam([torch.zeros(1)])  # PyTorch's own imports are neither side's cost
    with suppress(Finished):
        if side in PYKEEN_SETTINGS:
            batch_size, options = PYKEEN_SETTINGS[side]
            factory, model, trainer = pykeen_loop(graph, **options)
            clock = Race(graph, limit)
            trainer.train(
                factory, 999, batch_size, use_tqdm=False, callbacks=watch(clock, model, graph)
            )
        else:
            clock = Race(graph, limit)
            kgtutor.train(
                "complex-dura", graph.for_training(), dim=RANK, precision=side, device="cpu",
                progress=False, on_epoch=lambda model, row: clock.look(model.scorer()),
            )  # fmt: skip
    return clock.seconds, clock.mrr


def watch(clock, model, graph):
    from pykeen.training.callbacks import TrainingCallback

    def candidates(entity, relation):  # PyKEEN numbers r as 2r, and its inverse as 2r + 1
        theirs = 2 * (relation % graph.num_relations) + relation // graph.num_relations
        return model.eval().score_t(torch.stack([entity, theirs], dim=1))

    class Look(TrainingCallback):
        def post_epoch(self, *arguments, **options):
            clock.look(Scorer(candidates))

    return Look()
