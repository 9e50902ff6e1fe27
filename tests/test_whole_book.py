"""The slow checks of `make test-all`. Each class goes to one worker."""

import json

import nbformat
import pytest
from nbclient import NotebookClient
from solved import chapter_notebook, solved_notebook

from kgtutor.course import web
from kgtutor.course.exercise import load_exercises, solution_files
from kgtutor.paths import book_folder
from kgtutor.reference import dgl_missing

pytestmark = pytest.mark.full
USING_DGL = [
    name for name in solution_files() if "dgl_missing" in chapter_notebook(name).read_text("utf-8")
]


def outputs_of(notebook, folder, monkeypatch):
    monkeypatch.setenv("KGTUTOR_STRICT", "claims")
    NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return "\n".join(
        each.get("text") or each.get("data", {}).get("text/plain", "") for each in outputs
    )


class TestSolved:
    @pytest.mark.parametrize("chapter", solution_files())
    def test_a_solved_chapter_runs_and_passes_every_check(self, chapter, tmp_path, monkeypatch):
        notebook = nbformat.reads(json.dumps(solved_notebook(chapter)), as_version=4)
        shown = outputs_of(notebook, tmp_path, monkeypatch)
        for name, exercise in load_exercises(chapter).items():
            assert f"{name}: passed" in shown or (exercise.needs_dgl and dgl_missing())


class TestWithoutDGL:
    @pytest.mark.parametrize("chapter", USING_DGL)
    def test_a_chapter_runs_to_the_end_and_shows_the_source(self, chapter, tmp_path, monkeypatch):
        notebook = nbformat.read(chapter_notebook(chapter), as_version=4)
        notebook.cells.insert(0, nbformat.v4.new_code_cell("import sys; sys.modules['dgl'] = None"))
        shown = outputs_of(notebook, tmp_path, monkeypatch)
        assert "DGL is not installed" in shown
        code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
        assert any(".update_all(" in text for text in [shown, *code])


class TestWebBook:
    def test_the_whole_book_builds(self, tmp_path):
        start = web.build_book(tmp_path / "book", (), False, print)
        pages = {page.stem for page in start.parent.rglob("*.html")}
        assert {chapter.stem for chapter in book_folder("chapters").glob("*.ipynb")} <= pages
