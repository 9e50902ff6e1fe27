# %% [markdown] tags=["slide"]
# # 7. DURA: a better penalty
#
# Tigers are felines. Lions are felines. Tigers are mammals. Are lions mammals?
#
# You would bet on it, because two things that are alike in one way tend to be alike in others. A
# model such as ComplEx can learn all three facts perfectly and still miss the fourth. Nothing in
# its loss says that two answers to the same question should have similar vectors.
#
# **DURA**, the *duality-induced regulariser* of Zhang, Cai and Wang (2020), adds a term that says
# so. It has no parameters and takes three lines of code. It comes from an identity that you learned
# at school, $(a - b)^2 = a^2 - 2ab + b^2$.

# %% [markdown]
# **In this chapter you will**
#
# - watch a model memorise a graph, and see what its score leaves undecided;
# - derive DURA, write it, and train a real model with your own function;
# - prove that it measures a tensor's complexity, and check the proof numerically;
# - compare it fairly with its rivals, and see what it does to the vectors.
#
# **Time:** about 75 minutes with the core exercises, and two hours with all of them. **You need:**
# chapters 1 and 2. There is no message passing here.

# %%
import kgtutor  # before PyTorch, so that it can tell PyTorch how to share the processor

from copy import deepcopy

import pandas as pd
import torch
from torch import Tensor
from torch.nn.utils import prune

from kgtutor import viz
from kgtutor.course import check, claim, hint, progress, show_source, solution, start_chapter
from kgtutor.data import KnowledgeGraph
from kgtutor.figures import dura as figures
from kgtutor.figures.shared import leads
from kgtutor.models import dura as regularizers
from kgtutor.recipes import beside_published, load_record
from kgtutor.runs import compare_runs

start_chapter("dura")
world = kgtutor.load("world")

# %% [markdown] tags=["slide"]
# ## 7.1 A graph is a tensor with holes
#
# Here are some relatives of the novelist Jin Yong, among them his cousin, the poet Xu Zhimo. The
# dashed facts are true but unrecorded. You can guess both from the others.

# %% tags=["slide-more"]
relatives = KnowledgeGraph.from_names(
    train=[
        ("Jin Yong", "cousin of", "Xu Zhimo"),
        ("Xu Zhimo", "married", "Zhang Youyi"),
        ("Zhang Youyi", "married", "Xu Zhimo"),
        ("Xu Zhimo", "child of", "Xu Shenru"),
        ("Xu Jikai", "child of", "Xu Zhimo"),
    ],
    test=[("Xu Jikai", "child of", "Zhang Youyi"), ("Xu Zhimo", "cousin of", "Jin Yong")],
)
figures.family(relatives)

# %% [markdown]
# Write each relation as a table, with a row for each head and a column for each tail. Stack the
# tables, and $N$ entities and $R$ relations become one $N \times R \times N$ tensor, $\mathcal X$.

# %%
figures.slices(relatives)

# %% [markdown]
# A grey cell means *unknown*, not *false*. The query (Xu Jikai, child of, ?) picks out one row. As
# in chapter 1, we score its cells, set aside the other known answers, and note the rank of the
# hidden one. MRR is the mean of one over that rank.

# %% [markdown] tags=["slide"]
# Chapter 2's bilinear models are also called **factorisation models**, as they fill in the tensor
# with a product of small factors. Each entity has a vector of $d$ coordinates, and each relation a
# matrix $\mathbf R_r$. The matrix carries the head to a **query vector** $\mathbf q$, and the
# score is an inner product:
#
# $$\mathbf q = \mathbf h \mathbf R_r, \qquad f(h, r, t) = \mathbf q \cdot \mathbf t.$$
#
# | Model | $\mathbf R_r$ | Entity vectors | Score |
# |---|---|---|---|
# | CP | diagonal, with $\mathbf r$ on the diagonal | one table for heads, another for tails | $\sum_k h_k r_k t_k$ |
# | ComplEx | diagonal and complex | one complex table | $\operatorname{Re} \sum_k h_k r_k \bar t_k$ |
# | RESCAL | any $d \times d$ matrix | one table | $\sum_{ij} h_i R_{ij} t_j$ |

# %% [markdown]
# We store a complex vector as its real parts followed by its imaginary parts. ComplEx's score is
# then an ordinary inner product too, so one argument will serve all three.
#
# ### Exercise 7.1: Every score at once
#
# implement · ★☆☆ · 4 min · about 1 line
#
# Build the model's estimate $\hat{\mathcal X}$ of the whole tensor. Entry `[h, r, t]` is RESCAL's
# score for row `h` of `heads`, matrix `r`, and row `t` of `tails`.


# %%
def score_tensor(heads: Tensor, matrices: Tensor, tails: Tensor) -> Tensor:
    """heads [N, d], matrices [R, d, d], tails [N, d] -> scores [N, R, N]"""
    raise NotImplementedError


check(score_tensor)

# %% [markdown]
# TransE belongs to the other family, the **distance models**. It makes the query vector
# $\mathbf q = \mathbf h + \mathbf r$ and scores a tail by $-\lVert \mathbf q - \mathbf t \rVert$.
# Its trouble is a query with many answers. To give both of Xu Jikai's parents a perfect score, it
# must put both at the point $\mathbf q$, and then no other query can tell them apart.
#
# An inner product has no such trouble, since very different tails can earn the same score. That
# freedom makes factorisation models expressive. It also has a cost.
#
# ## 7.2 Learning by heart
#
# We train as the paper's authors do. Each fact $(h, r, t)$ also appears backwards, as
# $(t, r^{-1}, h)$, so that every query asks for a tail. The loss is chapter 2's softmax over all
# entities $e$, also called the **cross-entropy**:
#
# $$\ell(h, r, t) = -f(h, r, t) + \log \sum_e \exp f(h, r, e).$$
#
# Here is ComplEx with nothing else. After each epoch we rank the training facts as well as the
# validation facts.

# %% tags=["slide"]
watch = {"track_train": True, "patience": None}  # rank training facts too, and never stop early
plain = kgtutor.train("complex", world, **watch)
print(f"{plain.num_parameters:,} parameters for {len(world.train):,} facts")
figures.overfitting({"ComplEx, no regulariser": plain.history})

# %% tags=["slide-more"]
last = plain.history.iloc[-1]
claim(
    last.train_mrr > 0.98 and last.valid_mrr < last.train_mrr / 2,
    "The model ranks its training facts almost perfectly, and hidden facts less than half as well.",
)

# %% [markdown]
# Within a few epochs the model knows every training fact, and from then on it learns little about
# the others. The validation curve does not turn downwards, so stopping early would not help. With
# dozens of parameters for each fact, a great many models fit the data, and the loss has no
# preference among them. We need to supply one.
#
# ### Exercise 7.2: Confidence for free
#
# predict, then run · ★☆☆ · 2 min · about 1 line
#
# You double every number in a CP model: heads, relations and tails. By what factor is each score
# multiplied? Return that number, and try it on three vectors of your own. What does the doubling
# do to the loss on a query whose only answer is already ranked first?


# %%
def growth_of_score() -> float:
    raise NotImplementedError


check(growth_of_score)

