"""The rules of docs/language.md about state, gradients and constants, in both modes."""

import gc
import math
import weakref

import numpy as np
import pytest
from helpers import ops_of

import msnb as ms
from msnb import Parameter, RowTensor, Tensor, nn, ops
from msnb.ir import parse


class Holder(nn.Cell):
    def __init__(self, body, *values):
        super().__init__()
        self.body = body
        self.p, self.q = (Parameter(Tensor(value)) for value in values or (2.0, 3.0))

    def construct(self, *args):
        return self.body(self, *args)


def test_a_write_cuts_the_gradient_and_happens_once(mode):
    def body(self, x, y):
        a = self.p * x
        self.p = 10 * self.p
        return a + self.p * y

    net = Holder(body)
    (dx, dy), dp = ms.grad(net, (0, 1), net.p)(Tensor(5.0), Tensor(7.0))
    assert (dx.item(), dy.item(), dp.item(), net.p.item()) == (2, 20, 12, 20)


def test_a_parameter_is_read_when_it_is_used(mode):
    def body(self):
        named = self.p
        named += 1
        copied = Tensor(self.p)
        self.p = self.q
        self.q *= 2
        return named * 1, copied

    net = Holder(body)
    assert [each.item() for each in (*net(), net.p, net.q)] == [3, 3, 3, 6]


def test_a_parameter_chosen_by_a_tensor_stays_a_parameter(mode):
    def body(self, x):
        chosen = self.p if x > 0 else self.q
        before = self.p * self.q
        ops.assign(chosen, chosen + 10)
        return before + chosen * x + self.p

    for x, value, gradients, state in [(1.0, 30, [5, 2], [12, 3]), (-1.0, -5, [4, 1], [2, 13])]:
        net = Holder(body)
        result, found = ms.value_and_grad(net, None, [net.p, net.q])(Tensor(x))
        assert [result.item(), [g.item() for g in found], [net.p.item(), net.q.item()]] == [
            value,
            gradients,
            state,
        ]


def test_one_parameter_passed_twice_is_one_parameter():
    @ms.jit
    def f(a, b):
        before = b * 1
        a += 1
        return b - before

    p, q = Parameter(Tensor(1.0)), Parameter(Tensor(1.0))
    assert (f(p, q).item(), f(p, p).item()) == (0, 1)


def test_what_was_handed_out_never_changes(mode):
    source = np.array([1.0, 2.0], np.float32)
    tensor = Tensor(source)
    p = Parameter(tensor)
    array, read = p.asnumpy(), ms.jit(lambda: p.value())()
    source[0] = array[1] = 50
    ms.jit(lambda: ops.assign_add(p, 1))()
    assert [tensor.tolist(), read.tolist(), array.tolist(), p.tolist()] == [[1, 2], [1, 2], [1, 50], [2, 3]]


def test_gradients_keep_shape_and_dtype_and_unused_inputs_get_zeros(mode):
    args = (
        Tensor([[1], [2]], ms.int32),
        Tensor([1, 2, 3], ms.float16),
        Tensor([5.0], ms.float64),
        Tensor(True),
    )
    found = ms.grad(lambda a, b, c, d: a * b, (0, 1, 2, 3))(*args)
    assert [(g.dtype, g.tolist()) for g in found] == [
        (ms.float32, [[6], [6]]), (ms.float16, [3, 3, 3]), (ms.float64, [0]), (ms.bool_, False),
    ]  # fmt: skip


def test_a_value_that_a_path_does_not_use_puts_no_nan_in_the_gradient(mode):
    def f(x, n):
        root = ops.log(x) * x
        for _ in range(n):
            x = x + root
        return root if x > 0 else x * x

    point = Tensor(-3.0), Tensor(0)
    assert (ms.grad(f)(*point).item(), ms.grad(ms.grad(f))(*point).item()) == (-6, 2)


def test_nested_gradients_keep_their_variables_apart(mode):
    def outer(x):
        return x * ms.grad(lambda y: x + y)(x)

    assert ms.grad(outer)(Tensor(3.0)).item() == 1


def test_a_jitted_function_under_the_tape_keeps_stop_gradient():
    inner = ms.jit(lambda x: ops.stop_gradient(x) * x)
    for _ in range(4):
        assert ms.grad(lambda x: inner(x) * 2)(Tensor(3.0)).item() == 6


