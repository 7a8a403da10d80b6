"""The guards of a hot graph as one generated function, which is far quicker than a loop over them.

It only says whether everything is still the very same object. If not, the guards themselves decide.
"""

from __future__ import annotations

import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from msnb.core.parameter import Parameter
from msnb.core.storage import CONTENTS_CODE
from msnb.core.tensor import Tensor
from msnb.frontend.guards.guards import Guard, all_attributes, class_of, is_member, member_attributes
from msnb.frontend.objects.places import MISSING, Attribute, Contents, Entry, is_slot, member_of_class
from msnb.frontend.objects.source import own_code

_FUNCTION = """\
def check():
    try:
{}
        return True
    except (KeyError, AttributeError):
        return False
"""


def quick_check(guards: list[Guard]) -> Callable[[], bool]:
    """The guards must hold now."""
    writer = _Writer({id(guard.subject()) for guard in guards if guard.fetch is member_attributes})
    whole = {id(guard.subject()) for guard in guards if guard.fetch is all_attributes}
    needed = [guard for guard in guards if not (_is_in_dict(guard) and id(guard.subject()) in whole)]
    conditions = dict.fromkeys(condition for guard in needed for condition in writer.conditions(guard))
    conditions.update(dict.fromkeys(writer.absences()))
    lines = "\n".join(f"        if not ({condition}): return False" for condition in conditions)
    exec(_FUNCTION.format(lines), writer.namespace)
    check: Callable[[], bool] = writer.namespace.pop("check")
    return check


def _is_in_dict(guard: Guard) -> bool:
    subject = guard.subject()
    return (
        guard.fetch is Attribute.fetch and hasattr(subject, "__dict__") and not is_slot(subject, guard.name)
    )


class _Writer:
    def __init__(self, with_known_keys: set[int]) -> None:
        self.with_known_keys = with_known_keys  # such an object cannot have gained an attribute
        self.namespace: dict[str, Any] = {"__name__": __name__}
        self.constants: dict[int, str] = {}
        self.variables: dict[int, str] = {}
        self.absent: dict[type, set[str]] = {}

    def key(self, name: Any) -> str:
        """A literal is quicker than a name. `ascii` quotes any text so that it stays text."""
        return ascii(name) if type(name) is str else self.constant(name)

    def constant(self, thing: Any) -> str:
        if thing is None or type(thing) is bool:
            return repr(thing)
        name = self.constants.setdefault(id(thing), f"c{len(self.constants)}")
        self.namespace[name] = thing
        return name

    def referred_to(self, reference: Callable[[], Any]) -> str:
        """What a guard holds weakly is held weakly here too."""
        is_weak = isinstance(reference, weakref.ref) and reference() is not MISSING
        return f"{self.constant(reference)}()" if is_weak else self.constant(reference())

    def entry(self, mapping: str, name: str, expected: str) -> str:
        if expected == self.constant(MISSING):
            return f"{self.key(name)} not in {mapping}"
        return f"{mapping}[{self.key(name)}] is {expected}"

    def conditions(self, guard: Guard) -> Iterator[str]:
        subject, fetch, name = guard.subject(), guard.fetch, guard.name
        it, expected = self.referred_to(guard.subject), self.referred_to(guard.expected)
        if fetch is Entry.fetch and type(subject) is dict:
            yield self.entry(it, name, expected)
        elif _is_in_dict(guard):
            if name in vars(subject) or id(subject) not in self.with_known_keys:
                yield self.entry(self.dict_of(guard), name, expected)
        elif fetch is getattr and type(subject) is types.SimpleNamespace:
            yield self.entry(self.dict_of(guard), name, expected)
        elif fetch is Contents.fetch and isinstance(subject, Tensor):
            yield f"{CONTENTS_CODE.format(it)} is {expected}"
        elif fetch is all_attributes or fetch is member_attributes:
            yield from self.attributes(guard)
        elif fetch is class_of:
            yield f"type({it}) is {expected}"
        elif fetch is member_of_class:
            yield from self.class_member(it, subject, name, expected)
        elif fetch is own_code:
            yield f"{it}.__code__ is {expected}"
        elif it in self.namespace and fetch(subject, name) is guard.expected():
            yield f"{self.constant(fetch)}({it}, {self.constant(name)}) is {expected}"
        else:  # it makes a new snapshot each time, or its subject may be gone
            yield f"{self.constant(guard)}.holds()"

    def dict_of(self, guard: Guard) -> str:
        """It is fetched where it is first needed, and kept in a variable."""
        if (key := id(guard.subject())) in self.variables:
            return self.variables[key]
        if isinstance(guard.subject(), Parameter):  # its `__getattr__` makes every attribute slow to fetch
            return self.constant(vars(guard.subject()))
        self.variables[key] = f"v{len(self.variables)}"
        return f"({self.variables[key]} := {self.referred_to(guard.subject)}.__dict__)"

    def attributes(self, guard: Guard) -> Iterator[str]:
        attributes = vars(guard.subject())
        if isinstance(guard.subject(), Parameter) and {*map(type, attributes.values())} <= {str, bool}:
            yield f"{self.dict_of(guard)} == {self.constant(dict(attributes))}"  # a model has many of these
            return
        if sum(map(is_member, attributes.values())) > 1:  # the order of a Cell's layers and Parameters counts
            yield f"[*{self.dict_of(guard)}] == {self.constant([*attributes])}"
        else:
            yield f"len({self.dict_of(guard)}) == {len(attributes)}"
        for name, value in attributes.items():
            item = f"{self.dict_of(guard)}[{self.key(name)}]"
            if guard.fetch is all_attributes or is_member(value) or isinstance(value, tuple):
                yield f"{item} is {self.constant(value)}"
            else:
                yield f"type({item}) is {self.constant(type(value))}"

    def class_member(self, it: str, cls: type, name: str, expected: str) -> Iterator[str]:
        yield f"{it}.__mro__ is {self.constant(cls.__mro__)}"
        for each in cls.__mro__:
            if name in vars(each):
                yield self.entry(self.constant(vars(each)), name, expected)
                return
            self.absent.setdefault(each, set()).add(name)

    def absences(self) -> Iterator[str]:
        """That no class has gained a name that was found further on, or nowhere."""
        for cls, names in self.absent.items():
            if cls is not object:  # it cannot change
                yield f"{self.constant(vars(cls).keys().isdisjoint)}({self.constant(tuple(names))})"
