# %% [markdown] tags=["slide"]
# # 9. Your own graph
#
# A colleague sends you a spreadsheet. "This is our atlas," she writes. "Three of us have been
# filling it in for years. It is full of gaps, and some of it must be wrong. Can your model tell us
# where to look?"
#
# She does not want an MRR. She wants a short list, with the likeliest facts first, and a reason for
# each that she can check. Making the list will take two lines. The rest of the job is knowing how
# far to trust it. That starts with everything that a benchmark's makers did for you: deciding what
# each row means, which names are the same thing, and what would count as a fair test. Mistakes here
# raise no error. Several of them make your score go *up*.

# %% [markdown]
# **In this chapter you will** take a messy CSV file to a list of missing facts and a list of wrong
# ones, test whether their probabilities mean what they say, and then do the same for a file of your
# own. It ends with a model of your own, and a project.
#
# **Time:** about two hours, without the project. **You need:** chapter 1 and a little pandas.
# Chapter 2 helps with section 9.10.

# %% tags=["slide"]
import kgtutor  # before PyTorch, so that it can tell PyTorch how to share the processor

import shlex
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor import viz
from kgtutor.course import check, claim, hint, progress, show_source, solution, start_chapter
from kgtutor.data import split, with_reciprocals
from kgtutor.figures import own_graph as figures
from kgtutor.models import Model, Scorer, Stage
from kgtutor.viz.reviewing import decisions, review

start_chapter("own_graph")
figures.workflow()

# %% [markdown]
# We learn each step on the atlas, where we can know the right answers. Section 9.9 then runs them
# on your own file. If you are in a hurry, run the cell above, and go straight there with the file.
#
# ## 9.1 Read: where did each row go?
#
# We play the colleague first, and make her file by damaging a part of `world`. That way we hold an
# answer key, `truth`, which no model will see. Uruguay is left out, to turn up later as a newcomer.
#
# First the damage that only a model can find. A tenth of the facts were never entered, and about
# one in fifty has the tail of some other row.

# %%
world = kgtutor.load("world")
truth = pd.DataFrame(world.table(world.facts))
left_out = "calendar|family|former currency|regional language|spoken in|week starts|written in"
truth = truth[~truth["relation"].str.fullmatch(left_out) & (truth != "Uruguay").all(axis=1)]
truth = truth[(truth["head"] + truth["tail"]).str.fullmatch("[ -ÿ’]+")]  # Western letters only

entered = pd.DataFrame(split(kgtutor.load(truth), 0, 0.1, by="triple", seed=7).table("train"))
slips = entered.sample(frac=0.02, random_state=0).index
another = entered.sample(frac=1, random_state=1).groupby("relation")["tail"].shift()
entered.loc[slips, "tail"] = another[slips].fillna(entered["tail"])

# %% [markdown]
# Then the untidiness. Skim these two cells: each line is something that happens to real
# spreadsheets.

# %%
cities = entered[entered["relation"] == "city in"]
twins = cities.assign(head=cities["tail"], relation="has city", tail=cities["head"])
rows = pd.concat([entered, twins]).sample(frac=1, random_state=0, ignore_index=True).assign(ok=1)

wrong = cities.head(60).assign(tail="Atlantis", ok=-1)  # checked, and marked as false
again = rows.sample(150, random_state=1)  # entered twice
rows.loc[rows.index[::70], "head"] += " "  # a stray space
for name in ("France", "Kenya", "Peru"):  # somebody likes capitals
    rows.loc[rows.index[rows["head"] == name][::3], "head"] = name.upper()
rows.loc[rows.index[rows["head"] == "Czechia"][::2], "head"] = "Czech Republic"
unfinished = rows.sample(40, random_state=2).assign(tail="")
rows = pd.concat([rows, wrong, again, unfinished]).sample(frac=1, random_state=3)

# %% tags=["slide"]
workspace = TemporaryDirectory()  # removed when the notebook closes
folder = Path(workspace.name)
file = folder / "atlas.csv"

sheet = rows.set_axis(["Subject", "Predicate", "Object", "Correct"], axis=1).assign(Editor="JM")
text = "Atlas project, master list;;;;\n;;;;\n" + sheet.to_csv(
    sep=";", index=False, lineterminator="\n"
)
file.write_bytes(text.encode("cp1252"))  # as Excel saves it in much of Europe

print(*file.read_text("cp1252").splitlines()[:9], sep="\n")

# %% [markdown] tags=["slide-more"]
# Always look at the raw lines first. This file has a title, semicolons for commas, its own words
# for head, relation and tail, and two more columns. One of those matters a great deal: a row with
# −1 under `Correct` was checked and found to be false.

# %% [markdown]
# `kgtutor.load` takes a path, as it takes a benchmark's name. What it prints is an account of what
# it did.

# %% tags=["slide"]
raw = kgtutor.load(file)
raw

# %% [markdown] tags=["slide-more"]
# Read such a report as you would a bank statement. Are the right columns in the right roles? Does
# the decoded word look like a word? Is any count a surprise? Sixty false rows are plausible; six
# thousand would mean that the label column says something else. And the books must balance: each
# line of the file is the header, a fact, or dropped for a stated reason.

# %%
lines = len(text.splitlines())
claim(lines == 1 + len(raw.facts) + sum(raw.dropped.values()), "Every line is accounted for.")
claim("Atlantis" not in raw.entities, "No false row became a fact.")

# %% [markdown]
# Some files cannot be read without a guess. Several public data sets put the relation *last*, and
# have no header to say so. Read in the usual order, such a file would train without complaint, on
# nonsense. The data give it away, because relations are few, and it is heads and tails that share
# names. So `load` stops and asks. Its message gives the option to paste; on the command line,
# `columns=` is `--columns`.

