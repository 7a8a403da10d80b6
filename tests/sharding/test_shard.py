"""Whole programs on simulated devices: training, control flow, effects, and what the plan reports."""

import re

import numpy as np
import pytest
from sharding.support import (
    assert_any_split_works,
    assert_same,
    checking_traffic,
    eagerly,
    kinds,
    on,
    outcome,
    real,
    shaped,
    strategies,
)

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.backends.devices import Simulator

MEGATRON = ((1, 1), (1, 8)), ((1, 8), (8, 1))


class Mlp(nn.Cell):
    def __init__(self, first=None, last=None):
        super().__init__()
        self.first, self.last = ops.MatMul().shard(first), ops.MatMul().shard(last)
        self.w1, self.bias, self.w2 = Parameter(real(8, 32)), Parameter(real(32)), Parameter(real(32, 8))

    def construct(self, x, y):
        return ((self.last(ops.tanh(self.first(x, self.w1) + self.bias), self.w2) - y) ** 2).mean()


BATCH = real(16, 8, seed=1), real(16, 8, seed=2)


def training(net, optimizer=nn.Adam):
    step = nn.TrainOneStepCell(net, optimizer(net.trainable_params()))
    return step, list(step.get_parameters())


def thrice(step):
    return lambda *batch: [step(*batch) for _ in range(3)]


def splits_by_name(compilation):
    parameters, plan = compilation.program.parameters, compilation.plan
    layouts = [layout for value, layout in zip(plan.whole.params, plan.inputs) if "ref" in str(value.type)]
    return {parameter.name: layout.splits for parameter, layout in zip(parameters, layouts, strict=True)}


@pytest.mark.parametrize(
    "mode, given, settings",
    [
        ("data_parallel", (), {}),
        ("data_parallel", (), {"enable_parallel_optimizer": True}),
        ("semi_auto_parallel", MEGATRON, {}),
        ("semi_auto_parallel", (((2, 2), (2, 2)), None), {"enable_parallel_optimizer": True}),
        ("auto_parallel", MEGATRON[:1], {}),
        ("auto_parallel", (), {"enable_parallel_optimizer": True, "search_mode": "recursive_programming"}),
    ],
)
def test_training_reaches_one_devices_weights(mode, given, settings):
    step, parameters = training(Mlp(*given))
    expected = eagerly(thrice(step), BATCH, parameters)
    on(8, mode, **settings)
    with checking_traffic() as runs:
        assert_same(outcome(thrice(step), BATCH, parameters), expected)
    assert [runs[each] for each in ms.explain(step, *BATCH).plan.collectives][:1] == [3]


def test_megatron_keeps_weights_and_their_optimizer_state_split():
    on(8)
    compilation = ms.explain(training(Mlp(*MEGATRON))[0], *BATCH)
    splits = splits_by_name(compilation)
    for name, expected in {"w1": (1, 8), "bias": (8,), "w2": (8, 1)}.items():
        assert [each for path, each in splits.items() if path.endswith(name)] == [expected] * 3
    assert kinds(compilation.plan) == ["AllReduce"]  # the backward nodes inherit, and need none
    assert compilation.plan.parameter_memory < 3 * (256 + 32 + 256) * 8 / 8 + 100


def test_data_parallel_reduces_each_gradient_and_the_loss_once():
    on(8, "data_parallel")
    compilation = ms.explain(training(Mlp())[0], *BATCH)
    plan = compilation.plan
    assert [layout.splits for layout in plan.inputs[:2]] == [(8, 1), (8, 1)]
    assert all(set(splits) <= {1} for splits in splits_by_name(compilation).values())
    assert kinds(plan) == ["AllReduce"] * 4
    assert plan.traffic == 2 * 7 * 8 * (1 + 256 + 32 + 256)


