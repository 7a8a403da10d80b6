"""What Python can do with a list whose items the graph holds. `paths/lists.py` says how one comes about.

CPython must never look into such a list, since it would find one item. So each way to use it is either
written here, or waits for the run, which has the real list. If its length is known after all, as it is after
a long `for`, it can also be given its items back, one node each.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import operator
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from msnb.core import trees
from msnb.core.growing import Growing, growing_in
from msnb.core.interop.arrays import is_numerical, takes_a_sequence
from msnb.core.interop.proxies import ArrayProxy, Proxy
from msnb.core.operands import Number, kind_of
from msnb.core.promotion import is_number
from msnb.core.tensor import Tensor
from msnb.frontend.calls import calls, protocols
from msnb.frontend.objects import prelude
from msnb.frontend.objects.origins import CONTAINERS
from msnb.frontend.objects.places import MISSING, Contents
from msnb.frontend.paths.items import WIDE, Unlike
from msnb.frontend.paths.lists import Grown
from msnb.frontend.paths.trace import Trace
from msnb.ir import dtypes


def grown(trace: Trace, thing: Any) -> Grown | None:
    found = growing_in(thing)
    return found if isinstance(found, Grown) and trace.checked(thing) is thing else None


def growing_lists_in(thing: Any, depth: int = 8) -> list[Any]:
    """The lists and tuples that have a Grown, among this and the containers in it."""
    if growing_in(thing):
        return [thing]
    return (
        [each for child in trees.children(thing) for each in growing_lists_in(child, depth - 1)]
        if depth
        else []
    )


def _become(trace: Trace, items: list[Any], contents: tuple[Any, ...]) -> None:
    trace.before_change(items)
    Contents(items).set(contents)


# Giving the items back


def one_by_one(trace: Trace, items: Any) -> Iterator[Any]:
    """The list may change meanwhile, as it may in Python."""
    position = 0
    while isinstance(length := calls.call(trace, len, (items,), {}), int):
        if position >= length:
            return
        yield protocols.get_item(trace, items, position)
        position += 1
    raise TypeError(prelude.ONLY_A_FOR)


def given_back(trace: Trace, things: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """The same things, with their own items in each growing list; or None, if only the run can do that."""
    found = growing_lists_in(things)
    if any(each[0].length.unknown is not None for each in found):
        return None
    for items in (each for each in found if type(each) is list and growing_in(each)):
        trace.heap.write(Contents(items), tuple(one_by_one(trace, items)))
    things = tuple(tuple(one_by_one(trace, each)) if growing_in(each) else each for each in things)
    return None if growing_lists_in(things) else things


def refusal(trace: Trace, what: str) -> Exception:
    advice = "Make one tensor of it with `ops.stack`, or go over it with a `for`."
    return trace.error(f"{what} cannot take a list whose length a tensor decides", advice)


def is_looked_into(function: Any, owner: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bool:
    """Whether a pure function might see what is in a growing list, and not only keep it or pass it on."""
    name = getattr(function, "__name__", "")
    is_record = isinstance(function, type) and (
        hasattr(function, "_fields") or dataclasses.is_dataclass(function)
    )
    is_generated = isinstance(function, types.FunctionType) and name in ("__init__", "__new__", "_replace")
    makes_one = function in (types.SimpleNamespace, functools.partial) or function is dict and not args
    is_an_error = isinstance(function, type) and issubclass(function, Exception)
    if is_record or is_generated or makes_one or is_an_error or name in _KEEP_THEM:
        return growing_in(args[0] if function is operator.setitem else owner) is not None
    given = owner, *args, *kwargs.values()
    is_shallow = name in _SHALLOW and (owner is None or isinstance(owner, CONTAINERS))
    return any(map(growing_in, given)) if is_shallow else bool(growing_lists_in(given))


_KEEP_THEM = "append appendleft get insert setdefault setitem".split()
_SHALLOW = """add clear copy delitem dict enumerate extend getitem iadd items iter keys len list map next
pop popitem reverse reversed tuple update values zip""".split()
"""These look at a container's items, and not into them."""


# Indexing


def _integer(key: Any) -> Any:
    number = key.item() if isinstance(key, Tensor | np.generic) else key
    if not is_number(number) or kind_of(number) not in (bool, int):
        what = kind_of(number).__name__ if is_number(number) else type(key).__name__
        raise TypeError(f"list indices must be integers or slices, not {what}")
    known = protocols.known_value(number) if isinstance(number, Number) else number
    return int(known) if known is not MISSING else number + 0 if number.kind is bool else number


