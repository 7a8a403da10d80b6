"""The compilations of one function, and why each was needed."""

from __future__ import annotations

import collections
import warnings
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msnb.compiler.arguments import Arguments, Forms, plain_forms
from msnb.compiler.reasons import (
    KEEP_IT,
    Change,
    Described,
    changed_arguments,
    changed_reads,
    in_words,
    nearest,
)

if TYPE_CHECKING:
    from msnb.compiler.compilation import Compilation
    from msnb.compiler.sizes import Pattern
    from msnb.frontend.guards.guards import Guard
    from msnb.ir.types import Type

MAX_ENTRIES = 32
MAX_VARIANTS = 32
WARN_AT = 8
QUICK_AFTER = 4
MAX_REASONS = 100


class RecompileWarning(UserWarning):
    """A function keeps being compiled again."""


@dataclass(eq=False)
class Entry:
    compilation: Compilation
    key: Hashable
    arguments: Described
    number: int  # which of its function's compilations it is, from 1
    reason: str
    forms: Forms | None  # arguments that have these need no further look
    types: list[Type]  # of the graph's inputs
    calls: int = 0
    work_by_sizes: dict[Hashable, float] = field(default_factory=dict)  # if some sizes are unknown
    fixed: int = 0  # how many of those have been given a graph of their own
    is_surely_valid: Callable[[], bool] = bool  # which gives False, until the entry is hot

    def is_valid(self) -> bool:
        if self.is_surely_valid():
            return True
        guards = self.compilation.program.guards
        if guards.failing() is not None:
            return False
        if self.is_surely_valid is bool and self.calls >= QUICK_AFTER:
            from msnb.frontend.guards.quick import quick_check

            self.is_surely_valid = quick_check(guards.all)
        return True


class Cache:
    def __init__(self, name: str) -> None:
        self.name = name
        self.entries: list[Entry] = []  # the most recently used first
        self.reasons = collections.deque[str](maxlen=MAX_REASONS)  # for each compilation, the oldest first
        self.compilations, self.room = 0, MAX_ENTRIES
        self.patterns: list[Pattern] = []  # of the sizes that have been seen to vary
        self._freed: tuple[int, Described, Change] | None = None  # of the entry that was dropped last

    def __repr__(self) -> str:
        return "\n  ".join([f"`{self.name}` has been compiled {self.compilations} times:", *self.reasons])

    def find(self, key: Hashable) -> Entry | None:
        for entry in self.entries:
            if entry.key == key and entry.is_valid():
                if entry is not self.entries[0]:
                    self.entries = [entry, *(other for other in self.entries if other is not entry)]
                return entry
        return None

    def add(
        self,
        arguments: Arguments,
        names: Sequence[str],
        compile: Callable[[], Compilation],
        own_reason: str = "",
    ) -> Entry:
        """With `own_reason` it is the compiler's choice, and nothing that the user could avoid."""
        described = arguments.described(names)
        reason, cure = (own_reason, "") if own_reason else self._why(described)
        compilation = compile()
        forms = None if compilation.program.writes else plain_forms(arguments.key)
        entry = Entry(
            compilation, arguments.key, described, self.compilations + 1, reason, forms, arguments.types
        )
        self.entries = [entry, *self.entries[: self.room - 1]]
        self.reasons.append(reason)
        self.compilations += 1
        self._freed = None
        entry.compilation.program.guards.when_freed.append(_dropper(self, entry))
        _ALL.add(self)
        if self.compilations == WARN_AT and not own_reason:
            from msnb.frontend.objects.source import calling_line

            message = f"`{self.name}` has been compiled {WARN_AT} times, this time because {reason}. {cure}"
            line = calling_line()
            warnings.warn_explicit(message, RecompileWarning, line.file.name, line.line)
        return entry

    def _why(self, described: Described) -> tuple[str, str]:
        """The reason for compiling, and what would avoid it."""
        candidates = []
        if self._freed:
            number, earlier, change = self._freed
            others = (each for each in changed_arguments(earlier, described) if each.what != change.what)
            candidates.append((number, [change, *others]))
        for entry in self.entries:
            reads = changed_reads(entry.compilation.program.guards)
            candidates.append((entry.number, [*changed_arguments(entry.arguments, described), *reads]))
        return in_words(nearest(candidates)) if candidates else ("first call", "")

    def drop(self, entry: Entry, guard: Guard | None) -> None:
        if entry in self.entries:
            self.entries = [other for other in self.entries if other is not entry]
            what = guard.label if guard else self.name
            self._freed = entry.number, entry.arguments, Change(what, f"`{what}` was replaced", KEEP_IT)


