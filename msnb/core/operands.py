"""The base of the objects that primitives take and give."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from msnb.core import modes
from msnb.core.data import type_of
from msnb.core.errors import NeedsValueError
from msnb.core.registry import OPS
from msnb.ir.graph import Value
from msnb.ir.types import NUMBER_KINDS, NumberType, Type

if TYPE_CHECKING:
    from msnb.core.storage import Doubt, View


class Operand:
    """Holds run-time data or, while a graph is recorded, the graph's Value that stands for it."""

    __slots__ = ("_data", "__weakref__")
    _data: Any
    _view: View | None = None  # only a Tensor has these two, which storage.py explains
    _origin: View | Doubt | None = None

    @classmethod
    def _of(cls, data: Any) -> Self:
        operand = object.__new__(cls)
        operand._data = data
        return operand

    @property
    def _type(self) -> Type:
        return type_of(self._data)

    def _contents(self) -> Any:
        """What it holds now. Unlike `_data`, this is right for a view whose base has been written."""
        return self._data

    def _concrete(self) -> Any:
        """The numbers themselves. While recording, only a constant has any."""
        return modes.top().known(self)


class Opaque(Operand):
    """A Python object that exists only when the graph runs, such as the result of `x.asnumpy()`."""

    __slots__ = ("_examples",)
    _examples: tuple[Any, ...]

    @property
    def examples(self) -> tuple[Any, ...]:
        """Two objects like the one that it will be, or none if that is not known."""
        return getattr(self, "_examples", ())

    def _needs_value(self, *_: Any, **__: Any) -> Any:
        raise NeedsValueError("a Python object")

    __bool__ = __repr__ = __format__ = __eq__ = __hash__ = __index__ = __array__ = _needs_value


Method = Callable[[Any, Any], Any]


def operator_methods(op: str, accepts: Callable[[], tuple[type, ...]]) -> tuple[Method, Method]:
    """A primitive as a binary operator, and as its reflection. `accepts()` gives the other side's classes."""

    def forward(self: Any, other: Any) -> Any:
        if type(other) is type(self) or isinstance(other, accepts()):
            return OPS[op].call((self, other), {})
        return NotImplemented

    def reflected(self: Any, other: Any) -> Any:
        return OPS[op].call((other, self), {}) if isinstance(other, accepts()) else NotImplemented

    return forward, reflected


def _scalar(op: str) -> tuple[Method, Method]:
    return operator_methods(f"scalar_{op}", lambda: (Number, *NUMBER_KINDS))


def _on_value(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: function(self._concrete(), *args)


class Number(Operand):
    """A Python number that a tensor decides, such as a counter in a `while` on a tensor.

    It exists only while recording: when the graph runs, it is a plain number again.
    """

    __slots__ = ()
    __array_priority__ = 100

    @property
    def kind(self) -> type:
        type_ = self._type
        assert isinstance(type_, NumberType)
        return type_.kind

    __add__, __radd__ = _scalar("add")
    __sub__, __rsub__ = _scalar("sub")
    __mul__, __rmul__ = _scalar("mul")
    __truediv__, __rtruediv__ = _scalar("div")
    __floordiv__, __rfloordiv__ = _scalar("floordiv")
    __mod__, __rmod__ = _scalar("mod")
    _power, __rpow__ = _scalar("pow")
    __and__, __rand__ = _scalar("and")
    __or__, __ror__ = _scalar("or")
    __xor__, __rxor__ = _scalar("xor")
    __lshift__, __rlshift__ = _scalar("lshift")
    __rshift__, __rrshift__ = _scalar("rshift")
    __lt__, __le__, __gt__, __ge__ = _scalar("lt")[0], _scalar("le")[0], _scalar("gt")[0], _scalar("ge")[0]
    __eq__, __ne__ = _scalar("eq")[0], _scalar("ne")[0]

    def __pow__(self, exponent: Any) -> Any:
        is_negative = isinstance(exponent, int) and exponent < 0  # which makes a float even of an int
        return self._power(float(exponent) if is_negative else exponent)

    def __neg__(self) -> Any:
        return OPS["scalar_neg"](self)

    def __pos__(self) -> Any:
        return self + 0

    def __invert__(self) -> Any:
        return -1 - self

    def __abs__(self) -> Any:
        return OPS["scalar_abs"](self)

    real = property(lambda self: OPS["scalar_real"](self))
    imag = property(lambda self: OPS["scalar_imag"](self))

    def conjugate(self) -> Any:
        return OPS["scalar_conjugate"](self)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    __bool__, __int__, __float__ = _on_value(bool), _on_value(int), _on_value(float)
    __complex__ = _on_value(complex)
    __index__, __round__, __trunc__ = _on_value(operator.index), _on_value(round), _on_value(math.trunc)
    __hash__, __repr__, __format__ = _on_value(hash), _on_value(repr), _on_value(format)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._concrete(), dtype)

    def __deepcopy__(self, memo: Any) -> Number:
        return self


def kind_of(number: Any) -> type:
    """bool, int, float or complex, for a Python number, an instance of a subclass of one, or a Number."""
    if isinstance(number, Number):
        return number.kind
    return getattr(number, "python_kind", None) or next(k for k in NUMBER_KINDS if isinstance(number, k))


def value_in(thing: object) -> Value | None:
    """The graph's value that an object last stood for, if any. This records nothing."""
    return thing._data if isinstance(thing, Operand) and isinstance(thing._data, Value) else None
