"""Which operation stands in for each of NumPy's functions when that is given a Tensor.

An operation takes NumPy's operands by position and its options by keyword. The options are in MindSpore's
order, and not all of them are there. Results have NumPy's values and shapes, and msnb's dtypes.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from msnb.ops.declaring.names import SPELLINGS, Spelling


def _can_be_overridden(function: object) -> bool:
    """Whether NumPy offers the call to its arguments, by `__array_ufunc__` or `__array_function__`."""
    return isinstance(function, np.ufunc) or type(function) is type(np.sum)


def overriding() -> dict[Callable[..., Any], Spelling]:
    """Each function of NumPy's that a declaration stands in for, with the spelling that does."""
    namesakes = {
        getattr(np, name): spelling
        for name, spelling in SPELLINGS["numpy"].items()
        if spelling.declaration.overrides_namesake and _can_be_overridden(vars(np).get(name))
    }
    return namesakes | {operator.attrgetter(path)(np): each for path, each in SPELLINGS["overrides"].items()}


OVERRIDES: dict[Callable[..., Any], Callable[..., Any]] = {
    theirs: ours.value for theirs, ours in overriding().items()
}
