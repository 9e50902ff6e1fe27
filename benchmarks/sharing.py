"""Time default training on an idle and on a busy machine, with and without kgtutor's settings.

    python benchmarks/sharing.py [--repeats 3] [MODEL...]

"Spinning" is OpenMP's own default. The load is other processes that each keep one core busy.
"""

import argparse
import os
import statistics
import subprocess
import sys

TRAINING = "import kgtutor; print(kgtutor.train({!r}, epochs=6, progress=False).seconds)"
WAYS = {"spinning": {"GOMP_SPINCOUNT": "300000"}, "kgtutor": {}}


def seconds(model, settings, load):
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(load)]
    try:
        command = [sys.executable, "-c", TRAINING.format(model)]
        return float(subprocess.check_output(command, env=environment | settings))
    finally:
        for each in others:
            each.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("models", nargs="*", default=["complex-dura", "sacn"])
    options = parser.parse_args()
    print(f"{'model':14}{'busy cores':>10}", *(f"{way:>10}" for way in WAYS))
    for model in options.models:
        for load in (0, os.cpu_count() // 2, os.cpu_count()):
            medians = (
                statistics.median(seconds(model, way, load) for _ in range(options.repeats))
                for way in WAYS.values()
            )
            print(f"{model:14}{load:10}", *(f"{each:8.2f} s" for each in medians), flush=True)


if __name__ == "__main__":
    main()
