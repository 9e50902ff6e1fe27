"""Chapter 11: NBFNet."""

import math
from collections.abc import Callable
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.course import Exercise
from kgtutor.course.exercise import dim_for
from kgtutor.data import with_reciprocals
from kgtutor.models.graph_ops import Edges
from kgtutor.models.nbfnet import indicator, message
from kgtutor.reference import import_dgl

# The chapter's five towns
ROADS = torch.tensor([[0, 1], [0, 2], [1, 2], [1, 3], [2, 3], [3, 4], [4, 2]])
LENGTHS = torch.tensor([2.0, 5, 1, 7, 3, 2, 4])
CHAIN = torch.stack([torch.arange(6), torch.arange(1, 7)], dim=1)


def as_matrix(edges, values, size, missing):
    return torch.full((size, size), missing).index_put(tuple(edges.T), values)


def random_triples(count, num_entities, num_relations):
    ends = torch.randint(num_entities, (2, count))
    return torch.stack([ends[0], torch.randint(num_relations, (count,)), ends[1]], dim=1)


def shortest_distances(lengths: Tensor, source: int, rounds: int) -> Tensor:
    x = start = torch.where(torch.arange(len(lengths)) == source, 0.0, torch.inf)
    for _ in range(rounds):
        x = torch.minimum(start, (x[:, None] + lengths).amin(0))
    return x


def lengths_case(size):
    lengths = torch.randint(1, 10, (size + 2, size + 2)).float()
    return lengths.masked_fill(torch.rand_like(lengths) < 0.5, torch.inf), size // 2, 1 + size % 3


distances = Exercise(
    shortest_distances,
    title="Shortest distances",
    minutes=6,
    lines=4,
    hints=[
        "`x[:, None] + lengths` holds every offer: row `u`, column `v` is the way to `v` by `u`.",
        "Take each column's least offer with `amin`, and then `torch.minimum` with $x_0$.",
    ],
    explanation="""
        Look at `(x[:, None] + lengths).amin(0)` beside `(x[:, None] * matrix).sum(0)`, which is
        `x @ matrix`. A round is a matrix product in which $\\min$ does the adding and $+$ does the
        multiplying. The rest of the chapter grows from that remark.
    """,
    examples=[
        *((as_matrix(ROADS, LENGTHS, 5, torch.inf), 0, rounds) for rounds in (0, 2, 4)),
        (as_matrix(CHAIN, torch.ones(6), 7, torch.inf), 0, 5),
    ],
    random_case=lengths_case,
)


@distances.mistake("You follow the roads backwards. A row of `lengths` is where a road starts.")
def _(lengths, source, rounds):
    return shortest_distances(lengths.T, source, rounds)


@distances.mistake("Your walks have exactly `rounds` edges. Let the start compete in each round.")
def _(lengths, source, rounds):
    x = shortest_distances(lengths, source, 0)
    for _ in range(rounds):
        x = (x[:, None] + lengths).amin(0)
    return x


@distances.mistake("That is one round too many. With no rounds, only the source is reached.")
def _(lengths, source, rounds):
    return shortest_distances(lengths, source, rounds + 1)


def bellman_ford(
    start: Tensor, edges: Tensor, values: Tensor, plus: Callable, times: Callable, rounds: int
) -> Tensor:
    x = start
    for _ in range(rounds):
        new = start.clone()
        for edge, value in zip(edges, values, strict=True):
            u, v = edge
            new[v] = plus(new[v], times(x[u], value))
        x = new
    return x


SEMIRINGS = [  # plus, times, zero and one
    (torch.minimum, torch.add, torch.inf, 0.0),
    (torch.add, torch.mul, 0.0, 1.0),
    (torch.maximum, torch.minimum, -torch.inf, torch.inf),
]


def in_semiring(which, edges, values, size, source, rounds):
    plus, times, zero, one = SEMIRINGS[which]
    return torch.where(torch.arange(size) == source, one, zero), edges, values, plus, times, rounds


