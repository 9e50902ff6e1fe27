# %% [markdown] tags=["slide"]
# # 6. KBGAT: attention, and a leak
#
# In 2019 Nathani, Chauhan, Sharma and Kaul reported an MRR of **0.518** on the benchmark
# FB15k-237. The best rival in their table had 0.312. Their model, **KBGAT**, rests on an appealing
# idea: let each entity look at the facts around it, and learn which of them deserve attention.
#
# A year later, Sun et al. (2020) fixed one bug in the code and measured again. They got **0.157**.
#
# The bug was not in the model, and not in the evaluator. No test fact was ever shown to the model
# as true. The bug sat in a few lines that look more careful than the correct ones, and you might
# well have written them. This chapter builds the method properly, and then hands you those lines.

# %% [markdown]
# **In this chapter you will**
#
# - build attention over triples and the ConvKB decoder, and train them with your own functions;
# - measure what the attention does, and see what it cannot explain;
# - make both parts fast with a little algebra;
# - find the leak, win with it using no model at all, and write the test that catches it.
#
# **Time:** about 90 minutes with the core exercises, and three hours with all of them. **You
# need:** chapters 1 to 3. If you came for the leak alone, chapter 1 is enough: run everything, and
# read from section 6.8.

# %%
import kgtutor  # before PyTorch, so that it can tell PyTorch how to share the processor

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from timeit import repeat

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor import viz
from kgtutor.course import check, claim, hint, progress, show_source, solution, start_chapter
from kgtutor.data import KnowledgeGraph, KnownAnswers, Names
from kgtutor.evaluation import evaluate
from kgtutor.figures import kbgat as figures
from kgtutor.figures.shared import leads
from kgtutor.models import Scorer, graph_ops, kbgat, losses
from kgtutor.models.fast import accelerate
from kgtutor.models.fast.kbgat import FastAttention
from kgtutor.models.leak import LeakySampler
from kgtutor.models.samplers import wrong_answers
from kgtutor.recipes import load_record
from kgtutor.reference import dgl_missing
from kgtutor.reference import kbgat as literal
from kgtutor.reference.graphs import edges_to_dgl
from kgtutor.runs import compare_runs

start_chapter("kbgat")
world = kgtutor.load("world")

# %% [markdown]
# ## 6.1 One entity, two roles
#
# The models of chapter 2 score one fact at a time, from its three vectors alone. So do the
# convolutional scorers ConvE (chapter 5) and ConvKB (section 6.4). What else is known about an
# entity reaches its vector only slowly, through the gradients of other triples. Chapter 3 offered a
# direct route: compute the entity's vector *from* its neighbours.

# %% tags=["slide"]
figures.two_roles()

# %% [markdown] tags=["slide-more"]
# Christopher Nolan is a brother and a director. To guess his next film, *writes with* is good
# evidence and *brother of* is poor. But both edges come from the same person, so neither layer of
# chapter 3 can tell them apart.

# %% [markdown] tags=["slide"]
# | Layer | An edge's weight depends on | The edge delivers |
# |---|---|---|
# | GCN | the degrees of its ends: fixed | the sender's vector |
# | GAT | the vectors of its ends: learned | the sender's vector |
# | KBGAT | the vectors of its ends **and of its relation** | a vector for the **whole triple** |

# %% [markdown] tags=["slide"]
# Around this layer the paper builds three stages. Each starts from a copy of the vectors that the
# one before has learned.

# %% tags=["slide-more"]
figures.architecture()

# %% [markdown]
# ## 6.2 Attention over triples
#
# A training triple with head $j$, relation $k$ and tail $i$ is an edge $j \to i$. We write
# $\mathbf h_i$ for an entity's vector and, as the paper does, $\mathbf g_k$ for a relation's (the
# $\mathbf r$ of other chapters). Both have $d$ numbers.

# %% [markdown] tags=["slide"]
# An **attention head** takes four steps.
#
# **1. Describe each edge.** Join the three vectors end to end ($\Vert$), and project them to
# $d'$ numbers with a learned $d' \times 3d$ matrix $\mathbf W_1$:
#
# $$\mathbf c_{ijk} = [\,\mathbf h_i \,\Vert\, \mathbf h_j \,\Vert\, \mathbf g_k\,]\;\mathbf W_1^\top$$
#
# **2. Rate it.** A learned vector $\mathbf w_2$ turns the description into one number, the edge's
# *logit*. LeakyReLU keeps positive numbers, and multiplies negative ones by 0.2.
#
# $$b_{ijk} = \operatorname{LeakyReLU}(\mathbf c_{ijk} \cdot \mathbf w_2)$$
#
# **3. Let the edges compete.** Let $\mathcal I(i)$ be the (sender, relation) pairs that enter $i$.
# One softmax runs over them all, so two relations from one neighbour are two competitors.
#
# **4. Add up.** The result $\mathbf z_i$ is a weighted mean of the descriptions.
#
# $$\alpha_{ijk} = \frac{\exp b_{ijk}}{\sum_{(n, r) \in \mathcal I(i)} \exp b_{inr}} \qquad\qquad \mathbf z_i = \sum_{(j, k) \in \mathcal I(i)} \alpha_{ijk}\,\mathbf c_{ijk}$$

# %% [markdown] tags=["slide"]
# **By hand.** Take $d = 2$, and read the coordinates as (family, film). Choose $\mathbf W_1$ so
# that $\mathbf c_{ijk} = \mathbf h_j + \mathbf g_k$, and let $\mathbf w_2 = (-1, 1)$, a head that
# cares about films.
#
# | Edge into Christopher | $\mathbf h_j$ | $\mathbf g_k$ | $\mathbf c$ | $\mathbf c \cdot \mathbf w_2$ | $b$ | $\exp b$ | $\alpha$ |
# |---|---|---|---|---|---|---|---|
# | Jonathan, brother of | (1, 0) | (1, 0) | (2, 0) | −2 | −0.4 | 0.67 | 0.06 |
# | Jonathan, writes with | (1, 0) | (−1, 1) | (0, 1) | 1 | 1 | 2.72 | 0.25 |
# | Inception, directed by | (0, 1) | (0, 1) | (0, 2) | 2 | 2 | 7.39 | 0.69 |

# %% [markdown]
# So $\mathbf z \approx (0.12, 1.62)$: this head sees Christopher as a director. Jonathan counts
# four times as much as a co-writer as he does as a brother. Move the sliders to make a head that
# cares about family. Then switch the relations off, and try to separate Jonathan's two edges.

