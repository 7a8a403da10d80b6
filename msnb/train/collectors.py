"""Callbacks that measure a run: its summaries, and its arithmetic."""

from __future__ import annotations

import functools
import os
import re
import time
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from msnb.core.record import flops
from msnb.nn.arguments import count, flag, number, one_of
from msnb.train.callbacks import Callback, RunContext, loss_of
from msnb.train.summary import SummaryRecord

__all__ = ["FlopsUtilizationCollector", "SummaryCollector"]

_WRITTEN = {"collect_metric": True, "collect_input_data": True, "histogram_regular": None}
_NOT_WRITTEN = (
    "collect_train_lineage collect_eval_lineage collect_graph collect_dataset_graph collect_landscape"
)
_HISTOGRAMS_BY_DEFAULT = 5


class SummaryCollector(Callback):
    """Writes a `SummaryRecord` of the loss and of histograms of weights, every `collect_freq` steps.

    It also has the first batch of images, and the metrics of each evaluation. `collect_specified_data` can
    set "collect_metric", "collect_input_data" and "histogram_regular", a pattern of the weights' names.
    What it does not set is left out, unless `keep_default_action`. Graphs and lineage are never written.
    """

    def __init__(
        self, summary_dir: str | os.PathLike[str], collect_freq: int = 10, num_process: int = 32,
        collect_specified_data: Mapping[str, object] | None = None, keep_default_action: bool = True,
        custom_lineage_data: None = None, collect_tensor_freq: None = None, max_file_size: int | None = None,
        export_options: None = None,
    ) -> None:  # fmt: skip
        one_of("custom_lineage_data", custom_lineage_data, [None])
        one_of("collect_tensor_freq", collect_tensor_freq, [None])
        self._wanted: dict[str, Any] = (
            dict(_WRITTEN) if flag("keep_default_action", keep_default_action) else {}
        )
        for name, value in (collect_specified_data or {}).items():
            if value or name not in _NOT_WRITTEN.split():
                self._wanted[one_of("collect_specified_data", name, _WRITTEN)] = value
        self._every, self._step = count("collect_freq", collect_freq), 0
        self._open = functools.partial(
            SummaryRecord,
            summary_dir,
            num_process=num_process,
            max_file_size=max_file_size,
            export_options=export_options,
        )

    def __enter__(self) -> Self:
        self._record = self._open()
        return self

    def __exit__(self, *error: object) -> None:
        self._record.close()

    def on_train_step_end(self, run_context: RunContext) -> None:
        run, wanted = run_context.original_args(), self._wanted
        self._step = run.cur_step_num
        if self._step == 1 and wanted.get("collect_input_data"):
            data = np.asarray(run.train_dataset_element[0])
            if data.ndim == 4 and data.shape[1] in (1, 3):
                self._record.add_value("image", "input_data/auto", data)
        if self._step == 1 or self._step % self._every == 0:
            if wanted.get("collect_metric"):
                self._record.add_value("scalar", "loss/auto", loss_of(run))
            if "histogram_regular" in wanted:
                pattern, weights = wanted["histogram_regular"], run.network.trainable_params()
                chosen = [each for each in weights if re.match(pattern or "", each.name)]
                for weight in chosen if pattern else chosen[:_HISTOGRAMS_BY_DEFAULT]:
                    self._record.add_value("histogram", f"{weight.name}/auto", weight)
            self._record.record(self._step)

    def on_eval_end(self, run_context: RunContext) -> None:
        if self._wanted.get("collect_metric"):
            for name, value in run_context.original_args().metrics.items():
                if isinstance(value, int | float | np.number):
                    self._record.add_value("scalar", f"{name}/auto", value)
            self._record.record(self._step)


class FlopsUtilizationCollector(Callback):
    """Prints, every `data_size` steps, a step's time and its share of `computility` operations a second.

    The operations are counted in the step's graph, a loop's body once; without `full_flops`, one device's.
    """

    def __init__(
        self,
        data_size: int,
        computility: float = 1,
        full_flops: bool = True,
        enable_ma_collector: bool = False,
    ) -> None:
        one_of("enable_ma_collector", enable_ma_collector, [False])
        self.data_size = count("data_size", data_size)
        self.computility = number("computility", computility, 1e-9)
        self.full_flops = flag("full_flops", full_flops)

    def on_train_step_begin(self, run_context: RunContext) -> None:
        if (run := run_context.original_args()).cur_step_num == 1:
            compiled = run.train_network.set_train().compile(*run.train_dataset_element)
            graph = compiled.whole_graph if self.full_flops or compiled.plan is None else compiled.plan.graph
            self.flops, self._seconds = sum(map(flops, graph.nodes())), 0.0
        self._start = time.perf_counter()

    def on_train_step_end(self, run_context: RunContext) -> None:
        self._seconds += time.perf_counter() - self._start
        if run_context.original_args().cur_step_num % self.data_size == 0:
            each, self._seconds = self._seconds / self.data_size, 0.0
            share = self.flops / each / self.computility
            print(
                f"Train per step time: {each * 1000:.3f} ms, flops: {self.flops}, mfu: {share:.2%}",
                flush=True,
            )
