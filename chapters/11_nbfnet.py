# %% [markdown] tags=["slide"]
# # 11. NBFNet: learning to follow paths
#
# Train a model on facts about Africa, Asia and Oceania. Then hand it a graph of Europe and the
# Americas, allow it no more training, and ask which country Braga is in.
#
# An embedding cannot even start, for it has no vector for Braga or for Portugal. Yet you can answer
# without having heard of either. Braga keeps a certain time, and Portugal spans that time zone.
# What you bring from elsewhere is no fact about any place. It is knowing **which paths matter**.
#
# Chapter 10 found such paths by listing rules and counting. **NBFNet**, the neural Bellman-Ford
# network of Zhu, Zhang, Xhonneux and Tang (2021), learns them by gradient descent, and never lists
# one. It takes the classic algorithm for shortest paths, and makes its arithmetic learnable.

# %% [markdown]
# **In this chapter you will**
#
# - see that shortest paths, the Katz index, PageRank and rules are one algorithm;
# - turn that algorithm into a network, and train it on one graph to answer on another;
# - watch it learn nothing of use, with a perfect training loss;
# - ask it for its reasons, and test them by deleting them;
# - get a fine-looking score with no learning, from a protocol that papers use.
#
# **Time:** about 90 minutes with the core exercises, and three hours with all of them. **You
# need:** chapters 1 to 3. Chapter 10 helps, but you can do without it.

# %%
import kgtutor  # before PyTorch, so that it can tell PyTorch how to share the processor

import math
import random
from collections.abc import Callable
from functools import reduce

import networkx as nx
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor import viz
from kgtutor.course import check, claim, hint, progress, show_source, solution, start_chapter
from kgtutor.data import KnowledgeGraph, KnownAnswers, with_reciprocals
from kgtutor.evaluation import Evaluation, evaluate
from kgtutor.figures import nbfnet as figures
from kgtutor.models import Scorer, nbfnet
from kgtutor.models.graph_ops import Edges
from kgtutor.recipes import load_record
from kgtutor.recipes.published import PUBLISHED
from kgtutor.reference import dgl_missing, import_dgl  # noqa: F401 (for an exercise)
from kgtutor.reference import nbfnet as literal
from kgtutor.reference.graphs import edges_to_dgl

start_chapter("nbfnet")

# %% [markdown]
# ## 11.1 A vector for a pair
#
# The data set `world-apart` is `world` cut in two. We call the part for training `home`, and the
# other `abroad`. They have the same relations, and no country in common. A few entities, such as
# English and the United Nations, are in both, but under separate ids that nothing connects. The
# last two lines of this summary describe `abroad`.

# %% tags=["slide"]
home = kgtutor.load("world-apart")
abroad = home.test_graph
print(home)
figures.same_shape()

# %% [markdown] tags=["slide-more"]
# The "train" facts of `abroad` are never trained on. They are what the model may *read* when it is
# asked about that graph's test facts. So nothing that it learns can belong to an entity. A model
# that can answer on such a graph, where every entity is new, is **fully inductive**.

# %% [markdown]
# LAN, in chapter 4, met new entities too, but it built their vectors from neighbours that it knew.
# Here it would know no one.
#
# Could chapter 3's message passing do the job, if every entity started with the same vector? It
# would learn what *kind* of thing each one is. But two entities with surroundings of the same shape
# would end with the same vector, and no decoder could tell which of them goes with Braga. In this
# tiny graph, messages cross each edge both ways, and each colour stands for one vector.

# %% tags=["slide"]
figures.twins()

# %% [markdown] tags=["slide-more"]
# The cure, on the right, is to **mark the entity that asks**, and then pass messages. Whatever
# reaches Portugal has come from Braga, along some path. So Portugal's vector no longer says what
# Portugal is like. It says **how Portugal is connected to Braga**, and belongs to the pair.

# %% [markdown]
# What should such a vector hold? Start with one number.
#
# ## 11.2 Shortest paths, a round at a time

# %% tags=["slide"]
roads = {"AB": 2.0, "AC": 5.0, "BC": 1.0, "BD": 7.0, "CD": 3.0, "DE": 2.0, "EC": 4.0}
figures.roads(roads)

# %% [markdown] tags=["slide-more"]
# How far is each town from A? A **walk** is a chain of edges, which may visit a town twice. (The
# paths that NBFNet follows are walks in this sense.) Let $x_l(v)$ be the length of the shortest
# walk to $v$ that has at most $l$ edges. At first only A is reached: $x_0$ is 0 there, and $\infty$
# elsewhere.

# %% [markdown] tags=["slide"]
# Any other walk to $v$ is a walk to some neighbour $u$, followed by one edge, of length $w(u, v)$.
# So each town takes the best offer from its neighbours. This is the **Bellman-Ford algorithm**:
#
# $$x_l(v) = \min\Big(x_0(v),\; \min_{u \to v}\; \big[\,x_{l-1}(u) + w(u, v)\,\big]\Big)$$
#
# **By hand.** In round 2, C is offered $0 + 5$ by A and $2 + 1$ by B, and takes 3. D does not hear
# the good news until round 3.
#
# | Round | A | B | C | D | E |
# |---|---|---|---|---|---|
# | 0 | **0** | ∞ | ∞ | ∞ | ∞ |
# | 1 | 0 | **2** | **5** | ∞ | ∞ |
# | 2 | 0 | 2 | **3** | **8** | ∞ |
# | 3 | 0 | 2 | 3 | **6** | **10** |
# | 4 | 0 | 2 | 3 | 6 | **8** |

# %% [markdown]
# This is message passing from a marked node. And one run gives the distance to *every* town, just
# as a query needs a score for every candidate.
#
# ### Exercise 11.1: Shortest distances
#
# implement · ★☆☆ · 6 min · about 4 lines
#
# Return $x_l$ after `rounds` rounds, which may be none. `lengths[u, v]` is the length of the road
# from `u` to `v`, or `torch.inf` if there is no such road.


# %%
def shortest_distances(lengths: Tensor, source: int, rounds: int) -> Tensor:
    """lengths [N, N] -> [N]"""
    raise NotImplementedError


check(shortest_distances)

# %% [markdown] tags=["slide"]
# ## 11.3 Change the arithmetic
#
# A distance uses two operations: $+$ *along* a walk, and $\min$ *across* walks. Call the first
# $\otimes$ and the second $\oplus$, and let them be anything. Take every walk of at most $L$ edges,
# $e_1, \dots, e_k$, from a source $h$ to a node $v$. The value of the pair is
#
# $$x_L(v) = \bigoplus_{\text{walks from } h \text{ to } v} \; w(e_1) \otimes w(e_2) \otimes \dots \otimes w(e_k), \qquad k \le L.$$
#
# Two special values go with them. "Zero" is the total of no walks, and "one" is the value of the
# walk with no edges. Several famous measures differ only in these choices.
#
# | Measure | It asks | $\oplus$ | $\otimes$ | zero, one | An edge's value |
# |---|---|---|---|---|---|
# | shortest distance | How near is it? | min | + | ∞, 0 | its length |
# | widest path | How big a lorry can get there? | max | min | −∞, ∞ | its width |
# | **Katz index** | How many walks lead there, counting long ones less? | + | × | 0, 1 | a constant $\beta < 1$ |
# | **personalised PageRank** | How often does a random walker call there? | + | × | 0, 1 | 0.85 ÷ the edges that leave its sender |

# %% [markdown]
# PageRank's walker sets out from $h$. At each step she takes a random edge with probability 0.85,
# and otherwise stops. The total is her expected number of visits; times 0.15, it is the chance that
# she ends there.
#
# **By hand.** With $\beta = 0.5$ and $L = 3$, the walks to D are ABD, ACD and ABCD. Its Katz index
# is $0.25 + 0.25 + 0.125 = 0.625$. The next cell follows the definition to the letter, and lists
# every walk. Raise the rounds for each measure. Which totals settle, and which keep moving?

# %%
exits = {road: sum(other[0] == road[0] for other in roads) for road in roads}
total, product = (lambda a, b: a + b), (lambda a, b: a * b)
measures = {  # plus, times, zero, one, and each edge's value
    "Katz index": (total, product, 0, 1, dict.fromkeys(roads, 0.5)),
    "PageRank": (total, product, 0, 1, {road: 0.85 / exits[road] for road in roads}),
    "shortest distance": (min, total, math.inf, 0, roads),
    "widest path": (max, min, -math.inf, math.inf, roads),
}


