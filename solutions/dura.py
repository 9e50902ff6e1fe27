"""Chapter 07: DURA."""

import torch
from torch import Tensor

from kgtutor.course import Exercise
from kgtutor.course.exercise import dim_for, distinct
from kgtutor.models.dura import basic_dura, diagonal_dura, dura, frequency_weights, n3
from kgtutor.models.scoring import squared_moduli


def normal(count: int, size: int) -> tuple[Tensor, ...]:
    return tuple(torch.randn(size + 1, dim_for(size)) for _ in range(count))


def squares(size: int) -> tuple[Tensor, ...]:
    return tuple(each.square() + 0.1 for each in normal(3, size))


def lambdas() -> list[float]:
    return (torch.randint(1, 12, (2,)) / 4).tolist()


def row(*values: float) -> Tensor:
    return torch.tensor([values], dtype=torch.float)


def score_tensor(heads: Tensor, matrices: Tensor, tails: Tensor) -> Tensor:
    return torch.einsum("hi,rij,tj->hrt", heads, matrices, tails)


all_scores = Exercise(
    score_tensor,
    title="Every score at once",
    minutes=4,
    lines=1,
    hints=[
        "One score is a double sum: `heads[h, i] * matrices[r, i, j] * tails[t, j]` over `i, j`.",
        "Copy those indices into an `einsum` string, and keep `hrt` after the arrow.",
    ],
    explanation="""
        Slice `[:, r, :]` of the result is `heads @ matrices[r] @ tails.T`, a matrix of rank at
        most $d$. All the slices share the same two entity tables, which is how a fact about one
        relation can inform another. Training never builds this tensor: it computes one row of
        $N$ scores for each query in the batch.
    """,
    examples=[(torch.eye(2), torch.tensor([[[1.0, 2.0], [3.0, 4.0]]]), torch.eye(2))],
    random_case=lambda size: (
        torch.randn(size + 1, dim_for(size)),
        torch.randn(size, dim_for(size), dim_for(size)),
        torch.randn(size + 1, dim_for(size)),
    ),
)


@all_scores.mistake(
    "The relation axis comes first. It belongs in the middle: head, relation, tail."
)
def _(heads, matrices, tails):
    return heads @ matrices @ tails.T


@all_scores.mistake("Each matrix is transposed: its first index should meet the head.")
def _(heads, matrices, tails):
    return score_tensor(heads, matrices.mT, tails)


def growth_of_score() -> float:
    return 8.0


growth = Exercise(
    growth_of_score,
    title="Confidence for free",
    kind="predict",
    minutes=2,
    lines=1,
    hints=[
        "Write out one term of the score, $h_k r_k t_k$.",
        "How many of that term's factors have doubled?",
    ],
    explanation="""
        Each term has three factors, so every score grows by $2^3 = 8$. No ranking changes, but
        every gap between scores is eight times as wide. Once the true answers are on top, the
        loss can be lowered just by growing. This degree, three, is also the 3 in N3.
    """,
)
growth.mistake("That would be so if only one of the three vectors had doubled.")(lambda: 2.0)
growth.mistake("The relation's vector doubles too.")(lambda: 4.0)
growth.mistake("The three vectors are multiplied, so their factors multiply too.")(lambda: 6.0)


cubes = Exercise(
    n3,
    title="N3 from squares",
    core=True,
    minutes=4,
    lines=1,
    hints=[
        "You are given $|x|^2$ and want $|x|^3$. Which power turns one into the other?",
        "Raise each input to the power 1.5, add the three, and sum over the last axis only.",
    ],
    explanation="""
        $|x|^3 = (|x|^2)^{3/2}$. Starting from squared moduli lets one function serve both real
        and complex coordinates. It returns one penalty for each triple; the model takes their
        mean and multiplies it by $\\lambda$.
    """,
    examples=[(row(4, 1), row(1, 1), row(9, 1))],
    random_case=squares,
)


@cubes.mistake("The inputs are already squared, so cubing them gives sixth powers.")
def _(h2, r2, t2):
    return (h2**3 + r2**3 + t2**3).sum(1)


@cubes.mistake("This cubes each vector's length. Cube each coordinate first, and then sum.")
def _(h2, r2, t2):
    return h2.sum(1) ** 1.5 + r2.sum(1) ** 1.5 + t2.sum(1) ** 1.5


