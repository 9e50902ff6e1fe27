"""Chapter 04: LAN."""

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.course import Exercise
from kgtutor.course.exercise import dim_for
from kgtutor.evaluation.classification import best_threshold
from kgtutor.models.graph_ops import segment_softmax, segment_sum
from kgtutor.models.lan import code_logic_weights, project, redundancies, rule_confidences
from kgtutor.models.losses import margin_loss
from kgtutor.reference import import_dgl

tensor = torch.tensor


def owners(size):
    """Ascending, with two entries each on average. The last of size + 1 entities gets none."""
    return torch.randint(size, (2 * size,)).sort().values


def hold_out(triples: Tensor, leaving: Tensor) -> tuple[Tensor, Tensor]:
    ends_leaving = leaving[triples[:, [0, 2]]].sum(1)
    return triples[ends_leaving == 0], triples[ends_leaving == 1]


splitting = Exercise(
    hold_out,
    title="Hold entities out",
    minutes=5,
    lines=2,
    hints=[
        "`leaving[triples[:, 0]]` says, for each triple, whether its head is leaving.",
        "Count the leaving ends of each triple: 0, 1 or 2. Then index `triples` with two masks.",
    ],
    explanation="""
        One leaving end is enough to bar a triple from training, whichever end it is. A triple
        with two is of no use later either, since neither end has a vector to lend the other. The
        library goes one step further: an entity that loses *all* its training triples has no
        vector, so auxiliary triples that lead to it are dropped too.
    """,
    examples=[(tensor([[0, 0, 1], [1, 0, 2], [2, 0, 0], [2, 0, 3]]), tensor([0, 0, 1, 1]).bool())],
    random_case=lambda size: (torch.randint(size + 2, (3 * size, 3)), torch.rand(size + 2) < 0.4),
)


@splitting.mistake("You look at heads only. A leaving entity must not appear as a tail either.")
def _(triples, leaving):
    return triples[~leaving[triples[:, 0]]], triples[leaving[triples[:, 0]]]


@splitting.mistake("A triple whose two ends are both leaving belongs in neither result.")
def _(triples, leaving):
    touched = leaving[triples[:, ::2]].any(1)
    return triples[~touched], triples[touched]


projecting = Exercise(
    project,
    title="Project onto a hyperplane",
    core=True,
    minutes=4,
    lines=2,
    hints=[
        "`(vectors * normals).sum(1)` gives each row's inner product with its own normal.",
        "Keep that sum as `[E, 1]`, with `keepdim=True`, so that it can scale a row of `normals`.",
    ],
    explanation="""
        The inner product is how far each vector reaches in the direction of its normal. Subtract
        that much of the normal, and nothing is left in that direction.
    """,
    examples=[(tensor([[2.0, 1.0]]), tensor([[0.6, 0.8]]))],
    random_case=lambda size: (
        torch.randn(size + 1, dim_for(size)),
        F.normalize(torch.randn(size + 1, dim_for(size))),
    ),
    gradients=["vectors"],  # by `normals`, it depends on whether an answer normalises them again
)


@projecting.mistake("This is the part along the normal. Subtract it from the vector.")
def _(vectors, normals):
    return (vectors * normals).sum(1, keepdim=True) * normals


@projecting.mistake("`vectors * normals` is not yet an inner product: sum it over each row.")
def _(vectors, normals):
    return vectors - vectors * normals * normals


@projecting.mistake("Your inner product sums over all the rows. Each row needs its own.")
def _(vectors, normals):
    return vectors - (vectors * normals).sum() * normals


def mean_aggregate(messages: Tensor, owner: Tensor, size: int) -> Tensor:
    totals = segment_sum(messages, owner, size)
    return totals / torch.bincount(owner, minlength=size).clamp(min=1)[:, None]


