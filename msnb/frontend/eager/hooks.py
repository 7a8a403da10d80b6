"""What rewritten code calls. Outside a transform, each hook does what Python would."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from msnb.core import recording
from msnb.core.tensor import Tensor
from msnb.frontend.eager.arrays import OnTape
from msnb.frontend.eager.calls import callee
from msnb.frontend.eager.runs import Run, current, written_arrays
from msnb.frontend.eager.values import (
    NUMBERS,
    dtype_of,
    items,
    looked_into,
    matched,
    operand,
    seen,
    unwritten,
)
from msnb.frontend.objects.origins import ATOMS

__all__ = [
    "binary", "call", "callee", "compare", "dtype_of", "items", "looked_into", "matched", "operand", "seen",
    "target", "unwritten", "update", "updating_attribute", "updating_item",
]  # fmt: skip


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """How a transform calls the user's function."""
    if recording.current() is not None:
        return recording.invoke(function, *args, **kwargs)
    if (run := current.get()) is not None:
        return run.arrays.all_latest(callee(seen(function))(*args, **kwargs))
    token = current.set(run := Run(sys.modules[__name__]))
    try:
        return run.arrays.checked(call(function, *args, **kwargs))
    finally:
        current.reset(token)
        run.end()


class _Target:
    """What is subscripted in place of an array, a tensor or `np.r_`."""

    def __init__(self, arrays: OnTape, owner: Any) -> None:
        self.arrays, self.owner = arrays, owner

    def __getitem__(self, key: Any) -> Any:
        key = looked_into(key)
        joined = self.arrays.joined(self.owner, key)
        return self.owner[key] if joined is NotImplemented else joined

    def __setitem__(self, key: Any, value: Any) -> None:
        arrays, value = self.arrays, looked_into(value)
        arrays.to_be_written(arrays.latest(self.owner), value)[key] = value

    real = property(fset=lambda self, value: target(self.owner.real).__setitem__(..., value))
    imag = property(fset=lambda self, value: target(self.owner.imag).__setitem__(..., value))


def target(owner: Any) -> Any:
    if type(owner) is list or type(owner) is dict:
        return owner
    if isinstance(owner, Tensor):
        return _Target(arrays, owner) if (arrays := written_arrays()) else owner
    is_numpys = isinstance(owner, np.ndarray | np.flatiter) or owner is np.r_ or owner is np.c_
    return _Target(run.arrays, owner) if is_numpys and (run := current.get()) else owner


_NUMERICAL = Tensor, np.ndarray, np.generic
_HOLD_NO_ARRAYS = *ATOMS, Tensor, np.generic, set, frozenset


def compare(left: Any, name: str, right: Any) -> Any:
    """Python compares containers by their items, which no hook sees."""
    function = _COMPARISONS[name]
    if type(left) in NUMBERS and type(right) in NUMBERS:
        return function(left, right)
    if (arrays := written_arrays()) is None or name in ("In", "NotIn") and type(right) is dict:
        return function(left, right)
    if not _may_hold_arrays(left) and not _may_hold_arrays(right):
        return function(left, right)
    with arrays.showing_values():
        return function(left, right)


def _may_hold_arrays(value: Any) -> bool:
    return value.dtype.hasobject if type(value) is np.ndarray else not isinstance(value, _HOLD_NO_ARRAYS)


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": operator.eq, "NotEq": operator.ne, "Lt": operator.lt, "LtE": operator.le, "Gt": operator.gt,
    "GtE": operator.ge,
    "In": lambda item, whole: item in whole, "NotIn": lambda item, whole: item not in whole,
}  # fmt: skip


def binary(left: Any, name: str, right: Any) -> Any:
    function = getattr(operator, name)
    if isinstance(left, _NUMERICAL) or isinstance(right, _NUMERICAL):  # which takes a list for an array
        left, right = looked_into(left), looked_into(right)
    result = NotImplemented if (run := current.get()) is None else run.arrays.binary(function, left, right)
    return function(left, right) if result is NotImplemented else result


def update(old: Any, name: str, change: Any) -> Any:
    """A name keeps its array, which is given its last values when the transform ends."""
    if name == "imod" and isinstance(old, str | bytes):
        return old % looked_into(change)  # a tensor tells formatting by the operator
    new = binary(seen(old), name, change)
    return old if type(old) is np.ndarray and new is seen(old) else new


def updating_item(owner: Any, key: Any) -> Callable[[str, Any], None]:
    """The item is read before the right side is computed, as Python does it."""
    old = owner[key]

    def finish(name: str, change: Any) -> None:
        run = current.get()
        part = run.arrays.part_to_update(seen(old), change) if run and type(owner) is np.ndarray else old
        target(owner)[key] = update(part, name, change)

    return finish


def updating_attribute(owner: Any, attribute: str) -> Callable[[str, Any], None]:
    old = getattr(owner, attribute)
    return lambda name, change: setattr(owner, attribute, update(old, name, change))
