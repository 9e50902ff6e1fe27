"""Gradescope, GitHub Classroom and a private lab. The commands are taken from the manual."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest
import yaml
from solved import solved_notebook
from typer.testing import CliRunner

from kgtutor import KgtutorError
from kgtutor.cli import app
from kgtutor.course.assign import assign, load_checked, notebook_of
from kgtutor.course.grading import Mark, batch, for_gradescope, grade, scheme

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


HOMEWORK, LAB = blocks("grading.md", "python")
SETUP, RUN_AUTOGRADER = blocks("autograding.md", "bash")
N3 = "def n3(h2, r2, t2):\n    return (h2**1.5 + r2**1.5 + t2**1.5).sum(1)"
DURA = 'from kgtutor.course import check, start_chapter\nstart_chapter("dura")'
UPLOAD = "grade upload --exercises dura --points n3=3,dura=2 --gradescope results.json"
load_once = cache(load_checked)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("upload").mkdir()


@pytest.fixture
def jobs(monkeypatch):
    """No notebook is run: each passes `n3` and nothing else. Lists each one's files."""
    given = []

    def run_job(job, files, limits):
        given.append(files)
        return {x: Mark("passed" if x == "n3" else "failed") for x in job.names}, []

    monkeypatch.setattr(batch, "run_job", run_job)
    monkeypatch.setattr(scheme, "load_checked", load_once)
    return given


def ipynb(*cells):
    return notebook_of([("code", cell) for cell in cells])


def save(name, content):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def kgtutor(command):
    arguments = shlex.split(command.removeprefix("kgtutor "), comments=True)
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def results(file="results.json"):
    found = json.loads(Path(file).read_text("ascii"))
    assert found["score"] == sum(test["score"] for test in found["tests"])
    assert found["output_format"] == "text" and found["stdout_visibility"] == "hidden"
    for test in found["tests"]:
        assert test["output_format"] == test["name_format"] == "text"
        assert test["status"] in ("passed", "failed") and 0 <= test["score"] <= test["max_score"]
    return found


def solved(handout, *answers):
    """The handout, with each stub replaced by the answer of the same name."""
    notebook = json.loads(Path(handout).read_bytes())
    for answer in answers:
        call = f"check({re.search(r'(?:def|class) ([^(]+)', answer)[1]})"
        (cell,) = (each for each in notebook["cells"] if each["source"].endswith(call))
        cell["source"] = f"{answer}\n{call}"
    return json.dumps(notebook)


# The manual's examples

