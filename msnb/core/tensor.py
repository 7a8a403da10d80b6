"""Tensor: an array whose operators are primitives. `msnb.ops` adds the named methods, such as `sum`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from autograd.numpy.numpy_boxes import ArrayBox

from msnb.core import modes, recording, storage, subscripts
from msnb.core.data import Array, type_of
from msnb.core.errors import NeedsValueError
from msnb.core.growing import Growing, growing_in
from msnb.core.interop import leaving
from msnb.core.interop.conversions import Convertible
from msnb.core.operands import Number, Opaque, Operand, operator_methods
from msnb.core.registry import OPS
from msnb.core.storage import Patch
from msnb.ir import dtypes
from msnb.ir.graph import Const, Value
from msnb.ir.spelling import nearest_name
from msnb.ir.types import TensorType

if TYPE_CHECKING:
    from msnb.core.methods import WithMethods  # a stub, of the methods that `msnb.ops` declares
else:
    WithMethods = Operand

Size = Any
"""An int or, in compiled code, a Number where the size is known only when the graph runs."""


_ARRAY = np.ndarray  # `np.` takes longer than the rest of a test for it
_NO_BACKWARD = "Gradients come from `msnb.grad` and `msnb.value_and_grad`."
_INSTEAD = {"backward": _NO_BACKWARD, "grad": _NO_BACKWARD}


def _binary(op: str) -> tuple[Callable[[Any, Any], Tensor], Callable[[Any, Any], Tensor]]:
    return operator_methods(op, lambda: _COMBINES_WITH_TENSORS)


class Tensor(Convertible, WithMethods):
    """An n-dimensional array. Its data is copied from `input_data`; Python floats become float32.

    A `const_arg` Tensor is folded into any graph that it is passed to, and gets no gradient.
    With `shape` and `dtype` but no data or `init`, it only describes an input; a size may then be None.
    """

    __slots__ = ("_const_arg", "_view", "_origin", "_version")
    _version: int  # how many times it has been written
    _hooks: tuple[Any, ...] = ()  # see `compiler/transforms/hooks.py`
    _is_numpys = False  # see `interop/proxies.py`
    _dtype_of_copy: dtypes.NumpyDtype | None = None  # of `Tensor(self)`, if it is not this one's own
    __array_priority__ = 100  # so that `masked_array * tensor` comes to our `__rmul__`

    def __init__(
        self,
        input_data: Any = None,
        dtype: Any = None,
        shape: Any = None,
        init: Callable[[Array], object] | None = None,
        const_arg: bool = False,
        device: str | None = None,
    ) -> None:
        if device is not None and device != "CPU":
            raise ValueError(f'a Tensor is kept on the "CPU", and not on {device!r}')
        wanted = None if dtype is None else dtypes.to_numpy(dtype)
        if (input_data is None) == (shape is None):
            raise ValueError("a Tensor needs either `input_data` or a `shape`, and not both")
        if input_data is not None and init is not None:
            raise ValueError("a Tensor takes its values from `input_data` or from `init`, not from both")
        self._data = _from_data(input_data, wanted) if shape is None else _from_shape(shape, wanted, init)
        self._const_arg, self._version = const_arg, 0
        self._view = self._origin = None

    @classmethod
    def _of(cls, data: Any) -> Self:
        tensor = object.__new__(cls)
        tensor._data, tensor._const_arg, tensor._version = data, False, 0
        tensor._view = tensor._origin = None
        return tensor

    @classmethod
    def _instead_of(cls, tensor: Tensor) -> Self:
        """In place of a tensor that nothing else holds. If that is a view, so is this."""
        made = cls._of(tensor._data)
        made._view = tensor._view
        return made

    @classmethod
    def from_numpy(cls, array: Array) -> Tensor:
        """A Tensor with a copy of the array, in the same dtype."""
        return Tensor(array)

    @classmethod
    def convert_bytes_to_tensor(cls, data: bytes, shape: Sequence[int], dtype: DTypeLike) -> Tensor:
        """The Tensor whose `get_bytes` gave these."""
        return Tensor(np.frombuffer(data, dtypes.to_numpy(dtype)).reshape(shape))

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

    def _typed(self) -> Array | TensorType:
        """Something with its `dtype` and `shape`. An array is at hand, and a type would have to be found."""
        data = self._data
        if type(data) is ArrayBox:
            data = data._value
        return data if type(data) is _ARRAY else self._tensor_type

    @property
    def dtype(self) -> dtypes.DType:
        """The type of the elements."""
        return dtypes.from_numpy(self._typed().dtype)

    @property
    def shape(self) -> tuple[Size, ...]:
        """The size of each axis."""
        shape = self._typed().shape
        if None not in shape or recording.current() is None:
            return shape
        return tuple(OPS["dim"](self, axis=axis) if size is None else size for axis, size in enumerate(shape))

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._typed().shape)

    @property
    def size(self) -> Size:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def const_arg(self) -> bool:
        """Whether compiled code takes it as a constant, and not as an input."""
        return self._const_arg

    def set_const_arg(self, const_arg: bool = True) -> Self:
        """Say whether compiled code takes it as a constant, and not as an input."""
        if not isinstance(const_arg, bool):
            raise TypeError(f"`const_arg` must be a bool, not {type(const_arg).__name__}")
        self._const_arg = const_arg
        return self

    # Leaving the world of tensors. These cut a gradient on purpose. `interop/conversions.py` has other ways.

    def asnumpy(self) -> Array:
        """A copy of the data: changing it changes no Tensor, and nothing changes it."""
        if type(data := self._data) is _ARRAY and self._view is None and type(modes.top()) is modes.Run:
            return data.copy()
        return np.array(self._concrete(), order="C")

    numpy = asnumpy

    def tolist(self) -> Any:
        """The elements as Python numbers, in nested lists."""
        return self._concrete().tolist()

    def item(self, index: int | tuple[int, ...] | None = None) -> Any:
        """The only element as a Python number; or the one at `index`, where one integer counts row by row."""
        if index is not None:
            return (self if isinstance(index, tuple) else OPS["reshape"](self, self.size))[index].item()
        if type(modes.top()) is modes.Run and type(data := self._contents()) is _ARRAY and data.size == 1:
            return data.item()
        kind = dtypes.dtype_to_pytype(self.dtype)
        return OPS["to_number"](self, kind=kind.__name__)

    # Text and copies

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
        leaving.require_no_gradient(self, "pickling")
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
    __lshift__, __rlshift__ = _binary("left_shift")
    __rshift__, __rrshift__ = _binary("right_shift")
    __lt__, __le__ = _binary("less")[0], _binary("less_equal")[0]
    __gt__, __ge__ = _binary("greater")[0], _binary("greater_equal")[0]
    __eq__, __ne__ = _binary("equal")[0], _binary("not_equal")[0]  # type: ignore[assignment]

    def __hash__(self) -> int:
        return id(self)

    def __neg__(self) -> Any:
        return OPS["neg"](self)

    def __pos__(self) -> Tensor:
        return Tensor(self)

    def __abs__(self) -> Any:
        return OPS["abs"](self)

    def __invert__(self) -> Any:
        """As in MindSpore, it is logical for integers too. `invert` flips their bits."""
        return OPS["logical_not"](self)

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

    def __getitem__(self, subscript: Any) -> Any:
        """Integers, slices, `...` and None give a view. Tensors of indices, and masks, give a copy."""
        key, indices = subscripts.encode(subscript, as_index)
        if indices:
            if not all(map(_is_one_integer, indices)):
                return OPS["getitem"](self, *indices, key=key)
            # A view keeps its indices as they are now, whatever is written to them later.
            indices = [Tensor(each) if isinstance(each, Tensor) else each for each in indices]
        take = storage.element if subscripts.picks_one_element(key, self.ndim) else storage.view
        return take(self, OPS["getitem"], *indices, key=key)

    def __setitem__(self, subscript: Any, value: Any) -> None:
        self._become(item_set(self, subscript, value))

    # Storage

    def _contents(self) -> Any:
        return self._data if self._view is None else storage.current(self)._data

    def _read(self) -> Tensor:
        """A Tensor with what this one holds now, for an operation to use."""
        return self if self._view is None else self._view.base._as_computed(storage.current(self))

    def _as_computed(self, read: Tensor) -> Tensor:
        return read

    def _stamp(self) -> object:
        """Differs once a base has been written. The front end undoes a write by putting the data back."""
        return id(self._data), self._version

    def _become(self, value: Tensor | Patch) -> None:
        """Write this tensor, and so its base and all the views of that."""
        if self._view is not None:
            return storage.write_through(self._view, value)
        if isinstance(self._origin, storage.Doubt):
            self._origin.require_apart()
            self._origin = None
        elif self._origin is not None:
            value = storage.computed(value)
            recording.before_change(self)
            storage.write_through(self._origin, value)
        self._hold(value)

    def _hold(self, value: Tensor | Patch) -> None:
        recording.before_change(self)
        self._version += 1
        if not isinstance(value, Patch):
            self._data = value._contents()
        elif value.start is self and recording.current() is None and storage.holds_alone(self):
            self._data = value.op.overwriting(self, *value.operands, **value.attrs)._data
        else:
            self._data = storage.computed(value)._data
        if (recorder := recording.current()) is not None:
            recorder.after_write(self)

    def __getattr__(self, name: str) -> Any:
        nearest = not name.startswith("_") and nearest_name(name, dir(type(self)))
        advice = _INSTEAD.get(name, f"Did you mean `{nearest}`?" if nearest else "")
        raise AttributeError(f"msnb's {type(self).__name__} has no attribute `{name}`. {advice}".rstrip())

    if TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None: ...


# The types of the API's arguments and results

Integer: TypeAlias = int | Number | Tensor
"""An integer, which may be known only when the graph runs."""
Numeric: TypeAlias = float | Number | Tensor
"""A number or a tensor: what arithmetic works on."""
TensorLike: TypeAlias = Numeric | complex | np.generic | Array | Sequence[Any]
"""What a Tensor can be made of."""
Axes: TypeAlias = int | Sequence[int]
Sizes: TypeAlias = Integer | Sequence[Integer]
DTypeLike: TypeAlias = dtypes.DType | np.dtype[Any] | type | str
Tensors: TypeAlias = tuple[Tensor, ...]
TensorOrTuple: TypeAlias = Tensor | Any
"""A Tensor or a tuple of them, as the arguments decide. With a true union, every caller would have to ask."""

_COMBINES_WITH_TENSORS = (Tensor, int, float, complex, Number, Opaque, np.ndarray, np.generic, list, tuple)


from_numpy = Tensor.from_numpy


def as_tensor(data: Any) -> Tensor:
    return data if isinstance(data, Tensor) and not data._is_numpys else Tensor(data)


def copy_of(tensor: Tensor) -> Tensor:
    """`Tensor(tensor)`, in fewer steps."""
    return Tensor._of(_copied(tensor, None))


def as_index(item: Any) -> Any:
    """The operand for an item of a subscript that is no plain integer or slice."""
    if isinstance(item, Tensor) or isinstance(item, Number) and item.kind is not bool:
        return item
    if not isinstance(item, list | tuple | range | np.ndarray | bool | np.bool_ | Number | Opaque):
        raise IndexError(f"a tensor is indexed by integers, slices, `...`, None and tensors, not by {item!r}")
    index = Tensor(item)
    is_empty_sequence = isinstance(item, list | tuple | range) and index._tensor_type.size == 0
    return Tensor(index, int) if is_empty_sequence else index


def _is_one_integer(index: Any) -> bool:
    return not isinstance(index, Tensor) or not index.ndim and dtypes.is_integer(index.dtype)


def item_set(x: Tensor, subscript: Any, value: Any) -> Patch:
    """What `x` becomes by `x[subscript] = value`."""
    key, indices = subscripts.encode(subscript, as_index)
    value = Tensor(value, x.dtype)
    rank = len(OPS["getitem"].check(x, *indices, key=key).shape) if value.ndim else 0
    while value.ndim > rank and value._tensor_type.shape[0] == 1:  # NumPy allows spare leading axes
        value = value[0]
    return Patch(x, OPS["setitem"], (value, *indices), {"key": key})


def _from_shape(shape: Any, dtype: dtypes.NumpyDtype | None, init: Callable[[Array], object] | None) -> Any:
    sizes = (shape,) if isinstance(shape, int) else tuple(shape)
    dtype = dtypes.float32.dtype if dtype is None else dtype
    if init is None:
        return Value(TensorType(dtype, tuple(None if size == -1 else size for size in sizes)))
    data = np.zeros(sizes, dtype)
    init(data)
    return data


def _from_data(data: Any, dtype: dtypes.NumpyDtype | None) -> Any:
    if isinstance(data, Tensor):
        return _copied(data, data._dtype_of_copy if dtype is None else dtype)
    recorder = recording.current()
    if isinstance(data, np.ndarray) and recorder and (value := recorder.input_for(data)):
        data = Tensor._of(value)
    if isinstance(data, Opaque):
        data = OPS["to_tensor"](data)
    if isinstance(data, list | tuple) and _holds_operands(data):
        data = growing.as_tensor(dtype) if (growing := growing_in(data)) else _stacked(data, dtype)
    if isinstance(data, Tensor):
        return _copied(data, dtype)
    if isinstance(data, Number):
        return OPS["cast"](data, dtype=(dtypes.DEFAULTS[data.kind] if dtype is None else dtype).name)._data
    array = np.array(data, order="C")
    found = dtypes.to_numpy(array.dtype)
    if dtype is not None and found in dtypes.COMPLEX:
        OPS["cast"].check(type_of(array), dtype=dtype.name)
    if dtype is None and found == np.float64 and not isinstance(data, np.ndarray | np.generic):
        dtype = dtypes.float32.dtype
    if dtype is None and found == np.int32 and _holds_python_ints(data):  # as NumPy has them in a browser
        dtype = dtypes.int64.dtype
    return array.astype(found if dtype is None else dtype, copy=False)


def _holds_python_ints(data: Any) -> bool:
    if isinstance(data, list | tuple | range):
        return any(map(_holds_python_ints, data))
    return isinstance(data, int) and not isinstance(data, bool)


def _copied(tensor: Tensor, dtype: dtypes.NumpyDtype | None) -> Any:
    tensor = tensor._read()
    if dtype is not None and dtype != tensor._typed().dtype:
        return OPS["cast"](tensor, dtype=dtype.name)._data
    if (recorder := modes.top().recorder) is not None:
        value = recorder.value_of(tensor)
        return value.data if isinstance(value, Const) else value
    # A shared array is never changed in place, so a copy can share it. `view` keeps the two apart as inputs.
    return data.view() if type(data := tensor._data) is _ARRAY else data


def _holds_operands(items: list[Any] | tuple[Any, ...]) -> bool:
    return any(
        isinstance(i, Operand | Growing) or isinstance(i, list | tuple) and _holds_operands(i) for i in items
    )


def _stacked(items: list[Any] | tuple[Any, ...], dtype: dtypes.NumpyDtype | None) -> Any:
    return OPS["concat"](*(Tensor(item, dtype)[None] for item in items), axis=0)


def plain_arrays(args: Sequence[Any], forms: Sequence[tuple[Any, Any]] | None) -> list[Array] | None:
    """The arrays of arguments that are ordinary Tensors, with these shapes and dtypes, in few steps."""
    arrays, found = [], []
    for arg in args:
        if type(arg) is not Tensor or arg._const_arg:
            return None
        if (view := arg._view) is not None and type(view.base) is not Tensor:
            return None
        if type(data := arg._data if view is None else arg._contents()) is not _ARRAY:
            return None
        arrays.append(data)
        found.append((data.shape, data.dtype))
    return arrays if found == forms and storage.computing_in.get() is None else None
