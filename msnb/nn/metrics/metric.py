"""What all metrics share, and the plainest of them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from msnb.core.data import Array
from msnb.nn.arguments import count

__all__ = ["MAE", "MSE", "Loss", "Metric", "rearrange_inputs"]

Update = TypeVar("Update", bound=Callable[..., object])


def rearrange_inputs(func: Update) -> Update:
    """Decorates the `update` of a metric of your own, so that it obeys `set_indexes`."""

    @functools.wraps(func)
    def update(self: Metric, *inputs: Any) -> Any:
        return func(self, *(inputs if self.indexes is None else [inputs[index] for index in self.indexes]))

    return cast(Update, update)


class Metric:
    """Subclass this, and define `clear`, `update` and `eval`."""

    indexes: Sequence[int] | None = None

    def clear(self) -> None:
        """Forget the batches so far."""
        raise NotImplementedError(f"{type(self).__name__} defines no `clear`")

    def update(self, *inputs: ArrayLike) -> None:
        """Take in one batch: for most metrics, its predictions and its labels."""
        raise NotImplementedError(f"{type(self).__name__} defines no `update`")

    def eval(self) -> Any:
        """The figure for all the batches since `clear`."""
        raise NotImplementedError(f"{type(self).__name__} defines no `eval`")

    def __call__(self, *inputs: ArrayLike) -> Any:
        self.clear()
        self.update(*inputs)
        return self.eval()

    def set_indexes(self, indexes: Sequence[int]) -> Self:
        """Have `update` use only its inputs at these positions, in this order."""
        self.indexes = [count("indexes", index, 0) for index in indexes]
        return self

    def _convert_data(self, data: Any) -> Array:
        return np.array(data)


class Totals(Metric):
    """A metric that follows from sums over the batches."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._totals: list[Any] = []

    @rearrange_inputs
    def update(self, *inputs: ArrayLike) -> None:
        self._add(self._sums(*map(np.asarray, inputs)))

    def _add(self, sums: Sequence[Any]) -> None:
        self._totals = [a + b for a, b in zip(self._totals, sums)] if self._totals else list(sums)

    def _sums(self, *inputs: Array) -> Sequence[Any]:
        raise NotImplementedError

    def _seen(self) -> list[Any]:
        if not self._totals:
            raise RuntimeError(f"{type(self).__name__} has seen no samples: call `update` before `eval`")
        return self._totals


class Mean(Totals):
    def eval(self) -> float:
        total, samples = self._seen()
        return float(total / samples)


class Latest(Totals):
    """A metric of the latest batch alone, as in MindSpore."""

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        self._totals = [*map(np.array, inputs)]


class Loss(Mean):
    """The mean of the batches' losses. As in MindSpore, a short last batch counts like the others."""

    def _sums(self, *inputs: Array) -> Sequence[Any]:
        [loss] = inputs
        return float(loss.mean()), 1


class _MeanError(Mean):
    _power = 1

    def _sums(self, *inputs: Array) -> Sequence[Any]:
        predicted, true = inputs
        errors = np.abs(predicted.astype(np.float64) - true.reshape(predicted.shape))
        return (errors**self._power).sum(), len(true)


class MAE(_MeanError):
    """Each sample's sum of absolute errors, averaged over the samples."""


class MSE(_MeanError):
    """Each sample's sum of squared errors, averaged over the samples."""

    _power = 2
