"""References such as "section 4.8": which become links, and where those lead in JupyterLab."""

import re
import runpy
from pathlib import Path

import jupytext
import nbformat
import pytest
from browsers import chromium_page, configure, jupyterlab

from kgtutor import KgtutorError
from kgtutor.course.web.crossrefs import addresses_in, linked, unlinked

ROOT = Path(__file__).parent.parent
TOOL = runpy.run_path(str(ROOT / "tools" / "chapters.py"))
NAMES = ["chapter 1", "chapter 2", "chapter 3", "section 3.2", "section 3.10", "exercise 2.3"]
ADDRESSES = {name: f"01_a.ipynb#{name.replace(' ', '-')}" for name in NAMES}
FILLER = "\n\n# %% [markdown]\n# A paragraph.\n\n# %%\n" + "pass\n" * 12
CHAPTERS = {
    "00_start_here": "# # 0. Start\n#\n# See section 0.2, and section 1.1.\n"
    f"{FILLER * 12}\n# %% [markdown]\n# ## 0.2 Is `it` so?\n#\n# On to exercise 1.1.\n{FILLER * 2}",
    "01_more": f"# # 1. More\n{FILLER * 12}\n# %% [markdown]\n# ## 1.1 Far: isn't it, too?\n#\n"
    f"# Back to section 0.2.\n{FILLER * 6}\n# %% [markdown]\n# ### Exercise 1.1: Last\n",
}


@pytest.fixture
def sources(tmp_path):
    (tmp_path / "book").mkdir()
    for stem, text in CHAPTERS.items():
        (tmp_path / "book" / f"{stem}.py").write_text(f"# %% [markdown]\n{text}", "utf-8")
    return sorted((tmp_path / "book").iterdir())


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("As in section 3.2.", {"section 3.2": "section-3.2"}),
        ("So. Section 3.10 says", {"Section 3.10": "section-3.10"}),
        ("- Chapter 2's loss", {"Chapter 2": "chapter-2"}),
        ("$x$ (chapter\n3), $y$", {"chapter\n3": "chapter-3"}),
        ("as in Exercise 2.3", {"Exercise 2.3": "exercise-2.3"}),
        ("sections 3.2 and 3.10", {"sections 3.2": "section-3.2", "3.10": "section-3.10"}),
        ("chapters 1 to 3, all", {"chapters 1": "chapter-1", "3": "chapter-3"}),
        ("chapters 1, 2 or 3", {"chapters 1": "chapter-1", "2": "chapter-2", "3": "chapter-3"}),
        ("in chapter 1, 2 models", {"chapter 1": "chapter-1"}),
    ],
)
def test_a_reference_becomes_a_link_and_back(text, links):
    result = linked(text, ADDRESSES)
    assert dict(re.findall(r"\[([^]]+)\]\(01_a.ipynb#([^)]+)\)", result)) == links
    assert linked(result, ADDRESSES) == result and unlinked(result) == text


@pytest.mark.parametrize(
    "text",
    [
        "`chapter 1` and ``a ` chapter 1``",
        "```python\n# see section 3.2\n\n[chapter 1](01_a.ipynb)\n```",
        r"$\text{chapter 1}$ and $$\text{section 3.2}$$",
        "### Exercise 2.3: As in chapter 1",
        "<details><summary>Why chapter 1?</summary>",
        "[chapter 1 of theirs](https://host.example/chapter-1)",
        "the paper's Section 3.2 and Table 4",
        "They prove it (Section 3.2).",
        "Section 3.2 of the paper, their section 9.9, and chapter 1 of Hamilton (2020)",
        "a subsection 3.2",
    ],
)
def test_code_maths_headings_and_other_works_are_left_alone(text):
    assert linked(text, ADDRESSES) == text == unlinked(text)


@pytest.mark.parametrize("text", ["section 3.1", "chapters 1 to 4", "exercise 2.30"])
def test_a_reference_to_nothing_is_an_error(text):
    with pytest.raises(KgtutorError, match=f"{text.split()[-1]}, which the book does not have"):
        linked(f"See {text}.", ADDRESSES)


def test_a_heading_that_jupyterlab_could_not_find_is_an_error():
    with pytest.raises(KgtutorError, match="Reword the heading of section 1.2"):
        linked("section 1.2", {"section 1.2": '01_a.ipynb#1.2-Not-"false"'})


def test_references_in_comments_and_hints_exist_too():
    """These stay plain text in a notebook, so `sync` does not look at them."""
    chapters = sorted((ROOT / "chapters").glob("*.py"))
    addresses = addresses_in({path.stem: TOOL["as_written"](path) for path in chapters})
    text = "\n".join(path.read_text("utf-8") for path in [*chapters, *ROOT.glob("solutions/*.py")])
    lines = [line.lstrip("# ") for line in text.splitlines()]
    links = [linked(line, addresses) != line for line in lines if not line.startswith('"""')]
    assert sum(links) > 100


def test_a_chapter_ends_with_links_to_its_neighbours(sources):
    first, last = (TOOL["notebook_of"](source).cells[-1].source for source in sources)
    assert "**Next:** [1. More](01_more.ipynb)" in first and "Previous" not in first
    assert "**Previous:** [0. Start](00_start_here.ipynb)" in last and "Next" not in last


def test_links_that_pairing_wrote_back_are_made_afresh(sources):
    before = [TOOL["notebook_of"](source) for source in sources]
    for source, notebook in zip(sources, before, strict=True):
        jupytext.write(notebook, source, fmt="py:percent")
    assert "](01_more.ipynb#heading=1.1-Far" in sources[0].read_text("utf-8")
    assert [TOOL["notebook_of"](source) for source in sources] == before

    sources[1].write_text(sources[1].read_text("utf-8").replace("1.1 Far", "1.1 Near"), "utf-8")
    TOOL["sync"](*sources)
    opening = nbformat.read(sources[0].with_suffix(".ipynb"), 4).cells[0].source
    assert "=1.1-Near" in opening and "Far" not in opening


def test_the_links_work_in_jupyterlab(sources, tmp_path):
    expect = pytest.importorskip("playwright.sync_api").expect
    TOOL["sync"](*sources)
    for source in sources:
        source.unlink()  # a reader has the notebooks alone
    configure(tmp_path, "apputils-extension/notification", fetchNews="false")
    with chromium_page(1280, 720) as page, jupyterlab(tmp_path / "book", tmp_path) as (url, token):
        page.goto(f"{url}?token={token}")
        here = "00_start_here"
        for link, there, heading in [
            ("section 1.1", "01_more", "1.1 Far"),  # not yet open
            ("section 0.2", "00_start_here", "0.2 Is it so?"),  # open, in another tab
            ("exercise 1.1", "01_more", "Exercise 1.1"),
            ("0. Start", "00_start_here", "0.2 Is it so?"),  # where the reader left it
            ("section 0.2", "00_start_here", "0.2 Is it so?"),  # from the top of this notebook
        ]:
            notebook = page.get_by_role("tabpanel", name=here)
            if here == there:
                notebook.locator(".jp-WindowedPanel-outer").evaluate("view => view.scrollTo(0, 0)")
            notebook.get_by_role("link", name=link).click()
            tab = page.locator(".lm-DockPanel .lm-mod-current")
            expect(tab).to_contain_text(there)
            target = page.get_by_role("tabpanel", name=there).get_by_role("heading", name=heading)
            expect(target).to_be_in_viewport()
            here = there