@cubes.mistake("You sum over the batch too. Return one penalty for each triple.")
def _(h2, r2, t2):
    return n3(h2, r2, t2).sum()


def through_square_root(a: Tensor) -> Tensor:
    real, imaginary = a.chunk(2, dim=-1)
    modulus = (real**2 + imaginary**2).sqrt()
    return modulus**2


moduli = Exercise(
    squared_moduli,
    title="Right values, ruined training",
    kind="debug",
    difficulty=2,
    minutes=5,
    lines=2,
    starter=through_square_root,
    hints=[
        "Call it on `torch.zeros(1, 2, requires_grad=True)`, and look at the gradient.",
        "What is the slope of a square root at zero? Do you need the root at all?",
    ],
    explanation="""
        The square root has infinite slope at 0 and the square has slope 0. Autograd multiplies
        the two and gets NaN, which the next step spreads through the model. It does not cancel
        operations that undo each other, so you must. The authors' code has this root; it goes
        unnoticed because a randomly started coordinate is almost never exactly zero.
    """,
    examples=[(row(3, 4),), (row(0, 0),), (row(1, 0, 2, 0),)],
    random_case=lambda size: (torch.randn(size + 1, 2 * dim_for(size)),),
    gradients=True,
)
moduli.mistake("The values are right, but the gradient is NaN where a coordinate is 0.")(
    through_square_root
)


@moduli.mistake("This is the modulus itself. Return its square.")
def _(a):
    return squared_moduli(a).sqrt()


@moduli.mistake("You pair neighbouring columns. All the real parts come first, then the imaginary.")
def _(a):
    return a[..., ::2] ** 2 + a[..., 1::2] ** 2


def dual_scores(queries: Tensor, table: Tensor) -> Tensor:
    scores = queries @ table.T
    return 2 * scores - queries.square().sum(1)[:, None] - table.square().sum(1)


def pair_by_pair(queries: Tensor, table: Tensor) -> Tensor:
    scores = torch.zeros(len(queries), len(table))
    for b, q in enumerate(queries):
        for n, t in enumerate(table):
            scores[b, n] = -(q - t).square().sum()
    return scores


dual = Exercise(
    dual_scores,
    title="Distances from inner products",
    kind="vectorise",
    core=True,
    difficulty=2,
    minutes=6,
    lines=2,
    starter=pair_by_pair,
    hints=[
        "`queries @ table.T` holds every inner product. What else does the identity need?",
        "Subtract the queries' squared lengths as a `[B, 1]` column, and the table's as a row.",
    ],
    explanation="""
        The distance model is the factorisation model, doubled, less one number for each row and
        one for each column. Broadcasting the differences is also correct, but builds a
        `[B, N, d]` block, where the identity needs only `[B, N]`. The number for each row cannot
        change that query's ranking. The number for each column can: it handicaps long tails.
    """,
    examples=[(row(2, 0), torch.tensor([[2.0, 0.0], [2.0, 3.0]]))],
    random_case=lambda size: (torch.randn(size + 1, size + 3), torch.randn(size + 2, size + 3)),
)


@dual.mistake("The inner product appears twice when you expand the square.")
def _(queries, table):
    return dual_scores(queries, table) - queries @ table.T


@dual.mistake("This is the squared distance. A score is minus that, so that nearer is higher.")
def _(queries, table):
    return -dual_scores(queries, table)


@dual.mistake("The queries' squared lengths are missing. Subtract one from each row.")
def _(queries, table):
    return 2 * queries @ table.T - table.square().sum(1)


@dual.mistake("The distance should be squared.")
def _(queries, table):
    return -torch.cdist(queries, table)


basic = Exercise(
    basic_dura,
    title="Basic DURA",
    core=True,
    minutes=3,
    lines=1,
    hints=[
        "A squared length is the sum of the squared coordinates.",
        "Square, sum over axis 1, and add the two results.",
    ],
    explanation="""
        The function never sees the head or the relation, only their product. So it does not care
        how the query was made, and applies to a full matrix as well as to a diagonal one. A
        complex vector's squared length is the sum of the squares of its real and imaginary parts,
        so ComplEx needs no special case either.
    """,
    examples=[(row(2, 0), row(2, 3))],
    random_case=lambda size: normal(2, size),
)