general = Exercise(
    bellman_ford,
    title="One algorithm for them all",
    core=True,
    difficulty=2,
    minutes=10,
    lines=7,
    hints=[
        "Each round fills a new vector, which begins as a copy of `start`, and reads the old one.",
        "For an edge from `u` to `v`: `new[v] = plus(new[v], times(x[u], value))`.",
    ],
    explanation="""
        Each round touches each edge once, however many walks there are. Starting the round from
        $x_0$ adds the walk with no edges; every other walk is a shorter one with an edge added. For
        distances you could start from the last round instead, since $\\min(a, a) = a$. A sum would
        then count the same walk again and again.
    """,
    examples=[
        in_semiring(0, ROADS, LENGTHS, 5, 0, 2),
        in_semiring(1, ROADS, torch.full((7,), 0.5), 5, 0, 3),
        in_semiring(1, ROADS, LENGTHS / 8, 5, 0, 6),
        in_semiring(2, ROADS, LENGTHS, 5, 1, 0),
    ],
    random_case=lambda size: in_semiring(
        size % 3,
        torch.randint(size + 2, (3 * size, 2)),
        torch.rand(3 * size),
        size + 2,
        size // 2,
        1 + size % 4,
    ),
)


def with_rounds_from(first, sent, start, edges, values, plus, times, rounds):
    x = start
    for _ in range(rounds):
        each = {"start": start, "old": x}
        new = each["new"] = each[first].clone()
        for (u, v), value in zip(edges.tolist(), values, strict=True):
            new[v] = plus(new[v], times(each[sent][u], value))
        x = new
    return x


@general.mistake("Each round starts from the last, so a sum counts walks again. Begin at `start`.")
def _(*case):
    return with_rounds_from("old", "old", *case)


@general.mistake("You read values that this round has written. Send the last round's.")
def _(*case):
    return with_rounds_from("old", "new", *case)


@general.mistake("You send from the vector that you are filling. Send the last round's values.")
def _(*case):
    return with_rounds_from("start", "new", *case)


@general.mistake("Each edge wipes out the offers before it. Use `plus` with the total so far.")
def _(start, edges, values, plus, times, rounds):
    x = start
    for _ in range(rounds):
        old, x = x, start.clone()
        for (u, v), value in zip(edges.tolist(), values, strict=True):
            x[v] = plus(start[v], times(old[u], value))
    return x


@general.mistake("Your edges run backwards. Column 0 sends, and column 1 receives.")
def _(start, edges, *rest):
    return bellman_ford(start, edges.flip(1), *rest)


def without_spaces(choice):
    return str(choice).replace(" ", "")


def not_a_semiring() -> str:
    return "add, add"


law = Exercise(
    not_a_semiring,
    title="Which one breaks the law?",
    kind="predict",
    properties=without_spaces,
    difficulty=2,
    minutes=4,
    lines=1,
    hints=[
        "Two walks, worth $a$ and $b$, meet and then share an edge worth $c$.",
        "Try $a = 1$, $b = 2$ and $c = 10$ on both sides of the law.",
    ],
    explanation="""
        $(a + b) + c$ pays for the shared edge once, and $(a + c) + (b + c)$ twice. To get it right,
        a node must also pass on *how many* walks have reached it. So the problem can be solved with
        two numbers at each node, though not with one. That is a first reason to use vectors.
    """,
)
for guess, reply in {
    "max, add": "Adding the same length to two walks does not change which is the longer.",
    "min, max": "The lower of two passes is still no worse after both roads cross a third.",
}.items():
    law.mistake(reply)(lambda guess=guess: guess)


start = Exercise(
    indicator,
    title="Mark the asker",
    minutes=4,
    hints=[
        "Start from zeros of shape `[B, N, d]`. Query `b` writes to one row of its own slice.",
        "Index with two tensors at once: `states[torch.arange(B), entity] = query`.",
    ],
    explanation="""
        Every query gets its own copy of the graph's states, which is where the axis $B$ comes from,
        and most of the cost. The library compares ids and multiplies; assigning into zeros is as
        good. This is the only place where the model is told who is asking.
    """,
    examples=[(torch.tensor([2, 0]), torch.tensor([[1.0, 2.0], [3.0, 4.0]]), 4)],
    random_case=lambda size: (
        torch.randint(size + 1, (size,)),
        torch.randn(size, dim_for(size)),
        size + 2,
    ),
)


