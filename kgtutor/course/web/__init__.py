"""The web book: execute the chapters, rewrite them as pages and slides, and run Sphinx."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from kgtutor.errors import KgtutorError

BUILDERS = ("sphinx", "myst_nb", "sphinx_book_theme", "sphinx_revealjs", "jupyter_server_mathjax")


def build_book(
    folder: Path,
    only: Sequence[str] = (),
    fresh: bool = False,
    say: Callable[[str], None] = print,
) -> Path:
    """Build the book, or `only` some chapters, and return its front page. `fresh` executes even
    the chapters that are cached. If anything fails, `folder` is left as it was."""
    if not all(map(find_spec, BUILDERS)):
        raise KgtutorError(
            'Building the book needs its extra: in the repository, run pip install ".[book]".'
        )
    from kgtutor.course.web.building import build

    return build(folder, only, fresh, say)