def by_listing(measure: str, rounds: int, town: str) -> viz.Plot:
    plus, times, zero, one, values = measures[measure]
    walks = {"A": one}
    for _ in range(rounds):
        longer = [(walk, road) for walk in walks for road in roads if road[0] == walk[-1]]
        walks |= {walk + road[1]: times(walks[walk], values[road]) for walk, road in longer}
    to = {end: {walk: x for walk, x in walks.items() if walk[-1] == end} for end in "ABCDE"}
    totals = {end: reduce(plus, to[end].values(), zero) for end in to}
    return figures.walks(values, totals, to[town], town)


viz.explore(
    by_listing,
    measure=viz.choice("measure", measures),
    rounds=viz.slider("rounds", 0, 8, 3),
    town=viz.choice("walks to", "BCDE", "D"),
)

# %% [markdown]
# The distances and widths settle, since going round the loop C, D, E never helps. The sums keep
# growing, by less and less, as each lap makes new walks.

# %% [markdown] tags=["slide"]
# Listing will not do for a real graph. Here is the number of walks from Portugal, with edges
# followed either way. Beside it is the work for Bellman-Ford, which visits each edge once a round.

# %% tags=["slide-more"]
sender, kind, receiver = with_reciprocals(abroad.train, abroad.num_relations).T
edges = Edges(sender, receiver, abroad.num_entities, relation=kind)

arrivals, growth = torch.zeros(abroad.num_entities, dtype=torch.long), {}
arrivals[abroad.entity_id("Portugal")] = 1
for length in range(1, 7):
    arrivals = torch.zeros_like(arrivals).index_add(0, receiver, arrivals[sender])
    growth[length] = {"walks": int(arrivals.sum()), "edges visited": length * len(edges)}
pd.DataFrame(growth).rename_axis(columns="length").map("{:,}".format)

# %% [markdown] tags=["slide"]
# We counted those walks without listing them, and the same trick serves every measure in the table.
# It rests on one law. Suppose that two walks, worth $a$ and $b$, meet at a node, and go on along an
# edge worth $c$. If
#
# $$(a \otimes c) \oplus (b \otimes c) = (a \oplus b) \otimes c,$$
#
# then the node can merge the two *before* it sends them on, and keep a single value. Operations
# that obey this **distributive law**, and have a zero and a one, are called a **semiring**. (We
# also need the grouping of terms not to matter, nor the order of a sum.) In any semiring, the
# **generalised Bellman-Ford algorithm** gives the total over all walks. Its starting values $x_0$,
# which mark the source, are called the **boundary condition**.
#
# $$x_0(v) = \begin{cases} \text{one} & v = h \\ \text{zero} & v \ne h \end{cases} \qquad\qquad x_l(v) = x_0(v) \,\oplus\, \bigoplus_{u \to v} x_{l-1}(u) \otimes w(u, v)$$

# %% [markdown]
# ### Exercise 11.2: One algorithm for them all
#
# **core** · implement · ★★☆ · 10 min · about 7 lines
#
# Return $x_l$ after `rounds` rounds. `start` is $x_0$, and each row of `edges` is (sender,
# receiver). `plus` and `times` each take two tensors, as `torch.minimum` and `torch.add` do. Loops
# are fine. Leave `start` as you found it.


# %%
def bellman_ford(
    start: Tensor, edges: Tensor, values: Tensor, plus: Callable, times: Callable, rounds: int
) -> Tensor:
    """start [N], edges [E, 2], values [E] -> [N]"""
    raise NotImplementedError


check(bellman_ford)

# %%
hint("bellman_ford")

# %% [markdown]
# ### Exercise 11.3: Which one breaks the law?
#
# predict, then run · ★★☆ · 4 min · about 1 line
#
# Here are three more choices of $\oplus$ and $\otimes$. `"max, add"` seeks the longest walk.
# `"min, max"` seeks the route whose highest pass is lowest. `"add, add"` seeks the combined length
# of all the walks. For which one does merging early give the wrong result?


# %%
def not_a_semiring() -> str:
    """Return "max, add", "min, max" or "add, add"."""
    raise NotImplementedError


check(not_a_semiring)

# %%
a, b, c = torch.rand(3, 1000, generator=torch.Generator().manual_seed(0))
operations = {"max": torch.maximum, "min": torch.minimum, "add": torch.add}
for pair in ("max, add", "min, max", "add, add"):
    plus, times = (operations[word] for word in pair.split(", "))
    agree = torch.isclose(plus(times(a, c), times(b, c)), times(plus(a, b), c))
    print(f"{pair}: the law holds in {agree.sum()} of {len(agree)} trials")

# %% [markdown] tags=["slide"]
# ## 11.4 Learn the arithmetic
#
# None of those measures reads an edge's relation, or the question. PageRank gives the same reply
# whether you ask for Braga's country or its time zone. NBFNet keeps the algorithm, and changes what
# it works on. Every value becomes a vector of $d$ numbers, called a **state**, and each part
# becomes something to learn.
#
# | Bellman-Ford | NBFNet | What is learned |
# |---|---|---|
# | the boundary condition | the **indicator** | a vector for each relation that can be asked |
# | $\otimes$, with an edge's value | the **message** | a vector for each relation that can be followed |
# | $\oplus$ | **aggregate**, then **update** | a linear map |
# | the result | the **score** | a small network |

# %% tags=["slide"]
figures.architecture()

# %% [markdown]
# Each fact $(u, r, v)$ makes two edges: itself, and its inverse $(v, r^{-1}, u)$. So there are $2R$
# relations to follow, and a query for a head is asked as $(t, r^{-1}, ?)$, as in section 2.6.

# %% [markdown] tags=["slide"]
# ### The indicator and the message
#
# The asked relation has a learned vector $\mathbf q$, which plays the part of "one". Unlike the
# query vectors of earlier chapters, it owes nothing to the asking entity $h$. That only says
# *where* to put it:
#
# $$\mathbf x_0(v) = \begin{cases} \mathbf q & v = h \\ \mathbf 0 & v \ne h \end{cases}$$
#
# The message along an edge $(u, r, v)$ in layer $l$ is the sender's state times the relation's
# vector, coordinate by coordinate, as in DistMult:
#
# $$\mathbf m = \mathbf x_{l-1}(u) \odot \mathbf w_l(r), \qquad\qquad \mathbf w_l(r) = \mathbf q\,\mathbf W_{l,r}^\top + \mathbf b_{l,r}.$$

# %% [markdown]
# The relation's vector is made from $\mathbf q$, so *borders* can matter for one question and be
# shut off for another. (With the setting `relation_vectors="independent"`, it is just
# $\mathbf b_{l,r}$.)
#
# ### Exercise 11.4: Mark the asker
#
# implement · ★☆☆ · 4 min · about 3 lines
#
# Return $\mathbf x_0$ for a batch of $B$ queries. Each has its own asking entity, and its own
# $\mathbf q$.


# %%
def indicator(entity: Tensor, query: Tensor, num_entities: int) -> Tensor:
    """entity [B], query [B, d] -> [B, N, d]"""
    raise NotImplementedError


check(indicator)

# %% [markdown]
# ### Exercise 11.5: A message for every edge
#
# implement · ★☆☆ · 3 min · about 1 line
#
# Return every edge's message, for every query. `edges.sender`, `edges.relation` and
# `edges.receiver` each hold $E$ ids. `relations` holds $\mathbf w_l(r)$, already made for each
# query.


# %%
def message(states: Tensor, relations: Tensor, edges: Edges) -> Tensor:
    """states [B, N, d], relations [B, 2R, d] -> [B, E, d]"""
    raise NotImplementedError


check(message)

# %% [markdown]
# ### What can such vectors say?
#
# Before we learn them, let us set them by hand. Take $d = 2$ and two rounds, and simply add up the
# messages. We leave $\mathbf x_0$ out of the sum, so only walks of exactly two edges count. A 1 in
# a relation's vector is an open gate, and a 0 is a shut one.
#
# | $\mathbf w_l(r)$ | borders | currency | official language | any other |
# |---|---|---|---|---|
# | round 1 | (1, 1) | (0, 0) | (0, 0) | (0, 0) |
# | round 2 | (0, 0) | (1, 0) | (0, 1) | (0, 0) |
#
# Put $\mathbf q = (1, 1)$ on Austria. After one round, each of its neighbours holds (1, 1). Three
# of them have the Euro as their currency in this graph. What will the Euro hold after two rounds?
# Once your exercises pass, delete `nbfnet.` twice below to use them.

