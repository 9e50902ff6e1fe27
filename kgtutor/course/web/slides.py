"""A chapter's deck of slides: its tagged cells, exported by nbconvert for reveal.js."""

import re
from collections.abc import Iterator
from pathlib import Path

from nbconvert import SlidesExporter
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from kgtutor.course.web.crossrefs import FENCED, title_of, unlinked
from kgtutor.course.web.pages import as_myst, static

SLIDE, MORE = "slide", "slide-more"  # a cell starts a slide, or is added to the last one
CODE = "slide-code"  # beside either: show the cell's code as well as its output
HEADING = re.compile(rf"{FENCED}|^(?P<level>#+) (?P<title>.*)", re.M)
TEMPLATE = Path(__file__).with_name("deck.html.j2")


def has_slides(notebook: NotebookNode) -> bool:
    return any(SLIDE in cell.metadata.get("tags", ()) for cell in notebook.cells)


def shown(outputs: list[NotebookNode]) -> list[NotebookNode]:
    """A cell's figure, or else its tables and claims, or else its plain text."""
    outputs = list(static(outputs))
    for kind in ("image/png", "text/html"):
        if richest := [each for each in outputs if kind in each.get("data", {})]:
            return richest
    return outputs


def slide_cells(notebook: NotebookNode) -> Iterator[NotebookNode]:
    """The tagged cells. Each knows the headings that it comes under, and has none of its own."""
    headings: dict[int, str] = {}

    def take_heading(found: re.Match[str]) -> str:
        if not found["level"]:
            return found[0]
        if not found["title"].startswith("Exercise "):
            level = len(found["level"])
            for deeper in [each for each in headings if each > level]:
                del headings[deeper]
            headings[level] = re.sub(r"[`*]", "", found["title"])
        return ""

    for cell in notebook.cells:
        tags, is_prose = cell.metadata.get("tags", ()), cell.cell_type == "markdown"
        text = HEADING.sub(take_heading, cell.source) if is_prose else cell.source * (CODE in tags)
        if SLIDE in tags or MORE in tags:
            about = {
                "slideshow": {"slide_type": "slide" if SLIDE in tags else "-"},
                "headings": list(headings.values()),
            }
            if is_prose:
                yield new_markdown_cell(as_myst(unlinked(text)), metadata=about)
            else:
                yield new_code_cell(text, outputs=shown(cell.outputs), metadata=about)


def deck_of(notebook: NotebookNode, name: str) -> str:
    """The HTML of `slides/NAME.html`, for an executed chapter."""
    exporter = SlidesExporter(raw_template=TEMPLATE.read_text("utf-8"))
    deck = new_notebook(cells=list(slide_cells(notebook)))
    return exporter.from_notebook_node(deck, {"chapter": name, "title": title_of(notebook)})[0]
