"""Chapter 08: choosing fairly, the bootstrap, and quality against cost."""

import torch
from torch import Tensor

from kgtutor.course import Exercise
from kgtutor.course.exercise import distinct
from kgtutor.evaluation.bootstrap import interval


def reported_scores(valid: Tensor, test: Tensor) -> Tensor:
    return test.gather(1, valid.argmax(dim=1, keepdim=True))[:, 0]


def best_on_test(valid: Tensor, test: Tensor) -> Tensor:
    best = test.argmax(dim=1, keepdim=True)
    return test.gather(1, best)[:, 0]


choosing = Exercise(
    reported_scores,
    title="The score that you may report",
    kind="debug",
    core=True,
    minutes=3,
    lines=2,
    starter=best_on_test,
    hints=[
        "One of the two arguments is never used. What was it for?",
        "One split picks the trial. The other gives that trial's score.",
    ],
    explanation="""
        The maximum of noisy scores is too high, because it favours the trials that were lucky.
        Luck on the validation facts does not carry over to the test facts. So choose on one split
        and measure on the other, even when another trial turns out to have a better test score.
    """,
    examples=[(torch.tensor([[0.40, 0.45, 0.42]]), torch.tensor([[0.50, 0.48, 0.47]]))],
    random_case=lambda size: (distinct(size, size + 2), distinct(size, size + 2)),
)
choosing.mistake("The test scores still pick the trial. That is validation's job.")(best_on_test)


@choosing.mistake("This is the winner's validation score, luck included. Give its test score.")
def _(valid, test):
    return valid.amax(1)


@choosing.mistake("This averages the trials. Give the test score of the one that validation picks.")
def _(valid, test):
    return test.mean(1)


@choosing.mistake("Every model gets the same trial. Each should get its own best.")
def _(valid, test):
    return test[:, valid.mean(0).argmax()]


def standard_errors() -> tuple[float, float, float]:
    def total(facts: float, seeds: int) -> float:
        return (0.012**2 / facts + 0.009**2 / seeds) ** 0.5

    return total(1, 1), total(1, 9), total(4, 1)


spending = Exercise(
    standard_errors,
    title="More seeds, or more facts?",
    kind="predict",
    minutes=4,
    lines=3,
    hints=[
        "Square the two errors, add them, and take the root.",
        "Nine seeds divide the seeds' variance by 9. They leave the other variance alone.",
    ],
    explanation="""
        The errors are 0.0150, 0.0124 and 0.0108. Nine times the training removes less than a fifth
        of the error, and no number of seeds takes it below 0.012: they all sit the same test.
    """,
)


@spending.mistake("Independent errors do not add. Their squares do.")
def _():
    return 0.021, 0.015, 0.015


@spending.mistake("Seeds shrink only the seeds' part, and facts only the facts' part.")
def _():
    return 0.015, 0.005, 0.0075


def resampled_means(values: Tensor, group: Tensor, counts: Tensor) -> Tensor:
    weights = counts[:, group]  # [K, Q]: a query counts as often as its group was drawn
    return values @ weights.T / weights.sum(dim=1)


def one_draw_at_a_time(values: Tensor, group: Tensor, counts: Tensor) -> Tensor:
    means = torch.zeros(len(values), len(counts))
    for k in range(len(counts)):
        drawn = torch.arange(len(group)).repeat_interleave(counts[k, group].long())
        means[:, k] = values[:, drawn].mean(dim=1)
    return means


def draws(size: int) -> tuple[Tensor, Tensor, Tensor]:
    groups = size + 1
    group = torch.cat([torch.randperm(groups), torch.randint(groups, (size,))])
    counts = torch.eye(groups)[torch.randint(groups, (size + 2, groups))].sum(1)
    return torch.rand(size, len(group)), group, counts


