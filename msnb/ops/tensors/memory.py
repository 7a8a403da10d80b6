"""What a tensor says about where and how it is kept. In msnb each is on the CPU, with its values there."""

# mypy: no-warn-return-any
from __future__ import annotations

import math

import numpy as np

from msnb.core import recording, storage
from msnb.core.data import Array
from msnb.core.tensor import Size
from msnb.ir import dtypes
from msnb.ops.arguments import axis_of, require_device
from msnb.ops.declaring import Gives, tensor_method, tensor_property
from msnb.primitives import Tensor
from msnb.primitives.elementwise import STOP_GRADIENT
from msnb.primitives.shapes import RESHAPE


def layout_of(x: Tensor) -> Array:
    """A blank array of bytes that lies in its base as `x` does. An index that a tensor gives counts as 0."""
    blank = np.empty([*map(int, storage.base_of(x).shape)], bool)
    for step in storage.steps_of(x):
        sizes = (each if isinstance(each, int) else 1 if step.op is RESHAPE else 0 for each in step.operands)
        blank = step.op.kernel(blank, *sizes, **step.attrs)
    return np.asarray(blank)


@tensor_method("storage_offset")
def _storage_offset(self: Tensor) -> int:
    """How many elements of its base come before its first."""
    if not storage.is_view(self) or not self.size:
        return 0
    base = storage.base_of(self)
    numbers = np.arange(math.prod(map(int, base.shape))).reshape(base.shape)
    for step in storage.steps_of(self):
        numbers = step.op.kernel(numbers, *map(int, step.operands), **step.attrs)
    return int(numbers.flat[0])


@tensor_method("is_contiguous")
def _is_contiguous(self: Tensor) -> bool:
    """Whether the elements lie row by row with no gaps. Only those of a view may not."""
    return not storage.is_view(self) or layout_of(self).flags.c_contiguous


@tensor_method("stride")
def _stride(self: Tensor, dim: int | None = None) -> Size:
    """The elements from one position to the next in its base: for one axis, or as a list for each."""
    if storage.is_view(self):
        strides = list(layout_of(self).strides)
    else:
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim)]
    return strides if dim is None else strides[axis_of(self, dim)]


@tensor_property("data", Gives.VIEW)
def _data(self: Tensor) -> Tensor:
    """A view of the whole tensor, through which no gradient flows. A write through it changes no gradient."""
    return storage.view(self, STOP_GRADIENT)


@tensor_method("set_dtype")
def _set_dtype(self: Tensor, dtype: dtypes.DType) -> dtypes.DType:
    """Convert the elements in place. It is for no view, and in compiled code only for a tensor made there."""
    trace = recording.front_end()
    if storage.is_view(self) or trace and (not trace.heap.born(self) or id(self) in trace.arguments):
        raise TypeError(
            "a view, or a tensor from outside compiled code, cannot change its dtype. Use `astype`"
        )
    self._hold(Tensor(self, dtype))
    return self.dtype


@tensor_property("itemsize")
def _itemsize(self: Tensor) -> int:
    """The bytes of one element."""
    return self.dtype.dtype.itemsize


@tensor_property("nbytes")
def _nbytes(self: Tensor) -> Size:
    """The bytes of all the elements."""
    return self.size * self.itemsize


@tensor_property("strides")
def _strides(self: Tensor) -> tuple[Size, ...]:
    """The bytes from one position to the next on each axis, were the elements stored row by row."""
    return tuple(math.prod(self.shape[axis + 1 :]) * self.itemsize for axis in range(self.ndim))


@tensor_method("element_size")
def _element_size(self: Tensor) -> int:
    """The bytes of one element."""
    return self.itemsize


@tensor_method("is_signed")
def _is_signed(self: Tensor) -> bool:
    """Whether the dtype has negative numbers."""
    return not dtypes.is_bool(self.dtype) and self.dtype not in dtypes.uint


@tensor_method("get_bytes")
def _get_bytes(self: Tensor) -> bytes:
    """The elements as they lie in memory, row by row."""
    return self.asnumpy().tobytes()


@tensor_method("to_dlpack")
def _to_dlpack(self: Tensor) -> object:
    """A DLPack capsule with a copy of the elements."""
    return self.__dlpack__()


@tensor_property("device")
def _device(self: Tensor) -> str:
    """Where it is kept: always "CPU"."""
    return "CPU"


@tensor_method("to_", gives=Gives.OPERAND)
def _moved(self: Tensor, device: str | None = None, non_blocking: bool = False) -> Tensor:
    """Move it to a device, and give it back. Every device is the CPU, so it is there already."""
    require_device(device)
    return self


@tensor_method("init_data", "pin_memory", gives=Gives.OPERAND)
def _ready(self: Tensor) -> Tensor:
    """The tensor itself. Its values are made with it, and need no memory that a device can reach."""
    return self


@tensor_method("is_pinned", "is_shared", "is_meta")
def _is_in_special_memory(self: Tensor) -> bool:
    """Whether its memory is pinned for a device, shared with a process, or only pretended. It never is."""
    return False


@tensor_property("has_init")
def _has_init(self: Tensor) -> bool:
    """Whether an initializer has yet to make its values. In msnb they are made at once."""
    return False


@tensor_method("flush_from_cache", "data_sync", "wait_pipeline")
def _catch_up(self: Tensor, need_wait: bool = True) -> None:
    """Wait until its values are in the CPU's memory. In msnb they always are."""
