# %% [markdown] tags=["slide"]
# # 3. Message passing
#
# The training graph holds one fact about Nice: it keeps Central European Time. The models of
# chapter 2 give Nice a row in a table, and must fit all the numbers of that row to that one fact.
# Nice is not unusual. Half the entities of `world` are in two training facts or fewer.
#
# Yet the graph knows plenty about Nice's *neighbour*, the time zone. So why not compute each
# entity's vector from the vectors around it? That is **message passing**, the idea behind graph
# neural networks, and behind the next three chapters. All three rest on one operation, a weighted
# sum over neighbours. They differ mainly in where the weights come from.

# %% [markdown]
# **In this chapter you will**
#
# - write that sum as a loop, with gather and scatter, in DGL and in a fast, fused form;
# - build the two classic layers, GCN and GAT;
# - see how far a message travels, and what goes wrong when it travels too far;
# - train a graph encoder, and find the trap that makes it worse than a plain table;
# - put the relations into the messages, as R-GCN and CompGCN do.
#
# **Time:** about 75 minutes with the core exercises, and two hours with all of them. **You need:**
# chapters 1 and 2, and gather and scatter from section 0.5.

# %%
import kgtutor  # before PyTorch, so that it can tell PyTorch how to share the processor

from collections.abc import Callable
from dataclasses import dataclass
from timeit import repeat

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor import viz
from kgtutor.course import check, claim, hint, progress, show_source, solution, start_chapter
from kgtutor.models import Model, Scorer, Settings, Stage, graph_ops
from kgtutor.models.baselines import compgcn, rgcn
from kgtutor.models.graph_ops import Edges, neighbour_sum
from kgtutor.recipes import load_record
from kgtutor.reference import dgl_missing, import_dgl
from kgtutor.reference.graphs import from_dgl, to_dgl
from kgtutor.figures import messages as figures
from kgtutor.figures.messages import edges_of, fixed_weights

start_chapter("messages")
world = kgtutor.load("world")
torch.manual_seed(0)
claim(world.degrees.median() <= 2, "At least half the entities are in two training facts or fewer.")

# %% [markdown]
# ## 3.1 One round, by hand
#
# Take five entities, which we now call **nodes**, joined by four facts. Give each a vector, its
# **features**. To keep the arithmetic easy, each vector here is a single number.

# %% [markdown] tags=["slide"]
# In one **round**, every node sends its number to its neighbours, and then replaces its own with
# the sum of what it received. Portugal gets 1 from Lisbon, 2 from Porto and 8 from Spain, and
# becomes 11. All nodes move at once, so Spain receives Portugal's *old* number.
#
# An **edge** $j \to i$ carries a message from a **sender** $j$ to a **receiver** $i$. We store a
# graph as two lists of node ids, with one entry for each of its $E$ edges.

# %% tags=["slide-more"]
names = ["Lisbon", "Porto", "Portugal", "Spain", "Madrid"]
values = torch.tensor([[1.0], [2.0], [4.0], [8.0], [16.0]])
sender = torch.tensor([0, 1, 2, 4, 2, 2, 3, 3])
receiver = torch.tensor([2, 2, 3, 3, 0, 1, 2, 4])

totals = torch.zeros_like(values)
for j, i in zip(sender, receiver, strict=True):
    totals[i] += values[j]
figures.one_round(names, values, totals)

# %% [markdown]
# Four facts made eight edges. A fact has a direction, but it tells you something about both of its
# ends, so we send a message each way. The relation is ignored for now. Putting it back is the
# business of sections 3.10 and 3.11, and of chapters 4 to 6.
#
# ### Exercise 3.1: From triples to edges
#
# implement · ★☆☆ · 3 min · about 2 lines
#
# Turn each triple into two edges, one from head to tail and one from tail to head. Any order will
# do. If two facts join the same pair, keep the edges of both.


# %%
def both_ways(triples: Tensor) -> tuple[Tensor, Tensor]:
    """triples [T, 3] of (head, relation, tail) ids -> sender [2T], receiver [2T]"""
    raise NotImplementedError


check(both_ways)

# %% [markdown] tags=["slide"]
# ## 3.2 Gather, scale, scatter
#
# A real **layer** adds three things to our round. Write $\mathbf h_j$ for the features of node $j$
# (with a subscript, $\mathbf h$ need not be a head), and $\mathcal N_i$ for the nodes that send to
# $i$. Then
#
# $$\mathbf h_i' = \sigma\Big(\sum_{j \in \mathcal N_i} \alpha_{ij}\, \mathbf h_j \mathbf W\Big).$$
#
# - The learned matrix $\mathbf W$ decides *what* a node says. All nodes share it.
# - The number $\alpha_{ij}$ decides *how loudly* $i$ hears $j$.
# - The non-linearity $\sigma$, such as tanh, stops a stack of layers from being one linear map.
#
# Why a sum? Neighbours come in no order and in any number. A sum takes any number of terms, and
# does not care about their order.

# %% [markdown] tags=["slide"]
# A Python loop over the edges is far too slow to train with. But no edge's message depends on
# another's, so we can make them all at once. **Gather** a copy of the sender's row for each edge.
# **Scale** each copy by its weight. **Scatter** the copies into their receivers' rows, adding as
# they land. Here is the round above in that form, with every weight 1.

# %% tags=["slide-more"]
figures.gather_scatter(names, values, sender, receiver)

