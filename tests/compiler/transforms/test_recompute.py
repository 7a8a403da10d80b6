"""A recomputed gradient is the plain one, with each effect once, in less memory and in every tier."""

from unittest import mock

import numpy as np
import pytest
from helpers import peak_bytes
from numpy.testing import assert_allclose

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.backends.llvm import calls
from msnb.backends.llvm.calls import Scratch
from msnb.exercises import count_ops

LEVELS = pytest.mark.parametrize("level", ["eager", "taped", "O0", "O1"])


def gradient_at(level, f, *options):
    """ "taped" is an eager gradient of a compiled function."""
    if level == "taped":
        compiled = ms.jit(f)
        return ms.grad(lambda *args: compiled(*args), *options)
    return ms.grad(f, *options) if level == "eager" else ms.jit(ms.grad(f, *options), jit_level=level)


def peak_of(level, f, *args, weights=None):
    """Native code keeps its memory from call to call, and that counts too."""
    run = gradient_at(level, f, 0, weights)
    if level != "eager":
        ms.explain(ms.jit(f) if level == "taped" else run, *args)
    kept = []
    if level == "O1":
        with mock.patch.object(calls, "Scratch", side_effect=lambda *a: kept.append(Scratch(*a)) or kept[-1]):
            run(*args)
    return peak_bytes(run, *args) + sum(each.workspace.nbytes + each.frames.nbytes for each in kept)


