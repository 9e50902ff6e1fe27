"""Chapter 10: Rules."""

import torch
from torch import Tensor

from kgtutor.course import Exercise
from kgtutor.course.exercise import dim_for, distinct
from kgtutor.models.combiner import ranking_loss
from kgtutor.models.rules import confidence, noisy_or

Fact = tuple[str, str, str]


def coins(*shape: int, chance: float = 0.5) -> Tensor:
    return (torch.rand(shape) < chance).float()


def matrix(*rows: list[float]) -> Tensor:
    return torch.tensor(rows, dtype=torch.float)


def body_matrix(matrices: Tensor, body: list[int]) -> Tensor:
    steps = torch.cat([matrices, matrices.mT])
    paths = torch.eye(matrices.shape[1])
    for step in body:
        paths = paths @ steps[step]
    return paths


CHAIN = matrix([0, 1, 0], [0, 0, 1], [0, 0, 0])
following = Exercise(
    body_matrix,
    title="Follow a body",
    core=True,
    minutes=7,
    lines=5,
    hints=[
        "Put the transposes after the matrices, and step `r + R` is an ordinary index.",
        "Start from the identity matrix, and multiply on the right by each step in turn.",
    ],
    explanation="""
        The identity matrix holds the paths of no steps: one from each entity to itself. Each
        product extends every path by one step. To answer a single query, start from that entity's
        row of the identity instead. Each product is then a round of message passing with no
        weights, which is the idea behind chapter 11.
    """,
    examples=[(CHAIN[None], body) for body in ([0], [0, 0], [1], [0, 1], [0, 1, 0, 1, 0])],
    random_case=lambda size: (
        coins(dim_for(size), size + 2, size + 2),
        torch.randint(2 * dim_for(size), (1 + size % 4,)).tolist(),
    ),
)


@following.mistake("The steps are in reverse order. Multiply each new one on the right.")
def _(matrices, body):
    return body_matrix(matrices, body[::-1])


@following.mistake("Step `r + R` goes from tail to head, so it needs the transpose of matrix `r`.")
def _(matrices, body):
    return body_matrix(matrices, [step % len(matrices) for step in body])


@following.mistake("This says whether there is a path. Return how many there are.")
def _(matrices, body):
    return body_matrix(matrices, body).clamp(max=1)


def rule_counts(paths: Tensor, facts: Tensor) -> tuple[int, int]:
    predictions = paths > 0
    return int((predictions * facts).sum()), int(predictions.sum())


def path_by_path(paths: Tensor, facts: Tensor) -> tuple[int, int]:
    return int((paths * facts).sum()), int(paths.sum())


counting = Exercise(
    rule_counts,
    title="One prediction too many",
    kind="debug",
    core=True,
    minutes=4,
    lines=2,
    starter=path_by_path,
    hints=[
        "Which cell of the four countries' product is neither 0 nor 1?",
        "A pair is one prediction, however many paths join it. Compare `paths` with zero first.",
    ],
    explanation="""
        A confidence should say how often a proposed fact is right, and a fact is proposed once.
        Counting paths would let a few well-connected pairs decide it. The price is that a rule
        cannot tell one path from twenty: two neighbours with the euro count no more than one.
    """,
    examples=[
        (matrix([0, 2], [1, 0]), matrix([0, 1], [0, 0])),
        (torch.zeros(2, 2), matrix([0, 1], [0, 0])),
    ],
    random_case=lambda size: (
        torch.randint(4, (size + 2, size + 2)).float(),
        coins(size + 2, size + 2),
    ),
)
counting.mistake("This counts paths. A pair that several paths join is one prediction.")(
    path_by_path
)


@counting.mistake("`predicted` now counts pairs, but `correct` still counts paths.")
def _(paths, facts):
    return path_by_path(paths, facts)[0], rule_counts(paths, facts)[1]


@counting.mistake("`correct` now counts pairs, but `predicted` still counts paths.")
def _(paths, facts):
    return rule_counts(paths, facts)[0], path_by_path(paths, facts)[1]


def circular_confidence() -> float:
    return 1.0


