"""The web book, built from a tiny chapter, and its Binder and Colab links."""

import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import nbformat
import pytest
from browsers import chromium_page
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import kgtutor
from kgtutor import KgtutorError
from kgtutor.course import links
from kgtutor.course.links import Source
from kgtutor.course.web import build_book, building, executing
from kgtutor.course.web.appendices import bibliography, references
from kgtutor.course.web.crossrefs import NAVIGATION_TAG
from kgtutor.course.web.slides import SLIDE
from kgtutor.viz.widgets import RERUN

ROOT = Path(__file__).parent.parent
SOURCE = Source("https://github.com/OWNER/REPO", "term-1")
PROSE = r"""# 1. Tiny

Unlike [section 3.2](03_long.ipynb#heading=3.2-Late:-isn't-it?), an aardvark has $\mathbf h$ and
$$\sum_i h_i.$$

| Size |
|---|
| $|h|$ |

<details><summary>Why $d < N$?</summary>

Because.

</details>

## References

- Author. *A title.*
  2020.
"""
FILLER = "A paragraph with $\\frac{\\sum_i x_i}{2}$ in it.\n\n$$\\sum_i \\frac{1}{i}$$\n\n" * 15
LONG = f"""# 3. Long

See section 3.2, and chapters 1 and 2. A zebra comes first.

## 3.1 Early

{FILLER}
<details><summary>A question</summary>

The striped zebra was galloping.

</details>

{FILLER}
## 3.2 Late: isn't it?

{FILLER}"""
DESKTOP, PHONE = (1280, 720), (390, 760)
CODE = [
    "from kgtutor import viz\nfrom kgtutor.course import *\nstart_chapter('start')",
    "viz.explore(lambda n: viz.bars({'a': n}, 'x', 'Bars'), n=viz.slider('n', 1, 3, 2))",
    "import pandas\nviz.explore(lambda n: pandas.DataFrame({'Emus': [n]}), n=viz.toggle('n'))",
    "def pairwise_distances(queries, table):\n raise NotImplementedError\n"
    "check(pairwise_distances)",
    "hint('pairwise_distances')",
    "claim(True, 'It holds.')",
]


def write_chapter(path, prose, *code):
    colab = new_code_cell(SOURCE.colab_cell(), metadata={"tags": [links.COLAB_TAG]})
    opening = new_markdown_cell(prose, metadata={"tags": [SLIDE] if prose == PROSE else []})
    cells = [opening, colab, *map(new_code_cell, code)]
    cells.append(new_markdown_cell("All chapters", metadata={"tags": [NAVIGATION_TAG]}))
    nbformat.write(new_notebook(cells=cells), path)
    return path


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    home = tmp_path_factory.mktemp("web")
    write_chapter(home / "01_tiny.ipynb", PROSE, *CODE)
    write_chapter(home / "02_left_out.ipynb", "# 2. Left out", "1 / 0")
    write_chapter(home / "03_long.ipynb", LONG)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KGTUTOR_CACHE", str(home / "cache"))
        patch.setattr(building, "book_folder", lambda name: home)
        patch.setattr(building, "find_source", lambda: SOURCE)
        return build_book(home / "book", only=["1", "3"]).parent


def test_a_page_needs_no_kernel(book):
    page = (book / "01_tiny.html").read_text("utf-8")
    assert page.count('class="hint-fold"') >= 2 and page.count('class="solution-fold"') == 1
    assert "It holds." in page and "has controls" in page and "_images/" in page
    assert not any(text in page for text in ("not attempted", "widget-view", "google.colab"))
    assert "Emus" in page and RERUN not in page and "data:image/png" not in page
    assert all(address in page for address in SOURCE.links("01_tiny.ipynb").values())


def test_a_page_links_to_its_slides_if_it_has_any(book):
    link = parsed(book / "01_tiny.html").find("a", string="Slides")
    assert building.files_in(book / "slides") == {"01_tiny.html"}
    assert "aardvark" in (book / link["href"]).read_text("utf-8")
    assert not parsed(book / "03_long.html").find("a", string="Slides")


def test_the_book_has_its_appendices(book):
    assert ZipFile(book / "figures.zip").namelist() == ["figures/01_tiny-01.png"]
    expected = {"glossary": "filtered rank", "bibliography": "A title.", "api": "Run.predict"}
    assert all(
        text in (book / f"{name}.html").read_text("utf-8") for name, text in expected.items()
    )
    assert not (book / "02_left_out.html").exists()


def test_maths_and_search_work_offline(book):
    with chromium_page() as page:
        page.goto((book / "01_tiny.html").as_uri())
        page.evaluate("new Promise(done => MathJax.Hub.Queue(done))")
        assert page.locator("article .MathJax").count() == 4
        assert "$" not in page.locator("article").inner_text()
        page.goto((book / "search.html").as_uri() + "?q=aardvark")
        page.locator("#search-results a", has_text="Tiny").first.wait_for()
        assert not [each for each in page.problems if each.startswith("http")]


