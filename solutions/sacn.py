"""Chapter 05: SACN."""

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.course import Exercise
from kgtutor.course.exercise import dim_for
from kgtutor.models.baselines.conve import as_picture
from kgtutor.models.sacn import attribute_triples, one_to_n_loss, translational_convolution
from kgtutor.reference import import_dgl
from kgtutor.reference.sacn import wgcn_layer


def ids(*values):
    return torch.tensor(values, dtype=torch.long)


def floats(*values):
    return torch.tensor(values, dtype=torch.float)


def random_edges(size):
    """Among size + 2 nodes, of which the last has no edge."""
    return torch.randint(size + 1, (3 * size,)), torch.randint(size + 1, (3 * size,))


def weighted_adjacency(triples: Tensor, alpha: Tensor, num_nodes: int) -> Tensor:
    head, relation, tail = triples.unbind(1)
    one_way = alpha.new_zeros(num_nodes, num_nodes)
    one_way = one_way.index_put((head, tail), alpha[relation], accumulate=True)
    return one_way + one_way.T + torch.eye(num_nodes)


def random_graph(size):
    head = torch.randint(size + 1, (2 * size,))
    tail = (head + torch.randint(1, size + 1, (2 * size,))) % (size + 1)
    alpha = torch.randn(2 + size % 3)
    return torch.stack([head, torch.randint(len(alpha), (2 * size,)), tail], 1), alpha, size + 2


adjacency = Exercise(
    weighted_adjacency,
    title="One matrix from many",
    core=True,
    minutes=7,
    lines=4,
    hints=[
        "Start from `torch.eye(num_nodes)`. A loop over the triples is fine.",
        "For each `(h, r, t)`, *add* `alpha[r]` to both `A[h, t]` and `A[t, h]`.",
    ],
    explanation=r"""
        `index_put` with `accumulate=True` is a scatter into a matrix: repeated positions add up.
        Adding the transpose supplies the other direction. The result is linear in $\alpha$, which
        is why so few numbers can steer the whole graph, and why their gradient is so simple.
    """,
    examples=[
        (ids([0, 0, 1]), floats(0.5), 3),
        (ids([0, 0, 1], [1, 1, 0], [0, 1, 1]), floats(0.5, 2), 2),
    ],
    random_case=random_graph,
)


@adjacency.mistake("The self-loops are missing: add the identity matrix.")
def _(triples, alpha, num_nodes):
    return weighted_adjacency(triples, alpha, num_nodes) - torch.eye(num_nodes)


@adjacency.mistake("Each triple fills one cell only. It should add to `[h, t]` and to `[t, h]`.")
def _(triples, alpha, num_nodes):
    head, relation, tail = triples.unbind(1)
    return torch.eye(num_nodes).index_put((head, tail), alpha[relation], accumulate=True)


@adjacency.mistake("When two facts join the same pair, one overwrites the other. Add them up.")
def _(triples, alpha, num_nodes):
    matrix = torch.eye(num_nodes)
    for head, relation, tail in triples:
        matrix[head, tail] = matrix[tail, head] = alpha[relation]
    return matrix


LOST_PAIRS = (
    "A repeated pair keeps only its last weight: `+=` or `=` through a tensor of indices writes "
    "each cell once, as in exercise 0.3. Use `index_put` with `accumulate=True`, or a loop."
)


@adjacency.mistake(LOST_PAIRS)
def _(triples, alpha, num_nodes):
    head, relation, tail = triples.unbind(1)
    matrix = torch.eye(num_nodes)
    matrix[head, tail] += alpha[relation]
    matrix[tail, head] += alpha[relation]
    return matrix


@adjacency.mistake(LOST_PAIRS)
def _(triples, alpha, num_nodes):
    head, relation, tail = torch.cat([triples, triples.flip(1)]).unbind(1)
    matrix = torch.eye(num_nodes)
    matrix[head, tail] += alpha[relation]
    return matrix


def sum_messages(features: Tensor, weights: Tensor, sender: Tensor, receiver: Tensor) -> Tensor:
    messages = weights[:, None] * features[sender]
    return torch.zeros_like(features).index_add(0, receiver, messages)


def through_a_list(features: Tensor, weights: Tensor, sender: Tensor, receiver: Tensor) -> Tensor:
    column = torch.tensor([[weight] for weight in weights.tolist()])
    messages = column * features[sender]
    return torch.zeros_like(features).index_add(0, receiver, messages)