def noisy_block():
    ms.set_seed(0)
    return nn.SequentialCell(nn.Dense(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Dropout(p=0.5), nn.Dense(6, 4))


@LEVELS
def test_random_numbers_and_statistics_happen_once(level, capsys):
    def step(recomputes):
        block, x = noisy_block().set_train(), Tensor(np.arange(20.0).reshape(5, 4) % 7, ms.float32)

        def inner(x):
            print("once")
            return block(x)

        def f(x):
            return (ms.recompute(inner, x) if recomputes else inner(x)) ** 2

        dx, dw = gradient_at(level, f, 0, block.trainable_params())(x)
        return [dx, *dw, block[1].moving_mean, ops.rand(2)]

    for plain, recomputed in zip(step(False), step(True), strict=True):
        assert_allclose(recomputed, plain, rtol=1e-4, atol=1e-5)
    assert capsys.readouterr().out == "once\n" * 2


@LEVELS
def test_a_parameter_is_used_at_the_value_it_had_when_read(level):
    p = Parameter(Tensor(2.0))

    def inner(x):
        while p < 100:
            x = x * p
            p.set_data(10 * p)
        return x * x

    def f(x):
        y = ms.recompute(inner, x)
        p.set_data(-1.0)
        return y

    dx, dp = gradient_at(level, f, 0, p)(Tensor(3.0))  # (x * 2 * 20) ** 2
    assert (dx.item(), dp.item(), p.item()) == (2 * 120 * 40, 2 * 120 * 3 * 22, -1)


@LEVELS
def test_noise_and_prints_in_a_loop_with_checkpoints(level, capsys, monkeypatch):
    monkeypatch.setattr("msnb.core.tape.replay.SHORTEST_SEGMENT", 5)

    def walk(x, passes):
        for i in range(passes):
            x = ops.sin(x) * (1 + ops.rand(3))
            print(i)
        return x

    found = []
    for f in walk, lambda *args: ms.recompute(walk, *args):
        ms.set_seed(1)
        found.append([gradient_at(level, f)(ops.ones(3), Tensor(n)).asnumpy() for n in (0, 1, 3, 6, 25)])
        found.append(capsys.readouterr().out)
    assert_allclose(found[2], found[0], rtol=1e-4)
    assert found[3] == found[1]


def test_python_whose_result_a_loop_uses_runs_once(mode):
    def f(x):
        while x < 50:
            x = x * Tensor(np.float32(2) + x.asnumpy() * 0) * ops.tanh(x)
        return x

    assert_allclose(ms.grad(lambda x: ms.recompute(f, x))(Tensor(3.0)), ms.grad(f)(Tensor(3.0)), rtol=1e-5)


def test_an_array_that_is_written_in_place_is_not_harmed(mode, monkeypatch):
    monkeypatch.setattr("msnb.core.tape.replay.SHORTEST_SEGMENT", 3)

    def spread(x):
        u, weights = x * 1, ops.ones(4)
        for i in range(20):
            weights[i % 4] = weights[i % 4] * 1.1
            u[1:] = ops.sin(u[:-1] * u[1:]) + weights[1:]
        return u * weights

    x = Tensor([0.1, 0.2, 0.3, 0.4])
    assert_allclose(ms.grad(lambda x: ms.recompute(spread, x))(x), ms.grad(spread)(x), rtol=1e-4)


def test_an_array_that_was_overwritten_and_then_stored_has_its_new_numbers():
    stored = Parameter(ops.zeros(2))

    def f(x):
        table = ops.ones(2) * 2
        table[0] = x
        stored.set_data(table)
        return stored * x

    assert ms.grad(lambda x: ms.recompute(f, x))(Tensor(5.0)).item() == 5 + 2


def waves(x):
    return ops.sin(ops.sin(ops.sin(x)))


def test_the_passes_do_not_undo_it():
    compiled = ms.explain(ms.value_and_grad(lambda x: ms.recompute(waves, x)), ops.ones(3))
    nodes = {node.uid: node for node in compiled.stages["dce"].nodes()}
    copies = [node for node in nodes.values() if node.copy_of and node.op != "again"]
    assert [(node.op, nodes[node.copy_of].op) for node in copies] == [("sin", "sin")] * 2
    assert count_ops(ms.explain(ms.from_ir(str(compiled.stages["dce"])), ops.ones(3)).graph)["sin"] == 5


def test_a_gradient_inside_recompute_is_not_itself_recomputed():
    compiled = ms.explain(lambda x: ms.recompute(ms.grad(waves), x), ops.ones(3))
    assert not any(node.copy_of for node in compiled.graph.nodes())


def test_it_composes(mode):
    def twice(x):
        return ms.recompute(waves, ms.recompute(waves, x))

    def nested(x):
        return ms.recompute(twice, x)

    x = Tensor([0.3, 0.7], ms.float64)
    for transform in ms.hessian, lambda f: ms.grad(ms.grad(f)), lambda f: ms.vmap(ms.grad(f)), ms.jacrev:
        assert_allclose(transform(nested)(x), transform(lambda x: waves(waves(x)))(x))
    assert_allclose(ms.grad(ms.vmap(nested))(x), ms.grad(lambda x: waves(waves(x)))(x))


class Block(nn.Cell):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Dense(8, 32), nn.Dense(32, 8)

    def construct(self, x):
        return x + self.down(waves(self.up(x)))


class Gated(Block):
    def construct(self, x):
        if x.sum() > -1e9:
            x = super().construct(x)
        return x


@LEVELS
@pytest.mark.parametrize("block, rows", [(Block, 4096), (Gated, 4096), (Block, None)])
def test_recomputing_each_of_ten_blocks_cuts_the_peak(level, block, rows):
    net, x = nn.SequentialCell([block() for _ in range(10)]), ops.ones((4096, 8))
    ms.set_context(verify_passes=False)
    net.set_inputs(Tensor(shape=[rows, 8], dtype=ms.float32))
    plain = 10 * 4 * 4096 * 32 * 4  # each block would keep the operands of three sines and of a product
    for each in net:
        each.recompute()
    assert peak_of(level, net, x, weights=net.trainable_params()) < 0.4 * plain


@LEVELS
def test_a_loops_memory_grows_as_the_square_root(level, monkeypatch):
    monkeypatch.setattr("msnb.core.tape.replay.SHORTEST_SEGMENT", 10)

    def settle(x, passes):
        for _ in range(passes):
            x = ops.sin(x)
        return x

    x, passes = ops.ones(14_000), 500
    assert (
        peak_of(level, lambda *args: ms.recompute(settle, *args), x, Tensor(passes)) < 0.2 * passes * x.nbytes
    )


def test_a_loop_that_is_unrolled_has_checkpoints_too(monkeypatch):
    monkeypatch.setattr("msnb.passes.autodiff.recompute.LONGEST_STRETCH", 10)

    def settle(x):
        for _ in [None] * 100:
            x = ops.sin(x)
        return x

    def frugal(x):
        return ms.recompute(settle, x)

    x = ops.ones(20_000)
    assert_allclose(gradient_at("O0", frugal)(x), ms.grad(settle)(x), rtol=1e-4)
    assert peak_of("O0", frugal, x) < 30 * x.nbytes


@pytest.mark.parametrize("reads_it", [False, True])
def test_a_table_that_a_loop_fills_is_not_kept_many_times(mode, reads_it, monkeypatch):
    monkeypatch.setattr("msnb.core.tape.replay.SHORTEST_SEGMENT", 10)

    def fill(x):
        table = ops.zeros((150, 1000))
        for i in range(1, 150):
            x = ops.sin(table[i - 1] + x if reads_it else x)
            table[i] = x
        return table

    gradient, x = ms.grad(lambda x: ms.recompute(fill, x)), ops.ones(1000)
    assert_allclose(gradient(x), ms.grad(fill)(x), rtol=1e-4)
    assert peak_bytes(gradient, x) < 16 * 150 * x.nbytes


@LEVELS
def test_an_operators_result_is_not_kept(level):
    def chain(repeat):
        def f(x):
            for _ in range(12):
                x = x[:, :64] @ repeat(x, (64, 1)) / 64
            return x

        return f

    x, recomputed = ops.ones((1, 2000)), chain(ops.Tile().recompute())
    assert_allclose(gradient_at(level, recomputed)(x), ms.grad(chain(ops.Tile()))(x), rtol=1e-5)
    assert peak_of(level, recomputed, x) < 8 * 64 * x.nbytes


def test_an_operator_can_stay_out_of_it():
    exp = ops.Exp().recompute(False)
    gradient = ms.grad(lambda x: ms.recompute(lambda x: ops.sin(exp(ops.sin(x))), x))
    assert count_ops(ms.explain(gradient, Tensor(1.0)).graph)["exp"] == 1
    assert gradient(Tensor(0.0)).item() == pytest.approx(np.cos(1))


def test_asking_later_compiles_again():
    net, x = Block(), ops.ones((2, 8))
    gradient = ms.jit(ms.grad(net))
    assert not count_ops(ms.explain(gradient, x).graph)["again"]
    net.recompute(mp_comm_recompute=False)
    assert count_ops(ms.explain(gradient, x).graph)["again"]


def test_sharded():
    net, x = Block().recompute(), Tensor(np.arange(64.0).reshape(8, 8) / 64, ms.float32)
    expected = ms.grad(net, None, net.up.weight)(x)
    ms.set_auto_parallel_context(parallel_mode="data_parallel", device_num=4)
    try:
        assert_allclose(ms.jit(ms.grad(net, None, net.up.weight))(x), expected, rtol=1e-4, atol=1e-5)
    finally:
        ms.reset_auto_parallel_context()


def test_bad_arguments():
    with pytest.raises(TypeError, match="expected a function"):
        ms.recompute(Tensor(1.0))
    with pytest.raises(ValueError, match="no option `everything`"):
        Block().recompute(everything=True)
    with pytest.raises(TypeError, match="`mode` must be a bool"):
        ops.Exp().recompute(1)
