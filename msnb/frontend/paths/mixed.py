"""Values that are a Python number on some paths, such as `total` in `total = 0; while ...: total += x`.

Where paths meet, the number is put in a tensor of the other path's type. That stand-in is good for most uses,
since adding it to a vector gives what adding the number would. So each use is checked here, by types alone.
For one that the stand-in would get wrong, the graph carries a flag that says which path ran, and fails on
the number's path. An int that meets a float is treated alike. Flags that no use needs are removed again.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from msnb.core import dispatch, promotion
from msnb.core.modes import Attrs
from msnb.core.operands import Number, kind_of, value_in
from msnb.core.record import Kind, Op
from msnb.core.registry import OPS
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.graph import Const, Graph, Value
from msnb.ir.types import COMPLEX, FLAG, FLOAT, NUMBER_KINDS, NumberType, TensorType, Type

if TYPE_CHECKING:
    from msnb.frontend.paths.trace import Trace

Scalar = bool | int | float | complex
ROUNDING = 1e-6


@dataclass(frozen=True)
class Mixed:
    """What a stand-in really is on the number's path."""

    real: NumberType | TensorType  # a smaller tensor, once an operation has combined it with one
    number: Scalar | None  # if that is known
    is_touched: bool  # it has been computed with, and so may no longer be handed back as a filled tensor
    has_lost_digits: bool
    story: str = field(compare=False)
    is_itself: Value | None = field(default=None, compare=False)  # the flag: no number's path ran

    @property
    def refusal(self) -> str:
        return (
            f"{self.story}, and this use would differ for the two. On this run it was the first. "
            "Give it the same type on both paths, as `ops.zeros_like(x)` does in place of 0"
        )


