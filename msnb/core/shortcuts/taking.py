"""The way in for every call of a primitive: by a shortcut if it has one, and otherwise in full."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from marshal import dumps  # unlike `==`, it tells 1 from 1.0 and 0.0 from -0.0
from typing import Any, Protocol, TypeVar, cast

import numpy as np
from autograd.numpy.numpy_boxes import ArrayBox

from msnb.core.data import quiet, type_of
from msnb.core.modes import Attrs, top
from msnb.core.parameter import Parameter, marked_reads
from msnb.core.shortcuts.making import ShortCall, Shortcut
from msnb.core.storage import computing_in
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.graph import Value
from msnb.ir.types import NumberType

F = TypeVar("F", bound=Callable[..., Any])

AFTER = 16
"""Calls in full before a shortcut is made, which takes about as long as they did."""

MOST = 4096

_ARRAY, _NUMBERS = np.ndarray, frozenset({bool, int, float})
_CONSTANTS = _NUMBERS | {str, tuple, type(None)}
_BY_VALUE: Any = object()  # in place of a shortcut: each value of the call's constants has its own
_new = object.__new__

_shortcuts: dict[Hashable, Shortcut | None] = {}  # None where there can be none
_calls = Counter[Hashable]()


class Callee(Protocol):
    @property
    def refs(self) -> int:
        """This many leading operands are Parameters, which are not read."""

    @property
    def takes_any_number(self) -> bool:
        """Whether a number among its operands only ever becomes a tensor, whatever its value."""

    @property
    def is_ours(self) -> bool:
        """The user's Python runs on every call."""

    def in_full(self, operands: Sequence[Any], attrs: Attrs) -> Any: ...


def call(callee: Callee, given: Sequence[Any], attrs: dict[str, Any]) -> Any:
    """All eager code comes through here, so it is one function, which makes as few objects as it can."""
    mode: Any = top()
    if not mode.takes_shortcuts:
        return callee.in_full(given, attrs)
    form: list[Any] = [callee]  # and the types of the operands, with the position of each that is on the tape
    data: list[Any] = []
    parents: list[Any] = []
    constants: tuple[Any, ...] = ()
    for each in given:
        cls = type(each)
        if cls is Tensor:
            if each._view is None:
                held = each._data
            else:
                held = each._read()._data if computing_in.get() is None else None
            if type(held) is ArrayBox and held._trace == mode.level:
                form.append(len(data))
                parents.append(held._node)
                held = held._value
            data.append(held)
        elif cls in _CONSTANTS:
            form.append(cls)
            data.append(each)
            constants += (each,)
            continue
        elif cls is not Parameter or computing_in.get() is not None or marked_reads.get() is not None:
            return callee.in_full(given, attrs)
        elif len(data) < callee.refs and id(each) not in mode.parameter_nodes:
            form += cls, each._data.dtype, each._data.shape  # holding the array would stop a write in place
            data.append(each)
            continue
        elif len(data) >= callee.refs:
            if (node := mode.parameter_nodes.get(id(each))) is not None:
                form.append(len(data))
                parents.append(node)
            data.append(held := each._data)
        else:
            return callee.in_full(given, attrs)
        if type(held) is not _ARRAY:
            return callee.in_full(given, attrs)
        form.append(held.dtype)
        form.append(held.shape)
    try:
        if attrs:
            form.append(dumps(attrs, 2))
        if (shortcut := _shortcuts.get(key := tuple(form))) is _BY_VALUE:
            shortcut = _shortcuts.get(key := (*key, dumps(constants, 2)))
            constants = ()
    except ValueError:  # it has something other than plain data
        shortcut = key = None
    if shortcut is None and (shortcut := _when_due(key, form, data, attrs, constants)) is None:
        return callee.in_full(given, attrs)
    out, kept = quiet().run(shortcut.forward, *data)
    if shortcut.on_tape:
        mode.count(node := ShortCall(parents, shortcut, kept), shortcut.bytes)
        out = node.boxed(out, mode.level) if type(out) is tuple else ArrayBox(out, mode.level, node)
    if out is None or type(out) is tuple:
        return out and tuple(map(Tensor._of, out))
    tensor = _new(Tensor)  # as `Tensor._of` does
    tensor._data, tensor._const_arg, tensor._version = out, False, 0
    tensor._view = tensor._origin = None
    return tensor


def _when_due(
    key: Any, form: list[Any], data: list[Any], attrs: Attrs, unkeyed: Sequence[Any]
) -> Shortcut | None:
    """Count a call with no shortcut, and make one if it is time. The key lacks the `unkeyed` constants."""
    if key is None or key in _shortcuts:
        return None
    for table in _shortcuts, _calls:
        if len(table) >= MOST:
            table.clear()
    callee: Callee = form[0]
    if unkeyed and not _can_vary(callee, data):
        _shortcuts[key] = _BY_VALUE
        return None
    if key not in _calls:  # those of one training step are not all made in the same step
        _calls[key] = -(len(_calls) % max(AFTER, 1))
    _calls[key] += 1
    if _calls[key] <= AFTER:
        return None
    del _calls[key]
    watched = [each for each in form if type(each) is int]
    given = [_stand_in(each, bool(unkeyed)) for each in data]
    shortcut = _tried(callee, given, attrs, watched)
    _shortcuts[key] = shortcut or (_BY_VALUE if unkeyed else None)
    return shortcut


def _can_vary(callee: Callee, data: Sequence[Any]) -> bool:
    """How a half is scaled depends on whether it can hold the number."""
    return callee.takes_any_number and all(
        type(each) in _NUMBERS or type(each) is _ARRAY and not dtypes.is_half(each.dtype) for each in data
    )


def _stand_in(data: Any, numbers_vary: bool) -> Any:
    if type(data) in _CONSTANTS:
        return Value(NumberType(type(data))) if numbers_vary else data
    return Value(data._type if type(data) is Parameter else type_of(data))


def _tried(callee: Callee, given: list[Any], attrs: Attrs, watched: list[int]) -> Shortcut | None:
    if not all(map(_is_plain, (*given, *attrs.values()))) or not callee.is_ours:
        return None
    try:
        return Shortcut(lambda operands: callee.in_full(operands, attrs), given, watched)
    except Exception:  # if the call itself is at fault, it will say so when it is made in full
        return None


def _is_plain(thing: Any) -> bool:
    """`dumps` also takes NumPy's arrays and scalars, but only as bytes."""
    return all(map(_is_plain, thing)) if type(thing) is tuple else type(thing) in (*_CONSTANTS, Value)


def forget() -> None:
    """For when a record changes."""
    _shortcuts.clear()
    _calls.clear()


@dataclass(eq=False, slots=True)
class _Function:
    function: Callable[..., Any]
    refs: int = 0
    takes_any_number: bool = False
    is_ours: bool = True

    def in_full(self, operands: Sequence[Any], attrs: Attrs) -> Any:
        return self.function(*operands, **attrs)


def with_shortcuts(function: F, refs: int = 0) -> F:
    """Lets a function of the library have shortcuts, as a primitive does. A graph still gets its parts.

    What it does must depend only on its tensors' types and its other arguments. It may write its first `refs`
    arguments, which are Parameters, and nothing else.
    """
    callee = _Function(function, refs)

    @functools.wraps(function)
    def shortened(*args: Any, **kwargs: Any) -> Any:
        return call(callee, args, kwargs)

    return cast(F, shortened)
