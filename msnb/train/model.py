"""Model: the loops that train and evaluate a network."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from msnb import amp, nn
from msnb.nn.arguments import count, flag
from msnb.nn.metrics import Loss, Metric, get_metrics
from msnb.primitives import Tensor
from msnb.train.callbacks import Callback, Run, RunContext
from msnb.train.feeding import Batches, batch_count, batches_of

__all__ = ["Model"]

Callbacks = Callback | Sequence[Callback]


class Model:
    """A network with its loss, optimizer and metrics.

    Without `loss_fn`, the network gives the loss itself; without `optimizer` too, it is the whole step.
    `eval_network` gives the metrics their inputs, and `eval_indexes` says where in its results the loss, the
    prediction and the label are. The last four arguments are those of `amp.build_train_network`.

    A data set is any iterable of batches. The data is already where it is used, so all that
    `dataset_sink_mode` does is to make `sink_size` count.
    """

    def __init__(
        self, network: nn.Cell, loss_fn: Callable[..., Tensor] | None = None,
        optimizer: nn.Optimizer | None = None, metrics: Collection[str] | Mapping[str, Metric] | None = None,
        eval_network: nn.Cell | None = None, eval_indexes: Sequence[int] | None = None, amp_level: str = "O0",
        boost_level: str = "O0", *, keep_batchnorm_fp32: bool | None = None,
        loss_scale_manager: amp.LossScaleManager | None = amp.BY_LEVEL,
    ) -> None:  # fmt: skip
        if not isinstance(network, nn.Cell):
            raise TypeError(f"`network` must be a Cell, not {type(network).__name__}")
        self._loss_fn, self._optimizer, self._metrics = loss_fn, optimizer, get_metrics(metrics)
        if eval_network is None and loss_fn is not None:
            eval_network, eval_indexes = nn.WithEvalCell(network, loss_fn), (0, 1, 2)
        if self._metrics and eval_network is None:
            raise ValueError("`metrics` need a `loss_fn` or an `eval_network`")
        if eval_indexes is not None and len(eval_indexes) != 3:
            raise ValueError("`eval_indexes` gives three positions: the loss, the prediction and the label")
        self.predict_network, self.eval_network, self._eval_indexes = network, eval_network, eval_indexes
        if optimizer is not None:
            step = amp.build_train_network(
                network, optimizer, loss_fn, amp_level, boost_level,
                keep_batchnorm_fp32=keep_batchnorm_fp32, loss_scale_manager=loss_scale_manager,
            )  # fmt: skip
        elif boost_level != "O0" or keep_batchnorm_fp32 is not None or loss_scale_manager is not amp.BY_LEVEL:
            raise ValueError(
                "`boost_level`, `keep_batchnorm_fp32` and `loss_scale_manager` need an `optimizer`"
            )
        else:
            step = amp.auto_mixed_precision(network, amp_level)
        self.train_network = step
        self._network, self._train_network = network, step  # as callbacks written for MindSpore find them
        self._manager = None if loss_scale_manager is amp.BY_LEVEL else loss_scale_manager

    def build(
        self, train_dataset: Batches | None = None, valid_dataset: Batches | None = None, sink_size: int = -1,
        epoch: int = 1, sink_mode: bool = True,
    ) -> None:  # fmt: skip
        """Compile the graphs for each data set's first batch, and run nothing.

        The same graphs serve any `sink_size`, `epoch` and `sink_mode`.
        """
        count("sink_size", sink_size, -1), count("epoch", epoch), flag("sink_mode", sink_mode)
        if valid_dataset is not None:
            self._check_can_evaluate()
        steps = (self.eval_network, valid_dataset, False), (self.train_network, train_dataset, True)
        for cell, dataset, is_training in steps:
            if cell is not None and dataset is not None:
                with contextlib.closing(batches_of(dataset)) as batches:
                    cell.set_train(is_training).compile(*next(batches))

    def train(
        self, epoch: int, train_dataset: Batches, callbacks: Callbacks | None = None,
        dataset_sink_mode: bool = False, sink_size: int = -1, initial_epoch: int = 0,
    ) -> None:  # fmt: skip
        """Train until `epoch` epochs are done, of which `initial_epoch` were done before.

        An epoch is one pass over the data or, with `dataset_sink_mode`, `sink_size` steps unless that is -1.
        Steps count from 1 in each call, whatever `initial_epoch` is.
        """
        self.fit(epoch, train_dataset, None, 1, callbacks, dataset_sink_mode, False, sink_size, initial_epoch)

    def fit(
        self, epoch: int, train_dataset: Batches, valid_dataset: Batches | None = None,
        valid_frequency: int | list[int] = 1, callbacks: Callbacks | None = None,
        dataset_sink_mode: bool = False, valid_dataset_sink_mode: bool = False, sink_size: int = -1,
        initial_epoch: int = 0,
    ) -> None:  # fmt: skip
        """Like `train`, and evaluate after every `valid_frequency` epochs, or after those that it lists."""
        sink_size = sink_size if flag("dataset_sink_mode", dataset_sink_mode) else -1
        flag("valid_dataset_sink_mode", valid_dataset_sink_mode)
        count("epoch", epoch, count("initial_epoch", initial_epoch, 0) + 1)
        if self._optimizer is None and self._loss_fn is not None:
            raise ValueError("this Model has a `loss_fn` but no `optimizer`, so it cannot train")
        if valid_dataset is not None:
            self._check_can_evaluate()
        if not isinstance(valid_frequency, list):
            valid_frequency = [*range(0, epoch + 1, count("valid_frequency", valid_frequency))]
        steps = batch_count(train_dataset) if sink_size == -1 else count("sink_size", sink_size)
        run = self._new_run("train", epoch, steps, initial_epoch)
        run.train_dataset, run.valid_dataset = train_dataset, valid_dataset
        with _Listeners(callbacks, run) as listeners:
            passes = (listeners.closing(batches_of(train_dataset)) for _ in itertools.count())
            endless = itertools.chain.from_iterable(passes)
            listeners.tell("train_begin")
            while run.cur_epoch_num < epoch and not listeners.context.get_stop_requested():
                run.cur_epoch_num += 1
                run.eval_results = {}
                listeners.tell("train_epoch_begin")
                batches = next(passes) if sink_size == -1 else itertools.islice(endless, sink_size)
                self._train_on(batches, run, listeners)
                if valid_dataset is not None and run.cur_epoch_num in valid_frequency:
                    self._validate(run, listeners)
                listeners.tell("train_epoch_end")
            listeners.tell("train_end")

    def eval(
        self, valid_dataset: Batches, callbacks: Callbacks | None = None, dataset_sink_mode: bool = False
    ) -> dict[str, Any]:
        """The metrics, by name."""
        flag("dataset_sink_mode", dataset_sink_mode)
        self._check_can_evaluate()
        run = self._new_run("eval", 1, batch_count(valid_dataset))
        with _Listeners(callbacks, run) as listeners:
            self._evaluate(valid_dataset, run, listeners)
        return dict(run.metrics)

    def predict(self, *predict_data: Any, backend: None = None, config: None = None) -> Any:
        """The network's output for these inputs, with training switched off."""
        if backend is not None or config is not None:
            raise NotImplementedError(
                "`backend` and `config` are for MindSpore Lite, which msnb does not have"
            )
        return self.predict_network.set_train(False)(*map(_as_input, predict_data))

    def _new_run(self, mode: str, epochs: int, steps: int | None, epochs_done: int = 0) -> Run:
        return Run(
            mode=mode, network=self.predict_network, train_network=self.train_network,
            eval_network=self.eval_network, loss_fn=self._loss_fn, optimizer=self._optimizer,
            epoch_num=epochs, batch_num=steps, cur_epoch_num=epochs_done,
            cur_step_num=0, cur_step_in_epoch=0, net_outputs=None,
            metrics={}, eval_results={}, initial_step=0, device_number=1, parallel_mode="stand_alone",
            dataset_sink_mode=False,  # as on MindSpore's CPU, where the network gets no wrapper
        )  # fmt: skip

    def _train_on(self, batches: Iterable[Sequence[Tensor]], run: Run, listeners: _Listeners) -> None:
        for run.cur_step_in_epoch, batch in enumerate(batches, 1):  # noqa: B020
            if self._loss_fn is not None and len(batch) != 2:
                raise ValueError(
                    f"with a `loss_fn`, a batch is (data, label), but this one has {len(batch)} parts"
                )
            run.cur_step_num += 1
            run.train_dataset_element = batch
            listeners.tell("train_step_begin")
            # An evaluation, even one in a callback, leaves the network that they share out of training mode.
            if run.cur_step_in_epoch == 1 or not self.predict_network.training:
                self.train_network.set_train()
            run.net_outputs = self.train_network(*batch)
            if self._manager is not None and isinstance(self.train_network, nn.TrainOneStepWithLossScaleCell):
                self._manager.update_loss_scale(bool(run.net_outputs[1]))
            listeners.tell("train_step_end")
            if listeners.context.get_stop_requested():
                break

    def _check_can_evaluate(self) -> None:
        if not self._metrics:
            raise ValueError('to evaluate, a Model needs metrics, as in `Model(..., metrics={"accuracy"})`')

    def _validate(self, run: Run, listeners: _Listeners) -> None:
        inner = self._new_run("eval", 1, batch_count(run.valid_dataset))
        inner.is_validating = True
        with contextlib.closing(_Listeners(listeners.callbacks, inner)) as entered_already:
            self._evaluate(run.valid_dataset, inner, entered_already)
        run.metrics, run.eval_results = inner.metrics, inner.eval_results

    def _evaluate(self, dataset: Batches, run: Run, listeners: _Listeners) -> None:
        assert self.eval_network is not None
        self.eval_network.set_train(False)
        metrics = self._metrics if self._eval_indexes is None else {"eval_loss": Loss(), **self._metrics}
        for metric in metrics.values():
            metric.clear()
        run.valid_dataset, run.cur_epoch_num = dataset, 1
        listeners.tell("eval_begin", "eval_epoch_begin")
        for batch in listeners.closing(batches_of(dataset)):
            run.cur_step_in_epoch = run.cur_step_num = run.cur_step_num + 1
            run.eval_dataset_element = batch
            listeners.tell("eval_step_begin")
            run.net_outputs = self.eval_network(*batch)
            for metric in metrics.values():
                metric.update(*self._inputs_for(metric, run.net_outputs))
            listeners.tell("eval_step_end")
            if listeners.context.get_stop_requested():
                break
        run.eval_results = {name: metric.eval() for name, metric in metrics.items()}
        run.metrics = {name: run.eval_results[name] for name in self._metrics}
        listeners.tell("eval_epoch_end", "eval_end")

    def _inputs_for(self, metric: Metric, outputs: Any) -> Sequence[Any]:
        outputs = outputs if isinstance(outputs, tuple | list) else (outputs,)
        if self._eval_indexes is None:
            return list(outputs)
        loss, *rest = (outputs[index] for index in self._eval_indexes)
        return [loss] if isinstance(metric, Loss) else rest


