"""Python that has to wait until the graph runs: prints, exceptions, and calls that need real values."""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from msnb.core import dispatch, recording, storage, trees
from msnb.core.operands import Number, Opaque, Operand, kind_of
from msnb.core.tensor import Tensor
from msnb.frontend.guards.guards import Guards
from msnb.frontend.guards.reads import Reads
from msnb.frontend.objects.functions import Function
from msnb.frontend.objects.origins import ATOMS, CONTAINERS, is_plain_object
from msnb.frontend.objects.places import MISSING, Contents, same
from msnb.frontend.paths import examples
from msnb.frontend.paths.join import Join
from msnb.frontend.paths.templates import Parts
from msnb.frontend.paths.trace import Trace
from msnb.frontend.paths.unify import Path
from msnb.ir.graph import Host, Value
from msnb.ir.types import BOOL, FLOAT, NUMBER_KINDS, OBJECT, NumberType, Type
from msnb.primitives.scalars import MATH, MATH_QUESTIONS


def _lifted(trace: Trace, value: Any) -> tuple[tuple[Value, ...], Callable[[Sequence[Any]], Any], Join]:
    """The graph's values in a Python value, and a function that rebuilds it from their run-time data."""
    if any(isinstance(leaf, Function) for leaf in trees.leaves(value)):
        raise trace.error(
            "a function defined in compiled code cannot be passed to Python that runs with the graph"
        )
    for leaf in trees.leaves(value):
        if trace.watcher.is_outside(leaf) and trace.heap.has_changed_attributes(leaf):
            headline = (
                f"Python that runs with the graph would not see the changes to `{trace.watcher.label(leaf)}`"
            )
            raise trace.error(headline, "They are made when the call returns. Pass its attributes instead.")
    path = Path(trace.region, value, source=trace.source)
    join = Join(trace, [path], trace.start, "an argument", reads_tensors=True, copies=True)
    operands, template = join.operands(path), join.value
    trace.checked(template.build(Parts([*map(dispatch.wrap, operands)])))
    types = [operand.type for operand in operands]
    return operands, lambda data: template.build(_parts(types, data)), join


def _parts(types: Sequence[Type], data: Sequence[Any]) -> Parts:
    return Parts([*map(dispatch.wrap_data, data, types)])


def call_method(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(trace := recording.current(), Trace):
        return defer(trace, call_method, (owner, name, *args), kwargs)
    return getattr(owner, name)(*args, **kwargs)


def defer(
    trace: Trace, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any], example: Any = MISSING
) -> Any:
    """A Python node that makes the call on every run. Its result is a Number if it is sure to be one."""
    if getattr(function, "__self__", None) is math and all(map(_is_numeric, (*args, *kwargs.values()))):
        if f"math.{function.__name__}" in MATH and not kwargs:
            return _call_math(trace, function, args, FLOAT)
        if f"math.{function.__name__}" in MATH_QUESTIONS:
            given = (*args, *kwargs.values())
            numbers = tuple(Tensor.item(each) if isinstance(each, Tensor) else each for each in given)
            return _call_math(trace, function, numbers, BOOL, tuple(kwargs))
    if function is operator.mod and isinstance(args[0], str):
        function = mod
    if isinstance(owner := getattr(function, "__self__", None), (*CONTAINERS, tuple, frozenset)):
        function, args = call_method, (owner, function.__name__, *args)
    method = args[1] if function in (call_method, getattr) else None
    label = method or getattr(function, "__name__", type(function).__name__)
    operands, rebuild, join = _lifted(trace, (args, tuple(kwargs.items())))
    tried = () if example is MISSING else (example, example)
    if not tried and (function is mod or examples.can_try(function, args, method)):
        tried = examples.results(function, rebuild, [given[0] for _, given in join.slots])
    kind = type(tried[0]) if tried and _are_numbers(*tried) else None
    is_constant = [isinstance(value, CONTAINERS) for value in (*args, *kwargs.values())]

    users_code = [*filter(_holds_users_code, trees.leaves((args, dict(kwargs))))]
    _refuse_unseen_changes(trace, label, users_code)
    may_reach_anything = not tried or users_code
    guards = trace.watcher.guards.all if may_reach_anything else []  # the list grows until compiling ends

    types, template = [operand.type for operand in operands], join.value

    def run(*data: Any) -> Any:
        holding = [guard for guard in guards if guard.holds()]
        parts = _parts(types, data)
        given = template.build(parts)
        with _refusing_writes(label, parts):
            result = _without_changing_constants(label, function, given, is_constant)
        if changed := next((guard for guard in holding if not guard.holds()), None):
            raise TypeError(f"`{label}` changes what the graph was compiled from: {changed.explain()}")
        if kind is not None and type(result) is not kind:
            raise TypeError(
                f"`{label}` gave {type(result).__name__}, where the graph expects {kind.__name__}"
            )
        return result

    type_: Type = NumberType(kind) if kind else OBJECT
    result = dispatch.wrap(trace.emit("python", operands, [type_], {"call": Host(label, run)})[0])
    if isinstance(result, Opaque):
        result._examples = tried
    if label == "shape" and tried and len(tried[0]) == len(tried[1]):  # so that it can size a tensor
        return tuple(defer(trace, operator.getitem, (result, axis), {}) for axis in range(len(tried[0])))
    return result


