"""Accepting and rejecting suggestions, and chapter 9's section for the reader's own graph."""

import ast
import csv
import re
import shlex
from functools import partial

import jupytext
import pandas as pd
import pytest
from shells import Kernel
from test_another_graph import dense_file
from test_chapters import SOURCES, calls, code_cells
from typer.testing import CliRunner

import kgtutor
from kgtutor import KgtutorError, viz
from kgtutor.cli import app
from kgtutor.viz import reviewing
from kgtutor.viz.reviewing import Review, decisions
from kgtutor.viz.widgets import RERUN

(CHAPTER,) = [source for source in SOURCES if source.stem == "09_your_own_graph"]
NAMES = [
    "=1+1",
    "@x",
    "-1",
    "007",
    "1e5",
    "'007",
    "'",
    "NA",
    "北京",
    'a,"b";\nc',
    "<b>$x$</b>",
    " a",
]


def suggestions(names="abcdefg"):
    rows = [(name, "near", name, 0.5, name) for name in names]
    return pd.DataFrame(rows, columns=["head", "relation", "tail", "probability", "reason"])


def saved(file):
    return dict(decisions(file)[["head", "decision"]].to_numpy())


@pytest.fixture
def file(tmp_path):
    return tmp_path / "new" / "decisions.csv"


def test_each_click_is_saved_and_a_mind_can_be_changed(file):
    page = Review(suggestions(), file)
    assert saved(file) == {} and not file.exists()
    for slot, word in [(0, "accept"), (1, "accept"), (0, "reject"), (0, "reject")]:
        page.buttons[slot][word].click()
    for button in (page.next, page.next, page.buttons[1]["unsure"], page.buttons[2]["accept"]):
        button.click()
    assert saved(file) == {"a": "reject", "b": "accept", "g": "unsure"}
    assert len(file.read_bytes().splitlines()) == 4 and "3 of 7" in page.status.value
    assert [row.layout.display for row in page.rows] == [None, None, "none", "none", "none"]


def test_it_opens_where_the_reader_stopped(file):
    for buttons in Review(suggestions(), file).buttons:
        buttons["accept"].click()
    page = Review(suggestions(), file)
    assert "(f, near, f)" in page.texts[0].value and not page.buttons[0]["accept"].icon
    page.previous.click()
    assert page.buttons[0]["accept"].icon and page.previous.disabled


def test_an_older_widget_or_another_list_loses_nothing(file):
    old, new = Review(suggestions(), file), Review(suggestions("xb"), file)
    for page, slot in [(old, 0), (new, 0), (old, 2), (new, 1)]:
        page.buttons[slot]["accept"].click()
    assert [*saved(file)] == [*"axcb"]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_text(file, name):
    page = Review(suggestions([name]), file)
    page.buttons[0]["accept"].click()
    assert saved(file) == {name: "accept"} and "1 of 1" in page.status.value
    assert "<b>$" not in page.texts[0].value and file.read_bytes().startswith(b"\xef\xbb\xbf")
    with file.open(encoding="utf-8-sig", newline="") as lines:
        (row,) = csv.DictReader(lines)
    assert not any(re.match(r"[=+\-@\d]", row[column]) for column in ("head", "tail", "reason"))


def test_what_a_spreadsheet_added_is_kept(file):
    file.parent.mkdir()
    file.write_text(
        "note;head;relation;tail;decision\nsee p. 3, top;a;near;a;Accept \n\nhm;b;near;b"
    )
    assert saved(file) == {"a": "accept"}
    page = Review(suggestions(), file)
    for slot in (1, 2):
        page.buttons[slot]["reject"].click()
    assert file.read_text("utf-8-sig").splitlines()[1:] == [
        "see p. 3, top;a;near;a;Accept ",
        "hm;b;near;b;reject",
        ";c;near;c;reject",
    ]


HEADER = b"head,relation,tail,decision\n"


@pytest.mark.parametrize(
    "content", [b"my,own,file", HEADER + b"S\xe3o,r,t,accept", HEADER + b'"a,r']
)
def test_a_file_that_cannot_be_read_is_never_replaced(file, content):
    page = Review(suggestions(), file)
    file.parent.mkdir()
    file.write_bytes(content)
    page.buttons[0]["accept"].click()
    assert "Not saved" in page.status.value and file.read_bytes() == content
    with pytest.raises(KgtutorError, match="decisions.csv"):
        Review(suggestions(), file)


def test_a_click_that_cannot_be_saved_says_so(file, monkeypatch):
    def locked(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(reviewing, "write_atomically", locked)
    page = Review(suggestions(), file)
    page.buttons[0]["accept"].click()
    assert "close it" in page.status.value and not page.buttons[0]["accept"].icon


def test_a_notebook_keeps_a_still_copy(tmp_path, monkeypatch):
    with Kernel(tmp_path, monkeypatch) as kernel:
        kernel.shell.user_ns |= {"review": reviewing.review, "rows": suggestions(["<i>"])}
        kernel.run("review(rows, 'decisions.csv')")
        panel, still = (each["data"] for each in kernel.outputs)
    assert panel["text/plain"] == RERUN and "<td>&lt;i&gt;</td>" in still["text/html"]


def own_section():
    cells = jupytext.read(CHAPTER).cells
    first = next(n for n, cell in enumerate(cells) if cell.metadata.get("tags") == ["parameters"])
    last = next(n for n in range(first, len(cells)) if re.search("^## ", cells[n].source, re.M))
    return [cell.source for cell in cells[first:last] if cell.cell_type == "code"]


def run_cells(cells, data):
    """After the chapter's imports alone."""
    names = {}
    exec(code_cells(CHAPTER)[0].partition("\nstart_chapter(")[0], names)
    exec(f"{own_section()[0]}\nDATA, KEEP = {str(data)!r}, 'my runs'", names)
    for cell in cells:
        *statements, last = ast.parse(cell).body
        exec(ast.unparse(statements), names)
        if isinstance(shown := eval(ast.unparse(last), names), viz.Plot):
            shown.draw_without_rendering()
    return names


@pytest.mark.parametrize("size", [2, 8, 20])
def test_the_section_and_its_commands_work_on_any_graph(size, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(kgtutor, "train", partial(kgtutor.train, dim=8, epochs=2, progress=False))
    data, (_, loading, *cells) = dense_file(tmp_path / "my facts.csv", size, 2), own_section()
    data.write_text(data.read_text().replace("$e_1$", "-O'Neil & co"))
    assert not any(calls(cell, "claim") for cell in cells)
    file = run_cells([loading], data)["home"] / "decisions.csv"
    Review(suggestions(), file).buttons[0]["accept"].click()

    names = run_cells([loading, *cells], data)
    assert len(names["completed"]) == len(names["graph"].facts) + 1
    commands = re.findall("^kgtutor (.*)", capsys.readouterr().out, re.M)
    assert len(commands) == 3 + (size == 20)
    for command in commands:
        result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
        assert result.exit_code == 0, result.output

    monkeypatch.setattr(kgtutor, "train", None)  # the next day
    run_cells([loading, *(cell for cell in cells if calls(cell, "review"))], data)
    assert saved(file) == {"a": "accept"}


def test_decisions_survive_a_person_s_spacing_case_and_accents(tmp_path):
    (file := tmp_path / "edited.csv").write_text(
        " Head, Relation ,TAIL,Decision\nCo\u0302te , borders, Ghana, Accept\n", "utf-8"
    )
    assert decisions(file).values.tolist() == [["Côte", "borders", "Ghana", "accept"]]
