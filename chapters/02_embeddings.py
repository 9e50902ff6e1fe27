# %% [markdown] tags=["slide"]
# # 2. Embeddings
#
# Ask the frequency baseline for the official language of Venezuela, and it says "English". It says
# the same for every country. To do better, a model must notice that Venezuela is *like* Colombia
# and Peru, and lend it some of their facts.
#
# An **embedding** makes "like" into geometry. It gives each entity a vector of $d$ numbers, and
# each relation a way of moving vectors about. Training arranges them so that the known facts hold.
# Entities with similar facts end up with similar vectors, and so get similar answers to the
# questions that training never asked.

# %% [markdown]
# **In this chapter you will** write the scoring functions of the classic embedding models, train
# one in a hand-written loop, work out which patterns each can learn, and put those arguments to
# the test. Most later chapters use these parts. At the end you add two newer models, RotatE and
# TuckER, and train a scoring function of your own.
#
# **Time:** about two and a half hours, or 90 minutes with the core exercises only. **You need:**
# chapter 1. The little that we need of complex numbers is explained on the way.

# %%
import kgtutor  # before PyTorch, so that it can tell PyTorch how to share the processor

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor import viz
from kgtutor.course import check, claim, hint, progress, show_source, solution, start_chapter
from kgtutor.data import KnowledgeGraph, KnownAnswers
from kgtutor.evaluation import evaluate
from kgtutor.models import Scorer, Scoring, losses, samplers, scoring
from kgtutor.models.baselines import RotatE, TuckER
from kgtutor.recipes import load_record
from kgtutor.figures import embeddings as figures

start_chapter("embeddings")
world = kgtutor.load("world")

# %% [markdown]
# ## 2.1 Move, then compare
#
# Chapter 1 drew a graph as a tensor with $N \times R \times N$ cells. A model with a number for
# each cell would learn the training facts and nothing else, since no cell would affect another. An
# embedding has a few numbers for each *entity*, shared by all the cells that mention it. Raising
# one cell must then raise others, and those others are its predictions.
#
# We begin with five models, and all of them answer $(h, r, ?)$ in the same two steps.

# %% tags=["slide"]
figures.pipeline()

# %% [markdown] tags=["slide-more"]
# First **move** the head's vector $\mathbf h$, using the relation's parameters $\mathbf r$, to get
# a **query vector** $\mathbf q$. Then **compare** $\mathbf q$ with each candidate's vector
# $\mathbf t$. The two steps together are the **scoring function**.
#
# We will work each one by hand on the same three vectors, with $d = 2$:
#
# $$\mathbf h = (1, 2) \qquad \mathbf r = (2, -1) \qquad \mathbf t = (3, 0)$$

# %% [markdown] tags=["slide"]
# ### TransE: a relation is a step
#
# The simplest move is to add. In TransE (Bordes et al., 2013), `capital` is one fixed step, which
# should lead from any country to its capital. The score is minus the distance by which it misses:
#
# $$f(h, r, t) = -\lVert \mathbf h + \mathbf r - \mathbf t \rVert$$
#
# We use the L1 distance, the sum of absolute differences, unless we say otherwise. In the example
# $\mathbf q = (3, 1)$, which misses $\mathbf t$ by $0 + 1$, so the score is $-1$. The reversed
# triple $(t, r, h)$ has $\mathbf q = (5, -1)$ and scores $-7$. Direction matters.

# %% tags=["slide"]
figures.translations()

# %% [markdown] tags=["slide-more"]
# This sketch shows the idea on the left, and two troubles beside it. A step that leads from
# Portugal to Spain cannot also lead back. And a step from Switzerland ends in one spot, which all
# of its languages must share. Keep both in mind for section 2.5.

# %% [markdown]
# ### Exercise 2.1: TransE against every candidate
#
# **core** · implement · ★☆☆ · 5 min · about 1 line
#
# Row $b$ of `h` and row $b$ of `r` make one query. Return the TransE score, with the L1 distance,
# of every row of `table` as its tail.


# %%
def transe_scores(h: Tensor, r: Tensor, table: Tensor) -> Tensor:
    """h [B, d], r [B, d], table [N, d] -> scores [B, N]"""
    raise NotImplementedError


check(transe_scores)

# %%
hint("transe_scores")

# %% [markdown] tags=["slide"]
# ### DistMult and CP: a relation is a set of weights
#
# Think of each coordinate as a feature, such as "is in South America". A relation says how much it
# matters that head and tail share each feature. That is DistMult (Yang et al., 2015). It multiplies
# $\mathbf h$ by $\mathbf r$ coordinate by coordinate, and compares by inner product:
#
# $$f(h, r, t) = \sum_{k=1}^d h_k\, r_k\, t_k$$
#
# In the example $\mathbf q = (2, -2)$, and the score is $2 \cdot 3 - 2 \cdot 0 = 6$. The reversed
# triple also scores 6, and this is no accident: the formula cannot tell $\mathbf h$ from
# $\mathbf t$. If DistMult believes that Lisbon is a city in Portugal, it believes just as firmly
# that Portugal is a city in Lisbon.
#
# **CP**, the canonical polyadic decomposition of a tensor, has the same formula but gives each
# entity *two* vectors: one for when it is a head, and one for when it is a tail. That breaks the
# symmetry. The price is that nothing ties an entity's two vectors together.

# %% [markdown]
# ### Exercise 2.2: DistMult in one product
#
# vectorise · ★☆☆ · 4 min · about 1 line
#
# This function scores one candidate at a time. Do the same without a loop.


# %%
def distmult_scores(h: Tensor, r: Tensor, table: Tensor) -> Tensor:
    """h [B, d], r [B, d], table [N, d] -> scores [B, N]"""

    def score(t: Tensor) -> Tensor:
        return (h * r * t).sum(dim=1)

    return torch.stack([score(t) for t in table], dim=1)


check(distmult_scores)

