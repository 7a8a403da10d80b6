"""The search finds the cheapest plan, by the cost model that docs/sharding.md states."""

import itertools
import random

import numpy as np
import pytest
from sharding.support import kinds, on, random_splits, shaped, strategies

import msnb as ms
from msnb import nn, ops
from msnb.sharding.emit.shard import Sharder
from msnb.sharding.search.elimination import Elimination, elimination_order
from msnb.sharding.search.memory import peak_memory
from msnb.sharding.search.problem import Problem
from msnb.sharding.search.units import all_splits


def random_tables(rng):
    sizes = {variable: rng.randint(1, 3) for variable in range(6)}
    scopes = [(v,) for v in sizes] + [tuple(rng.sample(range(6), rng.randint(2, 3))) for _ in range(6)]
    costs = np.random.default_rng(rng.randrange(1000))
    return sizes, [
        (scope, costs.integers(0, 50, [sizes[v] for v in scope]).astype(float)) for scope in scopes
    ]


@pytest.mark.parametrize("seed", range(10))
def test_elimination_ranks_every_assignment(seed):
    sizes, tables = random_tables(random.Random(seed))

    def cost(values):
        return sum(table[tuple(values[v] for v in scope)] for scope, table in tables)

    every = sorted(map(cost, itertools.product(*map(range, sizes.values()))))
    scopes = [scope for scope, _ in tables]
    exact = Elimination(elimination_order(sizes, scopes, 1000), tables)
    assert cost(exact.best()) == every[0]
    assert [*map(cost, exact.ranked())] == every
    cramped = Elimination(elimination_order(sizes, scopes, 3), tables)
    assert cost(cramped.best()) <= cost([0] * 6)


def two_layers(x, w1, w2):
    return ops.relu(x @ w1) @ w2


def shared(x, y):
    z = x * y
    return z.sum(0), z @ y


SMALL = [
    (two_layers, [(4, 128), (128, 512), (512, 128)], 2),
    (two_layers, [(64, 64), (64, 64), (64, 64)], 2),
    (shared, [(96, 96), (96, 96)], 2),
    (lambda x: ops.softmax(x.T @ x), [(512, 64)], 4),
    (lambda x: ops.argmax(x * 2, 1), [(2, 60_000)], 6),
    (ms.grad(lambda x, w: (x @ w).sin().sum(), (0, 1)), [(64, 256), (256, 32)], 2),
]


def every_plan(compilation):
    """Every split of every operator and input."""
    problem = Problem(compilation.whole_graph, [compilation.stages["cse"]], compilation.plan.devices, True)
    for splits in itertools.product(*(all_splits(problem.mesh, unit.sizes) for unit in problem.units)):
        yield problem, dict(zip(problem.units, splits))


@pytest.mark.parametrize("function, shapes, devices", SMALL)
def test_the_search_equals_brute_force(function, shapes, devices):
    on(devices, "auto_parallel")
    compilation = ms.explain(function, *itertools.starmap(shaped, shapes))
    least = min(problem.cost(choice).total for problem, choice in every_plan(compilation))
    assert compilation.plan.is_optimal and compilation.plan.cost.total == pytest.approx(least, rel=1e-12)


def test_within_a_memory_limit_it_equals_brute_force_too():
    inputs = shaped(8, 16), shaped(16, 32), shaped(32, 16)

    def function(x, w1, w2):
        return x @ w1 @ w2

    on(2, "auto_parallel")
    plans = [
        (problem.cost(choice).total, peak_memory(Sharder(problem, choice).graph))
        for problem, choice in every_plan(ms.explain(function, *inputs))
    ]
    limits = sorted({memory for _, memory in plans if memory < min(plans)[1]})
    for limit in limits[:4]:
        on(2, "auto_parallel", memory_limit=limit)
        plan = ms.explain(function, *inputs).plan
        assert plan.memory <= limit and plan.is_optimal
        assert plan.cost.total == pytest.approx(min(cost for cost, memory in plans if memory <= limit))
    on(2, "auto_parallel", memory_limit=limits[0] - 1)
    with pytest.raises(RuntimeError, match=f"needs {limits[0]:,} bytes on each device"):
        ms.explain(function, *inputs)


def test_no_strategies_that_can_be_written_cost_less():
    def function(x, y, b):
        return ((x * y).sum(1) * b).sin().sum()

    gradient, inputs = ms.grad(function, (0, 1, 2)), (shaped(32, 16, 64), shaped(32, 16, 64), shaped(32, 64))
    on(4, "auto_parallel")
    searched = ms.explain(gradient, *inputs).plan
    on(4)
    plan = ms.explain(gradient, *inputs).plan
    operators = plan.operators[:3]
    for written in itertools.islice(
        itertools.product(*(each.alternatives() for each in operators)), 0, None, 3
    ):
        by_hand = plan.replan({operator.uid: strategy for operator, strategy in zip(operators, written)})
        assert searched.cost.total <= by_hand.cost.total


