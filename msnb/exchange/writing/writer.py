"""Makes ONNX's nodes. A Wire is one of their values, and has Python's operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import onnx
from onnx import helper

from msnb.core.data import Array
from msnb.ir import dtypes
from msnb.ir.dtypes import NumpyDtype
from msnb.ir.names import UniqueNames
from msnb.ir.types import Shape

OLDEST_OPSET, NEWEST_OPSET = 21, 23
"""More runtimes take the older, so a model has the newer only if it needs Attention or RMSNormalization."""

BOOL, INT32, INT64, UINT64, FLOAT32, FLOAT64 = map(
    np.dtype, (bool, np.int32, np.int64, np.uint64, np.float32, np.float64)
)
SMALL = 16
"""Constants with no more elements than this are shared by all that use an equal one."""

Size: TypeAlias = "int | Wire"
Operand: TypeAlias = "Wire | float"


def element_type(dtype: NumpyDtype) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


def _operator(op: str, gives: NumpyDtype | None = None) -> Callable[[Wire, Operand], Wire]:
    return lambda x, y: x.out.op(op, x, y, dtype=gives)


def _reflected(op: str) -> Callable[[Wire, float], Wire]:
    return lambda x, y: x.out.op(op, y, x)


@dataclass(eq=False)
class Wire:
    out: Writer = field(repr=False)
    name: str
    dtype: NumpyDtype
    shape: Shape | None = None  # if even the rank is known
    is_sequence: bool = False
    data: Array | None = None  # of a constant

    __add__, __radd__ = _operator("Add"), _reflected("Add")
    __sub__, __rsub__ = _operator("Sub"), _reflected("Sub")
    __mul__, __rmul__ = _operator("Mul"), _reflected("Mul")
    __truediv__, __rtruediv__ = _operator("Div"), _reflected("Div")  # of integers, towards 0
    __and__, __or__, __xor__ = _operator("And"), _operator("Or"), _operator("Xor")
    __lt__, __le__ = _operator("Less", BOOL), _operator("LessOrEqual", BOOL)
    __gt__, __ge__ = _operator("Greater", BOOL), _operator("GreaterOrEqual", BOOL)
    equals = _operator("Equal", BOOL)

    def __invert__(self) -> Wire:
        return self.out.op("Not", self)

    def __neg__(self) -> Wire:
        return self.out.op("Neg", self)

    def __abs__(self) -> Wire:
        return self.out.op("Abs", self)

    def __getitem__(self, index: Size | slice) -> Wire:
        """Along the first axis. A slice has both its bounds, and no step."""
        out = self.out
        if isinstance(index, slice):
            return out.op("Slice", self, out.vector([index.start]), out.vector([index.stop]))
        return out.op("Gather", self, out.wire(index, INT64))

    @property
    def rank(self) -> int:
        assert self.shape is not None
        return len(self.shape)

    @property
    def sizes(self) -> list[Size]:
        assert self.shape is not None
        return [self.out.dim(self, axis) if size is None else size for axis, size in enumerate(self.shape)]

    def shaped(self, shape: Shape) -> Wire:
        """Notes the shape that it is known to have."""
        self.shape = shape
        return self

    def to(self, dtype: NumpyDtype) -> Wire:
        if dtype == self.dtype:
            return self
        cast = self.out.op("Cast", self, dtype=dtype, to=element_type(dtype))
        cast.shape = self.shape
        return cast

    def reshape(self, *sizes: Size) -> Wire:
        shape = tuple(size if isinstance(size, int) and size >= 0 else None for size in sizes)
        if shape == self.shape and None not in shape:
            return self
        has_minus_one = any(isinstance(size, int) and size < 0 for size in sizes)
        may_be_empty = {"allowzero": 1} if not has_minus_one and (0 in shape or None in shape) else {}
        return self.out.op("Reshape", self, self.out.vector(sizes), dtype=None, **may_be_empty).shaped(shape)

    def transpose(self, axes: Sequence[int]) -> Wire:
        if list(axes) == sorted(axes):
            return self
        turned = self.out.op("Transpose", self, perm=list(axes))
        turned.shape = self.shape and tuple(self.shape[axis] for axis in axes)
        return turned

    def declaration(self) -> onnx.ValueInfoProto:
        declare = (
            helper.make_tensor_sequence_value_info if self.is_sequence else helper.make_tensor_value_info
        )
        return declare(self.name, element_type(self.dtype), self.shape)


@dataclass
class Entry:
    """A node, with all the names that it reads, also in its subgraphs."""

    proto: onnx.NodeProto
    needs: set[str]
    operands: Sequence[Wire | None]


@dataclass
class Subgraph:
    proto: onnx.GraphProto
    needs: set[str]
    results: Sequence[Wire]


Attribute: TypeAlias = "float | str | Sequence[int] | onnx.TensorProto | Subgraph"


class Writer:
    def __init__(self) -> None:
        self.entries: list[Entry] = []  # of the graph that is being written
        self.makers: dict[str, Entry] = {}
        self.initializers: dict[str, Array] = {}
        self.functions: dict[bytes, onnx.FunctionProto] = {}  # the model's own: see `functions.py`
        self.of_sizes: set[str] = set()  # the values that are tensors' sizes, or are computed from those
        self.opset = OLDEST_OPSET
        self.scope = ""  # the path of Cells, which viewers read from the nodes' names
        self.new_name = UniqueNames().new
        self._small: dict[object, str] = {}

    def like(self, wire: Wire, wish: str) -> Wire:
        """A new value of the same type, which nothing makes yet."""
        return Wire(self, self.new_name(wish), wire.dtype, wire.shape, wire.is_sequence)

    # Nodes

    def add(
        self, op: str, operands: Sequence[Wire | None], results: Sequence[Wire], domain: str | None = None, /,
        **attrs: Attribute,
    ) -> Sequence[Wire]:  # fmt: skip
        if domain is None and not onnx.defs.has(op, self.opset):
            self.opset = NEWEST_OPSET
        subgraphs = {key: each for key, each in attrs.items() if isinstance(each, Subgraph)}
        proto = helper.make_node(
            op, [each.name if each else "" for each in operands], [each.name for each in results],
            self.new_name(f"{self.scope}/{op}"), domain=domain,
        )  # fmt: skip
        for key, given in attrs.items():
            proto.attribute.append(
                helper.make_attribute(key, subgraphs[key].proto if key in subgraphs else given)
            )
        needs = set(proto.input).union(*(each.needs for each in subgraphs.values()))
        self.entries.append(Entry(proto, needs, operands))
        self.makers.update(dict.fromkeys(proto.output, self.entries[-1]))
        return results

    def result(self, op: str, dtype: NumpyDtype) -> Wire:
        return Wire(self, self.new_name(f"{self.scope}/{op}_output"), dtype)

    def op(
        self, op: str, *operands: Operand | None, dtype: NumpyDtype | None = None, **attrs: Attribute
    ) -> Wire:
        """A node with one result. That, and any plain number, has the dtype of the first Wire."""
        first = next(each.dtype for each in operands if isinstance(each, Wire))
        wires = [None if each is None else self.wire(each, first) for each in operands]
        return self.add(op, wires, [self.result(op, first if dtype is None else dtype)], **attrs)[0]

    def where(self, condition: Wire, x: Operand, y: Operand) -> Wire:
        dtype = next((each.dtype for each in (x, y) if isinstance(each, Wire)), INT64)
        x, y = self.wire(x, dtype), self.wire(y, dtype)
        if dtypes.is_bool(dtype):  # few runtimes have a Where for these
            return condition & x | ~condition & y
        return self.op("Where", condition, x, y, dtype=dtype)

    def sequence(self, op: str, *operands: Wire) -> Wire:
        """A node that gives a sequence of tensors."""
        made = self.op(op, *operands)
        made.is_sequence = True
        return made

    # Constants and sizes

    def constant(self, data: Array, name: str | None = None) -> Wire:
        key = (data.dtype, data.shape, data.tobytes()) if name is None and data.size <= SMALL else object()
        if key not in self._small:
            self._small[key] = self.new_name(name or "constant")
            self.initializers[self._small[key]] = data
        return Wire(self, self._small[key], data.dtype, data.shape, data=data)

    def wire(self, given: Operand, dtype: NumpyDtype) -> Wire:
        return given if isinstance(given, Wire) else self.constant(np.array(given, dtype))

    def vector(self, sizes: Sequence[Size]) -> Wire:
        if not any(isinstance(size, Wire) for size in sizes):
            return self.constant(np.array(sizes, INT64))
        one = self.vector([1])
        parts = [self.op("Reshape", n, one) if isinstance(n, Wire) else self.vector([n]) for n in sizes]
        return self.concat(parts)

    def concat(self, parts: Sequence[Wire], axis: int = 0) -> Wire:
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=axis)

    def shape(self, x: Wire) -> Wire:
        is_known = x.shape is not None and None not in x.shape
        return self.vector(x.sizes) if is_known else self.op("Shape", x, dtype=INT64)

    def dim(self, x: Wire, axis: int) -> Wire:
        size = self.op("Shape", x, dtype=INT64)[axis].shaped(())
        self.of_sizes.add(size.name)
        return size

    def size(self, x: Wire) -> Wire:
        return self.op("Size", x, dtype=INT64).shaped(())

    def iota(self, count: Size) -> Wire:
        return self.op("Range", 0, self.wire(count, INT64), 1)

    def full(self, shape: Wire, value: float, dtype: NumpyDtype) -> Wire:
        return self.op("Expand", self.wire(value, dtype), shape)

    # Graphs

    def graph(self, name: str, params: Sequence[Wire], results: Sequence[Wire]) -> Subgraph:
        """Of the nodes that have been written, those that the results need."""
        needs, nodes = {each.name for each in results}, []
        for entry in reversed(self.entries):
            if not needs.isdisjoint(entry.proto.output):
                needs |= entry.needs
                nodes.append(entry.proto)
        inputs, outputs = ([each.declaration() for each in wires] for wires in (params, results))
        return Subgraph(helper.make_graph(nodes[::-1], name, inputs, outputs), needs, results)

    def copied(self, wire: Wire, wish: str) -> Wire:
        """A graph's result must be made inside it, and have a name of its own."""
        return self.add("Identity", [wire], [self.like(wire, wish)])[0]

    def subgraph(self, name: str, params: Sequence[Wire], body: Callable[[], Sequence[Wire]]) -> Subgraph:
        outer, scope, self.entries = self.entries, self.scope, []
        results = [self.copied(each, f"{name}_result") for each in body()]
        made = self.graph(self.new_name(name), params, results)
        self.entries, self.scope = outer, scope
        return made

    def branch(
        self, condition: Wire, then: Callable[[], Sequence[Wire]], otherwise: Callable[[], Sequence[Wire]]
    ) -> Sequence[Wire]:
        arms = self.subgraph("then", [], then), self.subgraph("else", [], otherwise)
        results = [self.unsized(each, "chosen") for each in arms[0].results]
        return self.add("If", [condition], results, then_branch=arms[0], else_branch=arms[1])

    def unsized(self, wire: Wire, wish: str) -> Wire:
        return Wire(self, self.new_name(wish), wire.dtype, None, wire.is_sequence)

    def loop(
        self, count: Size | None, condition: Wire | None, initial: Sequence[Wire],
        body: Callable[..., Sequence[Wire]],
    ) -> Sequence[Wire]:  # fmt: skip
        """`body(index, *variables)` gives their next values, after the next condition if there is one.

        Any further values that it gives are stacked, and follow the variables among the results.
        """
        index, going = (
            Wire(self, self.new_name(name), dtype, ()) for name, dtype in (("i", INT64), ("go", BOOL))
        )
        variables = [self.unsized(each, "variable") for each in initial]
        inside = self.subgraph(
            "body",
            [index, going, *variables],
            lambda: [*[going] * (condition is None), *body(index, *variables)],
        )
        limit = None if count is None else self.wire(count, INT64)
        results = [self.unsized(each, "result") for each in inside.results[1:]]
        return self.add("Loop", [limit, condition, *initial], results, body=inside)
