"""Forward mode: from small changes in a primitive's operands, their tangents, to the change in its result.

Few records write this rule. It follows from `linear` or `linear_in_each`, and for an elementwise operation
or a reduction from the gradient rule. As with gradients, the tangent of a RowTensor is that of its values.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msnb.core.broadcasting import broadcast_like, full
from msnb.core.gradients import shaped_like_gradient, zero_gradient
from msnb.core.modes import Attrs
from msnb.core.promotion import converted
from msnb.core.registry import OPS
from msnb.core.row_tensor import RowTensor
from msnb.core.rules.complex_numbers import conj
from msnb.core.rules.traits import Kind, Trait
from msnb.ir import dtypes
from msnb.ir.graph import Host

if TYPE_CHECKING:
    from msnb.core.record import Op

ForwardRule = Callable[..., Any]
"""`rule(tangents, out, *operands, **attrs)` gives the tangent of `out`, or a tuple if it has several parts.

There is a tangent for each operand. None is zero, here and in the result, but not all of them are None.
A rule is written in primitives. Its result is broadcast and cast for it.
"""


Parts = tuple[Any, ...]
"""What one value carries forward: a tangent for each of some directions, or its first few derivatives."""

Push = Callable[["Op", Sequence[Parts | None], Sequence[Any], Sequence[Any], Attrs], Sequence[Parts | None]]
"""`push(op, parts, results, operands, attrs)` goes from the Parts of each operand to those of each result."""


def each_alone(
    op: Op, given: Sequence[Parts | None], results: Sequence[Any], operands: Sequence[Any], attrs: Attrs
) -> list[Parts | None]:
    """The Push for tangents that have nothing to do with each other."""
    out, count = tuple(results) if op.several else results[0], max(len(each or ()) for each in given)
    found = [
        op.push_forward([each and each[i] for each in given], out, operands, attrs) for i in range(count)
    ]
    return [None if parts[0] is None else parts for parts in (zip(*found) if op.several else [tuple(found)])]


@dataclass(frozen=True, eq=False, slots=True)
class UsersRule(Host):
    """The attribute "rule" of a node whose derivatives are the user's. Calling it gives the gradients."""

    forward: ForwardRule | None = None
    written: Callable[[], Any] = lambda: None  # gives the user's own function, for the checker to show


def total(terms: Iterable[Any]) -> Any:
    """The sum of tangents, of which any may be None."""
    present = [term for term in terms if term is not None]
    return functools.reduce(operator.add, present) if present else None


def of_first(rule: Callable[..., Any]) -> ForwardRule:
    """From `rule(t, out, *operands, **attrs)`, where only the first operand's tangent counts."""
    return lambda tangents, *args, **attrs: None if tangents[0] is None else rule(tangents[0], *args, **attrs)


def conformed(tangent: Any, out: Any) -> Any:
    """The tangent in its result's shape and dtype."""
    if tangent is None or dtypes.is_bool(out.dtype):
        return None
    like = shaped_like_gradient(out)
    return broadcast_like(converted(tangent, like.dtype.dtype), like)


def implied(op: Op) -> ForwardRule | None:
    """The rule that follows from the rest of a record, if one does."""
    if Trait.USERS_GRADIENT in op.traits:
        return _users
    if op.kind is Kind.ELEMENTWISE:
        return functools.partial(_elementwise, op)
    if op.linear or op.linear_in_each:
        return functools.partial(_linear if op.linear else _product, op)
    return of_first(functools.partial(_reduction, op)) if op.kind is Kind.REDUCTION else None


def _users(*args: Any, rule: Host, **attrs: Any) -> Any:
    if isinstance(rule, UsersRule) and rule.forward:
        return rule.forward(*args)
    return rule(*args)  # it was read from text, and says that it has no code


def _elementwise(op: Op, tangents: Sequence[Any], out: Any, *operands: Any, **attrs: Any) -> Any:
    """The gradient rule multiplies each element by its derivative, which is the same in either direction."""
    assert op.gradient is not None
    given = [(index, tangent) for index, tangent in enumerate(tangents) if tangent is not None]
    return total(op.gradient([index], tangent, out, *operands, **attrs)[0] for index, tangent in given)


def _reduction(op: Op, t: Any, out: Any, *operands: Any, **attrs: Any) -> Any:
    """Each element goes into one result, so the gradient of all the results holds each one's derivative."""
    [slopes] = op.backward([0], full(out.shape, 1, out.dtype), out, operands, attrs)
    return (
        None
        if slopes is None
        else OPS["sum"](t * conj(slopes), axes=attrs["axes"], keepdims=attrs["keepdims"])
    )


def _in_place_of(operand: Any, tangent: Any) -> Any:
    tangent = zero_gradient(operand) if tangent is None else tangent
    is_rows = isinstance(operand, RowTensor)
    return RowTensor(operand.indices, tangent, operand.dense_shape) if is_rows else tangent


def _linear(op: Op, tangents: Sequence[Any], out: Any, *operands: Any, **attrs: Any) -> Any:
    """A linear map is its own derivative."""
    changes = map(_in_place_of, operands[: op.linear], tangents)
    return shaped_like_gradient(op(*changes, *operands[op.linear :], **attrs))


def _product(op: Op, tangents: Sequence[Any], out: Any, *operands: Any, **attrs: Any) -> Any:
    """The product rule: a term for each operand that changes."""
    return total(
        shaped_like_gradient(op(*operands[:at], _in_place_of(operands[at], t), *operands[at + 1 :], **attrs))
        for at, t in enumerate(tangents[: op.linear_in_each])
        if t is not None
    )
