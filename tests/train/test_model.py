import os
import signal

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, nn, train

# With these batches and a rate of 0.25, each step halves the distance from `w` to 1.
ONES = [(np.ones((2, 1), "f"), np.ones((2, 1), "f"))] * 2


class Scale(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = Parameter(Tensor(0.0), "w")

    def construct(self, x):
        return x * self.w


def halving(rate=0.25, **options):
    net = Scale()
    return net, ms.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), rate), **options)


def test_train_eval_predict(mode, capsys):
    net, model = halving(metrics={"mae", "loss"})
    model.train(2, ONES, train.LossMonitor(3))
    assert capsys.readouterr().out == "epoch: 2 step: 1, loss is 0.0625\n"
    assert net.training and net.w.item() == 15 / 16
    assert model.eval(ONES) == {"mae": 1 / 16, "loss": 1 / 256}
    assert model.predict(np.float32([16])).tolist() == [15] and not net.training


def test_fit_validates_and_returns_to_training(mode):
    (net, model), history, modes = halving(metrics={"mse"}), train.History(), []
    watch = train.LambdaCallback(
        on_train_step_end=lambda _: modes.append(net.training),
        on_eval_step_end=lambda _: modes.append(net.training),
    )
    model.fit(2, ONES, ONES[:1], callbacks=[history, watch])
    assert modes == [True, True, False] * 2
    assert history.history == {
        "net_output": [4**-1, 4**-3],
        "eval_loss": [4**-2, 4**-4],
        "mse": [4**-2, 4**-4],
    }


def test_older_callbacks_see_each_event_and_can_stop():
    events = []

    class Old(train.Callback):
        def epoch_begin(self, context):
            events.append("epoch")

        def step_end(self, context):
            events.append(context.original_args().cur_step_num)
            if context.original_args().cur_step_num == 5:
                context.request_stop()

        def __exit__(self, *error):
            events.append("exit")

    halving(metrics={"mse"})[1].fit(9, ONES, ONES, callbacks=Old(), initial_epoch=1)
    assert events == ["epoch", 1, 2, "epoch", 3, 4, "epoch", 5, "exit"]


def test_a_callback_that_fails_to_start_closes_those_before_it(tmp_path):
    (tmp_path / "taken").touch()
    before = signal.getsignal(signal.SIGTERM)
    callbacks = [train.OnRequestExit(save_mindir=False), train.SummaryCollector(tmp_path / "taken")]
    with pytest.raises(FileExistsError):
        halving()[1].train(1, ONES, callbacks)
    assert signal.getsignal(signal.SIGTERM) == before


def test_sink_size_counts_steps_across_passes():
    net, model = halving()
    model.train(2, ONES, dataset_sink_mode=True, sink_size=3)
    assert net.w.item() == 1 - 2**-6


def test_sink_size_needs_sink_mode():
    net, model = halving()
    model.train(2, ONES, sink_size=3)
    assert net.w.item() == 1 - 2**-4


@pytest.mark.parametrize(
    ("info", "expected"),
    [(["epoch_num", "step_num"], [4, 4]), (["epoch_num", {"epoch_num": 10, "step_num": 100}], [14, 104])],
)
def test_a_resumed_run_saves_mindspores_counters(tmp_path, info, expected):
    saver = train.ModelCheckpoint("net", tmp_path, train.CheckpointConfig(2, append_info=info))
    halving()[1].train(4, ONES, saver, initial_epoch=2)
    found = ms.load_checkpoint(tmp_path / "net-4_2.ckpt")
    assert [found["epoch_num"].item(), found["step_num"].item()] == expected


def test_early_stopping_restores_the_best():
    net, model = halving(rate=1.5, metrics={"mse"})  # now each step doubles the distance
    stopper = train.EarlyStopping(patience=2, restore_best_weights=True)
    model.fit(9, ONES[:1], ONES, callbacks=stopper)
    assert (stopper.stopped_epoch, net.w.item()) == (3, 3)


def test_checkpoints_rotate_and_spare_other_runs(tmp_path):
    for _ in range(2):
        config = train.CheckpointConfig(2, keep_checkpoint_max=2, append_info=["step_num", {"by": "me"}])
        saver = train.ModelCheckpoint("net", tmp_path, config)
        halving()[1].train(1, (ONES * 3)[:5], saver)
    assert sorted(os.listdir(tmp_path)) == [
        "net-1_4.ckpt",
        "net-1_5.ckpt",
        "net_1-1_4.ckpt",
        "net_1-1_5.ckpt",
    ]
    found = ms.load_checkpoint(saver.latest_ckpt_file_name)
    assert (found["w"].item(), found["step_num"].item(), found["by"]) == (31 / 32, 5, "me")


def test_bar_plot_and_times(capsys):
    plot = train.LossPlot()
    halving()[1].train(2, ONES, [train.ProgressBar(), train.TimeMonitor(), plot])
    printed = capsys.readouterr()
    assert "4/4" in printed.err and printed.out.count("per step time") == 2
    assert list(plot.figure().axes[0].lines[0].get_ydata()) == [1, 1 / 4, 1 / 16, 1 / 64]


