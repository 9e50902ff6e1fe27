"""A recipe: a small TOML file that says which runs make up an experiment."""

import tomllib
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, Literal

from kgtutor.errors import KgtutorError, unknown

CATALOG = Path(__file__).parent / "catalog"


@dataclass(frozen=True)
class Trial:
    """One run of a recipe."""

    variant: str
    model: str
    seed: int
    settings: dict[str, Any]
    point: dict[str, Any]  # the values that the grid and the tuning gave it


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The runs that make up an experiment. Its fields are the keys of its TOML file."""

    name: str  #: The file's name, without .toml
    description: str  #: What the experiment is for
    dataset: str  #: The graph, as `kgtutor.load` takes it
    model: str  #: A model's name or "module:Class", unless a variant gives its own
    task: Literal["ranking", "classification"] = "ranking"  #: How the runs are judged
    seeds: list[int] = field(default_factory=lambda: [0])  #: Each result is a mean over these
    settings: dict[str, Any] = field(default_factory=dict)  #: For every run that uses them
    #: Label -> further settings; "model" picks another model, and "tune" its own search
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)  #: Every combination is reported
    #: Every combination runs with the first seed; the best on validation runs with the others.
    tune: dict[str, list[Any]] = field(default_factory=dict)
    cases: list[str] = field(default_factory=list)  #: Relations whose first test query is recorded

    def searches(self) -> Iterator[list[Trial]]:
        """For each reported result, the trials with the first seed that compete to give it."""
        for label, variant in (self.variants or {self.model: {}}).items():
            own = dict(variant)
            model, tune = own.pop("model", self.model), own.pop("tune", self.tune)
            for point in combinations(self.grid):
                points = [point | tuned for tuned in combinations(tune)]
                yield [
                    Trial(label, model, self.seeds[0], self.settings | own | each, each)
                    for each in points
                ]

    def is_defined_by(self, definition: dict[str, Any]) -> bool:
        return self == Recipe(name=self.name, description=self.description, **definition)

    @property
    def definition(self) -> dict[str, Any]:
        """What a record must have been made from, to count as this recipe's."""
        return {
            key: value for key, value in vars(self).items() if key not in ("name", "description")
        }


def combinations(grid: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    tables = [key for key in changes if isinstance(base.get(key), dict)]
    return base | changes | {key: merged(base[key], changes[key]) for key in tables}


@cache
def definitions() -> dict[str, dict[str, Any]]:
    """The catalogue by name. A file's `recipes` table names several, each by what it changes."""
    found = {}
    for path in CATALOG.glob("*.toml"):
        shared = tomllib.loads(path.read_text("utf-8"))
        for name, changes in shared.pop("recipes", {path.stem: {}}).items():
            found[name] = merged(shared, changes)
    return found


def recipe_names() -> list[str]:
    """The names of the recipes in the catalogue."""
    return sorted(definitions())


def load_recipe(source: str | Path) -> Recipe:
    """A recipe of the catalogue, by name, or your own, by path."""
    if source in definitions():
        return Recipe(name=str(source), **deepcopy(definitions()[str(source)]))
    if not (path := Path(source)).is_file():
        raise unknown("recipe", str(source), recipe_names())
    try:
        recipe = Recipe(name=path.stem, **tomllib.loads(path.read_text("utf-8-sig")))
    except (TypeError, ValueError) as error:
        raise KgtutorError(f"{path} is not a recipe: {error}.") from error
    lists = [recipe.seeds, *recipe.grid.values(), *recipe.tune.values()]
    if not all(isinstance(values, list) and values for values in lists):
        raise KgtutorError(
            f"In {path}, seeds and each entry of grid and tune must list some values."
        )
    if not (isinstance(recipe.cases, list) and all(isinstance(x, str) for x in recipe.cases)):
        raise KgtutorError(f'In {path}, cases must list relations, as in ["currency"].')
    if recipe.task not in ("ranking", "classification"):
        raise unknown("task", recipe.task, ("ranking", "classification"))
    return recipe
