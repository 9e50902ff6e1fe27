"""Chapter 09: from a file of your own to predictions that you can trust."""

from collections import Counter
from io import StringIO

import pandas as pd
import torch
from torch import Tensor

from kgtutor.course import Exercise
from kgtutor.course.exercise import dim_for, distinct

HEADER = "head,relation,tail,label\n"
TRICKY_NAMES = ["Oslo", "city in", " Lima ", "NA", "null", "007", "1e5", '"Washington, D.C."']


def true_triples(text: str) -> list[tuple[str, str, str]]:
    table = pd.read_csv(StringIO(text), dtype=str, keep_default_na=False)
    table = table[table["label"] == "1"]
    return list(zip(table["head"], table["relation"], table["tail"], strict=True))


def trusting_pandas(text: str) -> list[tuple[str, str, str]]:
    table = pd.read_csv(StringIO(text)).dropna()
    table = table[table["label"].astype(bool)]
    return list(zip(table["head"], table["relation"], table["tail"], strict=True))


def random_file(size: int) -> tuple[str]:
    rows = [
        [TRICKY_NAMES[each] for each in torch.randint(len(TRICKY_NAMES), (3,))]
        + [("1", "1", "-1", "0")[torch.randint(4, ())]]
        for _ in range(size)
    ]
    return (HEADER + "".join(",".join(row) + "\n" for row in rows),)


def read_with(text: str, wanted=(1,), **options) -> list[tuple[str, str, str]]:
    table = pd.read_csv(StringIO(text), **options).dropna()
    table = table[table["label"].astype(int).isin(wanted)]
    return list(zip(table["head"], table["relation"], table["tail"], strict=True))


reader = Exercise(
    true_triples,
    title="The reader that never complains",
    kind="debug",
    core=True,
    minutes=7,
    lines=2,
    starter=trusting_pandas,
    hints=[
        "Print the table for a file that holds `NA`, and for one whose tails are all like `007`. "
        "Then ask Python for `bool(-1)`.",
        "`read_csv` takes `dtype=str` and `keep_default_na=False`. After that the label is text.",
    ],
    explanation="""
        pandas is made for measurements, so it takes `NA` for a gap and `007` for seven. A name is
        not a measurement: read every cell as text. And `bool(-1)` is true, so say which label you
        want. None of the three faults raises an error. Only comparing input with output shows them.
    """,
    examples=[
        (HEADER + "Namibia,code,NA,1\n",),
        (HEADER + "Bond,code,007,1\n",),
        (HEADER + "Oslo,city in,Norway,1\nOslo,city in,Peru,-1\nLima,city in,Mali,0\n",),
        (HEADER + "007,1e5,1.50,1\n",),
        (HEADER + "Oslo,near,Bergen,1\nLima,NA,Peru,1\nOslo,near,Bergen,1\n",),
    ],
    random_case=random_file,
)
reader.mistake("All three faults remain. What becomes of `NA`, `007` and -1?")(trusting_pandas)


@reader.mistake("Rows with names such as `NA` are lost: pandas takes them for missing values.")
def _(text):
    return read_with(text, dtype=str)


@reader.mistake("`007` has become the number 7. Read every column as text.")
def _(text):
    return read_with(text, keep_default_na=False)


@reader.mistake("The names are right, but rows labelled -1 are still taken as facts.")
def _(text):
    return read_with(text, (1, -1), dtype=str, keep_default_na=False)


@reader.mistake("The labels are right, but pandas still turns names into gaps and numbers.")
def _(text):
    return read_with(text)


def usual_spellings(mentions: list[str]) -> dict[str, str]:
    usual: dict[str, str] = {}
    for spelling, _ in Counter(mentions).most_common():
        usual.setdefault(spelling.casefold(), spelling)
    return {spelling: usual[spelling.casefold()] for spelling in mentions}


SPELLINGS = ["Peru", "PERU", "peru", "USA", "usa", "Mali"]
merging = Exercise(
    usual_spellings,
    title="One thing, one name",
    core=True,
    minutes=8,
    lines=4,
    hints=[
        "`Counter(mentions).most_common()` lists the spellings, commonest first, and keeps ties "
        "in the order that it met them.",
        "Go down that list, and remember the first spelling that you see for each `casefold()`.",
    ],
    explanation="""
        The folded name is only a key, to find which spellings belong together. The data then vote
        on the one to show, so `USA` does not become `usa` or `Usa`. Look over the result before you
        use it: in biology `TP53` is a human gene, and `Tp53` is a rat's.
    """,
    examples=[
        ([],),
        (["PERU", "Peru", "Peru"],),
        (["usa", "USA", "USA", "Mali"],),
        (["Gießen", "GIESSEN"],),
        (["usa", "USA", "Usa"],),
        (["Peru", "Peru ", "Peru"],),
    ],
    random_case=lambda size: ([SPELLINGS[i] for i in torch.randint(6, (2 * size,))],),
)


