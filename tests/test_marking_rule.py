"""The rule itself: over generated notebooks, a mark is what `check` shows in a real kernel."""

import random
import re

import nbformat
import pytest
from nbclient import NotebookClient

from kgtutor.course.assign import notebook_of
from kgtutor.course.grading import batch, grade

NAME = "pairwise_distances"
OPENING = """\
import torch
from kgtutor.course import check, start_chapter
start_chapter("start")
P, powers = 1, [1]
def helper(q, t): return torch.cdist(q, t, p=1)"""
# Ways to set what an answer reads. The answer is right if, and only if, it reads a 1.
SETTINGS = [
    "P = {}",
    "P = %time {}",
    "%%capture\nP = {}",
    "for P in [0.5, {}]: pass",
    "def setup():\n    global P\n    P = {}\nsetup()",
    "globals()['P'] = {}",
    "del P",
    "powers = [5, {}]\ndel powers[0]",
    "def fill(x): x[0] = {}\nfill(powers)",
    "P = powers[0] * {}",
    "P = {0}\n1 / 0\nP = 3 - {0}",
    "P = {}\nx = (",
    "%%writefile mine.py\nP = {}",
    "%run mine.py",
    "def helper(q, t): return torch.cdist(q, t, p={})",
    "from torch import cdist as helper",
    "from numpy import *",
    f"{NAME} = None",
]
EXPERIMENTS = [
    "P = {}",
    "P = powers[0]",
    "powers = [{}]",
    "powers[0] = {}",
    "powers.insert(0, {})\nlen(powers)",
    "def helper(q, t): return torch.cdist(q, t, p={})",
    "def helper(q, t): return torch.cdist(q, t, p=P)",
    "helper = [P, {}]",
    "def abs(x): return x * x",
    "unrelated = {}",
]
BODIES = [
    "return torch.cdist(q, t, p={})",
    "return torch.cdist(q, t, p=P)",
    "return torch.cdist(q, t, p=powers[0])",
    "return torch.cdist(q, t, p=eval('P'))",
    "return helper(q, t)",
    "return abs(q[:, None] - t).sum(2)",
    "class Kept: p = P\n    return torch.cdist(q, t, p=Kept.p)",
    "try: p = P\n    except NameError: p = 1\n    return torch.cdist(q, t, p=p)",
    "raise NotImplementedError",
]
# Around each notebook, in the kernel: start afresh, and judge what no check has seen.
BEFORE = """\
%reset -f
import pathlib; pathlib.Path("mine.py").unlink(missing_ok=True)
import kgtutor.course as course, kgtutor.course.notebook as reader
course.seen = None
def spy(answer):
    course.seen = answer
    reader.check(answer)
course.check = spy"""
AFTER = f"""\
print("THE END")
if callable(globals().get("{NAME}")) and {NAME} is not course.seen:
    reader.check({NAME})"""


def generate(seed):
    chance, cells = random.Random(seed), [OPENING]
    for _ in range(chance.randint(4, 9)):
        answer = f"def {NAME}(q, t):\n    {chance.choice(BODIES)}"
        kinds = [
            chance.choice(SETTINGS),
            f"# book\n{chance.choice(EXPERIMENTS)}",
            f"{answer}\ncheck({NAME})",
            answer,
            f"check({NAME})",
        ]
        cells.append(chance.choices(kinds, [3, 4, 2, 1, 1])[0].format(chance.choice([1, 1, 2])))
    return cells


def passes_in_a_kernel(notebooks, folder):
    cells = [nbformat.v4.new_code_cell(x) for each in notebooks for x in [BEFORE, *each, AFTER]]
    resources = {"metadata": {"path": folder}}
    whole = nbformat.v4.new_notebook(cells=cells)
    NotebookClient(whole, allow_errors=True, resources=resources).execute()
    remaining = iter(cells)
    for each in notebooks:
        outputs = [output for _ in range(len(each) + 2) for output in next(remaining).outputs]
        shown = "".join(x.get("text") or x.get("data", {}).get("text/plain", "") for x in outputs)
        checks, at_end = (re.findall(rf"{NAME}: (\w+)", part) for part in shown.split("THE END"))
        yield "passed" in [*checks[-1:], *at_end]


@pytest.mark.parametrize(
    "seeds", [range(12), pytest.param(range(12, 300), marks=pytest.mark.full)], ids=len
)
def test_the_mark_is_the_last_check_after_restart_and_run_all(seeds, tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "is_the_books", lambda cell: cell.startswith("# book"))
    notebooks = [*map(generate, seeds)]
    (folder := tmp_path / "class").mkdir()
    for index, cells in enumerate(notebooks):
        (folder / f"{index:03}.ipynb").write_bytes(notebook_of([("code", x) for x in cells]))
    shown = list(passes_in_a_kernel(notebooks, tmp_path))
    results = grade(folder, "start", points={NAME: 1})
    disagreeing = [x.submission.cells for x, y in zip(results, shown, strict=True) if x.score != y]
    assert disagreeing == [] and 0.25 < sum(shown) / len(shown) < 0.75
