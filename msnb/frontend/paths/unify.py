"""One template for the values that several paths have for the same thing.

Whatever is the same on every path stays a plain Python value. Tensors and numbers that differ become slots,
which the graph carries: as the results of an `if`, say, or the variables of a loop. Anything else that
differs becomes a Conflict, which is an error if it is ever read.
"""

from __future__ import annotations

import dataclasses
import functools
import types
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from msnb.core import storage
from msnb.core.growing import growing_in
from msnb.core.interop.arrays import is_all_of_its_whole, whole_of
from msnb.core.interop.proxies import (
    ArrayProxy,
    FloatProxy,
    Proxy,
    ScalarProxy,
    class_where_paths_meet,
)
from msnb.core.operands import Opaque, Operand, value_in
from msnb.core.parameter import Parameter
from msnb.core.tensor import Tensor
from msnb.frontend.objects.functions import Choice, Definition
from msnb.frontend.objects.origins import ATOMS, CONTAINERS, has_hidden_state, is_plain_object
from msnb.frontend.objects.places import (
    MISSING,
    Attribute,
    Conflict,
    Contents,
    Entry,
    Place,
    attribute_names,
    same,
)
from msnb.frontend.objects.scopes import Scope
from msnb.frontend.paths import lists
from msnb.frontend.paths.conflicts import conflict_between
from msnb.frontend.paths.items import Item, Unlike
from msnb.frontend.paths.lists import GrowingList, Grown
from msnb.frontend.paths.slots import (
    ABSENT,
    NumpySlot,
    Pending,
    fits_a_slot,
    is_exact,
    run_time_object,
    slot_type,
)
from msnb.frontend.paths.templates import (
    Again,
    Argument,
    Broken,
    Immutable,
    Items,
    Keep,
    Mutable,
    Options,
    Slot,
    Template,
    View,
)
from msnb.frontend.paths.trace import Trace
from msnb.ir import dtypes
from msnb.ir.graph import Node, Region, Value
from msnb.ir.source import NOWHERE, Span
from msnb.ir.types import INT, Type
from msnb.primitives.scalars import TO_NUMBER


@dataclass(eq=False)
class Path:
    """One way of arriving at a meeting point."""

    region: Region  # where it ends
    value: Any = None  # what it brings: a returned value, or that of a conditional expression
    changes: dict[Place, Any] = field(default_factory=dict)
    source: Span = NOWHERE
    exit: Node | None = None


class _Disagreement(Exception):
    """Two values that cannot share a variable: their paths' numbers, and the values."""


