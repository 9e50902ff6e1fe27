"""Recognising an answer again, in the kernel or in a saved notebook, by the cells that make it."""

import ast
import dis
import inspect
import linecache
import re
from collections.abc import Iterator
from hashlib import sha256
from types import CodeType
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager


def digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:16]


def cell_digest(source: str) -> str:
    """Blind to comments, layout, and a first line such as `%%time`."""
    try:
        python = TransformerManager().transform_cell(re.sub(r"\A\s*%%.*", "", source))
        return digest(ast.unparse(ast.parse(python)))
    except (SyntaxError, ValueError):
        return digest(source)


def cells_behind(answer: Any) -> set[str]:
    """The digests of the cells that define an answer, and the reader's own code that it uses."""
    waiting, seen, sources = [answer], set(), set()
    while waiting:
        each = waiting.pop()
        if not callable(each) or id(each) in seen:
            continue
        seen.add(id(each))
        if inspect.isclass(each) and each.__module__ == "__main__":
            waiting += [*vars(each).values(), *each.__bases__]
        waiting += [inspect.getattr_static(each, "__wrapped__", None)]
        if inspect.isfunction(each) and each.__globals__.get("__name__") == "__main__":
            sources.add("".join(linecache.getlines(each.__code__.co_filename)))
            waiting += map(each.__globals__.get, globals_read(each.__code__))
    return {cell_digest(source) for source in sources if source}


def globals_read(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for inner in filter(inspect.iscode, code.co_consts):
        yield from globals_read(inner)
