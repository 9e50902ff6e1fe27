# %% [markdown] tags=["slide"]
# # 10. Rules: answers with reasons
#
# The training facts of `world` do not say which time zone Bern is in. You could still work it out.
# Bern is in Switzerland. So are some other cities, whose time zone is on record. And cities in one
# country usually share a time zone.
#
# That last sentence is a **rule**. It does not mention Bern, it is not always right, and you can
# find out how often it is right by counting. This chapter's model is thousands of such rules,
# after **AnyBURL** (Meilicke et al., 2019). It has no vectors, no loss and no gradient. Yet it
# comes close to the best embeddings in this book, and it can tell you why it gave each answer.

# %% [markdown]
# **In this chapter you will**
#
# - find paths by multiplying matrices, and count how often a rule is right;
# - see two ways in which a rule can look better than it is, and guard against both;
# - turn many rules into one ranking, and read the reasons for an answer;
# - carry the rules to countries that they have never seen;
# - find out, query by query, where rules beat embeddings and where they lose;
# - combine the two into a better model, and see which part of its gain to distrust.
#
# **Time:** about 100 minutes with the core exercises, and nearly three hours with all of them.
# **You need:** chapter 1. Sections 10.10 and 10.11 use the model of chapter 7, but not its theory.

# %%
import kgtutor  # before PyTorch, so that it can tell PyTorch how to share the processor

import textwrap
from collections.abc import Callable
from functools import partial

import pandas as pd
import torch
from torch import Tensor, nn

from kgtutor import viz
from kgtutor.course import check, claim, hint, progress, show_source, solution, start_chapter
from kgtutor.data import KnowledgeGraph, KnownAnswers, with_reciprocals
from kgtutor.evaluation import evaluate
from kgtutor.figures import rules as figures
from kgtutor.figures.shared import leads
from kgtutor.models import Scorer, auto, combiner, evidence, rules, wording
from kgtutor.recipes import beside_published, load_record
from kgtutor.recipes.published import PUBLISHED
from kgtutor.runs import compare_runs

start_chapter("rules")
world = kgtutor.load("world")

# %% [markdown] tags=["slide"]
# Here is where we are going. Under the question are the model's two best reasons, each a chain of
# training facts. The number beside a chain says how far that kind of reason can be trusted.

# %% tags=["slide-more"]
run = kgtutor.train("rules", world)
viz.draw_explanation(run.explain("Bern", "time zone", "Central European Standard Time", top=2))

# %% [markdown] tags=["slide"]
# ## 10.1 A path is a matrix product
#
# We start with a graph that is small enough to count by hand. Which currency does Germany use?

# %% tags=["slide-more"]
borders = [("Belgium", "France"), ("Belgium", "Germany"), ("France", "Germany")]
borders += [("France", "Switzerland"), ("Germany", "Switzerland")]
money = {"Belgium": "Euro", "France": "Euro", "Switzerland": "Swiss Franc"}
toy = KnowledgeGraph.from_names(
    train=[(a, "borders", b) for pair in borders for a, b in (pair, pair[::-1])]
    + [(country, "currency", name) for country, name in money.items()],
    test=[("Germany", "currency", "Euro")],
)
figures.neighbours(toy)

# %% [markdown] tags=["slide"]
# One guess is that a country uses its neighbour's currency. As a rule:
#
# > (X, currency, Y) **if** (X, borders, A) **and** (A, currency, Y)
#
# The capital letters are **variables**, which stand for any entities. The part after "if" is the
# rule's **body**, and the part before it is the rule's **head**: a whole triple, not to be confused
# with a triple's head. This body is a path from X to Y, and the head joins the path's two ends.
# Such a rule is called a **closed path**.
#
# To apply it, we need every pair that such a path joins. Write each relation $r$ as an $N \times N$
# matrix $\mathbf M_r$, with a 1 at $[h, t]$ for each fact. The product
# $\mathbf M_1[x, a] \, \mathbf M_2[a, y]$ is 1 just when both steps through $a$ exist. Add that up
# over all $a$, and you have written a matrix product:
#
# $$\text{number of paths from } x \text{ to } y
# = \sum_a \mathbf M_1[x, a] \, \mathbf M_2[a, y] = (\mathbf M_1 \mathbf M_2)[x, y].$$

# %% tags=["slide"]
matrices = torch.zeros(toy.num_relations, toy.num_entities, toy.num_entities)
matrices[toy.train[:, 1], toy.train[:, 0], toy.train[:, 2]] = 1
next_to, pays_in = (matrices[toy.relation_id(name)] for name in ("borders", "currency"))
figures.product(toy, {"borders": next_to, "currency": pays_in})

# %% [markdown] tags=["slide-more"]
# Read Germany's row on the right. Two paths lead to the euro, through Belgium and through France.
# One leads to the franc. A third step would be a third factor, and so on for any length.

# %% [markdown]
# A step may also cross a fact backwards, as in Bern's first reason: from a country to one of its
# cities. That is a step along the reciprocal relation $r^{-1}$, and its matrix is the transpose,
# $\mathbf M_r^\top$. So $R$ relations give $2R$ kinds of step, and a body is just a list of them.
#
# ### Exercise 10.1: Follow a body
#
# **core** · implement · ★☆☆ · 7 min · about 5 lines
#
# Count the paths between every two entities. `body` lists one or more steps, in order. Step `r`
# follows relation `r`, and step `r + R` follows it backwards.


# %%
def body_matrix(matrices: Tensor, body: list[int]) -> Tensor:
    """matrices [R, N, N] of zeros and ones -> the numbers of paths [N, N]"""
    raise NotImplementedError


check(body_matrix)

# %% [markdown]
# ## 10.2 How often is it right?
#
# A rule **predicts** its head for every pair that its body joins. Some of those predictions are
# training facts already, and we can use them to mark the rule.

# %% tags=["slide"]
figures.marked(toy, next_to @ pays_in, pays_in)

# %% [markdown] tags=["slide-more"]
# The share of its predictions that are facts is the rule's **confidence**:
#
# $$c = \frac{\text{correct}}{\text{predicted}}.$$
#
# Here there are six predictions, of which two are facts, so $c = 1/3$. That is all the training
# that a rule gets.

# %% [markdown]
# Look at the four that count against it. Three are false. The fourth is (Germany, currency, Euro),
# the very fact that we hope to find. Counting cannot tell *missing* from *false*, so on an
# incomplete graph a confidence errs on the low side. And the rule is of use to us only through
# these "mistakes". A rule with none has nothing new to say.
#
# ### Exercise 10.2: One prediction too many
#
# **core** · find the bug · ★☆☆ · 4 min · about 2 lines
#
# This function should return `correct` and `predicted`. For the four countries it gives 2 and 7,
# where we counted 2 and 6. Fix it, for any graph.


# %%
def rule_counts(paths: Tensor, facts: Tensor) -> tuple[int, int]:
    """paths [N, N] of counts, facts [N, N] of zeros and ones -> correct, predicted"""
    return int((paths * facts).sum()), int(paths.sum())


check(rule_counts)

# %% [markdown]
# ## 10.3 Rules that prove themselves
#
# Longer bodies bring a trap. See if you can find it before we do.
#
# ### Exercise 10.3: Too good to be useful
#
# predict, then run · ★☆☆ · 3 min · about 1 line
#
# Suppose that no country has more than one currency. Count with matrix products, as above. What
# is the confidence of this rule? Then try it on the four countries, with `pays_in`.
#
# > (X, currency, Y) **if** (X, currency, A) **and** (B, currency, A) **and** (B, currency, Y)


# %%
def circular_confidence() -> float:
    raise NotImplementedError


check(circular_confidence)

# %% [markdown] tags=["slide"]
# A matrix product counts every **walk**, including those that come back to where they have been.
# Take the rule "use the currency of a neighbour's neighbour". France borders Belgium, Belgium
# borders France, and France uses the euro. So France uses the euro! The rule is marked correct for
# reading the answer. It can never do that for a missing fact, so the mark is a leak.

# %% [markdown] tags=["slide"]
# The cure is called **object identity**: different letters in a rule must stand for different
# entities. We ignore any fact that joins an entity to itself. That leaves three ways for a walk of
# three steps to meet an entity twice.