# %% [markdown] tags=["slide"]
# ### ComplEx: a relation can turn
#
# Can we have direction with one vector for each entity? ComplEx (Trouillon et al., 2016) does it by
# making the coordinates complex. A complex number $a + bi$ is the point $(a, b)$ in a plane, and
# since $i^2 = -1$,
#
# $$(x + yi)(a + bi) = (xa - yb) + (xb + ya)\,i.$$
#
# Multiplying by $a + bi$ stretches the plane and *turns* it, and a turn has a direction. The score
# is DistMult's with two changes. $\bar t_k$ is the **conjugate** of $t_k$, which has the opposite
# imaginary part, and $\operatorname{Re}$ keeps the real part:
#
# $$f(h, r, t) = \operatorname{Re} \sum_k h_k\, r_k\, \bar t_k$$
#
# Together these just take the ordinary inner product of $\mathbf q$ and $\mathbf t$ as points in
# the plane. Read each of our example vectors as one complex number. Then
# $\mathbf q = (1 + 2i)(2 - i) = 4 + 3i$, and the score is $4 \cdot 3 + 3 \cdot 0 = 12$. The
# reversed triple has $\mathbf q = 6 - 3i$, and scores $6 \cdot 1 - 3 \cdot 2 = 0$.

# %% [markdown]
# ### Exercise 2.3: Complex multiplication, in real numbers
#
# **core** · implement · ★★☆ · 6 min · about 3 lines
#
# We store $d$ complex numbers as $2d$ real ones: all the real parts, then all the imaginary parts.
# So `[1, 0, 0, 1]` is $(1, i)$. Multiply two such vectors coordinate by coordinate, and return the
# result in the same layout. Any number of batch axes may come first.


# %%
def complex_product(a: Tensor, b: Tensor) -> Tensor:
    """a [..., 2d], b [..., 2d] -> [..., 2d]"""
    raise NotImplementedError


check(complex_product)

# %% [markdown] tags=["slide"]
# ### RESCAL: a relation is a matrix
#
# Stretching and turning are both linear maps. RESCAL (Nickel et al., 2011) allows any linear map,
# by giving each relation a whole $d \times d$ matrix $\mathbf R_r$:
#
# $$f(h, r, t) = \mathbf h\, \mathbf R_r\, \mathbf t^\top$$
#
# With $\mathbf R_r = \begin{pmatrix}2 & -1\\ -2 & 2\end{pmatrix}$ the example has
# $\mathbf q = (-2, 3)$ and scores $-6$. The reversed triple scores 0.
#
# DistMult, CP and ComplEx all have this form, with most of the matrix fixed at zero. The four are
# called **bilinear** models. More freedom in the matrix means more numbers to learn from each
# relation's facts.

# %% tags=["slide"]
figures.matrix_shapes()

# %% [markdown]
# ### Exercise 2.4: ComplEx is a special RESCAL
#
# implement · ★★☆ · 7 min · about 2 lines
#
# Build the ComplEx matrix of the figure, for any $d$. `r` holds the real parts $a_k$ and then the
# imaginary parts $b_k$. The product `h @ complex_as_matrix(r)` should equal
# `complex_product(h, r)` for every `h`.


# %%
def complex_as_matrix(r: Tensor) -> Tensor:
    """r [2d] -> [2d, 2d]"""
    raise NotImplementedError


check(complex_as_matrix)

# %% [markdown] tags=["slide"]
# ### The geometry, side by side
#
# Here is our example under each scoring function. Every point of the plane is a possible tail,
# shaded by its score. RESCAL's matrix is $\begin{pmatrix}r_1 & r_2\\ c & r_1\end{pmatrix}$.

# %% tags=["slide-more"]
viz.explore(
    figures.geometry,
    h1=viz.slider("h₁", -2, 2, 1, 0.25),
    h2=viz.slider("h₂", -2, 2, 2, 0.25),
    r1=viz.slider("r₁", -2, 2, 2, 0.25),
    r2=viz.slider("r₂", -2, 2, -1, 0.25),
    corner=viz.slider("c (RESCAL only)", -2, 2, -2, 0.25),
)

# %% [markdown]
# TransE has a *best place* for the tail, with diamonds of equal L1 distance around it. The
# bilinear models have a *best direction*. Their bands of equal score run on for ever, so two tails
# can be far apart and answer a query equally well. Three things to try:
#
# - Set $\mathbf r = (0, 1)$ and move $\mathbf h$. ComplEx keeps $\mathbf q$ a quarter turn ahead,
#   while DistMult throws the first coordinate away.
# - Set $c = -r_2$. RESCAL becomes ComplEx.
# - Find the $\mathbf r$ that leaves $\mathbf h$ where it is. It is different in each of the first
#   three models.
#
# In the library a scoring function is a small class. `tail_query` moves, and `compare` is the inner
# product unless the class says otherwise. `head_query` makes the move backwards, for a query that
# asks for a head. We can use these classes to check our sums.

# %%
show_source(scoring.TransE, scoring.DistMult, scoring.ComplEx, scoring.RESCAL, folded=True)

# %%
h, r, t = torch.tensor([[1.0, 2.0], [2.0, -1.0], [3.0, 0.0]])
by_hand = {
    "TransE": (scoring.TransE(), r),
    "DistMult": (scoring.DistMult(), r),
    "ComplEx": (scoring.ComplEx(), r),
    "RESCAL": (scoring.RESCAL(), torch.tensor([[2.0, -1.0], [-2.0, 2.0]])),
}
for name, (f, relation) in by_hand.items():
    print(f"{name:8}  f(h, r, t) = {f(h, relation, t):3g}   f(t, r, h) = {f(t, relation, h):3g}")

# %% [markdown]
# ## 2.2 Three losses
#
# Training should raise the scores of the known facts. But if that were all, the model could raise
# every score. It needs something to push down, and the graph holds no false triples.