# %%
gates = torch.zeros(2, 1, 2 * abroad.num_relations, 2)  # round, query, relation, coordinate
gates[0, 0, abroad.relation_id("borders")] = torch.tensor([1.0, 1.0])
gates[1, 0, abroad.relation_id("currency")] = torch.tensor([1.0, 0.0])
gates[1, 0, abroad.relation_id("official language")] = torch.tensor([0.0, 1.0])

austria = torch.tensor([abroad.entity_id("Austria")])
state = nbfnet.indicator(austria, torch.ones(1, 2), abroad.num_entities)
for vectors in gates:
    sent = nbfnet.message(state, vectors, edges)
    state = torch.zeros_like(state).index_add(1, edges.receiver, sent)

held = pd.DataFrame(state[0].int(), list(abroad.entities), ["coordinate 1", "coordinate 2"])
held[held.sum(axis=1) > 0].sort_values(list(held), ascending=False)

# %%
claim(held["coordinate 1"].idxmax() == "Euro", "The first coordinate votes for the Euro.")

# %% [markdown]
# The first coordinate counts the walks *borders, then currency*. It is applying the rule "a country
# uses its neighbours' money", to every candidate at once. The second applies the same rule to
# languages. With $\mathbf q = (1, 0)$ only the first would run, so the query chooses the rules.
#
# **A rule is one setting of the gates.** Chapter 10 searched for good rules, and tried them one by
# one. Gates are real numbers, so gradient descent can do the searching.
#
# ### Exercise 11.6: A rule in every coordinate
#
# **core** · implement · ★★☆ · 7 min · about 3 lines
#
# Row $k$ of `rules` lists the $L$ relations of a rule, in the order that they are followed. Return
# gates of zeros and ones that make coordinate $k$ count that rule's walks. `num_directed` is $2R$.


# %%
def rule_vectors(rules: Tensor, num_directed: int) -> Tensor:
    """rules [d, L] of relation ids -> [L, 2R, d]"""
    raise NotImplementedError


check(rule_vectors)

# %% [markdown] tags=["slide"]
# ### Aggregate and update
#
# A node adds up its messages and, as in Bellman-Ford, its own $\mathbf x_0$:
#
# $$\mathbf a(v) = \mathbf x_0(v) + \sum_{(u, r, v)} \mathbf x_{l-1}(u) \odot \mathbf w_l(r)$$
#
# So far the coordinates have never met. The update joins the sum to the old state ($\Vert$), mixes
# them with a $d \times 2d$ matrix, and adds the result to the old state:
#
# $$\mathbf x_l(v) = \mathbf x_{l-1}(v) + \operatorname{ReLU}\Big(\operatorname{LayerNorm}\big([\,\mathbf x_{l-1}(v) \,\Vert\, \mathbf a(v)\,]\,\mathbf U_l^\top + \mathbf c_l\big)\Big)$$

# %% [markdown]
# **LayerNorm** shifts and scales a vector's $d$ numbers to have mean 0 and variance 1, which turns
# both $(1, 3)$ and $(100, 300)$ into $(-1, 1)$. Then it applies a learned gain and bias. You saw
# how fast counts of walks grow; this keeps a hub from drowning everything else.
#
# There is a price. A ReLU does not obey the distributive law, so the state is no longer exactly a
# total over walks. "Learned semiring" names the design, and is not a theorem about the trained
# network. In return it can say things that no sum of paths can, such as "by this path *and* that
# one", or "unless".
#
# ### Exercise 11.7: One layer
#
# **core** · implement · ★★☆ · 12 min · about 4 lines
#
# Compute $\mathbf x_l$ from `states`, which is $\mathbf x_{l-1}$, and `start`, which is
# $\mathbf x_0$. `weight` is $\mathbf U_l$ and `bias` is $\mathbf c_l$. Use `F.layer_norm(x, [d])`,
# which has no gain or bias of its own. You may call `nbfnet.message`.


# %%
def one_layer(
    states: Tensor, start: Tensor, relations: Tensor, edges: Edges, weight: Tensor, bias: Tensor
) -> Tensor:
    """states, start [B, N, d], relations [B, 2R, d], weight [d, 2d], bias [d] -> [B, N, d]"""
    raise NotImplementedError


check(one_layer)

# %%
hint("one_layer")

# %% [markdown]
# ### Exercise 11.8: The round in DGL
#
# optional, needs DGL · implement · ★★☆ · 8 min · about 6 lines
#
# Return the sum of the messages that each node receives, without $\mathbf x_0$. Start with
# `dgl = import_dgl()`, and build a graph of `edges.num_nodes` nodes, as in section 3.5. DGL wants
# the nodes, or the edges, on the first axis.


# %%
def total_in_dgl(states: Tensor, relations: Tensor, edges: Edges) -> Tensor:
    """states [B, N, d], relations [B, 2R, d] -> [B, N, d]"""
    raise NotImplementedError


check(total_in_dgl)

# %% [markdown]
# Here is the whole layer in DGL, folded because it answers the exercise. The first three lines
# under `with` are the sum. The branch after them is the authors' richer aggregator, **PNA**
# (principal neighbourhood aggregation). It takes the mean, maximum, minimum and standard deviation
# of a node's inputs, each at three scales that depend on its degree. So the network need not choose
# between Katz's $\oplus$ and the widest path's: it is given both, in $12d$ numbers.

# %%
show_source(literal.bellman_ford_layer, folded=True)

# %% [markdown] tags=["slide"]
# ## 11.5 The score, the loss, and the whole method
#
# After $L$ layers, a network with one hidden layer reads each candidate's state beside the query:
#
# $$f(h, r, v) = \operatorname{MLP}\big([\,\mathbf x_L(v) \,\Vert\, \mathbf q\,]\big)$$
#
# One pass has scored every candidate, so section 2.2's softmax over all entities comes almost free.
# We leave the query's other training answers out of it, as filtered ranking does. With $\mathcal O$
# for those, the loss for the answer $t$ is
#
# $$-f(h, r, t) + \log \sum_{v \notin \mathcal O} \exp f(h, r, v).$$

# %% [markdown]
# **By hand.** Three candidates score $(0, 9, 0)$. The first is the answer, and the second is
# another true answer. Without it, the first has a probability of a half, and the loss is
# $\log 2 \approx 0.69$. With it, the loss would be about 9, for no fault of the model's.
#
# ### Exercise 11.9: A softmax without the other answers
#
# implement · ★★☆ · 7 min · about 3 lines
#
# Return the mean loss of a batch. `known` marks all of each query's training answers, *including*
# the one that is asked for. `check` compares gradients.


# %%
def query_loss(scores: Tensor, answer: Tensor, known: Tensor) -> Tensor:
    """scores [B, N], answer [B] of ids, known [B, N] of bool -> one number"""
    raise NotImplementedError


check(query_loss)

# %% [markdown]
# That is all of NBFNet. Here it is, from `kgtutor/models/nbfnet.py`, folded because it answers the
# exercises. One thing is new: `present`, a number for each edge that multiplies its message.
# Section 11.7 sets it to 0 to hide an edge, and section 11.8 takes its gradient to explain an
# answer.
#
# | Formula | In the code |
# |---|---|
# | $\mathbf x_0$ and $\mathbf m$ | `indicator`, `message` |
# | $\mathbf w_l(r)$, $\mathbf a(v)$ and $\mathbf x_l(v)$ | `relation_vectors`, `aggregate` and `update` of `Layer` |
# | the $L$ rounds, then $f$ | `NBFNet.bellman_ford`, then `NBFNet.score` |
# | the loss, and the edges that it must not see | `NBFNet.loss`, `NBFNet.hidden` |

# %%
show_source(nbfnet.indicator, nbfnet.message, nbfnet.pna, nbfnet.Layer, folded=True)
show_source(nbfnet.NBFNet, folded=True)

# %% [markdown]
# Look in `NBFNet.__init__` for a table of entities. There is none.
#
# What the model saves in weights, it pays in time. The encoders of chapters 5 and 6 pass over the
# graph once, and then answer any query from the stored vectors. NBFNet passes over it **once for
# each query**, so a step costs about $B \times E \times d \times L$ multiplications for the
# messages alone. To train in seconds, we use a small version.
#
# | | The authors' code | What we do here | For theirs |
# |---|---|---|---|
# | size | 6 layers, $d = 32$ | 3 layers, $d = 16$ | `layers=6, dim=32` |
# | aggregator | PNA | the sum | `aggregator="pna"` |
# | loss | 32 sampled negatives, the high scorers weighted most | a softmax over all entities | `loss="self-adversarial"` |
# | training | every fact is asked 20 times | about once | `epochs=20, steps=None` |
#
# ## 11.6 Train here, answer there
#
# An epoch here is 100 steps of 8 queries. Validation uses held-out facts of `home`, so `abroad` has
# no say in anything. `mask` is the subject of the next section.

