"""`mutable`: makes an input of what would otherwise be a constant of the graph."""

from __future__ import annotations

from typing import Any

import numpy as np

from msnb.core import recording, trees
from msnb.core.growing import ANY_LENGTH
from msnb.core.operands import Operand, kind_of
from msnb.core.tensor import Tensor


class MutableInt(int):
    pass


class MutableFloat(float):
    pass


class MutableComplex(complex):
    pass


class MutableBool(int):
    """bool cannot be subclassed, so this is an int that says what it stands for."""

    python_kind = bool

    def __repr__(self) -> str:
        return repr(bool(self))


MUTABLE_NUMBERS: dict[type, type] = {
    bool: MutableBool,
    int: MutableInt,
    float: MutableFloat,
    complex: MutableComplex,
}


def is_mutable_number(value: Any) -> bool:
    return isinstance(value, MutableBool | MutableInt | MutableFloat | MutableComplex)


def mutable(input_data: Any, dynamic_len: bool = False) -> Any:
    """The same value, but a compiled function that is passed it does not compile again when it changes.

    It takes a number, a Tensor, or tuples, lists and dicts of them. With `dynamic_len`, a tuple or list may
    change its length from call to call. One graph serves all lengths if the items are tensors of one type, or
    numbers of one kind, and the code only reads them. Otherwise there is one for each length.
    """
    if not isinstance(dynamic_len, bool):
        raise TypeError(f"`dynamic_len` must be a bool, not {type(dynamic_len).__name__}")
    if dynamic_len and not isinstance(input_data, tuple | list):
        raise TypeError(f"`dynamic_len` is for a tuple or a list, not for {type(input_data).__name__}")
    made = trees.map_leaves(_as_input, input_data)
    is_an_argument = dynamic_len and recording.current() is None  # in compiled code, any list may grow
    return ANY_LENGTH[type(made)](made) if is_an_argument and type(made) in ANY_LENGTH else made


def _as_input(leaf: Any) -> Any:
    leaf = leaf.item() if isinstance(leaf, np.generic) else leaf
    if isinstance(leaf, Tensor) and leaf.const_arg:
        return Tensor(leaf)
    if isinstance(leaf, Operand | np.ndarray):
        return leaf
    if not isinstance(leaf, int | float | complex):
        raise TypeError(
            f"`mutable` takes numbers, Tensors, and containers of them, not {type(leaf).__name__}"
        )
    return MUTABLE_NUMBERS[kind_of(leaf)](leaf)
