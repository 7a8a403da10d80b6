"""The record of a primitive: all that the compiler knows about one operation.

A record must give a type rule, a kernel and a gradient rule, or say NO_GRADIENT. Its other rules (forward,
batching, sharding, cost) follow from its Kind and traits where they can: `rules/` has those, and what the
rest are written with. A record that lacks a rule which it needs is refused when it is made.
"""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from msnb.core import dispatch, gradients, modes, promotion, shortcuts
from msnb.core.errors import OperandError
from msnb.core.modes import Attrs
from msnb.core.operands import Operand
from msnb.core.registry import OPS, is_ours, register
from msnb.core.rules import batching, complex_numbers, costs
from msnb.core.rules import factors as factoring
from msnb.core.rules import forward as forward_mode
from msnb.core.rules.batching import BatchRule
from msnb.core.rules.factors import FactorRule
from msnb.core.rules.forward import ForwardRule
from msnb.core.rules.traits import Kind, Trait
from msnb.core.storage import Patch, computed
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.graph import Node, Value
from msnb.ir.signatures import SIGNATURES, Effect, Signature
from msnb.ir.types import RefType

__all__ = [
    "effect_of",
    "written_by",
    "EVERY_OPERAND",
    "NO_GRADIENT",
    "Gradient",
    "Kind",
    "Op",
    "Trait",
    "each",
    "flops",
    "has_trait",
    "is_update",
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


COMBINATIONS = ("sum", "prod", "max", "min")


def _unsaid(*args: Any, **attrs: Any) -> Sequence[Any]:
    raise AssertionError("a record that has this gradient is refused")


@dataclass(eq=False)
class Op:
    """Making one registers it. Call it with Tensors, and with its attributes as keywords."""

    name: str
    kind: Kind
    type_rule: Callable[..., Any] | None  # from the operands' types; None if each node declares its own
    kernel: Callable[..., Any]  # from NumPy arrays, which it must not change
    gradient: Gradient | None = _unsaid  # a rule, or NO_GRADIENT
    effect: Effect = Effect.NONE
    prepare: Callable[..., Sequence[Any]] = promotion.first_as_tensor
    code: str | None = None  # an expression for generated code, if there is a plainer one than a call
    refs: int = 0  # this many leading operands are Parameters, which are not read
    several: bool = False  # the kernel gives a tuple of results
    sees_tape: bool = False  # the kernel only moves data about, so Boxes can pass through it
    keeps_rows: bool = False  # the gradient rule can take a RowTensor for `g`
    linear: int = 0  # it is linear in this many leading operands together, so its rule needs only their types
    linear_in_each: int = 0  # it is linear in each of this many leading operands alone, as a product is
    view: Callable[..., Tensor | Patch] | None = None  # see `storage.Step.undone`. It computes no element
    in_place: Callable[..., Any] | None = None  # the kernel, for a first operand that it may overwrite
    traits: Trait = Trait.NONE
    combine: str | None = None  # how a reduction's results for parts give the whole's: sum, prod, max or min
    cost: costs.Cost | None = None
    forward: ForwardRule | None = None
    batch: BatchRule | None = None
    factors: FactorRule | None = None  # with none, it runs whole on every device, and the plan says so

    def __post_init__(self) -> None:
        self._fill_in()
        if problem := self._problem():
            raise TypeError(f"the primitive `{self.name}` {problem}")
        if (earlier := register(self)) is not None:
            # A node names its record, so whoever still holds the earlier one must get the same from it.
            vars(earlier).clear()
            vars(earlier).update(vars(self))
            self.__dict__ = vars(earlier)
        SIGNATURES[self.name] = Signature(self.type_rule, self.effect)

    def _fill_in(self) -> None:
        """The rules that follow from the rest of the record."""
        self.traits |= complex_numbers.implied(self)
        if self.type_rule and not self.traits & (Trait.HOLOMORPHIC | Trait.COMPLEX):
            self.type_rule = complex_numbers.refusing(self.name, self.type_rule)
        self.cost = self.cost or costs.BY_KIND.get(self.kind, costs.free)
        self.factors = self.factors or factoring.BY_KIND.get(self.kind)
        self.forward = self.forward or (forward_mode.implied(self) if self.gradient else None)
        # Effects happen for each example in turn, and the user's code is written for one example.
        is_one_by_one = self.effect.is_visible or self.traits & (Trait.RUNS_PYTHON | Trait.USERS_GRADIENT)
        self.batch = self.batch or (batching.by_loop if is_one_by_one else batching.BY_KIND.get(self.kind))

    def _problem(self) -> str | None:
        if self.gradient is _unsaid:
            return "needs a gradient rule. If its result does not change smoothly, say NO_GRADIENT"
        if self.gradient and not self.forward and not self.effect.is_visible:
            return (
                "has a gradient rule, and so needs `forward` too, unless it is `linear` or `linear_in_each`"
            )
        if not self.batch and self.kind is not Kind.DEVICE:
            return "needs a `batch` rule. If `vmap` can only loop over the examples, say `batch=by_loop`"
        if self.combine not in (None, *COMBINATIONS):
            return f"cannot combine by {self.combine!r}: the ways are {', '.join(COMBINATIONS)}"
        return None

    def __call__(self, *operands: Any, **attrs: Any) -> Any:
        return shortcuts.call(self, operands, attrs)

    call = shortcuts.call  # the same with a tuple and a dict, which is quicker

    def in_full(self, operands: Sequence[Any], attrs: Attrs) -> Any:
        """What a call does. A subclass may write some calls in other primitives."""
        return dispatch.apply(self, operands, attrs)

    is_ours = property(is_ours)

    @property
    def takes_any_number(self) -> bool:
        return self.kind is Kind.ELEMENTWISE

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)
        shortcuts.forget()  # they were made from the records as they were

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

    def push_forward(self, tangents: Sequence[Any], out: Any, operands: Sequence[Any], attrs: Attrs) -> Any:
        """The tangent of `out`, of its type, from one for each operand. None is zero."""
        if self.gradient is None or all(tangent is None for tangent in tangents):
            return (None,) * len(out) if self.several else None
        if self.forward is None:
            raise TypeError(f"forward mode cannot go through `{self.name}`, which has a side effect")
        tangent = self.forward(tangents, out, *operands, **attrs)
        conformed = forward_mode.conformed
        return tuple(map(conformed, tangent, out)) if self.several else conformed(tangent, out)

    def flops(self, node: Node) -> int:
        assert self.cost is not None
        shapes = map(costs.shape_of, (*node.outputs[:1], *node.operands))
        return (
            self.cost(*shapes, **node.attrs) * complex_numbers.extra_work(self, node) if node.outputs else 0
        )

    @functools.cached_property
    def overwriting(self) -> Op:
        """The same primitive, with the kernel that works in place."""
        assert self.in_place is not None
        twin = copy.copy(self)
        vars(twin)["kernel"] = self.in_place
        return twin


