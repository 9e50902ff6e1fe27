# %% [markdown]
# # Lab 4: Build LAN
#
# In chapter 4 you wrote LAN's formulas a line or two at a time. The library owned the parameters,
# chose what to encode and ran the training. Now all of that is yours. You start from empty classes,
# and finish with a model that answers questions about entities it has never met.
#
# **In this lab you will**
#
# - turn equations into modules, and decide which numbers are learned and which are counted;
# - write a training step in which no triple can see itself;
# - join the parts into a model that reaches a validation MRR of 0.48 on newcomers, in seconds;
# - find out how little a newcomer can tell it, and still be understood.
#
# **Time:** about three hours, for some 90 lines. The open experiment is extra.
# **You need:** sections 4.1 to 4.6, the segment operations of chapter 3, and `nn.Module`.

# %%
import kgtutor  # before PyTorch, so that it can tell PyTorch how to share the processor

import pandas as pd
import torch
import torch.nn.functional as F  # noqa: F401 (for your answers)
from torch import Tensor, nn

from kgtutor.course import check, claim, hint, progress, solution, start_chapter
from kgtutor.data import with_reciprocals
from kgtutor.figures import lan_lab as figures
from kgtutor.figures.labs import ten_seeds
from kgtutor.models import Model, Scorer, Stage, build  # noqa: F401 (for Part 8)
from kgtutor.models.graph_ops import Edges, segment_softmax, segment_sum  # noqa: F401

start_chapter("lan_lab")
graph = kgtutor.load("world-subject-20")

# %% [markdown]
# ## The plan
#
# The graph is the Subject-20 split of section 4.1. Training knows $N$ seen entities and $R$
# relations. Every validation query is $(u, q, ?)$ for a newcomer $u$, so you cannot pass by
# remembering. It also means that your model need only rank tails.

# %%
claim(
    (graph.valid[:, 0] >= graph.num_seen) & (graph.valid[:, 2] < graph.num_seen),
    f"All {len(graph.valid)} validation triples have an unseen head and a seen tail.",
)
figures.parts()

# %% [markdown]
# Parts 1 to 7 are checked one by one. Where a part calls an earlier one that does not pass yet, the
# book's stands in, so you can leave a part and come back. Part 8 trains your own code, and needs it
# all. Use PyTorch and `graph_ops`: a part that calls the library's LAN earns no mark.
#
# Name and arrange your parameters as you like. `check` works out what each learned number does, and
# gives it a value of its own choosing. Inside Parts 1 and 3, PyTorch's default starting values will
# do. For a bare `nn.Parameter`, take normal random numbers with a standard deviation of
# $1/\sqrt{d}$.
#
# ### Neighbour lists, supplied
#
# A fact $(h, r, t)$ makes two **entries**: $(r, t)$ in the list of $h$, and $(r^{-1}, h)$ in the list
# of $t$. The id of $r^{-1}$ is $r + R$. So the encoder meets $2R$ *directed* relations, and the
# stubs call that number `num_directed`.
#
# Keeping the lists is bookkeeping, so here it is, ready for Part 8. A newcomer has no input vector,
# and so is nobody's neighbour.


# %%
def neighbour_lists(model: Model, facts: Tensor | None = None) -> Edges:
    """Every entity's list, from the training facts and any `facts` [F, 3] about newcomers."""
    triples, size = model.given(facts)
    entity, relation, neighbour = with_reciprocals(triples, model.num_relations).unbind(1)
    stored = neighbour < model.num_entities
    return Edges(neighbour[stored], entity[stored], size, relation=relation[stored])


