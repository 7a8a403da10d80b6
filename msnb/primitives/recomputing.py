"""Two marks that the gradient pass puts in what it computes a second time. Neither changes a number."""

from __future__ import annotations

from msnb.core.record import NO_GRADIENT, Trait
from msnb.ir.dtypes import ANY
from msnb.primitives.elementwise import elementwise

# The second computation starts from this, so that no optimizer can see that it is the same as the first.
AGAIN = elementwise(
    "again",
    lambda x: x,
    lambda g, out, x: g,
    takes=ANY,
    code="{0}",
    linear=1,
    traits=Trait.IDENTITY | Trait.FENCE,
)

# What a read gives after `new` was written to the Parameter that held `old`. A write cuts the gradient, and
# every read has the Parameter's.
AS_WRITTEN = elementwise(
    "as_written",
    lambda new, old: new,
    NO_GRADIENT,
    lambda g, out, new, old: g,
    takes=ANY,
    code="{0}",
    traits=Trait.IDENTITY,
)
