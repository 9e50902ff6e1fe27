"""Commands that read a graph, train on it and judge the result."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import kgtutor
from kgtutor.cli.common import (
    Changes,
    Columns,
    Csv,
    Device,
    Encoding,
    Json,
    Output,
    Overwrite,
    OwnModel,
    RunFolder,
    Sheet,
    open_run,
    report,
    require_figure,
    require_writable,
    settings_from,
)

commands = typer.Typer()

Data = Annotated[
    str,
    Argument(help="A file, a folder of train, valid and test files, 'world', or a benchmark."),
]
Epochs = Annotated[int | None, Option(help="For every stage.")]


@commands.command()
def info(
    data: Data,
    columns: Columns = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    as_json: Json = False,
) -> None:
    """Say what was read, what was dropped, and how it is split."""
    graph = kgtutor.load(data, columns=columns, encoding=encoding, sheet=sheet)
    report(as_json, graph.summary(), graph)


@commands.command()
def train(
    data: Data,
    out: Annotated[Path, Option(metavar="RUN", help="The folder for checkpoints and the result.")],
    model: Annotated[
        str | None, Option(help="A model's name, or MODULE:CLASS; auto, unless resuming another.")
    ] = None,
    seed: Annotated[int | None, Option(help="0 by default.")] = None,
    epochs: Epochs = None,
    device: Device = None,
    resume: Annotated[
        bool, Option("--resume", help="Go on from RUN; if it has finished, to more --epochs.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in RUN.")] = False,
    changes: Changes = None,
    all_facts: Annotated[
        bool, Option("--all-facts", help="Hold nothing out, once the settings are chosen.")
    ] = False,
    columns: Columns = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Train a model and save it."""
    settings = settings_from(changes, epochs)
    graph = kgtutor.load(data, columns=columns, encoding=encoding, sheet=sheet)
    print(graph, flush=True)
    if all_facts:
        graph = graph.with_all_facts()
        print(graph.notes[-1], flush=True)
    from kgtutor.models import PRESETS
    from kgtutor.runs.storage import MANIFEST, StoredRun

    if model is None and resume and (out.expanduser() / MANIFEST).exists():
        stored = StoredRun(out.expanduser())["model"]
        model = stored if stored in PRESETS else None  # what a folder names is never imported
    run = kgtutor.train(
        model or "auto",
        graph,
        seed=seed,
        device=device,
        out=out,
        resume=resume,
        overwrite=overwrite,
        **settings,
    )
    print(f"{run}\nSaved in {out}.")


@commands.command()
def evaluate(
    folder: RunFolder,
    split: Annotated[str, Option(help="test, valid or train.")] = "test",
    ties: Annotated[str, Option(help="expected, best or worst.")] = "expected",
    by: Annotated[str | None, Option(help="Break down by relation, side or degree.")] = None,
    model: OwnModel = None,
    changes: Changes = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Print filtered ranking metrics, beside the frequency baseline's."""
    result = open_run(folder, model, changes, device).evaluate(split, ties=ties)  # type: ignore[arg-type]
    data: dict[str, Any] = {**result, "protocol": result.protocol}
    data["baseline"] = dict(result.baseline or result)
    data["caveat"] = result.caveat
    text = repr(result)
    if by:
        data["by"] = result.by(by).to_dict("index")
        text += f"\n\n{result.by(by).round(3).to_string()}"
    report(as_json, data, text)


@commands.command()
def classify(
    folder: RunFolder,
    split: Annotated[str, Option(help="test or valid.")] = "test",
    model: OwnModel = None,
    changes: Changes = None,
    device: Device = None,
    as_json: Json = False,
    csv: Csv = None,
    overwrite: Overwrite = False,
) -> None:
    """Tell true triples from false, and print the accuracy. --csv lists each verdict."""
    output = Output(as_json, csv, overwrite)
    run = open_run(folder, model, changes, device)
    result = run.classify(split)  # type: ignore[arg-type]
    if csv is not None:
        output.show(result.triples)
    if str(csv) != "-":
        data = {name: getattr(result, name) for name in ("accuracy", "baseline", "protocol")}
        report(as_json, data | {"caveat": result.triples.attrs["caveat"]}, result)


@commands.command()
def compare(
    data: Data,
    models: Annotated[list[str], Option("--model", help="A name or MODULE:CLASS; repeatable.")],
    seeds: Annotated[int, Option(metavar="N", help="How many runs of each model.")] = 3,
    out: Annotated[Path | None, Option(metavar="DIR", help="Keep the runs, and resume.")] = None,
    split: Annotated[str, Option(help="test or valid.")] = "test",
    epochs: Epochs = None,
    changes: Changes = None,
    latex: Annotated[Path | None, Option(metavar="FILE", help="Write a LaTeX table.")] = None,
    curves: Annotated[Path | None, Option(metavar="FILE", help="Draw learning curves.")] = None,
    columns: Columns = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    device: Device = None,
    as_json: Json = False,
    csv: Csv = None,
    overwrite: Overwrite = False,
) -> None:
    """Train several models over several seeds, and give each one's MRR with a 95% interval."""
    output, settings = Output(as_json, csv, overwrite), settings_from(changes, epochs)
    require_writable(latex, overwrite)
    require_figure(curves, overwrite)
    graph = kgtutor.load(data, columns=columns, encoding=encoding, sheet=sheet)
    options = {"seeds": seeds, "split": split, "device": device, "out": out}
    table = kgtutor.compare(models, graph, **options, **settings)  # type: ignore[arg-type]
    if output.is_text:
        print(repr(table))
    else:
        output.show(table.reset_index(), ["model", "mrr", "low", "high"])
    if latex:
        table.to_latex(latex)
    if curves:
        from kgtutor.viz import learning_curves

        learning_curves(table).savefig(curves, dpi=200)


@commands.command()
def reproduce(
    recipe: Annotated[str | None, Argument(help="A recipe's name, or a TOML file.")] = None,
    out: Annotated[Path | None, Option(help="Where to work; runs/RECIPE by default.")] = None,
    record: Annotated[bool, Option("--record", help="Make this the recipe's record.")] = False,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Rerun a recorded experiment and compare. With no name, list them."""
    from kgtutor import recipes
    from kgtutor.data.tables import Table
    from kgtutor.recipes.record import RECORDS

    if recipe is None:
        rows = recipes.catalogue()
        table = Table(rows).drop(columns="caveat").round(3).astype(object).fillna("")
        caveats = [f"{row['recipe']}, {row['caveat']}" for row in rows if row["caveat"]]
        return report(as_json, rows, "\n".join([table.to_string(index=False), *caveats]))
    fresh = recipes.reproduce(recipe, out, device)
    table = recipes.against_record(fresh)
    if not as_json:
        table = fresh.legible(table).round(3).dropna(axis=1, how="all")
    Output(as_json, None, False).show(table.reset_index().with_caveat(fresh.caveat))
    if record:
        fresh.save(RECORDS)
