"""The record of each public name of nn, train, dataset and amp that nn/peer_cases.py does not have.

test_public_names.py runs them. The expected values are worked out by hand or by NumPy.
"""

import contextlib
import io
import math
import signal
from pathlib import Path

import data_records
import distribution_records
import metric_records
import numpy as np
from nn import records as nn_records
from records import Record

import msnb as ms
from msnb import Parameter, Tensor, amp, nn, train
from msnb.nn import initializers as init

# Networks


def times(factor):
    return nn.Dense(1, 1, factor, has_bias=False)


def of(number):
    return Tensor([[float(number)]])


def subclass(base, **methods):
    return type("Own", (base,), methods)


def rates(schedule):
    return [schedule(Tensor(step)).item() for step in range(3)]


def after_a_step(make_step):
    """The weight starts at 3 and its gradient is 2, so a rate of 0.5 takes it to 2."""
    net = times(3)
    make_step(net, nn.SGD([net.weight], 0.5))(of(2))
    return net.weight.item()


def scales(update, overflows):
    scale, seen = Parameter(Tensor(update.get_loss_scale())), []
    for overflow in overflows:
        update(scale, Tensor(overflow))
        seen.append(scale.item())
    return seen


def own_optimizer(base):
    def construct(self, gradients):
        self.parameters[0].set_data(self.get_lr() * gradients[0])

    weight = Parameter(of(0))
    subclass(base, construct=construct)(0.5, [weight])((of(6),))
    return weight.item()


NN = {
    "Cell": Record(lambda it: subclass(it, construct=lambda self, x: x + 1)()(of(1)).item(), 2),
    "CellList": Record(lambda it: [cell(of(2)).item() for cell in it([times(3), times(4)])], [6, 8]),
    "CellDict": Record(lambda it: list(it({"a": times(3)}).parameters_dict()), ["a.weight"]),
    "get_activation": Record(lambda it: it("relu6")(of(9)).item(), 6),
    "Jvp": Record(lambda it: [each.item() for each in it(times(3))(of(2), of(5))], [6, 15]),
    "Vjp": Record(lambda it: [each.item() for each in it(times(3))(of(2), of(7))], [6, 21]),
    "LossBase": Record(lambda it: it("sum").get_loss(Tensor([1.0, 2.0]), 2.0).item(), 6),
    "Optimizer": Record(own_optimizer, 3),
    "WithLossCell": Record(lambda it: it(times(3), nn.MSELoss())(of(2), of(1)).item(), 25),
    "WithEvalCell": Record(lambda it: [t.item() for t in it(times(3), nn.L1Loss())(of(2), of(1))], [5, 6, 1]),
    "TrainOneStepCell": Record(after_a_step, 2),
    "TrainOneStepWithLossScaleCell": Record(lambda it: after_a_step(lambda *both: it(*both, Tensor(8.0))), 2),
    "FixedLossScaleUpdateCell": Record(lambda it: scales(it(8), [True, False]), [8, 8]),
    "DynamicLossScaleUpdateCell": Record(lambda it: scales(it(8, 2, 2), [True, False, False]), [4, 4, 8]),
    "LearningRateSchedule": Record(lambda it: rates(subclass(it, construct=lambda _, t: t * 2)()), [0, 2, 4]),
    "ExponentialDecayLR": Record(lambda it: rates(it(8.0, 0.25, 2)), [8, 4, 2]),
    "NaturalExpDecayLR": Record(lambda it: rates(it(8.0, math.log(2), 1)), [8, 4, 2]),
    "InverseDecayLR": Record(lambda it: rates(it(6.0, 1.0, 1)), [6, 3, 2]),
    "CosineDecayLR": Record(lambda it: rates(it(1.0, 5.0, 3)), [5, 4, 2]),
    "PolynomialDecayLR": Record(lambda it: rates(it(5.0, 1.0, 2, 2.0)), [5, 2, 1]),
    "WarmUpLR": Record(lambda it: rates(it(8.0, 4)), [0, 2, 4]),
    "exponential_decay_lr": Record(lambda it: it(8.0, 0.25, 5, 2, 2), [8, 8, 4, 4, 2]),
    "natural_exp_decay_lr": Record(lambda it: it(8.0, math.log(2), 5, 2, 1), [8, 8, 4, 4, 2]),
    "inverse_decay_lr": Record(lambda it: it(6.0, 1.0, 5, 2, 1), [6, 6, 3, 3, 2]),
    "cosine_decay_lr": Record(lambda it: it(1.0, 5.0, 5, 2, 3), [5, 5, 4, 4, 2]),
    "polynomial_decay_lr": Record(lambda it: it(5.0, 1.0, 5, 2, 2, 2.0), [5, 5, 2, 2, 1]),
    "warmup_lr": Record(lambda it: it(8.0, 5, 2, 4), [0, 0, 2, 2, 4]),
    "piecewise_constant_lr": Record(lambda it: it([1, 3], [4.0, 2.0]), [4, 2, 2]),
}

