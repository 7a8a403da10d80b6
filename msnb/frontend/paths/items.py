"""The items of a list whose length a tensor decides.

They must all be alike. Each is taken apart into tensors and numbers, and the graph has a list for each of
those. So `history.append((t, y))` adds to two lists, and `history[i]` makes a tuple from the two.
"""

from __future__ import annotations

import builtins
import dataclasses
import enum
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from msnb.core import dispatch, storage, trees
from msnb.core.growing import Growing
from msnb.core.interop.proxies import ArrayProxy, Proxy, ScalarProxy, class_where_paths_meet, handed_back
from msnb.core.operands import Operand
from msnb.core.parameter import Parameter
from msnb.core.promotion import is_number
from msnb.core.tensor import Tensor
from msnb.frontend.objects.origins import ATOMS, is_plain_object, viewed_by
from msnb.frontend.objects.places import Attribute, Conflict, Contents, Place
from msnb.frontend.paths.mixed import Mixed
from msnb.frontend.paths.slots import into_slot, slot_type
from msnb.frontend.paths.templates import Keep
from msnb.frontend.paths.trace import Trace
from msnb.ir import dtypes
from msnb.ir.graph import FALSE, Value
from msnb.ir.source import NOWHERE, Span
from msnb.ir.types import COMPLEX, FLAG, FLOAT, ListType, NumberType, TensorType, Type
from msnb.primitives.containers.lists import GET
from msnb.primitives.scalars import TO_NUMBER

WIDE: dict[Type, TensorType] = {each: each.as_tensor for each in (FLOAT, COMPLEX)}
"""What a Python float is kept as, so that the gradient of a `float(t)` can pass through the list."""

Form = Keep | tuple[trees.Outline, tuple["Form", ...]] | None
"""An item without its tensors and numbers: a constant, a container of forms, or None where one was."""


class Unlike(Exception):
    """Items that cannot be in one such list. Its text completes "..., but"."""

    def conflict(self, what: str) -> Conflict:
        return Conflict(
            f"a tensor decides how long {what} is, so its items must be alike, but {self}",
            "Its items may be tensors of one dtype and rank, or numbers, or tuples, lists, dicts or\n"
            "dataclasses of those, with one structure. Keep the rest in another list, or in a variable.",
        )


@dataclass
class Item:
    """One item, taken apart."""

    form: Form = None
    leaves: list[Any] = field(default_factory=list)  # as they were then, whatever is written to them later
    objects: list[Any] = field(default_factory=list)  # those that a change in place could reach it through
    source: Span = NOWHERE  # where it was put in the list

    @classmethod
    def of(cls, thing: Any, read: Callable[[Place], Any], source: Span = NOWHERE) -> Item:
        """`read` tells what a place holds on the path that has the item."""
        item = cls(source=source)
        item.form = item._form_of(thing, read)
        return item

    def _form_of(self, thing: Any, read: Callable[[Place], Any]) -> Form:
        if isinstance(thing, enum.Enum) or type(thing) in ATOMS and not is_number(thing):
            return Keep(thing)
        if dataclasses.is_dataclass(thing) and hasattr(thing, "__dict__") and is_plain_object(thing):
            self.objects.append(thing)
            names = tuple(each.name for each in dataclasses.fields(thing))
            if vars(thing).keys() <= set(names):
                return (type(thing), names), tuple(
                    self._form_of(read(Attribute(thing, n)), read) for n in names
                )
        if not isinstance(thing, tuple) and type(thing) not in (list, dict):
            self.leaves.append(self._leaf(thing, read))
            return None
        parts = thing if isinstance(thing, tuple) else read(Contents(thing))
        self.objects += [] if isinstance(thing, tuple) else [thing]
        if type(thing) is dict:
            return (dict, tuple(key for key, _ in parts)), tuple(self._form_of(v, read) for _, v in parts)
        return (type(thing), len(parts)), tuple(self._form_of(part, read) for part in parts)

    def _leaf(self, thing: Any, read: Callable[[Place], Any]) -> Any:
        if isinstance(thing, Tensor):
            self.objects.append(base := storage.base_of(thing))
            return thing if isinstance(base, Parameter) else storage.as_it_was(thing, read(Contents(base)))
        is_numpys = (type(thing) is np.ndarray or isinstance(thing, np.generic)) and dtypes.is_supported(
            thing.dtype
        )
        if is_numpys and isinstance(thing, np.ndarray):
            self.objects += [thing, *viewed_by(thing)]
            dtype, shape, data = read(Contents(thing))
            return ArrayProxy.of(Tensor(np.frombuffer(data, dtype).reshape(shape)))
        if is_numpys or is_number(thing):
            return thing
        if isinstance(thing, Growing):
            raise Unlike("one is itself such a list")
        what = "Python object" if isinstance(thing, Operand) else type(thing).__name__
        raise Unlike(f"one is or holds a {what}")