def mod(template: str, values: Any) -> Any:
    """A Tensor knows that it is only being formatted by seeing the operator, so it is written out."""
    return template % values


def _is_numeric(value: Any) -> bool:
    return isinstance(value, Tensor | Number | int | float)


def _call_math(
    trace: Trace, function: Any, args: tuple[Any, ...], type_: Type, names: Sequence[str] = ()
) -> Any:
    """All its arguments are operands, so that the gradient pass can put tensor operations in its place."""
    operands = [
        dispatch.to_value(trace, each._read() if isinstance(each, Tensor) else _plain(each)) for each in args
    ]

    def run(*data: Any) -> Any:
        given, count = [*map(dispatch.wrap_data, data)], len(data) - len(names)  # the last ones go by name
        return function(*given[:count], **dict(zip(names, given[count:])))

    call = Host(f"math.{function.__name__}", run)
    return dispatch.wrap(trace.emit("python", operands, [type_], {"call": call})[0])


def _plain(number: Any) -> Any:
    return number if isinstance(number, Number) else kind_of(number)(number)


@contextlib.contextmanager
def _refusing_writes(label: str, parts: Parts) -> Iterator[None]:
    """A Python node is given copies of the graph's tensors and arrays, so a write to one would be lost."""
    tensors = [(each, storage.snapshot(each)) for each in parts.slots if isinstance(each, Tensor)]
    arrays = [made for key, made in parts.objects.items() if key < 0 and isinstance(made, np.ndarray)]
    for array in arrays:  # which also stops a later write, through a view that the call gives
        array.flags.writeable = False
    message = (
        f"`{label}` runs as Python outside the graph, so it cannot write an argument in place. "
        "Have it return the new value, and assign that"
    )
    try:
        yield
    except ValueError as error:
        if arrays and "read-only" in str(error):
            raise TypeError(message) from None
        raise
    if any(storage.snapshot(tensor) is not held for tensor, held in tensors):
        raise TypeError(message)


def _holds_users_code(value: Any) -> bool:
    return not isinstance(value, Operand) and (callable(value) or is_plain_object(value))


def _refuse_unseen_changes(trace: Trace, label: str, callbacks: list[Any]) -> None:
    """Compiled code changes Python objects only as the call returns, which is too late for a callback."""
    if not callbacks:
        return
    read = Guards()
    Reads(read).follow(callbacks, label)
    labels = {(id(guard.subject()), guard.name): guard.label for guard in read.all}
    for place in (place for layer in trace.heap.layers for place in layer):
        name = labels.get((id(place.owner), place.name))
        if name and not trace.heap.born(place.owner) and not same(trace.heap.original(place), place.get()):
            raise trace.error(
                f"the code that `{label}` calls back would not see the change to `{name}`",
                "It is made when the compiled call returns. Pass the value as an argument instead.",
            )


def _are_numbers(first: Any, second: Any) -> bool:
    return type(first) is type(second) and type(first) in NUMBER_KINDS


def _without_changing_constants(label: str, function: Any, given: Any, is_constant: list[bool]) -> Any:
    """The rest of the graph was compiled from these lists and arrays, so the call must leave them alone."""
    args, kwargs = given[0], dict(given[1])
    places = [*map(Contents, itertools.compress((*args, *kwargs.values()), is_constant))]
    before = [place.get() for place in places]
    result = function(*args, **kwargs)
    for place, contents in zip(places, before):
        if not same(contents, place.get()):
            place.set(contents)
            raise TypeError(
                f"`{label}` changes a {type(place.owner).__name__} that the graph was compiled from"
            )
    return result


# print and raise


def print_when_run(trace: Trace, *values: Any, sep: Any = None, end: Any = None, **options: Any) -> None:
    if options.get("file") is not None or not isinstance(sep, str | None) or not isinstance(end, str | None):
        defer(trace, print, values, {"sep": sep, "end": end, **options})
        return
    operands, texts = [], []
    for value in values:
        if type(value) not in ATOMS and not isinstance(value, Tensor | Number | Opaque):
            value = recording.invoke(str, value)
        if isinstance(value, Operand):
            operands.append(dispatch.to_value(trace, value._read() if isinstance(value, Tensor) else value))
        texts.append("{}" if isinstance(value, Operand) else _literal(str(value)))
    text = _literal(" " if sep is None else sep).join(texts) + _literal("\n" if end is None else end)
    trace.emit("print", operands, [OBJECT], {"text": text})


def _literal(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def raise_when_run(trace: Trace, error: Exception) -> None:
    cls = type(error)
    operands, rebuild, _ = _lifted(trace, (error.args, tuple(vars(error).items())))

    def make(*data: Any) -> Exception:
        made = cls.__new__(cls)
        made.args, attributes = rebuild(data)
        vars(made).update(attributes)
        return made

    trace.emit("raise", operands, [OBJECT], {"error": Host(cls.__name__, make)})
