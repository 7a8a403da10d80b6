"""The operators that MindSpore's layers hold, such as `conv.conv2d`, for subclasses and for sharding."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msnb.core import recording


class on_demand:
    """Makes an operator when it is first asked for, since a compiled call checks each that a Cell has.

    A layer that has it among its attributes computes with it. Compiled code gets one and adds no attribute,
    which would have the next call compile again.
    """

    def __init__(self, make: Callable[[Any], Any]) -> None:
        self.make, self.__doc__ = make, make.__doc__

    def __get__(self, layer: Any, owner: type | None = None) -> Any:
        if layer is None:
            return self
        operator = self.make(layer)
        if recording.current() is None:
            vars(layer)[self.make.__name__] = operator
        return operator
