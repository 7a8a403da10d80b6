"""Built-in functions that mean something more when a tensor is involved."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from msnb.core import trees
from msnb.core.interop.arrays import as_complex, is_numbers
from msnb.core.interop.proxies import Proxy
from msnb.core.operands import Number, Opaque, Operand
from msnb.core.tensor import Tensor
from msnb.frontend.calls import arrays, attributes, calls, compile_time, guises, lists, protocols, stand_ins
from msnb.frontend.objects import prelude
from msnb.frontend.objects.functions import Function
from msnb.frontend.objects.origins import is_plain_object
from msnb.frontend.objects.places import MISSING
from msnb.frontend.paths import control, examples, host
from msnb.frontend.paths.trace import Trace
from msnb.primitives.scalars import TO_NUMBER

Builtin = Callable[..., Any]
"""Takes the trace and the call's arguments. Returns MISSING to let CPython make the call after all."""

_BUILTINS: dict[int, Builtin] = {}


def call(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    if getattr(function, "__objclass__", None) is object and hasattr(function, "__self__"):  # by `super()`
        function, args = getattr(object, function.__name__), (function.__self__, *args)
    if examples.is_shuffle(function) and len(args) == 1 and type(args[0]) is list:
        if lists.grown(trace, args[0]) and lists.given_back(trace, args) is None:
            raise lists.refusal(trace, "`shuffle`")
        return _shuffle(trace, function, args[0]) if trace.heap.born(args[0]) else MISSING
    if (
        type(owner := getattr(function, "__self__", None)) is list
        and function.__name__ == "sort"
        and not args
    ):
        found = _in_order(trace, owner, **kwargs)
        return found if found is MISSING else protocols.set_item(trace, owner, slice(None), found)
    own = _BUILTINS.get(id(function))
    return arrays.call(trace, function, args, kwargs) if own is None else own(trace, *args, **kwargs)


def _instead_of(*functions: Any) -> Callable[[Builtin], Builtin]:
    """With several functions, the replacement takes the one that was called as its first argument."""

    def register(replacement: Builtin) -> Builtin:
        for function in functions:
            _BUILTINS[id(function)] = (
                functools.partial(replacement, function) if len(functions) > 1 else replacement
            )
        return replacement

    return register


def _by_method(trace: Trace, function: Any, value: Any, *args: Any) -> Any:
    method = attributes.special(trace, value, f"__{function.__name__}__")
    return calls.call(trace, method, args, {}) if method else MISSING


def _as_number(value: Any) -> Any:
    """A tensor of one element as the Python number that it holds, which may be known already."""
    number = value.item() if isinstance(value, Tensor) else value
    known = protocols.known_value(number) if isinstance(number, Number) else MISSING
    return number if known is MISSING else known


def _shuffle(trace: Trace, shuffle: Any, items: list[Any]) -> None:
    """The order is drawn on every run, so each item becomes one that the run chooses."""
    kinds = {type(item) for item in items}
    are_numbers = len(kinds) == 1 and kinds <= {bool, int, float}
    pack = tuple(items if are_numbers else range(len(items)))

    def shuffled() -> list[Any]:
        shuffle(values := list(pack))
        return values

    order, before = host.defer(trace, shuffled, (), {}), list(items)
    for position in range(len(items)):
        item = host.defer(
            trace, operator.getitem, (order, position), {}, example=before[0] if are_numbers else 0
        )
        protocols.set_item(
            trace, items, position, item if are_numbers else protocols.get_item(trace, before, item)
        )


@_instead_of(print)
def _print(trace: Trace, *values: Any, **options: Any) -> None:
    stand_ins.with_true_values(trace, functools.partial(host.print_when_run, trace, **options), values)


@_instead_of(len)
def _len(trace: Trace, value: Any) -> Any:
    if items := lists.grown(trace, value):
        return items.length.value()
    return value.shape[0] if isinstance(value, Tensor) and value.ndim else _by_method(trace, len, value)


@_instead_of(int, float)
def _convert(kind: type, trace: Trace, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or kwargs:
        return MISSING
    if isinstance(args[0], Opaque):
        return host.defer(trace, kind, args, {}, example=kind())
    if isinstance(args[0], Tensor | Number):
        may_lose_a_gradient = kind is float and isinstance(args[0], Tensor)
        return _as_number(
            TO_NUMBER(args[0], kind=kind.__name__, **{"by": "float"} if may_lose_a_gradient else {})
        )
    return _by_method(trace, kind, args[0])


@_instead_of(complex)
def _complex(trace: Trace, *args: Any, **kwargs: Any) -> Any:
    is_of_tensors = any(isinstance(each, Tensor) for each in args) and is_numbers(args)
    return as_complex(*args, **kwargs) if is_of_tensors else MISSING


@_instead_of(bool, operator.truth, operator.not_)
def _bool(function: Any, trace: Trace, value: Any = False) -> Any:
    holds = protocols.truth(trace, value)
    return protocols.as_python_bool(protocols.negation(holds) if function is operator.not_ else holds)


@_instead_of(abs, round, hash, repr, str, format, reversed, next)
def _through_method(function: Any, trace: Trace, *args: Any, **kwargs: Any) -> Any:
    if not args or kwargs or function is next and len(args) > 1:
        return MISSING
    if function is reversed and lists.grown(trace, args[0]):
        return prelude.Backwards(args, _len(trace, *args))
    if function is format and args[1:] in ((), ("",)) and is_plain_object(args[0]):
        if attributes.class_member(trace, type(args[0]), "__format__") is object.__format__:
            return calls.call(trace, str, args[:1], {})
    if function is str and not attributes.special(trace, args[0], "__str__"):
        function = repr if attributes.class_member(trace, type(args[0]), "__str__") is object.__str__ else str
    return _by_method(trace, function, *args, *[""] * (function is format and len(args) == 1))


@_instead_of(range)
def _range(trace: Trace, *given: Any) -> Any:
    bounds = [*map(_as_number, given)]
    if not any(isinstance(bound, Operand) for bound in bounds):
        return range(*bounds)
    range(*(bound.kind(1) if isinstance(bound, Number) else bound for bound in bounds))  # for its errors
    start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return calls.call(trace, prelude.dynamic_range, (start, stop, step), {})


@_instead_of(isinstance)
def is_instance(trace: Trace, value: Any, classes: Any) -> Any:
    if isinstance(value, Opaque):
        return host.defer(trace, isinstance, (value, classes), {}, example=True)
    return _by_class(trace, lambda example: isinstance(example, classes), value)


@_instead_of(type)
def _type(trace: Trace, *args: Any) -> Any:
    return _by_class(trace, type, args[0]) if len(args) == 1 and not isinstance(args[0], Opaque) else MISSING


@_instead_of(id)
def _id(trace: Trace, value: Any) -> Any:
    if trace.heap.tied_to(value)[1:] or trace.heap.made_from(value):
        raise trace.error("which object this is depends on a tensor, so it has no `id` at compile time")
    return MISSING


@_instead_of(np.isscalar)
def _is_scalar(trace: Trace, element: Any) -> Any:
    return MISSING if isinstance(element, Opaque) else _by_class(trace, np.isscalar, element)


def _by_class(trace: Trace, ask: Callable[[Any], Any], value: Any) -> Any:
    def answer(given: Any) -> Any:
        return guises.asked(trace, lambda each: ask(_stand_in(each)), given)

    return stand_ins.with_true_values(trace, answer, [value])


def _stand_in(value: Any) -> Any:
    """An object of the class that the value has in eager mode."""
    if isinstance(value, Number):
        return value.kind()
    if isinstance(value, Proxy):
        return value.example()
    if isinstance(value, types.GeneratorType):
        return (item for item in range(0))
    if isinstance(value, prelude.DynamicRange):
        return range(0)
    return _stand_in if isinstance(value, Function) else value


@_instead_of(min, max)
def _extreme(function: Any, trace: Trace, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and prelude.has_unknown_length(args[0]):
        items = calls.call(trace, list, args, {})
        return calls.call(trace, prelude.extreme_of_list, (function is max, items), kwargs)
    return (
        calls.call(trace, prelude.extreme, (function is max, *args), kwargs) if _has_items(args) else MISSING
    )


@_instead_of(any, all)
def _any_or_all(function: Any, trace: Trace, *args: Any) -> Any:
    written_out = prelude.any_ if function is any else prelude.all_
    return calls.call(trace, written_out, args, {}) if _has_items(args) else MISSING


@_instead_of(sum)
def _sum(trace: Trace, items: Any, *args: Any, **kwargs: Any) -> Any:
    """CPython adds floats more carefully than a loop would, so it is left whatever it can do."""
    if isinstance(items, Tensor) or prelude.has_unknown_length(items):
        return calls.call(trace, prelude.sum_, (items, *args), kwargs)
    if isinstance(items, Opaque | range):
        return MISSING
    numbers, rest = list[Any](), protocols.iterate(trace, items)
    for item in rest:
        if not isinstance(item, int | float | complex):
            return calls.call(trace, prelude.sum_, (itertools.chain(numbers, [item], rest), *args), kwargs)
        numbers.append(item)
    return sum(numbers, *args, **kwargs)


@_instead_of(math.fsum, math.dist)
def _of_sequences(function: Any, trace: Trace, *args: Any) -> Any:
    if not all(_has_items((each,)) for each in args):
        return MISSING
    lists = [list(protocols.iterate(trace, each)) for each in args]
    if not any(isinstance(item, Operand) for items in lists for item in items):
        return function(*lists)
    return calls.call(trace, prelude.fsum if function is math.fsum else prelude.dist, tuple(lists), {})


def _has_items(args: tuple[Any, ...]) -> bool:
    """Whether the front end has to look at the items one by one."""
    return bool(args) and not (len(args) == 1 and isinstance(args[0], Opaque | range | str))


@_instead_of(list, tuple, set, frozenset, iter, enumerate, zip, sorted, map, filter)
def _over_iterables(function: Any, trace: Trace, *args: Any, **kwargs: Any) -> Any:
    """An iterable of the user's own class is unrolled by the front end, not by CPython."""

    def is_users(value: Any) -> bool:
        has_items = any(attributes.special(trace, value, name) for name in ("__iter__", "__getitem__"))
        has_items |= (
            type(value) is np.ndarray and function in (zip, enumerate, iter) and trace.heap.born(value) > 0
        )
        return has_items and not (function in (map, filter) and value is args[0])

    if any(map(prelude.has_unknown_length, args)):
        if together := {zip: prelude.zip_, enumerate: prelude.enumerate_, map: prelude.map_}.get(function):
            return calls.call(trace, together, args, kwargs)
        if function in (list, tuple) and len(args) == 1:
            lists.extend(trace, made := trace.heap.notice([]), trace.checked(args[0]))
            return function(made)
    if (
        function is sorted
        and len(args) == 1
        and (found := _in_order(trace, args[0], **kwargs)) is not MISSING
    ):
        return found
    if function is iter and len(args) == 1 and attributes.special(trace, args[0], "__next__"):
        return attributes.call_method(trace, args[0], "__iter__")
    unrolled = tuple(protocols.iterate(trace, value) if is_users(value) else value for value in args)
    return compile_time.call_now(trace, function, unrolled, kwargs)


def _in_order(trace: Trace, items: Any, key: Any = None, reverse: bool = False) -> Any:
    """`sorted`, for NumPy's numbers or arrays. A Python node would lose their gradients."""
    is_numpys = isinstance(items, Proxy | list | tuple) and is_numbers(
        items := arrays.all_latest(trace, items)
    )
    kinds = (
        {type(leaf) for leaf in trees.leaves(trace.checked(items)) if isinstance(leaf, Tensor)}
        if is_numpys
        else set()
    )
    if not kinds or not all(issubclass(kind, Proxy) for kind in kinds):
        return MISSING
    return calls.call(trace, prelude.sorted_, (list(items), key, reverse), {})


@_instead_of(getattr)
def _getattr(trace: Trace, owner: Any, name: str, *default: Any) -> Any:
    if not default:
        return guises.part_of(trace, attributes.get_attribute, owner, name)
    if isinstance(owner, Tensor):  # the answer may depend on the path
        return control.branch(
            trace, _hasattr(trace, owner, name), lambda: _getattr(trace, owner, name), lambda: default[0]
        )
    return attributes.attribute_or(trace, owner, name, *default)


@_instead_of(hasattr)
def _hasattr(trace: Trace, owner: Any, name: str) -> Any:
    def has_it(example: Any) -> bool:
        return attributes.attribute_or(trace, example, name, MISSING) is not MISSING

    return MISSING if isinstance(owner, Opaque) else _by_class(trace, has_it, owner)


@_instead_of(setattr, delattr, object.__setattr__, object.__delattr__)
def _set_attribute(function: Any, trace: Trace, owner: Any, name: str, value: Any = MISSING) -> None:
    change = attributes.set_attribute if function in (setattr, delattr) else attributes.store_attribute
    change(trace, owner, name, value)


@_instead_of(vars)
def _vars(trace: Trace, *args: Any) -> Any:
    return attributes.get_attribute(trace, args[0], "__dict__") if args else _reflection(vars, trace)


@_instead_of(super)
def _super(trace: Trace, *args: Any) -> Any:
    return super(*args)


@_instead_of(eval, exec, globals, locals)
def _reflection(function: Any, trace: Trace, *args: Any, **kwargs: Any) -> Any:
    advice = "The compiler could not tell what it reads or changes. Name the variables directly."
    raise trace.error(f"`{function.__name__}` is not supported in compiled code", advice, RuntimeError)


_BINARY = "add and_ eq floordiv ge gt le lshift lt matmul mod mul ne or_ pow rshift sub truediv xor".split()


@_instead_of(*(getattr(operator, name) for name in _BINARY))
def _operator(function: Any, trace: Trace, left: Any, right: Any) -> Any:
    return protocols.binary(trace, function, left, right)


@_instead_of(operator.getitem)
def _getitem(trace: Trace, owner: Any, key: Any) -> Any:
    return protocols.get_item(trace, owner, key)


@_instead_of(prelude.nth)
def _nth(trace: Trace, owner: Any, position: Any) -> Any:
    items = lists.grown(trace, owner)
    return items.item(trace, position) if items else protocols.get_item(trace, owner, position)
