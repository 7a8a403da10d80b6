"""Finds the name that a user probably meant."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

_CANDIDATES = 10


def nearest_name(name: str, names: Iterable[str]) -> str | None:
    """None if nothing is close. Case only breaks ties: `Conv3D` is near `conv2d`, but nearer `Conv2D`."""
    if name.startswith("_"):
        return None
    alike_last = sorted(names, key=lambda each: each[:1].isupper() == name[:1].isupper())
    by_spelling = {each.lower(): each for each in alike_last if not each.startswith("_")}
    close = difflib.get_close_matches(name.lower(), by_spelling, _CANDIDATES, 0.65)
    return by_spelling[max(close, key=lambda each: _likeness(name.lower(), each))] if close else None


def _likeness(typed: str, name: str) -> float:
    """`quick_ratio` counts shared letters in any order, so that swapping two costs less than losing one."""
    matcher = difflib.SequenceMatcher(None, name, typed)
    return matcher.ratio() + 2 * matcher.quick_ratio()
