"""Finds the splits that cost least, by `costs.py`.

The cost is a sum of small terms, one for each unit and each tensor, so `elimination.py` can minimize it. On
a small graph it is given every split of every unit, and its answer is the best there is. Otherwise it is
given one mesh axis at a time: what should this axis cut, with the others as they are? That takes time in
proportion to the logarithm of the number of devices.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from msnb.core.data import Array
from msnb.ir.strategy import Labels
from msnb.ir.types import TensorType
from msnb.sharding.search import costs
from msnb.sharding.search.elimination import Elimination, Order, Scope, Table, elimination_order
from msnb.sharding.search.problem import Problem, nbytes
from msnb.sharding.search.propagation import propagate
from msnb.sharding.search.routes import route_time
from msnb.sharding.search.units import (
    Choice,
    Port,
    Split,
    Step,
    Unit,
    all_splits,
    arrangements,
    pieces,
    with_axis,
)

# The exact search is used if it stays within all of these. They are counts, so no plan depends on the clock.
MOST_SPLITS = 300  # for one unit
MOST_ROUTES = 60_000  # to work out
LARGEST_TABLE = 1 << 22
MOST_ENTRIES = 1 << 24

# For the search by axis
LARGEST_AXIS_TABLE = 1 << 16
MOST_UNITS_IN_TERM = 5
ORDERS_TRIED = 24
UNIT_VISITS = 4_000
"""After every axis has had its turn, they get more turns for as long as those help and this lasts."""

RULED_OUT = 10**9  # times the cost of a route that must not be taken

Options = Mapping[Unit, Sequence[Split]]


class Term(NamedTuple):
    """The routes to some of a tensor's uses. Each starts from the nearest of the ports before it."""

    type: TensorType
    passes: int
    ports: tuple[Port, ...]
    given: int  # this many leading ports cost nothing here