# %%
relation_last = truth[["head", "tail", "relation"]].to_numpy()
try:
    kgtutor.load(relation_last)
except kgtutor.KgtutorError as error:
    print(error)

kgtutor.load(relation_last, columns="head,tail,relation").table().head(3)

# %% [markdown]
# ### Exercise 9.1: The reader that never complains
#
# **core** · find the bug · ★☆☆ · 7 min · about 2 lines
#
# Sooner or later you will write a reader yourself. This one gets the text of a CSV file with the
# header `head,relation,tail,label`, and no empty cells. A label is 1 for true, and 0 or −1 for
# false. It should return the true rows in order, with each name a string, exactly as written. It
# has three faults. Namibia's country code, `NA`, will show you one, and agent `007` another.


# %%
def true_triples(text: str) -> list[tuple[str, str, str]]:
    """The text of a CSV file -> (head, relation, tail) for each true row"""
    table = pd.read_csv(StringIO(text)).dropna()
    table = table[table["label"].astype(bool)]
    return list(zip(table["head"], table["relation"], table["tail"], strict=True))


check(true_triples)

# %% [markdown]
# ## 9.2 Clean: one thing, one name
#
# The report also pointed at names that differ only in case, and left them alone. To a model a name
# is just a row number, so each spelling is an entity of its own, with its own vector.

# %% tags=["slide"]
as_read = raw.table(raw.facts)
figures.divided_entity(as_read, ["Czechia", "Czech Republic"])

# %% [markdown] tags=["slide-more"]
# This hurts twice. Each half has fewer facts to learn from. And the model will "discover" for one
# spelling what the file already says of the other.

# %% [markdown]
# Why does `load` not merge them? Because only you know whether it is right. `FRANCE` is `France`,
# but `Turkey` is not `turkey`. And no rule about letters finds the pair in the figure. That takes
# someone who knows the subject, reading the sorted list of names.
#
# ### Exercise 9.2: One thing, one name
#
# **core** · implement · ★☆☆ · 8 min · about 4 lines
#
# `mentions` lists a name each time it occurs. Call two spellings the same if their `casefold()` is
# equal. Return a dictionary from every spelling to the commonest one that is the same; in a tie,
# the one that occurs first. So `["PERU", "Peru", "Peru"]` gives `{"PERU": "Peru", "Peru": "Peru"}`.


# %%
def usual_spellings(mentions: list[str]) -> dict[str, str]:
    """names, with repeats -> {spelling: its usual spelling}"""
    raise NotImplementedError


check(usual_spellings)

# %%
hint("usual_spellings")

# %% [markdown]
# Keep repairs in code, and leave the file as it came. Then a reader can see what you changed, and
# next month's version of the file is cleaned by running a cell. `load` takes a table too.

# %%
repairs = {"FRANCE": "France", "KENYA": "Kenya", "PERU": "Peru", "Czech Republic": "Czechia"}
facts = as_read.replace(repairs).drop_duplicates()
cleaned = kgtutor.load(facts)

intended = pd.concat([entered, twins])
claim(
    set(map(tuple, facts.to_numpy())) == set(map(tuple, intended.to_numpy())),
    "The cleaned table holds exactly the facts that were entered, each under one name.",
)

# %% [markdown] tags=["slide"]
# ## 9.3 Split: is the test fair?
#
# A test fact should be one that the model has to work out. The commonest way to spoil that is a
# **mirror**: the same fact, stored again from the other end. Databases are full of them, since they
# make looking things up easy.
#
# To find them, ask of each two relations $r$ and $s$: what share of the facts $(h, r, t)$ have a
# twin $(t, s, h)$? Take three facts: (Peru, capital, Lima), (Lima, city in, Peru) and (Cusco, city
# in, Peru). The one `capital` fact has a `city in` twin, so that share is 1. One of the two
# `city in` facts has a `capital` twin, so that share is ½.

# %% [markdown]
# ### Exercise 9.3: Which relations mirror each other?
#
# **core** · implement · ★★☆ · 10 min · about 6 lines
#
# Return the table of these shares, with $r$ as the row and $s$ as the column. The triples are
# distinct. A relation may mirror itself, and one with no facts gets a row of zeros. Loops are fine.


# %%
def mirror_shares(triples: Tensor, num_relations: int) -> Tensor:
    """triples [T, 3] of (head, relation, tail) ids -> shares [R, R]"""
    raise NotImplementedError


check(mirror_shares)

# %% [markdown]
# With names in a table, the same question is a join of the table with itself, ends swapped.

# %% tags=["slide"]
pairs = facts.merge(facts, left_on=["head", "tail"], right_on=["tail", "head"])
sizes = facts["relation"].value_counts().sort_index()
counts = pd.crosstab(pairs["relation_x"], pairs["relation_y"]).reindex(sizes.index, fill_value=0)
shares = counts.div(sizes, axis=0).rename_axis(index="a fact of", columns="has a twin in")
viz.heatmap(shares, "share of the row's facts", "Mirrors in the atlas")

# %% [markdown] tags=["slide-more"]
# There are three kinds here. `borders` mirrors itself: it is symmetric, and falls short of 1 through
# gaps and slips. `city in` and `has city` mirror each other completely: they are one relation,
# entered twice. And `capital` is mirrored by `city in`, though most cities are not capitals.

# %% [markdown]
# `load` has already guarded against all three. It splits **by pair**: all the facts about the same
# two entities go to the same split. Let us see what that saved us from, by dealing out the triples
# one by one, as a general-purpose splitter would.
#
# ### Exercise 9.4: Where the leak shows
#
# predict, then run · ★☆☆ · 3 min · about 1 line
#
# Whose MRR will rise most under the split by triple: `"continent"`, `"currency"` or `"has city"`?


