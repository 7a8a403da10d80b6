"""Names that are each given once, for whatever writes a graph in another language."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable


class UniqueNames:
    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken, self._counts = set(reserved), Counter[str]()

    def new(self, wish: str) -> str:
        """`x`, or if that is taken, `x_1`, `x_2` and so on."""
        name = wish
        while name in self._taken:
            self._counts[wish] += 1
            name = f"{wish}_{self._counts[wish]}"
        self._taken.add(name)
        return name
