"""The checker on classes: any layout of one computation passes, and a lab's parts stand alone."""

import json
import runpy
import textwrap

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from kgtutor.course.assign import assign
from kgtutor.course.borrowing import assess
from kgtutor.course.checker import judge
from kgtutor.course.exercise import Exercise, load_exercises
from kgtutor.course.grading import Limits, grade
from kgtutor.errors import KgtutorError


class Attend(nn.Module):
    def __init__(self, kinds, dim):
        super().__init__()
        self.z = nn.Parameter(torch.randn(kinds, dim))
        self.w = nn.Parameter(torch.randn(dim + 1, 2 * dim))
        self.u = nn.Parameter(torch.randn(dim + 1))

    def forward(self, x, kind):
        return ((torch.cat([self.z[kind], x], 1) @ self.w.T).relu() @ self.u).softmax(0)


ATTEND = Exercise(
    Attend,
    title="Attention",
    explanation="",
    random_case=lambda size: (3, size, torch.randn(4 * size, size), torch.arange(4 * size) % 3),
)


class InLayers(nn.Module):
    """Other names, another order, a split matrix, an idle bias, a spare layer, and float32."""

    def __init__(self, kinds, dim):
        super().__init__()
        self.out, self.spare = nn.Linear(dim + 1, 1), nn.Linear(2, 2)
        self.for_x = nn.Parameter(torch.zeros(dim, dim + 1, dtype=torch.float32))
        self.for_z, self.table = nn.Linear(dim, dim + 1, bias=False), nn.Embedding(kinds, dim)

    def forward(self, x, kind):
        hidden = x.float() @ self.for_x + self.for_z(self.table(kind))
        return F.softmax(self.out(F.relu(hidden))[:, 0], dim=0)


def in_one_shuffled_vector(seed):
    class Flat(nn.Module):
        def __init__(self, kinds, dim):
            super().__init__()
            self.shapes = {"z": (kinds, dim), "w": (dim + 1, 2 * dim), "u": (dim + 1,)}
            self.sizes = [torch.Size(shape).numel() for shape in self.shapes.values()]
            self.all = nn.Parameter(torch.zeros(sum(self.sizes)))
            self.order = torch.randperm(
                len(self.all), generator=torch.Generator().manual_seed(seed)
            )

        def forward(self, x, kind):
            for name, part in zip(self.shapes, self.all[self.order].split(self.sizes), strict=True):
                setattr(self, name, part.view(self.shapes[name]))
            return Attend.forward(self, x, kind)

    return Flat


@pytest.mark.parametrize("seed", range(4))
def test_any_layout_of_the_same_computation_passes(seed):
    for answer in (InLayers, in_one_shuffled_vector(seed)):
        assert judge(ATTEND, answer, seed).status == "passed"


class Halves(nn.Module):
    def __init__(self, count, dim):
        super().__init__()
        self.table = nn.Parameter(torch.randn(count, 2 * dim))

    def forward(self, ids):
        h, r, t = (torch.complex(*self.table[each].chunk(2, 1)) for each in ids.T)
        return (h * r * t.conj()).sum(1).real


class Complex(nn.Module):
    def __init__(self, count, dim):
        super().__init__()
        self.table = nn.Parameter(torch.randn(dim, count, dtype=torch.cfloat))

    def forward(self, ids):
        h, r, t = self.table.T[ids].unbind(1)
        return (h * r * t.conj()).sum(1).real


def test_complex_numbers_may_be_stored_either_way():
    exercise = Exercise(
        Halves, title="", explanation="", random_case=lambda n: (5, n, torch.randint(5, (6, 3)))
    )
    assert judge(exercise, Complex).status == "passed"
    assert torch.get_default_dtype() == torch.float32


def test_a_result_may_mix_real_and_complex_tensors():
    class Mixed(Complex):
        def forward(self, ids):
            return super().forward(ids), self.table.conj(), torch.view_as_real(2 * self.table)

    case = (3, 1, torch.tensor([[0, 1, 2]]))
    assert (
        judge(Exercise(Mixed, title="", explanation="", examples=[case]), Mixed).status == "passed"
    )


class WrongRow(Attend):
    def forward(self, x, kind):
        return super().forward(x, kind.roll(1))


