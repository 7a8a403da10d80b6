"""The hooks that a value goes through as it is read: an array that is out of date becomes its proxy."""

from __future__ import annotations

import collections
import itertools
import types
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from msnb.core.interop.arrays import is_numbers
from msnb.core.interop.proxies import ArrayProxy, FloatProxy, Proxy, ScalarProxy
from msnb.core.tensor import Tensor
from msnb.frontend.eager.arrays import OnTape, is_marked, out_of_sight
from msnb.frontend.eager.reach import held_in, within_reach
from msnb.frontend.eager.runs import WRAPPERS, current, is_users, written_arrays
from msnb.frontend.objects import source
from msnb.frontend.objects.origins import ATOMS
from msnb.ir.callers import Origin, origin_of_module

_INERT: set[type] = {
    *ATOMS, Tensor, ArrayProxy, ScalarProxy, FloatProxy, list, tuple, dict, slice, types.ModuleType,
    types.BuiltinFunctionType,
}  # fmt: skip
"""Classes whose objects need nothing from `seen`."""
_NOT_USERS: weakref.WeakSet[type] = weakref.WeakSet()
"""Others like those, as they are met."""


def seen(value: Any) -> Any:
    if (cls := type(value)) in _INERT or (run := current.get()) is None or cls in _NOT_USERS:
        return value
    if cls is np.ndarray:
        return run.arrays.latest(value)
    if isinstance(value, np.inexact | np.ndarray):  # a scalar, or of a subclass, which no proxy can stand for
        is_a_nan = isinstance(value, np.inexact) and value != value
        if run.arrays.has_marked and (is_a_nan and is_marked(value) or run.arrays.is_out_of_date(value)):
            raise out_of_sight()
        return value
    if cls is np.flatiter or cls is memoryview:
        return _window(run.arrays, value)
    if cls is types.GeneratorType:
        is_unseen = run.arrays.proxies and _lacks_hooks(value)
        if is_unseen and any(map(run.arrays.is_out_of_date, within_reach(value, ()))):
            raise out_of_sight()
    elif isinstance(value, (types.FunctionType, type, *WRAPPERS)):
        run.follow(value)
    elif id(cls) not in run.met:
        run.follow(cls)
        if not is_users(cls):
            _NOT_USERS.add(cls)
    return value


def _window(arrays: OnTape, window: Any) -> Any:
    """An array's `flat` or its memory, which may have been taken before the array was written."""
    is_flat = isinstance(window, np.flatiter)
    try:
        array = window.base if is_flat else window.obj
    except ValueError:  # the memory has been released
        return window
    if not arrays.is_out_of_date(array):
        return window
    if not is_flat or window.index:
        raise out_of_sight()
    return seen(array).flat


def _lacks_hooks(generator: Any) -> bool:
    """One of the user's that began before the transform did."""
    frame = generator.gi_frame
    is_users = frame is not None and origin_of_module(frame.f_globals.get("__name__", "")) is Origin.USER
    return is_users and not source.is_rewritten(generator.gi_code)


def dtype_of(owner: Any) -> Any:
    return owner._tensor_type.dtype if isinstance(owner, Proxy) else seen(owner.dtype)


def items(iterable: Any) -> Any:
    """Each is read when its turn comes, since a loop's body may write a tensor into what it goes over."""
    if type(iterable) is np.ndarray and iterable.ndim:
        return (seen(iterable)[index] for index in range(len(iterable)))
    if type(iterable) is types.GeneratorType and _lacks_hooks(iterable):
        return map(next, map(seen, itertools.repeat(iterable)))
    gives_no_arrays = isinstance(iterable, _GIVE_NO_ARRAYS) or not isinstance(iterable, Iterable)
    return iterable if gives_no_arrays else map(seen, iterable)


_GIVE_NO_ARRAYS = range, str, dict, set, Tensor


# Containers that code with no hooks is about to look into


def unwritten(value: Any) -> Any:
    """The same object, unless it holds an array that is out of date."""
    if (arrays := written_arrays()) and any(map(arrays.is_out_of_date, held_in(value))):
        raise out_of_sight()
    return value


def looked_into(value: Any) -> Any:
    """For code that only reads it, and so can be given a copy with the proxies in it."""
    arrays = written_arrays()
    return value if arrays is None or isinstance(value, Tensor) else unwritten(arrays.all_latest(value))


def operand(value: Any) -> Any:
    """Of arithmetic. An array or a tensor on the other side would take a sequence for an array."""
    if (cls := type(value)) in NUMBERS:
        return value
    if cls not in _SEQUENCES:
        return seen(value)
    if written_arrays() is None:
        return value
    if cls is np.ndarray and not value.dtype.hasobject:
        return seen(value)
    if cls not in (list, tuple):
        return unwritten(value)
    if not is_numbers(value):
        return value
    # Joining two lists must not copy the lists that are in them.
    return unwritten(value) if any(type(each) is list for each in held_in(value)[1:]) else looked_into(value)


NUMBERS = {int, float, Tensor, ArrayProxy, ScalarProxy, FloatProxy}
"""The classes of most operands, which need no further look."""
_SEQUENCES = {list, tuple, collections.deque, np.ndarray}


def matched(subject: Any) -> Any:
    """Of a `match` whose patterns compare its parts with values. Only one element could be equal to one."""
    if arrays := written_arrays():
        parts = held_in(subject, in_objects=True)
        if any(arrays.is_out_of_date(part) and part.size == 1 for part in parts):
            raise out_of_sight()
    return subject
