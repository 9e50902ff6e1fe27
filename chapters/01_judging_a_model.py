# %% [markdown] tags=["slide"]
# # 1. Knowledge graphs and how to judge a model
#
# You hide the fact (Spain, borders, France) from a model, and ask it what Spain borders. It
# answers Portugal, then Morocco, then Andorra. France is a few places further down.
#
# How well did it do? It did not put France first. Yet all three of its answers are correct.
# What if it had given every country the same score? What if it had been told that France borders
# Spain?
#
# Each of these questions needs a rule, and the choice of rule can move a score further than the
# choice of model. In this chapter a model that knows nothing at all will get a perfect score. So
# we learn to judge models before we learn to build them.

# %% [markdown]
# **In this chapter you will** build an evaluator piece by piece, build the baseline that every
# model must beat, catch a test set giving its answers away, and learn to read the small print
# under a result.
#
# **Time:** about 90 minutes, or an hour with the core exercises only. **You need:** chapter 0.

# %%
import kgtutor  # before PyTorch, so that it can tell PyTorch how to share the processor

import pandas as pd
import torch
from torch import Tensor

from kgtutor import viz
from kgtutor.course import check, claim, hint, progress, show_source, solution, start_chapter
from kgtutor.data import KnowledgeGraph, splits
from kgtutor.evaluation import Evaluation, count_rivals, evaluate
from kgtutor.figures import judging as figures
from kgtutor.models import Scorer

start_chapter("judging")
world = kgtutor.load("world")

# %% [markdown] tags=["slide"]
# ## 1.1 A list, a graph and a tensor
#
# Here is a piece of `world` small enough to hold in your head. Each triple $(h, r, t)$ is an arrow
# from its head $h$ to its tail $t$, labelled with its relation $r$. The border between Spain and
# France is hidden in the test split.

# %% tags=["slide-more"]
borders = [("Portugal", "Spain"), ("Spain", "Andorra"), ("Andorra", "France")]
capitals = [("Portugal", "Lisbon"), ("Spain", "Madrid")]
tiny = KnowledgeGraph.from_names(
    train=[(a, "borders", b) for a, b in borders]
    + [(b, "borders", a) for a, b in borders]
    + [(country, "capital", city) for country, city in capitals]
    + [(city, "city in", country) for country, city in capitals],
    test=[("Spain", "borders", "France"), ("France", "borders", "Spain")],
)
figures.small_graph(tiny)

# %% [markdown]
# A model never sees these names. We number the $N$ entities and the $R$ relations from 0, so that
# a split of $T$ triples is a `[T, 3]` tensor of ids.

# %%
print("entities: ", dict(enumerate(tiny.entities)))
print("relations:", dict(enumerate(tiny.relations)))
tiny.test

# %% [markdown] tags=["slide"]
# There is a third view. Make a block of cells $\mathcal X$, of shape $N \times R \times N$, with
# one cell for every triple that could be stated:
#
# $$\mathcal X_{hrt} = \begin{cases}1 & \text{if } (h, r, t) \text{ is a training fact,}\\ 0 & \text{otherwise.}\end{cases}$$
#
# Cut this **three-way tensor** along its middle axis, and you get a square **slice** for each
# relation.

# %% tags=["slide-more"]
figures.tensor_slices(tiny, head="Spain", relation="borders")

# %% [markdown]
# Patterns in the facts have become shapes. `borders` is its own mirror image across the diagonal,
# and `city in` is the mirror image of `capital`. Such regularities are what make the hidden cells
# guessable. Chapter 2 is about models that can pick them up.
#
# ### Exercise 1.1: From a list to a tensor
#
# vectorise · ★☆☆ · 4 min · about 4 lines
#
# This function builds $\mathcal X$ correctly, one cell at a time. Make it do the same without a
# Python loop.


# %%
def as_tensor(triples: Tensor, num_entities: int, num_relations: int) -> Tensor:
    """triples [T, 3] -> zeros and ones [N, R, N]"""
    cells = torch.zeros(num_entities, num_relations, num_entities)
    for head, relation, tail in triples:
        cells[head, relation, tail] = 1
    return cells


check(as_tensor)

