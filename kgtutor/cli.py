"""The `kgtutor` command. Each command imports what it needs, so that `--help` is instant."""

import json
import subprocess
import sys
from contextlib import suppress
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import kgtutor
from kgtutor.errors import KgtutorError

app = typer.Typer(
    help="A textbook on knowledge-graph completion, and the library behind it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

BookFolder = Annotated[Path, Argument(metavar="DIR", help="Where the notebooks go.")]
Data = Annotated[str, Argument(help="'world' or a benchmark's name.")]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A saved run's folder.")]
Device = Annotated[str | None, Option(help="cpu or cuda; by default cuda if there is one.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def report(as_json: bool, data: Any, text: Any) -> None:
    print(json.dumps(data, indent=1) if as_json else text)


@app.command()
def init(folder: BookFolder) -> None:
    """Put the book in DIR. Notebooks that you have changed are kept."""
    from kgtutor.course.install import install_book

    print(*install_book(folder), f"The book is in {folder}.", sep="\n")


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(context: typer.Context, folder: BookFolder = Path("kgtutor-book")) -> None:
    """Put the book in DIR and open it in JupyterLab, which gets any further options."""
    options = context.args
    if str(folder).startswith("-"):  # `kgtutor lab --no-browser`
        folder, options = Path("kgtutor-book"), [str(folder), *options]
    init(folder)
    first = "--LabApp.default_url=/lab/tree/00_start_here.ipynb"
    jupyter = subprocess.Popen([sys.executable, "-m", "jupyterlab", first, *options], cwd=folder)
    while jupyter.poll() is None:
        with suppress(KeyboardInterrupt):  # Jupyter gets Ctrl-C too, and asks before it stops
            jupyter.wait()
    raise typer.Exit(jupyter.returncode)


@app.command()
def info(data: Data, as_json: Json = False) -> None:
    """Say what was read, what was dropped, and how it is split."""
    graph = kgtutor.load(data)
    report(as_json, graph.summary(), graph)


@app.command()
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
    run = kgtutor.train(
        model,
        data,
        seed=seed,
        device=device,
        out=out,
        resume=resume,
        overwrite=overwrite,
        **settings,
    )
    print(f"{run}\nSaved in {out}.")


@app.command()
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
    text = repr(result)
    if by:
        data["by"] = result.by(by).to_dict("index")
        text += f"\n\n{result.by(by).round(3).to_string()}"
    report(as_json, data, text)


@app.command()
def predict(
    folder: RunFolder,
    relation: Annotated[str | None, Option()] = None,
    head: Annotated[str | None, Option(help="Predict the tails of this head.")] = None,
    tail: Annotated[str | None, Option(help="Predict the heads of this tail.")] = None,
    top: Annotated[int, Option(metavar="K", help="How many answers.")] = 10,
    hide_known: Annotated[bool, Option("--hide-known", help="Leave out known facts.")] = False,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Rank answers to (head, relation, ?) or (?, relation, tail)."""
    run = kgtutor.load_run(folder, device=device)
    table = run.predict(head, relation, tail, top=top, known="hide" if hide_known else "mark")
    report(as_json, table[["entity", "score", "known"]].to_dict("records"), table.to_string())


@app.command()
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


def main() -> None:
    try:
        app()
    except (KgtutorError, OSError) as error:
        sys.exit(f"Error: {error}")
