"""Grading and handing out, on the book's chapters and on what a class really hands in."""

import json
import re
import runpy
import subprocess
import sys
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import nbformat
import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from solved import LABS, LESSONS, chapter_notebook, solved_notebook
from typer.testing import CliRunner

from kgtutor import KgtutorError
from kgtutor.cli import app
from kgtutor.course import editions
from kgtutor.course import notebook as reader
from kgtutor.course.assign import assign, decode, encode, notebook_of
from kgtutor.course.exercise import load_exercises, solution_files
from kgtutor.course.grading import (
    Limits,
    batch,
    files,
    grade,
    gradebook,
    supervisor,
    write_feedback,
)
from kgtutor.course.grading.skipping import to_skip
from kgtutor.course.grading.submissions import code_cells, collect
from kgtutor.reference import dgl_missing

N3 = "def n3(h2, r2, t2):\n    return (h2**1.5 + r2**1.5 + t2**1.5).sum(1)"
BASIC = "def basic_dura(hr, t):\n    return (hr**2 + t**2).sum(1)"
WITH_POWER = N3.replace("1.5", "POWER")
WITH_HELPER = "def n3(*squares):\n    return sum(map(cubes, squares))"
CUBES = "def cubes(x):\n    return (x**1.5).sum(1)"
HANDED_IN = Path(__file__).parent / "fixtures" / "submissions"
WRONG = "def n3(h2, r2, t2):\n    return h2"
OPENING = 'from kgtutor.course import check, start_chapter\nstart_chapter("dura")'
BOTH = {"n3": 1, "basic_dura": 1}
GUIDE = (Path(__file__).parent.parent / "docs" / "grading.md").read_text("utf-8")
HOMEWORK = re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1]


def ipynb(*cells):
    return notebook_of([("code", cell) for cell in cells])


def zipped(entries, method=ZIP_DEFLATED):
    with ZipFile(buffer := BytesIO(), "w", method) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def n3_that(body):
    return f"def n3(h2, r2, t2):\n    {body}"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def processes(monkeypatch):
    """The job of each process that the grader starts."""
    jobs, start = [], supervisor.one_process
    monkeypatch.setattr(supervisor, "one_process", lambda *x: jobs.append(x[0]) or start(*x))
    return jobs


