"""Reading and writing attributes. A property is the user's code like any other, so the front end runs it."""

from __future__ import annotations

import enum
import functools
import types
from typing import Any

import numpy as np

from msnb.core.interop.proxies import ArrayProxy, Proxy
from msnb.core.operands import Number, Opaque, Operand
from msnb.core.parameter import Parameter
from msnb.frontend.calls import arrays, calls, compile_time, stand_ins
from msnb.frontend.objects import prelude
from msnb.frontend.objects.functions import Choice, Function
from msnb.frontend.objects.origins import ATOMS, has_hidden_state, is_plain_object, origin_of
from msnb.frontend.objects.places import MISSING, Attribute, in_classes, member_of_class
from msnb.frontend.paths import control, host
from msnb.frontend.paths.trace import Trace
from msnb.ir.callers import Origin
from msnb.ir.errors import CompileError


def class_member(trace: Trace, cls: type, name: str, after: type | None = None) -> Any:
    """What a class, or one that it inherits from, defines under a name."""
    classes = cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
    member = in_classes(classes, name)
    if origin_of(cls) is Origin.USER:
        subject = next((each for each in classes if name in vars(each)), cls) if after else cls
        if not any(
            Attribute(each, name) in layer for layer in trace.heap.layers if layer for each in classes
        ):
            trace.watcher.require(
                f"{cls.__name__}.{name}", member_of_class, subject, name, member_of_class(subject, name)
            )
        if not trace.heap.born(member):
            trace.watcher.admit(member, f"{cls.__name__}.{name}")
    return member


def special(trace: Trace, value: Any, name: str) -> Any:
    """The bound method for an operator such as `__add__`, if it is Python code that the front end follows."""
    if (
        type(value) in ATOMS
        or isinstance(value, Operand)
        or origin_of(type(value)) not in (Origin.USER, Origin.LIBRARY)
    ):
        return None
    member = class_member(trace, type(value), name)  # that there is none must stay true as well
    if (
        isinstance(member, Function)
        or isinstance(member, types.FunctionType)
        and origin_of(member) is not Origin.PURE
    ):
        return types.MethodType(member, value)
    return None


def _is_left_to_python(owner: Any, name: str) -> bool:
    return (
        isinstance(owner, Opaque) or isinstance(owner, Number) and name not in ("real", "imag", "conjugate")
    )


def method_of(trace: Trace, owner: Any, name: str) -> Any:
    """An attribute that is about to be called."""
    if _is_left_to_python(owner, name):
        return functools.partial(host.call_method, owner, name)
    return get_attribute(trace, owner, name)


def call_method(trace: Trace, owner: Any, name: str, *args: Any) -> Any:
    return calls.call(trace, method_of(trace, owner, name), args, {})


def attribute_or(trace: Trace, owner: Any, name: str, default: Any) -> Any:
    try:
        return trace.checked(get_attribute(trace, owner, name))
    except AttributeError as error:
        if isinstance(error, CompileError):
            raise
        return default


def get_attribute(trace: Trace, owner: Any, name: str) -> Any:
    if _is_left_to_python(owner, name):
        return host.defer(trace, getattr, (owner, name), {})
    if isinstance(owner, Choice):
        return control.with_choices_made(trace, get_attribute, owner, name)
    if name == "dtype":
        trace.eigenvalues.dtype_is_read(owner)
    if isinstance(owner, Proxy):
        return arrays.attribute(trace, owner, name)
    if isinstance(owner, Operand) and not (isinstance(owner, Parameter) and name in vars(owner)):
        if name in stand_ins.ABOUT_THE_SHAPE:
            stand_ins.require_true_shape(trace, owner)
        if isinstance(owner, Parameter) and not hasattr(type(member_of_class(type(owner), name)), "__get__"):
            trace.heap.read(Attribute(owner, name))  # it may be given an attribute of its own later
        return getattr(owner, name)
    if isinstance(owner, super):
        instance, cls = owner.__self__, owner.__self_class__  # type: ignore[attr-defined]
        member = class_member(trace, cls, name, after=owner.__thisclass__)  # type: ignore[attr-defined]
        return (
            getattr(owner, name)
            if member is MISSING
            else _bound(trace, member, None if instance is cls else instance, cls)
        )
    if isinstance(owner, type) and (member := class_member(trace, owner, name)) is not MISSING:
        return _bound(trace, member, None, owner) if origin_of(owner) is Origin.USER else getattr(owner, name)
    if isinstance(owner, types.ModuleType):
        getattr(owner, name, None)  # a lazy module must store the name before a guard finds it missing
    if isinstance(owner, types.ModuleType | types.FunctionType):
        if (own := trace.heap.read(Attribute(owner, name))) is not MISSING:
            return own
    if isinstance(owner, enum.Enum):  # however the code came by a member, it is its class's
        trace.watcher.admit(owner, f"{type(owner).__name__}.{owner._name_}")
        is_value = member_of_class(type(owner), name) is vars(enum.Enum)["value"]
        return _of_instance(trace, owner, "_value_" if is_value else name)
    if is_plain_object(owner) or isinstance(owner, tuple) and origin_of(type(owner)) is Origin.USER:
        return _of_instance(trace, owner, name)
    value = getattr(owner, name)
    if trace.watcher.is_outside(owner) and (has_hidden_state(owner) or isinstance(owner, types.ModuleType)):
        label = f"{trace.watcher.label(owner)}.{name}"
        trace.watcher.require(label, _any_attribute, owner, name, value)
        trace.watcher.admit(value, label)
    return value


