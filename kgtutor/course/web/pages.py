"""Rewriting an executed chapter for a reader who has no kernel."""

import re
from collections.abc import Container, Iterator, Mapping

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell, new_notebook, new_output

from kgtutor.course.exercise import Exercise, load_exercises
from kgtutor.course.links import COLAB_TAG
from kgtutor.course.notebook import MARKS, worked_solution
from kgtutor.course.web.crossrefs import NAVIGATION_TAG, linked, unlinked
from kgtutor.viz.widgets import NOTE

WIDGET = "application/vnd.jupyter.widget-view+json"
# A cell that only asks for a hint, a solution or the score, and the sentence that introduces one
ASKING = re.compile(r'(\s*(hint\(.*\)|progress\(\)|name = ""|if name:|solution\(name\)))+\s*')
INVITATION = re.compile(r"[^.\n]*name\s+between\s+the\s+quotes\.\s*\Z")
MATHS = re.compile(r"\$([^$\n]+)\$")


def page_of(notebook: NotebookNode, name: str, links: dict[str, str], deck: str) -> NotebookNode:
    """`name` is the notebook's file, `links` the services that can run it, and `deck` the address
    of its slides, if it has any."""
    cells = list(rewritten(notebook))
    heading, _, opening = cells[0].source.partition("\n")
    ways = [f'<a href="{address}">Run on {service}</a>' for service, address in links.items()]
    ways.append(f'<a href="notebooks/{name}" download>Download the notebook</a>')
    ways += [f'<a href="{deck}">Slides</a>'] if deck else []
    cells[0].source = f'{heading}\n\n<p class="launch">{" ".join(ways)}</p>\n\n{opening}'
    language = {"language_info": {"name": "python", "pygments_lexer": "ipython3"}}
    return new_notebook(cells=cells, metadata=notebook.metadata | language)


def link_within(page: NotebookNode, addresses: Mapping[str, str], built: Container[str]) -> None:
    """Link the references in hints and solutions too, and none to a file that is not `built`."""
    for cell in page.cells:
        if cell.cell_type == "markdown":
            cell.source = unlinked(linked(cell.source, addresses), keep=built)


def rewritten(notebook: NotebookNode) -> Iterator[NotebookNode]:
    waiting: dict[str, Exercise] = {}
    for cell in notebook.cells:
        if {COLAB_TAG, NAVIGATION_TAG} & set(cell.metadata.get("tags", ())):
            continue  # a page has its own links, to Colab and to the next page
        if cell.cell_type == "markdown":
            yield new_markdown_cell(as_myst(INVITATION.sub("", cell.source)))
        elif not ASKING.fullmatch(cell.source):
            if chapter := re.search(r"""start_chapter\(["'](.+?)["']\)""", cell.source):
                waiting = load_exercises(chapter[1])
            yield NotebookNode(cell | {"outputs": list(static(cell.outputs))})
            for name in re.findall(r"\bcheck\((\w+)\)", cell.source):
                if name in waiting:
                    yield new_markdown_cell(help_with(waiting.pop(name)))


def static(outputs: list[NotebookNode]) -> Iterator[NotebookNode]:
    """Without "not attempted" boxes or advice to run a cell, and with a note for controls."""
    for output in outputs:
        data = output.get("data", {})
        if WIDGET in data:
            note = '<p class="controls">In the notebook, this figure has controls to move.</p>'
            yield new_output("display_data", {"text/html": note})
        elif "image/png" in data:  # rather than its HTML form, which would not open at full size
            yield NotebookNode(output | {"data": {"image/png": data["image/png"]}})
        elif NOTE in data.get("text/html", ""):
            yield new_output("display_data", {"text/html": data["text/html"].replace(NOTE, "")})
        elif not data.get("text/plain", "").startswith(MARKS["not attempted"][0]):
            yield output


def help_with(exercise: Exercise) -> str:
    answer = worked_solution(exercise)
    folds = [("hint", f"Hint {number}", text) for number, text in enumerate(exercise.hints, 1)]
    return "\n\n".join(
        f'<details class="{kind}-fold"><summary>{label}</summary>\n\n{as_myst(text)}\n\n</details>'
        for kind, label, text in [*folds, ("solution", "Solution", answer)]
    )


def as_myst(markdown: str) -> str:
    """Jupyter finds maths before anything else. MyST misses it in HTML, and splits it in tables."""

    def in_html(maths: re.Match[str]) -> str:
        return rf'<span class="math">\({maths[1].replace("<", "&lt;")}\)</span>'

    def in_table(maths: re.Match[str]) -> str:
        return maths[0].replace(r"\|", r"\Vert{}").replace("|", r"\vert{}")

    markdown = re.sub(r"(?s)<summary>.*?</summary>", lambda m: MATHS.sub(in_html, m[0]), markdown)
    return re.sub(r"(?m)^\|.*", lambda row: MATHS.sub(in_table, row[0]), markdown)
