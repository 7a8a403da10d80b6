"""Python's numbers, in 64 bits. Where Python would answer otherwise, or fail, the call gives up."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from msnb.backends.lowering import EXACT_FLOAT, SAFE_INT, Form
from msnb.backends.xla.lowerings.elementwise import floor_divide, modulo, whole_part
from msnb.backends.xla.lowerings.table import Checked, Traced, lowers
from msnb.ir import dtypes

_DIVISIONS = operator.truediv, floor_divide, modulo
_MAY_OVERFLOW = operator.add, operator.sub, operator.mul, operator.neg, abs, floor_divide


def _arithmetic(function: Callable[..., Any], out: Form, *operands: Traced) -> Traced:
    floats = [each.astype(np.float64) for each in operands]
    doubts = [operands[-1] == 0] if function in _DIVISIONS else []
    if any(map(dtypes.is_float, [out.dtype, *(each.dtype for each in operands)])):
        result = function(*floats)
        whole = (each for each in operands if dtypes.is_integer(each.dtype))
        doubts += [(each > EXACT_FLOAT) | (each < -EXACT_FLOAT) for each in whole]
    else:
        result = function(*(each.astype(np.int64) for each in operands))
        doubts += [abs(function(*floats)) >= SAFE_INT] if function in _MAY_OVERFLOW else []
    return Checked(result, functools.reduce(operator.or_, doubts)) if doubts else result


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in "add sub mul neg xor eq ne lt le gt ge".split()},
    "div": operator.truediv, "floordiv": floor_divide, "mod": modulo, "abs": abs, "not": jnp.logical_not,
    "and": operator.and_, "or": operator.or_,
}  # fmt: skip
for _name, _function in _FUNCTIONS.items():
    lowers(f"scalar_{_name}")(functools.partial(_arithmetic, _function))


@lowers("to_number")
def _to_number(out: Form, x: Traced, kind: str, by: str | None = None) -> Traced:
    x = x.reshape(())
    if kind == "int" and dtypes.is_float(x.dtype):
        return whole_part(x, out.dtype)
    if kind == "int" and x.dtype == np.uint64:
        return Checked(x, x.astype(np.int64) < 0)
    return x != 0 if kind == "bool" else x
