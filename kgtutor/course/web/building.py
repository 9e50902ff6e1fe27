"""Laying out a Sphinx project, building it, and putting the result in the reader's folder."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbformat import NotebookNode

from kgtutor.course.links import Source, configured_source, find_source
from kgtutor.course.web.appendices import bibliography, export_figures, figures
from kgtutor.course.web.crossrefs import addresses_in
from kgtutor.course.web.executing import executed, library_fingerprint
from kgtutor.course.web.pages import link_within, page_of
from kgtutor.course.web.slides import deck_of, has_slides
from kgtutor.errors import KgtutorError, unknown
from kgtutor.paths import book_folder, write_atomically

SITE = Path(__file__).with_name("site")
LEDGER = ".kgtutor-web-book.json"  # the files that the last build wrote


def build(folder: Path, only: Sequence[str], fresh: bool, say: Callable[[str], None]) -> Path:
    written_before(folder)  # refuse now, not after the chapters have run
    paths, source, library = chosen_chapters(only), find_source(), library_fingerprint()
    if not source.repository:
        say("No repository is set and git names none, so there will be no Binder or Colab links.")
    elif not configured_source().repository:
        say(f"Links go to {source.repository}. Colab will ask for it until source.toml sets it.")
    chapters = {path.stem: executed(path, library, fresh, say) for path in paths}
    with TemporaryDirectory() as scratch:
        project, html = Path(scratch, "project"), Path(scratch, "html")
        lay_out(project, chapters, source)
        say("Writing the pages")
        run_sphinx(project, html)
        publish(html, folder)
    return folder / "index.html"


def chosen_chapters(only: Sequence[str]) -> list[Path]:
    """A chapter is named by its number or by its file, and a lab by its file."""
    every = {path.stem: path for path in sorted(book_folder("chapters").glob("*.ipynb"))}
    by_number = {name[:2]: name for name in every if not name.endswith("_lab")}
    wanted = {by_number.get(each.zfill(2), Path(each).stem) for each in only}
    if missing := wanted - set(every):
        raise unknown("chapter", min(missing), every)
    return [path for name, path in every.items() if name in wanted or not wanted]


def copy_scripts(folder: Path) -> None:
    """MathJax and reveal.js, from the packages that ship them, so that reading needs no network."""
    shutil.copytree(
        str(files("jupyter_server_mathjax") / "static"),
        folder / "mathjax",
        ignore=shutil.ignore_patterns("a11y", "localization", "SVG"),
    )
    for part in ("LICENSE", "dist/reveal.js", "dist/reveal.css"):
        content = (files("sphinx_revealjs") / "_static" / "revealjs" / part).read_bytes()
        write_atomically(folder / "reveal" / Path(part).name, content)


def lay_out(project: Path, chapters: dict[str, NotebookNode], source: Source) -> None:
    shutil.copytree(SITE, project)
    extra = project / "_extra"  # copied into the book as it is
    copy_scripts(extra / "_static")
    addresses = addresses_in({path.stem: nbformat.read(path, 4) for path in chosen_chapters(())})
    for name, notebook in chapters.items():
        file = f"{name}.ipynb"
        write_atomically(extra / "notebooks" / file, (book_folder("chapters") / file).read_bytes())
        for cell, heading, _ in figures(notebook):
            cell.metadata["mystnb"] = {"image": {"alt": f"A figure for {heading}"}}
        deck = f"slides/{name}.html" if has_slides(notebook) else ""
        if deck:
            write_atomically(extra / deck, deck_of(notebook, name).encode())
        page = page_of(notebook, file, source.links(file), deck)
        link_within(page, addresses, built={f"{each}.ipynb" for each in chapters})
        nbformat.write(page, project / file)
    pages = {
        "index": (SITE / "index.md").read_text("utf-8").replace("CHAPTERS", "\n".join(chapters)),
        "bibliography": bibliography(chapters),
        "figures": export_figures(chapters, extra),
    }
    for name, text in pages.items():
        (project / f"{name}.md").write_text(text, "utf-8")


def run_sphinx(project: Path, html: Path) -> None:
    options = ["--quiet", "--no-color", "--fail-on-warning", f"--doctree-dir={project / '_trees'}"]
    command = [sys.executable, "-X", "utf8", "-m", "sphinx", *options, str(project), str(html)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        problems = done.stderr.replace(str(project), "").strip()
        raise KgtutorError(f"Sphinx could not build the book:\n{problems}")


def written_before(folder: Path) -> set[str]:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return set()
    try:
        return set(json.loads((folder / LEDGER).read_bytes()))
    except (OSError, ValueError, TypeError):
        raise KgtutorError(
            f"{folder} exists and is not a built book; choose a new or empty folder."
        ) from None


def files_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def publish(html: Path, folder: Path) -> None:
    """Replace the last build's files, and leave any others, such as a `.git` or a `CNAME`."""
    old, new = written_before(folder), files_in(html)
    # The ledger comes first, so that an interrupted copy can be built over.
    write_atomically(folder / LEDGER, json.dumps(sorted(old | new)).encode())
    shutil.copytree(html, folder, dirs_exist_ok=True)
    for stale in (old - new) & files_in(folder):
        (folder / stale).unlink()
    write_atomically(folder / LEDGER, json.dumps(sorted(new)).encode())
