"""Chapter 02: embeddings."""

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.course import Exercise
from kgtutor.course.exercise import dim_for
from kgtutor.data import KnownAnswers
from kgtutor.models.baselines.rotate import rotate
from kgtutor.models.baselines.tucker import relation_matrices
from kgtutor.models.losses import (
    logistic_loss,
    margin_loss,
    sampled_softmax_loss,
    self_adversarial_loss,
)
from kgtutor.models.samplers import uniform_answers, wrong_answers
from kgtutor.models.scoring import complex_product, conjugate

H, R = torch.tensor([[1.0, 2.0]]), torch.tensor([[2.0, -1.0]])  # the chapter's worked example
TAILS = torch.tensor([[3.0, 0.0], [1.0, 2.0]])


def query_case(size: int) -> tuple[Tensor, Tensor, Tensor]:
    return *torch.randn(2, size + 1, size + 3), torch.randn(size + 2, size + 3)


def transe_scores(h: Tensor, r: Tensor, table: Tensor) -> Tensor:
    return -torch.cdist(h + r, table, p=1)


transe = Exercise(
    transe_scores,
    title="TransE against every candidate",
    core=True,
    minutes=5,
    lines=1,
    hints=[
        "Make the query vectors `h + r` first. The rest is exercise 0.1.",
        "`query[:, None] - table` has shape `[B, N, d]`. Mind the sign: nearer must score higher.",
    ],
    explanation="""
        Broadcasting works, but makes a `[B, N, d]` block. `cdist` finds the same distances without
        storing it, which matters once there are many thousands of candidates.
    """,
    examples=[(H, R, TAILS)],
    random_case=query_case,
)


@transe.mistake("These are distances. A score is *minus* the distance, so that higher is better.")
def _(h, r, table):
    return -transe_scores(h, r, table)


@transe.mistake("This is the L2 distance. Sum the absolute differences instead.")
def _(h, r, table):
    return -torch.cdist(h + r, table)


@transe.mistake("You step backwards. The query for a tail is `h + r`.")
def _(h, r, table):
    return transe_scores(h, -r, table)


def distmult_scores(h: Tensor, r: Tensor, table: Tensor) -> Tensor:
    return (h * r) @ table.T


def one_at_a_time(h: Tensor, r: Tensor, table: Tensor) -> Tensor:

    def score(t: Tensor) -> Tensor:
        return (h * r * t).sum(dim=1)

    return torch.stack([score(t) for t in table], dim=1)


distmult = Exercise(
    distmult_scores,
    title="DistMult in one product",
    kind="vectorise",
    minutes=4,
    lines=1,
    starter=one_at_a_time,
    hints=[
        "`h * r` is the same on every pass through the loop. Compute it once.",
        "The inner product of every row of one matrix with every row of another is `a @ b.T`.",
    ],
    explanation="""
        Once the query vectors are made, scoring all candidates is one matrix product, the
        operation that hardware does best. The same last step serves CP, ComplEx and RESCAL, and
        is why they can afford a softmax over every entity.
    """,
    examples=[(H, R, TAILS)],
    random_case=query_case,
)


@distmult.mistake("DistMult multiplies `h` by `r`. Adding them is TransE's move.")
def _(h, r, table):
    return (h + r) @ table.T


@distmult.mistake("Your result is transposed: it should have a row for each query.")
def _(h, r, table):
    return table @ (h * r).T


product = Exercise(
    complex_product,
    title="Complex multiplication, in real numbers",
    core=True,
    difficulty=2,
    minutes=6,
    lines=3,
    hints=[
        "`a.chunk(2, dim=-1)` gives the real half and the imaginary half.",
        "The real part is `re * re - im * im`, and the imaginary part is `re * im + im * re`. "
        "Join them with `torch.cat`.",
    ],
    explanation="""
        This is all that ComplEx adds. With the halves side by side, the real part of
        $\\sum_k q_k \\bar t_k$ is the ordinary inner product of the two stored vectors, so the
        comparison is the same matrix product as DistMult's.
    """,
    examples=[(H, R), (torch.tensor([1.0, 0.0, 0.0, 1.0]), torch.tensor([2.0, 0.0, 3.0, 1.0]))],
    random_case=lambda size: tuple(torch.randn(2, 1 + size % 2, size, 2 * dim_for(size))),
)


