"""Lab 4, answered from its text alone."""

import torch
import torch.nn.functional as F
from torch import nn

from kgtutor.data import with_reciprocals
from kgtutor.models import Model, Scorer, Stage
from kgtutor.models.graph_ops import Edges, segment_softmax, segment_sum


def neighbour_lists(model, facts=None):  # supplied by the lab
    triples, size = model.given(facts)
    entity, relation, neighbour = with_reciprocals(triples, model.num_relations).unbind(1)
    stored = neighbour < model.num_entities
    return Edges(neighbour[stored], entity[stored], size, relation=relation[stored])


def neighbours_of(lists, entities):  # supplied by the lab
    owner, edge = lists.incoming(entities)
    return owner, lists.relation[edge], lists.sender[edge]


class Transform(nn.Module):
    def __init__(self, num_directed, dim):
        super().__init__()
        self.w = nn.Embedding(num_directed, dim)

    def forward(self, vectors, relation):
        w = self.w(relation)
        along = (vectors * w).sum(-1) / (w * w).sum(-1)
        return vectors - along.unsqueeze(-1) * w


def ticks(rows, columns, height, width):
    table = torch.zeros(height, width, device=rows.device)
    table[rows, columns] = 1
    return table


class LogicAttention(nn.Module):
    def __init__(self, edges, num_directed):
        super().__init__()
        has = ticks(edges[:, 0], edges[:, 1], int(edges[:, 0].max()) + 1, num_directed)
        others = (has.T @ has / has.sum(0).clamp(min=1).unsqueeze(1)).fill_diagonal_(0)
        self.register_buffer("others", others)
        self.register_buffer("rules", others + torch.diag(others.sum(1) / (num_directed + 1)))

    def forward(self, owner, relation, query):
        has = ticks(owner, relation, len(query), len(self.rules))
        implied = (has[owner] * self.others.T[relation]).amax(1)
        return self.rules[relation, query[owner]] / (1 + implied)


class NeuralAttention(nn.Module):
    def __init__(self, num_directed, dim):
        super().__init__()
        self.out = nn.Linear(2 * dim, 1, bias=False)
        self.from_message = nn.Linear(dim, 2 * dim, bias=False)
        self.from_query = nn.Linear(dim, 2 * dim, bias=False)
        self.z = nn.Embedding(num_directed, dim)

    def forward(self, messages, owner, query):
        layer = torch.tanh(self.from_query(self.z(query))[owner] + self.from_message(messages))
        return segment_softmax(self.out(layer).squeeze(1), owner, len(query))


class Encoder(nn.Module):
    def __init__(self, edges, num_directed, dim):
        super().__init__()
        self.learned = NeuralAttention(num_directed, dim)
        self.counted = LogicAttention(edges, num_directed)
        self.send = Transform(num_directed, dim)

    def forward(self, inputs, owner, relation, neighbour, query, hidden):
        target = (relation == query[owner]) & (neighbour == hidden[owner])
        i, r, j = torch.stack([owner, relation, neighbour])[:, ~target]
        m = self.send(inputs[j], r)
        weight = self.learned(m, i, query) + self.counted(i, r, query)
        return segment_sum(m * weight.unsqueeze(1), i, len(query))


def unit(x):
    return x / x.norm(dim=-1, keepdim=True).clamp(min=1e-9)


def score(h, q, t):
    return -torch.linalg.vector_norm(unit(h) + unit(q) - unit(t), ord=1, dim=-1)


def plan_batch(triples, wrong, num_relations):
    entity = torch.cat([triples[:, [0, 2]], wrong], dim=1)
    query = triples[:, [1]].repeat(1, entity.shape[1])
    query[:, 1:] += num_relations
    hidden = -torch.ones_like(entity)
    hidden[:, :2] = triples[:, [2, 0]]
    return entity, query, hidden


def lan_loss(outputs, inputs, q, margin):
    total = 0
    for x in (outputs, inputs):
        true = score(x[:, 0], q, x[:, 1])
        false = score(x[:, 0].unsqueeze(1), q.unsqueeze(1), x[:, 2:])
        total = total + F.relu(margin - true.unsqueeze(1) + false).mean()
    return total


class MyLAN(Model):
    inductive = True

    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        edges = with_reciprocals(graph.train, self.num_relations)
        self.net = Encoder(edges, 2 * self.num_relations, settings.dim)
        self.q = nn.Embedding(self.num_relations, settings.dim)
        self.e = nn.Embedding(self.num_entities, settings.dim)
        for table in (self.q, self.e):
            nn.init.normal_(table.weight, std=settings.dim**-0.5)
        self.training_lists = neighbour_lists(self)

    def step(self, batch):
        wrong = torch.randint(self.num_entities, (len(batch), 4), device=self.device)
        who, under, hide = plan_batch(batch, wrong, self.num_relations)
        entries = neighbours_of(self.training_lists, who.reshape(-1))
        out = self.net(self.e.weight, *entries, under.reshape(-1), hide.reshape(-1))
        return lan_loss(out.view(*who.shape, -1), self.e(who), self.q(batch[:, 1]), margin=4.0)

    def adam(self):
        return torch.optim.Adam(self.parameters(), lr=self.settings.lr)

    def stages(self):
        epochs, batches = self.settings.epochs, self.triple_batches
        return [
            Stage(name="mine", epochs=epochs, batches=batches, loss=self.step, optimizer=self.adam)
        ]

    def scorer(self, facts=None):
        lists = neighbour_lists(self, facts)
        everyone = torch.arange(self.num_entities, device=self.device)

        def vectors(who, under):
            return self.net(self.e.weight, *neighbours_of(lists, who), under, 0 * who - 1)

        def candidates(entity, relation):
            asked = set(relation.tolist())
            tails = {r: vectors(everyone, 0 * everyone + r + self.num_relations) for r in asked}
            pairs = zip(vectors(entity, relation), relation.tolist(), strict=True)
            return torch.stack([score(h, self.q.weight[r], tails[r]) for h, r in pairs])

        return Scorer(candidates)
