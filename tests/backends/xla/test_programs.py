"""Whole calls: what goes to XLA and what stays on the host, errors, effects, and the choice of a device."""

import _thread
import multiprocessing
import subprocess
import sys
import threading

import jax
import numpy as np
import pytest
from helpers import outcome

import msnb as ms
from msnb import Parameter, Tensor, nn, ops, viz
from msnb.backends.xla.calls import XlaCall
from msnb.backends.xla.segments import cut, on_the_host
from msnb.compat import devices

X = Tensor([0.5, -1.0, 2.0])


def assert_like_eager_mode(function, *calls):
    compiled = ms.jit(function)
    for args in calls:
        assert outcome(compiled, args) == outcome(function, args)


def host_ops(function, *args):
    graph = ms.explain(function, *args).graph
    return {node.op for node in on_the_host(graph, cut(graph).segments)}


@pytest.fixture
def compilations(monkeypatch):
    made, lowered = [], XlaCall.lowered
    monkeypatch.setattr(XlaCall, "lowered", lambda call, *args: made.append(call) or lowered(call, *args))
    return made


def counted(x, w):
    for _ in range(300):
        x = ops.tanh(x * w)
        if x.sum() > 0:
            x = x * ops.cos(x)
    return x.sum()


def nested(x, count):
    while count > 0:
        inner = count * 0
        while inner < count and x.sum() < 100:
            x, inner = ops.sin(x) * 1.1 if inner > 1 else x + 0.1, inner + 1
        count = count - 1
    return x.sum()


def test_a_counted_loop_and_its_gradient_are_one_program(outcomes, compilations):
    assert_like_eager_mode(ms.grad(counted, (0, 1)), (X, Tensor(2.0)))
    assert outcomes == [True] and len(compilations) == 1


def test_stacks_of_unknown_depth_get_more_room(outcomes, compilations, monkeypatch):
    monkeypatch.setattr("msnb.backends.xla.stacks.FIRST_ROOM", 2)
    assert_like_eager_mode(ms.grad(nested), *((X, Tensor(count)) for count in (0, 5, 1, 4)))
    assert outcomes == [True] * 4 and len(compilations) == 2


def test_a_weight_is_not_saved_in_each_pass(compilations):
    weight = Parameter(ops.eye(64), "weight")

    def recurrent(x):
        for _ in range(300):
            x = ops.tanh(x @ weight.T)
        return x.sum()

    slope, x = ms.grad(recurrent, None, (weight,)), ops.ones((1, 64))
    np.testing.assert_allclose(ms.jit(slope)(x)[0], slope(x)[0], rtol=1e-3)
    assert compilations[0].layouts.bytes < 20 * weight.nbytes


def test_an_endless_gradient_stops_at_the_limit(monkeypatch):
    def endless(x):
        while x.sum() < 1e30:
            x = ops.sin(x)
        return x.sum()

    monkeypatch.setattr("msnb.core.saved.limit.max_saved_bytes", 2**20)
    with pytest.raises(MemoryError, match="limit of 1 MiB"):
        ms.jit(ms.grad(endless))(ops.ones(1000))


def test_a_long_loop_ends_and_an_endless_one_can_be_interrupted(outcomes):
    @ms.jit
    def count_down(x, count):
        while count > 0:
            x, count = x + 1, count - 1
        return x

    assert count_down(Tensor(0), Tensor(100_000.0)).item() == 100_000 and outcomes == [True]
    with pytest.raises(KeyboardInterrupt) as caught:
        threading.Timer(0.1, _thread.interrupt_main).start()
        count_down(Tensor(0), Tensor(1e30))
    assert "while count > 0" in caught.value.__notes__[0]


def test_a_long_range_is_not_started_again(monkeypatch):
    def f(x):
        for _ in range(50_000):
            x = x + 1
        return x

    attempts, attempt = [], XlaCall._attempt
    monkeypatch.setattr(XlaCall, "_attempt", lambda *args: attempts.append(1) or attempt(*args))
    assert ms.jit(f)(Tensor(0)).item() == 50_000 and attempts == [1]


