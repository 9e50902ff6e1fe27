"""Chapter 03: message passing."""

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.course import Exercise
from kgtutor.course.exercise import dim_for
from kgtutor.models.baselines.compgcn import circular_correlation
from kgtutor.models.graph_ops import first_positions, segment_softmax, segment_sum, weighted_sum
from kgtutor.reference import import_dgl


def ids(*values):
    return torch.tensor(values, dtype=torch.long)


def column(*values):
    return torch.tensor(values, dtype=torch.float)[:, None]


def random_edges(size):
    """Among size + 2 nodes, of which the last has no edge."""
    return torch.randint(size + 1, (3 * size,)), torch.randint(size + 1, (3 * size,))


def both_ways(triples: Tensor) -> tuple[Tensor, Tensor]:
    head, _, tail = triples.unbind(1)
    return torch.cat([head, tail]), torch.cat([tail, head])


edge_list = Exercise(
    both_ways,
    title="From triples to edges",
    minutes=3,
    lines=2,
    hints=[
        "The heads are `triples[:, 0]` and the tails are `triples[:, 2]`.",
        "The senders are the heads followed by the tails. What must the receivers be?",
    ],
    explanation="""
        Most facts point from a small thing to a large one, such as from a city to its country.
        With forward edges alone, most cities would hear from nobody. The order of the edges does
        not matter, as long as `sender` and `receiver` agree on it.
    """,
    examples=[(ids(0, 5, 1).view(1, 3),), (ids(0, 5, 1, 1, 6, 0).view(2, 3),)],
    random_case=lambda size: (torch.randint(6, (size, 3)),),
    properties=lambda edges, triples: torch.tensor(
        sorted(zip(edges[0].tolist(), edges[1].tolist(), strict=True))
    ),
)


@edge_list.mistake("These are the forward edges only. Add one from each tail to its head.")
def _(triples):
    return triples[:, 0], triples[:, 2]


@edge_list.mistake("Column 1 holds the relation. The tail is in column 2.")
def _(triples):
    return both_ways(triples[:, [0, 2, 1]])


@edge_list.mistake("Keep repeated edges: two facts about one pair are two edges each way.")
def _(triples):
    return torch.stack(both_ways(triples)).unique(dim=1).unbind()


summing = Exercise(
    weighted_sum,
    title="Lose the loop",
    kind="vectorise",
    core=True,
    minutes=6,
    lines=2,
    hints=[
        "`features[sender]` has a row for each edge. Scale it by `weights[:, None]`.",
        "`totals.index_add(0, receiver, messages)` adds row `e` of `messages` to row "
        "`receiver[e]` of `totals`, and returns the result.",
    ],
    explanation="""
        Gather, scale, scatter. `segment_sum` is the library's name for the scatter: here it is
        `torch.zeros_like(features).index_add(0, receiver, messages)`. Keep your function: it can
        train the model of section 3.9, and SACN.
    """,
    examples=[
        (column(1, 10), torch.tensor([2.0]), ids(0), ids(1)),
        (column(1, 10, 100), torch.tensor([1.0, 2.0, 3.0]), ids(0, 2, 2), ids(1, 1, 1)),
    ],
    random_case=lambda size: (
        torch.randn(size + 2, size + 1),
        torch.randn(3 * size),
        *random_edges(size),
    ),
    gradients=True,
)


@summing.mistake("Your messages run backwards. Gather by `sender`, and scatter by `receiver`.")
def _(features, weights, sender, receiver):
    return weighted_sum(features, weights, receiver, sender)


@summing.mistake("`totals[receiver] += ...` keeps one message a receiver. Use `index_add`.")
def _(features, weights, sender, receiver):
    totals = torch.zeros_like(features)
    totals[receiver] += weights[:, None] * features[sender]
    return totals


@summing.mistake("Start from zeros. A node's own vector counts only if it has an edge to itself.")
def _(features, weights, sender, receiver):
    return features + weighted_sum(features, weights, sender, receiver)


