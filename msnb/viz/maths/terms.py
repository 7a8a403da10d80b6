"""Terms, equations and recurrences. A term means what its operation's kernel computes, with broadcasting.

Besides the primitives, a term may apply these:

    cases(c, a, b)       `a` if the one condition `c` holds, and else `b`. The other need not be defined.
    pass(), passes()     the number of the present pass of `attrs["loop"]`, from 0, and how many it makes
    over_passes(a)       the sum of `a` over those passes
    outer(a, b)          the matrix of the products of two vectors' elements
    written(v, p)        `v`, as read from the Parameter `p` that it was written to. Its gradient goes to `p`.
    pullback(f, g)       `g` times the derivative of the term `f` by its operand at `attrs["position"]`
    pushforward(f, t)    that derivative times `t`
    unset()              a value that no path uses
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.ir.types import NumberType, RowType, Shape, TensorType, Type


@dataclass(eq=False)
class Loop:
    """It makes passes while `condition` holds, and none after one in which `until` does."""

    node: Node
    outer: tuple[Loop, ...]
    condition: Term
    until: Term
    count: Term | None = None  # of its passes, if that is known before it starts


@dataclass(eq=False)
class Symbol:
    """A variable. Inside `loops` it has a value for each of their passes."""

    name: str | None
    type: Type
    loops: tuple[Loop, ...] = ()
    is_state: bool = False  # it goes from each pass of its last loop to the next
    layer: str = ""  # the layer whose output it is
    accent: str = ""  # "bar" for the gradient by `of`, or "dot" for its tangent
    of: Symbol | None = None
    data: Any = None  # of a constant that is too large to write out


class At(enum.Enum):
    """Which of a state's values is meant."""

    NOW = enum.auto()
    NEXT = enum.auto()
    FIRST = enum.auto()
    LAST = enum.auto()


@dataclass(frozen=True)
class Variable:
    symbol: Symbol
    at: At
    type: Type = field(compare=False)  # a cast changes this and nothing else


@dataclass(frozen=True)
class Constant:
    value: Any  # a number, or tuples of them
    type: Type = field(compare=False)


@dataclass(frozen=True)
class Apply:
    op: str
    args: tuple[Term, ...]
    type: Type = field(compare=False)
    attrs: Mapping[str, Any] = field(default_factory=dict, hash=False)
    part: int | None = None  # which of several results. Those that it writes to Parameters follow its own


Term = Variable | Constant | Apply
Guard = tuple[Term, ...]
"""The conditions under which something is computed."""


@dataclass
class Equation:
    left: Variable
    right: Term
    guard: Guard = ()
    nodes: tuple[Node, ...] = ()  # the first is the one that gives its value
    stands_alone: bool = False  # it has an effect, so two that look alike may differ


@dataclass(eq=False)
class Recurrence:
    loop: Loop
    body: list[Statement]
    guard: Guard = ()
    is_backward: bool = False


Statement = Equation | Recurrence


def variable(symbol: Symbol, at: At = At.NOW) -> Variable:
    return Variable(symbol, at, symbol.type)


def shape_of(term: Term | Symbol) -> Shape:
    return term.type.shape if isinstance(term.type, TensorType | RowType) else ()


def dtype_of(term: Term) -> Any:
    """None for what holds no numbers, such as a list."""
    type_ = term.type.values if isinstance(term.type, RowType) else term.type
    if isinstance(type_, NumberType):
        return dtypes.to_numpy(
            {float: "float64", int: "int64", complex: "complex128"}.get(type_.kind, type_.kind.__name__)
        )
    return type_.dtype if isinstance(type_, TensorType) else None


def is_truth(term: Term) -> bool:
    return (dtype := dtype_of(term)) is not None and dtypes.is_bool(dtype)


def operands(term: Term, *ops: str) -> tuple[Term, ...]:
    """Its operands if it applies one of `ops`, and else none."""
    return term.args if isinstance(term, Apply) and term.op in ops else ()


def subterms(term: Term) -> Iterator[Term]:
    yield term
    for arg in term.args if isinstance(term, Apply) else ():
        yield from subterms(arg)


def size_of(term: Term) -> int:
    return sum(1 for _ in subterms(term))


def variables_in(*terms: Term) -> Iterator[Variable]:
    return (each for term in terms for each in subterms(term) if isinstance(each, Variable))


def walk(statements: Sequence[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        if isinstance(statement, Recurrence):
            yield from walk(statement.body)


def equations_in(statements: Sequence[Statement]) -> list[Equation]:
    return [each for each in walk(statements) if isinstance(each, Equation)]


def kept(statements: Sequence[Statement], keeps: Callable[[Statement], bool]) -> list[Statement]:
    return [
        each
        if isinstance(each, Equation)
        else Recurrence(each.loop, kept(each.body, keeps), each.guard, each.is_backward)
        for each in statements
        if keeps(each)
    ]
