"""Several models under one protocol, over several seeds, with intervals."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import torch

from kgtutor.data import KnowledgeGraph, load
from kgtutor.data.splits import pair_keys
from kgtutor.data.tables import Report, Table
from kgtutor.errors import KgtutorError, unknown
from kgtutor.evaluation import Evaluation
from kgtutor.evaluation.bootstrap import bootstrap_means, interval
from kgtutor.models import Model
from kgtutor.models.presets import preset
from kgtutor.models.settings import flatten
from kgtutor.paths import write_atomically
from kgtutor.runs.latex import latex_table
from kgtutor.runs.lifecycle import train
from kgtutor.runs.own_code import copied, describe_setting, imported, with_code
from kgtutor.runs.run import Folder, Run, require_transfer
from kgtutor.runs.series import Entry, joint_caveat, left_out, run_folder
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

    def to_latex(self, path: Folder | None = None) -> str:
        """A booktabs table for a paper, with each metric's mean and spread over seeds."""
        rows = [{**each, "model": name} for name, row in self.results.items() for each in row]
        marked = [name for name, row in self.runs.items() if any(run.caveat for run in row)]
        invalid = [name for name, row in self.runs.items() if any(x.model.caveat for x in row)]
        caption = f"Link prediction: {self.protocol}. The best is in bold."
        caption += " Mean and standard deviation over seeds." * (len(rows) > len(self.runs))
        caption += f" † {self.attrs['caveat']}" if marked else ""
        text = latex_table(Table(rows).set_index("model"), caption, marked, invalid)
        if path is not None:
            write_atomically(Path(path).expanduser(), text.encode())
        return text

    def _report(self) -> tuple[Table, str]:
        return self, self.protocol


def compare(
    models: Sequence[Entrant] | Mapping[str, Entrant],
    data: Any = "world",
    *,
    seeds: int | Sequence[int] = 3,
    split: str = "test",
    device: str | None = None,
    out: Folder | None = None,
    progress: bool = True,
    **settings: Any,
) -> Comparison:
    """Train each model with each seed, and rank the same queries. The baseline is always included.

    `settings` go to the models that use them. For a model's own, give labels:
    {"small": ("sacn", {"dim": 16})}. With `out`, runs are kept there, and a second call resumes.
    """
    graph = load(data)
    graph.holding(split).held_out(split)
    seeds = list(range(seeds) if isinstance(seeds, int) else seeds)
    if isinstance(models, str) or not (models and seeds):
        raise KgtutorError("Give a list of models, and at least one seed.")
    labelled = dict(models) if isinstance(models, Mapping) else {label_of(m): m for m in models}
    if len(labelled) < len(models):
        raise KgtutorError(
            "A model is listed twice; label them, as in {'small': (name, settings)}."
        )
    entrants = with_settings(labelled, settings, graph)
    for label, (model, _) in entrants.items():
        if graph.holding(split) is not graph:
            require_transfer(label, preset(imported(model))[0])
    entrants.setdefault("frequency", ("frequency", {}))

    runs: dict[str, list[Run]] = {label: [] for label in entrants}
    with series(progress, "Comparison", len(entrants) * len(seeds), "run") as bar:
        for (label, (model, own)), seed in product(entrants.items(), seeds):
            options: dict[str, Any] = {"seed": seed, "device": device, "progress": progress}
            if out is not None:
                described = {name: str(describe_setting(x)) for name, x in own.items()}
                identity = label, label_of(model), described
                options |= {
                    "out": run_folder(Path(out), str(label), seed, identity),
                    "resume": True,
                }
            runs[label].append(train(model, graph, **options, **copied(own)))
            bar.update()
    return compare_runs(runs, split)


def with_settings(
    labelled: Mapping[str, Entrant], shared: dict[str, Any], graph: KnowledgeGraph
) -> dict[str, tuple[Any, dict[str, Any]]]:
    """Each model with its own settings, and the shared ones that it uses."""
    entries, given = [], []
    for label, entrant in labelled.items():
        model, own = entrant if isinstance(entrant, tuple) else (entrant, {})
        model = imported(model)
        given.append(flatten({**shared, **own}))
        entries.append(Entry(label, model, with_code(model, given[-1]), flatten(own)))
    return {
        entry.label: (entry.model, {name: x for name, x in settings.items() if name not in idle})
        for entry, settings, idle in zip(entries, given, left_out(entries, graph), strict=True)
    }


def label_of(entrant: Entrant) -> str:
    model = imported(entrant[0] if isinstance(entrant, tuple) else entrant)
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
    caveats = {name: [run.caveat for run in row] for name, row in runs.items()}
    return table.with_caveat(joint_caveat(caveats))
