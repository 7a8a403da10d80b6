"""Calls that CPython runs at compile time: msnb's own library, and pure functions such as `np.eye`."""

from __future__ import annotations

import contextlib
import functools
import operator
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from msnb.frontend import callbacks, host
from msnb.frontend.control import CannotStayLoop
from msnb.frontend.origins import (
    ATOMS,
    CONTAINERS,
    has_hidden_state,
    is_consumable,
)
from msnb.frontend.places import Contents, same
from msnb.frontend.trace import Trace
from msnb.primitives import recording, trees
from msnb.primitives.errors import NeedsValueError
from msnb.primitives.operands import Opaque, Operand
from msnb.primitives.tensor import Tensor

_READ_ONLY = (len, operator.getitem, operator.contains, isinstance, zip, enumerate, tuple, list)
_CALLS_ITS_ARGUMENTS = frozenset(
    "accumulate apply_along_axis defaultdict dropwhile filter filterfalse fromfunction groupby iter map "
    "max min reduce sort sorted starmap takewhile vectorize".split()
)
_ONLY_STORES = frozenset("__init__ __new__ append appendleft insert partial setdefault setitem".split())


def call_library(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    if function in (Tensor.asnumpy, Tensor.tolist):
        return _or_on_every_run(trace, function, args, kwargs)
    if getattr(function, "_msnb_mode", None) != "transparent":
        for value in (*args, *kwargs.values()):
            if not isinstance(value, Operand):
                _hand_over(trace, value, is_library=True)
    return function(*args, **kwargs)


def call_now(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """Call a pure function. If it turns out to need a tensor's value, it runs with the graph instead."""
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    owner = None if isinstance(owner, types.ModuleType) else owner
    given = [value for value in (owner, *args, *kwargs.values()) if type(value) not in ATOMS]
    if _must_wait(trace, function, name, given):
        return host.defer(trace, function, args, kwargs)
    if name in _CALLS_ITS_ARGUMENTS:
        args, kwargs = tuple(map(_followed, args)), {key: _followed(value) for key, value in kwargs.items()}
    is_about_containers = isinstance(owner, CONTAINERS) and name in _ONLY_STORES or function in _READ_ONLY[:2]
    for value in given:
        if not is_about_containers or is_consumable(value):
            _hand_over(trace, value, is_library=False)
    may_change = [value for value in given if isinstance(value, (*CONTAINERS, np.flatiter))]
    if function in _READ_ONLY and not any(hasattr(value, "__missing__") for value in may_change):
        may_change = []
    is_watched = callbacks.may_call_back(function, given[:1] if is_about_containers else given)
    with (
        _changing(trace, may_change),
        callbacks.watching(trace, name) if is_watched else contextlib.nullcontext(),
    ):
        if any(isinstance(value, Iterator) for value in given):  # what it took from one cannot be taken again
            return function(*args, **kwargs)
        return _or_on_every_run(trace, function, args, kwargs)


def _must_wait(trace: Trace, function: Any, name: str, given: list[Any]) -> bool:
    """Whether the call looks into something that exists, or has its state, only when the graph runs."""
    if any(trace.watcher.is_outside(value) and has_hidden_state(value) for value in given):
        return True
    if not any(isinstance(value, Opaque) for value in given):
        return False
    if name in _ONLY_STORES or isinstance(function, type) and issubclass(function, Exception):
        return name == "setitem" and isinstance(given[0], Opaque | np.ndarray)
    # A Tensor's operator makes a Tensor of the other side, and so keeps the gradient.
    return getattr(function, "__module__", "") != "_operator" or not any(isinstance(v, Tensor) for v in given)


def _or_on_every_run(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    try:
        return function(*args, **kwargs)
    except NeedsValueError:
        if trace.may_unroll and not any(
            isinstance(leaf, Tensor | Opaque) for leaf in trees.leaves((args, dict(kwargs)))
        ):
            raise CannotStayLoop from None
        if any(isinstance(value, CONTAINERS) for value in args[:1]) and function in (
            operator.setitem,
            operator.iadd,
        ):
            raise
    return host.defer(trace, function, args, kwargs)


def _followed(value: Any) -> Any:
    """A function that CPython is about to call goes through the front end all the same."""
    return functools.partial(recording.invoke, value) if callable(value) else value


def _hand_over(trace: Trace, value: Any, is_library: bool) -> None:
    if is_consumable(value) and trace.heap.born(value) or isinstance(value, Iterator):
        advance(trace, value)
    elif type(value) not in ATOMS:
        for leaf in trees.leaves(value) if trace.heap.spoiled else ():
            trace.checked(leaf)
        trace.watcher.saw_all_of(value, trace.heap.original_attributes, is_library)


def advance(trace: Trace, thing: Any) -> None:
    if not trace.heap.advance(thing):
        what = "iterator is advanced" if isinstance(thing, Iterator) else f"{type(thing).__name__} is used"
        advice = "Its state would have to be known at compile time. Use a plain list or dict."
        raise trace.error(f"this {what} under a condition or in a loop that a tensor decides", advice)


@contextlib.contextmanager
def _changing(trace: Trace, containers: list[Any]) -> Iterator[None]:
    places = [
        Contents(_whole_array(trace, each) if isinstance(each, np.ndarray | np.flatiter) else each)
        for each in containers
    ]
    shared = [(place, place.get()) for place in places if trace.heap.has_aliases(place.owner)]
    for place in places:
        trace.heap.touch(place)
    yield
    for place, before in shared:
        if not same(before, place.get()):
            trace.heap.spoil_aliases(place.owner, trace.source)


def _whole_array(trace: Trace, array: Any) -> Any:
    """Writing to a view changes the array that it is a view of."""
    array = array.base if isinstance(array, np.flatiter) else array
    base = array.base if isinstance(array.base, np.ndarray) and array.flags.writeable else array
    if trace.watcher.is_outside(array):
        trace.watcher.admit(base, trace.watcher.label(array))
    return trace.heap.notice(base) if trace.heap.born(array) and not trace.watcher.is_outside(base) else base
