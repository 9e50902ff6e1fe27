"""All that needs a GPU: the CUDA tests, each model's step in both forms, and the gpu- recipes.

    python benchmarks/gpu.py --out DIR [tests] [steps] [recipes] [--only NAME...]

It runs from a checkout, and needs no DGL, Jupyter or network: benchmarks come from the cache, or
from the folder that KGTUTOR_MIRROR names. Run it again with the same DIR, and the recipes go on.
"""

import argparse
import json
import subprocess
import sys
import time
import traceback
from itertools import chain, islice, repeat
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import kgtutor  # noqa: E402
from kgtutor import recipes  # noqa: E402
from kgtutor.models import PRESETS  # noqa: E402
from kgtutor.models.presets import build_for  # noqa: E402
from kgtutor.recipes.environment import environment  # noqa: E402
from kgtutor.training import choose_device, seeded  # noqa: E402

WARM_UP = 3  # steps
MODELS = [
    name for name in PRESETS if name not in ("frequency", "rules", "auto")
]  # each kind of step
RECIPES = [name for name in recipes.recipe_names() if name.startswith("gpu-")]


def run_tests(options):
    """Every test with "cuda" in its name. Only their files are imported."""
    files = [x for x in (ROOT / "tests").glob("test_*.py") if "needs_cuda" in x.read_text("utf-8")]
    command = [sys.executable, "-m", "pytest", "-o", "addopts=", "-k", "cuda", "-v", *sorted(files)]
    with (options.out / "tests.txt").open("w") as log:
        subprocess.run(command, cwd=ROOT, stdout=log, stderr=subprocess.STDOUT, check=True)


def step_times(name, graph, options, fast):
    """Milliseconds for each stage's mean step: its batch, loss, gradient and update."""
    device, times = options.device, {}
    with seeded(0, device), torch.sparse.check_sparse_tensor_invariants(False):
        model = build_for(device, name, graph, {"fast": fast})
        for stage in model.stages():
            if stage.start:
                with torch.no_grad():
                    stage.start()
            model.train()
            optimizer = stage.optimizer()
            batches = chain.from_iterable(epoch() for epoch in repeat(stage.batches))
            for count in (WARM_UP, options.steps):
                started = time.perf_counter()
                for batch in islice(batches, count):
                    stage.loss(batch).backward()
                    optimizer.step()
                    model.zero_grad()
                if device.type == "cuda":  # until now, the work has only been queued
                    torch.cuda.synchronize(device)
            times[stage.name] = 1000 * (time.perf_counter() - started) / options.steps
    return times


def time_model(options, name):
    graph = kgtutor.load(options.data)
    fast = step_times(name, graph, options, fast=True)
    try:
        plain = step_times(name, graph, options, fast=False)
    except torch.OutOfMemoryError:  # a result, and no fault: saving memory is the fast form's job
        plain = {}
    rows = [{"stage": x, "fast_ms": fast[x], "plain_ms": plain.get(x)} for x in fast]
    result = {"model": name, "data": graph.name, "stages": rows} | environment(options.device)
    (options.out / f"steps-{name}.json").write_text(json.dumps(result, indent=1))
    for stage, ours in fast.items():
        beside = f"{plain[stage]:.2f} ms, {plain[stage] / ours:.1f}x" if plain else "out of memory"
        print(f"{name}, {stage}: fast {ours:.2f} ms; plain {beside}")


def run_recipe(options, name):
    print(recipes.reproduce(name, options.out / name, str(options.device)))


def read_options(arguments):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help="tests, steps or recipes; by default all")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the results")
    parser.add_argument("--only", nargs="+", choices=MODELS + RECIPES, metavar="MODEL_OR_RECIPE")
    parser.add_argument("--data", default="fb15k-237", help="the graph that steps are timed on")
    parser.add_argument("--steps", type=int, default=20, help="how many are timed")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args(arguments)
    options.parts = options.parts or ["tests", "steps", "recipes"]
    if set(options.parts) - {"tests", "steps", "recipes"} or options.steps < 1:
        parser.error("the parts are tests, steps and recipes, and --steps is at least 1")
    if not torch.cuda.is_available() and (options.device != "cpu" or "tests" in options.parts):
        sys.exit("PyTorch finds no CUDA device. To time the CPU instead: steps --device cpu")
    options.device = choose_device(options.device)
    return options


def main(arguments=None):
    options = read_options(arguments)
    options.out.mkdir(parents=True, exist_ok=True)
    wanted, failed = options.only or MODELS + RECIPES, []
    jobs = {
        "tests": [(run_tests,)],
        "steps": [(time_model, name) for name in MODELS if name in wanted],
        "recipes": [(run_recipe, name) for name in RECIPES if name in wanted],
    }
    for part in options.parts:
        for job, *name in jobs[part]:
            try:
                job(options, *name)
            except Exception:  # time on a GPU is dear, so one failure does not stop the rest
                failed.append("-".join([part, *name]))
                (options.out / f"failed-{failed[-1]}.txt").write_text(traceback.format_exc())
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}. The reasons are in {options.out}.")


if __name__ == "__main__":
    main()
