"""Upgrading a reader's folder: what becomes of their cells, and of their files."""

import json
import random
import re
import runpy
from copy import deepcopy
from hashlib import sha256
from pathlib import Path
from zipfile import ZipFile

import nbformat
import pytest
from nbformat.v4 import new_code_cell as code
from nbformat.v4 import new_markdown_cell as prose
from nbformat.v4 import new_notebook, new_output

from kgtutor.course import editions, install
from kgtutor.course.carrying import ASIDE, carry
from kgtutor.course.merging import merge
from kgtutor.course.needs import mend_imports

START = "00_start_here.ipynb"
RELEASED_START = ZipFile(editions.RELEASED / "0.1.0.zip").read(START)
STUB = "def double(x):\n    raise NotImplementedError\n\n\ncheck(double)"
ANSWER = STUB.replace("raise NotImplementedError", "return 2 * x")


def sources(cells):
    return [cell.source for cell in cells]


def carried(old, mine, new):
    return sources(carry(*([code(text) for text in each] for each in (old, mine, new))).cells)


def run_all(cells):
    """The names that the cells leave, with the mark of each exercise under `marks`."""
    marks = {}

    def check(answer):
        try:
            marks[answer.__name__] = answer(3)
        except NotImplementedError:
            marks[answer.__name__] = None

    names = {"check": check, "marks": marks}
    for cell in cells:
        if cell.cell_type == "code":
            exec(cell.source, names)
    return names


@pytest.mark.parametrize(
    ("old", "mine", "new", "merged", "clash"),
    [
        ("a\nb\nc", "a\nB\nc", "A\nb\nC", "A\nB\nC", ""),
        (
            "import a\nf()",
            "import a\nimport b\nf()",
            "import c\nf()",
            "import c\nimport b\nf()",
            "",
        ),
        ('D = "w"  # or x', 'D = "fb"  # or x', 'D = "w"  # or y', 'D = "fb"  # or y', ""),
        ('D = "w"', 'D = "fb"', 'D = "w-2"', 'D = "w-2"', 'D = "fb"'),
        ("f(lr=0.1)", "f(lr=0.2)", "f(lr=1.1)", "f(lr=1.1)", "f(lr=0.2)"),
        (
            "See 4.8 for it.",
            "See 4.8 for it. Why?",
            "See [4.9](x) for it.",
            "See [4.9](x) for it. Why?",
            "",
        ),
    ],
)
def test_edits_are_made_again_unless_they_clash(old, mine, new, merged, clash):
    assert merge(old, mine, new) == (merged, clash)


def test_an_answer_stays_whole_when_its_stub_changes():
    new = STUB.replace("(x):", '(x: int):\n    """Twice x."""') + "\nprint(1)"
    assert carried([STUB], [ANSWER], [new]) == [ANSWER + "\nprint(1)"]
    assert carried([STUB], [f"import os\n{STUB}"], [new]) == [f"import os\n{new}"]


def test_a_half_written_answer_and_a_second_attempt_keep_their_places():
    broken = ANSWER.replace("2 * x", "2 * (")
    assert carried([STUB], [broken, ANSWER], ["a = 1", STUB]) == ["a = 1", broken, ANSWER]


def test_a_clashing_edit_is_quoted_and_its_import_still_reaches_the_answer():
    answer = ANSWER.replace("2 * x", "prod([2, x])")
    old, mine = ["from math import e, pi, tau", STUB], ["from math import e, pi, tau, prod", answer]
    cells = carry(*([*map(code, x)] for x in (old, mine, ["from math import e, pi", STUB]))).cells
    assert cells[1].cell_type == "markdown" and mine[0] in cells[1].source
    assert run_all(cells)["marks"] == {"double": 6}


def test_an_edit_follows_its_line_into_a_piece_of_a_split_cell():
    first, second = "size = len('a long word')", "rate = max(1, 2, size)"
    mine = second.replace("2", "20")
    new = [first, "other = 0", second]
    cells = carried([f"{first}\n{second}"], [f"{first}\n{mine}", "rate"], new)
    assert cells == [first, "other = 0", mine, "rate"]


