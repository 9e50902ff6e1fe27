# %% [markdown] tags=["slide"]
# # 4. LAN: entities that training never saw
#
# A new country has risen from the sea. Atlantis borders Spain and France, lies in Western Europe,
# and belongs to the European Union. What is its currency?
#
# You would say the euro. The models of chapter 2 can say nothing at all. They look up a vector for
# each entity, and their table has no row for Atlantis. To get one, they must go back to training.
# Yet real graphs gain new products, papers and people every hour.
#
# You did not need a stored idea of Atlantis. You built one on the spot, from its neighbours, and
# you leaned on the European Union more than on the rest. The **logic attention network** (LAN) of
# Wang, Han, Li and Pan (2019) tries to do both: to *compute* a vector from the neighbours, and to
# weigh each by its bearing on the question.

# %% [markdown]
# **In this chapter you will**
#
# - build a fair test for entities that training never saw;
# - write LAN piece by piece, and train it with your own functions;
# - turn its literal form in DGL into a fast one;
# - find out whether its attention beats a plain average, and invent a country of your own.
#
# **Time:** about 75 minutes with the core exercises, and two and a half hours with all of them.
# **You need:** chapters 1 to 3.

# %%
import kgtutor  # before PyTorch, so that it can tell PyTorch how to share the processor

import math
import time
import timeit
from copy import deepcopy
from functools import partial

import pandas as pd
import torch
from torch import Tensor

from kgtutor import viz
from kgtutor.course import check, claim, hint, progress, show_source, solution, start_chapter
from kgtutor.data import inductive_split, with_reciprocals
from kgtutor.figures import lan as figures
from kgtutor.figures.shared import leads
from kgtutor.models import build, lan, losses
from kgtutor.models.fast import accelerate
from kgtutor.models.fast.lan import FastLAN
from kgtutor.models.graph_ops import segment_softmax, segment_sum  # noqa: F401
from kgtutor.recipes import load_record
from kgtutor.reference import dgl_missing, import_dgl
from kgtutor.reference import lan as literal
from kgtutor.runs import compare_runs

start_chapter("lan")
world = kgtutor.load("world")

# %% tags=["slide"]
atlantis = [
    ("Atlantis", "borders", "Spain"),
    ("Atlantis", "borders", "France"),
    ("Atlantis", "region", "Western Europe"),
    ("Atlantis", "member of", "European Union"),
]
figures.newcomer(atlantis, ("Atlantis", "currency", "Euro"), "All that we know of Atlantis")

# %% [markdown] tags=["slide"]
# ## 4.1 A test for newcomers
#
# So far we have hidden *facts*, and every entity was there in training. That setting is called
# **transductive**. In the **inductive** setting we hide whole *entities*. A fact then has one of
# three roles.
#
# | Role | In the picture of Atlantis | The model may use it... |
# |---|---|---|
# | **training** | not drawn: facts among *seen* entities, such as Spain's currency | to fit its parameters |
# | **auxiliary** | solid arrows, from an *unseen* entity to a seen one | after training, as input only |
# | **test** | the dashed arrow | never |

# %% [markdown]
# The paper makes such a split from an ordinary one. Draw a percentage of the test triples, say
# 20%, and declare their heads unseen. Take every training triple that mentions one of them out of
# training, and keep it as auxiliary if its other end is seen. The drawn triples whose tail is still
# seen are the new test set. This split is called **Subject-20**, "subject" being the paper's word
# for a head. Its queries give the unseen head and rank the seen entities as tails. **Object-20** is
# its mirror image.
#
# ### Exercise 4.1: Hold entities out
#
# implement · ★☆☆ · 5 min · about 2 lines
#
# `leaving[e]` is true if entity `e` is to be unseen. Return the triples with no leaving end, which
# stay in training, and those with exactly one, which become auxiliary. Keep their order.


# %%
def hold_out(triples: Tensor, leaving: Tensor) -> tuple[Tensor, Tensor]:
    """triples [T, 3] of (head, relation, tail), leaving [N] bool -> training, auxiliary"""
    raise NotImplementedError


check(hold_out)

# %% [markdown]
# The paper validates on seen entities only, so it picks its model without ever trying it on a
# newcomer. We hold out a second group of entities for validation. Here are the paper's ten kinds of
# split, made from our graph.

# %%
splits = {
    (end, percent): inductive_split(world, end, percent)
    for end in ("subject", "object")
    for percent in (5, 10, 15, 20, 25)
}
sizes = pd.DataFrame(
    {"seen": each.num_seen, "unseen": each.num_unseen} | each.summary()["splits"]
    for each in splits.values()
).set_axis(pd.MultiIndex.from_tuples(splits, names=["held out", "%"]))
sizes[["seen", "unseen", "train", "auxiliary", "valid", "test"]]

# %%
graph = splits["subject", 20]  # the same as kgtutor.load("world-subject-20")
claim(
    [each.train[:, ::2].max() < each.num_seen for each in splits.values()],
    "No training triple mentions an unseen entity. (Seen entities have the lowest ids.)",
)
claim(
    ~torch.isin(graph.test[:, 0], graph.valid[:, ::2]),
    "No unseen entity of the test set appears in a validation triple.",
)
claim(
    len(graph.train) < 0.6 * len(world.train),
    "Subject-20 takes away more than 40% of the training triples.",
)

# %% [markdown]
# The percentage counts test triples, and understates the damage. Drawing a triple favours entities
# that have many, and each takes all its facts with it. Notice also how small the test sets are.
# We will work on Subject-20, and we will need error bars.

# %% [markdown] tags=["slide"]
# ## 4.2 A vector made of neighbours
#
# LAN is an encoder and a decoder, as in chapter 3. Each seen entity $j$ has a stored **input
# vector** $\mathbf e_j^I$. The encoder turns the input vectors of an entity's neighbours into its
# **output vector** $\mathbf e_i^O$, and the decoder scores triples of output vectors.

# %% tags=["slide-more"]
figures.architecture()

# %% [markdown]
# Look at what is missing: the entity's own vector. The layers of chapter 3 had a self-loop, and
# LAN has none. Even in training, Spain is known only by the company it keeps. So when Atlantis
# arrives with nothing but company, the encoder is doing what it has always done.
#
# A **neighbour** is a pair $(r, j)$, for a fact $(i, r, j)$. A fact that points *at* $i$ counts
# too, under the reciprocal relation: Madrid's fact (Madrid, city in, Spain) gives Spain the
# neighbour (city in$^{-1}$, Madrid). We write $\mathcal N_i$ for the list.

# %% [markdown] tags=["slide"]
# The relation matters. To *border* France says something about where you are, and to be a *city
# in* France says something else. So each relation has a learned unit vector $\mathbf w_r$, and a
# neighbour's **message** is its input vector with that direction taken out:
#
# $$\mathbf m_j = \mathbf e_j^I - (\mathbf w_r \cdot \mathbf e_j^I)\,\mathbf w_r.$$
#
# This is a projection onto the hyperplane whose normal is $\mathbf w_r$, an idea from a relative of
# TransE called TransH. For $\mathbf e = (2, 1)$ and $\mathbf w = (0.6, 0.8)$ the inner product is
# $2$, so $\mathbf m = (2, 1) - (1.2, 1.6) = (0.8, -0.6)$. Check that
# $\mathbf m \cdot \mathbf w = 0$.

# %% [markdown]
# The vectors below are made up. Turn the normal to 0°, and Spain's message is almost Mexico's: only
# language survives. At 90° it is almost Portugal's.

# %% tags=["slide"]
viz.explore(figures.projection, angle=viz.slider("angle of the normal", 0, 180, 20, 5))

# %% [markdown]
# In two dimensions that is drastic. With $d = 64$ a projection leaves 63 directions alone, so it is
# a gentle tool. Its merit is its price: $d$ numbers a relation, where a matrix would take $d^2$.
#
# ### Exercise 4.2: Project onto a hyperplane
#
# **core** · implement · ★☆☆ · 4 min · about 2 lines
#
# From each row of `vectors`, take out the direction in the same row of `normals`. The normals have
# length 1 already.
#
# A model can train with this function, so `check` compares gradients as well as values. Stay in
# PyTorch: no gradient flows back through NumPy or a list.


# %%
def project(vectors: Tensor, normals: Tensor) -> Tensor:
    """vectors [E, d], normals [E, d] -> messages [E, d]"""
    raise NotImplementedError


check(project)

# %%
hint("project")

# %% [markdown]
# An **aggregator** turns a list of messages into one vector. The simplest, called MEAN, averages
# them. It is the model that LAN has to beat.
#
# ### Exercise 4.3: The MEAN aggregator
#
# **core** · implement · ★☆☆ · 5 min · about 2 lines
#
# The messages of `size` entities come in one flat list, and `owner[e]` says whose message `e` is.
# Return each entity's mean message, or zeros if it has none.


