"""Which operation stands in for each of NumPy's functions when that is given a Tensor.

An entry is called as NumPy's function is, and raises a TypeError for an option that it lacks, such as `out`.
Its result has NumPy's values and shape, and msnb's dtype.
"""

from __future__ import annotations

import inspect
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


def _places(theirs: Callable[..., Any]) -> tuple[int, list[str]] | None:
    """How many operands NumPy's function has, and the options that can follow them by position."""
    if isinstance(theirs, np.ufunc):
        return theirs.nin, ["out"]
    try:
        parameters = inspect.signature(theirs).parameters.values()
    except ValueError:  # a few are written in C. Those of msnb take their arguments in the same order
        return None
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return None
    positional = [each for each in parameters if each.kind < each.VAR_POSITIONAL]
    count = sum(each.default is each.empty or each.kind is each.POSITIONAL_ONLY for each in positional)
    return count, [each.name for each in positional[count:]]


def _in_numpys_order(theirs: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    """MindSpore has the options in another order than NumPy, so they are passed on by name."""
    if (places := _places(theirs)) is None:
        return ours
    count, names = places

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) > count + len(names):
            raise TypeError(f"{theirs.__name__}() takes at most {count + len(names)} arguments by position")
        return ours(*args[:count], **dict(zip(names, args[count:])), **kwargs)

    return call


OVERRIDES = {theirs: _in_numpys_order(theirs, ours.value) for theirs, ours in overriding().items()}