# Initializers


def filled(initializer, shape=(2, 2)):
    return init.initializer(initializer, shape).asnumpy()


def spread(initializer):
    """The deviation, and whether the values stay within 1.8 of those, as uniform ones do."""
    values = filled(initializer, (150, 50))
    return values.std(), float(np.abs(values).max() < 1.8 * values.std())


INITIALIZERS = {
    "initializer": Record(lambda it: it("ones", 2, ms.int32).asnumpy(), [1, 1]),
    "Initializer": Record(lambda it: filled(subclass(it, _initialize=lambda _, a: a.fill(4))(), 1), [4]),
    "Constant": Record(lambda it: filled(it(3), 2), [3, 3]),
    "Zero": Record(lambda it: filled(it()), np.zeros((2, 2))),
    "One": Record(lambda it: filled(it()), np.ones((2, 2))),
    "Identity": Record(lambda it: filled(it(), (2, 3)), np.eye(2, 3)),
    "Orthogonal": Record(lambda it: np.linalg.svd(filled(it(3)))[1], [3, 3], 1e-5),
    "Uniform": Record(lambda it: spread(it(3**0.5)), (1, 1), 0.03),
    "Normal": Record(lambda it: spread(it(2)), (2, 0), 0.03),
    "TruncatedNormal": Record(lambda it: np.abs(filled(it(2), 5000)).max(), 2, 0.01),
    "XavierNormal": Record(lambda it: spread(it()), (0.1, 0), 0.03),
    "XavierUniform": Record(lambda it: spread(it()), (0.1, 1), 0.03),
    "VarianceScaling": Record(
        lambda it: [spread(it(2))[0], *spread(it(4, "fan_avg", "uniform"))], [0.2, 0.2, 1], 0.03
    ),
    "Sparse": Record(lambda it: (filled(it(0.5), (5, 4)) == 0).sum(0), [3, 3, 3, 3]),
    "Dirac": Record(
        lambda it: np.argwhere(filled(it(2), (4, 3, 3))), [[0, 0, 1], [1, 1, 1], [2, 0, 1], [3, 1, 1]]
    ),
    "HeNormal": Record(lambda it: spread(it()), (0.2, 0), 0.03),
    "HeUniform": Record(lambda it: spread(it()), (0.2, 1), 0.03),
}

# Metrics. Both samples put class 0 first and class 5 last; one is of class 0 and the other of class 4.

SCORES, LABELS = np.array([[6.0, 5, 4, 3, 2, 1]] * 2), np.array([0, 4])

METRICS = {
    **metric_records.METRICS,
    "Metric": Record(lambda it: it().set_indexes([1, 0]).indexes, [1, 0]),
    "get_metrics": Record(lambda it: it({"acc"})["acc"](SCORES, LABELS), 0.5),
    "get_metric_fn": Record(lambda it: it("topk", k=5)(SCORES, LABELS), 1),
    "Accuracy": Record(lambda it: it()(SCORES, LABELS), 0.5),
    "TopKCategoricalAccuracy": Record(lambda it: it(4)(SCORES, LABELS), 0.5),
    "Top1CategoricalAccuracy": Record(lambda it: it()(SCORES, [0, 1]), 0.5),
    "Top5CategoricalAccuracy": Record(lambda it: it()(SCORES, [4, 5]), 0.5),
    "Precision": Record(lambda it: it()(SCORES, LABELS)[0], 0.5),
    "Recall": Record(lambda it: it()(SCORES, LABELS)[0], 1),
    "F1": Record(lambda it: it()(SCORES, LABELS)[0], 2 / 3),
    "Fbeta": Record(lambda it: it(2)(SCORES, LABELS)[0], 5 / 6),
    "MAE": Record(lambda it: it()([1, 2], [2, 5]), 2),
    "MSE": Record(lambda it: it()([1, 2], [2, 5]), 5),
    "Loss": Record(lambda it: it()(Tensor([1.0, 2.0])), 1.5),
}

# Training


def trained(callback=None, model=train.Model):
    """Three epochs of one step. Each halves the weight, from 8, so the losses are 64, 16 and 4."""
    net = times(8)
    model(net, nn.MSELoss(), nn.SGD([net.weight], 0.25)).train(3, [(of(1), of(0))], callback)
    return net.weight.item()


def used(callback):
    trained(callback)
    return callback


