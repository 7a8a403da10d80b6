"""Algebraic simplification: small rewrites, each of which keeps the result.

Floats rule some familiar ones out. `x * 0` is not 0 when x is infinite, nor is `x - x`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.core.broadcasting import broadcast
from msnb.core.record import Kind, Trait, has_trait
from msnb.core.rules.complex_numbers import is_complex_type
from msnb.ir import dtypes
from msnb.ir.builder import substitute
from msnb.ir.graph import Const, Graph, Node, Region, Value
from msnb.ir.types import TensorType, fits
from msnb.passes.optimize.cse import value_key
from msnb.passes.optimize.dce import only_results
from msnb.passes.optimize.fold import Folder
from msnb.primitives import OPS

MadeBy = Callable[[Value, str], Node | None]
"""`made_by(value, op)` is the node that defines the value, if it is an `op`."""

Rewrite = Node | Sequence[Value] | None
"""A simpler node with the same outputs, or values that can stand for the outputs, or no change."""

Simplification = Callable[[Node, MadeBy], Rewrite]

_SIMPLIFICATIONS: dict[str | Kind, list[Simplification]] = defaultdict(list)


def _rule(*ops: str | Kind) -> Callable[[Simplification], Simplification]:
    def register(rule: Simplification) -> Simplification:
        for op in ops:
            _SIMPLIFICATIONS[op].append(rule)
        return rule

    return register


def _only_element(value: Value) -> Any:
    """The number that fills a constant tensor, or None."""
    if type(value) is not Const or not isinstance(value.type, TensorType) or not value.data.size:
        return None
    data = value.data
    return data.flat[0] if data.size == 1 or not any(data.strides) else None


_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1, "pow": 1, "logical_and": 1, "logical_or": 0}


@_rule(*_NEUTRAL)
def _neutral_operand(node: Node, made_by: MadeBy) -> Rewrite:
    """x + 0, 1 * x, x / 1 and the like are x."""
    x, y = node.inputs
    if node.forward is None and node.op != "add" and is_complex_type(x.type):
        return None  # even a factor of 1 mixes the two parts, which makes NaN of an infinity
    if _only_element(y) == _NEUTRAL[node.op]:
        return [x]
    return [y] if has_trait(node, Trait.COMMUTATIVE) and _only_element(x) == _NEUTRAL[node.op] else None


@_rule("pow")
def _square(node: Node, made_by: MadeBy) -> Rewrite:
    """x ** 2 is x * x."""
    x, power = node.inputs
    return (
        node.but(op="mul", inputs=(x, x))
        if _only_element(power) == 2 and x.type == node.outputs[0].type
        else None
    )


@_rule("where")
def _the_condition_itself(node: Node, made_by: MadeBy) -> Rewrite:
    """where(c, True, False) is c."""
    condition, then, otherwise = node.inputs
    is_same = (_only_element(then), _only_element(otherwise)) == (True, False)
    return [condition] if is_same and condition.type == node.outputs[0].type and _shape(condition) else None


@_rule("neg", "logical_not", "conj")
def _twice_undone(node: Node, made_by: MadeBy) -> Rewrite:
    """--x is x."""
    inner = made_by(node.inputs[0], node.op)
    return inner and inner.inputs


_OPPOSITE = {"add": "sub", "sub": "add"}


@_rule(*_OPPOSITE)
def _negated_term(node: Node, made_by: MadeBy) -> Rewrite:
    """x + -y is x - y, and x - -y is x + y."""
    negation = made_by(node.inputs[1], "neg")
    return negation and node.but(op=_OPPOSITE[node.op], inputs=(node.inputs[0], *negation.inputs))


@_rule("add")
def _scattered_term(node: Node, made_by: MadeBy) -> Rewrite:
    """The gradient of `x[i]` is zeros but for one part, so a loop over `i` should add only that part."""
    for term, other in (node.inputs, node.inputs[::-1]):
        scatter = made_by(term, "add_at")
        if scatter and not scatter.strategy and _only_element(scatter.inputs[0]) == 0:
            if _shape(other) == _shape(term):
                return node.but(op="add_at", inputs=(other, *scatter.inputs[1:]), attrs=scatter.attrs)
    return None


@_rule("reshape", "broadcast_to", "sum_to", "cast")
def _already_so(node: Node, made_by: MadeBy) -> Rewrite:
    """Giving a tensor the type that it has does nothing."""
    type_ = node.inputs[0].type
    return node.inputs[:1] if type_ == node.outputs[0].type and _shape(node.inputs[0]) is not None else None


@_rule("reshape")
def _reshaped_twice(node: Node, made_by: MadeBy) -> Rewrite:
    """Only the last of two reshapes matters."""
    inner = made_by(node.inputs[0], "reshape")
    return inner and node.but(inputs=(inner.inputs[0], *node.inputs[1:]))


@_rule("transpose")
def _transposed_twice(node: Node, made_by: MadeBy) -> Rewrite:
    """Two transposes are one, and a transpose that moves no axis is none."""
    axes = node.attrs["axes"]
    if inner := made_by(node.inputs[0], "transpose"):
        return node.but(
            inputs=inner.inputs, attrs={"axes": tuple(inner.attrs["axes"][axis] for axis in axes)}
        )
    return node.inputs if axes == tuple(sorted(axes)) else None


@_rule(Kind.ELEMENTWISE)
def _broadcast_anyway(node: Node, made_by: MadeBy) -> Rewrite:
    """An elementwise operation broadcasts by itself, so an operand need not be broadcast first."""
    for index, value in enumerate(node.inputs):
        if inner := made_by(value, "broadcast_to"):
            smaller = inner.inputs[0]
        elif (element := _only_element(value)) is not None and _shape(value):
            smaller = Const(np.asarray(element))
        else:
            continue
        inputs = (*node.inputs[:index], smaller, *node.inputs[index + 1 :])
        shapes: list[Any] = [*map(_shape, inputs)]
        if None not in shapes and broadcast(*shapes) == _shape(node.outputs[0]):
            return node.but(inputs=inputs)
    return None


@_rule("stop_gradient", "custom_grad")
def _only_for_gradients(node: Node, made_by: MadeBy) -> Rewrite:
    """Once every gradient has been taken, these just pass their operands on."""
    return node.inputs[node.attrs.get("inputs", 0) :]


@_rule("row_indices", "row_values")
def _part_of_rows(node: Node, made_by: MadeBy) -> Rewrite:
    """A part of a RowTensor is what it was made from."""
    rows = made_by(node.inputs[0], "make_rows")
    return rows and [rows.inputs[node.op == "row_values"]]


@_rule("pop")
def _just_pushed(node: Node, made_by: MadeBy) -> Rewrite:
    """What is popped is what was pushed."""
    push = made_by(node.inputs[0], "push")
    return push and push.inputs


def _shape(value: Value) -> tuple[int | None, ...] | None:
    """A tensor's shape, if all of it is known."""
    return value.type.shape if isinstance(value.type, TensorType) and value.type.size is not None else None


