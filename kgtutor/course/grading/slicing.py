"""Choosing the few statements of a notebook that one answer needs."""

import ast
from collections.abc import Iterator

from kgtutor.course.grading.statements import DEFINITIONS, IMPORTS, Statement


def needed_by(answer: str, statements: list[Statement]) -> list[Statement]:
    """In the notebook's order. The last definition of a function or an import wins.

    A variable has the value that it had when the answer was last checked, because the rest of the
    chapter may well use the same name for something else.
    """
    end = len(statements)
    imported = {name for each in statements if isinstance(each.node, IMPORTS) for name in each.sets}

    def setters(name: str, before: int) -> Iterator[int]:
        """Back to the statement that gave `name` a new value."""
        for index in reversed(range(before)):
            each = statements[index]
            # A call such as `viz.bars(...)` does not change its module.
            if each.sets & {name, "*"} or (name in each.changes and name not in imported):
                yield index
                if name in each.sets and each.replaces:
                    return

    def sources(name: str, before: int, final: bool) -> list[int]:
        last = list(setters(name, end))
        if final and last and isinstance(statements[last[-1]].node, DEFINITIONS):
            return last
        earlier = list(setters(name, before))
        known = any(name in statements[index].sets for index in earlier)
        return earlier if known else last  # its cell may have been moved down

    own = list(setters(answer, end))
    checks = [index for index, each in enumerate(statements) if {"check", answer} <= each.uses]
    moment = checks[-1] if checks and own and checks[-1] > own[-1] else end
    seen: set[tuple[int, int, bool]] = set()
    waiting = [(index, moment, True) for index in own]  # with when its functions are called
    while waiting:
        index, called, final = item = waiting.pop()
        if item in seen:
            continue
        seen.add(item)
        each = statements[index]
        now = each.uses | (set() if isinstance(each.node, ast.FunctionDef) else each.uses_later)
        for name in now:
            for source in sources(name, index, False):
                waiting += [(source, index, False), (source, called, final)]
        for name in each.uses_later:
            waiting += [(source, called, final) for source in sources(name, called, final)]
    return [statements[index] for index in sorted({index for index, _, _ in seen})]