def test_the_host_runs_the_rest_in_order(outcomes):
    def halved(x):
        return x if x.max() < 1 else halved(x / 2)

    def f(x, count):
        kept = []
        while count > 0:
            x, count = ops.sin(x) * 3, count - 1
            print("at", count)
            kept.append(x)
        return ops.stack(kept).sum(), halved(x * 5), (x[x > 0] * 2).sum()

    assert_like_eager_mode(f, (X, Tensor(3)))
    assert {"loop", "print", "call", "list_put"} <= (here := host_ops(f, X, Tensor(3)))
    assert "sin" not in here and len(outcomes) > 3 and all(outcomes)


@pytest.mark.parametrize(
    "bad, error, line",
    [
        ((3, 1, 1), IndexError, "x[i]"),
        ((-4, 1, 1), IndexError, "x[i]"),
        ((0, 0, 1), ZeroDivisionError, "i // j"),
        ((0, 1, 9), ValueError, "raise"),
    ],
)
def test_an_error_names_its_line_and_only_the_effects_before_it_happen(bad, error, line, capsys):
    before, after = Parameter(Tensor(0.0)), Parameter(Tensor(0.0))

    @ms.jit
    def f(x, i, j, k):
        y = ops.exp(x)  # it stays on the device, until NumPy needs it
        print("first")
        before.add_(y.sum() * 0 + 1)
        z = x[i] + i // j
        if k > 5:
            raise ValueError("too large")
        after.add_(z)
        print("second")

    f(X, *map(Tensor, (-1, 1, 1)))
    with pytest.raises(error) as caught:
        f(X, *map(Tensor, bad))
    assert line in caught.value.source.excerpt() and isinstance(caught.value, ms.RunError)
    assert (before.item(), after.item(), capsys.readouterr().out) == (2, 1, "first\nsecond\nfirst\n")


def test_pythons_integers_do_not_overflow(outcomes):
    def grown(x, n):
        while x.sum() < 100:
            x, n = x * 2, n * 1000
        return n

    for start in 1, 10**9, 10**30:
        assert ms.jit(grown)(ops.ones(3), ms.mutable(start)) == start * 1000**6
    assert outcomes == [True, False, False]


def test_64_bits_need_no_setting_of_jaxs_and_change_none():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        result = ms.jit(lambda x, n: x + n * 2)(Tensor([[1e-3]], ms.float64), Tensor([2**40]))
    assert result.item() == 2**41 + 1e-3 and jax.numpy.ones(1).dtype == np.float32


def test_a_convolutional_network_keeps_its_channels_last():
    net = nn.SequentialCell(
        nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2, 2), nn.Conv2d(4, 2, 2, group=2)
    ).set_train()
    slope = ms.grad(lambda x: (net(x) ** 2).mean(), 0, net.trainable_params())
    x = ops.rand(3, 2, 8, 6)
    (actual, by_weights), (expected, wanted) = ms.jit(slope)(x), slope(x)
    for pair in zip([actual, *by_weights], [expected, *wanted], strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-3, atol=1e-5)
    code = ms.explain(slope, x).native_code()
    assert "3x8x6x4xf32" in code and "3x4x8x6xf32" not in code


def test_the_code_is_stablehlo_at_full_precision_with_a_barrier_for_recompute():
    def f(x):
        return ms.recompute(lambda x: ops.tanh(x @ x) @ x, x).sum()

    compilation = ms.explain(ms.grad(f), ops.ones((2, 2)))
    code = compilation.native_code()
    products = [line for line in code.splitlines() if "dot_general" in line]
    assert products and all("HIGHEST" in line for line in products) and "optimization_barrier" in code
    assert "xla_1(x)" in compilation.code and "fuse" not in compilation.stages and "loc(" not in code
    assert "HloModule" in compilation.native_code(assembly=True)
    request = {"op": "scene", "stage": len(compilation.steps) - 1, "view": "code", "changes": False}
    rows = [row for row in viz.Explorer(compilation).answer(request)["lines"] if "stablehlo.tanh" in row[1]]
    assert rows and all(row[-1] == f.__code__.co_firstlineno + 1 for row in rows)
    ms.set_context(device_target="CPU", cpu_backend="native")
    assert "stablehlo" not in compilation.native_code()


