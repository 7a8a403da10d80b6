"""Calls that CPython runs at compile time: msnb's own library, and pure functions such as `np.eye`."""

from __future__ import annotations

import contextlib
import dis
import functools
import itertools
import operator
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from msnb.frontend import host
from msnb.frontend.control import CannotStayLoop
from msnb.frontend.origins import (
    ATOMS,
    CONTAINERS,
    Origin,
    has_hidden_state,
    is_plain_object,
    origin_of,
    origin_of_module,
)
from msnb.frontend.places import MISSING, Contents, Entry, same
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
                _hand_over(trace, value)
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
    if not is_about_containers:
        for value in given:
            _hand_over(trace, value)
    may_change = [value for value in given if isinstance(value, CONTAINERS)]
    if function in _READ_ONLY and not any(hasattr(value, "__missing__") for value in may_change):
        may_change = []
    is_watched = not is_about_containers and (
        hasattr(function, "cache_info") or any(map(_has_users_object, given))
    )
    with (
        _changing(trace, may_change),
        _watching_users_code(trace, name) if is_watched else contextlib.nullcontext(),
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


def _hand_over(trace: Trace, value: Any) -> None:
    if isinstance(value, Iterator):
        advance(trace, value)
    elif type(value) not in ATOMS:
        for leaf in trees.leaves(value) if trace.heap.spoiled else ():
            trace.checked(leaf)
        trace.watcher.saw_all_of(value, trace.heap.original_attributes)


def advance(trace: Trace, iterator: Iterator[Any]) -> None:
    if not trace.heap.advance(iterator):
        advice = "How far it has got would have to be known at compile time. Use a list and an index."
        raise trace.error(
            "this iterator is advanced under a condition or in a loop that a tensor decides", advice
        )


@contextlib.contextmanager
def _changing(trace: Trace, containers: list[Any]) -> Iterator[None]:
    places = [
        Contents(_whole_array(trace, each) if isinstance(each, np.ndarray) else each) for each in containers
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
    base = array.base if isinstance(array.base, np.ndarray) and array.flags.writeable else array
    if trace.watcher.is_outside(array):
        trace.watcher.admit(base, trace.watcher.label(array))
    return trace.heap.notice(base) if trace.heap.born(array) and not trace.watcher.is_outside(base) else base


# CPython may call back into the user's code, as `sorted` calls `__lt__`, where we cannot follow.


def _has_users_object(value: Any) -> bool:
    items = itertools.islice(value, 1) if isinstance(value, list | tuple) else ()
    return (
        is_plain_object(value) and origin_of(type(value)) is Origin.USER or any(map(_has_users_object, items))
    )


@contextlib.contextmanager
def _watching_users_code(trace: Trace, caller: str) -> Iterator[None]:
    """Guard the globals of any such code, and refuse it if it could have an effect."""

    def on_event(frame: types.FrameType, event: str, _: Any) -> None:
        if event == "call" and origin_of_module(frame.f_globals.get("__name__", "")) is Origin.USER:
            if frame.f_code.co_filename != "<string>" and not _is_harmless(trace, frame):
                raise trace.error(
                    f"`{caller}` calls `{frame.f_code.co_qualname}`, out of the compiler's sight",
                    "It may have effects. Call it directly, in a loop or a comprehension.",
                )

    outer: Callable[..., Any] | None = sys.getprofile()
    sys.setprofile(on_event)
    try:
        yield
    finally:
        sys.setprofile(outer)


def _is_harmless(trace: Trace, frame: types.FrameType) -> bool:
    code = frame.f_code
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_GLOBAL":
            value = trace.heap.read(Entry(frame.f_globals, step.argval))
            value = frame.f_builtins.get(step.argval) if value is MISSING else value
            origin = (
                origin_of_module(value.__name__) if isinstance(value, types.ModuleType) else origin_of(value)
            )
            if origin is Origin.IMPURE:
                return False
        elif step.opname in ("STORE_GLOBAL", "STORE_ATTR") and not code.co_name.endswith("init__"):
            return False
    closed_over = [frame.f_locals.get(name) for name in code.co_freevars]
    return "random" not in code.co_names and all(map(callable, closed_over))