learning = Exercise(
    sum_messages,
    title="The weights that never learn",
    kind="debug",
    core=True,
    lines=1,
    starter=through_a_list,
    hints=[
        "Call it with `requires_grad=True` on both float inputs, run `.sum().backward()` on the "
        "result, and look at `weights.grad`.",
        "A Python list remembers nothing of where its numbers came from. Make the column by "
        "indexing with `None`.",
    ],
    explanation="""
        `.tolist()`, `.item()` and `torch.tensor(...)` all copy values out of the computation graph.
        Nothing fails: the optimiser skips a parameter that has no gradient, the rest of the model
        adapts, and the loss falls. After one backward pass, it is worth asserting that every
        parameter has a gradient. Once mended, this is chapter 3's `weighted_sum`.
    """,
    examples=[(floats([1], [10]), floats(2), ids(0), ids(1))],
    random_case=lambda size: (
        torch.randn(size + 2, dim_for(size)),
        torch.randn(3 * size),
        *random_edges(size),
    ),
    gradients=True,
)
learning.mistake(
    "The values are right, but still no gradient reaches `weights`. A list, a NumPy array or a "
    "plain number does not record where it came from."
)(through_a_list)


@learning.mistake("The weights have gone from the sum. Each message must still be scaled.")
def _(features, weights, sender, receiver):
    return sum_messages(features, torch.ones_like(weights), sender, receiver)


def random_layer(size):
    graph = import_dgl().graph(random_edges(size), num_nodes=size + 2)
    graph.edata["relation"] = torch.randint(size + 1, (3 * size,))
    features, weight = torch.randn(size + 2, dim_for(size)), torch.randn(size + 1, dim_for(size))
    return graph, features, weight, torch.randn(size + 1), torch.randn(())


in_dgl = Exercise(
    wgcn_layer,
    title="The layer in DGL",
    needs_dgl=True,
    difficulty=2,
    minutes=8,
    lines=6,
    hints=[
        'Put `features @ weight.T` in `graph.ndata`, and `alpha[graph.edata["relation"], None]` '
        "in `graph.edata`.",
        "Use `update_all` with `fn.u_mul_e` and `fn.sum`. Then add the node's own term.",
    ],
    explanation="""
        It is chapter 3's weighted sum, with one new line: each edge looks up its weight by its
        relation. The self-loop needs no edge, as it is just a multiple of the node's own row.
    """,
    random_case=random_layer,
)


@in_dgl.mistake("The node's own term is missing.")
def _(graph, features, weight, alpha, alpha_self):
    return wgcn_layer(graph, features, weight, alpha, 0 * alpha_self)


@in_dgl.mistake("The node's own term should be scaled by `alpha_self`.")
def _(graph, features, weight, alpha, alpha_self):
    return wgcn_layer(graph, features, weight, alpha, torch.ones(()))


def alpha_gradient(
    upstream: Tensor, z: Tensor, sender: Tensor, receiver: Tensor, relation: Tensor, count: int
) -> Tensor:
    agreement = (upstream[receiver] * z[sender]).sum(1)  # [E]
    return z.new_zeros(count).index_add(0, relation, agreement)


