"""What `shard` and the parallel context accept, refuse, and recompile for."""

import ast
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from sharding.support import assert_same, eagerly, kinds, on, outcome, real, shaped, strategies

import msnb as ms
from msnb import Tensor, nn, ops
from msnb.ir import parse


class Calls(nn.Cell):
    def __init__(self, operator):
        super().__init__()
        self.operator = operator

    def construct(self, *operands):
        return self.operator(*operands)


BAD = [
    (ops.ReLU, ((3, 1),), [(16, 64)], "size 16, which does not divide into 3 pieces"),
    (ops.ReLU, ((8,),), [(16, 64)], "has 2 dimensions"),
    (ops.ReLU, ((8, 1), (8, 1)), [(16, 64)], "one tuple for each tensor operand, so 1 and not 2"),
    (ops.ReLU, (), [(16, 64)], "so 1 and not 0"),
    (ops.ReLU, ((4, 4),), [(16, 64)], "needs 16 devices, and there are 8"),
    (ops.ReLU, ((3, 1),), [(12, 64)], "3 pieces cannot be shared evenly among 8 devices"),
    (ops.ReLU, ((8, 1),), [(None, 64)], "known only when the graph runs"),
    (ops.Add, ((8, 1), (8, 1)), [(16, 64), (1, 64)], "size 1, which does not divide"),
    (ops.Add, ((2, 4), (4, 2)), [(16, 64), (16, 64)], "split 2 and 4 ways"),
    (ops.MatMul, ((2, 4), (2, 1)), [(16, 64), (64, 8)], "dimension 1 of operand 0 goes with dimension 0 of"),
    (ops.MatMul, ((4, 1), (1, 4)), [(16, 64), (64, 8)], "needs 16 devices"),
    (ops.MatMul, ((8, 1),), [(16, 64), (64, 8)], "so 2 and not 1"),
    (ops.MatrixInverse, ((4, 4),), [(16, 16)], "needs 16 devices"),
]


@pytest.mark.parametrize("operator, strategy, shapes, problem", BAD)
def test_a_bad_strategy_is_refused_with_its_line_and_one_that_works(operator, strategy, shapes, problem):
    on(8)
    net, inputs = Calls(operator().shard(strategy)), [shaped(*shape) for shape in shapes]
    with pytest.raises(ValueError, match=problem) as raised:
        ms.explain(net, *inputs)
    assert raised.value.headline.startswith(operator.__name__)
    assert raised.value.source.text == "self.operator(*operands)"
    advised = ast.literal_eval(re.search(r"devices, (\(.*\)) would work", str(raised.value))[1])
    net.operator.shard(advised)
    assert strategies(ms.explain(net, *inputs).plan, operator.__name__)[0] == advised


@pytest.mark.parametrize(
    "strategy, error",
    [
        ((8, 1), TypeError),
        ("8", TypeError),
        (((2.0, 1),), TypeError),
        (((True,),), TypeError),
        (((0, 1),), ValueError),
    ],
)
def test_what_is_no_strategy_is_refused_at_once(strategy, error):
    with pytest.raises(error, match="ReLU"):
        ops.ReLU().shard(strategy)


@pytest.mark.parametrize("strategy", [((2, 4),), ((2, 4), ()), [[2, np.int64(4)]]])
def test_a_python_number_may_be_left_out_of_a_strategy(strategy):
    on(8)
    plan = ms.explain(Calls(ops.Mul().shard(strategy)), shaped(8, 8), 2.0).plan
    assert plan.outputs[0].splits == (2, 4)


@pytest.mark.parametrize(
    "operator, strategy, others",
    [
        (ops.Mul, ((2, 4), (2, 4)), [np.arange(64.0).reshape(8, 8)]),
        (ops.Mul, ((2, 4),), [Tensor(2.0)]),
        (ops.OneHot, ((2, 4), (), ()), [8, Tensor(1.0), Tensor(0.0)]),
    ],
)
def test_other_ways_that_mindspore_programs_write_strategies(operator, strategy, others):
    on(8)
    sharded, x = operator().shard(strategy), Tensor(np.arange(8)) if operator is ops.OneHot else real(8, 8)
    function = ms.jit(lambda x: sharded(x, *others))
    assert_same(outcome(function, [x]), eagerly(operator(), [x, *others]))
    assert ms.explain(function, x).plan.outputs[0].splits == (2, 4)