def neighbour_mean(features: Tensor, sender: Tensor, receiver: Tensor) -> Tensor:
    totals = torch.zeros_like(features).index_add(0, receiver, features[sender])
    degree = torch.bincount(receiver, minlength=len(features))
    return totals / degree.clamp(min=1)[:, None]


def faulty_mean(features: Tensor, sender: Tensor, receiver: Tensor) -> Tensor:
    totals = torch.zeros_like(features).index_add(0, receiver, features[sender])
    degree = torch.bincount(sender, minlength=len(features))
    return totals / degree[:, None]


averaging = Exercise(
    neighbour_mean,
    title="A mean with two faults",
    kind="debug",
    lines=2,
    starter=faulty_mean,
    hints=[
        "Try the single edge 0 → 1. By what does it divide each node's total?",
        "A mean divides by the number of messages *received*. And what is 0 / 0?",
    ],
    explanation="""
        If every edge runs both ways and no node is alone, neither fault shows. That is why graph
        code should be tested on a one-way edge, a repeated edge and an isolated node. A single
        NaN does not stay single: each layer hands it on to the neighbours.
    """,
    examples=[
        (column(1, 10), ids(0), ids(1)),
        (column(1, 10, 100), ids(0, 2, 1, 1), ids(1, 1, 0, 2)),
    ],
    random_case=lambda size: (torch.randn(size + 2, dim_for(size)), *random_edges(size)),
)


@averaging.mistake("One fault is left: a node that receives nothing gets 0 / 0.")
def _(features, sender, receiver):
    degree = torch.bincount(receiver, minlength=len(features))
    return segment_sum(features[sender], receiver, len(features)) / degree[:, None]


@averaging.mistake("One fault is left: you divide by the number of messages that a node sends.")
def _(features, sender, receiver):
    degree = torch.bincount(sender, minlength=len(features)).clamp(min=1)
    return segment_sum(features[sender], receiver, len(features)) / degree[:, None]


@averaging.mistake("Adding 1 to every degree shrinks every mean. Change only the zeros.")
def _(features, sender, receiver):
    degree = torch.bincount(receiver, minlength=len(features)) + 1
    return segment_sum(features[sender], receiver, len(features)) / degree[:, None]


def gcn_weights(sender: Tensor, receiver: Tensor, num_nodes: int) -> Tensor:
    degree = torch.bincount(receiver, minlength=num_nodes)
    return (degree[sender] * degree[receiver]) ** -0.5


def looped_graph(size):
    sender, receiver = both_ways(torch.randint(size + 1, (2 * size, 3)))
    nodes = torch.arange(size + 2)
    return torch.cat([sender, nodes]), torch.cat([receiver, nodes]), size + 2


gcn = Exercise(
    gcn_weights,
    title="The weights of a GCN",
    core=True,
    lines=2,
    hints=[
        "`torch.bincount(receiver, minlength=num_nodes)` gives each node's degree.",
        "Degrees belong to nodes, and weights to edges. Gather: `degree[sender]` has shape `[E]`.",
    ],
    explanation=r"""
        One scatter counts, and two gathers carry the counts back to the edges. As a matrix this is
        $\mathbf D^{-1/2} \mathbf A \mathbf D^{-1/2}$, where $\mathbf A$ includes the self-loops
        and $\mathbf D$ has the degrees on its diagonal. The weights depend on the graph alone, so
        they are computed once.
    """,
    examples=[(ids(0, 1, 1, 2, 0, 1, 2), ids(1, 0, 2, 1, 0, 1, 2), 3)],
    random_case=looped_graph,
)


@gcn.mistake("These are the weights of a mean. The sender's degree counts too.")
def _(sender, receiver, num_nodes):
    return 1 / torch.bincount(receiver)[receiver]


@gcn.mistake("The square root is missing.")
def _(sender, receiver, num_nodes):
    return gcn_weights(sender, receiver, num_nodes) ** 2