# %%
def gains_most() -> str:
    raise NotImplementedError


check(gains_most)

# %% tags=["slide"]
splits = {"split by pair": cleaned, "split by triple": split(cleaned, by="triple")}
tested = {
    name: kgtutor.train("complex-dura", each).evaluate("valid") for name, each in splits.items()
}
by_relation = pd.DataFrame({name: each.by("relation")["mrr"] for name, each in tested.items()})
by_relation.loc["all relations"] = [each.mrr for each in tested.values()]
viz.bars(by_relation, "validation MRR", "The same model, the same facts", digits=2)

# %% tags=["slide-more"]
gain = by_relation["split by triple"] - by_relation["split by pair"]
claim(gain["all relations"] > 0.15, "The careless split adds more than 0.15 to the MRR.")
claim(
    gain["has city"] > max(gain["continent"], gain["currency"]) + 0.15,
    "The mirrored `has city` gains far more than `continent` or `currency`.",
)

# %% [markdown]
# The higher score is of no use to your colleague. She does not need a neural network to tell her
# that if Lima is in Peru, then Peru has Lima. (The relations with no mirror move too, but much
# less. The two splits hold out different facts, and only a few dozen for most relations.)
#
# Even under the fair split, `has city` makes each question about a city count twice. It adds no
# knowledge, so we drop it.

# %%
atlas = kgtutor.load(facts[facts["relation"] != "has city"]).replace(name="atlas")
atlas

# %% [markdown]
# One more thing to know about a test is whom it leaves out. A model needs at least one training
# fact to place an entity, so an entity's only fact is never held out.

# %%
figures.facts_per_entity(atlas)

# %% [markdown]
# The score will say nothing about the entities in the first bar, and most about the well-described
# ones on the right. If your graph is nearly all first bar, it is a list of records more than a
# network, and no method in this book will do much with it. The cure is more facts that *join*
# entities.
#
# Two leaks are beyond any splitter, so check them yourself. If a relation was computed from others,
# as a continent can be from a region, predicting it only recovers the formula. And if your facts
# have dates, and you mean to predict the future, split by date: save `train`, `valid` and `test`
# files in a folder, and `load` the folder. It reports any overlap, and removes it.

# %% [markdown] tags=["slide"]
# ## 9.4 Train: is it better than counting?
#
# `auto` trains two models that make different mistakes. One is `complex-dura`, which learns a vector
# for each entity (chapter 7). The other counts rules, such as "a capital is a city in its country".
# A small network then learns from held-out facts how to weigh them, as section 10.11 shows. `auto`
# also chooses its own main setting, `reg_weight`, on the validation facts.

# %%
run = kgtutor.train("auto", atlas)
run

# %% [markdown]
# It has learned from the validation facts, so its score on them flatters it, and it says so. The
# test facts are the fair judge. We look at them once, beside the vectors alone and the frequency
# baseline.

# %%
vectors = kgtutor.train("complex-dura", atlas)
result = run.evaluate()
scores = {"auto": result, "complex-dura": vectors.evaluate(), "frequency": result.baseline}
table = pd.DataFrame({name: each.by("relation")["mrr"] for name, each in scores.items()})
asked = result.by("relation")["queries"].sort_values(ascending=False)
labelled = table.loc[asked.index].rename(lambda name: f"{name} ({asked[name]})")
labelled.loc[f"all ({asked.sum()})"] = [each.mrr for each in scores.values()]
viz.bars(labelled, "test MRR", "By relation (number of queries)", digits=2)

# %% tags=["slide-more"]
lead = table["auto"] - table["frequency"]
claim(result.mrr > 2 * result.baseline.mrr, "Overall, `auto` more than doubles the baseline.")
claim(result.mrr > scores["complex-dura"].mrr + 0.03, "It also beats the vectors alone.")
claim(lead.min() < 0.2 and lead.max() > 0.5, "Its lead is small on some relations, vast on others.")

# %% [markdown]
# Your colleague cares about particular relations, and not about their average. A long bar alone
# means little. Where one answer is nearly always right, as with membership of the United Nations,
# counting does as well as anything. Look for the *gap*, and mind the numbers in brackets: a few
# dozen queries give only a rough estimate. Chapter 8 shows how to put an interval on it.
#
# We held out a fifth of the facts in order to measure. The measuring is done, and the model that we
# use should learn from them all. So we train once more, on everything. Handing over the chosen
# `reg_weight` saves searching for it again. This model cannot be evaluated, so report the score of
# the earlier one, and say so.

# %%
final = kgtutor.train("auto", atlas.with_all_facts(), reg_weight=float(run.model.reg_weight))

# %% [markdown] tags=["slide"]
# ## 9.5 Suggest: what is missing?
#
# A good ranker seems to be all we need. Ask it the atlas's own queries again, leave out the answers
# that we have, and sort what remains by score. Let us try that, and mark the list with our key.

# %% tags=["slide-more"]
key = set(map(tuple, truth.to_numpy()))


def marked(rows):
    """The same rows, with a column that says whether each fact is true, as far as `world` knows."""
    return rows.assign(true=[tuple(x) in key for x in rows[["head", "relation", "tail"]].values])


queries = atlas.table(atlas.facts)[["head", "relation"]].drop_duplicates().assign(tail="?")
best = vectors.predict_many(queries, top=1, known="hide").nlargest(500, "score")
by_score = marked(best.assign(tail=best["entity"]))[["head", "relation", "tail", "score", "true"]]
by_score.head(6).round(1)

# %%
claim(by_score["true"].head(100).mean() < 0.2, "Under a fifth of the 100 highest scores are true.")

# %% [markdown] tags=["slide"]
# The model that ranked so well makes a useless list. Every query in a test *has* a missing answer,
# and the only task is to find it. Most queries in a real graph lack nothing. Take away a country's
# known capital, and the runner-up is another of its cities, with a fine score. Ranking asks
# "which one?". Completing a graph must first ask "is there one at all?".