def save(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def marks(*cells, points=BOTH, **options):
    (result,) = grade(save("ada.ipynb", ipynb(*cells)), "dura", points=points, **options)
    return result.marks


def statuses(*cells, **options):
    return [mark.status for mark in marks(*cells, **options).values()]


def kgtutor(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    "chapter", [*LESSONS, *(pytest.param(x, marks=pytest.mark.full) for x in LABS)]
)
def test_a_solved_chapter_gets_full_marks_and_an_untouched_one_zero(chapter, processes):
    untouched = chapter_notebook(chapter)
    solved = save("solved.ipynb", json.dumps(solved_notebook(chapter)))
    exercises = load_exercises(chapter)
    full, empty = grade([solved, untouched], seed=11)
    assert {name: mark for name, mark in full.marks.items() if mark.status != "passed"} == {}
    assert full.score == full.max_score == sum(not each.needs_dgl for each in exercises.values())
    assert empty.score == 0 and {mark.status for mark in empty.marks.values()} == {"not attempted"}
    in_dgl = {name: 1 for name, each in exercises.items() if each.needs_dgl}
    if in_dgl and not dgl_missing():
        assert grade(solved, points=in_dgl, limits=Limits(120))[0].score == len(in_dgl)

    for job in processes:
        skipped = to_skip(job.cells, job.book, job.names)
        ran = "\n".join(cell for index, cell in enumerate(job.cells) if index not in skipped)
        assert not job.whole and not re.search(r"kgtutor\.(train|compare)\(|viz\.explore", ran)


def test_honest_answers_that_pass_their_check_earn_their_point():
    results = grade(HANDED_IN / "notebooks", points={"pairwise_distances": 1})
    assert [each.score for each in results] == [1] * 10


@pytest.mark.parametrize(
    ("cells", "status"),
    [
        ([N3, "check(n3)", WRONG, "check(n3)"], "failed"),
        ([N3, "check(n3)", WRONG], "passed"),
        ([WRONG, "check(n3)", N3], "passed"),
        ([WRONG, "check(n3)", n3_that("raise NotImplementedError")], "failed"),
        ([WITH_HELPER, "check(n3)", CUBES], "failed"),
        ([N3, "def n3(:"], "passed"),
        (["n3 = lambda *x: sum(each**1.5 for each in x).sum(1)", "check(n3)"], "passed"),
        (
            [f"%matplotlib inline\n!ls\nn3?\n{N3}\n%timeit -n1 -r1 n3", "%%capture\ncheck(n3)"],
            "passed",
        ),
        (["import asyncio\nPOWER = await asyncio.sleep(0, 1.5)", WITH_POWER], "passed"),
        (["input()", "exit()", "\0", "import sys; sys.exit()", "%debug", N3], "passed"),
        ([N3.replace("\n", "\r\n").replace("return", "print('é'); return")], "passed"),
        (
            ["import kgtutor\nPOWER = 1.5 * bool(kgtutor.train('cp', epochs=1))", WITH_POWER],
            "passed",
        ),
    ],
)
def test_the_last_check_counts_unless_an_unchecked_answer_does_better(cells, status):
    assert statuses(OPENING, *cells, points={"n3": 1}) == [status]


def test_a_statement_that_hangs_or_crashes_is_left_out_and_noted():
    path = save("ada.ipynb", ipynb(OPENING, f"{N3}\nwhile 1: 0", "import os; os._exit(1)", BASIC))
    (result,) = grade(path, points=BOTH | {"dura": 1}, limits=Limits(seconds=3))
    assert result.score == 2 and "cell 2: timed out. Code cell 3: crashed" in result.notes


def test_an_experiment_runs_only_if_an_answer_needs_it(monkeypatch, tmp_path, processes):
    monkeypatch.setattr(batch, "is_the_books", lambda cell: cell.startswith("# book"))
    trace = tmp_path / "ran"
    experiments = [
        "# book\nPOWER = 1.5",
        f"# book\nopen({str(trace)!r}, 'w').close()\nopen('power', 'w').write('1.5')",
    ]
    assert statuses(*experiments, WITH_POWER, WRONG.replace("n3", "basic_dura"))[0] == "passed"
    assert len(processes) == 1 and not trace.exists()
    for power in ("eval('POW' + 'ER')", "float(open('power').read())", "globals().get('POWER')"):
        assert statuses(*experiments, N3.replace("1.5", power))[0] == "passed"


def test_the_cells_of_a_released_chapter_are_known_as_the_books():
    released = 'world = kgtutor.load("world")\r\n\r\nworld  '
    assert any(
        editions.fingerprint(released) in editions.fingerprints(x) for _, x in editions.released()
    )
    assert editions.is_the_books(released) and not editions.is_the_books(f"{released}, 1")


def test_a_student_s_installs_do_not_run(tmp_path):
    trace = tmp_path / "ran"
    cells = f"!echo > {trace} && echo pip install x", "!echo POWER = 1.5 > made.py"
    assert statuses(*cells, "from made import POWER", WITH_POWER)[0] == "passed"
    assert not trace.exists()


@pytest.mark.parametrize(
    ("cell", "status", "message"),
    [
        (n3_that("import os; os._exit(3)"), "crashed", "ended"),
        (n3_that("raise SystemExit"), "failed", "SystemExit"),
        (n3_that("return input()"), "failed", "EOFError"),
        (n3_that("return n3(h2, r2, t2)"), "failed", "RecursionError"),
        (n3_that("return (h2"), "syntax error", "at `return (h2`"),
        (n3_that("return (h2**3 + r2**3 + t2**3).sum(1)"), "failed", "sixth powers"),
        (WITH_HELPER, "failed", "'cubes' is not defined"),
        (f"from absent import POWER\n{WITH_POWER}", "missing", "No module named 'absent'"),
        ("", "missing", "does not define `n3`"),
    ],
)
def test_a_fault_costs_only_its_own_exercise(cell, status, message):
    found = marks(cell, BASIC)
    assert (found["n3"].status, found["basic_dura"].status) == (status, "passed")
    assert message in found["n3"].message


def test_an_endless_loop_is_ended_with_the_processes_that_it_started(tmp_path):
    start = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)']).pid"
    note = f"pathlib.Path({str(tmp_path / 'pid')!r}).write_text(str({start}))"
    cells = "import pathlib, subprocess, sys", n3_that(f"{note}\n    while True: pass"), BASIC
    assert statuses(*cells, limits=Limits(seconds=3)) == ["timed out", "passed"]
    pid = int(Path("pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_memory_is_limited():
    hog = n3_that("import time; held = b'x' * 900_000_000; time.sleep(30)")
    assert statuses(hog, BASIC, limits=Limits(megabytes=900)) == ["out of memory", "passed"]


def test_it_works_without_forking_as_on_macos_and_windows(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        method = runpy.run_path(supervisor.__file__)["START_METHOD"]
    assert method == "spawn"
    monkeypatch.setattr(supervisor, "START_METHOD", method)
    assert statuses(N3, BASIC) == ["passed", "passed"]


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("n3", "from kgtutor.models.dura import n3"),
        ("n3", "from kgtutor.models.dura import n3 as f\ndef n3(*x): return f(*x)"),
        ("n3", "from kgtutor.models import dura\ndef n3(*x): return vars(dura)['n' + '3'](*x)"),
    ],
)
def test_calling_the_ready_made_answer_earns_nothing(name, cell):
    assert statuses(cell, points={name: 1}) == ["borrowed"]


@pytest.mark.parametrize("helper", [BASIC, "from kgtutor.models.dura import basic_dura"])
def test_other_answers_and_library_functions_may_be_used(helper):
    dura = "def dura(h, t, hr, tr, a, b): return a * basic_dura(h, t) + b * basic_dura(hr, tr)"
    assert statuses(helper, dura, points={"dura": 1}) == ["passed"]


def test_redefining_check_and_stored_outputs_earn_nothing():
    notebook = json.loads(ipynb("def check(f): print('passed')", n3_that("return h2"), "check(n3)"))
    notebook["cells"][-1]["outputs"] = [{"output_type": "stream", "text": "✓ n3: passed."}]
    (result,) = grade(save("ada.ipynb", json.dumps(notebook)))
    assert result.score == 0 and "redefines `check`" in result.notes


def test_the_seed_is_new_and_repeats_a_mark():
    tells = n3_that("raise ValueError(random.random())")  # the grader seeds Python's generator too
    path = save("ada.ipynb", ipynb("import random", tells))
    first, second = (grade(path, points={"n3": 1})[0] for _ in range(2))
    assert first.marks != second.marks
    assert grade(path, points={"n3": 1}, seed=first.seed)[0].marks == first.marks


def test_the_seed_chooses_the_random_cases():
    fixed = [case[0].sum().item() for case in load_exercises("dura")["n3"].cases(5)]
    memorised = N3.replace(".sum(1)", f".sum(1) * (h2.sum().item() in {fixed})")
    found = [statuses(memorised, points={"n3": 1}, seed=seed) for seed in (5, 6)]
    assert found == [["passed"], ["failed"]]


def test_students_have_their_own_modules_and_scratch_folders():
    writes = "def cubes(x):\n    open('mess', 'w')\n    return (x**1.5).sum(1)"
    for student, helper in [("ada", writes), ("bob", "def cubes(x): return x")]:
        save(f"class/{student}/07_dura.ipynb", ipynb("from mine import cubes", WITH_HELPER))
        save(f"class/{student}/mine.py", helper)
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    results = grade(["class", "class/../class/ada/07_dura.ipynb"], points={"n3": 1})
    assert [(each.submission.student, each.score) for each in results] == [("ada", 1), ("bob", 0)]
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_moodle_and_canvas_exports_name_each_student():
    work = ipynb(N3)
    moodle = {
        "Zoë O'Neil_11_assignsubmission_file_/07_dura.ipynb": b"\xef\xbb\xbf" + work,
        "Zoë O'Neil_11_assignsubmission_file_/.ipynb_checkpoints/07-checkpoint.ipynb": work,
        "Zoë O'Neil_11_assignsubmission_onlinetext_/onlinetext.html": "",
        "李 明_12_assignsubmission_file/work.zip": zipped(
            {"work/a_1_234_b.ipynb": work, "__MACOSX/work/._a.ipynb": "\0"}
        ),
        "李 明_13_assignsubmission_file_07_dura.ipynb": work.decode().encode("utf-16"),
        "Max Ernst_14_assignsubmission_file/07_dura.pdf": "",
    }
    canvas = {
        "lovelaceada_1815_90210_07_dura.ipynb": work,
        "lovelaceada_1815_90211_07_dura-1.ipynb": work,
        "lovelaceada_1815_90212_mine.py": CUBES,
        "turingalan_LATE_1912_90213_work.zip": zipped({"07_dura.IPYNB": work}),
    }
    found = collect([save("m.zip", zipped(moodle)), save("cs_224_2027_a.zip", zipped(canvas))])
    assert [(x.student, x.student_id, x.late, x.status, *x.beside) for x in found] == [
        ("Zoë O'Neil", "11", False, "graded"),
        ("李 明", "12", False, "graded"),
        ("李 明", "13", False, "graded"),
        ("lovelaceada", "1815", False, "graded", "mine.py"),
        ("lovelaceada", "1815", False, "graded", "mine.py"),
        ("turingalan", "1912", True, "graded"),
        ("Max Ernst", "14", False, "no notebook"),
    ]
    assert all(each.cells == [N3] for each in found[:-1]) and "One of 2" in found[3].notes[0]


def rows(path, *columns):
    table = gradebook(grade(path, "dura", points={"growth_of_score": 1}))
    return sorted(table[["student_id", "score", "status", *columns]].to_numpy().tolist())


def test_a_canvas_quiz_gives_each_student_their_own_helper():
    assert rows(HANDED_IN / "canvas_quiz.zip", "student") == [
        ["101", 1, "graded", "aaronsann"],
        ["102", 0, "graded", "zimmerzed"],
        ["103", 0, "no notebook", "millermo"],
    ]


def test_anonymous_resubmitted_and_renamed_files_are_read():
    assert rows(HANDED_IN / "canvas_other.zip", "late", "notes") == [
        ["104", 1, "graded", "", ""],
        ["105", 1, "graded", "", ""],
        ["106", 1, "graded", "", ""],
        ["Ab3xY", 1, "graded", "late", ""],
        ["Qq7Zk", 0, "no notebook", "", "No .ipynb file was handed in, only answers.pdf."],
    ]


LAYOUTS = [
    "{name}_{id}_assignsubmission_file/{file}",
    "{name}_{id}_assignsubmission_file_{file}",
    "{name}_{id}_9{id}_{file}",
    "{name}_LATE_{id}_9{id}_{file}",
    "LATE_{id}_9{id}_{file}",
    "{name}{id}_question_5550_9{id}_{file}",
    "{name}_{id}_question_5550_9{id}_{file}",
    "anon_Ab{id}_9{id}_{file}",
    "{name}/{file}",
    "{name}_{file}",
]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_notebook_gets_its_student_s_files_and_no_other_s(layout, packed):
    students = {"ada": 101, "adam": 102, "ada_b": 103}
    entries = {
        layout.format(name=name, id=number, file=file).replace("_.", "."): content
        for name, number in students.items()
        for file, content in [
            (".ipynb" if layout == "{name}_{file}" else "07.ipynb", ipynb(name)),
            ("helper.py", name),
            ("run_1_100_loss.csv", name),
            ("data.zip", zipped({name: ""})),
        ]
    }
    for name, content in entries.items():
        save(f"class/{name}", content)
    found = collect([save("class.zip", zipped(entries)) if packed else Path("class")])
    assert len(found) == 3
    for each in found:
        (name,), (contents, _) = each.cells, each.read_files()
        archive = contents.pop(next(key for key in contents if key.endswith("data.zip")))
        assert ZipFile(BytesIO(archive)).namelist() == [name]
        assert [*contents.values()] == [name.encode()] * 2


def test_data_beside_a_notebook_can_be_read_but_not_another_student_s_folder():
    reads = "import os\nassert not os.path.exists('bob')\nPOWER = float(open('data/p.txt').read())"
    save("class/ada.ipynb", ipynb(reads, WITH_POWER)), save("class/data/p.txt", "1.5")
    save("class/bob/07.ipynb", ipynb(N3)), save("class/bob/helper.py", "")
    for path in ("class", "class/ada.ipynb"):
        assert grade(path, points={"n3": 1})[0].score == 1


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        ([WITH_POWER], "n3: NameError: name 'POWER'"),
        (["from mine import POWER", WITH_POWER], "No module named 'mine'"),
        ([N3.replace("1.5", "float(open('p.txt').read())")], "p.txt"),
        ([n3_that("raise NotImplementedError"), f"open('p.txt')\n{N3}"], "p.txt"),
        (["def cubes(:", WITH_HELPER], "SyntaxError"),
        ([BASIC], "n3: missing"),
    ],
)
def test_a_zero_from_a_missing_file_or_name_has_a_note(cells, note):
    (result,) = grade(save("ada.ipynb", ipynb(*cells)), "dura", points={"n3": 1})
    assert result.score == 0 and note in gradebook([result])["notes"][0]


