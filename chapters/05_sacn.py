# %% [markdown] tags=["slide"]
# # 5. SACN: a weight for each relation
#
# Portugal has a capital, a currency and a neighbour, and it belongs to the United Nations. The GCN
# of chapter 3 pours all of these into one sum, weighted by nothing but their degrees. Yet "uses the
# euro" and "borders Spain" are different kinds of evidence. Should they not count differently?
#
# The **structure-aware convolutional network** (SACN) of Shang et al. (2019) makes the smallest
# change that lets them. It learns *one number for each relation*, which says how loudly that
# relation's neighbours are heard. It pairs this encoder with a new decoder, Conv-TransE. The paper
# reports a gain of about 10% over ConvE, the model that it builds on. We shall build both halves,
# and then ask where the gain comes from.

# %% [markdown]
# **In this chapter you will**
#
# - write the weighted graph convolution, and find a bug that the authors' first release had;
# - write the decoder and its loss, and train the real model on your own functions;
# - repeat the paper's experiments on convergence, attributes, kernel width and degree;
# - run the controls that the paper lacks, and see how easily a control can mislead;
# - set both halves against their rivals: ConvE, R-GCN and CompGCN.
#
# **Time:** about 90 minutes with the core exercises, and a little over two hours with all of them.
# **You need:** chapters 1 to 3.

# %%
import kgtutor  # before PyTorch, so that it can tell PyTorch how to share the processor

import math
from timeit import repeat

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor import viz
from kgtutor.course import check, claim, hint, progress, show_source, solution, start_chapter
from kgtutor.data import KnowledgeGraph
from kgtutor.models import sacn
from kgtutor.models.baselines import ConvE
from kgtutor.models.families import ComposedSettings
from kgtutor.models.fast import accelerate
from kgtutor.models.fast.sacn import FastWGCNLayer
from kgtutor.models.graph_ops import Edges
from kgtutor.recipes import beside_published, load_record
from kgtutor.reference import dgl_missing
from kgtutor.reference import sacn as reference
from kgtutor.reference.graphs import edges_to_dgl
from kgtutor.runs import compare_runs
from kgtutor.figures import sacn as figures
from kgtutor.figures.shared import leads

start_chapter("sacn")
world = kgtutor.load("world")

# %% [markdown]
# ## 5.1 The model at a glance
#
# The task is still to answer a query $(h, r, ?)$ by scoring every entity as the tail. A query for a
# head is asked through the reciprocal relation, as $(t, r^{-1}, ?)$. Here is the path from the
# parameters to the scores, for $N$ entities, $R$ relations and vectors of width $d$.

# %% tags=["slide"]
figures.architecture()

# %% [markdown] tags=["slide-more"]
# The **encoder**, along the top, is a weighted GCN (WGCN). It passes messages over the whole
# training graph and gives a vector for each entity. The **decoder** combines the head's vector
# $\mathbf h$ with the relation's vector $\mathbf r$ to make a query vector $\mathbf q$, by way of
# $C$ small convolution kernels (section 5.5). A candidate's score is its inner product with
# $\mathbf q$.

# %% [markdown]
# Notice that a relation appears twice. In the encoder it is a single number, $\alpha_r$. In the
# decoder it is a vector, from a table that never passes through the encoder.
#
# > **The relation vectors are not pretrained.** You may read elsewhere that they are, and
# > the "TransE" in the decoder's name invites the idea. But no TransE model is ever trained. Both
# > tables start as random numbers, and one loss trains everything together. That is the
# > "end-to-end" of the paper's title. The model that does start from TransE is KBGAT, in chapter 6.

# %% [markdown] tags=["slide"]
# ## 5.2 The weighted graph convolution
#
# We work with a graph small enough to do by hand.

# %% tags=["slide-more"]
iberia = KnowledgeGraph.from_names(
    train=[
        ("Lisbon", "city in", "Portugal"),
        ("Porto", "city in", "Portugal"),
        ("Madrid", "city in", "Spain"),
        ("Portugal", "capital", "Lisbon"),
        ("Portugal", "borders", "Spain"),
    ]
)
figures.iberia(iberia)

# %% [markdown] tags=["slide"]
# Recall that a GCN layer replaces each node's vector $\mathbf h_i$ with a weighted sum over its
# neighbours $\mathcal N_i$, and that each further layer lets it hear from one edge further away.
# The **weighted GCN** changes only the weights, and we write the self-loop as a term of its own.
# Write $r(i, j)$ for the relation on the edge between $i$ and $j$. With a learned matrix
# $\mathbf W$ and a non-linearity $\sigma$,
#
# $$\mathbf h_i' = \sigma\Big(\sum_{j \in \mathcal N_i} \alpha_{r(i,j)}\, \mathbf h_j \mathbf W
# \;+\; \mathbf h_i \mathbf W\Big).$$
#
# Every fact carries a message both ways, with the same weight. There is no softmax and no division
# by degree, and a weight may be negative. SACN has two such layers, each with its own $\mathbf W$
# and its own $\alpha$.

# %% [markdown] tags=["slide"]
# Try it on the small graph, with one number a node: Lisbon 1, Porto 2, Portugal 4, Spain 8 and Madrid 16. Let
# $\mathbf W = 1$, and let the weights be $-1$ for "borders", $2$ for "capital" and $0.5$ for "city
# in". Lisbon is joined to Portugal by two facts, so it is heard twice. Before $\sigma$, Portugal
# gets
#
# $$\underbrace{(2 + 0.5) \cdot 1}_{\text{Lisbon}} + \underbrace{0.5 \cdot 2}_{\text{Porto}} +
# \underbrace{(-1) \cdot 8}_{\text{Spain}} + \underbrace{4}_{\text{itself}} = -0.5.$$
#
# The paper also gives a matrix form. Split the graph into one subgraph for each relation, with
# adjacency matrix $\mathbf A_r$. Weigh these, add them up, and add the identity for the self-loops:
#
# $$\mathbf A = \sum_r \alpha_r \mathbf A_r + \mathbf I, \qquad
# \mathbf H' = \sigma(\mathbf A \mathbf H \mathbf W).$$

# %% [markdown]
# So WGCN is a GCN that learns its own adjacency matrix, with one dial for each relation. Turn the
# dials. Can you cut Portugal off from Lisbon without setting any weight to zero?

# %% tags=["slide"]
viz.explore(
    lambda **alpha: figures.weighted_sum_of_matrices(iberia, list(alpha.values())),
    borders=viz.slider("borders", -2.0, 2.0, -1.0, 0.5),
    capital=viz.slider("capital", -2.0, 2.0, 2.0, 0.5),
    city_in=viz.slider("city in", -2.0, 2.0, 0.5, 0.5),
)

# %% [markdown]
# ### Exercise 5.1: One matrix from many
#
# **core** · implement · ★☆☆ · 7 min · about 4 lines
#
# Build $\mathbf A$ from the triples. Each triple adds its relation's weight in both directions.
# Several triples may join the same pair. None joins a node to itself.


# %%
def weighted_adjacency(triples: Tensor, alpha: Tensor, num_nodes: int) -> Tensor:
    """triples [T, 3] of (head, relation, tail) ids, alpha [R] -> A [num_nodes, num_nodes]"""
    raise NotImplementedError


check(weighted_adjacency)

# %%
hint("weighted_adjacency")

# %% [markdown]
# The library never builds that matrix. It works node by node, along a list of edges. Let us check
# that the two forms agree, with each other and with our sum for Portugal.

# %%
numbers = {"Lisbon": 1.0, "Porto": 2.0, "Portugal": 4.0, "Spain": 8.0, "Madrid": 16.0}
features = torch.tensor([[numbers[name]] for name in iberia.entities])
alpha = torch.tensor([-1.0, 2.0, 0.5])  # borders, capital, city in
by_matrix = (
    torch.einsum("r,rij->ij", alpha, figures.adjacencies(iberia)) + torch.eye(5)
) @ features

