"""Listing the files in folders and zips. A zip is read in memory, and never unpacked."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from kgtutor.errors import KgtutorError

MB = 2**20
LARGEST_FILE = 100 * MB
ZIP_LIMITS = [(10_000, 4096 * MB), (200, 200 * MB)]  # files and bytes: a class's zip, a student's
WORK = re.compile(r"(?i)\.(ipynb|zip)\b")
CLUTTER = re.compile(r"(^|/)(__MACOSX|__pycache__|site-packages|\.(?!\.?/)[^/]*)(/|$)")


class Refused(KgtutorError):
    """A file that could do harm if it were read."""


@dataclass(frozen=True, eq=False)
class File:
    path: PurePosixPath  # a zip counts as a folder
    source: Callable[[], IO[bytes]] | Exception
    size: int = 0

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
    return File(PurePosixPath(path.as_posix()), lambda: path.open("rb"), path.stat().st_size)


def walk(folder: Path) -> Iterator[Path]:
    """Its files, the nearest first, without following a link to another folder."""
    folders = [folder]
    for each in folders:
        with suppress(OSError):
            entries = sorted(x for x in each.iterdir() if not CLUTTER.search(x.name))
            folders += [x for x in entries if x.is_dir() and not x.is_symlink()]
            yield from (x for x in entries if x.is_file())


def files_in(path: Path) -> Iterator[File]:
    for each in sorted(walk(path)) if path.is_dir() else [path]:
        file = on_disk(each)
        yield from members(file, each) if file.suffix == ".zip" else [file]


@lru_cache(maxsize=4)
def opened(archive: File) -> ZipFile:
    return ZipFile(BytesIO(archive.read()))


def members(archive: File, path: Path | None = None) -> Iterator[File]:
    """The files of a zip on disk at `path`, or of a student's own zip within that one.

    A zip that holds no notebook is somebody's data, and stays whole.
    """

    def source(entry: ZipInfo) -> IO[bytes]:
        if not path:
            return opened(archive).open(entry)
        with ZipFile(path) as outer:
            return outer.open(entry)

    try:
        with ZipFile(path or BytesIO(archive.read())) as listing:
            entries = [(name_of(each), each) for each in listing.infolist() if not each.is_dir()]
        entries = [(name, each) for name, each in entries if not CLUTTER.search(name)]
        if not any(WORK.search(name) for name, _ in entries):
            yield archive
            return
        sizes = [min(x.file_size, LARGEST_FILE) for name, x in entries if WORK.search(name)]
        most_files, most_bytes = ZIP_LIMITS[path is None]
        if len(sizes) > most_files or sum(sizes) > most_bytes:
            raise Refused(f"The zip holds over {most_files:,} files or {most_bytes // MB:,} MB.")
    except Exception as error:  # a damaged zip can raise almost anything
        yield File(archive.path, error)
        return
    for name, entry in sorted(entries, key=lambda pair: pair[0]):
        where = PurePosixPath(f"{archive.path}/{name}")
        file = File(where, objection(name, entry) or partial(source, entry), entry.file_size)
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
