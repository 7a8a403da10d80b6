"""The table of primitives, by the name that their nodes have."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from msnb.core.record import Op

OPS: dict[str, Op] = {}
