"""Your own code: named in text as "module:Name", and noted in a run, which never imports it."""

import dis
import re
import sys
from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import partial
from hashlib import sha256
from importlib import import_module, invalidate_caches
from inspect import signature
from numbers import Number
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, NoReturn

from torch import nn

from kgtutor.errors import KgtutorError, unknown
from kgtutor.models import Encoder, Model, Scoring
from kgtutor.models.presets import preset
from kgtutor.models.settings import flatten, updated

REFERENCE = re.compile(r"(\w[\w.]*?)(?:\.py)?:(\w+)")
MARK = f"mark on {sys.implementation.cache_tag}"  # each version of Python compiles in its own way


def imported(text: Any, beside: Path = Path()) -> Any:
    """What "module:Name" names, in `beside`, the working folder or an installed package."""
    if not (isinstance(text, str) and (found := REFERENCE.fullmatch(text))):
        return text
    (module, name), path = found.groups(), sys.path
    sys.path = [str(beside.resolve()), str(Path.cwd()), *path]
    try:
        invalidate_caches()  # the file may be newer than this process
        members = vars(import_module(module))
    except ModuleNotFoundError as error:
        raise KgtutorError(f"Cannot import {text} from {beside.resolve()}: {error}.") from error
    finally:
        sys.path = path
    if name not in members:
        raise unknown(f"class or function in {module}", name, [x for x in members if x[0] != "_"])
    return members[name]


def takes_code(model: str | type[Model], setting: str) -> bool:
    try:
        updated(preset(model)[0].Settings(), {setting: print})
    except KgtutorError:
        return False
    return True


def with_code(
    model: str | type[Model], settings: Mapping[str, Any], beside: Path = Path()
) -> dict[str, Any]:
    """The settings, flattened, with the code that they name. Other text stays text."""
    flat = flatten(settings)
    for name, text in flat.items():
        if takes_code(model, name) and (code := imported(text, beside)) is not text:
            is_made_here = isinstance(code, type) and not issubclass(code, Encoder | Scoring)
            flat[name] = code() if is_made_here else code
            flat |= copied({name: flat[name]})
    return flat


def copied(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A module among the settings is trained in place, so each run needs a copy of its own."""
    flat = flatten(settings)
    return flat | deepcopy({name: x for name, x in flat.items() if isinstance(x, nn.Module)})


class MissingFunction:
    """Stands in for a function that was a setting. Only using it is an error."""

    def __init__(self, setting: str, description: dict[str, Any]) -> None:
        self.setting, self.description = setting, description

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        name = self.description.get("function")
        raise KgtutorError(
            f"This run needs your function {name}, and code is never saved. "
            f"Give it again, as {self.setting}={name} or --set {self.setting}=MODULE:{name}."
        )


def describe_setting(value: Any) -> Any:
    """Code is never stored. A function is noted by its name, and a mark to tell namesakes apart."""
    if isinstance(value, MissingFunction):
        return value.description
    if not callable(value):
        return value
    return {
        "function": name_of(value),
        MARK: sha256(repr(essence(value)).encode()).hexdigest()[:16],
    }


def is_same_setting(described: Any, value: Any) -> bool:
    """Without a mark from this version of Python, a function's name has to do."""
    now = describe_setting(value)
    if isinstance(described, dict) and isinstance(now, dict):
        return all(described[key] == now[key] for key in described.keys() & now.keys())
    return described == now


def name_of(value: Any) -> str:
    return getattr(value, "__name__", type(value).__name__)


def essence(value: Any, within: tuple[int, ...] = ()) -> Any:
    """What a function does, in a form that is the same in every process.

    That is its instructions, and the numbers, text and functions that it reads. Lists, tensors and
    whatever it assigns to may change as it trains, so they do not count.
    """
    parts: Any
    match value:
        case _ if id(value) in within:
            return name_of(value)
        case Number() | str() | None:
            return value
        case frozenset():
            return sorted(map(repr, value))
        case tuple():
            parts = value
        case CodeType():
            parts = value.co_code.hex(), value.co_names, value.co_consts
        case partial():
            parts = value.func, value.args, *value.keywords.items()
        case MethodType():
            parts = value.__func__, value.__self__
        case FunctionType() if not is_library_code(value):
            parts = value.__code__, value.__defaults__, *variables_read(value)
        case _ if callable(value) and not hasattr(value, "__name__"):  # an object, as it was made
            arguments = signature(type(value).__init__).parameters
            parts = name_of(value), *(getattr(value, name, None) for name in arguments)
        case _:
            return name_of(value)
    return [essence(each, (*within, id(value))) for each in parts]


def variables_read(function: FunctionType) -> list[Any]:
    """The values that it takes from outside, and never assigns to."""
    steps = list(instructions(function.__code__))
    names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    found = {name: function.__globals__.get(name) for name in names}
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    found |= {name: cell.cell_contents for name, cell in cells if cell != CellType()}  # not empty
    found |= function.__kwdefaults__ or {}
    assigned = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    return [found[name] for name in sorted(found.keys() - assigned)]


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield from instructions(step.argval) if isinstance(step.argval, CodeType) else [step]


def is_library_code(function: FunctionType) -> bool:
    """It is known by its name alone, so that an upgrade changes no mark."""
    package = str(function.__module__).partition(".")[0]
    return package in {"kgtutor", "torch", "numpy", *sys.stdlib_module_names}
