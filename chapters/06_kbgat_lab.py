# %% [markdown]
# # Lab 6: Build KBGAT
#
# In chapter 6 you wrote KBGAT's formulas one at a time, with the weights handed to you. The library
# owned the parameters, drew the negatives, and carried the vectors from stage to stage. Yet it was
# in such plumbing, and in no formula, that the published model went wrong.
#
# Here the plumbing is yours too. You start from empty classes, and write the whole method in about
# 100 lines. **The goal is a validation MRR of 0.35 on `world`, with no leak.**
#
# **In this lab you will**
#
# - turn equations into modules that own their parameters, and build one module out of another;
# - make three different models answer the same queries, for heads as well as tails;
# - train in three stages, each of which starts from the work of the last;
# - test one of the paper's ideas with an experiment of your own.
#
# **Time:** about three and a half hours. The open experiment is extra. A training run takes a few
# seconds. **You need:** sections 6.1 to 6.5, section 6.8, and `nn.Module`. You need no other lab.

# %%
import kgtutor  # before PyTorch, so that it can tell PyTorch how to share the processor

import torch
import torch.nn.functional as F  # noqa: F401 (for your answers)
from torch import Tensor, nn

from kgtutor.course import check, claim, hint, progress, solution, start_chapter
from kgtutor.course.exercise import load_exercises
from kgtutor.data import KnownAnswers, with_reciprocals
from kgtutor.figures import kbgat_lab as figures
from kgtutor.figures.labs import ten_seeds
from kgtutor.models import Model, Scorer, Stage  # noqa: F401 (for part 7)
from kgtutor.models.graph_ops import segment_softmax, segment_sum
from kgtutor.models.samplers import wrong_answers

start_chapter("kbgat_lab")
world = kgtutor.load("world")

# %% [markdown]
# ## The plan
#
# KBGAT is three models, trained in turn. Each column below is one of them. It has its own table of
# entity vectors and its own table of relation vectors. Read a column downwards to follow one step
# of training. Nothing passes between the columns except a copy, made once.

# %%
figures.parts()

# %% [markdown]
# Parts 1 to 6 are the coloured boxes, and part 7 is everything else. Notice that the first two
# stages share a score and a loss, and that all three are fed the same kind of batch.
#
# We keep the paper's stages and its two losses, in a model small enough to train in seconds. As in
# section 6.5, messages flow both ways, and each later stage starts close to the one before. We
# leave out dropout and weight decay. The auxiliary edges are saved for the open experiment.
#
# ### How the checks work
#
# - **Name and arrange your parameters as you like.** An `nn.Linear` and a bare `nn.Parameter` both
#   pass. `check` finds out what each learned number does, and sets it for you.
# - **So `check` cannot see your starting values.** Each part says what they should be. They begin
#   to matter in part 7, which trains your code as it stands.
# - **Being stuck does not block you.** If a part calls an earlier one that does not pass yet, the
#   book's stands in. Only part 7 needs them all.
# - **Write the equations yourself.** You may use all of PyTorch, and whatever the first cell
#   imports. A part that runs the library's KBGAT, scores or losses earns no mark.
#
# Throughout, there are $N$ entities and $R$ relations, and vectors are rows.
#
# ## Part 1: An attention head
#
# implement · ★★☆ · 25 min · about 10 lines
#
# A head gives each entity a new vector, made from the edges that enter it. Each row of `edges`
# holds three ids: a sender $j$, a relation $k$ and a receiver $i$. The head describes each edge,
# rates it, and takes a weighted mean of the descriptions (section 6.2):
#
# $$\mathbf c_{ijk} = [\,\mathbf h_i \,\Vert\, \mathbf h_j \,\Vert\, \mathbf g_k\,]\;\mathbf W_1^\top \qquad\qquad b_{ijk} = \operatorname{LeakyReLU}(\mathbf c_{ijk} \cdot \mathbf w_2)$$
#
# $$\alpha_{ijk} = \frac{\exp b_{ijk}}{\sum_{(n, r) \in \mathcal I(i)} \exp b_{inr}} \qquad\qquad \mathbf z_i = \sum_{(j, k) \in \mathcal I(i)} \alpha_{ijk}\,\mathbf c_{ijk}$$
#
# Here $\mathcal I(i)$ holds the edges that enter $i$, and LeakyReLU multiplies negative numbers by
# 0.2. An entity that receives nothing gets zeros. If a row is repeated, it counts twice.
#
# **The head learns** $\mathbf W_1$ and $\mathbf w_2$, and has no biases. Work out their shapes from
# the equations: $\mathbf h$ and $\mathbf g$ have `in_dim` numbers, and $\mathbf c$ has `out_dim`.
# **Start them** at small random values. Those of `nn.Linear` will do, and so will a normal
# distribution with a standard deviation of 0.1.
#
# You built the two tools that you need in chapter 3. Here they are on three edges, of which two
# enter entity 0 and one enters entity 2.

