"""Show that recipes start: build each variant on its data, and time two steps of every stage.

python benchmarks/recipe_steps.py [PREFIX...]      by default the paper- and gpu- recipes
"""

import sys
import time
from itertools import islice

import torch

import kgtutor
from kgtutor.models import build
from kgtutor.recipes import load_recipe, recipe_names
from kgtutor.training import choose_device


def take_steps(model):
    for stage in model.stages():
        with torch.no_grad():
            stage.start and stage.start()
        optimizer, started = stage.optimizer(), time.perf_counter()
        model.train()
        for batch in islice((batch for _ in range(2) for batch in stage.batches()), 2):
            loss = stage.loss(batch)
            loss.backward()
            optimizer.step()
            model.zero_grad()
            assert loss.isfinite()
        yield f"{stage.name} {(time.perf_counter() - started) / 2:.2f} s a step"


def main(prefixes):
    for recipe in (load_recipe(name) for name in recipe_names() if name.startswith(prefixes)):
        try:
            graph = kgtutor.load(recipe.dataset)
        except kgtutor.KgtutorError as error:
            print(f"{recipe.name}: {error}")
            continue
        for trial, *_ in recipe.searches():
            model = build(trial.model, graph, **trial.settings).to(choose_device(None))
            print(f"{recipe.name}, {trial.variant}: {', '.join(take_steps(model))}", flush=True)


if __name__ == "__main__":
    main(tuple(sys.argv[1:]) or ("paper-", "gpu-"))
