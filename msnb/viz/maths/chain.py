"""The chain rule for a list of equations: backwards for gradients, and forwards for tangents."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msnb.ir.graph import Node
from msnb.ir.reaching import reached
from msnb.ir.types import Type
from msnb.viz.maths.algebra import assuming, cases, make, negation, number, total, value_of
from msnb.viz.maths.rules import has_slope, pullback, pushforward
from msnb.viz.maths.terms import (
    Apply,
    At,
    Equation,
    Guard,
    Recurrence,
    Statement,
    Symbol,
    Term,
    Variable,
    equations_in,
    operands,
    variable,
)


def _sloped(term: Term) -> Iterator[Symbol]:
    """The variables that it changes smoothly with."""
    if isinstance(term, Variable):
        yield term.symbol
    elif isinstance(term, Apply):
        for position, arg in enumerate(term.args):
            yield from _sloped(arg) if has_slope(term, position) else ()


class _Chain:
    """Only the variables on a way from `wrt` to the results have derivatives."""

    accent: str

    def __init__(self, statements: Sequence[Statement], wrt: Sequence[Symbol], results: Sequence[Term]):
        later, earlier = defaultdict[Symbol, list[Symbol]](list), defaultdict[Symbol, list[Symbol]](list)
        for each in equations_in(statements):
            for used in _sloped(each.right):
                later[used].append(each.left.symbol)
                earlier[each.left.symbol].append(used)
        ends = [symbol for result in results for symbol in _sloped(result)]
        self.active = reached(wrt, later.__getitem__) & reached(ends, earlier.__getitem__)
        self.derivatives: dict[Symbol, Symbol] = {}

    def derivative(self, of: Variable) -> Variable:
        if of.symbol not in self.derivatives:
            self.derivatives[of.symbol] = dataclasses.replace(of.symbol, accent=self.accent, of=of.symbol)
        return variable(self.derivatives[of.symbol], of.at)

    def is_active(self, term: Term) -> bool:
        return not self.active.isdisjoint(_sloped(term))

    def active_positions(self, term: Apply) -> list[int]:
        return [at for at, arg in enumerate(term.args) if has_slope(term, at) and self.is_active(arg)]


@dataclass
class _Share:
    """What one use of a variable adds to its gradient, if `guard` holds."""

    term: Term
    guard: Guard
    nodes: tuple[Node, ...]


Shares = dict[Variable, list[_Share]]


def _gathered(shares: Sequence[_Share], known: Guard, type_: Type) -> Term:
    """Their sum, where `known` holds. Shares from the two arms of a branch become its two cases."""
    shares = [share for share in shares if not any(negation(each) in known for each in share.guard)]
    open_ = [next((each for each in share.guard if each not in known), None) for share in shares]
    terms = [assuming(share.term, known) for share, condition in zip(shares, open_) if condition is None]
    seen: list[Term] = []
    for condition in reversed(open_):  # the first arm's shares came last
        if condition is not None and condition not in seen:
            seen += (sides := [condition, negation(condition)])
            own = [share for share, other in zip(shares, open_) if other in sides]
            then, otherwise = (_gathered(own, (*known, side), type_) for side in sides)
            terms.append(cases(condition, then, otherwise, type_))
    return total(terms, type_)


def _nodes_of(shares: Sequence[_Share]) -> tuple[Node, ...]:
    return tuple(dict.fromkeys(node for share in shares for node in share.nodes))


class Gradients(_Chain):
    """`statements` give the gradient of the scalar `result` by each variable, and last by each of `wrt`."""

    accent = "bar"

    def __init__(self, forward: Sequence[Statement], wrt: Sequence[Symbol], result: Variable) -> None:
        super().__init__(forward, wrt, [result])
        self.result = result
        shares: Shares = defaultdict(list, {result: [_Share(number(1, result.type), (), ())]})
        self.statements = self.reverse(forward, shares)
        self.statements += [self.equation(variable(symbol), shares, ()) for symbol in wrt]

    def equation(
        self, of: Variable, shares: Shares, guard: Guard, otherwise: tuple[Node, ...] = ()
    ) -> Equation:
        own = shares.pop(of, [])
        return Equation(
            self.derivative(of), _gathered(own, guard, of.type), guard, _nodes_of(own) or otherwise
        )

    def reverse(self, forward: Sequence[Statement], shares: Shares) -> list[Statement]:
        made: list[Statement] = []
        for statement in reversed(forward):
            if isinstance(statement, Recurrence):
                made += self.reverse_loop(statement, shares)
            elif statement.left.symbol in self.active:
                g = self.gradient_by(statement, shares, made)
                self.pull(
                    statement.right, statement.left, _Share(g, statement.guard, statement.nodes), shares
                )
        return made

    def gradient_by(self, equation: Equation, shares: Shares, made: list[Statement]) -> Term:
        """A state's gradient comes from the next pass. The pass that computed it may also have used it."""
        left = equation.left
        if left.symbol.is_state:
            here = _gathered(shares.pop(left, []), equation.guard, left.type)
            return total([self.derivative(left), here], left.type)
        own = self.equation(left, shares, equation.guard)
        is_plain = isinstance(own.right, Variable) or value_of(own.right) is not None
        if left == self.result or is_plain and not left.symbol.name:
            return own.right
        made.append(own)
        return own.left

    def pull(self, term: Term, out: Term, share: _Share, shares: Shares) -> None:
        if value_of(share.term) == 0 or not self.is_active(term):
            return
        if isinstance(term, Variable):
            shares[term].append(share)
        elif args := operands(term, "cases"):
            for arm, holds in (args[2], negation(args[0])), (args[1], args[0]):
                self.pull(arm, arm, _Share(share.term, (*share.guard, holds), share.nodes), shares)
        elif isinstance(term, Apply):
            for position in self.active_positions(term):
                arg, g = term.args[position], pullback(term, position, out, share.term)
                self.pull(arg, arg, _Share(g, share.guard, share.nodes), shares)

    def reverse_loop(self, recurrence: Recurrence, shares: Shares) -> list[Statement]:
        loop, guard = recurrence.loop, recurrence.guard
        lefts = [each.left for each in recurrence.body if isinstance(each, Equation)]
        states = [
            left.symbol for left in reversed(lefts) if left.at is At.NEXT and left.symbol in self.active
        ]
        lasts = [self.equation(variable(state, At.LAST), shares, guard, (loop.node,)) for state in states]
        inner: Shares = defaultdict(list)
        body = self.reverse(recurrence.body, inner)
        body += [self.equation(variable(state), inner, guard, (loop.node,)) for state in states]
        for used, own in inner.items():  # each pass adds to the gradient of what they all use
            summed = make("over_passes", [_gathered(own, guard, used.type)], used.type, {"loop": loop})
            shares[used].append(_Share(summed, guard, _nodes_of(own)))
        return [*lasts, Recurrence(loop, body, guard, is_backward=True)] if body else []


