# %% [markdown] tags=["slide"]
# # 8. Four methods, one protocol
#
# You have a graph to complete, and four papers on your desk. Each has a table in which its own
# method wins. Which do you use?
#
# The papers cannot tell you. On the FB15k-237 benchmark, KBGAT reports an MRR of 0.518,
# ComplEx-DURA 0.371 and SACN 0.35 (the references give the sources). The first of these came from a
# leak (section 6.8). The other two were reached with vectors of very different widths. LAN was
# tested on another task altogether. A table of quoted numbers compares four *experiments*, and the
# method is only one of the things in which they differ.
#
# So we will run one experiment, with all four in it.

# %% [markdown]
# **In this chapter you will**
#
# - design a fair comparison, and say where it is still unfair;
# - build a paired bootstrap, and use it to tell a lead from luck;
# - weigh quality against cost, and find the queries on which the order changes;
# - choose a method for a job, and audit a paper with a checklist.
#
# **Time:** about 90 minutes. **You need:** chapter 1. The chapter means more after chapters 4 to 7,
# but does not depend on their details.

# %%
import kgtutor  # before PyTorch, so that it can tell PyTorch how to share the processor

import pandas as pd
import torch
from torch import Tensor

from kgtutor import viz
from kgtutor.course import check, claim, hint, progress, show_source, solution, start_chapter
from kgtutor.data.splits import pair_keys
from kgtutor.evaluation import bootstrap
from kgtutor.figures import protocol as figures
from kgtutor.figures.shared import leads
from kgtutor.recipes import beside_published, load_record
from kgtutor.runs import compare_runs

start_chapter("protocol")
world = kgtutor.load("world")

# %% [markdown] tags=["slide"]
# ## 8.1 The rules of the contest
#
# | Entrant | Its bet | Chapter |
# |---|---|---|
# | LAN | An entity is a weighted sum of its neighbours. | 4 |
# | SACN | Neighbours help, weighted by their relation. | 5 |
# | KBGAT | Neighbours help, weighted triple by triple. We train it without the leak. | 6 |
# | ComplEx-DURA | A table of vectors is enough, given the right penalty. | 7 |
# | TransE | A table of vectors is enough. | 2 |
#
# The first three are *graph networks*: an encoder computes each entity's vector by passing messages
# from its neighbours (chapter 3). ComplEx-DURA is chapter 7's ComplEx + DURA, or `complex-dura`.

# %% [markdown]
# Why enter TransE, a model of 2013? Ruffinelli et al. (2020) retrained old models with newer losses
# and a wide search, and found that they often matched the models that had replaced them. A weak
# baseline makes any idea look good. So TransE gets what served it best in section 2.7, the logistic
# loss with reciprocal relations, and is then tuned like the rest.
#
# The **protocol** is chapter 1's: one split, both directions, every entity a candidate, one filter
# and one rule for ties. That makes the *scores* comparable. For the *methods* to be comparable they
# also need the same **budget**, and here we must choose what to hold equal.

# %% [markdown] tags=["slide"]
# | Hold equal | The catch |
# |---|---|
# | epochs | One model needs twice as many as another. KBGAT has three stages, each with its own. |
# | seconds | You compare implementations and machines. `max_seconds=` does this, but its result changes with whatever else the computer is doing. |
# | parameters | Models spend them differently, and some cannot be made to match. |
# | width $d$ | Vectors of equal width do not make models of equal size. |
# | tuning trials | Someone still has to choose which settings to try. |
#
# No experiment holds all five equal. **Our budget is a width of 64 and three tuning trials.** Each
# model trains on its own default schedule and keeps its best epoch on validation. We measure
# parameters and seconds, and report them as costs.

# %% tags=["slide"]
figures.pipeline()

# %% [markdown] tags=["slide"]
# ## 8.2 Choosing without peeking
#
# The test split comes late in that picture, after every choice has been made. To see why, take
# three trials of one model:
#
# | | Trial 1 | Trial 2 | Trial 3 |
# |---|---|---|---|
# | validation MRR | 0.40 | **0.45** | 0.42 |
# | test MRR | 0.50 | 0.48 | 0.47 |
#
# The score to report is 0.48. It is tempting to say 0.50, which is a real score of a real model.
# But you would have picked it *because* it was high, and part of any high score is luck.

# %% [markdown]
# ### Exercise 8.1: The score that you may report
#
# **core** · find the bug · ★☆☆ · 3 min · about 2 lines
#
# Each of $M$ models has had $T$ trials. This function should return, for each model, the test score
# of the trial that we are entitled to choose. There are no ties.


# %%
def reported_scores(valid: Tensor, test: Tensor) -> Tensor:
    """valid [M, T], test [M, T] -> one test score a model [M]"""
    best = test.argmax(dim=1, keepdim=True)
    return test.gather(1, best)[:, 0]


