"""From one equation for each value to one for each of the user's variables and layers.

A value that has no name is written where it is used. It gets a letter only if that would repeat much, or
make a line too long.
"""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence

from msnb.core.record import Kind
from msnb.ir.graph import Node
from msnb.ir.types import INT
from msnb.primitives import OPS
from msnb.viz.maths.algebra import NO, YES, assuming, make, negation, rebuilt, times, total, unspread
from msnb.viz.maths.reading import pass_of
from msnb.viz.maths.terms import (
    Apply,
    At,
    Constant,
    Equation,
    Loop,
    Recurrence,
    Statement,
    Symbol,
    Term,
    Variable,
    equations_in,
    is_truth,
    kept,
    operands,
    shape_of,
    size_of,
    subterms,
    variable,
    variables_in,
    walk,
)

LONGEST, REPEATED, INNER = 18, 3, 6
"""The most symbols and operations in a term with no name that is used once, that is used more often, and that
is the argument of a function which the chain rule will repeat it for."""


def tidied(
    statements: list[Statement], results: Sequence[Term], is_differentiated: bool
) -> tuple[list[Statement], list[Term]]:
    for _ in range(2):  # a loop's counter and flag show only once the terms around them are whole
        statements = needed_for(statements, results)
        inliner = _Inliner(statements, results, is_differentiated)
        statements, results = inliner.statements(statements), [*map(inliner.term, results)]
    return needed_for(statements, results), list(results)


def _terms_in(statement: Statement) -> list[Term]:
    if isinstance(statement, Equation):
        return [statement.right, *statement.guard]
    loop = statement.loop
    return [loop.condition, loop.until, *([loop.count] if loop.count else [])]


def needed_for(statements: Sequence[Statement], results: Sequence[Term]) -> list[Statement]:
    needs: dict[Symbol | Loop, list[Term]] = defaultdict(list)
    for each in walk(statements):
        needs[each.left.symbol if isinstance(each, Equation) else each.loop] += _terms_in(each)
    needed, waiting = set[Symbol | Loop](), list(results)
    while waiting:
        for term in subterms(waiting.pop()):
            found: list[Symbol | Loop] = []
            if isinstance(term, Variable):
                found = [term.symbol, *term.symbol.loops]
            elif isinstance(term, Apply) and "loop" in term.attrs:
                found = [term.attrs["loop"]]
            waiting += [term for each in found if each not in needed for term in needs[each]]
            needed.update(found)
    return kept(
        statements, lambda each: (each.left.symbol if isinstance(each, Equation) else each.loop) in needed
    )


def _alternatives(term: Term) -> list[Term]:
    """The terms that it may simply be."""
    return [each for arm in operands(term, "cases")[1:] for each in _alternatives(arm)] or [term]


def _is_curved(term: Term) -> bool:
    """Whether its derivative mentions its operands again, other than as factors."""
    if not isinstance(term, Apply) or term.op in ("cases", "written") or is_truth(term) or not term.args:
        return False
    record = OPS.get(term.op)
    if record is None or record.kind is Kind.COMPOSITE:
        return True
    return record.gradient is not None and not (record.linear or record.linear_in_each)