# %%
def mean_aggregate(messages: Tensor, owner: Tensor, size: int) -> Tensor:
    """messages [E, d], owner [E] of ids below size -> [size, d]"""
    raise NotImplementedError


check(mean_aggregate)

# %% [markdown] tags=["slide"]
# ## 4.3 Three things to ask of an aggregator
#
# The paper argues from an example like this one. Where does a basketball player live?

# %% tags=["slide-more"]
player = [
    ("a new player", "plays for", "Chicago Bulls"),
    ("a new player", "works as", "basketball player"),
    ("a new player", "gender", "male"),
]
figures.newcomer(player, ("a new player", "lives in", "Chicago"), "Three facts of unequal worth")

# %% [markdown] tags=["slide-more"]
# 1. **Order should not matter.** The three facts are a set. Listing them differently is no news.
# 2. **Redundancy should count against a fact.** Once you know that he plays for a team, being told
#    that he has a job as a player adds little.
# 3. **The query should matter.** His team is the best clue to where he lives. It is a poor clue to
#    his native language.

# %% [markdown]
# MEAN has the first property only. Another aggregator, popular at the time, reads the messages one
# by one with an **LSTM**, a recurrent network that carries a state along a sequence. It has more
# parameters, but nothing in its design gives it any of the three.
#
# The first property comes from the architecture, so we can test it without training. Encode France
# thirty times, with its neighbours shuffled.


# %% tags=["slide"]
@torch.no_grad()
def shuffled_outputs(aggregator: str) -> Tensor:
    model = build("lan", world, aggregator=aggregator, fast=False).eval()
    france, asked = torch.tensor([[world.entity_id("France")], [world.relation_id("currency")]])
    size, *columns = model.neighbourhoods(model.lists, france)
    orders = [torch.randperm(len(columns[0])) for _ in range(30)]
    hoods = [lan.Neighbourhoods(size, *(c[order] for c in columns)) for order in orders]
    return torch.cat([model.aggregate(each, model.messages(each), asked) for each in hoods])


torch.manual_seed(0)
outputs = {name: shuffled_outputs(name.lower()) for name in ("MEAN", "LSTM", "LAN")}
figures.shuffles(outputs)

# %% tags=["slide-more"]
wobble = {name: each.std(0).norm() / each.mean(0).norm() for name, each in outputs.items()}
claim(
    max(wobble["MEAN"], wobble["LAN"]) < 1e-4 < wobble["LSTM"],
    "Shuffling moves the LSTM's output. It moves MEAN's and LAN's by rounding error alone.",
)

# %% [markdown]
# In two panels all thirty points coincide. LAN keeps this property by staying a weighted sum,
# $\sum_j \alpha_j \mathbf m_j$. It seeks the other two through the weights $\alpha_j$, which come
# from two sources: one counted and one learned.

# %% [markdown] tags=["slide"]
# ## 4.4 Logic attention: weights by counting
#
# Forget *who* the neighbours are, and look only at which relations each entity has. Take four
# people:
#
# | | plays for | lives in | works as |
# |---|:-:|:-:|:-:|
# | Ana | ✓ | ✓ | ✓ |
# | Ben | ✓ | | ✓ |
# | Cai | | ✓ | ✓ |
# | Dev | | | ✓ |
#
# Everyone who plays for a team has a job. That is a **rule**, *plays for* $\Rightarrow$ *works
# as*, and its **confidence** is how often it holds:
#
# $$P(a \Rightarrow b) = \frac{\text{entities that have both } a \text{ and } b}{\text{entities that have } a}.$$
#
# Here it is $2/2 = 1$. The converse holds for two of the four with a job, so its confidence is
# $1/2$. Rules have a direction.

# %%
toy_relations = ["plays for", "lives in", "works as"]
person, held = torch.tensor([[0, 0, 0, 1, 1, 2, 2, 3], [0, 1, 2, 0, 2, 1, 2, 2]])  # the ticks
toy_rules = lan.rule_confidences(person, held, 3)
figures.rules(toy_rules, toy_relations, "Rules among four people")

# %% [markdown]
# ### Exercise 4.4: Mine the rules
#
# **core** · implement · ★★☆ · 10 min · about 4 lines
#
# Edge `e` says that `entity[e]` has `relation[e]`. Return the table whose entry `[a, b]` is
# $P(a \Rightarrow b)$. Count entities, not edges: a country with five borders has *borders* once.
# A relation that nobody has gets a row of zeros.


# %%
def rule_confidences(entity: Tensor, relation: Tensor, num_relations: int) -> Tensor:
    """entity [E], relation [E] -> [num_relations, num_relations]"""
    raise NotImplementedError


check(rule_confidences)

# %% [markdown]
# Now the real thing: every relation of `world` and its reciprocal, counted on the training triples.
# We sort the relations by the kind of entity that has them.

# %% tags=["slide"]
edges = world.queries(world.train)  # every triple in both directions
confidence = lan.rule_confidences(edges[:, 0], edges[:, 1], 2 * world.num_relations)
names = [world.relation_name(each) for each in range(len(confidence))]
kinds = pd.Series([world.kinds[each] for each in edges[:, 0].tolist()])
usual_kind = kinds.groupby(edges[:, 1].numpy()).agg(lambda each: each.mode()[0])
order = usual_kind.sort_values(kind="stable").index.tolist()
figures.rules(confidence[order][:, order], [names[r] for r in order], "The rules of world", None)

# %%
rules = pd.DataFrame(confidence.numpy(), names, names).stack().rename_axis(["if", "then"])
rules = rules.rename("confidence").reset_index().query("`if` != then")
rules.nlargest(8, "confidence").reset_index(drop=True).round(2)

# %% [markdown] tags=["slide-more"]
# The strongest rules are true and dull: borders run both ways, and whatever has a capital has a
# city in it. The picture has a block for each kind of entity. The large one is the countries, and
# inside it the columns are stripes of nearly even colour. Whichever of a country's relations you
# start from, you expect much the same of the rest. Keep those stripes in mind.

# %% [markdown] tags=["slide"]
# ### From rules to weights
#
# Let $q$ be the relation in the query. A neighbour with relation $r$ earns **support** if $r$
# tends to go with $q$. It is **redundant** if another of the entity's relations already implies
# $r$:
#
# $$\text{support} = P(r \Rightarrow q), \qquad D = \max_{r' \neq r,\; i \text{ has } r'} P(r' \Rightarrow r).$$
#
# If the entity has no other relation, $D = 0$. The paper divides one by the other. The authors'
# code does something slightly different:
#
# $$\text{paper: } \alpha^{\text{logic}} = \frac{P(r \Rightarrow q)}{D}, \qquad\qquad \text{code: } \alpha^{\text{logic}} = \frac{P(r \Rightarrow q)}{1 + D}.$$
#
# Ask where Ben lives. Both his relations have support $1/2$. But his team implies his job with
# certainty, while his job implies a team only half the time.
#
# | Ben's neighbour | support | $D$ | paper | code |
# |---|:-:|:-:|:-:|:-:|
# | plays for | 1/2 | 1/2 | 1 | 1/3 |
# | works as | 1/2 | 1 | 1/2 | 1/4 |

# %% [markdown]
# Both forms prefer the team. The paper's would divide by zero for Dev, and explodes when $D$ is
# small. The code's stays between 0 and 1. Here is the second property at work: Ben and Dev both
# have a job, and it counts for less when there is a team beside it.

# %%
redundancy = lan.redundancies(person, held, toy_rules)
weights = lan.code_logic_weights(toy_rules[held, toy_relations.index("lives in")], redundancy)
bens_job, devs_job = weights[4].item(), weights[7].item()
claim(bens_job == devs_job / 2, f"A job weighs {devs_job} alone, and {bens_job} beside a team.")

# %% [markdown]
# The code makes one more change. By the formula $P(r \Rightarrow r) = 1$, so a neighbour that has
# the query's own relation gets full support. The code overwrites that entry with the mean of the
# rest of its row, which is small. We follow the code in both changes, and `logic="paper"` undoes
# both. Section 4.9 compares them.
#
# ### Exercise 4.5: Redundancy without a loop
#
# vectorise · ★★★ · 12 min · about 3 lines
#
# This computes $D$ for each edge, correctly and slowly. Remove the loop. You may use `[E, E]`
# tensors.


# %%
def redundancies(entity: Tensor, relation: Tensor, confidence: Tensor) -> Tensor:
    """entity [E], relation [E], confidence [R, R] -> D [E]"""
    result = torch.zeros(len(entity))
    for edge in range(len(entity)):
        others = relation[(entity == entity[edge]) & (relation != relation[edge])]
        if len(others):
            result[edge] = confidence[others, relation[edge]].max()
    return result


check(redundancies)

# %% [markdown]
# ### Exercise 4.6: Logic weights
#
# implement · ★☆☆ · 2 min · about 1 line
#
# Write the weight as the authors' code has it. Later you can train with this function, or with a
# formula of your own in its place.


