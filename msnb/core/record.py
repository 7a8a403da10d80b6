"""The record of a primitive: all that the compiler knows about one operation."""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from msnb.core import dispatch, gradients, modes, promotion
from msnb.core.errors import OperandError
from msnb.core.modes import Attrs
from msnb.core.operands import Operand
from msnb.core.registry import OPS
from msnb.core.rules import costs
from msnb.core.rules.traits import Kind, Trait
from msnb.core.storage import Patch, computed
from msnb.core.tensor import Tensor
from msnb.ir.graph import Node
from msnb.ir.signatures import SIGNATURES, Effect, Signature
from msnb.ir.types import RefType

__all__ = [
    "EVERY_OPERAND",
    "NO_GRADIENT",
    "Gradient",
    "Kind",
    "Op",
    "Trait",
    "each",
    "flops",
    "has_trait",
    "is_view",
    "kind_of_node",
]

EVERY_OPERAND = sys.maxsize
"""For `linear`, where there may be any number of them."""

NO_GRADIENT = None
"""In place of a rule: the result does not change smoothly with that operand, or with any."""

Gradient = Callable[..., Sequence[Any]]
"""`rule(wanted, g, out, *operands, **attrs)` gives the gradients of the operands at the `wanted` positions.

`g` is the gradient of the result `out`. A rule is written in primitives, so it can itself be differentiated.
It may give None for zero, or a `storage.Patch`. Broadcasting and promotion are undone for it.
"""


@dataclass(eq=False)
class Op:
    """Making one registers it. Call it with Tensors, and with its attributes as keywords."""

    name: str
    kind: Kind
    type_rule: Callable[..., Any] | None  # from the operands' types; None if each node declares its own
    kernel: Callable[..., Any]  # from NumPy arrays, which it must not change
    gradient: Gradient | None = None  # None: the result does not change smoothly with the operands
    effect: Effect = Effect.NONE
    prepare: Callable[..., Sequence[Any]] = promotion.first_as_tensor
    code: str | None = None  # an expression for generated code, if there is a plainer one than a call
    refs: int = 0  # this many leading operands are Parameters, which are not read
    several: bool = False  # the kernel gives a tuple of results
    sees_tape: bool = False  # the kernel only moves data about, so Boxes can pass through it
    keeps_rows: bool = False  # the gradient rule can take a RowTensor for `g`
    linear: int = 0  # it is linear in this many leading operands together, so its rule needs only their types
    view: Callable[..., Tensor | Patch] | None = None  # see `storage.Step.undone`. It computes no element
    in_place: Callable[..., Any] | None = None  # the kernel, for a first operand that it may overwrite
    traits: Trait = Trait.NONE
    combine: str | None = None  # how a reduction's results for parts give the whole's: sum, prod, max or min
    cost: costs.Cost | None = None

    def __post_init__(self) -> None:
        self.cost = self.cost or costs.BY_KIND.get(self.kind, costs.free)
        OPS[self.name] = self
        SIGNATURES[self.name] = Signature(self.type_rule, self.effect)

    def __call__(self, *operands: Any, **attrs: Any) -> Any:
        return dispatch.apply(self, operands, attrs)

    def check(self, *operands: Any, **attrs: Any) -> Any:
        """The type of the result, or the error that these operands deserve."""
        assert self.type_rule is not None
        types = [
            self._type_of(i, each) if isinstance(each, Operand) else each for i, each in enumerate(operands)
        ]
        try:
            return self.type_rule(*types, **attrs)
        except OperandError as error:
            raise dispatch.blame(error, operands) from None

    def _type_of(self, position: int, operand: Any) -> Any:
        type_ = operand._type
        return type_.tensor if isinstance(type_, RefType) and position >= self.refs else type_

    def run(self, *data: Any, **attrs: Any) -> Any:
        """Run it on data whose types are known to be right. The open tapes see it."""
        return modes.top().eager.compute(self, data, attrs)

    def backward(
        self, wanted: Sequence[int], g: Any, out: Any, operands: Sequence[Any], attrs: Attrs
    ) -> list[Any]:
        """The gradients of the operands at the `wanted` positions, each of its operand's type, or None."""
        return [*map(computed, gradients.by_rule(self, wanted, g, out, operands, attrs))]

    @functools.cached_property
    def overwriting(self) -> Op:
        """The same primitive, with the kernel that works in place."""
        assert self.in_place is not None
        twin = copy.copy(self)
        twin.kernel = self.in_place
        return twin


def each(*rules: Callable[..., Any] | None) -> Gradient:
    """A gradient from one `rule(g, out, *operands, **attrs)` for each leading operand."""

    def gradient(wanted: Sequence[int], *args: Any, **attrs: Any) -> list[Any]:
        chosen = [rules[index] if index < len(rules) else None for index in wanted]
        return [None if rule is None else rule(*args, **attrs) for rule in chosen]

    return gradient


# What a pass asks about a node. Control flow and tokens have no record, and so no Kind, trait or cost.


def kind_of_node(node: Node) -> Kind | None:
    return op.kind if (op := OPS.get(node.op)) else None


def has_trait(node: Node, traits: Trait) -> bool:
    """Whether it has any of them."""
    return (op := OPS.get(node.op)) is not None and bool(op.traits & traits)


def is_view(node: Node) -> bool:
    """Whether it makes no elements. A subscript with operands may pick some, and then it copies them."""
    return has_trait(node, Trait.RESTRIDES) and (len(node.inputs) == 1 or has_trait(node, Trait.SIZED))


def flops(node: Node) -> int:
    """Of the node itself, without its regions."""
    if (op := OPS.get(node.op)) is None or op.cost is None or not node.outputs:
        return 0
    return op.cost(*map(costs.shape_of, (node.outputs[0], *node.operands)), **node.attrs)
