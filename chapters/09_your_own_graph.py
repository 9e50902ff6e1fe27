# %% [markdown]
# # 9. Your own graph
#
# A colleague sends you a spreadsheet. "This is our atlas," she writes. "Three of us have been
# filling it in for years, and it is full of gaps. Can your model tell us what is missing?"
#
# Training will take one line. The rest of the job is everything that a benchmark's makers did for
# you: deciding what each row means, which names are the same thing, and what would count as a fair
# test. Mistakes here raise no error. Several of them make your score go *up*.
#
# **In this chapter you will** take a messy CSV file to a saved model, find out which of its
# suggestions deserve a person's time, and write a model of your own. It ends with a project.
#
# **Time:** about 90 minutes, without the project. **You need:** chapter 1 and a little pandas.
# Chapter 2 helps with section 9.7.

# %%
import kgtutor  # before PyTorch, so that it can tell PyTorch how to share the processor

from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor import viz
from kgtutor.course import check, claim, hint, progress, show_source, solution, start_chapter
from kgtutor.data import split, with_reciprocals
from kgtutor.figures import own_graph as figures
from kgtutor.models import Model, Scorer, Stage

start_chapter("own_graph")
figures.workflow()

# %% [markdown]
# Read the chapter once as it stands. Then put the path of your own file in `DATA`, and the
# training, the explorer and the saved model will be yours. Examples that name countries stay with
# the atlas.

# %% tags=["parameters"]
DATA = "world"  # "world" stands for the atlas made below; or a file, a folder or a benchmark

# %% [markdown]
# ## 9.1 Read: where did each row go?
#
# We play the colleague first, and make her file by damaging a part of `world`. That way we know
# the truth, and can check the repair. Uruguay is left out, to turn up later as a newcomer. Skim
# these two cells: each line is something that happens to real spreadsheets.

# %%
world = kgtutor.load("world")
truth = pd.DataFrame(world.table(world.facts))
left_out = "calendar|family|former currency|regional language|spoken in|week starts|written in"
truth = truth[~truth["relation"].str.fullmatch(left_out) & (truth != "Uruguay").all(axis=1)]
truth = truth[(truth["head"] + truth["tail"]).str.fullmatch("[ -ÿ’]+")]  # Western letters only

cities = truth[truth["relation"] == "city in"]
twins = cities.assign(head=cities["tail"], relation="has city", tail=cities["head"])
rows = pd.concat([truth, twins]).sample(frac=1, random_state=0, ignore_index=True).assign(ok=1)

wrong = cities.head(60).assign(tail="Atlantis", ok=-1)  # checked, and marked as false
again = rows.sample(150, random_state=1)  # entered twice
rows.loc[rows.index[::70], "head"] += " "  # a stray space
for name in ("France", "Kenya", "Peru"):  # somebody likes capitals
    rows.loc[rows.index[rows["head"] == name][::3], "head"] = name.upper()
rows.loc[rows.index[rows["head"] == "Czechia"][::2], "head"] = "Czech Republic"
unfinished = rows.sample(40, random_state=2).assign(tail="")
rows = pd.concat([rows, wrong, again, unfinished]).sample(frac=1, random_state=3)

# %%
workspace = TemporaryDirectory()  # removed when the notebook closes
folder = Path(workspace.name)
file = folder / "atlas.csv"

sheet = rows.set_axis(["Subject", "Predicate", "Object", "Correct"], axis=1).assign(Editor="JM")
text = "Atlas project, master list;;;;\n;;;;\n" + sheet.to_csv(
    sep=";", index=False, lineterminator="\n"
)
file.write_bytes(text.encode("cp1252"))  # as Excel saves it in much of Europe

print(*file.read_text("cp1252").splitlines()[:9], sep="\n")

