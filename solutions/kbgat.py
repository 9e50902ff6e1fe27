"""Chapter 06: KBGAT, and its leak."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.course import Exercise
from kgtutor.course.exercise import dim_for, distinct
from kgtutor.data import KnowledgeGraph, KnownAnswers, Names
from kgtutor.models.graph_ops import segment_softmax, segment_sum
from kgtutor.models.kbgat import convkb_score
from kgtutor.models.losses import margin_loss


def random_triples(count, num_entities, num_relations):
    ends = torch.randint(num_entities, (2, count))
    return torch.stack([ends[0], torch.randint(num_relations, (count,)), ends[1]], dim=1)


def layer_case(size):
    """entities, relations, edges, w1 and w2. The last entity receives nothing."""
    dim, out, relations = dim_for(size), 3 + size % 2, 2 + size // 3
    edges = random_triples(3 * size, size + 1, relations)
    tables = torch.randn(size + 2, dim), torch.randn(relations, dim)
    return *tables, edges, torch.randn(out, 3 * dim) / 2, torch.randn(out)


# The chapter's worked example: entity 0 is Christopher Nolan.
NOLAN = (
    torch.tensor([[1.0, 1.0], [1.0, 0.0], [0.0, 1.0]]),
    torch.tensor([[1.0, 0.0], [-1.0, 1.0], [0.0, 1.0]]),
    torch.tensor([[1, 0, 0], [1, 1, 0], [2, 2, 0]]),
    torch.tensor([[0.0, 0, 1, 0, 1, 0], [0, 0, 0, 1, 0, 1]]),
    torch.tensor([-1.0, 1.0]),
)


def triple_vectors(entities: Tensor, relations: Tensor, edges: Tensor, w1: Tensor) -> Tensor:
    sender, relation, receiver = edges.unbind(1)
    return torch.cat([entities[receiver], entities[sender], relations[relation]], dim=1) @ w1.T


vectors = Exercise(
    triple_vectors,
    title="A vector for every edge",
    lines=2,
    hints=[
        "`edges.unbind(1)` gives three columns of ids. Each gathers an `[E, d]` block of vectors.",
        "Join the blocks along `dim=1`, receiver first, and multiply by `w1.T`.",
    ],
    explanation="""
        Three gathers and one product. Notice the cost: an entity with 500 edges is copied, and
        multiplied by the same weights, 500 times. That is the plain form,
        `TripleAttention.triple_vectors`, and section 6.7 removes the waste.
    """,
    examples=[NOLAN[:4]],
    random_case=lambda size: layer_case(size)[:4],
)


@vectors.mistake("The receiver comes first, and it is the edge's *last* column.")
def _(entities, relations, edges, w1):
    return triple_vectors(entities, relations, edges.flip(1), w1)


@vectors.mistake("The order is receiver, sender, relation: the relation comes last.")
def _(entities, relations, edges, w1):
    j, k, i = edges.unbind(1)
    return torch.cat([entities[i], relations[k], entities[j]], dim=1) @ w1.T


@vectors.mistake("You joined head, relation, tail. The order is receiver, sender, relation.")
def _(entities, relations, edges, w1):
    j, k, i = edges.unbind(1)
    return torch.cat([entities[j], relations[k], entities[i]], dim=1) @ w1.T


def with_two_faults(logits: Tensor, segment: Tensor, num_segments: int) -> Tensor:
    exps = torch.exp(-logits)
    totals = logits.new_zeros(num_segments).index_add(0, segment, exps)
    return exps / totals[segment]


softmax = Exercise(
    segment_softmax,
    title="The softmax as it was released",
    kind="debug",
    difficulty=2,
    minutes=7,
    starter=with_two_faults,
    hints=[
        "Try the logits (0, 1). Which edge should win? Then try (200, 201).",
        "Subtract each receiver's own largest logit before `exp`. `scatter_reduce` with `'amax'` "
        "finds it, starting from `-torch.inf`.",
    ],
    explanation="""
        The minus sign gave the most weight to the lowest logit. Training can partly undo that by
        negating $\\mathbf w_2$, but not exactly, as LeakyReLU is not symmetric. And `exp` overflows
        float32 at about 89. Subtracting a constant from all of a receiver's logits leaves its
        weights unchanged, and subtracting their maximum keeps every `exp` at or below 1.
    """,
    examples=[
        (torch.tensor([0.0, 1.0]), torch.tensor([0, 0]), 1),
        (torch.tensor([200.0, 201.0, -200.0]), torch.tensor([0, 0, 2]), 3),
        (torch.tensor([1.0, 2.0]), torch.tensor([4, 4]), 6),
    ],
    random_case=lambda size: (torch.randn(3 * size), torch.randint(size, (3 * size,)), size + 1),
    gradients=True,
)


@softmax.mistake("The sign is right now, but `exp` still overflows on large logits.")
def _(logits, segment, num_segments):
    return with_two_faults(-logits, segment, num_segments)


@softmax.mistake("It no longer overflows, but the lowest logit still gets the most weight.")
def _(logits, segment, num_segments):
    return segment_softmax(-logits, segment, num_segments)


@softmax.mistake("One maximum for the whole graph leaves some receivers 0 / 0. Use each one's own.")
def _(logits, segment, num_segments):
    return with_two_faults(logits.max() - logits, segment, num_segments)


def attention_head(
    entities: Tensor, relations: Tensor, edges: Tensor, w1: Tensor, w2: Tensor
) -> Tensor:
    sender, relation, receiver = edges.unbind(1)
    c = torch.cat([entities[receiver], entities[sender], relations[relation]], dim=1) @ w1.T
    alpha = segment_softmax(F.leaky_relu(c @ w2, 0.2), receiver, len(entities))
    return segment_sum(alpha[:, None] * c, receiver, len(entities))


head = Exercise(
    attention_head,
    title="One attention head",
    core=True,
    difficulty=2,
    minutes=10,
    lines=4,
    hints=[
        "Take the formulas in turn. The shapes are `c [E, d']`, `b [E]`, `alpha [E]`, `z [N, d']`.",
        "`graph_ops.segment_softmax(b, receiver, N)` gives the weights. Then `index_add` the rows "
        "of `alpha[:, None] * c` into zeros, by receiver.",
    ],
    explanation="""
        This is GAT with one change: the thing that is scored and summed is the edge's vector, and
        not the sender's. The relation therefore acts twice. It helps to set an edge's weight, and
        it is part of what the edge delivers. `segment_sum` is an `index_add` into zeros, and the
        library's head is `TripleAttention`.
    """,
    examples=[NOLAN, (*NOLAN[:2], torch.tensor([[0, 1, 2]]), *NOLAN[3:])],
    random_case=layer_case,
)


def head_with(entities, relations, edges, w1, w2, slope=0.2, group=None):
    c, count = triple_vectors(entities, relations, edges, w1), len(entities)
    group = edges[:, 2] if group is None else group
    alpha = segment_softmax(F.leaky_relu(c @ w2, slope), group, count)
    return segment_sum(alpha[:, None] * c, edges[:, 2], count)


@head.mistake("PyTorch's LeakyReLU has a slope of 0.01 unless you say otherwise. We need 0.2.")
def _(*case):
    return head_with(*case, slope=0.01)


@head.mistake("The LeakyReLU is missing.")
def _(*case):
    return head_with(*case, slope=1.0)


@head.mistake("Your softmax runs over all the edges, not over each receiver's own.")
def _(*case):
    return head_with(*case, group=0 * case[2][:, 2])


@head.mistake("Your softmax groups the edges by sender. They compete at the receiver.")
def _(*case):
    return head_with(*case, group=case[2][:, 0])


def encoder_output(entities: Tensor, z: Tensor, residual: Tensor) -> Tensor:
    return F.normalize(entities @ residual.T + F.elu(z), dim=1)


output = Exercise(
    encoder_output,
    title="Keep yourself in the picture",
    minutes=3,
    lines=1,
    hints=[
        "`F.elu` applies to `z` alone, before the sum.",
        "`F.normalize(x, dim=1)` divides each row by its length.",
    ],
    explanation="""
        An entity that receives no edges has $\\mathbf z = 0$, so without the residual all such
        entities would share one vector. Unit length stops the hinge loss from meeting its margin
        just by making every entity's vector longer. This is the end of `AttentionEncoder.forward`.
    """,
    examples=[(torch.tensor([[3.0, 4.0]]), torch.zeros(1, 2), torch.eye(2))],
    random_case=lambda size: (
        torch.randn(size, dim_for(size)),
        torch.randn(size, dim_for(size) + 1),
        torch.randn(dim_for(size) + 1, dim_for(size)),
    ),
)


@output.mistake("The rows do not have length 1.")
def _(entities, z, residual):
    return entities @ residual.T + F.elu(z)


@output.mistake("The ELU applies to `z` alone, not to the sum.")
def _(entities, z, residual):
    return F.normalize(F.elu(entities @ residual.T + z))


@output.mistake("The ELU is missing.")
def _(entities, z, residual):
    return F.normalize(entities @ residual.T + z)


def two_hop_pairs(edges: Tensor, num_entities: int) -> Tensor:
    step = torch.zeros(num_entities, num_entities)
    step[edges[:, 0], edges[:, 2]] = 1
    return (step @ step > 0) & (step == 0) & ~torch.eye(num_entities, dtype=torch.bool)


pairs = Exercise(
    two_hop_pairs,
    title="Exactly two steps apart",
    difficulty=2,
    minutes=7,
    hints=[
        "Let `step[s, u]` be 1 where an edge runs from `s` to `u`. What does `step @ step` count?",
        "It counts walks of two steps. Remove the pairs that have an edge, and the diagonal.",
    ],
    explanation="""
        Entry $(s, u)$ of the squared adjacency matrix counts the two-step walks from $s$ to $u$.
        A large graph has no room for $N \\times N$ entries, so `kgtutor.models.paths.n_hop_edges`
        does the same on lists of edges: it extends every path at once, and drops the pairs that it
        has already reached.
    """,
    examples=[
        (torch.tensor([[0, 0, 1], [1, 0, 2]]), 3),
        (torch.tensor([[0, 0, 1], [1, 0, 0]]), 2),
        (torch.tensor([[0, 0, 1], [1, 0, 2], [0, 1, 2]]), 3),
        (torch.tensor([[2, 0, 1], [1, 0, 0]]), 5),
    ],
    random_case=lambda size: (random_triples(2 * size, size + 2, 2), size + 2),
)


def adjacency(edges, size):
    return torch.zeros(size, size).index_put((edges[:, 0], edges[:, 2]), torch.tensor(1.0))


@pairs.mistake("A pair that already has an edge is one step apart. Leave it out.")
def _(edges, size):
    return (adjacency(edges, size).matrix_power(2) > 0).fill_diagonal_(False)


@pairs.mistake("A walk there and back joins an entity to itself. Clear the diagonal.")
def _(edges, size):
    return (adjacency(edges, size).matrix_power(2) > 0) & (adjacency(edges, size) == 0)


@pairs.mistake("Your result is transposed: rows are where a path starts.")
def _(edges, size):
    return two_hop_pairs(edges, size).T


def path_vectors(relations: Tensor, paths: Tensor) -> Tensor:
    return (relations[paths] * (paths >= 0)[:, :, None]).sum(1)


def path_by_path(relations: Tensor, paths: Tensor) -> Tensor:
    totals = torch.zeros(len(paths), relations.shape[1])
    for edge, path in enumerate(paths):
        for step in path:
            if step != -1:
                totals[edge] += relations[step]
    return totals


def paths_case(size):
    steps = torch.randint(size + 2, (size, size + 1))
    padding = torch.arange(size + 1) > torch.randint(size + 1, (size, 1))
    return torch.randn(size + 2, size + 3), steps.masked_fill(padding, -1)


paths = Exercise(
    path_vectors,
    title="The relation of a path",
    kind="vectorise",
    minutes=4,
    lines=1,
    starter=path_by_path,
    hints=[
        "`relations[paths]` has shape `[E, hops, d]`. What does it hold where the id is -1?",
        "Multiply by the mask `paths >= 0`, with an axis added, before you sum over the steps.",
    ],
    explanation="""
        An index of -1 raises no error: it quietly fetches the last relation, so the padding has to
        be masked. Appending a row of zeros to `relations` works too, and is what the library does.
        Note that a sum forgets order: "mother's brother" and "brother's mother" get the same
        vector.
    """,
    examples=[(torch.tensor([[1.0], [10.0]]), torch.tensor([[0, -1], [0, 1]]))],
    random_case=paths_case,
)


@paths.mistake("An index of -1 fetches the last relation. Padding should add nothing.")
def _(relations, paths):
    return relations[paths].sum(1)


@paths.mistake("Relation 0 is a real relation. Mask with `>= 0`, not `> 0`.")
def _(relations, paths):
    return (relations[paths] * (paths > 0)[:, :, None]).sum(1)


def as_printed(positive: Tensor, negative: Tensor, margin: float = 1.0) -> Tensor:
    true_distance, false_distance = -positive[:, None], -negative
    return F.relu(false_distance - true_distance + margin).mean()


hinge = Exercise(
    margin_loss,
    title="The hinge as it was printed",
    kind="debug",
    minutes=4,
    lines=1,
    starter=as_printed,
    hints=[
        "Put a true triple at distance 0, and a false one at distance 5. What should that cost?",
        "Nothing. The loss should rise with the true distance, and fall with the false one.",
    ],
    explanation="""
        The two distances were swapped, so the loss pushed true triples *apart*. Papers mix
        distances (lower is better) with scores (higher is better), and signs get lost between
        them. Test any loss on one perfect prediction before you train with it.
    """,
    examples=[(torch.tensor([0.0]), torch.tensor([[-5.0]]), 1.0)],
    random_case=lambda size: (
        -3 * torch.rand(size),
        -3 * torch.rand(size, dim_for(size)),
        0.25 * size,
    ),
    gradients=True,
)
hinge.mistake("A perfect prediction is punished: the distances are still swapped.")(as_printed)


@hinge.mistake("You negated the margin too. A tie between true and false should cost `margin`.")
def _(positive, negative, margin):
    return margin_loss(positive, negative, -margin)


def convkb_case(size):
    dim, count = dim_for(size), 2 + size // 3
    filters, biases, weights = torch.randn(count, 3), torch.randn(count), torch.randn(count, dim)
    return *torch.randn(3, size, dim), filters, biases, weights


convolution = Exercise(
    convkb_score,
    title="The ConvKB score",
    core=True,
    difficulty=2,
    minutes=8,
    lines=2,
    hints=[
        "`torch.stack([h, r, t], dim=2)` is `[B, d, 3]`. A filter is a dot product with a row.",
        "`@ filters.T` gives `[B, d, M]`. Add the biases, apply ReLU, multiply by `weights.T`, and "
        "sum the last two axes.",
    ],
    explanation="""
        A $1 \\times 3$ filter on a $d \\times 3$ image can only slide downwards, so the convolution
        is a plain matrix product. Each coordinate passes through the same tiny network, and no
        coordinate meets another until the final sum.
    """,
    random_case=convkb_case,
)


@convolution.mistake("The ReLU is missing.")
def _(h, r, t, filters, biases, weights):
    return ((torch.stack([h, r, t], dim=2) @ filters.T + biases) * weights.T).sum((1, 2))


@convolution.mistake("The biases belong inside the ReLU.")
def _(h, r, t, filters, biases, weights):
    return convkb_score(h, r, t, filters, 0 * biases, weights) + biases @ weights.sum(1)


@convolution.mistake("The biases are missing.")
def _(h, r, t, filters, biases, weights):
    return convkb_score(h, r, t, filters, 0 * biases, weights)


def transe_as_convkb(dim: int) -> tuple[Tensor, Tensor, Tensor]:
    filters = torch.tensor([[1.0, 1.0, -1.0], [-1.0, -1.0, 1.0]])
    return filters, torch.zeros(2), -torch.ones(2, dim)


def scores_of_some_triples(parameters, dim):
    filters, biases, weights = (each.double() for each in parameters)
    shapes, count = [[*each.shape] for each in (filters, biases, weights)], len(filters)
    if shapes != [[count, 3], [count], [count, dim]]:  # broadcasting would hide it
        raise ValueError(f"the shapes are {shapes}, not [M, 3], [M] and [M, {dim}]")
    whole = torch.randint(-3, 4, (3, 8, dim), generator=torch.Generator().manual_seed(0))
    h, r, t = whole * torch.tensor([1, 1, 1, 1, 0.125, 0.125, 100, 100]).double()[:, None]
    return {"h + r - t": h + r - t, "scores": convkb_score(h, r, t, filters, biases, weights)}


translation = Exercise(
    transe_as_convkb,
    title="TransE is a ConvKB",
    difficulty=2,
    minutes=6,
    lines=2,
    hints=[
        "Which filter computes $h_u + r_u - t_u$? What does the ReLU then throw away?",
        "$|x| = \\operatorname{ReLU}(x) + \\operatorname{ReLU}(-x)$, so you need two filters.",
    ],
    explanation="""
        The filters $\\pm(1, 1, -1)$ give the positive and negative parts of $h_u + r_u - t_u$,
        which add up to its absolute value. Weights of $-1$ turn the distance into a score. The
        library starts its decoder like this, so that it begins where the encoder left off.
    """,
    examples=[(1,), (2,), (3,), (7,)],
    properties=scores_of_some_triples,
)


@translation.mistake("One filter sees only the positive differences. Add its mirror image.")
def _(dim):
    return tuple(each[:1] for each in transe_as_convkb(dim))


@translation.mistake("That is the distance. The score is minus the distance.")
def _(dim):
    return *transe_as_convkb(dim)[:2], torch.ones(2, dim)


def without_the_relu() -> str:
    return "nothing"


linear = Exercise(
    without_the_relu,
    title="Take the ReLU away",
    kind="predict",
    difficulty=2,
    minutes=4,
    lines=1,
    hints=[
        "Multiply out the brackets, and collect the terms in $h$, in $r$ and in $t$.",
        "Which of the three groups changes from one candidate tail to the next?",
    ],
    explanation="""
        The score becomes (a number for $h$) + (a number for $r$) + (a number for $t$). The first
        two are the same for every candidate, so every query gets the same ranking. The ReLU is the
        only place where head, relation and tail interact.
    """,
)
for guess, reply in {
    "both": "The *scores* depend on both. But does either change one candidate more than another?",
    "relation": "The relation adds the same amount to every candidate's score.",
    "head": "The head adds the same amount to every candidate's score.",
}.items():
    linear.mistake(reply)(lambda guess=guess: guess)


def logit_tables(
    entities: Tensor, relations: Tensor, w1: Tensor, w2: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    for_receiver, for_sender, for_relation = (w2 @ w1).chunk(3)
    return entities @ for_receiver, entities @ for_sender, relations @ for_relation


def logits_from(tables, entities, relations, w1, w2):
    """The sum for every possible edge: a constant may move from one table to another."""
    p, s, q = tables
    return {"shapes": [[*each.shape] for each in tables], "sums": p[:, None, None] + s[:, None] + q}


def tables_case(size):
    entities, relations, _, w1, w2 = layer_case(size)
    return entities, relations, w1, w2


tables = Exercise(
    logit_tables,
    title="Three numbers make a logit",
    core=True,
    difficulty=2,
    minutes=8,
    lines=2,
    hints=[
        "`(x @ w1.T) @ w2` equals `x @ (w2 @ w1)`, and `w2 @ w1` is one vector of length $3d$.",
        "Cut that vector into thirds: one for the receiver, one for the sender, and one for the "
        "relation.",
    ],
    explanation="""
        Two linear maps in a row are one linear map, and a linear map of a concatenation is a sum of
        maps of its parts. An edge now costs three look-ups and two additions, where it cost
        $3dd'$ multiplications.
    """,
    examples=[(*NOLAN[:2], *NOLAN[3:])],
    random_case=tables_case,
    properties=logits_from,
)


@tables.mistake("The first third of `w1`'s columns belongs to the receiver, not to the sender.")
def _(*case):
    p, s, q = logit_tables(*case)
    return s, p, q


@tables.mistake("Leave the LeakyReLU out: it applies to the sum, not to each part.")
def _(*case):
    return tuple(F.leaky_relu(each, 0.2) for each in logit_tables(*case))


def linear_pieces(knots: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    order = knots.argsort()
    slopes, offsets = weights[order].cumsum(0), -(weights * knots)[order].cumsum(0)
    return F.pad(slopes, (1, 0)), F.pad(offsets, (1, 0))


pieces = Exercise(
    linear_pieces,
    title="From ReLUs to straight pieces",
    difficulty=3,
    minutes=10,
    hints=[
        "Left of every knot all the ReLUs are off. Passing knot $m$ adds $v_m x - v_m \\kappa_m$.",
        "Put both inputs in the order of the knots, take `cumsum`, and put a zero in front.",
    ],
    explanation="""
        Each knot switches one more term on, so slopes and offsets are running totals. With
        `piece = torch.searchsorted(knots.sort().values, x)`, the whole sum is
        `slopes[piece] * x + offsets[piece]`. The fast form also handles ReLUs that face left, which
        start on and are switched off.
    """,
    examples=[(torch.tensor([0.0, 1.0]), torch.tensor([1.0, -3.0]))],
    random_case=lambda size: (4 * distinct(size + 1) - 2, torch.randn(size + 1)),
)


@pieces.mistake("The knots arrive in any order. Sort them, and their weights with them.")
def _(knots, weights):
    return F.pad(weights.cumsum(0), (1, 0)), F.pad(-(weights * knots).cumsum(0), (1, 0))


@pieces.mistake("M knots make M + 1 pieces. The first, left of every knot, is zero.")
def _(knots, weights):
    return tuple(each[1:] for each in linear_pieces(knots, weights))


@pieces.mistake("The offsets have the wrong sign: v(x - knot) has the offset -v * knot.")
def _(knots, weights):
    slopes, offsets = linear_pieces(knots, weights)
    return slopes, -offsets


def sampler_and_filter(graph: KnowledgeGraph) -> tuple[Callable, KnownAnswers]:
    sizes = graph.num_entities, graph.num_relations
    train_only = KnownAnswers(graph.train, *sizes)
    all_triples = KnownAnswers(torch.cat([graph.train, graph.valid, graph.test]), *sizes)

    def sample(entity: Tensor, relation: Tensor, count: int) -> Tensor:
        drawn = torch.randint(graph.num_entities, (len(entity), count))
        while (again := train_only.contains(entity[:, None], relation[:, None], drawn)).any():
            drawn[again] = torch.randint(graph.num_entities, (int(again.sum()),))
        return drawn

    return sample, all_triples


def with_one_table(graph: KnowledgeGraph) -> tuple[Callable, KnownAnswers]:
    triples = torch.cat([graph.train, graph.valid, graph.test])
    valid_triples = KnownAnswers(triples, graph.num_entities, graph.num_relations)

    def sample(entity: Tensor, relation: Tensor, count: int) -> Tensor:
        drawn = torch.randint(graph.num_entities, (len(entity), count))
        while (again := valid_triples.contains(entity[:, None], relation[:, None], drawn)).any():
            drawn[again] = torch.randint(graph.num_entities, (int(again.sum()),))
        return drawn

    return sample, valid_triples


def one_query(train, valid, test):
    """A graph whose facts all answer (e0, r, ?). Each answer is named after its split."""
    sizes = {"train": train, "valid": valid, "test": test}
    names, splits = ["e0"], {}
    for split, size in sizes.items():
        splits[split] = torch.tensor([[0, 0, len(names) + index] for index in range(size)])
        names += [f"{split} answer {index + 1}" for index in range(size)]
    return (KnowledgeGraph("one query", Names([*names, "wrong answer"]), Names(["r"]), **splits),)


def who_is_spared(result, graph):
    sample, known = result
    queries = {"(e0, r, ?)": (0, 0), "(?, r, e0)": (0, 1), "(?, r, train answer 1)": (1, 1)}
    entity, relation = torch.tensor([*queries.values()]).T
    everyone, count = torch.arange(graph.num_entities), 250 * graph.num_entities
    drawn = torch.as_tensor(sample(entity, relation, count))
    if drawn.shape != (len(entity), count):
        raise ValueError(f"`sample` returns the shape {list(drawn.shape)}, not [B, count]")
    times = (drawn[:, :, None] == everyone).sum(1)
    masks = {
        "never drawn": times == 0,
        "filtered": known.contains(entity[:, None], relation[:, None], everyone),
        "favoured": times > 1.5 * count / (times > 0).sum(1, keepdim=True),
    }
    return {
        key: {
            query: ", ".join(graph.entities.of(everyone[row]))
            for query, row in zip(queries, mask, strict=True)
            if row.any()
        }
        for key, mask in masks.items()
    }


leak = Exercise(
    sampler_and_filter,
    title="Find the leak",
    kind="debug",
    core=True,
    difficulty=2,
    minutes=10,
    lines=2,
    starter=with_one_table,
    hints=[
        "Follow `graph.test` through the function. Can it change anything that training sees?",
        "One table has two jobs. Which splits may the sampler know? Which must the filter know?",
    ],
    explanation="""
        The sampler consulted the test triples in order to avoid them, and avoiding them marks them
        out. The cure is two tables: the training triples for the sampler, and every split for the
        filter. The honest sampler will now and then draw a true test fact as a negative. It must,
        since it has no way to know.
    """,
    examples=[one_query(1, 1, 1), one_query(3, 1, 2)],
    properties=who_is_spared,
)
leak.mistake("The sampler still never draws a held-out triple. How does it know?")(with_one_table)


@leak.mistake("The sampler is clean, but you shrank the filter too. Ranking needs every split.")
def _(graph):
    return with_one_table(graph.replace(valid=graph.valid[:0], test=graph.test[:0]))


@leak.mistake("The sampler still spares validation triples, which inflates their scores.")
def _(graph):
    return with_one_table(graph.replace(test=graph.test[:0]))[0], with_one_table(graph)[1]


@leak.mistake("Nothing leaks, but training triples are now drawn as negatives. Still reject those.")
def _(graph):
    def sample(entity, relation, count):
        return torch.randint(graph.num_entities, (len(entity), count))

    return sample, with_one_table(graph)[1]


def expected_draws(train: Tensor, test: Tensor, num_entities: int, negatives: int) -> Tensor:
    same = test[:, None] == train  # [Q, T, 3]
    n_hr, n_rt = same[:, :, :2].all(2).sum(1), same[:, :, 1:].all(2).sum(1)
    return negatives * (n_hr / (num_entities - n_hr) + n_rt / (num_entities - n_rt))


def split_case(size):
    triples = random_triples(6 * size + 6, size + 2, 2).unique(dim=0)
    triples = triples[torch.randperm(len(triples))]
    return triples[2:], triples[:2], size + 3, 2 + size


draws = Exercise(
    expected_draws,
    title="How much does it give away?",
    difficulty=2,
    minutes=7,
    hints=[
        "`test[:, None] == train` compares every test triple with every training triple.",
        "$n_{hr}$ counts the training triples that agree in columns 0 and 1, and $n_{rt}$ those "
        "that agree in columns 1 and 2.",
    ],
    explanation="""
        The formula needs no model, so you can work out in advance how much a benchmark is exposed.
        The leak is strong where queries have many answers and entities are few. It gives away
        nothing about a test triple whose two queries have no training answer.
    """,
    examples=[(torch.tensor([[0, 0, 1], [0, 0, 2], [4, 0, 3]]), torch.tensor([[0, 0, 3]]), 6, 10)],
    random_case=split_case,
)


def answers_per_side(train, test):
    same = test[:, None] == train
    return same[:, :, :2].all(2).sum(1), same[:, :, 1:].all(2).sum(1)


@draws.mistake("A triple can also be drawn by replacing a head. Add the second term.")
def _(train, test, size, negatives):
    n_hr, _ = answers_per_side(train, test)
    return negatives * n_hr / (size - n_hr)


@draws.mistake("Training answers are never drawn, so a draw has N - n outcomes, not N.")
def _(train, test, size, negatives):
    return negatives * sum(answers_per_side(train, test)) / size


def counter_on_noise() -> str:
    return "nearly perfect"


noise = Exercise(
    counter_on_noise,
    title="Predicting the unpredictable",
    kind="predict",
    minutes=3,
    lines=1,
    hints=[
        "The tally never used any pattern in the graph. What did it use?",
        "A query has about 3 training answers among 104 entities. Put that in the formula, with "
        "$K = 20$. What is the chance that a false triple escapes for 20 epochs?",
    ],
    explanation="""
        Each false triple is drawn more than once an epoch, so after 20 epochs hardly any is
        untouched. The test answers stand alone at zero. A method that can "predict" random numbers
        has seen them, which makes a shuffled or random data set a good test of any pipeline.
    """,
)
for guess, reply in {
    "chance": "That is true of any honest method. But does the tally need a pattern?",
    "about half": "That would need many false triples to stay undrawn. Estimate how many do.",
}.items():
    noise.mistake(reply)(lambda guess=guess: guess)


def ignores_test(fit: Callable, train: Tensor, test: Tensor, other_test: Tensor) -> bool:
    def weights(held_out: Tensor) -> Tensor:
        torch.manual_seed(0)
        return fit(train, held_out)

    return torch.equal(weights(test), weights(other_test))


def honest_fit(train, test):
    return train.sum() + torch.rand(3, dtype=torch.float64)


def leaky_fit(train, test):
    return honest_fit(train, test) + test.sum()


def slightly_leaky_fit(train, test):
    return honest_fit(train, test) + torch.tensor([0, 0, 1e-10]) * test.sum()


def pruning_fit(train, test):
    """Drops the training triples that are test triples too, so it leaks only if there are any."""
    return honest_fit(train[~(train[:, None] == test).all(2).any(1)], test)


TRIPLES = torch.tensor([[0, 0, 1], [1, 0, 2], [2, 0, 3]])
FIRST, SECOND, THIRD = TRIPLES.split(1)
audit = Exercise(
    ignores_test,
    title="A test that catches it",
    core=True,
    minutes=5,
    lines=4,
    hints=[
        "Train twice. Apart from the test triples, what else could make the two runs differ?",
        "Call `torch.manual_seed(0)` before *each* run, and compare with `torch.equal`.",
    ],
    explanation="""
        The test needs no idea of where a leak might be: sampler, graph, early stopping and
        normalisation are all covered at once. It does need training to be repeatable, and the
        entity ids to stay the same. It cannot see a leak in the data itself, such as chapter 1's
        mirrored facts, or one in your own head, such as settings chosen on test scores.
    """,
    examples=[
        *((fit, FIRST, SECOND, THIRD) for fit in (honest_fit, leaky_fit, slightly_leaky_fit)),
        (leaky_fit, FIRST, THIRD, THIRD),
        (pruning_fit, FIRST, SECOND, THIRD),
        (pruning_fit, TRIPLES[::2], TRIPLES[1:], SECOND),
        (pruning_fit, TRIPLES[::2], SECOND, TRIPLES[1:]),
    ],
)


@audit.mistake("An honest run fails your test. Set the same seed before each of the two runs.")
def _(fit, train, test, other_test):
    return torch.equal(fit(train, test), fit(train, other_test))


@audit.mistake("A faint leak passes your test. Ask for exact equality, with no tolerance.")
def _(fit, train, test, other_test):
    runs = [(torch.manual_seed(0), fit(train, each))[1] for each in (test, other_test)]
    return torch.allclose(*runs)


def three_ranks(scores: Tensor, answer: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    target = scores.gather(1, answer[:, None])
    best, worst = 1 + (scores > target).sum(1), (scores >= target).sum(1)
    return best, (best + worst) / 2, worst


ties = Exercise(
    three_ranks,
    title="Three ranks for one answer",
    hints=[
        "Gather each answer's score as a column, and compare its row with it. No sort is needed.",
        "`>` counts the rivals above. `>=` adds those that are level, and the answer itself.",
    ],
    explanation="""
        Two comparisons bracket the rank, and a random place among equals is on average halfway
        between. Reporting both ends costs nothing. If they agree, no tie rule can have mattered.
    """,
    examples=[(torch.tensor([[5.0, 2.0, 2.0, 2.0, 0.0]]), torch.tensor([1]))],
    random_case=lambda size: (
        torch.randint(-1, 2, (size, size + 3)).float(),
        torch.randint(size + 3, (size,)),
    ),
)


@ties.mistake("The answer is counted as tying with itself, so the worst rank is one too large.")
def _(scores, answer):
    best, expected, worst = three_ranks(scores, answer)
    return best, expected + 0.5, worst + 1


@ties.mistake("Ranks start at 1, not at 0.")
def _(scores, answer):
    return tuple(each - 1 for each in three_ranks(scores, answer))
