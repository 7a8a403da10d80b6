"""Templates: the shape of a Python value that has graph values in it, with those taken out as slots.

A template rebuilds the value around other contents: the results of an `if`, or the data from a run.
Two templates are equal if they describe the same shape, which is how a loop knows that it has settled.
"""

from __future__ import annotations

import copy
import functools
import types
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from msnb.frontend.guards.guards import Guard
from msnb.frontend.objects.functions import Choice
from msnb.frontend.objects.places import Attribute, Conflict, Contents, Entry, same
from msnb.frontend.objects.scopes import Scope
from msnb.ir.types import Type


class Parts:
    """What a template is filled with, and the objects that have been rebuilt so far."""

    watched: list[Guard] | None = None  # once an iterator is built: what must hold when an item is taken

    def __init__(self, slots: Sequence[Any], arguments: Sequence[Any] = ()) -> None:
        self.slots, self.arguments = slots, arguments
        self.objects: dict[int, Any] = {}


class Template:
    def build(self, parts: Parts) -> Any:
        raise NotImplementedError


@dataclass(eq=False)
class Keep(Template):
    """The same object on every path."""

    value: Any

    def build(self, parts: Parts) -> Any:
        return self.value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Keep) and same(self.value, other.value)


@dataclass
class Slot(Template):
    index: int
    type: Type

    def build(self, parts: Parts) -> Any:
        return parts.slots[self.index]


@dataclass
class Argument(Template):
    """One of the caller's own objects."""

    position: int

    def build(self, parts: Parts) -> Any:
        return parts.arguments[self.position]


@dataclass
class Broken(Template):
    conflict: Conflict = field(compare=False)

    def build(self, parts: Parts) -> Any:
        return self.conflict


class Items(tuple[Any, ...]):
    """All that an iterator would give. It is rebuilt as an iterator over them."""


@dataclass
class Immutable(Template):
    """A tuple, or another value that is no more than its items."""

    cls: type
    items: tuple[Template, ...]

    @staticmethod
    def items_of(value: Any) -> Sequence[Any] | None:
        if isinstance(value, tuple):
            return value
        if isinstance(value, slice):
            return value.start, value.stop, value.step
        if isinstance(value, functools.partial):
            return value.func, value.args, tuple(value.keywords.items())
        return (value.__func__, value.__self__) if isinstance(value, types.MethodType) else None

    def build(self, parts: Parts) -> Any:
        items = [item.build(parts) for item in self.items]
        if self.cls is Items:
            parts.watched = parts.watched or []
            return (_unless_stale(item, parts) for item in items)
        if issubclass(self.cls, functools.partial):
            return self.cls(items[0], *items[1], **dict(items[2]))
        return tuple.__new__(self.cls, items) if issubclass(self.cls, tuple) else self.cls(*items)


def _unless_stale(item: Any, parts: Parts) -> Any:
    """Python would compute the item only now, from things as they are now."""
    for guard in parts.watched or ():
        if guard.subject() is not None and not guard.holds():
            raise RuntimeError(
                f"this iterator's items were computed by the compiled call that gave it, and since then "
                f"{guard.explain()}. Take the items first, with `list`"
            )
    return item


@dataclass
class Mutable(Template):
    """A container, an instance or a scope. It is numbered, so that `Again` can refer to it."""

    number: int
    cls: type
    prototype: Any = field(compare=False)
    contents: Template | None = None
    attributes: dict[str, Template] = field(default_factory=dict)
    variables: dict[str, Template] = field(default_factory=dict)

    def build(self, parts: Parts) -> Any:
        if self.contents is not None:
            made = copy.copy(self.prototype)
        else:
            made = dict.__new__(Scope) if self.cls is Scope else _blank(self.cls)
        parts.objects[self.number] = made
        if self.contents is not None:
            Contents(made).set(self.contents.build(parts))
        for place, templates in ((Attribute, self.attributes), (Entry, self.variables)):
            for name, template in templates.items():
                place(made, name).set(template.build(parts))
        return made


def _blank(cls: type) -> Any:
    return cls() if cls is types.SimpleNamespace else object.__new__(cls)


@dataclass
class View(Template):
    """A NumPy array that shares the memory of another."""

    base: Template
    layout: tuple[Any, ...]  # its shape, its dtype, its offset in the base and its strides

    @classmethod
    def of(cls, view: Any, base: Template) -> View:
        return cls(base, (view.shape, view.dtype, view.ctypes.data - view.base.ctypes.data, view.strides))

    def build(self, parts: Parts) -> Any:
        shape, dtype, offset, strides = self.layout
        return np.ndarray(shape, dtype, self.base.build(parts).ravel("K"), offset, strides)


@dataclass
class Again(Template):
    """An object that appears earlier too."""

    number: int

    def build(self, parts: Parts) -> Any:
        return parts.objects[self.number]


@dataclass
class Options(Template):
    index: Slot
    options: tuple[Template, ...]

    def build(self, parts: Parts) -> Any:
        index, options = self.index.build(parts), tuple(option.build(parts) for option in self.options)
        return options[index] if isinstance(index, int) else Choice(index, options)
