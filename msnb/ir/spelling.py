"""Finds the name that a user probably meant."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


def nearest_name(name: str, names: Iterable[str]) -> str | None:
    """None if nothing is close. Case only breaks ties: `Conv3D` is near `conv2d`, but nearer `Conv2D`."""
    if name.startswith("_"):
        return None
    alike_last = sorted(names, key=lambda each: each[:1].isupper() == name[:1].isupper())
    by_spelling = {each.lower(): each for each in alike_last if not each.startswith("_")}
    close = difflib.get_close_matches(name.lower(), by_spelling, 1, 0.65)
    return by_spelling[close[0]] if close else None
