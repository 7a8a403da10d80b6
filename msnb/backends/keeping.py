"""A Parameter's value that stays where it was computed: on the ranks, or on a device.

It is fetched when something here reads it, and sent again only after something here writes it. Nobody has to
announce a write: it gives the Parameter another array, since the keeper holds the one that it knows.
"""

from __future__ import annotations

import abc
import weakref
from collections.abc import Callable
from typing import Generic, TypeVar

from msnb.core.data import Array
from msnb.core.parameter import Parameter, array_at_hand, fetched, hand_over, keeper_of
from msnb.ir.types import TensorType


class Kept(abc.ABC):
    type: TensorType  # once it has left

    def __init__(self, parameter: weakref.ref[Parameter]) -> None:
        self.parameter = parameter
        self.known: Array | None = None  # the whole value that was last sent or fetched
        self.writes = 0  # how many calls have written it since

    @abc.abstractmethod
    def fetch(self) -> None:
        """Bring the value back, with `come_back`."""

    @property
    def is_changed_here(self) -> bool:
        """Or with another keeper, from which it can only come by way of here."""
        if (parameter := self.parameter()) is None:
            return False
        if (here := array_at_hand(parameter)) is None:
            return keeper_of(parameter) is not self
        return here is not self.known or self.writes > 0

    @property
    def is_absent(self) -> bool:
        return self.writes > 0 and not self.is_changed_here

    def leave(self) -> None:
        """A call has written it, and the newest value is not here."""
        if (parameter := self.parameter()) is not None:
            self.type, self.writes = parameter._tensor_type, self.writes + 1
            hand_over(parameter, self)

    def come_back(self, whole: Array | None) -> None:
        if (parameter := self.parameter()) is not None and whole is not None:
            fetched(parameter, whole)
            self.known, self.writes = whole, 0


K = TypeVar("K", bound=Kept)


class ByParameter(dict[int, K], Generic[K]):
    """By the Parameter's id. An entry goes when its Parameter does."""

    def of(self, parameter: Parameter, make: Callable[[weakref.ref[Parameter]], K]) -> K:
        if (identity := id(parameter)) not in self:
            self[identity] = make(weakref.ref(parameter, lambda _: self.pop(identity, None)))
        return self[identity]