class Tangents(_Chain):
    """`statements` give the tangent of each variable, from those of `wrt`."""

    accent = "dot"

    def __init__(self, forward: Sequence[Statement], wrt: Sequence[Symbol], results: Sequence[Term]) -> None:
        super().__init__(forward, wrt, results)
        self.statements = self.push_all(forward)

    def push_all(self, forward: Sequence[Statement]) -> list[Statement]:
        made: list[Statement] = []
        for each in forward:
            if isinstance(each, Recurrence):
                made += (
                    [Recurrence(each.loop, body, each.guard)] if (body := self.push_all(each.body)) else []
                )
            elif each.left.symbol in self.active:
                tangent = self.push(each.right, each.left)
                made.append(Equation(self.derivative(each.left), tangent, each.guard, each.nodes))
        return made

    def push(self, term: Term, out: Term) -> Term:
        if not self.is_active(term):
            return number(0, term.type)
        if isinstance(term, Variable):
            return self.derivative(term)
        assert isinstance(term, Apply)
        if args := operands(term, "cases"):
            return cases(args[0], self.push(args[1], args[1]), self.push(args[2], args[2]), term.type)
        tangents = {at: self.push(term.args[at], term.args[at]) for at in self.active_positions(term)}
        parts = [pushforward(term, at, out, each) for at, each in tangents.items() if value_of(each) != 0]
        return total(parts, term.type)
