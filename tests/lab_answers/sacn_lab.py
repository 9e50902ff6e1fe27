"""Answers to the SACN lab, written from its text alone."""

import math

import torch
import torch.nn.functional as F
from torch import nn

from kgtutor.models import Model, Scorer, Stage


def two_way_edges(triples):
    both = torch.cat([triples, triples.flip(1)])
    return both[:, 0], both[:, 2], both[:, 1]


class WeightedLayer(nn.Module):
    def __init__(self, num_relations, in_dim, out_dim):
        super().__init__()
        self.volume = nn.Parameter(torch.tensor([0.05] * num_relations + [1.0]))
        self.linear = nn.Linear(in_dim, out_dim, bias=False)

    def forward(self, features, sender, receiver, relation):
        z = self.linear(features)
        messages = self.volume[relation, None] * z.index_select(0, sender)
        return (self.volume[-1] * z).index_add(0, receiver, messages)


class GraphEncoder(nn.Module):
    def __init__(self, triples, num_entities, num_relations, dim, dropout):
        super().__init__()
        self.register_buffer("links", torch.stack(two_way_edges(triples)))
        self.first = WeightedLayer(num_relations, dim, dim)
        self.second = WeightedLayer(num_relations, dim, dim)
        self.after_first = nn.Sequential(nn.BatchNorm1d(dim), nn.Tanh(), nn.Dropout(dropout))
        self.after_second = nn.Sequential(nn.BatchNorm1d(dim), nn.Tanh(), nn.Dropout(dropout))

    def forward(self, table):
        hidden = self.after_first(self.first(table, *self.links))
        return self.after_second(self.second(hidden, *self.links))


class ConvDecoder(nn.Module):
    def __init__(self, dim, kernels, width, dropout):
        super().__init__()
        self.steps = nn.Sequential(
            nn.BatchNorm1d(2),
            nn.ConstantPad1d(((width - 1) // 2, width // 2), 0.0),
            nn.Conv1d(2, kernels, width),
            nn.BatchNorm1d(kernels),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Flatten(),
            nn.Linear(kernels * dim, dim),
            nn.Dropout(dropout),
            nn.BatchNorm1d(dim),
            nn.ReLU(),
        )

    def forward(self, h, r, candidates):
        return self.steps(torch.stack([h, r], 1)) @ candidates.T


def loss_against_all(scores, row, answer, smoothing):
    floor = 1 / scores.shape[1] if smoothing > 0 else 0.0
    targets = torch.full_like(scores, floor)
    targets[row, answer] = 1 - smoothing + floor
    return F.binary_cross_entropy_with_logits(scores, targets)


class MySACN(Model):
    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        n, r, d = self.num_entities, self.num_relations, settings.dim
        self.nodes, self.kinds = nn.Embedding(n, d), nn.Embedding(2 * r, d)
        nn.init.xavier_normal_(self.nodes.weight)
        nn.init.xavier_normal_(self.kinds.weight)
        self.wgcn = GraphEncoder(graph.train, n, r, d, 0.0)
        self.conv = ConvDecoder(d, 8, 3, 0.0)

    def against(self, encoded, entity, relation):
        return self.conv(encoded[entity], self.kinds(relation), encoded)

    def step(self, batch):
        scores = self.against(self.wgcn(self.nodes.weight), batch.entity, batch.relation)
        return loss_against_all(scores - math.log(self.num_entities), batch.row, batch.answer, 0.1)

    def stages(self):
        stage = Stage(
            name="my sacn",
            epochs=self.settings.epochs,
            batches=lambda: self.known.batches(self.settings.batch_size),
            loss=self.step,
            optimizer=lambda: torch.optim.Adam(self.parameters(), lr=self.settings.lr),
        )
        return [stage]

    def scorer(self, facts=None):
        encoded = self.wgcn(self.nodes.weight)
        return Scorer(lambda entity, relation: self.against(encoded, entity, relation))
