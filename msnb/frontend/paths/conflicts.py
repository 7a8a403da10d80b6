"""The words for two paths that disagree about a variable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.core import dispatch
from msnb.core.operands import Operand
from msnb.frontend.objects.origins import ATOMS
from msnb.frontend.objects.places import MISSING, Conflict, Contents, Place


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
    are_tuples = isinstance(first, tuple) and isinstance(second, tuple)
    return Conflict(
        f"{what} is {_describe(first)} on one path (line {lines[0]}) "
        f"and {_describe(second)} on another (line {lines[1]})",
        "A tensor cannot decide how long a tuple is. Collect the items in a list."
        if are_tuples
        else "Where paths meet, tensors must agree in dtype and rank.\n"
        "Only tensors, numbers and functions may differ.",
    )


def _describe(value: Any) -> str:
    if isinstance(value, Operand) or value is None:
        return dispatch.describe(value)
    if isinstance(value, np.ndarray):
        return f"a NumPy array {dispatch.describe(value)}"
    if isinstance(value, tuple | list | dict):
        return f"a {type(value).__name__} of {len(value)}"
    return repr(value) if type(value) in ATOMS else f"a {type(value).__name__}"