settings = ComposedSettings(encoder="wgcn")
small_layer = sacn.WGCNLayer(3, 1, 1, settings)
small_layer.alpha.data = alpha
by_node = small_layer.propagate(features, sacn.encoder_graph(iberia, settings)[0]).detach()

claim(torch.allclose(by_node, by_matrix), "The node form equals the matrix form.")
pd.DataFrame(by_node.T.numpy(), columns=list(iberia.entities), index=["after one layer"])

# %% [markdown]
# ### Exercise 5.2: The weights that never learn
#
# **core** · find the bug · ★☆☆ · 5 min · about 1 line
#
# This is the sum at the heart of the layer, with `weights[e]` holding the $\alpha$ of edge `e`. Its
# output is exactly right. A model trains with it, and its loss falls. But at the end every $\alpha$
# is just where it began. Fix it.
#
# The first public release of SACN had a fault of this kind. It was changed three days later.
#
# Here `check` compares gradients as well as values.


# %%
def sum_messages(features: Tensor, weights: Tensor, sender: Tensor, receiver: Tensor) -> Tensor:
    """features [N, d], weights [E], sender [E], receiver [E] -> totals [N, d]"""
    column = torch.tensor([[weight] for weight in weights.tolist()])
    messages = column * features[sender]
    return torch.zeros_like(features).index_add(0, receiver, messages)


check(sum_messages)

# %% [markdown]
# ## 5.3 From the formula to fast code
#
# The authors' code learns the self-loop's weight too, and so do we. Call it $\alpha_\text{self}$.
#
# ### Exercise 5.3: The layer in DGL
#
# optional, needs DGL · implement · ★★☆ · 8 min · about 6 lines
#
# Write the layer, without $\sigma$, and with the node's own term scaled by `alpha_self`. Use the
# graph's edges as they are, and add none. Each edge's relation is in `graph.edata["relation"]`. As
# in PyTorch's linear layers, $\mathbf W$ is `weight.T`. DGL's built-in functions are in
# `kgtutor.reference.import_dgl().function`.


# %%
def wgcn_layer(
    graph, features: Tensor, weight: Tensor, alpha: Tensor, alpha_self: Tensor
) -> Tensor:
    """features [N, in], weight [out, in], alpha [R], alpha_self [] -> [N, out]"""
    raise NotImplementedError


check(wgcn_layer)

# %%
show_source(reference.wgcn_layer, folded=True)

# %% [markdown] tags=["slide"]
# Speed matters here, because the encoder runs on the *whole graph at every step*, however small the
# batch. Three observations make it cheap.
#
# 1. The edges never change, only their weights. So sort them once, and use section 3.6's fused sum.
# 2. $(\mathbf A \mathbf H) \mathbf W = \mathbf A (\mathbf H \mathbf W)$. So sum over the edges on
#    whichever side of $\mathbf W$ has the narrower vectors.
# 3. The gradient by $\alpha$ needs only the edges, and never an $N \times N$ matrix.
#
# To see the third, write $\mathbf z_j = \mathbf h_j \mathbf W$, and let $\mathbf g_i$ be the
# gradient of the loss $\mathcal L$ by node $i$'s sum. Raising $\alpha_r$ adds a little more
# $\mathbf z_j$ to that sum, for each edge $j \to i$ of relation $r$. So
#
# $$\frac{\partial \mathcal L}{\partial \alpha_r}
# = \sum_{j \to i \text{ of relation } r} \mathbf g_i \cdot \mathbf z_j.$$
#
# In words: a relation's weight rises if its messages, on the whole, point the way that their
# receivers need to move.

# %% [markdown]
# ### Exercise 5.4: What each relation is worth
#
# implement · ★★☆ · 7 min · about 2 lines
#
# Compute that gradient for each of `count` relations, without autograd. `upstream` holds the
# $\mathbf g_i$. A relation with no edges gets 0.


# %%
def alpha_gradient(
    upstream: Tensor, z: Tensor, sender: Tensor, receiver: Tensor, relation: Tensor, count: int
) -> Tensor:
    """upstream [N, d], z [N, d], sender [E], receiver [E], relation [E] -> [count]"""
    raise NotImplementedError


check(alpha_gradient)

# %% [markdown]
# The library's layer is written for reading, and `forward` has the second observation. Its fast
# form swaps in a `propagate` that has the other two. `accelerate` makes the swap, and we time the
# result against the DGL form on a random graph.

# %%
show_source(sacn.WGCNLayer.forward, sacn.WGCNLayer.propagate, FastWGCNLayer.propagate)

# %%
torch.manual_seed(0)
size, count = 10_000, 200_000
big = Edges(*torch.randint(size, (2, count)), size, relation=torch.randint(200, (count,)))
layer = accelerate(sacn.WGCNLayer(200, 100, 150, settings), precision="float32")
inputs = torch.randn(size, 100, requires_grad=True)


def both_passes(form) -> tuple[Tensor, ...]:
    output = form()
    return output, *torch.autograd.grad(output.square().mean(), [layer.alpha, inputs])


forms = {"fused": lambda: layer(inputs, big)}
if dgl_missing():
    print(dgl_missing())
else:
    big_dgl = edges_to_dgl(big, "relation")
    parameters = layer.weight, layer.alpha, layer.alpha_self
    forms["DGL"] = lambda: reference.wgcn_layer(big_dgl, inputs, *parameters)
    pairs = zip(*map(both_passes, forms.values()), strict=True)
    claim(
        [torch.allclose(a, b, atol=1e-4) for a, b in pairs],
        "The two forms give the same output, and the same gradient by α.",
    )
times = {
    name: 1000 * min(repeat(lambda form=form: both_passes(form), number=1, repeat=3))
    for name, form in forms.items()
}
viz.bars(times, "milliseconds, forward and backward", f"One layer, {count:,} edges", digits=0)

# %% [markdown]
# With no division by degree, what stops a hub's sum from growing huge? In the authors' code, each
# layer is followed by **batch norm**, then tanh, then dropout. Batch norm shifts and scales each
# coordinate to mean 0 and variance 1 over all the nodes, and then applies a learned scale and
# shift. A hub still stands out, but tanh caps it at $\pm 1$.
#
# ### Exercise 5.5: Twice as loud
#
# predict, then run · ★☆☆ · 3 min · about 1 line
#
# During training, you double every $\alpha$ of a layer, including $\alpha_\text{self}$. What
# happens to its output after batch norm and tanh? Return `"doubled"`, `"saturated"` (pushed towards
# $\pm 1$) or `"unchanged"`.


# %%
def after_doubling() -> str:
    raise NotImplementedError


check(after_doubling)

# %%
FACTOR = 1  # make your prediction, then try 2
F.batch_norm(FACTOR * by_node, None, None, training=True).tanh().flatten()

# %% [markdown]
# ## 5.4 Attributes as nodes
#
# Graphs often hold **attributes**, such as a country's population. We could give each entity a
# vector with a slot for each attribute. But most slots would be empty, and a zero could mean either
# "none" or "unknown". The paper turns attributes into extra *nodes* instead, so that the same
# encoder can read them. An attribute node is a bridge: it puts the entities that share it two edges
# apart, within reach of two layers.

# %% [markdown] tags=["slide"]
# There is a surprise in the detail. The paper makes one node for each attribute's **type**, and not
# for each value. Its example is a single "gender" node. Here is what that does to four countries.

# %% tags=["slide-more"]
populations = world.table("attributes").query("relation == 'population'").set_index("head")
figures.attribute_nodes(populations.loc[["China", "India", "Malta", "Iceland"]].reset_index())

# %% [markdown] tags=["slide-more"]
# On the left, the value is thrown away. The edge says only that Malta *has* a population. That is
# not nothing, since it marks Malta as a country and not a language, but it cannot tell Malta from
# China. The library offers both schemes, as `attributes="type"` and `attributes="value"`.

# %% [markdown]
# ### Exercise 5.6: Attributes as triples
#
# implement · ★☆☆ · 5 min · about 2 lines
#
# Turn each (entity, type, value) row into a triple, as the paper does. Type $k$ gets a new relation
# and a new node, whose ids are $k$ places after the existing ones: with 10 entities and 5
# relations, `(4, 1, 2)` becomes `(4, 6, 11)`.


