"""A pass made from one rule of the user's, which looks at a node and may give a better expression for it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from msnb.core import dispatch, recording
from msnb.core.errors import NeedsValueError
from msnb.core.parameter import Parameter
from msnb.core.tensor import Tensor
from msnb.frontend.objects.origins import users_lines
from msnb.ir.graph import Const, Graph, Node, Value
from msnb.ir.types import TensorType, fits
from msnb.passes.optimize.fold import Folder
from msnb.primitives import OPS

SHOWN_DEPTH = 3

_HAS_NO_NUMBERS = (
    "a rule sees types, and no numbers. Match a constant with `Constant(1)` rather than `1`, "
    "and compare terms with `is`"
)


class Term(Tensor):
    """A tensor of the graph, and how it is computed. In a `match`, write `Term(op, inputs)`.

    It can be used as any Tensor can: operations on it make the nodes of a replacement.
    """

    __slots__ = ("_terms", "_value")
    __match_args__ = ("op", "inputs")
    _terms: _Terms
    _value: Value

    def __init__(self, *parts: Any, **named: Any) -> None:
        raise TypeError(
            f"`{type(self).__name__}(...)` is a pattern, and belongs after `case`. Compute a replacement as "
            "any tensor is computed, as in `ops.exp(a + b)`, `a * 2` or `ops.full_like(term, 2)`"
        )

    @property
    def op(self) -> str:
        """The operation of the node that makes it; or "constant"; or "input", of a graph or a loop."""
        node = self._terms.makers.get(self._value)
        return node.op if node else "constant" if isinstance(self._value, Const) else "input"

    @property
    def inputs(self) -> list[Any]:
        """That node's operands. A rule cannot see into side effects or control flow, which have none here."""
        node = self._terms.makers.get(self._value)
        return [self._terms[value] for value in node.inputs] if node and _is_plain(node) else []

    @property
    def attrs(self) -> dict[str, Any]:
        """That node's attributes, such as the `axes` of a sum."""
        node = self._terms.makers.get(self._value)
        return dict(node.attrs) if node and _is_plain(node) else {}

    def _text(self, depth: int) -> str:
        if self.op == "Load":
            return f"Load({self._terms.makers[self._value].inputs[0].name})"
        if not self.inputs:
            return self._value.name or self.op
        parts = (
            each._text(depth - 1) if isinstance(each, Term) else _size_text(each) for each in self.inputs
        )
        return f"{self.op}({', '.join(parts) if depth else '...'})"

    def __repr__(self) -> str:
        return self._text(SHOWN_DEPTH)

    __str__ = __repr__


def _size_text(operand: Any) -> str:
    return repr(operand) if isinstance(operand, int | float) else "?"


class Constant(Term):
    """A constant whose elements are all one number. In a `match`, write `Constant(number)`."""

    __slots__ = ("number",)
    __match_args__ = ("number",)
    number: bool | int | float

    def _text(self, depth: int) -> str:
        return f"{self.number:g}"


class _Terms(dict[Value, Any]):
    """The terms of one call of a rule. There is one for each value, so `a is b` tells if two are the same."""

    def __init__(self, makers: Mapping[Value, Node]) -> None:
        self.makers = makers

    def __missing__(self, value: Value) -> Any:
        if not isinstance(value.type, TensorType):
            return dispatch.wrap(value)
        data = np.asarray(value.data if type(value) is Const else ())
        term: Term
        if data.size and (not any(data.strides) or (data == data.flat[0]).all()):
            term = Constant._of(value)
            term.number = data.flat[0].item()
        else:
            term = Term._of(value)
        term._terms, term._value = self, value
        return self.setdefault(value, term)


def _is_plain(node: Node) -> bool:
    """Whether it only computes one tensor from its operands, so that an equal expression can replace it."""
    is_pure = node.op in OPS and not OPS[node.op].effect
    return is_pure and len(node.outputs) == 1 and isinstance(node.outputs[0].type, TensorType)


class _Replacement(recording.Recorder):
    """Collects the nodes that a rule makes."""

    def known(self, operand: Any) -> Any:
        value = self.value_of(operand)
        return value.data if isinstance(value, Const) else super().known(operand)

    def recorded(self, node: Node) -> None:
        if OPS[node.op].effect:
            raise TypeError(f"a replacement cannot have a side effect, and `{node.op}` is one")


UserRewrite = Callable[[Term], Any]


def apply_rule(rule: UserRewrite, graph: Graph) -> Graph:
    """Offer each plain node to `rule` once, in program order. What the rule makes is not offered again."""
    return _RuleApplier(rule).run(graph)


class _RuleApplier(Folder):
    """It folds as well, since a replacement may compute with constants."""

    def __init__(self, rule: UserRewrite) -> None:
        super().__init__()
        self.rule = rule
        self.makers: dict[Value, Node] = {}
        self.made: set[int] = set()  # the uids of the rule's own nodes

    def visit_unfolded(self, node: Node) -> None:
        replacement = _Replacement()
        replacement.stand_in_for(node)
        is_offered = _is_plain(node) and node.uid not in self.made
        if not is_offered or (result := self.ask(node, replacement)) is node.outputs[0]:
            self.keep(node)
            self.makers.update(dict.fromkeys(node.outputs, node))
            return
        nodes = replacement.region.nodes
        if any(node.outputs[0] in each.inputs for each in nodes):  # the replacement builds on the term itself
            self.makers.update(dict.fromkeys(self.add(node), node))
        if any(result in each.outputs for each in nodes):
            result.name = node.outputs[0].name
        self.made.update(each.uid for each in nodes)
        self.visit_all(nodes)
        self.replace(node.outputs, self.lookup([result]))

    def ask(self, node: Node, replacement: _Replacement) -> Value:
        """The value that the rule wants in place of the node's."""
        [old] = node.outputs
        self.makers[old] = node
        try:
            with recording.using(replacement):
                answer = self.rule(_Terms(self.makers)[old])
            return old if answer is None else _checked(answer, old, replacement)
        except Exception as error:
            name = self.rule.__name__
            has_compared = any(each.op in ("equal", "not_equal") for each in replacement.region.nodes[-1:])
            if isinstance(error, NeedsValueError) or has_compared and type(error) is ValueError:
                error.args = (_HAS_NO_NUMBERS,)
            for line in users_lines(error)[-1:]:
                error.add_note(str(line))
            error.add_note(f"The pass `{name}` failed on this `{node.op}`:\n{node.source.excerpt()}")
            error.add_note(f"Mend the pass, or take it out with `remove_pass({name!r})`.")
            raise


def _checked(answer: Any, old: Value, replacement: _Replacement) -> Value:
    if not isinstance(answer, Tensor) or isinstance(answer, Parameter):
        raise TypeError(
            f"a rule must return a Tensor or None, and this one returned {type(answer).__name__}. "
            "For a number, return `ops.full_like(term, number)`"
        )
    new = replacement.value_of(answer)
    if not fits(new.type, old.type):
        raise TypeError(f"a replacement must keep the type {old.type}, and this one is {new.type}")
    return new
