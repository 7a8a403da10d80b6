# Written by `make api` from the declarations. Do not edit.
import builtins
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from msnb.core.data import Array
from msnb.core.row_tensor import RowTensor
from msnb.core.tensor import Axes, DTypeLike, Integer, Numeric, Size as _Size, Sizes
from msnb.core.tensor import Tensor, TensorLike, TensorOrTuple, Tensors
from msnb.ir import dtypes
from msnb.ops.random import Seed
from msnb.ops.sparse.tensors import COOTensor, CSRTensor

def inv(input: TensorLike) -> Tensor: ...
def matrix_norm(A: TensorLike, ord: float | str = ..., dim: Axes = ..., keepdim: bool = ..., *, dtype: DTypeLike | None = ..., axes: Axes = ..., axis: Axes = ..., dims: Axes = ..., keep_dims: bool = ..., keepdims: bool = ...) -> Tensor: ...
def norm(A: TensorLike, ord: float | str | None = ..., dim: Axes | None = ..., keepdim: bool = ..., *, dtype: DTypeLike | None = ..., axes: Axes | None = ..., axis: Axes | None = ..., dims: Axes | None = ..., keep_dims: bool = ..., keepdims: bool = ...) -> Tensor: ...
def qr(A: TensorLike = ..., mode: str = ..., *, input: TensorLike = ...) -> tuple[Tensor, Tensor]: ...
def vector_norm(x: TensorLike, ord: float | str = ..., dim: Axes | None = ..., keepdim: bool = ..., *, dtype: DTypeLike | None = ..., axes: Axes | None = ..., axis: Axes | None = ..., dims: Axes | None = ..., keep_dims: bool = ..., keepdims: bool = ...) -> Tensor: ...
