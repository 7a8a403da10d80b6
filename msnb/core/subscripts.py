"""A node keeps a subscript as text in its `key` attribute, such as "0, 1:?, ?". Each `?` is an operand."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.core.errors import NeedsValueError
from msnb.core.operands import Number, Opaque, Operand

_NUMPYS_INDEX = np.iinfo(np.intp)


def is_a_run_time_tuple(subscript: Any) -> bool:
    return type(subscript) is Opaque and any(isinstance(each, tuple) for each in subscript.examples)


def encode(subscript: Any, as_index: Callable[[Any], Any]) -> tuple[str, list[Any]]:
    """The key and its operands. `as_index` makes the operand for an item that has no spelling."""
    if type(subscript) is int:
        return str(subscript), []
    if is_a_run_time_tuple(subscript):
        raise NeedsValueError("a tuple of indices")
    operands: list[Any] = []

    def hole(operand: Any) -> str:
        operands.append(operand)
        return "?"

    def bound(part: Any) -> str:
        if isinstance(part, Operand):
            return hole(part if isinstance(part, Number) else as_index(part).item())
        return str(operator.index(part))

    def text(item: Any) -> str:
        if item is None or item is Ellipsis:
            return "None" if item is None else "..."
        if isinstance(item, slice):
            start = "" if item.start is None else bound(item.start)
            stop = "" if item.stop is None else bound(item.stop)
            return f"{start}:{stop}" if item.step is None else f"{start}:{stop}:{bound(item.step)}"
        if type(item) is int or isinstance(item, int | np.integer) and not isinstance(item, bool):
            return str(int(item))
        return hole(as_index(item))

    return ", ".join(map(text, subscript if isinstance(subscript, tuple) else (subscript,))), operands


def with_integers_as_operands(key: str, operands: Sequence[Any]) -> tuple[str, tuple[Any, ...]]:
    """The same subscript in a form that `x[0]`, `x[1]` and `x[i]` share."""
    texts, given, rest = [], [], iter(operands)
    for text, item in zip(key.split(", "), _parse(key)):
        texts.append("?" if type(item) is int else text)
        given += [item] if type(item) is int else [next(rest) for _ in range(text.count("?"))]
    return ", ".join(texts), tuple(given)


@functools.lru_cache(maxsize=4096)
def _parse(key: str) -> tuple[Any, ...]:
    def part(text: str) -> Any:
        words = {"": None, "None": None, "...": Ellipsis, "?": "?"}
        return words[text] if text in words else int(text)

    texts = key.split(", ") if key else []
    return tuple(slice(*map(part, text.split(":"))) if ":" in text else part(text) for text in texts)


def _out_of_range_still(index: Any) -> Any:
    """In a browser, NumPy drops the top half of an index, and might find what is left to be in range."""
    if isinstance(index, np.ndarray) and np.issubdtype(index.dtype, np.integer):
        return np.asarray(np.clip(index, _NUMPYS_INDEX.min, _NUMPYS_INDEX.max))
    return index


def decode(key: str, operands: Sequence[Any]) -> tuple[Any, ...]:
    """The subscript that a key and its operands stand for."""
    if not operands:
        return _parse(key)
    rest = map(_out_of_range_still, operands) if _NUMPYS_INDEX.bits < 64 else iter(operands)

    def filled(item: Any) -> Any:
        if isinstance(item, slice):
            return slice(filled(item.start), filled(item.stop), filled(item.step))
        return next(rest) if item == "?" else item

    return tuple(map(filled, _parse(key)))


@functools.lru_cache(maxsize=4096)
def picks_one_element(key: str, rank: int) -> bool:
    """For a key whose operands are single integers: whether it has an integer for each axis, and no more."""
    items = _parse(key)
    return len(items) == rank > 0 and all(isinstance(item, int | str) for item in items)
