"""Lists whose length differs from path to path, or from pass to pass of a loop.

The user's list stays the object that it was, so all its names see each change, and the journal can undo one.
But where paths with different lengths meet, its contents become a single `Grown`. That stands for all the
items, which the graph now holds. `calls/lists.py` has what Python can then do with the list.

The graph holds values, where Python would hold objects. So `Heap.may_be` ties a Grown to the tensors that
went into it and those that came out, and after a write to one of them, reading another is refused.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from msnb.core import dispatch, recording, storage, trees
from msnb.core.broadcasting import full
from msnb.core.data import unboxed
from msnb.core.growing import Growing
from msnb.core.operands import Number, Operand, value_in
from msnb.core.tensor import Tensor
from msnb.frontend.objects import prelude
from msnb.frontend.objects.origins import HiddenState
from msnb.frontend.objects.places import Place
from msnb.frontend.paths.items import Column, Form, Item, Layout, Store
from msnb.frontend.paths.templates import Keep, Parts, Slot, Template
from msnb.frontend.paths.trace import Trace
from msnb.frontend.paths.twins import Twin
from msnb.ir import dtypes
from msnb.ir.graph import Region, Value, tick
from msnb.ir.source import NOWHERE, Span
from msnb.ir.types import INT, NumberType, TensorType
from msnb.primitives.containers import lists
from msnb.primitives.shapes import CONCAT, normalize_axis

SHARES = (
    "an item of a list that compiled code gave may share its storage with another tensor, "
    "so it is not known what this write should reach. Write to a `.copy()`"
)


@dataclass(frozen=True, eq=False)
class Length:
    """A number that only the run knows, or none, plus one that is known now."""

    unknown: Number | None
    known: int = 0

    def __add__(self, more: int) -> Length:
        return Length(self.unknown, self.known + more)

    def value(self) -> Any:
        if self.unknown is None:
            return self.known
        if not self.known:
            return self.unknown
        return self.unknown + self.known if self.known > 0 else self.unknown - abs(self.known)


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Grown(Growing, HiddenState):
    """All the items of a list. It never changes: a change to the list gives that another."""

    layout: Layout
    lists: tuple[Value, ...]  # one for each of the layout's stores
    length: Length
    first: tuple[Any, ...] = ()  # the very objects that the list surely begins with. `lists` has them too
    changed_at: Span = NOWHERE  # the line that last changed its length
    is_for_numpy: bool = False  # which gives Python's numbers other dtypes, and promotes in its own way

    def item(self, trace: Trace, at: Any, **attrs: str) -> Any:
        """`at` is counted from the start. The run checks it, and `attrs` may give it an `error` to raise."""
        if isinstance(at, int) and 0 <= at < len(self.first):
            return self.first[at]
        columns = range(len(self.layout.columns))
        item = self.layout.built(
            [self.layout.leaf(trace, self.lists, column, at, **attrs) for column in columns]
        )
        for part in _objects_in(trace.heap.notice(item)):
            trace.heap.may_be(part, [self])
        return item

    def with_item(self, trace: Trace, thing: Any, at: Any = None) -> Grown:
        """With this in place of the item at a position or, by default, after the last."""
        item = Item.of(thing, Place.get)
        layout = Layout.of(trace, [self.layout.example(trace), item])
        position = self.length.value() if at is None else at
        made = [
            _put(self.list_for(trace, layout, s), position, layout.stored(trace, s, item.leaves[s.column]))
            for s in layout.stores
        ]
        first = self.first if at is None else self.first[: at if isinstance(at, int) else 0]
        return self._then(
            trace,
            Grown(layout, self._named(made), self.length + (at is None), first, trace.source),
            item.objects,
        )

    def without_last(self, trace: Trace) -> Grown:
        length = self.length + -1
        at = length.value()
        made = [dispatch.value_of(lists.DROP(dispatch.wrap(each), at)) for each in self.lists]
        first = self.first[: length.known if length.unknown is None else 0]
        return self._then(trace, Grown(self.layout, self._named(made), length, first, trace.source), [])

    def _named(self, made: Sequence[Value]) -> tuple[Value, ...]:
        for new, old in zip(made, self.lists):
            new.name = old.name
        return tuple(made)

    def _then(self, trace: Trace, later: Grown, objects: Sequence[Any]) -> Grown:
        trace.heap.may_be(trace.heap.notice(later), [self, *with_ties(trace, objects)])
        return later

    def list_for(self, trace: Trace, layout: Layout, store: Store) -> Value:
        """One of the lists for the same items, in a layout that may be wider."""
        is_same = layout.columns[store.column].type == self.layout.columns[store.column].type
        if is_same and store in self.layout.stores:
            return self.lists[self.layout.stores.index(store)]

        def converted(at: Number) -> Any:
            return layout.stored(trace, store, self.layout.leaf(trace, self.lists, store.column, at))

        return _filled(trace, store, self.length.value(), converted)

    def column(self, index: int) -> Grown:
        """One tensor or number of each item, as a plain tensor."""
        position, store = next(
            (at, each) for at, each in enumerate(self.layout.stores) if each.column == index
        )
        return Grown(Layout(None, (Column(store.type.item),)), (self.lists[position],), self.length)

    # As one tensor

    @property
    def ndim(self) -> int:
        form, depth = self.layout.form, 0
        while isinstance(form, tuple) and form[1]:
            form, depth = form[1][0], depth + 1
        return depth + len(getattr(self.layout.columns[0].type, "shape", ()))

    def joined(self, axis: int, new_axis: bool, dtype: Any = None) -> Tensor:
        trace, count = recording.front_end(), self.length.value()
        trace.lists_joined += 1
        axis = normalize_axis(axis, self.ndim + new_axis)
        stores = (each for each, store in zip(self.lists, self.layout.stores) if not store.has_flags)
        columns = zip(self.layout.columns, map(dispatch.wrap, stores))

        def column(axis: int, new_axis: bool) -> Tensor:
            column, items = next(columns)
            rank = len(getattr(column.type, "shape", ())) + new_axis
            whole = lists.JOIN(items, count, axis=axis - rank, new_axis=new_axis)
            return Tensor(whole, self._dtype_of(column) if dtype is None else dtype)

        if self.layout.form is None:
            return column(axis, new_axis)
        if not new_axis or axis:
            raise TypeError("a list of tuples whose length a tensor decides can be stacked only along axis 0")
        return _stacked(self.layout.form, functools.partial(column, 0, True))

    def as_tensor(self, dtype: Any = None) -> Tensor:
        """An empty list makes an empty vector, which only a list of scalars has the rank for."""
        stack = functools.partial(self.joined, 0, True, dtype)
        if self.ndim or self.first:
            return stack()
        nothing = full((0,), 0, self._dtype_of(self.layout.columns[0]) if dtype is None else dtype)
        made: Tensor = recording.invoke(prelude.unless_empty, self.length.value(), stack, nothing)
        return made

    def for_numpy(self) -> Grown:
        return dataclasses.replace(self, is_for_numpy=True)

    def _dtype_of(self, column: Column) -> Any:
        """That of a stack of its tensors and numbers."""
        types = [column.type, *([column.mixed.real] if column.mixed else [])]
        if self.is_for_numpy:
            return np.result_type(
                *(each.kind if isinstance(each, NumberType) else each.dtype for each in types)
            )
        return dtypes.promote(
            dtypes.DEFAULTS[e.kind] if isinstance(e, NumberType) else e.dtype for e in types
        )


def _stacked(form: Form, next_column: Callable[[], Tensor]) -> Tensor:
    if form is None:
        return next_column()
    if isinstance(form, Keep) or not issubclass(form[0][0], tuple | list) or not form[1]:
        raise TypeError("the items of this list are not made of tensors and numbers alone")
    stacked: Tensor = CONCAT(*(_stacked(part, next_column)[:, None] for part in form[1]), axis=1)
    return stacked


def _objects_in(item: Any) -> Iterator[Any]:
    if isinstance(item, Tensor) or trees.split(item) and not isinstance(item, tuple):
        yield item
    for child in trees.children(item):
        yield from _objects_in(child)


def with_ties(trace: Trace, objects: Sequence[Any]) -> list[Any]:
    return [base for each in objects for base in trace.heap.tied_to(each)]


def _put(items: Value, at: Any, leaf: Any) -> Value:
    return dispatch.value_of(lists.PUT(dispatch.wrap(items), at, leaf))


def _filled(trace: Trace, store: Store, count: Any, leaf_at: Callable[[Number], Any]) -> Value:
    """`[leaf_at(at) for at in range(count)]`, as a loop of the graph."""
    label = tick()
    tested, carried, results = ((Value(INT, "position"), Value(store.type)) for _ in range(3))
    with trace.inside(Region(tested)) as test:
        test.exit = trace.exit("yield", [dispatch.value_of(dispatch.wrap(tested[0]) < count), *tested])
    with trace.inside(Region(carried)) as body:
        at = dispatch.wrap(carried[0])
        longer = _put(carried[1], at, leaf_at(at))
        body.exit = trace.exit("continue", [dispatch.value_of(at + 1), longer], label)
    start = dispatch.to_value(trace, 0), lists.empty(store.type)
    return trace.add(trace.node("loop", start, results, {"label": label}, (test, body)))[1]


def argument(trace: Trace, item: TensorType | NumberType, items: Value, length: Value) -> Grown:
    """For a tuple or a list that is an input of the graph, whatever its length."""
    trace.heap.has_growing_lists = True
    return Grown(Layout(None, (Column(item),)), (items,), Length(dispatch.wrap(length)))


# Where paths meet


def layout_for(trace: Trace, sides: Sequence[Grown | list[Item]]) -> tuple[Layout, bool]:
    """One for all that the paths have, and whether each tensor keeps its sizes in it."""
    items = [i for side in sides for i in ([side.layout.example(trace)] if isinstance(side, Grown) else side)]
    layout = Layout.of(trace, items)
    pairs = (pair for item in items for pair in zip(item.leaves, layout.columns))
    return layout, all(leaf._tensor_type == column.type for leaf, column in pairs if isinstance(leaf, Tensor))


def length_of(side: Grown | list[Item]) -> Length:
    return side.length if isinstance(side, Grown) else Length(None, len(side))


def objects_of(side: Grown | list[Item]) -> list[Any]:
    """Those that a change in place could reach its items through."""
    return [side] if isinstance(side, Grown) else [each for item in side for each in item.objects]


def list_of(trace: Trace, side: Grown | list[Item], layout: Layout, store: Store) -> Any:
    """What a path puts in the slot of one of the graph's lists."""
    if isinstance(side, Grown):
        return dispatch.wrap(side.list_for(trace, layout, store))
    made: Value = lists.empty(store.type)
    for at, item in enumerate(side):
        with _at(trace, item.source):
            made = _put(made, at, layout.stored(trace, store, item.leaves[store.column]))
    return dispatch.wrap(made)