# %% tags=["slide-more"]
toy_edges = ["Jonathan, brother of", "Jonathan, writes with", "Inception, directed by"]
toy_senders = torch.tensor([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
toy_relations = torch.tensor([[1.0, 0.0], [-1.0, 1.0], [0.0, 1.0]])


def toy_head(family: float, film: float, relations: bool) -> viz.Plot:
    c = toy_senders + relations * toy_relations
    alpha = F.leaky_relu(c @ torch.tensor([family, film]), 0.2).softmax(0)
    return figures.one_head(toy_edges, c, alpha)


viz.explore(
    toy_head,
    family=viz.slider("w₂, family", -3.0, 3.0, -1.0, 0.25),
    film=viz.slider("w₂, film", -3.0, 3.0, 1.0, 0.25),
    relations=viz.toggle("use relations", True),
)

# %% [markdown]
# Without relations Jonathan's bars are always equal, as they would be in GAT. Notice also that the
# star never leaves the triangle. Attention chooses among what the edges offer, and can add nothing.
#
# ### Exercise 6.1: A vector for every edge
#
# implement · ★☆☆ · 5 min · about 2 lines
#
# Compute step 1 for all edges at once. Each row of `edges` is a triple of ids: (sender, relation,
# receiver).


# %%
def triple_vectors(entities: Tensor, relations: Tensor, edges: Tensor, w1: Tensor) -> Tensor:
    """entities [N, d], relations [R, d], edges [E, 3], w1 [d', 3d] -> c [E, d']"""
    raise NotImplementedError


check(triple_vectors)

# %% [markdown]
# ### Exercise 6.2: The softmax as it was released
#
# find the bug · ★★☆ · 7 min · about 3 lines
#
# This should be step 3, where `segment` gives each edge's receiver. It has two faults, and the
# authors' code has both. One shows on any input with a choice to make. The other waits for logits
# in the hundreds, of either sign, and has the cure of exercise 3.5.
#
# A model can train with this function, so `check` compares gradients as well as values. Stay in
# PyTorch: no gradient flows back through NumPy or a list.


# %%
def segment_softmax(logits: Tensor, segment: Tensor, num_segments: int) -> Tensor:
    """logits [E], segment [E] of ids below num_segments -> weights [E]"""
    exps = torch.exp(-logits)
    totals = logits.new_zeros(num_segments).index_add(0, segment, exps)
    return exps / totals[segment]


check(segment_softmax)

# %% [markdown]
# ### Exercise 6.3: One attention head
#
# **core** · implement · ★★☆ · 10 min · about 4 lines
#
# Put the four steps together. `edges` holds rows of (sender, relation, receiver), and an entity
# that receives no edge gets zeros. You may call `graph_ops.segment_softmax(logits, receiver, N)`.


# %%
def attention_head(
    entities: Tensor, relations: Tensor, edges: Tensor, w1: Tensor, w2: Tensor
) -> Tensor:
    """entities [N, d], relations [R, d], edges [E, 3], w1 [d', 3d], w2 [d'] -> z [N, d']"""
    raise NotImplementedError


check(attention_head)

# %%
hint("attention_head")

# %% [markdown]
# When yours passes, unfold the same head in DGL. `apply_edges` does steps 1 and 2, `edge_softmax`
# step 3, and `update_all` step 4. (An edge has a `path` of relations, for a reason that is coming
# next.)

# %%
show_source(literal.triple_attention, folded=True)

# %% [markdown] tags=["slide"]
# ## 6.3 From a head to an encoder
#
# **Several heads.** One head has one $\mathbf w_2$, and so one opinion of what matters. The first
# layer runs two, each with its own weights, and joins their results. One is free to follow family
# and the other films. ELU is a smooth ReLU that levels off at $-1$.
#
# $$\mathbf h_i' = \operatorname{ELU}(\mathbf z_i^{\text{head 1}}) \,\Vert\, \operatorname{ELU}(\mathbf z_i^{\text{head 2}})$$
#
# **The relation map.** The second layer attends over these new entity vectors, and needs relation
# vectors to match. Relations have no neighbours, so they get one learned matrix:
# $\mathbf g_k' = \mathbf g_k \mathbf W_R^\top$. The paper averages several heads in this layer. The
# authors' code has just one, and so do we.
#
# **The residual.** After two rounds of averaging, two towns with the same neighbours are hard to
# tell apart. So the encoder adds the entity's own input vector back, through a matrix
# $\mathbf W_E$, and scales the sum to length 1. With $\mathbf z_i'$ for the second layer's result,
#
# $$\mathbf h_i'' = \frac{\mathbf u_i}{\lVert \mathbf u_i \rVert_2}, \qquad \mathbf u_i = \mathbf h_i \mathbf W_E^\top + \operatorname{ELU}(\mathbf z_i').$$

# %% [markdown]
# ### Exercise 6.4: Keep yourself in the picture
#
# implement · ★☆☆ · 3 min · about 1 line
#
# Compute $\mathbf h''$ for every entity. `residual` is $\mathbf W_E$.


# %%
def encoder_output(entities: Tensor, z: Tensor, residual: Tensor) -> Tensor:
    """entities [N, d], z [N, d'], residual [d', d] -> [N, d']"""
    raise NotImplementedError


check(encoder_output)

# %% [markdown] tags=["slide"]
# ### Auxiliary edges
#
# A message moves one step a layer, and is averaged with others at each stop. To let distant
# entities speak directly, the paper adds shortcuts. A path of several edges becomes one **auxiliary
# edge**, and competes in the same softmax as the real ones. (These have nothing to do with chapter
# 4's auxiliary facts.)

# %% tags=["slide-more"]
figures.auxiliary_edge()

# %% [markdown]
# Its relation vector is the sum along the path, $\mathbf g_{k_1} + \mathbf g_{k_2}$. That is
# TransE's logic: if each relation is a step, then two relations are two steps. The paper allows any
# number of **hops**. The authors' code builds two-hop edges, one for each pair that is exactly two
# steps apart.
#
# Hubs make this dangerous. If messages flow both ways, the 190 or so members of the United Nations
# are all two steps from each other, which is over 35,000 edges from one hub. We keep at most eight
# auxiliary edges for each receiver.
#
# ### Exercise 6.5: Exactly two steps apart
#
# implement · ★★☆ · 7 min · about 3 lines
#
# Return a Boolean matrix whose entry $(s, u)$ says whether $s \to u$ deserves an auxiliary edge:
# there is a path $s \to m \to u$, there is no edge $s \to u$, and $s \ne u$. Edges run one way,
# from column 0 to column 2. The graph is small enough for an $N \times N$ matrix.


# %%
def two_hop_pairs(edges: Tensor, num_entities: int) -> Tensor:
    """edges [E, 3] -> [N, N] of bool"""
    raise NotImplementedError


check(two_hop_pairs)

# %% [markdown]
# ### Exercise 6.6: The relation of a path
#
# vectorise · ★☆☆ · 4 min · about 1 line
#
# Each row of `paths` lists an edge's relations, padded with $-1$. This function adds up their
# vectors correctly, and slowly. Remove both loops.


# %%
def path_vectors(relations: Tensor, paths: Tensor) -> Tensor:
    """relations [R, d], paths [E, hops] -> [E, d]"""
    totals = torch.zeros(len(paths), relations.shape[1])
    for edge, path in enumerate(paths):
        for step in path:
            if step != -1:
                totals[edge] += relations[step]
    return totals


check(path_vectors)

# %% [markdown]
# ### Training the encoder
#
# Attention over random vectors has little to go on, so stage 1 trains plain TransE, and the
# encoder starts from its vectors. The encoder is then trained as TransE was, but on its *outputs*.
# A triple's distance is
# $D(h, r, t) = \lVert \mathbf h_h'' + \mathbf g_r' - \mathbf h_t'' \rVert_1$. For a true triple $x$
# and a negative $x'$, the paper's **hinge loss** is chapter 2's margin loss, written with distances
# and a margin $\gamma$:
#
# $$\max\big(0,\; \gamma + D(x) - D(x')\big).$$
#
# ### Exercise 6.7: The hinge as it was printed
#
# find the bug · ★☆☆ · 4 min · about 1 line
#
# This follows the paper's equation 13, which has a slip that the authors have acknowledged. The
# arguments are scores, which are minus the distances. What would it teach a model? Fix it.
#
# A model can train with this function, so `check` compares gradients as well as values. Stay in
# PyTorch: no gradient flows back through NumPy or a list.


# %%
def margin_loss(positive: Tensor, negative: Tensor, margin: float = 1.0) -> Tensor:
    """positive [B], negative [B, K] -> the mean loss over all pairs"""
    true_distance, false_distance = -positive[:, None], -negative
    return F.relu(false_distance - true_distance + margin).mean()


check(margin_loss)

# %% [markdown]
# ## 6.4 The decoder: ConvKB
#
# A distance is a rigid judge. Stage 3 replaces it with **ConvKB** (Nguyen et al., 2018), a small
# network that learns how to compare three vectors. From here on $\mathbf h$, $\mathbf r$ and
# $\mathbf t$ are the decoder's copies of the encoder's outputs.

# %% [markdown] tags=["slide"]
# Stand the three vectors side by side, as an image with $d$ rows and 3 columns. A **filter** is
# three weights $\boldsymbol\omega_m$ and a bias $\beta_m$, and it turns each row $u$ into one
# number. (Chapter 5 calls this a kernel. It has nothing to do with filtered ranks.) Apply a ReLU,
# and add everything up with learned weights $v_{mu}$. With $M$ filters,
#
# $$f(h, r, t) = \sum_{m=1}^{M} \sum_{u=1}^{d} v_{mu} \operatorname{ReLU}\big(\omega_{m1} h_u + \omega_{m2} r_u + \omega_{m3} t_u + \beta_m\big).$$

# %% [markdown] tags=["slide"]
# Here are the filters $(1, 1, -1)$ and $(0, 1, 1)$ at work, with no biases. Check the top row:
# $2 + 1 - 1 = 2$, and $1 + 1 = 2$. In the last panel, every $v_{mu}$ is $-1$ for the first filter
# and 1 for the second.

# %% tags=["slide-more"]
figures.convkb(
    image=torch.tensor([[2.0, 1.0, 1.0], [0.0, 1.0, 2.0], [1.0, -2.0, 0.0]]),
    filters=torch.tensor([[1.0, 1.0, -1.0], [0.0, 1.0, 1.0]]),
    weights=torch.tensor([[-1.0, -1.0, -1.0], [1.0, 1.0, 1.0]]),
)

# %% [markdown]
# In the paper the decoder learns by the **soft-margin loss**, which is chapter 2's logistic loss:
# $\log(1 + e^{-yf})$, with $y = 1$ for a true triple and $y = -1$ for a negative.
#
# One detail will matter later. The decoder **goes on training its copies** of the vectors, and the
# attention layers are never run again.
#
# ### Exercise 6.8: The ConvKB score
#
# **core** · implement · ★★☆ · 8 min · about 2 lines
#
# Compute $f$ for a batch of triples. `weights` is $v$. You do not need a convolution routine.


# %%
def convkb_score(
    h: Tensor, r: Tensor, t: Tensor, filters: Tensor, biases: Tensor, weights: Tensor
) -> Tensor:
    """h, r, t [B, d], filters [M, 3], biases [M], weights [M, d] -> [B]"""
    raise NotImplementedError


check(convkb_score)

# %% [markdown]
# ### Exercise 6.9: TransE is a ConvKB
#
# implement · ★★☆ · 6 min · about 2 lines
#
# Choose filters, biases and weights by hand, so that
# $f = -\lVert \mathbf h + \mathbf r - \mathbf t \rVert_1$ for all vectors of width `dim`. Use as
# many filters as you like.


# %%
def transe_as_convkb(dim: int) -> tuple[Tensor, Tensor, Tensor]:
    """-> filters [M, 3], biases [M], weights [M, dim]"""
    raise NotImplementedError


check(transe_as_convkb)

# %% [markdown]
# ### Exercise 6.10: Take the ReLU away
#
# predict, then run · ★★☆ · 4 min · about 1 line
#
# Delete the ReLU from $f$, and rank all the tails of a query $(h, r, ?)$. Which parts of the query
# does their *order* depend on?


# %%
def without_the_relu() -> str:
    """Return "both", "head", "relation" or "nothing"."""
    raise NotImplementedError


check(without_the_relu)

# %% [markdown]
# Now try it. We rank six random candidates for three random queries, a row each.

# %%
torch.manual_seed(0)
h, r, t = torch.randn(3, 1, 8), torch.randn(3, 1, 8), torch.randn(1, 6, 8)
filtered = torch.stack(torch.broadcast_tensors(h, r, t), dim=3) @ torch.randn(3, 4)  # [3, 6, d, M]
v = torch.randn(8, 4)
for label, features in {"with the ReLU": filtered.relu(), "without it": filtered}.items():
    print(label, *(features * v).sum((2, 3)).argsort(descending=True).tolist(), sep="\n  ")

# %% [markdown]
# ### The whole method, in one file
#
# You have now met every part of KBGAT. Here they are together, from `kgtutor/models/kbgat.py`,
# folded because they answer the exercises above. Read them with the formulas beside you.
#
# | Section | Formula | In the code |
# |---|---|---|
# | 6.2 | $\mathbf c_{ijk}$, $\alpha_{ijk}$ and $\mathbf z_i$ | `triple_vectors`, `weights` and `forward` of `TripleAttention` |
# | 6.3 | $\mathbf h_i'$ and $\mathbf g_k'$, then $\mathbf h_i''$ | `layer_inputs`, then `forward`, of `AttentionEncoder` |
# | 6.3 | minus the distance $D$ | `KBGAT.encoder_scores` |
# | 6.4 | the score $f$ | `convkb_score`, called by `ConvKB.forward` |
# | 6.3, 6.4 | both losses | `KBGAT.loss` |
#
# `loss` draws the negatives, scores them beside the true answer, and hands both to the stage's own
# loss. `start_encoder` and `start_decoder` are the two arrows marked "copy" in section 6.1.

# %%
show_source(kbgat.TripleAttention, kbgat.AttentionEncoder, folded=True)
show_source(kbgat.convkb_score, kbgat.ConvKB, folded=True)
show_source(kbgat.KBGAT, folded=True)

# %% [markdown]
# That is the **plain form**, and `fast=False` trains with it. By default a few of its methods are
# replaced by section 6.7's, which a test holds to the same loss, gradients and scores.
#
# ## 6.5 Train it
#
# Like the authors, we leave the target edges in the graph (section 3.9). Elsewhere we differ, so as
# to train in seconds on a CPU.
#
# | | The authors' code | What we do |
# |---|---|---|
# | messages flow | from head to tail | both ways; an edge read backwards has the vector $-\mathbf g_k$ |
# | auxiliary edges | all, or two for each sender | at most eight for each receiver |
# | $\mathbf W_E$ and $\mathbf W_R$ start | at random | as the identity, which preserves TransE's work |
# | the encoder trains on | the whole graph at once, for 3,000 steps or more | mini-batches, for a few hundred steps |
# | ConvKB starts | at random, with 50 or 500 filters | with 8 filters, as a translation (exercise 6.9); on a dense graph, at random |
# | the loss is | the hinge, then the soft margin | in every stage, a softmax over the answer and 16 negatives |
# | the epoch kept is | the last | each stage's best on validation |
#
# Why change the loss? Most random negatives are absurd, such as a language offered as a currency,
# and soon teach nothing. Section 2.2's softmax, taken over a sample (`loss="sampled-softmax"`),
# pushes hardest on the few that score high, which are the ones that cost the answer its rank. It
# also has no margin to choose. Give a `margin`, and the first two stages use the paper's hinge.
# `decoder={"loss": "logistic"}` restores the third.
#
# One call runs all three stages. We also pass a hook, which notes after each epoch how much weight
# the edges of each length receive.


# %% tags=["slide"]
def watch_attention(model, row: dict) -> dict:
    if row["stage"] != "encoder":
        return {}
    return {f"{hops}-hop": share for hops, share in model.attention_by_hop()["layer 2"].items()}


run = kgtutor.train("kbgat", world, on_epoch=watch_attention)
model = run.model.cpu()
figures.stages(run.history, baseline=run.evaluate("valid").baseline.mrr)

# %%
result = run.evaluate()
result

# %% tags=["slide-more"]
best = run.history.groupby("stage").valid_mrr.max()
claim(result.mrr >= 1.75 * result.baseline.mrr, "KBGAT has at least 1.75 times the baseline's MRR.")
claim(0 < best.encoder - best.transe < 0.1, "The encoder improves a little on TransE.")
claim(abs(best.decoder - best.encoder) < 0.025, "The decoder ends about where the encoder did.")

# %% [markdown]
# The model works, and most of the work is done by the first stage. The curve drops when the encoder
# takes over, since its untrained layers add noise to TransE's vectors. It recovers and goes a
# little higher. The decoder starts from that level, and adds next to nothing.
#
# Now train with your own parts. Once exercises 6.2 and 6.7 pass, delete `graph_ops.` and `losses.`
# below. This encoder learns by the paper's hinge, and we skip the decoder to save time.

# %%
mine = kgtutor.train(
    "kbgat",
    world,
    attention=graph_ops.segment_softmax,
    encoder={"loss": partial(losses.margin_loss, margin=4.0)},
    use_decoder=False,
)
mine

# %% [markdown]
# ## 6.6 What attention explains
#
# Attention is often offered as an explanation: read the weights, and see which facts the model
# relied on. Each line below is an edge into one entity, as thick as its weight. Its sender is
# followed by its relations in brackets, where ⁻¹ marks an edge read backwards.

# %%
favourites = ["Uruguay", "Switzerland", "Montevideo", "Spanish", "Euro", "Japan", "Swahili"]


def neighbourhood(entity: str, head: str) -> viz.Plot:
    return figures.neighbourhood(model.attention(entity), entity, head)


viz.explore(
    neighbourhood,
    entity=viz.choice("entity", favourites),
    head=viz.choice("head", list(model.attention_weights()), "layer 2"),
)

# %% [markdown]
# It is tempting to tell a story about the top line. Look at the bars first: they are all close to
# an even share. Then change the head, and watch the order change. Notice too that many auxiliary
# edges only say that two countries share a hub, such as the day that starts the week.
#
# To see all entities at once, divide each weight by its receiver's even share, so that 1 means "no
# preference". The right panel follows real and auxiliary edges through training. For one entity of
# FB15k-237, the paper shows direct neighbours gaining weight in mid-training, and the hops evening
# out later.

# %% tags=["slide"]
edges = model.edges
in_degree = edges.receiver.bincount()[edges.receiver]
shares = model.attention_weights()["layer 2"] * in_degree
by_hop = run.history.query("stage == 'encoder'").set_index("epoch").filter(like="-hop")
figures.attention_overview(shares, by_hop)

# %% [markdown]
# We find no such drama. Real edges are preferred by a few per cent at most, and few edges of either
# kind stand out. But small differences could still matter, and the way to find out is to intervene.
# We replace the trained attention with a plain mean, and score the encoder again.

# %% tags=["slide-more"]
flattened = deepcopy(model)
for layer in (*flattened.encoder.heads, flattened.encoder.output):
    layer.softmax = kbgat.uniform_weights

with torch.no_grad():
    learned, flat = (evaluate(each.stage_scorer("encoder"), world) for each in (model, flattened))
print(f"the encoder's test MRR: {learned.mrr:.3f} as trained, {flat.mrr:.3f} with equal weights")
claim(((shares - 1).abs() < 0.5).float().mean() > 0.85, "Most weights are near an even share.")
claim((by_hop - 1).abs().max().max() < 0.15, "Neither length of edge is ever much preferred.")
claim(abs(learned.mrr - flat.mrr) < 0.02, "Erasing the learned attention hardly changes the MRR.")

# %% [markdown]
# On this graph, with this much training, the encoder is in effect an average. Even where attention
# is sharp, three limits remain.
#
# - **It does not know the question.** The weights are computed once for each entity. They are the
#   same whether you ask for Uruguay's currency or for its neighbours.
# - **A weight is not an influence.** An edge contributes $\alpha\,\mathbf c$, and $\mathbf c$ may
#   be long or short. The residual bypasses the weights altogether.
# - **It does not make the prediction.** The decoder does, from vectors that it has trained further.
#
# ### Which parts earn their place?
#
# An **ablation** removes one part and trains again. The paper has two, on NELL-995. Read off its
# plot, the mean rank goes from about 1,500 to 1,600 without auxiliary edges, and to about 5,200
# without relations. We recorded those two and several more. With "no inverse edges", messages flow
# from head to tail only. Error bars are standard deviations over seeds.

# %% tags=["slide"]
ablations = load_record("kbgat-world-ablations")
print(ablations.provenance)
figures.ablations(ablations.summary())

# %%
mrr = ablations.summary().mrr
change = mrr - mrr["TransE + encoder"]
claim(-0.05 < change["TransE alone"] < -0.02, "The encoder adds between 0.02 and 0.05 to TransE.")
claim(
    max(change["all three stages"], mrr["TransE + ConvKB"] - mrr["TransE alone"]) < 0.01,
    "ConvKB adds less than 0.01, with the encoder or without it.",
)
claim(abs(change["uniform attention"]) < 0.01, "Uniform attention does as well as learned.")
claim(
    change[["no auxiliary edges", "no relations"]] > -0.005,
    "Dropping the auxiliary edges, or the relations, costs nothing that we can measure.",
)
claim(
    change[["no inverse edges", "no pretraining"]].between(-0.02, 0),
    "Dropping the inverse edges, or the pretraining, costs less than 0.02.",
)
claim(mrr["no pretraining"] > mrr["TransE alone"], "The encoder alone is ahead of TransE alone.")

# %% [markdown] tags=["slide-more"]
# The encoder is worth having, and here ConvKB is not. But the benefit does not come from the part
# in the paper's title: a model trained with **uniform attention does just as well**. Plain
# averaging, and the further training that comes with it, is enough. No single change moves the
# score by much more than the seeds do. Even from random vectors, the encoder passes TransE.

# %% [markdown]
# Auxiliary edges matter little, as in the paper. Taking the relations out of the messages costs
# nothing, which is unlike the paper. One likely reason is that in `world` the sender gives the
# relation away: an edge from a time zone is about time zones. A graph with more Jonathans would be
# a sterner test.
#
# ## 6.7 Making it fast
#
# In the plain form, both halves of KBGAT are slow. Each has an exact shortcut, which the **fast
# form** in `kgtutor/models/fast/kbgat.py` takes.

# %% [markdown] tags=["slide"]
# ### Project entities, not edges
#
# Step 1 builds a vector for every edge, and there are far more edges than entities. Cut
# $\mathbf W_1$ into three blocks of $d$ columns, $[\mathbf A\;\mathbf B\;\mathbf C]$. Then
#
# $$\mathbf c_{ijk} = \mathbf h_i \mathbf A^\top + \mathbf h_j \mathbf B^\top + \mathbf g_k \mathbf C^\top,$$
#
# and each term belongs to one entity or one relation, so it can be computed once and shared. The
# inner product with $\mathbf w_2$ splits in the same way, into three *numbers*, for the receiver, the
# sender and the relation:
#
# $$b_{ijk} = \operatorname{LeakyReLU}(p_i + s_j + q_k).$$

# %% [markdown]
# Step 4's sum over the edges into $i$ splits too:
#
# $$\mathbf z_i = \Big(\sum \alpha_{ijk}\Big)\,\mathbf h_i \mathbf A^\top + \sum \alpha_{ijk}\,\mathbf h_j \mathbf B^\top + \sum \alpha_{ijk}\,\mathbf g_k \mathbf C^\top.$$
#
# The last two sums are section 3.6's fused neighbour sums, which store no vector for any edge. The
# first, in brackets, is 1 except under dropout and for an entity with no edges.
#
# The algebra also shows that KBGAT inherits GAT's limit. The receiver adds the same $p_i$ to all of
# its logits, so **every receiver puts (sender, relation) pairs in the same order**. If a head
# prefers (Spanish, spoken in) to (English, spoken in) for one country, it does so for all.
#
# ### Exercise 6.11: Three numbers make a logit
#
# **core** · implement · ★★☆ · 8 min · about 2 lines
#
# Return the tables $p$, $s$ and $q$, such that
# $\mathbf c_{ijk} \cdot \mathbf w_2 = p_i + s_j + q_k$ for any edge.


# %%
def logit_tables(
    entities: Tensor, relations: Tensor, w1: Tensor, w2: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """entities [N, d], relations [R, d], w1 [d', 3d], w2 [d'] -> p [N], s [N], q [R]"""
    raise NotImplementedError


check(logit_tables)

# %%
show_source(FastAttention.logits, FastAttention.forward, folded=True)

# %% [markdown]
# `accelerate` turns a plain head into a fast one with the same weights. Let us time a forward and
# a backward pass of each, and of the head in DGL.


# %%
def race(label: str, slow_form: Callable[[], Tensor], fast_form: Callable[[], Tensor]) -> None:
    slow, fast = (min(repeat(form, number=1, repeat=3)) for form in (slow_form, fast_form))
    print(f"{label} {1000 * slow:.1f} ms, fast {1000 * fast:.1f} ms: {slow / fast:.0f}x")
    claim(torch.allclose(slow_form(), fast_form(), atol=1e-3), "The two forms agree.")


def with_backward(z: Tensor) -> Tensor:
    z.sum().backward()
    return z


torch.manual_seed(0)
head = kbgat.TripleAttention(100, 100)
quick = accelerate(deepcopy(head), precision="float32")
tables = [torch.randn(size, 100) for size in (world.num_entities, 2 * world.num_relations)]


def fast_head() -> Tensor:
    return with_backward(quick(*tables, edges))


race("plain", lambda: with_backward(head(*tables, edges)), fast_head)
if dgl_missing():
    print(dgl_missing())
else:
    in_dgl = partial(literal.triple_attention, edges_to_dgl(edges, "path"))
    race("DGL", lambda: with_backward(in_dgl(*tables, head.w1, head.w2)), fast_head)

# %% [markdown]
# ### ConvKB is piecewise linear
#
# To rank, ConvKB must score all $N$ candidates, with $M$ ReLUs on each of $d$ coordinates. The ReLU
# rules out the single matrix product that serves DistMult.
#
# But fix the query, and look at one coordinate. The only thing that varies is the candidate's value
# there, $x$. Each filter contributes $v_m \operatorname{ReLU}(a_m + \omega_{m3}\,x)$, where $a_m$
# collects the query's terms and the bias. That is a straight line with one bend, or **knot**. A sum
# of $M$ such terms is made of at most $M + 1$ straight pieces.

# %%
figures.pieces(knots=torch.tensor([-1.0, 0.0, 1.0]), weights=torch.tensor([1.0, -2.0, 0.5]))

# %% [markdown]
# So work out each piece's slope and offset once. A candidate then only looks up its piece, and does
# one multiplication and one addition, however many filters there are. The fast form
# (`kgtutor/models/fast/piecewise.py`) sorts each coordinate of the entity table in advance, which
# makes finding the pieces cheap too.
#
# ### Exercise 6.12: From ReLUs to straight pieces
#
# implement · ★★★ · 10 min · about 3 lines
#
# Take the simplest case, $y(x) = \sum_m v_m \operatorname{ReLU}(x - \kappa_m)$, with the knots
# $\kappa_m$ in any order. Return the slope and offset of each piece, from left to right, so that
# $y = \text{slope} \cdot x + \text{offset}$ there. In the figure the slopes are $0, 1, -1, -0.5$.


# %%
def linear_pieces(knots: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """knots [M], weights [M] -> slopes [M + 1], offsets [M + 1]"""
    raise NotImplementedError


check(linear_pieces)

# %% [markdown]
# Here are 16 queries against every entity, with our trained decoder. The literal form runs a
# convolution for each candidate. Its cost grows with the filters, and we have only 8.

# %%
asked, everyone = world.test[:16, :2], torch.arange(world.num_entities)[:, None]
filled_in = [torch.cat([query.expand(len(everyone), 2), everyone], dim=1) for query in asked]
with torch.no_grad():
    scorer = model.decoder.scorer()
    race(
        "literal",
        lambda: torch.stack([literal.convkb_by_convolution(model.decoder, x) for x in filled_in]),
        lambda: scorer.candidates(*asked.T),
    )

# %% [markdown] tags=["slide"]
# ## 6.8 The leak
#
# We now have a decent model that gains a little over TransE. The paper found something else. These
# are the MRRs in its tables. **Do not use the KBGAT row as a target: it is not a valid result.**
#
# | As published (Nathani et al., 2019) | WN18RR | NELL-995 | FB15k-237 | Kinship |
# |---|---|---|---|---|
# | TransE | 0.243 | 0.401 | 0.279 | 0.309 |
# | DistMult | 0.444 | 0.485 | 0.281 | 0.516 |
# | ComplEx | 0.449 | 0.482 | 0.278 | 0.823 |
# | ConvE | 0.456 | 0.491 | 0.312 | 0.833 |
# | ConvKB | 0.265 | 0.430 | 0.289 | 0.614 |
# | KBGAT, **with the leak** | 0.440 | 0.530 | 0.518 | 0.904 |
# | *mean edges into an entity* | 2.12 | 1.98 | 18.71 | 82.15 |

# %% [markdown]
# KBGAT's lead over DistMult is small or absent on the two sparse graphs, and huge on the two dense
# ones. The natural reading is that attention thrives when it has many neighbours to choose from.
# Keep that reading in mind, and look at how the *negatives* were made. These are the made-up
# triples whose scores training pushes down (section 2.2).
#
# ### Exercise 6.13: Find the leak
#
# **core** · find the bug · ★★☆ · 10 min · about 2 lines

# %% [markdown] tags=["slide"]
# This function follows the logic of the authors' code. It prepares two things. One is a sampler of
# negatives for training, which draws again whenever it hits a true triple. The other is the table
# of true triples that filtered ranking sets aside. Both sound right. Change it so that training can
# learn nothing about held-out facts, while both parts still do their jobs. Try it before you read
# on.


# %% tags=["slide-more", "slide-code"]
def sampler_and_filter(graph: KnowledgeGraph) -> tuple[Callable, KnownAnswers]:
    """-> sample(entity [B], relation [B], count) -> [B, count], and the evaluator's filter"""
    triples = torch.cat([graph.train, graph.valid, graph.test])
    valid_triples = KnownAnswers(triples, graph.num_entities, graph.num_relations)

    def sample(entity: Tensor, relation: Tensor, count: int) -> Tensor:
        drawn = torch.randint(graph.num_entities, (len(entity), count))
        while (again := valid_triples.contains(entity[:, None], relation[:, None], drawn)).any():
            drawn[again] = torch.randint(graph.num_entities, (int(again.sum()),))
        return drawn

    return sample, valid_triples


check(sampler_and_filter)

# %%
hint("sampler_and_filter")

# %% [markdown] tags=["slide"]
# ### Silence is information
#
# A teacher knows the exam's answers, and has promised not to reveal them. All term she drills you
# with wrong answers, chosen at random: "It is not Peru. It is not Chad." Being scrupulous, she
# never calls a right answer wrong. By the end of term she has named every country but one.
#
# That is the leak. In the authors' code one table of "valid" (meaning true) triples is built from
# **all three splits**. The evaluator uses it to filter, which is correct. The sampler uses it to
# reject negatives, in both the encoder's training and the decoder's. So the candidates of a query
# fall into three groups.
#
# | Candidate | With a clean sampler | With the leaky sampler |
# |---|---|---|
# | a training answer | pushed up | pushed up |
# | a false answer | pushed down | pushed down |
# | **a held-out answer** | **pushed down** | **left alone** |

# %% [markdown]
# A clean sampler treats the last two rows alike, because it cannot tell them apart. Telling them
# apart is the very task that the test sets. With the leak, the difference is written into the
# training signal. Filtering then removes the first row from the ranking, and the test answer is
# left on top.
#
# You can watch it happen. Below, each sampler draws negatives for one query: 20 for each training
# answer in each epoch, as in the authors' decoder. `LeakySampler` is the library's deliberate copy
# of the mistake.

# %% tags=["slide"]
known = KnownAnswers(world.train, world.num_entities, world.num_relations)
samplers = {"clean": wrong_answers, "leaky": LeakySampler(torch.cat([world.valid, world.test]))}
examples = {
    "(?, member of, United Nations)": ("United Nations", "member of", world.num_relations),
    "(English, spoken in, ?)": ("English", "spoken in", 0),
    "(Spanish, spoken in, ?)": ("Spanish", "spoken in", 0),
    "(Venezuela, official language, ?)": ("Venezuela", "official language", 0),
}


def draws(query: str, epochs: int) -> viz.Plot:
    name, relation, reciprocal = examples[query]
    ids = torch.tensor([[world.entity_id(name)], [world.relation_id(relation) + reciprocal]])
    everyone = torch.arange(world.num_entities)
    trained = known.contains(*ids, everyone)
    true = KnownAnswers(world.facts, len(everyone), world.num_relations).contains(*ids, everyone)
    counts = {
        label: sample(known, *ids, 20 * epochs * int(trained.sum()))[0].bincount(None, len(true))
        for label, sample in samplers.items()
    }
    return figures.draws(counts, trained, true & ~trained, query)


viz.explore(draws, query=viz.choice("query", examples), epochs=viz.slider("epochs", 1, 200, 20))

# %% [markdown] tags=["slide-more"]
# On the left the held-out members of the United Nations are lost in the crowd. On the right you can
# read them off. Now try the other queries: the fewer training answers a query has, the longer the
# crowd takes to lift off the floor. With none, it never does.

# %% [markdown] tags=["slide"]
# We can put a number on the leak. Let $n_{hr}$ and $n_{rt}$ count the training answers of $(h, r, ?)$
# and $(?, r, t)$. In each epoch the $n_{hr}$ training triples draw $K$ false tails each, from the
# $N - n_{hr}$ entities that are left, and likewise for heads. So a clean sampler draws the test
# triple $(h, r, t)$ as a negative
#
# $$K\left(\frac{n_{hr}}{N - n_{hr}} + \frac{n_{rt}}{N - n_{rt}}\right)$$
#
# times an epoch, on average. The leaky one spares it all of those. With $K = 20$ and eight answers
# on each side, that is 3.3 pushes an epoch among Kinship's 104 entities, and 0.008 among WN18RR's
# 40,943.
#
# **The leak is strongest in dense graphs.** So the pattern in the published table, which looked
# like evidence for attention, is just what the leak would produce by itself.

# %% [markdown]
# ### Exercise 6.14: How much does it give away?
#
# implement · ★★☆ · 7 min · about 3 lines
#
# Compute that expected number for each test triple. `negatives` is $K$. The training triples are
# distinct, and no query has every entity as an answer. A loop is fine.


# %%
def expected_draws(train: Tensor, test: Tensor, num_entities: int, negatives: int) -> Tensor:
    """train [T, 3], test [Q, 3] -> [Q]"""
    raise NotImplementedError


check(expected_draws)

# %% [markdown] tags=["slide"]
# ## 6.9 Winning without a model
#
# If the sampler gives the answers away, we should not need a model to collect them. Here is a
# "method" with no vectors, no loss and no gradients. It runs the sampler, tallies how often each
# triple is drawn, and scores a triple by **minus its tally**.


# %% tags=["slide-more"]
def counter_mrr(kg: KnowledgeGraph, sampler: Callable, checkpoints: list[int]) -> pd.Series:
    size, count = kg.num_entities, kg.num_relations
    known, tally = KnownAnswers(kg.train, size, count), torch.zeros(count, size, size).short()
    (h, r, t), one = kg.train.T, torch.tensor(1).short()

    def minus_tally(entity: Tensor, relation: Tensor) -> Tensor:
        tails, heads = tally[relation % count, entity], tally[relation % count, :, entity]
        return -torch.where(relation[:, None] < count, tails, heads).float()

    curve = {}
    for epoch in range(1, checkpoints[-1] + 1):
        tally.index_put_((r[:, None], h[:, None], sampler(known, h, r, 20)), one, True)
        tally.index_put_((r[:, None], sampler(known, t, r + count, 20), t[:, None]), one, True)
        if epoch in checkpoints:
            curve[epoch] = evaluate(Scorer(minus_tally), kg).mrr
    return pd.Series(curve)


torch.manual_seed(0)
checkpoints = [1, 10, 25, 50, 100, 200, 300, 400]
curves = pd.DataFrame({name: counter_mrr(world, s, checkpoints) for name, s in samplers.items()})
frequency = kgtutor.train("frequency", world).evaluate().mrr
figures.counter_curves(
    curves, {"KBGAT, clean sampler": result.mrr, "frequency baseline": frequency}
)

# %%
claim(curves.clean.max() < 0.02, "With a clean sampler, the tally is worthless.")
claim(curves.leaky[200] > 2 * frequency, "With the leak, 200 epochs double the baseline's MRR.")
claim(
    curves.leaky[400] > result.mrr - 0.05,
    "After 400 epochs it is within 0.05 of our honest KBGAT, or ahead.",
)

# %% [markdown]
# The authors train their decoder for 200 epochs, with this many negatives. By then the tally is a
# respectable model, and by 400 it has caught up with KBGAT. It knows no geography. Every point of
# its score came out of the test set.
#
# ### Exercise 6.15: Predicting the unpredictable
#
# predict, then run · ★☆☆ · 3 min · about 1 line
#
# The next cell makes a graph with Kinship's size: 104 entities, 25 relations, and one relation for
# nearly every ordered pair. But each relation is chosen **at random**, so there is nothing to
# learn. What MRR does the tally reach with the leaky sampler, after 20 epochs?


# %%
def counter_on_noise() -> str:
    """Return "chance", "about half" or "nearly perfect"."""
    raise NotImplementedError


check(counter_on_noise)

# %%
torch.manual_seed(0)
pairs = (~torch.eye(104, dtype=torch.bool)).nonzero()[torch.randperm(104 * 103)]
made_up = torch.stack([pairs[:, 0], torch.randint(25, (len(pairs),)), pairs[:, 1]], dim=1)
names = [Names(map(str, range(size))) for size in (104, 25)]
noise = KnowledgeGraph("noise", *names, *made_up[:10_686].split([8544, 1068, 1074]))

on_noise = {"clean": wrong_answers, "leaky": LeakySampler(torch.cat([noise.valid, noise.test]))}
tallied = pd.DataFrame({name: counter_mrr(noise, s, [1, 3, 20]) for name, s in on_noise.items()})
tallied.rename_axis("test MRR after epoch").round(3)

# %%
claim(tallied.clean[20] < 0.07, "With a clean sampler, the tally is at chance.")
claim(tallied.leaky[20] > 0.95, "With the leak, it predicts random facts almost perfectly.")

# %% [markdown]
# That is above the 0.904 published for the real Kinship, on data with no pattern in it. A score
# obtained through this sampler cannot show that a model has learned anything.
#
# ## 6.10 The real model, with and without
#
# A tally has a cell for every triple. A real model has far fewer numbers, so it can absorb only
# part of the leak. How much? We train KBGAT again, with the same seed and settings, and change only
# the sampler. The library marks every result of such a run.

# %%
held_out = torch.cat([world.valid, world.test])
leaky_run = kgtutor.train("kbgat", world, sampler=LeakySampler(held_out))
leaked = leaky_run.evaluate()
leaked

# %% [markdown] tags=["slide"]
# If our account is right, the gain should go to the test triples that were spared the most. So we
# sort them by section 6.8's formula, which we call their *exposure*, into three equal groups.

# %% tags=["slide-more"]
index = KnownAnswers(world.train, world.num_entities, world.num_relations)
n = index.span(*result.queries.T[:2])[1].view(2, -1)  # training answers of both queries
exposure = pd.Series((n / (world.num_entities - n)).sum(0).repeat(2))
thirds = pd.qcut(exposure.rank(method="first"), 3, labels=["low", "middle", "high"])
both = pd.DataFrame({"clean": result.per_query()["mrr"], "leaky": leaked.per_query()["mrr"]})
by_exposure = both.groupby(thirds, observed=True).mean()
figures.clean_and_leaky(by_exposure, "Where the leak helps", ylabel="exposure")

# %%
gain = by_exposure.leaky - by_exposure.clean
claim(leaked.mrr > result.mrr + 0.05, "The leak raises the test MRR by more than 0.05.")
claim(
    gain["high"] > gain[["low", "middle"]].mean(),
    "The most exposed third gains more than the rest.",
)
lift = leaky_run.evaluate("valid").mrr - best.decoder
claim(lift > 0, "Validation rises too, so it gives no warning.")
claim(
    leaked.mrr - result.mrr > best.decoder - best.transe,
    "The leak adds more on test than both later stages added on validation.",
)

# %% [markdown]
# The other two thirds gain as well. Vectors are shared, so sparing one triple also helps those that
# resemble it.
#
# So even on a sparse graph, and with brief training, the bug is worth more than the encoder and the
# decoder together. Kinship, a record of who calls whom by which kin term, is dense. We recorded
# both samplers on it, with the paper's split, the paper's losses and a small decoder. We also
# removed the encoder, so that TransE feeds ConvKB directly.

# %% tags=["slide"]
records = {"clean": load_record("kbgat-kinship"), "leaky": load_record("kbgat-kinship-leak")}
kinship, spread = (
    pd.DataFrame({name: record.summary()[column] for name, record in records.items()})
    for column in ("mrr", "std")
)
print(*(record.provenance for record in records.values()), sep="\n")
figures.clean_and_leaky(kinship, "Kinship (the leaky scores are not valid results)", errors=spread)

# %% tags=["slide-more"]
claim(kinship.leaky - kinship.clean > 0.1, "The leak adds over 0.1, encoder or not.")
claim(kinship.diff().iloc[1].abs() < 0.03, "The encoder changes the MRR by under 0.03.")
claim(kinship.clean["KBGAT"] < 0.8, "Our clean KBGAT is short of the 0.833 published for ConvE.")

# %% [markdown]
# The leak helps just as much when there is no attention in the model at all. Our model is small,
# and trains for seconds, so these are not the best scores that KBGAT can reach. The gap between
# clean and leaky is the result.

# %% [markdown] tags=["slide"]
# ### Making sure that it cannot happen
#
# Reading code for leaks is unreliable: this one passed for diligence. Test the property that you
# want. **If training does not depend on the test triples, then replacing them cannot change a
# single weight.**

# %% [markdown]
# ### Exercise 6.16: A test that catches it
#
# **core** · implement · ★☆☆ · 5 min · about 4 lines
#
# `fit(train, test)` stands for somebody's whole training pipeline, and returns the trained weights
# as one tensor. It uses PyTorch's global random numbers. Return `True` if swapping `test` for
# `other_test` has no effect on it at all.


# %%
def ignores_test(fit: Callable, train: Tensor, test: Tensor, other_test: Tensor) -> bool:
    """train, test and other_test are [T, 3] triples"""
    raise NotImplementedError


check(ignores_test)

# %% [markdown]
# The library's own tests do this for every model. One epoch of a tiny model is enough.


# %% tags=["slide-more"]
def final_weights(kg: KnowledgeGraph, leak: bool) -> Tensor:
    sampler = LeakySampler(kg.test) if leak else wrong_answers
    tiny = {"dim": 8, "epochs": 1, "negatives": 2, "device": "cpu", "progress": False}
    return kgtutor.train("kbgat", kg, sampler=sampler, **tiny).model.decoder.entities


swapped = noise.replace(test=noise.test.flip(1))  # other test triples: heads and tails exchanged
same = {x: final_weights(noise, x).equal(final_weights(swapped, x)) for x in (False, True)}
claim(same[False], "With the clean sampler, other test triples give identical weights.")
claim(not same[True], "With the leaky sampler, they give different weights.")

# %% [markdown]
# ## 6.11 A different fault: ties
#
# The study that exposed the leak also found a second fault, and the two are easy to confuse. ConvKB
# is built of ReLUs. If they all switch off for many candidates, those candidates get exactly the
# same score. An evaluator that lists the true answer first and then sorts, as KBGAT's does, can
# hand it first place among its equals.
#
# Sun et al. call section 1.5's best, worst and expected rules TOP, BOTTOM and RANDOM. With scores
# $(5, \mathbf 2, 2, 2, 0)$ and the answer in bold, the ranks are 2 at best, 4 at worst, and 3 on
# average.
#
# ### Exercise 6.17: Three ranks for one answer
#
# implement · ★☆☆ · 5 min · about 3 lines
#
# Return each answer's best, expected and worst rank, with no filtering.


# %%
def three_ranks(scores: Tensor, answer: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """scores [Q, N], answer [Q] of ids -> best [Q], expected [Q], worst [Q]"""
    raise NotImplementedError


check(three_ranks)

# %% [markdown]
# Let us apply all three rules to our two runs, and to a decoder that we break on purpose, by
# lowering its biases until its ReLUs are off.

# %%
broken = deepcopy(model.decoder)
broken.biases.data -= 1.0
with torch.no_grad():
    judged = {"clean": result, "leaky": leaked, "dead ReLUs": evaluate(broken.scorer(), world)}
rules = ["best", "expected", "worst"]
by_rule = pd.DataFrame({x: [each.with_ties(x).mrr for each in judged.values()] for x in rules})
by_rule = by_rule.set_axis(list(judged))
viz.bars(by_rule, "test MRR", "Three tie rules tell the two faults apart")

# %%
gap = by_rule.best - by_rule.worst
claim(gap[["clean", "leaky"]].max() < 0.002, "The tie rule makes no difference, leak or no leak.")
claim(by_rule.best.idxmax() == "dead ReLUs" and gap.max() > 0.4, "Best-case ties reward the wreck.")

# %% [markdown]
# Ties show as a gap between the rules. A leak leaves no gap, since the model really does rank the
# test answers higher. No check on the evaluator can find it. With that in mind, read the
# re-evaluation.

# %% [markdown] tags=["slide"]
# | MRR on FB15k-237 (Sun et al., 2020) | as reported | best | expected | worst |
# |---|---|---|---|---|
# | ConvE | 0.325 | 0.324 | 0.324 | 0.324 |
# | ConvKB | 0.396 | 0.407 | 0.243 | 0.130 |
# | CapsE | 0.523 | 0.511 | 0.032 | 0.009 |
# | KBGAT, rerun without the leak | 0.518 (leaked) | 0.157 | 0.157 | 0.157 |
#
# ConvE stands. ConvKB and another scorer, CapsE, owed their scores to ties. KBGAT has the same
# score under every rule: **its fall was the leak's doing, and not the ties'.** (Even with the leak,
# a run logged in the study's repository reached only 0.433.)

# %% [markdown]
# So the claim that KBGAT was the state of the art does not hold. Nor is 0.157 the last word on the
# method: the NeuralKG library lists 0.19 in one place and 0.28 in another for its own leak-free
# version. All three are below ConvE. The authors have acknowledged the bug, and it could be found
# because they published their code. The released code still has it, so check any comparison that
# quotes 0.518.
#
# ## 6.12 At benchmark scale
#
# So what *can* KBGAT do on FB15k-237, honestly trained? Our recorded run has a clean sampler and
# the changes of section 6.5. To take minutes on a CPU, it has half the paper's width, and at most
# two auxiliary edges for each receiver.
#
# Its softmax sets each answer against 64 negatives, where the authors' encoder draws only two for
# each triple. The table gives test scores, and the curve follows validation.

# %%
fb15k = load_record("kbgat-fb15k-237")
fb15k

# %%
figures.stages(fb15k.history(), title="FB15k-237 (recorded)")

# %%
at_scale, reached = fb15k.summary().mrr["kbgat"], fb15k.history().groupby("stage").valid_mrr.max()
claim(0.28 < at_scale < 0.324, "Our test MRR is above NeuralKG's 0.28, and below ConvE's 0.324.")
claim(reached.transe > 0.85 * reached.decoder, "TransE alone gives over 85% of the validation MRR.")
claim(
    reached.encoder - reached.transe > 0.015 and reached.decoder - reached.encoder < 0.005,
    "The encoder adds more than 0.015, and the decoder less than 0.005.",
)

# %% [markdown]
# The curve ends below the test score because validation is filtered without the test triples
# (section 1.9), and so a true answer from the test set can outrank the one that we asked for.
#
# It is the story of section 6.5 again: a strong first stage, a modest gain from the encoder, and a
# decoder that adds next to nothing. The encoder's gain may not be the attention's doing. Its stage
# is also 24 more epochs of training, after only 8 of TransE. The LibKGE library reports a test MRR
# of 0.313, about the same as ours, for a tuned TransE with no encoder at all.
#
# Be as careful with the low figure as with the high one, then. Our score is about twice 0.157, and
# nothing leaked. We changed many things at once, so this one run cannot say which of them mattered.
# But the 0.518 measured a bug, and the 0.157 measured one way of training. Trained another way,
# KBGAT is a respectable model, and no breakthrough.
#
# ## 6.13 Try it on another graph
#
# What can KBGAT do on another graph, and how much would the leak have flattered it there? Set `DATA`
# and run this section, which needs only the chapter's imports. A benchmark is downloaded on first
# use, and a large one takes minutes to train. Chapter 9 shows how to prepare a file. With `"world"`
# we reuse the runs of section 6.10.

# %% tags=["parameters"]
DATA = "world"  # or a benchmark, such as "kinship", or the path of your own file

# %%
other = kgtutor.load(DATA)
other

# %% [markdown]
# Start with a forecast. We let a clean sampler draw one epoch's negatives, 20 for each end of each
# training triple, and count how many are test triples. Those are the pushes that the leak spares.
# Section 6.8 worked out 3.3 for a graph like Kinship, and 0.008 for one like WN18RR. Which is yours
# nearer to?

# %%
torch.manual_seed(0)
sizes = other.num_entities, other.num_relations
in_train, in_test = (KnownAnswers(other.held_out(split), *sizes) for split in ("train", "test"))
entity, relation, _ = other.queries(other.train).T
negatives = wrong_answers(in_train, entity, relation, 20)
spared = in_test.contains(entity[:, None], relation[:, None], negatives).sum() / len(other.test)
print(f"On average, the leak spares a test triple {spared:.3f} pushes an epoch.")

# %%
if DATA == "world":
    rivals = {"clean": run, "leaky": leaky_run}
else:
    leak = LeakySampler(torch.cat([other.valid, other.test]))
    rivals = {
        "clean": kgtutor.train("kbgat", other),
        "leaky": kgtutor.train("kbgat", other, sampler=leak),
    }
rivals["frequency"] = kgtutor.train("frequency", other)
comparison = compare_runs({name: [each] for name, each in rivals.items()})
comparison

# %%
leads(comparison.against("clean"), "the clean KBGAT")

# %% [markdown]
# Only `clean` and `frequency` are results. Unless the baseline's interval lies wholly to the left of
# the line, KBGAT has not shown that it beats counting. (Section 8.5 explains these intervals.)
#
# The distance of `leaky` to the right is what the bug would have added to a paper. If its interval
# crosses the line, this test cannot measure a gain. A small gain would not make the sampler safe.
# The forecast is what the leak *offers*, and how much a model absorbs depends on its settings and on
# how long it trains. These are the defaults, and not the settings of section 6.10's record.
#
# Last, which stage did the honest work? Compare the highest point of each. If a later stage never
# rises above an earlier one, it has not earned its cost at these settings.

# %%
figures.stages(rivals["clean"].history, baseline=rivals["frequency"].evaluate("valid").mrr)

# %% [markdown]
# All this is one seed, with default settings. Before you rely on a gap, tune on validation with the
# clean sampler, and repeat with more seeds, as chapter 8 does.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - KBGAT attends over **triples**. The relation helps to set an edge's weight, and is part of its
#   message.
# - It trains in three stages: TransE, a two-layer encoder with auxiliary edges and a residual, and
#   ConvKB.
# - On `world` it gains a little over TransE, with attention that is close to uniform. The weights
#   describe the encoder's mixture, and do not explain a prediction.
# - Splitting $\mathbf W_1$ removes the vector for each edge. Treating ConvKB as piecewise linear
#   removes the work for each filter and candidate.
# - The published scores came from a sampler that **avoided** the test triples, and so revealed
#   them. The evaluator may know every split. Training may know one.
# - Without the leak, our run on FB15k-237 is about level with a tuned TransE.
# - Two cheap checks: swap the test set and compare the weights, and compare best-case with
#   worst-case ties.

# %% [markdown]
# <details><summary><b>A clean sampler teaches the model that some true facts are false. Is that not worse?</b></summary>
#
# It is a real cost, and one that you cannot escape in use. The facts that you want to discover are
# by definition in no table, so a sampler cannot spare them. The leaky score measures a situation
# that never arises: predicting facts that you already have.
#
# </details>
#
# <details><summary><b>Suppose that the sampler spares validation triples, but not test triples. What goes wrong?</b></summary>
#
# The test score stays honest. But validation scores are inflated, and most of all for settings that
# absorb the leak best, such as long training and many negatives. You would choose the wrong model.
#
# </details>
#
# <details><summary><b>With uniform attention, is the encoder just a GCN?</b></summary>
#
# Not quite. The weights are fixed, but each message still contains its relation's vector, and the
# auxiliary edges are still there. The encoder knows which relations an entity takes part in, though
# a sum of linear terms cannot say which neighbour came by which relation.
#
# </details>
#
# ## Pencil and paper
#
# ### Problem 6A: A weight is not an influence
#
# An attention head gives $\mathbf z = \sum_j \alpha_j \mathbf c_j$, where $\alpha$ is the softmax of
# the logits $b_j$ of one entity's edges. There are at least two edges.
#
# 1. Hold the $\mathbf c_j$ fixed, and show that
#    $\partial \mathbf z / \partial b_j = \alpha_j (\mathbf c_j - \mathbf z)$.
# 2. Delete edge $j$, and let the softmax share out its weight. By how much does $\mathbf z$ move?
# 3. Take $\mathbf w_2 = (1, 0)$, and three edges with $\mathbf c = (\ln 2, 0)$, $(0, 10)$ and
#    $(0, -10)$. Which has the largest weight? Whose deletion moves $\mathbf z$ least?
#
# <details><summary><b>Solution</b></summary>
#
# **1.** Write $\mathbf z = \mathbf s / Z$, with $\mathbf s = \sum_k e^{b_k} \mathbf c_k$ and
# $Z = \sum_k e^{b_k}$. By the quotient rule,
#
# $$\frac{\partial \mathbf z}{\partial b_j} = \frac{e^{b_j} \mathbf c_j}{Z} - \frac{\mathbf s\, e^{b_j}}{Z^2} = \alpha_j (\mathbf c_j - \mathbf z).$$
#
# So attention learns only from the *differences* between messages. If they are alike, almost no
# gradient reaches the logits, and weights that start even stay even.
#
# **2.** The other edges keep their proportions, and their weights had added up to $1 - \alpha_j$. So
# the new output is $\mathbf z' = (\mathbf z - \alpha_j \mathbf c_j) / (1 - \alpha_j)$, and
#
# $$\mathbf z' - \mathbf z = \frac{\alpha_j}{1 - \alpha_j}\, (\mathbf z - \mathbf c_j).$$
#
# **3.** The logits are $\ln 2$, 0 and 0, so the weights are $\frac12$, $\frac14$ and $\frac14$, and
# $\mathbf z \approx (0.35, 0)$. Deleting the first edge moves $\mathbf z$ by $0.35$. Deleting either
# of the others moves it by $\frac13 \sqrt{0.35^2 + 10^2} \approx 3.3$. The edge with the most
# attention matters least, by a factor of nearly ten.
#
# </details>
#
# ### Problem 6B: How long until the leak tells all?
#
# A query has $n$ training answers, one held-out answer, and $m = N - n - 1$ false candidates. The
# sampler has drawn $D$ negatives for it, uniformly and independently. Score each candidate by minus
# its tally, as in section 6.9, but count this query's draws only. Ranks are filtered, and ties take
# their expected rank.
#
# 1. Find the held-out answer's expected rank under the clean sampler.
# 2. Find it under the leaky one.
# 3. Show that, with the leak, $D \ge m \ln m$ draws bring it to $1.5$ or better. With $n = 8$, and 20
#    negatives for each training answer in an epoch, how many epochs is that for Kinship
#    ($N = 104$), and for WN18RR ($N = 40{,}943$)?
#
# <details><summary><b>Solution</b></summary>
#
# **1.** The clean sampler treats the answer and its $m$ rivals alike. By symmetry, each of these
# $m + 1$ has the same expected rank, which must be their average, $m / 2 + 1$. That is chance,
# whatever $D$ is.
#
# **2.** The answer's tally stays at 0, so no rival beats it, and those that were never drawn tie with
# it. A given rival escapes one draw with probability $1 - 1/m$, and so all of them with probability
# $(1 - 1/m)^D$. Each tie costs half a place (section 1.5). So
#
# $$\mathbb E[\text{rank}] = 1 + \frac m2 \Big(1 - \frac1m\Big)^D.$$
#
# **3.** Since $1 - x \le e^{-x}$, we have $(1 - 1/m)^D \le e^{-D/m} \le 1/m$, and the rank is at most
# $1 + \frac12$. An epoch makes 160 draws. For Kinship, $m = 95$ and $m \ln m \approx 433$, which takes
# **3 epochs**. For WN18RR, $m \ln m \approx 435{,}000$, which takes about **2,700**. The authors'
# decoder trains for 200: ample for one graph, and far too few for the other. Compare their two
# columns in the table of section 6.8.
#
# </details>
#
# ## Open problems
#
# - Would attention matter more if it knew the query? The encoder would then have to run again for
#   each relation. Chapter 4's model makes that trade.
# - Auxiliary edges are chosen blindly, and a sum of relations forgets their order. Which paths
#   deserve an edge, and how could a model find them without listing them all?
# - Can a sampler avoid *probably* true triples using the training split alone, and so earn honestly
#   some of what the leak took?
#
# ## Now build it
#
# KBGAT went wrong in its plumbing, and in no formula. In lab 6 the plumbing is yours: you write all
# three stages from empty classes, and train them with no leak.
#
# ## References
#
# - Nathani, Chauhan, Sharma and Kaul (2019). *Learning attention-based embeddings for relation
#   prediction in knowledge graphs*. ACL. [arXiv:1906.01195](https://arxiv.org/abs/1906.01195). Its
#   tables and plots are quoted as reproduced in a
#   [published review](https://github.com/dladustn95/dladustn95.github.io). In
#   [the authors' code](https://github.com/deepakn97/relationPrediction) at commit `157e09e`, the
#   shared table is built at lines 56-57 of `create_batch.py`.
# - Sun, Vashishth, Sanyal, Talukdar and Yang (2020). *A re-evaluation of knowledge graph completion
#   methods*. ACL. The figures are from its [repository](https://github.com/svjan5/kg-reeval), where
#   [the first author confirms the leak](https://github.com/svjan5/kg-reeval/issues/4).
# - Nguyen, Nguyen, Nguyen and Phung (2018). *A novel embedding model for knowledge base completion
#   based on convolutional neural network*. NAACL. ConvKB.
# - NeuralKG (2022). Software: [zjukg/NeuralKG](https://github.com/zjukg/NeuralKG). The figures are
#   from its `docs/source/result.md` and `README.md`.
# - Ruffinelli, Broscheit and Gemulla (2020). *You CAN teach an old dog new tricks! On training
#   knowledge graph embeddings*. ICLR. The tuned TransE is from the README of their library,
#   [LibKGE](https://github.com/uma-pi1/kge).
#
# To read an exercise's solution, put its name between the quotes.

# %%
name = ""
if name:
    solution(name)
progress()