# %% [markdown]
# ### Exercise 3.2: Lose the loop
#
# **core** · vectorise · ★☆☆ · 6 min · about 2 lines
#
# This code is right, and slow. Compute the same `totals` without a loop. An edge may occur twice,
# and a node that receives nothing gets zeros.
#
# ```python
# totals = torch.zeros_like(features)
# for weight, j, i in zip(weights, sender, receiver):
#     totals[i] += weight * features[j]
# ```
#
# A model can train with this function, so `check` compares gradients as well as values. Stay in
# PyTorch: no gradient flows back through NumPy or a list.


# %%
def weighted_sum(features: Tensor, weights: Tensor, sender: Tensor, receiver: Tensor) -> Tensor:
    """features [N, d], weights [E], sender [E], receiver [E] -> totals [N, d]"""
    raise NotImplementedError


check(weighted_sum)

# %%
hint("weighted_sum")

# %% [markdown]
# Papers often write the same thing with matrices. Stack the features as the rows of $\mathbf H$.
# Put $\alpha_{ij}$ in row $i$ and column $j$ of an $N \times N$ **adjacency matrix** $\mathbf A$,
# with zeros where there is no edge. The whole layer is then
# $\mathbf H' = \sigma(\mathbf A \mathbf H \mathbf W)$.

# %%
adjacency = torch.zeros(5, 5)
adjacency[receiver, sender] = 1
(adjacency @ values).flatten()  # the totals of the figure

# %% [markdown]
# That form is good to think with and bad to compute with. On `world`, more than 99% of
# $\mathbf A$ would be zeros.
#
# ## 3.3 GCN: weights from the graph's shape
#
# Our round has two faults. First, a node forgets itself: Portugal's 4 is no part of its 11. The
# cure is a **self-loop**, an edge $i \to i$ for every node.
#
# Second, a sum grows with the number of its terms. A **hub** such as English has well over a
# hundred neighbours, and Nice has one. No single $\mathbf W$ suits both. The obvious cure is to
# take the mean.
#
# ### Exercise 3.3: A mean with two faults
#
# find the bug · ★☆☆ · 5 min · about 2 lines
#
# This should give each node the mean of the messages that it receives, or zeros if there are none.
# It works on our five nodes. It has two bugs all the same.


# %%
def neighbour_mean(features: Tensor, sender: Tensor, receiver: Tensor) -> Tensor:
    """features [N, d], sender [E], receiver [E] -> means [N, d]"""
    totals = torch.zeros_like(features).index_add(0, receiver, features[sender])
    degree = torch.bincount(sender, minlength=len(features))
    return totals / degree[:, None]


check(neighbour_mean)

# %% [markdown] tags=["slide"]
# Let the **degree** $n_i$ be the number of edges into $i$: one for each of its facts, as in chapter
# 1, and now one more for its self-loop. A mean sets $\alpha_{ij} = 1 / n_i$, and so treats every
# sender alike. But a hub says the same thing to everyone. That a country is in the United Nations
# hardly tells you which country it is.
#
# The **graph convolutional network** (GCN) of Kipf and Welling (2017) divides by both degrees:
#
# $$\alpha_{ij} = \frac{1}{\sqrt{n_i\, n_j}}.$$
#
# Lisbon has degree 2 and Portugal degree 4. So Lisbon hears itself with weight
# $1/\sqrt{2 \cdot 2} = 0.5$, and Portugal with the smaller weight $1/\sqrt{2 \cdot 4} \approx 0.35$.

# %% [markdown]
# ### Exercise 3.4: The weights of a GCN
#
# **core** · implement · ★☆☆ · 5 min · about 2 lines
#
# Return $\alpha$ for each edge. The edges already run both ways, and include the self-loops.


# %%
def gcn_weights(sender: Tensor, receiver: Tensor, num_nodes: int) -> Tensor:
    """sender [E], receiver [E] -> weights [E]"""
    raise NotImplementedError


check(gcn_weights)

# %% [markdown]
# Let us compare the sum, the mean and GCN on `world`. The library keeps a graph in an `Edges`
# object, and its `neighbour_sum` does the job of your `weighted_sum`. We open both in section 3.6.
# Two helpers make the edges and their weights. They answer exercises 3.1, 3.3 and 3.4, so unfold
# them when you have done those.

# %%
show_source(edges_of, fixed_weights, folded=True)

# %% tags=["slide"]
edges = edges_of(world.train, world.num_entities)
noise = F.normalize(torch.randn(world.num_entities, 64))
outputs = {rule: neighbour_sum(noise, alpha, edges) for rule, alpha in fixed_weights(edges).items()}
figures.lengths_by_degree(outputs, torch.bincount(edges.receiver))

# %%
hubs, leaves = world.degrees >= 50, world.degrees <= 2
ratio = {
    rule: out[hubs].norm(dim=1).mean() / out[leaves].norm(dim=1).mean()
    for rule, out in outputs.items()
}
claim(
    ratio["sum"] > 4 and ratio["mean"] < 0.25 and 0.5 < ratio["GCN"] < 2,
    "A sum makes the hubs' vectors far longer than the rest, a mean far shorter, and GCN neither.",
)

# %% [markdown] tags=["slide-more"]
# Unrelated vectors partly cancel, so a sum of $n$ of them has a length of about $\sqrt n$, and
# their mean about $1/\sqrt n$. GCN's square root sits between the two.