@gcn.mistake("The self-loops are already among the edges, so do not add 1 to the degrees.")
def _(sender, receiver, num_nodes):
    degree = torch.bincount(receiver) + 1
    return (degree[sender] * degree[receiver]) ** -0.5


softmax = Exercise(
    segment_softmax,
    title="A softmax for each node",
    core=True,
    difficulty=2,
    minutes=12,
    lines=5,
    hints=[
        "Ignore overflow at first: take `exp`, scatter to get each segment's total, gather the "
        "totals back with `[segment]`, and divide.",
        "Now subtract each segment's own largest logit first. Start from "
        "`torch.full((num_segments,), -torch.inf)`, and use "
        '`.scatter_reduce(0, segment, logits, "amax")`.',
    ],
    explanation="""
        The pattern is scatter, then gather, twice: once for the maximum and once for the total.
        After the subtraction each segment holds an $e^0 = 1$, so its total is at least 1 and the
        division is safe. The maximum may be detached, because the result does not depend on it.
    """,
    examples=[
        (torch.tensor([0.0, 0.0, 5.0]), ids(0, 0, 1), 2),
        (torch.tensor([1000.0, 1001.0, 999.0]), ids(1, 1, 1), 3),
        (torch.tensor([1000.0, -1000.0, 999.0, -1001.0]), ids(0, 1, 0, 1), 2),
        (torch.tensor([1.0, 2.0]), ids(4, 4), 6),
        (torch.tensor([-1000.0, -1001.0]), ids(0, 0), 1),
    ],
    random_case=lambda size: (torch.randn(3 * size), torch.randint(size, (3 * size,)), size + 1),
)


def shares(exps, segment, num_segments):
    return exps / segment_sum(exps, segment, num_segments)[segment]


@softmax.mistake("Your softmax runs over all edges, not over each segment's own.")
def _(logits, segment, num_segments):
    return logits.softmax(0)


@softmax.mistake("Right for small logits, but `exp` overflows. Subtract each segment's largest.")
def _(logits, segment, num_segments):
    return shares(logits.exp(), segment, num_segments)


@softmax.mistake("One maximum for all is not enough: a segment far below it becomes 0 / 0.")
def _(logits, segment, num_segments):
    return shares((logits - logits.max()).exp(), segment, num_segments)


@softmax.mistake("Your maxima start at 0, so very negative segments vanish. Start at `-torch.inf`.")
def _(logits, segment, num_segments):
    largest = torch.zeros(num_segments).scatter_reduce(0, segment, logits.detach(), "amax")
    return shares((logits - largest[segment]).exp(), segment, num_segments)


def attention_logits(z: Tensor, a: Tensor, sender: Tensor, receiver: Tensor) -> Tensor:
    as_receiver, as_sender = a.view(2, -1) @ z.T  # each [N]
    return F.leaky_relu(as_receiver[receiver] + as_sender[sender], 0.2)


logits = Exercise(
    attention_logits,
    title="The logits of a GAT",
    difficulty=2,
    minutes=6,
    hints=[
        "Literally: join `z[receiver]` and `z[sender]` along axis 1, and multiply by `a`.",
        "Or split `a` in two. `z @ a[:d]` is one number a node, which you can gather by receiver.",
    ],
    explanation="""
        An inner product with two joined vectors is the sum of two inner products, and each of
        those involves one node only. So compute two numbers a node, and let each edge add two
        numbers. The `[E, 2d]` block is never made. Chapter 6 plays the same trick with three parts.
    """,
    examples=[(column(1, -10), torch.tensor([1.0, 2.0]), ids(0, 1), ids(1, 0))],
    random_case=lambda size: (
        torch.randn(size + 2, dim_for(size)),
        torch.randn(2 * dim_for(size)),
        *random_edges(size),
    ),
)


@logits.mistake("The halves are swapped: the first half of `a` meets the receiver.")
def _(z, a, sender, receiver):
    return attention_logits(z, a, receiver, sender)


