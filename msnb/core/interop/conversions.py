"""The special methods by which Python and NumPy ask a Tensor for its numbers, or offer it a call."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from msnb.core.data import Array
from msnb.core.interop import leaving
from msnb.core.operands import Operand
from msnb.core.registry import OPS
from msnb.ir import dtypes
from msnb.ir.types import TensorType


class Convertible(Operand):
    """A base of Tensor. A conversion that would lose a gradient in silence raises instead."""

    __slots__ = ()

    if TYPE_CHECKING:  # Tensor has these

        @property
        def _tensor_type(self) -> TensorType: ...

        def _typed(self) -> Array | TensorType: ...

        def asnumpy(self) -> Array: ...

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        leaving.require_no_gradient(self, "making a NumPy array", can_be_carried=True)
        return np.array(self._concrete(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return leaving.numpy_calls().call_ufunc(ufunc, method, inputs, options, sys._getframe(1))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return leaving.numpy_calls().call_function(function, args, kwargs)

    def __dlpack__(self, **options: Any) -> Any:
        leaving.require_no_gradient(self, "DLPack")
        return self.asnumpy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return np.empty(0).__dlpack_device__()

    def _only_element(self) -> Any:
        if self._typed().shape:
            OPS["to_number"].check(self, kind="bool")
        return self._concrete().item()

    def __bool__(self) -> bool:
        return bool(self._only_element())

    def __int__(self) -> int:
        return int(self._only_element())

    def __float__(self) -> float:
        number = float(self._only_element())
        if leaving.is_differentiated(self) and not leaving.is_formatting(sys._getframe(1)):
            raise leaving.LostGradientError("making a Python float, as `float` and `math` do,", True)
        return number

    def __complex__(self) -> complex:
        leaving.require_no_gradient(self, "making a Python number, as `complex` and `cmath` do,")
        return complex(self._only_element())

    def __floor__(self) -> int:
        return int(math.floor(self._only_element()))

    def __ceil__(self) -> int:
        return int(math.ceil(self._only_element()))

    def __trunc__(self) -> int:
        return int(self)

    def __index__(self) -> int:
        if dtypes.is_inexact(self._tensor_type.dtype):
            raise TypeError(
                f"only an integer tensor can be used as an integer, and this is {self._tensor_type}"
            )
        return int(self._only_element())
