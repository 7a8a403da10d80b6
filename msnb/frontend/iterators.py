"""Iterators that a compiled function returns. Their items are made in the call, if nobody could tell."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from msnb.core import trees
from msnb.core.record import effect_of
from msnb.frontend.calls import protocols
from msnb.frontend.paths.templates import Items
from msnb.frontend.paths.trace import Trace

MAX_ITEMS = 10_000


def with_items_taken(trace: Trace, result: Any) -> Any:
    def is_own_iterator(leaf: Any) -> bool:
        return isinstance(leaf, Iterator) and not trace.watcher.is_outside(leaf)

    if not any(map(is_own_iterator, trees.leaves(result))):
        return result
    trace.source = trace.returned_at
    return trees.map_leaves(lambda leaf: _taken(trace, leaf) if is_own_iterator(leaf) else leaf, result)


def _taken(trace: Trace, iterator: Iterator[Any]) -> Items:
    where, name, items = trace.source, type(iterator).__name__, list[Any]()
    with trace.attempt() as attempt:
        for item in protocols.iterate(trace, iterator):
            items.append(with_items_taken(trace, item))
            if len(items) > MAX_ITEMS:
                trace.source = where
                raise trace.limit(
                    f"this {name} has more than {MAX_ITEMS:,} items", "Is it endless? Return a list."
                )
        has_effects = any(map(effect_of, attempt.region.walk()))
        changes_outside = trace.heap.has_changed_outside(attempt.level, trace.arguments)
    trace.source = trace.returned_at = where
    if has_effects or changes_outside:
        advice = "It would print or use state only when its items are asked for. Turn it into a list first."
        raise trace.error(f"this {name} cannot leave the code that made it", advice)
    return Items(items)
