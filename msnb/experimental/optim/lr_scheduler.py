"""Schedulers, whose `step()` writes the learning rate of each group of an `experimental.optim` optimizer.

Their state is in Parameters, and they choose with `where`. So compiled code can call `step()`, and one graph
serves every epoch.
"""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msnb import ops
from msnb.core.recording import branches_on_tensors, invoke
from msnb.core.tensor import Numeric
from msnb.experimental.optim.optimizer import Optimizer
from msnb.nn.arguments import count, number, one_of, positive
from msnb.nn.optim.optimizer import state
from msnb.primitives import Tensor

__all__ = [
    "ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts", "CyclicLR", "ExponentialLR",
    "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR", "MultiplicativeLR", "PolynomialLR",
    "ReduceLROnPlateau", "SequentialLR", "StepLR",
]  # fmt: skip

OfEpoch = Callable[[Tensor], Numeric]


class _Scheduler:
    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(
                f"{type(self).__name__} takes an optimizer of `experimental.optim` or `mint.optim`, not "
                f"{type(optimizer).__name__}. Give one of `nn` a schedule as its `learning_rate`"
            )
        self.optimizer, self._last_lr = optimizer, optimizer.lrs

    def get_last_lr(self) -> list[Tensor]:
        """The learning rate that each group has now."""
        return [Tensor(rate) for rate in self._last_lr]

    def _for_each_group(self, name: str, given: Any) -> list[Any]:
        if not isinstance(given, list | tuple):
            return [given] * len(self._last_lr)
        if len(given) != len(self._last_lr):
            raise ValueError(
                f"the optimizer has {len(self._last_lr)} groups, but `{name}` has {len(given)} values"
            )
        return list(given)

    def _write(self, rates: Sequence[Numeric]) -> None:
        values = [Tensor(rate, "float32") for rate in self._for_each_group("get_lr()", rates)]
        for parameter, value in zip(self.optimizer.lrs, values):
            parameter.set_data(value)


class LRScheduler(_Scheduler):
    """Subclass this, and define `get_lr()`. To go on from a `last_epoch`, groups need an "initial_lr"."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        super().__init__(optimizer)
        for position, group in enumerate(optimizer.param_groups):
            if count("last_epoch", last_epoch, -1) == -1:
                group.setdefault("initial_lr", Tensor(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(f'to go on from a `last_epoch`, group {position} needs its "initial_lr"')
        self.base_lrs = [Tensor(group["initial_lr"], "float32") for group in optimizer.param_groups]
        self.last_epoch = state(f"last_epoch_{type(self).__name__}", last_epoch)
        self.step()

    def get_lr(self) -> Sequence[Numeric]:
        """Each group's rate for `last_epoch`: from `base_lrs`, or from those before, which are `_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} defines no `get_lr`")

    def step(self, epoch: Numeric | None = None) -> None:
        """Go on to the next epoch, or to this one, and set the rates for it."""
        self.last_epoch.set_data(self.last_epoch + 1 if epoch is None else Tensor(epoch, "float32"))
        from_start = getattr(self, "_get_closed_form_lr", self.get_lr)
        self._write(invoke(self.get_lr if epoch is None else from_start))

    def _epoch(self) -> Tensor:
        return Tensor(self.last_epoch, "float64")


class _Chained(LRScheduler):
    """Each step multiplies the rates as it finds them, so several of these can work on one optimizer."""

    def _change(self, epoch: Tensor) -> Numeric:
        """The factor of this epoch alone."""
        raise NotImplementedError

    def _total(self, epoch: Tensor) -> Numeric:
        """The product of the factors so far."""
        raise NotImplementedError

    def get_lr(self) -> Sequence[Numeric]:
        change = self._change(self._epoch())
        return [rate * change for rate in self._last_lr]

    def _get_closed_form_lr(self) -> Sequence[Numeric]:
        total = self._total(self._epoch())
        return [rate * total for rate in self.base_lrs]