# %%
receiver = torch.tensor([0, 2, 0])
print(segment_softmax(torch.tensor([0.0, 5.0, 0.0]), receiver, 4))  # [E] -> [E]
print(segment_sum(torch.tensor([[1.0], [10.0], [100.0]]), receiver, 4))  # [E, d] -> [4, d]

# %% [markdown]
# **By hand.** Let both widths be 1, and set every parameter to 0.5, which works in any layout. Take
# the entities $1, 2, -3$ and the relations $1, -2$.
#
# | Edge $(j, k, i)$ | $h_i, h_j, g_k$ | $c$ | $c \cdot w_2$ | $b$ | $\alpha$ |
# |---|---|---|---|---|---|
# | (1, 0, 0) | 1, 2, 1 | 2 | 1 | 1 | 0.769 |
# | (2, 1, 0) | 1, −3, −2 | −2 | −1 | −0.2 | 0.231 |
#
# So $z_0 = 1.07$, and $z_1 = z_2 = 0$.


# %%
class AttentionHead(nn.Module):
    """entities [N, in_dim], relations [R, in_dim], edges [E, 3] -> z [N, out_dim]"""

    def __init__(self, in_dim: int, out_dim: int) -> None:
        raise NotImplementedError

    def forward(self, entities: Tensor, relations: Tensor, edges: Tensor) -> Tensor:
        raise NotImplementedError


check(AttentionHead)

# %%
hint("AttentionHead")

# %% [markdown]
# ## Part 2: The encoder
#
# implement · ★★★ · 40 min · about 17 lines
#
# The encoder takes the tables $\mathbf H$ and $\mathbf G$ and the training triples, and returns two
# new tables (section 6.3). Build it out of your `AttentionHead`, in five steps.
#
# **1. Make the edges.** A triple $(h, r, t)$ gives two: one from $h$ to $t$ with the vector
# $\mathbf g_r$, and one from $t$ to $h$ with the vector $-\mathbf g_r$. Without the second, an
# entity that is only ever a head would hear nothing. `with_reciprocals` lists both, and gives the
# edge back the relation id $r + R$. You must supply a vector for that id.

# %%
with_reciprocals(torch.tensor([[5, 0, 7], [6, 1, 7]]), num_relations=2)