circular = Exercise(
    circular_confidence,
    title="Too good to be useful",
    kind="predict",
    minutes=3,
    lines=1,
    hints=[
        "Follow the body from France. Which countries can B be? Can it be France?",
        "A is X's currency. B uses A, and has only one currency. So what is Y?",
    ],
    explanation="""
        Y is always A, the currency that X is already known to have. So the rule predicts each
        training fact and nothing else, and its confidence is 1. It would head any list of rules,
        and never propose a new fact. Under object identity Y must differ from A, and the rule
        predicts nothing.
    """,
)
circular.mistake("It predicts nothing new. But confidence is counted on the old facts.")(lambda: 0)
for share in (1 / 3, 1 / 2, 2 / 3):
    circular.mistake("Try to find one wrong prediction. Where can the last step lead?")(
        lambda share=share: share
    )


def distinct_paths(first: Tensor, second: Tensor, third: Tensor) -> Tensor:
    back_to_x = (first @ second).diagonal()[:, None] * third
    back_to_a = first * (second @ third).diagonal()
    both = first * second.T * third
    paths = first @ second @ third - back_to_x - back_to_a + both
    return paths.fill_diagonal_(0)


identity = Exercise(
    distinct_paths,
    title="Paths that never double back",
    difficulty=3,
    minutes=15,
    lines=5,
    hints=[
        "`(first @ second).diagonal()` counts the ways from each X back to itself. Scale the "
        "rows of `third` by it. For the walks that return to A, scale the columns of `first`.",
        "A walk with both faults goes X, Y, X, Y. There is one if `first[x, y]`, `second[y, x]` "
        "and `third[x, y]` are all 1. You have subtracted it twice.",
    ],
    explanation="""
        This is inclusion and exclusion. With $D$ keeping only a matrix's diagonal, and $\\circ$
        multiplying entry by entry, the count is $\\mathbf M_1 \\mathbf M_2 \\mathbf M_3 -
        D(\\mathbf M_1 \\mathbf M_2) \\mathbf M_3 - \\mathbf M_1 D(\\mathbf M_2 \\mathbf M_3) +
        \\mathbf M_1 \\circ \\mathbf M_2^\\top \\circ \\mathbf M_3$, with its diagonal cleared.
        Longer paths have many more ways to meet themselves. So the library lists its paths, and
        drops each one at the step where it repeats an entity.
    """,
    examples=[(1 - torch.eye(size),) * 3 for size in (2, 3, 4)],
    random_case=lambda size: tuple(
        coins(size + 3, size + 3, chance=0.6).fill_diagonal_(0) for _ in range(3)
    ),
)


@identity.mistake("You have removed only the rings. Walks that return to X or to A remain.")
def _(first, second, third):
    return (first @ second @ third).fill_diagonal_(0)


@identity.mistake("A walk that goes X, Y, X, Y has been subtracted twice. Add it back once.")
def _(first, second, third):
    return distinct_paths(first, second, third) - first * second.T * third


@identity.mistake("The rings remain. X and Y must differ too, so clear the diagonal.")
def _(first, second, third):
    return distinct_paths(first, second, third) + (first @ second @ third).diagonal().diag()


@identity.mistake("In the walk X, Y, X, Y, the second step goes from Y to X. Transpose `second`.")
def _(first, second, third):
    return distinct_paths(first, second, third) + first * (second - second.T) * third


def constant_counts(has: Tensor, constant: Tensor) -> tuple[Tensor, Tensor]:
    correct = has.T @ has
    predicted = has.sum(0)[:, None] - has[constant].T
    return correct, predicted


def rule_by_rule(has: Tensor, constant: Tensor) -> tuple[Tensor, Tensor]:
    correct, predicted = torch.zeros(2, len(constant), len(constant))
    for x, features in enumerate(has):
        for body in features.nonzero()[:, 0]:
            for head, c in enumerate(constant):
                if x != c:
                    predicted[body, head] += 1
                    correct[body, head] += features[head]
    return correct, predicted


def random_features(size: int) -> tuple[Tensor, Tensor]:
    has, constant = coins(size + 3, size + 1), torch.randint(size + 3, (size + 1,))
    has[constant, torch.arange(size + 1)] = 0
    return has, constant