COMMAND = f"""#!{sys.executable}
from kgtutor.cli import main
if __name__ == "__main__":
    main()
"""
# It only does what setup.sh relies on: installing a wheel makes that environment's command.
UV = f"""#!{sys.executable} -S
import pathlib, sys
words = sys.argv[1:]
if words[0] == "venv":
    pathlib.Path(words[-1], "bin").mkdir(parents=True)
elif words[-1].endswith(".whl") and pathlib.Path(words[-1]).is_file():
    command = pathlib.Path(words[words.index("--python") + 1], "bin", "kgtutor")
    command.write_text({COMMAND!r})
    command.chmod(0o755)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Gradescope's containers run Linux")
def test_gradescopes_scripts_grade_a_submission(tmp_path):
    root = tmp_path / "stand-in"
    assign(save(root / "source/homework.py", HOMEWORK), "homework.ipynb")
    save(root / "source/kgtutor-1-py3-none-any.whl", "")
    answer = "def hits_at(ranks, k):\n    return (ranks <= k).sum() / len(ranks)"
    save(root / "submission/homework (1).ipynb", solved("homework.ipynb", answer))
    for name, text in {"pip3": "#!/bin/sh\n", "uv": UV}.items():
        save(f"tools/{name}", text).chmod(0o755)
    only_stand_ins = os.environ | {"PATH": str(tmp_path / "tools"), "PYTHONPATH": str(ROOT)}
    for script in SETUP, RUN_AUTOGRADER:
        file = save("script", script.replace("/autograder/", f"{root}/"))
        subprocess.run([shutil.which("bash"), file], env=only_stand_ins, check=True, timeout=300)
    found = results(root / "results/results.json")
    assert found["score"] == 1 and found["visibility"] == "after_published"
    assert found["tests"][0]["name"] == "Hits@k (hits_at)"
    assert found["extra_data"]["checks"].startswith("homework@")


def test_the_classroom_workflow_passes_and_fails():
    (job,) = yaml.safe_load(*blocks("autograding.md", "yaml"))["jobs"].values()
    *_, grader, reporter = job["steps"]
    assert reporter["with"]["runners"] == (name := grader["id"])
    assert f"steps.{name}.outputs" in reporter["env"][f"{name.upper()}_RESULTS"]
    command = grader["with"]["command"]
    assert kgtutor(command).exit_code == 1  # the notebook is not there
    save("07_dura.ipynb", ipynb(DURA, N3))
    assert kgtutor(command).exit_code == 3
    save("07_dura.ipynb", json.dumps(solved_notebook("dura")))
    assert kgtutor(command).exit_code == 0


def test_the_private_lab_is_assigned_solved_and_graded():
    (commands,) = (each for each in blocks("grading.md", "sh") if "assign lab.py" in each)
    hand_out, mark = commands.splitlines()
    save("lab.py", LAB)
    assert kgtutor(hand_out).exit_code == 0 and "self.e" not in Path("lab.ipynb").read_text()
    scores, model = re.findall(r"(?ms)^class .*?\n\n\n", LAB)
    with ZipFile("submissions.zip", "w") as archive:
        archive.writestr("ada.ipynb", solved("lab.ipynb", scores, model))
        archive.writestr("bob.ipynb", solved("lab.ipynb", scores))
    assert kgtutor(mark).exit_code == 0
    book = pd.read_csv("grades.csv", index_col="student")
    assert book.score.to_dict() == {"ada": 4, "bob": 1} and set(book.status) == {"graded"}


# results.json


def test_feedback_is_text_and_only_in_the_tests_that_are_held_back():
    fault = "def dura(*x):\n    raise ValueError('<b>secret</b>\\x1b\\ud800')"
    save("upload/a.ipynb", ipynb(DURA, N3, fault, "dura()"))
    assert kgtutor(UPLOAD).exit_code == 0
    found = results()
    right, wrong = found.pop("tests")
    assert (right["score"], right["max_score"], right["status"]) == (3, 3, "passed")
    assert (wrong["score"], wrong["max_score"], wrong["status"]) == (0, 2, "failed")
    assert "<b>secret</b>\ufffd\ufffd" in wrong["output"] and "smallest input" in wrong["output"]
    assert "Code cell 4 raised" in wrong["output"] and "secret" not in str(found)


@pytest.mark.parametrize(
    ("files", "told"),
    [
        ({}, "No .ipynb file was handed in."),
        ({"dura.py": N3, "dura.pdf": ""}, "only dura.pdf, dura.py"),
        ({"a.ipynb": ipynb(N3), "b.ipynb": ipynb(N3, "1")}, "there are a.ipynb, b.ipynb"),
        ({"a.ipynb": "<html>"}, "a.ipynb: This cannot be read as a Jupyter notebook"),
        ({"a.zip": "PK"}, "a.zip: This cannot be read as a zip"),
        ({"a.ipynb": ipynb("#" * 3_000_000)}, "more than 2 MB of code"),
        ({"a.ipynb": ipynb("start_chapter('lan')", N3)}, "for lan, and this assignment is dura"),
        ({"a.ipynb": ipynb("print('n3')")}, "none of this assignment's exercises: n3, dura"),
    ],
    ids=range(8),
)
def test_an_upload_that_cannot_be_graded_is_told_why_at_once(files, told, jobs):
    for name, content in files.items():
        save(f"upload/{name}", content)
    assert kgtutor(f"{UPLOAD} --visibility hidden").exit_code == 0
    found = results()
    assert found["score"] == 0 and found["visibility"] == "visible" and not jobs
    assert [test["max_score"] for test in found["tests"]] == [3, 2]
    assert all(told in each["output"] for each in [found, *found["tests"]])


def test_the_one_notebook_for_the_assignment_is_found_among_others(jobs):
    save("upload/run_1_100_a.ipynb", ipynb(DURA, N3))  # not a name from Canvas
    save("upload/the copy.ipynb", ipynb(DURA, N3))
    save("upload/04_lan.ipynb", ipynb("start_chapter('lan')"))
    save("upload/helper.ipynb", "")
    save("upload/helper.py", "")
    assert kgtutor(f"{UPLOAD} --csv grades.csv").exit_code == 0
    assert results()["score"] == 3 and "run_1_100_a.ipynb" in results()["output"]
    assert jobs == [{"helper.py": b""}] and len(pd.read_csv("grades.csv")) == 1


def test_a_private_file_may_grade_a_chapters_notebook(jobs):
    save("upload/a.ipynb", ipynb(DURA, N3))
    shutil.copy(ROOT / "solutions" / "dura.py", "harder.py")
    kgtutor(UPLOAD.replace("--exercises dura", "--exercises harder.py"))
    assert results()["score"] == 3


def test_the_seed_is_new_and_the_feedback_held_back_unless_asked(jobs):
    save("upload/a.ipynb", ipynb(N3))
    seeds = set()
    for _ in range(3):
        kgtutor(f"{UPLOAD} --overwrite")
        seeds.add(results()["extra_data"]["seed"])
    assert len(seeds) > 1 and results()["visibility"] == "after_published"
    kgtutor(f"{UPLOAD} --overwrite --seed 7 --visibility visible")
    assert (results()["extra_data"]["seed"], results()["visibility"]) == (7, "visible")


def test_a_mark_from_public_cases_is_never_recorded(jobs):
    assign(save("homework.py", HOMEWORK), "upload/homework.ipynb")
    for option in "--gradescope results.json", "--fail-under 1", "--fail-under 0":
        outcome = kgtutor(f"grade upload {option}")
        assert outcome.exit_code == 1 and "--exercises" in outcome.output
    assert not jobs and not Path("results.json").exists()
    with pytest.raises(KgtutorError, match="public cases only"):
        for_gradescope(*grade("upload"))


# Exit statuses


@pytest.mark.parametrize(
    ("mark", "status"), [("0", 0), ("3", 0), ("60%", 0), ("3.01", 3), ("61%", 3), ("100%", 3)]
)
def test_a_low_score_has_its_own_status_and_is_still_written(mark, status, jobs):
    save("upload/a.ipynb", ipynb(N3))
    assert kgtutor(f"{UPLOAD} --fail-under {mark}").exit_code == status
    assert results()["score"] == 3


def test_one_low_score_fails_a_batch(jobs):
    save("upload/ada.ipynb", ipynb(N3))
    save("upload/bob.ipynb", "")
    outcome = kgtutor("grade upload --exercises dura --points n3=0.3,dura=0.1 --fail-under 75%")
    assert outcome.exit_code == 3 and "pass mark of 0.3: 1 of 2" in outcome.output


@pytest.mark.parametrize(
    ("options", "told"),
    [
        *((f"--fail-under '{x}'", "not understood") for x in ("", "-1", "nan", "half", "5%%")),
        ("--fail-under 101%", "Nobody can reach"),
        ("--points n3=2 --fail-under 80", "full marks are 2"),
        ("--gradescope results.json --visibility soon", "after_due_date"),
        ("--visibility visible", "add --gradescope"),
        ("--gradescope old.json", "add --overwrite"),
        ("--gradescope old.json/results.json", "Cannot use old.json"),
        ("--gradescope upload/a.ipynb.json --overwrite", "results.json to write"),
        ("--gradescope upload --overwrite", "results.json to write"),
        ("--gradescope results.json --csv results.json", "a file of their own"),
        ("--gradescope results.json absent", "no file or folder absent"),
        ("--gradescope results.json --points n4", "no exercise named"),
    ],
)
def test_a_bad_option_is_refused_before_any_grading(options, told, jobs):
    save("upload/a.ipynb.json", ipynb(N3))
    save("old.json", "old")
    outcome = kgtutor(f"grade upload --exercises dura {options}")
    assert outcome.exit_code in (1, 2) and told in outcome.output
    assert not jobs and not Path("results.json").exists() and Path("old.json").read_text() == "old"
