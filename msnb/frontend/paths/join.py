"""Where paths meet: one state, made from the states that the paths arrive with.

Whatever is the same on every path stays a plain Python value. Tensors and numbers that differ become slots,
which the graph carries: as the results of an `if`, say, or the variables of a loop. Anything else that
differs becomes a Conflict, which is an error if it is ever read.
"""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from msnb.core import dispatch, storage
from msnb.core.operands import Opaque, Operand, value_in
from msnb.core.parameter import Parameter
from msnb.core.tensor import Tensor
from msnb.frontend.objects import prelude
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
from msnb.frontend.paths.conflicts import conflict_between
from msnb.frontend.paths.links import Merged, links_in, storage_shared_by
from msnb.frontend.paths.mixed import Mixed
from msnb.frontend.paths.slots import ABSENT, fits_a_slot, into_slot, is_exact, run_time_object, slot_type
from msnb.frontend.paths.templates import (
    Again,
    Argument,
    Broken,
    Immutable,
    Items,
    Keep,
    Mutable,
    Options,
    Parts,
    Slot,
    Template,
    View,
)
from msnb.frontend.paths.ties import ties_in
from msnb.frontend.paths.trace import Trace
from msnb.ir import dtypes
from msnb.ir.graph import Node, Region, Value
from msnb.ir.source import NOWHERE, Span
from msnb.ir.types import FLAG, INT, NumberType, Type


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