@start.mistake("The asker gets ones. It should get the query's vector.")
def _(entity, query, num_entities):
    return indicator(entity, torch.ones_like(query), num_entities)


@start.mistake("Every query marks every asker. Pair each row of the batch with its own entity.")
def _(entity, query, num_entities):
    return torch.isin(torch.arange(num_entities), entity)[:, None] * query[:, None]


@start.mistake("`[:, entity]` writes to every query's slice. Use `torch.arange(B)` for the `:`.")
def _(entity, query, num_entities):
    states = torch.zeros(len(entity), num_entities, query.shape[1])
    states[:, entity] = query
    return states


def edges_of(triples, size):
    """The columns of an `Edges`, in a form that prints them."""
    sender, relation, receiver = triples.unbind(1)
    return SimpleNamespace(sender=sender, relation=relation, receiver=receiver, num_nodes=size)


def message_case(size):
    """states, relations and edges. The last entity has no edge."""
    batch, dim, directed = 1 + size % 4, 1 + dim_for(size), 2 * (1 + size // 3)
    edges = edges_of(random_triples(3 * size, size + 1, directed), size + 2)
    return torch.randn(batch, size + 2, dim), torch.randn(batch, directed, dim), edges


def reversed_edges(edges):
    return SimpleNamespace(**vars(edges) | {"sender": edges.receiver, "receiver": edges.sender})


messages = Exercise(
    message,
    title="A message for every edge",
    minutes=3,
    lines=1,
    hints=[
        "Axis 0 is the query, so gather along axis 1.",
        "`states[:, edges.sender]` is `[B, E, d]`. Gather the relations likewise, and multiply.",
    ],
    explanation="""
        The result has $B \\times E \\times d$ numbers, and autograd keeps both factors for every
        layer. That is what fills the memory. The fast form makes one message for all the edges
        that share a sender and a relation, and makes it again in the backward pass.
    """,
    random_case=message_case,
)


@messages.mistake("The message carries the *sender's* state.")
def _(states, relations, edges):
    return message(states, relations, reversed_edges(edges))


@messages.mistake("You added, as TransE would. Multiply, so that a zero state sends nothing.")
def _(states, relations, edges):
    return states[:, edges.sender] + relations[:, edges.relation]


def rule_vectors(rules: Tensor, num_directed: int) -> Tensor:
    return F.one_hot(rules, num_directed).permute(1, 2, 0).float()


gates = Exercise(
    rule_vectors,
    title="A rule in every coordinate",
    core=True,
    difficulty=2,
    minutes=7,
    hints=[
        "In round $l$, coordinate $k$ must pass along one relation, and along no other.",
        "Entry `[l, r, k]` is 1 if `rules[k, l] == r`, and otherwise 0.",
    ],
    explanation="""
        A relation's vector is a row of gates, one for each rule. Coordinates never meet in a
        product or a sum, so $d$ rules run side by side. Training sets the gates to any real
        numbers, so that one coordinate can follow a blend of relations, and the linear map between
        rounds lets rules share their first steps.
    """,
    examples=[(torch.tensor([[0, 1]]), 2), (torch.tensor([[0, 1], [0, 2]]), 4)],
    random_case=lambda size: (torch.randint(size + 1, (size, dim_for(size))), 2 * size + 2),
)


@gates.mistake("Your rounds are in reverse. A rule's first relation belongs to the first round.")
def _(rules, num_directed):
    return rule_vectors(rules.flip(1), num_directed)


@gates.mistake("Every relation of a rule is open in every round, so the order is lost.")
def _(rules, num_directed):
    vectors = rule_vectors(rules, num_directed)
    return vectors.amax(0).expand_as(vectors)


def one_layer(
    states: Tensor, start: Tensor, relations: Tensor, edges: Edges, weight: Tensor, bias: Tensor
) -> Tensor:
    received = start.index_add(1, edges.receiver, message(states, relations, edges))
    mixed = torch.cat([states, received], dim=2) @ weight.T + bias
    return states + F.layer_norm(mixed, bias.shape).relu()


def layer_case(size):
    states, relations, edges = message_case(size)
    dim = states.shape[2]
    weights = torch.randn(dim, 2 * dim), torch.randn(dim)
    return states, torch.randn_like(states), relations, edges, *weights


layer = Exercise(
    one_layer,
    title="One layer",
    core=True,
    difficulty=2,
    minutes=12,
    lines=4,
    hints=[
        "`start.index_add(1, edges.receiver, messages)` is the whole of $\\mathbf a$.",
        "Join `[states, received]` along the last axis, apply the linear map, then "
        "`F.layer_norm(mixed, [d])`, then the ReLU. Add `states` last.",
    ],
    explanation="""
        The first line is your `bellman_ford` round, for $B$ queries and $d$ coordinates at once.
        The other two are what make it a neural network. The library splits them into
        `Layer.aggregate` and `Layer.update`. Note the bias: after one layer even an entity that no
        walk has reached has a state, and sends messages.
    """,
    random_case=layer_case,
)


@layer.mistake("`start` is missing from the sum. It joins in every layer.")
def _(states, start, *rest):
    return one_layer(states, 0 * start, *rest)


@layer.mistake("The messages are added to `states`. Add them to `start`.")
def _(states, start, *rest):
    return one_layer(states, states, *rest)


@layer.mistake("`a[:, receiver] += messages` keeps one message for each node. Use `index_add`.")
def _(states, start, relations, edges, weight, bias):
    received = start.clone()
    received[:, edges.receiver] += message(states, relations, edges)
    return one_layer(states, received, 0 * relations, edges, weight, bias)


@layer.mistake("The linear map's `bias` is missing. Add it before the LayerNorm.")
def _(states, start, relations, edges, weight, bias):
    return one_layer(states, start, relations, edges, weight, 0 * bias)


@layer.mistake("The last step is missing: add the old state to the result.")
def _(states, *rest):
    return one_layer(states, *rest) - states


@layer.mistake("The old state comes first in the joined vector, and the sum second.")
def _(states, start, relations, edges, weight, bias):
    return one_layer(states, start, relations, edges, weight.roll(len(bias), 1), bias)


def total_in_dgl(states: Tensor, relations: Tensor, edges: Edges) -> Tensor:
    dgl = import_dgl()
    graph = dgl.graph((edges.sender, edges.receiver), num_nodes=edges.num_nodes)
    graph.ndata["x"] = states.transpose(0, 1)
    graph.edata["w"] = relations.transpose(0, 1)[edges.relation]
    graph.update_all(dgl.function.u_mul_e("x", "w", "m"), dgl.function.sum("m", "total"))
    return graph.ndata["total"].transpose(0, 1)


in_dgl = Exercise(
    total_in_dgl,
    title="The round in DGL",
    needs_dgl=True,
    difficulty=2,
    minutes=8,
    lines=6,
    hints=[
        "Node data must be `[N, B, d]`, and edge data `[E, B, d]`. Transpose on the way in, and "
        "again on the way out.",
        "`update_all` with `u_mul_e` and `sum`, both from `dgl.function`.",
    ],
    explanation="""
        To DGL the batch is just one more axis of a node's features, so one graph serves all the
        queries. It fuses the product with the sum, but it still needs a relation vector to be
        copied to every edge.
    """,
    random_case=message_case,
)


def total_of(messages, states, edges):
    return torch.zeros_like(states).index_add(1, edges.receiver, messages)


@in_dgl.mistake("Your graph is reversed: `dgl.graph` takes `(sender, receiver)`.")
def _(states, relations, edges):
    backwards = reversed_edges(edges)
    return total_of(message(states, relations, backwards), states, backwards)


@in_dgl.mistake("The relations play no part. Use `u_mul_e`, and not `copy_u`.")
def _(states, relations, edges):
    return total_of(states[:, edges.sender], states, edges)


def query_loss(scores: Tensor, answer: Tensor, known: Tensor) -> Tensor:
    others = known.scatter(1, answer[:, None], False)
    return F.cross_entropy(scores.masked_fill(others, -torch.inf), answer)


def loss_case(size):
    answer, known = torch.randint(size + 3, (size,)), torch.rand(size, size + 3) < 0.4
    return torch.randn(size, size + 3), answer, known.scatter(1, answer[:, None], True)


loss = Exercise(
    query_loss,
    title="A softmax without the other answers",
    difficulty=2,
    minutes=7,
    hints=[
        "A score of `-torch.inf` takes no part in a softmax.",
        "Set it wherever `known` is true, except at the answer. Then use `F.cross_entropy`.",
    ],
    explanation="""
        This is filtered ranking, made smooth. A query's other answers are true, and the evaluator
        will set them aside, so pushing them down would be wrong and would gain nothing. The library
        does the same in `NBFNet.loss`. It consults the training facts alone: section 6.8 shows what
        follows from sparing the test answers too.
    """,
    examples=[
        (torch.tensor([[0.0, 9.0, 0.0]]), torch.tensor([0]), torch.tensor([[True, True, False]]))
    ],
    random_case=loss_case,
    gradients=["scores"],
)


@loss.mistake("The query's other answers still count as rivals.")
def _(scores, answer, known):
    return F.cross_entropy(scores, answer)


@loss.mistake("A score of 0 still takes its share of a softmax. Use `-torch.inf`.")
def _(scores, answer, known):
    return F.cross_entropy(scores * ~known.scatter(1, answer[:, None], False), answer)


@loss.mistake("The answer itself was removed, since `known` marks it too.")
def _(scores, answer, known):
    return F.cross_entropy(scores.masked_fill(known, -torch.inf), answer)


@loss.mistake("That is the batch's total. Return the mean.")
def _(scores, answer, known):
    return query_loss(scores, answer, known) * len(answer)


def with_nothing_hidden() -> str:
    return "lower, worse"


copying = Exercise(
    with_nothing_hidden,
    title="Hide nothing",
    kind="predict",
    properties=without_spaces,
    minutes=3,
    lines=1,
    hints=[
        "What is the shortest path from the asker to a *training* answer?",
        "Does that path exist for a validation answer?",
    ],
    explanation="""
        One gate solves every training query: let the asked relation through in the first round.
        The loss falls to nothing, and with it the gradient, so no other rule is ever learned. A
        training loss that looks too good is a reason to search for the answer in the input.
    """,
)
for guess, reply in {
    "lower, better": "It has more facts to read. But which of them will it come to rely on?",
    "lower, same": "Once the training loss is zero, what makes it learn anything else?",
    "higher, worse": "Is a training query harder or easier, with its own fact in the graph?",
}.items():
    copying.mistake(reply)(lambda guess=guess: guess)


def hidden_edges(edges: Tensor, batch: Tensor, num_relations: int) -> Tensor:
    head, relation, tail = batch.unbind(1)
    inverses = torch.stack([tail, relation + num_relations, head], dim=1)
    return (edges[:, None] == torch.cat([batch, inverses])).all(2).any(1)


def one_way_only(edges: Tensor, batch: Tensor, num_relations: int) -> Tensor:
    same = edges[:, None] == batch
    return (same[:, :, 0] & same[:, :, 2]).any(1)


def batch_case(size):
    count = 2 + size // 4
    facts = random_triples(4 * size + 2, size // 2 + 2, count).unique(dim=0)
    return with_reciprocals(facts, count), facts[torch.randperm(len(facts))[: 1 + size // 2]], count


TWO_FACTS = torch.tensor([[0, 0, 1], [0, 1, 1]])
hiding = Exercise(
    hidden_edges,
    title="Too little, and too much",
    kind="debug",
    core=True,
    difficulty=2,
    minutes=8,
    starter=one_way_only,
    hints=[
        "How many edges does one fact make? And can two facts have the same two ends?",
        "Compare all three columns, with the batch and with its inverses $(t, r + R, h)$.",
    ],
    explanation="""
        The inverse edge stayed, so every head query could be copied: it is asked as
        $(t, r^{-1}, ?)$, along just that edge. And the relation was ignored, so other facts
        between the two entities went too. The first fault ruins a model. The second changes what
        it learns, as the text goes on to show. The library's version is `NBFNet.hidden`.
    """,
    examples=[(with_reciprocals(TWO_FACTS, 2), TWO_FACTS[:1], 2)],
    random_case=batch_case,
)


@hiding.mistake("Other facts now stay, but so does the inverse edge, which gives the answer away.")
def _(edges, batch, num_relations):
    return (edges[:, None] == batch).all(2).any(1)


@hiding.mistake('That hides every edge between the two, which is `"pair"`. Compare relations too.')
def _(edges, batch, num_relations):
    return one_way_only(edges, torch.cat([batch, batch.flip(1)]), num_relations)


@hiding.mistake("An inverse edge has its ends exchanged, but also the relation `r + R`.")
def _(edges, batch, num_relations):
    return hidden_edges(edges, batch, 0)


def heaviest_walks(slopes: Tensor, edges: Tensor, source: int, num_nodes: int) -> Tensor:
    sender, receiver = edges.unbind(1)
    unreached = torch.full((num_nodes,), -torch.inf)
    best, rows = torch.where(torch.arange(num_nodes) == source, 0.0, unreached), []
    for length, slope in enumerate(slopes, start=1):
        best = unreached.scatter_reduce(0, receiver, best[sender] + slope, "amax")
        rows.append(best / length)
    return torch.stack(rows)


walks = Exercise(
    heaviest_walks,
    title="Bellman-Ford explains itself",
    difficulty=3,
    minutes=12,
    lines=7,
    hints=[
        "Keep the best *total* at each node, with max for $\\oplus$ and + for $\\otimes$. Divide "
        "only what you report. The length is exact, so $x_0$ does not join later rounds.",
        "Start each round from `-torch.inf`, and use `scatter_reduce(0, receiver, offers, 'amax')` "
        "or a loop over the edges.",
    ],
    explanation="""
        The same algorithm, in one more semiring, searches the network that was built from it. To
        return the walks as well as their weights, remember which edge won at each node. The
        library's `heaviest_paths` keeps the ten best at each node, and drops a walk that meets an
        entity twice.
    """,
    examples=[
        (torch.tensor([[1.0, 2, 9], [9, 9, 5]]), ROADS[:3], 0, 4),
        (torch.arange(-20.0, 15).view(5, 7), ROADS, 0, 5),
    ],
    random_case=lambda size: (
        torch.randn(dim_for(size), 4 * size),
        torch.randint(size + 1, (4 * size, 2)),
        size // 2,
        size + 2,
    ),
)


@walks.mistake("Those are totals. Divide each row by its length.")
def _(slopes, *rest):
    return heaviest_walks(slopes, *rest) * torch.arange(1, len(slopes) + 1)[:, None]


@walks.mistake("Every step uses the first layer's slopes. Each step should use its own row.")
def _(slopes, *rest):
    return heaviest_walks(slopes[:1].expand_as(slopes), *rest)


def with_each_round_from(first, slopes, edges, source, num_nodes):
    best, rows = torch.where(torch.arange(num_nodes) == source, 0.0, -torch.inf), []
    for length, slope in enumerate(slopes, start=1):
        best = first(best).scatter_reduce(0, edges[:, 1], best[edges[:, 0]] + slope, "amax")
        rows.append(best / length)
    return torch.stack(rows)


@walks.mistake("Shorter walks stay in the running. Start each round afresh, from `-torch.inf`.")
def _(*case):
    return with_each_round_from(torch.clone, *case)


@walks.mistake("A node with no walk gets 0, which beats a negative total. Use `-torch.inf`.")
def _(*case):
    return with_each_round_from(torch.zeros_like, *case)


def without_facts(triples: Tensor, facts: Tensor) -> Tensor:
    return triples[~(triples[:, None] == facts).all(2).any(1)]


def row_by_row(triples: Tensor, facts: Tensor) -> Tensor:
    keep = torch.ones(len(triples), dtype=torch.bool)
    for row, triple in enumerate(triples):
        for fact in facts:
            if torch.equal(triple, fact):
                keep[row] = False
    return triples[keep]


def deletion_case(size):
    triples = random_triples(4 * size + 2, size // 2 + 2, 2)
    return triples, triples[torch.randperm(len(triples))[:size]]


deleting = Exercise(
    without_facts,
    title="Delete a path",
    kind="vectorise",
    minutes=4,
    lines=1,
    starter=row_by_row,
    hints=[
        "`triples[:, None] == facts` has the shape `[T, F, 3]`.",
        "A triple goes if *all* three columns agree with *any* one fact.",
    ],
    explanation="""
        A path has a few facts, so a $T \\times F$ comparison is cheap. For many facts, turn each
        triple into one integer and use `torch.isin`. No weight has to change afterwards: the graph
        is this model's input, so you can ask it what it would have said.
    """,
    examples=[(TWO_FACTS, TWO_FACTS[:1]), (TWO_FACTS, TWO_FACTS[:0])],
    random_case=deletion_case,
)


@deleting.mistake("One equal column is enough to delete a triple. All three must agree.")
def _(triples, facts):
    return triples[~(triples[:, None] == facts).any(2).any(1)]


@deleting.mistake("Those are the triples to delete. Return the others.")
def _(triples, facts):
    return triples[(triples[:, None] == facts).all(2).any(1)]


@deleting.mistake("`torch.isin` looks up each id alone. A whole row must agree with one fact.")
def _(triples, facts):
    return triples[~torch.isin(triples, facts).all(1)]


def pagerank(adjacency: Tensor, source: int, damping: float, rounds: int) -> Tensor:
    step = adjacency / adjacency.sum(1, keepdim=True)
    x = start = (1 - damping) * torch.eye(len(adjacency))[source]
    for _ in range(rounds):
        x = start + damping * x @ step
    return x


def never_returns(adjacency: Tensor, source: int, damping: float, rounds: int) -> Tensor:
    step = adjacency / adjacency.sum(1)
    x = (1 - damping) * torch.eye(len(adjacency))[source]
    for _ in range(rounds):
        x = x + damping * x @ step
    return x


def adjacency_case(size):
    links = (torch.rand(size + 2, size + 2) < 0.3) | torch.eye(size + 2).roll(1, 0).bool()
    return (links | links.T).float(), size // 2, 0.5 + size / 30, 1 + size


STAR = torch.tensor([[0.0, 1, 1], [1, 0, 0], [1, 0, 0]])
walker = Exercise(
    pagerank,
    title="A walker who multiplies",
    kind="debug",
    difficulty=2,
    minutes=7,
    lines=2,
    starter=never_returns,
    hints=[
        "Each row of `step` should add up to 1. Does it, for a hub with two neighbours?",
        "Compare the loop with the formula for $x_l$. What is added in each round?",
    ],
    explanation="""
        Without `keepdim`, the degrees were broadcast along the rows, so that each edge was divided
        by its *receiver's* degree. A square matrix raises no error. And each round began from the
        last and not from $x_0$, which counts old walks again. The scores of a right answer add up
        to $1 - \\text{damping}^{L + 1}$, which makes a good test.
    """,
    examples=[(STAR, 0, 0.5, 1), (STAR, 1, 0.85, 3)],
    random_case=adjacency_case,
)


@walker.mistake("The shares are right now, but each round still starts from the last.")
def _(adjacency, source, damping, rounds):
    return never_returns(adjacency / adjacency.sum(1, keepdim=True), source, damping, rounds)


@walker.mistake("The rounds are right now, but an edge is divided by its receiver's degree.")
def _(adjacency, source, damping, rounds):
    degree = adjacency.sum(1)
    return pagerank(adjacency, source, damping, rounds) * degree[source] / degree


@walker.mistake("Only the longest walks are left. Add the starting values in every round.")
def _(adjacency, source, damping, rounds):
    step = damping * adjacency / adjacency.sum(1, keepdim=True)
    return (1 - damping) * step.matrix_power(rounds)[source]


def sampled_hits(ranks: Tensor, rivals: int, drawn: int, k: int) -> Tensor:
    p = (ranks.double() - 1) / rivals
    return sum(math.comb(drawn, j) * p**j * (1 - p) ** (drawn - j) for j in range(k))


sampled = Exercise(
    sampled_hits,
    title="Hits among a few",
    core=True,
    difficulty=2,
    minutes=8,
    hints=[
        "The answer is in the top $k$ if $0, 1, \\dots, k - 1$ of the drawn rivals beat it.",
        "Add up those $k$ terms in a loop. `math.comb(n, j)` is the binomial coefficient.",
    ],
    explanation="""
        The sampled score is a function of the full rank, so it holds no information that full
        ranking lacks. It depends on the rank only through $p$, the *share* of rivals ahead. On a
        graph of a million entities, rank 50,000 is an almost certain hit.
    """,
    examples=[
        (torch.tensor([1, 2, 3]), 2, 2, 1),
        (torch.tensor([1, 100, 200, 400, 1001]), 1000, 49, 10),
    ],
    random_case=lambda size: (
        torch.randint(1, 5 * size + 2, (size,)),
        5 * size + 3,
        size + 4,
        1 + size // 2,
    ),
)


@sampled.mistake("With `k` rivals ahead, the rank is `k + 1`. Stop the sum at `k - 1`.")
def _(ranks, rivals, drawn, k):
    return sampled_hits(ranks, rivals, drawn, k + 1)


@sampled.mistake("An answer of rank 1 has no rival ahead of it. Subtract 1 from the rank.")
def _(ranks, rivals, drawn, k):
    return sampled_hits(ranks + 1, rivals, drawn, k)


def relation_graph(triples: Tensor, num_entities: int, num_relations: int) -> Tensor:
    head, relation, tail = triples.unbind(1)
    heads, tails = torch.zeros(2, num_relations, num_entities)
    heads[relation, head] = tails[relation, tail] = 1
    kinds = [(heads, heads), (tails, tails), (heads, tails), (tails, heads)]
    return torch.stack([first @ second.T > 0 for first, second in kinds])


ultra = Exercise(
    relation_graph,
    title="A graph of relations",
    difficulty=3,
    minutes=12,
    lines=5,
    hints=[
        "Make two `[R, N]` tables: which entities are heads of each relation, and which are tails.",
        "The product of one table with the transpose of another counts the entities in common.",
    ],
    explanation="""
        Nothing here depends on what a relation is called. *City in* becomes "the relation whose
        tails are the heads of many others, and whose heads are the heads of one more", and a graph
        about something else may well have a relation like that. The four kinds of edge are the
        same in every graph, so their vectors can be learned once.
    """,
    examples=[(torch.tensor([[0, 0, 1], [1, 1, 2]]), 3, 2)],
    random_case=lambda size: (
        random_triples(2 * size, size + 3, 2 + size // 2),
        size + 3,
        3 + size // 2,
    ),
)


@ultra.mistake("The last two kinds are exchanged. In kind 2, the entity is a *head* of the row.")
def _(*case):
    return relation_graph(*case)[[0, 1, 3, 2]]


@ultra.mistake("The diagonal is missing. A relation shares its heads with itself.")
def _(triples, num_entities, num_relations):
    return relation_graph(triples, num_entities, num_relations) & (torch.eye(num_relations) == 0)