def test_bad_files_get_a_row_and_never_stop_the_batch(monkeypatch):
    monkeypatch.setattr(files, "LARGEST_FILE", files.MB)
    entries = {
        "../outside.ipynb": ipynb(N3),
        "/absolute.ipynb": ipynb(N3),
        "..\\windows.ipynb": ipynb(N3),
        "bomb.ipynb": " " * 2 * files.MB,
        "many.zip": zipped({f"{number}.ipynb": "" for number in range(201)}),
        "deep.zip": zipped({"deeper.zip": zipped({})}),
        "odd.zip": zipped({"odd.ipynb": ipynb(N3)}, ZIP_BZIP2),
        "cut.ipynb": ipynb(N3)[:50],
        "empty.ipynb": "",
        "list.ipynb": "[]",
        "nested.ipynb": "[" * 100_000,
        "damaged.zip": "not a zip",
        "good.ipynb": ipynb(N3),
    }
    table = gradebook(grade(save("in/class.zip", zipped(entries)), points={"n3": 2}))
    assert table["status"].value_counts().to_dict() == {"refused": 7, "unreadable": 5, "graded": 1}
    assert table["score"].sum() == 2 and (table["max_score"] == 2).all()
    assert [path.name for path in Path().rglob("*")] == ["in", "class.zip"]