# %%
def attribute_triples(attributes: Tensor, num_entities: int, num_relations: int) -> Tensor:
    """attributes [M, 3] of (entity, type, value) ids -> triples [M, 3]"""
    raise NotImplementedError


check(attribute_triples)

# %% [markdown] tags=["slide"]
# ## 5.5 The decoder: Conv-TransE
#
# The scoring functions of chapter 2 combine $\mathbf h$ and $\mathbf r$ by a fixed rule, such as a
# sum or a product. **ConvE** *learns* the rule. It folds the two vectors into a small image and
# runs a convolution over it: a little grid of weights, the **kernel**, slides along and takes a
# weighted sum at each place.
#
# But an embedding is not an image. After ConvE's folding, head and relation meet only along one seam, where
# unrelated coordinates touch. **Conv-TransE** leaves the folding out, so that $h_k$ always lies
# above $r_k$. Section 5.11 sets the two against each other.

# %% tags=["slide-more"]
figures.two_layouts()

# %% [markdown] tags=["slide"]
# Conv-TransE has $C$ kernels. Each has two rows of $K$ weights: $u_0, \dots, u_{K-1}$ for the head and
# $v_0, \dots, v_{K-1}$ for the relation. We pad both vectors with zeros at their ends, and write
# $\hat{\mathbf h}$ and $\hat{\mathbf r}$ for the results. A kernel then makes a **map** of $d$
# numbers:
#
# $$m_n = \sum_{k=0}^{K-1} \big(u_k\, \hat h_{n+k} + v_k\, \hat r_{n+k}\big),
# \qquad n = 0, \dots, d - 1.$$
#
# Take $\mathbf h = (1, 2, 3)$ and $\mathbf r = (10, 20, 30)$. With $K = 1$ and $u = v = (1)$, the
# map is $(11, 22, 33)$. That is $\mathbf h + \mathbf r$, TransE's translation, and it is the reason
# for the name. With $K = 3$, $u = (1, 0, -1)$ and $v = (0, 1, 0)$, the padded head is
# $(0, 1, 2, 3, 0)$, so $m_0 = 0 - 2 + 10 = 8$.

# %% [markdown]
# Slide a kernel yourself. Check one value by hand, and watch the grey zeros when the width is even.

# %% tags=["slide"]
h, r = torch.tensor([[1.0, 2, 3, 0, -1, 2, 1], [10, 20, 30, 0, 10, -10, 20]])
kernel = torch.tensor([[1.0, 0, -1, 2, 1], [0, 1, 0, 0, -1]])
viz.explore(
    lambda width, position: figures.sliding_kernel(h, r, kernel[:, :width], position),
    width=viz.slider("kernel width K", 1, 5, 3),
    position=viz.slider("position n", 0, 6, 0),
)

# %% [markdown]
# ### Exercise 5.7: Padding for any width
#
# find the bug · ★☆☆ · 4 min · about 1 line
#
# The padding must leave room for exactly $d$ windows. Where the zeros cannot be split evenly, the
# paper puts one fewer on the left. This function is right for some widths only. (The authors' code
# fails on the same ones.)


