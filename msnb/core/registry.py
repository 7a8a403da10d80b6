"""The table of primitives, by the name that their nodes have."""

from __future__ import annotations

import sys
from types import CodeType
from typing import TYPE_CHECKING

from msnb.ir.graph import RESERVED

if TYPE_CHECKING:
    from msnb.core.record import Op

OPS: dict[str, Op] = {}

_made_by: dict[str, tuple[str, CodeType]] = {}


def register(op: Op) -> Op | None:
    """A name can be taken once. Only running the same module again, or a cell, replaces its own record.

    Gives the record that was replaced.
    """
    if op.name in RESERVED:
        raise ValueError(f"a primitive cannot be named `{op.name}`, which is a word of the IR")
    (module, run), earlier = _top_level(), OPS.get(op.name)
    if earlier is not None:
        owner, first_run = _made_by[op.name]
        if module != owner or run is first_run:
            raise ValueError(f"there is already a primitive named `{op.name}`, which {owner} made")
    OPS[op.name], _made_by[op.name] = op, (module, run)
    return earlier


def _top_level() -> tuple[str, CodeType]:
    """The module whose top level is running, and that code, which is a new object for each run."""
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>" and frame.f_back is not None:
        frame = frame.f_back
    return frame.f_globals.get("__name__", "a script"), frame.f_code


def is_ours(op: Op) -> bool:
    """Whether it is the record of its name, and one of msnb's own modules made it."""
    return OPS[op.name] is op and _made_by[op.name][0].startswith("msnb.")