@basic.mistake("This is the whole squared distance. The penalty leaves out its score term.")
def _(hr, t):
    return (hr - t).square().sum(1)


@basic.mistake("These are lengths. The penalty adds squared lengths.")
def _(hr, t):
    return hr.norm(dim=1) + t.norm(dim=1)


@basic.mistake("You average over the batch. Return one penalty for each triple.")
def _(hr, t):
    return basic_dura(hr, t).mean()


def cheapest_penalty() -> float:
    return 18.0


cheapest = Exercise(
    cheapest_penalty,
    title="The price of a score",
    kind="predict",
    minutes=3,
    lines=1,
    hints=[
        "Rearrange the identity so that the penalty stands alone on one side.",
        "The penalty is twice the score plus a squared distance. How small can a distance be?",
    ],
    explanation="""
        The penalty is $2f + \\lVert\\mathbf q - \\mathbf t\\rVert^2$, so a score of 9 costs at
        least 18, and exactly that when $\\mathbf q = \\mathbf t$, both of length 3. Score now
        has a price, so the model stops buying it once the loss gains too little in return.
    """,
)
cheapest.mistake("That pays for only one of the two vectors.")(lambda: 9.0)
cheapest.mistake("Two zero vectors cost nothing, but they do not score 9.")(lambda: 0.0)
cheapest.mistake("That adds the two lengths. The penalty adds their squares.")(lambda: 6.0)


full = Exercise(
    dura,
    title="DURA",
    core=True,
    minutes=5,
    lines=3,
    hints=[
        "You need four squared lengths, each of shape `[B]`.",
        "`lambda1` weighs the two plain vectors, and `lambda2` the two that have been carried.",
    ],
    explanation="""
        With both weights at 1 this is `basic_dura(hr, t) + basic_dura(tr, h)`. The weights group
        the four terms differently, by whether they involve the relation. So they do not favour
        one direction over the other: they decide whether entities or relations carry the size.
    """,
    examples=[
        (row(1, 0), row(0, 2), row(3, 0), row(0, 4), 1.0, 1.0),
        (row(1, 0), row(0, 2), row(3, 0), row(0, 4), 0.5, 1.5),
    ],
    random_case=lambda size: (*normal(4, size), *lambdas()),
    gradients=True,
)


@full.mistake("The weights are swapped: `lambda1` belongs to `h` and `t`.")
def _(h, t, hr, tr, lambda1, lambda2):
    return dura(h, t, hr, tr, lambda2, lambda1)


@full.mistake("You weigh basic DURA against its mirror. Weigh plain vectors against carried ones.")
def _(h, t, hr, tr, lambda1, lambda2):
    return lambda1 * basic_dura(hr, t) + lambda2 * basic_dura(tr, h)


@full.mistake("`lambda1` and `lambda2` are not used.")
def _(h, t, hr, tr, lambda1, lambda2):
    return dura(h, t, hr, tr)


@full.mistake("These are lengths. DURA adds squared lengths, so square each norm.")
def _(h, t, hr, tr, lambda1, lambda2):
    h, t, hr, tr = (each.norm(dim=1) for each in (h, t, hr, tr))
    return lambda1 * (h + t) + lambda2 * (hr + tr)