def test_a_failure_of_xlas_leaves_the_work_to_numpy(monkeypatch):
    def fail(*args):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: out of memory")

    monkeypatch.setattr(XlaCall, "compiled", fail)
    ms.set_context(verify_passes=False)
    doubled = ms.jit(lambda x: x * 2)
    with pytest.warns(RuntimeWarning, match="now runs on NumPy.*out of memory") as caught:
        assert doubled(X).tolist() == doubled(X).tolist() == [1, -2, 4]
    assert len(caught) == 1


# Choosing the device


def test_a_gpu_is_used_if_there_is_one(monkeypatch, outcomes, recwarn):
    asked, cpus = [], jax.local_devices(backend="cpu")
    monkeypatch.setattr(ms.context, "gpu_count", lambda: 2)
    monkeypatch.setattr(jax, "local_devices", lambda backend: asked.append(backend) or [None, *cpus])
    with pytest.raises(ValueError, match="less than the number of GPUs, 2"):
        ms.set_context(device_target="GPU", device_id=2)
    ms.set_context(device_target="GPU", device_id=1, cpu_backend="native", deterministic="ON", jit_level="O0")
    assert ms.jit(lambda x: x * 2)(X).tolist() == [1, -2, 4] and devices.device_count() == 2
    assert asked == ["gpu"] and outcomes == [True] and not recwarn


def test_subnormal_numbers_are_kept_on_a_gpu_and_the_cpu_says_that_they_are_not():
    if ms.get_context("device_target") == "GPU":
        tiny = Tensor([1e-40, -3e-42])
        assert_like_eager_mode(lambda x: (x > 0, x / x, x * 2, x.sum(), ops.log(abs(x))), (tiny,))
        np.testing.assert_allclose(ms.jit(lambda x: ops.log(ops.exp(x)))(Tensor(-95.0)), -95, 1e-5)
    with pytest.warns(match="takes subnormal numbers .* as zero") as caught:
        ms.set_context(device_target="CPU", cpu_backend="xla")
    assert caught[0].filename == __file__


def test_with_no_gpu_a_script_runs_with_one_notice_and_without_jax(tmp_path):
    script = """
import sys, msnb as ms
sys.modules["jax"] = None
ms.set_context(device_target="GPU", mode=ms.GRAPH_MODE)
ms.set_device("GPU", 3)
print(ms.jit(lambda x: x * 2)(ms.Tensor([1.0])).tolist())
ms.set_context(cpu_backend="xla")
"""
    (path := tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, path], capture_output=True, text=True)
    assert done.stdout == "[2.0]\n" and done.stderr.count("runs on the CPU") == 1
    notice, *_, error = done.stderr.splitlines()
    assert 'pip install ".[gpu]"' in notice and "ModuleNotFoundError" in error and "pip install" in error


@pytest.mark.filterwarnings("ignore:os.fork")
def test_a_plugin_that_finds_no_driver_adds_nothing_to_the_notice(tmp_path):
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins/broken.py").write_text("def initialize():\n    raise RuntimeError('no driver')")
    script = "import msnb; msnb.set_context(device_target='GPU')"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "msnb found no GPU" in done.stderr and "Traceback" not in done.stderr


def test_a_forked_worker_does_without_xla():
    def check():
        sys.exit(ms.context.xla_target() is not None)

    worker = multiprocessing.get_context("fork").Process(target=check)
    worker.start()
    worker.join()
    assert worker.exitcode == 0 and ms.context.xla_target()
