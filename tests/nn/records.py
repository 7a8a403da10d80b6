"""The records of nn and of `experimental.optim` that no peer can give. They are worked out by hand."""

import itertools
import math

import numpy as np
from records import Record

import msnb as ms
from msnb import Parameter, Tensor, mint, nn
from msnb.experimental import optim


def gives(settings, inputs, expected, tolerance=1e-5):
    return Record(lambda it: it(*settings)(*map(as_given, inputs)).asnumpy(), expected, tolerance)


def as_given(each):
    return Tensor(each, ms.float32 if np.asarray(each).dtype == float else None) if np.ndim(each) else each


def saved_and_loaded(net):
    ms.export(net, Tensor([[0.0]]), file_name="net", file_format="ONNX")
    return ms.load("net.onnx")


def doubling():
    return nn.Dense(1, 1, 2, has_bias=False)


def after_steps(make, *gradients):
    weight = Parameter(Tensor([3.0, 4.0]), "w")
    optimizer = make([weight])
    for gradient in gradients:
        optimizer((Tensor(gradient),))
    return weight.asnumpy()


def normalized(axes):
    """Each channel is (0, 2) or (10, 16). The averages move a tenth of the way to means of 7 and 10."""

    def use(layer_class):
        layer = layer_class(1, eps=0.0).set_train()
        y = layer(Tensor([0.0, 2, 10, 16]).reshape(2, 1, *[1] * (axes - 1), 2))
        return [*y.asnumpy().flat, layer.moving_mean.item(), layer.moving_variance.item()]

    return Record(use, [-1, 1, -1, 1, 0.7, 1.9])


def spelling_chance(chances, labels):
    """The sum over every path that spells the labels, where class 0 is the blank."""
    paths = itertools.product(range(chances.shape[1]), repeat=len(chances))
    return sum(
        math.prod(chances[range(len(path)), path])
        for path in paths
        if [each for each, _ in itertools.groupby(path) if each] == labels
    )


def similarity(a, b):
    """Of images that are one window, whose weights are all the same."""
    structure = (2 * np.cov(a.flat, b.flat, bias=True)[0, 1] + 0.03**2) / (a.var() + b.var() + 0.03**2)
    return (2 * a.mean() * b.mean() + 0.01**2) / (
        a.mean() ** 2 + b.mean() ** 2 + 0.01**2
    ) * structure, structure


def at_two_scales(a, b):
    fine = np.mean(
        [similarity(a[i : i + 2, j : j + 2], b[i : i + 2, j : j + 2])[1] for i, j in np.ndindex(3, 3)]
    )
    return fine**0.3 * similarity(*(each.reshape(2, 2, 2, 2).mean((1, 3)) for each in (a, b)))[0] ** 0.7


def updated(update_class):
    parameter = Parameter(Tensor([1.0]))
    return [update_class(parameter)(Tensor([5.0])).item(), parameter.item()]


def made_within(context):
    with context():
        return doubling().weight.item()


CHANCES = np.random.RandomState(0).dirichlet([1] * 3, 5)
A = np.arange(16.0).reshape(4, 4) % 7 / 7
B = A**2
MATRIX = [[1.0, 2.0], [3.0, 4.0]]
SAMPLED = Tensor([0, 2]), Tensor([[0.5], [0.25]]), Tensor([0.5, 0.4])

