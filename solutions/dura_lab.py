"""Lab 7: build ComplEx-DURA."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor.course import Goal, Part
from kgtutor.course.exercise import dim_for
from kgtutor.data import with_reciprocals
from kgtutor.models import Model, Scorer, Stage, dura, scoring


def ids(*values) -> Tensor:
    return torch.tensor(values)


def rows(*values) -> Tensor:
    return torch.tensor(values, dtype=torch.float)


# Part 1


def training_set(triples: Tensor, num_entities: int, num_relations: int) -> tuple[Tensor, Tensor]:
    return with_reciprocals(triples, num_relations), dura.frequency_weights(triples, num_entities)


def small_graph(size: int) -> tuple[Tensor, int, int]:
    head, tail = torch.randint(size + 2, (2, 2 * size))
    triples = torch.stack([head, torch.randint(size, (2 * size,)), tail], dim=1)
    return triples, size + 3, size + size % 2


first = Part(
    training_set,
    title="The training set",
    minutes=15,
    lines=6,
    hints=[
        "Take the three columns apart, and stack them again in another order for the reciprocals. "
        "Build a new tensor: the caller still needs `triples`.",
        "Once you have the examples, $n_e$ is the number of times that $e$ stands in their last "
        "column. `torch.bincount` counts, and its `minlength` keeps entities that never occur.",
    ],
    explanation="""
        The library has a function for each half. `frequency_weights` counts the heads and tails
        of the facts. Counting the answers of the examples gives the same numbers, since every
        head is the answer of a reciprocal.

        Both sizes are passed in because the triples cannot tell you them: the last entity or
        relation may have no training fact. A guess of $R$ that is too small would be a quiet
        disaster. The evaluator would ask for heads with $r + R$, and get another relation's row.
    """,
    examples=[
        (ids([0, 0, 1], [0, 1, 2]), 4, 2),
        (ids([1, 0, 1], [0, 1, 2], [2, 0, 1]), 3, 4),
    ],
    random_case=small_graph,
    shows=[with_reciprocals, dura.frequency_weights],
)


@first.mistake("The reciprocals keep the id r. They need an id of their own, r + R.")
def _(triples, num_entities, num_relations):
    return training_set(triples, num_entities, 0)


@first.mistake("You work out R from the triples, where a relation may be missing. It is given.")
def _(triples, num_entities, num_relations):
    return training_set(triples, num_entities, int(triples[:, 1].max()) + 1)


@first.mistake("The examples are right, but you count only tails. A head is an answer too.")
def _(triples, num_entities, num_relations):
    weights = dura.frequency_weights(triples[:, [2, 1, 2]], num_entities)
    return with_reciprocals(triples, num_relations), weights


@first.mistake("The weights stop at the last entity that occurs. Return `num_entities` of them.")
def _(triples, num_entities, num_relations):
    return training_set(triples, 0, num_relations)


# Part 2


class Bilinear(nn.Module):
    """Two tables, and one of the library's scoring functions to carry vectors across a relation."""

    def __init__(self, num_entities: int, num_relations: int, dim: int, kind: scoring.Scoring):
        super().__init__()
        self.kind, width = kind, kind.entity_width(dim)
        entity_spread, relation_spread = kind.spreads(width)
        shape = kind.relation_shape(width)
        self.entities = nn.Parameter(entity_spread * torch.randn(num_entities, width))
        self.relations = nn.Parameter(relation_spread * torch.randn(2 * num_relations, *shape))

    def forward(self, entity: Tensor, relation: Tensor, answer: Tensor | None = None):
        h, r = self.entities[entity], self.relations[relation]
        hr = self.kind.tail_query(h, r)
        scores = hr @ self.entities.T
        if answer is None:
            return scores
        t = self.entities[answer]
        return scores, h, t, hr, self.kind.head_query(t, r)


class ComplEx(Bilinear):
    def __init__(self, num_entities: int, num_relations: int, dim: int):
        super().__init__(num_entities, num_relations, dim, scoring.ComplEx())


