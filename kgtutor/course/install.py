"""Putting the book in a reader's folder and upgrading it, without ever losing their work.

Each notebook carries the chapter as it was handed out, packed in its metadata. So the reader's
changes can be told from the book's wherever the file goes, and one write upgrades it entirely.
"""

import json
import stat
import zlib
from base64 import b64decode, b64encode
from contextlib import suppress
from hashlib import sha256
from itertools import count
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from kgtutor.course.carrying import ASIDE, Carried, carry
from kgtutor.course.editions import fingerprints, released
from kgtutor.errors import KgtutorError
from kgtutor.paths import book_folder, write_atomically

STAMP = "kgtutor_edition"
IF_OPEN = (
    "If JupyterLab still has one of these open, choose File > Reload Notebook from Disk. "
    "To keep unsaved work, save it with Overwrite instead, and run this command again."
)


def parse(content: bytes) -> NotebookNode:
    try:
        notebook = nbformat.v4.to_notebook_json(json.loads(content))
        if all(isinstance(x.source, str) and isinstance(x.cell_type, str) for x in notebook.cells):
            return notebook
    except (ValueError, TypeError, AttributeError, KeyError):
        pass
    raise KgtutorError("it cannot be read as a notebook. Rename it to get a fresh copy")


def stamped(notebook: NotebookNode, edition: bytes) -> bytes:
    notebook.metadata[STAMP] = b64encode(zlib.compress(edition)).decode()
    return nbformat.v4.writes_json(notebook).encode(errors="backslashreplace") + b"\n"


def edition_of(content: bytes, chapter: Path) -> bytes:
    """The chapter that a notebook began as: by its stamp, or else the one that is most like it."""
    metadata = parse(content).metadata
    with suppress(KeyError, ValueError, TypeError, zlib.error):
        return zlib.decompress(b64decode(metadata[STAMP]))
    editions = [chapter.read_bytes(), *(text for name, text in released() if name == chapter.name)]
    cells = set(fingerprints(content))
    return min(editions, key=lambda each: len(cells.symmetric_difference(fingerprints(each))))


def keep_original(copy: Path, content: bytes) -> Path:
    names = (f"{copy.stem}.before-upgrade-{number}.ipynb" for number in count(1))
    kept = next(
        x for x in map(copy.with_name, names) if not x.exists() or x.read_bytes() == content
    )
    write_atomically(kept, content)
    return kept


def summary(carried: Carried) -> str:
    counts = [f"{n} {what}{'s' * (n > 1)}" for what, n in sorted(carried.counts.items())]
    text = f", with your {', '.join(counts)}." if counts else "."
    if carried.asides:
        text += f' Edits that no longer fit ({carried.asides}) are quoted under "{ASIDE}".'
    if carried.gone:
        text += (
            f" Your code imports {', '.join(sorted(carried.gone))}, which kgtutor no longer has."
        )
    return text


def upgrade(copy: Path, chapter: Path) -> str | None:
    """Returns what the reader should be told after the notebook's name, if it was out of date."""
    content, latest = copy.read_bytes(), chapter.read_bytes()
    old = edition_of(content, chapter)
    if fingerprints(old) == fingerprints(latest):
        return None
    if not copy.stat().st_mode & stat.S_IWUSR:
        raise KgtutorError("it is read-only. Make it writable to have it upgraded")
    mine, notebook = parse(content), parse(latest)
    carried = carry(parse(old).cells, mine.cells, notebook.cells)
    notebook.cells = carried.cells
    notebook.metadata |= {key: value for key, value in mine.metadata.items() if key != "widgets"}
    note = summary(carried)
    if content not in (old, stamped(parse(old), old)):
        note += f" The original is beside it: {keep_original(copy, content).name}"
    if copy.read_bytes() != content:
        raise KgtutorError("it was saved during the upgrade. Close it, and run this command again")
    write_atomically(copy.resolve(), stamped(notebook, latest))
    return note


def worked_on(folder: Path, chapter: Path) -> list[Path]:
    """The reader's copy, and any that version 0.1.0 put in `newer` and the reader then changed."""
    spare = sorted(folder.glob(f"newer/{chapter.stem}-??????.ipynb"))
    changed = [x for x in spare if sha256(x.read_bytes()).hexdigest()[:6] != x.stem[-6:]]
    return [folder / chapter.name, *changed]


def install_book(folder: Path) -> list[str]:
    """Copy the missing chapters and upgrade the others. Returns what the reader should be told."""
    if folder.exists() and not folder.is_dir():
        raise KgtutorError(f"{folder} is a file; the book needs a folder.")
    upgraded, left = [], []
    for chapter in sorted(book_folder("chapters").glob("*.ipynb")):
        if not (folder / chapter.name).exists():
            latest = chapter.read_bytes()
            write_atomically(folder / chapter.name, stamped(parse(latest), latest))
        for copy in worked_on(folder, chapter):
            try:
                if note := upgrade(copy, chapter):
                    upgraded.append(f"Upgraded {copy.relative_to(folder)}{note}")
            except (KgtutorError, OSError) as error:
                left.append(f"Left {copy.relative_to(folder)} as it is: {error}.")
    return [*upgraded, IF_OPEN, *left] if upgraded else left