class StepLR(_Chained):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = count("step_size", step_size), number("gamma", gamma, 0)
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: Tensor) -> Numeric:
        return ops.where((epoch > 0) & (epoch % self.step_size == 0), self.gamma, 1.0)

    def _total(self, epoch: Tensor) -> Numeric:
        return self.gamma ** (epoch // self.step_size)


class MultiStepLR(_Chained):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones = tuple(count("milestones", each, 0) for each in milestones)
        self.gamma = number("gamma", gamma, 0)
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: Tensor) -> Numeric:
        return self.gamma ** (Tensor(self.milestones, epoch.dtype) == epoch).sum()

    def _total(self, epoch: Tensor) -> Numeric:
        return self.gamma ** (Tensor(self.milestones, epoch.dtype) <= epoch).sum()


class ExponentialLR(_Chained):
    """Multiplies the rate by `gamma` at every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = number("gamma", gamma, 0)
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: Tensor) -> Numeric:
        return ops.where(epoch > 0, self.gamma, 1.0)

    def _total(self, epoch: Tensor) -> Numeric:
        return self.gamma**epoch


class _Curve(_Chained):
    def _change(self, epoch: Tensor) -> Numeric:
        before = ops.where(epoch > 0, self._total(epoch - 1), 1.0)
        return ops.where(before == 0, 1.0, self._total(epoch) / ops.where(before == 0, 1.0, before))


class ConstantLR(_Curve):
    """The rate times `factor`, for the first `total_iters` epochs."""

    def __init__(
        self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1
    ) -> None:
        self.factor = number("factor", positive("factor", factor), 0, 1)
        self.total_iters = count("total_iters", total_iters, 0)
        super().__init__(optimizer, last_epoch)

    def _total(self, epoch: Tensor) -> Numeric:
        return ops.where(epoch < self.total_iters, Tensor(self.factor, epoch.dtype), 1.0)


class LinearLR(_Curve):
    """The rate times a factor that goes from `start_factor` to `end_factor` in `total_iters` epochs."""

    def __init__(
        self, optimizer: Optimizer, start_factor: float = 1 / 3, end_factor: float = 1.0,
        total_iters: int = 5, last_epoch: int = -1,
    ) -> None:  # fmt: skip
        self.start_factor = number("start_factor", positive("start_factor", start_factor), 0, 1)
        self.end_factor = number("end_factor", end_factor, 0, 1)
        self.total_iters = count("total_iters", total_iters)
        super().__init__(optimizer, last_epoch)

    def _total(self, epoch: Tensor) -> Numeric:
        done = ops.minimum(epoch / self.total_iters, 1.0)
        return self.start_factor * (1 - done) + self.end_factor * done


class PolynomialLR(_Curve):
    """The rate times `(1 - epoch / total_iters) ** power`, and 0 from then on."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = count("total_iters", total_iters), number("power", power, 0)
        super().__init__(optimizer, last_epoch)

    def _total(self, epoch: Tensor) -> Numeric:
        return ops.maximum(1 - epoch / self.total_iters, 0.0) ** self.power


