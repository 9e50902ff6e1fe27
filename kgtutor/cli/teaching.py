"""Commands for running a course."""

import json
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from kgtutor.cli.common import Csv, Output, require_writable, say
from kgtutor.errors import KgtutorError
from kgtutor.paths import write_atomically

commands = typer.Typer()

Overwrite = Annotated[bool, Option("--overwrite", help="Replace what an earlier run wrote.")]
TOO_LOW = 3  # bad input exits with 1, and bad usage with 2


class Visibility(StrEnum):
    after_published = auto()
    after_due_date = auto()
    visible = auto()
    hidden = auto()


@commands.command()
def assign(
    file: Annotated[Path, Argument(metavar="FILE", help="A Python file of exercises.")],
    out: Annotated[Path | None, Option(help="The notebook; by default FILE as .ipynb.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a notebook for students, with public cases and no answers."""
    from kgtutor.course.assign import assign

    out = out or file.parent / f"{file.stem}.ipynb"
    say("\n".join(assign(file, out, overwrite)))
    print(f"Hand out {out}. Keep {file} private, and give it to `kgtutor grade --exercises`.")


@commands.command()
def grade(
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Notebooks, folders, Moodle or Canvas zips.")
    ],
    csv: Csv = None,
    feedback: Annotated[
        Path | None, Option(metavar="DIR", help="Feedback pages; by default beside the CSV.")
    ] = None,
    exercises: Annotated[
        str | None,
        Option(help="A chapter (dura) or your own file; by default each notebook's chapter."),
    ] = None,
    points: Annotated[
        str, Option(help="The exercises that count, as n3=2,dura=0.5; by default 1 each.")
    ] = "",
    core: Annotated[bool, Option("--core", help="Only the core exercises count.")] = False,
    seed: Annotated[int | None, Option(help="Repeat an earlier run; by default a new one.")] = None,
    timeout: Annotated[float, Option(help="Seconds for each check or statement.")] = 20,
    memory: Annotated[float, Option(help="Megabytes for each notebook.")] = 2000,
    gradescope: Annotated[
        Path | None, Option(metavar="FILE", help="Write Gradescope's results.json for one student.")
    ] = None,
    visibility: Annotated[
        Visibility | None, Option(help="When Gradescope shows it; by default after_published.")
    ] = None,
    fail_under: Annotated[
        str | None,
        Option(metavar="POINTS", help=f"Exit with {TOO_LOW} below this score, as in 4.5 or 80%."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Grade notebooks. This runs their code with your rights: it is not a sandbox."""
    if csv and csv.suffix.lower() in (".ipynb", ".zip", ".py"):
        raise KgtutorError(f"--csv names the gradebook to write, and {csv} is not a CSV file.")
    output = Output(False, csv, overwrite)
    if visibility and not gradescope:
        raise KgtutorError("--visibility is for Gradescope; add --gradescope FILE.")
    if gradescope:
        if gradescope.suffix != ".json" or ".ipynb" in gradescope.name.lower():
            raise KgtutorError(f"--gradescope names the results.json to write, not {gradescope}.")
        if csv and csv.resolve() == gradescope.resolve():
            raise KgtutorError("--csv and --gradescope each need a file of their own.")
        require_writable(gradescope, overwrite)
        gradescope.parent.mkdir(parents=True, exist_ok=True)

    from kgtutor.course import grading
    from kgtutor.course.grading.report import require_free, summary
    from kgtutor.course.grading.scheme import parse_points

    if csv and str(csv) != "-":
        feedback = feedback or csv.with_name(f"{csv.stem}-feedback")
    if feedback:
        require_free(feedback, overwrite)
    results = grading.grade(
        paths,
        exercises,
        points=parse_points(points),
        core=core,
        seed=seed,
        limits=grading.Limits(timeout, memory),
        pass_mark=0 if fail_under is None else fail_under,
        one_student=bool(gradescope),
    )
    if gradescope:
        content = grading.for_gradescope(results[0], visibility or Visibility.after_published)
        write_atomically(gradescope, json.dumps(content, indent=1).encode())
    if csv:
        output.show(grading.gradebook(results))
    else:
        print(*map(summary, results), sep="\n")
    if feedback:
        grading.write_feedback(results, feedback, overwrite)
        say(f"The feedback pages are in {feedback}.")
    if any(each.scheme.checks.public for each in results):
        say("Only the notebooks' own public cases were used. Instructors: add --exercises FILE.")
    if csv and (odd := sum(bool(each.notes) for each in results)):
        say(f"Read the notes column: it has something to say on {odd} of {len(results)}.")
    labels = ", ".join(dict.fromkeys(each.scheme.label for each in results))
    say(f"Graded against {labels}; --seed {results[0].seed} repeats these marks.")
    if low := [each for each in results if each.too_low]:
        say(f"Below the pass mark of {low[0].scheme.pass_mark:g}: {len(low)} of {len(results)}.")
        raise typer.Exit(TOO_LOW)