averaging = Exercise(
    mean_aggregate,
    title="The MEAN aggregator",
    core=True,
    minutes=5,
    lines=2,
    hints=[
        "Add up each entity's messages with `index_add`. Count them with `torch.bincount`.",
        "Give `bincount` a `minlength`, and clamp the counts to at least 1 before you divide.",
    ],
    explanation="""
        A total of zero divided by a count of 1 is the zero vector that an entity without
        neighbours should get. `segment_sum` is an `index_add` into zeros. A flat list with owners
        needs no padding, so there is no padding to average in by mistake.
    """,
    examples=[(tensor([[1.0], [3.0], [10.0]]), tensor([0, 0, 1]), 3)],
    random_case=lambda size: (torch.randn(2 * size, dim_for(size)), owners(size), size + 1),
)
averaging.mistake("This is the sum. Divide by each entity's number of neighbours.")(segment_sum)


@averaging.mistake("An entity with no neighbours gets 0 / 0. It should get zeros.")
def _(messages, owner, size):
    return segment_sum(messages, owner, size) / torch.bincount(owner, minlength=size)[:, None]


@averaging.mistake("You divide by the number of all messages, not of each entity's own.")
def _(messages, owner, size):
    return segment_sum(messages, owner, size) / len(owner)


def edge_counts(entity, relation, num_relations):
    counts = torch.zeros(int(entity.max()) + 1, num_relations)
    return counts.index_put((entity, relation), torch.ones(len(entity)), accumulate=True)


def random_edges(size):
    """Of `size` entities and size + 2 relations."""
    return torch.randint(size, (3 * size,)), torch.randint(size + 2, (3 * size,))


mining = Exercise(
    rule_confidences,
    title="Mine the rules",
    core=True,
    difficulty=2,
    minutes=10,
    lines=4,
    hints=[
        "Start from zeros, with a row for each entity, and set `has[entity, relation] = 1`.",
        "`has.T @ has` counts the entities that have both relations. What is on its diagonal?",
        "Divide each *row* by its diagonal entry, clamped to at least 1.",
    ],
    explanation="""
        The library pairs up each entity's relations, so that it never stores a table of all
        entities by all relations. On a small graph that table is the clearest way:

        ```python
        has = torch.zeros(int(entity.max()) + 1, num_relations)
        has[entity, relation] = 1
        together = has.T @ has
        return together / together.diagonal().clamp(min=1)[:, None]
        ```

        Assigning, where you might have added, is what makes a repeated relation count once.
    """,
    examples=[(tensor([0, 0, 0, 1]), tensor([0, 1, 1, 1]), 3)],
    random_case=lambda size: (*random_edges(size), size + 3),
)


@mining.mistake("Your table is transposed. Row a is divided by the number of entities with a.")
def _(entity, relation, num_relations):
    return rule_confidences(entity, relation, num_relations).T


@mining.mistake("You count edges. An entity that has a relation twice still counts once.")
def _(entity, relation, num_relations):
    counts = edge_counts(entity, relation, num_relations)
    together = counts.T @ counts
    return together / together.diagonal().clamp(min=1)[:, None]


@mining.mistake("A repeated relation is counted twice. Mark what each entity has with 0 or 1.")
def _(entity, relation, num_relations):
    counts = edge_counts(entity, relation, num_relations)
    return counts.T @ counts / counts.sum(0).clamp(min=1)[:, None]


@mining.mistake("A relation that no entity has gives 0 / 0. Its row should be zeros.")
def _(entity, relation, num_relations):
    has = edge_counts(entity, relation, num_relations).clamp(max=1)
    return has.T @ has / has.sum(0)[:, None]


def with_a_loop(entity: Tensor, relation: Tensor, confidence: Tensor) -> Tensor:
    result = torch.zeros(len(entity))
    for edge in range(len(entity)):
        others = relation[(entity == entity[edge]) & (relation != relation[edge])]
        if len(others):
            result[edge] = confidence[others, relation[edge]].max()
    return result


