"""Listing the files in folders and zips. A zip is read in memory, and never unpacked."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from kgtutor.errors import KgtutorError

MB = 2**20
LARGEST_FILE = 100 * MB
ZIP_LIMITS = [(10_000, 4096 * MB), (200, 200 * MB)]  # files and bytes: a class's zip, a student's
WANTED = (".ipynb", ".py", ".zip")
CLUTTER = re.compile(r"(^|/)(__MACOSX|__pycache__|site-packages|\.(?!\.?/)[^/]*)(/|$)")


class Refused(KgtutorError):
    """A file that could do harm if it were read."""


@dataclass(frozen=True)
class File:
    """It can be read only until the next file is listed."""

    path: PurePosixPath  # a zip counts as a folder
    source: Callable[[], IO[bytes]] | Exception

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def read(self, limit: int = LARGEST_FILE) -> bytes:
        if isinstance(self.source, Exception):
            raise self.source
        with self.source() as stream:
            content = stream.read(limit + 1)
        if len(content) > limit:
            raise Refused(f"The file is larger than {limit // MB} MB.")
        return content


def on_disk(path: Path) -> File:
    return File(PurePosixPath(path.as_posix()), lambda: path.open("rb"))


def files_in(path: Path) -> Iterator[File]:
    if path.is_dir():
        for each in sorted(path.rglob("*")):
            if each.is_file() and not CLUTTER.search(each.relative_to(path).as_posix()):
                yield from files_in(each)
    elif path.suffix.lower() == ".zip":
        yield from members(on_disk(path), path)
    else:
        yield on_disk(path)


def members(archive: File, path: Path | None = None) -> Iterator[File]:
    """The files of a zip on disk at `path`, or of a student's own zip within that one."""
    try:
        opened = ZipFile(path or BytesIO(archive.read()))
        entries = [(name_of(each), each) for each in opened.infolist() if not each.is_dir()]
        entries = [(name, each) for name, each in entries if not CLUTTER.search(name)]
        sizes = [each.file_size for name, each in entries if name.lower().endswith(WANTED)]
        most_files, most_bytes = ZIP_LIMITS[path is None]
        if len(sizes) > most_files or sum(min(each, LARGEST_FILE) for each in sizes) > most_bytes:
            raise Refused(f"The zip holds over {most_files:,} files or {most_bytes // MB:,} MB.")
    except Exception as error:  # a damaged zip can raise almost anything
        yield File(archive.path, error)
        return
    with opened:
        for name, entry in sorted(entries, key=lambda pair: pair[0]):
            where = PurePosixPath(f"{archive.path}/{name}")
            file = File(where, objection(name, entry) or partial(opened.open, entry))
            if file.suffix != ".zip":
                yield file
            elif path:
                yield from members(file)
            else:
                yield File(where, Refused("Zips are nested too deeply."))


def name_of(entry: ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & 0x800:  # macOS writes UTF-8 without saying so
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def objection(name: str, entry: ZipInfo) -> Refused | None:
    if ".." in name.split("/") or re.match(r"/|[A-Za-z]:/", name):
        return Refused("Its path leads out of the zip.")
    if entry.file_size > LARGEST_FILE:
        return Refused(f"The file is larger than {LARGEST_FILE // MB} MB.")
    if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # others unpack without a bound
        return Refused("It uses an unusual kind of compression; make an ordinary zip.")
    return None
