"""Commands that put questions to a saved run."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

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
    Top,
    open_run,
    require_figure,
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
    facts: Annotated[Path | None, Option(metavar="FILE", help="Facts about a new entity.")] = None,
    top: Top = 10,
    hide_known: Annotated[bool, Option("--hide-known", help="Leave out known facts.")] = False,
    candidates: Annotated[
        list[str] | None, Option("--candidate", help="Rank only these; give it once for each.")
    ] = None,
    columns: Columns = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    model: OwnModel = None,
    changes: Changes = None,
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

    run = open_run(folder, model, changes, device)
    options: dict[str, Any] = {"top": top, "known": "hide" if hide_known else "mark"}
    options["candidates"] = candidates or None
    if facts:
        options["facts"] = read(facts, columns, encoding, sheet).facts
    if queries:
        asked = read_queries(queries, columns, encoding, sheet)
        return output.show(run.predict_many(asked, **options))
    prediction = run.predict(head, relation, tail, **options)
    output.show(prediction, [name for name in prediction if name != "split"])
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
    model: OwnModel = None,
    changes: Changes = None,
    device: Device = None,
    as_json: Json = False,
    csv: Csv = None,
    overwrite: Overwrite = False,
) -> None:
    """Score each triple in FILE. Scores compare best within one query."""
    output = Output(as_json, csv, overwrite)
    run = open_run(folder, model, changes, device)
    output.show(run.score(triples, columns=columns, encoding=encoding, sheet=sheet))


@commands.command()
def explain(
    folder: RunFolder,
    head: Annotated[str, Option(help="The triple's head.")],
    relation: Annotated[str, Option(help="Its relation.")],
    tail: Annotated[str, Option(help="Its tail.")],
    top: Top = 5,
    figure: Annotated[Path | None, Option(metavar="FILE", help="Draw the facts used.")] = None,
    model: OwnModel = None,
    changes: Changes = None,
    device: Device = None,
    as_json: Json = False,
    csv: Csv = None,
    overwrite: Overwrite = False,
) -> None:
    """Give the rules or paths behind a triple's score, and the facts that they use."""
    output = Output(as_json, csv, overwrite)
    require_figure(figure, overwrite)
    found = open_run(folder, model, changes, device).explain(head, relation, tail, top=top)
    if output.is_text:
        print(repr(found))
    else:
        output.show(found if as_json else found.in_words())
    if figure:
        from kgtutor.viz import draw_explanation

        draw_explanation(found).savefig(figure, dpi=200)


@commands.command()
def suggest(
    folder: RunFolder,
    top: Top = 100,
    relation: Annotated[str | None, Option(help="Only facts of this relation.")] = None,
    entity: Annotated[str | None, Option(help="Only facts about this entity.")] = None,
    device: Device = None,
    as_json: Json = False,
    csv: Csv = None,
    overwrite: Overwrite = False,
) -> None:
    """List the facts that the graph seems to lack, with a probability and a reason."""
    output = Output(as_json, csv, overwrite)
    run = open_run(folder, None, None, device)
    output.show(run.suggest(top, relation=relation, entity=entity))


@commands.command()
def audit(
    folder: RunFolder,
    top: Top = 100,
    device: Device = None,
    as_json: Json = False,
    csv: Csv = None,
    overwrite: Overwrite = False,
) -> None:
    """List the recorded facts that look wrong, and the tail expected instead."""
    output = Output(as_json, csv, overwrite)
    output.show(open_run(folder, None, None, device).audit(top))


@commands.command()
def nearest(
    folder: RunFolder,
    entity: Annotated[str, Argument(help="An entity's name.")],
    top: Top = 10,
    model: OwnModel = None,
    changes: Changes = None,
    device: Device = None,
    as_json: Json = False,
    csv: Csv = None,
    overwrite: Overwrite = False,
) -> None:
    """List the entities whose vectors are most like this one's."""
    output = Output(as_json, csv, overwrite)
    output.show(open_run(folder, model, changes, device).nearest(entity, top))


@commands.command()
def export(
    folder: RunFolder,
    csv: Annotated[Path, Option("--csv", "--out", metavar="FILE", help="Where; - prints it.")],
    relations: Annotated[bool, Option("--relations", help="Relations, not entities.")] = False,
    overwrite: Overwrite = False,
    model: OwnModel = None,
    changes: Changes = None,
    device: Device = None,
) -> None:
    """Write each entity's or relation's name and vector as CSV."""
    output = Output(False, csv, overwrite)
    run = open_run(folder, model, changes, device)
    output.show((run.relation_embeddings() if relations else run.embeddings()).reset_index())


def read(path: Path, columns: str | None, encoding: str | None, sheet: str | None) -> Any:
    """Triples to ask about, with a word on any row that was left out."""
    from kgtutor.data.reading import read_triples

    reading = read_triples(path, columns, encoding, sheet, check_order=False)
    for reason, count in reading.dropped.items():
        say(f"Dropped from {path}, {reason}: {count:,}")
    return reading
