"""Every exercise of the book, against its solution, its stub and its typical mistakes."""

import ast
import linecache
import re
from functools import cache

import pytest
from solved import LESSONS

from kgtutor.course.checker import judge
from kgtutor.course.exercise import load_exercises
from kgtutor.paths import book_folder
from kgtutor.reference import dgl_missing

CHAPTERS = {name: load_exercises(name) for name in LESSONS}
EXERCISES = [
    pytest.param(
        chapter,
        exercise,
        id=f"{chapter}-{name}",
        marks=pytest.mark.skipif(exercise.needs_dgl and bool(dgl_missing()), reason="needs DGL"),
    )
    for chapter, exercises in CHAPTERS.items()
    for name, exercise in exercises.items()
]
each_exercise = pytest.mark.parametrize(("chapter", "exercise"), EXERCISES)


@cache
def chapter_file(chapter):
    files = book_folder("chapters").glob("*.py")
    (path,) = [each for each in files if f'start_chapter("{chapter}")' in each.read_text("utf-8")]
    return path


def stub(chapter, name):
    """The function as the chapter hands it to the reader."""
    path = chapter_file(chapter)
    linecache.checkcache(str(path))
    wanted = [
        node
        for node in ast.parse(path.read_text("utf-8")).body
        if isinstance(node, ast.Import | ast.ImportFrom) or getattr(node, "name", "") == name
    ]
    namespace = {}
    exec(compile(ast.Module(wanted, []), str(path), "exec"), namespace)
    return namespace[name]


@each_exercise
def test_the_solution_passes(chapter, exercise):
    for seed in range(3):
        assert judge(exercise, exercise.solution, seed).status == "passed"


@each_exercise
def test_the_stub_is_not_attempted(chapter, exercise):
    assert judge(exercise, stub(chapter, exercise.name)).status == "not attempted"


@each_exercise
def test_each_mistake_fails_with_its_own_message(chapter, exercise):
    assert len({message for _, message in exercise.mistakes}) >= 2
    for wrong, message in exercise.mistakes:
        for seed in range(2):
            # Wrapped, since a mistake may be the starter, and that alone is "not attempted".
            verdict = judge(exercise, lambda *case, wrong=wrong: wrong(*case), seed)
            assert (verdict.status, verdict.message.rstrip(".")) == ("failed", message.rstrip("."))


@each_exercise
def test_it_has_a_card_hints_and_a_faulty_starter(chapter, exercise):
    text = chapter_file(chapter).read_text("utf-8")
    heading = (
        rf"### Exercise \d+\.\d+: {re.escape(exercise.title)}\n#\n# {re.escape(exercise.card)}\n"
    )
    assert re.search(heading, text), f"expected: {exercise.title} / {exercise.card}"
    assert len(exercise.hints) >= 2 and exercise.explanation
    if exercise.kind in ("debug", "vectorise") and exercise.starter:
        assert judge(exercise, lambda *case: exercise.starter(*case)).status == "failed"


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_a_chapter_checks_its_exercises_in_order(chapter):
    path = chapter_file(chapter)
    text, number = path.read_text("utf-8"), int(path.name[:2])
    assert re.findall(r"^check\((\w+)\)", text, re.MULTILINE) == list(CHAPTERS[chapter])
    headings = re.findall(r"### Exercise (\d+\.\d+):", text)
    assert headings == [f"{number}.{index + 1}" for index in range(len(CHAPTERS[chapter]))]