# %% [markdown]
# Always look at the raw lines first. This file has a title, semicolons for commas, its own words
# for head, relation and tail, and two more columns. One of those matters a great deal: a row with
# −1 under `Correct` was checked and found to be false.
#
# `kgtutor.load` takes a path, as it takes a benchmark's name. What it prints is an account of what
# it did.

# %%
raw = kgtutor.load(file)
raw

# %% [markdown]
# Read such a report as you would a bank statement. Are the right columns in the right roles? Does
# the decoded word look like a word? Is any count a surprise? Sixty false rows are plausible; six
# thousand would mean that the label column says something else. And the books must balance: each
# line of the file is the header, a fact, or dropped for a stated reason.

# %%
lines = len(text.splitlines())
claim(lines == 1 + len(raw.facts) + sum(raw.dropped.values()), "Every line is accounted for.")
claim("Atlantis" not in raw.entities, "No false row became a fact.")

# %% [markdown]
# Some files cannot be read without a guess. Several public data sets put the relation *last*, and
# have no header to say so. Read in the usual order, such a file would train without complaint, on
# nonsense. The data give it away, because relations are few, and it is heads and tails that share
# names. So `load` stops and asks. Its message gives the option to paste; on the command line,
# `columns=` is `--columns`.

# %%
relation_last = truth[["head", "tail", "relation"]].to_numpy()
try:
    kgtutor.load(relation_last)
except kgtutor.KgtutorError as error:
    print(error)

kgtutor.load(relation_last, columns="head,tail,relation").table().head(3)

# %% [markdown]
# ### Exercise 9.1: The reader that never complains
#
# **core** · find the bug · ★☆☆ · 7 min · about 2 lines
#
# Sooner or later you will write a reader yourself. This one gets the text of a CSV file with the
# header `head,relation,tail,label`, and no empty cells. A label is 1 for true, and 0 or −1 for
# false. It should return the true rows in order, with each name a string, exactly as written. It
# has three faults. Namibia's country code, `NA`, will show you one, and agent `007` another.


# %%
def true_triples(text: str) -> list[tuple[str, str, str]]:
    """The text of a CSV file -> (head, relation, tail) for each true row"""
    table = pd.read_csv(StringIO(text)).dropna()
    table = table[table["label"].astype(bool)]
    return list(zip(table["head"], table["relation"], table["tail"], strict=True))


check(true_triples)

# %% [markdown]
# ## 9.2 Clean: one thing, one name
#
# The report also pointed at names that differ only in case, and left them alone. To a model a name
# is just a row number, so each spelling is an entity of its own, with its own vector.

# %%
as_read = raw.table(raw.facts)
figures.divided_entity(as_read, ["Czechia", "Czech Republic"])

# %% [markdown]
# This hurts twice. Each half has fewer facts to learn from. And the model will "discover" for one
# spelling what the file already says of the other.
#
# Why does `load` not merge them? Because only you know whether it is right. `FRANCE` is `France`,
# but `Turkey` is not `turkey`. And no rule about letters finds the pair in the figure. That takes
# someone who knows the subject, reading the sorted list of names.
#
# ### Exercise 9.2: One thing, one name
#
# **core** · implement · ★☆☆ · 8 min · about 4 lines
#
# `mentions` lists a name each time it occurs. Call two spellings the same if their `casefold()` is
# equal. Return a dictionary from every spelling to the commonest one that is the same; in a tie,
# the one that occurs first. So `["PERU", "Peru", "Peru"]` gives `{"PERU": "Peru", "Peru": "Peru"}`.


# %%
def usual_spellings(mentions: list[str]) -> dict[str, str]:
    """names, with repeats -> {spelling: its usual spelling}"""
    raise NotImplementedError


check(usual_spellings)

# %%
hint("usual_spellings")

# %% [markdown]
# Keep repairs in code, and leave the file as it came. Then a reader can see what you changed, and
# next month's version of the file is cleaned by running a cell. `load` takes a table too.

