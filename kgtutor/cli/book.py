"""Commands that hand out the book."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

commands = typer.Typer()

BookFolder = Annotated[Path, Argument(metavar="DIR", help="Where the notebooks go.")]


@commands.command()
def init(folder: BookFolder) -> None:
    """Put the book in DIR. Notebooks that you have changed are kept."""
    from kgtutor.course.install import install_book

    print(*install_book(folder), f"The book is in {folder}.", sep="\n")


@commands.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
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
