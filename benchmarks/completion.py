"""How right, how well calibrated and how quick `suggest` and `audit` are.

python benchmarks/completion.py suggest world codex-s    hide a random tenth, and give the rest
python benchmarks/completion.py audit world codex-s      replace 2% of the tails by wrong ones
python benchmarks/completion.py time RUN generated-30000 time a saved run, or a generated graph
"""

import argparse
import tempfile
import time
from pathlib import Path

import kgtutor  # isort: skip (before PyTorch, to set its threads)

import pandas as pd
import torch
from harness import PeakMemory
from wide import generate

from kgtutor.data.splits import distinct, triple_keys
from kgtutor.models import build
from kgtutor.training import fit

BINS = [0, 0.2, 0.4, 0.6, 0.8, 1]


def shuffled_facts(name):
    graph = kgtutor.load(name)
    facts = distinct(graph.facts, graph.num_entities)
    return graph, facts[torch.randperm(len(facts))]


def trained(graph, facts):
    """As from one file, which `load` splits by pair."""
    return kgtutor.train("auto", kgtutor.load(graph.table(facts)))


def among(table, graph, facts):
    keys = (triple_keys(each, graph.num_entities) for each in (graph.ids(table), facts))
    return torch.isin(*keys).numpy()


def suggest(name):
    graph, facts = shuffled_facts(name)
    hidden, given = facts[: len(facts) // 10], facts[len(facts) // 10 :]
    found = trained(graph, given).suggest(5000)
    found["hidden"] = among(found, graph, hidden)
    print(f"{name}: {found['hidden'][:100].sum()} of the first {len(found[:100])} were hidden")
    groups = found.groupby(pd.cut(found["probability"], BINS), observed=True)
    print(groups[["probability", "hidden"]].mean().round(2).assign(count=groups.size()))


def audit(name):
    graph, facts = shuffled_facts(name)
    wrong = facts.clone()
    for relation in facts[:, 1].unique():
        own = facts[:, 1] == relation
        tails = facts[own, 2].unique()
        wrong[own, 2] = tails[torch.randint(len(tails), (int(own.sum()),))]
    false = ~torch.isin(*(triple_keys(each, graph.num_entities) for each in (wrong, facts)))
    chosen = false.nonzero()[: len(facts) // 50, 0]
    facts[chosen] = wrong[chosen]
    planted = among(trained(graph, facts).audit(100), graph, facts[chosen]).sum()
    print(f"{name}: {planted} of the first 100 are among the {len(chosen)} planted")


def timed(what, work):
    with PeakMemory(interval=0.02) as memory:
        started = time.perf_counter(), time.process_time()
        result = work()
    wall, own = time.perf_counter() - started[0], time.process_time() - started[1]
    print(f"  {what}: {wall:.2f} s, {own:.2f} of CPU, peak {memory.peak / 1e9:.1f} GB", flush=True)
    return result


def barely_trained(count):
    """Rules, and one epoch of the embedding. What the networks know does not affect the time."""
    with tempfile.TemporaryDirectory() as folder:
        graph = kgtutor.load(generate(count, Path(folder, "facts.tsv")))
    model = build("auto", graph, epochs=1)
    list(fit(model.embedding, model.embedding.graph))
    model.rules.count(model.train_triples)
    return kgtutor.Run("auto", model, graph, seed=0)


def time_it(name):
    print(name)
    if name.startswith("generated-"):
        run = timed("rules and an epoch", lambda: barely_trained(int(name.split("-")[1])))
    else:
        run = timed("load", lambda: kgtutor.load_run(name))
    facts = run.graph.table(run.graph.train[torch.randperm(len(run.graph.train))[:1000]])
    timed("suggest", run.suggest)
    timed("suggest for an entity", lambda: run.suggest(entity=facts["head"][0]))
    timed("first explain", lambda: run.explain(*facts.iloc[0]))
    timed("next explain", lambda: run.explain(*facts.iloc[1]))
    timed(f"{len(facts):,} predictions", lambda: run.predict_many(facts.assign(tail="?")))


if __name__ == "__main__":
    jobs = {"suggest": suggest, "audit": audit, "time": time_it}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("graphs", nargs="+")
    options = parser.parse_args()
    for each in options.graphs:
        torch.manual_seed(0)
        jobs[options.job](each)
