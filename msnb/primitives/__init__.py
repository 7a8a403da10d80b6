"""The records of the primitives, with a file for each family. `core/record.py` says what a record is."""

# Importing a family registers its primitives.
from msnb.core.parameter import Parameter, ParameterTuple
from msnb.core.record import Kind, Op
from msnb.core.registry import OPS
from msnb.core.row_tensor import RowTensor
from msnb.core.tensor import Tensor
from msnb.primitives import (  # noqa: F401
    collectives,
    complex_numbers,
    contractions,
    convolutions,
    custom,
    elementwise,
    fourier,
    host,
    indexing,
    matrices,
    pooling,
    random,
    recomputing,
    reductions,
    scalars,
    scans,
    shapes,
    special,
    state,
)
from msnb.primitives.containers import lists, rows, stacks  # noqa: F401

__all__ = ["OPS", "Kind", "Op", "Parameter", "ParameterTuple", "RowTensor", "Tensor"]