# %% [markdown]
# Part of that answer can be counted. If no head of a relation has two tails, then a head that has
# one needs no other. Take (Lima, city in, Peru), (Oslo, city in, Norway), (Peru, borders, Chile),
# (Peru, borders, Brazil) and (Portugal, borders, Spain). Both heads of `city in` have a single
# tail, a share of 1. One of the two heads of `borders` does, a share of ½.
#
# ### Exercise 9.5: Is there room for another answer?
#
# implement · ★★☆ · 8 min · about 4 lines
#
# For each relation, return the share of its heads that have exactly one tail. The triples are
# distinct, and a relation with no facts gets 0. Loops are fine.


# %%
def single_shares(triples: Tensor, num_relations: int) -> Tensor:
    """triples [T, 3] of (head, relation, tail) ids -> shares [R]"""
    raise NotImplementedError


check(single_shares)

# %% [markdown]
# `suggest` uses such counts to drop what cannot be: a second country for a city, the currency of a
# time zone, a country as its own neighbour. It has no schema, so it allows any of these if your
# graph has such facts.

# %% [markdown] tags=["slide-more"]
# What is likely, `auto` learns by rehearsal. While training, it hid a tenth of its facts. It put
# every plausible query to what was left, *including those that lacked nothing*, and fitted a
# network to say which candidates were hidden facts. That network gives each suggestion a
# **probability**, which can be compared between queries. Anything under 0.05 is left out.

# %% [markdown] tags=["slide"]
# Here is the best suggestion for each of several relations. (`relation=` and `entity=` narrow the
# search, if you care about only one.)

# %% tags=["slide-more"]
suggested = marked(final.suggest(top=2000, progress=False))
suggested.groupby("relation").head(1).head(6).round(2)

# %% [markdown]
# Your colleague will read from the top, until too many are wrong. How far will she get?
#
# ### Exercise 9.6: How far down the list?
#
# **core** · vectorise · ★☆☆ · 6 min · about 2 lines
#
# The **precision at $k$** is the share of the $k$ most confident suggestions that are right. If
# they go right, wrong, right, it is 1, ½, ⅔. This function finds it for every $k$, slowly. Do it
# without a loop. No two confidences are equal.


# %%
def precision_curve(confidence: Tensor, correct: Tensor) -> Tensor:
    """confidence [Q], correct [Q] bool -> precision at k = 1 ... Q, as [Q]"""
    shares = []
    for k in range(1, len(confidence) + 1):
        surest = confidence.topk(k).indices
        shares.append(correct[surest].sum() / len(surest))
    return torch.stack(shares)


check(precision_curve)

# %% tags=["slide"]
lists = {"suggest": suggested["true"].head(500), "highest score": by_score["true"]}
figures.review_curves(lists, "How far down the list can you trust it?", "share that are true")

# %% tags=["slide-more"]
gaps = key - set(map(tuple, entered.to_numpy()))
print(f"{suggested['true'].sum()} of the {len(gaps)} missing facts are suggested.")
claim(suggested["true"].head(100).mean() > 0.9, "Over 90 of the first 100 suggestions are true.")
claim(0.5 < suggested["true"].sum() / len(gaps) < 0.9, "The list finds most gaps, but not all.")

# %% [markdown]
# The top of the list is nearly all true, and much of it is unexciting: the other half of a border,
# or the time zone of a city whose country has only one. That is as it should be. In section 9.3 a
# mirror spoiled the test, because it was too easy. In real use, an easy gap is still a gap.
#
# Some gaps are on no list. If all we know of a city is its time zone, no model can name its country.

# %% [markdown] tags=["slide"]
# ## 9.6 Check: are the probabilities honest?
#
# Your colleague has no answer key, so she cannot draw that curve. She must decide where to stop
# from the probabilities alone. They are **calibrated** if, of the suggestions that are given about
# 0.8, about 80% are true, and likewise for every other value.
#
# A **reliability diagram** tests this. Sort the suggestions into bands by probability. For each
# band $B$, plot what was promised against what was found:
#
# $$\left(\frac{1}{|B|}\sum_{i \in B} p_i,\;\; \frac{1}{|B|}\sum_{i \in B} y_i\right),$$
#
# where $p_i$ is a suggestion's probability, and $y_i$ is 1 if it is true and 0 if not. Take two
# bands, and four suggestions: 0.1 (false), 0.3 (true), 0.8 (true) and 0.9 (true). The lower band
# gives the point (0.2, 0.5), and the upper (0.85, 1). A calibrated model's points lie near the
# diagonal.

# %% [markdown]
# ### Exercise 9.7: The points of a reliability diagram
#
# **core** · implement · ★★☆ · 10 min · about 4 lines
#
# Cut the range from 0 to 1 into `bins` equal bands. A band includes its lower edge, and the last
# includes 1 too. Return a row for each band that is not empty, lowest first, with its mean
# probability and its share correct. There is at least one suggestion.


# %%
def reliability_points(probability: Tensor, correct: Tensor, bins: int) -> Tensor:
    """probability [Q], correct [Q] bool -> [bands that are not empty, 2]"""
    raise NotImplementedError


check(reliability_points)

# %% tags=["slide"]
figures.reliability(suggested["probability"], suggested["true"], "share that are true")

# %% tags=["slide-more"]
sure = suggested[suggested["probability"] >= 0.8]
doubtful = suggested[suggested["probability"] < 0.2]
claim(
    [abs(each["true"].mean() - each["probability"].mean()) < 0.1 for each in (sure, doubtful)],
    "In the lowest band and in the highest, the share that is true is within 0.1 of the promise.",
)
claim(
    0.75 < suggested["probability"].sum() / suggested["true"].sum() < 1.25,
    "The probabilities add up to about the number of suggestions that are true.",
)

