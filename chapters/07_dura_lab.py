# %% [markdown]
# # Lab 7: Build ComplEx-DURA
#
# In chapter 7 you wrote a penalty, and the library did the rest. It made the tables, drew the
# batches, scored the entities and chose the optimiser. A paper gives you no such help. It gives you
# a page of equations, and you have an empty file.
#
# This lab takes you from that empty file to a trained model. You will write all of ComplEx with
# DURA, in about 70 lines of PyTorch. **The goal is a validation MRR of 0.43 on `world`,** which the
# same model without its penalty does not reach.
#
# **In this lab you will**
#
# - turn facts into training examples, and equations into modules with parameters of their own;
# - write one loss that serves two quite different models;
# - train your own model, and learn to tell a sound run from a faulty one;
# - design an experiment whose result this book does not give.
#
# **Time:** about two and a half hours, and one more for the experiment. A training run takes a few
# seconds. **You need:** chapter 2, and sections 7.1 to 7.6. There is no message passing here, and
# you need no other lab.

# %%
import kgtutor  # before PyTorch, so that it can tell PyTorch how to share the processor

import math

import torch
from torch import Tensor, nn

from kgtutor import viz
from kgtutor.course import check, claim, hint, progress, solution, start_chapter
from kgtutor.course.exercise import load_exercises
from kgtutor.figures import dura_lab as figures
from kgtutor.figures.labs import ten_seeds
from kgtutor.models import Model, Scorer, Stage  # noqa: F401 (for Part 6)
from kgtutor.models import dura as regularizers
from kgtutor.models import scoring

start_chapter("dura_lab")
world = kgtutor.load("world")

# %% [markdown]
# ## The plan
#
# The whole method is one formula. For a batch of $B$ examples $(h, r, t)$, minimise
#
# $$\mathcal L = \underbrace{\frac{\sum w(t)\, \ell(h, r, t)}{\sum w(t)}}_{\text{the fit}}
# + \underbrace{\frac{\lambda}{B} \sum \Omega(h, r, t)}_{\text{the penalty}}.$$
#
# The cross-entropy $\ell$ asks for a high score for the true answer. The weight $w$ says how much
# that answer matters. DURA, $\Omega$, puts a price on the vectors that made the score. We cut this
# into six parts. Follow a batch round the map, from the top left.

# %%
figures.parts()

# %% [markdown]
# ## How a lab works
#
# A faulty model seldom crashes. It trains, its loss falls, and it ends with a poor score that says
# nothing of where the fault lies. So we test each piece before we join it to the others.
#
# Each part gives you equations, an example with small numbers, and an empty function or class.
# Work through it like this:
#
# 1. **Do the example on paper.** If you get another number, the misreading is cheap to mend now.
# 2. **Write your code** in place of `raise NotImplementedError`. Keep the name and the arguments.
#    You may add helper functions, methods and cells.
# 3. **Run the cell.** Its last line, `check`, gives one of four verdicts.
#
# | Verdict | What it means | What to do |
# |---|---|---|
# | ○ not attempted | The code is still empty. | Begin, or ask for a hint. |
# | ✗ failed | A result is wrong. You see the smallest input that shows it, and the mistake's name if it is a common one. | Run your code on that input in a new cell, and print the shapes. |
# | ! borrowed | It runs the library's own equations, or the book's solution. | Write that piece yourself. All of PyTorch is allowed, and so are `Model`, `Stage` and `Scorer`. |
# | ✓ passed | It is right on every case. | Go on. Later, compare it with the solution. |
#
# **Being stuck on one part does not stop you.** Parts 1 to 5 are checked one by one, in any order.
# Part 4 calls Part 3, and if yours does not pass yet, `check` lends you the book's and says so.
# Only Part 6 has no such help. It trains your own Parts 1 to 4 together, and must reach the goal.
#
# **Help comes in steps.** `hint("training_set")` gives one more hint each time you run it.
# `solution("training_set")` shows the library's code, and explains it. If you read a solution
# early, close it and write yours from memory: pasted in, it counts as borrowed.
#
# **You can stop at any point.** Save the notebook. When you come back, *Run All* defines your
# answers again, and `progress()` shows where you were. No cell of ours needs your answers. After
# you edit a part, run its cell again, or the later parts will go on using the old version.
#
# ## Part 1: The training set
#
# implement · ★☆☆ · 15 min · about 6 lines
#
# The model will only ever answer one kind of question: given an entity and a relation, which
# entity comes next? So each fact gives two **examples**, each a row of (entity, relation, answer).
# The fact $(h, r, t)$ asks for the tail. Its reciprocal $(t, r + R, h)$ asks for the head, under a
# relation id of its own. The evaluator asks for heads with these same ids.
#
# On some graphs the authors also weigh each example by how common its answer is, and so shall we.
# If $n_e$ examples have the answer $e$, then
#
# $$w(e) = 0.1 + 0.9 \, \frac{n_e}{\max_{e'} n_{e'}}.$$
#
# **By hand.** With $N = 4$ entities and $R = 2$ relations, take the facts `[0, 0, 1]` and
# `[0, 1, 2]`. Their reciprocals are `[1, 2, 0]` and `[2, 3, 0]`. The four answers are 1, 2, 0 and
# 0, so the counts are $(2, 1, 1, 0)$ and the weights are $(1, 0.55, 0.55, 0.1)$.
#
# Return the examples and the weights. Put all the facts first, and then their reciprocals in the
# same order. An entity or a relation may occur in no fact, and every entity still gets a weight.
# Leave `triples` unchanged.
#
# This part is short, so use it to get to know `check`. Once you pass, leave out the $+ R$ on
# purpose, and read what it tells you.