# %% [markdown] tags=["slide"]
# ## 3.4 GAT: weights from the features
#
# GCN's weights are fixed before training starts. The **graph attention network** (GAT) of
# Veličković et al. (2018) learns whom to listen to. It takes three steps.
#
# 1. Transform each node: $\mathbf z_j = \mathbf h_j \mathbf W$.
# 2. Give each edge a **logit**, a raw score, from its two ends and a learned vector $\mathbf a$.
#    With $\Vert$ for joining two vectors end to end,
#    $$e_{ij} = \operatorname{LeakyReLU}\big(\mathbf a \cdot [\mathbf z_i \Vert \mathbf z_j]\big).$$
#    LeakyReLU keeps a positive number as it is, and multiplies a negative one by 0.2.
# 3. Turn each receiver's logits into weights that add up to 1:
#    $$\alpha_{ij} = \frac{\exp e_{ij}}{\sum_{k \in \mathcal N_i} \exp e_{ik}}.$$

# %% [markdown] tags=["slide"]
# Step 3 is not an ordinary softmax, because each node has its own number of edges. The edges that
# share a receiver are called a **segment**, and we need a softmax within each. Say there are three
# edges, the first two into node 0 and the third into node 1:
#
# | edge | segment | logit | exp | segment's total | weight |
# |---|---|---|---|---|---|
# | 0 | 0 | 0 | 1 | 4 | 0.25 |
# | 1 | 0 | $\ln 3$ | 3 | 4 | 0.75 |
# | 2 | 1 | $\ln 5$ | 5 | 5 | 1 |
#
# Edge 2 is alone in its segment, so it gets weight 1 whatever its logit. Attention can only
# compare.

# %% [markdown]
# ### Exercise 3.5: A softmax for each node
#
# **core** · implement · ★★☆ · 12 min · about 5 lines
#
# Write the segment softmax. Segment ids come in any order, and some segments are empty.
#
# It must survive logits of 1,000 and of −1,000, although `exp` overflows above about 88. Use the
# fact that a softmax is unchanged if you subtract one number from all its logits.
# `start.scatter_reduce(0, segment, logits, "amax")` is like `index_add`, but keeps the largest of
# each slot's starting value and the values sent to it.


# %%
def segment_softmax(logits: Tensor, segment: Tensor, num_segments: int) -> Tensor:
    """logits [E], segment [E] of ids below num_segments -> weights [E]"""
    raise NotImplementedError


check(segment_softmax)

# %%
show_source(graph_ops.segment_sum, graph_ops.segment_softmax, folded=True)

# %% [markdown]
# ### Exercise 3.6: The logits of a GAT
#
# implement · ★★☆ · 6 min · about 3 lines
#
# Compute step 2 for every edge. The first half of `a` meets the receiver, and the second half the
# sender. Once it passes, try to do it without making any tensor that has a *vector* for each edge.


# %%
def attention_logits(z: Tensor, a: Tensor, sender: Tensor, receiver: Tensor) -> Tensor:
    """z [N, d], a [2d], sender [E], receiver [E] -> logits [E]"""
    raise NotImplementedError


check(attention_logits)

# %% [markdown] tags=["slide"]
# Here are the two layers' weights on our five nodes. Each $\mathbf z$ is the node's one number, so
# $\mathbf a$ has two entries, and you can set them. Put both at 0, and GAT is a plain mean. Then
# try to make Portugal prefer itself to Spain while Spain prefers itself to Portugal.

# %% tags=["slide-more"]
facts = torch.tensor([[0, 0, 2], [1, 0, 2], [2, 1, 3], [4, 0, 3]])  # the four facts of section 3.1
five = edges_of(facts, 5)
viz.explore(
    lambda a_receiver, a_sender: figures.gcn_and_gat(names, values, five, a_receiver, a_sender),
    a_receiver=viz.slider("a, receiver's half", -1.0, 1.0, 0.0, 0.1),
    a_sender=viz.slider("a, sender's half", -1.0, 1.0, 0.3, 0.1),
)

# %% [markdown]
# It cannot be done. The receiver adds the same amount to all of its logits, and LeakyReLU keeps
# their order. So every receiver ranks the senders in the same way, and can change only how sharp
# its preference is. A full GAT runs several such **attention heads** side by side and joins their
# outputs. Each has its own $\mathbf W$ and $\mathbf a$, and so its own ranking.

# %% [markdown] tags=["slide"]
# ## 3.5 The same layer in DGL
#
# The [Deep Graph Library](https://www.dgl.ai) (DGL) lets you write a layer much as a paper states
# it. You attach tensors to the nodes (`ndata`) and to the edges (`edata`). Then you name a
# **message** function, which runs on each edge, and a **reduce** function, which runs on each
# receiver. In DGL's names, `u` is the sender, `v` the receiver and `e` the edge.

# %% [markdown]
# DGL is optional. Without it you can still read this code, and everything else runs.


# %% tags=["slide-more", "slide-code"]
def sum_in_dgl(g, features: Tensor, weights: Tensor) -> Tensor:
    fn = import_dgl().function
    with g.local_scope():  # leave nothing behind on the graph
        g.ndata["h"], g.edata["alpha"] = features, weights[:, None]
        g.update_all(fn.u_mul_e("h", "alpha", "message"), fn.sum("message", "total"))
        return g.ndata["total"]


if dgl_missing():
    print(dgl_missing())
else:
    g = import_dgl().graph((sender, receiver), num_nodes=5)
    print(sum_in_dgl(g, values, torch.ones(8)).flatten())

# %% [markdown]
# Read the `update_all` line aloud: multiply the sender's `h` by the edge's `alpha` to make a
# `message`, and sum the messages into `total`. It gives the same five totals as before.
#
# ### Exercise 3.7: Attention in DGL
#
# optional, needs DGL · implement · ★☆☆ · 6 min · about 6 lines
#
# Return $\sum_j \alpha_{ij} \mathbf z_j$ for every node, where $\alpha$ is the softmax of `logits`
# over each receiver's edges. Start with `dgl = import_dgl()` and build the graph. DGL's segment
# softmax is `dgl.ops.edge_softmax(g, logits)`.


