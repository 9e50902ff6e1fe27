"""Work on the book's chapters.

python tools/chapters.py sync [CHAPTER.py...]      write each notebook from its .py
python tools/chapters.py run CHAPTER.py FOLDER     execute it, and put in FOLDER the notebook,
                                                   its text (chapter.md) and its figures

A notebook is its .py, plus a cell for Colab, links on each "section 4.8", and links at its end.
"""

import base64
import sys
import time
from pathlib import Path

import jupytext
import nbformat
from nbclient import NotebookClient

from kgtutor.course.links import COLAB_TAG, configured_source
from kgtutor.course.web.crossrefs import NAVIGATION_TAG, addresses_in, linked, navigation, unlinked
from kgtutor.errors import KgtutorError

CHAPTERS = Path(__file__).parent.parent / "chapters"
KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}


def colab_cell() -> nbformat.NotebookNode:
    folded = {"tags": [COLAB_TAG], "jupyter": {"source_hidden": True}}
    return nbformat.v4.new_code_cell(configured_source().colab_cell(), id="colab", metadata=folded)


def as_written(source: Path) -> nbformat.NotebookNode:
    """Without what `sync` adds, which Jupytext's pairing writes back to the .py on a save."""
    notebook = jupytext.reads(source.read_text("utf-8"), fmt="py:percent")
    added = ([COLAB_TAG], [NAVIGATION_TAG])
    notebook.cells = [cell for cell in notebook.cells if cell.metadata.get("tags") not in added]
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = unlinked(cell.source)
    return notebook


def notebook_of(source: Path) -> nbformat.NotebookNode:
    book = {path.stem: as_written(path) for path in sorted(source.parent.glob("[0-9][0-9]_*.py"))}
    notebook, addresses = book[source.stem], addresses_in(book)
    ending = navigation(source.stem, book)
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        cell.metadata = {key: value for key, value in cell.metadata.items() if key == "tags"}
        if cell.cell_type == "markdown":
            cell.source = linked(cell.source, addresses)
    first_code = [cell.cell_type for cell in notebook.cells].index("code")
    notebook.cells.insert(first_code, colab_cell())
    tagged = {"tags": [NAVIGATION_TAG]}
    notebook.cells.append(nbformat.v4.new_markdown_cell(ending, id="navigation", metadata=tagged))
    return nbformat.from_dict(notebook)


def sync(*sources: str) -> None:
    for source in map(Path, sources) if sources else sorted(CHAPTERS.glob("*.py")):
        try:
            text = nbformat.writes(notebook_of(source)) + "\n"
        except KgtutorError as error:
            sys.exit(f"{source.name}: {error}")
        source.with_suffix(".ipynb").write_text(text, "utf-8", newline="\n")


def run(source: str, folder: str) -> None:
    out, notebook = Path(folder), notebook_of(Path(source))
    out.mkdir(parents=True, exist_ok=True)
    started = time.perf_counter()
    NotebookClient(notebook, allow_errors=True, resources={"metadata": {"path": out}}).execute()
    print(f"Ran in {time.perf_counter() - started:.0f} s")
    nbformat.write(notebook, out / "chapter.ipynb")

    parts, figures = [], 0
    for cell in notebook.cells:
        parts.append(cell.source if cell.cell_type == "markdown" else f"```\n{cell.source}\n```")
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            text = output.get("text") or data.get("text/plain", "")
            if "image/png" in data:
                figures += 1
                text = f"figure-{figures:02}.png"
                (out / text).write_bytes(base64.b64decode(data["image/png"]))
            if output.output_type == "error":
                text = f"{output.ename}: {output.evalue}"
            if output.output_type == "error" or "does not hold" in text or "Warning" in text:
                print(f"{cell.source[:200]}\n  -> {text}")
            if "application/vnd.jupyter.widget-view+json" not in data:
                parts.append(f"OUTPUT: {text}")
    (out / "chapter.md").write_text("\n\n".join(parts), "utf-8")


if __name__ == "__main__":
    {"sync": sync, "run": run}[sys.argv[1]](*sys.argv[2:])