# %% [markdown]
# **2. Scale the entities.** Divide each row of $\mathbf H$ by its Euclidean length, and call the
# result $\hat{\mathbf H}$. Relations are never scaled.
#
# **3. Layer 1.** Run `heads` heads on $\hat{\mathbf H}$ and $\mathbf G$. Each has its own weights,
# and gives `dim // heads` numbers. (`dim` is always a multiple of `heads`.) Join their results:
#
# $$\mathbf H' = \operatorname{ELU}(\mathbf Z^{\text{head 1}}) \,\Vert\, \operatorname{ELU}(\mathbf Z^{\text{head 2}}) \,\Vert\, \dots$$
#
# **4. Map the relations** to the new width: $\mathbf G' = \mathbf G\,\mathbf W_R^\top$.
#
# **5. Layer 2, and the residual.** One more head, of width `dim`, reads $\mathbf H'$ and
# $\mathbf G'$ along the same edges, and gives $\mathbf Z'$. An edge back now has the vector
# $-\mathbf g_r'$. Then
#
# $$\mathbf H'' = \hat{\mathbf H}\,\mathbf W_E^\top + \operatorname{ELU}(\mathbf Z'), \quad \text{with each row scaled to length 1.}$$
#
# Return $\mathbf H''$ and $\mathbf G'$, which has $R$ rows.
#
# **The encoder learns** its heads' weights, $\mathbf W_R$ and $\mathbf W_E$, with no biases. The
# tables are arguments, and are not its own. **Start both matrices as the identity,** with ones on
# the diagonal even if they are not square. In part 7 the inputs will be trained TransE vectors, for
# which $\mathbf h + \mathbf g \approx \mathbf t$. Two different random matrices would undo that,
# and training would have to repair it.
#
# **By hand.** There is one triple, $(A, r, B)$, with $\mathbf g = (1, 0)$. Each entity receives one
# edge, so every $\alpha$ is 1. Suppose that both layers have
# $\mathbf c = \mathbf h_j + \mathbf g_k$, and that both matrices are the identity.
#
# | | $\mathbf h$ | $\hat{\mathbf h}$ | $\mathbf z$ | $\mathbf h'$ | $\mathbf z'$ | the sum | $\mathbf h''$ |
# |---|---|---|---|---|---|---|---|
# | $A$ | (3, 4) | (0.6, 0.8) | (−1, 1) | (−0.63, 1) | (0.6, 0.8) | (1.2, 1.6) | (0.6, 0.8) |
# | $B$ | (0, 2) | (0, 1) | (1.6, 0.8) | (1.6, 0.8) | (0.37, 1) | (0.37, 2) | (0.18, 0.98) |
#
# Follow $A$'s vector. It goes to $B$ by $+\mathbf g$ in layer 1, and comes home by $-\mathbf g$ in
# layer 2.


# %%
class Encoder(nn.Module):
    """entities [N, in_dim], relations [R, in_dim], triples [T, 3] -> [N, dim], [R, dim]"""

    def __init__(self, in_dim: int, dim: int, heads: int) -> None:
        raise NotImplementedError

    def forward(
        self, entities: Tensor, relations: Tensor, triples: Tensor
    ) -> tuple[Tensor, Tensor]:
        raise NotImplementedError


check(Encoder)

# %% [markdown]
# ## Part 3: The translation score
#
# implement · ★☆☆ · 15 min · about 3 lines
#
# From here on, everything is asked in one form. A batch has $B$ **queries**, and each has $K$
# answers to score. Query $b$ gives `entity[b]` and `relation[b]`, and its answers are the row
# `answers[b]`. All three hold ids.
#
# | `relation[b]` | The query | The triple to score, for an answer $a$ |
# |---|---|---|
# | $r$, below $R$ | $(e, r, ?)$ | $(e, r, a)$ |
# | $r + R$ | $(?, r, e)$ | $(a, r, e)$ |
#
# One batch mixes both kinds. The score of a triple is minus its distance:
#
# $$f(h, r, t) = -D(h, r, t) = -\lVert \mathbf h + \mathbf g_r - \mathbf t \rVert_1.$$
#
# The table `relations` has only $R$ rows, so both kinds of query train the same $\mathbf g_r$. Use
# the vectors as they come, without scaling them. Stage 1 will pass TransE's tables, and stage 2 the
# encoder's outputs. `check` compares gradients too, here and in parts 4 and 6.
#
# **By hand.** Take the entities $(1, 0)$, $(1, 1)$ and $(-1, 0)$, and one relation, $(0, 1)$.
#
# | `entity` | `relation` | The ideal answer is at | Scores of answers 0, 1, 2 |
# |---|---|---|---|
# | 0 | 0 | (1, 1) | −1, **0**, −3 |
# | 1 | 1, which asks for heads | (1, 0) | **0**, −1, −2 |
#
# The two bold scores belong to the same triple, $(0, 0, 1)$, so they must agree.


# %%
def translation_scores(
    entities: Tensor, relations: Tensor, entity: Tensor, relation: Tensor, answers: Tensor
) -> Tensor:
    """entities [N, d], relations [R, d]; entity [B], relation [B], answers [B, K] -> [B, K]"""
    raise NotImplementedError


check(translation_scores)