def test_constants_are_folded_and_get_no_gradient():
    def f(a, b, n):
        return (a * 2 + n) * b

    a, b = Tensor([1.0, 2.0], const_arg=True), Tensor([1.0, 1.0])
    graph = ms.explain(f, a, b, 1).graph
    assert ops_of(graph) == ["mul", "return"] and len(graph.params) == 1
    for function in (f, ms.jit(f)):
        [only] = ops.GradOperation(get_all=True)(function)(a, b, 1)
        assert only.tolist() == [3, 5]
        assert ms.grad(function)(ms.mutable(a), b, 1).tolist() == [2, 2]


class Lookup(nn.Cell):
    def construct(self, table, ids):
        return table[ids]

    def bprop(self, table, ids, out, dout):
        return RowTensor(ids, dout * 10, table.shape), ops.zeros_like(ids)


def test_compiled_code_reads_the_rows_that_a_bprop_returns(mode):
    class Reader(nn.Cell):
        def __init__(self):
            super().__init__()
            self.lookup = Lookup()

        def construct(self, table, ids):
            rows = ops.GradOperation(get_all=True)(self.lookup)(table, ids)[0]
            return isinstance(rows, RowTensor), rows.indices + 1, rows.values, rows.dense_shape

    is_rows, indices, values, shape = Reader()(ops.ones((4, 1)), Tensor([2, 0, 2]))
    assert (is_rows, indices.tolist(), values.tolist(), shape) == (True, [3, 1, 3], [[10]] * 3, (4, 1))


def test_rows_stay_rows_through_branches_and_loops(mode):
    lookup = Lookup()

    def f(table, ids, n):
        total = lookup(table, ids[:1]).sum()
        for i in range(n):
            if i != 1:
                total = total + lookup(table, ids[i : i + 1]).sum() * (i + 1)
        return total

    rows = ms.grad(f)(ops.ones((4, 1)), Tensor([2, 0, 3]), Tensor(3))
    assert isinstance(rows, RowTensor) and rows.to_dense().tolist() == [[0], [0], [20], [30]]


def test_a_compiled_bprop_cannot_keep_python_state():
    class Spy(Lookup):
        def bprop(self, table, ids, out, dout):
            self.seen = dout
            return table, ids

    with pytest.raises(ms.CompileError, match="Spy.bprop changes a Python object"):
        ms.jit(ms.grad(Spy()))(ops.ones((4, 1)), Tensor([2]))


def test_a_bprop_may_branch_and_read_parameters(mode):
    class Clipped(Holder):
        def bprop(self, x, out, dout):
            if dout > self.q:
                return (self.q * 1,)
            return (dout,)

    net = Clipped(lambda self, x: x * self.p)

    def f(x, n):
        for _ in range(n):
            x = net(x) * 2
        return x

    assert [ms.grad(f)(Tensor(1.0), Tensor(n)).item() for n in (1, 2)] == [2, 3]


def test_a_tensor_while_is_one_loop_whatever_its_trip_count():
    @ms.jit
    def grow(x, limit):
        while x < limit:
            x = x + 1
        return x

    assert [grow(Tensor(0), Tensor(limit)).item() for limit in (0, 3, 500)] == [0, 3, 500]
    assert ms.cache_info(grow).compilations == 1
    assert (
        ops_of(ms.explain(grow, Tensor(0), Tensor(10**6)).graph)
        == "loop less yield add continue return".split()
    )


def test_a_long_for_stays_a_loop_and_an_unrolled_one_does_not_nest():
    def f(x, passes):
        for _ in passes:
            x = x * 2
            if x > 100:
                break
        return x

    assert len(ms.explain(f, Tensor(1.0), range(10**9)).whole_graph.nodes()) < 20
    text = str(ms.explain(f, Tensor(1.0), (0,) * 200).graph)
    assert max(len(line) - len(line.lstrip()) for line in text.splitlines()) <= 8
    assert ms.jit(f)(Tensor(1.0), (0,) * 200).item() == 128