# %%
def code_logic_weights(support: Tensor, redundancy: Tensor) -> Tensor:
    """support [E], redundancy [E] -> weights [E]"""
    raise NotImplementedError


check(code_logic_weights)

# %% [markdown]
# ## 4.5 Neural attention: weights by learning
#
# Rules see relations only. To them, membership of the Eurozone and membership of the United Nations
# are the same fact. To tell the two apart, something must look at the message itself.

# %% [markdown] tags=["slide"]
# Give each query relation a learned vector $\mathbf z_q$. Join it to the message, pass the pair
# through one hidden layer, and read out a single number, the logit $s_j$. A softmax over the
# entity's own neighbours turns logits into weights:
#
# $$s_j = \tanh\big([\mathbf z_q \Vert \mathbf m_j]\,\mathbf W^\top\big) \cdot \mathbf u, \qquad \alpha_j^{\text{neural}} = \frac{\exp s_j}{\sum_{k \in \mathcal N_i} \exp s_k}.$$
#
# As in chapter 3, $\Vert$ joins two vectors end to end. $\mathbf W$ is $2d \times 2d$ and
# $\mathbf u$ has $2d$ entries. Logits of $\ln 3$, $0$ and $0$ would give the weights $3/5$, $1/5$
# and $1/5$.

# %% [markdown]
# This is the attention of chapter 3 with one main change. There the *receiver's vector* chose what
# to listen to. A newcomer has no vector, so here the *query* chooses.
#
# ### Exercise 4.7: Neural attention
#
# **core** · implement · ★★☆ · 8 min · about 2 lines
#
# Return each message's neural weight. Row `i` of `queries` is the $\mathbf z_q$ for entity `i`,
# `matrix` is $\mathbf W$ and `readout` is $\mathbf u$. You may call chapter 3's
# `segment_softmax(logits, segment, num_segments)`, which is imported.


# %%
def neural_weights(
    messages: Tensor, owner: Tensor, queries: Tensor, matrix: Tensor, readout: Tensor
) -> Tensor:
    """messages [E, d], owner [E], queries [size, d], matrix [2d, 2d], readout [2d] -> [E]"""
    raise NotImplementedError


check(neural_weights)

# %% [markdown] tags=["slide-more"]
# The encoder adds the two weights, and that is the whole of it:
#
# $$\mathbf e_i^O = \sum_{(r, j) \in \mathcal N_i} \big(\alpha_j^{\text{logic}} + \alpha_j^{\text{neural}}\big)\,\mathbf m_j.$$

# %% [markdown]
# ### Exercise 4.8: Which attention is louder?
#
# predict, then run · ★☆☆ · 3 min · about 1 line
#
# An entity has 30 neighbours. Each has support 0.6 and redundancy 0.5, and we use the code's form.
# What do its logic weights add up to? And its neural weights? Return the two totals.


# %%
def weight_totals() -> tuple[float, float]:
    """-> (total of the logic weights, total of the neural weights)"""
    raise NotImplementedError


check(weight_totals)

# %% [markdown] tags=["slide"]
# ## 4.6 Training
#
# The decoder is TransE. To score $(h, q, t)$, encode the head under the query $q$, and the tail
# under $q^{-1}$, which is the same question seen from its end. Then
#
# $$f^O(h, q, t) = -\lVert \mathbf h^O + \mathbf q - \mathbf t^O \rVert_1,$$
#
# where $\mathbf q$ is the decoder's own vector for the relation: chapter 2's $\mathbf r$, and not
# its query vector. The authors' code first scales all three vectors to unit length, and so do we.
# Only the *direction* of an output vector matters.
#
# The paper trains with the margin loss of chapter 2. A true triple should beat a negative, which
# has a random entity as its answer, by a margin $\gamma$. The loss is applied twice:
#
# $$\mathcal L = \max\big(0,\ \gamma - f^O_{\text{true}} + f^O_{\text{false}}\big) + \max\big(0,\ \gamma - f^I_{\text{true}} + f^I_{\text{false}}\big).$$
#
# The second term is the **subtask**. Its score $f^I$ is plain TransE on the *input* vectors.
# Without it, Spain's input vector would learn only at second hand, as one message among many in
# other entities' sums.

# %% [markdown]
# ### Exercise 4.9: The margin loss
#
# implement · ★☆☆ · 3 min · about 1 line
#
# Write one of the two terms, as in exercise 2.5. Each true triple has $K$ negatives. Return the
# mean over all the pairs.
#
# A model can train with this function, so `check` compares gradients as well as values. Stay in
# PyTorch: no gradient flows back through NumPy or a list.


# %%
def margin_loss(positive: Tensor, negative: Tensor, margin: float = 1.0) -> Tensor:
    """positive [B], negative [B, K] -> a scalar"""
    raise NotImplementedError


check(margin_loss)

# %% [markdown] tags=["slide"]
# ### The answer is among the neighbours
#
# Here is the trap of section 3.9 again. We train on (Spain, currency, Euro) by encoding Spain from
# its neighbours, and one of those is (currency, Euro). The encoder can lower its loss by copying.
# At test time the wanted fact is never among the neighbours, so that skill is worthless.
#
# Neither the paper's equations nor the authors' code removes this **target edge**. We hide it, from
# both of its ends.

# %% [markdown]
# ### Exercise 4.10: The mask that hides too much
#
# **core** · find the bug · ★☆☆ · 5 min · about 1 line
#
# Row `i` of `target` is the one (relation, neighbour) pair that entity `i` must not see. The
# function should return `True` for every other entry. It runs, and a model would train with it, but
# it hides more than it should.


# %%
def visible(relation: Tensor, neighbour: Tensor, owner: Tensor, target: Tensor) -> Tensor:
    """relation [E], neighbour [E], owner [E], target [size, 2] -> [E] bool"""
    return (relation != target[owner, 0]) & (neighbour != target[owner, 1])


check(visible)

# %% [markdown]
# ### The authors' code and ours
#
# Before we train, here is where the two differ.
#
# | | The authors' code | What we do |
# |---|---|---|
# | target edge | left in | hidden (`mask`) |
# | more than 64 neighbours | the first 64 in the file | 64, drawn anew at each step (`neighbours`) |
# | short lists | padded; MEAN and LSTM read the padding, LAN does not | no padding |
# | negatives for each true triple | 1 | up to 16 (`negatives`) |
# | loss, in both terms | the margin loss | a softmax over the answer and its negatives (`loss`) |
# | validation | seen entities | unseen entities |
#
# Why change the loss? A margin has to suit the size of the scores, and a poor one is costly. It
# also pushes equally on every negative that is too close. The **sampled softmax**,
#
# $$\ell = -f_{\text{true}} + \log\Big(\exp f_{\text{true}} + \sum_{\text{negatives}} \exp f_{\text{false}}\Big),$$
#
# has no margin to choose. It pushes hardest on the negatives that score highest, which are the
# ones that cost the answer its rank. Give a `margin`, and you get the paper's loss. Section 4.8
# compares the two.
#
# ### A first run
#
# We train on Subject-20, and test on its unseen entities.

# %% tags=["slide"]
run = kgtutor.train("lan", graph)
result = run.evaluate()
result

# %% tags=["slide-more"]
claim(
    result.mrr >= 1.25 * result.baseline.mrr,
    "On entities that it never saw, LAN has at least 1.25 times the frequency baseline's MRR.",
)

# %% [markdown]
# It works. Every one of those queries is about an entity with no stored vector, and not one
# gradient step was taken for it. The baseline ignores the entity, so the gap between the two rows
# is what LAN got out of the auxiliary facts.
#
# Now train with your own parts, and so with the paper's loss. Delete `lan.` or `losses.` below to
# use the function that you wrote. If it is right, the result will barely move. Then try a formula
# of your own: what if the logic weight ignored redundancy?

# %%
own = kgtutor.train(
    "lan",
    graph,
    projection=lan.project,
    logic=lan.code_logic_weights,
    loss=partial(losses.margin_loss, margin=4.0),
)
own.evaluate()

# %% [markdown]
# ### The whole method, in one file
#
# You have now met every part of LAN. Here they are together, from `kgtutor/models/lan.py`, folded
# because they answer the exercises above. Read them with the formulas beside you.
#
# | Section | Formula | In the code |
# |---|---|---|
# | 4.2 | the message $\mathbf m_j$, which the paper calls $T_r(\mathbf e_j)$ | `project`, called by `messages` |
# | 4.4 | $P(a \Rightarrow b)$, $D$ and $\alpha^{\text{logic}}$ | `rule_confidences`, `redundancies`, and the two `..._logic_weights` |
# | 4.5 | $s_j$ and $\alpha^{\text{neural}}$ | `logits`, then `weights` |
# | 4.5 | the output vector $\mathbf e_i^O$ | `aggregate` |
# | 4.6 | the score $f$ | `query_vectors` makes $\mathbf h + \mathbf q$, and `scoring.compare` measures |
# | 4.6 | the loss $\mathcal L$ | `loss`, whose last line adds the two terms |
#
# Inside `loss`, `fit` is one term. It is called on the output vectors, and again on the input
# vectors for the subtask. The `targets` go on to `is_masked`, which hides the target edge.

