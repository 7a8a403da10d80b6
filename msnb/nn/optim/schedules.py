"""Learning rates that change with the step: Cells that compute them, and functions that list them."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from msnb.nn.arguments import count, flag, number
from msnb.nn.cell import Cell
from msnb.primitives import OPS, Tensor

__all__ = [
    "CosineDecayLR", "ExponentialDecayLR", "InverseDecayLR", "LearningRateSchedule", "NaturalExpDecayLR",
    "PolynomialDecayLR", "WarmUpLR", "cosine_decay_lr", "exponential_decay_lr", "inverse_decay_lr",
    "natural_exp_decay_lr", "piecewise_constant_lr", "polynomial_decay_lr", "warmup_lr",
]  # fmt: skip


class LearningRateSchedule(Cell):
    """Define `construct(self, global_step)`, which gives the rate for that step. Steps count from 0."""


class ListedLR(LearningRateSchedule):
    def __init__(self, rates: Sequence[float]) -> None:
        super().__init__()
        if not rates:
            raise ValueError("a list of learning rates needs one for each step, and this one is empty")
        self.rates = Tensor(rates, np.float32)

    def construct(self, global_step: Tensor) -> Tensor:
        what = "the list of learning rates has run out: step"
        return Tensor(self.rates[OPS["in_range"](global_step, len(self.rates), what=what)])  # not a view


def _as_float(global_step: Tensor) -> Tensor:
    return Tensor(global_step, np.float32)


class _DecayLR(LearningRateSchedule):
    def __init__(
        self, learning_rate: float, decay_rate: float, decay_steps: int, is_stair: bool = False
    ) -> None:
        super().__init__()
        self.learning_rate = number("learning_rate", learning_rate, 0)
        self.decay_rate = number("decay_rate", decay_rate, 0)
        self.decay_steps, self.is_stair = count("decay_steps", decay_steps), flag("is_stair", is_stair)

    def _periods(self, global_step: Tensor) -> Tensor:
        periods = _as_float(global_step) / self.decay_steps
        return OPS["floor"](periods) if self.is_stair else periods


class ExponentialDecayLR(_DecayLR):
    """`learning_rate * decay_rate ** (step / decay_steps)`. `is_stair` rounds that quotient down."""

    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate * self.decay_rate ** self._periods(global_step)


class NaturalExpDecayLR(_DecayLR):
    """`learning_rate * exp(-decay_rate * step)`. `is_stair` rounds the step down to whole `decay_steps`."""

    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate * OPS["exp"](
            -self.decay_rate * self.decay_steps * self._periods(global_step)
        )


class InverseDecayLR(_DecayLR):
    """`learning_rate / (1 + decay_rate * step / decay_steps)`. `is_stair` rounds that quotient down."""

    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate / (1 + self.decay_rate * self._periods(global_step))


class CosineDecayLR(LearningRateSchedule):
    """Half a cosine, from `max_lr` down to `min_lr` at `decay_steps`."""

    def __init__(self, min_lr: float, max_lr: float, decay_steps: int) -> None:
        super().__init__()
        self.min_lr = number("min_lr", min_lr, 0)
        self.max_lr, self.decay_steps = number("max_lr", max_lr, min_lr), count("decay_steps", decay_steps)

    def construct(self, global_step: Tensor) -> Tensor:
        done = OPS["minimum"](_as_float(global_step) / self.decay_steps, 1.0)
        return self.min_lr + 0.5 * (self.max_lr - self.min_lr) * (1 + OPS["cos"](math.pi * done))


class PolynomialDecayLR(LearningRateSchedule):
    """Down to `end_learning_rate` at `decay_steps`. `update_decay_steps` moves that goal on once met."""

    def __init__(
        self, learning_rate: float, end_learning_rate: float, decay_steps: int, power: float,
        update_decay_steps: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        self.learning_rate = number("learning_rate", learning_rate, 0)
        self.end_learning_rate = number("end_learning_rate", end_learning_rate, 0)
        self.decay_steps, self.power = count("decay_steps", decay_steps), number("power", power, 0)
        self.update_decay_steps = flag("update_decay_steps", update_decay_steps)

    def construct(self, global_step: Tensor) -> Tensor:
        done = _as_float(global_step) / self.decay_steps
        if self.update_decay_steps:
            done = done / OPS["maximum"](OPS["ceil"](done), 1.0)
        left = (1 - OPS["minimum"](done, 1.0)) ** self.power
        return (self.learning_rate - self.end_learning_rate) * left + self.end_learning_rate


class WarmUpLR(LearningRateSchedule):
    """A straight line from 0 up to `learning_rate` at `warmup_steps`."""

    def __init__(self, learning_rate: float, warmup_steps: int) -> None:
        super().__init__()
        self.learning_rate = number("learning_rate", learning_rate, 0)
        self.warmup_steps = count("warmup_steps", warmup_steps)

    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate * OPS["minimum"](_as_float(global_step) / self.warmup_steps, 1.0)


# The same curves as lists, with one rate for each step. These change once an epoch.


def _listed(schedule: Callable[[Tensor], Tensor], total_step: int, step_per_epoch: int) -> list[float]:
    epochs = np.arange(count("total_step", total_step)) // count("step_per_epoch", step_per_epoch)
    rates: list[float] = schedule(Tensor(epochs)).tolist()
    return rates


def piecewise_constant_lr(milestone: Sequence[int], learning_rates: Sequence[float]) -> list[float]:
    """`learning_rates[i]` for the steps before `milestone[i]`."""
    if len(milestone) != len(learning_rates):
        raise ValueError(f"there are {len(milestone)} milestones, but {len(learning_rates)} learning rates")
    rates: list[float] = []
    for end, rate in zip(milestone, learning_rates):
        rates += [number("learning_rates", rate, 0)] * (count("milestone", end, len(rates) + 1) - len(rates))
    return rates


def exponential_decay_lr(
    learning_rate: float, decay_rate: float, total_step: int, step_per_epoch: int, decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:  # fmt: skip
    """A rate for each step: what ExponentialDecayLR gives for the number of its epoch."""
    curve = ExponentialDecayLR(learning_rate, decay_rate, decay_epoch, is_stair)
    return _listed(curve.construct, total_step, step_per_epoch)


def natural_exp_decay_lr(
    learning_rate: float, decay_rate: float, total_step: int, step_per_epoch: int, decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:  # fmt: skip
    """A rate for each step: what NaturalExpDecayLR gives for the number of its epoch."""
    curve = NaturalExpDecayLR(learning_rate, decay_rate, decay_epoch, is_stair)
    return _listed(curve.construct, total_step, step_per_epoch)


def inverse_decay_lr(
    learning_rate: float, decay_rate: float, total_step: int, step_per_epoch: int, decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:  # fmt: skip
    """A rate for each step: what InverseDecayLR gives for the number of its epoch."""
    curve = InverseDecayLR(learning_rate, decay_rate, decay_epoch, is_stair)
    return _listed(curve.construct, total_step, step_per_epoch)


def cosine_decay_lr(
    min_lr: float, max_lr: float, total_step: int, step_per_epoch: int, decay_epoch: int
) -> list[float]:
    """A rate for each step: what CosineDecayLR gives for the number of its epoch."""
    return _listed(CosineDecayLR(min_lr, max_lr, decay_epoch).construct, total_step, step_per_epoch)


def polynomial_decay_lr(
    learning_rate: float, end_learning_rate: float, total_step: int, step_per_epoch: int, decay_epoch: int,
    power: float, update_decay_epoch: bool = False,
) -> list[float]:  # fmt: skip
    """A rate for each step: what PolynomialDecayLR gives for the number of its epoch."""
    curve = PolynomialDecayLR(learning_rate, end_learning_rate, decay_epoch, power, update_decay_epoch)
    return _listed(curve.construct, total_step, step_per_epoch)


def warmup_lr(learning_rate: float, total_step: int, step_per_epoch: int, warmup_epoch: int) -> list[float]:
    """A rate for each step: what WarmUpLR gives for the number of its epoch."""
    return _listed(WarmUpLR(learning_rate, warmup_epoch).construct, total_step, step_per_epoch)