check(reported_scores)

# %%
hint("reported_scores")

# %% [markdown]
# How much does peeking earn? We simulate 4,000 studies of a model whose trials are all equally
# good, with a true MRR of 0.5. Each measurement has its own noise, of standard deviation 0.01. The
# simulation is folded, as it gives the exercise away.

# %%
show_source(figures.studies, folded=True)

# %% tags=["slide"]
viz.explore(
    lambda trials: figures.winners_curse(figures.studies(trials), 0.5, trials),
    trials=viz.slider("trials", 1, 100, 20),
)

# %%
honest, peeking = (scores.mean() for scores in figures.studies(20).values())
claim(
    abs(honest - 0.5) < 0.002 and peeking > 0.515,
    "Picking among 20 equal trials adds over 0.015 if done on test, and nothing on validation.",
)

# %% [markdown] tags=["slide-more"]
# This is the **winner's curse**. Notice that the heap chosen on test is also the narrower one, so
# the false gain looks repeatable.

# %% [markdown]
# Now the real tuning. For each model we took one setting that we expected to matter, and tried its
# default and a step to either side. It is a margin in the loss (section 2.2), a learning rate, or
# the weight of DURA's penalty. Those runs are recorded. A filled marker is the winner.

# %%
tuned = load_record("protocol-world-tuned")
print(tuned.provenance)
figures.tuning(tuned)

# %% [markdown]
# Look at where the winners lie. For all but ComplEx-DURA the best trial is at the edge of the
# range, so a better one may lie beyond it, above all for TransE and KBGAT, whose lines still climb.
# We stop because the budget is spent, and we say so.

# %% [markdown] tags=["slide"]
# How much can hang on tuning? Section 4.8 gave twelve trials each to LAN and to MEAN, which is LAN
# with a plain average in place of its attention. They varied the loss, its margin or negatives, and
# the learning rate. None of the settings was absurd.

# %% tags=["slide-more"]
search = load_record("lan-world-tuned")
print(search.provenance)
tried = search.trials().query("seed == 0")
extremes = tried["valid_mrr"].groupby(tried["variant"].str.split(",").str[0]).agg(["min", "max"])
extremes = extremes.set_axis(["worst trial", "best trial"], axis=1)
viz.bars(extremes, "validation MRR (recorded)", "Whichever model you tune wins")

# %%
worst, best = extremes["worst trial"], extremes["best trial"]
claim(best.max() - best.min() < 0.01, "At their best, the two models are within 0.01.")
claim(best.min() > worst.max() + 0.08, "Either one's best trial beats the other's worst by 0.08.")

# %% [markdown] tags=["slide-more"]
# Tuned, the two are level. Yet tune either one, leave the other at an unlucky setting, and you have
# a handsome win. An author who tuned their own method and ran its rival "with default settings"
# could be reporting the effect of a margin and a learning rate as their own.

# %% [markdown]
# ## 8.3 The contest
#
# `kgtutor.compare` trains every entrant with every seed, ranks the same test queries for each, and
# adds the frequency baseline. We read the winning settings from the record.

# %%
winners, entrants = tuned.summary(), {}
for name, variant in tuned.recipe.variants.items():
    settings = {key: value for key, value in variant.items() if key not in ("model", "tune")}
    settings |= {key: float(winners.loc[name, key]) for key in variant["tune"]}
    entrants[name] = (variant["model"], settings)
entrants

# %% [markdown]
# The next cell trains ten models, and takes a few minutes. While it runs, write down the order
# that you expect. To keep the wait short we use two seeds, 0 and 1, of which the first also served
# for tuning. For work that you publish, use five or more.

# %% tags=["slide"]
table = kgtutor.compare(entrants, world, seeds=2, dim=64)
table

# %% tags=["slide-more"]
mrr, networks = table["mrr"], ["LAN", "SACN", "KBGAT"]
claim(mrr.idxmax() == "ComplEx-DURA", "ComplEx-DURA has the highest MRR.")
claim(mrr["TransE"] > mrr[networks].max(), "Tuned TransE is above all three graph networks.")
claim(mrr[networks].min() > mrr["frequency"] + 0.15, "Every model is far above counting.")

# %% [markdown]
# The two models that pass no messages come first and second. Before you believe that, ask whether
# the others were stopped too soon. A comparison keeps its runs, so we can look.

# %%
figures.curves({name: table.runs[name][0] for name in entrants})

# %% [markdown]
# KBGAT's curve drops where its encoder takes over from its first stage. All the curves have
# slowed, but LAN's and SACN's are still creeping up, so more epochs would probably earn them a
# little more. A table alone would never have told you.

# %% [markdown] tags=["slide"]
# ## 8.4 Two kinds of luck
#
# An MRR is an estimate, so the table gives it a 95% interval, from `low` to `high`. Two things
# could have gone otherwise.
#
# - **The seed.** It sets the starting vectors, the order of the batches and the negatives.
# - **The test facts.** They are one sample of the facts that we might have hidden, and we care
#   about all such facts.