# %%
show_source(lan.project, lan.rule_confidences, lan.redundancies, folded=True)
show_source(
    lan.paper_logic_weights, lan.code_logic_weights, lan.with_shrunken_diagonal, folded=True
)
show_source(lan.LAN, folded=True)

# %% [markdown]
# That is the **plain form**, and `fast=False` trains with it. By default a few of its methods are
# replaced by quicker ones, which a test holds to the same loss, gradients and scores.
#
# ## 4.7 From the formula to fast code
#
# In DGL, too, the encoder reads like the paper. A **block** is a graph whose edges run from one set of
# nodes to another: here, from the stored entities to those being encoded. Each edge projects its
# sender and computes its two weights, and each receiver sums. The source holds the answer to the
# next exercise, so if you mean to try that, unfold it afterwards.

# %%
show_source(literal.neighbourhood_block, literal.lan_aggregate, folded=True)

# %% [markdown]
# ### Exercise 4.11: Both attentions, in DGL
#
# optional, needs DGL · implement · ★★☆ · 8 min · about 4 lines
#
# The messages, logic weights and neural *logits* are ready. Return the output vectors. The stub
# builds a block with one sender and one edge for each message. Section 3.5 has the DGL that you
# need, with `srcdata` and `dstdata` in place of `ndata`.


# %%
def combine_in_dgl(
    messages: Tensor, logic: Tensor, logits: Tensor, owner: Tensor, size: int
) -> Tensor:
    """messages [E, d], logic [E], logits [E], owner [E] -> [size, d]"""
    dgl = import_dgl()
    block = dgl.create_block((torch.arange(len(owner)), owner), len(owner), size)
    block.srcdata["message"] = messages
    raise NotImplementedError


check(combine_in_dgl)

# %% [markdown] tags=["slide"]
# In DGL as in the plain form, the costly step is the product with the attention's matrix
# $\mathbf W$. It spends $4d^2$ multiplications on every edge, and most of them are repeats. Cut
# $\mathbf W$ into the columns that meet the query and those that meet the message:
#
# $$[\mathbf z_q \Vert \mathbf m_j]\,\mathbf W^\top = \underbrace{\mathbf z_q \mathbf W_z^\top}_{\text{probe}} + \underbrace{\mathbf m_j \mathbf W_m^\top}_{\text{key}}.$$
#
# The **probe** is the same for all of an entity's neighbours. The **key** does not depend on the
# query, or on who is listening: every country in the United Nations gets the very same message
# from it. So compute one probe for each entity, and one message and key for each *distinct* pair
# $(r, j)$. No matrix product is left to do on an edge.

# %% [markdown]
# ### Exercise 4.12: Split the matrix
#
# implement · ★★☆ · 6 min · about 2 lines
#
# Return probes and keys such that `probes[a] + keys[b]` equals
# `torch.cat([queries[a], messages[b]]) @ matrix.T` for every `a` and `b`.


# %%
def probes_and_keys(queries: Tensor, messages: Tensor, matrix: Tensor) -> tuple[Tensor, Tensor]:
    """queries [Q, d], messages [U, d], matrix [2d, 2d] -> probes [Q, 2d], keys [U, 2d]"""
    raise NotImplementedError


check(probes_and_keys)

# %% [markdown]
# The **fast form**, in `kgtutor/models/fast/lan.py`, does that on a CPU. It also takes the weighted
# sum in one fused step that stores no vector for an edge. Its source is folded, as it gives the
# exercise away.

# %%
show_source(FastLAN.messages, FastLAN.logits, FastLAN.aggregate, folded=True)

# %% [markdown]
# Let us hold the three forms to the same answer, and time them. `accelerate` turns a plain model
# into its fast form, with the same parameters. We use the sizes in the authors' configuration:
# $d = 100$, and both ends of 1,024 triples.

# %%
plain = build("lan", world, dim=100, fast=False).eval()
fast = accelerate(deepcopy(plain), precision="float32")
batch = world.queries(world.train[torch.randperm(len(world.train))[:1024]])
hoods, asked = plain.neighbourhoods(plain.lists, batch[:, 0]), batch[:, 1]
distinct = len((hoods.relation * world.num_entities + hoods.neighbour).unique())
print(f"{len(hoods.owner):,} edges carry only {distinct:,} distinct messages.")

forms = {
    "fast": lambda: fast.aggregate(hoods, fast.messages(hoods), asked),
    "plain": lambda: plain.aggregate(hoods, plain.messages(hoods), asked),
}
if dgl_missing():
    print(dgl_missing())
else:
    block = literal.neighbourhood_block(hoods, world.num_entities)
    forms["DGL"] = lambda: literal.lan_aggregate(plain, block, asked)


def milliseconds(form) -> float:
    def step() -> None:
        form().square().sum().backward()

    return 1000 * min(timeit.repeat(step, timer=time.process_time, repeat=3, number=1))


cost = pd.Series({name: milliseconds(form) for name, form in forms.items()})
cost.round().to_frame("CPU time, forward and backward (ms)")

# %%
with torch.no_grad():
    quick, *others = (form() for form in forms.values())
claim([torch.allclose(quick, x, atol=1e-4) for x in others], "The forms give the same vectors.")

# %% [markdown]
# The fast form's saving comes from the algebra, and is no fault of DGL's. The same thought matters
# even more when ranking. A candidate's vector depends on the query, so the authors' code encodes every
# candidate afresh for every test triple. But it depends only on the query's *relation*. Our
# evaluator sorts the queries by relation, and encodes the candidates once for each.

# %% [markdown] tags=["slide"]
# ## 4.8 Does attention beat the average?
#
# Beating a baseline that ignores the entity is a low bar. MEAN is a fairer rival, and there is a
# simpler one still, which the paper does not try. Train plain TransE, with no encoder. It aims for
# $\mathbf h + \mathbf r \approx \mathbf t$, so the fact (Atlantis, borders, Spain) is a guess at the
# missing vector: $\mathbf{Spain} - \mathbf{borders}$. Average the guesses. We call this the
# **translation average**. It is the plainest form of an idea of Dai et al. (2021).

# %% [markdown]
# ### Exercise 4.13: A rival with nothing to learn
#
# implement · ★☆☆ · 4 min · about 1 line
#
# A new entity has $K \geq 1$ facts. For each you get the vectors of the other end and of the
# relation, and whether the new entity is the head. Return its estimated vector.


# %%
def average_translation(neighbours: Tensor, relations: Tensor, is_head: Tensor) -> Tensor:
    """neighbours [K, d], relations [K, d], is_head [K] bool -> [d]"""
    raise NotImplementedError


check(average_translation)

# %% [markdown]
# Train both rivals. To use your aggregator from exercise 4.3, replace `"mean"` by `mean_aggregate`.

# %%
runs = {
    "LAN": run,
    "MEAN": kgtutor.train("lan", graph, aggregator="mean"),
    "translation average": kgtutor.train("transe", graph, unseen="average"),
}
viz.learning_curves(runs, title="Learning to place unseen entities")

# %% [markdown]
# An MRR is a mean over queries, so its 95% interval is about two standard errors either way. To
# compare two models, take their difference *query by query* first. A query that is hard for both
# then cancels, and the interval narrows. (Some queries share an entity, so even these intervals
# are a little optimistic. Section 8.5 returns to paired intervals.)

# %% tags=["slide"]
results = {name: each.evaluate() for name, each in runs.items()} | {"frequency": result.baseline}
reciprocal = pd.DataFrame({name: each.ranks["reciprocal rank"] for name, each in results.items()})


def with_error(table) -> pd.DataFrame:
    mean, error = table.mean(), 1.96 * table.sem()
    return pd.DataFrame({"mean": mean, "low": mean - error, "high": mean + error})


gaps = with_error(reciprocal.sub(reciprocal["LAN"], axis=0))
figures.intervals(with_error(reciprocal), gaps, against="LAN")

# %% tags=["slide-more"]
high = gaps["high"]
claim(high["frequency"] < 0, "LAN's lead over the frequency baseline is larger than the noise.")
claim(
    high["MEAN"] > 0 and high["translation average"] > 0,
    "LAN shows no such lead over MEAN, or over the translation average.",
)

# %% [markdown]
# On the left the three trained models overlap. On the right, only the baseline's interval lies
# wholly below zero. LAN has shown no lead over either rival, and may even trail. That is one seed.
# Here are three, with the slower LSTM added, and then an Object split.

# %%
subjects = load_record("lan-world-subject-20")
subjects