class _Listeners(contextlib.ExitStack[bool | None]):
    """The callbacks of one run."""

    def __init__(self, callbacks: Callbacks | None, run: Run) -> None:
        super().__init__()
        given: Any = callbacks
        self.callbacks: list[Callback] = (
            [*given] if isinstance(given, list | tuple) else [given] * bool(given)
        )
        for each in self.callbacks:
            if not isinstance(each, Callback):
                raise TypeError(f"`callbacks` must be a Callback or a list of them, and holds {each!r}")
        self.context, run.list_callback = RunContext(run), self.callbacks

    def __enter__(self) -> _Listeners:
        with contextlib.ExitStack() as entered:  # if one fails to start, those before it are closed
            for each in self.callbacks:
                entered.enter_context(each)
            self.push(entered.pop_all())
        return self

    def closing(self, batches: Generator[list[Tensor]]) -> Generator[list[Tensor]]:
        """Their workers stop with the run, even if the traceback of an error keeps its frames."""
        self.callback(batches.close)
        return batches

    def tell(self, *events: str) -> None:
        for event, each in itertools.product(events, self.callbacks):
            getattr(each, f"on_{event}")(self.context)


def _as_input(part: Any) -> Any:
    return Tensor(part) if isinstance(part, np.ndarray | np.generic) else part