# %%
small = {"dim": 16, "layers": 3, "epochs": 4, "steps": 100, "batch_size": 8, "valid_size": 200}
run = kgtutor.train("nbfnet", home, mask="either", **small)
run

# %% [markdown]
# `run.on` gives the same weights another graph to read. Now we can ask the opening question. Its
# answer is a test fact, so it is no edge of that graph.

# %%
there = run.on(abroad)
braga = there.predict("Braga", "city in", top=5)
braga

# %% [markdown] tags=["slide"]
# One answer is an anecdote. `run.evaluate()` ranks all the test facts of `abroad`. For company we
# take chapter 10's rules, also learned at home, and the frequency baseline, which is allowed to
# count abroad.

# %% tags=["slide-more"]
result = run.evaluate()
by_rules = kgtutor.train("rules", home).evaluate()
print(result.protocol)
pd.concat([result.table().head(1), by_rules.table()]).round(3)

# %%
claim("Portugal" in braga.entity.head(2).tolist(), "Portugal is one of the first two answers.")
claim(result.mrr > 2 * result.baseline.mrr, "Abroad, NBFNet has over twice the baseline's MRR.")
claim(abs(result.mrr - by_rules.mrr) < 0.07, "NBFNet and the rules are within 0.07 of each other.")

# %% [markdown]
# After seconds of training, it answers questions about countries that it has never seen, about as
# well as thousands of rules do. Where does the score come from?

# %% tags=["slide"]
by_relation = pd.DataFrame(
    {"NBFNet": result.by("relation").mrr, "rules": by_rules.by("relation").mrr}
).sort_values("NBFNet", ascending=False)
figures.by_relation(by_relation)

# %%
claim(by_relation.loc[["continent", "time zone"]] > 0.8, "Both excel at continents and time zones.")
claim(by_relation.loc[["borders", "capital"]] < 0.6, "Both find borders and capitals hard.")
claim(by_relation.NBFNet.corr(by_relation.rules) > 0.7, "They find the same relations hard.")

# %% [markdown] tags=["slide-more"]
# The two methods rise and fall together, because they read the same evidence. A path all but
# settles a country's continent: look at a neighbour's. For a border, paths say only that two
# countries are in the same part of the world.

# %% [markdown]
# The library trains a fast form of the layer, which stores no messages. Is it still the same
# network? Let us give its weights to the DGL layer of section 11.4.

# %%
if dgl_missing():
    print(dgl_missing())
else:
    asked, model = abroad.test[:8, :2].T, run.on(abroad).model.cpu()
    with torch.no_grad():
        in_dgl = literal.logits(model, edges_to_dgl(edges, "relation"), *asked)
        in_library = model.scorer().candidates(*asked)
    claim(torch.allclose(in_dgl, in_library, atol=1e-3), "DGL gives the same scores.")

# %% [markdown]
# ### How far can it see?
#
# The mark moves one edge a layer. We train two shallower models, and sort the test queries by the
# distance from the asker to the answer. None is at distance 1, since `world` is split by pair
# (section 1.8).

# %% tags=["slide"]
by_depth = {
    f"L = {layers}": kgtutor.train("nbfnet", home, mask="either", **small | {"layers": layers})
    for layers in (1, 2)
} | {"L = 3": run}

links = nx.Graph(abroad.train[:, ::2].tolist())
near = {h: nx.single_source_shortest_path_length(links, h, 3) for h in links}
distance = pd.Series([near[h].get(t, 4) for h, _, t in result.queries.tolist()])
depths = pd.DataFrame({name: x.evaluate().per_query()["mrr"] for name, x in by_depth.items()})
by_distance = depths.groupby(distance).mean()
figures.by_distance(by_distance, distance.value_counts())

# %% tags=["slide-more"]
claim(by_distance["L = 1"] < 0.1, "One layer is useless at every distance.")
claim(by_distance.loc[2, ["L = 2", "L = 3"]] > 0.5, "Two layers are enough for distance 2.")
claim(by_distance.loc[3, "L = 3"] > by_distance.loc[3, "L = 2"], "A third helps at distance 3.")
claim(by_distance.loc[3, "L = 2"] > 0.2, "Two layers still score over 0.2 beyond their reach.")

# %% [markdown]
# A third layer helps at three edges, as it should. (The last group is small, and out of every
# model's reach.) The surprise is how well two layers do on answers that the mark never reaches.
#
# Beyond $L$ edges, a candidate's state does not depend on who asked, but it is not empty.
# The update has a bias, so after one layer *every* entity has a state, and in the second it sends
# messages. From those a candidate learns which relations surround it, and how many of each. That is
# enough to guess "a widely spoken language", as the frequency baseline would. With one layer there
# are no such messages, and all the distant candidates tie.
#
# ## 11.7 Why the target edge must go
#
# A training query is made from a fact, such as (Bengaluru, city in, India). That fact is also an
# edge of the graph that the model reads: the **target edge**. Section 3.9 met this trap with an
# encoder. How much does it matter to a model that has nothing but the graph?
#
# ### Exercise 11.10: Hide nothing
#
# predict, then run · ★☆☆ · 3 min · about 1 line
#
# `mask="edge"` hides each batch's own facts while it is trained on, and `mask="none"` leaves them
# in. With `"none"`, is the training loss lower or higher? And is the validation MRR better, the
# same or worse?


# %%
def with_nothing_hidden() -> str:
    """Return "lower, better", "lower, same", "lower, worse" or "higher, worse"."""
    raise NotImplementedError


check(with_nothing_hidden)

# %% tags=["slide"]
masked = {
    mask: kgtutor.train("nbfnet", home, mask=mask, **small) for mask in ("none", "edge", "pair")
} | {"either": run}
counting = kgtutor.train("frequency", home).evaluate("valid", sample=small["valid_size"]).mrr
figures.masks({mask: masked[mask].history for mask in ("edge", "none")}, counting)

# %%
last = pd.DataFrame({mask: each.history.iloc[-1] for mask, each in masked.items()}).T
claim(last.loss["none"] < 0.05, "With nothing hidden, the training loss all but vanishes.")
claim(last.valid_mrr["none"] < last.valid_mrr["edge"] / 2, "Its validation MRR is less than half.")

# %% [markdown] tags=["slide-more"]
# The model has found a perfect rule: *X is a city in Y if X is a city in Y*. It takes one gate, it
# answers every training query, and then there is no gradient left to teach anything else. A
# held-out fact is never an edge, so the rule never fires when it is needed.

# %% [markdown]
# This is not chapter 6's leak. No test fact was seen, and the score is honestly bad. The fault is
# that **training posed a different problem from the test**.
#
# ### Exercise 11.11: Too little, and too much
#
# **core** · find the bug · ★★☆ · 8 min · about 3 lines
#
# This should be `mask="edge"`: mark the edges that state a fact of the batch, and no others. Rows
# of `edges` are (sender, relation, receiver), and include the inverses, whose relation is $r + R$.
# The batch holds plain facts. The function has two faults.


# %%
def hidden_edges(edges: Tensor, batch: Tensor, num_relations: int) -> Tensor:
    """edges [E, 3], batch [B, 3] -> [E] of bool, true for the edges to hide"""
    same = edges[:, None] == batch
    return (same[:, :, 0] & same[:, :, 2]).any(1)


check(hidden_edges)

# %% [markdown]
# ### What "pair" teaches
#
# Hide (Nepal, borders, India), and its mirror (India, borders, Nepal) is still there. Should that
# go too? `mask="pair"` hides every fact that joins the two entities. The authors' code calls this
# `remove_one_hop`, and uses it for FB15k-237 but not for WN18RR. (It also parts the asker from each
# sampled negative.) `"either"` tosses a coin between `"edge"` and `"pair"` for each query.
#
# We test all four models twice. The first test is the usual one, in which no fact joins the asker
# to the answer. For the second we split `abroad` afresh, by fact and not by pair. We score only the
# test facts whose two entities are still joined by some fact that the model can read. Those are the
# gaps left by someone who recorded a border from one side only.

