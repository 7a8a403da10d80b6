"""Derive the constants of the native tier's elementary functions.

    python scripts/fit_coefficients.py > msnb/backends/llvm/registers/coefficients.py

A Taylor series is best at one point. Remez's algorithm finds the polynomial whose worst error over a whole
interval is least, which saves a term or two. The sums here have 80 digits, so their own rounding is nothing.
"""

import math
import textwrap
from decimal import Decimal, getcontext
from itertools import count, groupby

import numpy as np

getcontext().prec = 80
ONE = Decimal(1)
GRID = 600
TOLERANCE = Decimal("0.4")
"""The error allowed to a fit, in units of the greatest relative error of one rounding."""


def series(term):
    total = Decimal(0)
    for k in count():
        if total + term(k) == total:
            return total
        total += term(k)


def atan(x):
    return series(lambda k: (-1) ** k * x ** (2 * k + 1) / (2 * k + 1))


def sin(x):
    return series(lambda k: (-1) ** k * x ** (2 * k + 1) / math.factorial(2 * k + 1))


def erf(x):
    return 2 / PI.sqrt() * series(lambda k: (-1) ** k * x ** (2 * k + 1) / math.factorial(k) / (2 * k + 1))


def scaled_erfc(x):
    """exp(x**2) * erfc(x). Far out the series cancels too much, but Laplace's continued fraction is quick."""
    if x < 5:
        return (x * x).exp() * (1 - erf(x))
    fraction = x
    for k in range(200, 0, -1):
        fraction = x + k / (2 * fraction)
    return 1 / (fraction * PI.sqrt())


PI = 16 * atan(ONE / 5) - 4 * atan(ONE / 239)  # Machin's formula
LN2 = Decimal(2).ln()


# Each of these gives the value that the polynomial should have at a point, and a weight: how much of an error
# in that value reaches the function's result, as a share of the result.


def expm1_target(r):
    value = r.exp() - 1
    return (value - r) / r**2, abs(r**2 / value)


def log_target(z):
    s = z.sqrt()
    value = ((1 + s) / (1 - s)).ln()
    return (value - 2 * s) / s**3, s**3 / value


def sin_target(z):
    r = z.sqrt()
    return (sin(r) - r) / r**3, r**3 / sin(r)


def cos_target(z):
    value = sin(PI / 2 - z.sqrt())
    return (value - 1) / z, z / value


def erf_target(z):
    x = z.sqrt()
    return erf(x) / x - 1, x / erf(x)


def erf_tail_target(d, end):
    rest = 1 - erf(1 + d)
    # Far out the true weight is so small that the fit would be free to run wild, so it has a floor.
    return rest.ln(), max(rest / (1 - rest), 30 * Decimal(math.erfc(end)))


def erfc_target(centred):
    u = centred + ONE / 2
    x = 3 * u / (1 - u)
    value = (1 + 2 * x) * scaled_erfc(x)
    return (value - 1) / u, u / value


def solve(rows):
    """Gauss-Jordan elimination. Each row ends with its right-hand side."""
    for i in range(len(rows)):
        rows[i:] = sorted(rows[i:], key=lambda row: -abs(row[i]))
        pivot = [entry / rows[i][i] for entry in rows[i]]
        rows = [[a - row[i] * b for a, b in zip(row, pivot)] for row in rows]
        rows[i] = pivot
    return [row[-1] for row in rows]


