# %% [markdown] tags=["slide"]
# # 0. Start here
#
# Suppose you know that Nice keeps Central European Time, and nothing else about it. Which country
# is it in? You cannot be sure. But you would put France well ahead of Peru, because you know
# which countries keep that time. Facts lean on other facts, so the ones you have say something
# about the ones you lack.
#
# This book is about teaching a computer to make such guesses, and about finding out honestly how
# good they are. The task is called **knowledge-graph completion**.

# %% [markdown]
# **In this chapter you will** train a model, ask it what a graph lacks and why, learn how the
# exercises work, and test whether your PyTorch is ready for the rest.
#
# **Time:** five minutes to your first suggestion, and about 30 in all. **You need:** Python, and
# enough PyTorch to know what a tensor and a gradient are.
#
# Run each cell with **Shift+Enter**. We begin by loading the book's tools.

# %%
import kgtutor  # before PyTorch, so that it can tell PyTorch how to share the processor

import torch
from torch import Tensor

from kgtutor import viz
from kgtutor.course import check, claim, hint, progress, solution, start_chapter
from kgtutor.figures import start as figures

start_chapter("start")

# %% [markdown] tags=["slide"]
# ## 0.1 A graph of facts
#
# A **knowledge graph** stores each fact as a **triple**: a *head*, a *relation* and a *tail*, as
# in (Uruguay, capital, Montevideo). Heads and tails are called **entities**.

# %% [markdown]
# The book comes with a graph called `world`, made of countries, cities, languages and currencies.
# We chose geography so that you can judge a model's answers by common sense. The facts come from
# [GeoNames](https://www.geonames.org) and [Unicode CLDR](https://cldr.unicode.org). Borders and
# names are those sources' own, and imply no position on any dispute.

# %% tags=["slide-more"]
world = kgtutor.load("world")
world

# %% [markdown] tags=["slide-more"]
# The facts come in three **splits**. A model learns from `train` alone. We hide the other two
# from it: `valid` to choose its settings, and `test` to judge the result. (The `attributes`, such
# as population bands, wait until chapter 5.)

# %% [markdown] tags=["slide"]
# Here is a corner of the graph. The dashed facts are true, but hidden.

# %% tags=["slide-more"]
facts = world.about("Uruguay").query(
    "relation in ['borders', 'capital', 'city in', 'official language', 'region']"
)
triples = facts[["head", "relation", "tail"]]
viz.draw_graph(
    triples[facts.split == "train"].values,
    "Some facts about Uruguay",
    missing=triples[facts.split != "train"].values,
    highlight=["Uruguay"],
)

# %% [markdown] tags=["slide"]
# ## 0.2 Your first model
#
# We now train `auto`, a model that needs no settings. It has two sources of evidence. It
# gives every entity and relation a vector of numbers, and adjusts them until the training facts
# score higher than made-up ones (chapters 2 and 7). It also counts which facts tend to go together,
# and keeps the patterns as rules (chapter 10). Then it learns how far to trust each source. This
# takes about half a minute.

# %% tags=["slide-more", "slide-code"]
run = kgtutor.train("auto", world)

# %% [markdown] tags=["slide"]
# Now ask what the graph lacks. None of these facts is in any split.

# %% tags=["slide-more", "slide-code"]
suggested = run.suggest(6, progress=False)
figures.suggestions(suggested)

# %%
claim(
    ("English", "spoken in", "Burundi") in [tuple(row[:3]) for row in suggested.values],
    "The model has noticed that the graph omits English from the languages spoken in Burundi.",
)

# %% [markdown]
# That green line is a habit of this book. When the text says that something happens, a `claim`
# checks it against the numbers on *your* screen. If you change a setting and the sentence stops
# being true, it tells you.
#
# The model cannot read. To it "Burundi" is a row number. It found that a country's official
# languages are nearly always listed as spoken there, and that this one is not. A rule's
# **confidence** is roughly the share of its conclusions that the graph already holds.

# %% [markdown] tags=["slide"]
# The same kind of reasoning can lead the model astray. Ask it only about memberships:

