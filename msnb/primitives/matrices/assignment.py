"""The cheapest way to pair the rows of a matrix of costs with its columns."""

from __future__ import annotations

import numpy as np

from msnb.core.data import Array
from msnb.core.record import NO_GRADIENT, Trait
from msnb.ir import dtypes
from msnb.ir.types import TensorType
from msnb.primitives.matrices.basics import factor_types, on_matrices


def _types(costs: TensorType) -> tuple[TensorType, ...]:
    return (TensorType(dtypes.int64.dtype, factor_types(costs)[1].shape),) * 2


def _kernel(costs: Array) -> tuple[Array, Array]:
    from scipy import optimize

    rows, columns = (np.zeros((*costs.shape[:-2], min(costs.shape[-2:])), np.int64) for _ in range(2))
    for at in np.ndindex(costs.shape[:-2]):
        rows[at], columns[at] = optimize.linear_sum_assignment(costs[at])
    return rows, columns


ASSIGNMENT = on_matrices("assignment", _types, _kernel, NO_GRADIENT, Trait.MAY_FAIL, several=True)
