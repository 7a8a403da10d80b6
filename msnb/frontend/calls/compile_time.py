"""Calls that CPython runs at compile time: msnb's own library, and pure functions such as `np.eye`."""

from __future__ import annotations

import contextlib
import enum
import functools
import operator
import types
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from msnb.core import recording, trees
from msnb.core.errors import NeedsValueError
from msnb.core.growing import growing_in
from msnb.core.interop.arrays import is_numerical
from msnb.core.operands import Number, Opaque, Operand
from msnb.core.tensor import Tensor, as_tensor
from msnb.frontend.calls import arrays, callbacks, lists, stand_ins
from msnb.frontend.objects import prelude
from msnb.frontend.objects.origins import (
    ATOMS,
    CONTAINERS,
    has_hidden_state,
    is_consumable,
    items_in,
    origin_of,
    viewed_by,
)
from msnb.frontend.objects.places import Contents, same
from msnb.frontend.paths import host
from msnb.frontend.paths.control import CannotStayLoop
from msnb.frontend.paths.trace import Trace
from msnb.ir.callers import Origin
from msnb.ir.errors import CompileError
from msnb.primitives.scalars import MATH


class Habit(enum.Flag):
    """What a pure function is known to do with its arguments. Any other may read and change all of them."""

    CALLS_THEM = enum.auto()
    STORES_THEM = enum.auto()  # without looking into them
    TAKES_EVERY_ITEM = enum.auto()  # of the first, before it does anything else
    GOES_BY_KEY = enum.auto()  # it looks at one place in a container, and not into what is there
    CHANGES_NOTHING = enum.auto()
    CHANGES_THE_FIRST = enum.auto()
    READS_ARRAYS = enum.auto()  # in containers too, and changes nothing
    MOVES_ITEMS = enum.auto()  # out of a container, without looking into them


_NAMES_BY_HABIT = {
    Habit.CALLS_THEM: "accumulate apply_along_axis defaultdict dropwhile filter filterfalse fromfunction "
    "groupby iter map max min reduce sort sorted starmap takewhile vectorize",
    Habit.STORES_THEM: "__init__ __new__ append appendleft insert partial setdefault setitem",
    Habit.TAKES_EVERY_ITEM: "join sorted",
    Habit.GOES_BY_KEY: "append appendleft get getitem insert len pop setdefault setitem",
    Habit.CHANGES_NOTHING: "contains enumerate getitem isinstance len list tuple zip",
    Habit.CHANGES_THE_FIRST: "iadd setitem",
    Habit.READS_ARRAYS: "deepcopy format repr str",
    Habit.MOVES_ITEMS: "chain combinations enumerate extend items iter keys list pairwise product reverse "
    "reversed tuple values zip",
}


@functools.cache
def _habits_by_name(name: str) -> Habit:
    found = (habit for habit, names in _NAMES_BY_HABIT.items() if name in names.split())
    return functools.reduce(operator.or_, found, Habit(0))


def _habits(function: Any) -> Habit:
    return _habits_by_name(getattr(function, "__name__", ""))