@logits.mistake("The negative slope should be 0.2. PyTorch's default is 0.01.")
def _(z, a, sender, receiver):
    return F.leaky_relu(torch.cat([z[receiver], z[sender]], 1) @ a)


@logits.mistake("The LeakyReLU is missing.")
def _(z, a, sender, receiver):
    return torch.cat([z[receiver], z[sender]], 1) @ a


def attend_in_dgl(z: Tensor, logits: Tensor, sender: Tensor, receiver: Tensor) -> Tensor:
    dgl = import_dgl()
    graph = dgl.graph((sender, receiver), num_nodes=len(z))
    graph.ndata["z"] = z
    graph.edata["alpha"] = dgl.ops.edge_softmax(graph, logits[:, None])
    graph.update_all(dgl.function.u_mul_e("z", "alpha", "m"), dgl.function.sum("m", "total"))
    return graph.ndata["total"]


in_dgl = Exercise(
    attend_in_dgl,
    title="Attention in DGL",
    needs_dgl=True,
    minutes=6,
    lines=6,
    hints=[
        "Build the graph as `sum_in_dgl` does. Give `num_nodes`, or isolated nodes at the end "
        "are lost.",
        "The weights are `dgl.ops.edge_softmax(graph, logits[:, None])`. The rest is unchanged.",
    ],
    explanation="""
        `edge_softmax` is your segment softmax with the receivers as the segments. The graph object
        knows who receives what, so no index appears in the code. That makes DGL a good language
        for checking a layer against its paper.
    """,
    examples=[(column(1, 10, 100), torch.tensor([0.0, 0.0, 3.0]), ids(0, 2, 0), ids(1, 1, 2))],
    random_case=lambda size: (
        torch.randn(size + 2, dim_for(size)),
        torch.randn(3 * size),
        *random_edges(size),
    ),
)


@in_dgl.mistake("The logits are used as weights. Pass them through `edge_softmax` first.")
def _(z, logits, sender, receiver):
    return weighted_sum(z, logits, sender, receiver)


@in_dgl.mistake("Your graph is reversed: `dgl.graph` takes `(sender, receiver)`.")
def _(z, logits, sender, receiver):
    return weighted_sum(z, segment_softmax(logits, sender, len(z)), receiver, sender)


offsets = Exercise(
    first_positions,
    title="Where each list starts",
    difficulty=2,
    lines=2,
    hints=[
        "Entry `i` is the number of ids that are smaller than `i`.",
        "Count each id with `torch.bincount(..., minlength=count)`, take the running total, and "
        "put a 0 in front. Or look up `torch.searchsorted`.",
    ],
    explanation="""
        A binary search finds where each id would be inserted, which is the number of smaller ids.
        A node with no edges gets an empty range, and needs no special case. Senders, weights and
        offsets together are the *compressed sparse row* (CSR) form of the adjacency matrix.
    """,
    examples=[(ids(0, 0, 2), 3), (ids(1), 4)],
    random_case=lambda size: (torch.randint(size + 1, (2 * size,)).sort().values, size + 2),
)


@offsets.mistake("These are the ends of the lists. A 0 is missing at the front.")
def _(sorted_ids, count):
    return first_positions(sorted_ids, count)[1:]


@offsets.mistake("The last entry is missing. It says where the last list ends.")
def _(sorted_ids, count):
    return first_positions(sorted_ids, count)[:-1]


@offsets.mistake("Ids after the largest one present need entries too: give `minlength`.")
def _(sorted_ids, count):
    return F.pad(torch.bincount(sorted_ids).cumsum(0), (1, 0))


def receptive_field(
    node: int, layers: int, sender: Tensor, receiver: Tensor, num_nodes: int
) -> Tensor:
    inside = torch.arange(num_nodes) == node
    for _ in range(layers):
        inside[sender[inside[receiver]]] = True
    return inside


