"""Your own code, named in text as "module:Name". What a saved run says is never read this way."""

import re
import sys
from collections.abc import Mapping
from copy import deepcopy
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from torch import nn

from kgtutor.errors import KgtutorError, unknown
from kgtutor.models import Encoder, Model, Scoring
from kgtutor.models.presets import preset
from kgtutor.models.settings import flatten, updated

REFERENCE = re.compile(r"(\w[\w.]*?)(?:\.py)?:(\w+)")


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
