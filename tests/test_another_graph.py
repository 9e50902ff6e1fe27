"""The section that closes each paper's chapter, run on graphs that are nothing like `world`."""

import ast
import re
from functools import partial

import jupytext
import pytest
import torch
from test_chapters import SOURCES, calls, code_cells
from toys import COUNTERS

import kgtutor
from kgtutor import viz

HEADING = r"^## \d+\.\d+ Try it on another graph$"
PAPERS = [
    source
    for source in SOURCES
    if int(source.name[:2]) in (4, 5, 6, 7, 10) and "_lab" not in source.name
]
LESSONS = [source for source in SOURCES if source.stem != "09_your_own_graph"]
each_paper = pytest.mark.parametrize("source", PAPERS, ids=lambda path: path.stem)


def closing_section(source):
    """Its code cells. It must be the last section before the summary."""
    cells = jupytext.read(source).cells
    first, last = (
        next(number for number, cell in enumerate(cells) if re.search(heading, cell.source, re.M))
        for heading in (HEADING, "^## Summary$")
    )
    assert not any(re.search("^## ", cell.source, re.M) for cell in cells[first + 1 : last])
    return [cell for cell in cells[first:last] if cell.cell_type == "code"]


def run_section(source, data, monkeypatch):
    """Run the chapter's imports and the section, and draw what they show. Returns their names."""
    monkeypatch.setattr(kgtutor, "train", partial(briefly, kgtutor.train))
    imports = re.sub(r"^start_chapter.*$", "", code_cells(source)[0], flags=re.M)
    parameters, *cells = (cell.source for cell in closing_section(source))
    names = {}
    exec(f"{imports}\n{parameters}\nDATA = {str(data)!r}", names)
    for cell in cells:
        *statements, last = ast.parse(cell).body
        exec(ast.unparse(statements), names)
        if isinstance(shown := eval(ast.unparse(last), names), viz.Plot):
            shown.draw_without_rendering()
    return names


def briefly(train, model, graph, **settings):
    small = {} if model in COUNTERS else {"dim": 8, "epochs": 2}
    return train(model, graph, **small, **settings, device="cpu", progress=False)


def dense_file(path, entities, relations):
    """Like Kinship: some relation joins every ordered pair of entities."""
    pairs = (~torch.eye(entities, dtype=torch.bool)).nonzero().tolist()
    rows = [f"$e_{h}$,$r^{(h + 2 * t) % relations}^$,$e_{t}$" for h, t in pairs]
    path.write_text("\n".join(["head,relation,tail", *rows]), "utf-8")
    return path


@each_paper
def test_it_runs_on_a_dense_graph_beside_the_baseline(source, tmp_path, monkeypatch):
    names = run_section(source, dense_file(tmp_path / "dense.csv", 40, 7), monkeypatch)
    comparison = names["comparison"]
    assert "frequency" in comparison.index and len(comparison) >= 3
    varies = (comparison["low"] < comparison["high"]) | (comparison["mrr"] == 1)  # rules solve it
    assert ((comparison["low"] > 0) & varies).all()
    for (result,) in comparison.results.values():
        assert result.graph.name.startswith("dense") and len(result.queries) >= 15
        assert result.graph.num_seen >= 28


@each_paper
def test_a_graph_too_small_to_judge_is_refused_with_the_reason(source, tmp_path, monkeypatch):
    with pytest.raises(kgtutor.KgtutorError, match="Too small or sparse to evaluate"):
        run_section(source, dense_file(tmp_path / "tiny.csv", 8, 2), monkeypatch)


@each_paper
def test_it_holds_the_switch_and_claims_nothing(source):
    parameters, *cells = closing_section(source)
    assert parameters.metadata["tags"] == ["parameters"]
    assert parameters.source.startswith('DATA = "world"')
    assert not any(calls(cell.source, "claim") for cell in cells)


@pytest.mark.parametrize("source", LESSONS, ids=lambda path: path.stem)
def test_the_lesson_always_runs_on_world(source):
    """Chapter 9 is exempt: the reader's own graph is its subject."""
    lesson, *_ = source.read_text("utf-8").partition("Try it on another graph\n")
    assert "DATA" not in lesson