# %% tags=["slide"]
order = torch.randperm(len(abroad.facts), generator=torch.Generator().manual_seed(0))
hidden, given = abroad.facts[order].split([len(abroad.test), len(abroad.train)])
dealt = abroad.replace(train=given, test=hidden)

tests = pd.DataFrame(
    [
        (each.evaluate().mrr, each.on(dealt).evaluate().by("joined").mrr[True])
        for each in masked.values()
    ],
    index=list(masked),
    columns=["No fact joins the pair", "Another fact joins the pair"],
)
figures.joined(tests)

# %%
unjoined, joined = (tests[column] for column in tests)
claim(unjoined["pair"] > unjoined["edge"] + 0.01, 'On the usual test, "pair" beats "edge".')
claim(joined["pair"] < joined["edge"] - 0.4, 'On joined pairs, "pair" is over 0.4 behind "edge".')
claim(
    (tests.max() - tests.loc["either"]) < 0.1, '"either" is within 0.1 of the best on both tests.'
)

# %% [markdown] tags=["slide-more"]
# Under `"pair"`, the answer to a training query is never the asker's neighbour. So the model learns
# just that: **a neighbour is never the answer**. On a test that was split by pair this is always
# true, and it earns a better score. On the second test it throws away the easiest questions there
# are. It sees that India borders Nepal, and concludes that Nepal does not border India. Even
# `"none"` does well there, since a neighbour is the only thing that it ever learned to look for.

# %% [markdown]
# So a mask is a statement about *how facts go missing*, and the model believes it. Choose the one
# that matches your use, and not the one that tops a benchmark. If you do not know, `"either"` gives
# up little on both sides.
#
# ## 11.8 Ask why, then check
#
# Section 6.6 found that attention weights explain little, in part because they do not know the
# question. Here everything depends on the question, and the evidence travels along paths. Which
# ones did the work?

# %% [markdown] tags=["slide"]
# Each message is multiplied by its edge's `present`, which is 1. The gradient of the answer's score
# by that number is the edge's **slope**: how fast the score would fall if the edge began to fade.
# Each layer has its own. A path of $k$ edges **weighs** the mean of its slopes, with step $l$ read
# from layer $l$:
#
# $$\text{weight}(e_1, \dots, e_k) = \frac1k \sum_{l=1}^{k} \frac{\partial f(h, r, t)}{\partial\, \text{present}_l(e_l)}$$

# %% [markdown]
# **By hand.** If a path's first edge has a slope of 1 in layer 1, and its second has 3 in layer 2,
# it weighs 2. Here are the heaviest paths from Braga to Portugal.

# %% tags=["slide"]
why = there.explain("Braga", "city in", "Portugal", top=3)
viz.draw_explanation(why, "The three heaviest paths, and their weights")

# %%
claim(
    [facts[0][1] == "time zone" for facts in why.facts],
    "Every one of them leaves Braga by its time zone.",
)

# %% [markdown] tags=["slide-more"]
# Each row can be read as a rule, though nobody wrote one, and each arrow is a fact that you can
# look up. The model learned the pattern from cities such as Bengaluru, and found these instances
# itself.

# %% [markdown]
# ### Exercise 11.12: Bellman-Ford explains itself
#
# implement · ★★★ · 12 min · about 7 lines
#
# There are too many walks to weigh one by one, but you know a way round that. For each length from
# 1 to $L$, and each node, return the weight of the heaviest walk from `source` that has *exactly*
# that many edges, or `-torch.inf` if there is none. Rows of `edges` are (sender, receiver), and
# `slopes` has a row for each layer. A weight is a mean, as above. Slopes can be negative, and a
# walk may visit a node twice.


# %%
def heaviest_walks(slopes: Tensor, edges: Tensor, source: int, num_nodes: int) -> Tensor:
    """slopes [L, E], edges [E, 2] -> [L, N]"""
    raise NotImplementedError


check(heaviest_walks)

# %%
show_source(nbfnet.NBFNet.slopes, nbfnet.heaviest_paths, folded=True)

# %% [markdown]
# ### Delete it, and ask again
#
# The paths look sensible, but so would almost any short path in this graph. An explanation makes a
# prediction of its own: *without these facts, the model would be less sure*. We can test that. The
# graph is the model's input, so we delete the facts and ask again, with no training.
#
# ### Exercise 11.13: Delete a path
#
# vectorise · ★☆☆ · 4 min · about 1 line
#
# This returns the triples that are not among `facts`, in their order. Remove both loops.


# %%
def without_facts(triples: Tensor, facts: Tensor) -> Tensor:
    """triples [T, 3], facts [F, 3] -> [T', 3]"""
    keep = torch.ones(len(triples), dtype=torch.bool)
    for row, triple in enumerate(triples):
        for fact in facts:
            if torch.equal(triple, fact):
                keep[row] = False
    return triples[keep]


check(without_facts)

# %% [markdown]
# A score means little alone, so we follow the answer's probability, in a softmax that leaves out
# the query's other true answers. Start with Braga. Then try Portugal's continent. Can you shake it
# at all?

# %%
known = KnownAnswers(abroad.facts, abroad.num_entities, abroad.num_relations)
readable = list(abroad.table("train").itertuples(index=False, name=None))


@torch.no_grad()
def beliefs(triple: tuple[str, str, str], deleted: list) -> pd.Series:
    """Each candidate's probability of being the tail, once some facts are deleted."""
    kept = abroad.train[[fact not in deleted for fact in readable]]
    model = run.on(abroad.replace(train=kept)).model.cpu()
    h, r, t = abroad.ids([triple]).T
    others = known.contains(h, r, torch.arange(abroad.num_entities)).index_fill(0, t, False)
    scores = model.scorer().candidates(h, r)[0].masked_fill(others, -torch.inf)
    return pd.Series(scores.softmax(0), list(abroad.entities))


cases = {
    f"({head}, {relation}, ?)": (head, relation, tail)
    for head, relation, tail in [
        ("Braga", "city in", "Portugal"),
        ("Austria", "currency", "Euro"),
        ("Portugal", "continent", "Europe"),
        ("Haiti", "region", "Caribbean"),
        ("Salvador", "time zone", "Brasilia Standard Time"),
    ]
}


def delete_paths(query: str, paths: int) -> viz.Plot:
    triple = cases[query]
    found = there.explain(*triple, top=paths).facts
    deleted = list(dict.fromkeys(fact for path in found for fact in path))
    return figures.deletion(beliefs(triple, []), beliefs(triple, deleted), triple[2], deleted)


viz.explore(
    delete_paths,
    query=viz.choice("query", cases),
    paths=viz.slider("heaviest paths to delete", 1, 10, 1),
)

# %%
whole, without = (beliefs(why.triple, facts)["Portugal"] for facts in ([], why.facts[0]))
claim(without < whole / 5, "Without its heaviest path, Braga's answer loses over four fifths.")
europe = there.explain("Portugal", "continent", "Europe", top=1)
whole, without = (beliefs(europe.triple, facts)["Europe"] for facts in ([], europe.facts[0]))
claim(without > whole / 2, "Without its own, Portugal's continent loses less than half.")

# %% [markdown]
# Braga's answer hangs by one thread, and Portugal's continent by many. When a deletion changes
# little, the path may have been idle, or another may have taken its place.
#
# Examples can be chosen to flatter, so we now take test facts in bulk: every second one whose tail
# the model ranks first, if it has two paths or more. We also need **controls**, since deleting
# *anything* near the asker might do harm. One is another of the paths found, at random. The other
# is as many random facts as the heaviest path has, from those that mention the asker or the answer
# and are not on that path.
#
# We sort the queries into two groups, by whether there is a *detour*: a path, among those that the
# search found, that shares no fact with the heaviest.

# %% tags=["slide"]
chance, rows = random.Random(0), []
right = result.ranks.query("side == 'tail' and rank == 1")[["entity", "relation", "answer"]]
for triple in list(right.itertuples(index=False, name=None))[::2]:
    found = there.explain(*triple, top=100)
    if len(found) < 2:
        continue
    heaviest, *lighter = found.facts
    nearby = [x for x in readable if {*x[::2]} & {*triple[::2]} and x not in heaviest]
    deletions = {
        "nothing": [],
        "random facts nearby": chance.sample(nearby, min(len(heaviest), len(nearby))),
        "another path": chance.choice(lighter),
        "the heaviest path": heaviest,
    }
    left = {name: beliefs(triple, facts)[triple[2]] for name, facts in deletions.items()}
    detour = any({*path}.isdisjoint(heaviest) for path in lighter)
    group = "With a detour" if detour else "No detour"
    rows.append({"group": group, "weight": found.confidence[0], **left})

