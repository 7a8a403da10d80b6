"""A part of a graph that generated code hands to a faster back end."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msnb.ir.graph import Graph, Node, Value
from msnb.ir.types import RefType


@dataclass(eq=False)
class Segment:
    name: str  # of its call, in the Python and in the other back end's code alike
    graph: Graph  # another that has the same nodes may need more of their values, and has its own segments
    nodes: list[Node]  # neighbours in one region
    inputs: list[Value]  # a ref stands for its Parameter's array
    outputs: list[Value]  # likewise, for a Parameter that is assigned
    written_in_place: set[Value] = field(default_factory=set)
    lasting: set[Value] = field(default_factory=set)  # the outputs that outlive the graph's call
    views: Sequence[Node] = ()  # those of its nodes that NumPy runs after the call, which would copy them
    # In elements, of the inputs that are not in C's order.
    strides: Mapping[Value, tuple[int, ...]] = field(default_factory=dict)
    takes_parameters: bool = False  # and not their arrays. Then the call writes them itself
    on_a_device: Sequence[Value] = ()  # the inputs that another call may have left there

    @property
    def assigned(self) -> list[Value]:
        """The Parameters that get a new array."""
        return [value for value in self.outputs if isinstance(value.type, RefType)]

    @property
    def stored_by_the_call(self) -> list[Value]:
        """One that writes rows in place also assigns its other Parameters. Or Ctrl-C could come between."""
        return self.assigned if self.written_in_place else []


SegmentCalls = Mapping[Segment, Callable[..., Sequence[Any] | None]]
"""Each gives the data of its outputs; or None, with nothing changed, if NumPy must run the nodes."""