class Biased(InLayers):
    def __init__(self, kinds, dim):
        super().__init__(kinds, dim)
        self.for_z = nn.Linear(dim, dim + 1)


class Unregistered(Attend):
    def __init__(self, kinds, dim):
        super().__init__(kinds, dim)
        del self.u
        self.u = torch.full((dim + 1,), 0.5)


class Doubled(Attend):
    def forward(self, x, kind):
        return super().forward(2 * x, kind)


class Column(Attend):
    def forward(self, x, kind):
        return super().forward(x, kind)[:, None]


class Raising(Attend):
    def forward(self, x, kind):
        return self.missing


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (WrongRow, "wrong once they differ"),
        (Biased, "bias=False"),
        (Unregistered, "nn.Parameter"),
        (Doubled, "with every parameter set to 0.5, the values differ"),
        (Column, "the shape is"),
        (Raising, "Your class raised an error at `return self.missing`"),
        (lambda *case: 0, "subclass of `nn.Module`"),
    ],
)
def test_a_wrong_module_is_told_what_kind_of_fault_it_has(answer, told):
    verdict = judge(ATTEND, answer)
    assert verdict.status == "failed" and told in verdict.message


def test_each_dropout_counts_and_must_stop_in_evaluation_mode():
    def module(first, second):
        class Twice(nn.Module):
            def forward(self, x):
                return second(first(x, 1.0, self.training).cumsum(0), 1.0, self.training)

        return Twice

    right = module(F.dropout, F.dropout)
    exercise = Exercise(right, title="", explanation="", examples=[(torch.randn(9),)])
    assert judge(exercise, right).status == "passed"
    assert "18 should" in judge(exercise, module(lambda x, *_: x, F.dropout)).message
    assert "evaluation" in judge(exercise, module(lambda x, *_: F.dropout(x), F.dropout)).message


def test_a_mistake_is_named_in_any_layout():
    class Yours(InLayers):
        def forward(self, x, kind):
            return super().forward(x, kind.roll(1))

    exercise = Exercise(**vars(ATTEND) | {"mistakes": [(Doubled, "Twice."), (WrongRow, "Rolled.")]})
    assert judge(exercise, Yours).message == "Rolled."


# A private lab, from its file to its marks

PRODUCT = """
def product(h, r):
    '''The elementwise product.'''
    return h * r
"""
SCORES = """
class Scores(nn.Module):
    '''DistMult, against every entity.'''

    def __init__(self, entities, relations, dim):
        super().__init__()
        self.e = nn.Parameter(0.1 * torch.randn(entities, dim))
        self.r = nn.Parameter(0.1 * torch.randn(relations, dim))

    def forward(self, entity, relation):
        return product(self.e[entity], self.r[relation]) @ self.e.T
"""
MODEL = """
class Mine(Model):
    '''Put them together.'''

    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        self.scores = Scores(self.num_entities, 2 * self.num_relations, settings.dim)

    def loss(self, triples):
        entity, relation, answer = self.graph.queries(triples).T
        return nn.functional.cross_entropy(self.scores(entity, relation), answer)

    def stages(self):
        optimizer = lambda: torch.optim.Adam(self.parameters(), self.settings.lr)
        return [Stage(name="mine", epochs=self.settings.epochs, batches=self.triple_batches,
                      loss=self.loss, optimizer=optimizer)]

    def scorer(self, facts=None):
        return Scorer(self.scores)
"""
IMPORTS = "import torch\nfrom torch import nn\nfrom kgtutor.models import Model, Scorer, Stage\n"
PARTS = """
from kgtutor.course import Goal, Part

first = Part(product, title="1", explanation="", random_case=lambda n: (*torch.randn(2, n),),
             properties=lambda result, h, r: result.sum())
second = Part(
    Scores, title="2", explanation="", builds_on=[first],
    random_case=lambda n: (4, 3, n, torch.randint(4, (5,)), torch.randint(3, (5,))),
)
goal = Goal(mrr=0.2, settings={"dim": 16, "epochs": 6, "lr": 0.05}, seconds=120)
last = Part(Mine, title="3", explanation="", builds_on=[first, second], goal=goal)
"""


@pytest.fixture
def lab(tmp_path):
    (tmp_path / "lab.py").write_text(IMPORTS + PRODUCT + SCORES + MODEL + PARTS)
    return tmp_path / "lab.py"