def _dropper(cache: Cache, entry: Entry) -> Callable[[], None]:
    """An entry that depends on a deleted Cell can never be used again, and would keep its Parameters."""
    cache_ref, entry_ref = weakref.ref(cache), weakref.ref(entry)

    def drop() -> None:
        if (cache := cache_ref()) and (entry := entry_ref()):
            guards = entry.compilation.program.guards.all
            gone = (
                each for each in guards if isinstance(each.expected, weakref.ref) and each.expected() is None
            )
            cache.drop(entry, next(gone, None))

    return drop


_ALL: weakref.WeakSet[Cache] = weakref.WeakSet()


def all_caches() -> list[Cache]:
    """Those of every function that is still alive and has been compiled."""
    return sorted(_ALL, key=lambda cache: cache.name)


class HoldsItsCache:
    """A base for what is called often, and so keeps its cache at hand once that has been looked up.

    It also holds the caches of its transforms and methods, so that they are all freed together.
    """

    __slots__ = ("__cache__", "__caches__")
    declared_inputs: Sequence[Any] = ()
    _jit_level: str | None = None

    def __getstate__(self) -> object:
        """A copy compiles for itself: these graphs read the Parameters of the original."""
        state = object.__getstate__(self)
        if not isinstance(state, tuple):
            return state
        return state[0], {
            name: value for name, value in state[1].items() if name not in ("__cache__", "__caches__")
        }


cache_at_hand: Callable[[HoldsItsCache], Cache] = vars(HoldsItsCache)["__cache__"].__get__
"""Raises AttributeError if it has not been looked up. Like `own_slot`, it asks no `__getattr__`."""


def own_slot(thing: Any, name: str) -> Any:
    """Not by `getattr`: a Cell whose `__getattr__` asks the Cell inside it would get that one's graphs."""
    try:
        return object.__getattribute__(thing, name)
    except AttributeError:
        return None


_BY_FUNCTION: weakref.WeakKeyDictionary[Any, dict[Hashable, Cache]] = weakref.WeakKeyDictionary()


def cache_of(root: Any, variant: Hashable, name: str) -> Cache:
    """The cache for one transform of a function. `grad(f)` finds the same one each time it is written."""
    if hasattr(root, "__func__"):
        root, variant = root.__self__, (root.__func__, variant)
    if isinstance(root, HoldsItsCache):
        if own_slot(root, "__caches__") is None:
            object.__setattr__(root, "__caches__", {})
        caches: dict[Hashable, Cache] = root.__caches__  # type: ignore[attr-defined]
    else:
        compares: Any = type(root).__eq__
        is_keyable = type(root).__weakrefoffset__ and compares is object.__eq__
        caches = _BY_FUNCTION.setdefault(root, {}) if is_keyable else {}
    if (cache := caches.pop(variant, None)) is None:
        cache = Cache(name)
        _make_room(caches)
    caches[variant] = cache  # the most recently asked for is last
    return cache


def _make_room(caches: dict[Hashable, Cache]) -> None:
    """Each new set of `weights` makes a variant, and the graphs of the earlier ones keep those alive.

    A transform that is still in use holds its own cache, and so loses nothing.
    """
    for age, (variant, cache) in enumerate(reversed(list(caches.items())), 1):
        is_stale = cache.entries and not any(entry.is_valid() for entry in cache.entries)
        if variant and (is_stale or age >= MAX_VARIANTS):
            del caches[variant]
