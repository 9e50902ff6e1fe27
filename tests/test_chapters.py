"""Rules for the chapters' code, which a single Run All cannot check."""

import ast
import dis
import inspect
import textwrap
from collections import defaultdict
from pathlib import Path
from types import CodeType

import jupytext
import pytest

from kgtutor.course.exercise import load_exercises

SOURCES = sorted((Path(__file__).parent.parent / "chapters").glob("*.py"))
each_chapter = pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)


def code_cells(source):
    return [cell.source for cell in jupytext.read(source).cells if cell.cell_type == "code"]


def calls(code, function):
    nodes = ast.walk(ast.parse(code))
    return [x for x in nodes if isinstance(x, ast.Call) and ast.unparse(x.func) == function]


def global_uses(code, deferred=False):
    """(operation, name, whether it waits for a call) for each use of a global name, in order."""
    for step in dis.get_instructions(code):
        if isinstance(inner := step.argval, CodeType):
            at_once = inner.co_name in ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")
            yield from global_uses(inner, deferred or not at_once)
        operation, _, scope = step.opname.partition("_")
        if scope == "GLOBAL" or (scope == "NAME" and not deferred and operation != "IMPORT"):
            yield operation, step.argval, deferred


def altered(cell):
    """The names whose items or attributes a cell assigns, as in `runs["new"] = ...`."""
    for statement in ast.parse(cell).body:
        if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
            for node in ast.walk(statement):
                if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
                    while isinstance(node, ast.Subscript | ast.Attribute):
                        if isinstance(node := node.value, ast.Name):
                            yield node.id


def unsafe_names(cells):
    """The names that outlive a cell, and that more than one cell sets.

    With none, any cell can be run again after Run All, and finds what it found the first time.
    """
    setters, needed = defaultdict(set), set()
    for number, cell in enumerate(cells):
        for operation, name, deferred in global_uses(compile(cell, "cell", "exec")):
            if operation != "LOAD":
                setters[name].add(number)
            elif deferred or number not in setters[name]:
                needed.add(name)
        for name in altered(cell):
            setters[name].add(number)
    return sorted(name for name in needed if len(setters[name]) > 1)


@pytest.mark.parametrize(
    "cells",
    [
        ["x = 1", "print(x)", "x = 2"],
        ["x = 1", "x = 2", "print(x)"],
        ["x = 1", "x += 1"],
        ["x = 1", "print(x)", "del x"],
        ["x = {}", "print(x)", "x['new'] = 1"],
        ["x = 1", "[x for _ in 'ab']", "for x in 'ab': pass"],
        ["x = 1\ndef draw(): return x", "import os as x"],
        ["x = 1\nexplore(lambda: [x for _ in 'ab'])", "def x(): pass"],
        ["x = 1\nclass A:\n def f(self): return x", "with open('f') as x: pass"],
        ["x = 1", "print(x)", "def f():\n global x\n x = 2"],
    ],
)
def test_a_rebinding_is_noticed(cells):
    assert unsafe_names(cells) == ["x"]


def test_a_name_that_stays_in_its_cell_may_be_used_again():
    cells = ["x = 1\n[x for _ in 'ab']", "for x in 'ab': print(x)", "def f(x): return x"]
    assert unsafe_names(cells) == []


@each_chapter
def test_no_cell_rebinds_a_name_that_another_needs(source):
    assert unsafe_names(code_cells(source)) == []


def ingredients(node):
    """What code is made of, whatever it calls its variables: functions, operators and numbers."""
    found = set()
    for part in ast.walk(node):
        if isinstance(part, ast.Call):
            found.add(ast.unparse(part.func).rpartition(".")[2])
        elif isinstance(part, ast.operator | ast.cmpop):
            found.add(type(part).__name__)
        elif isinstance(part, ast.Constant) and isinstance(part.value, float):
            found.add(part.value)
    return found


def exercises_of(cells):
    (start,) = calls("\n".join(cells), "start_chapter")
    return load_exercises(start.args[0].value)


@each_chapter
def test_the_cells_after_an_exercise_do_not_hold_its_solution(source):
    cells, given_away = code_cells(source), []
    for name, exercise in exercises_of(cells).items():
        (place,) = [number for number, cell in enumerate(cells) if f"\ncheck({name})" in cell]
        shown = [cell for cell in cells[place + 1 : place + 4] if not calls(cell, "check")]
        (solution,) = ast.parse(textwrap.dedent(inspect.getsource(exercise.solution))).body
        wanted = set().union(*map(ingredients, solution.body))
        if len(wanted) > 2 and any(wanted <= ingredients(ast.parse(cell)) for cell in shown):
            given_away.append(name)
    assert given_away == []


@each_chapter
def test_source_that_answers_an_exercise_is_folded(source):
    cells = code_cells(source)
    unfolded = [call for call in calls("\n".join(cells), "show_source") if not call.keywords]
    shown = {ast.unparse(each).rpartition(".")[2] for call in unfolded for each in call.args}
    assert not shown & set(exercises_of(cells))


def true_of_nothing(condition):
    """Does it use `all`, `any` or a `default=`? Each gives a verdict even when there is no data."""
    used = [node for node in ast.walk(condition) if isinstance(node, ast.Call)]
    defaults = any(keyword.arg == "default" for call in used for keyword in call.keywords)
    return defaults or bool({"all", "any"} & ingredients(condition))


@pytest.mark.parametrize(
    "condition", ["(a > b).all()", "all(x for x in a)", "not a.any()", "a > max(b, default=0)"]
)
def test_a_condition_that_needs_no_data_is_noticed(condition):
    assert true_of_nothing(ast.parse(condition))


@each_chapter
def test_a_claim_is_handed_its_data(source):
    conditions = [call.args[0] for call in calls(source.read_text("utf-8"), "claim")]
    assert conditions and [ast.unparse(each) for each in conditions if true_of_nothing(each)] == []
