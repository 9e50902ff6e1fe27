import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_wheel_works_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "-wn", "-o", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    code = """
import sys; sys.path.insert(0, "site")
import pathlib, kgtutor.recipes
from kgtutor.course import editions, exercise, install
install.install_book(pathlib.Path("book"))
assert "site" in str(exercise.solution_files()["start"]) and exercise.load_exercises("dura")
assert "site" in str(editions.RELEASED) and editions.released()
assert kgtutor.load("world").num_entities
assert any(row["seconds"] for row in kgtutor.recipes.catalogue())
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    copied, written = (
        {path.name for path in each.glob("*.ipynb")}
        for each in (tmp_path / "book", ROOT / "chapters")
    )
    assert copied == written and (tmp_path / "site/kgtutor/data/world/LICENSE.md").exists()
