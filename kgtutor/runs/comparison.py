"""Several models under one protocol, over several seeds, with intervals."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import torch

from kgtutor.data import load
from kgtutor.data.splits import pair_keys
from kgtutor.data.tables import Report, Table
from kgtutor.errors import KgtutorError, unknown
from kgtutor.evaluation import Evaluation
from kgtutor.evaluation.bootstrap import bootstrap_means, interval
from kgtutor.models import Model
from kgtutor.models.presets import resolve_settings
from kgtutor.runs.lifecycle import train
from kgtutor.runs.run import Run
from kgtutor.training import series

Entrant = str | type[Model] | tuple[str | type[Model], Mapping[str, Any]]


class Comparison(Report, Table):
    """A row a model. `low` and `high` bound its MRR with 95% confidence, over queries and seeds.

    `runs` and `results` hold each model's runs and evaluations, a seed each.
    """

    _metadata = ["runs", "results", "samples", "protocol"]
    runs: dict[str, list[Run]]
    results: dict[str, list[Evaluation]]
    samples: torch.Tensor  # [models, resamples] of the MRR
    protocol: str

    def against(self, reference: str) -> Table:
        """Each model's MRR minus that of `reference`, with a paired 95% interval."""
        if reference not in self.index:
            raise unknown("model in this comparison", reference, list(self.index))
        low, high = interval(self.samples - self.samples[self.index.get_loc(reference)]).numpy()
        table = Table(
            {"difference": self["mrr"] - self["mrr"][reference], "low": low, "high": high}
        )
        table["clear"] = (table["low"] > 0) | (table["high"] < 0)
        return table.drop(reference).with_caveat(self.attrs.get("caveat"))

    def _report(self) -> tuple[Table, str]:
        return self, self.protocol


def compare(
    models: Sequence[Entrant] | Mapping[str, Entrant],
    data: Any = "world",
    *,
    seeds: int | Sequence[int] = 3,
    split: str = "test",
    device: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Comparison:
    """Train each model with each seed, and rank the same queries. The baseline is always included.

    `settings` go to every model. For a model's own, give labels: {"small": ("sacn", {"dim": 16})}.
    """
    graph = load(data)
    graph.held_out(split)
    seeds = list(range(seeds) if isinstance(seeds, int) else seeds)
    if isinstance(models, str) or not (models and seeds):
        raise KgtutorError("Give a list of models, and at least one seed.")
    labelled = dict(models) if isinstance(models, Mapping) else {label_of(m): m for m in models}
    if len(labelled) < len(models):
        raise KgtutorError(
            "A model is listed twice; label them, as in {'small': (name, settings)}."
        )
    entrants = {}
    for label, entrant in labelled.items():
        model, own = entrant if isinstance(entrant, tuple) else (entrant, {})
        entrants[label] = model, {**settings, **own}
        resolve_settings(model, graph.for_training(), entrants[label][1])  # fail before training
    entrants.setdefault("frequency", ("frequency", {}))

    runs: dict[str, list[Run]] = {label: [] for label in entrants}
    with series(progress, "Comparison", len(entrants) * len(seeds), "run") as bar:
        for (label, (model, own)), seed in product(entrants.items(), seeds):
            run = train(model, graph, seed=seed, device=device, progress=progress, **own)
            runs[label].append(run)
            bar.update()
    return compare_runs(runs, split)


def label_of(entrant: Entrant) -> str:
    model = entrant[0] if isinstance(entrant, tuple) else entrant
    return getattr(model, "__name__", str(model))


def compare_runs(runs: dict[str, list[Run]], split: str = "test") -> Comparison:
    """Compare runs that are already trained: on one graph, and as many for each model."""
    results = {
        name: [run.evaluate(split, baseline=False) for run in row] for name, row in runs.items()
    }
    first, *others = (result for row in results.values() for result in row)
    same_queries = all(torch.equal(first.queries, other.queries) for other in others)
    if not same_queries or len(set(map(len, runs.values()))) > 1:
        raise KgtutorError("Compare runs on the same graph, with as many seeds for each model.")
    values = torch.stack(
        [torch.stack([each.per_query()["mrr"] for each in row]) for row in results.values()]
    )
    samples = bootstrap_means(values, pair_keys(first.queries, first.graph.num_entities))

    rows = [
        {**result, "parameters": run.num_parameters, "seconds": run.seconds, "model": name}
        for name in runs
        for run, result in zip(runs[name], results[name], strict=True)
    ]
    table = Comparison(Table(rows).groupby("model", sort=False).mean().astype({"parameters": int}))
    for place, (column, bound) in enumerate(zip(("low", "high"), interval(samples), strict=True)):
        table.insert(1 + place, column, bound.numpy())
    table.runs, table.results, table.samples = runs, results, samples
    table.protocol = f"{first.setting}; ties: {first.ties}; seeds: {values.shape[1]}"
    caveats = [f"{name}: {row[0].caveat}" for name, row in runs.items() if row[0].caveat]
    return table.with_caveat(" ".join(caveats) or None)
