"""What a reader calls in a chapter."""

import json

import pytest
import torch

from kgtutor import KgtutorError
from kgtutor.course import notebook
from kgtutor.course.assign import publish, start_assignment
from kgtutor.course.exercise import load_exercises


def test_a_reader_checks_gets_hints_and_sees_progress(monkeypatch):
    shown = []
    monkeypatch.setattr(notebook, "_open", notebook.Chapter())
    monkeypatch.setattr(notebook, "display", lambda bundle, **_: shown.append(bundle["text/plain"]))
    notebook.start_chapter("start")

    def pairwise_distances(queries, table):
        return torch.cdist(queries, table, p=1)

    notebook.check(pairwise_distances)
    notebook.start_chapter("start")
    for call in (notebook.hint, notebook.hint, notebook.hint, notebook.solution):
        call("sum_by_group")
    notebook.progress()
    passed, first, second, third, answer, score, book = shown
    assert "passed" in passed and "Hint 2" not in first and "Hint 2" in second and third == second
    assert "index_add" in answer and "1 of 3 passed" in score and "book: 1 of" in book
    with pytest.raises(KgtutorError, match="did you mean 'sum_by_group'"):
        notebook.hint("sum_by_groups")

    with pytest.raises(AssertionError):
        notebook.claim(False, "Pigs fly.")
    monkeypatch.delenv("KGTUTOR_STRICT")
    notebook.claim(False, "Pigs fly.")
    assert "does not hold with your settings" in shown[-1]


def test_a_handout_offers_no_help_that_it_lacks(monkeypatch, capsys):
    monkeypatch.setattr(notebook, "_open", notebook.Chapter())
    start_assignment(json.dumps([publish(load_exercises("start")["pairwise_distances"])]))

    def pairwise_distances(queries, table):
        raise NotImplementedError

    notebook.check(pairwise_distances)
    shown = capsys.readouterr().out
    assert "not attempted" in shown and "hint" not in shown
    notebook.hint("pairwise_distances")
    notebook.solution("pairwise_distances")
    shown = capsys.readouterr().out
    assert "has no hints" in shown and "without its solutions" in shown and "def " not in shown
