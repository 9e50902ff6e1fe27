"""Record the book's edition. Run it at each release, once the version is set, and commit the file.

python tools/release.py        write kgtutor/course/released/VERSION.zip from chapters/*.ipynb

The grader and `kgtutor lab` tell the book's cells from a reader's by these records.
"""

import sys
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from kgtutor import __version__
from kgtutor.course.editions import RELEASED
from kgtutor.paths import book_folder


def record(chapters: Path, edition: Path) -> None:
    if edition.exists():
        sys.exit(f"{edition} is recorded already. Set the new version in kgtutor/__init__.py.")
    with ZipFile(edition, "x", ZIP_DEFLATED) as archive:
        for chapter in sorted(chapters.glob("*.ipynb")):
            archive.write(chapter, chapter.name)
    print(f"Recorded {edition}")


if __name__ == "__main__":
    record(book_folder("chapters"), RELEASED / f"{__version__}.zip")
