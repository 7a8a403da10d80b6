"""Why a call needs a new graph: all in which it differs from the nearest call that has one."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from msnb.frontend.guards.guards import Guards

Described = Mapping[str, tuple[Hashable, str]]
"""See `Arguments.described`."""

LISTED = 4
KEEP_IT = "Keep a value that changes in a Parameter, or pass it as a Tensor argument."
DECLARE_IT = "Declare the sizes that vary as None, with `set_inputs` or `input_signature`."


class Change(NamedTuple):
    what: str  # the name of an argument, or a guard's label
    reason: str
    cure: str


def changed_arguments(earlier: Described, now: Described) -> Iterator[Change]:
    """A container that has changed speaks for its parts."""
    changed: list[str] = []
    for name in {**now, **earlier}:
        (old_key, old), (new_key, new) = (each.get(name, (None, "not given")) for each in (earlier, now))
        is_new_part = (name in now) != (name in earlier) and name.startswith(tuple(changed))
        if old_key != new_key and not is_new_part:
            changed += f"{name}[", f"{name}."
            how = f"was {old}, now {new}" if old != new else f"is another object, still {new}"
            yield Change(name, f"`{name}` {how}", _cure(name, old_key, new_key))


def _cure(name: str, old_key: object, new_key: object) -> str:
    if not hasattr(new_key, "shape"):
        return f"Pass `{name}` as a Tensor, or wrap it in `mutable`."
    is_same_dtype = getattr(old_key, "dtype", None) == getattr(new_key, "dtype", None)
    return DECLARE_IT if is_same_dtype else f"Give `{name}` the same type each time."


def changed_reads(guards: Guards) -> Iterator[Change]:
    for guard in guards.all:
        try:
            reasons = [] if guard.holds() else guard.reasons()
        except Exception:  # it may rely on an earlier guard, which no longer holds
            continue
        yield from (Change(guard.label, reason, KEEP_IT) for reason in reasons)


def nearest(candidates: Sequence[tuple[int, Sequence[Change]]]) -> Sequence[Change]:
    """The fewest changes, of those since each earlier compilation. With each comes its number.

    Of two that are as near, it blames what has had its present value for the shorter time. So once a short
    batch has been seen, the next one is put down to the learning rate that has moved on.
    """
    differing = [(number, {change.what for change in changes}) for number, changes in candidates]

    def first_seen(change: Change) -> float:
        return min((number for number, names in differing if change.what not in names), default=math.inf)

    fewest = min(len(changes) for _, changes in candidates)
    as_near = (changes for _, changes in candidates if len(changes) == fewest)
    return max(as_near, key=lambda changes: min(map(first_seen, changes), default=0))


def in_words(changes: Sequence[Change]) -> tuple[str, str]:
    """The reason for compiling, and what would avoid it."""
    if not changes:
        return "the arguments were passed in another way", "Pass them the same way each time."
    reasons = [*dict.fromkeys(change.reason for change in changes)]
    if len(reasons) > LISTED + 1:
        reasons[LISTED:] = [f"and {len(reasons) - LISTED} more changes"]
    return "; ".join(reasons), " ".join(dict.fromkeys(change.cure for change in changes[:LISTED]))