class _OfFunctions(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, lr_lambda: OfEpoch | Sequence[OfEpoch], last_epoch: int = -1
    ) -> None:
        _Scheduler.__init__(self, optimizer)
        self.lr_lambdas = self._for_each_group("lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def _times_functions(self, rates: Sequence[Tensor]) -> list[Tensor]:
        return [
            rate * invoke(function, Tensor(self.last_epoch)) for rate, function in zip(rates, self.lr_lambdas)
        ]


class LambdaLR(_OfFunctions):
    """The first rate times `lr_lambda(epoch)`. That is one function, or a list with one for each group."""

    def get_lr(self) -> Sequence[Numeric]:
        return self._times_functions(self.base_lrs)


class MultiplicativeLR(_OfFunctions):
    """Multiplies the rate by `lr_lambda(epoch)` at every epoch after the first."""

    @branches_on_tensors
    def get_lr(self) -> Sequence[Numeric]:
        return self._times_functions(self._last_lr) if self.last_epoch > 0 else self.get_last_lr()


def _half_cosine(done: Tensor) -> Tensor:
    """From 1 down to 0, as `done` goes from 0 to 1. As a square, it keeps its digits near the end."""
    return ops.square(ops.cos(math.pi / 2 * done))


class CosineAnnealingLR(LRScheduler):
    """Half a cosine down to `eta_min` in `T_max` epochs, then up again, and so on."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = positive("T_max", T_max), number("eta_min", eta_min, 0)
        super().__init__(optimizer, last_epoch)
        if last_epoch != -1:
            self.step(last_epoch + 1)

    def _get_closed_form_lr(self) -> Sequence[Numeric]:
        share = _half_cosine(self._epoch() / self.T_max)
        return [self.eta_min + (rate - self.eta_min) * share for rate in self.base_lrs]

    def get_lr(self) -> Sequence[Numeric]:
        """What else was done to a rate is kept: its distance from the curve shrinks with the curve."""
        epoch, rates = self._epoch(), []
        now, before = _half_cosine(epoch / self.T_max), _half_cosine((epoch - 1) / self.T_max)
        for base, rate, on_curve in zip(self.base_lrs, self._last_lr, self._get_closed_form_lr()):
            expected = Tensor(self.eta_min + (base - self.eta_min) * before, rate.dtype)
            kept = ops.where(before < 1e-20, 1.0, now / ops.maximum(before, 1e-20))
            rates.append(ops.where(epoch == 0, rate, on_curve + (rate - expected) * kept))
        return rates


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half a cosine down to `eta_min` in `T_0` epochs, then again from the top, for `T_mult` times as long.

    `step` takes an epoch with a fraction too.
    """

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0, last_epoch: int = -1
    ) -> None:
        self.T_0 = count("T_0", T_0)
        self.T_mult = count("T_mult", T_mult)
        self.eta_min = number("eta_min", eta_min, 0)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Sequence[Numeric]:
        periods, growth = self._epoch() / self.T_0, self.T_mult
        if growth == 1:
            done = periods % 1
        else:  # the lengths so far are a geometric series
            length = growth ** ops.floor(ops.log1p(periods * (growth - 1)) / math.log(growth) + 1e-12)
            done = (periods - (length - 1) / (growth - 1)) / length
        return [self.eta_min + (rate - self.eta_min) * _half_cosine(done) for rate in self.base_lrs]


