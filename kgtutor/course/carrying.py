"""Carrying a reader's answers, edits and own cells from one edition of a chapter to another."""

import re
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field

from nbformat import NotebookNode as Cell
from nbformat.v4 import new_code_cell, new_markdown_cell, new_raw_cell

from kgtutor.course import needs
from kgtutor.course.editions import fingerprint
from kgtutor.course.matching import exercise_in, functions, origins, successors
from kgtutor.course.merging import edits, lines, merge, unchanged

ASIDE = "From your earlier copy"  # what a reader searches for
SEAM = "\n\0\n"  # between the pieces of a split cell, while they are merged as one


@dataclass
class Carried:
    cells: list[Cell] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)  # of answers, edits and own cells
    asides: int = 0
    gone: set[str] = field(default_factory=set)  # imported by the reader, and not in the library
    known: set[str] = field(default_factory=set)  # the names that the cells so far define

    def add(self, cell: Cell, before: list[Cell]) -> None:
        """A cell with the reader's work may need the cells that were `before` it."""
        cells = [cell]
        code = needs.statements(cell.source) if cell.cell_type == "code" else []
        if code and before:
            names = set().union(*map(needs.read, code)) - {*needs.bound(code)}
            earlier = [each.source for each in before if each.cell_type == "code"]
            if lacking := needs.definitions(names, earlier, self.known):
                cells.insert(0, new_code_cell(f"# {ASIDE}: your code below uses this.\n{lacking}"))
                code += needs.statements(lacking)
            for each in cells:
                each.source, gone = needs.mend_imports(each.source)
                self.gone.update(gone)
        self.known.update(needs.bound(code))
        self.cells += cells


def function_text(name: str, source: str) -> str:
    found = [x for x in needs.statements(source) if getattr(x, "name", None) == name]
    return needs.text_of(found[0], source) if found else source


def with_answer(name: str, old: str, mine: str, new: str) -> str:
    """The reader's function stays whole, whatever has become of the stub and the code around it."""
    stub, answer = function_text(name, old), function_text(name, mine)
    if answer != stub:
        new = new.replace(function_text(name, new), stub)
    merged, clashes = merge(old, mine, new)
    intact = answer == stub or answer in merged
    return merged if intact and not clashes and needs.statements(merged) else mine


def edit(old: Cell, mine: Cell, pieces: list[Cell]) -> bool:
    """Make the reader's edits in the cell's successors. Returns whether all of them fitted."""
    if not pieces:
        return False
    if name := exercise_in(old):
        pieces[0].source = with_answer(name, old.source, mine.source, pieces[0].source)
        return True
    merged, clashes = merge(old.source, mine.source, SEAM.join(each.source for each in pieces))
    texts = [text.strip("\n") for text in merged.split(SEAM.strip())]
    if len(texts) != len(pieces) or (
        old.cell_type == "code" and not all(map(needs.statements, texts))
    ):
        return False
    for piece, text in zip(pieces, texts, strict=True):
        piece.source = text
        piece.update({"attachments": mine.attachments} if mine.get("attachments") else {})
    return not clashes


def aside(old: Cell, mine: Cell) -> Cell:
    """An edit that has no place in the new edition, kept where it cannot stop Run All."""
    if mine.cell_type == "code":
        fence = "```" + max(re.findall("`+", mine.source), key=len, default="")
        text = f"{fence}python\n{mine.source}\n{fence}"
    else:
        text = "\n".join(
            "".join(typed) for *_, typed in edits(lines(old.source), lines(mine.source))
        )
    heading = f"**{ASIDE}.** You edited a cell that this edition has changed or dropped. You had:"
    return new_markdown_cell(f"{heading}\n\n{text}", attachments=mine.get("attachments", {}))


def without_outputs(cell: Cell) -> Cell:
    make = {"code": new_code_cell, "markdown": new_markdown_cell}.get(cell.cell_type, new_raw_cell)
    copy = make(cell.source)
    copy.update({key: cell[key] for key in ("metadata", "attachments") if cell.get(key)})
    return copy


def places(became: list[list[int]], size: int) -> list[int]:
    """For each old cell, the new cell that stands where it ended."""
    taken, ends = {j for pieces in became for j in pieces} | {size}, [-1]
    for pieces in became:  # a cell that was rewritten past recognition is in the next free place
        ends.append(pieces[-1] if pieces else ends[-1] + (ends[-1] + 1 not in taken))
    return ends[1:]


def in_order(wanted: list[int]) -> list[int]:
    """Where sections have changed places, as many cells as can stay in order follow theirs."""
    free = unchanged(wanted, sorted(wanted))
    chosen: list[int] = []
    for number, place in enumerate(wanted):
        chosen.append(place if number in free else chosen[-1] if chosen else min(wanted))
    return chosen


def carry(old: list[Cell], mine: list[Cell], new: list[Cell]) -> Carried:
    """`mine` began as `old`. The result is `new`, with all that the reader did."""
    result, origin, became = Carried(), origins(old, mine), successors(old, new)
    new, ends = deepcopy(new), places(became, len(new))
    by_id = {cell.id: i for i, cell in enumerate(old) if i not in origin.values()}
    exercises = {exercise_in(cell) for cell in old}
    after: dict[int, list[Cell]] = {j: [] for j in range(-1, len(new))}
    came_from: dict[int, int] = {}  # for each cell with the reader's work, its number in `mine`
    own: dict[int, int] = {}  # for each cell that the reader added, the new cell that it follows
    place = -1
    for number, cell in enumerate(mine):
        i = origin.get(number, by_id.get(cell.get("id")))
        place = place if i is None else ends[i]
        if i is None or number not in origin:
            own |= {number: place} if cell.source.strip() else {}
        elif fingerprint(cell.source) != fingerprint(old[i].source):
            pieces = [new[j] for j in became[i]]
            came_from |= dict.fromkeys(map(id, pieces), number)
            if edit(old[i], cell, pieces):
                result.counts["answer" if exercise_in(old[i]) else "edit"] += 1
            else:
                after[place].append(aside(old[i], cell))
                result.asides += 1
    for number, place in zip(own, in_order([*own.values()]), strict=True):
        cell = without_outputs(mine[number])
        is_attempt = exercises.intersection(functions(cell))  # it must stay below its stub
        after[own[number] if is_attempt else place].append(cell)
        came_from[id(cell)] = number
        result.counts["added cell"] += 1
    for cell in after[-1] + [each for j, book in enumerate(new) for each in (book, *after[j])]:
        result.add(cell, mine[: came_from.get(id(cell), -1) + 1])
    return result