# %% [markdown] tags=["slide"]
# Many papers give "mean ± standard deviation over seeds", which shows only the first. The bars
# below allow for both. The ticks under them are three single seeds, from the record.

# %% tags=["slide-more"]
figures.league(table, tuned.trials())

# %%
reach = (table["high"] - table["low"]) / 2
claim(
    (reach / winners["std"]).median() > 2,
    "A typical interval reaches over twice as far as the standard deviation between seeds.",
)

# %% [markdown]
# Let $\sigma_\text{facts}$ be the standard deviation of the MRR between test sets of the present
# size, and $\sigma_\text{seed}$ that between seeds. If the two kinds of luck are independent, their
# variances add. Average over $S$ seeds, on a test set $n$ times as large, and the standard
# deviation that remains is the
#
# $$\text{standard error} = \sqrt{\frac{\sigma_\text{facts}^2}{n} + \frac{\sigma_\text{seed}^2}{S}}.$$
#
# ### Exercise 8.2: More seeds, or more facts?
#
# predict, then run · ★☆☆ · 4 min · about 3 lines
#
# Suppose that $\sigma_\text{facts} = 0.012$ and $\sigma_\text{seed} = 0.009$. Guess which helps
# more: nine seeds, or four times the test facts. Then return three standard errors, to four decimal
# places: with one seed; with nine seeds; and with one seed and four times the facts.


# %%
def standard_errors() -> tuple[float, float, float]:
    """-> (one seed, nine seeds, one seed and four times the facts)"""
    raise NotImplementedError


check(standard_errors)

# %% [markdown] tags=["slide"]
# ### The bootstrap
#
# To see the luck of the test facts we would like a thousand other test sets. We have one. Efron's
# **bootstrap** (1979) makes imitations of it: draw from it *with replacement*, as many times as it
# has members. Some are drawn twice and some not at all. Each such **resample** has its own MRR, and
# the spread of those MRRs estimates the spread over real test sets.
#
# What should we draw? The queries (Chile, borders, ?) and (?, borders, Peru) come from one fact,
# and a model that gets one right tends to get the other. Counting them as independent would
# overstate our evidence. So we draw **groups**: all the queries about one pair of entities together.
#
# Take three queries with reciprocal ranks $1$, $\frac12$ and $\frac14$. The first two form group A,
# and the third is group B. A resample makes two draws:
#
# | Drawn | Counts of A and B | Reciprocal ranks | MRR |
# |---|---|---|---|
# | A, A | 2, 0 | $1, \frac12, 1, \frac12$ | $3/4$ |
# | A, B | 1, 1 | $1, \frac12, \frac14$ | $7/12$ |
# | B, B | 0, 2 | $\frac14, \frac14$ | $1/4$ |

# %% [markdown]
# ### Exercise 8.3: Every resample at once
#
# **core** · vectorise · ★★☆ · 8 min · about 2 lines
#
# `values` holds the reciprocal ranks of $M$ models on $Q$ queries, and `group` gives each query's
# group. `counts[k, g]` says how often resample $k$ drew group $g$. This function is right, but we
# want thousands of resamples. Remove the loop.


# %%
def resampled_means(values: Tensor, group: Tensor, counts: Tensor) -> Tensor:
    """values [M, Q], group [Q] of ids below G, counts [K, G] as floats -> means [M, K]"""
    means = torch.zeros(len(values), len(counts))
    for k in range(len(counts)):
        drawn = torch.arange(len(group)).repeat_interleave(counts[k, group].long())
        means[:, k] = values[:, drawn].mean(dim=1)
    return means


check(resampled_means)

# %% [markdown]
# ### Exercise 8.4: From resamples to an interval
#
# **core** · implement · ★☆☆ · 4 min · about 2 lines
#
# A **confidence interval** is the central part of the resampled values. For the values
# $0, 1, \dots, 10$ and a confidence of 0.8, cut off a tenth at each end, which leaves 1 to 9.
# Return the two ends for the samples on the last axis, interpolating as `torch.quantile` does.


# %%
def interval(samples: Tensor, confidence: float = 0.95) -> Tensor:
    """samples [..., K] -> the low and the high ends [2, ...]"""
    raise NotImplementedError


check(interval)

# %% [markdown]
# The library adds one step: each resample also draws the seeds, with replacement. Two seeds give
# only a rough, and rather low, estimate of that part of the luck.

# %%
show_source(bootstrap.bootstrap_means, bootstrap.interval, folded=True)