def batch_of_ids(size: int) -> tuple:
    """The three sizes, and then a batch. Its first relation is always the last reciprocal."""
    num_entities, num_relations = size + 2, 1 + size // 3
    entity, answer = torch.randint(num_entities, (2, size + 1))
    relation = torch.randint(2 * num_relations, (size + 1,))
    relation[0] = 2 * num_relations - 1
    return num_entities, num_relations, 2 + size % 2, entity, relation, answer


BATCHES = [
    (3, 1, 2, ids(0), ids(0)),
    (3, 1, 2, ids(0), ids(0), ids(1)),
    (3, 2, 2, ids(2, 0, 2, 1), ids(3, 0, 1, 2)),
]

second = Part(
    ComplEx,
    title="ComplEx",
    difficulty=3,
    minutes=40,
    lines=18,
    hints=[
        "You need two parameters. With real halves their shapes are `[N, 2 * dim]` and "
        "`[2 * R, 2 * dim]`. With `dtype=torch.cfloat` they are `[N, dim]` and `[2 * R, dim]`.",
        "With real halves, `chunk(2, dim=1)` splits a batch into real and imaginary parts. Write "
        "one helper for the complex product, and use it twice. With complex tensors, `*` and "
        "`.conj()` do the work, and your helper joins `.real` and `.imag` side by side.",
        "Once `hr` and the entity table are both in halves, the scores are one matrix product. "
        "The conjugate of the tail is already in that product, so flip no sign there. The only "
        "sign to flip is that of the relation's imaginary part, for `tr`.",
    ],
    explanation="""
        The library stores real halves. It keeps the algebra apart from the tables:
        `scoring.ComplEx` has no parameters, and only says how to carry a vector forwards
        (`tail_query`, your `hr`) and back (`head_query`, your `tr`). `Bilinear` adds the tables,
        as `Composed` does in the library, and `spreads` is 0.001 for both.

        Look for the score's conjugate, and you will not find it. The real part of
        $(x + yi)(u - vi)$ is $xu + yv$, so the plain inner product of the halves has applied it
        already. The conjugate that you do see is the transpose of the relation.

        `hr` is computed once and used twice, for the scores and for the penalty. So DURA costs
        only one more complex product, which is little beside scoring $N$ entities.
    """,
    examples=BATCHES,
    random_case=batch_of_ids,
    shows=[Bilinear, scoring.ComplEx, scoring.complex_product, scoring.conjugate],
)


class ScoresOnly(ComplEx):
    def forward(self, entity, relation, answer=None):
        return super().forward(entity, relation)


class TailNotConjugated(ComplEx):
    def forward(self, entity, relation, answer=None):
        _, h, t, hr, tr = super().forward(entity, relation, entity if answer is None else answer)
        scores = hr @ scoring.conjugate(self.entities).T
        return scores if answer is None else (scores, h, t, hr, tr)


class OnlyAndNotConjugated(TailNotConjugated):
    def forward(self, entity, relation, answer=None):
        return super().forward(entity, relation)


class LeftComplex(ComplEx):
    def forward(self, entity, relation, answer=None):
        if answer is None:
            return super().forward(entity, relation)
        scores, *vectors = super().forward(entity, relation, answer)
        return scores, *(torch.complex(*each.chunk(2, dim=1)) for each in vectors)


class CarriedForwards(ComplEx):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.kind.head_query = self.kind.tail_query