# %% [markdown] tags=["slide"]
# ## 7.3 Two older penalties
#
# A **regulariser** $\Omega$ puts a price on the vectors that a fact uses. With a weight
# $\lambda$, the loss on a batch of $B$ facts becomes
#
# $$\mathcal L = \frac1B \sum_{(h, r, t)} \big[\, \ell(h, r, t) + \lambda\, \Omega(h, r, t) \,\big].$$
#
# The obvious price is the sum of the squares of all the numbers involved. It is called **FRO**,
# after the Frobenius norm ${\lVert \cdot \rVert_F}$, whose square is that sum for a matrix. Lacroix
# et al. (2018) argued for cubes, and called the result **N3**:
#
# $$\Omega_\text{FRO} = \lVert \mathbf h \rVert^2 + \lVert \mathbf R_r \rVert_F^2 + \lVert \mathbf t \rVert^2,
# \qquad \Omega_\text{N3} = \sum_k |h_k|^3 + |r_k|^3 + |t_k|^3.$$

# %% [markdown]
# Why cubes? Suppose that one coordinate is to add $h_k r_k t_k = 8$ to a score. The split
# $(8, 1, 1)$ costs 514 under N3. The even split $(2, 2, 2)$ is the cheapest, at 24, which is three
# times the 8. That holds in general: at best, N3 charges each term of the score in proportion to
# its size.
#
# The argument needs each term to own its three numbers. In RESCAL, $h_i$ is shared by $d$ terms
# $h_i R_{ij} t_j$, and cannot be rescaled to suit each. You could still cube the entries, but the
# reason for doing so has gone. So the most flexible of the three models is left with FRO.
#
# ### Exercise 7.3: N3 from squares
#
# **core** · implement · ★☆☆ · 4 min · about 1 line
#
# Return N3's penalty for each triple of a batch. So that it works for complex coordinates too, you
# are given their squared **moduli**, $|x + yi|^2 = x^2 + y^2$. So `h2[b, k]` is $|h_k|^2$ for
# triple `b`.


# %%
def n3(h2: Tensor, r2: Tensor, t2: Tensor) -> Tensor:
    """h2, r2, t2 [B, d], all squared already -> penalties [B]"""
    raise NotImplementedError


check(n3)

# %% [markdown]
# ### Exercise 7.4: Right values, ruined training
#
# find the bug · ★★☆ · 5 min · about 2 lines
#
# This function computes those squared moduli, and every value that it returns is correct. Yet on
# some inputs one training step would fill the model with NaN. Find such an input, and fix it.
#
# Here `check` compares gradients as well as values.


# %%
def squared_moduli(a: Tensor) -> Tensor:
    """a [B, 2d], the real parts and then the imaginary parts -> [B, d]"""
    real, imaginary = a.chunk(2, dim=-1)
    modulus = (real**2 + imaginary**2).sqrt()
    return modulus**2


check(squared_moduli)

# %% [markdown] tags=["slide"]
# ## 7.4 What a score leaves undecided
#
# Back to the lions, in two dimensions. Let the query (felines, include, ?) have the vector
# $\mathbf q = (2, 0)$. Put tigers at $(2, 3)$ and lions at $(2, -3)$. Both score
# $2 \cdot 2 + 0 = 4$, as does every point on the line through them. An inner product sees how
# far a tail lies *along* $\mathbf q$, and is blind to how far it lies to the side.
#
# Now the model learns that tigers are mammals, with the vector $\mathbf p = (1, 1)$ for
# (mammals, include, ?). Tigers score $2 + 3 = 5$. Lions score $2 - 3 = -1$.

# %% tags=["slide"]
figures.felines({"Spread along the line: lions are left out": 3.0, "Gathered: lions follow": 0.4})

# %% [markdown] tags=["slide-more"]
# On the right, both tails lie near $\mathbf q$. They score just as well as felines, but now what
# the model learns about one carries over to the other. For any query $\mathbf p$, two tails' scores
# differ by at most $\lVert \mathbf p \rVert$ times the distance between the tails.

# %% [markdown]
# In $d$ dimensions the dashed line of equal scores becomes a flat space with $d - 1$ directions to
# wander in. A distance model would never allow that. We want a little of its pull, without giving
# up the inner product.

# %% [markdown] tags=["slide"]
# ## 7.5 The duality
#
# Give each factorisation model a twin, which the paper calls its **dual**. The twin has the same
# vectors and the same query, but scores by squared distance. Expand the square:
#
# $$-\lVert \mathbf q - \mathbf t \rVert^2
# = \underbrace{2\, \mathbf q \cdot \mathbf t}_{\text{twice the score } f}
# - \underbrace{\big( \lVert \mathbf q \rVert^2 + \lVert \mathbf t \rVert^2 \big)}_{\text{a penalty}}.$$
#
# That is the whole idea. To raise the twin's score on a true fact is to raise the original score
# while paying a penalty. So keep the original model, and borrow the penalty. It is **basic DURA**:
#
# $$\Omega_\text{basic} = \lVert \mathbf h \mathbf R_r \rVert^2 + \lVert \mathbf t \rVert^2.$$

# %% [markdown]
# Try it on the tigers at $(2, 3)$. The squared distance from $\mathbf q$ is 9. Twice the score is
# 8, the penalty is $4 + 13 = 17$, and $8 - 17 = -9$. Now try it on the model that we trained, with
# thousands of real facts. (`tail_query` makes $\mathbf q$.)

# %%
model = deepcopy(plain.model).cpu().double().requires_grad_(False)
facts = world.train
head, relation, tail = facts.T
q = model.scoring.tail_query(model.entities[head], model.relations[relation])
t = model.entities[tail]

score = model.scorer().triples(facts)
twin = -(q - t).square().sum(1)
error = (twin - (2 * score - regularizers.basic_dura(q, t))).abs().max()
print(f"largest difference between the two sides: {error:.0e}")
claim(error < 1e-9, "The identity holds for each of these facts, up to rounding.")

# %% [markdown]
# ### Exercise 7.5: Distances from inner products
#
# **core** · vectorise · ★★☆ · 6 min · about 2 lines
#
# This function gives the twin's score for every query against every entity. Remove both loops.
# With the identity, you can do it with one matrix product and no `[B, N, d]` tensor.


# %%
def dual_scores(queries: Tensor, table: Tensor) -> Tensor:
    """queries [B, d], table [N, d] -> minus the squared distances [B, N]"""
    scores = torch.zeros(len(queries), len(table))
    for b, q in enumerate(queries):
        for n, t in enumerate(table):
            scores[b, n] = -(q - t).square().sum()
    return scores


check(dual_scores)

# %%
hint("dual_scores")

# %% [markdown]
# ### Exercise 7.6: Basic DURA
#
# **core** · implement · ★☆☆ · 3 min · about 1 line
#
# Return $\Omega_\text{basic}$ for each triple. The query vector $\mathbf h \mathbf R_r$ is `hr`.


# %%
def basic_dura(hr: Tensor, t: Tensor) -> Tensor:
    """hr [B, d], t [B, d] -> penalties [B]"""
    raise NotImplementedError


check(basic_dura)

# %% [markdown]
# ### Exercise 7.7: The price of a score
#
# predict, then run · ★☆☆ · 3 min · about 1 line
#
# A fact must score $\mathbf q \cdot \mathbf t = 9$, and you may choose both vectors.
# What is the smallest basic DURA penalty that you can pay? Return that number, and then test your
# reasoning on the figure below, where the score is 4.


