"""Tensors that stand for NumPy's arrays and scalars, and keep NumPy's meanings.

An array that is an argument of compiled code, or that is differentiated by, has to be a Tensor: only that can
be a graph's input, or be on a tape. So it is one of these. Its operators and methods call NumPy's functions,
which offer the call back to msnb. Library code takes it through `as_tensor`, as it would take an array.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from msnb.core import recording, storage
from msnb.core.interop import leaving
from msnb.core.operands import Number, value_in
from msnb.core.recording import invoke
from msnb.core.registry import OPS
from msnb.core.tensor import Tensor, as_tensor, copy_of
from msnb.ir import dtypes

_ARITHMETIC = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide,
    "mod": np.remainder, "pow": np.power, "matmul": np.matmul, "and": np.bitwise_and, "or": np.bitwise_or,
    "xor": np.bitwise_xor, "lshift": np.left_shift, "rshift": np.right_shift, "divmod": np.divmod,
}  # fmt: skip
_COMPARISONS = {
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal,
    "ne": np.not_equal,
}  # fmt: skip
OPERATORS: dict[str, Any] = _ARITHMETIC | _COMPARISONS
"""The ufunc for each binary operator, by the name of its special method."""

_LIKE_FUNCTIONS = """all any argmax argmin argpartition argsort choose clip conj conjugate cumprod cumsum
diagonal dot max mean min nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take trace
var"""
"""`a.sum(...)` is `np.sum(a, ...)`, and so on."""


_ALIKE_IN_FLOAT64 = "add", "sub", "mul", "truediv"
"""Most of a program is these, for which a Tensor's own operator gives the same, without asking NumPy."""


def _is_float64(operand: Any) -> bool:
    """Or a Python number, which would become that."""
    if isinstance(operand, Proxy):
        return operand._tensor_type.dtype == np.float64
    return type(operand) in (float, np.float64) or type(operand) is int and abs(operand) < 2**53