def simplify(graph: Graph) -> Graph:
    return _Simplifier(keeps_signs=any(map(_tells_zeros_apart, graph.nodes()))).run(graph)


def _tells_zeros_apart(node: Node) -> bool:
    """A division or a power does not, if its divisor or its exponent is a positive constant.

    The sign of a complex number's zero part says on which side of a branch cut it lies.
    """
    if any(is_complex_type(value.type) for value in node.inputs):
        return True
    return has_trait(node, Trait.SIGNED_ZEROS) and not (_only_element(node.inputs[-1]) or 0) > 0


def _may_clear_a_sign(node: Node) -> bool:
    """-0.0 + 0 is 0.0. A backward node adds zeros only where eager code adds nothing."""
    is_float = isinstance(type_ := node.outputs[0].type, TensorType) and dtypes.is_inexact(type_.dtype)
    return node.op == "add" and node.forward is None and is_float


class _Simplifier(Folder):
    """It folds as well, since a rewrite can leave a node with only constants."""

    def __init__(self, keeps_signs: bool) -> None:
        super().__init__()
        self.keeps_signs = keeps_signs  # of zeros
        self.makers: dict[Value, Node] = {}
        self.sharded_calls: dict[int | None, int] = {}  # by uid: which call of an operator a node is part of
        self.own_call: int | None = None  # the one whose gradient the present node is part of

    def made_by(self, value: Value, op: str) -> Node | None:
        node = self.makers.get(value)
        if node is None or node.op != op:
            return None
        return None if node.strategy and node.strategy.call.uid != self.own_call else node

    def visit_unfolded(self, node: Node) -> None:
        if node.regions:
            self.add(self.without_constant_results(self.with_rewritten_regions(node)))
            return
        if node.strategy:  # even an operator that changes no number may be there to change a layout
            self.add(node)
            if has_trait(node, Trait.PERMUTES):  # which the operator's own gradient undoes
                self.makers[node.outputs[0]] = node
            self.sharded_calls[node.uid] = node.strategy.call.uid
            return
        self.own_call = self.sharded_calls.get(node.forward)
        of_its_kind = _SIMPLIFICATIONS.get(OPS[node.op].kind, ()) if node.op in OPS else ()
        for rule in (*_SIMPLIFICATIONS.get(node.op, ()), *of_its_kind):
            if rule is _neutral_operand and self.keeps_signs and _may_clear_a_sign(node):
                continue
            rewrite = rule(node, self.made_by)
            if isinstance(rewrite, Node):
                self.visit(rewrite)
                return
            if rewrite and all(fits(new.type, old.type) for new, old in zip(rewrite, node.outputs)):
                self.replace(node.outputs, rewrite)
                return
        self.makers.update(dict.fromkeys(self.add(node), node))

    def without_constant_results(self, node: Node) -> Node:
        """Drop each result that is the same whichever way the `if` or the loop goes."""
        same = [_settled_result(node, index) for index in range(len(node.outputs))]
        settled = {index: value for index, value in enumerate(same) if value is not None}
        if not settled:
            return node
        self.replace([node.outputs[index] for index in settled], [*settled.values()])
        regions = tuple(_with_params_as(region, settled) for region in node.regions)
        return only_results(node.but(regions=regions), [value is None for value in same])


def _settled_result(node: Node, index: int) -> Value | None:
    first, second = node.regions
    if not node.repeats:
        then, otherwise = first.exit.inputs[index], second.exit.inputs[index]
        is_condition = _only_element(then) is np.True_ and _only_element(otherwise) is np.False_
        if is_condition and node.inputs[0].type == node.outputs[index].type:
            return node.inputs[0]
        return then if value_key(then) == value_key(otherwise) else None
    initial = node.inputs[index]
    passed_on = (
        (first.exit.inputs[index + 1], first.params[index]),
        (second.exit.inputs[index], second.params[index]),
    )
    return (
        initial if all(new is old or value_key(new) == value_key(initial) for new, old in passed_on) else None
    )


def _with_params_as(region: Region, values: dict[int, Value]) -> Region:
    return (
        substitute(region, {region.params[index]: value for index, value in values.items()})
        if region.params
        else region
    )