def printed(callback):
    with contextlib.redirect_stdout(output := io.StringIO()):
        trained(callback)
    return output.getvalue()


def bar_of(progress_bar):
    trained(progress_bar(file=(output := io.StringIO())))
    return output.getvalue()


def stop(*given):
    given[-1].request_stop()


def files_saved(config):
    trained(train.ModelCheckpoint("net", config=config))
    return sorted(path.name for path in Path().iterdir())


def round_trip(save=ms.save_checkpoint, load=ms.load_checkpoint):
    save(times(3), "net")
    return load("net")["weight"].item()


def loaded_and_then_changed(load):
    load(net := times(0), {"weight": (saved := Parameter(of(3)))})
    saved[0] = 9
    return net.weight.item()


def sunk(data_sink):
    sink = data_sink(lambda x: x * 2, [(1,), (2,), (3,)], 2, ms.JitConfig())
    return [sink().item() for _ in range(3)]


def helped(helper):
    return [[x.item() for (x,) in helper] for _ in range(2)]


def summary_of_a_loss(record):
    with record(".") as summary:
        summary.add_value("scalar", "loss", Tensor(1.5))
        summary.record(1)
    [path] = Path().iterdir()
    return path.read_bytes()[-19:-4].hex()


def converted(convert, source, target):
    ms.save_checkpoint(times(3), f"in/rank_0/net.{source}")
    convert("in", "out", {"weight": "w"})
    return ms.load_checkpoint(f"out/rank_0/net.{target}")["w"].item()


def resumed(backup):
    trained(backup(".", delete_checkpoint=False))
    return trained(backup(".")), list(Path().iterdir()) == []


def asked_to_exit(on_request_exit):
    ask = train.LambdaCallback(on_train_step_begin=lambda _: signal.raise_signal(signal.SIGUSR1))
    weight = trained([ask, on_request_exit(save_mindir=False, sig=signal.SIGUSR1)])
    return weight, ms.load_checkpoint("rank_0/Net_train.ckpt")["weight"].item()


def tags_collected(collector):
    trained(collector(".", 3))
    [path] = Path().iterdir()
    return [path.read_bytes().count(tag) for tag in (b"loss/auto", b"weight/auto")]


def flops_of_a_product(collector):
    """For `x @ w`, and for the gradient of `w`, each 2 * 50 ** 3. The rest is small beside them."""
    net, x = nn.Dense(50, 50, has_bias=False), np.ones((50, 50), "f")
    train.Model(net, nn.MSELoss(), nn.SGD([net.weight], 0.1)).train(1, [(x, x)], made := collector(1))
    return made.flops


def strategy_file():
    """MindSpore 2.10 wrote it. On 2 by 2 ranks, `w` has the tensor map [0, 1], and `b` has [-1, 1]."""
    Path("strategy").write_bytes(
        bytes.fromhex(
            "08001a1b0a017712160a04080208021204080008011a0022002800300038001a240a0162121f0a0408020802120d"
            "08ffffffffffffffffff0108011a002200280030003800"
        )
    )
    return "strategy"


def slices_of(name):
    return [ms.Parameter(ms.Tensor([[float(rank)]]), name) for rank in range(4)]


def joined_from_files(load):
    net, files = nn.Cell(), [f"{rank}.ckpt" for rank in range(4)]
    net.w, net.b = ms.Parameter(np.zeros((2, 2), "f")), ms.Parameter(np.zeros((1, 2), "f"))
    for file, *parameters in zip(files, slices_of("w"), slices_of("b")):
        ms.save_checkpoint(parameters, file)
    load(net, files, None, strategy_file())
    return [*net.w.tolist(), *net.b.tolist()]