def test_a_strategy_on_a_write_says_how_the_parameter_lies():
    on(8)
    assign, p, x = ops.Assign().shard(((2, 4), (2, 4))), ms.Parameter(real(8, 8)), real(8, 8, seed=1)
    write = ms.jit(lambda x: assign(p, x))
    plan = ms.explain(write, x).plan
    assert [layout.splits for layout in plan.inputs[:2]] == [(2, 4)] * 2 and not plan.collectives
    write(x)
    assert p.asnumpy().tolist() == x.asnumpy().tolist()


def test_fewer_pieces_than_devices_are_replicated():
    on(8)
    plan = ms.explain(Calls(ops.ReduceSum().shard(((1, 2),))), shaped(8, 8), 1).plan
    assert plan.inputs[0].copies == 4
    assert plan.collectives[0].groups == ((0, 4), (1, 5), (2, 6), (3, 7))


def test_one_tensor_can_be_split_two_ways_by_one_operator():
    on(8)
    matmul, x = ops.MatMul().shard(((2, 1), (1, 4))), real(8, 8)
    square = ms.jit(lambda x: matmul(x, x))
    assert_same(outcome(square, [x]), ([x.asnumpy() @ x.asnumpy()], ""))
    assert ms.explain(square, x).plan.outputs[0].splits == (2, 4)


def test_a_strategy_is_about_the_operands_as_they_are_given():
    on(8)
    net = Calls(ops.MatMul(transpose_b=True).shard(((2, 1), (4, 1))))
    plan = ms.explain(net, shaped(8, 6), shaped(16, 6)).plan
    assert [layout.splits for layout in (*plan.inputs, *plan.outputs)] == [(2, 1), (4, 1), (2, 4)]
    assert not plan.collectives


@pytest.mark.parametrize("shape", [(8, 4), (2, 4, 4)])
def test_a_dense_layer_takes_its_strategy_through_its_operators(shape):
    net, x = (
        nn.SequentialCell(nn.Dense(4, 16, activation="relu"), nn.Dense(16, 4)),
        Tensor(real(*shape), ms.float32),
    )
    on(8)
    expected = outcome(net, [x])
    net[0].matmul.shard(((1, 1), (8, 1)))
    net[1].bias_add.shard(((8, 1), (1,)))
    assert_same(outcome(net, [x]), expected, 1e-6)
    assert_same(eagerly(net, [x]), expected, 1e-6)
    plan = ms.explain(net, x).plan
    given = [(each.name, each.strategy) for each in plan.operators if each.origin == "given"]
    assert given == [("MatMul", ((1, 1), (8, 1))), ("BiasAdd", ((8, 1), (1,)))]


def test_out_strategy_scatters_the_reduction():
    on(8)
    net = Calls(ops.MatMul().shard(((1, 8), (8, 1)), ((8, 1),)))
    assert kinds(ms.explain(net, shaped(8, 16), shaped(16, 4)).plan) == ["ReduceScatter"]


def test_an_operator_with_no_rule_runs_replicated_and_the_plan_says_so():
    on(4)
    relu, inverse, x = ops.ReLU().shard(((4, 1),)), ops.MatrixInverse().shard(((4, 1),)), real(8, 8)

    def function(x):
        return inverse(relu(x))

    assert_same(outcome(ms.jit(function), [x]), eagerly(function, [x]))
    plan = ms.explain(function, x).plan
    [operator] = [each for each in plan.operators if each.origin == "no rule"]
    assert operator.name == "MatrixInverse" and "replicated" in operator.note
    assert kinds(plan) == ["AllGather"] and "MatrixInverse" in plan.collectives[0].reason


def test_a_dimension_that_is_needed_whole_stays_whole_and_the_plan_says_so():
    on(8)
    [operator] = ms.explain(Calls(ops.CumSum().shard(((2, 4),))), shaped(8, 8), 1).plan.operators
    assert operator.strategy == ((2, 1),) and "dimension 1 of operand 0 whole" in operator.note


def test_a_users_primitive_can_be_given_a_strategy():
    class Twice(ops.PrimitiveWithInfer):
        def infer_shape(self, shape):
            return shape

        def infer_dtype(self, dtype):
            return dtype

        def vm_impl(self, x):
            return x * 2

    on(4)
    net, x = Calls(Twice().shard(((4, 1),))), real(8, 2)
    assert_same(outcome(net, [x]), ([2 * x.asnumpy()], ""))
    assert [(each.name, each.origin) for each in ms.explain(net, x).plan.operators] == [("Twice", "no rule")]


