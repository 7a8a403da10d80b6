"""Parameter: a Tensor that can be written, and that a graph reads afresh on every run."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from msnb.core import modes, recording, storage
from msnb.core.data import Array, tensor_type
from msnb.core.errors import NeedsValueError
from msnb.core.interop import leaving
from msnb.core.operands import Operand
from msnb.core.registry import OPS
from msnb.core.storage import Patch, computing_in
from msnb.core.tensor import Tensor
from msnb.core.undo import journal
from msnb.ir import dtypes
from msnb.ir.graph import Value
from msnb.ir.types import RefType, TensorType, Type

UNNAMED = "Parameter"

marked_reads: ContextVar[Mapping[Parameter, Callable[[Tensor], Tensor]] | None] = ContextVar(
    "marked reads", default=None
)
"""What each read of these Parameters goes through. It is how a `parameter_plan` gives them their layouts."""


class Keeper(Protocol):
    """Has a Parameter's value while it is in other processes, or on a device."""

    type: TensorType

    def fetch(self) -> None:
        """Bring the value back, with `fetched`."""


@dataclass(eq=False, slots=True)
class _Reading:
    """All that a read of a Parameter depends on. Holding the array keeps it from being changed in place."""

    array: Array
    mode: modes.Mode

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Reading) and self.array is other.array and self.mode is other.mode


class ParameterInGraphError(TypeError):
    def __init__(self) -> None:
        super().__init__(
            "compiled code cannot make a Parameter, since it would be made once and not on every call. "
            "Make it outside: in a Cell's `__init__`, for example"
        )


def _in_place(combine: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Any]:
    def method(self: Assignable, other: Any) -> Assignable:
        self._assign(combine(self, other))
        return self

    return method


class Assignable(Tensor):
    """A tensor that `+=` and its kin write, where they would only give a Tensor's name a new value."""

    __slots__ = ()

    def _assign(self, value: Tensor) -> None:
        self[...] = value

    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ifloordiv__, __imod__ = _in_place(operator.floordiv), _in_place(operator.mod)
    __ipow__, __imatmul__ = _in_place(operator.pow), _in_place(operator.matmul)
    __iand__, __ior__, __ixor__ = _in_place(operator.and_), _in_place(operator.or_), _in_place(operator.xor)
    __ilshift__, __irshift__ = _in_place(operator.lshift), _in_place(operator.rshift)


class _Clone(Assignable):
    """What `clone` gives in compiled code. As with a Parameter, a write cuts the gradient."""

    __slots__ = ()

    def _assign(self, value: Tensor) -> None:
        self[...] = OPS["stop_gradient"](value)


def _fits(number: complex, parameter: Parameter) -> bool:
    return isinstance(number, int) and dtypes.is_integer(parameter.dtype)


