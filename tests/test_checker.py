import pytest
import torch

from kgtutor import KgtutorError
from kgtutor.course import Exercise, notebook
from kgtutor.course.checker import judge


def row_sums(table):
    return table.sum(1)


EXERCISE = Exercise(
    row_sums,
    title="Row sums",
    explanation="",
    kind="vectorise",
    gradients=True,
    random_case=lambda size: (torch.randn(size, 2),),
)


def misspelt(table):
    return table.summ(1)


def careless(table):
    total = table.sum(1)
    table.data.zero_()
    return total


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (misspelt, "at `return table.summ(1)`. AttributeError"),
        (lambda table: None, "`return` missing"),
        (lambda table: table.sum(1).tolist(), "a list, not a tensor"),
        (lambda table: table.sum(1, keepdim=True), "shape is [1, 1], not [1]"),
        (lambda table: table.sum(1) * torch.nan, "NaN"),
        (lambda table: table.sum(1).detach(), "gradient by `table`"),
        (lambda: 1, "Keep the parameters"),
        (careless, "`table` was modified"),
        (lambda table: torch.stack([row.sum() for row in table]), "loop"),
    ],
)
def test_wrong_answers_get_helpful_messages(answer, message):
    verdict = judge(EXERCISE, answer)
    assert verdict.status == "failed" and message in verdict.message


def test_any_correct_approach_passes():
    assert judge(EXERCISE, lambda x: x.double() @ torch.ones(2).double()).status == "passed"


def test_the_smallest_failing_input_is_shown():
    verdict = judge(EXERCISE, lambda table: table.sum(1) + (len(table) >= 3))
    assert verdict.details.keys() == {"table", "expected", "yours"}
    assert verdict.details["table"].count("\n") == 2


def test_a_reader_checks_gets_hints_and_sees_progress(monkeypatch):
    shown = []
    monkeypatch.setattr(notebook, "_open", notebook.Chapter())
    monkeypatch.setattr(notebook, "display", lambda bundle, raw: shown.append(bundle["text/plain"]))
    notebook.start_chapter("start")

    def pairwise_distances(queries, table):
        return torch.cdist(queries, table, p=1)

    notebook.check(pairwise_distances)
    notebook.start_chapter("start")
    for call in (notebook.hint, notebook.hint, notebook.hint, notebook.solution):
        call("sum_by_group")
    notebook.progress()
    passed, first, second, third, answer, score = shown
    assert "passed" in passed and "Hint 2" not in first and "Hint 2" in second and third == second
    assert "index_add" in answer and "1 of 3 passed" in score
    with pytest.raises(KgtutorError, match="did you mean 'sum_by_group'"):
        notebook.hint("sum_by_groups")

    with pytest.raises(AssertionError):
        notebook.claim(False, "Pigs fly.")
    monkeypatch.delenv("KGTUTOR_STRICT")
    notebook.claim(False, "Pigs fly.")
    assert "does not hold with your settings" in shown[-1]
