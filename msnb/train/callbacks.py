"""Callbacks: code that `Model` runs around each step and epoch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, KeysView
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from msnb.core import trees

__all__ = ["Callback", "History", "LambdaCallback", "RunContext"]


class Run(SimpleNamespace):
    """How far a run has got, under MindSpore's names. It can be read as a dict too."""

    def get(self, name: str, default: Any = None) -> Any:
        return vars(self).get(name, default)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self, name, value)

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def keys(self) -> KeysView[str]:
        return vars(self).keys()


class RunContext:
    """What a callback is given: how far the run has got, and a way to stop it."""

    def __init__(self, original_args: Run) -> None:
        self._run, self._stop_requested = original_args, False

    def original_args(self) -> Run:
        """The run, with `cur_epoch_num`, `cur_step_num`, `net_outputs`, `train_network` and more."""
        return self._run

    def request_stop(self) -> None:
        """End the training, or the evaluation, after this step."""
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
