"""What `Primitive.shard` leaves on the nodes of an operator. Only `msnb.sharding` looks inside."""

from __future__ import annotations

from dataclasses import dataclass, field

from msnb.ir.types import Shape

Labels = tuple[int | None, ...]
"""For each dimension of a tensor, the factor that it belongs to. A factor's dimensions are split alike."""


@dataclass(frozen=True)
class Handle:
    """Which of the user's objects has the `shard` that sets a strategy. A graph must not keep it alive."""

    owner_id: int  # of the operator, or of the layer that has it
    owner_class: str
    attribute: str  # the layer's, such as "matmul". Empty for an operator
    out_strategy: tuple[tuple[int, ...], ...] | None


@dataclass(frozen=True)
class ShardedCall:
    """One call of an operator that has a strategy. It may have made many nodes."""

    name: str
    strategy: tuple[tuple[int, ...], ...]  # as given, for each tensor operand
    shapes: tuple[Shape, ...]
    operands: tuple[Labels, ...]
    sizes: tuple[int, ...]  # each factor can be cut into any number of pieces that divides this
    counts: tuple[int, ...] | None  # into how many it is cut. None: that is left to the planner
    stays_partial: bool
    uid: int = field(compare=False)  # tells apart calls that are alike
    handle: Handle | None = field(default=None, compare=False)


@dataclass(frozen=True)
class NodeStrategy:
    call: ShardedCall
    result: Labels
    operands: tuple[Labels | None, ...]