@product.mistake("The real part needs a minus sign, because i times i is -1.")
def _(a, b):
    (a_re, a_im), (b_re, b_im) = a.chunk(2, -1), b.chunk(2, -1)
    return torch.cat([a_re * b_re + a_im * b_im, a_re * b_im + a_im * b_re], -1)


@product.mistake("You multiply by the conjugate of `b`. Nothing is conjugated here.")
def _(a, b):
    return complex_product(a, conjugate(b))


@product.mistake("This multiplies coordinate by coordinate. The two halves must mix.")
def _(a, b):
    return a * b


def complex_as_matrix(r: Tensor) -> Tensor:
    a, b = map(torch.diag, r.chunk(2))
    return torch.cat([torch.cat([a, b], dim=1), torch.cat([-b, a], dim=1)])


matrix = Exercise(
    complex_as_matrix,
    title="ComplEx is a special RESCAL",
    difficulty=2,
    minutes=7,
    lines=2,
    hints=[
        "The matrix has four blocks, and each is diagonal. `torch.diag` makes one from a vector.",
        "Row `i` of the matrix is what becomes of the `i`-th unit vector. What is `i` times `r`?",
    ],
    explanation="""
        The diagonal blocks hold the real part, and make a symmetric matrix. The other two hold the
        imaginary part, and make one that changes sign when transposed. So ComplEx is a symmetric
        score plus an antisymmetric one, and each relation learns its own mixture.
    """,
    examples=[(R[0],), (torch.tensor([1.0, 2.0, 3.0, 4.0]),)],
    random_case=lambda size: (torch.randn(2 * size),),
)


@matrix.mistake("This is the transpose, which turns the other way. `h` multiplies from the left.")
def _(r):
    return complex_as_matrix(r).T


@matrix.mistake("Your matrix is symmetric, so it cannot turn. One block needs a minus sign.")
def _(r):
    upper = complex_as_matrix(r).triu()
    return upper + upper.triu(1).T


SCORES = (torch.tensor([2.0]), torch.tensor([[-2.0, 1.5, 3.0]]))


def score_case(size: int) -> tuple[Tensor, Tensor]:
    columns = size + 1 if size < 4 else 3  # a square table hides a wrong axis from PyTorch
    return 2 * torch.randn(size + 1), 2 * torch.randn(size + 1, columns)


hinge = Exercise(
    margin_loss,
    title="The margin loss",
    core=True,
    minutes=5,
    lines=1,
    hints=[
        "`positive[:, None]` sets each true score against its own row of negatives.",
        "`torch.relu(x)` is max(0, x). Apply it to each pair, and only then take the mean.",
    ],
    explanation="""
        A pair that already keeps the margin has no loss and no gradient. Late in training that is
        nearly every pair, so most sampled negatives teach nothing.
    """,
    examples=[(*SCORES, 1.0), (*SCORES, 5.0)],
    random_case=lambda size: (*score_case(size), 0.5 * size),
    gradients=True,
)


@hinge.mistake("The signs suit distances. With scores, the *true* triple should be the higher.")
def _(positive, negative, margin):
    return margin_loss(-positive, -negative, margin)


@hinge.mistake("You sum over the pairs. Take their mean.")
def _(positive, negative, margin):
    return margin_loss(positive, negative, margin) * negative.numel()


@hinge.mistake("`positive` is matched with columns. `positive[:, None]` matches it with rows.")
def _(positive, negative, margin):
    return F.relu(margin - positive + negative).mean()


@hinge.mistake("The max with 0 is missing, so easy pairs are rewarded without limit.")
def _(positive, negative, margin):
    return (margin - positive[:, None] + negative).mean()


logistic = Exercise(
    logistic_loss,
    title="The logistic loss",
    minutes=4,
    lines=1,
    hints=[
        "`F.softplus(x)` is log(1 + exp(x)), and does not overflow.",
        "Take one mean over the true triples and one over the negatives, and add the two.",
    ],
    explanation="""
        Softplus of minus the score is $-\\log\\sigma(\\text{score})$, so this is binary
        cross-entropy. Two separate means keep the true triples from being outvoted $K$ to 1.
    """,
    examples=[
        SCORES,
        (torch.tensor([-200.0]), torch.tensor([[200.0]])),
        (torch.tensor([200.0]), torch.tensor([[-200.0]])),
    ],
    random_case=score_case,
)