# %% tags=["slide-more"]
figures.doubling_back()

# %% [markdown]
# ### Exercise 10.4: Paths that never double back
#
# implement · ★★★ · 15 min · about 5 lines
#
# Count the paths X, A, B, Y whose four entities all differ. The three steps' matrices have zeros
# on their diagonals. You need no loop. Start from all the walks, subtract those that go back to X
# (B = X) and those that go back to A (Y = A), and clear the diagonal to remove the rings. Beware:
# one kind of walk goes back to X *and* to A.


# %%
def distinct_paths(first: Tensor, second: Tensor, third: Tensor) -> Tensor:
    """first, second, third [N, N] of zeros and ones -> the numbers of paths [N, N]"""
    raise NotImplementedError


check(distinct_paths)

# %%
hint("distinct_paths")

# %% [markdown]
# How much does it matter on a real graph? The matrices of `world` are almost all zeros, so we
# store only the ones, as tables of pairs. A product then becomes a *join* of two tables. It gives
# a row for each walk, and object identity just drops the rows that repeat a name.

# %%
steps = {}
for name, facts in world.table("train").groupby("relation"):
    steps[name], steps[f"{name}⁻¹"] = facts[["head", "tail"]], facts[["tail", "head"]]


def predictions(body: list[str], identity: bool) -> pd.DataFrame:
    """The distinct pairs that a body joins. Column k of `walks` is the entity after k steps."""
    walks = steps[body[0]].set_axis([0, 1], axis=1)
    for k, step in enumerate(body[1:], 1):
        walks = walks.merge(steps[step].set_axis([k, k + 1], axis=1), on=k)
        if identity:
            walks = walks[walks.iloc[:, :-1].ne(walks[k + 1], axis=0).all(axis=1)]
    return walks[[0, len(body)]].drop_duplicates().set_axis(["head", "tail"], axis=1)


def mark(head: str, body: list[str], identity: bool = True) -> dict[str, float]:
    pairs = predictions(body, identity)
    correct = len(pairs.merge(steps[head]))
    return {
        "correct": correct,
        "not facts": len(pairs) - correct,
        "confidence": correct / len(pairs),
    }


two_doors_down = ["borders", "borders", "currency"]
marks = pd.DataFrame(
    [mark("currency", two_doors_down, identity) for identity in (False, True)],
    index=["every walk", "object identity"],
)
marks.round(3)

# %%
loose, strict = marks.loc["every walk"], marks.loc["object identity"]
claim(
    loose["not facts"] == strict["not facts"] and loose["confidence"] > 3 * strict["confidence"],
    "The new predictions are as many either way, but doubling back more than triples the confidence.",
)

# %% [markdown]
# Object identity took away only correct predictions: those that came from reading the answer.
#
# Now write some rules of your own. The widget starts with Bern's first reason. Three things to try:
#
# - Turn object identity off, and watch which bar grows.
# - Find a rule for `continent` with a confidence above one half.
# - Find a rule for `borders` that is always right. How many validation facts does it find?


# %%
def try_rule(head: str, first: str, second: str, third: str, identity: bool) -> viz.Plot:
    body = [step for step in (first, second, third) if step in steps]
    ids = [
        world.relation_id(x.removesuffix("⁻¹")) + world.num_relations * ("⁻¹" in x) for x in body
    ]
    words = wording.path_rule(world, world.relation_id(head), ids)
    return figures.verdicts(world, predictions(body, identity), head, words)


viz.explore(
    try_rule,
    head=viz.choice("predict", sorted(world.relations), "time zone"),
    first=viz.choice("step 1", list(steps), "city in"),
    second=viz.choice("step 2", ["(none)", *steps], "city in⁻¹"),
    third=viz.choice("step 3", ["(none)", *steps], "time zone"),
    identity=viz.toggle("object identity", True),
)

# %% [markdown] tags=["slide"]
# ## 10.4 Rules that name names
#
# "Use your neighbour's currency" is a poor rule, as most currencies stop at the border. It is a
# much better one if the neighbour is France. A closed path cannot say so, because it treats all
# entities alike. For that we need a rule with **constants**:
#
# > (X, currency, Euro) **if** (X, borders, France)
#
# Call a relation with one end filled in, such as "borders France", a **feature**. The rule says
# that whoever has one feature has another. Let $\mathbf F$ be the matrix of zeros and ones that
# says which entity has which feature. Then $\mathbf F^\top \mathbf F$ counts the entities that have
# both of two features, which is `correct` for every such rule at once. Its diagonal counts those
# that have the body, which is `predicted`.

# %%
figures.features(toy)

# %% [markdown]
# Find the row "borders France" on the right. Three countries do, and one of them is known to use
# the euro, so the confidence is $1/3$.
#
# Now turn the rule round: (X, borders, France) if (X, currency, Euro). Two countries use the euro,
# and one borders France. But the other *is* France. Object identity covers constants too, so France
# is no candidate for X, and the confidence is $1/1$.
#
# Rules with constants are how this model remembers things about one entity, as an embedding does
# in its vector. They answer queries from either end. Asked for Germany's currency, our rule offers
# the euro. Asked who uses the euro, it offers every neighbour of France.
#
# ### Exercise 10.5: Every rule with constants
#
# vectorise · ★★☆ · 8 min · about 3 lines
#
# Remove the loops. `has` is $\mathbf F$, and `constant[k]` is the entity that feature `k` names.
# No entity has a feature that names itself. The loops apply object identity: the entity that the
# head names is no candidate for X, even if it has the body.


# %%
def constant_counts(has: Tensor, constant: Tensor) -> tuple[Tensor, Tensor]:
    """has [N, K], constant [K] -> correct [K, K], predicted [K, K], indexed by [body, head]"""
    correct, predicted = torch.zeros(2, len(constant), len(constant))
    for x, features in enumerate(has):
        for body in features.nonzero()[:, 0]:
            for head, c in enumerate(constant):
                if x != c:
                    predicted[body, head] += 1
                    correct[body, head] += features[head]
    return correct, predicted


check(constant_counts)

# %% [markdown] tags=["slide"]
# ## 10.5 Rules that were lucky
#
# We have just given a rule full marks for one prediction. Would you trust a rule that is right 2
# times out of 2 more than one that is right 200 times out of 250? With thousands of rules to choose
# from, many will be perfect by chance. Chapter 8 calls this the winner's curse.

# %% [markdown]
# We can measure that luck. Deal the entities of `world` into two halves. Find rules with constants
# on the first half, and mark them again on the second. Below, `has` is $\mathbf F$, and `early` and
# `late` are $\mathbf F^\top \mathbf F$ for the two halves. (To keep the cell short, we leave out
# the small correction for object identity.)

# %% tags=["slide-more"]
entity, relation, other_end = with_reciprocals(world.train, world.num_relations).T
feature = (relation * world.num_entities + other_end).unique(return_inverse=True)[1]
has = torch.zeros(world.num_entities, int(feature.max()) + 1)
has[entity, feature] = 1
has = has[:, has.sum(0) >= 3]  # a rarer feature cannot be found in one half and tested in the other

torch.manual_seed(0)
in_first = torch.rand(world.num_entities) < 0.5
early, late = (half.T @ half for half in (has[in_first], has[~in_first]))
testable = (early >= 2) & (late.diagonal()[:, None] > 0)
given, concluded = testable.fill_diagonal_(False).nonzero().T  # each rule's body and head
retested = pd.DataFrame(
    {
        "correct": early[given, concluded].long(),
        "predicted": early[given, given].long(),
        "later": late[given, concluded] / late[given, given],
    }
)

perfect = retested.query("correct == predicted")
record = pd.cut(
    perfect["correct"], [1, 2, 4, 1000], labels=["2 of 2", "3 of 3, or 4 of 4", "longer"]
)
later = perfect.groupby(record, observed=True)["later"].mean()
viz.bars(later, "share correct on the second half", "Rules that were never wrong on the first half")

