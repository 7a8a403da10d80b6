"""test_peers.py has each optimizer's values. These are about groups, schedules and the base class."""

import functools
import math

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, RowTensor, Tensor, nn, ops

ONE = Tensor([1.0])


def weights(*values):
    return [Parameter(Tensor([value]), f"w{i}") for i, value in enumerate(values)]


def values(parameters):
    return [each.item() for each in parameters]


def test_plain_sgd_adds_only_its_update_and_its_count():
    optimizer = nn.SGD(weights(1.0))
    nodes = ms.explain(optimizer, (ONE,)).whole_graph.nodes()
    found = sorted(node.op for node in nodes if node.op not in ("UpdateState", "Depend", "return"))
    assert found == ["Assign", "Assign", "Load", "Load", "Load", "add", "mul", "sub"]


def test_the_rate_can_be_set_without_recompiling():
    ms.set_context(mode=ms.GRAPH_MODE)
    optimizer = nn.SGD(params := weights(0.0), 1.0)
    optimizer((ONE,))
    ops.assign(optimizer.learning_rate, 2.0)
    optimizer((ONE,))
    optimizer.learning_rate = 4.0
    optimizer((ONE,))
    assert values(params) == [-7] and ms.cache_info(optimizer).compilations == 1


@pytest.mark.parametrize(("rate", "moved"), [(2.0, 4), ([2.0, 4.0], 6), (nn.WarmUpLR(8.0, 2), 4)])
def test_groups(mode, rate, moved):
    a, b, c = params = weights(0.0, 8.0, 0.0)
    groups = [{"params": [c, a], "lr": rate}, {"params": [b], "weight_decay": 0.5}, {"order_params": params}]
    optimizer = nn.SGD(groups, 1.0)
    for _ in range(2):
        optimizer((ONE, 0 * ONE, 2 * ONE))
    assert values(params) == [-moved, 2, -2 * moved]


def test_a_weight_decay_can_follow_a_schedule(mode):
    optimizer = nn.SGD(params := weights(8.0), 1.0, weight_decay=nn.WarmUpLR(0.5, 1))
    for _ in range(3):
        optimizer((0 * ONE,))
    assert values(params) == [2]


def test_centralization(mode):
    w = Parameter(np.zeros((1, 2), "f"))
    nn.SGD([{"params": [w], "grad_centralization": True}], 1.0)((Tensor([[1.0, 5.0]]),))
    assert w.tolist() == [[2, -2]]


def test_a_list_of_rates_that_runs_out_changes_nothing(mode):
    optimizer = nn.Momentum(params := weights(0.0), [1.0], 0.5)
    optimizer((ONE,))
    with pytest.raises(IndexError, match="learning rates has run out: step 1"):
        optimizer((ONE,))
    assert values([*params, optimizer.global_step]) == [-1, 1]


def test_a_users_optimizer_and_schedule(mode):
    class Steps(nn.LearningRateSchedule):
        def construct(self, global_step):
            return 1.0 if global_step < 2 else 0.25

    class Signs(nn.Optimizer):
        def construct(self, gradients):
            rate = self.get_lr()
            for weight, gradient in zip(self.parameters, self.scale_grad(self.decay_weight(gradients))):
                ops.assign_sub(weight, rate * ops.sign(gradient))
            self.assignadd(self.global_step, self.global_step_increase_tensor)

    optimizer = Signs(Steps(), params := weights(0.0))
    for _ in range(3):
        optimizer((5 * ONE,))
    assert values(params) == [-2.25]