def count_of(trace: Trace, side: Grown | list[Item]) -> Any:
    """What a path puts in the slot of the length."""
    with _at(trace, side.changed_at if isinstance(side, Grown) else NOWHERE):
        return length_of(side).value()


@contextlib.contextmanager
def _at(trace: Trace, source: Span) -> Iterator[None]:
    """These nodes are made only where paths meet, but belong to an earlier line."""
    outer, trace.source = trace.source, source if source.line else trace.source
    try:
        yield
    finally:
        trace.source = outer


@dataclass
class GrowingList(Template):
    """A list's contents: a tuple of one Grown while recording, and of the real items after a run."""

    layout: Layout
    lists: list[Slot]
    length: Template
    first: list[Template]
    sides: list[Grown | list[Item]] = field(compare=False)  # what the paths have
    length_after: Length | None = field(default=None, compare=False)  # if a loop's passes tell
    twins: list[Twin] = field(default_factory=list, compare=False)  # what else the caller has of its items

    @property
    def has_operands(self) -> bool:
        """Whether some path has more in it than plain Python could have computed."""
        leaves = (
            leaf for side in self.sides if isinstance(side, list) for item in side for leaf in item.leaves
        )
        return any(isinstance(side, Grown) for side in self.sides) or any(
            value_in(leaf) or type(leaf) is Tensor for leaf in leaves
        )

    def build(self, parts: Parts) -> Any:
        if (key := -1 - self.lists[0].index) not in parts.objects:
            data, length = [each.build(parts) for each in self.lists], self.length.build(parts)
            first = tuple(each.build(parts) for each in self.first)
            if isinstance(data[0], Operand):
                known = Length(None, length) if isinstance(length, int) else Length(length)
                values = tuple(map(dispatch.value_of, data))
                parts.objects[key] = (Grown(self.layout, values, self.length_after or known, first),)
            else:
                parts.objects[key] = (*first, *self._items(data, len(first), parts))
        return parts.objects[key]

    def _items(self, data: Sequence[Any], start: int, parts: Parts) -> Iterator[Any]:
        stored: list[list[Any]] = [[] for _ in self.layout.columns]
        for store, tree in zip(self.layout.stores, data):
            stored[store.column].append([*lists.items_of(tree).values()][start:])
        twins = [(dispatch.to_data(each.tensor(parts)), each) for each in self.twins]
        repeats = Counter(id(data) for each in stored for data in each[0])
        holders = defaultdict[int, list[Any]](list)  # of one array: they are one tensor, or copies of it

        def leaf(column: Column, data: Any, *flags: Any) -> Any:
            twin = next((each for held, each in twins if held is data), None)
            if twin and repeats[id(data)] == 1 and twin.is_told_by(data):
                return twin.template.build(parts)
            made = column.from_data(data, *flags)
            holders[id(data)] += [made, twin.template.build(parts)] if twin else [made]
            for held, each in twins if type(made) is Tensor else ():
                # A back end may have copied the array of a twin that no item seems to be.
                are_alike = np.may_share_memory if id(held) in repeats else _overlap_or_equal
                if are_alike(unboxed(held), unboxed(data)):
                    storage.doubt(made, [storage.base_of(each.tensor(parts))], SHARES)
            return made

        columns = [
            [leaf(column, *row) for row in zip(*each)] for column, each in zip(self.layout.columns, stored)
        ]
        for objects in holders.values():
            _refuse_writes_unless_alone(objects)
        return map(self.layout.built, zip(*columns))


def _overlap_or_equal(a: Any, b: Any) -> bool:
    return np.may_share_memory(a, b) or np.array_equal(a, b)


def _refuse_writes_unless_alone(objects: Sequence[Any]) -> None:
    first, *others = objects
    if others and isinstance(first, Tensor):
        storage.doubt(first, [each for each in others if isinstance(each, Tensor)], SHARES)
    elif others and isinstance(first, np.ndarray):
        for each in objects:
            each.flags.writeable = False