# %% [markdown] tags=["slide"]
# So we make up some false triples. Take a fact and replace one end with a random entity, as in
# (Portugal, capital, Swahili). The result is a **negative**. It might be true, but it seldom is.
#
# Write $s$ for the fact's score, and $n_1, \dots, n_K$ for those of its $K$ negatives. A **loss**
# says how unhappy we are with them. There are three common ones, each averaged over the batch.
#
# | Loss | It asks that... | Formula |
# |---|---|---|
# | **margin** | the fact beat each negative by at least $\gamma$ | $\frac1K\sum_j \max(0,\ \gamma - s + n_j)$ |
# | **logistic** | the fact score above 0, and each negative below | $\log(1 + e^{-s}) + \frac1K\sum_j \log(1 + e^{n_j})$ |
# | **softmax** | the fact be picked from the line-up | $-\log\dfrac{e^s}{e^s + \sum_j e^{n_j}}$ |

# %% [markdown]
# Take $s = 2$, negatives $(-2, 1.5, 3)$ and $\gamma = 1$. The first negative is far enough below,
# and costs nothing. The second is below, but too close, and costs 0.5. The third is above the fact,
# and costs 2. So the margin loss is $2.5 / 3 \approx 0.83$.
#
# What a loss *does* is in its gradient. We give each loss a row of negatives, from easy (a low
# score) to hard (a high one), and see how it shares out the push downwards.

# %% tags=["slide"]
figures.pushes(positive=2.0)

# %% [markdown] tags=["slide-more"]
# The margin loss pushes equally on every negative that is too close, and ignores the rest. The
# logistic loss pushes on any negative that is not well below zero, wherever the fact is. Softmax
# spends most of its effort on the few highest negatives, which are the ones that spoil a rank.

# %% [markdown]
# The logistic loss is the only one to care where zero is. TransE's scores are never positive, so
# the library adds a constant to them when it uses that loss. The setting `margin` holds it.
#
# ### Exercise 2.5: The margin loss
#
# **core** · implement · ★☆☆ · 5 min · about 1 line
#
# Row $b$ of `negative` holds the negatives of fact $b$. Return the mean over all $B \times K$ pairs.
#
# A model can train with this function, so `check` compares gradients as well as values. Stay in
# PyTorch: no gradient flows back through NumPy or a list.


# %%
def margin_loss(positive: Tensor, negative: Tensor, margin: float = 1.0) -> Tensor:
    """positive [B], negative [B, K] -> a single number"""
    raise NotImplementedError


check(margin_loss)

# %% [markdown]
# ### Exercise 2.6: The logistic loss
#
# implement · ★☆☆ · 4 min · about 1 line
#
# Follow the table, and average over the batch. It must survive scores of $\pm 200$, so look up
# `F.softplus` before you reach for `exp`.


# %%
def logistic_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """positive [B], negative [B, K] -> a single number"""
    raise NotImplementedError


check(logistic_loss)

# %% [markdown]
# ### Exercise 2.7: A softmax with two faults
#
# **core** · find the bug · ★★☆ · 7 min · about 2 lines
#
# This should be the softmax loss of the table, averaged over the batch. One fault is in the
# mathematics. The other shows only when the scores grow large. Fix both.


# %%
def sampled_softmax_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """positive [B], negative [B, K] -> a single number"""
    probability = positive.exp() / negative.exp().sum(dim=1)
    return -probability.log().mean()


check(sampled_softmax_loss)

# %% [markdown]
# ## 2.3 A training loop by hand
#
# We have all the parts: two tables of vectors, a scoring function, negatives and a loss. Here is
# the whole of TransE.
#
# Two details need a word. We train on each fact in both directions, as chapter 1 asked its queries,
# so there are $2R$ relation vectors; section 2.6 comes back to this. And we scale entity vectors to
# length 1, or the model could meet any margin just by making everything larger.

# %% tags=["slide", "slide-code"]
torch.manual_seed(0)
N, R, d = world.num_entities, world.num_relations, 64
entities = torch.nn.Parameter(torch.randn(N, d) / d**0.5)
relations = torch.nn.Parameter(torch.randn(2 * R, d) / d**0.5)
optimizer = torch.optim.Adagrad([entities, relations], lr=0.1)
queries = world.queries(world.train)  # [2T, 3] rows of (entity, relation, answer)

for _epoch in range(25):
    for batch in queries[torch.randperm(len(queries))].split(512):
        entity, relation, answer = batch.unbind(1)
        wrong = torch.randint(N, (len(batch), 8))  # [B, K]
        table = F.normalize(entities)
        query = table[entity] + relations[relation]  # move: [B, d]
        positive = -(query - table[answer]).abs().sum(-1)  # compare: [B]
        negative = -(query[:, None] - table[wrong]).abs().sum(-1)  # [B, K]
        loss = losses.margin_loss(positive, negative, margin=4.0)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

# %% [markdown]
# To judge it, we hand chapter 1's evaluator a function that scores every candidate.

# %%
learned = F.normalize(entities).detach()
ours = Scorer(lambda head, relation: -torch.cdist(learned[head] + relations[relation], learned, 1))
by_loop, counting = evaluate(ours, world), kgtutor.train("frequency", world).evaluate()
print(f"test MRR {by_loop.mrr:.3f}, against {counting.mrr:.3f} for the frequency baseline")
claim(by_loop.mrr > 2 * counting.mrr, "The hand-written loop has over twice the baseline's MRR.")

# %% [markdown]
# What did it learn? We cannot draw 64 dimensions, but we can draw the two directions along which
# the countries' vectors vary most.

# %% tags=["slide"]
figures.country_map(learned, world)

# %% [markdown] tags=["slide-more"]
# The vectors began as noise, and no line of the loop says "put similar countries together". But
# countries that share a continent, a language or a currency must all reach it by the same step, so
# they are drawn together. (Some continents overlap in this flat view, which leaves out 62
# directions.) TransE's trouble with one spot is also how it generalises.

# %% [markdown]
# `kgtutor.train` is this loop, with validation, early stopping and saving added.

# %% [markdown] tags=["slide"]
# ## 2.4 Choosing negatives
#
# Our loop drew eight negatives for each query, from all entities alike. There are other ways.
#
# | Negatives | How they are drawn | In `kgtutor.train` |
# |---|---|---|
# | **uniform** | any entity, though now and then it is a true answer | `sampler="uniform"` |
# | **filtered** | any entity that is not an answer *in training* | `sampler="filtered"` |
# | **shared** | one draw serves the whole batch, so scoring is one matrix product | `loss="softmax", negatives=64` |
# | **all** | no draw: every entity is in the softmax | `loss="softmax"` |

