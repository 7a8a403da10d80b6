"""The stacks on which branches and loops save values for their gradient, as arrays of a fixed size.

All the stacks that are made from one another, or meet at the end of a branch, are one *family*, and have one
layout. It has a *pile* for each sort of entry: a count, and for each item an array with room for so many.
A stack that is saved on another is an item like any other, so a loop in a loop gives arrays of two more axes.

The room is a guess. A call that needs more says how much, and is compiled again with that.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from msnb.backends.nodes import static_bytes, written_refs
from msnb.backends.xla.families import Families
from msnb.backends.xla.lowerings.table import Traced, form_of
from msnb.core.record import Trait, has_trait, is_view
from msnb.ir.graph import Const, Node, Value
from msnb.ir.types import STACK, RowType, Type

FIRST_ROOM, FIRST_BYTES = 32, 1 << 26
"""For a loop whose passes cannot be counted beforehand: so many entries, unless they would be larger."""

Stack = dict[int, tuple[Traced, list[Any]]]
"""By the number of each pile: its count, and its arrays."""

Sort = tuple[Type, ...]


@dataclass(eq=False)
class Pile:
    sort: Sort
    pushes: list[Node] = field(default_factory=list)
    inner: dict[int, Value] = field(default_factory=dict)  # by position: the items that are stacks
    number: int = 0
    room: int = 0
    steady: dict[int, Value] = field(default_factory=dict)  # by position: the items that are not saved


class Layouts:
    """Of all the stacks in some neighbouring nodes."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes, self.families = nodes, Families(nodes)
        uses = [each for node in nodes for each in node.walk() if each.op in ("push", "pop")]
        for node in uses:
            self.families.join(node.inputs[0], node.outputs[0])
        while not self._gather(uses):
            pass
        self.piles = [pile for piles in self._by_family.values() for pile in piles.values()]
        self.hoisted = {node: _steady_nodes(node) for node in nodes if node.regions}
        steady = {each.outputs[0] for hoisted in self.hoisted.values() for each in hoisted}
        for number, pile in enumerate(self.piles):
            pile.number = number
            if len(pile.pushes) == 1:
                items = enumerate(pile.pushes[0].inputs[1:])
                pile.steady = {position: item for position, item in items if item in steady}
        self._guess_rooms(nodes, ())

    def _gather(self, uses: Sequence[Node]) -> bool:
        """Stacks that are saved in one place are one family too. False if that is news."""
        self._by_family: dict[Value, dict[Sort, Pile]] = {}
        is_settled = True
        for node in uses:
            items = _items_of(node)
            sort = tuple(item.type for item in items)
            piles = self._by_family.setdefault(self.families.of(node.outputs[0]), {})
            pile = piles.setdefault(sort, Pile(sort))
            pile.pushes += [node] if has_trait(node, Trait.PUSHES) else []
            for position, item in enumerate(items):
                if item.type == STACK and not isinstance(item, Const):
                    is_settled &= not self.families.join(pile.inner.setdefault(position, item), item)
        return is_settled

    def _guess_rooms(self, nodes: Sequence[Node], loops: tuple[Node, ...]) -> None:
        for node in nodes:
            if has_trait(node, Trait.PUSHES):
                family = self.families.of(node.outputs[0])
                size = sum(static_bytes(item) or 0 for item in _items_of(node))
                fitting = (FIRST_BYTES / max(size, 1)) ** (1 / max(len(loops), 1))  # rooms multiply
                usual = max(1, min(FIRST_ROOM, int(fitting)))
                carrying = (loop for loop in loops if family in map(self.families.of, loop.outputs))
                self.pile_of(node).room += math.prod(likely_passes(loop) or usual for loop in carrying)
            for region in node.regions:
                self._guess_rooms(region.nodes, (*loops, node) if node.repeats else loops)

    def piles_in(self, stack: Value | None) -> list[Pile]:
        return [*self._by_family.get(self.families.of(stack), {}).values()] if stack else []

    def pile_of(self, node: Node) -> Pile:
        sort = tuple(item.type for item in _items_of(node))
        return self._by_family[self.families.of(node.outputs[0])][sort]

    def is_finite(self, stack: Value, around: tuple[Value, ...] = ()) -> bool:
        """Whether no stack of its family is saved, however indirectly, on another."""
        family = self.families.of(stack)
        inner = (each for pile in self.piles_in(stack) for each in pile.inner.values())
        return family not in around and all(self.is_finite(each, (*around, family)) for each in inner)

    def forms(self, stack: Value | None) -> Any:
        """Like a Stack of that family, with only the shape and dtype of each array."""

        def with_room(pile: Pile) -> Iterator[Any]:
            for position, type_ in enumerate(pile.sort):
                if position not in pile.steady:
                    item = self.forms(pile.inner.get(position)) if type_ == STACK else struct_of(type_)
                    yield jax.tree.map(lambda x: _struct((max(pile.room, 1), *x.shape), x.dtype), item)

        return {pile.number: (_struct((), np.int64), [*with_room(pile)]) for pile in self.piles_in(stack)}

    def empty(self, stack: Value | None) -> Stack:
        made: Stack = jax.tree.map(lambda form: jnp.zeros(form.shape, form.dtype), self.forms(stack))
        return made

    @property
    def bytes(self) -> int:
        arrays = jax.tree.leaves([*map(self.forms, self._by_family)])
        return sum(math.prod(each.shape) * each.dtype.itemsize for each in arrays)