class _Inliner:
    def __init__(self, statements: Sequence[Statement], results: Sequence[Term], is_differentiated: bool):
        equations = equations_in(statements)
        rights = [each.right for each in equations]
        tests = [
            term for each in walk(statements) if isinstance(each, Recurrence) for term in _terms_in(each)
        ]
        self.uses = Counter(each.symbol for each in variables_in(*rights, *tests, *results))
        self.results = {each.symbol for each in results if isinstance(each, Variable)}
        terms = (term for right in rights for term in subterms(right))
        curved = filter(_is_curved if is_differentiated else _is_general, terms)
        args = (arg for term in curved if isinstance(term, Apply) for arg in term.args)
        self.arguments = {arg.symbol for arg in args if isinstance(arg, Variable)}
        self.becomes: dict[Symbol, Variable] = {}  # a value that is only another's, and has the same name
        for equation in equations:
            for each in _alternatives((operands(equation.right, "written") or [equation.right])[0]):
                if isinstance(each, Variable) and each.symbol.name in (None, equation.left.symbol.name):
                    is_next = equation.left.at is At.NEXT and each is equation.right
                    if is_next or self.uses[each.symbol] == 1:
                        self.becomes.setdefault(each.symbol, equation.left)
        self.firsts = {each.left.symbol: each for each in equations if each.left.at is At.FIRST}
        self.known: dict[Variable, Term] = {}
        self.nodes: dict[Symbol, tuple[Node, ...]] = {}  # of the equations that are gone

    def term(self, term: Term) -> Term:
        return rebuilt(term, self.known.get)

    def statements(self, statements: Sequence[Statement]) -> list[Statement]:
        made: list[Statement] = []
        for each in statements:
            guard = tuple(term for term in map(self.term, each.guard) if term != YES)
            if isinstance(each, Recurrence):
                made.append(Recurrence(each.loop, self.body(each), guard))
                continue
            inner = (node for used in variables_in(each.right) for node in self.nodes.get(used.symbol, ()))
            nodes = tuple(dict.fromkeys([*inner, *each.nodes] if _is_copy(each) else [*each.nodes, *inner]))
            equation = Equation(
                each.left, assuming(self.term(each.right), guard), guard, nodes, each.stands_alone
            )
            made += self.placed(equation)
        return made

    def placed(self, equation: Equation) -> list[Equation]:
        left, symbol = equation.left, equation.left.symbol
        if symbol.is_state:
            return [] if equation.right == left or left in self.known else [equation]
        target = self.becomes.get(symbol)
        if target and target.at is At.NEXT and target.symbol.loops == symbol.loops and self.uses[symbol] > 1:
            if equation.guard == tuple(map(self.term, self.firsts[target.symbol].guard)):
                self.known[left] = target
                return [dataclasses.replace(equation, left=target)]
        if self.is_written_out(equation):
            self.known[left], self.nodes[symbol] = equation.right, equation.nodes
            return []
        return [equation]

    def is_written_out(self, equation: Equation) -> bool:
        symbol, right = equation.left.symbol, equation.right
        size, is_once = size_of(unspread(right)), self.uses[symbol] <= 1
        if is_truth(right) and not shape_of(right) and size <= LONGEST and symbol not in self.results:
            return True
        if equation.stands_alone or symbol in self.results or operands(right, "written") and not is_once:
            return False
        if is_once and symbol in self.becomes:
            return True
        if symbol.name or symbol.layer and not _is_rearranged(right) or _has_several_results(right):
            return isinstance(right, Variable) and right.symbol.name == symbol.name
        if isinstance(right, Apply) and right.op in ("cases", "where") and not is_truth(right):
            return False
        if symbol in self.arguments and (size > INNER or operands(right, "matmul") or _is_general(right)):
            return False
        return size <= (LONGEST if is_once else REPEATED) or _is_rearranged(right)

    def body(self, recurrence: Recurrence) -> list[Statement]:
        loop = recurrence.loop
        nexts = [each for each in recurrence.body if isinstance(each, Equation) and each.left.at is At.NEXT]
        counters = {each.left.symbol: step for each in nexts if (step := _step_of(each)) is not None}
        self.count(loop, counters, At.NOW, At.NEXT)
        body = self.statements(recurrence.body)
        loop.condition, loop.until = self.term(loop.condition), self.term(loop.until)
        loop.count = self.term(loop.count) if loop.count else None
        for each in body:
            if isinstance(each, Equation) and each.left.at is At.NEXT and self.uses[each.left.symbol] == 1:
                self.stop_by(loop, each)
        loop.count = loop.count or _count_of(loop)
        self.count(loop, counters, At.LAST)
        return body

    def count(self, loop: Loop, counters: dict[Symbol, Term], *ats: At) -> None:
        """A variable that goes up in equal steps is written in terms of the number of the pass."""
        for symbol, step in counters.items():
            first = self.term(self.firsts[symbol].right)
            for at in ats:
                self.known[variable(symbol, at)] = total([times(step, pass_of(loop, at)), first], symbol.type)

    def stop_by(self, loop: Loop, flag: Equation) -> None:
        """`break` leaves a flag that only the test reads. Say when the loop stops, in its place."""
        holds = variable(flag.left.symbol)
        first, *rest = operands(loop.condition, "logical_and") or [loop.condition, YES]
        if first == holds and loop.until == NO and self.term(self.firsts[holds.symbol].right) == YES:
            loop.condition, loop.until = rest[0], negation(flag.right)


def _is_copy(equation: Equation) -> bool:
    return isinstance(equation.right, Variable)


def _has_several_results(term: Term) -> bool:
    return isinstance(term, Apply) and term.part is not None


def _is_general(term: Term) -> bool:
    record = OPS.get(term.op) if isinstance(term, Apply) else None
    return _is_curved(term) and (record is None or record.kind is not Kind.ELEMENTWISE)


def _is_rearranged(term: Term) -> bool:
    """Whether it is only a variable, looked at in another way."""
    args = operands(term, "reshape", "broadcast_to", "transpose", "getitem")
    return isinstance(term, Variable) or bool(args) and _is_rearranged(args[0]) and size_of(term) <= INNER


def _step_of(next_value: Equation) -> Term | None:
    symbol = next_value.left.symbol
    if symbol.type != INT:
        return None
    step = make("sub", [next_value.right, variable(symbol)], INT)
    return step if isinstance(step, Constant) else None


def _count_of(loop: Loop) -> Term | None:
    """For `k + first < end`, where the loop changes neither."""
    if loop.until != NO or not (args := operands(loop.condition, "less")) or args[1].type != INT:
        return None
    count = total([args[1], make("sub", [pass_of(loop), args[0]], INT)], INT)
    has_states = any(loop in each.symbol.loops for each in variables_in(count))
    is_inner = has_states or pass_of(loop) in subterms(count)
    return None if is_inner or isinstance(count, Constant) and count.value < 0 else count
