"""The calls in which NumPy or SciPy would ask a tensor for its numbers, and offer it nothing.

Such are `np.array([s, t])`, `matrix.dot(t)`, `array[0] = t` and `scipy.linalg.solve(matrix, t)`. Whoever runs
the user's code sees them coming, and has an `Arrays` make a proxy for the array that NumPy would make: the
front end in compiled code, and `frontend/eager/` under a transform in eager mode.
"""

from __future__ import annotations

import abc
import cmath
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from msnb.core import storage, trees
from msnb.core.data import Array
from msnb.core.interop import leaving
from msnb.core.interop.draws import DISTRIBUTIONS, GENERATORS, Draw
from msnb.core.interop.proxies import OPERATORS, ArrayProxy, FloatProxy, Proxy
from msnb.core.operands import Number, kind_of
from msnb.core.recording import invoke
from msnb.core.registry import OPS
from msnb.core.tensor import Tensor
from msnb.ir import dtypes

_PACKAGES = "numpy", "scipy", "cmath", "uarray"  # the last is that of the functions in `scipy.fft`
_CONVERSIONS = (
    np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray, np.fromiter,
)  # fmt: skip
_TAKE_SEQUENCES = (
    np.concatenate, np.stack, np.vstack, np.hstack, np.dstack, np.column_stack, np.block, np.select,
    np.lexsort, np.ravel_multi_index, np.histogramdd, np.linalg.multi_dot, np.piecewise, np.choose,
)  # fmt: skip
"""To these a list is several arrays. To the rest of NumPy's functions it is one."""
_WRITE_THE_FIRST = np.copyto, np.fill_diagonal, np.put, np.put_along_axis, np.putmask, np.place
_METHODS = "choose", "clip", "dot", "put", "searchsorted", "take"
"""Those of an array that can be given tensors."""


def is_offered_to_tensors(function: Any) -> bool:
    return _is_a_ufunc(function) or type(function) is type(np.sum)


def takes_a_sequence(function: Any) -> bool:
    return function in _TAKE_SEQUENCES


def _is_a_ufunc(function: Any) -> bool:
    return isinstance(getattr(function, "__self__", function), np.ufunc)


def is_numerical(function: Any) -> bool:
    """Whether it is NumPy's, SciPy's or `cmath`'s."""
    if isinstance(function, types.MethodType | types.BuiltinMethodType):
        owner = function.__self__
        home = owner.__name__ if isinstance(owner, types.ModuleType) else type(owner).__module__
    else:
        home = (function if isinstance(function, types.FunctionType | type) else type(function)).__module__
    return isinstance(home, str) and home.partition(".")[0] in _PACKAGES


def is_numbers(thing: Any) -> bool:
    if type(thing) in (list, tuple):
        return all(map(is_numbers, thing))
    if type(thing) is np.ndarray or isinstance(thing, np.generic):
        return dtypes.is_supported(thing.dtype)
    return isinstance(thing, Tensor | Number | int | float | complex | range)


def is_in_place(operator: Any) -> bool:
    return bool(operator.__name__.startswith("i") and operator.__name__[1:] in OPERATORS)


def as_array(thing: Any) -> Any:
    """`np.asarray(thing)`, as a proxy."""
    if isinstance(thing, list | tuple) and any(isinstance(x, Tensor | Number) for x in trees.leaves(thing)):
        return np.stack([*map(as_array, thing)])
    if isinstance(thing, Number | FloatProxy):
        return ArrayProxy.of(Tensor(thing, np.dtype(kind_of(thing))))
    if isinstance(thing, ArrayProxy):
        return thing
    return ArrayProxy.of(Tensor(thing if isinstance(thing, Tensor) else np.asarray(thing)))


def whole_of(array: Array) -> Array:
    """The array that owns the memory. NumPy makes it the base even of a view of a view."""
    return array.base if isinstance(array.base, np.ndarray) else array


def is_all_of_its_whole(array: Array) -> bool:
    whole = whole_of(array)
    return whole is array or (array.shape, array.strides, array.dtype) == (
        whole.shape,
        whole.strides,
        whole.dtype,
    )


