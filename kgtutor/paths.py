"""Where kgtutor keeps things, and how it writes a file without ever leaving half of one."""

import os
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path

PACKAGE = Path(__file__).parent


def book_folder(name: str) -> Path:
    """`chapters` or `solutions`: inside the package in a wheel, beside it in a checkout."""
    packaged = PACKAGE / "book" / name
    return packaged if packaged.is_dir() else PACKAGE.parent / name


def cache_folder() -> Path:
    return Path(os.environ.get("KGTUTOR_CACHE") or user_cache_path("kgtutor", appauthor=False))


def write_atomically(path: Path, content: bytes) -> None:
    """Whenever the process dies, `path` holds either its old content or all of the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