# %%
repairs = {"FRANCE": "France", "KENYA": "Kenya", "PERU": "Peru", "Czech Republic": "Czechia"}
facts = as_read.replace(repairs).drop_duplicates()
cleaned = kgtutor.load(facts)

intended = pd.concat([truth, twins])
claim(
    set(map(tuple, facts.to_numpy())) == set(map(tuple, intended.to_numpy())),
    "The cleaned table holds exactly the facts that the atlas was meant to have.",
)

# %% [markdown]
# ## 9.3 Audit: is the test fair?
#
# A test fact should be one that the model has to work out. The commonest way to spoil that is a
# **mirror**: the same fact, stored again from the other end. Databases are full of them, since they
# make looking things up easy.
#
# To find them, ask of each two relations $r$ and $s$: what share of the facts $(h, r, t)$ have a
# twin $(t, s, h)$? Take three facts: (Peru, capital, Lima), (Lima, city in, Peru) and (Cusco, city
# in, Peru). The one `capital` fact has a `city in` twin, so that share is 1. One of the two
# `city in` facts has a `capital` twin, so that share is ½.
#
# ### Exercise 9.3: Which relations mirror each other?
#
# **core** · implement · ★★☆ · 10 min · about 6 lines
#
# Return the table of these shares, with $r$ as the row and $s$ as the column. The triples are
# distinct. A relation may mirror itself, and one with no facts gets a row of zeros. Loops are fine.


# %%
def mirror_shares(triples: Tensor, num_relations: int) -> Tensor:
    """triples [T, 3] of (head, relation, tail) ids -> shares [R, R]"""
    raise NotImplementedError


check(mirror_shares)

# %% [markdown]
# With names in a table, the same question is a join of the table with itself, ends swapped.

# %%
pairs = facts.merge(facts, left_on=["head", "tail"], right_on=["tail", "head"])
sizes = facts["relation"].value_counts().sort_index()
counts = pd.crosstab(pairs["relation_x"], pairs["relation_y"]).reindex(sizes.index, fill_value=0)
shares = counts.div(sizes, axis=0).rename_axis(index="a fact of", columns="has a twin in")
viz.heatmap(shares, "share of the row's facts", "Mirrors in the atlas")

# %% [markdown]
# There are three kinds here. `borders` mirrors itself: it is symmetric. `city in` and `has city`
# mirror each other completely: they are one relation, entered twice. And `capital` is mirrored by
# `city in`, though most cities are not capitals.
#
# `load` has already guarded against all three. It splits **by pair**: all the facts about the same
# two entities go to the same split. Let us see what that saved us from, by dealing out the triples
# one by one, as a general-purpose splitter would.
#
# ### Exercise 9.4: Where the leak shows
#
# predict, then run · ★☆☆ · 3 min · about 1 line
#
# Whose MRR will rise most under the split by triple: `"continent"`, `"currency"` or `"has city"`?


# %%
def gains_most() -> str:
    raise NotImplementedError


check(gains_most)

# %%
splits = {"split by pair": cleaned, "split by triple": split(cleaned, by="triple")}
audits = {
    name: kgtutor.train("complex-dura", each).evaluate("valid") for name, each in splits.items()
}
by_relation = pd.DataFrame({name: each.by("relation")["mrr"] for name, each in audits.items()})
by_relation.loc["all relations"] = [each.mrr for each in audits.values()]
viz.bars(by_relation, "validation MRR", "The same model, the same facts", digits=2)

# %%
gain = by_relation["split by triple"] - by_relation["split by pair"]
claim(gain["all relations"] > 0.15, "The careless split adds more than 0.15 to the MRR.")
claim(
    gain["has city"] > max(gain["continent"], gain["currency"]) + 0.15,
    "The mirrored `has city` gains far more than `continent` or `currency`.",
)

