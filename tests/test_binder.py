"""Binder's pins, read offline. `.ci/binder` installs and runs them."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
LINES = (ROOT / "binder/requirements.txt").read_text().splitlines()
PINS = {
    canonicalize_name(name): version
    for name, version in (line.split("==") for line in LINES if not line.startswith(("#", "--")))
}


def test_the_pins_cover_and_satisfy_the_dependencies():
    python = (ROOT / "binder/runtime.txt").read_text().strip().removeprefix("python-")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = {
        canonicalize_name(each.name): each.specifier
        for each in map(Requirement, project["dependencies"])
    }
    assert python in SpecifierSet(project["requires-python"])
    assert set(PINS) == set(needs)
    assert not {name for name, allowed in needs.items() if PINS[name] not in allowed}


def test_jupyterlab_suits_the_notebook_package_in_the_base_image():
    assert PINS["jupyterlab"] in Requirement("jupyterlab>=4.4.9,<4.5").specifier
