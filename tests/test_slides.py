"""The decks of slides: one from a stand-in chapter, and the tags of the real ones."""

import re
import shutil
from base64 import b64encode

import nbformat
import pytest
from browsers import chromium_page
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from kgtutor import viz
from kgtutor.course.web import building
from kgtutor.course.web.slides import CODE, MORE, SLIDE, deck_of, has_slides, slide_cells

CHAPTERS = building.chosen_chapters(())


def prose(text, *tags):
    return new_markdown_cell(text, metadata={"tags": list(tags)})


def code(source, outputs, *tags):
    return new_code_cell(source, outputs=outputs, metadata={"tags": list(tags)})


@pytest.fixture(scope="module")
def deck():
    png = b64encode(viz.bars({"a": 1}, "x", "Bars").png()).decode()
    figure = new_output("display_data", {"image/png": png})
    table = new_output("display_data", {"text/html": "<table><tr><td>$5 or $6</td></tr></table>"})
    printed = new_output("stream", text="a < b")
    cells = [
        prose("# 1. Tiny\n\nAs in [section 3.2](03_long.ipynb#heading=3.2-Late).", SLIDE),
        prose("## 1.1 First\n\nLeft out.\n\n### A detail\n\n### Exercise 1.1: Try"),
        prose("$$\\sum_i h_i$$\n\n| Size |\n|---|\n| $|h|$ |\n\n```\n# a comment\n```", SLIDE),
        prose("## 1.2 What `auto` does"),
        code("draw()", [printed, table, figure], SLIDE),
        code("untagged()", [table]),
        code("tabulate()", [printed, table], MORE),
        code("the_point()", [printed], SLIDE, CODE),
        prose("## Summary\n\n" + "- One line too many.\n" * 16, SLIDE),
    ]
    return deck_of(new_notebook(cells=cells), "01_tiny")


def test_a_slide_has_the_last_heading_that_is_not_an_exercise_s(deck):
    headers = BeautifulSoup(deck, "html.parser").select("section header")
    assert [(each.a.text.strip(), each.h2.text.strip()) for each in headers] == [
        ("Knowledge-graph completion", "1. Tiny"),
        ("1.1 First", "A detail"),
        ("1. Tiny", "1.2 What auto does"),
        ("1. Tiny", "1.2 What auto does"),
        ("1. Tiny", "Summary"),
    ]


def test_a_slide_holds_what_was_tagged_and_no_more(deck):
    opening, maths, figure, source, _ = BeautifulSoup(deck, "html.parser").select(".content")
    assert opening.text.strip() == "As in section 3.2." and not opening.a
    assert "# a comment" in maths.text and len(maths("td")) == 1
    assert len(figure("img")) == 1 and figure.text.strip() == "$5 or $6"
    assert source.text.split() == ["the_point()", "a", "<", "b"]
    assert "Left out" not in deck


def test_a_deck_works_offline_and_every_slide_fits(deck, tmp_path):
    shutil.copytree(building.SITE / "_static", tmp_path / "_static")
    building.copy_scripts(tmp_path / "_static")
    (tmp_path / "slides").mkdir()
    (path := tmp_path / "slides" / "01_tiny.html").write_text(deck, "utf-8")
    with chromium_page(1280, 720) as page:
        page.goto(path.as_uri())
        page.locator(".reveal.ready").wait_for()
        assert page.locator(".content .MathJax").count() == 2
        for number in range(5):
            page.wait_for_function(f"Reveal.getIndices().h === {number}")
            content = page.locator(".present .content")
            assert content.evaluate("box => box.scrollHeight - box.clientHeight") <= 1
            page.keyboard.press("ArrowRight")
        assert not page.problems


@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
def test_every_chapter_has_a_lecture_s_worth_of_slides_and_a_lab_has_none(path):
    chapter = nbformat.read(path, 4)
    if path.stem.endswith("_lab"):
        assert not has_slides(chapter)
        return
    cells = list(slide_cells(chapter))
    starts = [cell for cell in cells if cell.metadata.slideshow.slide_type == "slide"]
    assert 12 <= len(starts) <= 25
    assert chapter.cells[0].metadata.tags == [SLIDE]
    assert starts[-1].metadata.headings[-1] == "Summary"
    for cell in chapter.cells:
        tags = [tag for tag in cell.metadata.get("tags", ()) if tag.startswith("slide")]
        assert tags in ([], [SLIDE], [MORE], [SLIDE, CODE], [MORE, CODE])
        if tags and cell.cell_type == "markdown":
            assert not re.search(r"\n#+ ", cell.source), "a heading may only open a tagged cell"