class Join:
    """Make one while the heap is as it was at `start`, when the paths parted.

    Objects born since then are rebuilt, since they belong to one path; older ones keep their identity.
    """

    def __init__(
        self,
        trace: Trace,
        paths: Sequence[Path],
        start: int,
        what: str = "the result",
        reads_tensors: bool = False,  # every tensor in the value gets a slot, and Parameters are read
        arguments: Mapping[int, int] | None = None,  # for the end of the call: see `Trace.arguments`
        copies: bool = False,  # a changed container is rebuilt even if it is older, and views become copies
    ) -> None:
        self.trace, self.heap, self.paths, self.start = trace, trace.heap, paths, start
        self.slots: list[tuple[Value, list[Any]]] = []  # a model of each, and what each path puts in it
        self.is_exact = True  # no number became a tensor, no Parameter was read, no size was forgotten
        self._seen: dict[tuple[int, ...], tuple[Template, Sequence[Any]]] = {}
        self.arguments, self._copies = arguments or {}, copies
        self._reads_tensors = reads_tensors
        self._name: str | None = None
        self.value = self._or_conflict([path.value for path in paths], what, None)
        self._reads_tensors = False
        self.writes: dict[Place, Template] = {}
        for place in dict.fromkeys(place for path in paths for place in path.changes):
            if self.heap.born(place.owner) < start or id(place.owner) in self.arguments:
                self._join_place(place)
        self._name = None
        self.links = [] if copies else links_in(self, self._merged_tensors())
        makes_ties = self.heap.makes_ties and not copies and not reads_tensors
        self.ties = ties_in(self, self._merged_tensors()) if makes_ties else {}
        self.mixed: dict[int, Mixed] = {}  # the slots that hold a stand-in for a number, on some path
        self._is_handed_back = reads_tensors
        if not reads_tensors:
            self._find_mixed()

    def has_shape_of(self, other: Join) -> bool:
        mine, others = (
            (each.value, each.writes, each.links, each.ties, each.mixed) for each in (self, other)
        )
        return mine == others

    def _find_mixed(self) -> None:
        """Each of them gets a flag, in a slot after all the others."""
        for index, (model, given) in enumerate(list(self.slots)):
            present = [each for each in given if each is not ABSENT]
            if mixed := self.trace.mixtures.joined(model.type, present, _story(model, present)):
                self.mixed[index] = mixed
                self.slots.append((Value(FLAG, f"{model.name or 'value'}_is_no_number"), []))

    def slot_of(self, tensor: Tensor) -> int:
        """Which slot a tensor of the only path went into."""
        template = self._seen[(id(tensor),)][0]
        assert isinstance(template, Slot)
        return template.index

    def example_for(self, place: Place) -> Any:
        """The type of what a place holds after the join, or its Conflict. MISSING for anything else."""
        template = self.writes[place]
        return template.type if isinstance(template, Slot) else getattr(template, "conflict", MISSING)

    def new_values(self) -> tuple[Value, ...]:
        values = tuple(model.fresh() for model, _ in self.slots)
        self.trace.mixtures.flags.update(values[len(values) - len(self.mixed) :])
        return values

    def operands(self, path: Path) -> tuple[Value, ...]:
        """What a path puts in the slots. Any conversion is added to the end of its region."""
        index, outer, mixtures = self.paths.index(path), self.trace.source, self.trace.mixtures
        self.trace.source = path.source if path.source.line else outer
        with self.trace.inside(path.region):
            own = [(given[index], model.type) for model, given in self.slots if given]
            flags = [mixtures.flag_for(own[slot][1], own[slot][0]) for slot in self.mixed]
            if self._is_handed_back:
                own = [(mixtures.handed_back(value), type_) for value, type_ in own]
            with mixtures.resting():
                values = [into_slot(self.trace, value, type_) for value, type_ in own]
        self.trace.source = outer
        return (*values, *flags)

    def install(self, values: Sequence[Value]) -> Any:
        """Make the merged state the current one, with `values` in its slots. Returns the merged value."""
        for (slot, mixed), flag in zip(self.mixed.items(), values[len(values) - len(self.mixed) :]):
            self.trace.mixtures.mark(values[slot], mixed, flag)
        parts = Parts([*map(dispatch.wrap, values)])
        result = self.value.build(parts)
        for place, template in self.writes.items():
            self.heap.write(place, built(place, template, parts))
        for link in self.links:
            link.attach(parts)
        merged = self._merged_tensors()
        for template, sources in self._seen.values():
            made = template.build(parts)
            self.heap.notice(made)
            if isinstance(made, Opaque):
                made._examples = _shared_examples([source for source in sources if source is not ABSENT])
            elif isinstance(template, Slot) and template.index in self.ties:
                self.heap.tie(made, self.ties[template.index].build(parts))
            elif not isinstance(made, Parameter) and not storage.is_view(made):
                shared = (each for source in sources for each in self._shared(source, merged))
                self.heap.may_be(made, [base for each in shared for base in self.heap.tied_to(each)])
                self.heap.was_read_from(made, [each for each in sources if isinstance(each, Parameter)])
        return self.heap.notice(result)

    # Objects that share memory

    def _merged_tensors(self) -> Merged:
        return Merged(
            (template.index, sources)
            for template, sources in self._seen.values()
            if isinstance(template, Slot)
        )

    def _shared(self, source: Any, merged: Merged) -> list[Any]:
        """What a change in place to one path's object would change."""
        if storage.is_view(source):
            return [storage_shared_by(self, merged, source)]
        if isinstance(source, np.ndarray):
            return [source, source.base]
        return (
            [source]
            if source is not ABSENT and (_is_tensor_object(source) or not isinstance(source, Operand))
            else []
        )

    def is_older(self, thing: Any) -> bool:
        """Whether it was there before the paths parted, and so is the same object afterwards."""
        return id(thing) in self.arguments or self.heap.born(thing) < self.start

    def is_callers(self, thing: Any) -> bool:
        is_given = id(thing) in self.arguments or self.trace.watcher.is_outside(thing)
        return isinstance(thing, Tensor) and is_given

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

    # Places

    def read(self, path: Path, place: Place) -> Any:
        return path.changes[place] if place in path.changes else self.heap.read(place)

    def _join_place(self, place: Place) -> None:
        values = [self.read(path, place) for path in self.paths]
        is_outside = self.heap.born(place.owner) == 0 and not isinstance(place, Contents)
        if not is_outside and all(same(value, place.get()) for value in values):
            return
        is_preludes = isinstance(place.owner, Scope) and place.owner.names.globals is vars(prelude)
        self._name = place.name if place.name.isidentifier() and not is_preludes else None
        if isinstance(place, Contents):
            watcher, label = self.trace.watcher, self.trace.container_names.get(id(place.owner))
            label = watcher.label(place.owner) if watcher.is_outside(place.owner) else label
            what = f"`{label}`" if label else f"this {type(place.owner).__name__}"
            values = [*map(Tensor._of, values)] if isinstance(place.owner, Tensor) else values
        else:
            what = f"the attribute `{place.name}`" if isinstance(place, Attribute) else f"`{place.name}`"
        template = self._or_conflict(values, what, place)
        if isinstance(template, Broken) and template.conflict is place.get():
            return
        is_spoiled = isinstance(template, Broken) and isinstance(place, Contents)
        self.writes[self.heap.spoilage(place.owner) if is_spoiled else place] = template

    def _or_conflict(self, values: Sequence[Any], what: str, place: Place | None) -> Template:
        mark = len(self.slots), len(self._seen)
        try:
            return self.unify(values)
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

    # Values

    def unify(self, values: Sequence[Any]) -> Template:
        """One template for what each path has."""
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
            and not (self._reads_tensors and isinstance(first, Operand))
        ):
            return Argument(self.arguments[id(first)])
        if is_same and not self._must_be_rebuilt(first):
            return Keep(first)
        if (key := tuple(map(id, values))) in self._seen:
            return self._seen[key][0]
        values = [
            value.item() if isinstance(value, np.float64 | np.int64 | np.bool_) else value for value in values
        ]
        if all(fits_a_slot(value) or value is ABSENT for value in values):
            return self._operands(key, values)
        if all(isinstance(value, Choice) for _, value in present):
            return self._options(values)
        mark = len(self.slots), len(self._seen)
        try:
            return self._structures(key, values, present, is_same)
        except _Disagreement:
            are_arrays = all(isinstance(value, np.ndarray | Opaque | Tensor) for _, value in present)
            if is_same or not are_arrays and not all(callable(value) for _, value in present):
                raise
            self._back_to(*mark)
            return self._operands(key, self._as_operands(values)) if are_arrays else self._options(values)

    def _as_operands(self, values: Sequence[Any]) -> list[Any]:
        """A NumPy array that meets a tensor becomes one. Among arrays, it becomes an object of the run."""
        has_tensor = any(isinstance(value, Tensor) for value in values)
        operands = []
        for path, value in zip(self.paths, values):
            if isinstance(value, np.ndarray) and dtypes.is_supported(value.dtype):
                dtype, shape, data = self.read(path, Contents(value))
                array = np.frombuffer(data, dtype).reshape(shape)  # read-only, since it is only a copy
                value = Tensor(array) if has_tensor else run_time_object(array)
            operands.append(value)
        if odd := [side for side in enumerate(operands) if isinstance(side[1], np.ndarray)]:
            raise _Disagreement(odd[0], odd[-1])
        return operands

    def _must_be_rebuilt(self, value: Any) -> bool:
        if isinstance(value, Tensor) and self._reads_tensors:
            return True
        if self._copies and self.heap.has_changed(value):
            return True
        if isinstance(value, Parameter):
            return (chosen := value_in(value)) is not None and chosen.id > self.start
        if isinstance(value, int | float | np.generic | Definition | frozenset):
            return False
        return Immutable.items_of(value) is not None or self.heap.born(value) > self.start

    def _operands(self, key: tuple[int, ...], values: Sequence[Any]) -> Template:
        given = [*map(self._at_the_end_of, self.paths, values)]
        present = [(index, value) for index, value in enumerate(given) if value is not ABSENT]
        type_ = slot_type([value for _, value in present], keep_refs=not self._reads_tensors)
        if type_ is None:
            pairs = ((a, b) for a in present for b in present if slot_type([a[1], b[1]], False) is None)
            raise _Disagreement(*next(pairs, (present[0], present[-1])))
        self.is_exact &= all(is_exact(value, type_) for value in given)
        self._seen[key] = self._slot(type_, given), values
        return self._seen[key][0]

    def _at_the_end_of(self, path: Path, value: Any) -> Any:
        """A tensor with what it held there. What a Parameter holds is the graph's affair."""
        if not isinstance(value, Tensor) or isinstance(base := storage.base_of(value), Parameter):
            return value
        return storage.as_it_was(value, self.read(path, Contents(base)))

    def _slot(self, type_: Type, given: list[Any]) -> Slot:
        self.slots.append((Value(type_, self._name), given))
        return Slot(len(self.slots) - 1, type_)

    def _structures(
        self, key: tuple[int, ...], values: Sequence[Any], present: list[tuple[int, Any]], is_same: bool
    ) -> Template:
        first = present[0][1]
        for side in present:
            if type(side[1]) is not type(first):
                raise _Disagreement(present[0], side)
        if Immutable.items_of(first) is not None:
            return self._immutables(values, present, is_same)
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

    def _immutables(self, values: Sequence[Any], present: list[tuple[int, Any]], is_same: bool) -> Template:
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
                template.contents = self.unify(column(Contents, ""))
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


