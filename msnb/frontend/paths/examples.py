"""The type of a Python node's result is learnt by trying the call on examples, where that can do no harm.

There are two tries, on unlike values, so that a size that depends on the data shows as one. The run checks
the guess, so a wrong one is an error and never a wrong answer.
"""

from __future__ import annotations

import copy
import random
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.core import recording, trees
from msnb.core.operands import Number, Opaque
from msnb.core.tensor import Tensor
from msnb.frontend.objects.origins import CONTAINERS, IMPURE_NAMES, has_hidden_state, origin_of
from msnb.frontend.objects.places import MISSING
from msnb.ir.callers import Origin

_GENERATORS = np.random.RandomState, np.random.Generator, random.Random
_SAFE_TO_TRY = (time.time, time.perf_counter, time.monotonic, np.random.default_rng, np.random.RandomState)


def is_shuffle(function: Any) -> bool:
    return getattr(function, "__name__", "") == "shuffle" and isinstance(
        getattr(function, "__self__", None), _GENERATORS
    )


def can_try(function: Any, args: tuple[Any, ...], method: str | None) -> bool:
    if method is not None:
        return method not in IMPURE_NAMES
    if function in _SAFE_TO_TRY or isinstance(getattr(function, "__self__", None), _GENERATORS):
        return True
    is_pure = origin_of(function) is Origin.PURE or function in (Tensor.asnumpy, Tensor.tolist)
    return is_pure and not any(map(has_hidden_state, (*args, getattr(function, "__self__", None))))


def results(
    function: Any, rebuild: Callable[[Sequence[Any]], Any], operands: Sequence[Any]
) -> tuple[Any, ...]:
    """What the call gives on each try, or nothing if no try gives what could come back into the graph."""
    tries = [[_example(operand, which) for operand in operands] for which in (0, 1)]
    found = [_try(function, *rebuild(data)) for data in tries if not any(each is MISSING for each in data)]
    # A Tensor in the result has left the graph. Letting it back in would silently lose its gradient.
    unusable = (Tensor, type(MISSING), type(None))
    found = [each for each in found if not any(isinstance(leaf, unusable) for leaf in trees.leaves(each))]
    return (found[0], found[-1]) if found else ()


def _example(operand: Any, which: int) -> Any:
    if isinstance(operand, Opaque):
        return operand.examples[which] if operand.examples else MISSING
    if isinstance(operand, Number):
        return operand.kind((1, 3)[which])
    if not isinstance(operand, Tensor):
        return MISSING
    type_ = operand._tensor_type
    shape = [2 + which if size is None else size for size in type_.shape]
    # Distinct elements, in a matrix that has an inverse, suit most functions. Then large and equal ones.
    return (np.full(shape, 10) if which else 1 + np.random.default_rng(0).random(shape)).astype(type_.dtype)


def _try(function: Any, args: Any, kwargs: Any) -> Any:
    if isinstance(getattr(function, "__self__", None), _GENERATORS):
        function = getattr(copy.deepcopy(function.__self__), function.__name__)

    def own(value: Any) -> Any:
        return copy.copy(value) if isinstance(value, CONTAINERS) else value

    try:
        with recording.using(None), warnings.catch_warnings(action="ignore"):
            return function(*map(own, args), **{name: own(value) for name, value in kwargs})
    except Exception:  # the example did not suit it; the real values may
        return MISSING