def _position(items: Grown, key: Any) -> Any:
    """Counted from the start. One that is out of range stays so."""
    index = _integer(key)
    if isinstance(index, int):
        return index if index >= 0 else (items.length + index).value()
    return index + items.length.value() * (index < 0)


def _checked_position(items: Grown, key: Any, message: str = "list index out of range") -> Any:
    position = _position(items, key)
    if isinstance(position, int) and items.length.unknown is None and not 0 <= position < items.length.known:
        raise IndexError(message)
    return position


def _clamped(items: Grown, key: Any, is_forwards: bool = True) -> Any:
    """A bound of a slice."""
    position, low = _position(items, key), 0 if is_forwards else -1
    high = (items.length + low).value()
    return position + (low - position) * (position < low) + (high - position) * (position > high)


def get_item(trace: Trace, owner: Any, items: Grown, key: Any) -> Any:
    if not isinstance(key, slice):
        return items.item(trace, _checked_position(items, key))
    step = 1 if key.step is None else _integer(key.step)
    if not isinstance(step, int):
        raise trace.error("a tensor cannot decide both how long a list is, and the step of its slice")
    if step == 0:
        raise ValueError("slice step cannot be zero")
    if key.start is key.stop is None and step == 1:
        return type(owner)([items])
    ends = (0, items.length.value()) if step > 0 else ((items.length + -1).value(), -1)
    bounds = [
        end if b is None else _clamped(items, b, step > 0) for b, end in zip((key.start, key.stop), ends)
    ]
    return type(owner)(calls.call(trace, prelude.picked, (owner, *bounds, step), {}))


def set_item(trace: Trace, owner: list[Any], key: Any, value: Any) -> bool:
    """A value of MISSING deletes. Returns whether it has been done."""
    items = grown(trace, owner)
    if not isinstance(key, slice):
        if items and value is MISSING:
            _pop(trace, owner, items, key)
        elif items:
            position = _checked_position(items, key, error := "list assignment index out of range")
            items.item(trace, position, error=error)  # so that the run checks it too
            _put(trace, owner, items, value, position)
        return items is not None
    if not items and not growing_in(value):
        return False
    if key.start is key.stop is key.step is None:
        _become(trace, owner, () if value is MISSING else tuple(calls.call(trace, list, (value,), {})))
    elif given := given_back(trace, (owner, value)):
        protocols.set_item(trace, owner, key, given[1])
    else:
        raise refusal(trace, "assigning or deleting a slice")
    return True


# Methods


def _put(trace: Trace, owner: list[Any], items: Grown, item: Any, position: Any = None) -> None:
    try:
        _become(trace, owner, (items.with_item(trace, item, position),))
    except Unlike as unlike:
        conflict = unlike.conflict(trace.describe_container(owner))
        raise trace.error(conflict.headline, conflict.detail) from None


def _pop(trace: Trace, owner: list[Any], items: Grown, key: Any = -1) -> Any:
    if not (isinstance(key, int) and key == -1):
        return calls.call(
            trace, prelude.pop_at, (owner, _checked_position(items, key, "pop index out of range")), {}
        )
    item = items.item(trace, _checked_position(items, -1, error := "pop from empty list"), error=error)
    _become(trace, owner, (items.without_last(trace),))
    return item


def _insert(trace: Trace, owner: list[Any], items: Grown, key: Any, item: Any) -> None:
    calls.call(trace, prelude.insert_at, (owner, _clamped(items, key), item), {})


def _reverse(trace: Trace, owner: list[Any], items: Grown) -> None:
    _become(trace, owner, tuple(get_item(trace, owner, items, slice(None, None, -1))))


def extend(trace: Trace, owner: list[Any], more: Any) -> None:
    if not owner and growing_in(more):
        _become(trace, owner, tuple(more))
    else:
        calls.call(trace, prelude.extend, (owner, tuple(more) if more is owner else more), {})


_METHODS: dict[str, Callable[..., Any]] = {
    "append": lambda trace, owner, items, item: _put(trace, owner, items, item),
    "pop": _pop,
    "insert": _insert,
    "reverse": _reverse,
    "clear": lambda trace, owner, items: _become(trace, owner, ()),
    "copy": lambda trace, owner, items: [items],
}


