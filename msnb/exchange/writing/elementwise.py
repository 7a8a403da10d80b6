"""Operations on each element, and on Python's numbers."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from msnb.backends.llvm.registers.coefficients import ERFC
from msnb.exchange.writing.functions import called
from msnb.exchange.writing.table import NotInOnnxError, Parts, lowers
from msnb.exchange.writing.writer import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT64,
    Operand,
    Size,
    Wire,
    Writer,
)
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.primitives.scalars import tensor_op_like

Formula = Callable[..., Wire]
FORMULAS: dict[str, Formula] = {}
"""From Wires of one dtype."""


def widened(x: Wire) -> Wire:
    """Many operators take no booleans, nor short or unsigned integers. Casting back wraps around."""
    if dtypes.is_float(x.dtype) or x.dtype.itemsize == 8:
        return x
    return x.to(INT32 if np.can_cast(x.dtype, INT32) else INT64)


def formula(name: str) -> Callable[[Formula], Formula]:
    def register(function: Formula) -> Formula:
        FORMULAS[name] = function
        lowers(name)(lambda out, node, *operands, **attrs: function(*map(widened, operands), **attrs))
        return function

    return register


def _of(op: str, dtype: dtypes.NumpyDtype | None = None) -> Formula:
    return lambda *operands: operands[0].out.op(op, *operands, dtype=dtype)


for _name in "add sub mul div abs sign exp log sqrt sin cos tan erf".split():
    formula(_name)(_of(_name.capitalize()))
for _name in "asin acos atan sinh cosh tanh asinh acosh atanh".split():
    formula(_name)(_of(_name.capitalize()))
for _name, _op in {"maximum": "Max", "minimum": "Min"}.items():
    formula(_name)(_of(_op))
for _name, _op in {"less": "Less", "greater": "Greater"}.items():
    formula(_name)(_of(_op, BOOL))
    formula(f"{_name}_equal")(_of(f"{_op}OrEqual", BOOL))
for _name in "and", "or", "xor":
    formula(f"bitwise_{_name}")(_of(f"Bitwise{_name.capitalize()}"))

exp, log, sqrt, atan, larger, smaller = map(_of, ("Exp", "Log", "Sqrt", "Atan", "Max", "Min"))
formula("equal")(Wire.equals)
formula("not_equal")(lambda x, y: ~x.equals(y))
formula("neg")(lambda x: 0 - x if x.dtype == UINT64 else -x)
formula("relu")(lambda x: x.out.op("Relu", x) if dtypes.is_float(x.dtype) else larger(x, 0))
formula("log2")(lambda x: log(x) / math.log(2))
formula("log10")(lambda x: log(x) / math.log(10))
formula("cbrt")(lambda x: x.out.op("Sign", x) * x.out.op("Pow", abs(x), 1 / 3))
lowers("logical_not")(lambda out, node, x: ~x)
lowers("logical_and")(lambda out, node, x, y: x & y)
lowers("logical_or")(lambda out, node, x, y: x | y)
lowers("invert")(lambda out, node, x: ~x if x.dtype == BOOL else out.op("BitwiseNot", x))
lowers("where")(
    lambda out, node, c, x, y: out.where(c, *((x, y) if x.dtype == BOOL else map(widened, (x, y))))
)
floor = formula("floor")(lambda x: x.out.op("Floor", x) if dtypes.is_float(x.dtype) else x)
ceil = formula("ceil")(lambda x: x.out.op("Ceil", x) if dtypes.is_float(x.dtype) else x)
formula("trunc")(lambda x: x.out.where(x < 0, ceil(x), floor(x)))
isnan = formula("isnan")(lambda x: x.out.op("IsNaN", x, dtype=BOOL) if dtypes.is_float(x.dtype) else x < x)
isinf = formula("isinf")(lambda x: x.out.op("IsInf", x, dtype=BOOL) if dtypes.is_float(x.dtype) else x < x)
formula("isfinite")(lambda x: ~(isnan(x) | isinf(x)))


@formula("sigmoid")
def _sigmoid(x: Wire) -> Wire:
    """onnxruntime's Sigmoid is 0 below about -17, and the logarithm of that is -inf."""
    is_negative = x < 0
    small = exp(x.out.where(is_negative, x, -x))
    return x.out.where(is_negative, small, 1) / (1 + small)