@logistic.mistake("The signs are swapped: this rewards low scores for the true triples.")
def _(positive, negative):
    return logistic_loss(-positive, -negative)


@logistic.mistake("One mean over everything lets the negatives outvote the true triples.")
def _(positive, negative):
    return F.softplus(torch.cat([-positive, negative.flatten()])).mean()


@logistic.mistake("The formula is right, but `exp` overflows on large scores. Use `F.softplus`.")
def _(positive, negative):
    return (-positive).exp().log1p().mean() + negative.exp().log1p().mean()


def literal_softmax(positive: Tensor, negative: Tensor) -> Tensor:
    probability = positive.exp() / negative.exp().sum(dim=1)
    return -probability.log().mean()


softmax = Exercise(
    sampled_softmax_loss,
    title="A softmax with two faults",
    kind="debug",
    core=True,
    difficulty=2,
    minutes=7,
    lines=2,
    starter=literal_softmax,
    hints=[
        "Can this `probability` exceed 1? And what is `torch.tensor(200.0).exp()`?",
        "Join `positive[:, None]` to the negatives, and let `logsumexp` take the log of the sum.",
    ],
    explanation="""
        Without the true triple in the denominator the loss has no floor, and training can lower it
        for ever by inflating scores that are already right. And `exp` overflows float32 a little
        before 89. `logsumexp` subtracts the largest score first, and so stays finite. `logaddexp`
        does the same for two terms, and here adds the true triple to the negatives' total.
    """,
    examples=[
        SCORES,
        (torch.tensor([200.0]), torch.tensor([[199.0, 0.0]])),
        (torch.tensor([0.0]), torch.tensor([[200.0, 0.0]])),
    ],
    random_case=score_case,
)
softmax.mistake("Both faults remain. Start with what the denominator sums over.")(literal_softmax)


@softmax.mistake("The formula is now right, but `exp` overflows on large scores.")
def _(positive, negative):
    return -(positive.exp() / (positive.exp() + negative.exp().sum(1))).log().mean()


@softmax.mistake("It no longer overflows, but the true triple is missing from the denominator.")
def _(positive, negative):
    return (negative.logsumexp(1) - positive).mean()


@softmax.mistake("A tiny probability rounds to 0, and its log is infinite. Stay with logarithms.")
def _(positive, negative):
    return -torch.cat([positive[:, None], negative], dim=1).softmax(1)[:, 0].log().mean()


class Facts(KnownAnswers):
    """Known answers that show their contents in a failing case."""

    def __repr__(self) -> str:
        return (
            f"{self.num_entities} entities; (entity, relation, answer): {self.triples().tolist()}"
        )


def sampling_case(size: int) -> tuple[KnownAnswers, Tensor, Tensor, int]:
    entities, relations = 4 + size // 2, 1 + size % 3
    highs = (entities - 1, relations, entities - 1)  # the last entity is always a wrong answer
    triples = torch.stack([torch.randint(high, (3 * size,)) for high in highs], dim=1)
    known = Facts(triples, entities, relations)
    entity, relation, _ = known.triples()[torch.randint(len(known), (1 + size % 4,))].unbind(1)
    return known, entity.clone(), relation.clone(), 200 + 10 * size


def plausible(observed: Tensor, mean: Tensor) -> bool:
    """Chance alone takes a count this far from its mean less than once in ten million times."""
    return bool(((observed - mean).abs() <= 6 * mean.sqrt() + 12).all())


def fairness(
    drawn: Tensor, known: KnownAnswers, entity: Tensor, relation: Tensor, count: int
) -> dict[str, object]:
    if drawn.shape != (len(entity), count):
        raise ValueError(f"the shape is {list(drawn.shape)}, not {[len(entity), count]}")
    true = known.contains(entity[:, None], relation[:, None], torch.arange(known.num_entities))
    counts = F.one_hot(drawn, known.num_entities).sum(1)
    found = {"draws a known answer": bool(counts[true].any())}
    if count < 1000:  # too few to judge their spread
        return found
    wrong = counts * ~true
    even = ~true * wrong.sum(1, keepdim=True) / (~true).sum(1, keepdim=True)
    by_chance = counts @ counts.T / count  # how often two rows agree, if they are independent
    along, down = drawn[:, 1:] == drawn[:, :-1], drawn[1:] == drawn[:-1]
    return found | {
        "draws the others about equally often": plausible(wrong, even),
        "makes each draw afresh": plausible(along.sum(1), by_chance.diagonal())
        and plausible(down.sum(1), by_chance.diagonal(1)),
    }