trials = pd.DataFrame(rows)
means = trials.drop(columns="weight").groupby("group").mean().T
print(trials.group.value_counts().rename_axis("queries").to_string())
figures.faithfulness(means)

# %%
falls = means.loc["nothing"] - means
cut, spared = falls["No detour"], falls["With a detour"]
claim(cut["the heaviest path"] > 0.35, "With no detour, losing the heaviest path costs over 0.35.")
claim(cut["another path"] > 0.35, "So does losing another path.")
claim(0.04 < spared["the heaviest path"] < 0.25, "With a detour, it costs between 0.04 and 0.25.")
claim(
    falls.loc["random facts nearby"] < falls.loc["the heaviest path"] / 2,
    "In both groups, random facts cost less than half as much.",
)

# %% [markdown] tags=["slide-more"]
# Against random facts the explanations pass: they point at what the answer depends on. The other
# control is humbling. With no detour, **another path does about as much damage as the heaviest**.
# The paths share an edge, as all of Braga's share its time zone, and that edge is the real reason.
# With a detour, the answer mostly survives, so the heaviest path was one reason of several.

# %% [markdown]
# Does the weight at least tell you how much is at stake?

# %%
effect = trials["nothing"] - trials["the heaviest path"]
figures.weight_and_effect(trials.weight, effect, trials.group)

# %%
agreement = trials.weight.rank().corr(effect.rank())
claim(0.15 < agreement < 0.75, "Weight and effect have a rank correlation between 0.15 and 0.75.")

# %% [markdown]
# Only roughly. At the top left are paths that weigh almost nothing, and that the answer cannot do
# without. A slope describes a tiny change, and deletion is a large one. LayerNorm can make the gap
# wide: halve a node's only strong message, and the normalised vector hardly moves; remove it, and
# everything changes.
#
# **Use the weights to find which facts to look at. To learn how much they matter, delete them.**
#
# ## 11.9 Nearness alone
#
# Most of our answers were two edges from the asker. Perhaps, then, all that the network has learned
# is "choose something near"? Section 11.3 gave us the baseline that will tell. Personalised
# PageRank ignores the relations, ignores the question, and has nothing to train.
#
# ### Exercise 11.14: A walker who multiplies
#
# find the bug · ★★☆ · 7 min · about 2 lines
#
# This should run the generalised Bellman-Ford algorithm for PageRank. `damping` is the chance that
# the walker goes on, which was 0.85 in section 11.3. An edge's value is `damping` divided by its
# sender's degree. $x_0$ is `1 - damping` at the source, which turns visits into the chance of
# ending at each node. `adjacency` is a symmetric matrix of zeros and ones, with no empty row. The
# results should add up to less than 1, since longer walks are left out. Yet after a few rounds they
# add up to more. Find both faults.


# %%
def pagerank(adjacency: Tensor, source: int, damping: float, rounds: int) -> Tensor:
    """adjacency [N, N] -> [N]"""
    step = adjacency / adjacency.sum(1)
    x = (1 - damping) * torch.eye(len(adjacency))[source]
    for _ in range(rounds):
        x = x + damping * x @ step
    return x


check(pagerank)

# %% [markdown]
# On a small graph we can take infinitely many rounds at once. With $\mathbf P$ for the matrix of
# edge values, the total over all walks is
# $\mathbf I + \mathbf P + \mathbf P^2 + \dots = (\mathbf I - \mathbf P)^{-1}$. The asker would
# usually come first in its own ranking, so we put it last.


# %%
def by_pagerank(graph: KnowledgeGraph) -> Evaluation:
    linked = torch.zeros(graph.num_entities, graph.num_entities)
    linked[graph.train[:, 0], graph.train[:, 2]] = 1
    values = 0.85 * F.normalize(linked.maximum(linked.T), p=1)
    visits = torch.linalg.inv(torch.eye(len(values)) - values).fill_diagonal_(-1)
    return evaluate(Scorer(lambda entity, relation: visits[entity]), graph)


contest = {
    "NBFNet": result,
    "rules": by_rules,
    "PageRank": by_pagerank(abroad),
    "frequency": result.baseline,
}
pd.DataFrame({name: each.metrics for name, each in contest.items()}).T.round(3)

# %%
walker = contest["PageRank"]
claim(walker.mrr < result.mrr / 3, "PageRank has less than a third of NBFNet's MRR.")
claim(walker.mrr < result.baseline.mrr, "Its MRR is below the frequency baseline's.")
claim(walker.mr < result.baseline.mr / 2, "Yet its mean rank is less than half the baseline's.")

# %% [markdown]
# So NBFNet has learned much more than nearness. PageRank seldom puts the answer at the top, since
# it will offer a language when asked for a currency. But look at its mean rank. It seldom puts the
# answer *far down*, either. There is a protocol that asks for nothing more.

# %% [markdown] tags=["slide"]
# ### Ranking among 50
#
# The standard benchmarks for new graphs come from **GraIL** (Teru, Denis and Hamilton, 2020). That
# model cuts out a subgraph for every candidate, which is slow. It ranked each answer against only
# 49 random rivals, and reported Hits@10. Later papers, NBFNet's among them, reported the same
# measure in order to compare.
#
# We can work out what sampling does. Suppose that an answer has rank $\rho$ against all $m$ rivals.
# A random rival beats it with probability $p = (\rho - 1) / m$. Draw $n$ of them, with replacement.
# The answer is in the top $k$ if fewer than $k$ of those beat it:
#
# $$\Pr(\text{hit}) = \sum_{j=0}^{k-1} \binom{n}{j}\, p^j\, (1 - p)^{n-j}$$
#
# **By hand.** An answer comes 101st against 1,000 rivals, which is no use to anyone. Then
# $p = 0.1$, so about 5 of the 49 beat it, and it is very likely to be in the top ten. Hits@10 among
# 50 asks only that the answer be in about the **top fifth**.

# %% [markdown]
# ### Exercise 11.15: Hits among a few
#
# **core** · implement · ★★☆ · 8 min · about 3 lines
#
# Return that probability for each rank. `rivals` is $m$, and `drawn` is $n$, which is at least $k$.
# `math.comb` may help.


# %%
def sampled_hits(ranks: Tensor, rivals: int, drawn: int, k: int) -> Tensor:
    """ranks [Q] of whole numbers from 1 -> [Q]"""
    raise NotImplementedError


check(sampled_hits)

# %% [markdown]
# Below we draw the rivals at random, 20 times over. Both panels judge **the same scores**. Find the
# number of candidates at which you could no longer tell NBFNet from the rules, and then from
# PageRank.


# %% tags=["slide"]
def among(each: Evaluation, candidates: int, k: int = 10) -> float:
    torch.manual_seed(0)
    rivals = abroad.num_entities - known.span(*each.queries.T[:2])[1]
    ahead = each.higher + each.tied * torch.rand(20, len(rivals))  # a random place among equals
    beaten_by = torch.distributions.Binomial(candidates - 1, ahead / rivals).sample()
    return (beaten_by < k).float().mean().item()


def two_protocols(candidates: int, k: int) -> viz.Plot:
    rows = {name: (each.hits(k), among(each, candidates, k)) for name, each in contest.items()}
    titles = [f"Among all {abroad.num_entities}", f"Among {candidates}"]
    return figures.sampled(pd.DataFrame(rows, titles).T, k)


viz.explore(
    two_protocols,
    candidates=viz.slider("candidates", 10, 500, 50, 10),
    k=viz.choice("k", [1, 3, 10], 10),
)

# %%
of_50 = {name: among(each, 50) for name, each in contest.items()}
claim(
    walker.hits(10) < 0.35 and of_50["PageRank"] > 0.8, "PageRank goes from under 0.35 to over 0.8."
)
claim(walker.hits(10) < result.baseline.hits(10), "Among all, it is behind the frequency baseline.")
claim(of_50["PageRank"] > of_50["frequency"] + 0.2, "Among 50, it is far ahead of it.")
claim(min(of_50["NBFNet"], of_50["rules"]) > 0.96, "Both real models look nearly perfect.")

