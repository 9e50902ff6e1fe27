"""Turning "section 4.8" and its like into links that JupyterLab and the web book both follow."""

import re
from collections.abc import Container, Mapping

from nbformat import NotebookNode

from kgtutor.errors import KgtutorError

NAVIGATION_TAG = "navigation"  # marks the cell of links that ends a chapter
FENCED = r"^[ ]*```(?s:.*?)^[ ]*```"
HEADING = re.compile(
    rf"{FENCED}|^(?P<level>#+) (?P<title>(?:Exercise |Lab )?(?P<n>\d+(?:\.\d+)?).*)", re.M
)
NUMBERED = {"#": "chapter", "##": "section", "###": "exercise"}

# Code, maths, headings, links and tags; and a summary, inside which Markdown is not rendered
NOT_PROSE = (
    rf"{FENCED}|(?P<ticks>`+)(?s:.+?)(?P=ticks)|\\\$|\$\$[^$]+\$\$|\$[^$]+\$|^#+ .*"
    r"|\[[^\[\]]*\]\([^)]*\)|<(?P<tag>summary|a|code|pre)\b(?s:.*?)</(?P=tag)>|</?[a-z][^<>]*>"
)
NUMBER = r"\d+(?:\.\d+)*+\b"
REFERENCE = (
    rf"\b(?P<kind>[Cc]hapter|[Ss]ection|[Ee]xercise|[Ll]ab)(?P<many>s)?\s+{NUMBER}"
    rf"(?(many)(?:(?:,\s+|,?\s+(?:and|or|to)\s+|[-–]){NUMBER})*)"
)
GENERATED = r"\[(?P<text>(?:[A-Za-z]+\s+)?[\d.]+)\]\((?P<file>\d\d_\w+\.ipynb)(?:#[^)]*)?\)"


def anchor(title: str) -> str:
    """JupyterLab's name for a heading. The web book is told to use it too.

    Without "heading=", JupyterLab 4.4 searches only the cells that it has drawn.
    """
    return "heading=" + re.sub(r"[`*]", "", title).strip().replace(" ", "-")


def title_of(notebook: NotebookNode) -> str:
    return notebook.cells[0].source.partition("\n")[0].lstrip("# ")


def addresses_in(chapters: Mapping[str, NotebookNode]) -> dict[str, str]:
    """From each name, such as "section 4.8", to its address. `chapters` is by file stem."""
    addresses = {}
    for stem, notebook in chapters.items():
        prose = "\n\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
        for heading in HEADING.finditer(prose):
            if kind := NUMBERED.get(heading["level"]):
                name = f"{'lab' if heading['title'].startswith('Lab') else kind} {heading['n']}"
                if name in addresses:
                    raise KgtutorError(f"The book has more than one {name}.")
                # The file is named even within a chapter: JupyterLab looks for a bare #anchor
                # only among the cells that it has drawn, and in every open notebook.
                place = "" if kind == "chapter" else f"#{anchor(heading['title'])}"
                addresses[name] = f"{stem}.ipynb{place}"
    return addresses


def cites_another_work(reference: re.Match[str]) -> bool:
    """As in "their section 3", "Section 3 of the paper", or a capital in mid-sentence."""
    before, after = reference.string[: reference.start()], reference.string[reference.end() :]
    if reference["kind"].lower() in ("exercise", "lab"):
        return False
    opens_sentence = re.search(r"(\A|\n\n|[.?!:|>]|^ *-|^#.*\n)[\s()*\"]*\Z", before, re.M)
    return bool(
        re.search(r"(?i)\b(paper's|authors'|al\.'s|their)\s+\Z", before)
        or re.match(
            r"\s+(of|in)\s+(the\s+paper|their\b|[A-Z]\w+\s+(et\s+al|and\s+[A-Z]|\())", after
        )
        or (reference["kind"].istitle() and not opens_sentence)
    )


def linked(markdown: str, addresses: Mapping[str, str]) -> str:
    """With each reference as a link. One to something that the book lacks is an error."""

    def link(kind: str, part: re.Match[str]) -> str:
        name = f"{kind} {part['n']}"
        if name not in addresses:
            raise KgtutorError(f"The text refers to {name}, which the book does not have.")
        if odd := re.search(r"[^\w#=.,:;?!'/+-]", addresses[name], re.ASCII):
            raise KgtutorError(f"Reword the heading of {name}: a link cannot hold {odd[0]}.")
        return f"[{part[0]}]({addresses[name]})"

    def links(found: re.Match[str]) -> str:
        if not found["kind"] or cites_another_work(found):
            return found[0]
        parts = rf"(?:\A\w+\s+)?(?P<n>{NUMBER})"
        return re.sub(parts, lambda part: link(found["kind"].lower(), part), found[0])

    return re.sub(f"(?m){NOT_PROSE}|{REFERENCE}", links, markdown)


def unlinked(markdown: str, keep: Container[str] = ()) -> str:
    """Undoes `linked`, except for links into the files in `keep`."""

    def plain(found: re.Match[str]) -> str:
        return found["text"] if found["file"] and found["file"] not in keep else found[0]

    return re.sub(f"(?m){GENERATED}|{NOT_PROSE}", plain, markdown)


def navigation(stem: str, chapters: Mapping[str, NotebookNode]) -> str:
    """The links that end a chapter."""
    stems = list(chapters)
    here = stems.index(stem)
    lines = [
        f"**{label}:** [{title_of(chapters[stems[there]])}]({stems[there]}.ipynb)"
        for label, there in (("Next", here + 1), ("Previous", here - 1))
        if 0 <= there < len(stems)
    ]
    every = " · ".join(f"[{'lab ' * x.endswith('_lab')}{int(x[:2])}]({x}.ipynb)" for x in stems)
    return "\n\n".join([*lines, f"**All chapters:** {every}"])
