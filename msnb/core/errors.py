"""How a primitive says that it cannot take its operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

_ORDINALS = ("first", "second", "third")


class _Described(NamedTuple):
    name: str
    full: str

    def __format__(self, spec: str) -> str:
        return self.full


class OperandError(Exception):
    """In the messages, `{0}` stands for the first operand with its type, and `{0.name}` for it alone.

    A type rule sees only types. The front end knows what the user called each operand, and fills that in.
    """

    def __init__(self, headline: str, detail: str = "") -> None:
        super().__init__(headline, detail)
        self.operands: Sequence[Any] = ()  # as the caller gave them
        self.types: Sequence[Any] = ()
        self.names: Sequence[str | None] | None = None  # what the user called them, once that is known

    def messages(self, names: Sequence[str | None]) -> tuple[str, str]:
        described = [
            _Described(f"`{name}`", f"`{name}` {type_}") if name else _Described(_position(i), str(type_))
            for i, (name, type_) in enumerate(zip(names, self.types))
        ]
        headline, detail = self.args
        return (headline.format(*described), detail.format(*described)) if described else (headline, detail)

    def __str__(self) -> str:
        return ". ".join(filter(None, self.messages([None] * len(self.types))))


def _position(index: int) -> str:
    return f"the {_ORDINALS[index]} operand" if index < len(_ORDINALS) else f"operand {index + 1}"


class ShapeError(OperandError, ValueError):
    pass


class DtypeError(OperandError, TypeError):
    pass


class BadIndexError(OperandError, IndexError):
    pass


class NeedsValueError(TypeError):
    """Python asked for the value of something that has one only when the graph runs."""

    def __init__(self, what: str = "a tensor") -> None:
        super().__init__(f"this needs the value of {what}, which is known only when the graph runs")