# %% [markdown]
# ## Part 4: The translation loss
#
# implement · ★☆☆ · 10 min · about 3 lines
#
# In training, **column 0 of `answers` is the true answer**, and the other columns are negatives.
# There is always at least one. The hinge asks the true triple $x$ to be nearer than each of its own
# negatives $x'$, by a margin $\gamma$:
#
# $$L = \operatorname*{mean}_{(x,\, x')}\; \max\big(0,\; \gamma + D(x) - D(x')\big).$$
#
# The mean is over all the pairs, including those that cost nothing. Call your `translation_scores`,
# and mind the sign: the formula has distances, and you have scores.
#
# **By hand.** Take part 3's first query, with the answers $(1, 0, 2)$ and $\gamma = 2$. The
# distances are 0, 1 and 3. The first negative is too near, and costs $2 + 0 - 1 = 1$. The second is
# far enough, and costs 0. So $L = 0.5$.


# %%
def translation_loss(
    entities: Tensor,
    relations: Tensor,
    entity: Tensor,
    relation: Tensor,
    answers: Tensor,
    margin: float,
) -> Tensor:
    """The arguments of `translation_scores`, with the true answers in column 0 -> a scalar"""
    raise NotImplementedError


check(translation_loss)

# %% [markdown]
# ## Part 5: ConvKB
#
# implement · ★★☆ · 35 min · about 17 lines
#
# The decoder answers the same queries as part 3, with the score of section 6.4. With $M$ filters,
#
# $$f(h, r, t) = \beta_0 + \sum_{m=1}^{M} \sum_{u=1}^{d} v_{mu} \operatorname{ReLU}\big(\omega_{m1} h_u + \omega_{m2} r_u + \omega_{m3} t_u + \beta_m\big).$$
#
# The **offset** $\beta_0$ is new. It changes no rank, but part 6's loss wants true triples above
# zero and false ones below, and the offset can put zero in the right place.
#
# Take care with queries for heads. A translation can be run backwards, but these filters cannot:
# they treat a head and a tail differently. So work out which entity is the head, as part 3's table
# says, and score that triple with the ordinary vector of relation $r$.
#
# Unlike the encoder, **ConvKB owns its tables**, since it goes on training them. It learns six
# things.
#
# | Parameter | How many numbers | Start it at |
# |---|---|---|
# | the entities' vectors | $N \times d$ | random values; part 7 overwrites them |
# | the relations' vectors | $R \times d$ | the same |
# | the filters $\omega$ | $M \times 3$ | $(1, 1, -1)$ and $(-1, -1, 1)$ in turn, plus normal noise of standard deviation 0.02 |
# | their biases $\beta_m$ | $M$ | 0 |
# | the weights $v$ | $M \times d$ | $-2 / M$ |
# | the offset $\beta_0$ | 1 | 4 |
#
# Why these values? $\operatorname{ReLU}(x) + \operatorname{ReLU}(-x) = \lvert x \rvert$, so with an
# even $M$ a new decoder scores about $4 - D$. It begins by agreeing with the encoder, and the noise
# lets equal filters grow apart. The authors start at random and train for 200 epochs. We shall
# train for two. Your class must still accept an odd $M$.
#
# To set a layer's starting values, write into its `weight` and `bias` under `torch.no_grad()`.
# `check` passes this part without them, but part 7 will then score near zero.
#
# **By hand.** Use part 3's vectors, one filter $(1, 1, -1)$ with a bias of 0, $v = (-1, -1)$ and
# $\beta_0 = 2$.
#
# | `entity` | `relation` | Answer | The triple | Filtered | After ReLU | $f$ |
# |---|---|---|---|---|---|---|
# | 0 | 0 | 2 | (0, 0, 2) | (2, 1) | (2, 1) | −1 |
# | 2 | 1, which asks for heads | 0 | (0, 0, 2) | (2, 1) | (2, 1) | −1 |
# | 2 | 0 | 0 | (2, 0, 0) | (−2, 1) | (0, 1) | 1 |


# %%
class ConvKB(nn.Module):
    """entity [B], relation [B] of ids below 2R, answers [B, K] -> scores [B, K]"""

    def __init__(self, num_entities: int, num_relations: int, dim: int, filters: int) -> None:
        raise NotImplementedError

    def forward(self, entity: Tensor, relation: Tensor, answers: Tensor) -> Tensor:
        raise NotImplementedError


check(ConvKB)

