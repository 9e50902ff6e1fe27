"""Comparing a reader's output with the expected one, and showing values briefly."""

import re
from collections.abc import Mapping
from html import escape
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch import Tensor

NUMERIC = (Tensor, Number, np.ndarray, np.generic)


def difference(actual: Any, expected: Any, tolerance: float) -> str | None:
    """What is wrong with `actual`, in a phrase, or None if it is right."""
    if actual is None and expected is not None:
        return "it returns None; is a `return` missing?"
    if isinstance(expected, NUMERIC):
        return numeric_difference(actual, expected, tolerance)
    if isinstance(expected, Mapping):
        if not isinstance(actual, Mapping):
            return f"it returns a {type(actual).__name__}, not a dictionary"
        if set(actual) != set(expected):
            return "the dictionary's keys differ"
        found = ((key, difference(actual[key], expected[key], tolerance)) for key in expected)
        return next((f"for {key!r}, {problem}" for key, problem in found if problem), None)
    if isinstance(expected, tuple | list):
        if not isinstance(actual, tuple | list):
            return f"it returns a {type(actual).__name__}, not a sequence of {len(expected)} values"
        if len(actual) != len(expected):
            return f"it returns {len(actual)} values, not {len(expected)}"
        problems = (difference(*pair, tolerance) for pair in zip(actual, expected, strict=True))
        located = (f"in item {i}, {each}" for i, each in enumerate(problems, 1) if each)
        return next((each.replace(", in item", ", item") for each in located), None)
    if isinstance(expected, str) and isinstance(actual, str):
        actual, expected = actual.strip().casefold(), expected.strip().casefold()
    elif not (isinstance(actual, type(expected)) or isinstance(expected, type(actual))):
        return f"it returns a {type(actual).__name__}, not a {type(expected).__name__}"
    same = actual.equals(expected) if hasattr(actual, "equals") else actual == expected
    return None if same else "the answer differs"


def numeric_difference(actual: Any, expected: Any, tolerance: float) -> str | None:
    array = isinstance(expected, Tensor) and expected.ndim > 0
    if not isinstance(actual, Tensor if array else NUMERIC):
        return f"it returns a {type(actual).__name__}, not a {'tensor' if array else 'number'}"
    actual, expected = torch.as_tensor(actual).detach(), torch.as_tensor(expected).detach()
    if actual.shape != expected.shape:
        return f"the shape is {list(actual.shape)}, not {list(expected.shape)}"
    if actual.is_complex() and not expected.is_complex():
        return "the result is complex, and should be real"
    if array and expected.dtype == torch.bool and actual.dtype != torch.bool:
        return f"the type is {actual.dtype}, not torch.bool"
    actual, expected = actual.to(torch.complex128), expected.to(torch.complex128)
    if actual.isnan().any() and not expected.isnan().any():
        return "the result holds NaN"
    close = torch.allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    return None if close else "the values differ"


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
        array = value.detach().to_dense().resolve_conj().numpy()
        return np.array2string(
            array, precision=4, suppress_small=True, threshold=60, separator=", "
        )
    if isinstance(value, tuple):
        return "(" + ",\n ".join(map(brief, value)) + ")"
    text = f"{value:.6g}" if isinstance(value, float) else repr(value)
    return text if len(text) <= 600 else f"{text[:600]}..."
