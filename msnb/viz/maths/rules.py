"""One node as a term, and the derivative of one operation.

A derivative is found by running the rule in the operation's record, as the gradient pass does, and reading
the nodes that it makes. A rule that is long, or is the user's code, is written as a derivative instead.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.core import dispatch, gradients, recording
from msnb.core.record import Kind, Trait
from msnb.ir import dtypes
from msnb.ir.graph import Const, Node, Unset, Value
from msnb.ir.types import FLOAT, OBJECT, ListType, NumberType, RowType, TensorType, Type
from msnb.passes.autodiff.leaving import CARRIERS, on_tensors
from msnb.primitives import OPS
from msnb.primitives.elementwise import EXP, LOG, SIGMOID, SQRT
from msnb.primitives.scalars import tensor_op_like
from msnb.viz.maths.algebra import make, number, retyped, spread, transposed, value_of
from msnb.viz.maths.terms import Apply, Constant, Symbol, Term, dtype_of, is_truth, shape_of, variable

LONGEST_RULE = 12
"""Nodes."""

LARGEST_LITERAL = 9
"""A constant with more elements gets a letter."""

_ON_TRUTHS = {"bitwise_and": "logical_and", "bitwise_or": "logical_or", "invert": "logical_not"}
_UNSEEN = ("again", "as_written", "in_range", "required", "rows_to_dense", "merge_rows", "to_tensor")
"""They give their first operand, checked or in another form."""

_BY_THE_PASSES = (Kind.COMPOSITE, Kind.STACK, Kind.LIST)
"""They have derivatives, though their records have no rules."""


# Nodes


def plain_type(type_: Type) -> Type:
    """A Parameter and a RowTensor are tensors like any other."""
    if isinstance(type_, RowType):
        return TensorType(type_.values.dtype, type_.shape)
    return getattr(type_, "tensor", type_)


def constant(value: Const) -> Term:
    data, type_ = value.data, value.type
    if isinstance(value, Unset):
        return Apply("unset", (), type_)
    if isinstance(type_, ListType) and not data:
        return Constant((), type_)
    if not isinstance(data, np.ndarray | np.generic):
        return Constant(data if isinstance(data, int | float | complex) or data is None else str(data), type_)
    if data.size and (data == data.flat[0]).all():
        return number(_as_typed(data.flat[0]), type_)
    if data.size <= LARGEST_LITERAL and data.ndim <= 2 and not value.name:
        return Constant(_as_typed(data), type_)
    return variable(Symbol(value.name, type_, data=data))


def _as_typed(data: Any) -> Any:
    """A float32 0.1 is 0.1, and not 0.10000000149."""
    if data.ndim:
        return tuple(map(_as_typed, data))
    if dtypes.is_complex(data.dtype):
        return complex(_as_typed(data.real), _as_typed(data.imag)) if data.imag else _as_typed(data.real)
    return float(str(data)) if dtypes.is_float(data.dtype) else data.item()


def truth_of(term: Term) -> Term:
    if is_truth(term):
        return term
    return make("not_equal", [term, number(0, term.type)], TensorType(np.dtype(bool), shape_of(term)))


def _converted(term: Term, type_: Type) -> Term:
    """Most casts change no value. Those that do are written as what they do."""
    before, after = dtype_of(term), dtype_of(Constant(0, type_))
    if before is None or after is None or before == after:
        return retyped(term, type_)
    if dtypes.is_bool(after):
        return retyped(truth_of(term), type_)
    if dtypes.is_bool(before):
        return make("where", [term, number(1, type_), number(0, type_)], type_)
    if dtypes.is_float(before) and dtypes.is_integer(after):
        return make("trunc", [term], type_)
    if dtypes.is_complex(before) == dtypes.is_complex(after) or isinstance(term, Constant):
        return retyped(term, type_)
    if dtypes.is_complex(before):
        return _converted(make("real", [term], TensorType(np.dtype(float), shape_of(term))), type_)
    return Apply("cast", (term,), type_, {"dtype": after.name})  # unseen, but its gradient is a real part


def terms_of(node: Node, args: Sequence[Term]) -> list[Term]:
    """One for each result of a node that has no regions, given those of its operands."""
    op, types = node.op, [plain_type(value.type) for value in node.outputs]
    if op == "python" and (function := on_tensors(node)):
        if found := recorded(function, [_converted(arg, CARRIERS[FLOAT]) for arg in args]):
            return [retyped(found, types[0])]
    if len(types) != 1 or op not in OPS or OPS[op].several:
        return [Apply(op, tuple(args), type_, node.attrs, part) for part, type_ in enumerate(types)]
    [type_] = types
    if op.startswith("scalar_"):
        op = tensor_op_like(op)
        args = [truth_of(args[0])] if op == "logical_not" else args
    if op == "random":  # each has an equation of its own, so no key is needed to tell two apart
        return [Apply(op, (), type_, node.attrs)]
    if op == "to_number":
        scalar = make("reshape", args, TensorType(dtype_of(args[0]), ()))
        is_cut = "by" not in node.attrs and type_ in CARRIERS
        return [make("stop_gradient", [scalar], type_) if is_cut else _converted(scalar, type_)]
    if op == "cast" or op in _UNSEEN and dtype_of(args[0]) is not None:
        return [_converted(args[0], type_)]
    if op in _ON_TRUTHS and all(map(is_truth, args)):
        op = _ON_TRUTHS[op]
    return [make(op, args, type_, node.attrs)]


def recorded(rule: Callable[..., Any], given: Sequence[Term]) -> Term | None:
    """What a function of tensors gives for these terms. None if that is nothing short."""
    recorder, values = recording.Recorder(), [*map(_stand_in, given)]
    try:
        with recording.using(recorder):
            found = rule(*(None if value.type is OBJECT else dispatch.wrap(value) for value in values))
            result = Const(0.0) if found is None else dispatch.to_value(recorder, found)
    except Exception:  # it needs what only a compilation has, such as the front end
        return None
    nodes = recorder.region.nodes
    if len(nodes) > LONGEST_RULE or any(node.regions or node.callee for node in nodes):
        return None
    known = dict(zip(values, given))

    def term(value: Value) -> Term:
        return constant(value) if isinstance(value, Const) and value not in known else known[value]

    for node in nodes:
        known.update(zip(node.outputs, terms_of(node, [*map(term, node.inputs)])))
    return term(result)


def _stand_in(term: Term) -> Value:
    """A rule may look at a constant, as that of `x ** 2` does."""
    if not isinstance(term, Constant):
        return Value(term.type)
    is_tensor = isinstance(term.type, TensorType)
    return Const(np.array(term.value, dtype_of(term)) if is_tensor else term.value, term.type)


# Derivatives

_TEXTBOOK_SLOPES: dict[str, Sequence[Callable[..., Any]]] = {
    "sigmoid": [lambda out, x: out * (1 - out)],
    "asin": [lambda out, x: 1 / SQRT(1 - x**2)],
    "acos": [lambda out, x: -1 / SQRT(1 - x**2)],
    "atan": [lambda out, x: 1 / (1 + x**2)],
    "asinh": [lambda out, x: 1 / SQRT(x**2 + 1)],
    "acosh": [lambda out, x: 1 / SQRT(x**2 - 1)],
    "atanh": [lambda out, x: 1 / (1 - x**2)],
    "erf": [lambda out, x: 2 / math.sqrt(math.pi) * EXP(-(x**2))],
    "erfc": [lambda out, x: -2 / math.sqrt(math.pi) * EXP(-(x**2))],
    "relu": [lambda out, x: OPS["where"](x > 0, 1.0, 0.0)],
    "div": [lambda out, x, y: 1 / y, lambda out, x, y: -x / y**2],
    "pow": [lambda out, x, y: y * x ** (y - 1), lambda out, x, y: out * LOG(x)],
    "hypot": [lambda out, x, y: x / out, lambda out, x, y: y / out],
    "atan2": [lambda out, y, x: x / (x**2 + y**2), lambda out, y, x: -y / (x**2 + y**2)],
    "logaddexp": [lambda out, x, y: SIGMOID(x - y), lambda out, x, y: SIGMOID(y - x)],
}
"""The same derivatives as the records', without the detours that those take to keep floats accurate."""