# %% [markdown]
# The higher score is of no use to your colleague. She does not need a neural network to tell her
# that if Lima is in Peru, then Peru has Lima. (The relations with no mirror move too, but much
# less. The two splits hold out different facts, and only a few dozen for most relations.)
#
# Even under the fair split, `has city` makes each question about a city count twice. It adds no
# knowledge, so we drop it.

# %%
atlas = kgtutor.load(facts[facts["relation"] != "has city"])
graph = atlas if DATA == "world" else kgtutor.load(DATA)
graph

# %% [markdown]
# One more thing to know about a test is whom it leaves out. A model needs at least one training
# fact to place an entity, so an entity's only fact is never held out.

# %%
figures.facts_per_entity(graph)

# %% [markdown]
# The score will say nothing about the entities in the first bar, and most about the well-described
# ones on the right. If your graph is nearly all first bar, it is a list of records more than a
# network, and no method in this book will do much with it. The cure is more facts that *join*
# entities.
#
# Two leaks are beyond any splitter, so check them yourself. If a relation was computed from others,
# as a continent can be from a region, predicting it only recovers the formula. And if your facts
# have dates, and you mean to predict the future, split by date: save `train`, `valid` and `test`
# files in a folder, and `load` the folder. It reports any overlap, and removes it.
#
# ## 9.4 Train: is it better than counting?
#
# Start with `complex-dura`, which is quick and hard to beat. The setting most worth trying is
# `reg_weight`, the weight of its penalty against overfitting (chapter 7). We choose it on the
# validation facts.

# %%
runs = {
    f"reg_weight = {weight}": kgtutor.train("complex-dura", graph, reg_weight=weight)
    for weight in (0, 0.02, 0.06)
}
valid = {name: each.evaluate("valid") for name, each in runs.items()}
chosen = max(valid, key=lambda name: valid[name].mrr)
run, baseline = runs[chosen], valid[chosen].baseline.mrr
viz.learning_curves(runs, title=f"Chosen on validation: {chosen}", baseline=baseline)

# %%
none, *penalised = (each.mrr for each in valid.values())
claim(min(penalised) > none + 0.03, "Both penalties beat training without one.")

# %% [markdown]
# A curve ends early where validation has stopped improving, and each run keeps its best epoch. If
# the winner is at one end of the range that you tried, a better value may lie beyond it.
#
# Our choice made, we look at the test facts, once. Expect a somewhat higher score than on
# validation: as section 1.9 showed, the test ranking filters out more true answers.

# %%
result = run.evaluate()
result

# %%
scores = {"complex-dura": result, "frequency": result.baseline}
table = pd.DataFrame({name: each.by("relation")["mrr"] for name, each in scores.items()})
commonest = result.by("relation")["queries"].nlargest(12)
labelled = table.loc[commonest.index].rename(lambda name: f"{name} ({commonest[name]})")
title = f"The {len(commonest)} commonest of {len(table)} relations (number of queries)"
viz.bars(labelled, "test MRR", title, digits=2)

# %%
lead = table["complex-dura"] - table["frequency"]
claim(result.mrr > 2 * result.baseline.mrr, "Overall, the model more than doubles the baseline.")
claim(
    lead.min() < 0.2 and lead.max() > 0.6, "Its lead is slight on some relations, vast on others."
)

# %% [markdown]
# This figure is the one to send to your colleague, because she cares about particular relations and
# not about their average. A long bar alone means little. Where one answer is nearly always right,
# as with membership of the United Nations, counting does well too. Look for the *gap*, and mind the
# numbers in brackets: a few dozen queries give only a rough estimate. Chapter 8 shows how to put
# an interval on it.
#
# ## 9.5 Question: which answers, and why?
#
# An MRR is still not what she asked for. She will read a list of suggestions, from the top, until
# too many are wrong. How far will she get?
#
# We can rehearse that. For each test query, take the best answer that is not a training fact, and
# call it right if it is one of the hidden facts. To order the list we need a confidence. Raw scores
# compare poorly between queries, so we use the **margin**: how far the best answer's score is ahead
# of the next. Scores of 9 and 4 make a margin of 5. Scores of 12 and 11.9 make a toss-up. (This
# margin is measured, where the margin in chapter 2's loss is a setting.)