class Parameter(Assignable):
    """State that lasts between calls. It starts as a copy of `default_input`, and a write keeps its type.

    The last four arguments are MindSpore's, for its devices. Here a Parameter is whole, and on the CPU.
    """

    __slots__ = ("_keeper", "__dict__")
    _keeper: Keeper | None  # while it has one, it may have no `_data` until that is asked for

    # What MindSpore's libraries ask of a Parameter. Ours is never a slice, cached, or waiting to be filled.
    sliced = cache_enable = has_init = layerwise_parallel = False
    parallel_optimizer, comm_fusion = True, 1

    def __init__(
        self, default_input: Any, name: str | None = None, requires_grad: bool = True,
        layerwise_parallel: bool = False, parallel_optimizer: bool = True, storage_format: str = "",
        device: str | None = None,
    ) -> None:  # fmt: skip
        if layerwise_parallel or storage_format or device not in (None, "CPU"):
            raise ValueError(
                "msnb has no `layerwise_parallel`, no `storage_format` and no `device` but the CPU"
            )
        if not parallel_optimizer:
            self.parallel_optimizer = False
        if recording.current() is not None:
            raise ParameterInGraphError
        if not isinstance(name, str | None):
            raise TypeError(f"a Parameter's name must be a string, not {type(name).__name__}")
        self._data = Tensor(default_input)._concrete()
        self._const_arg, self._version = False, 0
        self._view = self._origin = self._keeper = None
        self.name = name or UNNAMED
        self.requires_grad = requires_grad
        self._typed_as = str(self._tensor_type)  # what a graph's guard watches

    @classmethod
    def _of(cls, data: Any) -> Self:
        parameter = super()._of(data)
        parameter._keeper = None
        return parameter

    @property
    def _tensor_type(self) -> TensorType:
        if self._keeper is not None:
            return self._keeper.type
        data = self._data
        if isinstance(data, Value):  # one of several Parameters, chosen when the graph runs
            assert isinstance(data.type, RefType)
            return data.type.tensor
        return tensor_type(data.dtype, data.shape)

    def _typed(self) -> Array | TensorType:
        return data if self._keeper is None and type(data := self._data) is np.ndarray else self._tensor_type

    @property
    def _type(self) -> Type:
        return RefType(self._tensor_type)

    def __getattr__(self, name: str) -> Any:
        if name == "_data" and self._keeper is not None:
            self._keeper.fetch()
            return self._data
        return super().__getattr__(name)

    def _concrete(self) -> Any:
        if recording.current() is not None:
            raise NeedsValueError("a Parameter")
        return super()._concrete()

    def _read(self) -> Tensor:
        read = self._as_computed(
            Tensor._of(self._data) if type(modes.top()) is modes.Run else OPS["Load"](self)
        )
        return marks[self](read) if (marks := marked_reads.get()) and self in marks else read

    def _as_computed(self, read: Tensor) -> Tensor:
        dtype = computing_in.get()
        if dtype is None or not dtypes.is_float(read.dtype):
            return read
        is_weight = isinstance(self._data, Value) or recording.read_attribute(self, "requires_grad")
        return Tensor(Tensor._of(read._data), dtype) if is_weight else read

    def _stamp(self) -> object:
        """Generated code writes a Parameter without telling anyone, so this goes by the array itself."""
        mode = modes.top()
        return _Reading(self._data, mode) if mode.recorder is None else mode.recorder.state_stamp()

    def _become(self, value: Tensor | Patch) -> None:
        if isinstance(value, Patch) and value.start is self and type(modes.top()) is modes.Run:
            value = value.op.overwriting(Tensor._of(own_array(self)), *value.operands, **value.attrs)
        with storage.as_stored() if isinstance(value, Patch) else contextlib.nullcontext():
            OPS["Assign"](self, storage.computed(value))

    @property
    def data(self) -> Self:
        return self

    @data.setter
    def data(self, value: Any) -> None:
        if value is not self:  # `p.data -= 1` has written it already
            self.set_data(value)

    def value(self) -> Tensor:
        """What the Parameter holds now."""
        return self._read()

    def init_data(self) -> Self:
        """MindSpore fills a Parameter late, by this call. Ours is filled when it is made."""
        return self

    def set_dtype(self, dtype: dtypes.DType) -> dtypes.DType:
        """Convert the elements in place. A graph that uses the Parameter is then compiled again."""
        if dtypes.to_numpy(dtype) != self._tensor_type.dtype:
            self._retype(self, dtype)
        return self.dtype

    def _retype(self, data: Any, dtype: dtypes.DType) -> None:
        if recording.current() is not None or modes.top().tapes:
            raise TypeError(
                f"compiled or differentiated code cannot change the dtype or shape of `{self.name}`"
            )
        with storage.as_stored():
            self._data, self._keeper = Tensor(data, dtype)._concrete(), None
        self._typed_as = str(self._tensor_type)

    def set_data(self, data: Any, slice_shape: bool = False) -> Self:
        """Write the Parameter. A number fills it. With `slice_shape`, a tensor may give it another shape."""
        if slice_shape and isinstance(data, Tensor) and data.shape != self.shape:
            self._retype(data, self.dtype)
            return self
        if isinstance(data, int | float | complex):
            # In a float Parameter's own type, no digit is lost on the way. In any other, `Assign` checks.
            number = Tensor(data, self.dtype) if dtypes.is_inexact(self.dtype) or _fits(data, self) else data
            data = OPS["broadcast_to"](number, *self.shape)
        self._become(data)
        return self

    def clone(self, init: Any = "same") -> Any:
        """A new Parameter like this one, with the "same" values, "zeros", "ones", a number or an Initializer.

        A compiled function makes no Parameters, so there it is a Tensor with those values.
        """
        fill = {"zeros": 0, "ones": 1}.get(init, init)
        if isinstance(fill, str) and fill != "same":
            raise ValueError(
                f'`init` must be "same", "zeros", "ones", a number or an Initializer, not {init!r}'
            )
        if callable(fill):
            data: Any = Tensor(shape=self.shape, dtype=self.dtype, init=fill)
        else:
            data = self if isinstance(fill, str) else np.full(self.shape, fill, self.dtype.dtype)
        if (recorder := recording.current()) is not None and not recorder.can_set_up:
            with storage.as_stored():
                return _Clone._instead_of(OPS["stop_gradient"](data))
        return Parameter(data, self.name, self.requires_grad, parallel_optimizer=self.parallel_optimizer)

    def _assign(self, value: Tensor) -> None:
        OPS["Assign"](self, value)

    def __copy__(self) -> Tensor:
        copy: Tensor = self.clone()
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        leaving.require_no_gradient(self, "pickling")
        return Parameter, (self.asnumpy(),), vars(self)

    def __repr__(self) -> str:
        described = f"name={self.name}, shape={self.shape}, dtype={self.dtype}"
        return f"Parameter ({described}, requires_grad={self.requires_grad})"