def call(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """A method of such a list, or one of NumPy's functions on one; or else MISSING."""
    if getattr(function, "__objclass__", None) is list and args and type(args[0]) is list:  # `list.append`
        function, args = getattr(args[0], function.__name__), args[1:]
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if type(owner) is list and isinstance(function, types.BuiltinMethodType):
        items = grown(trace, owner)
        if name == "extend" and len(args) == 1 and (items or prelude.has_unknown_length(args[0])):
            return extend(trace, owner, *args)
        if items and name in _METHODS and not kwargs:
            return _METHODS[name](trace, owner, items, *args)
        if items and name in ("sort", "remove") and given_back(trace, (owner,)) is None:
            raise refusal(trace, f"`{name}`")
    elif function is copy.copy and len(args) == 1 and grown(trace, args[0]):
        return type(args[0])(args[0])
    elif is_numerical(function) and growing_lists_in((args, dict(kwargs))):
        return _call_numpy(trace, function, args, kwargs)
    return MISSING


# Operators


def binary(trace: Trace, function: Any, left: Any, right: Any) -> Any:
    """An operator with such a list on one side, or else MISSING."""
    if not grown(trace, left) and not grown(trace, right):
        return MISSING
    if any(isinstance(side, Proxy | np.ndarray | np.generic) for side in (left, right)):
        return protocols.binary(trace, function, with_arrays(trace, left), with_arrays(trace, right))
    if isinstance(left, Tensor) or isinstance(right, Tensor):
        return function(left, right)
    if function is operator.iadd and type(left) is list:
        extend(trace, left, right)
        return left
    if function in (operator.add, operator.iadd) and type(left) is type(right):
        extend(trace, both := trace.heap.notice(list(left)), right)
        return type(left)(both)
    if function in (operator.eq, operator.ne) and type(left) is type(right) and not (left and right):
        return function((left or right)[0].length.value(), 0)
    if function is operator.imul and given_back(trace, (left,)) is None:
        raise refusal(trace, "`*=`")
    return MISSING


def unzipped(trace: Trace, items: Any) -> Any:
    """`zip(*items)`, or else MISSING."""
    found = grown(trace, items)
    if (
        found is None
        or not isinstance(form := found.layout.form, tuple)
        or not issubclass(form[0][0], tuple | list)
    ):
        return MISSING
    return calls.call(trace, prelude.unzipped, (items, len(form[1])), {})


def totals(trace: Trace, owner: Any) -> list[Tensor]:
    """For each place in the items that has tensors or floats, the sum of all their elements."""
    items = grown(trace, owner)
    assert items is not None
    found = []
    for index, column in enumerate(items.layout.columns):
        dtype = getattr(WIDE.get(column.type, column.type), "dtype", None)
        if dtype is not None and not dtypes.is_bool(dtype):
            found.append(calls.call(trace, prelude.total, ([items.column(index)], Tensor(0, dtype)), {}))
    return found


# NumPy


def with_arrays(trace: Trace, thing: Any) -> Any:
    """With an array in place of each growing list."""
    if items := grown(trace, thing):
        return ArrayProxy.of(items.for_numpy().as_tensor())
    if not growing_lists_in(thing) or (split := trees.split(thing)) is None:
        return thing
    return trees.join(split[0], [with_arrays(trace, child) for child in split[1]])


def _call_numpy(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    items = grown(trace, args[0]) if args else None
    if items is None or not takes_a_sequence(function):
        return calls.call(trace, function, with_arrays(trace, args), with_arrays(trace, dict(kwargs)))
    items, options = items.for_numpy(), dict(zip(["axis", "out"], args[1:]), **kwargs)
    axis = options.pop("axis", 0)
    if function in (np.stack, np.concatenate) and not options and axis is not None:
        return ArrayProxy.of(items.joined(axis, new_axis=function is np.stack))
    if function in _JOINS and len(args) == 1 and not kwargs:
        return ArrayProxy.of(_JOINS[function](items))
    if (given := given_back(trace, args)) is None:
        raise refusal(trace, f"this call of `np.{function.__name__}`")
    return calls.call(trace, function, given, kwargs)


_JOINS: dict[Any, Callable[[Growing], Tensor]] = {
    np.vstack: Growing.as_rows,
    np.hstack: Growing.side_by_side,
    np.column_stack: Growing.as_columns,
}