def test_what_the_book_dropped_is_supplied_only_if_the_reader_uses_it():
    old = ["import math, os", "unused = 1\nbase = math.e\nscale = 2 * base"]
    assert carried(old, [*old, "print(scale)"], ["pass"])[1:] == [
        f"# {ASIDE}: your code below uses this.\nimport math\nbase = math.e\nscale = 2 * base",
        "print(scale)",
    ]


@pytest.mark.parametrize(
    "source",
    [
        "from kgtutor.former import write_atomically as f  # mine",
        "from kgtutor.errors import (\n    KgtutorError,\n    write_atomically as f,\n)",
        "if True:\n    import kgtutor.former.install as p\nf = p.write_atomically",
    ],
)
def test_imports_follow_what_moved_in_the_library(source):
    mended, gone = mend_imports(source)
    assert run_all([code(mended)])["f"] is install.write_atomically and not gone
    assert all(line.strip() in mended for line in source.splitlines())
    assert mend_imports(mended) == (mended, [])


# Random readers of random editions. Each section of the chapter runs wherever it stands.


def sentence(rng):
    return " ".join(f"w{rng.randrange(500)}" for _ in range(8))


def section(rng):
    n = rng.randrange(10**6)
    return [
        prose(f"## Section {n}\n\n" + "\n".join(sentence(rng) for _ in range(3))),
        code(f"size{n} = 10  # {sentence(rng)}\nhalf{n} = 0.5  # {sentence(rng)}"),
        code(STUB.replace("double", f"task{n}")),
    ]


def revise(rng, sections):
    sections = deepcopy(sections)
    for _ in range(rng.randint(1, 6)):
        cells = rng.choice(sections)
        at = rng.randrange(len(cells))
        cell, rows = cells[at], cells[at].source.split("\n")
        change = rng.choice(["edit", "rewrite", "split", "remove", "move", "add"])
        if change == "add":
            sections.insert(rng.randint(0, len(sections)), section(rng))
        elif change == "move":
            sections.insert(rng.randrange(len(sections)), sections.pop(sections.index(cells)))
        elif "check(" in cell.source:
            cell.source = cell.source.replace(":\n", f':\n    """{sentence(rng)}"""\n', 1)
        elif change == "edit":
            cell.source = re.sub(r"w\d+", "changed", cell.source, count=rng.randint(1, 3))
        elif change == "rewrite":
            cell.source = re.sub(r"w\d+", lambda _: f"w{rng.randrange(500)}", cell.source)
        elif change == "split" and len(rows) > 1:
            make = code if cell.cell_type == "code" else prose
            cells[at : at + 1] = make("\n".join(rows[:-1]).strip()), make(rows[-1])
        elif change == "remove":
            del cells[at]
    return sections


def edition(rng, sections):
    imports = rng.choice(["import math", "import math\nimport os", "import os"])
    cells = [code(f"# Set the chapter up\n{imports}\nready = True")]
    cells += deepcopy([cell for each in sections for cell in each])
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    return cells


def work_on(rng, cells, typed):
    """Everything that the reader types holds a new mark, which is added to `typed`."""

    def mark(kind):
        typed.append(f"{kind}_{len(typed)}_")
        return typed[-1]

    cells, result = deepcopy(cells), []
    if "import operator" not in cells[0].source:
        cells[0].source = cells[0].source.replace("\nready", "\nimport operator\nready")
    for cell in cells:
        act = rng.random()
        if "raise NotImplementedError" in cell.source and act < 0.6:
            defined = [x for x in run_all(result) if re.match(r"size|own_|math", x)]
            uses = f"len(str({rng.choice(defined)}) * 0)" if defined else "0"
            answer = f"return operator.mul(x, {len(typed)}) + {uses}  # {mark('answer')}"
            cell.source = cell.source.replace("raise NotImplementedError", answer)
        elif cell.cell_type == "markdown" and act < 0.3:
            rows = cell.source.split("\n")
            rows[rng.randrange(len(rows))] += rng.choice(" \n") + mark("note")
            cell.source = "\n".join(rows)
        elif "= 10 " in cell.source and act < 0.4:
            cell.source = cell.source.replace("= 10 ", f'= "{mark("setting")}" ')
        result.append(cell)
        if rng.random() < 0.2:
            result.append(rng.choice([code, prose])(f"{mark('own')} = 1"))
    return result


