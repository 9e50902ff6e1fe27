"""The papers' graph layers written literally, edge by edge, in DGL.

Chapters teach from these, tests hold the fast layers equal to them, and benchmarks time them.
Every module here imports without DGL, so that its source can always be shown.
"""

import os
import subprocess
import sys
import sysconfig
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from kgtutor.errors import KgtutorError


def dgl_missing() -> str:
    """Why DGL code cannot run here, or an empty string if it can."""
    return "" if find_spec("dgl") else "DGL is not installed. To add it, run `kgtutor install-dgl`."


def install_dgl() -> None:
    """DGL's last wheels that suit today's PyTorch are tagged for Python 3.11, so pip passes them
    over. But their library is loaded through ctypes, and so works in any Python."""
    command = [sys.executable, "-m", "pip", "install", "dgl>=1.1.2,<2", "--no-deps"]
    command += ["--python-version=3.11", "--only-binary=:all:"]
    if dgl_missing() and subprocess.call([*command, "--target", sysconfig.get_path("platlib")]):
        raise KgtutorError("pip could not install DGL. Only a few optional cells need it.")


def import_dgl() -> Any:
    if reason := dgl_missing():
        raise KgtutorError(reason)
    os.environ.setdefault("DGLBACKEND", "pytorch")  # or it writes a file in the home folder
    return import_module("dgl")
