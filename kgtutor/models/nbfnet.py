"""NBFNet (Zhu, Zhang, Xhonneux and Tang, NeurIPS 2021): Bellman-Ford, with its operators learned.

    x_0(v) = INDICATOR(h, v, q)
    x_l(v) = AGGREGATE({MESSAGE(x_(l-1)(u), w_q(r)) for each edge (u, r, v)} and x_0(v))

One pass answers (h, q, ?) for every candidate v. No weight belongs to an entity. In the paper's
order: the three operators, the score, the loss, and paths as explanations. By default we add up
messages and use a softmax over all entities; the paper has PNA and sampled negatives.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn

from kgtutor.data import KnowledgeGraph, with_reciprocals
from kgtutor.data.splits import distinct, pair_keys, triple_keys
from kgtutor.models.families import NBFNetSettings
from kgtutor.models.graph_ops import Edges, numbered, segment_sum
from kgtutor.models.interface import Model, Reason, Scorer, Stage, own_modules
from kgtutor.models.losses import sampled_loss
from kgtutor.models.samplers import wrong_answers
from kgtutor.models.walks import best_in_group
from kgtutor.models.wording import facts_along, path_rule

BEAM = 10  # partial paths kept at each entity, when explaining


def indicator(entity: Tensor, query: Tensor, num_entities: int) -> Tensor:
    """x_0: the query's vector at the asking entity, and zero elsewhere. [B], [B, d] -> [B, N, d]"""
    return (numbered(num_entities, entity) == entity[:, None])[..., None] * query[:, None]


def message(states: Tensor, relations: Tensor, edges: Edges) -> Tensor:
    """x(u) * w(r), which is DistMult's product. [B, N, d], [B, 2R, d] -> [B, E, d]"""
    return states[:, edges.sender] * relations[:, edges.relation]


def pna(total: Tensor, squares: Tensor, largest: Tensor, least: Tensor, count: Tensor) -> Tensor:
    """Four statistics of each node's `count` inputs, each at three scales. -> [B, N, 12 d]"""
    mean = total / count[:, None]
    spread = (squares / count[:, None] - mean**2).clamp(min=1e-6).sqrt()
    scale = count.log() / count.log().mean().clamp(min=1e-6)
    scales = torch.stack([torch.ones_like(scale), scale, 1 / scale.clamp(min=0.01)], dim=1)
    statistics = torch.stack([mean, largest, least, spread], dim=-1).flatten(2)
    return (statistics[..., None] * scales[:, None]).flatten(2)


class Layer(nn.Module):
    """One round of Bellman-Ford. `present` [E] is 1 for each edge, or 0 if it is hidden."""

    def __init__(self, settings: NBFNetSettings, directed: int) -> None:
        super().__init__()
        self.settings, d = settings, settings.dim
        dependent = settings.relation_vectors == "dependent"
        self.relations = nn.Linear(d, directed * d) if dependent else nn.Embedding(directed, d)
        self.linear = nn.Linear((13 if settings.aggregator == "pna" else 2) * d, d)
        self.norm = nn.LayerNorm(d)

    def relation_vectors(self, query: Tensor) -> Tensor:
        """w_q(r): a linear map of the query's vector, or one table for all. [B, d] -> [B, 2R, d]"""
        if isinstance(self.relations, nn.Embedding):
            return self.relations.weight.expand(len(query), -1, -1)
        return self.relations(query).unflatten(1, (-1, query.shape[1]))

    def total(self, states: Tensor, relations: Tensor, edges: Edges, present: Tensor) -> Tensor:
        """The sum of the messages that each node receives. [B, N, d]"""
        messages = message(states, relations, edges) * present[:, None]
        return torch.zeros_like(states).index_add(1, edges.receiver, messages)

    def aggregate(
        self, states: Tensor, relations: Tensor, start: Tensor, edges: Edges, present: Tensor
    ) -> Tensor:
        """A node's inputs are its messages and, in every layer, its x_0."""
        total = self.total(states, relations, edges, present) + start
        if self.settings.aggregator == "sum":
            return total
        squares = self.total(states**2, relations**2, edges, present) + start**2
        count = 1 + segment_sum(present.detach(), edges.receiver, edges.num_nodes)
        messages = message(states, relations, edges) * present[:, None]
        place, hidden = edges.receiver[:, None].expand_as(messages), present[:, None] == 0
        largest = start.scatter_reduce(1, place, messages.masked_fill(hidden, -torch.inf), "amax")
        least = start.scatter_reduce(1, place, messages.masked_fill(hidden, torch.inf), "amin")
        return pna(total, squares, largest, least, count)

    def update(self, states: Tensor, received: Tensor) -> Tensor:
        return states + self.norm(self.linear(torch.cat([states, received], dim=2))).relu()

    def forward(
        self, states: Tensor, relations: Tensor, start: Tensor, edges: Edges, present: Tensor
    ) -> Tensor:
        return self.update(states, self.aggregate(states, relations, start, edges, present))


