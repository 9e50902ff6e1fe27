"""Whose a file is, from the name that Moodle or Canvas gave it."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import PurePosixPath

# As a folder, or in front of the file's name: "Ada Lovelace_1815_assignsubmission_file_"
MOODLE = re.compile(r"(?P<name>.*?)_(?P<id>\d+)_assignsubmission_[a-z]+_?")
# In front of the file's name. The last number is the file's own.
CANVAS = [
    # a quiz: "lovelaceada1815_question_5550_90210_"
    re.compile(r"(?P<name>.*?)_?(?P<id>\d+)_question_\d+_\d+_"),
    # marked anonymously: "LATE_anon_Ab3xY_90210_"
    re.compile(r"(?P<late>LATE_|late_)?(?P<name>anon)_(?!LATE_)(?P<id>[A-Za-z\d]{5})_\d+_"),
    # "lovelaceada_LATE_1815_90210_", or the same with no name
    re.compile(r"((?P<name>.*?)_)??(?P<late>LATE_|late_)?(?P<id>[1-9]\d*)_[1-9]\d{2,}_"),
]


@dataclass(frozen=True)
class Owner:
    name: str = ""
    id: str = ""
    late: bool = False


def identify(
    path: PurePosixPath, exports: Collection[PurePosixPath] = ()
) -> tuple[Owner, PurePosixPath]:
    """The owner, if a name tells, and the path with the student's own name for the file."""
    zips = [each for each in reversed(path.parents) if each.suffix.lower() == ".zip"]
    uploads = [each.name for each in zips if each not in exports] + [path.name]
    # Moodle first, and outermost first: a student's own file name may look like anything.
    matches = [*map(MOODLE.match, path.parts)]
    matches += [pattern.match(name) for name in uploads for pattern in CANVAS]
    if match := next(filter(None, matches), None):
        owner = Owner(
            match["name"] or match["id"], match["id"], bool(match.groupdict().get("late"))
        )
        return owner, path.parent / path.name.removeprefix(match[0])
    return Owner(), path
