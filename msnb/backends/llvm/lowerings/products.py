"""Matrix products, and sums of products in general, each said as strides for the kernel in tiles.py."""

from __future__ import annotations

import math
import operator

import numpy as np

from msnb.backends.llvm.kernels.loops import copy, reduce
from msnb.backends.llvm.kernels.tiles import contract
from msnb.backends.llvm.lowerings.shapes import order_wanted
from msnb.backends.llvm.lowerings.streams import is_streamed, times_a_vector
from msnb.backends.llvm.lowerings.table import gives_floats, lowers
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import View, new_view
from msnb.backends.lowering import Form, Sizes


def _product(plan: Plan, out: View, a: View, b: View, summed: Sizes) -> None:
    shape = np.broadcast_shapes(a.shape, b.shape, out.shape)
    if shape[-1] > 1:
        contract(plan, out, a, b, shape, summed)
    else:  # nothing for a vector to run along, unless it is the sum
        copy(plan, out, reduce(plan, "sum", summed, operator.mul, out.dtype, a.stretched(shape), b))


def _arranged(view: View, letters: str, wanted: str) -> View:
    moved = view.transposed(*(letters.index(letter) for letter in wanted if letter in letters))
    return moved[tuple(slice(None) if letter in letters else None for letter in wanted)]


def einsum(plan: Plan, formula: str, a: View, b: View, out: View) -> None:
    """The last letter of the result is the vectors' axis."""
    of_a, of_b, of_out = formula.replace("->", ",").split(",")
    summed = "".join(letter for letter in of_a if letter not in of_out)
    every = of_out[:-1] + summed + of_out[-1]
    views = _arranged(out, of_out, every), _arranged(a, of_a, every), _arranged(b, of_b, every)
    _product(plan, *views, tuple(map(every.index, summed)))


@lowers("matmul", when=gives_floats)
def _matmul(plan: Plan, out: Form, a: View, b: View) -> View:
    """The transpose of `a @ b` is `b.T @ a.T`, which may fill the vectors better, or lie as it is wanted."""
    a, b = a if len(a.shape) > 1 else a[None], b if len(b.shape) > 1 else b[:, None]
    rank = max(len(a.shape), len(b.shape))
    wanted = order_wanted(plan) if len(out.shape) == rank else ()
    swapped = tuple(
        {rank - 1: rank - 2, rank - 2: rank - 1}.get(axis, axis) for axis in wanted or range(rank)
    )
    if _cost(plan, _flipped(b), _flipped(a), swapped) < _cost(plan, a, b, wanted):
        return _flipped(_multiplied(plan, _flipped(b), _flipped(a), swapped)).reshaped(*out.shape)
    return _multiplied(plan, a, b, wanted).reshaped(*out.shape)


def _flipped(x: View) -> View:
    rank = len(x.shape)
    return x.transposed(*range(rank - 2), rank - 1, rank - 2)


def _can_have(order: Sizes) -> bool:
    """The kernel's vectors run along the last axis."""
    return not order or order[-1] == len(order) - 1


def _multiplied(plan: Plan, a: View, b: View, wanted: Sizes) -> View:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    result = new_view(a.dtype, (*batch, a.shape[-2], b.shape[-1]), wanted if _can_have(wanted) else ())
    if result.size == a.shape[-2] and is_streamed(matrix := a.reshaped(*a.shape[-2:])):
        times_a_vector(plan, result.reshaped(-1, 1), matrix, b.reshaped(1, -1))
    else:
        _product(plan, result[..., None, :], a[..., None], b[..., None, :, :], (len(batch) + 1,))
    return result


def _cost(plan: Plan, a: View, b: View, wanted: Sizes) -> float:
    """Roughly the cycles for `a @ b`, and for transposing whatever lies the wrong way."""
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    batch = math.prod(np.broadcast_shapes(a.shape[:-2], b.shape[:-2]))
    lanes = plan.vector_bytes // a.dtype.itemsize
    if columns == 1:  # one pass over `a`, which is all that it takes if each matrix has its own vector
        return batch * rows * depth / lanes * (0.4 if a.size == batch * rows * depth else 2)
    transposing = b.size * (b.strides[-1] != 1) * 0.4 + batch * rows * columns * (not _can_have(wanted))
    return batch * rows * depth * -(-columns // lanes) / 2 + transposing
