"""Python that has to wait until the graph runs: prints, exceptions, and calls that need real values."""

from __future__ import annotations

import copy
import random
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from msnb.frontend.functions import Function
from msnb.frontend.join import Join, Path
from msnb.frontend.origins import ATOMS, CONTAINERS, IMPURE_NAMES, Origin, has_hidden_state, origin_of
from msnb.frontend.places import MISSING, Contents, same
from msnb.frontend.templates import Parts
from msnb.frontend.trace import Trace
from msnb.ir.graph import Host, Value
from msnb.ir.types import OBJECT, NumberType, TensorType, Type
from msnb.primitives import dispatch, recording, trees
from msnb.primitives.operands import Number, Opaque, Operand
from msnb.primitives.tensor import Tensor

_GENERATORS = np.random.RandomState, np.random.Generator, random.Random
_SAFE_TO_TRY = (time.time, time.perf_counter, time.monotonic, np.random.default_rng, np.random.RandomState)


def _lifted(trace: Trace, value: Any) -> tuple[tuple[Value, ...], Callable[[Sequence[Any]], Any], Join]:
    """The graph's values in a Python value, and a function that rebuilds it from their run-time data."""
    if any(isinstance(leaf, Function) for leaf in trees.leaves(value)):
        raise trace.error(
            "a function defined in compiled code cannot be passed to Python that runs with the graph"
        )
    path = Path(trace.region, value, source=trace.source)
    join = Join(trace, [path], trace.start, "an argument", reads_tensors=True, copies_changed=True)
    operands, template = join.operands(path), join.value
    trace.checked(template.build(Parts([*map(dispatch.wrap, operands)])))
    types = [operand.type for operand in operands]
    return operands, lambda data: template.build(Parts([*map(dispatch.wrap_data, data, types)])), join


def call_method(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(trace := recording.current(), Trace):
        return defer(trace, call_method, (owner, name, *args), kwargs)
    return getattr(owner, name)(*args, **kwargs)


def defer(
    trace: Trace, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any], example: Any = MISSING
) -> Any:
    """A Python node that makes the call on every run. Its result is a Number if it is sure to be one."""
    label = (
        args[1]
        if function in (call_method, getattr)
        else getattr(function, "__name__", type(function).__name__)
    )
    owner = getattr(function, "__self__", None)
    if isinstance(owner, CONTAINERS):
        function, args = call_method, (owner, label, *args)
    operands, rebuild, join = _lifted(trace, (args, tuple(kwargs.items())))
    if example is MISSING and _can_try(function, args):
        example = _try(function, *_with_examples(rebuild, [given[0] for _, given in join.slots]))
    kind = type(example) if type(example) in (bool, int, float) else None

    def run(*data: Any) -> Any:
        real_args, real_kwargs = rebuild(data)
        result = _without_changing_constants(label, function, real_args, dict(real_kwargs), args)
        if kind is not None and type(result) is not kind:
            raise TypeError(
                f"`{label}` gave a {type(result).__name__}, where the graph expects a {kind.__name__}"
            )
        return result

    type_: Type = NumberType(kind) if kind else OBJECT
    result = dispatch.wrap(trace.emit("python", operands, [type_], {"call": Host(label, run)})[0])
    # A Tensor in the result has left the graph. Letting it back in would silently lose its gradient.
    if isinstance(result, Opaque) and example is not MISSING:
        if not any(isinstance(leaf, Tensor) for leaf in trees.leaves(example)):
            result.example = example
    return result


def _without_changing_constants(label: str, function: Any, args: Any, kwargs: Any, traced: Any) -> Any:
    """The rest of the graph was compiled from these lists and arrays, so the call must leave them alone."""
    places = [Contents(real) for real, seen in zip(args, traced) if isinstance(seen, CONTAINERS)]
    before = [place.get() for place in places]
    result = function(*args, **kwargs)
    for place, contents in zip(places, before):
        if not same(contents, place.get()):
            place.set(contents)
            raise TypeError(
                f"`{label}` changes a {type(place.owner).__name__} that the graph was compiled from"
            )
    return result


# The type of a Python node's result is learnt by trying the call on examples, where that can do no harm.


def _can_try(function: Any, args: tuple[Any, ...]) -> bool:
    if function is call_method:
        return args[1] not in IMPURE_NAMES
    if function in _SAFE_TO_TRY or isinstance(getattr(function, "__self__", None), _GENERATORS):
        return True
    is_pure = origin_of(function) is Origin.PURE or function in (Tensor.asnumpy, Tensor.tolist)
    return is_pure and not any(map(has_hidden_state, (*args, getattr(function, "__self__", None))))


def _with_examples(rebuild: Callable[[Sequence[Any]], Any], operands: Sequence[Any]) -> Any:
    examples = [*map(_example, operands)]
    return (None, None) if any(example is MISSING for example in examples) else rebuild(examples)


def _example(operand: Any) -> Any:
    if isinstance(operand, Opaque):
        return getattr(operand, "example", MISSING)
    if isinstance(operand, Number):
        return operand.kind(1)
    type_ = operand._tensor_type if isinstance(operand, Tensor) else None
    if not isinstance(type_, TensorType) or type_.size is None:
        return MISSING
    # Distinct elements, in a matrix that has an inverse, suit more functions than all ones would.
    return (1 + np.random.default_rng(0).random(type_.shape)).astype(type_.dtype)  # type: ignore[arg-type]


def _try(function: Any, args: Any, kwargs: Any) -> Any:
    if args is None:
        return MISSING
    if isinstance(getattr(function, "__self__", None), _GENERATORS):
        function = getattr(copy.deepcopy(function.__self__), function.__name__)
    try:
        with recording.using(None), warnings.catch_warnings(action="ignore"):
            return function(
                *(copy.copy(arg) if isinstance(arg, CONTAINERS) else arg for arg in args), **dict(kwargs)
            )
    except Exception:  # the example did not suit it; the real values may
        return MISSING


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