resampling = Exercise(
    resampled_means,
    title="Every resample at once",
    kind="vectorise",
    core=True,
    difficulty=2,
    minutes=8,
    lines=2,
    starter=one_draw_at_a_time,
    hints=[
        "Drawing a query twice is the same as giving it a weight of 2 in a weighted mean.",
        "`counts[:, group]` has shape `[K, Q]`. One matrix product gives all the weighted sums.",
    ],
    explanation="""
        A resample is a vector of weights, so all the resamples together are one matrix product.
        Every model meets the same weights, which is what makes the comparison paired. Groups differ
        in size, so each resample has its own number of queries to divide by.
    """,
    examples=[
        (
            torch.tensor([[1.0, 0.5, 0.25]]),
            torch.tensor([0, 0, 1]),
            torch.tensor([[2.0, 0.0], [1.0, 1.0], [0.0, 2.0]]),
        )
    ],
    random_case=draws,
)


@resampling.mistake("You divide by Q, but a resample's size depends on which groups it drew.")
def _(values, group, counts):
    return values @ counts[:, group].T / len(group)


@resampling.mistake("You divide by the number of groups drawn. Divide by the number of queries.")
def _(values, group, counts):
    return values @ counts[:, group].T / counts.sum(1)


@resampling.mistake("A group that was drawn twice must count twice.")
def _(values, group, counts):
    return resampled_means(values, group, counts.clamp(max=1))


percentiles = Exercise(
    interval,
    title="From resamples to an interval",
    core=True,
    minutes=4,
    lines=2,
    hints=[
        "A 95% interval leaves out 2.5% at each end. Write both ends in terms of `confidence`.",
        "`samples.quantile(q, dim=-1)` takes a tensor `q`, and puts its axis first in the result.",
    ],
    explanation="""
        This is the percentile interval. It assumes no bell shape, so it can be lopsided, and an
        interval for an MRR never leaves the range from 0 to 1.
    """,
    examples=[(torch.arange(11.0), 0.8), (torch.arange(30.0).view(2, 3, 5) ** 2, 0.9)],
    random_case=lambda size: (torch.rand(size, 9 + size) ** 2, 0.95 if size % 2 else 1 - 1 / size),
)


@percentiles.mistake("You leave out 1 - confidence at each end. The two ends share it.")
def _(samples, confidence=0.95):
    return samples.quantile(torch.tensor([1 - confidence, confidence]), dim=-1)


@percentiles.mistake("The rows are pooled. Take the quantiles along the last axis only.")
def _(samples, confidence=0.95):
    return interval(samples.flatten(), confidence)


@percentiles.mistake("This is always the 95% interval. Use `confidence`.")
def _(samples, confidence=0.95):
    return interval(samples)


def gap_interval(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).quantile(a.new_tensor([0.025, 0.975]))


def ends_against_ends(a: Tensor, b: Tensor) -> Tensor:
    ends = torch.tensor([0.025, 0.975])
    return a.quantile(ends) - b.quantile(ends).flip(0)


def related_resamples(size: int) -> tuple[Tensor, Tensor]:
    shared = 0.3 * torch.rand(size + 4)
    return shared + 0.1 * torch.rand(size + 4) + 0.05, shared + 0.1 * torch.rand(size + 4)


pairing = Exercise(
    gap_interval,
    title="The lead that went missing",
    kind="debug",
    core=True,
    difficulty=2,
    minutes=5,
    lines=1,
    starter=ends_against_ends,
    hints=[
        "It sets A's worst test against B's best. Did the two ever sit those tests together?",
        "Subtract first, resample by resample. Take the quantiles afterwards.",
    ],
    explanation="""
        A quantile sorts its input, and so forgets which resample each number came from. Subtract
        while the two are still lined up, and the luck that they share cancels. The faulty version
        excludes zero just when the two models' own intervals do not overlap, so it is the check
        that your eye makes on a chart with error bars.
    """,
    examples=[(torch.tensor([0.42, 0.62, 0.52]), torch.tensor([0.40, 0.60, 0.50]))],
    random_case=related_resamples,
)
pairing.mistake("A's bad resamples are set against B's good ones. Keep the pairs together.")(
    ends_against_ends
)


@pairing.mistake("A difference of quantiles is not a quantile of differences. Subtract first.")
def _(a, b):
    return interval(a) - interval(b)


@pairing.mistake("This is B's lead over A. The function should give A's lead over B.")
def _(a, b):
    return gap_interval(b, a)


