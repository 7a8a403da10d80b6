"""Python's operators, truth, indexing and iteration, for every sort of value that the front end meets."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any

import numpy as np

from msnb.core import subscripts
from msnb.core.errors import NeedsValueError
from msnb.core.growing import growing_in
from msnb.core.interop.proxies import ScalarProxy
from msnb.core.operands import Number, Opaque, Operand, kind_of, value_in
from msnb.core.parameter import Parameter
from msnb.core.promotion import is_number
from msnb.core.tensor import Tensor
from msnb.frontend.calls import arrays, attributes, calls, compile_time, lists
from msnb.frontend.objects import prelude
from msnb.frontend.objects.origins import CONTAINERS, has_hidden_state
from msnb.frontend.objects.places import MISSING
from msnb.frontend.paths import control, host
from msnb.frontend.paths.control import CannotStayLoop
from msnb.frontend.paths.trace import Trace
from msnb.ir.types import BOOL, FLAG
from msnb.primitives.elementwise import LOGICAL_NOT
from msnb.primitives.scalars import SCALAR_NOT, TO_NUMBER

_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}


# Truth


def truth(trace: Trace, value: Any) -> Any:
    """A bool or, if only the run can tell, a Tensor or Number that stands for one."""
    if isinstance(value, Opaque):
        return host.defer(trace, bool, (value,), {}, example=True)
    if isinstance(value, Tensor | Number):
        value = value._read() if isinstance(value, Tensor) else value
        TO_NUMBER.check(value, kind="bool")
        # Constant tensors could unroll a `while` or a recursion, which the user wrote to get a loop.
        if not trace.repeating and (known := known_value(value)) is not MISSING:
            return bool(known)
        return value if value._type in (FLAG, BOOL) else TO_NUMBER(value, kind="bool")
    if items := lists.grown(trace, value):
        return items.length.value() > 0
    for name in ("__bool__", "__len__"):
        if method := attributes.special(trace, value, name):
            return truth(trace, calls.call(trace, method, (), {}))
    return bool(value)


def known_value(operand: Operand) -> Any:
    try:
        return operand._concrete()
    except NeedsValueError:
        return MISSING


def static_truth(trace: Trace, value: Any, what: str) -> bool:
    holds = truth(trace, value)
    if not isinstance(holds, bool):
        raise trace.error(f"a tensor cannot decide {what}", "Use `ops.where`, or a loop with an `if` in it.")
    return holds


def negation(holds: Any) -> Any:
    return (
        not holds
        if isinstance(holds, bool)
        else (LOGICAL_NOT if isinstance(holds, Tensor) else SCALAR_NOT)(holds)
    )


def as_python_bool(holds: Any) -> Any:
    return TO_NUMBER(holds, kind="bool") if isinstance(holds, Tensor) else holds


# Operators


def unary(trace: Trace, function: Callable[..., Any], value: Any) -> Any:
    if method := attributes.special(trace, value, f"__{function.__name__}__"):
        return calls.call(trace, method, (), {})
    return compile_time.call_now(trace, function, (value,), {})


def binary(trace: Trace, function: Callable[..., Any], left: Any, right: Any) -> Any:
    is_whole_power = (
        function in (operator.pow, operator.ipow) and isinstance(right, Number) and right.kind is int
    )
    if is_whole_power and trace.may_unroll and is_number(left) and kind_of(left) is not float:
        raise CannotStayLoop  # the exponent's sign decides whether this is an int or a float
    if trace.heap.has_growing_lists and (result := lists.binary(trace, function, left, right)) is not MISSING:
        return result
    if (result := arrays.binary(trace, function, left, right)) is not MISSING:
        return result
    if isinstance(left, Tensor | Number | int | float | complex) and isinstance(
        right, Tensor | Number | int | float | complex
    ):
        return function(left, right)
    if (result := control.with_choices_made(trace, binary, function, left, right)) is not MISSING:
        return result
    name = function.__name__.rstrip("_")
    plain = name[1:] if name.startswith("i") else name
    tries = [(left, name, right), (left, plain, right), (right, _MIRRORED.get(plain, f"r{plain}"), left)]
    if type(right) is not type(left) and isinstance(right, type(left)):  # a subclass has the first word
        tries[1:] = tries[:0:-1]
    declined = False
    for owner, method_name, other in tries[name == plain :]:
        if method := attributes.special(trace, owner, f"__{method_name}__"):
            if (result := calls.call(trace, method, (other,), {})) is not NotImplemented:
                return result
            declined = True
    if name == "ne" and any(attributes.special(trace, side, "__eq__") for side in (left, right)):
        return as_python_bool(negation(truth(trace, binary(trace, operator.eq, left, right))))
    if declined and name == "eq":
        return left is right
    return compile_time.call_now(trace, function, (left, right), {})


def identical(trace: Trace, left: Any, right: Any) -> Any:
    if left is right:
        return True
    if (result := control.with_choices_made(trace, identical, left, right)) is not MISSING:
        return result
    for this, other in ((left, right), (right, left)):
        if isinstance(this, Opaque):
            return host.defer(trace, operator.is_, (left, right), {}, example=True)
        if isinstance(this, Number) and isinstance(other, bool):
            return this.kind is bool and this == other
    if _may_be(trace, left, right) or _may_be(trace, right, left):
        raise trace.error(
            "whether these are one object is not known at compile time", "To compare values, use `==`."
        )
    return False


def _may_be(trace: Trace, this: Any, other: Any) -> bool:
    """Whether two objects that are distinct now could be one when the graph runs."""
    if isinstance(this, Number):
        return isinstance(other, Number | int | float | complex)
    if type(this) is not type(other):  # a merged Tensor may have been a Parameter or an array
        is_merged = type(this) is Tensor and isinstance(other, Tensor | np.ndarray)
        sources = trace.heap.sources_of(trace.heap.tied_to(this))[1:] if is_merged else ()
        return any(
            each is other or isinstance(each, Parameter) and _may_be(trace, each, other)
            for each in sources
            if type(each) is type(other)
        )
    if isinstance(this, Parameter):
        return value_in(this) is not None  # one that a tensor chose
    if id(this) in trace.arguments:
        return id(other) in trace.arguments or trace.watcher.is_outside(other)
    return any(each is other for each in trace.heap.connected([this, *trace.heap.aliases(this)]))


def contains(trace: Trace, container: Any, item: Any) -> Any:
    if (result := control.with_choices_made(trace, contains, container, item)) is not MISSING:
        return result
    if isinstance(container, Tensor):
        return as_python_bool(truth(trace, container._contains(item)))
    if method := attributes.special(trace, container, "__contains__"):
        return as_python_bool(truth(trace, calls.call(trace, method, (item,), {})))
    has_operands = isinstance(container, list | tuple) and any(
        isinstance(each, Operand) for each in container
    )
    is_searched = isinstance(container, list | tuple) and isinstance(item, Tensor)
    is_searched |= isinstance(container, list | tuple | set | frozenset | dict) and isinstance(item, Number)
    is_searched |= isinstance(container, Iterator) and bool(trace.heap.born(container))
    if (
        has_operands
        or is_searched
        or growing_in(container)
        or attributes.special(trace, container, "__iter__")
    ):
        return calls.call(trace, prelude.contains, (container, item), {})
    return as_python_bool(
        truth(trace, compile_time.call_now(trace, operator.contains, (container, item), {}))
    )


# Indexing


def get_item(trace: Trace, owner: Any, key: Any) -> Any:
    if isinstance(owner, Tensor):
        return owner[_subscript(trace, key)]
    if items := lists.grown(trace, owner):
        return lists.get_item(trace, owner, items, key)
    if (result := arrays.get_item(trace, owner, key)) is not MISSING:
        return result
    if isinstance(owner, dict) and isinstance(key, ScalarProxy):
        key = key.item()
    if (result := control.with_choices_made(trace, get_item, owner, key)) is not MISSING:
        return result
    if method := attributes.special(trace, owner, "__getitem__"):
        return calls.call(trace, method, (key,), {})
    if isinstance(owner, list | tuple) and _is_undecided(key):
        return _at_position(trace, owner, key, owner.__getitem__)
    if isinstance(owner, dict) and isinstance(key, Number) and _is_undecided(key):
        keys = [each for each in owner if isinstance(each, int | float)]
        position = calls.call(trace, prelude.position_of_key, (keys, key), {})
        return _at_position(trace, keys, position, lambda index: owner[keys[index]])
    return compile_time.call_now(trace, operator.getitem, (owner, key), {})


def set_item(trace: Trace, owner: Any, key: Any, value: Any) -> None:
    """A value of MISSING deletes."""
    function: Any = operator.delitem if value is MISSING else operator.setitem
    if type(owner) is list and lists.set_item(trace, owner, key, value):
        return
    if isinstance(owner, np.ndarray | np.flatiter) and value is not MISSING:
        key, value = lists.with_arrays(trace, (key, value)) if trace.heap.has_growing_lists else (key, value)
        owner = arrays.InGraph(trace).to_be_written(arrays.latest(trace, owner), (key, value))
    key = _subscript(trace, key) if isinstance(owner, Tensor) else key
    args = (key,) if value is MISSING else (key, value)
    if isinstance(owner, Tensor):
        function(owner, *args)
    elif method := attributes.special(trace, owner, f"__{function.__name__}__"):
        calls.call(trace, method, args, {})
    elif isinstance(owner, list) and _is_undecided(key):
        _at_position(trace, owner, key, lambda index: set_item(trace, owner, index, value))
    else:
        compile_time.call_now(trace, function, (owner, *args), {})


def _subscript(trace: Trace, key: Any) -> Any:
    """A tuple that a Python node gave, as `np.unravel_index` does, has an index for each axis."""
    return tuple(_opaque_items(trace, key)) if subscripts.is_a_run_time_tuple(key) else key


def _is_undecided(key: Any) -> bool:
    return isinstance(key, Tensor | Number) and known_value(key) is MISSING


def _at_position(trace: Trace, items: Any, key: Any, action: Callable[[int], Any]) -> Any:
    """A branch for each position that an index could have."""
    if trace.may_unroll and isinstance(key, Number):
        raise CannotStayLoop
    index = calls.call(
        trace, prelude.checked_index, (key.item() if isinstance(key, Tensor) else key, len(items)), {}
    )
    return control.select(
        trace, index, [functools.partial(action, position) for position in range(len(items))]
    )


# Iteration


def iterate(trace: Trace, iterable: Any) -> Iterator[Any]:
    """The items, which must be of a number that is known at compile time."""
    if isinstance(iterable := arrays.latest(trace, iterable), Opaque):
        return _opaque_items(trace, iterable)
    if growing_in(iterable):
        return lists.one_by_one(trace, iterable)
    if method := attributes.special(trace, iterable, "__iter__"):
        iterator = calls.call(trace, method, (), {})
        step = attributes.special(trace, iterator, "__next__")
        return _until(trace, StopIteration, step, itertools.repeat(())) if step else iterate(trace, iterator)
    if not isinstance(iterable, Iterable) and (method := attributes.special(trace, iterable, "__getitem__")):
        return _until(trace, IndexError, method, zip(itertools.count()))
    if trace.watcher.is_outside(iterable) and has_hidden_state(iterable):
        raise trace.error(
            f"compiled code cannot loop over `{trace.watcher.label(iterable)}`, which comes from outside",
            "Its items could differ from call to call. Loop outside, or pass a list.",
        )
    if isinstance(iterable, Iterator):
        return _tracked(trace, iterable)
    if type(iterable) is np.ndarray and iterable.ndim:  # the loop's body may write a tensor into it
        return (trace.checked(arrays.latest(trace, iterable))[index] for index in range(len(iterable)))
    return _while_unspoiled(trace, iterable) if isinstance(iterable, CONTAINERS) else iter(iterable)


def _tracked(trace: Trace, iterator: Iterator[Any]) -> Iterator[Any]:
    while True:
        compile_time.advance(trace, trace.checked(iterator) if trace.heap.has_growing_lists else iterator)
        if (item := next(iterator, MISSING)) is MISSING:
            return
        yield item


def _until(
    trace: Trace, end: type[Exception], method: Any, arguments: Iterator[tuple[Any, ...]]
) -> Iterator[Any]:
    for args in arguments:
        try:
            yield calls.call(trace, method, args, {})
        except end as error:
            if hasattr(error, "headline"):  # a CompileError of that kind
                raise
            return


def _opaque_items(trace: Trace, iterable: Opaque) -> Iterator[Any]:
    lengths = {len(each) if isinstance(each, Sized) else None for each in iterable.examples}
    if len(lengths) != 1 or (length := lengths.pop()) is None:
        raise TypeError("only the run can tell how many items this has, so compiled code cannot unpack it")
    items = host.defer(trace, prelude.exactly, (iterable, length), {})
    items._examples = tuple(map(list, iterable.examples))
    return (get_item(trace, items, index) for index in range(length))


def _while_unspoiled(trace: Trace, container: Any) -> Iterator[Any]:
    """The loop's own body may change the container, on some paths only."""
    for item in container:
        yield item
        if growing_in(trace.checked(container)):
            advice = "Write it as `while i < len(items)`."
            raise trace.error("a tensor changes the length of the list that this loop goes over", advice)


def pairs(trace: Trace, mapping: Any) -> list[tuple[Any, Any]]:
    """What `**mapping` gives."""
    keys = iterate(trace, attributes.call_method(trace, mapping, "keys"))
    return [(key, get_item(trace, mapping, key)) for key in keys]