# %%
queries = graph.table("test")[["head", "relation"]].drop_duplicates().head(500).assign(tail="?")
answers = run.predict_many(queries, top=50)
candidates = answers[answers["split"] != "train"].groupby(["head", "relation"])
margins = candidates["score"].diff(-1)

suggestions = candidates.head(1).assign(margin=margins).dropna()
suggestions = suggestions.sort_values("margin", ascending=False, ignore_index=True)
suggestions = suggestions.rename(columns={"entity": "suggestion", "known": "right"})
suggestions[["head", "relation", "suggestion", "margin", "right"]].head(6).round(2)

# %% [markdown]
# ### Exercise 9.5: How far down the list?
#
# **core** · vectorise · ★☆☆ · 6 min · about 2 lines
#
# The **precision at $k$** is the share of the $k$ most confident suggestions that are right. If
# they go right, wrong, right, it is 1, ½, ⅔. This function finds it for every $k$, slowly. Do it
# without a loop. No two confidences are equal.


# %%
def precision_curve(confidence: Tensor, correct: Tensor) -> Tensor:
    """confidence [Q], correct [Q] bool -> precision at k = 1 ... Q, as [Q]"""
    shares = []
    for k in range(1, len(confidence) + 1):
        surest = confidence.topk(k).indices
        shares.append(correct[surest].sum() / len(surest))
    return torch.stack(shares)


check(precision_curve)

# %%
precision = suggestions["right"].expanding().mean()
overall = precision.iloc[-1]
figures.review_curve(precision)

