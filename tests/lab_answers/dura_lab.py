"""Lab 7, answered from its text: with complex tensors, and with matrices stored flat."""

import torch
from torch import nn

from kgtutor.models import Model, Scorer, Stage


def training_set(triples, num_entities, num_relations):
    backwards = triples.flip(1)
    backwards[:, 1] += num_relations
    examples = torch.cat([triples, backwards])
    seen = torch.zeros(num_entities).index_add(0, examples[:, 2], torch.ones(len(examples)))
    return examples, 0.1 + 0.9 * seen / seen.max()


def halves(z):
    return torch.cat([z.real, z.imag], dim=1)


class ComplEx(nn.Module):
    def __init__(self, num_entities, num_relations, dim):
        super().__init__()
        self.turns = nn.Parameter(0.001 * torch.randn(2 * num_relations, dim, dtype=torch.cfloat))
        self.points = nn.Parameter(0.001 * torch.randn(num_entities, dim, dtype=torch.cfloat))

    def forward(self, entity, relation, answer=None):
        start, turn = self.points[entity], self.turns[relation]
        query = start * turn
        scores = (query @ self.points.conj().T).real
        if answer is None:
            return scores
        end = self.points[answer]
        return scores, halves(start), halves(end), halves(query), halves(end * turn.conj())


def weighted_loss(scores, answer, weights):
    surprise = scores.logsumexp(1) - scores.gather(1, answer[:, None])[:, 0]
    share = weights[answer] / weights[answer].sum()
    return share @ surprise


def dura_loss(scores, h, t, hr, tr, answer, weights, reg_weight):
    total = (torch.cat([h, t, hr, tr]) ** 2).sum()
    return weighted_loss(scores, answer, weights) + reg_weight * total / len(answer)


class RESCAL(nn.Module):
    def __init__(self, num_entities, num_relations, dim):
        super().__init__()
        self.flat = nn.Embedding(2 * num_relations, dim * dim)
        self.points = nn.Embedding(num_entities, dim)
        nn.init.normal_(self.flat.weight, std=dim**-0.5)
        nn.init.normal_(self.points.weight, std=0.001)

    def forward(self, entity, relation, answer=None):
        start = self.points(entity)
        transposed = self.flat(relation).view(len(start), start.shape[1], -1)
        query = torch.einsum("bji,bi->bj", transposed, start)
        scores = query @ self.points.weight.T
        if answer is None:
            return scores
        end = self.points(answer)
        return scores, start, end, query, torch.einsum("bji,bj->bi", transposed, end)


class MyDURA(Model):
    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        self.net = ComplEx(self.num_entities, self.num_relations, settings.dim)
        rows, importance = training_set(self.train_triples, self.num_entities, self.num_relations)
        self.register_buffer("rows", rows)
        self.register_buffer("importance", importance)

    def one_epoch(self):
        shuffled, size = self.rows[torch.randperm(len(self.rows))], self.settings.batch_size
        for start in range(0, len(shuffled), size):
            yield shuffled[start : start + size]

    def cost(self, batch):
        scores, h, t, hr, tr = self.net(batch[:, 0], batch[:, 1], batch[:, 2])
        strength = self.settings.reg_weight
        return dura_loss(scores, h, t, hr, tr, batch[:, 2], self.importance, strength)

    def stages(self):
        return [
            Stage(
                name="mine",
                epochs=self.settings.epochs,
                batches=self.one_epoch,
                loss=self.cost,
                optimizer=lambda: torch.optim.Adagrad(self.net.parameters(), self.settings.lr),
            )
        ]

    def scorer(self, facts=None):
        return Scorer(lambda entity, relation: self.net(entity, relation))