def _any_attribute(owner: Any, name: str) -> Any:
    return getattr(owner, name, MISSING)


def _of_instance(trace: Trace, owner: Any, name: str) -> Any:
    """Python's order: a data descriptor, the object's own attribute, the class's, and last `__getattr__`."""
    if name == "__dict__" and type(owner).__dictoffset__:
        trace.heap.namespaces.add(id(vars(owner)))
        if trace.watcher.is_outside(owner):
            trace.watcher.admit(vars(owner), f"{trace.watcher.label(owner)}.__dict__")
        return vars(owner)
    if special(trace, owner, "__getattribute__"):
        raise trace.error(
            f"`{type(owner).__name__}` defines `__getattribute__`, which compiled code cannot follow"
        )
    member = member_of_class(type(owner), name)
    is_slot = isinstance(member, types.MemberDescriptorType)
    if not hasattr(type(member), "__set__") or is_slot:
        if (own := trace.heap.read(Attribute(owner, name))) is not MISSING:
            return own
    if (member := class_member(trace, type(owner), name)) is not MISSING and not is_slot:
        return _bound(trace, member, owner, type(owner))
    if (fallback := class_member(trace, type(owner), "__getattr__")) is not MISSING:
        return calls.call(trace, fallback, (owner, name), {})
    raise AttributeError(f"'{type(owner).__name__}' object has no attribute '{name}'")


def _bound(trace: Trace, member: Any, instance: Any, cls: type) -> Any:
    if instance is not None and isinstance(member, property) and member.fget is not None:
        return calls.call(trace, member.fget, (instance,), {})
    if instance is not None and isinstance(member, functools.cached_property):
        value = calls.call(trace, member.func, (instance,), {})
        store_attribute(trace, instance, str(member.attrname), value)
        return value
    if not isinstance(member, Function) and (getter := special(trace, member, "__get__")):
        return calls.call(trace, getter, (instance, cls), {})
    return member.__get__(instance, cls) if hasattr(type(member), "__get__") else member


def set_attribute(trace: Trace, owner: Any, name: str, value: Any) -> None:
    """A value of MISSING deletes."""
    hook, args = ("__delattr__", (name,)) if value is MISSING else ("__setattr__", (name, value))
    if isinstance(owner, Choice):
        control.with_choices_made(trace, lambda _, option: set_attribute(trace, option, name, value), owner)
    elif isinstance(owner, Proxy) and name in ("real", "imag") and value is not MISSING:
        setattr(owner, name, value)
    elif isinstance(owner, np.ndarray | ArrayProxy) and name in ("real", "imag") and value is not MISSING:
        calls.call(trace, prelude.fill, (getattr(arrays.latest(trace, owner), name), value), {})
    elif isinstance(owner, Proxy):
        raise trace.error(f"compiled code cannot set the `{name}` of an array argument")
    elif method := special(trace, owner, hook):
        calls.call(trace, method, args, {})
    elif isinstance(owner, Opaque) or has_hidden_state(owner) and trace.watcher.is_outside(owner):
        host.defer(trace, delattr if value is MISSING else setattr, (owner, *args), {})
    elif isinstance(member_of_class(type(owner), hook), types.FunctionType):  # a frozen dataclass's
        compile_time.call_now(trace, getattr(owner, hook), args, {})
    else:
        store_attribute(trace, owner, name, value)


def store_attribute(trace: Trace, owner: Any, name: str, value: Any = MISSING) -> None:
    """What `object.__setattr__` does."""
    member = member_of_class(type(owner), name)
    if isinstance(member, property):
        change, args = (member.fdel, ()) if value is MISSING else (member.fset, (value,))
        if change is None:
            raise AttributeError(f"the property '{name}' of '{type(owner).__name__}' cannot be changed")
        calls.call(trace, change, (owner, *args), {})
    elif setter := special(trace, member, "__set__"):
        calls.call(trace, setter, (owner, value), {})
    else:
        trace.before_change(owner, name)
        Attribute(owner, name).set(value)
        trace.heap.lines[Attribute(owner, name), id(value)] = trace.source
        trace.heap.note_holder(Attribute(owner, name), value)
