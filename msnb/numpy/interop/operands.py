"""NumPy's rules for converting and promoting operands, and the table of its functions."""

from __future__ import annotations

import functools
import itertools
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from msnb import ops
from msnb.core import promotion, trees
from msnb.core.interop.proxies import ArrayProxy, FloatProxy, is_python_number
from msnb.core.operands import Number, Operand, kind_of
from msnb.core.tensor import Tensor, as_tensor
from msnb.ir import dtypes
from msnb.ir.dtypes import NumpyDtype
from msnb.numpy.overrides import OVERRIDES

F = TypeVar("F", bound=Callable[..., Any])

FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
"""What stands in for each. It gets the arguments that have no default by position, and the rest by name."""

OBJECTS: dict[type, Callable[..., Any]] = {}
"""The same for a call of an object of these classes. It gets the object, and the arguments as they are."""


class Lacking(TypeError):
    """msnb has nothing for these arguments, so NumPy has to do the work."""


def instead_of(*functions: Callable[..., Any]) -> Callable[[F], F]:
    def register(replacement: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, replacement))
        return replacement

    return register


_BY_NAME: dict[str, dict[str, Callable[..., Any]]] = defaultdict(dict)


def instead_of_named(*paths: str) -> Callable[[F], F]:
    """For a function such as "scipy.linalg.solve", whose module is not to be imported just for this."""

    def register(replacement: F) -> F:
        for path in paths:
            _BY_NAME[path.rpartition(".")[2]][path] = replacement
        return replacement

    return register


def replacement_for(function: Any) -> Callable[..., Any] | None:
    if type(function) in OBJECTS:
        return functools.partial(OBJECTS[type(function)], function)
    if isinstance(function, Hashable) and function in FUNCTIONS:
        return FUNCTIONS[function]
    for path, replacement in _BY_NAME.get(getattr(function, "__name__", ""), {}).items():
        package, module, *names = path.split(".")
        found = sys.modules.get(f"{package}.{module}")
        if functools.reduce(lambda owner, name: getattr(owner, name, None), names, found) == function:
            return replacement
    return None


def require(holds: object) -> None:
    if not holds:
        raise Lacking


def is_weak(operand: Any) -> bool:
    """A Python number takes the dtype of the arrays that it meets. A NumPy scalar does not."""
    return is_python_number(operand) or isinstance(operand, FloatProxy)


def tensor(operand: Any) -> Tensor:
    """With the dtype that `np.asarray` would give it."""
    if isinstance(operand, Number | FloatProxy):
        return Tensor(operand, np.dtype(kind_of(operand)))
    if isinstance(operand, Operand) or type(operand) is np.ndarray:
        return as_tensor(operand)
    if isinstance(operand, list | tuple) and any(isinstance(leaf, Operand) for leaf in trees.leaves(operand)):
        return ops.stack(promoted(map(tensor, operand)))
    require(isinstance(operand, list | tuple | range | int | float | complex | np.generic | np.memmap))
    return Tensor(np.asarray(operand))


def array(operand: Any) -> Any:
    """As a proxy, for a replacement that is written with NumPy's own functions and operators."""
    return ArrayProxy.of(Tensor(tensor(operand)))


def float_arrays(*operands: Any) -> list[Any]:
    return [*map(array, floating(*tensors(*operands)))]


def rearranged(function: Callable[..., Any], *operands: Any) -> Tensor:
    """For a function that only moves elements and adds zeros. It moves their numbers, and they follow."""
    parts = alike(*operands)
    starts = itertools.accumulate((each.size for each in parts), initial=1)
    numbers = [start + np.arange(each.size).reshape(each.shape) for start, each in zip(starts, parts)]
    return Tensor(
        ops.cat([ops.zeros(1, parts[0].dtype), *map(ops.ravel, parts)])[np.asarray(function(*numbers))]
    )


def dtype_of(operand: Any) -> NumpyDtype:
    return tensor(operand)._tensor_type.dtype


def cast(operand: Any, dtype: Any) -> Tensor:
    """A Python integer that does not fit is an OverflowError, as in NumPy."""
    return promotion.converted(
        operand if is_python_number(operand) else tensor(operand), dtypes.to_numpy(np.dtype(dtype))
    )


def promoted(operands: Iterable[Any], dtype: Any = None) -> list[Tensor]:
    given = [each if is_weak(each) else tensor(each) for each in operands]
    common = np.result_type(*(kind_of(each)() if is_weak(each) else dtype_of(each) for each in given))
    require(dtype is None or np.can_cast(common, dtype, "same_kind"))
    return [cast(each, common if dtype is None else dtype) for each in given]


def floating(*operands: Any) -> list[Tensor]:
    """Promoted, and as float64 if that leaves them integers."""
    return promoted([*operands, 0.0])[:-1]


def accumulating(operand: Any, dtype: Any = None) -> Tensor:
    """In the dtype that NumPy adds it up in."""
    x = tensor(operand)
    return cast(x, np.sum(np.zeros(0, dtype_of(x))).dtype if dtype is None else dtype)


def declared(prepare: Callable[..., Sequence[Any]], count: int, *functions: Any, gives: Any = None) -> None:
    """`prepare` converts the first `count` arguments, and the result is converted to the dtype `gives`."""

    def call(operation: Callable[..., Any], *args: Any, **options: Any) -> Any:
        require(not isinstance(axis := options.get("axis"), tuple) or axis)  # which MindSpore takes for all
        if options.get("dtype") is not None:
            options["dtype"] = np.dtype(options["dtype"])  # `float` is float64 here
        result = operation(*prepare(*args[:count]), *args[count:], **options)
        return result if gives is None else Tensor(result, gives)

    for function in functions:
        FUNCTIONS[function] = functools.partial(call, OVERRIDES[function])


def tensors(*operands: Any) -> list[Tensor]:
    return [*map(tensor, operands)]


def alike(*operands: Any) -> list[Tensor]:
    return promoted(tensors(*operands))


def over(a: Any, axis: Any) -> tuple[Tensor, Any]:
    """With `axis=()`, MindSpore reduces over all the axes, and NumPy over none."""
    x = tensor(a)
    require(not isinstance(axis, tuple) or axis)
    return x, None if axis is None else normalize_axis_tuple(axis, max(x.ndim, 1))