FACTS = Facts(
    torch.tensor([[0, 0, 1], [0, 0, 2], [0, 1, 0], [3, 1, 1], [3, 1, 2], [3, 1, 3]]), 4, 2
)
sampling = Exercise(
    wrong_answers,
    title="A filtered sampler",
    difficulty=3,
    minutes=10,
    lines=5,
    hints=[
        "Draw with `torch.randint`, then find the bad draws with "
        "`known.contains(entity[:, None], relation[:, None], draws)`.",
        "Draw again in those places only. A new draw can be bad too, so repeat until none is.",
    ],
    explanation="""
        Redrawing until nothing is left to redraw is correct, and usually ends at once. The library
        needs no loop: it draws a number $u$ below the count of wrong answers, and finds the $u$-th
        of them by a binary search in the sorted known answers.
    """,
    examples=[
        (FACTS, torch.tensor([0]), torch.tensor([0]), 2000),
        (FACTS, torch.tensor([0, 0, 3, 2]), torch.tensor([1, 1, 1, 0]), 2500),
    ],
    random_case=sampling_case,
    properties=fairness,
)
sampling.mistake("Some draws are known answers. If you redraw, check the new draws too.")(
    uniform_answers
)


@sampling.mistake("Some entities are favoured. Draw each afresh; do not copy or shift an id.")
def _(known, entity, relation, count):
    drawn = uniform_answers(known, entity, relation, count)
    while (bad := known.contains(entity[:, None], relation[:, None], drawn)).any():
        drawn = (drawn + bad) % known.num_entities
    return drawn


def transe_favourite_neighbour() -> str:
    return "Spain"


favourite = Exercise(
    transe_favourite_neighbour,
    title="TransE's favourite neighbour",
    kind="predict",
    core=True,
    minutes=3,
    lines=1,
    hints=[
        "Each border pulls the vector of `borders` one way, and its mirror pulls it back.",
        "If that vector is close to zero, which entity is nearest to `h + r`?",
    ],
    explanation="""
        The two directions of each border ask for opposite steps, so the step stays short. The
        query vector is then almost the head's own, and no entity is nearer to that than the head.
    """,
)


@favourite.mistake("Portugal will come near the top. But is any entity nearer still to `h + r`?")
def _():
    return "Portugal"


@favourite.mistake("Madrid is a `capital` step away. How long can the `borders` step be?")
def _():
    return "Madrid"


@favourite.mistake("France is a good guess for the model too. But what is nearest to `h + 0`?")
def _():
    return "France"


