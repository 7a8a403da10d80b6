"""The words for two paths that disagree about a variable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.core import dispatch
from msnb.core.operands import Operand
from msnb.core.tensor import Tensor
from msnb.frontend.objects.origins import ATOMS
from msnb.frontend.objects.places import MISSING, Conflict, Contents, Place
from msnb.ir import dtypes


def conflict_between(
    what: str, place: Place | None, first: Any, second: Any, lines: Sequence[int]
) -> Conflict:
    """`lines` says where each path got its value. If one path has none, it is the second."""
    if second is MISSING:
        return Conflict(
            f"{what} is set on only some of the paths that lead here",
            f"Line {lines[0]} sets it to {_describe(first)}, but the tensor condition at line "
            f"{lines[1]} can skip that line.\nGive it a value before the condition, or on every path.",
            UnboundLocalError,
        )
    if isinstance(first, bytes | frozenset) and isinstance(place, Contents):
        headline = f"{what} holds different things on two paths (lines {lines[0]} and {lines[1]})"
        return Conflict(headline, "Only a Tensor's elements can depend on a tensor condition.")
    if isinstance(place, Contents) and isinstance(first, tuple):
        first, second = (f"{len(side)} item{'s' * (len(side) != 1)}" for side in (first, second))
        return Conflict(
            f"{what} has {first} on one path through line {lines[0]}, and {second} on another",
            "A tensor can decide how long a list is, but no other container, and no keys. Use a list.",
        )
    return Conflict(
        f"{what} is {_describe(first)} on one path (line {lines[0]}) "
        f"and {_describe(second)} on another (line {lines[1]})",
        _advice(first, second),
    )


def _advice(first: Any, second: Any) -> str:
    if isinstance(first, tuple) and isinstance(second, tuple):
        return "A tensor cannot decide how long a tuple is. Collect the items in a list."
    if not all(isinstance(side, Tensor | np.ndarray | np.generic) for side in (first, second)):
        return "Where paths meet, values must be alike. Only tensors, numbers and functions may differ."
    advice = ["Where paths meet, tensors must agree in dtype and rank."]
    types = [dtypes.to_numpy(side.dtype) for side in (first, second)]
    if any(map(dtypes.is_integer, types)) and any(map(dtypes.is_float, types)):
        advice.append("`/` gives a float even of two integers. To keep an integer, divide with `//`.")
        advice.append("To work in floats, convert the integer first, with `.astype`.")
    elif types[0] != types[1]:
        advice.append("Convert one of them, with `.astype`.")
    if first.ndim != second.ndim:
        advice.append("Give both the same number of axes, as with `.reshape` or `keepdims=True`.")
    return "\n".join(advice)


def _describe(value: Any) -> str:
    if isinstance(value, Operand) or value is None:
        return dispatch.describe(value)
    if isinstance(value, np.ndarray):
        return f"a NumPy array {dispatch.describe(value)}"
    if isinstance(value, tuple | list | dict):
        return f"a {type(value).__name__} of {len(value)}"
    return repr(value) if type(value) in ATOMS else f"a {type(value).__name__}"
