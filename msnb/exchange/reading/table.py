"""The lowering of each of ONNX's operators.

A lowering takes the node's operands by position and its attributes by keyword, and calls msnb's operations.

- An attribute that the node leaves out has the default of ONNX's schema for the model's opset.
- What was an attribute in one opset and is an operand in the next is one parameter, so one lowering serves.
- An operand that is declared as `Numbers` or `Scalar` comes as numbers, and one declared `Any` as it is.
- A parameter called `outputs` is given the number of results that the node has.
- A lowering may return NotImplemented, and then ONNX's own definition is used: see `functions.py`.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import onnx
from onnx import helper

from msnb.core import recording
from msnb.exchange.reading import sizes
from msnb.exchange.reading.graphs import Step
from msnb.exchange.reading.sizes import FOLDS, Sizes
from msnb.exchange.reading.tensors import UnsupportedError, quoted
from msnb.ir.graph import tick
from msnb.ir.scope import Call, Called

Lowering = Callable[..., Any]
L = TypeVar("L", bound=Lowering)

LOWERINGS: dict[str, dict[int, Lowering]] = {}
"""For each operator, by the first opset that it is for."""

_HINTS = ("consumed_inputs",)
"""Attributes of the first opsets that change no result."""

_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "Numbers": sizes.numbers, "Scalar": sizes.scalar, "Any": lambda value: value,
}  # fmt: skip


def lowers(*names: str, since: int = 1) -> Callable[[L], L]:
    def register(lowering: L) -> L:
        for name in names:
            LOWERINGS.setdefault(name, {})[since] = lowering
        return lowering

    return register


def within(kind: Called, name: str, class_name: str) -> contextlib.AbstractContextManager[None]:
    """The nodes that are made meanwhile belong to this call."""
    if (recorder := recording.current()) is None:
        return contextlib.nullcontext()
    return recorder.calling(Call(kind, name, class_name, tick(), recorder.source))


def as_one(name: str) -> contextlib.AbstractContextManager[None]:
    """A picture shows the nodes that are made meanwhile as one box, as it does those of a composite."""
    return within(Called.COMPOSITE, name, name)


@functools.lru_cache(1024)
def schema_of(op: str, domain: str, opset: int) -> onnx.defs.OpSchema | None:
    if not domain and opset > onnx.defs.onnx_opset_version():
        raise UnsupportedError(f"the `onnx` package is too old for opset {opset}. Upgrade it")
    try:
        return onnx.defs.get_schema(op, opset, domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


@functools.cache
def _parameters(lowering: Lowering) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(lowering).parameters


@functools.cache
def _conversions(lowering: Lowering) -> list[Callable[[Any], Any]]:
    """One for each operand. The last is also for any that follow."""
    declared = [str(p.annotation) for p in _parameters(lowering).values() if p.kind < p.KEYWORD_ONLY]
    return [_CONVERSIONS.get(each.removesuffix(" | None"), sizes.as_value) for each in declared or [""]]


@functools.cache
def _attributes(lowering: Lowering, op: str, opset: int) -> set[str]:
    """Those that the lowering takes, and that the operator has in this opset."""
    schema, parameters = schema_of(op, "", opset), _parameters(lowering)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return {name for name in (schema.attributes if schema else ()) if takes_any or name in parameters}


@functools.cache
def _defaults(lowering: Lowering, op: str, opset: int) -> dict[str, Any]:
    schema, found = schema_of(op, "", opset), {}
    for name, attribute in schema.attributes.items() if schema else ():
        if name in _parameters(lowering) and attribute.default_value.type:
            value = helper.get_attribute_value(attribute.default_value)
            items = [each.decode() if isinstance(each, bytes) else each for each in _as_list(value)]
            found[name] = tuple(items) if isinstance(value, list) else items[0]
    return found


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def lowered(step: Step, operands: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
    """The node's result, or a tuple of them. NotImplemented if the table has nothing for it."""
    versions = [since for since in LOWERINGS.get(step.op, ()) if since <= step.opset]
    if step.domain or not versions or not schema_of(step.op, "", step.opset):
        return NotImplemented
    lowering = LOWERINGS[step.op][max(versions)]
    parameters, conversions = _parameters(lowering), _conversions(lowering)
    attrs = {key: value for key, value in attrs.items() if key not in _HINTS}
    if unknown := attrs.keys() - _attributes(lowering, step.op, step.opset):
        raise UnsupportedError(f"msnb does not know its attribute `{quoted(min(unknown))}`")
    if (folded := _folded(step, operands, attrs)) is not None:
        return folded
    given = [
        None if each is None else conversions[min(at, len(conversions) - 1)](each)
        for at, each in enumerate(operands)
    ]
    count = {"outputs": len(step.outputs)} if "outputs" in parameters else {}
    try:
        return lowering(*given, **_defaults(lowering, step.op, step.opset) | attrs | count)
    except KeyError as error:  # a lowering looks a mode up in a dict of those that it has
        for key, value in attrs.items():
            if isinstance(value, str) and error.args == (value,):
                raise UnsupportedError(f"msnb does not know the `{key}` {value!r}") from None
        raise


def _folded(step: Step, operands: Sequence[Any], attrs: Mapping[str, Any]) -> Sizes | None:
    if step.op not in FOLDS or not all(isinstance(each, Sizes) for each in operands):
        return None
    try:
        return FOLDS[step.op](*operands, **attrs)
    except TypeError:  # a form of the operator that the fold does not take
        return None
