"""Primitives that run Python while the graph runs. The IO chain keeps them in program order."""

from __future__ import annotations

from typing import Any

import numpy as np

from msnb.core import dispatch, recording
from msnb.core.data import type_of
from msnb.core.errors import NeedsValueError
from msnb.core.record import NO_GRADIENT, Kind, Op, Trait
from msnb.core.tensor import Tensor
from msnb.ir.graph import Host
from msnb.ir.signatures import Effect
from msnb.ir.types import OBJECT, Shape, TensorType, common_type, fits


def _print(*values: Any, text: str) -> None:
    print(text.format(*map(str, values)), end="")


def _raise(*values: Any, error: Host) -> None:
    raise error(*values)


PRINT = Op(
    "print",
    Kind.HOST,
    lambda *_, text: OBJECT,
    _print,
    NO_GRADIENT,
    effect=Effect.OUTPUT,
    traits=Trait.RUNS_PYTHON,
)

PYTHON = Op(
    "python",
    Kind.HOST,
    None,
    lambda *values, call: call(*values),
    NO_GRADIENT,
    effect=Effect.OUTPUT,
    sees_tape=True,
    traits=Trait.RUNS_PYTHON | Trait.CALLS_BACK | Trait.MAY_FAIL | Trait.SEES_PARAMETERS,
)

# It is on both chains: no later write may happen, and every earlier one must.
RAISE = Op(
    "raise",
    Kind.HOST,
    lambda *_, error: OBJECT,
    _raise,
    NO_GRADIENT,
    effect=Effect.OUTPUT | Effect.WRITE,
    traits=Trait.RUNS_PYTHON | Trait.MAY_FAIL,
)


def _checked_tensor(result: Any, dtype: str, shape: Shape) -> Any:
    data, expected = Tensor(result)._concrete(), TensorType(np.dtype(dtype), shape)
    if not fits(type_of(data), expected):
        raise TypeError(f"this Python code gave {type_of(data)}, where the compiled graph expects {expected}")
    return data


class _ToTensor(Op):
    def __call__(self, *operands: Any, **attrs: Any) -> Any:
        """A Python node's result as a Tensor. Its type comes from examples, and is checked on each run."""
        [result], recorder = operands, recording.current()
        with recording.using(None):
            types = [Tensor(example)._type for example in result.examples]
        type_ = common_type(*types) if types else None
        if recorder is None or not isinstance(type_, TensorType):
            raise NeedsValueError("a Python object, to find its shape and dtype")
        attrs = {"dtype": type_.dtype.name, "shape": type_.shape}
        return dispatch.wrap(recorder.emit(self.name, [dispatch.value_of(result)], [type_], attrs)[0])


# It is on the IO chain because Python nodes may change the object that it reads.
TO_TENSOR = _ToTensor(
    "to_tensor",
    Kind.HOST,
    None,
    _checked_tensor,
    NO_GRADIENT,
    effect=Effect.OUTPUT,
    traits=Trait.RUNS_PYTHON | Trait.MAY_FAIL,
)
