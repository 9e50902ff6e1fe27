"""Chapter 01: knowledge graphs, and how to judge a model."""

import torch
from torch import Tensor

from kgtutor.course import Exercise
from kgtutor.course.exercise import distinct
from kgtutor.data import with_reciprocals
from kgtutor.evaluation.metrics import expected_reciprocal_rank


def random_triples(count: int, num_entities: int, num_relations: int) -> Tensor:
    sizes = (num_entities, num_relations, num_entities)
    return torch.stack([torch.randint(size, (count,)) for size in sizes], dim=1)


def as_tensor(triples: Tensor, num_entities: int, num_relations: int) -> Tensor:
    cells = torch.zeros(num_entities, num_relations, num_entities)
    head, relation, tail = triples.unbind(1)
    cells[head, relation, tail] = 1
    return cells


def cell_by_cell(triples: Tensor, num_entities: int, num_relations: int) -> Tensor:
    cells = torch.zeros(num_entities, num_relations, num_entities)
    for head, relation, tail in triples:
        cells[head, relation, tail] = 1
    return cells


tensor = Exercise(
    as_tensor,
    title="From a list to a tensor",
    kind="vectorise",
    minutes=4,
    lines=4,
    starter=cell_by_cell,
    hints=[
        "An index can be a whole tensor. `x[a, b]` picks the cell `(a[i], b[i])` for each `i`.",
        "`triples.unbind(1)` gives the three columns. Use them as the three indices.",
    ],
    explanation="""
        Three index tensors of the same length name one cell for each position, so a single
        assignment sets them all. A fact that is listed twice is still a 1: the tensor is a set.
    """,
    examples=[
        (torch.tensor([[0, 0, 1]]), 2, 1),
        (torch.tensor([[0, 1, 1], [0, 1, 1]]), 2, 2),
        (torch.tensor([[1, 0, 0]]), 3, 2),
    ],
    random_case=lambda size: (random_triples(2 * size, size + 2, size), size + 2, size),
)


@tensor.mistake("Heads and tails are swapped. The first axis is the head.")
def _(triples, num_entities, num_relations):
    return as_tensor(triples.flip(1), num_entities, num_relations)


@tensor.mistake("`cells[triples]` uses every id on the first axis. Give one index for each axis.")
def _(triples, num_entities, num_relations):
    cells = torch.zeros(num_entities, num_relations, num_entities)
    cells[triples] = 1
    return cells


both_ways = Exercise(
    with_reciprocals,
    title="Two queries from each fact",
    minutes=4,
    lines=3,
    hints=[
        "Take the three columns apart with `unbind(1)`, and `torch.stack` them in a new order.",
        "The new rows are `(tail, relation + num_relations, head)`. `torch.cat` puts them last.",
    ],
    explanation="""
        Every row now reads (entity asked about, relation, answer), so one piece of code can rank
        heads and tails alike. The shifted id tells the model which of the two is wanted.
    """,
    examples=[(torch.tensor([[0, 1, 2]]), 3), (torch.tensor([[14540, 236, 14539]]), 237)],
    random_case=lambda size: (random_triples(size + 1, 9, size + 1), size + 2),
)


@both_ways.mistake("The reversed rows need the id `r + R`. With `r` they state a different fact.")
def _(triples, num_relations):
    return torch.cat([triples, triples.flip(1)])


@both_ways.mistake("The relation is shifted, but the head and the tail must change places too.")
def _(triples, num_relations):
    return torch.cat([triples, triples + torch.tensor([0, num_relations, 0])])


@both_ways.mistake("These are the reversed rows alone. Put the original triples before them.")
def _(triples, num_relations):
    return with_reciprocals(triples, num_relations)[len(triples) :]


def filtered_ranks(scores: Tensor, answer: Tensor, true: Tensor) -> Tensor:
    target = scores.gather(1, answer[:, None])
    return 1 + ((scores > target) & ~true).sum(dim=1)


def ranking_case(size: int) -> tuple[Tensor, Tensor, Tensor]:
    answer, true = torch.randint(size + 3, (size,)), torch.rand(size, size + 3) < 0.3
    true[torch.arange(size), answer] = True
    return 4 * distinct(size, size + 3) - 2, answer, true


