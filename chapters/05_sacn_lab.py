# %% [markdown]
# # Lab 5: Build SACN
#
# In chapter 5 you wrote a few lines at a time, and the library supplied the rest: the parameters,
# the batch norms, the batches and the wiring. Now you supply all of it. You start from the
# equations and some empty classes, and you finish with a SACN of your own that learns to complete
# `world`.
#
# **In this lab you will**
#
# - turn equations into modules, and decide for yourself which parameters they need;
# - build an encoder that runs on the whole graph, and a decoder that runs on a batch;
# - join them into a model that reaches a validation MRR of 0.26, in seconds of training;
# - use it to ask a question that the paper does not.
#
# **Time:** about two and a half hours, for some 80 lines. The open experiment is extra.
# **You need:** sections 5.1 to 5.7, the scatter of section 3.2, and `nn.Module`.

# %%
import kgtutor  # before PyTorch, so that it can tell PyTorch how to share the processor

import math  # noqa: F401 (for your answers)

import torch
import torch.nn.functional as F  # noqa: F401 (for your answers)
from torch import Tensor, nn

from kgtutor import viz
from kgtutor.course import check, claim, hint, progress, solution, start_chapter
from kgtutor.data import KnowledgeGraph, KnownAnswers
from kgtutor.figures import sacn_lab as figures
from kgtutor.figures.labs import ten_seeds
from kgtutor.models import Model, Scorer, Stage  # noqa: F401 (for Part 6)

start_chapter("sacn_lab")
world = kgtutor.load("world")

# %% [markdown]
# ## The plan
#
# Here is one step of training, for a graph of $N$ entities, $R$ relations and $T$ facts, with
# vectors of width $d$. The green parts make the encoder, which sees the whole graph and knows
# nothing of the batch. The decoder sees the batch, and knows nothing of the graph.

# %%
figures.parts()

# %% [markdown]
# Parts 1 to 5 are checked one by one, so you can leave one and come back to it. Part 6 trains your
# own code, and needs them all. Write with PyTorch: a part that calls the library's SACN earns no
# mark. When you are stuck, `hint` gives one more hint each time that you run it.
#
# Name and arrange your parameters as you like. `check` works out what each learned number *does*,
# and then gives it a value of its own choosing. So it cannot see your starting values. Each part
# says what they should be, and they begin to matter in Part 6.
#
# The worked examples use this graph.

# %%
small = KnowledgeGraph.from_names(
    train=[
        ("Lisbon", "city in", "Portugal"),
        ("Porto", "city in", "Portugal"),
        ("Portugal", "capital", "Lisbon"),
        ("Portugal", "borders", "Spain"),
    ]
)
table = torch.tensor([[1.0], [2.0], [4.0], [8.0]])  # one number for each entity
figures.small_graph(small)

# %% [markdown]
# They also set every parameter to 0.5, so that you can repeat them whatever your names are. Wrap a
# module of yours in `halves`, and you should get the numbers that you worked out on paper.


# %%
def halves(module: nn.Module) -> nn.Module:
    """Set every parameter to 0.5."""
    for parameter in module.parameters():
        nn.init.constant_(parameter, 0.5)
    return module


# %% [markdown]
# ## Part 1: The edges
#
# implement · ★☆☆ · 10 min · about 4 lines
#
# A fact has a direction, but what it tells us flows both ways. That Porto is in Portugal says
# something about each of them. So SACN's encoder turns a fact $(h, r, t)$ into two edges, $h \to t$
# and $t \to h$. Both carry the *same* relation $r$. Reciprocal relations belong to the decoder, and
# do not appear here.
#
# Return three lists of equal length, in which edge `e` runs from `sender[e]` to `receiver[e]` and
# has `relation[e]`. List the facts as stated, and then all of them again, turned round.
#
# - Every fact gives exactly two edges. Keep them even if they repeat others, or join a node to
#   itself.
# - Add no self-loops. The layer will give a node's own vector a term of its own.
#
# **By hand.** `small.train` has four facts, and so eight edges. Read them down the columns.
#
# | | as stated | turned round |
# |---|---|---|
# | `sender` | `0 1 2 2` | `2 2 0 3` |
# | `receiver` | `2 2 0 3` | `0 1 2 2` |
# | `relation` | `2 2 1 0` | `2 2 1 0` |
#
# Lisbon (0) sends to Portugal (2) twice: once as its city, and once as its capital.