# %% [markdown]
# The words "in training" matter. A sampler that also avoided the test answers would never push
# them down, and they would rise above the other candidates for that reason alone. Chapter 6 tells
# of a published result that came about in this way.
#
# ### Exercise 2.8: A filtered sampler
#
# implement · ★★★ · 10 min · about 5 lines
#
# For each query, draw `count` entity ids with replacement, uniformly from those that are not its
# known answers. There is always at least one. Ids are below `known.num_entities`, and
# `known.contains(entity, relation, answer)` says which triples are known; its three arguments
# broadcast together.


# %%
def wrong_answers(known: KnownAnswers, entity: Tensor, relation: Tensor, count: int) -> Tensor:
    """entity [B], relation [B] -> entity ids [B, count]"""
    raise NotImplementedError


check(wrong_answers)

# %% [markdown]
# The real model can train with your code. Delete `losses.` and `samplers.` below to use your own
# two functions.

# %%
transe = kgtutor.train(
    "transe",
    world,
    loss=lambda positive, negative: losses.margin_loss(positive, negative, 4.0),
    sampler=samplers.wrong_answers,
)
transe.evaluate()

# %% [markdown]
# How much do these choices matter? The grid is too large to run here, so it is recorded. For
# comparison we train ComplEx against all entities, which is the library's default for it.

# %%
complex_run = kgtutor.train("complex", world, track_train=True, patience=None)
negatives = load_record("embeddings-world-negatives")
print(negatives.provenance)
figures.by_negatives(negatives, full_softmax=complex_run.evaluate().mrr)

# %%
mrr = negatives.summary()["mrr"].unstack("variant")
filtered, uniform = mrr["TransE, filtered"], mrr["TransE, uniform"]
claim(
    filtered[4] > filtered[1] + 0.015 and abs(filtered[64] - filtered[4]) < 0.02,
    "For TransE, four negatives are better than one, and 64 add little more.",
)
claim((filtered - uniform).abs().max() < 0.015, "Filtering the negatives changes little on world.")
claim(
    complex_run.evaluate().mrr > mrr["ComplEx, shared"].max() + 0.02,
    "ComplEx does better against all entities than against 64 or fewer shared ones.",
)

# %% [markdown]
# A handful of negatives takes TransE most of the way. Filtering them hardly matters here, as a
# typical query has a few answers among nearly 2,000 entities. It has more to do in a small, dense
# graph.
#
# Shared negatives are cheap, and even one for a whole batch gets ComplEx well past the baseline.
# But a larger draw brings no steady gain here, and none matches the full softmax. Even 64 of
# nearly 2,000 entities will miss most of a query's close rivals. The library uses all entities
# while it can afford to, and shares a large draw otherwise.

# %% [markdown] tags=["slide"]
# ## 2.5 What can each model learn?
#
# Relations follow patterns, and a model that captures a pattern gets new facts for free.
#
# | Pattern | Rule | Example |
# |---|---|---|
# | **symmetry** | if $(a, r, b)$ then $(b, r, a)$ | `borders` |
# | **antisymmetry** | if $(a, r, b)$ then *not* $(b, r, a)$ | `city in` |
# | **inversion** | $(a, r, b)$ just when $(b, r', a)$ | `official language`, and "is official in" |
# | **composition** | if $(a, r_1, b)$ and $(b, r_2, c)$ then $(a, r_3, c)$ | `city in`, then `spans zone`, gives `time zone` in a country with one zone |
# | **one-to-many** | one query has several answers | the cities of a country |

# %% [markdown]
# ### The argument
#
# For each model we ask: is there a choice of *relation* parameters that builds the rule in, for
# all entities at once?
#
# Take TransE, and suppose that its facts hold exactly. Symmetry needs
# $\mathbf a + \mathbf r = \mathbf b$ and $\mathbf b + \mathbf r = \mathbf a$. Add the two, and
# $\mathbf r = \mathbf 0$, so neighbours must share one vector. Composition, though, comes
# naturally, as two steps make a step: $\mathbf r_3 = \mathbf r_1 + \mathbf r_2$.
#
# In a bilinear model with one table, swapping head and tail transposes the matrix. So a relation
# is symmetric if its matrix $\mathbf R$ has $\mathbf R^\top = \mathbf R$. If
# $\mathbf R^\top = -\mathbf R$, reversing a triple negates its score, which gives antisymmetry.
# DistMult's diagonal matrix is always of the first kind. ComplEx can be either, or a mixture.
#
# Matrices can be multiplied, but that does not guarantee composition. A high score for $(a, r_1, b)$
# says only that $\mathbf a \mathbf R_1$ points roughly along $\mathbf b$, and not that it *is*
# $\mathbf b$.

# %% [markdown] tags=["slide"]
# | | TransE | DistMult | CP | ComplEx | RESCAL |
# |---|---|---|---|---|---|
# | symmetry | only if $\mathbf r = \mathbf 0$ | always | not built in | $\mathbf r$ real | $\mathbf R^\top = \mathbf R$ |
# | antisymmetry | $\mathbf r \ne \mathbf 0$ | **never** | not built in | $\mathbf r$ imaginary | $\mathbf R^\top = -\mathbf R$ |
# | inversion | yes | only as two symmetric relations | not built in | yes | yes |
# | composition | $\mathbf r_1 + \mathbf r_2$ | not built in | not built in | not built in | not built in |
# | one-to-many | only if the tails coincide | yes | yes | yes | yes |
#
# "Not built in" is weaker than "never". CP can fit every border that it is shown. But the two
# directions of a border use different entity vectors, so fitting one does not imply the other.

# %% [markdown]
# ### Exercise 2.9: TransE's favourite neighbour
#
# **core** · predict, then run · ★☆☆ · 3 min · about 1 line
#
# TransE is trained on borders in both directions, and asked (Spain, borders, ?). With nothing
# filtered, which entity comes first: `"Portugal"`, `"France"`, `"Madrid"` or `"Spain"`? We run it
# at the end of this section.


