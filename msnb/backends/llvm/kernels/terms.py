"""What a loop computes at each place, as a graph of small functions over its inputs.

A loop could do with one function for its whole body. But apart, the terms show what each result needs. So a
result can be dropped, or another loop can compute it for itself.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from msnb.backends.llvm.plans.views import Picked, View
from msnb.backends.llvm.registers.emitter import Var

Source = View | Picked

_numbers = itertools.count()


@dataclass(eq=False)
class Term:
    function: Callable[..., Any]  # of what its operands are in registers; it gives a Var, or several
    operands: Sequence[Term | Source]
    cost: int = -1  # in instructions, once it has been written
    number: int = field(default_factory=lambda: next(_numbers), init=False)  # higher than its operands'

    def __getitem__(self, index: int) -> Term:
        return Term(lambda several: several[index], [self])


Formula = Term | Source


def terms_in(formulas: Iterable[Formula]) -> list[Term]:
    """Each once, and after its operands."""
    found, waiting = set[Term](), list(formulas)
    while waiting:
        if isinstance(each := waiting.pop(), Term) and each not in found:
            found.add(each)
            waiting += each.operands
    return sorted(found, key=lambda term: term.number)


def sources_in(formulas: Sequence[Formula]) -> list[Source]:
    operands = (operand for term in terms_in(formulas) for operand in term.operands)
    return [each for each in dict.fromkeys([*operands, *formulas]) if not isinstance(each, Term)]


def substituted(formulas: Sequence[Formula], sources: Mapping[Any, Formula]) -> list[Formula]:
    """With something else in place of some of the sources."""
    new = dict(sources)
    for term in terms_in(formulas):
        if any(operand in new for operand in term.operands):
            new[term] = replace(term, operands=[new.get(each, each) for each in term.operands])
    return [new.get(each, each) for each in formulas]


def computed(formulas: Sequence[Formula], loaded: Mapping[Source, Var]) -> list[Var]:
    values: dict[Any, Any] = dict(loaded)
    lines = next(iter(loaded.values())).code.lines
    for term in terms_in(formulas):
        start = len(lines)
        values[term] = term.function(*(values[each] for each in term.operands))
        term.cost = sum(map(_cost_of, lines[start:]))
    return [values[each] for each in formulas]


def _cost_of(line: str) -> int:
    if "@lanes." in line:  # a call of the C library for each lane
        return 500
    return 8 if "div " in line or "sqrt" in line else 1