def inverse_relations(step: Tensor, turn: Tensor, matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    real, imaginary = turn.chunk(2)
    return -step, torch.cat([real, -imaginary]), matrix.T


inversion = Exercise(
    inverse_relations,
    title="Reading a relation backwards",
    difficulty=2,
    minutes=7,
    lines=2,
    hints=[
        "Write out $f(t, r', h)$ for each model, and match it with $f(h, r, t)$ term by term.",
        "A complex number and its conjugate have the same real part. And a score is a 1 by 1 "
        "matrix, so it equals its own transpose.",
    ],
    explanation="""
        TransE steps back, ComplEx turns back by the same angle, and RESCAL transposes. Neither of
        the last two *undoes* the relation: we want equal scores, and an inverse matrix would
        change them. A relation is symmetric just when it equals its own inverse, which gives the
        first row of the table.
    """,
    examples=[(R[0], R[0], torch.tensor([[2.0, -1.0], [0.0, 2.0]]))],
    random_case=lambda size: (
        torch.randn(dim_for(size)),
        torch.randn(2 * dim_for(size)),
        torch.randn(dim_for(size), dim_for(size)),
    ),
)


@inversion.mistake("For ComplEx, `-turn` negates every score. Negate the imaginary half only.")
def _(step, turn, matrix):
    return -step, -turn, matrix.T


@inversion.mistake("For RESCAL, the inverse matrix changes the scores. Try another operation.")
def _(step, turn, matrix):
    return -step, conjugate(turn), matrix.inverse()


rotation = Exercise(
    rotate,
    title="Turn without stretching",
    minutes=4,
    lines=1,
    hints=[
        "The point at angle $\\theta$ on the unit circle is $\\cos\\theta + i \\sin\\theta$.",
        "Join the cosines and the sines along the last axis, and use your `complex_product`.",
    ],
    explanation="""
        Storing the angle keeps the multiplier on the unit circle, whatever the optimiser does to
        it. No constraint is needed, and a relation takes half as many numbers as in ComplEx.
    """,
    examples=[(H[0], torch.tensor([torch.pi / 2])), (H[0], torch.tensor([torch.pi]))],
    random_case=lambda size: (
        torch.randn(1 + size % 2, size, 2 * dim_for(size)),
        3 * torch.randn(1 + size % 2, size, dim_for(size)),
    ),
)


@rotation.mistake("You turn clockwise. A positive angle takes 1 towards i.")
def _(vectors, angles):
    return rotate(vectors, -angles)


@rotation.mistake("The cosine is the real part of the multiplier, and the sine the imaginary part.")
def _(vectors, angles):
    return rotate(vectors, torch.pi / 2 - angles)


@rotation.mistake("You scale each half by itself. A turn mixes the real and imaginary halves.")
def _(vectors, angles):
    return vectors * torch.cat([angles.cos(), angles.sin()], dim=-1)


adversarial = Exercise(
    self_adversarial_loss,
    title="Let the hard negatives count",
    difficulty=2,
    minutes=7,
    lines=2,
    hints=[
        "The weights are a softmax along each row of `temperature * negative`.",
        "`.detach()` makes a tensor a constant. The weights add up to 1, so sum over the negatives "
        "and take the mean over the facts only.",
    ],
    explanation="""
        Without `detach` the value is the same, but the model gains a second way to lower it: raise
        the scores of the easy negatives, so that they take weight from the hard ones. Holding the
        weights constant leaves it only the honest way.
    """,
    examples=[
        (*SCORES, 1.0),
        (*SCORES, 0.0),
        (torch.tensor([-200.0]), torch.tensor([[200.0, 0.0]]), 1.0),
    ],
    random_case=lambda size: (*score_case(size), 0.25 * size),
    gradients=True,
)


@adversarial.mistake("The value is right, but a gradient flows through the weights. Detach them.")
def _(positive, negative, temperature):
    weights = (temperature * negative).softmax(1)
    return (F.softplus(-positive) + (weights * F.softplus(negative)).sum(1)).mean() / 2


@adversarial.mistake("Your weights favour the easy negatives. The highest score should weigh most.")
def _(positive, negative, temperature):
    return self_adversarial_loss(positive, negative, -temperature)


@adversarial.mistake("Your weights ignore `temperature`. Multiply the scores by it.")
def _(positive, negative, temperature):
    return self_adversarial_loss(positive, negative, 1.0)


@adversarial.mistake("The weights already add up to 1. Sum over the negatives, and do not average.")
def _(positive, negative, temperature):
    weights = (temperature * negative).softmax(1).detach()
    return (F.softplus(-positive) + (weights * F.softplus(negative)).mean(1)).mean() / 2


@adversarial.mistake("This is twice the loss. The formula takes half of the two terms' sum.")
def _(positive, negative, temperature):
    return 2 * self_adversarial_loss(positive, negative, temperature)


mixing = Exercise(
    relation_matrices,
    title="Matrices from a shared core",
    minutes=5,
    lines=1,
    hints=[
        "Entry `[b, i, j]` of the result is the sum over `k` of `r[b, k] * core[k, i, j]`.",
        "Use `torch.einsum`. Or lay each matrix of the core out as a row, multiply, and fold back.",
    ],
    explanation="""
        With each of the core's matrices laid out as one row, mixing is a single matrix product.
        The result has $d^2$ numbers for each query, which makes a step of TuckER far dearer than
        one of ComplEx.
    """,
    examples=[(R, torch.tensor([[[1.0, 0.0], [0.0, 1.0]], [[0.0, 1.0], [-1.0, 0.0]]]))],
    random_case=lambda size: (
        torch.randn(size, 2 + size % 2),
        torch.randn(2 + size % 2, dim_for(size), dim_for(size)),
    ),
)


@mixing.mistake("Your matrices are transposed. Keep the order of the core's last two axes.")
def _(r, core):
    return relation_matrices(r, core).mT


@mixing.mistake("You average over the core's matrices. Add them up.")
def _(r, core):
    return relation_matrices(r, core) / len(core)