# %% [markdown]
# The tensor is a way to think. For a real graph, nobody stores it:

# %%
cells = world.num_entities**2 * world.num_relations
print(f"{cells:,} cells and {len(world.train):,} ones: one cell in {cells // len(world.train):,}")

# %% [markdown]
# ## 1.2 A zero does not mean "false"
#
# Look at the outlined row again. It has a 0 for Lisbon, because Spain does not border a city. It
# has a 0 for France, because we were not told. The model cannot tell these two zeros apart.

# %% [markdown] tags=["slide"]
# A railway timetable makes the **closed-world assumption**: a train that is not listed does not
# run. A knowledge graph makes the **open-world assumption**: a triple that is not listed is
# *unknown*. Were the world closed, there would be nothing to complete.
#
# This rules out the obvious test, which is to label each triple true or false and measure
# accuracy. We have no list of false triples. And if we called every zero false, a model that
# always said "no" would be right in nearly every cell.
#
# So we ask for less. A **model** is a function $f(h, r, t)$ that gives any triple a score, where
# higher means more plausible. We do not ask whether a score is high enough. We ask whether a
# hidden fact scores *higher than its alternatives*, most of which are surely false.

# %% [markdown] tags=["slide"]
# Each test fact gives two **queries**:
#
# | Query | Candidates | Answer |
# |---|---|---|
# | the tail query $(h, r, ?)$ | every entity, in the place of $t$: a row of the slice | $t$ |
# | the head query $(?, r, t)$ | every entity, in the place of $h$: a column of the slice | $h$ |
#
# The answer's place among the candidates, in order of score, is its **rank**. Rank 1 is best.
#
# One trick saves writing everything twice. The **reciprocal** $r^{-1}$ is $r$ read backwards, and
# has the id $r + R$. The head query (?, capital, Lisbon) becomes (Lisbon, capital$^{-1}$, ?), and
# now every query asks for the last of its three places.

# %% [markdown]
# ### Exercise 1.2: Two queries from each fact
#
# implement · ★☆☆ · 4 min · about 3 lines
#
# Return all the triples $(h, r, t)$, followed by all their reciprocals $(t, r + R, h)$ in the same
# order. With $R = 3$, the row `[0, 1, 2]` gains the row `[2, 4, 0]`.


# %%
def with_reciprocals(triples: Tensor, num_relations: int) -> Tensor:
    """triples [T, 3] -> rows of (entity, relation, answer) [2T, 3]"""
    raise NotImplementedError


check(with_reciprocals)

# %% [markdown] tags=["slide"]
# ## 1.3 One query, ranked by hand
#
# Suppose that a model gives these scores to the query (Spain, borders, ?) on the small graph. The
# answer being tested is France.
#
# | Candidate | Portugal | Madrid | Andorra | **France** | Spain | Lisbon |
# |---|---|---|---|---|---|---|
# | Score | 4.0 | 3.1 | 2.5 | **1.8** | 0.2 | −1.0 |
# | True? | yes | | yes | **yes** | | |
#
# Three candidates beat France, so its **raw rank** is 4. That is unfair. Only Madrid is a mistake;
# Portugal and Andorra do border Spain. Even a perfect model could not put all three neighbours in
# first place.
#
# The cure is to **filter**: strike out every *other* answer that we know to be true, in any split.
# The candidates left, apart from the answer, are its **rivals**. Then
#
# $$\text{rank} = 1 + \text{the number of rivals that score higher than the answer}.$$
#
# Only Madrid is left above France, so the **filtered rank** is 2.

# %% [markdown]
# Now for a real model. We train ComplEx-DURA, of chapter 7, and treat it as a sealed box.

# %%
run = kgtutor.train("complex-dura", world)

# %% tags=["slide"]
tested = world.table("test").query("relation in ['borders', 'official language', 'city in']")
facts = {" | ".join(fact): fact for fact in tested.values}


def rank_one(fact: str, side: str) -> viz.Plot:
    head, relation, tail = facts[fact]
    if side == "tail":
        ranking = run.predict(head=head, relation=relation, top=world.num_entities)
        return figures.raw_and_filtered(ranking, tail, f"({head}, {relation}, ?)")
    ranking = run.predict(tail=tail, relation=relation, top=world.num_entities)
    return figures.raw_and_filtered(ranking, head, f"(?, {relation}, {tail})")