# %% [markdown] tags=["slide"]
# ## 8.5 Is the lead real?
#
# In the contest, most models' intervals overlap their neighbours'. It is natural to conclude
# that we cannot tell them apart, and it is a mistake. Suppose that two models score as follows on
# three resamples:
#
# | | A hard test | An easy test | A middling test |
# |---|---|---|---|
# | model A | 0.42 | 0.62 | 0.52 |
# | model B | 0.40 | 0.60 | 0.50 |
#
# Each score is very uncertain, yet the lead is 0.02 every time. The models sat the *same* tests,
# and shared their luck. A comparison that makes use of this is called **paired**.

# %% [markdown]
# ### Exercise 8.5: The lead that went missing
#
# **core** · find the bug · ★★☆ · 5 min · about 1 line
#
# `a[k]` and `b[k]` are two models' MRRs on resample $k$. This function should give the 95% interval
# of A's lead over B. On the table above, it says that A may be far ahead or far behind. Fix it.


# %%
def gap_interval(a: Tensor, b: Tensor) -> Tensor:
    """a [K], b [K] -> the low and the high end [2]"""
    ends = torch.tensor([0.025, 0.975])
    return a.quantile(ends) - b.quantile(ends).flip(0)


check(gap_interval)

# %% [markdown]
# Here is the same effect in our two leaders. `table.samples` holds the resampled MRRs.

# %% tags=["slide"]
samples = dict(zip(table.index, table.samples, strict=True))
first, second = samples["ComplEx-DURA"], samples["TransE"]
figures.pairing(first, second, ("ComplEx-DURA", "TransE"))

# %%
claim(
    (first - second).std() < 0.75 * (first - second.roll(1)).std(),
    "Pairing removes more than a quarter of the spread in the lead.",
)

# %% [markdown] tags=["slide-more"]
# The cloud runs along the diagonal: a resample that is kind to one model is kind to the other. What
# matters is its distance *from* the diagonal, and that varies much less. The right panel shows the
# lead when the two models sit the same resample, and when they sit different ones.

# %% [markdown]
# `table.against(name)` gives every model's paired interval against one of them. Try LAN as the
# reference, and see whether its place above or below KBGAT means anything.

# %% tags=["slide"]
viz.explore(
    lambda reference: leads(table.against(reference).drop("frequency"), reference),
    reference=viz.choice("against", list(entrants), "TransE"),
)

# %% tags=["slide-more"]
over_transe, over_lan = table.against("TransE"), table.against("LAN")
claim(over_transe.loc["ComplEx-DURA", "low"] > 0, "ComplEx-DURA is clearly ahead of TransE.")
claim(over_transe.loc[networks, "low"] < 0, "No graph network is clearly ahead of TransE.")
claim(over_transe.loc["SACN", "high"] < 0, "SACN is clearly behind it.")
claim(abs(over_lan.loc["KBGAT", "difference"]) < 0.035, "KBGAT and LAN are close.")

# %% [markdown]
# Read these with care. An interval that holds zero does not show that two models are equal, only
# that this test is too small to order them. And an interval knows only about the luck that we
# resampled. It knows nothing of another graph, or of a better search: in section 8.2, tuning moved
# LAN's score by more than the width of any of these intervals.

# %% [markdown] tags=["slide"]
# ## 8.6 Quality against cost
#
# A model is **dominated** if some rival costs no more, scores no less, and is strictly better in at
# least one of the two. The models that are not dominated form the **Pareto frontier**. With costs
# $(1, 2, 3)$ and MRRs $(0.3, 0.5, 0.4)$, the second model dominates the third. The first stays on
# the frontier, because nothing else is as cheap.

# %% [markdown]
# ### Exercise 8.6: Who is worth the price?
#
# **core** · implement · ★★☆ · 7 min · about 3 lines
#
# Mark the models on the frontier. Two identical models do not dominate each other.


# %%
def on_frontier(cost: Tensor, quality: Tensor) -> Tensor:
    """cost [M], quality [M] -> [M] bool, True where no rival dominates"""
    raise NotImplementedError


check(on_frontier)

# %% [markdown]
# Before we draw the frontier, we owe TransE something. ComplEx-DURA's coordinates are complex
# numbers, so at equal width it has twice the parameters. Is its lead just size? We add a control at
# half the width, with no further tuning. (`compare_runs` compares runs that are already trained.)

# %% tags=["slide-more"]
model, settings = entrants["ComplEx-DURA"]
seeds = [run.seed for run in table.runs["ComplEx-DURA"]]
half = [kgtutor.train(model, world, seed=seed, dim=32, **settings) for seed in seeds]
wider = compare_runs(table.runs | {"DURA, width 32": half})
figures.quality_and_cost(wider)

# %%
wider.against("TransE").loc[["ComplEx-DURA", "DURA, width 32"]].round(3)

# %%
size = table["parameters"]
claim(size["TransE"] < size[networks].min(), "TransE is smaller than every graph network.")
narrow = wider.loc["DURA, width 32"]
claim(
    narrow["parameters"] <= size["TransE"] and narrow["mrr"] > mrr["TransE"] - 0.01,
    "At TransE's size, ComplEx-DURA still matches or beats it.",
)