filtering = Exercise(
    filtered_ranks,
    title="The filtered rank",
    core=True,
    difficulty=2,
    minutes=8,
    lines=2,
    hints=[
        "There is no need to sort. A rank is 1 plus the number of rivals with a higher score.",
        "`scores.gather(1, answer[:, None])` is each answer's own score, with shape `[Q, 1]`.",
        "Compare `scores` with that, keep the places where `~true` holds, and sum each row.",
    ],
    explanation="""
        Counting takes one pass over the scores, where sorting takes several. Masking the
        *comparison* also avoids two traps that come with overwriting scores: 0 is not a low score,
        and the answer is itself a true answer, so its score would be overwritten with the rest.
    """,
    examples=[
        (torch.tensor([[3.0, 2.0, 1.0]]), torch.tensor([2]), torch.tensor([[True, False, True]])),
        (torch.tensor([[-1.0, -2.0, -3]]), torch.tensor([1]), torch.tensor([[True, True, False]])),
    ],
    random_case=ranking_case,
)


@filtering.mistake("This is the raw rank. The other true answers should not count as rivals.")
def _(scores, answer, true):
    return filtered_ranks(scores, answer, torch.zeros_like(true))


@filtering.mistake("Ranks start at 1: an answer that nothing beats is first.")
def _(scores, answer, true):
    return filtered_ranks(scores, answer, true) - 1


@filtering.mistake("A score of 0 does not remove a candidate: it still beats a negative score.")
def _(scores, answer, true):
    return 1 + (scores.masked_fill(true, 0) > scores.gather(1, answer[:, None])).sum(1)


@filtering.mistake("You filtered the answer too. Read its score before you overwrite any.")
def _(scores, answer, true):
    return filtered_ranks(scores.masked_fill(true, -torch.inf), answer, true)


@filtering.mistake("You count the rivals with a lower score. Higher means more plausible.")
def _(scores, answer, true):
    return filtered_ranks(-scores, answer, true)


def summarise(ranks: Tensor, k: int) -> tuple[Tensor, Tensor, Tensor]:
    ranks = ranks.float()
    return ranks.mean(), (1 / ranks).mean(), (ranks <= k).float().mean()


metrics = Exercise(
    summarise,
    title="Three metrics",
    core=True,
    minutes=4,
    lines=2,
    hints=[
        "Each metric is a mean. `mean` needs floats, so convert integers and booleans first.",
        "Take the reciprocal of each rank *before* the mean. A rank of exactly `k` is a hit.",
    ],
    explanation="""
        All three turn each rank into a number and then average. The order matters: for ranks 1
        and 99 the MRR is about 0.5, while 1 / MR is 0.02.
    """,
    examples=[(torch.tensor([1, 2, 4, 100]), 3), (torch.tensor([1, 3]), 3)],
    random_case=lambda size: (torch.randint(1, 15, (size + 2,)), size),
)


@metrics.mistake("Your MRR is 1 / MR. Take the reciprocals first, and then their mean.")
def _(ranks, k):
    mr, _, hits = summarise(ranks, k)
    return mr, 1 / mr, hits


@metrics.mistake("A rank of exactly `k` is a hit: use `<=`.")
def _(ranks, k):
    return summarise(ranks, k - 1)


@metrics.mistake("Hits@k is the share of the queries, between 0 and 1, and not their number.")
def _(ranks, k):
    return *summarise(ranks, k)[:2], (ranks <= k).sum()


def rivals_above_and_level(scores: Tensor, answer: Tensor) -> tuple[Tensor, Tensor]:
    target = scores.gather(1, answer[:, None])
    return (scores > target).sum(1), (scores == target).sum(1) - 1


def fair_ranks(scores: Tensor, answer: Tensor) -> Tensor:
    target = scores.gather(1, answer[:, None])
    higher, tied = (scores > target).sum(dim=1), (scores == target).sum(dim=1) - 1
    return 1 + higher + tied / 2


def by_sorting(scores: Tensor, answer: Tensor) -> Tensor:
    target = scores.gather(1, answer[:, None])
    rivals = scores.scatter(1, answer[:, None], -torch.inf)
    order = torch.cat([target, rivals], dim=1).argsort(dim=1, descending=True, stable=True)
    return 1 + order.argmin(dim=1)


