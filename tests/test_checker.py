import gc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from kgtutor.course import Exercise
from kgtutor.course.checker import judge
from kgtutor.course.comparing import difference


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
        (lambda table: table.sum(1).tolist(), "NumPy arrays, lists"),
        (lambda table: table.sum(1, keepdim=True), "shape is [1, 1], not [1]"),
        (lambda table: table.sum(1) * torch.nan, "NaN"),
        (lambda table: table.sum(1).detach(), "gradient by `table` is lost"),
        (lambda table: table.sum(1).detach() + 0 * table[:, 0], "gradient by `table` is lost"),
        (lambda table: torch.zeros(len(table)), "the values differ"),
        (lambda table: table.cumsum_(1)[:, -1], "`table` was modified"),
        (lambda table: table.sum(1) + torch.zeros(20)[: len(table)], "on a larger input"),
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


@pytest.mark.parametrize(
    "answer",
    [
        lambda table: table.numpy().sum(1),
        lambda table: np.asarray(table).sum(1),
        lambda table: torch.from_numpy(table.detach().numpy().sum(1)),
        lambda table: torch.tensor([float(row.sum()) for row in table]),
        lambda table: torch.tensor(table).sum(1),
        lambda table: [max(row) for row in table.tolist()],  # wrong, too
    ],
)
def test_an_answer_that_leaves_pytorch_is_told_why_it_cannot_work(answer, recwarn):
    verdict = judge(EXERCISE, answer)
    assert verdict.status == "failed" and "NumPy" in verdict.message
    assert "detach" not in verdict.message and not recwarn


def test_gradients_may_come_back_in_a_list_of_tensors():
    assert judge(EXERCISE, lambda table: list(table.sum(1))).status == "passed"


def test_numpy_cannot_hide_a_loop():
    exercise = replace(EXERCISE, gradients=False)
    assert judge(exercise, lambda table: table.numpy().sum(1)).status == "passed"
    assert "loop" in judge(exercise, lambda x: np.apply_along_axis(np.sum, 1, x.numpy())).message


IDS = torch.tensor([14540, 14541])
TABLE = pd.DataFrame({"name": ["Peru", "Mali"], "id": IDS.numpy(), "share": [0.1, 0.7]})


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (" Peru", "Peru"),
        ("peru", "Peru"),
        ([("peru", 1)], [("Peru", 1)]),
        ({"a": "peru"}, {"a": "Peru"}),
        ({"peru"}, {"Peru"}),
        (np.array(["peru"]), np.array(["Peru"])),
        (["14540", "14541"], IDS),
        (TABLE.assign(name=["peru", "Mali"]), TABLE),
        (TABLE.assign(id=TABLE["id"] - 1), TABLE),
        (TABLE.rename(columns=str.upper), TABLE),
        (IDS - 1, IDS),
        (IDS + 0.01, IDS),
        (IDS.float() - 1, IDS.float()),
        (IDS + 0.5, IDS.float()),
        (IDS + 1.0, IDS + 0.5),
        (14540, 14541),
        (2**53, 2**53 + 1),
        (2.0**53, 2**53 + 1),
        (10**30, 10**30 + 1),
        (0.99999, True),
        ([1, 0], torch.tensor([True, False])),
        ([[1, 2], [3]], torch.tensor([[1, 2], [3, 4]])),
        ([], IDS),
    ],
)
def test_text_and_whole_numbers_are_exact(actual, expected):
    assert difference(actual, expected, 1e-4)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (IDS.float(), IDS),
        (list(IDS), IDS),
        (IDS.numpy()[::-1], IDS.flip(0)),
        (pd.Series(IDS.numpy()), IDS),
        (IDS, (14540, 14541)),
        (IDS.float() * (1 + 1e-6), IDS.float()),
        (torch.tensor(1e8 + 8), torch.tensor(1e8)),
        ([True, False], torch.tensor([True, False])),
        ([], torch.zeros(0, 3, dtype=torch.bool)),
        (np.array([["Peru", "Mali"]]), [("Peru", "Mali")]),
        (frozenset({"Peru"}), {"Peru"}),
        (TABLE.astype({"id": "int32", "share": "float32"}), TABLE),
        (torch.eye(2).to_sparse(), torch.eye(2)),
    ],
)
def test_the_right_values_pass_in_any_container(actual, expected):
    assert difference(actual, expected, 1e-4) is None


@pytest.mark.parametrize(("kind", "status"), [("predict", "passed"), ("implement", "failed")])
@pytest.mark.parametrize("guess", [(" peru ", 14541), ("Peru", 14540)])
def test_only_a_prediction_may_be_roughly_right(kind, status, guess):
    exercise = Exercise(lambda: ("Peru", 14541), title="", explanation="", kind=kind)
    assert judge(exercise, lambda: guess).status == status


def test_every_seed_has_the_fixed_cases_and_fresh_ones():
    fixed = [repr(case) for case in EXERCISE.fixed_cases()]
    first, second = ({repr(case) for case in EXERCISE.cases(seed)} for seed in (0, 1))
    assert first & second == set(fixed) and len(first) == len(second) == 2 * len(fixed)


def test_collecting_garbage_is_not_a_loop():
    def allocating(table):
        list(map(list, [()] * 1000 * len(table)))
        return table.sum(1)

    gc.callbacks.append(callback := lambda *about: None)
    try:
        assert judge(EXERCISE, allocating).status == "passed" and gc.isenabled()
    finally:
        gc.callbacks.remove(callback)
