"""Runs that do not end by themselves: interrupts, and the limit on what is saved for a backward pass."""

import _thread
import itertools
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, ops
from msnb.backends.python.backend import loaded
from msnb.core import modes, tape
from msnb.core.dispatch import wrap_data

MIB = 2**20
LIMIT = 8 * MIB
TIERS = ["evaluator", "python", "native"]


@pytest.fixture(autouse=True)
def small_limit():
    before = ms.get_context("max_saved_bytes")
    ms.set_context(max_saved_bytes=LIMIT)
    yield
    ms.set_context(max_saved_bytes=before)


def runner(tier, function, *args):
    if tier == "eager":
        return lambda *args: [function(*args)]
    compilation = ms.explain(function, *args)

    def run(*args):
        data = [each.asnumpy() for each in args]
        if tier == "python":
            return loaded(compilation.graph, {})([*data, *compilation.program.parameters])
        return compilation.run(data, {"evaluator": "O0", "native": "O1"}[tier])

    return lambda *args: [*map(wrap_data, map(np.asarray, run(*args)))]


def repeated(x, count):
    while count > 0:
        x, count = ops.sin(x), count - 1
    return x.sum()


def nested(x, count):
    while count > 0:
        inner = count * 0
        while inner < 3:
            x, inner = ops.sin(x) if inner > 0 else x * x, inner + 1
        count = count - 1
    return x.sum()


def branching(x, count):
    return x.sum() if count < 1 else branching(ops.sin(x), count / 2) + branching(ops.cos(x), count / 2)


@pytest.mark.parametrize("tier", ["eager", *TIERS])
@pytest.mark.parametrize(
    "function, size", [(repeated, 1), (repeated, 9000), (nested, 9000), (branching, 9000)]
)
def test_an_endless_gradient_stops_at_the_limit(tier, function, size):
    x = ops.ones(size)
    ms.set_context(max_saved_bytes=MIB)
    run = runner(tier, ms.grad(function), x, Tensor(1e30))
    with pytest.raises(MemoryError, match="limit of 1 MiB.*max_saved_bytes") as caught:
        run(x, Tensor(1e30))
    assert tier == "eager" or caught.value.source.line == function.__code__.co_firstlineno + 1


@pytest.mark.parametrize("tier", ["eager", *TIERS])
def test_the_memory_is_back_while_the_error_is_kept_and_a_higher_limit_helps(tier):
    x, count = ops.ones(2**16) / 2, Tensor(100.0)
    run = runner(tier, ms.grad(repeated), x, count)
    run(x, Tensor(1.0))
    tracemalloc.start()
    try:
        with pytest.raises(MemoryError) as caught:
            run(x, count)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert caught.value.__traceback__ and kept < LIMIT / 3 and peak < 2 * LIMIT
    ms.set_context(max_saved_bytes=10 * LIMIT)
    y, slope = 0.5, 1.0
    for _ in range(100):
        y, slope = np.sin(y), slope * np.cos(y)
    np.testing.assert_allclose(run(x, count)[0].asnumpy(), slope, rtol=1e-3)


@pytest.mark.parametrize("tier", ["eager", *TIERS])
def test_a_weight_that_each_pass_saves_counts_once(tier):
    weight = Parameter(ops.eye(512), "weight")

    def recurrent(x, count):
        while count > 0:
            x, count = x @ weight.T, count - 1
        return x.sum()

    args = ops.ones((1, 512)), Tensor(50.0)
    assert runner(tier, ms.grad(recurrent), *args)(*args)[0].tolist() == [[1] * 512]


def test_what_the_tape_has_dropped_does_not_count():
    def with_asides(x):
        for _ in range(100):
            ops.sin(x * 2)
        return (x * 3).sum()

    assert ms.grad(with_asides)(ops.ones(2**16)).min() == 3


def test_a_tape_that_an_interrupt_closes_frees_what_it_saved():
    recorded = tape.Tape()
    with pytest.raises(KeyboardInterrupt), recorded.opened():
        end = recorded.node_of(ops.sin(ops.sin(recorded.watch(Tensor(1.0))[0])))
        raise KeyboardInterrupt
    with pytest.raises(RuntimeError, match="has freed"):
        tape.backpropagate([(end, Tensor(1.0))])


def cubed(x):
    return (x * x * x).sum()


@pytest.mark.parametrize(
    "call",
    [ms.grad(cubed), lambda x: ms.jvp(cubed, x, x), ms.jit(ms.grad(cubed))],
    ids=["grad", "jvp", "jit"],
)
def test_an_interrupt_leaves_no_mode_on_top(call):
    """Or all later calls would be taped, or recorded and not run."""

    def interrupt(frame, event, arg):
        is_at_an_edge = frame.f_code in (modes.entered.__enter__.__code__, modes.entered.__exit__.__code__)
        if is_at_an_edge and event in ("call", "c_return") and next(countdown) == 0:
            raise KeyboardInterrupt

    before = modes.top()
    for number in range(8):
        countdown, x = itertools.count(number, -1), ops.ones(number + 1)
        sys.setprofile(interrupt)
        try:
            call(x)
            assert number
        except KeyboardInterrupt:
            assert modes.top() is before
        finally:
            sys.setprofile(None)
            modes.go_back_to(before)


def second_loop_is_endless(x, count):
    while x.sum() > 1:
        x = x / 2
    while count > 0:
        x, count = ops.sin(x), count - 1
    return x.sum()


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("function, lines", [(second_loop_is_endless, (3, 4)), (branching, (1,))])
def test_an_interrupt_shows_the_users_line(tier, function, lines):
    x = ops.ones(4)
    run = runner(tier, function, x, Tensor(1.0))
    run(x, Tensor(1.0))
    timer = threading.Timer(0.2, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt) as caught:
        timer.start()
        run(x, Tensor(1e30))
    [note] = caught.value.__notes__
    assert any(f"line {function.__code__.co_firstlineno + line}," in note for line in lines), note
