"""Comparing a reader's output with the expected one, and showing values briefly."""

import re
from collections.abc import Mapping, Set
from html import escape
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

ARRAY = (Tensor, np.ndarray, np.generic, pd.Series, pd.Index)
LARGEST_COUNT = 2**20  # any larger float32 may be a whole number by rounding alone


def difference(actual: Any, expected: Any, tolerance: float, loose: bool = False) -> str | None:
    """What is wrong with `actual`, in a phrase, or None if it is right.

    Text and whole numbers must be exact, unless `loose`. What holds them does not matter.
    """

    def first(pairs: Mapping[str, tuple[Any, Any]]) -> str | None:
        found = ((place, difference(*pair, tolerance, loose)) for place, pair in pairs.items())
        return next((f"{place}, {problem}" for place, problem in found if problem), None)

    if actual is expected:
        return None
    if actual is None:
        return "it returns None; is a `return` missing?"
    if isinstance(expected, pd.DataFrame | pd.Series):
        if not isinstance(actual, type(expected)):
            return wrong_kind(actual, type(expected).__name__)
        if not all(map(pd.Index.equals, actual.axes, expected.axes)):
            return "the table's labels differ"
        return difference(actual.astype(object).values, expected.astype(object).values, tolerance)
    if isinstance(expected, np.ndarray) and expected.dtype.kind not in "biufc":
        expected = expected.tolist()
    if isinstance(expected, Tensor | np.ndarray | np.bool_ | Number):
        return numeric_difference(actual, expected, tolerance, loose)
    if isinstance(expected, Mapping):
        if not isinstance(actual, Mapping):
            return wrong_kind(actual, "dictionary")
        if set(actual) != set(expected):
            return "the dictionary's keys differ"
        return first({f"for {key!r}": (actual[key], expected[key]) for key in expected})
    if isinstance(expected, tuple | list):
        if not is_sequence(actual):
            return wrong_kind(actual, f"sequence of {len(expected)} values")
        if len(actual) != len(expected):
            return f"it returns {len(actual)} values, not {len(expected)}"
        pairs = enumerate(zip(actual, expected, strict=True), 1)
        problem = first({f"in item {number}": pair for number, pair in pairs})
        return problem and problem.replace(", in item", ", item")
    kind = Set if isinstance(expected, Set) else type(expected)
    if not (isinstance(actual, kind) or isinstance(expected, type(actual))):
        return wrong_kind(actual, type(expected).__name__)
    if loose and isinstance(expected, str):
        actual, expected = actual.strip().casefold(), expected.strip().casefold()
    same = actual.equals(expected) if hasattr(actual, "equals") else actual == expected
    return None if same else "the answer differs"


def wrong_kind(actual: Any, wanted: str) -> str:
    return f"it returns a {type(actual).__name__}, not a {wanted}"


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list | range) or isinstance(value, ARRAY) and value.ndim > 0


def numbers_in(value: Any) -> np.ndarray | None:
    """A number, a tensor, an array or nested lists of them as one array; otherwise None."""

    def plain(each: Any) -> Any:
        if isinstance(each, ARRAY):
            return (each.to_dense() if isinstance(each, Tensor) else each).tolist()
        return [*map(plain, each)] if is_sequence(each) else each

    try:
        array = np.array(plain(value))
    except ValueError:  # rows of unequal length
        return None
    if array.dtype.kind not in "biufc" and not all(isinstance(x, Number) for x in array.flat):
        return None
    return array.reshape(value.shape) if isinstance(value, ARRAY) and not array.size else array


def numeric_difference(actual: Any, expected: Any, tolerance: float, loose: bool) -> str | None:
    yours, right = numbers_in(actual), numbers_in(expected)
    assert right is not None
    if yours is None:
        if right.ndim and is_sequence(actual):
            return "the result should hold numbers only, in rows of equal length"
        return wrong_kind(actual, "tensor" if right.ndim else "number")
    if isinstance(actual, list) and not right.size and yours.tolist() == right.tolist():
        return None  # an empty list cannot say how long its rows would be
    if yours.shape != right.shape:
        return f"the shape is {list(yours.shape)}, not {list(right.shape)}"
    if yours.dtype.kind == "c" and right.dtype.kind != "c":
        return "the result is complex, and should be real"
    if right.ndim and right.dtype == bool and yours.dtype != bool:
        return "the result holds numbers, and should hold booleans"
    if (yours != yours).any() and not (right != right).any():
        return "the result holds NaN"
    if not loose and (right.dtype.kind not in "fc" or are_counts(right) and are_counts(yours)):
        same = yours.tolist() == right.tolist()  # Python compares integers with floats exactly
    else:
        same = np.allclose(yours.astype(complex), right.astype(complex), tolerance, tolerance, True)
    return None if same else "the values differ"


def are_counts(array: np.ndarray) -> bool:
    """Counts and ranks often come as floats, and an expected rank can end in a half."""
    small = array.dtype.kind != "c" and (abs(array) < LARGEST_COUNT).all()
    return bool(small and not np.any(2 * array % 1))


def in_form_of(model: Any, value: Any) -> Any:
    """`value`, with tensors wherever `model` has them."""
    if isinstance(model, tuple | list) and is_sequence(value) and len(value) == len(model):
        return (list if isinstance(model, list) else tuple)(map(in_form_of, model, value))
    if isinstance(model, Tensor) and (array := numbers_in(value)) is not None:
        tensor = torch.tensor(array)
        rounds = model.is_floating_point() and not tensor.is_complex()
        return (
            tensor.to(model.dtype) if rounds or (tensor.to(model.dtype) == tensor).all() else tensor
        )
    return value


def aligned(values: Mapping[str, str]) -> str:
    """Lines of `name = value`, with the signs and any further lines of a value lined up."""
    width = max(map(len, values))
    indent = "\n" + " " * (width + 3)
    return "\n".join(f"{k:>{width}} = " + v.replace("\n", indent) for k, v in values.items())


def failing_input(details: Mapping[str, str]) -> str:
    return f"The smallest input on which it fails:\n{aligned(details)}" if details else ""


def prose(message: str) -> str:
    """As HTML, in which only `code` is markup."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(message))


def brief(value: Any) -> str:
    if isinstance(value, Tensor):
        value = value.detach().to_dense().resolve_conj().numpy()
    if isinstance(value, np.ndarray):
        return np.array2string(
            value, precision=4, suppress_small=True, threshold=60, separator=", "
        )
    if isinstance(value, tuple):
        return "(" + ",\n ".join(map(brief, value)) + ")"
    text = f"{value:.8g}" if isinstance(value, float) else repr(value)
    if isinstance(value, dict) and len(text) > 80:
        text = "{" + ",\n ".join(f"{key!r}: {each!r}" for key, each in value.items()) + "}"
    return text if len(text) <= 600 else f"{text[:600]}..."
