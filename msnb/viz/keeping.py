"""The lines of code that keep the strategies which were chosen in the sharding tab."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from msnb.ir.strategy import Handle
from msnb.sharding.plan import Plan, Strategy


def lines_that_keep(plan: Plan, changes: Mapping[int, Strategy | None]) -> list[str]:
    """Once they have run, the same call compiles to `plan.replan(changes)`.

    `shard` is the usual way. What it cannot reach, such as `x @ w`, is named in the context's `strategies`.
    """
    namespace, lines = vars(sys.modules["__main__"]), []
    by_key = dict(plan.named_strategies)
    for operator in (each for each in plan.operators if each.uid in changes):
        strategy, handle = changes[operator.uid], operator.handle
        if handle and strategy and operator.key not in by_key and (path := _path_to(handle, namespace)):
            results = f", {handle.out_strategy}" if handle.out_strategy else ""
            lines.append(f"{path}.shard({strategy}{results})")
        else:
            by_key[operator.key] = strategy
    if by_key != dict(plan.named_strategies):
        names = (name for name, thing in _public(namespace) if thing is sys.modules["msnb"])
        module = next(names, "import msnb; msnb")
        lines.append(f"{module}.set_auto_parallel_context(strategies={by_key})")
    return lines


def _public(namespace: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Without IPython's `_` and its like, which soon mean something else."""
    return [(name, thing) for name, thing in namespace.items() if not name.startswith("_")]


def _path_to(handle: Handle, namespace: Mapping[str, Any]) -> str | None:
    """The shortest way from one of the user's variables to the operator."""
    level, seen = _public(namespace), set[int]()
    while level:
        below: list[tuple[str, Any]] = []
        for path, thing in level:
            if id(thing) == handle.owner_id and type(thing).__name__ == handle.owner_class:
                return f"{path}.{handle.attribute}" if handle.attribute else path
            if id(thing) not in seen:
                seen.add(id(thing))
                below += _parts(path, thing)
        level = below
    return None


def _parts(path: str, thing: Any) -> Iterator[tuple[str, Any]]:
    is_cell = hasattr(type(thing), "name_cells")
    if is_cell and hasattr(type(thing), "keys"):
        yield from ((f"{path}[{key!r}]", thing[key]) for key in thing.keys())
    elif type(thing) in (list, tuple) or is_cell and hasattr(type(thing), "__len__"):
        if len(thing) and callable(thing[0]):  # and not a list of data, which may be long
            yield from ((f"{path}[{index}]", item) for index, item in enumerate(thing))
    elif is_cell:
        parts = {**thing.name_cells(), **vars(thing)}
        yield from ((f"{path}.{name}", part) for name, part in _public(parts) if name.isidentifier())