# %% [markdown] tags=["slide-more"]
# Sampling does three things. It lifts every score, so that a walker who never heard the question
# looks good. It squeezes the good models together under the ceiling. And it can **change the
# order**: PageRank and the frequency baseline swap places. The rivals that are hard to beat are few
# and near, and a random 49 will hardly include one.

# %% [markdown]
# Full ranking is not a complete cure. Shomer, Revolinsky and Tang (2024) found that PageRank alone
# comes close to the best models on most of the benchmarks for new graphs, and traced this to the
# way that their splits were cut. So run this baseline on any such graph before you admire a score.
# With a network connection, try `by_pagerank(kgtutor.load("grail-wn18rr-v1").test_graph)`, and look
# at Hits@10 as well as the MRR.
#
# ## 11.10 At benchmark scale
#
# These runs are recorded, with a larger model than this chapter's. First comes the whole of
# `world`, where the test is on the training graph, as it was in chapter 8's contest.

# %%
load_record("nbfnet-world")

# %% [markdown]
# Next are GraIL's splits. Each is a pair of graphs like `home` and `abroad`, cut from FB15k-237 or
# WN18RR; v1 is the smallest. We rank among **all** the entities. NBFNet's repository lists only
# Hits@10 among 50 for these, so the published bars are from **RED-GNN** (Zhang and Yao, 2022). It
# is a close relative, which passes messages only from the entities that the mark has reached.

# %%
splits = [*(f"grail-fb237-v{version}" for version in (1, 2, 3, 4)), "grail-wn18rr-v1"]
records = {split: load_record(f"nbfnet-{split}") for split in splits}
print(*(record.provenance for record in records.values()), sep="\n")
scale = pd.DataFrame(
    {
        "our NBFNet": {x: each.summary().mrr.iloc[0] for x, each in records.items() if each},
        "RED-GNN, published": {split: PUBLISHED[split, "nbfnet"][0] for split in splits},
    },
    index=splits,
    dtype=float,
)
viz.bars(scale, "test MRR, among all entities", "On a graph that training never saw")

# %% [markdown]
# Both models rank the same test facts, with the same filter. But the models and their training
# differ, and the test graphs are small, so a gap of 0.01 or 0.02 means little. These splits
# are not by pair: many test facts join entities that another fact already joins. So the records use
# `mask="edge"`, and section 11.7 tells you what `"pair"` would have done.
#
# The published figures show section 11.9's effect at full size. The method is the same in both
# rows. They come from different groups, though, and may not rank the same test facts.
#
# | NBFNet's Hits@10 | fb237 v1 | v2 | v3 | v4 | Source |
# |---|---|---|---|---|---|
# | among 50 | 0.834 | 0.949 | 0.951 | 0.960 | the authors' repository |
# | among all | 0.517 | 0.639 | 0.588 | 0.559 | the poster of AdaProp (KDD 2023) |
#
# NBFNet made its name on the two large graphs, where it beat embeddings at their own task, with no
# vector for any entity.
#
# | Published test MRR | FB15k-237 | WN18RR | Source |
# |---|---|---|---|
# | ComplEx-DURA (chapter 7) | 0.371 | 0.491 | Zhang, Cai and Wang (2020) |
# | RED-GNN | 0.374 | 0.533 | its authors' repository |
# | NBFNet | **0.415** | **0.551** | its authors' repository |
#
# **We have not reproduced that last row.** The authors report 22.8 minutes for one epoch of
# FB15k-237, on four V100 GPUs. The recipes `paper-nbfnet-fb15k-237` and `paper-nbfnet-wn18rr` hold
# their settings, but need a GPU, and have not been run. Remember also that the FB15k-237 figure was
# trained with `"pair"`. You have seen that choice raise a score for a reason that may not hold in
# your own graph.
#
# ## 11.11 What has come since
#
# NBFNet has three limits that you can now name. It visits every edge for every query. It is tied to
# the relations that it was trained on. And it cannot read: to it, "Portuguese" has nothing to do
# with "Portugal". Each has been taken up. We have run none of the methods below.
#
# **Visit less: A\*Net** (Zhu et al., 2023). Most of the graph has no bearing on Braga. A\* search
# improves on Bellman-Ford by exploring promising places first, and A\*Net learns what is promising.
# In each layer it scores the entities reached so far, and only the best send messages. The authors'
# settings for FB15k-237 and WN18RR allow a tenth of the entities.
#
# **New relations too: ULTRA** (Galkin et al., 2024). We did without entity vectors by describing an
# entity by its connections. ULTRA does the same to relations. It builds a second graph, whose
# *nodes* are the relations, joined where they share an entity. One NBFNet runs on that graph, from
# the asked relation, and its states supply $\mathbf q$ and $\mathbf w(r)$ to a second, like ours.
# No weight belongs to an entity or to a relation, so one trained model can read any graph.
#
# Its released model `ultra_3g` has about 169,000 weights, and was trained on three graphs. With no
# more training, its authors report a mean MRR of 0.420 on 18 graphs with new entities, and 0.344 on
# 23 that have new relations too. Ask of such figures how new the graphs are: GraIL's fb237 and
# WN18RR splits were cut from two of those three.
#
# ### Exercise 11.16: A graph of relations
#
# implement · ★★★ · 12 min · about 5 lines
#
# Build ULTRA's second graph, leaving out the inverses. It has four kinds of edge. Entry
# `[kind, i, j]` says whether some entity is: (0) a head of both $i$ and $j$; (1) a tail of both;
# (2) a head of $i$ and a tail of $j$; (3) a tail of $i$ and a head of $j$. Include $i = j$.


# %%
def relation_graph(triples: Tensor, num_entities: int, num_relations: int) -> Tensor:
    """triples [T, 3] -> [4, R, R] of bool"""
    raise NotImplementedError


check(relation_graph)

# %% [markdown]
# **Read the names: text models.** SimKGC (Wang et al., 2022) and MoCoKGC (Li et al., 2024) make an
# entity's vector from its name and description, with a pretrained language model. They can place an
# entity that has no facts at all, where no path could reach. Their scores do not belong in the
# tables above, since they have more to go on than the graph. And they raise chapter 6's question in
# a harder form. The language model may have read the test facts, and you cannot swap its test set
# and train it again.

# %% [markdown] tags=["slide"]
# ### Where this leaves you
#
# The book has given three answers to one question: what do we know about an entity?
#
# | It is known by | Methods | Reach for it when | It fails when |
# |---|---|---|---|
# | a vector of its own | chapters 2 and 5 to 7 | the entities are fixed, and queries must be cheap | an entity is new |
# | its neighbours' vectors | chapter 4 | new entities join a graph that you know | the neighbours are new too |
# | its paths from the asker | chapters 10 and 11 | the graph changes, or you need reasons | no short path leads to the answer |

# %% [markdown]
# The methods will be replaced. The checks will last longer, and you have now used each of them more
# than once. Run the baseline that learns nothing. Read the protocol before the score. Ask what
# training was allowed to see. And when a model tells you why, take the reason away and ask again.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - Mark the asker, and message passing gives a vector for each **pair**. No weight belongs to an
#   entity, so the model can read a graph that it never saw.
# - Shortest distance, the Katz index, PageRank and a rule's count are totals over walks. The
#   distributive law lets Bellman-Ford find them without listing any.
# - NBFNet learns the start, the product and the sum. It sees $L$ edges far, and pays with a pass
#   over the graph for every query.
# - Training must hide the fact that it asks for, and its inverse. Hiding the whole pair teaches
#   that neighbours are never answers.
# - Gradients find paths that matter. Only deletion tells you how much.
# - Hits@10 among 50 asks for the top fifth. Rank among all, and run PageRank beside your model.

