"""Commands that read a graph, train on it and judge the result."""

from inspect import signature
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import kgtutor
from kgtutor.cli.common import (
    Columns,
    Csv,
    Device,
    Encoding,
    Json,
    Output,
    Overwrite,
    RunFolder,
    Sheet,
    report,
)
from kgtutor.errors import KgtutorError

commands = typer.Typer()

Data = Annotated[
    str,
    Argument(help="A file, a folder of train, valid and test files, 'world', or a benchmark."),
]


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
    model: Annotated[str, Option(help="A model's name.")] = "complex-dura",
    seed: Annotated[int | None, Option(help="0 by default.")] = None,
    epochs: Annotated[int | None, Option(help="For every stage.")] = None,
    device: Device = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoint in RUN.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in RUN.")] = False,
    changes: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting; repeatable.")
    ] = None,
    all_facts: Annotated[
        bool, Option("--all-facts", help="Hold nothing out, once the settings are chosen.")
    ] = False,
    columns: Columns = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
) -> None:
    """Train a model and save it."""
    settings: dict[str, Any] = {} if epochs is None else {"epochs": epochs}
    for change in changes or []:
        key, equals, value = (part.strip() for part in change.partition("="))
        if not equals:
            raise KgtutorError(f"--set needs KEY=VALUE, such as dim=128, not {change!r}.")
        if key in signature(kgtutor.train).parameters:
            raise KgtutorError(f"{key!r} is not one of the model's settings; see train --help.")
        settings[key] = value
    graph = kgtutor.load(data, columns=columns, encoding=encoding, sheet=sheet)
    print(graph, flush=True)
    if all_facts:
        graph = graph.with_all_facts()
        print(graph.notes[-1], flush=True)
    run = kgtutor.train(
        model,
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
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Print filtered ranking metrics, beside the frequency baseline's."""
    result = kgtutor.load_run(folder, device=device).evaluate(split, ties=ties)  # type: ignore[arg-type]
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
    device: Device = None,
    as_json: Json = False,
    csv: Csv = None,
    overwrite: Overwrite = False,
) -> None:
    """Tell true triples from false, and print the accuracy. --csv lists each verdict."""
    output = Output(as_json, csv, overwrite)
    run = kgtutor.load_run(folder, device=device)
    result = run.classify(split)  # type: ignore[arg-type]
    if csv is not None:
        output.show(result.triples)
    if str(csv) != "-":
        data = {"accuracy": result.accuracy, "protocol": result.protocol, "caveat": run.caveat}
        report(as_json, data, result)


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
        return report(
            as_json, rows, Table(rows).round(3).astype(object).fillna("").to_string(index=False)
        )
    fresh = recipes.reproduce(recipe, out, device)
    comparison = recipes.against_record(fresh)
    text = f"{comparison.round(3).to_string()}\n{fresh.caveat or ''}".strip()
    report(as_json, comparison.reset_index().to_dict("records"), text)
    if record:
        fresh.save(RECORDS)
