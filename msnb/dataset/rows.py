"""A row is a tuple with an array for each column. Here are the ways into and out of that form."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from msnb.core.data import Array
from msnb.core.tensor import Tensor

Row = tuple[Array, ...]
Columns = str | Sequence[str]
Operation = Callable[..., object]


class FileBytes(np.ndarray[Any, Any]):
    """The contents of a file. They carry its path, so that whatever fails to decode them can name it."""

    path: str | None = None

    def __array_finalize__(self, source: object) -> None:
        self.path = getattr(source, "path", None)

    def __reduce__(self) -> tuple[Any, ...]:
        return file_bytes, (self.tobytes(), self.path)


def file_bytes(contents: bytes, path: str | None) -> Array:
    array = np.frombuffer(bytearray(contents), np.uint8).view(FileBytes)
    array.path = path
    return array


class Text(np.ndarray[Any, Any]):
    """A Tensor cannot hold text, so iterators give this array in its place."""

    def asnumpy(self) -> Array:
        return np.array(self)

    numpy = asnumpy


def is_picture(value: object) -> bool:
    """Whether it is an image of Pillow's. There is none until someone has imported Pillow."""
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def _as_column(value: Any) -> Any:
    """As in MindSpore, a column may also hold a dict."""
    return value if isinstance(value, FileBytes | dict) else np.asarray(value)


def parts_of(item: object) -> tuple[Any, ...]:
    """A tuple is several columns, and anything else is one."""
    return item if isinstance(item, tuple) else (item,)


def as_row(item: object) -> Row:
    return tuple(_as_column(np.array(part) if is_picture(part) else part) for part in parts_of(item))


def copied(item: object) -> Row:
    """A row of its own: a source may refill its arrays, and `map` may change ours."""
    return tuple(copy.deepcopy(each) if isinstance(each, dict) else each.copy() for each in as_row(item))


class Transform:
    """One of msnb's own operations. It keeps no state, and draws only from `epochs.chance`."""

    def device(self, device_target: str = "CPU") -> Self:
        """The transform itself: for any device, it runs on the CPU."""
        if device_target not in ("CPU", "Ascend"):
            raise ValueError(f'`device_target` must be "CPU" or "Ascend", not {device_target!r}')
        return self

    def _runs_users_code(self) -> bool:
        return type(self).__module__.split(".")[0] != "msnb"


def runs_users_code(operations: Iterable[Operation]) -> bool:
    return any(not isinstance(each, Transform) or each._runs_users_code() for each in operations)


def as_operations(operations: Operation | Sequence[Operation]) -> list[Operation]:
    listed: list[Any] = list(operations) if isinstance(operations, list | tuple) else [operations]
    for each in listed:
        if not callable(each):
            raise TypeError(f"an operation must be a transform or a function, not {each!r}")
    return listed


def apply_all(operations: Iterable[Operation], values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Each operation gets the results of the one before. Pillow's images pass between them as they are."""
    for operation in operations:
        if (result := operation(*values)) is None:
            raise TypeError(
                f"{getattr(operation, '__name__', operation)} gave None. Does it lack a `return`?"
            )
        values = as_operands(result)
    return values


def as_operands(item: object) -> tuple[Any, ...]:
    return tuple(part if is_picture(part) else _as_column(part) for part in parts_of(item))


class Swap:
    """Some columns go into a function, and its results come in for them."""

    def __init__(self, columns: list[str], inputs: list[int], outputs: list[str]) -> None:
        self._inputs, self._outputs = inputs, outputs
        self.columns = self.merged(columns, self._outputs)

    def inputs_of(self, row: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(row[position] for position in self._inputs)

    def merged(self, old: Sequence[Any], new: Sequence[Any]) -> tuple[Any, ...]:
        """As many outputs as inputs take their places. Any other number of them comes first."""
        inputs = self._inputs
        if len(new) != len(self._outputs):
            raise ValueError(f"the function gave {len(new)} results for the columns {self._outputs}")
        if len(new) == len(inputs):
            return tuple(new[inputs.index(i)] if i in inputs else item for i, item in enumerate(old))
        return (*new, *(item for i, item in enumerate(old) if i not in inputs))


def for_user(column: Any, output_numpy: bool) -> Any:
    if isinstance(column, dict):
        return {
            key: for_user(value, output_numpy) if isinstance(value, np.ndarray | dict) else value
            for key, value in column.items()
        }
    if output_numpy:
        return np.array(column)
    return np.array(column).view(Text) if is_text(column) else Tensor(np.asarray(column))


def is_text(column: Array) -> bool:
    return bool(np.issubdtype(column.dtype, np.character))


def as_names(columns: Columns) -> list[str]:
    names = [columns] if isinstance(columns, str) or not isinstance(columns, Iterable) else list(columns)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"columns are named by a string or a list of strings, not by {columns!r}")
    return names


def integer(name: str, value: object, least: int = 1) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
        kind = "a positive integer" if least == 1 else f"an integer of at least {least}"
        raise ValueError(f"`{name}` must be {kind}, not {value!r}")
    return int(value)


def refuse(**arguments: object) -> None:
    """For MindSpore's arguments that msnb has nothing behind."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"msnb's data sets have no `{name}`. Leave that argument out")