NN = {
    **{f"InstanceNorm{axes}d": normalized(axes) for axes in (1, 2, 3)},
    "SyncBatchNorm": Record(lambda it: it(1, 0.0).set_train()(Tensor([[1.0], [5.0]])).asnumpy(), [[-1], [1]]),
    "Unfold": gives(
        ([1, 2, 1, 1], [1, 1, 2, 1], [1, 1, 1, 1], "same"),
        [[[[[1.0], [2.0]], [[3.0], [4.0]]]]],
        [[[[1], [2]], [[3], [4]], [[2], [0]], [[4], [0]]]],
    ),
    "PSNR": gives((10.0,), [np.zeros((1, 1, 2, 2)), np.ones((1, 1, 2, 2))], [20]),
    "SSIM": gives(
        (1.0, 2), [A[None, None, :2, :2], B[None, None, :2, :2]], [similarity(A[:2, :2], B[:2, :2])[0]]
    ),
    "MSSSIM": gives((1.0, (0.3, 0.7), 2), [A[None, None], B[None, None]], [at_two_scales(A, B)]),
    "ClipByNorm": gives((1,), [[[3.0, 4.0], [0.3, 0.4]], 1.0], [[0.6, 0.8], [0.3, 0.4]]),
    "OneHot": gives((0, 3, 5.0, -1.0), [[2, 0]], [[-1, 5], [-1, -1], [5, -1]]),
    "ResizeBilinear": Record(
        lambda it: it()(ms.Tensor([[[[0.0, 2.0]]]]), None, 2)[0, 0].asnumpy(), [[0, 1, 2, 2]] * 2
    ),
    "Range": gives((1, 6, 2), [], [1, 3, 5]),
    "Roll": gives((1, 1), [MATRIX], [[2, 1], [4, 3]]),
    "MatrixDiag": gives((), [[[1.0, 2.0]]], [[[1, 0], [0, 2]]]),
    "MatrixDiagPart": gives((), [[MATRIX]], [[1, 4]]),
    "MatrixSetDiag": gives((), [[MATRIX], [[7.0, 8.0]]], [[[7, 2], [3, 8]]]),
    "MatInverse": gives((), [MATRIX], [[-2, 1], [1.5, -0.5]]),
    "LGamma": gives((), [[5.0]], [math.log(24)]),
    "DiGamma": gives((), [[1.0]], [-np.euler_gamma]),
    "IGamma": gives((), [[1.0], [2.0]], [1 - math.exp(-2)]),
    "LBeta": gives((), [[1.0], [1e6]], [math.log(1e-6)]),
    "SparseToDense": Record(
        lambda it: it()(ms.COOTensor(Tensor([[0, 1]]), Tensor([3.0]), (1, 2))).asnumpy(), [[0, 3]]
    ),
    "MatDet": gives((), [MATRIX], -2),
    "SparseTensorDenseMatmul": Record(
        lambda it: it(True)(Tensor([[0, 2], [1, 2]]), Tensor([2.0, 1.0]), (2, 3), Tensor(MATRIX)).asnumpy(),
        [[0, 0], [0, 0], [5, 8]],
    ),
    "MultiFieldEmbeddingLookup": Record(
        lambda it: [
            it(2, 2, 2, Tensor(MATRIX), operator=operator)(
                Tensor([[0, 1, 1]]), Tensor([[4.0, 1, 0]]), Tensor([[0, 0, 1]])
            ).tolist()
            for operator in ("SUM", "MEAN", "MAX")
        ],
        [[[[7, 12], [0, 0]]], [[[3.5, 6], [0, 0]]], [[[4, 8], [0, 0]]]],
    ),
    "CTCLoss": gives(
        (0, "sum"), [np.log(CHANCES), [1, 1, 2], 5, 3], -math.log(spelling_chance(CHANCES, [1, 1, 2]))
    ),
    "SampledSoftmaxLoss": gives(  # what MindSpore gives
        (2, 4, 1, SAMPLED, False),
        [np.arange(1, 9).reshape(4, 2) / 9, [0.0, 1, 0, 1], [2, 1], MATRIX],
        [0.92171466, 0.7552495],
    ),
    "WithGradCell": Record(
        lambda it: it(doubling(), nn.MSELoss(), 0.5)(Tensor([[3.0]]), Tensor([[1.0]]))[0].item(), 15
    ),
    "GraphCell": Record(lambda it: it(saved_and_loaded(doubling()))(Tensor([[3.0]])).item(), 6),
    "ForwardValueAndGrad": Record(lambda it: [t.item() for t in it(doubling())(Tensor([[3.0]]))], [6, 2]),
    "ParameterUpdate": Record(updated, [5, 5]),
    "DistributedGradReducer": Record(
        lambda it: it([doubling().weight], True, 4)((Tensor([[2.0]]),))[0].item(), 0.5
    ),
    "no_init_parameters": Record(made_within, 2),
    # The direction is the signs, (1, -1), plus half of (3, 4). The step has a tenth of the weight's norm.
    "Lamb": Record(
        lambda it: after_steps(lambda p: it(p, 0.1, weight_decay=0.5), [2.0, -7.0]),
        np.array([3, 4]) - 0.5 * np.array([2.5, 1]) / math.hypot(2.5, 1),
        1e-5,
    ),
    # The norms are 5 and 10, so the trust is 0.3 * 5 / (10 + 5), for the decayed gradient (-3, 12).
    "LARS": Record(
        lambda it: after_steps(
            lambda p: it(nn.SGD(p, 2.0, weight_decay=1.0, loss_scale=2.0), 0.0, 0.3), [-12.0, 16.0]
        ),
        [3.6, 1.6],
    ),
}

