"""Time every part of every model's life, with default settings, on graphs of every size.

    python benchmarks/wide.py [--graphs tiny nell-995 ...] [--models sacn ...] [--cli]

"generated-N" is a file of N triples. An epoch longer than --patience is extrapolated from its
first steps, and evaluation ranks at most --sample triples.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from harness import PeakMemory

import kgtutor
from kgtutor.models import PRESETS, build
from kgtutor.training.allocator import keeping_memory

GRAPHS = ["generated-50", "nell-995", "fb15k", "generated-300000", "generated-3000000"]


def generate(count, path):
    """Ten triples an entity, with skewed degrees; each relation joins one cluster to another."""
    rng = np.random.default_rng(0)
    entities, relations, clusters = (
        max(20, count // 10),
        min(100, count // 16),
        min(50, count // 10),
    )
    head = (entities * rng.random(count) ** 2).astype(int)
    relation = (relations * rng.random(count) ** 2).astype(int)
    tail = (entities // clusters * rng.random(count) ** 3).astype(int) * clusters
    tail += (head + relation + 1) % clusters
    columns = {"head": ("e", head), "relation": ("r", relation), "tail": ("e", tail)}
    table = pd.DataFrame(
        {name: np.char.add(kind, ids.astype(str)) for name, (kind, ids) in columns.items()}
    )
    table.to_csv(path, sep="\t", index=False)
    return str(path)


@keeping_memory()
def epoch_seconds(model, stage, patience):
    with torch.no_grad():
        stage.start and stage.start()
    started = time.perf_counter()
    optimizer, batches = stage.optimizer(), list(stage.batches())
    overhead, times = time.perf_counter() - started, []
    model.train()
    for batch in batches:
        started = time.perf_counter()
        stage.loss(batch).backward()
        optimizer.step()
        model.zero_grad()
        times.append(time.perf_counter() - started)
        if sum(times) > patience and len(times) > 2:
            break
    return overhead + len(batches) * float(np.mean(times[1:] or times))


def through_python(name, graph, folder, patience, sample):
    row = {}

    @contextmanager
    def timed(part):
        started = time.perf_counter()
        yield
        row[part] = time.perf_counter() - started

    torch.sparse.check_sparse_tensor_invariants.disable()  # as in the training loop
    torch.optim.Adam([torch.zeros(1)])  # PyTorch's own imports are not the model's cost
    with PeakMemory(interval=0.02) as memory:
        with timed("build"):
            model = build(name, graph)
        row["epoch"] = sum(epoch_seconds(model, stage, patience) for stage in model.stages())
        run, query = kgtutor.Run(name, model, graph, seed=0), graph.table(graph.train[:2]).values
        with timed("evaluate"):
            run.evaluate("test" if len(graph.test) else "train", sample=sample)
        with timed("save"):
            run.save(folder)
        del run, model
        with timed("reload"):
            run = kgtutor.load_run(folder)
        for part, (head, relation, _) in zip(("first predict", "next predict"), query, strict=True):
            with timed(part):
                run.predict(head, relation)
    return row | {"MB": (memory.peak - memory.before) / 1e6}


def command(*arguments):
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "kgtutor", *arguments], check=True, capture_output=True)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", default=GRAPHS)
    parser.add_argument("--models", nargs="+", default=list(PRESETS))
    parser.add_argument("--cli", action="store_true", help="also time info and predict")
    parser.add_argument("--cli-train", action="store_true", help="and an epoch, and evaluate")
    parser.add_argument("--patience", type=float, default=1.0, help="seconds of steps a stage")
    parser.add_argument("--sample", type=int, default=500, help="triples to rank")
    options = parser.parse_args()
    method = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
    context = multiprocessing.get_context(method)
    context.set_forkserver_preload(["kgtutor.runs", "torch._dynamo"])

    print(f"kgtutor --help: {command('--help'):.2f} s")
    for label in options.graphs:
        with tempfile.TemporaryDirectory() as scratch:
            source, rows = label, {}
            if label.startswith("generated-"):
                source = generate(int(label.partition("-")[2]), Path(scratch, "graph.tsv"))
            started = time.perf_counter()
            graph = kgtutor.load(source)
            print(f"\n{graph}\nload: {time.perf_counter() - started:.2f} s")
            if options.cli:
                print(f"kgtutor info: {command('info', source):.2f} s")
            head, relation, _ = graph.table(graph.train[:1]).values[0]
            for name in options.models:
                folder = str(Path(scratch, name))
                with ProcessPoolExecutor(1, context) as pool:
                    rows[name] = pool.submit(
                        through_python, name, graph, folder, options.patience, options.sample
                    ).result()
                if options.cli:
                    query = "--head", head, "--relation", relation
                    rows[name]["kgtutor predict"] = command("predict", folder, *query)
                if options.cli_train:
                    again = "--model", name, "--out", folder, "--overwrite", "--epochs", "1"
                    rows[name]["kgtutor train"] = command("train", source, *again)
                    if len(graph.test):
                        rows[name]["kgtutor evaluate"] = command("evaluate", folder)
            print(pd.DataFrame(rows).T.round(3).round({"MB": 0}).to_string(), flush=True)


if __name__ == "__main__":
    main()