@pytest.fixture
def expect():
    return pytest.importorskip("playwright.sync_api").expect


def typeset(page):
    page.wait_for_load_state()
    page.evaluate("new Promise(done => MathJax.Hub.Queue(done))")


def test_a_phone_has_a_menu_of_chapters_and_one_of_sections(book, expect):
    with chromium_page(*PHONE) as page:
        page.goto((book / "01_tiny.html").as_uri())
        page.locator(".primary-toggle:visible").click()
        page.locator("dialog[open]").get_by_role("link", name="3. Long").click()
        page.wait_for_url("**/03_long.html")
        typeset(page)
        page.locator(".secondary-toggle:visible").click()
        page.locator("dialog[open]").get_by_role("link", name="3.2 Late").click()
        expect(page.locator("dialog[open]")).to_have_count(0)
        expect(page.locator("h2", has_text="3.2 Late")).to_be_in_viewport()


def test_a_desktop_can_hide_the_contents_and_bring_them_back(book, expect):
    with chromium_page(*DESKTOP) as page:
        page.goto((book / "01_tiny.html").as_uri())
        entry = page.locator(".bd-sidebar-primary").get_by_text("3. Long")
        page.locator(".primary-toggle:visible").click()
        expect(entry).not_to_be_in_viewport()
        page.locator(".primary-toggle:visible").click()
        expect(entry).to_be_in_viewport()


@pytest.mark.parametrize("size", [DESKTOP, PHONE])
def test_the_one_search_box_lands_on_the_match(book, expect, size):
    with chromium_page(*size) as page:
        page.goto((book / "01_tiny.html").as_uri())
        button = page.locator(".search-button__button:visible")
        expect(button).to_have_count(1)
        button.click()
        page.locator("input[type=search]:visible").fill("zebras gallop")  # neither word as it is
        page.keyboard.press("Enter")
        result = page.locator("#search-results a", has_text="Long")
        result.wait_for()
        boxes = page.locator("input[type=search], .search-button-field").filter(visible=True)
        expect(boxes).to_have_count(1)
        result.click()
        page.wait_for_url("**/03_long.html*")
        typeset(page)
        expect(page.locator(".found")).to_have_text("The striped zebra was galloping.")
        expect(page.locator(".found")).to_be_in_viewport(ratio=1)


def test_a_search_for_a_word_of_tex_leaves_the_maths_whole(book):
    with chromium_page() as page:
        page.goto((book / "03_long.html").as_uri() + "?highlight=sum+paragraph")
        page.locator("article p > .highlighted").first.wait_for()
        typeset(page)
        assert page.locator("article .MathJax").count() == 3 * FILLER.count("\\frac")


@pytest.mark.parametrize("start", ["01_tiny.html", "03_long.html"])
def test_a_reference_leads_to_its_section(book, expect, start):
    with chromium_page(*DESKTOP) as page:
        page.goto((book / start).as_uri())
        typeset(page)
        page.get_by_role("link", name="section 3.2").click()
        page.wait_for_url("**/03_long.html#*")
        typeset(page)
        expect(page.locator("h2", has_text="3.2 Late")).to_be_in_viewport()


def test_a_page_links_to_the_next_and_to_no_chapter_that_was_left_out(book):
    first, last = (parsed(book / name) for name in ("01_tiny.html", "03_long.html"))
    assert first.select_one("a.right-next")["href"] == "03_long.html"
    assert "All chapters" not in first.text
    opening = last.find(string="section 3.2").find_parent("p")
    assert [link.text for link in opening("a")] == ["section 3.2", "chapters 1"]


def test_a_figure_opens_at_full_size(book, expect):
    with chromium_page(*PHONE) as page:
        page.goto((book / "01_tiny.html").as_uri())
        figure = page.locator(".cell_output img")
        shown, full = figure.evaluate("image => [image.width, image.naturalWidth]")
        assert shown < PHONE[0] < full
        figure.click()
        page.wait_for_url("**/*.png")
        expect(page.locator("img")).to_have_js_property("naturalWidth", full)


def parsed(page):
    return BeautifulSoup(page.read_text("utf-8"), "html.parser")


def test_every_entry_in_the_api_reference_has_a_description(book):
    descriptions = {
        entry.dt["id"]: " ".join(part.text for part in entry.select(":scope > dd > :not(dl.py)"))
        for entry in parsed(book / "api.html").select("dl.py")
    }
    # Python describes a named tuple's fields by their positions.
    bare = [name for name, text in descriptions.items() if not text or "Alias for field" in text]
    assert not bare, "add a docstring or a `#:` comment, or exclude it in api.rst"
    for package in ("kgtutor", "kgtutor.course", "kgtutor.viz"):  # two of them load lazily
        assert {f"{package}.{name}" for name in import_module(package).__all__} <= set(descriptions)


