"""Every lab: its parts against their solutions, stubs and mistakes, and against other answers."""

import json
import re

import pytest
from solved import LABS, lab_answers
from test_exercises import chapter_file, stub

from kgtutor.course.borrowing import assess
from kgtutor.course.checker import judge
from kgtutor.course.exercise import load_exercises
from kgtutor.paths import book_folder

PARTS = {lab: list(load_exercises(lab).values()) for lab in LABS}
each_lab = pytest.mark.parametrize("lab", LABS)
each_early_part = pytest.mark.parametrize(
    ("lab", "part"),
    [pytest.param(lab, x, id=f"{lab}-{x.name}") for lab in LABS for x in PARTS[lab][:-1]],
)


@each_lab
def test_a_lab_has_its_parts_in_order_and_trains_last(lab):
    text, parts = chapter_file(lab).read_text("utf-8"), PARTS[lab]
    assert 5 <= len(parts) <= 8 and [bool(x.goal) for x in parts][::-1].index(False) == 1
    assert re.findall(r"(?m)^check\((\w+)\)", text) == [part.name for part in parts]
    assert 40 <= sum(x.lines for x in parts) <= 100 and 120 <= sum(x.minutes for x in parts) <= 240
    for number, part in enumerate(parts, 1):
        assert f"## Part {number}: {part.title}\n#\n# {part.card}\n" in text
        assert part.from_scratch and len(part.hints) >= 2 and len(part.mistakes) >= 2
        assert assess(part, stub(lab, part.name)).status == "not attempted"


@each_early_part
def test_an_answer_written_apart_from_the_library_passes(lab, part):
    assert assess(part, lab_answers(lab)[part.name], seed=1).status == "passed"


@pytest.mark.full
@each_early_part
def test_it_passes_on_any_seed(lab, part):
    answer = lab_answers(lab)[part.name]
    assert {judge(part, answer, seed).status for seed in range(2, 10)} == {"passed"}


@each_early_part
def test_each_mistake_fails_with_its_own_message(lab, part):
    for wrong, message in part.mistakes:
        verdict = judge(part, wrong)
        assert (verdict.status, verdict.message.rstrip(".")) == ("failed", message.rstrip("."))


@each_lab
def test_handing_back_the_solutions_earns_nothing(lab):
    assert {assess(part, part.solution).status for part in PARTS[lab]} == {"borrowed"}


@each_lab
def test_the_bar_parts_right_models_from_faulty_ones_on_ten_seeds(lab):
    last = PARTS[lab][-1]
    record = json.loads((book_folder("solutions") / "bars" / f"{lab}.json").read_bytes())
    right, faulty = record["right"].values(), record["faulty"].values()
    assert record["setup"] == [last.goal.data, last.goal.settings], "run tools/lab_bars.py"
    assert list(record["faulty"]) == [message for _, message in last.mistakes]
    assert len(right) == 2 and {len(mrrs) for mrrs in [*right, *faulty]} == {10}
    assert max(map(max, faulty)) < last.goal.mrr < min(map(min, right))