# %% tags=["slide-more"]
claim(
    later["2 of 2"] < 0.7 and later["longer"] > later["2 of 2"] + 0.15,
    "Rules with 2 of 2 go on to fail over 30% of the time. A longer perfect record holds up better.",
)

# %% [markdown] tags=["slide"]
# All these rules have a confidence of 1, but they do not deserve the same trust. The remedy is to
# suppose that every rule has also made $u$ wrong predictions that we did not see:
#
# $$c = \frac{\text{correct}}{\text{predicted} + u}.$$
#
# This is **smoothing**, and $u$ is the number of **unseen failures**. With $u = 5$, our default, the
# rule with 2 of 2 falls to $2/7 = 0.29$. The one with 200 of 250 barely moves, to
# $200/255 = 0.78$.

# %% [markdown]
# On the left below, a point under the dotted line is a group of rules that promised more than they
# delivered. Raise $u$ until the promises are kept. Then go too far.

# %%
viz.explore(
    lambda u: figures.promises(retested, u), u=viz.slider("unseen failures", 0.0, 20.0, 0.0, 0.5)
)

# %%
errors = {
    u: (rules.confidence(retested["correct"], retested["predicted"], u) - retested["later"])
    .pow(2)
    .mean()
    for u in (0, 2, 5, 20)
}
claim(
    [errors[2] < errors[u] for u in (0, 5, 20)],
    "Two unseen failures forecast the second half better than none, five or twenty.",
)

# %% [markdown]
# As a forecast, then, 5 is on the gloomy side here. But our aim is to rank answers, and the best $u$
# for that is a setting to choose on validation: `unseen_failures`. From now on, "confidence" means
# the smoothed one.
#
# ### Exercise 10.6: Smoothed confidence
#
# **core** · implement · ★☆☆ · 2 min · about 1 line
#
# Return each rule's confidence. The denominator is never zero.


# %%
def confidence(correct: Tensor, predicted: Tensor, unseen_failures: float = 5.0) -> Tensor:
    """correct [K], predicted [K] -> confidences [K]"""
    raise NotImplementedError


check(confidence)

# %% [markdown]
# ### Exercise 10.7: Earning trust
#
# predict, then run · ★☆☆ · 3 min · about 1 line
#
# With $u = 5$, how many predictions must a rule make, all of them correct, to be trusted more than
# the rule with 200 of 250? Return the smallest such number.


# %%
def successes_needed() -> int:
    raise NotImplementedError


check(successes_needed)

# %% [markdown]
# ## 10.6 Finding the rules
#
# We can mark any rule. Which should we try? There are $(2R)^3$ bodies of three steps. That is
# 39,304 for the 17 relations of `world`, and over 100 million for the 237 of FB15k-237. Most
# join nothing at all, as you may have found in the widget.

# %% [markdown] tags=["slide"]
# So work **bottom-up**, from the facts. Take a training fact, and find another path between its
# two ends. Replace the entities by letters, and you have a rule that is right at least once. The
# search is called **mining**, and the library does it in three steps:
#
# 1. For each relation and each length, keep the bodies that join the ends of the most facts.
# 2. Count each one's predictions under object identity. If there are too many to walk, count from
#    a random sample of the entities. Drop a rule that walks many paths for little confidence, as
#    it would slow every query: one of confidence $c$ may cost $c$ times `reach` paths a query.
# 3. Count the rules with constants. Of both kinds, keep the rules that are right at least twice,
#    and whose confidence is not tiny.

# %% [markdown]
# In the source, `effort` and `reach` are settings. `count_loops` finds rules for facts that join an
# entity to itself, which we go on ignoring.

# %%
show_source(rules.Rules.count, rules.Rules.worth_keeping)

# %% [markdown]
# That is what `kgtutor.train("rules", world)` did at the top of this chapter. You can read the
# model that it made. Here are its best rules for time zones; try another relation too.

# %%
print(run)
run.model.table("time zone", top=8).round(2)

# %%
mined = run.model.table().set_index("rule")
bern = "(X, time zone, Y) if (X, city in, A) and (B, city in, A) and (B, time zone, Y)"
by_hand = mark("time zone", ["city in", "city in⁻¹", "time zone"])
claim(
    mined.loc[bern, "correct"] == by_hand["correct"]
    and mined.loc[bern, "predicted"] == by_hand["correct"] + by_hand["not facts"],
    "The library's counts for Bern's rule are exactly those of our joins in section 10.3.",
)

# %% [markdown]
# The most confident rules of all are a warning.

# %%
run.model.table(top=3).round(2)

# %%
on_valid = run.evaluate("valid")
claim(
    (mined["length"].head(3) == 1) & ~mined["constants"].head(3),
    "The three most confident rules are closed paths of one step.",
)
claim(~on_valid.ranks["joined"], "No training fact joins the two ends of any validation fact.")

# %% [markdown]
# These rules are nearly always right, and none of them can find a single hidden fact. A path of one
# step needs a training fact between the same two entities, and `world` is split by pair so that
# there is none (section 1.8). On a graph that is split carelessly, such rules would earn a splendid
# score. So mining is also a quick audit: read the top of the table before you believe a benchmark.
#
# Which kinds of rule do earn their keep? We mine again with less.

# %% tags=["slide"]
mine = partial(kgtutor.train, "rules", world, progress=False)
variants = {
    ("up to 2 steps", "closed paths alone"): mine(length=2, constants=False),
    ("up to 2 steps", "with constants"): mine(length=2),
    ("up to 3 steps", "closed paths alone"): mine(constants=False),
    ("up to 3 steps", "with constants"): run,
}
worth = pd.Series({key: each.evaluate("valid").mrr for key, each in variants.items()}).unstack()
viz.bars(worth, "validation MRR", "What each kind of rule adds", baseline=on_valid.baseline.mrr)

# %% tags=["slide-more"]
third_step = worth.loc["up to 3 steps"] - worth.loc["up to 2 steps"]
claim(worth > 2 * on_valid.baseline.mrr, "Every variant more than doubles the baseline's MRR.")
claim(
    third_step["closed paths alone"] > 0.04 and abs(third_step["with constants"]) < 0.02,
    "A third step adds over 0.04 to closed paths alone, and under 0.02 once there are constants.",
)
print(variants["up to 2 steps", "closed paths alone"])

# %% [markdown]
# A few dozen short rules, which you could read over a cup of tea, go most of the way. Third steps
# and constants each add more, but they overlap. "Countries in the same region share a continent"
# takes three steps. "Western Africa is in Africa" says a piece of the same thing with constants.

# %% [markdown] tags=["slide"]
# ## 10.7 Many rules, one score
#
# To answer a query, we apply every rule for its relation. A candidate may then be proposed by many
# rules, and we must turn their confidences $c_1 \ge c_2 \ge \dots$ into one score. That is called
# **aggregation**. Look at the three candidates on the left. Which should come first?

# %% tags=["slide-more"]
figures.ballots({"first": [0.6], "second": [0.6, 0.1], "third": [0.4, 0.4, 0.4]})

# %% [markdown] tags=["slide"]
# There are two classic answers.
#
# **Max-plus** believes the best rule. The second best only breaks ties, then the third, and so on,
# as letters do in a dictionary. The second candidate wins, and the third comes last.
#
# **Noisy-or** treats the rules as independent witnesses, and asks for the chance that at least one
# is right:
#
# $$f = 1 - \prod_i (1 - c_i).$$
#
# Now the third candidate wins, with $1 - 0.6^3 = 0.784$.

# %% [markdown]
# Either way, a rule counts once for a candidate, however many paths it has there. A candidate that
# no rule proposes goes below all the others, in the order of the frequency baseline.
#
# ### Exercise 10.8: Gather the evidence
#
# **core** · implement · ★★☆ · 10 min · about 3 lines
#
# For one query, path `i` says that rule `rule[i]` proposes `candidate[i]`. A rule's confidence is
# in `trust`. For each of the `size` candidates, return the confidences of its `best` best rules,
# highest first. Count each rule once. Fill with zeros where there are too few, and note that
# `best` may exceed the number of rules.


# %%
def best_rules(rule: Tensor, candidate: Tensor, trust: Tensor, size: int, best: int) -> Tensor:
    """rule [P], candidate [P], trust [K] -> confidences [size, best]"""
    raise NotImplementedError


