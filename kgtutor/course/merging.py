"""Making a reader's edits to a cell again, in the next edition's version of that cell."""

import re
from difflib import SequenceMatcher

WORD = re.compile(r'"[^"\n]*"|[\w.]+|\s+|.')  # a string or a number changes whole, or not at all
CONTEXT = 2  # words on each side of an edit within a line, which the edition must have left alone


def unchanged(old: list, new: list) -> dict[int, int]:
    """Where each item that survives is now."""
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return {i + step: j + step for i, j, size in blocks for step in range(size)}


def lines(text: str) -> list[str]:
    return [f"{line}\n" for line in re.split(r"\r?\n", text.rstrip())]


def edits(old: list[str], mine: list[str]) -> list[tuple[int, int, list[str]]]:
    """Each is what the reader typed in place of `old[start:stop]`."""
    steps = SequenceMatcher(None, old, mine, autojunk=False).get_opcodes()
    return [(start, stop, mine[i:j]) for kind, start, stop, i, j in steps if kind != "equal"]


def replace(old: list[str], start: int, stop: int, typed: list[str], new: list[str]) -> str | None:
    """`new`, with `typed` in place of `old[start:stop]`; or None if the edition changed that."""
    now = {-1: -1} | unchanged(old, new)
    if start == stop:  # added lines follow the line above them, or else precede the next
        below = min((now[i] for i in now if i >= start), default=len(new))
        at = now[start - 1] + 1 if start - 1 in now and start < len(old) else below
    elif start in now and new[now[start] :][: stop - start] == old[start:stop]:
        at = now[start]
    else:
        return None
    return "".join(new[:at] + typed + new[at + stop - start :])


def replace_words(old: str, mine: str, new: str) -> str | None:
    """For an edit to a line of which the edition changed another part."""
    before, after = WORD.findall(old), WORD.findall(mine)
    changes = edits(before, after)
    start, stop = max(changes[0][0] - CONTEXT, 0), min(changes[-1][1] + CONTEXT, len(before))
    typed = after[start : stop + len(after) - len(before)]
    return replace(before, start, stop, typed, WORD.findall(new))


def merge(old: str, mine: str, new: str) -> tuple[str, str]:
    """The new text with the reader's edits, and what they typed that clashes with it."""
    before, clashes = lines(old), ""
    for start, stop, typed in reversed(edits(before, lines(mine))):
        after = before[:start] + typed + before[stop:]
        merged = replace(before, start, stop, typed, lines(new))
        if merged is None:
            merged = replace_words("".join(before), "".join(after), f"{new.rstrip()}\n")
        if merged is None:
            clashes = "".join(typed) + clashes
        else:
            before, new = after, merged
    return new.rstrip(), clashes.rstrip()