def carry_both(h: Tensor, matrices: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    hr = torch.einsum("bi,bij->bj", h, matrices)
    tr = torch.einsum("bj,bij->bi", t, matrices)
    return hr, tr


def same_way(h: Tensor, matrices: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    hr = torch.einsum("bi,bij->bj", h, matrices)
    tr = torch.einsum("bi,bij->bj", t, matrices)
    return hr, tr


mirror = Exercise(
    carry_both,
    title="The mirror that is not one",
    kind="debug",
    core=True,
    difficulty=2,
    minutes=5,
    lines=1,
    starter=same_way,
    hints=[
        "`(hr * t).sum(1)` and `(tr * h).sum(1)` should be the same score. Are they?",
        "In $\\sum_{ij} h_i R_{ij} t_j$, which index of the matrix does the tail meet?",
    ],
    explanation="""
        The tail meets the matrix's second index, so it is carried by the transpose. A diagonal
        matrix is its own transpose, so a test on CP would never find this bug. Nor would training
        crash: it would quietly minimise another penalty. An identity that must hold, such as the
        two ways of getting one score, is the test that catches it. In the library the two lines
        are `RESCAL.tail_query` and `RESCAL.head_query`.
    """,
    examples=[(row(1, 0), torch.tensor([[[0.0, 2.0], [0.0, 0.0]]]), row(0, 1))],
    random_case=lambda size: (
        torch.randn(size, dim_for(size)),
        torch.randn(size, dim_for(size), dim_for(size)),
        torch.randn(size, dim_for(size)),
    ),
)
mirror.mistake("The tail is carried forwards. It should go back, through the transpose.")(same_way)


@mirror.mistake("Now both go through the transpose. The head's line was right.")
def _(h, matrices, t):
    return same_way(h, matrices.mT, t)


@mirror.mistake("The transpose is on the head. It belongs on the tail.")
def _(h, matrices, t):
    return carry_both(h, matrices.mT, t)


diagonal = Exercise(
    diagonal_dura,
    title="DURA without the products",
    difficulty=2,
    minutes=6,
    lines=1,
    hints=[
        "Coordinate $k$ of the query is $h_k r_k$, so its squared modulus is `h2 * r2`.",
        "Write all four terms for one coordinate, and take out the common factor `h2 + t2`.",
    ],
    explanation="""
        The result is $\\sum_k (|h_k|^2 + |t_k|^2)(\\lambda_1 + \\lambda_2 |r_k|^2)$. Read it as
        weight decay on the entities, at a rate that the relation sets for each coordinate: an
        entity pays more in the coordinates that the relation amplifies. The fast form switches to
        this one for CP and ComplEx, which saves carrying the tail back.
    """,
    examples=[(row(1), row(4), row(9), 1.0, 1.0), (row(1), row(4), row(9), 0.5, 1.5)],
    random_case=lambda size: (*squares(size), *lambdas()),
)


@diagonal.mistake("The tail is carried across the relation too: a `t2 * r2` term is missing.")
def _(h2, r2, t2, lambda1, lambda2):
    return (lambda1 * (h2 + t2) + lambda2 * h2 * r2).sum(1)


@diagonal.mistake("Multiply by `r2` coordinate by coordinate, before you sum.")
def _(h2, r2, t2, lambda1, lambda2):
    return (h2 + t2).sum(1) * (lambda1 + lambda2 * r2.sum(1))


@diagonal.mistake("The inputs are squared already.")
def _(h2, r2, t2, lambda1, lambda2):
    return diagonal_dura(h2**2, r2**2, t2**2, lambda1, lambda2)


def balance(heads: Tensor, relations: Tensor, tails: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    a, rho, b = heads.norm(dim=0), relations.norm(dim=0), tails.norm(dim=0)
    best_rho = len(relations) ** 0.5
    best_a = (a * b * rho / best_rho).sqrt()
    return heads * best_a / a, relations * best_rho / rho, tails * best_a / b


balanced = Exercise(
    balance,
    title="Reach the bound",
    difficulty=3,
    minutes=12,
    lines=4,
    hints=[
        "Find each column's length with `norm(dim=0)`. The product $a b \\rho$ must not change.",
        "The new $\\rho$ is $\\sqrt R$, so the new $a$ and $b$ are both "
        "$\\sqrt{a b \\rho / \\sqrt R}$. Multiply each column by its new length over its old.",
    ],
    explanation="""
        The three factors of a column multiply to 1, so no score changes, and the first inequality
        in the proof becomes an equality. Rescaling cannot close the second, which needs the best
        *directions* for the columns. That is the minimum in the nuclear norm, and is left to
        gradient descent.
    """,
    examples=[(row(8), row(2), row(1)), (row(8), torch.ones(4, 1) * 2, row(2))],
    random_case=lambda size: tuple(torch.randn(size + extra, dim_for(size)) for extra in (2, 1, 2)),
)


@balanced.mistake("The relations' columns have length 1. They should have length sqrt(R).")
def _(heads, relations, tails):
    heads, relations, tails = balance(heads, relations, tails)
    root = len(relations) ** 0.5
    return heads * root**0.5, relations / root, tails * root**0.5


@balanced.mistake("The scores have changed: what the relations lose, the entities must gain.")
def _(heads, relations, tails):
    a, rho, b = heads.norm(dim=0), relations.norm(dim=0), tails.norm(dim=0)
    return heads * (b / a).sqrt(), relations * len(relations) ** 0.5 / rho, tails * (a / b).sqrt()


@balanced.mistake("All three lengths are equal. DURA wants the relations' at sqrt(R).")
def _(heads, relations, tails):
    tables = heads, relations, tails
    length = torch.stack([each.norm(dim=0) for each in tables]).prod(0) ** (1 / 3)
    return tuple(each * length / each.norm(dim=0) for each in tables)


def triple_by_triple(triples: Tensor, num_entities: int) -> Tensor:
    counts = torch.zeros(num_entities)
    for head, _, tail in triples:
        counts[head] += 1
        counts[tail] += 1
    return 0.1 + 0.9 * counts / counts.max()


weights = Exercise(
    frequency_weights,
    title="Weights from counts",
    kind="vectorise",
    minutes=5,
    lines=2,
    starter=triple_by_triple,
    hints=[
        "Put columns 0 and 2 into one long list of ids.",
        "`torch.bincount` counts ids. Its `minlength` keeps entities that never occur.",
    ],
    explanation="""
        The commonest entity gets weight 1, and the rarest little more than 0.1. This is the
        opposite of the usual remedy for imbalance, which favours rare classes. Since most weights
        are near 0.1, the loss must be divided by their sum. Dividing by the batch size would
        shrink the fit, and so strengthen the regulariser several-fold without telling you.
    """,
    examples=[(torch.tensor([[0, 0, 1], [0, 0, 2]]), 4)],
    random_case=lambda size: (torch.randint(size + 2, (3 * size, 3)), size + 3),
)


@weights.mistake("Only tails are counted. An entity counts as a head too.")
def _(triples, num_entities):
    return frequency_weights(triples[:, [2, 1, 2]], num_entities)


@weights.mistake("The middle column holds relations, which should not be counted.")
def _(triples, num_entities):
    counts = torch.bincount(triples.flatten(), minlength=num_entities)
    return 0.1 + 0.9 * counts / counts.max()


@weights.mistake("Entities after the last one that occurs are missing. Return `num_entities`.")
def _(triples, num_entities):
    return frequency_weights(triples, 0)


def keep_largest(table: Tensor, count: int) -> Tensor:
    kept = table.abs().flatten().topk(count).indices
    mask = torch.zeros(table.numel()).index_fill(0, kept, 1.0)
    return table * mask.view_as(table)


pruning = Exercise(
    keep_largest,
    title="Prune a table",
    difficulty=2,
    minutes=6,
    lines=3,
    hints=[
        "Flatten the absolute values. `topk` gives the places of the largest.",
        "Make a flat mask of zeros, put ones at those places, and give it the table's shape.",
    ],
    explanation="""
        One threshold serves the whole table, so an entity with large entries keeps more of them
        than an entity with small ones. Zeros save memory only in a sparse format, which must
        also store the place of each entry that is kept.
    """,
    examples=[
        (torch.tensor([[1.0, -4.0], [0.5, 0.2]]), 2),
        (row(1, -2), 0),
        (row(1, -2), 2),
    ],
    random_case=lambda size: (
        distinct(size + 1, dim_for(size)) * torch.randn(size + 1, dim_for(size)).sign(),
        int(torch.randint(1, 2 * size + 2, ())),
    ),
)


@pruning.mistake("Large negative entries matter as much as positive ones: compare absolute values.")
def _(table, count):
    places = table.flatten().argsort(descending=True).argsort().view_as(table)
    return table * (places < count)


@pruning.mistake("`count` is the number of entries to keep, not the number to remove.")
def _(table, count):
    return keep_largest(table, table.numel() - count)


@pruning.mistake("With `count` 0 you keep everything: the index `-0` is the first, not the last.")
def _(table, count):
    return keep_largest(table, count or table.numel())


@pruning.mistake("The entries that are kept should keep their signs.")
def _(table, count):
    return keep_largest(table, count).abs()