constants = Exercise(
    constant_counts,
    title="Every rule with constants",
    kind="vectorise",
    difficulty=2,
    minutes=8,
    lines=3,
    starter=rule_by_rule,
    hints=[
        "`correct` needs no correction, since `c` never has the head's feature.",
        "`predicted[body, head]` is the number who have `body`, less `has[constant[head], body]`.",
    ],
    explanation="""
        One product counts every rule with two constants. The table has $K^2$ cells, and on a
        large graph nearly all are zero. So the library's `count_constants` visits only the pairs
        of features that some entity has together.
    """,
    examples=[(matrix([0, 1], [1, 1], [0, 0]), torch.tensor([0, 2]))],
    random_case=random_features,
)


@constants.mistake("Object identity is missing from `predicted`: X cannot be the head's constant.")
def _(has, constant):
    return has.T @ has, has.sum(0)[:, None].expand(-1, len(constant))


@constants.mistake("`predicted` is transposed. A row is a body, and a column is a head.")
def _(has, constant):
    return has.T @ has, constant_counts(has, constant)[1].T


@constants.mistake("`has[constant]` is indexed by [head, body]. Transpose it before you subtract.")
def _(has, constant):
    return has.T @ has, has.sum(0)[:, None] - has[constant]


@constants.mistake("The number who have the body belongs to a row. Give `has.sum(0)` shape [K, 1].")
def _(has, constant):
    return has.T @ has, has.sum(0) - has[constant].T


smoothing = Exercise(
    confidence,
    title="Smoothed confidence",
    core=True,
    minutes=2,
    lines=1,
    hints=[
        "The unseen failures are predictions, and are not correct.",
        "So they belong in the denominator alone.",
    ],
    explanation="""
        This is the mean of a Bayesian estimate whose prior says that rules are usually wrong. The
        prior is worth $u$ observations, so it decides the confidence of a rule with a few
        predictions, and hardly touches one with hundreds. With $u > 0$ no confidence reaches 1,
        so no single rule can silence the others under noisy-or.
    """,
    examples=[
        (torch.tensor([2, 200]), torch.tensor([2, 250]), 5.0),
        (torch.tensor([2]), torch.tensor([6]), 0.0),
        (torch.tensor([0]), torch.tensor([0]), 1.0),
    ],
    random_case=lambda size: (
        torch.randint(10, (size,)),
        torch.randint(10, 40, (size,)),
        float(torch.randint(1, 20, ())) / 2,
    ),
)


@smoothing.mistake("You add the unseen failures to `correct` too, which makes them successes.")
def _(correct, predicted, unseen_failures):
    return (correct + unseen_failures) / (predicted + unseen_failures)


@smoothing.mistake("`predicted` already includes the correct predictions.")
def _(correct, predicted, unseen_failures):
    return confidence(correct, correct + predicted, unseen_failures)


@smoothing.mistake("Use `unseen_failures`, which is not always 5.")
def _(correct, predicted, unseen_failures):
    return confidence(correct, predicted)


@smoothing.mistake("Add `unseen_failures` to `predicted` before you divide. It needs brackets.")
def _(correct, predicted, unseen_failures):
    return correct / predicted + unseen_failures


def successes_needed() -> int:
    return 19


needed = Exercise(
    successes_needed,
    title="Earning trust",
    kind="predict",
    minutes=3,
    lines=1,
    hints=["You need $n / (n + 5) > 200 / 255$.", "Multiply out: $255 n > 200 n + 1000$."],
    explanation="""
        $55 n > 1000$ first holds at $n = 19$. That is a stern test. A rule that was really right
        four times in five would manage 19 in a row about once in 70 tries. But a miner makes
        thousands of tries.
    """,
)
needed.mistake("That falls just short. Round up.")(lambda: 18)
for count in (20, 21):
    needed.mistake("The rule with 250 predictions is smoothed too.")(lambda count=count: count)


def best_rules(rule: Tensor, candidate: Tensor, trust: Tensor, size: int, best: int) -> Tensor:
    table = torch.zeros(size, max(len(trust), best))
    table[candidate, rule] = trust[rule]
    return table.topk(best).values