@pytest.mark.parametrize(
    ("code", "cause"),
    [("1 / 0", "ZeroDivision"), ("from kgtutor.course import claim; claim(False, 'No')", "hold")],
)
def test_an_error_or_a_false_claim_fails_the_build(tmp_path, monkeypatch, code, cause):
    monkeypatch.delenv("KGTUTOR_STRICT")
    monkeypatch.setattr(building, "book_folder", lambda name: tmp_path)
    write_chapter(tmp_path / "01_bad.ipynb", "# Bad", "pass", code)
    with pytest.raises(KgtutorError, match=f"01_bad failed .* `{code[:5]}.*{cause}"):
        build_book(tmp_path / "book")
    assert not (tmp_path / "book").exists()


def test_only_a_change_of_code_executes_again(tmp_path, monkeypatch):
    runs = []
    monkeypatch.setattr(executing, "execute", lambda notebook, name: runs.append(name))

    def executes(prose, code, library="a", fresh=False):
        runs.clear()
        chapter = write_chapter(tmp_path / "01.ipynb", prose, code)
        assert executing.executed(chapter, library, fresh, print).cells[0].source == prose
        return bool(runs)

    assert executes("Old", "1") and not executes("New", "1") and executes("New", "1", fresh=True)
    assert executes("New", "2") and executes("New", "2", library="b")


def test_it_replaces_its_own_files_and_no_others(tmp_path):
    html, folder = tmp_path / "html", tmp_path / "book"
    html.mkdir()
    (html / "old.html").touch()
    for taken in (html, html / "old.html"):
        with pytest.raises(KgtutorError, match="not a built book"):
            build_book(taken)
    building.publish(html, folder)
    (folder / "CNAME").touch()
    (html / "old.html").rename(html / "new.html")
    building.publish(html, folder)
    assert building.files_in(folder) == {building.LEDGER, "CNAME", "new.html"}


def test_a_number_names_the_chapter_and_not_its_lab():
    chosen = building.chosen_chapters(["4", "07_dura_lab"])
    assert [path.stem for path in chosen] == ["04_lan", "07_dura_lab"]


def test_an_unknown_chapter_is_refused(tmp_path):
    with pytest.raises(KgtutorError, match="no chapter named '77'"):
        build_book(tmp_path, only=["77"])


def test_the_bibliography_lists_each_work_once():
    chapters = {path.stem: nbformat.read(path, 4) for path in building.chosen_chapters(())}
    assert references(chapters["07_dura"])
    assert bibliography(chapters).casefold().count("translating embeddings for modeling") == 1


@pytest.mark.parametrize("path", building.chosen_chapters(()), ids=lambda path: path.stem)
def test_a_reference_has_its_year_and_all_its_authors(path):
    entries = references(nbformat.read(path, 4))
    assert [x for x in entries if "et al" in x or not re.match(r"[^*\[]+ \(\d{4}\)\. ", x)] == []
    assert entries or path.stem.startswith("00") or path.stem.endswith("_lab")


def test_the_citation_has_this_version():
    assert f"\nversion: {kgtutor.__version__}\n" in (ROOT / "CITATION.cff").read_text()


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("git@host.example:group/book.git", "https://host.example/group/book"),
        ("ssh://git@host.example:22/group/book.git", "https://host.example/group/book"),
        ("https://name:secret@host.example/group/book/", "https://host.example/group/book"),
        *((local, "") for local in ("", "/srv/book.git", "file:///srv/book", "C:/book")),
    ],
)
def test_a_remote_becomes_a_public_address(remote, address):
    assert links.web_address(remote) == address


def test_the_setting_wins_over_the_remote(tmp_path, monkeypatch):
    monkeypatch.setattr(links, "SETTING", tmp_path / "source.toml")
    links.SETTING.touch()
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    assert links.find_source(tmp_path).links("01.ipynb") == {}
    subprocess.run(["git", "remote", "add", "origin", "git@host.example:a/b"], cwd=tmp_path)
    assert list(links.find_source(tmp_path).links("01.ipynb")) == ["Binder"]
    assert links.configured_source() == Source()
    links.SETTING.write_text(f'repository = "{SOURCE.repository}"\nrevision = "term-1"')
    assert links.find_source(tmp_path) == SOURCE
    links.SETTING.write_text("revision = 1")
    with pytest.raises(KgtutorError, match="in quotes"):
        links.find_source(tmp_path)


def test_the_colab_cell_installs_on_colab_alone(monkeypatch):
    calls = []
    shell = {
        "get_ipython": lambda: SimpleNamespace(run_line_magic=lambda *call: calls.append(call))
    }
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    exec(SOURCE.colab_cell(), shell)
    assert not calls
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace())
    exec(SOURCE.colab_cell(), shell)
    assert calls == [("pip", f"install --quiet git+{SOURCE.repository}@term-1")]
    with pytest.raises(RuntimeError, match="Set SOURCE"):
        exec(Source().colab_cell(), shell)