def field_case(size):
    """A path through the nodes in random order, which each layer follows further, and shortcuts."""
    path, shortcuts = torch.randperm(size + 3), torch.randint(size + 3, (2, size // 3))
    edges = torch.cat([torch.stack([path[:-1], path[1:]]), shortcuts], dim=1)
    sender, receiver = edges[:, torch.randperm(edges.shape[1])]
    return int(path[-2]), 1 + size // 2, sender.clone(), receiver.clone(), size + 4


field = Exercise(
    receptive_field,
    title="Who can be heard",
    core=True,
    difficulty=2,
    minutes=8,
    lines=4,
    hints=[
        "Start with a mask that is true at `node` alone, and grow it once for each layer.",
        "`inside[receiver]` marks the edges that lead into the field. Their senders join it.",
    ],
    explanation="""
        The field grows *against* the arrows: we ask who can reach the node, not whom it can reach.
        This is a breadth-first search. It is also the way that the gradient travels, so one
        training fact updates the input vector of every node in the fields of its two ends.
    """,
    examples=[
        (0, 0, ids(1), ids(0), 2),
        (1, 1, ids(0, 1), ids(1, 2), 3),
        (3, 2, ids(0, 1, 2), ids(1, 2, 3), 4),
        (0, 1, ids(1, 2, 3, 1), ids(0, 0, 1, 0), 4),
        (0, 4, ids(0, 1), ids(1, 0), 3),
        (12, 11, torch.arange(12), torch.arange(1, 13), 13),
    ],
    random_case=field_case,
)


@field.mistake("These are the nodes that `node` can reach. Follow the edges backwards.")
def _(node, layers, sender, receiver, num_nodes):
    return receptive_field(node, layers, receiver, sender, num_nodes)


@field.mistake("You keep only paths of exactly `layers` edges. Shorter ones count too.")
def _(node, layers, sender, receiver, num_nodes):
    inside = torch.arange(num_nodes) == node
    for _ in range(layers):
        inside = torch.isin(torch.arange(num_nodes), sender[inside[receiver]])
    return inside


@field.mistake("A node that joins the field is used again in the same layer, so paths run too far.")
def _(node, layers, sender, receiver, num_nodes):
    inside = torch.arange(num_nodes) == node
    for _ in range(layers):
        for j, i in zip(sender, receiver, strict=True):
            inside[j] |= inside[i].item()
    return inside


def after_many_rounds() -> float:
    values = torch.tensor([1.0, 2.0, 4.0, 8.0, 16.0])
    degree = torch.tensor([2, 2, 4, 3, 2])  # with the self-loops
    return float((degree * values).sum() / degree.sum())


limit = Exercise(
    after_many_rounds,
    title="Where it all ends",
    kind="predict",
    core=True,
    difficulty=2,
    minutes=6,
    lines=1,
    tolerance=1e-3,
    hints=[
        "The five numbers end up equal. On the way, each is heard once for every edge it has.",
        "Multiply each node's value by its degree (with the self-loop), and add up. Work out that "
        "total before and after one round.",
    ],
    explanation="""
        After a round, a node's degree times its value is the sum of what it received. Add that
        over all nodes, and each old value appears once for each edge that it was sent along. So
        the degree-weighted total never changes: it is 2 + 4 + 16 + 24 + 32 = 78. The degrees add
        up to 13, so when all five values agree, they are 78 / 13 = 6.
    """,
)


@limit.mistake("That is the plain average. A node with more edges is heard more often.")
def _():
    return 6.2


@limit.mistake("Nearly: remember that each degree includes the self-loop.")
def _():
    return 47 / 8


@limit.mistake("That is Lisbon after one round. Keep going.")
def _():
    return 2.5


def relational_mean(
    features: Tensor, matrices: Tensor, sender: Tensor, receiver: Tensor, relation: Tensor
) -> Tensor:
    messages = torch.einsum("ei,eij->ej", features[sender], matrices[relation])
    degree = torch.bincount(receiver, minlength=len(features)).clamp(min=1)
    return torch.zeros_like(features).index_add(0, receiver, messages) / degree[:, None]


relational = Exercise(
    relational_mean,
    title="A matrix for each relation",
    difficulty=2,
    minutes=7,
    hints=[
        "Gather twice: `features[sender]` is `[E, d]`, and `matrices[relation]` is `[E, d, d]`.",
        "`features[sender][:, None] @ matrices[relation]` is `[E, 1, d]`. Drop the middle axis, "
        "and finish as in exercise 3.3.",
    ],
    explanation="""
        This is the formula as it stands, and it stores a whole matrix for every edge. The library
        avoids that with the bases: it makes one fused sum for each basis, with $a_{rb} / n_i$ as
        an edge's weight, and multiplies the totals by $\\mathbf V_b$ afterwards.
    """,
    examples=[
        (column(1, 2, 4, 8), column(2, 3)[:, None], ids(0, 1, 3), ids(2, 2, 2), ids(0, 0, 1))
    ],
    random_case=lambda size: (
        torch.randn(size + 2, dim_for(size)),
        torch.randn(2 + size % 2, dim_for(size), dim_for(size)),
        *random_edges(size),
        torch.randint(2 + size % 2, (3 * size,)),
    ),
)


@relational.mistake("Your matrices are transposed. A vector is a row, so it stands on the left.")
def _(features, matrices, sender, receiver, relation):
    return relational_mean(features, matrices.mT, sender, receiver, relation)


@relational.mistake("These are sums. Divide each by the number of messages that the node receives.")
def _(features, matrices, sender, receiver, relation):
    degree = torch.bincount(receiver, minlength=len(features))
    return degree[:, None] * relational_mean(features, matrices, sender, receiver, relation)


@relational.mistake("You divide by one too many. Count only the edges that enter a node.")
def _(features, matrices, sender, receiver, relation):
    degree = torch.bincount(receiver, minlength=len(features))[:, None]
    return degree * relational_mean(features, matrices, sender, receiver, relation) / (degree + 1)


@relational.mistake("`+=` keeps only one message for each receiver. Use `index_add`.")
def _(features, matrices, sender, receiver, relation):
    totals = torch.zeros_like(features)
    totals[receiver] += (features[sender, None] @ matrices[relation])[:, 0]
    return totals / torch.bincount(receiver, minlength=len(features)).clamp(min=1)[:, None]


@relational.mistake("A node that receives nothing gets 0 / 0. It should get zeros.")
def _(features, matrices, sender, receiver, relation):
    degree = torch.bincount(receiver, minlength=len(features))[:, None]
    return degree * relational_mean(features, matrices, sender, receiver, relation) / degree


correlation = Exercise(
    circular_correlation,
    title="Circular correlation",
    difficulty=2,
    minutes=6,
    lines=2,
    hints=[
        "`b.roll(-k, dims=-1)` has $b_{i+k}$ in place $i$, and wraps round.",
        "Take the inner product of `a` with that for each `k`, and stack them along the last axis.",
    ],
    explanation="""
        A loop over the shifts is a complete answer, and takes $d^2$ multiplications. The library
        takes a short cut. A Fourier transform turns a correlation into a product, coordinate by
        coordinate, with the first vector conjugated. That takes about $d \\log d$.
    """,
    examples=[(torch.tensor([1.0, 2.0, 3.0]), torch.tensor([1.0, 0.0, 10.0]))],
    random_case=lambda size: tuple(torch.randn(2, 1 + size % 2, size, 1 + dim_for(size))),
)


@correlation.mistake("You shift the wrong way. Entry `k` pairs `a[i]` with `b[i + k]`.")
def _(a, b):
    return circular_correlation(b, a)


@correlation.mistake("This is a convolution, which pairs `a[i]` with `b[k - i]`. Use `b[i + k]`.")
def _(a, b):
    return circular_correlation(a.flip(-1).roll(1, -1), b)
