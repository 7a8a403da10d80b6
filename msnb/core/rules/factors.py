"""Which dimensions of a node's operands and result can be split together.

A rule names dimensions as `einsum` does. A matrix product is "mk, kn -> mn", and each letter is a factor: cut
it into pieces wherever it appears, and the devices can each run the very same operation on their shards. A
factor that the result lacks, like k, leaves each device with a partial result. A dimension with no factor
is needed whole.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.core.registry import OPS
from msnb.core.rules.costs import shape_of, tensor_type
from msnb.core.rules.selections import Selection
from msnb.core.rules.shards import Shards
from msnb.core.rules.traits import Kind
from msnb.ir.graph import Const, Node, Value
from msnb.ir.mesh import Dims
from msnb.ir.strategy import Labels
from msnb.ir.types import Type

Names = Sequence[Hashable]
"""A name for each dimension of a tensor. None: it is needed whole."""

Makers = Mapping[Value, Node]


@dataclass(frozen=True, slots=True)
class Factoring:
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
    skims_first: bool = False  # it touches no more of its first operand than of its other tensors
    when_loaded: str | None = None  # the primitive that does the same to a Parameter once that has been read
    # What a device does, where that is not the same operation.
    on_shards: Callable[[Shards], Any] | None = None
    watched: tuple[int, ...] | None = None  # that is if one of these dimensions of the first operand is split

    def own_code(self, first: Dims) -> Callable[[Shards], Any] | None:
        """None if the node can run just as it is, when its first operand is split so."""
        return self.on_shards if self.watched is None or any(first[axis] for axis in self.watched) else None


FactorRule = Callable[[Node, Makers], Factoring | None]
"""None: the node runs whole on every device."""


def factoring_of(node: Node, makers: Makers) -> Factoring | None:
    op = OPS.get(node.op)
    return op.factors(node, makers) if op and op.factors and len(node.outputs) == 1 else None


def named(
    node: Node, operands: Sequence[Names], result: Names, partial: Names = (), **more: Any
) -> Factoring:
    """The factoring that these names spell. Any further operands are needed whole."""
    values = [*node.operands, node.outputs[0]]
    shapes = [*map(shape_of, values)]
    spelled = [*operands, *([None] * len(shape) for shape in shapes[len(operands) : -1]), result]
    sizes: dict[Hashable, int] = {}
    for names, shape in zip(spelled, shapes):
        for name, size in zip(names, shape):
            if name is not None and size != 1:  # a size of 1 is broadcast, and the others can be split
                sizes[name] = math.gcd(sizes.get(name, 0), size or 1)
    factors = {name: index for index, name in enumerate(name for name in sizes if sizes[name] > 1)}
    labels = [
        tuple([None if size == 1 else factors.get(name) for name, size in zip(names, shape, strict=True)])
        for names, shape in zip(spelled, shapes)
    ]
    return Factoring(
        tuple([sizes[name] for name in factors]),
        tuple([each if tensor_type(value) else None for each, value in zip(labels, values[:-1])]),
        labels[-1],
        tuple([factors[name] for name in partial if name in factors]),
        **more,
    )


def axes_of(value: Value) -> list[Hashable]:
    return list(range(len(shape_of(value))))


def last(names: Names, value: Value) -> Names:
    """Broadcasting lines dimensions up from the right."""
    return names[len(names) - len(shape_of(value)) :]


def without(names: Names, *whole: Hashable) -> Names:
    return [None if name in whole else name for name in names]


def _is_scale(value: Value) -> bool:
    """Scaling each term scales their sum, unless infinities come into it."""
    return type(value) is Const and not np.ndim(value.data) and bool(np.isfinite(value.data) and value.data)


def _linear_operands(node: Node) -> tuple[int, ...]:
    op = OPS[node.op]
    if op.linear:
        return tuple(range(len(node.inputs)))[: op.linear]
    for index in range(op.linear_in_each):
        if all(map(_is_scale, (*node.inputs[:index], *node.inputs[index + 1 :]))):
            return (index,)
    return ()


def elementwise(node: Node, makers: Makers) -> Factoring:
    types, linear = tuple([value.type for value in (*node.inputs, *node.outputs)]), _linear_operands(node)
    return _elementwise_on(types, linear)


@functools.lru_cache(maxsize=1024)
def _elementwise_on(types: tuple[Type, ...], linear: tuple[int, ...]) -> Factoring:
    """Most nodes of a large graph are elementwise, on a few types."""
    *inputs, result = map(Value, types)
    node, names = Node("", tuple(inputs), (result,)), axes_of(result)
    return named(node, [last(names, each) for each in node.operands], names, linear=linear)


def reduced_names(node: Node) -> Names:
    """Those of a reduction's result, where its operand's are `axes_of` it."""
    axes, keepdims = node.attrs["axes"], node.attrs["keepdims"]
    return [
        None if axis in axes else axis for axis in axes_of(node.inputs[0]) if keepdims or axis not in axes
    ]


def reduction(node: Node, makers: Makers) -> Factoring:
    """If the record does not say how partial results combine, the reduced axes stay whole."""
    axes, names, combine = node.attrs["axes"], axes_of(node.inputs[0]), OPS[node.op].combine
    if combine is None:
        return named(node, [without(names, *axes)], reduced_names(node))
    return named(node, [names], reduced_names(node), axes, reduce=combine, linear=_linear_operands(node))


def along_axis(node: Node, makers: Makers) -> Factoring:
    names = without(axes_of(node.outputs[0]), node.attrs["axis"])
    return named(node, [last(names, each) for each in node.operands], names)


def matrices(node: Node, makers: Makers) -> Factoring | None:
    """By the batch, if there is one."""
    batch = max(map(axes_of, node.operands), key=len)[:-2]
    rest = [None] * (len(shape_of(node.outputs[0])) - len(batch))
    operands = [last([*batch, None, None], each) for each in node.operands]
    return named(node, operands, [*batch, *rest]) if batch else None


BY_KIND: dict[Kind, FactorRule] = {
    Kind.ELEMENTWISE: elementwise,
    Kind.REDUCTION: reduction,
    Kind.ALONG_AXIS: along_axis,
    Kind.MATRICES: matrices,
}
