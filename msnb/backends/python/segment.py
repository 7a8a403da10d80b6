"""A part of a graph that generated code hands to a faster back end."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msnb.ir.graph import Node, Value


@dataclass(eq=False)
class Segment:
    name: str  # of its call, in the Python and in the other back end's code alike
    nodes: list[Node]  # neighbours in one region
    inputs: list[Value]  # a ref stands for its Parameter's array
    outputs: list[Value]  # likewise, for a Parameter that is assigned
    written_in_place: set[Value]
    lasting: set[Value]  # the outputs that outlive the graph's call
    views: list[Node]  # those of its nodes that NumPy runs after the call, since it would copy their results
    strides: Mapping[Value, tuple[int, ...]]  # in elements, of the inputs that are not in C's order


SegmentCalls = Mapping[Segment, Callable[..., Sequence[Any] | None]]
"""Each gives the data of its outputs; or None, with nothing changed, if NumPy must run the nodes."""