class CyclicLR(LRScheduler):
    """Straight lines from `base_lr` up to `max_lr` and back, again and again.

    Their height stays ("triangular"), halves each cycle ("triangular2"), is `gamma ** step` ("exp_range"),
    or is `scale_fn` of the cycle or, with scale_mode="iterations", of the step.
    """

    def __init__(
        self, optimizer: Optimizer, base_lr: float | Sequence[float], max_lr: float | Sequence[float],
        step_size_up: int = 2000, step_size_down: int | None = None, mode: str = "triangular",
        gamma: float = 1.0, scale_fn: OfEpoch | None = None, scale_mode: str = "cycle", last_epoch: int = -1,
    ) -> None:  # fmt: skip
        _Scheduler.__init__(self, optimizer)
        self._lowest = self._for_each_group("base_lr", base_lr)
        self.max_lrs = self._for_each_group("max_lr", max_lr)
        self.step_size_up = positive("step_size_up", step_size_up)
        self.step_size_down = (
            self.step_size_up if step_size_down is None else positive("step_size_down", step_size_down)
        )
        self.mode = mode if scale_fn else one_of("mode", mode, ("triangular", "triangular2", "exp_range"))
        self.scale_mode = one_of("scale_mode", scale_mode, ("cycle", "iterations"))
        self.gamma, self.scale_fn = number("gamma", gamma, 0), scale_fn
        for group, rate in zip(optimizer.param_groups, self._lowest):
            group.setdefault("initial_lr", rate)
        super().__init__(optimizer, last_epoch)

    def _height(self, cycle: Tensor, step: Tensor) -> Numeric:
        if self.scale_fn is not None:
            return invoke(self.scale_fn, Tensor(cycle if self.scale_mode == "cycle" else step, "float32"))
        if self.mode == "exp_range":
            return self.gamma**step
        return 0.5 ** (cycle - 1) if self.mode == "triangular2" else 1

    def get_lr(self) -> Sequence[Numeric]:
        step, length = self._epoch(), self.step_size_up + self.step_size_down
        line = ops.minimum(step % length / self.step_size_up, (length - step % length) / self.step_size_down)
        share = line * self._height(step // length + 1, step)
        return [low + (high - low) * share for low, high in zip(self._lowest, self.max_lrs)]


class SequentialLR(_Scheduler):
    """One scheduler after another. At each of the `milestones` the next starts, from its own epoch 0."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:  # fmt: skip
        super().__init__(optimizer)
        if len(schedulers) != len(milestones) + 1:
            raise ValueError(f"{len(schedulers)} schedulers need one milestone fewer, not {len(milestones)}")
        if not all(isinstance(each, LRScheduler) and each.optimizer is optimizer for each in schedulers):
            raise ValueError("each of the `schedulers` must be an LRScheduler of this same optimizer")
        self._schedulers, self._starts = tuple(schedulers), [0]
        for each in milestones:
            self._starts.append(count("milestones", each, self._starts[-1]))
        self.last_epoch = state("last_epoch_SequentialLR", -1)
        self._write(schedulers[0].base_lrs)  # making the schedulers has changed the rates
        for _ in range(count("last_epoch", last_epoch, -1) + 2):
            self.step()

    @branches_on_tensors
    def step(self) -> None:
        """Go on to the next epoch, and let the scheduler whose turn it is set the rates."""
        self.last_epoch.set_data(self.last_epoch + 1)
        for scheduler, start, end in zip(self._schedulers, self._starts, [*self._starts[1:], math.inf]):
            if self.last_epoch == start and start < end:
                scheduler.step(0)
            elif (self.last_epoch > start) & (self.last_epoch < end):
                scheduler.step()


class ReduceLROnPlateau(_Scheduler):
    """Multiplies the rate by `factor` once a metric has not improved for more than `patience` epochs."""

    def __init__(
        self, optimizer: Optimizer, mode: str = "min", factor: float = 0.1, patience: int = 10,
        threshold: float = 1e-4, threshold_mode: str = "rel", cooldown: int = 0,
        min_lr: float | Sequence[float] = 0, eps: float = 1e-8,
    ) -> None:  # fmt: skip
        super().__init__(optimizer)
        if number("factor", factor, 0) >= 1:
            raise ValueError(f"`factor` must be below 1, not {factor}")
        self.mode, self.factor = one_of("mode", mode, ("min", "max")), factor
        self.patience, self.cooldown = count("patience", patience, 0), count("cooldown", cooldown, 0)
        self.threshold, self.eps = number("threshold", threshold, 0), number("eps", eps, 0)
        self.threshold_mode = one_of("threshold_mode", threshold_mode, ("rel", "abs"))
        self.min_lrs = self._for_each_group("min_lr", min_lr)
        self.best = state("best", math.inf if mode == "min" else -math.inf)
        self.wait, self.cooldown_counter = state("wait", 0, "int32"), state("cooldown_counter", 0, "int32")
        self.last_epoch = state("last_epoch_ReduceLROnPlateau", 0, "int32")

    def _is_better(self, metric: Tensor) -> Tensor:
        change = self.threshold if self.mode == "max" else -self.threshold
        goal = self.best * (1 + change) if self.threshold_mode == "rel" else self.best + change
        return metric > goal if self.mode == "max" else metric < goal

    def step(self, metrics: Numeric) -> None:
        """End an epoch, in which the metric had this value."""
        metric = ops.reshape(Tensor(metrics, "float32"), ())
        is_better, is_cooling = self._is_better(metric), self.cooldown_counter > 0
        waited = ops.where(is_better | is_cooling, 0, self.wait + 1)
        is_due = waited > self.patience
        self.last_epoch.set_data(self.last_epoch + 1)
        self.best.set_data(ops.where(is_better, metric, self.best))
        self.wait.set_data(ops.where(is_due, 0, waited))
        self.cooldown_counter.set_data(
            ops.where(is_due, self.cooldown, ops.maximum(self.cooldown_counter - 1, 0))
        )
        lowered = [ops.maximum(rate * self.factor, least) for rate, least in zip(self._last_lr, self.min_lrs)]
        self._write(
            [ops.where(is_due & (old - new > self.eps), new, old) for old, new in zip(self._last_lr, lowered)]
        )