viz.explore(
    rank_one,
    fact=viz.choice("test fact", facts, "Spain | borders | France"),
    side=viz.choice("ask for the", ["tail", "head"]),
)

# %% [markdown] tags=["slide-more"]
# The grey bars are true answers, and the filter takes them away. The orange ones stay, and count
# against the model if they beat the green one. Try the *head* of a fact whose official language is
# English. So many countries qualify that the raw rank says more about the question than about the
# model.

# %% [markdown]
# Filtering removes only the truths that the graph records. If an orange candidate is true but
# unrecorded, the model is marked down for a discovery. No protocol can mend that.
#
# ### Exercise 1.3: The filtered rank
#
# **core** · implement · ★★☆ · 8 min · about 2 lines
#
# Each of $Q$ queries has a row of `scores`, and `answer` holds the id of the answer being tested.
# `true` marks all of the query's true answers, *including* that one. Return the filtered ranks.
# Scores may be negative, and for now no two are equal. Leave the arguments unchanged.


# %%
def filtered_ranks(scores: Tensor, answer: Tensor, true: Tensor) -> Tensor:
    """scores [Q, N], answer [Q] of ids, true [Q, N] of booleans -> ranks [Q], from 1"""
    raise NotImplementedError


check(filtered_ranks)

# %%
hint("filtered_ranks")

# %% [markdown] tags=["slide"]
# ## 1.4 From many ranks to one number
#
# A test split gives $Q$ ranks, $\rho_1, \dots, \rho_Q$. Three summaries are in common use: the
# **mean rank**, the **mean reciprocal rank**, and the share of answers in the top $k$.
#
# $$\text{MR} = \frac1Q\sum_i \rho_i \qquad \text{MRR} = \frac1Q\sum_i \frac1{\rho_i} \qquad \text{Hits@}k = \frac{\text{the number of } \rho_i \le k}{Q}$$
#
# Lower is better for MR, and higher for the other two. They can disagree about which model wins:
#
# | | Ranks | MR | MRR | Hits@3 |
# |---|---|---|---|---|
# | Model A | 1, 2, 4, 100 | 26.75 | (1 + 0.5 + 0.25 + 0.01) / 4 = **0.44** | **0.5** |
# | Model B | 5, 5, 5, 5 | **5** | 0.2 | 0 |
#
# If you act on the first suggestion, you want A. If you read ten and cannot afford a miss, you
# want B.

# %% [markdown]
# ### Exercise 1.4: Three metrics
#
# **core** · implement · ★☆☆ · 4 min · about 2 lines
#
# Return MR, MRR and Hits@$k$, in that order.


