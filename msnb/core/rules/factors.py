"""Which dimensions of a node's operands and result can be split together.

A rule names dimensions as `einsum` does. A matrix product is "mk, kn -> mn", and each letter is a factor: cut
it into pieces wherever it appears, and the devices can each run the very same operation on their shards. A
factor that the result lacks, like k, leaves each device with a partial result. A dimension with no factor
is needed whole.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.core.rules.selections import Selection, selection_of
from msnb.ir.graph import Const, Node, Value
from msnb.ir.strategy import Labels
from msnb.ir.types import RefType, Shape, TensorType, Type
from msnb.primitives import OPS, Kind

Names = Sequence[Hashable]
"""A name for each dimension of a tensor. None: it is needed whole."""

Makers = Mapping[Value, Node]


@dataclass(frozen=True, slots=True)
class Rule:
    sizes: tuple[int, ...]  # each factor can be cut into any number of pieces that divides this
    operands: tuple[Labels | None, ...]  # None: not a tensor
    result: Labels
    partial: tuple[int, ...] = ()  # the factors that leave the result partial
    reduce: str = "sum"
    linear: tuple[int, ...] = ()  # if all of these operands are partial sums, so is the result
    adds_to_first: bool = False  # the first operand is a term of the result, so it must be partial too
    consults: tuple[str, ...] = ()  # the AllReduces, of one number a row, that it needs if `row` is split
    row: tuple[int, ...] = ()  # the dimensions of the first operand that make up such a row
    selection: Selection | None = None
    flops: int = 0


def tensor_type(value: Value) -> TensorType | None:
    """The type of a tensor, or of what a Parameter holds."""
    type_ = value.type
    return type_ if type(type_) is TensorType else type_.tensor if type(type_) is RefType else None


def shape_of(value: Value) -> Shape:
    type_ = tensor_type(value)
    return type_.shape if type_ else ()


def elements(shape: Shape) -> int:
    """A size that is known only when the graph runs counts as 1."""
    return math.prod([1 if size is None else size for size in shape])


def rule_for(node: Node, makers: Makers) -> Rule | None:
    """None if the node has no rule, and so runs whole on every device."""
    write = _RULES.get(node.op) or node.op in OPS and _RULES.get(OPS[node.op].kind)
    return write(node, makers) if write and len(node.outputs) == 1 else None


def _named(
    node: Node, operands: Sequence[Names], result: Names, partial: Names = (), flops: int = 0, **more: Any
) -> Rule:
    """The rule that these names spell. Any further operands are needed whole."""
    values = [*node.operands, node.outputs[0]]
    shapes = [*map(shape_of, values)]
    named = [*operands, *([None] * len(shape) for shape in shapes[len(operands) : -1]), result]
    sizes: dict[Hashable, int] = {}
    for names, shape in zip(named, shapes):
        for name, size in zip(names, shape):
            if name is not None and size != 1:  # a size of 1 is broadcast, and the others can be split
                sizes[name] = math.gcd(sizes.get(name, 0), size or 1)
    factors = {name: index for index, name in enumerate(name for name in sizes if sizes[name] > 1)}
    labels = [
        tuple([None if size == 1 else factors.get(name) for name, size in zip(names, shape, strict=True)])
        for names, shape in zip(named, shapes)
    ]
    return Rule(
        tuple([sizes[name] for name in factors]),
        tuple([each if tensor_type(value) else None for each, value in zip(labels, values[:-1])]),
        labels[-1],
        tuple([factors[name] for name in partial if name in factors]),
        flops=flops or elements(shapes[-1]),
        **more,
    )


_RULES: dict[str | Kind, Callable[[Node, Makers], Rule]] = {}


def _rule(*ops: str | Kind) -> Callable[[Callable[[Node, Makers], Rule]], Callable[[Node, Makers], Rule]]:
    def register(write: Callable[[Node, Makers], Rule]) -> Callable[[Node, Makers], Rule]:
        _RULES.update(dict.fromkeys(ops, write))
        return write

    return register


def _axes(value: Value) -> list[Hashable]:
    return list(range(len(shape_of(value))))


def _last(names: Names, value: Value) -> Names:
    """Broadcasting lines dimensions up from the right."""
    return names[len(names) - len(shape_of(value)) :]


def _without(names: Names, *whole: Hashable) -> Names:
    return [None if name in whole else name for name in names]


def _is_scale(value: Value) -> bool:
    """Scaling each term scales their sum, unless infinities come into it."""
    return type(value) is Const and not np.ndim(value.data) and bool(np.isfinite(value.data) and value.data)


def _linear_operands(node: Node) -> tuple[int, ...]:
    if node.op in ("add", "sub", "neg"):
        return tuple(range(len(node.inputs)))
    if node.op in ("mul", "div") and _is_scale(node.inputs[1]):
        return (0,)
    return (1,) if node.op == "mul" and _is_scale(node.inputs[0]) else ()


@_rule(Kind.ELEMENTWISE, "Load", "Assign")
def _elementwise(node: Node, makers: Makers) -> Rule:
    types, linear = tuple([value.type for value in (*node.inputs, *node.outputs)]), _linear_operands(node)
    return _elementwise_on(types, linear)


@functools.lru_cache(maxsize=1024)
def _elementwise_on(types: tuple[Type, ...], linear: tuple[int, ...]) -> Rule:
    """Most nodes of a large graph are elementwise, on a few types."""
    *inputs, result = map(Value, types)
    node, names = Node("", tuple(inputs), (result,)), _axes(result)
    return _named(node, [_last(names, each) for each in node.operands], names, linear=linear)


_COMBINED_BY = {"all": "min", "any": "max", "argmax": "min", "argmin": "min"}
"""Of the positions where the devices found the extreme, the first is the one that one device would find."""


@_rule(Kind.REDUCTION)
def _reduction(node: Node, makers: Makers) -> Rule:
    axes, names, more = node.attrs["axes"], _axes(node.inputs[0]), dict[str, Any]()
    result = [None if axis in axes else axis for axis in names if node.attrs["keepdims"] or axis not in axes]
    if node.op in ("argmax", "argmin"):  # positions in a flattened tensor run on only along its first axis
        is_sized = None not in (shape_of(node.inputs[0])[axis] for axis in axes)
        names = list(_without(names, *axes[is_sized:]))
        more = {"consults": (node.op.removeprefix("arg"),), "row": axes}
    flops, linear = elements(shape_of(node.inputs[0])), (0,) * (node.op == "sum")
    reduce = _COMBINED_BY.get(node.op, node.op)
    return _named(node, [names], result, axes, flops, reduce=reduce, linear=linear, **more)


@_rule(Kind.ALONG_AXIS, "recurrence", "concat")
def _along_axis(node: Node, makers: Makers) -> Rule:
    names = _without(_axes(node.outputs[0]), node.attrs["axis"])
    return _named(node, [_last(names, each) for each in node.operands], names)


@_rule("softmax", "log_softmax")
def _softmax(node: Node, makers: Makers) -> Rule:
    names = _axes(node.outputs[0])
    return _named(node, [names], names, consults=("max", "sum"), row=(node.attrs["axis"],))


@_rule("matmul")
def _matmul(node: Node, makers: Makers) -> Rule:
    a, b = map(shape_of, node.inputs)
    batch = list(range(max(len(a), len(b), 2) - 2))
    left = _last([*batch, "m", "k"], node.inputs[0])
    right = _last([*batch, "k", "n"], node.inputs[1]) if len(b) > 1 else ["k"]
    result = [*batch, *["m"] * (len(a) > 1), *["n"] * (len(b) > 1)]
    return _named(node, [left, right], result, ["k"], 2 * elements((*shape_of(node.outputs[0]), a[-1])))


@_rule("matmul_over_rows")
def _matmul_over_rows(node: Node, makers: Makers) -> Rule:
    rows, flops = (
        _axes(node.inputs[0])[:-1],
        2 * elements(shape_of(node.inputs[0]) + shape_of(node.inputs[1])[-1:]),
    )
    return _named(node, [[*rows, "k"], [*rows, "n"]], ["k", "n"], rows, flops)


@_rule("conv2d", "conv2d_transpose", "conv2d_weights")
def _convolution(node: Node, makers: Makers) -> Rule:
    """By batch and by channel. A window may lie across any cut of the image, so that stays whole."""
    inputs, outputs = ("in", "out") if node.attrs["groups"] == 1 else (None, None)
    x, w, y = ([*names, None, None] for names in (("batch", inputs), (outputs, inputs), ("batch", outputs)))
    order, summed = {
        "conv2d": ((x, w, y), "in"),
        "conv2d_transpose": ((y, w, x), "out"),
        "conv2d_weights": ((x, y, w), "batch"),
    }[node.op]
    shapes = {id(names): shape_of(value) for names, value in zip(order, (*node.inputs[:2], *node.outputs))}
    return _named(node, order[:2], order[2], [summed], 2 * elements(shapes[id(y)] + shapes[id(w)][1:]))


@_rule("max_pool", "spread_to_maxima", "pick_at_maxima")
def _pooling(node: Node, makers: Makers) -> Rule:
    names = [*_axes(node.outputs[0])[:-2], None, None]
    return _named(node, [names] * len(node.inputs), names)


@_rule("transpose")
def _transpose(node: Node, makers: Makers) -> Rule:
    return _named(node, [_axes(node.inputs[0])], node.attrs["axes"], linear=(0,))


@_rule("reshape")
def _reshape(node: Node, makers: Makers) -> Rule:
    """Cutting two dimensions makes the same pieces if as many elements come before each, or from each on."""

    def starts(shape: Shape) -> dict[int, set[tuple[str, int]]]:
        sides = {axis: (("before", shape[:axis]), ("from", shape[axis:])) for axis in range(len(shape))}
        return {
            axis: {(side, elements(part)) for side, part in parts if None not in part}
            for axis, parts in sides.items()
            if shape[axis] != 1
        }

    before, after = shape_of(node.inputs[0]), shape_of(node.outputs[0])
    old, new = starts(before), starts(after)
    pairs = {} if 0 in (*before, *after) else {j: i for i in old for j in new if old[i] & new[j]}
    names = [axis if axis in pairs.values() else None for axis in range(len(before))]
    return _named(node, [names], [*map(pairs.get, range(len(after)))], linear=(0,))


@_rule("broadcast_to")
def _broadcast(node: Node, makers: Makers) -> Rule:
    names = _axes(node.outputs[0])
    return _named(node, [_last(names, node.inputs[0])], names)


@_rule("sum_to")
def _sum_to(node: Node, makers: Makers) -> Rule:
    names = _axes(node.inputs[0])
    rule = _named(node, [names], _last(names, node.outputs[0]))
    return dataclasses.replace(rule, partial=tuple(f for f in range(len(rule.sizes)) if f not in rule.result))


@_rule("dim")
def _size(node: Node, makers: Makers) -> Rule:
    return _named(node, [_without(_axes(node.inputs[0]), node.attrs["axis"])], [])


@_rule("required")
def _checked(node: Node, makers: Makers) -> Rule:
    return _named(node, [_axes(node.inputs[0])], _axes(node.outputs[0]))


@_rule("searchsorted")
def _search(node: Node, makers: Makers) -> Rule:
    return _named(node, [[None], _axes(node.outputs[0])], _axes(node.outputs[0]))


@_rule("getitem", "gather_rows", "LoadRows")
def _gather(node: Node, makers: Makers) -> Rule:
    """If the dimension that is looked up in is split, each device gives zeros for what it does not have."""
    found = selection_of(node, makers)
    return _named(node, [found.source, *found.indices], found.selected, found.looked_up, selection=found)


@_rule("add_at", "setitem")
def _scatter(node: Node, makers: Makers) -> Rule:
    """Of two writes to one element the later stays, so only additions can be shared out."""
    found = selection_of(node, makers)
    spread = [name for name in found.selected if name not in found.source]
    operands = [found.source, _last(found.selected, node.inputs[1]), *found.indices]
    if node.op == "setitem":
        operands = [_without(names, *spread, *found.looked_up) for names in operands]
    return _named(node, operands, operands[0], spread, adds_to_first=True, selection=found)


@_rule("AssignRows")
def _assign_rows(node: Node, makers: Makers) -> Rule:
    table, indices = _axes(node.inputs[0]), [None] * len(shape_of(node.inputs[1]))
    return _named(node, [table, indices, [*indices, *table[1:]]], [])
