"""The papers' graph layers written literally, edge by edge, in DGL.

Chapters teach from these, tests hold the fast layers equal to them, and benchmarks time them.
Every module here imports without DGL, so that its source can always be shown.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from kgtutor.errors import KgtutorError


def dgl_missing() -> str:
    """Why DGL code cannot run here, or an empty string if it can."""
    return "" if find_spec("dgl") else "DGL is not installed; it has wheels for Python 3.11 only."


def import_dgl() -> Any:
    if reason := dgl_missing():
        raise KgtutorError(reason)
    os.environ.setdefault("DGLBACKEND", "pytorch")  # or it writes a file in the home folder
    return import_module("dgl")
