import pytest
import torch

from kgtutor.course import Exercise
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
