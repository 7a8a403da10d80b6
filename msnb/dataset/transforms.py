"""Transforms of any column. Like those for images and text, each is a function of NumPy arrays."""

from __future__ import annotations

import enum
import operator as operators
from collections.abc import Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from msnb.core.data import Array
from msnb.dataset.batching import padded_to
from msnb.dataset.epochs import chance
from msnb.dataset.rows import Operation, Transform, apply_all, as_operands, as_operations, runs_users_code
from msnb.ir import dtypes
from msnb.nn.arguments import count, number, one_of
from msnb.ops.declaring import missing_name

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = [
    "Compose", "Concatenate", "Duplicate", "Fill", "Mask", "OneHot", "PadEnd", "RandomApply", "RandomChoice",
    "RandomOrder", "Relational", "Slice", "TypeCast", "Unique",
]  # fmt: skip

Constant = str | bytes | float


@dataclass
class _Several(Transform):
    transforms: Sequence[Operation]

    def __post_init__(self) -> None:
        self.transforms = as_operations(self.transforms)

    def __call__(self, *columns: ArrayLike | Image) -> Any:
        results = apply_all(self._chosen(), as_operands(columns))
        return results[0] if len(results) == 1 else results

    def _chosen(self) -> Sequence[Operation]:
        return self.transforms

    def _runs_users_code(self) -> bool:
        return super()._runs_users_code() or runs_users_code(self.transforms)


class Compose(_Several):
    """Applies several transforms in turn."""


@dataclass
class RandomApply(_Several):
    """Applies all the transforms, with probability `prob`, and otherwise none."""

    prob: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        number("prob", self.prob, 0, 1)

    def _chosen(self) -> Sequence[Operation]:
        return self.transforms if chance().random() < self.prob else ()


class RandomChoice(_Several):
    """Applies one of the transforms, drawn at random."""

    def _chosen(self) -> Sequence[Operation]:
        return [chance().choice(self.transforms)]


class RandomOrder(_Several):
    """Applies all the transforms, in a random order."""

    def _chosen(self) -> Sequence[Operation]:
        return chance().sample(self.transforms, len(self.transforms))


@dataclass
class TypeCast(Transform):
    """Converts to a dtype of msnb or NumPy."""

    data_type: dtypes.DType | DTypeLike

    def __call__(self, data: ArrayLike) -> Array:
        return np.asarray(data).astype(dtypes.to_numpy(self.data_type))


@dataclass
class OneHot(Transform):
    """Each class number as `num_classes` zeros with a one among them. Axes of size 1 are dropped first.

    `smoothing_rate` is the share of the one that is spread over all the classes. It makes the result float64.
    """

    num_classes: int
    smoothing_rate: float = 0.0

    def __post_init__(self) -> None:
        count("num_classes", self.num_classes), number("smoothing_rate", self.smoothing_rate, 0, 1)

    def __call__(self, labels: ArrayLike) -> Array:
        labels, rate = np.squeeze(np.asarray(labels)), self.smoothing_rate
        if (wrong := labels[(labels < 0) | (labels >= self.num_classes) | (labels % 1 != 0)]).size:
            raise ValueError(f"the label {wrong[0]} is out of range for {self.num_classes} classes")
        is_it: Array = labels[..., None] == np.arange(self.num_classes)
        return is_it * (1.0 - rate) + rate / self.num_classes if rate else is_it.astype(labels.dtype)


class Duplicate(Transform):
    """A column twice. Give `map` two `output_columns`."""

    def __call__(self, data: ArrayLike) -> tuple[Array, Array]:
        return np.array(data), np.array(data)


@dataclass
class Fill(Transform):
    """An array of the same shape and dtype, with `fill_value` everywhere."""

    fill_value: Constant

    def __call__(self, data: ArrayLike) -> Array:
        data = np.asarray(data)
        return padded_to(data.ravel()[:0], [data.size], self.fill_value).reshape(data.shape)


@dataclass
class PadEnd(Transform):
    """Pads each axis at its end, or cuts it, to `pad_shape`. A size of None leaves its axis as it is."""

    pad_shape: Sequence[int | None]
    pad_value: Constant | None = None

    def __call__(self, data: ArrayLike) -> Array:
        data = np.asarray(data)
        own = dict(enumerate(data.shape))
        shape = [own.get(axis, 0) if size is None else size for axis, size in enumerate(self.pad_shape)]
        return padded_to(data, shape, self.pad_value)


@dataclass
class Concatenate(Transform):
    """Joins `prepend`, all the columns that it is given, and `append`."""

    axis: int = 0
    prepend: ArrayLike | None = None
    append: ArrayLike | None = None

    def __call__(self, *columns: ArrayLike) -> Array:
        parts = [np.asarray(part) for part in (self.prepend, *columns, self.append) if part is not None]
        return np.concatenate(parts, self.axis)


class Relational(enum.IntEnum):
    """A comparison, for `Mask`."""

    EQ = 0
    NE = 1
    GT = 2
    GE = 3
    LT = 4
    LE = 5


@dataclass
class Mask(Transform):
    """Compares each element with `constant`."""

    operator: Relational
    constant: Constant
    dtype: dtypes.DType | DTypeLike = dtypes.bool_

    def __call__(self, data: ArrayLike) -> Array:
        compare = getattr(
            operators, Relational(one_of("operator", self.operator, [*Relational])).name.lower()
        )
        return np.asarray(compare(np.asarray(data), self.constant), dtypes.to_numpy(self.dtype))


class Slice(Transform):
    """Picks along each axis, by an index, a list of them or a slice. None picks all. No axis is lost."""

    def __init__(self, *slices: int | Sequence[int] | slice | EllipsisType | None) -> None:
        self.slices = slices

    def __call__(self, data: ArrayLike) -> Array:
        data = np.array(data)
        if len(self.slices) > data.ndim:
            raise ValueError(f"{len(self.slices)} slices are too many for an array of shape {data.shape}")
        for axis, pick in enumerate(self.slices):
            if pick is not None and pick is not ...:
                data = data.take(np.ravel(np.arange(data.shape[axis])[pick]), axis)
        return data


class Unique(Transform):
    """Three columns: each value once, in the order of appearance; each element's place among them; counts."""

    def __call__(self, data: ArrayLike) -> tuple[Array, Array, Array]:
        values, firsts, places, counts = np.unique(np.ravel(data), True, True, True)
        order = np.argsort(firsts)
        return values[order], np.argsort(order)[places].astype(np.int32), counts[order].astype(np.int32)


def __getattr__(name: str) -> object:
    raise missing_name(__name__, name, __all__)
