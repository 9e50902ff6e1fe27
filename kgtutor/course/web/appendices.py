"""The pages that are gathered from the chapters: the bibliography and the figures."""

import re
from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterator
from html import escape
from pathlib import Path
from zipfile import ZipFile

from nbformat import NotebookNode

from kgtutor.course.web.crossrefs import title_of
from kgtutor.paths import write_atomically


def references(notebook: NotebookNode) -> list[str]:
    """The items of the list under the chapter's References heading."""
    prose = "\n\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    section = re.search(r"(?ms)^##+ [^\n]*References\s*$(.*?)(?=^#|\Z)", prose)
    items = re.findall(r"(?m)^- (.*(?:\n +.*)*)", section[1] if section else "")
    return [" ".join(item.split()) for item in items]


def bibliography(chapters: dict[str, NotebookNode]) -> str:
    """Each work once, recognised by its title in italics, in the fullest form that it is given."""
    works: dict[str, dict[str, str]] = defaultdict(dict)
    for name, notebook in chapters.items():
        for item in references(notebook):
            title = re.search(r"\*((?:\\\*|[^*])+)\*", item)
            works[re.sub(r"\W", "", title[1] if title else item).casefold()][name] = item
    papers: list[str] = []
    others: list[str] = []
    for cited in works.values():
        where = ", ".join(f"[{int(name[:2])}]({name}.ipynb)" for name in cited)
        fullest = max(cited.values(), key=len)
        entries = papers if re.match(r"[^:]*(\*|\(\d{4}\))", fullest) else others
        entries.append(f"- {fullest} (Chapter{'s' * (len(cited) > 1)} {where})")
    page = ["# Bibliography"]
    for heading, entries in (("## Papers", papers), ("## Code and other sources", others)):
        page += [heading, *sorted(entries, key=str.casefold)] if entries else []
    return "\n\n".join(page)


def figures(notebook: NotebookNode) -> Iterator[tuple[NotebookNode, str, bytes]]:
    """Each figure's cell, the heading that it comes under, and its PNG."""
    heading = ""
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            heading = [heading, *re.findall(r"(?m)^##? (.*)", cell.source)][-1]
        for output in cell.get("outputs", []):
            if picture := output.get("data", {}).get("image/png"):
                yield cell, heading, b64decode(picture)


def export_figures(chapters: dict[str, NotebookNode], folder: Path) -> str:
    """Write every figure, and a zip of them, under `folder`. Returns the page that shows them."""
    page = [
        "# Figures for slides",
        'Every figure in the book, as a PNG. <a href="figures.zip">Download them all</a>.',
    ]
    with ZipFile(folder / "figures.zip", "w") as archive:
        for name, notebook in chapters.items():
            tiles = []
            for number, (_, heading, picture) in enumerate(figures(notebook), 1):
                path, label = f"figures/{name}-{number:02}.png", escape(heading)
                write_atomically(folder / path, picture)
                archive.writestr(path, picture)
                image = f'<img src="{path}" alt="" loading="lazy">'
                tiles.append(f'<a href="{path}">{image}{label}</a>')
            page += [f"## {title_of(notebook)}", f'<div class="gallery">{"".join(tiles)}</div>']
    return "\n\n".join(page)