# %%
def summarise(ranks: Tensor, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """ranks [Q] of integers from 1 -> three numbers: MR, MRR, Hits@k"""
    raise NotImplementedError


check(summarise)

# %% [markdown]
# Here are the three metrics for our model, and a picture of what each one rewards.

# %%
result = run.evaluate()
result

# %% tags=["slide"]
figures.what_metrics_see(result)

# %% [markdown] tags=["slide-more"]
# On the left is the credit that each metric gives to a rank. MRR cares about the very top: falling
# from first to second costs more than falling from second to last. MR charges the same for a fall
# from 1 to 2 as for one from 1,001 to 1,002. Hits@10 is a cliff.

# %% [markdown]
# On the right is the share of answers within each rank. Most come early, and a few come very late.
# Those few decide the mean rank, which is why this book leads with MRR.

# %%
ranks = result.ranks["rank"]
worst_tenth = ranks.nlargest(len(ranks) // 10).sum() / ranks.sum()
raw = run.evaluate(filtered=False)
print(f"median rank {ranks.median():.0f}, mean rank {ranks.mean():.0f}")
print(f"MRR {result.mrr:.3f} filtered, {raw.mrr:.3f} raw")
claim(worst_tenth > 0.5, "The worst tenth of the queries supply over half of the mean rank.")
claim(result.mrr > raw.mrr + 0.1, "Filtering alone adds more than 0.1 to the same model's MRR.")

# %% [markdown] tags=["slide"]
# ## 1.5 Ties
#
# We have assumed that no two scores are equal. Now let $g$ rivals score higher than the answer,
# and $e$ rivals score exactly the same. The answer could take any place from $g + 1$ to
# $g + e + 1$, and we need a rule.
#
# - The **best** case puts it first among equals, at rank $g + 1$.
# - The **worst** case puts it last, at rank $g + e + 1$.
# - The fair rule shuffles the tied candidates. We need no dice for that: each place is equally
#   likely, so we can average the metric over them all. This is the **expected** value.
#
# $$\mathbb E[\text{rank}] = g + 1 + \frac e2 \qquad\qquad \mathbb E\Big[\frac1{\text{rank}}\Big] = \frac1{e + 1}\sum_{u=0}^{e}\frac1{g + 1 + u}$$

# %% [markdown] tags=["slide"]
# Take $g = 1$ and $e = 2$. The places are 2, 3 and 4, so the expected rank is 3. The expected
# reciprocal rank is $(\frac12 + \frac13 + \frac14)/3 \approx 0.361$, which is *not* $\frac13$. The
# expected Hits@3 is $\frac23$, as two of the three places qualify.

# %% [markdown]
# Add more tied rivals below, and watch which rule fails to notice.

# %% tags=["slide-more"]
viz.explore(
    figures.tied_block,
    higher=viz.slider("rivals above, g", 0, 10, 1),
    tied=viz.slider("rivals level, e", 0, 40, 2),
)

# %% [markdown]
# ### Exercise 1.5: The evaluator that flatters
#
# **core** · find the bug · ★★☆ · 8 min · about 3 lines
#
# This function should return each answer's *expected* rank, with no filtering. It puts the answer
# in the first column, sorts, and looks for where that column went. Published evaluation code has
# worked this way. Find out which rule it really applies, and fix it.


# %%
def fair_ranks(scores: Tensor, answer: Tensor) -> Tensor:
    """scores [Q, N], answer [Q] of ids -> expected ranks [Q]"""
    target = scores.gather(1, answer[:, None])
    rivals = scores.scatter(1, answer[:, None], -torch.inf)
    order = torch.cat([target, rivals], dim=1).argsort(dim=1, descending=True, stable=True)
    return 1 + order.argmin(dim=1)


check(fair_ranks)

# %% [markdown]
# ### Exercise 1.6: The expected reciprocal rank
#
# implement · ★★★ · 10 min · about 3 lines
#
# Compute $\mathbb E[1/\text{rank}]$ for each query, from its counts $g$ (`higher`) and $e$
# (`tied`). Either may be 0. A loop will pass; the third star is for doing without one.


# %%
def expected_reciprocal_rank(higher: Tensor, tied: Tensor) -> Tensor:
    """higher [Q], tied [Q], both of integers -> [Q]"""
    raise NotImplementedError


check(expected_reciprocal_rank)

# %% [markdown]
# ### Exercise 1.7: A model that knows nothing
#
# predict, then run · ★☆☆ · 3 min · about 1 line
#
# A model gives every triple the score 0. Each query has 2,000 candidates after filtering, the
# answer among them. What is its Hits@10 under each rule? Decide before you run the next cells.


# %%
def constant_hits_at_10() -> tuple[float, float, float]:
    """Return three numbers between 0 and 1: (best, expected, worst)."""
    raise NotImplementedError


check(constant_hits_at_10)

# %% [markdown] tags=["slide"]
# Let us run a model that knows nothing. The evaluator asks only for a function that takes a batch
# of queries and scores every candidate. Wrap it in `Scorer`, and `evaluate` will judge it.


# %% tags=["slide-more", "slide-code"]
def know_nothing(entity: Tensor, relation: Tensor) -> Tensor:
    return torch.zeros(len(entity), world.num_entities)  # [B], [B] -> [B, N]


RULES = ["best", "expected", "worst"]
nothing = evaluate(Scorer(know_nothing), world)
pd.DataFrame({rule: nothing.with_ties(rule).metrics for rule in RULES}).T.round(4)

# %% [markdown] tags=["slide-more"]
# There is the perfect score that we promised: under the best case, every answer comes first.

# %% [markdown]
# Nobody would publish a constant model on purpose. But a network that ends in ReLUs, which turn
# every negative number into 0, can give one score to a great many candidates. We can imitate that
# by damaging our good model: raise every score below some floor up to the floor. The higher the
# floor, the more knowledge we destroy. (A scorer's `candidates` scores every entity for each
# query, and its `triples` scores given triples.)

# %% tags=["slide"]
scorer = run.scorer()
answer_scores = scorer.triples(result.queries.to(run.model.device)).detach()


def with_floor(floor: float) -> dict[str, float]:
    flattened = Scorer(lambda entity, relation: scorer.candidates(entity, relation).clamp(floor))
    judged = evaluate(flattened, world, device=run.model.device)
    return {rule: judged.with_ties(rule).mrr for rule in RULES}


shares = range(0, 101, 10)
damage = pd.DataFrame([with_floor(answer_scores.quantile(s / 100).item()) for s in shares], shares)
viz.lines(damage, "test answers flattened to the floor (%)", "test MRR", "Destroying a model")

# %% tags=["slide-more"]
change = damage.loc[90] - damage.loc[0]
claim(nothing.with_ties("best").mrr == 1, "Under the best case, a constant scorer has an MRR of 1.")
claim(
    change["best"] > 0.2 and change["expected"] < -0.2,
    "Damaging the model lowers its expected MRR, and raises its best-case MRR.",
)

# %% [markdown]
# At the left edge there are next to no ties, and the three rules agree. From there on, the
# best-case rule *rewards* the damage. The expected and worst cases fall together, since a random
# place in so large a tie is worth almost nothing.
#
# This has happened. Sun et al. (2020) re-evaluated published models on the benchmark FB15k-237.
# One of them, ConvKB, had an MRR of 0.407 in the best case, 0.243 with ties shuffled, and 0.130 in
# the worst case. Section 6.11 returns to it. The check is cheap: call `with_ties("best")` and
# `with_ties("worst")` on a result. If they are far apart, ties are deciding the score.
#
# You have now built every part of the library's evaluator. It counts $g$ and $e$ for each query,
# a chunk of queries at a time, and every metric follows from those two counts.

# %%
show_source(count_rivals, folded=True)

# %% [markdown] tags=["slide"]
# ## 1.6 The baseline that counts
#
# Beating a constant is no achievement. Here is a better opponent. Asked for the official language
# of a country you have never heard of, you would say "English", because that is the commonest
# answer. The **frequency baseline** does just this. It ignores the entity asked about:
#
# $$f(h, r, t) = \text{the number of training facts in which } t \text{ answers } r.$$
#
# On the small graph it scores the candidates of any `borders` query alike: Spain 2, Andorra 2,
# France 1, Portugal 1, and the cities 0. For (Spain, borders, ?) the filter removes Andorra and
# Portugal. France is beaten only by Spain, and has rank 2.

# %% [markdown]
# ### Exercise 1.8: The baseline that counts
#
# **core** · implement · ★★☆ · 7 min · about 3 lines
#
# `queries` holds the training facts in both directions, as in exercise 1.2, so its relation ids
# are below $2R$. Return a table whose cell `[r, a]` counts the rows with relation `r` and answer
# `a`.


# %%
def answer_counts(queries: Tensor, num_entities: int, num_relations: int) -> Tensor:
    """queries [2T, 3] of (entity, relation, answer) -> counts [2R, N]"""
    raise NotImplementedError


check(answer_counts)

# %% [markdown]
# Once it passes, set `mine = True` to judge your own table. It should match the library's.
# (`world.queries` is exercise 1.2.)

# %%
mine = False
if mine:
    counts = answer_counts(world.queries(world.train), world.num_entities, world.num_relations)
    baseline = evaluate(Scorer(lambda entity, relation: counts[relation]), world)
else:
    baseline = kgtutor.train("frequency", world).evaluate()
baseline

# %%
claim(baseline.mrr > 20 * nothing.mrr, "Counting alone has over twenty times the MRR of guessing.")

# %% [markdown]
# An MRR means nothing until you know what counting achieves on the same queries. That is why
# `run.evaluate()` always prints the two together.

# %% [markdown] tags=["slide"]
# ## 1.7 What the average hides
#
# One number mixes easy questions with hard ones. `result.by(...)` takes it apart, here by relation
# and by the side asked for. Each grey line runs from what counting scores to what the model scores.

# %% tags=["slide-more"]
figures.by_relation({"frequency baseline": baseline, "complex-dura": result})

# %% [markdown]
# Three things stand out.
#
# **Some high scores are free.** The tail of `member of` has only a few possible values, so
# the baseline gets it too. The score on `time zone` is earned: there the baseline is far behind.
#
# **The two sides are different tasks.** Look at `written in`. "Which script is this language
# written in?" has a few possible answers and an obvious favourite. "Which language is written in
# this script?" does not. Ranking only tails would make this an easier test.
#
# **The rows rest on few facts.** Their numbers are in brackets. With a dozen facts, one lucky
# guess can move a dot by a twelfth of the axis, so do not read much into a single row.
#
# An entity's **degree** is the number of training facts that mention it. Here we group the queries
# by the degree of their answer.

# %% tags=["slide"]
by_degree = pd.DataFrame(
    {"complex-dura": result.by("degree")["mrr"], "frequency baseline": baseline.by("degree")["mrr"]}
)
sizes = [f"degree {name} ({n} queries)" for name, n in result.by("degree")["queries"].items()]
viz.bars(by_degree.set_axis(sizes), "test MRR", "By the degree of the answer", digits=2)

# %%
sides, gain = result.by("side")["mrr"], by_degree["complex-dura"] - by_degree["frequency baseline"]
claim(sides["tail"] > sides["head"] + 0.05, "Tails are easier to rank than heads.")
claim(
    gain.iloc[0] > 0.3 and gain.iloc[-1] < 0.05,
    "The model is far ahead on the rarest answers, and adds nothing on the best-connected ones.",
)

# %% [markdown] tags=["slide-more"]
# The model's highest score is in the last group, where it is of least use: when the answer is a
# hub, counting finds it as well or better. Its real work is on the rare answers, which counting
# cannot find at all.

# %% [markdown] tags=["slide"]
# ## 1.8 Leakage
#
# So far we have taken the split for granted. The simplest way to make one is to shuffle the
# triples and deal them out. But many facts come in twos. If (Spain, borders, France) is dealt to
# the test split, its mirror (France, borders, Spain) will probably be dealt to training.

# %% tags=["slide-more"]
figures.two_splits()

# %% [markdown]
# On the left, each hidden fact can be read off its mirror. This is **leakage**: the test can be
# passed with information that will be missing when the model is put to use. If a border is really
# unknown, it is unknown in both directions.
#
# `world` is split **by pair**, as on the right. All the facts that join the same two entities go
# to the same split, whatever their relation or direction.
#
# ### Exercise 1.9: Audit a split
#
# **core** · implement · ★★☆ · 8 min · about 4 lines
#
# For each test triple, say whether some training triple joins the same two entities, by any
# relation and in either direction. This is worth running on every data set that you meet.


# %%
def shares_a_pair(test: Tensor, train: Tensor, num_entities: int) -> Tensor:
    """test [Q, 3], train [T, 3] -> booleans [Q]"""
    raise NotImplementedError


check(shares_a_pair)

# %% [markdown] tags=["slide"]
# Now we deal the same facts the careless way, triple by triple, and train the same model with the
# same settings.

# %% tags=["slide-more"]
by_triple = kgtutor.data.split(world, by="triple")
leaky = kgtutor.train("complex-dura", by_triple).evaluate()


def mirrored(triples: Tensor, among: Tensor) -> Tensor:
    return splits.shares_a_pair(among, triples, world.num_entities)  # the library's exercise 1.9


def audit(judged: Evaluation) -> dict[str, float]:
    share = mirrored(judged.graph.test, among=judged.graph.train).float().mean()
    return {"share mirrored": share.item(), "mrr": judged.mrr, "baseline": judged.baseline.mrr}


pd.DataFrame({"by pair": audit(result), "by triple": audit(leaky)}).T.round(3)

# %% [markdown] tags=["slide-more"]
# The score leaps, and the model is no better than it was. The baseline gains nothing, since it
# never looks at the entity asked about.

# %% [markdown]
# Are the mirrors really the cause? The two splits have different test facts, so the second might
# just be easier. A **control** settles it. Keep the leaky test split and its filter, delete from
# training the facts that share a pair with it, and train again.

# %% tags=["slide"]
mirrors = mirrored(by_triple.train, among=by_triple.test)
plugged = kgtutor.train("complex-dura", by_triple.replace(train=by_triple.train[~mirrors]))
control = evaluate(plugged.scorer(), by_triple, device=plugged.model.device)

leaked = mirrored(leaky.queries, among=by_triple.train).numpy()
groups = pd.Series(leaked).map({True: "queries that had a mirror", False: "all other queries"})
effect = pd.DataFrame(
    {
        "mirrors in training": leaky.ranks["reciprocal rank"].groupby(groups).mean(),
        "mirrors deleted": control.ranks["reciprocal rank"].groupby(groups).mean(),
    }
)
viz.bars(effect, "test MRR", "The same queries, with and without the leak", digits=2)

# %% tags=["slide-more"]
loss = effect["mirrors in training"] - effect["mirrors deleted"]
claim(leaky.mrr > result.mrr + 0.07, "Splitting by triple adds more than 0.07 to the MRR.")
claim(
    loss["queries that had a mirror"] > 0.3 and abs(loss["all other queries"]) < 0.08,
    "Without the mirrors, the leaked queries lose over 0.3, and the others change little.",
)

# %% [markdown]
# The fall is where the mirrors were. Using a mirror is not cheating by the model, and if your
# graph really lacks reverse facts, a two-line rule will fill them in. The fault lies in reporting
# that skill as if it were the skill of finding new links.
#
# The field learned this the hard way. Two early benchmarks, FB15k and WN18, were full of mirrored
# test facts. FB15k-237 (Toutanova and Chen, 2015) and WN18RR (Dettmers et al., 2018) were made to
# replace them.
#
# ## 1.9 Why validation scores are lower here
#
# The validation and test splits of `world` were dealt at random, and have the same size. Training
# kept the epoch that did best on validation, so if anything that split should score higher. Yet:

# %%
valid = run.evaluate("valid")
for judged in (valid, result):
    print(f"MRR {judged.mrr:.3f}:", judged.protocol.replace("; filtered", ";\n           filtered"))

# %% [markdown]
# The small print has a clue. Validation is filtered *without the test triples*. Many libraries
# filter it with all three splits. We do not, because validation picks the epoch that is kept, and
# the test triples should have no say in the model, however slight.
#
# ### Exercise 1.10: A larger filter
#
# predict, then run · ★☆☆ · 2 min · about 1 line
#
# Keep the model fixed, and add the test triples to the validation filter. Is the new validation
# MRR `"never lower"` than the old one, `"never higher"`, or can it go `"either"` way?


# %%
def with_the_larger_filter() -> str:
    """Return "never lower", "never higher" or "either"."""
    raise NotImplementedError


check(with_the_larger_filter)

# %% [markdown]
# Does the filter explain the whole gap? We let the two splits change roles, so that each is judged
# under both filters.

# %% tags=["slide"]
swapped = world.replace(valid=world.test, test=world.valid)
as_test, as_valid = (
    evaluate(scorer, swapped, role, device=run.model.device).mrr for role in ("test", "valid")
)
filters = pd.DataFrame(
    {"validation facts": [valid.mrr, as_test], "test facts": [as_valid, result.mrr]},
    index=["filtered with train and itself", "filtered with all three splits"],
)
viz.bars(filters, "MRR", "One model, two splits, two filters")

# %% tags=["slide-more"]
claim(
    (filters.iloc[1] - filters.iloc[0]).min() > 0.03 and abs(as_test - result.mrr) < 0.03,
    "The larger filter adds over 0.03 to both splits. Under one filter, the two splits agree.",
)

# %% [markdown]
# The gap comes from the filter. A good model ranks hidden true answers highly, and those from the
# test split count against it during validation. So compare validation scores with validation
# scores, and test with test.
#
# ## 1.10 Reading the small print
#
# Every result in this book carries a **protocol line**, and you can now read all of it.

# %%
print(result.protocol.replace("; ", "\n"))

# %% [markdown] tags=["slide"]
# | The line says | Ask of any paper | What would raise the score |
# |---|---|---|
# | the split and the data | How was it split? Were settings chosen on it? | mirrors in training; tuning on test |
# | the number of queries | Is it twice the number of test facts? | dropping the hard ones |
# | heads and tails | Were both sides ranked? | tails only |
# | the number of candidates | Did every entity compete? | a sample, or only those of the right type |
# | the filter | Raw or filtered, and with what? | a larger filter |
# | the rule for ties | Which rule, and does it matter? | the best case |

# %% [markdown]
# Two scores can be compared only if all six agree. Even then, a test split is a sample. The
# standard error of the mean is a rough guide to how far the MRR would move with another one:

# %%
print(f"MRR {result.mrr:.3f} ± {result.ranks['reciprocal rank'].sem():.3f}")

# %% [markdown]
# Be wary of a story that rests on a difference of that size. Chapter 8 shows how to compare two
# models properly.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - A knowledge graph is a very sparse three-way tensor, in which 0 means "unknown". So we judge a
#   model by how it ranks hidden facts, in both directions.
# - Filtering removes the other true answers. The rank is 1 plus the number of rivals above.
# - MRR rewards the top of the ranking, MR is ruled by the worst cases, and Hits@$k$ counts the
#   answers in a list of length $k$.
# - Ties should be averaged over. Under the best case, knowing nothing is perfect.
# - Put the frequency baseline beside every score, and break the score down.
# - A split by triple leaks through mirrored facts. Split by pair.

# %% [markdown]
# <details><summary><b>You add 100 to every score of one query, and double those of another. What happens to the MRR?</b></summary>
#
# Nothing. A rank depends only on the order within its own query. It follows that a high MRR does
# not show that scores can be compared between queries, or read as probabilities.
#
# </details>
#
# <details><summary><b>The test filter uses test triples. Is that not a leak?</b></summary>
#
# No. The model has given its scores before the filter is applied, and nothing flows back to it.
# It would be a leak if those triples shaped training, say by deciding which triples it treats as
# false. Chapter 6 shows how much that can be worth.
#
# </details>
#
# <details><summary><b>Why not always take the worst case for ties, to be safe?</b></summary>
#
# It cannot flatter your model, but it can flatter your comparison. Baselines that count or apply
# rules give many equal scores, and the worst case marks them below what they would achieve in use.
#
# </details>
#
# <details><summary><b>A model has an MRR of 0.5. Is its typical answer in second place?</b></summary>
#
# Not necessarily. It gets 0.5 if every answer is second. It also gets about 0.5 if half are first
# and half are last. Hits@1 tells these two apart.
#
# </details>
#
# ## Open problems
#
# - Test facts are drawn from what the graph already holds, which favours well-known entities. The
#   facts that are really missing may be of another kind.
# - Every test query has an answer. In use, a model must also recognise the queries that have none,
#   such as the land borders of Iceland.
# - Splitting by pair stops mirrors, but a hidden fact may still follow from two others. Where
#   leakage ends and reasoning begins depends on what the model is for.
#
# ## References
#
# - Bordes, Usunier, Garcia-Durán, Weston and Yakhnenko (2013). *Translating embeddings for modeling
#   multi-relational data*. NeurIPS. Filtered ranking.
# - Toutanova and Chen (2015). *Observed versus latent features for knowledge base and text
#   inference*. CVSC workshop. FB15k-237.
# - Dettmers, Minervini, Stenetorp and Riedel (2018). *Convolutional 2D knowledge graph embeddings*.
#   AAAI. WN18RR.
# - Sun, Vashishth, Sanyal, Talukdar and Yang (2020). *A re-evaluation of knowledge graph completion
#   methods*. ACL. The ConvKB figures are from the table in its
#   [repository](https://github.com/svjan5/kg-reeval).
#
# To read an exercise's solution, put its name between the quotes.

# %%
name = ""
if name:
    solution(name)
progress()