# %%
def attend_in_dgl(z: Tensor, logits: Tensor, sender: Tensor, receiver: Tensor) -> Tensor:
    """z [N, d], logits [E], sender [E], receiver [E] -> [N, d]"""
    raise NotImplementedError


check(attend_in_dgl)

# %% [markdown]
# To try DGL's own layers on a knowledge graph, convert it. `to_dgl` makes one edge for each
# *training* triple, from head to tail, because a message along a test edge would give away the
# answer. `from_dgl` converts back.

# %%
if dgl_missing():
    print(dgl_missing())
else:
    converted = to_dgl(world)
    print(f"{converted.num_nodes():,} nodes, {converted.num_edges():,} edges")
    back = from_dgl(converted, like=world)
    claim(torch.equal(back.train, world.train), "The round trip keeps every training triple.")

# %% [markdown] tags=["slide"]
# ## 3.6 The fused form
#
# Gathering makes a vector for every *edge*: they are the middle column of the figure in section
# 3.2. The benchmark FB15k-237 has 272,115 training facts, so twice as many edges. At 200
# numbers a vector and 4 bytes a number, that column takes 435 MB. We write it to memory only to
# add it up and throw it away. Three pieces of algebra keep all vectors on the nodes.
#
# **Transform nodes, not edges.** The formula has $\mathbf h_j \mathbf W$ inside the sum, but that
# product does not depend on the edge. Compute it $N$ times, not $E$ times. GAT's logit splits in
# the same way, into one number for the receiver and one for the sender.
#
# **Add as you gather.** Sort the edges by receiver, so that each node's senders lie side by side.
# One pass can then read a sender's row, scale it, and add it to a running total. The three steps
# are **fused**, and no message is stored. All we need is where each node's list starts:

# %% tags=["slide-more"]
lists = Edges(sender, receiver, 5)
print("receiver", lists.receiver.tolist())
print("sender  ", lists.sender.tolist())
print("offsets ", lists.offsets.tolist())

# %% [markdown]
# Portugal is node 2. Its list runs from `offsets[2]` up to, but not including, `offsets[3]`. Those
# are positions 2, 3 and 4, which hold the senders 0, 1 and 3: Lisbon, Porto and Spain.
#
# ### Exercise 3.8: Where each list starts
#
# implement · ★★☆ · 5 min · about 2 lines
#
# Compute the offsets from the sorted receivers. For each $i$ from 0 to `count`, give the position
# where $i$ first occurs, or would if it were there. So `[0, 0, 2]` with `count=3` gives
# `[0, 2, 2, 3]`.


# %%
def first_positions(sorted_ids: Tensor, count: int) -> Tensor:
    """sorted_ids [E], each below count -> offsets [count + 1]"""
    raise NotImplementedError


check(first_positions)

# %% [markdown]
# PyTorch already has the fused pass, under an unlikely name. `embedding_bag` was made to add up
# the word vectors of each sentence in a batch. A neighbour list is just another bag of rows.

# %%
show_source(graph_ops.bag_sum)

# %% [markdown]
# **The gradient is a message too.** Let $\mathbf g_i$ be the gradient of the loss by node $i$'s
# total. Node $j$ went into that total with weight $\alpha_{ij}$, so the gradient by its features is
# $\sum_i \alpha_{ij}\, \mathbf g_i$. That is the same weighted sum, along the reversed edges. `Edges`
# therefore sorts the edges both ways, once, and `neighbour_sum` uses the second order going back.
#
# Now for the race, forward and backward, on a random graph large enough to time.

# %% tags=["slide"]
size, count = 10_000, 200_000
big = Edges(torch.randint(size, (count,)), torch.randint(size, (count,)), size)
h, alpha = torch.randn(size, 64, requires_grad=True), torch.rand(count, requires_grad=True)

forms = {
    "gather and scatter": lambda: graph_ops.segment_sum(
        alpha[:, None] * h.index_select(0, big.sender), big.receiver, size
    )
}
if dgl_missing():
    print(dgl_missing())
else:
    big_dgl = import_dgl().graph((big.sender, big.receiver), num_nodes=size)
    forms["DGL"] = lambda: sum_in_dgl(big_dgl, h, alpha)
forms["fused"] = lambda: neighbour_sum(h, alpha, big)


def both_passes(form: Callable[[], Tensor]) -> tuple[Tensor, ...]:
    output = form()
    return output, *torch.autograd.grad(output.square().sum(), [h, alpha])


times = {
    name: 1000 * min(repeat(lambda form=form: both_passes(form), number=1, repeat=5))
    for name, form in forms.items()
}
viz.bars(times, "milliseconds, forward and backward", f"A sum over {count:,} edges", digits=0)

# %% tags=["slide-more"]
expected = both_passes(forms["fused"])
pairs = [pair for form in forms.values() for pair in zip(both_passes(form), expected, strict=True)]
claim(
    [torch.allclose(a, b, atol=1e-2) for a, b in pairs],
    "All the forms give the same totals, and the same gradients.",
)

# %% [markdown]
# DGL also fuses its built-in message and reduce functions, so it too avoids the middle column.
# The library uses the PyTorch form because it needs no further package. The next three chapters
# all take this route: the formula, then DGL as its literal translation, then the algebra that
# makes it fast, and a check that the two agree.

