"""A reader in the real JupyterLab: a first session, and coming back to it."""

import ast
import json

import nbformat
import pytest
from browsers import chromium_page, configure, jupyterlab

from kgtutor.paths import book_folder
from kgtutor.viz.reviewing import decisions
from kgtutor.viz.widgets import RERUN

expect = pytest.importorskip("playwright.sync_api").expect

ANSWER = "def pairwise_distances(queries, table):\n    return {}\ncheck(pairwise_distances)"
WRONG = ANSWER.format("(queries[:, None] - table).sum(-1)")
RIGHT = ANSWER.format("(queries[:, None] - table).abs().sum(-1)")


class Lab:
    def __init__(self, page, book, address, token):
        self.page, self.book, self.address, self.token = page, book, address, token

    def open(self, name):
        """In a workspace of its own, so that it is the only notebook on the page."""
        self.path = self.book / f"{name}.ipynb"
        self.page.goto(f"{self.address}lab/workspaces/{name}/tree/{name}.ipynb?token={self.token}")
        self.wait_until_idle()

    def wait_until_idle(self):
        expect(self.page.locator("#jp-main-statusbar")).to_contain_text("| Idle")

    def choose(self, menu, item):
        self.page.get_by_role("menuitem", name=menu, exact=True).click()
        self.page.locator(".lm-Menu").get_by_text(item, exact=True).click()

    def cell(self, text):
        editor = self.page.locator(".cm-content", has_text=text)
        return self.page.locator(".jp-CodeCell").filter(has=editor)

    def edit(self, cell, code):
        cell.locator(".cm-content").click()
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(code)

    def run(self, cell):
        cell.locator(".cm-content").click()
        self.page.keyboard.press("ControlOrMeta+Enter")

    def save(self):
        def saved(response):
            return response.request.method == "PUT" and "api/contents" in response.url

        with self.page.expect_response(saved):
            self.page.keyboard.press("ControlOrMeta+s")

    def leave(self):
        """Close the page, and shut down every kernel."""
        self.page.goto("about:blank")
        sessions, key = f"{self.address}api/sessions", {"Authorization": f"token {self.token}"}
        for session in self.page.request.get(sessions, headers=key).json():
            assert self.page.request.delete(f"{sessions}/{session['id']}", headers=key).ok


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    # Keep every cell on the page, so that it can be found without scrolling.
    configure(home, "notebook-extension/tracker", windowingMode="none")
    configure(home, "apputils-extension/notification", fetchNews="false")
    with chromium_page(1280, 720) as page, jupyterlab(home / "book", home) as server:
        yield Lab(page, home / "book", *server)


def expect_live(widget):
    figure = widget.locator(".jp-OutputArea img:visible")
    country = widget.get_by_label("country")
    expect(country).to_be_visible()
    expect(figure).to_have_count(1)
    first = figure.get_attribute("src")
    country.select_option(label="Norway")
    expect(figure).not_to_have_attribute("src", first)
    country.select_option(label="Tanzania")
    expect(figure).to_have_attribute("src", first)
    expect(widget.get_by_text(RERUN).locator("visible=true")).to_have_count(0)


def expect_still(widget):
    expect(widget.get_by_text(RERUN).locator("visible=true")).to_have_count(1)
    expect(widget.locator(".jp-OutputArea img:visible")).to_have_count(1)
    expect(widget.locator("select:visible")).to_have_count(0)