# %%
def training_set(triples: Tensor, num_entities: int, num_relations: int) -> tuple[Tensor, Tensor]:
    """triples [T, 3] -> examples [2T, 3] of (entity, relation, answer), weights [N]"""
    raise NotImplementedError


check(training_set)

# %%
hint("training_set")

# %% [markdown]
# ## Before your first module
#
# The next part has numbers to learn, so it is a class: a subclass of `nn.Module`. Its `__init__`
# makes the numbers, once. Its `forward` computes with them, and runs whenever you call the module.
# Here is a small one, which has nothing to do with DURA.


# %%
class Line(nn.Module):
    def __init__(self, dim: int):
        super().__init__()  # always first
        self.slope = nn.Parameter(torch.ones(dim))  # learned
        self.register_buffer("offset", torch.ones(dim))  # fixed, but moves with the module to a GPU

    def forward(self, x: Tensor) -> Tensor:
        return self.slope * x + self.offset


line = Line(2)
print("result: ", line(torch.tensor([3.0, 4.0])).tolist())
print("learned:", [each for each, _ in line.named_parameters()])

# %% [markdown]
# Only an `nn.Parameter`, or a layer that holds one, is learned. Scale a tensor *before* you wrap
# it: `0.1 * nn.Parameter(...)` is an ordinary tensor again, and no optimiser will find it.
#
# How can `check` test a module whose numbers are random, and whose names you chose? It overwrites
# the numbers, in a copy of its own, and asks three questions:
#
# 1. Do as many learned numbers affect the result as should? If not, look at your tables' shapes.
# 2. Is the result right when every number is 0.5? If not, look at your arithmetic.
# 3. Is it right when they differ? If not, look at your indices and axes.
#
# For the third, it finds out what each number does from its gradient. So any names and any layout
# pass, but `.detach()` and `.data`, which hide a gradient, do not. It never sees your starting
# values. A fault there will show only in Part 6.
#
# ## Part 2: ComplEx
#
# implement · ★★★ · 40 min · about 18 lines
#
# **The parameters.** Each of the $N$ entities has a vector of $d$ complex numbers, which serves it
# both as a head and as a tail. So has each of the $2R$ relations, reciprocals included. There is
# nothing else. Start every real and imaginary part as a normal random number with a standard
# deviation of about 0.001, as the authors do.
#
# **The scores.** Carry the head across the relation, coordinate by coordinate. Then compare the
# result with every entity $e$. The bar is the conjugate, which flips the imaginary part's sign:
#
# $$(\mathbf h \mathbf R_r)_k = h_k r_k, \qquad
# f(h, r, e) = \operatorname{Re} \sum_k h_k r_k \bar e_k.$$
#
# **The way back.** DURA also needs the true tail carried back to the head. To multiply by $r_k$ is
# to stretch and turn. The transpose stretches alike and turns the other way, which is what the
# conjugate does:
#
# $$(\mathbf t \mathbf R_r^\top)_k = t_k \bar r_k.$$
#
# This is the same $\mathbf r$. The reciprocal's row has no part in it.
#
# **By hand.** Let $d = 1$, with the entities $1 + 2i$, $3 + i$ and $i$, and the relation $2 - i$.
# The head is the first entity, and the answer is the second.
#
# | Result | Working | As you return it |
# |---|---|---|
# | `h` | $1 + 2i$ | `[1, 2]` |
# | `t` | $3 + i$ | `[3, 1]` |
# | `hr` | $(1 + 2i)(2 - i) = 4 + 3i$ | `[4, 3]` |
# | `tr` | $(3 + i)(2 + i) = 5 + 5i$ | `[5, 5]` |
# | `scores` | the real parts of $(4 + 3i)(1 - 2i)$, $(4 + 3i)(3 - i)$ and $(4 + 3i)(-i)$ | `[10, 15, 3]` |
#
# The answer scores 15. In the last column, the inner product of `hr` and `t` is 15, and so is that
# of `tr` and `h`. These three must always agree, which makes a good test of your own.
#
# **What to return.** In prediction there is no `answer`, and you return the scores alone. In
# training, return the scores and the four vectors. Give each vector as $2d$ real numbers, all the
# real parts and then all the imaginary parts, so that the loss need not know of complex numbers.
#
# Inside the class, do as you like. You can keep real halves throughout, as in exercise 2.3. Or use
# PyTorch's complex tensors (`dtype=torch.cfloat`, in an `nn.Parameter`, as `nn.Embedding` cannot
# train them), and split them at the end. Either way, score all $N$ entities without a loop.
#
# Write the scores first. Return them with or without an `answer`, and run `check`. It will tell you
# when they are right. Later, if it speaks of "item 4", it means the fourth of your five results.