class Mixtures:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.of: dict[Value | None, Mixed] = {}
        self.flags: set[Value] = set()
        self.needed: set[Value] = set()
        self.is_busy = False
        self.uses = 0  # by primitives

    @contextlib.contextmanager
    def resting(self) -> Iterator[None]:
        """Meanwhile stand-ins are tensors like any other."""
        was_busy, self.is_busy = self.is_busy, True
        try:
            yield
        finally:
            self.is_busy = was_busy

    @contextlib.contextmanager
    def as_itself(self, stand_in: Tensor | Number) -> Iterator[None]:
        """Meanwhile it is known that the number's path did not run."""
        mixed = self.of.pop(value := value_in(stand_in))
        try:
            yield
        finally:
            self.of[value] = mixed

    def shows(self, value: object) -> bool:
        return (mixed := self.of.get(value_in(value))) is not None and _shows(mixed, value)

    # Where paths meet

    def joined(self, type_: Type, given: Sequence[Any], story: str) -> Mixed | None:
        """For a slot of this type, and what the paths that have something put in it."""
        parts = [part for each in given if (part := self._part(type_, each, story))]
        if not parts:
            return None
        reals, numbers = {part.real for part in parts}, {repr(part.number) for part in parts}
        return Mixed(
            min(reals, key=_breadth) if len(reals) == 1 or NumberType in map(type, reals) else _scalar(type_),
            parts[0].number if len(numbers) == 1 else None,
            any(part.is_touched for part in parts),
            any(part.has_lost_digits for part in parts),
            parts[0].story,
        )

    def _part(self, type_: Type, value: Any, story: str) -> Mixed | None:
        if not promotion.is_number(value) or value_in(value) in self.of and isinstance(type_, NumberType):
            return self.of.get(value_in(value))
        kind, number = kind_of(value), None if isinstance(value, Number) else value
        if isinstance(type_, NumberType):
            return (
                Mixed(FLOAT if kind is float else NumberType(int), None, False, False, story)
                if type_ in (FLOAT, COMPLEX) and kind is not type_.kind
                else None
            )
        if kind is bool and type_ == FLAG:  # these two act alike
            return None
        assert isinstance(type_, TensorType)
        return Mixed(NumberType(kind), number, False, _loses_digits(number, kind, type_.dtype), story)

    def flag_for(self, type_: Type, value: Any) -> Value:
        """What one path puts in the flag of a slot."""
        part = self._part(type_, value, "")
        if part is not None and part.is_itself is not None:
            return part.is_itself
        self.flags.add(flag := Const(np.array(part is None)))
        return flag

    def mark(self, value: Value, mixed: Mixed, flag: Value) -> None:
        self.of[value] = dataclasses.replace(mixed, is_itself=flag)

    # Uses

    def apply(self, op: Op, operands: Sequence[Any], attrs: Attrs) -> Any:
        """Record a primitive of which some operands are stand-ins."""
        found = {i: mixed for i, each in enumerate(operands) if (mixed := self.of.get(value_in(each)))}
        self.uses += 1
        with self.resting():
            if op is OPS["setitem"] and 1 in found and not _is_far_off(found[1], operands[1]):
                del found[1]  # what is stored is broadcast, as the number would be
            if op.kind in (Kind.ELEMENTWISE, Kind.SCALAR) and not op.several:
                return self._elementwise(op, list(operands), attrs, found)
            wrong = [mixed for i, mixed in found.items() if _shows(mixed, operands[i])]
            return self._checked(op, list(operands), attrs, wrong)

    def handed_back(self, value: Any) -> Any:
        mixed = self.of.get(value_in(value))
        if mixed is None or not mixed.is_touched:
            return value
        with self.resting():
            return self._required(value, mixed) if _shows(mixed, value) else value

    def _checked(self, op: Op, operands: list[Any], attrs: Attrs, wrong: Sequence[Mixed]) -> Any:
        """The result is what is checked, so that no gradient can pass through this use unchecked."""
        result: Any = op(*operands, **attrs) if not wrong or op.gradient and not op.effect else None
        if isinstance(result, Tensor) or not wrong:
            return functools.reduce(self._required, wrong, result)
        position = next(i for i, each in enumerate(operands) if i >= op.refs and isinstance(each, Tensor))
        operands[position] = functools.reduce(self._required, wrong, operands[position])
        return op(*operands, **attrs)

    def _elementwise(self, op: Op, operands: list[Any], attrs: Attrs, found: dict[int, Mixed]) -> Any:
        usual = self._type_with(op, operands, attrs, {})
        assert usual is not None
        wrong = [found.pop(i) for i in list(found) if not self._mend(op, operands, attrs, i, found[i], usual)]
        result = self._checked(op, operands, attrs, wrong)
        real = self._type_with(op, operands, attrs, found) if found else usual
        if real is None or real == usual or usual == FLAG:
            return result
        return self._passed_on(op, operands, attrs, found, result, real)

    def _mend(
        self, op: Op, operands: list[Any], attrs: Attrs, position: int, mixed: Mixed, usual: Type
    ) -> bool:
        """Make up for what one stand-in would get wrong. Returns whether that could be done."""
        operand, real = operands[position], self._type_with(op, operands, attrs, {position: mixed})
        tensors = [i for i, each in enumerate(operands) if isinstance(each, Tensor)]
        others = [operands[i] for i in tensors if i != position]
        if isinstance(real, NumberType) or real is None and not others:
            is_wrong = isinstance(operand, Tensor) and _is_far_off(mixed, operand)
        elif isinstance(real, TensorType) and isinstance(usual, TensorType):
            is_wrong = real.dtype != usual.dtype and not all(dtypes.is_bool(each.dtype) for each in others)
            wider = promotion.common_dtype(*operands)
            if not is_wrong and mixed.has_lost_digits and _width(wider) > _width(operand.dtype.dtype):
                if mixed.number is not None:
                    operands[position] = OPS["where"](
                        self.flag_of(mixed), Tensor(operand, wider), mixed.number
                    )
                    return True
                is_wrong = True
        else:
            is_wrong = bool(tensors)
        return not is_wrong

    def _passed_on(
        self, op: Op, operands: list[Any], attrs: Attrs, found: dict[int, Mixed], result: Any, real: Type
    ) -> Any:
        """The result is a stand-in too."""
        assert isinstance(real, NumberType | TensorType)
        usual, parts = result._type, list(found.values())
        alone = [
            mixed for i, mixed in found.items() if self._type_with(op, operands, attrs, {i: mixed}) != usual
        ]
        combine = "logical_and" if alone else "logical_or"
        flag = functools.reduce(
            functools.partial(self._combined, combine), (each.is_itself for each in alone or parts)
        )
        number = _worked_out(op, operands, attrs, found) if isinstance(real, NumberType) else None
        has_lost_digits = False
        if isinstance(real, NumberType) and isinstance(usual, TensorType):
            has_lost_digits = _loses_digits(number, real.kind, usual.dtype)
        mixed = Mixed(real, number, True, has_lost_digits, parts[0].story, flag)
        if isinstance(result, Tensor) and _is_far_off(mixed, result):
            return self._required(result, mixed)
        self.of[value_in(result)] = mixed
        return result

    def _type_with(
        self, op: Op, operands: Sequence[Any], attrs: Attrs, found: dict[int, Mixed]
    ) -> Type | None:
        """The result's type if these operands are what they really are, or None if that is an error."""
        given = [
            dispatch.wrap(Value(found[i].real)) if i in found else each for i, each in enumerate(operands)
        ]
        with self.trace.attempt() as attempt:
            attempt.is_discarded = True
            try:
                type_: Type = op(*given, **attrs)._type
            except (TypeError, ValueError):
                if not found:
                    raise
                return None
        if isinstance(type_, TensorType) and found and not any(isinstance(each, Tensor) for each in given):
            return NumberType(dtypes.dtype_to_pytype(type_.dtype))  # as Python's own operator would give
        return type_

    def _combined(self, op: str, a: Any, b: Any) -> Any:
        if a is b:
            return a
        self.flags.add(flag := self.trace.apply(op, a, b))
        return flag

    def flag_of(self, mixed: Mixed) -> Any:
        assert mixed.is_itself is not None
        self.needed.add(mixed.is_itself)
        return dispatch.wrap(mixed.is_itself)

    def _required(self, tensor: Tensor, mixed: Mixed) -> Any:
        return OPS["required"](tensor, self.flag_of(mixed), message=mixed.refusal)

    # Finishing

    def tidy(self, graphs: Iterable[Graph]) -> None:
        """Take the flags out of finished graphs, if none is needed. They would only clutter the picture."""
        if not self.flags or self.needed:
            return

        def without(values: Sequence[Value]) -> tuple[Value, ...]:
            return tuple(value for value in values if value not in self.flags)

        for graph in graphs:
            results = graph.body.exit.inputs
            if len(results) == len(graph.result_types):
                graph.result_types = tuple(
                    t for t, v in zip(graph.result_types, results) if v not in self.flags
                )
            regions = [graph.body, *(region for node in graph.body.walk() for region in node.regions)]
            for region in regions:
                region.params = without(region.params)
                region.nodes = [
                    n for n in region.nodes if n.op not in OPS or without(n.outputs) or not n.outputs
                ]
                for node in (*region.nodes, region.exit):
                    node.inputs, node.outputs = without(node.inputs), without(node.outputs)