sorting = Exercise(
    fair_ranks,
    title="The evaluator that flatters",
    kind="debug",
    core=True,
    difficulty=2,
    minutes=8,
    lines=3,
    starter=by_sorting,
    hints=[
        "Try it on a row of equal scores. Where does a stable sort leave the first column?",
        "Drop the sort. Count the scores above the answer's, and the *other* scores equal to it.",
    ],
    explanation="""
        A stable sort keeps equal scores in the order that they came in, and the answer came in
        first, so it wins every tie. Nothing in the code says "best case": the rule is an accident
        of the layout. Counting makes you choose the rule in the open.
    """,
    examples=[
        (torch.zeros(1, 3), torch.tensor([1])),
        (torch.tensor([[5.0, 2.0, 2.0, 0.0]]), torch.tensor([2])),
    ],
    random_case=lambda size: (
        torch.randint(-1, 3, (size, size + 3)).float(),
        torch.randint(size + 3, (size,)),
    ),
)
sorting.mistake("The answer still wins every tie: this is the best-case rank.")(by_sorting)


@sorting.mistake("Now the answer loses every tie. It should lose half of them.")
def _(scores, answer):
    return 1 + sum(rivals_above_and_level(scores, answer))


@sorting.mistake("You count the answer as tied with itself, which adds a half to every rank.")
def _(scores, answer):
    return fair_ranks(scores, answer) + 0.5


@sorting.mistake("`//` rounds down. An expected rank can end in a half.")
def _(scores, answer):
    return fair_ranks(scores, answer).floor()


expectation = Exercise(
    expected_reciprocal_rank,
    title="The expected reciprocal rank",
    difficulty=3,
    minutes=10,
    lines=3,
    hints=[
        "The sum is a difference of two harmonic numbers, $H_{g+e+1} - H_g$, where "
        "$H_n = 1 + 1/2 + \\dots + 1/n$ and $H_0 = 0$.",
        "Make a table of $H_0, H_1, \\dots$ with `cumsum`, and index it. A plain loop passes too.",
    ],
    explanation="""
        The sum is $H_{g+e+1} - H_g$, where $H_n = 1 + 1/2 + \\dots + 1/n$ is a harmonic number.
        The digamma function $\\psi$ gives those with no table, since $\\psi(n + 1)$ is $H_n$ minus
        a constant. The two terms nearly cancel at large ranks, so the library works in double
        precision.
    """,
    examples=[
        (torch.tensor([0]), torch.tensor([0])),
        (torch.tensor([1]), torch.tensor([2])),
        (torch.tensor([0, 4]), torch.tensor([99, 0])),
    ],
    random_case=lambda size: (torch.randint(6, (size,)), torch.randint(9, (size,))),
)


@expectation.mistake("This is 1 over the expected rank. Average the reciprocals instead.")
def _(higher, tied):
    return 1 / (higher + 1 + tied / 2)


@expectation.mistake("You average the best and worst cases only. Every place between counts too.")
def _(higher, tied):
    return (1 / (higher + 1) + 1 / (higher + tied + 1)) / 2


@expectation.mistake("That is the sum. Divide it by the number of places, `tied + 1`.")
def _(higher, tied):
    return expected_reciprocal_rank(higher, tied) * (tied + 1)


def constant_hits_at_10() -> tuple[float, float, float]:
    return 1.0, 10 / 2000, 0.0


constant = Exercise(
    constant_hits_at_10,
    title="A model that knows nothing",
    kind="predict",
    minutes=3,
    lines=1,
    hints=[
        "No rival is higher and all are tied, so the answer might take any place from 1 to 2,000.",
        "The expected Hits@10 is the share of those places that are in the top ten.",
    ],
    explanation="""
        The best case puts the answer first, and the worst case last. A random order puts it in
        the top ten in 10 cases out of 2,000. Only that figure describes guessing.
    """,
)


@constant.mistake("The expected *rank* misses the top ten, but the answer lands there sometimes.")
def _():
    return 1.0, 0.0, 0.0


@constant.mistake("The expected value is not half-way. How many of the 2,000 places are hits?")
def _():
    return 1.0, 0.5, 0.0


def answer_counts(queries: Tensor, num_entities: int, num_relations: int) -> Tensor:
    _, relation, answer = queries.unbind(1)
    counts = torch.zeros(2 * num_relations, num_entities)
    return counts.index_put((relation, answer), torch.ones(len(queries)), accumulate=True)


