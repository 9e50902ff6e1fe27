"""Reading a notebook's code as statements, each with the names that it uses and sets."""

import __future__

import ast
import dis
import linecache
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from inspect import CO_NEWLOCALS
from types import CodeType

from IPython.core.inputtransformer2 import TransformerManager

WRAPPING_MAGIC = re.compile(r"\A\s*%%(time|capture|prun)\b.*|^%time +", re.MULTILINE)
# A line that starts a statement, with any decorators
BOUNDARY = re.compile(r"^(@.*\n)*(def |class |import |from |\w+ *=)", re.MULTILINE)
COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
IMPORTS = (ast.Import, ast.ImportFrom)
DEFINITIONS = (ast.FunctionDef, ast.ClassDef, *IMPORTS)


@dataclass(eq=False)
class Statement:
    node: ast.stmt
    code: CodeType
    sets: set[str] = field(default_factory=set)  # "*" stands for `from module import *`
    changes: set[str] = field(default_factory=set)  # as in `table[0] = 1` or `rows.append(1)`
    uses: set[str] = field(default_factory=set)  # as it runs
    uses_later: set[str] = field(default_factory=set)  # when a function that it defines is called

    @property
    def line(self) -> str:
        return linecache.getline(self.code.co_filename, self.node.lineno).strip()

    @property
    def replaces(self) -> bool:
        """Does it make the earlier values of the names that it sets irrelevant?"""
        if isinstance(self.node, ast.Import):  # `import a.b` adds to `import a`
            return bool(self.node.names[0].asname) or "." not in self.node.names[0].name
        return isinstance(self.node, (*DEFINITIONS, ast.Assign, ast.AnnAssign))


@dataclass
class Program:
    statements: list[Statement] = field(default_factory=list)
    broken: dict[str, str] = field(default_factory=dict)  # a function's name -> its syntax error


def read_program(cells: list[str]) -> Program:
    program = Program()
    for number, cell in enumerate(cells, 1):
        source = WRAPPING_MAGIC.sub("", cell)
        if source.lstrip().startswith("%%"):  # the rest is not Python to run
            continue
        try:
            program.statements += parse(source, f"<code cell {number}>")
        except Exception:  # keep whatever the mistake does not touch
            starts = sorted({0, *(match.start() for match in BOUNDARY.finditer(source))})
            for start, end in zip(starts, [*starts[1:], None], strict=True):
                piece = source[start:end]
                try:
                    program.statements += parse(piece, f"<code cell {number}, from {start}>")
                except Exception as error:
                    line = (getattr(error, "text", None) or "").strip()
                    problem = f"{getattr(error, 'msg', error)}{f' at `{line}`' * bool(line)}"
                    for name in re.findall(r"\bdef +(\w+)", piece):
                        program.broken[name] = f"`{name}` has a syntax error: {problem}."
    return program


def parse(source: str, file: str) -> list[Statement]:
    try:
        tree = ast.parse(source)
    except SyntaxError:
        source = TransformerManager().transform_cell(source)  # magics become calls
        tree = ast.parse(source)
    # `inspect` and tracebacks find source here.
    linecache.cache[file] = (len(source), None, re.findall(r".*\n", f"{source}\n"), file)
    return [statement(each, file) for node in tree.body for each in one_name_each(node)]


def one_name_each(node: ast.stmt) -> Iterator[ast.stmt]:
    """`import a, b` as two statements, so that needing one does not import the other."""
    if isinstance(node, ast.Import):
        yield from (ast.copy_location(ast.Import([each]), node) for each in node.names)
    elif isinstance(node, ast.ImportFrom):
        for each in node.names:
            yield ast.copy_location(ast.ImportFrom(node.module, [each], node.level), node)
    else:
        yield node


def statement(node: ast.stmt, file: str) -> Statement:
    flags = __future__.annotations.compiler_flag  # a type hint is no reason to run anything
    found = Statement(node, compile(ast.Module([node], []), file, "exec", flags))
    add_names(found, found.code, found.uses)
    if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
        found.sets.add("*")
    if not isinstance(node, DEFINITIONS):
        found.changes = set(changed(node))
    return found


def add_names(found: Statement, code: CodeType, uses: set[str]) -> None:
    """The compiler has already told global names from local ones, so ask it."""
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            uses.add(step.argval)
        elif step.opname in ("STORE_NAME", "STORE_GLOBAL") and code is found.code:
            found.sets.add(step.argval)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            at_once = inner.co_name in COMPREHENSIONS or not inner.co_flags & CO_NEWLOCALS
            add_names(found, inner, uses if at_once else found.uses_later)


def changed(node: ast.stmt) -> Iterator[str]:
    for each in ast.walk(node):
        target: ast.AST
        if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call):
            target = each.value.func
        elif isinstance(getattr(each, "ctx", None), ast.Store):
            target = each
        else:
            continue
        while isinstance(target, ast.Attribute | ast.Subscript):
            target = target.value
            if isinstance(target, ast.Name):
                yield target.id
