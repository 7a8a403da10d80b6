"""Places: everything that compiled code can change, from a local variable to the contents of a list."""

from __future__ import annotations

import math
import types
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.core import storage
from msnb.core.tensor import Tensor
from msnb.frontend.objects.origins import ATOMS

MISSING: Any = type("Missing", (), {"__repr__": lambda self: "nothing"})()
"""What an unset place holds."""


@dataclass(eq=False)
class Conflict:
    """What a place holds after paths that disagree about it have met. It is an error only if it is read."""

    headline: str
    detail: str
    kind: type[Exception] = TypeError

    def resolved(self) -> Any:
        """What a read of the variable gives. A subclass may know how to let the run decide."""
        return self


def is_unset(value: Any) -> bool:
    return value is MISSING or isinstance(value, Conflict)


def same(a: Any, b: Any) -> bool:
    """Whether no program could tell the two apart, short of asking for their `id`."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, float):
        return math.copysign(1, a) == math.copysign(1, b) and (a == b or a != a and b != b)
    if isinstance(a, complex):
        return same(a.real, b.real) and same(a.imag, b.imag)
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, np.generic):
        return bool(a.tobytes() == b.tobytes())
    by_value = type(a) in ATOMS or isinstance(
        a, frozenset | types.MethodType | types.BuiltinMethodType | np.dtype
    )
    return by_value and bool(a == b)


class Place:
    __slots__ = ("owner", "name")

    def __init__(self, owner: Any, name: str = "") -> None:
        self.owner, self.name = owner, name

    def __hash__(self) -> int:
        return hash((id(self.owner), self.name))

    def __eq__(self, other: Any) -> bool:
        return type(self) is type(other) and self.owner is other.owner and self.name == other.name

    @staticmethod
    def fetch(owner: Any, name: str) -> Any:
        raise NotImplementedError

    def get(self) -> Any:
        return self.fetch(self.owner, self.name)

    def set(self, value: Any) -> None:
        raise NotImplementedError


class Entry(Place):
    """A variable: the owner is a scope, or a module's globals."""

    __slots__ = ()

    @staticmethod
    def fetch(owner: Any, name: str) -> Any:
        return owner.get(name, MISSING)

    def set(self, value: Any) -> None:
        if value is MISSING:
            self.owner.pop(self.name, None)
        else:
            self.owner[self.name] = value


class ClosureCell(Place):
    """A variable of a function that CPython ran, which a compiled function closes over."""

    __slots__ = ()

    @staticmethod
    def fetch(owner: Any, name: str) -> Any:
        try:
            return owner.cell_contents
        except ValueError:
            return MISSING

    def set(self, value: Any) -> None:
        if value is MISSING:
            del self.owner.cell_contents
        else:
            self.owner.cell_contents = value


class Attribute(Place):
    """An object's own attribute, in its `__dict__` or a slot. No property or `__setattr__` is involved."""

    __slots__ = ()

    @staticmethod
    def fetch(owner: Any, name: str) -> Any:
        value = getattr(owner, "__dict__", {}).get(name, MISSING)
        if value is MISSING and is_slot(owner, name):
            try:
                return object.__getattribute__(owner, name)
            except AttributeError:
                return MISSING
        return value

    def set(self, value: Any) -> None:
        base: Any = type if isinstance(self.owner, type) else object
        if value is not MISSING:
            base.__setattr__(self.owner, self.name, value)
        elif self.get() is not MISSING:
            base.__delattr__(self.owner, self.name)


def is_slot(owner: Any, name: str) -> bool:
    return isinstance(getattr(type(owner), name, None), types.MemberDescriptorType)


def attribute_names(thing: Any) -> list[str]:
    slots = [
        name
        for cls in type(thing).__mro__[:-1]
        for name, member in vars(cls).items()
        if isinstance(member, types.MemberDescriptorType) and not name.startswith("__")
    ]
    return [*getattr(thing, "__dict__", ()), *slots]


class Contents(Place):
    """All that a list, a dict, a set, an array or a Tensor holds, as one unchanging snapshot."""

    __slots__ = ()

    @staticmethod
    def fetch(owner: Any, name: str) -> Any:
        if isinstance(owner, Tensor):
            return storage.snapshot(owner)
        if isinstance(owner, np.ndarray):
            return owner.dtype, owner.shape, tuple(owner.flat) if owner.dtype.hasobject else owner.tobytes()
        if isinstance(owner, dict):
            return tuple(owner.items())
        return frozenset(owner) if isinstance(owner, set) else tuple(owner)

    def set(self, value: Any) -> None:
        owner = self.owner
        if isinstance(owner, Tensor):
            storage.restore(owner, value)
        elif same(self.get(), value):
            return  # it may be in the middle of being iterated over, or be an array that cannot be written
        elif isinstance(owner, np.ndarray):
            dtype, shape, data = value
            owner[...] = (np.fromiter if dtype.hasobject else np.frombuffer)(data, dtype).reshape(shape)
        elif isinstance(owner, dict):
            if not same(tuple(owner), tuple(key for key, _ in value)):
                owner.clear()
            for key, item in value:
                owner[key] = item
        else:
            owner.clear()
            (owner.update if isinstance(owner, set) else owner.extend)(value)


class Note(Place):
    """Something that the front end knows about an object, and that can differ from path to path."""

    __slots__ = ("notes",)

    def __init__(self, notes: dict[int, Any], owner: Any, name: str) -> None:
        self.notes, self.owner, self.name = notes, owner, name

    def get(self) -> Any:
        return self.notes.get(id(self.owner), MISSING)

    def set(self, value: Any) -> None:
        if value is MISSING:
            self.notes.pop(id(self.owner), None)
        else:
            self.notes[id(self.owner)] = value


class Successor(Note):
    """What stands for a NumPy array: itself, until a tensor is written into it, and then a proxy."""

    __slots__ = ()

    def get(self) -> Any:
        return self.notes.get(id(self.owner), self.owner)

    def set(self, value: Any) -> None:
        super().set(MISSING if value is self.owner else value)


def in_classes(classes: tuple[type, ...], name: str) -> Any:
    for cls in classes:
        if name in cls.__dict__:
            return cls.__dict__[name]
    return MISSING


def member_of_class(cls: type, name: str) -> Any:
    return in_classes(cls.__mro__, name)
