"""Statistics of arrays, for reports. They take little memory, however large an array is."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from msnb.core.data import stored_part

CHUNK = 1 << 16


def sizes_if_complex(array: Any) -> Any:
    """What a report shows of each element. A NaN in either part is a NaN, even beside an infinity."""
    return np.where(np.isnan(array), np.nan, np.abs(array)) if np.iscomplexobj(array) else array


@dataclass(slots=True)
class Statistics:
    """Of all the elements that have been added. `min`, `max`, `mean` and the rest are of the finite ones.

    A complex number counts as its size.
    """

    count: int = 0  # of finite elements
    nans: int = 0
    infinities: int = 0
    min: float = math.inf
    max: float = -math.inf
    mean: float = 0.0
    deviations: float = 0.0  # the sum of their squares
    are_sizes: bool = False

    @classmethod
    def of(cls, array: Any) -> Self:
        statistics = cls()
        statistics.add(array)
        return statistics

    @np.errstate(all="ignore")
    def add(self, array: Any) -> None:
        flat = stored_part(array).ravel("K")
        self.are_sizes |= np.iscomplexobj(flat)
        for start in range(0, flat.size, CHUNK):
            chunk = sizes_if_complex(flat[start : start + CHUNK])
            self._add_chunk(chunk.astype(np.float64), array.size // flat.size)

    def _add_chunk(self, chunk: Any, repeats: int) -> None:
        low, high = chunk.min(), chunk.max()
        if not math.isfinite(low) or not math.isfinite(high):
            self.nans += repeats * int(np.isnan(chunk).sum())
            self.infinities += repeats * int(np.isinf(chunk).sum())
            if (chunk := chunk[np.isfinite(chunk)]).size:
                self._add_chunk(chunk, repeats)
            return
        # Squares are taken about the chunk's own mean, so that a large mean costs the spread no digits.
        mean, count = float(chunk.mean()), chunk.size * repeats
        chunk -= mean
        shift, share = mean - self.mean, count / (self.count + count)
        self.deviations += repeats * float(chunk @ chunk) + self.count * share * shift * shift
        self.mean, self.count = self.mean + share * shift, self.count + count
        self.min, self.max = min(self.min, float(low)), max(self.max, float(high))

    @property
    def std(self) -> float:
        return math.sqrt(self.deviations / (self.count or 1))

    @property
    def is_finite(self) -> bool:
        return not self.nans and not self.infinities

    @property
    def norm(self) -> float:
        """The root of the sum of squares. It is NaN or infinite if an element is."""
        if not self.is_finite:
            return math.nan if self.nans else math.inf
        return math.sqrt(self.deviations + self.count * self.mean * self.mean)

    def __str__(self) -> str:
        parts = [f"{name} {getattr(self, name):.4g}" for name in ("min", "max", "mean", "std") if self.count]
        counts = {"NaN": self.nans, "infinite": self.infinities}
        return "sizes: " * self.are_sizes + ", ".join(
            [*parts, *(f"{count:,} {what}" for what, count in counts.items() if count)]
        )
