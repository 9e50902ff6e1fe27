"""Commands that hand out the book, build it, and check that it can run."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from kgtutor.cli.common import Device, say
from kgtutor.errors import KgtutorError

commands = typer.Typer()

BookFolder = Annotated[Path, Argument(metavar="DIR", help="Where the notebooks go.")]


@commands.command()
def init(folder: BookFolder) -> None:
    """Put the book in DIR, or upgrade it there. Your work is carried over, and originals kept."""
    from kgtutor.course.install import install_book

    print(*install_book(folder), f"The book is in {folder}.", sep="\n", flush=True)


@commands.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(context: typer.Context, folder: BookFolder = Path("kgtutor-book")) -> None:
    """Put or upgrade the book in DIR, and open it in JupyterLab, which gets further options."""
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


@commands.command()
def build_book(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new folder, or an earlier build.")],
    chapter: Annotated[
        list[str] | None, Option(metavar="N", help="Build only this chapter; may be repeated.")
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Execute cached chapters again.")] = False,
) -> None:
    """Execute the chapters, and build them into a web site with slides in DIR."""
    from kgtutor.course import web

    print(f"The book starts at {web.build_book(folder, chapter or (), fresh, say)}")


@commands.command()
def install_dgl() -> None:
    """Add DGL to this environment, for the few optional cells that use it."""
    from kgtutor import reference

    reference.install_dgl()
    print("DGL is installed.")


@commands.command()
def doctor(device: Device = None) -> None:
    """Print versions, and check a few steps of each model on the device against the CPU."""
    from kgtutor.course.doctor import examine, versions
    from kgtutor.training import choose_device

    chosen, failed = choose_device(device), []
    print(*(f"{name:<14}{value}" for name, value in versions(chosen).items()), "", sep="\n")
    for finding in examine(chosen):
        print(f"{finding.name:<14}{'ok' if finding.ok else 'FAILED':<8}{finding.detail}")
        if not finding.ok:
            failed.append(finding.name)
    if failed:
        raise KgtutorError(f"These checks failed on {chosen}: {', '.join(failed)}.")
    print("\nEvery check passed.")