@merging.mistake("The first spelling wins. It should be the commonest one.")
def _(mentions):
    first = {each.casefold(): each for each in reversed(mentions)}
    return {each: first[each.casefold()] for each in mentions}


@merging.mistake("Use the folded name only to group spellings. Return one that really occurs.")
def _(mentions):
    return {each: each.casefold() for each in mentions}


@merging.mistake("Include every spelling as a key, even one that maps to itself.")
def _(mentions):
    return {each: usual for each, usual in usual_spellings(mentions).items() if each != usual}


@merging.mistake("`lower()` keeps Gießen and GIESSEN apart. Use `casefold()`.")
def _(mentions):
    commonest_last = reversed(Counter(mentions).most_common())
    usual = {each.lower(): each for each, _ in commonest_last}
    return {each: usual[each.lower()] for each in mentions}


def mirror_shares(triples: Tensor, num_relations: int) -> Tensor:
    facts = set(map(tuple, triples.tolist()))
    mirrored = torch.zeros(num_relations, num_relations)
    for head, relation, tail in facts:
        for other in range(num_relations):
            mirrored[relation, other] += (tail, other, head) in facts
    sizes = torch.bincount(triples[:, 1], minlength=num_relations)
    return mirrored / sizes.clamp(min=1)[:, None]


def random_facts(size: int) -> tuple[Tensor, int]:
    entities, relations = 2 + size // 4, 1 + size // 2
    columns = [torch.randint(high, (3 * size,)) for high in (entities, relations, entities)]
    return torch.stack(columns, dim=1).unique(dim=0), relations + 1


mirrors = Exercise(
    mirror_shares,
    title="Which relations mirror each other?",
    core=True,
    difficulty=2,
    minutes=10,
    lines=6,
    hints=[
        "Put the facts in a set of tuples, so that asking whether `(t, s, h)` is one is quick.",
        "Count into an `[R, R]` table, then divide each row by the number of facts of its "
        "relation, or by 1 if it has none.",
    ],
    explanation="""
        Row $r$ asks how often a fact of $r$ could be read off a fact of $s$, so it is divided by
        the size of $r$. That is why the table is not symmetric: nearly every capital is a city in
        its country, but most cities are not capitals. For millions of facts, join the table to
        itself, as the chapter does.
    """,
    examples=[
        (torch.tensor([[0, 0, 1], [1, 0, 0]]), 2),
        (torch.tensor([[0, 0, 1], [1, 1, 0], [2, 1, 0]]), 2),
    ],
    random_case=random_facts,
)


@mirrors.mistake("Your table is transposed. Row r is about the facts of relation r.")
def _(triples, num_relations):
    return mirror_shares(triples, num_relations).T


@mirrors.mistake("These are counts. Divide each row by the number of facts of its relation.")
def _(triples, num_relations):
    sizes = torch.bincount(triples[:, 1], minlength=num_relations)
    return mirror_shares(triples, num_relations) * sizes[:, None]


@mirrors.mistake("A relation with no facts gives 0 / 0. Its row should be zeros.")
def _(triples, num_relations):
    sizes = torch.bincount(triples[:, 1], minlength=num_relations)[:, None]
    return mirror_shares(triples, num_relations) * sizes / sizes


def gains_most() -> str:
    return "has city"


leak = Exercise(
    gains_most,
    title="Where the leak shows",
    kind="predict",
    minutes=3,
    lines=1,
    hints=[
        "Find each relation's row in the figure. Which ones have a mirror at all?",
        "Split by triple, most test facts of a mirrored relation have their twin in training.",
    ],
    explanation="""
        Every `has city` fact has a `city in` twin, and four twins in five land in training. The
        model need only learn that one relation reverses the other. Currencies and continents have
        no mirror, so the way of splitting gives nothing away about them.
    """,
)


@leak.mistake("No fact mirrors a `currency` fact, so there is no twin to leak.")
def _():
    return "currency"


@leak.mistake("`continent` is easy under either split, and has no twin to leak.")
def _():
    return "continent"


def single_shares(triples: Tensor, num_relations: int) -> Tensor:
    queries, answers = triples[:, :2].unique(dim=0, return_counts=True)
    heads = torch.bincount(queries[:, 1], minlength=num_relations)
    single = torch.bincount(queries[answers == 1, 1], minlength=num_relations)
    return single / heads.clamp(min=1)