@pytest.mark.parametrize("second, count", [(((8, 1),), 1), (((1, 8),), 2)])
def test_cse_compares_strategies(second, count):
    on(8)
    a, b = ops.Exp().shard(((8, 1),)), ops.Exp().shard(second)
    graph = ms.explain(lambda x: a(x) + b(x), shaped(8, 8)).stages["cse"]
    assert [node.op for node in graph.nodes()].count("exp") == count


def test_a_strategy_holds_under_vmap():
    on(8)
    matmul, args = ops.MatMul().shard(((1, 8), (8, 1))), (real(3, 4, 16), real(16, 2))
    mapped = ms.vmap(lambda x, w: matmul(x, w), (0, None))
    assert_same(outcome(mapped, args), ([args[0].asnumpy() @ args[1].asnumpy()], ""))
    assert [layout.splits for layout in ms.explain(mapped, *args).plan.inputs] == [(1, 1, 8), (8, 1)]


def test_a_change_of_strategy_or_context_recompiles():
    net, x = Calls(ops.ReLU()), real(8, 8)

    def planned():
        return ms.explain(net, x).plan, ms.cache_info(net).reasons[-1]

    assert planned()[0] is None
    on(8)
    plan, reason = planned()
    assert plan.inputs[0].splits == (8, 1) and "context.parallel_mode" in reason
    net.operator.shard(((2, 2),))
    plan, reason = planned()
    assert plan.inputs[0].splits == (2, 2) and "operator" in reason
    on(4)
    assert planned()[0].devices == 4
    net.operator.shard(None)
    assert planned()[0].inputs[0].splits == (4, 1)
    ms.reset_auto_parallel_context()
    assert planned()[0] is None


@pytest.mark.parametrize("mode", ["stand_alone", "data_parallel"])
def test_strategies_count_only_in_the_modes_that_take_them(mode):
    on(8, mode)
    plan = ms.explain(Calls(ops.ReLU().shard(((1, 3),))), shaped(8, 8)).plan
    assert plan is None if mode == "stand_alone" else plan.inputs[0].splits == (8, 1)


@pytest.mark.parametrize(
    "setting",
    [{"parallel_mode": "hybrid"}, {"device_num": 0}, {"device_num": 10**9}, {"memory_limit": "1GB"}],
)
def test_a_bad_setting_is_refused(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        ms.set_auto_parallel_context(**setting)


def test_compiling_does_not_copy_the_inputs():
    on(8, "auto_parallel")
    net, x = Calls(ops.MatMul()), Tensor(np.ones((2048, 2048), np.float32))
    ms.explain(net, shaped(8, 8), shaped(8, 8))  # so that all is imported
    tracemalloc.start()
    net.set_auto_parallel().compile(x, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2048 * 2048 * 4 / 4


def test_the_stages_read_back_from_text():
    on(8)
    net = Calls(ops.ArgMaxWithValue(1).shard(((2, 4),)))
    stages = ms.explain(net, shaped(8, 8)).stages
    assert "shard ((2, 4),)" in str(stages["parse"])
    for graph in (stages["parse"], stages["shard"]):
        assert [node.attrs for node in parse(str(graph)).body.nodes] == [
            node.attrs for node in graph.body.nodes
        ]


def test_nothing_of_the_planner_is_loaded_until_it_is_needed():
    script = (
        "import sys, msnb as ms; ms.jit(ms.ops.ReLU().shard(((2,),)))(ms.Tensor([1.0, 2.0]));"
        "sys.exit('msnb.sharding' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("shard", [nn.Cell.shard, ms.shard])
def test_a_cell_takes_a_strategy_for_its_inputs_results_and_parameters(shard):
    on(8)
    x, dense = real(16, 8), nn.Dense(8, 16)
    expected = x.asnumpy() @ dense.weight.asnumpy().T + dense.bias.asnumpy()
    net = ms.jit(Calls(shard(dense, ((2, 1),), ((1, 8),), {"weight": (4, 1)})))
    plan = ms.explain(net, x).plan
    names = "the input of Dense", f"`{dense.weight.name}`", "the result of Dense"
    assert [strategies(plan, name) for name in names] == [[((2, 1),)], [((4, 1),)], [((1, 8),)]]
    np.testing.assert_allclose(net(x).asnumpy(), expected, atol=1e-5)


def test_a_cells_strategy_must_fit_it():
    on(8)
    with pytest.raises(ValueError, match="no such Parameter"):
        nn.Dense(8, 8).shard(None, parameter_plan={"w": (8, 1)})
    with pytest.raises(ValueError, match="has 1 tensor inputs"):
        ms.explain(nn.Dense(8, 8).shard(((8, 1), None)), shaped(16, 8))