# %% [markdown] tags=["slide"]
# ## 3.7 How far a message travels
#
# After one layer, Lisbon has heard from Portugal. After two it has heard from Spain, because
# Portugal's vector by then holds some of Spain's. The nodes that can affect a node's output are its
# **receptive field**. With $L$ layers, that is every node within $L$ edges of it.

# %% [markdown]
# ### Exercise 3.9: Who can be heard
#
# **core** · implement · ★★☆ · 8 min · about 4 lines
#
# Mark every node from which a path of at most `layers` edges leads to `node`. The node itself
# always counts. Edges may be one-way. A loop over the layers is fine.


# %%
def receptive_field(
    node: int, layers: int, sender: Tensor, receiver: Tensor, num_nodes: int
) -> Tensor:
    """sender [E], receiver [E] -> a boolean mask [num_nodes]"""
    raise NotImplementedError


check(receptive_field)

# %% [markdown]
# How many layers would it take for one small city to hear from most of `world`? Guess, and then
# move the slider. Each ring is one more layer, and the named nodes are those that bring in most.

# %% tags=["slide-more"]
viz.explore(
    lambda entity, layers: figures.receptive_field(world, entity, layers),
    entity=viz.choice("entity", ["Lisbon", "Nice", "Uruguay", "Basque", "English"]),
    layers=viz.slider("layers", 1, 5, 2),
)

# %%
heard = figures.shares_heard(world, "Lisbon")
claim(
    (heard / heard.shift()).max() > 4 and heard.max() > 0.75,
    "Somewhere on the slider, one layer more than quadruples Lisbon's field. It passes 75% of world.",
)

# %% [markdown]
# The field does not grow steadily. It explodes on reaching a hub, such as the United Nations. Soon
# every node is listening to much the same crowd. What is left to tell them apart?
#
# ## 3.8 Over-smoothing
#
# ### Exercise 3.10: Where it all ends
#
# **core** · predict, then run · ★★☆ · 6 min · about 1 line
#
# Go back to the five nodes, with their numbers 1, 2, 4, 8 and 16, and add self-loops. In each
# round, every node takes the *mean* of what it receives. So Lisbon first becomes $(1 + 4)/2 = 2.5$.
# What is Lisbon's number after a thousand rounds? Do not follow the rounds one by one: look for a
# weighted total of the five numbers that no round changes. Return your answer, and only then run
# the cell after this one.


# %%
def after_many_rounds() -> float:
    raise NotImplementedError


check(after_many_rounds)

# %%
ROUNDS = 1  # make your prediction, then try 2, 10 and 1000
state = values
for _ in range(ROUNDS):
    state = neighbour_sum(state, fixed_weights(five)["mean"], five)
pd.DataFrame(state.T.numpy(), columns=names, index=[f"after round {ROUNDS}"]).round(2)

# %% [markdown] tags=["slide"]
# Averaging makes neighbours alike, which is what we wanted. Repeated averaging makes *everything*
# alike. This is **over-smoothing**.
#
# We can watch it on `world` without training anything. Give every entity a random vector, and
# average again and again. The figure shows the cities' vectors, scaled to length 1 and projected
# on the two directions in which they differ most. The colours played no part in the averaging.


# %% tags=["slide-more"]
def smooth(start: Tensor, keep: float = 0.0) -> dict[int, Tensor]:
    """Snapshots of repeated averaging. Each round mixes back a share `keep` of the start."""
    states, mean = [start], fixed_weights(edges)["mean"]
    for _ in range(64):
        states.append((1 - keep) * neighbour_sum(states[-1], mean, edges) + keep * start)
    return {rounds: states[rounds] for rounds in (0, 1, 2, 4, 8, 16, 32, 64)}


snapshots, cities = smooth(noise), figures.cities(world)
figures.collapse(snapshots, cities, shown=[0, 4, 16, 64])

# %% [markdown]
# Geography appears out of pure noise, and then it shrinks to a point. To measure this, take the
# cosine between two cities' vectors: 0 if they are unrelated, and 1 if they point the same way. The
# right-hand panel below tries a remedy, which is to mix a little of each node's starting vector
# back in at every round.

# %% tags=["slide"]
plain = figures.likeness(snapshots, cities)
anchored = figures.likeness(smooth(noise, keep=0.1), cities)
figures.smoothing_curves({"Plain averaging": plain, "Keeping 10% of the start": anchored})

# %% tags=["slide-more"]
gap, kept_gap = (t["same country"] - t["different continents"] for t in (plain, anchored))
claim(gap[4] > 0.6, "After four rounds, cities of one country are alike and distant ones are not.")
claim(gap[64] < 0.05, "After 64 rounds, the difference has all but gone.")
claim(kept_gap[64] > 0.3, "With a share of the start mixed back in, the difference lasts.")

# %% [markdown]
# The collapse takes dozens of rounds, but the harm starts sooner. To name the capital of Portugal,
# a model must tell Lisbon from Porto, and the top curve shows such pairs merging within four. So
# the encoders of this book have only one or two layers. Those of chapters 5 and 6 also give a
# node's own vector a path of its own to the output.

# %% [markdown] tags=["slide"]
# ## 3.9 Encoder and decoder
#
# Message passing makes vectors. To complete a graph we need scores. So a model has two halves. The
# **encoder** turns the graph into a vector for each entity. The **decoder** scores a triple from
# those vectors, and any scoring function of chapter 2 will do. Both are trained together, by one
# loss. Seen this way, chapter 2's models have an encoder with no layers. In the figure, $\odot$
# multiplies two vectors coordinate by coordinate.

