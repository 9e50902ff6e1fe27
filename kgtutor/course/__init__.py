"""The book's machinery. Its names load on first use, as most of them need PyTorch and IPython."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kgtutor.course.exercise import Exercise, Goal, Part
    from kgtutor.course.notebook import (
        check,
        claim,
        hint,
        progress,
        show_source,
        solution,
        start_chapter,
    )

__all__ = [
    "Exercise",
    "Goal",
    "Part",
    "check",
    "claim",
    "hint",
    "progress",
    "show_source",
    "solution",
    "start_chapter",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'kgtutor.course' has no attribute {name!r}")
    home = "exercise" if name.istitle() else "notebook"
    return getattr(import_module(f"kgtutor.course.{home}"), name)
