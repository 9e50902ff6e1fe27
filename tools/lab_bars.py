"""Show that a lab's bar parts right models from faulty ones, over ten seeds.

python tools/lab_bars.py LAB [SEEDS]      as in dura_lab; writes solutions/bars/LAB.json

It trains the solution, the answer in tests/lab_answers/, and each of the last part's mistakes.
A row that the record already has for this goal is kept; delete the file to start again.
"""

import json
import runpy
import sys
from pathlib import Path

import torch

from kgtutor.course.exercise import load_exercises
from kgtutor.course.labs import trained, validation_mrr
from kgtutor.recipes.environment import environment

ROOT = Path(__file__).parent.parent


def main(lab: str, seeds: str = "10") -> None:
    *_, last = load_exercises(lab).values()
    right = {"the solution": last.solution}
    if (answers := ROOT / "tests" / "lab_answers" / f"{lab}.py").exists():
        right["another right answer"] = runpy.run_path(str(answers))[last.name]
    groups = {"right": right, "faulty": {message: wrong for wrong, message in last.mistakes}}

    path, setup = ROOT / "solutions" / "bars" / f"{lab}.json", [last.goal.data, last.goal.settings]
    kept = json.loads(path.read_bytes()) if path.exists() else {}
    record = {"setup": setup, **environment(torch.device("cpu"))}
    for group, models in groups.items():
        done = kept[group] if kept.get("setup") == setup else {}
        record[group] = {label: done.get(label, []) for label in models}
    for group, models in groups.items():
        for label, model in models.items():
            mrrs = record[group][label]
            for seed in range(len(mrrs), int(seeds)):
                mrrs.append(round(validation_mrr(trained(last.goal, model, seed)), 4))
            print(f"{min(mrrs):.3f} to {max(mrrs):.3f}  {label}", flush=True)
            path.write_text(json.dumps(record) + "\n")  # so that it can be interrupted


if __name__ == "__main__":
    main(*sys.argv[1:])