def test_the_parallel_optimizer_spreads_the_state():
    on(8, "data_parallel", enable_parallel_optimizer=True)
    plan = ms.explain(training(Mlp())[0], *BATCH).plan
    assert sorted(kinds(plan)) == ["AllGather"] * 3 + ["AllReduce"] + ["ReduceScatter"] * 3
    assert plan.parameter_memory < 3 * (256 + 32 + 256) * 8 / 8 + 100


def test_data_parallel_needs_no_gathering_when_time_comes_before_the_batch():
    class Recurrent(nn.Cell):
        def __init__(self):
            super().__init__()
            self.lstm, self.head = nn.LSTM(4, 4, batch_first=True), nn.Dense(4, 2)

        def construct(self, x):
            return self.head(self.lstm(x)[0]).sin().mean()

    step, parameters = training(Recurrent(), lambda weights: nn.SGD(weights, 0.5))
    batch = [Tensor(real(4, 20, 4), ms.float32)]
    expected = eagerly(step, batch, parameters)
    on(4, "data_parallel")
    assert_same(outcome(step, batch, parameters), expected, 1e-5)
    collectives = ms.explain(step, *batch).plan.collectives
    assert [(each.kind, each.runs_once) for each in collectives] == [("AllReduce", True)] * (1 + 4 + 2)


def test_a_batch_that_does_not_divide_is_split_as_far_as_it_does():
    on(8, "data_parallel")
    plan = ms.explain(Mlp(), real(12, 8), real(12, 8)).plan
    assert (plan.inputs[0].splits, plan.inputs[0].copies) == ((4, 1), 2)


def test_a_gradient_inherits_from_a_forward_node_that_is_not_needed():
    on(8)
    matmul = ops.MatMul().shard(((2, 1), (1, 4)))
    gradient = ms.grad(lambda x, w, g: (matmul(x, w) * g).sum(), (0, 1))
    graph = ms.explain(gradient, *[shaped(16, 16)] * 3).plan.graph
    products = {
        tuple(value.type.shape for value in node.inputs) for node in graph.nodes() if node.op == "matmul"
    }
    assert products == {((8, 4), (4, 16)), ((16, 8), (8, 4))}


@pytest.mark.parametrize("cross_batch, count", [(False, 2), (True, 1)])
def test_cross_batch_leaves_sums_partial_until_they_are_needed(cross_batch, count):
    on(8)
    mean = ops.ReduceMean().shard(((8, 1),)).add_prim_attr("cross_batch", cross_batch)
    function = ms.jit(lambda x, y: (2 * mean(x, 0) - mean(y, 0)).exp())
    x, y = (each.asnumpy() for each in BATCH)
    assert_same(outcome(function, BATCH), ([np.exp(2 * x.mean(0) - y.mean(0))], ""))
    assert kinds(ms.explain(function, *BATCH).plan) == ["AllReduce"] * count


def test_a_tensor_is_gathered_once_for_all_that_need_it():
    on(8)
    exp, whole, columns = ops.Exp().shard(((8, 1),)), ops.Sin().shard(((1, 1),)), ops.Cos().shard(((1, 8),))

    def function(x):
        y = exp(x)
        return whole(y), whole(y * 1), columns(y)

    [collective] = ms.explain(function, shaped(8, 8)).plan.collectives
    assert collective.bytes == 8 * 7 * 8 * 4
    assert re.fullmatch(r"`y` is split \(8, 1\), and Sin \(line \d+\) needs it whole", collective.reason)


@pytest.mark.parametrize("is_unrolled", [False, True])
def test_a_weight_that_is_used_many_times_has_its_gradient_reduced_once(is_unrolled):
    w = Parameter(real(8, 8))

    def recurrent(x, passes):
        for _ in range(passes):
            x = ops.tanh(x @ w.T)
        return x.sum()

    gradient, args = ms.grad(recurrent, None, [w]), (BATCH[0], 3 if is_unrolled else Tensor(3))
    expected = eagerly(gradient, args)
    on(8, "data_parallel")
    assert_same(outcome(gradient, args), expected)
    [collective] = ms.explain(gradient, *args).plan.collectives
    assert collective.kind == "AllReduce" and collective.runs_once


