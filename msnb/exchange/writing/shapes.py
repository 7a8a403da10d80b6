"""Operations that rearrange or repeat elements, and the matrix product."""

from __future__ import annotations

from msnb.exchange.writing.elementwise import widened
from msnb.exchange.writing.table import lowers
from msnb.exchange.writing.translator import Translator
from msnb.exchange.writing.writer import INT64, Size, Wire, Writer
from msnb.ir import dtypes
from msnb.ir.graph import Node

lowers("reshape")(lambda out, node, x, *sizes: x.reshape(*sizes))
lowers("transpose")(lambda out, node, x, axes: x.transpose(axes))
lowers("broadcast_to")(lambda out, node, x, *sizes: out.op("Expand", x, out.vector(sizes)))
lowers("concat")(lambda out, node, *parts, axis: out.concat(parts, axis))
lowers("dim")(lambda out, node, x, axis: out.dim(x, axis))
lowers("iota")(lambda out, node, count: out.iota(count))
lowers("det")(lambda out, node, x: out.op("Det", x))


@lowers("sum_to")
def _sum_to(out: Writer, node: Node, x: Wire, *sizes: Size) -> Wire:
    """Only the run knows which sizes are 1."""
    is_summed = out.vector([*[1] * (x.rank - len(sizes)), *sizes]).equals(1)
    axes = out.op("NonZero", is_summed, dtype=INT64)[0]
    return out.op("ReduceSum", widened(x), axes, noop_with_empty_axes=1).reshape(*sizes)


def _made_by(x: Wire, op: str) -> Wire | None:
    """The first operand of the node that makes it, if that is such a node."""
    maker = x.out.makers.get(x.name)
    return maker.operands[0] if maker and maker.proto.op_type == op else None


@lowers("matmul")
def _matmul(out: Writer, node: Node, a: Wire, b: Wire) -> Wire:
    """A dense layer's weight is stored transposed, which Gemm can say."""
    if a.rank == b.rank == 2 and dtypes.is_float(a.dtype) and (stored := _made_by(b, "Transpose")):
        return out.op("Gemm", a, stored, transB=1)
    return out.op("MatMul", widened(a), widened(b))


@lowers("add")
def _add(out: Translator, node: Node, x: Wire, y: Wire) -> Wire:
    """A layer's bias joins its Gemm or Conv, so that a viewer shows one box for the layer."""
    maker, bias = out.makers.get(x.name), _made_by(y, "Reshape") or y
    is_layer = maker and maker.proto.op_type in ("Gemm", "Conv", "ConvTranspose") and len(maker.operands) == 2
    if not (maker and is_layer and out.uses[node.inputs[0]] == 1 and _is_bias(x, y) and bias.rank == 1):
        return widened(x) + widened(y)
    joined = out.op(maker.proto.op_type, *maker.operands, bias)
    out.entries[-1].proto.attribute.extend(maker.proto.attribute)
    return joined


def _is_bias(x: Wire, y: Wire) -> bool:
    """Whether `y` has one number for each channel of `x`."""
    assert x.shape is not None
    along_channels = (x.shape[1], *[1] * (x.rank - 2))
    return x.shape[1] is not None and y.shape in (along_channels, (1, *along_channels))