def test_the_plot_is_one_output_that_is_redrawn(monkeypatch):
    import IPython.display

    shown = []
    output = type("Output", (), {"update": lambda self, image: shown.append(("again", image.data[:4]))})()
    monkeypatch.setattr(IPython, "get_ipython", lambda: type("Shell", (), {"kernel": None}))
    monkeypatch.setattr(IPython.display, "display", lambda *_, **__: shown.append("first") or output)
    halving()[1].train(1, ONES, train.LossPlot(seconds=1000))
    assert shown == ["first", ("again", b"\x89PNG")]


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda model: model.train(2, iter(ONES)), "A generator runs only once"),
        (lambda model: model.train(1, [], dataset_sink_mode=True, sink_size=2), "no batches"),
        (lambda model: model.train(1, [ONES[0] * 2]), "has 4 parts"),
        (lambda model: model.train(0, ONES), "`epoch` must be at least 1"),
        (lambda model: model.eval(ONES), "needs metrics"),
        (lambda model: model.train(1, [(np.float32([np.nan]),) * 2], train.LossMonitor()), "loss is nan"),
        (lambda model: model.train(1, ONES, train.EarlyStopping()), "must be one of 'loss'"),
        (lambda model: halving(metrics={"acuracy"}), "'accuracy'"),
        (lambda model: ms.Model(Scale(), nn.MSELoss()).train(1, ONES), "no `optimizer`"),
    ],
)
def test_mistakes(action, cause):
    with pytest.raises(ValueError, match=cause):
        action(halving()[1])


SCORES, LABELS = np.array([[3, 2, 1], [3, 2, 1], [1, 3, 2], [3, 2, 1.0]]), np.array([0, 1, 1, 2])


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (train.Accuracy(), 0.5),
        (train.TopKCategoricalAccuracy(2), 0.75),
        (train.Precision(), [1 / 3, 1, 0]),
        (train.Recall(), [1, 1 / 2, 0]),
        (train.F1(), [1 / 2, 2 / 3, 0]),
        (train.Fbeta(2), [5 / 7, 5 / 9, 0]),
    ],
)
def test_metrics_add_up_over_batches(metric, expected):
    assert metric(Tensor(SCORES), np.eye(3)[LABELS]) == pytest.approx(expected)
    metric.clear()
    with pytest.raises(RuntimeError, match="no samples"):
        metric.eval()
    metric.update(SCORES[:3], LABELS[:3])
    metric.update(SCORES[3:], LABELS[3:])
    assert metric.eval() == pytest.approx(expected)
    with pytest.raises(ValueError, match="label 3 is out of range"):
        metric.update(SCORES, LABELS + 1)


def test_a_curve_for_each_class_over_all_batches():
    roc = train.ROC(3)
    roc.update(SCORES[:2], LABELS[:2])
    roc.update(SCORES[2:], LABELS[2:])
    false_rates, true_rates, _ = roc.eval()
    assert [*map(train.auc, false_rates, true_rates)] == pytest.approx([2 / 3, 3 / 4, 1 / 3])


def test_figures_for_each_sample():
    marks, true = np.array([[0, 1, 1], [1, 0, 0], [0, 0, 0]]), np.array([[0, 1, 0], [1, 1, 1], [0, 0, 1]])
    assert train.Precision("multilabel")(marks, true).tolist() == [0.5, 1, 0]
    assert train.Recall("multilabel")(marks, true) == pytest.approx([1, 1 / 3, 0])
    # The third sample has no precision, and does not count.
    assert train.ConfusionMatrixMetric(False, "ppv", True)(marks[:, None], true[:, None]) == [0.75]


def test_the_rate_falls_after_patience_and_then_rests():
    (_, model), rates = halving(rate=0.4), []
    plateau = train.ReduceLROnPlateau("loss", 0.5, patience=1, min_delta=9, cooldown=2, min_lr=0.06)
    note = train.LambdaCallback(lambda run: rates.append(run.original_args().optimizer.learning_rate.item()))
    model.train(9, ONES, [plateau, note])
    assert rates == pytest.approx([0.4, 0.4, 0.2, 0.2, 0.1, 0.1, 0.06, 0.06, 0.06])


def test_a_manager_follows_the_scale_of_the_step():
    manager = ms.DynamicLossScaleManager(8, 2, 2)
    _, model = halving(loss_scale_manager=manager)
    model.train(1, ONES * 2 + [(np.float32([np.inf]),) * 2])
    assert manager.get_loss_scale() == model.train_network.scale_sense.item() == 16


def test_build_compiles_and_runs_nothing(capsys):
    net, model = halving(metrics={"mse"})
    model.build(ONES, ONES)
    assert net.w.item() == 0 and ms.cache_info(model.train_network).compilations == 1
    model.fit(1, ONES, ONES, callbacks=train.TimeMonitor(data_time=True))
    lines = capsys.readouterr().out.splitlines()
    assert [(line.split()[0], "data time" in line) for line in lines] == [("Eval", True), ("Train", True)]


def test_a_summary_is_framed_as_mindspores_is(tmp_path, monkeypatch):
    """The bytes are those of MindSpore 2.10's first record, at the same time of day."""
    expected = (
        bytes.fromhex("1c00000000000000c8c1951d095312ead22acdda411a11") + b"MindSpore.Event:1\xbe\x2b\x41\x87"
    )
    monkeypatch.setattr("time.time", lambda: np.frombuffer(expected[13:21]).item())
    with train.SummaryRecord(tmp_path) as record:
        [path] = tmp_path.iterdir()
        assert path.read_bytes() == expected
        record.add_value("image", "digits", np.ones((9, 1, 2, 2)))
        record.add_value("scalar", "loss", [1, 2])
        with pytest.warns(match="cannot record `loss`"):
            record.record(1)
    assert b"PNG" in path.read_bytes() and record.count == 1