# %%
class ComplEx(nn.Module):
    """N entities and 2R relations, each with d complex numbers. `num_relations` is R.

    entity [B], relation [B]             -> scores [B, N]
    entity [B], relation [B], answer [B] -> scores [B, N], h, t, hr, tr, each real and [B, 2d]
    """

    def __init__(self, num_entities: int, num_relations: int, dim: int):
        raise NotImplementedError

    def forward(self, entity: Tensor, relation: Tensor, answer: Tensor | None = None):
        raise NotImplementedError


check(ComplEx)

# %% [markdown]
# ## Part 3: The weighted loss
#
# implement · ★★☆ · 15 min · about 4 lines
#
# A softmax turns a row of scores into probabilities. An example's loss is minus the logarithm of
# its answer's probability, and the fit is the weighted mean of those losses over the batch:
#
# $$\ell(h, r, t) = -f(h, r, t) + \log \sum_e \exp f(h, r, e), \qquad
# \text{fit} = \frac{\sum w(t)\, \ell(h, r, t)}{\sum w(t)}.$$
#
# The sum over $e$ takes in every entity, even the query's other true answers. Nothing is filtered
# or sampled. The two sums on the right run over the batch, so an answer that comes up twice is
# counted twice.
#
# **By hand.** Take Part 1's weights, $(1, 0.55, 0.55, 0.1)$, and two examples.
#
# | Scores | Answer | Its probability | $\ell$ | $w$ |
# |---|---|---|---|---|
# | $(0, 0, 0, 0)$ | 0 | $1/4$ | 1.386 | 1 |
# | $(0, \log 3, 0, 0)$ | 1 | $3/6$ | 0.693 | 0.55 |
#
# The fit is $(1.386 + 0.55 \cdot 0.693) / 1.55 = 1.140$.
#
# Your function must survive scores as large as 200, whose exponential does not fit in a 32-bit
# float (see exercise 2.7). Here `check` compares gradients as well as values, so stay in PyTorch:
# `.item()` and NumPy cut the path that a gradient takes.


