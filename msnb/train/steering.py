"""Callbacks that change the course of a run: they stop it, or set its learning rate."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from msnb.nn.arguments import count, flag, number, one_of
from msnb.primitives import Parameter, Tensor
from msnb.train.callbacks import Callback, Run, RunContext, loss_of

__all__ = ["EarlyStopping", "LearningRateScheduler", "ReduceLROnPlateau"]

_BETTER_WHEN_LESS = ("loss", "mae", "mse", "distance", "perplexity")


class _Watching(Callback):
    """Keeps the best of a figure, turned so that less is better."""

    def __init__(self, monitor: str, min_delta: float, patience: int, verbose: bool, mode: str) -> None:
        self.monitor, self.min_delta = monitor, abs(number("min_delta", min_delta))
        self.patience, self.verbose = count("patience", patience, 0), flag("verbose", verbose)
        if one_of("mode", mode, ("auto", "min", "max")) == "auto":
            mode = "min" if any(word in monitor.lower() for word in _BETTER_WHEN_LESS) else "max"
        self._sign = 1 if mode == "min" else -1

    def on_train_begin(self, run_context: RunContext) -> None:
        self._best, self._waited = math.inf, 0

    def _has_improved(self, run: Run) -> bool | None:
        """None after an epoch that had no validation."""
        if run.valid_dataset is not None and not run.eval_results:
            return None
        figures = {"loss": loss_of(run), **run.eval_results}
        score = self._sign * float(np.mean(figures[one_of("monitor", self.monitor, figures)]))
        is_better = score < self._best - self.min_delta
        self._best, self._waited = (score, 0) if is_better else (self._best, self._waited + 1)
        return is_better


class EarlyStopping(_Watching):
    """Stops after `patience` epochs in which `monitor` has not beaten its best by more than `min_delta`.

    `monitor` is "loss", the epoch's last training loss; or, under `fit`, "eval_loss" or a metric's name.
    """

    def __init__(
        self, monitor: str = "eval_loss", min_delta: float = 0, patience: int = 0, verbose: bool = False,
        mode: str = "auto", baseline: float | None = None, restore_best_weights: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(monitor, min_delta, patience, verbose, mode)
        self.baseline = baseline
        self.restore_best_weights = flag("restore_best_weights", restore_best_weights)

    def on_train_begin(self, run_context: RunContext) -> None:
        super().on_train_begin(run_context)
        self.stopped_epoch = 0
        self._best_weights: list[tuple[Parameter, Tensor]] = []
        if self.baseline is not None:
            self._best = self._sign * self.baseline

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        has_improved = self._has_improved(run)
        if has_improved and self.restore_best_weights:
            self._best_weights = [(each, each.value()) for each in run.train_network.get_parameters()]
        if has_improved is False and self._waited >= self.patience:
            self.stopped_epoch = run.cur_epoch_num
            run_context.request_stop()
            for parameter, value in self._best_weights:
                parameter.set_data(value)
            if self.verbose:
                print(f"Epoch {self.stopped_epoch}: early stopping")


def _rates(run: Run) -> list[Parameter]:
    """What holds the learning rate, or each group's."""
    optimizer = getattr(run.train_network, "optimizer", None) if run.optimizer is None else run.optimizer
    if optimizer is None or optimizer.dynamic_lr:
        raise ValueError(
            "this callback needs an optimizer whose learning rate is a number, and not a schedule"
        )
    rates = optimizer.learning_rate if optimizer.is_group_lr else [optimizer.learning_rate]
    return list({id(rate): rate for rate in rates}.values())


def _as_written(rate: Parameter) -> float:
    """0.1, and not the 0.10000000149 that float32 makes of it."""
    return float(str(np.float32(rate.item())))


class ReduceLROnPlateau(_Watching):
    """Multiplies the learning rate by `factor`, down to `min_lr`, where `EarlyStopping` would stop.

    The next `cooldown` epochs do not count towards `patience`.
    """

    def __init__(
        self, monitor: str = "eval_loss", factor: float = 0.1, patience: int = 10, verbose: bool = False,
        mode: str = "auto", min_delta: float = 1e-4, cooldown: int = 0, min_lr: float = 0,
    ) -> None:  # fmt: skip
        super().__init__(monitor, min_delta, patience, verbose, mode)
        self.factor, self.min_lr = number("factor", factor, 0, 1), number("min_lr", min_lr, 0)
        self.cooldown = count("cooldown", cooldown, 0)

    def on_train_begin(self, run_context: RunContext) -> None:
        super().on_train_begin(run_context)
        self._rates, self._cooling = _rates(run_context.original_args()), 0

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        if (has_improved := self._has_improved(run)) is None:
            return
        self._cooling = max(self._cooling - 1, 0)
        if self._cooling:
            self._waited = 0
        elif not has_improved and self._waited >= self.patience:
            self._cooling, self._waited = self.cooldown, 0
            for rate in (rate for rate in self._rates if _as_written(rate) > self.min_lr):
                rate.set_data(max(_as_written(rate) * self.factor, self.min_lr))
                if self.verbose:
                    news = f"ReduceLROnPlateau reducing learning rate to {_as_written(rate)}"
                    print(f"Epoch {run.cur_epoch_num:05}: {news}.")


class LearningRateScheduler(Callback):
    """After each step, sets the learning rate to `learning_rate_function(the rate, the step's number)`."""

    def __init__(self, learning_rate_function: Callable[[float, int], float]) -> None:
        self.learning_rate_function = learning_rate_function

    def on_train_step_end(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        for rate in _rates(run):
            rate.set_data(float(self.learning_rate_function(_as_written(rate), run.cur_step_num)))