# %% tags=["slide-more"]
figures.encoder_decoder()

# %% [markdown]
# Here is a layer that can be either GCN or GAT. You have written each of its parts.


# %%
class Layer(nn.Module):
    def __init__(self, dim: int, attention: bool, aggregate: Callable | None) -> None:
        super().__init__()
        self.W = nn.Parameter(torch.eye(dim))  # at first, pass each vector on as it is
        self.a = nn.Parameter(torch.zeros(2, dim)) if attention else None
        self.aggregate = aggregate

    def forward(self, features: Tensor, edges: Edges) -> Tensor:
        z = features @ self.W
        if self.a is None:
            weights = fixed_weights(edges)["GCN"]
        else:
            as_receiver, as_sender = self.a @ z.T
            logits = F.leaky_relu(as_receiver[edges.receiver] + as_sender[edges.sender], 0.2)
            weights = graph_ops.segment_softmax(logits, edges.receiver, len(z))
        if self.aggregate:
            return self.aggregate(z, weights, edges.sender, edges.receiver).tanh()
        return neighbour_sum(z, weights, edges).tanh()


# %% [markdown] tags=["slide"]
# ### The trap of the target edges
#
# Before we train it, there is a trap to see. Suppose the training query is (Lisbon, city in, ?).
# The answer, Portugal, is one of Lisbon's neighbours, so the encoder mixes Portugal's vector into
# Lisbon's. The model can do well by learning "answer with a neighbour". But a *test* fact is never
# an edge of the graph, so that skill is of little use when it counts.
#
# The cure is to **hide the targets**: for each step, take the batch's own facts out of the graph.

# %% [markdown]
# The model below can train either way. Its decoder is DistMult with reciprocals, and its loss is
# the softmax over all entities. Against overfitting, dropout zeroes some of the query's coordinates
# at random, and **label smoothing** (unrelated to over-smoothing) spreads a tenth of the answer's
# probability over all candidates.

# %% [markdown]
# To use `kgtutor.train`, a `Model` supplies `stages`, which say how to train it, and a `scorer` for
# chapter 1's evaluator. The ideas are in `encode` and `loss`. A batch lists its queries in `entity`
# and `relation`, and `answer[p]` is a true answer to query number `row[p]`.


# %%
@dataclass(frozen=True, kw_only=True)
class EncoderSettings(Settings):
    layers: int = 2
    attention: bool = False
    hide_targets: bool = False
    aggregate: Callable | None = None


class EncoderDecoder(Model):
    Settings = EncoderSettings

    def __init__(self, graph, settings: EncoderSettings) -> None:
        super().__init__(graph, settings)
        self.table = nn.Parameter(0.1 * torch.randn(self.num_entities, settings.dim))
        self.relations = nn.Parameter(torch.randn(2 * self.num_relations, settings.dim))
        options = settings.dim, settings.attention, settings.aggregate
        self.layers = nn.ModuleList(Layer(*options) for _ in range(settings.layers))

    def encode(self, facts: Tensor) -> Tensor:
        vectors, edges = self.table, edges_of(facts, self.num_entities) if self.layers else None
        for layer in self.layers:
            vectors = layer(vectors, edges)
        return vectors

    def pair(self, a: Tensor, b: Tensor) -> Tensor:
        """One id for two entities, whichever comes first."""
        return torch.minimum(a, b) * self.num_entities + torch.maximum(a, b)

    def loss(self, batch) -> Tensor:
        facts = self.train_triples
        if self.settings.hide_targets:
            targets = self.pair(batch.entity[batch.row], batch.answer)
            facts = facts[~torch.isin(self.pair(facts[:, 0], facts[:, 2]), targets)]
        vectors = self.encode(facts)
        queries = F.dropout(vectors[batch.entity] * self.relations[batch.relation], 0.3)
        log_p = (queries @ vectors.T).log_softmax(1)  # [B, N]
        return -(0.9 * log_p[batch.row, batch.answer] + 0.1 * log_p.mean(1)[batch.row]).mean()

    def stages(self) -> list[Stage]:
        stage = Stage(
            name="train",
            epochs=self.settings.epochs,
            batches=lambda: self.known.batches(self.settings.batch_size, max_answers=16),
            loss=self.loss,
            optimizer=lambda: torch.optim.Adam(self.parameters(), self.settings.lr),
        )
        return [stage]

    def scorer(self, facts: Tensor | None = None) -> Scorer:
        vectors = self.encode(self.train_triples)  # once, for all the queries
        return Scorer(lambda head, relation: (vectors[head] * self.relations[relation]) @ vectors.T)


# %% [markdown]
# We train five versions, each until its validation MRR stops rising or for 100 epochs. This takes
# about a minute. To train on your own code from exercise 3.2, set `aggregate` to `weighted_sum`.

# %% tags=["slide"]
variants = {
    "no encoder": {"layers": 0},
    "GCN": {},
    "GCN, targets hidden": {"hide_targets": True},
    "GAT": {"attention": True},
    "GAT, targets hidden": {"attention": True, "hide_targets": True},
}
shared = {"epochs": 100, "batch_size": 512, "validate_every": 4, "patience": 4, "aggregate": None}
runs = {
    name: kgtutor.train(EncoderDecoder, world, **shared, **own) for name, own in variants.items()
}
mrr = pd.Series({name: run.evaluate().mrr for name, run in runs.items()})
figures.encoder_results(runs, mrr, baseline=kgtutor.train("frequency", world).evaluate().mrr)