# %%
objects = load_record("lan-world-object-10")
objects

# %%
mrr, object_mrr = subjects.summary()["mrr"], objects.summary()["mrr"]
claim(
    mrr["translation average"] > mrr["LAN"] > mrr["MEAN"] and abs(mrr["MEAN"] - mrr["LSTM"]) < 0.01,
    "For unseen subjects the translation average leads, then LAN. MEAN and the LSTM are level.",
)
claim(
    object_mrr[["MEAN", "translation average"]] > object_mrr["LAN"] + 0.05,
    "For unseen objects, MEAN and the translation average both lead LAN by more than 0.05.",
)

# %% [markdown]
# The paper finds that LAN beats MEAN, and MEAN beats the LSTM. We see no sign of the second. LAN is
# a little ahead of MEAN on one split, by about as much as `std`, the spread between seeds. On the
# other it is well behind. And `std` leaves out the doubt that comes from having so few queries. The
# model with no aggregator to train is at or near the top of both tables.
#
# ### With each side tuned
#
# Those runs share their settings, which may suit one model better than the other. So on Subject-20
# we let LAN and MEAN each choose their own, under the paper's margin loss and under our softmax.
# Every row had six trials, over the learning rate and either the margin or the number of negatives.
# Validation picked the winner, which was then trained with three seeds.

# %%
tuned = load_record("lan-world-tuned")
tuned

# %% tags=["slide"]
figures.seeds(tuned, "Each with its own best settings")

# %%
winners = tuned.trials().dropna(subset="mrr").groupby("variant")[["valid_mrr", "mrr"]].mean()
under_margin = winners.loc["LAN, margin"] - winners.loc["MEAN, margin"]
under_softmax = winners.loc["LAN, softmax"] - winners.loc["MEAN, softmax"]
claim(under_margin.abs() < 0.015, "Under the margin loss, LAN and MEAN are within 0.015.")
claim(
    under_softmax["valid_mrr"] < 0 < under_softmax["mrr"] < 0.03,
    "Under the softmax, LAN leads by less than 0.03 on test, and does not lead on validation.",
)
claim(
    [winners.loc[f"{x}, softmax"] > winners.loc[f"{x}, margin"] + 0.01 for x in ("LAN", "MEAN")],
    "The softmax adds over 0.01 to both models, on validation and on test.",
)

# %% [markdown] tags=["slide-more"]
# With the paper's loss, tuned LAN and tuned MEAN tie. With the softmax LAN is a little ahead on
# test, but the seeds overlap, and on validation the lead is gone. **On this graph we cannot confirm
# that LAN beats MEAN, even tuned.** The loss has the steadier effect: the softmax helps
# both models on both splits, which is why it is our default. Both its winners took the most
# negatives on offer, so more might help again. (Section 4.9 comes back to the distance between the
# two panels.)

# %% [markdown]
# Does LAN win clearly on some relations? We take the eight commonest, and pool the validation and
# test queries to get a few more of each.

# %%
ranks = {
    name: pd.concat([runs[name].evaluate(split).ranks for split in ("valid", "test")])
    for name in ("LAN", "MEAN")
}
lead = ranks["LAN"]["reciprocal rank"] - ranks["MEAN"]["reciprocal rank"].to_numpy()
asked_for = ranks["LAN"]["relation"].to_numpy()
counts = pd.Series(asked_for).value_counts().head(8)
by_relation = with_error(lead.groupby(asked_for)).loc[counts.index]
by_relation = by_relation.rename(lambda name: f"{name} ({counts[name]} queries)")
leads(by_relation.rename(columns={"mean": "difference"}), "MEAN", of="LAN's MRR")

# %%
claim(
    by_relation["mean"].max() > 0 > by_relation["mean"].min(),
    "LAN is ahead on some of the commonest relations, and behind on others.",
)

# %% [markdown]
# Each row rests on a couple of dozen queries at most, and the intervals are wide. It would be easy
# to tell a story about the top row, and unwise: among eight intervals, one may well clear zero by
# luck alone.
#
# ### Why attention has so little to do here
#
# Rather than guess, open the model. For each test query, how much of the total weight is the
# learned kind? And how far does LAN's output point from the plain mean of the same messages?

# %% tags=["slide"]
model, (entity, query, _) = run.model, graph.test.to(run.model.device).T
with torch.no_grad():
    heard = model.neighbourhoods(model.lists_with(graph.auxiliary.to(model.device)), entity)
    messages = lan.LAN.messages(model, heard)  # in the plain form: a row for each neighbour
    parts, output = model.weights(heard, messages, query), model.aggregate(heard, messages, query)
    unweighted = segment_sum(messages, heard.owner, heard.size)
totals = {name: segment_sum(each, heard.owner, heard.size).cpu() for name, each in parts.items()}
neural_share = totals["neural"] / (totals["neural"] + totals["logic"])
cosine = torch.cosine_similarity(output, unweighted).cpu()
figures.diagnosis(heard.owner.bincount().cpu(), neural_share, cosine)

# %%
claim(neural_share.median() < 0.4, "For most queries, logic supplies over 60% of the weight.")
claim(cosine.median() > 0.95, "For most, LAN's output has a cosine above 0.95 with the plain mean.")

# %% [markdown] tags=["slide-more"]
# The two panels tell one story. The neural weights total 1, while the logic weights grow with the
# number of neighbours, so for a well-connected entity logic has most of the say. And logic has
# little to tell. Remember the stripes: `world` has few relations, and nearly every country has the
# same ones, so they all get about the same support. Nearly equal weights make a mean. **On this
# graph LAN is close to MEAN with more parameters.**

# %% [markdown]
# The paper's graph, FB15k, has over a thousand relations. One person there may have relations about
# films, awards, schools and marriages, and *having* one says a great deal about which others to
# expect. That is the kind of graph that logic attention was made for, and section 4.12 tries it
# there. Before you choose LAN for a graph of your own, draw its table of rules.

# %% [markdown] tags=["slide"]
# ## 4.9 Taking it apart
#
# An **ablation** removes one part to see what it was worth. Three of ours concern attention. *Logic
# only* keeps just the logic weights, and *query attention* just the neural ones. *Global attention*
# also sets $\mathbf z_q$ to zero, so that the neural weights ignore the query. The last three rows
# test other choices.

# %% tags=["slide-more"]
ablations = load_record("lan-world-ablations")
print(ablations.provenance)
figures.seeds(ablations, "One change at a time")

# %%
means = ablations.trials().groupby("variant")[["valid_mrr", "mrr"]].mean()
change = means - means.loc["LAN"]
alike = ["global attention", "the paper's logic weights"]
claim(change.loc[alike].abs() < 0.02, "Two variants are within 0.02 of LAN.")
claim(means.idxmax() == "query attention", "Query attention alone is the best on both splits.")
claim(change.loc["no subtask"] < -0.02, "Dropping the subtask costs over 0.02 on both.")
claim(change.loc["target edge left in"] > -0.005, "The mask brings no gain on either.")
claim(means.loc["logic only", "mrr"] < result.baseline.mrr, "Logic alone is below the baseline.")

# %% [markdown]
# Start with the distance between the two panels. The same models score far higher on validation
# than on test. A little of that is because validation chose the epoch. The rest is the luck of which
# queries were drawn. Read small differences in that light.
#
# - **Query attention alone** comes first, with every seed on validation and with two of the three
#   on test. That fits our diagnosis: with no logic weights to drown it, the learned attention is
#   heard. Take its query away, and the gain goes.
# - **The paper's logic weights** and the code's cannot be told apart.
# - **The subtask** helps.
# - **Hiding the target edge** does not help here, and on test it does a little harm. The case for
#   the mask rests on our argument, and not on this evidence.
#
# One result is far outside the noise: **logic alone does no better than counting**. A failure that
# large has a cause that you can find. What does the rule table offer to a continent, as a candidate
# answer?

# %%
continent = names.index("continent (inverse)")  # the only relation that a continent has
support = lan.with_shrunken_diagonal(confidence)[:, continent]
claim(support == 0, "No relation gives any support to the query 'continent (inverse)'.")

# %% [markdown]
# A continent has one relation and no other. So the rest of that relation's row is zero, and when
# the code replaces $P(r \Rightarrow r)$ by the row's mean, that is zero too. Every weight is zero,
# every candidate gets the zero vector, and they all tie. Regions, organisations and every other
# lone square in the picture of rules share that fate. In the full model the neural weights, which
# always total 1, hide this hole.
#
# ### Other decoders
#
# The encoder only makes vectors, so any scoring function of chapter 2 can judge them. The authors'
# code offers four. The new one, **Analogy**, is DistMult on half of the coordinates and ComplEx on the
# other half.

# %%
decoders = load_record("lan-world-decoders")
print(decoders.provenance)
table, spread = (decoders.summary()[column].unstack(0, sort=False) for column in ("mrr", "std"))
viz.bars(table, "test MRR (lines: standard deviation of seeds)", "Four decoders", errors=spread)

