"""Errors that point at the user's line."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Self

from msnb.ir.source import NOWHERE, Span

CALLERS_SHOWN = 5


class LocatedError(Exception):
    """An error with a headline, the line at fault, and advice."""

    headline: str
    source: Span
    detail: str
    callers: tuple[Span, ...]

    @classmethod
    def at(
        cls,
        source: Span,
        headline: str,
        detail: str = "",
        kind: type[BaseException] = RuntimeError,
        callers: Sequence[Span] = (),
    ) -> Self:
        """An error that is also a `kind`, so that `except ValueError` works as it does eagerly."""
        classes: Any = cls, kind
        error: Self = Exception.__new__(_also(*classes))
        error.args = (headline,)
        error.headline, error.source, error.detail, error.callers = headline, source, detail, tuple(callers)
        return error

    def add_advice(self, line: str) -> None:
        if line not in self.detail:
            self.detail = f"{self.detail}\n{line}".strip()

    def __str__(self) -> str:
        if not hasattr(self, "headline"):
            return super().__str__()
        parts = [self.headline]
        if self.source is not NOWHERE:
            parts.append(self.source.excerpt())
        parts += [f"  {line}" for line in self.detail.splitlines()]
        parts += [f"  Called from {caller}: {caller.text}" for caller in self.callers[:CALLERS_SHOWN]]
        return "\n".join(parts)

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of the traceback, whose frames would all be the compiler's."""
        return f"\x1b[31m{type(self).__name__}\x1b[39m: {self}".splitlines()


class CompileError(LocatedError):
    """The program cannot be compiled."""


class RunError(LocatedError):
    """An operation failed while the graph ran."""


@functools.cache
def _also(base: Any, kind: Any) -> Any:
    for ancestor in kind.__mro__:
        try:
            both = type(base.__name__, (base, ancestor), {"__module__": "msnb"})
            Exception.__new__(both)
        except TypeError:  # a few exceptions, such as OSError, have a memory layout of their own
            continue
        return both
    return base
