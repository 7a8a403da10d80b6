"""Primitives that run Python while the graph runs. The IO chain keeps them in program order."""

from __future__ import annotations

from typing import Any

import numpy as np

from msnb.ir.graph import Host
from msnb.ir.signatures import Effect
from msnb.ir.types import OBJECT, TensorType, Type
from msnb.primitives import dispatch, recording
from msnb.primitives.data import type_of
from msnb.primitives.errors import NeedsValueError
from msnb.primitives.operands import Opaque
from msnb.primitives.record import Kind, Op
from msnb.primitives.tensor import Tensor


def _print(*values: Any, text: str) -> None:
    print(text.format(*map(str, values)), end="")


def _raise(*values: Any, error: Host) -> None:
    raise error(*values)


PRINT = Op("print", Kind.HOST, lambda *_, text: OBJECT, _print, effect=Effect.OUTPUT)

PYTHON = Op(
    "python", Kind.HOST, None, lambda *values, call: call(*values), effect=Effect.OUTPUT, sees_tape=True
)

# It is on both chains: no later write may happen, and every earlier one must.
RAISE = Op("raise", Kind.HOST, lambda *_, error: OBJECT, _raise, effect=Effect.OUTPUT | Effect.WRITE)


def _checked_tensor(result: Any, type: str) -> Any:
    data = Tensor(result)._concrete()
    if str(type_of(data)) != type:
        raise TypeError(f"this Python code gave {type_of(data)}, where the compiled graph expects {type}")
    return np.asarray(data)


class _ToTensor(Op):
    def __call__(self, *operands: Any, **attrs: Any) -> Any:
        """A Python node's result as a Tensor. Its type comes from an example, and is checked on each run."""
        [result], recorder = operands, recording.current()
        assert recorder is not None
        type_ = _example_type(result)
        return dispatch.wrap(recorder.emit(self.name, [result._data], [type_], {"type": str(type_)})[0])


def _example_type(result: Opaque) -> Type:
    if not hasattr(result, "example"):
        raise NeedsValueError("a Python object, to find its shape and dtype")
    with recording.using(None):
        type_: TensorType = Tensor(result.example)._tensor_type
    return type_


# It is on the IO chain because Python nodes may change the object that it reads.
TO_TENSOR = _ToTensor("to_tensor", Kind.HOST, None, _checked_tensor, effect=Effect.OUTPUT)
