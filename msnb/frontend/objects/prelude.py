"""Parts of Python that branch on their arguments, written out so that the front end can compile them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from msnb.core.recording import branches_on_tensors
from msnb.core.tensor import Tensor

_NOTHING: Any = object()


class Counted:
    """Items whose number a tensor decides. A `for` over them is a loop of the graph."""

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("a tensor decides how many items this has, so only a `for` statement can go over it")


@dataclass(frozen=True)
class DynamicRange(Counted):
    start: Any
    stop: Any
    step: Any

    def __len__(self) -> Any:
        count = -((self.start - self.stop) // self.step)
        return count * (count > 0)

    def __reversed__(self) -> DynamicRange:
        return DynamicRange(self.start + (self.__len__() - 1) * self.step, self.start - self.step, -self.step)


@dataclass(frozen=True)
class Zipped(Counted):
    sources: tuple[Any, ...]
    length: Any

    def __len__(self) -> Any:
        return self.length


def has_unknown_length(items: Any) -> bool:
    return isinstance(items, Counted) or isinstance(items, Tensor) and items._tensor_type.shape[:1] == (None,)


@branches_on_tensors
def zip_(*sources: Any) -> Zipped:
    return Zipped(sources, min([len(source) for source in sources]))


@branches_on_tensors
def enumerate_(items: Any, start: Any = 0) -> Zipped:
    return Zipped((DynamicRange(start, start + len(items), 1), items), len(items))


@branches_on_tensors
def item_at(items: Any, position: Any) -> Any:
    if isinstance(items, Zipped):
        return tuple([item_at(source, position) for source in items.sources])
    return items.start + position * items.step if isinstance(items, range) else items[position]


@branches_on_tensors
def dynamic_range(start: Any, stop: Any, step: Any) -> DynamicRange:
    if step == 0:
        raise ValueError("range() arg 3 must not be zero")
    return DynamicRange(start, stop, step)


@branches_on_tensors
def any_(items: Iterable[Any]) -> bool:
    for item in items:
        if item:
            return True
    return False


@branches_on_tensors
def all_(items: Iterable[Any]) -> bool:
    for item in items:
        if not item:
            return False
    return True


@branches_on_tensors
def contains(items: Iterable[Any], wanted: Any) -> bool:
    for item in items:
        if item == wanted:
            return True
    return False


@branches_on_tensors
def sum_(items: Iterable[Any], /, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


@branches_on_tensors
def extreme(is_max: bool, *args: Any, key: Any = None, default: Any = _NOTHING) -> Any:
    """`max` or `min`."""
    best = best_score = _NOTHING
    for item in iter(args[0] if len(args) == 1 else args):
        score = item if key is None else key(item)
        if best is _NOTHING or (score > best_score if is_max else score < best_score):
            best, best_score = item, score
    if best is _NOTHING and default is _NOTHING:
        raise ValueError(f"{'max' if is_max else 'min'}() arg is an empty sequence")
    return default if best is _NOTHING else best


@branches_on_tensors
def checked_index(index: Any, length: int) -> Any:
    """A position in a list, counted from its start."""
    if isinstance(index, float):
        raise TypeError("list indices must be integers or slices, not float")
    if (index < -length) | (index >= length):
        raise IndexError("list index out of range")
    return index % length


@branches_on_tensors
def position_of_key(keys: Sequence[Any], wanted: Any) -> int:
    for position, key in enumerate(keys):
        if key == wanted:
            return position
    raise KeyError(wanted)


def exactly(items: Iterable[Any], count: int) -> list[Any]:
    if len(found := list(items)) != count:
        raise ValueError(f"this has {len(found)} items, where the compiled graph expects {count}")
    return found