gradient = Exercise(
    alpha_gradient,
    title="What each relation is worth",
    difficulty=2,
    minutes=7,
    lines=2,
    hints=[
        "First one number an edge: the inner product of `upstream[receiver]` and `z[sender]`.",
        "Then scatter those numbers, not by receiver this time but by `relation`.",
    ],
    explanation="""
        The cost is one inner product an edge. Asking for the gradient by the whole matrix
        $\\mathbf A$ would cost one for every *pair* of nodes, nearly all of them thrown away.
        A relation with many edges collects many terms, so its weight gets a steady signal.
    """,
    examples=[(floats([1], [10]), floats([2], [3]), ids(0), ids(1), ids(1), 3)],
    random_case=lambda size: (
        *torch.randn(2, size + 2, dim_for(size)),
        *random_edges(size),
        torch.randint(2 + size // 3, (3 * size,)),
        3 + size // 3,
    ),
)


@gradient.mistake("The ends are swapped. The gradient is the receiver's, and `z` the sender's.")
def _(upstream, z, sender, receiver, relation, count):
    return alpha_gradient(upstream, z, receiver, sender, relation, count)


@gradient.mistake("Only one edge of each relation counts. Accumulate with `index_add`.")
def _(upstream, z, sender, receiver, relation, count):
    totals = torch.zeros(count)
    totals[relation] += (upstream[receiver] * z[sender]).sum(1)
    return totals


def after_doubling() -> str:
    return "unchanged"


doubling = Exercise(
    after_doubling,
    title="Twice as loud",
    kind="predict",
    minutes=3,
    lines=1,
    hints=[
        "What happens to $\\mathbf{AHW}$? What then happens to each column's mean and spread?",
        "Batch norm subtracts a column's mean, and divides by its standard deviation.",
    ],
    explanation="""
        Every column doubles, and so do its mean and its standard deviation. Batch norm divides the
        factor out again. So the size of an $\\alpha$ means nothing alone. Only its ratio to the
        others does, which is why we shall divide them all by the self-loop's weight.
    """,
)


@doubling.mistake("The sums do double. But follow them through batch norm.")
def _():
    return "doubled"


@doubling.mistake("That would happen if tanh came straight after the sum. What lies between?")
def _():
    return "saturated"


attributes = Exercise(
    attribute_triples,
    title="Attributes as triples",
    lines=2,
    hints=[
        "The entity stays as it is, and the value is not used at all.",
        "The type's id appears twice: shifted by `num_relations`, and shifted by `num_entities`.",
    ],
    explanation="""
        The shifts keep the new ids clear of the old ones. After this the encoder needs no special
        case: an attribute is one more edge, with one more learned weight for its type.
    """,
    examples=[
        (ids([3, 0, 7], [4, 0, 8], [4, 1, 2]), 10, 5),
        (ids([14540, 2, 9], [3, 0, 1], [7, 1, 1], [7, 1, 4]), 14541, 237),
    ],
    random_case=lambda size: (torch.randint(4, (size, 3)), 10 + size, 3 + size // 2),
)


@attributes.mistake("You have made a node for each *value*. The paper has one for each type.")
def _(attributes, num_entities, num_relations):
    return attributes + ids(0, num_relations, num_entities)


@attributes.mistake("The new ids collide with existing relations and entities. Shift them.")
def _(attributes, num_entities, num_relations):
    return attributes[:, [0, 1, 1]]


def pad_for_kernel(vectors: Tensor, width: int) -> Tensor:
    return F.pad(vectors, ((width - 1) // 2, width // 2))


def both_sides_alike(vectors: Tensor, width: int) -> Tensor:
    return F.pad(vectors, (width // 2, width // 2))


padding = Exercise(
    pad_for_kernel,
    title="Padding for any width",
    kind="debug",
    minutes=4,
    lines=1,
    starter=both_sides_alike,
    hints=[
        "A window of width $K$ fits $L - K + 1$ times into length $L$. How many zeros in all?",
        "You need $K - 1$ zeros. Keep `width // 2` on the right, and put the rest on the left.",
    ],
    explanation="""
        An even window has no middle, so it must lean to one side, and the paper leans it to the
        right. `(width - 1) // 2` equals `width // 2` for odd widths, and is one less for even ones.
    """,
    examples=[(floats([1, 2, 3]), width) for width in (1, 2, 3, 4, 5)],
    random_case=lambda size: (torch.randn(1 + size % 2, dim_for(size)), size),
)
padding.mistake("For an even width there is one zero too many.")(both_sides_alike)


@padding.mistake("The length is right, but the shorter side should be the left.")
def _(vectors, width):
    return F.pad(vectors, (width // 2, (width - 1) // 2))


convolution = Exercise(
    translational_convolution,
    title="The translational convolution",
    core=True,
    difficulty=2,
    minutes=10,
    hints=[
        "`torch.stack([entity, relation], dim=1)` is `[B, 2, d]`: a signal with two channels.",
        "Pad the last axis with `F.pad(stacked, ((K - 1) // 2, K // 2))`. `F.conv1d(padded, "
        "kernels)` does the rest.",
    ],
    explanation="""
        `F.conv1d` on the padded stack is a complete answer. The library spells the same sum out:
        `unfold` lists the windows, and `einsum` multiplies them by the kernels, summing over the
        two rows `i` and the $K$ places `k`.
    """,
    examples=[
        (floats([1, 2, 3, 4]), floats([10, 20, 30, 40]), floats([[1], [1]])),
        (floats([1, 2, 3, 4]), floats([10, 20, 30, 40]), floats([[1, 0, -1], [0, 1, 0]])),
        (floats([1, 2, 3, 4]), floats([10, 20, 30, 40]), floats([[1, 2], [0, 0]])),
    ],
    random_case=lambda size: (
        *torch.randn(2, 1 + size % 2, 3 + dim_for(size)),
        torch.randn(dim_for(size), 2, 1 + size % 5),
    ),
    gradients=True,
)


@convolution.mistake("The rows are swapped. A kernel's row 0 meets the entity.")
def _(entity, relation, kernels):
    return translational_convolution(relation, entity, kernels)


@convolution.mistake("Odd widths work, but an even width gives an output that is one too long.")
def _(entity, relation, kernels):
    return F.conv1d(torch.stack([entity, relation], 1), kernels, padding=kernels.shape[2] // 2)


@convolution.mistake("The output is too short for wide kernels. Pad with zeros first.")
def _(entity, relation, kernels):
    return F.conv1d(torch.stack([entity, relation], 1), kernels)


def scores_from_maps(maps: Tensor, projection: Tensor, table: Tensor) -> Tensor:
    queries = (maps.relu().flatten(1) @ projection).relu()
    return queries @ table.T


scoring = Exercise(
    scores_from_maps,
    title="From maps to scores",
    core=True,
    lines=2,
    hints=[
        "`maps.flatten(1)` keeps the batch axis, and lays the $C$ maps end to end.",
        "There are two ReLUs, one on each side of the projection, and none on the scores.",
    ],
    explanation="""
        All the heavy work goes into one query vector, and the candidates enter only in the last
        matrix product. So scoring every entity costs little more than scoring one. ConvKB, in
        chapter 6, puts the candidate *inside* the convolution, and pays for it.
    """,
    random_case=lambda size: (
        torch.randn(size + 1, 2 + size % 2, dim_for(size)),
        torch.randn((2 + size % 2) * dim_for(size), dim_for(size)),
        torch.randn(size + 2, dim_for(size)),
    ),
)


@scoring.mistake("The ReLU on the maps is missing.")
def _(maps, projection, table):
    return (maps.flatten(1) @ projection).relu() @ table.T


@scoring.mistake("The ReLU after the projection is missing.")
def _(maps, projection, table):
    return maps.relu().flatten(1) @ projection @ table.T


@scoring.mistake("Return the raw scores. The sigmoid belongs to the loss.")
def _(maps, projection, table):
    return scores_from_maps(maps, projection, table).sigmoid()


def largest_part() -> str:
    return "projection"


largest = Exercise(
    largest_part,
    title="Where the parameters are",
    kind="predict",
    minutes=3,
    lines=1,
    hints=[
        "Write down the shape of each of the four.",
        "The projection takes all $C$ maps, each of length $d$, to one vector of length $d$.",
    ],
    explanation="""
        The projection has $Cd \\times d = 200^3$ entries, which is 8 million. The entity table has
        1.45 million, the two layers about 60,000, and the kernels just 2,000. The convolution is
        what names the decoder, but nearly all of the decoder is one dense matrix.
    """,
)


@largest.mistake("That is 14,541 × 100, about 1.5 million. One part is larger.")
def _():
    return "entities"


@largest.mistake("Kernels are tiny: 200 of them, each 2 × 5.")
def _():
    return "kernels"


@largest.mistake("All nodes share a layer's matrix, so its size does not depend on the graph.")
def _():
    return "layers"


def random_labels(size):
    labels = (torch.rand(size + 1, size + 3) < 0.3).float()
    labels[:, 0] = 1
    return torch.randn(size + 1, size + 3), labels


def smoothed_bce(scores: Tensor, labels: Tensor) -> Tensor:
    return one_to_n_loss(scores, labels, smoothing=0.1)


binary = Exercise(
    smoothed_bce,
    title="The authors' loss",
    core=True,
    minutes=6,
    lines=2,
    hints=[
        "$N$ is `labels.shape[1]`. Make the targets first.",
        "Use `F.binary_cross_entropy_with_logits`, or `F.softplus(scores) - targets * scores`.",
    ],
    explanation=r"""
        `one_to_n_loss` is the library's, and closes the listing in section 5.7. It makes the
        targets, `0.9 * labels + 1 / labels.shape[1]`, and hands them with the scores to
        `F.binary_cross_entropy_with_logits`. That works from $\log(1 + e^s) - \tilde y s$, to
        which the loss simplifies, and which is safe for any score. The second term involves only
        the true answers' scores and each row's total, so the fast form never builds the labels.
    """,
    examples=[
        (torch.full((1, 20), -1.0).index_fill(1, ids(0), 2), torch.eye(20)[:1]),
        (torch.linspace(-200, 200, 20)[None], torch.eye(20)[:1]),
    ],
    random_case=lambda size: random_labels(size + 8),
    gradients=["scores"],
)


@binary.mistake("The targets are not smoothed.")
def _(scores, labels):
    return F.binary_cross_entropy_with_logits(scores, labels)


@binary.mistake("That is textbook smoothing, which adds 0.1 / N. The authors add 1 / N.")
def _(scores, labels):
    return F.binary_cross_entropy_with_logits(scores, 0.9 * labels + 0.1 / labels.shape[1])


@binary.mistake("A sigmoid rounds to exactly 0 or 1 for large scores. Work from the scores.")
def _(scores, labels):
    targets, p = 0.9 * labels + 1 / labels.shape[1], scores.sigmoid()
    return -(targets * p.log() + (1 - targets) * (1 - p).log()).mean()


@binary.mistake('`F.binary_cross_entropy` clips large losses. Use the form "with logits".')
def _(scores, labels):
    return F.binary_cross_entropy(scores.sigmoid(), 0.9 * labels + 1 / labels.shape[1])


def softmax_loss(scores: Tensor, labels: Tensor) -> Tensor:
    return -(labels * scores.log_softmax(1)).sum() / labels.sum()


competing = Exercise(
    softmax_loss,
    title="Let the candidates compete",
    lines=1,
    hints=[
        "`scores.log_softmax(1)` gives every candidate's log-probability, safely.",
        "Multiply by `labels` to keep the true answers. Divide by how many there are in all.",
    ],
    explanation="""
        Averaging over answers gives each fact the same say, just as the test metric does. The
        library's default also moves a tenth of each target evenly onto all candidates, which is
        label smoothing for a softmax.
    """,
    examples=[
        (floats([0, 0, 0, 0]), floats([1, 0, 0, 0])),
        (floats([200, 0, -200], [1, 2, 3]), floats([0, 1, 1], [1, 0, 0])),
    ],
    random_case=random_labels,
    gradients=["scores"],
)


@competing.mistake("You divide by the number of queries. Divide by the number of true answers.")
def _(scores, labels):
    return F.cross_entropy(scores, labels)


@competing.mistake("The softmax runs down the batch. It should run along the candidates.")
def _(scores, labels):
    return softmax_loss(scores.T, labels.T)


@competing.mistake("You average within each query first. Give every true answer the same say.")
def _(scores, labels):
    return F.cross_entropy(scores, labels / labels.sum(1, keepdim=True))


def mean_over_answers(values: Tensor, answer: Tensor) -> Tensor:
    _, group, counts = answer.unique(return_inverse=True, return_counts=True)
    return (values.new_zeros(len(counts)).index_add(0, group, values) / counts).mean()


by_answer = Exercise(
    mean_over_answers,
    title="One vote for each entity",
    difficulty=2,
    minutes=6,
    hints=[
        "Scatter the values by `answer`, and scatter ones to count. Beware of counts of zero.",
        "`answer.unique(return_inverse=True, return_counts=True)` renumbers the entities that "
        "occur, and counts them.",
    ],
    explanation="""
        Hubs are the answer to many queries and are easy to guess, so the usual average over
        queries leans on them. This one gives a village the same vote as English, and comes out
        lower. Neither is wrong, but a table must say which it uses.
    """,
    examples=[(floats(1, 1, 1, 0), ids(7, 7, 7, 2))],
    random_case=lambda size: (torch.rand(3 * size), 2 * torch.randint(size + 1, (3 * size,))),
)


@by_answer.mistake("This is the mean over queries. Average within each answer first.")
def _(values, answer):
    return values.mean()


@by_answer.mistake("Entities that answer no query count as zeros. Leave them out.")
def _(values, answer):
    counts = torch.bincount(answer).clamp(min=1)
    return (torch.zeros(len(counts)).index_add(0, answer, values) / counts).mean()


picture = Exercise(
    as_picture,
    title="Two vectors as one picture",
    minutes=4,
    lines=1,
    hints=[
        "`view` and `reshape` fill a picture row by row, and work out a size that you give as -1.",
        "Join `h` and `r` end to end first. Then `h` fills the top half by itself.",
    ],
    explanation="""
        Joined end to end, the two vectors already lie in the picture's order, so folding moves no
        number. The axis of length 1 is the channel: to `nn.Conv2d`, this is a grey image.
    """,
    examples=[(floats([1, 2, 3, 4]), floats([10, 20, 30, 40]), 2)],
    random_case=lambda size: (
        *torch.randn(2, size, (1 + size % 4) * dim_for(size)),
        1 + size % 4,
    ),
)


@picture.mistake("The relation is on top. The head's rows come first.")
def _(h, r, height):
    return as_picture(r, h, height)


@picture.mistake("Your rows alternate between `h` and `r`. All of the head's rows come first.")
def _(h, r, height):
    return torch.cat([x.view(len(h), height, -1) for x in (h, r)], 2).view(
        len(h), 1, 2 * height, -1
    )


@picture.mistake("You have made two channels. ConvE has one, with `h` above `r`.")
def _(h, r, height):
    return as_picture(h, r, height).view(len(h), 2, height, -1)
