"""What a reader sees after a restart, an error or an interrupt, and what a notebook saves."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from shells import Kernel

from kgtutor.course import scorebook
from kgtutor.course.assign import publish
from kgtutor.course.exercise import load_exercises, solution_files

SETUP = "import kgtutor, torch\nfrom kgtutor.course import *\nstart_chapter('start')"
HELPER = "def gaps(a, b):\n    return (a[:, None] - b).abs()"
ANSWER = "def pairwise_distances(queries, table):\n    return gaps(queries, table).sum(-1)"
CHECK = "check(pairwise_distances)"
TRAIN = "run = kgtutor.train({!r}, small, dim=8, device='cpu', {})"


@pytest.fixture
def kernel(tmp_path, monkeypatch, small):
    with Kernel(tmp_path, monkeypatch) as kernel:
        kernel.shell.push({"small": small})
        kernel.run(SETUP)
        yield kernel


@pytest.fixture
def solved(kernel):
    kernel.run(HELPER)
    kernel.run(ANSWER)
    assert "passed" in kernel.run(CHECK)
    return kernel


def save(path, sources, outputs=(), seconds_later=1):
    cells = [{"cell_type": "code", "source": each, "outputs": []} for each in sources]
    cells[-1]["outputs"] = list(outputs)
    path.write_text(json.dumps({"cells": cells}))
    os.utime(path, (time.time() + seconds_later,) * 2)


def score_after_restart(kernel, setup=SETUP):
    kernel.restart()
    kernel.run(setup)
    return kernel.run("progress()")


def test_progress_outlives_the_kernel_and_shows_the_whole_book(solved):
    assert "1 of 3 passed." in score_after_restart(solved)
    elsewhere = score_after_restart(solved, SETUP.replace("'start'", "'dura'"))
    assert "The whole book: 1 of" in elsewhere and "0. Start here: 1 of 3 passed" in elsewhere


def test_the_books_contents_are_its_exercises():
    listed = {name: exercises for name, _, exercises in scorebook.contents()}
    assert listed == {name: set(load_exercises(name)) for name in solution_files()}


@pytest.mark.parametrize("cell", [ANSWER, HELPER])
def test_an_answer_that_changed_in_the_kernel_is_noticed(solved, cell):
    solved.run(f"# A comment is no change.\n{cell}")
    assert "1 of 3 passed." in solved.run("progress()")
    solved.run(cell.replace("return", "return 2 *"))
    assert "0 of 3 passed, 1 changed" in solved.run("progress()")
    solved.run(CHECK)
    assert "✗ Every query" in solved.run("progress()")


@pytest.mark.parametrize(
    "cells, seconds_later, expected",
    [
        ([HELPER, f"{ANSWER}  # right", "!ls", "not Python"], 1, "1 of 3 passed."),
        ([HELPER, ANSWER.replace("sum", "mean")], 1, "1 changed"),
        ([HELPER.replace("abs", "square"), ANSWER], 1, "1 changed"),
        ([HELPER, ANSWER[:-1]], 1, "1 changed"),
        (["raise NotImplementedError"], -60, "1 of 3 passed."),  # not saved since the check
    ],
)
def test_an_answer_that_changed_in_the_notebook_is_noticed(solved, cells, seconds_later, expected):
    save(solved.folder / "renamed.ipynb", [SETUP, *cells, CHECK], (), seconds_later)
    assert expected in score_after_restart(solved)


def test_a_notebook_takes_its_progress_to_another_computer(solved):
    save(solved.folder / "uploaded.ipynb", [SETUP, HELPER, ANSWER, CHECK], solved.outputs)
    shutil.rmtree(solved.folder / scorebook.FOLDER)
    assert "1 of 3 passed." in score_after_restart(solved)


def test_two_kernels_keep_each_others_checks(tmp_path):
    first, second = scorebook.Scorebook(tmp_path), scorebook.Scorebook(tmp_path)
    for book, name in [(first, "a"), (second, "b"), (first, "c")]:
        book.add(scorebook.Check("start", name, "passed", 0, []))
    assert len(second.standings()) == 3


@pytest.mark.parametrize("damage", [b"", b"\xff{", b"[1]", b'{"cells": [3]}', b"null"])
def test_damaged_files_are_passed_over(solved, damage):
    for path in [*(solved.folder / scorebook.FOLDER).iterdir(), solved.folder / "bad.ipynb"]:
        path.write_bytes(damage)
    assert "0 of 3 passed." in score_after_restart(solved)
    solved.run(f"{HELPER}\n{ANSWER}\n{CHECK}")
    assert "1 of 3 passed." in score_after_restart(solved)


def test_a_folder_that_cannot_be_written_still_has_a_score(kernel):
    (kernel.folder / scorebook.FOLDER).touch()
    shown = kernel.run(f"{HELPER}\n{ANSWER}\n{CHECK}\nprogress()")
    assert "1 of 3 passed." in shown and "cannot be written" in shown


@pytest.mark.parametrize("runner", ["tests", "grader"])
def test_only_a_reader_reads_or_writes_progress(solved, monkeypatch, runner):
    solved.restart()
    if runner == "tests":
        monkeypatch.setenv("KGTUTOR_STRICT", "claims")
    else:
        del solved.shell.kernel
    assert "0 of 3 passed." in solved.run(f"{SETUP}\nprogress()")
    solved.run(f"{ANSWER}\n{CHECK}")
    monkeypatch.setenv("KGTUTOR_STRICT", "")
    assert "1 of 3 passed." in score_after_restart(solved)


def test_handouts_are_kept_apart_from_each_other_and_from_the_book(kernel):
    public = publish(load_exercises("start")["pairwise_distances"])
    first, second = (
        "from kgtutor.course import *\nfrom kgtutor.course.assign import start_assignment\n"
        f"start_assignment({json.dumps([public | {'cases': cases}])!r})"
        for cases in (public["cases"], public["cases"] * 2)
    )
    kernel.run(f"{first}\n{HELPER}\n{ANSWER}\n{CHECK}")
    shown = score_after_restart(kernel, first)
    assert "1 of 1 passed" in shown and "book" not in shown
    assert "0 of 1 passed" in score_after_restart(kernel, second)
    assert "0 of 3 passed" in score_after_restart(kernel)


@pytest.mark.parametrize(
    "code, expected",
    [
        (TRAIN.format("complex", "epochs=2"), "Trained complex: 2 epochs"),
        (TRAIN.format("complex", "epochs=99, patience=1, lr=1"), "99 epochs, as validation had"),
        (TRAIN.format("kbgat", "epochs=9, max_seconds=1e-6"), "decoder, 1 of 9 epochs, as max_s"),
        ("table = kgtutor.compare(['complex'], small, seeds=2, epochs=1)", "finished 4 runs."),
    ],
)
def test_training_leaves_one_plain_line(kernel, code, expected, capsys):
    shown = kernel.run(code)
    assert expected in shown and "\n" not in shown and not capsys.readouterr().err
    assert [list(each["data"]) for each in kernel.outputs] == [["text/plain"]]
    assert not kernel.run(f"{code[:-1]}, progress=False)")


def test_an_expected_error_shows_its_message_and_the_readers_line(kernel):
    message, line = kernel.run("x = 1\nkgtutor.train('sacm')", fails=True).splitlines()
    assert "did you mean 'sacn'" in message and line == "  at line 2: kgtutor.train('sacm')"


def test_a_readers_own_bug_keeps_its_traceback(kernel):
    kernel.run("def hook(model, row):\n    return 1 / 0")
    shown = kernel.run(TRAIN.format("complex", "on_epoch=hook"), fails=True)
    assert "Traceback" in shown and "fit_stage" in shown
    kernel.run("def hook(model, row):\n    raise MemoryError")  # which `train` rewords
    shown = kernel.run(TRAIN.format("complex", "on_epoch=hook"), fails=True)
    assert "KgtutorError" in shown.splitlines()[0] and "in hook" in shown


@pytest.mark.parametrize("in_a_chapter", [True, False])
def test_an_interrupt_says_first_how_to_go_on(kernel, small, in_a_chapter):
    if not in_a_chapter:
        kernel.restart()
        kernel.shell.push({"small": small})
    kernel.run("import kgtutor\ndef stop(_, row):\n if row['epoch'] == 3: raise KeyboardInterrupt")
    lines = kernel.run(TRAIN.format("complex", "epochs=9, on_epoch=stop"), fails=True).splitlines()
    assert "KeyboardInterrupt" in lines[0] and "resume=True" in lines[1] and len(lines) == 4
    assert kernel.outputs[0]["data"]["text/plain"] == "Stopped training complex: 2 of 9 epochs."


def test_an_interrupt_anywhere_in_a_chapter_is_brief(kernel):
    assert len(kernel.run("raise KeyboardInterrupt", fails=True).splitlines()) == 2


def test_a_script_shows_progress_without_importing_jupyter():
    code = (
        "import sys, kgtutor; kgtutor.compare(['complex'], seeds=1, epochs=1, dim=8);"
        "assert not {'IPython', 'ipywidgets'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