@pytest.mark.parametrize("seed", range(40))
def test_any_reader_s_work_survives_any_editions(seed):
    rng, typed = random.Random(seed), []
    sections = [section(rng) for _ in range(4)]
    mine = old = edition(rng, sections)
    for _ in range(3):
        mine = work_on(rng, mine, typed)
        if rng.random() < 0.3:  # as some editors do
            mine = [nbformat.from_dict({**cell, "id": "none"}) for cell in mine]
        sections = revise(rng, sections)
        new = edition(rng, sections)
        assert sources(carry(old, old, new).cells) == sources(new)
        cells = carry(old, mine, new).cells

        before, after, fresh = run_all(mine), run_all(cells), run_all(new)
        assert after["marks"] == fresh["marks"] | before["marks"]
        assert after.keys() >= fresh.keys()
        text = "\n".join(sources(cells))
        assert [mark for mark in typed if mark not in text] == []
        assert all(text.count(f"def {name}(") == 1 for name in after["marks"])
        own = [[x for x in sources(each) if x.startswith("own_")] for each in (mine, cells)]
        assert own[0] == own[1]
        old, mine = new, cells


# Files


def change(path, before, after):
    notebook = nbformat.read(path, 4)
    cell = next(cell for cell in notebook.cells if before in cell.source)
    cell.source = cell.source.replace(before, after)
    nbformat.write(notebook, path)


