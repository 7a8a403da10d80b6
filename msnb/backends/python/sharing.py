"""Whether generated code may overwrite an array. Views, stacks and callers all count as references to it."""

from __future__ import annotations

import sys

import numpy as np

from msnb.core.data import Array


def _references(thing: object) -> int:
    return sys.getrefcount(thing)


def _references_of_a_variable() -> int:
    """What a function finds for an argument that only one variable holds. It depends on the Python."""
    variable = object()
    return _references(variable)


_ONE_VARIABLE = _references_of_a_variable()


def unshared(array: Array) -> Array:
    """The array itself, if only the caller's variable can see its elements. Else a copy."""
    is_alone = sys.getrefcount(array) == _ONE_VARIABLE and type(array) is np.ndarray
    return array if is_alone and array.flags.owndata and array.flags.writeable else np.array(array)
