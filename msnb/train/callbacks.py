"""Callbacks: code that `Model` runs around each step and epoch."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from msnb.core import trees
from msnb.nn.arguments import count, flag, number, one_of

__all__ = ["Callback", "EarlyStopping", "History", "LambdaCallback", "RunContext"]


class Run(SimpleNamespace):
    """How far a run has got, under MindSpore's names. It can be read as a dict too."""

    def get(self, name: str, default: Any = None) -> Any:
        return vars(self).get(name, default)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


class RunContext:
    """What a callback is given: how far the run has got, and a way to stop it."""

    def __init__(self, original_args: Run) -> None:
        self._run, self._stop_requested = original_args, False

    def original_args(self) -> Run:
        """The run, with `cur_epoch_num`, `cur_step_num`, `net_outputs`, `train_network` and more."""
        return self._run

    def request_stop(self) -> None:
        """End the training after this step."""
        self._stop_requested = True

    def get_stop_requested(self) -> bool:
        """Whether a callback has called `request_stop`."""
        return self._stop_requested


def loss_of(run: Run) -> float:
    """The latest step's loss. A step with loss scaling gives more after it."""
    return float(np.mean(np.asarray(next(trees.leaves(run.net_outputs)))))


class Callback:
    """Subclass this, and define any of the `on_...` methods. `__exit__` runs even if the training fails."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Release what the callback holds."""

    def on_train_begin(self, run_context: RunContext) -> None:
        """Runs in training, before the first epoch."""
        self.begin(run_context)

    def on_train_epoch_begin(self, run_context: RunContext) -> None:
        """Runs in training, before each epoch."""
        self.epoch_begin(run_context)

    def on_train_step_begin(self, run_context: RunContext) -> None:
        """Runs in training, before each step."""
        self.step_begin(run_context)

    def on_train_step_end(self, run_context: RunContext) -> None:
        """Runs in training, after each step."""
        self.step_end(run_context)

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        """Runs in training, after each epoch."""
        self.epoch_end(run_context)

    def on_train_end(self, run_context: RunContext) -> None:
        """Runs in training, after the last epoch."""
        self.end(run_context)

    def on_eval_begin(self, run_context: RunContext) -> None:
        """Runs in evaluation, before the first epoch."""
        _unless_validating(self.begin, run_context)

    def on_eval_epoch_begin(self, run_context: RunContext) -> None:
        """Runs in evaluation, before each epoch."""
        _unless_validating(self.epoch_begin, run_context)

    def on_eval_step_begin(self, run_context: RunContext) -> None:
        """Runs in evaluation, before each step."""
        _unless_validating(self.step_begin, run_context)

    def on_eval_step_end(self, run_context: RunContext) -> None:
        """Runs in evaluation, after each step."""
        _unless_validating(self.step_end, run_context)

    def on_eval_epoch_end(self, run_context: RunContext) -> None:
        """Runs in evaluation, after each epoch."""
        _unless_validating(self.epoch_end, run_context)

    def on_eval_end(self, run_context: RunContext) -> None:
        """Runs in evaluation, after the last epoch."""
        _unless_validating(self.end, run_context)

    # MindSpore's older callbacks define these, for whichever of training and evaluation was started.

    def begin(self, run_context: RunContext) -> None:
        """The older name of `on_train_begin` and `on_eval_begin`."""

    def epoch_begin(self, run_context: RunContext) -> None:
        """The older name of `on_train_epoch_begin` and `on_eval_epoch_begin`."""

    def step_begin(self, run_context: RunContext) -> None:
        """The older name of `on_train_step_begin` and `on_eval_step_begin`."""

    def step_end(self, run_context: RunContext) -> None:
        """The older name of `on_train_step_end` and `on_eval_step_end`."""

    def epoch_end(self, run_context: RunContext) -> None:
        """The older name of `on_train_epoch_end` and `on_eval_epoch_end`."""

    def end(self, run_context: RunContext) -> None:
        """The older name of `on_train_end` and `on_eval_end`."""


def _unless_validating(method: Callable[[RunContext], None], run_context: RunContext) -> None:
    if not run_context.original_args().get("is_validating"):
        method(run_context)


Listener = Callable[[RunContext], object] | None


class LambdaCallback(Callback):
    """A callback made of functions, as in `LambdaCallback(on_train_epoch_end=lambda run_context: ...)`."""

    def __init__(
        self,
        on_train_epoch_begin: Listener = None,
        on_train_epoch_end: Listener = None,
        on_train_step_begin: Listener = None,
        on_train_step_end: Listener = None,
        on_train_begin: Listener = None,
        on_train_end: Listener = None,
        on_eval_epoch_begin: Listener = None,
        on_eval_epoch_end: Listener = None,
        on_eval_step_begin: Listener = None,
        on_eval_step_end: Listener = None,
        on_eval_begin: Listener = None,
        on_eval_end: Listener = None,
    ) -> None:
        for event, function in dict(locals()).items():
            if event.startswith("on_") and function is not None:
                setattr(self, event, function)


class History(Callback):
    """Keeps each epoch's last loss, as `history["net_output"]`, and the metrics that `fit` measures."""

    def __init__(self) -> None:
        self.history: dict[str, list[Any]] = {}
        self.epoch: dict[str, list[int]] = {"epoch": []}

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        self.epoch["epoch"].append(run.cur_epoch_num)
        for name, value in {"net_output": loss_of(run), **run.eval_results}.items():
            self.history.setdefault(name, []).append(value)


class EarlyStopping(Callback):
    """Stops after `patience` epochs in which `monitor` has not beaten its best by more than `min_delta`.

    `monitor` is "loss", the epoch's last training loss; or, under `fit`, "eval_loss" or a metric's name.
    """

    def __init__(
        self, monitor: str = "eval_loss", min_delta: float = 0, patience: int = 0, verbose: bool = False,
        mode: str = "auto", baseline: float | None = None, restore_best_weights: bool = False,
    ) -> None:  # fmt: skip
        self.monitor, self.min_delta = monitor, abs(number("min_delta", min_delta))
        self.patience, self.verbose = count("patience", patience, 0), flag("verbose", verbose)
        self.baseline, self.restore_best_weights = (
            baseline,
            flag("restore_best_weights", restore_best_weights),
        )
        if one_of("mode", mode, ("auto", "min", "max")) == "auto":
            mode = "min" if any(word in monitor.lower() for word in ("loss", "mae", "mse")) else "max"
        self._sign = 1 if mode == "min" else -1

    def on_train_begin(self, run_context: RunContext) -> None:
        self.stopped_epoch = self._waited = 0
        self._best = math.inf if self.baseline is None else self._sign * self.baseline
        self._best_weights: list[tuple[Any, Any]] = []

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        figures = {"loss": loss_of(run), **run.eval_results}
        if run.valid_dataset is not None and not run.eval_results:  # this epoch had no validation
            return
        score = self._sign * float(np.mean(figures[one_of("monitor", self.monitor, figures)]))
        if score < self._best - self.min_delta:
            self._best, self._waited = score, 0
            if self.restore_best_weights:
                self._best_weights = [(each, each.value()) for each in run.train_network.get_parameters()]
            return
        self._waited += 1
        if self._waited >= self.patience:
            self.stopped_epoch = run.cur_epoch_num
            run_context.request_stop()
            for parameter, value in self._best_weights:
                parameter.set_data(value)
            if self.verbose:
                print(f"Epoch {self.stopped_epoch}: early stopping")
