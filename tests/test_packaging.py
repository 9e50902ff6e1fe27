import subprocess
import sys
import zipfile
from pathlib import Path

from kgtutor.course import install

ROOT = Path(__file__).parent.parent


def test_the_wheel_works_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "-wn", "-o", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    code = """
import sys; sys.path.insert(0, "site")
import pathlib, kgtutor.recipes
from kgtutor.course import exercise, install
install.install_book(pathlib.Path("book"))
assert "site" in str(exercise.solution_files()["start"]) and exercise.load_exercises("dura")
assert kgtutor.load("world").num_entities
assert any(row["seconds"] for row in kgtutor.recipes.catalogue())
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    copied, written = (
        {path.name for path in each.glob("*.ipynb")}
        for each in (tmp_path / "book", ROOT / "chapters")
    )
    assert copied == written and (tmp_path / "site/kgtutor/data/world/LICENSE.md").exists()


def test_an_upgrade_keeps_what_the_reader_changed(tmp_path, monkeypatch):
    source, book = tmp_path / "source", tmp_path / "book"
    source.mkdir()
    monkeypatch.setattr(install, "book_folder", lambda name: source)

    def publish(text):
        for name in ("a.ipynb", "b.ipynb"):
            (source / name).write_text(text)
        return install.install_book(book)

    assert publish("first") == []
    (book / "a.ipynb").write_text("my work")
    assert publish("first") == []
    (note,) = publish("second")
    assert "Kept your a.ipynb" in note and next((book / "newer").iterdir()).read_text() == "second"
    assert [(book / name).read_text() for name in ("a.ipynb", "b.ipynb")] == ["my work", "second"]