TRAIN = {
    "build_searched_strategy": Record(lambda it: it(strategy_file())["b"][:2], [[2, 2], [-1, 1]]),
    "merge_sliced_parameter": Record(lambda it: it(slices_of("w")).tolist(), [[0], [1], [2], [3]]),
    "load_distributed_checkpoint": Record(joined_from_files, [[0, 2], [1, 3], [1, 3]]),
    "ckpt_to_safetensors": Record(lambda it: converted(it, "ckpt", "safetensors"), 3),
    "safetensors_to_ckpt": Record(lambda it: converted(it, "safetensors", "ckpt"), 3),
    "from_pytorch": Record(lambda it: list(it({"weight": of(1)}, nn.Embedding(1, 1))), ["embedding_table"]),
    "load_checkpoint_async": Record(lambda it: round_trip(load=lambda name: it(name).result()), 3),
    "async_ckpt_thread_status": Record(lambda it: (round_trip(), it())[1], False),
    "LearningRateScheduler": Record(
        lambda it: trained(it(lambda rate, step: rate / 2 if step == 2 else rate)), 1.5
    ),
    "ReduceLROnPlateau": Record(lambda it: trained(it("loss", 0.5, 1, min_delta=100)), 1.5),
    "BackupAndRestore": Record(resumed, (1 / 8, True)),
    "OnRequestExit": Record(asked_to_exit, (4, 4)),
    "SummaryCollector": Record(tags_collected, [2, 2]),
    "FlopsUtilizationCollector": Record(flops_of_a_product, 4 * 50**3, 0.1),
    "connect_network_with_dataset": Record(
        lambda it: [it(times(3), helper := train.DatasetHelper([(of(2),)]))(*next(iter(helper))).item()], [6]
    ),
    "SummaryRecord": Record(summary_of_a_loss, "2a0d0a0b0a046c6f73731d0000c03f"),
    "data_sink": Record(sunk, [4, 2, 6]),
    "DatasetHelper": Record(lambda it: helped(it([(1,), (2,), (3,)], True, 2, 2)), [[1, 2], [3, 1]]),
    "Model": Record(lambda it: trained(model=it), 1),
    "Callback": Record(lambda it: trained(subclass(it, on_train_step_end=stop)()), 4),
    "LambdaCallback": Record(lambda it: trained(it(on_train_epoch_end=stop)), 4),
    "RunContext": Record(lambda it: (stop(context := it({})), context.get_stop_requested())[1], True),
    "History": Record(lambda it: used(it()).history["net_output"], [64, 16, 4]),
    "EarlyStopping": Record(lambda it: trained(it("loss", min_delta=100)), 2),
    "LossMonitor": Record(lambda it: printed(it(2)), "epoch: 2 step: 1, loss is 16.0\n"),
    "TimeMonitor": Record(lambda it: printed(it()).count("Train epoch time"), 3),
    "ProgressBar": Record(lambda it: "3/3" in bar_of(it), True),
    "LossPlot": Record(lambda it: used(it()).losses, [64, 16, 4]),
    "CheckpointConfig": Record(lambda it: files_saved(it(2)), ["net-2_1.ckpt", "net-3_1.ckpt"]),
    "ModelCheckpoint": Record(lambda it: Path(used(it("a")).latest_ckpt_file_name).name, "a-3_1.ckpt"),
    "save_checkpoint": Record(lambda it: round_trip(save=it), 3),
    "load_checkpoint": Record(lambda it: round_trip(load=it), 3),
    "load_param_into_net": Record(loaded_and_then_changed, 3),
}

# Mixed precision. float16 has no 2049, and rounds it to 2048.


def adjusted(scaler):
    scaler.adjust(Tensor(False))
    return scaler.scale(of(1)).item(), scaler.unscale(of(16)).item()


def step_with(manager):
    return after_a_step(lambda *both: amp.build_train_network(*both, loss_scale_manager=manager))


AMP = {
    "auto_mixed_precision": Record(lambda it: it(times(1), "O1")(of(2049)).item(), 2048),
    "custom_mixed_precision": Record(lambda it: it(times(1), black_list=[nn.Dense])(of(2049)).item(), 2049),
    "get_white_list": Record(lambda it: [nn.Dense in it(), nn.LayerNorm in it()], [True, False]),
    "get_black_list": Record(lambda it: [nn.Dense in it(), nn.LayerNorm in it()], [False, True]),
    "all_finite": Record(lambda it: [it((of(1), of(x))).item() for x in (2, math.inf)], [True, False]),
    "build_train_network": Record(after_a_step, 2),
    "LossScaler": Record(
        lambda it: [isinstance(amp.StaticLossScaler(2), it), issubclass(it, nn.Cell)], [1, 1]
    ),
    "StaticLossScaler": Record(lambda it: adjusted(it(8)), (8, 2)),
    "DynamicLossScaler": Record(lambda it: adjusted(it(8, 2, 5)), (4, 4)),
    "LossScaleManager": Record(
        lambda it: step_with(subclass(it, get_loss_scale=lambda _: 2, get_update_cell=lambda _: None)()), 1
    ),
    "FixedLossScaleManager": Record(lambda it: step_with(it(8)), 2),
    "DynamicLossScaleManager": Record(lambda it: scales(it(8, 4, 9).get_update_cell(), [True]), [2]),
}

BY_MODULE = {
    nn: NN | METRICS | nn_records.NN,
    init: INITIALIZERS,
    train: TRAIN | METRICS,
    amp: AMP,
    **nn_records.BY_MODULE,
    **data_records.BY_MODULE,
    **distribution_records.BY_MODULE,
}