implied = Exercise(
    redundancies,
    title="Redundancy without a loop",
    kind="vectorise",
    difficulty=3,
    minutes=12,
    lines=3,
    starter=with_a_loop,
    hints=[
        "Compare every edge with every other: `entity[:, None] == entity[None, :]` is `[E, E]`.",
        "`confidence[relation[:, None], relation[None, :]]` is `[E, E]` too. Zero the pairs that "
        "do not count, and take a maximum. Along which axis?",
    ],
    explanation="""
        Confidences are never negative, so a pair that does not count can simply be set to zero:

        ```python
        counts = (entity[:, None] == entity) & (relation[:, None] != relation)
        return (confidence[relation[:, None], relation] * counts).amax(0)
        ```

        That compares all pairs of edges. The library lists only the pairs within each entity,
        which is what a graph with a million edges needs.
    """,
    examples=[
        (tensor([0, 0, 1]), tensor([0, 1, 1]), tensor([[1.0, 0.9], [0.2, 1.0]])),
        (tensor([0, 0]), tensor([3, 1]), (torch.arange(16).view(4, 4) / 20).fill_diagonal_(1)),
    ],
    random_case=lambda size: (
        *random_edges(size),
        torch.rand(size + 2, size + 2).fill_diagonal_(1),
    ),
)


@implied.mistake("The rule points the wrong way. You need P(other => own), not P(own => other).")
def _(entity, relation, confidence):
    return redundancies(entity, relation, confidence.T)


@implied.mistake("An edge's own relation is among its rivals, and always implies itself.")
def _(entity, relation, confidence):
    return (confidence[relation[:, None], relation] * (entity[:, None] == entity)).amax(0)


@implied.mistake("The maximum runs over other entities' relations as well.")
def _(entity, relation, confidence):
    return redundancies(torch.zeros_like(entity), relation, confidence)


weighing = Exercise(
    code_logic_weights,
    title="Logic weights",
    minutes=2,
    lines=1,
    hints=[
        "`support` is the numerator, and `redundancy` is D.",
        "It is one division, element by element. No weight depends on any other.",
    ],
    explanation="""
        With the added 1, a neighbour that is wholly redundant keeps half of its weight. There is
        no softmax: an entity's logic weights may add up to anything.
    """,
    examples=[(tensor([0.5, 0.5]), tensor([0.5, 1.0])), (tensor([0.8]), tensor([0.0]))],
    random_case=lambda size: (torch.rand(size + 1), torch.rand(size + 1)),
)


@weighing.mistake("This is the paper's form, which fails at D = 0. The code divides by 1 + D.")
def _(support, redundancy):
    return support / redundancy


@weighing.mistake("Logic weights are not normalised. Leave their total as it is.")
def _(support, redundancy):
    weights = support / (1 + redundancy)
    return weights / weights.sum()


def neural_weights(
    messages: Tensor, owner: Tensor, queries: Tensor, matrix: Tensor, readout: Tensor
) -> Tensor:
    hidden = torch.cat([queries[owner], messages], dim=1) @ matrix.T
    return segment_softmax(hidden.tanh() @ readout, owner, len(queries))


def attention_case(size):
    """Every other entity has no message."""
    dim = dim_for(size)
    messages, queries = torch.randn(2 * size, dim), torch.randn(2 * size + 2, dim)
    matrix, readout = torch.randn(2 * dim, 2 * dim), torch.randn(2 * dim)
    return messages, 2 * owners(size) + 2, queries, matrix, readout


attending = Exercise(
    neural_weights,
    title="Neural attention",
    core=True,
    difficulty=2,
    minutes=8,
    lines=2,
    hints=[
        "`queries[owner]` gives each message its entity's query vector. Join the two along dim 1.",
        "Multiply by `matrix.T`, apply tanh, multiply by `readout`, and pass the logits to "
        "`segment_softmax(logits, owner, len(queries))`.",
    ],
    explanation="""
        The tanh is what lets the query matter. Without it the logit would be one term for the
        query plus one for the message. The first is the same for all of an entity's neighbours,
        so the softmax would cancel it. In the library, `LAN.logits` is the first line.
    """,
    random_case=attention_case,
)