# %%
def pad_for_kernel(vectors: Tensor, width: int) -> Tensor:
    """vectors [B, d] -> the same with zeros at both ends"""
    return F.pad(vectors, (width // 2, width // 2))


check(pad_for_kernel)

# %% [markdown]
# ### Exercise 5.8: The translational convolution
#
# **core** · implement · ★★☆ · 10 min · about 3 lines
#
# Compute every kernel's map, for a batch. `kernels[c, 0]` is kernel $c$'s row $u$, and
# `kernels[c, 1]` its row $v$. Pad with `(K - 1) // 2` zeros on the left and `K // 2` on the right.
# You may use `F.conv1d`, which takes inputs of shape `[B, channels, length]`.
#
# A model can train with this function, so `check` compares gradients as well as values. Stay in
# PyTorch: no gradient flows back through NumPy or a list.


# %%
def translational_convolution(entity: Tensor, relation: Tensor, kernels: Tensor) -> Tensor:
    """entity [B, d], relation [B, d], kernels [C, 2, K] -> maps [B, C, d]"""
    raise NotImplementedError


check(translational_convolution)

# %% [markdown] tags=["slide"]
# The $C$ maps form a matrix $\mathbf M$. Lay its rows end to end, which we write
# $\operatorname{vec}(\mathbf M)$, and a **projection** matrix $\mathbf P$ brings those $Cd$ numbers
# back to $d$:
#
# $$\mathbf q = \operatorname{ReLU}\big(\operatorname{vec}(\operatorname{ReLU}(\mathbf M))\,
# \mathbf P\big), \qquad f(h, r, t) = \mathbf q \cdot \mathbf t.$$
#
# | Step | Shape | Around it, in the authors' code |
# |---|---|---|
# | stack $\mathbf h$ and $\mathbf r$ | `[B, 2, d]` | batch norm |
# | convolve | `[B, C, d]` | batch norm, the inner ReLU, dropout |
# | flatten | `[B, C * d]` | |
# | project, then ReLU | `[B, d]` | dropout and batch norm, before the ReLU |
# | multiply by all entity vectors | `[B, N]` | |

# %% [markdown]
# ### Exercise 5.9: From maps to scores
#
# **core** · implement · ★☆☆ · 5 min · about 2 lines
#
# Turn the formula into code, and score every row of `table`. Leave out batch norm and dropout.


# %%
def scores_from_maps(maps: Tensor, projection: Tensor, table: Tensor) -> Tensor:
    """maps [B, C, d], projection [C * d, d], table [N, d] -> scores [B, N]"""
    raise NotImplementedError


check(scores_from_maps)

# %% [markdown]
# Do not read too much into the name. A kernel *can* compute $\mathbf h + \mathbf r$, but after two
# ReLUs and a projection nothing asks that $\mathbf h + \mathbf r \approx \mathbf t$. Here is the
# decoder among its relatives.
#
# | Model | Score | Learned, besides the vectors |
# |---|---|---|
# | TransE | $-\lVert \mathbf h + \mathbf r - \mathbf t \rVert$ | nothing |
# | DistMult | $\sum_k h_k r_k t_k$ | nothing |
# | ComplEx | $\operatorname{Re} \sum_k h_k r_k \bar t_k$ | nothing |
# | ConvE | $\mathbf q \cdot \mathbf t$, with $\mathbf q$ from the folded $\mathbf h$ and $\mathbf r$ | 2-D kernels, a projection |
# | Conv-TransE | $\mathbf q \cdot \mathbf t$, with $\mathbf q$ from the stacked $\mathbf h$ and $\mathbf r$ | $2 \times K$ kernels, a projection |
# | ConvKB | a weighted sum of the maps of $\mathbf h$, $\mathbf r$ *and* $\mathbf t$ (chapter 6) | kernels, one weight vector |
#
# ### Exercise 5.10: Where the parameters are
#
# predict, then run · ★☆☆ · 3 min · about 1 line
#
# The authors' code, on FB15k-237, starts 14,541 entities with 100 numbers each. Its two layers
# widen them to 200. It has 200 kernels of width 5. Which part has the most parameters:
# `"entities"`, `"layers"`, `"kernels"` or `"projection"`? Guess first, and then multiply out the
# shapes.


# %%
def largest_part() -> str:
    raise NotImplementedError


check(largest_part)

# %% [markdown] tags=["slide"]
# ## 5.6 Two losses
#
# SACN samples no negatives. One training example is a query, and its label is a row of $N$ numbers:
# $y = 1$ for each answer in the training graph, and 0 for every other entity.
#
# The paper treats the row as $N$ separate yes-or-no questions. A score $s$ becomes a probability
# $p = \operatorname{sigmoid}(s)$, which pays the **binary cross-entropy** (BCE):
#
# $$-\tilde y \log p - (1 - \tilde y) \log (1 - p), \qquad \tilde y = 0.9\, y + \frac 1N.$$
#
# Using $\tilde y$ in place of $y$ is **label smoothing**. A target of exactly 0 would push a score
# down for ever, and some of those zeros are true facts that we do not know. With $N = 100$, the
# targets become 0.91 and 0.01. (Smoothing is in the authors' code, not the paper. The usual recipe
# would add $0.1 / N$, and they add ten times that.)

# %% [markdown]
# ### Exercise 5.11: The authors' loss
#
# **core** · implement · ★☆☆ · 6 min · about 2 lines
#
# Return the mean of that loss over all $B \times N$ entries. It must stay finite for scores of
# $\pm 200$, so do not take the logarithm of a sigmoid. PyTorch has a BCE that works "with logits".
#
# A model can train with this function, so `check` compares gradients as well as values. Stay in
# PyTorch: no gradient flows back through NumPy or a list.


# %%
def smoothed_bce(scores: Tensor, labels: Tensor) -> Tensor:
    """scores [B, N], labels [B, N] of zeros and ones -> a scalar"""
    raise NotImplementedError


check(smoothed_bce)

# %% [markdown]
# The alternative is chapter 2's **softmax** loss, in which the candidates compete for one unit of
# probability. A true answer $t$ pays $-\log \big(e^{s_t} / \sum_j e^{s_j}\big)$.
#
# ### Exercise 5.12: Let the candidates compete
#
# implement · ★☆☆ · 5 min · about 1 line
#
# Return the mean of that cost over all the true answers in the batch, with no smoothing. A query
# may have several answers, and scores may be large.
#
# A model can train with this function, so `check` compares gradients as well as values. Stay in
# PyTorch: no gradient flows back through NumPy or a list.


# %%
def softmax_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """scores [B, N], labels [B, N] of zeros and ones -> a scalar"""
    raise NotImplementedError


check(softmax_loss)

# %% [markdown]
# Under both losses, the gradient by a score is *its probability minus its target*. The difference
# is in the probabilities. Take an untrained model, whose scores are all near 0, and a query with
# one answer. Let us add up the forces on the answer and on everyone else.

# %%
n = world.num_entities
label = F.one_hot(torch.tensor(0), n).float()
scores, smoothed = torch.zeros(n), 0.9 * label + 1 / n
gradients = {
    "BCE": scores.sigmoid() - smoothed,
    "BCE, every score lowered by log N": (scores - math.log(n)).sigmoid() - smoothed,
    "softmax": scores.softmax(0) - label,
}
forces = {name: (g[0].item(), g[1:].sum().item()) for name, g in gradients.items()}
pd.DataFrame(forces, index=["pull up on the answer", "push down on the rest"]).T.abs().round(2)

# %% [markdown]
# BCE starts by believing that every entity is an answer with probability one half. So nearly all
# its effort goes into pushing *everything* down, which changes no ranking. The softmax has no such
# chore, because lowering all scores alike leaves it unchanged.
#
# The middle row is a remedy, and is **our addition**, not the authors'. The setting `prior_offset`
# subtracts $\log N$ from every score, so that each probability starts near $1/N$. That is a wrong
# answer's smoothed target, so there is nothing to push down. Here are all three in training. The
# curves come from a record of runs that would take too long here.

# %% tags=["slide"]
record = load_record("sacn-world-variants")
trials = record.trials()
recorded = trials.groupby("variant").mrr.mean()
print(record.provenance)
losses = {"softmax": "SACN", "BCE with offset": "BCE with offset", "BCE": "BCE"}
histories = {label: record.history(variant) for label, variant in losses.items()}
viz.learning_curves(histories, title="SACN under three losses (recorded, first seed)")

# %% tags=["slide-more"]
claim(recorded["BCE with offset"] > recorded["BCE"] + 0.1, "The offset speeds BCE up greatly.")
claim(
    recorded["SACN"] > recorded["BCE with offset"] + 0.03,
    "The softmax does better still, in half as many epochs.",
)

# %% [markdown]
# Plain BCE is still climbing when we stop it. This shows that it is slow, and not that it must end
# lower: the authors train for 1,000 epochs. We want results in seconds, so our default is the
# softmax. `loss="bce", prior_offset=False` gives you theirs.

# %% [markdown]
# ## 5.7 Training it
#
# You have now met every part. Here is SACN whole, in the paper's order: the encoder, its graph, the
# decoder and the loss. It answers several of the exercises above, so unfold it when you have done
# them. Training runs a fast form of this code, which a test holds to the same loss, gradients and
# scores; `fast=False` runs it just as you see it.

# %%
show_source(
    sacn.WGCNLayer,
    sacn.WGCN,
    sacn.attribute_triples,
    sacn.encoder_graph,
    sacn.translational_convolution,
    sacn.ConvTransE,
    sacn.one_to_n_loss,
    folded=True,
)

# %% [markdown]
# One step of training joins them. `WGCN` encodes every entity, `tail_query` makes $\mathbf q$ for
# each query of the batch, and the inner products of $\mathbf q$ with all the entities go to the
# loss.
#
# Three versions of SACN are now in play, and it pays to keep them apart.
#
# | | The paper | The authors' code | This library, by default |
# |---|---|---|---|
# | graph | all training facts | a random resample of them, which leaves some out | all training facts |
# | self-loop's weight | 1 | learned | learned, from 1 |
# | $\alpha$ at the start | not stated | random, of size about 1 | 0.05 |
# | loss | BCE | BCE, smoothed | softmax, smoothed |
# | $d$ and $C$ | 200, and 100 or 300 | 200 and 200 | 64 and 16 |
# | attribute triples | extra edges | extra edges, and training targets too | extra edges, if asked for |
# | which epoch is kept | not stated | the last | the best on validation |
#
# In all three, the facts being predicted stay in the encoder's graph, which is the trap of the target
# edges (section 3.9). Validation and test facts never enter it. Now we train SACN, the decoder alone
# on a plain table of entities, and SACN with attribute nodes.

# %% tags=["slide"]
runs = {
    "SACN": kgtutor.train("sacn", world),
    "Conv-TransE": kgtutor.train("conv-transe", world),
    "SACN + attributes": kgtutor.train("sacn", world, attributes="type"),
}
results = {name: run.evaluate() for name, run in runs.items()}
result = results["SACN"]
rows = {name: each.metrics for name, each in results.items()} | {
    "frequency": result.baseline.metrics
}
print(result.protocol)
pd.DataFrame(rows).T.round(3).round({"mr": 1})

# %% tags=["slide-more"]
claim(
    result.mrr >= 2 * result.baseline.mrr, "SACN has at least twice the frequency baseline's MRR."
)
claim(result.mrr > results["Conv-TransE"].mrr + 0.015, "SACN beats its own decoder used alone.")

# %% [markdown]
# ### Convergence
#
# The paper's Figure 3 follows validation scores by epoch. There, SACN passes Conv-TransE after a
# few epochs and stays ahead, and the version with attributes ends highest.

# %% tags=["slide"]
figures.convergence(runs)

# %%
early = {name: run.history.valid_mrr.dropna().iloc[3:8].mean() for name, run in runs.items()}
claim(early["SACN"] > early["Conv-TransE"] + 0.03, "SACN pulls ahead early in training.")

# %% [markdown] tags=["slide-more"]
# We see the early lead too. An entity with two facts is seldom in a batch, but through the encoder
# it gains from every update to its neighbours. Note that the curves have not quite levelled off,
# and that one of SACN's epochs costs more than one of Conv-TransE's.

# %% [markdown]
# ### With your own functions
#
# The model takes your code as settings. Below, set `aggregate=sum_messages`,
# `convolve=translational_convolution` and `loss=softmax_loss`, and a model made of your own parts
# will train. Then try `loss=smoothed_bce`, which gets no offset. What do you expect after only 15
# epochs?

# %%
mine = kgtutor.train("sacn", world, epochs=15, aggregate=None, convolve=None, loss="softmax")
mine

# %% [markdown]
# ## 5.8 What the weights learned
#
# The paper does not show its $\alpha$. Let us look at ours. Batch norm removes a layer's overall
# scale, so we divide each weight by the self-loop's. All of them began at 0.05.

# %% tags=["slide"]
weights = runs["SACN"].model.relation_weights()
relative = (weights / weights.loc["(self-loop)"]).drop("(self-loop)")
figures.relation_weights(relative)

# %% tags=["slide-more"]
claim(relative.median().min() > 0.12, "In both layers, the typical weight has more than doubled.")
claim(relative.loc["borders"] < 0.6 * relative.median(), "Borders count for little in both layers.")
first, second = relative.loc["capital"]
claim(first < 0 < second, '"capital" is negative in the first layer, and positive in the second.')

# %% [markdown]
# The model chose to listen to its neighbours, and not to all alike. It is tempting to read the bars
# as the *importance* of each relation. Two of them show why you should not.
#
# "borders" is near the bottom, though a country's neighbours say much about it. But `world` stores
# a border as two facts, so each neighbour is heard twice, and a country may have many. A weight is
# a volume *for each edge*, and says little until you know how many edges there are.
#
# "capital" is negative in the first layer. But a capital is usually also a "city in" its country,
# and then the two weights add, as they did for Lisbon. Here they largely cancel. A weight has a
# meaning only together with the weights of the relations that run beside it.
#
# ## 5.9 Attributes and kernel widths
#
# The effects that remain are small, and one run cannot tell a small effect from luck. So we turn to
# the record, which has three seeds for each variant. In the paper, attributes add about 0.01 to the
# MRR, and widening the kernel from 1 to 3 adds a little less.

# %%
print(record.provenance)
labels = {"SACN": "no attributes"} | {
    name: name for name in ("attribute types", "attribute values")
}
figures.by_seed({"Attribute nodes (recorded)": trials}, labels)

# %%
widths = {"width 1": "K = 1", "width 2": "K = 2", "SACN": "K = 3", "width 5": "K = 5"}
figures.by_seed({"Kernel width (recorded)": trials}, widths)

# %%
gains = recorded[["attribute types", "attribute values"]] - recorded["SACN"]
claim(gains.between(0, 0.025), "Either kind of attribute node adds a little, on average.")
by_width = recorded[list(widths)]
claim(by_width.max() - by_width.min() < 0.02, "All four widths are within 0.02 of each other.")

# %% [markdown]
# Attributes move the mean in the paper's direction, and by about as much. But the seeds overlap, so
# three runs do not establish the gain. Keeping the values is no clear improvement either. Perhaps a
# population band says little about a country's currency or its borders.
#
# Width, odd or even, makes no difference beyond the spread of the seeds. There is a reason to
# expect that. A wide kernel mixes coordinate $k$ with $k + 1$, but the coordinates of an embedding
# come in no natural order, and the projection mixes them all anyway.

# %% [markdown]
# ## 5.10 Who gains? Results by degree
#
# An entity with few facts has the most to borrow from its neighbours. A hub has enough facts of its
# own, and a sum over hundreds of neighbours may only blur it. That is the paper's reading of its
# Table 5, in which SACN is slightly ahead at low degrees and behind at high ones. We group our test
# queries by the number of training facts that mention the *answer*.

# %% tags=["slide"]
ours = pd.DataFrame({name: record.by_degree(name)["hits@10"] for name in ("SACN", "Conv-TransE")})
published = pd.DataFrame(
    {
        "SACN": [0.195, 0.441, 0.705, 0.806, 0.868, 0.891, 0.981],
        "Conv-TransE": [0.192, 0.441, 0.696, 0.829, 0.894, 0.918, 0.992],
    },
    index=["0-100", "100-200", "200-300", "300-400", "400-500", "500-1000", "1000+"],
)
figures.by_degree(ours, published)

# %% tags=["slide-more"]
lead = record.by_degree("SACN") - record.by_degree("Conv-TransE")
claim(
    lead["hits@10"].iloc[:3].min() > 0.07 and abs(lead["hits@10"].iloc[-1]) < 0.03,
    "In Hits@10, SACN leads clearly at low degrees, and not at all on the hubs.",
)
claim(lead["mrr"].iloc[0] < 0, "Yet for the rarest answers, SACN's MRR is the lower of the two.")

# %% [markdown]
# In Hits@10 the trend is the paper's: the encoder helps where facts are few. In both panels,
# though, the degree matters far more than the model.
#
# The second claim adds a twist. A rare answer, such as a small city, reaches the top ten more often
# with the encoder. Yet its MRR falls, so it must be losing places at the very top. One likely cause
# is over-smoothing: messages place a city among the cities of its country, and also make it harder
# to tell from them.
#
# There is a puzzle in the right-hand panel. SACN is never more than 0.01 ahead, and yet the paper
# has it more than 0.02 ahead overall. The two results cannot both be averages over the same queries.
# Table 5 may be an average over *entities*, which the paper does not make clear.
#
# ### Exercise 5.13: One vote for each entity
#
# implement · ★★☆ · 6 min · about 3 lines
#
# Each query has a value, such as 1 for a hit, and an answer. Average the values for each distinct
# answer, and return the mean of those averages. Three hits on English and one miss on Nice give
# 0.5, where the mean over queries is 0.75.


# %%
def mean_over_answers(values: Tensor, answer: Tensor) -> Tensor:
    """values [Q], answer [Q] of entity ids -> a scalar"""
    raise NotImplementedError


check(mean_over_answers)

# %% [markdown] tags=["slide"]
# ## 5.11 Does the graph help at all?
#
# SACN beats Conv-TransE, and the paper credits the graph's structure. But the encoder brings more
# than the graph. It also brings two matrices, two tanh functions and two more rounds of dropout. To
# learn which part matters, we need **controls**: models that differ from SACN in one thing only.
#
# | Control | Setting | The question that it asks |
# |---|---|---|
# | one shared weight | `relation_weights="equal"` | Must relations be weighted *differently*? |
# | all weights 1 | `relation_weights="ones"` | Must the weights be learned at all? |
# | self-loops only | `graph="self-loops"` | Are the neighbours needed, or just the layers? |
# | shuffled graph | `graph="shuffled"` | Must they be the *right* neighbours? |
#
# The shuffled graph has the same shape as the real one, but each entity is put in another's place.
# Only the encoder is affected. The training targets stay true. Guess the order before you look.

# %% tags=["slide"]
names = [
    "SACN",
    "one shared weight",
    "all weights 1",
    "Conv-TransE",
    "self-loops only",
    "shuffled graph",
]
baseline = kgtutor.train("frequency", world).evaluate().mrr
figures.by_seed({"Default settings (recorded)": trials}, {name: name for name in names}, baseline)

# %% tags=["slide-more"]
claim(
    abs(recorded["SACN"] - recorded["one shared weight"]) < 0.015,
    "One weight shared by all relations does as well as a weight for each.",
)
claim(0 < recorded["SACN"] - recorded["all weights 1"] < 0.04, "Fixed weights of 1 cost a little.")
claim(
    recorded[["self-loops only", "shuffled graph"]].max() < recorded["SACN"] - 0.15,
    "With these settings, the model collapses without the true graph.",
)

# %% [markdown]
# The second row is bad news for the paper's central idea, at least on `world`. The weights of
# section 5.8 differ from each other, but the differences buy nothing that we can measure. With only
# 17 relations this is a small test, and a graph with hundreds might answer otherwise.
#
# The bottom two rows look like splendid news: take the graph away, and the model collapses. It
# would be easy to stop here. But look again. "Self-loops only" has no graph, and neither has
# Conv-TransE. Why should two extra layers drag a model almost down to the frequency baseline? That
# looks less like a lack of information than a *failure to train*. And our settings were chosen for
# the full model.
#
# So we give SACN and the three models without the true graph a second setting, with less dropout
# and a higher learning rate. We found it by watching the self-loop model's validation score.

# %% tags=["slide"]
retried = load_record("sacn-world-controls")
print(retried.provenance)
panels = {
    "Dropout 0.3, learning rate 0.003": trials,
    "Dropout 0.1, learning rate 0.01": retried.trials(),
}
figures.by_seed(panels, {name: name for name in retried.recipe.variants}, baseline)

# %% [markdown]
# To be fair to each model, pick its setting by validation MRR, and only then read its test MRR.

# %%
means = pd.concat(
    {
        name: t.groupby("variant")[["valid_mrr", "mrr", "hits@1", "hits@10"]].mean()
        for name, t in panels.items()
    }
)
means = means.rename_axis(["setting", "model"]).reset_index()
chosen = means.sort_values("valid_mrr").groupby("model").last().loc[list(retried.recipe.variants)]
chosen.rename_axis(None).round(3)

# %% tags=["slide-more"]
full, plain, loops = (chosen.loc[name] for name in ("SACN", "Conv-TransE", "self-loops only"))
claim(
    loops.mrr - plain.mrr > 0.5 * (full.mrr - plain.mrr),
    "With no neighbours at all, the layers recover over half of SACN's gain in MRR.",
)
claim(abs(chosen.mrr["shuffled graph"] - loops.mrr) < 0.015, "Wrong neighbours do as well as none.")
claim(
    full["hits@10"] > loops["hits@10"] + 0.03 and full["hits@1"] < loops["hits@1"] + 0.01,
    "The true graph still helps Hits@10, but not Hits@1.",
)

# %% [markdown]
# The collapse is gone. Most of what looked like the value of the graph was the value of *passing
# the entity vectors through two more layers*. Zhang et al. (2022) reach the same conclusion
# about such encoders in general.
#
# The graph is not useless. It brings more answers into the top ten, and it made the model far
# easier to train: of the three models with layers, only SACN did well under both settings. But that
# is a smaller claim than the one that we nearly made. It is also provisional, since two settings
# are hardly a thorough search. Nor is Conv-TransE the strongest model without an encoder: compare
# its MRR with that of the plain DistMult table in section 3.9.
#
# ### Another decoder: ConvE
#
# All this might be a quirk of one encoder and one decoder. To find out we need others, and the
# first to try is the decoder that the paper set out to beat. ConvE (Dettmers et al., 2018) folds
# $\mathbf h$ and $\mathbf r$ into rows, one above the other, as in the figure of section 5.5. With
# two rows each,
#
# $$\mathbf h = (1, 2, 3, 4) \text{ and } \mathbf r = (10, 20, 30, 40) \quad\text{become}\quad
# \begin{pmatrix}1 & 2\\ 3 & 4\\ 10 & 20\\ 30 & 40\end{pmatrix}.$$
#
# Kernels of $3 \times 3$ slide over this picture, with no padding, to make the maps $\mathbf M$.
# From there $\mathbf q$ is made as in Conv-TransE. Each entity also has a bias $b_t$, which can
# learn how common an answer it is:
#
# $$f(h, r, t) = \mathbf q \cdot \mathbf t + b_t.$$
#
# At our $d = 64$ the picture has 16 rows of 8, so a kernel can stand at 14 heights. At only two of
# them does it see both vectors. Conv-TransE's kernels see both wherever they stand.
#
# ### Exercise 5.14: Two vectors as one picture
#
# implement · ★☆☆ · 4 min · about 1 line
#
# Fold each vector into `height` rows, filling one row after another, and put the head above the
# relation. `height` divides $d$. PyTorch's convolutions also want an axis for the channel, and
# there is one channel.


# %%
def as_picture(h: Tensor, r: Tensor, height: int) -> Tensor:
    """h [B, d], r [B, d] -> [B, 1, 2 * height, d / height]"""
    raise NotImplementedError


check(as_picture)

# %%
show_source(ConvE, folded=True)

# %%
standard = load_record("baselines-world")
print(standard.provenance)
decoders = pd.concat([standard.trials(), trials])
figures.by_seed({"With no encoder (recorded)": decoders}, {x: x for x in ("ConvE", "Conv-TransE")})

# %%
claim(
    standard.summary().mrr["ConvE"] > recorded["Conv-TransE"] - 0.01,
    "ConvE does at least as well as Conv-TransE.",
)

# %% [markdown]
# So the folding does no harm that we can see. A kernel need not join the two vectors, because the
# projection mixes all the maps afterwards. This is not a clean control, though. By default our
# ConvE also has its biases, and twice as many kernels.
#
# ### Every encoder with every decoder
#
# In the library the two halves are separate settings, as in
# `kgtutor.train("conve", world, encoder="wgcn")`. So we can cross WGCN and the two encoders of
# sections 3.10 and 3.11 with three decoders. The top row is the control. Every cell has the same
# width, learning rate and softmax loss, and a short budget of 24 epochs. TransE uses the L2
# distance.

# %% tags=["slide"]
crossed = load_record("encoders-world")
print(crossed.provenance)
decoder_names = {"transe-l2": "TransE", "distmult": "DistMult", "conve": "ConvE"}
grid, spread = (
    crossed.summary()[column]
    .unstack()
    .loc[list(crossed.recipe.variants), list(decoder_names)]
    .rename(columns=decoder_names)
    .rename_axis(index="encoder", columns="decoder")
    for column in ("mrr", "std")
)
print(f"The largest standard deviation over the seeds is {spread.max(axis=None):.3f}.")
viz.heatmap(grid, "test MRR", "Encoders by decoders (recorded, mean of the seeds)", digits=3)

# %% tags=["slide-more"]
over_control = grid - grid.loc["no encoder"]
claim(over_control.loc["WGCN"] < -0.015, "On this budget, WGCN makes all three decoders worse.")
relational = over_control.loc[["R-GCN", "CompGCN"]]
claim(relational["TransE"] > 0.025, "R-GCN and CompGCN both help TransE.")
claim(relational["DistMult"]["CompGCN"] > 0.04, "CompGCN helps DistMult too.")
claim(over_control["ConvE"].drop("no encoder") < -0.04, "All three encoders hurt ConvE.")

# %% [markdown]
# Read down each column. The best cells do have an encoder, and one that puts the relation into its
# messages. Even so, they only match plain TransE under the logistic loss of section 2.7.
# And an encoder is not a gain that you can add to any decoder. The same two that lift
# TransE sink ConvE, so a paper that tried one column could report either result.
#
# Do not conclude that the losers are bad models. WGCN trails in every column here, and yet with 60
# epochs and another decoder it led in section 5.7. Layers take time to train, and nothing in this
# table was tuned for its own cell. The caution cuts both ways. The controls are untuned too, and
# plain TransE and DistMult have no dropout or other regulariser, while every encoder has dropout.
#
# So does the graph help? An *encoder* can, with the right decoder and training. Whether it helps by
# reading the graph is a further question, which needs controls like the self-loops above. We ran
# those for WGCN only. Li et al. (2023) ran one for R-GCN, CompGCN and KBGAT on the benchmarks. They
# replaced each encoder with layers that read no graph, and got comparable results. The scoring
# function and the loss mattered far more.

# %% [markdown]
# ## 5.12 At benchmark scale
#
# These are the paper's data sets (its Table 2). FB15k-237-Attr adds attribute triples to
# FB15k-237's training set.
#
# | | entities | relations | train | validation | test |
# |---|---|---|---|---|---|
# | FB15k-237 | 14,541 | 237 | 272,115 | 17,535 | 20,466 |
# | WN18RR | 40,943 | 11 | 86,835 | 3,034 | 3,134 |
# | FB15k-237-Attr | 14,744 | 484 | 350,449 | 17,535 | 20,466 |
#
# And these are its filtered test results (Table 3).
#
# | Model | FB15k-237: MRR | Hits@1 | Hits@10 | WN18RR: MRR | Hits@1 | Hits@10 |
# |---|---|---|---|---|---|---|
# | DistMult | 0.24 | 0.16 | 0.42 | 0.43 | 0.39 | 0.49 |
# | ComplEx | 0.25 | 0.16 | 0.43 | 0.44 | 0.41 | 0.51 |
# | R-GCN | 0.25 | 0.15 | 0.42 | | | |
# | ConvE | 0.32 | 0.24 | 0.49 | 0.46 | 0.39 | 0.48 |
# | Conv-TransE | 0.33 | 0.24 | 0.51 | 0.46 | 0.43 | 0.52 |
# | SACN | 0.35 | 0.26 | 0.54 | 0.47 | 0.43 | 0.54 |
# | SACN with attributes | 0.36 | 0.27 | 0.55 | | | |
#
# Its Table 4 gives the MRR on FB15k-237 by kernel width.
#
# | Model | $K = 1$ | $K = 3$ | $K = 5$ |
# |---|---|---|---|
# | Conv-TransE | 0.324 | 0.331 | 0.329 |
# | SACN | 0.345 | 0.351 | 0.352 |
# | SACN with attributes | 0.351 | 0.360 | 0.360 |
#
# Read these with two cautions. First, the "10% over ConvE" rests on ConvE's early figures. Its
# author later gave a Hits@10 of 0.515 on WN18RR, not 0.48, which leaves a gain of about 5% there.
# Second, others have found SACN's figures hard to reach. An independent port to DGL reports an MRR
# of 0.343 on FB15k-237, and the authors of CompGCN get 0.344 from a WGCN encoder with a ConvE
# decoder. So expect about 0.34 from a full run.

# %% [markdown] tags=["slide"]
# ### What one CPU core can do
#
# Our recorded runs on FB15k-237 take minutes. To fit that time they have half the paper's $d$,
# 16 kernels, 60 epochs, and the softmax of section 5.6 over 2,048 sampled entities. With the lesson
# of section 5.11 in mind, Conv-TransE has its own learning rate, and the better of two dropout rates
# on validation. Here are the test MRRs.

# %% tags=["slide-more"]
fb15k = load_record("sacn-fb15k-237")
print(fb15k.provenance)
scale = beside_published(fb15k).loc["fb15k-237"]
scale.rename_axis(None).round(3)

# %% tags=["slide-more"]
claim((scale.published - scale.ours).between(0, 0.035), "Both are within 0.035 of the paper.")
claim(0 < scale.ours["sacn"] - scale.ours["conv-transe"] < 0.015, "SACN leads by less than 0.015.")

# %% [markdown]
# The order is the paper's, and the gap is about half of its 0.02. With one seed each, that is thin
# evidence for the encoder. Where does the gap come from? As in section 5.10, we group the test
# queries by the degree of their answer. The number on each bar counts that group's queries.

# %%
labels = {"sacn": "SACN", "conv-transe": "Conv-TransE"}
by_degree = pd.DataFrame({label: fb15k.by_degree(name)["mrr"] for name, label in labels.items()})
queries = fb15k.by_degree("sacn")["queries"]
figures.gain_by_degree(by_degree, queries)

# %%
ahead = by_degree["SACN"] - by_degree["Conv-TransE"]
earned = ahead * queries  # each group's part of the overall lead
claim(ahead.iloc[:2].min() > 0 > ahead.iloc[-1], "SACN leads below degree 10, and trails at 1000+.")
claim(earned["300-999"] > 0.6 * earned.sum(), "Degrees 300 to 999 supply over 60% of its lead.")

# %% [markdown]
# At the two ends this is the paper's story: the encoder helps rare answers (here in MRR too, unlike
# on `world`), and not the largest hubs. But rare answers are rarely asked for, so they add little
# to the average. Most of the lead is earned on answers that have hundreds of facts already, where
# the paper's Table 5 has SACN *behind* in Hits@10. One seed cannot settle that. But a mechanism can
# be real and still not be the reason for the headline number.
#
# ## 5.13 Try it on another graph
#
# Does the encoder help on a graph that you care about, and must its relations be weighted
# differently? Set `DATA` and run this section, which needs only the chapter's imports. A benchmark
# is downloaded on first use, and a large one takes minutes to train. Chapter 9 shows how to prepare
# a file. With `"world"` we reuse two runs of section 5.7.

# %% tags=["parameters"]
DATA = "world"  # or a benchmark, such as "umls", or the path of your own file

# %%
other = kgtutor.load(DATA)
other

# %%
entrants = {
    "SACN": ("sacn", {}),
    "one shared weight": ("sacn", {"relation_weights": "equal"}),
    "Conv-TransE": ("conv-transe", {}),
    "frequency": ("frequency", {}),
}
ready = runs if DATA == "world" else {}
rivals = {
    name: ready.get(name) or kgtutor.train(preset, other, **own)
    for name, (preset, own) in entrants.items()
}
comparison = compare_runs({name: [each] for name, each in rivals.items()})
comparison

# %%
leads(comparison.against("SACN"), "SACN")

# %% [markdown]
# Each row of the figure takes something away from SACN. An interval wholly to the left of the line
# says that the loss hurt, and one wholly to the right that it helped. If it crosses the line, this
# test cannot tell. (Section 8.5 explains these intervals.)
#
# | Row | What it lacks |
# |---|---|
# | `frequency` | Any knowledge of the entity asked about. Unless this row is on the left, SACN has shown nothing, and the other rows mean little. |
# | Conv-TransE | The encoder: both the graph and the two extra layers. |
# | one shared weight | Only the paper's idea, a weight for each relation. |
#
# Before you believe a gap, remember section 5.11, and see whether each model trained properly. A
# curve that is still rising needs more `epochs`. One that never leaves the baseline needs another
# `lr` or less `dropout`. Put such settings between a model's braces in `entrants`.

# %%
viz.learning_curves(
    {name: each for name, each in rivals.items() if name != "frequency"},
    title="Did each model finish learning?",
    baseline=rivals["frequency"].evaluate("valid").mrr,
)

# %% [markdown]
# Last, the weights, which all began at 0.05. If they are still alike, SACN *is* the model with one
# shared weight. If they differ, only the comparison above can say whether that was worth anything.

# %%
learned = rivals["SACN"].model.relation_weights()
figures.relation_weights((learned / learned.loc["(self-loop)"]).drop("(self-loop)"))

# %% [markdown]
# All this is one seed. Before you rely on an order, tune every model on validation and repeat with
# more seeds, as chapter 8 does.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - WGCN is a GCN whose adjacency matrix is a learned, weighted sum of one matrix for each relation.
# - Conv-TransE convolves the stacked head and relation, and projects the maps to a query vector.
#   Nothing is pretrained, and nothing enforces a translation.
# - An attribute node stands for a type. The paper throws the value away.
# - BCE over all entities spends its first effort on learning that most answers are "no". A softmax
#   does not have to.
# - On `world`, SACN beats its decoder alone. But one shared weight does as well as a weight for each
#   relation, and most of the gain in MRR survives without the graph.
# - Whether an encoder helps depends on the decoder that follows it, and on the training budget.
# - On FB15k-237, with one seed, our SACN leads a lightly tuned Conv-TransE by about 0.01 in MRR.
# - A control needs tuning as much as the model does. An untuned one flatters the model.

# %% [markdown]
# <details><summary><b>Can the encoder tell (Lisbon, city in, Portugal) from (Portugal, city in, Lisbon)?</b></summary>
#
# No. Both give the same two edges with the same weight. The authors' code has a second weight for
# each reciprocal relation, but it adds the matrix to its transpose, so only the sum of the two
# matters. Direction is left to the decoder, where $r$ and $r^{-1}$ have separate vectors.
#
# </details>
#
# <details><summary><b>Is α a form of attention?</b></summary>
#
# Only loosely. It depends on the relation alone, and not on the two nodes or on the query. Nor do a
# node's weights compete, since there is no softmax. Every "currency" edge in the graph is equally
# loud, whatever is being asked. KBGAT's weights depend on the two nodes, and LAN's on the query.
#
# </details>
#
# <details><summary><b>Can SACN answer for an entity that it has never seen?</b></summary>
#
# Not as it is trained. Each entity's own row enters through the self-loop, the loudest edge of all,
# and a new entity has no row. LAN, in chapter 4, is trained to manage without one.
#
# </details>
#
# <details><summary><b>Does subtracting log N from every score change any rank?</b></summary>
#
# No, so it is left out when ranking. It changes the gradients of BCE, and so what is learned. Under
# a softmax it would change nothing at all.
#
# </details>
#
# ## Pencil and paper
#
# ### Problem 5A: What one number a relation can say
#
# Take two WGCN layers, with the weights $\alpha_r$ in the first and $\beta_r$ in the second. For
# parts 1 and 2, leave out the self-loops, batch norm and $\sigma$.
#
# 1. A message goes from node $j$ along an edge of relation $r$, and then along one of relation $s$ to
#    node $i$. Find the weight $w(r, s)$ with which this walk brings $j$'s vector to $i$.
# 2. You want "currency, then borders" and "borders, then city in" to count, but not "borders, then
#    borders". Show that no weights can do it.
# 3. Now restore the rest. In training, batch norm removes a layer's scale, so multiplying all of its
#    $\alpha$, with $\alpha_\text{self}$, by any $c > 0$ leaves the loss $\mathcal L$ unchanged. Show
#    that a step of plain gradient descent can never shorten the vector $\boldsymbol\alpha$ of these
#    weights.
#
# <details><summary><b>Solution</b></summary>
#
# **1.** The output is
# $\big(\sum_s \beta_s \mathbf A_s\big) \big(\sum_r \alpha_r \mathbf A_r\big) \mathbf H \mathbf W_1 \mathbf W_2$.
# Multiplied out, that is
#
# $$\sum_{r, s} \alpha_r \beta_s\, \mathbf A_s \mathbf A_r\, \mathbf H \mathbf W_1 \mathbf W_2.$$
#
# Entry $(i, j)$ of $\mathbf A_s \mathbf A_r$ counts the walks from $j$ to $i$ by $r$ and then $s$. So
# each has the weight $w(r, s) = \alpha_r \beta_s$. The matrices $\mathbf W$ are the same for all.
#
# **2.** The first walk needs $\beta_\text{borders} \ne 0$, and the second needs
# $\alpha_\text{borders} \ne 0$. Then their product, the weight of the third, is not zero either. The
# second layer cannot ask by which relation a message reached its sender. (Chapter 11 gives each
# relation a *vector* of weights, and lifts this limit.)
#
# **3.** Differentiate $\mathcal L(c \boldsymbol\alpha) = \mathcal L(\boldsymbol\alpha)$ by $c$, at
# $c = 1$. This gives $\boldsymbol\alpha \cdot \mathbf g = 0$, where $\mathbf g$ is the gradient by
# $\boldsymbol\alpha$. So a step of size $\eta$ is at right angles to $\boldsymbol\alpha$, and
#
# $$\lVert \boldsymbol\alpha - \eta\, \mathbf g \rVert^2 = \lVert \boldsymbol\alpha \rVert^2 + \eta^2 \lVert \mathbf g \rVert^2.$$
#
# The weights can grow with no change in what the layer does. Only their ratios mean anything, which
# is why section 5.8 divides by the self-loop's.
#
# </details>
#
# ### Problem 5B: Why the decoder needs its ReLU
#
# Two heads and two relations make four queries. The tail $t_1$ should beat $t_2$ for $(h_1, r_1, ?)$
# and $(h_2, r_2, ?)$, and $t_2$ should beat $t_1$ for $(h_1, r_2, ?)$ and $(h_2, r_1, ?)$. Think of
# two countries, each of which exports what the other imports. Leave out batch norm and dropout.
#
# 1. Remove both ReLUs from Conv-TransE. Show that it cannot get all four right, with any kernels.
# 2. Show that TransE with the L2 distance cannot either.
# 3. With the ReLUs, get all four right, using $d = 2$ and four kernels of width 1.
#
# <details><summary><b>Solution</b></summary>
#
# **1.** The convolution and the projection are both linear, so
# $\mathbf q = \mathbf h \mathbf U + \mathbf r \mathbf V$ for some matrices $\mathbf U$ and
# $\mathbf V$. The lead of $t_1$ over $t_2$ is $\mathbf q \cdot (\mathbf t_1 - \mathbf t_2)$, which has
# the form $\Delta(h, r) = a(h) + b(r)$. Hence
#
# $$\Delta(h_1, r_1) + \Delta(h_2, r_2) = \Delta(h_1, r_2) + \Delta(h_2, r_1).$$
#
# We need both terms on the left to be positive, and both on the right to be negative, which is
# impossible.
#
# **2.** Squaring the distances changes no order. In the lead of $t_1$, the term
# $\lVert \mathbf h + \mathbf r \rVert^2$ cancels, and leaves
#
# $$2\, (\mathbf h + \mathbf r) \cdot (\mathbf t_1 - \mathbf t_2) - \lVert \mathbf t_1 \rVert^2 + \lVert \mathbf t_2 \rVert^2.$$
#
# This too has the form $a(h) + b(r)$.
#
# **3.** Let $\mathbf h_1 = \mathbf r_1 = (1, 0)$ and $\mathbf h_2 = \mathbf r_2 = (-1, 0)$, and write
# $x$ and $y$ for the first coordinates of a query's head and relation. Take the kernels
# $(u, v) = (1, 1)$, $(-1, -1)$, $(1, -1)$ and $(-1, 1)$. Since
# $\operatorname{ReLU}(z) + \operatorname{ReLU}(-z) = \lvert z \rvert$, the projection can add the
# maps in pairs, to make $\mathbf q = (\lvert x + y \rvert, \lvert x - y \rvert)$. That is $(2, 0)$
# for the first two queries, and $(0, 2)$ for the others. So $\mathbf t_1 = (1, 0)$ and
# $\mathbf t_2 = (0, 1)$ will do. It is the ReLU that lets the relation change *how* the head is read.
#
# </details>
#
# ## Open problems
#
# - When does a weight for each relation pay? Try section 5.13 on a graph with many relations.
# - Hiding the target edges helped both encoders of chapter 3. Would it help SACN?
# - How should a numeric attribute enter a graph? Bands, as here, lose the order of the values.
#
# ## Now build it
#
# Here you wrote SACN a few lines at a time, and the library joined them. In lab 5 you build the
# encoder, the decoder and the loss as modules of your own, and train them together.
#
# ## References
#
# - Shang, Tang, Huang, Bi, He and Zhou (2019). *End-to-end structure-aware convolutional networks
#   for knowledge base completion*. AAAI. [arXiv:1811.04441](https://arxiv.org/abs/1811.04441).
#   Code:
#   [JD-AI-Research-Silicon-Valley/SACN](https://github.com/JD-AI-Research-Silicon-Valley/SACN).
#   The independent port to DGL is [maqy1995/sacn_dgl](https://github.com/maqy1995/sacn_dgl).
# - Zhang, Wang, Ye and Wu (2022). *Rethinking graph convolutional networks in knowledge graph
#   completion*. WWW. [arXiv:2202.05679](https://arxiv.org/abs/2202.05679). Code:
#   [MIRALab-USTC/GCN4KGC](https://github.com/MIRALab-USTC/GCN4KGC).
# - Li, Shomer, Ding, Wang, Ma, Shah, Tang and Yin (2023). *Are message passing neural networks really
#   helpful for knowledge graph completion?* ACL.
#   [arXiv:2205.10652](https://arxiv.org/abs/2205.10652).
# - Dettmers, Minervini, Stenetorp and Riedel (2018). *Convolutional 2D knowledge graph embeddings*.
#   AAAI. ConvE. Its later figures are from
#   [its issue tracker](https://github.com/TimDettmers/ConvE/issues/31).
# - Vashishth, Sanyal, Nitin and Talukdar (2020). *Composition-based multi-relational graph
#   convolutional networks*. ICLR. [arXiv:1911.03082](https://arxiv.org/abs/1911.03082).
#   CompGCN. Its figure for WGCN is from its Table 4, and
#   [its issue tracker](https://github.com/malllabiisc/CompGCN/issues/8).
#
# To read an exercise's solution, put its name between the quotes.

# %%
name = ""
if name:
    solution(name)

# %%
progress()
