"""The iterator over a data set's epochs, and a way to read a user's generator in each of them."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, Self

from msnb.dataset.rows import Row, integer


class Epochs:
    """An iterator that stops at the end of each epoch, and can then go on."""

    def __init__(
        self, one_epoch: Callable[[], Generator[Row]], convert: Callable[[Row], Any], count: int
    ) -> None:
        self._one_epoch, self._convert = one_epoch, convert
        self._left = math.inf if count == -1 else integer("num_epochs", count)
        self._current: Generator[Row] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._current is None:
            if not self._left:
                raise StopIteration
            self._current, self._left = self._one_epoch(), self._left - 1
        try:
            return self._convert(next(self._current))
        except BaseException:
            self.stop()
            raise

    get_next = __next__

    def stop(self) -> None:
        """End this epoch now, and stop its workers. Dropping the iterator does the same."""
        if self._current is not None:
            self._current.close()
        self._current = None


def repeatable(source: Any) -> Callable[[], Iterable[Any]]:
    """A generator object can be read only once, so what it gives is kept for the later epochs."""
    if isinstance(source, Iterator) and type(source).__module__ in ("builtins", "itertools"):
        unread = itertools.tee(_Copies(source), 1)[0]
        return lambda: copy.copy(unread)
    if isinstance(source, Iterable):
        return lambda: source
    if not callable(source):
        raise TypeError(f"the source must be indexable, iterable or a function, not {type(source).__name__}")
    return source  # type: ignore[no-any-return]


class _Copies:
    """The items of a generator. One that has failed looks finished, which would make later epochs short."""

    def __init__(self, source: Iterator[Any]) -> None:
        self._source, self._has_failed = source, False

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self._has_failed:
            raise RuntimeError("the generator failed in an earlier epoch. Make the data set with a new one")
        try:
            return copy.deepcopy(next(self._source))
        except BaseException as error:
            self._has_failed = not isinstance(error, StopIteration)
            raise