@attending.mistake("Your softmax runs over all the messages, not over each entity's own.")
def _(messages, owner, queries, matrix, readout):
    return ((torch.cat([queries[owner], messages], 1) @ matrix.T).tanh() @ readout).softmax(0)


@attending.mistake("The tanh is missing. Without it the softmax cancels the query.")
def _(messages, owner, queries, matrix, readout):
    logits = torch.cat([queries[owner], messages], 1) @ matrix.T @ readout
    return segment_softmax(logits, owner, len(queries))


@attending.mistake("The query comes first in the joined vector, and the message second.")
def _(messages, owner, queries, matrix, readout):
    return neural_weights(messages, owner, queries, matrix.roll(messages.shape[1], 1), readout)


@attending.mistake("Multiply by `matrix.T`: each row of the matrix is one hidden unit.")
def _(messages, owner, queries, matrix, readout):
    return neural_weights(messages, owner, queries, matrix.T, readout)


def weight_totals() -> tuple[float, float]:
    return 30 * 0.6 / (1 + 0.5), 1.0


totalling = Exercise(
    weight_totals,
    title="Which attention is louder?",
    kind="predict",
    minutes=3,
    lines=1,
    hints=[
        "Work out one neighbour's logic weight. Does anything normalise the thirty of them?",
        "The neural weights come out of a softmax.",
    ],
    explanation="""
        Each logic weight is 0.6 / 1.5 = 0.4, so they total 12. The neural weights total 1 however
        many there are. For this entity the learned attention controls one thirteenth of the sum.
    """,
)
totalling.mistake("Only one of the two kinds is normalised.")(lambda: (1.0, 1.0))
totalling.mistake("That is one neighbour's logic weight. There are thirty.")(lambda: (0.4, 1.0))
totalling.mistake("You divided by D. The authors' code divides by 1 + D.")(lambda: (36.0, 1.0))


fitting = Exercise(
    margin_loss,
    title="The margin loss",
    minutes=3,
    lines=1,
    hints=[
        "`positive[:, None]` lines each true score up with its own K rivals.",
        "`relu` is the maximum with zero. Apply it to each pair, and only then take the mean.",
    ],
    explanation="""
        A pair costs nothing once the true triple leads by the margin, so training attends to the
        pairs that are still close. With the paper's loss, LAN calls this function twice a step:
        once with scores from the output vectors, and once with scores from the input vectors.
    """,
    examples=[(tensor([-1.0]), tensor([[-1.5, -4.0]]), 1.0)],
    random_case=lambda size: (
        torch.randn(size + 1),
        2 * torch.randn(size + 1, dim_for(size)),
        0.5 * size,
    ),
    gradients=True,
)


@fitting.mistake("The signs are swapped. Higher scores are better, so `positive` is subtracted.")
def _(positive, negative, margin):
    return margin_loss(-positive, -negative, margin)


@fitting.mistake("Take the mean over the pairs, not the sum.")
def _(positive, negative, margin):
    return margin_loss(positive, negative, margin) * negative.numel()


@fitting.mistake("Clip each pair at zero before the mean, or easy pairs cancel hard ones.")
def _(positive, negative, margin):
    return (margin - positive[:, None] + negative).mean().relu()


def visible(relation: Tensor, neighbour: Tensor, owner: Tensor, target: Tensor) -> Tensor:
    return (relation != target[owner, 0]) | (neighbour != target[owner, 1])


def hides_too_much(relation: Tensor, neighbour: Tensor, owner: Tensor, target: Tensor) -> Tensor:
    return (relation != target[owner, 0]) & (neighbour != target[owner, 1])