# %%
def weighted_loss(scores: Tensor, answer: Tensor, weights: Tensor) -> Tensor:
    """scores [B, N], answer [B] of entity ids, weights [N] -> the fit, a single number []"""
    raise NotImplementedError


check(weighted_loss)

# %% [markdown]
# Does it matter whether you divide by $\sum w$ or by $B$? The two differ by the mean weight of an
# example. Here is that mean on `world`.

# %%
weight_of = regularizers.frequency_weights(world.train, world.num_entities)
typical = weight_of[world.queries(world.train)[:, 2]].mean().item()
print(f"mean weight of an example: {typical:.2f}")
claim(typical < 0.25, "Dividing by B would make the fit more than four times too small.")

# %% [markdown]
# Beside a fit that is four times too small, the penalty is four times too strong. That is enough
# to send a well-tuned model over the cliff of section 7.9. When you build a method from a paper,
# find out what every mean is a mean *of*.
#
# ## Part 4: DURA joins the loss
#
# implement · ★★☆ · 15 min · about 4 lines
#
# Section 7.6 derived the penalty from two squared distances, one for each way across the relation.
# With its $\lambda_1$ and $\lambda_2$ both at 1, it is four squared lengths:
#
# $$\Omega = \lVert \mathbf h \rVert^2 + \lVert \mathbf t \rVert^2
# + \lVert \mathbf h \mathbf R_r \rVert^2 + \lVert \mathbf t \mathbf R_r^\top \rVert^2, \qquad
# \mathcal L = \text{fit} + \frac{\lambda}{B} \sum \Omega.$$
#
# The weights $w$ belong to the fit alone. A complex vector's squared length is that of its real
# halves, since $|x + yi|^2 = x^2 + y^2$, so ComplEx needs no special care.
#
# **By hand.** Take Part 2's example as a batch of one, with $\lambda = 0.05$. The scores
# $(10, 15, 3)$ give a fit of 0.007. The penalty is $5 + 10 + 25 + 50 = 90$. So
# $\mathcal L = 0.007 + 4.5 = 4.507$.
#
# Now halve every entity and the relation. The scores fall to an eighth, and the fit rises to 0.564.
# But the penalty falls to $15/4 + 75/16 = 8.44$, and $\mathcal L$ to 0.986. The ranking is the same.
# The first model was paying for confidence that it did not need.
#
# Return $\mathcal L$, and call your `weighted_loss` for the fit. The first five arguments are the
# five results of Part 2, in order. Again `check` compares gradients, and a vector may be all zeros,
# so remember exercise 7.4.


# %%
def dura_loss(
    scores: Tensor,
    h: Tensor,
    t: Tensor,
    hr: Tensor,
    tr: Tensor,
    answer: Tensor,
    weights: Tensor,
    reg_weight: float,
) -> Tensor:
    """scores [B, N]; h, t, hr, tr [B, width]; answer [B]; weights [N]; λ -> the loss []"""
    raise NotImplementedError


check(dura_loss)

# %% [markdown]
# ## Part 5: The same loss for RESCAL
#
# implement · ★★☆ · 25 min · about 14 lines
#
# Look at what your loss was never told. It has not seen a relation's parameters, only what they
# did to two vectors. So it should serve any model that can carry a vector forwards and back. Put
# that to the test with RESCAL.
#
# Each entity now has $d$ real numbers, and each of the $2R$ relations has a whole $d \times d$
# matrix. Vectors are rows, and the score is the inner product of $\mathbf h \mathbf R_r$ with the
# candidate:
#
# $$(\mathbf h \mathbf R_r)_j = \sum_i h_i R_{ij}, \qquad
# (\mathbf t \mathbf R_r^\top)_i = \sum_j R_{ij} t_j, \qquad
# f(h, r, e) = (\mathbf h \mathbf R_r) \cdot \mathbf e.$$
#
# **By hand.** Let $\mathbf h = (1, 2)$, $\mathbf t = (3, 1)$ and
# $\mathbf R_r = \begin{pmatrix}2 & -1\\ -2 & 2\end{pmatrix}$. Then
# $\mathbf h \mathbf R_r = (-2, 3)$, and the score is $-3$. The way back gives
# $\mathbf t \mathbf R_r^\top = (5, -4)$, whose inner product with $\mathbf h$ is $-3$ too. Forget the
# transpose, and you get 2.
#
# Return the same results as in Part 2. A batch may have just one example. Start the entities with
# a standard deviation of 0.001, as before, and the matrices with $1 / \sqrt d$, so that a carried
# vector keeps roughly its length. (That is the library's start. The authors use Xavier's.)


