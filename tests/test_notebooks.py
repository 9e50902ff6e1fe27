"""The notebooks themselves run under nbval; these tests are about their files."""

import runpy
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parent.parent
SOURCES = sorted((ROOT / "chapters").glob("*.py"))
notebook_of = runpy.run_path(str(ROOT / "tools" / "chapters.py"))["notebook_of"]


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_the_notebook_is_its_source_with_no_outputs(source):
    stored = nbformat.read(source.with_suffix(".ipynb"), as_version=4)
    assert stored == notebook_of(source), "run `make chapters`"


def test_every_notebook_has_a_source():
    assert sorted((ROOT / "chapters").glob("*.ipynb")) == [s.with_suffix(".ipynb") for s in SOURCES]