masking = Exercise(
    visible,
    title="The mask that hides too much",
    kind="debug",
    core=True,
    minutes=5,
    lines=1,
    starter=hides_too_much,
    hints=[
        "Let the target be (borders, Spain). What happens to the neighbour (borders, Italy)?",
        "An entry is hidden if both parts match. What is the opposite of 'A and B'?",
    ],
    explanation="""
        The opposite of "both match" is "*either* differs". The faulty mask hides all of a
        country's borders whenever one of them is the target. The model would never learn to infer
        one border from the others, which is just what it must do at test time. The library's
        `LAN.is_masked` asks the opposite question, and so has the `&`.
    """,
    examples=[(tensor([0, 0, 1]), tensor([5, 6, 5]), tensor([0, 0, 0]), tensor([[0, 5]]))],
    random_case=lambda size: (
        *torch.randint(2, (2, 2 * size)),
        owners(size),
        torch.randint(2, (size, 2)),
    ),
)
masking.mistake("An entry that matches the target in only one part is hidden too.")(hides_too_much)


@masking.mistake("This hides every edge to the target entity, whatever its relation.")
def _(relation, neighbour, owner, target):
    return neighbour != target[owner, 1]


@masking.mistake("This marks the entries to hide. Return True for those to keep.")
def _(relation, neighbour, owner, target):
    return ~visible(relation, neighbour, owner, target)


def combine_in_dgl(
    messages: Tensor, logic: Tensor, logits: Tensor, owner: Tensor, size: int
) -> Tensor:
    dgl = import_dgl()
    block = dgl.create_block((torch.arange(len(owner)), owner), len(owner), size)
    weights = logic[:, None] + dgl.ops.edge_softmax(block, logits[:, None])
    return dgl.ops.u_mul_e_sum(block, messages, weights)


combining = Exercise(
    combine_in_dgl,
    title="Both attentions, in DGL",
    needs_dgl=True,
    difficulty=2,
    minutes=8,
    lines=4,
    hints=[
        "`dgl.ops.edge_softmax(block, logits[:, None])` normalises over each receiver's edges.",
        "`dgl.ops.u_mul_e_sum(block, messages, weights)` takes weights of shape `[E, 1]`.",
    ],
    explanation="""
        `u_mul_e_sum` multiplies each sender's vector by its edge's weight, and sums at the
        receiver, without storing the products. The logic weights join *after* the softmax.
    """,
    random_case=lambda size: (
        torch.randn(2 * size, dim_for(size)),
        torch.rand(2 * size),
        torch.randn(2 * size),
        owners(size),
        size + 1,
    ),
)


@combining.mistake("The logic weights went into the softmax. Add them after it.")
def _(messages, logic, logits, owner, size):
    weights = segment_softmax(logic + logits, owner, size)
    return segment_sum(weights[:, None] * messages, owner, size)


@combining.mistake("The two kinds of weight are added, not multiplied.")
def _(messages, logic, logits, owner, size):
    weights = logic * segment_softmax(logits, owner, size)
    return segment_sum(weights[:, None] * messages, owner, size)


def probes_and_keys(queries: Tensor, messages: Tensor, matrix: Tensor) -> tuple[Tensor, Tensor]:
    for_query, for_message = matrix.chunk(2, dim=1)
    return queries @ for_query.T, messages @ for_message.T


def sums_of_pairs(output, *case):
    """A constant may move from the probes to the keys."""
    probes, keys = output
    return {"shapes": [[*probes.shape], [*keys.shape]], "sums": probes[:, None] + keys}


halving = Exercise(
    probes_and_keys,
    title="Split the matrix",
    difficulty=2,
    minutes=6,
    lines=2,
    properties=sums_of_pairs,
    hints=[
        "In `torch.cat([z, m]) @ matrix.T`, which entries of `matrix` ever meet `z`?",
        "Its first d columns meet the query, and its last d the message: `matrix.chunk(2, dim=1)`.",
    ],
    explanation="""
        A linear map of a joined vector is the sum of two smaller maps. The products now cost one
        row for each query and one for each message, where they cost one for each *pair*. Only the
        addition, the tanh and the read-out are left to do pair by pair. `FastLAN.logits` makes
        this split.
    """,
    random_case=lambda size: (
        torch.randn(size, dim_for(size)),
        torch.randn(size + 1, dim_for(size)),
        torch.randn(2 * dim_for(size), 2 * dim_for(size)),
    ),
)