def test_the_cost_is_the_stated_model():
    on(8)
    matmul = ops.MatMul().shard(((1, 8), (8, 1)))
    cost = ms.explain(lambda a, b: matmul(a, b), shaped(16, 64), shaped(64, 32)).plan.cost
    inputs, result = 4 * (16 * 8 + 8 * 32), 4 * 16 * 32
    assert cost.compute == pytest.approx(2 * 16 * 8 * 32 / 100e9)
    assert cost.memory == pytest.approx((2 * inputs + result) / 20e9)
    assert cost.communication == pytest.approx(1e-6 + 2 * 7 / 8 * result / 10e9)


@pytest.mark.parametrize("seed", range(5))
def test_the_cost_of_communication_is_that_of_the_collectives_in_the_plan(seed):
    def function(x, w):
        h = ops.softmax(x @ w)
        return (h * h.T + h[ops.argmax(x, 1)]).sum()

    on(8)
    with random_splits(seed):
        plan = ms.explain(ms.grad(function, (0, 1)), shaped(64, 64), shaped(64, 64)).plan

    def most_received(collective):
        if collective.kind != "AllToAll":
            return collective.bytes / 8
        numbers = np.arange(np.prod(collective.value.type.shape)).reshape(collective.value.type.shape)
        pairs = zip(collective.after.scatter(numbers), collective.before.scatter(numbers))
        return max(np.setdiff1d(*pair).size for pair in pairs) * collective.value.type.dtype.itemsize

    expected = sum(1e-6 + most_received(each) / 10e9 for each in plan.collectives)
    assert plan.cost.communication == pytest.approx(expected)


class Mlp(nn.Cell):
    def __init__(self, width, hidden):
        super().__init__()
        self.up, self.down = nn.Dense(width, hidden, "zeros"), nn.Dense(hidden, width, "zeros")

    def construct(self, x):
        return self.down(ops.relu(self.up(x)))


def training_plan(batch, width, hidden):
    net = Mlp(width, hidden)
    step = nn.TrainOneStepCell(
        nn.WithLossCell(net, nn.MSELoss()), nn.Momentum(net.trainable_params(), 0.1, 0.9)
    )
    return ms.explain(step, shaped(batch, width), shaped(batch, width)).plan


@pytest.mark.parametrize("search_mode", ["dynamic_programming", "recursive_programming"])
@pytest.mark.parametrize("batch, width, hidden", [(8, 1024, 4096), (16, 256, 8192), (4, 32, 512)])
def test_a_wide_mlp_with_a_small_batch_gets_megatrons_split(batch, width, hidden, search_mode):
    on(8, "auto_parallel", search_mode=search_mode)
    inputs = shaped(batch, width), shaped(width, hidden), shaped(hidden, width)
    forward = ms.explain(lambda *args: two_layers(*args), *inputs).plan
    assert strategies(forward, "matmul") == [((1, 1), (1, 8)), ((1, 8), (8, 1))]
    assert strategies(training_plan(batch, width, hidden), "MatMul") == [((1, 1), (8, 1)), ((1, 8), (1, 8))]
    assert len(forward.collectives) == 1


@pytest.mark.parametrize("search_mode", ["dynamic_programming", "recursive_programming"])
@pytest.mark.parametrize("batch, width, hidden", [(4096, 16, 32), (65536, 64, 64)])
def test_a_large_batch_with_small_weights_gets_data_parallelism(batch, width, hidden, search_mode):
    on(8, "auto_parallel", search_mode=search_mode)
    plan = training_plan(batch, width, hidden)
    assert strategies(plan, "MatMul") == [((8, 1), (1, 1))] * 2
    assert set(kinds(plan)) == {"AllReduce"}


@pytest.mark.parametrize("devices", [8, 64])
def test_the_search_keeps_the_strategies_that_are_given(devices):
    on(devices, "auto_parallel")
    first = ops.MatMul().shard(((2, 2), (2, 2)))
    inputs = shaped(4096, 64), shaped(64, 64), shaped(64, 64)
    plan = ms.explain(lambda x, w1, w2: first(x, w1) @ w2, *inputs).plan
    assert [(each.origin, each.name) for each in plan.operators] == [
        ("given", "MatMul"),
        ("searched", "matmul"),
    ]
    assert plan.operators[0].strategy == ((2, 2), (2, 2))


def test_a_memory_limit_spreads_the_weights():
    on(16, "auto_parallel")
    free = training_plan(4096, 128, 128)
    on(16, "auto_parallel", memory_limit=free.memory * 0.85)
    tight = training_plan(4096, 128, 128)
    assert tight.memory <= free.memory * 0.85 and tight.parameter_memory < free.parameter_memory
    assert "AllGather" in kinds(tight) and "AllGather" not in kinds(free)
