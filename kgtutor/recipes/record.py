"""A record: what happened when a recipe was really run."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from kgtutor.data.tables import Report, Table
from kgtutor.paths import write_atomically
from kgtutor.recipes.cases import reopen_case
from kgtutor.recipes.recipe import Recipe, load_recipe, recipe_names
from kgtutor.recipes.staleness import why_stale
from kgtutor.runs.prediction import Prediction
from kgtutor.runs.series import joint_caveat

RECORDS = Path(__file__).parent / "records"


@dataclass(frozen=True, repr=False)
class Record(Report):
    """`data` is None, and every table is empty, if there is no record or it is stale."""

    recipe: Recipe  #: The recipe that it is a record of
    data: dict[str, Any] | None = None  #: The record's JSON, as read
    stale: str | None = None  #: Why the record that was made no longer counts

    def __bool__(self) -> bool:
        return self.data is not None

    @property
    def status(self) -> str:
        """One of "recorded", "stale" and "not run"."""
        return "recorded" if self else "stale" if self.stale else "not run"

    @property
    def metric(self) -> str:
        """The main metric: "mrr", or "accuracy" for classification."""
        return "mrr" if self.recipe.task == "ranking" else "accuracy"

    @property
    def _runs(self) -> list[dict[str, Any]]:
        return self.data["trials"] if self.data else []

    @property
    def tuned(self) -> list[str]:
        """The settings that validation chose."""
        names = dict.fromkeys(name for run in self._runs for name in run["point"])
        return [name for name in names if name not in self.recipe.grid]

    def trials(self) -> Table:
        """A row a run. Those that lost the tuning have validation metrics, and none for test."""
        rows = [
            {"variant": run["variant"], **run["point"], "seed": run["seed"]}
            | {f"valid_{name}": value for name, value in run["valid"].items()}
            | run.get("test", {})
            | {name: run[name] for name in ("parameters", "seconds")}
            for run in self._runs
        ]
        return Table(rows).with_caveat(self.caveat)

    def summary(self) -> Table:
        """Test metrics by variant and grid point: means over seeds, and the main one's `std`."""
        if not self:
            return Table()
        tested = self.trials().dropna(subset=self.metric)
        grouped = tested.groupby(["variant", *self.recipe.grid], sort=False)
        metrics = list(next(run["test"] for run in self._runs if "test" in run))
        means = grouped[[*metrics, "parameters", "seconds"]].mean()
        table = grouped[self.tuned].first().join(means)
        table.insert(len(self.tuned) + 1, "std", grouped[self.metric].std())
        return Table(table.assign(seeds=grouped.size())).with_caveat(self.caveat)

    def _tested(self, variant: str | None, point: dict[str, Any]) -> list[dict[str, Any]]:
        tested = [run for run in self._runs if "test" in run and variant in (None, run["variant"])]
        return [run for run in tested if point.items() <= run["point"].items()]

    def history(self, variant: str | None = None, **point: Any) -> pd.DataFrame:
        """The learning curve of the first seed: its validated epochs, indexed as in a run's."""
        runs = self._tested(variant, point)
        return pd.DataFrame(runs[0]["curve"]).set_index("index") if runs else pd.DataFrame()

    def by_degree(self, variant: str | None = None, **point: Any) -> Table:
        """Test metrics by the answer's degree, as means over seeds."""
        return self._breakdown("degree", variant, point)

    def by_joined(self, variant: str | None = None, **point: Any) -> Table:
        """Test metrics by whether a given fact already joins the query's two entities."""
        return self._breakdown("joined", variant, point)

    def _breakdown(self, group: str, variant: str | None, point: dict[str, Any]) -> Table:
        key, runs = f"by_{group}", self._tested(variant, point)
        tables = [pd.DataFrame(run[key]) for run in runs if key in run]
        return Table(pd.concat(tables).groupby(group, sort=False).mean() if tables else None)

    def cases(self) -> dict[str, dict[str, Prediction]]:
        """The first seed's case studies: query -> variant -> its answers."""
        found: dict[str, dict[str, Prediction]] = {}
        for run in self._tested(None, {}):
            for case in run.get("cases", []):
                found.setdefault(case["query"], {}).setdefault(run["variant"], reopen_case(case))
        return found

    @property
    def caveat(self) -> str | None:
        """The warnings of its results, such as that one leaked. Losers of the tuning give none."""
        caveats: dict[str, list[str | None]] = {}
        for run in self._tested(None, {}):
            point = [f"{name}={run['point'][name]}" for name in self.recipe.grid]
            caveats.setdefault(", ".join([run["variant"], *point]), []).append(run["caveat"])
        return joint_caveat(caveats)

    @property
    def provenance(self) -> str:
        """A line that says where it was recorded, and how to repeat it."""
        command = f"kgtutor reproduce {self.recipe.name}"
        if self.stale:
            return f"Stale: {self.stale}. To run it again: {command}"
        if not self.data:
            return f"Not run. To run it: {command}"
        seeds, hardware = len(self.recipe.seeds), self.data["hardware"]
        return (
            f"Recorded on {self.recipe.dataset}, {seeds} seed{'s' * (seeds > 1)}, "
            f"{hardware['processor']}. To repeat it: {command}"
        )

    def legible(self, table: Table) -> Table:
        """The table with its tuned settings as text, which rounding the metrics leaves alone."""

        def text(value: Any) -> str:
            return "" if pd.isna(value) else f"{value:g}" if type(value) is float else str(value)

        return table.assign(**{name: table[name].map(text) for name in self.tuned})

    def _report(self) -> tuple[Table, str]:
        table = self.summary().drop(columns=["parameters", "seconds", "seeds"], errors="ignore")
        table = table if self.recipe.grid else table.rename_axis(None)
        return self.legible(table).dropna(axis=1, how="all"), self.provenance

    def save(self, folder: Path) -> Path:
        """JSON, with a line for each trial."""
        assert self.data
        header = json.dumps({key: value for key, value in self.data.items() if key != "trials"})
        trials = ",\n".join(json.dumps(run) for run in self._runs)
        path = folder / f"{self.recipe.name}.json"
        write_atomically(path, f'{header[:-1]}, "trials": [\n{trials}\n]}}\n'.encode())
        return path


def load_record(source: str | Path | Recipe) -> Record:
    """A recipe's record. It is stale once the recipe, or a default that it relies on, changes."""
    recipe = source if isinstance(source, Recipe) else load_recipe(source)
    path = RECORDS / f"{recipe.name}.json"
    data = json.loads(path.read_bytes()) if path.exists() else None
    stale = why_stale(recipe, data) if data else None
    return Record(recipe, None if stale else data, stale)


def catalogue() -> list[dict[str, Any]]:
    """Every recipe, with its first result if it has been run."""
    rows = []
    for record in map(load_record, recipe_names()):
        recipe, data = record.recipe, record.data or {}
        rows.append(
            {
                "recipe": recipe.name,
                "model": recipe.model,
                "dataset": recipe.dataset,
                "device": data.get("device"),
                "seconds": data.get("seconds"),
                record.metric: float(record.summary()[record.metric].iloc[0]) if record else None,
                "status": record.status,
                "caveat": record.caveat,
            }
        )
    return rows
