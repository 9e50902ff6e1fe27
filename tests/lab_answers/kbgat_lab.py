"""Lab 6, answered from its text, with PyTorch's layers and their own starting values."""

import torch
import torch.nn.functional as F
from torch import nn

from kgtutor.data import with_reciprocals
from kgtutor.models import Model, Scorer, Stage
from kgtutor.models.graph_ops import segment_softmax, segment_sum
from kgtutor.models.samplers import wrong_answers


class AttentionHead(nn.Module):
    def __init__(self, in_dim, out_dim):
        super().__init__()
        self.rate = nn.Linear(out_dim, 1, bias=False)
        self.describe = nn.Linear(3 * in_dim, out_dim, bias=False)

    def forward(self, entities, relations, edges):
        source, kind, target = edges.T
        c = self.describe(torch.cat([entities[source], relations[kind], entities[target]], 1))
        alpha = segment_softmax(F.leaky_relu(self.rate(c)[:, 0], 0.2), target, len(entities))
        return segment_sum(c * alpha.unsqueeze(1), target, len(entities))


class Encoder(nn.Module):
    def __init__(self, in_dim, dim, heads):
        super().__init__()
        self.w_e = nn.Parameter(torch.eye(in_dim, dim))
        self.w_r = nn.Linear(in_dim, dim, bias=False)
        nn.init.eye_(self.w_r.weight)
        self.second = AttentionHead(dim, dim)
        self.first = nn.ModuleList([AttentionHead(in_dim, dim // heads) for _ in range(heads)])

    def forward(self, entities, relations, triples):
        edges = with_reciprocals(triples, len(relations))
        h, g = F.normalize(entities, dim=1), torch.cat([relations, -relations])
        hidden = torch.cat([F.elu(head(h, g, edges)) for head in self.first], dim=1)
        z = self.second(hidden, self.w_r(g), edges)
        return F.normalize(h @ self.w_e + F.elu(z), dim=1), self.w_r(relations)


def translation_scores(entities, relations, entity, relation, answers):
    sign = torch.where(relation < len(relations), 1, -1).unsqueeze(1)
    point = entities[entity] + sign * relations[relation % len(relations)]
    return -(entities[answers] - point.unsqueeze(1)).abs().sum(dim=-1)


def translation_loss(entities, relations, entity, relation, answers, margin):
    distance = -translation_scores(entities, relations, entity, relation, answers)
    return (margin + distance[:, :1] - distance[:, 1:]).clamp(min=0).mean()


class ConvKB(nn.Module):
    def __init__(self, num_entities, num_relations, dim, filters):
        super().__init__()
        self.out, self.conv = nn.Linear(dim * filters, 1), nn.Linear(3, filters)
        self.rel, self.ent = nn.Embedding(num_relations, dim), nn.Embedding(num_entities, dim)
        start = torch.tensor([[1.0, 1.0, -1.0], [-1.0, -1.0, 1.0]])[torch.arange(filters) % 2]
        self.conv.weight.data = start + 0.02 * torch.randn(filters, 3)
        nn.init.zeros_(self.conv.bias)
        nn.init.constant_(self.out.weight, -2 / filters)
        nn.init.constant_(self.out.bias, 4.0)

    def forward(self, entity, relation, answers):
        count, given, relation = self.rel.num_embeddings, entity[:, None], relation[:, None]
        h = self.ent(torch.where(relation < count, given, answers))
        t = self.ent(torch.where(relation < count, answers, given))
        image = torch.stack([h, self.rel(relation % count).expand_as(h), t], dim=-1)
        return self.out(self.conv(image).relu().flatten(2)).squeeze(2)


def soft_margin_loss(scores):
    return -F.logsigmoid(scores[:, 0]).mean() - F.logsigmoid(-scores[:, 1:]).mean()


class MyKBGAT(Model):
    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        n, r, d = self.num_entities, self.num_relations, settings.dim
        self.h1, self.g1, self.h2, self.g2 = (
            nn.Parameter(0.1 * torch.randn(rows, d)) for rows in (n, r, n, r)
        )
        self.gat, self.convkb = Encoder(d, d, 2), ConvKB(n, r, d, 4)

    def vectors(self, stage):
        if stage == 1:
            return F.normalize(self.h1, dim=1), self.g1
        return self.gat(self.h2, self.g2, self.train_triples)

    def loss(self, stage, triples):
        entity, relation, answer = with_reciprocals(triples, self.num_relations).T
        answers = torch.column_stack([answer, wrong_answers(self.known, entity, relation, 8)])
        if stage == 3:
            return soft_margin_loss(self.convkb(entity, relation, answers))
        return translation_loss(*self.vectors(stage), entity, relation, answers, 4.0)

    def stages(self):
        def stage(number, name, epochs, lr, tables, layers):
            def hand_over():
                for table, values in zip(tables, self.vectors(number - 1), strict=True):
                    table.copy_(values)

            return Stage(
                name=name,
                epochs=epochs,
                batches=self.triple_batches,
                loss=lambda triples: self.loss(number, triples),
                optimizer=lambda: torch.optim.Adam([*tables, *layers], lr=lr),
                start=hand_over if number > 1 else None,
                scorer=lambda facts: self.scorer(facts, number),
            )

        epochs, lr, last = self.settings.epochs, self.settings.lr, self.convkb
        layers = [*last.conv.parameters(), *last.out.parameters()]
        return [
            stage(1, "transe", epochs, lr, [self.h1, self.g1], []),
            stage(2, "encoder", epochs // 2, lr / 4, [self.h2, self.g2], [*self.gat.parameters()]),
            stage(3, "decoder", 2, lr / 10, [last.ent.weight, last.rel.weight], layers),
        ]

    def scorer(self, facts=None, stage=3):
        everyone = torch.arange(self.num_entities, device=self.device)
        tables = self.vectors(stage) if stage < 3 else None

        def score(entity, relation):
            asked = entity, relation, everyone.expand(len(entity), -1)
            return translation_scores(*tables, *asked) if tables else self.convkb(*asked)

        def candidates(entity, relation):
            return torch.cat([*map(score, entity.split(2), relation.split(2))])

        return Scorer(candidates)