# %%
claim(table.idxmax() == "transe", "TransE is the best decoder for both aggregators.")
claim(
    (table["MEAN"] - table["LAN"]).drop("transe") > 0.04,
    "Under each of the other three, MEAN leads LAN by more than 0.04.",
)

# %% [markdown]
# With another decoder, attention does harm. A likely reason is length. Only TransE's vectors are
# scaled to unit length, and LAN's, unlike MEAN's, grow with the number of neighbours
# (exercise 4.8). But do not read much into TransE's lead: it is the default, and we did not tune
# the others.
#
# ### More newcomers
#
# What happens as more of the graph is held out? The paper reports that LAN degrades most slowly.

# %%
shares = {percent: load_record(f"lan-world-subject-{percent}") for percent in (10, 20, 40)}
print(*(each.provenance for each in shares.values()), sep="\n")
figures.by_share(shares)

# %%
by_share = pd.DataFrame({percent: each.summary()["mrr"] for percent, each in shares.items()})
above = by_share - by_share.loc["frequency"]
lost = (above[10] - above[40]).drop("frequency")
claim(lost > 0.1, "Every model's lead over the baseline shrinks by more than 0.1.")
claim(lost["LSTM"] > lost["LAN"] + 0.05, "The LSTM loses more than LAN.")
claim(abs(lost["LAN"] - lost["MEAN"]) < 0.03, "LAN and MEAN lose about as much.")

# %% [markdown]
# The left panel seems to say that losing data can help. It is a trap. Each split has its own
# queries, and a larger percentage leaves fewer candidates to rank. Even the baseline improves. So
# compare models *within* a split, as the right panel does. There every lead shrinks, and the LSTM's
# shrinks most. At 40% the LSTM does come last of the models, as in the paper. But LAN holds up
# no better than MEAN.
#
# ## 4.10 True or false?
#
# The paper's second task is **triple classification**: given one triple about a newcomer, say
# whether it is true. A score becomes a verdict by a threshold: true if $f \geq \delta_r$. Each
# relation has its own $\delta_r$, because scores run higher for some than for others, and it is
# chosen to be right most often on validation.
#
# Say the false triples score $-9$ and $-6$, and the true ones $-7$, $-5$ and $-4$. A threshold of
# $-8$ gets four of the five right, and so does $-5.5$. None gets all five.
#
# ### Exercise 4.14: The best threshold
#
# implement · ★★☆ · 8 min · about 4 lines
#
# Return a threshold for which `scores >= threshold` agrees with `labels` as often as possible. Any
# best one will pass. Scores may tie, and the labels may be all true or all false.


# %%
def best_threshold(scores: Tensor, labels: Tensor) -> Tensor:
    """scores [T], labels [T] bool -> a scalar"""
    raise NotImplementedError


check(best_threshold)

# %% [markdown]
# `world` lists no false triples, so `classify` makes one from each true triple. It draws a tail of
# the right kind: another currency for a currency.

# %%
verdicts = run.classify()
print(verdicts)
cuts = dict(zip(graph.relations, verdicts.thresholds.tolist(), strict=True))
figures.thresholds(verdicts.triples, cuts)

# %%
classified = load_record("lan-world-classification")
print(classified.provenance)
accuracy = classified.summary()[["accuracy", "std", "parameters"]].astype({"parameters": int})
accuracy.round(3)

# %%
share, count = accuracy["accuracy"], 2 * len(kgtutor.load(classified.recipe.dataset).test)
error = 1.96 * (share.mean() * (1 - share.mean()) / count) ** 0.5
claim(share.min() > 0.7, "All three are right more than 70% of the time. Guessing would get 50%.")
claim(
    share.max() - share.min() < error,
    f"They differ by less than the margin of error for {count} triples, which is ±{error:.3f}.",
)

# %% [markdown]
# The three are level, although the LSTM has the most parameters. Before you compare such an accuracy
# with a published one, ask how its false triples were made. A tail drawn from all entities is
# usually the wrong *kind* of thing, such as a language offered as a currency, and anyone can reject
# that. Even with tails of the right kind, look at the frequency baseline above: a true tail tends to
# be a common one, so counting alone does better than guessing.
#
# ## 4.11 Looking at answers
#
# The paper ends with a case study: a newcomer's neighbours in order of weight, beside the answers
# of LAN and MEAN. Here is ours, for any test query. A tick marks a true fact that was hidden, and
# "(given)" one that the model was told.

# %%
asked_in_test = graph.table("test")
cases = {f"({h}, {r}, ?)": (h, r) for h, r, _ in sorted(asked_in_test.values.tolist())}


def study(query: str) -> viz.Plot:
    answers = {name: runs[name].predict(*cases[query], top=4) for name in ("LAN", "MEAN")}
    return figures.case_study(answers, query)


viz.explore(study, query=viz.choice("query", list(cases), "(Latvia, currency, ?)"))

# %% [markdown]
# To you, one of Latvia's facts settles the matter: it is in the Eurozone. Look at the orange bars.
# Logic gives that fact exactly the weight of membership of the United Nations, since the relation
# is the same. The day on which Latvia's week starts is up there with them. Attention weights show
# what a model *did*. They need not be what a person would call the reason.
#
# Now try a query about a `capital`. It tends to go badly, even when the right city is among the
# newcomer's facts. LAN blends its neighbours into one vector, and has no direct way to name one.

# %%
capitals = ranks["LAN"].query("relation == 'capital'")["reciprocal rank"]
claim(capitals.mean() < 0.3, "On capitals, LAN's MRR is below 0.3.")

# %% [markdown]
# ### Invent a country
#
# Back to Atlantis. Our split removed many well-known countries, so we train once more, on `world`
# as it is. Then `facts=` introduces the newcomer. Nothing is retrained.

# %%
atlas = kgtutor.train("lan", world)
prediction = atlas.predict(head="Atlantis", relation="currency", facts=atlantis, top=3)
prediction

# %%
claim("Euro" in prediction["entity"].tolist(), "The euro is among the first three answers.")

# %% [markdown]
# The second table shows each fact's logic and neural weight. The two borders share a relation, so
# they share a logic weight, and only the neural one can tell Spain from France.
#
# We have yet to see the third property, that the query matters. Keep the facts, change the
# question, and see how the weight is shared out.

# %% tags=["slide"]
questions = ["currency", "official language", "continent", "spans zone", "borders"]
weighed = {
    question: atlas.predict("Atlantis", question, facts=atlantis).neighbours
    for question in questions
}
attention = pd.DataFrame({q: each.set_index("neighbour")["weight"] for q, each in weighed.items()})
attention = (attention / attention.sum()).rename_axis(columns="query")
viz.heatmap(attention, "share of the weight", "The same facts, weighed for five queries")

# %% tags=["slide-more"]
claim(
    (attention.max(axis=1) - attention.min(axis=1)).max() > 0.02,
    "A fact's share of the weight changes with the query. Under MEAN each would be a quarter.",
)

# %% [markdown]
# The weights do move with the query, though not always as yours would. Now Atlantis is yours. Pick
# facts, with Ctrl or Cmd held down for several, and ask a question.
#
# - Move Atlantis to South America. How many facts does it take to change its currency?
# - Give it facts from two continents. Does it pick one, or land somewhere between?
# - Make it a *city*: choose only a `city in` fact, and ask for its time zone.

# %%
menu = {
    "borders": ["Spain", "France", "Brazil", "Peru", "Kenya", "Mali", "Thailand"],
    "region": ["Western Europe", "South America", "Western Africa", "Polynesia"],
    "member of": ["European Union", "United Nations"],
    "official language": ["Spanish", "French", "Arabic"],
    "city in": ["Japan", "Germany", "India"],
    "time zone": ["Japan Standard Time", "India Standard Time"],
}
offered = {f"{r}: {t}": ("Atlantis", r, t) for r, tails in menu.items() for t in tails}


def invent(facts: tuple[str, ...], relation: str) -> viz.Plot:
    chosen = [offered[each] for each in facts]
    answers = atlas.predict(head="Atlantis", relation=relation, facts=chosen, top=6)
    return figures.invented(answers, f"(Atlantis, {relation}, ?)")


viz.explore(
    invent,
    facts=viz.several("facts", list(offered), [f"{r}: {t}" for _, r, t in atlantis]),
    relation=viz.choice("ask for", [*questions, "time zone", "city in"], "continent"),
)

# %% [markdown]
# ## 4.12 At benchmark scale
#
# Section 4.8 blamed LAN's lack of a lead on the few relations of `world`. That explanation makes a
# prediction: on a graph with many relations, LAN should pull ahead, and the logic weights should be
# the reason. Here are recorded runs of LAN, MEAN and logic only, on the paper's own Subject-10
# split of FB15k, with over a thousand relations. The three share their settings, which are not the
# paper's: they use section 4.6's softmax, and take larger steps so as to learn in minutes.

