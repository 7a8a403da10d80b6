"""A large matrix times a vector, as in decoding a token. That takes as long as reading the matrix does.

A core fetches a third faster from several places in memory at once than from one. So the matrix is cut into
bands, and one loop goes through them side by side.
"""

from __future__ import annotations

import functools
import operator

from msnb.backends.llvm.kernels.loops import copy, filled, mapped, reduce, run_loop
from msnb.backends.llvm.kernels.picks import BEYOND_THE_CACHE
from msnb.backends.llvm.kernels.sweep import LONGEST_RUN, TASK_ELEMENTS, Total
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import View
from msnb.backends.llvm.registers.elements import REDUCERS
from msnb.backends.llvm.registers.emitter import Var

BANDS = 8

LEAST_ROWS = 4
"""Of each band, in a task that adds rows up. With fewer, the tasks' own sums would be much to add."""

SHORTEST_SIDE = 64


def is_streamed(matrix: View) -> bool:
    return matrix.bytes >= BEYOND_THE_CACHE and min(matrix.shape) >= SHORTEST_SIDE and 1 in matrix.strides


def times_a_vector(plan: Plan, out: View, matrix: View, vector: View) -> None:
    """The vector is a row, and `out` is a column."""
    if matrix.strides[1] == 1:
        _dot_each_row(plan, out, matrix, vector)
    else:
        _add_rows_up(plan, *(each.transposed(1, 0) for each in (out, matrix, vector)))


def _dot_each_row(plan: Plan, out: View, matrix: View, row: View) -> None:
    height = matrix.shape[0] // BANDS
    bands = [slice(index * height, (index + 1) * height) for index in range(BANDS)]
    inputs, totals = [matrix[band] for band in bands], [Total(out[band], REDUCERS["sum"]) for band in bands]
    run_loop(plan, inputs[0].shape, lambda x, *rows: [each * x for each in rows], [row, *inputs], totals, [1])
    if (done := BANDS * height) < matrix.shape[0]:
        copy(plan, out[done:], reduce(plan, "sum", [1], operator.mul, out.dtype, matrix[done:], row))


def _add_rows_up(plan: Plan, out: View, matrix: View, weights: View) -> None:
    """Each task adds some rows of each band, times their weights, to a row of its own."""
    height, width = matrix.shape
    rows = min(max(LEAST_ROWS, TASK_ELEMENTS // 2 // width), LONGEST_RUN // BANDS, height // BANDS)
    tasks = height // (BANDS * rows)
    done, sums = BANDS * tasks * rows, filled(plan, 0, out.dtype, (tasks, 1, width))
    cut = [each[:done].reshaped(BANDS, tasks, rows, -1) for each in (weights, matrix)]

    def added(total: Var, *pairs: Var) -> list[Var]:
        return [total + functools.reduce(operator.add, map(operator.mul, pairs[::2], pairs[1::2]))]

    pairs = [each[band] for band in range(BANDS) for each in cut]
    run_loop(plan, (tasks, rows, width), added, [sums, *pairs], [sums], serial=[1])
    total = reduce(plan, "sum", [0], lambda each: each, out.dtype, sums)[0]
    if done < height:
        rest = reduce(plan, "sum", [0], operator.mul, out.dtype, matrix[done:], weights[done:])
        total = mapped(plan, operator.add, out.dtype, out.shape, total, rest)
    copy(plan, out, total)
