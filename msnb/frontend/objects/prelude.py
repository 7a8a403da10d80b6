"""Parts of Python that branch on their arguments, written out so that the front end can compile them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.core.growing import growing_in
from msnb.core.recording import branches_on_tensors, guards_its_own_reads, invoke
from msnb.core.tensor import Tensor

_NOTHING: Any = object()

ONLY_A_FOR = (
    "a tensor decides how many items this has, so only a `for` statement "
    "or a list comprehension can go over it"
)


class Counted:
    """Items whose number a tensor decides. A `for` over them is a loop of the graph."""

    def __iter__(self) -> Iterator[Any]:
        raise TypeError(ONLY_A_FOR)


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
    limits: tuple[Any, ...] = ()  # the sources that end it. A list among them may grow meanwhile
    function: Any = None  # which `map` applies to each tuple

    def __len__(self) -> Any:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        if not isinstance(self.length, int):
            raise TypeError(ONLY_A_FOR)
        return (invoke(item_at, self, position) for position in range(self.length))


class Backwards(Zipped):
    """Its one source, from the end."""


def has_unknown_length(items: Any) -> bool:
    is_unsized = isinstance(items, Tensor) and items._tensor_type.shape[:1] == (None,)
    return is_unsized or isinstance(items, Counted) or growing_in(items) is not None


@branches_on_tensors
def zip_(*sources: Any, strict: bool = False) -> Zipped:
    lengths = [len(source) for source in sources]
    for position, length in enumerate(lengths if strict else ()):
        if length != lengths[0]:
            raise ValueError(f"zip() argument {position + 1} is not as long as argument 1")
    return Zipped(sources, min(lengths), sources)


@branches_on_tensors
def map_(function: Any, *sources: Any) -> Zipped:
    return Zipped(sources, min([len(source) for source in sources]), sources, function)


@branches_on_tensors
def enumerate_(items: Any, start: Any = 0) -> Zipped:
    return Zipped((DynamicRange(start, start + len(items), 1), items), len(items), (items,))


def nth(items: Any, position: Any) -> Any:
    """For a position that is not negative, which saves a growing list from asking."""
    return items[position]


@branches_on_tensors
def item_at(items: Any, position: Any) -> Any:
    if isinstance(items, Backwards):
        return nth(items.sources[0], items.length - 1 - position)
    if isinstance(items, Zipped):
        found = tuple([item_at(source, position) for source in items.sources])
        return found if items.function is None else items.function(*found)
    return items.start + position * items.step if isinstance(items, range) else nth(items, position)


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


@guards_its_own_reads
def _is_surely(item: Any, wanted: Any) -> bool:
    """`is`, which compiled code would refuse where only the run can tell."""
    return item is wanted


@branches_on_tensors
def contains(items: Iterable[Any], wanted: Any) -> bool:
    for item in items:
        if _is_surely(item, wanted) or item == wanted:
            return True
    return False


@branches_on_tensors
def sum_(items: Iterable[Any], /, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


@branches_on_tensors
def fill(array: Any, value: Any) -> None:
    array[...] = value


@branches_on_tensors
def fsum(items: Sequence[Any]) -> Any:
    return sum([float(item) for item in items])


@branches_on_tensors
def dist(p: Sequence[Any], q: Sequence[Any]) -> Any:
    return math.hypot(*[a - b for a, b in zip(p, q, strict=True)])


@branches_on_tensors
def sorted_(items: list[Any], key: Any, reverse: bool) -> list[Any]:
    keys = np.array([item if key is None else key(item) for item in items])
    if keys.ndim != 1:
        raise TypeError("compiled code can sort only by one number for each item")
    order = (
        len(items) - 1 - np.argsort(keys[::-1], stable=True)[::-1]
        if reverse
        else np.argsort(keys, stable=True)
    )
    if all([np.isscalar(item) for item in items]):
        return list(np.array(items)[order])
    return [items[position] for position in order]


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


# For lists whose length a tensor decides


@branches_on_tensors
def extend(items: list[Any], more: Iterable[Any]) -> list[Any]:
    for item in more:
        items.append(item)
    return items


@branches_on_tensors
def picked(items: Sequence[Any], start: Any, stop: Any, step: int) -> list[Any]:
    found = []
    for position in range(start, stop, step):
        found.append(nth(items, position))
    return found


@branches_on_tensors
def pop_at(items: list[Any], position: Any) -> Any:
    item = items[position]
    for later in range(position + 1, len(items)):
        items[later - 1] = items[later]
    items.pop()
    return item


@branches_on_tensors
def insert_at(items: list[Any], position: Any, item: Any) -> None:
    items.append(item)
    for later in range(len(items) - 1, position, -1):
        items[later] = items[later - 1]
    items[position] = item


@branches_on_tensors
def unzipped(items: Sequence[Any], count: int) -> Iterator[tuple[Any, ...]]:
    """`zip(*items)`, where each item has so many parts."""
    if not items:
        raise ValueError("not enough values to unpack: `zip` was given an empty list")
    return iter([tuple([item[part] for item in items]) for part in range(count)])


@branches_on_tensors
def extreme_of_list(is_max: bool, items: Sequence[Any], key: Any = None, default: Any = _NOTHING) -> Any:
    if not items:
        if default is _NOTHING:
            raise ValueError(f"{'max' if is_max else 'min'}() arg is an empty sequence")
        return default
    best = items[0]
    best_score = best if key is None else key(best)
    for position in range(1, len(items)):
        item = items[position]
        score = item if key is None else key(item)
        if score > best_score if is_max else score < best_score:
            best, best_score = item, score
    return best


@branches_on_tensors
def unless_empty(length: Any, make: Any, otherwise: Any) -> Any:
    return make() if length > 0 else otherwise


@branches_on_tensors
def total(items: Sequence[Tensor], start: Tensor) -> Tensor:
    for item in items:
        start = start + Tensor(item.sum(), start.dtype)
    return start