# %%
fb15k = load_record("lan-fb15k-subject-10")
fb15k

# %% tags=["slide"]
at_scale = fb15k.summary()["mrr"]
viz.bars(
    at_scale.rename({"lan": "LAN", "mean": "MEAN", "logic": "logic only"}),
    "test MRR",
    "FB15k Subject-10 (recorded)",
)

# %%
claim(at_scale["lan"] > at_scale["mean"] + 0.04, "On FB15k, LAN leads MEAN by more than 0.04.")
claim(
    at_scale["logic"] - at_scale["mean"] > 0.6 * (at_scale["lan"] - at_scale["mean"]),
    "The logic weights alone, which are counted and never learned, give most of that lead.",
)

# %% [markdown] tags=["slide-more"]
# With many relations LAN does pull ahead, on one seed. The logic weights, which added nothing on
# `world`, give most of the gain in MRR here, though alone they have much the worst mean rank.

# %% [markdown]
# It is tempting to stop. But there is a second explanation. FB15k has many pairs of relations that
# are each other's inverse. If the hidden fact is (artist, genre, jazz), the newcomer may well arrive
# with (jazz, has artist, artist). The answer is then among its neighbours already, and a rule need
# only give that neighbour more weight. This is the leakage of section 1.8.
#
# The two explanations make different predictions. If attention makes better use of evidence in
# general, LAN should also lead on the queries whose answer is *not* a neighbour. The record keeps
# the two kinds apart, as `run.evaluate().by("joined")` would.

# %% tags=["slide"]
headings = {True: "answer is a neighbour", False: "answer is not"}
of_lan, of_mean = (
    fb15k.by_joined(name).reindex([True, False]).rename(headings) for name in ("lan", "mean")
)
print(*(f"{kind}: {count:,.0f} queries" for kind, count in of_lan.queries.items()), sep="\n")
viz.bars(
    pd.DataFrame({"LAN": of_lan.mrr, "MEAN": of_mean.mrr}), "test MRR", "Where LAN leads (recorded)"
)

# %%
(leaked, clean), (on_leaks, elsewhere) = of_lan.queries, of_lan.mrr - of_mean.mrr
claim(leaked > 3 * clean, "In over three quarters of the test queries, the answer is a neighbour.")
claim(on_leaks > 0.06 and elsewhere < 0.01, "LAN leads by over 0.06 on those, and not on the rest.")

# %% [markdown] tags=["slide-more"]
# In our runs, **the whole of LAN's lead is earned where the answer is already a neighbour.** That
# is a real skill. A plain mean drowns the one telling fact among dozens, and attention can pick it
# out. Real graphs do hold such redundant facts. But it is a narrower skill than the headline figure
# suggests, and our first explanation was at best half right.

# %% [markdown]
# ### Four newcomers from Freebase
#
# Now the case study of section 4.11, where the weights have something to choose between. These are
# the first test queries of four relations, good or bad. The newcomers have many facts, so each bar
# totals those of one relation: "× 5" means five facts. Freebase names a relation by a long path,
# and the labels keep its last two steps.

# %%
recorded = fb15k.cases()


def study_recorded(query: str) -> viz.Plot:
    answers = recorded[query]
    return figures.case_study({"LAN": answers["lan"], "MEAN": answers["mean"]}, query)


musician = next(query for query in recorded if "genre" in query)
viz.explore(study_recorded, query=viz.choice("query", list(recorded), musician))

# %% [markdown]
# Asked for Jean Michel Jarre's genre, LAN listens most to the genres that list him as an artist.
# That is a sound rule, and it is also the leak: New-age music, the hidden answer, is one of the
# five. Now choose the other three queries.
#
# - **Where is the University of Cape Town?** Nearly all of the *neural* weight goes to the places
#   that contain it. The answer, South Africa, is one of them: the leak again.
# - **In what language is *All the President's Men*?** Logic gives most facts a similar weight, so
#   the cast leads by sheer numbers. A rule can say that a film has a language, but not *which*. The
#   neural weight goes to two real clues: the film's other language and the currency of its budget.
#   MEAN finds English too.
# - **What was Hegel's profession?** The weights look sensible, and MEAN ranks the hidden answer
#   higher all the same. That answer is "physician": a tick means only that Freebase says so.
#
# ### And with only eleven relations?
#
# The paper's classification task uses WordNet11, a graph of word senses with 11 relations, so logic
# again has little to choose between. In this split, the test triples' heads are the newcomers, and
# the data set supplies the false triples.

# %%
wordnet = load_record("lan-wn11-head-1000")
wordnet

# %%
right = wordnet.summary()["accuracy"]
claim(right.min() > 0.85, "Both models are right on more than 85% of the test triples.")
claim(right["lan"] < right["mean"], "LAN does not beat MEAN.")

# %% [markdown]
# With one seed and about a thousand test triples, we would not call MEAN the winner. But once more
# a graph with few relations gives LAN no lead. Expect logic attention to pay when your graph has
# **many relations, some of which imply others**, and check that it does.
#
# ## 4.13 Try it on another graph
#
# Will attention pay on a graph that you care about? Set `DATA` and run this section, which needs
# only the chapter's imports. A benchmark is downloaded on first use, and a large or dense one takes
# minutes to train. Chapter 9 shows how to prepare a file. With `"world"` we reuse the split and the
# runs of section 4.8.

# %% tags=["parameters"]
DATA = "world"  # or a benchmark, such as "umls", or the path of your own file
SHARE = 0.15  # of the heads of the test triples, which become newcomers; and so for validation

# %% [markdown]
# The paper's recipe draws *triples*. On a dense graph a few per cent of them mention nearly every
# entity, and nobody is left to train on. So here we draw the entities themselves, and keep all
# their test triples.


# %%
def of_a_few_heads(triples: Tensor) -> Tensor:
    heads = triples[:, 0].unique()
    drawn = heads[torch.randperm(len(heads))[: math.ceil(SHARE * len(heads))]]
    return triples[torch.isin(triples[:, 0], drawn)]


torch.manual_seed(0)
other = graph if DATA == "world" else kgtutor.load(DATA)
if not other.num_unseen:
    few = {split: of_a_few_heads(other.held_out(split)) for split in ("valid", "test")}
    held_out = inductive_split(other.replace(**few), "subject", percent=100)
    other = held_out.replace(name=f"{other.name} with newcomers", notes=())
other

# %% [markdown]
# Look at the rules before you train. Each column is a query, and shows the support that each
# relation would get. Ignore the blank cells, which pair relations that no entity has together. If
# the rest of a column is one even shade, every neighbour gets the same support, and logic has
# little to choose between. It needs columns that hold both dark and pale cells.

# %%
owner, has, _ = with_reciprocals(other.train, other.num_relations).T
common = has.bincount().argsort(descending=True, stable=True)[:24]
figures.rules(
    lan.rule_confidences(owner, has, 2 * other.num_relations)[common][:, common],
    [other.relation_name(each)[-30:] for each in common.tolist()],
    f"Rules among the {len(common)} commonest of {2 * other.num_relations} relations and inverses",
    digits=None,
)

# %%
entrants = {
    "LAN": ("lan", {}),
    "MEAN": ("lan", {"aggregator": "mean"}),
    "translation average": ("transe", {"unseen": "average"}),
    "frequency": ("frequency", {}),
}
ready = runs if DATA == "world" else {}
rivals = {
    name: ready.get(name) or kgtutor.train(preset, other, **settings)
    for name, (preset, settings) in entrants.items()
}
comparison = compare_runs({name: [each] for name, each in rivals.items()})
comparison

# %%
leads(comparison.against("MEAN"), "MEAN")

# %% [markdown]
# Read the result in this order.
#
# 1. **Does anything beat `frequency`?** A model that does not has made no use of the newcomers'
#    facts, and its place among the others means little.
# 2. **Is LAN's interval clear of zero?** To the right of the line, attention paid. To the left, it
#    did harm. If the interval crosses the line, this test cannot tell. With only a handful of
#    queries, do not trust even a clear one. A larger `SHARE` gives more, and leaves less to train on.
# 3. **Where was any lead earned?** The last table splits the MRR as section 4.12 did. A kind of
#    query that never occurs has no row.

# %%
by_kind = {name: each.by("joined") for name, (each,) in comparison.results.items()}
joined = pd.DataFrame({name: each["mrr"] for name, each in by_kind.items()})
joined.assign(queries=by_kind["LAN"]["queries"]).rename_axis("answer is a neighbour").round(3)

# %% [markdown]
# All this is one seed, with default settings. Before you rely on an order, tune every model on
# validation and repeat with more seeds, as section 4.8 did.

