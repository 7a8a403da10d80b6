"""Minimizes a sum of tables, each over a few variables, by dynamic programming.

To eliminate a variable, add up the tables that have it and keep the least entry along it. That is a table
over its neighbours alone. When no variable is left, go back through them and look up each one's best value.
"""

from __future__ import annotations

import functools
import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from msnb.core.data import Array

Scope = tuple[int, ...]
Table = tuple[Scope, Array]
"""Some variables, and a cost for each way to set them."""


class Order(NamedTuple):
    variables: list[int]
    frozen: set[int]  # these are held at their first value, or a table would be too large
    entries: int  # in all the tables that elimination adds up


def elimination_order(sizes: Mapping[int, int], scopes: Iterable[Scope], largest_table: int) -> Order:
    """Always the variable whose table is smallest."""
    neighbours: dict[int, set[int]] = {variable: {variable} for variable in sizes}
    for scope in scopes:
        for variable in scope:
            neighbours[variable].update(scope)

    def table_size(variable: int) -> int:
        return math.prod([sizes[each] for each in neighbours[variable]])

    waiting = sorted((table_size(variable), variable) for variable in sizes)
    variables, frozen, entries = list[int](), set[int](), 0
    while waiting:
        size, variable = heapq.heappop(waiting)
        if variable not in neighbours or size != table_size(variable):
            continue
        if size > largest_table:
            variable = max(sorted(neighbours[variable]), key=lambda each: len(neighbours[each]))
            frozen.add(variable)
        else:
            variables.append(variable)
            entries += size
        around = neighbours.pop(variable) - {variable}
        for each in around:
            neighbours[each].update(() if variable in frozen else around)
            neighbours[each].remove(variable)
            heapq.heappush(waiting, (table_size(each), each))
    return Order(variables, frozen, entries)


class Elimination:
    """Every variable must be in at least one table."""

    def __init__(self, order: Order, tables: Iterable[Table]) -> None:
        self.order = order
        self._turn = {variable: turn for turn, variable in enumerate(order.variables)}
        self._buckets: dict[int, list[Table]] = defaultdict(list)
        self._sums: dict[int, Table] = {}
        self._with_frozen: dict[int, list[Table]] = defaultdict(list)
        for scope, table in tables:
            if frozen := order.frozen.intersection(scope):
                for variable in frozen:
                    self._with_frozen[variable].append((scope, table))
                table = table[tuple([0 if each in order.frozen else slice(None) for each in scope])]
                scope = tuple([each for each in scope if each not in order.frozen])
            self._file(scope, table)
        for variable in order.variables:
            scope, table = self._sums[variable] = self._added(self._buckets.pop(variable))
            self._file(scope[1:], table.min(0))

    def _file(self, scope: Scope, table: Array) -> None:
        """A table waits for the first of its variables to be eliminated."""
        if scope:
            self._buckets[min(scope, key=self._turn.__getitem__)].append((scope, table))

    def _added(self, tables: Sequence[Table]) -> Table:
        whole = sorted({each for scope, _ in tables for each in scope}, key=self._turn.__getitem__)
        aligned = []
        for scope, table in tables:
            if len(scope) > 1:
                table = table.transpose([scope.index(each) for each in whole if each in scope])
            aligned.append(table[tuple([slice(None) if each in scope else None for each in whole])])
        return tuple(whole), functools.reduce(np.add, sorted(aligned, key=np.size))

    def regrets(self, variable: int, values: Mapping[int, int]) -> Array:
        """How much more than the least each value costs, given those of all that were eliminated later."""
        scope, table = self._sums[variable]
        place: Any = (slice(None), *[values[each] for each in scope[1:]])
        column: Array = table[place]
        return column - column.min()  # type: ignore[no-any-return]

    def best(self) -> dict[int, int]:
        """Of equally good values, each variable gets its first."""
        values = dict.fromkeys(self.order.frozen, 0)
        for variable in reversed(self.order.variables):
            values[variable] = int(self.regrets(variable, values).argmin())
        for variable, tables in sorted(self._with_frozen.items()):  # each may now fit in with the others
            columns = (
                table[tuple([slice(None) if each == variable else values[each] for each in scope])]
                for scope, table in tables
            )
            values[variable] = int(np.argmin(sum(columns)))
        return values

    def ranked(self) -> Iterator[dict[int, int]]:
        """Every way to set the variables, the cheapest first. None may be frozen."""
        variables = self.order.variables[::-1]
        waiting: list[tuple[float, int, tuple[int, ...]]] = [(0, 0, ())]
        count = 0
        while waiting:
            cost, _, start = heapq.heappop(waiting)
            values = dict(zip(variables, start))
            for variable in variables[len(start) :]:
                regrets = self.regrets(variable, values).tolist()
                values[variable] = regrets.index(0)
                for value, regret in enumerate(regrets):
                    if value != values[variable]:
                        count += 1
                        heapq.heappush(waiting, (cost + regret, count, (*start, value)))
                start = (*start, values[variable])
            yield values
