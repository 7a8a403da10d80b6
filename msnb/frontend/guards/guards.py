"""Guards: a record of all that a compilation read from outside, so that nothing goes stale."""

from __future__ import annotations

import operator
import reprlib
import types
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from msnb.core import storage
from msnb.core.operands import Operand
from msnb.core.parameter import Parameter
from msnb.core.tensor import Tensor
from msnb.frontend.objects.origins import ATOMS, CONTAINERS, is_plain_object, items_in, origin_of
from msnb.frontend.objects.places import MISSING, Attribute, Contents, Place, is_slot, member_of_class, same
from msnb.frontend.objects.source import own_code
from msnb.ir.callers import Origin

MAX_DEPTH = 12
"""How far to look for outside objects inside new ones, which may refer to each other in a circle."""

Fetch = Callable[[Any, str], Any]


class Guard:
    """Holds if `fetch(subject, name)` still gives what it gave. It keeps no Cell alive."""

    __slots__ = ("label", "fetch", "subject", "name", "expected")

    def __init__(
        self, label: str, fetch: Fetch, subject: Callable[[], Any], name: str, expected: Callable[[], Any]
    ) -> None:
        self.label, self.fetch, self.subject, self.name, self.expected = label, fetch, subject, name, expected

    def holds(self) -> bool:
        if (subject := self.subject()) is None:
            return False
        now, expected = self.fetch(subject, self.name), self.expected()
        return now is expected or _same_quickly(now, expected)

    def explain(self) -> str:
        """Why it does not hold, in the user's terms."""
        return "; ".join(self.reasons())

    def reasons(self) -> list[str]:
        """A guard on all of an object's attributes has one for each that changed."""
        if (subject := self.subject()) is None:
            return [f"`{self.label}` no longer exists"]
        label, before, now = self.label, self.expected(), self.fetch(subject, self.name)
        if self.fetch is Contents.fetch:
            return [f"the contents of `{label}` changed"]
        if self.fetch is Attribute.fetch:
            return [_attribute_change(label, subject, self.name, before, now)]
        if self.fetch not in (all_attributes, member_attributes):
            return [_change(label, before, now)]
        old, new = dict(zip(*_halves(before))), dict(zip(*_halves(now)))
        pairs = {name: (old.get(name, MISSING), new.get(name, MISSING)) for name in old | new}
        return [
            _attribute_change(f"{label}.{name}", subject, name, *pair)
            for name, pair in pairs.items()
            if not same(*pair)
        ] or [f"the attributes of `{label}` were set again"]


def _attribute_change(label: str, owner: Any, name: str, before: Any, now: Any) -> str:
    """Where an object has no attribute of its own, the user sees that of its class."""
    default = member_of_class(type(owner), name)
    seen = [default if each is MISSING and _is_short(default) else each for each in (before, now)]
    return _change(label, *((before, now) if same(*seen) else seen))


def _change(label: str, before: Any, now: Any) -> str:
    if now is MISSING:
        return f"`{label}` was deleted"
    if before is MISSING:
        return f"`{label}` was set" + (f" to {reprlib.repr(now)}" if _is_short(now) else "")
    if _is_short(before) and _is_short(now):
        return f"`{label}` changed from {reprlib.repr(before)} to {reprlib.repr(now)}"
    return f"`{label}` was redefined" if callable(now) else f"`{label}` is now another {type(now).__name__}"


class Guards:
    def __init__(self) -> None:
        self.all: list[Guard] = []
        self.when_freed: list[Callable[[], None]] = []  # called once something that a guard needs is gone

    def failing(self) -> Guard | None:
        return next((guard for guard in self.all if not guard.holds()), None)

    def hold(self, thing: Any) -> Callable[[], Any]:
        """A reference to `thing`: a weak one if it is a function or an object like a Cell."""
        may_own_much = (
            isinstance(thing, types.FunctionType) or is_plain_object(thing) and not isinstance(thing, Operand)
        )
        if may_own_much and type(thing).__weakrefoffset__:
            callbacks = self.when_freed
            return weakref.ref(thing, lambda _: [callback() for callback in callbacks])
        return lambda: thing