@halving.mistake("The halves are swapped. The first d columns belong to the query.")
def _(queries, messages, matrix):
    return probes_and_keys(queries, messages, matrix.roll(messages.shape[1], 1))


@halving.mistake("You split the matrix by rows. Its columns are what meet the input.")
def _(queries, messages, matrix):
    return probes_and_keys(queries, messages, matrix.T)


def average_translation(neighbours: Tensor, relations: Tensor, is_head: Tensor) -> Tensor:
    return torch.where(is_head[:, None], neighbours - relations, neighbours + relations).mean(0)


translating = Exercise(
    average_translation,
    title="A rival with nothing to learn",
    minutes=4,
    lines=1,
    hints=[
        "Solve h + r = t for whichever end is the new entity.",
        "`torch.where(is_head[:, None], ..., ...)` picks a guess for each fact. Then average.",
    ],
    explanation="""
        Each fact is an equation with one unknown, and the mean is the point nearest to all their
        solutions, in squared distance. This is MEAN with another transform: a translation by the
        decoder's own relation vector, in place of a projection.
    """,
    examples=[(tensor([[5.0], [1.0]]), tensor([[2.0], [4.0]]), tensor([True, False]))],
    random_case=lambda size: (*torch.randn(2, size + 1, dim_for(size)), torch.rand(size + 1) < 0.5),
)


@translating.mistake("The signs are swapped. A new head is t - r, and a new tail is h + r.")
def _(neighbours, relations, is_head):
    return average_translation(neighbours, relations, ~is_head)


@translating.mistake("You add the relation in every case. For a new head, subtract it.")
def _(neighbours, relations, is_head):
    return (neighbours + relations).mean(0)


@translating.mistake("You subtract the relation in every case. For a new tail, add it.")
def _(neighbours, relations, is_head):
    return (neighbours - relations).mean(0)


def right_answers(threshold, scores, labels):
    right = (scores.double() >= float(threshold)) == labels
    return {"triples classified correctly": int(right.sum())}


thresholding = Exercise(
    best_threshold,
    title="The best threshold",
    difficulty=2,
    minutes=8,
    lines=4,
    properties=right_answers,
    hints=[
        "The verdicts change only when the threshold passes a score. So try each score, and one "
        "threshold above them all.",
        "`(scores[None, :] >= thresholds[:, None]) == labels` judges every threshold at once.",
    ],
    explanation="""
        Trying every score against every triple is correct. The library is quicker: it sorts, and
        notes that raising the threshold past a false triple gains one right answer, while passing
        a true one loses one. A cumulative sum then finds the peak. It returns a midpoint, which
        leaves the most room for new scores on either side.
    """,
    examples=[
        (tensor([1.0, 2.0]), tensor([False, False])),
        (tensor([1.0, 2.0]), tensor([True, True])),
        (tensor([1.0, 2.0, 3.0, 9.0]), tensor([False, True, True, True])),
        (torch.ones(21), torch.arange(21) < 10),
        (torch.ones(21), torch.arange(21) < 11),
    ],
    random_case=lambda size: (
        torch.randint(-9, 5, (3 * size,)) / 2 ** (size % 5),
        torch.rand(3 * size) < 0.5,
    ),
)


@thresholding.mistake("If calling every triple false is best, you need a threshold above them all.")
def _(scores, labels):
    return scores[((scores >= scores[:, None]) == labels).sum(1).argmax()]


@thresholding.mistake("The mean score takes no account of the labels. Count the right verdicts.")
def _(scores, labels):
    return scores.mean()