# %%
def cheapest_penalty() -> float:
    raise NotImplementedError


check(cheapest_penalty)

# %% [markdown] tags=["slide"]
# The penalty looks as if it only shrinks vectors. How can it pull two of them together? Read the
# identity the other way round:
#
# $$\Omega_\text{basic} = 2 f + \lVert \mathbf q - \mathbf t \rVert^2.$$
#
# The loss insists on a high score $f$. Once that is settled, the only saving left is to shorten
# the distance.

# %% [markdown]
# The sliders below never change the score. Make the penalty as small as you can.

# %% tags=["slide"]
viz.explore(
    figures.geometry,
    length=viz.slider("length of the query", 1.0, 4.0, 1.2, 0.1),
    spread=viz.slider("tails' distance to the side", 0.0, 3.0, 2.0, 0.1),
)

# %% [markdown] tags=["slide-more"]
# There are two ways to waste: tails that stray to the side, and a query whose length differs from
# its tails'. FRO would charge for the first too, since it also has $\lVert \mathbf t \rVert^2$.
# What is new is the other term. FRO charges for $\mathbf h$ and $\mathbf R_r$ separately, and so
# for every entry of the matrix, used or not. DURA charges for their product: the vector that
# really meets the tail.

# %% [markdown]
# Unlike in a distance model, the answers need not coincide. The pull is only as strong as
# $\lambda$, and Xu Jikai's parents can stay apart if their other facts make it worth the price.

# %% [markdown] tags=["slide"]
# ## 7.6 The mirror, and DURA in full
#
# Basic DURA gathers tails that share a head. Heads that share a tail deserve the same. We can get
# the same score by carrying the tail backwards, through the transposed matrix (for ComplEx, the
# conjugate):
#
# $$f = (\mathbf h \mathbf R_r) \cdot \mathbf t = (\mathbf t \mathbf R_r^\top) \cdot \mathbf h.$$
#
# This form has a twin too, $-\lVert \mathbf t \mathbf R_r^\top - \mathbf h \rVert^2$, whose
# penalty is the **mirror**, $\lVert \mathbf t \mathbf R_r^\top \rVert^2 + \lVert \mathbf h \rVert^2$.
# (It is a term in the loss, and not one of chapter 1's mirrored facts.) DURA is the sum of the two.
# The authors' code also gives the terms two weights:
#
# $$\Omega_\text{DURA} = \lambda_1 \big( \lVert \mathbf h \rVert^2 + \lVert \mathbf t \rVert^2 \big)
# + \lambda_2 \big( \lVert \mathbf h \mathbf R_r \rVert^2 + \lVert \mathbf t \mathbf R_r^\top \rVert^2 \big).$$

# %% [markdown] tags=["slide"]
# We leave $\lambda_1$ and $\lambda_2$ at 1. Here is the whole method. The blue and green boxes are
# chapter 2's model. The orange ones are new, and are used only in training, so prediction costs
# what it did before.

# %% tags=["slide-more"]
figures.architecture()

# %% [markdown]
# By hand: take $\mathbf h = (1, 2)$, $\mathbf t = (2, 3)$, and a diagonal relation
# $\mathbf r = (2, 0)$. Then $\mathbf h \mathbf R_r = (2, 0)$ and
# $\mathbf t \mathbf R_r^\top = (4, 0)$. The penalty is $(5 + 13) + (4 + 16) = 38$.
#
# ### Exercise 7.8: DURA
#
# **core** · implement · ★☆☆ · 5 min · about 3 lines
#
# Return $\Omega_\text{DURA}$ for each triple. `hr` is $\mathbf h \mathbf R_r$ and `tr` is
# $\mathbf t \mathbf R_r^\top$. You will train a model with this function in the next section.
# So `check` compares gradients as well as values. Stay in PyTorch: no gradient flows back through
# NumPy or a list.


# %%
def dura(
    h: Tensor, t: Tensor, hr: Tensor, tr: Tensor, lambda1: float = 1.0, lambda2: float = 1.0
) -> Tensor:
    """h, t, hr, tr [B, d] -> penalties [B]"""
    raise NotImplementedError


check(dura)

# %% [markdown]
# ### Exercise 7.9: The mirror that is not one
#
# **core** · find the bug · ★★☆ · 5 min · about 1 line
#
# This function should make `hr` and `tr` for RESCAL, where each triple has its own matrix. It
# passed its author's tests, which all used diagonal matrices. Fix it.