class Watcher:
    """Makes the guards during a compilation, and knows which objects came from outside it."""

    def __init__(self, on_array: Callable[[Any, str], None]) -> None:
        self.guards = Guards()
        self.on_array = on_array
        self._outside: dict[int, tuple[Any, str]] = {}
        self._made: set[Hashable] = set()

    def is_outside(self, thing: Any) -> bool:
        return id(thing) in self._outside

    def label(self, thing: Any) -> str:
        return self._outside[id(thing)][1] if id(thing) in self._outside else type(thing).__name__

    def require(self, label: str, fetch: Fetch, subject: Any, name: str, expected: Any) -> bool:
        """Add a guard. Returns whether it is new."""
        key = fetch, id(subject), name
        if key in self._made:
            return False
        self._made.add(key)
        self.guards.all.append(
            Guard(label, fetch, self.guards.hold(subject), name, self.guards.hold(expected))
        )
        return True

    def saw(self, place: Place, value: Any, label: str) -> None:
        """The compiler read `value` from a place outside."""
        self.require(label, place.fetch, place.owner, place.name, value)
        self.admit(value, label)

    def admit(self, thing: Any, label: str) -> None:
        """An object has come in from outside. Containers are guarded whole, others as they are read."""
        if type(thing) in ATOMS or thing is MISSING or id(thing) in self._outside:
            return
        self._outside[id(thing)] = thing, label
        if storage.is_view(thing):  # it shows whatever its base holds
            self.admit(storage.base_of(thing), f"{label}.base")
            self.on_array(thing, label)
        elif isinstance(thing, Parameter):  # its value is read on each run, but `set_dtype` needs a new graph
            self.require(label, Attribute.fetch, thing, "_typed_as", Attribute.fetch(thing, "_typed_as"))
        elif isinstance(thing, (*CONTAINERS, Tensor)):
            self.require(label, Contents.fetch, thing, "", Contents.fetch(thing, ""))
            if isinstance(thing, Tensor | np.ndarray):
                self.on_array(thing, label)
        elif is_plain_object(thing) and not isinstance(thing, Operand):
            self.require(f"{label}.__class__", class_of, thing, "", type(thing))
        for key, item in items_in(thing):
            self.admit(item, f"{label}[{key!r}]" if type(key) in ATOMS else f"{label}[...]")

    def saw_all_of(
        self, thing: Any, before: Callable[[Any], dict[str, Any]], is_library: bool = False, depth: int = 0
    ) -> None:
        """An object went to code that the front end does not follow, and that may read any part of it.

        `before(thing)` gives its attributes as they were when the compilation began. Of a user's object
        that is only reached through another, msnb's library reads no more than its Cells and Parameters.
        """
        is_whole = not (is_library and depth and origin_of(type(thing)) is Origin.USER)
        key = "all", id(thing), is_whole, is_library
        if type(thing) in ATOMS or key in self._made or depth > MAX_DEPTH and not self.is_outside(thing):
            return
        if self.is_outside(thing):
            self._made.add(key)
        for _, item in items_in(thing):
            self.saw_all_of(item, before, is_library, depth + isinstance(item, CONTAINERS))
        if not is_plain_object(thing) or isinstance(thing, Operand) and not isinstance(thing, Parameter):
            return
        attributes = {name: value for name, value in before(thing).items() if is_whole or is_member(value)}
        if self.is_outside(thing):
            label, own = self.label(thing), {k: v for k, v in attributes.items() if not is_slot(thing, k)}
            if hasattr(thing, "__dict__"):
                self.require(
                    label, all_attributes if is_whole else member_attributes, thing, "", (*own, *own.values())
                )
            for name, value in attributes.items():
                if name not in own and origin_of(type(thing)) is not Origin.LIBRARY:
                    self.require(f"{label}.{name}", Attribute.fetch, thing, name, value)
                self.admit(value, f"{label}.{name}")
        elif is_library:
            return
        for value in attributes.values():
            self.saw_all_of(value, before, is_library, depth + 1)

    def saw_function(self, function: types.FunctionType) -> None:
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            fetch: Any = own_code if name == "__code__" else getattr
            if (value := fetch(function, name)) is not None:
                self.require(f"{function.__name__}.{name}", fetch, function, name, value)
                self.admit(value, f"{function.__name__}.{name}")


def _same_quickly(now: Any, expected: Any) -> bool:
    is_snapshot = type(now) is tuple and type(expected) is tuple and len(now) == len(expected)
    return is_snapshot and all(map(operator.is_, now, expected)) or same(now, expected)


def class_of(thing: Any, _: str) -> type:
    return type(thing)


def all_attributes(thing: Any, _: str) -> tuple[Any, ...]:
    attributes = thing.__dict__
    return (*attributes, *attributes.values())


def member_attributes(thing: Any, _: str) -> tuple[Any, ...]:
    members = {name: value for name, value in thing.__dict__.items() if is_member(value)}
    return (*members, *members.values())


def is_member(value: Any) -> bool:
    if isinstance(value, tuple):
        return bool(value) and is_member(value[0])
    return isinstance(value, Parameter) or callable(value)


def _halves(names_then_values: tuple[Any, ...]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    middle = len(names_then_values) // 2
    return names_then_values[:middle], names_then_values[middle:]


def _is_short(value: Any) -> bool:
    return (
        all(map(_is_short, value))
        if isinstance(value, tuple | list)
        else type(value) in ATOMS or isinstance(value, np.generic)
    )