# %% [markdown]
# The grey steps trace the frontier, and no graph network is on it. The control shows that size
# is not the whole story: at TransE's size, ComplEx-DURA holds its own. But the low end of its
# paired interval is close to zero, so we would not build an argument on the lead that remains.
#
# Both costs need small print. KBGAT's count includes the table of its TransE stage, which is not
# needed once training ends. The seconds belong to this code on your machine, so trust only large
# ratios. And the cost of *answering* is not shown. A graph network encodes the graph once and can
# keep the result, but LAN's vectors depend on the query's relation, so it needs a table for each.
#
# ## 8.7 Where each one wins
#
# An MRR averages over a particular mix of queries, and yours may be another mix. `table.results`
# keeps every rank, so we can slice them. We begin with the degree of the answer: the number of
# training facts that mention it. A slice with fewer than 30 queries is too noisy to read, so both
# pictures leave those out.


# %% tags=["slide"]
def sliced(by: str) -> pd.DataFrame:
    """Each model's MRR, averaged over seeds, in every slice that has at least 30 queries."""
    parts = {name: [each.by(by) for each in row] for name, row in table.results.items()}
    means = pd.DataFrame({name: sum(row)["mrr"] / len(row) for name, row in parts.items()})
    sizes = parts["frequency"][0]["queries"]
    means.index = pd.Index([f"{name} ({n})" for name, n in sizes.items()], name=f"{by} (queries)")
    return means[sizes.to_numpy() >= 30].rename_axis(columns="model")


by_degree = sliced("degree")
figures.slices(by_degree, "By the degree of the answer")

# %% tags=["slide-more"]
rare, hubs = by_degree.iloc[0], by_degree.iloc[-1]
claim(rare["LAN"] > rare["SACN"] + 0.2, "On the rarest answers, LAN is far ahead of SACN.")
claim(hubs["SACN"] > hubs["LAN"] + 0.15, "On the hubs, SACN is far ahead of LAN.")
claim(hubs["frequency"] > hubs[list(entrants)].max() - 0.03, "There, counting is as good as any.")

# %% [markdown]
# Compare the columns of LAN and SACN. Their order *reverses* between the top row and the bottom, by
# far more than they differ overall. SACN, last in the contest, is excellent when the answer is a
# hub, with very many facts, and poor when it is rare. A test set with more hubs would have put
# these two in the other order.
#
# Before you praise SACN, look at the last column. Counting does at least as well on hubs, since it
# always proposes them. So SACN's scores are what you would expect of a model that leans on
# popularity. If you want facts about little-known entities, judge by the top row.
#
# You cannot use this to pick a model for each query, since you do not know the answer's degree
# until you know the answer. You do know the relation.

# %% tags=["slide"]
by_relation = sliced("relation").sort_values("ComplEx-DURA", ascending=False)
figures.slices(by_relation, "By relation")

# %% tags=["slide-more"]
trained = by_relation[list(entrants)]
claim(trained.idxmax(axis=1).nunique() > 1, "No model has the top score on every relation.")
claim(
    trained.mean(axis=1).std() > 2 * trained.mean(axis=0).std(),
    "The relations differ from each other more than the models do.",
)

# %% [markdown] tags=["slide"]
# The rows differ more than the columns: what you ask matters more than whom you ask. Still, some
# rows have a different winner, and each invites a story. Be careful. A 95% interval misses one time
# in twenty. If two models were truly equal on 13 relations, the chance of at least one "clear" lead
# would be $1 - 0.95^{13}$, which is about a half. It is the winner's curse again, with slices in
# place of trials.
#
# **Bonferroni's correction** is the simplest cure. To look at $G$ slices with a total risk $\rho$
# of a false alarm, give each interval a confidence of $1 - \rho / G$. Ten slices and a risk of 5%
# call for 99.5% intervals.

# %% [markdown]
# ### Exercise 8.7: Many looks, one risk
#
# implement · ★★☆ · 6 min · about 2 lines
#
# Row $g$ of `gaps` holds the resampled leads of A over B in slice $g$. For each slice, return 1 if
# its corrected interval lies wholly above zero, $-1$ if wholly below, and 0 if it so much as
# touches zero. You may call `bootstrap.interval(samples, confidence)`, which is exercise 8.4.


# %%
def clear_leads(gaps: Tensor, risk: float) -> Tensor:
    """gaps [G, K] -> [G] integers: 1, -1 or 0"""
    raise NotImplementedError


check(clear_leads)

# %% [markdown]
# Now we bootstrap each relation by itself. Pick two models, then turn the correction on, and see
# which of your stories survive.