def _method(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: invoke(getattr(np, name), self, *args, **kwargs)


def _operator(name: str, is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    ufunc, special = OPERATORS[name], f"__{'r' * is_reflected}{name}__"

    def method(self: Proxy, other: Any) -> Any:
        if name in _ALIKE_IN_FLOAT64 and _is_float64(self) and _is_float64(other):
            result = getattr(copy_of(self), special)(copy_of(other) if isinstance(other, Proxy) else other)
            return (ArrayProxy if result.ndim else ScalarProxy).of(result)
        if is_real_tensor(other):
            return getattr(beside(self, other), special)(other)
        repeats_it = name == "mul" and isinstance(self, ScalarProxy) and isinstance(other, list | tuple | str)
        if repeats_it or getattr(type(other), "__array_ufunc__", True) is None:
            return NotImplemented
        return ufunc(other, self) if is_reflected else ufunc(self, other)

    return method


def _in_place(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: OPERATORS[name](self, other, out=self)


def _with(methods: dict[str, Any]) -> Callable[[Any], Any]:
    def define(cls: Any) -> Any:
        for name, method in methods.items():
            setattr(cls, name, method)
        return cls

    return define


def _set_imaginary_part(z: Any, value: Any) -> None:
    if not dtypes.is_complex(z._tensor_type.dtype):
        raise TypeError("a real array has no imaginary part to set")
    np.imag(z).fill(value)


def _spread(given: tuple[Any, ...]) -> Any:
    return given[0] if len(given) == 1 else given


@_with({name: _method(name) for name in _LIKE_FUNCTIONS.split()})
@_with({f"__{name}__": _operator(name) for name in OPERATORS})
@_with({f"__r{name}__": _operator(name, is_reflected=True) for name in _ARITHMETIC})
class Proxy(Tensor):
    __slots__ = ()
    _is_numpys = True

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        """In place of a tensor that nothing else holds. If that is a view, so is this."""
        return cls._instead_of(tensor)

    def example(self) -> Any:
        """An object of the class that it stands for."""
        return np.zeros((0,) * self.ndim, self._tensor_type.dtype)

    def __neg__(self) -> Any:
        return np.negative(self)

    def __pos__(self) -> Any:
        return np.positive(self)

    def __abs__(self) -> Any:
        return np.absolute(self)

    def __invert__(self) -> Any:
        return np.invert(self)

    def __getitem__(self, subscript: Any) -> Any:
        part = super().__getitem__(subscript)
        items = subscript if isinstance(subscript, tuple) else (subscript,)
        if part.ndim or any(item is ... for item in items):
            return ArrayProxy.of(part)
        return ScalarProxy.of(storage.detached(part))

    def __copy__(self) -> Self:
        return self.of(copy_of(self))

    def __repr__(self) -> str:
        return repr(self.example_with(self._concrete()))

    def example_with(self, array: Any) -> Any:
        """What it stands for, if it holds these numbers."""
        return array

    def copy(self, order: str = "C") -> Self:
        return self.__copy__()

    def astype(  # type: ignore[override]
        self, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> Any:
        if not np.can_cast(self._tensor_type.dtype, dtype, casting):
            raise TypeError(
                f"cannot cast {self._tensor_type.dtype} to {np.dtype(dtype)} by the rule {casting!r}"
            )
        return invoke(np.astype, self, dtype, copy=copy)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return invoke(np.reshape, self, _spread(shape), **options)

    def transpose(self, *axes: Any) -> Any:
        return invoke(np.transpose, self, _spread(axes) if axes else None)

    def flatten(self, order: str = "C") -> Any:  # type: ignore[override]
        return invoke(np.copy, invoke(np.ravel, self, order))

    def compress(self, condition: Any, *args: Any, **kwargs: Any) -> Any:
        return invoke(np.compress, condition, self, *args, **kwargs)

    def item(self, *index: Any) -> Any:
        """NumPy's `item` is no way to cut a gradient, so a float keeps its own, as by `float`."""
        element = self.ravel()[index[0]] if len(index) == 1 else self[index] if index else self
        return as_float(element) if dtypes.is_float(self._tensor_type.dtype) else Tensor.item(element)

    def tolist(self) -> Any:
        """The same holds here, unless only the run can tell how long the list is."""
        may_have_gradients = recording.current() is not None or leaving.is_differentiated(self)
        if (
            may_have_gradients
            and dtypes.is_float(self._tensor_type.dtype)
            and self._tensor_type.size is not None
        ):
            return [part.tolist() for part in self] if self.ndim else self.item()
        return invoke(Tensor.tolist, self)

    def view(self, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs:
            raise TypeError("an array that is an input of a graph cannot be viewed as another type")
        return self[...]

    def resize(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("an array that is an input of a graph cannot be resized in place. Use `np.resize`")

    flat = property(lambda self: ArrayProxy.of(storage.view(self, OPS["reshape"], self.size)))
    device = property(lambda self: "cpu")
    T = property(np.transpose)
    mT = property(np.matrix_transpose)
    real = property(np.real, lambda self, value: np.real(self).fill(value))
    imag = property(np.imag, _set_imaginary_part)


@_with({f"__i{name}__": _in_place(name) for name in _ARITHMETIC if name != "divmod"})
class ArrayProxy(Proxy):
    __slots__ = ()

    def fill(self, value: Any) -> None:  # type: ignore[override]
        self[...] = value

    def sort(self, axis: int = -1, **options: Any) -> None:  # type: ignore[override]
        self[...] = invoke(np.sort, self, axis, **options)

    def partition(self, *args: Any, **kwargs: Any) -> None:
        self[...] = invoke(np.partition, self, *args, **kwargs)


class ScalarProxy(Proxy):
    """Such as `a[0]` or `a.sum()`. It cannot be changed, and among Tensors it counts as a Python number."""

    __slots__ = ()

    def example(self) -> Any:
        return super().example()[()]

    def example_with(self, array: Any) -> Any:
        return array[()]

    def __setitem__(self, subscript: Any, value: Any) -> None:
        raise TypeError("a NumPy scalar does not support item assignment")

    def __hash__(self) -> int:
        return hash(self._only_element())

    def __round__(self, ndigits: int | None = None) -> Any:
        return OPS["to_number"](np.round(self), kind="int") if ndigits is None else np.round(self, ndigits)


def _staying_a_float(special: str) -> Callable[..., Any]:
    def method(self: FloatProxy, *others: Any) -> Any:
        result = getattr(ScalarProxy, special)(self, *others)
        is_python = all(isinstance(each, FloatProxy) or is_python_number(each) for each in others)
        return FloatProxy.of(result) if is_python and _is_float64(result) else result

    return method


_OF_FLOATS = "add sub mul truediv floordiv mod pow".split()


@_with(
    {f"__{side}{name}__": _staying_a_float(f"__{side}{name}__") for name in _OF_FLOATS for side in ("", "r")}
)
@_with({f"__{name}__": _staying_a_float(f"__{name}__") for name in ("neg", "pos", "abs")})
class FloatProxy(ScalarProxy):
    """A Python float that is being differentiated. Like any, it has 64 bits and widens no tensor."""

    __slots__ = ()
    python_kind = float
    _dtype_of_copy = dtypes.DEFAULTS[float]

    def example_with(self, array: Any) -> Any:
        return array.item()


def is_python_number(thing: object) -> bool:
    return isinstance(thing, int | float | complex | Number) and not isinstance(thing, np.generic)


def as_float(x: Tensor) -> Any:
    """`float(x)`, with its gradient. A graph's float can have one. On a tape, it takes a proxy."""
    if not leaving.is_differentiated(x):
        return OPS["to_number"](x, kind="float", by="float")
    OPS["to_number"].check(x, kind="float")
    return FloatProxy.of(OPS["reshape"](Tensor(x, dtypes.float64)) if x.ndim else Tensor(x, dtypes.float64))


def is_real_tensor(thing: object) -> bool:
    return isinstance(thing, Tensor) and not thing._is_numpys


def beside(proxy: Proxy, tensor: Tensor) -> Tensor:
    """What it is in an operation with a Tensor, which has msnb's meaning."""
    if isinstance(proxy, ArrayProxy):
        return Tensor(proxy)
    kind = type(proxy.example().item())
    return Tensor(proxy, dtypes.promote([tensor._tensor_type.dtype], [kind]))


def among(scalar: ScalarProxy, operands: Iterable[object]) -> Tensor:
    """What it is as an operand of an elementwise primitive: promoted, like the number that it stands for."""
    tensors = (each for each in operands if isinstance(each, Tensor | np.ndarray))
    others = [as_tensor(each)._tensor_type.dtype for each in tensors if not isinstance(each, ScalarProxy)]
    is_beside_floats = dtypes.is_float(scalar.dtype) and any(map(dtypes.is_inexact, others))
    if not isinstance(scalar, FloatProxy) and not is_beside_floats:
        return scalar  # NumPy's functions are written with these, and keep their dtypes
    return Tensor(scalar, dtypes.promote(others, [float]))


def of_class(like: object, tensor: Any) -> Any:
    """A new tensor, as a proxy if `like` is one."""
    return like.of(tensor) if isinstance(like, Proxy) else tensor


def class_where_paths_meet(values: Iterable[object]) -> type[Proxy] | None:
    """A proxy that meets a Tensor becomes one."""
    classes = {type(value) for value in values if isinstance(value, Tensor)}
    if not classes or not all(issubclass(cls, Proxy) for cls in classes):
        return None
    return next(cls for cls in (ArrayProxy, ScalarProxy, FloatProxy) if cls in classes)


def handed_back(thing: Any) -> Any:
    """In place of a proxy, NumPy's own object, unless that would lose a gradient or there is no data yet."""
    if not isinstance(thing, Proxy) or recording.current() is not None or leaving.is_differentiated(thing):
        return thing
    return thing if value_in(thing) else thing.example_with(thing.asnumpy())