# %% [markdown]
# <details><summary><b>You add a fact to the graph. What must an embedding do to use it? And NBFNet?</b></summary>
#
# The embedding must train again, since all that it knows is in its weights. NBFNet reads the fact
# at the next query. The other side of this is that it remembers nothing. Take a fact out of its
# graph, and it is gone, however often the model was trained on it.
#
# </details>
#
# <details><summary><b>DistMult cannot tell a relation from its inverse, and a product forgets its order. Why can NBFNet tell "mother's brother" from "brother's mother"?</b></summary>
#
# An inverse is a relation with a vector of its own. And each layer has its own vectors, so one path
# is multiplied by $\mathbf w_1(\text{mother}) \odot \mathbf w_2(\text{brother})$, and the other by
# $\mathbf w_1(\text{brother}) \odot \mathbf w_2(\text{mother})$.
#
# </details>
#
# <details><summary><b>A batch shares one graph, with all of its facts hidden. What goes wrong if the batch is very large?</b></summary>
#
# Each query loses the other queries' facts as well as its own. With half the facts in a batch, the
# model trains on a graph that is half as dense as the one it is tested on. In the limit of one
# batch for everything, there are no edges left.
#
# </details>
#
# <details><summary><b>Two countries have the same facts, apart from their names. Can NBFNet rank one above the other?</b></summary>
#
# Not unless one of them is the asker. The same messages reach both, so they tie, at any width or
# depth. That is one reason to check the rule for ties (section 1.5) with any model of paths.
#
# </details>
#
# ## Pencil and paper
#
# ### Problem 11A: Why Bellman-Ford is right
#
# 1. Prove the claim of section 11.3: in any semiring, $x_l(v)$ is the total over all walks from $h$
#    to $v$ with at most $l$ edges. You may use that "zero" $\otimes\, c$ is "zero". Mark the step that
#    needs the distributive law.
# 2. For personalised PageRank, let every node have an edge that leaves it. What share of the total
#    over walks of *all* lengths, and to all nodes, is still missing after $L$ rounds? How much is that
#    for $L = 3$, and how many rounds bring it under 1%?
#
# <details><summary><b>Solution</b></summary>
#
# **1.** Use induction on $l$. The only walk with no edges stays at $h$, and is worth "one". Every
# other node has no walk, and so has "zero". That is $x_0$.
#
# Now suppose that the claim holds for $l - 1$. A walk to $v$ with at most $l$ edges either has none,
# or is a walk $P$ of at most $l - 1$ edges to some $u$, followed by an edge $u \to v$. Each walk
# arises just once in this way. The order and grouping of a sum do not matter, so we may collect the
# walks by their last edge. With $w(P)$ for a walk's value, their total is
#
# $$x_0(v) \oplus \bigoplus_{u \to v} \bigoplus_{P \text{ to } u} \big(w(P) \otimes w(u, v)\big) = x_0(v) \oplus \bigoplus_{u \to v} \Big(\bigoplus_{P \text{ to } u} w(P)\Big) \otimes w(u, v).$$
#
# This step is the distributive law (or, if no walk reaches $u$, the rule for "zero"). The large
# bracket is $x_{l-1}(u)$ by our supposition, so the right side is $x_l(v)$.
#
# **2.** The values of the edges that leave a node add up to $0.85$. So each further edge multiplies
# the total by $0.85$, and the walks of exactly $k$ edges are together worth $0.85^k$. The missing
# share is
#
# $$\frac{\sum_{k > L} 0.85^k}{\sum_{k \ge 0} 0.85^k} = 0.85^{L + 1}.$$
#
# After three rounds, 52% is missing, and it takes 28 to get under 1%. So a network with a few layers
# does not compute PageRank. It bets that the short walks are the ones that matter.
#
# </details>
#
# ### Problem 11B: How many rules fit in a state?
#
# Take the hand-set network of section 11.4: two rounds, a plain sum of messages, and no update. Let
# the score be linear in the state, $f(v) = \mathbf x_2(v) \cdot \mathbf u$. Write $n_{rs}(v)$ for the
# number of walks from the asker to $v$ that follow $r$ and then $s$.
#
# 1. Show that $f(v) = \sum_{r, s} C_{rs}\, n_{rs}(v)$. Which matrices $\mathbf C$ can a network of
#    width $d$ have?
# 2. Take ten relations. What width is needed to give the weight 1 to all 100 rules "one of the ten,
#    then one of the ten"? And to just the ten rules "$r$, then $r$ again"?
# 3. For two rules, three candidates have the counts $(2, 0)$, $(1, 1)$ and $(0, 2)$. Show that no
#    such network puts the one that satisfies *both* rules strictly first. Then do it with one ReLU.
#
# <details><summary><b>Solution</b></summary>
#
# **1.** A walk by $r$ and then $s$ delivers $\mathbf q \odot \mathbf w_1(r) \odot \mathbf w_2(s)$, and
# the state is the sum over the walks. So $f$ has the stated form, with
#
# $$C_{rs} = \sum_{k=1}^d u_k\, q_k\, w_1(r)_k\, w_2(s)_k.$$
#
# Each coordinate adds one matrix of rank at most 1, so $\mathbf C$ has rank at most $d$. Conversely,
# any such matrix is a sum of $d$ products of a column and a row. Take those as the gates of the two
# rounds, with $u_k = q_k = 1$.
#
# **2.** The first $\mathbf C$ is a block of ones, which has rank 1. One coordinate holds all 100
# rules: open its ten gates in both rounds. The second is an identity matrix, of rank 10, so these ten
# rules need ten coordinates. Width limits how *varied* the rules are, and not how many.
#
# **3.** The score is linear in the counts, and $(1, 1)$ is the mean of the other two. So its score is
# the mean of theirs, and cannot exceed both. But for the counts $a$ and $b$,
#
# $$a - \operatorname{ReLU}(a - b) = \min(a, b),$$
#
# which scores the three candidates 0, 1 and 0. This is the "and" that NBFNet gains by giving up the
# distributive law.
#
# </details>
#
# ## Open problems
#
# - Paths and vectors fail on different queries. How should one model use both, and know which to
#   trust?
# - A mask is a guess at how facts go missing. Could a model learn that from a graph's history of
#   edits?
# - The heaviest path is seldom the whole reason. Can you find the *smallest* set of facts whose
#   deletion changes an answer, without trying them all?
# - How would you cut a test graph so that nearness gives nothing away, while its questions can
#   still be answered?
#
# ## References
#
# - Zhu, Zhang, Xhonneux and Tang (2021). *Neural Bellman-Ford networks: a general graph neural
#   network framework for link prediction*. NeurIPS.
#   [arXiv:2106.06935](https://arxiv.org/abs/2106.06935). Our account follows
#   [the authors' code](https://github.com/DeepGraphLearning/NBFNet), and the scores are from its
#   `README.md`. The time for an epoch is from the `README.md` of
#   [NBFNet-PyG](https://github.com/KiddoZhu/NBFNet-PyG).
# - Teru, Denis and Hamilton (2020). *Inductive relation prediction by subgraph reasoning*. ICML.
#   [arXiv:1911.06962](https://arxiv.org/abs/1911.06962). GraIL, and
#   [its splits](https://github.com/kkteru/grail).
# - Zhang and Yao (2022). *Knowledge graph reasoning with relational digraph*. WWW.
#   [arXiv:2108.06040](https://arxiv.org/abs/2108.06040). The scores are from the 2022 `README.md`
#   of [RED-GNN](https://github.com/LARS-research/RED-GNN).
# - Zhang, Zhou, Yao, Chu and Han (2023). *AdaProp: learning adaptive propagation for graph neural
#   network based knowledge graph reasoning*. KDD. The scores are from `AdaProp poster.png`, in
#   [its repository](https://github.com/LARS-research/AdaProp).
# - Zhang, Cai and Wang (2020). *Duality-induced regularizer for tensor factorization based
#   knowledge graph completion*. NeurIPS. The scores are from `result.png`, in
#   [its repository](https://github.com/MIRALab-USTC/KGE-DURA).
# - Shomer, Revolinsky and Tang (2024). *Towards better benchmark datasets for inductive knowledge
#   graph completion*. Preprint, [arXiv:2406.11898](https://arxiv.org/abs/2406.11898).
# - Zhu, Yuan, Galkin, Xhonneux, Zhang, Gazeau and Tang (2023). *A\*Net: a scalable path-based
#   reasoning approach for knowledge graphs*. NeurIPS. The settings are from
#   [its code](https://github.com/DeepGraphLearning/AStarNet).
# - Galkin, Yuan, Mostafa, Tang and Zhu (2024). *Towards foundation models for knowledge graph
#   reasoning*. ICLR. [arXiv:2310.04562](https://arxiv.org/abs/2310.04562). The scores are from the
#   `README.md` of [ULTRA](https://github.com/DeepGraphLearning/ULTRA).
# - Wang, Zhao, Wei and Liu (2022). *SimKGC: simple contrastive knowledge graph completion with
#   pre-trained language models*. ACL.
# - Li, Zhong and Qin (2024). *MoCoKGC: momentum contrast entity encoding for knowledge graph
#   completion*. EMNLP. [2024.emnlp-main.832](https://aclanthology.org/2024.emnlp-main.832).
#
# To read an exercise's solution, put its name between the quotes.

# %%
name = ""
if name:
    solution(name)
progress()