# %% [markdown]
# The two ends hold most of the suggestions, and keep their promise. The bands between hold fewer,
# and stray further. Where an interval misses the diagonal, chance alone is unlikely to be the cause.
# So read a middling probability as a rough guide, and never to its second digit.
#
# The second claim is a useful one: add up the probabilities on a page, and you know about how many
# facts an hour's checking will gain.
#
# ### What the probability assumes
#
# We made the atlas lack a tenth of its facts, at random. That is just what `auto` assumes, so this
# was a kind test. To see why it must assume something, take a rule that proposes 100 facts, of
# which the graph holds 72. Its **confidence** is $c = 0.72$. What of the other 28?

# %% tags=["slide"]
figures.hundred_pairs(recorded=72, missing=8)

# %% [markdown] tags=["slide-more"]
# If a share $m = 0.1$ of true facts is missing, then the 72 are nine tenths of the true ones. So 80
# are true, and 8 of those are among the 28. An unrecorded proposal is true with probability 8/28,
# or 0.29: far less than the rule's confidence. In general,
#
# $$P(\text{true} \mid \text{not recorded}) = \frac{m \, c / (1 - m)}{1 - c}.$$

# %% [markdown]
# At $c = 0.9$ this reaches 1, since the gaps alone account for every failure of the rule. So a
# probability can also be *higher* than the confidence beside it. `auto` weighs many kinds of
# evidence where this formula has one, but it depends on $m$ in much the same way.
#
# ### Exercise 9.8: What if less is missing?
#
# implement · ★☆☆ · 5 min · about 2 lines
#
# Write the formula, and return 1 wherever it gives more. Each confidence is below 1, and `missing`
# is between 0 and 1. Then try the rule above on a graph that lacks only a hundredth of its facts.


# %%
def chance_if_unrecorded(confidence: Tensor, missing: float) -> Tensor:
    """confidence [Q], the share of true facts that is missing -> probabilities [Q]"""
    raise NotImplementedError


check(chance_if_unrecorded)

# %% [markdown]
# The graph cannot tell you $m$. A rule that always holds, in a graph that lacks 28% of its facts,
# leaves the same 72 records as a rule that often fails, in a graph that lacks nothing. So on a
# nearly complete graph the probabilities are too high, and on a very thin one they are too low.
# Only a person who checks some suggestions can find out which graph they have.

# %% [markdown] tags=["slide"]
# ## 9.7 Explain: on what evidence?
#
# Whoever checks will ask "why?". The `reason` column gives the best single answer, and `explain`
# gives more. Here is the surest suggestion of a continent. Each row is a rule, with its confidence
# on the left, and the recorded facts that make it apply.

# %% tags=["slide-more"]
example = suggested[suggested["relation"] == "continent"].iloc[0]
viz.draw_explanation(final.explain(example["head"], "continent", example["tail"], top=3))

# %% [markdown]
# These rules really are evidence that the model weighed, though not all of it: the vectors have a
# say too, and give no reasons. Nor are the rows independent witnesses. Two of them may rest on the
# same fact.
#
# Reasons are most useful when the model is wrong. Our key lets us pick out its surest mistakes, one
# for each relation.

# %%
mistaken = suggested[~suggested["true"]]
mistaken.groupby("relation").head(1).head(5).drop(columns="true").round(2)

# %% [markdown]
# Read each reason. Some are merely weak, as their confidence shows. Where the rule is strong, one
# of two things went wrong.
#
# - **The facts are true, and this is an exception.** Nearly every place with neighbours in the
#   United Nations is a member, but a few are not. A wide country has more than one time zone. To
#   the model, an exception looks exactly like a gap.
# - **The rule is sound, and a fact is wrong.** A capital is a city in its country. So a slip in one
#   `capital` row becomes a confident suggestion about `city in`. Rejecting the suggestion is half
#   the job. The other half is to mend the row that its reason names.
#
# Now explore. Type any name; a near miss gets a hint. The figure explains the model's best new
# answer, however unlikely that is, so read the probability in the title.


# %%
def ask(entity: str, relation: str) -> viz.Plot:
    (answer,) = final.predict(entity, relation, top=1, known="hide").itertuples()
    reasons = final.explain(entity, relation, answer.entity, top=3)
    return viz.draw_explanation(reasons, f"Probability {answer.probability:.2f}")


viz.explore(
    ask,
    entity=viz.text("entity", "Nice"),
    relation=viz.choice("relation", atlas.relations, "time zone"),
)

# %% [markdown]
# ### A newcomer
#
# Next week the atlas gains a country. It has no vector, but a rule needs none. Give `predict` what
# you know, and the rules answer alone, with no further training. `probability` is then only the
# rules' combined confidence, and is not calibrated. (LAN, in chapter 4, builds a vector from such
# facts.)

# %%
news = [("Uruguay", "borders", "Argentina"), ("Uruguay", "borders", "Brazil")]
regions = final.predict(head="Uruguay", relation="region", facts=news, top=3)
regions

# %%
claim(regions["entity"][0] == "South America", "Two borders place Uruguay in South America.")

# %% [markdown] tags=["slide"]
# ## 9.8 Audit: what is wrong?
#
# Her second question was which recorded facts are false. It is tempting to list those with the
# lowest scores, and there are two things wrong with that.
#
# First, a model has been *trained* to give its facts high scores, the false ones included. A fact
# must be judged by a model that never saw it. So `audit` deals the facts into five **folds**, and
# trains five small models, each without one fold.
#
# Second, a low score may mean only that the model knows nothing. A small island's own currency
# scores badly because nothing predicts it. "Italy is in Western Asia" scores badly because
# everything predicts something else. To tell ignorance from contradiction, `audit` plants mistakes
# of its own, and trains a classifier to tell them from recorded facts. It looks at the evidence for
# each fact, and at the evidence for its best rival.