counting = Exercise(
    answer_counts,
    title="The baseline that counts",
    core=True,
    difficulty=2,
    minutes=7,
    lines=3,
    hints=[
        "The first column plays no part. Each row adds 1 to the cell `[relation, answer]`.",
        "`counts[relation, answer] += 1` loses repeats. Use `index_put` with `accumulate=True`, "
        "or `bincount` on `relation * num_entities + answer`.",
    ],
    explanation="""
        This is a scatter with two indices. The table is the whole model: the scores for a batch of
        queries are `counts[relation]`. The library's `Frequency` gives the same scores, but stores
        only the cells that are not zero.
    """,
    examples=[(torch.tensor([[0, 0, 2], [1, 0, 2], [2, 1, 0], [2, 1, 1]]), 3, 1)],
    random_case=lambda size: (
        with_reciprocals(random_triples(3 * size, 2 + size // 3, 1 + size % 3), 2 + size % 3),
        3 + size // 3,
        2 + size % 3,
    ),
)


@counting.mistake("No count is above 1: `+=` through an index loses repeats, as in Exercise 0.3.")
def _(queries, num_entities, num_relations):
    return answer_counts(queries, num_entities, num_relations).clamp(max=1)


@counting.mistake("You count the entities asked about. The answers are in the last column.")
def _(queries, num_entities, num_relations):
    return answer_counts(queries.flip(1), num_entities, num_relations)


def shares_a_pair(test: Tensor, train: Tensor, num_entities: int) -> Tensor:
    def pairs(triples: Tensor) -> Tensor:
        head, _, tail = triples.unbind(1)
        return torch.minimum(head, tail) * num_entities + torch.maximum(head, tail)

    return torch.isin(pairs(test), pairs(train))


audit = Exercise(
    shares_a_pair,
    title="Audit a split",
    core=True,
    difficulty=2,
    minutes=8,
    lines=4,
    hints=[
        "Turn each pair of entities into one integer, and let `torch.isin` do the search.",
        "`smaller * num_entities + larger` is the same for both orders, and for no other pair.",
    ],
    explanation="""
        Putting the smaller id first makes the key blind to direction, and leaving the relation
        out catches `capital` against `city in`. The library's `split` deals out these same keys,
        which is how the facts about a pair stay together.
    """,
    examples=[
        (torch.tensor([[0, 0, 1]]), torch.tensor([[1, 0, 0]]), 2),
        (torch.tensor([[0, 0, 1], [2, 0, 1]]), torch.tensor([[1, 1, 0], [2, 1, 1]]), 3),
        (torch.tensor([[0, 0, 3]]), torch.tensor([[1, 0, 2], [0, 0, 1], [2, 0, 3]]), 4),
        (torch.tensor([[0, 0, 11], [0, 0, 101], [0, 0, 1001]]), torch.tensor([[1, 0, 1]]), 1002),
        (torch.tensor([[1, 0, 1]]), torch.tensor([[0, 0, 3], [0, 0, 2]]), 4),
        (torch.tensor([[0, 0, 4199]]), torch.tensor([[1, 0, 4199]]), 4200),
        (torch.tensor([[0, 0, 3], [3, 0, 3]]), torch.tensor([[1, 0, 1]]), 4),
    ],
    random_case=lambda size: (
        random_triples(size + 1, size + 3, 2),
        random_triples(2 * size, size + 3, 2),
        size + 3,
    ),
)


def matches(test: Tensor, train: Tensor) -> Tensor:
    return (test[:, None] == train).all(2).any(1)


@audit.mistake("You miss the pairs that training holds in the opposite direction.")
def _(test, train, num_entities):
    return matches(test[:, ::2], train[:, ::2])


@audit.mistake("You find only reversed pairs. A link in the same direction counts too.")
def _(test, train, num_entities):
    return matches(test[:, ::2], train[:, ::2].flip(1))


@audit.mistake("You require the same relation. A link by any relation counts.")
def _(test, train, num_entities):
    return matches(test, torch.cat([train, train.flip(1)]))


@audit.mistake("`head + tail` does not identify a pair: 0 + 3 is also 1 + 2.")
def _(test, train, num_entities):
    return torch.isin(test[:, ::2].sum(1), train[:, ::2].sum(1))


def with_the_larger_filter() -> str:
    return "never lower"


larger_filter = Exercise(
    with_the_larger_filter,
    title="A larger filter",
    kind="predict",
    minutes=2,
    lines=1,
    hints=[
        "The scores stay as they are. Only the list of rivals changes.",
        "Can taking a rival away ever move the answer down?",
    ],
    explanation="""
        A larger filter only removes rivals. If one of them was above the answer, the answer moves
        up; if not, nothing happens. So no query's reciprocal rank can fall, whatever the model.
    """,
)


@larger_filter.mistake("Filtering more takes rivals away. Does that push the answer down, or up?")
def _():
    return "never higher"


@larger_filter.mistake("Look at one query. Can it get a worse rank from having fewer rivals?")
def _():
    return "either"