gathering = Exercise(
    best_rules,
    title="Gather the evidence",
    core=True,
    difficulty=2,
    minutes=10,
    lines=3,
    hints=[
        "Make a table of zeros with a row for each candidate and a column for each rule. Writing "
        "the same cell twice does no harm.",
        "`topk` takes each row's largest, in order. It needs at least `best` columns.",
    ],
    explanation="""
        Assigning, where you might have added, is what makes a rule count once. Zero is the right
        padding, since a rule with confidence 0 changes neither a maximum nor a noisy-or. The
        library cannot afford a column for every rule, so `Applier.best` sorts the pairs instead.
    """,
    examples=[
        (torch.tensor([0, 0, 1]), torch.tensor([1, 1, 1]), torch.tensor([0.25, 0.5]), 2, 2),
        (torch.tensor([0, 1]), torch.tensor([0, 0]), torch.tensor([0.5, 0.5]), 2, 3),
        (torch.tensor([2]), torch.tensor([0]), torch.tensor([0.5, 0.75, 0.25]), 1, 1),
    ],
    random_case=lambda size: (
        torch.randint(size + 2, (4 * size,)),
        torch.randint(size + 1, (4 * size,)),
        distinct(size + 2),
        size + 2,
        dim_for(size),
    ),
)


@gathering.mistake("A rule with several paths to a candidate appears several times. Keep one.")
def _(rule, candidate, trust, size, best):
    return best_rules(torch.arange(len(rule)), candidate, trust[rule], size, best)


@gathering.mistake("A rule's confidence is added once for each path. Assign it instead.")
def _(rule, candidate, trust, size, best):
    table = torch.zeros(size, len(trust) + best)
    return table.index_put((candidate, rule), trust[rule], accumulate=True).topk(best).values


@gathering.mistake("Two different rules may have the same confidence, and both count.")
def _(rule, candidate, trust, size, best):
    values, which = trust.unique(return_inverse=True)
    return best_rules(which[rule], candidate, values, size, best)


either = Exercise(
    noisy_or,
    title="Noisy-or",
    core=True,
    minutes=3,
    lines=1,
    hints=[
        "First find the chance that every rule in a row is wrong.",
        "`prod(1)` multiplies along each row.",
    ],
    explanation="""
        The score never falls when a rule is added, and never passes 1. It orders candidates just
        as $-\\sum_i \\log(1 - c_i)$ does. So noisy-or is a vote, in which a weak rule has about
        $c_i$ votes and a nearly certain one has very many.
    """,
    examples=[(matrix([0.5, 0.5]),), (matrix([0.6, 0, 0], [0, 0, 0], [1, 0.2, 0]),)],
    random_case=lambda size: (distinct(size, dim_for(size)).sort(descending=True).values,),
)


@either.mistake("This is the chance that every rule is wrong. Subtract it from 1.")
def _(confidences):
    return 1 - noisy_or(confidences)


@either.mistake("This is the chance that all the rules are right. One is enough.")
def _(confidences):
    return confidences.prod(1)


@either.mistake("A sum can pass 1. Multiply the chances of being wrong.")
def _(confidences):
    return confidences.sum(1)


@either.mistake("This is the chance that some rule is wrong. Multiply the values of `1 - c`.")
def _(confidences):
    return 1 - confidences.prod(1)


def max_plus_ranks(confidences: Tensor) -> Tensor:
    rows = confidences.tolist()
    return torch.tensor([1 + sum(other > row for other in rows) for row in rows])


ordering = Exercise(
    max_plus_ranks,
    title="Max-plus",
    difficulty=2,
    minutes=6,
    lines=2,
    hints=[
        "Python compares two lists in just this way.",
        "Call `tolist()`, and count for each row the rows that are greater.",
    ],
    explanation="""
        It is tempting to make one number, such as $c_1 + c_2 / 1000 + \\dots$ But two best rules
        may differ by less than any weight that you choose, and then the second rule overturns the
        first. The library's `max_plus` sorts on each column in turn for that reason.
    """,
    examples=[
        (matrix([0.6, 0, 0], [0.6, 0.1, 0], [0.4, 0.4, 0.4]),),
        (matrix([0.5, 0.2], [0.5, 0.2], [0.1, 0]),),
        (matrix([0.50001, 0], [0.5, 0.5]),),
    ],
    random_case=lambda size: (
        torch.randint(5, (size + 2, dim_for(size))).sort(descending=True).values / 8,
    ),
)


