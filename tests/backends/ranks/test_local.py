"""Four real ranks, started from this process or from a kernel."""

import ipaddress
import os
import signal
import threading
import time

import numpy as np
import psutil
import pytest
from backends.ranks import jobs
from backends.ranks.jobs import RANKS, X, Y, assert_trained, running, trainer, wait_until, with_launcher
from kernels import PATIENCE, running_kernel
from numpy.testing import assert_allclose, assert_array_equal

import msnb as ms
from msnb import Parameter, Tensor, communication, ops
from msnb.backends.ranks import launcher
from msnb.communication import RankError, local_pids

ON_RANKS = {"parallel_mode": "semi_auto_parallel", "device_num": RANKS, "backend": "mpi"}


@pytest.fixture(scope="module", autouse=True)
def no_rank_outlives_the_tests():
    yield
    communication.release()


@pytest.fixture(autouse=True)
def on_ranks():
    ms.set_auto_parallel_context(**ON_RANKS)
    yield
    ms.reset_auto_parallel_context()


class Calling:
    """A file that calls a function for each line. Printing to it makes a Python node."""

    def __init__(self, function):
        self.write = lambda text: text == "\n" and function()


def by_rows(operator, operands=1):
    return operator.shard(((RANKS, 1),) * operands)


@pytest.mark.parametrize("strategies", [jobs.MEGATRON, jobs.BY_BATCH, (jobs.BY_BATCH[0], jobs.MEGATRON[1])])
def test_training_gives_the_weights_of_one_device(strategies):
    net, step = trainer(strategies)
    losses = [float(step(X, Y)) for _ in range(6)]
    assert len(set(local_pids()) - {os.getpid()}) == RANKS and ms.explain(step, X, Y).plan.collectives
    assert_allclose(losses, jobs.trained_by_numpy(6)[0], rtol=1e-4)
    assert_trained(net, 6)


def test_parameters_stay_on_their_ranks_until_they_are_read(monkeypatch):
    net, step = trainer()
    step(X, Y)
    sent, send = [], launcher.Job.send
    monkeypatch.setattr(launcher.Job, "send", lambda *args: (sent.append(args[2]), send(*args)))
    step(X, Y)
    assert net.w1.shape == (12, 16)
    assert [kind for kind, *_ in sent] == ["run"] * RANKS
    assert_trained(net, 2)
    step(X, Y)
    assert not any(start.shards for kind, start, *_ in sent if kind == "run")
    assert_trained(net, 3)


def test_a_parameter_may_be_written_here_and_used_by_another_plan():
    net, step = trainer()
    step(X, Y)
    first = ops.MatMul().shard(jobs.BY_BATCH[0])
    hidden = ms.jit(lambda x: first(x, net.w1))(X)
    assert_allclose(hidden.asnumpy(), X.asnumpy() @ jobs.trained_by_numpy(1)[1][0], atol=1e-5)
    step(X, Y)
    assert_trained(net, 2)
    net.w2.set_data(0)
    assert_allclose(float(step(X, Y)), (Y.asnumpy() ** 2).mean(), rtol=1e-5)


def test_no_port_is_open_beyond_loopback():
    trainer()[1](X, Y)
    for process in with_launcher(local_pids()):
        for connection in process.net_connections("inet"):
            assert ipaddress.ip_address(connection.laddr.ip).is_loopback


def test_python_runs_once_and_here(capsys):
    total, add, seen = Parameter(np.zeros((4, 2), np.float32), "total"), by_rows(ops.Add(), 2), []
    double = ms.primitive(gradient=lambda x, out, g: 2 * g)(lambda x: seen.append("double") or 2 * x)

    def look_and_reset():
        seen.append((os.getpid(), total.asnumpy().sum()))
        total.set_data(5)

    file = Calling(look_and_reset)

    @ms.jit
    def f(x):
        ops.assign(total, add(total, x))
        print("sum", total.sum())
        print(file=file)
        view = memoryview(x.asnumpy())  # which cannot be pickled
        return double(add(total, Tensor(x.asnumpy() * 3))), view

    ms.explain(f, ops.ones((4, 2)))
    seen.clear()
    result, view = f(ops.ones((4, 2)))
    assert capsys.readouterr().out == "sum 8.0\n"
    assert seen == [(os.getpid(), 8), "double"] and view.shape == (4, 2)
    assert_array_equal(result.asnumpy(), np.full((4, 2), 16))


def test_a_raise_keeps_its_class_and_the_writes_before_it():
    class TooLarge(Exception):
        pass

    count, relu = Parameter(Tensor(0), "count"), by_rows(ops.ReLU())

    @ms.jit
    def f(x):
        ops.assign(count, count + 1)
        if relu(x).sum() > 10:
            raise TooLarge("enough")
        return relu(x)

    f(ops.ones((4, 2)))
    pids = local_pids()
    with pytest.raises(TooLarge, match="enough"):
        f(ops.ones((4, 2)) * 2)
    f(ops.ones((4, 2)))
    assert int(count) == 3 and local_pids() == pids