# %% tags=["slide-more"]
members = run.suggest(8, relation="member of", progress=False)
members.round(2)

# %%
claim("Vatican City" in set(members["head"]), "It proposes a membership for Vatican City.")

# %% [markdown] tags=["slide"]
# The Vatican, for one, is not a member of the United Nations. It resembles the members, and to a
# model an exception looks just like a gap. The probabilities assume that a tenth of the true facts
# are missing. The graph lists every member, so here they are far too high.
#
# A suggestion is a question to put to someone who knows, and its reason helps them to answer.
# Chapter 9 shows how to check the probabilities.

# %% [markdown] tags=["slide"]
# You can also ask a **query**: a triple with one end left blank. The model scores every entity in
# the graph, and shows you the best. It answers from `train` alone, so it has not been told the
# currency of Cyprus. (`known` and `split` say whether the graph holds an answer, and where.)

# %% tags=["slide-more", "slide-code"]
prediction = run.predict(head="Cyprus", relation="currency", top=3)
prediction

# %%
best = prediction.iloc[0]
claim(
    best.entity == "Euro" and best.split == "test",
    "The model's first answer is the euro, a fact that it did not train on.",
)

# %% [markdown] tags=["slide"]
# `explain` shows the rules that speak for an answer. Each row has a rule's confidence on the left,
# and then the facts that it uses.

# %% tags=["slide-more"]
viz.draw_explanation(run.explain("Cyprus", "currency", "Euro", top=3))

# %% [markdown]
# Try some queries of your own. Pick a country and a relation, and the figure redraws.
# (`spans zone` joins a country to its time zones.) Each probability is about one fact, so they
# need not add up to 1.

# %%
countries = [
    name for name, kind in zip(world.entities, world.kinds, strict=True) if kind == "country"
]
relations = ["borders", "official language", "region", "currency", "spans zone", "capital"]


def ask(country: str, relation: str) -> viz.Plot:
    answers = run.predict(head=country, relation=relation, top=6)
    return figures.chances(answers, f"({country}, {relation}, ?)")


viz.explore(
    ask,
    country=viz.choice("country", countries, "Tanzania"),
    relation=viz.choice("relation", relations, "region"),
)

# %% [markdown]
# Spend a minute looking for mistakes. Try the borders of Paraguay: one true neighbour is hidden, and
# the model has little to tell it from other countries nearby. Then try the borders of Iceland. A
# ranking always has a first answer, even for an island. It is the probability that says "none".
#
# ## 0.3 Is it any good?
#
# One good answer proves little. `evaluate` asks about every test fact twice, with each end blank
# in turn, and notes where the true answer came in the ranking.

# %% tags=["slide"]
result = run.evaluate()
result

# %% [markdown] tags=["slide-more"]
# `hits@10` is the share of queries whose answer was in the top ten. `mrr`, the mean reciprocal
# rank, would be 1 if every answer came first. The second row is a baseline that only counts: it
# always proposes the commonest answers to the relation. Chapter 1 explains every number here, and
# the small print under the table, which matters more than you might think.

# %%
claim(result.mrr > 2 * result.baseline.mrr, "The model's MRR is more than twice the baseline's.")

# %% [markdown] tags=["slide"]
# ## 0.4 How the exercises work
#
# Each exercise is a small function for you to write. Replace `raise NotImplementedError` with your
# code and run the cell. `check` tries your function on edge cases and on random ones. If it fails,
# you see the smallest input that goes wrong and, if the mistake is a common one, its name.
#
# | Call | What it does |
# |---|---|
# | `check(my_function)` | Tests your answer. Any correct approach passes, in NumPy or lists too, unless the exercise says that gradients matter. |
# | `hint("my_function")` | Gives one more hint each time you run it. |
# | `solution("my_function")` | Shows the answer and explains it. |
# | `progress()` | Shows your score for the chapter and for the whole book. It remembers, even after a restart. |

