"""Operations over axes, or along one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from msnb.exchange.writing.elementwise import isnan, larger, smaller, widened
from msnb.exchange.writing.indexing import FAR
from msnb.exchange.writing.table import lowers
from msnb.exchange.writing.writer import BOOL, FLOAT32, FLOAT64, INT32, INT64, Wire, Writer
from msnb.ir import dtypes
from msnb.ir.graph import Node

LONG = 4096


def _in_single(x: Wire) -> Wire:
    return x.to(FLOAT32) if dtypes.is_half(x.dtype) else widened(x)


def _to_add_up(x: Wire, axes: Sequence[int]) -> Wire:
    """onnxruntime adds one term after another, so in float32 its error grows with their number."""
    assert x.shape is not None
    count = math.prod(math.inf if (size := x.shape[axis]) is None else size for axis in axes)
    return x.to(FLOAT64) if dtypes.is_float(x.dtype) and count > LONG else _in_single(x)


def reduced(op: str, x: Wire, axes: Sequence[int], keepdims: bool) -> Wire:
    return x.out.op(op, x, x.out.vector(axes), keepdims=int(keepdims)) if axes else x


@lowers("sum", "prod", "max", "min")
def _reduce(out: Writer, node: Node, x: Wire, axes: Sequence[int], keepdims: bool) -> Wire:
    op, is_extreme = f"Reduce{node.op.capitalize()}", node.op in ("max", "min")
    if dtypes.is_float(x.dtype) and is_extreme:  # ONNX does not say that a NaN wins
        has_nan = _any(out, node, isnan(x), axes, keepdims)
        return out.where(has_nan, math.nan, reduced(op, _in_single(x), axes, keepdims))
    if dtypes.is_float(x.dtype) or is_extreme and x.dtype != INT64:
        return reduced(op, _to_add_up(x, axes), axes, keepdims)
    x = x.to(INT64)
    for axis in axes:
        x = _reduced_exactly(node.op, x, axis)
    return out.op("Squeeze", x, out.vector(axes)) if axes and not keepdims else x


def _reduced_exactly(op: str, x: Wire, axis: int) -> Wire:
    """onnxruntime reduces integers in float64, which loses digits. It scans and compares them exactly."""
    assert x.shape is not None
    out, axes, before, after = x.out, x.out.vector([axis]), x.shape[:axis], x.shape[axis + 1 :]
    if op in ("max", "min"):
        places = out.op(f"Arg{op.capitalize()}", x, dtype=INT64, axis=axis)
        return out.op("GatherElements", x, places, axis=axis).shaped((*before, 1, *after))
    # It starts with what an empty axis gives.
    x = out.op("Pad", x, out.vector([1, 0]), 0 if op == "sum" else 1, axes).shaped((*before, None, *after))
    running = out.op("CumSum", x, axis) if op == "sum" else _scanned(Wire.__mul__, axis, x)
    return out.op("Slice", running, out.vector([-1]), out.vector([FAR]), axes).shaped((*before, 1, *after))


@lowers("any")
def _any(out: Writer, node: Node, x: Wire, axes: Sequence[int], keepdims: bool) -> Wire:
    return reduced("ReduceSum", x.to(BOOL).to(INT64), axes, keepdims) > 0


lowers("all")(lambda out, node, x, axes, keepdims: ~_any(out, node, ~x.to(BOOL), axes, keepdims))


@lowers("argmax", "argmin")
def _position(out: Writer, node: Node, x: Wire, axes: Sequence[int], keepdims: bool) -> Wire:
    if len(axes) != 1:
        return _position(out, node, x.reshape(-1), [0], False).reshape(*[1] * (x.rank * keepdims))

    def first(op: str, values: Wire) -> Wire:
        return out.op(op, _in_single(values), dtype=INT64, axis=axes[0], keepdims=int(keepdims))

    found = first({"argmax": "ArgMax", "argmin": "ArgMin"}[node.op], x)
    if not dtypes.is_float(x.dtype):
        return found
    is_nan = isnan(x)  # the first NaN wins
    return out.where(_any(out, node, is_nan, axes, keepdims), first("ArgMax", is_nan), found)


@lowers("softmax", "log_softmax")
def _softmax(out: Writer, node: Node, x: Wire, axis: int) -> Wire:
    """ONNX gives NaN for a row that a mask has made all -inf, where msnb gives weights of 0."""
    op, nothing = {"softmax": ("Softmax", 0), "log_softmax": ("LogSoftmax", -math.inf)}[node.op]
    is_masked = reduced("ReduceMax", x, [axis], True).equals(-math.inf)
    return out.where(is_masked, nothing, out.op(op, x, axis=axis))


lowers("cumsum")(lambda out, node, x, axis: out.op("CumSum", _to_add_up(x, [axis]), out.wire(axis, INT64)))


def _scanned(step: Callable[..., Wire], axis: int, *operands: Wire) -> Wire:
    """`step(so_far, *elements)` along an axis, from the first element of the last operand."""
    out, order = operands[0].out, [axis, *(each for each in range(operands[0].rank) if each != axis)]
    rows = [_in_single(each).transpose(order) for each in operands]

    def one(index: Wire, so_far: Wire) -> list[Wire]:
        elements = [each[index] for each in rows]
        return [out.where(index.equals(0), elements[-1], step(so_far, *elements))] * 2

    start = out.full(out.vector(rows[-1].sizes[1:]), 0, rows[-1].dtype)
    stacked = out.loop(rows[-1].sizes[0], None, [start], one)[1].reshape(*rows[-1].sizes)
    return stacked.transpose([*map(order.index, range(len(order)))])


lowers("cumprod")(lambda out, node, x, axis: _scanned(Wire.__mul__, axis, x))
lowers("running_max")(lambda out, node, x, axis: _scanned(larger, axis, x))
lowers("recurrence")(lambda out, node, a, b, axis: _scanned(lambda y, a, b: a * y + b, axis, a, b))


def _order(x: Wire, axis: int, descending: bool) -> Wire:
    """TopK keeps equal elements in order."""
    out = x.out
    results = out.result("TopK", x.dtype), out.result("TopK", INT64)
    return out.add("TopK", [x, out.vector([x.sizes[axis]])], results, axis=axis, largest=int(descending))[1]


@lowers("argsort")
def _argsort(out: Writer, node: Node, x: Wire, axis: int, descending: bool) -> Wire:
    """NaN counts as the largest. TopK says nothing of it, so a second sort moves it to its end."""
    assert x.shape is not None
    if 0 in x.shape:
        return x.to(INT64)
    if not dtypes.is_float(x.dtype):
        return _order(widened(x), axis, descending)
    by_size = _order(out.where(isnan(x), 0, _in_single(x)).shaped(x.shape), axis, descending)
    is_nan = out.op("GatherElements", isnan(x).to(INT32), by_size, axis=axis).shaped(x.shape)
    return out.op("GatherElements", by_size, _order(is_nan, axis, descending), axis=axis)


@lowers("searchsorted")
def _searchsorted(out: Writer, node: Node, ordered: Wire, values: Wire, side: str) -> Wire:
    """All the values are bisected in step, by halving a stride."""
    count, values = out.size(ordered), _in_single(values)

    def bisected(index: Wire, passed: Wire, stride: Wire) -> list[Wire]:
        further = smaller(passed + stride, count)
        met = _in_single(ordered)[further - 1]
        is_before = (
            (met < values) | isnan(values) & ~isnan(met)
            if side == "left"
            else (met <= values) | isnan(values)
        )
        return [stride > 1, out.where(is_before, further, passed), (stride + 1) / 2]

    return out.loop(None, count > 0, [out.full(out.shape(values), 0, INT64), count], bisected)[0]