def test_an_error_on_one_rank_frees_the_others_and_names_the_line():
    count, gather = Parameter(Tensor(0), "count"), ops.Gather().shard(((1, 1), (RANKS,)))

    @ms.jit
    def f(table, rows):
        ops.assign(count, count + 1)
        return gather(table, rows, 0).sum()

    with pytest.raises(IndexError, match=r"(?s)gather\(table, rows, 0\).*on rank 2.*undone"):
        f(ops.ones((3, 2)), Tensor([0, 1, 7, 2]))
    assert float(f(ops.ones((3, 2)), Tensor([0, 1, 2, 2]))) == 8 and int(count) == 1


def test_half_floats_and_nan_combine_as_on_one_device():
    x = np.arange(8, dtype=np.float16).reshape(4, 2)
    x[2, 1] = np.nan
    largest, total = by_rows(ops.ReduceMax()), by_rows(ops.ReduceSum())
    found = ms.jit(lambda x: (largest(x, 0), total(x, 0)))(Tensor(x))
    assert_array_equal(np.array(found[0]), x.max(0), strict=True)
    assert_array_equal(np.array(found[1]), x.sum(0), strict=True)


def endless(count, on_start):
    """A call that writes a Parameter, lets Python know that it runs, and never ends."""
    relu, file = by_rows(ops.ReLU()), Calling(on_start)

    @ms.jit
    def spin(x):
        print(file=file)
        while relu(x).sum() > 0:
            ops.assign(count, count + 1)
        return x

    return spin


def test_killing_a_rank_says_what_was_lost_and_the_next_run_works():
    def kill():
        killed.append(time.monotonic())
        processes[2].kill()

    net, step = trainer()
    spin = endless(Parameter(Tensor(0)), kill)
    for _ in range(3):
        step(X, Y)
    processes, killed = with_launcher(local_pids()), []
    with pytest.raises(RankError, match=r"(?s)rank 2 \(process.*the last 3 updates of `w1`, `w2`"):
        spin(ops.ones((4, 2)))
    assert time.monotonic() - killed[0] < 5
    assert not any(process.is_running() for process in processes) and not local_pids()
    assert_trained(net, 0)
    for _ in range(2):
        step(X, Y)
    assert_trained(net, 2)


def test_a_rank_that_dies_between_calls_is_reported_at_the_next_read():
    net, step = trainer()
    step(X, Y)
    processes = with_launcher(local_pids())
    processes[0].kill()
    wait_until(lambda: not running(processes))
    with pytest.raises(RankError, match="the last 1 update of `w1`"):
        net.w1.asnumpy()
    assert_trained(net, 0)


def test_an_interrupt_ends_the_ranks_and_loses_nothing():
    net, step = trainer()
    timer = threading.Timer(0.3, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT))
    spin = endless(count := Parameter(Tensor(0)), timer.start)
    step(X, Y), step(X, Y)
    processes = with_launcher(local_pids())
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            spin(ops.ones((4, 2)))
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, usual)
    assert "No Parameter was lost" in caught.value.__notes__[0] and not running(processes)
    assert int(count) == 0
    assert_trained(net, 2)


def test_release_brings_the_parameters_back():
    net, step = trainer()
    step(X, Y)
    processes = with_launcher(local_pids())
    communication.release()
    assert not running(processes)
    assert_trained(net, 1)


def test_a_kernel_that_is_killed_in_a_call_leaves_no_ranks():
    cell = """%%graph_mode --devices 2 --show none
print("running", x.sum(), flush=True)
while x.sum() > 0:
    x = x * 1.0 + 0.0"""
    start = "%load_ext msnb\nimport msnb as ms\nx = ms.ops.ones((4, 2))"
    with running_kernel() as (manager, client):
        for code in (start, "ms.set_auto_parallel_context(backend='mpi')", cell):
            client.execute(code)
        while (message := client.get_iopub_msg(timeout=PATIENCE))["msg_type"] != "stream":
            assert message["msg_type"] != "error", message
        assert message["content"]["text"].startswith("running")
        kernel = psutil.Process(manager.provisioner.pid)
        processes = [each for each in kernel.children(True) if "ranks.worker" in " ".join(each.cmdline())]
        assert len(processes) == 3  # with the launcher
        kernel.kill()
        wait_until(lambda: not running(processes))


def test_too_many_local_ranks_are_refused():
    ms.set_auto_parallel_context(device_num=128)
    with pytest.raises(RankError, match="at most 64"):
        ms.jit(ops.tanh)(X)