@dataclass(frozen=True)
class Column:
    """The tensors or numbers that are in the same place in every item."""

    type: TensorType | NumberType
    cls: builtins.type[Proxy] | None = None
    mixed: Mixed | None = None  # some are Python numbers, and a list of flags says which

    @classmethod
    def of(cls, trace: Trace, leaves: Sequence[Any]) -> Column:
        is_numpys = not any(isinstance(each, Tensor) and not isinstance(each, Proxy) for each in leaves)
        leaves = [_as_operand(each, is_numpys) for each in leaves]
        if (type_ := _type_for(leaves)) is None:
            pairs = ((a, b) for a in leaves for b in leaves if _type_for([a, b]) is None)
            one, other = next(pairs, (leaves[0], leaves[-1]))
            raise Unlike(f"one has {dispatch.describe(one)} where another has {dispatch.describe(other)}")
        story = f"a list holds both Python numbers and {type_}"
        mixed = None if getattr(type_, "shape", ()) else trace.mixtures.joined(type_, leaves, story)
        return cls(type_, class_where_paths_meet(leaves), mixed)

    def standing_for(self, trace: Trace, value: Value, flag: Value) -> Any:
        if self.mixed:
            trace.mixtures.mark(value, self.mixed, flag)
        return dispatch.wrap(value) if self.cls is None else self.cls.of(dispatch.wrap(value))

    def from_data(self, data: Any, is_itself: bool = True) -> Any:
        if self.mixed and not is_itself and isinstance(self.mixed.real, NumberType):
            return self.mixed.real.kind(data) if self.mixed.number is None else self.mixed.number
        if isinstance(self.type, NumberType):
            return self.type.kind(data)
        tensor = dispatch.wrap_data(data, self.type)
        return tensor if self.cls is None else handed_back(self.cls.of(tensor))


def _as_operand(leaf: Any, is_numpys: bool) -> Any:
    if not isinstance(leaf, np.generic):
        return leaf
    return ScalarProxy.of(Tensor(leaf)) if is_numpys else leaf.item()


def _type_for(leaves: Sequence[Any]) -> TensorType | NumberType | None:
    """As where paths meet, but a number is never spread over a larger tensor."""
    type_ = slot_type(leaves, keep_refs=False)
    is_spread = isinstance(type_, TensorType) and type_.shape and any(map(is_number, leaves))
    return type_ if isinstance(type_, TensorType | NumberType) and not is_spread else None


class Store(NamedTuple):
    """One of the graph's lists: the values of a column, or its flags."""

    column: int
    has_flags: bool
    type: ListType


@dataclass(frozen=True)
class Layout:
    """What all the items of a list are like."""

    form: Form
    columns: tuple[Column, ...]

    @classmethod
    def of(cls, trace: Trace, items: Sequence[Item]) -> Layout:
        form = items[0].form
        if odd := next((item for item in items if item.form != form), None):
            one, other = (_text_of(each.form, iter(each.leaves)) for each in (items[0], odd))
            raise Unlike(f"one is {one} and another is {other}")
        if not items[0].leaves:
            raise Unlike(f"one is {_text_of(form, iter(()))}, with no tensor or number in it")
        return cls(form, tuple(Column.of(trace, leaves) for leaves in zip(*(item.leaves for item in items))))

    @functools.cached_property
    def stores(self) -> list[Store]:
        found = []
        for index, column in enumerate(self.columns):
            found.append(Store(index, False, ListType(WIDE.get(column.type, column.type))))
            found += [Store(index, True, ListType(FLAG))] if column.mixed else []
        return found

    def example(self, trace: Trace) -> Item:
        """An item that has types and no values."""
        return Item(
            self.form, [each.standing_for(trace, Value(each.type), Value(FLAG)) for each in self.columns]
        )

    def built(self, leaves: Sequence[Any]) -> Any:
        return _built(self.form, iter(leaves))

    def stored(self, trace: Trace, store: Store, leaf: Any) -> Any:
        """What one of the lists gets for an item's tensor or number."""
        column, mixtures = self.columns[store.column], trace.mixtures
        leaf = _as_operand(leaf, column.cls is not None)
        if store.has_flags:
            mixtures.needed.add(flag := mixtures.flag_for(column.type, leaf))
            return dispatch.wrap(flag)
        if not is_number(leaf):
            return leaf
        with mixtures.resting():
            leaf = dispatch.wrap(into_slot(trace, leaf, column.type))
            return Tensor(leaf, WIDE[column.type].dtype) if column.type in WIDE else leaf

    def leaf(self, trace: Trace, lists: Sequence[Value], column: int, at: Any, **attrs: str) -> Any:
        """One tensor or number of the item at a position."""
        values, *flags = (dispatch.wrap(each) for each, s in zip(lists, self.stores) if s.column == column)
        leaf = GET(values, at, **attrs)
        flag: Value = FALSE
        if (type_ := self.columns[column].type) in WIDE:
            leaf = TO_NUMBER(leaf, kind=str(type_), by=str(type_))
        for each in flags:
            trace.mixtures.needed.add(flag := dispatch.value_of(GET(each, at, dispatch.wrap(FALSE))))
        return self.columns[column].standing_for(trace, dispatch.value_of(leaf), flag)


def _built(form: Form, leaves: Iterator[Any]) -> Any:
    if form is None or isinstance(form, Keep):
        return next(leaves) if form is None else form.value
    return trees.join(form[0], [_built(part, leaves) for part in form[1]])


def _text_of(form: Form, leaves: Iterator[Any]) -> str:
    if form is None or isinstance(form, Keep):
        return dispatch.describe(next(leaves)) if form is None else repr(form.value)
    return f"{form[0][0].__name__}({', '.join(_text_of(part, leaves) for part in form[1])})"