def each(*rules: Callable[..., Any] | None) -> Gradient:
    """A gradient from one `rule(g, out, *operands, **attrs)`, or NO_GRADIENT, for each operand.

    Indices and sizes at the end need none.
    """

    def one(index: int, g: Any, out: Any, /, *operands: Any, **attrs: Any) -> Any:
        if index < len(rules):
            return None if (rule := rules[index]) is None else rule(g, out, *operands, **attrs)
        if isinstance(operands[index], Tensor) and dtypes.is_inexact(operands[index].dtype):
            raise TypeError(f"this primitive has no gradient rule for operand {index}, nor says NO_GRADIENT")
        return None

    return lambda wanted, *args, **attrs: [one(index, *args, **attrs) for index in wanted]


# What a pass asks about a node. Control flow and tokens have no record, and so no Kind, trait or cost.


def kind_of_node(node: Node) -> Kind | None:
    return op.kind if (op := OPS.get(node.op)) else None


def effect_of(node: Node) -> Effect:
    """Its own. `Effects` also knows those of regions and called graphs."""
    return op.effect if (op := OPS.get(node.op)) else Effect.NONE


def written_by(node: Node) -> Value | None:
    """The ref of the Parameter that it writes."""
    return node.inputs[0] if (op := OPS.get(node.op)) and op.refs and op.effect & Effect.WRITE else None


def has_trait(node: Node, traits: Trait) -> bool:
    """Whether it has any of them."""
    op = OPS.get(node.op)
    return op is not None and op.traits._value_ & traits._value_ != 0  # `&` on Flags is slow


def is_view(node: Node) -> bool:
    """Whether it makes no elements. A subscript with operands may pick some, and then it copies them."""
    return has_trait(node, Trait.RESTRIDES) and (len(node.inputs) == 1 or has_trait(node, Trait.SIZED))


def is_update(node: Node) -> bool:
    """Whether it gives its first operand with a part changed, and so may work in that operand's memory."""
    return (op := OPS.get(node.op)) is not None and op.in_place is not None


def flops(node: Node) -> int:
    """Of the node itself, without its regions."""
    return op.flops(node) if (op := OPS.get(node.op)) else 0