# %% [markdown]
# ### Exercise 9.9: How many alarms are real?
#
# predict, then run · ★☆☆ · 4 min · about 1 line
#
# Suppose that 2% of the facts are wrong. A detector raises an alarm for 90% of the wrong facts, and
# for 5% of the right ones. What share of its alarms are real? Guess first, then work it out to two
# decimal places.


# %%
def real_alarms() -> float:
    raise NotImplementedError


check(real_alarms)

# %% [markdown]
# `suspicion` is the probability that a fact is wrong, on that same assumption of 2%. `instead` is
# the likeliest tail that is not recorded. The last column is from our key, so here `False` is a
# success.

# %%
suspects = marked(final.audit(top=200))
suspects.head(10).round(2)

# %% tags=["slide"]
recorded = marked(vectors.score(atlas.table(atlas.facts)))
found = {"audit": ~suspects["true"], "lowest score": ~recorded.nsmallest(200, "score")["true"]}
figures.review_curves(found, "How many of the suspects are guilty?", "share that are false")

# %% tags=["slide-more"]
rate = 1 - recorded["true"].mean()
print(f"{rate:.1%} of the atlas is false.")
claim(
    found["audit"].head(50).mean() > max(20 * rate, found["lowest score"].head(50).mean() + 0.15),
    "Among its first 50, `audit` finds far more than low scores do, and over 20 times chance.",
)
claim(suspects["true"].head(50).sum() > 0, "Some of those 50 are true all the same.")

# %% [markdown]
# A few pages of reading find a good part of the mistakes in thousands of rows. But never delete by
# suspicion. Among the suspects are true facts that happen to be unusual, and true facts whose
# *neighbours* are wrong: put a city in the wrong country, and its time zone looks odd too. And a
# mistake that fits the pattern, such as the wrong one of a country's cities for its capital, will
# pass unnoticed.
#
# Mend what the audit finds, and train again before you review suggestions. Each slip that you
# remove takes its false suggestions with it.
#
# ## 9.9 Review: your own graph
#
# Put the path of your file in `DATA`, and run this section. With a file, it needs only the
# chapter's first cell. With `"world"` it goes on with the atlas, and reuses the models above.
#
# The model and your decisions are kept under `KEEP`, in a folder that is named after the graph. On
# Binder or Colab, download that folder before you leave.

# %% tags=["parameters"]
DATA = "world"  # "world" stands for the atlas made above; or a file, a folder or a benchmark
KEEP = "runs"  # where the model and your decisions are kept

# %%
graph = atlas if DATA == "world" else kgtutor.load(DATA)
home = Path(KEEP).expanduser() / graph.name.replace(".", "-")
graph

# %% [markdown]
# Read that report as in section 9.1, and make any repairs in the cell above. Then see whether the
# model beats counting. If it does not, expect little of its suggestions.

# %%
if len(graph.test):
    measured = run if DATA == "world" else kgtutor.train("auto", graph)
    settings, verdict = {"reg_weight": float(measured.model.reg_weight)}, measured.evaluate()
else:
    settings, verdict = {}, "This graph has no test facts of its own, so there is no score."
verdict

# %% [markdown]
# You have no answer key, but you can make a partial one. Hide a tenth of your facts, give a new
# model the rest, and see which of its suggestions are hidden facts. We hide them by triple, on
# purpose, since a real gap often leaves its mirror behind.

# %%
dealt = split(graph, 0, 0.1, by="triple")
hidden = set(map(tuple, dealt.table("test").values))
diagram = "There are too few facts, or no suggestions, to check the probabilities with."
if hidden:
    rest = dealt.replace(test=dealt.test[:0]).with_all_facts()
    guesses = kgtutor.train("auto", rest, **settings).suggest(top=10 * len(hidden))
    was_hidden = pd.Series([tuple(row[:3]) in hidden for row in guesses.values])
    if len(guesses):
        diagram = figures.reliability(guesses["probability"], was_hidden, "share that we hid")
diagram

# %% [markdown]
# Read such a diagram as a lower bound. A suggestion that fills one of the graph's *own* gaps is
# true, and is counted here as wrong. The atlas has as many gaps as we hid, so about half of its
# true suggestions get no credit, and its curve levels off where the one in section 9.6 kept rising.
# (Ignore any band that holds only a handful of suggestions.)
#
# Points near the diagonal are what a nearly complete graph gives. Points well below it mean that
# the model is too sure, or that the graph has many gaps. To tell which, somebody has to look.
#
# So train on every fact, keep the model, and look. Running this cell again replaces the saved
# model. It never touches your decisions.

# %%
kept = final if DATA == "world" else kgtutor.train("auto", graph.with_all_facts(), **settings)
kept.save(home / "model", overwrite=True)

if len(graph.facts) < 100:
    doubts = "An audit needs 100 facts to learn what is usual. Read these few yourself."
else:
    doubts = (suspects.drop(columns="true") if DATA == "world" else kept.audit()).head(5).round(2)
doubts

# %% [markdown]
# Look up any suspects first, and mend those that are wrong. Then judge the suggestions below. Check
# each one against a source outside the graph, and not against its reason alone.
#
# Every click is saved at once in `decisions.csv`. Click another button to change your mind. The next
# cell reads the model from its folder, so tomorrow you need not train again: run the chapter's first
# cell, the first two of this section, and that one. It opens where you stopped. (With `"world"`,
# the atlas must be made first, so run everything.)

# %%
review(kgtutor.load_run(home / "model").suggest(top=100), home / "decisions.csv")

