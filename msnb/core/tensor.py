"""Tensor: an array whose operators are primitives. `msnb.ops` adds the named methods, such as `sum`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from msnb.core import recording
from msnb.core.data import Array, type_of
from msnb.core.errors import NeedsValueError
from msnb.core.operands import Method, Number, Opaque, Operand, operator_methods
from msnb.core.registry import OPS
from msnb.ir import dtypes
from msnb.ir.graph import Const, Value
from msnb.ir.spelling import nearest_name
from msnb.ir.types import TensorType

Size = Any
"""An int or, in compiled code, a Number where the size is known only when the graph runs."""


_NO_BACKWARD = "Gradients come from `msnb.grad` and `msnb.value_and_grad`."
_INSTEAD = {"backward": _NO_BACKWARD, "grad": _NO_BACKWARD}


def _binary(op: str) -> tuple[Method, Method]:
    return operator_methods(op, lambda: _COMBINES_WITH_TENSORS)


class Tensor(Operand):
    """An n-dimensional array. Its data is copied from `input_data`; Python floats become float32.

    A `const_arg` Tensor is folded into any graph that it is passed to, and gets no gradient.
    With `shape` and `dtype` but no data or `init`, it only describes an input; a size may then be None.
    """

    __slots__ = ("_const_arg",)
    __array_priority__ = 100  # so that `array * tensor` comes to our `__rmul__`

    def __init__(
        self,
        input_data: Any = None,
        dtype: Any = None,
        shape: Any = None,
        init: Callable[[Array], object] | None = None,
        const_arg: bool = False,
    ) -> None:
        wanted = None if dtype is None else dtypes.to_numpy(dtype)
        if (input_data is None) == (shape is None):
            raise ValueError("a Tensor needs either `input_data` or a `shape`, and not both")
        if input_data is not None and init is not None:
            raise ValueError("a Tensor takes its values from `input_data` or from `init`, not from both")
        self._data = _from_data(input_data, wanted) if shape is None else _from_shape(shape, wanted, init)
        self._const_arg = const_arg

    @classmethod
    def _of(cls, data: Any) -> Self:
        tensor = object.__new__(cls)
        tensor._data, tensor._const_arg = data, False
        return tensor

    @classmethod
    def from_numpy(cls, array: Array) -> Tensor:
        return Tensor(array)

    @classmethod
    def from_dlpack(cls, source: Any) -> Tensor:
        """A copy of any array that has `__dlpack__`, such as PyTorch's or JAX's."""
        return Tensor(np.from_dlpack(source))

    # What is known without the data

    @property
    def _tensor_type(self) -> TensorType:
        type_ = type_of(self._data)
        assert isinstance(type_, TensorType)
        return type_

    @property
    def dtype(self) -> dtypes.DType:
        return dtypes.from_numpy(self._tensor_type.dtype)

    @property
    def shape(self) -> tuple[Size, ...]:
        shape = self._tensor_type.shape
        if None not in shape or recording.current() is None:
            return shape
        return tuple(OPS["dim"](self, axis=axis) if size is None else size for axis, size in enumerate(shape))

    @property
    def ndim(self) -> int:
        return len(self._tensor_type.shape)

    @property
    def size(self) -> Size:
        return math.prod(self.shape)

    @property
    def const_arg(self) -> bool:
        return getattr(self, "_const_arg", False)

    def set_const_arg(self, const_arg: bool = True) -> Self:
        if not isinstance(const_arg, bool):
            raise TypeError(f"`const_arg` must be a bool, not {type(const_arg).__name__}")
        self._const_arg = const_arg
        return self

    # Leaving the world of tensors. None of these has a gradient.

    def asnumpy(self) -> Array:
        """A copy of the data: changing it changes no Tensor, and nothing changes it."""
        if type(data := self._data) is np.ndarray and recording.current() is None:
            return data.copy()
        return np.array(self._concrete(), order="C")

    numpy = asnumpy

    def tolist(self) -> Any:
        return self._concrete().tolist()

    def item(self) -> Any:
        kind = type(self._tensor_type.dtype.type().item())
        return OPS["to_number"](self, kind=kind.__name__)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._concrete(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.asnumpy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return np.empty(0).__dlpack_device__()

    def _only_element(self) -> Any:
        OPS["to_number"].check(self, kind="bool")
        return self._concrete().item()

    def __bool__(self) -> bool:
        return bool(self._only_element())

    def __int__(self) -> int:
        return int(self._only_element())

    def __float__(self) -> float:
        return float(self._only_element())

    def __index__(self) -> int:
        if dtypes.is_float(self._tensor_type.dtype):
            raise TypeError(
                f"only an integer tensor can be used as an integer, and this is {self._tensor_type}"
            )
        return int(self._only_element())

    def __str__(self) -> str:
        return str(self._concrete())

    def __format__(self, spec: str) -> str:
        return format(self._only_element(), spec) if spec else str(self)

    def __repr__(self) -> str:
        head = f"Tensor(shape={list(self._tensor_type.shape)}, dtype={self.dtype}"
        if isinstance(self._data, Value) and recording.current() is None:
            return head + ")"
        return f"{head}, value={chr(10) if self.ndim > 1 else ''}{self})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self.asnumpy(), None, None, None, self.const_arg)

    def __copy__(self) -> Tensor:
        return Tensor(self, const_arg=self.const_arg)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self.__copy__()

    # Operators. There is no `__iadd__`: `x += y` makes a new Tensor.

    __add__, __radd__ = _binary("add")
    __sub__, __rsub__ = _binary("sub")
    __mul__, __rmul__ = _binary("mul")
    __truediv__, __rtruediv__ = _binary("div")
    __floordiv__, __rfloordiv__ = _binary("floordiv")
    __mod__, __rmod__ = _binary("mod")
    __pow__, __rpow__ = _binary("pow")
    __matmul__, __rmatmul__ = _binary("matmul")
    __and__, __rand__ = _binary("bitwise_and")
    __or__, __ror__ = _binary("bitwise_or")
    __xor__, __rxor__ = _binary("bitwise_xor")
    __lt__, __le__ = _binary("less")[0], _binary("less_equal")[0]
    __gt__, __ge__ = _binary("greater")[0], _binary("greater_equal")[0]
    __eq__, __ne__ = _binary("equal")[0], _binary("not_equal")[0]

    def __hash__(self) -> int:
        return id(self)

    def __neg__(self) -> Any:
        return OPS["neg"](self)

    def __pos__(self) -> Tensor:
        return Tensor(self)

    def __abs__(self) -> Any:
        return OPS["abs"](self)

    def __invert__(self) -> Any:
        return OPS["invert"](self)

    def __round__(self, ndigits: int = 0) -> Any:
        return OPS["round"](self, decimals=operator.index(ndigits))

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __contains__(self, item: Any) -> bool:
        return bool(self._contains(item))

    def _contains(self, item: Any) -> Any:
        return OPS["any"](
            self == item, axes=tuple(range(max(self.ndim, as_tensor(item).ndim))), keepdims=False
        )

    # Indexing

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a 0-d tensor has no length")
        if (length := self._tensor_type.shape[0]) is None:
            raise NeedsValueError("a tensor's length")
        return length

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        from msnb.primitives.indexing import read

        return read(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        from msnb.primitives.indexing import written

        self._become(written(self, key, value))

    def _read(self) -> Tensor:
        """A Tensor with what this one holds now."""
        return self

    def _become(self, other: Tensor) -> None:
        """Change this object, and no other, to hold what `other` holds."""
        recording.before_change(self)
        self._data = other._data

    def __getattr__(self, name: str) -> Any:
        nearest = not name.startswith("_") and nearest_name(name, dir(type(self)))
        advice = _INSTEAD.get(name, f"Did you mean `{nearest}`?" if nearest else "")
        raise AttributeError(f"msnb's {type(self).__name__} has no attribute `{name}`. {advice}".rstrip())

    if TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None: ...


_COMBINES_WITH_TENSORS = (Tensor, int, float, Number, Opaque, np.ndarray, np.generic, list, tuple)


def as_tensor(data: Any) -> Tensor:
    return data if isinstance(data, Tensor) else Tensor(data)


def _from_shape(shape: Any, dtype: dtypes.NumpyDtype | None, init: Callable[[Array], object] | None) -> Any:
    sizes = (shape,) if isinstance(shape, int) else tuple(shape)
    dtype = dtypes.float32.dtype if dtype is None else dtype
    if init is None:
        return Value(TensorType(dtype, tuple(None if size == -1 else size for size in sizes)))
    data = np.zeros(sizes, dtype)
    init(data)
    return data


def _from_data(data: Any, dtype: dtypes.NumpyDtype | None) -> Any:
    recorder = recording.current()
    if isinstance(data, np.ndarray) and recorder and (value := recorder.input_for(data)):
        data = Tensor._of(value)
    if isinstance(data, Opaque):
        data = OPS["to_tensor"](data)
    if isinstance(data, list | tuple) and _holds_operands(data):
        data = _stacked(data, dtype)
    if isinstance(data, Tensor):
        return _copied(data, dtype)
    if isinstance(data, Number):
        return OPS["cast"](data, dtype=(dtypes.DEFAULTS[data.kind] if dtype is None else dtype).name)._data
    array = np.array(data, order="C")
    found = dtypes.to_numpy(array.dtype)
    if dtype is None and found == np.float64 and not isinstance(data, np.ndarray | np.generic):
        dtype = dtypes.float32.dtype
    return array.astype(found if dtype is None else dtype, copy=False)


def _copied(tensor: Tensor, dtype: dtypes.NumpyDtype | None) -> Any:
    tensor = tensor._read()
    if dtype is not None and dtype != tensor._tensor_type.dtype:
        return OPS["cast"](tensor, dtype=dtype.name)._data
    if (recorder := recording.current()) is not None:
        value = recorder.value_of(tensor)
        return value.data if isinstance(value, Const) else value
    # Data is never changed in place, so a copy can share it. A new view keeps the two apart as inputs.
    return tensor._data.view() if isinstance(tensor._data, np.ndarray) else tensor._data


def _holds_operands(items: list[Any] | tuple[Any, ...]) -> bool:
    return any(isinstance(i, Operand) or isinstance(i, list | tuple) and _holds_operands(i) for i in items)


def _stacked(items: list[Any] | tuple[Any, ...], dtype: dtypes.NumpyDtype | None) -> Any:
    return OPS["concat"](*(Tensor(item, dtype)[None] for item in items), axis=0)