def test_a_reader_works_reloads_restarts_and_comes_back(lab):
    page, widget, score = lab.page, lab.cell("viz.explore"), lab.cell("progress()")
    setup, exercise = lab.cell("start_chapter("), lab.cell("def pairwise_distances")

    lab.open("00_start_here")
    lab.choose("Run", "Run All Cells")
    expect(score).to_contain_text("0 of 3 passed")
    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
    expect(lab.cell("kgtutor.train(")).to_contain_text("Trained auto: ")
    expect(exercise).to_contain_text("not attempted")
    for code, verdict in [(WRONG, "smallest input"), (RIGHT, "pairwise_distances: passed")]:
        lab.edit(exercise, code)
        lab.run(exercise)
        expect(exercise).to_contain_text(verdict)
    expect_live(widget)

    lab.save()
    page.reload()
    expect_live(widget)

    lab.choose("Kernel", "Restart Kernel…")
    with page.expect_response(lambda response: "/restart" in response.url):
        page.get_by_role("button", name="Confirm Kernel Restart").click()
    expect_still(widget)
    lab.wait_until_idle()
    lab.run(setup)
    lab.run(score)
    expect(score).to_contain_text("1 of 3 passed")
    expect(score).to_contain_text("The whole book: 1 of")

    lab.edit(exercise, WRONG)
    lab.save()
    lab.leave()
    lab.open("00_start_here")
    error = page.get_by_text("Error displaying widget")
    expect(error).to_have_count(1)  # JupyterLab has given up on the widget, and on nothing else
    expect(error).to_be_hidden()
    expect_still(widget)
    lab.run(setup)
    lab.run(score)
    expect(score).to_contain_text("0 of 3 passed, 1 changed")

    # A notebook from another computer is not trusted, so its outputs lose their styles.
    lab.leave()
    notebook = json.loads(lab.path.read_bytes())
    notebook["cells"][0]["source"] = "# From elsewhere"
    (lab.book / "elsewhere.ipynb").write_text(json.dumps(notebook))
    lab.open("elsewhere")
    expect_still(widget)
    expect(error).to_have_count(0)


REVIEW = """import pandas as pd
from kgtutor.viz.reviewing import review
rows = [(f"<i>$x_{n}$</i>", "code", f"00{n}", 0.9, "$y$") for n in range(7)]
columns = ["head", "relation", "tail", "probability", "reason"]
review(pd.DataFrame(rows, columns=columns), "decisions.csv")"""


def test_a_reviewer_decides_reruns_and_comes_back(lab):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(REVIEW)], metadata=kernel)
    nbformat.write(notebook, lab.book / "reviewing.ipynb")
    lab.open("reviewing")
    cell = lab.cell("review(")
    live, still = cell.locator(".kgtutor-live"), cell.locator(".kgtutor-still:visible")
    lab.run(cell)
    expect(live).to_contain_text("1. (<i>$x_0$</i>, code, 000)")
    expect(still).to_have_count(0)
    for row in range(5):
        live.get_by_role("button", name="reject" if row else "accept").nth(row).click()
        expect(live).to_contain_text(f"{row + 1} of 7 decided")

    lab.run(cell)
    expect(live).to_contain_text("6. (<i>$x_5$</i>")
    lab.save()
    lab.leave()
    lab.open("reviewing")
    expect(still).to_contain_text("<i>$x_5$</i>")
    expect(still).to_contain_text(RERUN)
    lab.run(cell)
    live.get_by_role("button", name="unsure").first.click()
    expect(live).to_contain_text("6 of 7 decided")
    live.get_by_role("button", name="previous").click()
    expect(live.locator("button.mod-danger")).to_have_count(4)
    expect(cell.locator("mjx-container")).to_have_count(0)
    saved = decisions(lab.book / "decisions.csv")
    assert [*saved["decision"]] == ["accept", *["reject"] * 4, "unsure"]


def slider_labels():
    """Those of each widget in the book that has any."""
    for chapter in sorted(book_folder("chapters").glob("*.py")):
        for node in ast.walk(ast.parse(chapter.read_bytes())):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "viz.explore":
                calls = [each for each in ast.walk(node) if isinstance(each, ast.Call)]
                if sliders := [each for each in calls if ast.unparse(each.func) == "viz.slider"]:
                    yield [ast.literal_eval(each.args[0]) for each in sliders]


def test_every_slider_has_a_track_to_drag(lab):
    rows = [
        *slider_labels(),
        ["a label far longer than any that the book has at present", "W" * 20],
    ]
    code = f"""from kgtutor import viz
for row in {rows}:
    viz.explore(lambda **values: values, **{{x: viz.slider(x, -2, 2, 0, 0.25) for x in row}})"""
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)], metadata=kernel)
    nbformat.write(notebook, lab.book / "sliders.ipynb")
    lab.open("sliders")
    lab.choose("Run", "Run All Cells")
    tracks = lab.page.locator(".noUi-target:visible")
    expect(tracks).to_have_count(sum(map(len, rows)))
    expect(lab.page.locator(".kgtutor-still:visible")).to_have_count(0)
    boxes = [track.bounding_box() for track in tracks.all()]
    assert len(boxes) > 20
    assert all(box["width"] >= 150 and box["x"] + box["width"] < 1280 for box in boxes)