class Unifier:
    """Objects born since `start` belong to one path, and are rebuilt. Older ones keep their identity."""

    def __init__(
        self, trace: Trace, paths: Sequence[Path], start: int, arguments: Mapping[int, int], copies: bool
    ) -> None:
        self.trace, self.heap, self.paths, self.start = trace, trace.heap, paths, start
        self.arguments, self._copies = arguments, copies
        self.slots: list[tuple[Value, list[Any]]] = []  # a model of each, and what each path puts in it
        self.is_exact = True  # no number became a tensor, no Parameter was read, no size was forgotten
        self._seen: dict[tuple[int, ...], tuple[Template, Sequence[Any]]] = {}
        self._reads_tensors = False
        self._is_for_data = copies  # its templates will be filled by the run, and not with the graph's values
        self._name: str | None = None  # for the slots that are made next

    def read(self, path: Path, place: Place) -> Any:
        return path.changes[place] if place in path.changes else self.heap.read(place)

    def has_merged(self, values: Sequence[Any]) -> bool:
        return tuple(map(id, values)) in self._seen

    def exactly(self, *columns: Sequence[Any]) -> list[Template] | None:
        """A template for each column, if no value in them has to be converted for that."""
        mark, was_exact, self.is_exact = (len(self.slots), len(self._seen)), self.is_exact, True
        try:
            templates = [*map(self.unify, columns)]
        except _Disagreement:
            self.is_exact = False
        is_exact, self.is_exact = self.is_exact, was_exact
        if not is_exact:
            self._back_to(*mark)
        return templates if is_exact else None

    def _or_conflict(self, values: Sequence[Any], what: str, place: Place | None) -> Template:
        mark = len(self.slots), len(self._seen)
        try:
            return (
                self._contents([place.owner] * len(values), values)
                if isinstance(place, Contents)
                else self.unify(values)
            )
        except _Disagreement as disagreement:
            self._back_to(*mark)
            return Broken(self._conflict(what, place, values, *disagreement.args))

    def _back_to(self, slots: int, seen: int) -> None:
        del self.slots[slots:]
        while len(self._seen) > seen:
            self._seen.popitem()

    def _conflict(
        self, what: str, place: Place | None, values: Sequence[Any], *sides: tuple[int, Any]
    ) -> Conflict:
        for _, value in sides:
            if isinstance(value, Conflict):
                return value
        (a, first), (b, second) = sorted(sides, key=lambda side: side[1] is MISSING)
        lines = [self.heap.lines.get((place, id(values[i])), self.paths[i].source).line for i in (a, b)]  # type: ignore[arg-type]
        return conflict_between(what, place, first, second, lines)

    def unify(self, values: Sequence[Any]) -> Template:
        """One template for what each path has."""
        if any(type(value) is np.ndarray for value in values):
            values = [*map(self._latest, self.paths, values)] if len(values) == len(self.paths) else values
        present = [(index, value) for index, value in enumerate(values) if value is not ABSENT]
        first = present[0][1]
        if (type(first) in ATOMS or isinstance(first, np.generic)) and all(
            same(v, first) for _, v in present
        ):
            return Keep(first)
        for index, value in present:
            whole = storage.base_of(value) if storage.is_view(value) else value
            spoilage = self.read(self.paths[index], self.heap.spoilage(whole))
            if isinstance(value, Conflict) or spoilage is not MISSING:
                raise _Disagreement((index, value if spoilage is MISSING else spoilage))
        is_same = all(value is first for _, value in present)
        if (
            is_same
            and id(first) in self.arguments
            and not (self._reads_tensors and isinstance(first, Operand) and type(first) is not ArrayProxy)
        ):
            return Argument(self.arguments[id(first)])
        if is_same and not self._must_be_rebuilt(first):
            return Keep(first)
        if (key := tuple(map(id, values))) in self._seen:
            return self._seen[key][0]
        if class_where_paths_meet(values):
            values = [ScalarProxy.of(Tensor(v)) if isinstance(v, np.number) else v for v in values]
        values = [
            value.item() if isinstance(value, np.complex128 | np.float64 | np.int64 | np.bool_) else value
            for value in values
        ]
        if all(fits_a_slot(value) or value is ABSENT for value in values):
            return self._operands(key, values)
        if all(isinstance(value, Choice) for _, value in present):
            return self._options(values)
        mark = len(self.slots), len(self._seen)
        try:
            return self._structures(key, values, present)
        except _Disagreement:
            are_arrays = all(isinstance(value, np.ndarray | Opaque | Tensor) for _, value in present)
            if is_same or not are_arrays and not all(callable(value) for _, value in present):
                raise
            self._back_to(*mark)
            return self._arrays(key, values) if are_arrays else self._options(values)

    def _latest(self, path: Path, value: Any) -> Any:
        """An array's proxy, if it has one on that path."""
        if type(value) is not np.ndarray or not is_all_of_its_whole(value):
            return value
        successor = self.read(path, self.heap.successor(whole_of(value)))
        return value if successor is whole_of(value) else successor

    def _arrays(self, key: tuple[int, ...], values: Sequence[Any]) -> Template:
        template = self._operands(key, self._as_operands(values))
        if any(isinstance(value, Tensor) for value in values):  # a write to the result may be one to an array
            self._seen[key] = template, values
        return template

    def _as_operands(self, values: Sequence[Any]) -> list[Any]:
        """A NumPy array that meets a tensor becomes one. Among arrays, it becomes an object of the run."""
        has_tensor = any(isinstance(value, Tensor) for value in values)
        operands = []
        for path, value in zip(self.paths, values):
            if isinstance(value, np.ndarray) and dtypes.is_supported(value.dtype):
                dtype, shape, data = self.read(path, Contents(value))
                array = np.frombuffer(data, dtype).reshape(shape)  # read-only, since it is only a copy
                value = ArrayProxy.of(Tensor(array)) if has_tensor else run_time_object(array)
            operands.append(value)
        if odd := [side for side in enumerate(operands) if isinstance(side[1], np.ndarray)]:
            raise _Disagreement(odd[0], odd[-1])
        return operands

    def _must_be_rebuilt(self, value: Any) -> bool:
        if isinstance(value, Tensor | Grown) and self._reads_tensors:
            return True
        if self._copies and self.heap.has_changed(value):
            return True
        if isinstance(value, Parameter):
            return (chosen := value_in(value)) is not None and chosen.id > self.start
        if isinstance(value, int | float | complex | np.generic | Definition | frozenset):
            return False
        return Immutable.items_of(value) is not None or self.heap.born(value) > self.start

    def _operands(self, key: tuple[int, ...], values: Sequence[Any]) -> Template:
        given = [*map(self._at_the_end_of, self.paths, values)]
        if any(map(_is_unlike_a_float, given)):
            given = [*map(self._as_number, self.paths, given)]
        present = [(index, value) for index, value in enumerate(given) if value is not ABSENT]
        type_ = slot_type([value for _, value in present], keep_refs=not self._reads_tensors)
        if type_ is None:
            pairs = ((a, b) for a in present for b in present if slot_type([a[1], b[1]], False) is None)
            raise _Disagreement(*next(pairs, (present[0], present[-1])))
        self.is_exact &= all(is_exact(value, type_) for value in given)
        self._seen[key] = self._slot(type_, given), values
        return self._seen[key][0]

    def _as_number(self, path: Path, value: Any) -> Any:
        """A Python float that is being differentiated meets a tensor as any other does."""
        if not isinstance(value, FloatProxy):
            return value
        with self.trace.inside(path.region):
            return TO_NUMBER(value, kind="float", by="float")

    def _at_the_end_of(self, path: Path, value: Any) -> Any:
        """A tensor with what it held there. What a Parameter holds is the graph's affair."""
        if not isinstance(value, Tensor) or isinstance(base := storage.base_of(value), Parameter):
            return value
        return storage.as_it_was(value, self.read(path, Contents(base)))

    def _slot(self, type_: Type, given: list[Any]) -> Slot:
        self.slots.append((Value(type_, self._name), given))
        index, cls = len(self.slots) - 1, class_where_paths_meet(given)
        return Slot(index, type_) if cls is None else NumpySlot(index, type_, cls)

    def _structures(
        self, key: tuple[int, ...], values: Sequence[Any], present: list[tuple[int, Any]]
    ) -> Template:
        first = present[0][1]
        for side in present:
            if type(side[1]) is not type(first):
                raise _Disagreement(present[0], side)
        if type(first) is tuple and any(growing_in(value) for _, value in present):
            return self._growing(values, values)
        if Immutable.items_of(first) is not None:
            return self._immutables(values, present)
        is_old_scope = isinstance(first, Scope) and any(self.heap.born(v) < self.start for _, v in present)
        if is_old_scope:  # the code around is still using it, so it cannot be swapped for a copy
            raise _Disagreement(present[0], present[-1])
        if len(self.paths) > 1 and any(id(value) in self.heap.namespaces for _, value in present):
            raise _Disagreement(
                (0, Conflict("what `vars` gave cannot leave the code that made it", "Copy it."))
            )
        if len(self.paths) == 1 and _is_plain_view(first):
            if id(first.base) not in self.heap.outside_bases:
                self.heap.notice(first.base)
            return View.of(first, self.unify([first.base]))
        if isinstance(first, CONTAINERS) or is_plain_object(first) and self._may_copy(present):
            return self._mutables(key, values, present)
        is_view = (
            isinstance(first, Iterable) and has_hidden_state(first) and self.heap.born(first) > self.start
        )
        if is_view or self.heap.born(getattr(first, "__self__", None)) > self.start:
            advice = "Turn it into a list first."
            raise _Disagreement(
                (0, Conflict(f"a {type(first).__name__} cannot leave the code that made it", advice))
            )
        if odd := next((side for side in present if not same(side[1], first)), None):
            raise _Disagreement(present[0], odd)
        return Keep(first)

    def _immutables(self, values: Sequence[Any], present: list[tuple[int, Any]]) -> Template:
        rows: dict[int, Any] = {index: Immutable.items_of(value) for index, value in present}
        length = len(rows[present[0][0]])
        if odd := next((side for side in present if len(rows[side[0]]) != length), None):
            raise _Disagreement(present[0], odd)
        columns = (
            [rows[i][position] if i in rows else ABSENT for i in range(len(values))]
            for position in range(length)
        )
        items = tuple(map(self.unify, columns))
        is_kept = all(isinstance(item, Keep) for item in items) and type(present[0][1]) is not Items
        return Keep(present[0][1]) if is_kept else Immutable(type(present[0][1]), items)

    def _may_copy(self, present: list[tuple[int, Any]]) -> bool:
        """Two Cells from outside stay themselves, and become a Choice."""
        is_record = dataclasses.is_dataclass(present[0][1]) and not callable(present[0][1])
        return is_record or all(self.heap.born(value) for _, value in present)

    def _mutables(
        self, key: tuple[int, ...], values: Sequence[Any], present: list[tuple[int, Any]]
    ) -> Template:
        first = present[0][1]
        template = Mutable(len(self._seen), type(first), first if isinstance(first, CONTAINERS) else None)
        self._seen[key] = Again(template.number), values

        def column(place: type[Place], name: str) -> list[Any]:
            return [
                v if v is ABSENT else self.read(path, place(v, name)) for path, v in zip(self.paths, values)
            ]

        if isinstance(first, Scope):
            for name in dict.fromkeys(
                name for _, scope in present for name in self.heap.names_of(scope, scope)
            ):
                template.variables[name] = self._or_conflict(column(Entry, name), f"`{name}`", None)
            template.attributes = {"names": Keep(first.names), "is_captured": Keep(True)}
            template.attributes["parent"] = self.unify(column(Attribute, "parent"))
            return template
        if isinstance(first, CONTAINERS):
            try:
                template.contents = self._contents(values, column(Contents, ""))
            except _Disagreement as inner:
                is_about_these = all(isinstance(value, tuple | bytes | frozenset) for _, value in inner.args)
                raise (
                    _Disagreement(*((i, values[i]) for i, _ in inner.args)) if is_about_these else inner
                ) from None
        if is_plain_object(first):
            names = (
                name for _, value in present for name in self.heap.names_of(value, attribute_names(value))
            )
            template.attributes = {name: self.unify(column(Attribute, name)) for name in dict.fromkeys(names)}
        return template

    def _contents(self, owners: Sequence[Any], values: Sequence[Any]) -> Template:
        """Of each path's container. Only a list may have a different length on each."""
        of_lists = [v for owner, v in zip(owners, values) if type(owner) is list and v is not ABSENT]
        if len({*map(len, of_lists)}) < 2 and not any(map(growing_in, of_lists)):
            return self.unify(values)
        return self._growing(owners, values)

    def _growing(self, owners: Sequence[Any], values: Sequence[Any]) -> Template:
        present = [each for each in zip(self.paths, owners, values) if each[-1] is not ABSENT]
        what, contents = self.trace.describe_container(present[0][1]), [each[-1] for each in present]
        try:
            sides = [self._side(*each) for each in present]
            if all(side is sides[0] for side in sides) and not self._must_be_rebuilt(sides[0]):
                return Keep(contents[0])
            layout, is_exact = lists.layout_for(self.trace, sides)
        except Unlike as unlike:
            raise _Disagreement((0, unlike.conflict(what))) from None
        self.heap.has_growing_lists, self.is_exact = True, self.is_exact and is_exact

        def slot(type_: Type, name: str | None, make: Callable[..., Any], *more: Any) -> Slot:
            given = (Pending(functools.partial(make, self.trace, side, *more)) for side in sides)
            self.slots.append((Value(type_, name), [v if v is ABSENT else next(given) for v in values]))
            return Slot(len(self.slots) - 1, type_)

        name = what.strip("`") if what.strip("`").isidentifier() else self._name
        slots = [slot(store.type, name, lists.list_of, layout, store) for store in layout.stores]
        lengths = [*map(lists.length_of, sides)]
        is_known = all(each.unknown is None and each.known == lengths[0].known for each in lengths)
        is_needed = not is_known and not self._is_for_data  # the run can count a list's items
        length = slot(INT, name and f"len_{name}", lists.count_of) if is_needed else Keep(lengths[0].known)
        template = GrowingList(layout, slots, length, self._first_items(contents), sides)
        self._seen[id(template),] = template, values
        return template

    def _side(self, path: Path, owner: Any, contents: tuple[Any, ...]) -> Grown | list[Item]:
        read, lines, grown = functools.partial(self.read, path), self.heap.lines, growing_in(contents)
        side: Grown | list[Item]
        if isinstance(grown, Grown):
            side = grown
        else:
            made_at = next((line for (_, key), line in lines.items() if key == id(owner)), NOWHERE)
            side = [Item.of(each, read, lines.get((Contents(owner), id(each)), made_at)) for each in contents]
        for each in lists.objects_of(side):
            if (spoilage := read(self.heap.spoilage(each))) is not MISSING:
                raise _Disagreement((0, spoilage))
        return side

    def _first_items(self, contents: Sequence[tuple[Any, ...]]) -> list[Template]:
        """Those that every path begins with stay the objects that they are."""
        found: list[Template] = []
        for items in zip(
            *(grown.first if isinstance(grown := growing_in(each), Grown) else each for each in contents)
        ):
            is_old = not any(map(self._must_be_rebuilt, _parts_of(items[0])))
            if len(self.paths) > 1 and not (is_old and all(same(item, items[0]) for item in items)):
                break
            found.append(Keep(items[0]) if len(self.paths) > 1 else self.unify(items))
        return found

    def _options(self, values: Sequence[Any]) -> Template:
        """Different functions on different paths: the graph carries a number that says which."""
        mark = len(self.slots), len(self._seen)
        try:  # a loop that makes a function on every pass settles only if those count as one
            return self._numbered(values, self._kind_of_option)
        except _Disagreement:
            self._back_to(*mark)
            return self._numbered(values, id)

    def _kind_of_option(self, option: Any) -> Any:
        if isinstance(option, types.MethodType):
            return id(option.__func__), id(option.__self__)
        is_new = self.heap.born(option) > self.start
        return (type(option), getattr(option, "definition", None)) if is_new else id(option)

    def _numbered(self, values: Sequence[Any], kind_of: Callable[[Any], Hashable]) -> Template:
        columns: dict[Hashable, list[Any]] = {}  # for each option, what each path has for it
        given: list[Any] = []
        for index, (path, value) in enumerate(zip(self.paths, values)):
            options = value.options if isinstance(value, Choice) else () if value is ABSENT else (value,)
            kinds = [*map(kind_of, options)]
            keys = [(kind, kinds[:position].count(kind)) for position, kind in enumerate(kinds)]
            for key, option in zip(keys, options):
                columns.setdefault(key, [ABSENT] * len(values))[index] = option
            with self.trace.inside(path.region):
                given.append(_option_number(value, [list(columns).index(key) for key in keys]))
        return Options(self._slot(INT, given), tuple(map(self.unify, columns.values())))


def _parts_of(item: Any) -> list[Any]:
    return [each for part in item for each in _parts_of(part)] if isinstance(item, tuple) else [item]


def _option_number(value: Any, numbers: list[int]) -> Any:
    """Which option a path has, now that its options have these numbers."""
    if not isinstance(value, Choice):
        return numbers[0] if numbers else ABSENT
    is_unchanged = numbers == list(range(len(numbers)))
    return value.index if is_unchanged else sum((value.index == old) * new for old, new in enumerate(numbers))


def _is_plain_view(value: Any) -> bool:
    is_view = type(value) is np.ndarray and type(value.base) is np.ndarray and value.base.flags.owndata
    return is_view and value.flags.writeable and value.size and not value.dtype.hasobject


def _is_unlike_a_float(value: object) -> bool:
    """Whether it is a tensor that a differentiated float cannot share a slot with as it is."""
    if isinstance(value, Proxy):
        return value.ndim > 0 or value._tensor_type.dtype != np.float64
    return isinstance(value, Tensor)
