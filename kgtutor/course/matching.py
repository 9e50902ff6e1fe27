"""Which cell is which: between an edition and a reader's copy of it, and between two editions."""

import re
from functools import cache
from itertools import pairwise

from nbformat import NotebookNode as Cell

from kgtutor.course.editions import fingerprint
from kgtutor.course.merging import unchanged

ALIKE = 0.5  # the share of a cell's phrases that makes another cell a version of it
NEARBY = 4  # how many cells apart the pieces of a split cell may be


@cache
def phrases(source: str) -> set[tuple[str, str]]:
    return set(pairwise(["", *re.findall(r"\w+", source)]))


def share(cell: Cell, other: Cell) -> float:
    """How much of `cell` is in `other`."""
    own = phrases(cell.source)
    return len(own & phrases(other.source)) / max(len(own), 1) * (cell.cell_type == other.cell_type)


def functions(cell: Cell) -> list[str]:
    return (
        re.findall(r"(?m)^(?:def|class) (\w+)\(", cell.source) if cell.cell_type == "code" else []
    )


def exercise_in(cell: Cell) -> str | None:
    return next((name for name in functions(cell) if f"check({name})" in cell.source), None)


def identical(old: list[Cell], new: list[Cell]) -> dict[int, int]:
    """Those that are still in order are paired first, since some cells occur twice."""
    before, after = ([(x.cell_type, fingerprint(x.source)) for x in each] for each in (old, new))
    pairs = unchanged(before, after)
    for i, text in enumerate(before):
        moved = [j for j, other in enumerate(after) if other == text and j not in pairs.values()]
        if moved:
            pairs.setdefault(i, moved[0])
    return pairs


def origins(old: list[Cell], mine: list[Cell]) -> dict[int, int]:
    """For each of the reader's cells that began as one of the book's, which one."""
    pairs = identical(old, mine)

    def likeness(book: Cell, cell: Cell) -> float:
        if exercise_in(book) in functions(cell):
            return 3  # and of several attempts, the first
        # Within one edition an id is good evidence, though some editors drop it.
        return share(book, cell) + 0.4 * (book.id == cell.get("id"))

    left = [(i, j) for i in range(len(old)) if i not in pairs for j in range(len(mine))]
    for unlikeness, i, j in sorted((-likeness(old[i], mine[j]), i, j) for i, j in left):
        if -unlikeness >= ALIKE and j not in pairs.values():
            pairs.setdefault(i, j)
    return {j: i for i, j in pairs.items()}


def role(cell: Cell) -> object:
    """What marks a cell out, however it is rewritten."""
    return exercise_in(cell) or cell.metadata.get("tags") or None


def successors(old: list[Cell], new: list[Cell]) -> list[list[int]]:
    """What each cell has become: nothing, one cell, or the pieces that it was split into."""
    same, roles = identical(old, new), [role(cell) for cell in new]
    changed = [j for j in range(len(new)) if j not in same.values() and not exercise_in(new[j])]

    def pieces(cell: Cell) -> list[int]:
        if role(cell) and roles.count(role(cell)) == 1:
            return [roles.index(role(cell))]
        alike = [j for j in changed if max(share(cell, new[j]), share(new[j], cell)) >= ALIKE]
        if exercise_in(cell) or not alike:
            return []
        best = max(alike, key=lambda j: share(cell, new[j]) * share(new[j], cell))
        near = [j for j in alike if abs(j - best) <= NEARBY and share(new[j], cell) >= ALIKE]
        return [best] if share(cell, new[best]) > 0.9 else sorted({best, *near})

    return [[same[i]] if i in same else pieces(cell) for i, cell in enumerate(old)]