def _erfc(x: Wire) -> Wire:
    """`1 - Erf(x)` is 0 from 4 on. This is the form that native code has, which keeps its digits."""
    sign = 1 - 2 * (x < 0).to(x.dtype)  # a Where takes ten times as long as arithmetic
    size = smaller(x * sign, 30)  # by then the result has underflowed
    u = size / (size + 3)
    centred, coefficients = u - 0.5, ERFC[8 * x.dtype.itemsize]
    polynomial = x.out.wire(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        polynomial = centred * polynomial + coefficient
    top = floor(size * 64) / 64  # `exp` would magnify the rounding of a square, and this one's is exact
    tail = (1 + u * polynomial) / (1 + 2 * size) * exp((top - size) * (top + size)) * exp(-top * top)
    return (1 - sign) + sign * tail


formula("erfc")(lambda x: called("Erfc", _erfc, x.to(FLOAT32) if dtypes.is_half(x.dtype) else x))


def unless(is_wrong: Wire, x: Wire, reason: str) -> Wire:
    """`x`, if nothing is wrong. A model's only way to stop is an index that is out of range."""
    out = x.out
    count = out.op("ReduceSum", is_wrong.to(INT64), keepdims=0)
    checked = out.op("Gather", out.op("Unsqueeze", x, out.vector([0])), count)
    out.entries[-1].proto.name = out.new_name(f"{out.scope}/{reason}")
    return checked


@formula("pow")
def _pow(x: Wire, y: Wire) -> Wire:
    """Runtimes take a power of integers in float64, which loses digits. So that is done by squaring."""
    out = x.out
    if dtypes.is_float(x.dtype):
        return out.op("Pow", x, y)

    def squared(index: Wire, product: Wire, base: Wire, exponent: Wire) -> list[Wire]:
        half = exponent / 2
        goes_on = out.op("ReduceSum", (half > 0).to(INT64), keepdims=0) > 0
        return [goes_on, out.where(exponent > half * 2, product * base, product), base * base, half]

    x, y = x.to(INT64), y.to(INT64) if y.dtype == UINT64 else _not_negative(y.to(INT64))
    ones = out.full(out.shape(x + y), 1, INT64)
    return out.loop(None, out.constant(np.array(True)), [ones, x, y], squared)[0]


def _not_negative(y: Wire) -> Wire:
    is_surely_fine = y.data is not None and (y.data >= 0).all()
    return y if is_surely_fine else unless(y < 0, y, "an_integer_has_a_negative_power")


@formula("round")
def _round(x: Wire, decimals: int) -> Wire:
    if not dtypes.is_float(x.dtype):
        return x if decimals >= 0 else _round(x.to(FLOAT64), decimals)
    if decimals < 0:
        return _round(x / 10.0**-decimals, 0) * 10.0**-decimals
    return _round(x * 10.0**decimals, 0) / 10.0**decimals if decimals else x.out.op("Round", x)


@formula("fmod")
def _fmod(x: Wire, y: Wire) -> Wire:
    return x.out.op("Mod", x, y, fmod=1) if dtypes.is_float(x.dtype) else x - x / y * y


@formula("mod")
def mod(x: Wire, y: Operand) -> Wire:
    """It has the sign of the divisor, as in Python."""
    if not dtypes.is_float(x.dtype):
        return x.out.op("Mod", x, y)
    y = x.out.wire(y, x.dtype)
    rest = _fmod(x, y)
    return x.out.where(~rest.equals(0) & ((rest < 0) ^ (y < 0)), rest + y, rest)


@formula("floordiv")
def floordiv(x: Wire, y: Wire) -> Wire:
    if not dtypes.is_float(x.dtype):  # ONNX's quotient is rounded towards 0
        return x / y - (~mod(x, y).equals(_fmod(x, y))).to(x.dtype)
    whole = (x - mod(x, y)) / y
    by_infinity = x.out.where(x * y < 0, -1, x / y)  # the quotient is 0, but has been rounded up to it
    return x.out.where(y.equals(0), x / y, x.out.where(isinf(y) & ~isinf(x), by_infinity, _round(whole, 0)))


def _shifted(x: Wire, by: Wire, direction: str) -> Wire:
    """ONNX shifts only unsigned integers."""
    moved = x.out.op("BitShift", x.to(UINT64), by.to(UINT64), direction=direction).to(INT64)
    return x.out.where((by >= 0) & (by < 64), moved, 0).to(x.dtype)


formula("left_shift")(lambda x, by: _shifted(x, by, "LEFT"))


@formula("right_shift")
def _right_shift(x: Wire, by: Wire) -> Wire:
    if x.dtype == UINT64:
        return _shifted(x, by, "RIGHT")
    return x.out.where(x < 0, -1 - _shifted(-1 - x, by, "RIGHT"), _shifted(x, by, "RIGHT"))


# Near 0, these two divide by what was really added to 1, which makes up for the digits that were lost.


@formula("log1p")
def _log1p(x: Wire) -> Wire:
    more = x + 1
    return x.out.where(more.equals(1) | isinf(x) & (x > 0), x, log(more) * (x / (more - 1)))


@formula("expm1")
def _expm1(x: Wire) -> Wire:
    power, where = exp(x), x.out.where
    return where(abs(x) < 0.5, where(power.equals(1), x, (power - 1) * (x / log(power))), power - 1)


@formula("logaddexp")
def _logaddexp(x: Wire, y: Wire) -> Wire:
    return larger(x, y) + _log1p(exp(x.out.where(x.equals(y), 0, -abs(x - y))))


@formula("hypot")
def _hypot(x: Wire, y: Wire) -> Wire:
    longer = larger(abs(x), abs(y))
    ratio = x.out.where(longer.equals(0), 0, smaller(abs(x), abs(y)) / longer)
    return x.out.where(isinf(x) | isinf(y), math.inf, longer * sqrt(1 + ratio * ratio))


@formula("atan2")
def _atan2(y: Wire, x: Wire) -> Wire:
    where = x.out.where
    angle = atan(where(abs(x).equals(abs(y)), (~y.equals(0)).to(x.dtype), abs(y / x)))
    angle = where((x < 0) | (1 / x < 0), math.pi - angle, angle)  # `1 / x` tells -0.0 from 0.0
    return where((y < 0) | (1 / y < 0), -angle, angle)


# Marks and checks give their operand back.


def in_range(indices: Wire, size: Size, ignored: int | None = None) -> Wire:
    """ONNX's operators would count a negative label or id from the end."""

    def checked(indices: Wire, size: Wire) -> Wire:
        wide = indices.to(INT64)
        is_wrong = (wide < 0) | (wide >= size)
        is_wrong = is_wrong if ignored is None else is_wrong & ~wide.equals(ignored)
        return unless(is_wrong, indices, "an_index_is_out_of_range")

    return called("InRange", checked, indices, indices.out.wire(size, INT64))


lowers("in_range")(lambda out, node, indices, size, what: in_range(indices, size))
lowers("required")(lambda out, node, x, holds, message: unless(~holds.to(BOOL), x, message))
lowers("stop_gradient", "again", "as_written", "Load")(lambda out, node, x, *others, **attrs: x)
lowers("custom_grad")(lambda out, node, *operands, inputs, rule: list(operands[inputs:]))


def _as_wire(out: Writer, x: Operand) -> Wire:
    return x if isinstance(x, Wire) else out.constant(np.asarray(x))


@lowers("cast")
def _cast(out: Writer, node: Node, x: Parts | float, dtype: str) -> Parts:
    """Like any result, it is cast to the node's dtype when it is bound."""
    return x if isinstance(x, tuple) else _as_wire(out, x)


@lowers("random")
def _random(out: Writer, node: Node, key: Wire, *sizes: Size, distribution: str, dtype: str) -> Wire:
    """The runtime draws from a generator of its own."""
    if distribution == "bits":
        raise NotInOnnxError("It has no operator for random integers.")
    wanted = dtypes.to_numpy(dtype)
    if dtypes.is_half(wanted) and distribution == "uniform":  # rounding could give 1
        steps = 2 << dtypes.finfo(wanted).nmant
        drawn = _random(out, node, key, *sizes, distribution=distribution, dtype="float32")
        return floor(drawn * steps) / steps
    like = out.full(out.vector(sizes), 0, np.promote_types(wanted, np.float32))
    return out.op(f"Random{distribution.capitalize()}Like", like)


# Python's numbers are int64, float64 and bool.

_ON_NUMBERS = "add sub mul div floordiv mod pow neg abs and or xor lshift rshift lt le gt ge eq ne".split()


@lowers(*(f"scalar_{name}" for name in _ON_NUMBERS))
def _on_numbers(out: Writer, node: Node, *operands: Operand) -> Wire:
    wires = [_as_wire(out, each) for each in operands]
    name = tensor_op_like(node.op)
    dtype = FLOAT64 if name == "div" or any(each.dtype == FLOAT64 for each in wires) else INT64
    result = FORMULAS[name](*(each.to(dtype) for each in wires))
    if result.dtype != INT64:
        return result
    if name in ("pow", "left_shift"):
        return _unless_too_large(result, name, wires)
    if all(each.data is not None or each.name in out.of_sizes for each in wires):
        out.of_sizes.add(result.name)  # a runtime has to see through this arithmetic, and it stays small
        return result
    is_counting = any(each.data is not None and abs(each.data) < 2**32 for each in wires)
    may_overflow = name == "mul" or name in ("add", "sub") and not is_counting
    return _unless_too_large(result, name, wires) if may_overflow else result


def _unless_too_large(result: Wire, name: str, operands: list[Wire]) -> Wire:
    """Python's integers do not wrap around."""
    out, (x, y) = result.out, (each.to(FLOAT64) for each in operands)
    estimate = x * out.op("Pow", 2, y) if name == "left_shift" else FORMULAS[name](x, y)
    return unless(abs(estimate) >= 2.0**63, result, "an_int_needs_more_than_64_bits")


lowers("scalar_not")(lambda out, node, x: ~out.wire(x, FLOAT64).to(BOOL))
lowers("to_number")(lambda out, node, x, **attrs: _as_wire(out, x).reshape())
