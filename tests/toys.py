"""Small graphs, and models that a reader might write."""

from importlib.util import find_spec

import pytest
import torch
from torch import nn

import kgtutor
from kgtutor.data import KnowledgeGraph, Names, split, with_reciprocals
from kgtutor.models import Model, Scorer, Stage, graph_ops
from kgtutor.models.fast import kernels

FORMS = ("plain", "cpu", "gpu")
COUNTERS = ("frequency", "rules")  # they have no gradient, and so only one form
needs_dgl = pytest.mark.skipif(not find_spec("dgl"), reason="needs DGL")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def numbered_graph(triples, entities, relations, **fields):
    entity_names = Names(f"e{index:02}" for index in range(entities))
    relation_names = Names(f"r{index}" for index in range(relations))
    return KnowledgeGraph("toy", entity_names, relation_names, triples, **fields)


def random_triples(count, entities, relations, seed=0):
    generator = torch.Generator().manual_seed(seed)
    sizes = torch.tensor([entities, relations, entities])
    return (torch.rand(count, 3, generator=generator) * sizes).long()


def clustered_graph(count=500, entities=60, relations=3, seed=0):
    """Relation r leads from cluster c to cluster c + r + 1, so there is something to learn."""
    triples = random_triples(count, entities, relations, seed)
    head, relation, tail = triples.unbind(1)
    triples[:, 2] = tail // 10 * 10 + (head + relation + 1) % 10
    return split(numbered_graph(triples, entities, relations))


def quick(model, **sizes):
    """Small sizes, for a model that has any."""
    return {} if model == "rules" else {"dim": 8, "batch_size": 128} | sizes


def train(model, graph, /, **settings):
    options = quick(model, epochs=3) | {"device": "cpu", "progress": False}
    return kgtutor.train(model, graph, **options | settings)


def in_form(form, name, monkeypatch):
    """The settings for a model's plain form, or for the fast form's branches on either device."""
    for module in (graph_ops, kernels):
        monkeypatch.setattr(module, "on_gpu", lambda tensor: form == "gpu")
    return {"fast": False} if form == "plain" and name not in COUNTERS else {}


def same_weights(first, second):
    ours, theirs = first.model.state_dict(), second.model.state_dict()
    return ours.keys() == theirs.keys() and all(torch.equal(ours[k], theirs[k]) for k in ours)


class TwoStage(Model):
    """DistMult, whose vectors are then handed to a copy that is tuned by another optimiser."""

    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        self.first, self.second = (nn.Embedding(self.num_entities, settings.dim) for _ in range(2))
        self.relations = nn.Embedding(2 * self.num_relations, settings.dim)

    def scores(self, table, entity, relation):
        return (table(entity) * self.relations(relation)) @ table.weight.T

    def stage(self, name, table, optimizer, **options):
        def loss(triples):
            entity, relation, answer = with_reciprocals(triples, self.num_relations).T
            scores = nn.functional.dropout(self.scores(table, entity, relation), 0.1)
            return nn.functional.cross_entropy(scores, answer)

        parameters = [table.weight, self.relations.weight]
        return Stage(
            name=name,
            epochs=self.settings.epochs,
            batches=self.triple_batches,
            loss=loss,
            optimizer=lambda: optimizer(parameters, lr=self.settings.lr),
            scorer=lambda facts: Scorer(lambda *query: self.scores(table, *query)),
            **options,
        )

    def stages(self):
        def hand_over():
            self.second.weight.copy_(self.first.weight)

        return [
            self.stage("first", self.first, torch.optim.Adam, lr_factor=lambda done: 0.9**done),
            self.stage("second", self.second, torch.optim.RMSprop, start=hand_over),
        ]

    def scorer(self, facts=None):
        return Scorer(lambda *query: self.scores(self.second, *query))


class OneSided(Model):
    """Inductive, and for tails only: a head is the sum of its neighbours' vectors."""

    inductive = True

    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        self.entities = nn.Embedding(self.num_entities, settings.dim)
        self.relations = nn.Embedding(self.num_relations, settings.dim)

    def scorer(self, facts=None):
        triples = self.train_triples if facts is None else torch.cat([self.train_triples, facts])
        edges = with_reciprocals(triples, self.num_relations)
        owner, _, neighbour = edges[edges[:, 2] < self.num_entities].T

        def candidates(entity, relation):
            heads = (entity[:, None] == owner).float() @ self.entities(neighbour)
            return (heads * self.relations(relation)) @ self.entities.weight.T

        return Scorer(candidates)

    def stages(self):
        def loss(triples):
            scores = self.scorer().candidates(triples[:, 0], triples[:, 1])
            return nn.functional.cross_entropy(scores, triples[:, 2])

        def optimizer():
            return torch.optim.Adam(self.parameters(), self.settings.lr)

        epochs = self.settings.epochs
        return [
            Stage(
                name="only",
                epochs=epochs,
                batches=self.triple_batches,
                loss=loss,
                optimizer=optimizer,
            )
        ]