# %% tags=["slide-more"]
claim(mrr["GCN"] < mrr["no encoder"] - 0.03, "Trained naively, GCN is worse than no encoder.")
claim(
    [mrr[f"{layer}, targets hidden"] > mrr[layer] + 0.01 for layer in ("GCN", "GAT")],
    "Hiding the targets helps both layers.",
)
claim(mrr.max() < mrr["no encoder"] + 0.06, "None of the encoders is far ahead of the table.")
early = {name: run.history.valid_mrr.dropna().iloc[2:5].mean() for name, run in runs.items()}
claim(
    early["GAT, targets hidden"] > early["no encoder"] + 0.04,
    "With its targets hidden, GAT learns in fewer epochs than the table.",
)

# %% [markdown]
# Take two lessons from this. *How* an encoder is trained can matter as much as which layer it
# uses. And an encoder is not a free gain. Our best one has a large lead after 20 epochs, but the
# plain table catches up, because a table trained on the graph's facts absorbs the graph too. Always
# run the model without its encoder as a control, and give it time. These are single runs, so read
# nothing into a gap of 0.01 or 0.02.

# %% [markdown] tags=["slide"]
# ## 3.10 R-GCN: a matrix for each relation
#
# Our layers have a plain handicap. They cannot tell `borders` from `currency`, since we threw the
# relations away. Two well-known encoders put them back, by changing *what a neighbour says*.

# %% tags=["slide-more"]
figures.three_messages()

# %% [markdown] tags=["slide"]
# The **relational GCN** (R-GCN) of Schlichtkrull et al. (2018) gives each relation its own matrix
# $\mathbf W_r$. An edge that runs against its fact has the relation $r^{-1}$, with another matrix.
# In place of a self-loop, the node's own vector goes through $\mathbf W_0$, so the degree $n_i$ now
# counts facts only. Our version of the layer takes one mean over all of a node's edges, and not a
# mean for each relation:
#
# $$\mathbf h_i' = \sigma\Big(\mathbf h_i \mathbf W_0 +
# \frac{1}{n_i} \sum_{j \to i \text{ of relation } r} \mathbf h_j \mathbf W_r\Big).$$
#
# On our five nodes each matrix is one number. Let $\mathbf W_0$ be 1, let `city in` have 2, and let
# the edge from Spain have 3. Before $\sigma$, Portugal gets
# $4 + (1 \cdot 2 + 2 \cdot 2 + 8 \cdot 3) / 3 = 14$.

# %% [markdown]
# ### Exercise 3.11: A matrix for each relation
#
# implement · ★★☆ · 7 min · about 3 lines
#
# Compute the second term: for each node, the mean of $\mathbf h_j \mathbf W_r$ over the edges into
# it, or zeros if there are none. Edge `e` uses `matrices[relation[e]]`.


# %%
def relational_mean(
    features: Tensor, matrices: Tensor, sender: Tensor, receiver: Tensor, relation: Tensor
) -> Tensor:
    """features [N, d], matrices [R, d, d], sender [E], receiver [E], relation [E] -> [N, d]"""
    raise NotImplementedError


check(relational_mean)

# %% [markdown]
# With the reciprocals, a graph of $R$ relations needs $2R$ matrices a layer, and a rare relation
# has too few edges to fill one. The remedy is TuckER's, from section 2.10: mix them all from a few
# shared **bases**, as $\mathbf W_r = \sum_b a_{rb} \mathbf V_b$. This also brings back the fused
# sum of section 3.6. For each basis, sum the neighbours' vectors with the weight $a_{rb} / n_i$ on
# each edge, and multiply each node's sum by $\mathbf V_b$. Then add up the results.

# %%
show_source(rgcn.RGCNLayer, folded=True)

# %% [markdown] tags=["slide"]
# ## 3.11 CompGCN: mix the relation in
#
# The decoder already has a vector $\mathbf r$ for each relation. **CompGCN** (Vashishth et al.,
# 2020) uses it in the encoder too. A message is $\phi(\mathbf h_j, \mathbf r)\, \mathbf W$, where
# the **composition** $\phi$ makes one vector of two, much like a move of chapter 2.
#
# Three matrices then serve any number of relations: one for the edges that follow a fact, one for
# those that run against it, and one for the self-loop. Messages along edges get GCN's weights, and
# the three sums are averaged. The relation vectors pass through a matrix of their own, and on to
# the next layer or the decoder.
#
# There are three choices of $\phi$. Here they are for $\mathbf h = (1, 2, 3)$ and
# $\mathbf r = (1, 0, 10)$.
#
# | `composition` | Coordinate $k$ of $\phi(\mathbf h, \mathbf r)$ | Result |
# |---|---|---|
# | `"difference"` | $h_k - r_k$ | $(0, 2, -7)$ |
# | `"product"`, our default | $h_k\, r_k$ | $(1, 0, 30)$ |
# | `"correlation"`, the authors' default | $\sum_i h_i\, r_{i+k}$ | $(31, 23, 12)$ |

# %% [markdown]
# The last is the **circular correlation**. Count from 0, and let $i + k$ wrap round at $d$. For
# $k = 1$ the relation is shifted to $(0, 10, 1)$, which gives $0 + 20 + 3$. Every coordinate of
# $\mathbf h$ meets every coordinate of $\mathbf r$, at no cost in parameters.
#
# ### Exercise 3.12: Circular correlation
#
# implement · ★★☆ · 6 min · about 2 lines
#
# Compute it along the last axis, with `a` as $\mathbf h$ and `b` as $\mathbf r$. Any number of
# batch axes may come first. A loop over $k$ is fine.