# %%
def two_way_edges(triples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """triples [T, 3] of (head, relation, tail) ids -> sender [2T], receiver [2T], relation [2T]"""
    raise NotImplementedError


check(two_way_edges)

# %%
hint("two_way_edges")

# %% [markdown]
# ## Part 2: A weighted layer
#
# implement · ★★☆ · 25 min · about 11 lines
#
# Each node adds up what its edges bring, and each relation has a volume (section 5.2). Write
# $r(e)$ for the relation of edge $e$. Node $i$'s new vector is
#
# $$\mathbf h_i' = \Big(\alpha_\text{self}\, \mathbf h_i
# + \sum_{e:\; j \to i} \alpha_{r(e)}\, \mathbf h_j\Big)\, \mathbf W.$$
#
# This is the paper's equation 3 without its activation, which comes in Part 3. The paper fixes
# $\alpha_\text{self}$ at 1. The authors' code learns it, and so do we.
#
# | Learned | How many numbers | Start at |
# |---|---|---|
# | $\mathbf W$ | `in_dim` × `out_dim` | small random values, such as `nn.Linear`'s own |
# | $\alpha_r$ | one for each relation | 0.05 |
# | $\alpha_\text{self}$ | one | 1 |
#
# The neighbours start quiet, so that a hub's hundreds of messages do not drown its own vector.
#
# - There is no bias, no softmax and no division by degree.
# - Use the edges as they are given. Each carries a message one way, from sender to receiver.
# - Many edges may share a receiver, and all of them count. A node with none keeps its own term.
# - Work along the list of edges, with no Python loop and no $N \times N$ matrix. In Part 6 this
#   runs on the whole of `world`, twice in every step.
#
# **By hand.** The four entities hold 1, 2, 4 and 8, and every parameter is 0.5. Portugal hears
# itself, Lisbon twice, Porto and Spain:
#
# $$\big(0.5 \cdot 4 + 0.5 \cdot (1 + 1 + 2 + 8)\big) \cdot 0.5 = 4.$$
#
# Work out the other three. `halves(WeightedLayer(3, 1, 1))(table, *two_way_edges(small.train))`
# should give 2.25, 1.5, 4 and 3.


# %%
class WeightedLayer(nn.Module):
    """features [N, in_dim], sender [E], receiver [E], relation [E] -> [N, out_dim]"""

    def __init__(self, num_relations: int, in_dim: int, out_dim: int) -> None:
        raise NotImplementedError

    def forward(
        self, features: Tensor, sender: Tensor, receiver: Tensor, relation: Tensor
    ) -> Tensor:
        raise NotImplementedError


check(WeightedLayer)

# %%
hint("WeightedLayer")

# %% [markdown]
# ## Part 3: The encoder
#
# implement · ★★☆ · 25 min · about 14 lines
#
# After one layer, Porto knows about Portugal. After two it knows about Spain. The encoder takes the
# table of entities $\mathbf H^0$ through two rounds, $l = 1, 2$, and returns $\mathbf H^2$:
#
# $$\mathbf H^l = \operatorname{dropout}\Big(\tanh\big(\operatorname{BN}_l(
# \operatorname{layer}_l(\mathbf H^{l-1}))\big)\Big).$$
#
# Batch norm, tanh and this order come from the authors' code, and not from the paper.
#
# Nothing in the layer limits the size of a sum, so **batch norm** (BN) does. It takes each column,
# finds its mean $\mu$ and variance $v$ over all $N$ nodes, and gives
#
# $$\operatorname{BN}(x) = a\, \frac{x - \mu}{\sqrt{v + 10^{-5}}} + b,$$
#
# with a learned scale $a$ and shift $b$ for each column. That is `nn.BatchNorm1d` with its
# defaults. It also keeps running averages of $\mu$ and $v$, and uses them in evaluation mode.
#
# - Build on `two_way_edges` and `WeightedLayer`. If one of yours does not pass yet, `check` lends
#   you the book's.
# - Each round has its own layer and its own batch norm. Every width is `dim`.
# - The edges never change, so make them once. Keep them with `self.register_buffer(name, tensor)`,
#   which makes a tensor follow its module to a GPU without being learned.
# - Some entities may have no facts. `table` has a row for each of the `num_entities`, and so must
#   your result. Your code may not need that number.
# - Use `nn.Dropout`, which switches itself off in evaluation mode. `F.dropout` must be told.
#   `check` tries only the rates 0 and 1, at which nothing is left to chance.
#
# **By hand.** Part 2 gave 2.25, 1.5, 4 and 3. Their mean is 2.688, and their variance is 0.855
# (divide by 4, not by 3). So batch norm takes Portugal to
# $0.5 \cdot (4 - 2.688) / \sqrt{0.855} + 0.5 = 1.21$. Here is every step. The last row is what
# `halves(GraphEncoder(small.train, 4, 3, 1, 0.0))(table)` should give.

# %%
figures.encoder_steps(small, table)


# %%
class GraphEncoder(nn.Module):
    """Built from triples [T, 3]. table [num_entities, dim] -> [num_entities, dim]"""

    def __init__(
        self, triples: Tensor, num_entities: int, num_relations: int, dim: int, dropout: float
    ) -> None:
        raise NotImplementedError

    def forward(self, table: Tensor) -> Tensor:
        raise NotImplementedError


check(GraphEncoder)

# %%
hint("GraphEncoder")

# %% [markdown]
# ## Part 4: The decoder
#
# implement · ★★★ · 35 min · about 17 lines
#
# Conv-TransE makes a query vector $\mathbf q$ from a head and a relation, and scores each candidate
# by $\mathbf q \cdot \mathbf t$ (section 5.5). It has $C$ = `kernels` kernels of $K$ = `width`.
# Kernel $c$ has a row $u_c$ for the head and a row $v_c$ for the relation, and makes the map
#
# $$m_{c,n} = \sum_{k=0}^{K-1} \big(u_{c,k}\, \hat h_{n+k} + v_{c,k}\, \hat r_{n+k}\big),
# \qquad n = 0, \dots, d - 1.$$
#
# The hats mean padding: `(K - 1) // 2` zeros on the left, and `K // 2` on the right. $K$ may be
# even. A matrix $\mathbf P$ then projects the $Cd$ numbers of the maps back to $d$.
#
# In the chapter you left out what the authors' code puts between these steps. Now it all goes in.
#
# | Step | Gives | Learned |
# |---|---|---|
# | 1. Stack $\mathbf h$ above $\mathbf r$, then batch norm | `[B, 2, d]` | $a$ and $b$ for each of the 2 rows |
# | 2. Pad, then convolve | `[B, C, d]` | $C \times 2 \times K$ weights |
# | 3. Batch norm, ReLU, dropout | `[B, C, d]` | $a$ and $b$ for each of the $C$ maps |
# | 4. Flatten, then project | `[B, d]` | $\mathbf P$, which is $Cd \times d$ |
# | 5. Dropout, batch norm, ReLU | `[B, d]` | $a$ and $b$ for each of the $d$ columns |
# | 6. Inner product with every candidate | `[B, N]` | nothing |
#
# - Given three axes, `nn.BatchNorm1d` keeps the middle one, and pools the other two. So step 1 has
#   one mean for all the heads' numbers, and one for all the relations'. It puts the two on one
#   scale, though one comes out of a tanh and the other from a table of small numbers.
# - Steps 2 and 4 need no bias, since the next batch norm would subtract it. `check` accepts either.
# - Return raw scores, with no sigmoid, and no bias for each entity.
# - PyTorch's own starting values are right for every layer here.
#
# **By hand.** Take $d = 2$, one kernel of width 1, no dropout, and every parameter 0.5. There are
# two queries, and the candidates are $(1, 2)$ and $(3, -4)$.
#
# | | first query | second query | because |
# |---|---|---|---|
# | $\mathbf h$; $\mathbf r$ | (1, 1); (10, 30) | (3, 3); (10, 30) | |
# | step 1 | (0, 0); (0, 1) | (1, 1); (0, 1) | each number is one standard deviation from its mean |
# | step 2 | (0, 0.5) | (0.5, 1) | half of $\mathbf h$ plus half of $\mathbf r$ |
# | step 3 | (0, 0.5) | (0.5, 1.21) | the mean is 0.5 and the variance 0.125; ReLU removes −0.21 |
# | step 4 | (0.25, 0.25) | (0.85, 0.85) | half of the sum, in each column |
# | step 5 | (0, 0) | (1, 1) | of two numbers, batch norm keeps only which is larger |
# | scores | (0, 0) | (3, −1) | |
#
# Your scores may differ in the fourth decimal place, because of batch norm's $10^{-5}$.
#
# Notice that the first query's scores depended on the second query. In training, batch norm ties a
# batch together. That is why a model must be ranked in evaluation mode, where each query stands
# alone.


# %%
class ConvDecoder(nn.Module):
    """h [B, dim], r [B, dim], candidates [N, dim] -> scores [B, N]"""

    def __init__(self, dim: int, kernels: int, width: int, dropout: float) -> None:
        raise NotImplementedError

    def forward(self, h: Tensor, r: Tensor, candidates: Tensor) -> Tensor:
        raise NotImplementedError


check(ConvDecoder)

# %%
hint("ConvDecoder")

# %% [markdown]
# ## Part 5: The 1-to-N loss
#
# implement · ★☆☆ · 15 min · about 6 lines
#
# SACN does not train on triples. One example is a *query*, set against all $N$ entities at once,
# and it may have several answers. Here is the whole small graph as one batch.

# %%
(batch,) = KnownAnswers(small.train, small.num_entities, small.num_relations).batches(8)
for field, values in batch._asdict().items():
    print(f"{field:>8}: {values.tolist()}")

# %% [markdown]
# `entity` and `relation` list the $B$ queries. Ids from $R = 3$ upwards are the reciprocals, which
# ask for heads. `row` and `answer` list the $P$ answers: entity `answer[p]` answers query number
# `row[p]`. The last query has entity 2 and relation 5. It asks which cities are in Portugal, and so
# its number, 6, appears twice in `row`.
#
# Let $y_{bt}$ be 1 if entity $t$ answers query $b$, and otherwise 0. With a smoothing of
# $\epsilon$, the targets and the loss are those of section 5.6:
#
# $$\tilde y_{bt} = (1 - \epsilon)\, y_{bt} + \frac 1N, \qquad
# \mathcal L = \frac 1{BN} \sum_{b, t} \Big(\log\big(1 + e^{s_{bt}}\big)
# - \tilde y_{bt}\, s_{bt}\Big).$$
#
# The bracket is the binary cross-entropy of $\operatorname{sigmoid}(s)$, simplified.
#
# - If `smoothing` is 0, use $y$ itself. Adding $1/N$ would lift a target above 1, and the loss could
#   then fall for ever.
# - The pairs come in any order, and none is repeated.
# - The loss must stay finite for scores of $\pm 200$, where $e^s$ overflows. PyTorch's binary
#   cross-entropy "with logits" takes care of that.
# - `check` compares gradients as well as values.
#
# **By hand.** One query has two answers among $N = 20$ entities, and $\epsilon = 0.1$. So the
# targets are 0.95 and 0.05. The answers score 2 and 0, and pay 0.227 and 0.693. The other 18 score
# $-3$, and pay 0.199 each. The mean is 0.225.


# %%
def loss_against_all(scores: Tensor, row: Tensor, answer: Tensor, smoothing: float) -> Tensor:
    """scores [B, N], row [P], answer [P] -> a scalar"""
    raise NotImplementedError


check(loss_against_all)

# %%
hint("loss_against_all")

# %% [markdown]
# ## Part 6: The model
#
# implement · ★★★ · 45 min · about 28 lines
#
# Now join the parts. `kgtutor.train` runs the loop: it takes the steps, switches between training
# and evaluation mode, validates, and keeps the best epoch. Your class tells it the rest, in four
# methods. A `Model` is an `nn.Module`, so it finds its parameters in the usual way.
#
# **`__init__(self, graph, settings)`** first passes both arguments to `Model`. After that you have
# `self.num_entities`, `self.num_relations` and `self.settings`. The training facts are
# `graph.train`. Then declare what is learned:
#
# | Piece | Size | Start |
# |---|---|---|
# | the entity table | $N \times d$, with $d$ = `settings.dim` | `nn.init.xavier_normal_` |
# | the relation table | $2R \times d$: a reciprocal has its own row | the same |
# | your `GraphEncoder` | dropout 0 | as in Part 2 |
# | your `ConvDecoder` | 8 kernels of width 3, dropout 0 | as in Part 4 |
#
# The paper has a dropout of 0.2, and the authors train for 1,000 epochs. We train for 16, and in so
# short a run dropout only slows the learning.
#
# **The loss**, under any name, takes a batch like that of Part 5, and returns one number. With
# $\mathbf E$ for the encoder's output, a query $(h, r, ?)$ gives candidate $t$ the score
#
# $$s = \operatorname{decoder}(\mathbf E_h, \mathbf r, \mathbf E_t) - \log N.$$
#
# Both ends come from $\mathbf E$, while $\mathbf r$ comes straight from its table. Encode afresh at
# every step, since the last step changed the parameters. Use a smoothing of 0.1.
#
# The $-\log N$ is our addition, from section 5.6. It starts every probability near $1/N$, and not
# near a half. Without it, a run as short as ours is spent on learning to say "no".
#
# **`stages(self)`** returns a list of one `Stage`, which takes these five by keyword:
#
# | Field | What to give |
# |---|---|
# | `name` | any label |
# | `epochs` | `self.settings.epochs` |
# | `batches` | a function of no arguments that gives one epoch's batches. `self.known.batches(size)` makes them, shuffled anew, and `size` is `self.settings.batch_size`. |
# | `loss` | your loss method itself |
# | `optimizer` | a function of no arguments that makes Adam, for all the model's parameters, at the rate `self.settings.lr` |
#
# Adam matters here. The loss is a mean over $BN$ entries, so its gradients are tiny, and Adam
# divides their size out.
#
# **`scorer(self, facts=None)`** returns `Scorer(f)`, where `f(entity, relation)` takes two lists of
# $B$ ids and gives scores `[B, N]`. Ignore `facts`. `scorer` is called once for each evaluation, and
# `f` many times, so choose with care which of them runs the encoder.
#
# **By hand.** Count your parameters on the small graph, with $d = 2$. The tables have 8 and 12. Each
# round of the encoder has $4 + 3 + 1$ in its layer, and 4 in its batch norm. The decoder's steps
# have 4, 48, 16, 32 and 4. That makes 148, or 158 with the decoder's two idle biases.
# `kgtutor.models.build(MySACN, small, dim=2).size_in_words` should agree.
#
# `check` trains your model on `world` with the settings below, which takes some seconds. **It must
# reach a validation MRR of 0.26.**

# %%
SETTINGS = {
    "dim": 32,
    "epochs": 16,
    "batch_size": 256,
    "lr": 0.01,
    "anneal": False,
    "validate_every": 4,
    "patience": None,
}


# %%
class MySACN(Model):
    """Write __init__(graph, settings), a loss, stages() and scorer(facts=None)."""


check(MySACN)

# %%
hint("MySACN")

# %% [markdown]
# ### What a healthy run looks like
#
# Here is the library's SACN, set up as yours is. To draw your own curve beside it, add
# `"mine": kgtutor.train(MySACN, world, **SETTINGS)` to `runs`.

# %%
like_yours = {"loss": "bce", "smoothing": 0.1, "kernels": 8, "kernel_width": 3, "dropout": 0.0}
runs = {"the library's": kgtutor.train("sacn", world, **SETTINGS, **like_yours)}
floor = kgtutor.train("frequency", world).evaluate("valid").mrr
viz.learning_curves(runs, title="SACN on the lab's budget", baseline=floor)

# %%
curve = runs["the library's"].history.valid_mrr.dropna()
claim(curve.max() > 0.26 > floor + 0.05, "SACN clears the bar, and the baseline is far below it.")

# %% [markdown]
# Your curve should have this shape, though not these very numbers. The model of section 5.7 gets
# further: it is wider, trains for longer and has the softmax loss. The bar asks whether your model
# is right, and not whether it is tuned.
#
# ### Is the bar fair?
#
# We trained two right models, written separately, and four faulty ones, on ten seeds each. Every
# faulty model is made of parts that pass. If yours falls short, look for its MRR here.

# %%
ten_seeds("sacn_lab")

# %% [markdown]
# A bar catches only the faults that cost a lot. These five slips can pass it, so read your code
# for them:
#
# - starting every $\alpha$ at 1;
# - leaving the tables at `nn.Embedding`'s own starting values, which are far larger than Xavier's;
# - giving $r$ and $r^{-1}$ one vector (on `world`, an entity's kind often shows which way round a
#   query is meant);
# - taking $\mathbf h$ from the raw table, in both the loss and the scorer;
# - taking the candidates from the raw table, in both the loss and the scorer.
#
# Nor does passing show that a weight for each relation is worth having. In section 5.11, one shared
# weight did as well.
#
# ## An open experiment: which end needs the graph?
#
# The last two slips deserve a closer look. SACN uses its encoder twice in every score: for the
# entity that is asked about, and for the candidate. The paper does not separate the two. With your
# own code, you can. Take each end either from $\mathbf E$ or from the raw table, and you have four
# models, of which SACN is one.
#
# Write down the order that you expect, and then train all four. Explain what you find. Here are
# three things that change when an end is encoded, and each could be the cause:
#
# - **Information.** The vector now holds something of the entity's neighbours.
# - **A leak.** In training, the fact being asked is itself one of the encoder's edges
#   (section 3.9). In validation it never is.
# - **Scale.** The table starts with small numbers, and $\mathbf E$ does not. Encoded candidates
#   therefore start with scores that are much further from $-\log N$.
#
# Choose one, and design a control that could show you to be wrong. A subclass of `MySACN` for each
# model keeps this short. This is one run, with its own seed and learning rate:
#
# ```python
# run = kgtutor.train(MySACN, world, seed=1, **(SETTINGS | {"lr": 0.03}))
# ```
#
# `run.evaluate("valid").mrr` is for choosing, and `run.evaluate().mrr` is the test score. Try three
# learning rates for each model, and then repeat its best on three seeds. With the control, about 30
# runs will do. Hand in your code, one table or figure, and at most 300 words. `check` does not mark
# this part.
#
# **If your lab is marked, hand in the experiment as a separate notebook,** with its outputs saved.
# Work in a copy of this one, which has your parts. The grader runs your lab again under a time
# limit, so keep long runs out of it.
#
# | Criterion | For full marks | Points |
# |---|---|---|
# | Prediction | An order and a reason, written before any run. A wrong prediction loses nothing. | 1 |
# | Models | The four differ in one thing only, and each is ranked as it was trained. | 2 |
# | Fairness | Each gets the same budget and the same few learning rates. Choices are made on validation, and the test split is read once. | 2 |
# | Noise | At least three seeds, with their spread shown. No gap inside that spread is called a finding. | 2 |
# | Control | One further comparison separates your explanation from a rival one. | 2 |
# | Conclusion | It says what was shown, and what one graph and a short run cannot show. | 1 |
# | **Total** | | **10** |

# %%
# Your experiment

# %% [markdown]
# To read a part's solution, put its name between the quotes. Each shows the library's code, and how
# that maps on to yours.

# %%
name = ""
if name:
    solution(name)

# %%
progress()
