"""Arguments whose sizes vary, as with batches or sentences of many lengths.

A graph for each size would take longer to compile than it ever saves, and one graph for all sizes runs mostly
on NumPy. So a function that keeps getting new sizes is given the one, and sizes that come often the other.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msnb.compiler.arguments import Arguments
from msnb.compiler.cache import MAX_ENTRIES, WARN_AT, Cache, Entry
from msnb.core.data import type_of
from msnb.core.record import Trait, has_trait
from msnb.ir.graph import Const, Node
from msnb.ir.types import INT, TensorType, Type, common_type, fits

if TYPE_CHECKING:
    from msnb.compiler.compilation import Compilation

FEWEST_SIZES, COLD_CALLS = 4, 8
"""Sizes vary if so many graphs differ in nothing else, and each has had fewer calls than that."""

EAGERLY_FIXED, MOST_FIXED, PATIENCE = 2, 16, 10
"""The first two sizes get their graphs once their calls have been as much work as compiling. For others it
must be ten times as much, since there may be many, and most may never come again."""

MOST_COUNTED = 4096

Place = tuple[int, int]
"""Of one size: which input, and which axis."""


@dataclass
class Pattern:
    """The arguments that a graph with unknown sizes stands in for."""

    types: list[Type]
    groups: list[list[Place]]  # of the sizes that vary; those in one group have always been equal
    decisions: int  # how many the graphs for fixed sizes have
    has_failed: bool = False

    def covers(self, types: Sequence[Type]) -> bool:
        """Sizes that disagree get their error from the compiler, and 0 and 1 have rules of their own."""
        if len(types) != len(self.types) or not all(map(fits, types, self.types)):
            return False
        found = ({_size_at(types, place) for place in group} for group in self.groups)
        return all(len(sizes) == 1 and min(sizes) > 1 for sizes in found)


class Sizes:
    """Chooses among a function's graphs by the sizes in a call."""

    def __init__(
        self, cache: Cache, names: Callable[[], list[str]], compile: Callable[[Arguments], Compilation]
    ) -> None:
        self.cache, self.names, self.compile = cache, names, compile

    def entry_for(self, arguments: Arguments, may_forget: bool) -> Entry | None:
        """None if the call is to be compiled as it stands."""
        exact = arguments.retyped([*map(type_of, arguments.data)]) if arguments.declared else arguments
        if entry := self.cache.find(exact.key):
            return entry
        general = (
            self.cache.find(arguments.key) if arguments.declared else self.general(arguments, may_forget)
        )
        return general and (self.fixed_if_due(general, exact) or general)

    def general(self, arguments: Arguments, may_forget: bool) -> Entry | None:
        pattern = next((each for each in self.cache.patterns if each.covers(arguments.types)), None)
        alike = [] if pattern else [each for each in self.cache.entries if _differ_in_sizes(each, arguments)]
        if len(alike) >= FEWEST_SIZES and (new := _pattern_of(alike, arguments)).covers(arguments.types):
            self.cache.patterns.append(pattern := new)
        if pattern is None:
            return None
        if may_forget and not pattern.has_failed:
            forgetful = arguments.retyped(pattern.types)
            if entry := self.cache.find(forgetful.key) or self.compiled_for(pattern, forgetful):
                for each in alike:  # they would soon be compiled to native code, for little
                    if pattern.covers(each.types):
                        self.cache.entries = [other for other in self.cache.entries if other is not each]
                return entry
        self.cache.room = 4 * MAX_ENTRIES  # so that a round of many sizes does not push itself out
        return None

    def compiled_for(self, pattern: Pattern, arguments: Arguments) -> Entry | None:
        def compile() -> Compilation:
            compilation = self.compile(arguments)
            decides_more = _decisions_in(compilation) > pattern.decisions
            if compilation.plan or compilation.program.needs_sizes or decides_more:
                raise ValueError("the code looks at the sizes")
            return compilation

        try:
            return self.cache.add(
                arguments, self.names(), compile, "the sizes of its arguments keep changing"
            )
        except Exception:  # if it is more than that the code needs the sizes, it comes again with them
            pattern.has_failed = True
            return None

    def fixed_if_due(self, general: Entry, exact: Arguments) -> Entry | None:
        from msnb.backends.work import work_of_compiling, work_with_size

        graph, done = general.compilation.graph, general.work_by_sizes
        if general.compilation.plan or general.fixed >= MOST_FIXED:
            return None
        if len(done) > MOST_COUNTED:
            done.clear()
        key = (*exact.types,)
        unknown = (_size_at(exact.types, place) for place in _unknown_places(general.types))
        fixed, for_each, nodes = work_with_size(graph)
        done[key] = done.get(key, 0) + fixed + for_each * max(unknown, default=0)
        # The compiler's own passes take about as long as native code does.
        if done[key] < 2 * work_of_compiling(nodes) * (1 if general.fixed < EAGERLY_FIXED else PATIENCE):
            return None
        done[key] = -math.inf
        with contextlib.suppress(Exception):  # as for sizes that fit only the branch which they take
            entry = self.cache.add(exact, self.names(), lambda: self.compile(exact), "these sizes come often")
            done[key], general.fixed = 0, general.fixed + 1
            return entry
        return None


def may_vary(cache: Cache, arguments: Arguments) -> bool:
    """Until a function has been warned about, each new size is compiled for."""
    return (bool(arguments.declared) or cache.compilations >= WARN_AT) and not arguments.lists


def _size_at(types: Sequence[Type], place: Place) -> int:
    type_ = types[place[0]]
    assert isinstance(type_, TensorType)
    return type_.shape[place[1]] or 0


def _unknown_places(types: Sequence[Type]) -> list[Place]:
    shapes = [each.shape if isinstance(each, TensorType) else () for each in types]
    return [
        (index, axis) for index, shape in enumerate(shapes) for axis, size in enumerate(shape) if size is None
    ]


def _differ_in_sizes(entry: Entry, arguments: Arguments) -> bool:
    """And in nothing else, for an entry that is seldom used."""
    if entry.calls >= COLD_CALLS or len(entry.types) != len(arguments.types) or _unknown_places(entry.types):
        return False
    pairs = zip(entry.types, arguments.types)
    are_alike = all(a == b or isinstance(a, TensorType) and common_type(a, b) for a, b in pairs)
    return are_alike and entry.types != arguments.types and arguments.retyped(entry.types).key == entry.key


def _pattern_of(entries: Sequence[Entry], arguments: Arguments) -> Pattern:
    seen, types = [arguments.types, *(entry.types for entry in entries)], arguments.types
    for other in seen:
        types = [common_type(a, b) or a for a, b in zip(types, other)]
    groups: dict[tuple[int, ...], list[Place]] = {}
    for place in _unknown_places(types):
        groups.setdefault(tuple(_size_at(each, place) for each in seen), []).append(place)
    return Pattern(types, [*groups.values()], max(_decisions_in(entry.compilation) for entry in entries))


def _decisions_in(compilation: Compilation) -> int:
    """Branches, loops and Python. If unknown sizes add some, the code has been looking at the sizes."""
    nodes = compilation.whole_graph.nodes()
    return sum(
        bool(node.regions) or has_trait(node, Trait.RUNS_PYTHON) or _is_a_power(node) for node in nodes
    )


def _is_a_power(node: Node) -> bool:
    """Of Python's integers, where the exponent's sign decides whether it is an int or a float."""
    return node.op == "scalar_pow" and node.outputs[0].type == INT and not isinstance(node.inputs[1], Const)