def test_a_given_strategy_takes_the_devices_that_move_the_least():
    on(8)
    first, second = ops.Exp().shard(((1, 2),)), ops.Add().shard(((4, 2), (4, 2)))
    assert not ms.explain(lambda x, y: second(first(x).sin(), y), shaped(8, 8), shaped(8, 8)).plan.collectives


def test_a_loop_keeps_its_variable_split_and_agrees_on_its_condition():
    on(8)
    scale = ops.Mul().shard(((8, 1), ()))

    def grow(x):
        while x.abs().sum() < 1000:
            x = scale(x, 2.0)
        return x

    with checking_traffic() as runs:
        assert_same(outcome(ms.jit(grow), BATCH[:1]), eagerly(grow, BATCH[:1]))
    plan = ms.explain(grow, BATCH[0]).plan
    [collective] = plan.collectives
    assert plan.outputs[0].splits == (8, 1) and not collective.runs_once
    assert runs[collective] == 1 + np.ceil(np.log2(1000 / np.abs(BATCH[0].asnumpy()).sum()))


def test_recursion():
    def power(x, w, n):
        return x if n == 0 else power(ops.tanh(x @ w), w, n - 1) + x.mean(0)

    gradient = ms.value_and_grad(lambda x, w, n: power(x, w, n).sum() + power(w, w, n).sum(), (0, 1))
    assert_any_split_works(gradient, [real(12, 12), real(12, 12, seed=1), Tensor(3)])


def test_a_recursion_that_uses_an_input_directly():
    def function(x, n):
        def power(n):
            return ops.ones_like(x) if n == 0 else x * power(n - 1)

        return power(n)

    assert_any_split_works(function, [real(12, 12), Tensor(3)])


def test_sizes_that_are_known_only_when_the_graph_runs():
    def grow(x, w, n):
        for _ in range(n):
            x = ops.concat([x, (x[-2:] @ w).sin()])
        return x.reshape(-1, 2, 6).sum(0) * x[x[:, 0] > 0].mean()

    gradient = ms.value_and_grad(lambda *args: grow(*args).cos().sum(), (0, 1))
    assert_any_split_works(gradient, [real(4, 12), real(12, 12), Tensor(2)])


def test_one_graph_serves_every_batch_size():
    net = Mlp(*MEGATRON)
    net.set_inputs(*[Tensor(shape=(None, 8), dtype=ms.float64)] * 2)
    on(8)
    for size in (3, 5):
        batch = real(size, 8), real(size, 8, seed=1)
        assert_same(outcome(net, batch), eagerly(net, batch))
    assert ms.cache_info(net).compilations == 1
    assert not ms.explain(net, *batch).plan.collectives[0].is_sized


def test_prints_and_python_run_once_on_whole_tensors_and_see_the_parameters():
    p = Parameter(real(12, 4))

    def function(x):
        p.set_data(p + x)
        print((p * 100).round())
        print(p.asnumpy().sum().round(6))
        y = Tensor(np.sort((x * 2).asnumpy(), 0)) * p
        p.set_data(p * y)
        return y, p

    assert_any_split_works(function, [real(12, 4, seed=1)], [p])


def test_a_parameter_that_is_chosen_as_the_graph_runs():
    p, q = Parameter(real(12, 4)), Parameter(real(12, 4, seed=1))

    def function(x):
        chosen = p if x.sum() > 0 else q
        ops.assign_add(chosen, x)
        return chosen, p * q

    assert_any_split_works(function, [real(12, 4, seed=2)], [p, q])


def test_an_error_keeps_the_writes_before_it():
    p = Parameter(ops.zeros((8,)))
    add = ops.Add().shard(((8,), (8,)))

    @ms.jit
    def function(x):
        p.set_data(add(p, x))
        assert p.sum() < 0, "too large"
        p.set_data(p * 10)

    on(8)
    with pytest.raises(AssertionError, match="too large"):
        function(ops.ones((8,)))
    assert p.asnumpy().tolist() == [1] * 8