def has_slope(term: Apply, position: int) -> bool:
    """Whether a gradient can pass from it to this operand."""
    if is_truth(term) or is_truth(term.args[position]):
        return False
    if term.op == "written":
        return position == 1
    if term.op == "custom_grad":  # its operands are those of the user's function, and then the results
        inputs: int = term.attrs["inputs"]
        return position < inputs or position == inputs + (term.part or 0)
    record = OPS.get(term.op)
    if record is None or record.kind in _BY_THE_PASSES or record.traits & Trait.RUNS_PYTHON:
        return not isinstance(term.type, NumberType) or term.type in CARRIERS
    return record.gradient is not None


def _hands_on(term: Apply, position: int) -> bool:
    return term.op == "written" or term.op == "custom_grad" and position >= term.attrs["inputs"]


def _operands_for_rule(term: Apply) -> list[Term]:
    """Python's numbers have no rules. As tensors they do."""
    if OPS[term.op].kind is not Kind.ELEMENTWISE:
        return list(term.args)
    return [_as_tensor(arg, term) if isinstance(arg.type, NumberType) else arg for arg in term.args]


def _as_tensor(term: Term, like: Term) -> Term:
    return retyped(term, TensorType(dtype_of(like), shape_of(term)))


def _has_a_readable_rule(term: Apply) -> bool:
    record = OPS.get(term.op)
    if record is None or term.part is not None or record.gradient is None or record.refs:
        return False
    return not record.traits & (Trait.USERS_GRADIENT | Trait.RUNS_PYTHON) and dtype_of(term) is not None