room = Exercise(
    single_shares,
    title="Is there room for another answer?",
    difficulty=2,
    minutes=8,
    lines=4,
    hints=[
        "First count the tails of each (head, relation). A `Counter` does it, and so does "
        "`unique(dim=0, return_counts=True)` on the first two columns.",
        "For each relation, count the pairs that have one tail, and divide by all its pairs.",
    ],
    explanation="""
        A relation with a share of 1 is called *functional*. Nobody had to declare it: the facts
        say so. A share just under 1 deserves a look, because the few heads with two tails are
        either real exceptions or mistakes. Swap heads and tails, and the same function tells you
        whether a city can be the capital of two countries.
    """,
    examples=[
        (torch.tensor([[0, 0, 2], [1, 0, 2], [1, 0, 3]]), 1),
        (torch.tensor([[0, 0, 2], [1, 0, 2], [0, 1, 2], [0, 1, 3]]), 3),
    ],
    random_case=random_facts,
)


@room.mistake("You count the heads of each tail. Count the tails of each head.")
def _(triples, num_relations):
    return single_shares(triples.flip(1), num_relations)


@room.mistake("You divide by the relation's facts. Divide by its distinct heads.")
def _(triples, num_relations):
    queries, answers = triples[:, :2].unique(dim=0, return_counts=True)
    single = torch.bincount(queries[answers == 1, 1], minlength=num_relations)
    return single / torch.bincount(triples[:, 1], minlength=num_relations).clamp(min=1)


@room.mistake("A relation with no facts gives 0 / 0. Its share should be 0.")
def _(triples, num_relations):
    sizes = torch.bincount(triples[:, 1], minlength=num_relations)
    return single_shares(triples, num_relations) * sizes / sizes


def precision_curve(confidence: Tensor, correct: Tensor) -> Tensor:
    hits = correct[confidence.argsort(descending=True)].cumsum(0)
    return hits / torch.arange(1, len(hits) + 1)


def one_cut_at_a_time(confidence: Tensor, correct: Tensor) -> Tensor:
    shares = []
    for k in range(1, len(confidence) + 1):
        surest = confidence.topk(k).indices
        shares.append(correct[surest].sum() / len(surest))
    return torch.stack(shares)


review = Exercise(
    precision_curve,
    title="How far down the list?",
    kind="vectorise",
    core=True,
    minutes=6,
    lines=2,
    starter=one_cut_at_a_time,
    hints=[
        "Sort once, surest first, and put `correct` in that order.",
        "`cumsum` gives the number right among the first k, for every k at once.",
    ],
    explanation="""
        The top $k$ is the top $k - 1$ and one more, so a running sum does all the counting. The
        last value is the share right over the whole list. The first few rest on a handful of
        suggestions, so expect them to jump about.
    """,
    examples=[(torch.tensor([0.2, 0.9, 0.5]), torch.tensor([True, True, False]))],
    random_case=lambda size: (distinct(size + 1), torch.rand(size + 1) < 0.5),
)


@review.mistake("You start from the least confident. Sort in descending order.")
def _(confidence, correct):
    return precision_curve(-confidence, correct)


@review.mistake("Divide each running count by its own k, and not by the length of the list.")
def _(confidence, correct):
    return correct[confidence.argsort(descending=True)].cumsum(0) / len(correct)


@review.mistake("`correct` is still in its old order. Reorder it by confidence.")
def _(confidence, correct):
    return correct.cumsum(0) / torch.arange(1, len(correct) + 1)


def reliability_points(probability: Tensor, correct: Tensor, bins: int) -> Tensor:
    band = (probability * bins).long().clamp(max=bins - 1)
    pairs = torch.stack([probability, correct.float()], dim=1)
    return torch.stack([pairs[band == each].mean(0) for each in band.unique()])


calibration = Exercise(
    reliability_points,
    title="The points of a reliability diagram",
    core=True,
    difficulty=2,
    minutes=10,
    lines=4,
    hints=[
        "Multiply by `bins` and round down to get each suggestion's band. Which band does that "
        "give a probability of exactly 1?",
        "`band.unique()` lists the bands that are not empty, in order. For each, pick its "
        "suggestions with a mask, and take two means.",
    ],
    explanation="""
        Each point compares what was promised with what was found. Use the mean probability, and
        not the middle of the band: suggestions crowd at the two ends, so the middle would show a
        fault where there is none. More bands give more detail, and fewer suggestions for each.
        The mean gap between the columns, weighted by the bands' sizes, is called the *expected
        calibration error*.
    """,
    examples=[
        (torch.tensor([0.1, 0.3, 0.8, 0.9]), torch.tensor([False, True, True, True]), 2),
        (torch.tensor([1.0, 0.8, 0.0]), torch.tensor([True, False, False]), 4),
        (torch.tensor([0.5, 0.25]), torch.tensor([True, False]), 2),
    ],
    random_case=lambda size: (torch.rand(3 * size), torch.rand(3 * size) < 0.5, 2 + size % 4),
)


@calibration.mistake("The columns are swapped: the mean probability comes first.")
def _(probability, correct, bins):
    return reliability_points(probability, correct, bins).flip(1)