# %%
class RESCAL(nn.Module):
    """N entities, each with d real numbers, and 2R relations, each with a d by d matrix.

    entity [B], relation [B]             -> scores [B, N]
    entity [B], relation [B], answer [B] -> scores [B, N], h, t, hr, tr, each [B, d]
    """

    def __init__(self, num_entities: int, num_relations: int, dim: int):
        raise NotImplementedError

    def forward(self, entity: Tensor, relation: Tensor, answer: Tensor | None = None):
        raise NotImplementedError


check(RESCAL)

# %% [markdown]
# ### Why not N3?
#
# N3 adds up the cubes of the coordinates' sizes, so it depends on the axes. The vector $(5, 0)$
# costs 125. Turn it to $(3, 4)$, and it costs $27 + 64 = 91$, though its length is still 5.
#
# In ComplEx the axes mean something, since a relation acts on each coordinate alone. In RESCAL they
# mean nothing. Turn all the entities by one rotation $\mathbf Q$, and replace each matrix by
# $\mathbf Q^\top \mathbf R_r \mathbf Q$. Every score stays as it was, so this is the same model.
# What do the two penalties make of it? We take one random example, and turn it in 100 ways.

# %%
torch.manual_seed(0)
rescal = scoring.RESCAL()
angles = torch.randn(100, 4, 4).double()
turns = (angles - angles.mT).matrix_exp()  # 100 random rotations
heads, tails = (torch.randn(4).double() @ turns for _ in range(2))
matrices = turns.mT @ torch.randn(4, 4).double() @ turns
carried = rescal.tail_query(heads, matrices), rescal.head_query(tails, matrices)

turned = {
    "score": rescal(heads, matrices, tails),
    "DURA": regularizers.dura(heads, tails, *carried),
    "cubes": torch.cat([heads, tails, matrices.flatten(1)], dim=1).abs().pow(3).sum(1),
}
for label, values in turned.items():
    print(f"{label:>5}: from {values.min():6.2f} to {values.max():6.2f}")

# %%
claim(
    [turned["score"].std() < 1e-9, turned["DURA"].std() < 1e-9],
    "Turning the axes changes neither the score nor DURA.",
)
claim(
    turned["cubes"].max() > 1.2 * turned["cubes"].min(),
    "The sum of cubes changes by more than a fifth, though the model is the same.",
)

# %% [markdown]
# DURA is made of lengths, and needs no special axes. That is why it carries over from ComplEx to
# RESCAL, where the argument for N3 does not. FRO needs no axes either, but it charges for every
# entry of the matrix, used or not (section 7.5).
#
# A penalty with no argument behind it might still work, of course. You will find out in the
# experiment.
#
# ## Part 6: The whole model
#
# implement · ★★★ · 45 min · about 25 lines
#
# No equation is left. What remains is to join your parts in a class that `kgtutor.train` can
# train. The library supplies only the loop of section 2.3, with validation added. In outline:
#
# ```text
# model = MyDURA(graph, settings)
# for stage in model.stages():
#     optimizer = stage.optimizer()
#     for each of stage.epochs:
#         for batch in stage.batches():
#             stage.loss(batch).backward()
#             take a step, and clear the gradients
#         now and then, rank the validation facts with model.scorer()
#     keep the epoch that ranked them best
# ```
#
# Everything that this loop calls is yours to write.
#
# **`__init__(self, graph, settings)`** begins with `super().__init__(graph, settings)`. That gives
# you `self.num_entities`, `self.num_relations` (which is $R$), `self.train_triples`,
# `self.settings` and `self.device`. Make your `ComplEx` and your training set here. Keep the
# examples and the weights as buffers, like the offset in `Line`.
#
# **`stages(self)`** returns a list with one `Stage`. (Other methods train in several.) Give it these
# five keyword arguments. The last three are *functions*, which the loop calls when it needs them.
# If `check` says that an object "is not callable", you gave a function's result in its place.
#
# | Argument | What to give |
# |---|---|
# | `name` | Any text, to label the run's history. |
# | `epochs` | The number in the settings. |
# | `batches` | A function of no arguments, which gives one epoch's batches. Shuffle all $2T$ examples afresh, and cut them into pieces of `batch_size` rows. The last may be shorter. |
# | `loss` | A function from one batch to its $\mathcal L$, by your Parts 2 and 4. |
# | `optimizer` | A function of no arguments, which makes a `torch.optim.Adagrad` for all the model's parameters, at the rate `lr`. |
#
# **`scorer(self, facts=None)`** returns `Scorer(f)`, where `f(entity, relation)` gives the `[B, N]`
# scores. Ignore `facts`, which is for models that can meet new entities.
#
# `check` trains with the settings below. Read them from `self.settings`, as in `self.settings.lr`.
# The first five are for you, and the loop sees to the rest. `reg_weight` is $\lambda$. Nothing
# applies it for you, and `train` refuses a class that never reads it.