def neighbours_of(lists: Edges, entities: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """entities [S] -> owner [E], relation [E], neighbour [E]: their lists, end to end"""
    owner, edge = lists.incoming(entities)
    return owner, lists.relation[edge], lists.sender[edge]


# %% [markdown]
# Ask for the lists of $S$ entities, and you get $E$ entries in three flat tensors. Here are three
# cities, of which the first and the last are the same.

# %%
example_lists = neighbour_lists(build("frequency", graph), graph.auxiliary)  # any model will do
cities = torch.tensor([graph.entity_id(each) for each in ("Ankara", "Auckland", "Ankara")])
pd.DataFrame(
    {"owner": i, "relation": graph.relation_name(r), "neighbour": graph.entities[j]}
    for i, r, j in torch.stack(neighbours_of(example_lists, cities), dim=1).tolist()
)

# %% [markdown]
# Look at `owner`. It is a **position in the request**, from 0 to $S - 1$, and not an entity's id.
# That lets one call encode the same entity twice, under two queries. Throughout the lab, a tensor
# has either one row for each of the $S$ entities or one for each of the $E$ entries. Indexing with
# `owner` takes you from the first kind to the second. `segment_sum(values, owner, S)` takes you
# back.
#
# ## Part 1: The transform
#
# implement · ★☆☆ · 10 min · about 5 lines
#
# A neighbour's message is its input vector $\mathbf e$, less one direction that depends on the
# relation (section 4.2). Each directed relation learns a vector $\mathbf w_r$ of width $d$:
#
# $$\hat{\mathbf w}_r = \frac{\mathbf w_r}{\lVert \mathbf w_r \rVert_2}, \qquad \mathbf m = \mathbf e - (\hat{\mathbf w}_r \cdot \mathbf e)\,\hat{\mathbf w}_r.$$
#
# Exercise 4.2 handed you normals of length 1. Now they are parameters, and the optimiser will not
# keep them so. Scaling them once, in the constructor, lasts until the first step. The scaling has to
# be part of the computation.
#
# **By hand.** The stored $\mathbf w_r = (3, 4)$ has the direction $(0.6, 0.8)$. For
# $\mathbf e = (5, 0)$ the inner product is $3$, and $\mathbf m = (3.2, -2.4)$. Storing $(6, 8)$
# would give the same message.


# %%
class Transform(nn.Module):
    """vectors [E, d], relation [E] of ids below num_directed -> messages [E, d]"""

    def __init__(self, num_directed: int, dim: int) -> None:
        raise NotImplementedError

    def forward(self, vectors: Tensor, relation: Tensor) -> Tensor:
        raise NotImplementedError


check(Transform)

# %%
hint("Transform")  # run it again for another, or change the name for another part

# %% [markdown]
# ## Part 2: Logic attention
#
# implement · ★★★ · 40 min · about 15 lines
#
# This module learns nothing. It counts once, when it is made, and afterwards looks things up
# (section 4.4).
#
# **The constructor** gets the training graph as `edges`, whose rows are (entity, relation,
# neighbour). Both directions are there already. For two different relations,
#
# $$P(a \Rightarrow b) = \frac{\text{entities that have both } a \text{ and } b}{\text{entities that have } a}.$$
#
# An entity that has a relation five times counts once. A relation that nobody has gets a row of
# zeros. On the diagonal the formula would give 1. We follow the authors' code, which puts a small
# number there:
#
# $$P(a \Rightarrow a) = \frac{1}{2R + 1} \sum_{b \neq a} P(a \Rightarrow b).$$
#
# The divisor is `num_directed + 1`. (The extra 1 is the relation that their code uses for padding.)
# Keep the table with `register_buffer`, so that it moves with the model and is never trained.
#
# **`forward`** weighs each entry. If its relation is $r$, and its owner $i$ is asked about $q$,
#
# $$\alpha^{\text{logic}} = \frac{P(r \Rightarrow q)}{1 + D}, \qquad D = \max_{r' \neq r,\; i \text{ has } r'} P(r' \Rightarrow r),$$
#
# with $D = 0$ if $i$ has no other relation. Read what $i$ *has* from the entries that `forward` is
# given, since a newcomer is not in `edges`. The weights are not normalised.
#
# Do not compare every entry with every other, as exercise 4.5 allowed, and do not loop over them.
# Either would pass this check. But a batch in Part 8 has thousands of entries, and only a few dozen
# relations, so work with tables that have a column for each *relation*.
#
# **By hand.** Take the four people of section 4.4, and let their three relations be all that there
# are. The divisor on the diagonal is then 4.
#
# | $P(\text{row} \Rightarrow \text{column})$ | plays for | lives in | works as |
# |---|:-:|:-:|:-:|
# | plays for | 3/8 | 1/2 | 1 |
# | lives in | 1/2 | 3/8 | 1 |
# | works as | 1/2 | 1/2 | 1/4 |
#
# Two newcomers arrive. The first has a team and two jobs, and the second has one job.
#
# | owner | its query | the entry's relation | $P(r \Rightarrow q)$ | $D$ | weight |
# |:-:|---|---|:-:|:-:|:-:|
# | 0 | lives in | plays for | 1/2 | 1/2 | 1/3 |
# | 0 | lives in | works as | 1/2 | 1 | 1/4 |
# | 0 | lives in | works as | 1/2 | 1 | 1/4 |
# | 1 | works as | works as | 1/4 | 0 | 1/4 |


# %%
class LogicAttention(nn.Module):
    """edges [T, 3]; then owner [E] of positions below S, relation [E], query [S] -> weights [E]"""

    def __init__(self, edges: Tensor, num_directed: int) -> None:
        raise NotImplementedError

    def forward(self, owner: Tensor, relation: Tensor, query: Tensor) -> Tensor:
        raise NotImplementedError


check(LogicAttention)

# %% [markdown]
# ## Part 3: Neural attention
#
# implement · ★★☆ · 15 min · about 8 lines
#
# Rules cannot tell two neighbours of one relation apart. The learned weights can, because they look
# at the message (section 4.5). For entry $j$, whose owner $i$ is asked about $q$,
#
# $$s_j = \tanh\big([\mathbf z_q \Vert \mathbf m_j]\,\mathbf W^\top\big) \cdot \mathbf u, \qquad \alpha_j^{\text{neural}} = \frac{\exp s_j}{\sum_{k \in \mathcal N_i} \exp s_k}.$$
#
# Each directed relation has its own $\mathbf z_q$, of width $d$. $\mathbf W$ is $2d \times 2d$,
# $\mathbf u$ has $2d$ entries, and there is no bias. Here `query` holds relation *ids*, one for each
# entity, and an entity may have no entries. Use `segment_softmax(logits, owner, S)`.
#
# **By hand.** Let $d = 1$. Give $\mathbf W$ the rows $(1, 1)$ and $(0, 0)$, and let
# $\mathbf u = (1, 0)$, so that $s = \tanh(z + m)$. An entity has the messages $0$ and $1$. Under a
# query with $z = 0$ its logits are $0$ and $0.762$, and its weights $0.32$ and $0.68$. With $z = 2$
# they are $0.964$ and $0.995$, and the weights $0.49$ and $0.51$. The query has moved both messages
# to where the tanh is flat, and so chosen to ignore their difference.


# %%
class NeuralAttention(nn.Module):
    """messages [E, d], owner [E] of positions below S, query [S] -> weights [E]"""

    def __init__(self, num_directed: int, dim: int) -> None:
        raise NotImplementedError

    def forward(self, messages: Tensor, owner: Tensor, query: Tensor) -> Tensor:
        raise NotImplementedError


check(NeuralAttention)

# %% [markdown]
# ## Part 4: The encoder
#
# implement · ★★☆ · 20 min · about 11 lines
#
# Join your three modules. An entity's output vector is
#
# $$\mathbf e_i^O = \sum_{(r, j) \in \mathcal N_i} \big(\alpha_j^{\text{logic}} + \alpha_j^{\text{neural}}\big)\,\mathbf m_j,$$
#
# or zero if its list is empty. The table of input vectors is an argument, `inputs`, because the loss
# will need it too. The encoder has no parameters beyond those of its parts.
#
# It has one more duty. In training, the fact being asked about is in the lists, and the encoder
# could copy its answer. So entity `i` must not see the one entry whose relation is `query[i]` and
# whose neighbour is `hidden[i]`. Other entries with that relation stay, and so do other entries with
# that neighbour. If there is nothing to hide, `hidden[i]` is $-1$. The paper hides nothing; this is
# our addition (section 4.6).
#
# The result must be **just as if the fact were not in the graph**, since that is how a test fact
# looks. Think about what that asks of the softmax, and of $D$.
#
# **By hand.** Ana is asked where she lives, with Chicago hidden. Use the rules of Part 2, and suppose
# that all her logits are equal.
#
# | entry | message | logic | neural |
# |---|:-:|:-:|:-:|
# | (plays for, Bulls) | $(1, 0)$ | 1/3 | 1/2 |
# | (lives in, Chicago) | hidden | | |
# | (works as, player) | $(0, 1)$ | 1/4 | 1/2 |
#
# Her output vector is $(5/6,\ 3/4)$. The neural weights are halves, and not thirds.


# %%
class Encoder(nn.Module):
    """inputs [N, d]; owner, relation, neighbour [E]; query, hidden [S] -> output vectors [S, d]"""

    def __init__(self, edges: Tensor, num_directed: int, dim: int) -> None:
        raise NotImplementedError

    def forward(
        self,
        inputs: Tensor,
        owner: Tensor,
        relation: Tensor,
        neighbour: Tensor,
        query: Tensor,
        hidden: Tensor,
    ) -> Tensor:
        raise NotImplementedError


check(Encoder)

# %% [markdown]
# ## Part 5: The score
#
# implement · ★☆☆ · 10 min · about 3 lines
#
# The decoder is TransE. As in the authors' code, a hat scales a vector to Euclidean length 1:
#
# $$f(\mathbf h, \mathbf q, \mathbf t) = -\lVert \hat{\mathbf h} + \hat{\mathbf q} - \hat{\mathbf t} \rVert_1.$$
#
# LAN needs the scaling. Its logic weights have no fixed total, so an output vector's length depends
# on how many neighbours it has (exercise 4.8).
#
# Vectors lie along the **last** axis, and the other axes broadcast. Heads of shape `[B, 1, d]` can
# then meet their own tails, `[B, K, d]`, in training, and all the candidates, `[N, d]`, in ranking.
# A zero vector has no direction, and must stay zero. `check` compares gradients too.
#
# **By hand.** $\mathbf h = (3, 4)$, $\mathbf q = (0, 2)$ and $\mathbf t = (5, 0)$ become
# $(0.6, 0.8)$, $(0, 1)$ and $(1, 0)$. The error is $(-0.4, 1.8)$, and the score $-2.2$.


# %%
def score(h: Tensor, q: Tensor, t: Tensor) -> Tensor:
    """h, q, t [..., d], which broadcast -> scores [...]"""
    raise NotImplementedError


check(score)

# %% [markdown]
# Will a zero vector ever turn up? Hide the only fact of an entity, and its list is empty.

# %%
ends = graph.train[:, ::2]
emptied = (ends.flatten().bincount()[ends] == 1).any(1).float().mean()
claim(emptied > 0.1, f"Often: hiding leaves an empty list in {emptied:.0%} of training triples.")

# %% [markdown]
# ## Part 6: What a batch must encode
#
# implement · ★★☆ · 15 min · about 6 lines
#
# In chapter 2 an entity had one vector. Here its vector depends on the question, and on what is
# hidden. So before a step can encode anything, it must say *who* is encoded, *under which query*, and
# *without which neighbour*. A slip here raises no error, which is why this part has its own check.
#
# A training triple $(h, q, t)$ comes with $K$ wrong tails. That makes $2 + K$ entities, in this
# order:
#
# 1. **The head** is asked about $q$. It must not see $t$.
# 2. **The true tail** answers the same question from the other end, so its query is $q^{-1}$. The
#    fact is in its list as well, and it must not see $h$.
# 3. **The wrong tails** compete with the true one, so they have its query. They hide nothing.
#
# Return the three tables of ids. Every relation in `triples` is below $R$, which is `num_relations`.
#
# **By hand.** With $R = 3$, take the triple $(4, 1, 7)$ and the wrong tails $2$ and $9$.
#
# | | head | true tail | wrong | wrong |
# |---|:-:|:-:|:-:|:-:|
# | `entity` | 4 | 7 | 2 | 9 |
# | `query` | 1 | 4 | 4 | 4 |
# | `hidden` | 7 | 4 | −1 | −1 |


# %%
def plan_batch(triples: Tensor, wrong: Tensor, num_relations: int) -> tuple[Tensor, Tensor, Tensor]:
    """triples [B, 3], wrong [B, K] -> entity, query, hidden, each [B, 2 + K]"""
    raise NotImplementedError


check(plan_batch)

# %% [markdown]
# ## Part 7: The loss and its subtask
#
# implement · ★★☆ · 15 min · about 5 lines
#
# We train with the paper's loss, and not the chapter's softmax. The true tail $\mathbf t_b$ of triple
# $b$ should beat each of its wrong tails $\mathbf t'_{bk}$ by the margin $\gamma$:
#
# $$\ell = \frac{1}{BK} \sum_{b, k} \max\big(0,\ \gamma - f(\mathbf h_b, \mathbf q_b, \mathbf t_b) + f(\mathbf h_b, \mathbf q_b, \mathbf t'_{bk})\big), \qquad \mathcal L = \ell^O + \ell^I.$$
#
# $\ell^O$ is this loss on the output vectors. $\ell^I$, the subtask, is the same loss on the input
# vectors of the same entities, with the same $\mathbf q$. It lets an input vector learn at first
# hand, and not only as one message among many.
#
# Both tensors are in the order of Part 6: the head, the true tail, then the wrong tails. Call your
# `score`. `check` compares gradients too.
#
# **By hand.** Take one triple, $K = 2$ and $\gamma = 1$, and suppose that the scores are these.
#
# | | true | wrong | the two costs | mean |
# |---|:-:|:-:|:-:|:-:|
# | output vectors | −1 | −1.5 and −4 | 0.5 and 0 | 0.25 |
# | input vectors | −2 | −1 and −2.5 | 2 and 0.5 | 1.25 |
#
# The loss is $1.5$.


# %%
def lan_loss(outputs: Tensor, inputs: Tensor, q: Tensor, margin: float) -> Tensor:
    """outputs [B, 2 + K, d], inputs [B, 2 + K, d], q [B, d] -> a scalar"""
    raise NotImplementedError


check(lan_loss)

# %% [markdown]
# ## Part 8: The whole model
#
# implement · ★★★ · 55 min · about 35 lines
#
# Write a `Model`, which is an `nn.Module` that `kgtutor.train` knows how to train. Give it the class
# attribute `inductive = True`. Without that, the library refuses to ask it about a newcomer. Then
# write four methods.
#
# **`__init__(self, graph, settings)`** first passes both arguments to `super().__init__`. That sets
# `self.settings`, `self.device`, `self.num_relations` ($R$) and `self.num_entities` ($N$: this
# `graph` has no newcomers). Then it makes:
#
# - the input vectors, $N \times d$, where $d$ is `settings.dim`;
# - the decoder's vectors $\mathbf q$, $R \times d$, with no rows for inverses;
# - your `Encoder`, whose `edges` are `with_reciprocals(graph.train, R)`;
# - the training lists, `neighbour_lists(self)`.
#
# Start both tables as normal random numbers with a standard deviation of $1/\sqrt{d}$, so that a row
# has a length of about 1. The rows of a new `nn.Embedding` are much longer. Only directions count,
# and a long vector takes more steps to turn.
#
# **`loss(self, triples)`** takes a batch, `[B, 3]`. Draw $K = 4$ wrong tails for each triple,
# uniformly from the seen entities, with `torch.randint`. Plan the batch, encode it in one call, and
# return `lan_loss` with $\gamma = 4$. Mind the shapes: the plan is `[B, 2 + K]`, and the encoder takes
# flat lists.
#
# **`stages(self)`** returns a list of one `Stage`. The training loop calls `backward` and steps the
# optimiser for you. Give these keywords:
#
# | Keyword | Value |
# |---|---|
# | `name` | any text |
# | `epochs` | the number in `self.settings` |
# | `batches` | the method `self.triple_batches`, not called |
# | `loss` | your method, not called |
# | `optimizer` | a function of no arguments, which makes Adam for all the parameters, at the rate `self.settings.lr` |
#
# **`scorer(self, facts=None)`** is where newcomers arrive. `facts` holds their auxiliary triples, or
# is `None`, and `neighbour_lists` accepts either. Return `Scorer(candidates)`, where your function
# `candidates(entity, relation)` takes two `[B]` tensors and gives `[B, N]` scores: one for each seen
# entity as the tail. Gradients are off already.
#
# - An id in `entity` may be $N$ or more. It has a list, but no row in any table.
# - Both ends are *output* vectors, under the queries of Part 6. Nothing is hidden.
# - A candidate's vector depends on the query's relation, and on nothing else about the query. So
#   encode the $N$ candidates once for each *distinct* relation in the call.
#
# **By hand.** With $R = 3$, a call has the relations $(1, 1, 2, 1)$. You encode the four heads, each
# under its own relation. You encode the candidates twice: under $4$ for rows 0, 1 and 3 of the result,
# and under $5$ for row 2.
#
# `check` trains your model with these settings. It must reach **a validation MRR of 0.48**. Ranking is
# costly, so it validates only at the end. Expect it to take about ten seconds.

# %%
settings = {
    "dim": 64,
    "epochs": 12,
    "batch_size": 256,
    "lr": 0.03,
    "anneal": True,  # the loop lowers the rate for you
    "validate_every": 12,
}


# %%
class MyLAN(Model):
    """LAN, from your own parts: `inductive`, `__init__`, `loss`, `stages` and `scorer`."""


check(MyLAN)

# %% [markdown]
# Once it passes, your model is as much a part of the library as any other. Try this in a new cell:
#
# ```python
# run = kgtutor.train(MyLAN, graph, **settings)
# facts = [("Atlantis", "borders", "Portugal"), ("Atlantis", "member of", "European Union")]
# run.predict(head="Atlantis", relation="currency", facts=facts)
# ```
#
# Two facts are little to go on, and nothing tells the model that the answer must be a currency. A
# right model may put a Portuguese city above the euro.
#
# ### Is the bar fair?
#
# We trained two right models, written separately, and four faulty ones, on ten seeds each. Every
# faulty model is made of parts that pass. If yours falls short, look for its MRR here. If it only
# just misses, check two more things: the starting values of your two tables, and that `loss` gives
# the encoder the plan's `hidden`.

# %%
ten_seeds("lan_lab")

# %%
floor = kgtutor.train("frequency", graph, progress=False).evaluate("valid").mrr
claim(floor < 0.48 - 0.1, f"Ignoring the newcomer and counting answers gets only {floor:.2f}.")

# %% [markdown]
# Training is short and the queries are few, so a right model varies a good deal from seed to seed.
# The bar leaves room for that. The chapter's LAN does better than both of ours: it trains for longer,
# with more negatives and the softmax loss.
#
# A bar catches only the faults that cost a lot, and **passing it does not show that attention
# works**. On this graph a plain mean does about as well (section 4.8). For the attention and the
# subtask you have the checks of Parts 2 to 7, and must take care to pass the right arguments here.
#
# Two real slips can clear the bar, so read your code for them. One is to hide nothing in `loss`. That
# did the chapter's LAN no harm (section 4.9), but in this short training it can land you on either
# side of the bar. The other is to rank the candidates' *input* vectors in `scorer`. The subtask
# trains them for the same score, so they make passable answers.
#
# ## An open experiment: a newcomer with two facts
#
# Some of our newcomers arrive with a long list of facts, and others with one or two. Suppose that
# every list were short. How would your model cope, and can you train it to cope better?
#
# The newcomers' facts are the rows of `graph.auxiliary`. Each has one newcomer, as its head or as its
# tail: the end whose id is `graph.num_seen` or more.
#
# **Measure.** Keep at most $k$ of each newcomer's auxiliary facts, drawn at random, for
# $k = 1, 2, 4, 8$ and then all of them. This needs no new training. If `fewer` holds the facts that
# you keep, with at least one for every newcomer, then this ranks the same queries with the same
# filter:
#
# ```python
# from kgtutor.evaluation import evaluate
#
# with torch.no_grad():
#     result = evaluate(run.model.scorer(fewer), graph, "valid")
# ```
#
# The MRR is `result.mrr`. Do it for LAN, and for a variant that you train with equal weights on all
# its messages. Predict first. With one fact, can the weights change a newcomer's vector at all, once
# it is scaled? Where else might the two models differ?
#
# **Improve.** Change one thing, with short lists in mind. You might drop entries at random in
# training, or rescale the logic weights so that their total does not grow with the list. Find out
# whether it helps, and what it costs the newcomers who have many facts.
#
# Give `kgtutor.train` a `seed=` to repeat a run. Three models on three seeds make nine runs. When
# every choice is made, measure them once more with `"test"` in place of `"valid"`.
#
# Hand in your code, one figure, and at most 300 words. `check` does not mark this part.
#
# **If your lab is marked, hand in the experiment as a separate notebook,** with its outputs saved.
# Work in a copy of this one, which has your parts. The grader runs your lab again under a time
# limit, so keep long runs out of it.
#
# | Criterion | For full marks | Points |
# |---|---|---|
# | Prediction | The shape of the curves for LAN and for equal weights, with a reason, written before any run. A wrong prediction loses nothing. | 1 |
# | Measurement | MRR against $k$, beside the frequency baseline. Every model gets the same facts, and a fact counts whichever end the newcomer is at. | 2 |
# | The change | One change, with a reason to expect that it helps. It is given the same training budget. | 2 |
# | Noise | At least three seeds, and three draws of the facts, with their spread shown. No gap inside that spread is called a finding. | 2 |
# | Protocol | Choices are made on validation, and the test split is read once. | 1 |
# | Conclusion | It says what was shown, and what so few queries on one graph cannot show. A change that did not help can earn full marks. | 2 |
# | **Total** | | **10** |

# %%
# Your experiment (in a copy of this notebook, if the lab is marked)

# %% [markdown]
# To read a part's solution, put its name between the quotes. Each says how the library's code maps
# on to yours.

# %%
name = ""
if name:
    solution(name)

# %%
progress()
