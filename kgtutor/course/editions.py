"""Telling the book's own cells from a reader's, in this edition or a released one."""

import json
from functools import cache
from hashlib import sha256
from pathlib import Path
from zipfile import ZipFile

from kgtutor.paths import book_folder

RELEASED = Path(__file__).with_name("released")  # `tools/release.py` adds each edition's notebooks


@cache
def released() -> list[tuple[str, bytes]]:
    """The name and content of every chapter of every released edition."""
    chapters = []
    for edition in sorted(RELEASED.glob("*.zip")):
        with ZipFile(edition) as archive:
            chapters += [(name, archive.read(name)) for name in archive.namelist()]
    return chapters


def fingerprint(source: str) -> str:
    """Blind to the blank lines and line ends that editors change."""
    lines = filter(None, map(str.rstrip, source.splitlines()))
    return sha256("\n".join(lines).encode(errors="replace")).hexdigest()[:12]


def fingerprints(notebook: bytes) -> list[str]:
    return [fingerprint("".join(cell["source"])) for cell in json.loads(notebook)["cells"]]


@cache
def book_cells() -> set[str]:
    current = [path.read_bytes() for path in book_folder("chapters").glob("*.ipynb")]
    notebooks = current + [content for _, content in released()]
    return {each for notebook in notebooks for each in fingerprints(notebook)}


def is_the_books(source: str) -> bool:
    return fingerprint(source) in book_cells()