# %% [markdown]
# ## Part 6: The decoder's loss
#
# implement · ★☆☆ · 10 min · about 2 lines
#
# The hinge compared triples in pairs. The soft-margin loss judges each by itself, as true or false.
# Column 0 of `scores` again belongs to the true triples $x$, and the rest to the negatives $x'$:
#
# $$L = \operatorname*{mean}_{x}\; \log\big(1 + e^{-f(x)}\big) + \operatorname*{mean}_{x'}\; \log\big(1 + e^{f(x')}\big).$$
#
# The authors' code takes one mean over all the triples. We take two, so that the facts weigh as
# much as the negatives, however many of those we draw. The loss and its gradient must stay finite
# for scores in the hundreds.
#
# **By hand.** For the one row $(2, 0.5, -2)$, the true triple costs 0.127. The negatives cost 0.974
# and 0.127, so $L = 0.127 + 0.551 = 0.68$. Most of that is for the negative that scored above zero.


# %%
def soft_margin_loss(scores: Tensor) -> Tensor:
    """scores [B, K], with the true triples in column 0 -> a scalar"""
    raise NotImplementedError


check(soft_margin_loss)

# %% [markdown]
# ## Part 7: Three stages, one model
#
# implement · ★★★ · 70 min · about 48 lines
#
# Now join the parts. `check` gives your class to `kgtutor.train` with these settings, and ranks the
# validation split with the result. It also makes sure that training runs all six of your parts.

# %%
book = load_exercises("kbgat_lab")["MyKBGAT"]
print(f"The bar: {book.goal.mrr}. The settings: {book.goal.settings}")

# %% [markdown]
# You read `dim`, `epochs` and `lr`, and the library applies the rest. `anneal` lowers the learning
# rate to zero over each stage. A stage is always validated after its last epoch, so this large
# `validate_every` means once a stage. Batches are large because every step of stage 2 encodes the
# whole graph, however few triples it then scores.
#
# ### What the model holds
#
# Write `__init__(self, graph, settings)`, and begin it with `super().__init__(graph, settings)`.
# That gives you:
#
# | Attribute | What it is |
# |---|---|
# | `self.num_entities`, `self.num_relations` | $N$ and $R$ |
# | `self.settings`, `self.device` | the settings above, and where new tensors belong |
# | `self.train_triples` | the training facts, `[T, 3]`: the encoder's graph |
# | `self.triple_batches()` | one epoch of those facts, shuffled, in batches `[B, 3]` |
# | `self.known` | an index of those facts, for the sampler |
#
# Then make what the plan shows. TransE has two tables, and the encoder has two more as its inputs.
# Start all four from a normal distribution with a standard deviation of **0.1** (`nn.Embedding`
# starts at 1). Add an `Encoder` with **2 heads**, and a `ConvKB` with **4 filters**. Every width is
# `dim`.
#
# ### A batch, without the leak
#
# Turn each fact into **two** queries, one for its tail and one for its head. Draw **8** negatives
# for each query, afresh at every step, and put the true answer in front of them.
#
# `wrong_answers` draws the negatives. It avoids whatever its first argument knows, and that
# argument is where the published model went wrong (section 6.8). Here are 3 negatives for each of
# two queries, in a graph of four entities whose only facts are $(0, 0, 1)$ and $(0, 0, 2)$.

# %%
torch.manual_seed(0)
toy_known = KnownAnswers(torch.tensor([[0, 0, 1], [0, 0, 2]]), num_entities=4, num_relations=1)
wrong_answers(toy_known, entity=torch.tensor([0, 1]), relation=torch.tensor([0, 1]), count=3)