# %% [markdown]
# The file opens in a spreadsheet, and you may add a column of notes. A name that a spreadsheet would
# take for a number or a formula has an apostrophe in front, which `decisions` removes. Run the next
# cell again after some clicks. It adds what you accepted to the graph, ready for the next round of
# training.

# %%
judged = decisions(home / "decisions.csv")
accepted = judged[judged["decision"] == "accept"].drop(columns="decision")
completed = pd.concat([graph.table(graph.facts), accepted]).drop_duplicates()
print(f"{len(judged)} judged, {len(accepted)} accepted. `completed` has {len(completed):,} facts.")

# %% [markdown]
# Count your verdicts as you go. If you accept far fewer than the probabilities promise, your graph
# lacks less than a tenth of its facts, or its gaps are not like the facts that it holds. Trust your
# count.
#
# The model's folder holds the weights, the names, the facts and the settings, so it works without
# your file, and without a notebook. The next cell prints commands for it. Paste them into a
# terminal, in this notebook's folder, with the book's environment active.

# %%
model = (home / "model").as_posix()
head, relation, tail = graph.table(graph.train[:1]).iloc[0]
about = ["--head", head, "--relation", relation]
commands = [
    ["suggest", model, "--csv", (home / "suggestions.csv").as_posix(), "--overwrite"],
    ["predict", model, *about, "--top", "3"],
    ["explain", model, *about, "--tail", tail],
    *[["audit", model, "--top", "20"]] * (len(graph.facts) >= 100),
]
print(*(shlex.join(["kgtutor", *words]) for words in commands), sep="\n")

# %% [markdown]
# ## 9.10 A model of your own
#
# The training loop and the evaluator know no model by name. Anything that can score candidates and
# state a loss gets the same filtered ranking, early stopping, checkpoints and predictions.

# %% [markdown] tags=["slide"]
# Here is an idea to try. Let each relation *stretch* the head's vector by $\mathbf a_r$, coordinate
# by coordinate ($\odot$), then *shift* it by $\mathbf b_r$, and compare the result with the tail:
#
# $$f(h, r, t) = (\mathbf h \odot \mathbf a_r + \mathbf b_r) \cdot \mathbf t.$$
#
# With $\mathbf h = (1, 2)$, $\mathbf a_r = (2, 0)$ and $\mathbf b_r = (0, 1)$, the query vector is
# $(2, 1)$. A tail at $(1, 3)$ scores $2 + 3 = 5$.

# %% [markdown]
# ### Exercise 9.10: A scoring function of your own
#
# **core** · implement · ★☆☆ · 4 min · about 1 line
#
# Score each of $B$ queries against every row of the entity table.
#
# A model can train with this function, so `check` compares gradients as well as values. Stay in
# PyTorch: no gradient flows back through NumPy or a list.


# %%
def stretch_and_shift(h: Tensor, stretch: Tensor, shift: Tensor, table: Tensor) -> Tensor:
    """h, stretch, shift [B, d], table [N, d] -> scores [B, N]"""
    raise NotImplementedError


check(stretch_and_shift)

# %% [markdown]
# A model is a subclass of `Model` with two methods. `scorer` says how to answer queries, and
# `stages` says how to train. Relation $r + R$ asks for the heads of relation $r$, so we keep $2R$
# rows of each relation table. The graph that the model is handed holds the training facts only, so
# it cannot cheat by accident.

# %%
show_source(Scorer, Stage, folded=True)


# %%
class StretchAndShift(Model):
    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        self.entities = nn.Parameter(0.1 * torch.randn(self.num_entities, settings.dim))
        self.stretch = nn.Parameter(torch.ones(2 * self.num_relations, settings.dim))
        self.shift = nn.Parameter(torch.zeros(2 * self.num_relations, settings.dim))

    def candidates(self, entity: Tensor, relation: Tensor) -> Tensor:
        """entity [B], relation [B] -> scores [B, N]. Call your own function here."""
        h = F.dropout(self.entities[entity], 0.3, self.training)
        query = torch.addcmul(self.shift[relation], h, self.stretch[relation])
        return F.linear(query, self.entities)

    def loss(self, triples: Tensor) -> Tensor:
        entity, relation, answer = with_reciprocals(triples, self.num_relations).unbind(1)
        return F.cross_entropy(self.candidates(entity, relation), answer)

    def scorer(self, facts=None) -> Scorer:
        return Scorer(self.candidates, vectors=self.entities)

    def stages(self) -> list[Stage]:
        stage = Stage(
            name="stretch and shift",
            epochs=self.settings.epochs,
            batches=self.triple_batches,
            loss=self.loss,
            optimizer=lambda: torch.optim.Adam(self.parameters(), self.settings.lr),
        )
        return [stage]


mine = kgtutor.train(StretchAndShift, atlas)
rivals = {"complex-dura": vectors, "stretch and shift": mine}
baseline = mine.evaluate("valid").baseline.mrr
viz.learning_curves(rivals, title="A new model, under the same protocol", baseline=baseline)

# %%
mine.save(folder / "mine", overwrite=True)
restored = kgtutor.load_run(folder / "mine", model=StretchAndShift)  # code is never saved
claim(
    2 * baseline < restored.evaluate("valid").mrr < vectors.evaluate("valid").mrr,
    "The new model more than doubles the baseline, and falls short of `complex-dura`.",
)