@pytest.mark.parametrize(
    ("schedule", "formula"),
    [
        (nn.ExponentialDecayLR(2.0, 0.5, 2), lambda t: 2 * 0.5 ** (t / 2)),
        (nn.ExponentialDecayLR(2.0, 0.5, 2, True), lambda t: 2 * 0.5 ** (t // 2)),
        (nn.NaturalExpDecayLR(2.0, 0.5, 2), lambda t: 2 * math.exp(-0.5 * t)),
        (nn.NaturalExpDecayLR(2.0, 0.5, 2, True), lambda t: 2 * math.exp(-0.5 * (t - t % 2))),
        (nn.InverseDecayLR(2.0, 0.5, 2), lambda t: 2 / (1 + t / 4)),
        (nn.CosineDecayLR(1.0, 3.0, 4), lambda t: 2 + math.cos(math.pi * min(t, 4) / 4)),
        (nn.PolynomialDecayLR(3.0, 1.0, 4, 2.0), lambda t: 1 + 2 * (1 - min(t, 4) / 4) ** 2),
        (nn.PolynomialDecayLR(3.0, 1.0, 4, 1.0, True), lambda t: 3 - 2 * t / (4 if t <= 4 else 8)),
    ],
)
def test_schedules(schedule, formula):
    assert [schedule(Tensor(t)).item() for t in range(7)] == pytest.approx([*map(formula, range(7))], 1e-6)


def test_lists_of_rates():
    assert nn.piecewise_constant_lr([2, 3], [0.5, 0.25]) == [0.5, 0.5, 0.25]
    assert nn.warmup_lr(1.0, 5, 2, 2) == [0, 0, 0.5, 0.5, 1]
    assert nn.exponential_decay_lr(1.0, 0.5, 4, 2, 1) == [1, 1, 0.5, 0.5]
    assert nn.cosine_decay_lr(0.0, 2.0, 3, 1, 2) == pytest.approx([2, 1, 0])


OPTIMIZERS = {
    "SGD": lambda p: nn.SGD(p),
    "SGD with momentum": lambda p: nn.SGD(p, momentum=0.5, dampening=0.5),
    "Momentum": lambda p: nn.Momentum(p, 0.1, 0.5, loss_scale=4.0),
    "Adam": lambda p: nn.Adam(p, 0.1),
    "AMSGrad": lambda p: nn.Adam(p, 0.1, use_amsgrad=True),
    "AdamWeightDecay": lambda p: nn.AdamWeightDecay(p, 0.1, weight_decay=0.1),
    "RMSProp": lambda p: nn.RMSProp(p, centered=True),
    "Adagrad": lambda p: nn.Adagrad(p, 0.0, 0.1),
}


@pytest.mark.parametrize("make", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_rows_act_as_the_dense_gradient_does(mode, make):
    sparse, whole = (Parameter(np.ones((4, 1), "f")) for _ in range(2))
    by_rows, by_whole = make([sparse]), make([whole])
    for indices, dense in (([2, 0, 2], [2.0, 0, 4, 0]), ([1, 1, 2], [0.0, 3, 3, 0])):
        by_rows((RowTensor(Tensor(indices), Tensor([[1.0], [2.0], [3.0]]), (4, 1)),))
        by_whole((Tensor(dense)[:, None],))
    assert whole[2].item() < 1
    np.testing.assert_allclose(sparse.asnumpy(), whole.asnumpy(), rtol=1e-6)


def test_lazy_adam_sums_repeats_decays_once_and_rests_other_rows(mode):
    table = Parameter(np.ones((3, 1), "f"))
    optimizer = nn.LazyAdam([table], 0.5, weight_decay=1.0)
    optimizer((RowTensor(Tensor([1, 1]), Tensor([[3.0], [-1.0]]), (3, 1)),))
    optimizer((RowTensor(Tensor([2, 2]), Tensor([[0.0], [0.0]]), (3, 1)),))
    second = 0.5 * math.sqrt(1 - 0.999**2) / (1 - 0.9**2) * 0.1 / math.sqrt(0.001)
    assert table[:, 0].tolist() == pytest.approx([1, 0.5, 1 - second], 1e-4)
    assert optimizer.moment1[0][:, 0].tolist() == pytest.approx([0, 0.3, 0.1])


@pytest.mark.parametrize("dtype", [ms.float16, ms.float64])
@pytest.mark.parametrize("make", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_other_float_types(make, dtype):
    other, single = Parameter(Tensor([1.0], dtype)), Parameter(ONE)
    make([other, single])((Tensor([2.0], dtype), 2 * ONE))
    assert other.dtype == dtype and other.item() == pytest.approx(single.item(), 2e-3)


@pytest.mark.parametrize(
    ("action", "error", "cause"),
    [
        (lambda w: nn.SGD([]), ValueError, "no Parameters"),
        (lambda w: nn.SGD([ONE]), TypeError, "only Parameters"),
        (lambda w: nn.SGD(w + w), ValueError, "`w0` is given twice"),
        (lambda w: nn.SGD(w, -1), ValueError, "learning_rate"),
        (lambda w: nn.SGD(w, nesterov=True), ValueError, "needs a `momentum`"),
        (lambda w: nn.SGD([{"params": w, "momentum": 1}]), KeyError, "momentum"),
        (lambda w: nn.Adam(w, beta1=1.0), ValueError, "beta1"),
        (lambda w: nn.SGD(w)((ONE, ONE)), ValueError, "1 Parameters, but got 2 gradients"),
        (lambda w: nn.SGD(w)((Tensor(1.0),)), ValueError, r"`w0` has shape \(1,\)"),
    ],
)
def test_mistakes(action, error, cause, mode):
    with pytest.raises(error, match=cause):
        action(weights(1.0))


def test_train_one_step_with_sens_and_gradients(mode):
    net = nn.Dense(1, 1, weight_init="ones", has_bias=False)
    loss, grads = nn.TrainOneStepCell(net, nn.SGD([net.weight], 1.0), 2.0, True)(Tensor([[3.0]]))
    assert (loss.tolist(), grads["weight"].tolist(), net.weight.tolist()) == ([[3]], [[6]], [[-5]])


def test_clipping(mode):
    def clip(a, b):
        rows = RowTensor(Tensor([1, 1]), b, (2,))  # norm 4
        by_norm, by_max = ops.clip_by_global_norm((a, rows), 2.5), ops.clip_by_norm((a, rows), 2.0, math.inf)
        loose, by_value = ops.clip_by_global_norm((a, rows), 9.0), ops.clip_by_value((a, rows), None, 3.5)
        return [(first, second.to_dense()[1]) for first, second in (by_norm, by_max, loose, by_value)]

    found = (ms.jit(clip) if mode == ms.GRAPH_MODE else clip)(Tensor(-3.0), Tensor([1.0, 3.0]))
    np.testing.assert_allclose(
        [values(pair) for pair in found], [[-1.5, 2], [-1.5, 2], [-3, 4], [-3, 3.5]], 1e-5
    )
    with pytest.raises(RuntimeError, match="not finite"):
        ms.jit(lambda x: ops.clip_by_norm(x, 1.0, error_if_nonfinite=True))(Tensor([math.nan]))


def test_a_listed_rate_is_no_view_of_the_list(mode):
    schedule = nn.SGD(weights(0.0), [1.0, 2.0]).learning_rate
    schedule(Tensor(1)).add_(5)
    assert schedule(Tensor(1)).item() == 2


def test_a_schedule_cannot_write_the_step(mode):
    class Ahead(nn.LearningRateSchedule):
        def construct(self, global_step):
            return global_step.add_(10)

    optimizer = nn.SGD(params := weights(0.0), Ahead())
    optimizer((ONE,))
    assert values([*params, optimizer.global_step]) == [-10, 1]


DECAYING = [nn.SGD, nn.Adam, nn.LazyAdam, nn.AdamWeightDecay, nn.RMSProp, nn.Adagrad]


@pytest.mark.parametrize("make", [*DECAYING, functools.partial(nn.Momentum, momentum=0.9)])
@pytest.mark.parametrize("decay", [0.5, nn.CosineDecayLR(0.1, 0.5, 9)])
@pytest.mark.parametrize("in_a_group", [False, True])
def test_decay_spares_gamma_and_beta_outside_groups_and_steps_are_counted(make, decay, in_a_group, mode):
    """As in MindSpore 2.10."""
    params = [Parameter(ONE, name) for name in ("bn.gamma", "beta", "my_gamma_2", "Gamma", "bias")]
    optimizer = make([{"params": params}] if in_a_group else params, learning_rate=0.1, weight_decay=decay)
    optimizer((0 * ONE,) * 5)
    assert [value < 1 for value in values(params)] == [in_a_group] * 3 + [True] * 2
    assert optimizer.global_step.tolist() == [1]


def test_an_optimizer_that_was_written_for_mindspore_finds_what_it_expects(mode):
    update = ms.ops.MultitypeFuncGraph("update")

    @update.register("Tensor", "Tensor", "Tensor", "Tensor", "Bool")
    def _(rate, decay, weight, gradient, is_ours):
        return ms.ops.assign(weight, weight - rate * (gradient + decay.astype(weight.dtype) * weight))

    class Own(nn.Optimizer):
        def construct(self, gradients):
            gradients = self._grad_sparse_indices_deduplicate(self.flatten_gradients(gradients))
            step = ms.ops.partial(update, self.get_lr())
            self.map_(step, self.weight_decay, self._parameters, gradients, self.optim_filter)

    weight = Parameter(Tensor(8.0), "w")
    Own(0.5, [{"params": [weight], "weight_decay": 0.25}])((Tensor(2.0),))
    assert weight.item() == 6