class NBFNet(Model):
    Settings = NBFNetSettings
    settings: NBFNetSettings
    inductive = transfers = True

    def __init__(self, graph: KnowledgeGraph, settings: NBFNetSettings) -> None:
        super().__init__(graph, settings)
        d, directed = settings.dim, 2 * self.num_relations
        self.queries = nn.Embedding(directed, d)
        self.layers: Any = nn.ModuleList(Layer(settings, directed) for _ in range(settings.layers))
        self.readout = nn.Sequential(nn.Linear(2 * d, 2 * d), nn.ReLU(), nn.Linear(2 * d, 1))
        self.own = own_modules(settings)
        self.edges = self.edges_of(graph.train, self.num_entities)

    def edges_of(self, triples: Tensor, size: int) -> Edges:
        """Each fact and its inverse, which share a `fact` number, and a `pair` with any others
        that join the same two entities."""
        facts = distinct(triples, size)
        sender, relation, receiver = with_reciprocals(facts, self.num_relations).unbind(1)
        fact, pair = (keys(facts, size).repeat(2) for keys in (triple_keys, pair_keys))
        return Edges(sender, receiver, size, relation=relation, fact=fact, pair=pair)

    def forward(
        self, entity: Tensor, relation: Tensor, edges: Edges, present: Sequence[Tensor]
    ) -> Tensor:
        """A logit for each query and candidate [B, N]. `present` has an entry for each layer."""
        query = self.queries(relation)
        relations = [layer.relation_vectors(query) for layer in self.layers]
        return self.bellman_ford(entity, query, relations, edges, present)

    def bellman_ford(
        self,
        entity: Tensor,
        query: Tensor,
        relations: Sequence[Tensor],
        edges: Edges,
        present: Sequence[Tensor],
    ) -> Tensor:
        states = start = indicator(entity, query, edges.num_nodes)
        for layer, vectors, visible in zip(self.layers, relations, present, strict=True):
            states = layer(states, vectors, start, edges, visible)
        return self.score(states, query)

    def score(self, states: Tensor, query: Tensor) -> Tensor:
        """MLP([x(v), q]). [B, N, d], [B, d] -> [B, N]"""
        return self.readout(torch.cat([states, query[:, None].expand_as(states)], dim=2))[..., 0]

    # The loss

    def loss(self, triples: Tensor) -> Tensor:
        """Half of the triples ask for their tail, and the others for their head."""
        settings, sides = self.settings, self.graph.queries(triples).view(-1, *triples.shape)
        for_tail = numbered(len(triples), triples)[:, None] % 2 == 0
        entity, relation, answer = torch.where(for_tail, sides[0], sides[-1]).unbind(1)
        wrong = wrong_answers(self.known, entity, relation, settings.negatives)
        rivals = wrong[:, :0] if settings.loss == "softmax" else wrong
        present = ~self.hidden(triples, entity, rivals)
        scores = self(entity, relation, self.edges, [present.to(self.dtype)] * settings.layers)

        positive = scores.gather(1, answer[:, None])[:, 0]
        if settings.loss == "softmax":  # a query's other answers are no rivals
            everyone = numbered(self.num_entities, entity)
            others = self.known.contains(entity[:, None], relation[:, None], everyone)
            others &= everyone != answer[:, None]
            return (scores.masked_fill(others, -torch.inf).logsumexp(1) - positive).mean()
        negative = scores.gather(1, wrong)
        return sampled_loss(settings.loss, positive, negative, 1.0, 0.0, settings.temperature)

    def hidden(self, triples: Tensor, entity: Tensor, rivals: Tensor) -> Tensor:
        """The edges that a batch must not see [E]. With its own, it would only learn to copy.

        The authors' `remove_one_hop` is mask="pair", which also parts an entity from its rivals.
        """
        settings, edges, size = self.settings, self.edges, self.num_entities
        chance = {"either": 0.5, "pair": 1.0}.get(settings.mask, 0.0)
        apart = torch.rand_like(entity, dtype=self.dtype)[:, None] < chance
        others = torch.minimum(entity[:, None], rivals) * size + rivals.maximum(entity[:, None])
        pairs = torch.column_stack([pair_keys(triples, size), others]).masked_fill(~apart, -1)
        own = among(edges.fact, triple_keys(triples, size)) & (settings.mask != "none")
        draws = torch.rand_like(edges.fact, dtype=self.dtype)
        return own | among(edges.pair, pairs.flatten()) | (draws < settings.edge_dropout)

    @property
    def dtype(self) -> torch.dtype:
        return self.queries.weight.dtype

    def batches(self) -> Iterator[Tensor]:
        return islice(self.triple_batches(), self.settings.steps)

    def stages(self) -> list[Stage]:
        settings = self.settings
        stage = Stage(
            name="nbfnet",
            epochs=settings.epochs,
            batches=self.batches,
            loss=self.loss,
            optimizer=lambda: self.optimizer(
                "adam", self.parameters(), settings.lr, settings.decay
            ),
        )
        return [stage]

    # Answering and explaining

    def scorer(self, facts: Tensor | None = None) -> Scorer:
        edges = self.edges if facts is None else self.edges_of(*self.given(facts))
        present = [torch.ones_like(edges.fact, dtype=self.dtype)] * self.settings.layers

        def candidates(entity: Tensor, relation: Tensor) -> Tensor:
            return self(entity, relation, edges, present)[:, : self.num_entities]

        def triples(ids: Tensor) -> Tensor:  # the tail too may be a new entity
            ids = torch.column_stack([ids[:, :2], ids[:, 2].clamp(max=edges.num_nodes - 1)])
            parts = [self(*x[:, :2].T, edges, present).gather(1, x[:, 2:]) for x in ids.split(4)]
            return torch.cat(parts)[:, 0]

        def reasons(entity: int, relation: int, answer: int, top: int) -> list[Reason]:
            found, slopes = [], self.slopes(entity, relation, answer, edges)
            for weight, path in heaviest_paths(slopes, edges, entity, answer)[:top]:
                met, steps = [entity, *edges.receiver[path].tolist()], edges.relation[path].tolist()
                words = path_rule(self.graph, relation, steps)
                found.append(Reason(words, weight, facts_along(met, steps, self.num_relations)))
            return found

        widths = 3 * len(edges) + (40 if self.settings.aggregator == "pna" else 8) * edges.num_nodes
        return Scorer(
            candidates, triples, reasons=reasons, query_bytes=4 * self.settings.dim * widths
        )

    @torch.enable_grad()
    def slopes(self, entity: int, relation: int, answer: int, edges: Edges) -> Sequence[Tensor]:
        """For each layer, the gradient of the answer's logit by each edge's presence. [E]"""
        ones = torch.ones_like(edges.fact, dtype=self.dtype)
        present = [ones.clone().requires_grad_() for _ in self.layers]
        logits = self(*edges.fact.new_tensor([[entity], [relation]]), edges, present)
        return torch.autograd.grad(logits[0, answer], present)


