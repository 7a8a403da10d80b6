"""exp, log, sin and their kin as vector code, for float32 and float64, within 4 units in the last place.

A processor can only add, multiply and divide, so each function takes the same three steps: reduce the
argument to a small interval by an identity, evaluate a polynomial that is close to the function there, and
undo the reduction. All lanes of a vector run the same instructions, so where scalar code would branch, this
code computes both answers and selects.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from msnb.backends.llvm.registers import coefficients, libm
from msnb.backends.llvm.registers.emitter import Var
from msnb.backends.llvm.registers.flow import any_lane, when

# A float's bits are a sign, an exponent plus a bias, and a fraction: ±2**exponent * (1 + fraction).


def _width(x: Var) -> int:
    return 8 * x.dtype.itemsize


def _fraction_bits(x: Var) -> int:
    return int(np.finfo(x.dtype).nmant)


def _bias(x: Var) -> int:
    return int(np.finfo(x.dtype).maxexp) - 1


def _bits(x: Var) -> Var:
    return x.bits(f"uint{_width(x)}")


def _bits_of(number: float, like: Var) -> int:
    return int(np.array(number, like.dtype).view(f"uint{_width(like)}"))


def _abs(x: Var) -> Var:
    return x.code.intrinsic("fabs", x)


def _flip(x: Var, signs: Var) -> Var:
    """-x in the lanes where the top bit of the integer `signs` is set."""
    return (_bits(x) ^ (signs & _bits_of(-0.0, x))).bits(x.dtype)


def _at_most(x: Var, limit: float) -> Var:
    """A comparison with NaN is false, so NaN passes through, and spoils the result as it should."""
    return (x > limit).select(limit, x)


def _at_least(x: Var, limit: float) -> Var:
    return (x < limit).select(limit, x)


def _fma(a: Var, b: Var | float, c: Var | float) -> Var:
    """a * b + c. Some processors round once and others twice, so nothing here may count on either."""
    return a.code.intrinsic("fmuladd", a, b, c)


def _polynomial(x: Var, table: Mapping[int, Sequence[float]]) -> Var:
    """(c0 + c1 x) + x² ((c2 + c3 x) + x² (...)).

    In Horner's rule each step waits for the one before. These pairs do not, which halves the wait.
    """
    c = table[_width(x)]
    pairs = [_fma(x, c[i + 1], c[i]) if i + 1 < len(c) else x.like(c[i]) for i in range(0, len(c), 2)]
    square, total = x * x, pairs.pop()
    for pair in reversed(pairs):
        total = _fma(square, total, pair)
    return total


def _rounded_quotient(x: Var, period: Sequence[float], offset: int) -> tuple[Var, float]:
    """Floats as large as the shift are 1 apart, so adding it leaves a rounded integer in the low bits."""
    shift = 1.5 * 2 ** _fraction_bits(x) + offset
    return _fma(x, 1 / sum(period), shift), shift


def _reduce(x: Var, period: Sequence[float], offset: int = 0) -> tuple[Var, Var]:
    """Write x as n * period + r. Gives an integer whose low bits are n + offset, and r.

    The subtraction cancels the leading digits of x, so the period needs more digits than a float has. It is
    a sum of parts, each short enough that n times it is exact (Cody and Waite's method).
    """
    shifted, shift = _rounded_quotient(x, period, offset)
    n = shifted - shift
    for part in period:
        x = _fma(n, -part, x)
    return _bits(shifted), x


# Exponentials: exp(n log 2 + r) = 2**n * exp(r).


def _power_of_two(biased: Var, like: Var) -> Var:
    """The float whose exponent field is the low bits of `biased`."""
    return (biased << _fraction_bits(like)).bits(like.dtype)


def _small_expm1(r: Var) -> Var:
    return _fma(r * r, _polynomial(r, coefficients.EXPM1), r)


def _bounded_exp(x: Var) -> Var:
    """exp(x), for |x| up to the bias, which is well past overflow and underflow."""
    n, r = _reduce(x, coefficients.LN2[_width(x)], 2 * _bias(x))
    # 2**n may be out of range, so multiply by it in two halves. The last product then overflows, or rounds
    # to a subnormal number or to 0, just when the true result does.
    half = n >> 1
    scale = _power_of_two(half, x)
    return _fma(_small_expm1(r), scale, scale) * _power_of_two(n - half, x)


def exp(x: Var) -> Var:
    return _bounded_exp(_at_most(_at_least(x, -_bias(x)), _bias(x)))


def expm1(x: Var) -> Var:
    """2**n * expm1(r) + (2**n - 1), in which nothing cancels near 0."""
    bounded = _at_most(_at_least(x, -_fraction_bits(x)), (_bias(x) + 1.25) * math.log(2))
    # Compute half of it, since 2**n overflows a little sooner than the result does.
    n, r = _reduce(bounded, coefficients.LN2[_width(x)], _bias(x) - 1)
    scale = _power_of_two(n, x)
    half = _fma(_small_expm1(r), scale, scale - 0.5)
    # Halving would lose the last bit of a subnormal number, and the sum would lose the sign of -0.
    return (_abs(x) < float(np.finfo(x.dtype).tiny) * 2).select(x, half + half)


def tanh(x: Var) -> Var:
    """t / (t + 2), where t = expm1(2 |x|)."""
    size = _abs(x)
    bounded = _at_most(size + size, _fraction_bits(x))  # by then the result has rounded to 1
    # One part of log 2 will do: the error grows with n, but tanh flattens much faster.
    n, r = _reduce(bounded, [math.log(2)], _bias(x))
    scale = _power_of_two(n, x)
    t = _fma(_small_expm1(r), scale, scale - 1)
    return _flip(t / (t + 2), _bits(x))


def _decay(x: Var) -> Var:
    """exp(-|x|), which cannot overflow."""
    return _bounded_exp(_at_least(-_abs(x), -_bias(x)))


def sigmoid(x: Var) -> Var:
    decay = _decay(x)
    return (x < 0).select(decay, 1) / (1 + decay)


def erf(x: Var) -> Var:
    size = _abs(x)
    near = _fma(size, _polynomial(x * x, coefficients.ERF), size)
    # The distance from 1 falls too fast for a polynomial, but its logarithm is nearly a parabola.
    exponent = _polynomial(_at_most(size, coefficients.ERF_END[_width(x)]) - 1, coefficients.ERF_TAIL)
    n, r = _reduce(exponent, [math.log(2)], _bias(x))
    scale = _power_of_two(n, x)
    far = 1 - _fma(_small_expm1(r), scale, scale)
    return _flip((size < 1).select(near, far), _bits(x))


def erfc(x: Var) -> Var:
    """exp(-x²) / (1 + 2 x), times a factor near 1. Unlike 1 - erf(x), it keeps its digits as it nears 0."""
    size = _at_most(_abs(x), math.sqrt(0.82 * _bias(x)))  # by then the result has underflowed
    u = size / (size + 3)  # brings infinity to 1, where a polynomial can reach it
    excess = u * _polynomial(u - 0.5, coefficients.ERFC)
    # exp would magnify the rounding of x². Find what it lost: the top half of x's digits has an exact square.
    square = size * size
    top = (_bits(size) & -(2 ** (_fraction_bits(x) // 2 + 1))).bits(x.dtype)
    lost = _fma(size - top, size + top, _fma(top, top, -square))
    bell = _bounded_exp(-square)
    tail = _fma(bell, _fma(-lost, 1 + excess, excess), bell) / _fma(size, 2, 1)
    return (x < 0).select(2 - tail, tail)


# Logarithms: log(2**n * m) = n log 2 + log(m).


def _normal_log(x: Var, bias: Var | float) -> Var:
    """log(x) for a positive, finite x that is not subnormal, taking its exponent to have this bias."""
    # With m between sqrt(1/2) and sqrt(2), an x on either side of 1 has n = 0, and nothing cancels.
    # This sum carries into the exponent just when 1 + fraction is sqrt(2) or more.
    places, lowest = _fraction_bits(x), _bits_of(math.sqrt(0.5), x)
    carried = _bits(x) + (_bits_of(1, x) - lowest)
    f = ((carried & (2**places - 1)) + lowest).bits(x.dtype) - 1
    # The trick of `_reduce`, backwards: many processors cannot convert a vector of 64-bit integers.
    n = ((carried >> places) | _bits_of(2**places, x)).bits(x.dtype) - (bias + 2**places)
    # m = 1 + f = (1 + s) / (1 - s), whose series has only odd powers of s. It starts with 2 s = f - s f,
    # and the second form is the better, because f is exact and s is not.
    s = f / (f + 2)
    z = s * s
    return _fma(n, math.log(2), _fma(s, _fma(z, _polynomial(z, coefficients.LOG), -f), f))


def _log_edges(x: Var, usual: Var) -> Var:
    """`usual` where x is positive and finite, else log(x)."""
    not_positive = x.eq(0).select(-math.inf, x.like(math.nan))
    return (x <= 0).select(not_positive, (x < math.inf).select(usual, x))


def log(x: Var) -> Var:
    # A subnormal number has no leading 1. Scale it up until it has, and take that off its exponent.
    is_subnormal, places = x < float(np.finfo(x.dtype).tiny), _fraction_bits(x)
    bias = is_subnormal.select(_bias(x) + places, x.like(_bias(x)))
    return _log_edges(x, _normal_log(is_subnormal.select(x * 2**places, x), bias))


def _finite_log1p(x: Var) -> Var:
    """1 + x rounds away the last digits of x. Add what was lost, times the slope of log."""
    total = 1 + x
    return _normal_log(total, _bias(x)) + (x - (total - 1)) / total


def log1p(x: Var) -> Var:
    return _log_edges(1 + x, x.code.intrinsic("copysign", _finite_log1p(x), x))  # log1p(-0) is -0


def logaddexp(x: Var, y: Var) -> Var:
    """max(x, y) + log1p(exp(-|x - y|)). As in NumPy, rounding x - y and cancelling can cost digits."""
    gap = x.eq(y).select(0, x - y)  # equal infinities have no difference
    return (x > y).select(x, y) + _finite_log1p(_decay(gap))


def power(x: Var, y: Var) -> Var:
    """exp(y log |x|), and a sign."""
    # exp multiplies the relative error of its argument by that argument, so the product needs extra digits.
    # float32 can borrow them from float64, but float64 has no wider type.
    if x.dtype == np.float64:
        return libm.call("pow", x, y)
    size = _abs(x)
    wide = size.to(np.float64)
    exponent = y.to(np.float64) * _log_edges(wide, _normal_log(wide, _bias(wide)))
    result = (y.eq(0) | size.eq(1)).select(1, exp(exponent).to(x.dtype))  # even if the other is NaN
    is_odd = _is_whole(y) & ~_is_whole(y * 0.5)
    is_complex = (x < 0) & (x > -math.inf) & ~_is_whole(y)
    return is_complex.select(math.nan, is_odd.select(_flip(result, _bits(x)), result))


def _is_whole(x: Var) -> Var:
    return x.code.intrinsic("rint", x).eq(x)


# Circular functions: each quarter of a turn takes sin to cos, and cos to -sin.


def _quarter_turns(x: Var, offset: int) -> tuple[Var, Var]:
    """`_reduce` by pi / 2. Most angles are so small that n is 0 or 1, and then r need not wait for n.

    Both ways give the same bits. This one halves the wait, which in a simulation's loop is all that counts.
    """
    period = coefficients.HALF_PI[_width(x)]
    n = _bits(_rounded_quotient(x, period, offset)[0])
    is_turned = ((n - offset) << (_width(x) - 1)).bits(f"int{_width(x)}") < 0
    small = is_turned.select(functools.reduce(operator.sub, period, x), x)
    [r] = when(x.code, any_lane(x > 2.3), lambda: [_reduce(x, period, offset)[1]], [small])
    return n, r


def _turned_sine(x: Var, quarters: int) -> Var:
    """sin(|x| + quarters * pi / 2)."""
    width = _width(x)
    n, r = _quarter_turns(_abs(x), quarters)
    z = r * r
    sine = _fma(r * z, _polynomial(z, coefficients.SIN), r)
    cosine = _fma(z, _polynomial(z, coefficients.COS), 1)
    # Bit 0 of n swaps the two, and bit 1 changes the sign. Each is moved to the top, where a sign is kept.
    is_odd = (n << (width - 1)).bits(f"int{width}") < 0
    return _flip(is_odd.select(cosine, sine), n << (width - 2))


def _unless_huge(name: str, x: Var, usual: Var) -> Var:
    """When n gets too long for `_reduce`, it takes up to a thousand bits of pi. The C library has them."""
    limit = 1.57 * 2 ** coefficients.QUADRANT_BITS[_width(x)]
    return libm.where(_abs(x) > limit, name, x, usual)


def sin(x: Var) -> Var:
    return _unless_huge("sin", x, _flip(_turned_sine(x, 0), _bits(x)))


def cos(x: Var) -> Var:
    return _unless_huge("cos", x, _turned_sine(x, 1))


_FROM_LIBM = "tan asin acos atan atan2 hypot sinh cosh asinh acosh atanh log2 log10".split()

FUNCTIONS: dict[str, Callable[..., Var]] = {
    "exp": exp,
    "expm1": expm1,
    "tanh": tanh,
    "sigmoid": sigmoid,
    "erf": erf,
    "erfc": erfc,
    "log": log,
    "log1p": log1p,
    "logaddexp": logaddexp,
    "pow": power,
    "sin": sin,
    "cos": cos,
    **{name: functools.partial(libm.call, name) for name in _FROM_LIBM},
}
"""By the name of the primitive. sin and cos start new blocks: read `code.block` after calling them."""