# %%
goal = load_exercises("dura_lab")["MyDURA"].goal
print(f"The bar is a validation MRR of {goal.mrr}.")
print(f"Guessing has a loss of log N = {math.log(world.num_entities):.2f}.")
goal.settings

# %% [markdown]
# The authors train for 50 to 200 epochs at a rate of 0.1. We take larger steps with narrower
# vectors, so that you can try an idea in seconds.
#
# Why Adagrad, and why so small a start? At the start every score is almost 0, and so is every
# gradient. But Adagrad divides each number's step by the size of its gradients so far. Even a tiny
# first gradient makes a full step, so the vectors soon owe far more to the facts than to chance.
# Vectors that start large must first unlearn their noise. And vectors that start at exactly 0 have
# no gradient at all.


# %%
class MyDURA(Model):
    """ComplEx with DURA. Write `__init__`, `stages` and `scorer`, and the functions they need."""


check(MyDURA)

# %% [markdown]
# ### Is the bar fair?
#
# Training is random, so one run proves little. We trained two right models, written in different
# ways, and four faulty ones, each on ten seeds. All six are made of parts that pass their checks.

# %%
ten_seeds("dura_lab")

# %% [markdown]
# If you miss the bar, then, do not hope for a luckier seed. Look for a fault.
#
# The bar cannot see every fault, though. On `world`, a model with no weights $w$ does about as well,
# and so does basic DURA with no mirror (section 7.9). One that never shuffles loses a little, and
# still passes. Only the earlier checks, and your own care, can get those right. A good score is no
# proof that you have built the method in the paper.
#
# ### Watch it train
#
# `check` reports one number, and a learning curve tells you more. This cell trains with the goal's
# settings, and then again with $\lambda = 0$. It uses the library's model, which leaves out the
# weights and batches a little differently. **Change `"complex-dura"` to `MyDURA`,** without quotes,
# to watch your own.

# %%
watched = "complex-dura"
runs = {
    "with DURA": kgtutor.train(watched, world, **goal.settings),
    "λ = 0": kgtutor.train(watched, world, **goal.settings | {"reg_weight": 0.0}),
}
viz.learning_curves(runs, title="The same model, with and without its penalty")

# %%
best = {label: run.history["valid_mrr"].max() for label, run in runs.items()}
final_loss = {label: run.history["loss"].iloc[-1] for label, run in runs.items()}
print("last epoch's loss:", {label: round(float(loss), 2) for label, loss in final_loss.items()})
claim(best["λ = 0"] < goal.mrr < best["with DURA"], "Only the run with DURA clears the bar.")
claim(final_loss["λ = 0"] < final_loss["with DURA"], "Yet the other ends with the lower loss.")

