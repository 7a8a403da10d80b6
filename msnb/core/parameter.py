"""Parameter: a Tensor that can be written, and that a graph reads afresh on every run."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, Protocol, Self

import numpy as np

from msnb.core import recording
from msnb.core.errors import NeedsValueError
from msnb.core.registry import OPS
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.graph import Value
from msnb.ir.types import RefType, TensorType, Type

UNNAMED = "Parameter"

computing_in: ContextVar[dtypes.DType | None] = ContextVar("computing in", default=None)
"""Inside a Cell that `to_float` was called on: the float type that weights are cast to when read."""


class Away(Protocol):
    """Where a Parameter's value is while other processes hold it."""

    type: TensorType

    def fetch(self) -> None:
        """Give the Parameter its `_data` again."""


away: dict[int, Away] = {}
"""By `id`, the Parameters whose newest value is on real ranks. They have no `_data` until it is asked for."""


class ParameterInGraphError(TypeError):
    def __init__(self) -> None:
        super().__init__(
            "compiled code cannot make a Parameter, since it would be made once and not on every call. "
            "Make it outside: in a Cell's `__init__`, for example"
        )


def _in_place(combine: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def method(self: Parameter, other: Any) -> Parameter:
        OPS["Assign"](self, combine(self, other))
        return self

    return method


def _fits(number: float, parameter: Parameter) -> bool:
    return isinstance(number, int) and dtypes.is_integer(parameter.dtype)


class Parameter(Tensor):
    """State that lasts between calls. It starts as a copy of `default_input`; its type never changes."""

    def __init__(self, default_input: Any, name: str | None = None, requires_grad: bool = True) -> None:
        if recording.current() is not None:
            raise ParameterInGraphError
        if not isinstance(name, str | None):
            raise TypeError(f"a Parameter's name must be a string, not {type(name).__name__}")
        self._data = Tensor(default_input)._concrete()
        self.name = name or UNNAMED
        self.requires_grad = requires_grad

    @property
    def _tensor_type(self) -> TensorType:
        if away and id(self) in away:
            return away[id(self)].type
        data = self._data
        if isinstance(data, Value):  # one of several Parameters, chosen when the graph runs
            assert isinstance(data.type, RefType)
            return data.type.tensor
        return TensorType(data.dtype, data.shape)

    @property
    def _type(self) -> Type:
        return RefType(self._tensor_type)

    def __getattr__(self, name: str) -> Any:
        if name == "_data" and id(self) in away:
            away[id(self)].fetch()
            return self._data
        return super().__getattr__(name)

    def _concrete(self) -> Any:
        if recording.current() is not None:
            raise NeedsValueError("a Parameter")
        return super()._concrete()

    def _read(self) -> Tensor:
        return self._as_computed(OPS["Load"](self))

    def _as_computed(self, read: Tensor) -> Tensor:
        dtype = computing_in.get()
        if dtype is None or not dtypes.is_float(read.dtype):
            return read
        is_weight = isinstance(self._data, Value) or recording.read_attribute(self, "requires_grad")
        return Tensor(read, dtype) if is_weight else read

    def _become(self, other: Tensor) -> None:
        OPS["Assign"](self, other)

    @property
    def data(self) -> Self:
        return self

    def value(self) -> Tensor:
        """What the Parameter holds now."""
        return self._read()

    def set_data(self, data: Any) -> Self:
        """Write the Parameter. A number fills it."""
        if isinstance(data, int | float):
            # In a float Parameter's own type, no digit is lost on the way. In any other, `Assign` checks.
            number = Tensor(data, self.dtype) if dtypes.is_float(self.dtype) or _fits(data, self) else data
            data = OPS["broadcast_to"](number, *self.shape)
        self._become(data)
        return self

    def clone(self, init: Any = "same") -> Parameter:
        """A new Parameter like this one, holding the "same" values, "zeros", "ones" or a number."""
        fill = {"zeros": 0, "ones": 1}.get(init, init)
        if isinstance(fill, str) and fill != "same":
            raise ValueError(f'`init` must be "same", "zeros", "ones" or a number, not {init!r}')
        data = self if isinstance(fill, str) else np.full(self.shape, fill, self.dtype.dtype)
        return Parameter(data, self.name, self.requires_grad)

    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ifloordiv__, __imod__ = _in_place(operator.floordiv), _in_place(operator.mod)
    __ipow__, __imatmul__ = _in_place(operator.pow), _in_place(operator.matmul)
    __iand__, __ior__, __ixor__ = _in_place(operator.and_), _in_place(operator.or_), _in_place(operator.xor)

    def __copy__(self) -> Parameter:
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        return Parameter, (self.asnumpy(),), vars(self)

    def __repr__(self) -> str:
        described = f"name={self.name}, shape={self.shape}, dtype={self.dtype}"
        return f"Parameter ({described}, requires_grad={self.requires_grad})"


class ParameterTuple(tuple[Parameter, ...]):
    """A tuple of Parameters. A Cell that has one as an attribute owns them."""

    def __new__(cls, iterable: Iterable[Parameter] = ()) -> Self:
        parameters = super().__new__(cls, iterable)
        for item in parameters:
            if not isinstance(item, Parameter):
                raise TypeError(f"a ParameterTuple holds only Parameters, not {type(item).__name__}")
        return parameters

    def clone(self, prefix: str, init: Any = "same") -> ParameterTuple:
        clones = ParameterTuple(parameter.clone(init) for parameter in self)
        for clone in clones:
            clone.name = f"{prefix}.{clone.name}"
        return clones
