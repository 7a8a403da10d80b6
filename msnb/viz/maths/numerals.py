"""How a number is written."""

from __future__ import annotations

import math
from typing import Any

from msnb.viz.maths import pieces as p
from msnb.viz.maths.pieces import Binds, Piece


def number(value: Any) -> Piece:
    if isinstance(value, complex):
        return _complex(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return p.upright(str(value).lower() if isinstance(value, bool) else str(value))
    if value < 0:
        return p.row(p.glyph("−"), number(-value), binds=Binds.SUM)
    if not math.isfinite(value):
        return p.glyph("∞") if value > 0 else p.upright("NaN")
    if known := next((piece for each, piece in _KNOWN if math.isclose(value, each, rel_tol=1e-7)), None):
        return known
    mantissa, _, exponent = (str(value) if isinstance(value, int) else f"{value:.8g}").partition("e")
    if not exponent:
        return p.digits(mantissa)
    power = p.scripted(p.digits("10"), above=number(int(exponent)))
    return power if mantissa == "1" else p.row(p.digits(mantissa), p.sign("×"), power, binds=Binds.PRODUCT)


def _complex(value: complex) -> Piece:
    if not value.imag:
        return number(value.real)
    scale = [] if abs(value.imag) == 1 else [number(abs(value.imag)), p.THIN]
    if value.real:
        first = [number(value.real), p.sign("−" if value.imag < 0 else "+")]
    else:
        first = [p.glyph("−")] * (value.imag < 0)
    return p.row(*first, *scale, p.upright("i"), binds=Binds.SUM if first else Binds.PRODUCT)


_PI = p.italic("π")
_KNOWN = [
    (math.pi, _PI),
    (2 * math.pi, p.row(p.digits("2"), _PI, binds=Binds.PRODUCT)),
    (2 / math.sqrt(math.pi), p.fraction(p.digits("2"), p.root(_PI))),
    (math.sqrt(2), p.root(p.digits("2"))),
]