# %% [markdown]
# That is a respectable start for thirty lines, and not yet a verdict. Its rival has a penalty
# against overfitting, and twice as many numbers for each entity. We also compared on validation, on
# purpose: while you are still changing a model, leave the test facts alone. A model like this ranks
# and predicts; `suggest` and `audit` need the probabilities of `auto`.
#
# If only the score is new, you need less than this. A subclass of `Scoring` with one method,
# `tail_query`, can go in `scoring=`, and train with the library's losses, penalties and encoders.
# The project's `docs/models.md` shows how.
#
# ## 9.11 Capstone project
#
# Choose a graph on a subject that you know well enough to judge its answers: recipes and
# ingredients, software packages and their dependencies, a sport, your own field. Aim for 2,000 to
# 100,000 facts and at least four relations, with most entities in three facts or more. Check that
# you may use the data. Avoid facts about private people, since a model's guess about a person is
# easily taken for a record.
#
# Allow ten to fifteen hours. Hand in one notebook that runs from the raw file to the end, a
# saved run, and your `decisions.csv`.

# %% [markdown] tags=["slide"]
# 1. **Ask.** Name one relation that somebody would want completed, and say what a wrong suggestion
#    would cost them.
# 2. **Read and clean** the data in code, and account for every row.
# 3. **Inspect** the split for mirrors, derived relations and time.
# 4. **Compare** the frequency baseline, `auto`, another of the book's methods, and one idea of your
#    own. Give each the same budget for tuning, and three seeds.
# 5. **Check** thirty suggestions, from high, middling and low probabilities, and the ten most
#    suspect facts, against a source outside the graph. Compare your verdicts with the probabilities.
#    Explain one success and one failure.
# 6. **Advise**, in a page: should they use it, for what, and with what precautions?

# %% [markdown]
# | Part | Points | Full marks | Half marks | None |
# |---|--:|---|---|---|
# | Question | 10 | A user, a relation and the cost of an error | A task with no user | "Apply a model to data" |
# | Data | 15 | Source and licence given; rows balance; repairs are in code | Cleaned, but rows go missing unexplained | Edited by hand, or false rows learned |
# | Split | 20 | Each kind of leak is looked for, and measured or ruled out | Mirrors only | Not inspected |
# | Comparison | 20 | Baseline, equal budgets, the spread over seeds, results by relation | One seed, or unequal tuning | Tuned on the test facts |
# | Your idea | 10 | A prediction made beforehand, and a run that isolates the change | It trains, but several things changed at once | Absent |
# | Suggestions | 15 | Forty checked, with sources, and set against the probabilities; a success and a failure explained | Chosen examples only | None checked |
# | Advice and repeatability | 10 | Claims match the evidence; it all reruns, and the run reloads | One of the two | Neither |
#
# There are no points for a high MRR. A project that shows convincingly that nothing beats counting
# on its graph can earn full marks.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - Read names as text, keep false rows out, and account for every line of the file.
# - Each spelling is an entity. Merging them takes knowledge of the subject; keep it in code.
# - Look for mirrors before you train. A leak shows itself as good news.
# - Choose on validation, test once, and report by relation, beside the baseline.
# - Train the model that you use on all the facts.
# - A ranking says which answer is best. It takes a probability to say whether any is missing.
# - That probability assumes how much the graph lacks. Test it with a reliability diagram.
# - Read the reasons: an exception looks like a gap, and one wrong fact breeds others.
# - Suggestions and suspects are questions for a person. Keep the answers.

# %% [markdown]
# <details><summary><b>After you merge two spellings, the test MRR goes down. Should you undo it?</b></summary>
#
# No. The facts changed, so the split did too, and the two scores come from different tests. The old
# one may even have leaked: a fact held out under one spelling could be in training under the other.
# Decide on repairs by what is true, and use scores to compare models on one fixed split.
#
# </details>
#
# <details><summary><b>Why not treat the false rows as facts of a relation "not city in"?</b></summary>
#
# You could, but the model would not know that the two relations exclude each other. Nor are such
# rows a random sample of falsehoods: they are mistakes that somebody found plausible. That makes
# them a good *test*. Put them in the `valid` and `test` files, labelled −1, and `run.classify()`
# measures how well the model tells them from the truth.
#
# </details>
#
# <details><summary><b>A model gives every candidate the same probability, and is perfectly calibrated. How?</b></summary>
#
# It gives the share of all candidates that are true. Its diagram is one point, on the diagonal, and
# its list is in no order at all. Calibration says that the numbers are honest. The precision curve
# says whether they are useful. You need both.
#
# </details>
#
# <details><summary><b>Can you add the surest suggestions to the graph, and train again?</b></summary>
#
# Only once a person has checked them, or with a mark that keeps them out of every later test.
# Otherwise the next model is graded on its predecessor's guesses, and scores well by repeating them.
#
# </details>
#
# ## Open problems
#
# - **Knowing how much is missing.** We assumed one share for the whole graph. A real one may list
#   every member of the United Nations and few of the world's cities, and not say which list is full.
# - **Gaps are not random.** We test on facts that somebody recorded, and then predict facts that
#   nobody did, which tend to concern more obscure entities.
# - **Faithful explanations.** A rule that applies is not always the one that decided. Showing that a
#   prediction *depends* on a fact means training again without it, once for each fact.
#
# ## References
#
# - Toutanova and Chen (2015). *Observed versus latent features for knowledge base and text
#   inference*. CVSC workshop. On mirrored relations in a benchmark.
# - Wang, Han, Li and Pan (2019). *Logic attention based neighborhood aggregation for inductive
#   knowledge graph embedding*. AAAI. [arXiv:1811.01399](https://arxiv.org/abs/1811.01399). LAN.
# - Zhang, Cai and Wang (2020). *Duality-induced regularizer for tensor factorization based
#   knowledge graph completion*. NeurIPS. [arXiv:2011.05816](https://arxiv.org/abs/2011.05816).
#   The vectors of `auto`.
#
# The project's `docs/own-data.md` lists every file format, option and size limit.
#
# To read an exercise's solution, put its name between the quotes.

# %%
name = ""
if name:
    solution(name)
progress()
