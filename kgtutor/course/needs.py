"""Keeping a reader's code running, when what it relied on has moved or left the chapter."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module

from kgtutor.paths import PACKAGE

MERGED = {"aggregators": "lan", "logic": "lan", "convkb": "kbgat", "triple_attention": "kbgat"}
MAGIC = re.compile(r"(?m)^([ \t]*)[%!].*")
DEFINITION = ast.FunctionDef | ast.ClassDef
SCOPE = DEFINITION | ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def statements(source: str) -> list[ast.stmt]:
    """None of them, if the cell is not Python."""
    for python in (source, MAGIC.sub(r"\1pass", source)):
        with suppress(SyntaxError, ValueError):
            return ast.parse(python).body
    return []


def text_of(statement: ast.stmt, source: str) -> str:
    first = min(each.lineno for each in [statement, *getattr(statement, "decorator_list", [])])
    return "\n".join(source.split("\n")[first - 1 : statement.end_lineno])


def bound(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """The names that these define for the code after them."""
    for node in nodes:
        if isinstance(node, DEFINITION):
            yield node.name
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif not isinstance(node, SCOPE):
            yield from bound(ast.iter_child_nodes(node))


def read(node: ast.AST) -> set[str]:
    """The names that it takes from outside."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    inside = list(ast.iter_child_nodes(node))
    return set().union(*map(read, inside)) - set(bound(inside) if isinstance(node, SCOPE) else ())


def definitions(names: set[str], cells: list[str], known: set[str]) -> str:
    """The statements in `cells` that make these names, out of those that are `known`."""
    wanted, found = names - known, []
    for source in reversed(cells):
        for node in reversed(statements(source)):
            if made := wanted.intersection(bound([node])):
                wanted = (wanted - made) | (read(node) - known)
                if isinstance(node, ast.Import | ast.ImportFrom):
                    node.names = [alias for alias in node.names if made.issuperset(bound([alias]))]
                    found.append(ast.unparse(node))
                else:
                    found.append(text_of(node, source))
    return "\n".join(reversed(found))


def importable(module: str, name: str) -> bool:
    with suppress(ImportError):
        return (
            name == "*"
            or hasattr(import_module(module), name)
            or bool(import_module(f"{module}.{name}"))
        )
    return False


@cache
def homes() -> dict[str, list[str]]:
    """The library's modules that define each name."""
    found: dict[str, list[str]] = {}
    for path in sorted(PACKAGE.rglob("*.py")):
        parts = [
            x for x in path.relative_to(PACKAGE.parent).with_suffix("").parts if x != "__init__"
        ]
        if "book" not in parts:  # the solutions, in a wheel
            found.setdefault(parts[-1], []).append(".".join(parts[:-1]))
            code = statements(path.read_text("utf-8"))
            for name in set(bound(x for x in code if isinstance(x, DEFINITION | ast.Assign))):
                found.setdefault(name, []).append(".".join(parts))
    return found


def home_of(module: str, name: str) -> str | None:
    """Where to import from now. Of several places, the one that is clearly most like the old."""
    for home in (module, module.replace("kgtutor.viz", "kgtutor.figures")):
        if importable(home, name):
            return home
    old, places = {*module.split(".")}, {x: {*x.split(".")} for x in homes().get(name, [])}
    likeness = {place: len(parts & old) / len(parts | old) for place, parts in places.items()}
    best = [each for each in likeness if likeness[each] == max(likeness.values())]
    return best[0] if len(best) == 1 else None


def renamed(module: str, alias: ast.alias) -> ast.alias:
    """A module that has become part of another is that other, under its old name."""
    if module == "kgtutor.models" and alias.name in MERGED:
        return ast.alias(MERGED[alias.name], alias.asname or alias.name)
    return alias


def imported(node: ast.AST) -> list[tuple[str, ast.alias]]:
    """Each thing that a statement takes from within the library, and the module that had it."""
    if isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == "kgtutor":
        return [(str(node.module), alias) for alias in node.names]
    if isinstance(node, ast.Import) and all(x.name.startswith("kgtutor.") for x in node.names):
        paths = [(alias.name.rpartition("."), alias.asname) for alias in node.names]
        return [(module, ast.alias(name, asname)) for (module, _, name), asname in paths]
    return []


def mend_imports(source: str) -> tuple[str, list[str]]:
    """Follow what has moved within the library. Also returns what could not be followed."""
    nodes = [node for statement in statements(source) for node in ast.walk(statement)]
    imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    rows, gone = source.split("\n"), []
    for node in sorted(imports, key=lambda node: -node.lineno):
        span, mended, moved = slice(node.lineno - 1, node.end_lineno), [], False
        indent = rows[span][0][: node.col_offset]
        alone = not indent.strip() and ";" not in rows[span][-1].partition("#")[0]
        for module, written in imported(node):
            alias = renamed(module, written)
            home = home_of(module, alias.name)
            movable = home and alone and (alias.asname or isinstance(node, ast.ImportFrom))
            if (home, alias) != (module, written) and movable:
                moved = True
            elif home != module:
                gone.append(f"{module}.{alias.name}")
            mended.append(f"{indent}from {home or module} import {ast.unparse(alias)}")
        if moved:
            rows[span] = [f"{indent}# {row.strip()}" for row in rows[span]] + mended
    return "\n".join(rows), gone