class ThroughReciprocal(ComplEx):
    def forward(self, entity, relation, answer=None):
        if answer is None:
            return super().forward(entity, relation)
        scores, h, t, hr, _ = super().forward(entity, relation, answer)
        other = self.relations.roll(len(self.relations) // 2, dims=0)[relation]
        return scores, h, t, hr, self.kind.tail_query(t, other)


class NoReciprocalRows(ComplEx):
    def __init__(self, num_entities, num_relations, dim):
        super().__init__(num_entities, num_relations, dim)
        self.relations = nn.Parameter(self.relations.data[:num_relations])


second.mistake("The scores are right. Now return the four vectors too, when `answer` is given.")(
    ScoresOnly
)
second.mistake(
    "The scores use t where they need its conjugate. In real halves, that makes the score the "
    "plain inner product of `hr` and `t`, with no minus sign."
)(TailNotConjugated)
second.mistake("`tr` turns the tail forwards. To turn it back, use the conjugate of r.")(
    CarriedForwards
)
second.mistake("`tr` uses the reciprocal's vector. It needs the conjugate of the same r.")(
    ThroughReciprocal
)
second.mistake("The relation table needs 2R rows: ids from R upwards are the reciprocals.")(
    NoReciprocalRows
)
second.mistake("The scores need the conjugate of each candidate. Mend that before the vectors.")(
    OnlyAndNotConjugated
)
second.mistake(
    "The four vectors are complex. Return their real parts, then their imaginary parts."
)(LeftComplex)


# Part 3


def weighted_loss(scores: Tensor, answer: Tensor, weights: Tensor) -> Tensor:
    return dura.weighted_cross_entropy(scores, answer, weights)


def scored_batch(size: int) -> tuple[Tensor, Tensor, Tensor]:
    count = size + 3
    scores, answer = 2 * torch.randn(size + 1, count), torch.randint(count, (size + 1,))
    return scores, answer, 0.1 + 0.9 * torch.rand(count)


third = Part(
    weighted_loss,
    title="The weighted loss",
    difficulty=2,
    minutes=15,
    lines=4,
    hints=[
        "First make two vectors of length `B`: each example's loss, and each example's weight. "
        "`weights` has an entry for each entity, so look the answers up in it.",
        "`scores.logsumexp(1)` cannot overflow. To pick one score from each row, index with two "
        "vectors: the row numbers and the answers.",
    ],
    explanation="""
        `F.cross_entropy` with `reduction="none"` gives each example's $\\ell$, safely, and the
        last line is their weighted mean. (`smoothing` is 0 here.) PyTorch can also do it all in
        one call, `F.cross_entropy(scores, answer, weight=weights)`, whose mean divides by the sum
        of the answers' weights, just as ours does.

        Multiply every weight by ten, and this loss does not change. That is the property to test
        for: the weights say which examples matter more, and leave the balance between the fit
        and the penalty to $\\lambda$.
    """,
    examples=[
        (rows([0, 0, 0, 0], [0, math.log(3), 0, 0]), ids(0, 1), rows(1, 0.55, 0.55, 0.1)),
        (rows([200, 0, -200], [0, 199, 200]), ids(2, 1), rows(1, 0.5, 0.25)),
    ],
    random_case=scored_batch,
    gradients=["scores"],
    shows=[dura.weighted_cross_entropy],
)


@third.mistake("You divide by the number of examples. Divide by the sum of their weights.")
def _(scores, answer, weights):
    return weighted_loss(scores, answer, weights) * weights[answer].mean()


@third.mistake("You divide by the weights of all N entities. Sum those of the batch's answers.")
def _(scores, answer, weights):
    return weighted_loss(scores, answer, weights) * weights[answer].sum() / weights.sum()


@third.mistake("Every example counts equally. Weigh each by its answer's weight.")
def _(scores, answer, weights):
    return F.cross_entropy(scores, answer)


@third.mistake("The formula is right, but `exp` overflows on large scores. Use `logsumexp`.")
def _(scores, answer, weights):
    each = scores.exp().sum(1).log() - scores[torch.arange(len(answer)), answer]
    return (weights[answer] * each).sum() / weights[answer].sum()


@third.mistake("A probability has been rounded to 0 before its logarithm. Use `log_softmax`.")
def _(scores, answer, weights):
    return F.nll_loss(scores.softmax(1).log(), answer, weights)


# Part 4


def dura_loss(
    scores: Tensor,
    h: Tensor,
    t: Tensor,
    hr: Tensor,
    tr: Tensor,
    answer: Tensor,
    weights: Tensor,
    reg_weight: float,
) -> Tensor:
    fit = weighted_loss(scores, answer, weights)
    return dura.objective(fit, dura.dura(h, t, hr, tr), reg_weight)


def whole_batch(size: int) -> tuple:
    scores, answer, weights = scored_batch(size)
    vectors = torch.randn(4, len(answer), dim_for(size))
    return scores, *vectors, answer, weights, int(torch.randint(1, 20, ())) / 40


BY_HAND = rows([10, 15, 3]), rows([1, 2]), rows([3, 1]), rows([4, 3]), rows([5, 5])

fourth = Part(
    dura_loss,
    title="DURA joins the loss",
    difficulty=2,
    minutes=15,
    lines=4,
    builds_on=[third],
    hints=[
        "Make the penalties first, as a vector of length `B`. Each is the sum of the squares of "
        "all the numbers in one row of `h`, `t`, `hr` and `tr`.",
        "There are two means. The fit's is weighted, and `weighted_loss` has taken it already. "
        "The penalties' is a plain mean over the batch. Only that one meets `reg_weight`.",
    ],
    explanation="""
        `dura` gives a penalty for each example, with `lambda1` and `lambda2` left at 1, and
        `objective` adds their mean to the fit. Both terms are means, so $\\lambda$ keeps its
        meaning when the batch size changes. The penalty is a *sum* over coordinates, as the score
        is, so the price of a score does not depend on the width either.

        Only the rows that a batch uses are charged. An entity with a hundred facts pays a hundred
        times an epoch, and one with a single fact pays once. The optimiser's `weight_decay` is no
        substitute: it shrinks every row at every step, and never sees a product.
    """,
    examples=[
        (*BY_HAND, ids(1), rows(1, 0.55, 0.55), 0.05),
        (rows([0, 1], [2, 0]), *[rows([0, 0], [1, 2])] * 4, ids(0, 1), rows(1, 0.1), 0.5),
    ],
    random_case=whole_batch,
    gradients=["scores", "h", "t", "hr", "tr"],
    shows=[dura.dura, dura.objective],
)


@fourth.mistake("The penalties are summed over the batch. Take their mean.")
def _(scores, h, t, hr, tr, answer, weights, reg_weight):
    return dura_loss(scores, h, t, hr, tr, answer, weights, reg_weight * len(h))


@fourth.mistake("You average over coordinates too. Sum over them, and average over the batch.")
def _(scores, h, t, hr, tr, answer, weights, reg_weight):
    return dura_loss(scores, h, t, hr, tr, answer, weights, reg_weight / h.shape[1])


@fourth.mistake("The weights belong to the fit alone. Take a plain mean of the penalties.")
def _(scores, h, t, hr, tr, answer, weights, reg_weight):
    shares = weights[answer] / weights[answer].sum()
    return weighted_loss(scores, answer, weights) + reg_weight * shares @ dura.dura(h, t, hr, tr)


@fourth.mistake("These are lengths. DURA adds squared lengths.")
def _(scores, h, t, hr, tr, answer, weights, reg_weight):
    lengths = sum(each.norm(dim=1) for each in (h, t, hr, tr))
    return dura.objective(weighted_loss(scores, answer, weights), lengths, reg_weight)


# Part 5


class RESCAL(Bilinear):
    def __init__(self, num_entities: int, num_relations: int, dim: int):
        super().__init__(num_entities, num_relations, dim, scoring.RESCAL())


fifth = Part(
    RESCAL,
    title="The same loss for RESCAL",
    difficulty=2,
    minutes=25,
    lines=14,
    hints=[
        "The relation table has the shape `[2 * R, dim, dim]`. Looking up a batch gives each "
        "example a matrix of its own, as in exercise 0.2.",
        "Use `torch.einsum`. The head meets the matrix's first index and leaves the second. The "
        "tail meets the second and leaves the first.",
    ],
    explanation="""
        Only the two carrying functions and the relations' shape have changed. `Bilinear` is that
        of Part 2, and the loss is untouched. This is all that DURA asks of a model: a way
        forwards and a way back that give the same score. `.mT` transposes each matrix of a batch,
        and `squeeze(-2)` names its axis so that a batch of one survives.

        Looking up a matrix for each example copies $B d^2$ numbers. That is harmless here. At the
        authors' $B = 1024$ and $d = 512$ it is over a gigabyte, and you would group the batch by
        relation and multiply each group by its one matrix.
    """,
    examples=BATCHES,
    random_case=batch_of_ids,
    shows=[Bilinear, scoring.RESCAL],
)


class NotTransposed(RESCAL):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.kind.head_query = self.kind.tail_query


class ReciprocalMatrix(ThroughReciprocal):
    def __init__(self, *sizes):
        Bilinear.__init__(self, *sizes, scoring.RESCAL())


class Squeezed(RESCAL):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.kind.tail_query = lambda h, r: (h[:, None] @ r).squeeze()


fifth.mistake("`hr` and `tr` use the matrix the same way round. The tail needs its transpose.")(
    NotTransposed
)
fifth.mistake("`tr` uses the reciprocal's matrix. It needs the transpose of the same matrix.")(
    ReciprocalMatrix
)
fifth.mistake("A batch of one loses its batch axis. Tell `squeeze` which axis to remove.")(Squeezed)


# Part 6


class MyDURA(Model):
    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        sizes = self.num_entities, self.num_relations
        self.bilinear = ComplEx(*sizes, settings.dim)
        examples, weights = training_set(self.train_triples, *sizes)
        self.register_buffer("examples", examples)
        self.register_buffer("weights", weights)

    def batches(self):
        order = torch.randperm(len(self.examples), device=self.device)
        return self.examples[order].split(self.settings.batch_size)

    def loss(self, batch):
        entity, relation, answer = batch.unbind(1)
        outputs = self.bilinear(entity, relation, answer)
        return dura_loss(*outputs, answer, self.weights, self.settings.reg_weight)

    def adagrad(self):
        return torch.optim.Adagrad(self.parameters(), lr=self.settings.lr)

    def stages(self):
        stage = Stage(
            name="dura",
            epochs=self.settings.epochs,
            batches=self.batches,
            loss=self.loss,
            optimizer=self.adagrad,
        )
        return [stage]

    def scorer(self, facts=None):
        return Scorer(self.bilinear)


last = Part(
    MyDURA,
    title="The whole model",
    difficulty=3,
    minutes=45,
    lines=25,
    builds_on=[first, second, third, fourth],
    goal=Goal(
        mrr=0.43,
        settings={
            "dim": 32,
            "epochs": 8,
            "batch_size": 512,
            "lr": 0.3,
            "reg_weight": 0.05,
            "anneal": False,
            "validate_every": 2,
            "patience": None,
        },
    ),
    hints=[
        "`__init__` makes three things: a `ComplEx`, the examples and the weights. Every other "
        "method is two or three lines that use them. No equation is left to write.",
        "For an epoch's batches, index the examples with `torch.randperm`, and `split` the "
        "result. For the loss, take a batch's three columns, pass them to your `ComplEx`, and pass "
        "its five results on to `dura_loss`.",
        "`Stage` and `Scorer` take functions, and call them later: write `loss=self.loss`, with no "
        "brackets. The optimiser too needs a method or a `lambda` that makes it. Your `ComplEx`, "
        "called with two arguments, is already the function that `Scorer` wants.",
    ],
    explanation="""
        The class holds no equations. It decides what is made once (the tables, the examples and
        the weights), what is made each epoch (the order), and what is made each step (the loss).
        The scorer passes no answer, so DURA plays no part in prediction.

        The library's `complex-dura` is the class `Composed`, in `kgtutor/models/composed.py`. Its
        `query_loss` is your `loss`: `carry` makes `hr`, `fit_against_all` is Part 3, and
        `penalties` and `objective` are Part 4. The rest of that file serves other models. It
        differs from yours in two ways. It weighs the answers only if you ask, with
        `weighted=True`. And it batches distinct queries, so that one with several answers is
        scored once.
    """,
)


class ForwardsOnly(MyDURA):
    def batches(self):
        return self.triple_batches()


class LargeStart(MyDURA):
    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        for table in self.parameters():
            nn.init.normal_(table)


class Detached(MyDURA):
    def loss(self, batch):
        scores, *vectors = self.bilinear(*batch.T)
        cut = (each.detach() for each in vectors)
        return dura_loss(scores, *cut, batch[:, 2], self.weights, self.settings.reg_weight)


class WithAdam(MyDURA):
    def adagrad(self):
        return torch.optim.Adam(self.parameters(), lr=self.settings.lr)


last.mistake("no gradient comes from the penalty")(Detached)
last.mistake("the batches hold no reciprocals")(ForwardsOnly)
last.mistake("the tables start at a spread of 1")(LargeStart)
last.mistake("Adam is used at Adagrad's rate")(WithAdam)