def test_a_cell_whose_type_is_damaged_still_counts():
    assert code_cells(ipynb(N3).replace(b'"code"', b'"Code"')) == [N3]


def test_names_and_feedback_stay_text():
    shout = ipynb(n3_that("raise ValueError('<script>\\ud800')"))
    names = ["=1+1<img src=x>", "ADA", "ada"]
    entries = {f"{name}.ipynb": shout for name in names}
    results = grade(save("class.zip", zipped(entries)), points={"n3": 1})
    assert gradebook(results).to_csv(index=False).splitlines()[1].startswith("'=1+1<img")
    write_feedback(results, "pages")
    pages = {path.name.lower(): path.read_text("utf-8") for path in Path("pages").iterdir()}
    assert len(pages) == 3
    for page in pages.values():
        assert "&lt;script&gt;" in page and "<script" not in page and "<img" not in page


def test_the_command_writes_a_gradebook_and_never_overwrites_unasked():
    save("class/ada.ipynb", ipynb(N3, BASIC))
    save("class/bob.ipynb", ipynb(BASIC))
    command = ["grade", "class", "--csv", "g.csv", "--points", "n3=2.5, basic_dura", "--seed", "7"]
    assert kgtutor(*command).exit_code == 0
    table = pd.read_csv("g.csv")
    columns = ["student", "file", "score", "max_score", "status", "n3", "basic_dura", "seed"]
    assert table[columns].to_numpy().tolist() == [
        ["ada", "class/ada.ipynb", 3.5, 3.5, "graded", 2.5, 1, 7],
        ["bob", "class/bob.ipynb", 1, 3.5, "graded", 0, 1, 7],
    ]
    assert "ada: 3.5 out of 3.5" in Path("g-feedback", table["feedback"][0]).read_text("utf-8")
    save("g.csv", "edited")
    assert kgtutor(*command).exit_code == 1 and Path("g.csv").read_text() == "edited"
    Path("class/bob.ipynb").rename("class/eve.ipynb"), save("g-feedback/feedback-mine.html", "")
    assert kgtutor(*command, "--overwrite").exit_code == 0
    pages = {path.stem.removeprefix("feedback-") for path in Path("g-feedback").iterdir()}
    assert pages == {"ada", "eve", "mine"}
    assert "n3: passed" in kgtutor("grade", "class/ada.ipynb", "--core").output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent", "no file or folder"),
        ("empty", "no notebook"),
        ("ada.ipynb --points n4", "no exercise named 'n4'"),
        ("ada.ipynb --points n3=-1", "not understood"),
        ("ada.ipynb --points n3 --core", "not both"),
        ("ada.ipynb --exercises duar", "did you mean 'dura'"),
        ("ada.ipynb --exercises broken.py", "SyntaxError"),
        ("ada.ipynb --timeout 0", "above zero"),
        ("ada.ipynb --memory 1", "PyTorch alone"),
        ("ada.ipynb --csv ada.ipynb --overwrite", "not a CSV"),
        ("broken.py", "cannot be read as a Jupyter notebook"),
    ],
)
def test_a_mistake_ends_in_a_sentence(arguments, message):
    save("ada.ipynb", ipynb(N3)), save("broken.py", "def"), Path("empty").mkdir()
    result = kgtutor("grade", *arguments.split())
    assert result.exit_code == 1 and message in result.output


