"""Settings: frozen dataclasses, filled from keyword arguments or command-line text."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache
from inspect import signature
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from kgtutor.errors import KgtutorError, unknown

Size = Annotated[int, "a whole number from 1", lambda value: value >= 1]
Count = Annotated[int, "a whole number from 0", lambda value: value >= 0]
Positive = Annotated[float, "a number above 0", lambda value: 0 < value < float("inf")]
Weight = Annotated[float, "a number from 0", lambda value: 0 <= value < float("inf")]
Share = Annotated[float, "a number from 0 to below 1", lambda value: 0 <= value < 1]
Function = Callable[..., Any]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What every model has. A model's own settings extend these, and override their defaults."""

    dim: Size = 64  #: The width of a vector
    epochs: Count = 40  #: The most passes over the training facts
    batch_size: Size = 256  #: Triples, or distinct queries, in a step
    lr: Positive = 0.01  #: The learning rate
    regularizer: str | Function = "none"  #: The penalty: a name, or a function of your own
    reg_weight: Weight = 0.0  #: The penalty's weight in the loss
    anneal: bool = False  #: Lower the learning rate in a straight line to zero over each stage

    select_by: Literal["mrr", "accuracy"] = "mrr"  #: The validation metric that picks the epoch
    validate_every: Size | None = None  #: In epochs; by default 20 times a stage
    patience: Size | None = 6  #: Validations without a new best before a stage stops
    max_seconds: Positive | None = None  #: A budget for training, which the stages share equally
    valid_size: Size = 3000  #: Validation uses at most this many triples
    track_train: bool = False  #: Also rank training triples, to watch overfitting

    @property
    def decay(self) -> float:
        """The optimiser's weight decay, which is how the neural models apply "l2"."""
        return self.reg_weight if self.regularizer == "l2" else 0.0


def function_for(choice: str | Function, named: Mapping[str, Function]) -> Function:
    """What a setting stands for, when it takes a name or a function of your own."""
    return choice if callable(choice) else named[choice]


def call_by_name(function: Function, source: Any, offered: Collection[str]) -> Any:
    """Call your function with those attributes of `source` that its parameters are named after."""
    wanted = signature(getattr(function, "forward", function)).parameters
    for name, parameter in wanted.items():
        if name not in offered and parameter.default is parameter.empty:
            raise unknown("regulariser argument", name, offered)
    return function(**{name: getattr(source, name) for name in wanted if name in offered})


def flatten(settings: Any, prefix: str = "") -> dict[str, Any]:
    """Every setting by name; a stage's own are dotted, as in "encoder.epochs"."""
    if is_dataclass(settings):
        settings = {each.name: getattr(settings, each.name) for each in fields(settings)}
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, Mapping) or (is_dataclass(value) and not callable(value)):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def targets_of(name: str, names: Collection[str]) -> list[str]:
    """A plain name stands for every stage's setting of that name."""
    targets = [each for each in names if name in (each, each.rpartition(".")[2])]
    if not targets:
        raise unknown("setting", name, names)
    return targets


def updated[S](settings: S, changes: Mapping[str, Any]) -> S:
    """Apply `changes`. A dotted name wins over a plain one."""
    names = flatten(settings)
    for name, value in sorted(flatten(changes).items(), key=lambda change: "." in change[0]):
        for target in targets_of(name, names):
            settings = _assign(settings, target, value, name)
    return settings


@cache
def _hints(kind: type) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


def _assign(settings: Any, target: str, value: Any, name: str) -> Any:
    first, _, rest = target.partition(".")
    if rest:
        return replace(settings, **{first: _assign(getattr(settings, first), rest, value, name)})
    hint = _hints(settings.__class__)[first]
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    for option in options:
        try:
            return replace(settings, **{first: _convert(value, option)})
        except (TypeError, ValueError):
            continue
    expected = " or ".join(map(_describe, options)).replace(" or one of ", ", ")
    raise KgtutorError(f"The setting {name!r} must be {expected}, not {value!r}.")


def _convert(value: Any, hint: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    text = value.strip().lower() if isinstance(value, str) else None
    if origin is Annotated:
        if arguments[2](converted := _convert(value, arguments[0])):
            return converted
    elif origin is Literal:
        spellings = [str(choice).lower() for choice in arguments]
        return arguments[spellings.index(text or str(value).lower())]
    elif hint is NoneType:
        if value is None or text in ("none", "null"):
            return None
    elif hint is bool:
        return ["false", "true", "no", "yes", "0", "1"].index(text or str(value).lower()) % 2 == 1
    elif hint in (int, float):
        if isinstance(value, str | (Integral if hint is int else Real)) and type(value) is not bool:
            return hint(value)
    elif hint is Any or isinstance(value, origin or hint):
        return value
    raise ValueError(value)


def _describe(hint: Any) -> str:
    if get_origin(hint) is Annotated:
        return get_args(hint)[1]
    if get_origin(hint) is Literal:
        return "one of " + ", ".join(map(str, get_args(hint)))
    plain = {NoneType: "None", bool: "true or false", int: "a whole number", float: "a number"}
    return "a function" if get_origin(hint) is Callable else plain.get(hint, str(hint))