check(best_rules)

# %% [markdown]
# ### Exercise 10.9: Noisy-or
#
# **core** · implement · ★☆☆ · 3 min · about 1 line
#
# Turn each row of such a table into a score. You will rank with this function in a moment.


# %%
def noisy_or(confidences: Tensor) -> Tensor:
    """confidences [M, best] -> scores [M]"""
    raise NotImplementedError


check(noisy_or)

# %% [markdown]
# ### Exercise 10.10: Max-plus
#
# implement · ★★☆ · 6 min · about 2 lines
#
# Return each candidate's rank under max-plus: 1, plus the number of rows that beat its row. Equal
# rows share a rank. The figure's candidates get 2, 1 and 3. A loop is fine.


# %%
def max_plus_ranks(confidences: Tensor) -> Tensor:
    """confidences [M, best], each row highest first -> ranks [M]"""
    raise NotImplementedError


check(max_plus_ranks)

# %% [markdown]
# Noisy-or uses more of the evidence. But are the witnesses independent? Here are the five best
# reasons to think that Germany borders Luxembourg. The first is a rule with constants. Its one
# fact does not join the two ends, so the rule is written under it, with Luxembourg as X.

# %% tags=["slide"]
echoes = run.explain("Germany", "borders", "Luxembourg")
viz.draw_explanation(echoes, "Five rules, but how many reasons?")

# %%
met = echoes["facts"].map(lambda facts: frozenset(name for fact in facts for name in fact[::2]))
claim(
    met.value_counts().max() == 4, "Four of the five rules pass through the same three countries."
)

# %% [markdown] tags=["slide-more"]
# A border can be crossed along its fact or against the mirror, so "a neighbour's neighbour" is
# mined four times over. Noisy-or hears one witness four times. Max-plus cannot be fooled like that,
# but gives almost nothing for a second witness who really is new. The usual compromise is noisy-or
# of the **best five** rules only, and it is the library's default.

# %% [markdown]
# Let validation judge. We keep to two steps, which are quick to mine and lose little.

# %%
ways = {
    "the best rule alone": {"best": 1},
    "max-plus": {"aggregation": "max-plus"},
    "noisy-or of the best 5": {},
    "noisy-or of the best 30": {"best": 30},
}
aggregated = {name: mine(length=2, **way).evaluate("valid").mrr for name, way in ways.items()}
viz.bars(aggregated, "validation MRR", "The same rules, aggregated in four ways")

# %%
claim(
    aggregated["the best rule alone"]
    < aggregated["max-plus"]
    < aggregated["noisy-or of the best 5"],
    "Breaking ties helps, and noisy-or helps more.",
)
claim(
    abs(aggregated["noisy-or of the best 30"] - aggregated["noisy-or of the best 5"]) < 0.015,
    "Going from 5 rules to 30 changes the MRR by less than 0.015.",
)

# %% [markdown]
# On `world`, the extra evidence outweighs the echoes. Do not count on that elsewhere. The
# documentation of SAFRAN, another system of rules (Ott et al., 2021), reports a test MRR on WN18RR
# of 0.494 for the maximum, and only 0.454 for noisy-or of *all* the rules.
#
# `aggregation` also takes a function. **Change `rules.noisy_or` to `noisy_or`** to rank with your
# answer to exercise 10.9, and then try an idea of your own. Your function has the last word: its
# ties are not broken by frequency, so expect a slightly different score.

# %%
print(mine(length=2, aggregation=rules.noisy_or))

# %% [markdown]
# You have now met the whole model. Here is how it scores a batch of queries. Its call to `best`
# does the job of exercise 10.8, and `scores` starts as the frequency baseline, scaled down until it
# only breaks ties.

# %%
show_source(rules.Rules.scorer)
show_source(rules.confidence, rules.noisy_or, rules.max_plus, folded=True)

# %% [markdown]
# ## 10.8 Reasons that you can check
#
# `explain` lists the rules behind a score, each with one set of facts that makes its body true.
# This is no story told after the event. It is the computation itself, and you can redo it.

# %%
germany = ("Germany", "currency", "Euro")
reasons = run.explain(*germany)
reasons

# %%
redone = rules.noisy_or(torch.tensor([reasons["confidence"].tolist()])).item()
scored = run.score([germany])["score"].item()
print(f"from the five confidences: {redone:.3f}   the model's score: {scored:.3f}")
claim(abs(redone - scored) < 0.001, "The explanation gives back the score, up to the tie-breaker.")

# %% [markdown]
# A faithful explanation need not be a convincing one, and that is its value. Here are the reasons
# for a wrong answer.

# %%
run.explain("Switzerland", "currency", "Euro")

# %%
swiss = run.predict("Switzerland", "currency", top=2)
swiss

# %%
claim(
    swiss["entity"].tolist() == ["Euro", "Swiss Franc"] and swiss["score"].iloc[0] > 0.8,
    "The model gives the euro over 0.8, and puts it above the Swiss franc, a training fact.",
)

# %% [markdown]
# You can see just what went wrong. Every reason says, in its own way, that Switzerland is in the
# middle of Europe, and noisy-or counts them all. So a score is not a probability. And the best
# reason *against*, that Switzerland already has a currency, cannot be said at all. These rules have
# no "unless": a fact can only ever raise a score.
#
# Now question the model yourself. For each of these validation queries, the widget explains the
# best answer that is not a training fact. Look for an answer that is right for a poor reason, and
# for one that is "not in the graph" but that you believe.

# %%
asked = world.table("valid").drop_duplicates(["head", "relation"]).groupby("relation").head(3)
questions = {f"({h}, {r}, ?)": (h, r) for h, r, _ in asked.sort_values("relation").to_numpy()}
told = set(world.table("train").itertuples(index=False, name=None))


def why(question: str) -> viz.Plot:
    query = questions[question]
    ranked = run.predict(*query, top=50)
    answer = next(row for row in ranked.itertuples() if (*query, row.entity) not in told)
    verdict = "a hidden fact" if answer.known else "not in the graph"
    explanation = run.explain(*query, answer.entity)
    return viz.draw_explanation(explanation, f"Score {answer.score:.2f}: {verdict}")


