"""Time `kgtutor grade` on a class's submissions against executing one of them.

    python benchmarks/grading.py [--submissions 30] [CHAPTER...]

Each submission is the chapter with every third answer wrong, in a zip as Moodle exports it. The
whole command is timed, with its start-up. A submission should cost about a tenth of executing it.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import nbformat
from nbclient import NotebookClient

from kgtutor.course.exercise import load_exercises, solution_files

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from solved import solved_notebook  # noqa: E402


def submission(chapter):
    notebook = nbformat.reads(json.dumps(solved_notebook(chapter)), 4)
    for name in list(load_exercises(chapter))[1::3]:
        spoiled = (
            f"right_{name} = {name}\ndef {name}(*x): return [right_{name}(*x)] * 7\ncheck({name})"
        )
        for cell in notebook.cells:
            cell.source = cell.source.replace(f"\ncheck({name})", f"\n{spoiled}")
    return notebook


def execute(notebook, folder):
    started = time.perf_counter()
    NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
    return time.perf_counter() - started


def grade(notebook, count, folder):
    with ZipFile(folder / "class.zip", "w", ZIP_DEFLATED) as archive:
        for number in range(1, count + 1):
            name = f"Student {number}_{number}_assignsubmission_file/chapter.ipynb"
            archive.writestr(name, nbformat.writes(notebook))
    command = [sys.executable, "-m", "kgtutor", "grade", "class.zip", "--csv", "grades.csv"]
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    seconds = time.perf_counter() - started
    rows = list(csv.DictReader((folder / "grades.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == count and all(0 < float(x["score"]) < float(x["max_score"]) for x in rows)
    return seconds / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--submissions", type=int, default=30)
    parser.add_argument("chapters", nargs="*", default=list(solution_files()))
    options = parser.parse_args()
    os.environ.pop("KGTUTOR_STRICT", None)  # drawing every widget would flatter the ratio

    over = False
    print(f"{'chapter':12} {'execute':>9} {'grade one':>11} {'share':>7}")
    for chapter in options.chapters:
        notebook = submission(chapter)
        with tempfile.TemporaryDirectory() as folder:
            executing = execute(notebook, folder)  # which leaves the outputs in, as students do
            grading = grade(notebook, options.submissions, Path(folder))
        share = grading / executing
        verdict = "OVER" * (share > 0.1)
        print(
            f"{chapter:12} {executing:7.1f} s {grading:9.2f} s {share:7.1%} {verdict}", flush=True
        )
        over |= share > 0.1
    sys.exit(over)


if __name__ == "__main__":
    main()
