"""Executing a chapter, unless nothing that it depends on has changed since last time."""

import os
import sys
from collections.abc import Callable
from hashlib import sha256
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode

from kgtutor.errors import KgtutorError
from kgtutor.paths import PACKAGE, book_folder, cache_folder, write_atomically

NO_EFFECT_ON_OUTPUTS = {"__pycache__", "book", "cli", "web"}


def library_fingerprint() -> str:
    """Of the library and its records, the solutions, the figures and every installed version."""
    digest = sha256(sys.version.encode())
    digest.update(str(sorted(f"{each.name} {each.version}" for each in distributions())).encode())
    for root in (PACKAGE, book_folder("solutions"), book_folder("chapters") / "figures"):
        for path in sorted(root.rglob("*")):
            parts = path.relative_to(root).parts
            if path.is_file() and NO_EFFECT_ON_OUTPUTS.isdisjoint(parts):
                digest.update(str(parts).encode() + path.read_bytes())
    return digest.hexdigest()


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def executed(chapter: Path, library: str, fresh: bool, say: Callable[[str], None]) -> NotebookNode:
    """The chapter with its outputs. They are cached by its code, so editing prose costs nothing."""
    notebook = nbformat.read(chapter, as_version=4)
    key = sha256(str([library, *(cell.source for cell in code_cells(notebook))]).encode())
    cached = cache_folder() / "book" / f"{chapter.stem}.{key.hexdigest()[:16]}.ipynb"
    if cached.exists() and not fresh:
        say(f"{chapter.stem}: unchanged")
        earlier = code_cells(nbformat.read(cached, as_version=4))
        for cell, done in zip(code_cells(notebook), earlier, strict=True):
            cell.outputs, cell.execution_count = done.outputs, done.execution_count
        return notebook
    say(f"{chapter.stem}: executing")
    execute(notebook, chapter.stem)
    for stale in cached.parent.glob(f"{chapter.stem}.*.ipynb"):
        stale.unlink(missing_ok=True)
    write_atomically(cached, nbformat.writes(notebook).encode())
    return notebook


def execute(notebook: NotebookNode, name: str) -> None:
    # With no folders to search, the kernel is this Python, whatever kernels the user has installed.
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(notebook, kernel, store_widget_state=False, record_timing=False)
    strict = {"KGTUTOR_STRICT": "claims"}
    quiet = ["--IPKernelApp.log_level=ERROR", "--HistoryManager.enabled=False"]
    client.extra_arguments = quiet
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            client.execute(cleanup_kc=True, cwd=scratch, env=os.environ | strict)
        except (CellExecutionError, DeadKernelError) as error:
            cell = code_cells(notebook)[client.code_cells_executed - 1]
            cause = "its kernel died."
            if isinstance(error, CellExecutionError):
                cause = f"{error.ename}: {error.evalue}"
            start = cell.source.partition("\n")[0]
            raise KgtutorError(
                f"{name} failed in the cell that starts `{start}`: {cause}"
            ) from error