# experimental.optim


def own_optimizer(base):
    class Own(base):
        def construct(self, gradients):
            self.parameters[0].set_data(self.param_groups[0]["lr"] * self.defaults["by"] * gradients[0])

    return after_steps(lambda weights: Own(weights, {"lr": 0.5, "by": 3}), [2.0, 4.0])


def scheduled(make, expected, metrics=None):
    """The rates from 8 on. In graph mode, one graph takes every step."""

    def use(scheduler_class):
        scheduler = make(scheduler_class, optim.SGD([Parameter(Tensor(0.0))], 8.0))

        def step(*metric):
            scheduler.step(*metric)
            return scheduler.get_last_lr()[0]

        step = ms.jit(step) if ms.get_context("mode") == ms.GRAPH_MODE else step
        calls = [(Tensor(each),) for each in metrics] if metrics else [()] * (len(expected) - 1)
        return [
            round(each.item(), 5) for each in (scheduler.get_last_lr()[0], *(step(*call) for call in calls))
        ]

    return Record(use, expected)


def with_settings(*settings, gives):
    return scheduled(lambda it, optimizer: it(optimizer, *settings), gives)


def own_scheduler(base, optimizer):
    class Own(base):
        def get_lr(self):
            return [rate - 1 if self.last_epoch > 1 else rate * 1 for rate in self._last_lr]

    return Own(optimizer)


def warm_up_and_decay(sequential, optimizer):
    schedulers = (
        optim.lr_scheduler.LinearLR(optimizer, 0.25, 1, 3),
        optim.lr_scheduler.ExponentialLR(optimizer, 0.5),
    )
    return sequential(optimizer, schedulers, [3])


BY_MODULE = {
    mint.nn: {},
    mint.optim: {},
    optim: {"Optimizer": Record(own_optimizer, [3, 6])},
    optim.lr_scheduler: {
        "LRScheduler": scheduled(own_scheduler, [8, 8, 7, 6]),
        "StepLR": with_settings(2, 0.5, gives=[8, 8, 4, 4, 2]),
        "MultiStepLR": with_settings([1, 3, 3], 0.5, gives=[8, 4, 4, 1, 1]),
        "ExponentialLR": with_settings(0.5, gives=[8, 4, 2]),
        "ConstantLR": with_settings(0.25, 2, gives=[2, 2, 8, 8]),
        "LinearLR": with_settings(0.25, 0.75, 2, gives=[2, 4, 6, 6]),
        "PolynomialLR": with_settings(2, 2.0, gives=[8, 2, 0, 0]),
        "LambdaLR": with_settings(lambda epoch: epoch + 1, gives=[8, 16, 24]),
        "MultiplicativeLR": with_settings(lambda epoch: epoch + 2, gives=[8, 24, 96]),
        "CosineAnnealingLR": with_settings(3, 4.0, gives=[8, 7, 5, 4, 5, 7, 8]),
        "CosineAnnealingWarmRestarts": with_settings(1, 3, 4.0, gives=[8, 8, 7, 5, 8]),
        "CyclicLR": with_settings(1.0, 5.0, 1, 2, "triangular2", gives=[1, 5, 3, 1, 3, 2, 1]),
        "SequentialLR": scheduled(warm_up_and_decay, [2, 4, 6, 8, 4, 2]),
        "ReduceLROnPlateau": scheduled(
            lambda it, optimizer: it(optimizer, "min", 0.5, 1, cooldown=1, min_lr=3),
            [8, 8, 8, 8, 4, 4, 4, 3],
            metrics=[5.0, 4.0, 4.0, 4.5, 4.0, 4.0, 4.0],
        ),
    },
}
