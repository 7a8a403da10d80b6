"""NumPy's eigenvalues of a real matrix are real if they all can be. A graph's dtypes cannot wait for that.

Most programs go on to take `abs` or `.real`, and cannot tell. So they are first compiled with complex
eigenvalues. One that could tell is compiled again, in the next of these ways that works.
"""

from __future__ import annotations

import enum

from msnb.core.errors import NeedsValueError
from msnb.core.operands import value_in
from msnb.core.record import Trait, has_trait
from msnb.core.registry import OPS
from msnb.core.rules.complex_numbers import is_complex_type
from msnb.core.tensor import Tensor
from msnb.ir.graph import Const, Node, Region, Value
from msnb.ir.types import NumberType, TensorType

_HAVE_A_DOMAIN = frozenset("acos acosh asin atanh log log10 log1p log2 matrix_function pow sqrt".split())
"""For some real numbers these give NaN, where they have an answer for the same number as a complex one."""


class Way(enum.IntEnum):
    COMPLEX = enum.auto()
    BY_NUMPY = enum.auto()  # in a Python node, which has no gradient
    REAL = enum.auto()  # and the run checks that they are


class Eigenvalues:
    def __init__(self) -> None:
        self.way, self.needs_gradient = Way.COMPLEX, False
        self.are_used = self.can_tell = False
        self._maybe_real: set[Value] = set()

    def are_taken_for_real(self) -> bool:
        """Asked before each call. If not, the results are shown to `note`."""
        self.are_used = True
        if self.way is Way.BY_NUMPY:
            raise NeedsValueError("a matrix whose eigenvalues may be real or complex")
        return self.way is Way.REAL

    def note(self, *results: Tensor) -> None:
        self._maybe_real.update(filter(None, map(value_in, results)))

    def dtype_is_read(self, thing: object) -> None:
        if self._maybe_real and isinstance(thing, Tensor):
            self.can_tell |= is_complex_type(thing._tensor_type)

    def review(self, body: Region) -> None:
        """Of a graph as the user wrote it, before a transform adds to it."""
        if not self._maybe_real:
            return
        nodes = [*body.walk()]
        own = self._maybe_real.intersection(value for node in nodes for value in node.outputs)
        self._maybe_real -= own
        reached = _computed_from(own, nodes)
        self.can_tell |= any(_can_tell(node) for node in nodes if not reached.isdisjoint(node.inputs))

    def try_another_way(self, has_failed: bool) -> bool:
        if not self.are_used or self.way is Way.REAL or not (has_failed or self.can_tell):
            return False
        self.way = Way.REAL if self.needs_gradient else Way(self.way + 1)
        self.are_used = self.can_tell = False
        self._maybe_real.clear()
        return True


def _computed_from(start: set[Value], nodes: list[Node]) -> set[Value]:
    """The complex values among those. One that leaves a region is taken to come out of any."""
    carried = [
        value
        for node in nodes
        for region in node.regions
        for value in (*node.outputs, *region.params)
        if _may_be_complex(value)
    ]
    reached, count = set(start), 0
    while count < (count := len(reached)):
        for node in nodes:
            if not reached.isdisjoint(node.inputs):
                reached.update(filter(_may_be_complex, node.outputs) if node.op in OPS else carried)
    return reached


def _may_be_complex(value: Value) -> bool:
    return is_complex_type(value.type) or not isinstance(value.type, TensorType | NumberType)


def _can_tell(node: Node) -> bool:
    if node.op not in OPS:
        return node.op in ("call", "raise", "return")
    if node.op == "pow" and isinstance(exponent := node.inputs[1], Const):
        return bool((exponent.data != exponent.data.real // 1).any())
    return node.op in _HAVE_A_DOMAIN or bool(OPS[node.op].effect) or has_trait(node, Trait.CALLS_BACK)
