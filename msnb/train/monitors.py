"""Callbacks that show how the training goes."""

from __future__ import annotations

import io
import math
import time
from typing import TYPE_CHECKING, Any

from msnb.nn.arguments import count, flag, number
from msnb.train.callbacks import Callback, RunContext, loss_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["LossMonitor", "LossPlot", "ProgressBar", "TimeMonitor"]


class LossMonitor(Callback):
    """Prints the loss every `per_print_times` steps (0 for never). A NaN or infinite loss is an error."""

    def __init__(self, per_print_times: int = 1) -> None:
        self.per_print_times = count("per_print_times", per_print_times, 0)

    def on_train_step_end(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        where, loss = f"epoch: {run.cur_epoch_num} step: {run.cur_step_in_epoch}", loss_of(run)
        if not math.isfinite(loss):
            raise ValueError(
                f"the loss is {loss} at {where}. `msnb.graph_check` finds the node that made it so"
            )
        if self.per_print_times and run.cur_step_num % self.per_print_times == 0:
            print(f"{where}, loss is {loss}", flush=True)

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        if run.eval_results:
            print(f"Eval result: epoch {run.cur_epoch_num}, metrics: {run.metrics}", flush=True)


class TimeMonitor(Callback):
    """Prints the time of each epoch, and that over `data_size`: by default, over its number of steps.

    `data_time` adds how much of a step's time went on waiting for its batch.
    """

    def __init__(self, data_size: int | None = None, data_time: bool = False) -> None:
        self.data_size = None if data_size is None else count("data_size", data_size)
        self.data_time = flag("data_time", data_time)
        # By the run's mode, since a validation comes inside an epoch of training.
        self._started: dict[str, float] = {}
        self._waited: dict[str, float] = {}

    def on_train_epoch_begin(self, run_context: RunContext) -> None:
        mode = run_context.original_args().mode
        self._started[mode] = self._idle_since = time.perf_counter()
        self._waited[mode] = 0.0

    def on_train_step_begin(self, run_context: RunContext) -> None:
        self._waited[run_context.original_args().mode] += time.perf_counter() - self._idle_since

    def on_train_step_end(self, run_context: RunContext) -> None:
        self._idle_since = time.perf_counter()

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        total = (time.perf_counter() - self._started[run.mode]) * 1000
        steps = run.cur_step_in_epoch if run.get("is_validating") else self.data_size or run.cur_step_in_epoch
        line = f"{run.mode.title()} epoch time: {total:.3f} ms, per step time: {total / steps:.3f} ms"
        waited = f" (data time: {self._waited[run.mode] * 1000 / steps:.3f} ms)"
        print(line + waited if self.data_time else line, flush=True)

    on_eval_epoch_begin, on_eval_epoch_end = on_train_epoch_begin, on_train_epoch_end
    on_eval_step_begin, on_eval_step_end = on_train_step_begin, on_train_step_end


class ProgressBar(Callback):
    """One tqdm bar over all the steps, with the latest loss. Keywords go to tqdm."""

    def __init__(self, **options: object) -> None:
        self.options = options
        self._bar: Any = None

    def on_train_begin(self, run_context: RunContext) -> None:
        from tqdm.auto import tqdm  # type: ignore[import-untyped]

        run = run_context.original_args()
        total = run.batch_num and run.batch_num * (run.epoch_num - run.cur_epoch_num)
        self._bar = tqdm(**{"total": total, "unit": "step", **self.options})

    def on_train_step_end(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        self._bar.set_postfix(epoch=run.cur_epoch_num, loss=loss_of(run), refresh=False)
        self._bar.update()

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()


class LossPlot(Callback):
    """In a notebook, a plot of the loss, redrawn every few `seconds`. Anywhere, `figure()` gives it."""

    def __init__(self, seconds: float = 1.0) -> None:
        self.seconds = number("seconds", seconds, 0)
        self.losses: list[float] = []
        self._output: Any = None
        self._drawn_at = -math.inf

    def figure(self) -> Figure:
        """A Matplotlib figure of the loss at each step so far."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(6, 3), layout="constrained")
        axes = figure.subplots()
        axes.plot(range(1, len(self.losses) + 1), self.losses)
        axes.set(xlabel="step", ylabel="loss")
        return figure

    def on_train_step_end(self, run_context: RunContext) -> None:
        self.losses.append(loss_of(run_context.original_args()))
        if time.monotonic() - self._drawn_at >= self.seconds:
            self._draw()

    def __exit__(self, *error: object) -> None:
        if self._output is not None:
            self._draw()
        self._output, self._drawn_at = None, -math.inf

    def _draw(self) -> None:
        import IPython.display

        display: Any = IPython.display
        if hasattr(IPython.get_ipython(), "kernel"):
            self.figure().savefig(picture := io.BytesIO(), format="png")
            image = display.Image(picture.getvalue(), alt="The loss at each step")
            if self._output is None:
                self._output = display.display(image, display_id=True)
            else:
                self._output.update(image)
        self._drawn_at = time.monotonic()