# %% [markdown]
# The first row never holds 1 or 2, and the second never holds 0. In your model, pass `self.known`.
# Sometimes it will let a validation fact through as a negative, and **that is as it should be**. Do
# not reach for the notebook's `world` to prevent it. No bar can catch that fault, because it raises
# the score.
#
# ### The stages
#
# Write `stages(self)`, which returns a list of three `Stage`s. Each has a new Adam optimiser.
#
# | `name` | It starts by copying | Its loss | It trains | Epochs | Rate |
# |---|---|---|---|---|---|
# | `"transe"` | nothing | part 4, with $\gamma = 4$, on its own tables, with the entities scaled to length 1 | those two tables | `epochs` | `lr` |
# | `"encoder"` | TransE's scaled entities, and its relations | part 4, with $\gamma = 4$, on the encoder's outputs | the two input tables, and the `Encoder` | `epochs // 2` | `lr / 4` |
# | `"decoder"` | the encoder's two outputs | part 6, on ConvKB's scores | all of `ConvKB` | 2 | `lr / 10` |
#
# Scale TransE's entities inside the loss, so that the gradient passes through the scaling.
# Otherwise the model could meet the margin just by making its vectors longer. The rate falls from
# stage to stage because each has more to lose.
#
# A `Stage` takes keyword arguments. Besides `name` and `epochs`, they are all **functions**, which
# the training loop calls when it needs them.
#
# | Argument | Called | It returns |
# |---|---|---|
# | `start()` | once, as the stage begins, with gradients off; optional | nothing: this is the hand-over |
# | `optimizer()` | once, after `start` | the optimiser |
# | `batches()` | once an epoch | the batches, in any form that `loss` takes |
# | `loss(batch)` | at each step | the number to minimise; the loop does `backward` and the step |
# | `scorer(facts)` | to validate; it must accept `facts`, but can ignore it | a `Scorer`; left out, it is the model's own |
#
# `stages` itself is called **before any training**. So a hand-over written in its body, and not in
# a `start`, would copy untrained vectors. Copy values into a table that already exists, with
# `table.copy_(values)`. The table of an `nn.Embedding` is its `weight`.
#
# ### Ranking
#
# Last, write `scorer(self, facts=None)`, which returns `Scorer(candidates)`. Your function
# `candidates(entity, relation)` takes $B$ queries, and gives a `[B, N]` score for every entity as
# the answer. The model's own scorer uses ConvKB. Give each of the first two stages a scorer that
# ranks by translation, with that stage's vectors. Its MRR will then tell you whether that stage
# worked.
#
# Two things keep ranking quick. Run the encoder once, when you make the `Scorer`. And score **a few
# queries at a time**, joining the results: the evaluator may ask a thousand at once, and ConvKB
# makes $N \times d \times M$ numbers for each. With about 2,000 entities, that would be a gigabyte.


# %%
class MyKBGAT(Model):
    """TransE, then your Encoder, then your ConvKB. Write `__init__`, `stages` and `scorer`."""


check(MyKBGAT)

# %% [markdown]
# ### Look at each stage
#
# `check` reports one number, but there are three places to go wrong. This cell trains the book's
# solution, and shows where each stage ended. **Change `book.solution` to `MyKBGAT`** to see your
# own.

# %%
run = kgtutor.train(book.solution, world, **book.goal.settings)
ends = run.history.groupby("stage", sort=False)[["epoch", "loss", "valid_mrr"]].last()
ends.round(3)

# %%
seen = run.model.graph
claim(len(seen.valid) + len(seen.test) == 0, "The model was given no held-out fact.")
claim(ends.valid_mrr > book.goal.mrr, "Every stage ends above the bar.")
gain = ends.valid_mrr - ends.valid_mrr.iloc[0]
claim(gain.abs() < 0.06, "The later stages end within 0.06 of TransE.")

# %% [markdown]
# That last claim may disappoint you. With so little training, the later stages end about where
# TransE did. The encoder's random heads disturb the vectors that it is given, and it spends its few
# steps recovering. Section 6.5 trains a wider model for longer, with another loss, and there the
# encoder gains a little. So the bar shows that your stages **keep** what they are handed. It does
# not show that attention helps.
#
# If you miss the bar, find the first stage that falls short.
#
# | What you see | Where to look |
# |---|---|
# | TransE is already low. | Do the batches ask for heads too? Is the true answer in column 0? Do the tables start small? |
# | TransE is fine, and the encoder is well below it. | Does `start` copy both tables? Does it copy them *into* the parameters that this stage's optimiser trains? |
# | The encoder is fine, and the decoder is near zero. | Does `start` copy both outputs? Do the filters, weights and biases start as part 5 says? |
# | Only the first two stages are near zero. | They have no `scorer`, so the untrained decoder answered for them. |
# | PyTorch will not go "backward through the graph a second time". | The vectors were scaled or encoded once, outside `loss`. |
#
# ### Is the bar fair?
#
# We trained two right models, written in different ways, and four faulty ones, each on ten seeds.
# All six are made of parts that pass their checks.

