"""An exercise: its answer, its cases, its hints and the mistakes that it can name."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from inspect import cleandoc, isclass, signature
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import torch

from kgtutor.errors import unknown
from kgtutor.paths import book_folder
from kgtutor.training import seeded

Function = Callable[..., Any]
Case = tuple[Any, ...]
RANDOM_SIZES = (1, 2, 2, 3, 3, 4, 5, 6, 8, 12)
MODULE_SIZES = (2, 3, 4)  # a module runs many times on each case


@dataclass(frozen=True, kw_only=True)
class Goal:
    """What the reader's model must reach, when `kgtutor.train` trains it."""

    mrr: float  #: The bar, on the validation split
    data: str = "world"  #: The graph, as `kgtutor.load` takes it
    settings: dict[str, Any] = field(default_factory=dict)  #: For `kgtutor.train`
    seconds: float = 300  #: The grader's time limit for this check


@dataclass(eq=False)
class Exercise:
    """`solution` is the answer, and gives the exercise its name. It may be the library's own.

    It is a function, or a subclass of `nn.Module`. A module's case holds the arguments of its
    constructor and then those of `forward`.
    """

    solution: Function
    _: KW_ONLY
    title: str
    explanation: str  # Markdown, shown with the solution
    hints: Sequence[str] = ()
    examples: Sequence[Case] = ()  # hand-made arguments, smallest first; edge cases go here
    random_case: Callable[[int], Case] | None = None  # size -> arguments, from torch's generator
    kind: Literal["implement", "vectorise", "debug", "predict"] = "implement"
    difficulty: Literal[1, 2, 3] = 1
    minutes: int = 5
    lines: int = 3
    core: bool = False
    needs_dgl: bool = False
    # Compare gradients too: by every float argument, or by those named. The text must say so.
    gradients: bool | Sequence[str] = False
    tolerance: float = 1e-4  # for floats; text and whole numbers are exact, unless predicted
    # Where many outputs are right: (output, *arguments) -> the properties to compare instead
    properties: Function | None = None
    starter: Function | None = None  # the faulty or slow code that the reader is handed
    mistakes: list[tuple[Function, str]] = field(default_factory=list)
    shows: Sequence[Any] = ()  # the library's code that the solution runs, to display with it

    from_scratch: bool = False  # a lab's part, which may use none of the library's equations
    builds_on: Sequence["Exercise"] = ()  # the earlier parts that an answer may call
    goal: Goal | None = None  # then the solution is a `Model`, and is judged by training

    def __post_init__(self) -> None:
        self.explanation = cleandoc(self.explanation)

    @property
    def name(self) -> str:
        return self.solution.__name__

    @property
    def num_sizes(self) -> int | None:
        """How many of a case's values build the module; None for a function."""
        kind: Any = self.solution
        if not isclass(kind):
            return None
        return 0 if kind.__init__ is torch.nn.Module.__init__ else len(signature(kind).parameters)

    @property
    def parameters(self) -> list[str]:
        """A name for each value of a case."""
        if self.num_sizes is None:
            return list(signature(self.solution).parameters)
        sizes = list(signature(self.solution).parameters)[: self.num_sizes]
        return sizes + list(signature(self.solution.forward).parameters)[1:]  # type: ignore[attr-defined]

    @property
    def card(self) -> str:
        """The line under the exercise's heading in its chapter."""
        parts = [
            "**core**" if self.core else "optional, needs DGL" if self.needs_dgl else "",
            {"debug": "find the bug", "predict": "predict, then run"}.get(self.kind, self.kind),
            "★" * self.difficulty + "☆" * (3 - self.difficulty),
            f"{self.minutes} min",
            f"about {self.lines} line{'s' * (self.lines > 1)}",
        ]
        return " · ".join(filter(None, parts))

    def mistake(self, message: str) -> Callable[[Function], Function]:
        """Decorate a typical wrong answer. Whoever matches its output is told `message`."""

        def register(wrong: Function) -> Function:
            self.mistakes.append((wrong, message))
            return wrong

        return register

    def cases(self, seed: int = 0) -> Iterator[Case]:
        """The fixed cases, then as many random ones again, which depend on the seed."""
        yield from self.fixed_cases()
        yield from self.random_cases(seed + 1)

    def fixed_cases(self) -> Iterator[Case]:
        """Every seed has these, so that no answer that they catch can pass by luck."""
        yield from self.examples or ([] if self.random_case else [()])
        yield from self.random_cases(0)

    def random_cases(self, seed: int) -> Iterator[Case]:
        sizes = RANDOM_SIZES if self.num_sizes is None else MODULE_SIZES
        for index, size in enumerate(sizes if self.random_case else ()):
            yield self.case_of_size(size, seed * len(RANDOM_SIZES) + index)

    def case_of_size(self, size: int, seed: int = 0) -> Case:
        assert self.random_case
        with seeded(seed, torch.device("cpu")):
            return self.random_case(size)


@dataclass(eq=False, kw_only=True)
class Part(Exercise):
    """One part of a lab."""

    from_scratch: bool = True


def dim_for(size: int) -> int:
    """A small vector width that changes from case to case, so that no answer can assume one."""
    return 2 + size % 3


def distinct(*shape: int) -> torch.Tensor:
    """Random numbers between 0 and 1, for a case that promises no ties."""
    count = torch.Size(shape).numel()
    return (torch.randperm(count) + 0.1 + 0.8 * torch.rand(count)).view(shape) / count


def solution_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(book_folder("solutions").glob("*.py"))}


def load_exercises(source: str | Path) -> dict[str, Exercise]:
    """The exercises of a chapter, by its name, or of any Python file, by its path."""
    path = solution_files().get(str(source), Path(source))
    if not path.is_file():
        raise unknown("chapter or exercise file", str(source), solution_files())
    module = ModuleType(name := f"solutions.{path.stem}")
    module.__file__, sys.modules[name] = str(path), module  # so that a class's source can be found
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    defined = vars(module).values()
    return {each.name: each for each in defined if isinstance(each, Exercise)}