class Search:
    def __init__(self, problem: Problem, may_be_exact: bool, may_gather_parameters: bool) -> None:
        self.problem, self.mesh = problem, problem.mesh
        self.units = [unit for unit in problem.units if max(unit.sizes, default=1) > 1]
        self.numbers = {unit: number for number, unit in enumerate(self.units)}
        self.held: dict[Unit, Counter[Labels]] = defaultdict(Counter)  # the bytes that a split shares out
        self.terms: list[Term] = []
        for flow in problem.flows:
            ports = tuple(dict.fromkeys(map(self._plain, [flow.made, *(port for port, _ in flow.uses)])))
            if len(ports) > 1:
                self.terms.append(Term(flow.type, flow.passes, ports, 1))
            self.held[flow.made.unit][flow.made.labels] += nbytes(flow.type)
        self.terms += () if may_gather_parameters else self._parameter_reads()
        self._tables: dict[Hashable, Array] = {}
        self._exact = self._exact_setup() if may_be_exact else None

    def _parameter_reads(self) -> Iterator[Term]:
        """Terms that rule out keeping a Parameter in smaller pieces than it is used in, and gathering it."""
        stores = {unit for unit in self.units if unit.kind == "parameter"}
        carrying = set[Step]()  # these only pass a Parameter on. The rest of their unit may compute with it
        for flow in self.problem.flows:
            is_parameter = flow.made.unit in stores or flow.maker in carrying
            if not is_parameter or flow.maker and flow.maker.is_follower:
                continue
            for port, step in flow.uses:
                if step and step.unit is not flow.made.unit and not step.is_follower:
                    yield Term(flow.type, RULED_OUT, (flow.made, self._plain(port)), 1)
                    if step.node.op in ("transpose", "reshape", "cast"):
                        carrying.add(step)
                    break

    def _plain(self, port: Port) -> Port:
        """A tensor that is whole whatever its unit chooses, such as a learning rate, ties it to no other."""
        is_whole = not port.partial and port.labels.count(None) == len(port.labels)
        return Port(self.problem.everywhere, port.labels) if is_whole else port

    @property
    def is_exact(self) -> bool:
        return self._exact is not None

    def best(self, price: float = 0) -> Choice:
        """`price` is the time, in picoseconds, that a byte of a device's memory is worth."""
        if self._exact:
            options, order = self._exact
            return self._choice(options, self._eliminated(options, self.terms, order, price).best())
        # Growing from nothing can miss a split that pays only on all devices, so the usual ones compete.
        has_strategies = any(unit.counts is not None for unit in self.units)
        propagated = propagate(self.problem, by_batch=not has_strategies)
        grown = dict.fromkeys(self.problem.units, self.problem.unsplit)
        for axis in range(len(self.mesh)):
            fixed = {unit: propagated[unit] for unit in self.units if unit.counts is not None}
            grown |= {
                unit: split[: axis + 1] + self.problem.unsplit[axis + 1 :] for unit, split in fixed.items()
            }
            grown = self._with_best_axis(grown, axis, price)
        total = functools.partial(self._total, price=price)
        return min((self._improved(start, price) for start in (grown, propagated)), key=total)

    def ranked(self) -> Iterator[Choice]:
        """Every choice, the cheapest first. Only if the search is exact."""
        assert self._exact is not None
        options, order = self._exact
        for values in self._eliminated(options, self.terms, order, 0).ranked():
            yield self._choice(options, values)

    def _total(self, choice: Choice, price: float) -> float:
        held = sum(self._held(unit, choice[unit]) for unit in self.units) if price else 0
        return self.problem.cost(choice).total * costs.SECOND + price * held

    def _held(self, unit: Unit, split: Split) -> int:
        return sum([size // pieces(self.mesh, split, labels) for labels, size in self.held[unit].items()])

    def _scope(self, term: Term) -> Scope:
        return tuple(dict.fromkeys([self.numbers[p.unit] for p in term.ports if p.unit in self.numbers]))

    # All at once

    def _exact_setup(self) -> tuple[Options, Order] | None:
        if any(2 ** len(self._scope(term)) > LARGEST_TABLE for term in self.terms):
            return None
        options, shared = {}, dict[Hashable, tuple[Split, ...]]()
        for unit in self.units:
            key = tuple(unit.sizes), unit.counts
            if key not in shared:
                splits = (
                    all_splits(self.mesh, unit.sizes)
                    if not unit.counts
                    else arrangements(self.mesh, unit.counts)
                )
                shared[key] = tuple(itertools.islice(splits, MOST_SPLITS + 1))
            if len(shared[key]) > MOST_SPLITS:
                return None
            options[unit] = shared[key]
        sizes = {number: len(options[unit]) for unit, number in self.numbers.items()}
        # A variable with one value is counted as two, so that no table has more dimensions than NumPy allows.
        order = elimination_order(
            {n: max(size, 2) for n, size in sizes.items()}, map(self._scope, self.terms), LARGEST_TABLE
        )
        if order.frozen or order.entries > MOST_ENTRIES:
            return None
        pairs = {
            (term.type, self._side(a, options), self._side(b, options)): a.unit is b.unit
            for term in self.terms
            for a, b in itertools.combinations(term.ports, 2)
        }
        routes = sum(len(a[0]) * (1 if is_tied else len(b[0])) for (_, a, b), is_tied in pairs.items())
        return (options, order) if routes <= MOST_ROUTES else None

    # One axis at a time

    @functools.cached_property
    def _by_axis(self) -> tuple[list[Term], Order]:
        """A tensor with many users gets a term for each, in which only a few others can supply it."""
        terms = []
        for term in self.terms:
            if len(self._scope(term)) <= MOST_UNITS_IN_TERM:
                terms.append(term)
                continue
            for index, port in enumerate(term.ports[1:], 1):
                sources = tuple(dict.fromkeys([*term.ports[: min(index, 2)], term.ports[index - 1]]))
                terms.append(Term(term.type, term.passes, (*sources, port), len(sources)))
        sizes = {number: len(unit.sizes) + 1 for unit, number in self.numbers.items()}
        return terms, elimination_order(sizes, map(self._scope, terms), LARGEST_AXIS_TABLE)

    def _with_best_axis(self, choice: Choice, axis: int, price: float) -> Choice:
        variants = functools.cache(lambda sizes, split: tuple(with_axis(self.mesh, sizes, split, axis)))
        options = {
            unit: (choice[unit],) if unit.counts is not None else variants(tuple(unit.sizes), choice[unit])
            for unit in self.units
        }
        return self._choice(options, self._eliminated(options, *self._by_axis, price).best())

    def _with_axes_sorted(self, choice: Choice, price: float) -> Choice:
        """Earlier axes cut larger pieces, so routes are shortest if axes that do the same are adjacent."""
        roles = [*zip(*choice.values())]

        def sorted_by(order: Sequence[Split]) -> Choice:
            axes = sorted(range(len(self.mesh)), key=lambda axis: (self.mesh[axis], order.index(roles[axis])))
            return {unit: tuple([split[axis] for axis in axes]) for unit, split in choice.items()}

        orders = itertools.islice(itertools.permutations(dict.fromkeys(roles)), ORDERS_TRIED)
        return min([choice, *map(sorted_by, orders)], key=lambda each: self._total(each, price))

    def _improved(self, choice: Choice, price: float) -> Choice:
        for _ in range(UNIT_VISITS // max(2 * len(self.units) * len(self.mesh), 1)):
            better = self._with_axes_sorted(choice, price)
            for axis in range(len(self.mesh)):
                better = self._with_best_axis(better, axis, price)
            if self._total(better, price) >= self._total(choice, price):
                break
            choice = better
        return choice

    # Tables

    def _choice(self, options: Options, values: Mapping[int, int]) -> Choice:
        chosen = {unit: options[unit][values[number]] for unit, number in self.numbers.items()}
        return dict.fromkeys(self.problem.units, self.problem.unsplit) | chosen

    def _eliminated(self, options: Options, terms: Sequence[Term], order: Order, price: float) -> Elimination:
        tables: list[Table] = [(self._scope(term), self._table(term, options)) for term in terms]
        for unit, number in self.numbers.items():
            times = [
                self.problem.work(unit, split) + (price and price * self._held(unit, split))
                for split in options[unit]
            ]
            tables.append(((number,), np.array(times, float)))
        return Elimination(order, tables)

    def _side(self, port: Port, options: Options) -> tuple[Sequence[Split], Hashable]:
        """All that decides a port's layouts. The blocks of a network have the same, and so share tables."""
        return options.get(port.unit, (self.problem.unsplit,)), port[1:]

    def _table(self, term: Term, options: Options) -> Array:
        scope = self._scope(term)
        places = [scope.index(self.numbers[p.unit]) if p.unit in self.numbers else None for p in term.ports]
        sides = [self._side(port, options) for port in term.ports]
        key = term.type, term.passes, term.given, *places, *sides
        if key not in self._tables:
            self._tables[key] = self._new_table(term, [splits for splits, _ in sides], places, len(scope))
        return self._tables[key]

    def _new_table(
        self, term: Term, splits: Sequence[Sequence[Split]], places: Sequence[int | None], rank: int
    ) -> Array:
        time = functools.partial(route_time, term.type.shape, term.type.dtype.itemsize)
        layouts = [
            [port.layout(self.mesh, split) for split in each] for port, each in zip(term.ports, splits)
        ]
        grids = [
            np.arange(len(each)).reshape([-1 if at == place else 1 for at in range(rank)])
            for each, place in zip(layouts, places)
        ]
        total = np.zeros(np.broadcast_shapes(*(grid.shape for grid in grids)))
        for use in range(term.given, len(layouts)):
            least = np.array(math.inf)
            for start in range(use):
                if places[start] == places[use]:
                    times = np.array([*map(time, layouts[start], layouts[use])], float)[grids[use]]
                else:
                    rows = {a: [time(a, b) for b in layouts[use]] for a in dict.fromkeys(layouts[start])}
                    times = np.array([rows[a] for a in layouts[start]], float)[grids[start], grids[use]]
                least = np.minimum(least, times)
            total += least
        return total * term.passes
