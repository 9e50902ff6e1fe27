"""Telling the book's own cells from a reader's, in this edition or a released one."""

import json
from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from pathlib import Path

from kgtutor.paths import book_folder

RELEASED = Path(__file__).with_name("released_cells.txt")  # `tools/chapters.py release` adds to it


def fingerprint(source: str) -> str:
    """Blind to the blank lines and line ends that editors change."""
    lines = filter(None, map(str.rstrip, source.splitlines()))
    return sha256("\n".join(lines).encode(errors="replace")).hexdigest()[:12]


def fingerprints(notebooks: Iterable[Path]) -> set[str]:
    cells = (cell for path in notebooks for cell in json.loads(path.read_bytes())["cells"])
    return {fingerprint("".join(cell["source"])) for cell in cells}


@cache
def book_cells() -> set[str]:
    return fingerprints(book_folder("chapters").glob("*.ipynb")) | {*RELEASED.read_text().split()}


def is_the_books(source: str) -> bool:
    return fingerprint(source) in book_cells()