def on_frontier(cost: Tensor, quality: Tensor) -> Tensor:
    # Entry [i, j] compares rival j with model i.
    no_worse = (cost <= cost[:, None]) & (quality >= quality[:, None])
    better = (cost < cost[:, None]) | (quality > quality[:, None])
    return ~(no_worse & better).any(dim=1)


frontier = Exercise(
    on_frontier,
    title="Who is worth the price?",
    core=True,
    difficulty=2,
    minutes=7,
    lines=3,
    hints=[
        "Compare every model with every other: `cost <= cost[:, None]` is an `[M, M]` table.",
        "Make one table for 'no worse in both' and one for 'better in at least one'.",
    ],
    explanation="""
        The strict part of the test stops a model from dominating itself, or its twin. The frontier
        does not choose for you. It removes the models that nobody should choose, however they
        weigh these two things.
    """,
    examples=[
        (torch.tensor([1.0, 2.0, 3.0]), torch.tensor([0.3, 0.5, 0.4])),
        (torch.tensor([1.0, 1.0, 1.0, 2.0]), torch.tensor([0.5, 0.5, 0.3, 0.5])),
    ],
    random_case=lambda size: (torch.randint(1, 5, (size,)).float(), torch.randint(5, (size,)) / 5),
)


@frontier.mistake("Every model dominates itself here. A rival must be strictly better in one way.")
def _(cost, quality):
    return ~((cost <= cost[:, None]) & (quality >= quality[:, None])).any(1)


@frontier.mistake("A rival that ties on one count and wins on the other dominates too.")
def _(cost, quality):
    return ~((cost < cost[:, None]) & (quality > quality[:, None])).any(1)


@frontier.mistake("Two identical models knock each other out here. Neither is strictly better.")
def _(cost, quality):
    return ((cost <= cost[:, None]) & (quality >= quality[:, None])).sum(1) == 1


@frontier.mistake("You have marked the dominated models. Mark the others.")
def _(cost, quality):
    return ~on_frontier(cost, quality)


def clear_leads(gaps: Tensor, risk: float) -> Tensor:
    low, high = interval(gaps, confidence=1 - risk / len(gaps))
    return (low > 0).long() - (high < 0).long()


def close_calls(slices: int, risk: float) -> tuple[Tensor, float]:
    """Each interval only just holds zero or only just misses it, so its width must be right."""
    tail = risk / slices / 2
    zero_at = torch.tensor([0.97 * tail, 1.03 * tail, 1 - 1.03 * tail, 1 - 0.97 * tail, 0.5])
    return torch.linspace(0, 1, 11) - zero_at[:slices, None], risk


many_looks = Exercise(
    clear_leads,
    title="Many looks, one risk",
    difficulty=2,
    minutes=6,
    lines=2,
    hints=[
        "Each of the G intervals has confidence `1 - risk / G`. Use `bootstrap.interval`.",
        "A lead is clear when both ends of its interval lie on the same side of zero.",
    ],
    explanation="""
        The chance that any of G events happens is at most the sum of their chances, whether or not
        they are independent. So G intervals that each miss with chance `risk / G` all hold with
        chance at least `1 - risk`. The price is width: some real leads will now go undetected.
    """,
    examples=[
        (torch.linspace(-1, 1, 11) + torch.tensor([[1.5], [0.85], [0.0], [-1.5]]), 0.2),
        (torch.tensor([[0.0, 0.0, 0.1, 0.2], [-0.2, -0.1, 0.0, 0.0]]), 0.2),
        close_calls(2, 0.05),
        close_calls(4, 0.4),
        close_calls(5, 0.1),
    ],
    random_case=lambda size: (
        torch.randn(size + 1, 30 + size) + 2 * torch.randn(size + 1, 1),
        0.05 * size,
    ),
)


@many_looks.mistake("Each interval takes the whole risk. Share it among the G of them.")
def _(gaps, risk):
    return clear_leads(gaps, risk * len(gaps))


@many_looks.mistake("An interval that lies wholly below zero should give -1.")
def _(gaps, risk):
    return clear_leads(gaps, risk).clamp(min=0)


@many_looks.mistake("An interval that ends exactly at zero still holds zero, and should give 0.")
def _(gaps, risk):
    low, high = interval(gaps, confidence=1 - risk / len(gaps))
    return (low >= 0).long() - (high <= 0).long()