# %%
asked = table.results["frequency"][0]  # every result has the same queries
relation_of, pairs = asked.ranks["relation"], pair_keys(asked.queries, world.num_entities)
values = torch.stack(
    [torch.stack([each.per_query()["mrr"] for each in row]) for row in table.results.values()]
)  # [models, seeds, queries]
resampled = {}
for relation, count in relation_of.value_counts().head(len(by_relation)).items():
    inside = torch.tensor((relation_of == relation).to_numpy())
    means = bootstrap.bootstrap_means(values[..., inside], pairs[inside], resamples=4000)
    resampled[f"{relation} ({count})"] = dict(zip(table.index, means, strict=True))


# %%
def duel(a: str, b: str, corrected: bool) -> viz.Plot:
    gaps = {relation: means[a] - means[b] for relation, means in resampled.items()}
    return figures.leads_by_slice(gaps, a, b, 1 - 0.05 / (len(gaps) if corrected else 1))


viz.explore(
    duel,
    a=viz.choice("lead of", list(entrants), "ComplEx-DURA"),
    b=viz.choice("over", list(entrants), "TransE"),
    corrected=viz.toggle("Bonferroni's correction"),
)

# %%
gaps = torch.stack([means["ComplEx-DURA"] - means["TransE"] for means in resampled.values()])
low, high = bootstrap.interval(gaps, 1 - 0.05 / len(gaps))
claim(
    ((low < 0) & (high > 0)).float().mean() > 0.5,
    "After correction, most relations cannot separate ComplEx-DURA from TransE.",
)

# %% [markdown]
# A lead that is clear over the whole test set can be invisible in most of its parts. Use slices to
# form a guess, and fresh facts to test it. (The correction covers one pair of models. If you tried
# all ten pairs, you looked ten times as often.)
#
# ### Entities that nobody trained on
#
# So far LAN has played away from home. It was built for entities that arrive after training, and
# there SACN, KBGAT and ComplEx-DURA have no score at all: each needs a learned vector for the
# newcomer, and has none. Here is section 4.8's record of that contest. MEAN and LSTM combine the
# neighbours without LAN's attention. The *translation average* is plain TransE, which places a
# newcomer at the mean of the points that its facts suggest.

# %%
unseen = load_record("lan-world-subject-20")
unseen

# %%
newcomers = unseen.summary()["mrr"]
claim(newcomers["LAN"] > newcomers["frequency"] + 0.15, "LAN is far above counting on newcomers.")
claim(
    newcomers["translation average"] > newcomers["LAN"] - 0.03,
    "TransE's translation average, which trains no aggregator, keeps up with it or does better.",
)
claim(
    search.summary()["mrr"] < newcomers["translation average"],
    "Untuned, it is still ahead of tuned LAN and tuned MEAN.",
)

# %% [markdown]
# This split has other queries and fewer training facts, so do not set these scores beside the
# earlier ones. These runs use default settings, but section 4.8's tuning did not lift LAN past the
# translation average. The safe conclusion is modest: LAN can do a job that the other three cannot,
# and even at that job a simple baseline deserves a run.
#
# ### Two later entrants
#
# Every entrant so far stores a vector for each entity, or builds one from those of its neighbours.
# Two methods at the end of the book store none. **Rules** (chapter 10) count how often a path
# implies a fact, and **NBFNet** (chapter 11) learns which paths to trust. We gave them the same
# contest: three trials each, and a width of 64 for NBFNet, since rules have none. NBFNet is too slow
# to train here, so these are records, three seeds each.

# %% tags=["slide"]
later = load_record("protocol-world-paths")
print(later.provenance)
everyone = pd.concat([winners, later.summary()])[["mrr", "std", "parameters", "seconds"]]
everyone = everyone.sort_values("mrr", ascending=False)
everyone.round(3).round({"seconds": 1}).astype({"parameters": int})

# %% tags=["slide-more"]
claim(everyone["mrr"].idxmax() == "NBFNet", "NBFNet leads all seven.")
claim(everyone["seconds"].idxmax() == "NBFNet", "It also trains for longest.")
claim(
    everyone["mrr"][networks] < everyone["mrr"]["Rules"],
    "Rules, which have no parameters, are above all three of the earlier graph networks.",
)

# %% [markdown]
# So passing messages can pay after all. What changed is where they start: at the entity that is
# asked about, so that they describe a *pair*. And counting, done well, is a far stronger baseline
# than the frequency one. Both methods also answer for new entities, and even on a new graph.
#
# Audit NBFNet's win, though. Its three trials chose what to hide during training, and the winner
# hides every fact that joins a query's two entities. That suits a split by pair, where no test fact
# has such a companion. Chapter 11 shows what it costs elsewhere.
#
# ## 8.8 At benchmark scale
#
# `world` is small, and has few relations. Does its lesson carry over? Three of our methods were
# published on FB15k-237, with 14,541 entities and 237 relations. Here are our recorded test MRRs,
# from chapters 5 to 7, beside the published ones. For KBGAT we quote the re-evaluation without the
# leak (section 6.11), and not the paper's 0.518.

