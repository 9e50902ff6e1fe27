"""The one exception for mistakes that a user can put right, and how a notebook shows it."""

import linecache
import traceback
from collections.abc import Collection
from difflib import get_close_matches
from functools import partial


class KgtutorError(ValueError):
    """Its message names the cause and the way out; the command line prints nothing else."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of the traceback."""
        return message_first(self)


def shorten_traceback(interrupt: KeyboardInterrupt) -> None:
    """Have IPython show an interrupt as briefly as a KgtutorError."""
    vars(interrupt)["_render_traceback_"] = partial(message_first, interrupt)


def message_first(error: BaseException) -> list[str]:
    """The message and any advice, then the user's own lines that led to it."""
    heading = f"\x1b[31m{type(error).__name__}\x1b[0m: {str(error) or 'the cell was stopped.'}"
    lines = [heading, *getattr(error, "__notes__", ()), *own_lines(error)]
    if error.__cause__ and own_lines(error.__cause__):  # a bug in code that the user passed in
        lines += ["\nIt was caused by:", "".join(traceback.format_exception(error.__cause__))]
    return lines


def own_lines(error: BaseException) -> list[str]:
    return [
        f"  at line {number}: {linecache.getline(frame.f_code.co_filename, number).strip()}"
        for frame, number in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == "__main__"
    ]


def unknown(kind: str, name: str, choices: Collection[str]) -> KgtutorError:
    """The error for a name that is not among `choices`, with the nearest ones."""
    by_lowercase = {choice.casefold(): choice for choice in choices}
    wanted = str(name).casefold()
    near = get_close_matches(wanted, by_lowercase, n=3, cutoff=0.7)
    near = near or sorted((choice for choice in by_lowercase if wanted in choice), key=len)[:3]
    if near:
        advice = f"; did you mean {' or '.join(repr(by_lowercase[match]) for match in near)}?"
    elif 0 < len(choices) <= 40:
        advice = f"; choose from {', '.join(choices)}."
    else:
        advice = "."
    return KgtutorError(f"There is no {kind} named {name!r}{advice}")