viz.explore(
    why, question=viz.choice("query", list(questions), list(questions)[len(questions) // 2])
)

# %% [markdown]
# ### Exercise 10.11: Show your working
#
# implement · ★★☆ · 12 min · about 8 lines
#
# A matrix product says how many paths there are, but forgets where they went. List them: every
# path from `head` to `tail` that follows the relations in `body`, under object identity. All the
# steps go forwards, and no fact is listed twice. A path is the list of its entities, with both ends.
# Return the paths in a sorted list, which is empty if there are none.


# %%
def proofs(
    facts: list[tuple[str, str, str]], head: str, body: list[str], tail: str
) -> list[list[str]]:
    """facts by name -> paths, such as [["Germany", "Belgium", "Euro"], ...]"""
    raise NotImplementedError


check(proofs)

# %% [markdown] tags=["slide"]
# ## 10.9 Countries that it has never seen
#
# A closed path names no entity. So it should work on any graph that has the same relations, with no
# more training. An embedding cannot do that, as it has no vectors for the new entities. Even
# chapter 4's LAN needs a newcomer to have neighbours that it knows.
#
# `world-apart` is `world` in two parts, with no country in common. We mine on Africa, Asia and
# Oceania. Then `on` hands the rules the known facts of Europe and the Americas, and we ask for the
# hidden ones. For comparison, we also mine on that second part itself.

# %% tags=["slide-more"]
apart = kgtutor.load("world-apart")
at_home = kgtutor.train("rules", apart)
abroad = at_home.on(apart.test_graph)
native = kgtutor.train("rules", apart.test_graph)

carried = abroad.evaluate()
travelled = {"mined on the other part": carried.mrr, "mined on this part": native.evaluate().mrr}
viz.bars(travelled, "test MRR", "Europe and the Americas", baseline=carried.baseline.mrr)

# %%
stock = pd.DataFrame(
    {
        name: {"closed paths": len(each.model.paths), "with constants": len(each.model.constants)}
        for name, each in {"mined": at_home, "still usable": abroad}.items()
    }
)
stock

# %%
survive = stock["still usable"] / stock["mined"]
claim(
    survive["closed paths"] == 1 and survive["with constants"] < 0.2,
    "Every closed path carries over, and fewer than a fifth of the rules with constants do.",
)
claim(
    carried.mrr > max(2 * carried.baseline.mrr, travelled["mined on this part"] - 0.05),
    "The carried rules more than double the baseline, and come within 0.05 of the local ones.",
)

# %% [markdown]
# A rule with constants survives only if the new graph has both its constants, such as English and
# the Latin script. The closed paths all survive. What they know is how the *relations* fit together,
# and that changes little from one continent to another. Chapter 11 keeps this idea, and learns by
# gradient what we have counted.
#
# ## 10.10 Rules against embeddings
#
# Back on `world`, we set the rules against chapter 7's ComplEx with DURA. Both have their default
# settings, except that the embedding's step size falls to zero over its 30 epochs, and we keep the
# last. Stopping early at a lucky epoch would add noise to the comparisons below.

# %%
to_the_end = {"epochs": 30, "anneal": True, "validate_every": 30}
embedded = kgtutor.train("complex-dura", world, **to_the_end)
contest = compare_runs({"rules": [run], "complex-dura": [embedded]})
contest

# %%
claim(
    abs(contest.loc["rules", "mrr"] - contest.loc["complex-dura", "mrr"]) < 0.03,
    "The two test MRRs are within 0.03 of each other.",
)

# %% [markdown]
# Counting has nearly matched a strong embedding. Have the two learned the same things? An
# average cannot say.
#
# ### Exercise 10.12: The better of two
#
# predict, then run · ★☆☆ · 3 min · about 1 line
#
# Two models each rank the answer first on half of the queries, and tenth on the rest. So each has
# an MRR of 0.55. They succeed independently of each other. An **oracle**, who knows the answers,
# picks the better of their two ranks for each query. What is its MRR? Do not round it.


# %%
def oracle_mrr() -> float:
    raise NotImplementedError


check(oracle_mrr)

# %% [markdown]
# We now go through the queries one by one. We use the validation queries, because what we learn
# may change what we build. Any two models will disagree somewhere, so we need a control: the same
# embedding model, trained again from another seed.

# %% tags=["slide"]
second_seed = kgtutor.train("complex-dura", world, seed=1, **to_the_end)
judged = {
    "rules": on_valid,
    "complex-dura": embedded.evaluate("valid"),
    "its second seed": second_seed.evaluate("valid"),
}
ranks = pd.DataFrame({name: result.ranks["rank"] for name, result in judged.items()})
rivals = ["rules", "its second seed"]
figures.rank_against_rank(dict(ranks[rivals].items()), ranks["complex-dura"], "complex-dura")

# %%
earned = pd.DataFrame({name: result.ranks["reciprocal rank"] for name, result in judged.items()})
ahead = earned[rivals].sub(earned["complex-dura"], axis=0)
apart_by = ahead.abs().mean()
claim(
    apart_by["rules"] > 1.5 * apart_by["its second seed"],
    "In reciprocal rank, the rules differ from the embedding over 1.5 times as much as a seed does.",
)
claim(
    [(ahead["rules"] > 0).mean() > 0.2, (ahead["rules"] < 0).mean() > 0.2],
    "Each of the two beats the other on more than a fifth of the queries.",
)

# %% [markdown] tags=["slide-more"]
# Each cell counts queries. On the diagonal, the two models do about equally well. The rules stray
# from it much more than the second seed does, and to both sides. Is there a pattern?

# %% tags=["slide"]
pair = ["rules", "complex-dura"]


def side_by_side(group: str) -> pd.DataFrame:
    table = pd.DataFrame({name: judged[name].by(group)["mrr"] for name in pair})
    return table.assign(queries=on_valid.by(group)["queries"])


by_relation, by_degree = side_by_side("relation"), side_by_side("degree")
order = (by_relation["complex-dura"] - by_relation["rules"]).sort_values().index
figures.gaps({"By relation": by_relation.loc[order], "By the answer's degree": by_degree})

# %%
lead = by_degree["rules"] - by_degree["complex-dura"]
claim(lead.iloc[-1] > 0.08, "The rules lead by over 0.08 on the best-connected answers.")
claim(lead.iloc[:2] < -0.015, "The embedding leads on answers with fewer than ten facts.")

# %% [markdown] tags=["slide-more"]
# Many relations have too few queries to judge, but the trend by degree is clear. **Rules win when
# the answer is a hub,** such as English or the Latin script. **Embeddings win when it is rare.**

# %% [markdown]
# One cause could explain both. We saw that a fact can only ever raise a score. A candidate
# with many facts lies on many paths and sets off many rules, whether or not it is the answer. If
# that is so, the rules' *wrong* answers should be better connected than the embedding's. For each
# query, we take each model's best answer that is not in the graph.

# %%
blanks = [
    (known, name, None) if side == "tail" else (None, name, known)
    for known, name, side in on_valid.ranks[["entity", "relation", "side"]].to_numpy()
]
degree = pd.Series(world.degrees.numpy(), list(world.entities))
models = {"rules": run, "complex-dura": embedded}
wrong = pd.DataFrame(
    {
        name: each.predict_many(blanks, top=1, known="hide")["entity"].map(degree)
        for name, each in models.items()
    }
)
taste = pd.DataFrame({"under 10 facts": (wrong < 10).mean(), "100 or more": (wrong >= 100).mean()})
viz.bars(taste.T, "share of the queries", "How well connected is the best wrong answer?", digits=2)

# %%
tilt = taste.loc["rules"] - taste.loc["complex-dura"]
claim(
    tilt["under 10 facts"] < -0.02 and tilt["100 or more"] > 0.015,
    "The rules err towards rare entities less often than the embedding, and towards hubs more often.",
)

# %% [markdown]
# So the rules do lean towards well-connected entities. That helps when the answer is one, and hurts
# when it is not.
#
# On `borders` the embedding has a simpler fault. Here are one query's best answers that are not in
# the graph.

# %%
pd.DataFrame(
    {
        name: each.predict("Vietnam", "borders", top=4, known="hide")["entity"].tolist()
        for name, each in models.items()
    }
).rename_axis(columns="(Vietnam, borders, ?)")

# %%
border = on_valid.ranks.query("relation == 'borders'")
itself, truth = (
    embedded.score([*zip(border["entity"], border["relation"], border[end], strict=True)])["score"]
    for end in ("entity", "answer")
)
in_the_way = (itself > truth).to_numpy()
excused = (1 / (ranks.loc[border.index, "complex-dura"] - in_the_way)).mean()
print(f"The country itself outranks its true neighbour in {in_the_way.mean():.0%} of the queries.")
print(f"Without that, the embedding's MRR on borders would be {excused:.3f}.")
claim(
    excused > by_relation.loc["borders", "rules"], "But for that habit, the embedding would lead."
)

# %% [markdown]
# A country is very like its neighbours, so the embedding thinks that it borders itself. Object
# identity forbids that answer. It is a real advantage but a shallow one, and section 7.9's
# `irreflexive=True` gives an embedding the same knowledge.
#
# So the two models reach about the same score by different routes. How much does each know that
# the other does not? Ask the oracle of exercise 10.12.

# %%
teams = {
    "rules": ["rules"],
    "complex-dura": ["complex-dura"],
    "oracle: two seeds of complex-dura": ["complex-dura", "its second seed"],
    "oracle: rules and complex-dura": pair,
}
oracles = {name: earned[team].max(axis=1).mean() for name, team in teams.items()}
viz.bars(oracles, "validation MRR", "The better rank of two, for every query")

# %%
both = oracles["oracle: rules and complex-dura"]
claim(
    both > max(oracles[name] for name in pair) + 0.05
    and both > oracles["oracle: two seeds of complex-dura"] + 0.02,
    "The oracle gains over 0.05 on either model, and over 0.02 more than it gains from two seeds.",
)

# %% [markdown]
# An oracle is not a model: it looks at the answer, and profits from pure luck, as the two seeds
# show. But the rules offer it more than luck does, and their wins follow patterns. That suggests
# that we need not choose between rules and embeddings. The two could be combined.

# %% [markdown] tags=["slide"]
# ## 10.11 The two together
#
# A **combiner** is a small network that tries to trust the right model each time, without seeing
# the answer. It reads what the two models say of a candidate, and gives it a new score. The
# library's `auto` model is built round one. We now build our own, from our rules and our embedding.

# %% tags=["slide-more"]
figures.combining()

# %% [markdown]
# ### A shortlist, and five clues
#
# Nearly every entity is a hopeless answer, so the combiner looks only at a **shortlist**. We give
# each candidate the better of its two ranks, and keep the best 50. Answers that the training facts
# already give are skipped. Each candidate is then described by five numbers. The library calls
# them features. We say **clues**, as section 10.4 has taken that word.
#
# | Clue | Why it may help |
# |---|---|
# | The embedding's log softmax | A raw score means little until it is set against its rivals. |
# | The rules' score | It is the second opinion. |
# | The log of the candidate's degree | The rules lean towards hubs. |
# | Is it the entity that we ask about? | The embedding thinks that Vietnam borders itself. |
# | Does it already answer this relation, for any entity? | Asked for Spain's cities, one that has a country already is a poor guess. |

# %%
SHORTLIST = 50
CLUES = ["embedding", "rules", "degree", "itself", "already answers"]
everyone = torch.arange(world.num_entities)
_, answered_relation, its_answer = with_reciprocals(world.train, world.num_relations).T
answers_already = torch.zeros(2 * world.num_relations, world.num_entities)
answers_already[answered_relation, its_answer] = 1


def scores_of(trained: kgtutor.Run) -> Callable[[Tensor, Tensor], Tensor]:
    """A run as a function on the CPU: entity [B], relation [B] -> scores [B, N]"""
    candidates, device = trained.scorer().candidates, trained.model.device
    return lambda *query: candidates(*(ids.to(device) for ids in query)).detach().cpu()


def answers_in(facts: Tensor, entity: Tensor, relation: Tensor) -> Tensor:
    """Which entities answer each query, according to `facts`? [B, N]"""
    known = KnownAnswers(facts, world.num_entities, world.num_relations)
    return known.contains(entity[:, None], relation[:, None], everyone)


by_embedding, by_rules = scores_of(embedded), scores_of(run)


def shortlist(entity: Tensor, relation: Tensor, skip: Tensor) -> tuple[Tensor, Tensor]:
    """entity [B], relation [B], skip [B, N] -> candidates [B, K], clues [B, K, 5]"""
    soft = by_embedding(entity, relation).masked_fill(skip, -1e4).log_softmax(1)
    voted = by_rules(entity, relation).masked_fill(skip, -1)
    places = [scores.argsort(descending=True).argsort() for scores in (soft, voted)]
    listed = torch.minimum(*places).topk(SHORTLIST, largest=False).indices
    clues = [
        soft.gather(1, listed),
        voted.gather(1, listed),
        world.degrees[listed].log1p(),
        listed == entity[:, None],
        answers_already[relation[:, None], listed],
    ]
    return listed, torch.stack([clue.float() for clue in clues], dim=2)


# %% [markdown]
# ### The loss
#
# We want the right answer at the top of its shortlist, so we use a softmax loss. A query may have
# several right answers, and they should not compete. So each right answer $t$ is set against the
# query's wrong candidates $w$ alone, just as in a filtered rank:
#
# $$\text{loss} = -\log \frac{e^{f_t}}{e^{f_t} + \sum_w e^{f_w}}.$$
#
# If the right answer and three wrong ones all score the same, the loss is $-\log(1/4) = 1.39$.
# Raise the right one by $\log 3$, and it falls to $-\log(3/6) = 0.69$.
#
# ### Exercise 10.13: The combiner's loss
#
# implement · ★★☆ · 10 min · about 3 lines
#
# Add up this loss over every right answer of every query. A candidate is right, wrong or neither,
# and one that is neither plays no part. A query may have no right answer, but it always has a wrong
# one. Scores may be too large for `exp`. `check` compares gradients.


# %%
def ranking_loss(scores: Tensor, right: Tensor, wrong: Tensor) -> Tensor:
    """scores [B, K], right [B, K] and wrong [B, K] of booleans -> one number"""
    raise NotImplementedError


check(ranking_loss)

# %% [markdown]
# ### Which facts should it learn from?
#
# The combiner must learn how far to trust each model **about a fact that the model has not seen**.
# Training facts cannot teach that. The test facts could, but then the test score would measure
# memory, and we would have nothing left to judge by. That leaves the validation facts.
#
# To see that it matters, we prepare two lessons of the same size: the validation facts, and a
# sample of the training facts. Here is what the right answer looks like in each.


# %%
def lesson(facts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A query for each end of each fact -> clues [B, K, 5], right [B, K], wrong [B, K]"""
    entity, relation, answer = world.queries(facts).T.contiguous()
    skip = answers_in(world.train, entity, relation) & (everyone != answer[:, None])
    listed, clues = shortlist(entity, relation, skip)
    true = answers_in(torch.cat([world.train, facts]), entity, relation)
    return clues, listed == answer[:, None], ~true.gather(1, listed)


torch.manual_seed(0)
seen = world.train[torch.randperm(len(world.train))[: len(world.valid)]]
lessons = {"validation facts": lesson(world.valid), "training facts": lesson(seen)}
typical = pd.DataFrame(
    {
        source: [right.any(1).float().mean().item(), *clues[right].mean(0).tolist()]
        for source, (clues, right, _) in lessons.items()
    },
    index=["share on the shortlist", *(f"mean clue: {clue}" for clue in CLUES)],
)
typical.round(2)

# %%
flattery = typical["training facts"] - typical["validation facts"]
claim(
    typical.loc["share on the shortlist", "validation facts"] > 0.85,
    "The shortlist holds over 85% of the validation answers.",
)
claim(
    flattery["mean clue: embedding"] > 1 and abs(flattery["mean clue: rules"]) < 0.1,
    "The embedding is far surer of a training fact than of a hidden one. The rules are not.",
)

# %% [markdown]
# The embedding has learned its training facts by heart. The rules have not, thanks to object
# identity. And look at the last clue. The answer of a training fact *always* answers that relation
# already, because of that very fact. A combiner that learns from these facts will turn down every
# candidate that does not.
#
# Now we fit one network to each lesson. **Change `combiner.ranking_loss` to `ranking_loss`** to
# train with your own.


# %% tags=["slide"]
def fit(clues: Tensor, right: Tensor, wrong: Tensor) -> nn.Module:
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(len(CLUES), 16), nn.SiLU(), nn.Linear(16, 1), nn.Flatten())
    optimizer = torch.optim.Adam(network.parameters(), lr=0.05)
    for _ in range(150):
        optimizer.zero_grad()
        combiner.ranking_loss(network(clues), right, wrong).backward()
        optimizer.step()
    return network.requires_grad_(False)


def combined(network: nn.Module, entity: Tensor, relation: Tensor) -> Tensor:
    """The shortlist in the network's order, then the rest in the embedding's. [B, N]"""
    listed, clues = shortlist(entity, relation, answers_in(world.train, entity, relation))
    return (by_embedding(entity, relation) - 1000).scatter(1, listed, network(clues))


networks = {source: fit(*each) for source, each in lessons.items()}
on_test = contest["mrr"].to_dict() | {
    f"combined, fitted on {source}": evaluate(Scorer(partial(combined, network)), world).mrr
    for source, network in networks.items()
}
viz.bars(on_test, "test MRR", "Two models, and two ways to combine them")

# %% tags=["slide-more"]
better_part = contest["mrr"].max()
claim(
    on_test["combined, fitted on validation facts"] > better_part + 0.02,
    "Fitted on validation facts, the combination beats both its parts by over 0.02.",
)
claim(
    on_test["combined, fitted on training facts"] < better_part,
    "Fitted on training facts, it is worse than the better part alone.",
)

# %% [markdown]
# A tiny network has beaten both models, and the same network, with the wrong lesson, does harm.
# Not all of the gain is teamwork: the last three clues come from neither model.
#
# There is a price. The validation facts have become training data, so a validation score is now
# optimistic. The combination has also learned from more facts than its parts did. Report it as
# **a combination fitted on validation**, so that nobody takes it for a like-for-like contest.
#
# ### The library's version
#
# `kgtutor.train("auto", world)` does all this with a longer shortlist and more clues, such as the
# best confidence of each kind of rule. Its `Ranker` learns a correction to the embedding's score,
# so it has a sensible start when there is little to learn from. In `combine`, it is fitted to the
# validation facts. If one of the parts, or the frequency baseline, still validates better, that
# one answers instead.

# %%
print(textwrap.fill(f"{len(evidence.FEATURES)} clues: {'; '.join(evidence.FEATURES)}", 100))
show_source(combiner.Ranker, auto.Auto.teach_ranker, auto.Auto.combine)
show_source(combiner.ranking_loss, folded=True)

# %% [markdown] tags=["slide"]
# ### A gain that is not knowledge
#
# One of `auto`'s clues is `joined`: does a training fact, of any relation and in either direction,
# already join the candidate to the entity that we ask about? We left it out of our combiner. It is
# worth something even with no network at all. Just rank every joined candidate last.

# %% [markdown]
# ### Exercise 10.14: Joined candidates last
#
# predict, then run · ★☆☆ · 3 min · about 1 line
#
# On some graph, a quarter of the test queries have an answer that is joined to the entity asked
# about. A model ranks all those answers first, and its MRR over all the queries is 0.7. You now
# rank every joined candidate last, among a million entities. No other answer's rank changes. What
# is the new MRR, to two decimal places?


# %%
def mrr_with_joined_last() -> float:
    raise NotImplementedError


check(mrr_with_joined_last)

# %% [markdown] tags=["slide-more"]
# We try it on `world`, with the embedding and with the quick rules of two steps. Then we deal the
# same facts again, one by one, as if they had gone missing at random, and mine those rules afresh.


# %% tags=["slide"]
def with_and_without(scores: Callable[..., Tensor], graph: KnowledgeGraph) -> dict[str, float]:
    joined = torch.zeros(graph.num_entities, graph.num_entities, dtype=torch.bool)
    joined[graph.train[:, 0], graph.train[:, 2]] = True
    joined = joined | joined.T

    def demoted(entity: Tensor, relation: Tensor) -> Tensor:
        return scores(entity, relation) - 1000 * joined[entity]

    return {
        "as it is": evaluate(Scorer(scores), graph).mrr,
        "joined candidates last": evaluate(Scorer(demoted), graph).mrr,
        "share joined": joined[graph.test[:, 0], graph.test[:, 2]].float().mean().item(),
    }


at_random = kgtutor.data.split(world, by="triple")
short_rules = variants["up to 2 steps", "with constants"]
dealt_rules = kgtutor.train("rules", at_random, length=2, progress=False)
trick = pd.DataFrame(
    {
        "complex-dura, split by pair": with_and_without(by_embedding, world),
        "rules, split by pair": with_and_without(scores_of(short_rules), world),
        "rules, split at random": with_and_without(scores_of(dealt_rules), at_random),
    }
).T
print(f"Split at random, {trick['share joined'].iloc[-1]:.0%} of the test facts are joined.")
viz.bars(trick.drop(columns="share joined"), "test MRR", "One trick, and two ways to hide facts")

# %%
gained = trick["joined candidates last"] - trick["as it is"]
claim(trick["share joined"].iloc[:2] == 0, "Split by pair, no test fact is joined.")
claim(gained.iloc[:2] > 0.005, "There the trick adds over 0.005 to each model's MRR.")
claim(gained.iloc[-1] < -0.15, "Split at random, it costs more than 0.15.")

# %% [markdown] tags=["slide-more"]
# Split by pair, a joined candidate is *never* the hidden answer. So the trick removes rivals and
# cannot lose. It knows nothing about countries, only about how the test was made. FB15k-237 has the
# same habit, since its makers removed every validation and test fact whose two entities are joined
# in training. A combiner that is fitted on such a validation split finds the trick for itself.

# %% [markdown]
# Now suppose that you want to fill the gaps in a real graph. It says that Spain borders France, but
# not that France borders Spain. That is the surest suggestion that you could make, and the trick
# ranks it last. A fair test of finding *new* links is a poor guide to what a graph lacks.
#
# That is why `auto` has **two networks**. The `Ranker` is fitted on validation, and `evaluate` uses
# it. The other, `Chances`, gives the probabilities of `predict` and `suggest` (chapter 9). For its
# lesson, `auto` hides some training facts at random, joined or not, and trains both parts without
# them. It also meets queries that lack nothing, which teach it to say "none of these". A softmax
# could never say that.
#
# The next section measures how much of `auto`'s gain on FB15k-237 is owed to the trick.

# %% [markdown] tags=["slide"]
# ## 10.12 At benchmark scale
#
# Here are published test MRRs on three large graphs. The rules are AnyBURL's, as reported by
# PyClause, a library by AnyBURL's authors. The third row is from SAFRAN's documentation; that
# system has its own way to aggregate. The last row is from section 7.9.
#
# | | FB15k-237 | WN18RR | YAGO3-10 |
# |---|---|---|---|
# | Rules, max-plus | 0.3318 | 0.4957 | 0.5675 |
# | Rules, noisy-or of the best five | 0.3484 | 0.4975 | 0.5625 |
# | Rules, SAFRAN | 0.389 | 0.502 | 0.564 |
# | ComplEx + DURA | 0.371 | 0.491 | 0.584 |

# %% [markdown]
# The story is the one that we found on `world`: neither family is far ahead. Nor does one way to
# aggregate always win. Be careful with the third row, though. It uses other rule sets, on which the
# plain maximum already scores 0.355 on FB15k-237, so not all of its lead is due to aggregation.
#
# Our own runs on two of these graphs take too long for a lesson, so we read them from records.

# %%
benchmarks = [load_record(f"rules-{name}") for name in ("fb15k-237", "wn18rr")]
for each in benchmarks:
    print(f"{each.recipe.name}: {each.recipe.settings}\n  {each.provenance}")
beside_published(*benchmarks).round(3)

# %% [markdown]
# Note the `length` that each recipe can afford. The number of paths grows as the degree to the
# power of the length. WN18RR is sparse, so long paths are few and cheap. FB15k-237 is dense and
# full of hubs, and each further step costs far more.
#
# The published rules come from another miner, with more kinds of rule. So a gap between the two
# columns compares two systems, and is not a failed or a bettered reproduction.
#
# ### The combination
#
# Here are the test MRRs of `auto`, **a combination fitted on validation**, beside published results
# of single models. The recipes that end in `-long` are given more work; the others use the
# defaults. "No direct edges" is the setting `direct_edges=False`. It hides the clue `joined` from
# the combiner, and the rules of one step too, since they would give it away.

# %%
graphs = ["world", "codex-s", "fb15k-237", "fb15k-237-long", "wn18rr-long"]
combinations = {f"auto-{each}": load_record(f"auto-{each}") for each in graphs}
reported = {}
for recipe, each in combinations.items():
    print(f"{recipe}: {each.provenance}")
    if each:
        published, paper = PUBLISHED.get((each.recipe.dataset, "auto"), (float("nan"), ""))
        reported[recipe] = {**each.summary()["mrr"], "published": published, "source": paper}
pd.DataFrame.from_dict(reported, orient="index").round(3)

# %% [markdown]
# The published figures are the best that we know from structure alone. AdaProp is a descendant of
# chapter 11's NBFNet, which reports 0.415 and 0.551 (Zhu et al., 2021). NBFNet's settings for
# FB15k-237 also profit from the missing joined pairs, so compare it with the column `auto`.
# WN18RR is a different case. Many of its test facts are joined in training, so there a
# direct edge is real evidence, and to hide it is a handicap.
#
# We can now split the gain on FB15k-237 in two: what is left without direct edges, and what they
# add. The embedding alone is a separate run with its own settings, so the shares are rough.

# %%
alone = load_record("dura-fb15k-237")
print(f"dura-fb15k-237: {alone.provenance}")
if alone and (scores := reported.get("auto-fb15k-237")):
    start = alone.summary().loc["complex-dura", "mrr"]
    blind, full = scores["no direct edges"], scores["auto"]
    print(f"Embedding alone {start:.3f}, no direct edges {blind:.3f}, auto {full:.3f}.")
    print(f"Direct edges give {(full - blind) / (full - start):.0%} of the gain.")
    claim(full > max(blind, start), "It beats the embedding, and does best with direct edges.")
else:
    print("There is nothing to compare until both recipes have been run.")

# %% [markdown]
# On FB15k-237, the part that direct edges give is a fact about the benchmark. Do not expect it on
# a graph whose facts went missing by accident.
#
# ## 10.13 AnyBURL and this book
#
# | | AnyBURL and PyClause | This book |
# |---|---|---|
# | Search | AnyBURL samples paths for as long as you allow. | A fixed amount of work, so a seed gives the same rules on a slow machine |
# | Counts | AnyBURL estimates them from samples. | Exact, until `effort` runs out |
# | Rules with one constant, such as (X, currency, Euro) if X borders anything | Used, with a tenth of their confidence | Left out |
# | Candidates | PyClause keeps about 100 for a query. | Every entity is ranked. |
#
# Both use object identity, default to five unseen failures, and break the last ties by frequency.
# We also drop the closed paths that cost more than `reach` allows (section 10.6).
#
# ## 10.14 Try it on another graph
#
# Rules are a good first model for a new graph, since they need little tuning and you can read them.
# Set `DATA` and run this section, which needs only the chapter's imports. A benchmark is downloaded
# on first use, and a large one takes minutes. Chapter 9 shows how to prepare a file. With `"world"`
# we reuse the embedding that we trained above.

# %% tags=["parameters"]
DATA = "world"  # or a benchmark, such as "kinship", or the path of your own file
LENGTH = 2  # of the longest closed path

# %%
other = kgtutor.load(DATA)
other

# %%
other_rules = kgtutor.train("rules", other, length=LENGTH)
print(other_rules)
other_rules.model.table(top=10).round(2)

# %% [markdown]
# Read the rules before you look at a score.
#
# - A closed path of one step with a confidence near 1 means that one relation repeats or mirrors
#   another. Check that the split keeps such facts together (section 1.8).
# - A confident rule that makes no sense often points to a fault in the data, such as two names for
#   one thing.
# - If few rules were found, the graph may be too sparse for short paths. Raise `LENGTH` by one, and
#   see whether the validation MRR rises.
#
# Settle the settings on validation. Then look at the test facts once.

# %%
other_embedded = embedded if DATA == "world" else kgtutor.train("complex-dura", other)
counting = kgtutor.train("frequency", other)
comparison = compare_runs(
    {"rules": [other_rules], "complex-dura": [other_embedded], "frequency": [counting]}
)
comparison

# %%
leads(comparison.against("rules"), "the rules")

# %% [markdown]
# An interval wholly to the right of the line is a model that beats the rules, and one wholly to the
# left is a model that they beat. If it crosses the line, this test cannot tell. (Section 8.5
# explains these intervals.) All this is one seed, and the embedding is untuned, so repeat it as
# chapter 8 does before you rely on a gap.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - A closed path is a product of the relations' matrices. A rule with constants links two features.
# - A rule's confidence is the share of its predictions that are facts. Count pairs, not paths.
# - Object identity stops a rule from proving a fact with that same fact. Smoothing stops a lucky
#   rule from outranking a proven one.
# - Max-plus trusts the best rule. Noisy-or adds up the evidence, and counts echoes as evidence.
# - The explanation is the computation. Closed paths also carry over to a graph of new entities.
# - Rules and embeddings score about the same, but on different queries. A combiner that learns from
#   held-out facts beats both.
# - On a split by pair, ranking joined candidates last raises the score. The same trick
#   would ruin suggestions for a real graph.

# %% [markdown]
# <details><summary><b>A rule is right every time on the training graph. How many new facts does it find there?</b></summary>
#
# None. Each of its predictions is a training fact already. It becomes useful only when the graph
# gains new facts for its body, or on another graph. The rules that complete a graph are the ones
# that are right often, but not always.
#
# </details>
#
# <details><summary><b>An embedding with thousands of parameters learns its training facts by heart. Why do thousands of rules not?</b></summary>
#
# A rule may not use a fact to predict that same fact, so each training fact is a fair test of it.
# What remains is the luck of choosing among many rules, which smoothing holds down. You saw the
# result in section 10.8: the model did not even put Switzerland's known currency first.
#
# </details>
#
# <details><summary><b>Two neighbours of Germany use the euro, and one the franc. Which does the rule of section 10.1 prefer?</b></summary>
#
# Neither. It proposes both, with the same confidence, since a rule counts once. The matrix product
# knew that the vote was two to one, and we threw that away. It takes other rules to break the tie.
#
# </details>
#
# <details><summary><b>Does smoothing change the order of the rules, or only their scale?</b></summary>
#
# The order too. It multiplies a confidence by predicted / (predicted + $u$), which differs from rule
# to rule. As $u$ grows very large, the rules end up in order of `correct` alone, and a vague rule
# that fires everywhere beats a sharp one.
#
# </details>
#
# <details><summary><b>Your graph has no validation facts. What can a combiner learn from?</b></summary>
#
# Hide some training facts, train both parts without them, and fit the combiner to the hidden ones.
# Then give the parts every fact. The combiner was fitted to slightly weaker parts, which is a far
# smaller fault than being fitted to facts that they knew. `auto` does this.
#
# </details>
#
# ## Open problems
#
# - Noisy-or counts echoes, and max-plus ignores second opinions. Can you tell which rules are
#   echoes from the pairs that they predict? `aggregation` sees only confidences; how far can a
#   function of those alone get?
# - A confidence counts every missing fact as a failure. Suppose that you counted a prediction for X
#   only if X has some fact of that relation. Which relations would that help, and which would it
#   flatter?
# - Our rules cannot say "unless", and cannot count paths. What would it cost to mine rules that do?
#
# ## References
#
# - Meilicke, Chekol, Ruffinelli and Stuckenschmidt (2019). *Anytime bottom-up rule learning for
#   knowledge graph completion*. IJCAI. AnyBURL. Our details follow its authors' later library,
#   PyClause.
# - Meilicke, Betz and Stuckenschmidt (2021). *Why a naive way to combine symbolic and latent
#   knowledge base completion works surprisingly well*. AKBC. It also trains rules and embeddings
#   apart, and combines their answers afterwards. Our combiner is not theirs.
# - Betz, Galárraga, Ott, Meilicke, Suchanek and Stuckenschmidt (2024). *PyClause: simple and
#   efficient rule handling for knowledge graphs*. IJCAI. Our account of the kinds of rule and the
#   defaults follows the documentation in
#   [symbolic-kg/PyClause](https://github.com/symbolic-kg/PyClause), and its figures are from the
#   README.
# - Ott, Meilicke and Samwald (2021). *SAFRAN: an interpretable, rule-based link prediction method
#   outperforming embedding models*. AKBC. Its figures are from the documentation in
#   [OpenBioLink/SAFRAN](https://github.com/OpenBioLink/SAFRAN).
# - Zhu, Zhang, Xhonneux and Tang (2021). *Neural Bellman-Ford networks: a general graph neural
#   network framework for link prediction*. NeurIPS.
#   [arXiv:2106.06935](https://arxiv.org/abs/2106.06935). NBFNet, from the README of
#   [its code](https://github.com/DeepGraphLearning/NBFNet).
# - Zhang, Zhou, Yao, Chu and Han (2023). *AdaProp: learning adaptive propagation for graph neural
#   network based knowledge graph reasoning*. KDD. Its figures are from the README of
#   [its code](https://github.com/LARS-research/AdaProp).
#
# To read an exercise's solution, put its name between the quotes.

# %%
name = ""
if name:
    solution(name)

# %%
progress()