# %%
variants = {"dura": "complex-dura", "sacn": "sacn", "kbgat": "kbgat"}
records = {variant: load_record(f"{method}-fb15k-237") for method, variant in variants.items()}
print(*(record.provenance for record in records.values()), sep="\n")
scale = beside_published(*records.values()).loc["fb15k-237"].loc[list(records)]
scale.round(3)

# %%
encoders = scale.ours.drop("complex-dura")
claim(
    scale.ours["complex-dura"] > encoders.max() + 0.02,
    "ComplEx-DURA leads both networks by more than 0.02.",
)
claim(encoders.max() - encoders.min() < 0.01, "The two networks are within 0.01.")

# %% [markdown]
# The leader is the same as on `world`, but this time the widths are unequal: 256 complex
# coordinates for ComplEx-DURA, and 100 real ones for each network. The published column would have
# you believe that SACN is twice as good as KBGAT. When both train with a softmax over sampled
# negatives, as ours do, there is little between them.

# %% [markdown] tags=["slide"]
# How much of a published gap is training, and how much is method? Look at what the *baselines* can
# do on the same graph.
#
# | Model | Test MRR | Source |
# |---|---|---|
# | ComplEx, as SACN's baseline | 0.25 | Shang et al. (2019) |
# | ComplEx, tuned | 0.348 | LibKGE, the library of Ruffinelli et al. (2020) |
# | TransE, tuned | 0.313 | LibKGE |
#
# Against the ComplEx in its own table, the published SACN leads by a tenth. Against the same model
# tuned, its lead is gone to the precision that the paper gives. The baseline's scoring function did
# not change. Its training did. And the tuned TransE is about level with both of our networks.

# %% [markdown]
# Neither table is one protocol with one budget. The published rows come from different code and
# different searches. Our runs share an evaluator, but each has one seed and a budget of its own.
# Use them to see what is within reach, and do not read an order into their small gaps.
#
# ## 8.9 Which to choose when
#
# This is our advice on where to *start*. It rests on one small graph and the published figures, so
# let your own graph overrule it. `kgtutor.compare(entrants, "my-graph.csv", split="valid")` holds
# section 8.3's contest there, though with the settings that won on `world`.

# %% tags=["slide"]
figures.decision()

# %% [markdown]
# None of this shows that graph networks are a dead end. NBFNet reports 0.415 on FB15k-237, above
# every sound figure in our tables. But an encoder has to earn its cost against a tuned table of
# vectors. `auto` is such a table combined with rules, and chapter 9 puts it to work.
#
# ## 8.10 Auditing a paper
#
# You have now met most of the ways in which a results table misleads, usually with no one meaning
# it to. Ask these questions in order. A bad answer near the top makes the rest irrelevant.

# %% [markdown] tags=["slide"]
# | | Ask | A check that you can make | Chapter |
# |---|---|---|---|
# | 1 | Can training see the test facts? | Follow the test file through the code, into the sampler too. Swap it for another: the weights must not change. | 6 |
# | 2 | Does the split give answers away? | Count the test facts whose two entities are linked in training. | 1, 9 |
# | 3 | How are ties ranked? | Evaluate a model that gives every candidate the same score. | 1, 6 |
# | 4 | Is it one protocol in every row? | Compare the queries, sides, candidates and filter. | 1 |
# | 5 | Which split chose the settings and the epoch? | Find the line that keeps the best checkpoint. | 8 |
# | 6 | Were the baselines tuned as hard? | Look for a better published score of the same baseline. | 2, 8 |
# | 7 | Is the gain due to the new idea? | Remove only that idea, and tune again. | 4 to 7 |
# | 8 | Is the gain larger than luck? | Ask for seeds *and* a paired interval. | 8 |
# | 9 | How many slices and data sets were tried? | See whether the losses are shown beside the wins. | 8 |
# | 10 | What does it cost? | Compare at equal size, and at equal time. | 8 |

# %% [markdown] tags=["slide"]
# Try the ten questions on this abstract, which we made up.
#
# > *On FB15k-237 the best of our 200 configurations reaches an MRR of 0.362 ± 0.001 over five seeds.
# > This beats ComplEx (0.25, quoted from earlier work) and the previous best (0.358). It differs
# > significantly from the latter on 12 of the 237 relations. Without our attention layer, the same
# > settings give 0.21.*