# For kernels, back ends and tools, which work on a Parameter's array and not through `Load` and `Assign`


def array_of(parameter: Parameter) -> Array:
    array: Array = parameter._data
    return array


def before_write(parameter: Parameter) -> None:
    """If a step is open, note how to undo the write of a new array."""
    if (undos := journal.undos) is not None:
        undos.append((store, parameter, parameter._data))


def before_writes(*parameters: Parameter) -> None:
    if journal.undos is not None:
        for parameter in parameters:
            before_write(parameter)


def replace(parameter: Parameter, array: Array) -> None:
    """Give it another array of the same shape."""
    if array.shape != (old := parameter._data).shape:
        raise ValueError(f"cannot assign shape {array.shape} to a Parameter of shape {old.shape}")
    if (undos := journal.undos) is not None:
        undos.append((store, parameter, old))
    parameter._data = array


def store(parameter: Parameter, array: Array) -> None:
    before_write(parameter)
    parameter._data = array


def store_rows(parameter: Parameter, rows: Array, values: Array) -> None:
    """In place, so that it costs what the rows do."""
    if (undos := journal.undos) is not None:
        undos.append((store_rows, parameter, rows, parameter._data[rows]))
    own_array(parameter)[rows] = values


def own_array(parameter: Parameter) -> Array:
    """The Parameter's array, to be changed in place. It is first copied if anything else can see it."""
    if not (storage.holds_alone(parameter) and parameter._data.flags.carray):
        parameter._data = np.array(parameter._data, order="C")
    array: Array = parameter._data
    return array


def hand_over(parameter: Parameter, keeper: Keeper | None) -> None:
    """The keeper now has the newest value. With None, nobody has but the Parameter itself."""
    parameter._keeper = keeper
    if keeper is not None and array_at_hand(parameter) is not None:
        del parameter._data


def keeper_of(parameter: Parameter) -> Keeper | None:
    return parameter._keeper


def fetched(parameter: Parameter, array: Array) -> None:
    """The value is back from its keeper. That is no write, so there is nothing to undo."""
    parameter._data, parameter._keeper = array, None


_held_by = vars(Operand)["_data"].__get__


def array_at_hand(parameter: Parameter) -> Array | None:
    """The array, unless it would have to be fetched."""
    try:
        array: Array = _held_by(parameter)
    except AttributeError:
        return None
    return array


class ParameterTuple(tuple[Parameter, ...]):
    """A tuple of Parameters. A Cell that has one as an attribute owns them."""

    def __new__(cls, iterable: Iterable[Parameter] = ()) -> Self:
        parameters = super().__new__(cls, iterable)
        for item in parameters:
            if not isinstance(item, Parameter):
                raise TypeError(f"a ParameterTuple holds only Parameters, not {type(item).__name__}")
        return parameters

    def clone(self, prefix: str, init: Any = "same") -> ParameterTuple:
        if recording.current() is not None:
            raise ParameterInGraphError
        clones = ParameterTuple(parameter.clone(init) for parameter in self)
        for clone in clones:
            clone.name = f"{prefix}.{clone.name}"
        return clones