# %%
ten_seeds("kbgat_lab")

# %% [markdown]
# So if you miss the bar, look for a fault, and not for a luckier seed.
#
# Some faults do pass. Training can repair a random start for $\mathbf W_E$ and $\mathbf W_R$. Worse,
# you can hand the decoder the encoder's *inputs* in place of its outputs, so that no attention
# reaches the final score. That model still clears the bar, since the inputs are good TransE
# vectors. Even a wrong sign in part 6 can clear it, since the decoder trains so little. A score
# cannot prove that you built the method in the paper. So see that every part passes its own check,
# and read your hand-overs once more.
#
# ## An open experiment: do auxiliary edges help?
#
# The paper joins entities that are two steps apart by an **auxiliary edge**, whose vector is the
# sum $\mathbf g_{k_1} + \mathbf g_{k_2}$ along the path (section 6.3). But your two layers already
# carry a message two steps. **Do the shortcuts add anything, and is it worth what they cost?**
#
# Your encoder needs no change. Treat each distinct path $(k_1, k_2)$ as a new relation, with an id
# from $R$ upwards, and each auxiliary edge as one more triple. At every step, compute the new
# relations' vectors from $\mathbf G$, and append them to it. Keep only the first $R$ rows of the
# $\mathbf G'$ that comes back.
#
# `kgtutor.models.paths.n_hop_edges(triples, N, hops=2, cap=2)` finds the paths, with at most `cap`
# auxiliary edges for each receiver. Its result has the tensors `sender`, `receiver`, `path` and
# `hops`, with a row for each edge. Those with `hops == 2` are the auxiliary ones, and their rows of
# `path` hold $(k_1, k_2)$. Give it training triples only. If you include their reciprocals, an id
# $r + R$ in a path means $-\mathbf g_r$, and is not one of your new ids.
#
# Compare the model with and without them, and add two controls:
#
# - **the same extra edges, but from senders chosen at random,** which shows whether the paths
#   matter;
# - **TransE alone, for about as many seconds,** which shows whether the encoder does. Keep only the
#   first stage, and raise `epochs`. The model's own `scorer` must then rank by translation.
#
# Train as in the cell above, with `seed=1` and so on. You may change the settings and the loss, if
# you do so for all. Write half a page, with one figure. `check` does not mark this, and "these runs
# cannot tell" can earn every point.
#
# **If your lab is marked, hand in the experiment as a separate notebook,** with its outputs saved.
# Work in a copy of this one, which has your parts. The grader runs your lab again under a time
# limit, so keep long runs out of it.
#
# | | What earns the points | Points |
# |---|---|---|
# | Prediction | You say what you expect, and why, before the first run. | 1 |
# | Code | On a chain of three entities, you show that the auxiliary edge has the right ends and vector, and that a gradient passes from that vector to both relations. | 2 |
# | No leak | You list everything that reads triples, and show that each reads training triples only. | 1 |
# | Fair comparison | Both controls are there. Every variant gets the same tuning, on validation. | 2 |
# | Evidence | You give test MRR (`run.evaluate().mrr`) for the chosen settings only, with its spread over at least three seeds, and the seconds. | 2 |
# | Conclusion | You weigh each gap against the spread and the cost, and say what one small graph cannot show. | 2 |
# | **Total** | | **10** |

# %%
# Your experiment. Add as many cells as you need.

# %% [markdown]
# *Your prediction, and then your findings.*
#
# ## What to take with you
#
# Six parts were equations, and a check could tell you that each was right. The seventh took as many
# lines as all of them together, and had no equation at all. It said who sees which facts, where the
# weights start, and what is copied when. Papers say least about these things. When you rebuild one,
# score every stage by itself, and trace where each triple can go.
#
# The method is from Nathani, Chauhan, Sharma and Kaul (2019),
# [arXiv:1906.01195](https://arxiv.org/abs/1906.01195), and its decoder from Nguyen, Nguyen, Nguyen
# and Phung (2018). Chapter 6 has the full references.
#
# To read a part's solution, put its name between the quotes. It is worth doing even where you
# passed.

# %%
name = ""
if name:
    solution(name)
progress()
