"""A reader's first session, in the real JupyterLab."""

import pytest
from browsers import chromium_page, configure, jupyterlab

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=120_000)

ANSWER = "def pairwise_distances(queries, table):\n    return {}\ncheck(pairwise_distances)"
WRONG = ANSWER.format("(queries[:, None] - table).sum(-1)")
RIGHT = ANSWER.format("(queries[:, None] - table).abs().sum(-1)")


def cell_with(page, text):
    return page.locator(".jp-CodeCell").filter(has=page.locator(".cm-content", has_text=text))


def run(page, cell, code=None):
    cell.locator(".cm-content").click()
    if code:
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.insert_text(code)
    page.keyboard.press("Shift+Enter")


def test_a_reader_runs_cells_answers_an_exercise_and_moves_a_widget(tmp_path):
    # Keep every cell on the page, so that it can be found without scrolling.
    configure(tmp_path, "notebook-extension/tracker", windowingMode="none")
    configure(tmp_path, "apputils-extension/notification", fetchNews="false")
    with chromium_page() as page, jupyterlab(tmp_path / "book", tmp_path) as (address, token):
        page.goto(f"{address}?token={token}")
        expect(page.locator(".jp-Notebook h1")).to_contain_text("Start here")
        expect(page.locator("#jp-main-statusbar")).to_contain_text("| Idle")

        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.get_by_text("Run All Cells", exact=True).click()
        expect(page.locator(".jp-CodeCell").last).to_contain_text("0 of 3 passed")
        expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)

        exercise = cell_with(page, "def pairwise_distances")
        verdict = exercise.locator(".jp-OutputArea")
        expect(verdict).to_contain_text("not attempted")
        run(page, exercise, WRONG)
        expect(verdict).to_contain_text("pairwise_distances: failed")
        expect(verdict).to_contain_text("smallest input")
        run(page, exercise, RIGHT)
        expect(verdict).to_contain_text("pairwise_distances: passed")
        run(page, page.locator(".jp-CodeCell").last)
        expect(cell_with(page, "progress()")).to_contain_text("1 of 3 passed")

        widget = cell_with(page, "viz.explore")
        figure = widget.locator(".jp-OutputArea img")
        first = figure.get_attribute("src")
        widget.get_by_label("country").select_option(label="Norway")
        expect(figure).not_to_have_attribute("src", first)
        widget.get_by_label("country").select_option(label="Paraguay")
        expect(figure).to_have_attribute("src", first)
        expect(figure).to_have_count(1)
