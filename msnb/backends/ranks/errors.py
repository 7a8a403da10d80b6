"""What goes wrong on ranks, and how an error travels from one process to another."""

from __future__ import annotations

from dataclasses import dataclass

from msnb.ir.errors import LocatedError, RunError
from msnb.ir.source import NOWHERE, Span


class RankError(RuntimeError):
    """Ranks could not start, one has ended, or they do not agree on what to do."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of the traceback, whose frames would all be the runtime's."""
        return f"\x1b[31mRankError\x1b[39m: {self}".splitlines()


class Abandoned(Exception):
    """A rank waits for data from another that has already left the run, with an error."""


@dataclass(frozen=True)
class Failure:
    """An error as plain data. A located error's class is made on the spot, so it cannot be pickled."""

    kind: type[Exception]
    headline: str
    detail: str = ""
    source: Span | None = None

    @classmethod
    def of(cls, error: Exception) -> Failure:
        portable = (
            each for each in type(error).__mro__ if each is RankError or each.__module__ == "builtins"
        )
        kind = Abandoned if isinstance(error, Abandoned) else next(portable)
        if isinstance(error, LocatedError):
            return cls(kind, error.headline, error.detail, error.source if error.source.line else None)
        return cls(kind, f"{type(error).__name__}: {error}")

    @property
    def is_cause(self) -> bool:
        return self.kind is not Abandoned

    def as_error(self, remark: str) -> Exception:
        return RunError.at(
            self.source or NOWHERE, self.headline, f"{self.detail}\n{remark}".strip(), self.kind
        )
