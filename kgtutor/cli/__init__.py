"""The `kgtutor` command. Each command imports what it needs, so that `--help` is instant."""

import io
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from kgtutor.cli import asking, book, experiments, teaching
from kgtutor.cli.common import say, with_options
from kgtutor.errors import KgtutorError


class Commands(TyperGroup):
    """Ends a mistake with one sentence, and Ctrl-C with any advice on how to go on."""

    def invoke(self, context: Any) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise  # as in `kgtutor ... | head`, which Typer ends quietly
        except (KgtutorError, OSError, MemoryError) as error:
            say(f"Error: {with_options(describe(error))}")
            raise typer.Exit(1) from error
        except KeyboardInterrupt as interrupt:
            say("\n".join(getattr(interrupt, "__notes__", ["Interrupted."])))
            raise typer.Exit(130) from interrupt


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}."
    return "This needs more memory than is free." if isinstance(error, MemoryError) else str(error)


app = typer.Typer(
    cls=Commands,
    help="A textbook on knowledge-graph completion, and the library behind it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (book, experiments, asking, teaching):
    app.add_typer(group.commands)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe cannot encode every name
        sys.stdout.reconfigure(errors="backslashreplace")
    app()
