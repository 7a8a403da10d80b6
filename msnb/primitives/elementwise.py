"""Primitives that work on each element alone, with broadcasting."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.core import dispatch, recording
from msnb.core.broadcasting import broadcast
from msnb.core.data import ARRAYS, Array
from msnb.core.errors import DtypeError, ShapeError
from msnb.core.modes import Attrs
from msnb.core.promotion import (
    boolean,
    common,
    converted,
    floating,
    in_float32,
    is_half,
    may_not_fit_half,
    scaled,
    scaled_floats,
    unchanged,
    widened,
)
from msnb.core.record import NO_GRADIENT, Kind, Op, Trait, each
from msnb.core.row_tensor import RowTensor
from msnb.core.rules.complex_numbers import conj, is_complex, is_complex_type, real
from msnb.core.rules.forward import of_first
from msnb.core.tensor import Tensor, as_tensor
from msnb.ir import dtypes
from msnb.ir.dtypes import ANY, BOOLS, FLOATS, INTEGERS, NUMBERS, WHOLE
from msnb.ir.graph import Value
from msnb.ir.types import NumberType, TensorType

_VERBS = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide"}


def broadcast_operands(name: str, operands: Sequence[TensorType]) -> tuple[int | None, ...]:
    shape = broadcast(*(operand.shape for operand in operands))
    if shape is None:
        listed = " and ".join(f"{{{index}}}" for index in range(len(operands)))
        raise ShapeError(
            f"cannot {_VERBS.get(name, f'apply {name} to')} {listed}",
            "The shapes do not broadcast: from the last axis back, sizes must be equal or 1.",
        )
    return shape


class Scaling(Op):
    """A product or a quotient. float16 cannot hold a scale such as 65536, though it may hold the result."""

    def in_full(self, operands: Sequence[Any], attrs: Attrs) -> Any:
        x, y = operands
        if (is_first := is_half(x) and may_not_fit_half(y, x)) or is_half(y) and may_not_fit_half(x, y):
            result = dispatch.apply(self, (widened(x), widened(y)), attrs)
            return converted(result, as_tensor(x if is_first else y).dtype.dtype)
        return dispatch.apply(self, operands, attrs)


def elementwise(
    name: str,
    kernel: Callable[..., Any],
    *rules: Callable[..., Any] | None,
    takes: frozenset[dtypes.NumpyDtype] = NUMBERS,
    gives: dtypes.DType | Callable[[dtypes.NumpyDtype], dtypes.NumpyDtype] | None = None,
    code: str | None = None,
    prepare: Callable[..., Sequence[Any]] | None = None,
    record: type[Op] = Op,
    **fields: Any,
) -> Op:
    """Define an operation on tensors of one dtype, with a `rule(g, out, *operands)` for each operand.

    NO_GRADIENT stands for an operand's rule, or alone for all of them. `fields` are those of `Op`.
    A complex dtype counts as that of its parts for `takes`: the traits say whether it is allowed.
    """
    has_gradient = rules != (NO_GRADIENT,)
    count = getattr(kernel, "nin", len(rules) or 1)  # only a ufunc says. For the rest, `each` checks later
    if has_gradient and len(rules) != count:
        raise TypeError(
            f"the primitive `{name}` needs a gradient rule, or NO_GRADIENT, for each of its {count} "
            f"operand(s), and has {len(rules)}"
        )

    def type_rule(*operands: TensorType, **attrs: Any) -> TensorType:
        dtype = operands[0].dtype
        if dtypes.real_of(dtype) not in takes or any(operand.dtype != dtype for operand in operands):
            raise DtypeError(
                f"{name} is not defined for {dtype} elements", "Convert them first, with `astype`."
            )
        dtype = gives(dtype) if callable(gives) else gives.dtype if gives else dtype
        return TensorType(dtype, broadcast_operands(name, operands))

    if code is None and isinstance(kernel, np.ufunc):
        code = f"np.{kernel.__name__}({', '.join(f'{{{index}}}' for index in range(kernel.nin))})"
    prepare = prepare or (floating if takes == FLOATS else common)
    return record(
        name,
        Kind.ELEMENTWISE,
        type_rule,
        kernel,
        each(*rules) if has_gradient else NO_GRADIENT,
        prepare=prepare,
        code=code,
        **fields,
    )


def holomorphic(
    name: str, kernel: Callable[..., Any], rule: Callable[..., Any], traits: Trait = Trait.NONE
) -> Op:
    """A function of one float, whose kernel and rule hold for a complex number too."""
    return elementwise(name, kernel, rule, takes=FLOATS, traits=traits | Trait.HOLOMORPHIC)


def literal(x: Tensor) -> Any:
    """The number in a 0-d tensor that is a constant, else None."""
    data = x._contents()
    if isinstance(data, Value) and (recorder := recording.current()) is not None:
        data = recorder.literal(data)
    return data.item() if isinstance(data, np.ndarray) and not data.ndim else None


def _pow_base_gradient(g: Tensor, out: Tensor, x: Tensor, y: Tensor) -> Any:
    """y * x**(y - 1), where x**0 must give 0 and not 0 * infinity."""
    if (power := literal(y)) is not None:
        return None if power == 0 else g * (power * (x if power == 2 else x ** (power - 1)))
    is_flat = (y == 0) & (x == 0) if dtypes.is_inexact(x.dtype) else y == 0
    return g * y * x ** WHERE(is_flat, 1, y - 1)


def _winner_gradient(g: Tensor, wins: Tensor, ties: Tensor, is_first: bool) -> Any:
    """Two equal operands of `maximum` share the gradient. Integers have no halves: the first gets it."""
    share = g * 0.5 if dtypes.is_float(g.dtype) else g if is_first else 0
    return WHERE(wins, g, WHERE(ties, share, 0))


def _sigmoid(x: Array) -> Any:
    if dtypes.is_half(x.dtype):  # the `exp` of float16 overflows from 11 on
        return _sigmoid(x.astype(np.float32)).astype(x.dtype)
    if dtypes.is_complex(x.dtype):  # 1 over a complex infinity is NaN
        small = np.exp(np.where(x.real < 0, x, -x))
        return np.where(x.real < 0, small, 1) / (1 + small)
    return 1 / (1 + np.exp(-x))


def _log10(x: Array) -> Any:
    """NumPy's float32 kernel can miss the powers of ten, which matters to whoever counts digits."""
    return np.log10(x, dtype=np.promote_types(x.dtype, np.float64)).astype(x.dtype, copy=False)