def verdict_on(lab, name, *code):
    (file := lab.with_name("reader.py")).write_text(IMPORTS + "\n".join(map(textwrap.dedent, code)))
    return assess(load_exercises(lab)[name], runpy.run_path(str(file))[name])


@pytest.mark.parametrize("body", ["return h + r", "raise NotImplementedError"])
def test_a_fault_in_one_part_does_not_block_the_next(lab, body):
    verdict = verdict_on(lab, "Scores", PRODUCT.replace("return h * r", body), SCORES)
    assert verdict.status == "passed" and "`product` stood in" in verdict.message
    wrong = SCORES.replace("@ self.e.T", "@ -self.e.T")
    assert (
        verdict_on(lab, "Scores", PRODUCT.replace("return h * r", body), wrong).status == "failed"
    )


def test_a_part_may_not_run_the_librarys_equations(lab):
    taken = "from kgtutor.models.scoring import DistMult\n"
    taken += "product = lambda *x: DistMult().tail_query(*x)"
    assert verdict_on(lab, "product", taken).status == "borrowed"
    assert verdict_on(lab, "Mine", taken, SCORES, MODEL).status == "borrowed"


@pytest.mark.parametrize(
    ("model", "status", "told"),
    [
        (MODEL, "passed", "the bar is 0.2"),
        ("class Mine(Model): pass", "not attempted", ""),
        ("class Mine(nn.Module): pass", "failed", "subclass of"),
        (MODEL.replace("self.parameters()", "[self.scores.r]"), "failed", "changed `scores.e`"),
        (MODEL.replace("Scorer(self.scores)", "Scorer(self.oops)"), "failed", "oops"),
        (MODEL.replace("self, facts=None", "self"), "failed", "a scorer facts"),
        (MODEL.replace("Scorer(self.scores)", "self.scores"), "failed", "return a Scorer"),
        (MODEL.replace("triple_batches", "triple_batches()"), "failed", "must be a function"),
        (MODEL.replace("=optimizer)]", "=optimizer)][0]"), "failed", "return a list"),
        (
            MODEL.replace("Scorer(self.scores)", "build('complex', self.graph).scorer()")
            + "from kgtutor.models import build",
            "borrowed",
            "`Compl",
        ),
        ("from kgtutor.models.lan import LAN\nclass Mine(LAN): pass", "borrowed", "ready-made"),
        (
            SCORES.replace("Scores", "Other") + MODEL.replace("= Scores", "= Other"),
            "failed",
            "never runs your `Scores`",
        ),
    ],
)
def test_the_last_part_trains_the_readers_own_model(lab, model, status, told):
    verdict = verdict_on(lab, "Mine", PRODUCT, SCORES, model)
    assert verdict.status == status and told in verdict.message


def test_a_private_lab_is_handed_out_empty_and_graded_part_by_part(lab):
    assign(lab, handout := lab.with_suffix(".ipynb"))
    notebook = json.loads(handout.read_text())
    assert not any(secret in handout.read_text() for secret in ("h * r", "self.e", "Adam"))
    (untouched,) = grade(handout)
    assert {mark.status for mark in untouched.marks.values()} == {"not attempted"}

    slow = MODEL.replace(
        "def scorer(self, facts=None):", "def scorer(self, facts=None):\n        time.sleep(.5)"
    )
    answers = {"product": PRODUCT, "Scores": SCORES, "Mine": f"import time\n{slow}"}
    for cell in notebook["cells"]:
        for name, code in answers.items():
            if cell["source"].startswith((f"def {name}(", f"class {name}(")):
                cell["source"] = f"{code}\ncheck({name})"
    (work := lab.parent / "class").mkdir()
    (work / "ada.ipynb").write_text(json.dumps(notebook))
    for checks, parts in ((lab, 3), (None, 2)):  # a part with `properties` has no public cases
        (result,) = grade(work, checks, limits=Limits(seconds=4))  # less than training takes
        assert result.score == result.max_score == parts, result.marks


def test_a_bar_that_the_solution_misses_is_not_handed_out(lab):
    lab.write_text(lab.read_text().replace("mrr=0.2", "mrr=0.9"))
    with pytest.raises(KgtutorError, match="lower its bar"):
        assign(lab, lab.with_suffix(".ipynb"))