def test_random_numbers_are_those_of_one_device():
    dropout, results = nn.Dropout(p=0.5).set_train(), []
    for mode in ("stand_alone", "data_parallel"):
        on(8, mode)
        ms.manual_seed(3)
        results.append(outcome(ms.jit(lambda x: dropout(x) + ops.randn(16, 8)), BATCH[:1]))
    assert_same(*results)


@pytest.mark.parametrize("optimizer", [nn.LazyAdam, nn.Adagrad])
def test_row_gradients_update_a_split_table(optimizer):
    class Lookup(nn.Cell):
        def __init__(self):
            super().__init__()
            self.table = nn.EmbeddingLookup(12, 6, real(12, 6), dtype=ms.float64)

        def construct(self, ids):
            return self.table(ids).sin().sum()

    step, parameters = training(Lookup(), optimizer)
    assert_any_split_works(step, [Tensor([[1, 7, 1], [11, 0, 7]] * 2)], parameters, seeds=3)


def test_batch_norm_takes_its_statistics_from_the_whole_batch():
    net = nn.SequentialCell(
        nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2, 2), nn.Flatten(), nn.Dense(16, 3)
    )
    loss = nn.WithLossCell(net, nn.CrossEntropyLoss()).set_train()
    step, parameters = training(loss, lambda weights: nn.Momentum(weights, 0.1, 0.9))
    batch = Tensor(real(8, 2, 4, 4), ms.float32), Tensor([0, 1, 2, 0, 1, 2, 0, 1])
    expected = eagerly(thrice(step), batch, parameters)
    on(4, "data_parallel")
    assert_same(outcome(thrice(step), batch, parameters), expected, 1e-4)
    assert set(kinds(ms.explain(step, *batch).plan)) == {"AllReduce"}


def test_each_device_holds_only_its_shard(monkeypatch):
    on(8)
    net, shapes, apply = Mlp(*MEGATRON), [], Simulator.apply

    def watched(self, node, operands):
        if node.op == "matmul":
            shapes.append([{shard.shape for shard in operand} for operand in operands])
        return apply(self, node, operands)

    monkeypatch.setattr(Simulator, "apply", watched)
    net(*BATCH)
    assert shapes == [[{(16, 8)}, {(8, 4)}], [{(16, 4)}, {(4, 8)}]]


def test_a_plan_can_be_changed_an_operator_at_a_time():
    on(8)
    net = Mlp(*MEGATRON)
    compilation = ms.explain(net, *BATCH)
    first, last = (each for each in compilation.plan.operators if each.name == "MatMul")
    assert len(first.alternatives()) == 20 and first.strategy in first.alternatives()
    by_batch = ((8, 1), (1, 1))
    plan = compilation.plan.with_strategy(first.uid, by_batch)
    assert kinds(plan)[0] == "AllToAll"
    plan = plan.with_strategy(last.uid, None)
    assert strategies(plan, "MatMul") == [by_batch, by_batch]
    assert strategies(compilation.plan, "MatMul") == list(MEGATRON)
    changed = compilation.with_plan(plan)
    assert changed.stages["shard"] is plan.graph
    assert changed.run([each.asnumpy() for each in BATCH])[0] == pytest.approx(float(net(*BATCH)))
    with pytest.raises(ValueError, match="MatMul cannot take"):
        plan.with_strategy(first.uid, ((3, 1), (1, 1)))


def test_memory_counts_inputs_and_what_is_alive_at_once():
    on(4)
    exp = ops.Exp().shard(((4, 1),))
    plan = ms.explain(lambda x: exp(x).sin().T.cos(), shaped(8, 100)).plan
    assert plan.memory == 3 * (2 * 100 * 4)
