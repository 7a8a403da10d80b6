"""Logic on flags, the bool[] values with which passes remember what happened. Constants fold at once."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from msnb.ir.builder import Builder
from msnb.ir.graph import FALSE, TRUE, Const, Value
from msnb.ir.types import FLAG


def as_flag(builder: Builder, condition: Value) -> Value:
    if isinstance(condition, Const):
        return TRUE if condition.data else FALSE
    return condition if condition.type == FLAG else builder.apply("cast", condition, dtype="bool")


def negation(builder: Builder, flag: Value) -> Value:
    return FALSE if flag is TRUE else TRUE if flag is FALSE else builder.apply("logical_not", flag)


def either(builder: Builder, a: Value, b: Value) -> Value:
    if a is TRUE or b is FALSE or a is b:
        return a
    return b if b is TRUE or a is FALSE else builder.apply("logical_or", a, b)


def both(builder: Builder, a: Value, b: Value) -> Value:
    if a is FALSE or b is TRUE or a is b:
        return a
    return b if b is FALSE or a is TRUE else builder.apply("logical_and", a, b)


def any_of(builder: Builder, flags: Iterable[Value]) -> Value:
    start: Value = FALSE
    return functools.reduce(functools.partial(either, builder), flags, start)