def test_every_node_knows_its_line_scope_and_origin():
    net = Holder(lambda self, x: self.inner(x) * self.p)
    net.inner = Holder(lambda self, x: ops.sin(x))
    compilation = ms.explain(ms.grad(net), Tensor(1.0))
    assert list(compilation.stages)[0] == "parse" and {"grad", "effects"} < set(compilation.stages)
    assert all(
        node.source.file.name == __file__ for graph in compilation.stages.values() for node in graph.nodes()
    )
    [cosine] = [node for node in compilation.graph.nodes() if node.op == "cos"]
    [sine] = [node for node in compilation.stages["grad"].nodes() if node.uid == cosine.forward]
    assert (sine.op, cosine.scope, cosine.source.text) == ("sin", "Holder/inner", "ops.sin(x)")


def test_save_graphs_writes_the_stages_that_changed_something(tmp_path):
    ms.set_context(save_graphs=True, save_graphs_path=tmp_path)
    ms.jit(lambda x: x * 1 + 2)(Tensor(1.0))
    ms.jit(lambda x: x * 1 + 3)(Tensor(1.0))
    names = sorted(path.name for path in tmp_path.iterdir())
    stages = ["00-parse.dot", "00-parse.ir", "06-simplify.dot", "06-simplify.ir"]
    assert names == [f"{stem}-{stage}" for stem in ("lambda", "lambda.2") for stage in stages]
    assert ops_of(parse((tmp_path / "lambda-06-simplify.ir").read_text())) == ["add", "return"]


def test_other_devices_run_on_the_cpu_with_one_notice(monkeypatch):
    monkeypatch.setattr(ms.context, "_noticed_devices", set())
    with pytest.warns(UserWarning, match="runs on the CPU") as caught:
        ms.set_context(device_target="GPU")
        ms.set_context(device_target="Ascend")
    assert len(caught) == 1


def test_a_refused_setting_changes_nothing():
    with pytest.raises(ValueError, match="Did you mean `save_graphs`"):
        ms.set_context(mode=ms.GRAPH_MODE, save_graph=True)
    assert ms.get_context("mode") == ms.PYNATIVE_MODE


def unused_element(x, n):
    x[n]
    return x * 2


def unused_quotient_in_a_loop(x, n):
    for i in range(n):
        _ = 1 // (i - 3)
    return x * 2


def unused_write(x, n):
    (x * 1)[n] = 0
    return x * 2


def unused_recursion(x, n):
    def down(n):
        return x[n - 1] if n > 4 else down(n - 1) if n > 0 else x[0]

    down(n)
    return x * 2


@pytest.mark.parametrize("level", ["O0", None, "O1"])
@pytest.mark.parametrize("f", [unused_element, unused_quotient_in_a_loop, unused_write, unused_recursion])
def test_an_operation_fails_even_if_its_result_is_never_used(always_native, f, level):
    x = Tensor([1.0, 2.0])
    for function, expected in (f, [2, 4]), (ms.grad(f), [2, 2]):
        compiled = ms.jit(function, jit_level=level)
        for _ in range(3):
            assert compiled(x, Tensor(1)).tolist() == expected
            with pytest.raises((IndexError, ZeroDivisionError)):
                compiled(x, Tensor(5))


def test_an_unused_operation_that_cannot_fail_is_removed():
    def f(x, n):
        _ = x[0], x**x, n % 2, x.astype(ms.int32)
        x.copy()[1] = 0
        return -x

    graph = ms.explain(f, Tensor([1.0, 2.0]), Tensor(1)).graph
    assert [node.op for node in graph.nodes()] == ["neg", "return"]


def test_gradients_by_replaced_weights_do_not_keep_them_alive():
    def loss(x):
        return x * w

    gone = []
    for value in 1.0, 2.0, 3.0:
        w = Parameter(Tensor(value))
        assert float(ms.jit(ms.grad(loss, None, w))(Tensor(5.0))) == 5
        gone.append(weakref.ref(w))
    gc.collect()
    assert [each() is None for each in gone] == [True, True, False]


def test_adding_zero_clears_the_sign_of_a_zero_where_that_shows(mode):
    x = Tensor(-0.0)
    assert float(ms.jit(lambda x: 1 / (x + 0))(x)) == math.inf
    assert float(ms.jit(lambda x: ops.atan2(0 + x, x - 1))(x)) == pytest.approx(math.pi)
    assert "add" not in {node.op for node in ms.explain(lambda x: (x + 0) / 2, x).graph.nodes()}


def test_the_gradient_of_a_float64_maximum_keeps_its_digits(mode):
    found = ms.grad(lambda x: x.max() * 0.1)(Tensor([1, 2], ms.float64))
    assert found.tolist() == [0, 0.1]
