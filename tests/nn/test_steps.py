"""An optimizer's step is applied whole or not at all, and is the same in both modes."""

import contextlib
import gc
import itertools
import sys

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, RowTensor, Tensor, nn, ops
from msnb.compat.boost import GradientAccumulation
from msnb.core import undo

WAYS = {
    "eager": lambda f: f,
    "evaluator": lambda f: ms.jit(f, jit_level="O0"),
    "tiers": ms.jit,
    "native": lambda f: ms.jit(f, jit_level="O1"),
}


def two_tables():
    return [Parameter(np.ones((3, 2), np.float32), name) for name in "ab"]


def state_of(optimizer):
    return [each.tolist() for each in optimizer.get_parameters()]


@contextlib.contextmanager
def interrupted_at_call(number):
    calls = itertools.count()

    def interrupt(frame, event, arg):
        is_a_kernel = frame.f_globals["__name__"].startswith("msnb.primitives")
        if event == "call" and is_a_kernel and next(calls) == number:
            raise KeyboardInterrupt

    sys.setprofile(interrupt)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            yield
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize("way", ["eager", "evaluator", "tiers"])
def test_an_interrupt_leaves_no_half_step(way):
    gradients = (ops.ones((3, 2)), RowTensor(Tensor([1]), ops.ones((1, 2)), (3, 2)))
    for number in range(0, 40, 3):
        optimizer = nn.LazyAdam(two_tables(), 0.1)
        step = WAYS[way](lambda optimizer=optimizer: optimizer(gradients))
        for _ in range(3):
            step()
        before = state_of(optimizer)
        with interrupted_at_call(number):
            step()
        after = state_of(optimizer)
        assert sum(old != new for old, new in zip(before, after)) in (0, len(before) - 1)  # all but the rate
        assert number or before == after


