"""Remembering each exercise's last check, and noticing when its answer has changed since.

A check is kept in a file of its own beside the notebook, so two kernels never undo each other's
work. It is also kept with its box in the notebook, so it survives a download and an upload.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from kgtutor.course.answers import cell_digest
from kgtutor.paths import book_folder, write_atomically

FOLDER = ".kgtutor-progress"
DAMAGED = (OSError, ValueError, TypeError, LookupError, AttributeError)


@dataclass(frozen=True)
class Check:
    chapter: str  # or what identifies a handout
    exercise: str
    status: str
    time: float
    cells: list[str]  # the digests of the cells that made the answer

    @staticmethod
    def read(saved: Any) -> "Check":
        each = Check(**saved)
        if each.status not in ("passed", "failed", "not attempted", "borrowed"):
            raise ValueError(f"{each.status!r} is not a status")
        cells = [*map(str, each.cells)]
        return Check(str(each.chapter), str(each.exercise), each.status, float(each.time), cells)


class SavedNotebook:
    def __init__(self, path: Path) -> None:
        self.time, cells = path.stat().st_mtime, json.loads(path.read_bytes())["cells"]
        self.title = "".join(cells[0]["source"]).partition("\n")[0].lstrip("# ")
        code = [cell for cell in cells if cell["cell_type"] == "code"]
        self.sources = ["".join(cell["source"]) for cell in code]
        notes = [each.get("metadata", {}) for cell in code for each in cell.get("outputs", ())]
        self.checks = [Check.read(note["kgtutor"]) for note in notes if "kgtutor" in note]
        self.chapters = {each.chapter for each in self.checks} | {*self.calls("start_chapter")}

    def calls(self, function: str) -> list[str]:
        """The names passed to `function`, with or without quotes."""
        return re.findall(rf"""(?m)^{function}\(["']?(\w+)["']?\)""", "\n".join(self.sources))

    @cached_property
    def cells(self) -> set[str]:
        return set(map(cell_digest, self.sources))


def notebooks_in(folder: Path) -> Iterator[SavedNotebook]:
    for path in sorted(folder.glob("*.ipynb")):
        with suppress(*DAMAGED):
            yield SavedNotebook(path)


def contents() -> Iterator[tuple[str, str, set[str]]]:
    """Each chapter's name, title and exercises. This is far quicker than loading the exercises."""
    for notebook in notebooks_in(book_folder("chapters")):
        for chapter in notebook.chapters:
            yield chapter, notebook.title, set(notebook.calls("check"))


@dataclass
class Scorebook:
    folder: Path | None = None  # without one, checks last as long as the process
    latest: dict[tuple[str, str], Check] = field(default_factory=dict)  # in this process
    unsaved: bool = False

    def add(self, check: Check) -> None:
        self.latest[check.chapter, check.exercise] = check
        if self.folder:
            path = self.folder / FOLDER / f"{check.chapter}.{check.exercise}.json"
            try:
                write_atomically(path, json.dumps(asdict(check)).encode())
            except OSError:
                self.unsaved = True

    def on_disk(self) -> Iterator[Check]:
        for path in self.folder.glob(f"{FOLDER}/*.json") if self.folder else ():
            with suppress(*DAMAGED):
                yield Check.read(json.loads(path.read_bytes()))

    def standings(self) -> dict[tuple[str, str], tuple[Check, bool]]:
        """By chapter and exercise: the last check, and whether a later save lacks that answer."""
        notebooks = list(notebooks_in(self.folder)) if self.folder else []
        notebooks.sort(key=lambda each: each.time)  # of several copies, the last saved counts
        in_use = {chapter: each for each in notebooks for chapter in each.chapters}
        saved = [check for each in in_use.values() for check in each.checks] + [*self.on_disk()]
        last = {(c.chapter, c.exercise): c for c in sorted(saved, key=lambda check: check.time)}

        def edited(check: Check) -> bool:
            notebook = in_use.get(check.chapter)
            return bool(notebook and notebook.time > check.time and {*check.cells} - notebook.cells)

        return {key: (check, edited(check)) for key, check in (last | self.latest).items()}