def _textbook_slope(term: Apply, position: int) -> Callable[..., Any] | None:
    is_real = dtypes.is_float(dtype_of(term))
    return _TEXTBOOK_SLOPES[term.op][position] if is_real and term.op in _TEXTBOOK_SLOPES else None


def pullback(term: Apply, position: int, out: Term, g: Term) -> Term:
    """The gradient by one operand, from the gradient `g` by the term. `out` is how to refer to its value."""
    if _hands_on(term, position):
        return g
    if term.op in _ON_LISTS:
        return _list_pullback(term, position, g)
    type_, ranks = term.args[position].type, [len(shape_of(arg)) for arg in term.args]
    if term.op == "matmul" and ranks == [2, 1] and dtypes.is_float(dtype_of(term)):
        matrix, vector = term.args
        return (
            make("matmul", [transposed(matrix), g], type_) if position else Apply("outer", (g, vector), type_)
        )

    def rule(g: Any, out: Any, *args: Any) -> Any:
        if slope := _textbook_slope(term, position):
            return gradients.conformed(g * slope(out, *args), args[position])
        if term.op == "abs" and dtypes.is_complex(args[0].dtype):
            return g / out * args[0]
        return OPS[term.op].backward([position], g, out, args, term.attrs)[0]

    if _has_a_readable_rule(term):
        found = recorded(rule, [_as_tensor(g, term), _as_tensor(out, term), *_operands_for_rule(term)])
        if found is not None:
            return number(0, type_) if value_of(found) == 0 else found
    return Apply("pullback", (term, g), type_, {"position": position})


def pushforward(term: Apply, position: int, out: Term, tangent: Term) -> Term:
    """The part of the term's tangent that comes from the tangent of one operand."""
    if _hands_on(term, position):
        return tangent
    if term.op in _ON_LISTS:
        return _list_pushforward(term, position, tangent)

    def rule(t: Any, out: Any, *args: Any) -> Any:
        if slope := _textbook_slope(term, position):
            return t * slope(out, *args)
        tangents = [t if index == position else None for index in range(len(args))]
        return OPS[term.op].push_forward(tangents, out, args, term.attrs)

    if _has_a_readable_rule(term):
        args = _operands_for_rule(term)
        found = recorded(rule, [retyped(tangent, args[position].type), _as_tensor(out, term), *args])
        if found is not None:
            return spread(found, term.type)
    return Apply("pushforward", (term, tangent), term.type, {"position": position})


# A list of derivatives has zeros at the positions that nothing was put at.

_ON_LISTS = ("list_put", "list_get", "list_drop", "list_join")


def _list_pullback(term: Apply, position: int, g: Term) -> Term:
    at, type_ = term.args[1], term.args[position].type
    if term.op == "list_join":
        return Apply("list_split", (g, *term.args), type_, term.attrs)
    if term.op == "list_get":
        return Apply("list_put", (number(0, type_), at, g), type_)
    return Apply("list_get" if position else "list_drop", (g, at), type_)


def _list_pushforward(term: Apply, position: int, tangent: Term) -> Term:
    at = term.args[1]
    if term.op != "list_put":
        return Apply(term.op, (tangent, at), term.type, term.attrs)
    if position:
        return Apply("list_put", (number(0, term.type), at, tangent), term.type)
    return Apply("list_drop", (tangent, at), term.type)
