"""The primitives that touch a Parameter: whole, or some of its rows. Every update is written with them."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from msnb.core import promotion, tape
from msnb.core.data import Array, unboxed
from msnb.core.errors import DtypeError, ShapeError
from msnb.core.operands import Opaque
from msnb.core.parameter import Parameter, array_of, replace, store_rows
from msnb.core.record import EVERY_OPERAND, NO_GRADIENT, Kind, Op, Trait, each
from msnb.core.rules import factors
from msnb.core.rules.batching import by_loop
from msnb.core.rules.costs import shape_of
from msnb.core.rules.factors import Factoring, Makers, axes_of, named
from msnb.core.rules.forward import of_first
from msnb.core.rules.shards import Shards
from msnb.core.storage import CONTENTS_CODE
from msnb.core.tensor import Tensor, as_tensor
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.ir.signatures import Effect
from msnb.ir.types import INT, OBJECT, RefType, TensorType, Type, common_type
from msnb.primitives.containers.rows import GATHER_ROWS, checked_rows, looked_up_type, lookup_gradient
from msnb.primitives.indexing import gather_factors, own_rows
from msnb.primitives.shapes import RESHAPE

LOAD = Op(
    "Load",
    Kind.STATE,
    lambda ref: ref.tensor,
    lambda parameter: tape.linked(parameter, array_of(parameter)),
    each(lambda g, out, parameter: g),
    effect=Effect.READ,
    prepare=promotion.unchanged,
    code=CONTENTS_CODE,
    refs=1,
    sees_tape=True,
    keeps_rows=True,
    traits=Trait.WHOLE,
    forward=of_first(lambda t, out, parameter: t),
    batch=by_loop,  # a ref has no axes
    factors=factors.elementwise,
)


def _prepare_assign(parameter: Parameter, value: Any) -> list[Any]:
    value = Tensor(value) if isinstance(value, Opaque) else value
    dtype = parameter.dtype.dtype
    if not dtypes.holds(dtype, promotion.common_dtype(parameter, value)):
        raise DtypeError(
            "cannot assign {1} to the Parameter {0}", "Digits would be lost. Use `astype` if you mean it."
        )
    value = promotion.converted(value, dtype)
    if value._tensor_type.size == parameter.size == 1 and value.ndim != parameter.ndim:
        value = RESHAPE(value, *parameter.shape)
    return [parameter, value]


def _assign_type(ref: RefType, value: TensorType) -> TensorType:
    shape = ref.tensor.shape
    if len(value.shape) != len(shape) or any(m not in (n, None) for m, n in zip(value.shape, shape)):
        raise ShapeError("cannot assign {1} to the Parameter {0}", "A Parameter keeps its shape.")
    if value.dtype != ref.tensor.dtype:
        raise DtypeError("cannot assign {1} to the Parameter {0}", "A Parameter keeps its dtype.")
    return ref.tensor


def _assign(parameter: Parameter, value: Any) -> Any:
    """The Parameter gets a new array, so what was read from it before stays as it was."""
    data = value if type(value) is np.ndarray else np.asarray(unboxed(value))  # a write cuts the gradient
    replace(parameter, data)
    return tape.linked(parameter, data)


ASSIGN = Op(
    "Assign",
    Kind.STATE,
    _assign_type,
    _assign,
    each(lambda g, out, parameter, value: g, NO_GRADIENT),  # its result is a read, just after the write
    effect=Effect.WRITE,
    prepare=_prepare_assign,
    refs=1,
    sees_tape=True,
    traits=Trait.WHOLE,
    forward=of_first(lambda t, out, parameter, value: t),
    factors=factors.elementwise,
)

# After `p = a if c else b`, only the run knows which Parameter `p` is.
WHICH_PARAMETER = Op(
    "which_parameter",
    Kind.STATE,
    lambda chosen, *candidates: INT,
    lambda chosen, *candidates: next(i for i, each in enumerate(candidates) if each is chosen),
    NO_GRADIENT,
    prepare=promotion.unchanged,
    refs=EVERY_OPERAND,
    batch=by_loop,
)

# Rows. These two cost what the rows do, however large the table is.

LOAD_ROWS = Op(
    "LoadRows",
    Kind.STATE,
    lambda ref, indices: looked_up_type(ref.tensor, indices),
    lambda parameter, indices: GATHER_ROWS.run(tape.linked(parameter, array_of(parameter)), unboxed(indices)),
    each(lookup_gradient),
    effect=Effect.READ,
    prepare=lambda parameter, indices: [parameter, as_tensor(indices)],
    refs=1,
    sees_tape=True,
    traits=Trait.ROWS | Trait.MAY_FAIL,
    forward=of_first(lambda t, out, parameter, indices: GATHER_ROWS(t, indices)),
    batch=lambda call: call.apply(*call.operands),
    factors=functools.partial(gather_factors, when_loaded=GATHER_ROWS.name),
)


def _assign_rows_type(ref: RefType, indices: TensorType, values: TensorType) -> Type:
    if common_type(looked_up_type(ref.tensor, indices), values) is None:
        raise DtypeError("cannot assign {2} to the rows {1} of {0}", "A Parameter keeps its dtype and rank.")
    return OBJECT


def _assign_rows(parameter: Parameter, indices: Array, values: Array) -> None:
    count, *row_shape = array_of(parameter).shape
    if values.shape != (*indices.shape, *row_shape):
        raise ValueError(f"cannot assign shape {values.shape} to {indices.size} rows of shape {row_shape}")
    store_rows(parameter, checked_rows(indices, count), values)


def _assign_own_rows(shards: Shards) -> Any:
    table, indices, values = shards.operands
    index, inside = own_rows(shards, indices, 0)
    return shards.run(table, index[inside], values[inside])


def _assign_rows_factors(node: Node, makers: Makers) -> Factoring:
    table, indices = axes_of(node.inputs[0]), [None] * len(shape_of(node.inputs[1]))
    operands: list[factors.Names] = [table, indices, [*indices, *table[1:]]]
    return named(node, operands, [], skims_first=True, on_shards=_assign_own_rows, watched=(0,))


ASSIGN_ROWS = Op(
    "AssignRows",
    Kind.STATE,
    _assign_rows_type,
    _assign_rows,
    NO_GRADIENT,
    effect=Effect.WRITE,
    prepare=lambda parameter, indices, values: [parameter, as_tensor(indices), as_tensor(values)],
    refs=1,
    traits=Trait.ROWS | Trait.MAY_FAIL,
    factors=_assign_rows_factors,
)
