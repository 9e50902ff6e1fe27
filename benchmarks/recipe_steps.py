"""Show that recipes start: build each variant on its data, and take a few steps of every stage.

python benchmarks/recipe_steps.py [PREFIX...]      by default the paper- and gpu- recipes
"""

import sys
import time

import kgtutor
from kgtutor.course.doctor import take_steps
from kgtutor.models import build
from kgtutor.recipes import load_recipe, recipe_names
from kgtutor.recipes.running import plan
from kgtutor.training import choose_device


def main(prefixes):
    for recipe in (load_recipe(name) for name in recipe_names() if name.startswith(prefixes)):
        try:
            graph = kgtutor.load(recipe.dataset)
        except kgtutor.KgtutorError as error:
            print(f"{recipe.name}: {error}")
            continue
        for trial, *_ in plan(recipe, graph):
            model = build(trial.model, graph, **trial.settings).to(choose_device(None))
            started = time.perf_counter()
            steps, seconds = take_steps(model), time.perf_counter() - started
            print(f"{recipe.name}, {trial.variant}: {steps} steps in {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main(tuple(sys.argv[1:]) or ("paper-", "gpu-"))