@calibration.mistake("A probability of exactly 1 has a band to itself. It belongs in the last.")
def _(probability, correct, bins):
    band, pairs = (probability * bins).long(), torch.stack([probability, correct.float()], dim=1)
    return torch.stack([pairs[band == each].mean(0) for each in band.unique()])


@calibration.mistake("You give the middle of each band. Give the mean of its probabilities.")
def _(probability, correct, bins):
    band = (probability * bins).long().clamp(max=bins - 1)
    found = reliability_points(probability, correct, bins)[:, 1]
    return torch.stack([(band.unique() + 0.5) / bins, found], dim=1)


def chance_if_unrecorded(confidence: Tensor, missing: float) -> Tensor:
    true = confidence / (1 - missing)
    return (true * missing / (1 - confidence)).clamp(max=1)


assumption = Exercise(
    chance_if_unrecorded,
    title="What if less is missing?",
    minutes=5,
    lines=2,
    hints=[
        "Follow the picture. Which share of the rule's proposals is true? Which is true but "
        "missing? Which is not recorded?",
        "Divide the second of those by the third, and finish with `clamp(max=1)`.",
    ],
    explanation="""
        The chance is nearly proportional to $m$. A rule of confidence 0.72 gives 0.29 if a tenth
        is missing, and 0.03 if a hundredth is. The order of the suggestions stays the same, since
        a higher confidence never gives a lower chance. The formula passes 1 when $c > 1 - m$: the
        rule's proposals are then better recorded than we assumed that any facts were.
    """,
    examples=[(torch.tensor([0.72]), 0.1), (torch.tensor([0.0, 0.5, 0.95]), 0.2)],
    random_case=lambda size: (0.98 * torch.rand(size), 0.02 + 0.4 * float(torch.rand(()))),
)


@assumption.mistake("The recorded facts are only a share 1 - m of the true ones. Divide by it.")
def _(confidence, missing):
    return (confidence * missing / (1 - confidence)).clamp(max=1)


@assumption.mistake("This is a share of all the proposals. Ask only about the unrecorded ones.")
def _(confidence, missing):
    return confidence * missing / (1 - missing)


@assumption.mistake("A probability cannot be above 1.")
def _(confidence, missing):
    return confidence * missing / (1 - missing) / (1 - confidence)


def real_alarms() -> float:
    return 0.27


alarms = Exercise(
    real_alarms,
    title="How many alarms are real?",
    kind="predict",
    minutes=4,
    lines=1,
    tolerance=0.005,
    hints=[
        "Take 1,000 facts. How many are wrong, and how many are right?",
        "Count the alarms from each group. Then divide the real alarms by all of them.",
    ],
    explanation="""
        Of 1,000 facts, 20 are wrong and raise 18 alarms. The other 980 raise 49. So 18 alarms in
        67 are real: 0.27. When mistakes are rare, even a good detector is usually wrong about
        them. That is why `audit` ranks the facts for you to read, and deletes none.
    """,
)


@alarms.mistake("That is the share of wrong facts that raise an alarm. Turn the question round.")
def _():
    return 0.9


@alarms.mistake("Right facts are 49 times as common as wrong ones. Weigh each rate by its group.")
def _():
    return 0.9 / (0.9 + 0.05)


def stretch_and_shift(h: Tensor, stretch: Tensor, shift: Tensor, table: Tensor) -> Tensor:
    return (h * stretch + shift) @ table.T


scoring = Exercise(
    stretch_and_shift,
    title="A scoring function of your own",
    core=True,
    minutes=4,
    lines=1,
    hints=[
        "First make the query vectors, `[B, d]`, element by element.",
        "One matrix product with the transposed table then scores every entity.",
    ],
    explanation="""
        The score is $(\\mathbf h \\odot \\mathbf a_r) \\cdot \\mathbf t + \\mathbf b_r \\cdot
        \\mathbf t$. The first term is DistMult. The second ignores the head, and so can learn which
        answers are common for the relation, as the frequency baseline does.
    """,
    examples=[
        (
            torch.tensor([[1.0, 2.0]]),
            torch.tensor([[2.0, 0.0]]),
            torch.tensor([[0.0, 1.0]]),
            torch.tensor([[1.0, 0.0], [1.0, 3.0]]),
        )
    ],
    random_case=lambda size: (
        *torch.randn(3, size, dim_for(size)),
        torch.randn(size + 1, dim_for(size)),
    ),
    gradients=True,
)


@scoring.mistake("You shift before you stretch. Stretch first.")
def _(h, stretch, shift, table):
    return ((h + shift) * stretch) @ table.T


@scoring.mistake("The shift is missing, which leaves plain DistMult.")
def _(h, stretch, shift, table):
    return (h * stretch) @ table.T