# %%
def carry_both(h: Tensor, matrices: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """h [B, d], matrices [B, d, d], t [B, d] -> hr [B, d], tr [B, d]"""
    hr = torch.einsum("bi,bij->bj", h, matrices)
    tr = torch.einsum("bi,bij->bj", t, matrices)
    return hr, tr


check(carry_both)

# %% [markdown]
# ### Exercise 7.10: DURA without the products
#
# implement · ★★☆ · 6 min · about 1 line
#
# When the relation is diagonal, you need neither `hr` nor `tr`, because
# $|h_k r_k|^2 = |h_k|^2 |r_k|^2$, for real and complex numbers alike. Compute the same penalty
# from the squared moduli alone. For the example above, `h2` is $(1, 4)$, `r2` is $(4, 0)$, `t2` is
# $(4, 9)$, and you should get 38 again.


# %%
def diagonal_dura(
    h2: Tensor, r2: Tensor, t2: Tensor, lambda1: float = 1.0, lambda2: float = 1.0
) -> Tensor:
    """h2, r2, t2 [B, d], all squared already -> penalties [B]"""
    raise NotImplementedError


check(diagonal_dura)

# %% [markdown]
# ## 7.7 Does it work?
#
# The model `complex-dura` is the ComplEx of section 7.2 with the penalty added, and no other
# change. `reg_weight` is $\lambda$. We take its default here, and tune it in section 7.9.

# %% tags=["slide"]
with_dura = kgtutor.train("complex-dura", world, **watch)
figures.overfitting({"ComplEx": plain.history, "ComplEx + DURA": with_dura.history})

# %% tags=["slide-more"]
held_back = with_dura.history.iloc[-1]
claim(
    held_back.train_mrr < last.train_mrr and held_back.valid_mrr > last.valid_mrr + 0.05,
    "With DURA the model ranks its training facts worse, and the validation facts better.",
)

# %% [markdown]
# The gap narrows from both sides. It does not close, and could not: some hidden facts cannot be
# guessed from the rest.
#
# Now RESCAL, with your own penalty. `regularizer` accepts any function, and reads its parameters'
# names to know what to pass it: `h`, `r`, `t`, `hr`, `tr`, `h2`, `r2`, `t2`, `lambda1` or `lambda2`.
# **Change `regularizers.dura` to `dura`** to train with your answer to exercise 7.8.

# %% tags=["slide"]
runs = {
    "ComplEx": plain,
    "ComplEx + DURA": with_dura,
    "RESCAL": kgtutor.train("rescal", world),
    "RESCAL + DURA": kgtutor.train("rescal", world, regularizer=regularizers.dura),
}
results = {name: run.evaluate() for name, run in runs.items()}
mrr = {name: result.mrr for name, result in results.items()}
baseline = results["ComplEx"].baseline.mrr
viz.bars(mrr, "test MRR", "The same models, with one more term in the loss", baseline=baseline)

# %% tags=["slide-more"]
claim(mrr["ComplEx + DURA"] >= 2 * baseline, "complex-dura at least doubles the baseline's MRR.")
claim(
    [mrr[f"{name} + DURA"] >= mrr[name] + 0.05 for name in ("ComplEx", "RESCAL")],
    "DURA adds at least 0.05 test MRR to both ComplEx and RESCAL.",
)

# %% [markdown]
# Where does the gain come from? If our story is right, it should come from entities like the
# lions: those with too few facts to pin their vectors down. Group the test queries by the
# answer's **degree**, the number of training facts that mention it.

# %% tags=["slide"]
pair = ("ComplEx", "ComplEx + DURA")
by_degree = pd.DataFrame({name: results[name].by("degree")["mrr"] for name in pair})
viz.bars(by_degree.rename(index="degree {}".format), "test MRR", "Rare answers gain most", digits=2)

# %% tags=["slide-more"]
gain = by_degree["ComplEx + DURA"] - by_degree["ComplEx"]
claim(
    gain.iloc[0] > gain.iloc[1:].max() and gain.iloc[0] > gain.iloc[-1] + 0.15,
    "The rarest answers gain the most, and far more than the commonest.",
)

# %% [markdown]
# Look at some single queries too. A country's cities are rare entities, with at most a few facts
# each. Both models begin with the cities that they were told about. Compare what they offer next.
# Is it a city at all? Is it in the right part of the world?

# %%
hidden = world.table("valid").query("relation == 'city in'")


def cities_of(country: str) -> viz.Plot:
    ask = {"relation": "city in", "tail": country}
    answers = {name: runs[name].predict(**ask) for name in pair}
    return figures.side_by_side(answers, f"(?, city in, {country})")


viz.explore(cities_of, country=viz.choice("country", sorted(set(hidden["tail"]))))

# %% [markdown]
# ## 7.8 What DURA measures
#
# The paper gives a second reason to trust the penalty. You can skip to section 7.9 on a first
# reading.
#
# To complete a matrix, one looks for the simplest matrix that fits the known cells. Rank is the
# natural measure of simplicity, but it is a count, and has no gradient. The usual stand-in is the
# *nuclear norm*, the sum of the singular values. It asks how *large* the pieces are, where rank
# asks how many.

# %% [markdown] tags=["slide"]
# Tensors have pieces too. Take real CP, and stack its vectors into tables: $\mathbf H$ for heads,
# $\mathbf T$ for tails, and one for relations. Column $k$ of the three tables makes one piece, with
# the entries $h_k r_k t_k$. Let the head column have length $a_k$, the tail column $b_k$, and the
# relation column $\rho_k$. The piece's size is $a_k b_k \rho_k$, and the tensor's **nuclear 2-norm**
# is the smallest total over all the ways of building it, with any number of columns:
#
# $$\lVert \hat{\mathcal X} \rVert_* = \min_{\text{factorisations of } \hat{\mathcal X}} \; \sum_k a_k b_k \rho_k.$$
#
# Now add up DURA's four terms over every entity and every relation:
#
# $$S = \sum_r \Big( \lVert \mathbf H \rVert_F^2 + \lVert \mathbf T \rVert_F^2
# + \lVert \mathbf H \mathbf R_r \rVert_F^2 + \lVert \mathbf T \mathbf R_r^\top \rVert_F^2 \Big).$$
#
# > **Theorem.** For real, diagonal relations, the smallest $S$ over all factorisations of
# > $\hat{\mathcal X}$ is $4 \sqrt R \, \lVert \hat{\mathcal X} \rVert_*$.

# %% [markdown]
# So among the models that give the same scores, the cheapest pays for the complexity of those
# scores and for nothing else. (The notation, and the constant in front, are those of our proof.)

# %% [markdown] tags=["slide"]
# **Proof.** Collect $S$ column by column. Then use $x^2 + y^2 \ge 2xy$ on each bracket:
#
# $$S = \sum_k (a_k^2 + b_k^2)(R + \rho_k^2)
# \;\ge\; \sum_k 2 a_k b_k \cdot 2 \sqrt R \, \rho_k
# \;\ge\; 4 \sqrt R \, \lVert \hat{\mathcal X} \rVert_*.$$
#
# The first step is an equality when $a_k = b_k$ and $\rho_k = \sqrt R$. We can always arrange that,
# since stretching one column and shrinking another changes no score. Do so to the factorisation
# that attains the nuclear norm, and the second step is an equality too. ∎

# %% [markdown]
# By hand, with $R = 4$ and one piece of size 1: the lengths $a = b = \rho = 1$ give
# $S = 2 \cdot 5 = 10$. Rescale to $\rho = 2$ and $a = b = 1/\sqrt2$, and $S = 1 \cdot 8 = 8$, which
# is $4 \sqrt R$. Every point of this map is that same piece, rescaled, and the contours show
# $S / (4 \sqrt R)$. Try to get below 1.

# %%
viz.explore(
    figures.balance,
    a=viz.slider("a", 0.3, 1.6, 1.0, 0.01),
    rho=viz.slider("ρ", 0.5, 5.0, 1.0, 0.1),
)

# %% [markdown]
# ### Exercise 7.11: Reach the bound
#
# implement · ★★★ · 12 min · about 4 lines
#
# Multiply each column of each table by a positive number, so that no score changes, and so that
# $a_k = b_k$ and $\rho_k = \sqrt R$ for every $k$. No column is all zeros. Return new tensors.


# %%
def balance(heads: Tensor, relations: Tensor, tails: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """heads [N, d], relations [R, d], tails [N, d] -> the three tables, rescaled"""
    raise NotImplementedError


check(balance)

# %% [markdown]
# To test the theorem we need a tensor whose nuclear norm we know by other means. In general that
# is hard to compute. But if every slice is a multiple $w_r \mathbf M$ of one matrix, it is the
# length of $\mathbf w$ times the sum of $\mathbf M$'s singular values.

# %%
torch.manual_seed(0)
N, R, d = 4, 3, 24
matrix, w = torch.randn(N, N).double(), torch.randn(R).double()
target = torch.einsum("ht,r->hrt", matrix, w).flatten(0, 1)  # a row for each query
nuclear_norm = (w.norm() * torch.linalg.svdvals(matrix).sum()).item()

# %% [markdown]
# Start with random heads and relations, and lower $S$ by gradient descent. At each step we solve
# for tails that reproduce the tensor exactly, so that the scores never change. The loop is told
# nothing about singular values.

# %% tags=["slide"]
heads, relations = (torch.randn(rows, d).double().requires_grad_() for rows in (N, R))
optimizer, totals = torch.optim.Adam([heads, relations], lr=0.03), []
for _ in range(300):
    queries = (heads[:, None] * relations).flatten(0, 1)
    tails = (torch.linalg.pinv(queries) @ target).T
    S = sum(regularizers.dura(heads, tails, heads * r, tails * r).sum() for r in relations)
    optimizer.zero_grad()
    S.backward()
    optimizer.step()
    totals.append(S.item() / (4 * R**0.5))

print(f"lowest S / 4√R: {min(totals):.3f}   nuclear norm: {nuclear_norm:.3f}")
figures.descent(totals, nuclear_norm)

# %% tags=["slide-more"]
claim(
    torch.allclose(queries @ tails.T, target) and 1 <= min(totals) / nuclear_norm < 1.02,
    "With the tensor unchanged, S / 4√R comes within 2% of the nuclear norm and never passes it.",
)

# %% [markdown]
# Mind what the theorem leaves out. It does not cover RESCAL. It sums over all entities equally,
# whereas training sums over the observed facts, so that common entities pay more often. And it
# does not say that simple tensors predict well. Only an experiment can.
#
# ## 7.9 A fair contest
#
# Beating no regulariser is easy. To compare regularisers, we must give each its own best
# $\lambda$, since their values are on different scales. That takes over a hundred runs, so we read
# them from a record. Each pair of model and regulariser tried eight weights with one seed, and was
# judged on the validation facts.

# %% tags=["slide"]
contest = load_record("dura-world-regularisers")
trials = contest.trials()
trials[["model", "regulariser"]] = trials["variant"].str.split(", ", expand=True)
print(contest.provenance)
figures.sweep(trials.query("seed == 0"))

# %% tags=["slide-more"]
sweep = trials.query("seed == 0 and regulariser == 'DURA'")
sweep = sweep.pivot(index="reg_weight", columns="model", values="valid_mrr")
claim(
    [sweep.loc[0.04:0.12] > sweep.max() - 0.03, sweep.loc[0.24] < 0.2],
    "DURA is near its best from λ = 0.04 to 0.12 on all three models, and has collapsed by 0.24.",
)
first = trials.query("seed == 0").set_index("model")
too_heavy = first.query("regulariser == 'FRO' and reg_weight == 0.08")["valid_mrr"]
claim(
    too_heavy < first.query("regulariser == 'none'")["valid_mrr"],
    "At λ = 0.08, FRO is worse than no regulariser on all three.",
)

# %% [markdown]
# DURA's curve is a gentle hill that ends in a cliff. Exercise 7.2 suggests why. Scale all the
# vectors by a small $s$: the scores scale as $s^3$, but the penalty on the entities as $s^2$. Near
# zero the penalty wins, and with a large $\lambda$ the model never gets away from there. A run
# whose scores have gone flat, or that does no better than counting, says so wherever it is shown.
# If you see that, try halving $\lambda$ first.
#
# The curves also peak in different places. Had we given them all DURA's best $\lambda$, FRO would
# have looked worse than no regulariser at all. So we took each curve's own peak, trained with it on
# three seeds, and only then looked at the test facts.

# %%
contest

# %% tags=["slide"]
tested = trials.dropna(subset="mrr").groupby(["model", "regulariser"])["mrr"]
order = ["none", "FRO", "N3", "basic DURA", "DURA"]
means, spreads = tested.mean().unstack()[order], tested.std().unstack()[order]
figures.contest(means, spreads)

# %% tags=["slide-more"]
claim(means["DURA"] > means["FRO"] + 0.05, "DURA beats FRO by over 0.05 on every model.")
lead = means["DURA"] - means["N3"]
claim(lead["CP"] > 0.02 and abs(lead["ComplEx"]) < 0.025, "It leads N3 on CP; ComplEx is close.")
claim(
    (means["DURA"] - means["basic DURA"]).abs() < 0.03,
    "Basic DURA comes within 0.03 of full DURA on every model.",
)

# %% [markdown]
# Three things stand out.
#
# 1. **RESCAL needs DURA.** FRO does almost nothing for it, and N3 does not apply. With DURA it
#    comes close to ComplEx.
# 2. **On ComplEx, N3 is nearly as good.** The lead is about a hundredth. Our seeds all share one
#    small test set, so another split could well reverse it.
# 3. **The mirror adds little here.** It helps CP and RESCAL slightly. On ComplEx, basic DURA is just
#    behind on validation and just ahead on test. A likely reason is that every fact is also trained
#    backwards, so that basic DURA already acts on both its ends.

# %% [markdown] tags=["slide"]
# ### At full scale
#
# These are the paper's own results, from the main table as published in the authors' repository.
# Their models have $d$ from 256 to 2,000, where ours have had 64. RotatE, a distance model, is
# there for comparison. Each cell is test MRR / Hits@1 / Hits@10.
#
# | | WN18RR | FB15k-237 | YAGO3-10 |
# |---|---|---|---|
# | RotatE | 0.476 / 0.428 / 0.571 | 0.338 / 0.241 / 0.533 | 0.495 / 0.402 / 0.670 |
# | CP | 0.438 / 0.414 / 0.485 | 0.333 / 0.247 / 0.508 | 0.567 / 0.494 / 0.698 |
# | CP + DURA | 0.478 / 0.441 / 0.552 | 0.367 / 0.272 / 0.555 | 0.579 / 0.506 / 0.709 |
# | ComplEx | 0.460 / 0.428 / 0.522 | 0.346 / 0.256 / 0.525 | 0.573 / 0.500 / 0.703 |
# | ComplEx + DURA | 0.491 / 0.449 / 0.571 | **0.371** / 0.276 / 0.560 | **0.584** / 0.511 / 0.713 |
# | RESCAL | 0.455 / 0.419 / 0.493 | 0.353 / 0.264 / 0.528 | 0.566 / 0.490 / 0.701 |
# | RESCAL + DURA | **0.498** / 0.455 / 0.577 | 0.368 / 0.276 / 0.550 | 0.579 / 0.505 / 0.712 |

# %% [markdown]
# DURA helps in all nine cases, though by less than on `world`, and lifts RESCAL, a model from 2011,
# to 0.498 on WN18RR. N3 is close here too: Chen et al. (2021) report 0.487 on WN18RR and 0.366 on
# FB15k-237 for ComplEx with N3, within 0.005 of DURA. DURA's distinction is that one penalty serves
# all three models.
#
# How much of that can you have without a GPU? Below are the test MRRs of our recorded runs, which
# took minutes at most, on one core. On FB15k-237 and WN18RR they use about a tenth of the paper's
# width, fewer epochs, and a softmax over a sample of the entities in place of all of them. We add
# three small graphs that are not in the paper's table.

# %%
names = ["fb15k-237", "wn18rr", "codex-s", "kinship", "umls"]
benchmarks = [load_record(f"dura-{name}") for name in names]
print(*(record.provenance for record in benchmarks), sep="\n")
scale = beside_published(*benchmarks)
scale.round(3)

# %%
ours, theirs = scale["ours"], scale["published"]
large = [("fb15k-237", "complex-dura"), ("wn18rr", "complex-dura")]
claim(
    (theirs - ours)[large].between(0, 0.025),
    "On the two large graphs, our narrow models come within 0.025 of the paper's MRR.",
)
claim(
    ours["fb15k-237", "complex-dura"] > ours["fb15k-237", "complex"] + 0.03,
    "On FB15k-237, DURA adds more than 0.03 to our ComplEx.",
)
claim(
    (theirs - ours)[[(name, "complex-dura") for name in ("codex-s", "kinship")]].max() < 0.015,
    "On CoDEx-S and Kinship we come within 0.015 of the published MRR.",
)
claim(
    ours["umls", "irreflexive"] > ours["umls", "complex-dura"] + 0.02,
    "On UMLS, the irreflexive variant gains more than 0.02.",
)

# %% [markdown]
# So most of the published score is within a laptop's reach. Do not quote the gap between our two
# FB15k-237 rows as DURA's gain, though. Our plain ComplEx borrows DURA's settings, and falls well
# below the paper's.
#
# On the small graphs, the published figures are for ComplEx with N3 and **relation prediction**: a
# second loss, which asks for the relation in $(h, ?, t)$. Our Kinship and UMLS runs use that loss
# too (`relation_weight`), so they are not DURA alone.
#
# On UMLS we still fall short, and the mistakes on its validation split show why. A common wrong
# answer to $(h, r, ?)$ is $h$ itself. That is natural: an entity is often very like its true
# answers, and so scores well beside them. With `irreflexive=True`, the model ranks $h$ last, unless
# some training fact of $r$ joins an entity to itself. The rule is ours and not DURA's. It could
# help any rival too, so its rows are no win over the published ones. But note the moral: when
# tuning stalls, look at the errors.
#
# ### Two details that are easy to miss
#
# The authors' code has two more ingredients, and a fair comparison must give them to every
# contestant. One is the **reciprocal relations** of section 7.2: $r^{-1}$ has parameters of its
# own. Without them, a query for a head goes back through $\mathbf R_r^\top$.
#
# The other is a **weighted loss**, which the authors use on WN18RR and for two models on YAGO3-10.
# If entity $e$ appears $n_e$ times in the training facts, then a query whose answer is $e$ has the
# weight
#
# $$w(e) = 0.1 + 0.9 \, \frac{n_e}{\max_{e'} n_{e'}}.$$
#
# Counts of 10, 5 and 0 give weights of 1, 0.55 and 0.1. The cross-entropies are averaged with
# these weights, and the penalty is left unweighted.
#
# ### Exercise 7.12: Weights from counts
#
# vectorise · ★☆☆ · 5 min · about 2 lines
#
# Remove the loop. An entity that appears in no triple must still get a weight.


# %%
def frequency_weights(triples: Tensor, num_entities: int) -> Tensor:
    """triples [T, 3] of head, relation and tail ids -> weights [num_entities]"""
    counts = torch.zeros(num_entities)
    for head, _, tail in triples:
        counts[head] += 1
        counts[tail] += 1
    return 0.1 + 0.9 * counts / counts.max()


check(frequency_weights)

# %% [markdown]
# Here is DURA with each ingredient on and off, and with $\lambda$ tuned afresh for each row.

# %%
details = load_record("dura-world-training")
details

# %%
switched = details.summary()["mrr"]
from_reciprocals = switched.unstack("reciprocal").pipe(lambda each: each[True] - each[False])
from_weights = switched.unstack("weighted").pipe(lambda each: each[True] - each[False])
claim(from_reciprocals > 0.005, "Reciprocal relations help in all four comparisons.")
claim(
    abs(from_weights.mean()) < 0.01, "The weighted loss changes MRR by less than 0.01 on average."
)

# %% [markdown]
# On ComplEx, reciprocal relations are worth about as much as the step from N3 to DURA, or more. A
# paper that gave them only to its own method could report a win that its method did not earn. The
# weights bring no steady gain on this graph, so the library leaves them off.
#
# ### The whole method, in one file
#
# You have now met every part of DURA's loss. Here it is, from `kgtutor/models/dura.py`, folded
# because it answers several exercises. For a batch of $B$ facts it computes
#
# $$\mathcal L = \frac{\sum w(t)\, \ell(h, r, t)}{\sum w(t)} + \frac{\lambda}{B} \sum \Omega(h, r, t).$$
#
# Read it from the end. `objective` is that sum. Its first term is `weighted_cross_entropy`, with
# section 7.2's $\ell$, and with `frequency_weights` as $w$ (or 1 throughout, by default). For the
# second, `penalties` picks one of the regularisers of sections 7.3 to 7.6. `Factors` is all that
# they may see, and its `tr` is the mirror's $\mathbf t \mathbf R_r^\top$.

# %%
show_source(regularizers.frequency_weights, regularizers.weighted_cross_entropy, folded=True)
show_source(
    regularizers.fro, regularizers.n3, regularizers.basic_dura, regularizers.dura, folded=True
)
show_source(regularizers.Factors, regularizers.penalties, regularizers.objective, folded=True)

# %% [markdown]
# No model is named in that code. So the penalty also fits a scoring function of your own, if its
# query vector is linear in the head: `kgtutor.train("complex-dura", world, scoring=MyScoring)`.
#
# With `fast=False`, training runs just these lines. By default it runs a replacement from
# `kgtutor/models/fast/`, which keeps no table of scores, and uses exercise 7.10's form where the
# relation is diagonal. A test holds the two to the same loss, gradients and scores.
#
# ## 7.10 Inside the vectors
#
# We argued that DURA gathers the answers to a query. Does it? Take the eight language families
# with the most training facts, and the languages that answer (?, family, Bantu languages) and so
# on. **t-SNE** draws their vectors in two dimensions, and tries to keep neighbours together.


# %% tags=["slide"]
def answers_to(relation: str) -> Tensor:
    """The training facts of a relation whose tail is one of its eight commonest."""
    facts = world.train[world.train[:, 1] == world.relation_id(relation)]
    commonest = facts[:, 2].bincount().argsort(descending=True, stable=True)[:8]
    return facts[torch.isin(facts[:, 2], commonest)]


vectors = {name: runs[name].model.entities.detach().cpu() for name in pair}
language, _, family = answers_to("family").T
figures.tsne({name: each[language] for name, each in vectors.items()}, world.entities.of(family))

# %% [markdown] tags=["slide-more"]
# Both models sort the languages by family, since they trained on these facts. Without the penalty
# the families are loose clouds. With it each draws together, and most have clear space around them.

# %% [markdown]
# Do not trust such a picture alone: t-SNE distorts both the sizes of clusters and the gaps between
# them. So measure in the original space. Divide the mean distance between answers to the same
# query by the mean distance between answers to different ones. A ratio of 1 means no grouping.
# Shrinking every vector would not change it.


# %%
def spread_ratio(table: Tensor, facts: Tensor) -> float:
    distances = torch.pdist(table[facts[:, 0]])  # each pair once
    same_query = torch.pdist(facts[:, 2:].float()) == 0
    return (distances[same_query].mean() / distances[~same_query].mean()).item()


ratios = pd.DataFrame(
    {
        name: {
            each: spread_ratio(table, answers_to(each))
            for each in ("family", "time zone", "region")
        }
        for name, table in vectors.items()
    }
)
ratios.round(2)

# %%
claim(
    ratios["ComplEx + DURA"] < ratios["ComplEx"] - 0.04,
    "With DURA, answers to the same query lie relatively closer, for all three relations.",
)

# %% [markdown]
# ### How many of the numbers matter?
#
# The entity table is most of a model's size. Set its smallest entries to zero, and evaluate again
# without retraining. The share of zeros is the table's **sparsity**. A model that keeps its
# knowledge in a few large entries will hardly notice.
#
# ### Exercise 7.13: Prune a table
#
# implement · ★★☆ · 6 min · about 3 lines
#
# Keep the `count` entries of largest absolute value in the whole table, and set the others to
# zero. `count` may be 0, and there are no ties. Leave the caller's table unchanged.


# %%
def keep_largest(table: Tensor, count: int) -> Tensor:
    """table [N, d] -> a new table [N, d] with `count` entries kept"""
    raise NotImplementedError


check(keep_largest)

# %% [markdown]
# PyTorch's `prune` does the same job on a model. For a rival we train ComplEx with N3, at the
# weight that won on `world`'s validation facts. (Change `regularizers.n3` to `n3` to use your own.)

# %% tags=["slide"]
best_weight = contest.summary().loc["ComplEx, N3", "reg_weight"]
with_n3 = kgtutor.train("complex", world, regularizer=regularizers.n3, reg_weight=best_weight)
to_prune = {"ComplEx": plain, "ComplEx + DURA": with_dura, "ComplEx + N3": with_n3}


def pruned_mrr(name: str, sparsity: float) -> float:
    run = deepcopy(to_prune[name])
    prune.l1_unstructured(run.model, "entities", amount=sparsity)
    return run.evaluate(baseline=False).mrr


levels = [0.0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95]
curves = pd.DataFrame(
    {name: {each: pruned_mrr(name, each) for each in levels} for name in to_prune}
)
viz.lines(curves, "share of entries set to zero", "test MRR", "Pruning", baseline=baseline)

# %% tags=["slide-more"]
kept = curves.loc[0.6] / curves.loc[0.0]
claim(
    curves.loc[0.6, "ComplEx + DURA"] > curves.loc[0.0, "ComplEx"],
    "With 60% of its entity table erased, the DURA model still beats the whole unregularised one.",
)
claim(
    min(kept["ComplEx + DURA"], kept["ComplEx + N3"]) > kept["ComplEx"] + 0.05,
    "At that point both regularised models keep a larger share of their MRR than the plain one.",
)

# %% [markdown]
# The plain model starts lower and fades sooner. Both regularised models can lose the smaller half
# of their entries at little cost. DURA's curve and N3's stay close together, so this is not
# evidence for the duality in particular. Nor is 60% sparsity a 60% saving of memory: a sparse
# format must also store where each remaining entry belongs.
#
# ## 7.11 The paper, the code and this book
#
# | | The authors | This book |
# |---|---|---|
# | $\lambda_1$, $\lambda_2$ | The paper derives equal weights. Six of the nine published commands use unequal ones. | Both 1 by default |
# | Width $d$ | 256 to 2,000 | 64 on `world` |
# | Epoch that is tested | The code tests the last. | The best on validation |
# | Tied scores | The code counts them against the model. | The expected metric, as in chapter 1 |
# | Basic DURA | Derived in the paper; not in the code | `regularizer="basic-dura"` |
# | t-SNE and pruning | No code was released. | Our own experiments |
#
# Both use Adagrad, by default at a learning rate of 0.1, and penalise the facts in each batch.
#
# ## 7.12 Try it on another graph
#
# The best $\lambda$ belongs to the graph, so on a new one you must search again. Set `DATA` and run
# this section, which needs only the chapter's imports. A benchmark is downloaded on first use, and a
# large one takes minutes to train. Chapter 9 shows how to prepare a file. With `"world"` we reuse
# section 7.2's run with no penalty.

# %% tags=["parameters"]
DATA = "world"  # or a benchmark, such as "kinship", or the path of your own file
WEIGHTS = [0.003, 0.02, 0.1]  # the values of λ to try

# %%
other = kgtutor.load(DATA)
other

# %%
counting = kgtutor.train("frequency", other)
floor = counting.evaluate("valid").mrr
unpenalised = plain if DATA == "world" else kgtutor.train("complex", other)
tried = {f"λ = {each}": kgtutor.train("complex-dura", other, reg_weight=each) for each in WEIGHTS}
viz.learning_curves({"no penalty": unpenalised} | tried, title="Choosing λ", baseline=floor)

# %% [markdown]
# Judge each curve by its highest point, which is the epoch that its run keeps.
#
# - If the best $\lambda$ is the smallest or the largest, a better one may lie beyond it. Extend
#   `WEIGHTS` that way.
# - A curve far below the one with no penalty has gone over section 7.9's cliff. On a small or dense
#   graph the cliff comes early, which is why the default $\lambda$ is lower there.
# - A curve that is still rising at its end needs more `epochs`.
#
# Settle all that first. Then take the winner on validation, and look at the test facts once.

# %%
winner = max(tried, key=lambda name: tried[name].evaluate("valid").mrr)
comparison = compare_runs(
    {f"DURA, {winner}": [tried[winner]], "no penalty": [unpenalised], "frequency": [counting]}
)
comparison

# %%
leads(comparison.against("no penalty"), "ComplEx with no penalty")

# %% [markdown]
# If DURA's interval lies wholly to the right of the line, the penalty paid. Wholly to the left, it
# did harm at these weights. If it crosses the line, this test cannot tell. (Section 8.5 explains
# these intervals.) Then look at `frequency`: a model that is not well ahead of it has not shown that
# it does better than counting.
#
# All this is one seed. Before you rely on a gap, repeat it with more, as chapter 8 does.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - A factorisation model can memorise a graph. Its score ignores how far a tail lies to the side
#   of the query, so answers to the same query need not be alike.
# - Expanding a squared distance gives twice the score, less a penalty. That penalty and its mirror
#   are DURA. At a fixed score, it pulls each answer towards its query.
# - For real diagonal relations, DURA summed over the whole tensor is at best a multiple of the
#   nuclear 2-norm.
# - It gains much over no regulariser and over FRO, above all for RESCAL and for rare entities. On
#   ComplEx it gains little over N3.
# - Tune $\lambda$ on validation, separately for every regulariser that you compare.

# %% [markdown]
# <details><summary><b>Is training with DURA the same as training the distance twin?</b></summary>
#
# No. In the twin's softmax, $\lVert \mathbf q \rVert^2$ is the same for every candidate and
# cancels, and each candidate's $\lVert \mathbf t \rVert^2$ becomes part of its score. DURA charges
# only the true facts, has its own weight $\lambda$, and leaves the score an inner product. The
# "duality" is an algebraic identity, unrelated to the Lagrangian duality of optimisation.
#
# </details>
#
# <details><summary><b>Why not use the whole squared distance as the penalty?</b></summary>
#
# It equals basic DURA minus $2f$, so it would add a reward for high scores. With
# $\mathbf q = \mathbf t$ it is zero however long the two vectors are, and the model could once
# again buy confidence by growing. Try it: pass a function of `hr` and `t` as `regularizer`.
#
# </details>
#
# <details><summary><b>Does the mirror use the reciprocal relation's matrix?</b></summary>
#
# No. It uses the transpose of the same $\mathbf R_r$, because only that gives the same score. The
# reciprocal has a separate matrix, which is penalised when the backward fact comes up in a batch.
#
# </details>
#
# <details><summary><b>Do λ, λ₁ and λ₂ need a three-way search?</b></summary>
#
# Hardly. Multiply the relations by $c$ and divide the entities by $\sqrt c$. No score changes, but
# the penalty is now that of the weights $\lambda_1 / c$ and $c \lambda_2$. So the best attainable
# loss depends only on $\lambda \sqrt{\lambda_1 \lambda_2}$. The ratio of the two affects just the
# path that the optimiser takes. Tune $\lambda$ first.
#
# </details>
#
# ## Pencil and paper
#
# ### Problem 7A: The price of confidence
#
# Take CP with $d = 1$, and one fact, whose score is $f = hrt \ge 0$. Its $M$ rivals all score 0, so
# the answer has the probability $p = e^f / (e^f + M)$. The loss is $-\log p + \lambda \Omega$.
#
# 1. Show that the smallest $\Omega_\text{DURA}$ for a given $f$ is $4f$, with
#    $\lambda_1 = \lambda_2 = 1$.
# 2. Find $p$ at the minimum of the loss. From which $\lambda$ on does the model learn nothing?
# 3. Show that the smallest $\Omega_\text{FRO}$ is $3 f^{2/3}$, and that under FRO $f = 0$ is a local
#    minimum of the loss for *every* $\lambda > 0$.
#
# <details><summary><b>Solution</b></summary>
#
# **1.** Use $x^2 + y^2 \ge 2 \lvert xy \rvert$ on each bracket:
#
# $$\Omega_\text{DURA} = h^2 + t^2 + h^2 r^2 + t^2 r^2 = (h^2 + t^2)(1 + r^2) \ge 2 \lvert ht \rvert \cdot 2 \lvert r \rvert = 4f.$$
#
# Equality holds at $r = 1$ and $h = t = \sqrt f$.
#
# **2.** At its cheapest, the loss is $-f + \log(e^f + M) + 4 \lambda f$. Its slope is
# $p - 1 + 4 \lambda$, which rises with $f$. So the minimum is where
#
# $$p = 1 - 4 \lambda,$$
#
# if some $f > 0$ gives that. At $f = 0$ we have $p = 1 / (M + 1)$. So once
# $\lambda \ge \frac14 \cdot \frac{M}{M + 1}$, the slope is never negative, and the best score is 0.
#
# With no penalty, $p$ would climb towards 1 for ever. DURA caps the model's confidence, and with many
# rivals the cap falls to chance at about $\lambda = 0.25$. This is only a toy, but see where the
# cliff lies in section 7.9.
#
# **3.** The mean of $h^2$, $r^2$ and $t^2$ is at least their geometric mean, $f^{2/3}$, with equality
# when all three are equal. So the penalty is $3 \lambda f^{2/3}$ at best, and its slope,
# $2 \lambda f^{-1/3}$, grows without limit as $f$ falls to 0. The cross-entropy's slope is never
# below $-1$. Hence the loss rises as $f$ leaves 0, however small $\lambda$ is. FRO charges most for a
# score's first steps and ever less for later ones, while DURA charges the same for each.
#
# </details>
#
# ### Problem 7B: A bound for RESCAL
#
# The theorem of section 7.8 needs diagonal relations. Here is a bound that does not. Write
# $\lVert \mathbf M \rVert_*$ for the sum of a matrix's singular values.
#
# 1. Show that if $\mathbf M = \mathbf U \mathbf V^\top$, then
#    $\lVert \mathbf U \rVert_F^2 + \lVert \mathbf V \rVert_F^2 \ge 2 \lVert \mathbf M \rVert_*$.
#    Start from the singular value decomposition
#    $\mathbf M = \sum_k \sigma_k\, \mathbf a_k^\top \mathbf b_k$, whose rows $\mathbf a_k$ are
#    orthonormal, as are the $\mathbf b_k$.
# 2. Find a $\mathbf U$ and a $\mathbf V$ that give equality.
# 3. RESCAL has one table of entities, $\mathbf E$. Put all its scores in a matrix $\mathbf X$, with a
#    row for each query $(h, r, ?)$ and a column for each tail. Show that basic DURA, summed over all
#    entities and relations, obeys
#    $\sum_r \big(\lVert \mathbf E \mathbf R_r \rVert_F^2 + \lVert \mathbf E \rVert_F^2\big) \ge 2 \sqrt R\, \lVert \mathbf X \rVert_*$.
#
# <details><summary><b>Solution</b></summary>
#
# **1.** Each singular value is
# $\sigma_k = \mathbf a_k \mathbf M \mathbf b_k^\top = (\mathbf a_k \mathbf U) \cdot (\mathbf b_k \mathbf V)$.
# The identity of section 7.5 says that twice an inner product is at most the sum of the two squared
# lengths. So
#
# $$2 \sum_k \sigma_k \le \sum_k \lVert \mathbf a_k \mathbf U \rVert^2 + \sum_k \lVert \mathbf b_k \mathbf V \rVert^2 \le \lVert \mathbf U \rVert_F^2 + \lVert \mathbf V \rVert_F^2.$$
#
# The last step holds for each column of $\mathbf U$ and of $\mathbf V$: the squares of its components
# along orthonormal directions add up to at most its squared length.
#
# **2.** Let column $k$ of $\mathbf U$ be $\sqrt{\sigma_k}\, \mathbf a_k^\top$, and that of
# $\mathbf V$ be $\sqrt{\sigma_k}\, \mathbf b_k^\top$. Then $\mathbf U \mathbf V^\top = \mathbf M$,
# and each squared norm is $\sum_k \sigma_k$.
#
# **3.** Stack the $R$ matrices $\mathbf E \mathbf R_r$ into one, $\mathbf Q$, whose rows are all the
# query vectors. Then $\mathbf X = \mathbf Q \mathbf E^\top$, and the sum is
# $\lVert \mathbf Q \rVert_F^2 + \lVert \sqrt R\, \mathbf E \rVert_F^2$. Apply part 1 with
# $\mathbf U = \mathbf Q$ and $\mathbf V = \sqrt R\, \mathbf E$, whose product is
# $\sqrt R\, \mathbf X$.
#
# So a small penalty forces the table of scores to have a small nuclear norm. Unlike the theorem, this
# is only a bound: $\mathbf Q$ is made from $\mathbf E$, so we are not free to choose the two as in
# part 2.
#
# </details>
#
# ## Open problems
#
# - DURA's lead over the older penalties is largest on RESCAL, which the theorem does not cover.
#   Problem 7B gives a lower bound. What exactly does it measure there?
# - One $\lambda$ serves every relation. Should a relation with very unlike answers, such as the
#   members of the United Nations, pull less hard? `regularizer` lets you try ideas in a few lines.
# - The encoders of chapters 5 and 6 also make related entities alike. How much of their gain would
#   a well-regularised plain model match? Chapter 8 puts them under one protocol.
#
# ## Now build it
#
# Here you wrote the penalty, and the library did the rest. In lab 7 you start from an empty file,
# and finish with a trained ComplEx-DURA that is all your own.
#
# ## References
#
# - Zhang, Cai and Wang (2020). *Duality-induced regularizer for tensor factorization based
#   knowledge graph completion*. NeurIPS. [arXiv:2011.05816](https://arxiv.org/abs/2011.05816). Code
#   and main table: [MIRALab-USTC/KGE-DURA](https://github.com/MIRALab-USTC/KGE-DURA).
# - Lacroix, Usunier and Obozinski (2018). *Canonical tensor decomposition for knowledge base
#   completion*. ICML. The source of N3. Code:
#   [facebookresearch/kbc](https://github.com/facebookresearch/kbc).
# - Chen, Minervini, Riedel and Stenetorp (2021). *Relation prediction as an auxiliary training
#   objective for improving multi-relational graph representations*. AKBC. Its figures are from
#   the README and the slides in
#   [facebookresearch/ssl-relation-prediction](https://github.com/facebookresearch/ssl-relation-prediction).
# - Van der Maaten and Hinton (2008). *Visualizing data using t-SNE*. JMLR.
#
# To read an exercise's solution, put its name between the quotes.

# %%
name = ""
if name:
    solution(name)

# %%
progress()
