"""Transforms of any column. Like those for images and text, each is a function of NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.core.data import Array
from msnb.dataset.pipeline import apply_all, as_row
from msnb.ir import dtypes

__all__ = ["Compose", "OneHot", "TypeCast"]


@dataclass
class Compose:
    transforms: Sequence[Callable[..., Any]]

    def __call__(self, *columns: Any) -> Any:
        row = apply_all(list(self.transforms), as_row(columns))
        return row[0] if len(row) == 1 else row


@dataclass
class TypeCast:
    data_type: Any

    def __call__(self, data: Any) -> Array:
        return np.asarray(data).astype(dtypes.to_numpy(self.data_type))


@dataclass
class OneHot:
    num_classes: int

    def __call__(self, labels: Any) -> Array:
        labels = np.asarray(labels)
        if (wrong := labels[(labels < 0) | (labels >= self.num_classes)]).size:
            raise ValueError(f"the label {wrong[0]} is out of range for {self.num_classes} classes")
        encoded: Array = (labels[..., None] == np.arange(self.num_classes)).astype(labels.dtype)
        return encoded