# %% [markdown]
# So a low loss is no sign of health. If your model misses the bar, look at
# `runs["with DURA"].history`, and find your symptom here.
#
# | What you see | Where to look |
# |---|---|
# | The loss stays at $\log N$. | The scores are all equal. Do the tables start at 0? Is the optimiser Adagrad? |
# | The first epoch's loss is far above $\log N$. | The tables start too large. `torch.randn` and `nn.Embedding` both have a spread of 1. |
# | The loss stays high, and MRR rises slowly. | The steps are too large, as Adam's are at this rate. |
# | The two curves are the same. | The penalty has no effect. Is $\lambda$ passed on? Is a vector detached? |
# | The loss falls well, but MRR stops far short. | Compare the two directions, with `runs["with DURA"].evaluate("valid").by("side")`. Heads are harder even for a sound model. But if their MRR is near 0, the batches hold no reciprocals. |
# | It passes, but falls short of the right models in the ten-seed figure. | Are the examples shuffled in every epoch? |
#
# ## An open experiment: does RESCAL need DURA?
#
# Chapter 7 never tried N3 on RESCAL, because the argument for it fails there. But an argument is
# not a measurement. **Does the sum of cubes regularise RESCAL as well as DURA does?**
#
# Make a subclass of `MyDURA` that uses your `RESCAL`. Its loss needs no change. Then make another,
# whose penalty for an example is
#
# $$\Omega_\text{cubes} = \sum_i |h_i|^3 + \sum_{ij} |R_{ij}|^3 + \sum_j |t_j|^3.$$
#
# The matrix is not among `forward`'s five results, so this loss must look it up in your `RESCAL`.
#
# Compare the two with each other, and with no penalty ($\lambda = 0$). If your class is `MyRESCAL`,
# one run looks like this. The settings after the `|` replace the goal's.
#
# ```python
# settings = goal.settings | {"reg_weight": 0.01, "epochs": 16}
# run = kgtutor.train(MyRESCAL, world, seed=1, **settings)
# ```
#
# `run.evaluate("valid").mrr` is for choosing, and `run.evaluate().mrr` is the test score. The two
# penalties are on different scales, and the goal's settings were chosen for ComplEx, so do not
# assume that they suit either. Space your values of $\lambda$ by a factor of about three. About 25
# runs will do.
#
# Write up what you find in half a page, with one figure. `check` does not mark this part. Either
# result can earn every point, and so can "these runs cannot tell".
#
# **If your lab is marked, hand in the experiment as a separate notebook,** with its outputs saved.
# Work in a copy of this one, which has your parts. The grader runs your lab again under a time
# limit, so keep long runs out of it.
#
# | | What earns the points | Points |
# |---|---|---|
# | Prediction | You say what you expect, and why, before the first run. | 1 |
# | Code | The models differ only in the penalty. You test the cubes on an example worked by hand. | 2 |
# | Fair tuning | Each penalty tries equally many values of $\lambda$, on validation. Its best is not at the end of its range, and you check that training has levelled off. | 3 |
# | Evidence | You give test MRR for the chosen settings only, with its mean and spread over at least three seeds. | 2 |
# | Conclusion | You weigh the gap against the spread, return to your prediction, and say what one small graph cannot show. | 2 |
# | **Total** | | **10** |

# %%
# Your experiment, in a copy of this notebook if the lab is marked. Add as many cells as you need.

# %% [markdown]
# *Your prediction, and then your findings.*
#
# ## What to take with you
#
# You have built a published method from its equations, and the same habits will serve for the next
# one. Cut it into parts with plain tensors between them. Work each part by hand. Look for an
# identity that must hold, such as the two ways to one score. And look beyond the equations: the
# starting values, the optimiser and the batches are part of the method too.
#
# The method is from Zhang, Cai and Wang (2020), *Duality-induced regularizer for tensor
# factorization based knowledge graph completion*, NeurIPS,
# [arXiv:2011.05816](https://arxiv.org/abs/2011.05816). The weights, the starting values and the
# training settings that we credit to the authors are from their code,
# [MIRALab-USTC/KGE-DURA](https://github.com/MIRALab-USTC/KGE-DURA).
#
# To read a part's solution, put its name between the quotes. It is worth doing even where you
# passed.

# %%
name = ""
if name:
    solution(name)

# %%
progress()