def remez(samples, terms):
    """The best coefficients for samples of (x, value, weight), and their worst error.

    The best polynomial's error has `terms + 1` peaks of one height and alternate signs. So guess where they
    are, solve for the polynomial that is equally wrong there, move the guesses to its real peaks, and repeat.
    """
    peaks = [(2 * k + 1) * len(samples) // (2 * terms + 3) for k in range(terms + 1)]
    while True:
        rows = [
            [*(x**power for power in range(terms)), (-1) ** k / weight, value]
            for k, (x, value, weight) in enumerate(samples[peak] for peak in peaks)
        ]
        *coefficients, level = solve(rows)
        errors = [w * (value - sum(c * x**p for p, c in enumerate(coefficients))) for x, value, w in samples]
        sizes = [abs(error) for error in errors]
        if max(sizes) < abs(level) * Decimal("1.001"):
            return coefficients, max(sizes)
        runs = groupby(range(len(samples)), key=lambda i: errors[i] > 0)
        peaks = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(peaks) > terms + 1:
            peaks.pop(0 if sizes[peaks[0]] < sizes[peaks[-1]] else -1)


def fit(dtype, target, low, high):
    """The shortest polynomial that is good enough for `dtype`."""
    # Errors peak more often near the ends of the interval, so the grid is finer there.
    xs = [Decimal(low + (high - low) * (1 - math.cos(math.pi * (k + 0.5) / GRID)) / 2) for k in range(GRID)]
    samples = [(x, *target(x)) for x in xs]
    for terms in count(2):
        coefficients, error = remez(samples, terms)
        if error < TOLERANCE * Decimal(float(np.finfo(dtype).epsneg)):
            return coefficients


def split(dtype, number, parts, spare_bits):
    """`number` as a sum. Each part but the last is short, so that a small integer times it is exact."""
    if parts == 1:
        return [number]
    unit = Decimal(2) ** (math.frexp(number)[1] - (np.finfo(dtype).nmant + 1 - spare_bits))
    head = round(number / unit) * unit
    return [head, *split(dtype, number - head, parts - 1, spare_bits)]


def table(name, meaning, derive):
    print(f"\n{name} = {{")
    for dtype in (np.float32, np.float64):
        numbers = ", ".join(str(dtype(float(number))) for number in derive(dtype))
        print(f"    {np.finfo(dtype).bits}: (")
        print(textwrap.fill(numbers + ",", 110, initial_indent=" " * 8, subsequent_indent=" " * 8))
        print("    ),")
    print(f'}}\n"""{meaning}"""')


def main():
    quadrant_bits = {np.float32: 12, np.float64: 22}
    erf_end = {np.float32: 4, np.float64: 6}
    print('"""Constants for floats of 32 and 64 bits, written by scripts/fit_coefficients.py.\n')
    print('The coefficients of each polynomial P start with the constant term.\n"""\n\n# fmt: off')
    for name, values, meaning in [
        (
            "QUADRANT_BITS",
            quadrant_bits,
            "The parts of HALF_PI can be multiplied exactly by an integer of this many bits.",
        ),
        ("ERF_END", erf_end, "From here on, erf rounds to 1."),
    ]:
        print(f'\n{name} = { {np.finfo(t).bits: value for t, value in values.items()} }\n"""{meaning}"""')
    table(
        "LN2",
        "log(2) as a sum. The first part can be multiplied exactly by any float's exponent.",
        lambda t: split(t, LN2, 2, np.finfo(t).nexp),
    )
    table("HALF_PI", "pi / 2 as a sum.", lambda t: split(t, PI / 2, 4, quadrant_bits[t]))
    # The intervals are a little wider than they should need to be, since the reductions to them round.
    table(
        "EXPM1",
        "exp(r) - 1 = r + r**2 * P(r), for |r| <= log(2) / 2.",
        lambda t: fit(t, expm1_target, -0.3467, 0.3467),
    )
    table(
        "LOG",
        "log((1 + s) / (1 - s)) = 2 * s + s**3 * P(s**2), for |s| <= 3 - 2 * sqrt(2).",
        lambda t: fit(t, log_target, 0, 0.1716**2),
    )
    table(
        "SIN", "sin(r) = r + r**3 * P(r**2), for |r| <= pi / 4.", lambda t: fit(t, sin_target, 0, 0.7865**2)
    )
    table(
        "COS", "cos(r) = 1 + r**2 * P(r**2), for |r| <= pi / 4.", lambda t: fit(t, cos_target, 0, 0.7865**2)
    )
    table("ERF", "erf(x) = x + x * P(x**2), for |x| <= 1.", lambda t: fit(t, erf_target, 0, 1))
    table(
        "ERF_TAIL",
        "erf(x) = 1 - exp(P(x - 1)), for 1 <= x <= ERF_END.",
        lambda t: fit(t, lambda d: erf_tail_target(d, erf_end[t]), 0, erf_end[t] - 1),
    )
    table(
        "ERFC",
        "erfc(x) = exp(-x**2) * (1 + u * P(u - 1/2)) / (1 + 2 * x), where u = x / (x + 3), until it is 0.",
        lambda t: fit(t, erfc_target, -0.5, 0.5 - 3 / (math.sqrt(np.finfo(t).maxexp * 0.82) + 3)),
    )


if __name__ == "__main__":
    main()