def _option_number(value: Any, numbers: list[int]) -> Any:
    """Which option a path has, now that its options have these numbers."""
    if not isinstance(value, Choice):
        return numbers[0] if numbers else ABSENT
    is_unchanged = numbers == list(range(len(numbers)))
    return value.index if is_unchanged else sum((value.index == old) * new for old, new in enumerate(numbers))


def built(place: Place, template: Template, parts: Parts) -> Any:
    """What to put in a place. A Tensor's contents are its data, which a slot holds inside a Tensor."""
    value = template.build(parts)
    return (
        storage.snapshot(value) if isinstance(place, Contents) and isinstance(place.owner, Tensor) else value
    )


def _story(model: Value, given: Sequence[Any]) -> str:
    known = next((repr(each) for each in given if isinstance(each, int | float)), "a Python number")
    first = "an int" if isinstance(model.type, NumberType) else known
    return (
        f"{f'`{model.name}`' if model.name else 'a value'} is {first} on one path and {model.type} on another"
    )


def _shared_examples(objects: Sequence[Opaque]) -> tuple[Any, ...]:
    return (objects[0].examples[0], objects[-1].examples[1]) if all(each.examples for each in objects) else ()


def _is_plain_view(value: Any) -> bool:
    is_view = type(value) is np.ndarray and type(value.base) is np.ndarray and value.base.flags.owndata
    return is_view and value.flags.writeable and value.size and not value.dtype.hasobject


def _is_tensor_object(value: Any) -> bool:
    """A Tensor's data is part of the state of a path. A Parameter's is not: the graph holds it."""
    return isinstance(value, Tensor) and not isinstance(value, Parameter)