def text_of(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    return "\n".join(sources(notebook.cells))


def files(folder):
    return {x.name: x.read_bytes() for x in folder.rglob("*") if x.is_file()}


@pytest.fixture
def chapter(tmp_path, monkeypatch):
    """The next edition of the released chapter 0."""
    (path := tmp_path / START).write_bytes(RELEASED_START)
    change(path, "Exercise 0.1", "Exercise 0.4")
    monkeypatch.setattr(install, "book_folder", lambda name: tmp_path)
    return path


@pytest.fixture
def copy(tmp_path, chapter):
    """A reader's copy from the release, with one answer."""
    (tmp_path / "book").mkdir()
    (path := tmp_path / "book" / START).write_bytes(RELEASED_START)
    change(path, "raise NotImplementedError\n", "return torch.cdist(queries, table)\n")
    return path


def test_a_released_chapter_is_upgraded_through_later_editions(chapter, copy):
    for number in (1, 2, 3):
        change(copy, "name = ", f"note_{number} = 0\nname = ")
        original = copy.read_bytes()
        kept = f"00_start_here.before-upgrade-{number}.ipynb"
        assert install.install_book(copy.parent) == [
            f"Upgraded {START}, with your 1 answer, 1 edit. The original is beside it: {kept}",
            install.IF_OPEN,
        ]
        assert files(copy.parent)[kept] == original
        without = re.sub(r"note_\d = 0\n", "", text_of(copy))
        stub = "raise NotImplementedError"
        assert without.replace("return torch.cdist(queries, table)", stub) == text_of(chapter)
        assert text_of(copy).count("note_") == number
        change(chapter, "Spend a", f"Spend a ({number})")


def test_a_chapter_of_this_edition_is_never_touched(chapter, copy):
    install.install_book(copy.parent)
    change(copy, "Exercise 0.4", "Exercise 0.1")  # now it looks like the released one
    before = files(copy.parent)
    assert install.install_book(copy.parent) == [] and files(copy.parent) == before


@pytest.mark.parametrize("from_release", [True, False])
@pytest.mark.parametrize("ran", [True, False])
def test_the_original_is_kept_unless_it_is_as_handed_out(chapter, copy, from_release, ran):
    copy.write_bytes(RELEASED_START)
    if not from_release:
        copy.unlink()
        assert install.install_book(copy.parent) == []
        change(chapter, "Spend a", "Take a")
    if ran:
        notebook = nbformat.read(copy, 4)
        notebook.cells[2].outputs = [new_output("stream", text="ran")]
        nbformat.write(notebook, copy)
    assert install.install_book(copy.parent)[0].startswith(f"Upgraded {START}.")
    assert text_of(copy) == text_of(chapter) and len(files(copy.parent)) == 1 + ran


def test_work_in_the_release_s_newer_folder_is_upgraded_too(copy):
    name = f"00_start_here-{sha256(RELEASED_START).hexdigest()[:6]}.ipynb"
    (spare := copy.parent / "newer" / name).parent.mkdir()
    spare.write_bytes(RELEASED_START)
    install.install_book(copy.parent)
    assert files(spare.parent) == {name: RELEASED_START}
    change(spare, 'name = ""', 'name = "sum_by_group"')
    install.install_book(copy.parent)
    assert "Exercise 0.4" in text_of(spare) and 'name = "sum_by_group"' in text_of(spare)


@pytest.mark.parametrize(
    "damaged",
    [b"", b"\xff\xfe\x00", b"[]", b"{}", RELEASED_START[:900], b'{"cells": [{}], "metadata": {}}'],
    ids=range(6),
)
def test_a_damaged_notebook_is_left_alone(copy, damaged):
    copy.write_bytes(damaged)
    (note,) = install.install_book(copy.parent)
    assert "cannot be read" in note and files(copy.parent) == {START: damaged}


def test_a_damaged_stamp_is_done_without(copy):
    notebook = json.loads(copy.read_bytes())
    notebook["metadata"][install.STAMP] = "cut sho"
    copy.write_text(json.dumps(notebook))
    assert "1 answer." in install.install_book(copy.parent)[0]


def test_a_read_only_notebook_is_left_alone(copy):
    copy.chmod(0o444)
    before = files(copy.parent)
    (note,) = install.install_book(copy.parent)
    assert "read-only" in note and files(copy.parent) == before


@pytest.mark.parametrize("writes", [0, 1])
def test_an_interrupted_upgrade_is_finished_by_the_next(copy, monkeypatch, writes):
    original, allowed = copy.read_bytes(), [install.write_atomically] * writes
    with monkeypatch.context() as patch, pytest.raises(IndexError):
        patch.setattr(install, "write_atomically", lambda *given: allowed.pop()(*given))
        install.install_book(copy.parent)
    assert copy.read_bytes() == original
    install.install_book(copy.parent)
    assert [x == original for _, x in sorted(files(copy.parent).items())] == [True, False]
    assert "cdist(queries" in text_of(copy)


def test_a_save_from_an_open_tab_is_not_lost_during_or_after_the_upgrade(copy, monkeypatch):
    def saved_meanwhile(*cells):
        change(copy, 'name = ""', 'name = "late"')
        return carry(*cells)

    with monkeypatch.context() as patch:
        patch.setattr(install, "carry", saved_meanwhile)
        assert "saved during the upgrade" in install.install_book(copy.parent)[0]
    in_the_tab = copy.read_bytes()
    install.install_book(copy.parent)
    copy.write_bytes(in_the_tab.replace(b'\\"late', b'\\"later'))
    install.install_book(copy.parent)
    assert 'name = "later"' in text_of(copy) and "Exercise 0.4" in text_of(copy)


def test_the_message_names_what_needs_the_reader_s_eye(chapter, copy):
    change(copy, "top=5", "top=7")
    change(chapter, "top=5", "top=3")
    change(copy, "def pairwise", "from kgtutor.paths import vanished\ndef pairwise")
    note = install.install_book(copy.parent)[0]
    assert f'(1) are quoted under "{ASIDE}"' in note and "kgtutor.paths.vanished" in note


def test_a_release_is_recorded_once(tmp_path):
    record = runpy.run_path(Path(__file__).parent.parent / "tools/release.py")["record"]
    nbformat.write(new_notebook(cells=[code("new = 1")]), tmp_path / START)
    record(tmp_path, tmp_path / "9.zip")
    with pytest.raises(SystemExit, match="recorded already"):
        record(tmp_path, tmp_path / "9.zip")
    assert ZipFile(tmp_path / "9.zip").read(START) == (tmp_path / START).read_bytes()