# %% [markdown]
# No later cell depends on your answers, so you can skip any exercise. If you are short of time, do
# those marked **core**.
#
# > **On Binder, your work is lost when the session ends,** which happens after about ten idle
# > minutes. Keep it with *File → Download*, and upload the notebook when you come back.
#
# ## 0.5 A self-test in three tensor moves
#
# Nearly all the code in this book is made of three moves. If these exercises take you a few
# minutes each, you are ready. If they take longer, that is time well spent.
#
# We write shapes in brackets. `[B, d]` is a batch of $B$ vectors, each of $d$ numbers.

# %% [markdown] tags=["slide"]
# **Move 1: broadcasting.** Indexing with `None` adds an axis of length 1, and PyTorch stretches
# such an axis to match the other tensor. That is how to combine every row with every other,
# without a loop.

# %% tags=["slide-more", "slide-code"]
tens, units = torch.tensor([10, 20]), torch.tensor([1, 2, 3])
tens[:, None] + units[None, :]  # [2, 1] + [1, 3] -> [2, 3]

# %% [markdown]
# ### Exercise 0.1: Every query against every row
#
# **core** · implement · ★☆☆ · 4 min · about 1 line
#
# The **L1 distance** between two vectors is the sum of their absolute differences. Between
# $(0, 0)$ and $(1, -2)$ it is $1 + 2 = 3$. Return the L1 distance from each query to each row of
# the table. Get it wrong on purpose first, to see what `check` says.


# %%
def pairwise_distances(queries: Tensor, table: Tensor) -> Tensor:
    """queries [B, d], table [N, d] -> distances [B, N]"""
    raise NotImplementedError


check(pairwise_distances)

# %%
hint("pairwise_distances")

# %% [markdown] tags=["slide"]
# **Move 2: `einsum`.** Give each axis a letter. The inputs are multiplied, and any letter that is
# missing after the arrow is summed over. So `"bd,nd->bn"` means
# $\text{out}_{bn} = \sum_d \text{a}_{bd}\,\text{b}_{nd}$: the inner product of every pair of rows.

# %% tags=["slide-more", "slide-code"]
a = torch.tensor([[1.0, 2.0]])
b = torch.tensor([[1.0, 0.0], [0.0, 1.0], [10.0, 10.0]])
torch.einsum("bd,nd->bn", a, b)  # the same as a @ b.T

# %% [markdown]
# ### Exercise 0.2: A matrix for each row
#
# **core** · implement · ★☆☆ · 4 min · about 1 line
#
# Each vector in a batch comes with a matrix of its own. Multiply each by its matrix, with the
# vector on the left:
#
# $$\text{out}_{bj} = \sum_i \text{vectors}_{bi}\;\text{matrices}_{bij}.$$


# %%
def through_own_matrix(vectors: Tensor, matrices: Tensor) -> Tensor:
    """vectors [B, d], matrices [B, d, d] -> [B, d]"""
    raise NotImplementedError


check(through_own_matrix)

# %% [markdown] tags=["slide"]
# **Move 3: gather and scatter.** `table[ids]` *gathers*: it copies out one row for each id. The
# opposite move, `index_add`, *scatters*: it adds each value into the slot that its id names. A
# graph neural network is little more than these two in turn. Here we scatter a 1 for each training
# triple, to count the triples of each relation.

# %% tags=["slide-more"]
relation_ids = world.train[:, 1]  # a split is a [T, 3] tensor of head, relation and tail ids
counts = torch.zeros(world.num_relations).index_add(0, relation_ids, torch.ones(len(relation_ids)))
by_name = dict(
    sorted(zip(world.relations, counts.tolist(), strict=True), key=lambda pair: -pair[1])
)
viz.bars(by_name, "training triples", "The relations of world", digits=0)

# %% [markdown]
# ### Exercise 0.3: The sum that loses terms
#
# **core** · find the bug · ★☆☆ · 4 min · about 1 line
#
# This function should add up the rows of `values` that belong to each group, and give zeros for a
# group with no rows. It runs without an error, and it is wrong. Find an input that shows the
# fault, then fix it. (`check` waits until you have changed something.)