# %%
def transe_favourite_neighbour() -> str:
    """Return one of the four names."""
    raise NotImplementedError


check(transe_favourite_neighbour)

# %% [markdown]
# ### Exercise 2.10: Reading a relation backwards
#
# implement · ★★☆ · 7 min · about 2 lines
#
# Prove the three entries that say "yes" to inversion. You are given one relation in TransE, in
# ComplEx (laid out as in exercise 2.3) and in RESCAL. For each, return the parameters $r'$ that
# make $f(t, r', h) = f(h, r, t)$ for every head and tail.


# %%
def inverse_relations(step: Tensor, turn: Tensor, matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """TransE's step [d], ComplEx's turn [2d], RESCAL's matrix [d, d] -> the same three shapes"""
    raise NotImplementedError


check(inverse_relations)

# %% [markdown]
# ### The test
#
# The table says what a model *could* learn. Does it? The test split of `world` cannot tell us about
# symmetry or inversion. It was split by pair, so both directions of a fact are hidden together,
# and the rule has nothing to start from.
#
# So we make a leak on purpose. From the training facts we build a **probe** graph, in which each
# test fact follows by one rule from facts that the model can see. `world` has no exact inverse, so
# we add one, `official in`.

# %%
facts = world.table("train")
of = dict(list(facts.groupby("relation")))  # relation -> its facts
official_in = of["official language"].rename(columns={"head": "tail", "tail": "head"})
official_in = official_in.assign(relation="official in").rename(lambda row: row + len(facts))

one_zone = of["spans zone"].drop_duplicates("head", keep=False).set_index("head")["tail"]
zone_by_rule = of["city in"].set_index("head")["tail"].map(one_zone)  # city -> country -> zone
implied = {
    "symmetry": of["borders"].query("head < tail"),  # one direction of each border
    "inversion": official_in,
    "composition": of["time zone"][lambda rows: rows["tail"] == rows["head"].map(zone_by_rule)],
}
hidden = pd.concat(rows.sample(60, random_state=0) for rows in implied.values())
visible = pd.concat([facts, official_in]).drop(hidden.index)
probe = KnowledgeGraph.from_names("probe", train=visible, valid=world.table("valid"), test=hidden)
hidden.groupby("relation").head(1)

# %% [markdown]
# All five models get the same loss, a softmax over all entities, and no separate parameters for
# $r^{-1}$. (TransE uses the straight-line L2 distance here, which is much faster against all
# entities.) Each has $d = 64$, which for CP and ComplEx means 128 real numbers an entity.

# %%
probed = {}
for name in ["TransE", "DistMult", "CP", "ComplEx", "RESCAL"]:
    distance = {"scoring": "transe-l2"} if name == "TransE" else {}
    probed[name] = kgtutor.train(name, probe, loss="softmax", reciprocal=False, **distance)

# %% [markdown]
# Three of the patterns are measured by the MRR of the hidden tails. For antisymmetry, we count how
# often a `city in` fact from training outscores its reverse. For one-to-many, we ask how well the
# model ranks a country's cities, among the facts that it trained on. In every row, 1 is perfect.

# %% tags=["slide"]
city_in = probe.ids(visible.query("relation == 'city in'"))


def patterns(run) -> dict[str, float]:
    unseen, seen = (run.evaluate(split).by("relation", "side").mrr for split in ("test", "train"))
    f, triples = run.scorer().triples, city_in.to(run.model.device)
    return {
        "symmetry": unseen["borders", "tail"],
        "antisymmetry": (f(triples) > f(triples.flip(1)) + 1e-3).float().mean().item(),
        "inversion": unseen["official in", "tail"],
        "composition": unseen["time zone", "tail"],
        "one-to-many": seen["city in", "head"],
    }


report = pd.DataFrame({name: patterns(run) for name, run in probed.items()})
viz.heatmap(report, "score (1 is perfect)", "Five patterns, five models")

# %%
symmetry, _, inversion, composition, _ = (row for _, row in report.iterrows())
claim(
    symmetry[["DistMult", "ComplEx"]].min() > 0.9 and symmetry[["TransE", "CP"]].max() < 0.55,
    "DistMult and ComplEx learn symmetry. TransE and CP do not.",
)
claim(report.loc["antisymmetry", "DistMult"] == 0, "DistMult never prefers a fact to its reverse.")
claim(symmetry["RESCAL"] < symmetry["ComplEx"] - 0.1, "RESCAL learns symmetry less well.")
claim(inversion["DistMult"] > inversion["TransE"] + 0.05, "DistMult beats TransE at inversion.")
claim(composition["ComplEx"] > composition["TransE"] - 0.12, "ComplEx keeps up at composition.")
claim(0.7 < report.loc["one-to-many", "TransE"] < 0.97, "One-to-many costs TransE only a little.")

# %% [markdown] tags=["slide-more"]
# The clearest predictions hold. TransE and CP fail at symmetry, DistMult is blind to direction, and
# ComplEx does well in every row. The surprises teach as much.

# %% [markdown]
# **Able to is not bound to.** RESCAL can express symmetry as exactly as ComplEx can, yet learns it
# less well. It has thousands of matrix entries to bring into agreement, and can fit the training
# facts without doing so. Likewise TransE can express inversion, and is beaten at it by DistMult.
#
# **Ranking forgives.** The arguments were about exact equality, and a ranking needs only nearness.
# A country's cities can huddle round TransE's one spot without coinciding. DistMult ranks inverses
# well while believing each fact backwards too, since no query here asks for the official language
# of a language.
#
# **There is more than one route to an answer.** ComplEx has no rule for composition, and does about
# as well as TransE. It can get there by giving a city a vector like those of the other cities in
# its country.
#
# Last, we put the question of exercise 2.9 to the probe's TransE.

# %%
neighbours = probed["TransE"].predict(head="Spain", relation="borders", top=4)
claim(neighbours.entity[0] == "Spain", "TransE's first choice for a neighbour of Spain is Spain.")
neighbours

# %% [markdown] tags=["slide"]
# ## 2.6 Reciprocal relations
#
# There are two ways to answer a head query $(?, r, t)$. The probe's models used the parameters of
# $r$, and scored $f(e, r, t)$ for every entity $e$. Our own loop used **reciprocal relations**: it
# gave $r^{-1}$ parameters of its own, trained on $(t, r^{-1}, h)$ as well as $(h, r, t)$, and only
# ever predicted tails. It looks like bookkeeping, but it changes the model.

# %% tags=["slide-more"]
reciprocal = {
    name: kgtutor.train(name, probe, loss="softmax", reciprocal=True) for name in ("CP", "DistMult")
}
with_and_without = pd.DataFrame(
    {"without reciprocals": report["CP"], "with reciprocals": patterns(reciprocal["CP"])}
)
viz.bars(with_and_without, "score (1 is perfect)", "CP on the probe", digits=2)

# %%
claim(
    with_and_without.loc["symmetry", "with reciprocals"] > 0.9,
    "With reciprocals, CP learns symmetry.",
)

# %% [markdown]
# CP is transformed. Without reciprocals, (France, borders, Belgium) trains only France's head
# vector and Belgium's tail vector. With them, (Belgium, borders$^{-1}$, France) trains the other
# two. The model need only learn that `borders` and its reciprocal are alike. Lacroix et al. (2018)
# used reciprocals to make CP a match for ComplEx.
#
# DistMult gains something subtler. Without reciprocals, it must give the same answers to "What is
# Portugal a city in?" and "Which cities are in Portugal?". With them, the two questions use
# different vectors, and can have different answers.

# %%
country, asked = torch.tensor([[probe.entity_id("Portugal")], [probe.relation_id("city in")]])


def tells_the_questions_apart(run) -> bool:
    ask, device = run.scorer().candidates, run.model.device
    tails, heads = (
        ask(country.to(device), each.to(device)) for each in (asked, asked + probe.num_relations)
    )
    return not torch.allclose(tails, heads, atol=1e-3)


claim(
    tells_the_questions_apart(reciprocal["DistMult"])
    and not tells_the_questions_apart(probed["DistMult"]),
    "DistMult scores the two questions differently only if it has reciprocals.",
)

# %% [markdown]
# But each vector taken alone is as symmetric as ever. A triple and its reverse still tie:

# %%
reciprocal["DistMult"].score([("Lisbon", "city in", "Portugal"), ("Portugal", "city in", "Lisbon")])

# %% [markdown]
# So when a paper says "DistMult" or "CP", check whether it used reciprocals. In this library CP,
# ComplEx and RESCAL have them by default. DistMult does not, and TransE has them only on a very
# dense graph. `run.settings` says what a run used.
#
# ## 2.7 The scoring function, or the training?
#
# After the probe you might expect ComplEx to win on `world`, and TransE to trail. Here are three
# scoring functions under each of the three losses, on the real test split. The softmax is over all
# entities, and the other two losses sample their negatives. Every model has reciprocals, and had
# its learning rate chosen from three on validation.

# %% tags=["slide"]
record = load_record("embeddings-world-losses")
three_losses = ["margin", "logistic", "softmax"]
grid, spread = (
    record.summary()[column].unstack().loc[["TransE", "DistMult", "ComplEx"], three_losses]
    for column in ("mrr", "std")
)
print(record.provenance)
title = "Scoring function and loss (recorded; ± one standard deviation)"
viz.bars(grid, "test MRR", title, errors=spread, baseline=counting.mrr)

# %% tags=["slide-more"]
claim(
    grid["logistic"].idxmax() == "TransE" and grid["softmax"].idxmin() == "TransE",
    "TransE is the best of the three under the logistic loss, and the worst under softmax.",
)
claim(
    grid.loc["TransE"].max() - grid.loc["TransE"].min()
    > grid.max(axis=1).max() - grid.max(axis=1).min(),
    "The loss moves TransE further than the models differ, when each has its best loss.",
)

# %% [markdown]
# The winner depends on the loss. Had we tried only one, we could have "shown" that TransE is the
# best of these models, or the worst. Its weakness on `borders` can cost it only so much: that is
# one relation of seventeen, and the split hides the mirrors anyway.
#
# Do not take this for a league table either. The search was small, and each loss came with the
# library's defaults for it. Under the two sampled losses those include more epochs, unit-length
# entities for TransE, and a slight penalty on large vectors for the others. Ruffinelli et al. (2020)
# made a far wider search on the benchmarks, and found that old models, trained well, often match
# the newer ones that had been reported to beat them.
#
# ## 2.8 The trouble that remains
#
# In section 2.4 we asked ComplEx to rank its own training facts as it went.

# %% tags=["slide"]
history = complex_run.history.set_index("epoch")
curves = {"training facts": history["train_mrr"], "validation facts": history["valid_mrr"]}
viz.lines(curves, "epoch", "MRR", "ComplEx learns its training facts by heart")

# %%
last = history.dropna().iloc[-1]
print(f"{complex_run.num_parameters / len(world.train):.0f} parameters for each training fact")
claim(
    last["train_mrr"] > 0.98 and last["valid_mrr"] < last["train_mrr"] / 2,
    "ComplEx is almost perfect on its training facts, and under half as good on validation.",
)

# %% [markdown] tags=["slide-more"]
# Within a few epochs the model ranks nearly every training fact first, and validation stalls far
# below. This is **overfitting**. We hoped that sharing numbers between cells would force the model
# to generalise. But it has dozens of numbers for every fact, and many ways to fit them all. Nothing
# in the loss prefers the ways that carry over to new facts.

# %% [markdown]
# Recall the bands in the geometry figure: two answers to the same query can lie far apart at no
# cost. Chapter 7 starts from that picture, and its cure turns this very model into the far better
# one that you used in chapter 1. First, here are two later models that you will find in many a
# paper's table of results. Each is a small change to one that you know.

# %% [markdown] tags=["slide"]
# ## 2.9 RotatE: a relation is a turn
#
# TransE's steps compose, but no step can lead both there and back. A *turn* can: half a turn, made
# twice, brings you home. And two turns make a turn, so composition survives.

# %% tags=["slide-more"]
figures.rotations()

# %% [markdown] tags=["slide"]
# That is RotatE (Sun et al., 2019). An entity is $d$ complex numbers, as in ComplEx. A relation is
# $d$ angles $\theta_k$, and turns each coordinate without stretching it. The comparison is a
# distance, as in TransE:
#
# $$f(h, r, t) = -\sum_k \big\lvert h_k\, (\cos\theta_k + i \sin\theta_k) - t_k \big\rvert$$
#
# Here $\lvert a + bi \rvert = \sqrt{a^2 + b^2}$. Take our $\mathbf h = 1 + 2i$ and $\mathbf t = 3$.
# A quarter turn multiplies by $i$, so $\mathbf q = -2 + i$, and the score is
# $-\lvert -5 + i \rvert = -\sqrt{26}$. After half a turn the triple scores
# $-\lvert -\mathbf h - \mathbf t \rvert$, and so does its reverse. A relation is symmetric if each
# of its angles is $0$ or $\pi$. To invert any relation, negate its angles.

# %% [markdown]
# ### Exercise 2.11: Turn without stretching
#
# implement · ★☆☆ · 4 min · about 1 line
#
# Turn each complex coordinate by its angle, in radians. The vectors are laid out as in exercise
# 2.3, and any number of batch axes may come first.


# %%
def rotate(vectors: Tensor, angles: Tensor) -> Tensor:
    """vectors [..., 2d], angles [..., d] -> [..., 2d]"""
    raise NotImplementedError


check(rotate)

# %%
show_source(RotatE, folded=True)

# %% [markdown]
# RotatE comes with a loss of its own. Most random negatives are absurd, and the logistic loss gives
# each of them a share $1/K$ all the same. The **self-adversarial loss** lets the model choose the
# shares. The higher it scores a negative, the more that negative weighs:
#
# $$\frac12 \Big(\log(1 + e^{-s}) + \sum_j w_j \log(1 + e^{n_j})\Big), \qquad
# w_j = \frac{e^{\tau n_j}}{\sum_k e^{\tau n_k}}$$
#
# The authors call $\tau$ the temperature, though it multiplies the scores where most temperatures
# divide. At 0 the shares are equal. With $\tau = 1$, the negatives $(-2, 1.5, 3)$ of section 2.2
# weigh about $0.01$, $0.18$ and $0.81$. As with the logistic loss, a constant `margin` is first
# added to scores that are minus a distance.
#
# ### Exercise 2.12: Let the hard negatives count
#
# implement · ★★☆ · 7 min · about 2 lines
#
# Return the mean of this loss over the batch, safely for scores of $\pm 200$. The weights only say
# where to push. They count as constants, and no gradient may flow through them. To see that none
# does, `check` compares gradients as well as values.


# %%
def self_adversarial_loss(positive: Tensor, negative: Tensor, temperature: float = 1.0) -> Tensor:
    """positive [B], negative [B, K] -> a single number"""
    raise NotImplementedError


check(self_adversarial_loss)

# %% [markdown]
# `kgtutor.train("rotate", world)` uses both. Here it is beside TransE, each with its defaults.

# %%
later = load_record("baselines-world")
print(later.provenance)
later_results = later.summary()[["mrr", "std", "hits@1", "hits@10"]].rename_axis(None)
later_results.loc[["frequency", "TransE", "RotatE"]].round(3)

# %%
turning, stepping = later_results.mrr[["RotatE", "TransE"]]
claim(turning > stepping + 0.025, "With their default settings, RotatE beats TransE.")
claim(
    grid.loc["TransE", "logistic"] > turning - 0.01,
    "Under the logistic loss of section 2.7, TransE does at least as well as RotatE.",
)

# %% [markdown]
# It is tempting to credit the turns. But the two rows differ in their loss as well, since TransE's
# default is the margin loss. Give TransE the logistic loss, with the reciprocals of section 2.7,
# and the lead is gone. This split hides both directions of a border together, so RotatE's gift for
# symmetry has little to work on. When a new model comes with a new loss, ask which of them won.

# %% [markdown] tags=["slide"]
# ## 2.10 TuckER: relations share their matrices
#
# RESCAL learns each relation's matrix from that relation's facts alone, and a rare relation has too
# few. TuckER (Balažević et al., 2019) keeps one stack of matrices $\mathbf W_k$ for all relations,
# called the **core**. A relation is a short vector again, which says how much to take of each:
#
# $$\mathbf R_r = \sum_k r_k \mathbf W_k, \qquad f(h, r, t) = \mathbf h\, \mathbf R_r\, \mathbf t^\top$$
#
# Try our $\mathbf r = (2, -1)$ on a core of two matrices:
#
# $$\mathbf R_r = 2 \begin{pmatrix}1 & 0\\ 0 & 1\end{pmatrix} -
# \begin{pmatrix}0 & 1\\ -1 & 0\end{pmatrix} = \begin{pmatrix}2 & -1\\ 1 & 2\end{pmatrix}$$
#
# Then $\mathbf q = (4, 3)$, and the score is 12. You have seen those numbers: with this core,
# TuckER *is* ComplEx. If $\mathbf W_k$ has a 1 at $(k, k)$ and zeros elsewhere, it is DistMult.
# Those models fix the core by hand, and TuckER learns it.

# %% [markdown]
# ### Exercise 2.13: Matrices from a shared core
#
# implement · ★☆☆ · 5 min · about 1 line
#
# Return $\mathbf R_r$ for each row of `r`. The matrix $\mathbf W_k$ is `core[k]`.


# %%
def relation_matrices(r: Tensor, core: Tensor) -> Tensor:
    """r [B, K], core [K, d, d] -> [B, d, d]"""
    raise NotImplementedError


check(relation_matrices)

# %% [markdown]
# This is our first scoring function with parameters of its own. As in the authors' code, two aids
# to training surround the product. **Dropout** zeroes some numbers at random in each step, which
# makes facts harder to learn by heart. **Batch norm** rescales each coordinate over the batch.

# %%
show_source(TuckER, folded=True)

# %%
unregularised = {"ComplEx (your run)": complex_run.evaluate().mrr}
recorded = later_results.loc[["TuckER", "ComplEx-DURA"], "mrr"].to_dict()
title = "A learned core and a fixed one"
viz.bars(unregularised | recorded, "test MRR", title, baseline=counting.mrr)

# %%
claim(
    complex_run.evaluate().mrr + 0.02 < recorded["TuckER"] < recorded["ComplEx-DURA"] - 0.03,
    "TuckER beats plain ComplEx, and loses to ComplEx with chapter 7's penalty.",
)

# %% [markdown]
# The lower two bars are means from the record. TuckER beats the ComplEx of section 2.8, but that is
# hardly a fair race: only TuckER had any defence against overfitting. Give ComplEx one too, the
# penalty called DURA, and the fixed core wins. On `world`, with its 17 relations, restraint is
# worth more than freedom.
#
# ## 2.11 A scoring function of your own
#
# To try an idea, subclass `Scoring` and write the move. This one is DistMult with the head's
# coordinates in reverse order, which is enough to tell a head from a tail. It can use the library's
# losses and regularisers as they are. DURA needs only that the move is linear in $\mathbf h$.


# %%
class Flipped(Scoring):
    def tail_query(self, h: Tensor, r: Tensor) -> Tensor:
        return h.flip(-1) * r


flipped = {
    penalty: kgtutor.train("complex", world, scoring=Flipped, regularizer=penalty).evaluate().mrr
    for penalty in ("none", "dura")
}
print(f"test MRR {flipped['none']:.3f} alone, and {flipped['dura']:.3f} with DURA")
claim(flipped["dura"] > flipped["none"] + 0.03, "DURA improves our own scoring function too.")

# %% [markdown]
# The name `"complex"` supplied the loss and the other settings, and we replaced one part. To learn
# why the penalty works, you can go to chapter 7 now. Or go on to chapter 3, where an entity's
# vector is computed from its neighbours.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - An embedding model moves the head's vector by the relation, and compares the result with every
#   candidate. TransE adds and measures distance. The bilinear models multiply and take an inner
#   product.
# - A scoring function decides which patterns can be built in. TransE lacks symmetry, and DistMult
#   lacks direction. Whether a pattern is learned, and whether it matters, are for experiment.
# - Training pushes facts up and made-up negatives down. The loss can matter as much as the scoring
#   function.
# - Reciprocal relations give head queries their own parameters, and rescue CP.
# - Left to itself, a bilinear model learns its training facts by heart.
# - RotatE replaces TransE's step with a turn, and weighs hard negatives more. TuckER mixes each
#   relation's matrix from a shared core.

# %% [markdown]
# <details><summary><b>Where does the ComplEx formula break the symmetry between head and tail?</b></summary>
#
# In the conjugate. Without it, $h_k r_k t_k$ would be the same in either order, complex or not.
# With it, swapping head and tail has the same effect as conjugating $\mathbf r$, which changes the
# score unless $\mathbf r$ is real.
#
# </details>
#
# <details><summary><b>On what kind of relation would DistMult's symmetry really hurt its ranks?</b></summary>
#
# One that has a direction, and joins entities of the same kind, such as "parent of". Asked for
# someone's children, DistMult scores their parents highly too. For `city in`, the false reverse
# facts answer queries that nobody asks.
#
# </details>
#
# <details><summary><b>You add 5 to every score. Which of the three losses changes?</b></summary>
#
# Only the logistic loss. The margin and softmax losses depend on differences of scores within a
# query, as ranks do.
#
# </details>
#
# <details><summary><b>A softmax over all entities treats the hidden true answers as negatives. How can the model still find them?</b></summary>
#
# They are pushed down like any other candidate. But their vectors resemble those of the known
# answers, which are pulled up, and so they stay above the rest. A model with enough freedom to
# undo that resemblance overfits.
#
# </details>
#
# ## Open problems
#
# - A table has no row for an entity that arrives after training. Chapter 4 takes this up.
# - Hard negatives teach the most, and are also the likeliest to be true facts that the graph lacks.
#   No sampler can tell the two apart for certain.
# - Real rules have exceptions, and hold only for some kinds of entity. The pattern table says
#   nothing about which model learns such rules from few examples.
#
# ## References
#
# - Nickel, Tresp and Kriegel (2011). *A three-way model for collective learning on multi-relational
#   data*. ICML. RESCAL.
# - Bordes, Usunier, Garcia-Durán, Weston and Yakhnenko (2013). *Translating embeddings for modeling
#   multi-relational data*. NeurIPS. TransE.
# - Yang, Yih, He, Gao and Deng (2015). *Embedding entities and relations for learning and inference
#   in knowledge bases*. ICLR. DistMult.
# - Trouillon, Welbl, Riedel, Gaussier and Bouchard (2016). *Complex embeddings for simple link
#   prediction*. ICML. ComplEx.
# - Lacroix, Usunier and Obozinski (2018). *Canonical tensor decomposition for knowledge base
#   completion*. ICML. CP with reciprocal relations.
# - Sun, Deng, Nie and Tang (2019). *RotatE: knowledge graph embedding by relational rotation in
#   complex space*. ICLR. [arXiv:1902.10197](https://arxiv.org/abs/1902.10197). Code:
#   [DeepGraphLearning/KnowledgeGraphEmbedding](https://github.com/DeepGraphLearning/KnowledgeGraphEmbedding).
# - Balažević, Allen and Hospedales (2019). *TuckER: tensor factorization for knowledge graph
#   completion*. EMNLP. [arXiv:1901.09590](https://arxiv.org/abs/1901.09590). Code:
#   [ibalazevic/TuckER](https://github.com/ibalazevic/TuckER).
# - Ruffinelli, Broscheit and Gemulla (2020). *You CAN teach an old dog new tricks! On training
#   knowledge graph embeddings*. ICLR.
#
# To read an exercise's solution, put its name between the quotes.

# %%
name = ""
if name:
    solution(name)
progress()