_struct: Any = jax.ShapeDtypeStruct


def struct_of(type_: Type) -> Any:
    if isinstance(type_, RowType):
        return struct_of(type_.indices), struct_of(type_.values)
    return _struct(form_of(type_).shape, form_of(type_).dtype)


def _items_of(node: Node) -> Sequence[Value]:
    return node.inputs[1:] if has_trait(node, Trait.PUSHES) else node.outputs[1:]


def likely_passes(loop: Node) -> int | None:
    """Of a plain `for i in range(n)`, with one more for its test. Like any guess here, it may be wrong."""
    test = loop.regions[0]
    first = dict(zip(test.params, loop.inputs))
    for node in test.nodes:
        if node.op == "scalar_lt" and node.outputs == loop.conditions:
            start, stop = (first.get(value, value) for value in node.inputs)
            if isinstance(start, Const) and isinstance(stop, Const) and 0 < stop.data - start.data < 1 << 31:
                return int(stop.data - start.data) + 1
    return None


def _steady_nodes(outer: Node) -> list[Node]:
    """Those inside it that only read or view what it never changes. So a weight is not saved in each pass."""
    unsteady = {*outer.outputs, *written_refs([outer])}
    for region in outer.regions:
        unsteady |= region.defined_values()
    found = []
    for node in outer.walk():
        is_cheap = is_view(node) or has_trait(node, Trait.WHOLE | Trait.CONVERTS)
        if is_cheap and not _may_fail(node) and unsteady.isdisjoint(node.operands):
            found.append(node)
            unsteady.remove(node.outputs[0])
    return found


def _may_fail(node: Node) -> bool:
    """Of those nodes, only a cast to whole numbers may."""
    return has_trait(node, Trait.CONVERTS) and "int" in node.attrs["dtype"]


def pushed(stack: Stack, pile: Pile, items: Sequence[Any]) -> Stack:
    """Past its room the count goes on, so that the call can say how much it needs."""
    count, arrays = stack[pile.number]
    saved = [item for position, item in enumerate(items) if position not in pile.steady]
    arrays = jax.tree.map(lambda all, one: lax.dynamic_update_index_in_dim(all, one, count, 0), arrays, saved)
    return stack | {pile.number: (count + 1, arrays)}


def popped(stack: Stack, pile: Pile) -> tuple[Stack, list[Any]]:
    """The rest, and the items that were saved."""
    count, arrays = stack[pile.number]
    items = jax.tree.map(lambda all: lax.dynamic_index_in_dim(all, count - 1, keepdims=False), arrays)
    return stack | {pile.number: (count - 1, arrays)}, items
