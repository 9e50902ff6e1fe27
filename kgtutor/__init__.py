"""Knowledge-graph completion: LAN, SACN, KBGAT and DURA, and the book that teaches them.

The names below load on first use, so that `kgtutor --help` does not wait for PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kgtutor.threads import share_cores

if TYPE_CHECKING:
    from kgtutor.data import KnowledgeGraph, load
    from kgtutor.errors import KgtutorError
    from kgtutor.runs import Run, compare, load_run, train, train_further

__version__ = "0.1.0"
__all__ = [
    "KgtutorError",
    "KnowledgeGraph",
    "Run",
    "compare",
    "load",
    "load_run",
    "train",
    "train_further",
]

_HOMES = {
    "KgtutorError": "errors",
    "KnowledgeGraph": "data",
    "load": "data",
    "Run": "runs",
    "compare": "runs",
    "load_run": "runs",
    "train": "runs",
    "train_further": "runs",
}

share_cores()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kgtutor' has no attribute {name!r}")
    return getattr(import_module(f"kgtutor.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
