"""Commands that put questions to a saved run."""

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
    Top,
    say,
)
from kgtutor.errors import KgtutorError

commands = typer.Typer()


@commands.command()
def predict(
    folder: RunFolder,
    relation: Annotated[str | None, Option(help="The relation asked about.")] = None,
    head: Annotated[str | None, Option(help="Predict the tails of this head.")] = None,
    tail: Annotated[str | None, Option(help="Predict the heads of this tail.")] = None,
    queries: Annotated[
        Path | None, Option(metavar="FILE", help="Many queries: triples with ? at one end.")
    ] = None,
    facts: Annotated[
        Path | None, Option(metavar="FILE", help="Facts about a new entity, for a LAN run.")
    ] = None,
    top: Top = 10,
    hide_known: Annotated[bool, Option("--hide-known", help="Leave out known facts.")] = False,
    columns: Columns = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    device: Device = None,
    as_json: Json = False,
    csv: Csv = None,
    overwrite: Overwrite = False,
) -> None:
    """Rank answers to (head, relation, ?) or (?, relation, tail)."""
    output = Output(as_json, csv, overwrite)
    if queries and (head, relation, tail) != (None, None, None):
        raise KgtutorError("Give --queries, or --relation with --head or --tail, but not both.")
    if not queries and (relation is None or (head is None) == (tail is None)):
        raise KgtutorError("Give --relation and either --head or --tail, or else --queries FILE.")
    from kgtutor.data.reading import read_queries

    run = kgtutor.load_run(folder, device=device)
    options: dict[str, Any] = {"top": top, "known": "hide" if hide_known else "mark"}
    if facts:
        options["facts"] = read(facts, columns, encoding, sheet).facts
    if queries:
        asked = read_queries(queries, columns, encoding, sheet)
        return output.show(run.predict_many(asked, **options))
    prediction = run.predict(head, relation, tail, **options)
    output.show(prediction, ["entity", "score", "known"])
    if prediction.neighbours is not None and (facts or output.is_text):
        weighed = prediction.neighbours.to_string(index=False, max_rows=40)
        (print if output.is_text else say)(f"\nNeighbours weighed:\n{weighed}")


@commands.command()
def score(
    folder: RunFolder,
    triples: Annotated[Path, Argument(metavar="FILE", help="The triples to score.")],
    columns: Columns = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    device: Device = None,
    as_json: Json = False,
    csv: Csv = None,
    overwrite: Overwrite = False,
) -> None:
    """Score each triple in FILE. Scores compare best within one query."""
    output = Output(as_json, csv, overwrite)
    run = kgtutor.load_run(folder, device=device)
    output.show(run.score(read(triples, columns, encoding, sheet).rows))


@commands.command()
def nearest(
    folder: RunFolder,
    entity: Annotated[str, Argument(help="An entity's name.")],
    top: Top = 10,
    device: Device = None,
    as_json: Json = False,
    csv: Csv = None,
    overwrite: Overwrite = False,
) -> None:
    """List the entities whose vectors are most like this one's."""
    output = Output(as_json, csv, overwrite)
    output.show(kgtutor.load_run(folder, device=device).nearest(entity, top))


@commands.command()
def export(
    folder: RunFolder,
    csv: Annotated[Path, Option("--csv", "--out", metavar="FILE", help="Where; - prints it.")],
    overwrite: Overwrite = False,
    device: Device = None,
) -> None:
    """Write each entity's name and vector as CSV."""
    output = Output(False, csv, overwrite)
    output.show(kgtutor.load_run(folder, device=device).embeddings().reset_index())


def read(path: Path, columns: str | None, encoding: str | None, sheet: str | None) -> Any:
    """Triples to ask about, with a word on any row that was left out."""
    from kgtutor.data.reading import read_triples

    reading = read_triples(path, columns, encoding, sheet, check_order=False)
    for reason, count in reading.dropped.items():
        say(f"Dropped from {path}, {reason}: {count:,}")
    return reading