def _from_math(function: Callable[[float], float]) -> Callable[[Array], Any]:
    """A kernel for a function that Python's `math` has and NumPy lacks."""
    return lambda x: np.fromiter(map(function, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


def from_scipy(name: str) -> Callable[[Array], Any]:
    """A kernel from `scipy.special`, which is imported late: it is slow, and brings its own threads."""

    def kernel(x: Array) -> Any:
        from scipy import special

        return getattr(special, name)(x).astype(x.dtype, copy=False)

    return kernel


def _erf_slope(x: Tensor) -> Any:
    x = WHERE(ISINF(x), 100, x)  # the bell is 0 at either, but its own slope would be 0 * inf at infinity
    return 2 / math.sqrt(math.pi) * EXP(-x * x)


def _by_operand(rule: Callable[[Tensor, Tensor], Any]) -> Callable[..., Any]:
    """From `rule(g, x)`, whose steps float16 could not hold."""
    return lambda g, out, x: in_float32(rule, g, x)


def _tanh_gradient(g: Tensor, out: Tensor, x: Tensor) -> Any:
    """From the result, at no cost. A float16 result has too few digits left once it is taken from 1."""
    if is_half(x):
        return in_float32(lambda g, x: _tanh_gradient(g, TANH(x), x), g, x)
    return g * (1 - out * out)


def _one_less_square(x: Tensor) -> Any:
    """1 - x * x. Near 1 that cancels, and near 0 the derivative of the factored form does."""
    return WHERE(ABS(x) < 0.5, 1 - x * x, (1 - x) * (1 + x))


def _root_of_one_more_square(x: Tensor) -> Any:
    return SQRT(1 + x * x) if is_complex(x) else HYPOT(x, 1)


def direction(x: Tensor) -> Any:
    """`x / abs(x)`, and 0 at 0. Unlike the sign of a real number, that of a complex one changes smoothly."""
    return x / WHERE(x == 0, math.inf, ABS(x)) if is_complex(x) else SIGN(x)


def _share_of(length: Tensor, side: Tensor) -> Any:
    """`side / length`, for a side of a right triangle. It is 0 at the origin, where `hypot` has a corner."""
    is_edge = (length == 0) | ISINF(length)
    return WHERE(ISINF(side), SIGN(side), WHERE(is_edge, 0, side) / WHERE(is_edge, 1, length))


def _over_squares(g: Tensor, side: Tensor, other: Tensor) -> Any:
    """g * side / (side**2 + other**2), without the squares, which overflow and underflow."""
    length = HYPOT(side, other)
    return g * (_share_of(length, side) / WHERE(length == 0, 1, length))


def _logaddexp_gradient(g: Tensor, x: Tensor, other: Tensor) -> Any:
    """Equal infinities have no difference, but they share the gradient like any other equal pair."""
    are_equal_infinities = (x == other) & ISINF(x)
    return g * SIGMOID(WHERE(are_equal_infinities, 0, x) - WHERE(are_equal_infinities, 0, other))


def _whole_division(divide: np.ufunc) -> Callable[[Array, Array], Any]:
    def kernel(x: Array, y: Array) -> Any:
        if not dtypes.is_float(y.dtype) and not y.all():  # an integer has no infinity or NaN to give
            raise ZeroDivisionError("integer division or modulo by zero")
        return divide(x, y)

    return kernel


ADD = elementwise(
    "add",
    np.add,
    lambda g, out, x, y: g,
    lambda g, out, x, y: g,
    takes=ANY,
    code="{0} + {1}",
    linear=2,
    traits=Trait.COMMUTATIVE,
)
SUB = elementwise(
    "sub", np.subtract, lambda g, out, x, y: g, lambda g, out, x, y: -g, code="{0} - {1}", linear=2
)
MUL = elementwise(
    "mul",
    np.multiply,
    lambda g, out, x, y: g * y,
    lambda g, out, x, y: g * x,
    takes=ANY,
    code="{0} * {1}",
    prepare=scaled,
    record=Scaling,
    traits=Trait.COMMUTATIVE,
    linear_in_each=2,
)
DIV = elementwise(
    "div",
    np.divide,
    lambda g, out, x, y: g / y,
    lambda g, out, x, y: -(g / y) * out,
    takes=FLOATS,
    code="{0} / {1}",
    prepare=scaled_floats,
    record=Scaling,
    linear_in_each=1,
    traits=Trait.SIGNED_ZEROS,
)
FLOORDIV = elementwise("floordiv", _whole_division(np.floor_divide), NO_GRADIENT, traits=Trait.MAY_FAIL)
MOD = elementwise(
    "mod",
    _whole_division(np.mod),
    lambda g, out, x, y: g,
    lambda g, out, x, y: -g * (x // y),
    traits=Trait.MAY_FAIL,
)
FMOD = elementwise(
    "fmod",
    _whole_division(np.fmod),
    lambda g, out, x, y: g,
    lambda g, out, x, y: -g * ROUND((x - out) / y, decimals=0),
    prepare=scaled,
    record=Scaling,
    traits=Trait.MAY_FAIL,
)
POW = elementwise(
    "pow",
    np.power,
    _pow_base_gradient,
    lambda g, out, x, y: g * out * LOG(WHERE((x == 0) | (out == 0), 1, x)),
    traits=Trait.MAY_FAIL | Trait.SIGNED_ZEROS | Trait.HOLOMORPHIC,
)
NEG = elementwise("neg", np.negative, lambda g, out, x: -g, code="-{0}", linear=1)
ABS: Op = elementwise(
    "abs",
    np.absolute,
    lambda g, out, x: g * direction(x),
    gives=dtypes.real_of,
    traits=Trait.COMPLEX,
    forward=of_first(lambda t, out, x: real(t * conj(direction(x)))),
)
SIGN: Op = elementwise("sign", np.sign, NO_GRADIENT)
FLOOR = elementwise("floor", np.floor, NO_GRADIENT)
CEIL = elementwise("ceil", np.ceil, NO_GRADIENT)
TRUNC = elementwise("trunc", np.trunc, NO_GRADIENT)
ROUND: Op = elementwise("round", lambda x, decimals: np.round(x, decimals), NO_GRADIENT, traits=Trait.COMPLEX)
MAXIMUM = elementwise(
    "maximum",
    np.maximum,
    lambda g, out, x, y: _winner_gradient(g, x > y, x == y, True),
    lambda g, out, x, y: _winner_gradient(g, y > x, x == y, False),
    takes=ANY,
)
MINIMUM = elementwise(
    "minimum",
    np.minimum,
    lambda g, out, x, y: _winner_gradient(g, x < y, x == y, True),
    lambda g, out, x, y: _winner_gradient(g, y < x, x == y, False),
    takes=ANY,
)
RELU = elementwise(
    "relu",
    lambda x: np.maximum(x, 0),
    lambda g, out, x: WHERE(out > 0, g, 0),
    code="np.maximum({0}, 0)",
    traits=Trait.RECTIFIES,
)

EXP = holomorphic("exp", np.exp, lambda g, out, x: g * out)
LOG: Op = holomorphic("log", np.log, lambda g, out, x: g / x)
LOG2 = holomorphic("log2", np.log2, lambda g, out, x: g / x / math.log(2))
LOG10 = holomorphic("log10", _log10, lambda g, out, x: g / math.log(10) / x)
SQRT = holomorphic("sqrt", np.sqrt, lambda g, out, x: g / (2 * out))
SIN = holomorphic("sin", np.sin, lambda g, out, x: g * COS(x))
COS: Op = holomorphic("cos", np.cos, lambda g, out, x: -g * SIN(x))
TANH: Op = holomorphic("tanh", np.tanh, _tanh_gradient, Trait.SATURATES)
SIGMOID: Op = holomorphic("sigmoid", _sigmoid, lambda g, out, x: g * (out * SIGMOID(-x)), Trait.SATURATES)
EXPM1 = holomorphic("expm1", np.expm1, lambda g, out, x: g * EXP(x))
LOG1P = holomorphic("log1p", np.log1p, lambda g, out, x: g / (1 + x))
LOGADDEXP = elementwise(
    "logaddexp",
    np.logaddexp,
    lambda g, out, x, y: _logaddexp_gradient(g, x, y),
    lambda g, out, x, y: _logaddexp_gradient(g, y, x),
    takes=FLOATS,
)
TAN = holomorphic("tan", np.tan, lambda g, out, x: g * (1 + out * out))
ASIN = holomorphic("asin", np.arcsin, _by_operand(lambda g, x: g / SQRT(_one_less_square(x))))
ACOS = holomorphic("acos", np.arccos, _by_operand(lambda g, x: -g / SQRT(_one_less_square(x))))
HYPOT: Op = elementwise(
    "hypot",
    np.hypot,
    lambda g, out, x, y: g * _share_of(out, x),
    lambda g, out, x, y: g * _share_of(out, y),
    takes=FLOATS,
    traits=Trait.COMMUTATIVE,
)
ATAN = holomorphic("atan", np.arctan, lambda g, out, x: g * (1 / _root_of_one_more_square(x)) ** 2)
ATAN2 = elementwise(
    "atan2",
    np.arctan2,
    lambda g, out, y, x: _over_squares(g, x, y),
    lambda g, out, y, x: _over_squares(-g, y, x),
    takes=FLOATS,
    traits=Trait.SIGNED_ZEROS,
)
SINH = holomorphic("sinh", np.sinh, lambda g, out, x: g * COSH(x))
COSH: Op = holomorphic("cosh", np.cosh, lambda g, out, x: g * SINH(x))
ASINH = holomorphic("asinh", np.arcsinh, lambda g, out, x: g / _root_of_one_more_square(x))
ACOSH = holomorphic("acosh", np.arccosh, lambda g, out, x: g / SQRT(x - 1) / SQRT(x + 1))
ATANH = holomorphic("atanh", np.arctanh, _by_operand(lambda g, x: g / _one_less_square(x)))
ERF = elementwise("erf", _from_math(math.erf), lambda g, out, x: g * _erf_slope(x), takes=FLOATS)
ERFC = elementwise("erfc", _from_math(math.erfc), lambda g, out, x: -g * _erf_slope(x), takes=FLOATS)
ERFINV = elementwise("erfinv", from_scipy("erfinv"), lambda g, out, x: g / _erf_slope(out), takes=FLOATS)

ISNAN = elementwise("isnan", np.isnan, NO_GRADIENT, takes=ANY, gives=dtypes.bool_, traits=Trait.COMPLEX)
ISINF = elementwise("isinf", np.isinf, NO_GRADIENT, takes=ANY, gives=dtypes.bool_, traits=Trait.COMPLEX)
ISFINITE = elementwise(
    "isfinite", np.isfinite, NO_GRADIENT, takes=ANY, gives=dtypes.bool_, traits=Trait.COMPLEX
)
LESS = elementwise("less", np.less, NO_GRADIENT, takes=ANY, gives=dtypes.bool_, code="{0} < {1}")
LESS_EQUAL = elementwise(
    "less_equal", np.less_equal, NO_GRADIENT, takes=ANY, gives=dtypes.bool_, code="{0} <= {1}"
)
GREATER = elementwise("greater", np.greater, NO_GRADIENT, takes=ANY, gives=dtypes.bool_, code="{0} > {1}")
GREATER_EQUAL = elementwise(
    "greater_equal", np.greater_equal, NO_GRADIENT, takes=ANY, gives=dtypes.bool_, code="{0} >= {1}"
)
EQUAL = elementwise(
    "equal",
    np.equal,
    NO_GRADIENT,
    takes=ANY,
    gives=dtypes.bool_,
    code="{0} == {1}",
    traits=Trait.COMMUTATIVE | Trait.COMPLEX,
)
NOT_EQUAL = elementwise(
    "not_equal",
    np.not_equal,
    NO_GRADIENT,
    takes=ANY,
    gives=dtypes.bool_,
    code="{0} != {1}",
    traits=Trait.COMMUTATIVE | Trait.COMPLEX,
)

LOGICAL_NOT = elementwise(
    "logical_not", np.logical_not, NO_GRADIENT, takes=BOOLS, prepare=boolean, code="~{0}"
)
LOGICAL_AND = elementwise(
    "logical_and",
    np.logical_and,
    NO_GRADIENT,
    takes=BOOLS,
    prepare=boolean,
    code="{0} & {1}",
    traits=Trait.COMMUTATIVE,
)
LOGICAL_OR = elementwise(
    "logical_or",
    np.logical_or,
    NO_GRADIENT,
    takes=BOOLS,
    prepare=boolean,
    code="{0} | {1}",
    traits=Trait.COMMUTATIVE,
)
BITWISE_AND = elementwise("bitwise_and", np.bitwise_and, NO_GRADIENT, takes=WHOLE, traits=Trait.COMMUTATIVE)
BITWISE_OR = elementwise("bitwise_or", np.bitwise_or, NO_GRADIENT, takes=WHOLE, traits=Trait.COMMUTATIVE)
BITWISE_XOR = elementwise("bitwise_xor", np.bitwise_xor, NO_GRADIENT, takes=WHOLE, traits=Trait.COMMUTATIVE)
LEFT_SHIFT = elementwise("left_shift", np.left_shift, NO_GRADIENT, takes=INTEGERS)
RIGHT_SHIFT = elementwise("right_shift", np.right_shift, NO_GRADIENT, takes=INTEGERS)
INVERT = elementwise("invert", np.invert, NO_GRADIENT, takes=WHOLE)


def _written_unseen(whole: Any, part: Any) -> Any:
    """For a write through `x.data`: the elements of `part`, with the gradient of `whole`."""
    if not dtypes.is_inexact(whole.dtype):
        return part
    held = STOP_GRADIENT(whole)
    return STOP_GRADIENT(part) + WHERE(held - held == 0, whole - held, 0)  # an infinity less itself is NaN


STOP_GRADIENT = elementwise(
    "stop_gradient",
    lambda x: x,
    NO_GRADIENT,
    takes=ANY,
    code="{0}",
    traits=Trait.IDENTITY | Trait.CUTS,
    view=_written_unseen,
)


def _where_type(condition: TensorType, x: TensorType, y: TensorType) -> TensorType:
    if not dtypes.is_bool(condition.dtype):
        raise DtypeError("the condition of `where` must hold booleans, and is {0}")
    return TensorType(x.dtype, broadcast_operands("where", [condition, x, y]))


WHERE: Op = Op(
    "where",
    Kind.ELEMENTWISE,
    _where_type,
    np.where,
    each(NO_GRADIENT, lambda g, out, c, x, y: WHERE(c, g, 0), lambda g, out, c, x, y: WHERE(c, 0, g)),
    prepare=lambda condition, x, y: [*common(condition), *common(x, y)],
    code="np.where({0}, {1}, {2})",
    traits=Trait.COMPLEX,
)


def _cast_type(x: Any, *, dtype: str) -> TensorType:
    if not isinstance(x, TensorType | NumberType | int | float | complex):
        raise DtypeError("cannot change the dtype of {0}")
    if is_complex_type(x) and dtype != "bool" and not dtypes.is_complex(dtypes.to_numpy(dtype)):
        raise DtypeError(
            f"complex numbers cannot be used as {dtype} here: their imaginary parts would be lost",
            "Take their `real`, `imag` or `abs` first, or make the other tensor complex.",
        )
    return TensorType(dtypes.to_numpy(dtype), x.shape if isinstance(x, TensorType) else ())


def _cast_gradient(g: Tensor, out: Tensor, x: Any, dtype: str) -> Any:
    """A float that becomes an integer is rounded, and like `trunc` has no slope."""
    is_rounded = (
        isinstance(x, Tensor | RowTensor) and dtypes.is_float(x.dtype) and not dtypes.is_inexact(out.dtype)
    )
    return None if is_rounded or dtype == "bool" else g


CAST = Op(
    "cast",
    Kind.ELEMENTWISE,
    _cast_type,
    lambda x, dtype: x.astype(dtype) if isinstance(x, ARRAYS) else np.array(x, dtype),
    each(_cast_gradient),
    prepare=unchanged,
    keeps_rows=True,
    traits=Trait.CONVERTS | Trait.MAY_FAIL | Trait.COMPLEX,
)