def _breadth(type_: NumberType | TensorType) -> int:
    return NUMBER_KINDS.index(type_.kind) if isinstance(type_, NumberType) else len(NUMBER_KINDS)


def _scalar(type_: Type) -> TensorType:
    assert isinstance(type_, TensorType)
    return TensorType(type_.dtype, ())


def _width(dtype: dtypes.NumpyDtype) -> int:
    return dtypes.real_of(dtype).itemsize


def _stored(number: Scalar, dtype: dtypes.NumpyDtype) -> Any:
    with np.errstate(all="ignore"):
        return np.array(number).astype(dtype).item()


def _loses_digits(number: Scalar | None, kind: type, dtype: dtypes.NumpyDtype) -> bool:
    if number is None:
        return kind is not bool and _width(dtype) < 8
    return number == number and _stored(number, dtype) != number


def _is_far_off(mixed: Mixed, stand_in: Tensor) -> bool:
    """Whether the stand-in may differ from the number by more than float32's rounding."""
    dtype = stand_in.dtype.dtype
    if not mixed.has_lost_digits or mixed.number is None:
        return mixed.has_lost_digits and dtype.itemsize < 4
    return not abs(_stored(mixed.number, dtype) - mixed.number) <= ROUNDING * abs(mixed.number)


def _shows(mixed: Mixed, stand_in: Any) -> bool:
    """Whether a use that sees the whole tensor could tell it from the number."""
    return isinstance(stand_in, Tensor) and (stand_in.ndim > 0 or _is_far_off(mixed, stand_in))


def _at_full_width(number: Any) -> Any:
    """In a browser, NumPy would give a small Python integer only 32 bits."""
    return np.asarray(number, np.int64 if type(number) is int and abs(number) < 2**63 else None)


def _worked_out(op: Op, operands: Sequence[Any], attrs: Attrs, found: dict[int, Mixed]) -> Scalar | None:
    """What Python would have computed, if all the numbers are known."""
    numbers = [found[i].number if i in found else each for i, each in enumerate(operands)]
    if op.kind is Kind.SCALAR or not all(isinstance(each, int | float | complex) for each in numbers):
        return None
    try:
        with np.errstate(all="ignore"):
            result: Scalar = np.asarray(op.kernel(*map(_at_full_width, numbers), **attrs)).item()
    except (TypeError, ValueError, ArithmeticError):
        return None
    return result