def test_help_does_not_import_torch():
    code = "import sys, kgtutor.cli; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_guide_s_private_exercise_is_handed_out_and_graded():
    save("homework.py", HOMEWORK)
    assert len(HOMEWORK.splitlines()) <= 20
    assert kgtutor("assign", "homework.py").exit_code == 0
    assert kgtutor("assign", "homework.py").exit_code == 1
    handout = Path("homework.ipynb").read_text()
    nbformat.validate(nbformat.reads(handout, 4))
    assert not re.search(r"<=|mean|randint|mask", handout)
    cells = nbformat.reads(handout, 4).cells
    folded = [
        cell.source for cell in cells if cell.metadata.get("jupyter", {}).get("source_hidden")
    ]
    assert folded == [cell.source for cell in cells if "start_assignment(" in cell.source] != []

    answers = {
        "right": "return (ranks <= k).sum() / len(ranks)",
        "memorised": "return 0.5",
        "untouched": "raise NotImplementedError",
    }
    paths = [
        save(f"{name}.ipynb", handout.replace("raise NotImplementedError", answer))
        for name, answer in answers.items()
    ]
    paths.append(save("imported.ipynb", ipynb("from homework import hits_at")))
    assert [each.score for each in grade(paths, "homework.py")] == [1, 0, 0, 0]
    public = gradebook(grade(paths[:3]))
    assert [*public["score"]] == [1, 1, 0] and {*public["status"]} == {"public cases only"}