# %%
def sum_by_group(values: Tensor, group: Tensor, num_groups: int) -> Tensor:
    """values [E, d], group [E] of ids below num_groups -> totals [num_groups, d]"""
    totals = torch.zeros(num_groups, values.shape[1])
    totals[group] += values
    return totals


check(sum_by_group)

# %% [markdown]
# When you have finished an exercise, read its solution anyway: the explanation often adds
# something. Put an exercise's name between the quotes.

# %%
name = ""
if name:
    solution(name)

# %% [markdown] tags=["slide"]
# ## 0.6 Notation
#
# Every paper has its own notation. The book uses one, and each chapter defines whatever it adds.
#
# | Symbol | Meaning |
# |---|---|
# | $N$, $R$ | the numbers of entities and of relations |
# | $(h, r, t)$ | a triple: head, relation, tail |
# | $(h, r, ?)$ and $(?, r, t)$ | a query for the tail, and one for the head |
# | $r^{-1}$ | the *reciprocal* of $r$, which reads it backwards: $(t, r^{-1}, h)$ says the same as $(h, r, t)$ |
# | $\mathbf h, \mathbf r, \mathbf t$ | the vectors of $h$, $r$ and $t$; vectors are rows, and bold capitals are matrices |
# | $\mathbf h \cdot \mathbf t$, $\lVert \mathbf h \rVert$ | the inner product of two vectors, and the length of one |
# | $f(h, r, t)$ | a triple's score; **higher always means more plausible** |
# | $d$, $B$ | the *width* of a vector, which is how many numbers it has, and the size of a batch |

# %% [markdown]
# ## 0.7 Routes through the book

# %% tags=["slide"]
figures.routes()

# %% [markdown] tags=["slide-more"]
# Chapters 1 to 3 lay the foundations. Chapters 4 to 7 each teach one paper, and you can take them
# in any order. Chapter 7 does not need chapter 3. Chapters 8 and 9 mean more after the papers, but
# need only chapter 1. Chapters 10 and 11 reason along paths, with no vector for any entity. Chapter
# 10 needs only chapter 1, and chapter 11 needs chapters 1 to 3.

# %% [markdown] tags=["slide"]
# Each of chapters 4 to 7 is followed by a **lab**, in which you build its whole method from empty
# classes. A lab takes about three hours, and nothing later depends on it.
#
# | If you want to... | read |
# |---|---|
# | learn the field | everything, in order |
# | get the strongest simple model | 1, 2 and 7 |
# | see how `auto` works | 1, 2, 7 and 10 |
# | understand graph neural networks on knowledge graphs | 1 to 3, then 5 and 6 |
# | handle entities that appear after training | 1 to 3, then 4 |
# | get answers that come with reasons | 1 and 10 |
# | answer on a graph that training never saw | 1 to 3, then 10 and 11 |
# | turn a paper into working code | 1, 2 and 7, then lab 7 |
# | review papers with a sharper eye | 1, 6 (from section 6.8) and 8 |
# | complete a graph of your own | 1 and 9 |

# %% [markdown] tags=["slide"]
# ## Summary
#
# - A knowledge graph is a set of triples. Completing it means finding the true ones that it lacks.
# - A suggestion comes with a probability and a reason. Read the reason.
# - A model is judged on facts that it never saw, and beside a baseline.
# - `load`, `train`, `suggest`, `predict`, `explain` and `evaluate` are all you need to use one. The
#   rest of the book opens them up.

# %% [markdown]
# <details><summary><b>An answer is marked "not in the graph". Is the model wrong?</b></summary>
#
# Not necessarily. A knowledge graph lists some true facts, and is silent about the rest. The
# answer may be false, or true and unrecorded. Finding the second kind is the whole point.
#
# </details>
#
# <details><summary><b>Why hide two splits, and not just one?</b></summary>
#
# Each time you pick a setting because it scored well on some facts, you fit the model to those
# facts a little. `valid` is there to be used up in that way, so that `test` stays a fair judge.
#
# </details>

# %%
progress()