# %% [markdown]
# <details><summary><b>Find five things to ask the authors.</b></summary>
#
# Which split picked the best of 200 (question 5)? Why is ComplEx quoted at 0.25, when a tuned one
# reaches 0.348 (6)? Was the model without attention tuned again, or did it just fail to train (7)?
# The ± covers only seeds, so what is the paired interval of the 0.004 lead (8)? And among 237
# relations, chance alone would make about 12 differ at the 5% level, so what do those show (9)?
#
# None of these means that the result is wrong. Each names an experiment that would settle it.
#
# </details>
#
# <details><summary><b>Now audit this chapter.</b></summary>
#
# It uses one small graph, one split and two live seeds. The three trials are equal, but the defaults
# that they start from were developed on this same graph, with unequal effort. TransE's loss came
# from a search in section 2.7 that the networks did not get. Four searches ended at their edge, and
# two models were still improving. Each model keeps its own loss, so we compared whole methods and not
# encoders alone. What we may say is that *at this budget, on this graph*, the encoders did not pay
# for themselves.
#
# </details>

# %% [markdown] tags=["slide"]
# ## Summary
#
# - One protocol makes scores comparable. Methods also need one budget, and you must say which.
# - Tune the baselines as hard as the favourite, on validation. One setting can outweigh a method.
# - Seeds show only part of the luck. Resample the test facts too, in groups.
# - Judge a lead by its paired interval. Overlapping error bars settle nothing.
# - On `world`, ComplEx-DURA leads the four methods, and none of the other three beats a tuned TransE.
#   Of the four, only LAN can answer for a new entity. NBFNet beats them all, at a price.
# - An average can hide a reversal, and many slices can invent one.

# %% [markdown]
# <details><summary><b>Why pair the queries, but not the seeds?</b></summary>
#
# Pairing helps when two measurements share their luck. A hard query is hard for both models. But
# seed 0 means one set of random numbers to TransE and an unrelated set to SACN, so there is nothing
# to cancel.
#
# </details>
#
# <details><summary><b>Would 200,000 resamples give a narrower interval than 2,000?</b></summary>
#
# No. More resamples locate the two ends more exactly. The distance between them is set by the test
# facts and the seeds, and resampling makes no more of either.
#
# </details>
#
# <details><summary><b>With a million test facts, a lead of 0.001 is clear. Should you switch models?</b></summary>
#
# Clear means that the lead is unlikely to be luck. It does not mean that it is useful. Decide
# beforehand what gain would repay the extra cost, and see whether the interval lies above *that*.
#
# </details>
#
# ## Open problems
#
# - Test facts are drawn from the facts already known. The facts that a graph really lacks may be
#   about rarer entities. Which mix of queries predicts a model's worth in use?
# - Queries that share one entity are related too, and our groups ignore that. What is the right
#   unit to resample in a graph, where everything is connected?
# - LAN and SACN fail on different queries. Can a blend of their scores, chosen on validation, beat
#   ComplEx-DURA? `table.runs` holds all that you need to try, and section 10.11 shows one way.
#
# ## References
#
# - Ruffinelli, Broscheit and Gemulla (2020). *You CAN teach an old dog new tricks! On training
#   knowledge graph embeddings*. ICLR. The tuned figures are from the README of
#   [LibKGE](https://github.com/uma-pi1/kge).
# - Sun, Vashishth, Sanyal, Talukdar and Yang (2020). *A re-evaluation of knowledge graph completion
#   methods*. ACL. Both KBGAT figures are from its
#   [repository](https://github.com/svjan5/kg-reeval).
# - Efron (1979). *Bootstrap methods: another look at the jackknife*. The Annals of Statistics.
# - Wang, Han, Li and Pan (2019). *Logic attention based neighborhood aggregation for inductive
#   knowledge graph embedding*. AAAI. [arXiv:1811.01399](https://arxiv.org/abs/1811.01399). LAN.
# - Shang, Tang, Huang, Bi, He and Zhou (2019). *End-to-end structure-aware convolutional networks
#   for knowledge base completion*. AAAI. [arXiv:1811.04441](https://arxiv.org/abs/1811.04441).
#   SACN, from its Table 3.
# - Nathani, Chauhan, Sharma and Kaul (2019). *Learning attention-based embeddings for relation
#   prediction in knowledge graphs*. ACL. [arXiv:1906.01195](https://arxiv.org/abs/1906.01195).
#   KBGAT.
# - Zhang, Cai and Wang (2020). *Duality-induced regularizer for tensor factorization based
#   knowledge graph completion*. NeurIPS. [arXiv:2011.05816](https://arxiv.org/abs/2011.05816).
#   DURA, from the table in its [repository](https://github.com/MIRALab-USTC/KGE-DURA).
# - Zhu, Zhang, Xhonneux and Tang (2021). *Neural Bellman-Ford networks: a general graph neural
#   network framework for link prediction*. NeurIPS.
#   [arXiv:2106.06935](https://arxiv.org/abs/2106.06935). NBFNet, from the README of
#   [its code](https://github.com/DeepGraphLearning/NBFNet).
#
# To read an exercise's solution, put its name between the quotes.

# %%
name = ""
if name:
    solution(name)
progress()
