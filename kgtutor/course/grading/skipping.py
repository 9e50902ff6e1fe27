"""Leaving out the book's own experiments, which take nearly all of a chapter's time.

`to_skip` only forecasts which of them nothing needs. `Namespace` notices when it was wrong, and
the notebook is then run whole. So a forecast can cost time, but never a mark.
"""

import ast
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from symtable import SymbolTable, symtable
from typing import Any, NoReturn

INSPECTING = {"globals", "locals", "vars", "dir"}  # these see names without looking them up


class Cell:
    def __init__(self, source: str) -> None:
        self.uses: set[str] = set(re.findall(r"\w+", source))  # all we know if it holds magics
        self.binds: set[str] = set()
        self.imports: set[str] = set()
        self.changes: set[str] = set()
        with suppress(Exception):
            table = symtable(source, "cell", "exec")
            self.imports = {each.get_name() for each in table.get_symbols() if each.is_imported()}
            self.binds = {each.get_name() for each in table.get_symbols() if each.is_local()}
            self.uses = set(globals_in(table)) - self.binds
            self.changes = set(changed_in(ast.parse(source))) & self.uses


def globals_in(table: SymbolTable) -> Iterator[str]:
    yield from (each.get_name() for each in table.get_symbols() if each.is_global())
    for inner in table.get_children():
        yield from globals_in(inner)


def changed_in(cell: ast.Module) -> Iterator[str]:
    """As in `table[0] = 1`, or in `rows.append(1)` if that is not the value on display."""
    for node in ast.walk(cell):
        stores = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if isinstance(node, ast.Expr) and node is not cell.body[-1]:
            node, stores = getattr(node.value, "func", node), True
        while stores and isinstance(node, ast.Attribute | ast.Subscript):
            if isinstance(node := node.value, ast.Name):
                yield node.id


def to_skip(
    sources: list[str], optional: Collection[int], answers: Iterable[str]
) -> dict[int, set[str]]:
    """The optional cells that nothing after them seems to need, and the names that each sets."""
    cells = [*map(Cell, sources)]
    modules = {name for cell in cells for name in cell.imports}  # a call does not change these
    wanted, skipped = set(answers), {}
    for index, cell in reversed([*enumerate(cells)]):
        sets = cell.binds | (cell.changes - modules)
        if index in optional and not sets & wanted and "check" not in cell.uses:
            skipped[index] = sets
        else:
            wanted = wanted - cell.binds | cell.uses
    return {} if wanted & INSPECTING else skipped


class Namespace(dict[str, Any]):
    """A notebook's globals, without the names that a skipped cell would have set."""

    def __init__(self, on_need: Callable[[], NoReturn]) -> None:
        self.hidden: set[str] = set()
        self.on_need = on_need

    def hide(self, names: set[str]) -> None:
        self.hidden |= names
        for name in names:
            self.pop(name, None)

    def __missing__(self, name: str) -> NoReturn:
        if name in self.hidden:
            self.on_need()
        raise KeyError(name)