# %%
def circular_correlation(a: Tensor, b: Tensor) -> Tensor:
    """a [..., d], b [..., d] -> [..., d]"""
    raise NotImplementedError


check(circular_correlation)

# %% [markdown]
# In the library, neither encoder needs a whole model as ours did. Each is a subclass of `Encoder`,
# which maps the stored tables to the vectors that are scored. So any decoder can follow it, as in
# `kgtutor.train("compgcn", world, scoring="distmult")`, and `encoder=` takes a subclass of your
# own.

# %%
show_source(compgcn.CompGCNLayer, compgcn.CompGCN, folded=True)

# %% [markdown]
# Do the relations help? Here are both encoders with a DistMult decoder, and a control with no
# encoder. Unlike the table of section 3.9, this control has no dropout. All three have the same
# loss, width and number of epochs. The encoders leave the targets in the graph.

# %% tags=["slide"]
record = load_record("encoders-world")
print(record.provenance)
summary = record.summary().xs("distmult", level="scoring").loc[["no encoder", "R-GCN", "CompGCN"]]
title = "With a DistMult decoder (recorded; ± one standard deviation)"
viz.bars(summary["mrr"], "test MRR", title, errors=summary["std"])

# %% tags=["slide-more"]
gain = summary["mrr"] - summary["mrr"]["no encoder"]
claim(-0.01 < gain["R-GCN"] < 0.04, "R-GCN keeps up with the plain table, and is not far ahead.")
claim(gain["CompGCN"] > 0.04, "CompGCN is clearly ahead of the table.")

# %% [markdown]
# Neither falls behind the table as our naive GCN did. R-GCN's gain is about the size of the spread
# between its seeds, and CompGCN's is well beyond it. Do not credit the graph yet. An encoder also
# brings more parameters and dropout, and this table has no guard against overfitting. Section 5.11
# takes such a gain apart, and tries these encoders with other decoders.

# %% [markdown] tags=["slide"]
# ### The road ahead
#
# The next three papers each let the relation decide *how loudly* a neighbour is heard:
#
# | Chapter | A neighbour's weight depends on | Normalised by | Targets hidden? |
# |---|---|---|---|
# | 4,&nbsp;LAN | its relation, its vector and the relation being asked about | a segment softmax, for the learned part only | by us, but not by the authors |
# | 5,&nbsp;SACN | its relation alone: one learned number for each | nothing | no |
# | 6,&nbsp;KBGAT | the whole triple: both ends and the relation | a segment softmax | no |
#
# LAN also does something that no table can. Since it builds a vector from the neighbours alone, it
# can build one for an entity that it has never seen.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - A layer is a weighted sum over neighbours: gather by sender, scale, and scatter by receiver.
# - GCN takes its weights from the degrees. GAT learns logits, and normalises them with a segment
#   softmax.
# - Keep vectors on the nodes and only single numbers on the edges. Then the sum can be fused.
# - Each layer widens the receptive field by one edge. Hubs make it explode, and repeated averaging
#   erases the differences between nodes.
# - A model is an encoder and a decoder. Beware of target edges in the encoder's graph, and compare
#   with no encoder at all.
# - R-GCN sends each message through its relation's matrix. CompGCN mixes the relation's vector in.

# %% [markdown]
# <details><summary><b>Two cities have the same neighbours. Can an encoder tell them apart?</b></summary>
#
# Only through their own input vectors, which arrive along the self-loops. Without self-loops they
# receive the same messages, and a GCN gives them the same output at any depth.
#
# </details>
#
# <details><summary><b>What can a sum express that a mean or a softmax cannot?</b></summary>
#
# A count. One neighbour with vector $\mathbf z$ and ten neighbours with vector $\mathbf z$ have the
# same mean, and the same attention-weighted sum. A plain sum tells them apart.
#
# </details>
#
# <details><summary><b>Is leaving the targets in the graph a leak of test data?</b></summary>
#
# No. Only training facts are involved, so the test score is honest. It is a mismatch: the model
# practises an easier task than the one it is tested on. Sending messages along *test* edges would
# be a leak, and would make the score look better, not worse.
#
# </details>
#
# ## Open problems
#
# - A wide field must be squeezed into one short vector, so a distant fact is easily drowned. How
#   can a model follow one long path without listening to everything? Chapter 11 gives one answer.
# - Our model encodes the whole graph at every step. On a graph of millions it would have to sample
#   neighbours. Which ones can it afford to miss?
#
# ## References
#
# - Kipf and Welling (2017). *Semi-supervised classification with graph convolutional networks*.
#   ICLR.
# - Veličković, Cucurull, Casanova, Romero, Liò and Bengio (2018). *Graph attention networks*. ICLR.
# - Schlichtkrull, Kipf, Bloem, van den Berg, Titov and Welling (2018). *Modeling relational data
#   with graph convolutional networks*. ESWC. [arXiv:1703.06103](https://arxiv.org/abs/1703.06103).
#   R-GCN.
# - Vashishth, Sanyal, Nitin and Talukdar (2020). *Composition-based multi-relational graph
#   convolutional networks*. ICLR. [arXiv:1911.03082](https://arxiv.org/abs/1911.03082).
#   CompGCN. Code: [malllabiisc/CompGCN](https://github.com/malllabiisc/CompGCN).
# - The Deep Graph Library (2018). Software: [dgl.ai](https://www.dgl.ai).
#
# To read an exercise's solution, put its name between the quotes.

# %%
name = ""
if name:
    solution(name)

# %%
progress()