# %%
claim(
    precision[len(precision) // 4] > max(0.85, overall + 0.2),
    "Over 85% of the surest quarter are right, far more than of the whole list.",
)

# %% [markdown]
# So the model has some idea of when it knows. But this rehearsal differs from real use in two ways.
# It is harsh, because a suggestion that is true and was never recorded counts as wrong. And it is
# kind, because every query in it *has* a missing answer. Ask for the neighbours of an island, and
# the model will still name some. The only real measure is to have a person check a sample of new
# suggestions.
#
# That person will ask "why?". An embedding model keeps no reasons, but it does place entities that
# behave alike close together. So we can take a suggestion, find the entities nearest to its head,
# and see what the training facts say about *them*.

# %%
languages = suggestions[suggestions["relation"] == "official language"]
example = (languages if len(languages) else suggestions).iloc[0]
alike = run.nearest(example["head"], top=5)["entity"].tolist()
figures.evidence(graph, example["head"], example["relation"], example["suggestion"], alike)

# %% [markdown]
# This is evidence that a person can weigh. It is not a trace of the calculation: the model never
# looked those entities up. Beside it, read what the graph itself says about the head. Here are a
# few training facts of each relation.

# %%
graph.about(example["head"]).query("split == 'train'").groupby("relation").head(2)

# %% [markdown]
# Now explore. Type any name; a near miss gets a suggestion. Tick the box to see only what would be
# new to the atlas. Try to find one suggestion that is true, and one that is confidently wrong, and
# see whether the similar entities account for each.


# %%
def ask(entity: str, relation: str, side: str, hide_known: bool) -> viz.Plot:
    return figures.explorer(run, entity, relation, side, hide_known)


viz.explore(
    ask,
    entity=viz.text("entity", example["head"]),
    relation=viz.choice("relation", graph.relations, example["relation"]),
    side=viz.choice("predict", ["tails", "heads"]),
    hide_known=viz.toggle("only new facts"),
)

# %% [markdown]
# ### A newcomer
#
# Next week the atlas gains a country. Our model has no vector for it, and would have to be trained
# again. LAN, from chapter 4, builds a vector from whatever facts you give it, and reports how much
# weight it put on each.

# %%
lan = kgtutor.train("lan", atlas)
news = [
    ("Uruguay", "borders", "Argentina"),
    ("Uruguay", "borders", "Brazil"),
    ("Uruguay", "member of", "United Nations"),
]
asked = {
    relation: lan.predict(head="Uruguay", relation=relation, facts=news, top=5)
    for relation in ("region", "official language")
}
pd.DataFrame({relation: each["entity"] for relation, each in asked.items()})

# %%
figures.neighbour_weights({relation: each.neighbours for relation, each in asked.items()})

# %%
claim(
    "South America" in set(asked["region"]["entity"]),
    "From three facts, and with no further training, South America is among the first answers.",
)

# %% [markdown]
# These weights, unlike our picture of similar entities, really are part of the calculation, and
# they change with the question. That does not make the answers right. Uruguay's language is
# Spanish: look for it on the list, and see which languages LAN puts ahead of it. Three
# facts are thin evidence, and belonging to the United Nations says next to nothing. When the weight
# rests on a fact like that, even a right answer is little more than a guess. An explanation is
# there to tell you so.
#
# ## 9.6 Keep: does it work tomorrow?
#
# We held out a fifth of the facts in order to measure. The measuring is done, and the model that
# you hand over should know them all. So train once more, with the chosen settings, on everything.
# With no validation facts to say when to stop, we use the number of epochs that was best before.

# %%
best_epoch = int(run.history.loc[run.history["valid_mrr"].idxmax(), "epoch"])
settings = {"reg_weight": run.settings["reg_weight"], "epochs": best_epoch}
final = kgtutor.train(
    "complex-dura", graph.with_all_facts(), out=folder / "final", overwrite=True, **settings
)
reloaded = kgtutor.load_run(folder / "final")

query = {"head": example["head"], "relation": example["relation"]}
claim(
    reloaded.predict(**query).equals(final.predict(**query)),
    "The reloaded model gives the same answers, with the same scores.",
)
sorted(path.name for path in (folder / "final").iterdir())

# %% [markdown]
# The folder holds the weights, the names, the facts and the settings, so it works without the CSV
# file. With `out=`, checkpoints go there during training too, and `resume=True` carries on after an
# interruption. This model cannot be evaluated, since it has seen every fact. Report the score of
# the earlier one, and say so.
#
# Ours is in a temporary folder; give `out=` a real one to keep yours. Your colleague then needs no
# notebook. Each row of `gaps.csv` is a triple with `?` for the missing end.
#
# ```sh
# kgtutor predict final --head Peru --relation borders --hide-known
# kgtutor predict final --queries gaps.csv --top 3 --csv suggestions.csv
# ```
#
# ## 9.7 A model of your own
#
# The training loop and the evaluator know no model by name. Anything that can score candidates and
# state a loss gets the same filtered ranking, early stopping, checkpoints and predictions.
#
# Here is an idea to try. Let each relation *stretch* the head's vector by $\mathbf a_r$, coordinate
# by coordinate ($\odot$), then *shift* it by $\mathbf b_r$, and compare the result with the tail:
#
# $$f(h, r, t) = (\mathbf h \odot \mathbf a_r + \mathbf b_r) \cdot \mathbf t.$$
#
# With $\mathbf h = (1, 2)$, $\mathbf a_r = (2, 0)$ and $\mathbf b_r = (0, 1)$, the query vector is
# $(2, 1)$. A tail at $(1, 3)$ scores $2 + 3 = 5$.
#
# ### Exercise 9.6: A scoring function of your own
#
# **core** · implement · ★☆☆ · 4 min · about 1 line
#
# Score each of $B$ queries against every row of the entity table.
#
# A model can train with this function, so `check` compares gradients as well as values. Stay in
# PyTorch: no gradient flows back through NumPy or a list.


# %%
def stretch_and_shift(h: Tensor, stretch: Tensor, shift: Tensor, table: Tensor) -> Tensor:
    """h, stretch, shift [B, d], table [N, d] -> scores [B, N]"""
    raise NotImplementedError


check(stretch_and_shift)

# %% [markdown]
# A model is a subclass of `Model` with two methods. `scorer` says how to answer queries, and
# `stages` says how to train. Relation $r + R$ asks for the heads of relation $r$, so we keep $2R$
# rows of each relation table. The graph that the model is handed holds the training facts only, so
# it cannot cheat by accident.

# %%
show_source(Scorer, Stage, folded=True)


# %%
class StretchAndShift(Model):
    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        self.entities = nn.Parameter(0.1 * torch.randn(self.num_entities, settings.dim))
        self.stretch = nn.Parameter(torch.ones(2 * self.num_relations, settings.dim))
        self.shift = nn.Parameter(torch.zeros(2 * self.num_relations, settings.dim))

    def candidates(self, entity: Tensor, relation: Tensor) -> Tensor:
        """entity [B], relation [B] -> scores [B, N]. Call your own function here."""
        h = F.dropout(self.entities[entity], 0.3, self.training)
        query = torch.addcmul(self.shift[relation], h, self.stretch[relation])
        return F.linear(query, self.entities)

    def loss(self, triples: Tensor) -> Tensor:
        entity, relation, answer = with_reciprocals(triples, self.num_relations).unbind(1)
        return F.cross_entropy(self.candidates(entity, relation), answer)

    def scorer(self, facts=None) -> Scorer:
        return Scorer(self.candidates, vectors=self.entities)

    def stages(self) -> list[Stage]:
        stage = Stage(
            name="stretch and shift",
            epochs=self.settings.epochs,
            batches=self.triple_batches,
            loss=self.loss,
            optimizer=lambda: torch.optim.Adam(self.parameters(), self.settings.lr),
        )
        return [stage]


mine = kgtutor.train(StretchAndShift, graph)
rivals = {"complex-dura": run, "stretch and shift": mine}
viz.learning_curves(rivals, title="A new model, under the same protocol", baseline=baseline)

# %%
mine.save(folder / "mine", overwrite=True)
restored = kgtutor.load_run(folder / "mine", model=StretchAndShift)  # code is never saved
claim(
    2 * baseline < restored.evaluate("valid").mrr < valid[chosen].mrr,
    "The new model more than doubles the baseline, and falls short of the tuned `complex-dura`.",
)

# %% [markdown]
# That is a respectable start for thirty lines, and not yet a verdict. Its rival had three tries at
# a setting, and has twice as many numbers for each entity. We also compared on validation, on
# purpose: while you are still changing a model, leave the test facts alone.
#
# If only the score is new, you need less than this. A subclass of `Scoring` with one method,
# `tail_query`, can go in `scoring=`, and train with the library's losses, penalties and encoders.
# The project's `docs/models.md` shows how.
#
# ## 9.8 Capstone project
#
# Choose a graph on a subject that you know well enough to judge its answers: recipes and
# ingredients, software packages and their dependencies, a sport, your own field. Aim for 2,000 to
# 100,000 facts and at least four relations, with most entities in three facts or more. Check that
# you may use the data. Avoid facts about private people, since a model's guess about a person is
# easily taken for a record.
#
# Allow ten to fifteen hours. Hand in one notebook that runs from the raw file to the end, and a
# saved run.
#
# 1. **Ask.** Name one relation that somebody would want completed, and say what a wrong suggestion
#    would cost them.
# 2. **Read and clean** the data in code, and account for every row.
# 3. **Audit** the split for mirrors, derived relations and time.
# 4. **Compare** the frequency baseline, two of the book's methods, and one idea of your own. Give
#    each the same budget for tuning, and three seeds.
# 5. **Check** the thirty most confident *new* suggestions against a source outside the graph.
#    Explain one success and one failure.
# 6. **Advise**, in a page: should they use it, for what, and with what precautions?
#
# | Part | Points | Full marks | Half marks | None |
# |---|--:|---|---|---|
# | Question | 10 | A user, a relation and the cost of an error | A task with no user | "Apply a model to data" |
# | Data | 15 | Source and licence given; rows balance; repairs are in code | Cleaned, but rows go missing unexplained | Edited by hand, or false rows learned |
# | Audit | 20 | Each kind of leak is looked for, and measured or ruled out | Mirrors only | No audit |
# | Comparison | 20 | Baseline, equal budgets, the spread over seeds, results by relation | One seed, or unequal tuning | Tuned on the test facts |
# | Your idea | 10 | A prediction made beforehand, and a run that isolates the change | It trains, but several things changed at once | Absent |
# | Suggestions | 15 | Thirty checked, with sources; a success and a failure explained | Chosen examples only | None checked |
# | Advice and repeatability | 10 | Claims match the evidence; it all reruns, and the run reloads | One of the two | Neither |
#
# There are no points for a high MRR. A project that shows convincingly that nothing beats counting
# on its graph can earn full marks.
#
# ## Summary
#
# - Read names as text, keep false rows out, and account for every line of the file.
# - Each spelling is an entity. Merging them takes knowledge of the subject; keep it in code.
# - Look for mirrors before you train. A leak shows itself as good news.
# - Choose on validation, test once, and report by relation, beside the baseline.
# - Order suggestions by confidence, show the evidence, and have a person check a sample.
# - Train the model that you hand over on all the facts.
#
# <details><summary><b>After you merge two spellings, the test MRR goes down. Should you undo it?</b></summary>
#
# No. The facts changed, so the split did too, and the two scores come from different tests. The old
# one may even have leaked: a fact held out under one spelling could be in training under the other.
# Decide on repairs by what is true, and use scores to compare models on one fixed split.
#
# </details>
#
# <details><summary><b>Why not treat the false rows as facts of a relation "not city in"?</b></summary>
#
# You could, but the model would not know that the two relations exclude each other. Nor are such
# rows a random sample of falsehoods: they are mistakes that somebody found plausible. That makes
# them a good *test*. Put them in the `valid` and `test` files, labelled −1, and `run.classify()`
# measures how well the model tells them from the truth.
#
# </details>
#
# <details><summary><b>Can you add the surest suggestions to the graph, and train again?</b></summary>
#
# Only once a person has checked them, or with a mark that keeps them out of every later test.
# Otherwise the next model is graded on its predecessor's guesses, and scores well by repeating them.
#
# </details>
#
# ## Open problems
#
# - **Knowing when nothing is missing.** A ranking always has a top answer. Deciding whether a query
#   has any answer at all needs evidence that a list of true facts does not hold.
# - **Gaps are not random.** We test on facts that somebody recorded, and then predict facts that
#   nobody did, which tend to concern more obscure entities.
# - **Faithful explanations.** Similar entities and attention weights suggest reasons. Showing that a
#   prediction *depends* on a fact means training again without it, once for each fact.
#
# ## References
#
# - Toutanova and Chen (2015). *Observed versus latent features for knowledge base and text
#   inference*. CVSC workshop. On mirrored relations in a benchmark.
# - Wang, Han, Li and Pan (2019). *Logic attention based neighborhood aggregation for inductive
#   knowledge graph embedding*. AAAI. [arXiv:1811.01399](https://arxiv.org/abs/1811.01399).
# - Zhang, Cai and Wang (2020). *Duality-induced regularizer for tensor factorization based
#   knowledge graph completion*. NeurIPS. [arXiv:2011.05816](https://arxiv.org/abs/2011.05816).
#
# The project's `docs/own-data.md` lists every file format, option and size limit.
#
# To read an exercise's solution, put its name between the quotes.

# %%
name = ""
if name:
    solution(name)
progress()
