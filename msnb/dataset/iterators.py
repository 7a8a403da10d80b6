"""The iterator over a data set's epochs."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator
from typing import Any, Self

from msnb.dataset.rows import Row, positive


class Epochs:
    """An iterator that stops at the end of each epoch, and can then go on."""

    def __init__(
        self, one_epoch: Callable[[], Generator[Row]], convert: Callable[[Row], Any], count: int
    ) -> None:
        self._one_epoch, self._convert = one_epoch, convert
        self._left = math.inf if count == -1 else positive("num_epochs", count)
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
