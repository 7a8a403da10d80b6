import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, amp, nn, ops

X = np.linspace(-1, 1, 12, dtype="f").reshape(4, 3)


def network():
    ms.set_seed(0)
    return nn.SequentialCell(nn.Dense(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Dense(4, 2))


@pytest.mark.parametrize(
    ("level", "halves"),
    [("O0", []), ("O1", ["0", "3"]), ("O2", ["0", "2", "3"]), ("O3", ["0", "1", "2", "3"])],
)
def test_levels_choose_the_layers_in_float16(level, halves, mode):
    net = amp.auto_mixed_precision(network(), level)
    result = net(Tensor(X))
    assert result.dtype == ms.float32 and {p.dtype for p in net.get_parameters()} == {ms.float32}
    np.testing.assert_allclose(result.asnumpy(), network()(Tensor(X)).asnumpy(), atol=3e-3)
    nodes = ms.explain(net, Tensor(X)).stages["parse"].nodes()
    work = [node for node in nodes if node.op in ("matmul", "batch_norm", "tanh")]
    in_half = {node.scope[-1] for node in work if node.outputs[0].type.dtype == "float16"}
    assert sorted(in_half) == halves
    assert any(node.op == "cast" for node in nodes) == bool(halves)


class Tiny(nn.Cell):
    """The gradient by `w` is `x * 2 ** -28`, which is zero in float16."""

    def __init__(self):
        super().__init__()
        self.w = Parameter(Tensor(0.0), "w")

    def construct(self, x):
        return (self.w * x).astype(ms.float32) * 2.0**-28


@pytest.mark.parametrize(
    ("manager", "loss_scale", "expected"),
    [
        (None, 1.0, 0),
        (amp.FixedLossScaleManager(2**20), 1.0, -3),
        (amp.FixedLossScaleManager(2**20, drop_overflow_update=False), 2.0**20, -3),
        (amp.DynamicLossScaleManager(), 1.0, -3),
    ],
)
def test_scaling_saves_a_small_gradient(manager, loss_scale, expected, mode):
    net = Tiny()
    optimizer = nn.SGD([net.w], 2.0**28, loss_scale=loss_scale)
    amp.build_train_network(net, optimizer, level="O3", loss_scale_manager=manager)(Tensor(3.0))
    assert net.w.item() == expected


STEPS = [1.0, 1.0, 1.0, np.inf, 1.0, 1.0, np.nan, np.inf, np.inf, np.inf, np.inf, 1.0]
SCALES = [8, 8, 16, 16, 8, 8, 16, 8, 4, 2, 1, 1]


def test_an_overflow_skips_the_step_and_lowers_the_scale(mode):
    net = Tiny()
    update = nn.DynamicLossScaleUpdateCell(8, 2, 2)
    step = nn.TrainOneStepWithLossScaleCell(net, nn.SGD([net.w], 2.0**28), update)
    results = [step(Tensor(x)) for x in STEPS]
    assert [scale.item() for _, _, scale in results] == SCALES
    assert [overflow.item() for _, overflow, _ in results] == [x != 1 for x in STEPS]
    assert net.w.item() == -6


def test_a_scaler_in_a_step_of_your_own(mode):
    net, scaler = Tiny(), amp.DynamicLossScaler(8, 2, 2)
    optimizer = nn.SGD([net.w], 2.0**28)
    gradient = ms.grad(lambda x: scaler.scale(net(x)), None, optimizer.parameters)

    def step(x):
        scale, grads = scaler.scale_value.value(), gradient(x)
        is_finite = amp.all_finite(grads)
        if is_finite:
            ops.depend(x, optimizer(scaler.unscale(grads)))
        scaler.adjust(is_finite)
        return scale

    step = ms.jit(step) if mode == ms.GRAPH_MODE else step
    assert [step(Tensor(x)).item() for x in STEPS] == SCALES
    assert net.w.item() == -6


def test_rows_stay_rows_through_casts_and_scaling(mode):
    net = nn.EmbeddingLookup(4, 1, param_init="zeros")
    optimizer = nn.LazyAdam(net.trainable_params(), 0.5)
    step = amp.build_train_network(net, optimizer, level="O2", loss_scale_manager=amp.FixedLossScaleManager())
    step(Tensor([0, 0]))
    step(Tensor([2, 3]))
    assert net.embedding_table[:2, 0].tolist() == pytest.approx([-0.5, 0], abs=1e-4)


class Squared(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = ms.Parameter([3.0])

    def construct(self):
        return (self.w * self.w).sum()


@pytest.mark.parametrize("scales", [False, True])
def test_a_step_uses_the_grad_reducer_that_it_is_given(mode, scales):
    net = Squared()
    given = net, nn.SGD([net.w], 0.25)
    step = nn.TrainOneStepWithLossScaleCell(*given, Tensor(8.0)) if scales else nn.TrainOneStepCell(*given)
    step.grad_reducer = lambda gradients: tuple(each / 2 for each in gradients)
    step()
    assert net.w.tolist() == [2.25]


def test_the_update_cell_decides_whether_a_step_is_skipped(mode):
    class AlwaysSkips(nn.FixedLossScaleUpdateCell):
        def construct(self, loss_scale, overflow):
            return overflow | True

    net = Squared()
    _, overflow, _ = nn.TrainOneStepWithLossScaleCell(net, nn.SGD([net.w], 0.25), AlwaysSkips(8.0))()
    assert net.w.tolist() == [3.0] and not overflow
