"""Taylor mode for one primitive: from the first few derivatives of its operands to those of its results.

No record has a rule for this. The forward rule gives the first derivative, in primitives, and their forward
rules give its derivative in turn. Done blindly that would double with each order. But the same products come
up again and again, as in Leibniz's rule, and each is recorded once. So the work is a power of the order.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from msnb.core import dispatch, modes, recording
from msnb.core.data import type_of
from msnb.core.gradients import zero_gradient
from msnb.core.modes import Attrs
from msnb.core.record import Op, Trait
from msnb.core.rules.forward import Parts
from msnb.ir.graph import Const, Node, Region, Value
from msnb.ir.types import NumberType, Type
from msnb.passes.autodiff.activity import numbers_of
from msnb.passes.optimize.cse import value_key
from msnb.primitives import OPS


class _Operand(NamedTuple):
    """All that the expansion of a call depends on, of one operand."""

    type: Type
    changes: bool
    number: Any  # if it is one that is known: a size decides types, and `x ** 2` has a simpler rule


def expanded(
    op: Op, given: Sequence[Parts | None], results: Sequence[Any], operands: Sequence[Any], attrs: Attrs
) -> list[Parts | None]:
    """A Push, for a primitive whose forward rule is our own."""
    recorder, order = recording.current(), max(len(each or ()) for each in given)
    unwrap = dispatch.to_data if recorder is None else functools.partial(dispatch.to_value, recorder)
    data = [*map(unwrap, (*operands, *results, *itertools.chain(*filter(None, given))))]
    described = tuple(map(_described, data, given))
    types = tuple(map(type_of, data[len(operands) :][: len(results)]))
    region = _expansion(op, tuple(attrs.items()), described, types, order)
    wrap = dispatch.wrap_data if recorder is None else dispatch.wrap
    found = [*map(wrap, _replayed(region, data))]
    return [tuple(found[start : start + order]) or None for start in range(0, len(results) * order, order)]


def _described(data: Any, parts: Parts | None) -> _Operand:
    known = data.data if type(data) is Const else data
    if isinstance(known, np.ndarray) and not known.ndim:
        known = known.item()
    return _Operand(
        type_of(data), bool(parts), known if isinstance(known, int | float | complex) and not parts else None
    )


def _replayed(region: Region, data: Sequence[Any]) -> list[Any]:
    """Run the region's nodes, or record them, whichever the mode does."""
    mode, values = modes.top(), dict(zip(region.params, data, strict=True))

    def held(value: Value) -> Any:
        return values[value] if not isinstance(value, Const) else value if mode.recorder else value.data

    for node in region.nodes:
        op = OPS[node.op]
        out = mode.compute(op, [*map(held, node.inputs)], node.attrs)
        values.update(zip(node.outputs, out if op.several else (out,)))
    return [*map(held, region.exit.inputs)]


@functools.lru_cache(maxsize=256)
def _expansion(
    op: Op,
    attrs: tuple[tuple[str, Any], ...],
    operands: Sequence[_Operand],
    types: Sequence[Type],
    order: int,
) -> Region:
    """It takes the operands, the results and the operands' derivatives, and gives the results', if any."""
    params, results = [Value(each.type) for each in operands], tuple(map(Value, types))
    inputs = tuple(_constant(each) or param for each, param in zip(operands, params))
    mode, series = _Once(recording.Recorder()), list[Value]()
    mode.note(Node(op.name, inputs, results, dict(attrs)))
    for param in (param for param, each in zip(params, operands) if each.changes):
        parts = [Value(numbers_of(param.type)) for _ in range(order)]
        mode.derivatives.update(zip([param, *parts], parts))
        series += parts
    with modes.entered(mode):
        has_any = any([mode.derivative(result) for result in results])
        found = [part for result in results if has_any for part in mode.series(result, order)]
    return Region(
        (*params, *results, *series), mode.recorder.region.nodes, mode.recorder.exit("return", found)
    )


def _constant(operand: _Operand) -> Const | None:
    if operand.number is None:
        return None
    is_python = isinstance(operand.type, NumberType)
    return Const(
        operand.number if is_python else np.array(operand.number, getattr(operand.type, "dtype", None))
    )


class _Once(recording.Recording):
    """Records each call only once, and knows the derivative of each value that it has recorded."""

    def __init__(self, recorder: recording.Recorder) -> None:
        super().__init__(recorder)
        self.seen: dict[Hashable, Node] = {}
        self.makers: dict[Value, Node] = {}
        self.derivatives: dict[Value, Value | None] = {}

    def note(self, node: Node) -> None:
        self.seen[_key(OPS[node.op], node.inputs, node.attrs)] = node
        self.makers.update(dict.fromkeys(node.outputs, node))

    def compute(self, op: Op, data: Sequence[Any], attrs: Attrs) -> Any:
        if (key := _key(op, data, attrs)) not in self.seen:
            super().compute(op, data, attrs)
            self.note(self.recorder.region.nodes[-1])
        outputs = self.seen[key].outputs
        return outputs if op.several else outputs[0]

    def derivative(self, value: Value) -> Value | None:
        if value not in self.derivatives and (node := self.makers.get(value)):
            op, out = OPS[node.op], tuple(map(dispatch.wrap, node.outputs))
            given = [op.gradient and self.derivative(each) for each in node.inputs]
            tangents = [each and dispatch.wrap(each) for each in given]
            operands = [*map(dispatch.wrap, node.inputs)]
            found = op.push_forward(tangents, out if op.several else out[0], operands, node.attrs)
            for output, tangent in zip(node.outputs, found if op.several else (found,)):
                self.derivatives[output] = (
                    None if tangent is None else dispatch.to_value(self.recorder, tangent)
                )
        return self.derivatives.get(value)

    def series(self, result: Value, order: int) -> list[Value]:
        parts = [result]
        for _ in range(order):
            part = self.derivative(parts[-1])
            parts.append(part or dispatch.to_value(self.recorder, zero_gradient(dispatch.wrap(result))))
        return parts[1:]


def _key(op: Op, operands: Sequence[Value], attrs: Attrs) -> Hashable:
    keys = map(value_key, operands)
    return op, frozenset(keys) if Trait.COMMUTATIVE in op.traits else tuple(keys), repr(sorted(attrs.items()))
