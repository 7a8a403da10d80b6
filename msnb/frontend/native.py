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
    Origin,
    has_hidden_state,
    is_consumable,
    items_in,
    origin_of,
)
from msnb.frontend.places import Contents, same
from msnb.frontend.trace import Trace
from msnb.ir.errors import CompileError
from msnb.primitives import recording, trees
from msnb.primitives.errors import NeedsValueError
from msnb.primitives.operands import Number, Opaque, Operand
from msnb.primitives.tensor import Tensor

_READ_ONLY = (len, operator.getitem, operator.contains, isinstance, zip, enumerate, tuple, list)
_CALLS_ITS_ARGUMENTS = frozenset(
    "accumulate apply_along_axis defaultdict dropwhile filter filterfalse fromfunction groupby iter map "
    "max min reduce sort sorted starmap takewhile vectorize".split()
)
_BY_POSITION = (len, operator.getitem, operator.setitem)
_CHANGE_THEIR_FIRST = (operator.setitem, operator.iadd)
_TAKES_EVERY_ITEM = frozenset({"join", "sorted"})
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
    if name in _TAKES_EVERY_ITEM and args and isinstance(args[0], Iterator) and trace.heap.born(args[0]):
        args = (
            trace.heap.notice(call_now(trace, list, args[:1], {})),
            *args[1:],
        )  # a list can be gone through a second time
    given = [value for value in (owner, *args, *kwargs.values()) if type(value) not in ATOMS]
    if _must_wait(trace, function, name, [owner, *args] if function is dict or name == "update" else given):
        return host.defer(trace, function, args, kwargs)
    if name in _CALLS_ITS_ARGUMENTS:
        args, kwargs = tuple(map(_followed, args)), {key: _followed(value) for key, value in kwargs.items()}
    is_about_containers = (
        function in _BY_POSITION or isinstance(owner, CONTAINERS) and name in _ONLY_STORES | {"get", "pop"}
    )
    for value in map(trace.checked, given):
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
    except TypeError as error:
        # C code that wants a real int or str says so in its own words, without asking for a value.
        leaves = [*trees.leaves((args, dict(kwargs)))]
        if not isinstance(error, NeedsValueError) and not any(
            isinstance(leaf, Number | Opaque) for leaf in leaves
        ):
            raise
        if trace.may_unroll and not any(isinstance(leaf, Tensor | Opaque) for leaf in leaves):
            raise CannotStayLoop from None
        if (
            isinstance(error, CompileError)
            or function in _CHANGE_THEIR_FIRST
            and isinstance(args[0], CONTAINERS)
        ):
            raise
    return host.defer(trace, function, args, kwargs)


def looks_into(function: Any) -> bool:
    """Whether it is CPython's, and may do more with an argument than keep it or call it."""
    name = getattr(function, "__name__", "")
    return origin_of(function) is Origin.PURE and name not in _ONLY_STORES | _CALLS_ITS_ARGUMENTS


def _followed(value: Any) -> Any:
    """A function that CPython is about to call goes through the front end all the same."""
    return functools.partial(recording.invoke, value) if callable(value) else value


def _hand_over(trace: Trace, value: Any, is_library: bool) -> None:
    if is_consumable(value) and trace.heap.born(value) or isinstance(value, Iterator):
        advance(trace, value)
    elif type(value) not in ATOMS:
        if trace.heap.spoiled:
            _check_throughout(trace, value)
        trace.watcher.saw_all_of(value, trace.heap.original_attributes, is_library)


def _check_throughout(trace: Trace, value: Any, depth: int = 8) -> None:
    for _, item in items_in(trace.checked(value)) if depth else ():
        _check_throughout(trace, item, depth - 1)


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