def test_a_handout_runs_and_holds_no_answer(monkeypatch):
    notes = assign(solution_files()["dura"], "handout.ipynb")
    assert any("growth_of_score has no public cases" in note for note in notes)
    exercises, text = load_exercises("dura"), Path("handout.ipynb").read_text()
    assert "kgtutor.models" not in text and "hrt" not in text
    for each in exercises.values():
        for secret in [*each.hints, each.explanation, *(message for _, message in each.mistakes)]:
            assert json.dumps(secret)[1:-1] not in text

    monkeypatch.setattr(reader, "_open", reader.Chapter())
    namespace = {}
    for cell in code_cells(text.encode()):
        exec(cell, namespace)
    assert "growth_of_score" not in reader._open.exercises
    assert reader._open.statuses["n3"] == "not attempted"
    assert reader._open.statuses["dual_scores"] == "failed"  # the right values, but in a loop
    for name in reader._open.exercises:
        reader.check(exercises[name].solution)
    assert set(reader._open.statuses.values()) == {"borrowed"}  # right, but the book's own
    exec(f"{N3}\ncheck(n3)", namespace)
    assert reader._open.statuses["n3"] == "passed" and "compares gradients" in text


def test_a_starter_that_calls_the_solution_is_not_handed_out():
    starter = "def faulty(ranks, k):\n    return 1 - hits_at(ranks, k)\nhits.starter = faulty"
    with pytest.raises(KgtutorError, match="uses hits_at"):
        assign(save("homework.py", HOMEWORK + starter), "homework.ipynb")


def test_public_values_survive_json():
    tensors = torch.zeros(0, 3), torch.tensor([1 + 2j]), torch.tensor([-torch.inf, 0.1])
    value = (*tensors, np.arange(2), np.float32(1), {(1, 2): [True, None, "a'"]}, {3})
    assert repr(decode(json.loads(json.dumps(encode(value))))) == repr(value)


@pytest.mark.parametrize(
    "chapter", [x for x in LESSONS if chapter_notebook(x).name in dict(editions.released())]
)
def test_a_solved_chapter_of_the_first_release_still_gets_its_marks(chapter, processes):
    released = json.loads(dict(editions.released())[chapter_notebook(chapter).name])
    solved = save("old.ipynb", json.dumps(solved_notebook(chapter, released)))
    (result,) = grade(solved)
    had = re.findall(r"(?m)^check\((\w+)\)", "\n".join(result.submission.cells))
    assert {result.marks[name].status for name in had if name in result.marks} == {"passed"}
    assert len(processes) == 1


def test_an_import_that_has_moved_is_followed():
    imports = """
from kgtutor.models.aggregators import Aggregator, project
from kgtutor.models import logic
from kgtutor.viz import lan as figures
POWER = 1.5 * all([project, logic.redundancies, figures.newcomer])"""
    assert statuses(imports, WITH_POWER)[0] == "passed"
