"""Tensors and the operations on them. Start with `record.py`; each family of operations has a file."""

# Importing a family registers its primitives.
from msnb.primitives import (  # noqa: F401
    collectives,
    contractions,
    convolutions,
    custom,
    elementwise,
    host,
    indexing,
    matrices,
    pooling,
    random,
    reductions,
    rows,
    scalars,
    scans,
    shapes,
    stacks,
    state,
)
from msnb.primitives.parameter import Parameter, ParameterTuple
from msnb.primitives.record import Kind, Op
from msnb.primitives.registry import OPS
from msnb.primitives.row_tensor import RowTensor
from msnb.primitives.tensor import Tensor

__all__ = ["OPS", "Kind", "Op", "Parameter", "ParameterTuple", "RowTensor", "Tensor"]