def among(keys: Tensor, wanted: Tensor) -> Tensor:
    """`torch.isin`, for a few wanted keys."""
    wanted = wanted.sort().values
    return wanted[torch.searchsorted(wanted, keys).clamp(max=len(wanted) - 1)] == keys


def heaviest_paths(
    slopes: Sequence[Tensor], edges: Edges, entity: int, answer: int
) -> list[tuple[float, Tensor]]:
    """Paths to the answer as lists of edges, by their mean slope; step l uses layer l's.

    This is Bellman-Ford again, with max and +. Unlike the authors', no path meets an entity twice.
    """
    leaving = Edges(
        edges.receiver, edges.sender, edges.num_nodes, edge=numbered(len(edges), edges.fact)
    )
    met, weight = edges.fact.new_tensor([[entity]]), slopes[0].new_zeros(1)
    path = met[:, :0]
    found: list[tuple[float, Tensor]] = []
    for length, slope in enumerate(slopes, start=1):
        row, place = leaving.incoming(met[:, -1])
        edge, end = leaving.edge[place], leaving.sender[place]
        new = ((met[row] != end[:, None]).all(1) & (met[row, -1] != answer)).nonzero()[:, 0]
        new = new[best_in_group(end[new], weight[row[new]] + slope[edge[new]], BEAM)]
        row, edge, end = row[new], edge[new], end[new]
        met, path = torch.column_stack([met[row], end]), torch.column_stack([path[row], edge])
        weight = weight[row] + slope[edge]
        found += zip((weight[end == answer] / length).tolist(), path[end == answer], strict=True)
    return sorted(found, key=lambda each: -each[0])