@ordering.mistake("Only the best rule is used. The later ones should break ties.")
def _(confidences):
    return max_plus_ranks(confidences[:, :1])


@ordering.mistake("An equal row does not beat this one. Count only the greater rows, and add 1.")
def _(confidences):
    rows = confidences.tolist()
    return torch.tensor([sum(other >= row for other in rows) for row in rows])


@ordering.mistake("Ranks start at 1.")
def _(confidences):
    return max_plus_ranks(confidences) - 1


@ordering.mistake("A weighted sum lets a second rule overturn a narrow lead. Compare in turn.")
def _(confidences):
    weights = 0.001 ** torch.arange(confidences.shape[1]).double()
    return max_plus_ranks((confidences.double() * weights).sum(1, keepdim=True))


def proofs(facts: list[Fact], head: str, body: list[str], tail: str) -> list[list[str]]:
    paths = [[head]]
    for step in body:
        paths = [
            [*path, end]
            for path in paths
            for start, relation, end in facts
            if (start, relation) == (path[-1], step) and end not in path
        ]
    return sorted(path for path in paths if path[-1] == tail)


def random_question(size: int) -> tuple[list[Fact], str, list[str], str]:
    names = "abcdef"[: 4 + size % 3]
    every = [(h, r, t) for h in names for r in "pq" for t in names]
    facts = [every[place] for place in torch.randperm(len(every))[: 2 * len(every) // 3]]
    head, tail = (names[place] for place in torch.randperm(len(names))[:2])
    return facts, head, ["pq"[step] for step in torch.randint(2, (dim_for(size),))], tail


RING = [(h, "next", t) for h, t in zip("abcdef", "bcdefa", strict=True)]
proving = Exercise(
    proofs,
    title="Show your working",
    difficulty=2,
    minutes=12,
    lines=8,
    hints=[
        "Keep a list of paths, which starts as `[[head]]`. For each step, replace it with the "
        "list of all their extensions.",
        "A fact extends a path if it starts at the path's last entity, has the step's relation, "
        "and ends at an entity that is not in the path yet.",
    ],
    explanation="""
        The number of proofs is one cell of the matrix of paths under object identity, so this
        function is also a test of `distinct_paths`. The library's `Tree.follow` is the same loop,
        on tensors and for many queries at once. Bodies that begin alike share their first steps.
    """,
    examples=[
        (RING, "a", ["next", "next"], "c"),
        (RING, "a", ["next"], "c"),
        (RING, "a", ["next"] * 5, "f"),
        ([*RING, ("b", "next", "a")], "a", ["next"] * 3, "b"),
    ],
    random_case=random_question,
)


@proving.mistake("A path may not meet any entity twice.")
def _(facts, head, body, tail):
    paths = [[head]]
    for step in body:
        paths = [[*p, t] for p in paths for h, r, t in facts if (h, r) == (p[-1], step)]
    return sorted(path for path in paths if path[-1] == tail)


@proving.mistake("Keep only the paths that end at `tail`.")
def _(facts, head, body, tail):
    ends = {end for _, _, end in facts}
    return sorted(path for end in ends for path in proofs(facts, head, body, end))


@proving.mistake("Return every proof, and not just the first.")
def _(facts, head, body, tail):
    return proofs(facts, head, body, tail)[:1]


def oracle_mrr() -> float:
    return 0.775


oracle = Exercise(
    oracle_mrr,
    title="The better of two",
    kind="predict",
    minutes=3,
    lines=1,
    hints=[
        "On what share of the queries do both models rank the answer tenth?",
        "Those queries earn 0.1, and all the others earn 1.",
    ],
    explanation="""
        Both fail on a quarter of the queries, so the MRR is $0.75 + 0.25 \\times 0.1 = 0.775$. It
        would be 0.55 if they always failed together, and 1 if they never did. Two equal MRRs say
        nothing about which of these you have. You must compare query by query.
    """,
)
oracle.mistake("That would be so if they always failed on the same queries.")(lambda: 0.55)
oracle.mistake("That would be so if they never failed on the same query.")(lambda: 1.0)
oracle.mistake("That is Hits@1. An answer in tenth place still earns something.")(lambda: 0.75)
oracle.mistake("Close. Give all three decimal places.")(lambda: 0.78)


def random_shortlists(size: int) -> tuple[Tensor, Tensor, Tensor]:
    kind = torch.randint(3, (dim_for(size), size + 2))  # wrong, right or neither
    kind[torch.arange(len(kind)), torch.randint(size + 2, (len(kind),))] = 0
    kind[0, :2] = torch.randperm(2)  # with no right answer at all, a loop would have no gradient
    return 2 * torch.randn(kind.shape), kind == 1, kind == 0


def marked(*queries: tuple[list[float], str]) -> tuple[Tensor, Tensor, Tensor]:
    """Each query's scores, and whether each candidate is right (r), wrong (w) or neither (-)."""
    scores, kinds = zip(*queries, strict=True)
    right, wrong = (torch.tensor([[x == wanted for x in row] for row in kinds]) for wanted in "rw")
    return matrix(*scores), right, wrong


combining = Exercise(
    ranking_loss,
    title="The combiner's loss",
    difficulty=2,
    minutes=10,
    lines=3,
    gradients=["scores"],
    hints=[
        "Fill the scores that are not `wrong` with `-torch.inf`. Then `logsumexp` along each row "
        "gives the log of the sum over $w$.",
        "Call that `rivals`, of shape [B, 1]. Each candidate's loss, if it were right, is "
        "`torch.logaddexp(scores, rivals) - scores`. Add up those that are right.",
    ],
    explanation="""
        Divide through by $e^{f_t}$, and the loss is $\\log(1 + e^{z - f_t})$, where $z$ is the
        `logsumexp` of the wrong scores. That is `softplus`, which does not overflow. Only
        differences within a query matter, so this loss can put candidates in order, but cannot
        say whether any of them is true.
    """,
    examples=[
        marked(([0, 0, 0, 0], "rwww")),
        marked(([1, 2, 0], "rrw")),
        marked(([1, 3, 0], "r-w")),
        marked(([1, 0], "ww"), ([0, 1], "rw")),
        marked(([200, 201], "rw")),
    ],
    random_case=random_shortlists,
)


@combining.mistake("A candidate that is neither right nor wrong is no rival. Use `wrong`.")
def _(scores, right, wrong):
    return ranking_loss(scores, right, ~right)


@combining.mistake("In one softmax for a whole row, right answers compete. Give each its own.")
def _(scores, right, wrong):
    return -scores.masked_fill(~(right | wrong), -torch.inf).log_softmax(1)[right].sum()


@combining.mistake("Every candidate is in this softmax. Keep one right answer and the wrong ones.")
def _(scores, right, wrong):
    return -scores.log_softmax(1)[right].sum()


@combining.mistake("The right answer belongs in the denominator too.")
def _(scores, right, wrong):
    rivals = scores.masked_fill(~wrong, -torch.inf).logsumexp(1, keepdim=True)
    return (rivals - scores)[right].sum()


@combining.mistake("This is the mean over the right answers. Return the sum.")
def _(scores, right, wrong):
    return ranking_loss(scores, right, wrong) / right.sum().clamp(min=1)


@combining.mistake("`exp` overflows on large scores. Stay with logs: use `logsumexp`.")
def _(scores, right, wrong):
    rivals = (scores.exp() * wrong).sum(1, keepdim=True)
    return -(scores.exp() / (scores.exp() + rivals)).log()[right].sum()


def mrr_with_joined_last() -> float:
    return 0.45


demoting = Exercise(
    mrr_with_joined_last,
    title="Joined candidates last",
    kind="predict",
    minutes=3,
    lines=1,
    hints=[
        "How much of the 0.7 comes from the quarter whose answers are ranked first?",
        "Those queries earned 1 each, and now earn next to nothing. They still count in the mean.",
    ],
    explanation="""
        The joined quarter gave $0.25 \\times 1$ of the MRR, and now gives almost 0, which leaves
        0.45. In practice the other answers rise a little, as some of their rivals have gone. On a
        split by pair, that small rise is the only effect.
    """,
)
demoting.mistake("The joined answers earned 1 each, and not the average.")(lambda: 0.525)
demoting.mistake("That is the MRR of the other queries. The joined ones still count.")(lambda: 0.6)
demoting.mistake("The joined answers are joined candidates too, and now come last.")(lambda: 0.7)