# %% [markdown] tags=["slide"]
# ## Summary
#
# - An inductive model computes an entity's vector from its neighbours. With no self-loop, seen and
#   unseen entities are encoded alike.
# - LAN projects each neighbour for its relation and takes a weighted sum. The sum ignores order,
#   counted rules discount redundancy, and both kinds of weight depend on the query.
# - Splitting the attention's matrix, and sharing equal messages, leaves no matrix product on an edge.
# - Attention needs something to choose between. With the few relations of `world`, LAN stays close
#   to a plain mean, and has no clear lead once both are tuned. On FB15k it leads, but only where
#   the answer is already a neighbour. Always try MEAN and the translation average first.
# - Inductive test sets are small. Compare models query by query, and give intervals.

# %% [markdown]
# <details><summary><b>Why not give a newcomer a fresh vector and take a few gradient steps?</b></summary>
#
# You can, and it is a fair rival. With the other vectors frozen and a squared distance, the
# translation average is where those steps would end. An encoder gives its answer in one pass, and
# is trained for the very job of guessing from partial facts.
#
# </details>
#
# <details><summary><b>Two newcomers know only each other. What does LAN say of them?</b></summary>
#
# Nothing. It looks one hop away, at stored vectors, and neither has one. Nor can it use a new
# *relation*, which has no normal, no $\mathbf z_q$ and no rules.
#
# </details>
#
# <details><summary><b>Would it matter if every logic weight were doubled?</b></summary>
#
# For logic alone, no: the output is scaled to unit length. For LAN, yes. The neural weights still
# total 1, so their share would shrink. The scale of the logic weights is a setting in disguise.
#
# </details>
#
# <details><summary><b>The authors' MEAN averages over padding, and their LAN does not. Why care?</b></summary>
#
# The two then differ in more than attention. For an entity with 4 neighbours in 64 slots, 60 of
# the terms in MEAN's average are padding. A gap between the models could come from either
# difference, and the experiment cannot say which.
#
# </details>
#
# ## Pencil and paper
#
# ### Problem 4A: When can weights beat a mean?
#
# A newcomer's $K$ facts give $K$ guesses at its vector, $\mathbf g_1, \dots, \mathbf g_K$, as in
# section 4.8.
#
# 1. Show that their mean is the $\mathbf x$ that minimises
#    $\sum_k \lVert \mathbf x - \mathbf g_k \rVert_2^2$.
# 2. Suppose that each guess is the true vector plus an independent error, with mean zero and expected
#    squared length $v_k$. Among weights $\alpha_k$ that add up to 1, which give
#    $\sum_k \alpha_k \mathbf g_k$ the smallest expected squared error? What is that error?
# 3. Take ten guesses. By what factor do the best weights beat the mean if five have $v_k = 1$ and
#    five have $v_k = 2$? And if nine have $v_k = 1$ and one has $v_k = 0.01$?
#
# <details><summary><b>Solution</b></summary>
#
# **1.** Let $\bar{\mathbf g}$ be the mean, and write
# $\mathbf x - \mathbf g_k = (\mathbf x - \bar{\mathbf g}) + (\bar{\mathbf g} - \mathbf g_k)$. The
# second brackets add up to zero, so the cross terms vanish:
#
# $$\sum_k \lVert \mathbf x - \mathbf g_k \rVert^2 = K \lVert \mathbf x - \bar{\mathbf g} \rVert^2 + \sum_k \lVert \bar{\mathbf g} - \mathbf g_k \rVert^2.$$
#
# Only the first term depends on $\mathbf x$, and it is zero just at the mean.
#
# **2.** The weights add up to 1, so the estimate's error is the weighted sum of the guesses' errors.
# These are independent, so its expected squared length is $\sum_k \alpha_k^2 v_k$. By the
# Cauchy-Schwarz inequality,
#
# $$1 = \Big(\sum_k \alpha_k \sqrt{v_k} \cdot \frac{1}{\sqrt{v_k}}\Big)^2 \le \Big(\sum_k \alpha_k^2 v_k\Big) \Big(\sum_k \frac{1}{v_k}\Big).$$
#
# So the error is at least $1 / \sum_k (1 / v_k)$, with equality when $\alpha_k$ is proportional to
# $1 / v_k$.
#
# **3.** The mean's error is $\sum_k v_k / K^2$. In the first case that is $0.15$, against
# $1 / 7.5$ for the best weights: a factor of only $1.125$. In the second it is $0.0901$, against
# $1 / 109$: a factor of $9.8$.
#
# Even perfect attention gains little when some facts are merely twice as good as others. It pays
# when one fact all but gives the answer, which is what section 4.12 found on FB15k.
#
# </details>
#
# ### Problem 4B: How much say has the query?
#
# Section 4.7 wrote the neural logit as $s_j = \tanh(\mathbf p + \mathbf k_j) \cdot \mathbf u$, with a
# probe $\mathbf p$ from the query and a key $\mathbf k_j$ from the message.
#
# 1. Remove the tanh. Show that the neural weights no longer depend on the query.
# 2. Put it back, and take $\mathbf u = (1, 1)$, $\mathbf k_1 = (1, 0)$ and $\mathbf k_2 = (0, 1)$.
#    Find one probe that prefers the first neighbour, and one that prefers the second.
# 3. An entity has $n$ neighbours, each with the logic weight $c$. Whatever is learned, how large a
#    share of the total weight can one neighbour get? Try $n = 40$ and $c = 0.3$.
#
# <details><summary><b>Solution</b></summary>
#
# **1.** The logit becomes $\mathbf p \cdot \mathbf u + \mathbf k_j \cdot \mathbf u$. The first term is
# the same for every neighbour, so its exponential cancels in the softmax:
#
# $$\alpha_j^{\text{neural}} = \frac{e^{\mathbf p \cdot \mathbf u}\, e^{\mathbf k_j \cdot \mathbf u}}{e^{\mathbf p \cdot \mathbf u} \sum_l e^{\mathbf k_l \cdot \mathbf u}} = \frac{e^{\mathbf k_j \cdot \mathbf u}}{\sum_l e^{\mathbf k_l \cdot \mathbf u}}.$$
#
# **2.** With $\mathbf p = (p_1, p_2)$,
#
# $$s_1 - s_2 = \big[\tanh(p_1 + 1) - \tanh p_1\big] - \big[\tanh(p_2 + 1) - \tanh p_2\big].$$
#
# A step of 1 raises tanh by $0.762$ if it starts at 0, and by only $0.004$ if it starts at 3. So
# $\mathbf p = (0, 3)$ prefers the first neighbour, and $(3, 0)$ the second. The query switches a
# hidden unit off by pushing it to where tanh is flat. GAT cannot change its order like this
# (section 3.4), because it adds up its coordinates *before* its non-linearity.
#
# **3.** The weights total $nc + 1$. One neighbour has its own $c$, and at most all of the neural
# weight, so its share is below $(c + 1) / (nc + 1)$. Here that is $1.3 / 13$, a tenth. With many
# neighbours, neural attention cannot give one of them most of the say, however sure it is.
#
# </details>
#
# ## Open problems
#
# - Logic drowns out the learned weights for well-connected entities. Would a learned balance do
#   better? The `logic` setting lets you try a fixed one in a line.
# - These rules ask only whether an entity *has* a relation. A rule such as "a country's capital is
#   one of its cities" names the answer. How would you let an encoder use it? Chapters 10 and 11
#   give two answers.
# - Our newcomers are well-known entities with their facts taken away. Real ones have few facts, and
#   the least informative come first. What would a fairer split look like?
#
# ## Now build it
#
# Here the library owned LAN's parameters and ran its training. In lab 4 you write all of it, from
# empty classes to a model that answers for newcomers.
#
# ## References
#
# - Wang, Han, Li and Pan (2019). *Logic attention based neighborhood aggregation for inductive
#   knowledge graph embedding*. AAAI. [arXiv:1811.01399](https://arxiv.org/abs/1811.01399). Code:
#   [wangpf3/LAN](https://github.com/wangpf3/LAN).
# - Hamaguchi, Oiwa, Shimbo and Matsumoto (2017). *Knowledge transfer for out-of-knowledge-base
#   entities: a graph neural network approach*. IJCAI. The earlier work on unseen entities, and the
#   source of the WordNet11 splits. Code:
#   [takuo-h/GNN-for-OOKB](https://github.com/takuo-h/GNN-for-OOKB).
# - Dai, Zheng, Luo, Yang, Liu, Sui and Chang (2021). *Inductively representing
#   out-of-knowledge-graph entities by optimal estimation under translational assumptions*. RepL4NLP.
#   [arXiv:2009.12765](https://arxiv.org/abs/2009.12765). Unseen entities from translations, with no
#   aggregator. Code:
#   [Hunter-DDM/InvTransE-and-InvRotatE](https://github.com/Hunter-DDM/InvTransE-and-InvRotatE).
#
# To read an exercise's solution, put its name between the quotes.

# %%
name = ""
if name:
    solution(name)

# %%
progress()