def call_library(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    if function in (Tensor.asnumpy, Tensor.tolist):
        return _or_on_every_run(trace, function, (*map(as_tensor, args),), kwargs)
    if getattr(function, "__code__", None) not in recording.GUARD_THEIR_OWN_READS:
        args = tuple(arrays.all_latest(trace, each) for each in args)
        for value in (*args, *kwargs.values()):
            if not isinstance(value, Operand):
                _hand_over(trace, value, is_library=True)
        may_look = trace.heap.has_growing_lists and getattr(function, "__module__", "") != prelude.__name__
        if may_look and lists.growing_lists_in((args, dict(kwargs))):
            return _call_library_on_lists(trace, function, args, kwargs)
    return stand_ins.checking_shapes(trace, functools.partial(function, *args, **kwargs), args)


def _call_library_on_lists(
    trace: Trace, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> Any:
    """Library code that did not make one tensor of each growing list has taken it for a list of one."""
    expected = trace.lists_joined + len(lists.growing_lists_in((args, dict(kwargs))))
    with trace.attempt() as attempt:
        try:
            result = function(*args, **kwargs)
        except Exception:
            if trace.lists_joined >= expected:
                raise
        if trace.lists_joined >= expected:
            return result
        attempt.is_discarded = True
    if (given := lists.given_back(trace, (*args, *kwargs.values()))) is None:
        raise lists.refusal(trace, f"`{getattr(function, '__name__', type(function).__name__)}`")
    return call_library(trace, function, given[: len(args)], dict(zip(kwargs, given[len(args) :])))


def call_now(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """Call a pure function. If it turns out to need a tensor's value, it runs with the graph instead."""
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    owner = None if isinstance(owner, types.ModuleType) else owner
    habits = _habits(function)
    if trace.heap.has_growing_lists and lists.is_looked_into(function, owner, args, kwargs):
        is_text = function in (str, repr, format) or isinstance(owner, str)
        if is_text or (whole := lists.given_back(trace, (owner, *args, *kwargs.values()))) is None:
            return host.defer(trace, function, args, kwargs)
        function = function if whole[0] is owner else getattr(whole[0], name)
        return call_now(trace, function, whole[1 : 1 + len(args)], dict(zip(kwargs, whole[1 + len(args) :])))
    if type(owner) is list and name == "append" and args:
        trace.heap.lines[Contents(owner), id(args[0])] = trace.source
    if trace.heap.successors:
        only_reads = Habit.READS_ARRAYS in habits or is_numerical(function)
        args = tuple((arrays.all_latest if only_reads else arrays.latest)(trace, each) for each in args)
    if (
        Habit.TAKES_EVERY_ITEM in habits
        and args
        and isinstance(args[0], Iterator)
        and trace.heap.born(args[0])
    ):
        items = call_now(trace, list, args[:1], {})  # a list can be gone through a second time
        args = trace.heap.notice(items), *args[1:]
    given = [value for value in (owner, *args, *kwargs.values()) if type(value) not in ATOMS]
    if _must_wait(trace, function, [owner, *args] if function is dict or name == "update" else given):
        return host.defer(trace, function, args, kwargs)
    if Habit.CALLS_THEM in habits:
        args, kwargs = tuple(map(_followed, args)), {key: _followed(value) for key, value in kwargs.items()}
    is_about_containers = Habit.GOES_BY_KEY in habits and (
        isinstance(owner, CONTAINERS) or function in (len, operator.getitem, operator.setitem)
    )
    for value in map(trace.checked, given):
        if not is_about_containers or is_consumable(value):
            _hand_over(trace, value, False, looks_inside=Habit.MOVES_ITEMS not in habits)
    may_change = [value for value in given if isinstance(value, (*CONTAINERS, np.flatiter))]
    may_change += [each for value in given if isinstance(value, ChainMap) for each in viewed_by(value)]
    if Habit.CHANGES_NOTHING in habits and not any(hasattr(value, "__missing__") for value in may_change):
        may_change = []
    is_watched = callbacks.may_call_back(function, given[:1] if is_about_containers else given)
    with (
        _changing(trace, may_change),
        callbacks.watching(trace, name) if is_watched else contextlib.nullcontext(),
    ):
        if any(isinstance(value, Iterator) for value in given):  # what it took from one cannot be taken again
            return function(*args, **kwargs)
        return _or_on_every_run(trace, function, args, kwargs)


def _must_wait(trace: Trace, function: Any, given: list[Any]) -> bool:
    """Whether the call looks into something that exists, or has its state, only when the graph runs."""
    if any(trace.watcher.is_outside(value) and has_hidden_state(value) for value in given):
        return True
    if not any(isinstance(value, Opaque) for value in given):
        return False
    if Habit.STORES_THEM in _habits(function) or is_exception(function):
        return function is operator.setitem and isinstance(given[0], Opaque | np.ndarray)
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
        would_be_known = bool(trace.may_unroll) and not any(
            isinstance(leaf, Tensor | Opaque) for leaf in leaves
        )
        would_be_known &= trace.may_unroll_cheaply or f"math.{getattr(function, '__name__', '')}" not in MATH
        if would_be_known and not _makes_a_message(trace, function, args):
            raise CannotStayLoop from None
        changes_a_container = Habit.CHANGES_THE_FIRST in _habits(function) and isinstance(args[0], CONTAINERS)
        if isinstance(error, CompileError) or changes_a_container:
            raise
    if function in (str, repr, format) or isinstance(getattr(function, "__self__", None), str):
        return stand_ins.with_true_values(
            trace, lambda *given: host.defer(trace, function, given, kwargs), args
        )
    return host.defer(trace, function, args, kwargs)


def _makes_a_message(trace: Trace, function: Any, args: tuple[Any, ...]) -> bool:
    """As in `print(f"step {i}")`. Nothing is lost if that text is known only when the graph runs."""
    template = args[0] if function is operator.mod else getattr(function, "__self__", None)
    return trace.source in trace.messages and isinstance(template, str)


def is_exception(function: Any) -> bool:
    return isinstance(function, type) and issubclass(function, Exception)


def looks_into(function: Any) -> bool:
    """Whether it is CPython's, and may do more with an argument than keep it or call it."""
    return origin_of(function) is Origin.PURE and not _habits(function) & (
        Habit.STORES_THEM | Habit.CALLS_THEM
    )


def _followed(value: Any) -> Any:
    """A function that CPython is about to call goes through the front end all the same."""
    is_function = callable(value) and not isinstance(value, Iterable)  # a CellList or an Enum is both
    return functools.partial(recording.invoke, value) if is_function else value


def _hand_over(trace: Trace, value: Any, is_library: bool, looks_inside: bool = True) -> None:
    if is_consumable(value) and trace.heap.born(value) or isinstance(value, Iterator):
        advance(trace, value)
    elif type(value) not in ATOMS:
        if trace.heap.spoiled:
            _check_throughout(trace, value, 8 if looks_inside else 0)
        trace.watcher.saw_all_of(value, trace.heap.original_attributes, is_library)


def _check_throughout(trace: Trace, value: Any, depth: int) -> None:
    for _, item in items_in(value) if not growing_in(trace.checked(value)) and depth else ():
        _check_throughout(trace, item, depth - 1)


def can_advance(trace: Trace, thing: Any) -> bool:
    if trace.heap.born(trace.heap.notice(thing)) < trace.optional_since:
        raise CannotStayLoop  # now, since what this try took from it could not be put back
    return trace.heap.advance(thing)


def advance(trace: Trace, thing: Any) -> None:
    if not can_advance(trace, thing):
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
