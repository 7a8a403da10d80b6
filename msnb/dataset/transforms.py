"""Transforms of any column. Like those for images and text, each is a function of NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from msnb.core.data import Array
from msnb.dataset.rows import apply_all, as_row
from msnb.ir import dtypes

__all__ = ["Compose", "OneHot", "TypeCast"]


@dataclass
class Compose:
    """Applies several transforms in turn."""

    transforms: Sequence[Callable[..., Any]]

    def __call__(self, *columns: ArrayLike) -> Array | tuple[Array, ...]:
        row = apply_all(list(self.transforms), as_row(columns))
        return row[0] if len(row) == 1 else row


@dataclass
class TypeCast:
    """Converts to a dtype of msnb or NumPy."""

    data_type: dtypes.DType | DTypeLike

    def __call__(self, data: ArrayLike) -> Array:
        return np.asarray(data).astype(dtypes.to_numpy(self.data_type))


@dataclass
class OneHot:
    """Each class number as `num_classes` zeros with a one among them. Axes of size 1 are dropped first."""

    num_classes: int

    def __call__(self, labels: ArrayLike) -> Array:
        labels = np.squeeze(np.asarray(labels))
        if (wrong := labels[(labels < 0) | (labels >= self.num_classes)]).size:
            raise ValueError(f"the label {wrong[0]} is out of range for {self.num_classes} classes")
        encoded: Array = (labels[..., None] == np.arange(self.num_classes)).astype(labels.dtype)
        return encoded
