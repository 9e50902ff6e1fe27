"""The one exception for mistakes that a user can put right."""

from collections.abc import Collection
from difflib import get_close_matches


class KgtutorError(ValueError):
    """Its message names the cause and the way out; the command line prints nothing else."""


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