def view_like(array: Array, proxy: ArrayProxy) -> Any:
    """What is to `proxy` as `array` is to its whole."""
    whole = whole_of(array)
    is_a_component = array.dtype != whole.dtype and array.dtype == dtypes.real_of(whole.dtype)
    is_in_step = not any(stride % whole.itemsize for stride in array.strides)
    is_dense = whole.flags.forc or whole.flags.owndata
    if array.dtype != whole.dtype and not is_a_component or not is_in_step or not is_dense:
        raise leaving.LostGradientError("viewing an array's memory as another type")
    if is_all_of_its_whole(array):
        return proxy
    start, further = divmod(array.ctypes.data - whole.ctypes.data, whole.itemsize)
    if is_a_component:
        proxy = proxy.imag if further else proxy.real
    flat = storage.view(proxy, OPS["reshape"], whole.size)
    if array.flags.c_contiguous and whole.flags.c_contiguous:
        return ArrayProxy.of(storage.view(flat[start : start + array.size], OPS["reshape"], *array.shape))
    numbers = np.empty_like(whole, np.intp)  # of the elements, laid out in memory as those are
    numbers[...] = np.arange(whole.size).reshape(whole.shape)
    strides = [stride // whole.itemsize * numbers.itemsize for stride in array.strides]
    picked = np.lib.stride_tricks.as_strided(numbers.ravel("K")[start:], array.shape, strides)
    return ArrayProxy.of(storage.view(flat, OPS["getitem"], Tensor(picked), key="?"))


class Arrays(abc.ABC):
    """A method that has nothing to add gives NotImplemented, and the code then runs as it is written."""

    @abc.abstractmethod
    def varies(self, thing: Any) -> bool:
        """Whether it is or holds something that an array cannot hold."""

    @abc.abstractmethod
    def proxy_for(self, array: Array) -> Any:
        """From now on a proxy takes the place of the array, and others that of each of its views."""

    def is_needed_for(self, thing: Any) -> bool:
        return self.varies(thing) and is_numbers(thing)

    # Calls

    def call(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        """Of a function that `is_numerical`."""
        owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
        if type(owner) is np.ndarray and name == "fill":
            target = self.to_be_written(owner, args)
            return NotImplemented if target is owner else target.fill(*args)
        if (
            function is np.fromiter
            and len(args) + len(kwargs) == 2
            and args
            and isinstance(args[0], Iterator)
        ):
            args = invoke(list, args[0]), *args[1:]
            return (
                _converted(function, args, kwargs) if self.varies(args) else invoke(function, *args, **kwargs)
            )
        if not self.varies((args, dict(kwargs))):
            return NotImplemented
        if owner is cmath:
            return _of_complex_numbers(name, *args)
        if type(owner) is np.ndarray and name in _METHODS:
            given = (as_array(each) if isinstance(each, Tensor) else each for each in args)
            return self.call(getattr(np, name), (owner, *given), kwargs)
        if isinstance(owner, GENERATORS) and name in DISTRIBUTIONS:
            return drawn(lambda method, shape: invoke(getattr(owner, method), shape), name, args, kwargs)
        if any(function is each for each in _CONVERSIONS) or _is_a_scalar_type(function):
            return _converted(function, args, kwargs)
        if is_offered_to_tensors(function):
            args, kwargs = self._taken_in(function, args, kwargs)
        if _is_a_ufunc(function):
            return _call_ufunc(function, args, kwargs)
        if not leaving.numpy_calls().knows(function):
            return NotImplemented
        return leaving.numpy_calls().call_function(function, args, kwargs)

    def _taken_in(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        lists = len(args) if _is_a_ufunc(function) else 0 if function in _TAKE_SEQUENCES else 1
        is_at = function.__name__ == "at"  # whose second argument is a subscript
        args = tuple(
            self._listed(each) if place < lists and not (is_at and place == 1) else each
            for place, each in enumerate(args)
        )
        written = [*(args[:1] if is_at or function in _WRITE_THE_FIRST else trees.leaves(kwargs.get("out")))]
        if isinstance(function, np.ufunc):
            written += args[function.nin :]
        for array in [each for each in written if type(each) is np.ndarray]:
            found, refill = trees.select((args, dict(kwargs)), lambda leaf: leaf is array)  # noqa: B023
            args, kwargs = refill([self.to_be_written(array, args)] * len(found))
        return args, kwargs

    def _listed(self, thing: Any) -> Any:
        return as_array(thing) if isinstance(thing, list | tuple) and self.is_needed_for(thing) else thing

    def joined(self, owner: Any, key: Any) -> Any:
        """`np.r_[s, t]` or `np.c_[s, t]`."""
        parts: Any = key if isinstance(key, tuple) else (key,)
        if not (owner is np.r_ or owner is np.c_) or not self.is_needed_for(parts):
            return NotImplemented
        parts = [
            each if isinstance(each, Number | int | float | complex) else as_array(each) for each in parts
        ]
        examples = (each.example() if isinstance(each, Proxy) else kind_of(each)() for each in parts)
        dtype = np.result_type(*examples)
        arrays = [np.atleast_1d(np.astype(as_array(each), dtype)) for each in parts]
        if owner is np.r_:
            return np.concatenate(arrays)
        return np.concatenate([each[:, None] if each.ndim == 1 else each for each in arrays], -1)

    # Operators and writes

    def binary(self, operator: Any, left: Any, right: Any) -> Any:
        """`array += t`, `array @ [s, t]` and the like."""
        if type(left) is np.ndarray and is_in_place(operator):
            target = self.to_be_written(left, right)
            return NotImplemented if target is left else operator(target, right)
        kinds = {type(left), type(right)}
        if np.ndarray in kinds and kinds & {list, tuple, Number} and self.is_needed_for((left, right)):
            return operator(*(each if isinstance(each, Number) else as_array(each) for each in (left, right)))
        return NotImplemented

    def part_to_update(self, part: Any, change: Any) -> Any:
        """For `array[key] += change`. The array is written only afterwards, when the result is assigned."""
        return as_array(part) if type(part) is np.ndarray and self.is_needed_for((part, change)) else part

    def to_be_written(self, target: Any, given: Any) -> Any:
        """What to write in place of an array, or of its `flat`: itself, if it can hold what it is given."""
        array = target.base if isinstance(target, np.flatiter) else target
        if type(array) is not np.ndarray or not is_numbers(array) or not array.flags.writeable:
            return target
        if not self.varies(given):
            return target
        return self.proxy_for(array) if target is array else self.proxy_for(array).flat


def _call_ufunc(ufunc: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """NumPy offers it only to a tensor. A graph's number is made one last, since it then has a dtype."""
    for kind in np.ndarray | np.generic, Number:
        if not any(isinstance(each, Tensor) for each in (*args, *kwargs.values())) and is_numbers(args):
            args = tuple(as_array(each) if isinstance(each, kind) else each for each in args)
    has_tensors = any(isinstance(each, Tensor) for each in (*args, *kwargs.values()))
    return ufunc(*args, **kwargs) if has_tensors else NotImplemented


def drawn(draw: Draw, name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """Such as `rng.normal(s, t)`. Here `draw` gives what the generator does, and no proxy yet."""

    def parameter(value: Any) -> Any:
        has_tensors = any(isinstance(leaf, Tensor) for leaf in trees.leaves(value))
        return as_array(value) if has_tensors and name != "shuffle" else value

    def as_proxy(method: str, shape: Any) -> Any:
        return ArrayProxy.of(Tensor(draw(method, shape)))

    if name == "shuffle" and not isinstance(args[0], Tensor):  # a list is shuffled as it is
        return NotImplemented
    named = {key: parameter(value) for key, value in kwargs.items()}
    return DISTRIBUTIONS[name](as_proxy, *map(parameter, args), **named)


def _of_complex_numbers(name: str, *args: Any) -> Any:
    """A function of `cmath`, as NumPy's."""
    z, *rest = (as_array(each)[()] + 0j for each in args)
    if name == "rect":
        return z * np.exp(1j * rest[0])
    if name in ("phase", "polar"):
        return np.angle(z) if name == "phase" else (abs(z), np.angle(z))
    return (
        getattr(np, name)(z) if isinstance(getattr(np, name, None), np.ufunc) and not rest else NotImplemented
    )


def as_complex(real: Any, imag: Any = 0.0) -> Any:
    """`complex(real, imag)`, as a proxy."""
    real, imag = (as_array(each).astype(complex).reshape(())[()] for each in (real, imag))
    return real + 1j * imag


def _is_a_scalar_type(function: Any) -> bool:
    return isinstance(function, type) and issubclass(function, np.number | np.bool_)


def _converted(function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """Such as `np.array([s, t], float)` or `np.float32(t)`."""
    is_known = 0 < len(args) < 3 and kwargs.keys() <= {"dtype", "copy", "ndmin", "order", "subok"}
    if not is_known or not is_numbers(args[0]):
        return NotImplemented
    is_type = _is_a_scalar_type(function)
    dtype = function if is_type else args[1] if args[1:] else kwargs.get("dtype")
    if dtype is not None and not dtypes.is_supported(np.dtype(dtype)):
        return NotImplemented
    array = as_array(args[0])
    rank = 1 if function in (np.ascontiguousarray, np.asfortranarray) else kwargs.get("ndmin", 0)
    if rank > array.ndim:
        array = array[(*[None] * (rank - array.ndim), ...)]
    copy = bool(kwargs.get("copy", function is np.array))
    array = invoke(np.astype, array, array._tensor_type.dtype if dtype is None else dtype, copy=copy)
    return array[()] if is_type and not array.ndim else array
