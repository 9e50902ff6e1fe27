"""Putting the book in a reader's folder, without ever overwriting their work."""

import hashlib
import json
from pathlib import Path

from kgtutor.errors import KgtutorError
from kgtutor.paths import book_folder, write_atomically

LEDGER = ".kgtutor-book.json"  # the fingerprint of each chapter as it was handed out
NEWER = "newer"


def fingerprint(notebook: bytes) -> str:
    return hashlib.sha256(notebook).hexdigest()


def install_book(folder: Path) -> list[str]:
    """Copy missing chapters and upgrade untouched ones. Returns a note on each one that was kept
    although a newer version exists; that version goes in a subfolder."""
    if folder.exists() and not folder.is_dir():
        raise KgtutorError(f"{folder} is a file; the book needs a folder.")
    try:
        ledger = json.loads((folder / LEDGER).read_bytes())
    except (FileNotFoundError, ValueError):
        ledger = {}  # then every notebook there counts as changed, and is kept
    notes = []
    for chapter in sorted(book_folder("chapters").glob("*.ipynb")):
        content, copy = chapter.read_bytes(), folder / chapter.name
        latest, handed_out = fingerprint(content), ledger.get(chapter.name)
        if not copy.exists() or fingerprint(copy.read_bytes()) in (handed_out, latest):
            write_atomically(copy, content)
            ledger[chapter.name] = latest
        elif handed_out != latest:
            newer = folder / NEWER / f"{chapter.stem}-{latest[:6]}.ipynb"
            if not newer.exists():
                write_atomically(newer, content)
            notes.append(f"Kept your {chapter.name}; a newer version is in {newer}.")
    write_atomically(folder / LEDGER, json.dumps(ledger, indent=1).encode())
    return notes
