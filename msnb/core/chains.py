"""Frees a long chain of objects link by link, where Python cannot.

A stack of saved values is such a chain, as are the tape and the route to a view. Python frees one by
recursion, and pauses when its own stack runs low. In a browser it cannot see that stack, and a few thousand
links would end the kernel.
"""

from __future__ import annotations

import sys
from typing import Any

NEED_CARE = sys.platform == "emscripten"

_waiting: list[object] = []
_is_freeing = False


def let_go(links: list[Any]) -> None:
    """For a `__del__`: empty the list. What that frees may call this too, and then only joins the queue."""
    global _is_freeing
    _waiting.extend(links)
    links.clear()
    if not _is_freeing:
        try:
            _is_freeing = True
            while _waiting:
                _waiting.pop()
        finally:
            _is_freeing = False


class CarefulLink(list[Any]):
    __slots__ = ()
    __del__ = let_go


Link: type[Any] = CarefulLink if NEED_CARE else tuple
"""The class of a tuple that holds the one before it."""