@pytest.mark.parametrize("make", [nn.SGD, nn.LazyAdam])
def test_an_interrupt_as_native_code_returns_leaves_no_half_step(make, always_native):
    """That is where one lands that came during a short call."""

    def interrupt(frame, event, function):
        if event == "c_return" and function.__name__.startswith("native_"):
            raise KeyboardInterrupt

    def update(optimizer, dense, ids):
        optimizer((dense, RowTensor(ids, dense[:1], (3, 2))))

    given = Tensor([[1.0, 2.0]] * 3), Tensor([1])
    stopped, whole = make(two_tables(), 0.1), make(two_tables(), 0.1)
    step = ms.jit(update, jit_level="O1")
    step(stopped, *given)
    sys.setprofile(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            step(stopped, *given)
    finally:
        sys.setprofile(None)
    for _ in range(stopped.global_step.item()):
        update(whole, *given)
    for ours, expected in zip(state_of(stopped), state_of(whole), strict=True):
        np.testing.assert_allclose(ours, expected, 1e-6)


@pytest.mark.parametrize("way", ["eager", "evaluator", "tiers"])
def test_an_interrupt_as_a_step_opens_or_closes_does_not_undo_later_steps(way):
    """A notebook keeps the last exception, with its frames, until the next one."""
    optimizer, gradients = nn.SGD(two_tables(), 1.0), (ops.ones((3, 2)),) * 2
    step = WAYS[way](lambda: optimizer(gradients))

    def interrupt(frame, event, arg):
        is_at_an_edge = frame.f_globals["__name__"] in ("contextlib", "msnb.core.undo")
        if event in ("call", "c_return") and is_at_an_edge and undo.journal.undos is not None:
            if next(countdown) == 0:
                raise KeyboardInterrupt

    for number in range(4):
        for _ in range(2):
            step()
        kept, countdown = [], itertools.count(number, -1)
        sys.setprofile(interrupt)
        try:
            step()
        except KeyboardInterrupt as error:
            kept.append(error)
        finally:
            sys.setprofile(None)
        assert kept or number
        steps = optimizer.global_step.item()
        step()
        kept.clear()
        gc.collect(0)
        assert optimizer.global_step.item() == steps + 1
        assert [each.tolist() for each in optimizer.parameters] == [[[-steps] * 2] * 3] * 2


@pytest.mark.parametrize("way", ["eager", "evaluator"])
def test_an_interrupt_leaves_no_gradient_half_accumulated(way):
    optimizer, gradients = nn.SGD(two_tables(), 1.0), (ops.ones((3, 2)),) * 2
    accumulation = GradientAccumulation(2, optimizer)
    step = WAYS[way](lambda: accumulation(gradients[0], gradients))
    step()
    for number in range(60):
        with interrupted_at_call(number):
            step()
        steps = optimizer.global_step.item()
        assert [each.tolist() for each in optimizer.parameters] == [[[1 - steps] * 2] * 3] * 2
    assert steps > 1


class Guarded(nn.Optimizer):
    def __init__(self, weights, update):
        super().__init__(0.1, weights)
        self.update = update

    def construct(self, dense, ids, size):
        self.assignadd(self.global_step, 1)
        if size > 0:
            self.update(dense, ids)
        if size > 5:
            raise ValueError("too large")
        self.assignadd(self.global_step, 1)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("is_outer_compiled", [False, True])
def test_native_code_inside_a_step_is_undone_with_it(is_outer_compiled, is_sparse, always_native):
    def update(dense, ids):
        inner((dense, RowTensor(ids, dense[:2], (3, 2)) if is_sparse else dense))

    inner = nn.LazyAdam(weights := two_tables(), 0.1)
    outer = Guarded(weights, update if is_outer_compiled else WAYS["native"](update))
    step = WAYS["native" if is_outer_compiled else "eager"](lambda *given: outer(*given))
    step(ops.ones((3, 2)), Tensor([1, 2]), Tensor(1))
    np.testing.assert_allclose(weights[1].asnumpy()[1:], 0.9, 1e-5)
    before = state_of(inner), state_of(outer)
    with pytest.raises(ValueError, match="too large"):
        step(ops.ones((3, 2)), Tensor([1, 2]), Tensor(9))
    assert (state_of(inner), state_of(outer)) == before


class Ours(nn.Optimizer):
    def construct(self, gradients):
        for weight, gradient in zip(self.parameters, gradients):
            ops.assign_sub(weight, gradient.to_dense())


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("make", [nn.SGD, nn.LazyAdam, lambda weights: Ours(0.1, weights)])
def test_an_error_undoes_the_step_and_nothing_before_it(way, make):
    optimizer, calls = make(two_tables()), Parameter(0, "calls")

    def step(first, second):
        ops.assign_add(calls, 1)
        optimizer(tuple(RowTensor(rows, ops.ones((1, 2)), (3, 2)) for rows in (first, second)))

    before = state_of(optimizer)
    with pytest.raises(IndexError):
        WAYS[way](step)(Tensor([0]), Tensor([7]))
    assert state_of(optimizer) == before and calls.item() == 1


class Asserting(nn.Optimizer):
    def construct(self, gradients):
        for weight, gradient in zip(self.parameters, gradients):
            assert gradient.isfinite().all()
            for _ in range(3):
                ops.assign_sub(weight, (gradient * weight).sum(0).tanh() @ weight.T @ weight * gradient)


@pytest.mark.parametrize("way", WAYS)
def test_a_step_that_raises_halfway_is_undone(way):
    optimizer = Asserting(0.1, two_tables())
    before = state_of(optimizer)
    with pytest.raises(AssertionError):
        WAYS[way](lambda a, b: optimizer((a, b)))(ops.ones((3, 2)), ops.full((3, 2), np.inf))
    assert state_of(optimizer) == before


def unused(table, ids, n):
    return table(ids).sum() if n > 0 else Tensor(0.0)


def dense_or_rows(table, ids, n):
    return table(ids).sum() if n > 0 else table.embedding_table[2].sum()


def rows_and_maybe_dense(table, ids, n):
    total = table(ids).sum()
    return total if n > 0 else total + table.embedding_table[2].sum()


def rows_in_a_loop(table, ids, n):
    total = Tensor(0.0)
    while n > 0:
        total, n = total + table(ids).sum(), n - 1
    return total


def dense_in_a_loop(table, ids, n):
    total = Tensor(0.0)
    while n > 0:
        total, n = total + table.embedding_table[2].sum(), n - 1
    return total + table(ids).sum()


@pytest.mark.parametrize(
    "loss", [unused, dense_or_rows, rows_and_maybe_dense, rows_in_a_loop, dense_in_a_loop]
)
def test_lazy_adam_moves_the_same_rows_in_both_modes(loss):
    def trained(wrap):
        table = nn.EmbeddingLookup(4, 1, param_init="ones")
        optimizer = nn.LazyAdam(table.trainable_params(), 0.1, weight_decay=0.01)
        gradients = ms.grad(lambda ids, n: loss(table, ids, n), None, optimizer.parameters)
        step = wrap(lambda ids, n: optimizer(gradients(ids, n)))
        for row, n in (0, 1), (1, 0), (3, 2), (1, 0):
            step(Tensor([row]), Tensor(n))
        return table.embedding_table.asnumpy()

    np.testing.assert_allclose(trained(ms.jit), trained(lambda f: f), 1e-6)
